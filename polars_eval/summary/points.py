"""Positives and negatives by falling score, for every slice from one sort."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval.core.ordering import falling_order
from polars_eval.summary.sample import Floats, Sample


@dataclass(frozen=True, eq=False)
class Points:
    """`table` has `slice score tp fp`, one row for each distinct score, and with weights `pos neg` and their
    `pos_spread neg_spread`. `order` lists the input rows as sorted, and `ends` the last of each point."""

    table: pl.DataFrame
    order: NDArray[np.int64]
    ends: NDArray[np.int64] | None

    def point_of_row(self) -> NDArray[np.int64]:
        """The row of `table` that each input row went into."""
        places = np.arange(self.table.height)
        found = np.empty(len(self.order), np.int64)
        found[self.order] = places if self.ends is None else np.repeat(places, np.diff(self.ends, prepend=-1))
        return found


def score_points(
    slices: NDArray[np.int64],
    size: int,
    scores: Floats,
    positive: NDArray[np.bool_],
    weights: tuple[Floats, Floats] | None = None,
) -> Points:
    """The curve of each of `size` slices. `weights` holds each row's weight and spread."""
    order, scores = falling_order(scores, slices if size > 1 else None)
    counts = np.bincount(slices, minlength=size) if size > 1 else np.array([len(order)])
    stops = np.cumsum(counts)
    is_last = np.ones(len(order), np.bool_)
    np.not_equal(scores[1:], scores[:-1], out=is_last[:-1])
    is_last[stops[counts > 0] - 1] = True
    ends = None if is_last.all() else np.flatnonzero(is_last)
    lengths = counts if ends is None else np.diff(np.searchsorted(ends, stops), prepend=0)

    def at_ends(values: NDArray[Any]) -> NDArray[Any]:
        return values if ends is None else values[ends]

    positive = positive.take(order)
    columns = {"slice": np.repeat(np.arange(size, dtype=np.uint32), lengths), "score": at_ends(scores)}
    table = pl.DataFrame(columns).set_sorted("slice")
    if weights is None:
        found = np.cumsum(positive, dtype=np.int64)
        tp, seen = at_ends(found), np.arange(1, len(order) + 1) if ends is None else ends + 1
        if size > 1 and len(order):
            starts = stops - counts
            tp = tp - np.repeat(np.where(starts > 0, found[starts - 1], 0), lengths)
            seen -= np.repeat(starts, lengths)
        return Points(table.with_columns(tp=tp, fp=np.subtract(seen, tp, out=seen)), order, ends)
    sums = {}
    for suffix, values in zip(("", "_spread"), weights, strict=True):
        values = values.take(order)
        of_positives = values * positive
        for name, part in (("pos", of_positives), ("neg", values - of_positives)):
            sums[name + suffix] = part if ends is None else np.add.reduceat(part, np.append(0, ends[:-1] + 1))
    return Points(with_running_counts(table.with_columns(**sums), size), order, ends)


def with_running_counts(table: pl.DataFrame, size: int) -> pl.DataFrame:
    """Add `tp` and `fp`. Each slice is summed apart, so that a heavy one costs a light one no precision."""
    tp, fp = (pl.col(name).cum_sum() for name in ("pos", "neg"))
    if size > 1:
        tp, fp = tp.over("slice"), fp.over("slice")
    return table.with_columns(tp=tp, fp=fp)


def exact_points(sample: Sample) -> Points:
    """The curves of a sample whose rows are in memory."""
    column = sample.row_column
    weights = (column("weight"), column("spread")) if "weight" in sample.rows.columns else None
    return score_points(sample.row_slices, sample.size, column("score"), column("true"), weights)


def binned_points(sample: Sample) -> pl.DataFrame:
    """The curves through the score bins. `score` is a bin's lowest, and `mixed` marks one with several."""
    positive = pl.col("true")
    sums = {
        name + suffix: (pl.col(column) * side).sum()
        for suffix, column in (("", "weight"), ("_spread", "spread"))
        for name, side in (("pos", positive), ("neg", ~positive))
    }
    extremes = {"score": pl.col("low").min(), "high": pl.col("high").max()}
    bins = sample.cells.lazy().filter(pl.col("weight") > 0).group_by("slice", "bin").agg(**extremes, **sums)
    table = _without_overlaps(bins.sort("slice", "bin", descending=[False, True]).collect(), list(sums))
    return with_running_counts(table.with_columns(mixed=pl.col("score") < pl.col("high")), sample.size)


def _without_overlaps(bins: pl.DataFrame, sums: list[str]) -> pl.DataFrame:
    """Join neighbouring bins whose scores overlap, as the error bound holds only for bins that are in order.

    Engines round a logarithm differently, so two of them can put one score on either side of an edge.
    """
    overlaps = (pl.col("slice") == pl.col("slice").shift()) & (pl.col("high") >= pl.col("score").shift())
    while (joins := bins.select(overlaps.fill_null(False)).to_series()).any():
        runs = bins.group_by("slice", run=(~joins).cum_sum(), maintain_order=True)
        merged = [pl.col("bin", "score").min(), pl.col("high").max(), pl.col(sums).sum()]
        bins = runs.agg(merged).drop("run")
    return bins


def with_increments(points: pl.LazyFrame) -> pl.LazyFrame:
    """Add each point's own `pos` and `neg`, and their spreads, to curves of unweighted rows."""
    if "pos" in points.collect_schema():
        return points
    continues = pl.col("slice") == pl.col("slice").shift()
    own = {
        name: (pl.col(running) - pl.when(continues).then(pl.col(running).shift()).otherwise(0)).cast(
            pl.Float64
        )
        for name, running in (("pos", "tp"), ("neg", "fp"))
    }
    return points.with_columns(**own).with_columns(pos_spread="pos", neg_spread="neg")
