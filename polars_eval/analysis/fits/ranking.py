"""Ranking metrics of one score, from each slice's curve: exact, through score bins, or from blocks."""

from dataclasses import replace

import numpy as np
import polars as pl

from polars_eval.analysis.fits.curves import CURVE, CURVE_BY_POINT, Curves
from polars_eval.analysis.fits.fit import Fit, Noise
from polars_eval.analysis.fits.limits import RANKING_LIMITS
from polars_eval.core.arithmetic import ratio
from polars_eval.metrics.curve import Curve, RankingMetric
from polars_eval.stats.intervals import Bounds, Floats
from polars_eval.summary.blocks import pair_blocks
from polars_eval.summary.points import with_running_counts
from polars_eval.summary.sample import Sample, quotient

_SIDES = ("pos", "neg")


def class_sizes(sample: Sample) -> tuple[Floats, Floats]:
    """For the positives and the negatives of each slice, their effective number and a row's usual weight."""
    _, weight, spread = sample.four_counts
    weight, spread = weight[:2] + weight[2:], spread[:2] + spread[2:]
    return quotient(weight**2, spread), quotient(spread, weight)


def _from_points(metric: RankingMetric, curves: Curves, spread: bool) -> dict[str, Floats]:
    """The value, and each class's part of the variance."""
    sample, layout = curves.sample, curves.short
    bound = {} if curves.exact else {"error_bound": metric.error_bound(CURVE, pl.col("mixed"))}
    found = sample.aggregate(layout.table, value=metric.formula(CURVE), **bound)
    if not spread:
        return found | dict.fromkeys(_SIDES, found["value"] * np.nan)
    influences = zip(_SIDES, metric.influence(CURVE_BY_POINT, pl.col("value")), strict=True)
    parts = {side: (pl.col(f"{side}_spread") * influence**2).sum() for side, influence in influences}
    return found | sample.aggregate(layout.beside(value=found["value"]), **parts)


def _block_curve(weighing: str) -> Curve:
    """Each block as one point, at the mean placement of its rows under a weighing: "" or "_spread"."""

    def placement(running: str, counted: str, own: str) -> pl.Expr:
        inside = ratio(pl.col(f"{own}{weighing}_above"), pl.col(f"{own}{weighing}"))
        return pl.col(running) - pl.col(counted) + inside.fill_null(0.0)

    tp, fp = placement("tp", "pos", "neg"), placement("fp", "neg", "pos")
    return Curve(pl.col("pos"), tp, fp, tp, fp, pl.col("tp").last(), pl.col("fp").last())


def _from_blocks(metric: RankingMetric, sample: Sample) -> dict[str, Floats]:
    """The variance is that between the blocks plus that inside them."""
    value, pairs = metric.formula(_block_curve("")), pl.col("tp").last() * pl.col("fp").last()
    parts = {}
    for side, influence in zip(_SIDES, metric.influence(_block_curve("_spread"), value), strict=True):
        spread, above = pl.col(f"{side}_spread"), pl.col(f"{side}_spread_above")
        squares = pl.col(f"{side}_spread_above2")
        # What is left of tied scores is rounding.
        inside = squares - ratio(above**2, spread)
        inside = pl.when(inside > 1e-12 * squares).then(inside)
        parts[side] = (spread * influence**2).sum() + inside.sum() / pairs**2
    return sample.aggregate(with_running_counts(pair_blocks(sample), sample.size), value=value, **parts)


def _with_unseen_negative(metric: RankingMetric, curves: Curves, weight: Floats) -> Floats:
    """The value if a negative of this weight outscored every row."""
    extra = pl.col("extra")
    fp, fp_above, negatives = CURVE.fp + extra, CURVE.fp_above + extra, CURVE.negatives + extra.first()
    shifted = metric.formula(replace(CURVE, fp=fp, fp_above=fp_above, negatives=negatives))
    return curves.sample.aggregate(curves.short.beside(extra=weight), value=shifted)["value"]


def fit_ranking(
    metric: RankingMetric, curves: Curves, *, spread: bool, sized_as: Sample | None = None
) -> Fit:
    """`sized_as` is the sample whose classes give the degrees of freedom, if not the curves' own."""
    sample = curves.sample
    in_blocks = curves.exact and not sample.coded.tally.held
    found = _from_blocks(metric, sample) if in_blocks else _from_points(metric, curves, spread)
    value, (sizes, usual_weights) = found["value"], class_sizes(sized_as or sample)
    # Each class's variance is estimated about its own mean, which costs a degree of freedom.
    unbiased = np.where(sizes > 1 + 1e-9, sizes / (sizes - 1), np.nan)
    parts = np.where(np.isnan(sizes), 0.0, np.stack([found[side] for side in _SIDES]) * unbiased)

    def influence() -> Floats:
        both = zip(_SIDES, metric.influence(CURVE_BY_POINT, pl.col("value")), strict=True)
        of_points = curves.full.beside(value=value).select(u.over("slice").alias(side) for side, u in both)
        side = np.where(sample.row_column("true"), 0, 1)
        scale = np.sqrt(np.nan_to_num(unbiased, nan=1.0))[side, sample.row_slices]
        of_rows: Floats = scale * of_points.to_numpy()[curves.points.point_of_row(), side]
        return of_rows

    # Where negatives were downsampled, the few that outscore the best positives are seldom drawn, and a
    # sample without them shows no sign of it. The share of concordant pairs hardly depends on them.
    heavier = np.nan_to_num(usual_weights[1] - usual_weights[0]).clip(0)
    unseen_loss = None
    if heavier.any() and sample.wants_spread and not (metric.counts_pairs or sized_as):
        unseen_loss = value - _with_unseen_negative(metric, curves, heavier)

    def limits(noise: Noise) -> Bounds:
        low, high = RANKING_LIMITS[metric.interval](value, noise)
        return (low if unseen_loss is None else value - np.hypot(value - low, unseen_loss)), high

    return Fit(
        value=value,
        variance=parts.sum(0),
        support=sample.counted,
        size=np.fmin(*sizes),
        range=metric.range,
        method=metric.interval,
        limits=limits,
        influence=influence,
        behind=lambda: [sample.row_column("true"), ~sample.row_column("true")],
        hidden_variance=0.0 if unseen_loss is None else (unseen_loss / 2) ** 2,
        error_bound=found.get("error_bound"),
    )
