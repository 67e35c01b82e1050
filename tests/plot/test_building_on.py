"""What users can do with every chart: facet, encode, filter, rescale and combine it."""

import re
from collections import Counter
from datetime import date, timedelta
from decimal import Decimal
from functools import cache

import altair as alt
import numpy as np
import polars as pl
import pytest

import polars_eval as pe

KEY, FIELD = "a.b[0]", r"a\.b\[0\]"
random = np.random.default_rng(0)
ROWS = pl.DataFrame({KEY: ["one", "two"] * 60, "y": random.random(120) < 0.5}).with_columns(
    s=(0.3 * pl.col("y") + 0.05 + 0.6 * pl.Series(random.random(120))).round(1),
    week=pl.int_range(120) // 40 + 1,
)
ROWS = ROWS.with_columns(p=pl.col("s") > 0.5)
TWICE = ROWS.drop(KEY).join(pl.DataFrame({KEY: ["one", "two"]}), how="cross")
IMAGES = pl.DataFrame({"image_id": range(4), KEY: ["one", "two"] * 2})
TRUTHS = pl.DataFrame({"image_id": range(4), "category_id": "cat", "bbox": [[0, 0, 4, 4]] * 4})
FOUND = TRUTHS.head(2).with_columns(score=0.9)
MODELS = {f"m{cut}": pl.col("s") > cut / 10 for cut in range(2, 8)}


def curves():
    return pe.threshold_table(ROWS, "y", "s", by=KEY)


def evaluated(*metrics, by=KEY):
    return pe.evaluate(ROWS, "y", y_pred="p", metrics=metrics, by=by)


# For each chart: its table, a kind of mark that each slice has equally many of, and its axis of numbers.
CHARTS = {
    "roc": (curves, "line", {"x": "fpr"}),
    "precision_recall": (curves, "line", {"x": "recall"}),
    "thresholds": (curves, "line", {"y": "value"}),
    "calibration": (lambda: pe.calibration_table(ROWS, "y", "s", by=KEY), "line", {"y": "positive_rate"}),
    "gains": (lambda: pe.gains_table(ROWS, "y", "s", by=KEY), "line", {"x": "cumulative_share"}),
    "decision_curve": (lambda: pe.decision_curve(ROWS, "y", "s", by=KEY), "line", {"y": "net_benefit"}),
    "score_distribution": (lambda: pe.threshold_table(TWICE, "y", "s", by=KEY), "rect", {"y": "height"}),
    "over_time": (lambda: evaluated("recall", "fpr", by=[KEY, "week"]), "line", {"y": "value"}),
    "errors": (
        lambda: pe.detection.errors(TRUTHS, FOUND, box_format="xywh", images=IMAGES, by=KEY),
        "rect",
        {},
    ),
    "residuals": (lambda: ROWS.cast({"y": float}), "line", {"x": "predicted"}),
    "confusion_matrix": (lambda: pe.confusion_matrix(ROWS, "y", "p", by=KEY), "rect", {}),
    "class_report": (lambda: pe.class_report(ROWS, "y", "p", by=KEY), "text", {}),
    "estimates": (lambda: evaluated("recall"), "symbol", {"x": "value"}),
    "estimates in panels": (
        lambda: evaluated("recall", "fpr"),
        "symbol",
        {"x": "value"},
    ),
    "estimates of pairs": (
        lambda: pe.compare(ROWS, "y", y_pred=MODELS, metrics="accuracy", pairs="all", by=KEY),
        "rect",
        {},
    ),
    "leaderboard": (
        lambda: pe.leaderboard(ROWS, "y", y_pred=MODELS, metric="accuracy", by=KEY),
        "symbol",
        {"x": "value"},
    ),
}
every_chart = pytest.mark.parametrize("name", CHARTS)


@cache
def table_and_chart(name):
    table = CHARTS[name][0]()
    if name == "residuals":
        return table.select(KEY), pe.plot.residuals(table, "y", "s", by=KEY)
    return table, getattr(pe.plot, name.split()[0])(table)


def text_places(picture):
    """Where the labels of the axes and the marks are, each within its own plot."""
    labels = (
        picture.children("mark-text", "role-axis-label") + picture.marks("text") + picture.marks("symbol")
    )
    return Counter((label.text, label.get("transform")) for label in labels)


@pytest.mark.slow
@every_chart
def test_a_chart_can_be_built_on(name, draw):
    (table, chart), (_, kind, axis) = table_and_chart(name), CHARTS[name]
    # A histogram's rows are its bars, so it has only the keys of its table.
    assert set([KEY] if name == "score_distribution" else table.columns) <= set(chart.data.columns)
    alone = draw(chart)
    count = len(alone.marks(kind))
    assert count >= 2

    faceted = draw(chart.facet(FIELD))
    assert len(faceted.marks(kind)) == count
    assert {"one", "two"} <= set(faceted.texts("title-text"))

    # Only the rows that are left can have the colour of their slice.
    colour = alt.Color(FIELD, scale=alt.Scale(domain=["one", "two"], range=["#010101", "#020202"]))
    changed = chart.transform_filter(alt.datum[KEY] == "two").encode(color=colour)
    for channel, column in axis.items():
        changed = changed.encode(**{channel: getattr(alt, channel.upper())(column).scale(type="log")})
    picture = draw(changed)
    assert len(picture.marks(kind)) == count / 2
    assert "#020202" in picture.svg
    assert not any("#010101" in mark.attrib.values() for mark in picture.marks(kind))
    assert not re.search("NaN|Infinity", picture.svg)
    assert ("for a log scale" in picture.svg) == bool(axis)
    assert all(np.ptp(line, axis=0).max() > 10 for line in picture.lines())

    other = pe.plot.estimates(pe.evaluate(ROWS, "y", y_pred=MODELS, metrics="recall", by="week"))
    assert text_places(alone) <= text_places(draw(other | chart))


def test_every_chart_of_several_slices_is_covered_here():
    assert set(pe.plot.__all__) - set(CHARTS) <= {"boxes", "save", "tradeoff"}


def test_a_facet_keeps_the_panels_that_it_does_not_replace(draw):
    chart = pe.plot.estimates(evaluated("recall", "fpr", by=[KEY, "week"]))
    assert {"one", "two", "recall", "fpr"} <= set(draw(chart.facet(FIELD)).texts("title-text"))
    with pytest.raises(ValueError, match="panels of its own"):
        chart.facet(row=FIELD, column="week")


def test_a_layer_is_added_to_each_panel_and_inherits_nothing(draw):
    chart = table_and_chart("thresholds")[1]
    rule = alt.Chart(pl.DataFrame({"mine": [0.5]})).mark_rule().encode(x="mine")
    rules = draw((chart + rule).properties(height=99).configure_view(stroke=None)).marks("rule")
    assert [abs(float(each.get("y2"))) for each in rules] == [99, 99]


def test_the_diagonal_is_not_drawn_where_it_would_not_be_straight(draw):
    chart = table_and_chart("roc")[1]
    assert len(draw(chart.encode(x=alt.X("fpr").scale(domain=[0, 2]))).marks("rule")) == 1
    assert draw(chart.encode(x=alt.X("fpr").scale(type="sqrt"))).marks("rule") == []


def test_a_tooltip_can_be_replaced():
    assert (
        "Interval"
        not in table_and_chart("estimates")[1].encode(tooltip=["low", "high"]).to_json().split('"text"')[0]
    )


@pytest.mark.parametrize("key", ["g", "^g.*$"])
@pytest.mark.parametrize(
    "value", [date(2026, 1, 2), timedelta(1), Decimal("1.5"), [1], {"a": 1}, b"x", float("nan")]
)
def test_keys_of_any_type_and_name_are_kept(key, value):
    table = pl.DataFrame({key: [value], "metric": "m", "value": 0.5, "low": 0.4, "high": 0.6})
    ((row,),) = pe.plot.estimates(table).to_dict(validate=False)["datasets"].values()
    assert key in row


def test_a_model_that_is_left_alone_on_its_row_moves_to_its_label(draw):
    table = pe.evaluate(ROWS, "y", y_pred=MODELS, metrics="recall", by=KEY)
    picture = draw(pe.plot.estimates(table).transform_filter(alt.datum.model == "m2"))
    labels = [
        each for each in picture.children("mark-text", "role-axis-label") if each.text in ("one", "two")
    ]
    for label, point in zip(labels, picture.marks("symbol"), strict=True):
        assert picture.place(label)[1] == pytest.approx(picture.place(point)[1], abs=4)


@pytest.mark.parametrize("sort", ["x", "-x", alt.SortByEncoding("x", "descending")])
def test_rows_can_be_sorted_by_another_channel(sort, draw):
    table = pl.DataFrame({"g": list("abc"), "metric": "m", "value": [0.5, 0.9, 0.1], "low": 0.0, "high": 1.0})
    picture = draw(pe.plot.estimates(table).encode(y=alt.Y("g", sort=sort)))
    assert "".join(filter(str.isalpha, picture.texts("axis-label"))) == ("cab" if sort == "x" else "bac")


@pytest.mark.parametrize("metrics", [["recall"], ["recall", "fpr"]])
def test_a_panel_lacks_the_rows_of_the_others(metrics, draw):
    chart = pe.plot.estimates(evaluated(*metrics, by=[KEY, "week"])).facet("week")
    assert draw(chart).texts("axis-label").count("one, 1") == len(metrics)
