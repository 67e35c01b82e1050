"""Exact ROC AUC for more rows than fit in memory.

The rows are read in several passes, one for each range of scores. A pass reduces each slice to one block of
sums, and the blocks are enough to compute the value and its variance.
"""

import math
import operator
from collections.abc import Iterator
from functools import reduce

import polars as pl

from polars_eval.core.groups import GroupResults
from polars_eval.engine.sliced_cells import Slices
from polars_eval.statistics.ranking.curves import exact_points
from polars_eval.statistics.ranking.from_curves import BLOCK, block_terms
from polars_eval.statistics.sample import Sample

ROWS_IN_A_PASS = 7_000_000
_SAMPLE_SIZE = 100_000
_TERMS = block_terms(pl.col, lambda *factors: reduce(operator.mul, factors))


def _score_ranges(rows: pl.LazyFrame, count: int) -> Iterator[tuple[pl.Expr, bool]]:
    """Filters for ascending score ranges with about equally many rows, and whether each has many ties."""
    step = max(1, count // _SAMPLE_SIZE)
    scores = rows.select("score").gather_every(step).collect()["score"].sort()
    edges = scores.gather_every(max(1, ROWS_IN_A_PASS // step)).slice(1).unique(maintain_order=True).to_list()
    for low, high in zip([-math.inf, *edges], [*edges, math.inf], strict=True):
        inside = scores.filter(scores.is_between(low, high, closed="left"))
        yield pl.col("score").is_between(low, high, closed="left"), inside.n_unique() * 4 < len(inside) * 3


def _one_block(sample: Sample, _: pl.DataFrame) -> GroupResults:
    sums = {name: term.sum() for name, term in _TERMS.items()}
    return pl.DataFrame(sample.aggregate(exact_points(sample).corners.table, **sums)).fill_nan(0.0), 1


def blocks_in_passes(slices: Slices, count: int) -> pl.DataFrame:
    """The blocks of each slice. The cells of `slices` are `count` rows, with `true` and `score`."""
    spec, keys, blocks = slices.spec, slices.keys, []
    weighted = spec.weight is not None
    rows = slices.cells.drop_nulls("true").select(
        *keys, pl.selectors.by_name("true", "score", "weight", require_all=False)
    )
    for index, (inside, has_many_ties) in enumerate(_score_ranges(rows, count)):
        cells, weight = rows.filter(inside), pl.col("weight")
        if has_many_ties:
            sums = {"weight": weight.sum(), "sum_w2": (weight if spec.frequency else weight**2).sum()}
            cells = cells.group_by(*keys, "true", "score").agg(rows=pl.len(), **(sums if weighted else {}))
        block = Slices(spec, cells, keys).map(_one_block, dict.fromkeys(_TERMS, pl.Float64()))
        blocks.append(
            block.with_columns(pl.lit(float(index)).alias(BLOCK), rows=pl.lit(0, pl.Int64)).collect()
        )
    return pl.concat(blocks)
