"""Formats whose values carry their types: Parquet, Arrow and JSON."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from polars_eval.cli.reading.cells import typed
from polars_eval.cli.reading.names import count_held, locate
from polars_eval.cli.reading.request import Dialect, Role, Wanted
from polars_eval.cli.reading.sources import Source, as_utf8, reading


def scan_parquet(sources: Sequence[Source], wanted: Wanted, dialect: Dialect) -> pl.LazyFrame:
    """One lazy scan. Folders named `region=north` give the columns that the files lack."""
    paths, first = [source.path for source in sources], sources[0]
    own = list(pl.scan_parquet(first.path, glob=False, hive_partitioning=False).collect_schema())
    partitions = [part.partition("=")[0] for part in first.path.parent.parts if "=" in part]
    from_folders = bool(partitions) and count_held(own, wanted) < len(wanted)
    # Left to Polars, the folders `store=007` and `store=7` would be one slice.
    hive_schema = dict.fromkeys(partitions, pl.String) if from_folders else None
    scan = pl.scan_parquet(
        paths, glob=False, hive_partitioning=from_folders, hive_schema=hive_schema, extra_columns="ignore"
    )
    frame = _select(scan, wanted, first)
    untyped = {name: role for name, role in wanted.items() if count_held(list(hive_schema or ()), [name])}
    return typed(frame, untyped, dialect) if untyped else frame


def scan_arrow(sources: Sequence[Source], wanted: Wanted) -> pl.LazyFrame:
    """Arrow files, which are scanned, or Arrow streams, which are read."""

    def scan(source: Source) -> pl.LazyFrame:
        if source.starts_with(b"ARROW1"):
            return pl.scan_ipc(source.path, glob=False, hive_partitioning=False)
        return pl.read_ipc_stream(source.path.read_bytes()).lazy()

    return pl.concat([_select(scan(source), wanted, source) for source in sources], how="vertical_relaxed")


def scan_json(sources: Sequence[Source], wanted: Wanted, dialect: Dialect, scratch: Path) -> pl.LazyFrame:
    """One object a line, or one list of objects. Numbers and labels in quotes are read as in a CSV file."""

    def scan(source: Source) -> pl.LazyFrame:
        marked = "utf-8-sig" if source.starts_with(b"\xef\xbb\xbf") else None
        source = as_utf8(source, marked or dialect.encoding, scratch)
        # Given a path, these readers would take brackets in its name for a pattern.
        with reading(source), source.path.open("rb") as file:
            if source.starts_with(rb"\s*\["):
                return _select(pl.read_json(file, infer_schema_length=None).lazy(), wanted, source)
            schema = pl.scan_ndjson(file, infer_schema_length=None).collect_schema()
            return _select(pl.scan_ndjson(file, schema=schema), wanted, source)

    frame = pl.concat(map(scan, sources), how="vertical_relaxed")
    # JSON does not tell 1.0 from 1, so whether these are labels is settled as in a CSV file too.
    outcomes = pl.selectors.by_name([name for name, role in wanted.items() if role is Role.OUTCOME])
    frame = frame.cast({outcomes & pl.selectors.numeric(): pl.String})
    schema = frame.collect_schema()
    quoted = {n: r for n, r in wanted.items() if r in (Role.NUMBER, Role.OUTCOME) and schema[n] == pl.String}
    return typed(frame, quoted, dialect) if quoted else frame


def _select(frame: pl.LazyFrame, wanted: Wanted, source: Source) -> pl.LazyFrame:
    positions = locate(frame.collect_schema().names(), wanted, source)
    return frame.select(pl.nth(position).alias(name) for name, position in positions.items())
