"""Paired intervals and tests for differences between estimates from the same rows.

Arrays have one entry for each pair of estimates and each slice.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from polars_eval.core.arrays import Flags, Floats, Indices, Numbers, quotient
from polars_eval.core.caching import cached_property
from polars_eval.inference import intervals, tests
from polars_eval.inference.design import Design
from polars_eval.inference.estimate import Estimate, IntervalMethod
from polars_eval.inference.gaps import Intervals, gap_interval, gap_p_value
from polars_eval.inference.influence import Influence
from polars_eval.inference.intervals import critical_value
from polars_eval.inference.tolerances import QUOTIENT_ROUNDING, ROOT_ROUNDING, SUM_ROUNDING

# The level at which the models' own intervals are read, so that a p-value does not depend on `confidence`.
_LEVEL = 0.95
# A normal approximation needs five events, and a count of k has an upper bound about 1 + 1 / √k times as far
# away as it says. It also needs more than 28 rows (Sugden, Smith and Jones 2000, Cochran's rule).
_MOST_GROWTH, _FEWEST_ROWS = 1 + 5**-0.5, 28


def difference_of(old: Floats, new: Floats) -> Floats:
    """`new` minus `old`, and exactly 0 where they differ only by rounding."""
    return np.where(np.abs(new - old) < SUM_ROUNDING * np.abs(new), 0.0, new - old)


class TestedDifference(NamedTuple):
    """The interval, the two-sided p-value and the standard error of a difference."""

    low: Floats
    high: Floats
    p_value: Floats
    std_error: Floats

    def replace_where(self, condition: Flags, other: "TestedDifference") -> "TestedDifference":
        return TestedDifference(*np.where(condition, other, self))

    def clipped(self, lowest: float, highest: float) -> "TestedDifference":
        return self._replace(low=self.low.clip(lowest, highest), high=self.high.clip(lowest, highest))


def t_test(
    difference: Floats, std_error: Floats, dof: Numbers, confidence: float, error_bound: Numbers = 0.0
) -> TestedDifference:
    """The interval and the p-value hold for any value within `error_bound` of the `difference`."""
    low, high = intervals.symmetric(difference, std_error, critical_value(confidence, dof))
    distance = np.maximum(np.abs(difference) - error_bound, 0.0)
    p_value = 2 * intervals.upper_tail(distance / std_error, dof)
    return TestedDifference(low - error_bound, high + error_bound, p_value, std_error)


@dataclass(frozen=True, eq=False)
class PairedEstimates:
    """Differences between estimates. Each row of `pairs` holds the indices of an old and a new estimate.

    `disagreement_variance` is for rows that a weighted sample may lack, and on which the two would differ.
    Where the sample `is_drawn_by_both` models' flags, no other unseen row can.
    """

    estimates: Sequence[Estimate]
    pairs: Indices
    design: Design
    disagreement_variance: Numbers = 0.0
    is_drawn_by_both: Flags | bool = False

    def _sides(self, of_each: Iterable[Numbers | Flags]) -> Floats:
        """Numbers of each estimate, by side (old and new), pair and slice."""
        return np.array([np.broadcast_to(each, self.design.n_slices) for each in of_each], float)[
            self.pairs.T
        ]

    def _both(self, field: str) -> Floats:
        return self._sides(map(attrgetter(field), self.estimates))

    @cached_property
    def difference(self) -> Floats:
        return difference_of(*self._both("value"))

    @cached_property
    def _own(self) -> list[Estimate]:
        """The estimates, with intervals for their sampling error alone."""
        return [replace(self.design.with_clusters(each), error_bound=0.0) for each in self.estimates]

    @cached_property
    def _influences(self) -> list[Influence]:
        return [each.influence for each in self.estimates if each.influence is not None]

    @cached_property
    def _variance_over_rows(self) -> Floats:
        return self.design.rows.pair_variances(self._influences, self.pairs)

    def _t_test(self, std_error: Floats, dof: Floats, confidence: float) -> TestedDifference:
        return t_test(self.difference, std_error, dof, confidence, self._both("error_bound").sum(0))

    def _mcnemar(self, confidence: float) -> TestedDifference:
        """McNemar's exact test, with Bonett and Price's interval.

        A row's influence on a share is (hit - share) / n, so the number of rows on which the models disagree
        can be recovered from the variance of the difference.
        """
        n = self._both("n_effective")[1]
        net, changed = n * self.difference, n**2 * self._variance_over_rows + n * self.difference**2
        gains, losses = (_without_rounding((changed + side) / 2, changed) for side in (net, -net))
        low, high = tests.paired_share_difference(gains, losses, n, critical_value(confidence))
        std_error = np.sqrt(np.maximum(gains + losses - (gains - losses) ** 2 / n, 0.0)) / n
        return TestedDifference(low, high, tests.mcnemar(gains, losses), std_error)

    def _linearised_variance(self, *, of_counts: Flags) -> tuple[Floats, Numbers, Flags]:
        """The variance from the differences of the influences, its degrees of freedom, and where it is 0.

        For a mean this gives the paired t test, and for ROC AUC DeLong's test.
        """
        variance, dof = self.design.of_pairs(
            self._influences, self.pairs, self._variance_over_rows, self._both("correction").max(0)
        )
        # An unseen row moves two rankings as much alike as the sample's rows do, but may be one model's hit.
        unseen = self._both("unseen_variance")
        unshared = np.fmin(variance / self._both("variance").sum(0), 1.0)
        variance = variance + np.where(of_counts, 0.0, unseen.sum(0) * unshared)
        variance += self._both("extra_variance").sum(0)
        largest = np.fmax(*self._sides(map(self.design.largest_influence, self.estimates)))
        is_constant = variance <= (QUOTIENT_ROUNDING * largest) ** 2
        # If few rows differ, the variance is too low. Add two that differ, as Bonett and Price do for counts.
        added = np.fmax(2 * largest**2, np.fmax(unseen.max(0), self.disagreement_variance))
        added = np.where(self.is_drawn_by_both, self.disagreement_variance, added)
        return variance + np.where(of_counts | is_constant, added, 0.0), dof, is_constant

    def _bootstrap_variance(self) -> Floats:
        """The variance of the differences of the bootstrap replicates, which all used the same draws."""
        draws = [np.ma.masked_invalid(np.asarray(each.replicates)) for each in self.estimates]
        return np.array([(draws[new] - draws[old]).var(1).filled(np.nan) for old, new in self.pairs])

    def _recovered(
        self, tested: TestedDifference, confidence: float, method: IntervalMethod
    ) -> tuple[TestedDifference, Flags]:
        """Widen the results where a model's own interval is far from normal, and mark those.

        Each side's standard error is recovered from the two models' bounds and their correlation (MOVER). It
        grows by no larger a factor than a model's own does, so very similar models can still be told apart.
        """
        own = replace(self, estimates=self._own)
        difference, std_error, errors = self.difference, tested.std_error, own._both("std_error")
        arms = [
            np.abs(np.array(e.interval(_LEVEL)) - e.value) / critical_value(_LEVEL, e.dof)
            for e in own.estimates
        ]
        old, new = np.array(arms)[self.pairs.T]
        growth = np.maximum(old.max(1) / errors[0], new.max(1) / errors[1])
        applies = ((growth > _MOST_GROWTH) | method.is_never_normal) & ~np.asarray(self.is_drawn_by_both)
        keeps_test: Flags | bool = method.paired_mover == "means"
        if method.paired_mover == "rankings":
            # Their tests have no degrees of freedom to allow for a small class.
            has_few_rows = own._both("n_effective").min(0) <= _FEWEST_ROWS
            applies |= has_few_rows
            # The test holds with more rows. If it shows no sign, the truth may be far off on either side.
            keeps_test = ~has_few_rows & (tested.p_value < 1 - _LEVEL)
        if not applies.any():
            return tested, applies
        covariance = ((errors**2).sum(0) - std_error**2) / 2
        correlation = np.nan_to_num(quotient(covariance, errors.prod(0))).clip(0, 1)

        def side(first: Floats, second: Floats, is_towards_0: Flags) -> TestedDifference:
            recovered = np.sqrt(first**2 + second**2 - 2 * correlation * first * second)
            wider = np.maximum(std_error, np.minimum(recovered, growth * std_error))
            error = np.where(is_towards_0 & keeps_test, std_error, wider)
            return self._t_test(error, own._both("dof").min(0), confidence)

        lower, upper = side(new[:, 0], old[:, 1], difference > 0), side(new[:, 1], old[:, 0], difference < 0)
        low, high = np.minimum(lower.low, tested.low), np.maximum(upper.high, tested.high)
        p_value = np.maximum(np.where(difference > 0, lower.p_value, upper.p_value), tested.p_value)
        applies &= np.isfinite(high - low)
        return tested.replace_where(applies, TestedDifference(low, high, p_value, std_error)), applies

    def _unpaired(self, tested: TestedDifference, where: Flags, confidence: float) -> TestedDifference:
        """Replace the results in `where` by MOVER on the models' own intervals, which never gives a point."""
        z, level = critical_value(confidence), np.where(where.any(0), confidence, np.nan)
        lows, highs = map(self._sides, zip(*(each.interval(level) for each in self._own), strict=True))
        old, new = (
            Intervals(value[where], low[where], high[where], z, error_bound=error_bound[where])
            for value, low, high, error_bound in zip(
                self._both("value"), lows, highs, self._both("error_bound"), strict=True
            )
        )
        found = np.array(tested)
        found[:3, where] = *gap_interval(new, old, z, "difference"), gap_p_value(new, old)
        return TestedDifference(*found)

    def test(
        self, confidence: float, *, of_counts: bool
    ) -> tuple[TestedDifference, list[tuple[Flags, str]], Flags]:
        """Test each difference with the method that suits it.

        Returns the results, a mask and a name for each method (the first match applies), and a mask of where
        the difference is the same on every row.
        """
        first, design = self.estimates[0], self.design
        assert first.method is not None
        exact = self._both("counts_hits").all(0) & ~np.asarray(design.repeats)
        exact &= design.is_simple and not design.is_weighted
        recovered = is_constant = np.zeros_like(exact)
        dof = self._both("dof").min(0)
        if first.replicates is not None:
            variance = self._bootstrap_variance()
        else:
            are_shares = self._both("is_share").all(0) & ~np.asarray(design.repeats)
            variance, of_design, is_constant = self._linearised_variance(of_counts=of_counts | are_shares)
            dof = np.minimum(dof, of_design)
        # A model's own variance is unknown if a class has one row, for example.
        variance[~np.isfinite(self._both("variance")).all(0)] = np.nan
        tested = self._t_test(np.sqrt(variance * self._both("correction").max(0)), dof, confidence)
        if first.method.paired_mover and not exact.all():
            tested, recovered = self._recovered(tested, confidence, first.method)
        if exact.any():
            tested = tested.replace_where(exact, self._mcnemar(confidence))
        undefined = np.isnan(self.difference) | self._both("is_unreliable").any(0)
        unpaired = ~(tested.std_error > SUM_ROUNDING * np.abs(self._both("value")[1])) & ~undefined & ~exact
        if unpaired.any():
            tested = self._unpaired(tested, unpaired, confidence)
        width = first.range[1] - first.range[0]
        tested = TestedDifference(*np.where(undefined, np.nan, tested.clipped(-width, width)))
        methods = [
            (exact, "mcnemar"),
            (unpaired, "unpaired"),
            (recovered, "paired-mover"),
            (True, first.method.paired_name),
        ]
        made = ((where & ~np.isnan(tested.low), name) for where, name in methods)
        return tested, list(design.named(made)), is_constant


def _without_rounding(count: Floats, size: Floats) -> Floats:
    """Round counts that numerical derivatives left almost whole. Frequency weights may be fractional."""
    return np.maximum(
        np.where(np.abs(count - count.round()) < ROOT_ROUNDING * (size + 1), count.round(), count), 0.0
    )
