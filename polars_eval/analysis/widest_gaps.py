"""The kernel of `fairness`: the widest gaps among the estimates of each group of slices."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias, get_args

import numpy as np
import polars as pl

from polars_eval.analysis.gap_missing import MISSING_SHARE, missing_counts, missing_share, with_unknown
from polars_eval.core.arrays import Flags, Floats, Indices, argmax_by, extreme_by, quotient, sum_by
from polars_eval.core.groups import GroupChunk, GroupResults
from polars_eval.inference.extreme_gaps import pair_count, widest_bounds
from polars_eval.inference.gaps import Kind, differs_from_rest, gap
from polars_eval.inference.intervals import critical_value
from polars_eval.results.columns import COMPARISONS, LEADING
from polars_eval.results.estimate_table import SLICE_NAME
from polars_eval.results.intervals import has_note, intervals_for_gaps, numbers
from polars_eval.results.notes import PASSED_ON, Note

# The metrics that each criterion compares. It is the widest of their gaps.
Criteria: TypeAlias = Mapping[str, Sequence[str]]

UNKNOWN = " unknown"
COLUMNS = LEADING | {
    **dict.fromkeys(("low_slice", "high_slice"), pl.String()),
    **dict.fromkeys(("n", "n_missing", "n_unknown", "support"), pl.Int64()),
    "confidence": pl.Float64(),
    "note": pl.String(),
    MISSING_SHARE: pl.Float64(),
    COMPARISONS: pl.Int64(),
}
_MOST_NAMES_IN_NOTE = 5


class _Gaps:
    """Several gaps at once. Each row is a slice's estimate, and `gap` numbers the gap that it is part of."""

    def __init__(self, rows: pl.DataFrame, gap: Indices, size: int, min_size: int) -> None:
        self.rows, self.gap, self.size, self.min_size = rows, gap, size, min_size
        self.slices = own = intervals_for_gaps(rows)
        self.n, self.support = numbers(rows, "n"), numbers(rows, "support")
        self.is_known, self.is_small = ~rows[UNKNOWN].to_numpy(), self.n < min_size
        self.has_value, self.has_interval = (self.is_known & ~np.isnan(x) for x in (own.value, own.low))
        self.is_too_small = self._too_small()
        self.is_compared = self.has_value & ~self.is_too_small

    def total(self, values: Flags | Floats) -> Floats:
        return sum_by(self.gap, values, self.size)

    def _too_small(self) -> Flags:
        """A small slice is compared if it clearly differs from the rest. If it has no partner, all are."""
        small, differs = self.is_known & self.is_small, np.zeros(len(self.gap), np.bool_)
        if small.any():
            own = np.flatnonzero(self.has_interval)
            differs[own] = differs_from_rest(self.slices[own], self.gap[own], self.support[own], small[own])
        is_alone = (self.total(differs) == 1) & (self.total(self.has_value & ~small) == 0)
        too_small: Flags = small & ~differs & ~(is_alone[self.gap] & self.has_interval)
        return too_small

    def _highest(self, values: Floats) -> Indices:
        """The compared row of each gap with the highest of the `values`, or -1."""
        return argmax_by(self.gap, np.where(self.is_compared, values, np.nan), self.size)

    def _highest_but(self, values: Floats, rows: Indices) -> Indices:
        return self._highest(np.where(rows[self.gap] == np.arange(len(values)), np.nan, values))

    def extremes(self) -> tuple[Indices, Indices]:
        """The rows of each gap's lowest and highest slice, or -1 unless it has two slices."""
        lowest = self._highest(-self.slices.value)
        highest = self._highest_but(self.slices.value, lowest)
        return np.where(highest < 0, -1, lowest), highest

    def sizes(self) -> dict[str, Floats]:
        """The result's columns that count rows."""
        # The second largest support: two large slices can establish a gap, however small the others are.
        second = self._highest_but(self.support, self._highest(self.support))
        support = np.where(second < 0, self.total(self.support * self.is_compared), _at(self.support, second))
        missing, counts = numbers(self.rows, "n_missing"), missing_counts(self.rows)
        unknown = self.total((self.n + missing) * ~self.is_known)
        lost = missing_share(counts[:, self.is_known], self.gap[self.is_known], self.size)
        return {
            "n": self.total(self.n * self.is_compared),
            "n_missing": self.total(missing * self.is_known),
            "n_unknown": unknown,
            "support": support,
            MISSING_SHARE: with_unknown(lost, quotient(unknown, self.total(self.n + missing))),
        }

    def pairs(self) -> Floats:
        """The number of pairs of slices from which each gap was picked."""
        # A small slice is compared because it is extreme, so the correction counts all that could have been.
        were_picked = self.total(self.is_compared & self.is_small) > 0
        return pair_count(self.total(self.has_interval & (self.is_compared | were_picked[self.gap])))

    def bounds(self, confidence: float, comparisons: Floats) -> Floats:
        """The bounds by kind, side and gap. Those that show a gap are corrected for its `comparisons`."""
        own = np.flatnonzero(self.is_compared & self.has_interval)
        slices, gap = self.slices[own], self.gap[own]
        corrected = critical_value(1 - (1 - confidence) / comparisons)[gap]
        plain = np.full(len(own), critical_value(confidence))
        low, ratio_high = widest_bounds(slices.cautious(gap, self.support[own]), gap, self.size, corrected, 0)
        high, ratio_low = widest_bounds(slices, gap, self.size, plain, 1)
        # A slice without an interval could lie anywhere, so the others can show a gap but not rule one out.
        is_open = (self.total(self.is_compared & ~self.has_interval) > 0) & ~np.isnan(low)
        floor, ceiling = (
            extreme_by(gap, np.asarray(end), self.size, np.fmax) for end in (slices.floor, slices.ceiling)
        )
        high = np.where(is_open, ceiling - floor, np.minimum(high, ceiling - floor))
        ratio_low = np.where(is_open, np.where(floor < 0, -np.inf, 0.0), ratio_low)
        return np.array([[np.maximum(low, 0), high], [ratio_low, np.minimum(ratio_high, 1)]])

    def notes(self, *, with_intervals: bool) -> Iterator[tuple[int, str]]:
        """Gaps, each with a note on the slices that it left out or that weaken it."""
        for found, note in (
            (self.is_too_small, Note.SMALL_SLICES),
            (self.is_known & ~self.is_small & ~self.has_value, Note.UNDEFINED_SLICES),
            (self.is_compared & ~self.has_interval & with_intervals, Note.SLICES_WITHOUT_INTERVAL),
            (self.is_compared & self.is_small, Note.SMALL_SLICES_COMPARED),
        ):
            if not found.any():
                continue
            named = self.rows.select("metric", SLICE_NAME, gap=pl.Series(self.gap)).filter(found)
            for index, metric, names in named.group_by("gap", "metric", maintain_order=True).all().rows():
                more = len(names) - _MOST_NAMES_IN_NOTE
                text = "; ".join(names[:_MOST_NAMES_IN_NOTE]) + (f" and {more} more" if more > 0 else "")
                yield index, note.text(self.min_size if note is Note.SMALL_SLICES else metric, text)
        if self.rows["note"].count():
            for note in PASSED_ON:
                for index in np.flatnonzero(self.total(has_note(self.rows, note))).tolist():
                    yield index, note.text()


def _at(values: Floats, rows: Indices) -> Floats:
    """The values of these rows, and NaN for the row -1."""
    return np.append(values, np.nan)[rows]


def _cause(lowest: float, value: float) -> list[str]:
    """Why a gap is undefined, if it is."""
    if not np.isnan(value):
        return []
    note = Note.ONE_SLICE if np.isnan(lowest) else Note.NEGATIVE_VALUES if lowest < 0 else Note.ZERO_RATES
    return [note.text()]


def widest_gaps(
    groups: GroupChunk, criteria: Criteria, min_size: int, confidence: float | None
) -> GroupResults:
    """Each criterion's difference and ratio, for each group of the slices that are compared."""
    # Each group has a gap for each metric of each criterion. A criterion's gaps are adjacent.
    metrics, n_groups = [name for own in criteria.values() for name in own], len(groups.sizes)
    row, metric = np.nonzero(np.array([groups.rows["metric"] == name for name in metrics]).T)
    gaps = _Gaps(
        groups.rows[row], groups.index[row] * len(metrics) + metric, n_groups * len(metrics), min_size
    )
    n_metrics = np.tile([len(own) for own in criteria.values()], n_groups)
    criterion, starts = np.arange(len(n_metrics)).repeat(n_metrics), np.cumsum(n_metrics) - n_metrics

    low_slice, high_slice = gaps.extremes()
    lowest, highest = _at(gaps.slices.value, low_slice), _at(gaps.slices.value, high_slice)
    values = np.array([highest - lowest, np.where(lowest < 0, np.nan, gap(lowest, highest, "ratio"))])
    comparisons = gaps.pairs() * n_metrics[criterion]
    bounds = (
        np.full((2, 2, gaps.size), np.nan) if confidence is None else gaps.bounds(confidence, comparisons)
    )
    # A wider gap has a larger difference and a smaller ratio. An undefined one decides its criterion.
    widths = np.where(np.isnan(values), np.inf, values * [[1], [-1]])
    widest = np.stack([argmax_by(criterion, each, len(starts)) for each in widths], axis=1).ravel()
    value = values[np.tile([0, 1], len(starts)), widest]
    ends = np.stack([np.maximum.reduceat(bounds[0], starts, 1), np.minimum.reduceat(bounds[1], starts, 1)], 2)
    low, high = np.where(np.isnan(value), np.nan, ends.reshape(2, -1))

    notes, sizes = defaultdict[int, list[str]](list), gaps.sizes()
    for index, text in gaps.notes(with_intervals=confidence is not None):
        notes[criterion[index]].append(text)
    unknown = sizes["n_unknown"][starts]
    for index in np.flatnonzero(unknown).tolist():
        notes[index].append(Note.UNKNOWN_GROUP.text(round(unknown[index])))
    texts = (
        dict.fromkeys([*_cause(lowest[own], value[index]), *notes[criterion[own]]])
        for index, own in enumerate(widest)
    )
    slice_names = gaps.rows[SLICE_NAME].extend_constant(None, 1)
    table = {
        "metric": [f"{name}_{kind}" for name in criteria for kind in get_args(Kind)] * n_groups,
        "value": value,
        "low": low,
        "high": high,
        "low_slice": slice_names.gather(low_slice[widest]),
        "high_slice": slice_names.gather(high_slice[widest]),
        **{name: column[widest] for name, column in sizes.items()},
        "confidence": confidence,
        "note": [". ".join(each) or None for each in texts],
        COMPARISONS: np.minimum.reduceat(comparisons, starts).repeat(2),
    }
    return pl.DataFrame(table, nan_to_null=True).cast(pl.Schema(COLUMNS)), 2 * len(criteria)
