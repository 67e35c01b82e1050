"""Each class against the rest: its counts in every slice, and a sample with one slice for each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval.core import limits
from polars_eval.metrics.confusion import CELLS, Counts
from polars_eval.summary.sample import Sample


def require_room(sample: Sample, cells_a_slice: int, what: str, fix: str) -> None:
    """Refuse a table with too many cells before it is built."""
    inputs, classes = sample.coded.inputs, len(sample.coded.coding.classes)
    size = sample.size * cells_a_slice * len(inputs.models)
    limits.CELLS.refuse_past(
        size,
        f"{what} of the {classes:,} classes of {inputs.truth} in {sample.size:,} slices has {size:,} cells",
        f"check that no label or key is an id or a score, {fix}",
    )


@dataclass(frozen=True, eq=False)
class ClassCounts:
    """A sorted entry for each slice and class: for all classes if `dense`, or else for those that occur."""

    sample: Sample
    dense: bool

    @property
    def _width(self) -> int:
        return max(len(self.sample.coded.coding.classes), 1)

    def _codes(self, slices: NDArray[np.int64], classes: NDArray[np.int64]) -> NDArray[np.int64]:
        return slices * self._width + classes

    @cached_property
    def _cells(self) -> pl.DataFrame:
        return self.sample.cells if self.dense else self.sample.cells.filter(pl.col("weight") > 0)

    @cached_property
    def _entries(self) -> NDArray[np.int64]:
        if self.dense:
            classes = len(self.sample.coded.coding.classes)
            require_room(self.sample, classes, "a table", "slice by fewer keys")
            return np.arange(self.sample.size * classes)
        slices = self._cells["slice"].to_numpy()
        codes = [self._codes(slices, self._cells[side].to_numpy()) for side in ("true", "pred")]
        return pl.Series(np.concatenate(codes)).unique().sort().to_numpy()

    @property
    def slices(self) -> NDArray[np.int64]:
        return self._entries // self._width

    @property
    def classes(self) -> NDArray[np.int64]:
        return self._entries % self._width

    def entry_of(self, slices: NDArray[np.int64], classes: NDArray[np.int64]) -> NDArray[np.int64]:
        codes = self._codes(slices, classes)
        return codes if self.dense else np.searchsorted(self._entries, codes)

    @cached_property
    def _cell_entries(self) -> list[NDArray[np.int64]]:
        slices = self._cells["slice"].to_numpy()
        return [self.entry_of(slices, self._cells[side].to_numpy()) for side in ("true", "pred")]

    def of(self, column: str) -> pl.DataFrame:
        """`slice tp fp fn tn`, summing this column of the cells."""
        count, values = len(self._entries), self._cells[column].to_numpy()
        true, predicted = self._cell_entries
        hits = values * (true == predicted)
        parts = {"tp": (true, hits), "fp": (predicted, values - hits), "fn": (true, values - hits)}
        table = pl.DataFrame(
            {name: np.bincount(*part, count).astype(np.float64) for name, part in parts.items()}
        )
        tp, fp, fn = map(pl.col, parts)
        counts = Counts.of_class(tp, fp, fn, lambda values: values.sum().over("slice"))
        return table.with_columns(slice=self.slices).select("slice", **counts._asdict())


class _Given(Sample):
    """A sample with the slices of another, and cells and rows of its own."""

    def __init__(
        self, like: Sample, cells: pl.DataFrame, rows: pl.DataFrame, slices: NDArray[np.int64]
    ) -> None:
        super().__init__(like.coded, like.size, like.slice_of, like.keys)
        vars(self).update(_all_cells=cells, rows=rows, row_slices=slices)


class OneAgainstRest(Sample):
    """A sample of two classes whose slices are each class of each slice of `whole`."""

    whole: Sample

    def __init__(self, whole: Sample) -> None:
        width = len(whole.coded.coding.classes)
        super().__init__(whole.coded, whole.size * width, whole.slice_of, whole.keys)
        object.__setattr__(self, "whole", whole)

    @property
    def width(self) -> int:
        return len(self.coded.coding.classes)

    def with_classes(self, table: pl.DataFrame) -> pl.DataFrame:
        """A table by this sample's `slice` as one by the whole's `slice` and `class`."""
        place = table["slice"].cast(pl.Int64)
        width = max(self.width, 1)
        return table.with_columns(
            place // width, self.coded.coding.classes.gather(place % width).alias("class")
        )

    def pooled(self) -> Sample:
        """All classes of a slice as one problem, as a micro average takes them."""
        cells = self.cells.with_columns(pl.col("slice") // self.width)
        return _Given(self.whole, cells, self.rows, self.row_slices // self.width)

    def reweighted(self, factor: NDArray[np.float64]) -> Sample:
        """The same with each row's weight multiplied."""
        rows = self.rows.with_columns(
            weight=self.row_column("weight") * factor, spread=self.row_column("spread") * factor**2
        )
        return _Given(self, rows.with_columns(slice=self.row_slices, rows=1.0), rows, self.row_slices)

    @cached_property
    def _all_cells(self) -> pl.DataFrame:
        counts = ClassCounts(self.whole, dense=True)
        sums = {
            name: counts.of(name).select(CELLS).to_numpy().ravel() for name in ("rows", "weight", "spread")
        }
        return pl.DataFrame(
            {
                "slice": np.repeat(np.arange(self.size), len(CELLS)),
                "true": np.tile([True, False, True, False], self.size),
                "pred": np.tile([True, True, False, False], self.size),
                **sums,
            }
        )

    @cached_property
    def missing(self) -> NDArray[np.float64]:
        return np.repeat(self.whole.missing, self.width)

    @cached_property
    def rows(self) -> pl.DataFrame:
        """Each row once for every class, in the order of the classes."""
        rows = self.whole.rows
        scored = np.tile(np.arange(self.width), rows.height)
        kept = rows.select(
            pl.selectors.by_name("true", "pred", "weight", "spread", "cluster", require_all=False)
        )
        repeated = kept[np.repeat(np.arange(rows.height), self.width)]
        repeated = repeated.with_columns(pl.col("true", "pred").cast(pl.Int64) == pl.lit(pl.Series(scored)))
        if rows.schema.get("score") != pl.List:
            return repeated
        return repeated.with_columns(score=rows["score"].explode().cast(pl.Float64))

    @cached_property
    def row_slices(self) -> NDArray[np.int64]:
        return (self.whole.row_slices[:, None] * self.width + np.arange(self.width)).ravel()
