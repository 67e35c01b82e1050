"""Slicing rows that are in memory in several ways, with one sort of their scores."""

import operator
from collections.abc import Iterator
from functools import partial, reduce

import numpy as np
import polars as pl

from polars_eval.core.groups import GroupChunk, as_lists, in_chunks
from polars_eval.core.nested_tables import implode_unordered
from polars_eval.core.ordering import descending_order
from polars_eval.core.plans import in_parallel
from polars_eval.engine.plan import Plan
from polars_eval.engine.sliced_cells import Slices
from polars_eval.statistics.sample import TRUTH

# A filter for each slice takes about a tenth of the time of a group-by.
_FEW_SLICES = 8
_SAMPLE_SIZE = 1000


def slicings_of_rows(plan: Plan, rows: pl.DataFrame) -> Iterator[Slices]:
    """The slicings of checked rows. Only one slicing at a time has a copy of their values."""
    spec = plan.spec
    values = rows.drop(*plan.model_keys, *spec.key_columns)
    if not rows["true"].has_nulls():
        # It only tells the classes of rows that are left out.
        values = values.drop(TRUTH, strict=False)
    gather = None
    # The rows of a long table are matched by their order.
    if rows.height > 0 and rows.schema.get("score") == pl.Float64 and not spec.model_key:
        gather = partial(_gathered, *_by_score(values))
    for keys in map(plan.slice_columns, spec.slicings.sets):
        cells = rows.select(*keys, *values.columns).lazy()
        yield Slices(spec, cells, keys, gather and partial(gather, rows.select(keys)))


def _by_score(values: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """The values by descending score, and the place of each row among them."""
    order, _ = descending_order(values["score"].fill_null(0.0).to_numpy())
    places = np.empty(len(order), np.promote_types(np.uint32, np.min_scalar_type(len(order))))
    places[order] = np.arange(len(order), dtype=places.dtype)
    return values.rechunk()[order], pl.Series("place", places)


def _places_by_slice(keys: pl.DataFrame, places: pl.Series) -> pl.DataFrame:
    """The sorted keys of the slices, each with the list of its rows' places in any order."""

    def of_slice(key: pl.DataFrame) -> pl.Series:
        return places.filter(reduce(operator.and_, map(pl.Series.eq_missing, keys, key))).implode()

    seen = keys.gather_every(keys.height // _SAMPLE_SIZE + 1).unique().sort(keys.columns)
    if seen.height <= _FEW_SLICES:
        lists = pl.concat(in_parallel(of_slice, list(seen.iter_slices(1))))
        if lists.list.len().sum() == keys.height:
            return seen.hstack([lists])
    grouped = keys.hstack([places]).lazy().group_by(keys.columns).agg(implode_unordered(pl.col("place")))
    return grouped.sort(keys.columns).collect()


def _gathered(values: pl.DataFrame, places: pl.Series, keys: pl.DataFrame) -> pl.LazyFrame:
    """One row for each slice, with its values as lists in the order of the scores."""
    if not keys.columns:
        return values.select(pl.all().implode()).lazy()

    def of_chunk(chunk: GroupChunk) -> pl.Series:
        order = chunk.rows["place"].to_numpy(writable=True)
        for of_slice in np.split(order, np.cumsum(chunk.sizes)):
            of_slice.sort()
        lists = [as_lists(column, chunk.sizes).alias(column.name) for column in values[order]]
        return pl.DataFrame(lists).to_struct()

    slices = _places_by_slice(keys, places)
    return slices.drop("place").hstack(in_chunks(of_chunk, slices, ["place"]).struct.unnest()).lazy()
