"""How often each type of error occurs, and how much AP it costs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from polars_eval.core.arrays import Flags, Floats, quotient, sum_by
from polars_eval.core.columns import IntoColumn
from polars_eval.core.frames import Frame
from polars_eval.core.ordering import descending_order
from polars_eval.core.runs import Ints, index_in_run, runs
from polars_eval.core.slices import MODEL, By
from polars_eval.detection.arguments import (
    AREA,
    CROWD,
    AnyTable,
    BoxColumns,
    detection_function,
    resolve_inputs,
)
from polars_eval.detection.average_precision import Curves
from polars_eval.detection.dataset import Dataset, SliceNumbers
from polars_eval.detection.diagnosis import ERRORS, diagnose
from polars_eval.detection.loading import load_datasets
from polars_eval.detection.outcomes import FN, FP, NONE, TP, outcomes
from polars_eval.detection.protocols import EvalProtocol, ProtocolName, resolve_protocol_at_iou
from polars_eval.metrics.geometry.boxes import BoxFormat, IntoBox

_COLUMNS = pl.Schema({"error": pl.String, "count": pl.Int64, "ap_gain": pl.Float64})
# The recall points of `tidecv`. Some differ from those of pycocotools in the last digit.
_RECALL_POINTS = tuple(point / 100 for point in range(101))


@detection_function
def errors(
    truths: AnyTable,
    detections: AnyTable | Mapping[str, AnyTable],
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
    """Why AP is low: the count and the cost of each of TIDE's six types of error.

    The types are "classification" (wrong class), "localization" (badly placed box), "both", "duplicate" (the
    object was already detected), "background" (IoU of at most 0.1 with every object) and "missed".

    Parameters
    ----------
    truths
        The ground truth: a table with one row for each object.
    detections
        A table with one row for each detection. For several models, pass a mapping of model name to such a
        table.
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
        One row for each slice and type of error. The first columns identify the slice and, if there are
        several, the `model`. Then come `error`, `count` and `ap_gain`. `ap_gain` is how much AP at
        `iou_threshold`, on a scale of 0 to 1, would rise if only that type were fixed, as the `tidecv`
        package computes it. The gains do not add up to the total AP lost.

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
    >>> truths = pl.DataFrame({"image_id": [1, 2], "category_id": "cat", "bbox": [[0, 0, 10, 10]] * 2})
    >>> detections = truths.with_columns(bbox=pl.Series([[0, 0, 10, 10], [5, 0, 10, 10]]), score=0.9)
    >>> pe.detection.errors(truths, detections, box_format="xywh").filter(pl.col("count") > 0).rows()
    [('localization', 1, 0.495...)]
    """
    rules = resolve_protocol_at_iou(protocol, iou_threshold, max_detections)
    if protocol == "coco":
        rules = replace(rules, recall_points=_RECALL_POINTS)
    columns = BoxColumns(box_format, image, label, box, mask, score, crowd, area)
    inputs = resolve_inputs(
        truths, detections, columns, _COLUMNS, by=by, images=images, categories=categories, model_keys=[MODEL]
    )

    def compute() -> pl.DataFrame:
        datasets = load_datasets(inputs, rules)
        tables = [_costs(dataset, rules) for dataset in datasets]

        def table(slicing: SliceNumbers, *of_models: pl.DataFrame) -> pl.DataFrame:
            costs = pl.concat(
                own.with_columns(pl.lit(name).alias(MODEL))
                for name, own in zip(inputs.models, of_models, strict=True)
            ).sort("slice", maintain_order=True)
            return slicing.with_keys(costs["slice"], costs)

        return inputs.slicings.stack(map(table, datasets[0].slicings, *tables))

    return inputs.result(compute)


def _costs(dataset: Dataset, protocol: EvalProtocol) -> Iterator[pl.DataFrame]:
    """For each slicing, the `count` and the `ap_gain` of each `error` in each `slice`."""
    rows = outcomes(dataset, protocol)
    error, recovers = diagnose(rows, dataset, protocol)
    is_hit = rows.outcome == TP
    is_ranked, is_true = is_hit | (rows.outcome == FP), is_hit | (rows.outcome == FN)
    # Among equal scores, `tidecv` puts the errors first once any are fixed.
    errors_first = np.argsort(is_hit, kind="stable")

    def mean_ap(slicing: SliceNumbers, ranked: Ints, is_fixed: Flags, is_counted: Flags) -> Floats:
        """Each slice's AP of the `ranked` rows. A fixed one is a hit in the class of its truth."""
        key = slicing.slice_of[rows.image] * len(dataset.classes) + rows.label
        key[is_fixed] += dataset.truths.label[recovers[is_fixed]] - rows.label[is_fixed]
        ranked = ranked[descending_order(rows.score[ranked], key[ranked])[0]]
        ranked_key, true_key = key[ranked], key[is_counted]
        # Unlike in COCO's AP, a class with detections but no truths is in the mean, with an AP of 0.
        keys = np.union1d(ranked_key[runs(ranked_key)[0]], true_key)
        hits = np.flatnonzero((is_hit | is_fixed)[ranked])
        curve = np.searchsorted(keys, ranked_key[hits])
        support = np.bincount(np.searchsorted(keys, true_key), minlength=len(keys))
        precision, _ = Curves(curve).average_precision(
            index_in_run(curve) + 1, index_in_run(ranked_key)[hits] + 1, support, protocol.recall_points
        )
        of_slice = keys // len(dataset.classes)
        n_classes = np.bincount(of_slice, minlength=slicing.count).astype(np.float64)
        return quotient(sum_by(of_slice, precision, slicing.count), n_classes)

    for slicing in dataset.slicings:
        tables = []
        before = mean_ap(slicing, np.flatnonzero(is_ranked), np.zeros_like(is_hit), is_true)
        for number, name in enumerate(ERRORS):
            is_type = error == number
            is_fixed = is_type & (recovers != NONE)
            is_kept = is_fixed | (is_ranked & ~is_type)
            after = mean_ap(slicing, errors_first[is_kept[errors_first]], is_fixed, is_true & ~is_type)
            costs = {
                "slice": np.arange(slicing.count),
                "count": np.bincount(slicing.slice_of[rows.image[is_type]], minlength=slicing.count),
                "ap_gain": np.maximum(after - before, 0.0),
            }
            tables.append(pl.DataFrame(costs, nan_to_null=True).with_columns(error=pl.lit(name)))
        yield pl.concat(tables)
