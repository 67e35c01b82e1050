import numpy as np
import polars as pl
import pytest

import polars_eval as pe


@pytest.fixture(scope="module")
def forecasts():
    rng = np.random.default_rng(0)
    p = rng.gamma(2, size=20_000)
    return pl.DataFrame(
        {"y": 1.2 * p + rng.normal(size=len(p)), "p": p, "a.b": rng.choice(["x", "y"], len(p))}
    )


def bins_of(chart):
    return chart.data


def test_each_bin_has_numpys_mean_and_quantiles(forecasts):
    ordered = forecasts.sort("p")
    errors = (ordered["y"] - ordered["p"]).to_numpy().reshape(20, -1)
    drawn = bins_of(pe.plot.residuals(forecasts.lazy(), "y", "p"))
    np.testing.assert_allclose(drawn["residual"], errors.mean(1))
    quantiles = np.quantile(errors, [0.05, 0.25, 0.75, 0.95], axis=1)
    np.testing.assert_allclose(drawn.select("lowest", "low", "high", "highest").to_numpy().T, quantiles)


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.Int32])
def test_weighted_bands_of_each_slice_are_numpys(forecasts, dtype):
    rows = forecasts.head(400).with_columns((pl.col("y", "p") * 100).cast(dtype), w=pl.row_index() % 4)
    drawn = bins_of(pe.plot.residuals(rows, "y", "p", by="a.b", sample_weight="w", bins=1))
    for band in drawn.iter_rows(named=True):
        own = rows.filter(pl.col("a.b") == band["a.b"])
        errors, weights = (own["y"].cast(pl.Float64) - own["p"]).to_numpy(), own["w"].to_numpy()
        quantiles = np.quantile(errors, [0.05, 0.25, 0.75, 0.95], weights=weights, method="inverted_cdf")
        assert [band[name] for name in ("lowest", "low", "high", "highest")] == quantiles.tolist()
        assert band["residual"] == pytest.approx(np.average(errors, weights=weights))
    assert drawn.height == 2


def test_each_slice_and_model_gets_a_panel(forecasts, draw):
    models = {"old": pl.col("p") / 2, "new": "p"}
    picture = draw(pe.plot.residuals(forecasts.to_pandas(), "y", models, by=pe.cube("a.b")))
    assert (len(picture.lines()), len(picture.marks("area"))) == (6, 12)
    assert "new, a.b = x" in picture.words


def test_nulls_are_left_out_and_ties_share_a_bin():
    frame = {"y": [1, 2, 3, 6, None, 5], "p": [2, 2, 2, 2, 2, None]}
    assert bins_of(pe.plot.residuals(frame, "y", "p")).select("n", "residual").rows() == [(4, 1.0)]


def test_no_rows_say_so(forecasts, draw):
    assert "The table has no rows" in draw(pe.plot.residuals(forecasts.clear(), "y", "p")).words


@pytest.mark.parametrize(
    ("y_pred", "message"),
    [
        (pl.col("p") / 0, "`p` holds NaN or an infinite"),
        ("a.b", "must be numbers"),
        (["p", "p"], "two models the same name"),
    ],
)
def test_bad_predictions_are_named(forecasts, y_pred, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pe.plot.residuals(forecasts, "y", y_pred)
