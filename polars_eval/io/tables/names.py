"""Finding the columns that the user named among the names in a file."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import polars as pl

from polars_eval.core.columns import column_named
from polars_eval.core.errors import suggestion
from polars_eval.core.problems import Problem


def normalized(text: str) -> str:
    """`text` in a form that ignores letter case, surrounding spaces and how accents are encoded."""
    return unicodedata.normalize("NFC", text).strip().casefold()


def count_present(names: Sequence[str], wanted: Collection[str]) -> int:
    """How many of the wanted columns are among `names`."""
    present = set(map(normalized, names))
    return sum(normalized(name) in present for name in wanted)


class MissingColumnError(ValueError):
    """A file lacks the column `name`."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


def locate(names: Sequence[str], wanted: Collection[str], source: object, *fixes: str) -> dict[str, int]:
    """The position of each wanted column. An exact match wins over one in another letter case."""
    positions = {}
    for name in wanted:
        close = [i for i, file_name in enumerate(names) if normalized(file_name) == normalized(name)]
        matches = [i for i in close if names[i] == name] or close
        if not matches:
            known = [file_name.strip() for file_name in names if file_name.strip()]
            raise MissingColumnError(
                Problem(f"{source} has no column `{name}`", suggestion(name, known), *fixes), name
            )
        if len(matches) > 1:
            raise ValueError(f"{source} has {len(matches)} columns named `{name}`; rename all but one")
        positions[name] = matches[0]
    return positions


def field_paths(schema: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    """Each column, and each nested field under a name like `doc.level`, unless a column has that name."""
    paths: dict[str, tuple[str, ...]] = {name: (name,) for name in schema}
    for name, dtype in schema.items():
        for inner, path in field_paths(dtype.to_schema() if isinstance(dtype, pl.Struct) else {}).items():
            paths.setdefault(f"{name}.{inner}", (name, *path))
    return paths


def select_wanted(frame: pl.LazyFrame, wanted: Collection[str], source: object) -> pl.LazyFrame:
    """The wanted columns or nested fields of a typed table, under the names that the user gave."""
    paths = field_paths(frame.collect_schema())
    names = list(paths)
    columns = []
    for name, position in locate(names, wanted, source).items():
        top, *fields = paths[names[position]]
        column = column_named(top)
        for field in fields:
            column = column.struct.field(field)
        columns.append(column.alias(name))
    return frame.select(columns)
