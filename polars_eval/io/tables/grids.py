"""CSV files and spreadsheets, read as text. The header is the first row that has the wanted names."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from io import StringIO
from itertools import islice
from typing import Any
from zipfile import ZipFile, is_zipfile

import polars as pl

from polars_eval.core.columns import column_named
from polars_eval.core.errors import import_extra, listed, suggestion
from polars_eval.core.problems import Problem, arg
from polars_eval.io.tables.column_types import BLANK, FILE, ROW, SURPLUS
from polars_eval.io.tables.input_files import InputFile
from polars_eval.io.tables.lines import short_rows, uses_quotes
from polars_eval.io.tables.names import count_present, locate
from polars_eval.io.tables.request import ColumnRoles, Dialect, Role

_SEPARATORS = ",;\t|"
_HEAD_ROWS = 100
_HEAD_CHARACTERS = 1 << 22
_TOTAL = re.compile(r"(grand )?(totals?|sum)\s*:?", re.IGNORECASE)


@dataclass(frozen=True)
class _Header:
    """A row that may be the header. `end` counts the lines up to and including it."""

    names: Sequence[str]
    end: int
    separator: str = ""

    @property
    def width(self) -> int:
        """The number of cells up to the last one that has a name."""
        return max((count for count, name in enumerate(self.names, 1) if name.strip()), default=0)

    def may_have_empty_rows(self, wanted: ColumnRoles) -> bool:
        """Whether a row without any value is a row of missing values, because it has no key to show."""
        has_keys = not {Role.KEY, Role.IDENTIFIER}.isdisjoint(wanted.values())
        return not has_keys and self.width == len(wanted)


def _best_header(candidates: Sequence[_Header], wanted: ColumnRoles, source: object) -> _Header:
    """The first row that holds every wanted name, or else the closest, for the error message."""
    if not candidates:
        raise ValueError(
            Problem(
                f"{source} has no header row", "check the file", f"lower {arg('skip_rows')} if you gave it"
            )
        )

    def fit(header: _Header) -> tuple[int, int, int]:
        n_present = count_present(header.names, wanted)
        width = sum(bool(name.strip()) for name in header.names)
        if n_present == len(wanted):
            return n_present, -header.end, width
        return n_present, width, -header.end

    return max(candidates, key=fit)


def scan_delimited(source: InputFile, wanted: ColumnRoles, dialect: Dialect) -> pl.LazyFrame:
    """The wanted cells of a UTF-8 file, as a lazy scan."""
    with source.path.open(encoding="utf-8-sig", newline="") as file:
        skipped = sum(1 for _ in islice(file, dialect.skip_rows))
        lines = list(islice(StringIO(file.read(_HEAD_CHARACTERS), newline=""), _HEAD_ROWS))
    separators = dialect.separator or _SEPARATORS
    quoting = dialect.quotes is not False
    candidates = [row for separator in separators for row in _header_candidates(lines, separator, quoting)]
    header = _best_header(candidates, wanted, source)
    hint = f"if the header was not found, see {arg('separator')}, {arg('skip_rows')} and {arg('encoding')}"
    positions = locate(header.names, wanted, source, "" if count_present(header.names, wanted) else hint)
    rows_above = skipped + header.end
    header_line = lines[header.end - 1]
    scan = partial(
        pl.scan_csv,
        source.path,
        glob=False,
        has_header=False,
        eol_char="\r" if header_line.endswith("\r") else "\n",
        skip_lines=rows_above,
        missing_columns="insert",
        extra_columns="ignore",
    )
    whole_lines = scan(separator="\0", quote_char=None, schema={"line": pl.String})
    if dialect.quotes is None:
        quoting = uses_quotes(source, whole_lines, header_line, header.separator)
    short = short_rows(whole_lines, header.separator, quoting, header.width, rows_above + 1)
    # Polars sees a row that is too long only if it reads every column, so one column past the last is read.
    schema = dict.fromkeys([*map(str, range(len(header.names))), SURPLUS], pl.String)
    body = scan(separator=header.separator, quote_char='"' if quoting else None, schema=schema)
    cells = _cells(body, positions, rows_above, source, dialect)
    cut_off = short.remove(BLANK)[ROW]
    # A short row in the footer is no longer among the cells.
    if len(cut_off) and not dialect.short_rows and cells.filter(pl.col(ROW) == cut_off[0]).collect().height:
        raise ValueError(
            Problem(
                f"row {cut_off[0]} of {source} has fewer values than the header has names, so the file may "
                "be cut off or a separator lost",
                "correct it",
                f"pass {arg('skip_footer', 1)} if it is a last line of text",
                f"pass {arg('short_rows', True)} if rows leave out their last values when those are empty",
            )
        )
    if header.may_have_empty_rows(wanted):
        return cells.with_columns(pl.col(BLANK) & pl.col(ROW).is_in(short[ROW].implode()))
    return cells


def _header_candidates(lines: Sequence[str], separator: str, quoting: bool) -> Iterator[_Header]:
    reader = csv.reader(
        lines, delimiter=separator, quotechar='"' if quoting else None, skipinitialspace=separator != " "
    )
    # With the wrong separator, a long line becomes one field that exceeds the reader's size limit.
    with suppress(csv.Error):
        for names in reader:
            yield _Header(names, reader.line_num, separator)


def read_workbook(source: InputFile, wanted: ColumnRoles, dialect: Dialect) -> pl.LazyFrame:
    """The wanted cells of the sheet that holds them."""
    fastexcel = import_extra("fastexcel", "excel", "Reading a spreadsheet")
    try:
        book = fastexcel.read_excel(source.path.read_bytes())
        sheet, header = _find_sheet(book, source, wanted, dialect)
        grid = _sheet_text(book, sheet)
    except fastexcel.FastExcelError as error:
        raise ValueError(f"cannot read {source} as a spreadsheet: {str(error).splitlines()[0]}") from None
    body = grid.lazy().slice(header.end).with_columns(pl.lit(None, pl.String).alias(SURPLUS))
    cells = _cells(body, locate(header.names, wanted, source), header.end, source, dialect)
    if "" not in dialect.missing:
        _refuse_merged_keys(cells, wanted, source)
    return cells.with_columns(pl.lit(False).alias(BLANK)) if header.may_have_empty_rows(wanted) else cells


def _refuse_merged_keys(cells: pl.LazyFrame, wanted: ColumnRoles, source: InputFile) -> None:
    """Refuse an empty key that may be part of a merged cell, whose value fastexcel gives only once."""
    for name in (name for name, role in wanted.items() if role in (Role.KEY, Role.IDENTIFIER)):
        empty = cells.remove(BLANK).filter(column_named(name).is_null()).head(1).collect()
        if empty.height and _may_have_merged_cells(source):
            raise ValueError(
                Problem(
                    f"column `{name}` is empty in row {empty[ROW][0]} of {source}, which may be part of a "
                    "merged cell",
                    "unmerge the cells and fill in each row",
                    f"pass {arg('missing', '')} if it has no value",
                )
            )


def _may_have_merged_cells(source: InputFile) -> bool:
    """False only for an .xlsx file in which nothing is merged."""
    if not is_zipfile(source.path):
        return True
    with ZipFile(source.path) as archive:
        sheets = [name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name)]
        return not sheets or any(b"mergeCell " in archive.read(name) for name in sheets)


def _find_sheet(book: Any, source: InputFile, wanted: ColumnRoles, dialect: Dialect) -> tuple[str, _Header]:
    if dialect.sheet is not None and dialect.sheet not in book.sheet_names:
        raise ValueError(
            f"{source} has no sheet `{dialect.sheet}`; {suggestion(dialect.sheet, book.sheet_names)}"
        )
    headers = {}
    for sheet in book.sheet_names if dialect.sheet is None else [dialect.sheet]:
        head = _load(book, sheet, "string", n_rows=dialect.skip_rows + _HEAD_ROWS).to_polars()
        rows = [_Header([cell or "" for cell in row], end) for end, row in enumerate(head.iter_rows(), 1)]
        if rows := rows[dialect.skip_rows :]:
            headers[sheet] = _best_header(rows, wanted, source)
    complete = [
        sheet for sheet, header in headers.items() if count_present(header.names, wanted) == len(wanted)
    ]
    if len(complete) > 1:
        raise ValueError(
            Problem(
                f"the sheets {listed(complete)} of {source} hold these columns",
                f"pick one with {arg('sheet')}",
            )
        )
    best = _best_header(list(headers.values()), wanted, source)
    return next((sheet, header) for sheet, header in headers.items() if header is best)


def _load(book: Any, sheet: str, dtype: str, n_rows: int | None = None) -> Any:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=n_rows, dtypes=dtype)


def _sheet_text(book: Any, sheet: str) -> pl.DataFrame:
    """Every cell as text. fastexcel's own text would round numbers to nine decimals and drop errors."""
    batch, failures = _load(book, sheet, "string").to_arrow_with_errors()
    numbers = _load(book, sheet, "float").to_polars()
    columns = [
        number.cast(pl.String).zip_with(
            (text.cast(pl.Float64, strict=False) != number).fill_null(False), text
        )
        for text, number in zip(pl.DataFrame(batch), numbers, strict=True)
    ]
    broken: dict[int, list[int]] = {}
    for failure in failures.errors if failures else ():
        if "Error(NA)" not in failure.detail:
            row, position = failure.offset_position
            broken.setdefault(position, []).append(row)
    for position, rows in broken.items():
        columns[position] = columns[position].scatter(sorted(rows), "#ERROR!")
    grid = pl.DataFrame({str(position): texts for position, texts in enumerate(columns)})
    # A spreadsheet stores a date as a time at midnight.
    return grid.select(pl.all().str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1"))


def _cells(
    body: pl.LazyFrame, positions: dict[str, int], rows_above: int, source: InputFile, dialect: Dialect
) -> pl.LazyFrame:
    """The wanted columns of the rows below the header, with their file and row number but no footer."""
    blank = pl.all_horizontal(pl.exclude(ROW).str.strip_chars().fill_null("") == "")
    rows = body.with_row_index(ROW, rows_above + 1).with_columns(blank.alias(BLANK))
    if dialect.skip_footer is None:
        _refuse_totals(_last_rows(rows, 1), source)
    elif dialect.skip_footer:
        rows = rows.filter(pl.col(ROW) < (_last_rows(rows, dialect.skip_footer)[ROW].min() or 0))
    named = (pl.col(str(position)).alias(name) for name, position in positions.items())
    return rows.select(*named, pl.lit(source.name).alias(FILE), ROW, BLANK, SURPLUS)


def _last_rows(rows: pl.LazyFrame, count: int) -> pl.DataFrame:
    """The last rows that are not blank. The end of the file is tried first, to avoid parsing all of it."""
    # `tail` directly on a scan ignores `missing_columns`, so the rows are counted and sliced instead.
    start = max(0, rows.select(pl.len()).collect().item() - count - _HEAD_ROWS)
    last = rows.slice(start).collect().remove(BLANK).tail(count)
    return last if last.height == count else rows.remove(BLANK).tail(count).collect()


def _refuse_totals(last: pl.DataFrame, source: InputFile) -> None:
    for row, *cells in last.drop(BLANK, SURPLUS).iter_rows():
        if total := next(filter(_TOTAL.fullmatch, ((cell or "").strip() for cell in cells)), None):
            raise ValueError(
                Problem(
                    f"row {row} of {source} says {total!r} and looks like a row of totals",
                    f"leave it out with {arg('skip_footer', 1)}",
                    f"keep it with {arg('skip_footer', 0)}",
                )
            )
