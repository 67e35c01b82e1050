"""Finding the slices whose missing rows matter more than their number suggests."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_eval.core.arrays import Flags, Indices, quotient, sum_by
from polars_eval.inference.tests import STRICT_LEVEL, binomial_upper
from polars_eval.metrics.requests import MetricRequest
from polars_eval.results.columns import Notes
from polars_eval.results.estimate_table import MAX_MISSING
from polars_eval.results.notes import Note
from polars_eval.spec.spec import classes_of, rests_on_classes
from polars_eval.statistics.counts.two_classes import support_cells
from polars_eval.statistics.sample import TRUTH, Sample


def _lost_classes(sample: Sample) -> pl.DataFrame:
    """The `slice` and `TRUTH` of each class that lost clearly more than is allowed and than its slice."""
    table, truth, n_slices = sample.table, sample.table[TRUTH], sample.n_slices
    slices, total = table["slice"].to_numpy(), sample.rows_in(table)
    is_missing = table["true"].is_null().to_numpy()
    if truth.dtype == pl.Boolean:
        # Summing by slice, by false, true or null, and by missing or not is far faster than grouping.
        kinds = 2 * truth.cast(pl.UInt8).fill_null(2).to_numpy() + is_missing
        counts = sum_by(6 * slices + kinds, total, 6 * n_slices).reshape(-1, 3, 2)[:, :2].reshape(-1, 2)
        slices, truth = np.arange(n_slices).repeat(2), pl.Series(np.tile([False, True], n_slices))
        missing, total = counts[:, 1], counts.sum(1)
    else:
        total = total * truth.is_not_null().to_numpy()
        missing = total * is_missing
    usual = quotient(sum_by(slices, missing, n_slices), sum_by(slices, total, n_slices)).clip(MAX_MISSING)
    rows = pl.DataFrame({"slice": slices, TRUTH: truth, "missing": missing, "total": total})
    rows = rows.explode(TRUTH) if truth.dtype == pl.List else rows
    classes = rows.group_by("slice", TRUTH).sum().drop_nulls(TRUTH)
    missing, total, slices = (classes[name].to_numpy() for name in ("missing", "total", "slice"))
    return classes.filter(binomial_upper(missing, total, usual[slices]) < STRICT_LEVEL)


def _supported_by(request: MetricRequest) -> list[bool]:
    """Which of the negatives (False) and the positives (True) support a metric of one class."""
    if request.record.reads != "labels" or request.average or not request.record.is_per_class:
        return [False, True]
    ((tp, fp, fn, tn),) = support_cells([request.record])
    return [side for side, is_read in ((False, fp or tn), (True, tp or fn)) if is_read]


def _lost_a_class(request: MetricRequest, sample: Sample, per_class: bool) -> Flags:
    found = np.zeros((sample.n_slices, len(sample.classes) if per_class else 1), np.bool_)
    if TRUTH not in sample.table.columns or not rests_on_classes(request, sample.spec):
        return found.ravel()
    lost, sides, classes = sample.shared(_lost_classes), _supported_by(request), classes_of(sample.spec)
    if per_class and sides == [True]:
        numbers = lost[TRUTH]
        if classes.known is None and not classes.listed:
            numbers = numbers.replace_strict(sample.classes, range(len(sample.classes)), default=None)
        is_known = (numbers.cast(pl.Int64) < len(sample.classes)).fill_null(False)
        found[lost["slice"].filter(is_known), numbers.filter(is_known).cast(pl.Int64)] = True
        return found.ravel()
    if sample.spec.task == "binary" and not per_class:
        lost = lost.filter(pl.col(TRUTH).is_in(sides))
    found[lost["slice"].to_numpy()] = True
    return found.ravel()


def _lost_most_weight(sample: Sample) -> Flags:
    """Whether each slice lost most of its sampling weight, although it kept most of its rows."""
    if not sample.spec.has_sampling_weights:
        return np.zeros(sample.n_slices, np.bool_)
    table = sample.table
    slices, signs = table["slice"].to_numpy(), np.where(table["true"].is_null(), 1.0, -1.0)
    weight, rows = (
        sum_by(slices, signs * each, sample.n_slices)
        for each in (table["weight"].fill_null(0.0).to_numpy(), sample.rows_in(table))
    )
    return np.asarray((weight > 0) & (rows <= 0))


def with_losses(
    notes: Notes, request: MetricRequest, samples: Sequence[Sample], entries: Indices | None = None
) -> Notes:
    """`notes`, and the note of each uneven loss in any of the samples.

    The notes are those of each slice, which may be repeated for several pairs of models. With `entries`, they
    are those of these entries of a flat array by slice and class.
    """
    per_class = entries is not None
    samples = [sample for sample in samples if sample.table["true"].has_nulls()]
    if not samples:
        return notes
    of_class = np.any([_lost_a_class(request, sample, per_class) for sample in samples], axis=0)
    of_weight = np.any([_lost_most_weight(sample) for sample in samples], axis=0)
    of_weight = of_weight.repeat(len(samples[0].classes) if per_class else 1)
    for note, where in ((Note.LOST_CLASS, of_class), (Note.LOST_WEIGHT, of_weight)):
        own = np.resize(where, len(notes.codes)) if entries is None else where[entries]
        notes = notes.followed_by(note, own)
    return notes
