"""The sampling design of some slices (weights, clusters and strata), and the variances that follow."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from polars_eval.core.arrays import Flags, Floats, Indices, Numbers, extreme_by
from polars_eval.inference.clusters import ClusterCounts, Clusters
from polars_eval.inference.estimate import Estimate
from polars_eval.inference.influence import Influence
from polars_eval.inference.strata import Strata
from polars_eval.inference.tolerances import DERIVATIVE_ROUNDING
from polars_eval.inference.units import SummedUnits, Units


def design_effect(independent: Floats, designed: Floats, n: Floats, units: Numbers, scale: Numbers) -> Floats:
    """The `designed` variance over that of `n` independent rows, which lie in so many `units`.

    `scale` is the size of the numbers that the influences were computed from, beside which a variance can be
    mere rounding error.
    """
    varies = independent * n > (DERIVATIVE_ROUNDING * scale) ** 2
    # Without any variance the correlation within clusters is unknown, so it is taken to be perfect.
    return np.where(varies, designed / independent, n / np.fmin(n, units))


@dataclass(frozen=True, eq=False)
class Design:
    """How some slices were sampled. Each array has one entry for each cell.

    Attributes:
        rows: The rows, as independent units.
        weight: The sum of the cell's weights.
        assumed: What a statistic's own variance assumes, if not `rows`: that an example's rows are copies.
        clusters: The clusters, or None for independent rows.
        strata: The strata, or None if their sizes are random.
        is_weighted: Whether the weights are sampling weights.
        repeats: Marks the slices in which a cell holds several rows of one example, and so is a cluster.
    """

    rows: Units
    weight: Floats
    assumed: Units | None = None
    clusters: Clusters | None = None
    strata: Strata | None = None
    is_weighted: bool = False
    repeats: Flags | bool = False

    @property
    def n_slices(self) -> int:
        return self.rows.n_slices

    @property
    def is_simple(self) -> bool:
        """Whether the rows are independent draws from one population."""
        return self.clusters is None and self.strata is None

    @property
    def is_clustered(self) -> Flags | bool:
        return (self.clusters is not None) | self.repeats

    @property
    def has_lone_unit(self) -> Flags | bool:
        """Marks the slices with a stratum of one row or cluster, whose variance cannot be estimated."""
        return self.strata is not None and self.strata.dof == 0

    def named(self, methods: Iterable[tuple[Flags, str]]) -> Iterator[tuple[Flags, str]]:
        """Add ", weighted", ", stratified" and ", clustered" to each method's name, where they apply."""
        for where, name in methods:
            name += ", weighted" if self.is_weighted else ""
            name += ", stratified" if self.strata else ""
            yield where & self.is_clustered, f"{name}, clustered"
            yield where, name

    def largest_influence(self, estimate: Estimate) -> Floats:
        """For each slice, the most that one observation of the typical weight Σw² / Σw moves the value."""
        if estimate.largest_influence is not None:
            return estimate.largest_influence
        influence = estimate.influence
        assert influence is not None
        sizes = np.abs(influence.values) if influence.largest is None else influence.largest
        if not self.is_weighted:
            return extreme_by(self.rows.slices, sizes, self.n_slices, np.maximum)
        of_supports = (
            extreme_by(self.rows.slices, sizes * mask, self.n_slices, np.maximum)
            * (self.assumed or self.rows).variance(Influence.of_cells(mask.astype(np.float64)))
            / self.rows.total(self.weight * mask)
            for mask in self._masks(influence.supports)
        )
        return np.asarray(np.fmax.reduce(list(of_supports)))

    def _masks(self, supports: Sequence[Flags | bool]) -> list[Flags]:
        return [np.broadcast_to(mask, self.weight.shape) for mask in supports]

    def _sampled(
        self, rows: Units, supports: Sequence[Flags | bool]
    ) -> tuple[Sequence[Units], ClusterCounts]:
        """The sampled units as adjusted for each support, and their number in the support that has fewest."""
        units, counts = [rows], ClusterCounts(*np.full((2, self.n_slices), np.inf))
        if self.clusters is not None:
            adjusted = list(map(self.clusters.adjusted, self._masks(supports)))
            units = [each for each, _ in adjusted]
            counts = ClusterCounts(*np.fmin.reduce([each for _, each in adjusted]))
        if self.strata is None:
            return units, counts
        dof = np.minimum(counts.dof, self.strata.dof)
        return [self.strata.of(self.clusters or rows)], counts._replace(dof=dof)

    def counts(self, supports: Sequence[Flags | bool]) -> ClusterCounts:
        return self._sampled(self.rows, supports)[1]

    def at_least(self, variance: Floats, of_rows: Floats) -> Floats:
        """Clusters never count for more than their rows. Only strata can lower a variance."""
        return np.maximum(variance, of_rows) if self.strata is None else variance

    def effect(
        self,
        influence: Influence,
        n_effective: Floats,
        scale: Numbers = 1.0,
        varies: Flags | bool = True,
        correction: Numbers = 1.0,
    ) -> tuple[Numbers, Numbers]:
        """The design effect of a value of about this `scale`, and the degrees of freedom of its variance.

        It is relative to a variance that has Bessel's `correction`, as the design has its own.
        """
        if self.is_simple:
            return 1.0, np.inf
        rows = self.assumed or self.rows
        if influence.products is not None:
            rows = SummedUnits.of_rows(self.n_slices, self.rows.slices, influence.products)
        independent = rows.variance(influence) * correction
        units, counts = self._sampled(rows, influence.supports)
        least = independent if self.assumed is None else self.rows.variance(influence) * correction
        variance = self.at_least(np.max([each.variance(influence) for each in units], axis=0), least)
        return design_effect(independent * varies, variance, n_effective, counts.kish, scale), counts.dof

    def of_pairs(
        self, influences: Sequence[Influence], pairs: Indices, of_rows: Floats, correction: Numbers
    ) -> tuple[Floats, Numbers]:
        """The variances of differences, before Bessel's `correction`, and their degrees of freedom.

        `of_rows` has the same for independent rows.
        """
        if self.is_simple:
            return of_rows, np.inf
        first, *others = (self._masks(each.supports) for each in influences)
        are_shared = all(all(map(np.array_equal, first, masks)) for masks in others)
        supports = influences[0].supports if are_shared else [True]
        units, counts = self._sampled(self.rows, supports)
        variance = np.max([each.pair_variances(influences, pairs) for each in units], axis=0)
        return self.at_least(variance / correction, of_rows), counts.dof

    def with_clusters(self, estimate: Estimate) -> Estimate:
        """The estimate with its variance, effective size and degrees of freedom under clusters and strata."""
        if self.is_simple or estimate.influence is None:
            return estimate
        n, width = estimate.n_effective, estimate.range[1] - estimate.range[0]
        scale = width if np.isfinite(width) else np.abs(estimate.value)
        effect, dof = self.effect(estimate.influence, n, scale, estimate.variance > 0, estimate.correction)
        return replace(
            estimate,
            variance=estimate.variance * effect,
            # A lower variance says nothing about the outcomes that the sample lacks.
            n_effective=n / np.maximum(effect, 1.0),
            design_effect=estimate.design_effect * effect,
            dof=np.minimum(estimate.dof, dof),
        )
