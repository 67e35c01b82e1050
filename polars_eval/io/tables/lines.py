"""Checks on the lines of a CSV file, for faults that Polars reads without a word."""

import polars as pl

from polars_eval.core.problems import Problem, arg
from polars_eval.io.tables.column_types import BLANK, ROW
from polars_eval.io.tables.input_files import InputFile


def uses_quotes(source: InputFile, lines: pl.LazyFrame, header: str, separator: str) -> bool:
    """Whether to treat quotation marks as quoting. `lines` has the lines below `header`, in a column `line`.

    An unpaired mark may start a quoted value that spans several lines, or it may be plain text. Lines that a
    quoted value splits usually have too few separators. So if every line with an unpaired mark is a complete
    row, the marks are probably text, and treating them as quoting would silently merge rows.
    """
    line = pl.col("line")
    between = pl.escape_regex(separator)
    value = rf'\s*"([^"]|"")*"\s*|[^"{between}]*'
    stray = lines.filter(line.str.contains('"', literal=True)).remove(
        line.str.contains(f"^({value})({between}({value}))*$")
    )
    is_row = line.str.count_matches(separator, literal=True) == header.count(separator)
    is_unpaired = line.str.count_matches('"', literal=True) % 2 == 1
    count, unpaired, are_rows = (
        stray.select(pl.len(), is_unpaired.sum(), is_row.all().alias("rows")).collect().row(0)
    )
    if not (count and are_rows and separator in header):
        return True
    if separator == "\t" and '"' not in header:
        return False
    if unpaired:
        raise ValueError(
            Problem(
                f"{source} has a quotation mark without its pair on {unpaired:,} of its lines, which can "
                "join rows",
                f"pass {arg('quotes', False)} if the marks are plain text",
                f"pass {arg('quotes', True)} if they quote values",
            )
        )
    return True


def short_rows(
    lines: pl.LazyFrame, separator: str, quoting: bool, width: int, first_row: int
) -> pl.DataFrame:
    """The number of each row with fewer than `width` values, and whether it is an empty line.

    Polars gives the same nulls for the values that such a row lacks as for empty cells.
    """
    line = pl.col("line").fill_null("")
    is_open = pl.repeat(False, pl.len())
    unquoted = line
    if quoting:
        is_open = line.str.count_matches('"', literal=True).cum_sum() % 2 == 1
        reopened = pl.when(pl.col("is_open").shift(fill_value=False)).then('"' + line).otherwise(line)
        unquoted = reopened.str.replace_all('"[^"]*"?', "")
    lines = lines.with_columns(is_open=is_open)
    so_far = unquoted.str.count_matches(separator, literal=True).cast(pl.Int64).cum_sum()
    rows = lines.with_columns(so_far=so_far).remove("is_open").with_row_index(ROW, first_row)
    separators = pl.col("so_far") - pl.col("so_far").shift(fill_value=0)
    is_blank = line.str.strip_chars(f"{separator} \t\r") == ""
    return rows.filter(separators + 1 < width).select(ROW, is_blank.alias(BLANK)).collect()
