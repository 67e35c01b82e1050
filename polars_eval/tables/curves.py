"""The confusion counts at every distinct score, as `slice threshold tp fp fn tn`."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval.summary.class_counts import OneAgainstRest
from polars_eval.summary.points import exact_points
from polars_eval.summary.sample import Floats, Sample

# From this many rows a slice, the cost of a Python call for each slice is lost in that of its sort.
LONG_SLICE = 5_000


def counts_at_points(size: int, points: pl.DataFrame, *, from_infinity: bool) -> pl.DataFrame:
    """From `slice score tp fp`, the counts of `size` slices."""
    stops = np.searchsorted(points["slice"].to_numpy(), np.arange(1, size + 1, dtype=np.uint32))
    lengths = np.diff(stops, prepend=0)
    starts, lengths = stops - lengths, lengths + from_infinity
    lasts = np.cumsum(lengths)[lengths > 0] - 1

    def column(name: str, first: float) -> NDArray[Any]:
        values = points[name].to_numpy()
        return np.insert(values, starts, first) if from_infinity else values

    def rest(selected: NDArray[Any]) -> NDArray[Any]:
        totals = np.repeat(selected[lasts], lengths[lengths > 0])
        totals -= selected
        return totals

    tp, fp, slices = column("tp", 0), column("fp", 0), np.repeat(np.arange(size, dtype=np.uint32), lengths)
    thresholds = column("score", math.inf)
    return pl.DataFrame(
        {"slice": slices, "threshold": thresholds, "tp": tp, "fp": fp, "fn": rest(tp), "tn": rest(fp)}
    )


def _by_magnitude(scores: Floats, positive: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Sorted integers that hold a score's bits and, in the room that its sign leaves, the label."""
    packed = scores.view(np.uint64) << np.uint64(1)
    packed |= positive
    packed.sort()
    return packed


def _one_curve(place: int, rows: pl.DataFrame) -> pl.DataFrame:
    """The counts of one unweighted slice. Its labels travel inside the scores, so no row is looked up."""
    scores, positive = rows["score"].to_numpy(), rows["true"].to_numpy()
    below = scores < 0
    above = ~below if below.any() else slice(None)
    start = _by_magnitude(np.array([math.inf]), np.array([False]))
    upper, lower = (_by_magnitude(scores[side], positive[side]) for side in (above, below))
    packed = np.concatenate([start, upper[::-1], lower])
    tp = (packed & 1).view(np.int64)
    tp.cumsum(out=tp)
    packed >>= 1
    thresholds = packed.view(np.float64)
    thresholds[1 + len(upper) :] *= -1
    seen = np.flatnonzero(np.append(thresholds[1:] != thresholds[:-1], True))
    if len(seen) < len(packed):
        thresholds, tp = thresholds[seen], tp[seen]
    fp = np.subtract(seen, tp, out=seen)
    counts = pl.DataFrame({"threshold": thresholds, "tp": tp, "fp": fp, "fn": tp[-1] - tp, "tn": fp[-1] - fp})
    return counts.with_columns(slice=pl.lit(place, pl.UInt32))


def _slice_by_slice(sample: Sample) -> pl.DataFrame:
    rows = sample.rows.select(*sample.keys, "score", "true")
    parts = [rows]
    if sample.keys:
        found = rows.partition_by(sample.keys, maintain_order=False)
        places = sample.slice_of(pl.concat(part.head(1) for part in found))
        by_place = dict(zip(places, found, strict=True))
        parts = [by_place.get(place, rows.clear()) for place in np.arange(sample.size)]
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return pl.concat(pool.map(_one_curve, range(sample.size), parts))


def exact_counts(sample: Sample) -> pl.DataFrame:
    """For rows in memory: a row at +inf, then one for each distinct score."""
    is_plain = sample.coded.inputs.weight is None and not isinstance(sample, OneAgainstRest)
    if is_plain and 0 < sample.size * LONG_SLICE <= sample.rows.height:
        return _slice_by_slice(sample)
    return counts_at_points(sample.size, exact_points(sample).table, from_infinity=True)
