"""Division and sums that stay exact, and are null where they are undefined."""

from typing import Any

import polars as pl


def ratio(numerator: pl.Expr, denominator: pl.Expr) -> pl.Expr:
    """`numerator / denominator` in Float64, and null where the denominator is 0.

    Both are totals, or both are columns. To divide a column by a total, use `share`.
    """
    return numerator.cast(pl.Float64) / denominator.cast(pl.Float64).replace(0.0, None)


def share(parts: pl.Expr, total: pl.Expr) -> pl.Expr:
    """Each part over one total, exactly."""
    # Polars divides a column by a scalar through the reciprocal, which makes 49 / 49 less than 1.
    return ratio(parts, total + parts * 0.0)


def count_where(mask: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
    """The rows where `mask` holds: their number as Int64, or their weight as Float64."""
    if weight is None:
        # Sums of Booleans are UInt32, and would wrap past four billion rows.
        return mask.cast(pl.Int64).sum()
    return (weight * mask).sum()


def weighted_mean(values: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
    """The mean over the rows that have both a value and a weight."""
    if weight is None:
        return values.mean()
    return ratio((values * weight).sum(), count_where(values.is_not_null(), weight))


def where(condition: pl.Expr, then: pl.Expr | float, otherwise: pl.Expr | float | None = None) -> pl.Expr:
    """`when(...).then(...).otherwise(...)` for Polars and Narwhals alike, so that a loss is written once."""
    library: Any = pl
    if not isinstance(condition, pl.Expr):
        import narwhals as library  # type: ignore[no-redef]
    chosen = library.when(condition).then(then)
    result: pl.Expr = chosen if otherwise is None else chosen.otherwise(otherwise)
    return result
