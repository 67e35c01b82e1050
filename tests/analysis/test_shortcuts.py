"""Many classes with clusters, and many models with nulls, give what one class or pair at a time gives."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from polars_eval.analysis import pairing

ROWS, MODELS = 400, ["a", "b", "c", "d"]
WEIGHTS = [{}, {"sample_weight": "w"}, {"sample_weight": "count", "weight_kind": "frequency"}]
COLUMNS = ["g", "metric", "value", "low", "high", "std_error", "n", "n_missing", "support", "interval_method"]


def with_nulls(rng, values):
    return pl.Series(values).scatter(rng.choice(ROWS, 8), None)


def design(rng):
    return pl.DataFrame(
        {
            "id": np.arange(ROWS),
            "g": rng.integers(2, size=ROWS),
            "user": rng.zipf(1.3, ROWS) % 90,
            "w": rng.exponential(size=ROWS) * (rng.random(ROWS) > 0.05),
            "count": rng.integers(4, size=ROWS),
            "stratum": rng.integers(3, size=ROWS),
        }
    )


@pytest.mark.parametrize("weights", WEIGHTS, ids=str)
@pytest.mark.parametrize(
    "metrics", [["precision", "recall", "f1"], ["specificity", "npv", "youden_j"]], ids=str
)
@pytest.mark.parametrize("has_sets", [False, True])
def test_each_class_with_clusters_equals_its_binary_problem(weights, metrics, has_sets):
    rng = np.random.default_rng(0)
    y, other = rng.integers(5, size=(2, ROWS))
    frame = design(rng).with_columns(y=y, p=with_nulls(rng, np.where(rng.random(ROWS) < 0.6, y, other)))
    if has_sets:
        frame = frame.with_columns(
            pl.when(pl.col(name).is_not_null()).then(pl.concat_list(name, extra).list.unique())
            for name, extra in (("y", "stratum"), ("p", "count"))
        )
    options = {"y_pred": "p", "metrics": metrics, "by": "g", "cluster": "user", **weights}
    found = pe.evaluate(frame, "y", per_class=True, **options)
    for label in (0, 4):
        sides = pl.col("y", "p")
        binary = frame.with_columns(sides.list.contains(label) if has_sets else sides == label)
        own = found.filter(pl.col("class") == label)
        assert_frame_equal(own[COLUMNS], pe.evaluate(binary, "y", **options)[COLUMNS])


@pytest.mark.parametrize("options", [*WEIGHTS, {"cluster": "user"}, {"strata": "stratum"}], ids=str)
@pytest.mark.parametrize("is_long", [False, True])
def test_all_pairs_with_nulls_equal_one_pair_at_a_time(options, is_long, monkeypatch):
    rng = np.random.default_rng(0)
    y = rng.random(ROWS) < 0.4
    scores = {name: with_nulls(rng, (rng.random(ROWS) + 0.3 * y) / 1.3) for name in MODELS}
    frame = design(rng).with_columns(y=y, **scores).with_columns(pl.col("d").cast(pl.Float32))
    metrics = ["accuracy", "f1", "mcc", "roc_auc", "brier", "calibration_error"]
    options = {"metrics": metrics, "threshold": 0.5, "by": "g", "pairs": "all", **options}
    if is_long:
        frame = frame.unpivot(MODELS, index=[*design(rng).columns, "y"])
        frame = frame.filter((pl.col("value") > 0.02).fill_null(True))
        options |= {"model": "variable", "on": "id"}
    compared = partial(pe.compare, frame, "y", y_score="value" if is_long else MODELS, **options)
    stacked = compared()
    monkeypatch.setattr(pairing, "_FIXED_COST_IN_ROWS", -np.inf)
    assert_frame_equal(stacked, compared())


@pytest.mark.parametrize("options", [*WEIGHTS, {"strata": "stratum"}], ids=str)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_pairs_of_counts_with_nulls_equal_their_own_comparisons(options, n_classes):
    rng = np.random.default_rng(0)
    frame = pl.concat([design(rng)] * 10)
    names = [f"m{index}" for index in range(8)]
    labels = {name: pl.Series(rng.integers(n_classes, size=frame.height)) for name in ["y", *names]}
    frame = frame.with_columns(
        pl.when(pl.Series(rng.random(frame.height) > 0.05)).then(each).alias(name)
        for name, each in labels.items()
    )
    average = "macro" if n_classes > 2 else None
    compared = partial(pe.compare, frame, "y", metrics=["accuracy", "recall"], average=average, **options)
    every = compared(y_pred=names, pairs="all", by="g").drop("p_adjusted")
    own = compared(y_pred=["m2", "m5"], by="g").drop("p_adjusted")
    assert_frame_equal(every.filter(baseline_model="m2", model="m5"), own)
