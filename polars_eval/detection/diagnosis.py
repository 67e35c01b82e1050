"""Assigns each error its TIDE type (Bolya, Foley, Hays and Hoffman 2020), by the rules of `tidecv`."""

import numpy as np

from polars_eval.core.arrays import Floats, argmax_by
from polars_eval.core.runs import Ints
from polars_eval.detection.dataset import Dataset
from polars_eval.detection.outcomes import FN, FP, IGNORED, NONE, Outcomes
from polars_eval.detection.pairs import find_pairs
from polars_eval.detection.protocols import EvalProtocol

ERRORS = ("classification", "localization", "both", "duplicate", "background", "missed")
CLASSIFICATION, LOCALIZATION, BOTH, DUPLICATE, BACKGROUND, MISSED = range(len(ERRORS))
_BACKGROUND_IOU = 0.1


def diagnose(rows: Outcomes, dataset: Dataset, protocol: EvalProtocol) -> tuple[Ints, Ints]:
    """For each row, its type of error and the truth that it recovers. Either may be `NONE`.

    A detection recovers a missed truth if it would match once its class or its box were corrected. That truth
    is not counted again as a "missed" error.
    """
    threshold, is_missed = protocol.iou_thresholds[0], rows.outcome == FN
    in_crowd = (rows.outcome == IGNORED) & (rows.truth != NONE)
    unmatched = np.flatnonzero((rows.outcome == FP) | in_crowd)
    (own, other), (own_iou, other_iou) = _nearest_truths(dataset, protocol, unmatched)
    error, target, recovers = np.full((3, len(rows.outcome)), NONE)
    error[unmatched] = kind = np.select(
        [own_iou <= threshold, other_iou >= threshold, own_iou >= threshold, other_iou > _BACKGROUND_IOU],
        [LOCALIZATION, CLASSIFICATION, DUPLICATE, BOTH],
        BACKGROUND,
    )
    target[unmatched] = np.select([kind == LOCALIZATION, kind == CLASSIFICATION], [own, other], NONE)

    candidates = np.flatnonzero(np.isin(target, rows.truth[is_missed]))
    best = argmax_by(target[candidates], rows.score[candidates], len(dataset.truths))
    recovering = candidates[best[best != NONE]]
    recovers[recovering] = target[recovering]
    error[is_missed] = np.where(best[rows.truth[is_missed]] == NONE, MISSED, NONE)
    # A detection in a crowd costs nothing, so it is an error only if it recovers a missed truth.
    error[in_crowd & (recovers == NONE)] = NONE
    return error, recovers


def _nearest_truths(dataset: Dataset, protocol: EvalProtocol, found: Ints) -> tuple[Ints, Floats]:
    """The first truth that each detection overlaps most, and its IoU or NaN.

    Both have a row for the truths of the detection's own class, and one for those of the other classes.
    """
    true, detections = np.flatnonzero(~dataset.truths.crowd), dataset.detections
    truths, min_iou = dataset.truths.take(true), min(_BACKGROUND_IOU, protocol.iou_thresholds[0])
    pairs = find_pairs(
        truths, truths.image, detections, found, detections.image[found], min_iou, protocol.voc_matching
    )
    is_other = truths.label[pairs.truth] != detections.label[found][pairs.detection]
    group = is_other * len(found) + pairs.detection
    # The index -1, of a group without pairs, takes the value that is appended.
    best = argmax_by(group, pairs.iou, 2 * len(found)).reshape(2, -1)
    return np.append(true[pairs.truth], NONE)[best], np.append(pairs.iou, np.nan)[best]
