"""The steps of a query that Narwhals lacks, in each engine's own terms. All column names are ours."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import narwhals as nw

from polars_eval.core.binning import Bins

# For each column of a result, the aggregate function that gives it, and the column that this reads.
Totals: TypeAlias = Mapping[str, tuple[str, str]]
# Spark numbers its grouping sets with a bit for each key, as `_grouping_sets` does.
_MOST_GROUPING_KEYS = 62
_WITH_GROUPING_SETS = (
    "duckdb",
    "pyspark",
    "postgres",
    "bigquery",
    "snowflake",
    "trino",
    "athena",
    "databricks",
    "mssql",
)
# SQL Server allows 10 levels of CASE, so a search takes this many branches at each.
_BRANCHES = 8


def backend_of(table: Any) -> str:
    """The name of the engine that will run a Narwhals frame."""
    if not table.implementation.is_ibis():
        return "duckdb" if table.implementation.is_duckdb() else "pyspark"
    from polars_eval.engine.sql import ibis_dialects

    return ibis_dialects.backend_of(table.to_native())


def _with_sql(table: Any, *columns: str) -> Any:
    """A table of DuckDB or Spark with further columns, which are given as SQL."""
    native = table.to_native()
    if table.implementation.is_duckdb():
        return nw.from_native(native.project(", ".join(["*", *columns])))
    return nw.from_native(native.selectExpr("*", *columns))


def lack_collation(table: Any, columns: Sequence[str]) -> bool:
    """Whether these String columns are known to compare by their bytes. No row is read."""
    if not table.implementation.is_duckdb():
        return False
    import duckdb

    # No type shows a collation, but DuckDB refuses to combine two different ones.
    try:
        table.to_native().project(", ".join(f"{name} = '' COLLATE \"C\"" for name in columns))
    except duckdb.BinderException:
        return False
    return True


def repeated(table: Any, name: str, numbers: Sequence[int]) -> Any:
    """Each row once for each of the `numbers`, which the column `name` holds. The table is read once."""
    if table.implementation.is_ibis():
        from polars_eval.engine.sql.ibis_dialects import table_of_numbers

        return nw.from_native(table.to_native().cross_join(table_of_numbers(name, numbers)))
    listed = ", ".join(map(str, numbers))
    values = f"unnest([{listed}])" if table.implementation.is_duckdb() else f"explode(array({listed}))"
    return _with_sql(table, f"{values} AS {name}")


def with_interval_index(table: Any, name: str, column: str, intervals: Bins) -> Any:
    """`table` with the bin of a float `column`, or any bin for null. Narwhals builds branches slowly."""
    edges, below = intervals.edges, "<=" if intervals.right_closed else "<"

    def search(first: int, last: int) -> str:
        if first == last:
            return str(first)
        step = (last - first) // _BRANCHES + 1
        *starts, rest = range(first, last + 1, step)
        # With an exponent, a literal is a float and not a decimal.
        cases = (
            f"WHEN {column} {below} {edges[i + step - 1]:.17e} THEN {search(i, i + step - 1)}" for i in starts
        )
        return f"CASE {' '.join(cases)} ELSE {search(rest, last)} END"

    return _with_number(table, name, search(0, len(edges)))


def _with_number(table: Any, name: str, sql: str) -> Any:
    """A table of any engine with a further integer column, which is given as SQL."""
    if table.implementation.is_ibis():
        return _ibis_step(table, ", ".join([*table.columns, f"{sql} AS {name}"]), "", table, name)
    return _with_sql(table, f"{sql} AS {name}")


def _ibis_step(table: Any, selected: str, clauses: str, alike: Any, number: str) -> Any:
    """A step in SQL whose result has the columns of `alike`, and then the integer column `number`."""
    from polars_eval.engine.sql.ibis_dialects import selected_by_sql

    schema = alike.with_columns(nw.lit(0, nw.Int32).alias(number)).to_native().schema()
    return nw.from_native(selected_by_sql(table.to_native(), selected, clauses, schema))


def distinct(table: Any) -> Any:
    """The distinct rows. Narwhals' `unique` orders a window by a constant, which MySQL cannot."""
    return table.group_by(table.columns).agg(copies=nw.len()).drop("copies")


def _sql_of(totals: Totals) -> list[str]:
    return [f"{how}({of}) AS {column}" for column, (how, of) in totals.items()]


def aggregated(table: Any, keys: Sequence[str], totals: Totals) -> Any:
    if keys and table.implementation.is_duckdb():
        # Narwhals takes a time that grows with the square of the number of columns.
        return nw.from_native(
            table.to_native().aggregate(", ".join([*keys, *_sql_of(totals)]), ", ".join(keys))
        )
    values = {
        name: nw.len() if how == "count" else getattr(nw.col(of), how.replace("avg", "mean"))()
        for name, (how, of) in totals.items()
    }
    return table.group_by(*keys).agg(**values)


class Window(NamedTuple):
    """An aggregate function of a column over the rows with the same `keys`, or without a column a ranking.

    With an `order`, those are the rows up to the last that ties with the row, or with `ties` only the ties.
    """

    function: str
    column: str
    keys: Sequence[str]
    order: Sequence[str] = ()
    descending: bool = False
    ties: bool = False

    @property
    def sql(self) -> str:
        over = f"PARTITION BY {', '.join(self.keys)}"
        if self.order:
            over += f" ORDER BY {', '.join(self.order)} {'DESC' if self.descending else 'ASC'}"
        if self.ties:
            over += " RANGE BETWEEN CURRENT ROW AND CURRENT ROW"
        return f"{self.function}({self.column}) OVER ({over})"


def with_windows(table: Any, windows: Mapping[str, Window]) -> Any:
    """`table` with these columns. Narwhals' running sums would tell tied rows apart."""
    if table.implementation.is_ibis():
        from polars_eval.engine.sql.ibis_dialects import window_over

        native = table.to_native()
        return nw.from_native(native.mutate(**{name: window_over(native, w) for name, w in windows.items()}))
    return _with_sql(table, *(f"{window.sql} AS {name}" for name, window in windows.items()))


def with_partners(
    table: Any, keys: Sequence[str], copied: Mapping[str, str], more: Mapping[str, Window]
) -> Any:
    """Each row once for each row with the same `keys`, whose columns are `copied` under new names.

    A self-join would pair the rows of two readings. The windows `more` share the sort, before rows repeat.
    """
    if table.implementation.is_ibis():
        return _with_partners_by_number(table, keys, copied, more)
    if table.implementation.is_duckdb():
        fields = ", ".join(f"{name} := {column}" for name, column in copied.items())
        partners, rows = Window("list", f"struct_pack({fields})", keys), "unnest(partners, max_depth := 2)"
    else:
        fields = ", ".join(f"{column} AS {name}" for name, column in copied.items())
        partners, rows = Window("collect_list", f"struct({fields})", keys), "inline(partners)"
    return _with_sql(with_windows(table, {**more, "partners": partners}), rows)


def _with_partners_by_number(
    table: Any, keys: Sequence[str], copied: Mapping[str, str], more: Mapping[str, Window]
) -> Any:
    """Not all back ends of Ibis have lists, so the rows are repeated by the numbers of a second reading.

    If that reading has too few numbers, the copied columns are null.
    """
    first = next(iter(copied.values()))
    place, count, partner = nw.col("place"), nw.col("count"), nw.col("partner")
    windows = {"place": Window("row_number", "", keys, [first]), "count": Window("count", first, keys)}
    table = with_windows(table, {**more, **windows})
    numbers = distinct(table.select(partner=place, all=(count > 0).cast(nw.Int32)))
    numbers = numbers.select(partner, most=partner.max().over("all"))
    copies = table.join(numbers, how="cross").filter(partner <= count)
    is_partner = (place == partner) & (count <= nw.col("most"))
    copies = copies.with_columns(**{name: nw.when(is_partner).then(own) for name, own in copied.items()})
    return copies.with_columns(nw.col(*copied).max().over(*keys, "partner"))


def has_grouping_sets(table: Any, keys: Sequence[str]) -> bool:
    return backend_of(table) in _WITH_GROUPING_SETS and len(keys) <= _MOST_GROUPING_KEYS


def grouping_sets(table: Any, sets: Sequence[Sequence[str]], name: str, totals: Totals) -> Any:
    """The `totals` by each of the `sets` of keys, with the index of the set in the column `name`."""
    native, keys = table.to_native(), list(dict.fromkeys(key for each in sets for key in each))
    bits = {key: 2**place for place, key in enumerate(k for k in keys if not all(k in each for each in sets))}
    unused = " + ".join(f"GROUPING({key}) * {bit}" for key, bit in bits.items())
    masks = (sum(bit for key, bit in bits.items() if key not in each) for each in sets)
    cases = " ".join(f"WHEN {mask} THEN {index}" for index, mask in enumerate(masks))
    values = [*_sql_of(totals), f"{unused} AS mask"]
    selected = ", ".join([*keys, *values])
    groups = "GROUPING SETS ({})".format(", ".join(f"({', '.join(each)})" for each in sets))
    if table.implementation.is_spark_like():
        from pyspark.sql import functions

        table = nw.from_native(native.groupingSets(sets, *keys).agg(*map(functions.expr, values)))
    elif table.implementation.is_duckdb():
        table = nw.from_native(native.aggregate(selected, groups))
    else:
        table = _ibis_step(table, selected, f"GROUP BY {groups}", aggregated(table, keys, totals), "mask")
    # This is a step of its own, or DuckDB would plan the sum again for each branch and each set.
    return _with_number(table, name, f"CASE mask {cases} END").drop("mask")
