"""Checks of values that raise errors from inside a native Polars plan.

The conditions use only methods that Polars and Narwhals expressions share, so SQL engines run the same
checks.
"""

import math
import operator
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import reduce
from itertools import groupby
from typing import Any

import polars as pl

from polars_eval.core.arithmetic import as_float
from polars_eval.core.columns import Column
from polars_eval.core.errors import DataError
from polars_eval.core.problems import Problem, arg, for_caller

# A guard raises its message by making Polars parse it as a duration (see `true_or_raise`). Polars
# quotes the whole text only if it starts with a number.
MESSAGE_MARK = "1 check of polars_eval failed: "
_MARKED_MESSAGE = re.compile(rf"[^\n]*?'{MESSAGE_MARK}(.*?)'(?:$| for \d+ out of)", re.DOTALL | re.MULTILINE)


# Stands for the offending value in the message of a `Check`.
VALUE = "<value>"
# How far a computed probability may lie outside [0, 1]: a few rounding errors of Float32.
ROUNDING_ERROR = 1e-6


def _text_of(number: pl.Expr, texts: Sequence[str]) -> pl.Expr:
    """The text with each `number`, a UInt8.

    Polars ends an error with the expression that failed. It would print literal texts there, and so show the
    messages of checks that passed, but it does not print the members of an Enum.
    """
    return number.cat.to(pl.Enum(texts)).cast(pl.String)


def _unprinted(text: str) -> pl.Expr:
    return _text_of(pl.lit(0, pl.UInt8), [text])


@dataclass(frozen=True, eq=False)
class Check:
    """`bad` is true on the rows that break a rule. `message` names the column, the cause and the fix.

    With `value`, the message has `VALUE` wherever that of a bad row is to be shown. `screen` is a cheaper
    condition that is true on every bad row. Polars skips a branch that no row takes, so on valid data
    consecutive checks with the same screen cost only that screen.
    """

    bad: pl.Expr
    message: str
    value: pl.Expr | None = None
    screen: pl.Expr | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", for_caller(self.message))

    def alarm(self, prefix: str = "", *, by_row: bool = False) -> pl.Expr:
        """The message if any row of the group is bad, and null otherwise. With `by_row`, one for each row."""
        if self.value is None:
            return pl.when(self.bad if by_row else self.bad.any()).then(pl.lit(prefix + self.message))
        if by_row:
            text, *later = map(_unprinted, (prefix + self.message).split(VALUE))
            for part in later:
                text = text + self.value.cast(pl.String) + part
            return pl.when(self.bad).then(text)
        # A regex replacement uses the value only once. With `format`, an eager query would compute it again
        # for each mention.
        template = (prefix + self.message).replace("$", "$$").replace(VALUE, "${0}")
        return self.value.filter(self.bad).min().cast(pl.String).str.replace("(?s)^.*$", _unprinted(template))


def raise_first(table: pl.DataFrame, checks: Sequence[Check]) -> None:
    """Raise the message of the first check that a row of `table` fails."""
    failed = table.select(check.bad.any().alias(str(index)) for index, check in enumerate(checks))
    for check, has_failed in zip(checks, failed, strict=True):
        if not has_failed.item():
            continue
        if check.value is None:
            raise DataError(check.message)
        value = table.select(check.value.filter(check.bad).min().cast(pl.String)).item()
        if value is not None:
            raise DataError(Problem.of(check.message).replacing(VALUE, value))


def _first_failed(checks: Sequence[Check], messages: Sequence[str]) -> pl.Expr:
    """For the first check that each row fails, the index of its message, or else null."""
    failed = []
    for _, [*run] in groupby(checks, lambda check: id(check.screen)):
        branches: Any = pl
        for check in run:
            branches = branches.when(check.bad).then(pl.lit(messages.index(check.message), pl.UInt8))
        failed.append(branches if run[0].screen is None else pl.when(run[0].screen).then(branches))
    return pl.coalesce(failed) if failed[1:] else failed[0]


def true_or_raise(alarm: pl.Expr) -> pl.Expr:
    """True where `alarm` is null. Any other value, which must start with `MESSAGE_MARK`, raises an error."""
    # Polars has no assert expression, but its error for a duration that it cannot parse quotes the text.
    return pl.lit(date(2000, 1, 1)).dt.offset_by(alarm).is_null()


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn the error by which a guard fails into a `DataError` with only the guard's message."""
    try:
        yield
    except pl.exceptions.InvalidOperationError as error:
        found = _MARKED_MESSAGE.match(str(error))
        if found is None:
            raise
        raise DataError(Problem.of(found.group(1))) from None


def _guarded(value: pl.Expr, checks: Sequence[Check], *, by_row: bool) -> pl.Expr:
    """`value`, but raising an error if a check fails."""
    alarms = [check.alarm(MESSAGE_MARK, by_row=by_row) for check in checks if check.value is not None]
    if plain := [check for check in checks if check.value is None]:
        messages = list(dict.fromkeys(check.message for check in plain))
        # Rows carry a byte, because a column of text takes 16 bytes a row.
        failed = _first_failed(plain, messages)
        alarms.insert(0, _text_of(failed if by_row else failed.min(), [MESSAGE_MARK + m for m in messages]))
    return pl.when(true_or_raise(pl.coalesce(alarms))).then(value) if alarms else value


def guard_rows(values: pl.Expr, checks: Sequence[Check]) -> pl.Expr:
    """The per-row expression `values`, made to raise an error if any row fails a check."""
    return _guarded(values, checks, by_row=True)


def guard_term(term: pl.Expr, checks: Sequence[Check]) -> pl.Expr:
    """`guard_rows` for the term of a lone mean or maximum, and for checks without a `value`.

    An eager `group_by` is three times as fast on a lone aggregation, if each function in it has one input.
    So this guard fails by a cast, whose error quotes the column's name, and that name is the message.
    """
    if not checks:
        return term
    failed: pl.Expr = pl.lit(None, pl.UInt8)
    for number, check in reversed(list(enumerate(checks))):
        failed = pl.when(check.bad).then(number).otherwise(failed)
    zeros = []
    for number, check in enumerate(checks):
        name, minus_one = MESSAGE_MARK + check.message, -failed.eq_missing(number).cast(pl.Int8)
        zeros.append(pl.struct(minus_one.alias(name)).struct.field(name).cast(pl.UInt8))
    is_bad = reduce(operator.or_, (check.bad for check in checks))
    return pl.when(is_bad).then(reduce(operator.add, zeros)).otherwise(term)


def guard(aggregate: pl.Expr, checks: Sequence[Check]) -> pl.Expr:
    """The expression `aggregate`, made to raise an error if any row of its group fails a check."""
    return _guarded(aggregate, checks, by_row=False)


def require_numbers(column: Column, what: str) -> None:
    """Raise if the column is not numeric. `what` names its contents, such as "scores" or "weights"."""
    if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
        raise TypeError(
            Problem(
                f"{column} has type {column.dtype}, but {what} must be numbers",
                "pass a numeric column",
                "cast this one to Float64",
            )
        )


def not_finite(column: Column) -> str:
    """The error message for a column that holds NaN or infinity."""
    return f"{column} holds NaN or an infinite number; fix those rows, or make them null to leave them out"


def is_finite(values: pl.Expr) -> pl.Expr:
    """Whether each value is finite.

    It uses a comparison, which is faster in Polars than `is_finite`, and which Ibis cannot compile to a
    constant. NaN fails it both on engines where NaN is greater than every number, and on those where every
    comparison with NaN is false.
    """
    if isinstance(values, pl.Expr):
        return values.abs() < math.inf
    # Several engines have no literal for infinity.
    return as_float(values, pl.Float64).abs() <= sys.float_info.max


def finite(column: Column) -> list[Check]:
    """The check against NaN and infinity. In Polars, NaN would otherwise reach every threshold."""
    if not column.dtype.is_float():
        return []
    return [Check(~is_finite(column.expr), not_finite(column))]


def probability(column: Column) -> list[Check]:
    """The check that a column holds probabilities, as losses and calibration require."""
    message = Problem(
        f"{column} holds a value outside [0, 1], so it is not a probability",
        "rescale it",
        f"pass {arg('from_logits', True)} for logits",
    )
    return [Check((column.expr < -ROUNDING_ERROR) | (column.expr > 1 + ROUNDING_ERROR), message)]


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
