"""One model's rows under fixed names, with what is left out and what must be checked, on any engine."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce

import polars as pl

from polars_eval.core import guards, labels
from polars_eval.core.arithmetic import as_float, where
from polars_eval.core.columns import Column
from polars_eval.core.guards import Check
from polars_eval.metrics.calibration import CalibrationMetric, claimed, uniform_bin
from polars_eval.metrics.class_scores import class_scores
from polars_eval.metrics.row_loss import LossMetric, RegressionMetric, ScoreMetric, read_numbers
from polars_eval.metrics.scored import read_scores
from polars_eval.summary.inputs import Inputs, Model
from polars_eval.summary.narrowing import threshold_column
from polars_eval.summary.tasks import Task
from polars_eval.summary.thresholds import ChosenThresholds


@dataclass(frozen=True)
class Needs:
    """What a summary must hold beside the counts of true and predicted labels.

    `spread` adds the squares that intervals need. With `optional_losses`, a loss that the values do not allow
    is noted rather than refused. With `paired`, a row that any model lacks is left out for all.
    """

    task: Task
    losses: Mapping[str, LossMetric] = field(default_factory=dict)
    score_bin: Callable[[Column], pl.Expr] | None = None
    spread: bool = True
    optional_losses: bool = False
    paired: bool = False
    too_large_fix: str = "a key of `by` may be an id, so slice by fewer or coarser keys"


def loss_name(metric: LossMetric) -> str:
    """What a loss is called in a summary. Every norm of the calibration error reads the same bins."""
    return f"{metric.name}(bins={metric.bins})" if isinstance(metric, CalibrationMetric) else metric.call


@dataclass(frozen=True, eq=False)
class Rows:
    """One model's rows: the keys, `true`, `pred`, `score`, `weight`, `cluster` and `loss0`, `loss1`, ...

    `true` is null on the rows that are left out. `checks` read the table that `columns` are computed from.
    """

    columns: dict[str, pl.Expr]
    checks: list[Check]
    loss_checks: dict[str, list[Check]]


def is_given(inputs: Inputs, models: Sequence[Model]) -> pl.Expr:
    """Whether a row has all that the call names."""
    columns = [inputs.truth, inputs.weight, *(c for each in models for c in (each.prediction, each.score))]
    present = [~column.expr.is_null() for column in columns if column is not None]
    return reduce(operator.and_, present) if present else inputs.source.lit(True)


def _labels_only(column: Column) -> pl.Expr:
    """Fractions become one value, so that scores passed as labels are refused before they make many cells."""
    if not (column.dtype.is_float() or column.dtype.is_decimal()):
        return column.expr
    values = as_float(column.expr, column.dtype)
    # Ibis floors into an integer, which NaN and huge numbers do not fit. Neither is a fraction.
    modest = where(values.abs() < 2.0**53, values, 0.0)
    return where(modest == modest.floor(), values, 0.5)


def _prediction(model: Model, index: int, inputs: Inputs) -> tuple[pl.Expr | None, list[Check]]:
    if model.prediction is not None:
        return _labels_only(model.prediction), []
    if model.score is None or model.threshold is None:
        return None, []
    if isinstance(model.threshold, ChosenThresholds):
        return as_float(model.score.expr, model.score.dtype) >= inputs.source.col(threshold_column(index)), []
    return labels.reaches(model.score, model.threshold)


def _finite_or_null(column: Column, engine: str | None) -> Column:
    """Engines disagree on the floor or the clip of NaN. Its check fails anyway, so it need not go further."""
    if engine is None or not column.dtype.is_float():
        return column
    return column.holding(where(column.expr.is_finite(), column.expr))


def _regression_loss(
    inputs: Inputs, model: Model, metric: RegressionMetric
) -> tuple[dict[str, pl.Expr], list[Check]]:
    assert model.prediction is not None
    columns = (inputs.require_truth(metric.name), model.prediction)
    true, predicted, _ = read_numbers(*(_finite_or_null(column, inputs.source.engine) for column in columns))
    parts = {"": metric.loss(true.expr, predicted.expr)}
    if metric.reduction == "explained":
        parts["_truth"] = true.expr
    return parts, metric.domain(true, predicted)


def _score_loss(inputs: Inputs, model: Model, metric: ScoreMetric) -> tuple[dict[str, pl.Expr], list[Check]]:
    assert model.score is not None
    reading = inputs.reading if model.has_class_scores else inputs.reading._replace(labels=None)
    score = _finite_or_null(model.score, inputs.source.engine)
    scored, _ = read_scores(inputs.require_truth(metric.name), score, reading)
    loss, checks = metric.per_row(scored)
    parts = {"": loss}
    if isinstance(metric, CalibrationMetric):
        parts["_bin"] = uniform_bin(claimed(scored), metric.bins)
    return parts, checks


def _loss_columns(
    inputs: Inputs, model: Model, needs: Needs, given: pl.Expr
) -> tuple[dict[str, pl.Expr], dict[str, list[Check]]]:
    """The columns of all losses, and each loss's own checks."""
    columns: dict[str, pl.Expr] = {}
    checks: dict[str, list[Check]] = {}
    for place, (name, metric) in enumerate(needs.losses.items()):
        if isinstance(metric, RegressionMetric):
            parts, checks[name] = _regression_loss(inputs, model, metric)
        else:
            assert isinstance(metric, ScoreMetric)
            parts, checks[name] = _score_loss(inputs, model, metric)
        # Outside a loss's domain an engine may raise an error of its own, before our check is heard.
        guarded = checks[name] if inputs.source.engine else []
        usable = reduce(operator.and_, (~check.bad for check in guarded), given)
        columns |= {f"loss{place}{suffix}": where(usable, values) for suffix, values in parts.items()}
    return columns, checks


def _score_columns(
    inputs: Inputs, model: Model, needs: Needs, given: pl.Expr
) -> tuple[dict[str, pl.Expr], list[Check]]:
    if model.score is None:
        return {}, []
    if model.has_class_scores:
        scores = class_scores(model.score, inputs.reading.labels, from_logits=inputs.reading.from_logits)
        return {"score": scores.softmax().values}, []
    score = _finite_or_null(model.score, inputs.source.engine)
    columns = {"score": as_float(score.expr, score.dtype)}
    if needs.score_bin is not None:
        # The test for NaN stays outside. Spark copies it into each mention of the score, and Java does not
        # compile a method that grows so large.
        plain = score.holding(as_float(model.score.expr, score.dtype))
        usable = given & ~columns["score"].is_null() if inputs.source.engine else given
        columns["bin"] = where(usable, needs.score_bin(plain))
    return columns, guards.finite(model.score)


def model_rows(inputs: Inputs, index: int, needs: Needs, keys: Sequence[str]) -> Rows:
    """The columns and checks for one model of narrowed inputs."""
    source, model, has_labels = inputs.source, inputs.models[index], needs.task != "regression"
    given = is_given(inputs, inputs.models if needs.paired else [model])
    truth = _labels_only(inputs.truth) if inputs.truth and has_labels else source.lit(False)
    columns = {key: source.col(key) for key in keys} | {"true": where(given, truth)}
    predicted, checks = _prediction(model, index, inputs) if has_labels else (None, [])
    if predicted is not None:
        columns["pred"] = where(given, predicted)
    scores, score_checks = _score_columns(inputs, model, needs, given)
    columns, checks = columns | scores, checks + score_checks
    weight, weight_checks = guards.weights(inputs.weight)
    if weight is not None:
        columns["weight"] = weight.fill_null(1.0)
    if inputs.cluster is not None:
        columns["cluster"] = inputs.cluster.expr
        message = f"{inputs.cluster} is null on a row, so its cluster is not known; give every row a cluster"
        checks.append(Check(inputs.cluster.expr.is_null() & given, message))
    has_amounts = any(isinstance(metric, RegressionMetric) for metric in needs.losses.values())
    if has_amounts and inputs.truth and model.prediction:
        checks += read_numbers(inputs.truth, model.prediction)[2]
    losses, loss_checks = _loss_columns(inputs, model, needs, given)
    return Rows(columns | losses, checks + weight_checks, loss_checks)
