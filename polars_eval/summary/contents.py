"""What a `Summary` holds, and the rules by which two of them add."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import polars as pl

from polars_eval.core.columns import Column
from polars_eval.core.labels import is_text
from polars_eval.summary.narrowing import key_column
from polars_eval.summary.query import merge_cells
from polars_eval.summary.recipe import Recipe
from polars_eval.summary.tally import Tally
from polars_eval.summary.thresholds import MODEL

# Marks the summary's own columns, beside the user's keys.
OWN = "__"


@dataclass(frozen=True, eq=False)
class Contents:
    """`metrics` holds those asked of `summarize`, as JSON; `unusable` holds each model's `Tally.unusable`."""

    cells: pl.DataFrame
    recipe: Recipe
    metrics: list[dict[str, Any]]
    unusable: dict[str, dict[str, str]]

    @classmethod
    def of(cls, tallies: Sequence[Tally], recipe: Recipe, metrics: list[dict[str, Any]]) -> "Contents":
        keys = {key_column(place): name for place, name in enumerate(recipe.by)}

        def stored(tally: Tally) -> pl.DataFrame:
            cells = tally.cells.with_columns(pl.col("^(.*:)?(bin|undefined)$").cast(pl.Int64))
            return cells.select(
                *([pl.lit(tally.model).alias(MODEL)] if recipe.several_models else []),
                *(pl.col(column).alias(name) for column, name in keys.items()),
                *(pl.col(column).alias(OWN + column) for column in cells.columns if column not in keys),
            )

        unusable = {tally.model: tally.unusable for tally in tallies}
        return cls(reduce(_stacked, map(stored, tallies)).sort(pl.all()), recipe, metrics, unusable)

    @property
    def keys(self) -> list[str]:
        return [MODEL] * self.recipe.several_models + self.recipe.by

    @property
    def _own_names(self) -> dict[str, str]:
        return {name: name.removeprefix(OWN) for name in self.cells.columns if name.startswith(OWN)}

    def by_model(self) -> dict[str, pl.DataFrame]:
        """The cells of each model that no filter has removed, or of all if none has any."""
        if not self.recipe.several_models:
            return dict.fromkeys(self.recipe.y_pred, self.cells)
        parts = {name: self.cells.filter(pl.col(MODEL) == name) for name in self.recipe.y_pred}
        return {name: part for name, part in parts.items() if part.height} or parts

    def tallies(self, keys: Iterable[Column]) -> list[Tally]:
        """The cells of each model, with only these keys."""
        columns = [key.expr.alias(key_column(place)) for place, key in enumerate(keys)]
        columns += [pl.col(name).alias(own) for name, own in self._own_names.items()]
        return [
            Tally(name, merge_cells(cells.select(columns)), unusable=self.unusable[name])
            for name, cells in self.by_model().items()
        ]

    def _with_only(self, losses: Sequence[str]) -> "Contents":
        gone = tuple(f"{OWN}{name}:" for name in self.recipe.losses if name not in losses)
        cells = self.cells.select(pl.exclude([name for name in self.cells.columns if name.startswith(gone)]))
        kept = [name for name in self.recipe.losses if name in losses]
        return replace(self, cells=cells, recipe=replace(self.recipe, losses=kept))

    def _unusable_of(self, model: str) -> dict[str, str]:
        """A single model's name need not be the same in two summaries."""
        return self.unusable[model if self.recipe.several_models else next(iter(self.unusable))]

    def plus(self, other: "Contents") -> "Contents":
        ours, theirs = self, other
        if self.recipe.every_loss and other.recipe.every_loss:
            # A later release may know more losses, and its summaries must still add to older ones.
            ours, theirs = self._with_only(other.recipe.losses), other._with_only(self.recipe.losses)
        if differences := ours.recipe.differences(theirs.recipe):
            raise ValueError(
                f"these summaries do not add, because they differ in {' and '.join(differences)}; "
                "summarize both with the same arguments"
            )
        names = {name: key_column(place) for place, name in enumerate(ours.keys)} | ours._own_names
        cells = merge_cells(_stacked(ours.cells, theirs.cells.select(ours.cells.columns)).rename(names))
        return Contents(
            cells.rename({new: old for old, new in names.items()}),
            ours.recipe,
            [request for request in ours.metrics if request in theirs.metrics],
            {name: theirs._unusable_of(name) | own for name, own in ours.unusable.items()},
        )


def _kind(dtype: pl.DataType) -> object:
    if isinstance(dtype, pl.Datetime):
        return pl.Datetime, dtype.time_zone is None
    return "text" if is_text(dtype) else "number" if dtype.is_numeric() else dtype.base_type()


def _shared_dtype(name: str, ours: pl.DataType, theirs: pl.DataType) -> pl.DataType | None:
    """The dtype in which a column's values from two summaries meet, or None for Polars' own supertype."""
    if ours == theirs or pl.Null in (ours, theirs):
        return None
    if _kind(ours) != _kind(theirs):
        column = {f"{OWN}true": "y_true", f"{OWN}pred": "y_pred"}.get(name, name)
        raise ValueError(
            f"these summaries do not add, because `{column}` has type {ours} in one and {theirs} in the "
            "other; cast it to one type and summarize again"
        )
    if isinstance(ours, pl.Datetime) and isinstance(theirs, pl.Datetime):
        finer = max(ours.time_unit, theirs.time_unit, key=["ms", "us", "ns"].index)
        return pl.Datetime(finer, ours.time_zone if ours.time_zone == theirs.time_zone else "UTC")
    return pl.String() if is_text(ours) else None


def _stacked(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    """Engines give one column different widths, string types and time zones, all of which add."""
    shared = {name: _shared_dtype(name, dtype, second.schema[name]) for name, dtype in first.schema.items()}
    casts = [pl.col(name).cast(dtype) for name, dtype in shared.items() if dtype is not None]
    return pl.concat([first.with_columns(casts), second.with_columns(casts)], how="vertical_relaxed")
