"""Array helpers: grouped sums and extremes, and safe division."""

from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
Numbers: TypeAlias = Floats | float
Bounds: TypeAlias = tuple[Floats, Floats]


def is_sorted(values: NDArray[Any]) -> bool:
    return bool((values[1:] >= values[:-1]).all())


def sum_runs(values: NDArray[Any], lengths: Indices) -> Floats:
    """The sums of consecutive runs of values, which have these `lengths`."""
    sums, filled = np.zeros(len(lengths)), lengths > 0
    sums[filled] = np.add.reduceat(values, (np.cumsum(lengths) - lengths)[filled], dtype=np.float64)
    return sums


def _long_runs(groups: NDArray[Any], size: int) -> Indices | None:
    """The length of each group, if they are sorted and so long that `reduceat` is the fastest way."""
    if not (0 < size * 50 <= len(groups) and is_sorted(groups)):
        return None
    return np.diff(np.searchsorted(groups, np.arange(size + 1, dtype=groups.dtype)))


def sum_by(groups: NDArray[Any], values: NDArray[Any], size: int = 0) -> Floats:
    """The sum of the values in each group. The result has at least `size` entries."""
    if size == 1:
        return np.array([np.count_nonzero(values) if values.dtype == np.bool_ else values.sum()], np.float64)
    if (lengths := _long_runs(groups, size)) is not None:
        return sum_runs(values, lengths)
    return np.bincount(groups, values, size).astype(np.float64, copy=False)


def extreme_by(groups: NDArray[Any], values: Floats, size: int, how: np.ufunc) -> Floats:
    """The minimum or maximum of each group, or NaN for an empty one. `how` is a ufunc such as `np.fmax`."""
    if size == 1 and len(values):
        return np.array([how.reduce(values)], np.float64)
    if (lengths := _long_runs(groups, size)) is not None and lengths.all():
        return np.asarray(how.reduceat(values, np.cumsum(lengths) - lengths), np.float64)
    found = np.full(size, np.nan)
    found[groups] = values
    how.at(found, groups, values)
    return found


def argmax_by(groups: Indices, values: Floats, size: int) -> Indices:
    """The index of each group's first maximum, or -1 for a group that has only NaN or is empty."""
    at_maximum = np.flatnonzero(values == extreme_by(groups, values, size, np.fmax)[groups])[::-1]
    found = np.full(size, -1)
    found[groups[at_maximum]] = at_maximum
    return found


def quotient(numerator: Floats, denominator: Floats) -> Floats:
    """The quotient, or NaN where the denominator is 0, as `ratio` gives null for expressions."""
    return numerator / np.where(denominator == 0, np.nan, denominator)


def choose_bounds(condition: Flags, if_true: Bounds, if_false: Bounds) -> Bounds:
    return np.where(condition, if_true[0], if_false[0]), np.where(condition, if_true[1], if_false[1])


def representatives(ids: pl.Series, groups: NDArray[np.int64] | None = None) -> NDArray[np.int64]:
    """For each row, the index of a row that represents all rows with its id and group. No id may be null."""
    if len(ids) and ids.dtype in (pl.Int64, pl.Int32, pl.UInt32, pl.Int16):
        values = ids.to_numpy()
        width = int(values.max()) - int(values.min()) + 1
        size = width * (1 if groups is None else int(groups.max()) + 1)
        if size <= 16 * len(ids):
            # Integers that lie close together need no hash table.
            codes = np.subtract(values, values.min(), dtype=np.int64)
            codes += 0 if groups is None else groups * width
            indices = np.empty(size, np.uint32)
            indices[codes] = np.arange(len(ids), dtype=np.uint32)
            return np.asarray(indices.take(codes), np.int64)
    table = pl.DataFrame({"id": ids} | ({} if groups is None else {"group": groups}))
    return (
        table.with_row_index()
        .select(pl.col("index").first().over(table.columns).cast(pl.Int64))["index"]
        .to_numpy()
    )
