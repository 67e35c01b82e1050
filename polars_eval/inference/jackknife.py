"""The grouped jackknife, for a metric that is too costly to compute many times."""

from dataclasses import dataclass

import numpy as np

from polars_eval.core.arrays import Bounds, Floats, Indices
from polars_eval.core.runs import index_in_run
from polars_eval.inference.design import Design
from polars_eval.inference.estimate import Estimate, IntervalMethod
from polars_eval.inference.influence import Influence
from polars_eval.inference.methods import LINEARISED_WILSON
from polars_eval.inference.units import CellUnits

# A bootstrap of images would double the upward bias of AP, whereas a jackknife estimates that bias.
GROUPS = 20
# The generalised jackknife (Schucany, Gray and Owen 1971) for a bias that shrinks as 1 / √n, as AP's does.
_BIAS_FACTOR = 2.0


def random_groups(units: Indices, seed: int) -> Indices:
    """Assign the units of each slice at random to `GROUPS` groups of nearly equal size.

    `units` is the number of units in each slice. All slices use the same random numbers.
    """
    slices = np.repeat(np.arange(len(units)), units)
    index = index_in_run(slices)
    draws = np.random.default_rng(seed).random(units.max(initial=0))
    groups = np.empty_like(index)
    groups[np.lexsort((draws[index], slices))] = index % GROUPS
    return groups


def stratified_groups(strata: Indices, seed: int) -> Indices:
    """Assign all units to groups that each have their share of every stratum, as in Kott (2001)."""
    order = np.lexsort((np.random.default_rng(seed).random(len(strata)), strata))
    return np.argsort(order) % GROUPS


@dataclass(frozen=True, eq=False)
class Jackknife:
    """The sizes of the groups: `units[row, group]` is the number of units of a result row in that group."""

    units: Floats

    @property
    def design(self) -> Design:
        """A design that treats the groups as independent rows, for paired tests on the same groups."""
        rows = np.repeat(np.arange(len(self.units)), GROUPS)
        ones = np.broadcast_to(1.0, rows.shape)
        return Design(CellUnits(len(self.units), rows, None), ones)

    def estimate(self, value: Floats, left_out: Floats, rise: Floats, support: Floats) -> Estimate:
        """The estimate of a value from 0 to 1, given its values with each group `left_out` in turn.

        The groups may differ in size (Busing, Meijer and van der Leeden 1999, Delete-m jackknife for unequal
        m). `rise` is a less noisy version of `left_out - value`, from which the bias is estimated. The
        interval is corrected for that bias, but the value is not.
        """
        total, count = self.units.sum(1), np.count_nonzero(self.units, axis=1)
        share = self.units / total[:, None]
        drop = np.where(share > 0, value[:, None] - left_out, 0.0)
        shift = -((1 - share) * drop).sum(1)
        bias = _BIAS_FACTOR * ((1 - share) * rise).sum(1)
        odds = (1 - share) / share
        influence = np.where(share > 0, (odds * drop + shift[:, None]) / np.sqrt(odds * count[:, None]), 0.0)
        # If one group holds all the support, the value counts as a single observation.
        has_one_group = np.isnan(shift)

        def bounds(estimate: Estimate, z: Floats) -> Bounds:
            low, high = LINEARISED_WILSON.bounds(estimate, z)
            # On few objects the estimated bias is mostly noise, so it never raises the lower bound.
            return low - np.maximum(bias, 0.0), np.maximum(high - bias, (value + high) / 2)

        return Estimate(
            value=value,
            variance=np.where(has_one_group, value * (1 - value), (influence**2).sum(1)),
            n_effective=np.where(has_one_group, 1.0, np.minimum(support, total)),
            support=support,
            range=(0.0, 1.0),
            method=IntervalMethod("jackknife", bounds, paired_name="paired-jackknife"),
            influence=Influence.of_cells(influence.ravel()),
            dof=count - 1.0,
        )
