"""Running the summary query: on another engine as one statement, and in Polars batch by batch."""

from collections.abc import Iterator, Sequence

import narwhals as nw
import polars as pl

from polars_eval.summary.query import CellQuery, Query, merge_cells
from polars_eval.summary.source import Table, fetch

# Polars' own streaming group-by keeps every row whose group is not among a few thousand recent ones, so with
# score bins or many slices its memory grows with the rows. Batches of this many put an end to that.
ROWS_IN_A_BATCH = 2_000_000


def engine_cells(table: Table, query: CellQuery, fetched: int = 0) -> pl.DataFrame:
    """The cells from another engine. `fetched` earlier cells count towards the limit."""
    rows = query.read(table)
    if query.centred:
        rows = _joined_with_centres(rows, query)
    assert query.engine is not None
    return fetch(query.cells(rows), query.engine, query.needs.too_large_fix, fetched).rename(query.names)


def _joined_with_centres(rows: Query, query: CellQuery) -> Query:
    # A join in SQL does not match nulls, so a key travels as text beside a flag.
    on = {"left_out": nw.col("true").is_null()}
    for key in query.keys:
        on[f"{key}_null"] = nw.col(key).is_null()
        on[f"{key}_text"] = nw.col(key).cast(nw.String).fill_null("")
    rows = rows.with_columns(**on)
    return rows.join(query.centres(rows, list(on)), on=list(on), how="left")


class _Accumulator:
    """The cells of the batches so far. A slice keeps the centres of the first batch that holds it."""

    def __init__(self, query: CellQuery) -> None:
        self._query = query.without_checks()
        self._faults = {name: bad.any() for name, (_, bad) in query.faults.items()}
        self._parts: list[pl.DataFrame] = []
        self._centres: pl.DataFrame | None = None

    def add(self, batch: pl.DataFrame) -> None:
        rows = self._query.read(batch.lazy())
        if self._query.centred:
            rows = self._with_centres(rows)
        cells: pl.DataFrame = self._query.cells(rows).to_native().collect(engine="streaming")
        # Checking the whole batch is cheaper than carrying the flags through the group-by.
        cells = cells.with_columns(
            pl.lit(flag.item()).alias(flag.name) for flag in batch.select(**self._faults)
        )
        # Polars counts rows in 32 bits.
        self._parts.append(cells.rename(self._query.names).cast({"rows": pl.Int64}))
        first, *later = (part.height for part in self._parts)
        if sum(later) > max(first, ROWS_IN_A_BATCH // 4):
            self._parts = [self.cells()]

    def _with_centres(self, rows: Query) -> Query:
        on = ["left_out", *self._query.keys]
        rows = rows.with_columns(left_out=nw.col("true").is_null())
        centres: pl.DataFrame = self._query.centres(rows, on).to_native().collect(engine="streaming")
        if self._centres is not None:
            centres = pl.concat([self._centres, centres]).unique(on, keep="first")
        self._centres = centres
        joined: pl.LazyFrame = rows.to_native().join(centres.lazy(), on=on, how="left", nulls_equal=True)
        return nw.from_native(joined)

    def cells(self) -> pl.DataFrame:
        return merge_cells(pl.concat(self._parts)) if len(self._parts) > 1 else self._parts[0]


def batches(table: pl.LazyFrame, size: int) -> Iterator[pl.DataFrame]:
    """The rows from one scan, in at least one batch."""
    is_empty = True
    for batch in table.collect_batches(chunk_size=size):
        is_empty = False
        yield batch
    if is_empty:
        yield table.clear().collect()


def polars_cells(table: pl.LazyFrame, queries: Sequence[CellQuery], row_width: int) -> list[pl.DataFrame]:
    """Each query's cells, from one scan. `row_width` is the number of scores in a row."""
    accumulators = [_Accumulator(query) for query in queries]
    for batch in batches(table, max(ROWS_IN_A_BATCH // row_width, 1)):
        for accumulator in accumulators:
            accumulator.add(batch)
    return [accumulator.cells() for accumulator in accumulators]
