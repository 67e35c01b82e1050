"""Overlap, area and format of boxes, one value a row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import polars as pl

from polars_eval.core.arithmetic import ratio
from polars_eval.core.columns import Column, IntoColumn, as_expr, name_of, with_dtypes
from polars_eval.core.guards import VALUE, Check, guard_rows
from polars_eval.core.nested_tables import of_fields, struct_of
from polars_eval.core.options import require_choice
from polars_eval.core.problems import Problem, python_only

BoxFormat: TypeAlias = Literal["xyxy", "xywh", "cxcywh"]
IntoBox: TypeAlias = IntoColumn | Sequence[IntoColumn]

FIELDS = {"xyxy": ("x1", "y1", "x2", "y2"), "xywh": ("x", "y", "w", "h"), "cxcywh": ("cx", "cy", "w", "h")}
_LONG_FIELDS = {
    "xyxy": ("xmin", "ymin", "xmax", "ymax"),
    "xywh": ("x", "y", "width", "height"),
    "cxcywh": ("cx", "cy", "width", "height"),
}
_SHARED = pl.field("shared")
_LAYOUTS = "pass a Struct, List or Array column of four numbers, or a list of four columns"


@dataclass(frozen=True, eq=False)
class Box:
    """The edges and sizes of a box. Those that its format states are kept as they were given.

    `area` is taken from the edges, as an intersection is, so that a box overlaps itself by exactly 1.
    """

    x1: pl.Expr
    y1: pl.Expr
    x2: pl.Expr
    y2: pl.Expr
    w: pl.Expr
    h: pl.Expr
    area: pl.Expr
    is_upright: pl.Expr

    @classmethod
    def of(cls, numbers: Sequence[pl.Expr], box_format: BoxFormat) -> "Box":
        x1, y1, third, fourth = numbers
        if box_format == "xyxy":
            x2, y2, w, h = third, fourth, third - x1, fourth - y1
            is_upright = (x2 >= x1) & (y2 >= y1)
        else:
            w, h = third, fourth
            if box_format == "cxcywh":
                x1, y1 = x1 - w * 0.5, y1 - h * 0.5
            x2, y2, is_upright = x1 + w, y1 + h, (w >= 0) & (h >= 0)
        return cls(x1, y1, x2, y2, w, h, (x2 - x1) * (y2 - y1), is_upright)

    @property
    def cx(self) -> pl.Expr:
        return self.x1 + self.w * 0.5

    @property
    def cy(self) -> pl.Expr:
        return self.y1 + self.h * 0.5

    @property
    def is_valid(self) -> pl.Expr:
        """Whether the numbers are finite and the sizes not negative; never true where a number is missing."""
        return self.is_upright & self.area.is_finite()


def box_column(box: IntoBox, argument: str) -> IntoColumn:
    """A box argument as one column: four columns become a Struct that is named after them all."""
    if not isinstance(box, list | tuple):
        return box if isinstance(box, str) else as_expr(box, argument)
    if len(box) != 4:
        raise ValueError(f"`{argument}` lists {len(box)} columns, but a box has four numbers; {_LAYOUTS}")
    parts = [as_expr(part, argument).alias(str(index)) for index, part in enumerate(box)]
    return pl.struct(parts).alias(", ".join(map(name_of, box)))


def box_numbers(box: Column, box_format: BoxFormat) -> list[pl.Expr]:
    """The four numbers of each box as Float64, in the order of `box_format`."""
    dtype, numbers = box.dtype, []
    inner: Sequence[object] = []
    if dtype == pl.Null:
        numbers = [box.expr] * 4
    elif isinstance(dtype, pl.Struct) and len(dtype.fields) == 4:
        names, inner = [field.name for field in dtype.fields], [field.dtype for field in dtype.fields]
        # Some writers sort a record's fields, so known names take precedence over their order.
        known = (order for order in (FIELDS[box_format], _LONG_FIELDS[box_format]) if {*order} == {*names})
        numbers = [box.expr.struct.field(name) for name in next(known, names)]
    elif isinstance(dtype, pl.Array) and dtype.shape == (4,):
        numbers, inner = [box.expr.arr.get(index) for index in range(4)], [dtype.inner]
    elif isinstance(dtype, pl.List):
        numbers, inner = [box.expr.list.get(index, null_on_oob=True) for index in range(4)], [dtype.inner]
    if not numbers or not all(isinstance(t, pl.DataType) and (t.is_numeric() or t == pl.Null) for t in inner):
        raise TypeError(f"{box} has type {dtype}, but a box has four numbers; {_LAYOUTS}")
    return [number.cast(pl.Float64) for number in numbers]


def invalid_box(box: Column, row: str, box_format: BoxFormat) -> str:
    """The message for a box that is not valid. `row` says where it is."""
    ask = python_only(
        f"is `box_format='{box_format}'` right? If so,",
        elsewhere="COCO's boxes are x, y, width and height, so",
    )
    return Problem(
        f"{box} holds a box with a negative width or height, or a NaN or infinite corner, in {row}",
        f"{ask} fix or drop that row",
    )


def wrong_length(box: Column, row: str) -> str:
    """The message for a List that is not a box. `row` says where it is."""
    return Problem(f"{box} holds a box without four numbers in {row}", "fix that row", "make its box null")


def _per_row(formula: Callable[..., pl.Expr], box_format: BoxFormat, **arguments: IntoBox) -> pl.Expr:
    """`formula` of one `Box` for each argument: checked, and null where a number is missing.

    Eager queries compute a repeated term again, so each term that is read twice becomes a Struct's field.
    """
    require_choice("box_format", box_format, FIELDS)

    def build(*columns: Column) -> pl.Expr:
        numbers: dict[str, pl.Expr] = {}
        terms, boxes, usable = {}, [], []
        for side, column in enumerate(columns):
            names = [f"{side}{index}" for index in range(4)]
            numbers.update(zip(names, box_numbers(column, box_format), strict=True))
            box = Box.of(list(map(pl.field, names)), box_format)
            terms[f"area{side}"] = box.area
            boxes.append(replace(box, area=pl.field(f"area{side}")))
            if isinstance(column.dtype, pl.List):
                length, message = column.expr.list.len(), wrong_length(column, f"a row that has {VALUE}")
                wrong = Check(length != 4, message, length.replace(4, None))
                numbers[names[0]] = guard_rows(numbers[names[0]], [wrong])
            valid, message = boxes[-1].is_valid, invalid_box(column, f"the row with [{VALUE}]", box_format)
            # The numbers identify the row, as a row number would stop streaming and mean little in a group.
            # A `group_by` computes every branch, so only the numbers of a bad row are made into text.
            values = pl.when(~valid).then(pl.concat_list(pl.field(names))).cast(pl.List(pl.String))
            shown = values.list.eval(pl.element().fill_null("null")).list.join(", ")
            usable.append(guard_rows(valid, [Check(~valid, message, shown)]))
        if len(boxes) == 2:
            terms["shared"] = _intersection(*boxes)
        return of_fields(
            struct_of(numbers).struct.with_fields(**terms), pl.when(usable).then(formula(*boxes))
        )

    boxes: dict[str, Any] = {name: box_column(box, name) for name, box in arguments.items()}
    return with_dtypes(build, **boxes)


def _intersection(a: Box, b: Box) -> pl.Expr:
    width = pl.min_horizontal(a.x2, b.x2) - pl.max_horizontal(a.x1, b.x1)
    height = pl.min_horizontal(a.y2, b.y2) - pl.max_horizontal(a.y1, b.y1)
    return width.clip(0.0) * height.clip(0.0)


def _union(a: Box, b: Box) -> pl.Expr:
    return a.area + b.area - _SHARED


def _hull(a: Box, b: Box) -> Box:
    low = [pl.min_horizontal(a.x1, b.x1), pl.min_horizontal(a.y1, b.y1)]
    return Box.of([*low, pl.max_horizontal(a.x2, b.x2), pl.max_horizontal(a.y2, b.y2)], "xyxy")


def _iou(a: Box, b: Box) -> pl.Expr:
    return ratio(_SHARED, _union(a, b))


def _giou(a: Box, b: Box) -> pl.Expr:
    hull = _hull(a, b).area
    return _iou(a, b) - ratio(hull - _union(a, b), hull)


def _diou(a: Box, b: Box) -> pl.Expr:
    hull = _hull(a, b)
    return _iou(a, b) - ratio((a.cx - b.cx) ** 2 + (a.cy - b.cy) ** 2, hull.w**2 + hull.h**2)


def _ioa(a: Box, b: Box) -> pl.Expr:
    return ratio(_SHARED, b.area)


_OVERLAPS = {"iou": _iou, "giou": _giou, "diou": _diou, "ioa": _ioa}


def box_iou(
    a: IntoBox, b: IntoBox, *, box_format: BoxFormat, kind: Literal["iou", "giou", "diou", "ioa"] = "iou"
) -> pl.Expr:
    """Intersection over union of the two boxes of each row; null if one is missing or both are empty.

    Parameters
    ----------
    a
        The first box: a Struct, List or Array column of four numbers, or a list of four columns.
    b
        The second box, in any of the same forms.
    box_format
        What the four numbers are: "xyxy" is the minimum and maximum corners, "xywh" the minimum corner, width
        and height, and "cxcywh" the centre, width and height.
    kind
        "iou" is the plain ratio. "giou" subtracts the share of the smallest enclosing box that neither box
        covers. "diou" subtracts the squared distance between the centres, divided by the squared diagonal of
        the enclosing box. "ioa" is the share of `b` that lies inside `a`.

    Returns
    -------
    Expr
        One Float64 value per row, named `box_iou`. It is null if a box or one of its numbers is null, or if
        both boxes have an area of 0 (for "ioa", if `b` has).

    Raises
    ------
    ValueError
        At the call, if an option is not valid or a list does not have four columns.
    TypeError
        When the query runs, if the type of a column cannot hold a box.
    polars.exceptions.InvalidOperationError
        When the query runs, if a box has a negative width or height or a NaN or infinite number, or if a List
        does not have four numbers.

    Examples
    --------
    >>> frame = pl.DataFrame({"a": [[0, 0, 300, 300]], "b": [[150, 0, 450, 300]]})
    >>> frame.select(pe.box_iou("a", "b", box_format="xyxy")).item()
    0.3333333333333333
    """
    require_choice("kind", kind, _OVERLAPS)
    return _per_row(_OVERLAPS[kind], box_format, a=a, b=b).alias("box_iou")


def box_area(box: IntoBox, *, box_format: BoxFormat) -> pl.Expr:
    """Width times height of each box.

    Parameters
    ----------
    box
        The box: a Struct, List or Array column of four numbers, or a list of four columns.
    box_format
        What the four numbers are: "xyxy" is the minimum and maximum corners, "xywh" the minimum corner, width
        and height, and "cxcywh" the centre, width and height.

    Returns
    -------
    Expr
        One Float64 value per row, named `box_area`. It is null if the box or one of its numbers is null.

    Raises
    ------
    ValueError
        At the call, if an option is not valid or a list does not have four columns.
    TypeError
        When the query runs, if the type of a column cannot hold a box.
    polars.exceptions.InvalidOperationError
        When the query runs, if a box has a negative width or height or a NaN or infinite number, or if a List
        does not have four numbers.

    Examples
    --------
    >>> pl.DataFrame({"box": [[1, 1, 4, 3]]}).select(pe.box_area("box", box_format="xyxy")).item()
    6.0
    """
    return _per_row(lambda box: box.w * box.h, box_format, box=box).alias("box_area")


def convert_box(box: IntoBox, *, box_format: BoxFormat, to: BoxFormat) -> pl.Expr:
    """Convert each box to another format.

    Parameters
    ----------
    box
        The box: a Struct, List or Array column of four numbers, or a list of four columns.
    box_format
        What the four numbers are: "xyxy" is the minimum and maximum corners, "xywh" the minimum corner, width
        and height, and "cxcywh" the centre, width and height.
    to
        The format of the result: "xyxy", "xywh" or "cxcywh".

    Returns
    -------
    Expr
        One Struct per row, named `convert_box`, with the Float64 fields `x1 y1 x2 y2`, `x y w h` or
        `cx cy w h`. It is null if the box or one of its numbers is null.

    Raises
    ------
    ValueError
        At the call, if an option is not valid or a list does not have four columns.
    TypeError
        When the query runs, if the type of a column cannot hold a box.
    polars.exceptions.InvalidOperationError
        When the query runs, if a box has a negative width or height or a NaN or infinite number, or if a List
        does not have four numbers.

    Examples
    --------
    >>> frame = pl.DataFrame({"box": [[1, 1, 4, 3]]})
    >>> frame.select(pe.convert_box("box", box_format="xyxy", to="cxcywh")).item()
    {'cx': 2.5, 'cy': 2.0, 'w': 3.0, 'h': 2.0}
    """
    require_choice("to", to, FIELDS)

    def convert(box: Box) -> pl.Expr:
        attributes = {"x": "x1", "y": "y1"}
        return struct_of({name: getattr(box, attributes.get(name, name)) for name in FIELDS[to]})

    return _per_row(convert, box_format, box=box).alias("convert_box")
