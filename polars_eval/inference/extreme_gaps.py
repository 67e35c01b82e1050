"""Intervals for gaps whose slices are picked from the data: the widest gap, and the gap to an extreme slice.

The two bounds need different care. Any pair of slices can show a gap by chance, so the bound that shows one
has Bonferroni's correction for all pairs. The bound that rules a gap out must hold for every pair at once, so
it needs none (Berger 1982, the intersection-union test).
"""

from dataclasses import replace

import numpy as np
import polars as pl

from polars_eval.core.arrays import Bounds, Flags, Floats, Indices, Numbers, argmax_by, extreme_by, sum_by
from polars_eval.core.runs import concat_ranges
from polars_eval.inference.gaps import Intervals, Kind, gap, gap_interval, gap_p_value
from polars_eval.inference.intervals import critical_value


def pair_count(size: Floats) -> Floats:
    """The number of pairs among `size` slices, but at least 1."""
    return np.maximum(size * (size - 1) / 2, 1.0)


def others_in_group(pairs: pl.Expr) -> pl.Expr:
    """The number of slices but one among which there are so many `pairs`.

    A p-value that is corrected for all those pairs already allows for as many tests against the extreme
    slice, which a correction over the rows of a table must not count again.
    """
    return ((1 + 8 * pairs).sqrt() - 1) / 2


def pairs_in_group(group: Indices, counted: Flags) -> Floats:
    """For each slice, the number of pairs among the `counted` slices of its group."""
    return pair_count(sum_by(group, counted))[group]


def _candidates(slices: Intervals, group: Indices, z: Floats, sign: int, side: int) -> Indices:
    """The slices that can be the higher (`sign` 1) or the lower one (-1) in their group's most extreme pair.

    The bound of a gap is monotonic in both a slice's value and its own bound on this `side`. So only slices
    on the Pareto front of these two can matter. The second front is kept too, because a slice cannot be
    paired with itself. The result is in the order of `group`.
    """
    shift = slices.error_bound if side else -slices.error_bound
    value = sign * (slices.value + shift)
    bound = sign * (replace(slices, is_exact=np.False_).bound(side, z) + shift)
    # Exact bounds are slow. They show a gap, and lie the nearer to the value the more trials there are.
    trials = slices.trials(side)
    is_exact = slices.is_exact & (trials > 0)
    group, bound = 2 * group + is_exact, np.where(is_exact, trials, bound)
    order = np.lexsort((-bound, -value, group))
    order = order[~np.isnan(value[order]) & ~np.isnan(bound[order])]
    # Each group's ranks lie above those of the groups before it, so one running maximum serves all.
    ranks = np.unique(bound[order], return_inverse=True)[1] + group[order] * len(order)

    def on_front(ranks: Indices) -> Flags:
        return np.diff(np.maximum.accumulate(ranks), prepend=-1) > 0

    first = on_front(ranks)
    return order[first | on_front(np.where(first, -1, ranks))]


def _pairs(first: Indices, second: Indices, group: Indices) -> tuple[Indices, Indices]:
    """The places in `first` and in `second`, which is sorted by group, of each two slices of one group."""
    starts, stops = (np.searchsorted(group[second], group[first], side) for side in ("left", "right"))
    own, other = np.arange(len(first)).repeat(stops - starts), concat_ranges(starts, stops - starts)
    differ = first[own] != second[other]
    return own[differ], other[differ]


def widest_bounds(slices: Intervals, group: Indices, size: int, z: Floats, side: int) -> Bounds:
    """One bound of each group's widest difference, and the opposite bound of its smallest ratio.

    `side` is 0 for the bounds that show a gap, and 1 for those that rule one out.
    """
    large, small = _candidates(slices, group, z, 1, side), _candidates(slices, group, z, -1, 1 - side)
    own, other = _pairs(large, small, group)
    upper, lower = slices[large].fixed_at(z[large])[own], slices[small].fixed_at(z[small])[other]
    difference = gap_interval(upper, lower, upper.z, "difference")[side]
    ratio = gap_interval(lower, upper, upper.z, "ratio")[1 - side]
    of_pairs = group[large[own]]
    return extreme_by(of_pairs, difference, size, np.fmax), extreme_by(of_pairs, ratio, size, np.fmin)


def against_extreme(
    slices: Intervals,
    group: Indices,
    eligible: Flags,
    support: Floats,
    confidence: Floats,
    kind: Kind,
    sign: int,
) -> tuple[Floats, Floats, Floats]:
    """The bounds and p-value of each slice's gap to the eligible slice whose true value is most extreme.

    `sign` is 1 for the highest and -1 for the lowest. That need not be the slice with the most extreme
    estimate, so each slice takes the widest of its gaps to the others.
    """
    comparisons = pairs_in_group(group, ~np.isnan(slices.value))

    def widest(estimates: Intervals, tests: Numbers, side: int) -> tuple[Floats, Floats]:
        """One bound of each slice's widest gap and its p-value on that side, corrected for the `tests`."""
        z = critical_value(1 - (1 - confidence) / tests)
        judged = replace(estimates, value=np.where(eligible, estimates.value, np.nan))
        at_z, extremes = estimates.fixed_at(z), _candidates(judged, group, z, sign, 1 - side)
        own, places = _pairs(np.arange(len(group)), extremes, group)
        other = extremes[places]
        # A ratio to a slice whose value is 0 is undefined, so that slice is skipped.
        ends = gap_interval(at_z[own], at_z[other], z[own], kind)[side]
        ends[np.isnan(gap(slices.value[own], slices.value[other], kind))] = np.nan
        best = argmax_by(own, -sign * ends, len(group))
        bound = np.append(ends, np.nan)[best]
        partners = estimates[np.append(other, 0)[best]]
        # The test is slow, and most p-values are 1 after the correction.
        at_1 = gap_interval(estimates, partners, critical_value(1 - 1 / tests), "difference")[side]
        is_below_1 = (best >= 0) & (at_1 < 0 if side else at_1 > 0)
        p_value = np.where(best >= 0, np.inf, np.nan)
        p_value[is_below_1] = gap_p_value(estimates[is_below_1], partners[is_below_1])
        return bound, np.minimum(p_value * tests, 1.0)

    side = int(sign > 0)
    inner, p_inner = widest(slices.cautious(group, support), comparisons, side)
    # Only a slice that is not eligible can lie beyond all that are.
    outer, p_outer = widest(slices, 1.0, 1 - side)
    low, high = (outer, inner) if side else (inner, outer)
    return low, high, np.minimum(p_inner, p_outer)
