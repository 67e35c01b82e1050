"""Folders with one file for each image, and which image a file is for.

An image's name is the path of its file within the folder, without the suffix, such as "night/001".
"""

import os
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

import polars as pl

from polars_eval.core.errors import DataError, listed
from polars_eval.io.folders import finished_files


def _files(folder: Path) -> list[Path]:
    """The files at any depth, without hidden ones such as the `._` files of macOS."""
    return finished_files(folder, keep=lambda path: not path.name.startswith("."))


def files_by_name(folder: str | os.PathLike[str], suffixes: Collection[str]) -> dict[str, Path]:
    """The files with one of these suffixes, by image name."""
    files: dict[str, Path] = {}
    depth = len(Path(folder).parts)
    for path in _files(Path(folder)):
        if path.suffix.lower() in suffixes:
            name = "/".join([*path.parts[depth:-1], path.stem])
            if files.setdefault(name, path) != path:
                raise ValueError(f"`{files[name]}` and `{path}` are for the same image; rename one of them")
    return files


def label_files(folder: str | os.PathLike[str], suffix: str) -> dict[str, Path]:
    """The label files by image name. An empty folder is valid, but one with only other files raises."""
    files = files_by_name(folder, [suffix])
    if not files and _files(Path(folder)):
        raise ValueError(f"the folder `{folder}` holds no {suffix} files; name the folder of the labels")
    return files


def _endings(name: str) -> list[str]:
    """The name with ever fewer of its folders: "a/b/c", "b/c" and "c"."""
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _unpadded(name: str) -> str:
    folder, slash, stem = name.rpartition("/")
    return f"{folder}{slash}{int(stem)}" if stem.isdecimal() else name


def find_images(names: pl.Series, images: pl.Series, source: object, *, are_files: bool = False) -> pl.Series:
    """The position in `images` of each of the `names`, or null. `source` is where the names are from.

    Two names are the same image if they are equal, or else if one lacks some of the other's leading folders
    or zeros. Tools write their results to one flat folder, and turn the name "000139" into the id 139. If
    the names `are_files`, two of them must not be for one image.
    """
    texts = images.cast(pl.Int64) if images.dtype.is_float() else images
    exact = {text: row for row, text in enumerate(texts.cast(pl.String)) if text is not None}
    whole = defaultdict[str, list[int]](list)
    ending = defaultdict[str, list[int]](list)
    for text, row in exact.items():
        whole[_unpadded(text)].append(row)
        for each in _endings(_unpadded(text)):
            ending[each].append(row)

    def candidates(name: str) -> list[int]:
        if name in exact:
            return [exact[name]]
        short = _unpadded(name)
        return ending.get(short) or next((whole[each] for each in _endings(short) if each in whole), [])

    names = names.cast(pl.String)
    found = {}
    name_of = dict[int, str]()
    for name in names.drop_nulls().unique(maintain_order=True):
        rows = candidates(name)
        if len(rows) > 1:
            raise DataError(
                f"{name!r} in `{source}` could be any of the images {listed(images.gather(rows), most=5)}; "
                "keep the same subfolders as the images have, or give each image its own name"
            )
        if not rows:
            continue
        found[name] = row = rows[0]
        if are_files and name_of.setdefault(row, name) != name:
            raise DataError(
                f"{name_of[row]!r} and {name!r} in `{source}` are both for the image {images[row]!r}; list "
                "the images with their subfolders, or name only the subfolder to evaluate"
            )
    return names.replace_strict(found, default=None, return_dtype=pl.Int64)
