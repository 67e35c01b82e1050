"""Clusters of uneven size: the CR2 variance and its degrees of freedom (Bell and McCaffrey 2002).

A value is pulled towards a large cluster, whose influence therefore looks too small. CR2 divides its square
by 1 - h, where the *leverage* h is the cluster's share of the weight of the rows that the value rests on.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from polars_eval.core.arrays import Flags, Floats, Indices, quotient, sum_by
from polars_eval.inference.influence import Influence
from polars_eval.inference.tolerances import ROOT_ROUNDING
from polars_eval.inference.units import CellUnits, SummedUnits, Units

# A cluster with a higher leverage is the only one, and is not adjusted.
MOST_LEVERAGE = 1 - ROOT_ROUNDING


class ClusterCounts(NamedTuple):
    """For each slice, Kish's effective number of clusters, and the degrees of freedom of their variance."""

    kish: Floats
    dof: Floats

    @classmethod
    def of(cls, count: Floats, h2: Floats, a: Floats, a2: Floats) -> "ClusterCounts":
        """From the number of clusters and their sums of h², a and a², where a is h² / (1 - h).

        This is Satterthwaite's approximation for a mean. Clusters of equal size give their number less 1.
        """
        dof = quotient(np.ones(len(h2)), h2 + np.maximum(a**2 - a2, 0.0))
        return cls(quotient(np.ones(len(h2)), h2), np.minimum(np.fmax(dof, 1.0), count.round() - 1))


class Clusters(Units):
    """Units that are groups of dependent rows."""

    @abstractmethod
    def adjusted(self, support: Flags) -> tuple[Units, ClusterCounts]:
        """The clusters as CR2 adjusts them, and their number, for a value of the cells in `support`."""


@dataclass(frozen=True, eq=False)
class ClustersOfCells(CellUnits, Clusters):
    """Clusters that consist of whole cells. `numbers` has each cell's cluster, and `weight` its weight."""

    numbers: Indices
    weight: Floats
    _adjusted: dict[bytes, tuple[Floats, ClusterCounts]] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, n_slices: int, slices: Indices, representatives: Indices, weight: Floats
    ) -> "ClustersOfCells":
        """The clusters, from the slice of each cell and the index of the cell that represents its cluster."""
        firsts, numbers = numbered(representatives)
        return cls(n_slices, slices[firsts], None, numbers, weight)

    def _of_units(self, influence: Influence) -> Floats:
        return sum_by(self.numbers, influence.values * self.weight, len(self.slices))

    def regrouped(self, n_slices: int, slices: Indices) -> "ClustersOfCells":
        own = np.empty(len(self.slices), np.int64)
        own[self.numbers] = slices
        return replace(self, n_slices=n_slices, slices=own)

    def adjusted(self, support: Flags) -> tuple["ClustersOfCells", ClusterCounts]:
        # The metrics of a call share a few supports.
        key = np.packbits(support).tobytes()
        if key not in self._adjusted:
            self._adjusted[key] = self._adjustment(support)
        factor, counts = self._adjusted[key]
        return replace(self, sum_w2=factor), counts

    def _adjustment(self, support: Flags) -> tuple[Floats, ClusterCounts]:
        weight = sum_by(self.numbers, self.weight * support, len(self.slices))
        leverage = weight * np.nan_to_num(1 / self.total(weight), posinf=0.0)[self.slices]
        factor = 1 / np.where(leverage < MOST_LEVERAGE, 1 - leverage, 1.0)
        a = leverage**2 * factor
        return factor, ClusterCounts.of(*map(self.total, (np.sign(weight), leverage**2, a, a**2)))


@dataclass(frozen=True, eq=False)
class ClustersWithCopies(ClustersOfCells):
    """Clusters of which each stands for a number of equal `copies`, which share its cells evenly."""

    copies: Floats

    @classmethod
    def of_cells(cls, clusters: ClustersOfCells, copies: Floats) -> "ClustersWithCopies":
        """From the number of copies of each cell's cluster."""
        own = np.empty(len(clusters.slices))
        own[clusters.numbers] = copies
        return cls(clusters.n_slices, clusters.slices, None, clusters.numbers, clusters.weight / copies, own)

    def total(self, values: Floats | Flags) -> Floats:
        return super().total(values * self.copies)


def numbered(representatives: Indices) -> tuple[Flags, Indices]:
    """The cells that represent a group, and the number of each cell's group."""
    represents = representatives == np.arange(len(representatives))
    return represents, (np.cumsum(represents) - 1)[representatives]


@dataclass(frozen=True, eq=False)
class SummedClusters(SummedUnits, Clusters):
    """Clusters that stay in an engine, which has adjusted their sums of products for each support.

    With strata, the engine makes no adjustment. The clusters' own sums are those for the support of all rows.

    Attributes:
        supports: For each support, a mask of its cells, the adjusted clusters and their number.
    """

    supports: Sequence[tuple[Flags, SummedUnits, ClusterCounts]]

    def adjusted(self, support: Flags) -> tuple[Units, ClusterCounts]:
        matching = (each for each in self.supports if np.array_equal(each[0], support))
        _, units, counts = next(matching, self.supports[0])
        return units, counts
