"""The confusion matrix of a detector."""

import numpy as np
import polars as pl

from polars_eval.core import limits
from polars_eval.core.columns import IntoColumn
from polars_eval.core.errors import DataError
from polars_eval.core.frames import Frame
from polars_eval.core.runs import Ints
from polars_eval.core.slices import By
from polars_eval.detection.arguments import (
    AREA,
    CROWD,
    AnyTable,
    BoxColumns,
    detection_function,
    resolve_inputs,
)
from polars_eval.detection.dataset import SliceNumbers
from polars_eval.detection.loading import load_datasets
from polars_eval.detection.outcomes import FN, IGNORED, outcomes
from polars_eval.detection.protocols import ProtocolName, resolve_protocol_at_iou
from polars_eval.metrics.geometry.boxes import BoxFormat, IntoBox

_COLUMNS = pl.Schema({"true": pl.String, "predicted": pl.String, "count": pl.Int64})


@detection_function
def confusion_matrix(
    truths: AnyTable,
    detections: AnyTable,
    *,
    box_format: BoxFormat | None = None,
    iou_threshold: float = 0.5,
    by: By = None,
    images: AnyTable | None = None,
    categories: AnyTable | None = None,
    background: str = "background",
    sparse: bool = False,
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
    """Counts of true and predicted class, with boxes matched regardless of their class.

    Every detection counts, so filter out those below your confidence threshold first.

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
    background
        The name of an extra class, which is the predicted class of a missed object and the true class of an
        unmatched detection.
    sparse
        Leave out the pairs of classes whose count is 0.
    max_detections
        The most detections to count for each image, over all its classes, taking the highest scores. By
        default there is no limit.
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
        One row for each slice and pair of classes. The `by` columns come first, then `true`, `predicted` and
        `count`. The classes are strings, and `background` is the last one.

        The result is a LazyFrame if the truths or the detections are.

    Raises
    ------
    ValueError
        If a column is missing, an option is invalid, or `by` is given without `images`.
    TypeError
        If neither `box_format` nor `mask` is given, or an argument or a column has the wrong type.
    DataError
        If a box, mask or score is invalid, an image id is null or is not in `images`, or a VOC protocol is
        used with normalised boxes. Also if a class has the name given in `background`. A lazy result raises
        this when it is collected.

    Examples
    --------
    >>> truths = pl.DataFrame({"image_id": [1, 2], "category_id": "cat", "bbox": [[0, 0, 4, 4]] * 2})
    >>> detections = truths.head(1).with_columns(category_id=pl.lit("dog"), score=0.9)
    >>> pe.detection.confusion_matrix(truths, detections, box_format="xywh", sparse=True).rows()
    [('cat', 'dog', 1), ('cat', 'background', 1)]
    """
    if not isinstance(background, str):
        raise TypeError(f"`background` is {background!r}; pass a string that is not the name of a class")
    rules = resolve_protocol_at_iou(protocol, iou_threshold, max_detections)
    columns = BoxColumns(box_format, image, label, box, mask, score, crowd, area)
    inputs = resolve_inputs(
        truths, detections, columns, _COLUMNS, by=by, images=images, categories=categories
    )

    def compute() -> pl.DataFrame:
        # A confusion matrix of named classes makes a mix-up obvious, so it is the way to look at one.
        (dataset,) = load_datasets(inputs, rules, check_classes=inputs.class_dtype.is_numeric())
        names = dataset.classes.cast(pl.String)
        if background in names:
            raise DataError(
                f"{inputs.truths.columns['label']} holds the class {background!r}, which here stands for "
                "no box; pass another name as `background=`"
            )
        names = pl.concat([names, pl.Series([background])])
        if not sparse:
            cells = sum(slicing.count for slicing in dataset.slicings) * len(names) ** 2
            what = (
                f"{len(dataset.classes):,} classes make a confusion matrix of {cells:,} cells over all slices"
            )
            limits.CELLS.refuse_past(cells, what, "pass `sparse=True`, use fewer slices")

        rows, no_box = outcomes(dataset, rules, across_classes=True), len(dataset.classes)
        # `NONE` indexes the last label.
        true = np.append(dataset.truths.label, no_box)[rows.truth]
        predicted = np.where(rows.outcome == FN, no_box, rows.label)
        counted = [each[rows.outcome != IGNORED] for each in (rows.image, true, predicted)]
        return inputs.slicings.stack(_table(counted, names, slicing, sparse) for slicing in dataset.slicings)

    return inputs.result(compute)


def _table(rows: list[Ints], names: pl.Series, slicing: SliceNumbers, sparse: bool) -> pl.DataFrame:
    image, true, predicted = rows
    shape = (max(slicing.count, 1), len(names), len(names))
    cell = np.ravel_multi_index((slicing.slice_of[image], true, predicted), shape)
    if sparse:
        cells, count = np.unique(cell, return_counts=True)
    else:
        count = np.bincount(cell, minlength=slicing.count * len(names) ** 2)
        cells = np.arange(len(count))
    slices, true, predicted = np.unravel_index(cells, shape)
    table = pl.DataFrame({"true": names.gather(true), "predicted": names.gather(predicted), "count": count})
    return slicing.with_keys(slices, table)
