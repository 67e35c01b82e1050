"""What `find_slices` asks an engine: how a feature's values are spread, and each row's level."""

import operator
from collections.abc import Sequence
from functools import reduce
from itertools import starmap
from typing import Any

import narwhals as nw
import polars as pl

from polars_eval.core.arithmetic import as_float, where
from polars_eval.core.columns import Column
from polars_eval.core.slices import key_column
from polars_eval.engine.source import Candidate, is_ordered
from polars_eval.engine.sql.dialects import Computed, EngineTable, literal, threshold_lookup
from polars_eval.engine.sql.native import Window, with_windows


def _comparable(values: Any, dtype: pl.DataType) -> Any:
    return as_float(values, dtype) if dtype.is_float() or dtype.is_decimal() else values


def ranked_values(table: EngineTable, column: Column, bins: int, min_rows: int, few: int) -> pl.DataFrame:
    """As `Source.ranked_values`. With the ranks for the cuts come the lowest value and the two highest."""
    key = key_column(0)
    counts = table.select({key: column})[0].select(level=_comparable(nw.col(key), column.dtype))
    level, count, rank, total = (nw.col(name) for name in ("level", "count", "rank", "total"))
    counts = counts.group_by("level").agg(count=nw.len()).with_columns(part=where(level.is_null(), 1, 2))  # type: ignore[arg-type]
    windows = {
        "rank": Window("sum", "count", ["part"], ["level"]),
        "place": Window("row_number", "", ["part"], ["level"]),
        "total": Window("sum", "count", ["part"]),
        "distinct": Window("count", "count", ["part"]),
    }
    counts = with_windows(counts, windows).with_columns(nw.col("rank", "total").cast(nw.Int64))
    needed = count >= min_rows
    if is_ordered(column.dtype):
        # A cut, or a margin to either side, is at a value if a multiple of `last` is among its scaled ranks.
        counts = counts.with_columns(last=where(total > 1, total - 1, 1), margin=total // (20 * bins))  # type: ignore[arg-type]
        last, margin = nw.col("last"), nw.col("margin")
        ends = ((rank + side * margin) * bins - 1 + last for side in (-1, 0, 1))
        at_cut = reduce(operator.or_, (end % last < count * bins for end in ends))
        is_end = (nw.col("place") == 1) | (nw.col("place") >= nw.col("distinct") - 1)
        needed = at_cut | is_end | (nw.col("distinct") <= few)
    found = table.fetch(counts.filter(needed | level.is_null()), "part")
    is_float = column.dtype.is_float() or column.dtype.is_decimal()
    return found.cast({"level": pl.Float64 if is_float else column.dtype}).sort("level")


def level_key(column: Column, cuts: Sequence[Any], common: pl.Series, other: int) -> Computed:
    """As `Source.level_key`."""

    def level(values: Any) -> Any:
        values = _comparable(values, column.dtype)
        if cuts:
            below = reduce(operator.add, (where(values > literal(cut), 1, 0) for cut in cuts))
            return where(values.is_null(), len(cuts) + 1, below)
        places = pl.DataFrame({"level": common}).with_columns(threshold=pl.int_range(pl.len()))
        return where(values.is_null(), len(common), threshold_lookup(places, [values]).fill_null(other))  # type: ignore[arg-type]

    return Computed(
        column.expr, pl.Int32(), column.name, (column,), lambda values: level(values).cast(nw.Int32)
    )


def side_key(keys: Sequence[Column], inside: Candidate, kept: Sequence[tuple[Candidate, bool]]) -> Computed:
    """As `Source.side_key`."""
    columns = tuple(key.columns[0] if isinstance(key, Computed) else key for key in keys)

    def side(*values: Any) -> Any:
        def has(index: int, value: Any) -> Any:
            key = keys[index]
            own = key.compute(values[index]) if isinstance(key, Computed) else values[index]
            return own.is_null() if value is None else own == literal(value)

        def flag(conditions: Candidate) -> Any:
            # An engine cannot group by a literal, so even no condition reads a column.
            anywhere = values[0].is_null() | ~values[0].is_null()
            return where(reduce(operator.and_, starmap(has, conditions), anywhere), 1, 0)

        is_kept = reduce(operator.and_, (flag(each) == int(is_in) for each, is_in in kept), flag(()) == 1)
        return where(is_kept, flag(inside)).cast(nw.Int32)

    return Computed(keys[0].expr, pl.Int32(), "side", columns, side)
