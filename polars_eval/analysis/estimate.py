"""`estimate`: a metric with its confidence interval, as an expression for the user's own query."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn, get_args

import polars as pl

from polars_eval.analysis.evaluate import Estimator, evaluate
from polars_eval.core.columns import (
    MODEL_ARGUMENTS,
    Column,
    IntoColumn,
    as_expr,
    as_list,
    column_named,
    with_dtypes,
)
from polars_eval.core.groups import in_chunks
from polars_eval.core.labels import Label, LabelOptions, PosLabel, Task
from polars_eval.core.options import (
    confidence_level,
    require_choice,
    threshold_number,
    undefined_value,
    whole_number,
)
from polars_eval.core.plans import kernel
from polars_eval.engine.plan import plan_metrics
from polars_eval.engine.polars.group_rows import GROUP, from_rows
from polars_eval.engine.polars.group_sums import GroupSums
from polars_eval.engine.polars.source import PolarsSource
from polars_eval.metrics.confusion import Average
from polars_eval.metrics.requests import MetricFunction, MetricRequest, parse_metrics
from polars_eval.results.columns import DETAILS, LEADING
from polars_eval.spec.arguments import Arguments, IntoColumns, WeightKind, refuse_options_without_columns
from polars_eval.spec.tasks import columns_read
from polars_eval.statistics.sample import Sample

_FIELDS = {
    name: (LEADING | DETAILS)[name] for name in ("value", "low", "high", "std_error", "n", "support", "note")
}


def _refuse(what: str, instead: str | None = None) -> NoReturn:
    advice = "use `pe.evaluate`" if instead is None else f"{instead}, or use `pe.evaluate`"
    raise ValueError(
        f"`estimate` is an expression for one group at a time, so it cannot take {what}; {advice}"
    )


def _one_request(metric: Any) -> MetricRequest:
    if isinstance(metric, list | tuple) or metric is None:
        _refuse("a set of metrics", "call it once for each")
    (request,) = parse_metrics(metric).values()
    if isinstance(request, pl.Expr):
        _refuse("a plain expression, which has no interval", "pass the metric's name or a `pe.custom_metric`")
    if request.record.reads_background:
        _refuse(f"the metric `{request.name}`, which reads the rows outside the group")
    return request


def _refuse_table_options(arguments: Arguments, options: Mapping[str, object]) -> None:
    for name in options:
        if name not in inspect.signature(evaluate).parameters:
            raise TypeError(
                f"`estimate` has no option `{name}`; give a metric's own as `pe.metric(..., {name}=...)`"
            )
        _refuse(f"`{name}`", "put it in a `group_by` or `over`" if name == "by" else None)
    for name in MODEL_ARGUMENTS:
        if isinstance(getattr(arguments, name), list | tuple | Mapping):
            _refuse(f"several models in `{name}`", "pass a selector")
    threshold = arguments.threshold
    if isinstance(threshold, Mapping | pl.LazyFrame) or hasattr(threshold, "columns"):
        _refuse("a table or a mapping as `threshold`", "join it to the rows and pass its column")
    if not (threshold is None or isinstance(threshold, pl.Expr)):
        threshold_number(threshold)


def _column_arguments(arguments: Arguments, request: MetricRequest) -> dict[str, pl.Expr]:
    """Every column that the call reads. An entry of a list has its position after the argument's name."""
    found = {}
    for name in ("y_true", *MODEL_ARGUMENTS, "sample_weight", "cluster"):
        if (given := getattr(arguments, name)) is not None:
            found[name] = as_expr(given, name)
    if isinstance(arguments.threshold, pl.Expr):
        found["threshold"] = arguments.threshold
    for name in ("strata", "on"):
        if (given := getattr(arguments, name)) is not None:
            found |= {f"{name} {index}": as_expr(each, name) for index, each in enumerate(as_list(given))}
    return found | {f"metrics {name}": column_named(name) for name in columns_read([request])}


def _as_table(arguments: Arguments, columns: Mapping[str, Column]) -> tuple[Arguments, dict[str, Column]]:
    """The columns as a table, and the arguments that name them in it. Messages keep the user's names."""
    table, named = {}, dict[str, Any]()
    for key, column in columns.items():
        argument, _, entry = key.partition(" ")
        if argument == "metrics":
            table[entry] = column
            continue
        table[f" {key}"], reference = column, pl.col(f" {key}").alias(column.name)
        named[argument] = [*named.get(argument, []), reference] if entry else reference
    return replace(arguments, by=GROUP, **named), table


def _on_every_row(column: Column) -> pl.Expr:
    """The column, with a literal or an aggregate repeated for each row of the group."""
    return pl.repeat(column.expr, pl.len()) if column.expr.meta.is_scalar() else column.expr


def _expression(estimator: Estimator, request: MetricRequest, table: Mapping[str, Column]) -> pl.Expr:
    """An aggregation of each group, and the kernel of `evaluate` on what it gives."""
    plan, seed, dtype = estimator.plan, estimator.seed, pl.Struct(_FIELDS)
    rows = {name: _on_every_row(column) for name, column in table.items()}

    def of_sample(sample: Sample) -> pl.Series:
        results, _ = estimator.rows(sample, pl.DataFrame(height=sample.n_slices))
        return pl.DataFrame([results[name] for name in _FIELDS]).to_struct()

    def inline(column: Column, argument: str) -> Column:
        if argument == "by":
            return column
        return column.with_expr(rows[column.name if argument == "metrics" else f" {argument}"])

    def run(of_batch: Callable[[pl.DataFrame], pl.Series], batch: pl.DataFrame) -> pl.Series:
        return pl.Series(dtype=dtype) if batch.is_empty() else of_batch(batch)

    has_design = plan.spec.cluster is not None or plan.spec.strata
    sums = None if has_design else GroupSums.of(replace(plan, spec=plan.spec.map_columns(inline)), request)
    if sums is not None:
        return kernel(
            partial(run, lambda batch: of_sample(sums.sample(batch, seed))), dtype, *sums.aggregations
        )
    of_lists = partial(in_chunks, partial(from_rows, plan, seed, of_sample), lists=list(rows))
    return kernel(partial(run, of_lists), dtype, *(each.implode().alias(name) for name, each in rows.items()))


def estimate(
    metric: str | MetricFunction | MetricRequest,
    y_true: IntoColumn | None = None,
    *,
    y_pred: IntoColumn | None = None,
    y_score: IntoColumn | None = None,
    threshold: float | pl.Expr | None = None,
    value: IntoColumn | None = None,
    proxy: IntoColumn | None = None,
    task: Task | None = None,
    pos_label: PosLabel = None,
    average: Average | None = None,
    labels: Sequence[Label] | None = None,
    zero_division: float | None = None,
    from_logits: bool = False,
    sample_weight: IntoColumn | None = None,
    weight_kind: WeightKind = "sampling",
    cluster: IntoColumn | None = None,
    strata: IntoColumns | None = None,
    on: IntoColumns | None = None,
    confidence: float | None = 0.95,
    seed: int = 0,
    **refused: object,
) -> pl.Expr:
    """A metric with its confidence interval, as an expression for `select`, `agg`, `over` and time windows.

    The result is that of `evaluate` for a table of the group's rows. So the classes, the sizes of the strata
    and the clusters are those of the group. As in a metric expression, a group need not hold `pos_label`.

    Parameters
    ----------
    metric
        A name such as "recall", a function such as `pe.recall`, a result of `pe.metric`, or a metric that you
        have defined.
    y_true
        The column of true labels or numbers, as a name or an expression.
    y_pred
        The column of predicted labels or numbers. A selector gives a result for each of its columns.
    y_score
        The column of scores or probabilities, or a selector of such columns.
    threshold
        A score at or above this number or expression is a positive prediction.
    value
        A column that already holds a result for each row, or a selector of such columns. It replaces `y_true`
        and the predictions.
    proxy
        A cheap stand-in for `value` that every row has. The rows with a `value` must be a random sample.
    task
        "binary", "multiclass", "multilabel" or "regression". By default it is inferred.
    pos_label
        The label of the positive class, or a list of labels that all count as positive.
    average
        How to average a per-class metric over the classes: "macro", "micro", "weighted" or "samples".
    labels
        All class labels, in order. List them so that every group has the same classes.
    zero_division
        The value to use where the metric is undefined. By default the value is null.
    from_logits
        Whether the scores are logits instead of probabilities.
    sample_weight
        The column that holds each row's weight.
    weight_kind
        With "sampling", each row is one observation. With "frequency", it stands for as many as its weight.
    cluster
        A column that marks groups of dependent rows, such as a patient id.
    strata
        The columns that each group's sample was stratified by.
    on
        The columns that identify an example with several rows. Each example counts once.
    confidence
        The confidence level of the interval, or None to compute no interval. The result does not hold it, so
        add it as the column `confidence` for `check` and `find_changes`, which otherwise assume 0.95.
    seed
        The random seed for methods that resample the data.
    **refused
        The other options of `evaluate`, such as `by`, `folds` and `per_class`, raise an error.

    Returns
    -------
    Expr
        A Struct of `value`, `low`, `high`, `std_error`, `n`, `support` and `note`, as in `evaluate`. It is
        named after the metric, or `<metric>_<column>` for each column that a selector matches.

    Raises
    ------
    ValueError
        At the call, if an option is invalid or needs a whole table. When the query is planned, if the metric
        needs a column or an option that was not given, or a selector matches nothing.
    TypeError
        If an argument or a column has the wrong type.
    DataError
        When the query runs, if the data holds a value that cannot be evaluated, such as a NaN score.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1, 1, 1, 0], "s": [0.9, 0.8, 0.6, 0.7]})
    >>> recall = pe.estimate("recall", "y", y_score="s", threshold=0.5)
    >>> frame.select(recall).unnest("recall").select("value", "low", "high", "support").rows()
    [(1.0, 0.4385..., 1.0, 3)]
    """
    request = _one_request(metric)
    arguments = Arguments(
        y_true=y_true,
        y_pred=y_pred,
        y_score=y_score,
        threshold=threshold,
        value=value,
        proxy=proxy,
        pos_label=pos_label,
        labels=labels,
        from_logits=from_logits,
        sample_weight=sample_weight,
        weight_kind=weight_kind,
        cluster=cluster,
        strata=strata,
        on=on,
    )
    # What needs no dtype is checked now, and not when the query is planned.
    _refuse_table_options(arguments, refused)
    require_choice("task", task, [None, *get_args(Task)])
    require_choice("average", average, [None, *get_args(Average)])
    require_choice("weight_kind", weight_kind, get_args(WeightKind))
    refuse_options_without_columns(arguments)
    LabelOptions.of(pos_label, labels, from_logits)
    level, seed, fill = (
        confidence_level(confidence),
        whole_number("seed", seed, 0),
        undefined_value(zero_division),
    )
    given = _column_arguments(arguments, request)
    if not given:
        raise ValueError("`estimate` has no column to read; pass `y_true` and a prediction, or `value`")

    def build(*columns: Column) -> pl.Expr:
        named, table = _as_table(arguments, dict(zip(given, columns, strict=True)))
        schema = {name: column.dtype for name, column in table.items()} | {GROUP: pl.Int64()}
        source = PolarsSource(pl.LazyFrame(schema=schema), height=0)
        spec, metrics = source.resolve_metrics(source.resolve(named, ()), [request], task, average, fill)
        estimator = Estimator(
            source=source,
            metrics=metrics,
            plan=plan_metrics(source, spec, metrics, exact=None, with_variance=level is not None),
            per_class=False,
            confidence=level,
            seed=seed,
            with_error_bound=False,
        )
        return _expression(estimator, _one_request(metrics[request.name]), table)

    return with_dtypes(
        build, request.name, keep_arrays=False, takes=inspect.signature(estimate).parameters, **given
    )
