"""Rewrites of a query for particular Ibis back ends. This module is imported only for Ibis tables."""

import math
import operator
import sys
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import ibis
import ibis.expr.operations as ops
import sqlglot

_LOGIC = (ops.And, ops.Or, ops.Not)
_PREDICATES = (*_LOGIC, ops.Comparison, ops.IsNull, ops.NotNull, ops.InValues)
# The results of these back ends pass through pandas, which rounds large integers in a column with a null.
_THROUGH_PANDAS = ("sqlite", "mysql", "pyspark")


def backend_of(table: Any) -> str:
    """The name of the back end, or "" for a table that has none."""
    try:
        return str(table.get_backend().name)
    except ibis.IbisError:
        return ""


def table_of_numbers(name: str, numbers: Sequence[int]) -> Any:
    """A table of these numbers, as sums of bits. An uploaded one would need the right to create tables."""
    bits = [f"{name}_bit{place}" for place in range(max(max(numbers).bit_length(), 1))]
    first, *others = (
        ibis.union(*(ibis.literal(value, "int32").name(bit).as_table() for value in (0, 2**place)))
        for place, bit in enumerate(bits)
    )
    crossed = first.cross_join(*others) if others else first
    sums = crossed.select(reduce(operator.add, (crossed[bit] for bit in bits)).name(name))
    return sums.filter(sums[name].isin(list(numbers)))


def window_over(table: Any, window: Any) -> Any:
    """The column for a `native.Window`."""
    values = getattr(table[window.column] if window.column else ibis, window.function)()
    order = [ibis.desc(key) if window.descending else ibis.asc(key) for key in window.order]
    frame = (0 if window.ties else None, 0) if order and window.column else None
    found = values.over(group_by=window.keys, order_by=order, range=frame)
    # Ibis ranks from 0, and SQL from 1.
    return found if window.column else found + 1


def selected_by_sql(table: Any, selected: str, clauses: str, schema: Any) -> Any:
    """A step in standard SQL. Its `schema` is given, as `Table.sql` would send a query to learn it."""
    step = table.alias(f"step_{abs(hash(table.op())):x}").op()
    parsed = sqlglot.parse_one(f"SELECT {selected} FROM {step.name} {clauses}")
    return ops.SQLStringView(step, parsed.sql(table.get_backend().dialect, identify=True), schema).to_expr()


def _finite_literals(node: Any) -> Any:
    """Replace NaN and infinite literals, which MySQL and SQL Server lack, by null and the largest float."""
    if not (isinstance(node, ops.Literal) and isinstance(node.value, float)) or math.isfinite(node.value):
        return node
    return node.copy(value=None if math.isnan(node.value) else math.copysign(sys.float_info.max, node.value))


def _float_division(node: Any) -> Any:
    """Divide in floats. MySQL and Snowflake round a quotient of integers to four or six decimals."""
    if not isinstance(node, ops.Divide) or (
        node.left.dtype.is_floating() and not isinstance(node.left, ops.Literal)
    ):
        return node
    return node.copy(left=ops.Cast(node.left, "float64"))


def _collated_equality(node: Any) -> Any:
    """Use `IN` for `=` on strings. On MySQL, Ibis makes `=` compare bytes, but `IN` follows the collation."""
    is_text = isinstance(node, ops.Equals) and node.left.dtype.is_string()
    return ops.InValues(node.left, (node.right,)) if is_text and isinstance(node.right, ops.Literal) else node


def _no_float_partitions(node: Any) -> Any:
    """Cast float window keys to text, as BigQuery cannot partition by a float.

    Adding 0 turns -0.0 into 0.0.
    """
    if not isinstance(node, ops.WindowFunction):
        return node
    keys = [(k.to_expr() + 0.0).cast("string").op() if k.dtype.is_floating() else k for k in node.group_by]
    return node.copy(group_by=keys)


def _booleans_as_bits(node: Any) -> Any:
    """Convert between conditions and bit values. SQL Server cannot select the one or branch on the other."""

    def value(operand: Any) -> Any:
        if not isinstance(operand, _PREDICATES):
            return operand
        return ops.Cast(ibis.cases((operand.to_expr(), 1), (~operand.to_expr(), 0)), "boolean")

    def condition(operand: Any) -> Any:
        return operand if isinstance(operand, _PREDICATES) else ops.Equals(ops.Cast(operand, "int32"), 1)

    if isinstance(node, ops.Literal) and isinstance(node.value, bool):
        return ops.Cast(int(node.value), "boolean")
    if isinstance(node, _LOGIC):
        return type(node)(*map(condition, node.args))
    if isinstance(node, ops.SearchedCase):
        cases, results = tuple(map(condition, node.cases)), tuple(map(value, node.results))
        if isinstance(rest := node.default, ops.SearchedCase):
            # SQL Server also allows only 10 levels of nested CASE, so a chain is flattened.
            return ops.SearchedCase(cases + rest.cases, results + rest.results, rest.default)
        return ops.SearchedCase(cases, results, value(rest))
    if isinstance(node, ops.IfElse):
        return ops.IfElse(condition(node.bool_expr), value(node.true_expr), value(node.false_null_expr))
    if isinstance(node, ops.Cast | ops.IsNull):
        return node.copy(arg=value(node.arg))
    if isinstance(node, ops.Coalesce):
        return node.copy(arg=tuple(map(value, node.arg)))
    if isinstance(node, ops.Filter):
        return node.copy(predicates=tuple(map(condition, node.predicates)))
    if isinstance(node, ops.Project):
        return node.copy(values={name: value(operand) for name, operand in node.values.items()})
    return node


def _named_steps(node: Any) -> Any:
    """Put each step in a `WITH` clause, because SQLite before 3.46 parses only 100 levels of nesting."""
    is_step = isinstance(node, ops.Project | ops.Aggregate)
    return ops.AliasedRelation(f"step_{abs(hash(node)):x}", node) if is_step else node


_REWRITES: dict[str, Callable[[Any], Any]] = {
    "bigquery": _no_float_partitions,
    "mssql": _booleans_as_bits,
    "mysql": _collated_equality,
    "sqlite": _named_steps,
}


def adapted(query: Any, table: Any) -> Any:
    """`query` rewritten for its back end, which may change result types.

    The user's `table` is not touched.
    """
    backend, source = backend_of(table), table.op()

    def rewrite(node: Any, changed: dict[str, Any] | None) -> Any:
        node = _float_division(_finite_literals(node.copy(**changed) if changed else node))
        return _REWRITES[backend](node) if backend in _REWRITES else node

    query = query.op().replace(rewrite, filter=lambda node: node != source).to_expr()
    types = query.schema().items()
    if backend == "mssql":
        # Ibis would return a null Boolean as false.
        return query.cast({name: "int8" for name, dtype in types if dtype.is_boolean()})
    if backend in _THROUGH_PANDAS:
        return query.cast({name: "string" for name, dtype in types if dtype.is_int64()})
    return query


def is_mistyped(values: Any) -> Any:
    """Whether a value in a numeric SQLite column has another type. SQLite would read any text as 0."""
    whole = values.type().is_integer() or values.type().is_boolean()
    return values.typeof().notin(["null", "integer"] if whole else ["null", "integer", "real"])
