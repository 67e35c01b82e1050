"""Dot plots of estimates, and bars."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import chain

import polars as pl

from polars_eval.plot.histogram import round_steps
from polars_eval.plot.style import CUT_NOTE, PALETTE, axis_bounds, zoom_note
from polars_eval.reporting.content import FLAG, Dot, Dots, Row, Texts
from polars_eval.reporting.wording import MetricWords
from polars_eval.results.text import count_text

# The most rows of a chart at the top of the page.
LEAD_DOTS = 6
# An axis reaches 0 unless the values would then fill less than this share of it.
_LEAST_FILLED = 0.04


def _ends(values: Sequence[float]) -> tuple[float, float]:
    """The limits of the axis: round numbers around the values."""
    low = min(values, default=0.0)
    high = max(values, default=1.0)
    if high - low >= _LEAST_FILLED * max(abs(low), abs(high)) or low == high:
        low = min(low, 0.0)
        high = max(high, 0.0)
    steps = round_steps(low, high, 8)[0]
    left = max((step for step in steps if step <= low), default=low)
    return left, min((step for step in steps if step >= high and step > left), default=high)


def dots(
    words: MetricWords,
    title: str,
    rows: pl.DataFrame,
    name: Callable[[Row], str],
    *notes: str,
    lines: Mapping[str, float] | None = None,
    models: Texts = (),
) -> Dots:
    """A dot plot of estimates. `lines` has the value of each dashed line under its description.

    Each of the `models` has a colour.
    """
    lines = {text: value for text, value in (lines or {}).items() if math.isfinite(value)}
    numbers = rows.select("value", "low", "high").cast(pl.Float64)
    values = chain(lines.values(), *numbers.select(pl.all().clip(*axis_bounds())))
    left, right = _ends([value for value in values if value is not None and abs(value) < 1e300])

    def position(value: float) -> float:
        return round(min(max(100 * (value - left) / (right - left), 0.0), 100.0), 1)

    drawn = [
        Dot(
            name(row),
            words.estimate(row),
            () if row["low"] is None else (position(row["low"]), position(row["high"])),
            None if row["value"] is None else position(row["value"]),
            row.get(FLAG),
            models.index(row["model"]) % len(PALETTE) if models else 0,
        )
        for row in rows.to_dicts()
    ]
    of_axis = [f"Dashed: {'; '.join(lines)}"] if lines else []
    of_axis += zoom_note(left, right)
    if ((numbers["low"] < left) | (numbers["high"] > right)).any():
        of_axis.append(CUT_NOTE)
    notes += tuple(f"{note}." for note in of_axis)
    return Dots(
        title, notes, drawn, (words.value(left), words.value(right)), [*map(position, lines.values())]
    )


def bars(
    title: str, lengths: Sequence[tuple[str, float]], *notes: str, text: Callable[[float], str] = count_text
) -> Dots:
    """A bar for each name and length. An infinite one fills the axis."""
    longest = max((length for _, length in lengths if math.isfinite(length)), default=0) or 1
    drawn = [Dot(name, text(length), (0, 100 * min(length / longest, 1))) for name, length in lengths]
    return Dots(title, notes, drawn)
