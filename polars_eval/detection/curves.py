"""Average precision and recall of every class in every slice, from the matched pairs alone."""

from dataclasses import dataclass

import numpy as np

from polars_eval.detection.matching import Matches
from polars_eval.detection.protocols import Protocol
from polars_eval.detection.runs import Flags, Floats, Ints, ranges, runs, stable_order, sums_before
from polars_eval.detection.scene import Scene, Slicing


@dataclass(frozen=True)
class ClassScores:
    """The scores of each group, which is a class that has a box in a slice. They are 0 without support.

    The axes are `support[size, group]`, `precision[size, threshold, group]` and `recall[size, limit, group]`.
    """

    slice: Ints
    label: Ints
    support: Ints
    precision: Floats
    recall: Floats


def class_scores(scene: Scene, matches: Matches, slicing: Slicing, protocol: Protocol) -> ClassScores:
    """Rank the detections of each group, and read its curves at the true positives."""
    truths, detections, ranked = scene.truths, scene.detections, matches.ranked
    n_classes, first_key = max(len(scene.classes), 1), slicing.of_image * len(scene.classes)
    if slicing.count > 1:
        ranked = ranked[stable_order(slicing.of_image[detections.image[ranked]])]
    key = (first_key[detections.image] + detections.label)[ranked]
    truth_key = first_key[truths.image] + truths.label
    groups = np.union1d(key[runs(key)[0]], truth_key)
    truth_group = np.searchsorted(groups, truth_key)

    place_of = np.empty(len(detections), np.int64)
    place_of[ranked] = np.arange(len(ranked))
    order = stable_order(place_of[matches.detection])
    place, truth, rank = place_of[matches.detection[order]], matches.truth[order], matches.rank[order]
    group = truth_group[truth]
    group_start = np.searchsorted(key, groups)[group]

    n_sizes, n_thresholds = matches.won.shape[:2]
    support = np.zeros((n_sizes, len(groups)), np.int64)
    precision = np.zeros((n_sizes, n_thresholds, len(groups)))
    recall = np.zeros((n_sizes, len(protocol.max_detections), len(groups)))
    for size, areas in enumerate(protocol.sizes.values()):
        counted, in_range = truths.counted(*areas), detections.sized(*areas)[ranked]
        support[size] = np.bincount(truth_group[counted], minlength=len(groups))
        steps = _RecallSteps.of(support[size], protocol.recall_points)
        is_hit, is_in_range, seen = counted[truth], in_range[place], sums_before(in_range)
        ahead = seen[place] - seen[group_start]
        won = matches.won[size].take(order, axis=1) & (is_hit | is_in_range)
        for threshold in range(n_thresholds):
            pair = np.flatnonzero(won[threshold])
            # A false positive is a detection in the size range that is not matched.
            false = ahead[pair] - _before_in_run(is_in_range[pair], group[pair])
            hit = np.flatnonzero(is_hit[pair])
            precision[size, threshold] = steps.average_precision(group[pair[hit]], false[hit])
        hits = won.sum(axis=0) * is_hit
        for index, limit in enumerate(protocol.max_detections):
            found = np.bincount(group, hits * (rank < limit), minlength=len(groups))
            recall[size, index] = found / np.maximum(support[size] * n_thresholds, 1)
    return ClassScores(groups // n_classes, groups % n_classes, support, precision, recall)


def _before_in_run(flags: Flags, keys: Ints) -> Ints:
    """How many flags are set earlier in the same run of keys."""
    before = sums_before(flags)
    starts, lengths = runs(keys)
    return before[:-1] - np.repeat(before[starts], lengths)


@dataclass(frozen=True)
class _RecallSteps:
    """`weight[start[group] + k - 1]` is how many of a group's `total` recall points its k-th hit reaches."""

    start: Ints
    weight: Ints
    total: Ints | int

    @classmethod
    def of(cls, support: Ints, recall_points: int | None) -> "_RecallSteps":
        start, nth = sums_before(support), ranges(np.ones_like(support), support)
        if recall_points is None:
            return cls(start, np.ones_like(nth), np.maximum(support, 1))
        # The points are `linspace`'s and not k / 100, so a recall of 7 / 10 falls just short of its point.
        points = np.linspace(0, 1, recall_points)
        reached = np.searchsorted(points, nth / np.repeat(support, support), side="right")
        return cls(start, np.where(nth == 1, reached, np.diff(reached, prepend=0)), recall_points)

    def average_precision(self, group: Ints, false: Ints) -> Floats:
        """From each true positive's group and the number of false positives ahead of it."""
        starts, lengths = runs(group)
        nth = ranges(np.ones_like(starts), lengths)
        # Complex numbers compare by real part first, so this running maximum starts anew in each group.
        curve = np.empty(len(group), np.complex128)
        curve.real, curve.imag = -group, nth / (nth + false)
        envelope = np.maximum.accumulate(curve[::-1])[::-1].imag
        area = np.zeros(len(self.start) - 1)
        area[group[starts]] = np.add.reduceat(envelope * self.weight[self.start[group] + nth - 1], starts)
        return area / self.total
