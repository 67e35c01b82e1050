"""Derivatives for the delta method, so that no metric has to write its own."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from polars_eval.core.arrays import Floats

# The relative step of a central difference: its error is near 1e-9 of a derivative, and its rounding 1e-12.
STEP = 1e-4
# A complex step subtracts nothing, so it can be so small that its error vanishes. The second is that at 0.
_COMPLEX_STEP, _SMALLEST_STEP = 1e-30, 1e-150


def gradient(formula: Callable[[Mapping[str, Any]], Any], at: Mapping[str, Floats]) -> dict[str, Floats]:
    """The derivative of an arithmetic formula in each argument, by a complex step (Squire and Trapp 1998)."""
    slopes = {}
    for name, values in at.items():
        step = np.where(values == 0, _SMALLEST_STEP, _COMPLEX_STEP * np.abs(values))
        slopes[name] = formula({**at, name: values + 1j * step}).imag / step
    return slopes


def central_difference(above: Floats, below: Floats, at: Floats) -> Floats:
    """The derivative at `at`, from the function's values at `at` times 1 ± STEP.

    It is 0 where `at` is 0, because an empty cell has no rows whose influence is needed.
    """
    slope = (above - below) / (2 * STEP * at)
    return np.where(np.isnan(slope), 0.0, slope)
