"""Variances for rows that come in clusters."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval.stats.groups import sum_by
from polars_eval.stats.intervals import Floats


class Clusters:
    """The clusters within each of `size` groups of rows."""

    def __init__(self, groups: NDArray[np.int64], ids: pl.Series, size: int) -> None:
        table = pl.DataFrame({"group": groups, "id": ids})
        distinct = table.unique().with_row_index("cluster")
        found = table.join(distinct, on=["group", "id"], how="left", maintain_order="left")
        self._of_row, self._group, self._size = (
            found["cluster"].to_numpy(),
            distinct["group"].to_numpy(),
            size,
        )
        shared = distinct.filter(pl.len().over("id") > 1)
        self.shared_between_groups = np.isin(np.arange(size), shared["group"].to_numpy())

    def _sums(self, values: Floats) -> Floats:
        return sum_by(self._of_row, values, len(self._group)).astype(np.float64)

    def _by_group(self, values: Floats) -> Floats:
        return sum_by(self._group, values, self._size)

    def count(self, weights: Floats) -> Floats:
        """How many clusters of each group hold any weight."""
        return self._by_group((self._sums(weights) > 0).astype(np.float64))

    def effective_count(self, weights: Floats) -> Floats:
        """Kish's number of clusters of equal weight that would be as informative."""
        sums = self._sums(weights)
        return self._by_group(sums) ** 2 / self._by_group(sums**2)

    def sum_of_squares(self, influence: Floats) -> Floats:
        """The variance of an estimate on which each row has this influence, if clusters are independent."""
        return self._by_group(self._sums(influence) ** 2)
