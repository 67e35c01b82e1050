"""Paired comparisons of detectors on the same images."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import polars as pl

from polars_eval.analysis.compare import pair_chooser
from polars_eval.analysis.differences import COLUMNS
from polars_eval.core.arrays import Flags
from polars_eval.core.columns import IntoColumn
from polars_eval.core.frames import Frame
from polars_eval.core.options import confidence_level, whole_number
from polars_eval.core.slices import MODEL, By
from polars_eval.detection.arguments import (
    AREA,
    CROWD,
    AnyTable,
    BoxColumns,
    detection_function,
    resolve_inputs,
)
from polars_eval.detection.precision_by_slice import ModelResults, SlicingResults, evaluate_slicings
from polars_eval.detection.protocols import ProtocolName, resolve_protocol
from polars_eval.inference.paired import PairedEstimates
from polars_eval.inference.tests import STRICT_LEVEL, holm, mcnemar
from polars_eval.metrics.geometry.boxes import BoxFormat, IntoBox
from polars_eval.metrics.records import DIRECTION
from polars_eval.results.columns import Columns, Notes, stack_metrics
from polars_eval.results.estimate_table import MAX_MISSING
from polars_eval.results.notes import Note
from polars_eval.results.pair_keys import BASELINE_MODEL, PAIR_KEYS


@detection_function
def compare(
    truths: AnyTable,
    detections: Mapping[str, AnyTable],
    *,
    box_format: BoxFormat | None = None,
    baseline: str | None = None,
    pairs: Literal["baseline", "all"] = "baseline",
    by: By = None,
    by_object: IntoColumn | Sequence[IntoColumn] | None = None,
    images: AnyTable | None = None,
    categories: AnyTable | None = None,
    per_class: bool = False,
    cluster: IntoColumn | None = None,
    strata: IntoColumn | Sequence[IntoColumn] | None = None,
    confidence: float | None = 0.95,
    seed: int = 0,
    iou_thresholds: float | Sequence[float] | None = None,
    max_detections: int | Sequence[int] | None = None,
    protocol: ProtocolName = "coco",
    image: IntoColumn = "image_id",
    label: IntoColumn = "category_id",
    box: IntoBox = "bbox",
    mask: IntoColumn | None = None,
    score: IntoColumn = "score",
    crowd: IntoColumn | None = CROWD,
    area: IntoColumn | None = AREA,
) -> Frame:
    """The difference in AP and AR between two or more detectors, measured on the same images.

    Each difference is the candidate model minus the baseline. If a detector has no row for an image, it is
    taken to have found nothing there. If one detector leaves far more images blank than the other, `note`
    says so, and `check` gives no pass unless `max_missing` is raised.

    Parameters
    ----------
    truths
        The ground truth: a table with one row for each object.
    detections
        A mapping of model name to a table with one row for each detection.
    box_format
        What the four numbers of a box are: "xyxy" (two corners), "xywh" (top left corner, width and height)
        or "cxcywh" (centre, width and height). It is required unless `mask` is given.
    baseline
        The name of the model that the others are compared with. The default is the first model.
    pairs
        "baseline" compares each model with the baseline. "all" compares every pair, as the later model minus
        the earlier one.
    by
        The columns or expressions of `images` to group the images by. Each group is called a slice. Use
        `grouping_sets` or `cube` for several groupings at once.
    by_object
        The columns of `truths` to group the objects by. A false detection belongs to no object, so only the
        recall metrics are computed.
    images
        A table with one row for each image, which `by` needs. Its id column has the name given in `image`, or
        `id`.
    categories
        A table with one row for each class. Its id column has the name given in `label`, or `id`. Boxes of
        other classes are left out.
    per_class
        Give the results for each class, and add the column `class`.
    cluster
        A column of `images` that marks groups of dependent images, such as the frames of one video. The
        intervals allow for the dependence within each group.
    strata
        The columns of `images` that the sample was stratified by. The intervals then take the number of
        images in each stratum as fixed. Every image still has the same weight.
    confidence
        The confidence level of the intervals, or None to compute no intervals or tests. The images, or their
        clusters, are treated as the random sample.
    seed
        The random seed for splitting the images into the groups of the jackknife, which gives the intervals.
    iou_thresholds
        The IoU thresholds that AP and AR are averaged over. The default is set by `protocol`.
    max_detections
        One or more limits on the detections counted for each image and class. The default is set by
        `protocol`.
    protocol
        "coco" gives the twelve COCO metrics, with IoU thresholds from 0.5 to 0.95 and limits of 1, 10 and 100
        detections. "voc" (all points) and "voc11" (11 points) give AP at IoU 0.5, without a limit.
    image
        The column of image ids.
    label
        The column of class labels.
    box
        The column of boxes, or a list of four columns with one number each.
    mask
        A column of run-length encoded masks, as `read_coco` gives, to evaluate instead of the boxes.
    score
        The column of `detections` that holds their confidence scores.
    crowd
        The column of `truths` that marks crowd regions, which need not be detected. The default column is
        used only if it exists.
    area
        The column of `truths` that holds the areas for COCO's size ranges. If it is None, or the default
        column does not exist, the areas are computed.

    Returns
    -------
    DataFrame or LazyFrame
        One row for each slice, pair of models and metric. The `by` columns come first, followed by
        `baseline_model` and `model`. Then come `metric` (such as "AP_difference"), `value` (the difference),
        `low` and `high` (the confidence interval), `baseline` and `candidate` (the two models' own values),
        `p_value`, `p_adjusted` (Holm's correction over the whole table), `n` (the number of images that
        were evaluated in full), `n_missing` (those with a box that was left out for a null), `support` (the
        number of true objects), `std_error`, `confidence`, `interval_method`, `note` and `metric_direction`.

        The result is a LazyFrame if the truths or the detections are.

    Raises
    ------
    ValueError
        If a column is missing, an option is invalid, there are fewer than two models, `baseline` is not one
        of them, or `by` or `cluster` is given without `images`.
    TypeError
        If neither `box_format` nor `mask` is given, or an argument or a column has the wrong type.
    DataError
        If a box, mask or score is invalid, an image id is null or is not in `images`, a VOC protocol is
        used with normalised boxes, or the tables disagree in their image ids, class ids or units. A lazy
        result raises this when it is collected.

    Examples
    --------
    >>> truths = pl.DataFrame({"image_id": range(40), "category_id": "cat", "bbox": [[0, 0, 9, 9]] * 40})
    >>> found = truths.with_columns(score=0.9)
    >>> table = pe.detection.compare(truths, {"old": found.head(20), "new": found}, box_format="xywh")
    >>> table.filter(metric="AR100_difference").select("value", pl.col("p_adjusted") < 0.05).rows()
    [(0.5, True)]
    """
    rules = resolve_protocol(protocol, iou_thresholds, max_detections)
    level, seed = confidence_level(confidence), whole_number("seed", seed, 0)
    choose = pair_chooser(baseline, pairs)
    columns = BoxColumns(box_format, image, label, box, mask, score, crowd, area)
    inputs = resolve_inputs(
        truths,
        detections,
        columns,
        COLUMNS,
        by=by,
        images=images,
        categories=categories,
        by_object=by_object,
        cluster=cluster,
        strata=strata,
        per_class=per_class,
        model_keys=PAIR_KEYS,
    )
    names = list(inputs.models)
    if len(names) < 2:
        raise ValueError('`detections` holds one model; pass two or more, as in {"old": a, "new": b}')
    chosen = choose(names)

    def table(results: SlicingResults) -> pl.DataFrame:
        parts = []
        for first, second in chosen:
            old, new = results.models[first], results.models[second]
            rows = _differences(results, old, new, level)
            named = {BASELINE_MODEL: pl.lit(names[first]), MODEL: pl.lit(names[second])}
            parts.append((rows.with_columns(**named), old.has_row | new.has_row))
        return results.with_keys(parts)

    def compute() -> pl.DataFrame:
        results = evaluate_slicings(inputs, rules, per_class=per_class, seed=seed if level else None)
        return inputs.slicings.stack(map(table, results)).with_columns(p_adjusted=holm(pl.col("p_value")))

    return inputs.result(compute)


def _is_cut_short(results: SlicingResults, old_blank: Flags, new_blank: Flags) -> Flags:
    """For each row, whether one model leaves far more images blank than the other, and clearly so."""
    first, second = results.count_images(old_blank & ~new_blank), results.count_images(new_blank & ~old_blank)
    is_large = np.abs(first - second) > MAX_MISSING * results.n_images
    return is_large & (mcnemar(first, second) < STRICT_LEVEL)


def _differences(
    results: SlicingResults, old: ModelResults, new: ModelResults, confidence: float | None
) -> pl.DataFrame:
    """The table of one pair of models, without its keys."""
    count, jackknife, metrics = len(results.slices), results.jackknife, {}
    image_counts = results.image_counts(old.dataset.is_missing | new.dataset.is_missing)
    is_cut_short = _is_cut_short(results, old.dataset.is_blank, new.dataset.is_blank)
    for name, candidate in new.metrics.items():
        baseline = old.metrics[name]
        columns: Columns = {
            **image_counts,
            "value": candidate.value - baseline.value,
            "baseline": baseline.value,
            "candidate": candidate.value,
            "support": candidate.support,
            "confidence": confidence or np.nan,
            "note": results.notes(candidate).followed_by(Note.LOST_IMAGES, is_cut_short),
            DIRECTION: Notes(count, "higher"),
        }
        if confidence is not None and jackknife is not None:
            estimates = [baseline.estimate(jackknife), candidate.estimate(jackknife)]
            pair = PairedEstimates(estimates, np.array([[0, 1]]), jackknife.design)
            tested, methods, _ = pair.test(confidence, of_counts=False)
            named = ((where[0], method) for where, method in methods)
            columns["interval_method"] = Notes(count).with_all(named)
            columns |= {column: values[0] for column, values in tested._asdict().items()}
        metrics[f"{name}_difference"] = columns
    return stack_metrics(count, metrics, COLUMNS)
