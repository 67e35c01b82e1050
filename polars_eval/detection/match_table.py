"""`match`: a table with one row for each detection and each missed truth."""

import numpy as np
import polars as pl

from polars_eval.core.columns import IntoColumn, name_of
from polars_eval.core.frames import Frame, computed_like
from polars_eval.core.ordering import descending_order
from polars_eval.core.plans import Schema
from polars_eval.core.runs import Ints, stable_argsort
from polars_eval.core.slices import By
from polars_eval.detection.arguments import (
    AREA,
    CROWD,
    AnyTable,
    BoxColumns,
    detection_function,
    resolve_inputs,
)
from polars_eval.detection.dataset import Boxes, SliceNumbers
from polars_eval.detection.diagnosis import ERRORS, diagnose
from polars_eval.detection.loading import load_datasets
from polars_eval.detection.outcomes import FN, NONE, OUTCOMES, outcomes
from polars_eval.detection.protocols import ProtocolName, resolve_protocol_at_iou
from polars_eval.metrics.geometry.boxes import FIELDS, BoxFormat, IntoBox

_CORNERS = pl.Struct(dict.fromkeys(FIELDS["xyxy"], pl.Float64))
_COLUMNS: Schema = {
    "outcome": pl.String,
    "score": pl.Float64,
    "iou": pl.Float64,
    "detection_row": pl.Int64,
    "truth_row": pl.Int64,
    "detection_box": _CORNERS,
    "truth_box": _CORNERS,
    "error": pl.String,
}


@detection_function
def match(
    truths: AnyTable,
    detections: AnyTable,
    *,
    box_format: BoxFormat | None = None,
    iou_threshold: float = 0.5,
    by: By = None,
    images: AnyTable | None = None,
    categories: AnyTable | None = None,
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
    """Match detections to true objects, with one row for each detection and each missed object.

    Rows from the same image are not independent, so pass the image id as `cluster` if you use `pe.evaluate`
    on the result.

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
        The `by` columns come first, then the image id under its own name, `class`, `outcome`, `score`, `iou`,
        `detection_row` and `truth_row` (row numbers in the input tables, from 0), `detection_box` and
        `truth_box` (Structs of `x1`, `y1`, `x2` and `y2`), and `error` (the type that `errors` counts the row
        as). `outcome` is "tp", "fp", "fn", or "ignored" for a detection in a crowd or beyond
        `max_detections`.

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
    >>> truths = pl.DataFrame({"image_id": 1, "category_id": ["cat", "dog"], "bbox": [[0, 0, 4, 4]] * 2})
    >>> detections = pl.DataFrame({"image_id": 1, "category_id": "cat", "bbox": [[0, 0, 4, 3]], "score": 0.9})
    >>> pe.detection.match(truths, detections, box_format="xywh").select("class", "outcome", "iou").rows()
    [('cat', 'tp', 0.75), ('dog', 'fn', None)]
    """
    rules = resolve_protocol_at_iou(protocol, iou_threshold, max_detections)
    # The dtype of `class` is known only once the arguments are resolved.
    reserved = {"class": pl.Null, **_COLUMNS}
    id_name = name_of(image)
    if id_name in reserved:
        raise ValueError(f"`image` is the column `{id_name}`, but the result has its own; rename it")
    columns = BoxColumns(box_format, image, label, box, mask, score, crowd, area)
    inputs = resolve_inputs(
        truths, detections, columns, reserved, by=by, images=images, categories=categories
    )
    key = inputs.slicings.keys.get(id_name)
    if key is not None and (inputs.slicings.labelled or not key.expr.meta.is_column()):
        raise ValueError(f"the key `{id_name}` in `by` is named like a column of the result; rename it")

    def compute() -> pl.DataFrame:
        (dataset,) = load_datasets(inputs, rules)
        rows = outcomes(dataset, rules)
        error, _ = diagnose(rows, dataset, rules)
        # A missed truth comes after the detections of its image and class.
        scores = np.fmax(rows.score, dataset.detections.score.min(initial=1.0))
        order, _ = descending_order(scores, rows.image * len(dataset.classes) + rows.label)

        def table(slicing: SliceNumbers) -> pl.DataFrame:
            slices = slicing.slice_of[rows.image]
            row = order[stable_argsort(slices[order])]
            detection = np.where(rows.outcome[row] == FN, NONE, row)
            columns = {
                id_name: dataset.image_ids.gather(rows.image[row]),
                "class": dataset.classes.gather(rows.label[row]),
                "outcome": pl.Series(OUTCOMES).gather(rows.outcome[row]),
                "score": rows.score[row],
                "iou": rows.iou[row],
                "error": pl.Series(ERRORS).gather(_or_null(error[row])),
                **_rows_and_boxes("detection", dataset.detections, _or_null(detection)),
                **_rows_and_boxes("truth", dataset.truths, _or_null(rows.truth[row])),
            }
            return slicing.with_keys(slices[row], pl.DataFrame(columns, nan_to_null=True))

        return inputs.slicings.stack(map(table, dataset.slicings))

    ids = {id_name: inputs.image_dtype, "class": inputs.class_dtype}
    return computed_like(inputs.template, compute, {**inputs.slicings.schema, **ids, **_COLUMNS})


def _or_null(indices: Ints) -> pl.Series:
    return pl.Series(indices).replace(NONE, None)


def _rows_and_boxes(side: str, boxes: Boxes, chosen: pl.Series) -> dict[str, pl.Series]:
    corners = pl.DataFrame({field: getattr(boxes, field) for field in FIELDS["xyxy"]}).to_struct()
    return {f"{side}_row": pl.Series(boxes.row).gather(chosen), f"{side}_box": corners.gather(chosen)}
