"""The sections for scores: the threshold slider, the curves and calibration."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import polars as pl

from polars_eval import plot
from polars_eval.core import limits
from polars_eval.core.arithmetic import ratio
from polars_eval.core.columns import column_named
from polars_eval.core.errors import DataError
from polars_eval.core.plans import collect
from polars_eval.core.slices import MODEL
from polars_eval.engine.refusals import FEATURES, Need
from polars_eval.inference.intervals import critical_value, wilson_trials
from polars_eval.metrics.confusion import CELLS
from polars_eval.plot.operating_points import rate
from polars_eval.plot.style import PALETTE
from polars_eval.reporting.assessment import Slicing, split
from polars_eval.reporting.content import Figure, Part, Section, figure, not_shown
from polars_eval.reporting.evaluation import Evaluation
from polars_eval.reporting.slider import evenly_spaced_rows, round_thresholds, round_within_bins, slider
from polars_eval.reporting.small_slices import hidden_bins_note, hidden_notes
from polars_eval.results.estimate_table import USUAL_CONFIDENCE
from polars_eval.results.intervals import numbers
from polars_eval.results.text import threshold_text
from polars_eval.statistics.ranking.score_bins import RESOLUTION
from polars_eval.tables.calibration import calibration_table
from polars_eval.tables.thresholds import threshold_table

_MOST_SLICINGS = 2
# The tables behind the curves have columns with these names, so slicings with such keys are skipped.
_RESERVED = {"threshold", *CELLS, "tpr", "fpr", "precision", "bin", "mean_score", "positive_rate"}
_ADVICE = (
    "Move the slider to trade one kind of error for the other. A threshold should be chosen on validation "
    "data: one that is picked on the data being reported will look better here than it will in use."
)


def score_sections(evaluation: Evaluation) -> Iterator[Section]:
    """The sections for scores. If the data cannot give a section's charts, it shows the reason instead."""
    sections = {"curves": _curves}
    if not evaluation.is_multilabel:
        sections["calibration"] = _calibration
    for anchor, make in sections.items():
        try:
            yield from make(evaluation)
        except evaluation.lacking as error:
            yield Section(anchor, anchor.capitalize(), "", [not_shown(error)])


def _tables(evaluation: Evaluation, function: Callable[..., Any], **changes: Any) -> list[Slicing]:
    """A table for the whole data and each slicing whose curves fit in one plot, without hidden slices."""
    room = len(PALETTE) // len(evaluation.spec.models) if evaluation.task == "binary" else -1
    small = [
        each
        for each in evaluation.slicings
        if each.keys and len(each.sizes(pl.max("n"))) <= room and _RESERVED.isdisjoint(each.keys)
    ][:_MOST_SLICINGS]
    sets = [(), *(each.keys for each in small)]
    overall, *sliced = split(evaluation.compute(function, by=evaluation.by(sets), **changes), sets)
    tables = [overall]
    for (keys, estimates), (_, table) in zip(small, sliced, strict=True):
        on = [*map(column_named, [*keys, MODEL] if evaluation.models else keys)]
        hidden = estimates.filter(pl.col("note").is_in(hidden_notes()))
        tables.append(
            Slicing(keys, table.join(hidden, on=on, how="anti", nulls_equal=True, maintain_order="left"))
        )
    return tables


def _curves(evaluation: Evaluation) -> list[Section]:
    if evaluation.spec.scores_each_class:
        evaluation.source.require(FEATURES["class_curves"].of("class"))
        if evaluation.source.has(Need.ROWS):
            _require_few_points(evaluation)
    tables = _tables(evaluation, threshold_table, exact=False, metrics=None, cluster=None)
    binned = tables[0].estimates
    charts = list[Figure]()
    sliders = list(_sliders(evaluation, binned)) if evaluation.task == "binary" and binned.height else []
    for slicing in tables:
        table = evenly_spaced_rows(slicing.estimates) if sliders else slicing.estimates
        # A bin's threshold is the score of a real row, so it is rounded before it goes on the page.
        table = table.with_columns(pl.col("threshold").round_sig_figs(3))
        if not slicing.keys:
            # A single model's curves are already shown with its slider.
            if len(sliders) != 1:
                charts += [figure(plot.roc(table)), figure(plot.precision_recall(table))]
            if sliders:
                charts.append(_gains(table))
        elif table.height:
            charts.append(figure(plot.roc(table), f"ROC curve by {slicing.heading}"))
    intro = (
        f"These curves cover every threshold{', so they do not move with the slider' if sliders else ''}. "
        "The higher a curve lies above its dashed line, the better the ranking."
    )
    return [
        Section("threshold", "Threshold", _ADVICE, sliders),
        Section("curves", "Curves", intro, [Part(figures=charts)]),
    ]


def _require_few_points(evaluation: Evaluation) -> None:
    """Refuse curves that would be too large. Polars does not bin class scores, so each one is a point."""
    # For a List without `labels`, its first row says how many classes there are.
    lengths = evaluation.source.rows.select(
        evaluation.spec.require_scores("a curve").expr.list.len()
    ).drop_nulls()
    n_classes = len(evaluation.spec.options.labels or ()) or collect(lengths.head(1).sum()).item()
    if (points := evaluation.n_rows * n_classes) > limits.CELLS.value:
        raise DataError(f"a curve for each class would take {points:,} points")


def _gains(curves: pl.DataFrame) -> Figure:
    """The gains chart, computed from a threshold table so that the rows need not be read again."""
    share = rate("selection_rate")
    found = rate("recall")
    points = curves.filter(share > 0).select(
        curves.columns[: curves.columns.index("threshold")],
        bin=pl.row_index(),
        min_score="threshold",
        cumulative_share=share,
        cumulative_recall=found,
        lift=ratio(found, share),
    )
    return figure(plot.gains(points))


def _sliders(evaluation: Evaluation, binned: pl.DataFrame) -> Iterator[Part]:
    """A slider for each model, because their scores may be on different scales."""
    # A curve has only the rows with a label, which can be fewer than another metric uses.
    least_share = evaluation.min_rows / min(filter(None, evaluation.overall["n"]))
    weights = evaluation.weight_note and f" {evaluation.weight_note}."
    for name, stops in _stops(evaluation, evaluation.by_model(binned)):
        chosen = evaluation.thresholds[name]
        fixed = "predictions" if chosen is None else f"threshold, {threshold_text(chosen)}"
        start = f"The rest of the page keeps the report's own {fixed}."
        if not evaluation.model.predicts:
            start = "No threshold was given, so it starts in the middle."
        remark = f"Everything in the frame moves with the slider.{weights} {start}"
        yield Part(name, remark=remark, slider=slider(stops, chosen, least_share))


def _stops(evaluation: Evaluation, curves: dict[str, pl.DataFrame]) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each model's counts at round thresholds, and at its own."""
    chosen = evaluation.thresholds
    resolution = evaluation.source.resolution
    if evaluation.summary is not None and (evaluation.models or evaluation.spec.cluster):
        # The engine's second reading is kept for what a summary cannot give.
        resolution = RESOLUTION
    if resolution is None:
        wanted = {name: round_thresholds(curve, chosen[name]) for name, curve in curves.items()}
        of_all = sorted(set(chain(*wanted.values())))
        table = evaluation.compute(threshold_table, metrics=None, exact=None, cluster=None, thresholds=of_all)
        for name, thresholds in wanted.items():
            yield name, evaluation.by_model(table)[name].filter(pl.col("threshold").is_in(thresholds))
        return
    # A summary has counts only at the edges of its bins, and at its own threshold.
    for name, curve in curves.items():
        stops = evenly_spaced_rows(curve).select("threshold", *CELLS)
        stops = stops.with_columns(threshold=round_within_bins(stops["threshold"], resolution))
        if chosen[name] is not None:
            counts = dict(evaluation.by_model(evaluation.outcomes)[name].select("metric", "value").rows())
            own = pl.DataFrame(counts | {"threshold": chosen[name]}).select(stops.columns)
            stops = pl.concat([own, stops.remove(threshold=chosen[name])], how="vertical_relaxed")
        yield name, stops


def _calibration(evaluation: Evaluation) -> list[Section]:
    confidence = evaluation.confidence or USUAL_CONFIDENCE
    min_rows = evaluation.min_rows
    charts = []
    for slicing in _tables(evaluation, calibration_table, confidence=confidence):
        bins = slicing.estimates
        # With weights, `n` is their sum, and one heavy row could fill a bin. The interval has the effective
        # size.
        far_bound = bins["low"].zip_with(bins["positive_rate"] > 0.5, bins["high"])
        rows = wilson_trials(numbers(bins, "positive_rate"), far_bound.to_numpy(), critical_value(confidence))
        shown = bins.filter(rows.round(6) >= min_rows).with_columns(
            pl.col("mean_score").round(3), pl.when(bool(evaluation.confidence)).then(pl.col("low", "high"))
        )
        title = f"Calibration by {slicing.heading}" if slicing.keys else ""
        if bins.height:
            hidden = hidden_bins_note(bins.height - shown.height, min_rows)
            charts.append(figure(plot.calibration(shown), title, hidden, evaluation.weight_note))
    intro = "Where the points lie on the dashed line, scores can be read as probabilities."
    if evaluation.task == "multiclass":
        intro += " Each row counts with its highest score, and as positive if that class is right."
    return [
        Section(
            "calibration", "Calibration", intro, [Part(figures=charts)], weakness=next(iter(charts), None)
        )
    ]
