"""Greedy matching of detections to truths, vectorised over all images.

The matching must be done for each combination of a size range and an IoU threshold. Each combination is one
bit of a 64-bit integer, so bitwise operations do all of them at once.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from polars_eval.core.arrays import Flags, Floats
from polars_eval.core.runs import Ints, index_in_run, run_bounds, runs, stable_argsort
from polars_eval.detection.pairs import Pairs

Bits: TypeAlias = NDArray[np.uint64]

_BITS = 64


def match_greedily(
    pairs: Pairs, key: Ints, thresholds: Floats, counted: Flags, crowd: Flags
) -> tuple[Pairs, Flags]:
    """The pairs that are ever matched, and whether they are, indexed by size range, IoU threshold and pair.

    Args:
        pairs: The candidates, sorted by key and descending score, and then by each detection's preference.
        key: The number of each detection's image and class.
        thresholds: The IoU thresholds, in ascending order.
        counted: For each size range, the truths that it does not ignore.
        crowd: Whether each truth is a crowd, which any number of detections can match.
    """
    layouts, words, at_once = [], [], _BITS // len(counted)
    for part in np.split(thresholds, range(at_once, len(thresholds), at_once)):
        bits = (1 << np.arange(len(counted) * len(part), dtype=np.uint64)).reshape(len(counted), -1)
        level = (pairs.iou >= part[:, None]).sum(axis=0, dtype=np.uint8)
        reached = np.insert(bits.sum(axis=0).cumsum(), 0, 0)[level]
        layouts.append(bits)
        words.append(_matched_bits(pairs, key, reached, bits.sum(axis=1) @ counted, crowd))
    kept = np.flatnonzero(np.any(words, axis=0))
    parts = [(word[kept] & bits[..., None]) != 0 for bits, word in zip(layouts, words, strict=True)]
    return pairs.take(kept), np.concatenate(parts, axis=1)


def _matched_bits(pairs: Pairs, key: Ints, matched: Bits, counted: Bits, crowd: Flags) -> Bits:
    """`matched` has the combinations whose threshold each pair reaches. Clear those in which it loses."""
    _, n_candidates = runs(pairs.detection)
    has_choice = np.repeat(n_candidates > 1, n_candidates)
    is_contested = np.zeros(len(crowd), np.bool_)
    is_contested[pairs.truth[has_choice]] = True
    in_rounds = has_choice | (is_contested & ~crowd)[pairs.truth]

    # Where no detection has a choice, the first to reach a threshold gets the truth, so no loop is needed.
    simple = np.flatnonzero(~in_rounds & ~crowd[pairs.truth])
    simple = simple[stable_argsort(pairs.truth[simple])]
    matched[simple] = _first_in_run(matched[simple], pairs.truth[simple])

    taken = np.zeros(len(crowd), np.uint64)
    for chosen in _rounds(np.flatnonzero(in_rounds), pairs.detection, key):
        truth = pairs.truth[chosen]
        matched[chosen] = _choose(matched[chosen] & ~taken[truth], counted[truth], pairs.detection[chosen])
        taken[truth] |= matched[chosen] * ~crowd[truth]
    return matched


def _rounds(chosen: Ints, detection: Ints, key: Ints) -> list[Ints]:
    """Split the `chosen` pairs into rounds, where round r has those of the r-th detection of every key.

    The detections of one round have different keys, so they never compete for a truth.
    """
    starts, n_candidates = runs(detection[chosen])
    turn = np.repeat(index_in_run(key[detection[chosen[starts]]]), n_candidates)
    order = stable_argsort(turn)
    chosen = chosen[order]
    return [chosen[start:end] for start, end in run_bounds(turn[order])]


def _choose(free: Bits, counted: Bits, detection: Ints) -> Bits:
    """In each combination, keep a detection's first free truth. Counted truths come before ignored ones."""
    starts, n_candidates = runs(detection)
    free &= counted | ~np.repeat(np.bitwise_or.reduceat(free & counted, starts), n_candidates)
    return _first_in_run(free, detection)


def _first_in_run(bits: Bits, keys: Ints) -> Bits:
    """Keep each bit only in the first entry that has it, in each run of equal keys."""
    earlier, step = np.zeros_like(bits), 1
    earlier[1:] = bits[:-1] * (keys[1:] == keys[:-1])
    while (is_same := keys[step:] == keys[:-step]).any():
        earlier[step:] |= earlier[:-step] * is_same
        step *= 2
    return bits & ~earlier
