"""Estimates of one metric in parts of a table, in the form that the test against the rest reads."""

from dataclasses import dataclass, replace

import numpy as np

from polars_eval.core.arrays import Floats
from polars_eval.core.caching import cached_property
from polars_eval.engine.plan import Plan
from polars_eval.inference.estimate import Estimate
from polars_eval.inference.intervals import critical_value
from polars_eval.inference.methods import METHODS, share_trials
from polars_eval.metrics.requests import MetricRequest
from polars_eval.search.rest_test import SliceStatistics
from polars_eval.statistics.counts.label_counts import has_label_sets
from polars_eval.statistics.sample import Sample


def _variance_from_interval(estimate: Estimate) -> Floats:
    """The variance that the width of the interval implies, if that is larger than the estimate's own.

    In a small slice, a metric can be biased and skewed, and only its interval allows for that.
    The bias shows most at a low confidence level and the skew at a high one, so both are tried.
    """
    variance, estimate = estimate.variance, replace(estimate, is_unreliable=False)
    for confidence in (0.8, 0.999):
        low, high = estimate.interval(confidence)
        error = np.fmax(high - estimate.value, estimate.value - low) / critical_value(confidence)
        variance = np.fmax(variance, np.where(np.isfinite(error), error**2, 0.0))
    # Classes of one row could move a macro average by anything up to their share: a uniform error.
    return variance + estimate.rare_share**2 / 12


@dataclass(frozen=True, eq=False)
class RestComparison:
    """Estimates and tests of one metric in parts of the sample `whole`."""

    whole: Sample
    plan: Plan
    request: MetricRequest

    @cached_property
    def is_share(self) -> bool:
        """Whether the metric is a proportion of rows. For some metrics that depends on the data."""
        if self.request.record.reads == "rows" and self.request.record.statistic == "moments":
            method = self.plan.estimate(self.request, self.whole).method
            return bool(method and method.exception and method.exception[0].all())
        if has_label_sets(self.whole):
            return bool(self.plan.estimate(self.request, self.whole).counts_hits)
        return self.request.record.interval == "wilson" and self.request.average is None

    @cached_property
    def _is_biased(self) -> bool:
        """Whether the metric is an average over classes or a calibration error, which small slices bias."""
        record, has_many_classes = self.request.record, len(self.whole.classes) > 2
        is_over_classes = has_label_sets(self.whole) or self.request.average or has_many_classes
        is_averaged = bool(is_over_classes) and (record.reads == "labels" or record.is_ranking)
        method = METHODS.get(str(record.interval))
        return (is_averaged and not self.is_share) or (method is not None and method.is_norm)

    def estimate(self, sample: Sample) -> tuple[Estimate, SliceStatistics]:
        estimate = sample.design.with_clusters(self.plan.estimate(self.request, sample))
        n = share_trials(estimate) if self.is_share else estimate.n_effective
        variance, dof = estimate.variance, estimate.dof
        if estimate.method is not None and estimate.method.rests_on_rarer_class:
            # The variance rests on the rarer class, which has about a quarter of the balanced size.
            dof = np.minimum(dof, np.maximum(n / 4, 1.0))
        if self._is_biased:
            # The effective size of an average over classes depends on the slice's observed errors, so it
            # would be misled by the same chance that the test has to allow for.
            n, variance = sample.n_effective, _variance_from_interval(estimate)
        weight = sample.total_weight * estimate.support / sample.n
        return estimate, SliceStatistics(estimate.value, variance, n, np.broadcast_to(dof, n.shape), weight)
