"""Reading an estimates table back: its keys, its intervals, and which slices are set against each other."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval.analysis.estimates import LEADING
from polars_eval.core.errors import listed
from polars_eval.core.slices import SLICING, keys_before, slicing_uses
from polars_eval.metrics.records import lookup, metric_names
from polars_eval.stats.gaps import Estimates
from polars_eval.stats.intervals import Floats, critical_value

GROUP = " group"


def estimate_keys(columns: Sequence[str]) -> list[str]:
    """The keys of a table that goes on with `metric value low high`."""
    keys = keys_before(columns, "metric", "`pe.evaluate`")
    for name in LEADING:
        if name not in columns:
            raise ValueError(f"the table has no column `{name}`; keep {listed(LEADING)} from `pe.evaluate`")
    return keys


def within_keys(within: str | Sequence[str] | None, keys: Sequence[str]) -> list[str]:
    names = [] if within is None else [within] if isinstance(within, str) else list(within)
    for name in names:
        if name not in keys:
            raise ValueError(f"`within` names `{name}`, which is not a key; name some of {listed(keys)}")
    return names


def numbers(table: pl.DataFrame, column: str) -> Floats:
    """A column as an array, with NaN for null, or all NaN if the table lacks it."""
    return (
        table[column].cast(pl.Float64).to_numpy()
        if column in table.columns
        else np.full(table.height, np.nan)
    )


def read_estimates(table: pl.DataFrame) -> Estimates:
    method = table["interval_method"]
    low, high = numbers(table, "low"), numbers(table, "high")
    ranges = {name: lookup(name).range for name in table["metric"].unique() if name in metric_names()}
    floor, ceiling = (
        table["metric"]
        .replace_strict(
            {name: ends[side] for name, ends in ranges.items()}, default=end, return_dtype=pl.Float64
        )
        .to_numpy()
        for side, end in enumerate((-np.inf, np.inf))
    )
    between_0_and_1 = (low >= 0) & (high <= 1) & ~(np.isfinite(floor) & (floor < 0))
    return Estimates(
        numbers(table, "value"),
        low,
        high,
        critical_value(numbers(table, "confidence")),
        is_share=method.str.contains("wilson|logit").fill_null(False).to_numpy() & between_0_and_1,
        is_scale=method.str.contains("gamma").fill_null(False).to_numpy(),
        floor=floor,
        ceiling=ceiling,
    )


def keys_in_use(label: str | None, keys: Sequence[str]) -> list[str]:
    """The keys that a slicing slices by; all of them in a table of one slicing."""
    return [key for key in keys if label is None or slicing_uses(label, key)]


def sliced_rows(table: pl.DataFrame, compared: Sequence[str]) -> pl.DataFrame:
    """The rows whose slicing uses any compared key, each with its slice in words as ` slice`."""
    labels = table[SLICING].unique().to_list() if SLICING in table.columns else [None]
    parts = []
    for label in labels:
        if used := keys_in_use(label, compared):
            words = pl.concat_str(*(as_words(key, table.schema[key]) for key in used), separator=", ")
            part = table.with_row_index(" row").filter(
                pl.lit(True) if label is None else pl.col(SLICING) == label
            )
            parts.append(part.with_columns(words.alias(" slice")))
    if not parts:
        return table.clear().with_columns(pl.lit(None, pl.String).alias(" slice"))
    return pl.concat(parts).sort(" row").drop(" row")


def as_words(key: str, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_nested():
        return pl.struct(key).struct.json_encode()
    values = pl.col(key).dt.to_string() if dtype == pl.Duration else pl.col(key).cast(pl.String)
    return values.fill_null("null")


def with_groups(table: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Number the groups of rows with the same keys, in order of appearance."""
    groups = table.select(keys).unique(maintain_order=True).with_row_index(GROUP)
    return table.join(groups, on=keys, how="left", nulls_equal=True, maintain_order="left")


def contenders(group: NDArray[np.int64], value: Floats, limit: Floats) -> pl.DataFrame:
    """The rows (`group`, `row`) that could give a group's most extreme pair.

    A limit of a gap moves one way with both a slice's value and its own limit, so only slices that no other
    beats on both can matter. Two such layers are kept, because a slice is not paired with itself.
    """
    left = pl.DataFrame({"group": group, "value": value, "limit": limit}).with_row_index("row")
    left = left.filter(pl.col("value").is_not_nan()).fill_nan(-np.inf).sort("value", "limit", descending=True)
    unbeaten = (pl.col("limit") > pl.col("limit").cum_max().shift()).fill_null(True).over("group")
    layers = [left.filter(unbeaten), left.filter(~unbeaten).filter(unbeaten)]
    return pl.concat(layers).select("group", "row")


def pairs(first: pl.DataFrame, second: pl.DataFrame) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Every pair of different rows in one group, from two tables of `group` and `row`."""
    joined = first.join(second.cast(first.schema), on="group").filter(pl.col("row") != pl.col("row_right"))
    return joined["row"].to_numpy(), joined["row_right"].to_numpy()


def gap_error_bound(
    first: Floats, first_bound: Floats, second: Floats, second_bound: Floats, kind: str
) -> Floats:
    """How far a gap can be off when both its sides can."""
    if kind == "difference":
        return first_bound + second_bound
    room = np.maximum(second - second_bound, 0.0)
    return np.where(
        first_bound + second_bound == 0, 0.0, (np.abs(first) + first_bound) / room - np.abs(first) / second
    )
