"""JSON files with one object on each line, or with one list of objects."""

import json
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from polars_eval.core.columns import column_named
from polars_eval.io.tables.input_files import InputFile, explain_read_errors
from polars_eval.io.tables.names import locate, normalized, select_wanted
from polars_eval.io.tables.request import ColumnRoles, Role


def scan_json(sources: Sequence[InputFile], wanted: ColumnRoles) -> tuple[pl.LazyFrame, list[str]]:
    """The wanted fields of UTF-8 files, and the numbers and labels among them to read as in a CSV file."""
    frame = pl.concat((_scan_rows(source, wanted) for source in sources), how="vertical_relaxed")
    schema = frame.collect_schema()
    # JSON does not distinguish 1.0 from 1, so numeric labels also go through type inference.
    texts = [
        name
        for name, role in wanted.items()
        if (role in (Role.NUMBER, Role.OUTCOME) and schema[name] == pl.String)
        or (role is Role.OUTCOME and schema[name].is_numeric())
    ]
    return frame.with_columns(column_named(name).cast(pl.String) for name in texts), texts


def _scan_rows(source: InputFile, wanted: ColumnRoles) -> pl.LazyFrame:
    try:
        frame = _scan(source, wanted)
    except ValueError:
        _refuse_one_object(source, wanted)
        raise
    # An object of whole columns would pass for one row of multilabel data.
    is_lines = source.path.suffix in (".jsonl", ".ndjson")
    if not is_lines and all(dtype.is_nested() for dtype in frame.collect_schema().dtypes()):
        _refuse_one_object(source, wanted)
    return frame


def _refuse_one_object(source: InputFile, wanted: ColumnRoles) -> None:
    """If the file is one object that holds a table, say how to take the rows out of it."""
    try:
        whole = json.loads(source.path.read_bytes())
    except ValueError:
        return
    if not isinstance(whole, dict):
        return
    tables = {
        path: len(rows)
        for path, rows in _paths(whole)
        if isinstance(rows, list) and rows and isinstance(rows[0], dict)
    }
    if tables:
        path = max(tables, key=lambda path: tables[path])
        rows = "." + "".join(f"[{json.dumps(key)}]" for key in path) + "[]"
        raise ValueError(
            f"{source} is one JSON object with its rows under the key `{'.'.join(path)}`; take them out "
            f"with `jq -c {shlex.quote(rows)} FILE > rows.jsonl`, and name that file"
        )
    if all(isinstance(whole.get(name), list | dict) for name in wanted):
        raise ValueError(
            f"{source} is one JSON object with a key for each column; write one object for each row, "
            'as pandas does with `to_json(orient="records")`'
        )


def _scan(source: InputFile, wanted: ColumnRoles) -> pl.LazyFrame:
    is_list = source.starts_with(rb"\s*\[")
    # Polars fails if any field has mixed types, even an unused one. The unused fields are then removed below.
    mixed_types = suppress(pl.exceptions.SchemaError, pl.exceptions.ComputeError)
    # Given a path, Polars' readers would read brackets in its name as a glob pattern.
    with explain_read_errors(source), source.path.open("rb") as file, mixed_types:
        frame = pl.read_json(file, infer_schema_length=None).lazy() if is_list else _scan_lines(file)
        return select_wanted(frame, wanted, source)
    with explain_read_errors(source), source.path.open(encoding="utf-8") as text:
        records = json.load(text) if is_list else map(json.loads, filter(str.strip, text))
        return select_wanted(_scan_lines(_wanted_fields(records, wanted, source)), wanted, source)


def _scan_lines(lines: Any) -> pl.LazyFrame:
    return pl.scan_ndjson(lines, schema=pl.scan_ndjson(lines, infer_schema_length=None).collect_schema())


def _wanted_fields(records: Iterator[Any], wanted: ColumnRoles, source: InputFile) -> bytes:
    """The records as JSON Lines, without the fields that are not wanted."""
    names = set(map(normalized, wanted))
    lines = []
    is_wanted: dict[str, bool] = {}
    kinds: dict[str, type | None] = {}
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise ValueError(f"record {number} of {source} is not an object; write one object for each row")
        kept = {}
        for path, value in _paths(record):
            name = ".".join(path)
            if name not in is_wanted:
                is_wanted[name] = normalized(name) in names
            if is_wanted[name] and value is not None:
                kept[name] = value
                kind = type(value) if isinstance(value, dict | list) else None
                if kinds.setdefault(name, kind) is not kind:
                    raise ValueError(
                        f"field `{name}` mixes lists, objects or plain values, first in record {number} of "
                        f"{source}; give it one kind of value"
                    )
        lines.append(kept)
    present = list(is_wanted)
    blank = dict.fromkeys(present[position] for position in locate(present, wanted, source).values())
    return "\n".join(json.dumps(blank | kept) for kept in lines).encode()


def _paths(record: dict[str, Any], parents: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each field at any depth, with the keys that lead to it."""
    for name, value in record.items():
        yield (*parents, name), value
        if isinstance(value, dict):
            yield from _paths(value, (*parents, name))
