from datetime import date, datetime, timedelta

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import polars_eval as pe
from benchmarks.simulation.findings import FEATURES, searched_frame
from polars_eval.search import slice_search

ROWS = 2400
PLACE = np.arange(ROWS)


def search(features, error_rate, **options):
    wrong = np.random.default_rng(0).random(ROWS) < error_rate
    frame = pl.DataFrame(features).with_columns(y=1, p=1 - wrong)
    return frame, pe.find_slices(
        frame, "y", y_pred="p", features=list(features), metric="accuracy", **options
    )


@pytest.mark.parametrize("metric", ["accuracy", "recall", "f1", "mcc", "roc_auc", "log_loss"])
def test_a_planted_slice_is_found_without_its_overlaps(metric):
    frame = searched_frame(np.random.default_rng(0), planted=True)
    call = {"y_score": "score", "threshold": 0.5}
    lazy = pe.find_slices(frame.lazy(), "y", **call, features=FEATURES, metric=metric)
    found = lazy.collect()
    assert found.schema == lazy.collect_schema()
    assert found["slice"].to_list() == ['"a" = 1 AND "b" = 2']
    sides = pe.evaluate(frame, "y", **call, metrics=metric, by=pl.sql_expr(found["slice"][0]).alias("inside"))
    assert found.select("rest", "value", "n").row(0) == pytest.approx((*sides["value"], sides["n"][1]))
    assert found["low"].item() < sides["low"][1]


def test_the_p_value_is_fishers_times_the_number_of_candidates():
    frame, found = search({"a": PLACE % 3, "b": PLACE % 4}, np.where(PLACE % 3 == 0, 0.2, 0.1))
    table = frame.group_by(pl.col("a") != 0, "p").len().sort("a", "p")["len"].to_numpy().reshape(2, 2)
    assert found["slice"].to_list() == ['"a" = 0']
    assert found["p_adjusted"].item() == pytest.approx(
        stats.fisher_exact(table, "greater").pvalue * (3 + 4 + 12)
    )


def test_a_much_worse_part_stands_before_its_slice_and_top_cuts_the_list():
    a, b = PLACE % 3, PLACE % 8
    rate = np.select([(a == 0) & (b == 0), a == 0], [0.9, 0.4], 0.05)
    assert search({"a": a, "b": b}, rate)[1]["slice"].to_list() == ['"a" = 0 AND "b" = 0', '"a" = 0']
    assert search({"a": a, "b": b}, rate, top=1)[1].height == 1


def test_no_finding_gives_no_rows_and_small_slices_are_not_searched():
    assert search({"a": PLACE % 3}, 0.1)[1].is_empty()
    assert search({"a": PLACE < 20}, np.where(PLACE < 20, 1.0, 0.1))[1].is_empty()
    assert search({"a": PLACE < 20}, np.where(PLACE < 20, 1.0, 0.1), min_size=20)[1]["n"].to_list() == [20]


BAD = PLACE >= 1800


@pytest.mark.parametrize("name", ["select", 'it\'s "größe".a; --'])
@pytest.mark.parametrize(
    "values",
    [
        pl.Series(np.where(BAD, 'O\'Neil \\ "x"', "other")),
        pl.Series(np.where(BAD, "it's", "other")).cast(pl.Categorical),
        pl.Series(np.where(BAD, "b", "a")).cast(pl.Enum(["b", "a"])),
        pl.Series([None if bad else "a" for bad in BAD]),
        pl.Series([None if bad else float(place) for place, bad in enumerate(BAD)]),
        pl.Series(BAD),
        pl.Series(np.where(BAD, -0.1, 1e-7)).cast(pl.Float32),
        pl.Series(np.where(BAD, 0.1, 0.2)).cast(pl.Decimal(4, 2)),
        pl.Series(PLACE - 5000),
        pl.Series(PLACE * 1e-9),
        pl.Series([date(2020, 1, 1) + timedelta(days=int(day)) for day in PLACE]),
        pl.Series([datetime(2020, 1, 1) + timedelta(seconds=int(s) * 7.5) for s in PLACE]),
        pl.Series([datetime(2020, 1, 1) + timedelta(hours=int(h)) for h in PLACE]).dt.convert_time_zone(
            "Asia/Tokyo"
        ),
        pl.Series(np.exp(PLACE / 50)),
    ],
    ids=lambda values: str(values.dtype.base_type()),
)
def test_a_predicate_selects_the_rows_that_were_found(name, values):
    frame, found = search({name: values}, np.where(BAD, 0.6, 0.05))
    selected = frame.filter(pl.sql_expr(found["slice"].item()))
    assert (selected.height, selected["p"].mean()) == pytest.approx(found.select("n", "value").row(0))
    assert abs(selected.height - BAD.sum()) <= 4


def test_rows_of_one_customer_are_not_taken_for_evidence():
    customer = PLACE // 40
    rate = np.random.default_rng(1).choice([0.02, 0.7], 60)[customer]
    frame, naive = search({"a": customer % 6}, rate)
    call = {"y_pred": "p", "features": "a", "metric": "accuracy", "cluster": "customer"}
    assert naive.height
    assert pe.find_slices(frame.with_columns(customer=customer), "y", **call).is_empty()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ["z"]}, "`features` names the column `z`"),
        ({"features": []}, "`features` is empty"),
        ({"features": [pl.col("a") + 1]}, "add it as a column"),
        ({"features": ["nan"]}, "column `nan` holds NaN"),
        ({"metric": "selection_rate"}, "has no direction or no interval"),
        (
            {"features": pl.selectors.starts_with("f"), "max_depth": 3},
            "1,350 slicings, past the limit of 1,000",
        ),
    ],
)
def test_bad_calls_are_refused(options, message):
    frame = pl.DataFrame(
        {"y": [1, 0], "a": [1, 2], "nan": [np.nan, 1.0]} | {f"f{i}": [0, 1] for i in range(20)}
    )
    with pytest.raises((ValueError, TypeError), match=message):
        pe.find_slices(frame, "y", **{"y_pred": "y", "features": ["a"], "metric": "accuracy"} | options)


def test_a_short_list_keeps_the_worst_slice_and_not_the_clearest():
    group = np.select([PLACE < 40, PLACE < 1200], ["tiny", "large"], "fine")
    found = search({"g": group}, np.select([PLACE < 40, PLACE < 1200], [1.0, 0.4], 0.02), top=1)[1]
    assert found["slice"].to_list() == ["\"g\" = 'tiny'"]


def test_finding_nothing_passes_through_check():
    assert pe.check(search({"a": PLACE % 3}, 0.1)[1], at_least={"accuracy": 0.5}).is_empty()


def test_a_slice_counts_its_missing_rows_and_only_missing_rows_are_no_clean_result():
    frame = pl.DataFrame({"g": ["a", "b"] * 100, "y": [None] * 20 + [1] * 180, "p": [1, 0] * 100})
    call = {"y_pred": "p", "features": "g", "metric": "accuracy"}
    assert pe.find_slices(frame, "y", **call).select("n", "n_missing").rows() == [(90, 10)]
    with pytest.raises(pe.DataError, match="every row has a null"):
        pe.find_slices(frame.head(20), "y", **call)


@pytest.mark.parametrize(
    ("metric", "options"),
    [("accuracy", {"sample_weight": "w"}), ("recall", {"cluster": "user"}), ("roc_auc", {})],
    ids=str,
)
def test_slicings_that_are_estimated_together_give_what_each_gives_alone(metric, options, monkeypatch):
    rng, size, names = np.random.default_rng(0), 4000, ["a", "b", "c"]
    columns = {name: rng.integers(4, size=size) for name in names}
    frame = pl.DataFrame(columns | {"y": rng.random(size) < 0.4, "user": rng.integers(300, size=size)})
    score = (0.5 * pl.col("y") + rng.random(size)) / 1.5
    frame = frame.with_columns(s=pl.when(a=1, c=2).then(1 - score).otherwise(score), w=rng.random(size))
    threshold = None if metric == "roc_auc" else 0.5
    options = {"y_score": "s", "threshold": threshold, "features": names, "metric": metric, **options}
    monkeypatch.setattr(slice_search, "_COST_OF_MERGING_IN_CELLS", 0)
    together = pe.find_slices(frame, "y", **options)
    assert together["slice"].to_list() == ['"a" = 1 AND "c" = 2']
    assert_frame_equal(together, pe.find_slices(duckdb.from_arrow(frame.to_arrow()), "y", **options))
    monkeypatch.setattr(slice_search, "_CELLS_AT_ONCE", 0)
    monkeypatch.setattr(slice_search, "_COST_OF_MERGING_IN_CELLS", size)
    assert_frame_equal(together, pe.find_slices(frame, "y", **options))
