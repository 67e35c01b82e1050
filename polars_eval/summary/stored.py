"""The stored form of a summary: plain Parquet, with a version and a description in its metadata."""

import json
import os
from pathlib import Path
from typing import Any

import polars as pl

from polars_eval.core.files import replacing

FORMAT_VERSION = 1
_VERSION_KEY = "polars_eval.format_version"
_DESCRIPTION_KEY = "polars_eval.summary"
_MAGIC = b"PAR1"

PathLike = str | os.PathLike[str]


def write(path: PathLike, table: pl.DataFrame, description: dict[str, Any]) -> None:
    metadata = {_VERSION_KEY: str(FORMAT_VERSION), _DESCRIPTION_KEY: json.dumps(description)}
    with replacing(path) as draft:
        table.write_parquet(draft, metadata=metadata)


def is_summary_file(path: PathLike) -> bool:
    """Whether `path` is a whole Parquet file that says it is a summary."""
    try:
        with Path(path).open("rb") as file:
            return _VERSION_KEY in pl.read_parquet_metadata(file)
    except (OSError, pl.exceptions.PolarsError):
        return False


def damaged(path: PathLike) -> ValueError:
    return ValueError(f"`{path}` is cut off or damaged, so it is not a whole summary; copy or write it again")


def read(path: PathLike) -> tuple[pl.DataFrame, dict[str, Any]]:
    content = Path(path).read_bytes()
    foreign = f"`{path}` is not a polars_eval summary; open only files that `Summary.write_parquet` wrote"
    if not _MAGIC.startswith(content[: len(_MAGIC)]):
        raise ValueError(foreign)
    try:
        metadata = pl.read_parquet_metadata(content)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise damaged(path) from error
    if _VERSION_KEY not in metadata:
        raise ValueError(f"{foreign}, and read a table of predictions with `pl.scan_parquet`")
    if metadata[_VERSION_KEY] != str(FORMAT_VERSION):
        raise ValueError(
            f"`{path}` is a summary in format version {metadata[_VERSION_KEY]}, which is newer than "
            f"version {FORMAT_VERSION} that this release reads; upgrade polars_eval"
        )
    try:
        return pl.read_parquet(content), json.loads(metadata[_DESCRIPTION_KEY])
    except (OSError, KeyError, ValueError, pl.exceptions.PolarsError) as error:
        raise damaged(path) from error
