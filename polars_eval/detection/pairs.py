"""Finds the pairs of a detection and a truth that reach a given IoU, without testing every pair."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polars_eval.core.arrays import Flags, Floats
from polars_eval.core.runs import Ints, concat_ranges, prefix_sums, run_bounds
from polars_eval.detection.dataset import Boxes, Truths
from polars_eval.inputs.encoded_masks import mask_iou

_PAIRS_AT_ONCE = 1 << 16
_X_STEPS = 1 << 20


class Pairs(NamedTuple):
    """Overlapping pairs, as indices into the searched detections and into the truths."""

    detection: Ints
    truth: Ints
    iou: Floats

    def take(self, chosen: Ints) -> "Pairs":
        return Pairs(self.detection[chosen], self.truth[chosen], self.iou[chosen])

    def at_least(self, min_iou: float) -> "Pairs":
        return self.take(np.flatnonzero(self.iou >= min_iou))


def _with_extra_pixel(boxes: Boxes) -> Boxes:
    """VOC counts the pixels at both ends of each side."""
    area = (boxes.x2 - boxes.x1 + 1) * (boxes.y2 - boxes.y1 + 1)
    return replace(boxes, x2=boxes.x2 + 1, y2=boxes.y2 + 1, area=area)


def find_pairs(
    truths: Truths, truth_key: Ints, detections: Boxes, searched: Ints, key: Ints, min_iou: float, voc: bool
) -> Pairs:
    """Every pair of a detection and a truth with the same key and an IoU of at least `min_iou`, by truth.

    A key is a number for an image and class. `searched` holds the indices of the detections to test, and
    `key` their keys.
    """
    with_truth = np.flatnonzero(np.isin(key, truth_key))
    if not len(with_truth):
        return Pairs(with_truth, with_truth, np.empty(0))
    is_crowd, are_masks = truths.crowd & (not voc), truths.rle is not None
    true: Boxes = truths
    boxes = detections.take(searched[with_truth])
    if voc and not are_masks:
        true, boxes = _with_extra_pixel(true), _with_extra_pixel(boxes)
    found = []
    for truth, box in _nearby(true, truth_key, boxes, key[with_truth], min_iou, is_crowd | are_masks):
        pairs = Pairs(box, truth, _iou(true, truth, boxes, box, is_crowd[truth])).at_least(min_iou)
        if true.rle is not None and boxes.rle is not None:
            iou = mask_iou(boxes.rle[pairs.detection], true.rle, pairs.truth, is_crowd)
            pairs = pairs._replace(iou=iou).at_least(min_iou)
        found.append(pairs)
    box, truth, iou = map(np.concatenate, zip(*found, strict=True))
    return Pairs(with_truth[box], truth, iou)


def _nearby(
    true: Boxes, truth_key: Ints, boxes: Boxes, key: Ints, min_iou: float, is_unbounded: Flags
) -> Iterator[tuple[Ints, Ints]]:
    """The truths and boxes of one key whose centres are close enough for `min_iou`, a chunk at a time.

    A truth that `is_unbounded`, such as a crowd or a mask, can match a box at any distance.
    """
    x = (boxes.x1 + boxes.x2) / 2
    origin, span = x.min(), np.ptp(x) + 1e-9

    def sort_key(key: Ints, x: Floats) -> Ints:
        column: Floats = np.clip((x - origin) / span, 0, 1) * (_X_STEPS - 1)
        return key * _X_STEPS + column.astype(np.int64)

    def window(low: Floats, high: Floats) -> tuple[Floats, Floats]:
        # At IoU t, two centres are at most (1 - t) / 2t of a side apart. A small margin allows for rounding.
        centre = (low + high) / 2
        radius = (high - low) * ((1 - min_iou) / (2 * min_iou) + 1e-9) + np.abs(centre) * 1e-9
        radius[is_unbounded] = np.inf
        return centre - radius, centre + radius

    keys = sort_key(key, x)
    order = np.argsort(keys)
    keys, y = keys[order], ((boxes.y1 + boxes.y2) / 2)[order]
    (left, right), (top, bottom) = window(true.x1, true.x2), window(true.y1, true.y2)
    first = np.searchsorted(keys, sort_key(truth_key, left))
    count = np.searchsorted(keys, sort_key(truth_key, right), side="right") - first
    for start, end in run_bounds(prefix_sums(count)[:-1] // _PAIRS_AT_ONCE):
        truth = np.repeat(np.arange(start, end), count[start:end])
        box = concat_ranges(first[start:end], count[start:end])
        height = y[box]
        near = np.flatnonzero((height >= top[truth]) & (height <= bottom[truth]))
        yield truth[near], order[box[near]]


def _iou(true: Boxes, truth: Ints, boxes: Boxes, box: Ints, is_crowd: Flags) -> Floats:
    """The IoU of each pair of boxes. For masks, it is an upper bound from their bounding boxes.

    The operations are in pycocotools' order, so that an IoU on a threshold is rounded the same way.
    """
    width = np.minimum(true.x2[truth], boxes.x2[box]) - np.maximum(true.x1[truth], boxes.x1[box])
    height = np.minimum(true.y2[truth], boxes.y2[box]) - np.maximum(true.y1[truth], boxes.y1[box])
    overlap = np.maximum(width, 0) * np.maximum(height, 0)
    if true.rle is not None:
        overlap = np.minimum(overlap, np.minimum(boxes.area[box], true.area[truth]))
    union = np.where(is_crowd, boxes.area[box], boxes.area[box] + true.area[truth] - overlap)
    iou: Floats = np.divide(overlap, union, out=np.zeros(len(box)), where=union > 0)
    return iou
