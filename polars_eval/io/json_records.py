"""Parses a list of JSON objects into columns. Objects that all have the same fields are parsed faster."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import chain, pairwise
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import polars as pl
import pyarrow as pa

from polars_eval.core.plans import in_parallel

_FIRST_RECORD_BYTES = 1 << 20
# Polars parses pieces of this size twice as fast as a large file, because they stay in the processor's cache.
_PIECE_BYTES = 1 << 18
_END_OF_OBJECT = re.compile(rb"}\s*,")
_DTYPES = {str: pl.String(), int: pl.Int64(), float: pl.Float64()}
# Older versions of msgspec raise errors that are not a ValueError.
_NOT_PARSED = (msgspec.DecodeError, ValueError, RecursionError)


def split_sections(content: bytes, list_name: str) -> dict[str, Any]:
    """The members of a top-level JSON object, whose values may still be unparsed.

    A top-level list is returned as a single member, called `list_name`.
    """
    with suppress(*_NOT_PARSED):
        if content[:100].lstrip().startswith(b"["):
            return {list_name: content}
        return msgspec.json.decode(content, type=dict[str, msgspec.Raw])
    # Python's parser also takes NaN, a byte order mark and UTF-16.
    parsed = json.loads(content)
    return parsed if isinstance(parsed, dict) else {list_name: parsed}


def fields_of(
    section: Any, dtypes: Mapping[str, pl.DataType], unparsed: Collection[str] = ()
) -> dict[str, Any] | None:
    """Each field's values, with None where an object lacks it. None for anything but a list of objects.

    `dtypes` gives the expected types of some fields. Those in `unparsed` may be left as `msgspec.Raw`.
    """
    if isinstance(section, bytes | msgspec.Raw):
        with suppress(*_NOT_PARSED, TypeError):
            head = bytes(memoryview(section)[:_FIRST_RECORD_BYTES]).decode(errors="ignore")
            first, _ = json.JSONDecoder().raw_decode(head, head.index("{"))
            with suppress(KeyError, ValueError, pl.exceptions.PolarsError):
                schema = {name: dtypes.get(name) or _DTYPES[type(value)] for name, value in first.items()}
                return _parse_flat(bytes(section).strip(), schema).to_dict()
            if first:
                return _parse_uniform(section, first, unparsed)
        try:
            section = msgspec.json.decode(section)
        except _NOT_PARSED:
            section = json.loads(bytes(section))
    if not isinstance(section, list) or not set(map(type, section)) <= {dict}:
        return None
    # Objects without any field still count as rows.
    names = dict.fromkeys(chain.from_iterable(section)) or dict.fromkeys(["id"] if section else [])
    return {name: [record.get(name) for record in section] for name in names}


def _parse_flat(text: bytes, schema: dict[str, pl.DataType]) -> pl.DataFrame:
    """Parse the list in pieces on all cores, and raise unless every object fits `schema` exactly."""
    if not (schema and text.startswith(b"[") and text.endswith(b"]")):
        raise ValueError
    # A cut within a text or a nested object leaves a piece that is not JSON, so it cannot go unnoticed.
    ends = (_END_OF_OBJECT.search(text, start) for start in range(_PIECE_BYTES, len(text), _PIECE_BYTES))
    cuts = [0, *(end.end() - 1 for end in ends if end), len(text) - 1]
    # Polars would read 1.5 as the integer 1, but refuses to cast such a text.
    as_read = {name: pl.String() if dtype == pl.Int64 else dtype for name, dtype in schema.items()}
    quotes_per_object = 2 * (len(schema) + list(schema.values()).count(pl.String()))

    def parse(bounds: tuple[int, int]) -> pl.DataFrame:
        piece = b"".join([b"[", memoryview(text)[bounds[0] + 1 : bounds[1]], b"]"])
        table = pl.read_json(piece, schema=as_read)
        # Polars skips unknown fields, and reads numbers as text. Either changes the number of quotes.
        # NumPy counts them three times as fast as `bytes.count`, and lets the other threads run.
        if np.count_nonzero(np.frombuffer(piece, np.uint8) == ord('"')) != table.height * quotes_per_object:
            raise ValueError
        return table

    table = pl.concat(in_parallel(parse, list(pairwise(cuts)))).cast(pl.Schema(schema))
    if any(table.null_count().row(0)):
        raise ValueError
    return table.rechunk()


def _parse_uniform(text: Any, names: Collection[str], unparsed: Collection[str]) -> dict[str, list[Any]]:
    """Parse the list, and raise unless every object has exactly these fields."""
    # JSON field names need not be valid Python identifiers.
    renamed = {f"field{index}": name for index, name in enumerate(names)}
    fields = [(field, msgspec.Raw if name in unparsed else Any) for field, name in renamed.items()]
    record = msgspec.defstruct("Record", fields, rename=renamed, forbid_unknown_fields=True, gc=False)
    records = msgspec.json.decode(text, type=list[record])  # type: ignore[valid-type]
    return {name: list(map(attrgetter(field), records)) for field, name in renamed.items()}


def as_column(name: str, values: list[Any] | pl.Series) -> pl.Series:
    """A field as a Series, which holds text if its values have no common type.

    An empty one has the dtype Null, which is compatible with ids of any type.
    """
    try:
        return values if isinstance(values, pl.Series) else pl.Series(name, pa.array(values))
    except (pa.ArrowException, OverflowError):
        texts = [value if value is None or isinstance(value, str) else json.dumps(value) for value in values]
        return pl.Series(name, texts, pl.String)
