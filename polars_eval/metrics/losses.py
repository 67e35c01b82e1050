"""The loss of each row, for finding the worst rows or for use in your own expressions."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from polars_eval.core.columns import IntoColumn, with_dtypes
from polars_eval.core.labels import Label, LabelOptions, PosLabel
from polars_eval.metrics.probability import scoring_rules as probability
from polars_eval.metrics.regression import errors as regression
from polars_eval.metrics.regression import relative_errors, shaped_losses
from polars_eval.metrics.row_loss import RegressionMetric, ScoreMetric, regression_losses, score_losses

__all__ = [
    "absolute_error",
    "absolute_percentage_error",
    "brier",
    "error",
    "huber_loss",
    "log_loss",
    "pinball_loss",
    "squared_error",
    "symmetric_absolute_percentage_error",
    "tweedie_deviance",
]


def _of_scores(
    metric: ScoreMetric, y_true: IntoColumn, y_score: IntoColumn, options: LabelOptions
) -> pl.Expr:
    return with_dtypes(
        partial(score_losses, metric, options=options), metric.name, y_true=y_true, y_score=y_score
    )


def _of_numbers(
    metric: RegressionMetric, y_true: IntoColumn, y_pred: IntoColumn, name: str | None = None
) -> pl.Expr:
    return with_dtypes(partial(regression_losses, metric), name or metric.name, y_true=y_true, y_pred=y_pred)


def log_loss(
    y_true: IntoColumn,
    y_score: IntoColumn,
    *,
    pos_label: PosLabel = None,
    labels: Sequence[Label] | None = None,
    from_logits: bool = False,
) -> pl.Expr:
    """The negative log of the probability that each row gives to its true class.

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

    Returns
    -------
    Expr
        One Float64 value per row, named `log_loss`. It is null if the label or a score is null.

    Raises
    ------
    TypeError, ValueError
        At the call, if an option is not valid. When the query runs, if the type of a column does not suit the
        metric or its options, such as string labels with a single score and no `pos_label`.
    polars.exceptions.InvalidOperationError
        When the query runs, if a value is not valid, such as a probability outside [0, 1], class
        probabilities that do not sum to 1 or an unexpected label.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1, 0], "s": [0.5, 0.0]})
    >>> frame.select(pe.losses.log_loss("y", "s")).to_series().to_list()
    [0.69314..., 0.0]
    """
    return _of_scores(probability.LOG_LOSS, y_true, y_score, LabelOptions.of(pos_label, labels, from_logits))


def brier(
    y_true: IntoColumn,
    y_score: IntoColumn,
    *,
    pos_label: PosLabel = None,
    labels: Sequence[Label] | None = None,
    from_logits: bool = False,
) -> pl.Expr:
    """The squared error of each row's probability, summed over the classes for class scores.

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

    Returns
    -------
    Expr
        One Float64 value per row, named `brier`. It is null if the label or a score is null.

    Raises
    ------
    TypeError, ValueError
        At the call, if an option is not valid. When the query runs, if the type of a column does not suit the
        metric or its options, such as string labels with a single score and no `pos_label`.
    polars.exceptions.InvalidOperationError
        When the query runs, if a value is not valid, such as a probability outside [0, 1], class
        probabilities that do not sum to 1 or an unexpected label.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1, 0], "s": [0.5, 0.0]})
    >>> frame.select(pe.losses.brier("y", "s")).to_series().to_list()
    [0.25, 0.0]
    """
    return _of_scores(probability.BRIER, y_true, y_score, LabelOptions.of(pos_label, labels, from_logits))


def error(y_true: IntoColumn, y_pred: IntoColumn) -> pl.Expr:
    """Prediction minus truth.

    Parameters
    ----------
    y_true
        The column of true values, as a name or an expression.
    y_pred
        The column of predicted values.

    Returns
    -------
    Expr
        One Float64 value per row, named `error`. It is null if either value is null.

    Raises
    ------
    TypeError
        When the query runs, if a column is not numeric.
    polars.exceptions.InvalidOperationError
        When the query runs, if a value is NaN or infinite.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1.0, 2.0, 4.0], "p": [1.0, 3.0, 2.0]})
    >>> frame.select(pe.losses.error("y", "p")).to_series().to_list()
    [0.0, 1.0, -2.0]
    """
    return _of_numbers(regression.MEAN_ERROR, y_true, y_pred, "error")


def squared_error(y_true: IntoColumn, y_pred: IntoColumn) -> pl.Expr:
    """The square of prediction minus truth.

    Parameters
    ----------
    y_true
        The column of true values, as a name or an expression.
    y_pred
        The column of predicted values.

    Returns
    -------
    Expr
        One Float64 value per row, named `squared_error`. It is null if either value is null.

    Raises
    ------
    TypeError
        When the query runs, if a column is not numeric.
    polars.exceptions.InvalidOperationError
        When the query runs, if a value is NaN or infinite.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1.0, 2.0, 4.0], "p": [1.0, 3.0, 2.0]})
    >>> frame.select(pe.losses.squared_error("y", "p")).to_series().to_list()
    [0.0, 1.0, 4.0]
    """
    return _of_numbers(regression.MSE, y_true, y_pred, "squared_error")


def absolute_error(y_true: IntoColumn, y_pred: IntoColumn) -> pl.Expr:
    """The distance from prediction to truth.

    Parameters
    ----------
    y_true
        The column of true values, as a name or an expression.
    y_pred
        The column of predicted values.

    Returns
    -------
    Expr
        One Float64 value per row, named `absolute_error`. It is null if either value is null.

    Raises
    ------
    TypeError
        When the query runs, if a column is not numeric.
    polars.exceptions.InvalidOperationError
        When the query runs, if a value is NaN or infinite.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1.0, 2.0, 4.0], "p": [1.0, 3.0, 2.0]})
    >>> frame.select(pe.losses.absolute_error("y", "p")).to_series().to_list()
    [0.0, 1.0, 2.0]
    """
    return _of_numbers(regression.MAE, y_true, y_pred, "absolute_error")


def absolute_percentage_error(y_true: IntoColumn, y_pred: IntoColumn) -> pl.Expr:
    """The absolute error as a fraction of the truth, and null where the truth is 0.

    Parameters
    ----------
    y_true
        The column of true values, as a name or an expression.
    y_pred
        The column of predicted values.

    Returns
    -------
    Expr
        One Float64 value per row, named `absolute_percentage_error`. It is null if either value is null, or
        the true value is 0.

    Raises
    ------
    TypeError
        When the query runs, if a column is not numeric.
    polars.exceptions.InvalidOperationError
        When the query runs, if a value is NaN or infinite.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1.0, 2.0, 4.0], "p": [1.0, 3.0, 2.0]})
    >>> frame.select(pe.losses.absolute_percentage_error("y", "p")).to_series().to_list()
    [0.0, 0.5, 0.5]
    """
    return _of_numbers(relative_errors.MAPE, y_true, y_pred, "absolute_percentage_error")


def symmetric_absolute_percentage_error(y_true: IntoColumn, y_pred: IntoColumn) -> pl.Expr:
    """The absolute error divided by the mean of the absolute true and predicted values.

    A row in which both are 0 has an error of 0.

    Parameters
    ----------
    y_true
        The column of true values, as a name or an expression.
    y_pred
        The column of predicted values.

    Returns
    -------
    Expr
        One Float64 value per row, named `symmetric_absolute_percentage_error`. It is null if either value is
        null.

    Raises
    ------
    TypeError
        When the query runs, if a column is not numeric.
    polars.exceptions.InvalidOperationError
        When the query runs, if a value is NaN or infinite.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1.0, 2.0, 4.0], "p": [1.0, 3.0, 2.0]})
    >>> frame.select(pe.losses.symmetric_absolute_percentage_error("y", "p")).to_series().to_list()
    [0.0, 0.4, 0.666...]
    """
    return _of_numbers(relative_errors.SMAPE, y_true, y_pred, "symmetric_absolute_percentage_error")


def huber_loss(y_true: IntoColumn, y_pred: IntoColumn, *, delta: float = 1.0) -> pl.Expr:
    """Half the squared error up to `delta`, growing only linearly beyond it.

    Parameters
    ----------
    y_true
        The column of true values, as a name or an expression.
    y_pred
        The column of predicted values.
    delta
        The absolute error at which the loss turns from quadratic to linear; above 0.

    Returns
    -------
    Expr
        One Float64 value per row, named `huber_loss`. It is null if either value is null.

    Raises
    ------
    TypeError, ValueError
        At the call, if `delta` is not valid. When the query runs, if a column is not numeric.
    polars.exceptions.InvalidOperationError
        When the query runs, if a value is NaN or infinite.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1.0, 2.0, 4.0], "p": [1.0, 3.0, 2.0]})
    >>> frame.select(pe.losses.huber_loss("y", "p")).to_series().to_list()
    [0.0, 0.5, 1.5]
    """
    return _of_numbers(shaped_losses.huber(delta), y_true, y_pred)


def pinball_loss(y_true: IntoColumn, y_pred: IntoColumn, *, alpha: float = 0.5) -> pl.Expr:
    """The loss of a prediction of the `alpha` quantile.

    Parameters
    ----------
    y_true
        The column of true values, as a name or an expression.
    y_pred
        The column of predicted values.
    alpha
        The quantile that is predicted, from 0 to 1. At 0.5 the loss is half the absolute error.

    Returns
    -------
    Expr
        One Float64 value per row, named `pinball_loss`. It is null if either value is null.

    Raises
    ------
    TypeError, ValueError
        At the call, if `alpha` is not valid. When the query runs, if a column is not numeric.
    polars.exceptions.InvalidOperationError
        When the query runs, if a value is NaN or infinite.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1.0, 2.0, 4.0], "p": [1.0, 3.0, 2.0]})
    >>> frame.select(pe.losses.pinball_loss("y", "p", alpha=0.75)).to_series().to_list()
    [0.0, 0.25, 1.5]
    """
    return _of_numbers(shaped_losses.pinball(alpha), y_true, y_pred)


def tweedie_deviance(y_true: IntoColumn, y_pred: IntoColumn, *, power: float = 0.0) -> pl.Expr:
    """The Tweedie deviance: `power` 0 is the squared error, 1 is Poisson and 2 is Gamma.

    Parameters
    ----------
    y_true
        The column of true values, as a name or an expression.
    y_pred
        The column of predicted values.
    power
        The power of the Tweedie distribution: at most 0, or at least 1. Unless it is 0, predictions must be
        above 0. True values must be at least 0 for a power from 1, and above 0 for a power from 2.

    Returns
    -------
    Expr
        One Float64 value per row, named `tweedie_deviance`. It is null if either value is null.

    Raises
    ------
    TypeError, ValueError
        At the call, if `power` is not valid. When the query runs, if a column is not numeric.
    polars.exceptions.InvalidOperationError
        When the query runs, if a value is NaN, infinite or outside the range that `power` allows.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1.0, 2.0, 4.0], "p": [1.0, 3.0, 2.0]})
    >>> frame.select(pe.losses.tweedie_deviance("y", "p", power=1)).to_series().to_list()
    [0.0, 0.378..., 1.545...]
    """
    return _of_numbers(shaped_losses.tweedie(power), y_true, y_pred)
