"""The cheapest choice of one point on each of several curves whose rates lie within a gap of each other.

Such points lie in a window from t to t + gap in each rate. The search is a branch and bound over t. For a box
of values of t, each curve takes its cheapest point in any of their windows, which no single window can beat.
Boxes that cannot beat the best choice so far are dropped, and the others are halved.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from polars_eval.core import limits
from polars_eval.core.arrays import Floats, Indices
from polars_eval.inference.tolerances import RUNNING_SUM_ROUNDING
from polars_eval.tables.blocks import in_blocks

# More than the end of any window, which is a rate plus a gap.
_APART = 4.0


class Curves:
    """The points of some curves, one curve after another. Along a curve, no rate falls.

    Attributes:
        rates: Each point's rates, by rate and point.
        costs: Each point's cost.
    """

    def __init__(self, rates: Floats, costs: Floats, lengths: Sequence[int]) -> None:
        # The last point stands for none. It costs more than any other.
        self.rates, self.costs = np.pad(rates, [(0, 0), (0, 1)]), np.append(costs, np.inf)
        # Each curve's rates are shifted past those of the one before, so that one search serves all curves.
        self._shifts = _APART * np.arange(len(lengths))
        self._shifted = rates + np.repeat(self._shifts, lengths)
        # Level k of the tree holds the first cheapest point of each run of 2^k points.
        levels = [np.arange(len(costs))]
        while len(levels[-1]) > 1:
            first, second = levels[-1][:-1:2], levels[-1][1::2]
            levels.append(np.where(costs[second] < costs[first], second, first))
        self._tree = np.concatenate([*levels, [len(costs)]])
        self._level_starts = np.cumsum([0, *map(len, levels)])

    def cheapest(self, lowest: Floats, highest: Floats) -> Indices:
        """By window and curve, the first cheapest point within it. Its ends are by window and rate."""
        # A search is several times faster if its values are in order.
        order = np.argsort(lowest[:, 0])

        def positions(ends: Floats, side: Literal["left", "right"]) -> list[Indices]:
            return [
                np.searchsorted(rate, np.add.outer(self._shifts, end).ravel(), side)
                for rate, end in zip(self._shifted, ends[order].T, strict=True)
            ]

        start, stop = np.max(positions(lowest, "left"), 0), np.min(positions(highest, "right"), 0)

        def of_block(block: slice) -> list[Indices]:
            levels = np.arange(int((stop[block] - start[block]).max(initial=1)).bit_length())[:, None]
            # The first and the last run of each level that lie within a window together cover it.
            first, last = ((start[block] - 1) >> levels) + 1, (stop[block] >> levels) - 1
            nodes = np.array([first, last]) + self._level_starts[levels]
            points = self._tree[np.where(first <= last, nodes, -1)]
            costs = self.costs[points]
            return [np.where(costs == costs.min((0, 1)), points, self._tree[-1]).min((0, 1))]

        found = np.empty((len(order), len(self._shifts)), np.int64)
        found[order] = in_blocks(of_block, len(start)).reshape(-1, len(order)).T
        return found

    def within(self, max_gap: float) -> Indices | None:
        """The cheapest point of each curve such that no rate differs by more than `max_gap`, if any exist."""
        reach, best, least, steps = max_gap + RUNNING_SUM_ROUNDING, None, np.inf, 0
        low, high = np.zeros((1, len(self.rates))), np.ones((1, len(self.rates)))
        while len(low):
            steps += len(low) * len(self._shifts)
            limits.PARITY_STEPS.refuse_past(
                steps,
                f"the search for thresholds has taken {steps:,} steps",
                "pass a grid of `thresholds` to `threshold_table`",
                "slice by fewer keys",
            )
            # The window in the middle of a box soon gives a choice to beat.
            middle = (low + high) / 2
            points = self.cheapest(np.vstack([low, middle]), np.vstack([high, middle]) + reach)
            costs, spreads = self.costs[points].sum(1), np.ptp(self.rates[:, points], axis=2).T
            is_too_wide = spreads > reach + RUNNING_SUM_ROUNDING
            allowed = np.where(is_too_wide.any(1), np.inf, costs)
            if allowed.min() < least:
                best, least = points[allowed.argmin()], allowed.min()
            kept = np.flatnonzero(costs[: len(low)] < least)
            low, high, middle = low[kept], high[kept], middle[kept]
            is_halved = np.arange(len(self.rates)) == ((high - low) * is_too_wide[kept]).argmax(1)[:, None]
            low = np.vstack([low, np.where(is_halved, middle, low)])
            high = np.vstack([np.where(is_halved, middle, high), high])
        return best
