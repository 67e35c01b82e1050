"""The confusion counts at thresholds that the user listed, which need no sort."""

import math
from collections.abc import Iterable

import numpy as np
import polars as pl

from polars_eval.core import limits
from polars_eval.core.binning import interval_index
from polars_eval.core.labels import rounded_threshold
from polars_eval.core.options import number
from polars_eval.metrics.class_scores import number_dtype


class Grid:
    """Thresholds, falling, and the edges at which they cut scores of one dtype."""

    def __init__(self, thresholds: Iterable[float], dtype: pl.DataType) -> None:
        if not isinstance(thresholds, Iterable) or isinstance(thresholds, str):
            raise TypeError(
                f"`thresholds` is {thresholds!r}; pass a list of numbers, such as [0.25, 0.5, 0.75]"
            )
        self._thresholds = np.unique([number("thresholds", value) for value in thresholds])[::-1]
        if not len(self._thresholds):
            raise ValueError(
                "`thresholds` is empty; list at least one, or leave it out for every distinct score"
            )
        dtype = number_dtype(dtype)
        cuts = np.array([rounded_threshold(value, dtype) for value in self._thresholds])
        self._edges = np.unique(cuts[np.isfinite(cuts)])
        # A threshold of +inf starts at a last bin that no score is in.
        self._first_bin = np.searchsorted(self._edges, cuts, side="right") + (cuts == math.inf)

    def bin(self, score: pl.Expr) -> pl.Expr:
        return interval_index(score, self._edges.tolist(), right_closed=False)

    def counts(self, size: int, cells: pl.DataFrame) -> pl.DataFrame:
        """From `slice bin true weight`, the counts of `size` slices."""
        rows, width = size * len(self._thresholds), len(self._edges) + 2
        limits.CELLS.refuse_past(
            rows, f"the table would have {rows:,} rows", "use fewer thresholds or slices"
        )
        code = cells["slice"].to_numpy() * width + cells["bin"].cast(pl.Int64).to_numpy()
        table = pl.DataFrame(
            {
                "slice": np.repeat(np.arange(size), len(self._thresholds)),
                "threshold": np.tile(self._thresholds, size),
            }
        )
        for selected, rejected, side in (("tp", "fn", cells["true"]), ("fp", "tn", ~cells["true"])):
            by_bin = np.bincount(code, (cells["weight"] * side).to_numpy(), size * width).reshape(size, width)
            at_or_above = np.cumsum(by_bin[:, ::-1], axis=1)[:, ::-1]
            reached, total = at_or_above[:, self._first_bin], at_or_above[:, :1]
            table = table.with_columns(
                pl.Series(selected, reached.ravel()), pl.Series(rejected, (total - reached).ravel())
            )
        return table
