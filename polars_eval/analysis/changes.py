"""`find_changes`: when a metric moved to a new level."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_eval.analysis.check import check
from polars_eval.core.caching import cached_property
from polars_eval.core.columns import column_named
from polars_eval.core.errors import DataError, listed
from polars_eval.core.frames import Frame, computed_like, frame_function
from polars_eval.core.plans import collect
from polars_eval.core.problems import Problem, arg
from polars_eval.core.slices import refuse_reserved
from polars_eval.inference.changes import FEWEST_PERIODS, Levels, PeriodSeries
from polars_eval.inference.intervals import critical_value
from polars_eval.metrics.records import MAXIMUM, MINIMUM
from polars_eval.results.estimate_table import MAX_MISSING, EstimateTable, read_estimates
from polars_eval.results.notes import Note
from polars_eval.results.periods import is_iso_text, period_text, time_key

_COLUMNS = dict.fromkeys(("before", "after", "value", "low", "high", "p_adjusted"), pl.Float64())
_SIZES = ("n", "n_missing", "support")


@frame_function
def find_changes(estimates: object, *, time: str | None = None) -> Frame:
    """Find when a metric moved to a new level, and by how much.

    Each combination of the metric and the keys other than the time is a series. A change must stand out from
    both the sampling error and the ordinary variation between periods, so it takes at least three periods.
    The function may be run again after every period: if nothing changes, the chance that it ever finds a
    change in any series is at most `1 - confidence`, for the `confidence` of the estimates.

    A slow trend shows as several steps. Periods without a value or an interval are passed over. A fall and a
    recovery are two changes, but a brief and shallow dip can be missed. So can a large change in under about
    ten periods, which say too little about their ordinary variation; use shorter periods.

    Parameters
    ----------
    estimates
        The result of `evaluate`, `standardize` or `drift`, with a time among its keys.
    time
        The key that holds the time: dates, numbers, an Enum, or text such as "2024-01-31" or "2024-W05". The
        default is the only key that has a date type or a name such as "day" or "week", or else the only one
        with dates as text.

    Returns
    -------
    DataFrame or LazyFrame
        One row for each change, in time order within each series. The other keys come first, then `metric`,
        the time column (the first period at the new level), `before` and `after` (the two levels, each up to
        the next change), `value` (`after - before`), `low` and `high` (its interval, which allows for the
        choice of the date), and `p_adjusted` (corrected for all dates, runs and series).

        The result is a LazyFrame if `estimates` is one.

    Raises
    ------
    ValueError
        If `estimates` lacks a required column, or has no time or several.
    TypeError
        If `estimates` is not a table.
    DataError
        If the periods are windows that overlap, the time is text that has no order, a series has two rows for
        one period, or a metric has no intervals. A lazy result raises this when it is collected.

    Examples
    --------
    >>> right = [True] * 90 + [False] * 10
    >>> frame = pl.DataFrame({"ok": right * 6 + [True, False] * 200}).with_columns(day=pl.row_index() // 100)
    >>> changes = pe.find_changes(pe.evaluate(frame, value="ok", by="day"))
    >>> changes.select("day", pl.col("before", "after").round(2)).rows()
    [(6, 0.9, 0.5)]
    """
    table = read_estimates(estimates)
    keys = pl.Schema({name: table.schema[name] for name in table.keys})
    refuse_reserved(keys, _COLUMNS)
    is_lazy = isinstance(estimates, pl.LazyFrame)
    key = time_key(keys.to_frame() if is_lazy else collect(table.rows.select(map(column_named, keys))), time)
    others = {name: dtype for name, dtype in keys.items() if name != key}
    schema = {**others, "metric": pl.String(), key: keys[key], **_COLUMNS}

    def changes() -> pl.DataFrame:
        # Only now does a lazy table show whether its text holds dates.
        rows = collect(table.rows)
        return History(rows, time_key(rows[[key]], time)).changes

    return computed_like(estimates, changes, schema)


@dataclass(frozen=True, eq=False)
class History:
    """A table of estimates as series over its key `time`."""

    estimates: pl.DataFrame
    time: str

    @cached_property
    def _table(self) -> EstimateTable[pl.DataFrame]:
        return EstimateTable(self.estimates)

    @property
    def _names(self) -> list[pl.Expr]:
        """The columns that name a series."""
        keys = [column_named(key) for key in self._table.keys if key != self.time]
        return [*keys, pl.col("metric").cast(pl.String)]

    @cached_property
    def _periods(self) -> pl.DataFrame:
        """The rows that have a time, in order, with the number of their series and their sampling error."""
        table, time = self._table, column_named(self.time)
        rows = self.estimates.filter(~table.is_null_slice({self.time: pl.lit(True)}))
        times = rows[self.time]
        if times.dtype in (pl.String, pl.Categorical, pl.Boolean) and len(times) and not is_iso_text(times):
            cause = f"the key `{self.time}` is no time: it holds {listed(times.unique().sort(), most=3)}"
            raise DataError(Problem(cause, f"slice {arg('by')} dates such as 2024-01-31, or whole numbers"))
        if rows.select(Note.OVERLAPPING_WINDOWS.is_in(table.text("note")).any()).item():
            cause = f"the windows over `{self.time}` overlap, so one bad period would count several times"
            raise DataError(Problem(cause, f"slice {arg('by')} the plain column, without `rolling`"))
        rows = rows.with_columns(
            pl.int_range(pl.len()).alias(" series"),
            (table.number("high") - table.number("low")).alias(" width"),
            pl.coalesce(table.number("support"), table.number("n"), 1.0).clip(1).alias(" size"),
            table.number("value"),
            table.confidence.alias(" confidence"),
        ).with_columns(pl.col(" series").min().over(self._names))
        if rows.select(pl.struct(" series", time).is_duplicated().any()).item():
            raise DataError(
                f"the table has two rows for one slice, metric and `{self.time}`; "
                "put the column that tells them apart left of `metric`"
            )
        counts = rows.group_by("metric", maintain_order=True).agg(pl.col("value", " width").count())
        lacking = counts.filter(pl.col("value") >= FEWEST_PERIODS, pl.col(" width") == 0)["metric"]
        if len(lacking):
            cause = f"`{lacking[0]}` has no interval in any period, so a change cannot be told from chance"
            raise DataError(Problem(cause, "leave it out", "evaluate longer periods, with a `confidence`"))
        return rows.sort(" series", time)

    @cached_property
    def _levels(self) -> pl.DataFrame:
        """The first period of each stretch, with the fields of `Levels`, each named after a space."""
        usable = self._periods.filter(pl.col("value").is_finite(), pl.col(" width").is_finite())
        value, width, size, confidence, series = (
            usable[name].to_numpy() for name in ("value", " width", " size", " confidence", " series")
        )
        variance = (width / (2 * critical_value(confidence))) ** 2
        _, firsts, counts = np.unique(series, return_index=True, return_counts=True)
        n_series = max(int((counts >= FEWEST_PERIODS).sum()), 1)
        found = [np.empty((len(Levels._fields), 0))]
        for first, count in zip(firsts, counts, strict=True):
            own = slice(first, first + count)
            levels = PeriodSeries(value[own], variance[own], size[own]).levels(confidence[first], n_series)
            found.append(np.array(levels._replace(start=first + levels.start)))
        fields = pl.DataFrame(
            {f" {name}": row for name, row in zip(Levels._fields, np.hstack(found), strict=True)}
        )
        return usable[fields[" start"].cast(pl.Int64)].hstack(fields.fill_nan(None))

    @property
    def changes(self) -> pl.DataFrame:
        """The result of `find_changes`."""
        change, margin = pl.col(" level") - pl.col(" before"), pl.col(" change_margin")
        widest = self._table.number(MAXIMUM) - self._table.number(MINIMUM)
        return self._levels.drop_nulls(" before").select(
            *self._names,
            column_named(self.time),
            before=" before",
            after=" level",
            value=change,
            low=pl.max_horizontal(change - margin, -widest),
            high=pl.min_horizontal(change + margin, widest),
            p_adjusted=" p_adjusted",
        )

    def _stale_series(self, max_missing: float) -> dict[int, str]:
        """For each series that has no evidence from the table's last period, the reason that says so."""
        table, time, has_width = self._table, column_named(self.time), pl.col(" width").is_finite()
        with_evidence = self._periods.with_columns((time == time.sort().last()).alias(" is last")).filter(
            pl.col("value").is_finite(),
            # A level passes over the periods without an interval.
            has_width | ~has_width.any().over(" series"),
            table.missing_share <= max(max_missing, 0.5),
        )
        stale = with_evidence.unique(" series", keep="last").filter(~pl.col(" is last"))
        return {
            series: Note.NO_RECENT_VALUE.text(period_text(period))
            for series, period in stale.select(" series", time).rows()
        }

    def check_now(self, limits: Mapping[str, Any]) -> pl.DataFrame:
        """Each series' level since its last change, as an estimate with the verdict of `check`.

        A fall may be too recent to have been found, so a last period that fails stands in for its series. So
        does one of a series without a level. The time column holds the first period of what was judged.
        A series whose values end before the table does cannot pass.
        """
        table, time = self._table, column_named(self.time)
        last = self._periods.unique(" series", keep="last", maintain_order=True)
        current = self._levels.unique(" series", keep="last", maintain_order=True)
        sizes = [name for name in _SIZES if table.has(name)]
        totals = (
            self._periods.join(current.select(" series", time.alias(" since")), on=" series")
            .filter(time >= pl.col(" since"))
            .group_by(" series")
            .agg(pl.col(sizes).sum())
        )
        current = (
            current.drop(sizes)
            .join(totals, on=" series")
            .select(
                *map(column_named, table.keys),
                "metric",
                pl.col(" level").alias("value"),
                pl.max_horizontal(" low", table.number(MINIMUM)).alias("low"),
                pl.min_horizontal(" high", table.number(MAXIMUM)).alias("high"),
                *sizes,
                table.confidence,
                table.number("error_bound"),
                " series",
            )
        )
        failing = check(last, **limits).filter(verdict="fail")
        without_level = last.join(current, on=" series", how="anti")
        levels = check(pl.concat([current, without_level], how="diagonal_relaxed"), **limits)
        # A level that fails says more than its last period.
        judged = pl.concat([levels.filter(verdict="fail"), failing, levels], how="diagonal_relaxed")
        judged = judged.drop_nulls("verdict").unique(" series", keep="first").sort(" series")
        reasons = self._stale_series(limits.get("max_missing", MAX_MISSING))
        reason = pl.col(" series").replace_strict(reasons, default=None, return_dtype=pl.String)
        is_stale = reason.is_not_null() & pl.col("verdict").is_in(["pass", "inconclusive"])
        judged = judged.with_columns(
            verdict=pl.when(is_stale).then(pl.lit("inconclusive")).otherwise("verdict"),
            reason=pl.when(is_stale).then(reason).otherwise("reason"),
        )
        return judged.select(pl.selectors.by_name(*current.columns[:-1], "verdict", "reason"))
