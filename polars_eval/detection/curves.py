"""Average precision and recall of every class in every slice, from the matched pairs alone.

They follow from counts that add up over images. So the counts without one block of the jackknife are those of
all images, less those of the block.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_eval.core.arrays import Flags, Floats
from polars_eval.core.ordering import descending_order
from polars_eval.core.runs import Ints, prefix_sums, runs, stable_argsort
from polars_eval.detection.average_precision import Curves
from polars_eval.detection.dataset import Dataset, Detections, SliceNumbers
from polars_eval.detection.matching import Matches
from polars_eval.detection.protocols import EvalProtocol

Blocks = NDArray[np.int8]


def ranking(detections: Detections, matches: Matches) -> Ints:
    """The detections within the limit, sorted by class and descending score, then by image and row."""
    order, _ = descending_order(detections.score, detections.label)
    return (
        order[np.isin(order, matches.past_limit, invert=True, kind="table")]
        if len(matches.past_limit)
        else order
    )


class ClassGroups:
    """One model's ranked detections and matched pairs, sorted by group. A group is one class in one slice.

    A group's key is `(slice * n_object_slices + object_slice) * n_classes + class`. With `by_object`,
    `ranked` is None and only recall can be computed, because a false detection belongs to no object.

    Attributes:
        keys: The sorted keys of the groups that have a truth or a detection.
        order: The order that sorts the matched pairs by group and rank.
        position: For each pair in that order, the index of its detection in `ranked`.
        start: For each group, the index of its first detection in `ranked`.
        of_truth: The group of each truth, as an index into `keys`.
        of_pair: The same for each pair.
    """

    def __init__(
        self, dataset: Dataset, matches: Matches, ranked: Ints | None, slicing: SliceNumbers
    ) -> None:
        truths, detections, n_classes = dataset.truths, dataset.detections, len(dataset.classes)
        first_key = slicing.slice_of * dataset.n_object_slices * n_classes
        truth_key = first_key[truths.image] + truths.label
        if dataset.objects is not None:
            truth_key += dataset.objects.slice_of * n_classes
        if ranked is None:
            self.keys, self.order = np.unique(truth_key), np.arange(len(matches.truth))
        else:
            if slicing.count > 1:
                ranked = ranked[stable_argsort(slicing.slice_of[detections.image[ranked]])]
            key = (first_key[detections.image] + detections.label)[ranked]
            self.keys = np.union1d(key[runs(key)[0]], truth_key)
            position_of = np.empty(len(detections), np.int64)
            position_of[ranked] = np.arange(len(ranked))
            self.order = stable_argsort(position_of[matches.detection])
            self.position = position_of[matches.detection[self.order]]
            self.start = np.searchsorted(key, self.keys)
        self.dataset, self.matches, self.ranked = dataset, matches, ranked
        self.truth, self.rank = matches.truth[self.order], matches.rank[self.order]
        self.of_truth = np.searchsorted(self.keys, truth_key)
        self.of_pair = self.of_truth[self.truth]


class ByGroup(NamedTuple):
    """One metric in each group. It is 0 in a group without support.

    `smooth` is the metric with precision taken at every recall, instead of at the protocol's recall points.
    """

    value: Floats
    smooth: Floats
    support: Ints


def _in_block(blocks: Blocks, block: int | None) -> Ints | slice:
    return slice(None) if block is None else np.flatnonzero(blocks == block)


class _Corners:
    """The corners of the precision-recall curves, with a curve for each IoU threshold and group.

    Precision never falls within a run of matches, so only the end of each run is a point of the curve.
    `is_matched` is indexed by threshold and pair, `is_hit` by pair, and `in_range` by ranked detection.
    """

    def __init__(self, groups: ClassGroups, is_matched: Flags, is_hit: Flags, in_range: Flags) -> None:
        self.pairs = np.flatnonzero(is_hit | in_range[groups.position])
        self.position, self.group = groups.position[self.pairs], groups.of_pair[self.pairs]
        self.start, self.is_matched = groups.start, is_matched.take(self.pairs, axis=1)
        self.is_hit, self.is_in_range = is_hit[self.pairs], in_range[self.position]
        # All IoU thresholds share the same arrays, because only long NumPy calls run well in parallel.
        is_corner = self.is_matched.copy()
        is_corner[:, :-1] &= (
            ~self.is_matched[:, 1:] | (np.diff(self.position) > 1) | (np.diff(self.group) > 0)
        )
        self.next_corner = prefix_sums(is_corner.ravel())[:-1].reshape(is_corner.shape)
        corners = np.flatnonzero(is_corner)
        threshold = corners // len(self.pairs)
        self.last_pair = corners - threshold * len(self.pairs)
        self.curves = Curves(threshold * len(groups.keys) + self.group[self.last_pair])

    def counts(self, pairs: Ints | slice, positions: Ints) -> list[Ints]:
        """Down to each corner, the truths found and the detections selected, among some of the images.

        Those have these of the `pairs`, and their detections in the size range have these `positions`.
        """
        corner, is_matched = self.next_corner[:, pairs], self.is_matched[:, pairs]
        hits, matched = (
            np.bincount(corner[is_matched & flags[pairs]], minlength=len(self.last_pair))
            for flags in (self.is_hit, self.is_in_range)
        )
        above = np.searchsorted(positions, self.position, "right")
        above -= np.searchsorted(positions, self.start)[self.group]
        # A detection is selected if it is a hit, or is in the size range and not matched.
        selected = self.curves.cumsum(np.subtract(hits, matched, out=matched))
        selected += above.take(self.last_pair)
        return [self.curves.cumsum(hits), selected]


class SizeRange:
    """The metrics of all groups in one size range. `blocks` has the jackknife block of each image."""

    def __init__(self, groups: ClassGroups, protocol: EvalProtocol, size: int, blocks: Blocks) -> None:
        truths, detections = groups.dataset.truths, groups.dataset.detections
        self.groups, self.protocol = groups, protocol
        self.suffix, areas = list(protocol.sizes.items())[size]
        self.is_counted, self.truth_blocks = truths.counted(*areas), blocks[truths.image]
        is_hit, self.pair_blocks = self.is_counted[groups.truth], self.truth_blocks[groups.truth]
        is_matched = groups.matches.is_matched[size].take(groups.order, axis=1)
        self.hits = is_matched.sum(axis=0) * is_hit
        self.limits: dict[str, float] = {
            f"AR{self.suffix or limit}": limit for limit in protocol.max_detections
        }
        if groups.ranked is None:
            # VOC defines no recall metric, but `by_object` needs one, because it cannot give AP.
            self.limits = self.limits or {"AR": math.inf}
        else:
            in_range = detections.in_size_range(*areas)[groups.ranked]
            self.corners, self.positions = (
                _Corners(groups, is_matched, is_hit, in_range),
                np.flatnonzero(in_range),
            )
            self.corner_blocks = self.pair_blocks[self.corners.pairs]
            self.position_blocks = blocks[detections.image][groups.ranked[self.positions]]
        self.totals = self._counts(None)

    def _counts(self, block: int | None) -> list[NDArray[Any]]:
        """The support, the hits within each limit and the corners' counts, of one block or of all images."""
        groups, count = self.groups, len(self.groups.keys)
        truths, pairs = _in_block(self.truth_blocks, block), _in_block(self.pair_blocks, block)
        support = np.bincount(groups.of_truth[truths][self.is_counted[truths]], minlength=count)
        hits = [
            np.bincount(groups.of_pair[pairs], self.hits[pairs] * (groups.rank[pairs] < limit), count)
            for limit in self.limits.values()
        ]
        if groups.ranked is None:
            return [support, np.array(hits)]
        positions = self.positions[_in_block(self.position_blocks, block)]
        return [
            support,
            np.array(hits),
            *self.corners.counts(_in_block(self.corner_blocks, block), positions),
        ]

    def metrics(self, *, without: int | None) -> Iterator[tuple[str, ByGroup]]:
        """The name and the values of each metric, computed `without` the images of one jackknife block."""
        counts = self.totals if without is None else map(np.subtract, self.totals, self._counts(without))
        support, hits, *of_corners = counts
        thresholds = self.protocol.iou_thresholds
        if of_corners:
            found, selected = of_corners
            areas = self.corners.curves.average_precision(
                found, selected, np.tile(support, len(thresholds)), self.protocol.recall_points
            )
            precision, smooth = np.reshape(areas, (2, len(thresholds), len(support)))
            yield f"AP{self.suffix}", ByGroup(precision.mean(axis=0), smooth.mean(axis=0), support)
            for percent in () if self.suffix else (50, 75):
                at = [i for i, iou in enumerate(thresholds) if math.isclose(iou, percent / 100)]
                if at:
                    yield f"AP{percent}", ByGroup(precision[at[0]], smooth[at[0]], support)
                elif not self.protocol.voc_matching:
                    yield f"AP{percent}", ByGroup(*np.zeros((3, len(support))))
        for name, recall in zip(self.limits, hits, strict=True):
            recall = recall / np.maximum(support * len(thresholds), 1)
            yield name, ByGroup(recall, recall, support)
