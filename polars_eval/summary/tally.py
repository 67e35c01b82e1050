"""Running the summary query, and raising what its checks found."""

from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import polars as pl

from polars_eval.core.errors import DataError
from polars_eval.core.slices import describe_slice
from polars_eval.summary.inputs import Inputs, Model
from polars_eval.summary.narrowing import all_keys, key_column, narrow
from polars_eval.summary.query import CellQuery, merge_cells
from polars_eval.summary.rows import Needs, model_rows
from polars_eval.summary.running import engine_cells, polars_cells
from polars_eval.summary.source import Table, TooManyCellsError
from polars_eval.summary.thresholds import ChosenThresholds

# Whether the narrow rows are kept in memory after the scan.
Hold: TypeAlias = Literal["never", "if they fit", "always"]

ROWS_THAT_FIT = 16_000_000


@dataclass(frozen=True, eq=False)
class Tally:
    """One model's cells. `rows` gives the rows behind them, and `held` says that they are in memory.

    `unusable` holds, for each loss that the values did not allow, the error to raise if it is asked for.
    `by_slicing` holds each slicing's own cells if those by all keys at once were too many to fetch; `cells`
    is then one of them.
    """

    model: str
    cells: pl.DataFrame
    rows: Table | None = None
    held: bool = False
    unusable: dict[str, str] = field(default_factory=dict)
    by_slicing: dict[frozenset[str], pl.DataFrame] = field(default_factory=dict)


def _in_memory(inputs: Inputs, most: int | None) -> Inputs | None:
    table = inputs.source.table
    rows = (table if most is None else table.head(most + 1)).collect(engine="streaming")
    if most is not None and rows.height > most:
        return None
    return replace(inputs, source=replace(inputs.source, table=rows.lazy()))


def tally_rows(inputs: Inputs, needs: Needs, hold: Hold = "never") -> tuple[Inputs, list[Tally]]:
    """Summarise each model, in Polars all from one scan. Also gives the inputs as the cells know them."""
    inputs, held, engine = narrow(inputs), None, inputs.source.engine
    if engine is None and hold != "never":
        held = _in_memory(inputs, None if hold == "always" else ROWS_THAT_FIT)
    inputs = held or inputs
    keys = [key_column(place) for place in range(len(all_keys(inputs)))]
    queries = [
        CellQuery(model_rows(inputs, index, needs, keys), needs, keys, inputs.frequency, engine)
        for index in range(len(inputs.models))
    ]
    pairs = list(zip(inputs.models, queries, strict=True))
    if engine:
        return inputs, [_engine_tally(inputs, model, query) for model, query in pairs]
    row_width = len(inputs.reading.labels or [0]) if inputs.models[0].has_class_scores else 1
    found = polars_cells(inputs.source.table, queries, row_width)
    tallies = (_tally(inputs, *pair, cells) for pair, cells in zip(pairs, found, strict=True))
    return inputs, [replace(tally, held=held is not None) for tally in tallies]


def _engine_tally(inputs: Inputs, model: Model, query: CellQuery) -> Tally:
    """One query by all keys serves every slicing. If its result is too large, each slicing gets its own."""
    names, table = list(inputs.slicings.keys), inputs.source.table
    try:
        return _tally(inputs, model, query, engine_cells(table, query))
    except TooManyCellsError:
        if any(len(used) == len(names) for used in inputs.slicings.sets):
            raise
    by_slicing, fetched = {}, 0
    for used in inputs.slicings.sets:
        unused = [key_column(place) for place, name in enumerate(names) if name not in used]
        if isinstance(model.threshold, ChosenThresholds):
            unused = [key for key in unused if names[query.keys.index(key)] not in model.threshold.keys]
        cells = engine_cells(table, replace(query, keys=[k for k in query.keys if k not in unused]), fetched)
        tally = _tally(inputs, model, query, cells.with_columns(pl.lit(None).alias(key) for key in unused))
        by_slicing[frozenset(used)], fetched = tally.cells, fetched + cells.height
    return replace(tally, by_slicing=by_slicing)


def _tally(inputs: Inputs, model: Model, query: CellQuery, found: pl.DataFrame) -> Tally:
    keys, columns = all_keys(inputs), query.rows.columns
    unusable = _raise_faults(found, query)
    cells = _typed(found.drop(query.faults), [key.dtype for key in keys.values()])
    if isinstance(model.threshold, ChosenThresholds):
        _require_thresholds(cells, model.threshold, list(keys))
        cells = merge_cells(cells.drop(query.keys[len(inputs.slicings.keys) :]))
    rows = inputs.source.table.with_columns(**columns).select(*columns)
    return Tally(model.name, cells, rows, unusable=unusable)


def _raise_faults(cells: pl.DataFrame, query: CellQuery) -> dict[str, str]:
    """Raise for the first check that failed, except that an optional loss is only noted as unusable."""
    failed = [message for column, (message, _) in query.faults.items() if cells[column].max()]
    unusable = {
        name: check.message
        for name, checks in query.rows.loss_checks.items()
        for check in checks
        if check.message in failed
    }
    for message in failed:
        if not (query.needs.optional_losses and message in unusable.values()):
            raise DataError(message)
    return unusable


def _typed(cells: pl.DataFrame, key_dtypes: list[pl.DataType]) -> pl.DataFrame:
    """The same dtypes from every engine: DuckDB sums integers as Decimal, and SQL's empty sum is null."""
    known = {key_column(place): dtype for place, dtype in enumerate(key_dtypes)} | {"rows": pl.Int64()}

    def typed(column: pl.Series) -> pl.Series:
        if column.name in ("true", "pred"):
            return column
        is_sum = column.name.rpartition(":")[2].startswith(("sum", "spread", "weight"))
        column = column.cast(known.get(column.name, pl.Float64))
        return column.fill_null(0.0) if is_sum else column

    return pl.DataFrame([typed(column) for column in cells.iter_columns()])


def _require_thresholds(cells: pl.DataFrame, chosen: ChosenThresholds, keys: list[str]) -> None:
    lacking = cells.filter(pl.col("true").is_not_null() & pl.col("pred").is_null())
    if lacking.height:
        columns = {name: key_column(keys.index(name)) for name in chosen.keys}
        first = lacking.sort(*columns.values(), "true").row(0, named=True)
        which = describe_slice({name: first[column] for name, column in columns.items()})
        raise DataError(
            f"`threshold` has no threshold for the slice {which}, because the table lacks it or no "
            "threshold met the rule; relax the rule, or choose by fewer keys"
        )
