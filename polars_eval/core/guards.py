"""Checks of values that raise from inside a native Polars plan.

The conditions use only what Polars and Narwhals expressions share, so other engines run the same rules.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_eval.core.arithmetic import as_float
from polars_eval.core.columns import Column
from polars_eval.core.errors import MESSAGE_MARK


@dataclass(frozen=True, eq=False)
class Check:
    """`bad` is true on the rows that break a rule. `message` names the column, the cause and the fix."""

    bad: pl.Expr
    message: str


def _first_failed(checks: Sequence[Check], marks: Sequence[pl.Expr]) -> pl.Expr:
    """The mark of the first check that each row fails, or null."""
    failed = pl.when(checks[0].bad).then(marks[0])
    return failed.otherwise(_first_failed(checks[1:], marks[1:])) if checks[1:] else failed


def true_or_raise(alarm: pl.Expr) -> pl.Expr:
    """True where `alarm` is null. Elsewhere its text, which starts with `MESSAGE_MARK`, is raised."""
    # Polars has no assert expression, but a failed strict cast prints the text that it could not convert.
    return alarm.cast(pl.Int8).is_null()


def guard_rows(values: pl.Expr, checks: Sequence[Check]) -> pl.Expr:
    """`values`, one for each row, unless a row fails a check."""
    if not checks:
        return values
    alarm = _first_failed(checks, [pl.lit(MESSAGE_MARK + check.message) for check in checks])
    return pl.when(true_or_raise(alarm)).then(values)


def guard(aggregate: pl.Expr, checks: Sequence[Check]) -> pl.Expr:
    """`aggregate`, unless a row of its group fails a check."""
    if not checks:
        return aggregate
    # Rows carry a byte and only groups a message, because a column of text takes 16 bytes a row.
    messages = {number: MESSAGE_MARK + check.message for number, check in enumerate(checks)}
    failed = _first_failed(checks, [pl.lit(number, pl.UInt8) for number in messages]).min()
    alarm = failed.replace_strict(messages, default=None, return_dtype=pl.String)
    return pl.when(true_or_raise(alarm)).then(aggregate)


def require_numbers(column: Column, what: str) -> None:
    """Refuse a column whose dtype holds no numbers. `what` is "scores", "weights" and so on."""
    if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
        raise TypeError(
            f"{column} has type {column.dtype}, but {what} must be numbers; "
            "pass a numeric column, or cast this one to Float64"
        )


def finite(column: Column) -> list[Check]:
    """NaN is greater than every number in Polars, so unchecked it would pass any threshold."""
    if not column.dtype.is_float():
        return []
    message = f"{column} holds NaN or an infinite number; fix those rows, or make them null to leave them out"
    # Polars compares twice as fast as it tests for finiteness, and there NaN is above infinity.
    native = isinstance(column.expr, pl.Expr)
    return [Check(column.expr.abs() >= math.inf if native else ~column.expr.is_finite(), message)]


def probability(column: Column) -> list[Check]:
    """Losses and calibration are defined for probabilities only."""
    message = (
        f"{column} holds a value outside [0, 1], so it is not a probability; "
        "rescale it, or pass `from_logits=True` for logits"
    )
    return [Check((column.expr < 0) | (column.expr > 1), message)]


def numbers(column: Column, what: str) -> tuple[pl.Expr, list[Check]]:
    """A numeric column as Float64, with the checks that it must pass."""
    require_numbers(column, what)
    return as_float(column.expr, column.dtype), finite(column)


def weights(column: Column | None) -> tuple[pl.Expr | None, list[Check]]:
    """A `sample_weight` column as Float64, with the checks that it must pass."""
    if column is None:
        return None, []
    values, checks = numbers(column, "weights")
    return values, [
        *checks,
        Check(values < 0, f"{column} holds a negative weight; weights must be 0 or more"),
    ]
