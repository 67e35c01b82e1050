"""The search of `find_slices`, over combinations of the levels of some features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations
from math import prod
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_eval.analysis.merged_counts import CountCells, distinct_rows, has_only_counts
from polars_eval.core.arrays import Indices
from polars_eval.core.errors import DataError
from polars_eval.core.plans import in_parallel
from polars_eval.core.problems import Problem, arg
from polars_eval.core.slices import key_column
from polars_eval.engine.source import Candidate
from polars_eval.inference.estimate import Estimate
from polars_eval.search.rest_comparison import RestComparison
from polars_eval.search.rest_test import worse_than_rest
from polars_eval.search.sides import HeldCells, SourceRows
from polars_eval.statistics.sample import Sample

Rows = HeldCells | SourceRows
Features = tuple[int, ...]
# Slicings are estimated together up to this many cells, as an estimate takes milliseconds however few it has.
_CELLS_AT_ONCE, _COST_OF_MERGING_IN_CELLS = 300_000, 30_000
# Slicings with more combinations of levels than this, and than cells, keep only those that occur.
_MOST_COMBINATIONS = 10_000


def _count_cells(whole: Sample) -> CountCells:
    return CountCells.of(whole.table.drop("slice", *whole.spec.key_columns, strict=False))


class Tested(NamedTuple):
    """A candidate, its uncorrected p-value, and how many standard errors worse it is than the rest."""

    candidate: Candidate
    p_value: float
    strength: float


@dataclass(frozen=True, eq=False)
class Search(RestComparison):
    """A search of some rows, whose keys are the levels of the features.

    Attributes:
        levels: For each feature, the number of levels to search.
        sign: Which values are worse, as `worse_than_rest` takes it.
    """

    levels: Sequence[int]
    sign: int

    def require_variance(self) -> None:
        """Raise if the design leaves no slice a test, since an empty result would say that none is worse."""
        design = self.whole.design
        if np.any(design.has_lone_unit):
            cause = f"a stratum of {arg('strata')} has only one row or cluster, so no slice can be tested"
            raise DataError(Problem(cause, "merge it with a similar stratum"))
        if design.clusters is not None and np.any(design.counts([True]).dof == 0):
            cause = f"{arg('cluster')} has only one value, so no slice can be tested"
            raise DataError(Problem(cause, "name a column that tells independent groups of rows apart"))

    def _shape(self, features: Features) -> list[int]:
        """The number of levels of each feature, with the last one that holds the rows not searched."""
        return [self.levels[feature] + 1 for feature in features]

    def _size(self, features: Features, cells: Sample) -> int:
        """The most cells that a slicing has. Counts are merged if that leaves far fewer."""
        height = cells.table.height
        if not has_only_counts(self.plan, cells):
            return height
        merged = prod(self._shape(features)) * cells.shared(_count_cells).keys.height
        return merged if merged + _COST_OF_MERGING_IN_CELLS < height else height

    def _by_levels(self, features: Features, cells: Sample) -> tuple[Indices, pl.DataFrame]:
        """The levels of each slice by these features, and the cells with their `slice`."""
        keys, shape = cells.table.select(map(key_column, features)), self._shape(features)
        if prod(shape) > max(keys.height, _MOST_COMBINATIONS):
            occurring, slices = distinct_rows(keys)
            levels = occurring.to_numpy()
        else:
            levels, slices = np.indices(shape).reshape(len(shape), -1).T, np.zeros(keys.height, np.int64)
            for key, width in zip(keys, shape, strict=True):
                slices *= width
                slices += key.to_numpy()
        table = cells.table.drop(cells.spec.key_columns, strict=False)
        if self._size(features, cells) < keys.height:
            counts = cells.shared(_count_cells)
            slices, table = counts.merged(counts.sums(slices, len(levels)))
        return levels, table.with_columns(slice=slices)

    def _screen(self, rows: Rows, slicings: Sequence[Features], min_size: int) -> list[Tested]:
        """Test every slice of these slicings that is large enough against the approximate rest of `rows`."""
        all_rows, *samples = rows.cells([(), *slicings])
        whole = self.estimate(all_rows)[1]

        def of_batch(batch: slice) -> list[tuple[Tested, bool]]:
            tables, parts, is_searched, start = [], [], [], 0
            for features, cells in zip(slicings[batch], samples[batch], strict=True):
                levels, table = self._by_levels(features, cells)
                tables.append(table.with_columns(table["slice"] + start))
                parts.append((features, levels, slice(start, start + len(levels))))
                is_searched.append((levels + 1 < self._shape(features)).all(1))
                start += len(levels)
            table = pl.concat(tables, how="diagonal_relaxed", rechunk=True)
            sample = replace(all_rows, table=table, n_slices=start)
            sides = self.estimate(sample)[1]
            is_sized = (sample.n >= min_size) & (sample.n < all_rows.n)
            is_kept = is_sized & np.hstack(is_searched) & ~np.isnan(sides.value)
            candidates = (
                tuple(zip(features, row, strict=True))
                for features, levels, span in parts
                for row in levels[is_kept[span]].tolist()
            )
            part = sides.take(np.flatnonzero(is_kept))
            results = worse_than_rest(part, whole.without(part), self.sign, is_share=self.is_share)
            # A large slice moves the threshold of the whole table, so its rest must be computed exactly.
            moves = (part.weight > whole.weight / 5) & self.request.record.estimates_threshold
            return list(
                zip(map(Tested, candidates, *(each.tolist() for each in results)), moves, strict=True)
            )

        step = _CELLS_AT_ONCE // max(1, *map(self._size, slicings, samples))
        step = max(min(step, len(slicings) // pl.thread_pool_size()), 1)
        found = in_parallel(of_batch, [slice(start, start + step) for start in range(0, len(slicings), step)])
        return [self._exactly(rows, each.candidate) if moves else each for each, moves in chain(*found)]

    def against_rest(self, sample: Sample) -> tuple[Estimate, float, float]:
        """The estimate of a `split`, and the p-value and the strength of its candidate."""
        estimate, sides = self.estimate(sample)
        p_value, strength = worse_than_rest(
            sides.take([1]), sides.take([0]), self.sign, is_share=self.is_share
        )
        return estimate, p_value.item(), strength.item()

    def _exactly(self, rows: Rows, candidate: Candidate) -> Tested:
        return Tested(candidate, *self.against_rest(rows.split(candidate))[1:])

    def _strongest(
        self, rows: Rows, among: set[Candidate], level: float
    ) -> tuple[Candidate | None, set[Candidate]]:
        """The most significant of these candidates in `rows`, and all of them that pass the screen."""
        slicings = sorted({tuple(feature for feature, _ in candidate) for candidate in among})
        screened = self._screen(rows, slicings, 1) if among else []
        return self._first_confirmed(rows, [each for each in screened if each.candidate in among], level)

    def _first_confirmed(
        self, rows: Rows, screened: Sequence[Tested], level: float
    ) -> tuple[Candidate | None, set[Candidate]]:
        """The most significant candidate that also passes against its exact rest, and all that passed."""
        ranked = sorted(screened, key=lambda f: (f.p_value, -f.strength, len(f.candidate), f.candidate))
        passed = [each.candidate for each in ranked if each.p_value <= level]
        return next((each for each in passed if self._exactly(rows, each).p_value <= level), None), set(
            passed
        )

    def run(
        self, rows: Rows, max_depth: int, min_size: int, alpha: float, top: int
    ) -> tuple[list[Candidate], int]:
        """The slices found, and the number of candidates that were tested.

        The most significant slice is taken first, and its rows are removed. The other slices must still be
        worse in the remaining rows, which drops those that were worse only because they overlap it.
        """
        depths = range(1, min(max_depth, len(self.levels)) + 1)
        slicings = [features for depth in depths for features in combinations(range(len(self.levels)), depth)]
        self.plan.require_few_draws(self.whole.table.height * (len(slicings) + 1))
        screened = self._screen(rows, slicings, min_size)
        level, remaining, chosen = alpha / max(len(screened), 1), rows, list[Candidate]()
        best, pending = self._first_confirmed(rows, screened, level)
        while best is not None and len(chosen) < top:
            # If a narrower slice is significantly worse than the rest of this one, take it first.
            parts = {candidate for candidate in pending if set(best) < set(candidate)}
            if parts and (part := self._strongest(remaining.where(best, inside=True), parts, level)[0]):
                best = part
                continue
            if not chosen or self._exactly(rows, best).p_value <= level:
                chosen.append(best)
                remaining = remaining.where(best, inside=False)
            best, pending = self._strongest(remaining, pending - {best}, level)
        return chosen, len(screened)
