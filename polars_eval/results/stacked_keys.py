"""A result of several slicings with one column for the slices, as a table in a warehouse wants it."""

from collections.abc import Sequence

import polars as pl

from polars_eval.core.columns import as_list, column_named
from polars_eval.core.errors import listed
from polars_eval.core.frames import EagerTable, Frame, frame_function, result_like
from polars_eval.core.plans import collect
from polars_eval.core.slices import SLICING, slicing_label, slicing_uses
from polars_eval.inputs.conversion import result_as_lazy
from polars_eval.results.estimate_table import EstimateTable
from polars_eval.results.slice_names import OWN_KEYS, SLICE


def _used(table: EstimateTable[pl.LazyFrame], keys: Sequence[str]) -> dict[str, pl.Expr]:
    # A key that the user added is in no slicing's name, and must not be lost.
    return {key: table.uses(key) | column_named(key).is_not_null() for key in keys}


def _slice_text(table: EstimateTable[pl.LazyFrame], keys: Sequence[str]) -> pl.Expr:
    if not keys:
        return pl.lit(None, pl.String)
    used = _used(table, keys)
    only = pl.coalesce(pl.when(column_named(key).is_not_null()).then(table.key_text(key)) for key in keys)
    return (
        pl.when(pl.sum_horizontal(used.values()) > 1)
        .then(table.slice_name(used, with_keys=True))
        .otherwise(only)
    )


def _with_end_of_keys(table: pl.DataFrame) -> pl.LazyFrame:
    """Another kind of table, with an empty column `metric` after the last key that its slicings name."""
    if SLICING not in table.columns:
        raise ValueError("the table has neither `metric` nor `slicing`; pass a result with several slicings")
    labels = [SLICING, *table[SLICING].unique()]
    places = (
        place for place, name in enumerate(table.columns) if any(slicing_uses(each, name) for each in labels)
    )
    return table.insert_column(max(places) + 1, pl.lit(None).alias("metric")).lazy()


@frame_function
def stack_keys(table: pl.LazyFrame | EagerTable, *, keep: str | Sequence[str] | None = None) -> Frame:
    """Replace the keys of a result's slicings by one String column, `slice`.

    Parameters
    ----------
    table
        A table with the column `metric`, such as a result of `evaluate`, `compare` or `check`. Another result
        with the column `slicing`, such as one of `class_report`, works too, and is collected if it is lazy.
    keep
        The keys that keep their own columns. With it, the result has the same schema whatever the slicings
        are. The default is the keys that all slicings have. Only the rows tell which those are, so a
        LazyFrame is then collected. `model`, `baseline_model`, `class` and `column` are always kept.

    Returns
    -------
    DataFrame or LazyFrame
        `slicing`, `slice`, the kept keys and the other columns. `slice` is the value as text if the row's
        slicing has one other key, and has the form "region=north, plan=free" if it has several. It is null if
        there is no other key, or if the only one is null. The result is a LazyFrame if `table` is one.

    Raises
    ------
    ValueError
        If the table has neither `metric` nor `slicing`, `keep` names a column that is not a key, or a column
        that stays is called `slice`.
    TypeError
        If `table` is not a table.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1, 0], "p": [1, 1], "region": ["north", "south"], "age": [30, 30]})
    >>> by = pe.grouping_sets([], "region", "age")
    >>> estimates = pe.evaluate(frame, "y", y_pred="p", metrics="accuracy", by=by)
    >>> pe.stack_keys(estimates).select("slicing", "slice", "value").rows()
    [('overall', None, 0.5), ('region', 'north', 1.0), ('region', 'south', 0.0), ('age', '30', 0.5)]
    """
    rows = result_as_lazy(table, "table", ["metric"])
    has_metric = "metric" in rows.collect_schema()
    rows = rows if has_metric else _with_end_of_keys(collect(rows))
    keys = [key for key in EstimateTable(rows).keys if key != SLICING]
    if SLICING not in rows.collect_schema():
        label = slicing_label([key for key in keys if key not in OWN_KEYS])
        rows = rows.select(pl.lit(label).alias(SLICING), pl.all())
    if keep is None:
        rows = collect(rows).lazy()
        used = _used(EstimateTable(rows), [key for key in keys if key not in OWN_KEYS])
        in_all = rows.select(is_used.all().alias(key) for key, is_used in used.items()).collect()
        keep = [column.name for column in in_all if column.item()]
    kept = as_list(keep)
    for name in kept:
        if name not in keys:
            raise ValueError(f"`keep` names `{name}`, which is not a key; name some of {listed(keys)}")
    # The order of `keep` does not depend on which slicing names a key first.
    kept = list(dict.fromkeys([*(key for key in keys if key in OWN_KEYS and key not in kept), *kept]))
    others = [
        name
        for name in rows.collect_schema()
        if name not in (SLICING, *keys) and (has_metric or name != "metric")
    ]
    if SLICE in (*kept, *others):
        raise ValueError(f"the table has a column `{SLICE}` already; rename it")
    text = _slice_text(EstimateTable(rows), [key for key in keys if key not in kept])
    return result_like(table, rows.select(SLICING, text.alias(SLICE), *map(column_named, [*kept, *others])))
