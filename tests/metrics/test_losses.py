"""Losses of single rows, and the corners of the regression metrics."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import polars_eval as pe
from tests.metrics.metric_table import METRICS, NUMBERS, sample

MEAN_OF = {
    "mse": "squared_error",
    "mae": "absolute_error",
    "mean_error": "error",
    "mape": "absolute_percentage_error",
    "smape": "symmetric_absolute_percentage_error",
}
WITH_A_LOSS = [case for case in METRICS if MEAN_OF.get(case.name, case.name) in pe.losses.__all__]


def test_every_loss_has_its_metric():
    assert {MEAN_OF.get(case.name, case.name) for case in WITH_A_LOSS} == set(pe.losses.__all__)


@pytest.mark.parametrize("case", WITH_A_LOSS, ids=str)
def test_a_metric_is_the_weighted_mean_of_its_loss_and_a_missing_row_has_none(case):
    frame, name = sample(case.kind), MEAN_OF.get(case.name, case.name)
    query = (
        pl.concat([frame, frame.clear(1)]).lazy().select(getattr(pe.losses, name)("y", "p", **case.options))
    )
    losses = query.collect()
    assert losses.schema == query.collect_schema() == {name: pl.Float64}
    assert losses[name][-1] is None
    assert np.average(losses[name][:-1], weights=frame["w"]) == pytest.approx(case.expected(frame, "w"))


def test_r2_keeps_its_digits_far_from_zero():
    frame = sample(NUMBERS).with_columns(pl.col("y", "p") + 1e9)
    for weight in (None, "w"):
        expected = sk.r2_score(frame["y"], frame["p"], sample_weight=weight and frame[weight])
        found = frame.lazy().select(pe.r2("y", "p", sample_weight=weight)).collect().item()
        assert found == pytest.approx(expected, rel=1e-6)


def test_differences_of_small_integers_do_not_wrap():
    frame = pl.DataFrame({"y": [200, 0], "p": [0, 200]}).cast(pl.UInt8)
    assert frame.select(pe.mse("y", "p"), pe.mean_error("y", "p")).row(0) == (40_000, 0)


def test_a_truth_of_zero_spoils_mape_only_where_its_row_counts():
    frame = pl.DataFrame({"y": [0.0, 0.0, 2.0], "p": [None, 1.0, 1.0], "w": [1, 0, 1]})
    assert frame.select(pe.mape("y", "p")).item() is None
    assert frame.select(pe.mape("y", "p", sample_weight="w")).item() == 0.5


def test_smape_takes_zero_for_zero_as_no_error():
    assert pl.DataFrame({"y": [0.0, 0.0], "p": [0.0, 3.0]}).select(pe.smape("y", "p")).item() == 1


@pytest.mark.parametrize(("power", "truth"), [(-1, -2.0), (-1, 0.0), (1, 0.0), (1.5, 0.0)])
def test_tweedie_at_the_edge_of_its_domain(power, truth):
    frame = pl.DataFrame({"y": [truth, 2.0], "p": [0.5, 1.0]})
    expected = sk.mean_tweedie_deviance(*frame, power=power)
    assert frame.select(pe.tweedie_deviance("y", "p", power=power)).item() == pytest.approx(expected)
