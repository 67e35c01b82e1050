"""Listing the data files in a folder."""

import glob
from collections.abc import Callable
from pathlib import Path


def is_hidden(name: str) -> bool:
    """Whether a name is one that Spark and similar tools give to logs and unfinished files."""
    return name.startswith((".", "_"))


def _is_finished(path: Path) -> bool:
    is_partition = "=" in path.name and path.is_dir()
    return is_partition or not is_hidden(path.name)


def finished_files(folder: Path, keep: Callable[[Path], bool] = _is_finished) -> list[Path]:
    """The files at any depth, sorted by path. By default, hidden and temporary ones are left out.

    `rglob` would skip a linked or unreadable subfolder in silence, and so lose its rows.
    """
    files = []
    for path in filter(keep, sorted(folder.iterdir())):
        files += finished_files(path, keep) if path.is_dir() else [path]
    return files


def matching_paths(pattern: str) -> list[Path]:
    """The paths that a pattern such as `days/**/*.parquet` names, sorted, without broken links."""
    matches = sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207 (Path.glob needs a root)
    return list(filter(Path.exists, map(Path, matches)))
