"""`Source`: the interface that Polars tables, SQL engines and summaries share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import polars as pl

from polars_eval.core.columns import Column, resolve_column
from polars_eval.core.frames import Frame
from polars_eval.core.labels import Task
from polars_eval.core.plans import collect
from polars_eval.core.slices import MODEL, SLICING, key_column, slicing_label
from polars_eval.engine.cell_windows import overlapping, with_overlap_note
from polars_eval.engine.plan import Plan, Strategy, is_small
from polars_eval.engine.refusals import Capabilities
from polars_eval.engine.sliced_cells import Slices
from polars_eval.metrics.confusion import Average
from polars_eval.metrics.requests import IntoMetrics, parse_metrics
from polars_eval.spec.arguments import Arguments, resolve_spec
from polars_eval.spec.spec import EvalSpec, Model
from polars_eval.spec.tasks import Metrics, columns_read, resolve_task_and_metrics

# Cells that are not yet checked and have their original labels, and the message for each value of `fault`.
StoredCells: TypeAlias = tuple[pl.LazyFrame, list[str]]
# A slice, as pairs of the index of a key and the value that the key must have.
Candidate: TypeAlias = tuple[tuple[int, Any], ...]


def is_ordered(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype.is_temporal()


class Source(Capabilities, ABC):
    """A table of rows, or a summary of one.

    Attributes:
        schema: The columns that arguments can name, in Polars' dtypes.
        resolution: The `bins` that its scores were counted in, if those are all that it has of them.
    """

    schema: Mapping[str, pl.DataType]
    resolution: int | None = None

    @property
    def rows(self) -> pl.LazyFrame:
        """The table of a source that has `Need.ROWS`."""
        raise NotImplementedError

    def stored_keys(self) -> list[pl.Series]:
        """For a summary, the distinct values of each key that it was made with."""
        return []

    def resolve(self, arguments: Arguments, reserved: Collection[str]) -> EvalSpec:
        """Resolve the arguments.

        `reserved` has the names of the result's own columns, which no key may have.
        """
        return resolve_spec(self.schema, arguments, reserved)

    def resolve_metrics(
        self,
        spec: EvalSpec,
        metrics: IntoMetrics,
        task: Task | None,
        average: Average | None,
        zero_division: float | None = None,
        *,
        per_class: bool = False,
    ) -> tuple[EvalSpec, Metrics]:
        """The spec with its task decided, and the metrics of the call."""
        asked = parse_metrics(metrics)
        spec = replace(spec, others={name: self._other(name) for name in columns_read(asked.values())})
        return resolve_task_and_metrics(spec, asked, task, average, zero_division, per_class=per_class)

    def _other(self, name: str) -> Column:
        """Resolve a column that a user's metric function reads."""
        return resolve_column(name, "metrics", self.schema)

    @abstractmethod
    def _aggregate(self, plan: Plan) -> Iterable[Slices]: ...

    def aggregate(self, plan: Plan) -> Iterable[Slices]:
        """The checked cells of each slicing. They may have more keys than the slicing."""
        if plan.refusal:
            raise ValueError(plan.refusal)
        return self._aggregate(plan)

    def pivoted(self, spec: EvalSpec) -> tuple["Source", EvalSpec]:
        """The source and the spec with which a long table's models are paired. An engine may pivot it."""
        return self, spec

    def widened(self, spec: EvalSpec, *, may_average: bool) -> tuple["Source", Sequence[Model], bool]:
        """A SQL engine's long table with columns for each model, those, and whether a row is an example."""
        raise NotImplementedError

    def held(self, spec: EvalSpec) -> tuple["Source", EvalSpec]:
        """The source and the spec for many queries on the same columns, which Polars reads only once."""
        return self, spec

    def ranked_values(self, column: Column, bins: int, min_rows: int, few: int) -> pl.DataFrame:
        """Each value as `level`, with its `count`, the running count `rank`, and the number `distinct`.

        An engine may leave out those that are not needed to cut `bins`, or if there are `few` or they have
        no order, those with under `min_rows` rows.
        """
        raise NotImplementedError

    def level_key(self, column: Column, cuts: Sequence[Any], common: pl.Series, other: int) -> Column:
        """The key with the number of `cuts` below a value, or else its place among `common`, or `other`.

        A null gets the number after those of the bins, or of `common`.
        """
        raise NotImplementedError

    def side_key(
        self, keys: Sequence[Column], inside: Candidate, kept: Sequence[tuple[Candidate, bool]]
    ) -> Column:
        """For a SQL engine, the key that is 1 on the rows whose `keys` have the values `inside`, and else 0.

        It is null unless, for each of `kept`, the row has those values or lacks them, as the flag says.
        """
        raise NotImplementedError

    def store(self, plan: Plan) -> StoredCells:
        """For a summary, the cells of all groupings, with the index of each in the column `slicing`."""
        raise NotImplementedError

    def by_slice(self, plan: Plan, table: Callable[[Slices], pl.LazyFrame]) -> pl.LazyFrame:
        """Apply `table` to each slicing, and concatenate the results.

        The result starts with the keys under their public names: `slicing`, `model` and the columns of `by`.
        """
        spec, parts = plan.spec, []
        overlaps = spec.slicings.overlaps
        for names, slices in zip(spec.slicings.sets, self.aggregate(plan), strict=True):
            # Sums of products cannot be added across days, so their engine has copied the rows already.
            copies_cells = overlaps and plan.strategy is not Strategy.PRODUCTS
            found = table(overlapping(slices, names, plan.layout) if copies_cells else slices)
            if overlaps:
                found = with_overlap_note(found, spec, names)
            found = found.select(*key_columns(plan, names), pl.exclude(slices.keys))
            if plan.strategy in (Strategy.ROWS_IN_TURN, Strategy.PASSES):
                # This frees the slicing's copy of the rows before the next is made.
                found = collect(found).lazy()
            parts.append(found)
        return pl.concat(parts, parallel=False)

    def result(self, table: pl.LazyFrame) -> Frame:
        """The table itself if the caller passed a LazyFrame, and otherwise its collected result."""
        return table if self.is_lazy else collect(table, is_small=is_small(self))


def key_columns(plan: Plan, names: Sequence[str]) -> list[pl.Expr]:
    """The first columns of the result for the slicing by these keys."""
    spec, columns = plan.spec, []
    if spec.slicings.labelled:
        label = slicing_label([name for name in names if name not in spec.folds])
        columns.append(pl.lit(label).alias(SLICING))
    if spec.several and not plan.pairing:
        models = [model.name for model in spec.models]
        index = pl.col(MODEL) if plan.model_keys else pl.lit(0)
        columns.append(index.replace_strict(dict(enumerate(models)), return_dtype=pl.String).alias(MODEL))
    for number, (name, key) in enumerate(spec.slicings.keys.items()):
        columns.append((pl.col(key_column(number)) if name in names else pl.lit(None, key.dtype)).alias(name))
    return columns


class StoresCells(ABC):
    """A public object that can be passed in place of a table, such as a `Summary`."""

    @abstractmethod
    def _as_source(self) -> Source: ...
