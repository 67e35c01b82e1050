"""Reductions of an array by group number."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polars_eval.stats.intervals import Floats


def sum_by(groups: NDArray[Any], values: NDArray[Any], size: int = 0) -> Floats:
    """The sum of the values in each of at least `size` groups."""
    return np.bincount(groups, values, size).astype(np.float64, copy=False)


def extreme_by(groups: NDArray[Any], values: Floats, size: int, how: np.ufunc) -> Floats:
    """`np.minimum` or `np.maximum` of the values in each group: NaN if it has none, or if any is NaN."""
    found = np.full(size, np.nan)
    found[groups] = values
    how.at(found, groups, values)
    return found
