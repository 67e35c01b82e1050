"""One model's rows under fixed names, with what is left out and what must be checked, on any engine."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from polars_eval.summary.narrowing import key_column, threshold_column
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
    key_count: int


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
    return where((values == values.floor()) | ~values.is_finite(), values, 0.5)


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


def _losses(inputs: Inputs, model: Model, needs: Needs) -> Iterator[tuple[dict[str, pl.Expr], list[Check]]]:
    """For each loss, its columns by suffix and its own checks."""
    engine = inputs.source.engine
    for metric in needs.losses.values():
        truth = inputs.require_truth(metric.name)
        if isinstance(metric, RegressionMetric):
            assert model.prediction is not None
            true, predicted, _ = read_numbers(
                *(_finite_or_null(c, engine) for c in (truth, model.prediction))
            )
            extra = {"_truth": true.expr} if metric.reduction == "explained" else {}
            yield {"": metric.loss(true.expr, predicted.expr), **extra}, metric.domain(true, predicted)
        else:
            assert isinstance(metric, ScoreMetric) and model.score is not None
            reading = inputs.reading if model.has_class_scores else inputs.reading._replace(labels=None)
            scored, _ = read_scores(truth, _finite_or_null(model.score, engine), reading)
            loss, checks = metric.per_row(scored)
            binned = isinstance(metric, CalibrationMetric) and {
                "_bin": uniform_bin(claimed(scored), metric.bins)
            }
            yield {"": loss, **(binned or {})}, checks


def model_rows(inputs: Inputs, index: int, needs: Needs, key_count: int) -> Rows:
    """The columns and checks for one model of narrowed inputs."""
    source, model = inputs.source, inputs.models[index]
    given = is_given(inputs, inputs.models if needs.paired else [model])
    columns = {key_column(place): source.col(key_column(place)) for place in range(key_count)}
    has_labels = needs.task != "regression"
    columns["true"] = where(
        given, _labels_only(inputs.truth) if inputs.truth and has_labels else source.lit(False)
    )
    predicted, checks = _prediction(model, index, inputs) if has_labels else (None, [])
    if predicted is not None:
        columns["pred"] = where(given, predicted)
    if model.score is not None and model.has_class_scores:
        columns["score"] = (
            class_scores(model.score, inputs.reading.labels, from_logits=inputs.reading.from_logits)
            .softmax()
            .values
        )
    elif model.score is not None:
        score = _finite_or_null(model.score, source.engine)
        columns["score"], checks = as_float(score.expr, score.dtype), checks + guards.finite(model.score)
        if needs.score_bin is not None:
            columns["bin"] = where(given, needs.score_bin(score.holding(columns["score"])))
    weight, weight_checks = guards.weights(inputs.weight)
    if weight is not None:
        columns["weight"] = weight.fill_null(1.0)
    if inputs.cluster is not None:
        columns["cluster"] = inputs.cluster.expr
        message = f"{inputs.cluster} is null on a row, so its cluster is not known; give every row a cluster"
        checks.append(Check(inputs.cluster.expr.is_null() & given, message))
    if any(isinstance(metric, RegressionMetric) for metric in needs.losses.values()):
        assert inputs.truth is not None and model.prediction is not None
        checks += read_numbers(inputs.truth, model.prediction)[2]
    loss_checks = {}
    for place, (name, (parts, own)) in enumerate(
        zip(needs.losses, _losses(inputs, model, needs), strict=True)
    ):
        columns |= {f"loss{place}{suffix}": where(given, values) for suffix, values in parts.items()}
        loss_checks[name] = own
    return Rows(columns, checks + weight_checks, loss_checks, key_count)
