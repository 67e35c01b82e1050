"""`Recipe`: how rows become a table of cells that describes itself, on any engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from polars_eval.core.arithmetic import library_of, where
from polars_eval.core.columns import expression_text
from polars_eval.core.plans import collect
from polars_eval.core.problems import Problem, arg
from polars_eval.core.slices import MODEL, SLICING, key_column
from polars_eval.engine.cell_checks import checked
from polars_eval.engine.plan import Plan, groupings_of, make_plan
from polars_eval.engine.polars.multilabel_columns import with_sorted_labels
from polars_eval.engine.sliced_cells import WIDTH
from polars_eval.engine.source import Source
from polars_eval.engine.stored.contents import PREFIX
from polars_eval.engine.stored.description import Description, table_column, typed
from polars_eval.engine.stored.metadata import Metadata, metadata_of
from polars_eval.metrics.records import Metric, lookup, metric_names
from polars_eval.metrics.requests import metric
from polars_eval.metrics.rows.proxied_mean import proxied
from polars_eval.spec.spec import EvalSpec, Inputs
from polars_eval.spec.thresholds import ChosenThresholds
from polars_eval.statistics import STATISTICS
from polars_eval.statistics.counts.confusion_counts import ConfusionCounts
from polars_eval.statistics.ranking.score_bins import score_bin
from polars_eval.statistics.ranking.score_counts import ScoreCounts
from polars_eval.statistics.statistic import Statistic


@dataclass(frozen=True, eq=False)
class Recipe:
    """A call to `summarize` or `summary_table`, before any row is read.

    Attributes:
        frame: The rows, as the user passed them.
        source: The rows, opened.
        plan: It has a grouping for each of the slicings of `metadata`, in their order.
        metadata: What must agree for two summaries to be added.
        metrics: The metrics that `evaluate` computes if its call names none, as JSON.
    """

    frame: object
    source: Source
    plan: Plan
    metadata: Metadata
    metrics: Sequence[dict[str, Any]] = ()

    def table(self, cells: Mapping[str, pl.Expr], messages: Sequence[str]) -> tuple[Description, list[Any]]:
        """The description of the table, and its columns, from the columns of the source's cells."""
        spec, slicing = self.plan.spec, cells[SLICING]
        library, columns = library_of(slicing), {}
        if spec.several:
            names = [library.lit(model.name) for model in spec.models]
            earlier = [where(cells[MODEL] == index, name) for index, name in enumerate(names[:-1])]
            columns[MODEL] = library.coalesce(*earlier, names[-1]) if earlier else names[0]
        keys, chosen = list(spec.keys), _threshold_keys(spec)
        for index, name in enumerate(spec.slicings.keys):
            columns[name] = cells[key_column(index)]
            if name in chosen:
                # For the error that names a slice without a threshold, other slicings may have this key too.
                users = [number for number, each in enumerate(spec.slicings.sets) if name in each]
                columns[name] = where(slicing.is_in(users), columns[name])
        own = {key_column(index): cells[key_column(keys.index(name))] for index, name in enumerate(chosen)}
        own |= {name: cells[name] for name in (SLICING, *self.plan.layout, WIDTH) if name in cells}
        for name, values in own.items():
            column = table_column(name, self.metadata.losses)
            columns[column] = typed(values, column)
        description = Description(
            recipe=self.metadata,
            metrics=list(self.metrics),
            columns=list(columns),
            faults=[Problem.of(message) for message in messages],
            threshold_keys=chosen,
            column_names=_column_names(spec),
        )
        return description, list(columns.values())

    def select(self, cells: pl.LazyFrame, messages: Sequence[str]) -> tuple[Description, pl.LazyFrame]:
        """`table` for cells that are in Polars."""
        if self.plan.spec.task == "multilabel":
            # These checks need the dtypes of the rows, which the table does not keep.
            cells = with_sorted_labels(self.plan.spec, checked(self.plan, cells, messages))
        description, columns = self.table({name: pl.col(name) for name in cells.collect_schema()}, messages)
        return description, cells.select(map(pl.Expr.alias, columns, description.columns))

    def run(self) -> tuple[Description, pl.DataFrame]:
        """Read the rows, and give the table in Polars."""
        description, table = self.select(*self.source.store(self.plan))
        return description, collect(table)


def _threshold_keys(spec: EvalSpec) -> list[str]:
    tables = (model.threshold for model in spec.models if isinstance(model.threshold, ChosenThresholds))
    return list(dict.fromkeys(name for table in tables for name in table.keys))


def _column_names(spec: EvalSpec) -> dict[str, str]:
    columns = (spec.truth, *(column for model in spec.models for column in model.columns))
    return {
        expression_text(each.expr): each.name for each in columns if each and not each.expr.meta.is_column()
    }


def _every_metric(spec: EvalSpec) -> list[Metric]:
    """Every built-in metric of scores or numbers that suits these columns, with its default options."""
    records = [lookup(name) for name in metric_names()]
    if spec.task == "values":
        return [proxied("mean", metric("mean")).record if spec.models[0].proxy else lookup("mean")]
    if spec.task == "regression":
        return [record for record in records if record.reads == "numbers"]
    if spec.models[0].score is None or spec.truth is None or spec.task == "multilabel":
        return []
    return [record for record in records if record.takes_scores(of_each_class=spec.task == "multiclass")]


def _losses(spec: EvalSpec, named: Sequence[Metric] | None) -> list[Statistic]:
    found = (STATISTICS[record.statistic].of(record) for record in named or _every_metric(spec))
    stored = (each for each in dict.fromkeys(found) if each.name and not each.needs_rows)
    return [replace(statistic, is_optional=named is None and spec.task != "values") for statistic in stored]


def make_recipe(
    frame: object, source: Source, spec: EvalSpec, named: Sequence[Metric] | None, bins: int
) -> Recipe:
    """The recipe for what the `named` metrics need, or all metrics if it is None."""
    for name in spec.slicings.keys:
        if name.startswith(PREFIX):
            raise ValueError(
                Problem(
                    f"the key `{name}` in {arg('by')} starts with `{PREFIX}`, as a summary's own columns do",
                    "rename it",
                )
            )
    if spec.task == "multilabel" and not spec.models[0].predicts:
        raise ValueError(
            Problem(
                "a summary of several labels a row keeps the predicted labels and no scores",
                f"pass {arg('threshold=')}",
                f"pass {arg('y_pred=')}",
            )
        )
    needs_ranking = named is None or any(record.statistic == "score_counts" for record in named)
    is_binned = needs_ranking and spec.task == "binary" and spec.models[0].score is not None
    losses = _losses(spec, named)
    statistics: list[Statistic] = [ConfusionCounts(readings=frozenset([Inputs.NONE]))]
    if is_binned:
        statistics.append(ScoreCounts(binning=partial(score_bin, resolution=bins), has_many_bins=True))
    # A slicing whose keys another has too is rolled up from that one. Sorting gives the same numbers to the
    # slicings of two calls that list them differently.
    sets = tuple(sorted(tuple(sorted(keys)) for keys in set(groupings_of(spec.slicings.sets).values())))
    spec = replace(spec, slicings=replace(spec.slicings, sets=sets))
    plan = replace(make_plan(source, spec, [*statistics, *losses]), groupings={keys: keys for keys in sets})
    return Recipe(
        frame, source, plan, metadata_of(spec, losses, bins if is_binned else None, every_loss=named is None)
    )
