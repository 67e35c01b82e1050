"""The source for DuckDB, Spark and Ibis tables.

The engine aggregates the rows, and only cells are fetched.
"""

import operator
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cache, partial, reduce
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from polars_eval.core.columns import Column, resolve_column
from polars_eval.core.groups import GroupResults
from polars_eval.core.labels import has_label_sets
from polars_eval.core.members import MemberKey
from polars_eval.core.plans import collect
from polars_eval.core.slices import SLICING, key_column
from polars_eval.core.windows import WindowKey
from polars_eval.engine.cell_checks import checked, class_columns
from polars_eval.engine.plan import Plan, Strategy, needs_products
from polars_eval.engine.refusals import FEATURES, Need
from polars_eval.engine.sliced_cells import Slices
from polars_eval.engine.source import Source, StoredCells
from polars_eval.engine.sql import dialects
from polars_eval.engine.sql.class_scores import nested_scores
from polars_eval.engine.sql.dialects import Computed
from polars_eval.engine.sql.features import level_key, ranked_values, side_key
from polars_eval.engine.sql.long_tables import LongTable
from polars_eval.engine.sql.queries import Queries
from polars_eval.engine.sql.stacking import by_model, of_one_pair, stacks_pairs
from polars_eval.inference.tolerances import bins_are_too_coarse
from polars_eval.spec.arguments import Arguments, as_struct
from polars_eval.spec.spec import EvalSpec, Inputs, Model, inputs_read
from polars_eval.statistics.counts.confusion_counts import ONES
from polars_eval.statistics.ranking.curve_sums import Ranks
from polars_eval.statistics.sample import NULLS, PAIR, READING, Sample
from polars_eval.statistics.statistic import FAULT


def _by_grouping(plan: Plan, cells: pl.DataFrame, messages: Sequence[str], count: int) -> list[pl.DataFrame]:
    """The checked cells of each of `count` groupings, as kernels read them."""
    parts = cells.partition_by(SLICING, as_dict=True, include_key=False)
    tables = [parts.get((index,), cells.clear().drop(SLICING)) for index in range(count)]
    # Each grouping has all rows, so only the first is checked.
    if stacks_pairs(plan):
        models = by_model(tables[0], plan)
        collect(checked(replace(plan, pairing=None), models.lazy(), messages))
        plan = of_one_pair(plan)
    else:
        collect(checked(plan, tables[0].lazy(), messages))
    classes, unread = class_columns(plan, cells.schema), [FAULT, *plan.layout.called(cells.columns, ONES)]
    return [table.with_columns(classes).drop(unread) for table in tables]


def _too_coarse(plan: Plan, tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The keys of the slices in which score bins leave an error that matters, to a value or a difference."""
    pair_keys = [PAIR] if stacks_pairs(plan) else []
    plan = of_one_pair(plan)

    def flags(sample: Sample, _: pl.DataFrame) -> GroupResults:
        found = np.zeros(sample.n_slices, np.bool_)
        for statistic in plan.curve_sums:
            request = statistic.request
            if not any(inputs_read(request, plan.spec) in each for each in plan.counts.readings):
                # These cells are for the metrics that read no scores.
                continue
            own = sample.read_by(request)
            models = [own.of_model(0), own.of_model(1)] if plan.pairing else [own]
            estimates = [statistic.estimate(request, each) for each in models]
            variance = estimates[0].variance
            if needs_products(plan.spec, plan.statistics):
                influences = [each.influence for each in estimates if each.influence]
                [variance] = own.design.rows.pair_variances(influences, np.array([[0, 1]]))
            error_bound = sum(each.error_bound for each in estimates)
            found |= bins_are_too_coarse(error_bound, np.sqrt(variance))
        return pl.DataFrame({"is_coarse": found}), 1

    used = dict.fromkeys(name for names in plan.spec.slicings.sets for name in names)
    keys = [*pair_keys, *plan.slice_columns(tuple(used))]
    # The slicings are told apart by one more key, so that one kernel serves them all.
    number = key_column(len(plan.spec.keys))
    cells = pl.concat(each.with_columns(pl.lit(i, pl.UInt32).alias(number)) for i, each in enumerate(tables))
    coarse = Slices(plan.spec, cells.lazy(), [number, *keys]).map(flags, {"is_coarse": pl.Boolean()})
    return collect(coarse).filter("is_coarse").select(pl.col(number).alias(SLICING), *keys)


def _of_slicings(queries: Queries, plan: Plan) -> list[pl.DataFrame]:
    """The cells of each slicing. Slices whose scores crowd into few bins are ranked again, without bins."""
    sets = plan.spec.slicings.sets
    unbinned = [Ranks() if each in plan.ranks else each for each in plan.statistics]
    if plan.curve_sums and plan.ranks[0].exact_up_to:
        cells, messages = queries.cells(unbinned, sets, most_rows=plan.ranks[0].exact_up_to)
        if not cells.is_empty():
            return _by_grouping(plan, cells, messages, len(sets))
    cells, messages = queries.cells(plan.statistics, sets)
    tables = _by_grouping(plan, cells, messages, len(sets))
    if not (plan.curve_sums and plan.ranks[0].may_refine) or (coarse := _too_coarse(plan, tables)).is_empty():
        return tables
    numbers = coarse[SLICING].unique().sort()
    renumbered = coarse.with_columns(pl.col(SLICING).rank("dense") - 1)
    exact = queries.cells(unbinned, [sets[number] for number in numbers], renumbered)[0]
    exact = exact.with_columns(numbers.gather(exact[SLICING]))
    exact = pl.concat([cells.clear(), exact], how="diagonal_relaxed")
    fine = cells.join(coarse, on=coarse.columns, how="anti", nulls_equal=True)
    exact = exact.join(coarse, on=coarse.columns, how="semi", nulls_equal=True)
    return _by_grouping(plan, pl.concat([fine, exact], how="vertical_relaxed"), messages, len(sets))


def _by_reading(queries: Queries, plan: Plan) -> list[pl.DataFrame]:
    """The cells of each slicing, once for each set of inputs that a metric reads if some are null.

    The sums over a cluster or an example depend on which of its rows are left out.
    """
    counts = plan.counts

    @cache
    def of_reading(inputs: Inputs) -> list[pl.DataFrame]:
        own = [replace(counts, readings=frozenset([inputs])), *plan.statistics[1:]]
        return _of_slicings(queries, replace(plan, statistics=own))

    def marked(cells: pl.DataFrame, inputs: Inputs) -> pl.DataFrame:
        # The cells of all readings need the same marker of the rows that are kept.
        markers = plan.layout.called(cells.columns, NULLS)
        kept = pl.when(pl.col(markers[0] if markers else "true").is_not_null()).then(0)
        return cells.select(pl.exclude(markers), kept.alias(NULLS), pl.lit(int(inputs)).alias(READING))

    widest = reduce(operator.or_, counts.readings)
    left_out = marked(of_reading(widest)[0], widest).filter(pl.col(NULLS).is_null(), pl.col("rows") > 0)
    if len(counts.readings) == 1 or left_out.is_empty():
        return of_reading(widest)
    parts = ([marked(cells, inputs) for cells in of_reading(inputs)] for inputs in sorted(counts.readings))
    return [pl.concat(each, how="diagonal_relaxed") for each in zip(*parts, strict=True)]


class SqlSource(Source):
    """A table in another engine, queried through Narwhals."""

    most = Need.ORDER
    how_to_get_rows = "fetch the columns into Polars yourself"

    def __init__(self, frame: Any, engine: str) -> None:
        self._table = dialects.EngineTable(frame, engine)
        self.engine, self.schema = engine, self._table.schema
        self.why_no_rows = f"are never fetched from {engine}"

    def resolve(self, arguments: Arguments, reserved: Collection[str]) -> EvalSpec:
        spec = super().resolve(arguments, reserved)
        if has_label_sets(spec.truth):
            self.require(FEATURES["label_sets"].of(spec.truth))
        return spec.map_columns(partial(self._checked, classes=len(spec.options.labels or ())))

    def _other(self, name: str) -> Column:
        return self._checked(super()._other(name), "metrics")

    def _checked(self, column: Column, argument: str, classes: int = 0) -> Column:
        if argument == "threshold":
            self.require(FEATURES["row_thresholds"])
        if isinstance(column, WindowKey):
            column = replace(column, may_have_zone_of_session=True)
        if isinstance(column, MemberKey):
            if not column.has_flags:
                self.require(FEATURES["member_lists"])
            return replace(column, columns=tuple(self._checked(each, argument) for each in column.columns))
        if column.dtype.is_nested() and argument in ("y_score", "on", "cluster"):
            return self._in_parts(column, argument, classes)
        if not column.expr.meta.is_column_selection():
            raise TypeError(
                f"`{argument}` is a Polars expression, which {self.engine} cannot run; "
                f"add it as a column in {self.engine} and pass its name"
            )
        return self._table.usable(column, argument)

    def _in_parts(self, column: Column, argument: str, classes: int) -> Column:
        """Class scores, or an id of several columns. `classes` is the number of `labels`, or 0."""
        expr, dtype = column.expr, column.dtype
        if expr.meta.is_column_selection():
            whole = self._table.usable(column, argument)
            if argument != "y_score":
                return whole
            if isinstance(dtype, pl.List) and not classes:
                lengths = self._table.select({"scores": whole})[0].select(longest=nw.col("scores").list.len())
                found = self._table.fetch(lengths.select(nw.col("longest").max(), n=nw.len() + 1))
                classes = max(found["longest"][0] or 0, 2)
            return nested_scores(whole, dtype.size if isinstance(dtype, pl.Array) else classes)
        names = list(dict.fromkeys(expr.meta.root_names()))
        parts = tuple(self._checked(resolve_column(name, argument, self.schema), argument) for name in names)
        gathers = [pl.struct(names), pl.concat_list(names), pl.concat_arr(names), as_struct(parts).expr]  # type: ignore[union-attr]
        if not any(expr.meta.undo_aliases().meta.eq(each.meta.undo_aliases()) for each in gathers):
            return self._checked(column.with_expr(expr, pl.Null()), argument)
        if argument != "y_score":
            return Computed(expr, pl.String(), column.name, parts, dialects.joined_ids)
        dtype = pl.Array(dtype.inner, len(names)) if isinstance(dtype, pl.List) else dtype
        return Computed(expr, dtype, column.name, parts, lambda *scores: list(scores))

    def pivoted(self, spec: EvalSpec) -> tuple[Source, EvalSpec]:
        table, spec = LongTable(self._table, spec).paired()
        return self._reading(table), spec

    def widened(self, spec: EvalSpec, *, may_average: bool) -> tuple[Source, Sequence[Model], bool]:
        table, models, are_single = LongTable(self._table, spec).widened(may_average=may_average)
        return self._reading(table), models, are_single

    def _reading(self, table: dialects.EngineTable) -> Source:
        source = copy(self)
        source._table, source.schema = table, table.schema
        return source

    def ranked_values(self, column: Column, bins: int, min_rows: int, few: int) -> pl.DataFrame:
        return ranked_values(self._table, self._checked(column, "by"), bins, min_rows, few)

    level_key = staticmethod(level_key)
    side_key = staticmethod(side_key)

    def _aggregate(self, plan: Plan) -> Iterator[Slices]:
        queries, sets = Queries(self._table, plan), plan.spec.slicings.sets
        if plan.strategy is Strategy.QUERY:
            groupings = plan.distinct_groupings
            found = _by_grouping(plan, *queries.quick_cells(), len(groupings))
            tables = [found[groupings.index(plan.groupings[names])] for names in sets]
        elif plan.spec.cluster is not None or needs_products(plan.spec, plan.statistics):
            tables = _by_reading(queries, plan)
        else:
            tables = _of_slicings(queries, plan)
        for names, cells in zip(sets, tables, strict=True):
            yield Slices(plan.spec, cells.lazy(), plan.slice_columns(names))

    def result(self, table: pl.LazyFrame) -> pl.DataFrame:
        # The cells are in memory, and starting the streaming engine for each slicing would triple the time.
        return collect(table, is_small=True)

    def store(self, plan: Plan) -> StoredCells:
        cells, messages = Queries(self._table, plan).cells(plan.statistics, plan.distinct_groupings)
        return cells.lazy(), messages

    def cell_table(self, plan: Plan) -> tuple[Any, dict[str, str], list[str]]:
        """The cells of `store` as a Narwhals frame, the name of each column in it, and the messages."""
        return Queries(self._table, plan).table()
