"""Checks the rows of the judgements or of a run, and ranks the documents of each query."""

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_eval.core.errors import DataError
from polars_eval.core.groups import list_lengths
from polars_eval.core.ordering import descending_order, is_in_order
from polars_eval.core.runs import index_in_run

GROUP, DOC, NUMBER, RANK, HASH = map(pl.col, ("group", "doc", "number", "rank", "hash"))


class Names(NamedTuple):
    """What error messages call the judgements or a run, and its column of grades or scores."""

    table: str
    number: str


def complete_rows(queries: pl.DataFrame, names: Names) -> pl.DataFrame:
    """The documents of `queries`, which has a `query` with Lists of `doc` and `number` in each row.

    The columns are `group`, which is the index of that row, `doc`, `number`, and a `hash` of the group and
    the document, which is much faster to sort and to search. Rows with a null are left out, and NaN raises.
    """
    groups = np.repeat(np.arange(queries.height, dtype=np.uint32), list_lengths(queries["doc"]))
    rows = queries.select_seq(pl.col("doc", "number").explode(keep_nulls=False))
    rows = rows.with_columns(group=groups).drop_nulls()
    if rows["number"].dtype.is_float() and (unusable := rows.filter(NUMBER.is_nan())).height:
        query = queries["query"][unusable["group"][0]]
        raise DataError(
            f"{names.number} of {names.table} holds NaN for the query {query!r}; fix those rows, or drop them"
        )
    return rows.with_columns(hash=GROUP.hash(1) ^ DOC.hash(2))


def refuse_repeats(rows: pl.DataFrame, queries: pl.Series, names: Names) -> None:
    """Raise if one of the `queries` has a document twice among its `rows`."""
    hashes = np.sort(rows["hash"].to_numpy())
    repeated = pl.Series(hashes[1:][hashes[1:] == hashes[:-1]])
    suspects = rows.filter(HASH.is_in(repeated.implode())) if len(repeated) else rows.clear()
    if (repeats := suspects.filter(pl.struct(GROUP, DOC).is_duplicated())).height:
        raise DataError(
            f"{names.table} repeats the document {repeats['doc'][0]!r} for the query "
            f"{queries[repeats['group'][0]]!r}; keep one row for each query and document"
        )


def with_ranks(rows: pl.DataFrame, *, ascending: bool) -> pl.DataFrame:
    """Add each row's `rank` in its group. Equal numbers are ranked by descending document id, as text."""
    groups, numbers = rows["group"].to_numpy(), rows["number"].cast(pl.Float64).to_numpy()
    numbers = -numbers if ascending else numbers
    if is_in_order(numbers, groups):
        order = np.arange(rows.height)
    else:
        order, numbers = descending_order(numbers, groups)
    ties = np.flatnonzero((numbers[1:] == numbers[:-1]) & (groups[1:] == groups[:-1]))
    is_tied = np.zeros(rows.height, np.bool_)
    is_tied[ties] = is_tied[ties + 1] = True
    # Large integers may tie only as floats, so the numbers themselves are compared again.
    in_order = pl.col("row").sort_by(NUMBER, DOC.cast(pl.String), descending=[not ascending, True])
    tied = rows[order[is_tied]].with_columns(row=order[is_tied])
    order[is_tied] = tied.select(in_order.over(GROUP))["row"].to_numpy()
    ranks = np.empty(rows.height, np.uint32)
    ranks[order] = index_in_run(groups) + 1
    return rows.with_columns(rank=ranks)
