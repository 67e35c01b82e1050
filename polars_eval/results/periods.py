"""Which key of a result holds the time, and how its periods are ordered and written."""

import re
from datetime import datetime

import polars as pl

from polars_eval.core.errors import listed
from polars_eval.core.labels import is_text
from polars_eval.core.problems import Problem, arg
from polars_eval.core.slices import SLICING
from polars_eval.results.slice_names import OWN_KEYS
from polars_eval.results.text import value_text

# The whole name must match: a `birth_year` or a `day_of_week` is a slice like any other.
_TIME_NAME = re.compile(
    r"(iso|calendar)?[_ ]?(day|date|week|month|quarter|year|time|timestamp|period|step|epoch)"
    r"[_ ]?(number|no|index|id)?",
    re.IGNORECASE,
)
_ISO_TEXT = r"^\d{4}(-?Q[1-4]|-?W\d\d|-[01]\d(-[0-3]\d([T ].*)?)?)?$"


def is_iso_text(key: pl.Series) -> bool:
    """Whether a key holds text that sorts in time order, such as "2024-01-31", "2024-W05" or "2024Q1"."""
    texts = key.drop_nulls()
    return is_text(key.dtype) and len(texts) > 0 and texts.cast(pl.String).str.contains(_ISO_TEXT).all()


def holds_times(key: pl.Series) -> bool:
    """Whether a key is a time for sure: it holds dates, or whole numbers under a name such as "week"."""
    is_named = bool(_TIME_NAME.fullmatch(key.name))
    if is_iso_text(key):
        # Four digits alone may be any code.
        return is_named or key.cast(pl.String).str.len_chars().max() != len("2024")
    return key.dtype in (pl.Date, pl.Datetime) or (is_named and key.dtype.is_integer())


def time_key(keys: pl.DataFrame, time: str | None, *, may_guess: bool = False) -> str:
    """The key `time`, or the only one that its type or name marks as a time, or else its text.

    In a table without rows, any text may be dates. A chart shows its axis, so it `may_guess`: a date type
    then wins over a name, and the last resorts are the only numeric key and the only key.
    """
    names = [name for name in keys.columns if name != SLICING]
    if time is not None:
        if time not in names:
            cause = f"{arg('time')} is {time!r}, which is not a {arg('by')} column"
            raise ValueError(Problem(cause, f"name one of {listed(names)}"))
        return time
    slices = [name for name in names if name not in OWN_KEYS]
    dates = [name for name in slices if keys[name].dtype in (pl.Date, pl.Datetime)]
    marked = [name for name in slices if name in dates or _TIME_NAME.fullmatch(name)]
    texts = [name for name in slices if is_text(keys[name].dtype)]
    likely = marked or [name for name in texts if keys.is_empty() or holds_times(keys[name])]
    if may_guess:
        likely = dates or likely or [name for name in slices if keys[name].dtype.is_numeric()] or slices
    if not likely:
        cause = "the table has no key for time" + (f", only {listed(slices)}" if slices else "")
        fixes = f"evaluate it with {arg('by', 'day')}", f"name a key that counts periods with {arg('time=')}"
        raise ValueError(Problem(cause, *fixes))
    if len(likely) > 1:
        raise ValueError(
            Problem(f"any of the keys {listed(likely)} could be the time", f"name one with {arg('time=')}")
        )
    return likely[0]


def period_starts(key: pl.Series) -> pl.Series:
    """A number for each period that grows with time. Text that names no dates is only counted."""
    if is_iso_text(key):
        texts = key.cast(pl.String).str.replace("-?W", "-W").str.replace("-?Q", "-Q")
        months = texts.str.replace_many(["Q1", "Q2", "Q3", "Q4"], ["01", "04", "07", "10"])
        forms = {"%Y-%m-%d": texts, "%G-W%V-%u": texts + "-1", "%Y-%m %d": months + " 01"}
        dates = (written.str.to_date(form, strict=False) for form, written in forms.items())
        key = next((each for each in dates if not each.has_nulls()), key)
    is_measured = key.dtype.is_numeric() or key.dtype.is_temporal()
    return (key.to_physical() if is_measured else key.rank("dense")).cast(pl.Float64)


def period_text(period: object) -> str:
    """A period as text. A date is written as in ISO 8601, without a time of day that says nothing."""
    if isinstance(period, datetime):
        return period.isoformat().removesuffix("T00:00:00")
    return value_text(period)
