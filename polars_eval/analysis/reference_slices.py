"""Choosing the slice that each row of a table of estimates is compared with."""

from collections.abc import Mapping
from datetime import date, time, timedelta
from functools import partial

import polars as pl

from polars_eval.core.columns import column_named
from polars_eval.core.errors import DataError, listed
from polars_eval.core.labels import is_text
from polars_eval.core.plans import require_whole
from polars_eval.core.problems import Problem, arg, python_only
from polars_eval.core.slices import MODEL, OVERALL, SLICING, slicing_uses
from polars_eval.results.estimate_table import SLICE_NAME, EstimateTable, Table

# For each rule, the sign of the values that it looks for, or 0 if it goes by size.
REFERENCE_RULES = {"largest": 0, "highest": 1, "lowest": -1}
ROW, GROUP, IS_REFERENCE, ELIGIBLE = " row", " group", " is reference", " eligible"
IS_UNKNOWN, IS_RARE = " is unknown", " is rare"


def _candidate_keys(keys: list[str], within: list[str], reference: object) -> list[str]:
    """The keys across which slices could be compared: all but `slicing` and those in `within`."""
    free = [key for key in keys if key != SLICING and key not in within]
    if isinstance(reference, list | tuple | set):
        raise TypeError(
            f"`reference` is {reference!r}; pass one value, or a mapping of each key to its value"
        )
    if isinstance(reference, Mapping) and (unknown := set(reference) - set(free)):
        raise ValueError(
            f"`reference` names {listed(sorted(unknown))}, which is not a key; name some of {listed(free)}"
        )
    if not free:
        raise ValueError(
            "the table has no slices to compare; pass `by=` to `evaluate`, with a key that is not in `within`"
        )
    return free


def _compared_keys(free: list[str], table: Table, reference: object) -> dict[str, pl.Expr]:
    """For each candidate key, an expression that says whether slices are compared across its values.

    `model` and `class` are held fixed, unless `by` or `reference` names them, or there is no other key.
    """

    def is_compared(key: str) -> pl.Expr:
        if key not in (MODEL, "class") or (isinstance(reference, Mapping) and key in reference):
            return pl.lit(True)
        return table.uses(key).any() if SLICING in table.keys else pl.lit(False)

    compared = {key: is_compared(key) for key in free}
    return compared | {free[-1]: compared[free[-1]] | ~pl.any_horizontal(compared.values())}


def require_distinct_slices(table: pl.DataFrame, keys: list[str]) -> None:
    """Raise unless the `keys` tell all rows of a metric apart, and each slicing names only those keys."""
    if table.select(*map(column_named, keys), "metric").is_duplicated().any():
        raise DataError(
            "`estimates` has two rows for one slice and metric; "
            "put the column that tells them apart left of `metric`"
        )
    for label in table[SLICING].unique(maintain_order=True) if SLICING in keys else ():
        if label != OVERALL and len(", ".join(key for key in keys if slicing_uses(label, key))) < len(label):
            raise DataError(f"the slicing {label!r} names a key that `estimates` lacks; keep the keys' names")


def _equals(table: Table, key: str, value: object) -> pl.Expr:
    """Whether a key has the given value. A string also matches a key of another type by its text."""
    dtype = table.schema[key]
    if value is None:
        return column_named(key).is_null()
    if isinstance(value, str):
        return table.key_text(key).eq(pl.lit(value)) & column_named(key).is_not_null()
    is_other_kind = is_text(dtype) or (isinstance(value, date | time | timedelta) and not dtype.is_temporal())
    return pl.lit(False) if is_other_kind else column_named(key).eq(value)


def _require_reference(table: pl.DataFrame, used: Mapping[str, str], reference: object) -> None:
    """Raise unless `reference` picks out a slice in every slicing."""
    if table.is_empty():
        return
    for rows in table.partition_by(SLICING) if SLICING in table.columns else [table]:
        keys = [key for key, flag in used.items() if rows[flag][0]]
        if not set(keys) <= set(reference if isinstance(reference, Mapping) else keys[:1]):
            raise DataError(
                Problem(
                    f"{arg('reference')} is {reference!r}, but the slices have the keys {listed(keys)}",
                    python_only("pass a mapping with a value for each", elsewhere="give COL=VALUE for each"),
                )
            )
        if not rows[IS_REFERENCE].any():
            names = rows[SLICE_NAME].unique(maintain_order=True)
            raise DataError(
                Problem(
                    f"{arg('reference')} is {reference!r}, but no slice by {listed(keys)} has that value",
                    f"use one of {listed(names, most=30)}",
                    listed(REFERENCE_RULES),
                )
            )


def _flag_references(
    estimates: Table, used: Mapping[str, str], reference: object, min_size: int
) -> pl.LazyFrame:
    """Mark the rows that qualify as their group's reference, and those that a rule could have picked.

    `used` maps each compared key to the Boolean column that says whether a row is sliced by that key.
    """
    table, schema = estimates.rows, estimates.schema
    if isinstance(reference, str) and reference in REFERENCE_RULES:
        sizes = [name for name in ("n", "n_images", "support") if name in schema]
        if reference == "largest" and not sizes:
            raise ValueError(
                'the table has no column `n`, so "largest" is not known; keep it, or name a `reference`'
            )
        eligible, sign = ~pl.col(IS_UNKNOWN) & ~pl.col(IS_RARE), REFERENCE_RULES[reference]
        if sign and sizes:
            is_large = eligible & pl.col("value").is_not_null() & (pl.col(sizes[0]) >= min_size)
            eligible = pl.when(is_large.any().over(GROUP)).then(is_large).otherwise(eligible)
        objective = pl.when(ELIGIBLE).then(sign * estimates.number("value") if sign else pl.col(sizes[0]))
        table = table.with_columns(eligible.fill_null(False).alias(ELIGIBLE))
        return table.with_columns((objective == objective.max().over(GROUP)).alias(IS_REFERENCE))
    wanted = reference if isinstance(reference, Mapping) else dict.fromkeys(used, reference)
    matches = (~pl.col(used[key]) | _equals(estimates, key, value) for key, value in wanted.items())
    table = table.with_columns(pl.all_horizontal(True, *matches).alias(IS_REFERENCE))
    check = partial(_require_reference, used=used, reference=reference)
    slicing = [SLICING] if SLICING in schema else []
    return require_whole(table, check, IS_REFERENCE, SLICE_NAME, *used.values(), *slicing)


def with_reference_slices(
    estimates: Table, reference: object, within: list[str], min_size: int, min_share: float
) -> pl.LazyFrame:
    """The rows with their number, `GROUP` and name, and with flags that mark each group's one reference."""
    keys, free = estimates.keys, _candidate_keys(estimates.keys, within, reference)
    checked = map(column_named, [*keys, "metric"])
    table = require_whole(estimates.rows, partial(require_distinct_slices, keys=keys), *checked)
    table = table.with_row_index(ROW)

    # Rows with the same metric and the same values of all keys that are not compared form a group, and
    # each group has one reference.
    compared, used = _compared_keys(free, estimates, reference), {key: f" uses {key}" for key in free}
    fixed = [pl.when(~compared.get(key, pl.lit(False))).then(column_named(key)).alias(key) for key in keys]
    flags = ((compared[key] & estimates.uses(key)).alias(used[key]) for key in free)
    table = table.with_columns(*flags, pl.col(ROW).min().over("metric", *fixed).alias(GROUP))
    is_used, rows = {key: pl.col(flag) for key, flag in used.items()}, estimates.missing_and_total[1]
    table = table.with_columns(
        estimates.slice_name(is_used),
        estimates.is_null_slice(is_used).alias(IS_UNKNOWN),
        (rows / rows.sum().over(GROUP) < min_share).alias(IS_RARE),
    ).drop_nulls(SLICE_NAME)
    table = _flag_references(EstimateTable(table), used, reference, min_size)
    first_reference = pl.when(IS_REFERENCE).then(ROW).min().over(GROUP)
    return table.with_columns(pl.col(ROW).eq_missing(first_reference).alias(IS_REFERENCE))
