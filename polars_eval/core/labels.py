"""The rules for class labels: their types, which are positive, and how a threshold turns scores into labels.

The conditions use only methods that Polars and Narwhals expressions share, so SQL engines run the same
checks.
"""

import operator
import struct
from collections.abc import Iterable, Sequence
from functools import reduce
from numbers import Real
from typing import Literal, NamedTuple, TypeAlias

import polars as pl

from polars_eval.core.arithmetic import exact_float, library_of
from polars_eval.core.columns import Column
from polars_eval.core.errors import listed
from polars_eval.core.guards import VALUE, Check, finite, numbers, require_numbers
from polars_eval.core.problems import Problem, arg, python_only

Label: TypeAlias = bool | int | float | str
PosLabel: TypeAlias = Label | Sequence[Label] | None
Task: TypeAlias = Literal["binary", "multiclass", "multilabel", "regression"]
Labels: TypeAlias = tuple[Label, ...]

_LOSSLESS_IN_INT64 = (pl.Null, pl.Boolean, pl.Int8, pl.Int16, pl.Int32, pl.UInt8, pl.UInt16, pl.UInt32)


def label_tuple(argument: str, given: object) -> Labels | None:
    """`pos_label` or `labels` as a tuple of plain Python values."""
    if given is None:
        return None
    if hasattr(given, "tolist"):
        given = given.tolist()
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    values = [v.item() if hasattr(v, "item") else v for v in (given if several else [given])]  # type: ignore[attr-defined]
    if not values:
        raise ValueError(f"`{argument}` is empty; list at least one label")
    if not (all(isinstance(v, str) for v in values) or all(_is_whole(v) for v in values)):
        raise TypeError(
            f"`{argument}` holds {listed(values)}; labels are all strings, or all whole numbers or Booleans"
        )
    if len(set(values)) < len(values):
        raise ValueError(Problem(f"{arg(argument)} lists a label twice ({listed(values)})", "list each once"))
    if isinstance(given, set | frozenset):
        # The order of a set of strings changes from run to run. scikit-learn sorts its classes too.
        values.sort()
    return tuple(int(v) if isinstance(v, float) else v for v in values)


class LabelOptions(NamedTuple):
    """The options that say what labels and scores mean."""

    pos_label: Labels | None = None
    labels: Labels | None = None
    from_logits: bool = False

    @classmethod
    def of(cls, pos_label: PosLabel, labels: Sequence[Label] | None, from_logits: bool) -> "LabelOptions":
        return cls(label_tuple("pos_label", pos_label), label_tuple("labels", labels), bool(from_logits))


def _is_whole(value: object) -> bool:
    return isinstance(value, Real) and float(value).is_integer()


def is_fractional(dtype: pl.DataType) -> bool:
    return dtype.is_float() or dtype.is_decimal()


def has_class_scores(dtype: pl.DataType) -> bool:
    """Whether a column of this dtype holds a score for each class."""
    return isinstance(dtype, pl.Struct | pl.List | pl.Array)


def has_label_sets(truth: Column | None) -> bool:
    """Whether a truth has the type of several labels a row."""
    return truth is not None and has_class_scores(truth.dtype)


def is_text(dtype: pl.DataType) -> bool:
    """Whether the dtype holds strings."""
    return dtype in (pl.String, pl.Categorical, pl.Enum)


def require_labels(column: Column) -> list[Check]:
    """Raise if the dtype cannot hold labels. For floats, return the checks that they are whole numbers."""
    dtype = column.dtype
    if not (is_text(dtype) or dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
        fix = (
            python_only("take the class with `pe.predicted_label`")
            if dtype.is_nested()
            else "cast it to one of these"
        )
        raise TypeError(
            Problem(f"{column} has type {dtype}, but labels are Booleans, integers or strings", fix)
        )
    if not is_fractional(dtype):
        return []
    message = Problem(
        f"{column} holds fractional numbers, which are not class labels",
        f"if it is a score, pass {arg('threshold=')}",
        "for regression use a metric such as `mae`",
        # The tags `1,2` in a file are read as a number with a decimal comma.
        python_only("", elsewhere=f"pass {arg('split', ',')} for tags such as 1,2"),
    )
    return [*finite(column), Check(column.expr != column.expr.floor(), message)]


def require_same_kind(truth: Column, predicted: Column) -> None:
    """Raise if one column holds strings and the other numbers, since no labels could then be equal."""
    if pl.Null not in (truth.dtype, predicted.dtype) and is_text(truth.dtype) != is_text(predicted.dtype):
        raise TypeError(
            Problem(
                f"{predicted} has type {predicted.dtype} but {truth} has type {truth.dtype}, so no label "
                "can match",
                "cast one of them",
                f"for a score pass {arg('threshold=')} and {arg('pos_label=')}",
            )
        )


def require_label_type(column: Column, labels: Labels, argument: str) -> None:
    """Raise if `labels`, given as the option `argument`, do not match the column's dtype."""
    dtype = column.dtype
    if dtype == pl.Null:
        return
    if is_text(dtype) != isinstance(labels[0], str) or (dtype == pl.Boolean and not set(labels) <= {0, 1}):
        raise TypeError(
            Problem(
                f"{arg(argument)} holds {listed(labels)}, but {column} has type {dtype}",
                "give the labels in the column's type",
            )
        )


def is_positive(column: Column, pos_label: Labels | None) -> pl.Expr:
    """Whether each label is positive, and null where it is null."""
    if column.dtype == pl.Null:
        return column.expr.cast(pl.Boolean)
    if column.dtype == pl.Boolean:
        matches = [column.expr if label else ~column.expr for label in pos_label or (True,)]
    else:
        matches = [column.expr == (v if isinstance(v, str) else int(v)) for v in pos_label or (1,)]
    return reduce(operator.or_, matches)


def two_classes(column: Column, pos_label: Labels | None) -> list[Check]:
    """Raise if the column cannot be read as positive and negative, and return the checks of its values."""
    checks = require_labels(column)
    fixes = (
        f"name the positive class with {arg('pos_label=')}",
        f"for a metric over many classes pass {arg('average=')}",
    )
    if pos_label is not None:
        require_label_type(column, pos_label, "pos_label")
        if isinstance(column.dtype, pl.Enum) and not set(pos_label) <= set(column.dtype.categories):
            raise ValueError(
                Problem(
                    f"{arg('pos_label')} is {listed(pos_label)}, but {column} is an Enum of "
                    f"{listed(column.dtype.categories)}",
                    "name one of those",
                )
            )
        return checks
    if is_text(column.dtype):
        raise ValueError(Problem(f"{column} holds strings, so which class is positive is not known", *fixes))
    if column.dtype in (pl.Boolean, pl.Null):
        return []
    values = column.expr
    other = (values < 0) | (values > 1)
    set_task = f"set {arg('task', 'multiclass')} or {arg('task', 'regression')}"
    return [*checks, Check(other, Problem(f"{column} holds labels other than 0 and 1", *fixes, set_task))]


def predicted_positive(
    truth: Column, predicted: Column, pos_label: Labels | None
) -> tuple[pl.Expr, list[Check]]:
    """Whether each predicted label is positive, and the checks that the predictions must pass.

    If the predictions are Booleans and the truth is not, true means "predicted positive".
    """
    if predicted.dtype == pl.Boolean and truth.dtype != pl.Boolean:
        return predicted.expr, []
    require_labels(predicted)
    require_same_kind(truth, predicted)
    checks = two_classes(predicted, pos_label)
    return is_positive(predicted, pos_label), checks


def rounded_threshold(threshold: float, dtype: pl.DataType) -> float:
    """The threshold rounded to the scores' dtype, so that a Float32 score of 0.7 reaches 0.7."""
    code = "f" if dtype == pl.Float32 else "e" if dtype == pl.Float16 else "d"
    try:
        return float(struct.unpack(f"<{code}", struct.pack(f"<{code}", threshold))[0])
    except OverflowError:
        return threshold


def reaches(score: Column, threshold: float | Column) -> tuple[pl.Expr, list[Check]]:
    """Whether each score is at or above its threshold, with the checks that both must pass."""
    values, checks = numbers(score, "scores")
    if not isinstance(threshold, Column):
        return values >= exact_float(rounded_threshold(threshold, score.dtype), library_of(values)), checks
    cutoff, threshold_checks = per_row_threshold(score.with_expr(values), threshold)
    return values >= cutoff, checks + threshold_checks


def per_row_threshold(score: Column, threshold: Column) -> tuple[pl.Expr, list[Check]]:
    """Each row's threshold rounded to the scores' dtype, and the check that every scored row has one."""
    require_numbers(threshold, "thresholds")
    cutoff = (threshold.expr.cast(score.dtype) if score.dtype.is_float() else threshold.expr).cast(pl.Float64)
    unusable = cutoff.is_nan().fill_null(True) & score.expr.is_not_null()
    message = Problem(f"{arg('threshold')} ({threshold}) is null or NaN on a row", "give every row a number")
    return cutoff, [Check(unusable, message)]


def class_dtype(*dtypes: pl.DataType) -> pl.DataType:
    """The dtype in which the labels of several columns are compared and shown."""
    known = [dtype for dtype in dtypes if dtype != pl.Null] or [pl.Int64()]
    first = known[0]
    if all(dtype == first for dtype in known) and not is_fractional(first):
        return first
    if not is_text(first):
        return pl.Int64()
    # Plain strings beside an Enum are taken to be its members, so that its order is kept.
    enums = [dtype for dtype in known if isinstance(dtype, pl.Enum)]
    widest = max(enums, key=lambda enum: len(enum.categories), default=None)
    if widest and all(set(enum.categories) <= set(widest.categories) for enum in enums):
        return (
            first
            if isinstance(first, pl.Enum) and len(first.categories) == len(widest.categories)
            else widest
        )
    return pl.String()


def stray_label(column: Column, bad: pl.Expr, cause: str, fix: str) -> Check:
    """The check against labels that are not among the classes. Its message shows the label."""
    label = f"'{VALUE}'" if is_text(column.dtype) else VALUE
    # Polars prints Booleans in lower case, which would not be valid Python in the suggested filter.
    value = column.expr.cast(pl.Int8) if column.dtype == pl.Boolean else column.expr
    as_code = python_only(f", as with `.filter(pl.col({column.name!r}) != {label})`")
    message = Problem(f"{column} holds a label {cause}: {label}", fix, f"filter those rows out{as_code}")
    return Check(bad, message, value)


def as_class(column: Column, dtype: pl.DataType) -> tuple[pl.Expr, list[Check]]:
    """Labels in the dtype from `class_dtype`, with the checks that they must pass."""
    checks = require_labels(column)
    if column.dtype == dtype:
        return column.expr, checks
    if not is_text(dtype):
        values = column.expr.cast(dtype, strict=False)
        if column.dtype in _LOSSLESS_IN_INT64:
            return values, checks
        message = f"{column} holds a number too large for a label; cast the labels to String"
        return values, [*checks, Check(values.is_null() & column.expr.is_not_null(), message)]
    values = column.expr.cast(pl.String).cast(dtype, strict=False)
    if isinstance(dtype, pl.Enum):
        cause, fix = f"outside the Enum of {listed(dtype.categories)}", "cast both columns to String"
        outside = values.is_null() & column.expr.is_not_null()
        checks = [stray_label(column, outside, cause, f"add it to the Enum, {fix}")]
    return values, checks


def position_among(column: Column, labels: Labels) -> tuple[pl.Expr, list[Check]]:
    """The index of each label in `labels`, and the checks that every label is among them."""
    checks = require_labels(column)
    require_label_type(column, labels, "labels")
    known = pl.Series([v if isinstance(v, str) else int(v) for v in labels])
    position = column.expr.cast(known.dtype, strict=False).replace_strict(
        known, pl.int_range(len(known), eager=True), default=None, return_dtype=pl.Int64
    )
    unlisted = position.is_null() & column.expr.is_not_null()
    cause = f"that is not among {arg('labels')} ({listed(labels)})"
    return position, [*checks, stray_label(column, unlisted, cause, "list every class")]
