"""Metrics built on a number for each row, and the step that turns it into an expression."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import polars as pl

from polars_eval.core import guards
from polars_eval.core.arithmetic import replace_undefined, weighted_mean
from polars_eval.core.caching import cached_property
from polars_eval.core.columns import Column, IntoColumn, with_dtypes
from polars_eval.core.guards import Check
from polars_eval.core.labels import LabelOptions, Labels
from polars_eval.core.options import undefined_value
from polars_eval.core.problems import Problem, arg, python_only
from polars_eval.inputs.class_scores import with_fields_read_once
from polars_eval.inputs.scores import ManyScores, OneScore, read_scores
from polars_eval.metrics.records import Direction, Metric

Loss: TypeAlias = Callable[[pl.Expr, pl.Expr], pl.Expr]
# What a formula reads, as expressions or as arrays. A letter such as "x" is the weighted mean of that input,
# and two letters such as "xy" are the covariance of two inputs, which is exactly 0 if either is constant.
MomentValues: TypeAlias = Mapping[str, Any]
# The letters of a metric's inputs. The first is its loss.
INPUTS = "xyzuv"
# An input that follows from a row's class: its Brier score if the class shares of its slice are predicted.
CLASS_SHARE_LOSS = "c"


def mean_loss(m: MomentValues) -> Any:
    return m["x"]


def ratio_of_sums(m: MomentValues) -> Any:
    return m["x"] / m["y"]


@dataclass(frozen=True, kw_only=True, eq=False)
class LossMetric(Metric):
    """A metric that reduces a few numbers of each row, most often a loss by its weighted mean.

    Losses use only what Polars and Narwhals expressions share, so that other engines compute the same ones.

    Attributes:
        reduction: The name of the statistic that reduces the rows.
        formula: The metric from its moments. It uses only + - * / and **, so that it can be differentiated.
        stored_as: The name of its sums, if they are another metric's or do not depend on its options.
        partial: Whether the loss can be undefined on a row, which makes the metric null.
        worst_of_one: The largest loss of a single probability, if that is below the top of the range.
    """

    reduction: str = "moments"
    formula: Callable[[MomentValues], Any] = mean_loss
    stored_as: str | None = None
    direction: Direction = "lower"
    range: tuple[float, float] = (0.0, math.inf)
    interval: str | None = "gamma"
    partial: bool = False
    worst_of_one: float | None = None

    @property
    def statistic(self) -> str:
        return self.reduction

    @cached_property
    def moments(self) -> list[str]:
        """The moments that the formula reads."""
        read = defaultdict[str, float](lambda: math.nan)
        self.formula(read)
        return sorted(read)

    @property
    def inputs(self) -> list[str]:
        """The inputs that are read from each row."""
        return [name for name in INPUTS if name in "".join(self.moments)]

    @property
    def covarying(self) -> list[str]:
        """The inputs that are part of a covariance."""
        return sorted({name for term in self.moments if len(term) == 2 for name in term})

    @property
    def is_mean(self) -> bool:
        """Whether it is the mean loss, or an increasing function of that, as RMSE is."""
        return self.moments == ["x"]

    @property
    def is_transformed(self) -> bool:
        return self.is_mean and self.formula is not mean_loss

    @property
    def is_lone_aggregation(self) -> bool:
        """Whether it is the mean or the maximum of the loss, with no step after that."""
        return self.formula is mean_loss and self.reduction in ("moments", "max") and not self.partial

    @property
    def is_ratio(self) -> bool:
        return self.formula is ratio_of_sums

    def expression(self, moments: MomentValues) -> pl.Expr:
        """The formula of these expressions, with null where it divides by 0."""
        value: pl.Expr = self.formula(moments)
        return (
            value if self.is_mean else value.replace([math.inf, -math.inf, math.nan], None).clip(*self.range)
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class RegressionMetric(LossMetric):
    """A loss of a true and a predicted number.

    Attributes:
        loss: The input x, from the truth and the prediction.
        reference: The input y, from the truth.
        domain: The checks that the two numbers must pass, besides being finite.
        has_powers: Whether the loss takes a power or a logarithm, so that `guard_term` would gain nothing.
    """

    loss: Loss
    reference: Callable[[pl.Expr], pl.Expr] = lambda truth: truth
    domain: Callable[[Column, Column], list[Check]] = lambda truth, predicted: []
    has_powers: bool = False
    reads = "numbers"


@dataclass(frozen=True, kw_only=True, eq=False)
class ScoreMetric(LossMetric):
    """A loss of a true class and one score (`of_one`) or class scores (`of_many`); None if unsupported.

    The loss is the input x. The input y is the probability of the positive class. `if_wrong` gives the loss
    that a row of two classes would have if its truth were the other class, from the loss that it has.
    """

    of_one: Callable[[OneScore], pl.Expr] | None
    of_many: Callable[[ManyScores], pl.Expr] | None
    needs_probabilities: bool = True
    if_wrong: Callable[[Any], Any] = lambda loss: loss

    def takes_scores(self, *, of_each_class: bool) -> bool:
        return (self.of_many if of_each_class else self.of_one) is not None

    def per_row(self, rows: OneScore | ManyScores) -> tuple[pl.Expr, list[Check]]:
        """The loss of each row, and the checks particular to this metric."""
        checks = rows.probability_checks() if self.needs_probabilities else []
        if isinstance(rows, ManyScores):
            if self.of_many is None:
                raise TypeError(
                    Problem(
                        f"{rows.scores.column} holds class scores, but `{self.name}` needs one score a row",
                        f"pick a class with {arg('pos_label=')}",
                    )
                )
            return rows.scores.when_complete(self.of_many(rows)), checks
        if self.of_one is None:
            raise TypeError(
                Problem(
                    f"{rows.score} holds one score a row, but `{self.name}` needs a score for each class",
                    python_only(
                        "put them in one Struct, List or Array column",
                        elsewhere=f"name a column for each with {arg('class_scores')}",
                    )
                    + f", and pass no {arg('pos_label')}",
                )
            )
        return self.of_one(rows), checks


def read_numbers(truth: Column, predicted: Column) -> tuple[Column, Column, list[Check]]:
    """The true and predicted numbers as Float64, with the checks that they must pass whatever the metric."""
    true, checks = guards.numbers(truth, "regression targets")
    guessed, predicted_checks = guards.numbers(predicted, "regression predictions")
    return (
        truth.with_expr(true, pl.Float64()),
        predicted.with_expr(guessed, pl.Float64()),
        checks + predicted_checks,
    )


def regression_losses(metric: RegressionMetric, truth: Column, predicted: Column) -> pl.Expr:
    """The loss of each row, with every check."""
    truth, predicted, checks = read_numbers(truth, predicted)
    return guards.guard_rows(
        metric.loss(truth.expr, predicted.expr), checks + metric.domain(truth, predicted)
    )


def regression_expression(
    metric: RegressionMetric,
    y_true: IntoColumn,
    y_pred: IntoColumn,
    sample_weight: IntoColumn | None,
    zero_division: float | None = None,
    reduce: Callable[[pl.Expr, pl.Expr | None, pl.Expr], pl.Expr] | None = None,
) -> pl.Expr:
    """`reduce(loss, weight, truth)`, with every check. The truth is null on the rows that do not count.

    By default it is the metric's formula of the weighted means of its inputs.
    """

    def of_means(loss: pl.Expr, weight: pl.Expr | None, true: pl.Expr) -> pl.Expr:
        reference = weighted_mean(metric.reference(true), weight)
        return metric.expression({"x": weighted_mean(loss, weight), "y": reference})

    reduce = reduce or of_means

    def build(truth: Column, predicted: Column, weights: Column | None) -> pl.Expr:
        truth, predicted, checks = read_numbers(truth, predicted)
        weight, weight_checks = guards.weights(weights)
        counted = predicted.expr.is_not_null()
        true = pl.when(counted if weight is None else counted & (weight > 0)).then(truth.expr)
        loss, checks = metric.loss(truth.expr, predicted.expr), checks + metric.domain(truth, predicted)
        if weight is None and metric.is_lone_aggregation and not metric.has_powers:
            return reduce(guards.guard_term(loss, checks), weight, true)
        return guards.guard(reduce(loss, weight, true), checks + weight_checks)

    value = with_dtypes(build, metric.name, y_true=y_true, y_pred=y_pred, sample_weight=sample_weight)
    return replace_undefined(value, undefined_value(zero_division))


def _checked_losses(
    metric: ScoreMetric, truth: Column, score: Column, options: LabelOptions
) -> tuple[pl.Expr, list[Check]]:
    rows, checks = read_scores(truth, score, options)
    loss, own_checks = metric.per_row(rows)
    return loss, checks + own_checks


def score_losses(metric: ScoreMetric, truth: Column, score: Column, options: LabelOptions) -> pl.Expr:
    """The loss of each row, with every check."""

    def per_row(score: Column, labels: Labels | None, truth: Column | None) -> pl.Expr:
        assert truth is not None
        return guards.guard_rows(*_checked_losses(metric, truth, score, options._replace(labels=labels)))

    return with_fields_read_once(per_row, score, options.labels, truth)


def mean_score_expression(
    metric: ScoreMetric,
    y_true: IntoColumn,
    y_score: IntoColumn,
    options: LabelOptions,
    sample_weight: IntoColumn | None,
) -> pl.Expr:
    """The weighted mean of a loss of scores."""

    def build(truth: Column, score: Column, weights: Column | None) -> pl.Expr:
        weight, weight_checks = guards.weights(weights)
        if isinstance(score.dtype, pl.Struct):
            return guards.guard(
                weighted_mean(score_losses(metric, truth, score, options), weight), weight_checks
            )
        loss, checks = _checked_losses(metric, truth, score, options)
        return guards.guard(weighted_mean(loss, weight), checks + weight_checks)

    takes = ["labels", *(["pos_label", "from_logits"] if metric.of_one else [])]
    return with_dtypes(
        build, metric.name, takes=takes, y_true=y_true, y_score=y_score, sample_weight=sample_weight
    )
