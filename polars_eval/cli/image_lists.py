"""The `detection` command's table of images, from the truths and from each `--images` argument."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from polars_eval.cli.inputs import open_files
from polars_eval.core.errors import listed
from polars_eval.io import photos
from polars_eval.io.label_files import files_by_name, find_images
from polars_eval.io.tables import scan_table
from polars_eval.io.tables.request import Dialect, Role
from polars_eval.io.voc import read_voc_images

_SIDES = ("width", "height")


@dataclass(frozen=True, eq=False)
class Images:
    """The table of images, the `path` that they were listed in, and any photos by image name."""

    table: pl.DataFrame
    path: Path
    files: dict[str, Path]

    def distinct_names(self) -> pl.Series:
        names = _names(self.table)
        if len(repeated := names.filter(names.is_duplicated())):
            raise ValueError(
                f"`{self.path}` lists several images named {repeated[0]!r}, which a label file cannot tell "
                "apart; give each its own name"
            )
        return names

    @property
    def photos(self) -> dict[Any, Path]:
        """The path of each photo, by image id."""
        paths = list(self.files.values())
        rows = find_images(_names(self.table), pl.Series(list(self.files), dtype=pl.String), self.path)
        return {
            image: paths[row] for image, row in zip(self.table["id"], rows, strict=True) if row is not None
        }


def _names(table: pl.DataFrame) -> pl.Series:
    """For each image, the name of its label file and its photo, without the suffix."""
    if table.schema.get("file_name") != pl.String or table["file_name"].has_nulls():
        return table["id"]
    return table["file_name"].str.replace_all("\\", "/", literal=True).str.replace(r"\.[^./]*$", "")


def list_images(
    truths: Path, own: pl.DataFrame | None, lists: Sequence[Path], columns: Sequence[str]
) -> Images:
    """The images that the truths list (`own`), with any missing `columns` added from the `--images` paths."""
    # Folders are read first, because a table must supply every column that is still missing.
    lists = sorted(lists, key=Path.is_file)
    table = own
    source = truths
    if truths.is_dir() and lists:
        # An image without objects may have no label file.
        source = lists[0]
        ids = _read(lists[0], [])["id"].drop_nulls().unique(maintain_order=True)
        table = ids.to_frame()
        if own is not None:
            own = own.with_columns(ids.gather(find_images(own["id"], ids, truths, are_files=True)))
            table = table.join(own, on="id", how="left", maintain_order="left")
    for path in lists:
        assert table is not None
        lacking = [
            name for name in columns if name not in table or (name in _SIDES and table[name].has_nulls())
        ]
        if (more := _read(path, lacking)).width > 1:
            rows = _rows_for(table["id"] if path.is_file() else _names(table), more, path)
            table = table.with_columns(column for column in rows if column.name in lacking)
    if table is None or any(side in columns and side not in table for side in _SIDES):
        raise ValueError(
            f"YOLO boxes are fractions of the image size, which `{truths}` does not give; pass `--images` "
            "with the folder of photos or a table of `id`, `width` and `height`"
        )
    folders = (files_by_name(path, photos.SUFFIXES) for path in lists if path.is_dir())
    return Images(table, source, {name: photo for found in folders for name, photo in found.items()})


def _read(path: Path, columns: Sequence[str]) -> pl.DataFrame:
    """Read `id` and `columns` from a table. A folder of photos or VOC files gives only those that it has."""
    if path.is_file():
        roles = {name: Role.NUMBER if name in _SIDES else Role.KEY for name in columns}
        dialect = Dialect(text=("id",), missing=("",))
        return scan_table(open_files([str(path)]), roles | {"id": Role.IDENTIFIER}, dialect).collect()
    if found := files_by_name(path, photos.SUFFIXES):
        if set(_SIDES).isdisjoint(columns):
            return pl.DataFrame({"id": list(found)})
        sizes = [(name, *photos.photo_size(photo)) for name, photo in found.items()]
        return pl.DataFrame(sizes, ["id", *_SIDES], orient="row")
    if not files_by_name(path, [".xml"]):
        raise ValueError(f"the folder `{path}` holds no photos; name the folder that has them")
    return pl.DataFrame([column for column in read_voc_images(path) if column.name in ("id", *columns)])


def _rows_for(ids: pl.Series, table: pl.DataFrame, path: Path) -> pl.DataFrame:
    """The row of `table` for each of `ids`."""
    rows = find_images(ids, table["id"], path, are_files=True)
    used = table["id"].gather(rows)
    if len(repeated := used.filter(table["id"].is_duplicated().gather(rows))):
        some = listed(repeated.unique(maintain_order=True), most=5)
        raise ValueError(f"`{path}` repeats the images {some}; list each image once")
    if rows.has_nulls():
        raise ValueError(
            f"`{path}` lacks the images {listed(ids.filter(rows.is_null()), most=5)} (it has "
            f"{listed(table['id'], most=3)}); list every image, with its id written in the same way"
        )
    return table[rows]
