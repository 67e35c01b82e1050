"""The stored format: plain Parquet, with a version, a description and a checksum in its metadata."""

import json
import math
import re
from collections.abc import Callable
from dataclasses import replace
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any

import polars as pl

from polars_eval.core.files import PathLike, atomic_write
from polars_eval.core.problems import Problem, arg
from polars_eval.core.slices import SLICING
from polars_eval.engine.stored.contents import PREFIX, Contents
from polars_eval.engine.stored.description import DIGEST
from polars_eval.engine.stored.metadata import FORMAT_VERSION, Metadata, refuse_newer
from polars_eval.spec.spec import Inputs
from polars_eval.statistics.moments.from_moments import DECLINED
from polars_eval.statistics.sample import NULLS

_VERSION_KEY = "polars_eval.format_version"
_DESCRIPTION_KEY = "polars_eval.summary"
# The SHA-256 of the file's bytes, as they are with `_BLANK` in its own place.
_CHECKSUM_KEY = "polars_eval.checksum"
_BLANK = "0" * 64
# Versions 1 and 2 stored these losses apart from the one that has the same sums.
_SHARED_SUMS = {"rmse": "mse", "tweedie_deviance(power=0.0)": "mse"}
_MAGIC = b"PAR1"
_UNREADABLE = (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException)


def _renamed(cells: pl.DataFrame, pairs: dict[str, str]) -> pl.DataFrame:
    def rename(column: str) -> str:
        for pattern, name in pairs.items():
            column = re.sub(pattern, name, column) if column.startswith(PREFIX) else column
        return column

    return cells.rename(rename)


def _upgraded_part(column: str) -> str | None:
    """The name that a column of version 1 or 2 has now, or None if nothing reads it."""
    loss, _, part = column.removeprefix(PREFIX).rpartition(":")
    if not (column.startswith(PREFIX) and loss):
        return column
    if loss == "explained_variance" and part in ("sum_xy", "w2_xxxy", "w2_xyyy"):
        return None
    if part in ("centre", "low", "high"):
        part += "_y" if loss == "r2" else "_x"
    return f"{PREFIX}{_SHARED_SUMS.get(loss, loss)}:{part}"


def _upgraded(cells: pl.DataFrame, metadata: Metadata) -> pl.DataFrame:
    """Cells of version 1 or 2 with the columns of version 3.

    Those versions did not record why a row was left out, so such rows stay missing for every metric.
    """
    is_used = pl.col(f"{PREFIX}true").is_not_null()
    nulls = pl.when(is_used).then(pl.lit(0, pl.Int64))
    added: dict[str, pl.Expr] = {PREFIX + NULLS: nulls, PREFIX + SLICING: pl.lit(0, pl.Int64)}
    if metadata.has_scores_alone and metadata.sample_weight is None:
        added |= {PREFIX + NULLS: nulls.otherwise(int(Inputs.SCORE)), f"{PREFIX}true": pl.lit(False)}
    for name in cells.columns:
        if name.startswith(PREFIX) and name.endswith(":present"):
            added[name.removesuffix("present") + DECLINED] = pl.lit(0.0)
    # Copies of the same sums get the same name, so one of them is kept.
    columns = {_upgraded_part(column.name): column for column in cells.with_columns(**added)}
    for loss in metadata.losses:
        if f"{PREFIX}{loss}:centre_x" in columns and f"{PREFIX}{loss}:sum_y" not in columns:
            # They did not keep the third moment of a mean, and any sum that includes NaN stays unknown.
            columns[f"{PREFIX}{loss}:w2_xxx"] = pl.repeat(float("nan"), cells.height, eager=True)
        if f"{PREFIX}{loss}:present" in columns and f"{PREFIX}{loss}:sum_y" not in columns:
            # A user's mean kept its extremes only if it had bounds.
            for part, unknown in (("low_x", -math.inf), ("high_x", math.inf)):
                columns.setdefault(f"{PREFIX}{loss}:{part}", pl.repeat(unknown, cells.height, eager=True))
    return pl.DataFrame({name: column for name, column in columns.items() if name is not None})


def write(path: PathLike, contents: Contents) -> None:
    # This format calls the sums of squared weights "spread".
    cells = _renamed(
        contents.merged().cells, {f"^{PREFIX}sum_w2$": f"{PREFIX}spread", r":w2_(?=\w*$)": ":spread_"}
    )
    description = {
        "recipe": contents.metadata.as_json(),
        "metrics": contents.metrics,
        "unusable": _each_error(contents.unusable, _as_parts),
        "columns": cells.columns,
    }
    metadata = {_VERSION_KEY: str(FORMAT_VERSION), _DESCRIPTION_KEY: json.dumps(description)}
    with atomic_write(path) as draft:
        # Sorting gives equal summaries equal bytes.
        cells.sort(pl.all()).write_parquet(draft, metadata=metadata | {_CHECKSUM_KEY: _BLANK})
        blank = draft.read_bytes()
        draft.write_bytes(_with_last_replaced(blank, _BLANK, sha256(blank).hexdigest()))


def _with_last_replaced(content: bytes, old: str, new: str) -> bytes:
    return new.encode().join(content.rsplit(old.encode(), 1))


def _each_error(by_model: dict[str, dict[str, Any]], convert: Callable[[Any], Any]) -> dict[str, Any]:
    return {model: {loss: convert(error) for loss, error in own.items()} for model, own in by_model.items()}


def _as_parts(message: str) -> list[str]:
    problem = Problem.of(message)
    return [problem.cause, *problem.fixes]


def _as_problem(stored: str | list[str]) -> Problem:
    """A stored error. Formats 1 and 2 hold only its text, in which `from_logits` is the usual argument."""
    if isinstance(stored, str):
        return Problem(*stored.rsplit("; ", 1)).replacing("`from_logits=True`", arg("from_logits", True))
    return Problem(*stored)


def _columns(path: PathLike) -> set[str]:
    return set(pl.scan_parquet(Path(path), glob=False).collect_schema())


def _has_summary_columns(path: PathLike) -> bool:
    return {f"{PREFIX}true", f"{PREFIX}rows"} <= _columns(path)


def is_summary_file(path: PathLike) -> bool:
    """Whether `path` is a readable Parquet file that is a summary, even one that has lost its metadata."""
    try:
        with Path(path).open("rb") as file:
            return _VERSION_KEY in pl.read_parquet_metadata(file) or _has_summary_columns(path)
    except _UNREADABLE:
        return False


def _damaged(path: PathLike) -> ValueError:
    return ValueError(
        f"`{path}` is cut off or damaged, so it is not the summary that was saved; copy the original byte "
        "for byte, or write it again"
    )


def _read_footer(path: PathLike, content: bytes) -> dict[str, str]:
    """The file's metadata. Raises unless it is a whole summary in a version that this release can read."""
    foreign = f"`{path}` is not a polars_eval summary; open only files that `Summary.write_parquet` wrote"
    if not _MAGIC.startswith(content[: len(_MAGIC)]):
        raise ValueError(foreign)
    try:
        metadata = pl.read_parquet_metadata(BytesIO(content))
        is_stripped = _VERSION_KEY not in metadata and _has_summary_columns(path)
    except _UNREADABLE as error:
        raise _damaged(path) from error
    if is_stripped and DIGEST in _columns(path):
        raise ValueError(f"`{path}` holds a table from `summary_table`; pass `pl.scan_parquet` of it")
    if is_stripped:
        raise ValueError(
            f"`{path}` has the columns of a summary, but its metadata is gone, as happens when another tool "
            "rewrites the file; copy the original byte for byte, or summarize the rows again"
        )
    version = metadata.get(_VERSION_KEY)
    checksum = metadata.get(_CHECKSUM_KEY)
    if version is None:
        raise ValueError(f"{foreign}, and read a table of predictions with `pl.scan_parquet`")
    if not version.isdecimal():
        raise _damaged(path)
    refuse_newer(f"`{path}`", int(version))
    if checksum is None and int(version) < 3:
        return metadata | {_CHECKSUM_KEY: sha256(content).hexdigest()}
    if not checksum or checksum != sha256(_with_last_replaced(content, checksum, _BLANK)).hexdigest():
        raise _damaged(path)
    return metadata


def read(path: PathLike) -> tuple[Contents, str]:
    """The summary in a file, and its checksum. For formats 1 and 2, which store none, it is computed."""
    content = Path(path).read_bytes()
    footer = _read_footer(path, content)
    try:
        description = json.loads(footer[_DESCRIPTION_KEY])
        stored = pl.read_parquet(content)
        metadata = Metadata(**description["recipe"])
        cells = _renamed(stored, {f"^{PREFIX}spread$": f"{PREFIX}sum_w2", r":spread_(?=\w*$)": ":w2_"})
        if int(footer[_VERSION_KEY]) < 3:
            losses = dict.fromkeys(_SHARED_SUMS.get(loss, loss) for loss in metadata.losses)
            cells = _upgraded(cells, metadata)
            metadata = replace(metadata, losses=list(losses))
        unusable = _each_error(description["unusable"], _as_problem)
        contents = Contents(cells, metadata, description["metrics"], unusable)
        expected = {*description["columns"], *contents.keys, f"{PREFIX}true", f"{PREFIX}rows"}
    except (*_UNREADABLE, KeyError, TypeError, ValueError) as error:
        raise _damaged(path) from error
    if set(stored.columns) != expected:
        raise _damaged(path)
    return contents, footer[_CHECKSUM_KEY]
