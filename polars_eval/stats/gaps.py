"""Differences and ratios of independent estimates, from their own intervals (MOVER).

With Wilson limits the difference is Newcombe's interval. The p-value comes from the same limits, so the two
cannot disagree.
"""

from dataclasses import dataclass, fields
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from polars_eval.stats.intervals import Bounds, Floats, Numbers, upper_tail, wilson

Kind: TypeAlias = Literal["difference", "ratio"]
Indices: TypeAlias = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Estimates:
    """Values with intervals at the critical value `z`, and what is needed to redraw them at another.

    Arms grow as Wilson's do where `is_share`, in the logarithm where `is_scale`, and evenly elsewhere.
    They stop at `floor` and `ceiling`.
    """

    value: Floats
    low: Floats
    high: Floats
    z: Floats
    is_share: NDArray[np.bool_]
    is_scale: NDArray[np.bool_]
    floor: Floats
    ceiling: Floats

    @classmethod
    def plain(cls, value: Floats, limits: Bounds, z: Floats) -> "Estimates":
        """Estimates whose arms grow evenly and without end."""
        never, endless = np.zeros(len(value), np.bool_), np.full(len(value), np.inf)
        return cls(value, *limits, np.broadcast_to(z, value.shape), never, never, -endless, endless)

    def __getitem__(self, index: Indices) -> "Estimates":
        return Estimates(*(getattr(self, field.name)[index] for field in fields(self)))

    @np.errstate(all="ignore")
    def limit(self, side: int, z: Numbers) -> Floats:
        """The lower (0) or upper (1) limit at another critical value."""
        value, stretch, limit = self.value, z / self.z, (self.low, self.high)[side]
        arm = limit - value
        size = self.z**2 * limit * (1 - limit) / arm**2
        moved = np.where(self.is_share & (size > 0), wilson(value, size, z)[side], value + arm * stretch)
        if self.is_scale.any():
            by_factor = value * (limit / value) ** stretch
            moved = np.where(self.is_scale & (limit > 0) & (value > 0), by_factor, moved)
        return np.clip(np.where(stretch == 1, limit, moved), self.floor, self.ceiling)

    def at(self, z: Numbers) -> Bounds:
        return self.limit(0, z), self.limit(1, z)

    def where(self, keep: NDArray[np.bool_], other: "Estimates") -> "Estimates":
        pairs = ((getattr(self, field.name), getattr(other, field.name)) for field in fields(self))
        return Estimates(*(np.where(keep, own, others) for own, others in pairs))


def gap(first: Floats, second: Floats, kind: Kind) -> Floats:
    """A ratio has a meaning only over a positive number."""
    return first - second if kind == "difference" else first / np.where(second > 0, second, np.nan)


@np.errstate(all="ignore")
def gap_interval(first: Estimates, second: Estimates, z: Numbers, kind: Kind) -> Bounds:
    a, b = first.value, second.value
    (a_low, a_high), (b_low, b_high) = first.at(z), second.at(z)
    if kind == "difference":
        return a - b - np.hypot(a - a_low, b_high - b), a - b + np.hypot(a_high - a, b - b_low)
    # A ratio of negative values mirrors that of their sizes.
    size, size_low, size_high = np.abs(a), np.where(a < 0, -a_high, a_low), np.where(a < 0, -a_low, a_high)
    toward_zero = np.where(
        size_low < 0,
        -_outer_ratio(-size, size - size_low, b, b - b_low),
        _inner_ratio(size, size - size_low, b, b_high - b),
    )
    away = _outer_ratio(size, size_high - size, b, b - b_low)
    return np.where(a < 0, -away, toward_zero), np.where(a < 0, -toward_zero, away)


def _discriminant(a: Floats, a_arm: Floats, b: Floats, b_arm: Floats) -> Floats:
    return np.sqrt(np.maximum((a * b_arm) ** 2 + (b * a_arm) ** 2 - (a_arm * b_arm) ** 2, 0.0))


def _outer_ratio(a: Floats, a_arm: Floats, b: Floats, b_arm: Floats) -> Floats:
    """The larger r at which the interval of a - r b touches 0. There is none if b could be 0."""
    root = (a * b + _discriminant(a, a_arm, b, b_arm)) / (b**2 - b_arm**2)
    return np.where((b_arm >= b) | np.isinf(a_arm), np.inf, root)


def _inner_ratio(a: Floats, a_arm: Floats, b: Floats, b_arm: Floats) -> Floats:
    """The smaller such r, written so that it holds whichever of b and its arm is larger."""
    root = (a**2 - a_arm**2) / (a * b + _discriminant(a, a_arm, b, b_arm))
    return np.where((a_arm >= a) | np.isinf(b_arm), 0.0, root)


def gap_p_value(first: Estimates, second: Estimates) -> Floats:
    """The two-sided level at which the interval of the difference touches 0, and that of the ratio 1."""
    is_higher = first.value >= second.value
    higher, lower = first.where(is_higher, second), second.where(is_higher, first)
    distance = higher.value - lower.value
    inside, outside = np.zeros(len(distance)), np.full(len(distance), 38.0)
    for _ in range(44):
        z = (inside + outside) / 2
        arms = (higher.value - higher.limit(0, z)) ** 2 + (lower.limit(1, z) - lower.value) ** 2
        excludes_zero = arms < distance**2
        inside, outside = np.where(excludes_zero, z, inside), np.where(excludes_zero, outside, z)
    return np.where(np.isnan(arms), np.nan, 2 * upper_tail(inside))


def pair_count(size: Floats) -> Floats:
    """The comparisons among `size` slices that a search for the highest or the widest gap looks at."""
    return np.maximum(size * (size - 1) / 2, 1.0)
