"""A score for each class, held in one Struct, List or Array column."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_eval.core import guards
from polars_eval.core.columns import Column, IntoColumn, inner_dtype, with_dtypes
from polars_eval.core.errors import listed
from polars_eval.core.guards import Check
from polars_eval.core.labels import Label, Labels, as_class, is_text, label_tuple, position_among, stray_label
from polars_eval.core.nested_tables import any_element, has_null, of_fields, struct_of
from polars_eval.core.problems import Problem, arg, python_only

# Rounding to two decimals moves each probability by up to 0.005. The cap on their sum's error still
# catches logits and independent sigmoids.
_ERROR_OF_ONE, _MOST_ERROR = 0.005, 0.1
_NAME_THE_FIELDS = python_only(
    "name the fields after the classes, or use `pl.concat_arr` and `labels=`",
    elsewhere=f"name the columns after the classes, or list their classes in order with {arg('labels')}",
)


def _any_outside_unit_range(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """One comparison is enough: read as unsigned integers, NaN and negative floats are above 1."""
    unsigned = pl.UInt64 if dtype == pl.Float64 else pl.UInt32 if dtype == pl.Float32 else pl.UInt16
    one = pl.lit(1.0, dtype).reinterpret(dtype=unsigned)
    return any_element(values, pl.element().reinterpret(dtype=unsigned) > one)


@dataclass(frozen=True, eq=False)
class ClassScores:
    """Class scores as a List column. `labels` is None only for a List whose classes are 0 to K-1.

    `screen` is true on the rows with a score that is not in [0, 1], which are all that most checks can fail.
    """

    column: Column
    labels: Labels | None
    are_logits: bool
    checks: list[Check]
    screen: pl.Expr | None

    @property
    def values(self) -> pl.Expr:
        return self.column.expr

    @property
    def row_checks(self) -> list[Check]:
        """The checks that look at one row only, which leaves out the check that all Lists have one length."""
        return self.checks[1:] if self.labels is None else self.checks

    @property
    def complete(self) -> pl.Expr:
        """A row that lacks the score of any class is missing as a whole."""
        return ~has_null(self.values)

    def when_complete(self, values: pl.Expr) -> pl.Expr:
        return pl.when(self.complete).then(values)

    def at(self, position: pl.Expr | int) -> pl.Expr:
        """The score of one class in each row."""
        return self.values.list.get(position, null_on_oob=True).cast(pl.Float64)

    def position_of(self, truth: Column) -> tuple[pl.Expr, list[Check]]:
        """The index of each row's true class among the scores, with the checks that it must pass."""
        fix = f"pass the classes of {self.column}, in order, as {arg('labels=')}"
        if is_text(truth.dtype) and not (self.labels and isinstance(self.labels[0], str)):
            raise ValueError(Problem(f"{truth} holds strings, but the scores have no class names", fix))
        if self.labels is not None:
            return position_among(truth, self.labels)
        position, checks = as_class(truth, pl.Int64())
        outside = (position < 0) | (position >= self.values.list.len())
        return position, [*checks, stray_label(truth, outside, "that is not 0 to K-1", fix)]

    def highest(self) -> pl.Expr:
        return self.values.list.max().cast(pl.Float64)

    def position_of_highest(self) -> pl.Expr:
        return self.values.list.arg_max()

    def sum_of_squares(self) -> pl.Expr:
        return self.values.list.eval(pl.element().cast(pl.Float64) ** 2).list.sum()

    def outranking(self, position: pl.Expr) -> pl.Expr:
        """The number of classes that come before the one at `position`. Among equals, later ones do."""
        margins = self.values - self.values.list.get(position, null_on_oob=True)
        # Two masked logits tie, though their margin is NaN.
        margin, is_masked = pl.element(), pl.element().is_nan()
        higher = margins.list.eval((margin > 0) & ~is_masked).list.sum()
        ties = margins.list.eval((margin == 0) | is_masked)
        # Slicing is slow, and Polars skips it if no row has a tie.
        later = pl.when(ties.list.sum() > 1).then(ties.list.slice(position + 1).list.sum()).otherwise(0)
        return pl.when(position.is_not_null()).then(higher + later)

    def predicted(self) -> pl.Expr:
        """The class with the highest score; among equals, the first."""
        position = self.when_complete(self.position_of_highest())
        return (
            position.cast(pl.Int64)
            if self.labels is None
            else pl.lit(pl.Series(self.labels)).gather(position)
        )

    def _shifted_exp(self) -> pl.Expr:
        # Taking off the largest logit keeps `exp` from overflowing.
        return (self.values - self.highest()).list.eval(pl.element().exp())

    def log_sum_exp(self) -> pl.Expr:
        return self._shifted_exp().list.sum().log() + self.highest()

    def softmax(self) -> "ClassScores":
        """Logits turned into probabilities. Other scores are returned as they are."""
        if not self.are_logits:
            return self
        powers = pl.field("powers")
        shares = of_fields(pl.struct(powers=self._shifted_exp()), powers / powers.list.sum())
        return replace(self, column=self.column.with_expr(shares, pl.List(pl.Float64)), are_logits=False)

    def probability_checks(self) -> list[Check]:
        """Scores that are not logits must be probabilities that sum to 1."""
        if self.are_logits:
            return []
        [of_one] = guards.probability(self.column.with_expr(pl.element()))
        outside = Check(any_element(self.values, of_one.bad), of_one.message, screen=self.screen)
        classes = self.values.list.len() if self.labels is None else pl.lit(len(self.labels))
        return [outside, self._sum_check(self.values.cast(pl.List(pl.Float64)).list.sum(), classes)]

    def _sum_check(self, total: pl.Expr, classes: pl.Expr) -> Check:
        allowed = (classes * _ERROR_OF_ONE).clip(upper_bound=_MOST_ERROR) + guards.ROUNDING_ERROR
        error = (total - 1).abs()
        message = Problem(
            f"{self.column} holds class scores that do not sum to 1, so they are not probabilities",
            "divide them by their sum",
            f"pass {arg('from_logits', True)} for logits",
        )
        return Check((error > allowed) & self.complete, message, screen=error > _ERROR_OF_ONE)


@dataclass(frozen=True, eq=False)
class ReadScores(Column):
    """A column of class scores that a SQL engine has read already."""

    scores: ClassScores


def number_dtype(dtype: pl.DataType) -> pl.DataType:
    """The dtype of one score, also among class scores."""
    if isinstance(dtype, pl.Struct):
        return pl.Series(dtype=dtype.fields[0].dtype).dtype
    return inner_dtype(dtype) if isinstance(dtype, pl.List | pl.Array) else dtype


def field_name(label: Label) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)


def struct_labels(column: Column, names: list[str], labels: Labels | None, truth: Column | None) -> Labels:
    """The classes that the field names stand for, in the type of the truth."""
    fields = f"the fields of {column} are {listed(names)}"
    if labels is None and truth is not None and not is_text(truth.dtype) and truth.dtype != pl.Null:
        if all(name.removeprefix("-").isdecimal() for name in names):
            return tuple(int(name) for name in names)
        if truth.dtype != pl.Boolean:
            raise TypeError(Problem(f"{fields}, but {truth} has type {truth.dtype}", _NAME_THE_FIELDS))
        labels = (False, True)
    if labels is not None and sorted(map(field_name, labels)) != sorted(names):
        raise ValueError(Problem(f"{fields}, but the classes are {listed(labels)}", _NAME_THE_FIELDS))
    return labels or tuple(names)


def fields_as_array(
    column: Column, dtype: pl.Struct, labels: Labels, inner: pl.DataType | None = None
) -> pl.Expr:
    """A Struct's fields in the order of `labels`, as an Array of Float64 or of `inner`.

    Planning copies a Struct's whole type for each field that is read, which is quadratic. So a wide Struct
    is first cast to several narrow ones.
    """
    for field_dtype in pl.Schema(dtype.to_schema()).dtypes():
        guards.require_numbers(column.with_expr(column.expr, field_dtype), "scores")
    names, step = [field_name(label) for label in labels], max(32, math.isqrt(len(labels)))

    def part(fields: list[str]) -> pl.Expr:
        narrow = pl.field("all").cast(pl.Struct(dict.fromkeys(fields, inner or pl.Float64)), strict=False)
        return narrow.struct.eval(part=pl.concat_arr(pl.field(fields))).struct.field("part")

    parts = (part(names[start : start + step]) for start in range(0, len(names), step))
    return pl.struct(all=column.expr).struct.eval(all=pl.concat_arr(parts)).struct.field("all")


def with_fields_read_once(
    per_row: Callable[[Column, Labels | None, Column | None], pl.Expr],
    column: Column,
    labels: Labels | None,
    truth: Column | None = None,
) -> pl.Expr:
    """`per_row(scores, labels, truth)`, with a Struct turned into an Array once and not at every use."""
    if not isinstance(column.dtype, pl.Struct):
        return per_row(column, labels, truth)
    labels = struct_labels(column, [field.name for field in column.dtype.fields], labels, truth)
    given = {"scores": fields_as_array(column, column.dtype, labels)}
    if truth is not None:
        given["truth"], truth = truth.expr, truth.with_expr(pl.field("truth"))
    scores = column.with_expr(pl.field("scores"), pl.Array(pl.Float64, len(labels)))
    value = per_row(scores, labels, truth)
    return of_fields(struct_of(given), value)


def class_scores(
    column: Column, labels: Labels | None, *, from_logits: bool = False, truth: Column | None = None
) -> ClassScores:
    """Read a column of class scores."""
    if isinstance(column, ReadScores):
        return column.scores
    dtype, checks = column.dtype, []
    inner: pl.DataType
    if isinstance(dtype, pl.Struct):
        labels = struct_labels(column, [field.name for field in dtype.fields], labels, truth)
        inner, values = pl.Float64(), fields_as_array(column, dtype, labels).arr.to_list()
    elif isinstance(dtype, pl.Array):
        inner, values = inner_dtype(dtype), column.expr.arr.to_list()
        labels = labels or tuple(range(dtype.size))
        if len(labels) != dtype.size:
            raise ValueError(
                Problem(
                    f"{column} holds {dtype.size} scores a row, but {arg('labels')} lists {len(labels)} "
                    "classes",
                    "list one class for each score",
                )
            )
    elif isinstance(dtype, pl.List):
        inner, values = inner_dtype(dtype), column.expr
        length = values.list.len()
        expected = length.max() if labels is None else len(labels)
        cause = (
            "of different lengths"
            if labels is None
            else f"whose length is not that of {arg('labels')} ({expected})"
        )
        lone = Problem(
            f"{column} holds lists of one score, but class scores are for two classes or more",
            "take the score out" + python_only(f", as with `pl.col({column.name!r}).list.first()`"),
        )
        checks = [
            Check(
                length != expected,
                Problem(f"{column} holds lists {cause}", "give every row one score a class"),
            ),
            Check(length == 1, lone),
        ]
    else:
        fix = python_only(
            "put them in one Struct, List or Array column, as with `pl.struct`",
            elsewhere=f"name a column for each with {arg('class_scores')}",
        )
        raise TypeError(Problem(f"{column} has type {dtype}, but this needs a score for each class", fix))
    guards.require_numbers(column.with_expr(values, inner), "scores")
    if not inner.is_float():
        inner, values = pl.Float64(), values.cast(pl.List(pl.Float64))
    # A logit of -inf masks its class, and the other logits are still usable. NaN compares as above infinity.
    all_masked = f"{column} holds -inf for every class of a row; fix those rows, or make them null"
    any_masked = any_element(values, pl.element() == -math.inf)
    is_all_masked = pl.when(any_masked).then(values.list.max() == -math.inf).otherwise(False)
    screen = None if from_logits else _any_outside_unit_range(values, inner)
    checks += [
        Check(any_element(values, pl.element() >= math.inf), guards.not_finite(column), screen=screen),
        Check(is_all_masked, all_masked, screen=screen),
    ]
    return ClassScores(column.with_expr(values, pl.List(pl.Float64)), labels, from_logits, checks, screen)


def predicted_label(y_score: IntoColumn, *, labels: Sequence[Label] | None = None) -> pl.Expr:
    """The class with the highest score in each row. In a tie, the first class wins.

    Parameters
    ----------
    y_score
        The column with a score for each class: a Struct with a field named after each class, or a List or an
        Array.
    labels
        The classes of a List or an Array of scores, in order. By default they are 0, 1, 2 and so on.

    Returns
    -------
    Expr
        One label per row, named `predicted_label`. For a Struct without `labels`, it is the name of the
        field. It is null if any score of the row is null.

    Raises
    ------
    TypeError, ValueError
        At the call, if `labels` is not valid. When the query runs, if `y_score` does not hold a number for
        each class, or its fields or width do not match `labels`.
    polars.exceptions.InvalidOperationError
        When the query runs, if a score is NaN or +inf, all scores of a row are -inf, or Lists have the wrong
        length.

    Examples
    --------
    >>> frame = pl.DataFrame({"cat": [0.9, 0.3], "dog": [0.1, 0.7]})
    >>> frame.select(pe.predicted_label(pl.struct("cat", "dog"))).to_series().to_list()
    ['cat', 'dog']
    """
    classes = label_tuple("labels", labels)

    def per_row(column: Column, classes: Labels | None, _: object) -> pl.Expr:
        scores = class_scores(column, classes)
        return guards.guard_rows(scores.predicted(), scores.checks)

    def build(column: Column) -> pl.Expr:
        return with_fields_read_once(per_row, column, classes)

    return with_dtypes(build, y_score=y_score).alias("predicted_label")


def softmax(y_score: IntoColumn) -> pl.Expr:
    """Turn the logits of each row into probabilities that sum to 1.

    Parameters
    ----------
    y_score
        The column with a logit for each class: a Struct, a List or an Array. -inf gives a probability of 0.

    Returns
    -------
    Expr
        The Float64 probabilities of each row, named `softmax`, in the same layout as `y_score`. They are null
        if any logit of the row is null.

    Raises
    ------
    TypeError
        When the query runs, if `y_score` does not hold a number for each class.
    polars.exceptions.InvalidOperationError
        When the query runs, if a score is NaN or +inf, all scores of a row are -inf, or Lists have the wrong
        length.

    Examples
    --------
    >>> pl.DataFrame({"logits": [[1000.0, 1000.0]]}).select(pe.softmax("logits")).item().to_list()
    [0.5, 0.5]
    """

    def per_row(column: Column, *_: object) -> pl.Expr:
        scores = class_scores(column, None, from_logits=True)
        return guards.guard_rows(scores.when_complete(scores.softmax().values), scores.checks)

    def build(column: Column) -> pl.Expr:
        shares = with_fields_read_once(per_row, column, None)
        if isinstance(column.dtype, pl.Struct):
            names = [field.name for field in column.dtype.fields]
            return shares.list.to_array(len(names)).arr.to_struct(names)
        return shares.list.to_array(column.dtype.size) if isinstance(column.dtype, pl.Array) else shares

    return with_dtypes(build, y_score=y_score).alias("softmax")
