"""Merging cells of confusion counts in many ways, each faster than a group-by would."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from polars_eval.core.arrays import Floats, Indices
from polars_eval.engine.plan import Plan
from polars_eval.statistics.counts.confusion_counts import ConfusionCounts
from polars_eval.statistics.sample import STRATUM_SIZE, Sample, columns_called


def has_only_counts(plan: Plan, sample: Sample) -> bool:
    """Whether the cells have nothing but keys and confusion counts."""
    totals = {name for name in sample.table.columns if plan.layout.rule(name) != "key"}
    return plan.cells_add_up and "rows" in totals and totals <= set(ConfusionCounts.merge)


def counts_of_rows(sample: Sample) -> Sample:
    """The confusion counts of a sample in which each independent row is a cell."""
    table, totals = sample.table, {"rows": pl.len().cast(pl.Int64)}
    if "weight" in table.columns:
        weight = pl.col("weight")
        squared = weight**2 if sample.spec.has_sampling_weights else weight
        totals |= {"weight": weight.sum(), "sum_w2": squared.sum()}
    keys = columns_called(table.columns, "slice", STRATUM_SIZE, *ConfusionCounts.keys)
    return replace(sample, table=table.group_by(keys, maintain_order=True).agg(**totals))


def distinct_rows(table: pl.DataFrame) -> tuple[pl.DataFrame, Indices]:
    """The distinct rows in order, and for each row its index among them."""
    distinct = table.unique().sort(pl.all())
    found = table.join(distinct.with_row_index(), on=table.columns, nulls_equal=True, maintain_order="left")
    return distinct, found["index"].to_numpy().astype(np.int64)


@dataclass(frozen=True, eq=False)
class CountCells:
    """Cells that have nothing but keys and counts.

    Attributes:
        keys: The distinct keys.
        indices: For each cell, the index of its keys.
        counts: The columns that add up, as floats.
    """

    keys: pl.DataFrame
    indices: Indices
    counts: dict[str, Floats]

    @classmethod
    def of(cls, cells: pl.DataFrame) -> "CountCells":
        names = [name for name in cells.columns if name in ConfusionCounts.merge]
        counts = {name: cells[name].cast(pl.Float64).to_numpy() for name in names}
        return cls(*distinct_rows(cells.drop(names)), counts)

    def sums(self, groups: Indices, n_groups: int) -> Floats:
        """The totals by count, and by group and keys, given the group of each cell."""
        merged = groups * self.keys.height
        merged += self.indices
        return np.array(
            [np.bincount(merged, own, n_groups * self.keys.height) for own in self.counts.values()]
        )

    def merged(self, sums: Floats) -> tuple[Indices, pl.DataFrame]:
        """The cells of `sums` that hold rows, and the group of each."""
        counts = pl.DataFrame(dict(zip(self.counts, sums, strict=True)))
        filled = np.flatnonzero(counts["rows"])
        groups, keys = np.divmod(filled, self.keys.height)
        return groups, self.keys[keys].hstack(counts[filled])
