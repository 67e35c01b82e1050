"""Confusion counts: the weight of each pair of true and predicted labels. Every call computes them."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import ClassVar, cast

import polars as pl

from polars_eval.core import guards, labels
from polars_eval.core.arithmetic import as_float, library_of, where
from polars_eval.core.columns import Column
from polars_eval.core.guards import Check
from polars_eval.inference.distinct import Memo
from polars_eval.inference.estimate import Estimate
from polars_eval.metrics.confusion import ClassMetric, ConfusionMetric, OrdinalMetric
from polars_eval.metrics.requests import MetricRequest
from polars_eval.spec.spec import EvalSpec, Inputs, input_columns
from polars_eval.statistics.counts.multiclass import estimate_classes, estimate_ordinal
from polars_eval.statistics.counts.two_classes import estimate_two_classes
from polars_eval.statistics.sample import EXAMPLES, GIVEN, NULLS, OBSERVATIONS, STRATUM, TRUTH, Sample
from polars_eval.statistics.statistic import Merge, ModelRows, Parts, RowWeights, Statistic, Value, is_given

ONES = "ones"
# In a long table, the model of a row.
NAME = "name"


def _ones(truth: Column, predicted: Column) -> pl.Expr:
    """The sum of the truth and the prediction where both are 0 or 1, and -1 where they are other numbers."""
    y, p = (guards.numbers(column, "regression predictions")[0] for column in (truth, predicted))
    return where(~(y + p).is_null(), where(((y == 0) | (y == 1)) & ((p == 0) | (p == 1)), y + p, -1.0))


def _null_inputs(rows: ModelRows, among: Inputs) -> pl.Expr:
    """For each row, the `Inputs` that are null, as a number."""
    columns = input_columns(rows.spec, rows.model, among)
    flags = (column.expr.is_null().cast(rows.small_integer) * int(name) for name, column in columns.items())
    return where(rows.given, reduce(operator.add, flags))


def stratum_of(spec: EvalSpec) -> pl.Expr:
    """Each row's stratum as one text, so that the cells have the same key for any columns and engine."""
    library = library_of(spec.strata[0].expr)
    texts = [column.expr.cast(library.String) for column in spec.strata]
    return cast(pl.Expr, library.concat_str(texts, separator=", ")) if len(texts) > 1 else texts[0]


def _labels_only(column: Column) -> pl.Expr:
    """The column with every fraction replaced by 0.5.

    Scores that were passed as labels by mistake then make one cell, not millions, before they are refused.
    """
    if not labels.is_fractional(column.dtype):
        return column.expr
    values = as_float(column.expr, column.dtype)
    # Ibis's floor returns an integer, which cannot hold NaN or a huge number. Neither is a fraction.
    small = where(values.abs() < 2.0**53, values, 0.0)
    return where(small == small.floor(), values, 0.5)


def _prediction(rows: ModelRows) -> tuple[pl.Expr, list[Check]]:
    """The predicted labels, in a dtype that the predictions of all models share."""
    spec, model = rows.spec, rows.model
    if model.prediction is None:
        assert model.score is not None
        assert isinstance(model.threshold, float | Column)
        return labels.reaches(model.score, model.threshold)
    dtypes = [each.prediction.dtype for each in spec.models if each.prediction]
    if all(dtype == dtypes[0] for dtype in dtypes):
        return _labels_only(model.prediction), []
    if spec.task == "binary" and pl.Boolean in dtypes:
        return labels.predicted_positive(
            spec.truth or model.prediction, model.prediction, spec.options.pos_label
        )
    if labels.is_text(model.prediction.dtype):
        return model.prediction.expr.cast(library_of(rows.given).String), []
    # If they were cast to another model's floats, distinct large integers could become one class.
    any_number = spec.task == "multiclass" or spec.options.pos_label is not None
    if any_number and labels.is_fractional(model.prediction.dtype) and any(d.is_integer() for d in dtypes):
        return rows.as_integers(model.prediction)
    return _labels_only(model.prediction), []


@dataclass(frozen=True, kw_only=True)
class ConfusionCounts(Statistic):
    """The confusion counts. Labels are kept as given, so that one summary serves any positive class.

    `true` is null on the rows that every metric leaves out. If the task has no labels, it is false on all
    other rows. With `is_pairwise`, each pair of models is compared on its own rows, and `given` says which
    models have the row.

    `readings` holds the inputs that each metric of the call reads. If some metric does without an input, rows
    that lack it are kept, with a null label where that is unknown. The key `nulls` then says which inputs a
    row lacks, and it is null on the rows that every metric leaves out. With `keeps_truth`, the key `truth`
    has the true label of all rows.

    `supports` has, for each metric of two classes, which of tp, fp, fn and tn it rests on.
    """

    readings: frozenset[Inputs] = frozenset([Inputs.ALL])
    is_pairwise: bool = False
    keeps_truth: bool = False
    supports: frozenset[tuple[bool, ...]] = frozenset()
    _resampled: dict[tuple[str, int], Memo] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )
    keys: ClassVar[tuple[str, ...]] = ("true", TRUTH, "pred", GIVEN, NULLS, ONES, STRATUM)
    merge: ClassVar[Mapping[str, Merge]] = {
        "rows": "sum",
        "weight": "sum",
        "sum_w2": "sum",
        OBSERVATIONS: "sum",
        EXAMPLES: "sum",
    }

    @property
    def required(self) -> Inputs:
        """The inputs that every metric reads."""
        return reduce(operator.and_, self.readings)

    def keeps_nulls(self, spec: EvalSpec) -> bool:
        """Whether the cells have the key `nulls`."""
        return bool(input_columns(spec, spec.models[0], ~self.required))

    def needs_classes(self, request: MetricRequest, spec: EvalSpec) -> bool:
        """Two classes have their own interval methods, which differ except for an unweighted share."""
        is_share = cast(ConfusionMetric, request.record).is_share_of_all_rows
        return spec.has_uneven_observations or spec.models[0].has_class_scores or not is_share

    def values(self, rows: ModelRows) -> tuple[Parts, list[Check]]:
        spec, model, has_labels = rows.spec, rows.model, rows.spec.has_labels
        truth = _labels_only(spec.truth) if spec.truth and has_labels else False
        parts, checks = {"true": where(rows.given_by_any, truth)}, list[Check]()
        if self.keeps_truth:
            parts[TRUTH] = cast(pl.Expr, truth)
        if self.is_pairwise:
            parts[GIVEN] = rows.given
        if self.keeps_nulls(spec):
            parts[NULLS] = _null_inputs(rows, ~self.required)
        if has_labels and model.predicts:
            predicted, checks = _prediction(rows)
            parts["pred"] = rows.where_allowed(predicted)
        if spec.task == "regression" and spec.is_task_guessed and spec.truth and model.prediction:
            parts[ONES] = rows.where_allowed(_ones(spec.truth, model.prediction))
        if model.score is not None and not model.has_class_scores:
            checks += guards.finite(model.score)
        weight, weight_checks = guards.weights(spec.weight)
        if weight is not None:
            # A row without a frequency is one missing observation. A sampling weight has no such unit.
            parts["weight"] = weight.fill_null(1.0 if spec.frequency else 0.0)
        true = library_of(rows.given).lit(True)
        is_read = rows.given & reduce(
            operator.or_, (is_given(spec, [model], each, true) for each in self.readings)
        )
        for part, column in (("example", spec.example), ("cluster", spec.cluster), (NAME, spec.model_key)):
            if column is not None:
                what, article = "model" if part == NAME else part, "an" if part == "example" else "a"
                message = (
                    f"{column} is null on a row, so its {what} is not known; give every row {article} {what}"
                )
                parts[part] = column.expr
                checks.append(Check(column.expr.is_null() & (is_read | (part == NAME)), message))
        for column in spec.strata:
            message = f"{column} is null on a row, so its stratum is not known; give every row a stratum"
            checks.append(Check(column.expr.is_null() & is_read, message))
        if spec.strata:
            parts[STRATUM] = stratum_of(spec)
        return parts, checks + weight_checks

    def terms(self, value: Value, weights: RowWeights) -> Parts:
        if weights.weight is None or weights.w2 is None:
            return {}
        return {"weight": weights.weight, "sum_w2": weights.w2}

    def estimate(self, request: MetricRequest, sample: Sample) -> Estimate:
        metric = cast(ConfusionMetric, request.record)
        if request.average is None and len(sample.classes) == 2:
            memo = self._resampled.setdefault((request.name, sample.seed), {})
            return estimate_two_classes(metric, sample, memo, with_influence=sample.needs_influence)
        if metric.is_ordinal:
            return estimate_ordinal(cast(OrdinalMetric, metric), sample)
        over_classes = cast(ClassMetric, metric.with_average(request.average, request.zero_division))
        return estimate_classes(over_classes, sample, with_variance=self.with_variance)
