"""Losses of probabilities and class scores."""

import math
from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_eval.core.arithmetic import as_float, square, where
from polars_eval.core.columns import IntoColumn
from polars_eval.core.labels import Label, LabelOptions, PosLabel
from polars_eval.core.options import whole_number
from polars_eval.inputs.scores import ManyScores, OneScore, exp_of_negative
from polars_eval.metrics.records import register, register_with_options
from polars_eval.metrics.row_loss import ScoreMetric, mean_score_expression

# One confident miss would otherwise make the mean infinite.
_SMALLEST_PROBABILITY = 2.0**-52


def _log_loss_if_wrong(loss: Any) -> Any:
    import numpy as np  # Expressions need no NumPy, which would slow down importing the package.

    return -np.log(-np.expm1(-loss))


def _negative_log_likelihood(probability: pl.Expr) -> pl.Expr:
    return probability.clip(_SMALLEST_PROBABILITY, 1.0).log().abs()


def _log_loss_of_one(rows: OneScore) -> pl.Expr:
    score = rows.score.expr
    if not rows.are_logits:
        return _negative_log_likelihood(where(rows.positive, score, where(~rows.positive, 1.0 - score)))
    against = score * (1.0 - 2.0 * rows.outcome)
    return where(against < 0, 0.0, against) + (1.0 + exp_of_negative(against)).log()


def _log_loss_of_many(rows: ManyScores) -> pl.Expr:
    own = rows.scores.at(rows.position)
    if not rows.scores.are_logits:
        return _negative_log_likelihood(own)
    # A masked true class has a probability of 0, so it gets the same clipped loss.
    return where(own == -math.inf, -math.log(_SMALLEST_PROBABILITY), rows.scores.log_sum_exp() - own)


LOG_LOSS = register(
    ScoreMetric(
        name="log_loss",
        of_one=_log_loss_of_one,
        of_many=_log_loss_of_many,
        worst_of_one=-math.log(_SMALLEST_PROBABILITY),
        interval="fay-feuer",
        if_wrong=_log_loss_if_wrong,
        definition="the mean of -ln(the probability of the true class)",
        synonyms=("cross entropy", "negative log likelihood", "nll"),
    )
)


def log_loss(
    y_true: IntoColumn,
    y_score: IntoColumn,
    *,
    pos_label: PosLabel = None,
    labels: Sequence[Label] | None = None,
    from_logits: bool = False,
    sample_weight: IntoColumn | None = None,
) -> pl.Expr:
    """The mean negative log of the probability given to the true class (cross-entropy).

    Probabilities are clipped to at least 2^-52, so that the loss is finite. Logits are not clipped, but a
    true class whose logit is -inf costs as much as a probability of 0.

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
    sample_weight
        The column of weights, which must be 0 or more. By default every row has a weight of 1.

    Returns
    -------
    Expr
        One Float64 value per group, named `log_loss`. It is null if there are no rows. Rows with a null
        label, score or weight are left out.

    Raises
    ------
    TypeError, ValueError
        At the call, if an option is not valid. When the query runs, if the type of a column does not suit the
        metric or its options, such as string labels with a single score and no `pos_label`.
    polars.exceptions.InvalidOperationError
        When the query runs, if a value is not valid, such as a probability outside [0, 1], class
        probabilities that do not sum to 1, an unexpected label or a negative weight.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": ["cat"], "cat": [0.9], "dog": [0.1]})
    >>> frame.select(pe.log_loss("y", pl.struct("cat", "dog"))).item()
    0.10536...
    """
    options = LabelOptions.of(pos_label, labels, from_logits)
    return mean_score_expression(LOG_LOSS, y_true, y_score, options, sample_weight)


def _brier_of_many(rows: ManyScores) -> pl.Expr:
    scores = rows.scores.softmax()
    own = scores.at(rows.position)
    return scores.sum_of_squares() - square(own) + square(1 - own)


BRIER = register(
    ScoreMetric(
        name="brier",
        of_one=lambda rows: square(rows.probability - rows.outcome),
        of_many=_brier_of_many,
        worst_of_one=1.0,
        interval="fay-feuer",
        if_wrong=lambda loss: (1 - loss**0.5) ** 2,
        is_asymmetric=True,
        range=(0.0, 2.0),
        definition="the mean of (score - truth)², summed over the classes for class scores",
        synonyms=("brier_score", "brier_score_loss"),
    )
)


def brier(
    y_true: IntoColumn,
    y_score: IntoColumn,
    *,
    pos_label: PosLabel = None,
    labels: Sequence[Label] | None = None,
    from_logits: bool = False,
    sample_weight: IntoColumn | None = None,
) -> pl.Expr:
    """The Brier score: the mean squared error of the probabilities.

    It is at most 1 for a single probability. With a probability for each class, the squared errors are summed
    over the classes, so it is at most 2.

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
    sample_weight
        The column of weights, which must be 0 or more. By default every row has a weight of 1.

    Returns
    -------
    Expr
        One Float64 value per group, named `brier`. It is null if there are no rows. Rows with a null label,
        score or weight are left out.

    Raises
    ------
    TypeError, ValueError
        At the call, if an option is not valid. When the query runs, if the type of a column does not suit the
        metric or its options, such as string labels with a single score and no `pos_label`.
    polars.exceptions.InvalidOperationError
        When the query runs, if a value is not valid, such as a probability outside [0, 1], class
        probabilities that do not sum to 1, an unexpected label or a negative weight.

    Examples
    --------
    >>> pl.DataFrame({"y": [1, 0], "s": [0.5, 0.0]}).select(pe.brier("y", "s")).item()
    0.125
    """
    options = LabelOptions.of(pos_label, labels, from_logits)
    return mean_score_expression(BRIER, y_true, y_score, options, sample_weight)


@register_with_options
def _top_k_accuracy(k: int = 2) -> ScoreMetric:
    k = whole_number("k", k)

    def is_hit(rows: ManyScores) -> pl.Expr:
        return as_float(rows.scores.outranking(rows.position) < k, pl.Boolean)

    return ScoreMetric(
        name="top_k_accuracy",
        options={"k": k},
        of_one=None,
        of_many=is_hit,
        needs_probabilities=False,
        interval="wilson",
        direction="higher",
        range=(0.0, 1.0),
        definition="the share of rows whose true class is among the k highest scores",
        synonyms=("top_k_accuracy_score", "top-5 accuracy"),
    )


def top_k_accuracy(
    y_true: IntoColumn,
    y_score: IntoColumn,
    *,
    k: int = 2,
    labels: Sequence[Label] | None = None,
    sample_weight: IntoColumn | None = None,
) -> pl.Expr:
    """The share of rows whose true class is among the `k` highest scores.

    Among equal scores the later class ranks higher, as in scikit-learn.

    Parameters
    ----------
    y_true
        The column of true labels, as a name or an expression.
    y_score
        The column with a score for each class: a Struct with a field named after each class, or a List or an
        Array.
    k
        How many of the highest-scoring classes count as a hit; at least 1.
    labels
        The classes of a List or an Array of scores, in order. By default they are 0, 1, 2 and so on.
    sample_weight
        The column of weights, which must be 0 or more. By default every row has a weight of 1.

    Returns
    -------
    Expr
        One Float64 value per group, named `top_k_accuracy`. It is null if there are no rows. Rows with a null
        label, score or weight are left out.

    Raises
    ------
    TypeError, ValueError
        At the call, if an option is not valid. When the query runs, if the type of a column does not suit the
        metric or its options, such as a single score instead of one for each class.
    polars.exceptions.InvalidOperationError
        When the query runs, if a value is not valid, such as a NaN score, an unexpected label or a negative
        weight.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1, 2], "s": [[0.5, 0.3, 0.2], [0.5, 0.3, 0.2]]})
    >>> frame.select(pe.top_k_accuracy("y", "s", k=2)).item()
    0.5
    """
    options = LabelOptions.of(None, labels, False)
    return mean_score_expression(_top_k_accuracy(k), y_true, y_score, options, sample_weight)
