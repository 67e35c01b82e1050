"""Metrics of how predicted and true numbers vary together."""

import math
from dataclasses import replace

import polars as pl

from polars_eval.core.arithmetic import weighted_mean, where
from polars_eval.core.columns import IntoColumn
from polars_eval.core.nested_tables import field, struct_of
from polars_eval.metrics.records import register
from polars_eval.metrics.row_loss import RegressionMetric, regression_expression


def _with_fields(table: pl.Expr, **fields: pl.Expr) -> pl.Expr:
    """The table inside a list, with more columns or new values for some."""
    return table.list.eval(pl.element().struct.with_fields(**fields))


def _deviation(values: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
    # Rounding in its mean would leave a constant a tiny variance.
    return (values - weighted_mean(values, weight)) * (values.min() < values.max())


def _with_midranks(table: pl.Expr, name: str, weight: pl.Expr | None) -> pl.Expr:
    """Replace a field by the ranks that repeating each row by its weight would give, up to a constant."""
    values = field(name)
    if weight is None:
        return _with_fields(table, **{name: values.rank().cast(pl.Float64)})
    running = pl.lit(0.0).append(weight.cum_sum())
    below, up_to = (running.gather(values.search_sorted(values, side)) for side in ("left", "right"))
    return _with_fields(table.list.eval(pl.element().sort_by(values)), **{name: (below + up_to) / 2})


def _expression(
    metric: RegressionMetric,
    y_true: IntoColumn,
    y_pred: IntoColumn,
    zero_division: float | None,
    sample_weight: IntoColumn | None,
) -> pl.Expr:
    def reduce(loss: pl.Expr, weight: pl.Expr | None, true: pl.Expr) -> pl.Expr:
        # In a list, what the formula uses several times is computed once.
        weights = {} if weight is None else {"weight": weight}
        table = struct_of({"x": loss, "y": true} | weights).filter(true.is_not_null()).implode()
        stored = None if weight is None else field("weight")
        if metric.reduction == "ranks":
            table = _with_midranks(_with_midranks(table, "x", stored), "y", stored)
        table = _with_fields(table, dx=_deviation(field("x"), stored), dy=_deviation(field("y"), stored))
        terms = {
            term: field(f"d{term[0]}") * field(f"d{term[1]}") if term[1:] else field(term)
            for term in metric.moments
        }
        moments = struct_of({term: weighted_mean(values, stored) for term, values in terms.items()})
        return table.list.eval(moments).list.agg(
            metric.expression({term: field(term) for term in terms}).first()
        )

    return regression_expression(metric, y_true, y_pred, sample_weight, zero_division, reduce)


_EXPLAINED_VARIANCE = register(
    RegressionMetric(
        name="explained_variance",
        loss=lambda y, p: p - y,
        formula=lambda m: 1 - m["xx"] / m["yy"],
        interval="log-ratio",
        direction="higher",
        range=(-math.inf, 1.0),
        definition="1 - the variance of p - y / the variance of y",
        undefined="the truth is constant",
        synonyms=("explained_variance_score",),
    )
)


def explained_variance(
    y_true: IntoColumn,
    y_pred: IntoColumn,
    *,
    zero_division: float | None = None,
    sample_weight: IntoColumn | None = None,
) -> pl.Expr:
    """R² without its penalty for a constant bias.

    Parameters
    ----------
    y_true
        The column of true values, as a name or an expression.
    y_pred
        The column of predicted values.
    zero_division
        The value to return instead of null when the metric is undefined.
    sample_weight
        The column of weights, which must be 0 or more. By default every row has a weight of 1.

    Returns
    -------
    Expr
        One Float64 value per group, named `explained_variance`. It is null if there are no rows or `y_true`
        is constant. Rows with a null value or weight are left out.

    Raises
    ------
    TypeError, ValueError
        At the call, if `zero_division` is not valid. When the query runs, if a column is not numeric.
    polars.exceptions.InvalidOperationError
        When the query runs, if a value is NaN or infinite, or a weight is negative.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1.0, 2.0, 4.0], "p": [2.0, 3.0, 5.0]})
    >>> frame.select(pe.explained_variance("y", "p")).item()
    1.0
    """
    return _expression(_EXPLAINED_VARIANCE, y_true, y_pred, zero_division, sample_weight)


_PEARSON = register(
    RegressionMetric(
        name="pearson",
        loss=lambda y, p: where(~y.is_null(), p),
        # In this order nothing overflows, and equal columns give exactly 1.
        formula=lambda m: m["xy"] / m["xx"] * (m["xx"] ** 0.5 / m["yy"] ** 0.5),
        interval="fisher-z",
        direction="higher",
        range=(-1.0, 1.0),
        definition="the correlation of y and p",
        undefined="the truth or the prediction is constant",
        synonyms=("pearsonr", "pearson correlation", "correlation"),
    )
)


def pearson(
    y_true: IntoColumn,
    y_pred: IntoColumn,
    *,
    zero_division: float | None = None,
    sample_weight: IntoColumn | None = None,
) -> pl.Expr:
    """Pearson's correlation of truth and prediction, which neither a bias nor a wrong scale lowers.

    Parameters
    ----------
    y_true
        The column of true values, as a name or an expression.
    y_pred
        The column of predicted values.
    zero_division
        The value to return instead of null when the metric is undefined.
    sample_weight
        The column of weights, which must be 0 or more. By default every row has a weight of 1.

    Returns
    -------
    Expr
        One Float64 value per group, named `pearson`. It is null if there are no rows, or `y_true` or `y_pred`
        is constant. Rows with a null value or weight are left out.

    Raises
    ------
    TypeError, ValueError
        At the call, if `zero_division` is not valid. When the query runs, if a column is not numeric.
    polars.exceptions.InvalidOperationError
        When the query runs, if a value is NaN or infinite, or a weight is negative.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1.0, 2.0, 4.0], "p": [1.0, 3.0, 2.0]})
    >>> frame.select(pe.pearson("y", "p")).item()
    0.327...
    """
    return _expression(_PEARSON, y_true, y_pred, zero_division, sample_weight)


_CONCORDANCE = register(
    replace(
        _PEARSON,
        name="concordance",
        formula=lambda m: 2 * m["xy"] / (m["xx"] + m["yy"] + (m["x"] - m["y"]) ** 2),
        stored_as=_PEARSON.name,
        definition="2 cov(y, p) / (var(y) + var(p) + (mean(y) - mean(p))²)",
        undefined="the truth and the prediction are the same constant",
        synonyms=("ccc", "concordance correlation coefficient"),
    )
)


def concordance(
    y_true: IntoColumn,
    y_pred: IntoColumn,
    *,
    zero_division: float | None = None,
    sample_weight: IntoColumn | None = None,
) -> pl.Expr:
    """Lin's concordance correlation: how closely the predictions follow the line on which they are right.

    It is Pearson's correlation, lowered by any bias and by any difference in scale.

    Parameters
    ----------
    y_true
        The column of true values, as a name or an expression.
    y_pred
        The column of predicted values.
    zero_division
        The value to return instead of null when the metric is undefined.
    sample_weight
        The column of weights, which must be 0 or more. By default every row has a weight of 1.

    Returns
    -------
    Expr
        One Float64 value per group, named `concordance`. It is null if there are no rows, or if `y_true` and
        `y_pred` are the same constant. Rows with a null value or weight are left out.

    Raises
    ------
    TypeError, ValueError
        At the call, if `zero_division` is not valid. When the query runs, if a column is not numeric.
    polars.exceptions.InvalidOperationError
        When the query runs, if a value is NaN or infinite, or a weight is negative.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1.0, 2.0, 4.0], "p": [1.0, 3.0, 2.0]})
    >>> frame.select(pe.concordance("y", "p")).item()
    0.285...
    """
    return _expression(_CONCORDANCE, y_true, y_pred, zero_division, sample_weight)


_SPEARMAN = register(
    replace(
        _PEARSON,
        name="spearman",
        reduction="ranks",
        definition="the correlation of the ranks of y and p, with ties at their mean rank",
        synonyms=("spearmanr", "spearman correlation", "rank correlation"),
    )
)


def spearman(
    y_true: IntoColumn,
    y_pred: IntoColumn,
    *,
    zero_division: float | None = None,
    sample_weight: IntoColumn | None = None,
) -> pl.Expr:
    """Spearman's correlation of the ranks of truth and prediction. Ties share their mean rank.

    Parameters
    ----------
    y_true
        The column of true values, as a name or an expression.
    y_pred
        The column of predicted values.
    zero_division
        The value to return instead of null when the metric is undefined.
    sample_weight
        The column of weights, which must be 0 or more. By default every row has a weight of 1. Weights also
        affect the ranks, as repeating the rows would.

    Returns
    -------
    Expr
        One Float64 value per group, named `spearman`. It is null if there are no rows, or `y_true` or
        `y_pred` is constant. Rows with a null value or weight are left out.

    Raises
    ------
    TypeError, ValueError
        At the call, if `zero_division` is not valid. When the query runs, if a column is not numeric.
    polars.exceptions.InvalidOperationError
        When the query runs, if a value is NaN or infinite, or a weight is negative.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1.0, 2.0, 4.0], "p": [1.0, 3.0, 2.0]})
    >>> frame.select(pe.spearman("y", "p")).item()
    0.5
    """
    return _expression(_SPEARMAN, y_true, y_pred, zero_division, sample_weight)
