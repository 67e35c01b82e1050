"""Masks in COCO's run-length encoding (RLE). They are validated here and then passed to pycocotools.

Its C code does not check its input: a corrupt RLE can make it loop forever, and a huge polygon can exhaust
the memory.
"""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval.core import limits
from polars_eval.core.arrays import Flags, Floats
from polars_eval.core.columns import Column
from polars_eval.core.errors import DataError, import_extra, warn
from polars_eval.core.plans import in_parallel
from polars_eval.core.problems import Problem
from polars_eval.core.runs import Ints, prefix_sums, run_bounds

MASK = pl.Struct({"size": pl.List(pl.Int64), "counts": pl.String})
# With more pixels, a run no longer fits the six characters that pycocotools allows for it.
_MOST_PIXELS = 2**29 - 1
# Rasterising takes about 100 bytes for each pixel of a polygon's outline.
_COST_OF_OUTLINE_PIXEL = 100
_CHARACTERS_AT_ONCE = 1 << 17
# `pycocotools.mask.area` counts the masks of a call in one byte.
_MASKS_AT_ONCE = 255
_RLE_FIX = "an RLE has a `size` of [height, width], and `counts` whose runs add up to their product"


def _pycocotools() -> ModuleType:
    return import_extra("pycocotools.mask", "masks", "scoring masks")


def require_masks(column: Column) -> None:
    """Raise if the column's dtype cannot hold RLEs."""
    _pycocotools()
    fields = column.dtype.to_schema() if isinstance(column.dtype, pl.Struct) else {}
    is_rle = fields.get("size") in (pl.List, pl.Array) and fields.get("counts") in (
        pl.String,
        pl.Binary,
        pl.List,
    )
    if not is_rle and column.dtype != pl.Null:
        raise TypeError(
            f"{column} has type {column.dtype}, but a mask is a Struct of `size` and `counts`; read it with "
            "`read_coco(path, masks=True)`, or encode its pixels with `pycocotools.mask.encode`"
        )


def _require_size(size: Any, what: str) -> None:
    if not (isinstance(size, list) and len(size) == 2 and all(type(n) is int and n > 0 for n in size)):
        raise DataError(Problem(f"{what} has the size {size!r:.60}", _RLE_FIX))
    pixels = size[0] * size[1]
    limits.MASK_PIXELS.refuse_past(pixels, f"{what} has {pixels:,} pixels", "check its size")
    if pixels > _MOST_PIXELS:
        raise DataError(
            Problem(f"{what} has {pixels:,} pixels, more than an RLE can hold", "cut the image into tiles")
        )


def as_rle(segmentation: Any, image_size: Any, describe: Callable[[], str]) -> dict[str, Any]:
    """Convert COCO polygons or an uncompressed RLE to a compressed RLE. `describe` names it in errors."""
    if isinstance(segmentation, dict):
        size, counts = segmentation.get("size"), segmentation.get("counts")
        _require_size(size, describe())
        assert size is not None
        are_runs = isinstance(counts, list) and all(type(run) is int and run >= 0 for run in counts)
        if not are_runs or sum(counts or ()) != size[0] * size[1]:
            raise DataError(Problem(f"{describe()} is a corrupt RLE", _RLE_FIX))
        rle = _pycocotools().frPyObjects(segmentation, *size)
    else:
        _require_size(image_size, f"the image of {describe()}")
        parts = _polygons(segmentation, describe)
        if not parts:
            raise DataError(
                Problem(
                    f"{describe()} has no polygon of three or more points",
                    "if it is a box, write its four corners",
                )
            )
        rle = _pycocotools().merge(_pycocotools().frPyObjects(parts, *image_size))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def _polygons(segmentation: Any, describe: Callable[[], str]) -> list[Floats]:
    """The validated polygons of a segmentation, without those of fewer than three points."""
    try:
        parts = [np.array(part, np.float64).reshape(len(part) // 2, 2) for part in segmentation]
        length = sum(np.abs(np.diff(part, axis=0, prepend=0.0)).sum() for part in parts)
    except (TypeError, ValueError, OverflowError):
        length = np.nan
    if not np.isfinite(length):
        raise DataError(
            Problem(f"{describe()} is neither an RLE nor polygons", "write polygons as [[x, y, ...], ...]")
        )
    if length * _COST_OF_OUTLINE_PIXEL > limits.MASK_PIXELS.value:
        raise DataError(
            Problem(
                f"{describe()} has an outline of {length:.3g} pixels, past the limit",
                "check its coordinates",
                limits.MASK_PIXELS.how_to_raise,
            )
        )
    return [part.ravel() for part in parts if len(part) > 2]


def checked_masks(masks: pl.Series, describe: Callable[[int], str]) -> pl.Series:
    """Validate a column of RLEs and cast it to `MASK`. `describe` names a row's mask in errors."""
    if masks.null_count() == len(masks):
        return pl.Series(dtype=MASK).clear(len(masks))
    if isinstance(masks.struct.field("counts").dtype, pl.List):
        rles = [rle and as_rle(rle, None, partial(describe, row)) for row, rle in enumerate(masks.to_list())]
        return pl.Series(rles, dtype=MASK)
    table = masks.struct.unnest().select("size", "counts").cast(pl.Schema(MASK.to_schema()), strict=False)
    checked = table.select(pl.when(masks.is_not_null()).then(pl.struct(pl.all()))).to_series()
    table = table.with_row_index("row").filter(masks.is_not_null())
    for row, size, _ in table.filter(table["size"].is_first_distinct()).iter_rows():
        _require_size(size, describe(row))
    pixels = (table["size"].list.first() * table["size"].list.last()).to_numpy()
    texts = table["counts"].fill_null("").cast(pl.Binary)
    ends = prefix_sums(texts.bin.size().cast(pl.Int64).to_numpy())
    chunks = run_bounds(ends[:-1] // _CHARACTERS_AT_ONCE)
    strings = texts.to_list()

    def are_valid(rows: tuple[int, int]) -> Flags:
        first, end = rows
        return _are_valid(
            b"".join(strings[first:end]), ends[first : end + 1] - ends[first], pixels[first:end]
        )

    if (corrupt := table.filter(~np.concatenate(in_parallel(are_valid, chunks)))).height:
        raise DataError(Problem(f"{describe(corrupt['row'][0])} is a corrupt RLE", _RLE_FIX))
    return checked


def _are_valid(text: bytes, ends: Ints, pixels: Ints) -> Flags:
    """Whether each compressed RLE decodes to non-negative runs that add up to its number of `pixels`.

    `text` is the RLEs joined together, and `ends` has their offsets. Each character holds five bits of a
    number, lowest first, and a sixth bit that says whether more follow. From the fourth number on, each is
    stored as the difference from the run two places earlier.
    """
    digits = np.frombuffer(text, np.uint8) - np.uint8(48)
    is_last = np.append(digits < 32, False)
    valid: Flags = (ends[1:] > ends[:-1]) & is_last[ends[1:] - 1]
    valid[np.searchsorted(ends, np.flatnonzero(digits > 63), side="right") - 1] = False
    if not valid.all():
        return valid
    last = np.flatnonzero(is_last)
    numbers, length = (digits[last].astype(np.int64) ^ 16) - 16, np.diff(last, prepend=-1)
    longer = np.flatnonzero(length > 1)
    for back in range(1, 7):
        numbers[longer] = numbers[longer] * 32 + (digits[last[longer] - back] & 31)
        longer = longer[length[longer] > back + 1]
    # A number of seven characters is too large for any mask, so it is made to fail the check below.
    numbers[length > 6] = -(1 << 31)
    bounds = np.searchsorted(last, ends)
    starts, stops = bounds[:-1], bounds[1:]
    total, valid = numbers[starts], numbers[starts] >= 0
    numbers[starts] = 0
    for parity in (0, 1):
        # The runs are two cumulative sums, of the even and the odd numbers, which restart at each mask.
        sums, first = prefix_sums(numbers[parity::2]), (starts + 1 - parity) // 2
        count = (stops + 1 - parity) // 2 - first
        lengths = sums[1:] - np.repeat(sums[first], count)
        valid[np.searchsorted(first, np.flatnonzero(lengths < 0), side="right") - 1] = False
        running = prefix_sums(lengths)
        total += running[first + count] - running[first]
    valid &= total == pixels
    return valid


def different_sizes(masks: pl.DataFrame) -> list[dict[str, Any]]:
    """The first two rows that have the same `image` but a different `size`, or an empty list."""
    sizes = masks.drop_nulls(["image", "size"]).unique(["image", "size"], keep="first", maintain_order=True)
    clashes = sizes.filter(pl.col("image").is_duplicated())
    return clashes.filter(pl.col("image") == pl.col("image").first()).head(2).to_dicts()


def as_rles(masks: pl.Series) -> NDArray[np.object_]:
    """Validated masks as the dicts that pycocotools takes."""
    size = masks.struct.field("size")
    sizes = zip(size.list.first().to_list(), size.list.last().to_list(), strict=True)
    texts = masks.struct.field("counts").cast(pl.Binary).to_list()
    rles = ({"size": size, "counts": text} for size, text in zip(sizes, texts, strict=True))
    return np.fromiter(rles, np.object_, len(masks))


def bounding_boxes(masks: pl.Series) -> pl.DataFrame:
    """The corners of each validated mask's bounding box, and the mask's `area`."""
    library, rows = _pycocotools(), np.flatnonzero(masks.is_not_null().to_numpy())
    rles, found = as_rles(masks.drop_nulls()), np.zeros((len(masks), 5))
    for start in range(0, len(rles), _MASKS_AT_ONCE):
        some, at = list(rles[start : start + _MASKS_AT_ONCE]), rows[start : start + _MASKS_AT_ONCE]
        found[at, :4], found[at, 4] = library.toBbox(some), library.area(some)
    found[:, 2:4] += found[:, :2]
    return pl.DataFrame(found, schema=["x1", "y1", "x2", "y2", "area"], orient="row")


def mask_iou(
    detections: NDArray[np.object_], truths: NDArray[np.object_], truth: Ints, is_crowd: NDArray[np.bool_]
) -> Floats:
    """The mask IoU of each detection with its `truth`, which is sorted. For a crowd, the share inside it."""
    library, iou = _pycocotools(), np.empty(len(truth))
    for start, end in run_bounds(truth):
        own = truth[start]
        iou[start:end] = library.iou(list(detections[start:end]), [truths[own]], [int(is_crowd[own])])[:, 0]
    return iou


def warn_of_masks(table_name: str, fix: str) -> None:
    cause = (
        f"{table_name} holds masks in `segmentation`, but masks are not scored: every value is for the boxes"
    )
    warn(Problem(cause, f"for mask AP, {fix}"))
