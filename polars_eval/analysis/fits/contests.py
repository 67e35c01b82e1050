"""Ranking metrics of class scores: the mean of one contest for each class."""

from dataclasses import replace

import numpy as np
import polars as pl

from polars_eval.analysis.fits.curves import Curves
from polars_eval.analysis.fits.fit import Fit, evaluate_formula
from polars_eval.analysis.fits.limits import RANKING_LIMITS, with_one_more_row
from polars_eval.analysis.fits.ranking import fit_ranking
from polars_eval.metrics.curve import RankingMetric
from polars_eval.metrics.curve_rows import Contests
from polars_eval.stats.groups import sum_by
from polars_eval.stats.intervals import Floats
from polars_eval.summary.class_counts import OneAgainstRest
from polars_eval.summary.sample import Sample, quotient

# A rare class shows little of its spread. One more row of it would lose about this share of its pairs.
_SWAY_OF_A_ROW = 0.25


def _side_weights(sample: Sample) -> tuple[Floats, Floats]:
    tp, fp, fn, tn = sample.four_counts[1]
    return tp + fn, fp + tn


def _rival_factors(rest: OneAgainstRest, contests: Contests) -> Floats:
    """For one-against-one, what each row's weight is multiplied by in each contest."""
    whole, sizes = rest.whole, _side_weights(rest)[0]
    own = np.repeat(sizes[whole.row_slices * rest.width + whole.row_column("true")], rest.width)
    factor = contests.row_factor(pl.col("positive"), pl.col("own"), pl.col("scored"))
    return evaluate_formula(factor, positive=rest.row_column("true"), own=own, scored=sizes[rest.row_slices])


def fit_contests(metric: RankingMetric, contests: Contests, curves: Curves) -> Fit:
    sample, each = curves.sample, curves.one_against_rest
    rest, factor = each.sample, np.ones(1)
    assert isinstance(rest, OneAgainstRest)
    if contests.average == "micro":
        each = Curves(rest.pooled(), exact=True)
    elif contests.multi_class == "ovo":
        factor = _rival_factors(rest, contests)
        each = Curves(rest.reweighted(factor), exact=True)
    fit = fit_ranking(metric, each, spread=False, sized_as=rest if contests.multi_class == "ovo" else None)

    def by_slice(values: Floats) -> Floats:
        return values.reshape(sample.size, each.sample.size // max(sample.size, 1))

    importance = contests.contest_weight(pl.col("pos"), pl.col("neg"))
    positives, negatives = _side_weights(each.sample)
    counts = 1.0 if importance is None else evaluate_formula(importance, pos=positives, neg=negatives)
    counts, values = by_slice(np.where(np.isnan(fit.value), 0.0, counts)), by_slice(np.nan_to_num(fit.value))
    total = counts.sum(1)
    value, shares = quotient((counts * values).sum(1), total), quotient(counts, total[:, None])

    def influence() -> Floats:
        """A row takes part in every contest, so its influences add."""
        in_contests = np.nan_to_num(fit.influence()) * factor * shares.ravel()[each.sample.row_slices]
        summed: Floats = in_contests.reshape(-1, rest.width).sum(1)
        slices, own = sample.row_slices, sample.row_column("true")
        if contests.multi_class == "ovo":
            # Scaling one class's weights changes no pair's value.
            group, weights = slices * rest.width + own, sample.row_column("weight")
            summed -= (sum_by(group, summed * weights) / sum_by(group, weights))[group]
        elif contests.average == "weighted":
            summed += (values[slices, own] - value[slices]) / total[slices]
        return summed

    variance = value * np.nan
    if sample.wants_spread:
        variance = sample.row_total(influence() ** 2 * sample.row_column("spread"))
    # As with two classes, whose size is that of one, the contests are worth half of all their positives.
    size = quotient(np.full(sample.size, 0.5), np.nansum(shares**2 / by_slice(fit.size), 1))
    return replace(
        fit,
        value=value,
        variance=variance,
        support=sample.counted,
        size=np.minimum(size, sample.effective_size),
        limits=lambda noise: RANKING_LIMITS[metric.interval](value, with_one_more_row(noise, _SWAY_OF_A_ROW)),
        influence=influence,
        behind=None,
        hidden_variance=0.0,
    )
