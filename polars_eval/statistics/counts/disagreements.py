"""Heavy rows that only one of two models flags, which a weighted sample may lack.

An audit that is stratified by the old model's flags draws few of the rows that only the new model flags.
"""

import numpy as np

from polars_eval.core.arrays import Flags, Floats, Indices, sum_by
from polars_eval.inference.tolerances import ROOT_ROUNDING
from polars_eval.inference.unseen_rows import USUAL_Z
from polars_eval.metrics.confusion import ConfusionMetric
from polars_eval.statistics.counts.two_classes import SAME_TRUTH, usual_weights, value_of_counts
from polars_eval.statistics.sample import STRATUM, Sample


def _weight_of_disagreements(sample: Sample, flags: Indices) -> Floats:
    """The weight of a row that one model flags, if the sample was evidently drawn by both flags, or NaN.

    For each cell, `flags` is 0 if neither model flags it, 1 or 2 if one does, and 3 if both do.
    """
    rows, weight, sum_w2 = (
        sum_by(sample.slices * 4 + flags, values, 4 * sample.n_slices).reshape(-1, 4).T
        for values in (sample.rows_in(sample.cells), sample.weight, sample.sum_w2)
    )
    typical = sum_w2 / weight
    are_light = (typical[1:3] < typical[0] * (1 - ROOT_ROUNDING)).all(0)
    if sample.spec.strata:
        are_strata = sample.total(flags != flags[sample.groups(STRATUM)]) == 0
    else:
        are_strata = weight[0] / rows[0] > typical[0] * (1 - ROOT_ROUNDING)
    return np.where(are_light & are_strata, typical[1:3].max(0), np.nan)


def unseen_variance(
    record: ConfusionMetric, old: Sample, new: Sample, new_outcomes: Indices
) -> tuple[Floats, Flags]:
    """The variance that a difference gains from z² unseen rows, and where both flags drew the sample.

    z² is the score bound of a count of 0. The models disagree on those rows, whose weight is that by which
    one prediction's rows are heavier than the other's, within a class. So weights that are equal, or follow
    the class, add nothing. If both flags drew the sample, such rows are light, and heavy ones are flagged by
    neither model. `new_outcomes` is for the cells of `old`.
    """

    def variance(row_weights: Floats, in_new: list[int]) -> Floats:
        # By cell, then no added rows and those of each cell in turn, then by slice.
        added = np.eye(4, 5, 1)[:, :, None] * USUAL_Z**2 * np.nan_to_num(row_weights)[:, None]
        before, after = (
            value_of_counts(record, sample.four_counts()[1][:, None] + rows)
            for sample, rows in ((old, added), (new, added[in_new]))
        )
        differences = after - before
        found: Floats = (np.nan_to_num(np.abs(differences[1:] - differences[0])).max(0) / USUAL_Z) ** 2
        return found

    usual = np.array([sample.shared(usual_weights) for sample in (old, new)])
    light = _weight_of_disagreements(old, (old.outcomes < 2) + 2 * (new_outcomes < 2))
    is_known = ~np.isnan(light)
    excess = np.where(is_known, light, np.abs(usual - usual[:, SAME_TRUTH]).max(0))
    of_unflagged = usual.max(0) * is_known
    of_unflagged[:2] = 0
    return variance(excess, SAME_TRUTH) + variance(of_unflagged, [0, 1, 2, 3]), is_known
