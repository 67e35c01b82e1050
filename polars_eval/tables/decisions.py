"""`decision_curve`: the net benefit of acting on a probability, at each threshold."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from scipy import special

from polars_eval.core.arrays import Floats, quotient
from polars_eval.core.columns import IntoColumn
from polars_eval.core.frames import Frame, frame_function
from polars_eval.core.groups import GroupResults
from polars_eval.core.labels import Label, PosLabel
from polars_eval.core.options import confidence_level, number
from polars_eval.core.slices import By
from polars_eval.engine import open_source
from polars_eval.engine.plan import make_plan
from polars_eval.engine.refusals import FEATURES
from polars_eval.engine.sliced_cells import Slices
from polars_eval.inference.design import design_effect
from polars_eval.inference.intervals import critical_value
from polars_eval.inference.shares import Share, net_share_bounds
from polars_eval.spec.arguments import Arguments, IntoColumns, IntoModels, WeightKind
from polars_eval.statistics.counts.confusion_counts import ConfusionCounts
from polars_eval.statistics.ranking.score_counts import ProbabilityCounts
from polars_eval.statistics.sample import Sample
from polars_eval.tables.blocks import in_blocks
from polars_eval.tables.design_steps import design_steps
from polars_eval.tables.grid import Grid, listed_thresholds
from polars_eval.tables.swept_scores import with_one_score

_SCHEMA = dict.fromkeys(("threshold", "net_benefit", "low", "high", "treat_all"), pl.Float64())


def _designed_critical_values(sample: Sample, grid: Grid, odds: Floats, confidence: float) -> Floats:
    """The critical value at each slice and threshold, scaled by the design effect of clusters and strata."""
    design, everyone = sample.design, [np.ones(len(sample.slices), np.bool_)]
    kish, dof = design.counts(everyone)
    of_slices = [kish, critical_value(confidence, dof), sample.n_effective, sample.total_weight]
    kish, student, n, total = np.repeat(of_slices, len(grid.thresholds), axis=1)
    tp, fp, *_ = grid.sums(sample, sample.weight)
    net = (tp - odds * fp) / total
    tp_w2, fp_w2, fn_w2, tn_w2 = grid.sums(sample, sample.sum_w2)
    independent = (tp_w2 * (1 - net) ** 2 + fp_w2 * (odds + net) ** 2 + (fn_w2 + tn_w2) * net**2) / total**2
    # The sum over units of (tp - odds * fp - net * n)², where 2 tp fp is (tp + fp)² - tp² - fp².
    tp2, fp2, *_ = grid.sums(sample, design_steps(sample, everyone, by_class=True)[0])
    squares, products = (grid.sums(sample, steps) for steps in design_steps(sample, everyone, by_class=False))
    of_benefit = tp2 + odds**2 * fp2 - odds * (squares[0] + squares[1] - tp2 - fp2)
    variance = of_benefit - 2 * net * (products[0] - odds * products[1]) + net**2 * products.sum(0)
    designed = design.at_least(np.maximum(variance, 0) / total**2, independent)
    return np.asarray(student * np.sqrt(design_effect(independent, designed, n, kish, 1)))


def _curves(sample: Sample, grid: Grid, risks: Floats, confidence: float | None) -> pl.DataFrame:
    """The rows of the decision curve for each slice."""
    thresholds = np.tile(risks, sample.n_slices)
    odds, weight = thresholds / (1 - thresholds), grid.sums(sample, sample.weight)
    sum_w2 = grid.sums(sample, sample.sum_w2) if sample.spec.has_sampling_weights else weight
    z = np.broadcast_to(critical_value(confidence or np.nan), odds.shape)
    if confidence is not None and not sample.design.is_simple:
        z = _designed_critical_values(sample, grid, odds, confidence)

    def net_benefit(block: slice) -> list[Floats]:
        (tp, fp, fn, tn), (tp_w2, fp_w2, fn_w2, tn_w2), cost = weight[:, block], sum_w2[:, block], odds[block]
        gains = Share(tp, fp + fn + tn, tp_w2, fp_w2 + fn_w2 + tn_w2)
        losses = Share(fp, tp + fn + tn, fp_w2, tp_w2 + fn_w2 + tn_w2)
        bounds = np.where(np.isnan(z[block]), np.nan, net_share_bounds(gains, losses, cost, z[block]))
        return [gains.value - cost * losses.value, *bounds, quotient(tp + fn - cost * (fp + tn), gains.total)]

    columns = [thresholds, *in_blocks(net_benefit, len(odds))]
    return pl.DataFrame(dict(zip(_SCHEMA, columns, strict=True)), nan_to_null=True)


@frame_function
def decision_curve(
    frame: object,
    y_true: IntoColumn | None = None,
    y_score: IntoModels | None = None,
    *,
    by: By = None,
    thresholds: Iterable[float] | None = None,
    pos_label: PosLabel = None,
    labels: Sequence[Label] | None = None,
    from_logits: bool = False,
    sample_weight: IntoColumn | None = None,
    weight_kind: WeightKind = "sampling",
    cluster: IntoColumn | None = None,
    strata: IntoColumns | None = None,
    confidence: float | None = 0.95,
) -> Frame:
    """The net benefit of treating every row whose probability reaches a threshold.

    Choosing the threshold t implies that the harm of one false positive equals the benefit of t / (1 - t)
    true positives, so the net benefit is `(tp - fp * t / (1 - t)) / n`. A model is useful where its net
    benefit is above both `treat_all` and 0, which is the net benefit of treating no one.

    Parameters
    ----------
    frame
        The data: a Polars, pandas, Arrow, DuckDB, Spark or Ibis table, or a dict of arrays.
    y_true
        The column of true labels, as a name or an expression.
    y_score
        The column of predicted probabilities. For several models, pass a list of columns or a mapping of
        model name to column. With a score for each class, `pos_label` must pick one class.
    by
        The columns or expressions to group the rows by. Each group is called a slice. Use `grouping_sets` or
        `cube` for several groupings at once.
    thresholds
        The probabilities at which to compute the net benefit, each at least 0 and below 1. The default is
        0.01 to 0.99 in steps of 0.01.
    pos_label
        The label of the positive class, or a list of labels that all count as positive. It is not needed for
        Booleans or 0/1 labels.
    labels
        All class labels, in order. With a score for each class, this is the order of the scores.
    from_logits
        Whether the scores are logits instead of probabilities. The thresholds are probabilities either way.
    sample_weight
        The column that holds each row's weight.
    weight_kind
        What the weights mean. With "sampling", each row is one observation, however large its weight. With
        "frequency", a row stands for as many observations as its weight.
    cluster
        A column that marks groups of dependent rows, such as a patient id. The intervals allow for the
        dependence within each group. This does not work on DuckDB, Spark or Ibis tables.
    strata
        The columns that the sample was stratified by. The intervals then take the number of rows, or of
        clusters, in each stratum as fixed. Pass the sampling weights as `sample_weight`.
    confidence
        The confidence level of the intervals, or None to compute no intervals. Each interval holds for its
        own threshold, not for the whole curve.

    Returns
    -------
    DataFrame or LazyFrame
        One row for each slice and threshold, in increasing order. The first columns identify the slice and,
        if there are several, the `model`. Then come `threshold`, `net_benefit`, `low` and `high` (the
        confidence interval) and `treat_all` (the net benefit of treating everyone).

        The result is a LazyFrame if `frame` is one.

    Raises
    ------
    ValueError
        If a column is missing, an option is invalid, or `frame` is a `Summary`.
    TypeError
        If an argument or a column has the wrong type.
    DataError
        If the data holds a value that cannot be evaluated, such as a NaN score. A lazy result raises this
        when it is collected.

    Examples
    --------
    >>> frame = {"y": [1, 0, 1, 0], "s": [0.9, 0.6, 0.3, 0.1]}
    >>> table = pe.decision_curve(frame, "y", "s", thresholds=[0.2, 0.5])
    >>> table.select("threshold", "net_benefit", "treat_all").rows()
    [(0.2, 0.4375, 0.375), (0.5, 0.0, 0.0)]
    """
    arguments = Arguments(
        y_true=y_true,
        y_score=y_score,
        by=by,
        pos_label=pos_label,
        labels=labels,
        from_logits=from_logits,
        sample_weight=sample_weight,
        weight_kind=weight_kind,
        cluster=cluster,
        strata=strata,
    )
    level = confidence_level(confidence)
    risks = listed_thresholds(np.arange(1, 100) / 100 if thresholds is None else thresholds)
    for risk in risks.tolist():
        number("thresholds", risk, 0, 1, ends="[)")
    source = open_source(frame, arguments)
    spec = with_one_score(source.resolve(arguments, _SCHEMA), "`decision_curve`")
    features = [FEATURES["decision_curve"]]
    if spec.cluster is not None and level is not None:
        clustered = FEATURES["clustered_curve"].of("`decision_curve`")
        features.append(replace(clustered, instead="pass `confidence=None` for the curve alone"))
    score = spec.require_scores("`decision_curve`")
    are_logits = spec.options.from_logits and not spec.models[0].has_class_scores
    grid = Grid(special.logit(risks) if are_logits else risks, score.dtype)

    def curves(sample: Sample, _: pl.DataFrame) -> GroupResults:
        return _curves(sample, grid, risks, level), len(risks)

    def table(slices: Slices) -> pl.LazyFrame:
        return slices.map(
            curves, _SCHEMA, slices.gather_with_size_check(lambda count, _: grid.require_room(count))
        )

    statistics = [ConfusionCounts(), ProbabilityCounts(binning=grid.bin)]
    return source.result(source.by_slice(make_plan(source, spec, statistics, features), table))
