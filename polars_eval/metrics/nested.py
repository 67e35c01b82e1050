"""Small tables inside one expression, so that a metric can group again within `group_by().agg`.

A list holds the table. `list.eval` and `list.agg` then read it as often as they like, whereas an eager query
computes a repeated expression anew each time.
"""

from collections.abc import Sequence

import polars as pl


def field(name: str) -> pl.Expr:
    """A column of the table inside a list."""
    return pl.element().struct.field(name)


def sum_by(table: pl.Expr, keys: Sequence[str], values: Sequence[str]) -> pl.Expr:
    """Group the table inside a list by `keys`, and sum `values`."""
    key_fields = [field(key) for key in keys]
    first = (pl.struct(key_fields) if len(keys) > 1 else key_fields[0]).is_first_distinct()
    sums = (field(value).sum().over(key_fields) for value in values)
    return table.list.eval(pl.struct(*key_fields, *sums).filter(first))
