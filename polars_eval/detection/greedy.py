"""Greedy matching of all images at once.

A matching is one size range and one IoU threshold. Each is a bit of an integer, so all of them run together.
"""

from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from polars_eval.detection.pairs import Pairs
from polars_eval.detection.runs import Flags, Ints, places_in_runs, runs, stable_order

Bits: TypeAlias = NDArray[np.uint64]

BITS = 64


def settle(pairs: Pairs, cell: Ints, level: Ints, bits_of_level: Bits, counted: Bits, crowd: Flags) -> Bits:
    """The matchings in which each pair is matched.

    Pairs come in the order in which detections choose, each detection's favourite first. `cell` is each
    detection's image and class. `level` is how many thresholds each pair reaches, which `bits_of_level` turns
    into matchings. For each truth, `counted` holds the matchings that do not ignore it.
    """
    _, options = runs(pairs.place)
    has_choice = np.repeat(options > 1, options)
    is_disputed = np.zeros(len(crowd), np.bool_)
    is_disputed[pairs.truth[has_choice]] = True
    in_rounds = has_choice | (is_disputed & ~crowd)[pairs.truth]
    won = bits_of_level[level]

    simple = np.flatnonzero(~in_rounds & ~crowd[pairs.truth])
    simple = simple[stable_order(pairs.truth[simple])]
    won[simple] &= ~bits_of_level[_best_before(level[simple], pairs.truth[simple])]

    taken = np.zeros(len(crowd), np.uint64)
    for chosen in _rounds(np.flatnonzero(in_rounds), pairs.place, cell):
        truth = pairs.truth[chosen]
        won[chosen] = _choose(won[chosen] & ~taken[truth], counted[truth], pairs.place[chosen])
        taken[truth] |= won[chosen] * ~crowd[truth]
    return won


def _best_before(level: Ints, truth: Ints) -> Ints:
    """The highest level among the earlier claims to each truth: up to there, the truth is taken."""
    floor = truth * (BITS + 1)
    best = np.roll(np.maximum.accumulate(floor + level), 1)
    best[:1] = 0
    return np.maximum(best - floor, 0)


def _rounds(chosen: Ints, place: Ints, cell: Ints) -> list[Ints]:
    """Round r holds the pairs of every cell's r-th detection. No two of those want the same truth."""
    starts, options = runs(place[chosen])
    turn = np.repeat(places_in_runs(cell[place[chosen[starts]]]), options)
    order = stable_order(turn)
    chosen = chosen[order]
    return [chosen[start:end] for start, end in pairwise([*runs(turn[order])[0], len(chosen)])]


def _choose(free: Bits, counted: Bits, place: Ints) -> Bits:
    """In each matching a detection takes its first free counted truth, or else its first free one."""
    starts, options = runs(place)
    free &= counted | ~np.repeat(np.bitwise_or.reduceat(free & counted, starts), options)
    earlier = np.zeros_like(free)
    earlier[1:] = free[:-1] * (place[1:] == place[:-1])
    step, most = 1, options.max()
    while step < most - 1:
        earlier[step:] |= earlier[:-step] * (place[step:] == place[:-step])
        step *= 2
    return free & ~earlier
