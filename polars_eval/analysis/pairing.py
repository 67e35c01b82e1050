"""Giving each pair of models the examples that both have, in groups of pairs that are tested together."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_eval.analysis.merged_counts import CountCells, distinct_rows
from polars_eval.core.arrays import Flags, Floats, Indices, Numbers
from polars_eval.core.caching import cached_property
from polars_eval.inference.clusters import Clusters
from polars_eval.inference.design import Design
from polars_eval.inference.estimate import Estimate
from polars_eval.inference.intervals import bessel_correction
from polars_eval.statistics.sample import GIVEN, PAIR, Sample, of_model

# Enough rows to hide the fixed cost of their estimates.
_ROWS_IN_A_STACK = 500_000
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
        by_examples = defaultdict[frozenset[int], dict[int, list[int]]](dict)
        for row, pair in enumerate(pairs.tolist()):
            by_examples[frozenset(first_alike[model] for model in pair)][row] = pair
        may_stack, to_stack = pairwise and len(by_examples) > 1, list[int]()
        size = self._rows_of_a_model if may_stack else 0
        for alike, own in by_examples.items():
            rows, members = list(own), sorted(set(chain(*own.values())))
            if may_stack and 2 * len(rows) * size < len(members) * (size + _FIXED_COST_IN_ROWS):
                to_stack += rows
                continue
            shared = np.all([self._has_example(model) for model in alike], axis=0) & allowed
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
