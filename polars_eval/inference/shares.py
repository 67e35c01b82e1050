"""Shares of weighted rows, and the interval of a difference between two shares of the same rows."""

from typing import NamedTuple

import numpy as np

from polars_eval.core.arrays import Bounds, Floats, Numbers, quotient
from polars_eval.inference.intervals import implied_trials, wilson, wilson_trials
from polars_eval.inference.tolerances import QUOTIENT_ROUNDING
from polars_eval.inference.unseen_rows import USUAL_Z, unseen_share


def _seen_trials(share: Floats, variance: Floats, sizes: Bounds) -> Floats:
    return implied_trials(share, variance, np.where(share < 0.5, sizes[1], sizes[0]))


def unseen_changes(share: Floats, trials: Floats, sizes: Bounds, z: Numbers) -> Bounds:
    """How far down unseen misses could move a share of so many `trials`, and how far up unseen hits."""
    misses, hits = (unseen_share(1 / size - 1 / trials, z) for size in sizes)
    return share * misses, (1 - share) * hits


def weighted_wilson(share: Floats, variance: Floats, sizes: Bounds, z: Numbers) -> Bounds:
    """Wilson's interval at the size that the variance implies (Korn and Graubard 1998), with unseen rows.

    `sizes` is the share's denominator in rows of the weight that an unseen miss, and an unseen hit, would
    have. The two sources of error are combined by MOVER (Zou and Donner 2008). Equal weights add nothing.
    """
    trials = _seen_trials(share, variance, sizes)
    low, high = wilson(share, trials, z)
    down, up = unseen_changes(share, trials, sizes, z)
    low, high = share - np.hypot(share - low, down), share + np.hypot(high - share, up)
    return np.maximum(low, 0.0), np.minimum(high, 1.0)


def weighted_trials(share: Floats, variance: Floats, sizes: Bounds) -> Floats:
    """The number of equally weighted rows whose 95% interval holds that of `weighted_wilson`."""
    trials, fewest = _seen_trials(share, variance, sizes), np.minimum(*sizes)
    has_heavier = fewest < trials * (1 - QUOTIENT_ROUNDING)
    if not has_heavier.any():
        return trials
    bounds = weighted_wilson(share, variance, sizes, USUAL_Z)
    of_sides = (wilson_trials(share, bound, USUAL_Z) for bound in bounds)
    return np.where(has_heavier, np.fmax(np.fmin(*of_sides), fewest), trials)


class Share(NamedTuple):
    """The summed weights, and the summed squared weights, of the hits and of the misses."""

    hits: Floats
    misses: Floats
    hits_w2: Floats
    misses_w2: Floats

    @property
    def total(self) -> Floats:
        return self.hits + self.misses

    @property
    def value(self) -> Floats:
        return quotient(self.hits, self.total)

    @property
    def variance(self) -> Floats:
        """The variance of the share, if the rows are independent."""
        share = self.value
        return quotient(self.hits_w2 * (1 - share) ** 2 + self.misses_w2 * share**2, self.total**2)

    @property
    def trials(self) -> Floats:
        """The effective number of equally weighted rows."""
        kish = quotient(self.total**2, self.hits_w2 + self.misses_w2)
        return weighted_trials(self.value, self.variance, (kish, kish))


def net_share_bounds(gains: Share, losses: Share, cost: Floats, z: Numbers) -> Bounds:
    """The interval of `gains` - `cost` * `losses`, where no row is both, by MOVER on Wilson's intervals."""
    gained, lost = gains.value, losses.value
    (least_gained, most_gained), (least_lost, most_lost) = (
        wilson(share.value, share.trials, z) for share in (gains, losses)
    )
    # Two shares of one multinomial sample are negatively correlated. This is the size of that correlation.
    correlation = np.sqrt(np.nan_to_num(quotient(gained * lost, (1 - gained) * (1 - lost))).clip(0, 1))

    def half_width(of_gains: Floats, of_losses: Floats) -> Floats:
        found: Floats = np.sqrt(of_gains**2 + of_losses**2 + 2 * correlation * of_gains * of_losses)
        return found

    net = gained - cost * lost
    return (
        net - half_width(gained - least_gained, cost * (most_lost - lost)),
        net + half_width(most_gained - gained, cost * (lost - least_lost)),
    )
