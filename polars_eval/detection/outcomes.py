"""The outcome of each detection and truth at one IoU threshold: true or false positive, missed or ignored."""

from typing import NamedTuple

import numpy as np

from polars_eval.core.arrays import Floats
from polars_eval.core.runs import Ints
from polars_eval.detection.dataset import Dataset
from polars_eval.detection.matching import match_boxes
from polars_eval.detection.protocols import EvalProtocol

OUTCOMES = ("tp", "fp", "fn", "ignored")
TP, FP, FN, IGNORED = range(len(OUTCOMES))
# The index of something that is absent, such as the truth of a false positive.
NONE = -1


class Outcomes(NamedTuple):
    """A row for each detection, in their order, and then for each missed truth. An absent number is NaN.

    `truth` is the index of the truth that was matched or missed.
    """

    image: Ints
    label: Ints
    outcome: Ints
    score: Floats
    iou: Floats
    truth: Ints


def outcomes(dataset: Dataset, protocol: EvalProtocol, *, across_classes: bool = False) -> Outcomes:
    truths, detections = dataset.truths, dataset.detections
    matches = match_boxes(dataset, protocol, across_classes=across_classes)
    missed = matches.missed(truths)
    rows = Outcomes(
        image=np.append(detections.image, truths.image[missed]),
        label=np.append(detections.label, truths.label[missed]),
        outcome=np.repeat([FP, FN], [len(detections), len(missed)]),
        score=np.append(detections.score, np.full(len(missed), np.nan)),
        iou=np.full(len(detections) + len(missed), np.nan),
        truth=np.append(np.full(len(detections), NONE), missed),
    )
    rows.outcome[matches.past_limit] = IGNORED
    rows.outcome[matches.detection] = np.where(truths.crowd[matches.truth], IGNORED, TP)
    rows.iou[matches.detection], rows.truth[matches.detection] = matches.iou, matches.truth
    return rows
