"""A table in an engine together with its slicings, which all come from one reading of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import narwhals as nw

from polars_eval.core.arithmetic import where
from polars_eval.engine.sql import native
from polars_eval.engine.sql.stacking import picked

_PACKED = "packed"
# Ibis divides integers as floats, which is exact below this.
_MOST_PACKED = 2**50


@dataclass(frozen=True, eq=False)
class SlicedTable:
    """Rows, or sums of rows. A step that needs the slices takes the `table` and the `keys` of `separated`.

    Attributes:
        table: The Narwhals frame.
        sets: The keys of each slicing that a row belongs to. There is one set once each row has one slice.
        number: The column for the index of a row's slicing.
        ranges: For the columns that hold only whole numbers in a known range or null, that range.
        slicings: Once each row has one slice, the `sets` that there were before.
        slots: For the keys that `compacted` has merged, the column that holds them.
    """

    table: Any
    sets: Sequence[Sequence[str]]
    number: str
    ranges: Mapping[str, range] = field(default_factory=dict)
    slicings: Sequence[Sequence[str]] = ()
    slots: Mapping[str, str] = field(default_factory=dict)

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for keys in self.sets for key in keys))

    def with_table(self, table: Any) -> "SlicedTable":
        return replace(self, table=table)

    def with_columns(self, **columns: Any) -> "SlicedTable":
        return self.with_table(self.table.with_columns(**columns)) if columns else self

    def with_range(self, numbers: range, *columns: str) -> "SlicedTable":
        return replace(self, ranges={**self.ranges, **dict.fromkeys(columns, numbers)})

    def _in_one_slicing(self, table: Any) -> "SlicedTable":
        return replace(self, table=table, sets=[[self.number, *self.keys]], slicings=self.sets)

    def _where_used(self, key: str, column: str, slicings: Sequence[Sequence[str]]) -> Any:
        """The `column` in the rows of the slicings that have `key`, and else null."""
        users = (nw.col(self.number) == index for index, each in enumerate(slicings) if key in each)
        return where(nw.any_horizontal(*users, ignore_nulls=False), nw.col(column))  # type: ignore[arg-type]

    def with_one_spelling(self) -> "SlicedTable":
        """On SQLite a computed column loses its collation, so equal strings first get one spelling."""
        if native.backend_of(self.table) != "sqlite":
            return self
        texts = (key for key in self.keys if self.table.collect_schema()[key] == nw.String)
        return self.with_columns(**{key: nw.col(key).min().over(key) for key in texts})

    def separated(self) -> "SlicedTable":
        """A copy of each row for each slicing, with null in the keys that the slicing lacks."""
        if len(self.sets) == 1:
            return self
        copies = native.repeated(self.with_one_spelling().table, self.number, range(len(self.sets)))
        keys = (key for key in self.keys if not all(key in each for each in self.sets))
        return self._in_one_slicing(copies).with_columns(
            **{key: self._where_used(key, key, self.sets) for key in keys}
        )

    def compacted(self) -> "SlicedTable":
        """As `separated`, but keys that no slicing has together share a column, until `aggregated`.

        An engine sorts, joins and groups the rows by each column of keys, even if it is mostly null.
        """
        slicings, schema = self.slicings or self.sets, self.table.collect_schema()
        slots = {} if self.slots else _slots(slicings, self.table)
        if not slots:
            return self.separated()
        rows = replace(self, sets=[[key for key in each if key not in slots] for each in self.sets])
        rows, columns = rows.separated(), dict[str, Any]()
        for slot, first in {slot: key for key, slot in slots.items()}.items():
            null = nw.lit(None, schema[first])
            options = [next((nw.col(k) for k in each if slots.get(k) == slot), null) for each in slicings]
            columns[slot] = picked(nw.col(self.number), options)
        return replace(
            rows.with_columns(**columns), sets=[[*rows.keys, *columns]], slicings=slicings, slots=slots
        )

    def join_keys(self) -> dict[str, Any]:
        """Columns that tell the slices apart in a join, which does not match nulls."""
        schema, columns = self.table.collect_schema(), dict[str, Any]()
        for key in self.keys:
            values: Any = nw.col(key)
            if key == self.number:
                columns[key] = values
                continue
            if schema[key] == nw.Boolean:
                filled = values.cast(nw.Int32).fill_null(0)
            elif schema[key].is_numeric():
                filled = values.fill_null(0)
            else:
                # A cast would cost a string its collation.
                filled = (values if schema[key] == nw.String else values.cast(nw.String)).fill_null("")
            columns |= {f"{key}_filled": filled, f"{key}_null": where(values.is_null(), 1, 0)}
        return columns

    def _expanded(self) -> "SlicedTable":
        """With a column for each key again."""
        if not self.slots:
            return self
        keys = {key: self._where_used(key, slot, self.slicings) for key, slot in self.slots.items()}
        table = self.table.with_columns(**keys).drop(*set(self.slots.values()))
        others = (key for key in self.keys if key not in self.slots.values())
        return replace(self, table=table, sets=[[*others, *keys]], slots={})

    def aggregated(self, keys: Sequence[str], totals: native.Totals) -> "SlicedTable":
        """The `totals` by slice and by these further `keys`."""
        if len(self.sets) == 1 or not native.has_grouping_sets(self.table, [*self.keys, *keys]):
            rows = self.separated()
            return rows.with_table(native.aggregated(rows.table, [*rows.keys, *keys], totals))._expanded()
        # The engine hashes each key again for each set, so the small ones become the digits of one number.
        schema = self.table.collect_schema()
        ranges = {key: range(2) for key in keys if schema[key] == nw.Boolean}
        ranges |= {key: self.ranges[key] for key in keys if key in self.ranges}
        packed, unpacked = _packing(ranges)
        others = [key for key in keys if key not in unpacked]
        sets = [[*each, *others, _PACKED] for each in self.sets]
        table = native.grouping_sets(self.table.with_columns(packed), sets, self.number, totals)
        table = table.with_columns(values.cast(schema[key]).alias(key) for key, values in unpacked.items())
        return self._in_one_slicing(table.drop(_PACKED))


def _slots(slicings: Sequence[Sequence[str]], table: Any) -> dict[str, str]:
    """For each key that can share a column with others, that column. One collation would apply to all."""
    keys, schema = dict.fromkeys(key for each in slicings for key in each), table.collect_schema()
    groups, can_share = list[list[str]](), [nw.Boolean, nw.Date]
    texts = [key for key in keys if schema[key] == nw.String]
    if len(slicings) > 1 and len(texts) > 1 and native.lack_collation(table, texts):
        can_share.append(nw.String)
    for key in keys:
        if schema[key].is_integer() or schema[key] in can_share:
            beside = {other for each in slicings if key in each for other in each}
            fitting = [each for each in groups if schema[each[0]] == schema[key] and beside.isdisjoint(each)]
            if fitting:
                fitting[0].append(key)
            else:
                groups.append([key])
    return {key: f"slot{index}" for index, each in enumerate(groups) if len(each) > 1 for key in each}


def _packing(ranges: Mapping[str, range]) -> tuple[Any, dict[str, Any]]:
    """An integer with a digit for each column that fits, in which 0 is null, and those columns from it."""
    packed, unit, unpacked = nw.lit(0, nw.Int64), 1, dict[str, Any]()
    for name, numbers in ranges.items():
        base, offset = len(numbers) + 1, 1 - numbers.start
        if unit * base > _MOST_PACKED:
            break
        packed = packed + (nw.col(name).cast(nw.Int32) + offset).fill_null(0).cast(nw.Int64) * unit
        digit: Any = (nw.col(_PACKED).cast(nw.Int64) // unit).cast(nw.Int64) % base
        unpacked[name] = where(digit > 0, digit - offset).cast(nw.Int32)
        unit *= base
    # DuckDB indexes an array by keys that are this small, and needs no hash table.
    return (packed.cast(nw.Int8) if unit <= 2**7 else packed).alias(_PACKED), unpacked
