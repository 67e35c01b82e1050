"""Closed-form intervals as a fit uses them, each with its answer for a sample that shows no spread."""

from collections.abc import Callable

import numpy as np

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


def with_one_more_row(noise: Noise, width: float = 1.0) -> Noise:
    """Add the variance of one row that went the other way, which a nearly perfect small sample lacks."""
    return noise._replace(std_error=np.hypot(np.nan_to_num(noise.std_error), width / noise.size))


def mean_limits(
    method: Callable[[Floats, Floats, Numbers], Bounds],
    value: Floats,
    noise: Noise,
    ends: tuple[float, float],
) -> Bounds:
    varies = noise.std_error > 1e-14 * np.abs(value)
    usual, otherwise = (
        method(value, noise.std_error, noise.z),
        intervals.without_spread(value, noise.size, noise.z, ends),
    )
    return np.where(varies, usual[0], otherwise[0]), np.where(varies, usual[1], otherwise[1])
