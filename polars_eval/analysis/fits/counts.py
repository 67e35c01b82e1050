"""Metrics of two classes, from each slice's four counts."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import polars as pl

from polars_eval.analysis.fits.fit import STEP, Fit, Noise, evaluate_formula, slope
from polars_eval.analysis.fits.limits import share_limits
from polars_eval.metrics.confusion import CELLS, CountMetric, Counts, Formula
from polars_eval.stats import resampling
from polars_eval.stats.intervals import UNSEEN_ROWS, Bounds, Floats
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
    """The weight of a row of each cell's true class, or of any row where that class is absent."""
    of_class = quotient(spread + spread[_SAME_TRUTH], weight + weight[_SAME_TRUTH])
    return np.where(np.isnan(of_class), quotient(spread.sum(0), weight.sum(0)), of_class)


def _share_size(metric: CountMetric, value: Floats, weight: Floats, usual: Floats) -> Floats:
    """How many rows a share would hold if all weighed as much as those that its rarer side could get."""
    in_support, is_hit = _of_single_rows(metric.support) > 0, _of_single_rows(metric.formula) == 1
    sides = (in_support & is_hit, in_support & ~is_hit)
    hits, misses = (usual[side if side.any() else in_support].max(0) for side in sides)
    found: Floats = weight[in_support].sum(0) / np.where(value < 0.5, hits, misses)
    return found


def _balanced_size(weight: Floats, spread: Floats) -> Floats:
    """How many rows, split evenly between the classes that occur, would tell as much about each."""
    inverse_sizes = quotient(spread[:2] + spread[2:], (weight[:2] + weight[2:]) ** 2)
    return quotient(np.isfinite(inverse_sizes).sum(0) ** 2.0, np.nansum(inverse_sizes, 0))


def _dirichlet_limits(metric: CountMetric, weight: Floats, spread: Floats, noise: Noise) -> Bounds:
    """Quantiles of the formula over draws of the cells' shares, from their effective counts plus a half."""
    usual = _usual_weights(weight, spread)
    unit = np.fmax(
        quotient(spread, weight), (spread + UNSEEN_ROWS * usual**2) / (weight + UNSEEN_ROWS * usual)
    )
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
    is_share = metric.interval == "wilson" and metric.through is None
    base = None if metric.through is None else fit_counts(metric.through[0], sample)
    if is_share:
        size = _share_size(metric, value, weight, _usual_weights(weight, spread))
    else:
        size = base.size if base else np.minimum(_balanced_size(weight, spread), sample.effective_size)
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
    if base and metric.through:
        link = metric.through[1]

        def limits(noise: Noise) -> Bounds:
            of_base = noise._replace(std_error=np.sqrt(base.variance * noise.inflation))
            low, high = share_limits(base.value, of_base)
            return link(low), link(high)

        return replace(fit, limits=limits)
    if not is_share:
        return replace(
            fit, limits=lambda noise: _dirichlet_limits(metric, weight, spread, noise), is_resampled=True
        )
    same_rows_for_any_model = bool((in_support == in_support[_SAME_TRUTH]).all())
    hits = (lambda: _of_single_rows(metric.formula)[row_cells()]) if same_rows_for_any_model else None
    return replace(fit, limits=lambda noise: share_limits(value, noise), hits=hits)
