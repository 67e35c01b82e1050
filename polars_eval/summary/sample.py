"""One model's cells under one slicing, with slices and classes as small integers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval.summary.classes import Coding
from polars_eval.summary.inputs import Inputs
from polars_eval.summary.narrowing import key_column
from polars_eval.summary.rows import Needs
from polars_eval.summary.tally import Tally

Floats: TypeAlias = NDArray[np.float64]
AnyFrame = TypeVar("AnyFrame", pl.DataFrame, pl.LazyFrame)


@dataclass(frozen=True, eq=False)
class Coded:
    """A tally whose `true` and `pred` are class numbers, and whose cells all have `weight` and `spread`.

    `spread` is what rows add to a variance: their squared weights, or their weights if those are frequencies.
    """

    inputs: Inputs
    tally: Tally
    coding: Coding
    needs: Needs

    def numbered(self, table: AnyFrame) -> AnyFrame:
        true, pred = self.coding.numbering[self.tally.model]
        return table.with_columns(true=true, pred=pred)

    @cached_property
    def cells(self) -> pl.DataFrame:
        cells = self.numbered(self.tally.cells)
        if self.inputs.weight is None:
            count = pl.col("rows").cast(pl.Float64)
            return cells.with_columns(weight=count, spread=count)
        if self.inputs.frequency:
            return cells.with_columns(rows=pl.col("weight").round().cast(pl.Int64))
        return cells

    @cached_property
    def lazy_rows(self) -> pl.LazyFrame:
        """The rows that count: a weight of 0 drops a row."""
        assert isinstance(self.tally.rows, pl.LazyFrame)
        rows = self.numbered(self.tally.rows.filter(pl.col("true").is_not_null()))
        if self.inputs.weight is None:
            return rows
        weight = pl.col("weight")
        return rows.filter(weight > 0).with_columns(spread=weight if self.inputs.frequency else weight**2)

    @cached_property
    def rows(self) -> pl.DataFrame:
        """The rows without their losses, which only clusters and pairs read row by row."""
        return self.lazy_rows.select(pl.exclude("^loss.*$", "bin")).collect(engine="in-memory")

    def row_losses(self, name: str, suffix: str = "") -> NDArray[Any]:
        column = f"loss{list(self.needs.losses).index(name)}{suffix}"
        return self.lazy_rows.select(column).collect(engine="in-memory").to_series().to_numpy()

    def where(self, keep: pl.Expr) -> "Coded":
        """Only the rows whose keys match."""
        assert self.tally.rows is not None
        return replace(
            self,
            tally=replace(self.tally, cells=self.tally.cells.filter(keep), rows=self.tally.rows.filter(keep)),
        )

    def sliced(self, names: Sequence[str]) -> tuple[pl.DataFrame, "Sample"]:
        """The slices by these keys, sorted, and the sample in which slice i is row i of that table."""
        if (own := self.tally.by_slicing.get(frozenset(names))) is not None:
            return replace(self, tally=replace(self.tally, cells=own, by_slicing={})).sliced(names)
        keys = {key_column(list(self.inputs.slicings.keys).index(name)): name for name in names}
        if not keys:
            return pl.DataFrame(height=1), Sample(self, 1, lambda table: np.zeros(table.height, np.int64), ())
        slices = self.cells.select(*keys).unique().sort(*keys)
        numbered = slices.with_row_index("slice")

        def slice_of(table: pl.DataFrame) -> NDArray[np.int64]:
            found = table.select(*keys).join(
                numbered, on=list(keys), how="left", nulls_equal=True, maintain_order="left"
            )
            return found["slice"].cast(pl.Int64).to_numpy()

        return slices.rename(keys), Sample(self, slices.height, slice_of, tuple(keys))


@dataclass(frozen=True, eq=False)
class Sample:
    """`slice_of` gives the slice, from 0 to `size` - 1, of each row of a table that has the key columns."""

    coded: Coded
    size: int
    slice_of: Callable[[pl.DataFrame], NDArray[np.int64]]
    keys: tuple[str, ...]

    @cached_property
    def _all_cells(self) -> pl.DataFrame:
        return self.coded.cells.with_columns(slice=self.slice_of(self.coded.cells))

    @cached_property
    def cells(self) -> pl.DataFrame:
        """The cells of the rows that were not left out, each with its `slice`."""
        cells = self._all_cells
        return cells.drop_nulls("true") if cells["true"].has_nulls() else cells

    @cached_property
    def cell_slices(self) -> NDArray[np.int64]:
        return self.cells["slice"].to_numpy()

    @cached_property
    def rows(self) -> pl.DataFrame:
        return self.coded.rows

    @property
    def has_sampling_weights(self) -> bool:
        return self.coded.inputs.weight is not None and not self.coded.inputs.frequency

    @property
    def wants_spread(self) -> bool:
        return self.coded.needs.spread

    @property
    def has_two_classes(self) -> bool:
        return self.cells.schema["true"] == pl.Boolean or len(self.coded.coding.classes) == 2

    @cached_property
    def four_counts(self) -> tuple[Floats, Floats, Floats]:
        """For two classes, the rows, the weight and the spread, each by cell (tp, fp, fn, tn) and slice."""
        code = cell_index(self.cells) * self.size + self.cell_slices

        def summed(name: str) -> Floats:
            return (
                np.bincount(code, self.column(name), 4 * self.size).reshape(4, self.size).astype(np.float64)
            )

        weight = summed("weight")
        if self.coded.inputs.weight is None:
            return weight, weight, weight
        return summed("rows"), weight, summed("spread")

    @cached_property
    def row_slices(self) -> NDArray[np.int64]:
        return self.slice_of(self.rows)

    def row_column(self, name: str) -> NDArray[Any]:
        """A column of the rows. Without weights, `weight` and `spread` are 1."""
        return self.rows[name].to_numpy() if name in self.rows.columns else np.ones(self.rows.height)

    def column(self, name: str) -> NDArray[Any]:
        return self.cells[name].to_numpy()

    def total(self, values: str | Floats) -> Floats:
        """The sum over each slice of a column of the cells, or of a value for each cell."""
        weights = self.column(values) if isinstance(values, str) else values
        return np.bincount(self.cell_slices, weights, self.size).astype(np.float64, copy=False)

    def row_total(self, values: Floats) -> Floats:
        """The sum over each slice of a value for each row."""
        return np.bincount(self.row_slices, values, self.size).astype(np.float64, copy=False)

    @cached_property
    def counted(self) -> Floats:
        return self.total("rows")

    @cached_property
    def missing(self) -> Floats:
        every = self._all_cells
        return np.bincount(every["slice"].to_numpy(), every["rows"].to_numpy(), self.size) - self.counted

    @cached_property
    def effective_size(self) -> Floats:
        """Kish's number of equally weighted rows that would be as informative."""
        return quotient(self.total("weight") ** 2, self.total("spread"))

    def aggregate(self, table: pl.DataFrame, **values: pl.Expr) -> dict[str, Floats]:
        """Aggregations by a table's `slice` column, as arrays with NaN for null and for absent slices."""
        found = {name: np.full(self.size, np.nan) for name in values}
        if table.height:
            floats = [expr.cast(pl.Float64).alias(name) for name, expr in values.items()]
            lazy = table.lazy()
            query = (
                lazy.select(pl.col("slice").first(), *floats)
                if self.size == 1
                else lazy.group_by("slice").agg(floats)
            )
            result = query.collect(engine="in-memory")
            for name, array in found.items():
                array[result["slice"].to_numpy()] = result[name].to_numpy()
        return found


def cell_index(table: pl.DataFrame) -> NDArray[np.int64]:
    """Which of tp, fp, fn and tn each row of `true` and `pred` is, from 0."""
    return (3 - table["true"].cast(pl.Int64) - 2 * table["pred"].cast(pl.Int64)).to_numpy()


def quotient(numerator: Floats, denominator: Floats) -> Floats:
    """NumPy's counterpart of `ratio`: NaN where the denominator is 0."""
    return numerator / np.where(denominator == 0, np.nan, denominator)
