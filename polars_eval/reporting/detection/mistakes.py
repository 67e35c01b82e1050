"""The sections on a detector's errors: their types, the curves, the confusions and the worst images."""

import math
from typing import Any

import polars as pl

from polars_eval import detection, plot
from polars_eval.plot.outlines import boxes_to_shrink
from polars_eval.reporting.assessment import Assessment
from polars_eval.reporting.content import (
    Cell,
    Figure,
    Part,
    Row,
    Section,
    Sentence,
    count_cell,
    figure,
    listing,
)
from polars_eval.reporting.detection.study import Study
from polars_eval.reporting.mistakes import matrix_chart
from polars_eval.reporting.small_slices import hidden_classes_note, is_small
from polars_eval.reporting.wording import about
from polars_eval.results.slice_names import CLASS
from polars_eval.results.text import capitalized, counted, number_text, threshold_text, value_text
from polars_eval.tables import rules
from polars_eval.tables.choice import choose_threshold

_ERROR_WORDS = {
    "classification": "an object is detected as another class",
    "localization": "the class is right, but the overlap is too small",
    "both": "the class is wrong, and the overlap is too small",
    "duplicate": "an object that was already found is detected again",
    "background": "something is detected where there is no object",
    "missed": "an object is not detected at all",
    "loose": "an object is found, but its box is not tight",
}
_NOTHING = "(nothing)"
_MOST_CURVES = _MOST_PICTURES = 6

# A phone shows a picture at about this share of its size.
_SMALLEST_SCALE = 0.5
_OUTCOMES = {"fp": "False detections", "fn": "Missed objects", "tp": "Found objects"}


def sections(study: Study) -> list[Section]:
    curves = {name: study.at_one_iou(detection.pr_table, found) for name, found in study.models.items()}
    found = study.models[study.reviewed]
    curve = curves[study.reviewed]
    match = f"A match needs an IoU of {study.ious[0]:g}."
    counts = f"All detections{study.whose} count."
    cut = choose_threshold(curve, rules.maximize("f1"))["threshold"][0] if curve["tp"].max() else math.inf
    if math.isfinite(cut):
        found = found.filter(pl.col("score") >= cut)
        counts = (
            f"Detections{study.whose} count from a score of {threshold_text(cut)}, the threshold with the "
            "best F1 on these images."
        )
    kinds = study.errors["error"]
    types = [(name.capitalize(), capitalized(text)) for name, text in _ERROR_WORDS.items() if name in kinds]
    loose = " Loose boxes cost only at higher thresholds." if "loose" in kinds else ""
    masks = " A mask is drawn as the box around it." if "mask" in study.options else ""
    return [
        Section(
            "errors",
            "Types of error",
            f"How much AP would rise if one type of error were fixed. {match}{loose}",
            [Part(figures=[errors_chart(study)]), Part(facts=types)],
        ),
        Section(
            "curves",
            "Precision and recall",
            f"Each point is one score threshold. {match}",
            _curves(study, curves),
        ),
        Section(
            "confusions",
            "Confusions",
            f"The class that each object was detected as. {counts} {match}",
            _confusions(study, found),
        ),
        Section("images", "Images with the most errors", f"{counts} {match}{masks}", _images(study, found)),
    ]


def costliest_errors(study: Study, assessment: Assessment) -> Part:
    """For each model, a sentence on the type of error that costs it the most AP."""
    sentences = []
    for model, costs in assessment.by_model(study.errors.filter(pl.col("ap_gain") > 0)).items():
        if costs.is_empty():
            continue
        error, count, gain = costs.top_k(1, by="ap_gain").row(0)
        higher = f"would be {number_text(gain)} higher"
        if error == "loose":
            loose = counted(count, "found object")
            cost = f"With exact boxes, AP {higher}; {loose} have an IoU under {study.tight_iou:g}."
        else:
            cost = f"Without its {counted(count, 'case')}, AP at IoU {study.ious[0]:g} {higher}."
        text = f"the costliest type of error is “{error}”: {_ERROR_WORDS[error]}. {cost}"
        sentences.append(Sentence(about(model, text), "Errors"))
    return Part(sentences=sentences)


def errors_chart(study: Study) -> Figure:
    return figure(plot.errors(study.errors), least_width=140)


def _curves(study: Study, curves: dict[str, pl.DataFrame]) -> list[Part]:
    pooled = pl.concat(
        curve.select(pl.lit(name).alias("model"), pl.all()) if study.compared_models else curve
        for name, curve in curves.items()
    )
    charts = [figure(plot.precision_recall(pooled), "All classes pooled")]
    each = study.at_one_iou(detection.pr_table, study.models[study.reviewed], per_class=True)
    classes = each.filter(pl.col("threshold").is_infinite(), pl.col("fn") >= max(study.min_rows, 1))
    if len(classes) > 1:
        commonest = classes.sort("fn", descending=True, maintain_order=True)[CLASS].head(_MOST_CURVES)
        title = "The commonest classes" if len(classes) > _MOST_CURVES else "Each class"
        chart = plot.precision_recall(each.filter(pl.col(CLASS).is_in(commonest.implode())))
        charts.append(figure(chart, title + study.whose))
    return [Part(figures=charts)]


def _confusions(study: Study, found: pl.DataFrame) -> list[Part]:
    cells = study.at_one_iou(detection.confusion_matrix, found, background=_NOTHING, sparse=True)
    small = study.classes.with_columns(n="support").filter(is_small(study.min_rows), metric="AP")[CLASS]
    cells = cells.filter(~pl.col("true").is_in(small.cast(pl.String).implode()))
    wrong = cells.filter(pl.col("true") != pl.col("predicted")).sort(
        "count", descending=True, maintain_order=True
    )
    return [
        Part(remark=hidden_classes_note(len(small), study.min_rows, "object"), figures=[matrix_chart(cells)]),
        *listing("mistakes", wrong, ["Mistake", "Cases"], _mistake),
    ]


def _mistake(row: Row) -> list[Cell]:
    true = value_text(row["true"])
    predicted = value_text(row["predicted"])
    name = f"{true} missed" if predicted == _NOTHING else f"{true} taken for {predicted}"
    return [Cell(f"{predicted} detected falsely" if true == _NOTHING else name), count_cell(row["count"])]


def _images(study: Study, found: pl.DataFrame) -> list[Part]:
    matches = study.at_one_iou(detection.match, found)
    errors = pl.col("fp") + pl.col("fn")
    worst = (
        matches.group_by("image_id")
        .agg((pl.col("outcome") == outcome).sum().alias(outcome) for outcome in _OUTCOMES)
        .filter(errors > 0)
        .sort(errors, "image_id", descending=[True, False])
    )
    images = study.options["images"]
    names = {image: path.name for image, path in study.photos.items()}
    if "file_name" in images:
        names |= images.select("id", "file_name").drop_nulls().rows()

    def line(row: Row) -> list[Cell]:
        image, *counts = row.values()
        return [Cell(value_text(names.get(image, image))), *map(count_cell, counts)]

    charts = [
        _picture(study, matches.filter(image_id=image), image, names.get(image, f"Image {image}"))
        for image in worst["image_id"].head(_MOST_PICTURES)
    ]
    table = listing("images", worst, ["Image", *_OUTCOMES.values()], line)
    return table and [Part(figures=charts), *table]


def _picture(study: Study, matches: pl.DataFrame, image: Any, title: str) -> Figure:
    """The boxes of one image, drawn over its photo if that can be read."""
    listed = study.options["images"].filter(id=image).row(0, named=True)
    sides = (listed.get("width"), listed.get("height"))
    size = sides if all(isinstance(side, int | float) and 0 < side < math.inf for side in sides) else None
    try:
        chart = boxes_to_shrink(matches, size, study.photos.get(image), _SMALLEST_SCALE)
        note = ""
    except (ValueError, OSError):
        chart = boxes_to_shrink(matches, size, None, _SMALLEST_SCALE)
        note = "The photo could not be read"
    drawn = figure(chart, value_text(title), note, least_width=math.ceil(_SMALLEST_SCALE * chart.width))
    return drawn._replace(keeps_shape=True)
