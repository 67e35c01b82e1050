"""Type inference for columns of text, guided by each column's role.

The types are inferred from all rows, not from a sample, so a late row cannot contradict them.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from polars_eval.core.columns import column_named
from polars_eval.core.nested_tables import struct_of
from polars_eval.core.problems import Problem, arg
from polars_eval.io.tables.notation import Notation, shows_decimal_comma
from polars_eval.io.tables.request import ColumnRoles, Dialect, Role
from polars_eval.io.tables.tags import separator_in

# Extra columns from a CSV file or a spreadsheet: the file's name, the row's number, whether the row is empty,
# and any value beyond the last column of the header.
FILE, ROW, BLANK, SURPLUS = "__file__", "__row__", "__blank__", "__surplus__"

_USUAL_MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", r"\N")
# Among text, each of these may be a value of its own: `NA` may be Namibia, and `None` a grade.
_AMBIGUOUS = (*_USUAL_MISSING, "None", "NaN", "nan")
_SAMPLE_ROWS = 10_000
_LARGEST_EXACT = 2.0**53


@dataclass(frozen=True)
class _Profile:
    """Properties of a column's non-missing values. A "word" is any value that is not a number."""

    has_words: bool
    has_decimal_comma: bool
    has_empty: bool
    all_lists: bool
    # A score or a weight is always a float, so the remaining properties are not computed for it.
    has_numbers: bool = False
    has_leading_zero: bool = False
    marker: str | None = None
    all_ascii: bool = False
    all_boolean: bool = False
    all_whole: bool = False
    all_plain_integers: bool = False
    all_plain_floats: bool = False


@dataclass(frozen=True)
class _Parser:
    """Parses cells, given the file's number format and the user's options."""

    notation: Notation
    dialect: Dialect

    def text(self, cell: pl.Expr, *, keep_markers: bool = False) -> pl.Expr:
        """The trimmed cell, or null if it is missing. `keep_markers` keeps `NA` and the like as text."""
        trimmed = cell.str.strip_chars()
        missing = ["", *self.dialect.missing, *(() if keep_markers else _USUAL_MISSING)]
        return pl.when(~trimmed.is_in(missing)).then(trimmed)

    def may_be_numbers(self, name: str, role: Role) -> bool:
        """Whether the column's role and the options allow it to hold quantities."""
        is_tags = role is Role.OUTCOME and self.dialect.split is not None
        is_text = role in (Role.KEY, Role.IDENTIFIER) or name in self.dialect.text or is_tags
        return role is Role.NUMBER or not is_text

    def is_word(self, cell: pl.Expr) -> pl.Expr:
        return self.text(cell).is_not_null() & self.notation.parse(self.text(cell)).is_null()

    def profile(self, cell: pl.Expr, role: Role) -> pl.Expr:
        """A Struct with the fields of `_Profile`."""
        text = self.text(cell)
        as_written = self.text(cell, keep_markers=True)
        number = self.notation.parse(text)
        profile = {
            "has_words": self.is_word(cell).any(),
            "has_decimal_comma": shows_decimal_comma(text.filter(cell.str.contains(",", literal=True))).any(),
            "has_empty": text.is_null().any(),
            "all_lists": text.str.starts_with("[").all() & text.is_not_null().any(),
        }
        more = {
            "has_numbers": number.is_finite().any(),
            "has_leading_zero": text.str.contains(r"^[+-]?0\d+$").any(),
            "marker": pl.when(as_written.is_in(_AMBIGUOUS)).then(as_written).min(),
            "all_ascii": (text.str.len_bytes() == text.str.len_chars()).all(),
            "all_boolean": text.str.contains("^(?i:true|false)$").all() & text.is_not_null().any(),
            "all_whole": ((number == number.floor()) & (number.abs() < _LARGEST_EXACT)).all(),
            "all_plain_integers": _round_trips(text, pl.Int64).all(),
            "all_plain_floats": _round_trips(text, pl.Float64).all(),
        }
        return struct_of(profile if role is Role.NUMBER else profile | more)


_PLAIN_PARSER = _Parser(Notation(comma=False, confirmed=False), Dialect())


def _items(text: pl.Expr) -> pl.Expr:
    """The items of a list that was saved as text: `[0.1, 0.9]`, or NumPy's `[0.1 0.9]`."""
    return text.str.extract_all(r"[^\[\],\s]+")


def _round_trips(text: pl.Expr, dtype: type[pl.DataType]) -> pl.Expr:
    """Whether converting to `dtype` and back gives the same text. It does not for 007 or 1.10."""
    return text.cast(dtype, strict=False).cast(pl.String).eq_missing(text)


def infer_types(cells: pl.LazyFrame, roles: ColumnRoles, dialect: Dialect) -> pl.LazyFrame:
    """`cells` with each column of `roles` converted to the type that suits its role and its values."""
    parser = _Parser(Notation(bool(dialect.decimal_comma), dialect.decimal_comma is not None), dialect)
    profiles = _profiles(cells, roles, parser)
    quantities = [name for name, role in roles.items() if parser.may_be_numbers(name, role)]
    if dialect.decimal_comma is None and any(profiles[name].has_decimal_comma for name in quantities):
        parser = _Parser(Notation(comma=True, confirmed=False), dialect)
        profiles = _profiles(cells, roles, parser)
    for name in quantities:
        if profiles[name].has_words and roles[name] is not Role.CONDITION:
            _refuse_stray_words(cells, name, roles[name], profiles[name], parser)
    outcomes = {name: profiles[name] for name, role in roles.items() if role is Role.OUTCOME}
    columns = []
    for name, role in roles.items():
        column = _convert(name, role, profiles[name], parser, outcomes)
        if column is None:
            column = _as_text(cells, name, role, profiles[name], parser)
        columns.append(column.alias(name))
    if BLANK in cells.collect_schema() and all(each.has_empty for each in profiles.values()):
        cells = cells.remove(BLANK)
    return cells.with_columns(columns)


def _profiles(cells: pl.LazyFrame, roles: ColumnRoles, parser: _Parser) -> dict[str, _Profile]:
    sample = cells.select(*map(column_named, roles)).head(_SAMPLE_ROWS).collect()
    # Labels and keys repeat, so it is much faster to examine their distinct values than every row.
    repeating = [name for name in roles if sample[name].n_unique() < _SAMPLE_ROWS // 10]
    profiles = {name: parser.profile(column_named(name), role).alias(name) for name, role in roles.items()}
    too_long = pl.col(SURPLUS).str.strip_chars() != ""
    by_row = [fact for name, fact in profiles.items() if name not in repeating]
    by_row += [too_long.any()] if SURPLUS in cells.collect_schema() else []
    found = cells.select(by_row).collect().row(0, named=True) if by_row else {}
    if found.get(SURPLUS):
        raise ValueError(_too_many_values(cells, too_long))
    # One scan for each column, because `unique` beside other expressions holds the whole column in memory.
    found |= {
        name: cells.select(column_named(name)).unique().select(profiles[name]).collect().item()
        for name in repeating
    }
    return {name: _Profile(**found[name]) for name in roles}


def _too_many_values(cells: pl.LazyFrame, too_long: pl.Expr) -> str:
    by_file = cells.remove(BLANK).group_by(FILE, maintain_order=True).agg(too_long.fill_null(False).mean())
    file, share = by_file.filter(pl.col(SURPLUS) > 0).collect().row(0)
    location = _first_row(cells, too_long, SURPLUS)[0]
    # Unquoted decimal commas look the same as a short header, so this is an error and not a guess.
    if share > 0.5:
        return (
            f"the header of {file} is at least one cell short, because most rows have more values than it "
            f"has names (the first is {location}); name every column (in R's `write.table`, pass "
            "`row.names = FALSE`), and use a separator that does not occur in the values"
        )
    return (
        f"{location} has more values than the header has names; "
        "put a value that holds the separator in quotes, and give every column a name"
    )


def _first_row(cells: pl.LazyFrame, condition: pl.Expr, name: str) -> tuple[str, str]:
    """The first row that meets `condition`, as "row 3 of FILE", and its text in the column `name`."""
    found = cells.filter(condition).select(pl.selectors.by_name(name, FILE, ROW, require_all=False)).head(1)
    row = found.collect().row(0, named=True)
    return f"row {row[ROW]} of {row[FILE]}" if ROW in row else "a row", row[name].strip()


def _refuse_stray_words(
    cells: pl.LazyFrame, name: str, role: Role, profile: _Profile, parser: _Parser
) -> None:
    """Refuse a word among numbers, such as `#DIV/0!`, which would turn the whole column into text."""
    if role is Role.NUMBER and profile.all_lists:
        is_broken = _items(column_named(name)).list.eval(_PLAIN_PARSER.is_word(pl.element())).list.any()
        is_broken &= parser.text(column_named(name)).is_not_null()
        if cells.select(is_broken.any()).collect().item():
            location, text = _first_row(cells, is_broken, name)
            raise ValueError(
                f"column `{name}` holds {text!r} in {location}; write class scores like [0.1, 0.9]"
            )
        return
    location, text = _first_row(cells, parser.is_word(column_named(name)), name)
    problem = parser.notation.problem_with(text)
    if problem is None:
        if not (role is Role.NUMBER or profile.has_numbers):
            return
        problem = Problem(
            "which is not a number",
            "correct it",
            f"pass {arg('missing', text)} if it means no value",
            "" if role is Role.NUMBER else f"pass {arg('text', name)} if the column holds labels",
        )
    fixes = list(problem.fixes)
    if role is Role.OUTCOME and (separator := separator_in(text)):
        fixes.append(f"pass {arg('split', separator)} if it is a list of tags")
    raise ValueError(Problem(f"column `{name}` holds {text!r} in {location}, {problem.cause}", *fixes))


def _is_text(name: str, profile: _Profile, dialect: Dialect) -> bool:
    return name in dialect.text or profile.has_leading_zero or (profile.has_words and not profile.all_boolean)


def _convert(
    name: str, role: Role, profile: _Profile, parser: _Parser, outcomes: Mapping[str, _Profile]
) -> pl.Expr | None:
    """The column as numbers or Booleans, or None if it is text."""
    text = parser.text(column_named(name))
    number = parser.notation.parse(text)
    if role is Role.NUMBER:
        return _items(text).cast(pl.List(pl.Float64), strict=False) if profile.all_lists else number
    if role is Role.IDENTIFIER or (role is Role.OUTCOME and parser.dialect.split is not None):
        return None
    markers_are_values = profile.marker is not None and "" in parser.dialect.missing
    has_no_values = profile.all_plain_integers and not profile.has_numbers and not markers_are_values
    if role is Role.OUTCOME and has_no_values:
        return pl.lit(None)
    if name in parser.dialect.text or (role is Role.KEY and markers_are_values):
        return None
    if profile.all_boolean:
        return text.str.to_lowercase() == "true"
    # The truth and the predictions get the same type, even if only one of them has a word or a fraction.
    related = outcomes if role is Role.OUTCOME else {name: profile}
    any_is_text = any(_is_text(*each, parser.dialect) for each in related.items())
    if role is Role.OUTCOME and profile.all_whole and any_is_text:
        return None
    if profile.all_plain_integers and profile.has_numbers:
        return text.cast(pl.Int64, strict=False)
    if role is Role.KEY:
        are_floats = profile.all_plain_floats and profile.has_numbers
        return text.cast(pl.Float64, strict=False) if are_floats else None
    if _is_text(name, profile, parser.dialect):
        return None
    if not profile.has_numbers:
        # A feature without a finite value, such as one that has become empty, is still a column of numbers.
        return number if role is Role.FEATURE and not markers_are_values else None
    return number.cast(pl.Int64) if all(each.all_whole for each in related.values()) else number


def _as_text(cells: pl.LazyFrame, name: str, role: Role, profile: _Profile, parser: _Parser) -> pl.Expr:
    """A column as text. Whether `NA` is a label or a missing value is never guessed."""
    cell = column_named(name)
    is_grid = ROW in cells.collect_schema()
    is_label = role is Role.OUTCOME or (role is Role.KEY and is_grid)
    if is_label and profile.marker is not None and "" not in parser.dialect.missing:
        location, marker = _first_row(cells, cell.str.strip_chars() == profile.marker, name)
        raise ValueError(
            Problem(
                f"column `{name}` holds {marker!r} in {location}, which may be a label or a missing value",
                f"pass {arg('missing', marker)} if it means no value",
                f"pass {arg('missing', '')} if it is a label",
            )
        )
    text = parser.text(cell, keep_markers=True)
    if role is Role.OUTCOME and parser.dialect.split is not None:
        # An empty cell has no tag, which is not the same as a missing value.
        written = cell.fill_null("") if is_grid else cell
        text = pl.when(written.str.strip_chars() == "").then(pl.lit("")).otherwise(text)
    # macOS writes an accent as a character of its own; both forms are the same text.
    return text if profile.all_ascii else text.str.normalize("NFC")
