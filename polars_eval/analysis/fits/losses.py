"""Metrics of a loss on each row, from its sums about a centre."""

from dataclasses import replace
from math import comb

import numpy as np
import polars as pl

from polars_eval.analysis.fits.fit import Fit, Noise, evaluate_formula, of_slice
from polars_eval.analysis.fits.limits import mean_limits, share_limits
from polars_eval.core.columns import Column
from polars_eval.metrics.regression import explained, weighted_quantile
from polars_eval.metrics.row_loss import LossMetric, ScoreMetric
from polars_eval.metrics.scored import OneScore
from polars_eval.stats import intervals
from polars_eval.stats.intervals import Bounds, Floats
from polars_eval.summary.rows import loss_name
from polars_eval.summary.sample import Sample, quotient


class Moments:
    """The sums that each cell holds of one loss. Those that it does not hold read as NaN."""

    def __init__(self, metric: LossMetric, sample: Sample) -> None:
        self.name, self._sample = loss_name(metric), sample
        self.weight = sample.total("weight")

    def part(self, name: str) -> Floats:
        column, cells = f"{self.name}:{name}", self._sample.cells
        absent = 0.0 if name == "centre" else np.nan
        return cells[column].to_numpy() if column in cells.columns else np.full(cells.height, absent)

    def mean(self, part: str, centre: Floats | float) -> Floats:
        """Each slice's weighted mean of what the cells hold as distances from their `centre`."""
        return quotient(
            self._sample.total(self.part(part) + self._sample.column("weight") * centre), self.weight
        )

    def about(self, sums: list[Floats], shift: Floats) -> Floats:
        """Given each cell's sums of d⁰, d¹, ... up to dⁿ, each slice's sum of (d + shift)ⁿ."""
        power = len(sums) - 1
        terms = [comb(power, k) * sums[k] * shift ** (power - k) for k in range(power + 1)]
        return self._sample.total(np.sum(terms, axis=0))


def _worst_loss(metric: LossMetric, sample: Sample) -> float:
    """The loss of a wholly wrong probability, which is less than that of class scores or logits."""
    inputs = sample.coded.inputs
    one_probability = not (inputs.reading.from_logits or inputs.models[0].has_class_scores)
    if not (isinstance(metric, ScoreMetric) and metric.of_one and one_probability):
        return metric.range[1]
    wrong = OneScore(pl.lit(True), Column(pl.lit(0.0), pl.Float64(), ""), are_logits=False)
    return float(pl.select(metric.of_one(wrong)).item())


def _base(metric: LossMetric, sample: Sample, value: Floats) -> Fit:
    return Fit(
        value=value,
        variance=value * np.nan,
        support=sample.counted,
        size=sample.effective_size,
        range=metric.range,
        method=metric.interval,
        limits=None,
        influence=lambda: np.full(sample.rows.height, np.nan),
    )


def _unbiased(size: Floats) -> Floats:
    return np.where(size > 1 + 1e-9, size / np.maximum(size - 1, 1e-9), 1.0)


def _dof(size: Floats) -> Floats:
    """A single row shows no spread, and its interval does not use one."""
    return np.where(size > 1 + 1e-9, np.maximum(size - 1, 1.0), np.inf)


def _fit_mean(metric: LossMetric, sample: Sample) -> Fit:
    moments, size = Moments(metric, sample), sample.effective_size
    centre = moments.part("centre")
    mean = np.clip(moments.mean("sum_x", centre), *metric.range)
    mean[sample.total(np.nan_to_num(moments.part("undefined"))) > 0] = np.nan
    sums = [sample.column("spread"), moments.part("spread_x"), moments.part("spread_xx")]
    squares = moments.about(sums, centre - mean[sample.cell_slices])
    # What is left of equal losses is rounding.
    squares = np.where(squares < 1e-13 * sample.total(sums[2]), 0.0, squares)
    is_share = metric.interval == "wilson"
    correction = 1.0 if is_share else _unbiased(size)
    variance, value = correction * quotient(squares, moments.weight**2), metric.link(mean)
    steepness = np.where(
        mean == 0, 1.0, quotient(metric.link(mean * (1 + 1e-6)) - metric.link(mean * (1 - 1e-6)), 2e-6 * mean)
    )
    steepness = np.where(value == mean, np.round(steepness, 6), steepness)

    def influence() -> Floats:
        distance: Floats = sample.coded.row_losses(moments.name) - mean[sample.row_slices]
        scale: Floats = np.sqrt(correction) * steepness / moments.weight
        return distance * scale[sample.row_slices]

    def limits(noise: Noise) -> Bounds:
        method = intervals.symmetric if metric.interval == "t" else intervals.gamma
        ends = (metric.range[0], _worst_loss(metric, sample))
        low, high = mean_limits(method, mean, noise._replace(std_error=noise.std_error / steepness), ends)
        return metric.link(low), metric.link(np.minimum(high, ends[1]))

    fit = replace(_base(metric, sample, value), variance=variance * steepness**2, influence=influence)
    if is_share:
        return replace(
            fit,
            limits=lambda noise: share_limits(value, noise),
            hits=lambda: sample.coded.row_losses(moments.name),
        )
    return replace(fit, limits=limits, dof=_dof(size))


def _fit_explained(metric: LossMetric, sample: Sample) -> Fit:
    """R² is 1 less a ratio of two means. A row's influence is its x - ratio · (y - mean y)²."""
    moments, size, spread = Moments(metric, sample), sample.effective_size, sample.column("spread")
    part, centre = moments.part, moments.part("centre")
    true_mean, mean_loss = moments.mean("sum_y", centre), moments.mean("sum_x", 0.0)
    shift = centre - true_mean[sample.cell_slices]
    true_variance = quotient(
        moments.about([sample.column("weight"), part("sum_y"), part("sum_yy")], shift), moments.weight
    )
    extremes = sample.aggregate(
        sample.cells, lowest=pl.col(f"{moments.name}:low").min(), highest=pl.col(f"{moments.name}:high").max()
    )
    columns = {"mean_loss": mean_loss, "variance": true_variance, **extremes}
    value = evaluate_formula(explained(*(pl.col(name).fill_nan(None) for name in columns)), **columns)
    unexplained = mean_loss / np.where(np.isnan(value), np.nan, true_variance)
    cross = moments.about([part("spread_x"), part("spread_xy"), part("spread_xyy")], shift)
    fourth = moments.about([spread, *(part("spread_" + "y" * power) for power in range(1, 5))], shift)
    squares = np.maximum(
        sample.total(part("spread_xx")) - 2 * unexplained * cross + unexplained**2 * fourth, 0.0
    )
    scale = np.sqrt(_unbiased(size)) / (true_variance * moments.weight)

    def influence() -> Floats:
        of_row, losses = sample.row_slices, sample.coded.row_losses
        distance = losses(moments.name, "_truth") - true_mean[of_row]
        found: Floats = (unexplained[of_row] * distance**2 - losses(moments.name)) * scale[of_row]
        return found

    def limits(noise: Noise) -> Bounds:
        low, high = mean_limits(intervals.on_log_scale, unexplained, noise, (0.0, np.inf))
        return 1 - high, 1 - low

    return replace(
        _base(metric, sample, value),
        variance=squares * scale**2,
        influence=influence,
        limits=limits,
        dof=_dof(size),
    )


def _fit_median(metric: LossMetric, sample: Sample) -> Fit:
    """Woodruff's interval: that of the share of rows below the median, read back through the losses."""
    size, losses = sample.effective_size, sample.coded.row_losses(loss_name(metric))
    table = pl.DataFrame({"slice": sample.row_slices, "loss": losses, "weight": sample.row_column("weight")})
    table, loss = table.sort("loss"), pl.col("loss")

    def quantiles(arm: Floats) -> Bounds:
        levels = {"low": np.maximum(0.5 - arm, 0.0), "high": np.minimum(0.5 + arm, 1.0)}
        found = sample.aggregate(
            table,
            **{name: weighted_quantile(loss, pl.col("weight"), of_slice(at)) for name, at in levels.items()},
        )
        return found["low"], found["high"]

    value = sample.aggregate(table, value=weighted_quantile(loss, pl.col("weight"), 0.5))["value"]
    if not sample.wants_spread:
        return _base(metric, sample, value)
    usual_arm = np.minimum(size**-0.5, 0.5)
    lower, upper = quantiles(usual_arm)
    sparsity = (upper - lower) / (2 * usual_arm)

    def limits(noise: Noise) -> Bounds:
        arm = noise.z * np.sqrt(0.25 * noise.inflation / size)
        low, high = quantiles(arm)
        # Tied losses can fill the whole interval; it then reaches to the next larger one.
        following = sample.aggregate(table, next=loss.filter(loss > of_slice(high)).min())["next"]
        high = np.where(low == high, np.nan_to_num(following, nan=metric.range[1], posinf=np.inf), high)
        return np.where(arm >= 0.5, metric.range[0], low), np.where(arm >= 0.5, metric.range[1], high)

    def influence() -> Floats:
        of_row, weight = sample.row_slices, sample.total("weight")
        above = losses > value[of_row]
        share_above = sample.row_total(above * sample.row_column("weight")) / weight
        found: Floats = (above - share_above[of_row]) * (sparsity / weight)[of_row]
        return found

    return replace(
        _base(metric, sample, value), variance=0.25 * sparsity**2 / size, influence=influence, limits=limits
    )


def _fit_max(metric: LossMetric, sample: Sample) -> Fit:
    return _base(
        metric,
        sample,
        sample.aggregate(sample.cells, value=pl.col(f"{loss_name(metric)}:high").max())["value"],
    )


_REDUCTIONS = {"mean": _fit_mean, "explained": _fit_explained, "median": _fit_median, "max": _fit_max}


def fit_loss(metric: LossMetric, sample: Sample) -> Fit:
    return _REDUCTIONS[metric.reduction](metric, sample)
