"""A metric's value in some slices, with everything that its intervals and tests need."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from polars_eval.core.arrays import Bounds, Flags, Floats, Numbers
from polars_eval.inference.influence import Influence
from polars_eval.inference.intervals import critical_value

Scale: TypeAlias = Literal["linear", "share", "log"]


def _from_the_statistic(estimate: "Estimate", z: Floats) -> Bounds:
    """Stands in for `bounds` that need more than an `Estimate`, until a statistic gives them."""
    raise NotImplementedError


@dataclass(frozen=True, eq=False)
class IntervalMethod:
    """A method for computing a confidence interval, and what later steps need to know about it.

    Attributes:
        name: Its name in the column `interval_method`.
        bounds: Computes the interval of an estimate, given a critical value for each slice.
        scale: How the interval grows with the confidence level, so that it can be rescaled to another level.
        is_resampled: Whether it needs random draws for each slice, which is slow.
        exception: The slices in which `bounds` uses another method, and the name of that method.
        paired_name: The name of the t test of a difference between two such estimates.
        paired_mover: What MOVER may change in that test, where the models' own intervals are far from normal.
            Equal "means" have symmetric differences, so the p-value stays. That of "rankings" stays unless a
            class is small. Otherwise MOVER changes "both_sides" of the interval, or None.
        is_never_normal: Whether MOVER is needed at any sample size.
        is_nonlinear: Whether it is for curved functions of means, which have a bias in a small sample.
        is_norm: Whether it is for a norm, which noise alone makes positive.
        errors_add_up: Whether the errors of several slices go the same way, so that they do not cancel.
        rests_on_rarer_class: Whether the variance is only as well known as the rarer of two classes.
    """

    name: str
    bounds: Callable[["Estimate", Floats], Bounds] = _from_the_statistic
    scale: Scale = "linear"
    is_resampled: bool = False
    exception: tuple[Flags, str] | None = None
    paired_name: str = "paired-linearised"
    paired_mover: Literal["means", "rankings", "both_sides"] | None = None
    is_never_normal: bool = False
    is_nonlinear: bool = False
    is_norm: bool = False
    errors_add_up: bool = False
    rests_on_rarer_class: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate:
    """A metric's value and its uncertainty. Each array has one entry for each slice.

    Attributes:
        value: The metric.
        variance: The value's variance. It assumes independent rows until `Design.with_clusters` is applied.
        n_effective: The number of equally weighted, independent rows that would be as informative.
        support: The number of rows that the value is computed from.
        range: The lowest and the highest possible value.
        method: Its interval method, or None if the metric has no interval.
        influence: Its influence function. It is None unless clusters or a paired test need it.
        dof: The degrees of freedom of the variance.
        design_effect: How many times the variance exceeds that of independent rows.
        is_share: Marks the slices where a mean or a ratio is a share of rows, as all its numbers are 0 or 1.
        counts_hits: Marks the shares whose denominator is the same for all models, as McNemar's test needs.
        correction: Bessel's correction, if it is included in the variance but not in the influences.
        replicates: For a bootstrap, the value by slice and draw. These replace the influences.
        left_out: The number of rows that the call uses but on which this metric is null.
        declined: How many of those the metric does not apply to, so that they are not missing.
        extra_variance: Variance that the interval adds to that of the influences. A paired test adds it too.
        unseen_weights: For a share, the weight of an unseen miss and hit, in rows of `n_effective`.
        unseen_variance: Variance that the interval adds for heavy rows that the sample may lack.
        error_bound: The largest possible error in the value from binning the scores.
        overflows: Marks the slices where a sum was too large for a Float64.
        skewness: For a mean, the skewness of the rows' values. It is NaN where it is not known.
        largest_influence: The most that one row moves the value, where rows of some kinds are the lighter.
        rare_share: For a macro average, the share of the classes that rest on a single row.
        is_unreliable: Marks the slices that rest on so few of their rows that no interval holds.
    """

    value: Floats
    variance: Floats
    n_effective: Floats
    support: Floats
    range: tuple[float, float]
    method: IntervalMethod | None
    influence: Influence | None = None
    dof: Numbers = np.inf
    design_effect: Numbers = 1.0
    is_share: Flags | bool = False
    counts_hits: Flags | bool = False
    correction: Numbers = 1.0
    replicates: Floats | None = None
    left_out: Numbers = 0.0
    declined: Numbers = 0.0
    extra_variance: Numbers = 0.0
    unseen_weights: tuple[Numbers, Numbers] = (1.0, 1.0)
    unseen_variance: Numbers = 0.0
    error_bound: Numbers = 0.0
    overflows: Flags | bool = False
    skewness: Numbers = np.nan
    largest_influence: Floats | None = None
    rare_share: Numbers = 0.0
    is_unreliable: Flags | bool = False

    @property
    def std_error(self) -> Floats:
        return np.sqrt(self.variance)

    @property
    def unseen_sizes(self) -> Bounds:
        """The size of a share's denominator, in rows of the weight of an unseen miss and of an unseen hit."""
        return self.n_effective / self.unseen_weights[0], self.n_effective / self.unseen_weights[1]

    def interval(self, confidence: Numbers) -> Bounds:
        """The confidence interval with the `error_bound`, within the range and around the value, or NaN."""
        assert self.method is not None
        z = np.broadcast_to(critical_value(confidence, self.dof), self.value.shape)
        low, high = self.method.bounds(self, z)
        low = np.clip(low - self.error_bound, self.range[0], self.value)
        high = np.clip(high + self.error_bound, self.value, self.range[1])
        low, high = np.where(np.isnan(self.value + z) | self.is_unreliable, np.nan, (low, high))
        return low, high
