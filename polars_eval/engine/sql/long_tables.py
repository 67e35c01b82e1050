"""A long table in its engine: listing its models, checking that they agree, and pivoting it."""

import operator
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import narwhals as nw
import polars as pl

from polars_eval.core import limits
from polars_eval.core.arithmetic import as_float, as_integer, where
from polars_eval.core.columns import Column, column_named
from polars_eval.core.errors import DataError, listed
from polars_eval.core.problems import Problem, arg
from polars_eval.core.slices import key_column
from polars_eval.engine.cell_query import narrow
from polars_eval.engine.refusals import uneven_rows
from polars_eval.engine.sql.dialects import Computed, EngineTable, literal, parts_of
from polars_eval.engine.sql.features import level_key
from polars_eval.engine.sql.rows import sql_col
from polars_eval.engine.sql.stacking import has_row
from polars_eval.spec.spec import EvalSpec, Model

# A weight may have been stored as Float32 for one of the models.
_FLOAT32_ROUNDING = 1e-6
_MODEL = key_column(0)


def _read_by(columns: Iterable[Column | None]) -> list[str]:
    """The names of the table's columns that these are made of."""
    return list(dict.fromkeys(column.name for column in parts_of(columns)))


def _of_model(column: Column, model: str) -> Column:
    """A model's column in the wide table."""
    name = f"{column.name} ({model})"
    wide = replace(column, expr=column_named(name), name=name)
    if not isinstance(wide, Computed):
        return wide
    parts = {each.name: _of_model(each, model) for each in wide.columns}
    if len(parts) > 1:
        scores = [each.expr.alias(field) for field, each in parts.items()]
        wide = replace(wide, expr=pl.struct(scores) if wide.dtype == pl.Struct else pl.concat_list(scores))
    return replace(wide, columns=tuple(parts.values()))


class _Shape(NamedTuple):
    """Whether an example is null, makes several rows of the wide table, or lacks a model in some of them."""

    has_nulls: bool
    has_repeats: bool
    is_uneven: bool


class LongTable:
    """The columns of a call on a long table. Those that are not a model's own are *shared*."""

    def __init__(self, table: EngineTable, spec: EvalSpec) -> None:
        assert spec.model_key is not None
        self._table, self._spec, self._key = table, spec, spec.model_key
        no_model = replace(spec.models[0], prediction=None, score=None, value=None)
        shared = narrow(replace(spec, model_key=None, models=(no_model,)), pl.col)[1].values()
        self._shared, self._own = _read_by(shared), _read_by(spec.models[0].columns)
        self._names = list(dict.fromkeys([self._key.name, *self._shared, *self._own]))
        read = (Column(column_named(name), table.schema[name], name) for name in self._names)
        self._rows = table.select(dict(zip(self._internal(self._names), read, strict=True)))[0]
        found = table.fetch(self._rows.group_by(_MODEL).agg(n=nw.len()))
        self._models = found[_MODEL].cast(self._key.dtype).sort()
        if self._models.has_nulls():
            raise DataError(
                f"{self._key} is null on a row, so its model is not known; give every row a model"
            )
        limits.MODELS.refuse_past(
            found.height, f"there are {found.height:,} models", "compare fewer at a time"
        )

    def _internal(self, names: Iterable[str]) -> list[str]:
        return [key_column(self._names.index(name)) for name in names]

    def _keys(self, *columns: Column | None) -> list[str]:
        return self._internal(_read_by(columns))

    def _any(self, rows: Any, conditions: Iterable[Any]) -> list[bool]:
        """For each condition, whether some row meets it."""
        flags = {f"flag{index}": where(each, 1, 0) for index, each in enumerate(conditions)}
        query = rows.with_columns(**flags).select(nw.col(*flags).max(), n=nw.len() + 1)
        return list(map(bool, self._table.fetch(query).select(*flags).row(0)))

    def _shape(self, *, averaged: bool = False) -> _Shape:
        example, shared = self._keys(self._spec.example), self._internal(self._shared)
        own = {
            f"rows{i}": where(sql_col(_MODEL) == literal(each), 1, 0) for i, each in enumerate(self._models)
        }
        counts = sql_col(*own).max() if averaged else sql_col(*own).sum()
        sizes = self._rows.select(*shared, **own).group_by(*shared).agg(counts)
        sizes = (
            sizes.with_columns(wide=nw.max_horizontal(*own))
            .group_by(*example)
            .agg(sql_col("wide", *own).sum())
        )
        is_null = reduce(operator.or_, (sql_col(key).is_null() for key in example))
        lacks = reduce(operator.or_, (sql_col(each).is_between(0, sql_col("wide"), "none") for each in own))
        return _Shape(*self._any(sizes, [is_null, sql_col("wide") > 1, lacks]))

    def _wide(self, *, numbered: bool = False, averaged: bool = False) -> tuple[EngineTable, list[Model]]:
        """A table with columns for each model. Rows that share all else are `numbered` or `averaged`."""
        rows, by = self._rows, self._internal(self._shared)
        if numbered:
            rows = rows.with_columns(
                place=sql_col(_MODEL).cum_count().over(*by, _MODEL, order_by=self._internal(self._own))
            )
            by.append("place")
        terms, results, models, (model,) = dict[str, Any](), dict[str, Any](), [], self._spec.models
        for index, (value, label) in enumerate(zip(self._models, self._models.cast(pl.String), strict=True)):
            is_own, count = sql_col(_MODEL) == literal(value), sql_col(f"rows{index}").sum()
            terms[f"rows{index}"], results[has_row(index)] = where(is_own, 1, 0), count > 0
            for name, key in zip(self._own, self._internal(self._own), strict=True):
                values, dtype, term = sql_col(key), self._table.schema[name], sql_col(f"{key}_{index}")
                if averaged:
                    values, result = as_float(values, dtype), where(term.count() == count, term.mean())
                elif dtype == pl.Boolean:
                    # PostgreSQL has no maximum of Booleans.
                    values, result = as_integer(values, dtype), term.max() == 1
                else:
                    result = term.max()
                terms[f"{key}_{index}"], results[f"{name} ({label})"] = where(is_own, values), result
            predicted, score, given = (
                each and _of_model(each, label) for each in (model.prediction, model.score, model.value)
            )
            models.append(Model(label, predicted, score, model.threshold, given))
        named = {f"c{index}": each for index, each in enumerate(results.values())}
        wide = (
            rows.select(*by, **terms).group_by(*by).agg(**named).select(*self._internal(self._shared), *named)
        )
        return EngineTable(wide.to_native(), self._table.engine, [*self._shared, *results]), models

    def widened(self, *, may_average: bool) -> tuple[EngineTable, list[Model], bool]:
        """As `Source.widened`."""
        if self._models.is_empty():
            raise DataError(Problem(f"{self._key} is empty", "give every row the name of its model"))
        shape = self._shape()
        if averaged := shape.is_uneven and may_average:
            shape = self._shape(averaged=True)
        if shape.is_uneven:
            raise uneven_rows(self._spec, self._shared)
        return *self._wide(numbered=shape.has_repeats and not averaged, averaged=averaged), not any(shape)

    def paired(self) -> tuple[EngineTable, EvalSpec]:
        """The wide table and its spec if each example makes one row, and else the spec for `matched`."""
        spec, key = self._spec, self._key
        if len(self._models) < 2:
            raise DataError(
                f"{key} names fewer than two models ({listed(self._models)}); "
                "pass the rows of all models in one table"
            )
        if spec.weighs_examples and not spec.frequency and not any(self._shape()):
            table, models = self._wide()
            flags = {
                name: Column(column_named(name), pl.Boolean(), name)
                for name in map(has_row, range(len(models)))
            }
            cluster = spec.cluster if spec.has_clusters_of_examples else None
            spec = replace(
                spec, models=tuple(models), others={**spec.others, **flags}, several=True, cluster=cluster
            )
            return table, replace(spec, example=None, model_key=None, weighs_examples=False)
        self._require_agreement()
        numbered = level_key(key, [], self._models, 0)
        return self._table, replace(spec, model_key=numbered, model_names=tuple(self._models.cast(pl.String)))

    def _require_agreement(self) -> None:
        """Raise if the models differ in an example's truths or weights, or it lies in several clusters."""
        spec, example = self._spec, self._keys(self._spec.example, *self._spec.slicings.keys.values())
        own = list(dict.fromkeys([*example, _MODEL]))
        totals, problems = dict[str, Any](), dict[Problem, Any]()
        rows = self._rows.drop_nulls(self._keys(spec.example))

        def differing(column: Column) -> Problem:
            cause = f"the models in {spec.model_key} differ in {column} for an example in {spec.example}"
            return Problem(
                cause, "give them the same", f"add the columns that tell such rows apart to {arg('on')}"
            )

        if spec.truth:
            # The models need the same truths in an example, and equally often if in equally many rows.
            place = sql_col(*self._keys(spec.truth)).rank("dense")
            rows = rows.with_columns(code=place.over(*example).cast(nw.Int64), own_code=place.over(*own))
            code = sql_col("code")
            totals |= {
                "known": code.count(),
                "distinct": sql_col("own_code").max(),
                "highest": code.max(),
                "total": (code * code).sum(),
            }
            is_known = sql_col("known") == sql_col("size")
            differs = (sql_col("distinct") < sql_col("highest").max().over(*example)) & spec.weighs_examples
            if not spec.frequency:
                differs |= sql_col("total") < sql_col("total").max().over(*example, "size", "known")
            problems[differing(spec.truth)] = is_known & differs
        if spec.weight and spec.has_sampling_weights and spec.weighs_examples:
            weight = as_float(sql_col(*self._keys(spec.weight)), spec.weight.dtype)
            totals |= {"low": weight.min(), "high": weight.max()}
            highest = sql_col("high").min().over(*example) * (1 + _FLOAT32_ROUNDING)
            problems[differing(spec.weight)] = sql_col("low") > highest
        if spec.has_clusters_of_examples:
            cause = f"an example in {spec.example} has rows in several clusters of {spec.cluster}"
            fixes = f"add the cluster's column to {arg('on')}", "give each example one cluster"
            places = (sql_col(key).rank("dense").over(*example) > 1 for key in self._keys(spec.cluster))
            rows = rows.with_columns(strays=where(reduce(operator.or_, places), 1, 0))
            totals["strays"], problems[Problem(cause, *fixes)] = (
                sql_col("strays").max(),
                sql_col("strays") > 0,
            )
        by_model = rows.group_by(*own).agg(size=nw.len(), **totals)
        if problems and any(found := self._any(by_model, problems.values())):
            raise DataError(list(problems)[found.index(True)])
