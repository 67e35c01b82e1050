"""The population stability index of two histograms, with a test and an interval.

The index is a poor test statistic: an empty bin counts as half a row, and in a small sample those half rows
outweigh the data. So the test uses the likelihood-ratio statistic G. The interval inverts the noncentral
chi-squared distribution, which the index divided by 1/n + 1/m follows if no bin is sparse (Kullback, 1959).
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from polars_eval.core.arrays import Bounds, Floats, Indices, Numbers, quotient, sum_by
from polars_eval.core.caching import cached_property
from polars_eval.inference.rao_scott import ClusterEffect
from polars_eval.inference.tolerances import QUOTIENT_ROUNDING

EMPTY_BIN = 0.5
# Cochran's (1954) rule: the chi-squared approximation needs this expected count in each cell.
COCHRAN_MINIMUM = 5
# A bin that expects this many rows of the smaller sample adds a chi-squared term of one degree of freedom.
_FULL_BIN = 30
# A sparser bin holds more rows than this with a probability below 1e-9.
_MAX_SPARSE_COUNT = 70
# Past this noncentrality the statistic is taken to be normal, since the exact inverse gets slow.
_NEARLY_NORMAL = 2000


def _deviance(count: Numbers, total: Floats, share: Floats) -> Floats:
    """A bin's term of G, if `count` of its `total` rows are from a sample with this `share` of all rows."""
    found: Floats = special.rel_entr(count, total * share) + special.rel_entr(
        total - count, total * (1 - share)
    )
    return 2 * found


def _null_moments(groups: Indices, total: Floats, share: Floats, size: int) -> tuple[Floats, Floats]:
    """The mean and the variance of G under the null hypothesis of no drift.

    Each bin's count is taken as binomial, and the moments are then conditioned on the size of the sample.
    """
    binomial_variance = total * share * (1 - share)
    # The cumulants of a bin's deviance d and count x: (d), (d, d), (d, x) and (d, x, x).
    cumulants = np.zeros((4, len(total)))
    cumulants[0], cumulants[1], cumulants[3] = 1, 2, 2 * binomial_variance
    is_sparse = total * share < _FULL_BIN
    trials, chance = np.maximum(total[is_sparse].round(), 1), share[is_sparse]
    mass, moments = (1 - chance) ** trials, np.zeros((4, len(trials)))
    for count in range(min(_MAX_SPARSE_COUNT, int(trials.max(initial=0))) + 1):
        d, x = _deviance(np.minimum(count, trials), trials, chance), count - trials * chance
        moments += mass * np.stack([d, d * d, d * x, d * x * x])
        mass = mass * np.maximum(trials - count, 0) / (count + 1) * chance / (1 - chance)
    moments[1] -= moments[0] ** 2
    moments[3] -= moments[0] * binomial_variance[is_sparse]
    cumulants[:, is_sparse] = moments
    of_count = binomial_variance, binomial_variance * (1 - 2 * share)
    d, dd, dx, dxx, xx, xxx = (sum_by(groups, part, size) for part in (*cumulants, *of_count))
    bins = np.bincount(groups, minlength=size)
    return d - (dxx - dx * xxx / xx) / (2 * xx), (dd - dx**2 / xx) * (1 - 1 / bins)


def _noncentrality(excess: Floats, dof: Floats, above: float) -> Floats:
    """The noncentrality at which chi-squared exceeds `dof + excess` with probability `above`, or else 0."""
    z, statistic = special.ndtri(above), np.maximum(dof + excess, 0.0)
    found = excess + 2 * z**2 + z * np.sqrt(4 * z**2 + 4 * excess + 2 * dof)
    is_small = excess < _NEARLY_NORMAL
    found[is_small] = 0.0
    is_small &= special.chdtrc(dof, statistic) < above
    found[is_small] = special.chndtrinc(statistic[is_small], dof[is_small], 1 - above)
    return np.asarray(np.maximum(found, 0.0))


@dataclass(frozen=True, eq=False)
class _Bins:
    """Two histograms in each of `size` groups. No bin is empty in both."""

    groups: Indices
    counts: Floats
    reference: Floats
    size: int
    spread: Numbers = 1.0

    def total(self, values: Floats) -> Floats:
        return sum_by(self.groups, values, self.size)

    @cached_property
    def sizes(self) -> tuple[Floats, Floats]:
        return self.total(self.counts), self.total(self.reference)

    @cached_property
    def noise(self) -> Floats:
        n, m = self.sizes
        return 1 / n + 1 / m

    @cached_property
    def smaller_share(self) -> Floats:
        """For each bin, the share that the smaller histogram has of all its group's rows."""
        n, m = self.sizes
        return quotient(np.minimum(n, m), n + m)[self.groups]

    @cached_property
    def shares(self) -> tuple[Floats, Floats]:
        p, q = np.maximum(self.counts, EMPTY_BIN), np.maximum(self.reference, EMPTY_BIN)
        return p / self.total(p)[self.groups], q / self.total(q)[self.groups]

    @cached_property
    def index(self) -> Floats:
        p, q = self.shares
        return self.total((p - q) * np.log(p / q))

    @property
    def debiased_index(self) -> Floats:
        """Zhang and Grabchak's (2014) estimate of the symmetrized Kullback-Leibler divergence."""
        x, y = self.counts, self.reference
        n, m = self.sizes
        log_ratio = special.digamma(x + 1) - special.digamma(y + 1)
        # Their x digamma(x) is x digamma(x + 1) - 1, except in an empty bin.
        ours = self.total(x * log_ratio - np.minimum(x, 1)) / n
        theirs = self.total(-y * log_ratio - np.minimum(y, 1)) / m
        return ours + theirs + self.noise

    @property
    def delta_variance(self) -> Floats:
        """The variance of the index by the delta method, which leaves out the variance without drift."""

        def of_one_row(p: Floats, q: Floats) -> Floats:
            influence = np.log(p / q) - q / p
            return self.total(p * (influence - self.total(p * influence)[self.groups]) ** 2)

        (p, q), (n, m) = self.shares, self.sizes
        return of_one_row(p, q) / n + of_one_row(q, p) / m

    def pooled(self) -> "_Bins":
        """The histograms with each group's sparse bins merged into one."""
        is_sparse = (self.counts + self.reference) * self.smaller_share < COCHRAN_MINIMUM
        groups = np.concatenate([self.groups[~is_sparse], np.arange(self.size)])
        x, y = (
            np.concatenate([side[~is_sparse], self.total(side * is_sparse)])
            for side in (self.counts, self.reference)
        )
        is_used = x + y > 0
        return _Bins(groups[is_used], x[is_used], y[is_used], self.size, self.spread)

    def bound(self, estimate: Floats, dof: Floats, tail: float) -> Floats:
        """The true index at which an unbiased estimate exceeds `estimate` with probability `tail`.

        The estimate is taken as a shifted and scaled noncentral chi-squared variable. Its variance is
        2 dof noise² + 4 scale index, and the scale makes the second term that of the delta method.
        """
        scale = np.fmax(quotient(self.delta_variance, 4 * self.index), self.noise) * self.spread
        excess = np.maximum(estimate, 0.0) / scale
        return scale * _noncentrality(excess, dof * self.spread * (self.noise / scale) ** 2, tail)


def _p_value(bins: _Bins, design_dof: Floats | None) -> Floats:
    """The G test, with a chi-squared distribution that is shifted to have the mean and variance of G.

    Where the effect of clusters is estimated with `design_dof` degrees of freedom, the distribution is F.
    """
    (n, m), both = bins.sizes, bins.counts + bins.reference
    g = bins.total(_deviance(bins.counts, both, quotient(n, n + m)[bins.groups]))
    mean, variance = _null_moments(bins.groups, both, bins.smaller_share, bins.size)
    # With one bin, or one row in each, G has the same value however the rows are split.
    varies, dof = (mean > QUOTIENT_ROUNDING) & (variance > QUOTIENT_ROUNDING), variance / 2
    statistic = np.maximum(g - mean + dof, 0.0)
    if design_dof is None:
        return np.where(varies, special.chdtrc(dof / bins.spread, statistic / bins.spread), 1.0)
    return np.where(varies, special.fdtrc(dof / bins.spread, design_dof, quotient(statistic, dof)), 1.0)


def _interval(bins: _Bins, p_value: Floats, alpha: float) -> Bounds:
    pooled = bins.pooled()
    dof = np.maximum(pooled.total(np.ones(len(pooled.groups))) - 1, 1.0)
    # Merging bins never raises the true index, so a lower bound after it holds for the index before it.
    low, high = (pooled.bound(pooled.debiased_index, dof, tail) for tail in (alpha / 2, 1 - alpha / 2))
    # Drift among the sparse bins cannot be told from their bias, so the upper bound takes both for drift.
    high = np.maximum(high, bins.bound(bins.index - dof * bins.noise, dof, 1 - alpha / 2))
    # The test also sees that drift. Its normal score is about √G at most, and G ≤ 2 index / noise.
    margin = special.ndtri(alpha) - special.ndtri(np.maximum(p_value, np.finfo(float).tiny))
    low = np.where(p_value < alpha, np.maximum(low, margin**2 * bins.noise / 2), 0.0)
    return low, high


def stability_index(
    groups: Indices,
    counts: Floats,
    reference: Floats,
    size: int,
    confidence: float | None,
    effects: tuple[ClusterEffect, ClusterEffect] | None = None,
    design_dof: Floats | None = None,
) -> dict[str, Floats]:
    """The columns `value`, `low`, `high` and `p_value` for each of `size` groups of bins.

    The counts are those of independent rows, unless there are `effects` of clusters on the two tables. No bin
    may be empty in both `counts` and `reference`.
    """
    bins = effective = _Bins(groups, counts, reference, size)
    if effects is not None:
        ours, theirs = effects
        spread = np.fmax(ours.spread, theirs.spread)
        effective = _Bins(groups, counts / ours.mean[groups], reference / theirs.mean[groups], size, spread)
    low = high = p_value = np.full(size, np.nan)
    if confidence is not None:
        p_value = _p_value(effective, design_dof)
        low, high = _interval(effective, p_value, 1 - confidence)
    found = {"value": bins.index, "low": np.minimum(low, bins.index), "high": np.maximum(high, bins.index)}
    found["p_value"] = p_value
    return {name: np.where(np.isfinite(bins.noise), column, np.nan) for name, column in found.items()}
