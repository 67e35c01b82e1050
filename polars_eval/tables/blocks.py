"""Running a long formula over long arrays."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polars_eval.core.plans import in_parallel

_BLOCK = 16_384


def in_blocks(formula: Callable[[slice], Iterable[NDArray[Any]]], length: int) -> NDArray[Any]:
    """The arrays that `formula` gives for each block of so many entries, joined.

    The intermediate results then stay in the processor's cache, and the cores share the blocks.
    """
    blocks = [slice(start, start + _BLOCK) for start in range(0, max(length, 1), _BLOCK)]
    return np.hstack(in_parallel(lambda block: list(formula(block)), blocks))
