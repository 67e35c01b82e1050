"""Warnings about dropped rows and about `--by` columns that look like ids."""

from collections.abc import Sequence

import polars as pl

from polars_eval.cli.terminal import warn
from polars_eval.core.columns import column_named
from polars_eval.core.nested_tables import has_null

# A key looks like an id if it has this many distinct values per row, in a table of at least this many rows.
_ID_LIKE_SHARE = 0.8
_FEWEST_ROWS = 10


def check_rows(frame: pl.LazyFrame, needed: Sequence[str], by: Sequence[Sequence[str]]) -> None:
    """Warn of rows that lack a `needed` value, and of slicings with about one row in each slice."""
    schema = frame.collect_schema()
    is_missing = {name: _is_missing(column_named(name), schema[name]) for name in needed}
    counts = frame.select(
        rows=pl.len(),
        dropped=pl.any_horizontal(False, *is_missing.values()).sum(),
        **{f"lacks {name}": missing.any() for name, missing in is_missing.items()},
        # An estimate, because an exact count would hold every value of an id in memory.
        **{f"by {keys}": pl.struct(map(column_named, keys)).hash().approx_n_unique() for keys in by},
    )
    found = counts.collect().row(0, named=True)
    rows = found["rows"]
    warn_of_dropped(found["dropped"], rows, [name for name in needed if found[f"lacks {name}"]])
    for keys in by:
        if rows >= _FEWEST_ROWS and found[f"by {keys}"] >= _ID_LIKE_SHARE * rows:
            warn(
                f"`--by {','.join(keys)}` has almost as many values as there are rows ({rows:,}), so its "
                "slices are too small to judge; if it is an id, a time or a measurement, use a coarser key"
            )


def warn_of_dropped(dropped: int, rows: int, columns: Sequence[str] = ()) -> None:
    if dropped:
        where = " in " + " or ".join(f"`{name}`" for name in columns) if columns else ""
        warn(f"{dropped:,} of {rows:,} rows were dropped for a missing value{where}, by metrics that need it")


def _is_missing(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Whether each value is null. A row's class scores count as missing if any of them is."""
    if isinstance(dtype, pl.Struct):
        return pl.any_horizontal(values.struct.unnest().is_null())
    if isinstance(dtype, pl.List | pl.Array):
        return has_null(values.cast(pl.List(dtype.inner))).fill_null(True)
    return values.is_null()
