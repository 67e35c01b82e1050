"""`evaluate`: every metric on every slice, with its confidence interval."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
import polars as pl

from polars_eval.analysis.expressions import other_models, require_even_examples, with_expression_values
from polars_eval.analysis.folds import over_folds
from polars_eval.analysis.shared_clusters import shares_clusters, with_shared_clusters
from polars_eval.core import limits
from polars_eval.core.arrays import Flags
from polars_eval.core.caching import cached_property
from polars_eval.core.columns import IntoColumn, column_named
from polars_eval.core.frames import Frame, frame_function
from polars_eval.core.groups import GroupResults
from polars_eval.core.labels import Label, PosLabel, Task
from polars_eval.core.options import confidence_level, whole_number
from polars_eval.core.plans import collect, deferred
from polars_eval.core.problems import Problem, arg
from polars_eval.core.slices import MODEL, By
from polars_eval.engine import open_source
from polars_eval.engine.class_by_class import class_by_class
from polars_eval.engine.plan import Plan, plan_metrics
from polars_eval.engine.sliced_cells import Slices
from polars_eval.engine.source import Source
from polars_eval.metrics.confusion import Average
from polars_eval.metrics.ranking.areas import ROC_AUC
from polars_eval.metrics.ranking.backgrounds import BackgroundAuc
from polars_eval.metrics.requests import IntoMetrics, MetricRequest, parse_metrics
from polars_eval.results.columns import (
    ABOUT_EXAMPLES,
    ABOUT_METRIC,
    DETAILS,
    ERROR_BOUND,
    LEADING,
    Columns,
    Notes,
    common_columns,
    count_columns,
    interval_columns,
    stack_metrics,
    value_columns,
)
from polars_eval.results.notes import Note
from polars_eval.results.uneven_loss import with_losses
from polars_eval.spec.arguments import Arguments, IntoColumns, IntoModels, IntoThreshold, WeightKind
from polars_eval.spec.spec import EvalSpec, classes_of
from polars_eval.spec.tasks import Metrics
from polars_eval.statistics.counts.class_clusters import clusters_against_rest, has_cluster_counts
from polars_eval.statistics.counts.class_counts import (
    class_blocks,
    counts_against_rest,
    needs_rows_against_rest,
    rows_against_rest,
)
from polars_eval.statistics.counts.two_classes import support_cells
from polars_eval.statistics.ranking.background import Background
from polars_eval.statistics.ranking.score_counts import ScoreCounts
from polars_eval.statistics.sample import Sample

RESERVED = [*LEADING, *DETAILS, ERROR_BOUND, *ABOUT_METRIC, *ABOUT_EXAMPLES]
_PART = "part"


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimator:
    """The metrics and options of a call, and the kernel that makes each slice's rows of the result."""

    source: Source
    metrics: Metrics
    plan: Plan
    per_class: bool
    confidence: float | None
    seed: int
    with_error_bound: bool
    background: Background | None = None

    @cached_property
    def _requests(self) -> list[MetricRequest]:
        return [request for request in self.metrics.values() if isinstance(request, MetricRequest)]

    @cached_property
    def of_each_class(self) -> list[MetricRequest]:
        """The metrics that get a row for each class."""

        def has_a_value_for_each(request: MetricRequest) -> bool:
            is_one_vs_rest = (
                self.plan.spec.task in ("multiclass", "multilabel") and request.multi_class == "ovr"
            )
            has_classes = request.record.reads == "labels" or is_one_vs_rest
            return request.record.is_per_class and request.average is None and has_classes

        return list(filter(has_a_value_for_each, self._requests)) if self.per_class else []

    @cached_property
    def _schema(self) -> dict[str, pl.DataType]:
        error_bound = {ERROR_BOUND: pl.Float64()} if self.with_error_bound else {}
        examples = ABOUT_EXAMPLES if self.plan.spec.weighs_examples else {}
        return LEADING | DETAILS | error_bound | ABOUT_METRIC | examples

    def table(self, slices: Slices) -> pl.LazyFrame:
        """The keys of the slices, then the columns of the estimates table."""
        spec, schema = self.plan.spec, self._schema
        if self.per_class:
            gathered, schema = slices.gather_dense(), {"class": classes_of(spec).dtype} | schema
        else:
            gathered = slices.gather()
            if any(self.plan.by_metric[r.name].needs_classes(r, spec) for r in self._requests):
                # Three classes are enough to tell whether there are more than two.
                gathered = slices.with_classes(gathered, most=3)
        if self.confidence is not None:
            if any(request.record.interval in ("dirichlet", "bin-resampling") for request in self._requests):
                gathered = slices.with_count(gathered)
            if spec.cluster is not None:
                gathered = with_shared_clusters(slices, gathered)
        if self.plan.bootstraps:
            gathered = slices.within_draws(gathered, self.plan.require_few_draws)
        if len(self._requests) < len(self.metrics):
            gathered = with_expression_values(gathered, self.source, slices, self.metrics)
        table = slices.map(self.rows, schema, gathered, self.seed)
        if not self.plan.reads_background:
            return table

        def with_background(_: object) -> pl.DataFrame:
            numbered, background = self._background(slices, gathered)
            return collect(slices.map(replace(self, background=background).rows, schema, numbered, self.seed))

        return deferred(with_background, table.collect_schema())

    def _background(self, slices: Slices, gathered: pl.LazyFrame) -> tuple[pl.LazyFrame, Background]:
        """All cells of each model and fold, and the slices with the number of the part that they lie in."""
        spec, request = slices.spec, next(each for each in self._requests if each.record.reads_background)
        whole = slices.cells if slices.distinct_cells is None else slices.distinct_cells
        keys = self.plan.slice_columns(spec.folds)
        # Polars panics on a plan that ends in a cache, so this step is needed even if it drops nothing.
        cells = collect(whole.select(map(column_named, [*keys, *slices.value_columns])))
        # The first part is empty, for a model that has no rows.
        parts = [cells.clear(), *(cells.partition_by(keys) if keys else [cells])]
        if keys:
            numbers = cells.select(keys).unique(maintain_order=True).with_row_index(_PART, 1).lazy()
            gathered = gathered.join(numbers, on=keys, how="left", nulls_equal=True, maintain_order="left")
        gathered = gathered.with_columns(pl.col(_PART).fill_null(0) if keys else pl.lit(1).alias(_PART))
        samples = [Slices(spec, part.lazy(), []).whole(self.seed).read_by(request) for part in parts]
        return gathered, Background(samples, cast(ScoreCounts, self.plan.by_metric[request.name]).points_of)

    def rows(self, sample: Sample, table: pl.DataFrame) -> GroupResults:
        """The kernel: the result rows for a chunk of slices, whose per-slice columns are in `table`."""
        n_slices = table["n_slices"][0] if "n_slices" in table.columns else 0
        n_slices *= len(sample.classes) if self.per_class else 1
        shared = shares_clusters(table) if self.plan.spec.cluster else np.zeros(table.height, np.bool_)
        overall = {
            name: self._slice_columns(request, sample.read_by(request), table, n_slices, shared)
            if isinstance(request, MetricRequest)
            else self._expression_columns(request, sample.read_by(request), table, f"value{index}")
            for index, (name, request) in enumerate(self.metrics.items())
            if not any(request is each for each in self.of_each_class)
        }
        if not self.per_class:
            return stack_metrics(sample.n_slices, overall, self._schema), len(overall)
        tables = [self._numbered_rows(sample.n_slices, overall)] if overall else []
        supports = support_cells(request.record for request in self.of_each_class)
        reads_tn = any(tn for *_, tn in supports)
        by_clusters = has_cluster_counts(sample, reads_tn=reads_tn)
        by_rows = needs_rows_against_rest(sample) and not by_clusters
        of_counts = partial(clusters_against_rest, reads_tn=reads_tn) if by_clusters else counts_against_rest
        samples = {request.name: sample.read_by(request) for request in self.of_each_class}
        blocks = class_blocks(sample) if by_rows else [range(len(sample.classes))]
        for classes in filter(None, blocks):
            rests = {
                own: rows_against_rest(own, classes) if by_rows else of_counts(own)
                for own in set(samples.values())
            }
            each = {}
            for request in self.of_each_class:
                own = samples[request.name]
                columns = self._metric_columns(request, rests[own], n_slices, np.repeat(shared, len(classes)))
                counts = {
                    name: np.repeat(values, len(classes)) for name, values in count_columns(own).items()
                }
                entries = np.arange(sample.n_slices)[:, None] * len(sample.classes) + np.array(classes)
                notes = with_losses(cast(Notes, columns["note"]), request, [own], entries.ravel())
                each[request.name] = columns | counts | {"note": notes}
            rows = self._numbered_rows(sample.n_slices * len(classes), each)
            names = sample.classes.gather(rows["slice"] % len(classes) + classes.start)
            tables.append(rows.with_columns(pl.col("slice") // len(classes), names.alias("class")))
        blank = pl.DataFrame(schema={"slice": pl.Int64(), "class": sample.classes.dtype} | self._schema)
        stacked = pl.concat([blank, *tables], how="diagonal").sort("slice", maintain_order=True)
        return stacked, len(overall) + len(sample.classes) * len(self.of_each_class)

    def _numbered_rows(self, n_slices: int, metrics: dict[str, Columns]) -> pl.DataFrame:
        """`stack_metrics`, with the index of each row's slice as `slice`."""
        table = stack_metrics(n_slices, metrics, self._schema)
        return table.with_columns(slice=pl.int_range(pl.len()) // len(metrics))

    def _expression_columns(self, expr: pl.Expr, sample: Sample, table: pl.DataFrame, column: str) -> Columns:
        require_even_examples(expr, sample)
        notes, value = Notes(sample.n_slices), table[column].to_numpy()
        left_out = table[f"{column} nulls"].fill_null(0.0).to_numpy()
        if others := other_models(expr, self.plan.spec):
            is_other = table[MODEL].is_in(others).to_numpy()
            notes.add(Note.OTHER_MODEL, is_other)
            value = np.where(is_other, np.nan, value)
        notes.add(Note.NO_NUMBER, np.isnan(value))
        if sample.spec.weight is not None:
            notes.add(Note.UNWEIGHTED_EXPRESSION)
        if self.confidence is not None:
            notes.add(Note.PLAIN_EXPRESSION)
        return {
            **common_columns(sample, self.confidence, None),
            **count_columns(sample, left_out),
            "support": sample.n - left_out,
            "value": value,
            "note": notes,
            ERROR_BOUND: np.where(np.isnan(value), np.nan, 0.0),
        }

    def _slice_columns(
        self, request: MetricRequest, sample: Sample, table: pl.DataFrame, n_slices: int, shared: Flags
    ) -> Columns:
        """A metric's columns. One that reads the background still counts only the slice's own rows."""
        if self.background is None or not request.record.reads_background:
            columns = self._metric_columns(request, sample, n_slices, shared)
        else:
            inside = cast(BackgroundAuc, request.record).inside
            mixed = self.background.against(sample, table[_PART].cast(pl.Int64).to_numpy(), inside=inside)
            as_auc = replace(request, record=replace(ROC_AUC, undefined=request.record.undefined))
            tp, fp, fn, tn = sample.four_counts()[0]
            own = count_columns(sample) | {"support": tp + fn if inside else fp + tn}
            columns = self._metric_columns(as_auc, mixed, n_slices, shared) | own
        if sample.table["true"].has_nulls():
            columns["note"] = with_losses(cast(Notes, columns["note"]), request, [sample])
        return columns

    def _metric_columns(
        self, request: MetricRequest, sample: Sample, n_slices: int, shared: Flags
    ) -> Columns:
        estimate = self.plan.estimate(request, sample)
        columns, notes = value_columns(request, sample, estimate, self.confidence)
        if self.confidence is None:
            return columns
        limit = limits.RESAMPLED_SLICES
        if estimate.method and estimate.method.is_resampled and n_slices > limit.value:
            notes.add(Note.TOO_MANY_SLICES, True, f"{n_slices:,}", f"{limit.value:,}", limit.how_to_raise)
            return columns
        return columns | interval_columns(estimate, sample.design, self.confidence, notes, shared)


def estimates_plan(
    source: Source,
    spec: EvalSpec,
    metrics: Metrics,
    confidence: float | None,
    seed: int,
    *,
    per_class: bool = False,
    exact: bool | None = None,
) -> pl.LazyFrame:
    """The plan of `evaluate`, for a spec and metrics that are already resolved."""
    level, seed = confidence_level(confidence), whole_number("seed", seed, 0)
    # With folds, the interval comes from their values, and not from the rows of each.
    level_of_rows = None if spec.folds else level
    plan = plan_metrics(source, spec, metrics, exact=exact, with_variance=level_of_rows is not None)
    estimator = Estimator(
        source=source,
        metrics=metrics,
        plan=plan,
        per_class=per_class,
        confidence=level_of_rows,
        seed=seed,
        with_error_bound=plan.is_binned or exact is False,
    )
    if per_class and not estimator.of_each_class:
        raise ValueError(
            Problem(
                f"{arg('per_class')} is set, but no metric has a value for each class",
                "add one such as 'recall'",
            )
        )
    of_each = {request.name: request for request in estimator.of_each_class}
    if per_class and not plan.serves_each_class(of_each):

        def of_call(metrics: Metrics, own: EvalSpec) -> pl.LazyFrame:
            is_exact = exact if spec.task == "binary" else True
            call = plan_metrics(source, own, metrics, exact=is_exact, with_variance=level_of_rows is not None)
            return source.by_slice(
                call, replace(estimator, metrics=metrics, plan=call, per_class=False).table
            )

        others = {name: request for name, request in metrics.items() if name not in of_each}
        overall = of_call(others, spec) if others else None
        table = class_by_class(source, spec, partial(of_call, dict(of_each)), "metric", overall)
    else:
        table = source.by_slice(plan, estimator.table)
    return over_folds(table, source, spec, metrics, level) if spec.folds else table


@frame_function
def evaluate(
    frame: object,
    y_true: IntoColumn | None = None,
    *,
    y_pred: IntoModels | None = None,
    y_score: IntoModels | None = None,
    threshold: IntoThreshold = None,
    value: IntoModels | None = None,
    proxy: IntoModels | None = None,
    metrics: IntoMetrics = None,
    by: By = None,
    folds: IntoColumns | None = None,
    task: Task | None = None,
    per_class: bool = False,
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
    exact: bool | None = None,
) -> Frame:
    """Compute metrics, with confidence intervals, for a whole table or for each slice of it.

    Parameters
    ----------
    frame
        The data: a Polars, pandas, Arrow, DuckDB, Spark or Ibis table, a dict of arrays, or a `Summary`.
    y_true
        The column of true labels or numbers, as a name or an expression. For multilabel data, it is a List of
        labels, or an Array or a Struct of 0/1 indicators.
    y_pred
        The column of predicted labels or numbers. For several models, pass a list of columns or a mapping of
        model name to column.
    y_score
        The column of scores or probabilities, with one number in each row or one for each class. For several
        models, pass a list of columns or a mapping of model name to column.
    threshold
        A score at or above the threshold is a positive prediction. Pass a number, an expression, a mapping of
        model name to number, or the result of `choose_threshold`.
    value
        A column that already holds a result for each row, such as 1 for a correct answer. It replaces
        `y_true` and the predictions. For several models, pass a list of columns or a mapping of model name to
        column.
    proxy
        A cheap stand-in for `value` that every row has, such as a judge's score, or one for each model. The
        mean over all rows is then estimated from the few that have a `value`, by prediction-powered inference
        (PPI++). Those must be a random sample of their slice. `support` counts them, and no row is missing.
    metrics
        The metrics to compute: names such as "recall", results of `pe.metric`, metrics that you have defined,
        or aggregating Polars expressions, which get no interval. The default is a standard set for the task,
        or "mean" with `value`.
    by
        The columns or expressions to group the rows by. Each group is called a slice. Use `grouping_sets` or
        `cube` for several groupings at once.
    folds
        The column that holds each row's cross-validation fold, or the columns of the repeat and the fold.
        Values are then means over the folds, and the uncertainty allows for the overlap of the training sets.
    task
        "binary", "multiclass", "multilabel" or "regression". By default it is inferred from the column types
        and the other arguments. Set it when these are ambiguous, as integers can be classes or amounts.
        Multilabel scores without a `threshold` need "multilabel".
    per_class
        Compute the metrics for each class against the rest, and add the column `class`.
    pos_label
        The label of the positive class, or a list of labels that all count as positive. It is not needed for
        Booleans or 0/1 labels.
    average
        How to average a per-class metric, such as recall, over the classes: "macro", "micro", "weighted", or
        "samples" for multilabel data, as in scikit-learn.
    labels
        All class labels, in order. With a score for each class, this is the order of the scores.
    zero_division
        The value to use where a metric is undefined. By default the value is null.
    from_logits
        Whether the scores are logits instead of probabilities.
    sample_weight
        The column that holds each row's weight.
    weight_kind
        What the weights mean. With "sampling", each row is one observation, however large its weight. With
        "frequency", a row stands for as many observations as its weight.
    cluster
        A column that marks groups of dependent rows, such as a patient id. The intervals allow for the
        dependence within each group.
    strata
        The columns that the sample was stratified by. The intervals then take the number of rows, or of
        clusters, in each stratum as fixed. Pass the sampling weights as `sample_weight`.
    on
        The columns that identify an example with several rows, such as a problem with several attempts in
        `pass_at_k`. Each example counts once, however many rows it has, and is a cluster unless `cluster`
        names a larger group.
    confidence
        The confidence level of the intervals, or None to compute no intervals.
    seed
        The random seed for methods that resample the data.
    exact
        Whether ranking metrics such as ROC AUC use every distinct score (True) or narrow bins of scores
        (False). By default they are exact in Polars, and binned for other engines and summaries. An engine
        ranks a slice again without bins if they are too coarse for it.

    Returns
    -------
    DataFrame or LazyFrame
        One row for each slice and metric. The first columns identify the slice and, if there are several, the
        `model`. Then come `metric`, `value`, `low` and `high` (the confidence interval), `n` (the rows used),
        `n_missing` (the rows left out for a null in a column that the metric reads), `support` (the rows that
        the metric rests on, such as the positives for recall), `std_error`, `confidence`, `interval_method`
        and `note` (a caution, or why the value is null). With binned scores, `error_bound` is the most that
        binning can have changed the value, and the interval includes it. Last come `metric_direction` (which
        values are better), and `metric_min` and `metric_max` (the metric's range). With `on`, `n_examples`
        and `missing_share` then give the number of examples and the share of them that is missing.

        The result is a LazyFrame if `frame` is one.

    Raises
    ------
    ValueError
        If a column is missing, an option is invalid, or a metric needs a column or an option that was not
        given.
    TypeError
        If an argument or a column has the wrong type.
    DataError
        If the data holds a value that cannot be evaluated, such as a NaN score. A lazy result raises this
        when it is collected.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1, 1, 1, 0], "s": [0.9, 0.8, 0.6, 0.7]})
    >>> estimates = pe.evaluate(frame, "y", y_score="s", threshold=0.5, metrics=["recall"])
    >>> estimates.select("metric", "value", "low", "high", "support").rows()
    [('recall', 1.0, 0.4385..., 1.0, 3)]
    """
    arguments = Arguments(
        y_true=y_true,
        y_pred=y_pred,
        y_score=y_score,
        threshold=threshold,
        value=value,
        proxy=proxy,
        by=by,
        folds=folds,
        pos_label=pos_label,
        labels=labels,
        from_logits=from_logits,
        sample_weight=sample_weight,
        weight_kind=weight_kind,
        cluster=cluster,
        strata=strata,
        on=on,
    )
    asked = list(parse_metrics(metrics).values())
    source = open_source(frame, arguments, asked)
    spec = source.resolve(arguments, [*RESERVED, "class"] if per_class else RESERVED)
    spec, resolved = source.resolve_metrics(
        spec, asked or None, task, average, zero_division, per_class=per_class
    )
    return source.result(
        estimates_plan(source, spec, resolved, confidence, seed, per_class=per_class, exact=exact)
    )
