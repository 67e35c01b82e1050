"""Distinct values. Small slices often have the same counts, and costly work is done once for all of them."""

from collections.abc import Callable
from itertools import compress
from typing import TypeAlias

import numpy as np

from polars_eval.core.arrays import Floats, Indices

# The results of a function, by the bytes of its arguments.
Memo: TypeAlias = dict[bytes, Floats]


def distinct_codes(codes: Indices, size: int) -> tuple[Indices, Indices]:
    """The distinct `codes` in order, and the index of each code among them. Codes are from 0 to `size`."""
    if size > 16 * len(codes):
        return np.unique(codes, return_inverse=True)
    # Codes that lie close together need no sort.
    occurs, indices = np.zeros(size, np.bool_), np.empty(size, np.int64)
    occurs[codes] = True
    distinct = np.flatnonzero(occurs)
    indices[distinct] = np.arange(len(distinct))
    return distinct, indices[codes]


def once_for_equal(function: Callable[..., Floats], *arrays: Floats) -> Floats:
    """`function(*arrays)`, which has a row for each entry, with equal entries passed to it only once."""
    order = np.lexsort(arrays)
    ordered = np.array(arrays)[:, order]
    is_first = np.diff(ordered, prepend=np.nan).any(0)
    indices = np.empty_like(order)
    indices[order] = np.cumsum(is_first) - 1
    return function(*ordered[:, is_first])[indices]


def memoized(function: Callable[..., Floats], memo: Memo, *arrays: Floats) -> Floats:
    """`function(*arrays)`, of which the rows that are in the `memo` are not computed again."""
    entries = np.column_stack(arrays)
    keys = [entry.tobytes() for entry in entries]
    is_new = [key not in memo for key in keys]
    memo.update(zip(compress(keys, is_new), function(*entries[is_new].T), strict=True))
    return np.array([memo[key] for key in keys])
