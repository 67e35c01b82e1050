"""Fast, exact sorts of rows by group and descending score."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from polars_eval.core.groups import exceeds_a_chunk
from polars_eval.core.plans import in_parallel
from polars_eval.core.runs import concat_ranges

_SIGN = np.uint64(1 << 63)


def _sort_in_place(values: NDArray[np.uint64]) -> None:
    """NumPy sorts on one core, so a long array is split at its median and the halves are sorted at once."""
    if exceeds_a_chunk(len(values)):
        middle = len(values) // 2
        values.partition(middle)
        in_parallel(np.ndarray.sort, [values[:middle], values[middle:]])
    else:
        values.sort()


def _descending_bits(scores: NDArray[np.float64]) -> NDArray[np.uint64]:
    """Map scores to unsigned integers that sort in the opposite order. Adding 0.0 turns -0.0 into 0.0."""
    bits = (scores + 0.0).view(np.uint64)
    if scores.min() < 0:
        bits ^= (bits.view(np.int64) >> 63).view(np.uint64) | _SIGN
    np.subtract(bits.max(), bits, out=bits)
    return bits


def is_in_order(scores: NDArray[np.float64], groups: NDArray[np.integer] | None) -> bool:
    """Whether the rows are already as `descending_order` would put them."""
    rises = scores[1:] > scores[:-1]
    if groups is None:
        return not rises.any()
    return not ((rises & (groups[1:] == groups[:-1])).any() or (groups[1:] < groups[:-1]).any())


def descending_order(
    scores: NDArray[np.float64], groups: NDArray[np.integer] | None = None
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The row indices sorted by group and then by descending score, and the scores in that order.

    Ties keep their row order. Scores must be finite, and groups small integers from 0.

    Sorting plain integers is five times as fast as an argsort. So the group, the leading bits of the score
    and the row index are packed into one integer, and only rows whose leading bits are equal are sorted
    again.
    """
    count = len(scores)
    if count == 0:
        return np.empty(0, np.int64), scores
    row_bits = (count - 1).bit_length()
    group_bits = 0 if groups is None else int(groups.max()).bit_length()
    packed = _descending_bits(scores)
    dropped = max(0, int(packed.max()).bit_length() - (64 - row_bits - group_bits))
    packed >>= np.uint64(dropped)
    packed <<= np.uint64(row_bits)
    packed |= np.arange(count, dtype=np.uint64)
    if groups is not None and group_bits:
        packed |= np.left_shift(groups, np.uint64(64 - group_bits), dtype=np.uint64, casting="unsafe")
    _sort_in_place(packed)
    row_mask = np.uint64((1 << row_bits) - 1)
    order = (packed & row_mask).view(np.int64)
    ordered = scores.take(order)
    if dropped:
        _resort_close_scores(packed, row_mask, order, ordered)
    return order, ordered


def _resort_close_scores(
    packed: NDArray[np.uint64], row_mask: np.uint64, order: NDArray[np.int64], ordered: NDArray[np.float64]
) -> None:
    """Correct, in place, the order of scores that differ only in the bits that the packing dropped."""
    rises = np.flatnonzero(ordered[1:] > ordered[:-1])
    rises = rises[(packed[rises] | row_mask) == (packed[rises + 1] | row_mask)]
    runs = np.unique(packed[rises] | row_mask)
    starts = np.searchsorted(packed, runs & ~row_mask)
    lengths = np.searchsorted(packed, runs, side="right") - starts
    run = np.repeat(np.arange(len(runs)), lengths)
    indices = concat_ranges(starts, lengths)
    resorted = indices[np.lexsort((-ordered[indices], run))]
    order[indices], ordered[indices] = order[resorted], ordered[resorted]


def _sort_by_magnitude(
    scores: NDArray[np.float64], flags: NDArray[np.bool_], out: NDArray[np.uint64], *, descending: bool
) -> None:
    """Fill `out` with sorted integers: each score without its sign bit, and its flag in the lowest bit."""
    np.left_shift(scores.view(np.uint64), np.uint64(1), out=out)
    out |= flags
    # Inverting the bits reverses the order without a copy.
    if descending:
        np.invert(out, out=out)
    _sort_in_place(out)
    if descending:
        np.invert(out, out=out)


def sort_descending(
    scores: NDArray[np.float64], flags: NDArray[np.bool_], stops: NDArray[np.int64]
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Sort scores, each with a Boolean flag, in descending order within the runs that end at `stops`.

    The flags are packed into the scores, so no argsort is needed. It loops over the runs in Python, so it
    suits few, long runs.
    """
    packed, negatives = np.empty(len(scores), np.uint64), []
    for start, stop in pairwise([0, *stops.tolist()]):
        run_scores, flagged = scores[start:stop], flags[start:stop]
        below = run_scores < 0
        middle = stop - int(np.count_nonzero(below))
        above = ~below if middle < stop else slice(None)
        _sort_by_magnitude(run_scores[above], flagged[above], packed[start:middle], descending=True)
        if middle < stop:
            _sort_by_magnitude(run_scores[below], flagged[below], packed[middle:stop], descending=False)
            negatives.append(slice(middle, stop))
    flags = (packed.astype(np.uint8) & 1).view(np.bool_)
    packed >>= np.uint64(1)
    ordered = packed.view(np.float64)
    for run in negatives:
        ordered[run] *= -1
    return ordered, flags
