"""Matching detections to truths, once for all slices, size ranges and IoU thresholds."""

from dataclasses import dataclass

import numpy as np

from polars_eval.core.ordering import falling_order
from polars_eval.detection.greedy import BITS, Bits, settle
from polars_eval.detection.pairs import Pairs, find_pairs
from polars_eval.detection.protocols import Protocol
from polars_eval.detection.runs import Flags, Floats, Ints, places_in_runs, runs, stable_order
from polars_eval.detection.scene import Scene, Truths

# Equal boxes can miss an IoU of 1 by rounding. pycocotools allows the same margin.
_NEARLY_ONE = 1 - 1e-10


@dataclass(frozen=True)
class Matches:
    """The pairs that are matched somewhere.

    `won[size, threshold, pair]` says where, and `rank` is the detection's place by score in its image and
    class. `ranked` holds all detections within the limit, by class and then falling score.
    """

    ranked: Ints
    detection: Ints
    rank: Ints
    truth: Ints
    iou: Floats
    won: Flags


def match_boxes(scene: Scene, protocol: Protocol, *, across_classes: bool = False) -> Matches:
    """Let each detection, best score first, take the free truth that it overlaps most."""
    truths, detections = scene.truths, scene.detections
    label = np.zeros_like(detections.label) if across_classes else detections.label
    truth_label = np.zeros_like(truths.label) if across_classes else truths.label

    # Equal scores go by image and then by row.
    by_image = stable_order(detections.image)
    ranked = by_image[falling_order(detections.score[by_image], label[by_image])[0]]
    by_cell = stable_order(detections.image[ranked])
    searched = ranked[by_cell]
    cell = (detections.image * len(scene.classes) + label)[searched]
    rank = places_in_runs(cell)
    if protocol.max_detections and (over := rank >= protocol.max_detections[-1]).any():
        ranked = np.delete(ranked, by_cell[over])
        searched, cell, rank = searched[~over], cell[~over], rank[~over]

    thresholds = np.minimum(protocol.iou_thresholds, _NEARLY_ONE)
    truth_cell = truths.image * len(scene.classes) + truth_label
    pairs = find_pairs(truths, truth_cell, detections, searched, cell, thresholds[0], protocol.voc_matching)
    same_class = truths.label[pairs.truth] == detections.label[searched[pairs.place]]
    # A crowd of people does not excuse a dog that is not there.
    possible = np.flatnonzero(same_class | ~truths.crowd[pairs.truth])
    pairs = _by_preference(pairs.take(possible), same_class[possible], protocol.voc_matching)

    at_once = BITS // len(protocol.sizes)
    batches = [thresholds[start : start + at_once] for start in range(0, len(thresholds), at_once)]
    words = [_settled(pairs, cell[pairs.place], batch, truths, protocol) for batch in batches]
    matched = np.flatnonzero(np.bitwise_or.reduce(words))
    pairs, words = pairs.take(matched), [word[matched] for word in words]
    won = np.empty((len(protocol.sizes), len(thresholds), len(matched)), np.bool_)
    for size, threshold in np.ndindex(won.shape[:2]):
        batch, bit = divmod(threshold, at_once)
        won[size, threshold] = words[batch] & np.uint64(1 << (size * at_once + bit))
    iou = np.where(pairs.iou >= _NEARLY_ONE, 1.0, pairs.iou)
    return Matches(ranked, searched[pairs.place], rank[pairs.place], pairs.truth, iou, won)


def _by_preference(pairs: Pairs, same_class: Flags, voc: bool) -> Pairs:
    """The pairs by detection and falling IoU.

    On equal IoU a truth of the detection's own class comes first; then COCO prefers the later row, and VOC
    the earlier. VOC allows no second choice.
    """
    tie = (pairs.truth if voc else pairs.truth.max(initial=0) - pairs.truth) + (~same_class << 30)
    pairs = pairs.take(stable_order(tie))
    pairs = pairs.take(falling_order(pairs.iou, pairs.place)[0])
    return pairs.take(runs(pairs.place)[0]) if voc else pairs


def _settled(pairs: Pairs, cell: Ints, thresholds: Floats, truths: Truths, protocol: Protocol) -> Bits:
    """`settle` for as many thresholds as fit in an integer, in which each size range has an equal part."""
    width = BITS // len(protocol.sizes)
    shifts = range(0, width * len(protocol.sizes), width)
    levels = range(len(thresholds) + 1)
    bits_of_level = np.array([sum(((1 << n) - 1) << shift for shift in shifts) for n in levels], np.uint64)
    counted = np.zeros(len(truths), np.uint64)
    for shift, sizes in zip(shifts, protocol.sizes.values(), strict=True):
        counted |= truths.counted(*sizes) * np.uint64(((1 << width) - 1) << shift)
    level = np.searchsorted(thresholds, pairs.iou, side="right")
    return settle(pairs, cell, level, bits_of_level, counted, truths.crowd)
