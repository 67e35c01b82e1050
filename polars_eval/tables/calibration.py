"""Claimed probabilities against observed rates, bin by bin."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
import polars as pl

from polars_eval.core.arithmetic import ratio, share
from polars_eval.core.columns import Column, IntoColumn
from polars_eval.core.errors import require_choice
from polars_eval.core.frames import Frame, frame_function, result_like
from polars_eval.core.labels import Label, PosLabel
from polars_eval.core.options import confidence_level
from polars_eval.core.slices import By
from polars_eval.metrics.calibration import CalibrationMetric
from polars_eval.metrics.records import lookup
from polars_eval.metrics.scored import OneScore
from polars_eval.stats.intervals import critical_value, weighted_trials, wilson
from polars_eval.summary.classes import class_dtype
from polars_eval.summary.data import Data
from polars_eval.summary.inputs import Arguments, IntoModels, WeightKind
from polars_eval.summary.points import binned_points, exact_points, score_points, with_increments
from polars_eval.summary.rows import Needs, loss_name
from polars_eval.summary.sample import Sample, quotient
from polars_eval.summary.tally import Hold
from polars_eval.summary.tasks import decide_task
from polars_eval.tables.columns import count_dtype

Strategy = Literal["uniform", "quantile", "isotonic"]

_SUMS = ("pos", "neg", "pos_spread", "neg_spread", "claimed")
_SIZE = pl.col("pos") + pl.col("neg")


def _uniform_parts(sample: Sample, loss: str) -> pl.DataFrame:
    """The stored loss is outcome minus probability, so the summed probability follows from it."""
    has_one_score = sample.cells.schema["true"] == pl.Boolean
    came_true = pl.col("true") if has_one_score else pl.col("true") == pl.col("pred")
    weight, spread = pl.col("weight"), pl.col("spread")
    return sample.cells.select(
        "slice",
        bin=pl.col(f"{loss}:bin"),
        pos=weight * came_true,
        neg=weight * ~came_true,
        pos_spread=spread * came_true,
        neg_spread=spread * ~came_true,
        claimed=weight * came_true - pl.col(f"{loss}:sum_x"),
    )


def _distinct_scores(sample: Sample) -> pl.DataFrame:
    """One row for each distinct probability in each slice, rising."""
    inputs, probability = sample.coded.inputs, pl.col("score")
    if inputs.models[0].has_class_scores:
        rows, weights = sample.rows, (sample.row_column("weight"), sample.row_column("spread"))
        top, right = rows["score"].list.max().cast(pl.Float64), rows["true"] == rows["pred"]
        points = score_points(sample.row_slices, sample.size, top.to_numpy(), right.to_numpy(), weights).table
    else:
        points = exact_points(sample).table if sample.coded.tally.held else binned_points(sample)
        score = Column(pl.col("score"), pl.Float64(), "score")
        probability = OneScore(pl.lit(None), score, inputs.reading.from_logits).probability
    falling = with_increments(points.lazy()).with_columns(claimed=probability * _SIZE)
    return falling.reverse().collect()


def _quantile_bin(bins: int) -> pl.Expr:
    """Bins as NumPy's percentiles cut them, with every tie in one bin."""
    below = _SIZE.cum_sum() - _SIZE
    span = _SIZE.sum() - _SIZE.min().clip(upper_bound=1)
    return (share(below * bins, span).ceil() - 1).fill_null(0).clip(0, bins - 1).over("slice")


def _isotonic_parts(points: pl.DataFrame) -> pl.DataFrame:
    from scipy.optimize import isotonic_regression

    # Lifting each slice above the one before lets one fit serve them all.
    size = points.select(_SIZE).to_series().to_numpy()
    lifted = points["pos"].to_numpy() / size + 2.0 * points["slice"].rle_id().to_numpy()
    starts = isotonic_regression(lifted, weights=size).blocks if points.height else np.zeros(1, np.int64)
    blocks = _summed(points.with_columns(bin=np.repeat(np.arange(len(starts) - 1), np.diff(starts))))
    # The fit can leave neighbouring blocks whose rates differ by rounding alone.
    rises = ratio(pl.col("pos"), _SIZE).diff() > 1e-12
    return blocks.with_columns(bin=rises.fill_null(False).cum_sum().over("slice"))


def _summed(parts: pl.DataFrame) -> pl.DataFrame:
    return parts.group_by("slice", "bin").agg(pl.col(_SUMS).sum()).filter(_SIZE > 0).sort("slice", "bin")


def _with_rates(bins: pl.DataFrame, confidence: float | None) -> pl.DataFrame:
    table = bins.with_columns(
        n=_SIZE,
        mean_score=ratio(pl.col("claimed"), _SIZE).clip(0, 1),
        positive_rate=ratio(pl.col("pos"), _SIZE),
    )
    if confidence is None:
        return table.with_columns(low=None, high=None)
    rate, size = table["positive_rate"].to_numpy(), table["n"].to_numpy()
    pos_spread, neg_spread = table["pos_spread"].to_numpy(), table["neg_spread"].to_numpy()
    variance = (pos_spread * (1 - rate) ** 2 + neg_spread * rate**2) / size**2
    trials = weighted_trials(rate, variance, quotient(size**2, pos_spread + neg_spread))
    low, high = wilson(rate, trials, critical_value(confidence))
    return table.with_columns(low=low, high=high)


@frame_function
def calibration_table(
    frame: object,
    y_true: IntoColumn | None = None,
    y_score: IntoModels | None = None,
    *,
    by: By = None,
    bins: int = 10,
    strategy: Strategy = "uniform",
    pos_label: PosLabel = None,
    labels: Sequence[Label] | None = None,
    from_logits: bool = False,
    sample_weight: IntoColumn | None = None,
    weight_kind: WeightKind = "sampling",
    confidence: float | None = 0.95,
) -> Frame:
    """The keys, then `bin n mean_score positive_rate low high`, for each bin that holds rows.

    `low` and `high` are Wilson's interval for the positive rate. Bins are of equal width ("uniform"), of
    equal size ("quantile"), or the steps of the best rising fit ("isotonic", which ignores `bins`). For class
    scores, the highest probability is set against how often that class is right.

    >>> table = pe.calibration_table({"y": [0, 0, 1, 0], "s": [0.25, 0.25, 0.75, 0.75]}, "y", "s", bins=2)
    >>> table.select("bin", "n", "mean_score", "positive_rate").rows()
    [(0, 2, 0.25, 0.0), (1, 2, 0.75, 0.5)]
    """
    require_choice("strategy", strategy, get_args(Strategy))
    level, metric = confidence_level(confidence), lookup("calibration_error", bins=bins)
    assert isinstance(metric, CalibrationMetric)
    floats = dict.fromkeys(["mean_score", "positive_rate", "low", "high"], pl.Float64())
    arguments = Arguments(
        y_true, None, y_score, None, by, pos_label, labels, from_logits, sample_weight, weight_kind
    )
    data = Data.of(frame, arguments, ["bin", "n", *floats])
    data.require_scores("`calibration_table`")
    task = decide_task(data.inputs, [], None, by_class=False)
    class_dtype(data.inputs, task)  # Refuses labels of the wrong type before any row is read.
    sorts = strategy != "uniform"
    if sorts and data.summary is not None:
        data.refuse_without_rows(f"`strategy={strategy!r}`", "use uniform bins")

    def table(sample: Sample) -> pl.DataFrame:
        if strategy == "uniform":
            parts = _uniform_parts(sample, loss_name(metric))
        elif strategy == "quantile":
            parts = _distinct_scores(sample).with_columns(bin=_quantile_bin(metric.bins))
        else:
            parts = _isotonic_parts(_distinct_scores(sample))
        return _with_rates(_summed(parts), level)

    needs = Needs(
        task,
        {loss_name(metric): metric},
        score_bin=(lambda score: score.expr) if sorts and not data.has_rows else None,
        spread=False,
        too_large_fix="use uniform bins, slice by fewer keys",
    )
    schema = data.key_schema() | {"bin": pl.Int64(), "n": count_dtype(data.inputs)} | floats
    hold: Hold = "always" if sorts else "never"
    return result_like(frame, lambda: data.by_slice(data.read(needs, hold), table), schema)
