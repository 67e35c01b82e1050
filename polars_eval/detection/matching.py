"""Matching detections to truths, once for all slices, size ranges and IoU thresholds."""

from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from polars_eval.core.arrays import Flags, Floats
from polars_eval.core.ordering import descending_order
from polars_eval.core.plans import in_parallel
from polars_eval.core.runs import Ints, index_in_run, runs
from polars_eval.detection.dataset import Dataset, Truths
from polars_eval.detection.greedy import match_greedily
from polars_eval.detection.pairs import find_pairs
from polars_eval.detection.protocols import EvalProtocol

# Equal boxes can miss an IoU of 1 by rounding. pycocotools allows the same margin.
_NEARLY_ONE = 1 - 1e-10
_DETECTIONS_AT_ONCE = 1 << 16


class Matches(NamedTuple):
    """The pairs of a detection and a truth that match in at least one size range at one IoU threshold.

    Attributes:
        past_limit: The detections that were dropped by `max_detections`. The other arrays go by pair.
        rank: The detection's rank by score within its image and class, from 0.
        is_matched: Whether the pair matches, indexed by size range, IoU threshold and pair.
    """

    past_limit: Ints
    detection: Ints
    rank: Ints
    truth: Ints
    iou: Floats
    is_matched: Flags

    def missed(self, truths: Truths) -> Ints:
        """The indices of the truths that no detection matched, other than crowds."""
        is_missed = ~truths.crowd
        is_missed[self.truth] = False
        return np.flatnonzero(is_missed)


def match_boxes(dataset: Dataset, protocol: EvalProtocol, *, across_classes: bool = False) -> Matches:
    """Match each detection, from the highest score down, to the unmatched truth that it overlaps most.

    Images are independent, so they are matched in parallel, in batches that fit the processor's cache. With
    `across_classes`, a detection can match a truth of any class.
    """
    first_images = np.unique(dataset.detections.image[_DETECTIONS_AT_ONCE::_DETECTIONS_AT_ONCE])
    true, found = (
        starmap(slice, pairwise([0, *np.searchsorted(boxes.image, first_images), len(boxes)]))
        for boxes in (dataset.truths, dataset.detections)
    )
    batches = in_parallel(
        lambda batch: _match_batch(dataset, *batch, protocol, across_classes),
        list(zip(true, found, strict=True)),
    )
    return Matches(*(np.concatenate(parts, axis=-1) for parts in zip(*batches, strict=True)))


def _match_batch(
    dataset: Dataset, of_truths: slice, of_detections: slice, protocol: EvalProtocol, across_classes: bool
) -> Matches:
    """Match the truths and the detections of one batch of images."""
    truths, detections = dataset.truths.take(of_truths), dataset.detections.take(of_detections)
    key, truth_key = detections.image, truths.image
    if not across_classes:
        key = key * len(dataset.classes) + detections.label
        truth_key = truth_key * len(dataset.classes) + truths.label
    found, _ = descending_order(detections.score, key - key.min(initial=np.iinfo(np.int64).max))
    key = key[found]
    rank, past_limit = index_in_run(key), found[:0]
    if protocol.max_detections and (over := rank >= protocol.max_detections[-1]).any():
        past_limit, found, key, rank = found[over], found[~over], key[~over], rank[~over]

    thresholds = np.minimum(protocol.iou_thresholds, _NEARLY_ONE)
    pairs = find_pairs(truths, truth_key, detections, found, key, thresholds[0], protocol.voc_matching)
    # Among equal IoUs, VOC prefers the earlier truth and COCO the later one.
    order = np.arange(len(pairs.truth))[:: 1 if protocol.voc_matching else -1]
    if across_classes:
        # A truth of the detection's own class comes before those, and a crowd absorbs no other class.
        is_own = truths.label[pairs.truth] == detections.label[found[pairs.detection]]
        order = np.append(order[is_own[order]], order[~(is_own | truths.crowd[pairs.truth])[order]])
    order = order[descending_order(pairs.iou[order], pairs.detection[order])[0]]
    pairs = pairs.take(order[runs(pairs.detection[order])[0]] if protocol.voc_matching else order)

    counted = np.array([truths.counted(*areas) for areas in protocol.sizes.values()])
    (detection, truth, iou), is_matched = match_greedily(pairs, key, thresholds, counted, truths.crowd)
    iou[iou >= _NEARLY_ONE] = 1.0
    return Matches(
        past_limit + of_detections.start,
        found[detection] + of_detections.start,
        rank[detection],
        truth + of_truths.start,
        iou,
        is_matched,
    )
