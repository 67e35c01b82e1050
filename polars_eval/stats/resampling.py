"""Seeded draws for resampled intervals.

Every slice uses the same random numbers, so its interval depends on its own counts and the seed alone: not
on the order of the rows, nor on which other slices are in the table.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from scipy import special

from polars_eval.stats.intervals import Floats

DRAWS = 1021
# Korobov's lattice of these many points covers a few dimensions more evenly than independent draws.
_LATTICE_STEP = 76
_VALUES_AT_ONCE = 500_000


@lru_cache(maxsize=8)
def _lattice(seed: int, dimensions: int) -> tuple[Floats, Floats]:
    steps = np.array([pow(_LATTICE_STEP, power, DRAWS) for power in range(2 * dimensions)])
    shift = np.random.default_rng(seed).random(2 * dimensions)
    points = (steps[:, None] * np.arange(DRAWS) / DRAWS + shift[:, None]) % 1
    return special.ndtri(points[:dimensions]), np.log(points[dimensions:])


def gamma_draws(shapes: Floats, seed: int) -> Floats:
    """For shapes by slice and cell, gamma variates by cell, slice and draw. Normalised, they are Dirichlet.

    A gamma of shape a is one of shape a + 1, taken by Wilson and Hilferty's cube, times a uniform to the
    power 1 / a. Unlike rejection sampling, that is smooth in a.
    """
    normals, log_uniforms = (values[:, None, :] for values in _lattice(seed, shapes.shape[1]))
    shape = shapes.T[:, :, None]
    root = np.maximum(1 - 1 / (9 * (shape + 1)) + normals / np.sqrt(9 * (shape + 1)), 0.01)
    draws: Floats = (shape + 1) * root * root * root * np.exp(log_uniforms / shape)
    return draws


def normal_draws(dimensions: int, seed: int) -> Floats:
    """Standard normals by dimension and draw. A dimension's draws do not depend on how many there are."""
    return np.random.default_rng(seed).standard_normal((dimensions, DRAWS))


def batches(count: int, values_each: int = 1) -> Iterator[slice]:
    """Runs of slices whose draws are few enough to hold at once."""
    step = max(1, _VALUES_AT_ONCE // (DRAWS * values_each))
    return (slice(start, start + step) for start in range(0, count, step))


def tail_quantiles(draws: Floats, z: Floats) -> tuple[Floats, Floats]:
    """The quantiles of each row of draws that lie `z` standard normal units below and above the middle."""
    ordered, rows = np.sort(draws, axis=1), np.arange(len(draws))
    place = np.clip(special.ndtr(-np.nan_to_num(z)) * DRAWS - 0.5, 0, DRAWS / 2)
    below, part = place.astype(np.int64), place % 1
    low = ordered[rows, below] * (1 - part) + ordered[rows, below + 1] * part
    high = ordered[rows, -1 - below] * (1 - part) + ordered[rows, -2 - below] * part
    # Past the last draw the arms are stretched, so that a higher confidence still gives a wider interval.
    stretch, middle = np.maximum(z / -special.ndtri(0.5 / DRAWS), 1.0), ordered[:, DRAWS // 2]
    return middle - (middle - low) * stretch, middle + (high - middle) * stretch
