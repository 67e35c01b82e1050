"""The effective sample sizes behind the rates of a threshold table, under weights, clusters or strata."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from polars_eval.core.arrays import Bounds, Floats, Indices
from polars_eval.inference.design import Design, design_effect
from polars_eval.inference.intervals import critical_value
from polars_eval.inference.shares import Share, weighted_trials
from polars_eval.inference.unseen_rows import USUAL_Z, unseen_weights
from polars_eval.metrics.confusion import CELLS, EFFECTIVE_SIZES
from polars_eval.statistics.sample import Sample
from polars_eval.tables.blocks import in_blocks
from polars_eval.tables.design_steps import design_steps

# Gives the confusion counts at each threshold and then, if it is asked for more, the same sums of `sum_w2`.
# Each comes with the number of thresholds in each slice.
Sweep = Callable[[Sample], Iterator[tuple[pl.DataFrame, Indices]]]


def _under_design(share: Share, sizes: Bounds, sums: list[Floats], design: Design, units: Floats) -> Floats:
    """The effective size of one class's rate, from the sums of `design_steps` over its hits and misses.

    `units` has Kish's number of clusters, and the critical value at their degrees of freedom.
    """
    kish, student = units
    ((squares, _), (products, rest)), rate, independent = sums, share.value, share.variance
    # The sum over units of (h - rate * n)². Over the whole class, h n adds up to n².
    variance = np.maximum(squares - 2 * rate * products + rate**2 * (products + rest), 0) / share.total**2
    of_rows = weighted_trials(rate, independent, sizes)
    effect = design_effect(independent, design.at_least(variance, independent), of_rows, kish, 0.0)
    more = np.maximum(effect, 1.0)
    trials = weighted_trials(rate, independent * effect, (sizes[0] / more, sizes[1] / more))
    # A design effect from few units is itself uncertain, so the size shrinks as in Korn and Graubard (1998).
    # It stops at one trial for each cluster, which needs no such estimate.
    shrunk = trials * (USUAL_Z / student) ** 2
    observed = np.fmin(of_rows, trials / (1 - 1 / kish))
    return np.asarray(np.fmax(shrunk, np.minimum(observed, np.nan_to_num(kish, posinf=np.nan))))


def with_effective_sizes(sample: Sample, sweep: Sweep) -> tuple[pl.DataFrame, Indices]:
    """The counts at each threshold, with the number of independent, unweighted rows behind TPR and FPR."""
    (counts, lengths), (sums_w2, _) = sweep(sample)
    design, classes = sample.design, [sample.column("true"), ~sample.column("true")]
    slices, tables = np.repeat(np.arange(len(lengths)), lengths), [counts, sums_w2]
    rows = np.array([sample.total(sample.rows_in(sample.cells) * side) for side in classes])
    if not design.is_simple:
        for steps in design_steps(sample, classes, by_class=True):
            cells = sample.cells.with_columns(weight=sample.weight, sum_w2=steps)
            _, (sums, _) = sweep(replace(sample, table=cells))
            tables.append(sums)
        of_classes = (design.counts([side]) for side in classes)
        units = np.array([(kish, critical_value(0.95, dof)) for kish, dof in of_classes])
    columns = [table[name].cast(pl.Float64).to_numpy() for table in tables for name in CELLS]

    def sizes(block: slice) -> Iterator[Floats]:
        weight, sum_w2, *designed = np.reshape([each[block] for each in columns], (len(tables), 4, -1))
        usual = np.ones(weight.shape)
        if sample.spec.has_sampling_weights:
            usual = unseen_weights(rows.take(slices[block], 1), weight, sum_w2, sample.spec.weights_follow)
        # The positives are tp and fn, and the negatives fp and tn.
        for side in range(2):
            share = Share(*weight[side::2], *sum_w2[side::2])
            of_hits, of_misses = share.total / usual[side::2]
            if designed:
                own = [each[side::2] for each in designed]
                yield _under_design(share, (of_misses, of_hits), own, design, units[side][:, slices[block]])
            else:
                yield weighted_trials(share.value, share.variance, (of_misses, of_hits))

    found = dict(zip(EFFECTIVE_SIZES.values(), in_blocks(sizes, counts.height), strict=True))
    return counts.hstack(pl.DataFrame(found, nan_to_null=True)), lengths
