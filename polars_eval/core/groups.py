"""Running a kernel on whole groups, each of which is first gathered into a single row of lists."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval.core.columns import column_named
from polars_eval.core.plans import Schema, in_parallel, kernel


def as_lists(table: pl.DataFrame | pl.Series, lengths: NDArray[np.int64]) -> pl.Series:
    """Split a Series into consecutive lists of these `lengths`, without copying.

    Table rows become Structs.
    """
    rows = table.to_struct() if isinstance(table, pl.DataFrame) else table
    if len(lengths) and lengths.min() == lengths.max() > 0:
        return rows.reshape((len(lengths), int(lengths[0]))).arr.to_list()
    import pyarrow as pa

    offsets = np.concatenate([[0], np.cumsum(lengths)])
    return pl.Series(pa.LargeListArray.from_arrays(offsets, rows.to_arrow())).cast(pl.List(rows.dtype))


# A kernel gets about this many rows at a time: few enough to stay in the processor's cache, and enough to
# hide the overhead of Python. Each group counts as extra rows, for the cost of its own results.
ROWS_IN_A_CHUNK = 800_000
_GROUP_COST_IN_ROWS = 40

# The result rows of some groups, in the order of the groups, and the number of rows for each group.
GroupResults: TypeAlias = tuple[pl.DataFrame, NDArray[np.int64] | int]


@dataclass(frozen=True, eq=False)
class GroupChunk:
    """A chunk of complete groups.

    `rows` has the rows of all groups, one group after another, and `sizes` the number of rows in each group.
    `table` has one row for each group.
    """

    rows: pl.DataFrame
    sizes: NDArray[np.int64]
    table: pl.DataFrame

    @property
    def index(self) -> NDArray[np.int64]:
        """The number of each row's group, from 0."""
        if len(self.sizes) == 1:
            # Zeros take no memory until they are written.
            return np.zeros(self.sizes[0], np.int64)
        return np.repeat(np.arange(len(self.sizes)), self.sizes)


def exceeds_a_chunk(rows: int) -> bool:
    """Whether a group is so large that its kernel should share its own work among the cores."""
    return rows > 2 * ROWS_IN_A_CHUNK


def gather_groups(
    table: pl.LazyFrame, keys: Sequence[str], columns: Sequence[str], *, in_order: bool = False
) -> pl.LazyFrame:
    """One row for each value of `keys`, with `columns` as lists. Without keys there is a single row."""
    lists = [column_named(name).implode() for name in columns]
    return (
        table.group_by(*map(column_named, keys), maintain_order=in_order).agg(lists)
        if keys
        else table.select(lists)
    )


def map_groups(
    gathered: pl.LazyFrame,
    function: Callable[[GroupChunk], GroupResults],
    schema: Schema,
    *,
    keys: Sequence[str],
    lists: Sequence[str],
    scalars: Sequence[str] = (),
    beside: Sequence[str] = (),
) -> pl.LazyFrame:
    """Apply `function` to the groups from `gather_groups`, and return its result rows with their `keys`.

    The function gets the list columns `lists`, exploded, and the per-group columns `scalars`. If it returns
    one result for each input row, the list columns `beside` can be kept next to the results.
    """
    dtype = pl.List(pl.Struct(dict(schema)))

    def of_chunk(groups: GroupChunk) -> pl.Series:
        results, lengths = function(groups)
        columns = pl.DataFrame([results[name] for name in schema])
        return as_lists(columns, np.broadcast_to(lengths, groups.table.height))

    def run(batch: pl.DataFrame) -> pl.Series:
        return pl.Series(dtype=dtype) if batch.is_empty() else in_chunks(of_chunk, batch, lists)

    results = kernel(run, dtype, *lists, *scalars).alias(" results")
    kept = gathered.select(*map(column_named, (*keys, *beside)), results)
    return kept.explode(pl.selectors.by_name(*beside, " results")).unnest(" results")


def in_chunks(
    function: Callable[[GroupChunk], pl.Series], batch: pl.DataFrame, lists: Sequence[str]
) -> pl.Series:
    """The results of `function` for chunks of the gathered groups in `batch`, one after another."""
    sizes = list_lengths(batch[lists[0]])

    def of_chunk(span: slice) -> pl.Series:
        chunk = batch[span]
        rows = chunk.select_seq(pl.selectors.by_name(lists).as_expr().explode(keep_nulls=False))
        return function(GroupChunk(rows, sizes[span], chunk))

    chunk_numbers = np.cumsum(sizes + _GROUP_COST_IN_ROWS) // ROWS_IN_A_CHUNK
    boundaries = [0, *(np.flatnonzero(np.diff(chunk_numbers)) + 1).tolist(), batch.height]
    return pl.concat(in_parallel(of_chunk, [slice(start, stop) for start, stop in pairwise(boundaries)]))


def list_lengths(lists: pl.Series) -> NDArray[np.int64]:
    """The length of each list, and 0 for a null."""
    lengths = lists.list.len()
    return (lengths.fill_null(0) if lengths.has_nulls() else lengths).to_numpy().astype(np.int64)
