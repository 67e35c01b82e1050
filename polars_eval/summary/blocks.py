"""Exact ROC AUC without holding the rows: cut the scores into blocks and count the pairs inside each.

Pairs in different blocks follow from the blocks' totals. Another engine counts the rest with a window over
each score bin; Polars reads the rows once for each range of scores that fits in memory.
"""

from collections.abc import Iterator
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from polars_eval.core.labels import is_positive
from polars_eval.summary.points import score_points, with_increments
from polars_eval.summary.query import Query, product, row_weights
from polars_eval.summary.sample import Sample
from polars_eval.summary.source import fetch

ROWS_IN_A_PASS = 10_000_000
_SAMPLE_SIZE = 100_000


def _block_sums(points: Query, keys: list[str], engine: str | None) -> Query:
    """Each class's weight in a block, and the moments of how much of the other class there lies above it."""
    sums: dict[str, nw.Expr] = {}
    for own, other, running in (("pos", "neg", "fp"), ("neg", "pos", "tp")):
        above, spread = nw.col(running) - nw.col(other) * 0.5, nw.col(f"{own}_spread")
        sums |= {
            own: nw.col(own),
            f"{own}_above": product(engine, nw.col(own), above),
            f"{own}_spread": spread,
            f"{own}_spread_above": product(engine, spread, above),
            f"{own}_spread_above2": product(engine, spread, above, above),
        }
    terms = points.select(*keys, **sums)
    return terms.group_by(*keys).agg(nw.len().alias("rows"), *(nw.col(name).sum() for name in sums))


def _engine_blocks(sample: Sample, engine: str) -> pl.DataFrame:
    inputs, rows, keys = sample.coded.inputs, sample.coded.tally.rows, [*sample.keys, "bin"]
    assert rows is not None
    truth = inputs.require_truth("ROC AUC").holding(inputs.source.col("true"))
    positive: Any = is_positive(truth, inputs.reading.pos_label)
    weights = row_weights(inputs.weight is not None, inputs.frequency, engine)
    sums = {
        name + suffix: side.cast(nw.Int32).cast(nw.Float64) * weights.get(column, 1)
        for suffix, column in (("", "weight"), ("_spread", "spread"))
        for name, side in (("pos", positive), ("neg", ~positive))
    }
    used = rows.filter(~nw.col("true").is_null()).select(*keys, falling=0.0 - nw.col("score"), **sums)
    points = used.group_by(*keys, "falling").agg(nw.col(name).sum() for name in sums)
    running = {
        to: nw.col(of).cum_sum().over(*keys, order_by="falling") for to, of in (("tp", "pos"), ("fp", "neg"))
    }
    query = _block_sums(points.with_columns(**running), keys, engine)
    blocks = fetch(query, engine, "slice by fewer or coarser keys")
    key_dtypes = {key: sample.coded.cells.schema[key] for key in sample.keys}
    blocks = blocks.cast({name: key_dtypes.get(name, pl.Float64) for name in blocks.columns})
    return blocks.with_columns(slice=sample.slice_of(blocks))


def _score_ranges(sample: Sample) -> Iterator[tuple[pl.Expr, bool]]:
    """Filters for rising ranges of about equal size, and whether each holds many equal scores."""
    total = int(sample.coded.tally.cells["rows"].sum())
    step = max(1, total // _SAMPLE_SIZE)
    scores = (
        sample.coded.lazy_rows.select("score").gather_every(step).collect(engine="streaming")["score"].sort()
    )
    cuts = scores.gather_every(max(1, ROWS_IN_A_PASS // step)).slice(1).unique(maintain_order=True).to_list()
    for low, high in zip([-np.inf, *cuts], [*cuts, np.inf], strict=True):
        inside = scores.filter(scores.is_between(low, high, closed="left"))
        yield pl.col("score").is_between(low, high, closed="left"), inside.n_unique() * 4 < len(inside) * 3


def _pass_blocks(sample: Sample, inside: pl.Expr, tied: bool) -> pl.DataFrame:
    rows = sample.coded.lazy_rows.filter(inside)
    weighted = sample.coded.inputs.weight is not None
    if tied:
        sums = {
            name: pl.col(name).sum() if weighted else pl.len().cast(pl.Float64)
            for name in ("weight", "spread")
        }
        rows = rows.group_by(*sample.keys, "score", "true").agg(**sums)
    else:
        rows = rows.select(*sample.keys, "score", "true", *(("weight", "spread") if weighted else ()))
    held = rows.collect(engine="streaming")
    weights = (held["weight"].to_numpy(), held["spread"].to_numpy()) if "weight" in held.columns else None
    scores, positive = held["score"].to_numpy(), held["true"].to_numpy()
    points = score_points(sample.slice_of(held), sample.size, scores, positive, weights).table
    query = _block_sums(nw.from_native(with_increments(points.drop("score").lazy())), ["slice"], None)
    blocks: pl.DataFrame = query.to_native().collect(engine="streaming")
    return blocks


def pair_blocks(sample: Sample) -> pl.DataFrame:
    """The blocks of every slice, in order of falling score."""
    if engine := sample.coded.inputs.source.engine:
        blocks = _engine_blocks(sample, engine)
    else:
        passes = enumerate(_score_ranges(sample))
        blocks = pl.concat(_pass_blocks(sample, *range_).with_columns(bin=place) for place, range_ in passes)
    return blocks.sort("slice", "bin", descending=[False, True])
