"""Reading the columns that the user has named from files in any supported format."""

from collections.abc import Collection, Sequence

import polars as pl

from polars_eval.core.columns import column_named
from polars_eval.core.problems import Problem, arg
from polars_eval.io.tables.column_types import infer_types
from polars_eval.io.tables.grids import read_workbook, scan_delimited
from polars_eval.io.tables.input_files import InputFile, explain_read_errors, plain_texts
from polars_eval.io.tables.json_rows import scan_json
from polars_eval.io.tables.names import MissingColumnError
from polars_eval.io.tables.request import ColumnRoles, Dialect, Role
from polars_eval.io.tables.spellings import check_spellings
from polars_eval.io.tables.tags import split_tags
from polars_eval.io.tables.typed_formats import scan_arrow, scan_delta, scan_parquet

_AS_READ = "__as_read__"


def scan_table(
    sources: Sequence[InputFile],
    wanted: ColumnRoles,
    dialect: Dialect,
    positive: Sequence[str] = (),
) -> pl.LazyFrame:
    """The wanted columns of the selected rows, with their types inferred. `positive` lists labels."""
    name = sources[0].name if len(sources) == 1 else f"one of the {len(sources)} files"
    tested = [] if dialect.where is None else dialect.where.meta.root_names()
    only_tested = {name: Role.KEY for name in tested if name not in wanted}
    with explain_read_errors(name):
        try:
            frame, untyped = _scan(sources, {**wanted, **only_tested}, dialect)
        except MissingColumnError as error:
            if error.name not in only_tested:
                raise
            raise ValueError(
                Problem.of(error).after(f"in {arg('where')}, text goes in 'single quotes', and ")
            ) from None
        # Rows are selected first, so that those left out neither decide a type nor raise an error.
        if dialect.where is not None:
            frame = _select_rows(frame, dialect.where, set(tested) & set(untyped), dialect)
            require_selection(frame, sources[0])
        outcomes = [name for name, role in wanted.items() if role is Role.OUTCOME]
        roles = {name: role for name, role in wanted.items() if name in untyped}
        if roles:
            frame = infer_types(frame, roles, dialect)
        frame = frame.select(*map(column_named, wanted))
        if dialect.split is not None:
            frame = split_tags(frame, outcomes, dialect.split)
        if frame.head(1).collect().is_empty():
            raise ValueError(f"there are no rows under the column names of {sources[0]}; check the file")
        check_spellings(frame, wanted, positive, dialect.text)
    return frame


def _scan(
    sources: Sequence[InputFile], wanted: ColumnRoles, dialect: Dialect
) -> tuple[pl.LazyFrame, Collection[str]]:
    """The wanted columns, and the names of those that hold text whose type is still to be inferred."""
    match sources[0].format:
        case "Parquet":
            return scan_parquet(sources, wanted)
        case "Delta":
            return scan_delta(sources, wanted)
        case "Arrow":
            return scan_arrow(sources, wanted)
        case "JSON":
            return scan_json(plain_texts(sources, dialect.encoding), wanted)
        case "Excel":
            read = read_workbook
        case _:
            read = scan_delimited
            sources = plain_texts(sources, dialect.encoding)
    grids = []
    for source in sources:
        with explain_read_errors(source):
            grids.append(read(source, wanted, dialect))
    return pl.concat(grids), wanted


def _select_rows(
    frame: pl.LazyFrame, where: pl.Expr, untyped: Collection[str], dialect: Dialect
) -> pl.LazyFrame:
    """The rows that meet `where`. It sees numbers in the `untyped` columns, which are returned as text."""
    if not untyped:
        return frame.filter(where)
    frame = frame.with_columns(pl.struct(*map(column_named, untyped)).alias(_AS_READ))
    typed = infer_types(frame, dict.fromkeys(untyped, Role.CONDITION), dialect)
    return typed.filter(where).with_columns(pl.col(_AS_READ).struct.unnest())


def require_selection(selected: pl.LazyFrame, source: object) -> None:
    """Raise if the condition that gave `selected` cannot be applied, or if no row meets it."""
    try:
        is_empty = selected.head(1).collect().is_empty()
    except pl.exceptions.PolarsError as error:
        raise ValueError(
            Problem(
                f"{arg('where')} cannot be applied to {source}: {str(error).splitlines()[0]}",
                "write a condition that compares numbers with numbers and text with 'text'",
                f"keep a column as text with {arg('text')}",
            )
        ) from None
    if is_empty:
        raise ValueError(
            Problem(f"{arg('where')} selects no row of {source}", "check its values and their letter case")
        )
