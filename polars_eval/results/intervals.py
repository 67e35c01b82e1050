"""The intervals of an estimates table as arrays."""

from dataclasses import replace

import numpy as np
import polars as pl

from polars_eval.core.arrays import Flags, Floats
from polars_eval.core.plans import select_in_kernel
from polars_eval.inference.gaps import Intervals
from polars_eval.inference.intervals import critical_value
from polars_eval.inference.methods import METHODS
from polars_eval.metrics.records import DIRECTION, MAXIMUM, MINIMUM, lookup, metric_names
from polars_eval.results.columns import ABOUT_METRIC, ERROR_BOUND, LEADING
from polars_eval.results.notes import Note

# The columns that `read_intervals` reads, if the table has them.
INTERVAL_COLUMNS = (*LEADING, "confidence", "interval_method", *ABOUT_METRIC)
_SCALES = {name: method.scale for name, method in METHODS.items()}


def numbers(table: pl.DataFrame, column: str) -> Floats:
    """A column as an array, with NaN for null, or all NaN if the table lacks it."""
    return (
        table[column].cast(pl.Float64).to_numpy()
        if column in table.columns
        else np.full(table.height, np.nan)
    )


def interval_scale(method: pl.Expr) -> pl.Expr:
    """The scale of each `interval_method`, whose name may be followed by a comma and the design."""
    return method.str.replace(",.*", "").replace_strict(_SCALES, default="linear")


def _ranges(table: pl.DataFrame) -> Floats:
    """The range of each row's metric, from the table's columns or else from the name of a built-in metric."""
    ranges = np.column_stack([numbers(table, MINIMUM), numbers(table, MAXIMUM)])
    is_unknown = table[DIRECTION].is_null().to_numpy() if DIRECTION in table.columns else True
    for name in set(table["metric"].unique()) & set(metric_names()):
        is_own = table["metric"].eq_missing(name).to_numpy() & is_unknown
        ranges[is_own] = lookup(name).range
    return np.where(np.isnan(ranges), [-np.inf, np.inf], ranges).T


def read_intervals(table: pl.DataFrame) -> Intervals:
    scale = select_in_kernel(table, interval_scale(pl.col("interval_method"))).to_series().to_numpy()
    low, high, (floor, ceiling) = numbers(table, "low"), numbers(table, "high"), _ranges(table)
    between_0_and_1 = (low >= 0) & (high <= 1) & ~(np.isfinite(floor) & (floor < 0))
    z = critical_value(numbers(table, "confidence"))
    is_share = (scale == "share") & between_0_and_1
    return Intervals(numbers(table, "value"), low, high, z, is_share, scale == "log", floor, ceiling)


def has_note(table: pl.DataFrame, note: Note) -> Flags:
    return select_in_kernel(table, note.is_in(pl.col("note"))).to_series().to_numpy()


def intervals_for_gaps(table: pl.DataFrame) -> Intervals:
    """The intervals, with twice the variance for slices that share clusters.

    Their covariance is not known, and is negative if the rows of a cluster compete, as applicants for one job
    do. Whatever it is, the variance of a gap is at most twice the sum of the two variances.
    """
    found = read_intervals(table).with_error_bound(numbers(table, ERROR_BOUND))
    return replace(found, z=np.where(has_note(table, Note.SHARED_CLUSTERS), found.z / np.sqrt(2), found.z))
