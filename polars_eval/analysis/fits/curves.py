"""A sample's curves, laid out so that ranking formulas run on plain columns."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval.metrics.curve import Curve
from polars_eval.stats.intervals import Floats
from polars_eval.summary.class_counts import OneAgainstRest
from polars_eval.summary.points import Points, binned_points, exact_points
from polars_eval.summary.sample import Sample

CURVE_BY_POINT = Curve(*map(pl.col, ("pos", "tp", "fp", "tp_above", "fp_above", "positives", "negatives")))
# A slice's formula needs its totals as single numbers.
CURVE = replace(CURVE_BY_POINT, positives=pl.col("positives").first(), negatives=pl.col("negatives").first())


def _corners(points: pl.DataFrame) -> NDArray[np.int64]:
    """The points that are not inside a run of negatives. No metric or variance can tell those apart."""
    slices, tp = points["slice"].to_numpy(), points["tp"].to_numpy()
    turns = np.ones(len(tp) + 1, np.bool_)
    turns[1:-1] = (tp[1:] != tp[:-1]) | (slices[1:] != slices[:-1])
    return np.flatnonzero(turns[1:] | turns[:-1])


@dataclass(frozen=True, eq=False)
class Layout:
    """`table` has the columns of `CURVE` and each class's spread. A slice has `lengths` rows of it."""

    table: pl.DataFrame
    lengths: NDArray[np.int64]

    @classmethod
    def of(cls, points: pl.DataFrame, size: int, kept: NDArray[np.int64] | slice) -> "Layout":
        slices = points["slice"].to_numpy()[kept]
        stops = np.searchsorted(slices, np.arange(1, size + 1, dtype=slices.dtype))
        lengths = np.diff(stops, prepend=0)
        ends, counts = stops[lengths > 0], lengths[lengths > 0]
        columns = {"slice": slices}
        for running, own, total in (("tp", "pos", "positives"), ("fp", "neg", "negatives")):
            values = points[running].to_numpy()[kept].astype(np.float64, copy=False)
            above = np.roll(values, 1)
            above[ends - counts] = 0.0
            columns |= {
                running: values,
                f"{running}_above": above,
                total: np.repeat(values[ends - 1], counts),
            }
            if own in points.columns:
                columns |= {name: points[name].to_numpy() for name in (own, f"{own}_spread")}
            else:
                columns |= dict.fromkeys((own, f"{own}_spread"), values - above)
        mixed = [points["mixed"]] if "mixed" in points.columns else []
        return cls(pl.DataFrame(columns).with_columns(mixed).set_sorted("slice"), lengths)

    def beside(self, **by_slice: Floats) -> pl.DataFrame:
        """The table with a number for each slice as further columns."""
        return self.table.with_columns(**{name: np.repeat(x, self.lengths) for name, x in by_slice.items()})


@dataclass(frozen=True, eq=False)
class Curves:
    """Made once for all of a sample's ranking metrics: from its rows if `exact`, or else from score bins."""

    sample: Sample
    exact: bool

    @cached_property
    def points(self) -> Points:
        return exact_points(self.sample)

    @cached_property
    def full(self) -> Layout:
        table = self.points.table if self.exact else binned_points(self.sample)
        return Layout.of(table, self.sample.size, slice(None))

    @cached_property
    def short(self) -> Layout:
        """As few points as give the same values and variances."""
        if not self.exact or "pos" in self.points.table.columns:
            return self.full
        return Layout.of(self.points.table, self.sample.size, _corners(self.points.table))

    @cached_property
    def one_against_rest(self) -> "Curves":
        return Curves(OneAgainstRest(self.sample), exact=True)
