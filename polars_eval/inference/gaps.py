"""Intervals and tests for differences and ratios of independent estimates.

They are built from the two estimates' own intervals by the method of variance estimates recovery (MOVER). For
two Wilson intervals, the difference is Newcombe's interval. The p-value comes from the same bounds, so it
always agrees with the interval.
"""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
from scipy import special

from polars_eval.core.arrays import Bounds, Flags, Floats, Indices, Numbers, choose_bounds, sum_by
from polars_eval.inference.intervals import (
    clopper_pearson_lower,
    critical_value,
    upper_tail,
    wilson,
    wilson_trials,
)
from polars_eval.inference.tests import fisher_upper

Kind: TypeAlias = Literal["difference", "ratio"]
# The level of the tests that decide which slices a gap rests on. It is fixed, so that a gap's value does
# not depend on `confidence`.
SIGNIFICANCE = 0.05


@dataclass(frozen=True, eq=False)
class Intervals:
    """Values with intervals at the critical value `z`, which can be rescaled to another critical value.

    Half-widths grow as Wilson's do where `is_share`, on the log scale where `is_log`, and in proportion to z
    elsewhere. Where `is_exact`, a share has Clopper and Pearson's bounds. All are clipped to `floor` and
    `ceiling`. An `error_bound` is no sampling error, so it lies outside the bounds and is added to a gap's.
    """

    value: Floats
    low: Floats
    high: Floats
    z: Numbers
    is_share: Flags | np.bool_ = np.False_
    is_log: Flags | np.bool_ = np.False_
    floor: Numbers = -np.inf
    ceiling: Numbers = np.inf
    is_exact: Flags | np.bool_ = np.False_
    error_bound: Numbers = 0.0

    def __getitem__(self, index: Indices | Flags) -> "Intervals":
        return Intervals(*(each[index] if np.ndim(each) else each for each in vars(self).values()))

    def with_error_bound(self, error_bound: Floats) -> "Intervals":
        """These intervals, whose bounds include an `error_bound`, with that set apart. NaN counts as 0."""
        error_bound = np.nan_to_num(error_bound)
        # A bound that was clipped may hold only a part of it.
        low = np.minimum(self.low + error_bound * (self.low > self.floor), self.value)
        high = np.maximum(self.high - error_bound * (self.high < self.ceiling), self.value)
        low, high = choose_bounds(error_bound > 0, (low, high), (self.low, self.high))
        return replace(self, low=low, high=high, error_bound=error_bound)

    @np.errstate(all="ignore")
    def trials(self, side: int | Flags) -> Floats:
        """The number of trials at which Wilson's interval has this lower (0) or upper (1) bound."""
        return wilson_trials(self.value, np.where(side, self.high, self.low), self.z)

    @np.errstate(all="ignore")
    def bound(self, side: int | Flags, z: Numbers) -> Floats:
        """The lower (0) or upper (1) bound at another critical value."""
        value, stretch, bound = self.value, z / self.z, np.where(side, self.high, self.low)
        moved, trials = value + (bound - value) * stretch, self.trials(side)
        if self.is_share.any():
            low, high = wilson(value, trials, z)
            moved = np.where(self.is_share & (trials > 0), np.where(side, high, low), moved)
        if self.is_log.any():
            by_factor = value * (bound / value) ** stretch
            moved = np.where(self.is_log & (bound > 0) & (value > 0), by_factor, moved)
        moved = np.where(stretch == 1, bound, moved)
        if self.is_exact.any():
            # The upper bound of a share is 1 less the lower bound of the other outcome's.
            exact = clopper_pearson_lower(np.abs(side - value) * trials, trials, special.ndtr(z))
            moved = np.where(self.is_exact & (trials > 0), np.abs(side - exact), moved)
        return np.clip(moved, self.floor, self.ceiling)

    @np.errstate(all="ignore")
    def cautious(self, group: Indices, support: Floats) -> "Intervals":
        """Intervals that also hold far in the tail, where a correction for many pairs reads them.

        Wilson's tail is too thin for a rare outcome, so shares become exact. A slice that missed the large
        values of a skewed column has both a low mean and a low variance, so other intervals are at least as
        wide as the pooled variance of their group implies.
        """
        error = (self.high - self.low) / (2 * self.z)
        weight = np.where(np.isfinite(error), support, 0.0)
        of_one_row = sum_by(group, np.nan_to_num(weight * support * error**2)) / sum_by(group, weight)
        least = np.where(self.is_share, 0.0, np.nan_to_num(self.z * np.sqrt(of_one_row[group] / support)))
        low, high = np.minimum(self.low, self.value - least), np.maximum(self.high, self.value + least)
        return replace(self, low=low, high=high, is_exact=self.is_share)

    @property
    def effective_size(self) -> Floats:
        """For a share, the number of independent, unweighted rows that would give its interval."""
        return self.trials(self.value < 0.5)

    def at(self, z: Numbers) -> Bounds:
        return self.bound(0, z), self.bound(1, z)

    def fixed_at(self, z: Numbers) -> "Intervals":
        """The intervals at another critical value, at which they can then be read at little cost."""
        return Intervals(self.value, *self.at(z), z, error_bound=self.error_bound)


def gap(first: Floats, second: Floats, kind: Kind) -> Floats:
    """The difference or the ratio. A ratio is NaN unless its denominator is positive."""
    return first - second if kind == "difference" else first / np.where(second > 0, second, np.nan)


@np.errstate(all="ignore")
def gap_interval(first: Intervals, second: Intervals, z: Numbers, kind: Kind) -> Bounds:
    """The MOVER interval of `first` minus `second`, or of `first` over `second`."""
    a, b, error_bound = first.value, second.value, gap_error_bound(first, second, kind)
    (a_low, a_high), (b_low, b_high) = first.at(z), second.at(z)
    if kind == "difference":
        low, high = a - b - np.hypot(a - a_low, b_high - b), a - b + np.hypot(a_high - a, b - b_low)
    else:
        low, high = _lowest_ratio(a, a_low, b, b_low, b_high), -_lowest_ratio(-a, -a_high, b, b_low, b_high)
    return low - error_bound, high + error_bound


def _lowest_ratio(a: Floats, a_low: Floats, b: Floats, b_low: Floats, b_high: Floats) -> Floats:
    """The smaller r at which the interval of a - r b touches 0 (Donner and Zou 2012)."""
    a_half, b_half = a - a_low, np.where(a_low < 0, b - b_low, b_high - b)
    root = np.sqrt(np.maximum((a * b_half) ** 2 + (b * a_half) ** 2 - (a_half * b_half) ** 2, 0.0))
    # A negative ratio has no lower bound if b could be 0. A positive one has, and this form of it holds then.
    negative = np.where((b_half >= b) | np.isinf(a_half), -np.inf, (a * b - root) / (b**2 - b_half**2))
    positive = np.where((a_half >= a) | np.isinf(b_half), 0.0, (a**2 - a_half**2) / (a * b + root))
    return np.where(a_low < 0, negative, positive)


def gap_p_value(first: Intervals, second: Intervals) -> Floats:
    """The two-sided p-value: the level at which the interval of the difference touches 0, by bisection.

    The interval of the ratio touches 1 at the same level.
    """
    is_higher = first.value >= second.value
    distance = np.maximum(np.abs(first.value - second.value) - first.error_bound - second.error_bound, 0.0)
    inside, outside = np.zeros(len(distance)), np.full(len(distance), 38.0)
    for _ in range(44):
        z = (inside + outside) / 2
        margin = np.hypot(first.bound(~is_higher, z) - first.value, second.bound(is_higher, z) - second.value)
        inside, outside = choose_bounds(margin < distance, (z, outside), (inside, z))
    return np.where(np.isnan(margin), np.nan, 2 * upper_tail(inside))


@np.errstate(all="ignore")
def skewness_of_gap(own: Intervals, reference: Intervals, support: Floats) -> Floats:
    """The size of a slice's skewness as an estimate, if its true value is the reference's.

    A table does not give that of other values than shares, so their rows count as exponential, with 2.
    """
    of_share = np.abs(1 - 2 * reference.value) / np.sqrt(reference.value * (1 - reference.value))
    return np.where(own.is_share, of_share / np.sqrt(own.effective_size), 2 / np.sqrt(support))


def gap_error_bound(first: Intervals, second: Intervals, kind: Kind) -> Numbers:
    """The largest possible error of a gap, given that of each of its two values."""
    total, size = first.error_bound + second.error_bound, np.abs(first.value)
    if kind == "difference":
        return total
    largest = (size + first.error_bound) / np.maximum(second.value - second.error_bound, 0.0)
    return np.where(total == 0, 0.0, largest - size / second.value)


@np.errstate(all="ignore")
def differs_from_rest(slices: Intervals, group: Indices, support: Floats, tested: Flags) -> Flags:
    """Which of the `tested` slices differ significantly from the pooled other slices of their group.

    For shares this is Fisher's exact test at the effective sizes. Any other value differs if its interval
    excludes the mean of the others. Both have Bonferroni's correction within each group.
    """
    level = SIGNIFICANCE / np.maximum(sum_by(group, tested), 1)[group]
    trials = np.where(slices.is_share, slices.effective_size, support)
    hits = slices.value * trials
    other_hits, other_trials = (sum_by(group, count)[group] - count for count in (hits, trials))
    rest, pooled = other_hits / other_trials, (hits + other_hits) / (trials + other_trials)
    std_error = np.sqrt(pooled * (1 - pooled) * (1 / trials + 1 / other_trials))
    # The exact test is slow, and a gap within one standard error is never significant.
    found = tested & slices.is_share & (np.abs(slices.value - rest) > std_error)
    if found.any():
        own, others = np.where(
            slices.value > rest, (hits, other_hits), (trials - hits, other_trials - other_hits)
        )
        p_values = 2 * fisher_upper(own[found], trials[found], others[found], other_trials[found])
        found[found] = p_values < level[found]
    low, high = replace(slices.cautious(group, support), is_exact=np.False_).at(critical_value(1 - level))
    is_outside = (rest < low - slices.error_bound) | (rest > high + slices.error_bound)
    return found | (tested & ~slices.is_share & is_outside)
