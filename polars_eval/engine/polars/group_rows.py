"""Samples from the rows of the groups of a user's own query, which an aggregation has gathered into lists.

Polars hands a kernel any number of groups at once. So each group is a table of its own: its classes, the
sizes of its strata and the other facts of a whole table come from its rows alone.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from polars_eval.core.arrays import Indices
from polars_eval.core.groups import GroupChunk
from polars_eval.core.runs import concat_ranges
from polars_eval.core.shapes import is_elementwise
from polars_eval.core.slices import key_column
from polars_eval.engine.cell_checks import checked, class_columns
from polars_eval.engine.cell_query import narrow_polars
from polars_eval.engine.plan import Plan, Strategy
from polars_eval.engine.polars.source import PolarsCells
from polars_eval.engine.sliced_cells import WIDTH, Slices, distinct_labels
from polars_eval.spec.spec import classes_of
from polars_eval.statistics.sample import Sample

# The only key of the plan: the number of a row's group.
GROUP = " group"
_KEY = key_column(0)
# Three classes are enough to tell whether there are more than two.
_MANY_CLASSES = 3


def _cells(plan: Plan, groups: GroupChunk) -> pl.DataFrame:
    """The checked cells of the plan, one group after another."""
    narrow, table = narrow_polars(plan.spec, groups.rows.hstack([pl.Series(GROUP, groups.index)]).lazy())
    rows = PolarsCells(replace(plan, spec=narrow), table, in_memory=True)
    cells = (
        rows.aggregated()[0].sort(_KEY) if plan.strategy is Strategy.GROUP_BY else rows.stacked(rescan=True)
    )
    cells = checked(plan, cells, rows.query.messages, apart=[_KEY])
    schema = cells.collect_schema()
    columns = (
        each if is_elementwise(each, schema) else each.over(_KEY) for each in class_columns(plan, schema)
    )
    return cells.with_columns(columns).collect(engine="in-memory")


def _with_same_classes(slices: Slices, cells: pl.DataFrame, n_groups: int) -> Iterator[Indices]:
    """The sets of groups that can share a sample, as its classes decide the interval method and averages."""
    if classes_of(slices.spec).listed:
        classes = pl.col(WIDTH).max()
    else:
        classes = distinct_labels(pl.col(name).explode() for name in slices.labels).implode()
    found = cells.group_by(_KEY).agg(classes=classes)
    if isinstance(found.schema["classes"], pl.List) and slices.spec.task != "multilabel":
        found = found.filter(pl.col("classes").list.len() < _MANY_CLASSES)
    groups = pl.DataFrame({_KEY: np.arange(n_groups)}).join(found, on=_KEY, how="left")
    for members in groups.group_by("classes").agg(pl.col(_KEY).sort())[_KEY]:
        yield members.to_numpy()


def from_rows(
    plan: Plan, seed: int, estimate: Callable[[Sample], pl.Series], groups: GroupChunk
) -> pl.Series:
    """The result of `estimate` for each group."""
    plan.require_few_draws(int(groups.sizes.max()))
    spec, cells, n_groups = plan.spec, _cells(plan, groups), len(groups.sizes)
    slices = Slices(spec, cells.lazy(), [_KEY])
    if classes_of(spec).known is not None:
        return estimate(slices.sample(cells.rename({_KEY: "slice"}), n_groups, seed))
    heights = np.bincount(cells[_KEY].to_numpy(), minlength=n_groups)
    results, order, starts = [], [], np.cumsum(heights) - heights
    for members in _with_same_classes(slices, cells, n_groups):
        sizes = heights[members]
        numbers = np.repeat(np.arange(len(members)), sizes)
        table = cells.drop(_KEY)[concat_ranges(starts[members], sizes)].with_columns(
            pl.Series("slice", numbers)
        )
        results.append(estimate(slices.sample(table, len(members), seed, _MANY_CLASSES)))
        order.append(members)
    return pl.concat(results).gather(np.argsort(np.concatenate(order)))
