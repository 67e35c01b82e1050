"""`calibration_table`: predicted probabilities against observed rates, bin by bin."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal, get_args

import numpy as np
import polars as pl

from polars_eval.core.arithmetic import ratio, share
from polars_eval.core.columns import Column, IntoColumn
from polars_eval.core.frames import Frame, frame_function
from polars_eval.core.groups import GroupResults
from polars_eval.core.labels import Label, PosLabel
from polars_eval.core.options import confidence_level, require_choice
from polars_eval.core.slices import By
from polars_eval.engine import open_source
from polars_eval.engine.plan import curve_counts, make_plan
from polars_eval.engine.refusals import FEATURES
from polars_eval.engine.sliced_cells import Slices
from polars_eval.inference.intervals import critical_value, wilson
from polars_eval.inference.shares import Share
from polars_eval.inputs.scores import OneScore
from polars_eval.metrics.probability.calibration import bin_edges
from polars_eval.metrics.records import lookup
from polars_eval.spec.arguments import Arguments, IntoModels, WeightKind
from polars_eval.spec.tasks import decide_task, with_task
from polars_eval.statistics.counts.confusion_counts import ConfusionCounts
from polars_eval.statistics.moments.calibration_bins import CalibrationBins
from polars_eval.statistics.ranking.score_counts import ScoreCounts
from polars_eval.statistics.sample import Sample

Strategy = Literal["uniform", "quantile", "isotonic"]

_RATES = ("mean_score", "positive_rate", "low", "high")
# For each bin: the weight of its positives and negatives, their `sum_w2`, and the weighted sum of its scores.
_SUMS = ("pos", "neg", "pos_w2", "neg_w2", "sum_score")
_SIZE = pl.col("pos") + pl.col("neg")


def _of_top_class(slices: Slices) -> Slices:
    """With a score for each class, the same slices for the event that the class with the highest is right."""
    cells = slices.cells.with_columns(true=pl.col("true") == pl.col("pred")).drop("pred")
    if "score" in cells.collect_schema():
        cells = cells.with_columns(pl.col("score").list.max().cast(pl.Float64))
    return Slices(replace(slices.spec, task="binary"), cells, slices.keys)


def _fixed_bins(sample: Sample, bins: CalibrationBins) -> pl.DataFrame:
    """The cells in bins with fixed edges. They hold the sum of outcome minus probability."""
    outcome, weight, sum_w2 = sample.column("true"), sample.weight, sample.sum_w2
    return sample.cells.select(
        "slice",
        bin=bins.column("bin"),
        pos=weight * outcome,
        neg=weight * ~outcome,
        pos_w2=sum_w2 * outcome,
        neg_w2=sum_w2 * ~outcome,
        sum_score=weight * outcome - sample.column(bins.column("sum_x")),
    )


def _sorted_bins(sample: Sample, scores: ScoreCounts, bins: int | None) -> pl.DataFrame:
    """The points in `bins` bins of equal size or, for None, in the steps of an isotonic regression."""
    are_logits = sample.spec.options.from_logits and not sample.spec.models[0].has_class_scores
    score = OneScore(pl.lit(None), Column(pl.col("score"), pl.Float64(), "score"), are_logits)
    ascending = scores.points(sample).table.with_columns(sum_score=score.probability * _SIZE).reverse()
    return _isotonic_parts(ascending) if bins is None else ascending.with_columns(bin=_quantile_bin(bins))


def _quantile_bin(bins: int) -> pl.Expr:
    """Each point's bin, with edges at NumPy's percentiles. Equal scores stay in one bin."""
    below = _SIZE.cum_sum() - _SIZE
    span = _SIZE.sum() - _SIZE.min().clip(upper_bound=1)
    return (share(below * bins, span).ceil() - 1).fill_null(0).clip(0, bins - 1).over("slice")


def _isotonic_parts(points: pl.DataFrame) -> pl.DataFrame:
    from scipy.optimize import isotonic_regression

    # Shifting each slice's rates above those of the slice before lets a single fit handle all slices.
    size = points.select(_SIZE).to_series().to_numpy()
    shifted = points["pos"].to_numpy() / size + 2.0 * points["slice"].rle_id().to_numpy()
    starts = isotonic_regression(shifted, weights=size).blocks if points.height else np.zeros(1, np.int64)
    steps = points.with_columns(bin=np.repeat(np.arange(len(starts) - 1), np.diff(starts)))
    # The fit can leave neighbouring blocks whose rates differ only by rounding, so those are merged.
    rises = ratio(pl.col("pos"), _SIZE).diff() > 1e-12
    return _sum_by_bin(steps).with_columns(bin=rises.fill_null(False).cum_sum().over("slice"))


def _sum_by_bin(parts: pl.DataFrame) -> pl.DataFrame:
    return parts.group_by("slice", "bin").agg(pl.sum(*_SUMS)).filter(_SIZE > 0).sort("slice", "bin")


def _rates(bins: pl.DataFrame, confidence: float | None) -> pl.DataFrame:
    """The summed bins with their size and `_RATES`."""
    *counts, sum_score = bins.select(_SUMS).to_numpy().T
    rate = Share(*counts)
    bounds = wilson(rate.value, rate.trials, critical_value(confidence)) if confidence else (None, None)
    columns = ((sum_score / rate.total).clip(0, 1), rate.value, *bounds)
    return bins.with_columns(n=rate.total, **dict(zip(_RATES, columns, strict=True)))


@frame_function
def calibration_table(
    frame: object,
    y_true: IntoColumn | None = None,
    y_score: IntoModels | None = None,
    *,
    by: By = None,
    bins: int | Sequence[float] = 10,
    strategy: Strategy = "uniform",
    pos_label: PosLabel = None,
    labels: Sequence[Label] | None = None,
    from_logits: bool = False,
    sample_weight: IntoColumn | None = None,
    weight_kind: WeightKind = "sampling",
    confidence: float | None = 0.95,
) -> Frame:
    """The mean probability against the observed rate, in each bin of probabilities that holds rows.

    Parameters
    ----------
    frame
        The data: a Polars, pandas, Arrow, DuckDB, Spark or Ibis table, a dict of arrays, or a `Summary`.
    y_true
        The column of true labels, as a name or an expression.
    y_score
        The column of predicted probabilities. For several models, pass a list of columns or a mapping of
        model name to column. With a probability for each class, the highest one is compared with how often
        that class is correct.
    by
        The columns or expressions to group the rows by. Each group is called a slice. Use `grouping_sets` or
        `cube` for several groupings at once.
    bins
        The number of bins, or all their edges in increasing order, such as `[0, 0.05, 0.2, 1]`. A bin
        includes its upper edge, and the first bin also includes its lower edge.
    strategy
        How to place a number of bins. "uniform" gives them equal widths and "quantile" equal sizes.
        "isotonic" uses the steps of an isotonic regression, and ignores the number.
    pos_label
        The label of the positive class, or a list of labels that all count as positive. It is not needed for
        Booleans or 0/1 labels.
    labels
        All class labels, in order. With a score for each class, this is the order of the scores.
    from_logits
        Whether the scores are logits instead of probabilities.
    sample_weight
        The column that holds each row's weight.
    weight_kind
        What the weights mean. With "sampling", each row is one observation, however large its weight. With
        "frequency", a row stands for as many observations as its weight.
    confidence
        The confidence level of the intervals, or None to compute no intervals.

    Returns
    -------
    DataFrame or LazyFrame
        One row for each bin that is not empty. The first columns identify the slice and, if there are
        several, the `model`. Then come `bin` (numbered from 0, which has the lowest scores), `n` (the rows
        in the bin), `mean_score`, `positive_rate`, and `low` and `high` (the Wilson interval of the positive
        rate).

        The result is a LazyFrame if `frame` is one.

    Raises
    ------
    ValueError
        If a column is missing, an option is invalid, or a `Summary` is used with anything but uniform bins.
    TypeError
        If an argument or a column has the wrong type.
    DataError
        If the data holds a value that cannot be evaluated, such as a NaN score or one outside the edges of
        `bins`. A lazy result raises this when it is collected.

    Examples
    --------
    >>> table = pe.calibration_table({"y": [0, 0, 1, 0], "s": [0.25, 0.25, 0.75, 0.75]}, "y", "s", bins=2)
    >>> table.select("bin", "n", "mean_score", "positive_rate").rows()
    [(0, 2, 0.25, 0.0), (1, 2, 0.75, 0.5)]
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
    )
    require_choice("strategy", strategy, get_args(Strategy))
    edges = bin_edges(bins) if isinstance(bins, Iterable) and not isinstance(bins, str) else None
    if edges and strategy != "uniform":
        raise ValueError(f"`bins` lists edges, but `strategy={strategy!r}` sets its own; drop one of them")
    level = confidence_level(confidence)
    metric = lookup("calibration_error", bins=len(edges) - 1 if edges else bins)
    source = open_source(frame, arguments)
    spec = source.resolve(arguments, ["bin", "n", *_RATES])
    spec.require_scores("`calibration_table`")
    spec = with_task(spec, decide_task(spec, [], None, by_class=False))
    fixed = replace(CalibrationBins.of(metric, with_variance=False), edges=edges)
    scores = [] if strategy == "uniform" else [curve_counts(source, exact=True)]
    subject = "a list of `bins`" if edges else f"`strategy={strategy!r}`"
    features = [FEATURES["calibration_bins"].of(subject)] if scores or edges else []

    count = metric.options["bins"] if strategy == "quantile" else None
    schema = pl.Schema({"bin": pl.Int64(), "n": spec.count_dtype} | dict.fromkeys(_RATES, pl.Float64()))

    def of_slices(sample: Sample, _: pl.DataFrame) -> GroupResults:
        sums = _sum_by_bin(_sorted_bins(sample, scores[0], count) if scores else _fixed_bins(sample, fixed))
        return _rates(sums, level).cast(schema), np.bincount(sums["slice"], minlength=sample.n_slices)

    def table(slices: Slices) -> pl.LazyFrame:
        return (_of_top_class(slices) if spec.scores_each_class else slices).map(of_slices, schema)

    statistics, fix = [ConfusionCounts(), fixed, *scores], "use uniform bins, slice by fewer keys"
    return source.result(source.by_slice(make_plan(source, spec, statistics, features, fix=fix), table))
