"""The stored form of a summary: plain Parquet, with a version and a description in its metadata."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import BinaryIO

import polars as pl

from polars_eval.core.files import replacing
from polars_eval.summary.contents import OWN, Contents
from polars_eval.summary.recipe import Recipe

FORMAT_VERSION = 1
_VERSION_KEY = "polars_eval.format_version"
_DESCRIPTION_KEY = "polars_eval.summary"
_MAGIC = b"PAR1"
_UNREADABLE = (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException)

PathLike = str | os.PathLike[str]


def write(path: PathLike, contents: Contents) -> None:
    description = {
        "recipe": asdict(contents.recipe),
        "metrics": contents.metrics,
        "unusable": contents.unusable,
        "columns": contents.cells.columns,
    }
    metadata = {_VERSION_KEY: str(FORMAT_VERSION), _DESCRIPTION_KEY: json.dumps(description)}
    with replacing(path) as draft:
        contents.cells.write_parquet(draft, metadata=metadata)


def is_summary_file(path: PathLike) -> bool:
    """Whether `path` is a whole Parquet file that says it is a summary."""
    try:
        with Path(path).open("rb") as file:
            return _VERSION_KEY in pl.read_parquet_metadata(file)
    except _UNREADABLE:
        return False


def _damaged(path: PathLike) -> ValueError:
    return ValueError(f"`{path}` is cut off or damaged, so it is not a whole summary; copy or write it again")


def _metadata(path: PathLike, file: BinaryIO) -> dict[str, str]:
    """The metadata of a summary in a version that we can read."""
    foreign = f"`{path}` is not a polars_eval summary; open only files that `Summary.write_parquet` wrote"
    if not _MAGIC.startswith(file.read(len(_MAGIC))):
        raise ValueError(foreign)
    file.seek(0)
    try:
        metadata = pl.read_parquet_metadata(file)
    except _UNREADABLE as error:
        raise _damaged(path) from error
    version = metadata.get(_VERSION_KEY)
    if version is None:
        raise ValueError(f"{foreign}, and read a table of predictions with `pl.scan_parquet`")
    if not version.isdecimal():
        raise _damaged(path)
    if int(version) > FORMAT_VERSION:
        raise ValueError(
            f"`{path}` is a summary in format version {version}, which is newer than "
            f"version {FORMAT_VERSION} that this release reads; upgrade polars_eval"
        )
    return metadata


def read(path: PathLike) -> Contents:
    # Polars reads from the descriptor's own position, which a buffer would leave elsewhere.
    with Path(path).open("rb", buffering=0) as file:
        metadata = _metadata(path, file)
        file.seek(0)
        try:
            description = json.loads(metadata[_DESCRIPTION_KEY])
            cells, recipe = pl.read_parquet(file), Recipe(**description["recipe"])
            contents = Contents(cells, recipe, description["metrics"], description["unusable"])
            expected = {*description["columns"], *contents.keys, f"{OWN}true", f"{OWN}rows"}
        except (*_UNREADABLE, KeyError, TypeError, ValueError) as error:
            raise _damaged(path) from error
    if set(cells.columns) != expected:
        raise _damaged(path)
    return contents
