"""Matching the rows of a long table by example, so that its models can be compared in pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from polars_eval.analysis.pairing import Paired, WideModels
from polars_eval.analysis.shared_truth import require_shared_truth, require_shared_weights
from polars_eval.core.arrays import Flags, Floats, Indices, Numbers, representatives, sum_by
from polars_eval.core.caching import cached_property
from polars_eval.core.errors import DataError
from polars_eval.core.problems import Problem, arg
from polars_eval.inference.clusters import ClustersOfCells, numbered
from polars_eval.inference.design import Design
from polars_eval.inference.estimate import Estimate
from polars_eval.inference.influence import Influence
from polars_eval.inference.strata import Strata
from polars_eval.inference.units import CellUnits
from polars_eval.statistics.counts.confusion_counts import NAME
from polars_eval.statistics.sample import STRATUM, STRATUM_SIZE, Sample


@dataclass(frozen=True, eq=False, kw_only=True)
class _PairedByExample(Paired):
    """Models that each have their own rows. `examples` maps each model's cells to the cells of `design`."""

    examples: list[Indices]

    def outcomes(self, model: int, beside: int) -> Indices:
        of_example = np.zeros(len(self.design.weight), np.int64)
        of_example[self.examples[model]] = self.samples[model].outcomes
        return of_example[self.examples[beside]]

    def aligned(self, model: int, estimate: Estimate) -> Estimate:
        sample, design, own = self.samples[model], self.design, estimate
        if own.influence is None:
            return estimate

        def by_example(values: Floats | Flags | bool) -> Floats:
            return sum_by(self.examples[model], values * sample.weight, len(design.weight))

        if np.any(design.repeats):
            count = design.rows.total(np.ones(len(design.weight)))
            estimate = self._of_examples(model, estimate, sample.clusters("example"), count)
        values = by_example(own.influence.values) / design.weight
        supports = (by_example(mask) > 0 for mask in own.influence.supports)
        return replace(estimate, influence=Influence.of_cells(values, *supports))


class LongModels(WideModels):
    """The models of a long table, where a column names each row's model. `names` lists them in order."""

    def __init__(self, sample: Sample, names: pl.Series) -> None:
        super().__init__(sample, len(names))
        table, slices = sample.table, sample.table["slice"].to_numpy()
        same = representatives(_example_ids(table), slices)
        require_shared_truth(sample, same)
        require_shared_weights(sample, same)
        is_first = same == np.arange(len(same))
        # The number of each row's example, and the slice of each example.
        self._examples, self._slices = (np.cumsum(is_first) - 1)[same], slices[is_first]
        self._is_used = table["true"].is_not_null().to_numpy()
        models = table[NAME].replace_strict(names, range(len(names)), return_dtype=pl.UInt16).to_numpy()
        ends = np.cumsum(np.bincount(models, minlength=len(names)))
        self._rows = np.split(np.argsort(models, kind="stable"), ends[:-1])
        self._observations = sample.rows_in(table)
        self._has_one, self._has_several = list[Flags](), list[Flags]()
        for rows in self._rows:
            sizes = self._sizes(rows[self._is_used[rows]])
            self._has_one.append(sizes > 0)
            self._has_several.append((sizes > 0) & (sizes != 1))

    def _sizes(self, rows: Indices) -> Floats:
        """The number of observations that each example has among these rows."""
        return sum_by(self._examples[rows], self._observations[rows], len(self._slices))

    @property
    def _rows_of_a_model(self) -> int:
        return max(map(len, self._rows))

    def _stacked(self, pairs: Indices) -> "LongModels":
        whole, rows = self.sample, [self._rows[model] for model in pairs.ravel()]
        pair, side = np.divmod(np.arange(len(rows)).repeat(list(map(len, rows))), 2)
        table = whole.table[np.concatenate(rows)]
        table = table.with_columns(pl.col("slice") + pair * whole.n_slices, pl.Series(NAME, side))
        return LongModels(
            replace(whole, table=table, n_slices=len(pairs) * whole.n_slices), pl.Series([0, 1])
        )

    def _has_example(self, model: int) -> Flags:
        return self._has_one[model]

    def _pattern(self, model: int, among: Flags | bool) -> bytes:
        """Examples with several rows are treated as clusters, so the models must agree on those too."""
        return super()._pattern(model, among) + np.packbits(self._has_several[model] & among).tobytes()

    @cached_property
    def _representatives(self) -> Indices:
        """For each example, one of its rows that are used."""
        rows = np.zeros(len(self._slices), np.int64)
        rows[self._examples[self._is_used]] = np.flatnonzero(self._is_used)
        return rows

    def _clusters(self, kept: Flags, weight: Floats) -> ClustersOfCells | None:
        """The cluster of each `kept` example, or None if the call names no clusters beyond the examples."""
        spec = self.sample.spec
        if spec.cluster is spec.example:
            return None
        ids, of_example = self.sample.table["cluster"], self._representatives
        rows = np.flatnonzero(self._is_used & kept[self._examples])
        if not ids.gather(rows).equals(ids.gather(of_example[self._examples[rows]])):
            raise DataError(
                Problem(
                    f"an example in {spec.example} has rows in several clusters of {spec.cluster}",
                    f"add the cluster's column to {arg('on')}",
                    "give each example one cluster",
                )
            )
        slices = self._slices[kept]
        return ClustersOfCells.of(
            self.sample.n_slices, slices, representatives(ids.gather(of_example[kept]), slices), weight
        )

    def _strata(self, kept: Flags, weight: Floats) -> Strata | None:
        """The strata of the `kept` examples, if the call names any."""
        if not self.sample.spec.strata:
            return None
        slices = self._slices[kept]
        names, sizes = self.sample.table.select(STRATUM, STRATUM_SIZE)[self._representatives[kept]]
        firsts, parts = numbered(representatives(names, slices))
        return Strata(self.sample.n_slices, slices[firsts], sizes.to_numpy()[firsts], parts, lambda _: weight)

    def _absent(self, shared: Flags, compared: Indices) -> tuple[Numbers, Numbers]:
        """For each row of `compared` and each slice, the rows and the examples that are not `shared`."""
        # Without `on`, an example is a whole fold, of which a model may lack only some rows.
        examples = np.flatnonzero(~shared) if self.sample.spec.weighs_examples else np.arange(len(shared))
        if not len(examples):
            return 0.0, 0.0
        sizes = {model: self._sizes(self._rows[model])[examples] for model in np.unique(compared)}
        slices, n_slices, found = self._slices[examples], self.sample.n_slices, []
        for models in compared:
            own = np.array([sizes[model] for model in models])
            rows = own.max(0) - np.where(shared[examples], own.min(0), 0.0)
            found.append([sum_by(slices, rows, n_slices), sum_by(slices, rows > 0, n_slices)])
        absent_rows, absent_examples = np.stack(found, axis=1)
        return absent_rows, absent_examples

    def _paired(self, models: Sequence[int], shared: Flags, compared: Indices) -> Paired:
        whole, spec = self.sample, self.sample.spec
        rows = [self._rows[model][shared[self._examples[self._rows[model]]]] for model in models]
        table = whole.table.with_columns(pl.Series(" example", self._examples))
        samples = [replace(whole, table=table[own]) for own in rows]
        examples = [sample.column(" example") for sample in samples]
        sums = (
            sum_by(own, sample.weight, len(shared)) for own, sample in zip(examples, samples, strict=True)
        )
        weight = np.max(list(sums), axis=0)
        is_repeated = np.any([self._has_several[model] for model in models], axis=0) & shared
        kept, repeats = weight > 0, sum_by(self._slices, is_repeated, whole.n_slices) > 0
        weight, slices = weight[kept], self._slices[kept]
        rows_of_examples = CellUnits(whole.n_slices, slices, weight**2)
        clusters, strata = self._clusters(kept, weight), self._strata(kept, weight)
        design = Design(rows_of_examples, weight, None, clusters, strata, spec.has_sampling_weights, repeats)
        cell = np.cumsum(kept) - 1
        absent = self._absent(shared, compared)
        with_left_out = samples if shared.all() else [*samples, self._one_row_each(shared, compared)]
        return _PairedByExample(
            samples, design, with_left_out, *absent, examples=[cell[own] for own in examples]
        )

    def _one_row_each(self, shared: Flags, compared: Indices) -> Sample:
        """A row of each example that one of the `compared` models lists, left out unless it is `shared`."""
        rows = np.concatenate([self._rows[model] for model in np.unique(compared)])
        examples, first = np.unique(self._examples[rows], return_index=True)
        table = self.sample.table[rows[first]].with_columns(
            true=pl.when(pl.Series(shared[examples])).then(True)
        )
        return replace(self.sample, table=table)


def _example_ids(table: pl.DataFrame) -> pl.Series:
    """The example of each row. A row without one is missing, and is matched by its place among such rows."""
    if not table["example"].has_nulls():
        return table["example"]
    is_unknown = pl.col("example").is_null()
    place = pl.when(is_unknown).then(is_unknown.cum_sum().over("slice", NAME))
    return table.select(pl.struct("example", place=place)).to_series()
