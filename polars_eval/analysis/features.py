"""A column as a few levels to slice by, each with the SQL predicate that selects it."""

from dataclasses import dataclass
from datetime import date, datetime
from itertools import pairwise

import numpy as np
import polars as pl

from polars_eval.core import guards
from polars_eval.core.columns import Column
from polars_eval.core.errors import DataError
from polars_eval.core.labels import is_text

# A numeric column with no more distinct values than this is sliced by value.
_FEW_VALUES = 10


@dataclass(frozen=True, eq=False)
class Feature:
    """`level` numbers each row's level from 0. Rows at `len(predicates)` are in no level that is searched."""

    level: pl.Expr
    predicates: list[str]


def require_searchable(column: Column) -> None:
    dtype = column.dtype
    if not (is_text(dtype) or dtype.is_numeric() or dtype in (pl.Boolean, pl.Date, pl.Datetime, pl.Null)):
        raise TypeError(
            f"{column} in `features` has type {dtype}, which cannot be sliced; "
            "use strings, Booleans, numbers or dates"
        )


def _literal(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime):
        return f"TIMESTAMP '{value.isoformat(sep=' ')}'"
    if isinstance(value, date):
        return f"DATE '{value.isoformat()}'"
    if isinstance(value, str):
        return "'{}'".format(value.replace("'", "''"))
    return repr(value)


def _comparable(values: pl.Series) -> tuple[str, pl.Series]:
    """The column in SQL, in a type whose literals are exact, and its values in that type."""
    name = '"{}"'.format(values.name.replace('"', '""'))
    if values.dtype == pl.Datetime:
        return f"CAST({name} AS TIMESTAMP)", values.cast(pl.Datetime("us"))
    if values.dtype.is_decimal() or values.dtype in (pl.Float32, pl.Float16):
        return f"CAST({name} AS DOUBLE)", values.cast(pl.Float64)
    return name, values


def _short(cut: float, nearby: list[float]) -> float:
    """A cut with no more digits than it takes to stay close to it, among its neighbours."""
    room = min(abs(value - cut) for value in nearby)
    return float(round(cut, 1 - int(np.floor(np.log10(room))))) if room > 0 else cut


def _by_quantile(name: str, values: pl.Series, bins: int) -> list[str]:
    known = values.drop_nulls().sort()
    places, reach = [(len(known) - 1) * step // bins for step in range(1, bins)], len(known) // (20 * bins)
    cuts = known.gather(places).to_list()
    if values.dtype.is_float():
        cuts = [_short(known[place], [known[place - reach], known[place + reach]]) for place in places]
    # A top value that fills the last quantile stands apart from the rest.
    cuts = [cut if cut < known[-1] else known.filter(known < known[-1])[-1] for cut in cuts]
    edges = [_literal(cut) for cut in sorted(set(cuts))]
    between = [f"{name} > {low} AND {name} <= {high}" for low, high in pairwise(edges)]
    return [f"{name} <= {edges[0]}", *between, f"{name} > {edges[-1]}"]


def feature_of(values: pl.Series, bins: int, min_rows: int) -> Feature:
    """Levels with fewer than `min_rows` rows are not searched, so an id column costs little."""
    for check in guards.finite(Column(pl.col(values.name), values.dtype, values.name)):
        if values.to_frame().select(check.bad.any()).item():
            raise DataError(check.message)
    name, comparable = _comparable(values)
    nulls = [f"{name} IS NULL"] if values.has_nulls() else []
    is_ordered = comparable.dtype.is_numeric() or comparable.dtype.is_temporal()
    many = is_ordered and any(
        part.drop_nulls().n_unique() > _FEW_VALUES for part in (comparable.head(1000), comparable)
    )
    if many:
        predicates = _by_quantile(name, comparable, bins) + nulls
        level = pl.coalesce(
            pl.when(pl.sql_expr(predicate)).then(place) for place, predicate in enumerate(predicates)
        )
        return Feature(level.cast(pl.Int32), predicates)
    counts = comparable.drop_nulls().alias("level").value_counts()
    common = counts.filter(pl.col("count") >= min_rows)["level"].sort()
    predicates = [f"{name} = {_literal(value)}" for value in common] + nulls
    column = pl.sql_expr(name)
    places = pl.int_range(len(common), dtype=pl.Int32, eager=True)
    level = (
        column.replace_strict(common, places, default=len(predicates), return_dtype=pl.Int32)
        if len(common)
        else pl.lit(len(predicates), pl.Int32)
    )
    return Feature(pl.when(column.is_null()).then(len(common)).otherwise(level).cast(pl.Int32), predicates)
