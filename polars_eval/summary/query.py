"""The summary query, written once with Narwhals: one group-by from rows to cells.

A cell is a slice's rows with one true label, one prediction and one score bin. Every column that is not a key
of the cell merges by a sum, a minimum or a maximum, which is what lets summaries add.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, TypeVar, cast

import narwhals as nw
import polars as pl

from polars_eval.core import arithmetic
from polars_eval.metrics.row_loss import LossMetric, RegressionMetric
from polars_eval.summary.rows import Needs, Rows
from polars_eval.summary.source import Table

Query = nw.LazyFrame[Any]
Values = TypeVar("Values", pl.Expr, nw.Expr)

# What a cell holds of a loss x, less its centre, and for R² of the truth y, less its own. An entry gives
# the powers of x and y. `sum` weighs a row by its weight, and `spread` by what it adds to a variance.
SUMS = {"sum_x": (1, 0)}
SPREADS = {"spread_x": (1, 0), "spread_xx": (2, 0)}
TRUTH_SUMS = {"sum_y": (0, 1), "sum_yy": (0, 2)}
TRUTH_SPREADS = {
    f"spread_{'x' * x}{'y' * y}": (x, y) for x, y in [(0, 1), (0, 2), (0, 3), (0, 4), (1, 1), (1, 2)]
}


def is_cell_key(column: str) -> bool:
    """Whether a column of the cells tells cells apart, rather than holding something of their rows."""
    return column.rpartition(":")[2] in ("true", "pred", "bin", "centre") or column.startswith("key")


def combined(values: Values, column: str) -> Values:
    """How the values of a column combine, from rows to a cell and from cells to a larger one."""
    part = column.rpartition(":")[2]
    if part == "low":
        return values.min()
    return values.max() if part in ("high", "undefined") or part.startswith("fault") else values.sum()


def merge_cells(cells: pl.DataFrame) -> pl.DataFrame:
    """Combine the cells that have the same keys."""
    keys = [column for column in cells.columns if is_cell_key(column)]
    totals = (combined(pl.col(column), column) for column in cells.columns if column not in keys)
    return cells.group_by(keys, maintain_order=True).agg(totals).select(cells.columns)


def product(engine: str | None, *factors: nw.Expr) -> nw.Expr:
    """The factors multiplied. Behind Ibis may be PostgreSQL, which raises where a product rounds to 0."""
    if engine != "Ibis":
        return reduce(lambda left, right: left * right, factors)
    return cast(nw.Expr, reduce(arithmetic.product, cast(tuple[pl.Expr, ...], factors)))


def row_weights(weighted: bool, frequency: bool, engine: str | None) -> dict[str, nw.Expr]:
    """A row's `weight`, and its `spread` in a variance: the square, unless it stands for that many rows."""
    weight = nw.col("weight")
    spread = weight if frequency else product(engine, weight, weight)
    return {"weight": weight, "spread": spread} if weighted else {}


@dataclass(frozen=True, eq=False)
class CellQuery:
    """The steps from a narrowed table to one model's cells by `keys`: `read`, join `centres`, `cells`."""

    rows: Rows
    needs: Needs
    keys: list[str]
    frequency: bool
    engine: str | None

    @cached_property
    def faults(self) -> dict[str, tuple[str, pl.Expr]]:
        """The message and the condition of each column that flags bad values."""
        of_losses = (check for checks in self.rows.loss_checks.values() for check in checks)
        checks = {check.message: check.bad for check in (*self.rows.checks, *of_losses)}
        return {f"fault{place}": check for place, check in enumerate(checks.items())}

    @cached_property
    def centred(self) -> dict[str, str]:
        """The columns that are summed as distances from their slice's mean, and each one's loss.

        Raw powers of numbers near 1e9 lose a variance of 1 altogether. Losses of probabilities are small.
        """
        centred = {}
        for place, (name, metric) in enumerate(self.needs.losses.items()):
            if metric.reduction == "explained":
                centred[f"loss{place}_truth"] = name
            elif isinstance(metric, RegressionMetric) and metric.reduction == "mean" and self.needs.spread:
                centred[f"loss{place}"] = name
        return centred

    @cached_property
    def names(self) -> dict[str, str]:
        """What each column of `cells` stands for. The query's own names are plain, as engines need them."""
        return self._group | {f"part{place}": name for place, name in enumerate(self._parts)}

    def read(self, table: Table) -> Query:
        columns = self.rows.columns | {name: bad for name, (_, bad) in self.faults.items()}
        rows: Query = nw.from_native(table.with_columns(**columns).select(*columns))
        return rows

    def without_checks(self) -> "CellQuery":
        return replace(self, rows=Rows(self.rows.columns, [], {}))

    def centres(self, rows: Query, on: list[str]) -> Query:
        """Each slice's mean of the centred columns. Any nearby number would do."""
        means = (nw.col(column).mean().alias(f"{column}_centre") for column in self.centred)
        return rows.filter(self._is_counted).group_by(*on).agg(means)

    def cells(self, rows: Query) -> Query:
        if self.centred:
            rows = rows.with_columns(nw.col(f"{column}_centre").fill_null(0.0) for column in self.centred)
        # Parts that read the same term, such as the lowest and highest score, share one column of the rows.
        terms = {id(term): term.alias(f"term{place}") for place, term in enumerate(self._parts.values())}
        inputs = {id(term): nw.col(f"term{place}") for place, term in enumerate(self._parts.values())}
        totals = [
            combined(inputs[id(term)], name).alias(f"part{place}")
            for place, (name, term) in enumerate(self._parts.items())
        ]
        groups = rows.select(*self._group, *terms.values()).group_by(*self._group)
        return groups.agg(nw.len().alias("rows"), *totals)

    @cached_property
    def _weights(self) -> dict[str, nw.Expr]:
        return row_weights("weight" in self.rows.columns, self.frequency, self.engine)

    @property
    def _is_counted(self) -> nw.Expr:
        used = ~nw.col("true").is_null()
        return used & (nw.col("weight") > 0) if self._weights else used

    @cached_property
    def _group(self) -> dict[str, str]:
        group = {name: name for name in ("true", "pred", "bin", *self.keys) if name in self.rows.columns}
        group |= {f"{column}_centre": f"{name}:centre" for column, name in self.centred.items()}
        for place, (name, metric) in enumerate(self.needs.losses.items()):
            if metric.reduction == "binned":
                group[f"loss{place}_bin"] = f"{name}:bin"
        return group

    @cached_property
    def _parts(self) -> dict[str, nw.Expr]:
        """What each row adds to each column of its cell."""
        parts = {fault: nw.col(fault).cast(nw.Int32) for fault in self.faults} | self._weights
        if "bin" in self.rows.columns:
            # A row of weight 0 is as good as absent, so its score must not stretch a bin.
            score = nw.when(self._is_counted).then(nw.col("score")) if self._weights else nw.col("score")
            parts |= {"low": score, "high": score}
        for place, (name, metric) in enumerate(self.needs.losses.items()):
            parts |= {f"{name}:{part}": term for part, term in self._loss_parts(f"loss{place}", metric)}
        return parts

    def _from_centre(self, column: str) -> nw.Expr:
        return nw.col(column) - nw.col(f"{column}_centre") if column in self.centred else nw.col(column)

    def _loss_parts(self, loss: str, metric: LossMetric) -> Iterator[tuple[str, nw.Expr]]:
        truth, explained = f"{loss}_truth", metric.reduction == "explained"
        x, y = self._from_centre(loss), self._from_centre(truth)
        if metric.reduction == "max":
            yield "high", nw.when(self._is_counted).then(x)
        if metric.reduction in ("max", "median"):
            return
        moments = {"weight": SUMS | (TRUTH_SUMS if explained else {})}
        if self.needs.spread:
            moments["spread"] = SPREADS | (TRUTH_SPREADS if explained else {})
        for weighing, powers in moments.items():
            weight = [self._weights[weighing]] if self._weights else []
            for part, (x_power, y_power) in powers.items():
                yield part, product(self.engine, *[x] * x_power, *[y] * y_power, *weight)
        if explained:
            yield "low", nw.when(self._is_counted).then(nw.col(truth))
            yield "high", nw.when(self._is_counted).then(nw.col(truth))
        if isinstance(metric, RegressionMetric) and metric.partial:
            yield "undefined", (nw.col(loss).is_null() & self._is_counted).cast(nw.Int32)
