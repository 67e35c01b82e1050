"""What the metrics of a call need from the data, and whether it can be had where the data lives."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from polars_eval.metrics.confusion import OrdinalMetric
from polars_eval.metrics.confusion_rows import require_order
from polars_eval.metrics.curve import RankingMetric
from polars_eval.metrics.requests import MetricRequest
from polars_eval.metrics.row_loss import LossMetric
from polars_eval.summary.bins import RESOLUTION, score_bin
from polars_eval.summary.classes import class_dtype
from polars_eval.summary.data import Data
from polars_eval.summary.rows import Needs, loss_name
from polars_eval.summary.summary import needs_rows
from polars_eval.summary.tally import Hold
from polars_eval.summary.tasks import Task


@dataclass(frozen=True)
class Plan:
    """`binned` says that ranking metrics come from score bins, and so have an `error_bound`."""

    needs: Needs
    hold: Hold
    binned: bool


def built_in_metrics(metrics: Mapping[str, MetricRequest | pl.Expr], function: str) -> list[MetricRequest]:
    """The metrics of a function that tests, which it cannot do for the user's own expression."""
    for name, request in metrics.items():
        if isinstance(request, pl.Expr):
            raise ValueError(
                f"{function} cannot test your own expression `{name}`, whose noise it does not know; "
                "name a built-in metric, or pass the expression to `evaluate`"
            )
    return [request for request in metrics.values() if isinstance(request, MetricRequest)]


def plan_reading(
    data: Data,
    task: Task,
    metrics: Mapping[str, MetricRequest | pl.Expr],
    *,
    exact: bool | None,
    spread: bool,
) -> Plan:
    inputs, holds_rows = data.inputs, False
    dtype = class_dtype(inputs, task)
    if exact and data.summary is not None:
        data.refuse_without_rows("`exact=True`", "take the binned value with its `error_bound`")
    for name, request in metrics.items():
        if what := needs_rows(request, inputs):
            data.refuse_without_rows(f"the metric `{name}` is {what}, and", "leave it out")
            holds_rows |= isinstance(request, MetricRequest)
    records = {
        name: request.record for name, request in metrics.items() if isinstance(request, MetricRequest)
    }
    for record in records.values():
        if (
            isinstance(record, OrdinalMetric)
            and task == "multiclass"
            and not inputs.models[0].has_class_scores
        ):
            require_order(record, inputs.require_truth(record.name), dtype, inputs.reading.labels)
    rankings = {name: record for name, record in records.items() if isinstance(record, RankingMetric)}
    ranks_one_score = bool(rankings) and task == "binary"
    binned = ranks_one_score and not (data.has_rows if exact is None else exact)
    if binned and inputs.cluster is not None:
        raise ValueError(
            "`cluster` needs each row's place in the ranking, which score bins lose; drop `exact=False`"
        )
    for name, record in rankings.items():
        if not binned and not record.counts_pairs:
            data.refuse_without_rows(
                f"an exact `{name}`", "drop `exact=True` to get it within an `error_bound`"
            )
            holds_rows = True
    hold: Hold = (
        "always" if holds_rows or inputs.cluster else "if they fit" if rankings and not binned else "never"
    )
    bins_scores = binned or (ranks_one_score and not data.has_rows)
    needs = Needs(
        task,
        {loss_name(record): record for record in records.values() if isinstance(record, LossMetric)},
        score_bin=(lambda score: score_bin(score.expr, RESOLUTION)) if bins_scores else None,
        spread=spread,
    )
    return Plan(needs, hold, binned)
