"""The reader of YOLO text files."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import polars as pl
import yaml

from polars_eval.core.columns import require_column
from polars_eval.core.errors import DataError
from polars_eval.core.frames import EagerTable
from polars_eval.core.problems import Problem, arg
from polars_eval.inputs.conversion import as_lazy
from polars_eval.io.label_files import find_images, label_files

Names: TypeAlias = Sequence[str] | Mapping[int, str] | str | os.PathLike[str]

# Labelling tools leave the names of the classes beside the labels.
_CLASS_LISTS = ("classes", "labels", "names")
_FIELDS = ("class", "cx", "cy", "w", "h")
# A detected box may extend a little beyond the image. Anything larger is taken to be in pixels.
_MARGIN = 0.25


def read_yolo(
    folder: str | os.PathLike[str], *, images: pl.LazyFrame | EagerTable, names: Names | None = None
) -> pl.DataFrame:
    """The boxes in a folder of YOLO text files, one row each.

    Each line is `class cx cy w h`, or a polygon `class x1 y1 x2 y2 x3 y3 ...`, which gives the box around it.
    Coordinates are fractions of the image's width and height. A detection ends in its confidence score.

    Parameters
    ----------
    folder
        A folder with one text file for each image, at any depth. An image whose file is empty or missing has
        no objects.
    images
        A table with the `id`, `width` and `height` of every image. The id is the name of the image's text
        file without its extension. If subfolders repeat a name, it includes them, as in "night/001".
    names
        The class names: a list in order, a mapping of class number to name, a text file with one name on each
        line, or a YAML file with the key `names`.

    Returns
    -------
    DataFrame
        The columns `image_id`, `category_id` (the class name, or its number without `names`), `bbox` (in
        pixels, in the format "xywh"), and `score` if the lines have one.

    Raises
    ------
    ValueError
        If the folder is not empty but has no `.txt` files, or has two for the same image. Also if `images`
        lacks a required column.
    DataError
        If a line is malformed, is in pixels, or has a score outside 0 to 1 or a class that is not in `names`.
        Also if a file's image is not in `images`, or cannot be told from another.
    FileNotFoundError
        If the folder or the file of names does not exist.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> images = pl.DataFrame({"id": ["a"], "width": [200], "height": [100]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "a.txt").write_text("1 0.5 0.5 0.25 0.5 0.9")
    ...     pe.detection.read_yolo(folder, images=images, names=["cat", "dog"]).rows()
    [('a', 'dog', [75.0, 25.0, 50.0, 50.0], 0.9)]
    """
    lines = _lines(_files(folder, images))
    known = None if names is None else names_by_number(names)

    def refuse(bad: pl.Expr, cause: str, fix: str) -> None:
        if (found := lines.filter(bad)).height:
            path, line, text = found.select("path", "line", "text").row(0)
            raise DataError(Problem(f"line {line} of `{path}` ({text.strip()!r:.80}) {cause}", fix))

    count = pl.col("count")
    numbers = pl.col("numbers")
    label = pl.col("class")
    score = pl.col("score")
    cx, cy, w, h = map(pl.col, _FIELDS[1:])
    refuse(
        count < 5,
        "has the wrong number of fields",
        "write `class cx cy w h`, followed by the score if it has one",
    )
    refuse(
        count % 2 != count.first() % 2,
        "has a different number of fields than the first line",
        "give all lines a score, or none",
    )
    refuse(
        numbers.list.contains(None) | ~numbers.list.sum().is_finite(),
        "holds something other than numbers",
        "fix it",
    )
    refuse(
        ~label.is_between(0, 2**53) | (label % 1 != 0),
        "has no class number",
        "start it with a whole number from 0",
    )
    refuse(
        ~score.is_between(0, 1),
        "does not end in a confidence, which lies between 0 and 1",
        "if that field is a track id, remove it",
    )
    refuse(
        (count > 6) & (pl.max_horizontal(cx + w / 2, cy + h / 2) > 1 + _MARGIN),
        "is no polygon in fractions of the image size",
        "remove any keypoints and track ids, or if it is in pixels, "
        "divide x by the image's width and y by its height",
    )
    refuse(
        pl.max_horizontal(cx, cy, w, h) > 1 + _MARGIN,
        "seems to be in pixels",
        "divide x and w by the image's width, and y and h by its height",
    )
    refuse((w < 0) | (h < 0) | (cx < -_MARGIN) | (cy < -_MARGIN), "has a negative size or centre", "fix it")
    width = pl.col("width")
    height = pl.col("height")
    label = label.cast(pl.Int64)
    refuse(
        ~((width > 0) & (height > 0) & (width * height).is_finite()).fill_null(False),
        "is for an image without a size",
        f"give it a `width` and a `height` in {arg('images')}",
    )
    if known is not None:
        refuse(
            ~label.is_in(list(known)),
            f"has a class outside the {len(known):,} {arg('names')}",
            "list them all, from 0",
        )
        label = label.replace_strict(known, return_dtype=pl.String)
    box = pl.concat_list((cx - w / 2) * width, (cy - h / 2) * height, w * width, h * height)
    boxes = lines.select("image_id", label.alias("category_id"), box.alias("bbox"), score)
    return boxes.drop("score") if boxes["score"].has_nulls() else boxes


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"line {line} of `{path}` is not UTF-8 text; save the file as UTF-8") from None


def names_by_number(names: Names) -> dict[int, str]:
    """The class names by class number, from any form that `read_yolo` takes as `names`."""
    if isinstance(names, str | os.PathLike):
        path = Path(names)
        if path.suffix.lower() in (".yaml", ".yml"):
            names = _names_in_yaml(path)
        else:
            names = [line.strip() for line in _text(path).rstrip().splitlines()]
    numbered = names.items() if isinstance(names, Mapping) else enumerate(names)
    return {int(number): str(name) for number, name in numbered}


def _names_in_yaml(path: Path) -> Mapping[int, str]:
    try:
        # This loader reads every value as a string, so a class named `no` or `007` keeps its name.
        content = yaml.load(_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise DataError(f"`{path}` is not valid YAML ({' '.join(str(error).split())}); fix it") from None
    names = content.get("names") if isinstance(content, dict) else None
    numbered = dict(enumerate(names)) if isinstance(names, list) else names
    if not isinstance(numbered, dict) or not all(
        str(number).isdecimal() and isinstance(name, str) for number, name in numbered.items()
    ):
        raise DataError(f"`{path}` does not list the classes; add a line like names: [cat, dog]")
    return numbered


def _files(folder: str | os.PathLike[str], images: pl.LazyFrame | EagerTable) -> pl.DataFrame:
    """The `path` and `text` of each label file, with its `image_id`, `width` and `height`."""
    if isinstance(images, str | os.PathLike):
        raise TypeError("`images` is a path; pass a table with each image's `id`, `width` and `height`")
    frame = as_lazy(images, "images", ["id", "width", "height"])
    for name in ("id", "width", "height"):
        require_column(name, "images", frame.collect_schema())
    sizes = frame.select(pl.col("width", "height").cast(pl.Float64, strict=False), image_id="id").collect()
    if sizes["image_id"].is_duplicated().any():
        raise DataError(Problem(f"column `id` of {arg('images')} repeats an id", "list each image once"))
    found = label_files(folder, ".txt")
    rows = find_images(pl.Series(list(found)), sizes["image_id"], folder, are_files=True)
    paths = []
    for (name, path), row in zip(found.items(), rows, strict=True):
        if row is not None:
            paths.append(path)
        elif path.stem not in _CLASS_LISTS:
            raise DataError(
                Problem(
                    f"`{path}` is for the image {name!r}, which {arg('images')} lacks",
                    "add it",
                    "remove the file",
                )
            )
    return sizes[rows.drop_nulls()].with_columns(
        path=pl.Series(map(str, paths), dtype=pl.String), text=pl.Series(map(_text, paths), dtype=pl.String)
    )


def _lines(files: pl.DataFrame) -> pl.DataFrame:
    """One row for each non-blank line, with its `numbers`, their `count`, and its class, box and score."""
    text = pl.col("text")
    numbers = pl.col("numbers").list
    count = pl.col("count")
    fields = (numbers.get(index, null_on_oob=True).alias(name) for index, name in enumerate(_FIELDS))
    lines = (
        files.with_columns(text.str.split("\n"))
        .with_columns(line=pl.int_ranges(1, text.list.len() + 1))
        .explode("text", "line")
        .with_columns(numbers=text.str.extract_all(r"\S+").cast(pl.List(pl.Float64), strict=False))
        .with_columns(count=numbers.len())
        .filter(count > 0)
        # A class and pairs of coordinates are an odd number of fields.
        .with_columns(*fields, score=pl.when(count % 2 == 0).then(numbers.last()))
    )
    return _with_boxes_of_polygons(lines) if (lines["count"] > 6).any() else lines


def _with_boxes_of_polygons(lines: pl.DataFrame) -> pl.DataFrame:
    count = pl.col("count")
    points = pl.col("numbers").list.slice(1, (count - 1) // 2 * 2)
    box = {}
    for axis, (centre, size) in enumerate([("cx", "w"), ("cy", "h")]):
        along = points.list.gather_every(2, axis)
        low = along.list.min()
        high = along.list.max()
        box[centre] = pl.when(count > 6).then((low + high) / 2).otherwise(centre)
        box[size] = pl.when(count > 6).then(high - low).otherwise(size)
    return lines.with_columns(**box)
