"""Overlap of two masks, one value a row."""

from collections.abc import Callable

import polars as pl

from polars_eval.core.arithmetic import ratio
from polars_eval.core.columns import Column, IntoColumn, with_dtypes
from polars_eval.core.guards import Check, guard_rows

_SHAPE_FIX = "resize one of them so that their pixels line up"


def _levels(mask: Column) -> tuple[list[int | None], pl.DataType]:
    """The size of each level of nesting, None for a List, and the dtype of a pixel."""
    sizes: list[int | None] = []
    dtype: pl.DataType = mask.dtype
    while isinstance(dtype, pl.List | pl.Array):
        sizes.append(dtype.size if isinstance(dtype, pl.Array) else None)
        dtype = dtype.inner  # type: ignore[assignment]
    if not sizes or not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
        raise TypeError(
            f"{mask} has type {mask.dtype}, but a mask is a List or Array of Booleans or of 0 and 1; "
            "decode polygons and run lengths to pixels first"
        )
    return sizes, dtype


def _as_lists(mask: Column, depth: int, pixel: pl.DataType) -> pl.Expr:
    for _ in range(depth):
        pixel = pl.List(pixel)
    return mask.expr.cast(pixel)


def _flattened(lists: pl.Expr) -> pl.Expr:
    return lists.list.eval(pl.element().explode(empty_as_null=False))


def _pixels(mask: Column) -> tuple[pl.Expr, list[pl.Expr], list[Check]]:
    """Each mask as a flat List of UInt8, its lengths at every level, and the checks of its pixels."""
    sizes, pixel = _levels(mask)
    pixels = _as_lists(mask, len(sizes), pixel)
    shape = [pixels.list.len()]
    for _ in sizes[1:]:
        shape.append(pixels.list.eval(pl.element().list.len()))
        pixels = _flattened(pixels)
    value = pl.element()
    bad = value.is_null() if pixel in (pl.Boolean, pl.Null) else ((value != 0) & (value != 1)).fill_null(True)
    message = (
        f"{mask} holds a pixel that is not a Boolean, 0 or 1; "
        "compare scores with a threshold or class numbers with one class, and fill null pixels"
    )
    return (
        pixels.cast(pl.List(pl.UInt8), strict=False),
        shape,
        [Check(pixels.list.eval(bad).list.any(), message)],
    )


def _overlap(formula: Callable[[pl.Expr, pl.Expr], pl.Expr], a: IntoColumn, b: IntoColumn) -> pl.Expr:
    """`formula` of the number of pixels in both masks, and the sum of the masks' sizes."""

    def build(a: Column, b: Column) -> pl.Expr:
        if pl.Null in (a.dtype, b.dtype):
            return pl.when(a.expr.is_null() & b.expr.is_null()).then(pl.lit(None, pl.Float64))
        sizes_a, sizes_b = _levels(a)[0], _levels(b)[0]
        if len(sizes_a) != len(sizes_b) or any(
            None not in pair and pair[0] != pair[1] for pair in zip(sizes_a, sizes_b, strict=True)
        ):
            raise TypeError(
                f"{a} and {b} hold masks of different shapes, {a.dtype} and {b.dtype}; {_SHAPE_FIX}"
            )
        (pixels_a, shape_a, checks_a), (pixels_b, shape_b, checks_b) = _pixels(a), _pixels(b)
        differ = pl.any_horizontal(ours != theirs for ours, theirs in zip(shape_a, shape_b, strict=True))
        shapes = Check(differ, f"{a} and {b} hold masks of different shapes in a row; {_SHAPE_FIX}")
        # The guard comes first, so that its message is raised and not that of the arithmetic on Lists.
        covers = guard_rows(pixels_a, [shapes, *checks_a, *checks_b]) + pixels_b
        total = pl.element().sum().cast(pl.Float64)
        return covers.list.agg(formula((pl.element() == 2).sum().cast(pl.Float64), total))

    return with_dtypes(build, a=a, b=b)


def mask_iou(a: IntoColumn, b: IntoColumn) -> pl.Expr:
    """Intersection over union of the two masks of each row; null if one is missing or both are empty.

    A mask is a List or Array of Booleans or of 0 and 1, flat or nested. The two must have the same shape.

    >>> frame = pl.DataFrame({"a": [[[1, 1], [0, 0]]], "b": [[[1, 0], [1, 0]]]})
    >>> frame.select(pe.mask_iou("a", "b")).item()
    0.3333333333333333
    """
    return _overlap(lambda both, total: ratio(both, total - both), a, b).alias("mask_iou")


def mask_dice(a: IntoColumn, b: IntoColumn) -> pl.Expr:
    """Twice the intersection over the sum of the sizes, which is the F1 of the pixels. See `mask_iou`.

    >>> frame = pl.DataFrame({"a": [[True, True, False]], "b": [[True, False, True]]})
    >>> frame.select(pe.mask_dice("a", "b")).item()
    0.5
    """
    return _overlap(lambda both, total: ratio(2 * both, total), a, b).alias("mask_dice")
