"""Summaries that stand in for the rows, add up, and are saved as small files."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import reduce
from typing import Any

import polars as pl

from polars_eval.core.columns import Column, IntoColumn
from polars_eval.core.errors import listed, plain_errors
from polars_eval.core.frames import EagerTable
from polars_eval.core.labels import Label, PosLabel, is_text
from polars_eval.core.options import confidence_level, whole_number
from polars_eval.core.slices import By
from polars_eval.metrics.confusion import Average
from polars_eval.metrics.curve import RankingMetric
from polars_eval.metrics.records import lookup, metric_names
from polars_eval.metrics.requests import IntoMetrics, MetricRequest, parse_metrics
from polars_eval.metrics.row_loss import LossMetric, RegressionMetric, ScoreMetric
from polars_eval.summary import stored
from polars_eval.summary.bins import RESOLUTION, score_bin
from polars_eval.summary.classes import class_dtype, code_labels
from polars_eval.summary.inputs import Arguments, Inputs, IntoModels, WeightKind, resolve_inputs
from polars_eval.summary.narrowing import key_column
from polars_eval.summary.recipe import Recipe, recipe_of
from polars_eval.summary.rows import Needs, loss_name
from polars_eval.summary.tally import Tally, merge_cells, tally_rows
from polars_eval.summary.tasks import Task, settle_metrics
from polars_eval.summary.thresholds import MODEL, IntoThreshold

# Marks the summary's own columns, beside the user's keys.
_OWN = "__"


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """Counts and sums that stand in for the rows. Make one with `summarize` or `read_summary`.

    Summaries add with `+` or `sum`, and `evaluate`, `fairness` and the tables take one in place of a frame.
    """

    _cells: pl.DataFrame
    _recipe: Recipe
    _metrics: list[dict[str, Any]]
    _unusable: dict[str, str]

    @property
    def keys(self) -> list[str]:
        """The columns that the summary can be sliced and filtered by."""
        return [MODEL] * self._recipe.several_models + self._recipe.by

    def __repr__(self) -> str:
        rows = self._cells[f"{_OWN}rows"].sum() // len(self._recipe.y_pred)
        return f"<Summary of {rows:,} rows in {self._cells.height:,} cells: {self._recipe.task}, keys {self.keys}>"

    def __add__(self, other: "Summary") -> "Summary":
        if not isinstance(other, Summary):
            return NotImplemented
        if differences := self._recipe.differences(other._recipe):
            raise ValueError(
                f"these summaries do not add, because they differ in {' and '.join(differences)}; "
                "summarize both with the same arguments"
            )
        cells = _stacked(self._cells, other._cells.select(self._cells.columns))
        names = {name: key_column(place) for place, name in enumerate(self.keys)} | _own_names(cells.columns)
        cells = merge_cells(cells.rename(names)).rename({new: old for old, new in names.items()})
        return replace(self, _cells=cells, _unusable=other._unusable | self._unusable)

    def __radd__(self, other: int) -> "Summary":
        """`sum` starts from 0."""
        return self if other == 0 else NotImplemented

    def filter(self, *predicates: pl.Expr, **constraints: Any) -> "Summary":
        """The summary of only the rows whose keys match, as with `DataFrame.filter`."""
        for name in [
            *constraints,
            *(name for predicate in predicates for name in predicate.meta.root_names()),
        ]:
            if name not in self.keys:
                raise ValueError(
                    f"the summary has no key `{name}`, only {listed(self.keys)}; filter the rows and summarize "
                    "again, or add the column to `by`"
                )
        return replace(self, _cells=self._cells.filter(*predicates, **constraints))

    def write_parquet(self, path: stored.PathLike) -> None:
        """Save the summary. An existing file is replaced only once the new one is whole."""
        description = {"recipe": asdict(self._recipe), "metrics": self._metrics, "unusable": self._unusable}
        stored.write(path, self._cells, description)


def _own_names(columns: Iterable[str]) -> dict[str, str]:
    return {name: name.removeprefix(_OWN) for name in columns if name.startswith(_OWN)}


def _kind(dtype: pl.DataType) -> object:
    return "text" if is_text(dtype) else "number" if dtype.is_numeric() else dtype.base_type()


def _stacked(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    """Engines give one column different widths and string types, which add; other differences do not."""
    as_text = []
    for name, ours in first.schema.items():
        theirs = second.schema[name]
        if pl.Null not in (ours, theirs) and _kind(ours) != _kind(theirs):
            column = {f"{_OWN}true": "y_true", f"{_OWN}pred": "y_pred"}.get(name, name)
            raise ValueError(
                f"these summaries do not add, because `{column}` has type {ours} in one and {theirs} in the "
                "other; cast it to one type and summarize again"
            )
        as_text += [name] if ours != theirs and is_text(ours) else []
    return pl.concat(
        [cells.cast(dict.fromkeys(as_text, pl.String)) for cells in (first, second)], how="vertical_relaxed"
    )


def summary_tallies(summary: Summary, keys: Iterable[Column]) -> list[Tally]:
    """The cells of each model, with only these keys."""
    cells, recipe = summary._cells, summary._recipe
    columns = [key.expr.alias(key_column(place)) for place, key in enumerate(keys)]
    columns += [pl.col(name).alias(own) for name, own in _own_names(cells.columns).items()]
    parts = {
        name: cells.filter(pl.col(MODEL) == name) if recipe.several_models else cells
        for name in recipe.y_pred
    }
    kept = {name: part for name, part in parts.items() if part.height} or parts
    return [
        Tally(name, merge_cells(part.select(columns)), unusable=summary._unusable)
        for name, part in kept.items()
    ]


def read_summary(path: stored.PathLike) -> Summary:
    """Open a summary that `Summary.write_parquet` saved."""
    cells, description = stored.read(path)
    try:
        summary = Summary(
            cells, Recipe(**description["recipe"]), description["metrics"], description["unusable"]
        )
    except (KeyError, TypeError) as error:
        raise stored.damaged(path) from error
    if not {*summary.keys, f"{_OWN}true", f"{_OWN}rows"} <= set(cells.columns):
        raise stored.damaged(path)
    return summary


def needs_rows(request: MetricRequest | pl.Expr, inputs: Inputs) -> str | None:
    """What about a metric no summary can hold, if anything."""
    if isinstance(request, pl.Expr):
        return "your own expression"
    if isinstance(request.record, LossMetric) and request.record.reduction == "median":
        return "a median"
    if (
        isinstance(request.record, RankingMetric)
        and inputs.models[0].has_class_scores
        and not inputs.reading.pos_label
    ):
        return "a ranking of class scores"
    return None


def _every_loss(inputs: Inputs, task: Task) -> list[LossMetric]:
    """Each built-in loss that these columns allow, with its default options."""
    model, records = inputs.models[0], [lookup(name) for name in metric_names()]
    if task == "regression":
        return [r for r in records if isinstance(r, RegressionMetric) and r.reduction != "median"]
    if model.score is None or inputs.truth is None:
        return []
    return [r for r in records if isinstance(r, ScoreMetric) and (r.of_one or task == "multiclass")]


def summarize(
    frame: pl.LazyFrame | EagerTable,
    y_true: IntoColumn | None = None,
    *,
    y_pred: IntoModels | None = None,
    y_score: IntoModels | None = None,
    threshold: IntoThreshold = None,
    metrics: IntoMetrics = None,
    by: By = None,
    task: Task | None = None,
    per_class: bool = False,
    pos_label: PosLabel = None,
    average: Average | None = None,
    labels: Sequence[Label] | None = None,
    zero_division: float | None = None,
    from_logits: bool = False,
    sample_weight: IntoColumn | None = None,
    weight_kind: WeightKind = "sampling",
    cluster: IntoColumn | None = None,
    confidence: float | None = 0.95,
    seed: int = 0,
    exact: bool | None = None,
    bins: int = RESOLUTION,
) -> Summary:
    """Read the rows once, and keep what `evaluate` needs of them. It takes `evaluate`'s arguments.

    Without `metrics` the summary serves every built-in metric that needs no rows; with them it holds the
    counts and only those losses and scores. `bins` is how many score bins there are to a unit of the logit:
    more give a smaller `error_bound` and a larger summary. `confidence` and `seed` matter only in `evaluate`.

    >>> monday = pe.summarize({"y": [1, 0], "s": [0.9, 0.6]}, "y", y_score="s", threshold=0.5)
    >>> tuesday = pe.summarize({"y": [1, 0], "s": [0.7, 0.2]}, "y", y_score="s", threshold=0.5)
    >>> pe.evaluate(monday + tuesday, metrics=["accuracy", "roc_auc"])["value"].to_list()
    [0.75, 1.0]
    """
    confidence_level(confidence), whole_number("seed", seed, 0), whole_number("bins", bins)
    if cluster is not None or exact:
        what = "`exact=True`" if exact else "`cluster`"
        raise ValueError(
            f"{what} needs the rows, which a summary does not keep; pass them to `evaluate` instead"
        )
    arguments = Arguments(
        y_true, y_pred, y_score, threshold, by, pos_label, labels, from_logits, sample_weight, weight_kind
    )
    inputs = resolve_inputs(frame, arguments, ())
    for name in inputs.slicings.keys:
        if name.startswith(_OWN):
            raise ValueError(
                f"the key `{name}` in `by` starts with `{_OWN}`, as a summary's own columns do; rename it"
            )
    task, settled = settle_metrics(
        inputs, parse_metrics(metrics), task, average, zero_division, per_class=per_class
    )
    requests = []
    for name, request in settled.items():
        if (what := needs_rows(request, inputs)) and metrics is not None:
            raise ValueError(
                f"the metric `{name}` is {what} and needs the rows; pass them to `evaluate` instead"
            )
        requests += [request] if isinstance(request, MetricRequest) and not what else []
    records = [request.record for request in requests]
    chosen = (
        _every_loss(inputs, task) if metrics is None else [r for r in records if isinstance(r, LossMetric)]
    )
    losses = {loss_name(record): record for record in chosen}
    ranks = task == "binary" and inputs.models[0].score is not None
    binned = ranks and (metrics is None or any(isinstance(record, RankingMetric) for record in records))
    needs = Needs(
        task, losses, (lambda s: score_bin(s.expr, bins)) if binned else None, optional_losses=metrics is None
    )
    dtype = class_dtype(inputs, task)
    with plain_errors():
        narrowed, tallies = tally_rows(inputs, needs)
        code_labels(narrowed, tallies, task, dtype)
    recipe = recipe_of(
        replace(inputs, reading=inputs.reading._replace(labels=narrowed.reading.labels)),
        task,
        bins if binned else None,
        losses,
    )
    keys = {key_column(place): name for place, name in enumerate(recipe.by)}
    parts = [
        tally.cells.select(
            *([pl.lit(tally.model).alias(MODEL)] if inputs.several else []),
            *(pl.col(column).alias(name) for column, name in keys.items()),
            pl.exclude(*keys).name.prefix(_OWN) if keys else pl.all().name.prefix(_OWN),
        )
        for tally in tallies
    ]
    cells = reduce(_stacked, parts)
    unusable = {name: message for tally in tallies for name, message in tally.unusable.items()}
    is_own_choice = metrics is not None or average is not None or zero_division is not None
    kept = [request.as_json() for request in requests] if is_own_choice and not per_class else []
    return Summary(cells.sort(pl.all()), recipe, kept, unusable)
