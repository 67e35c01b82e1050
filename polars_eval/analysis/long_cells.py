"""Pairing the models of a long table whose examples a SQL engine has matched, and does not return."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
import polars as pl

from polars_eval.analysis.pairing import Paired, PairGroup, StackedPairs
from polars_eval.core.arrays import Flags, Floats, Indices, sum_by
from polars_eval.inference.clusters import Clusters, SummedClusters
from polars_eval.inference.design import Design
from polars_eval.inference.estimate import Estimate
from polars_eval.inference.influence import Influence
from polars_eval.inference.tolerances import ROOT_ROUNDING
from polars_eval.inference.units import Units
from polars_eval.statistics.counts.confusion_counts import NAME
from polars_eval.statistics.products import ABSENT, CELL, CLUSTER, EXAMPLE, LEVERAGES, RIGHT, SUPPORT, UNIT
from polars_eval.statistics.sample import PAIR, Sample


@dataclass(frozen=True, eq=False)
class _Examples(Units):
    """The examples as independent units. `slices` has the slice of each cell, as it has for rows."""

    sums: Units

    def variance(self, influence: Influence) -> Floats:
        return self.sums.variance(influence)

    def regrouped(self, n_slices: int, slices: Indices) -> Units:
        return self.sums.regrouped(n_slices, slices)


def _filtered(sample: Sample, keep: pl.Expr) -> Sample:
    return replace(sample, table=sample.table.filter(keep))


def _with_sums_of(sample: Sample, unit: int) -> Sample:
    """The sample with its cells once, and the sums of products over one kind of unit."""
    return _filtered(
        sample,
        (pl.col(UNIT) == pl.when(pl.col(RIGHT).is_null()).then(EXAMPLE).otherwise(unit)).fill_null(True),
    )


def _of_model(sample: Sample, model: int) -> Sample:
    """One model's cells, without the sums of products that reach into another's."""
    own = _filtered(sample, pl.col(NAME) == model)
    if RIGHT not in own.table.columns:
        return own
    return _filtered(own, pl.col(RIGHT).is_in(pl.col(CELL).implode()).fill_null(True))


def _counted_once(sample: Sample, n_models: int) -> Clusters | None:
    """The clusters of all models' cells. Each model has given every cluster the same leverage."""
    return replace(sample, table=sample.table.with_columns(pl.col(LEVERAGES) / n_models)).design.clusters


@dataclass(frozen=True, eq=False, kw_only=True)
class _PairedBySums(Paired):
    """Models that each have their own cells. `by_example` has those of all, which `design` describes."""

    by_example: Sample

    def outcomes(self, model: int, beside: int) -> Indices:
        """The sums do not tell, so no sample counts as drawn by the flags of both models."""
        return self.samples[beside].outcomes

    def aligned(self, model: int, estimate: Estimate) -> Estimate:
        if (influence := estimate.influence) is None:
            return estimate
        own, is_own = _of_model(self.by_example, model), self.by_example.column(NAME) == model
        if np.any(self.design.repeats):
            sums = own.table.filter(pl.col(SUPPORT) == 0)
            count = sum_by(sums["slice"].to_numpy(), sums[LEVERAGES[0]].to_numpy(), own.n_slices).round()
            estimate = self._of_examples(model, estimate, cast(SummedClusters, own.design.clusters), count)

        def among_all(values: Floats) -> Floats:
            found = np.zeros(len(is_own))
            found[is_own] = values
            return found

        # A support that is a class has the same examples in all models.
        positive = self.by_example.column("true") == 1
        classes: list[Flags | bool] = [
            side
            for side in (positive, ~positive)
            if any(np.array_equal(side[is_own], mask) for mask in influence.supports)
        ]
        coefficients = {term: among_all(each) for term, each in influence.coefficients.items()}
        # No example moves the value more than its most extreme row would.
        largest = among_all(np.abs(influence.values) if influence.largest is None else influence.largest)
        return replace(estimate, influence=Influence(coefficients, classes or [True], largest))


class LongCells(StackedPairs):
    """The cells of `engine.sql.matching.matched`, which has each pair apart if its examples differ."""

    def groups(self, pairs: Indices, *, pairwise: bool) -> Iterator[PairGroup]:
        if PAIR in self.sample.table.columns:
            yield from super().groups(pairs, pairwise=pairwise)
        else:
            yield PairGroup(
                partial(self._first_models, self.sample, self.n_models), np.arange(len(pairs)), pairs
            )

    def _first_models(self, sample: Sample, count: int) -> Paired:
        spec, has_sums = sample.spec, RIGHT in sample.table.columns
        by_example = by_cluster = _with_sums_of(sample, EXAMPLE) if has_sums else sample
        if has_sums and spec.has_clusters_of_examples:
            by_cluster = _with_sums_of(sample, CLUSTER)
        models, absent = (
            [_of_model(by_cluster, index) for index in range(count)],
            _of_model(by_example, ABSENT),
        )
        with_left_out = [*models, _filtered(by_example, pl.col(NAME).is_between(ABSENT, 0))]
        if not spec.weighs_examples:
            # An example is a whole fold, of which a model may lack only some rows.
            lacking = np.ptp([each.n + each.n_missing for each in models], axis=0)
            return Paired(models, sample.design, with_left_out, absent.n_missing + lacking)
        missing = absent.n_missing, absent.examples[0]
        if not has_sums:
            return Paired(models, sample.design, with_left_out, *missing)
        unadjusted = cast(SummedClusters, by_example.design.clusters).supports[-1][1]
        design = Design(
            rows=_Examples(sample.n_slices, by_example.slices, unadjusted),
            # An example has its weight once for each model, so squared weights have that factor twice.
            weight=by_example.weight * count,
            clusters=_counted_once(by_cluster, count) if spec.has_clusters_of_examples else None,
            strata=by_example.strata,
            is_weighted=spec.has_sampling_weights,
            repeats=np.any([np.abs(each.n - each.examples[0]) > ROOT_ROUNDING for each in models], axis=0),
        )
        return _PairedBySums(models, design, with_left_out, *missing, by_example=by_example)
