"""The centres that a SQL engine subtracts from values before it sums their powers.

Each slice's mean always serves, but needs a second scan and a copy of each row for each slicing. Zero needs
neither, and serves unless the values of some cell are close together for their size.
"""

from functools import partial
from itertools import product
from typing import Any

import narwhals as nw
import polars as pl

from polars_eval.core.arithmetic import where
from polars_eval.engine.cell_query import CellQuery
from polars_eval.engine.sql.sliced_table import SlicedTable
from polars_eval.metrics.row_loss import INPUTS
from polars_eval.statistics.moments.cell_moments import PRESENT, SUM_PRESENT, W2_PRESENT

# The least variance, as a share of the mean square, at which sums of raw powers lose at most three digits.
_LEAST_SPREAD = 1e-3


def centred_on_means(sliced: SlicedTable, query: CellQuery) -> SlicedTable:
    """Join each slice's means as centres. A centre need only be near the values."""
    means = {query.name(centre): ("avg", query.name(value)) for centre, value in query.centred.items()}
    sliced = sliced.with_columns(is_kept=where(query.is_kept, 1, 0))
    centres = sliced.with_table(sliced.table.filter(query.weights.counted)).aggregated(["is_kept"], means)
    sliced = sliced.compacted()
    keys = sliced.join_keys()
    on = [*keys, "is_kept"]
    # Slices that the engine tells apart may have equal texts, and a row must still get only one centre.
    known = centres.compacted().with_columns(**keys).table.group_by(on).agg(nw.col(*means).max())
    rows = sliced.with_columns(**keys).table.join(known, on=on, how="left")
    return sliced.with_table(rows.with_columns(nw.col(*means).fill_null(0.0)))


def centred_on_zero(sliced: SlicedTable, query: CellQuery) -> SlicedTable:
    """Give every row centres of zero. The cells must then pass through `if_precise`."""
    # PostgreSQL reads the literal 0.0 as a decimal, and cannot group by a literal.
    zero: Any = where(query.is_kept, 0, 0).cast(nw.Float64)
    centres = list(map(query.name, query.centred))
    return sliced.with_columns(**dict.fromkeys(centres, zero)).with_range(range(1), *centres)


def if_precise(cells: pl.DataFrame, query: CellQuery) -> pl.DataFrame | None:
    """Cells that were centred on zero, or None if rounding may have harmed a variance in them."""

    def first_of(*names: str) -> pl.Expr:
        return pl.col(next(name for name in names if name in cells.columns))

    is_single, changed, is_precise = pl.col("rows") == 1, dict[str, pl.Expr](), []
    for statistic, index in product(query.statistics, query.groups[0]):
        column = partial(query.column, statistic, index=index)
        weights = {
            "sum": first_of(column(SUM_PRESENT), column(PRESENT), "weight", "rows"),
            "w2": first_of(column(W2_PRESENT), column(PRESENT), "sum_w2", "weight", "rows"),
        }
        sums = [part for part in statistic.merge if column(part) in cells.columns]
        for centre, name in statistic.centres.items():
            squared = [kind for kind in weights if f"{kind}_{name}{name}" in sums]
            if not squared:
                return None
            for kind in squared:
                total, squares = (pl.col(column(f"{kind}_{term}")) for term in (name, name * 2))
                has_spread = total / weights[kind] * total <= (1 - _LEAST_SPREAD) * squares
                is_precise.append(has_spread | is_single | (total == 0))
            # A single row is its own centre, and its distances from that are zero.
            value = pl.col(column(f"sum_{name}")) / weights["sum"]
            changed[column(centre)] = where(is_single & (weights["sum"] > 0), value, 0.0)
            for part in sums:
                kind, _, term = part.partition("_")
                if kind in weights and name in term and set(term) <= set(INPUTS):
                    changed[column(part)] = where(is_single, 0.0, pl.col(column(part)))
    return cells.with_columns(**changed) if cells.select(pl.all_horizontal(is_precise).all()).item() else None
