"""The table of a summary's cells on DuckDB, Spark or Ibis: making it, and adding its cells there."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import narwhals as nw
import polars as pl

from polars_eval.core.arithmetic import where
from polars_eval.core.columns import Column, column_named
from polars_eval.core.slices import SLICING, slicing_label
from polars_eval.engine.cell_query import narrow
from polars_eval.engine.sql.collations import Spellings
from polars_eval.engine.sql.dialects import EngineTable
from polars_eval.engine.sql.native import Window, with_windows
from polars_eval.engine.sql.rows import sql_col
from polars_eval.engine.sql.source import SqlSource
from polars_eval.engine.stored.contents import PREFIX
from polars_eval.engine.stored.description import DESCRIPTION, DIGEST, Description, digest_of, typed
from polars_eval.engine.stored.making import Recipe
from polars_eval.engine.stored.totals import totals_of

_ROWS, _LABELS = f"{PREFIX}rows", (f"{PREFIX}true", f"{PREFIX}pred")
_FIX = "filter the table to a shorter period, or replace a key such as the day by a coarser one"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _once(table: Any, values: Any, rows: str, keys: Sequence[str]) -> Any:
    """`table` with the column `once`: the `values` in one row of each group, and null in the others."""
    # The first key is always 1, and is there because Spark warns about a window whose keys are constant.
    table = table.with_columns(whole=where(sql_col(rows) > 0, 1, 0))
    table = with_windows(table, {"place": Window("row_number", "", ["whole", *keys], [rows])})
    return table.with_columns(once=where(sql_col("place") == 1, values))


def engine_table(frame: Any, engine: str, recipe: Recipe) -> Any:
    """The cells of a recipe as a table of the same kind as `frame`."""
    if engine == "DuckDB":
        # Its queries read columns by position, and stored SQL must outlive a change in their order.
        used = dict.fromkeys(
            name
            for column in narrow(recipe.plan.spec, pl.col)[1].values()
            # A name that looks like a pattern is read through a selector, which has no root names.
            for name in column.expr.meta.root_names() or [column.name]
        )
        frame = frame.project(", ".join(map(_quoted, used)))
    cells, names, messages = SqlSource(frame, engine).cell_table(recipe.plan)
    description, columns = recipe.table({name: nw.col(own) for name, own in names.items()}, messages)  # type: ignore[misc]
    own = {name: f"c{index}" for index, name in enumerate(description.columns)}
    table = cells.select(names["rows"], **dict(zip(own.values(), columns, strict=True)))
    slices = [own[name] for name in (PREFIX + SLICING, *recipe.metadata.keys)]
    table = _once(table, nw.lit(description.text), own[_ROWS], slices)
    table = table.with_columns(digest=nw.lit(digest_of(description.text)))
    own |= {DIGEST: "digest", DESCRIPTION: "once"}
    native = table.select(*own.values()).to_native()
    if engine == "DuckDB":
        return native.project(", ".join(f"{column} AS {_quoted(name)}" for name, column in own.items()))
    if engine == "Spark":
        return native.toDF(*own)
    from polars_eval.engine.sql.ibis_dialects import adapted

    return adapted(native, frame).cast(native.schema()).rename(own)


def added_in_engine(frame: Any, engine: str) -> pl.DataFrame:
    """Fetch the result of `totals_of`, with each description only once."""
    source = EngineTable(frame, engine)
    given = (Column(column_named(name), dtype, name) for name, dtype in source.schema.items())
    columns = {f"c{index}": source.usable(column, "by") for index, column in enumerate(given)}
    own = {column.name: name for name, column in columns.items()}
    cells = source.select(columns)[0]
    totals, names = totals_of(cells, list(own), nw)
    totals = totals.with_columns(lacks=where(sql_col(own[DESCRIPTION]).is_null(), 1, 0))
    totals = _once(totals, nw.col(own[DESCRIPTION]), own[_ROWS], [own[DIGEST], "lacks"])
    totals = totals.with_columns(nw.col("once").alias(own[DESCRIPTION])).select(*names)
    try:
        found = source.fetch(totals, "copies", _FIX)
    except ValueError:
        # The names of the slicings cost a query, so they are fetched only to repeat the error with them.
        recipes = source.fetch(cells.group_by(own[DESCRIPTION]).agg(n=nw.len())).drop_nulls()
        if recipes.height != 1 or PREFIX + SLICING not in own:
            raise
        slicings = [*map(slicing_label, Description.of(recipes[own[DESCRIPTION]].item()).recipe.groupings)]
        found = source.fetch(totals, "copies", _FIX, slicings=(own[PREFIX + SLICING], slicings))
    keys = {name: column for name, column in columns.items() if not column.name.startswith(PREFIX)}
    found = found.with_columns(typed(pl.col(column), name) for name, column in own.items())
    labels = {own[name]: columns[own[name]] for name in _LABELS if name in own}
    found = found.cast({name: column.dtype for name, column in (keys | labels).items()})
    for texts in (labels, *({name: column} for name, column in keys.items())):
        if texts := {name: column for name, column in texts.items() if column.dtype == pl.String}:
            spellings = Spellings(cells, texts, partial(source.fetch, fix=_FIX), (), "labels")
            found = spellings.unify(found, texts)
    return found.rename(names)
