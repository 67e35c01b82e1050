"""An engine gets one query however many slicings and models there are, and returns a few rows a slice."""

import logging
import os
import time
from datetime import datetime

import duckdb
import ibis
import narwhals as nw
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

import polars_eval as pe
from polars_eval.engine.sql.ibis_dialects import adapted
from polars_eval.engine.sql.sliced_table import SlicedTable
from tests.engine.conftest import SERVERS, SLOW_SQLITE

CUT = {"y_true": "y", "y_score": ["s", "tied", "w"], "threshold": 0.5}
BY = pe.grouping_sets([], "g", "h", ["kind", "times"])


@pytest.fixture
def sent(caplog):
    """A function that gives the queries that were logged."""
    caplog.set_level(logging.DEBUG, "polars_eval.sql")
    return lambda: [each.getMessage() for each in caplog.records if each.name == "polars_eval.sql"]


@pytest.mark.parametrize("function", [pe.evaluate, pe.compare])
def test_all_slicings_and_models_come_from_one_logged_query(load_elsewhere, rows, sent, function):
    options = CUT | {"metrics": ["recall", "roc_auc"], "by": BY}
    options |= {"exact": False} if function is pe.evaluate else {}
    assert_frame_equal(function(load_elsewhere(rows), **options), function(rows, **options), rel_tol=1e-6)
    (query,) = sent()
    assert float(query.partition(" s: ")[0]) >= 0


def test_duckdb_gets_grouping_sets_and_reads_the_table_once(rows):
    batches = rows.to_arrow().to_reader()
    options = CUT | {"metrics": ["recall", "average_precision"], "by": BY, "exact": False}
    # A stream of batches is empty at a second reading.
    assert_frame_equal(pe.evaluate(duckdb.from_arrow(batches), **options), pe.evaluate(rows, **options))


@pytest.mark.parametrize(("shift", "queries"), [(0, 1), (1e9, 2)])
@pytest.mark.parametrize("load_elsewhere", ["duckdb", SLOW_SQLITE, *SERVERS], indirect=True)
def test_only_values_far_from_zero_need_a_query_with_centres(load_elsewhere, rows, sent, shift, queries):
    # One slice of `g` has a single row, which `h` alone adds to others.
    frame = rows.drop_nulls().with_columns(
        pl.col("amount", "forecast") + shift,
        g=pl.when(pl.int_range(pl.len()) > 0).then("g").otherwise(pl.lit("rare")),
    )
    options = {"y_pred": "forecast", "metrics": ["mae", "r2", "pearson"], "sample_weight": "w"}
    options["by"] = pe.grouping_sets("h", ["g", "h"], "kind")
    found = pe.evaluate(load_elsewhere(frame), "amount", **options)
    assert_frame_equal(found, pe.evaluate(frame, "amount", **options), rel_tol=1e-6)
    assert len(sent()) == queries


def test_the_limit_names_the_slicing_that_is_too_large(duckdb, rows, monkeypatch):
    monkeypatch.setenv("POLARS_EVAL_MAX_CELLS", "100")
    with pytest.raises(ValueError, match="for the largest slicing, `amount`"):
        pe.evaluate(duckdb.from_arrow(rows.to_arrow()), "y", y_pred="h", by=pe.grouping_sets("g", "amount"))


@pytest.fixture(scope="module")
def many():
    random = np.random.default_rng(0)
    y = random.random(20_000) < 0.3
    z = random.normal(size=len(y)) + 2 * y - 1
    columns = {"y": y, "s": 1 / (1 + np.exp(-z)), "crowded": 0.5005 + 1e-4 * z}
    return pl.DataFrame(columns | {"g": random.integers(0, 3, len(y)), "user": np.arange(len(y)) // 2})


@pytest.mark.parametrize("options", [{}, {"exact": True}, {"cluster": "user"}])
def test_what_comes_back_does_not_grow_with_the_scores(duckdb, many, monkeypatch, options):
    monkeypatch.setenv("POLARS_EVAL_MAX_CELLS", "20")
    metrics = ["roc_auc", "average_precision", "ks_statistic", "lift"]
    found = pe.evaluate(
        duckdb.from_arrow(many.to_arrow()), "y", y_score="s", metrics=metrics, by="g", **options
    )
    assert found["low"].count() == 12


@pytest.mark.parametrize("options", [{}, {"sample_weight": "w"}, {"cluster": "user"}])
@pytest.mark.parametrize("metric", ["recall_at_fpr", "precision_at_recall", "average_precision"])
def test_a_long_curve_is_thinned_and_keeps_its_value(duckdb, many, monkeypatch, metric, options):
    frame = many.with_columns(w=pl.when("y").then(1.0).otherwise(5.0) + pl.col("g"))
    options = options | {"y_score": "s", "metrics": metric, "exact": True}
    expected = pe.evaluate(frame, "y", **options).row(0, named=True)
    monkeypatch.setenv("POLARS_EVAL_MAX_CELLS", "2000")
    found = pe.evaluate(duckdb.from_arrow(frame.to_arrow()), "y", **options).row(0, named=True)
    assert found["value"] == pytest.approx(expected["value"], abs=1e-12)
    width = expected["high"] - expected["low"]
    for end in ("low", "high"):
        assert found[end] == pytest.approx(expected[end], abs=0.01 * width)


def test_more_small_keys_than_one_integer_holds(duckdb):
    flags = {f"f{index}": [True, None, index % 2 == 0] for index in range(35)}
    frame = pl.DataFrame({"a": [1, 2, 3], "b": 0, **flags})
    rows = SlicedTable(nw.from_native(duckdb.from_arrow(frame.to_arrow())), [["a"], ["b"]], "number")
    found = rows.aggregated(list(flags), {"n": ("count", "*")}).table.to_native().pl()
    assert_frame_equal(found.filter(number=0).sort("a").select(*flags), frame.select(*flags))


@pytest.mark.parametrize("count", [1, 8, 70])
def test_a_score_on_one_of_many_thresholds_reaches_it(load_elsewhere, rows, count):
    frame = rows.with_columns(pl.col("s").round(3))
    options = {"thresholds": np.arange(300, 300 + count) / 1000}
    found = pe.threshold_table(load_elsewhere(frame), "y", "s", **options)
    assert_frame_equal(found, pe.threshold_table(frame, "y", "s", **options))


def test_only_slices_with_crowded_scores_are_ranked_again(duckdb, many, sent):
    frame = many.with_columns(s=pl.when(g=1).then("crowded").otherwise("s"))
    found = pe.evaluate(duckdb.from_arrow(frame.to_arrow()), "y", y_score="s", metrics="roc_auc", by="g")
    assert found["value"][1] == pytest.approx(roc_auc_score(*frame.filter(g=1)["y", "s"]), abs=1e-12)
    assert (found["error_bound"] > 0).to_list() == [True, False, True]
    assert len(sent()) == 2


def test_the_interval_of_a_binned_metric_holds_the_exact_value(many):
    found = pe.evaluate(many, "y", y_score="crowded", metrics="roc_auc", exact=False).row(0, named=True)
    assert found["low"] < found["value"] < 0.9 < roc_auc_score(*many["y", "crowded"]) < found["high"]


def test_a_curve_from_another_reading_is_an_error(duckdb, many):
    duckdb.register("many", many.to_arrow())
    drawn = duckdb.sql("from many where random() < 0.5")
    with pytest.raises(pe.DataError, match="other rows each time"):
        pe.evaluate(drawn, "y", y_score="s", metrics="recall_at_fpr")


def berlin_times(step, end=datetime(2026, 4, 1)):
    times = pl.datetime_range(datetime(2026, 1, 27), end, step, time_zone="Europe/Berlin")
    return pl.select(t=times, y=1, s=0.5).tail(120)


@pytest.mark.parametrize(
    ("session", "step", "period"),
    [
        ("Europe/Berlin", "1h", "1d"),
        ("Europe/Berlin", "1d", "1mo"),
        ("Europe/Berlin", "1d", "2d"),
        ("UTC", "1h", "24h"),
    ],
)
def test_a_window_follows_the_clock_of_the_sessions_zone(session, step, period):
    frame, options = berlin_times(step), {"y_score": "s", "metrics": "brier", "by": pe.rolling("t", period)}
    with duckdb.connect() as connection:
        connection.execute(f"SET TimeZone = '{session}'")
        found = pe.evaluate(connection.from_arrow(frame.to_arrow()), "y", **options)
    assert_frame_equal(found.cast({"t": frame.schema["t"]}), pe.evaluate(frame, "y", **options))


@pytest.mark.parametrize(("end", "period"), [(datetime(2026, 4, 1), "1d12h"), (datetime(2026, 3, 9), "1mo")])
def test_days_of_another_zone_are_refused_in_drift_and_in_a_summary(duckdb, end, period):
    table, window = duckdb.from_arrow(berlin_times("1d", end).to_arrow()), pe.rolling("t", period)
    summary = pe.summarize(table, "y", y_score="s", by="t")
    if period == "1d12h":
        # Half a day from every other time, a start can move by an hour.
        assert pe.evaluate(summary, metrics="brier", by=window)["n"].max() == 2
        window = pe.rolling("t", "1d")
    with pytest.raises(pe.DataError, match="clock changes of another zone"):
        pe.evaluate(summary, metrics="brier", by=window)
    with pytest.raises(pe.DataError, match="clock changes of another zone"):
        pe.drift(table, "s", reference=table, by=window)


@pytest.mark.parametrize("session", ["UTC", "America/New_York"])
@pytest.mark.parametrize("step", ["1h", "1d"])
def test_a_window_follows_the_zone_that_it_names_in_any_session(session, step):
    times = pl.datetime_range(datetime(2026, 3, 27), datetime(2026, 4, 1), step, time_zone="Europe/Berlin")
    frame, options = pl.select(t=times, y=1, s=0.5), {"y_score": "s", "exact": False}
    expected = pe.evaluate(frame, "y", by=pe.rolling("t", "1d"), **options)
    with duckdb.connect() as connection:
        connection.execute(f"SET TimeZone = '{session}'")
        table = connection.from_arrow(frame.to_arrow())
        found = pe.evaluate(table, "y", by=pe.rolling("t", "1d", time_zone="Europe/Berlin"), **options)
        assert_frame_equal(found.cast({"t": frame.schema["t"]}), expected)
        for metric in ("roc_auc", "brier") if step == "1d" else ():
            with pytest.raises(pe.DataError, match="clock changes of another zone"):
                pe.evaluate(table, "y", y_score="s", metrics=metric, by=pe.rolling("t", "1d"))


def test_a_zone_must_be_known_and_needs_zoned_times():
    with pytest.raises(ValueError, match="`time_zone` is 'Berlin'"):
        pe.rolling("t", "1d", time_zone="Berlin")
    with pytest.raises(ValueError, match="has no zone"):
        pe.evaluate(
            {"t": [datetime(2026, 1, 1)], "v": [1]}, value="v", by=pe.rolling("t", "1d", time_zone="UTC")
        )


@pytest.mark.engines
def test_thresholds_by_local_time_ignore_the_zone_of_the_process(spark):
    table = spark.sql(
        "SELECT make_timestamp_ntz(2026, 1, 1, id, 0, 0) AS hour, 1 AS y, 0.5D AS s FROM range(3)"
    )
    chosen = pl.DataFrame({"hour": [datetime(2026, 1, 1, h) for h in range(3)], "threshold": [0.4, 0.6, 0.4]})
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "TZ", "Etc/GMT-1")
        time.tzset()
        found = pe.evaluate(table, "y", y_score="s", threshold=chosen, metrics="tp", by="hour")
    time.tzset()
    assert found["value"].to_list() == [1, 0, 1]


@pytest.mark.parametrize("dialect", ["mysql", "snowflake"])
def test_integers_are_divided_as_floats(dialect):
    table = ibis.table({"a": "int64", "b": "int64"}, "counts")
    assert "AS DOUBLE) /" in ibis.to_sql(adapted(table.select(table.a / table.b), table), dialect=dialect)
