"""What a row needs to know of the other rows of its example, from windows in the engine."""

import itertools
from collections.abc import Sequence
from typing import Any

import narwhals as nw
import polars as pl

from polars_eval.core.arithmetic import where
from polars_eval.engine.cell_query import WHOLE_WEIGHT, CellQuery
from polars_eval.engine.sql.sliced_table import SlicedTable
from polars_eval.statistics.rows.pass_at_k import SUCCESSES, TRIES, Problems
from polars_eval.statistics.sample import EXAMPLES, OBSERVATIONS


def with_tries(rows: SlicedTable, query: CellQuery, statistics: Sequence[Problems]) -> SlicedTable:
    """Give each row the tries and the successes of its problem."""
    problem = [*rows.keys, query.name("example" if query.spec.example else "cluster")]
    totals = {}
    for each, index in itertools.product(statistics, query.groups[0]):
        passed = where(query.is_kept, query.value_of(each, index)("x"))
        for part, total in ((TRIES, passed.count()), (SUCCESSES, passed.sum())):
            totals[query.name(query.column(each, part, index))] = total.over(*problem)
    return rows.with_columns(**totals)


def weighted_by_example(sliced: SlicedTable, query: CellQuery) -> SlicedTable:
    """Divide each row's weight by the number of observations that its example has in the slice."""
    spec, name, example = query.spec, query.name, query.col("example")
    # PostgreSQL reads the literal 1.0 as a decimal, and Ibis drops a cast of it.
    one: Any = where(example.is_null(), 1, 1).cast(nw.Float64)
    weight: Any = one if spec.weight is None else query.col("weight")
    rows = sliced.table.with_columns(
        **dict.fromkeys([name("weight"), name(WHOLE_WEIGHT)], weight),
        **{name(OBSERVATIONS): weight if spec.frequency else one},
        kept=where(query.is_kept, 1, 0),
    )
    observations, partition = query.col(OBSERVATIONS), [*sliced.keys, name("example")]
    rows = rows.with_columns(
        in_all=observations.sum().over(*partition), in_kept=observations.sum().over(*partition, "kept")
    )

    def part_of(values: pl.Expr, total: Any) -> pl.Expr:
        return where(example.is_null() | (total == 0), values, values / where(total > 0, total))

    shares = {
        name("weight"): part_of(query.col("weight"), nw.col("in_kept")),
        name(EXAMPLES): part_of(observations, nw.col("in_all")),
    }
    return sliced.with_table(rows.with_columns(**shares))
