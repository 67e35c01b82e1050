"""Matching the rows of several models by example, so that the models can be compared in pairs."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_eval.analysis.merged_counts import CountCells, distinct_rows
from polars_eval.analysis.shared_truth import require_shared_truth, require_shared_weights
from polars_eval.core.arrays import Flags, Floats, Indices, Numbers, representatives, sum_by
from polars_eval.core.caching import cached_property
from polars_eval.core.errors import DataError
from polars_eval.core.problems import Problem, arg
from polars_eval.inference.clusters import Clusters, ClustersOfCells, numbered
from polars_eval.inference.design import Design
from polars_eval.inference.estimate import Estimate
from polars_eval.inference.influence import Influence
from polars_eval.inference.intervals import bessel_correction
from polars_eval.inference.strata import Strata
from polars_eval.inference.units import CellUnits
from polars_eval.statistics.counts.confusion_counts import NAME
from polars_eval.statistics.sample import GIVEN, PAIR, STRATUM, STRATUM_SIZE, Sample, of_model

# Few enough rows to stay in the processor's cache.
_ROWS_IN_A_STACK = 300_000
# An estimate costs as much as this many rows do before it reads any.
_FIXED_COST_IN_ROWS = 20_000
_FIRST_TWO = np.array([[0, 1]])


@dataclass(frozen=True, eq=False)
class Paired:
    """The samples of several models on the same examples.

    Attributes:
        samples: One for each model.
        design: The sampling design of the examples, which all the models share.
        with_left_out: Samples that also have the rows which the models do not share.
        absent_rows: For each pair and slice, the missing rows that are in none of the samples.
        absent_examples: Likewise, the missing examples.
    """

    samples: list[Sample]
    design: Design
    with_left_out: list[Sample]
    absent_rows: Numbers = 0.0
    absent_examples: Numbers = 0.0

    def aligned(self, model: int, estimate: Estimate) -> Estimate:
        """A model's estimate, with its influence function given for the cells of `design`."""
        return estimate

    def _of_examples(self, model: int, own: Estimate, examples: Clusters, count: Floats) -> Estimate:
        """Rows of the same example are dependent, so each of the `count` examples counts as a cluster."""
        clustered = replace(self.samples[model].design, clusters=examples, strata=None).with_clusters(own)
        changes = {name: getattr(clustered, name) for name in ("variance", "n_effective", "design_effect")}
        changes |= {"dof": count - 1, "correction": bessel_correction(count, 1.0)}
        repeats = self.design.repeats
        return replace(
            own, **{name: np.where(repeats, new, getattr(own, name)) for name, new in changes.items()}
        )

    def outcomes(self, model: int, beside: int) -> Indices:
        """A model's binary outcome for each cell of the sample `beside`."""
        return self.samples[model].outcomes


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


class PairGroup(NamedTuple):
    """Pairs of models that are tested together.

    Attributes:
        match: Gives their samples, which may be a copy of the rows and so are made only when needed.
        rows: The indices of the pairs among all pairs.
        pairs: Their old and new model, as indices of the samples. Stacked pairs share one such row.
    """

    match: Callable[[], Paired]
    rows: Indices
    pairs: Indices


def side_by_side(sample: Sample, models: Sequence[int]) -> Paired:
    """The models of a sample in which each has columns of its own."""
    return Paired([sample.of_model(model) for model in models], sample.design, [sample])


class WideModels:
    """The models of a wide table, where each model has its own columns and each cell is an example."""

    def __init__(self, sample: Sample, n_models: int) -> None:
        self.sample, self.n_models = sample, n_models

    def _has_example(self, model: int) -> Flags:
        """For each example, whether the model has a result for it. A single True stands for all of them."""
        given = self.sample.table.get_column(of_model(GIVEN, model), default=None)
        return np.ones(1, np.bool_) if given is None else given.to_numpy()

    def _pattern(self, model: int, among: Flags | bool) -> bytes:
        """A key that is equal for models that have the same examples `among` the given ones."""
        return np.packbits(self._has_example(model) & among).tobytes()

    def _paired(self, models: Sequence[int], shared: Flags, compared: Indices) -> Paired:
        """The `models` on the `shared` examples.

        `compared` has the models whose examples count as missing: a row for each pair, or one row for all.
        """
        sample = self.sample
        if not shared.all():
            sample = replace(sample, table=sample.table.with_columns(pl.when(pl.Series(shared)).then("true")))
        return side_by_side(sample, models)

    @property
    def _rows_of_a_model(self) -> int:
        return self.sample.table.height

    def _stacked(self, pairs: Indices) -> "WideModels":
        """Two models, the old and the new one of each pair, in slices of their own for each pair."""
        whole, (common, own) = self.sample, self._common_and_own_columns
        slices = np.add.outer(np.arange(len(pairs)) * whole.n_slices, whole.table["slice"].to_numpy())
        table = pl.concat([common] * len(pairs), rechunk=True).hstack([pl.Series("slice", slices.ravel())])
        for side, models in enumerate(pairs.T):
            columns = pl.concat([own[model] for model in models], rechunk=True)
            table = table.hstack(columns.rename(partial(of_model, index=side)))
        return WideModels(replace(whole, table=table, n_slices=len(pairs) * whole.n_slices), 2)

    @cached_property
    def _common_and_own_columns(self) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
        """The columns of no model, and those of each without its prefix, in the dtypes that all share."""
        table, models = self.sample.table, range(self.n_models)
        parts = [name.removeprefix("0/") for name in table.columns if name.startswith("0/")]
        own = (pl.DataFrame({part: table[of_model(part, model)] for part in parts}) for model in models)
        common = table.drop("slice", *(of_model(part, model) for model in models for part in parts))
        return common, list(pl.concat(own, how="vertical_relaxed").iter_slices(table.height))

    def _paired_in_a_stack(self, pairs: Indices) -> Paired:
        stack = self._stacked(pairs)
        return stack._paired([0, 1], stack._has_example(0) & stack._has_example(1), _FIRST_TWO)

    def groups(self, pairs: Indices, *, pairwise: bool) -> Iterator[PairGroup]:
        """Split `pairs` of models into groups that can be tested together.

        With `pairwise`, a pair uses the examples that both of its models have, and otherwise those that all
        models have. Pairs that use the same examples share their models' estimates, unless stacking the
        pairs costs less.
        """
        models, first_with = range(self.n_models), dict[bytes, int]()
        allowed = True if pairwise else np.all([self._has_example(model) for model in models], axis=0)
        first_alike = [first_with.setdefault(self._pattern(model, allowed), model) for model in models]
        rows_by_group = defaultdict[frozenset[int], list[int]](list)
        for row, (first, second) in enumerate(pairs.tolist()):
            rows_by_group[frozenset((first_alike[first], first_alike[second]))].append(row)
        may_stack, to_stack = pairwise and len(rows_by_group) > 1, list[int]()
        size = self._rows_of_a_model if may_stack else 0
        for group, rows in rows_by_group.items():
            members = sorted(set(pairs[rows].flat))
            is_cheaper_stacked = 2 * len(rows) * size < len(members) * (size + _FIXED_COST_IN_ROWS)
            if may_stack and is_cheaper_stacked:
                to_stack += rows
                continue
            shared = np.all([self._has_example(model) for model in group], axis=0) & allowed
            match = partial(self._paired, members, shared, pairs[rows] if pairwise else np.array([models]))
            yield PairGroup(match, np.array(rows), np.searchsorted(members, pairs[rows]))
        step = max(_ROWS_IN_A_STACK // max(size, 1), 1)
        for start in range(0, len(to_stack), step):
            block = np.array(to_stack[start : start + step])
            yield PairGroup(partial(self._paired_in_a_stack, pairs[block]), block, _FIRST_TWO)


class WideCounts(WideModels):
    """The models of a wide table of counts. Most of its cells are alike in the labels of any two models."""

    @cached_property
    def _cells(self) -> CountCells:
        return CountCells.of(self._common_and_own_columns[0].with_columns(self.sample.table["slice"]))

    @cached_property
    def _labels(self) -> tuple[pl.DataFrame, Indices]:
        """The distinct rows of the models' own columns, and the index of that row by model and cell."""
        labels, indices = distinct_rows(pl.concat(self._common_and_own_columns[1]))
        return labels, indices.reshape(self.n_models, -1)

    @property
    def _rows_of_a_model(self) -> int:
        return min(self._cells.keys.height * self._labels[0].height ** 2, self.sample.table.height)

    def _stacked(self, pairs: Indices) -> WideModels:
        """As for other models, but cells are merged if they are alike for the pair."""
        whole, cells, (labels, indices) = self.sample, self._cells, self._labels
        if self._rows_of_a_model == whole.table.height:
            return super()._stacked(pairs)
        count = labels.height
        sums = [cells.sums(indices[old] * count + indices[new], count**2) for old, new in pairs]
        groups, table = cells.merged(np.hstack(sums))
        pair, *sides = np.unravel_index(groups, (len(pairs), count, count))
        table = table.with_columns(pl.col("slice") + pair * whole.n_slices)
        for side, own in enumerate(sides):
            table = table.hstack(labels[own].rename(partial(of_model, index=side)))
        return WideModels(replace(whole, table=table, n_slices=len(pairs) * whole.n_slices), 2)


class StackedPairs(WideModels):
    """The models of a wide table, for which an engine has made the cells of each pair apart."""

    def groups(self, pairs: Indices, *, pairwise: bool) -> Iterator[PairGroup]:
        """Each pair's slices become slices of one sample, so that all pairs are tested as one."""
        whole, is_self_pair = self.sample, pairs[:, 0] == pairs[:, 1]
        for new, rows in enumerate(map(np.flatnonzero, (is_self_pair, ~is_self_pair))):
            if len(rows):
                places = dict(zip(pairs[rows] @ [self.n_models, 1], range(len(rows)), strict=True))
                place = pl.col(PAIR).replace_strict(places, default=None, return_dtype=pl.Int64)
                table = whole.table.with_columns(slice=place * whole.n_slices + pl.col("slice"))
                table = table.drop_nulls("slice").sort("slice", maintain_order=True)
                sample = replace(whole, table=table, n_slices=len(rows) * whole.n_slices)
                yield PairGroup(partial(self._first_models, sample, new + 1), rows, np.array([[0, new]]))

    def _first_models(self, sample: Sample, count: int) -> Paired:
        return side_by_side(sample, range(count))


class LongModels(WideModels):
    """The models of a long table, where a column names each row's model. `names` lists them in order."""

    def __init__(self, sample: Sample, names: pl.Series) -> None:
        self.sample, self.n_models = sample, len(names)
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
