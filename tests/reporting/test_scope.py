"""A page says what its conclusions cover, and says it once."""

import polars as pl

import polars_eval as pe
from tests.analysis.test_changes import log
from tests.reporting.pages import body

RECALL = {"y_true": "y", "y_pred": "p", "metrics": "recall", "at_least": {"recall": 0.7}}
FRAME = log([0.9] * 8).with_columns(store_id=pl.row_index() % 2)


def test_now_names_the_slices_that_it_does_not_cover():
    first = pe.report(FRAME, **RECALL, by=pe.grouping_sets("day", "store_id")).warnings[0]
    assert "is met now" in first
    assert "nothing about the single slices by store_id" in first


def test_now_names_the_last_period_of_a_slice_that_has_ended():
    frame = FRAME.filter((pl.col("store_id") == 0) | (pl.col("day").dt.day() < 6))
    first = pe.report(frame, **RECALL, by=["day", "store_id"]).warnings[0]
    assert "is not shown to be met now" in first
    assert "after 2026-01-05" in first
    assert "nothing about" not in first


def test_the_pooled_keys_of_a_summary_are_the_first_caution():
    summary = pe.summarize(FRAME, "y", y_pred="p", by=["store_id", "day"])
    assert "pool the summary over day and store_id," in pe.report(summary, **RECALL).warnings[0]
    by_store = pe.report(summary, **RECALL, by="store_id")
    assert "pool the summary over day," in by_store.warnings[0]
    assert "Searched for changes" not in body(by_store)
    assert "pool the summary" not in body(pe.report(summary, **RECALL, by="day"))


def test_a_verdict_on_pooled_periods_says_so_itself():
    summary = pe.summarize(FRAME, "y", y_pred="p", by=["store_id", "day"])
    text = body(pe.report(summary, **RECALL | {"at_least": {"recall": 0.1}}, by="store_id"))
    assert "verdict, pooled over day: pass" in text
    assert "is met when the rows are pooled over day." in text
    assert "pooled over" not in body(pe.report(summary, **RECALL, by="day"))


def test_two_models_share_a_caution_and_the_chart_of_intervals():
    frame = FRAME.with_columns(pl.when(pl.row_index() > 9).then("y"), q="p")
    report = pe.report(pe.summarize(frame, "y", y_pred=["p", "q"], metrics=["recall", "accuracy"]))
    assert [text[:27] for text in report.warnings if "left out" in text] == ["Models p and q: 10 of 1,600"]
    assert body(report).index("Recall, Model q") < body(report).index("Accuracy, Model p")
