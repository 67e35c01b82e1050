"""Count metrics as columns beside the counts of a table."""

import polars as pl

from polars_eval.core.arithmetic import replace_undefined
from polars_eval.metrics.confusion import CELLS, ConfusionMetric, Counts
from polars_eval.metrics.requests import IntoMetrics, MetricRequest, parse_metrics
from polars_eval.summary.inputs import Inputs


def count_dtype(inputs: Inputs) -> pl.DataType:
    return pl.Int64() if inputs.weight is None else pl.Float64()


def metric_column(request: MetricRequest) -> pl.Expr:
    """A metric over the columns `tp`, `fp`, `fn` and `tn`."""
    if not isinstance(request.record, ConfusionMetric) or request.average is not None:
        raise ValueError(
            f"the metric `{request.name}` does not follow from one row's tp, fp, fn and tn; "
            "name a metric of counts such as 'f1', or get this one from `evaluate`"
        )
    value = request.record.for_two_classes().formula(Counts.from_columns())
    return replace_undefined(value, request.zero_division).alias(request.name)


def metric_columns(metrics: IntoMetrics, default: list[str], own: list[str]) -> dict[str, pl.Expr]:
    """The columns for `metrics=`: count metrics, or the user's expressions over the counts."""
    columns = {}
    for name, request in parse_metrics(default if metrics is None else metrics).items():
        if isinstance(request, MetricRequest) and name == request.record.name and name in CELLS:
            continue
        if name in own:
            raise ValueError(f"`metrics` holds `{name}`, which the table already has; give it another name")
        columns[name] = request.cast(pl.Float64) if isinstance(request, pl.Expr) else metric_column(request)
    return columns
