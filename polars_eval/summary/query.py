"""The summary query, written once with Narwhals: one group-by from rows to cells.

A cell is a slice's rows with one true label, one prediction and one score bin. Every column that is not a key
of the cell merges by a sum, a minimum or a maximum, which is what lets summaries add.
"""

from collections.abc import Iterator
from typing import Any, TypeVar, cast

import narwhals as nw
import polars as pl

from polars_eval.core import arithmetic
from polars_eval.metrics.row_loss import LossMetric, RegressionMetric
from polars_eval.summary.narrowing import key_column
from polars_eval.summary.rows import Needs, Rows
from polars_eval.summary.source import Source

Query = nw.LazyFrame[Any]
Values = TypeVar("Values", pl.Expr, nw.Expr)

# What a cell holds of a loss x, less its centre, and for R² of the truth y, less its own. Each entry gives the
# powers of x and y. `sum` weighs a row by its weight, and `spread` by what it adds to a variance.
SUMS = {"sum_x": (1, 0)}
SPREADS = {"spread_x": (1, 0), "spread_xx": (2, 0)}
TRUTH_SUMS = {"sum_y": (0, 1), "sum_yy": (0, 2)}
TRUTH_SPREADS = {
    f"spread_{'x' * x}{'y' * y}": (x, y) for x, y in [(0, 1), (0, 2), (0, 3), (0, 4), (1, 1), (1, 2)]
}


def is_cell_key(column: str) -> bool:
    """Whether a column of the cells tells cells apart, rather than holding something of their rows."""
    return column.rpartition(":")[2] in ("true", "pred", "bin", "centre") or column.startswith("key")


def combined(values: Values, column: str) -> Values:
    """How the values of a column combine, from rows to a cell and from cells to a larger one."""
    part = column.rpartition(":")[2]
    if part == "low":
        return values.min()
    return values.max() if part in ("high", "undefined") or part.startswith("fault") else values.sum()


def _product(left: nw.Expr, right: nw.Expr, engine: str | None) -> nw.Expr:
    if engine != "Ibis":
        return left * right
    return cast(nw.Expr, arithmetic.product(cast(pl.Expr, left), cast(pl.Expr, right)))


def _counted(weight: nw.Expr | None) -> nw.Expr:
    used = ~nw.col("true").is_null()
    return used if weight is None else used & (weight > 0)


def _centred_columns(needs: Needs) -> dict[str, str]:
    """The columns that are summed as distances from their slice's mean, and each one's loss.

    Raw powers of numbers near 1e9 lose a variance of 1 altogether. Losses of probabilities are small.
    """
    centred = {}
    for place, (name, metric) in enumerate(needs.losses.items()):
        if metric.reduction == "explained":
            centred[f"loss{place}_truth"] = name
        elif isinstance(metric, RegressionMetric) and metric.reduction == "mean" and needs.spread:
            centred[f"loss{place}"] = name
    return centred


def reads_rows_twice(needs: Needs) -> bool:
    return bool(_centred_columns(needs))


def _with_centres(
    rows: Query, columns: list[str], keys: list[str], counted: nw.Expr, engine: str | None
) -> Query:
    """Add each slice's mean of `columns`. Any nearby number would do, so the means need not be exact."""
    on = {"on": nw.col("true").is_null()}
    for key in keys:
        # A join in SQL does not match nulls, so there a key travels as text beside a flag.
        text = {
            f"{key}_null": nw.col(key).is_null(),
            f"{key}_text": nw.col(key).cast(nw.String).fill_null(""),
        }
        on |= text if engine else {key: nw.col(key)}
    rows = rows.with_columns(**on)
    means = rows.filter(counted).group_by(*on).agg(nw.col(c).mean().alias(f"{c}_centre") for c in columns)
    if engine:
        rows = rows.join(means, on=list(on), how="left")
    else:
        # Collected first, or Polars would hold every row while it waited for the means.
        known = means.to_native().collect(engine="streaming").lazy()
        rows = nw.from_native(rows.to_native().join(known, on=list(on), how="left", nulls_equal=True))
    return rows.with_columns(nw.col(f"{column}_centre").fill_null(0.0) for column in columns)


def _loss_parts(
    place: int,
    metric: LossMetric,
    needs: Needs,
    weights: tuple[nw.Expr | None, nw.Expr | None],
    engine: str | None,
) -> Iterator[tuple[str, nw.Expr]]:
    """What each row adds to each of a loss's columns."""
    centred, loss, truth = _centred_columns(needs), f"loss{place}", f"loss{place}_truth"
    x, y = (nw.col(c) - nw.col(f"{c}_centre") if c in centred else nw.col(c) for c in (loss, truth))
    counted = _counted(weights[0])
    if metric.reduction == "max":
        yield "high", nw.when(counted).then(x)
    if metric.reduction in ("max", "median"):
        return
    explained = metric.reduction == "explained"
    sums = SUMS | (TRUTH_SUMS if explained else {})
    spreads = (SPREADS | (TRUTH_SPREADS if explained else {})) if needs.spread else {}
    for parts, weight in zip((sums, spreads), weights, strict=True):
        for part, (x_power, y_power) in parts.items():
            term, *factors = [x] * x_power + [y] * y_power + ([] if weight is None else [weight])
            for factor in factors:
                term = _product(term, factor, engine)
            yield part, term
    if explained:
        yield "low", nw.when(counted).then(nw.col(truth))
        yield "high", nw.when(counted).then(nw.col(truth))
    if isinstance(metric, RegressionMetric) and metric.partial:
        yield "undefined", (nw.col(loss).is_null() & counted).cast(nw.Int32)


def row_weights(
    columns: list[str], frequency: bool, engine: str | None
) -> tuple[nw.Expr | None, nw.Expr | None]:
    """A row's weight, and what it adds to a variance: its square, unless it stands for that many rows."""
    if "weight" not in columns:
        return None, None
    weight = nw.col("weight")
    return weight, weight if frequency else _product(weight, weight, engine)


def cells_query(
    source: Source, rows: Rows, needs: Needs, frequency: bool
) -> tuple[Query, dict[str, str], list[str]]:
    """The query, the name that each of its columns stands for, and the message of each `fault` column."""
    engine = source.engine
    checks = {check.message: check.bad for check in [*rows.checks, *sum(rows.loss_checks.values(), [])]}
    faults = {f"fault{place}": bad for place, bad in enumerate(checks.values())}
    query: Query = nw.from_native(
        source.table.with_columns(**rows.columns, **faults).select(*rows.columns, *faults)
    )
    keys = [key_column(place) for place in range(rows.key_count)]
    weight, spread = row_weights(list(rows.columns), frequency, engine)
    names = {column: column for column in ("true", "pred", "bin", *keys) if column in rows.columns}
    if centred := _centred_columns(needs):
        query = _with_centres(query, list(centred), keys, _counted(weight), engine)
        names |= {f"{column}_centre": f"{name}:centre" for column, name in centred.items()}
    for place, (name, metric) in enumerate(needs.losses.items()):
        names |= {f"loss{place}_bin": f"{name}:bin"} if metric.reduction == "binned" else {}
    group = list(names)

    parts = {fault: nw.col(fault).cast(nw.Int32) for fault in faults}
    if weight is not None and spread is not None:
        parts |= {"weight": weight, "spread": spread}
    if "bin" in rows.columns:
        parts |= {"low": nw.col("score"), "high": nw.col("score")}
    for place, (name, metric) in enumerate(needs.losses.items()):
        parts |= {
            f"{name}:{part}": term
            for part, term in _loss_parts(place, metric, needs, (weight, spread), engine)
        }
    names |= {f"part{place}": name for place, name in enumerate(parts)}
    query = query.with_columns(term.alias(f"part{place}") for place, term in enumerate(parts.values()))
    totals = [combined(nw.col(f"part{place}"), name) for place, name in enumerate(parts)]
    # Polars counts rows in 32 bits.
    count = nw.len() if engine else (nw.col("true").is_null() | True).cast(nw.Int64).sum()
    return query.group_by(*group).agg(count.alias("rows"), *totals), names, list(checks)
