"""Distinct values. Small slices often have the same counts, and costly work is done once for all of them."""

from collections.abc import Callable

import numpy as np

from polars_eval.core.arrays import Floats, Indices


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
