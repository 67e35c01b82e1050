"""The contents of a `Summary`, and how two summaries are added."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from polars_eval.core.columns import column_named
from polars_eval.core.errors import listed
from polars_eval.core.matching import shared_dtype
from polars_eval.core.problems import Problem, arg
from polars_eval.core.slices import MODEL, SLICING, key_column
from polars_eval.engine.cell_checks import fractional_columns
from polars_eval.engine.stored.metadata import Metadata
from polars_eval.statistics import STATISTICS
from polars_eval.statistics.statistic import FAULT, CellColumn, CellLayout, Merge

# The prefix of the summary's own columns, which sets them apart from the user's keys.
PREFIX = "__"
_MERGE_RULES = {part: rule for kind in STATISTICS.values() for part, rule in kind.merge.items()}


def merge_rule(part: str) -> Merge:
    return "min" if part == FAULT else _MERGE_RULES.get(part, "key")


@dataclass(frozen=True, eq=False)
class Contents:
    """The cells of a summary, and what describes them.

    Attributes:
        cells: The keys under the user's names, then the statistics' columns, which start with `PREFIX`.
            Each slicing has cells of its own for all the rows, so read them with `cells_with`.
        metadata: How it was made.
        metrics: The metrics that were passed to `summarize`, as JSON.
        unusable: For each model, the losses that its values were invalid for, with each one's error.
        unmerged: The number of cells that were appended since equal cells were last combined.
    """

    cells: pl.DataFrame
    metadata: Metadata
    metrics: list[dict[str, Any]]
    unusable: dict[str, dict[str, str]]
    unmerged: int = 0

    @property
    def keys(self) -> list[str]:
        return self.metadata.keys

    @property
    def models(self) -> list[str]:
        """The models that still have cells after any filter, or all models if there are no cells."""
        present = set(self.cells[MODEL].unique()) if self.metadata.several_models else set()
        return [name for name in self.metadata.y_pred if name in present] or list(self.metadata.y_pred)

    @property
    def layout(self) -> CellLayout:
        """The summary's own columns without `PREFIX`, typed by their names in the stored format."""
        layout = CellLayout()
        for name in self.cells.columns:
            if name.startswith(PREFIX):
                statistic, _, part = name.removeprefix(PREFIX).rpartition(":")
                column = CellColumn(statistic, part, merge_rule(part))
                layout[column.name] = column
        return layout

    def slicing_with(self, keys: Collection[str]) -> int:
        """The number of the slicing with the fewest keys that has all of these. Raises if none has."""
        held = self.metadata.groupings
        if found := [each for each in held if set(keys) <= set(each)]:
            return held.index(min(found, key=len))
        raise ValueError(
            Problem(
                f"no slicing of the summary has {'all of ' if len(keys) > 1 else ''}{listed(sorted(keys))}: "
                f"it holds {', '.join(str(list(each)) for each in held)}",
                "slice by keys of one of those",
                f"summarize the rows with this slicing in {arg('by')}",
            )
        )

    def cells_with(self, keys: Collection[str]) -> pl.DataFrame:
        """Cells that have these keys, and that count each row once for each model."""
        if len(self.metadata.groupings) == 1:
            return self.cells
        return self.cells.filter(pl.col(PREFIX + SLICING) == self.slicing_with(keys))

    def merged(self) -> "Contents":
        """The same contents, with cells that have equal keys combined."""
        if not self.unmerged:
            return self
        names = {name: name.removeprefix(PREFIX) for name in self.cells.columns}
        names |= {name: key_column(index) for index, name in enumerate(self.keys)}
        cells = self.layout.merge(self.cells.rename(names)).rename({new: old for old, new in names.items()})
        return replace(self, cells=cells, unmerged=0)

    def filtered(self, /, *predicates: pl.Expr, **constraints: Any) -> "Contents":
        """The cells that meet the conditions. They still tell whether all values were 0 or 1."""
        layout, models = self.layout, [MODEL] if self.metadata.several_models else []
        flags = (each.cast(pl.Float64) for each in fractional_columns(layout, list(layout), models, PREFIX))
        return replace(self, cells=self.cells.with_columns(flags).filter(*predicates, **constraints))

    def _cells_for(self, metadata: Metadata) -> pl.DataFrame:
        """The cells with only the losses of `metadata`, in its slicings."""
        dropped = set(self.metadata.losses) - set(metadata.losses)
        cells = self.cells.drop(
            PREFIX + name for name, each in self.layout.items() if each.statistic in dropped
        )
        if self.metadata.groupings == metadata.groupings:
            return cells
        # Older formats crossed the keys of all slicings, so each slicing is rolled up from those cells.
        return pl.concat(
            cells.with_columns(
                pl.lit(index, pl.Int64).alias(PREFIX + SLICING),
                *(pl.lit(None, cells.schema[key]).alias(key) for key in metadata.by if key not in keys),
            )
            for index, keys in enumerate(metadata.groupings)
        )

    def _unusable_of(self, model: str) -> dict[str, str]:
        """A model's unusable losses. If there is only one model, its name may differ between summaries."""
        return self.unusable[model if self.metadata.several_models else next(iter(self.unusable))]

    def plus(self, other: "Contents") -> "Contents":
        """The sum of two summaries. Raises if they were made with different arguments."""
        metadata = self.metadata.joined(other.metadata)
        ours, theirs = self._cells_for(metadata), other._cells_for(metadata)
        added = Contents(
            _stacked(ours, theirs.select(map(column_named, ours.columns))),
            metadata,
            [request for request in self.metrics if request in other.metrics],
            {name: other._unusable_of(name) | own for name, own in self.unusable.items()},
            self.unmerged + theirs.height + ours.height - self.cells.height,
        )
        # Merging only when the cells have doubled keeps the time of a long sum linear.
        return added.merged() if 2 * added.unmerged >= added.cells.height else added


def _shared_dtype(name: str, ours: pl.DataType, theirs: pl.DataType) -> pl.DataType:
    if (dtype := shared_dtype(ours, theirs)) is None:
        column = {f"{PREFIX}true": "y_true", f"{PREFIX}pred": "y_pred"}.get(name, name)
        raise ValueError(
            f"these summaries cannot be added, because `{column}` has type {ours} in one and {theirs} in the "
            "other; cast it to one type and summarize again"
        )
    return dtype


def _stacked(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    """Concatenate two tables of cells, whose number widths, string types and time zones may differ."""
    if first.schema == second.schema:
        return first.vstack(second)
    shared = {name: _shared_dtype(name, dtype, second.schema[name]) for name, dtype in first.schema.items()}
    casts = [column_named(name).cast(dtype) for name, dtype in shared.items()]
    return first.with_columns(casts).vstack(second.with_columns(casts))
