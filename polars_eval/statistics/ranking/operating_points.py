"""The uncertainty of a rate at a threshold that was estimated from the same rows.

One rate is *fixed* at a target, such as an FPR of 0.1, and the other, *free* rate is reported. There are two
independent errors. At the true threshold, the sample's fixed rate misses its target by a binomial error, the
*shift*, which moves the point along the curve. And at any threshold, the free rate is a binomial share.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from polars_eval.core.arrays import Bounds, Flags, Floats, Indices, Numbers, quotient
from polars_eval.core.caching import cached_property
from polars_eval.inference.estimate import Estimate, IntervalMethod
from polars_eval.inference.influence import Influence
from polars_eval.inference.intervals import wilson
from polars_eval.inference.methods import TWO_SHIFTS
from polars_eval.inference.shares import Share
from polars_eval.metrics.curve import SLACK, OperatingPoint
from polars_eval.statistics.products import LEFT
from polars_eval.statistics.ranking.curves import SIDES, Points
from polars_eval.statistics.sample import Sample

# A grid of shifts, in standard errors, and their normal probabilities, for taking expectations.
_NODES = np.linspace(-3, 3, 13)[:, None]
_PROBABILITIES = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
# The angles at which z is split between the two errors.
_ANGLES = np.linspace(-np.pi / 2, np.pi / 2, 13)[:, None]


@dataclass(frozen=True, eq=False)
class EstimatedThreshold:
    """An operating point in each slice. Arrays are by slice, or by shift and slice."""

    metric: OperatingPoint
    sample: Sample
    points: Points

    @property
    def _fixed_side(self) -> str:
        """The class whose rate has the target."""
        return "neg" if self.metric.rate == "recall" else "pos"

    def _column(self, name: str) -> Floats:
        return self.points.table[name].to_numpy()

    @cached_property
    def _keys(self) -> NDArray[np.complex128]:
        """Slice and count as a complex number, which sorts by both, so that one search serves all slices."""
        return self._column("slice") + 1j * self._column(SIDES[self._fixed_side])

    def _stops(self, shifts: Floats) -> Indices:
        """The index after the last point at or above the threshold, if the target is moved by `shifts`."""
        starts, lengths = self.points.starts, self.points.lengths
        level = np.nan_to_num(self.metric.target + shifts) * self.points.last(SIDES[self._fixed_side])
        slices = np.arange(len(starts))
        if self._fixed_side == "neg":
            return np.asarray(np.searchsorted(self._keys, slices + 1j * level * (1 + SLACK), side="right"))
        at_or_above = np.searchsorted(self._keys, slices + 1j * level * (1 - SLACK)) + (level > 0)
        found: Indices = np.minimum(at_or_above, starts + lengths)
        return found

    def _count(self, name: str, stops: Indices) -> Floats:
        values = self._column(name)
        return np.where(stops > self.points.starts, values[stops - 1] if len(values) else 0.0, 0.0)

    @cached_property
    def _selected(self) -> Flags:
        stops = self._stops(np.zeros(len(self.points.lengths)))
        return np.arange(self.points.table.height) < self.points.repeat(stops)

    def _selected_share(self, side: str) -> Share:
        columns, masks = (self._column(side), self._column(f"{side}_w2")), (self._selected, ~self._selected)
        return Share(*(self.points.total(values * mask) for values in columns for mask in masks))

    @cached_property
    def _fixed(self) -> Share:
        return self._selected_share(self._fixed_side)

    @cached_property
    def _free(self) -> Share:
        """The free rate. For precision it is fp / (fp + all positives), which `_value` converts."""
        share = self._selected_share("pos" if self.metric.rate == "recall" else "neg")
        if self.metric.rate != "precision":
            return share
        return share._replace(misses=self._fixed.total, misses_w2=self._fixed.hits_w2 + self._fixed.misses_w2)

    @cached_property
    def _shift_error(self) -> Floats:
        """The standard error of the shift. The second term, for rounding to whole rows, keeps it above 0."""
        target, trials = self.metric.target, self._fixed.trials
        return np.sqrt(target * (1 - target) / trials + 1 / (12 * trials**2))

    def _shifted(self, shifts: Floats) -> tuple[Floats, Floats, Floats]:
        """At each shift, the free share, its trials and the recall, which ties can raise above its target."""
        stops, free = self._stops(shifts), self._free
        hits = self._count("tp" if self.metric.rate == "recall" else "fp", stops)
        total = hits + free.misses if self.metric.rate == "precision" else free.total
        recall = quotient(self._count("tp", stops), self.points.last("tp")) - shifts
        return (
            quotient(hits, total).clip(0, 1),
            free.trials * total / free.total,
            recall.clip(self.metric.target, 1),
        )

    def _value(self, share: Floats, recall: Floats) -> Floats:
        if self.metric.rate != "precision":
            return share
        return recall * (1 - share) / (recall * (1 - share) + share)

    @cached_property
    def _design_effect(self) -> Numbers:
        """The design effect of the shift. Clusters lengthen the part of the curve where the point may lie."""
        sample, share = self.sample, self._fixed.value
        if {"cluster", LEFT}.isdisjoint(sample.table.columns):
            return 1.0
        is_fixed = sample.column("true") == (self._fixed_side == "pos")
        influence = (self._selected[self.points.of_rows()] - share[sample.slices]) * is_fixed
        return np.maximum(sample.design.effect(Influence.of_cells(influence), self._fixed.trials)[0], 1.0)

    def _steps(self, multiple: float) -> Floats:
        found: Floats = _NODES * multiple * self._shift_error * np.sqrt(self._design_effect)
        return found

    def _is_near_ties(self) -> Flags:
        """Whether the points within reach of the threshold hold more than two rows each, on average."""
        first, last = self._stops(self._steps(TWO_SHIFTS)[[0, -1]])
        passed = sum(self._count(name, last) - self._count(name, first) for name in SIDES.values())
        found: Flags = passed * self.sample.n_effective > 2 * (last - first) * self.sample.total_weight
        return found

    def _response(self, multiple: float = 1.0) -> tuple[Floats, Floats]:
        """The slope of the value against the shift, and the variance that this line does not explain.

        The shifts are normal, with `multiple` times their standard error.
        """
        steps = self._steps(multiple)
        share, _, recall = self._shifted(steps)
        values = self._value(share, recall)
        changes = values - values[len(_NODES) // 2]
        slope = (_PROBABILITIES * steps * changes).sum(0) / (_PROBABILITIES * steps**2).sum(0)
        variance = (_PROBABILITIES * changes**2).sum(0) - (_PROBABILITIES * changes).sum(0) ** 2
        linear = (multiple * slope) ** 2 * self._fixed.value * (1 - self._fixed.value) / self._fixed.trials
        # Single rows make small steps too, but the variance of the free share includes those.
        of_rows = (_PROBABILITIES * np.abs(changes)).sum(0) * np.abs(self._derivative) / self._free.trials
        return slope, np.nan_to_num(variance - linear * self._design_effect - of_rows).clip(0)

    @cached_property
    def _derivative(self) -> Floats:
        """The derivative of `_value` with respect to the free share."""
        share, recall = self._free.value, self._fixed.value
        is_precision = self.metric.rate == "precision"
        return -recall / (recall * (1 - share) + share) ** 2 if is_precision else np.ones(len(share))

    @cached_property
    def influences(self) -> Floats:
        """The influence of a positive and of a negative row at each point."""
        fixed, free, selected, repeat = self._fixed, self._free, self._selected, self.points.repeat
        of_fixed = (repeat(fixed.value) - selected) * repeat(self._response()[0] / fixed.total)
        share, scale = repeat(free.value), repeat(self._derivative / free.total)
        if self.metric.rate == "precision":
            return np.stack([of_fixed - share * scale, selected * (1 - share) * scale])
        of_free = (selected - share) * scale
        return np.stack([of_free, of_fixed] if self.metric.rate == "recall" else [of_fixed, of_free])

    def _bounds(self, estimate: Estimate, z: Floats) -> Bounds:
        """The extreme values over all pairs of standardised errors on a circle of radius `z`.

        They are read from the sample's own curve, so they also hold where ties make it jump.
        """
        shift_error = self._shift_error * np.sqrt(np.maximum(self._design_effect, estimate.design_effect))
        share, trials, recall = self._shifted(np.sin(_ANGLES) * z * shift_error)
        shares = wilson(share, trials / np.maximum(estimate.design_effect, 1.0), np.cos(_ANGLES) * z)
        ends = np.concatenate([self._value(end, recall) for end in shares])
        return ends.min(0), ends.max(0)

    def with_interval(self, estimate: Estimate) -> Estimate:
        """The estimate with this interval method, and with the variance that jumps at tied scores add."""
        of_ties = np.maximum(self._response()[1], self._response(TWO_SHIFTS)[1] * self._is_near_ties())
        return replace(
            estimate,
            variance=estimate.variance + of_ties / self._design_effect,
            extra_variance=of_ties,
            method=IntervalMethod(str(self.metric.interval), self._bounds, paired_mover="rankings"),
        )
