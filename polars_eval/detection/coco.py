"""COCO's JSON files as frames."""

import json
import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

_WHAT_COCO_IS = (
    "pass a truth file, which is an object with `annotations`, `images` and `categories`, "
    "or a results file, which is a list of objects with `image_id`, `category_id`, `bbox` and `score`"
)
_NUMBERS = {"bbox": pl.List(pl.Float64), "score": pl.Float64(), "area": pl.Float64()}


def read_coco(path: str | os.PathLike[str]) -> pl.DataFrame:
    """The annotations of a COCO truth file or results file, one row each, under COCO's names.

    `bbox` is in the format `"xywh"`. Every other field is kept too, except `segmentation`; one whose values
    share no type becomes text.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "results.json")
    ...     _ = path.write_text('[{"image_id": 7, "category_id": 1, "bbox": [0, 0, 4, 3], "score": 0.9}]')
    ...     pe.detection.read_coco(path).rows()
    [(7, 1, [0.0, 0.0, 4.0, 3.0], 0.9)]
    """
    records = _records(path, "annotations")
    required = ["image_id", "category_id", "bbox"]
    if not records or any("score" in record for record in records):
        required.append("score")
    table = _table(path, records, required)
    for name in _NUMBERS.keys() & table.columns:
        try:
            table = table.cast({name: _NUMBERS[name]})
        except pl.exceptions.PolarsError:
            raise _not_coco(path, f"a `{name}` in it holds something other than numbers") from None
    return table


def read_coco_images(path: str | os.PathLike[str]) -> pl.DataFrame:
    """The images of a COCO truth file: `id` and every other field, ready for `images=` and `by=`.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "truth.json")
    ...     _ = path.write_text('{"images": [{"id": 7, "light": "night"}], "annotations": []}')
    ...     pe.detection.read_coco_images(path).rows()
    [(7, 'night')]
    """
    return _table(path, _records(path, "images"), ["id"])


def read_coco_categories(path: str | os.PathLike[str]) -> pl.DataFrame:
    """The categories of a COCO truth file: `id`, `name` and every other field.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "truth.json")
    ...     _ = path.write_text('{"categories": [{"id": 1, "name": "cat"}], "annotations": []}')
    ...     pe.detection.read_coco_categories(path).rows()
    [(1, 'cat')]
    """
    return _table(path, _records(path, "categories"), ["id"])


def _not_coco(path: object, cause: str) -> ValueError:
    return ValueError(f"`{path}` is not a COCO file that can be read here: {cause}; {_WHAT_COCO_IS}")


def _records(path: str | os.PathLike[str], section: str) -> list[dict[str, Any]]:
    try:
        content = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise _not_coco(path, f"it is not JSON ({error})") from None
    sections = content if isinstance(content, dict) else {"annotations": content}
    records = sections.get(section)
    if not isinstance(records, list) or not set(map(type, records)) <= {dict}:
        raise _not_coco(path, f"it holds no list of {section}")
    return records


def _table(path: object, records: list[dict[str, Any]], required: Sequence[str]) -> pl.DataFrame:
    names = dict.fromkeys(chain(chain.from_iterable(records), required))
    names.pop("segmentation", None)
    table = pl.DataFrame([_column(name, [record.get(name) for record in records]) for name in names])
    for name in required:
        if table[name].has_nulls():
            raise _not_coco(path, f"entry {table[name].is_null().arg_max()} (from 0) has no `{name}`")
    return table


def _column(name: str, values: list[Any]) -> pl.Series:
    """Without values the dtype is Null, so that an empty file fits beside ids of any type."""
    try:
        return pl.Series(name, pa.array(values))
    except (pa.ArrowException, OverflowError):
        texts = [value if value is None or isinstance(value, str) else json.dumps(value) for value in values]
        return pl.Series(name, texts, pl.String)
