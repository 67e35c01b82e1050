"""The differences between DuckDB, Spark and Ibis in reading a table and fetching results."""

import io
import logging
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import narwhals as nw
import polars as pl

from polars_eval.core import limits
from polars_eval.core.arithmetic import as_float, exact_float, where
from polars_eval.core.columns import Column
from polars_eval.core.errors import DataError
from polars_eval.core.guards import Check
from polars_eval.core.members import MemberKey
from polars_eval.core.slices import is_key_column
from polars_eval.engine.plan import TOO_MANY_CELLS_FIX
from polars_eval.engine.sql.native import Window, with_windows

_LOG = logging.getLogger("polars_eval.sql")
# The most digits in a Decimal of Polars.
_MAX_DECIMAL_DIGITS = 38
# SQLite before 3.48 takes at most 127 arguments to a function.
_MAX_ARGUMENTS = 100
# The overflow errors of PostgreSQL, MySQL, SQL Server and BigQuery. Other engines return infinity.
_OVERFLOW = re.compile(
    "out of range: overflow|DOUBLE value is out of range|overflow error .* type float"
    "|(double|point) overflow",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Computed(Column):
    """A column that `compute` makes of the table's `columns`: one expression, or a list with one a class."""

    columns: tuple[Column, ...]
    compute: Callable[..., Any]


def parts_of(columns: Iterable[Column | None]) -> list[Column]:
    """The table's columns that these are made of."""
    parts = (each.columns if isinstance(each, MemberKey | Computed) else [each] for each in columns if each)
    return [column for own in parts for column in own]


def joined_ids(*ids: Any) -> Any:
    """One text for several ids, which is null if any is. Their lengths tell where each ends."""
    texts = [each.cast(nw.String) for each in ids]
    return nw.concat_str([*(text.str.len_chars().cast(nw.String) for text in texts), *texts], separator=",")


class EngineTable:
    """A table in another engine. Its columns are renamed by position, so users' names never enter a query."""

    def __init__(self, frame: Any, engine: str, names: Sequence[str] = ()) -> None:
        if not hasattr(type(frame), "columns"):
            raise TypeError(
                f"`frame` takes a table, not {engine}'s {type(frame).__name__}; "
                "pass the table, and name its columns"
            )
        self.engine, self._names = engine, list(frame.columns)
        internal = [f"c{index}" for index in range(len(self._names))]
        if engine == "Spark":
            self._native = frame.toDF(*internal)
        elif engine == "Ibis":
            self._native = frame.rename(dict(zip(internal, self._names, strict=True)))
        else:
            # Only a query can have the null type. DuckDB stores it as INTEGER.
            casts = ["::INTEGER" if dtype.id == "null" else "" for dtype in frame.types]
            columns = (f"#{i + 1}{casts[i]} AS {name}" for i, name in enumerate(internal))
            self._native = frame.project(", ".join(columns))
        if engine == "Ibis":
            dtypes = map(_ibis_dtype, self._native.schema().types)
        else:
            dtypes = map(_polars_dtype, nw.from_native(self._native).collect_schema().dtypes())
        self._names = list(names) or self._names
        self.schema = dict(zip(self._names, dtypes, strict=True))

    def _internal_name(self, name: str) -> str:
        return f"c{self._names.index(name)}"

    def usable(self, column: Column, argument: str) -> Column:
        """The column with the dtype in which it will be read. Raises if it cannot serve as `argument`."""
        if (count := self._names.count(column.name)) > 1:
            raise ValueError(
                f"`{argument}` names the column `{column.name}`, but the table has {count} of that name, "
                f"as a join can leave; rename or drop the others in {self.engine}"
            )
        is_ibis_decimal = self.engine == "Ibis" and column.dtype.is_decimal()
        if argument in ("cluster", "strata", "on"):
            return column
        if argument != "by":
            # PostgreSQL's decimals can be NaN, and only floats are checked for that.
            return column.with_expr(column.expr, pl.Float64()) if is_ibis_decimal else column
        is_wide = is_ibis_decimal and _is_wide_decimal(
            self._native.schema()[self._internal_name(column.name)]
        )
        if is_wide or column.dtype.is_nested() or column.dtype in (pl.Object, pl.Duration):
            raise TypeError(
                f"{column} in `by` has a type that cannot be fetched from {self.engine} as a key; "
                "cast it to a string there"
            )
        return column

    def select(self, columns: Mapping[str, Column]) -> tuple[Any, list[Check]]:
        """A Narwhals frame with only these columns, under their new names, and any checks of their types."""
        native, checks, is_duckdb = self._native, {}, self.engine == "DuckDB"
        if self.engine == "Ibis":
            from polars_eval.engine.sql.ibis_dialects import backend_of, is_mistyped

            used = {self._internal_name(column.name): column for column in parts_of(columns.values())}
            native, is_duckdb = native.select(*used), backend_of(native) == "duckdb"
            for name, column in used.items() if backend_of(native) == "sqlite" else ():
                if column.dtype.is_numeric() or column.dtype == pl.Boolean:
                    mistyped = is_mistyped(native[name])
                    native = native.mutate(
                        **{f"{name}_stray": mistyped, name: mistyped.ifelse(None, native[name])}
                    )
                    checks[f"{name}_stray"] = (
                        f"{column} holds a value that is not of its declared type, such as empty text; "
                        "make those values null in SQLite, or cast the column there"
                    )

        def read(name: str, column: Column) -> Any:
            if isinstance(column, Computed):
                return column.compute(*(read(name, each) for each in column.columns))
            if isinstance(column, MemberKey):
                digits = (read(name, each).cast(nw.Int32).fill_null(2) for each in column.columns)
                return nw.concat_str(digit.cast(nw.String) for digit in digits)
            values: Any = nw.col(self._internal_name(column.name))
            stored = self.schema[column.name]
            if is_duckdb and isinstance(stored, pl.Decimal) and stored.scale > 15 and not is_key_column(name):
                # DuckDB 1.4 does not cast a long decimal to the nearest float, so a score could miss its
                # threshold.
                return values.cast(nw.String).cast(nw.Float64)
            return values if column.dtype == stored else as_float(values, column.dtype)

        selected = dict[str, Any]()
        for name, column in columns.items():
            if isinstance(values := read(name, column), list):
                selected |= {f"{name}_{index}": part.cast(nw.Float64) for index, part in enumerate(values)}
            else:
                selected[name] = values
        table = nw.from_native(native).select(*checks, **selected)
        return table, [Check(nw.col(flag), message) for flag, message in checks.items()]  # type: ignore[arg-type]

    def fetch_up_to(self, query: Any, rows: str, most: int) -> pl.DataFrame:
        """The result of a query, or no rows if it has more than `most`. `rows` names a column of numbers."""
        return self._collect(empty_if_longer(query, most, nw.col(rows))).select(query.columns)

    def fetch(
        self,
        query: Any,
        rows: str = "n",
        fix: str = TOO_MANY_CELLS_FIX,
        fetched: int = 0,
        slicings: tuple[str, Sequence[str]] | None = None,
    ) -> pl.DataFrame:
        """Fetch the result of a query. Raises if, with the `fetched` earlier rows, it exceeds the cell limit.

        `rows` names a column of numbers in the result. `slicings` names a column that numbers
        the slicings, with their labels.
        """
        table = self.fetch_up_to(query, rows, limits.CELLS.value - fetched)
        if table.is_empty():
            size = fetched + self._collect(query.select(size=nw.len())).item()
            what = f"the summary from {self.engine} would have {size:,} rows"
            if slicings and size > limits.CELLS.value:
                column, labels = slicings
                sizes = self._collect(query.group_by(column).agg(size=nw.len()))
                index, most = sizes.sort("size", column, descending=[True, False]).row(0)
                what += f" ({most:,} for the largest slicing, `{labels[index]}`)"
            limits.CELLS.refuse_past(size, what, fix)
        return table

    def _collect(self, query: Any) -> pl.DataFrame:
        if self.engine != "Ibis":
            return _logged_result(query)
        from polars_eval.engine.sql.ibis_dialects import adapted

        runnable = nw.from_native(adapted(query.to_native(), self._native))
        wanted, sent = query.collect_schema(), runnable.collect_schema()
        changed = {name: _polars_dtype(to) for name, to in wanted.items() if to != sent[name]}
        return _logged_result(runnable).cast(changed)


def empty_if_longer(table: Any, most: int, numbers: Any) -> Any:
    """`table` with two more columns, or no rows if it has more than `most`. No query has to count them first.

    Spark warns about a window without a key, so a key that is always 1 is made of any column of `numbers`.
    """
    sized = table.head(most + 1).with_columns(whole=where(numbers.abs() < 0, 0, 1))
    return with_windows(sized, {"size": Window("count", "whole", ["whole"])}).filter(nw.col("size") <= most)


def _text_of(query: Any) -> str:
    """The SQL of a query. Spark has none, and prints its plan."""
    native = query.to_native()
    if query.implementation.is_spark_like():
        with redirect_stdout(io.StringIO()) as printed:
            native.explain()
        return printed.getvalue()
    return str(native.sql_query() if query.implementation.is_duckdb() else native.compile())


def _logged_result(query: Any) -> pl.DataFrame:
    start = time.perf_counter()
    try:
        return pl.DataFrame(query.collect(backend="pyarrow").to_native())
    finally:
        if _LOG.isEnabledFor(logging.DEBUG):
            _LOG.debug("%.3f s: %s", time.perf_counter() - start, _text_of(query))


@contextmanager
def overflow_explained(columns: Sequence[Column]) -> Iterator[None]:
    """Raise a `DataError` that names the columns if the engine's error is an overflow."""
    try:
        yield
    except Exception as error:
        if not _OVERFLOW.search(str(error)):
            raise
        raise DataError(
            f"the numbers in {' or '.join(dict.fromkeys(map(str, columns)))} are so large that their powers "
            "overflow a Float64; rescale the columns"
        ) from error


def _is_wide_decimal(dtype: Any) -> bool:
    return bool(dtype.is_decimal() and max(dtype.precision or 0, dtype.scale or 0) > _MAX_DECIMAL_DIGITS)


def _ibis_dtype(dtype: Any) -> pl.DataType:
    """Convert one Ibis dtype. Narwhals would refuse a whole schema if it did not know one of its types."""
    import ibis

    if _is_wide_decimal(dtype):
        return pl.Decimal(_MAX_DECIMAL_DIGITS)
    try:
        return _polars_dtype(nw.from_native(ibis.table({"c": dtype}, "t")).collect_schema()["c"])
    except (NotImplementedError, TypeError, ValueError):
        return pl.Object()


def _polars_dtype(dtype: Any) -> pl.DataType:
    if isinstance(dtype, nw.Struct):
        return pl.Struct({field.name: _polars_dtype(field.dtype) for field in dtype.fields})
    if isinstance(dtype, nw.List | nw.Array):
        inner = _polars_dtype(dtype.inner)
        inner = pl.Null() if inner == pl.Object else inner
        return pl.List(inner) if isinstance(dtype, nw.List) else pl.Array(inner, dtype.size)
    if dtype in (nw.Unknown, nw.Object):
        return pl.Object()
    # Polars has no unit as coarse as seconds.
    if getattr(dtype, "time_unit", None) == "s":
        return pl.Datetime("ms", dtype.time_zone) if dtype == nw.Datetime else pl.Duration("ms")
    return nw.Schema({"column": dtype}).to_polars()["column"]


def with_membership(table: Any, name: str, lists: Mapping[str, Sequence[str]]) -> Any:
    """`table` with a flag for each list: whether the column `name` is in that list, under its collation."""
    if not table.implementation.is_duckdb():
        return table.with_columns(**{flag: nw.col(name).is_in(texts) for flag, texts in lists.items()})
    # Narwhals calls DuckDB's `contains`, which follows only some collations and is slow on long lists.
    from duckdb import ColumnExpression, ConstantExpression, StarExpression

    column = ColumnExpression(name)
    flags = (column.isin(*map(ConstantExpression, texts)).alias(flag) for flag, texts in lists.items())
    return nw.from_native(table.to_native().select(StarExpression(), *flags))


def literal(value: Any) -> nw.Expr:
    # Spark would read a time without a zone as an instant in the zone of this process.
    is_local_time = isinstance(value, datetime) and value.tzinfo is None
    return nw.lit(str(value)).cast(nw.Datetime("us")) if is_local_time else nw.lit(value)


def threshold_lookup(thresholds: pl.DataFrame, keys: Sequence[str | nw.Expr]) -> nw.Expr:
    """An expression for each row's threshold. The table is written into the query, so nothing is uploaded."""
    if not keys or thresholds.is_empty():
        return exact_float(next(iter(thresholds["threshold"]), None), nw)  # type: ignore[no-any-return]

    def case(*row: Any) -> nw.Expr:
        pairs = zip((nw.col(key) if isinstance(key, str) else key for key in keys), row, strict=False)
        matches = (key.is_null() if value is None else key == literal(value) for key, value in pairs)
        return nw.when(nw.all_horizontal(*matches, ignore_nulls=False)).then(exact_float(row[-1], nw))

    cases, none = [case(*row) for row in thresholds.iter_rows()], nw.lit(None, nw.Float64)
    starts = range(0, len(cases), _MAX_ARGUMENTS)
    return nw.coalesce(*(nw.coalesce(*cases[i : i + _MAX_ARGUMENTS], none) for i in starts), none)
