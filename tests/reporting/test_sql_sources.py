"""A page of a table in another engine is made from one summary."""

import logging
import re

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from tests.reporting.pages import body
from tests.reporting.test_page import ANIMALS, BINARY, DAY, GAIN, PRICES, ROW


@pytest.fixture(scope="module")
def table(predictions):
    frame = predictions.with_columns(DAY, k=ROW % 3, crowded=pl.col("s") + 1000, p=pl.col("s") > 0.5)
    return duckdb.from_arrow(frame.to_arrow())


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        BINARY | {"by": ["region", "k"], "sample_weight": "w", "favorable": "positive"},
        BINARY | {"y_score": ["old", "s"], "metrics": "recall", "by": "region"},
        {"y_true": "y", "y_pred": "p", "by": pe.rolling("day", "7d"), "at_least": {"recall": 0.5}},
        ANIMALS | {"by": "region", "per_class": True},
        PRICES | {"by": "region"},
        BINARY | {"metrics": [GAIN, "recall"], "by": "region"},
        BINARY | {"metrics": ["accuracy", pe.metric("calibration_error", bins=7)], "by": "region"},
        BINARY | {"metrics": "recall", "folds": "k", "by": "region"},
    ],
    ids=["audit", "two models", "windows", "classes", "regression", "own metric", "options", "folds"],
)
def test_the_table_is_read_at_most_twice_for_the_page_that_polars_gives(options, table, caplog):
    with caplog.at_level(logging.DEBUG, "polars_eval.sql"):
        report = pe.report(table, **options)
    assert 1 <= len(caplog.records) <= 2
    expected = pe.report(table.pl(), **options, exact=False if "y_score" in options else None)
    assert re.findall("<h2>.*", body(report)) == re.findall("<h2>.*", body(expected))
    assert [text.partition(":")[0] for text in report.warnings] == [
        text.partition(":")[0] for text in expected.warnings
    ]
    columns = ["metric", "value", "low", "high", "n"]
    assert_frame_equal(report.estimates[columns], expected.estimates[columns], check_dtypes=False)


def test_with_clusters_the_curves_and_counts_share_one_query(table, caplog):
    options = BINARY | {"cluster": "w", "by": "k"}
    with caplog.at_level(logging.DEBUG, "polars_eval.sql"):
        report = pe.report(table, **options)
    # The others are for the call's metrics, and for those that are only searched.
    assert len(caplog.records) <= 3
    columns = ["metric", "value", "low", "high"]
    expected = pe.evaluate(table, **options).lazy().collect()
    assert_frame_equal(report.estimates.filter(slicing="k")[columns], expected[columns])


@pytest.mark.parametrize("options", [{"y_score": "crowded"}, {"y_score": "s", "exact": True}])
def test_scores_that_bins_cannot_rank_are_ranked_in_the_engine(options, table):
    (value,) = pe.report(table, "y", metrics="roc_auc", **options).estimates["value"]
    assert value == pytest.approx(table.pl().select(pe.roc_auc("y", "s")).item())
