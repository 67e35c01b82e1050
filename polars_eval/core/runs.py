"""NumPy helpers for runs of equal consecutive keys. They replace Python loops over images or classes."""

from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from polars_eval.core.arrays import Flags, Floats

Ints: TypeAlias = NDArray[np.int64]


def stable_argsort(keys: Ints) -> Ints:
    """A stable argsort of keys from 0 to 2^31. It packs each key with its index, which sorts faster."""
    if (keys[1:] >= keys[:-1]).all():
        return np.arange(len(keys))
    packed = keys << 32
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= (1 << 32) - 1
    return packed


def runs(keys: Ints | Floats) -> tuple[Ints, Ints]:
    """The start and the length of each run of equal keys."""
    is_first = np.ones(len(keys), np.bool_)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    starts = np.flatnonzero(is_first)
    return starts, np.diff(starts, append=len(keys))


def run_bounds(keys: Ints) -> list[tuple[int, int]]:
    """The start and the end of each run of equal keys."""
    return list(pairwise([*runs(keys)[0].tolist(), len(keys)]))


def concat_ranges(starts: Ints, lengths: Ints) -> Ints:
    """The concatenation of `arange(start, start + length)` for each start and length."""
    return np.arange(lengths.sum()) + np.repeat(starts - prefix_sums(lengths)[:-1], lengths)


def index_in_run(keys: Ints | Floats) -> Ints:
    """The index of each key within its run, from 0."""
    return np.arange(len(keys)) - np.repeat(*runs(keys))


def prefix_sums(values: Ints | Flags) -> Ints:
    """The cumulative sums with a leading 0, so entry i is the sum of the first i values."""
    sums = np.zeros(len(values) + 1, np.int64)
    np.cumsum(values, out=sums[1:])
    return sums
