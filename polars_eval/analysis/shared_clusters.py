"""Finding the slices that share a cluster, and so are not independent of each other."""

import numpy as np
import polars as pl

from polars_eval.core.arrays import Flags, representatives, sum_by
from polars_eval.core.groups import list_lengths
from polars_eval.core.slices import MODEL
from polars_eval.engine.sliced_cells import Slices
from polars_eval.statistics.products import CROSSES

_SHARES_CLUSTERS = "shares_clusters"


def with_shared_clusters(slices: Slices, gathered: pl.LazyFrame) -> pl.LazyFrame:
    """The gathered slices, with a mark on each that shares a cluster with another of its model."""
    if slices.spec.cluster is None or not set(slices.keys) - {MODEL}:
        return gathered
    return gathered.with_columns(_shares_clusters(slices).alias(_SHARES_CLUSTERS))


def shares_clusters(gathered: pl.DataFrame) -> Flags:
    """The marks of `with_shared_clusters`, inside a kernel."""
    if _SHARES_CLUSTERS not in gathered.columns:
        return np.zeros(gathered.height, np.bool_)
    return gathered[_SHARES_CLUSTERS].to_numpy()


def _shares_clusters(slices: Slices) -> pl.Expr:
    if CROSSES in slices.cells.collect_schema():
        return pl.col(CROSSES).list.max().fill_null(0.0) > 0

    def shared(gathered: pl.Series) -> pl.Series:
        table = gathered.struct.unnest()
        ids = table["cluster"].list.drop_nulls()
        slices = np.repeat(np.arange(table.height, dtype=np.uint32), list_lengths(ids))
        models = table[MODEL].cast(pl.Int64).to_numpy()[slices] if MODEL in table.columns else None
        clusters = representatives(ids.explode(), models)
        crosses = np.zeros(len(clusters), np.bool_)
        crosses[clusters[slices.take(clusters) != slices]] = True
        return pl.Series(sum_by(slices, crosses.take(clusters), table.height) > 0)

    columns = pl.struct("cluster", *(key for key in slices.keys if key == MODEL))
    return columns.map_batches(shared, return_dtype=pl.Boolean)
