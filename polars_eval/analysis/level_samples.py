"""Samples by many combinations of features whose levels are small integers, without a join for each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval.stats.groups import sum_by
from polars_eval.summary.narrowing import key_column
from polars_eval.summary.sample import Coded, Sample

_SUMMED = ("rows", "weight", "spread")


@dataclass(frozen=True, eq=False)
class LevelSamples:
    """`widths` counts each feature's levels. With `labels_only`, nothing but counts of labels is read."""

    coded: Coded
    widths: Sequence[int]
    labels_only: bool

    @cached_property
    def _outcomes(self) -> tuple[pl.DataFrame, NDArray[np.int64]]:
        """The distinct pairs of true and predicted label, and which one each cell has."""
        labels = self.coded.tally.cells.select(pl.selectors.by_name("true", "pred", require_all=False))
        distinct = labels.unique()
        found = labels.join(
            distinct.with_row_index(), on=labels.columns, nulls_equal=True, maintain_order="left"
        )
        return distinct, found["index"].cast(pl.Int64).to_numpy()

    @cached_property
    def _sums(self) -> dict[str, NDArray[np.float64]]:
        cells = self.coded.tally.cells
        return {name: cells[name].cast(pl.Float64).to_numpy() for name in _SUMMED if name in cells.columns}

    def _merged(self, slices: NDArray[np.int64], size: int) -> Sample:
        """One cell for each slice and outcome, so that the million cells are passed over once."""
        distinct, outcome = self._outcomes
        slices *= distinct.height
        slices += outcome
        sums = {name: sum_by(slices, values) for name, values in self._sums.items()}
        filled = np.flatnonzero(sums["rows"])
        cells = distinct[filled % distinct.height].with_columns(
            **{name: values[filled] for name, values in sums.items()}, slice=filled // distinct.height
        )
        coded = replace(self.coded, tally=replace(self.coded.tally, cells=cells))
        return Sample(coded, size, lambda table: table["slice"].to_numpy(), ())

    def by(self, features: Sequence[int]) -> tuple[NDArray[np.int64], Sample]:
        """The levels of each slice by these features, and their sample."""
        shape, cells = [self.widths[feature] for feature in features], self.coded.tally.cells
        if np.prod(shape, dtype=np.float64) > max(cells.height, 10_000):
            slices, sample = self.coded.sliced([list(self.coded.inputs.slicings.keys)[f] for f in features])
            return slices.to_numpy(), sample

        def slice_of(table: pl.DataFrame) -> NDArray[np.int64]:
            code = table[key_column(features[0])].to_numpy().astype(np.int64)
            for feature, width in zip(features[1:], shape[1:], strict=True):
                code *= width
                code += table[key_column(feature)].to_numpy()
            return code

        levels = np.indices(shape).reshape(len(shape), -1).T
        if self.labels_only and 0 < len(levels) * self._outcomes[0].height < cells.height:
            return levels, self._merged(slice_of(cells), len(levels))
        return levels, Sample(self.coded, len(levels), slice_of, ())
