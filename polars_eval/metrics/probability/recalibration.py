"""Calibration in level and slope. The intercept and the slope need a fit, so they have no expression."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_eval.core.arithmetic import replace_undefined, weighted_mean, where
from polars_eval.core.columns import IntoColumn
from polars_eval.core.guards import Check
from polars_eval.core.labels import Label, LabelOptions, PosLabel
from polars_eval.core.options import undefined_value
from polars_eval.inputs.scores import ManyScores, OneScore, score_expression
from polars_eval.metrics.records import register
from polars_eval.metrics.row_loss import ScoreMetric, ratio_of_sums

_OBSERVED_EXPECTED = register(
    ScoreMetric(
        name="observed_expected_ratio",
        of_one=lambda rows: where(~rows.probability.is_null(), rows.outcome),
        of_many=None,
        formula=ratio_of_sums,
        interval="scaled-wilson",
        direction="neither",
        definition="the positives / the sum of the probabilities; 1 is right, and above 1 they are too low",
        undefined="every probability is 0",
        synonyms=("o/e ratio", "oe ratio", "actual to expected"),
    )
)


def observed_expected_ratio(
    y_true: IntoColumn,
    y_score: IntoColumn,
    *,
    pos_label: PosLabel = None,
    labels: Sequence[Label] | None = None,
    from_logits: bool = False,
    zero_division: float | None = None,
    sample_weight: IntoColumn | None = None,
) -> pl.Expr:
    """The number of positives divided by the sum of the probabilities. Above 1, they are too low.

    Parameters
    ----------
    y_true
        The column of true labels, as a name or an expression.
    y_score
        The column of probabilities of the positive class. With several classes, it holds a probability for
        each: a Struct with a field named after each class, or a List or an Array.
    pos_label
        The positive label, or a list of labels that all count as positive. Booleans and 0/1 labels do not
        need it. With a score for each class, it evaluates that class against the rest.
    labels
        The classes of a List or an Array of scores, in order. By default they are 0, 1, 2 and so on.
    from_logits
        Whether `y_score` holds logits instead of probabilities.
    zero_division
        The value to return instead of null when the metric is undefined.
    sample_weight
        The column of weights, which must be 0 or more. By default every row has a weight of 1.

    Returns
    -------
    Expr
        One Float64 value per group, named `observed_expected_ratio`. It is null if there are no rows or every
        probability is 0. Rows with a null label, score or weight are left out.

    Raises
    ------
    TypeError, ValueError
        At the call, if an option is not valid. When the query runs, if the type of a column does not suit the
        metric or its options, such as a probability for each class without `pos_label`.
    polars.exceptions.InvalidOperationError
        When the query runs, if a value is not valid, such as a probability outside [0, 1], class
        probabilities that do not sum to 1, an unexpected label or a negative weight.

    Examples
    --------
    >>> pl.DataFrame({"y": [1, 0], "s": [0.25, 0.25]}).select(pe.observed_expected_ratio("y", "s")).item()
    2.0
    """

    def build(rows: OneScore | ManyScores, weight: pl.Expr | None) -> tuple[pl.Expr, list[Check]]:
        observed, checks = _OBSERVED_EXPECTED.per_row(rows)
        assert isinstance(rows, OneScore)
        expected = where(observed.is_not_null(), rows.probability)
        means = {"x": weighted_mean(observed, weight), "y": weighted_mean(expected, weight)}
        return _OBSERVED_EXPECTED.expression(means), checks

    options = LabelOptions.of(pos_label, labels, from_logits)
    value = score_expression(build, _OBSERVED_EXPECTED.name, y_true, y_score, options, sample_weight)
    return replace_undefined(value, undefined_value(zero_division))


@dataclass(frozen=True, kw_only=True, eq=False)
class RecalibrationMetric(ScoreMetric):
    """The slope of the regression or, without `fits_slope`, its intercept at a slope of 1."""

    fits_slope: bool


def _logit(rows: OneScore) -> pl.Expr:
    if rows.are_logits:
        return rows.score.expr
    probability = rows.probability.clip(0.0, 1.0)
    return probability.log() - (-probability).log1p()


_SLOPE = register(
    RecalibrationMetric(
        name="calibration_slope",
        fits_slope=True,
        of_one=_logit,
        of_many=None,
        reduction="logistic",
        interval="t",
        direction="neither",
        range=(-math.inf, math.inf),
        definition="b in logit P(y) = a + b logit(score); 1 is right, and below 1 the scores are too extreme",
        undefined="the fit does not converge, as the scores separate the classes, are all alike, "
        "or are 0 or 1 and wrong",
    )
)
register(
    replace(
        _SLOPE,
        name="calibration_intercept",
        fits_slope=False,
        direction="zero",
        definition="a in logit P(y) = a + logit(score); above 0 the scores are too low",
        undefined="the fit does not converge, as there is only one class or a score of 0 or 1 is wrong",
        synonyms=("calibration in the large",),
    )
)
