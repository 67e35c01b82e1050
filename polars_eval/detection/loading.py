"""Reads the input tables into a `Dataset`. An invalid value raises an error that names its row."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from polars_eval.core.errors import DataError, listed, warn
from polars_eval.core.guards import finite, guard_rows
from polars_eval.core.labels import as_class
from polars_eval.core.problems import Problem, arg, python_only
from polars_eval.core.runs import stable_argsort
from polars_eval.detection.arguments import DetectionInputs, InputTable
from polars_eval.detection.cautions import check_class_ids
from polars_eval.detection.dataset import Dataset, Detections, SliceNumbers, Truths
from polars_eval.detection.protocols import EvalProtocol
from polars_eval.inputs.encoded_masks import as_rles, bounding_boxes, checked_masks, different_sizes
from polars_eval.metrics.geometry.boxes import Box, BoxFormat, box_numbers, invalid_box, wrong_length

_NUMBERS = [pl.col(str(index)) for index in range(4)]
_ID, _CLUSTER, _STRATUM, _OBJECT = "\0id", "\0cluster", "\0stratum", "\0object "
# In a message for `_refuse`, this stands for the first row at fault.
_FIRST_ROW = "\0first row"
# A normalised box may extend beyond the image, but not this far.
_SURELY_PIXELS = 2


def load_datasets(
    inputs: DetectionInputs, protocol: EvalProtocol, *, check_classes: bool = True
) -> list[Dataset]:
    """A dataset for each model. Each table is read once, and the datasets share all but the detections."""
    tables = {inputs.truths: _read_truths(inputs)}
    tables |= {source: _read_detections(source, inputs) for source in inputs.models.values()}
    if inputs.images is None:
        for source in inputs.models.values():
            _require_shared_image(tables[inputs.truths], tables[source], source)
        images = _distinct("image", *tables.values()).alias(_ID).to_frame()
    else:
        images = _read_images(inputs.images, inputs)
    image_ids = images[_ID]
    tables = {source: _number_images(table, image_ids, source) for source, table in tables.items()}
    if inputs.box_format is None:
        _require_one_size(tables, image_ids)
    is_lost = ~pl.col("complete") & pl.col("has_part")
    lost_in_truths, *lost_in_models = (table.filter(is_lost)["image"] for table in tables.values())
    tables = {source: _by_image(table.filter("complete")) for source, table in tables.items()}
    normalised = inputs.box_format is not None and _are_normalised(tables)
    if normalised and protocol.voc_matching:
        raise DataError(
            Problem(
                f"no coordinate in {inputs.truths.columns['box']} is above 1, but the VOC protocol adds "
                "a pixel to each side",
                "give the boxes in pixels",
                f"use {arg('protocol', 'coco')}",
            )
        )
    slicings = [_slice_numbers(images.select(keys), len(images)) for keys in inputs.slicings.sets]
    clusters = images.get_column(_CLUSTER, default=image_ids).rank("dense").cast(pl.Int64).to_numpy() - 1
    strata = images[_STRATUM].rank("dense").to_numpy() if _STRATUM in images else None

    def as_datasets(lost_truths: pl.Series, true: pl.DataFrame, *found: pl.DataFrame) -> list[Dataset]:
        classes = _distinct("label", true, *found)
        truths = Truths(**_arrays(true, classes, "size", "crowd"))
        object_keys = true.select(true[_OBJECT + name].alias(name) for name in inputs.objects)
        objects = _slice_numbers(object_keys, len(true)) if inputs.objects else None
        return [
            Dataset(
                truths,
                Detections(**_arrays(table, classes, "score"), size=table["area"].to_numpy()),
                image_ids,
                classes,
                slicings,
                normalised,
                clusters,
                strata,
                np.isin(np.arange(len(images)), pl.concat([lost_truths, lost])),
                objects,
            )
            for table, lost in zip(found, lost_in_models, strict=True)
        ]

    datasets = as_datasets(lost_in_truths, *tables.values())
    # This comes before `categories`, which would remove the class that shows a different numbering.
    if check_classes:
        for dataset in datasets:
            check_class_ids(dataset)
    if inputs.categories is None:
        return datasets
    known = inputs.categories.frame.select(_ids(inputs.categories, "label", inputs.class_dtype))
    ids = _distinct("label", known.collect())
    if datasets[0].classes.is_in(ids.implode()).all():
        return datasets
    unlisted = tables[inputs.truths].remove(pl.col("label").is_in(ids.implode()))["image"]
    kept = (_keep_listed_classes(table, ids, source.argument) for source, table in tables.items())
    return as_datasets(pl.concat([lost_in_truths, unlisted]), *kept)


def _require_shared_image(truths: pl.DataFrame, detections: pl.DataFrame, source: InputTable) -> None:
    true, found = _distinct("image", truths), _distinct("image", detections)
    if len(true) and len(found) and not found.is_in(true.implode()).any():
        raise DataError(
            Problem(
                f"{arg(source.argument)} shares no image with {arg('truths')}: it has "
                f"{listed(found, most=3)}, and they have {listed(true, most=3)}",
                "write the ids in the same way in both",
                f"if they are right, list all the images in {arg('images=')}",
            )
        )


def _require_one_size(tables: Mapping[InputTable, pl.DataFrame], image_ids: pl.Series) -> None:
    """Raise if two masks of the same image differ in height or width."""
    masks = pl.concat(
        table.select("image", "row", size=pl.col("mask").struct.field("size"), frame=pl.lit(source.argument))
        for source, table in tables.items()
    )
    if found := different_sizes(masks):
        first, other = (f"{each['size']} in row {each['row']} of {arg(each['frame'])}" for each in found)
        raise DataError(
            Problem(
                f"the masks of the image {image_ids[found[0]['image']]!r} differ in size: {first} and "
                f"{other} (counted from 0)",
                "give every mask the height and width of its image",
            )
        )


def _are_normalised(tables: Mapping[InputTable, pl.DataFrame]) -> bool:
    """Whether the boxes are fractions of the image size. Raises if only some tables are in pixels."""
    highest = {
        source: table.select(pl.max("highest")).item() for source, table in tables.items() if len(table)
    }
    for source, coordinate in highest.items():
        # The area tells a normalised box from a box of one pixel in the image's corner.
        if coordinate <= 1 and tables[source]["area"].is_between(0, 1, "none").any():
            if in_pixels := [other.argument for other in highest if highest[other] > _SURELY_PIXELS]:
                raise DataError(
                    Problem(
                        f"no coordinate of {arg(source.argument)} is above 1, but those of "
                        f"{arg(in_pixels[0])} are in pixels, so the boxes cannot match",
                        "give both in pixels",
                    )
                )
            return True
    return bool(highest) and max(highest.values()) <= 1


def _keep_listed_classes(table: pl.DataFrame, ids: pl.Series, what: str) -> pl.DataFrame:
    """The boxes whose class is among `ids`, with a warning about any others."""
    is_listed = table["label"].is_in(ids.implode())
    if is_listed.all():
        return table
    unlisted = table["label"].filter(~is_listed)
    warn(
        Problem(
            f"left out {len(unlisted):,} of the {table.height:,} {what}, whose classes "
            f"({listed(unlisted.unique().sort())}) are not in {arg('categories')} ({listed(ids)})",
            "list those classes",
            "check how they are numbered",
        )
    )
    return table.filter(is_listed)


def _refuse(table: pl.DataFrame, source: InputTable, bad: pl.Expr, message: str) -> None:
    """Raise the message if `bad` is true in any row."""
    row = table.select(bad.arg_true().first()).item()
    if row is not None:
        raise DataError(Problem.of(message).replacing(_FIRST_ROW, source.row_text(row)))


def _ids(source: InputTable, name: str, dtype: pl.DataType) -> pl.Expr:
    return guard_rows(*as_class(source.columns[name], dtype)).alias(name)


def _read_shapes(source: InputTable, inputs: DetectionInputs, extra: Mapping[str, pl.Expr]) -> pl.DataFrame:
    """The ids, the corners and the `extra` columns of each box or mask.

    `complete` is false for a row without a shape or a class. Such a row is not evaluated, but its image
    counts. `has_part` is false if it has neither, as when a row only lists an image without boxes.
    """
    columns = {
        "image": _ids(source, "image", inputs.image_dtype),
        "label": _ids(source, "label", inputs.class_dtype),
        **extra,
    }
    box_format = inputs.box_format
    table = _read_masks(source, columns) if box_format is None else _read_boxes(source, columns, box_format)
    no_image = Problem(
        f"{source.columns['image']} is null in {_FIRST_ROW}", "give every box its image", "drop it"
    )
    _refuse(table, source, pl.col("complete") & pl.col("image").is_null(), no_image)
    has_shape, has_class = pl.col("complete"), pl.col("label").is_not_null()
    return table.with_columns(
        has_shape & has_class, has_part=has_shape | has_class, row=pl.int_range(pl.len())
    )


def _read_boxes(source: InputTable, columns: Mapping[str, pl.Expr], box_format: BoxFormat) -> pl.DataFrame:
    column = source.columns["box"]
    table = source.frame.select(
        *(number.alias(str(index)) for index, number in enumerate(box_numbers(column, box_format))),
        length=column.expr.list.len() if isinstance(column.dtype, pl.List) else pl.lit(4),
        **columns,
    ).collect(engine="in-memory")
    box = Box.of(_NUMBERS, box_format)
    given = [number.is_not_null() for number in _NUMBERS]
    whole = pl.all_horizontal(given)
    is_partial = (pl.col("length") != 4) | (pl.any_horizontal(given) & ~whole)
    _refuse(table, source, is_partial, wrong_length(column, _FIRST_ROW))
    _refuse(table, source, ~box.is_valid, invalid_box(column, _FIRST_ROW, box_format))
    return table.select(
        *columns,
        x1=box.x1,
        y1=box.y1,
        x2=box.x2,
        y2=box.y2,
        area=box.w * box.h,
        highest=pl.max_horizontal(_NUMBERS),
        complete=whole,
    )


def _read_masks(source: InputTable, columns: Mapping[str, pl.Expr]) -> pl.DataFrame:
    column = source.columns["mask"]
    table = source.frame.select(mask=column.expr, **columns).collect(engine="in-memory")
    masks = checked_masks(table["mask"], lambda row: f"{column} in {source.row_text(row)}")
    return table.with_columns(*bounding_boxes(masks), mask=masks, complete=masks.is_not_null())


def _read_truths(inputs: DetectionInputs) -> pl.DataFrame:
    source = inputs.truths
    crowd, area = source.columns["crowd"], source.columns["area"]
    extra = {"crowd": crowd.expr.cast(pl.Float64), "size": area.expr.cast(pl.Float64)}
    extra |= {_OBJECT + name: key.expr for name, key in inputs.objects.items()}
    table = _read_shapes(source, inputs, extra)
    bad_crowd = Problem(f"{crowd} is neither 0 nor 1 in {_FIRST_ROW}", "mark crowds with 1 or true")
    _refuse(table, source, ~pl.col("crowd").is_in([0.0, 1.0]), bad_crowd)
    bad_area = Problem(
        f"{area} is negative, NaN or infinite in {_FIRST_ROW}",
        "fix it",
        f"pass {arg('area', None)} to compute the areas",
    )
    _refuse(table, source, (pl.col("size") < 0) | ~pl.col("size").is_finite(), bad_area)
    return table.with_columns(crowd=pl.col("crowd").eq_missing(1), size=pl.coalesce("size", "area"))


def _read_detections(source: InputTable, inputs: DetectionInputs) -> pl.DataFrame:
    score = pl.col("score")
    table = _read_shapes(source, inputs, {"score": source.columns["score"].expr.cast(pl.Float64)})
    for check in finite(source.columns["score"].with_expr(score)):
        _refuse(table, source, check.bad, f"{check.message}; the first is {_FIRST_ROW}")
    return table.with_columns(complete=pl.col("complete") & score.is_not_null())


def _read_images(source: InputTable, inputs: DetectionInputs) -> pl.DataFrame:
    """The images sorted by id, with their `by` columns and their cluster if there is one."""
    columns = {name: key.expr for name, key in inputs.slicings.keys.items()}
    if cluster := source.columns.get("cluster"):
        columns[_CLUSTER] = cluster.expr
    if strata := source.columns.get("strata"):
        columns[_STRATUM] = strata.expr
    ids = _ids(source, "image", inputs.image_dtype).alias(_ID)
    table = source.frame.select(ids, *(expr.alias(name) for name, expr in columns.items())).collect()
    bad_id = Problem(
        f"{source.columns['image']} is null or repeats an id in {_FIRST_ROW}", "list each image once"
    )
    _refuse(table, source, pl.col(_ID).is_null() | ~pl.col(_ID).is_first_distinct(), bad_id)
    if cluster:
        no_cluster = Problem(
            f"{cluster} is null in {_FIRST_ROW}", "give each independent image its own cluster"
        )
        _refuse(table, source, pl.col(_CLUSTER).is_null(), no_cluster)
    if strata:
        unit, stratum = pl.col(_CLUSTER if cluster else _ID), pl.col(_STRATUM)
        flaws = {
            "is null": stratum.is_null(),
            "varies within a cluster": stratum.n_unique().over(unit) > 1,
            "has only one image or cluster": unit.n_unique().over(stratum) == 1,
        }
        for flaw, bad in flaws.items():
            message = Problem(f"the stratum {flaw} in {_FIRST_ROW}", "merge strata", f"drop {arg('strata')}")
            _refuse(table, source, bad, message)
    return table.sort(_ID)


def _distinct(name: str, *tables: pl.DataFrame) -> pl.Series:
    return pl.concat([table[name].unique() for table in tables]).unique().drop_nulls().sort()


def _positions(values: pl.Series, among: pl.Series) -> pl.Series:
    """The index of each value in `among`, or null if it is not there."""
    indices = pl.int_range(len(among), eager=True)
    return values.replace_strict(among, indices, default=None, return_dtype=pl.Int64)


def _number_images(table: pl.DataFrame, image_ids: pl.Series, source: InputTable) -> pl.DataFrame:
    """Replace each image id by its index in `image_ids`."""
    ids = table["image"]
    indices = _positions(ids, image_ids)
    if indices.null_count() > ids.null_count():
        unknown = ids.filter(indices.is_null()).drop_nulls().unique().sort()
        raise DataError(
            Problem(
                f"{source.columns['image']} of {arg(source.argument)} holds ids that {arg('images')} lacks "
                f"({listed(unknown, most=5)})",
                "add those images",
                "drop their boxes" + python_only(" with a semi join"),
            )
        )
    return table.with_columns(indices)


def _by_image(table: pl.DataFrame) -> pl.DataFrame:
    return table if table["image"].is_sorted() else table[stable_argsort(table["image"].to_numpy())]


def _arrays(table: pl.DataFrame, classes: pl.Series, *extra: str) -> dict[str, Any]:
    """The fields of `Boxes` and the `extra` ones, as NumPy arrays."""
    table = table.with_columns(_positions(table["label"], classes))
    names = ["row", "image", "label", "x1", "y1", "x2", "y2", "area", *extra]
    rle = as_rles(table["mask"]) if "mask" in table else None
    return {name: table[name].to_numpy() for name in names} | {"rle": rle}


def _slice_numbers(keys: pl.DataFrame, n_rows: int) -> SliceNumbers:
    """Group the rows by `keys`, and number the groups in sorted order."""
    if not keys.width:
        return SliceNumbers(keys, 1, np.zeros(n_rows, np.int64))
    _, first, slice_of = np.unique(keys.to_struct().rank("dense"), return_index=True, return_inverse=True)
    return SliceNumbers(keys[first], len(first), slice_of)
