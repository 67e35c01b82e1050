"""Metrics of two classes, from each slice's four counts."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import polars as pl

from polars_eval.analysis.fits.fit import STEP, Fit, Noise, evaluate_formula, slope
from polars_eval.analysis.fits.limits import wilson_limits
from polars_eval.metrics.confusion import CELLS, CountMetric, Counts, Formula
from polars_eval.stats import resampling
from polars_eval.stats.intervals import Bounds, Floats
from polars_eval.summary.sample import Sample, cell_index, quotient

_SAME_TRUTH = [2, 3, 0, 1]
# The counts as they are, then each cell a step up, then each a step down.
_NUDGES = 1 + STEP * np.concatenate([np.zeros((1, 4)), np.eye(4), -np.eye(4)])


@lru_cache(maxsize=256)
def _expression(formula: Formula) -> pl.Expr:
    return formula(Counts.from_columns())


def _apply(formula: Formula, counts: Floats) -> Floats:
    """A formula over counts whose first axis is the four cells."""
    return evaluate_formula(_expression(formula), **dict(zip(CELLS, counts, strict=True)))


@lru_cache(maxsize=256)
def _of_single_rows(formula: Formula) -> Floats:
    return _apply(formula, np.eye(4))


def _usual_weights(weight: Floats, spread: Floats) -> Floats:
    """The weight of a row in each cell. An empty cell borrows it from its true class, or else from all."""
    own, of_class = (
        quotient(spread, weight),
        quotient(spread + spread[_SAME_TRUTH], weight + weight[_SAME_TRUTH]),
    )
    return np.where(
        weight > 0, own, np.where(np.isnan(of_class), quotient(spread.sum(0), weight.sum(0)), of_class)
    )


def _dirichlet_limits(metric: CountMetric, weight: Floats, unit: Floats, noise: Noise) -> Bounds:
    """Quantiles of the formula over draws of the cells' shares, from their effective counts plus a half."""
    table = np.nan_to_num(np.vstack([weight / unit / noise.inflation + 0.5, unit, noise.z]).T, nan=1.0)
    distinct, place = (
        np.unique(table, axis=0, return_inverse=True) if len(table) > 100 else (table, np.arange(len(table)))
    )
    low, high = np.empty(len(distinct)), np.empty(len(distinct))
    for batch in resampling.batches(len(distinct), len(CELLS)):
        shapes, units, z = distinct[batch, :4], distinct[batch, 4:8], distinct[batch, 8]
        draws = resampling.gamma_draws(shapes, noise.seed) * units.T[:, :, None]
        low[batch], high[batch] = resampling.tail_quantiles(_apply(metric.formula, draws), z)
    return low[place.ravel()], high[place.ravel()]


def fit_counts(metric: CountMetric, sample: Sample) -> Fit:
    rows, weight, spread = sample.four_counts
    nudged = _apply(metric.formula, _NUDGES.T[:, :, None] * weight[:, None, :])
    value, gradient = nudged[0], slope(nudged[1:5], nudged[5:], weight)
    in_support = _of_single_rows(metric.support) > 0
    unit, mass = _usual_weights(weight, spread), weight[in_support].sum(0)
    is_share = metric.interval == "wilson" and metric.through is None
    if metric.interval == "wilson":
        # Where a share is 0 or 1, what matters is the weight of the rows that were not seen.
        unseen = np.where(weight > 0, quotient(spread[in_support].sum(0), mass), unit)
        size = mass / unseen[in_support].max(0)
    else:
        by_class = quotient(spread[:2] + spread[2:], (weight[:2] + weight[2:]) ** 2)
        size = np.minimum(
            quotient(np.isfinite(by_class).sum(0) ** 2.0, np.nansum(by_class, 0)), sample.effective_size
        )
    exactly_binomial = is_share and not sample.has_sampling_weights
    variance = value * (1 - value) / size if exactly_binomial else (spread * gradient**2).sum(0)

    def row_cells() -> np.ndarray:
        return cell_index(sample.rows)

    fit = Fit(
        value=value,
        variance=variance,
        support=rows[in_support].sum(0),
        size=size,
        range=metric.range,
        method=metric.interval,
        limits=None,
        influence=lambda: gradient[row_cells(), sample.row_slices],
        behind=lambda: [in_support[row_cells()]],
    )
    if metric.interval is None:
        return fit
    if metric.through is not None:
        base, link = fit_counts(metric.through[0], sample), metric.through[1]

        def limits(noise: Noise) -> Bounds:
            low, high = wilson_limits(
                base.value, noise._replace(std_error=np.sqrt(base.variance * noise.inflation))
            )
            return link(low), link(high)

        return replace(fit, limits=limits)
    if not is_share:
        return replace(
            fit, limits=lambda noise: _dirichlet_limits(metric, weight, unit, noise), is_resampled=True
        )
    same_rows_for_any_model = bool((in_support == in_support[_SAME_TRUTH]).all())
    hits = (lambda: _of_single_rows(metric.formula)[row_cells()]) if same_rows_for_any_model else None
    return replace(fit, limits=lambda noise: wilson_limits(value, noise), hits=hits)
