"""The thresholds that the slider stops at, and the numbers that it shows there."""

import math
from decimal import ROUND_FLOOR, Decimal
from itertools import count, pairwise

import altair as alt
import numpy as np
import polars as pl

from polars_eval.metrics.confusion import CELLS
from polars_eval.plot import roc, style
from polars_eval.plot.histogram import round_steps
from polars_eval.plot.operating_points import rate
from polars_eval.plot.wording import count_text, number_text
from polars_eval.reporting.content import Slider, figure

RATES = ("recall", "precision", "fpr", "accuracy", "f1", "mcc")
_EVEN_STEPS = 200
_STEPS_ALONG_CURVE = 100


def spread_rows(table: pl.DataFrame) -> pl.DataFrame:
    """Rows of one curve's threshold table that lie evenly along its ROC curve, with both ends."""
    along = (rate("tpr").fill_null(0) + rate("fpr").fill_null(0)) / 2
    return table.filter(
        (along * _STEPS_ALONG_CURVE).floor().is_first_distinct() | (pl.int_range(pl.len()) == pl.len() - 1)
    )


def round_thresholds(binned: pl.DataFrame, chosen: float | None) -> list[float]:
    """Thresholds that trace one binned curve. Being round, they are easy to quote and give no score away."""
    scores = spread_rows(binned)["threshold"].sort().to_list()
    steps, width = round_steps(scores[0], scores[-1], _EVEN_STEPS)
    if width < 1 and (binned["threshold"] % 1 == 0).all():
        steps = pl.Series(np.arange(scores[0], scores[-1] + 2))
    even = steps.to_numpy()
    first, last = np.searchsorted(even, [scores[0], scores[-1]], side="right")
    even = even[first - 1 : last + (scores[-1] != 1)]
    # Even steps miss scores that crowd together, as they do when positives are rare.
    between = [
        roundest(low, high) for low, high in pairwise(scores) if not ((low < even) & (even <= high)).any()
    ]
    return sorted({*(even + 0.0).tolist(), *between, *([] if chosen is None else [chosen])})


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits above `low` and up to `high`."""
    exact = Decimal(repr(high))
    places = count(-math.ceil(math.log10(max(abs(low), abs(high)))))
    floors = (float(exact.scaleb(place).to_integral_value(ROUND_FLOOR).scaleb(-place)) for place in places)
    return next(floor for floor in floors if floor > low)


def slider(table: pl.DataFrame, chosen: float | None) -> Slider:
    """A slider over one curve's threshold table. It starts at `chosen`, or else in the middle."""
    rows = table.sort("threshold").select("threshold", *CELLS, *map(rate, RATES))
    stops = [
        {"threshold": threshold_text(row["threshold"]), "x": row["fpr"], "y": row["recall"]}
        | {cell: count_text(row[cell]) for cell in CELLS}
        | {name: number_text(row[name]) for name in RATES}
        for row in rows.iter_rows(named=True)
    ]
    start = (
        rows.height // 2
        if chosen is None
        else min(rows["threshold"].search_sorted(chosen, "left"), rows.height - 1)
    )
    point = alt.Chart(alt.NamedData("point")).mark_point(
        size=140, fill=style.VERMILION, stroke="white", opacity=1, description="The slider's threshold"
    )
    return Slider(stops, start, RATES, figure(roc(table) + point.encode(x=alt.X("x:Q"), y=alt.Y("y:Q"))))


def threshold_text(threshold: float) -> str:
    """A threshold with every digit that it takes to get the same counts again."""
    return repr(threshold).removesuffix(".0")
