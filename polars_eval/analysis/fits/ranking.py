"""Ranking metrics, from each slice's curve: exact, through score bins, or from blocks of pairs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from polars_eval.analysis.fits.fit import Fit, Noise
from polars_eval.analysis.fits.limits import wilson_limits, with_one_more_row
from polars_eval.core.arithmetic import ratio
from polars_eval.metrics.curve import Curve, RankingMetric
from polars_eval.metrics.curve_rows import Contests
from polars_eval.stats import intervals
from polars_eval.stats.intervals import Bounds, Floats
from polars_eval.summary.blocks import pair_blocks
from polars_eval.summary.class_counts import OneAgainstRest
from polars_eval.summary.points import Points, binned_points, exact_points, with_running_counts
from polars_eval.summary.sample import Sample, quotient

_CURVE = Curve.from_cumulative(pl.col("tp"), pl.col("fp"))


def _delong_logit(value: Floats, noise: Noise) -> Bounds:
    """A separated sample has no variance. That of any AUC is at most a share's over the smaller class."""
    varies = (noise.std_error > 0) & (value > 0) & (value < 1)
    usual, otherwise = (
        intervals.on_logit_scale(value, noise.std_error, noise.z),
        intervals.wilson(value, noise.size, noise.z),
    )
    return np.where(varies, usual[0], otherwise[0]), np.where(varies, usual[1], otherwise[1])


def _linearised_wilson(value: Floats, noise: Noise) -> Bounds:
    return wilson_limits(value, with_one_more_row(noise))


def _best_threshold(value: Floats, noise: Noise) -> Bounds:
    """The best of many noisy gaps is too high, by about the standard error to the power 4/3."""
    noise = with_one_more_row(noise)
    low, high = wilson_limits(value, noise, (-1.0, 1.0))
    return low - noise.std_error ** (4 / 3), high


_METHODS: dict[str | None, Callable[[Floats, Noise], Bounds]] = {
    "delong-logit": _delong_logit,
    "linearised-wilson": _linearised_wilson,
    "best-threshold": _best_threshold,
}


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


def _from_points(metric: RankingMetric, curves: Curves, spread: bool) -> dict[str, Floats]:
    """The value, and each class's part of the variance."""
    sample, table = curves.sample, curves.table
    bound = {} if curves.exact else {"error_bound": metric.error_bound(_CURVE, pl.col("mixed"))}
    found = sample.aggregate(table, value=metric.formula(_CURVE), **bound)
    if not spread:
        return found | dict.fromkeys(("pos", "neg"), found["value"] * np.nan)
    spreads = (
        [pl.col("pos_spread"), pl.col("neg_spread")]
        if "pos" in table.columns
        else [_CURVE.tp - _CURVE.tp_above, _CURVE.fp - _CURVE.fp_above]
    )
    influences = metric.influence(_CURVE, pl.lit(pl.Series(found["value"])).gather(pl.col("slice").first()))
    parts = {name: (s * u**2).sum() for name, s, u in zip(("pos", "neg"), spreads, influences, strict=True)}
    return found | sample.aggregate(table, **parts)


def _from_blocks(metric: RankingMetric, sample: Sample) -> dict[str, Floats]:
    """Each block stands as one point at its rows' mean placement, and adds their spread around it."""

    def curve(weighing: str) -> Curve:
        tp, fp = (
            pl.col(running)
            - pl.col(other)
            + ratio(pl.col(f"{own}{weighing}_above"), pl.col(f"{own}{weighing}")).fill_null(0.0)
            for running, other, own in (("tp", "pos", "neg"), ("fp", "neg", "pos"))
        )
        return Curve(pl.col("pos"), tp, fp, tp, fp, pl.col("tp").last(), pl.col("fp").last())

    value, pairs = metric.formula(curve("")), pl.col("tp").last() * pl.col("fp").last()
    parts = {}
    for name, influence in zip(("pos", "neg"), metric.influence(curve("_spread"), value), strict=True):
        spread, above = pl.col(f"{name}_spread"), pl.col(f"{name}_spread_above")
        inside = (pl.col(f"{name}_spread_above2") - ratio(above**2, spread)).clip(lower_bound=0)
        parts[name] = (spread * influence**2).sum() + inside.sum() / pairs**2
    return sample.aggregate(with_running_counts(pair_blocks(sample), sample.size), value=value, **parts)


def _fit_one_score(metric: RankingMetric, curves: Curves, spread: bool) -> Fit:
    sample = curves.sample
    in_blocks = curves.exact and not sample.coded.tally.held
    found = _from_blocks(metric, sample) if in_blocks else _from_points(metric, curves, spread)
    value, (_, weight, spreads) = found["value"], sample.four_counts
    sizes = quotient((weight[:2] + weight[2:]) ** 2, spreads[:2] + spreads[2:])
    # Each class's variance is estimated about its own mean, which costs a degree of freedom.
    unbiased = np.where(sizes > 1 + 1e-9, sizes / np.maximum(sizes - 1, 1e-9), np.nan)
    parts = np.where(np.isnan(sizes), 0.0, np.stack([found["pos"], found["neg"]]) * unbiased)

    def influence() -> Floats:
        known = pl.lit(pl.Series(value)).gather(pl.col("slice").first())
        both = [u.over("slice").alias(str(side)) for side, u in enumerate(metric.influence(_CURVE, known))]
        of_points, side = curves.table.select(both).to_numpy(), np.where(sample.row_column("true"), 0, 1)
        return (
            np.sqrt(np.nan_to_num(unbiased, nan=1.0))[side, sample.row_slices]
            * of_points[curves.points.point_of_row(), side]
        )

    return Fit(
        value=value,
        variance=parts.sum(0),
        support=sample.counted,
        size=np.fmin(*sizes),
        range=metric.range,
        method=metric.interval,
        limits=lambda noise: _METHODS[metric.interval](value, noise),
        influence=influence,
        behind=lambda: [sample.row_column("true"), ~sample.row_column("true")],
        error_bound=found.get("error_bound"),
    )


def _contest_curves(curves: Curves, contests: Contests) -> tuple[Curves, Floats]:
    """The curves of every contest, and the factor on the weight of each of their rows."""
    whole, rest = curves.sample, curves.one_against_rest.sample
    assert isinstance(rest, OneAgainstRest)
    if contests.average == "micro":
        return Curves(rest.pooled(), exact=True), np.ones(rest.rows.height)
    if contests.multi_class == "ovr":
        return curves.one_against_rest, np.ones(rest.rows.height)
    class_sizes = rest.four_counts[1][[0, 2]].sum(0)
    own = np.repeat(class_sizes[whole.row_slices * rest.width + whole.row_column("true")], rest.width)
    sizes = rest.rows.select("true", own=own, scored=class_sizes[rest.row_slices])
    factor = (
        sizes.select(contests.row_factor(pl.col("true"), pl.col("own"), pl.col("scored")))
        .to_series()
        .to_numpy()
    )
    return Curves(rest.reweighted(factor), exact=True), factor


def _fit_class_scores(metric: RankingMetric, contests: Contests, curves: Curves) -> Fit:
    """The mean of one contest for each class. A row takes part in all of them, so its influences add."""
    sample = curves.sample
    each, factor = _contest_curves(curves, contests)
    fit, weight = _fit_one_score(metric, each, spread=False), each.sample.four_counts[1]
    importance = contests.contest_weight(pl.col("pos"), pl.col("neg"))
    sides = pl.DataFrame({"pos": weight[0] + weight[2], "neg": weight[1] + weight[3]})
    counts = (
        np.ones(len(fit.value)) if importance is None else sides.select(importance).to_series().to_numpy()
    )
    counts = np.where(np.isnan(fit.value), 0.0, counts).reshape(sample.size, -1 if sample.size else 0)
    values = np.nan_to_num(fit.value).reshape(counts.shape)
    value, shares = (
        quotient((counts * values).sum(1), counts.sum(1)),
        quotient(counts, counts.sum(1, keepdims=True)),
    )

    def influence() -> Floats:
        width, own = len(sample.coded.coding.classes), sample.row_column("true")
        summed = (
            (np.nan_to_num(fit.influence()) * factor * shares.ravel()[each.sample.row_slices])
            .reshape(-1, width)
            .sum(1)
        )
        if contests.multi_class == "ovo":
            # Scaling one class's weights changes no pair's AUC.
            group, weights = sample.row_slices * width + own, sample.row_column("weight")
            return summed - quotient(np.bincount(group, summed * weights), np.bincount(group, weights))[group]
        if contests.average == "weighted":
            summed += (values[sample.row_slices, own] - value[sample.row_slices]) / counts.sum(1)[
                sample.row_slices
            ]
        return summed

    variance = (
        sample.row_total(influence() ** 2 * sample.row_column("spread"))
        if sample.wants_spread
        else value * np.nan
    )
    size = np.minimum(
        quotient(np.ones(sample.size), np.nansum(shares**2 / fit.size.reshape(counts.shape), 1)) / 2,
        sample.effective_size,
    )
    method = _METHODS[metric.interval]
    return replace(
        fit,
        value=value,
        variance=variance,
        support=sample.counted,
        size=size,
        influence=influence,
        behind=None,
        limits=lambda noise: method(value, noise),
    )


def fit_ranking(metric: RankingMetric, contests: Contests, curves: Curves) -> Fit:
    if curves.sample.cells.schema["true"] == pl.Boolean:
        return _fit_one_score(metric, curves, curves.sample.wants_spread)
    return _fit_class_scores(metric, contests, curves)
