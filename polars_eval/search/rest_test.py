"""The one test of whether a metric is worse in a slice than in its rest, which is all other rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_eval.core.arrays import Flags, Floats, Indices, Numbers
from polars_eval.inference.estimate import Estimate
from polars_eval.inference.folds import Folds, fold_interval
from polars_eval.inference.gaps import Intervals, gap_interval
from polars_eval.inference.intervals import critical_value, upper_tail
from polars_eval.inference.tests import fisher_upper


class SliceStatistics(NamedTuple):
    """What the test needs to know about each slice. `weight` is that of the rows that the value uses."""

    value: Floats
    variance: Floats
    n_effective: Floats
    dof: Floats
    weight: Floats

    def take(self, index: Indices | list[int]) -> "SliceStatistics":
        return SliceStatistics(*(values[index] for values in self))

    def without(self, part: "SliceStatistics") -> "SliceStatistics":
        """The approximate statistics of this one slice after each `part` is removed from it.

        The value is exact for an unweighted mean.
        """
        left = np.maximum(1 - part.weight / self.weight, 1e-9)
        value = (self.value - (1 - left) * part.value) / left
        return SliceStatistics(
            value,
            self.variance / left,
            self.n_effective * left,
            np.broadcast_to(self.dof, left.shape),
            self.weight * left,
        )


def sign_of_worse(direction: str | NDArray[np.str_], value: Floats, rest: Floats) -> Floats:
    """+1 where a slice would be worse by being higher than its rest, -1 by being lower, and else 0.

    For a metric without a direction, a gap on either side counts.
    """
    of_bias = np.where(np.abs(value) > np.abs(rest), np.sign(value), 0.0)
    cases = [np.equal(direction, name) for name in ("higher", "lower", "zero")]
    return np.select(cases, [-1.0, 1.0, of_bias], np.sign(value - rest))


def worse_than_rest(
    part: SliceStatistics, rest: SliceStatistics, sign: Numbers, *, is_share: bool
) -> tuple[Floats, Floats]:
    """The p-value that each `part` is worse than its `rest`, and the gap in standard errors.

    `sign` is +1 if higher values are worse, -1 if lower ones are, and 0 if those further from 0 are.

    Correcting for many candidates needs very small p-values, where the normal approximation is poor, so
    proportions get Fisher's exact test. Other metrics get a t test. It uses the larger of the slice's own
    variance and the rest's variance scaled to the slice's size, because either can be too low by the same
    chance that made the slice look bad.
    """
    worse_by = np.where(sign == 0, abs(part.value) - abs(rest.value), sign * (part.value - rest.value))
    variance = np.fmax(part.variance, rest.variance * rest.n_effective / part.n_effective) + rest.variance
    strength = worse_by / np.sqrt(variance)
    if is_share:
        counts = []
        for side in (part, rest):
            bad_share = np.clip(np.where(sign > 0, side.value, 1 - side.value), 0, 1)
            counts += [bad_share * side.n_effective, side.n_effective]
        p_values = np.ones(len(strength))
        # The exact test is slow, and a gap within one standard error is never significant.
        may_pass = (strength > 1) & (part.dof > 0)
        p_values[may_pass] = fisher_upper(*(values[may_pass] for values in counts))
    else:
        tails = np.where(sign == 0, 2, 1)
        p_values = tails * upper_tail(strength, np.minimum(part.dof, part.n_effective - 1))
    return np.nan_to_num(p_values, nan=1.0), np.nan_to_num(strength, posinf=np.inf)


@dataclass(frozen=True)
class Gap:
    """The gap between a slice and all other rows.

    Attributes:
        value: The metric in the slice.
        rest: The metric in all other rows.
        low: The lower bound of `value - rest`. It is at the corrected level of the test, because a gap
            that was picked for its size tends to be overstated.
        high: The upper bound of that difference.
        strength: The size of the difference in standard errors.
    """

    value: float
    rest: float
    low: float
    high: float
    strength: float


@dataclass(frozen=True)
class GapTest:
    """Decides which gaps are findings. Its methods give those gaps by their position.

    Attributes:
        direction: Which values of the metric are better.
        level: The significance level of a single test, after the correction for all of them.
        confidence: The level of the call, which is the lowest that an interval has.
    """

    direction: str
    level: float
    confidence: float

    @property
    def _one_sided_level(self) -> float:
        return self.level if self.direction in ("higher", "lower") else self.level / 2

    def _significant(
        self,
        value: Floats,
        rest: Floats,
        interval: Callable[[float], Sequence[Floats]],
        strength: Floats,
        passes: Flags,
    ) -> dict[int, Gap]:
        """The gaps that pass a test, and whose `interval` at the corrected level shows them too."""
        low, high, *_ = interval(max(1 - 2 * self._one_sided_level, self.confidence))
        sign = sign_of_worse(self.direction, value, rest)
        is_clear = passes & np.where(sign > 0, low > 0, (sign < 0) & (high < 0))
        gaps = np.stack([value, rest, low, high, strength], axis=1)
        return {index: Gap(*gaps[index].tolist()) for index in np.flatnonzero(is_clear).tolist()}

    def between(
        self, estimate: Estimate, sides: SliceStatistics, own: Indices, rest: Indices, *, is_share: bool
    ) -> dict[int, Gap]:
        """The significant gaps between the slices `own` and `rest` of an estimate."""

        def interval(confidence: float) -> tuple[Floats, Floats]:
            z = critical_value(confidence)
            both = Intervals(estimate.value, *estimate.interval(confidence), z)
            return gap_interval(both[own], both[rest], z, "difference")

        values = estimate.value[own], estimate.value[rest]
        sign = sign_of_worse(self.direction, *values)
        p_value, strength = worse_than_rest(sides.take(own), sides.take(rest), sign, is_share=is_share)
        return self._significant(*values, interval, strength, p_value <= self._one_sided_level)

    def over_folds(
        self, estimate: Estimate, own: Indices, rest: Indices, is_tested: Flags, k: float
    ) -> dict[int, Gap]:
        """`between` for k-fold cross-validation, by the corrected t test. The arrays have a column a fold.

        As in `evaluate`, a value that is undefined in a fold that `is_tested` leaves the mean undefined.
        """
        count = is_tested.sum(1, dtype=np.float64)

        def total(values: Floats) -> Floats:
            return np.asarray(np.where(is_tested, values, 0).sum(1))

        value, other = (total(estimate.value[side]) / count for side in (own, rest))
        deviations = estimate.value[own] - estimate.value[rest] - (value - other)[:, None]
        variance = total(deviations**2) / (count - 1)
        folds = Folds(value - other, variance, count, np.full(len(count), k), estimate.support[own].sum(1))
        width = estimate.range[1] - estimate.range[0]
        interval = partial(fold_interval, folds, (-width, width))
        strength = np.abs(folds.mean) / interval(self.confidence).std_error
        return self._significant(value, other, interval, strength, count > 1)
