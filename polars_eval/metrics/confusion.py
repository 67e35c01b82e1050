"""Confusion counts, and the records of the metrics that are computed from them."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, get_args

import polars as pl

from polars_eval.core.arithmetic import ratio, replace_undefined
from polars_eval.core.options import require_choice
from polars_eval.core.problems import Problem, arg
from polars_eval.metrics.records import Metric

Average: TypeAlias = Literal["macro", "micro", "weighted", "samples"]
SAMPLES_ONLY = "is only for count metrics of several labels a row; use 'macro', 'micro' or 'weighted'"


class Counts(NamedTuple):
    """The four cells of a confusion matrix, as Float64 so that products cannot overflow."""

    tp: pl.Expr
    fp: pl.Expr
    fn: pl.Expr
    tn: pl.Expr

    @classmethod
    def from_columns(cls, suffix: str = "") -> "Counts":
        """The columns `tp`, `fp`, `fn` and `tn` of a table."""
        return cls(*(pl.col(cell + suffix).cast(pl.Float64) for cell in cls._fields))

    @classmethod
    def of_class(cls, tp: pl.Expr, fp: pl.Expr, fn: pl.Expr, total: Callable[[pl.Expr], pl.Expr]) -> "Counts":
        """Add `tn` to the counts of each class. `total` sums a column over the classes of a slice."""
        actual, predicted = tp + fn, tp + fp
        # Either way gives tn. The smaller is exactly 0 when a class has every truth or every prediction.
        tn = pl.min_horizontal(total(actual) - actual - fp, total(predicted) - predicted - fn)
        return cls(tp, fp, fn, tn.clip(lower_bound=0))

    @classmethod
    def out_of(cls, total: pl.Expr, tp: pl.Expr, fp: pl.Expr, fn: pl.Expr) -> "Counts":
        """Add `tn` as the rest of a total, and 0 if that rest is only the rounding error of the weights."""
        rest = total - tp - fp - fn
        return cls(tp, fp, fn, rest * (rest > 1e-11 * total))

    @property
    def positives(self) -> pl.Expr:
        return self.tp + self.fn

    @property
    def negatives(self) -> pl.Expr:
        return self.tn + self.fp

    @property
    def selected(self) -> pl.Expr:
        return self.tp + self.fp

    @property
    def rejected(self) -> pl.Expr:
        return self.tn + self.fn

    @property
    def total(self) -> pl.Expr:
        return self.positives + self.negatives


CELLS = Counts._fields
# For the count of each class's correct predictions, the column with the effective size of that class.
EFFECTIVE_SIZES = {"tp": "effective_positives", "tn": "effective_negatives"}
Formula: TypeAlias = Callable[[Counts], pl.Expr]


def cell_masks(positive: pl.Expr, selected: pl.Expr) -> Counts:
    """Which cell each row falls in. A row with a null falls in none."""
    return Counts(positive & selected, ~positive & selected, positive & ~selected, ~positive & ~selected)


class ClassTotals(Protocol):
    """The one-against-rest counts of every class in a slice."""

    def sum(self, term: Formula) -> pl.Expr:
        """The sum of `term` over the classes, leaving out nulls."""

    def max(self, term: Formula) -> pl.Expr:
        """The largest `term` of any class."""


ClassFormula: TypeAlias = Callable[[ClassTotals], pl.Expr]


@dataclass(frozen=True)
class ClassRows:
    """Classes as the rows of a table."""

    counts: Counts

    def sum(self, term: Formula) -> pl.Expr:
        return term(self.counts).sum()

    def max(self, term: Formula) -> pl.Expr:
        return term(self.counts).max()


@dataclass(frozen=True)
class Repeated:
    """Classes in which each entry stands for `times` classes with the same counts."""

    classes: ClassTotals
    times: pl.Expr

    def sum(self, term: Formula) -> pl.Expr:
        return self.classes.sum(lambda c: term(c) * self.times)

    def max(self, term: Formula) -> pl.Expr:
        return self.classes.max(lambda c: pl.when(self.times > 0).then(term(c)))


@dataclass(frozen=True)
class TwoClasses:
    """The positive and the negative class of one confusion matrix."""

    counts: Counts
    only_those_that_occur: bool = False

    def _both(self, term: Formula) -> list[pl.Expr]:
        classes = (self.counts, Counts(*reversed(self.counts)))
        if self.only_those_that_occur:
            return [pl.when(c.positives + c.fp > 0).then(term(c)) for c in classes]
        return [term(c) for c in classes]

    def sum(self, term: Formula) -> pl.Expr:
        positive, negative = self._both(term)
        return positive.fill_null(0.0) + negative.fill_null(0.0)

    def max(self, term: Formula) -> pl.Expr:
        return pl.max_horizontal(self._both(term))


@dataclass(frozen=True, kw_only=True, eq=False)
class ConfusionMetric(Metric):
    """A metric of true and predicted labels."""

    interval: str | None = "dirichlet"
    reads = "labels"

    @property
    def statistic(self) -> str:
        return "confusion_counts"

    def for_two_classes(self) -> "CountMetric":
        """This metric as a formula over one set of counts."""
        raise NotImplementedError

    def with_average(self, average: str | None, zero_division: float | None) -> "ConfusionMetric":
        """This metric averaged over the classes, if it is for one class and `average` is given."""
        return self

    @property
    def is_share_of_all_rows(self) -> bool:
        return False

    def with_stand_ins(self, true: pl.Expr, predicted: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
        """A row's two labels. Where one that the metric does not read is null, the other stands in for it."""
        return (
            true if self.needs_truth else pl.coalesce(true, predicted),
            predicted if self.needs_prediction else pl.coalesce(predicted, true),
        )

    def _of_label_sets(self, average: str | None) -> "tuple[CountMetric, str] | None":
        return None

    def lacks_for_label_sets(self, average: str | None) -> str | None:
        """The cause and the fix if the metric is not defined for several labels a row, and else None."""
        if self._of_label_sets(average):
            return None
        if self.is_per_class:
            return Problem(
                "is for one label, but a row has several",
                f"pass {arg('average=')}",
                f"pass {arg('per_class', True)}",
            )
        return (
            "is for one class a row; for several labels use 'accuracy', 'hamming_loss' or an averaged metric"
        )

    def for_label_sets(self, average: str | None) -> "tuple[CountMetric, str]":
        """This metric of several labels a row, as a formula over counts and the way to average it."""
        if found := self._of_label_sets(average):
            return found
        raise ValueError(Problem.of(self.lacks_for_label_sets(average)).after(f"the metric `{self.name}` "))

    def shared_fields(self) -> dict[str, Any]:
        """The fields to copy when a metric for another number of classes is derived from this one."""
        return {field.name: getattr(self, field.name) for field in fields(ConfusionMetric)}


@dataclass(frozen=True, kw_only=True, eq=False)
class CountMetric(ConfusionMetric):
    """A metric of one class against the rest.

    Attributes:
        support: The number of rows that the metric is computed from. With `interval="wilson"`, the metric is
            a share of those rows unless it has `base_share`.
        base_share: A share of which this metric is an increasing function, and that function. F1 has Jaccard.
        if_never_predicted: The value in an average of a class that occurs but is never predicted.
    """

    formula: Formula
    support: Formula = lambda c: c.total
    base_share: "tuple[CountMetric, Callable[[Any], Any]] | None" = None
    if_never_predicted: float | None = None
    is_per_class = True

    @property
    def is_transformed(self) -> bool:
        return self.base_share is not None

    def for_two_classes(self) -> "CountMetric":
        return self

    def _of_label_sets(self, average: str | None) -> "tuple[CountMetric, str] | None":
        return None if average is None else (self, average)

    def for_averaging(self, zero_division: float | None) -> Formula:
        """The value that one class or one row contributes to an average. A null leaves it out."""

        def of_class(c: Counts) -> pl.Expr:
            if zero_division is None and self.if_never_predicted is not None:
                return self.formula(c).fill_null(pl.when(c.positives > 0).then(self.if_never_predicted))
            return replace_undefined(self.formula(c), zero_division)

        return of_class

    def with_average(self, average: str | None, zero_division: float | None) -> ConfusionMetric:
        return self if average is None else self.averaged(average, zero_division)

    def averaged(self, average: str, zero_division: float | None = None) -> "ClassMetric":
        """This metric, averaged over any number of classes."""
        require_choice("average", average, get_args(Average))
        if average == "samples":
            raise ValueError(f"`average='samples'` {SAMPLES_ONLY}")
        of_class = self.for_averaging(zero_division)

        def pooled(classes: ClassTotals) -> pl.Expr:
            cells = (lambda c: c.tp, lambda c: c.fp, lambda c: c.fn, lambda c: c.tn)
            return self.formula(Counts(*map(classes.sum, cells)))

        def mean(classes: ClassTotals) -> pl.Expr:
            weight: Formula = (lambda c: c.positives) if average == "weighted" else (lambda c: pl.lit(1.0))
            return ratio(
                classes.sum(lambda c: weight(c) * of_class(c)),
                classes.sum(lambda c: weight(c) * of_class(c).is_not_null()),
            )

        interval = self.interval if average == "micro" or self.interval is None else "dirichlet"
        shared: dict[str, Any] = self.shared_fields() | {"interval": interval}
        shared["needs_truth"] = self.needs_truth or average == "weighted"
        return ClassMetric(
            **shared,
            formula=pooled if average == "micro" else mean,
            is_average=True,
            is_macro=average == "macro",
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class ClassMetric(ConfusionMetric):
    """A metric over all classes at once, however many there are.

    Attributes:
        is_share_where: A test of the true and the predicted label, if the metric is the share of rows that
            pass it. Such a metric needs no table of classes, so its expression streams.
        is_average: Whether it averages over classes, leaving out those that are neither true nor predicted.
        is_macro: Whether every class counts the same, however few rows it has.
        multilabel: For several labels a row, a formula over the counts and the way to average it.
    """

    formula: ClassFormula
    is_share_where: Callable[[Any, Any], Any] | None = None
    is_average: bool = False
    is_macro: bool = False
    multilabel: tuple[Formula, Average] | None = None

    @property
    def is_share_of_all_rows(self) -> bool:
        return self.is_share_where is not None

    def _of_label_sets(self, average: str | None) -> tuple[CountMetric, str] | None:
        if self.multilabel is None:
            return None
        return CountMetric(**self.shared_fields(), formula=self.multilabel[0]), self.multilabel[1]

    def for_two_classes(self) -> CountMetric:
        return CountMetric(
            **self.shared_fields(), formula=lambda c: self.formula(TwoClasses(c, self.is_average))
        )


class RankedCells(NamedTuple):
    """The cells of a confusion matrix of ordered classes: the ranks of the two classes, and the count."""

    true: pl.Expr
    predicted: pl.Expr
    weight: pl.Expr


@dataclass(frozen=True, kw_only=True, eq=False)
class OrdinalMetric(ConfusionMetric):
    """A metric for which it matters how far apart the true and the predicted class are.

    `influence` gives each cell's effect on the value, up to a constant.
    """

    formula: Callable[[RankedCells], pl.Expr]
    influence: Callable[[RankedCells], pl.Expr]
    unordered: ClassMetric
    is_ordinal = True

    def for_two_classes(self) -> CountMetric:
        return self.unordered.for_two_classes()
