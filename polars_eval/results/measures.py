"""Any result table as its keys and its named numbers, each with the interval that it may have."""

from dataclasses import dataclass
from itertools import pairwise, takewhile

import polars as pl

from polars_eval.core.columns import column_named
from polars_eval.core.errors import DataError
from polars_eval.core.plans import collect
from polars_eval.core.slices import SLICING, describe_slice, slicing_uses
from polars_eval.inputs.conversion import result_as_lazy
from polars_eval.results.estimate_table import ESTIMATE_COLUMNS, EstimateTable, read_estimates
from polars_eval.results.pair_keys import without_single_pair
from polars_eval.results.slice_names import CLASS, SLICE, stacked_names

# The last key and the first number of each table that has a column for each of its numbers.
_LAST_KEYS = {
    (CLASS, "support"),
    ("predicted", "count"),
    ("error", "count"),
    ("threshold", "tp"),
    ("threshold", "net_benefit"),
    ("bin", "n"),
    ("max_gap", "gap"),
}
# The further results that a table of estimates may have for each metric.
_OF_A_METRIC = ("rank", "n_required")

Slice = tuple[tuple[str, str | None], ...]


@dataclass(frozen=True)
class Measure:
    """One number of a result.

    Attributes:
        row: The row of the table that holds it.
        slice: The keys that this row is sliced by, each with its value as text or None.
        name: The metric, or the column that holds the number.
        numbers: The value and the two ends of its interval, each None if it is undefined.
        of: For a rank or a required size, the metric that it concerns.
    """

    row: int
    slice: Slice
    name: str
    numbers: tuple[float | None, ...]
    of: str | None = None


def read_measures(
    given: object, *, logs_threshold: bool = False
) -> tuple[pl.DataFrame, pl.DataFrame, list[Measure]]:
    """The key columns of a result, its other columns, and its numbers.

    With `logs_threshold`, a threshold is a number and no key where each slice has only one.
    """
    rows = result_as_lazy(given, "estimates", ESTIMATE_COLUMNS)
    n_keys = _count_keys(rows.collect_schema())
    table = collect(read_estimates(rows).rows if n_keys is None else rows)
    if n_keys is None:
        n_keys = len(EstimateTable(table).keys)
        keys, values = table[:, :n_keys], table[:, n_keys:]
        if values.columns[2:4] == ["before", "after"]:
            # `find_changes` has a row for each time at which a metric changed.
            keys = pl.DataFrame([*keys, values.to_series(1)])
        metrics = list(map(str, values["metric"]))
        values = values.with_columns(map(EstimateTable(values).number, ESTIMATE_COLUMNS[1:]))
        names = ["value", *(name for name in _OF_A_METRIC if name in values)]
    else:
        if logs_threshold and table.columns[n_keys - 1 : n_keys + 1] == ["threshold", "tp"]:
            n_slices = table[:, : n_keys - 1].n_unique() if n_keys > 1 else 1
            if n_slices == table.height:
                n_keys -= 1
        keys, values, metrics = table[:, :n_keys], table[:, n_keys:], []
        names = values.select(pl.selectors.numeric().exclude("low", "high")).columns

    keys, values = without_single_pair(keys), values.fill_nan(None)
    numbers = {name: _with_interval(values, name) for name in names}
    measures = []
    for row, parts in enumerate(_slices(keys, table.height)):
        for name in names:
            metric = metrics[row] if metrics else None
            label, of = (metric, None) if metric and name == "value" else (name, metric)
            measures.append(Measure(row, parts, label, numbers[name][row], of))
    _require_distinct(measures)
    return keys, values, measures


def _count_keys(schema: pl.Schema) -> int | None:
    """The number of keys of a table with a column for each number, or None for any other table."""
    if set(ESTIMATE_COLUMNS) <= set(schema):
        return None
    for count, pair in enumerate(pairwise(schema), 1):
        if pair in _LAST_KEYS:
            return count
    # The results of `per_query`, and of metric expressions, end with a column for each metric.
    metrics = list(takewhile(lambda name: schema[name].is_float(), reversed(schema)))
    return len(schema) - len(metrics) if metrics and set(ESTIMATE_COLUMNS).isdisjoint(schema) else None


def _with_interval(values: pl.DataFrame, name: str) -> list[tuple[float | None, ...]]:
    """A column and the ends of its interval: `low` and `high` right after it, or those with its name."""
    ends = [f"{name}_low", f"{name}_high"]
    if name == "value" or (name, "low") in pairwise(values.columns):
        ends = ["low", "high"]
    columns = [values[column] if column in values else [None] * values.height for column in (name, *ends)]
    return list(zip(*columns, strict=True))


def _slices(keys: pl.DataFrame, count: int) -> list[Slice]:
    """For each row, the keys that apply to it."""
    if not keys.columns:
        return [()] * count
    table = EstimateTable(keys.lazy().with_columns(metric=None))
    texts = keys.select(
        pl.when(column_named(key).is_not_null()).then(table.key_text(key)).alias(key) for key in keys.columns
    )
    # `model` and `class` are not keys of `by`, so no slicing lists them. They apply unless they are null.
    of_by = set(keys.columns) - {CLASS}
    if SLICING in keys:
        labels = texts[SLICING].drop_nulls().unique()
        of_by = {key for key in keys.columns if any(slicing_uses(label, key) for label in labels)}

    def applies(key: str, row: dict[str, str | None]) -> bool:
        if key in of_by:
            return SLICING not in row or slicing_uses(str(row[SLICING]), key)
        # Only the slicing tells which keys `slice` stands for, and whether it stands for any.
        if key in (SLICING, SLICE) and SLICE in row and stacked_names(row):
            return True
        return key != SLICING and row[key] is not None

    return [tuple((key, row[key]) for key in row if applies(key, row)) for row in texts.to_dicts()]


def _require_distinct(measures: list[Measure]) -> None:
    seen = set()
    for each in measures:
        if (identity := (each.slice, each.name, each.of)) in seen:
            raise DataError(
                f"`estimates` has two rows for {each.name!r} ({describe_slice(dict(each.slice))}); "
                "pass a result table, with the column that tells its rows apart among the keys on its left"
            )
        seen.add(identity)
