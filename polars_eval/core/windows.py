"""Rolling windows as a key of `by`.

Rows are first aggregated for each distinct value of the column. Each resulting cell is then copied into every
window that contains its value.
"""

import re
from dataclasses import dataclass
from datetime import time, timedelta
from functools import partial
from numbers import Integral

import polars as pl

from polars_eval.core import limits
from polars_eval.core.columns import Column, IntoColumn, as_expr
from polars_eval.core.errors import DataError

# The shortest length of each of Polars' duration units, in nanoseconds. "i" is a step of an integer column.
_DAY = 86_400 * 10**9
_CLOCK = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
_CALENDAR = {"d": _DAY, "w": 7 * _DAY, "mo": 28 * _DAY, "q": 89 * _DAY, "y": 365 * _DAY}
_UNITS = _CLOCK | _CALENDAR | {"i": 1}
_PART = re.compile(rf"([0-9]+)({'|'.join(sorted(_UNITS, key=len, reverse=True))})")
# Single rows and score bins take little memory, so this many count as one cell towards the size limit.
SMALL_CELLS_PER_CELL = 10


@dataclass(frozen=True, eq=False)
class Rolling:
    """A trailing window over a column, for `by=`. Make one with `rolling`."""

    column: IntoColumn
    period: str
    time_zone: str | None = None


def rolling(column: IntoColumn, period: str | timedelta | int, *, time_zone: str | None = None) -> Rolling:
    """A trailing window (t - period, t] for each distinct value t of a column in the whole table, for `by=`.

    A window can be combined with other `by` columns, and used in `grouping_sets`. The first windows are kept
    although they are incomplete, and rows whose value is null form a slice of their own. The result's `note`
    marks windows that overlap.

    Parameters
    ----------
    column
        A Date, Datetime or integer column. The result has a column of the same name, which holds the end t of
        each window.
    period
        The length of a window: a Polars duration such as "7d", "1mo" or "1h30m", or a `timedelta`. For an
        integer column, pass "7i" or 7.
    time_zone
        For times with a zone, the zone whose calendar and clock changes the days follow, such as
        "Europe/Berlin". By default it is the column's, which on a SQL engine is the session's.

    Returns
    -------
    Rolling
        A value for `by=`.

    Raises
    ------
    ValueError
        If `period` is not a valid, positive length, or `time_zone` is not known.
    TypeError
        If `column` is not a name or an expression, or `period` is not a string, a `timedelta` or an integer.

    Examples
    --------
    >>> frame = pl.DataFrame({"day": [1, 2, 3, 5], "y": [1, 1, 1, 1], "p": [1, 0, 0, 1]})
    >>> estimates = pe.evaluate(frame, "y", y_pred="p", metrics="recall", by=pe.rolling("day", "2i"))
    >>> estimates.select("day", "value", "n").rows()
    [(1, 1.0, 1), (2, 0.5, 2), (3, 0.0, 2), (5, 1.0, 1)]
    """
    as_expr(column, "column")
    text: object = period
    if isinstance(period, timedelta):
        counts = {"d": period.days, "s": period.seconds, "us": period.microseconds}
        text = "".join(f"{count}{unit}" for unit, count in counts.items() if count)
    elif isinstance(period, Integral) and not isinstance(period, bool):
        text = f"{period}i"
    if not isinstance(text, str):
        raise TypeError(f'`period` is {period!r}; pass the length of the window, such as "7d" or "7i"')
    units = _units(text)
    if _PART.sub("", text) or not _min_length(text) or ("i" in units and len(units) > 1):
        raise ValueError(
            f"the window {period!r} is not a positive length; write whole numbers with the units "
            f'{", ".join([*_CLOCK, *_CALENDAR])}, as in "7d", or with i for an integer column, as in "7i"'
        )
    try:
        pl.Series(dtype=pl.Datetime("us", time_zone))
    except pl.exceptions.ComputeError as error:
        raise ValueError(f'`time_zone` is {time_zone!r}; pass a name such as "Europe/Berlin"') from error
    return Rolling(column, text, time_zone)


def _units(period: str) -> set[str]:
    return {unit for _, unit in _PART.findall(period)}


def _is_zoned(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Datetime) and dtype.time_zone is not None


def _min_length(period: str) -> int:
    return sum(int(count) * _UNITS[unit] for count, unit in _PART.findall(period))


@dataclass(frozen=True, eq=False)
class WindowKey(Column):
    """A key of `by` whose slices are trailing windows of this `period`.

    Days are those of `time_zone`, or else of the dtype, whose zone may be only that of an engine's session.
    """

    period: str
    time_zone: str | None = None
    may_have_zone_of_session: bool = False

    @classmethod
    def over(cls, column: Column, period: str, time_zone: str | None = None) -> "WindowKey":
        """Make the key. Raises if the period or the zone does not suit the column's dtype."""
        dtype, units = column.dtype, _units(period)
        if dtype.is_integer():
            suits, fix = units == {"i"}, 'count its steps, as in "7i"'
        elif dtype == pl.Date:
            suits, fix = units <= set(_CALENDAR), 'use days or longer units, as in "7d"'
        elif isinstance(dtype, pl.Datetime):
            suits = "i" not in units and _min_length(period) % _CLOCK[dtype.time_unit] == 0
            fix = f'use a time in whole {dtype.time_unit}, such as "7d" or "6h"'
        else:
            raise TypeError(
                f"{column} has type {dtype}, which cannot have a rolling window; "
                "make it a Date, a Datetime or an integer"
            )
        if not suits:
            raise ValueError(f"the window {period!r} does not suit {column}, which has type {dtype}; {fix}")
        if time_zone and not _is_zoned(dtype):
            raise ValueError(f"{column} has type {dtype}, which has no zone to convert; drop `time_zone`")
        return cls(column.expr, dtype, column.name, period, time_zone)

    def _starts(self, ends: pl.Series) -> pl.Series:
        """The time just before each window."""
        local = ends.dt.convert_time_zone(self.time_zone) if self.time_zone else ends
        starts = local.dt.offset_by(f"-{self.period}").cast(ends.dtype)
        if _is_zoned(ends.dtype) and not self.time_zone and _units(self.period) & set(_CALENDAR):
            self._require_known_days(ends, starts)
        return starts

    def _require_known_days(self, ends: pl.Series, starts: pl.Series) -> None:
        """Raise if the times look like the days of another zone, which could give other windows."""
        is_daily = (ends.diff() >= timedelta(hours=23)).all() and ends.dt.minute().n_unique() == 1
        if not (self.may_have_zone_of_session and is_daily):
            return
        has_months, clock = bool(_units(self.period) & {"mo", "q", "y"}), ends.dt.time()
        if (clock == (time() if has_months else clock[0])).all():
            return
        # A clock change moves a start by an hour. Another date moves it by as much as months differ.
        reach = timedelta(days=3 if has_months else 0, hours=1)
        if (ends.search_sorted(starts - reach) < ends.search_sorted(starts + reach, "right")).any():
            raise DataError(
                f"{self} has the time zone of an engine's session, or may have, so windows of {self.period} "
                "could miss the dates and clock changes of another zone; pass your data's zone as "
                '`time_zone` to `rolling`, such as "UTC", or cast the column to a date in that zone'
            )

    def spans(self, ends: pl.Series) -> pl.DataFrame:
        """The indices of each window's `first` and `last` value among the sorted, unique `ends`."""
        last = pl.int_range(len(ends), dtype=pl.Int64, eager=True)
        is_integer = self.dtype.is_integer()
        steps = (ends if is_integer else ends.dt.epoch("ms")).cast(pl.Int128)
        data_range = steps[-1] - steps[0] if len(ends) else 0
        # Polars' arithmetic overflows silently, so a period longer than the data's range is never subtracted.
        if _min_length(self.period) > (data_range if is_integer else data_range * _CLOCK["ms"] + _DAY):
            first = last * 0
        elif is_integer:
            first = steps.search_sorted(
                steps - pl.Series([_min_length(self.period)], dtype=pl.Int128), "right"
            )
        else:
            first = ends.search_sorted(self._starts(ends), "right")
        return pl.DataFrame({"first": first.cast(pl.Int64), "last": last})

    def _windows_of(self, cells: pl.Series, *, are_small: bool, **_: object) -> pl.Series:
        """For each cell, the ends of the windows that contain it. Raises if the copies would be too many."""
        table = cells.struct.unnest()
        ends, counts = table.drop_nulls("end").group_by("end").sum().sort("end")
        spans, running = self.spans(ends), counts.cum_sum()
        size = int((running - (running - counts).gather(spans["first"])).sum())
        pairs = int((spans["last"] - spans["first"] + 1).sum())
        count = max(size // SMALL_CELLS_PER_CELL if are_small else size, pairs)
        held = f"{size:,} rows or score bins, which count as " if are_small and count < size else ""
        limits.CELLS.refuse_past(
            count,
            f"the {len(ends):,} windows of {self.period} over {self} would hold {held}{count:,} cells",
            "round the column to coarser steps such as days, shorten the window, slice by fewer keys",
        )
        members = spans.select("last", index=pl.int_ranges("first", pl.col("last") + 1)).explode("index")
        lists = members.group_by("index").agg(pl.lit(ends).gather(pl.col("last"))).sort("index")["end"]
        lists = lists.append(pl.Series([[None]], dtype=lists.dtype)).rechunk()
        indices = pl.int_range(len(ends), dtype=pl.UInt32, eager=True)
        return lists.gather(table["end"].replace_strict(ends, indices, default=len(ends)).cast(pl.UInt32))

    def copy_to_windows(
        self, cells: pl.LazyFrame, column: str, *, are_small: bool, size: pl.Expr | None = None
    ) -> pl.LazyFrame:
        """Repeat each cell for every window that contains it, and set `column` to the end of that window.

        `are_small` says that the cells are single rows or score bins, which count less towards the size
        limit. `size` is the number of cells that each row of `cells` holds, by default 1. This step reads the
        whole column, so Polars cannot push a later filter past it and remove cells from a window.
        """
        read = pl.struct(end=column, size=(pl.lit(1) if size is None else size).cast(pl.Int64))
        ends = read.map_batches(partial(self._windows_of, are_small=are_small), pl.List(self.dtype))
        return cells.with_columns(ends.alias(column)).explode(column)

    def overlaps(self, ends: pl.Expr) -> pl.Expr:
        """Whether each window overlaps another. `ends` must hold the ends of all windows."""

        def of_ends(values: pl.Series, **_: object) -> pl.Series:
            distinct = values.drop_nulls().unique().sort()
            reaches_back = self.spans(distinct).select(pl.col("first") < pl.col("last")).to_series()
            overlapping = distinct.filter(reaches_back | reaches_back.shift(-1, fill_value=False))
            return values.is_in(overlapping.implode()).fill_null(False)

        return ends.map_batches(of_ends, pl.Boolean)
