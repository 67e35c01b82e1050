"""Closed-form intervals as a fit uses them, each with its answer for a sample that shows no spread."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from polars_eval.analysis.fits.fit import Noise
from polars_eval.stats import intervals
from polars_eval.stats.intervals import Bounds, Floats, Numbers


def wilson_limits(value: Floats, noise: Noise, ends: tuple[float, float] = (0.0, 1.0)) -> Bounds:
    """Wilson's interval between `ends`, at the number of trials that the variance implies."""
    start, width = ends[0], ends[1] - ends[0]
    share = np.clip((value - start) / width, 0, 1)
    size = intervals.implied_size(share, (noise.std_error / width) ** 2, noise.size)
    low, high = intervals.wilson(share, size, noise.z)
    return start + width * low, start + width * high


def share_limits(value: Floats, noise: Noise) -> Bounds:
    """Wilson's interval for a share of rows."""
    return intervals.wilson(value, intervals.weighted_trials(value, noise.std_error**2, noise.size), noise.z)


def odds_limits(value: Floats, noise: Noise) -> Bounds:
    """For a value from 0 without end: Wilson's interval for the share whose odds it is."""
    low, high = wilson_limits(
        value / (1 + value), noise._replace(std_error=noise.std_error / (1 + value) ** 2)
    )
    return low / (1 - low), high / (1 - high)


def with_one_more_row(noise: Noise, width: float = 1.0) -> Noise:
    """Add the variance of one row that went the other way, which a nearly perfect small sample lacks."""
    return noise._replace(std_error=np.hypot(np.nan_to_num(noise.std_error), width / noise.size))


def _either(condition: NDArray[np.bool_], usual: Bounds, otherwise: Bounds) -> Bounds:
    return np.where(condition, usual[0], otherwise[0]), np.where(condition, usual[1], otherwise[1])


def mean_limits(
    method: Callable[[Floats, Floats, Numbers], Bounds],
    value: Floats,
    noise: Noise,
    ends: tuple[float, float],
) -> Bounds:
    """The interval of a mean by `method`, or the widest that `ends` allow if its rows are all alike."""
    varies = noise.std_error > 1e-14 * np.abs(value)
    # Student's t is for normal rows. The spread of a few skewed losses is less certain than theirs.
    z = noise.z * (1 + np.minimum(4 / noise.size, 0.1)) if ends[0] == 0 else noise.z
    usual = method(value, noise.std_error, z)
    return _either(varies, usual, intervals.without_spread(value, noise.size, noise.z, ends))


def _delong_logit(value: Floats, noise: Noise) -> Bounds:
    """A separated sample has no variance. That of any AUC is at most a share's over the smaller class."""
    varies = (noise.std_error > 1e-12) & (value > 0) & (value < 1)
    usual = intervals.on_logit_scale(value, noise.std_error, noise.z)
    return _either(varies, usual, intervals.wilson(value, noise.size, noise.z))


def _best_threshold(value: Floats, noise: Noise) -> Bounds:
    """The best of many noisy gaps is too high, by about the standard error to the power 4/3."""
    noise = with_one_more_row(noise)
    low, high = wilson_limits(value, noise, (-1.0, 1.0))
    return low - 0.8 * noise.std_error ** (4 / 3), high


RANKING_LIMITS: dict[str | None, Callable[[Floats, Noise], Bounds]] = {
    "delong-logit": _delong_logit,
    "linearised-wilson": lambda value, noise: wilson_limits(value, with_one_more_row(noise)),
    "best-threshold": _best_threshold,
}
