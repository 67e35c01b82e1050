"""Differences from binned scores, which an engine gives by default for a large table."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import polars_eval as pe
from polars_eval.engine import plan
from tests.engine.conftest import without_spark

TWO = {"y_true": "y", "y_score": ["a", "b"]}
RANKING = ["roc_auc", "average_precision"]
BY = pe.grouping_sets((), "g", "h", "k", "flag", "day", ("h", "flag"))


@pytest.fixture(scope="module")
def scored():
    """`a`, `b` and `c` have a bin for each distinct score. `close` and `near` have several in most bins."""
    random, size = np.random.default_rng(1), 600
    y = random.integers(0, 2, size)
    frame = pl.DataFrame(
        {
            **{name: np.round(0.05 + 0.6 * random.random(size) + 0.2 * y, 2) for name in "abc"},
            "close": 0.5 + 0.03 * random.random(size) + 0.01 * y,
            "near": 0.5 + 0.03 * random.random(size) + 0.02 * y,
            "g": random.choice(["a", ""], size),
            **{name: random.integers(0, 2, size) for name in "hk"},
            "flag": random.random(size) < 0.5,
            "day": pl.Series(random.integers(0, 2, size)).cast(pl.Date),
            "w": random.integers(0, 4, size),
        }
    )
    holes = (pl.when(pl.Series(random.random(size) > 0.1)).then(name) for name in frame.columns)
    return frame.with_columns(holes).with_columns(y=y, fold=np.arange(size) % 4)


@pytest.fixture
def every_table_is_large(monkeypatch):
    monkeypatch.setattr(plan, "MOST_SORTED_COPIES", 0)
    monkeypatch.setattr(plan, "TOO_FEW_TO_BIN", 1)


def assert_exact(found, expected):
    assert found["error_bound"].max() == 0
    assert_frame_equal(found.drop("error_bound"), expected, rel_tol=1e-6, abs_tol=1e-9)


@pytest.mark.slow
def test_bins_of_one_score_each_give_the_exact_differences(load, scored):
    options = {**TWO, "threshold": 0.5, "by": BY}
    assert_exact(pe.compare(load(scored), **options, exact=False), pe.compare(scored, **options))


@pytest.mark.usefixtures("every_table_is_large")
@pytest.mark.parametrize("load_elsewhere", ["duckdb"], indirect=True)
@pytest.mark.parametrize(
    "options",
    [
        {"metrics": ["roc_auc", "brier"], "sample_weight": "w", "weight_kind": "frequency"},
        {"metrics": ["ks_statistic", pe.metric("recall_at_fpr", fpr=0.2)], "y_score": ["a", "b", "c"]},
        {"sample_weight": "w", "strata": "fold"},
        {"folds": "fold"},
        {"by": pe.rolling("day", "2d"), "confidence": None},
    ],
    ids=lambda options: " ".join(options),
)
def test_other_designs_do_too(load_elsewhere, scored, options):
    options = {**TWO, "metrics": RANKING, "by": pe.grouping_sets("h", "k")} | options
    found = pe.compare(load_elsewhere(scored), **options)
    assert_frame_equal(found, pe.compare(scored, **options), rel_tol=1e-6, abs_tol=1e-9)


@without_spark("load_elsewhere")
def test_the_interval_and_the_test_allow_for_both_error_bounds(load_elsewhere, scored):
    rows = scored.drop_nulls(["close", "near"])
    options = {"y_true": "y", "y_score": ["close", "near"], "metrics": "roc_auc"}
    found = pe.compare(load_elsewhere(rows), **options, exact=False).row(0, named=True)
    value, bound, error = found["value"], found["error_bound"], found["std_error"]
    assert bound == pytest.approx(pe.evaluate(rows, **options, exact=False)["error_bound"].sum())
    assert 0 < abs(value - pe.compare(rows, **options)["value"].item()) < bound
    assert found["low"] == pytest.approx(value - bound - stats.norm.isf(0.025) * error, rel=1e-2)
    assert found["high"] == pytest.approx(value + bound + stats.norm.isf(0.025) * error, rel=1e-2)
    assert stats.norm.isf(found["p_value"] / 2) == pytest.approx((value - bound) / error, rel=0.05)


@pytest.mark.parametrize("folds", [None, "fold"])
def test_a_difference_within_the_error_bound_is_no_evidence(duckdb, scored, folds):
    rows = scored.with_columns(crowded=1000 + pl.col("near"))
    options = {"y_score": ["crowded", "near"], "metrics": "roc_auc", "folds": folds, "exact": False}
    found = pe.compare(duckdb.from_arrow(rows), "y", **options).row(0, named=True)
    assert found["value"] > 0.3
    assert found["low"] < 0
    assert found["p_value"] == 1


@pytest.mark.usefixtures("every_table_is_large")
@pytest.mark.parametrize("function", [pe.compare, pe.leaderboard])
def test_crowded_scores_are_ranked_again(duckdb, scored, function):
    metric = {"metrics" if function is pe.compare else "metric": "roc_auc"}
    options = {"y_true": "y", "y_score": ["a", "close", "b"], "by": pe.grouping_sets("h", "k"), **metric}
    scored = scored.with_columns(pl.col("close") + 1000, b=pl.col("b") + pl.col("near") / 1000)
    found, expected = function(duckdb.from_arrow(scored), **options), function(scored, **options)
    is_close = pl.col("model") == "close"
    assert_frame_equal(found.drop("error_bound").filter(is_close), expected.filter(is_close))
    assert found["error_bound"].max() < 0.02


def test_only_a_large_table_is_binned_by_default(load_elsewhere, scored, monkeypatch):
    table, options = load_elsewhere(scored), {"y_true": "y", "y_score": ["a", "near"], "metrics": "roc_auc"}
    monkeypatch.setattr(plan, "TOO_FEW_TO_BIN", 1)
    monkeypatch.setattr(plan, "MOST_SORTED_COPIES", scored.height)
    assert "error_bound" not in pe.compare(table, **options, by="h")
    options["by"] = pe.grouping_sets("h", "k")
    assert "error_bound" in pe.compare(table, **options)
    assert "error_bound" not in pe.compare(table, **options, exact=True)


@pytest.mark.parametrize("steps", [5, 10_000])
def test_a_table_that_changes_between_the_curves_and_the_rows_raises(duckdb, steps):
    score = f"(1 + floor(random() * {steps})) / {steps + 1}"
    table = duckdb.sql(f"select range % 2 as y, range / 2000 as a, {score} as b from range(2000)")
    with pytest.raises(pe.DataError, match="other rows each time"):
        pe.compare(table, **TWO, metrics="roc_auc", exact=False)


def test_slices_of_a_collation_get_their_curves(duckdb, scored):
    rows = scored.with_columns(g=pl.Series(["x", "X", "z"] * 200))
    table = duckdb.from_arrow(rows).project("y, a, b, h, g collate nocase as g")
    options = {**TWO, "metrics": "roc_auc", "by": pe.grouping_sets("g", "h")}
    lower = pl.col("g").str.to_lowercase()
    found = pe.compare(table, **options, exact=False).with_columns(lower)
    assert_exact(found, pe.compare(rows.with_columns(lower), **options))


@pytest.mark.usefixtures("every_table_is_large")
@pytest.mark.parametrize("confidence", [0.95, None])
@pytest.mark.parametrize("exact", [True, None])
def test_a_row_without_one_score_is_on_neither_curve(duckdb, scored, exact, confidence):
    rows = scored.with_columns(old=pl.col("h") == 1, new=pl.col("k") == 1)
    metrics = ["f1", "roc_auc", pe.metric("recall_at_fpr", fpr=0.2)]
    options = {**TWO, "y_pred": ["old", "new"], "metrics": metrics, "confidence": confidence}
    found = pe.compare(duckdb.from_arrow(rows), **options, exact=exact)
    assert_frame_equal(found, pe.compare(rows, **options), rel_tol=1e-6)
