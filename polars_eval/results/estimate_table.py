"""`EstimateTable`: the one reader of a result, which may have been through a file or pandas since."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Generic, TypeAlias, TypeVar

import polars as pl

from polars_eval.core.columns import column_named
from polars_eval.core.errors import listed
from polars_eval.core.slices import ESTIMATE_COLUMNS as ESTIMATE_COLUMNS
from polars_eval.core.slices import SLICING, keys_before

SLICE_NAME = " slice"
# The share of missing rows above which a gate does not pass by default, and a chart points them out.
MAX_MISSING = 0.01
# The level of a table that does not state its own.
USUAL_CONFIDENCE = 0.95

Rows = TypeVar("Rows", pl.DataFrame, pl.LazyFrame)


class EstimateTable(Generic[Rows]):
    """A table with a row for each slice and metric, and expressions for what its rows say.

    Attributes:
        rows: The table.
        keys: The columns left of `metric` and of the estimate. Their names are the user's, so a key called
            `n` is not a count.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows: Rows = rows
        self.schema = rows.collect_schema()
        self.keys = keys_before(self.schema.names(), "metric", "`pe.evaluate`")

    def has(self, column: str) -> bool:
        return column in self.schema and column not in self.keys

    def _column(self, column: str) -> pl.Expr:
        return pl.col(column) if self.has(column) else pl.lit(None).alias(column)

    def number(self, column: str) -> pl.Expr:
        """A column as Float64 with null for NaN, or null if the table lacks it."""
        return self._column(column).cast(pl.Float64).fill_nan(None)

    def text(self, column: str) -> pl.Expr:
        """A column as String, or null if the table lacks it. Read from a file, nulls can have any type."""
        return self._column(column).cast(pl.String)

    @property
    def confidence(self) -> pl.Expr:
        return self.number("confidence").fill_null(USUAL_CONFIDENCE)

    @property
    def missing_and_total(self) -> tuple[pl.Expr, pl.Expr]:
        """How many rows each estimate left out, and how many there were. With `on`, both count examples."""
        left_out, share = self.number("n_missing").fill_null(0.0), self.number("missing_share")
        rows = pl.coalesce(self.number("n"), self.number("support"), 0.0) + left_out
        total = pl.when(share.is_not_null()).then(self.number("n_examples")).fill_null(rows)
        # Rounding undoes the error of the division, which could put a share of exactly the limit above it.
        return (share * total).round(6).fill_null(left_out), total

    @property
    def missing_share(self) -> pl.Expr:
        """The share of each estimate's rows, or examples, that are missing."""
        missing, total = self.missing_and_total
        return (missing / total).fill_nan(0.0)

    def uses(self, key: str) -> pl.Expr:
        """Whether each row's slicing includes `key`. Without a `slicing` column, every row's does."""
        if SLICING not in self.keys:
            return pl.lit(True)
        return pl.format(", {}, ", pl.col(SLICING).cast(pl.String)).str.contains(f", {key}, ", literal=True)

    def used(self, keys: Iterable[str]) -> dict[str, pl.Expr]:
        return {key: self.uses(key) for key in keys}

    def key_text(self, key: str) -> pl.Expr:
        values, dtype = column_named(key), self.schema[key]
        if dtype.is_nested():
            return pl.struct(values).struct.json_encode()
        return (values.dt.to_string() if dtype == pl.Duration else values.cast(pl.String)).fill_null("null")

    def slice_name(
        self, used: Mapping[str, pl.Expr], *, with_keys: bool = False, separator: str = ", "
    ) -> pl.Expr:
        """The values of the keys that each row has `used`, as text. It is null for a row that uses none."""
        parts = (
            pl.when(is_used).then(pl.lit(f"{key}=" if with_keys else "") + self.key_text(key))
            for key, is_used in used.items()
        )
        name = pl.concat_str(pl.lit(None, pl.String), *parts, separator=separator, ignore_nulls=True)
        return pl.when(pl.any_horizontal(False, *used.values())).then(name).alias(SLICE_NAME)

    def is_null_slice(self, used: Mapping[str, pl.Expr]) -> pl.Expr:
        """Whether a key that a row has `used` is null or NaN, so that its rows belong to no known group."""

        def is_null(key: str) -> pl.Expr:
            values = column_named(key)
            return (values.fill_nan(None) if self.schema[key].is_float() else values).is_null()

        return pl.any_horizontal(is_used & is_null(key) for key, is_used in used.items())


Table: TypeAlias = EstimateTable[pl.LazyFrame]


def read_estimates(given: object, argument: str = "estimates") -> Table:
    """The estimates that a user passed as `argument`."""
    from polars_eval.inputs.conversion import result_as_lazy  # NumPy would slow down `--help`.

    table = EstimateTable(result_as_lazy(given, argument, ESTIMATE_COLUMNS))
    for name in ESTIMATE_COLUMNS:
        if name not in table.schema:
            raise ValueError(
                f"the table has no column `{name}`; keep {listed(ESTIMATE_COLUMNS)} from `pe.evaluate`"
            )
    return table


def within_keys(within: str | Sequence[str] | None, keys: Sequence[str]) -> list[str]:
    names = [] if within is None else [within] if isinstance(within, str) else list(within)
    for name in names:
        if name not in keys:
            raise ValueError(f"`within` names `{name}`, which is not a key; name some of {listed(keys)}")
    return names


def found_no_slice(table: pl.DataFrame) -> bool:
    """Whether this is an empty result of `find_slices`, the only empty table that is no mistake."""
    return table.is_empty() and {"slice", "rest"} <= set(table.columns)
