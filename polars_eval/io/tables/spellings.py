"""Finding a label or key that is spelled in two ways. The spellings are never merged."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import chain, combinations, islice

import polars as pl

from polars_eval.core.columns import column_named
from polars_eval.core.errors import listed, warn
from polars_eval.core.labels import is_text
from polars_eval.core.problems import Problem, arg
from polars_eval.io.tables.names import normalized
from polars_eval.io.tables.request import ColumnRoles, Role

_MOST_WARNINGS = 5
# What is ignored when comparing: separators between words, a final full stop, and invisible characters.
_IGNORED = re.compile(r"(?<=[^\W\d])[\s_-]+(?=[^\W\d])|\.$|[\x00-\x1f\u200b\ufeff]")
# With more labels than this, some are similar by chance, so only letter case and spacing are compared.
_FEW_LABELS = 20
_DATE = re.compile(r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([ T]00:00(:00)?)?")


def check_spellings(
    frame: pl.LazyFrame, wanted: ColumnRoles, positive: Collection[str], as_written: Collection[str]
) -> None:
    """Refuse labels or keys that are one value in two spellings, except in the columns `as_written`."""
    schema = frame.collect_schema()
    values = {}
    for name, role in wanted.items():
        is_tags = role is Role.OUTCOME and schema[name] == pl.List(pl.String)
        if is_tags or (role is not Role.IDENTIFIER and is_text(schema[name])):
            items = column_named(name).explode() if is_tags else column_named(name)
            values[name] = set(frame.select(items).unique().drop_nulls().collect()[name])
    if outcomes := [name for name in values if wanted[name] is Role.OUTCOME]:
        labels = set().union(*(values.pop(name) for name in outcomes))
        if not set(outcomes) & set(as_written):
            _check_labels(outcomes, labels, set(positive))
    for name, keys in values.items():
        pair = next(chain(_same_letters(keys), _mixed_date_formats(keys)), None)
        if pair is not None and name not in as_written:
            # A new spelling of a feature's value is drift, which should be measured and not refused.
            if wanted[name] is Role.KEY:
                raise ValueError(_two_spellings([name], *pair))
            warn(_two_spellings([name], *pair))


def _check_labels(columns: Sequence[str], labels: set[str], positive: set[str]) -> None:
    for first, second in _same_letters(labels):
        # With positive labels, two spellings are harmless if both count as positive or both as negative.
        if not positive or (first in positive) != (second in positive):
            raise ValueError(_two_spellings(columns, first, second))
    for pair in islice(_nearly_same(labels), _MOST_WARNINGS):
        warn(_two_spellings(columns, *pair))
    # A misspelled positive label that the rules above miss would otherwise silently count as negative.
    if positive and labels >= positive and len(negative := labels - positive) > 1:
        warn(f"all of these labels count as negative: {listed(sorted(negative))}")


def _two_spellings(columns: Sequence[str], first: str, second: str) -> str:
    where = " and ".join(f"`{name}`" for name in columns)
    return Problem(
        f"{first!r} and {second!r} in {where} look like two spellings of one value",
        "no option merges them, so replace one with the other in the file",
        f"pass {arg('text', columns[0])} to keep them as two values",
    )


def _same_letters(values: Collection[str]) -> Iterator[tuple[str, str]]:
    groups = defaultdict(list)
    for value in sorted(values):
        groups[_IGNORED.sub("", normalized(unicodedata.normalize("NFKC", value)))].append(value)
    return ((group[0], other) for group in groups.values() for other in group[1:])


def _mixed_date_formats(values: Collection[str]) -> Iterator[tuple[str, str]]:
    """Pairs of dates in different formats, such as 2024-01-31 and 31/01/2024, or 1/2/2024 and 01/02/2024."""
    dates = sorted(filter(_DATE.fullmatch, values))
    by_format = {re.sub(r"\d\d?", "n", date): date for date in dates}
    yield from combinations(by_format.values(), 2)
    unpadded: dict[str, str] = {}
    for date in dates:
        if (first := unpadded.setdefault(re.sub(r"\b0", "", date), date)) != date:
            yield first, date


def _nearly_same(labels: Collection[str]) -> Iterator[tuple[str, str]]:
    """Pairs such as Lose and Loss, but not Class1 and Class2, grade_a and grade_b, or male and female."""
    for first, second in combinations(sorted(labels) if 2 < len(labels) <= _FEW_LABELS else (), 2):
        a = normalized(first)
        b = normalized(second)
        if (
            a != b
            and a.isalpha()
            and b.isalpha()
            and a[:2] == b[:2]
            and SequenceMatcher(None, a, b).ratio() >= 0.75
        ):
            yield first, second
