"""The interval of a weighted mean of the estimates in independent strata.

Each stratum's own interval leans towards the middle of the range, and over many small strata those leanings
would add up. So the variances are added, and one interval is made from their sum.
"""

from functools import partial

import numpy as np

from polars_eval.core.arrays import Flags, Floats, Indices, Numbers, choose_bounds, extreme_by, sum_by
from polars_eval.inference import intervals
from polars_eval.inference.gaps import Intervals

# A bias of this many standard errors lowers the coverage of a 95% interval to 92%.
_MOST_BIAS = 0.5
_FEW_ROWS = 30


@np.errstate(all="ignore")
def mean_of_strata(
    strata: Intervals,
    slices: Indices,
    n_slices: int,
    weight: Floats,
    *,
    std_error: Floats,
    support: Floats,
    is_binomial: Flags,
    is_nonlinear: Flags,
    confidence: Floats,
) -> tuple[Intervals, Floats]:
    """Each slice's mean with its interval, and its standard error. The weights of a slice add up to 1.

    Both are NaN if no stratum of the slice has a variance, or if the strata are too small for their metric.
    """
    total = partial(sum_by, slices, size=n_slices)

    def largest(values: Numbers) -> Floats:
        return extreme_by(slices, np.broadcast_to(values, slices.shape), n_slices, np.fmax)

    value = total(weight * strata.value)
    is_share, is_log = (total(~np.asarray(flags)) == 0 for flags in (strata.is_share, strata.is_log))
    size = np.where(strata.is_share, strata.effective_size, support)
    own = np.where(is_binomial, strata.value * (1 - strata.value) / (size - 1), std_error**2)
    # A stratum of one row, or of rows too alike to set a limit, takes the pooled variance of the others.
    dof = np.where((np.round(size) > 1) & np.isfinite(own + strata.high - strata.low), size - 1, 0.0)
    of_one_row = total(np.where(dof > 0, own * size * dof, 0.0)) / total(dof)
    of_one_row = np.where(np.isnan(of_one_row) & (total(~is_binomial) == 0), value * (1 - value), of_one_row)
    parts = weight**2 * np.where(dof > 0, own, of_one_row[slices] / size)
    # A curved function of means has a bias of the order of its variance, and those biases do not cancel.
    scale = np.where((is_share | is_log) & (value > 0), value, 1.0)
    bias = total(np.where(is_nonlinear, parts / weight, 0.0)) / scale
    variance = np.where(bias > _MOST_BIAS * np.sqrt(total(parts)), np.nan, total(parts) + bias**2)

    z, error = intervals.critical_value(confidence), np.sqrt(variance)
    satterthwaite = total(parts) ** 2 / total(parts**2 / np.where(dof > 0, dof, total(dof)[slices]))
    student = intervals.critical_value(confidence, np.where(variance > 0, satterthwaite, np.inf))
    trials = intervals.implied_trials(value, variance, 1 / total(weight**2 / size))
    # Skewness moves the middle of an interval by a multiple of the third cumulant over the variance.
    # A few rows say little about it, so a stratum's shift counts up to one standard error.
    moved = np.clip((strata.low + strata.high) / 2 - strata.value, -np.sqrt(own), np.sqrt(own))
    moved = np.where(dof > 0, moved, 0.0)
    bounds = intervals.symmetric(
        value + np.nan_to_num(total(weight * parts * moved) / total(parts)), error, student
    )
    bounds = choose_bounds(is_log & (value > 0) & (error > 0), intervals.gamma(value, error, student), bounds)
    low, high = choose_bounds(is_share, intervals.wilson(value, trials, z), bounds)

    # The mean is at least as uncertain as any one stratum makes it, even a share whose rows are all alike.
    # The bounds of a mean of few rows can be wild, so they count only if it has most of the variance.
    counts = strata.is_share | (size >= _FEW_ROWS) | (parts > total(parts)[slices] / 2)
    below, above = (
        largest(np.where(counts & np.isfinite(half), weight * half, 0.0))
        for half in (strata.value - strata.low, strata.high - strata.value)
    )
    floor, ceiling = largest(strata.floor), largest(strata.ceiling)
    low = np.clip(np.minimum(low, value - below), floor, ceiling)
    high = np.clip(np.maximum(high, value + above), floor, ceiling)
    low, high = np.where(np.isnan(variance), np.nan, (low, high))
    return Intervals(
        value, low, high, z, is_share, is_log, floor, ceiling, error_bound=total(weight * strata.error_bound)
    ), error
