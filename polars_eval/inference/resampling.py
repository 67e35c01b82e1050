"""Intervals from seeded random draws.

Every slice uses the same random numbers, so its interval depends only on its own counts and the seed. It does
not depend on the order of the rows, or on which other slices are in the table.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
from scipy import special

from polars_eval.core.arrays import Bounds, Floats, choose_bounds
from polars_eval.inference.distinct import Memo, memoized, once_for_equal
from polars_eval.inference.estimate import Estimate, IntervalMethod
from polars_eval.inference.intervals import without_variance
from polars_eval.inference.tolerances import MEAN_ROUNDING

DRAWS = 1021
# Korobov's lattice with this many points covers a few dimensions more evenly than independent draws.
_LATTICE_STEP = 76
_CELLS = 4
_VALUES_AT_ONCE = 500_000
# If a larger share of the draws is undefined, the others are not representative, so there is no interval.
MAX_UNDEFINED = 0.1

DIRICHLET = IntervalMethod(
    "dirichlet", is_resampled=True, paired_mover="both_sides", is_nonlinear=True, rests_on_rarer_class=True
)
# Noise gives more calibration error to a model that fills more bins.
BIN_RESAMPLING = IntervalMethod(
    "bin-resampling",
    is_resampled=True,
    paired_mover="both_sides",
    is_never_normal=True,
    is_norm=True,
    errors_add_up=True,
)


@lru_cache(maxsize=8)
def _lattice(seed: int) -> tuple[Floats, Floats]:
    """Quasi-random normals and logarithms of uniforms, each by cell and draw."""
    steps = np.array([pow(_LATTICE_STEP, power, DRAWS) for power in range(2 * _CELLS)])
    shift = np.random.default_rng(seed).random(2 * _CELLS)
    points = (steps[:, None] * np.arange(DRAWS) / DRAWS + shift[:, None]) % 1
    return special.ndtri(points[:_CELLS]), np.log(points[_CELLS:])


def gamma_draws(cell: int, seed: int, shape: Floats, scale: Floats) -> Floats:
    """Gamma variates by slice and draw. Those of the four cells are independent.

    A gamma variate of shape a is one of shape a + 1, from the Wilson-Hilferty approximation, times a uniform
    variate to the power 1 / a. Unlike rejection sampling, this is a smooth function of a.
    """
    normals, log_uniforms = _lattice(seed)
    shape, scale = shape[:, None], scale[:, None]
    root = np.maximum(1 - 1 / (9 * (shape + 1)) + normals[cell] / np.sqrt(9 * (shape + 1)), 0.01)
    draws: Floats = scale * (shape + 1) * root * root * root * np.exp(log_uniforms[cell] / shape)
    return draws


def normal_draws(dimensions: int, seed: int) -> Floats:
    """Standard normals by dimension and draw. A dimension's draws do not depend on how many there are."""
    return np.random.default_rng(seed).standard_normal((dimensions, DRAWS))


def batches(count: int, values_each: int = 1) -> Iterator[slice]:
    """Ranges of slices that are small enough for all their draws to be held in memory."""
    step = max(1, _VALUES_AT_ONCE // (DRAWS * values_each))
    return (slice(start, start + step) for start in range(0, count, step))


def tail_quantiles(draws: Floats, z: Floats) -> tuple[Floats, Floats]:
    """The quantiles of each row of `draws` at the levels Φ(-z) and Φ(z)."""
    ordered, rows = np.sort(draws, axis=1), np.arange(len(draws))
    # NaN sorts last, and does not count.
    count = np.full(len(draws), draws.shape[1])
    if np.isnan(ordered[:, -1]).any():
        count = np.maximum(count - np.isnan(ordered).sum(1), 4)
    index = np.clip(special.ndtr(-np.nan_to_num(z)) * count - 0.5, 0, count / 2)
    below, part = index.astype(np.int64), index % 1
    low = ordered[rows, below] * (1 - part) + ordered[rows, below + 1] * part
    high = ordered[rows, count - 1 - below] * (1 - part) + ordered[rows, count - 2 - below] * part
    # Beyond the most extreme draw the interval is extrapolated, so that a higher confidence still widens it.
    stretch, middle = np.maximum(z / -special.ndtri(0.5 / count), 1.0), ordered[rows, count // 2]
    return middle - (middle - low) * stretch, middle + (high - middle) * stretch


def dirichlet(
    formula: Callable[[Sequence[Floats]], Floats],
    weight: Floats,
    sum_w2: Floats,
    usual: Floats,
    seed: int,
    memo: Memo,
    *,
    reads_total: bool,
) -> IntervalMethod:
    """The quantiles of a formula over Dirichlet draws of four cells' shares, with Jeffreys' prior.

    The arrays are by cell and slice. The prior's half row has the `usual` weight of a row that could fall
    in the cell. A cell's total is the gamma variate with that mean and variance (Fay and Feuer 1997). For a
    formula that `reads_total`, and not just the shares, each draw is scaled to the slice's total. The
    `memo` holds the bounds that this formula and seed gave in other chunks of slices, and for other models.
    """

    def quantiles(*parameters: Floats) -> Floats:
        z, total, shapes, scales = *parameters[:2], parameters[2:-_CELLS], parameters[-_CELLS:]
        found = np.empty((2, len(z)))
        for batch in batches(len(z), _CELLS):
            draws = [
                once_for_equal(partial(gamma_draws, cell, seed), shapes[cell][batch], scales[cell][batch])
                for cell in range(_CELLS)
            ]
            if reads_total:
                factor = total[batch, None] / sum(draws)
                draws = [each * factor for each in draws]
            found[:, batch] = tail_quantiles(formula(draws), z[batch])
        return found.T

    def bounds(estimate: Estimate, z: Floats) -> Bounds:
        prior = usual * np.maximum(estimate.design_effect, 1.0)
        mean, variance = weight + prior / 2, sum_w2 * estimate.design_effect + prior**2 / 2
        parameters = np.vstack([z, weight.sum(0), mean**2 / variance, variance / mean])
        # The slices that get no interval all count as one.
        parameters[np.isnan(parameters + z + estimate.value)] = 1.0
        low, high = once_for_equal(partial(memoized, quantiles, memo), *parameters).reshape(-1, 2).T
        return low, high

    return replace(DIRICHLET, bounds=bounds)


def _percentile(estimate: Estimate, z: Floats) -> Bounds:
    """Hesterberg's expanded percentile interval. Plain percentiles are too narrow in small samples."""
    assert estimate.replicates is not None
    low, high = tail_quantiles(estimate.replicates, z * np.sqrt(estimate.correction))
    alike = without_variance(estimate.value, estimate.n_effective, z, estimate.range)
    bounds = choose_bounds(high - low <= MEAN_ROUNDING * np.abs(estimate.value), alike, (low, high))
    low, high = np.where(np.isfinite(estimate.variance), bounds, np.nan)
    return low, high


BOOTSTRAP = IntervalMethod("bootstrap", _percentile, paired_name="paired-bootstrap")


def weighted_norm(gaps: Floats, shares: Floats, order: float) -> Floats:
    """The weighted power mean of the absolute gaps along the second axis, or their maximum for order ∞."""
    sizes = np.abs(gaps)
    found: Floats = (
        (sizes * (shares > 0)).max(1) if np.isinf(order) else (shares * sizes**order).sum(1) ** (1 / order)
    )
    return found


def bin_resampling(
    gaps: Floats, variances: Floats, shares: Floats, order: float, seed: int
) -> IntervalMethod:
    """The method for a `weighted_norm` of independent gaps, which are given by slice and bin.

    Noise biases a norm upwards, most of all when the true gaps are 0. Simulated noise, added to gaps that
    were shrunk towards 0, shows how large that bias can be. The lower bound is 0 if noise alone could explain
    the value. The upper bound is not corrected, because the bias may be 0.
    """

    def bounds(estimate: Estimate, z: Floats) -> Bounds:
        errors = np.sqrt(np.nan_to_num(variances * np.reshape(estimate.design_effect, (-1, 1))))
        shrunk = np.sign(gaps) * np.sqrt(np.maximum(gaps**2 - errors**2, 0.0))
        low, high, draws = np.empty(len(gaps)), np.empty(len(gaps)), normal_draws(gaps.shape[1], seed)
        for batch in batches(*gaps.shape):
            value = estimate.value[batch]
            sizes = shares[batch, :, None]
            noise = errors[batch, :, None] * draws
            true = weighted_norm(shrunk[batch], shares[batch], order)[:, None]
            added = weighted_norm(shrunk[batch, :, None] + noise, sizes, order) - true
            least, most = tail_quantiles(added, z[batch])
            by_noise_alone = value <= tail_quantiles(weighted_norm(noise, sizes, order), z[batch])[1]
            low[batch], high[batch] = np.where(by_noise_alone, 0.0, value - most), value + (most - least) / 2
        return low, high

    return replace(BIN_RESAMPLING, bounds=bounds)
