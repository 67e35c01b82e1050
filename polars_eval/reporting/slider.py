"""The thresholds that the slider stops at, and the numbers that it shows there."""

from decimal import ROUND_FLOOR, Decimal
from itertools import pairwise
from typing import Any

import altair as alt
import numpy as np
import polars as pl

from polars_eval.core.slices import in_slice
from polars_eval.metrics.confusion import CELLS
from polars_eval.metrics.requests import metric
from polars_eval.plot import precision_recall, roc, score_distribution, style
from polars_eval.plot.histogram import round_steps, score_step
from polars_eval.plot.operating_points import rate
from polars_eval.reporting.content import Row, Slider, VegaChart, figure
from polars_eval.reporting.wording import MetricWords
from polars_eval.results.text import count_text, threshold_text
from polars_eval.statistics.ranking.score_bins import score_bin

RATES = ("recall", "precision", "fpr", "accuracy", "f1", "mcc")
_MARKED = ("threshold", "recall", "precision", "fpr")
_DIGITS_OF_A_FLOAT = 17
_EVEN_STEPS, _MOST_STEPS = 200, 1000
_STEPS_ALONG_CURVE = 100
# Below this share of the rows, a class would hardly show beside the other.
_RARE = 0.15


def evenly_spaced_rows(table: pl.DataFrame) -> pl.DataFrame:
    """Rows of a threshold table that lie evenly along each of its ROC curves, with both ends."""
    along = (rate("tpr").fill_null(0) + rate("fpr").fill_null(0)) / 2
    is_last = pl.int_range(pl.len()) == pl.len() - 1
    is_kept = (along * _STEPS_ALONG_CURVE).floor().is_first_distinct() | is_last
    return table.filter(in_slice(is_kept, table.columns[: table.columns.index("threshold")]))


def round_thresholds(binned: pl.DataFrame, chosen: float | None) -> list[float]:
    """The slider's stops for one binned curve. They are round, so they are easy to quote and hide scores."""
    scores = evenly_spaced_rows(binned)["threshold"].sort().to_list()
    unit = score_step(binned["threshold"], _MOST_STEPS)
    even = round_steps(scores[0], scores[-1], _EVEN_STEPS, unit)[0].to_numpy()
    first, last = np.searchsorted(even, [scores[0], scores[-1]], side="right")
    even = even[first - 1 : last + (scores[-1] != 1)]
    # Even steps miss scores that crowd together, as they do when positives are rare.
    between = [
        _roundest(low, high) for low, high in pairwise(scores) if not ((low < even) & (even <= high)).any()
    ]
    return sorted({*(even + 0.0).tolist(), *between, *([] if chosen is None else [chosen])})


def _rounded_down(number: float) -> list[float]:
    """`number` rounded down to ever more digits, ending with itself."""
    exact = Decimal(repr(number))
    places = range(-exact.adjusted() - 1, _DIGITS_OF_A_FLOAT - exact.adjusted())
    return [float(exact.scaleb(place).to_integral_value(ROUND_FLOOR).scaleb(-place)) for place in places]


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits above `low` and up to `high`."""
    return next(floor for floor in _rounded_down(high) if floor > low)


def round_within_bins(lowest_scores: pl.Series, resolution: int) -> pl.Series:
    """For each bin of a summary, the roundest number in it up to its lowest score, which is a real row's."""
    floors = pl.DataFrame({"floor": list(map(_rounded_down, lowest_scores))}).with_row_index()
    bins = score_bin(pl.col("floor"), resolution)
    in_bin = floors.explode("floor").filter(bins == bins.last().over("index"))
    return in_bin.unique("index", keep="first", maintain_order=True)["floor"]


def _with_large_steps(table: pl.DataFrame, least_share: float) -> pl.DataFrame:
    """The thresholds of a curve that have no rows, or at least this share, between and beyond them."""
    table = table.sort("threshold", descending=True)
    total = sum(table.select(CELLS).row(0))
    kept = []
    before = 0.0
    for above in table["tp"] + table["fp"]:
        steps = (above - before, total - above)
        kept.append(all(step == 0 or step / total >= least_share for step in steps))
        before = above if kept[-1] else before
    return table.filter(kept)


def slider(table: pl.DataFrame, chosen: float | None, least_share: float) -> Slider:
    """A slider over one curve's threshold table. It starts at `chosen`, or else in the middle.

    Each bar of its histogram holds at least `least_share` of the rows.
    """
    rows = table.sort("threshold").select("threshold", *CELLS, *map(rate, RATES))
    words = {name: MetricWords.of(name, metric(name)) for name in RATES}
    stops: list[dict[str, Any]] = [
        {"threshold": threshold_text(row["threshold"]), "at": {name: row[name] for name in _MARKED}}
        | {cell: count_text(row[cell]) for cell in CELLS}
        | {name: words[name].value(row[name]) for name in RATES}
        for row in rows.iter_rows(named=True)
    ]
    start = rows.height // 2
    histogram = table
    if chosen is not None:
        start = min(rows["threshold"].search_sorted(chosen, "left"), rows.height - 1)
        others = table.filter(pl.col("threshold") != chosen)
        unit = score_step(others["threshold"], _MOST_STEPS)
        if unit > score_step(table["threshold"], _MOST_STEPS) and start + 1 < rows.height:
            # No score lies between this threshold and the next, so a bar cut here would be a false spike.
            histogram = others
            if rows.select(CELLS).row(start) == rows.select(CELLS).row(start + 1):
                stops[start]["at"] = stops[start + 1]["at"]
    charts = _charts(table, _with_large_steps(histogram, least_share), stops[start]["at"])
    titles = {name: each.title for name, each in words.items()}
    return Slider(stops, start, "" if chosen is None else threshold_text(chosen), titles, charts)


def _charts(curve: pl.DataFrame, histogram: pl.DataFrame, start: Row) -> list[VegaChart]:
    """The histogram and the curves, each with a mark for the data `stop`, which is `start` at first."""
    tp, fp, fn, tn = curve.select("tp", "fp", "fn", "tn").row(0)
    is_rare = 0 < min(tp + fn, fp + tn) < _RARE * (tp + fp + fn + tn)
    scaled = "One class is rare, so both are scaled to the same area" if is_rare else ""
    stop = alt.Chart(alt.NamedData("stop"))
    described = "The slider's threshold"
    charts = []
    line = stop.mark_rule(color=style.INK, strokeWidth=2, description=described)
    point = stop.mark_point(size=140, fill=style.VERMILION, stroke="white", opacity=1, description=described)
    for chart, mark, note in (
        (score_distribution(histogram, normalize=is_rare), line.encode(x="threshold:Q"), scaled),
        (roc(curve), point.encode(x="fpr:Q", y="recall:Q"), ""),
        (precision_recall(curve), point.encode(x="recall:Q", y="precision:Q"), ""),
    ):
        # Altair's `+` and `properties` would copy the chart many times.
        chart.layer.append(mark)
        chart.width = chart.height = style.SIDE
        charts.append(figure(chart, "", note))
        charts[-1].spec["datasets"]["stop"] = [start]
    return charts
