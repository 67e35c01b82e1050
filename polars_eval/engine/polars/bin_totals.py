"""Adding rows into the cells of score bins by their address in an array.

A slice has thousands of bins, which is too many for a fast group-by. But its bins lie side by side. So the
busy cells are kept in *pages* of consecutive bins, and a row's page is looked up in a table of its keys.
"""

import numpy as np
import polars as pl

from polars_eval.core.arrays import Indices
from polars_eval.statistics.statistic import CellLayout

_BINS_IN_A_PAGE = 64
# These limits bound the memory that empty cells and unused combinations of keys take.
_MOST_PAGES, _MOST_COMBINATIONS = 100_000, 20_000_000
_BIN = pl.col("bin").cast(pl.Int64, strict=False)
_PAGE = (_BIN // _BINS_IN_A_PAGE).alias("bin")
_FITS_INT64 = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32)
# For each rule of merging, its function and the total of no rows.
_RULES: dict[str, tuple[np.ufunc, float]] = {
    "sum": (np.add, 0.0),
    "min": (np.minimum, np.inf),
    "max": (np.maximum, -np.inf),
}


def _digit(key: pl.Expr, known: pl.Series) -> tuple[pl.Expr, int]:
    """Numbers from 0 that tell each `known` value of a key from all other values, and how many there are."""
    if known.dtype == pl.Boolean:
        return key.cast(pl.Int32).fill_null(2), 3
    distinct = known.unique()
    integers = distinct.drop_nulls().to_physical().sort()
    if integers.dtype in _FITS_INT64 and len(integers):
        below, above = integers[0] - 1, integers[-1] + 1
        if above - below < 4 * len(integers) and max(-below, above) < 2**62:
            # This takes a fifth of the time of hashing.
            numbers = key.to_physical().cast(pl.Int64).clip(below, above).fill_null(above + 1) - below
            return numbers.cast(pl.Int32, wrap_numerical=True), above - below + 2
    count = len(distinct)
    return key.replace_strict(distinct, range(count), default=count, return_dtype=pl.Int32), count + 1


class BinTotals:
    """The running totals of some of the cells with this `schema`, one of whose keys is `bin`.

    The rows that it is given have the same columns, as each is a cell of size one.
    """

    def __init__(self, schema: pl.Schema, layout: CellLayout) -> None:
        self._schema = schema
        self._rules = {name: _RULES[layout.rule(name)] for name in schema if layout.rule(name) != "key"}
        self._keys = [_PAGE if name == "bin" else pl.col(name) for name in schema if name not in self._rules]
        self._pages = pl.DataFrame(schema=schema).select(self._keys)
        # Pages are numbered from 1. Rows without one are added to page 0, which is never read.
        self._page_number = pl.lit(0)
        self._totals = {name: np.zeros(_BINS_IN_A_PAGE) for name in self._rules}

    def _add_pages(self, new: pl.DataFrame) -> None:
        pages = pl.concat([self._pages, new])
        combination, count = pl.lit(0, pl.Int32), 1
        for digit, base in map(_digit, self._keys, pages):
            combination, count = combination * base + digit, count * base
            if count > _MOST_COMBINATIONS:
                return
        numbers = np.zeros(count, np.int32)
        first_cells = pages.with_columns(pl.col("bin") * _BINS_IN_A_PAGE)
        numbers[first_cells.select(combination).to_series().to_numpy()] = np.arange(pages.height) + 1
        self._pages = pages
        self._page_number = pl.lit(pl.Series(numbers)).gather(combination)
        for name, (_, empty) in self._rules.items():
            self._totals[name] = np.append(self._totals[name], np.full(new.height * _BINS_IN_A_PAGE, empty))

    def make_room_for(self, sample: pl.DataFrame) -> bool:
        """Add the pages that several rows of a sample fall on, and say whether most now have a page."""
        without_page = sample.filter(self._page_number == 0).select(*self._schema).cast(self._schema)
        busy = without_page.group_by(self._keys).len().filter(pl.col("len") > 1)
        busy = busy.head(_MOST_PAGES - self._pages.height)
        # New pages copy the totals, which a hundredth of the rows does not repay.
        if busy["len"].sum() > sample.height / 100:
            self._add_pages(busy.drop("len"))
        return sample.filter(self._page_number == 0).height < sample.height / 2

    def add(self, rows: pl.LazyFrame) -> pl.DataFrame:
        """Add the rows that have a page, and return the others."""
        slot = self._page_number.cast(pl.Int64) * _BINS_IN_A_PAGE + _BIN.fill_null(0) % _BINS_IN_A_PAGE
        left_over = []
        # Polars computes the next part while NumPy adds this one.
        for part in rows.select(*self._schema, slot=slot).collect_batches(maintain_order=False):
            slots = part["slot"].to_numpy()
            for name in self._rules:
                self._add_term(name, slots, part[name].cast(pl.Float64))
            left_over.append(part[np.flatnonzero(slots < _BINS_IN_A_PAGE)])
        return pl.concat(left_over).drop("slot").cast(self._schema)

    def _add_term(self, name: str, slots: Indices, term: pl.Series) -> None:
        combine, empty = self._rules[name]
        if not term.count():
            return
        if term.has_nulls():
            term = term.fill_null(empty)
        # The checks of the cells report a NaN.
        with np.errstate(all="ignore"):
            combine.at(self._totals[name], slots, term.to_numpy())

    def cells(self) -> pl.DataFrame:
        """The cells that hold a row."""
        slots = _BINS_IN_A_PAGE + np.flatnonzero(self._totals["rows"][_BINS_IN_A_PAGE:])
        page_numbers, places = np.divmod(slots, _BINS_IN_A_PAGE)
        columns = {"bin": pl.col("bin") * _BINS_IN_A_PAGE + pl.Series(places)}
        for name, (combine, empty) in self._rules.items():
            total = pl.lit(pl.Series(self._totals[name][slots]))
            columns[name] = total if combine is np.add else total.replace(empty, None)
        return self._pages[page_numbers - 1].with_columns(**columns).select(*self._schema).cast(self._schema)
