"""The metrics that the report searches for findings, and which of them are equivalent."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from typing import cast

from polars_eval.analysis.fairness import Favorable
from polars_eval.metrics.probability.calibration import CalibrationMetric
from polars_eval.metrics.records import Direction, lookup
from polars_eval.metrics.requests import MetricRequest, metric
from polars_eval.spec.spec import EvalSpec
from polars_eval.spec.tasks import Metrics

ERROR_RATES = ("fpr", "fnr")
# In each pair, one metric is a monotone function of the other, so a slice is worse in both or in neither.
_SAME_AS = {
    "recall": "fnr",
    "tpr": "fnr",
    "specificity": "fpr",
    "fdr": "precision",
    "false_omission_rate": "npv",
    "error_rate": "accuracy",
    "rejection_rate": "selection_rate",
    "youden_j": "balanced_accuracy",
    "jaccard": "f1",
    "gini": "roc_auc",
    "rmse": "mse",
}
# The outcome that each rate counts.
OUTCOMES = {"selection_rate": "positive", "rejection_rate": "negative"}

CALIBRATION_ERROR = metric("calibration_error")
# The share of positives minus the mean score. Unlike the calibration error, it tells scores that are too high
# from scores that are too low. The record keeps the name "calibration_error", so both use the same sums.
CALIBRATION_GAP = MetricRequest(
    "calibration_gap",
    replace(
        cast(CalibrationMetric, lookup("calibration_error")),
        reduction="moments",
        interval="t",
        direction="zero",
        range=(-1.0, 1.0),
        definition="the share of positives minus the mean score",
    ),
)


@dataclass(frozen=True, eq=False)
class SearchedMetric:
    """A metric to search.

    Attributes:
        request: The metric.
        direction: Which values are better. For a selection rate, that depends on the favorable outcome.
        is_default: Whether it comes from the default set, and not from the user. A finding in such a metric
            may be merged into another finding.
    """

    request: MetricRequest
    direction: Direction
    is_default: bool = False

    @property
    def topic(self) -> Hashable:
        """A key that is equal for equivalent metrics, such as recall and the false negative rate."""
        request, record = self.request, self.request.record
        if self.is_calibration:
            return CalibrationMetric
        if not record.is_built_in:
            return request.name
        return _SAME_AS.get(record.name, record.name), repr(record.options), request.average

    @property
    def built_in(self) -> str:
        """The metric's built-in name, even if it was renamed. It is empty for a user-defined metric."""
        return self.request.record.name if self.request.record.is_built_in else ""

    @property
    def is_calibration(self) -> bool:
        return self.built_in == CALIBRATION_ERROR.name

    @property
    def error_rate(self) -> str | None:
        """ "fpr" or "fnr" if this metric is that error rate or its complement, and otherwise None."""
        name = _SAME_AS.get(self.built_in, self.built_in)
        return name if name in ERROR_RATES else None


def _with_unused_name(request: MetricRequest, taken: Collection[str]) -> MetricRequest:
    """The request under a name that none of the user's metrics has."""
    while request.name in taken:
        request = replace(request, name=f"{request.name}_")
    return request


def searched_metrics(
    spec: EvalSpec,
    metrics: Metrics,
    *,
    were_asked: bool,
    favorable: Favorable | None,
    has_probabilities: bool,
) -> dict[str, SearchedMetric]:
    """The metrics to search, by name, keeping only one of any that are equivalent.

    They are the call's metrics that have an interval, and, where they apply, the error rates, the selection
    rate and calibration. `were_asked` says whether the user chose the call's metrics.
    """

    def searched(request: MetricRequest, *, is_default: bool = False) -> SearchedMetric:
        found = SearchedMetric(request, request.record.direction, is_default)
        if favorable and (outcome := OUTCOMES.get(found.built_in)):
            return replace(found, direction="higher" if outcome == favorable else "lower")
        return found

    def always(*requests: MetricRequest) -> list[SearchedMetric]:
        return [searched(each if each in own else _with_unused_name(each, metrics)) for each in requests]

    own = [each for each in metrics.values() if isinstance(each, MetricRequest) and each.record.interval]
    own = [each for each in own if not each.record.reads_background]
    predicts_classes = spec.task == "binary" and spec.models[0].predicts
    rates = always(
        *map(metric, ERROR_RATES if predicts_classes and spec.truth else ()),
        *map(metric, ["selection_rate"] if predicts_classes and favorable else ()),
    )
    if were_asked:
        wanted = [*map(searched, own), *rates]
    else:
        # Metrics of the truth alone, such as prevalence, say nothing about the model.
        wanted = rates + [searched(each, is_default=True) for each in own if each.record.needs_prediction]
    by_topic: dict[Hashable, SearchedMetric] = {}
    for each in wanted:
        by_topic.setdefault(each.request.name if each.is_calibration else each.topic, each)
    calibration = always(CALIBRATION_GAP, CALIBRATION_ERROR) if has_probabilities else []
    return {each.request.name: each for each in (*by_topic.values(), *calibration)}
