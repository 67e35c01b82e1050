"""Binary classification metrics, from each slice's four confusion counts."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import cast

import numpy as np
import polars as pl

from polars_eval.core.arrays import Bounds, Flags, Floats, quotient
from polars_eval.inference import methods
from polars_eval.inference.derivatives import STEP, central_difference
from polars_eval.inference.distinct import Memo
from polars_eval.inference.estimate import Estimate
from polars_eval.inference.influence import Influence
from polars_eval.inference.intervals import implied_trials
from polars_eval.inference.resampling import dirichlet
from polars_eval.inference.shares import unseen_changes
from polars_eval.inference.unseen_rows import USUAL_Z, unseen_weights
from polars_eval.metrics.confusion import CELLS, ConfusionMetric, CountMetric, Counts, Formula
from polars_eval.metrics.records import Metric
from polars_eval.statistics.sample import Sample, apply_formula

# For each of tp, fp, fn and tn, the other cell with the same true class.
SAME_TRUTH = [2, 3, 0, 1]
# The counts as they are, then each cell a step up, then each a step down.
_STEPS = 1 + STEP * np.concatenate([np.zeros((1, 4)), np.eye(4), -np.eye(4)])


@lru_cache(maxsize=64)
def _for_two_classes(metric: ConfusionMetric) -> CountMetric:
    """Cached, so that the record is the same each time and its formula's expression is built once."""
    return metric.for_two_classes()


@lru_cache(maxsize=256)
def _expression(formula: Formula) -> pl.Expr:
    return formula(Counts(*map(pl.col, CELLS)))


def apply_to_counts(formula: Formula, counts: Iterable[Floats]) -> Floats:
    """A formula over counts whose first axis is the four cells."""
    return apply_formula(_expression(formula), **dict(zip(CELLS, counts, strict=True)))


def value_of_counts(record: ConfusionMetric, counts: Floats) -> Floats:
    return apply_to_counts(_for_two_classes(record).formula, counts)


@lru_cache(maxsize=256)
def _counted_cells(formula: Formula) -> Flags:
    """Which of the four cells a sum of counts adds up, or a share has as its hits."""
    return apply_to_counts(formula, np.eye(4)) > 0


def support_cells(records: Iterable[Metric]) -> Iterator[tuple[bool, ...]]:
    """For each count metric, and each class of a ranking, which of tp, fp, fn and tn it rests on."""
    for record in records:
        if record.statistic == "confusion_counts":
            support = _for_two_classes(cast(ConfusionMetric, record)).support
            yield tuple((_counted_cells(support)).tolist())
        elif record.is_ranking:
            yield from ((True, False, True, False), (False, True, False, True))


def _stepped_counts(sample: Sample) -> Floats:
    """The four counts, by cell, row of `_STEPS` and slice."""
    found: Floats = _STEPS.T[:, :, None] * sample.four_counts()[1][:, None, :]
    return found


def usual_weights(sample: Sample) -> Floats:
    """The weight that one more row would have in each cell."""
    if not sample.spec.has_sampling_weights:
        return np.ones((len(CELLS), sample.n_slices))
    rows, weight, sum_w2 = sample.four_counts()
    return unseen_weights(rows[:2] + rows[2:], weight, sum_w2, sample.spec.weights_follow)


def _weights_of_outcomes(metric: CountMetric, usual: Floats) -> Bounds:
    """The weight that one more miss, and one more hit, of a share would have."""
    in_support, is_hit = _counted_cells(metric.support), _counted_cells(metric.formula)
    sides = (in_support & ~is_hit, in_support & is_hit)
    misses, hits = (usual[side if side.any() else in_support].max(0) for side in sides)
    return misses, hits


def _n_balanced(weight: Floats, sum_w2: Floats) -> Floats:
    """The size of a balanced sample that would be as informative about each class that occurs."""
    inverse_sizes = quotient(sum_w2[:2] + sum_w2[2:], (weight[:2] + weight[2:]) ** 2)
    return quotient(np.isfinite(inverse_sizes).sum(0) ** 2.0, np.nansum(inverse_sizes, 0))


def _linearised(metric: CountMetric, sample: Sample, *, with_influence: bool) -> Estimate:
    """The value, with the variance that its numerical derivatives give."""
    rows, weight, sum_w2 = sample.four_counts()
    stepped = apply_to_counts(metric.formula, sample.shared(_stepped_counts))
    value, gradient = stepped[0], central_difference(stepped[1:5], stepped[5:], weight)
    if not metric.is_built_in:
        # The formula may be a total. The number of rows is fixed, so only their shares vary.
        gradient = gradient - np.nan_to_num((gradient * weight).sum(0) / weight.sum(0))
    in_support = _counted_cells(metric.support)
    estimate = Estimate(
        value=value,
        variance=(sum_w2 * gradient**2).sum(0),
        n_effective=sample.n_effective,
        support=rows[in_support].sum(0),
        range=metric.range,
        method=None,
    )
    if not with_influence:
        return estimate
    return replace(
        estimate,
        influence=Influence.of_cells(gradient[sample.outcomes, sample.slices], in_support[sample.outcomes]),
        largest_influence=np.fmax.reduce(np.abs(gradient) * quotient(sum_w2, weight)),
    )


def _share(metric: CountMetric, sample: Sample, *, with_influence: bool) -> Estimate:
    """A share of rows. Unless they have sampling weights, its variance is the binomial one."""
    (rows, weight, _), in_support = sample.four_counts(), _counted_cells(metric.support)
    value, n = apply_to_counts(metric.formula, weight), weight[in_support].sum(0)
    share = Estimate(
        value=value,
        variance=value * (1 - value) / n,
        n_effective=n,
        support=rows[in_support].sum(0),
        range=metric.range,
        method=methods.BINOMIAL_WILSON,
        counts_hits=bool((in_support == in_support[SAME_TRUTH]).all()),
    )
    spec = sample.spec
    if not (with_influence or spec.has_sampling_weights or spec.weighs_examples or spec.strata):
        return share
    linear = _linearised(metric, sample, with_influence=with_influence)
    # Any row of a fixed denominator could turn from a hit into a miss, as in a mean of hits.
    largest = None if share.counts_hits else linear.largest_influence
    share = replace(share, method=methods.WILSON, influence=linear.influence, largest_influence=largest)
    if not spec.has_sampling_weights:
        return share
    misses, hits = _weights_of_outcomes(metric, sample.shared(usual_weights))
    of_rarer = np.where(value < 0.5, hits, misses)
    relative = misses / of_rarer, hits / of_rarer
    share = replace(share, variance=linear.variance, n_effective=n / of_rarer, unseen_weights=relative)
    trials = implied_trials(value, share.variance, share.n_effective)
    changes = unseen_changes(value, trials, share.unseen_sizes, USUAL_Z)
    return replace(share, unseen_variance=(np.maximum(*changes) / USUAL_Z) ** 2)


def estimate_two_classes(
    record: ConfusionMetric, sample: Sample, memo: Memo, *, with_influence: bool = False
) -> Estimate:
    metric = _for_two_classes(record)
    if metric.interval == "wilson" and metric.base_share is None:
        return _share(metric, sample, with_influence=with_influence)
    estimate = _linearised(metric, sample, with_influence=with_influence)
    if metric.interval is None:
        return estimate
    if metric.base_share is not None:
        base = estimate_two_classes(metric.base_share[0], sample, {})
        method = methods.transformed(base, metric.base_share[1])
        return replace(estimate, n_effective=base.n_effective, method=method)
    _, weight, sum_w2 = sample.four_counts()
    formula, usual = partial(apply_to_counts, metric.formula), sample.shared(usual_weights)
    return replace(
        estimate,
        n_effective=np.minimum(_n_balanced(weight, sum_w2), sample.n_effective),
        method=dirichlet(
            formula, weight, sum_w2, usual, sample.seed, memo, reads_total=not metric.is_built_in
        ),
    )
