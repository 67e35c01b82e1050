"""The query that turns rows into cells, written once for Polars and for Narwhals.

It starts from the narrow table, which has only the columns of the call, under internal names such as `key0`.
Value checks are part of the same query. The column `fault` holds the number of the first check that a row
fails, and a cell keeps the lowest such number.
"""

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from polars_eval.core.arithmetic import where
from polars_eval.core.caching import cached_property
from polars_eval.core.columns import Column
from polars_eval.core.guards import Check
from polars_eval.core.slices import key_column
from polars_eval.engine.plan import Plan
from polars_eval.inputs.class_scores import number_dtype
from polars_eval.spec.spec import EvalSpec, Model
from polars_eval.spec.thresholds import ChosenThresholds
from polars_eval.statistics.sample import NULLS, OBSERVATIONS
from polars_eval.statistics.statistic import (
    FAULT,
    ModelRows,
    Parts,
    RowWeights,
    Statistic,
    cell_column,
    is_given,
)

# Where examples count once, a row's weight before it was divided among the rows of its example.
WHOLE_WEIGHT = "whole_weight"


# The narrow table's own column names, and names that `pl.col` would take for a pattern.
_RESERVED_NAME = re.compile(r"(key|column|threshold|read|scores|width|bad)[\d_]+|\*|\^.*\$", re.DOTALL)


def narrow(spec: EvalSpec, col: Callable[[str], pl.Expr]) -> tuple[EvalSpec, dict[str, Column]]:
    """The spec rewritten for the narrow table, and the original columns by their names in that table."""
    columns: dict[str, Column] = {}

    def keep(column: Column, argument: str) -> Column:
        name = key_column(len(columns)) if argument == "by" else f"column{len(columns)}"
        if argument == "metrics" and col is pl.col and not _RESERVED_NAME.fullmatch(column.name):
            # A metric's function may read it with `pl.col`.
            name = column.name
        columns[name] = column
        return column.with_expr(col(name))

    return spec.map_columns(keep), columns


def narrow_polars(spec: EvalSpec, table: pl.LazyFrame) -> tuple[EvalSpec, pl.LazyFrame]:
    """The spec rewritten for the narrow table, and that table."""
    spec, columns = narrow(spec, pl.col)
    # `with_columns` comes first so that a literal, such as a constant weight, is repeated on every row.
    named = [column.expr.alias(name) for name, column in columns.items()]
    return spec, table.with_columns(named).select(*columns) if named else table


def threshold_dtype(spec: EvalSpec, model: Model) -> pl.DataType:
    """The dtype that a threshold is rounded to: that of the scores, or Float64 if they are computed first."""
    assert model.score is not None
    is_computed = (
        model.has_class_scores
        and not model.scores_labels
        and (spec.options.from_logits or len(spec.options.pos_label or ()) > 1)
    )
    return pl.Float64() if is_computed else number_dtype(model.score.dtype)


def threshold_keys(spec: EvalSpec, chosen: ChosenThresholds) -> list[str]:
    """The columns of the narrow table on which a table of thresholds is joined."""
    return [key_column(list(spec.keys).index(name)) for name in chosen.keys]


def threshold_column(index: int) -> str:
    return f"threshold{index}"


def join_thresholds(spec: EvalSpec, table: pl.LazyFrame) -> pl.LazyFrame:
    """Join each model's table of thresholds, if it has one. A row without a match gets null."""
    for index, model in enumerate(spec.models):
        if isinstance(model.threshold, ChosenThresholds):
            chosen = model.threshold.plan(threshold_dtype(spec, model), spec.options.labels)
            keys = threshold_keys(spec, model.threshold)
            threshold = pl.col("threshold").alias(threshold_column(index))
            if keys:
                chosen = chosen.select(*(pl.nth(i).alias(key) for i, key in enumerate(keys)), threshold)
                table = table.join(chosen, on=keys, how="left", nulls_equal=True)
            else:
                table = table.join(chosen.select(threshold.first()), how="cross")
    return table


@dataclass(frozen=True, eq=False)
class CellQuery:
    """The expressions of the group-by. They are annotated as Polars expressions, but may be Narwhals ones.

    Attributes:
        plan: The call, with its spec rewritten for the narrow table.
        library: The module `polars` or `narwhals`.
        name: Maps a column's name to its name in the engine's query.
        multiply: Multiplies two expressions.
        first_checks: Checks from the earlier steps, which come before those of the statistics.
        rows_type: How the engine's rows are read.
        messages: The error message for each value of `fault`.
    """

    plan: Plan
    library: Any = pl
    name: Callable[[str], str] = str
    multiply: Callable[[pl.Expr, pl.Expr], pl.Expr] = operator.mul
    first_checks: Sequence[Check] = ()
    rows_type: Callable[..., ModelRows] = ModelRows
    messages: list[str] = field(default_factory=list)

    @property
    def spec(self) -> EvalSpec:
        return self.plan.spec

    @property
    def statistics(self) -> Sequence[Statistic]:
        return self.plan.statistics

    def col(self, column: str) -> pl.Expr:
        found: pl.Expr = self.library.col(self.name(column))
        return found

    @property
    def groups(self) -> list[Sequence[int]]:
        """The model indices of each query: all together if the models are paired, otherwise one each."""
        indices = range(len(self.spec.models))
        return [indices] if self.plan.pairing else [[index] for index in indices]

    def _is_given(self, *models: Model) -> pl.Expr:
        return is_given(self.spec, models, self.plan.counts.required, self.library.lit(True))

    @cached_property
    def _given_when_paired(self) -> pl.Expr:
        if self.plan.counts.is_pairwise:
            return pl.any_horizontal(map(self._is_given, self.spec.models))
        return self._is_given(*self.spec.models)

    def column(self, statistic: Statistic, part: str, index: int) -> str:
        return cell_column(statistic.name, part, index if self.plan.pairing else None).name

    @property
    def _of_each_model(self) -> list[tuple[Statistic, int]]:
        """Each statistic with a model index: once, or once for each paired model."""
        return [(statistic, index) for index in self.groups[0] for statistic in self.statistics]

    def _rows(self, index: int) -> ModelRows:
        model = self.spec.models[index]
        given = self._is_given(model)
        given_by_any = self._given_when_paired if self.plan.pairing else given
        given = given if self.plan.counts.is_pairwise else given_by_any
        if isinstance(model.threshold, ChosenThresholds) and model.score is not None:
            # A row without a threshold gets a null prediction, for which the checks of cells raise an error.
            reaches = model.score.expr.cast(self.library.Float64) >= self.library.col(threshold_column(index))
            model = replace(model, threshold=None, prediction=Column(reaches, pl.Boolean(), model.score.name))
        required = self.plan.counts.required
        return self.rows_type(self.spec, model, required, given, given_by_any, self.plan.counts.is_paired)

    def _fault(self, checks: Sequence[Check]) -> pl.Expr:
        """The index in `messages` of the first check that each row fails, or null. Extends `messages`."""
        distinct = {check.message: check.bad for check in reversed(checks)}
        self.messages.extend(message for message in reversed(distinct) if message not in self.messages)
        fault: pl.Expr = self.library.lit(None, self.library.Int32)
        for message, bad in distinct.items():
            fault = where(bad, self.messages.index(message), fault)
        return fault

    def row_values(self, indices: Sequence[int]) -> Parts:
        """The per-row columns for one model, or for several paired models."""
        columns: Parts = {}
        checks = list(self.first_checks)
        for index in indices:
            rows = self._rows(index)
            for statistic in self.statistics:
                values, value_checks = statistic.values(rows)
                checks += statistic.checks(rows)
                if statistic.is_optional:
                    values[FAULT] = self._fault(value_checks)
                else:
                    checks += value_checks
                columns |= {self.column(statistic, part, index): expr for part, expr in values.items()}
        return columns | {FAULT: self._fault(checks)}

    @property
    def is_kept(self) -> pl.Expr:
        """Whether a row may count in some metric."""
        counts = self.plan.counts
        marker = self.column(counts, NULLS, 0) if counts.keeps_nulls(self.spec) else "true"
        return ~self.col(marker).is_null()

    @cached_property
    def weights(self) -> RowWeights:
        if not self.spec.has_weights:
            return RowWeights(None, None, self.is_kept, self.multiply)
        weight = self.col("weight")
        w2 = weight
        if self.spec.has_sampling_weights:
            w2 = self.multiply(weight, self.col(WHOLE_WEIGHT) if self.spec.weighs_examples else weight)
        return RowWeights(weight, w2, self.is_kept & (weight > 0), self.multiply)

    def for_one_observation(self, product: pl.Expr) -> pl.Expr:
        """A product of two weighted terms of a row, summed over the observations that the row stands for."""
        if not self.spec.frequency:
            return product
        count = self.col(OBSERVATIONS if self.spec.weighs_examples else "weight")
        return product / where(count > 0, count)

    @property
    def centred(self) -> dict[str, str]:
        """For each column of centres, the column of the values that are centred on it."""
        return {
            self.column(each, centre, index): self.column(each, value, index)
            for each, index in self._of_each_model
            for centre, value in each.centres.items()
        }

    def keys_among(self, columns: Sequence[str]) -> list[str]:
        """Those of `columns` that are keys of a statistic, and so tell cells apart."""
        layout = self.plan.layout
        return [name for name in columns if name in layout and layout[name].merge == "key"]

    def value_of(self, statistic: Statistic, index: int = 0) -> Callable[[str], pl.Expr]:
        return lambda part: self.col(self.column(statistic, part, index))

    def terms(self, weights: RowWeights | None = None) -> Iterator[tuple[str, pl.Expr]]:
        """Each aggregated column, with the term that a row, or a sum with these `weights`, adds to it."""
        for statistic, index in self._of_each_model:
            for part, term in statistic.terms(
                self.value_of(statistic, index), weights or self.weights
            ).items():
                yield self.column(statistic, part, index), term
            if statistic.is_optional:
                yield statistic.column(FAULT), self.col(statistic.column(FAULT))
        yield FAULT, self.col(FAULT)

    def linear_columns(self, statistic: Statistic) -> list[str]:
        """The columns named by a statistic's `linear_in`, for all paired models."""
        return [
            self.column(statistic, part, index) for index in self.groups[0] for part in statistic.linear_in
        ]
