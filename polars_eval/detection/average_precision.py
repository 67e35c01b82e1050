"""The area under precision-recall curves, many at a time."""

import numpy as np

from polars_eval.core.arrays import Floats, sum_by
from polars_eval.core.runs import Ints, runs


class Curves:
    """The points of some curves, one curve after another. `curve` has the number of each point's curve."""

    def __init__(self, curve: Ints) -> None:
        self._curve, self._offset = curve, 2.0 * curve
        self._starts, self._lengths = runs(curve)

    def cumsum(self, counts: Ints) -> Ints:
        """The cumulative sums of a count for each point, which start again in each curve."""
        sums = np.cumsum(counts)
        sums -= np.repeat(sums[self._starts] - counts[self._starts], self._lengths)
        return sums

    def average_precision(
        self, found: Ints, selected: Ints, support: Ints, recalls: tuple[float, ...] | None
    ) -> tuple[Floats, Floats]:
        """Each curve's AP at evenly spaced `recalls`, and its smooth AP, which uses every recall.

        Down to each point, `selected` detections have `found` so many truths. A point that a later one beats
        in both may be left out. `support` is the number of truths of each curve.
        """
        precision = found / selected
        # Each curve lies below the one before, so that the running maximum starts again in each.
        lowered = precision - self._offset
        steps = np.flatnonzero(lowered == np.fmax.accumulate(lowered[::-1])[::-1])
        curve, heights, found = self._curve[steps], precision[steps], found[steps]
        firsts, support = runs(curve)[0], np.maximum(support, 1)

        def area(reached: Ints) -> Floats:
            widths = np.diff(reached, prepend=0)
            widths[firsts] = reached[firsts]
            return sum_by(curve, heights * widths, len(support))

        smooth = area(found) / support
        if recalls is None:
            return smooth, smooth
        recall = found / support[curve]
        nearest = np.rint(recall * (len(recalls) - 1)).astype(np.int64)
        return area(nearest + (np.take(recalls, nearest) <= recall)) / len(recalls), smooth
