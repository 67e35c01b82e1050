"""A gap allows once for the error from binned scores, and once for the choice of the extreme slice."""

import numpy as np
import polars as pl
import pytest

import polars_eval as pe
from polars_eval.inference.extreme_gaps import widest_bounds
from polars_eval.inference.gaps import Intervals, gap_interval
from polars_eval.inference.intervals import wilson


def binned(values, half_width, error_bound):
    """Estimates whose intervals include their error bound, as those of `evaluate` do."""
    table = pl.DataFrame({"g": ["a", "b"], "metric": "score", "value": values})
    return table.with_columns(
        low=pl.col("value") - half_width - error_bound,
        high=pl.col("value") + half_width + error_bound,
        n=1000,
        support=1000,
        confidence=0.95,
        error_bound=error_bound,
    )


@pytest.mark.parametrize("reference", ["a", "highest", binned([0.8, 0.8], 0.03, 0.01)])
def test_a_gap_is_wider_by_the_sum_of_the_error_bounds(reference):
    gap = pe.disparities(binned([0.8, 0.6], 0.03, 0.01), reference=reference).row(-1, named=True)
    margin = np.hypot(0.03, 0.03) + 0.02
    assert (gap["low"], gap["high"], gap["error_bound"]) == pytest.approx(
        (-0.2 - margin, -0.2 + margin, 0.02)
    )


@pytest.mark.parametrize("reference", ["a", "highest"])
def test_the_p_value_of_a_binned_gap_agrees_with_its_interval(reference):
    touching = binned([0.8, 0.8 - np.hypot(0.03, 0.03) - 0.02], 0.03, 0.01)
    gap = pe.disparities(touching, reference=reference).row(0, named=True)
    assert (gap["high"], gap["p_value"]) == pytest.approx((0, 0.05))


def test_a_standardized_mean_is_wider_by_the_mean_error_bound():
    def bounds(error_bound):
        table = binned([0.8, 0.6], 0.03, error_bound).with_columns(
            std_error=0.015, interval_method=pl.lit("t, clustered")
        )
        return np.array(pe.standardize(table, "g").select("low", "high").row(0))

    assert bounds(0.05) - bounds(0.0) == pytest.approx([-0.05, 0.05])


def test_the_widest_gap_of_binned_metrics_is_that_of_disparities():
    rng = np.random.default_rng(0)
    y, g = rng.random((2, 4000)) < 0.5
    rows = pl.DataFrame({"y": y, "g": g, "s": 1 / (1 + np.exp(y * (-1.0 - g) - rng.normal(size=4000)))})
    summary = pe.summarize(rows, "y", y_score="s", by="g")
    gap = pe.disparities(pe.evaluate(summary, metrics="roc_auc", by="g"), reference="lowest")
    widest = pe.fairness(summary, metrics="roc_auc", by="g")
    assert gap["error_bound"][0] > 0
    assert widest["high"][0] == pytest.approx(gap["high"][0])


@pytest.mark.parametrize(("kind", "limit"), [("difference", 0.0), ("ratio", 1.0), ("ratio", 0.98)])
def test_a_gap_to_the_highest_slice_fails_where_its_interval_misses_the_limit(kind, limit):
    verdicts = set()
    for hits in (414, 424, 432):
        rows = pl.DataFrame(
            {"g": np.arange(10).repeat(2), "ok": [1, 0] * 10, "n": [hits, 1000 - hits] + [500] * 18}
        )
        estimates = pe.evaluate(rows, value="ok", by="g", sample_weight="n", weight_kind="frequency")
        gaps = pe.disparities(estimates, reference="highest", kind=kind)
        low_slice = pe.check(gaps, at_least={f"mean_{kind}": limit}).row(0, named=True)
        # A share's test against a limit is not quite that of its interval.
        if abs(low_slice["high"] - limit) > 0.003:
            assert (low_slice["verdict"] == "fail") == (low_slice["high"] < limit)
        assert low_slice["p_adjusted"] == pytest.approx(low_slice["p_value"])
        verdicts.add(low_slice["verdict"])
    assert verdicts == {"fail", "inconclusive"}


@pytest.mark.parametrize("side", [0, 1])
def test_the_widest_bounds_are_those_of_all_pairs(side):
    rng, z = np.random.default_rng(side), np.full(300, 3.0)
    trials, group = rng.integers(2, 60, 300), np.arange(300) % 3
    value = rng.binomial(trials, rng.beta(2, 2, 300)) / trials
    is_exact = (rng.random(300) < 0.7) & (side == 0)
    slices = Intervals(value, *wilson(value, trials, 2.0), 2.0, is_share=np.True_, is_exact=is_exact)
    first, second = np.nonzero((group[:, None] == group) & ~np.eye(300, dtype=bool))
    of_pairs = gap_interval(slices[first], slices[second], 3.0, "difference")[side]
    expected = [of_pairs[group[first] == each].max() for each in range(3)]
    assert widest_bounds(slices, group, 3, z, side)[0] == pytest.approx(expected)
