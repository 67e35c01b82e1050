"""The rows that a search divides into slices and their rests: cells that it holds, or rows in an engine."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from polars_eval.core.columns import Column
from polars_eval.core.slices import Slicings, key_column
from polars_eval.engine.plan import plan_metrics
from polars_eval.engine.sliced_cells import Slices
from polars_eval.engine.source import Candidate, Source
from polars_eval.spec.spec import EvalSpec
from polars_eval.spec.tasks import Metrics
from polars_eval.statistics.sample import Sample


@dataclass(frozen=True, eq=False)
class SourceRows:
    """The rows of a source, which is asked again for each division of them.

    Attributes:
        keys: The columns that candidates refer to.
        kept: Candidates, each with whether the rows lie in it.
    """

    source: Source
    spec: EvalSpec
    metrics: Metrics
    seed: int
    keys: Sequence[Column]
    kept: tuple[tuple[Candidate, bool], ...] = ()

    def where(self, candidate: Candidate, *, inside: bool) -> Self:
        return replace(self, kept=(*self.kept, (candidate, inside)))

    def by_keys(
        self, keys: Sequence[Column], sets: Iterable[Sequence[int]], exact: bool | None
    ) -> list[Sample]:
        """The cells by each set of indices of `keys`, and by fold, as a sample of one slice."""
        spec, names = self.spec, [f" key{index}" for index in range(len(keys))]
        named = dict(zip(names, keys, strict=True)) | {fold: spec.slicings.keys[fold] for fold in spec.folds}
        slicings = tuple((*(names[index] for index in each), *spec.folds) for each in sets)
        spec = replace(spec, slicings=Slicings(named, slicings, labelled=False))
        plan = plan_metrics(
            self.source, spec, self.metrics, exact=exact, with_variance=True, slices_itself=True
        )
        tables = (each.cells.collect() for each in self.source.aggregate(plan))
        return [
            Slices(spec, each.lazy(), []).sample(each.with_columns(slice=pl.lit(0, pl.Int64)), 1, self.seed)
            for each in tables
        ]

    def cells(self, slicings: Sequence[Sequence[int]]) -> list[Sample]:
        """For each set of keys, a sample that can be sliced by those."""
        side = len(self.keys)
        samples = self.by_keys(
            [*self.keys, self.source.side_key(self.keys, (), self.kept)],
            ([*each, side] for each in slicings),
            None,
        )
        return [replace(each, table=each.table.drop_nulls(key_column(side))) for each in samples]

    def split(self, candidate: Candidate) -> Sample:
        """The candidate as slice 1, and the other rows as slice 0."""
        [sample] = self.by_keys([self.source.side_key(self.keys, candidate, self.kept)], [[0]], True)
        table = sample.table.with_columns(slice=pl.col(key_column(0)).cast(pl.Int64))
        return replace(sample, table=table.drop_nulls("slice"), n_slices=2)


def _condition(candidate: Candidate) -> pl.Expr:
    return pl.all_horizontal(True, *(pl.col(key_column(key)) == value for key, value in candidate))


@dataclass(frozen=True, eq=False)
class HeldCells:
    """As `SourceRows`, for cells by all keys at once."""

    whole: Sample

    def where(self, candidate: Candidate, *, inside: bool) -> "HeldCells":
        return HeldCells(replace(self.whole, table=self.whole.table.filter(_condition(candidate) == inside)))

    def cells(self, slicings: Sequence[Sequence[int]]) -> list[Sample]:
        table = self.whole.table.drop_nulls("true").rechunk()
        return [replace(self.whole, table=table)] * len(slicings)

    def split(self, candidate: Candidate) -> Sample:
        table = self.whole.table.with_columns(slice=_condition(candidate).cast(pl.Int64))
        return replace(self.whole, table=table, n_slices=2)
