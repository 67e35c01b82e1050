"""A result as text: a table for a terminal or a pull request, and CSV or JSON for programs."""

import json
import math
from collections.abc import Callable

import polars as pl

from polars_eval.core.inert_text import as_csv, as_markdown_text, printable
from polars_eval.results.slice_names import used_keys
from polars_eval.results.text import column_number_text, level_text, text_width

# These columns appear only in CSV and JSON, so that the table fits a terminal.
_DETAILS = ("std_error", "confidence", "interval_method", "n_examples", "missing_share", "alphabetical_sign")


def as_json(result: pl.DataFrame) -> str:
    """A list of row objects, one a line. JSON has no infinity, so that is the text "inf"."""

    def plain(value: object) -> object:
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value

    rows = ({name: plain(value) for name, value in row.items()} for row in result.iter_rows(named=True))
    return "[" + ",".join(f"\n  {json.dumps(row, default=str)}" for row in rows) + "\n]\n"


def as_table(result: pl.DataFrame) -> str:
    """Aligned columns, with rounded numbers and the notes and reasons underneath."""
    if result.is_empty():
        return "No rows.\n"
    columns, footer = _for_people(result)
    aligned = [_aligned(cells, right=right) for cells, right in columns]
    lines = ["  ".join(row).rstrip() for row in zip(*aligned, strict=True)]
    return "\n".join([*lines, "", *footer] if footer else lines) + "\n"


def as_markdown(result: pl.DataFrame) -> str:
    """The same table in GitHub's Markdown, with a list of the notes and reasons."""
    if result.is_empty():
        return as_table(result)
    columns, footer = _for_people(result)
    aligned = [_aligned(list(map(as_markdown_text, cells)), right=right) for cells, right in columns]
    for cells, (_, right) in zip(aligned, columns, strict=True):
        cells[1] = cells[1][:-1].ljust(2, "-") + (":" if right else "-")
    lines = [f"| {' | '.join(row)} |" for row in zip(*aligned, strict=True)]
    notes = [f"- {as_markdown_text(line)}" for line in footer]
    return "\n".join([*lines, "", *notes] if notes else lines) + "\n"


def _for_people(result: pl.DataFrame) -> tuple[list[tuple[list[str], bool]], list[str]]:
    """Each column's name and cells with whether they are aligned right, and the lines under the table."""
    names = result.columns
    keys = names[: names.index("metric" if "metric" in names else "threshold")]
    value_columns = [name for name in names if name not in keys]
    cells = _key_cells(result, keys)
    cells |= {name: _cells(result[name]) for name in value_columns if _worth_showing(result[name])}
    footer = []
    marks = dict[str, str]()
    for name in ("note", "reason"):
        if name in value_columns and name in cells:
            for text in result[name].drop_nulls().unique(maintain_order=True):
                marks[text] = f"[{len(marks) + 1}]"
                footer.append(f"{marks[text]} {printable(text)}")
            cells[name] = [marks.get(text, "") for text in result[name]]
    if "confidence" in value_columns and "low" in cells and len(levels := result["confidence"].drop_nulls()):
        footer.insert(0, f"low to high is a {level_text(levels[0])} confidence interval.")
    columns = [
        ([printable(name), *column], name in value_columns and result[name].dtype.is_numeric())
        for name, column in cells.items()
    ]
    return columns, footer


def _worth_showing(column: pl.Series) -> bool:
    if column.name in ("n_missing", "n_unknown"):
        return bool(column.sum())
    return column.name in ("value", "threshold") or (column.name not in _DETAILS and column.count() > 0)


def _key_cells(result: pl.DataFrame, keys: list[str]) -> dict[str, list[str]]:
    """Each key's cells: blank if the row's slicing does not use the key, and "null" for a null value."""
    cells: dict[str, list[str]] = {key: [] for key in keys}
    for row in result.select(pl.selectors.by_name(keys)).iter_rows(named=True):
        used = used_keys(row)
        for key, value in row.items():
            absent = "null" if key in used else ""
            cells[key].append(absent if value is None else printable(str(value)))
    return cells


def _cells(column: pl.Series) -> list[str]:
    # A threshold is not rounded, because users copy it into the next command.
    show = column_number_text if column.dtype.is_float() and column.name != "threshold" else str
    absent = "null" if column.dtype.is_numeric() else ""
    values = column.cast(pl.String) if column.name == "threshold" else column
    return [absent if value is None else printable(show(value)) for value in values]


def _aligned(column: list[str], *, right: bool) -> list[str]:
    name, *cells = column
    widest = max(map(text_width, column))
    gaps = ((cell, " " * (widest - text_width(cell))) for cell in [name, "-" * widest, *cells])
    return [gap + cell if right else cell + gap for cell, gap in gaps]


FORMATS: dict[str, Callable[[pl.DataFrame], str]] = {
    "table": as_table,
    "markdown": as_markdown,
    "csv": as_csv,
    "json": as_json,
}
