"""One model's rows as the statistics read them on a SQL engine, in Narwhals expressions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import polars as pl

from polars_eval.core.arithmetic import as_float, where
from polars_eval.core.columns import Column
from polars_eval.core.guards import Check, is_finite
from polars_eval.engine.sql.steps import Steps
from polars_eval.statistics.statistic import ModelRows

# A column of a query, for formulas that are annotated for Polars' expressions.
sql_col: Callable[..., Any] = nw.col


@dataclass(frozen=True, eq=False)
class SqlRows(ModelRows):
    """Values that a check refuses become null, or the engine could raise its own error before ours."""

    steps: Steps
    small_integer = nw.Int32
    keeps_clusters = False

    def finite_or_null(self, column: Column) -> Column:
        if not column.dtype.is_float():
            return column
        return column.with_expr(self.steps.named(where(is_finite(column.expr), column.expr)))

    def as_integers(self, column: Column) -> tuple[pl.Expr, list[Check]]:
        values = as_float(column.expr, column.dtype)
        small = where(values.abs() < 2.0**63, values)
        whole = where(small == small.floor(), small).cast(nw.Int64)
        message = f"{column} holds a number that is no whole label; cast the labels to integers or strings"
        return whole, [Check(whole.is_null() & ~values.is_null(), message)]

    def where_allowed(self, values: pl.Expr, checks: Sequence[Check] = ()) -> pl.Expr:
        allowed = self.given
        for check in checks:
            allowed &= ~check.bad
        return where(self.steps.named(allowed) if checks else allowed, values)
