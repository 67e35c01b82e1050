"""The area under precision-recall curves, many at a time."""

import numpy as np

from polars_eval.core.arrays import Floats, sum_by
from polars_eval.core.runs import Ints, runs


class Curves:
    """The points of some curves, one curve after another. `curve` has the number of each point's curve."""

    def __init__(self, curve: Ints) -> None:
        self._curve, self._offset = curve, 2.0 * curve
        self._starts = runs(curve)[0]

    def cumsum(self, counts: Ints) -> Ints:
        """Overwrite a count for each point with its cumulative sums, which start again in each curve."""
        counts[self._starts[1:]] -= np.add.reduceat(counts, self._starts)[:-1]
        return np.cumsum(counts, out=counts)

    def average_precision(
        self, found: Ints, selected: Ints, support: Ints, recalls: tuple[float, ...] | None
    ) -> tuple[Floats, Floats]:
        """Each curve's AP at evenly spaced `recalls`, and its smooth AP, which uses every recall.

        Down to each point, `selected` detections have `found` so many truths. A point that a later one beats
        in both may be left out. `support` is the number of truths of each curve.
        """
        # Each curve's precision lies below that of the one before, so that the running maximum starts again.
        lowered = found / selected
        lowered -= self._offset
        steps = np.flatnonzero(lowered == np.fmax.accumulate(lowered[::-1])[::-1])
        curve, found = self._curve.take(steps), found.take(steps)
        heights = found / selected.take(steps)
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
