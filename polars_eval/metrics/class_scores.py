"""A score for each class, held in one Struct, List or Array column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_eval.core import guards
from polars_eval.core.columns import Column, IntoColumn, with_dtypes
from polars_eval.core.errors import listed
from polars_eval.core.guards import Check
from polars_eval.core.labels import Label, Labels, is_text, label_tuple, position_among, require_labels

# Wide enough for half precision and for files rounded to three decimals.
_SUM_TOLERANCE = 0.005


@dataclass(frozen=True, eq=False)
class ClassScores:
    """Class scores as a List column. `labels` is None only for a List whose classes are 0 to K-1."""

    column: Column
    labels: Labels | None
    are_logits: bool
    checks: list[Check]

    @property
    def values(self) -> pl.Expr:
        return self.column.expr

    @property
    def complete(self) -> pl.Expr:
        """A row that lacks the score of any class is missing as a whole."""
        return ~self.values.list.eval(pl.element().is_null()).list.any()

    def when_complete(self, values: pl.Expr) -> pl.Expr:
        return pl.when(self.complete).then(values)

    def at(self, position: pl.Expr | int) -> pl.Expr:
        """The score of one class in each row."""
        return self.values.list.get(position, null_on_oob=True).cast(pl.Float64)

    def position_of(self, truth: Column) -> tuple[pl.Expr, list[Check]]:
        """Where each row's true class stands among the scores."""
        if self.labels is not None:
            return position_among(truth, self.labels)
        checks, fix = require_labels(truth), f"pass the classes of {self.column}, in order, as `labels=`"
        if is_text(truth.dtype):
            raise ValueError(f"{truth} holds strings, but the scores have no class names; {fix}")
        position = truth.expr.cast(pl.Int64, strict=False)
        outside = (position < 0) | (position >= self.values.list.len())
        return position, [*checks, Check(outside, f"{truth} holds a label that is not 0 to K-1; {fix}")]

    def predicted(self) -> pl.Expr:
        """The class with the highest score; among equals, the first."""
        position = self.when_complete(self.values.list.arg_max())
        return (
            position.cast(pl.Int64)
            if self.labels is None
            else pl.lit(pl.Series(self.labels)).gather(position)
        )

    def _shifted_exp(self) -> pl.Expr:
        # Taking off the largest logit keeps `exp` from overflowing.
        return (self.values - self.values.list.max().cast(pl.Float64)).list.eval(pl.element().exp())

    def log_sum_exp(self) -> pl.Expr:
        return self._shifted_exp().list.sum().log() + self.values.list.max().cast(pl.Float64)

    def softmax(self) -> "ClassScores":
        """Logits turned into probabilities. Other scores are returned as they are."""
        if not self.are_logits:
            return self
        shares = self._shifted_exp() / self._shifted_exp().list.sum()
        return replace(self, column=self.column.holding(shares, pl.List(pl.Float64)), are_logits=False)

    def probability_checks(self) -> list[Check]:
        """Scores that are not logits must be probabilities that sum to 1."""
        if self.are_logits:
            return []
        scores = self.values.list
        off = (self.values.cast(pl.List(pl.Float64)).list.sum() - 1).abs() > _SUM_TOLERANCE
        message = (
            f"{self.column} holds class scores that do not sum to 1, so they are not probabilities; "
            "divide them by their sum, or pass `from_logits=True` for logits"
        )
        outside = guards.probability(
            self.column.holding(pl.when(scores.min() < 0).then(-1).otherwise(scores.max()))
        )
        return [*outside, Check(off & self.complete, message)]


def has_class_scores(dtype: pl.DataType) -> bool:
    """Whether a column of this dtype holds a score for each class."""
    return isinstance(dtype, pl.Struct | pl.List | pl.Array)


def _field_name(label: Label) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)


def _struct_labels(column: Column, names: list[str], labels: Labels | None, truth: Column | None) -> Labels:
    """The classes that the field names stand for, in the type of the truth."""
    if labels is None and truth is not None and not is_text(truth.dtype) and truth.dtype != pl.Null:
        labels = (False, True) if truth.dtype == pl.Boolean else None
        if all(name.removeprefix("-").isdecimal() for name in names):
            return tuple(int(name) for name in names)
        if labels is None:
            raise TypeError(
                f"the fields of {column} are {listed(names)}, but {truth} has type {truth.dtype}; "
                "name the fields after the classes, or use `pl.concat_arr` and `labels=`"
            )
    if labels is not None and sorted(map(_field_name, labels)) != sorted(names):
        raise ValueError(
            f"the fields of {column} are {listed(names)}, but the classes are {listed(labels)}; "
            "name the fields after the classes, or use `pl.concat_arr` and `labels=`"
        )
    return labels or tuple(names)


def class_scores(
    column: Column, labels: Labels | None, *, from_logits: bool = False, truth: Column | None = None
) -> ClassScores:
    """Read a column of class scores."""
    dtype, checks = column.dtype, []
    if isinstance(dtype, pl.Struct):
        labels = _struct_labels(column, [field.name for field in dtype.fields], labels, truth)
        inner = [field.dtype() if isinstance(field.dtype, type) else field.dtype for field in dtype.fields]
        in_order = pl.concat_arr(pl.field([_field_name(label) for label in labels]).cast(pl.Float64))
        values = column.expr.struct.with_fields(in_order.alias(" all")).struct.field(" all").arr.to_list()
    elif isinstance(dtype, pl.Array):
        inner, values = [dtype.inner], column.expr.arr.to_list()
        labels = labels or tuple(range(dtype.size))
        if len(labels) != dtype.size:
            raise ValueError(
                f"{column} holds {dtype.size} scores a row, but `labels` lists {len(labels)} classes; "
                "list one class for each score"
            )
    elif isinstance(dtype, pl.List):
        inner, values = [dtype.inner], column.expr
        length = values.list.len()
        expected = length.max() if labels is None else len(labels)
        cause = (
            "of different lengths" if labels is None else f"whose length is not that of `labels` ({expected})"
        )
        checks = [
            Check(length != expected, f"{column} holds lists {cause}; give every row one score a class")
        ]
    else:
        raise TypeError(
            f"{column} has type {dtype}, but this needs a score for each class; "
            "put them in one Struct, List or Array column, as with `pl.struct`"
        )
    for part in inner:
        guards.require_numbers(column.holding(values, part), "scores")
    if not inner[0].is_float():
        values = values.cast(pl.List(pl.Float64))
    worst = values.list.eval(pl.element().filter(~pl.element().is_finite())).list.first()
    checks += guards.finite(column.holding(worst, pl.Float64()))
    return ClassScores(column.holding(values, pl.List(pl.Float64)), labels, from_logits, checks)


def predicted_label(y_score: IntoColumn, *, labels: Sequence[Label] | None = None) -> pl.Expr:
    """The class with the highest score in each row; among equals, the first.

    `y_score` is a Struct with a field named after each class, or a List or Array in the order of `labels`.

    >>> frame = pl.DataFrame({"cat": [0.9, 0.3], "dog": [0.1, 0.7]})
    >>> frame.select(pe.predicted_label(pl.struct("cat", "dog"))).to_series().to_list()
    ['cat', 'dog']
    """
    classes = label_tuple("labels", labels)

    def build(column: Column) -> pl.Expr:
        scores = class_scores(column, classes)
        return guards.guard_rows(scores.predicted(), scores.checks)

    return with_dtypes(build, y_score=y_score).alias("predicted_label")


def softmax(y_score: IntoColumn) -> pl.Expr:
    """Logits as probabilities, in the same layout: Struct, List or Array.

    >>> pl.DataFrame({"logits": [[1000.0, 1000.0]]}).select(pe.softmax("logits")).item().to_list()
    [0.5, 0.5]
    """

    def build(column: Column) -> pl.Expr:
        scores = class_scores(column, None, from_logits=True)
        shares = guards.guard_rows(scores.when_complete(scores.softmax().values), scores.checks)
        if isinstance(column.dtype, pl.Struct):
            names = [field.name for field in column.dtype.fields]
            return shares.list.to_array(len(names)).arr.to_struct(names)
        return shares.list.to_array(column.dtype.size) if isinstance(column.dtype, pl.Array) else shares

    return with_dtypes(build, y_score=y_score).alias("softmax")
