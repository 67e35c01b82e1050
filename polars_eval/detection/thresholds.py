"""Precision and recall of a detector at every confidence threshold."""

import numpy as np
import polars as pl

from polars_eval.core.columns import IntoColumn
from polars_eval.core.frames import Frame
from polars_eval.core.slices import By
from polars_eval.detection.arguments import (
    AREA,
    CROWD,
    AnyTable,
    BoxColumns,
    detection_function,
    resolve_inputs,
)
from polars_eval.detection.dataset import Dataset, SliceNumbers
from polars_eval.detection.loading import load_datasets
from polars_eval.detection.outcomes import FN, FP, TP, Outcomes, outcomes
from polars_eval.detection.protocols import ProtocolName, resolve_protocol_at_iou
from polars_eval.metrics.classification.rates import RECALL
from polars_eval.metrics.confusion import Counts
from polars_eval.metrics.geometry.boxes import BoxFormat, IntoBox
from polars_eval.tables.thresholds import threshold_table

_COLUMNS = pl.Schema(
    {"threshold": pl.Float64}
    | dict.fromkeys(["tp", "fp", "fn"], pl.Int64)
    | dict.fromkeys(["precision", "recall"], pl.Float64)
)


@detection_function
def pr_table(
    truths: AnyTable,
    detections: AnyTable,
    *,
    box_format: BoxFormat | None = None,
    iou_threshold: float = 0.5,
    by: By = None,
    images: AnyTable | None = None,
    categories: AnyTable | None = None,
    per_class: bool = False,
    max_detections: int | None = None,
    protocol: ProtocolName = "coco",
    image: IntoColumn = "image_id",
    label: IntoColumn = "category_id",
    box: IntoBox = "bbox",
    mask: IntoColumn | None = None,
    score: IntoColumn = "score",
    crowd: IntoColumn | None = CROWD,
    area: IntoColumn | None = AREA,
) -> Frame:
    """A detector's counts, precision and recall at every confidence threshold, for `choose_threshold`.

    Parameters
    ----------
    truths
        The ground truth: a table with one row for each object.
    detections
        A table with one row for each detection.
    box_format
        What the four numbers of a box are: "xyxy" (two corners), "xywh" (top left corner, width and height)
        or "cxcywh" (centre, width and height). It is required unless `mask` is given.
    iou_threshold
        The smallest intersection over union (IoU) at which a detection matches an object.
    by
        The columns or expressions of `images` to group the images by. Each group is called a slice. Use
        `grouping_sets` or `cube` for several groupings at once.
    images
        A table with one row for each image, which `by` needs. Its id column has the name given in `image`, or
        `id`.
    categories
        A table with one row for each class. Its id column has the name given in `label`, or `id`. Boxes of
        other classes are left out.
    per_class
        Give the results for each class, and add the column `class`. By default the classes are pooled.
    max_detections
        The most detections to count for each image and class, taking the highest scores. By default there is
        no limit.
    protocol
        The benchmark whose matching rules are used: "coco", or PASCAL VOC with "voc" or "voc11".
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
        The `by` columns come first, then `class` (with `per_class`), `threshold`, `tp`, `fp`, `fn`,
        `precision` and `recall`. Each curve starts with a row at +inf, followed by one row for each distinct
        score, from high to low.

        The result is a LazyFrame if the truths or the detections are.

    Raises
    ------
    ValueError
        If a column is missing, an option is invalid, or `by` is given without `images`.
    TypeError
        If neither `box_format` nor `mask` is given, or an argument or a column has the wrong type.
    DataError
        If a box, mask or score is invalid, an image id is null or is not in `images`, or a VOC protocol is
        used with normalised boxes. A lazy result raises this when it is collected.

    Examples
    --------
    >>> truths = pl.DataFrame({"image_id": 1, "category_id": "cat", "bbox": [[0, 0, 4, 4]]})
    >>> detections = pl.concat([truths, truths]).with_columns(score=pl.Series([0.9, 0.4]))
    >>> pe.detection.pr_table(truths, detections, box_format="xywh").rows()
    [(inf, 0, 0, 1, None, 0.0), (0.9, 1, 0, 0, 1.0, 1.0), (0.4, 1, 1, 0, 0.5, 1.0)]
    """
    rules = resolve_protocol_at_iou(protocol, iou_threshold, max_detections)
    columns = BoxColumns(box_format, image, label, box, mask, score, crowd, area)
    inputs = resolve_inputs(
        truths,
        detections,
        columns,
        _COLUMNS,
        by=by,
        images=images,
        categories=categories,
        per_class=per_class,
    )

    def compute() -> pl.DataFrame:
        (dataset,) = load_datasets(inputs, rules)
        rows = outcomes(dataset, rules)
        return inputs.slicings.stack(
            _table(rows, dataset, slicing, per_class) for slicing in dataset.slicings
        )

    return inputs.result(compute)


def _table(rows: Outcomes, dataset: Dataset, slicing: SliceNumbers, per_class: bool) -> pl.DataFrame:
    """The `threshold_table` of the hits among the detections, with the missed truths added to `fn`."""
    curve, width = slicing.slice_of[rows.image], len(dataset.classes) if per_class else 1
    if per_class:
        curve = curve * width + rows.label
    ranked = pl.DataFrame({"curve": curve, "hit": rows.outcome == TP, "score": rows.score})
    # A row without a score gives a curve its point at +inf, even if it has no detections.
    curves = pl.DataFrame({"curve": np.unique(curve) if per_class else np.arange(slicing.count)})
    ranked = pl.concat([curves, ranked.filter(np.isin(rows.outcome, [TP, FP]))], how="diagonal")
    table = threshold_table(ranked, "hit", "score", by="curve", metrics="precision", exact=True)
    missed = np.bincount(curve[rows.outcome == FN], minlength=slicing.count * width)
    slices, labels = np.divmod(table["curve"].to_numpy(), width)
    table = table.with_columns(pl.col("fn") + missed[table["curve"].to_numpy()])
    table = table.with_columns(recall=RECALL.formula(Counts.from_columns()))
    if per_class:
        table = table.with_columns(dataset.classes.gather(labels).alias("class"))
    return slicing.with_keys(slices, table)
