"""Readers of PASCAL VOC XML files."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import polars as pl
from defusedxml import DefusedXmlException, ElementTree

from polars_eval.core.errors import DataError
from polars_eval.io.label_files import label_files

_OBJECT = {"image_id": pl.String(), "category_id": pl.String(), "bbox": pl.List(pl.Float64)}
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
# Labelling tools write these in place of 0 and 1.
_DIFFICULT = {"false": "0", "no": "0", "unspecified": "0", "true": "1", "yes": "1"}


def read_voc(folder: str | os.PathLike[str]) -> pl.DataFrame:
    """The objects in a folder of PASCAL VOC XML files, one row each.

    Parameters
    ----------
    folder
        A folder with one XML file for each image, at any depth. A file may be empty or list no objects.

    Returns
    -------
    DataFrame
        The columns `image_id` (the file's path within the folder, without its extension), `category_id` (the
        class name), `bbox` (in the format "xywh": xmin, ymin, xmax - xmin and ymax - ymin), and the objects'
        other simple elements, such as `difficult`, which is 0 or 1. To ignore difficult objects as the
        benchmark does, evaluate with `crowd="difficult"` and a VOC protocol.

    Raises
    ------
    ValueError
        If the folder is not empty but has no `.xml` files, or has two for the same image.
    DataError
        If a file is not well-formed VOC XML or declares an XML entity, or an object has no name or no valid
        box.
    FileNotFoundError
        If the folder does not exist.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> box = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>5</xmax><ymax>9</ymax></bndbox>"
    >>> text = f"<annotation><object><name>cat</name><difficult>0</difficult>{box}</object></annotation>"
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "a.xml").write_text(text)
    ...     pe.detection.read_voc(folder).rows()
    [('a', 'cat', [1.0, 2.0, 4.0, 7.0], 0)]
    """
    rows = []
    for image, path, root in _documents(folder):
        for number, element in enumerate(root.findall("object"), 1):
            where = f"object {number} (from 1) of `{path}`"
            fields = _leaves(element)
            if not (name := fields.pop("name", None)):
                raise DataError(f"{where} has no `name`; give every object its class")
            if flag := fields.get("difficult"):
                fields["difficult"] = _DIFFICULT.get(flag.lower(), flag)
            rows.append(fields | {"image_id": image, "category_id": name, "bbox": _box(element, where)})
    return _table(rows, _OBJECT)


def read_voc_images(folder: str | os.PathLike[str]) -> pl.DataFrame:
    """The images of a folder of PASCAL VOC XML files, with or without objects, ready for `images=`.

    Parameters
    ----------
    folder
        A folder with one XML file for each image, at any depth. A file may be empty or list no objects.

    Returns
    -------
    DataFrame
        One row for each file, with `id` (its path within the folder, without its extension), `width`,
        `height`, and the file's other simple elements, such as `filename`.

    Raises
    ------
    ValueError
        If the folder is not empty but has no `.xml` files, or has two for the same image.
    DataError
        If a file is not well-formed VOC XML or declares an XML entity.
    FileNotFoundError
        If the folder does not exist.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> text = "<annotation><size><width>640</width><height>480</height></size></annotation>"
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "a.xml").write_text(text)
    ...     pe.detection.read_voc_images(folder).rows()
    [('a', 640, 480)]
    """
    rows = [
        _leaves(root) | _leaves(root.find("size")) | {"id": image} for image, _, root in _documents(folder)
    ]
    table = _table(rows, dict.fromkeys(["id", "width", "height"], pl.String()))
    return table.with_columns(_as_numbers(table[side]) for side in ("width", "height"))


def _documents(folder: str | os.PathLike[str]) -> Iterator[tuple[str, Path, Element]]:
    for image, path in label_files(folder, ".xml").items():
        content = path.read_bytes()
        try:
            root = ElementTree.fromstring(content) if content.strip() else Element("annotation")
        except DefusedXmlException:
            raise DataError(
                f"`{path}` declares an XML entity, which is never expanded; write out its text"
            ) from None
        except (ParseError, ValueError, LookupError) as error:
            raise DataError(
                f"`{path}` is not well-formed XML ({error}); fix it, or export it again"
            ) from None
        if root.tag != "annotation":
            raise DataError(
                f"`{path}` starts with <{root.tag}>, not <annotation>; pass a folder of VOC files"
            )
        yield image, path, root


def _leaves(element: Element | None) -> dict[str, Any]:
    """The text of each child element that has no children of its own, by tag."""
    children = [] if element is None else list(element)
    return {child.tag: (child.text or "").strip() or None for child in children if not len(child)}


def _box(element: Element, where: str) -> list[float]:
    fields = _leaves(element.find("bndbox"))
    try:
        x1, y1, x2, y2 = (float(fields[name]) for name in _CORNERS)
    except (KeyError, TypeError, ValueError):
        x1 = y1 = x2 = y2 = math.nan
    if not (x2 >= x1 and y2 >= y1 and math.isfinite(x1 + y1 + x2 + y2)):
        found = ", ".join(f"{name} {fields.get(name)!r:.30}" for name in _CORNERS)
        raise DataError(
            f"{where} has no valid `bndbox` ({found}); give four numbers, each min before its max"
        )
    return [x1, y1, x2 - x1, y2 - y1]


def _table(rows: list[dict[str, Any]], first: dict[str, pl.DataType]) -> pl.DataFrame:
    others = dict.fromkeys((name for row in rows for name in row if name not in first), pl.String())
    table = pl.DataFrame(rows, schema=first | others)
    return table.with_columns(_as_numbers(table[name]) for name in others if name != "filename")


def _as_numbers(texts: pl.Series) -> pl.Series:
    """The column as integers or floats if every value parses as one, and unchanged otherwise."""
    for dtype in (pl.Int64, pl.Float64):
        with suppress(pl.exceptions.InvalidOperationError):
            return texts.cast(dtype)
    return texts
