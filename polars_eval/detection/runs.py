"""Array steps over runs of equal keys, which stand in for a loop over images or classes."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]

Job = TypeVar("Job")
Result = TypeVar("Result")


def in_threads(work: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
    """`work` for each job, on as many threads as Polars may use. NumPy frees the interpreter meanwhile."""
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(work, jobs))


def stable_order(keys: Ints) -> Ints:
    """A stable argsort of keys from 0 to 2^31, several times as fast because it sorts plain integers."""
    if (keys[1:] >= keys[:-1]).all():
        return np.arange(len(keys))
    packed = keys << 32
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= (1 << 32) - 1
    return packed


def runs(keys: Ints) -> tuple[Ints, Ints]:
    """Where each run of equal keys starts, and its length."""
    is_first = np.ones(len(keys), np.bool_)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    starts = np.flatnonzero(is_first)
    return starts, np.diff(starts, append=len(keys))


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """The ranges that start at `starts`, joined end to end."""
    return np.arange(lengths.sum()) + np.repeat(starts - sums_before(lengths)[:-1], lengths)


def places_in_runs(keys: Ints) -> Ints:
    """Each key's place in its run, from 0."""
    return np.arange(len(keys)) - np.repeat(*runs(keys))


def sums_before(values: Ints | Flags) -> Ints:
    """The sum of all that stands before each value, and lastly the total."""
    sums = np.zeros(len(values) + 1, np.int64)
    np.cumsum(values, out=sums[1:])
    return sums
