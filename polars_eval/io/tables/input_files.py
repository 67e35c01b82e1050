"""From paths and patterns to local files of one format."""

import re
import shutil
import sys
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from io import TextIOWrapper
from json import JSONDecodeError
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

import polars as pl

from polars_eval.core.problems import Problem, arg
from polars_eval.io.folders import finished_files, is_hidden, matching_paths
from polars_eval.io.tables.table_formats import DELTA, how_to_read, refuse_parts_of_tables, table_format

_FORMATS = {
    ".parquet .pq": "Parquet",
    ".arrow .arrows .feather .ipc": "Arrow",
    ".xlsx .xlsm .xlsb .xls .ods": "Excel",
    ".ndjson .jsonl .json": "JSON",
    ".csv .tsv .tab": "CSV",
}
_FORMAT_OF_START = {
    rb"PAR1": "Parquet",
    rb"ARROW1|\xff{4}": "Arrow",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "Excel",
    rb"(\xef\xbb\xbf)?\s*(\[\s*)?\{": "JSON",
}
_UNREAD_FORMATS = {
    ".duckdb .ddb": "a DuckDB database",
    ".db .sqlite .sqlite3": "a database",
    ".orc": "an ORC file",
    ".avro": "an Avro file",
    ".pkl .pickle": "a pickle",
    ".npy .npz": "a NumPy file",
    ".h5 .hdf5": "an HDF5 file",
    ".rds .rdata .dta .sav .sas7bdat": "a file of R, Stata, SPSS or SAS",
    ".zip .tar .xz .7z": "an archive",
}
_HOW_TO_CONVERT = {
    "a DuckDB database": (
        "export a table with `duckdb FILE \"COPY my_table TO 'rows.parquet'\"`, and name that file"
    ),
    "an archive": "unpack it first",
}
_EMPTY_TABLE = rb'(\xef\xbb\xbf)?[\s"\[\]]*\Z'
_COMPRESSED = (".gz", ".bz2", ".zst")
_CODEC_OF_START = {rb"\x1f\x8b": "gzip", rb"BZh\d1AY": "bz2", rb"\x28\xb5\x2f\xfd": "zstd"}


@dataclass(frozen=True)
class InputFile:
    """A file or a Delta table on disk, what messages call it, and the folder for temporary copies of it."""

    path: Path
    name: str
    scratch: Path

    def __str__(self) -> str:
        return self.name

    def starts_with(self, pattern: bytes) -> bool:
        with self.path.open("rb") as file:
            return re.match(pattern, file.read(256)) is not None

    @property
    def is_empty(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size == 0

    @property
    def format(self) -> str:
        """The file's format, from its extension or else from its first bytes, as for standard input."""
        if self.path.is_dir():
            return DELTA
        by_start = (name for start, name in _FORMAT_OF_START.items() if self.starts_with(start))
        return _by_suffix(self.path, _FORMATS) or next(by_start, "CSV")


def find_sources(arguments: Sequence[str], scratch: Path) -> list[InputFile]:
    """The files that the arguments name, each once. A pipe is copied to `scratch` so it can be reread."""
    found = [source for argument in arguments for source in _expand(argument, scratch)]
    sources = list({source.path.resolve(): source for source in found}.values())
    # An empty CSV or JSON file is a part without rows. Among other formats, an empty file is a failed write.
    first = next((source for source in sources if source.format != "CSV"), None)
    may_be_empty = first is None or first.format == "JSON"
    sources = [s for s in sources if not (s.is_empty and (may_be_empty or is_hidden(s.path.name)))] or sources
    refuse_parts_of_tables([source.path for source in sources if source.format == "Parquet"])
    first = next((source for source in sources if source.format != "CSV"), sources[0])
    for source in sources:
        if source.is_empty:
            raise ValueError(f"{source} is empty; check the step that wrote it")
        if unread := _by_suffix(source.path, _UNREAD_FORMATS):
            fix = _HOW_TO_CONVERT.get(unread, "save its rows as Parquet or CSV")
            raise ValueError(f"{source} is {unread}, which is not read here; {fix}")
        if source.format != first.format:
            raise ValueError(
                f"{first} is {first.format} but {source} is not; name files of one format, as in "
                "'predictions/*.parquet', or start the name of a file that holds no rows with `_`"
            )
    return sources


def _by_suffix(path: Path, formats: dict[str, str]) -> str | None:
    suffix = (path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path).suffix.lower()
    return next((name for suffixes, name in formats.items() if suffix in suffixes.split()), None)


def _expand(argument: str, scratch: Path) -> list[InputFile]:
    path = Path(argument)
    if argument == "-":
        return [InputFile(_copy(sys.stdin.buffer, scratch), "standard input", scratch)]
    if path.exists() and not (path.is_file() or path.is_dir()):
        with path.open("rb") as pipe:
            return [InputFile(_copy(pipe, scratch), f"`{argument}`", scratch)]
    if path.is_file() or (path.is_dir() and table_format(path) == DELTA):
        return [InputFile(path, f"`{argument}`", scratch)]
    if path.is_dir():
        return [InputFile(file, f"`{file}`", scratch) for file in _tables_in(path)]
    if matches := matching_paths(argument):
        return [source for match in matches for source in _expand(str(match), scratch)]
    fix = "download it first, or pipe it in as `-`" if "://" in argument else "check the path"
    raise FileNotFoundError(f"there is no file `{argument}`; {fix}")


def _tables_in(folder: Path) -> list[Path]:
    if table_format(folder):
        raise ValueError(how_to_read(folder))
    files = finished_files(folder)
    if not files:
        raise FileNotFoundError(f"the folder `{folder}` holds no Parquet, CSV, JSON, Arrow or Excel file")
    return files


def _copy(stream: IO[Any], scratch: Path, **text_mode: Any) -> Path:
    with NamedTemporaryFile(dir=scratch, delete=False, **text_mode) as copy:
        shutil.copyfileobj(stream, copy)
    return Path(copy.name)


def plain_texts(sources: Sequence[InputFile], encoding: str | None) -> list[InputFile]:
    """The files as uncompressed UTF-8, without those that hold only an empty table, such as `[]` or `""`."""
    texts = [_as_utf8(source, encoding) for source in sources]
    return [s for s in texts if s.path.stat().st_size > 8 or not s.starts_with(_EMPTY_TABLE)] or texts


def _as_utf8(source: InputFile, encoding: str | None) -> InputFile:
    """`source`, or a plain UTF-8 copy for Polars to scan if it is compressed or in another encoding."""
    codec = next((name for start, name in _CODEC_OF_START.items() if source.starts_with(start)), None)
    # Polars cannot read JSON Lines that start with a byte-order mark.
    if source.format == "JSON" and source.starts_with(BOM_UTF8):
        encoding = "utf-8-sig"
    if encoding is None and codec is None:
        return source
    import pyarrow as pa

    with (
        explain_read_errors(source),
        TextIOWrapper(pa.input_stream(source.path, codec), encoding or "utf-8-sig") as text,
    ):
        return replace(source, path=_copy(text, source.scratch, mode="w", encoding="utf-8", newline=""))


@contextmanager
def explain_read_errors(name: object) -> Iterator[None]:
    """Turn an error from decoding or parsing the file `name` into a message with its cause and fix."""
    try:
        yield
    except (UnicodeError, JSONDecodeError, OSError, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0]
        if isinstance(error, JSONDecodeError):
            cause = f"{error.msg}: {error.doc[max(error.pos - 20, 0) : error.pos + 20].strip()!r}"
        if isinstance(error, UnicodeError) or "invalid utf" in cause.lower():
            raise ValueError(
                Problem(
                    f"{name} is not {getattr(error, 'encoding', 'utf-8')} text",
                    f"name its encoding, as in {arg('encoding', 'cp1252')} (Excel's CSV on Windows) or "
                    f"{arg('encoding', 'utf-16')} (its Unicode text)",
                    "save it as UTF-8",
                )
            ) from None
        if "CSV malformed" in cause or "as dtype `str`" in cause or "not properly escaped" in str(error):
            raise ValueError(
                Problem(
                    f"{name} has a quotation mark out of place",
                    'put a value that holds a " in quotes, with the mark doubled, and leave no space '
                    "between the quotes and the separator",
                    f"pass {arg('quotes', False)} if the marks are plain text",
                )
            ) from None
        if isinstance(error, JSONDecodeError) or re.search(r" at character \d+", cause):
            cause = f"it is not JSON with one object a line, and no NaN, comments or stray commas ({cause})"
        raise ValueError(f"cannot read {name}: {cause}") from None
