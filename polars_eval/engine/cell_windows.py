"""Applying rolling windows and overlapping groups to the cells and the results of a slicing."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_eval.core.columns import column_named
from polars_eval.core.groups import gather_groups
from polars_eval.engine.sliced_cells import Slices
from polars_eval.results.notes import Note, join_notes
from polars_eval.spec.spec import EvalSpec
from polars_eval.statistics.statistic import CellLayout


def overlapping(slices: Slices, names: Sequence[str], layout: CellLayout) -> Slices:
    """The slicing by the keys `names`, with each cell copied into every slice that contains it."""
    slices = replace(slices, distinct_cells=slices.cells)
    for column, key in slices.spec.slicings.members_among(names).items():
        slices = replace(slices, cells=key.copy_to_groups(slices.cells, column), gatherer=None)
    return _in_windows(slices, names, layout)


def _in_windows(slices: Slices, names: Sequence[str], layout: CellLayout) -> Slices:
    """The slicing by the keys `names`, with each cell copied into every window that contains it."""
    windows, cells, keys = slices.spec.slicings.windows_among(names), slices.cells, slices.keys
    if not windows:
        return slices
    values = slices.value_columns
    # First merge the cells that differ only in the keys of other slicings, so that fewer are copied.
    cells = layout.merge(cells.select(*keys, *values)) if "rows" in values else cells
    # Copying whole lists is several times as fast as copying single cells.
    gathered, lists = gather_groups(cells, keys, values).sort(list(windows)), pl.selectors.by_name(values)
    are_small = "rows" not in values or "bin" in values
    for column, key in windows.items():
        gathered = key.copy_to_windows(
            gathered, column, are_small=are_small, size=column_named(values[0]).list.len()
        )
    joined = gathered.group_by(keys).agg(column_named(name).explode() for name in values).sort(keys)
    return replace(slices, cells=gathered.explode(lists), gatherer=lambda: joined)


def with_overlap_note(result: pl.LazyFrame, spec: EvalSpec, names: Sequence[str]) -> pl.LazyFrame:
    """Add a caution to the `note` of the slices that overlap, if the result has that column."""
    flags = [key.overlaps(pl.col(column)) for column, key in spec.slicings.windows_among(names).items()]
    notes = [Note.OVERLAPPING_WINDOWS.where(pl.any_horizontal(flags))] if flags else []
    if spec.slicings.members_among(names):
        notes.append(Note.OVERLAPPING_GROUPS.where(True))
    if not notes or "note" not in result.collect_schema():
        return result
    return result.with_columns(join_notes("note", *notes))
