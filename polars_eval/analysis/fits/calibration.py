"""The calibration error, from the gap between outcome and probability in each bin."""

import numpy as np
import polars as pl

from polars_eval.analysis.fits.fit import Fit, Noise
from polars_eval.metrics.calibration import CalibrationMetric
from polars_eval.stats import resampling
from polars_eval.stats.groups import sum_by
from polars_eval.stats.intervals import Bounds, Floats
from polars_eval.summary.rows import loss_name
from polars_eval.summary.sample import Sample, quotient

_ORDERS = {"l1": 1.0, "l2": 2.0, "max": np.inf}


def _norm(gaps: Floats, shares: Floats, order: float) -> Floats:
    """The metric's norm along the second axis, in NumPy for the sake of the draws."""
    sizes = np.abs(gaps)
    found: Floats = (
        (sizes * (shares > 0)).max(1) if np.isinf(order) else (shares * sizes**order).sum(1) ** (1 / order)
    )
    return found


def fit_calibration(metric: CalibrationMetric, sample: Sample) -> Fit:
    name, order = loss_name(metric), _ORDERS[metric.norm]
    cells = sample.cells.filter(pl.col("weight") > 0)
    width = int(cells[f"{name}:bin"].cast(pl.Int64).max() or 0) + 1  # type: ignore[arg-type]
    code = cells["slice"].to_numpy() * width + cells[f"{name}:bin"].cast(pl.Int64).to_numpy()

    def by_bin(column: str) -> Floats:
        values = cells[column].to_numpy() if column in cells.columns else np.zeros(cells.height)
        return sum_by(code, values, sample.size * width).reshape(sample.size, width)

    weight, spread = by_bin("weight"), by_bin("spread")
    gaps, total = np.nan_to_num(quotient(by_bin(f"{name}:sum_x"), weight)), weight.sum(1, keepdims=True)
    bins = pl.DataFrame(
        {"slice": np.repeat(np.arange(sample.size), width), "gap": gaps.ravel(), "size": weight.ravel()}
    )
    value = sample.aggregate(
        bins.filter(pl.col("size") > 0), value=metric.formula(pl.col("gap"), pl.col("size"))
    )["value"]
    shares = quotient(weight, total)
    squares = np.maximum(
        by_bin(f"{name}:spread_xx") - 2 * gaps * by_bin(f"{name}:spread_x") + gaps**2 * spread, 0.0
    )

    # How the value moves with a bin's gap, and with its share of the rows.
    if np.isinf(order):
        by_gap, by_share = np.sign(gaps) * (np.arange(width) == np.abs(gaps).argmax(1)[:, None]), 0 * gaps
    else:
        relative = np.nan_to_num(np.abs(gaps) / value[:, None])
        by_gap = shares * np.sign(gaps) * relative ** (order - 1)
        by_share = (relative**order - 1) * value[:, None] / order
    per_gap, per_row = np.nan_to_num(quotient(by_gap, weight)), quotient(by_share, total)

    def influence() -> Floats:
        at = sample.row_slices, sample.coded.row_losses(name, "_bin")
        found: Floats = per_gap[at] * (sample.coded.row_losses(name) - gaps[at]) + per_row[at]
        return found

    def limits(noise: Noise) -> Bounds:
        """Noise adds to a norm: most if the true gaps are 0, and least if they are large.

        The draws show how much it adds to the gaps that stand out from it. If it could account for the whole
        value, the interval reaches 0. The upper limit takes nothing off, as noise may have added nothing.
        """
        # One more row keeps a bin whose few outcomes are all alike from looking certain.
        variances = (squares + 0.25 * quotient(spread, weight) ** 2) * noise.inflation[:, None] / weight**2
        errors = np.sqrt(np.nan_to_num(variances))
        clear = np.sign(gaps) * np.sqrt(np.maximum(gaps**2 - errors**2, 0.0))
        low, high = np.empty(sample.size), np.empty(sample.size)
        draws = resampling.normal_draws(width, noise.seed)
        for batch in resampling.batches(sample.size, width):
            z, sizes, drawn = noise.z[batch], shares[batch, :, None], errors[batch, :, None] * draws
            true = _norm(clear[batch], shares[batch], order)[:, None]
            least, most = resampling.tail_quantiles(
                _norm(clear[batch, :, None] + drawn, sizes, order) - true, z
            )
            by_noise_alone = value[batch] <= resampling.tail_quantiles(_norm(drawn, sizes, order), z)[1]
            low[batch] = np.where(by_noise_alone, 0.0, value[batch] - most)
            high[batch] = value[batch] + (most - least) / 2
        return low, high

    return Fit(
        value=value,
        variance=(per_gap**2 * squares + per_row**2 * spread).sum(1),
        support=sample.counted,
        size=sample.effective_size,
        range=metric.range,
        method=metric.interval,
        limits=limits,
        influence=influence,
        is_resampled=True,
    )
