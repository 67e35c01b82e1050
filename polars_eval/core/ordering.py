"""A fast, exact sort of rows by group and falling score."""

import numpy as np
from numpy.typing import NDArray

_SIGN = np.uint64(1 << 63)


def _falling_bits(scores: NDArray[np.float64]) -> NDArray[np.uint64]:
    """Unsigned integers from 0 that rise as the scores fall. Adding 0.0 turns -0.0 into 0.0."""
    bits = (scores + 0.0).view(np.uint64)
    if scores.min() < 0:
        bits ^= (bits.view(np.int64) >> 63).view(np.uint64) | _SIGN
    np.subtract(bits.max(), bits, out=bits)
    return bits


def falling_order(
    scores: NDArray[np.float64], groups: NDArray[np.integer] | None = None
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The rows in order of rising group and falling score, ties in row order, and the scores in that order.

    Sorting plain integers is five times as fast as an argsort. So one integer packs the group, the score's
    leading bits and the row number, and only rows that the leading bits cannot tell apart are sorted again.
    Scores are finite, and groups are small integers from 0.
    """
    count = len(scores)
    if count == 0:
        return np.empty(0, np.int64), scores
    row_bits = (count - 1).bit_length()
    group_bits = 0 if groups is None else int(groups.max()).bit_length()
    packed = _falling_bits(scores)
    dropped = max(0, int(packed.max()).bit_length() - (64 - row_bits - group_bits))
    packed >>= np.uint64(dropped)
    packed <<= np.uint64(row_bits)
    packed |= np.arange(count, dtype=np.uint64)
    if groups is not None and group_bits:
        packed |= np.left_shift(groups, np.uint64(64 - group_bits), dtype=np.uint64, casting="unsafe")
    packed.sort()
    row_mask = np.uint64((1 << row_bits) - 1)
    order = (packed & row_mask).view(np.int64)
    ordered = scores.take(order)
    if dropped:
        _mend_close_scores(packed, row_mask, order, ordered)
    return order, ordered


def _mend_close_scores(
    packed: NDArray[np.uint64], row_mask: np.uint64, order: NDArray[np.int64], ordered: NDArray[np.float64]
) -> None:
    rises = np.flatnonzero(ordered[1:] > ordered[:-1])
    rises = rises[(packed[rises] | row_mask) == (packed[rises + 1] | row_mask)]
    runs = np.unique(packed[rises] | row_mask)
    starts = np.searchsorted(packed, runs & ~row_mask)
    lengths = np.searchsorted(packed, runs, side="right") - starts
    run = np.repeat(np.arange(len(runs)), lengths)
    places = np.arange(len(run)) + (starts - (np.cumsum(lengths) - lengths))[run]
    mended = places[np.lexsort((-ordered[places], run))]
    order[places], ordered[places] = order[mended], ordered[mended]
