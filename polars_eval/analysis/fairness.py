"""`fairness`: the widest gap between slices, in the rates of the fairness criteria or in any metrics."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, get_args

from polars_eval.analysis.evaluate import RESERVED, estimates_plan
from polars_eval.analysis.gap_missing import SIZE_COLUMNS
from polars_eval.analysis.widest_gaps import COLUMNS, UNKNOWN, Criteria, widest_gaps
from polars_eval.core.columns import IntoColumn, as_list, require_column
from polars_eval.core.frames import Frame, frame_function
from polars_eval.core.groups import gather_groups, map_groups
from polars_eval.core.labels import Label, PosLabel, Task
from polars_eval.core.options import confidence_level, require_choice, whole_number
from polars_eval.core.problems import Problem, arg
from polars_eval.core.slices import By, GroupingSets, refuse_reserved
from polars_eval.engine import open_source
from polars_eval.engine.source import Source
from polars_eval.inference.gaps import SIGNIFICANCE
from polars_eval.metrics.confusion import Average
from polars_eval.metrics.requests import IntoMetrics, MetricRequest, metric, parse_metrics
from polars_eval.results.columns import ERROR_BOUND
from polars_eval.results.estimate_table import SLICE_NAME, EstimateTable
from polars_eval.results.intervals import INTERVAL_COLUMNS
from polars_eval.spec.arguments import Arguments, IntoColumns, IntoModels, IntoThreshold, WeightKind
from polars_eval.spec.spec import EvalSpec

Favorable = Literal["positive", "negative"]

_CRITERIA: Criteria = {
    "demographic_parity": ("selection_rate",),
    "equal_opportunity": ("tpr",),
    "equalized_odds": ("tpr", "fpr"),
    "predictive_parity": ("precision",),
}
# What each rate becomes when the two classes swap places.
_SWAPPED = {"selection_rate": "rejection_rate", "tpr": "specificity", "fpr": "fnr", "precision": "npv"}
# What a limit on an audit can name.
IMPACT_RATIOS = ["selection_rate_ratio", "rejection_rate_ratio"]
AUDIT_METRICS = IMPACT_RATIOS + [f"{name}_{kind}" for name in _CRITERIA for kind in ("difference", "ratio")]


def _criteria(spec: EvalSpec, favorable: Favorable) -> tuple[Criteria, list[MetricRequest]]:
    """The criteria that the call's columns allow, and the rates that they compare."""
    criteria = _CRITERIA if spec.truth else {"demographic_parity": _CRITERIA["demographic_parity"]}
    names = dict.fromkeys(rate for rates in criteria.values() for rate in rates)
    return criteria, [
        metric(_SWAPPED[name] if favorable == "negative" else name, name=name) for name in names
    ]


def _resolve_within(source: Source, arguments: Arguments, within: Sequence[str]) -> EvalSpec:
    """The spec, in which each slicing starts with the columns of `within` that `by` does not have."""
    spec = source.resolve(arguments, RESERVED)
    slicings = spec.slicings
    added = [name for name in within if name not in slicings.keys]
    for name in added:
        require_column(name, "within", source.schema)
    if not set(slicings.keys) - set(within):
        raise ValueError(
            Problem(
                f"{arg('by')} has no key to compare",
                f"add one that is not in {arg('within')}, such as the protected attribute",
            )
        )
    if not added:
        return spec
    sets = tuple((*added, *map(slicings.entry, names)) for names in slicings.sets)
    return source.resolve(
        replace(arguments, by=GroupingSets(sets) if slicings.labelled else sets[0]), RESERVED
    )


@frame_function
def fairness(
    frame: object,
    y_true: IntoColumn | None = None,
    *,
    y_pred: IntoModels | None = None,
    y_score: IntoModels | None = None,
    threshold: IntoThreshold = None,
    value: IntoModels | None = None,
    metrics: IntoMetrics = None,
    by: By,
    within: str | Sequence[str] | None = None,
    min_size: int = 30,
    favorable: Favorable = "positive",
    task: Task | None = None,
    pos_label: PosLabel = None,
    average: Average | None = None,
    labels: Sequence[Label] | None = None,
    from_logits: bool = False,
    sample_weight: IntoColumn | None = None,
    weight_kind: WeightKind = "sampling",
    cluster: IntoColumn | None = None,
    strata: IntoColumns | None = None,
    on: IntoColumns | None = None,
    confidence: float | None = 0.95,
    seed: int = 0,
) -> Frame:
    """The widest gaps between the slices of `by`, in the usual fairness criteria or in any metrics.

    The criteria are demographic parity, equal opportunity, equalized odds and predictive parity. Each gap is
    reported as a `_difference` (the largest value minus the smallest) and a `_ratio` (the smallest divided by
    the largest). With many small slices the widest gap is mostly noise, so read `low` and `high`, which allow
    for picking the most extreme pair.

    Parameters
    ----------
    frame
        The data: a Polars, pandas, Arrow, DuckDB, Spark or Ibis table, a dict of arrays, or a `Summary`.
    y_true
        The column of true labels or numbers, as a name or an expression. Without it, demographic parity is
        the only criterion.
    y_pred
        The column of predicted labels or numbers. For several models, pass a list of columns or a mapping of
        model name to column.
    y_score
        The column of scores, which `threshold` turns into predictions. For several models, pass a list of
        columns or a mapping of model name to column.
    threshold
        A score at or above the threshold is a positive prediction. Pass a number, an expression, a mapping of
        model name to number, or the result of `choose_threshold`.
    value
        A column that already holds a result for each row, such as a rating. It replaces `y_true` and the
        predictions. For several models, pass a list of columns or a mapping of model name to column.
    metrics
        The metrics to compare in place of the criteria, as in `evaluate`. With `value`, `average` or a `task`
        other than "binary", the default is that of `evaluate`.
    by
        The columns or expressions that define the groups to compare, such as a protected attribute. A row
        with a null in any of them belongs to no group, and is counted in `n_unknown`.
    within
        Columns such as the month. Slices are compared separately for each of their values. They may also be
        in `by`, as an expression or a rolling window must be.
    min_size
        A slice with fewer rows is left out and listed in `note`, unless its value clearly differs from that
        of the other slices. A slice whose value is undefined is left out too.
    favorable
        The prediction that is good for a person: "positive" for a loan approval, "negative" for a risk score.
        With "negative", the two classes are swapped in both the truth and the predictions. It applies only to
        the criteria.
    task
        "binary", "multiclass", "multilabel" or "regression", if the columns leave it ambiguous.
    pos_label
        The label of the positive class, or a list of labels that all count as positive. It is not needed for
        Booleans or 0/1 labels.
    average
        How to average a per-class metric, such as recall, over the classes, as in `evaluate`.
    labels
        All class labels, in order. With a score for each class, this is the order of the scores.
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
        The columns that identify an example with several rows. Each example counts once.
    confidence
        The confidence level of the intervals, or None to compute no intervals.
    seed
        The random seed for methods that resample the data.

    Returns
    -------
    DataFrame or LazyFrame
        One row for each difference and ratio. Columns that are not compared, such as `within` and `model`,
        come first. Then come `metric`, `value`, `low` and `high` (the confidence interval), `low_slice` and
        `high_slice` (the slices with the lowest and highest value), `n` (the rows in the compared slices),
        `n_missing` (the rows of all groups that the criterion left out for a null), `n_unknown` (the rows of
        no group), `support` (the second largest `support` among the compared slices), `confidence`, `note`,
        `missing_share` and `n_comparisons` (the pairs of slices that the interval is corrected for). The
        share, which `check` judges, is over all groups, or that of one group which clearly lost more, or that
        of the rows of no group if they are the majority. A ratio is null if a slice's value is negative.

        The result is a LazyFrame if `frame` is one.

    Raises
    ------
    ValueError
        If a column is missing, an option is invalid, or `by` has no column that is not in `within`.
    TypeError
        If an argument or a column has the wrong type.
    DataError
        If the data holds a value that cannot be evaluated, such as a NaN score. A lazy result raises this
        when it is collected.

    Examples
    --------
    >>> frame = pl.DataFrame({"g": ["a", "a", "b", "b"], "p": [1, 1, 1, 0]})
    >>> gaps = pe.fairness(frame, y_pred="p", by="g", min_size=1)
    >>> gaps.select("metric", "value", "low_slice").rows()
    [('demographic_parity_difference', 0.5, 'b'), ('demographic_parity_ratio', 0.5, 'b')]
    """
    arguments = Arguments(
        y_true=y_true,
        y_pred=y_pred,
        y_score=y_score,
        threshold=threshold,
        value=value,
        by=by,
        pos_label=pos_label,
        labels=labels,
        from_logits=from_logits,
        sample_weight=sample_weight,
        weight_kind=weight_kind,
        cluster=cluster,
        on=on,
        strata=strata,
    )
    require_choice("favorable", favorable, get_args(Favorable))
    level, min_size = confidence_level(confidence), whole_number("min_size", min_size, 0)
    asked, held = list(parse_metrics(metrics).values()), [] if within is None else as_list(within)
    source = open_source(frame, arguments, [*asked, *held])
    spec = _resolve_within(source, arguments, held)
    if asked or average or spec.models[0].value or task not in (None, "binary"):
        if favorable == "negative":
            raise ValueError(
                Problem(
                    f"{arg('favorable')} applies to the fairness criteria, and not to other metrics",
                    "leave it out, and name the metric of the favorable outcome, such as 'rejection_rate'",
                )
            )
        spec, resolved = source.resolve_metrics(spec, asked or None, task, average)
        criteria: Criteria = {name: (name,) for name in resolved}
    else:
        criteria, rates = _criteria(spec, favorable)
        spec, resolved = source.resolve_metrics(spec, rates, "binary", None)
    # The test of a small slice reads its interval, even if the result is to have none.
    table = EstimateTable(estimates_plan(source, spec, resolved, level or 1 - SIGNIFICANCE, seed))
    used = table.used(key for key in spec.slicings.keys if key not in held)
    fixed = [key for key in table.keys if key not in used]
    refuse_reserved(fixed, COLUMNS)
    slices = table.rows.with_columns(table.is_null_slice(used).alias(UNKNOWN), table.slice_name(used))
    read = [*filter(table.has, (*INTERVAL_COLUMNS, *SIZE_COLUMNS, ERROR_BOUND, "note")), SLICE_NAME, UNKNOWN]
    gathered = gather_groups(slices.drop_nulls(SLICE_NAME), fixed, read, in_order=True)
    gaps = partial(widest_gaps, criteria=criteria, min_size=min_size, confidence=level)
    return source.result(map_groups(gathered, gaps, COLUMNS, keys=fixed, lists=read))
