"""Summaries that stand in for the rows, add up, and are saved as small files."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from polars_eval.core.columns import IntoColumn
from polars_eval.core.errors import listed, plain_errors
from polars_eval.core.frames import EagerTable
from polars_eval.core.labels import Label, PosLabel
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
from polars_eval.summary.contents import OWN, Contents
from polars_eval.summary.inputs import Arguments, Inputs, IntoModels, WeightKind, resolve_inputs
from polars_eval.summary.recipe import recipe_of
from polars_eval.summary.rows import Needs, loss_name
from polars_eval.summary.tally import tally_rows
from polars_eval.summary.tasks import Task, settle_metrics
from polars_eval.summary.thresholds import IntoThreshold


class Summary:
    """Counts and sums that stand in for the rows. Make one with `summarize` or `read_summary`.

    Summaries add with `+` or `sum`, and `evaluate`, `fairness` and the tables take one in place of a frame.

    >>> frame = pl.DataFrame({"y": [1, 0, 1], "p": [1, 0, 0], "day": [1, 1, 2]})
    >>> pe.summarize(frame, "y", y_pred="p", by="day").filter(pl.col("day") < 2)
    <Summary of 2 rows in 2 cells: binary, keys ['day']>
    """

    def __init__(self, contents: Contents) -> None:
        self._contents = contents

    @property
    def keys(self) -> list[str]:
        """The columns that the summary can be sliced and filtered by."""
        return self._contents.keys

    def __repr__(self) -> str:
        rows = max(cells[f"{OWN}rows"].sum() for cells in self._contents.by_model().values())
        size = f"{rows:,} rows in {self._contents.cells.height:,} cells"
        return f"<Summary of {size}: {self._contents.recipe.task}, keys {self.keys}>"

    def __add__(self, other: "Summary") -> "Summary":
        if not isinstance(other, Summary):
            return NotImplemented
        return Summary(self._contents.plus(other._contents))

    def __radd__(self, other: int) -> "Summary":
        """`sum` starts from 0."""
        return self if other == 0 else NotImplemented

    def filter(self, *predicates: pl.Expr, **constraints: Any) -> "Summary":
        """The summary of only the rows whose keys match, as with `DataFrame.filter`."""
        if not all(isinstance(predicate, pl.Expr) for predicate in predicates):
            raise TypeError('`filter` takes expressions over the keys, such as `pl.col("day") > start`')
        read = (name for predicate in predicates for name in predicate.meta.root_names())
        for name in (*constraints, *read):
            if name not in self.keys:
                raise ValueError(
                    f"the summary has no key `{name}`, only {listed(self.keys)}; "
                    "filter the rows and summarize again, or add the column to `by`"
                )
        return Summary(replace(self._contents, cells=self._contents.cells.filter(*predicates, **constraints)))

    def write_parquet(self, path: stored.PathLike) -> None:
        """Save the summary. An existing file is replaced only once the new one is whole."""
        stored.write(path, self._contents)


def contents_of(frame: object) -> Contents | None:
    """What `frame` holds, if it is a `Summary`."""
    return frame._contents if isinstance(frame, Summary) else None


def read_summary(path: stored.PathLike) -> Summary:
    """Open a summary that `Summary.write_parquet` saved.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     pe.summarize({"y": [1, 0], "p": [1, 1]}, "y", y_pred="p").write_parquet(f"{folder}/day.parquet")
    ...     summary = pe.read_summary(f"{folder}/day.parquet")
    >>> pe.evaluate(summary, metrics="precision")["value"].to_list()
    [0.5]
    """
    return Summary(stored.read(path))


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


def _needs(inputs: Inputs, task: Task, named: Sequence[MetricRequest] | None, bins: int) -> Needs:
    """What serves the `named` metrics, or every metric if none were named."""
    records = [request.record for request in named or []]
    losses = _every_loss(inputs, task) if named is None else [r for r in records if isinstance(r, LossMetric)]
    ranks = named is None or any(isinstance(record, RankingMetric) for record in records)
    binned = ranks and task == "binary" and inputs.models[0].score is not None
    return Needs(
        task,
        {loss_name(record): record for record in losses},
        (lambda score: score_bin(score.expr, bins)) if binned else None,
        optional_losses=named is None,
    )


def _by_every_key(inputs: Inputs) -> Inputs:
    """A summary has one slicing, from which all coarser ones follow."""
    for name in inputs.slicings.keys:
        if name.startswith(OWN):
            raise ValueError(
                f"the key `{name}` in `by` starts with `{OWN}`, as a summary's own columns do; rename it"
            )
    return replace(inputs, slicings=replace(inputs.slicings, sets=(tuple(inputs.slicings.keys),)))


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
    confidence_level(confidence)
    whole_number("seed", seed, 0)
    bins = whole_number("bins", bins)
    if cluster is not None or exact:
        what = "`exact=True`" if exact else "`cluster`"
        raise ValueError(
            f"{what} needs the rows, which a summary does not keep; pass them to `evaluate` instead"
        )
    arguments = Arguments(
        y_true, y_pred, y_score, threshold, by, pos_label, labels, from_logits, sample_weight, weight_kind
    )
    inputs = _by_every_key(resolve_inputs(frame, arguments, ()))
    asked = parse_metrics(metrics)
    task, settled = settle_metrics(inputs, asked, task, average, zero_division, per_class=per_class)
    requests = []
    for name, request in settled.items():
        reason = needs_rows(request, inputs)
        if reason is None and isinstance(request, MetricRequest):
            requests.append(request)
        elif asked:
            raise ValueError(
                f"the metric `{name}` is {reason} and needs the rows; pass them to `evaluate` instead"
            )
    needs, dtype = _needs(inputs, task, requests if asked else None, bins), class_dtype(inputs, task)
    with plain_errors():
        narrowed, tallies = tally_rows(inputs, needs)
        code_labels(narrowed, tallies, task, dtype)
    recipe = recipe_of(inputs, narrowed.reading.labels, needs, bins)
    is_own_choice = (asked or average is not None or zero_division is not None) and not per_class
    kept = [request.as_json() for request in requests] if is_own_choice else []
    return Summary(Contents.of(tallies, recipe, kept))
