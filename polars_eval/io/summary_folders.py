"""Finding the summary files that a path, a folder, a pattern or a list names, and adding them up."""

import os
from collections.abc import Iterable
from pathlib import Path

from polars_eval.core.files import PathLike
from polars_eval.core.problems import Problem, arg
from polars_eval.engine.stored.contents import Contents
from polars_eval.io import summary_file
from polars_eval.io.folders import finished_files, matching_paths


def _files_of(entry: PathLike) -> list[Path]:
    if not isinstance(entry, str | os.PathLike) or not os.fspath(entry):
        raise TypeError(f"`path` holds {entry!r}; pass a file, a folder, a pattern, or a list of them")
    path = Path(entry)
    if path.is_dir():
        if files := [file for file in finished_files(path) if file.suffix.lower() in ("", ".parquet")]:
            return files
        raise FileNotFoundError(f"the folder `{path}` holds no `.parquet` file; check the path")
    if path.exists():
        return [path]
    if found := matching_paths(os.fspath(entry)):
        return [file for match in found for file in _files_of(match)]
    raise FileNotFoundError(f"there is no file `{path}`; check the path")


def read_and_add(paths: PathLike | Iterable[PathLike], *, allow_copies: bool) -> Contents:
    """Read and add all the files. One that is named twice, as by a folder and a pattern, counts once."""
    entries = paths if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    files = list({file.resolve(): file for entry in entries for file in _files_of(entry)}.values())
    if not files:
        raise ValueError("`path` is an empty list; name at least one summary")
    total, checksum = summary_file.read(files[0])
    originals = {checksum: files[0]}
    for file in files[1:]:
        contents, checksum = summary_file.read(file)
        original = originals.setdefault(checksum, file)
        if original != file and contents.cells.height and not allow_copies:
            raise ValueError(
                Problem(
                    f"`{file}` is a copy of `{original}`, so its rows would count twice",
                    "remove one of them",
                    f"if they are of different days, add the day to {arg('by')}",
                    f"pass {arg('allow_copies', True)}",
                )
            )
        try:
            total = total.plus(contents)
        except ValueError as error:
            raise ValueError(f"cannot add `{file}` to `{files[0]}`: {error}") from None
    return total
