"""The result of `estimate` lacks its level, and a gate must not take narrower intervals for 95% ones."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from polars_eval.results.estimate_table import EstimateTable

RNG, SIZE = np.random.default_rng(0), 40_000
ROWS = pl.DataFrame({"day": np.arange(SIZE) % 200, "y": RNG.random(SIZE) < 0.5}).with_columns(
    s=(pl.col("y") * 0.3 + RNG.random(SIZE)) / 1.3
)


def estimates(metric, confidence):
    threshold = 0.4 if metric in ("recall", "f1") else None
    found = pe.estimate(metric, "y", y_score="s", threshold=threshold, confidence=confidence)
    return ROWS.group_by("day").agg(found).sort("day").unnest(metric).with_columns(metric=pl.lit(metric))


@pytest.mark.parametrize("metric", ["recall", "f1", "roc_auc", "brier"])
@pytest.mark.parametrize("confidence", [0.5, 0.8, 0.9, 0.95, 0.99])
def test_a_lower_level_is_read_from_the_standard_errors(metric, confidence):
    table = estimates(metric, confidence)
    read = table.select(EstimateTable(table).confidence).item()
    assert read == (0.95 if confidence >= 0.95 else pytest.approx(confidence, abs=0.02))


def test_a_stable_model_at_its_limit_neither_fails_nor_changes():
    table, limit = estimates("recall", 0.6), {"recall": 1.3 - 0.4 * 1.3}
    checked = pe.check(table, at_least=limit)
    assert_frame_equal(
        checked, pe.check(table.with_columns(confidence=0.6), at_least=limit).drop("confidence")
    )
    assert "fail" not in checked["verdict"]
    assert "fail" in pe.check(table.with_columns(confidence=0.95), at_least=limit)["verdict"]
    assert pe.find_changes(table).is_empty()
