"""Count metrics of multilabel data.

The labels of a row are not independent, so their influences are added up before they are squared.
"""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import polars as pl

from polars_eval.core.arrays import Flags, Floats, quotient, sum_by
from polars_eval.inference import methods
from polars_eval.inference.design import design_effect
from polars_eval.inference.estimate import Estimate
from polars_eval.inference.influence import Influence
from polars_eval.inference.intervals import bessel_correction, student_dof
from polars_eval.inference.tolerances import QUOTIENT_ROUNDING
from polars_eval.metrics.confusion import (
    CELLS,
    ConfusionMetric,
    CountMetric,
)
from polars_eval.metrics.requests import MetricRequest
from polars_eval.spec.spec import EvalSpec
from polars_eval.statistics.counts.class_counts import sample_of_counts
from polars_eval.statistics.counts.confusion_counts import ConfusionCounts
from polars_eval.statistics.counts.label_counts import LISTED, has_label_sets
from polars_eval.statistics.counts.multiclass import estimate_classes
from polars_eval.statistics.counts.two_classes import apply_to_counts, estimate_two_classes
from polars_eval.statistics.sample import Sample


def _row_counts(sample: Sample, cells: pl.DataFrame) -> Floats:
    """The number of tp, fp, fn and tn labels in one row of each cell, by outcome and cell."""
    counts = [cells[cell].list.len().cast(pl.Float64).to_numpy() for cell in LISTED]
    return np.stack([*counts, len(sample.classes) - sum(counts)])


def _counts_of_cells(sample: Sample) -> Floats:
    return _row_counts(sample, sample.cells)


def _counts_of_used(sample: Sample) -> Floats:
    return (
        sample.shared(_counts_of_cells) if sample.used is sample.cells else _row_counts(sample, sample.used)
    )


def _kish(sizes: Floats | Flags, sample: Sample) -> Floats:
    """Kish's effective number of rows, with each row's weight multiplied by its size."""
    return quotient(sample.total(sizes * sample.weight) ** 2, sample.total(sizes * sizes * sample.sum_w2))


def _pooled(sample: Sample) -> Sample:
    """A binary sample with one observation for each label of each row."""
    counts, slices = _counts_of_used(sample), sample.used["slice"].to_numpy()

    def summed(values: Floats) -> Floats:
        return np.stack([sum_by(slices, count * values, sample.n_slices) for count in counts], axis=1)

    return sample_of_counts(sample, summed)


def _micro(metric: CountMetric, sample: Sample) -> Estimate:
    """A micro average: the binary estimate from the pooled counts, with each row as a cluster."""
    pooled = sample.shared(_pooled)
    estimate = estimate_two_classes(metric, pooled, {}, with_influence=True)
    counts, gradient = sample.shared(_counts_of_cells), np.zeros((len(CELLS), sample.n_slices))
    assert estimate.influence is not None
    gradient[pooled.outcomes, pooled.slices] = estimate.influence.values
    influence = np.zeros(sample.cells.height)
    for slopes, count in zip(gradient, counts, strict=True):
        influence += sample.of_cells(slopes) * count
    support = apply_to_counts(metric.support, counts)
    rows = _kish(support > 0, sample)
    squares = np.maximum(sample.variance(influence) * rows / np.maximum(rows - 1, 1), estimate.variance)
    effect = design_effect(estimate.variance, squares, estimate.n_effective, _kish(support, sample), 1.0)
    return replace(
        estimate,
        value=np.where(sample.total_weight > 0, estimate.value, np.nan),
        variance=estimate.variance * effect,
        n_effective=estimate.n_effective / effect,
        design_effect=effect,
        dof=np.where(rows > 1 + QUOTIENT_ROUNDING, student_dof(rows), 0.0),
        support=sample.n,
        influence=Influence.of_cells(influence, support > 0),
        largest_influence=None,
        counts_hits=False,
    )


def _over_rows(metric: CountMetric, request: MetricRequest, sample: Sample) -> Estimate:
    """An average over samples: the mean of the rows' own values, leaving out the undefined ones."""
    formula, used = metric.for_averaging(request.zero_division), sample.used
    values = apply_to_counts(formula, sample.shared(_counts_of_cells))
    lack_one = np.isnan(
        values if used is sample.cells else apply_to_counts(formula, _row_counts(sample, used))
    )
    counted, values = ~np.isnan(values), np.nan_to_num(values)
    total = sample.total(counted * sample.weight)
    value = quotient(sample.total(values * sample.weight), total)
    influence = np.nan_to_num(counted * (values - sample.of_cells(value)) / sample.of_cells(total))
    n = _kish(counted, sample)
    estimate = Estimate(
        value=value,
        variance=sample.variance(influence),
        n_effective=n,
        support=sample.n - sum_by(used["slice"].to_numpy(), lack_one * sample.rows_in(used), sample.n_slices),
        range=metric.range,
        method=None,
        influence=Influence.of_cells(influence, counted),
    )
    if metric.interval is None:
        return estimate
    if request.average is None:
        # An exact match is a hit or a miss of the whole row.
        return replace(estimate, method=methods.WILSON, counts_hits=True)
    correction = bessel_correction(n, 1.0)
    method = methods.BOUNDED_WILSON if np.isfinite(metric.range).all() else methods.STUDENT
    return replace(
        estimate,
        variance=estimate.variance * correction,
        correction=correction,
        dof=student_dof(n),
        method=replace(method, paired_mover=None),
    )


@dataclass(frozen=True, kw_only=True)
class LabelSetCounts(ConfusionCounts):
    """The confusion counts of rows that have several labels."""

    def needs_classes(self, request: MetricRequest, spec: EvalSpec) -> bool:
        return True

    def estimate(self, request: MetricRequest, sample: Sample) -> Estimate:
        if not has_label_sets(sample):
            # The sample is that of one label.
            return super().estimate(request, sample)
        metric, average = cast(ConfusionMetric, request.record).for_label_sets(request.average)
        if average == "micro":
            return _micro(metric, sample)
        if average == "samples":
            return _over_rows(metric, request, sample)
        over_labels = metric.averaged(average, request.zero_division)
        return estimate_classes(over_labels, sample, with_variance=self.with_variance)
