"""Every engine gives the counts and values that Polars gives."""

from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import polars_eval as pe
from tests.engine.conftest import SERVERS, SLOW_SQLITE, without_spark

RANKING = ["roc_auc", "average_precision", "ks_statistic", pe.metric("roc_auc", max_fpr=0.3, name="partial")]
BINARY = ["tp", "fp", "fn", "tn", "recall", "f1", "mcc", "log_loss", "brier", "calibration_error", *RANKING]
REGRESSION = ["rmse", "mae", "mean_error", "max_error", "mape", "smape", "r2", "huber_loss", "pinball_loss"]
RANKING += ["gini", "lift", "recall_at_fpr", "fpr_at_recall", "precision_at_recall"]
BINARY += [*RANKING[-5:], "observed_expected_ratio", "brier_skill"]
REGRESSION += ["wape", "rmsle", "explained_variance", "pearson", "concordance"]
DEVIANCES = [pe.metric("tweedie_deviance", power=power, name=f"power {power}") for power in (1, 1.5, 2)]
JOBS = {
    "binary": {"y_true": "y", "y_score": "s", "threshold": 0.5, "metrics": BINARY},
    "many classes": {"y_true": "kind", "y_pred": "guess", "average": "macro"},
    "regression": {"y_true": "amount", "y_pred": "forecast", "metrics": REGRESSION + DEVIANCES},
}


def assert_same(found, expected):
    assert_frame_equal(found, expected, rel_tol=1e-10, abs_tol=1e-10)


def assert_evaluates_alike(load, frame, *columns, **options):
    found = pe.evaluate(load(frame), *columns, exact=False, **options)
    expected = pe.evaluate(frame, *columns, exact=False, **options)
    # Some standard errors are numerical derivatives, which magnify the last digit of a sum.
    noisy = ["low", "high", "std_error"]
    assert_same(found.drop(noisy), expected.drop(noisy))
    assert_frame_equal(found[noisy], expected[noisy], rel_tol=1e-7, abs_tol=1e-9)
    return found


@without_spark("load", "polars")
def test_values_equal_those_of_scikit_learn(load, rows):
    names = ["f1", "log_loss", "roc_auc"]
    options = {"threshold": 0.5, "metrics": names, "sample_weight": "w", "exact": True}
    found = pe.evaluate(load(rows), "y", y_score="s", **options)
    y, s, w = rows.select("y", "s", "w").drop_nulls().to_numpy().T
    expected = [
        sk.f1_score(y, s >= 0.5, sample_weight=w),
        sk.log_loss(y, s, sample_weight=w),
        sk.roc_auc_score(y, s, sample_weight=w),
    ]
    assert found["value"].to_list() == pytest.approx(expected, abs=1e-10)
    assert found.select("n", "n_missing").unique().rows() == [(len(y), rows.height - len(y))]


@without_spark("load_elsewhere")
def test_several_models_with_frequency_weights(load_elsewhere, rows):
    options = {"threshold": {"s": 0.4, "tied": 0.7}, "sample_weight": "times", "weight_kind": "frequency"}
    assert_evaluates_alike(load_elsewhere, rows, "y", y_score=["s", "tied"], by="h", **options)


@pytest.mark.parametrize("options", [{}, {"by": pe.grouping_sets([], "g"), "sample_weight": "w"}])
@without_spark("load_elsewhere")
def test_exact_auc_and_its_interval_equal_those_of_polars(load_elsewhere, rows, options):
    # Scores this close share bins, so the pairs inside the bins decide the value.
    frame = rows.with_columns(s=0.3 + pl.col("s").round(2) / 300)
    found, expected = (
        pe.evaluate(table, "y", y_score="s", metrics="roc_auc", exact=True, **options)
        for table in (load_elsewhere(frame), frame)
    )
    assert_same(found, expected)


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("load_elsewhere", ["duckdb", SLOW_SQLITE, *SERVERS], indirect=True)
def test_an_empty_table_has_no_values(load_elsewhere, rows, job, by):
    found = assert_evaluates_alike(load_elsewhere, rows.clear(), **JOBS[job], by=by)
    assert found["n"].sum() == 0


@without_spark("load", "polars")
def test_exact_auc_of_an_empty_table_is_null(load, rows):
    found = pe.evaluate(load(rows.clear()), "y", y_score="s", metrics="roc_auc", exact=True)
    assert found["value"].to_list() == [None]


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Decimal(18, 6)])
def test_narrow_and_decimal_numbers_reach_a_threshold_that_they_equal(load, rows, dtype):
    frame = rows.cast(dict.fromkeys(["y", "tied", "w"], dtype))
    options = {"threshold": 0.7, "metrics": ["tp", "brier", "roc_auc"], "sample_weight": "w"}
    found = assert_evaluates_alike(load, frame, "y", y_score="tied", **options)
    assert found["value"][0] == pytest.approx(rows.filter(pl.col("tied") >= 0.7, y=1)["w"].sum(), rel=1e-6)


def test_a_threshold_keeps_its_last_digit(load, rows):
    frame = rows.drop_nulls(["y", "s"]).head(40)
    table = pe.threshold_table(load(frame), "y", "s", thresholds=frame["s"].to_list())
    assert (table["tp"] + table["fp"]).to_list() == list(range(1, 41))


def test_boolean_columns_serve_as_truth_score_weight_and_key(load_elsewhere, rows):
    frame = rows.select(y=pl.col("y") == 1, s=pl.col("s") > 0.5, w=pl.col("w") > 1, g=pl.col("g") == "a")
    options = {"threshold": 0.5, "metrics": ["f1", "brier", "roc_auc"], "sample_weight": "w", "by": "g"}
    assert_evaluates_alike(load_elsewhere, frame, "y", y_score="s", **options)


@without_spark("load_elsewhere")
def test_dates_and_instants_are_keys(load_elsewhere, rows):
    frame = rows.with_columns(
        day=pl.lit(date(2026, 3, 28)) + pl.duration(days="h"),
        hour=pl.lit(datetime(2026, 3, 29, tzinfo=UTC)) + pl.duration(hours="times"),
    )
    assert_evaluates_alike(load_elsewhere, frame, "amount", y_pred="forecast", by=["day", "hour"])


def test_a_chosen_threshold_is_found_by_date_and_instant(load_elsewhere, rows):
    frame = rows.with_columns(
        day=pl.lit(date(2026, 3, 28)) + pl.duration(days="h"),
        hour=pl.lit(datetime(2026, 3, 29, tzinfo=UTC)) + pl.duration(hours="times"),
    )
    chosen = pe.choose_threshold(pe.threshold_table(frame, "y", "s", by=["day", "hour"]), pe.rules.knee())
    assert_evaluates_alike(load_elsewhere, frame, "y", y_score="s", threshold=chosen, metrics=["tp", "fp"])


AWKWARD = ["it's", 'a"b', "a.b", "a`b", "x'); DROP TABLE t; --", "back\\slash", "100%s ${x} {0}", "größe"]


def test_names_and_labels_stay_text(load):
    random, (truth, guess, key, score, weight, *others) = np.random.default_rng(1), AWKWARD
    words = {name: random.choice(AWKWARD, 300) for name in (truth, guess, key, *others)}
    frame = pl.DataFrame(words | {score: random.random(300), weight: random.random(300)})
    table = load(frame)
    assert_same(pe.confusion_matrix(table, truth, guess), pe.confusion_matrix(frame, truth, guess))
    curves = pe.threshold_table(frame, truth, score, by=key, pos_label=AWKWARD[1:])
    options = {
        "y_score": score,
        "threshold": pe.choose_threshold(curves, pe.rules.min_tpr(0.5)),
        "pos_label": AWKWARD[1:],
        "metrics": ["recall", "brier", "roc_auc"],
        "sample_weight": weight,
        "by": others,
        "exact": True,
    }
    assert_same(pe.evaluate(table, truth, **options), pe.evaluate(frame, truth, **options))


def test_columns_may_be_named_like_those_of_the_query(load_elsewhere, rows):
    frame = rows.select(weight="y", true="s", c0="w", rows="g", key0="h")
    options = {"y_score": "true", "threshold": 0.5, "sample_weight": "c0", "by": ["key0", "rows"]}
    assert_evaluates_alike(load_elsewhere, frame, "weight", **options)


def test_chosen_thresholds_match_null_keys_and_models(load_elsewhere, rows):
    curves = pe.threshold_table(rows, "y", ["s", "tied"], by="g")
    options = {"threshold": pe.choose_threshold(curves, pe.rules.min_tpr(0.8)), "metrics": "recall"}
    found = assert_evaluates_alike(load_elsewhere, rows, "y", y_score=["s", "tied"], by="g", **options)
    assert found.height == 8
    assert found["value"].min() >= 0.8


def test_large_means_lose_no_variance(load):
    random = np.random.default_rng(2)
    truth = random.normal(size=300) + np.tile([1e9, -3e9, 0.0], 100)
    frame = pl.DataFrame({"y": truth, "p": truth + random.normal(size=300) / 2, "g": ["a", None, ""] * 100})
    frame = frame.with_columns(shifted=pl.col("p") + 1e9)
    options = {"metrics": ["r2", "mean_error"], "by": pe.cube("g")}
    found = pe.evaluate(load(frame), "y", y_pred=["p", "shifted"], **options)
    for (key,), part in frame.group_by("g"):
        own = found.filter(pl.col("g").eq_missing(key), slicing="g")
        assert own["value"][0] == pytest.approx(sk.r2_score(part["y"], part["p"]), abs=1e-10)
        error = part["shifted"] - part["y"]
        assert own["value"][3] == pytest.approx(error.mean(), rel=1e-14)
        assert own["std_error"][3] == pytest.approx(error.std() / 10, rel=1e-6)


@pytest.mark.parametrize("exact", [False, True])
def test_tiny_scores_and_weights_do_not_underflow(load, exact):
    frame = pl.DataFrame(
        {
            "y": [0, 1, 0, 1, 0, 1, 0],
            "s": [0.0, 5e-324, 1e-200, 1e-160, 1e-30, 1 - 1e-16, 1.0],
            "w": [1.0, 1e-120, 2.0, 1e-200, 1e-120, 1.0, 3.0],
        }
    )
    metrics = ["log_loss", "brier", "calibration_error", "roc_auc"]
    options = {"y_score": "s", "metrics": metrics, "sample_weight": "w", "exact": exact}
    assert_same(*(pe.evaluate(table, "y", **options)[["value", "n"]] for table in (load(frame), frame)))


def test_logits_of_any_size(load_elsewhere):
    frame = pl.DataFrame({"y": [0, 1, 0, 1, 1, 0], "s": [-900.0, -800.0, -1e-200, 0.0, 40.0, 1e6]})
    metrics = ["log_loss", "brier", "calibration_error", "roc_auc"]
    assert_evaluates_alike(load_elsewhere, frame, "y", y_score="s", from_logits=True, metrics=metrics)


TABLES = {
    "confusion matrix": lambda t: pe.confusion_matrix(t, "kind", "guess", by="g", normalize="true"),
    "class report": lambda t: pe.class_report(t, "kind", "guess", sample_weight="w"),
    "thresholds": lambda t: pe.threshold_table(t, "y", "s", by="g"),
    "binned thresholds": lambda t: pe.threshold_table(t, "y", "s", exact=False, sample_weight="w"),
    "uniform calibration": lambda t: pe.calibration_table(t, "y", "tied", by="h"),
    "quantile calibration": lambda t: pe.calibration_table(t, "y", "s", strategy="quantile"),
    "isotonic calibration": lambda t: pe.calibration_table(t, "y", "tied", strategy="isotonic"),
    "fairness": lambda t: pe.fairness(t, "y", y_score="s", threshold=0.5, by=["g", "h"], within="h"),
}


@pytest.mark.parametrize("table", TABLES)
def test_tables_equal_those_of_polars(load_elsewhere, rows, table):
    assert_same(TABLES[table](load_elsewhere(rows)), TABLES[table](rows))


@pytest.mark.parametrize(
    "columns",
    [{"y_true": "y", "y_score": "tied", "threshold": 0.5}, {"y_true": "amount", "y_pred": "forecast"}],
    ids=["binary", "regression"],
)
def test_a_summary_from_one_engine_adds_to_one_from_another(load_elsewhere, rows, columns):
    options = {"by": ["g", "h"], "sample_weight": "w", **columns}
    local = rows.tail(250).cast({"g": pl.Categorical, "h": pl.Int8, "y": pl.UInt8})
    added = pe.summarize(load_elsewhere(rows.head(150)), **options) + pe.summarize(local, **options)
    found, expected = pe.evaluate(added, by="g"), pe.evaluate(pe.summarize(rows, **options), by="g")
    assert_same(found.drop("low", "high", "std_error"), expected.drop("low", "high", "std_error"))
