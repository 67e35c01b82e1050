"""Comparing each slice with its rest, which is all the other rows of the table.

`screen` does so approximately, from the slices' estimates. `ExactRests` recomputes the rest from the cells.
"""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import polars as pl

from polars_eval.core.arrays import Floats, Indices, sum_by
from polars_eval.engine.plan import Plan
from polars_eval.inference.gaps import Intervals, gap_interval
from polars_eval.results.columns import with_zero_division
from polars_eval.results.intervals import numbers, read_intervals
from polars_eval.search.rest_comparison import RestComparison
from polars_eval.search.rest_test import Gap, GapTest, sign_of_worse
from polars_eval.search.searched import SearchedMetric
from polars_eval.statistics.counts.class_counts import (
    counts_against_rest,
    needs_rows_against_rest,
    rows_against_rest,
)
from polars_eval.statistics.sample import Sample

# A slice with fewer rows is too small to judge, and a value such as its R² may be far off.
FEWEST_ROWS = 30
# The normal quantile for a power of 80%.
_Z_OF_POWER = 0.8416


def screen(slices: pl.DataFrame, z: float) -> pl.DataFrame:
    """Compare each slice with the weighted mean of the others in its `group`, at the critical value `z`.

    `slices` holds estimates, with their metric's `direction` and the whole table's value (`whole`),
    `whole_error` and `whole_support`. One that `is_unknown` is in no other's mean. Two columns are added.
    `strength` is the gap divided by the half-width
    of its interval, so it is above 1 where the slice is significantly worse. `detectable` is the gap that the
    test would find with a power of 80%.

    The other slices are averaged, not pooled. Slices that differ only in their means have a higher R² or ROC
    AUC together than each has alone, so every slice would look worse than its pooled rest.
    """
    own, group = read_intervals(slices), slices["group"].to_numpy()
    support = np.where(np.isnan(own.value), 0.0, numbers(slices, "support"))

    def others(values: Floats) -> Floats:
        values = np.nan_to_num(values, posinf=0.0)
        return np.asarray(sum_by(group, values)[group] - values)

    error = (own.high - own.low) / (2 * own.z)
    reliable = np.where(
        (support >= FEWEST_ROWS) & np.isfinite(error) & ~slices["is_unknown"].to_numpy(), support, 0.0
    )
    # Slices that are too small or have no value are given the `remainder`: the value that the whole table
    # implies for all rows outside the slice that is being screened.
    outside = np.maximum(numbers(slices, "whole_support") - support, 1.0)
    small = np.maximum(outside - others(reliable), 0.0)
    remainder = (numbers(slices, "whole") * (outside + support) - own.value * support) / outside
    rest = (others(reliable * own.value) + small * remainder) / (others(reliable) + small)
    unit_variance = np.nan_to_num(numbers(slices, "whole_error") ** 2) * (outside + support)
    rest_error = np.sqrt(np.maximum(others((reliable * error) ** 2), 0.0) + small * unit_variance) / outside
    theirs = Intervals(rest, rest - z * rest_error, rest + z * rest_error, z)
    low, high = gap_interval(own, theirs, z, "difference")

    direction, gap = slices["direction"].to_numpy().astype(str), own.value - rest
    sign = sign_of_worse(direction, own.value, rest)
    return slices.with_columns(
        strength=np.nan_to_num(sign * gap / np.where(sign > 0, gap - low, high - gap)),
        detectable=np.minimum(
            np.fmax(gap - low, high - gap) * (1 + _Z_OF_POWER / z), own.ceiling - own.floor
        ),
    )


def sides_of_cells(whole: Sample, keys: pl.DataFrame, known_only: Iterable[bool]) -> Sample:
    """The slices with these `keys` and their rests, as a sample that `ExactRests` reads.

    The rest of a slice that is `known_only` lacks the cells with a null key.
    """
    cells, parts = whole.table.select(keys.columns), []
    is_known = cells.fill_nan(None).select(pl.all_horizontal(pl.all().is_not_null())).to_series()
    for key, is_known_only in zip(keys.iter_slices(1), known_only, strict=True):
        own = reduce(operator.and_, map(pl.Series.eq_missing, cells, key))
        parts += [whole.table.filter(~own & is_known if is_known_only else ~own), whole.table.filter(own)]
    return of_sides(whole, parts)


def of_sides(whole: Sample, parts: Sequence[pl.DataFrame]) -> Sample:
    """A sample with a slice for each part and fold. The parts are a slice's rest, that slice, and so on."""
    spec = whole.spec
    table = pl.concat(
        (part.with_columns(slice=pl.lit(index, pl.Int64)) for index, part in enumerate(parts)), rechunk=True
    )
    if not spec.folds:
        return replace(whole, table=table, n_slices=len(parts))
    fold = table.select(
        pl.struct(spec.slicings.columns_of(spec.folds)).rank("dense").cast(pl.Int64) - 1
    ).to_series()
    table = table.with_columns(pl.col("slice") * fold.n_unique() + fold).sort("slice", maintain_order=True)
    return replace(whole, table=table, n_slices=len(parts) * fold.n_unique())


@dataclass(frozen=True, eq=False)
class ExactRests:
    """Tests of slices against their exact rests.

    `level` is the significance level of a single test, and `k` the number of folds in one repeat.
    """

    plan: Plan
    searched: Mapping[str, SearchedMetric]
    confidence: float
    level: float
    k: float

    def significant_gaps(self, sample: Sample, suspects: pl.DataFrame) -> Iterator[tuple[int, Gap]]:
        """The `row` and the gap of each of the `suspects` that is significantly worse than its rest.

        Each has a `metric`, a `class` (or null), and the `index` of its two parts in a sample `of_sides`.
        """
        n_folds = sample.n_slices // (2 * suspects["index"].n_unique())
        for (name, label), rows in suspects.group_by("metric", "class"):
            rest = (2 * rows["index"].to_numpy().astype(np.int64) * n_folds)[:, None] + np.arange(n_folds)
            gaps = self._test(self.searched[name], sample, label, rest + n_folds, rest)
            yield from ((rows["row"][index], gap) for index, gap in gaps.items())

    def _test(
        self, searched: SearchedMetric, sample: Sample, label: object, own: Indices, rest: Indices
    ) -> dict[int, Gap]:
        """The significant gaps, by their position.

        `own` and `rest` hold indices of slices of `sample`, with a row for each gap and a column for each
        fold.
        """
        sample = sample.read_by(searched.request)
        if label is not None:
            index, width = sample.classes.to_list().index(label), len(sample.classes)
            if needs_rows_against_rest(sample):
                sample = rows_against_rest(sample, range(index, index + 1))
            else:
                sample = sample.shared(counts_against_rest)
                own, rest = own * width + index, rest * width + index
        comparison = RestComparison(sample, self.plan, searched.request)
        test = GapTest(searched.direction, self.level, self.confidence)
        estimate, sides = comparison.estimate(sample)
        if not sample.spec.folds:
            return test.between(estimate, sides, own[:, 0], rest[:, 0], is_share=comparison.is_share)
        estimate = replace(estimate, value=with_zero_division(estimate.value, searched.request))
        return test.over_folds(estimate, own, rest, (sample.n[own] > 0) & (sample.n[rest] > 0), self.k)
