"""Running the summary query, and raising what its checks found."""

from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import polars as pl

from polars_eval.core.errors import DataError
from polars_eval.core.slices import describe_slice
from polars_eval.summary.inputs import Inputs
from polars_eval.summary.narrowing import all_keys, key_column, narrow
from polars_eval.summary.query import cells_query, combined, is_cell_key, reads_rows_twice
from polars_eval.summary.rows import Needs, Rows, model_rows
from polars_eval.summary.source import Table, fetch
from polars_eval.summary.thresholds import ChosenThresholds

# Whether the narrow rows are kept in memory after the scan.
Hold: TypeAlias = Literal["never", "if they fit", "always"]

ROWS_THAT_FIT = 16_000_000
_ROWS_TO_SPARE_A_SECOND_SCAN = 2_000_000


@dataclass(frozen=True, eq=False)
class Tally:
    """One model's cells. `rows` gives the rows behind them, and `held` says that they are in memory.

    `unusable` holds, for each loss that the values did not allow, the error to raise if it is asked for.
    """

    model: str
    cells: pl.DataFrame
    rows: Table | None = None
    held: bool = False
    unusable: dict[str, str] = field(default_factory=dict)


def merge_cells(cells: pl.DataFrame) -> pl.DataFrame:
    """Combine the cells that have the same keys."""
    keys = [column for column in cells.columns if is_cell_key(column)]
    totals = (combined(pl.col(column), column) for column in cells.columns if column not in keys)
    return cells.group_by(keys, maintain_order=True).agg(totals).select(cells.columns)


def _in_memory(inputs: Inputs, most: int | None) -> Inputs | None:
    table = inputs.source.table
    rows = (table if most is None else table.head(most + 1)).collect(engine="streaming")
    if most is not None and rows.height > most:
        return None
    return replace(inputs, source=replace(inputs.source, table=rows.lazy()))


def tally_rows(inputs: Inputs, needs: Needs, hold: Hold = "never") -> tuple[Inputs, list[Tally]]:
    """Summarise each model from one scan. Also gives the inputs as the cells know them."""
    keys, inputs, held = all_keys(inputs), narrow(inputs), None
    if inputs.source.engine is None and hold != "never":
        held = _in_memory(inputs, None if hold == "always" else ROWS_THAT_FIT)
    elif inputs.source.engine is None and reads_rows_twice(needs):
        held = _in_memory(inputs, _ROWS_TO_SPARE_A_SECOND_SCAN)
    inputs = held or inputs
    source = inputs.source
    rows = [model_rows(inputs, index, needs, len(keys)) for index in range(len(inputs.models))]
    queries = [cells_query(source, each, needs, inputs.frequency) for each in rows]
    fetched = fetch([query for query, _, _ in queries], source.engine, needs.too_large_fix)
    tallies = []
    for model, each, (_, names, messages), table in zip(inputs.models, rows, queries, fetched, strict=True):
        table = table.rename(names)
        failed = [message for place, message in enumerate(messages) if table[f"fault{place}"].max()]
        unusable = _raise_faults(failed, each, needs)
        cells = _typed(table, [key.dtype for key in keys.values()])
        if isinstance(model.threshold, ChosenThresholds):
            cells = _without_threshold_keys(cells, model.threshold, list(keys), len(inputs.slicings.keys))
        lazy_rows = source.table.with_columns(**each.columns).select(*each.columns)
        tallies.append(Tally(model.name, cells, lazy_rows, held is not None, unusable))
    return inputs, tallies


def _raise_faults(failed: list[str], rows: Rows, needs: Needs) -> dict[str, str]:
    unusable = {
        name: c.message for name, checks in rows.loss_checks.items() for c in checks if c.message in failed
    }
    for message in failed:
        if not (needs.optional_losses and message in unusable.values()):
            raise DataError(message)
    return unusable


def _typed(table: pl.DataFrame, key_dtypes: list[pl.DataType]) -> pl.DataFrame:
    """The same dtypes from every engine: DuckDB gives sums of integers as Decimal, and SQL an empty sum as null."""
    keys = {key_column(place): dtype for place, dtype in enumerate(key_dtypes)}
    columns = []
    for column in table.iter_columns():
        name = column.name
        if name in keys or name in ("true", "pred"):
            columns.append(column.cast(keys.get(name, column.dtype)))
        elif name == "rows":
            columns.append(column.cast(pl.Int64))
        elif not name.startswith("fault"):
            is_sum = name.rpartition(":")[2].startswith(("sum", "spread", "weight"))
            columns.append(column.cast(pl.Float64).fill_null(0.0) if is_sum else column.cast(pl.Float64))
    return pl.DataFrame(columns)


def _without_threshold_keys(
    cells: pl.DataFrame, chosen: ChosenThresholds, keys: list[str], kept: int
) -> pl.DataFrame:
    lacking = cells.filter(pl.col("true").is_not_null() & pl.col("pred").is_null())
    if lacking.height:
        columns = {name: key_column(keys.index(name)) for name in chosen.keys}
        first = lacking.sort(*columns.values(), "true").row(0, named=True)
        raise DataError(
            f"`threshold` has no threshold for the slice {describe_slice({n: first[c] for n, c in columns.items()})}, "
            "because the table lacks it or no threshold met the rule; relax the rule, or choose by fewer keys"
        )
    return merge_cells(cells.drop(key_column(place) for place in range(kept, len(keys))))
