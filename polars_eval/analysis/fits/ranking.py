"""Ranking metrics of one score, from each slice's curve: exact, through score bins, or from blocks."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from polars_eval.analysis.fits.fit import Fit, Noise, of_slice
from polars_eval.analysis.fits.limits import RANKING_LIMITS
from polars_eval.core.arithmetic import ratio
from polars_eval.metrics.curve import Curve, RankingMetric
from polars_eval.stats.intervals import Bounds, Floats
from polars_eval.summary.blocks import pair_blocks
from polars_eval.summary.class_counts import OneAgainstRest
from polars_eval.summary.points import Points, binned_points, exact_points, with_running_counts
from polars_eval.summary.sample import Sample, quotient

_CURVE = Curve.from_cumulative(pl.col("tp"), pl.col("fp"))
_SIDES = ("pos", "neg")


@dataclass(frozen=True, eq=False)
class Curves:
    """A sample's curves, made once for all its ranking metrics."""

    sample: Sample
    exact: bool

    @cached_property
    def points(self) -> Points:
        return exact_points(self.sample)

    @cached_property
    def table(self) -> pl.DataFrame:
        return self.points.table if self.exact else binned_points(self.sample)

    @cached_property
    def one_against_rest(self) -> "Curves":
        return Curves(OneAgainstRest(self.sample), exact=True)


def class_sizes(sample: Sample) -> tuple[Floats, Floats]:
    """For the positives and the negatives of each slice, their effective number and a row's usual weight."""
    _, weight, spread = sample.four_counts
    weight, spread = weight[:2] + weight[2:], spread[:2] + spread[2:]
    return quotient(weight**2, spread), quotient(spread, weight)


def _from_points(metric: RankingMetric, curves: Curves, spread: bool) -> dict[str, Floats]:
    """The value, and each class's part of the variance."""
    sample, table = curves.sample, curves.table
    bound = {} if curves.exact else {"error_bound": metric.error_bound(_CURVE, pl.col("mixed"))}
    found = sample.aggregate(table, value=metric.formula(_CURVE), **bound)
    if not spread:
        return found | dict.fromkeys(_SIDES, found["value"] * np.nan)
    counts = [_CURVE.tp - _CURVE.tp_above, _CURVE.fp - _CURVE.fp_above]
    spreads = [pl.col(f"{side}_spread") for side in _SIDES] if "pos" in table.columns else counts
    influences = metric.influence(_CURVE, of_slice(found["value"]))
    parts = {side: (s * u**2).sum() for side, s, u in zip(_SIDES, spreads, influences, strict=True)}
    return found | sample.aggregate(table, **parts)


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
        inside = (pl.col(f"{side}_spread_above2") - ratio(above**2, spread)).clip(lower_bound=0)
        parts[side] = (spread * influence**2).sum() + inside.sum() / pairs**2
    return sample.aggregate(with_running_counts(pair_blocks(sample), sample.size), value=value, **parts)


def _with_unseen_negative(metric: RankingMetric, curves: Curves, weight: Floats) -> Floats:
    """The value if a negative of this weight outscored every row."""
    extra = of_slice(weight)
    shifted = replace(
        _CURVE, fp=_CURVE.fp + extra, fp_above=_CURVE.fp_above + extra, negatives=_CURVE.negatives + extra
    )
    return curves.sample.aggregate(curves.table, value=metric.formula(shifted))["value"]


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
        both = metric.influence(_CURVE, of_slice(value))
        of_points = curves.table.select(u.over("slice").alias(s) for s, u in zip(_SIDES, both, strict=True))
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
        unseen_loss=unseen_loss,
        error_bound=found.get("error_bound"),
    )
