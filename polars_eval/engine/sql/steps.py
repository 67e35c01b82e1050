"""Columns that formulas ask for while they are built, and the steps of a query that add them."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import narwhals as nw

from polars_eval.engine.sql.native import Window, with_windows


class _Column(NamedTuple):
    """Its `step` is the number of steps of windows up to it, and of other steps since the last of those."""

    step: tuple[int, int]
    name: str
    definition: Any


class Steps:
    """Each column is computed once, in the first step that can. The windows of a step share their sorts.

    Args:
        keys: The partition of the windows.
    """

    def __init__(self, keys: Sequence[str] = ()) -> None:
        self._keys, self._columns = tuple(keys), dict[str, _Column]()

    def name_of(self, definition: Any) -> str:
        """The name of the column for an expression or a `Window`."""
        # Narwhals can neither compare expressions nor list the columns that they read, but it prints them.
        text = repr(definition)
        if text not in self._columns:
            read = (each.step for each in self._columns.values() if each.name in text)
            sorts, depth = max(read, default=(0, 0))
            step = (sorts + 1, 0) if isinstance(definition, Window) else (sorts, depth + 1)
            self._columns[text] = _Column(step, f"step{len(self._columns)}_", definition)
        return self._columns[text].name

    def named(self, values: Any) -> Any:
        """`values` as a column. An engine computes a repeated part again, and Spark compiles it slowly."""
        return nw.col(self.name_of(values))

    def window(self, function: str, values: Any, order: Sequence[str] = (), **frame: bool) -> Any:
        return nw.col(self.name_of(Window(function, self.name_of(values), self._keys, order, **frame)))

    def added_to(self, table: Any) -> Any:
        for (_, depth), columns in groupby(sorted(self._columns.values()), lambda each: each.step):
            named = {each.name: each.definition for each in columns}
            table = table.with_columns(**named) if depth else with_windows(table, named)
        return table
