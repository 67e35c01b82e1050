"""From a fit to its interval: allowing for clusters, and saying why an interval is absent."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_eval.analysis.fits.fit import Fit, Noise
from polars_eval.stats.clusters import Clusters
from polars_eval.stats.intervals import Bounds, Floats, critical_value
from polars_eval.summary.sample import Sample


class Spread(NamedTuple):
    """A fit's variance, effective size and degrees of freedom under the sample's design."""

    variance: Floats
    size: Floats
    inflation: Floats
    dof: Floats


@dataclass(frozen=True, eq=False)
class Design:
    """How a sample's rows were drawn: independently, or in clusters."""

    sample: Sample

    @cached_property
    def clusters(self) -> Clusters | None:
        if self.sample.coded.inputs.cluster is None:
            return None
        return Clusters(self.sample.row_slices, self.sample.rows["cluster"], self.sample.size)

    @property
    def suffix(self) -> str:
        """What the name of an interval method gains."""
        return ", weighted" * self.sample.has_sampling_weights + ", clustered" * (self.clusters is not None)

    def shares_clusters(self) -> NDArray[np.bool_]:
        """The slices that have a cluster in common with another slice."""
        return (
            np.zeros(self.sample.size, np.bool_)
            if self.clusters is None
            else self.clusters.shared_between_groups
        )

    def independent_variance(self, influence: Floats) -> Floats:
        return self.sample.row_total(influence**2 * self.sample.row_column("spread"))

    def spread(self, fit: Fit) -> Spread:
        """With clusters, the variance is that of their summed influences, but no less than without them."""
        dof, ones = np.broadcast_to(fit.dof, fit.value.shape), np.ones(self.sample.size)
        if self.clusters is None:
            return Spread(fit.variance, fit.size, ones, dof)
        weight, influence = self.sample.row_column("weight"), fit.influence()
        groups = [weight * mask for mask in fit.behind()] if fit.behind else [weight]
        count = self.clusters.count(sum(groups, 0 * weight))
        size = np.fmin(fit.size, np.fmin.reduce([self.clusters.effective_count(group) for group in groups]))
        clustered = self.clusters.sum_of_squares(influence * weight) * count / np.maximum(count - 1, 1)
        independent = self.independent_variance(influence)
        # Rows that show no spread say nothing of how alike a cluster's rows are, so they count as all alike.
        varies = (independent > 1e-18 / fit.size) & (fit.variance > 0)
        inflation = np.maximum(np.where(varies, clustered / independent, fit.size / size), 1.0)
        return Spread(fit.variance * inflation, fit.size / inflation, inflation, np.minimum(dof, count - 1))


def interval(fit: Fit, spread: Spread, confidence: float, seed: int) -> Bounds:
    """The interval, inside the metric's range and around the value. It is NaN where there can be none."""
    assert fit.limits is not None
    z = critical_value(confidence, spread.dof)
    low, high = fit.limits(Noise(np.sqrt(spread.variance), spread.size, spread.inflation, z, seed))
    absent = np.where(np.isnan(fit.value + z), np.nan, 0.0)
    return np.clip(low, fit.range[0], fit.value) + absent, np.clip(high, fit.value, fit.range[1]) + absent
