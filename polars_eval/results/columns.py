"""The columns of the estimates table, which `evaluate` returns, and how a kernel fills them."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy

import numpy as np
import polars as pl

from polars_eval.core.arrays import Flags, Floats, Numbers, quotient
from polars_eval.inference.design import Design
from polars_eval.inference.estimate import Estimate
from polars_eval.metrics.records import DIRECTION, MAXIMUM, MINIMUM, Metric
from polars_eval.metrics.requests import MetricRequest
from polars_eval.results.notes import Note
from polars_eval.statistics.sample import Sample

LEADING: dict[str, pl.DataType] = {
    "metric": pl.String(),
    "value": pl.Float64(),
    "low": pl.Float64(),
    "high": pl.Float64(),
}
DETAILS: dict[str, pl.DataType] = {
    "n": pl.Int64(),
    "n_missing": pl.Int64(),
    "support": pl.Int64(),
    "std_error": pl.Float64(),
    "confidence": pl.Float64(),
    "interval_method": pl.String(),
    "note": pl.String(),
}
ERROR_BOUND = "error_bound"
# The number of comparisons that the bound which shows a gap is corrected for.
COMPARISONS = "n_comparisons"
# With `on`: the number of examples, missing or not, and the share of them that is missing.
ABOUT_EXAMPLES: dict[str, pl.DataType] = {"n_examples": pl.Int64(), "missing_share": pl.Float64()}
# An unbounded end of a metric's range is null.
ABOUT_METRIC: dict[str, pl.DataType] = {DIRECTION: pl.String(), MINIMUM: pl.Float64(), MAXIMUM: pl.Float64()}


class Notes:
    """An optional text for each slice, stored as integer codes so that no Python loops over the slices.

    Code 0 stands for the default `text`. The attribute `always` is appended to the text of every slice.
    """

    def __init__(self, n_slices: int, text: str | None = None) -> None:
        self._texts = [text]
        self.codes, self.always = np.zeros(n_slices, np.int64), ""

    def add(self, note: Note | str, where: Flags | bool = True, *details: object) -> None:
        """Set a text, or a note with its `details`, for the slices in `where` that have no text yet."""
        if np.count_nonzero(where):
            self.codes[where & (self.codes == 0)] = len(self._texts)
        self._texts.append(note.value.format(*details) if isinstance(note, Note) else note)

    def first_of(self, codes: Floats) -> "Notes":
        """Combine several notes that have the same texts as these, keeping the earliest text for each slice.

        `codes` has one row for each of the notes, and one column for each slice.
        """
        found, no_text = deepcopy(self), len(self._texts)
        found.codes = np.where(codes == 0, no_text, codes).min(0).astype(np.int64) % no_text
        return found

    def followed_by(self, note: Note, where: Flags) -> "Notes":
        """These notes, with `note` after any other in the slices `where`. Nothing can be added afterwards."""
        found, texts = Notes(0), self.texts
        found._texts = texts + [_followed(own, note.text()) for own in texts]
        found.codes = self.codes + where * len(texts)
        return found

    def with_all(self, texts: Iterable[tuple[Flags, str]]) -> "Notes":
        for where, text in texts:
            self.add(text, where)
        return self

    @property
    def texts(self) -> list[str | None]:
        """The text of each code, with `always` appended."""
        return [_followed(text, self.always) for text in self._texts]


def _followed(*texts: str | None) -> str | None:
    return "; ".join(filter(None, texts)) or None


# One metric's columns by name. A column that is missing is null.
Columns = dict[str, Numbers | Notes]


def stack_metrics(
    n_slices: int, metrics: Mapping[str, Columns], schema: Mapping[str, pl.DataType]
) -> pl.DataFrame:
    """Combine the metrics' columns into a table with one row for each slice and metric. NaN becomes null."""
    names = pl.Series("metric", list(metrics), pl.String).gather(np.tile(np.arange(len(metrics)), n_slices))
    others = (
        _stacked_column(name, dtype, [columns.get(name) for columns in metrics.values()], n_slices)
        for name, dtype in schema.items()
        if name != "metric"
    )
    return pl.DataFrame([names, *others])


def _stacked_column(
    name: str, dtype: pl.DataType, parts: Sequence[Numbers | Notes | None], n_slices: int
) -> pl.Series:
    """One column of the table, from each metric's part of it. A part that is None gives nulls."""
    if dtype == pl.String:
        codes, texts = np.zeros((n_slices, len(parts)), np.uint32), list[str | None]([None])
        for index, part in enumerate(parts):
            if isinstance(part, Notes):
                codes[:, index] = part.codes + len(texts)
                texts += part.texts
        return pl.Series(name, texts, dtype)[codes.ravel()]
    values = np.empty((n_slices, len(parts)))
    for index, part in enumerate(parts):
        assert not isinstance(part, Notes)
        values[:, index] = np.nan if part is None else part
    if dtype == pl.Float64:
        return pl.Series(name, values.ravel(), nan_to_null=True)
    # Frequency weights need not be whole.
    return pl.Series(name, values.ravel().round().astype(np.int64))


def count_columns(sample: Sample, left_out: Numbers = 0.0, declined: Numbers = 0.0) -> dict[str, Floats]:
    """How many rows are used and missing. The metric is null on `left_out` rows, by choice on `declined`."""
    columns = {"n": sample.n - left_out, "n_missing": sample.n_missing + left_out - declined}
    if sample.has_examples:
        total, missing = sample.examples
        missing = missing + (total - missing) * np.nan_to_num((left_out - declined) / sample.n)
        columns |= {"n_examples": total, "missing_share": quotient(missing, total)}
    return columns


def common_columns(sample: Sample, confidence: float | None, metric: Metric | None) -> Columns:
    """The columns that do not depend on the metric's value. `metric` is None for a user's expression."""
    low, high = (
        end if np.isfinite(end) else np.nan for end in (metric.range if metric else (np.inf, np.inf))
    )
    return {
        "support": sample.n,
        "confidence": confidence or np.nan,
        DIRECTION: Notes(sample.n_slices, metric.direction if metric else "neither"),
        MINIMUM: low,
        MAXIMUM: high,
    }


def why_undefined(request: MetricRequest, sample: Sample, *estimates: Estimate) -> Notes:
    """Start a metric's notes, with the reason for each undefined value."""
    notes = Notes(sample.n_slices)
    undefined = np.any([np.isnan(estimate.value) for estimate in estimates], axis=0)
    notes.add(Note.NO_ROWS, undefined & (sample.total_weight == 0))
    for estimate in estimates:
        notes.add(Note.VALUE_OVERFLOWS, undefined & estimate.overflows)
    for estimate in estimates:
        notes.add(Note.NULL_FUNCTION, undefined & (estimate.left_out == sample.n))
    if sample.spec.models[0].proxy is not None:
        notes.add(Note.UNEVEN_LABELS, undefined & (estimates[0].support > 0))
    notes.add(Note.UNDEFINED, undefined, request.record.undefined)
    of_both = (
        sample.spec.scores_each_class
        and sample.spec.task != "multilabel"
        and len(sample.classes) == 2
        and sample.table.schema["true"] != pl.Boolean
    )
    if of_both and request.record.is_asymmetric and request.average is None:
        notes.always = Note.BOTH_CLASSES.text()
    return notes


def why_no_interval(notes: Notes, request: MetricRequest, *estimates: Estimate) -> None:
    notes.add(Note.GROWS_WITH_SAMPLE, estimates[0].method is None, request.record.name)
    for estimate in estimates:
        notes.add(Note.INTERVAL_OVERFLOWS, estimate.overflows)
        why = Note.DOMINATED if request.record.reads == "numbers" else Note.RARE_CLASSES
        notes.add(why, estimate.is_unreliable)


def with_zero_division(value: Floats, request: MetricRequest) -> Floats:
    return value if request.zero_division is None else np.where(np.isnan(value), request.zero_division, value)


def value_columns(
    request: MetricRequest, sample: Sample, estimate: Estimate, confidence: float | None
) -> tuple[Columns, Notes]:
    """All of a metric's columns except those of its interval, and its `note` column separately."""
    notes, value = why_undefined(request, sample, estimate), with_zero_division(estimate.value, request)
    if confidence is not None:
        why_no_interval(notes, request, estimate)
    is_binned = np.ndim(estimate.error_bound) > 0
    return {
        **common_columns(sample, confidence, request.record),
        **count_columns(sample, estimate.left_out, estimate.declined),
        "value": value,
        "support": estimate.support,
        "note": notes,
        ERROR_BOUND: np.where(
            np.isfinite(estimate.value if is_binned else value), estimate.error_bound, np.nan
        ),
    }, notes


def interval_columns(
    estimate: Estimate, design: Design, confidence: float, notes: Notes, shared: Flags | bool = False
) -> Columns:
    """The columns of the interval, if the metric has one. `shared` marks slices that share clusters."""
    method = estimate.method
    if method is None:
        return {}
    estimate = design.with_clusters(estimate)
    low, high = (np.where(estimate.overflows, np.nan, end) for end in estimate.interval(confidence))
    has_interval = ~np.isnan(low)
    methods = [
        (has_interval & where, name)
        for where, name in filter(None, [method.exception, (has_interval, method.name)])
    ]
    notes.add(Note.LONE_UNIT, design.has_lone_unit & ~has_interval)
    notes.add(Note.ONE_CLUSTER, np.less(estimate.dof, 1) & design.is_clustered)
    notes.add(Note.TOO_FEW_ROWS, ~has_interval)
    notes.add(Note.SHARED_CLUSTERS, shared)
    notes.add(Note.UNBOUNDED, np.isinf(high - low))
    return {
        "low": low,
        "high": high,
        "std_error": np.where(has_interval, estimate.std_error, np.nan),
        "interval_method": Notes(design.n_slices).with_all(design.named(methods)),
    }
