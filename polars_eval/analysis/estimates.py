"""The estimates table: its columns, and one sample's rows of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval.analysis.fits import Fitter
from polars_eval.analysis.fits.fit import Fit
from polars_eval.analysis.uncertainty import Design, interval
from polars_eval.core import limits
from polars_eval.metrics.requests import MetricRequest
from polars_eval.stats.intervals import Floats
from polars_eval.summary.sample import Sample

LEADING: dict[str, pl.DataType] = {
    "metric": pl.String(),
    "value": pl.Float64(),
    "low": pl.Float64(),
    "high": pl.Float64(),
}
ESTIMATES: dict[str, pl.DataType] = LEADING | {
    "n": pl.Int64(),
    "n_missing": pl.Int64(),
    "support": pl.Int64(),
    "std_error": pl.Float64(),
    "confidence": pl.Float64(),
    "interval_method": pl.String(),
    "note": pl.String(),
}
ERROR_BOUND = "error_bound"

SHARED_CLUSTERS = "a cluster lies in several slices, so the slices are not independent"


class Words:
    """A text for each slice, kept as small numbers so that many slices cost no Python."""

    def __init__(self, size: int) -> None:
        self.texts: list[str | None] = [None]
        self.codes = np.zeros(size, np.int64)

    def say(self, text: str, where: NDArray[np.bool_] | bool = True) -> None:
        """Give `text` to the slices in `where` that have none yet."""
        self.codes[where & (self.codes == 0)] = len(self.texts)
        self.texts.append(text)


Columns = dict[str, Floats | Words]


def stack_metrics(size: int, metrics: Mapping[str, Columns]) -> pl.DataFrame:
    """One row for each slice and metric, with NaN as null."""
    names = list(metrics)
    table: dict[str, Any] = {
        "slice": np.repeat(np.arange(size), len(names)),
        "metric": pl.Series(names).gather(np.tile(np.arange(len(names)), size)),
    }
    for column in next(iter(metrics.values())):
        parts = [columns[column] for columns in metrics.values()]
        if words := [part for part in parts if isinstance(part, Words)]:
            starts = np.cumsum([0, *(len(part.texts) for part in words)])
            codes = np.stack([part.codes + start for part, start in zip(words, starts, strict=False)], axis=1)
            table[column] = pl.Series(
                [text for part in words for text in part.texts], dtype=pl.String
            ).gather(codes.ravel())
        else:
            table[column] = pl.Series(np.stack(parts, axis=1).ravel(), nan_to_null=True)  # type: ignore[arg-type]
    return pl.DataFrame(table)


def note_undefined(note: Words, request: MetricRequest, value: Floats, sample: Sample) -> None:
    note.say("undefined: no row counts", np.isnan(value) & (sample.total("weight") == 0))
    note.say(f"undefined: {request.record.undefined}", np.isnan(value))


def admits_no_interval(request: MetricRequest) -> str:
    return f"no interval: {request.record.name} is a total or a maximum, and grows with the sample"


def with_zero_division(value: Floats, request: MetricRequest) -> Floats:
    return value if request.zero_division is None else np.where(np.isnan(value), request.zero_division, value)


@dataclass(frozen=True)
class Estimator:
    """The options of a call that shape its estimates. `slices` counts those of all its slicings."""

    confidence: float | None
    seed: int
    exact: bool
    slices: int

    def _blank(self, sample: Sample, value: Floats) -> Columns:
        nothing = np.full(sample.size, np.nan)
        return {
            "value": value,
            "low": nothing,
            "high": nothing,
            "n": sample.counted,
            "n_missing": sample.missing,
            "support": sample.counted,
            "std_error": nothing,
            "confidence": np.full(sample.size, self.confidence or np.nan),
            "interval_method": Words(sample.size),
            "note": Words(sample.size),
            ERROR_BOUND: value * 0.0,
        }

    def of_expression(self, sample: Sample, value: Floats) -> Columns:
        note = Words(sample.size)
        note.say("undefined: your expression gave no number", np.isnan(value))
        if sample.coded.inputs.weight is not None:
            note.say("no interval: this is your own expression, to which `sample_weight` is not applied")
        if self.confidence is not None:
            note.say("no interval: this is your own expression")
        return self._blank(sample, value) | {"note": note}

    def of_metrics(
        self, sample: Sample, requests: Sequence[MetricRequest], shared: Design
    ) -> dict[str, Columns]:
        """`shared` is the design by whole slices, which says whether they have clusters in common."""
        fitter, design = (
            Fitter(sample, exact=self.exact),
            shared if shared.sample is sample else Design(sample),
        )
        overlapping = np.repeat(shared.shares_clusters(), sample.size // max(shared.sample.size, 1))
        return {request.name: self._of_metric(request, fitter, design, overlapping) for request in requests}

    def _why_no_interval(self, request: MetricRequest, fit: Fit) -> str | None:
        limit = limits.RESAMPLED_SLICES
        if fit.is_resampled and self.slices > limit.value:
            return (
                f"no interval: {self.slices:,} slices are past the limit of {limit.value:,} for resampling; "
                f"slice by fewer keys, or {limit.how_to_raise}"
            )
        return admits_no_interval(request) if fit.limits is None else None

    def _of_metric(
        self, request: MetricRequest, fitter: Fitter, design: Design, overlapping: NDArray[np.bool_]
    ) -> Columns:
        sample, fit = fitter.sample, fitter.fit(request)
        note, method = Words(sample.size), Words(sample.size)
        note_undefined(note, request, fit.value, sample)
        columns = self._blank(sample, with_zero_division(fit.value, request))
        columns.update(support=fit.support, note=note, interval_method=method)
        if fit.error_bound is not None:
            columns[ERROR_BOUND] = np.where(np.isnan(fit.value), np.nan, fit.error_bound)
        if self.confidence is None:
            return columns
        if reason := self._why_no_interval(request, fit):
            note.say(reason)
            return columns
        spread = design.spread(fit)
        low, high = interval(fit, spread, self.confidence, self.seed)
        method.say(f"{fit.method}{design.suffix}", ~np.isnan(low))
        note.say("no interval: there is only one cluster", spread.dof < 1)
        note.say("no interval: there are too few rows", np.isnan(low))
        note.say(SHARED_CLUSTERS, overlapping)
        note.say("unbounded: the rows are too few or too alike to set a limit", np.isinf(high - low))
        columns.update(
            low=low, high=high, std_error=np.where(np.isnan(low), np.nan, np.sqrt(spread.variance))
        )
        return columns
