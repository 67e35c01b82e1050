import numpy as np
import polars as pl
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from polars_eval.inference import intervals, resampling, tests
from polars_eval.inference.gaps import Intervals, gap_interval


def test_holm_leaves_out_nulls():
    adjusted = pl.select(tests.holm(pl.lit(pl.Series([0.04, None, 0.01, 0.03, 0.9])))).to_series().to_numpy()
    assert np.isnan(adjusted[1])
    assert np.delete(adjusted, 1) == pytest.approx(multipletests([0.04, 0.01, 0.03, 0.9], method="holm")[1])


def test_gamma_interval_is_chi_squared_for_squared_normals():
    low, high = intervals.gamma(np.array([1.0]), np.sqrt(np.array([2 / 12])), intervals.critical_value(0.9))
    assert (low[0], high[0]) == pytest.approx(12 / stats.chi2.ppf([0.95, 0.05], 12))


@pytest.mark.parametrize("shape", [0.5, 1.5, 20.5, 1e9])
def test_gamma_draws_follow_their_law(shape):
    draws = [resampling.gamma_draws(cell, 0, np.array([shape]), np.ones(1))[0] for cell in range(4)]
    assert max(stats.kstest(cell, stats.gamma(shape).cdf).statistic for cell in draws) < 0.025
    assert np.abs(np.corrcoef(draws) - np.eye(4)).max() < 0.06


@pytest.mark.parametrize("value", [3.0, 0.5, 0.0, -0.5, -3.0])
def test_a_ratio_of_normal_estimates_has_fiellers_interval(value):
    def normal(centre, arm):
        return Intervals(np.array([centre]), np.array([centre - arm]), np.array([centre + arm]), 2.0)

    found = gap_interval(normal(value, 1.0), normal(2.0, 0.5), 2.0, "ratio")
    assert np.ravel(found) == pytest.approx(
        np.sort(np.roots([2.0**2 - 0.5**2, -2 * value * 2.0, value**2 - 1.0]))
    )
