"""Multilabel data inside a kernel.

A multilabel sample has the List columns `true` and `pred`, which hold label numbers, and the same labels
split by outcome in `tp`, `fp` and `fn`. Nothing here builds a dense matrix of all rows and all labels.
"""

import numpy as np
import polars as pl

from polars_eval.core.arrays import Flags, Indices
from polars_eval.core.groups import list_lengths
from polars_eval.inputs.label_sets import outcomes
from polars_eval.metrics.confusion import CELLS
from polars_eval.statistics.sample import Sample

LISTED = CELLS[:3]


def has_label_sets(sample: Sample) -> bool:
    """Whether the cells hold Lists of labels. The spec cannot tell, as a one-vs-rest sample shares it."""
    return sample.table.schema["true"] == pl.List


def with_label_numbers(
    table: pl.DataFrame, columns: list[str], all_labels: pl.Series | int | None
) -> tuple[pl.DataFrame, pl.Series]:
    """Replace the labels in these columns by numbers, and also return the label for each number.

    `all_labels` holds the labels of the whole table, or only their count. With a count, labels that do not
    occur in these cells are returned as null.
    """
    if isinstance(all_labels, pl.Series):
        known = all_labels
    else:
        known = pl.concat(table[name].explode().unique() for name in columns).drop_nulls().unique().sort()
    number = pl.element().replace_strict(known, pl.int_range(len(known), eager=True), return_dtype=pl.UInt32)
    lists = pl.col(columns).list.eval(number) if len(known) else pl.col(columns).cast(pl.List(pl.UInt32))
    if isinstance(all_labels, int):
        known = known.extend_constant(None, all_labels - len(known))
    return table.with_columns(lists), known


def with_outcomes(table: pl.DataFrame, predictions: list[str]) -> pl.DataFrame:
    """Add the Lists `tp`, `fp` and `fn` for each of the `predictions`, whose names end in `pred`."""
    if not predictions:
        table, predictions = table.with_columns(pred=pl.lit([], table.schema["true"])), ["pred"]
    return table.with_columns(
        labels.alias(name.removesuffix("pred") + cell)
        for name in predictions
        for cell, labels in outcomes(pl.col("true"), pl.col(name)).items()
    )


def flat(sets: pl.Series) -> tuple[Indices, Indices]:
    """Flatten Lists of labels into two arrays: the index of each label's row, and its number."""
    return np.repeat(np.arange(len(sets), dtype=np.uint32), list_lengths(sets)), sets.explode().to_numpy()


def indicators(sets: pl.Series, labels: range) -> Flags:
    """A Boolean matrix, by label and row, of whether the row has the label."""
    rows, numbers = flat(sets)
    found = np.zeros((len(labels), len(sets)), np.bool_)
    among = (numbers >= labels.start) & (numbers < labels.stop)
    found[numbers[among] - labels.start, rows[among]] = True
    return found


def listed_outcomes(cells: pl.DataFrame) -> list[tuple[Indices, Indices]]:
    """For tp, fp and fn, the cell and the class of each such outcome, for one label a row or several."""
    if cells.schema["true"] == pl.List:
        return [flat(cells[cell]) for cell in LISTED]
    true, predicted = (cells[side].to_numpy() for side in ("true", "pred"))
    hits, misses = np.flatnonzero(true == predicted), np.flatnonzero(true != predicted)
    return [(hits, true[hits]), (misses, predicted[misses]), (misses, true[misses])]
