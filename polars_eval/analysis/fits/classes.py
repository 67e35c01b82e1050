"""Metrics over many classes, linearised in the cells of each slice's confusion matrix."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from polars_eval.analysis.fits.fit import STEP, Fit, Noise, slope
from polars_eval.analysis.fits.limits import odds_limits, wilson_limits, with_one_more_row
from polars_eval.metrics.confusion import CELLS, ClassMetric, ClassRows, Counts, Formula, OrdinalMetric
from polars_eval.metrics.confusion_rows import ranked_cells
from polars_eval.stats.groups import sum_by
from polars_eval.stats.intervals import Bounds, Floats
from polars_eval.summary.class_counts import ClassCounts
from polars_eval.summary.sample import Sample, quotient


@dataclass(frozen=True)
class _Nudged:
    """On each class's row, its slice's classes with only that class's counts changed."""

    counts: Counts
    changed: Counts

    def sum(self, term: Formula) -> pl.Expr:
        own = term(self.counts).fill_null(0.0)
        return own.sum().over("slice") + (term(self.changed).fill_null(0.0) - own)

    def max(self, term: Formula) -> pl.Expr:
        own = term(self.counts)
        is_largest = (pl.int_range(pl.len()) == own.arg_max()).over("slice")
        return pl.when(is_largest).then(term(self.changed)).otherwise(own.max().over("slice"))


def _gradients(metric: ClassMetric, table: pl.DataFrame) -> dict[str, Floats]:
    """For each class, how the value moves when a row goes from its `tn` to its `tp`, `fp` or `fn`."""
    counts = Counts.from_columns()
    nudged = {
        f"{cell}{sign}": metric.formula(
            _Nudged(counts, counts._replace(**{cell: pl.col(cell) * (1 + sign * STEP)}))
        )
        for cell in CELLS
        for sign in (1, -1)
    }
    values = table.lazy().select(**nudged).collect(engine="in-memory")
    slopes = {
        cell: slope(values[f"{cell}1"].to_numpy(), values[f"{cell}-1"].to_numpy(), table[cell].to_numpy())
        for cell in CELLS
    }
    return {cell: slopes[cell] - slopes["tn"] for cell in CELLS[:3]}


def _linearised(
    sample: Sample, value: Floats, ends: tuple[float, float], effect: Callable[[pl.DataFrame], Floats]
) -> Fit:
    """A fit from the effect of a row with each `slice`, `true` and `pred`, up to a constant a slice."""
    # Sorted, so that the sums round alike whatever order the cells came in.
    cells = sample.cells.filter(pl.col("weight") > 0).sort("slice", "true", "pred", "weight")
    slices, effects = cells["slice"].to_numpy(), effect(cells)
    centre = quotient(
        sum_by(slices, effects * cells["weight"].to_numpy(), sample.size), sample.total("weight")
    )
    variance = sum_by(slices, (effects - centre[slices]) ** 2 * cells["spread"].to_numpy(), sample.size)

    def limits(noise: Noise) -> Bounds:
        return wilson_limits(value, noise, ends) if np.isfinite(ends[1]) else odds_limits(value, noise)

    return Fit(
        value=value,
        variance=variance.astype(np.float64),
        support=sample.counted,
        size=sample.effective_size,
        range=ends,
        method="linearised-wilson" if np.isfinite(ends[1]) else "linearised-odds",
        limits=limits,
        influence=lambda: (
            effect(sample.rows.with_columns(slice=sample.row_slices)) - centre[sample.row_slices]
        ),
    )


def _guarded(fit: Fit, size: Floats) -> Fit:
    """A rare class that happens to be all right, or all wrong, shows no spread but is still uncertain."""
    assert fit.limits is not None
    limits, width = fit.limits, min(fit.range[1] - fit.range[0], 2.0)
    return replace(fit, size=size, limits=lambda noise: limits(with_one_more_row(noise, width)))


def fit_classes(metric: ClassMetric, sample: Sample) -> Fit:
    counts = ClassCounts(sample, dense=sample.coded.coding.listed)
    table = counts.of("weight")
    value = sample.aggregate(table, value=metric.formula(ClassRows(Counts.from_columns())))["value"]
    if metric.is_share_of_hits:
        rows_in_slice = sample.total("weight")

        def is_hit(rows: pl.DataFrame) -> Floats:
            return (rows["true"] == rows["pred"]).cast(pl.Float64).to_numpy()

        fit = _linearised(
            sample, value, metric.range, lambda rows: is_hit(rows) / rows_in_slice[rows["slice"]]
        )
        return replace(fit, method=metric.interval, hits=lambda: is_hit(sample.rows))
    gradient = (
        _gradients(metric, table) if sample.wants_spread else dict.fromkeys(CELLS, np.zeros(table.height))
    )

    def effect(rows: pl.DataFrame) -> Floats:
        true, predicted = (
            counts.entry_of(rows["slice"].to_numpy(), rows[side].to_numpy()) for side in ("true", "pred")
        )
        return np.where(
            true == predicted, gradient["tp"][true], gradient["fn"][true] + gradient["fp"][predicted]
        )

    fit = _linearised(sample, value, metric.range, effect)
    if metric.interval is None:
        return replace(fit, method=None, limits=None)
    if metric.interval == "wilson":
        return replace(fit, method=metric.interval)
    spreads = counts.of("spread")
    inverse_sizes = quotient(
        (spreads["tp"] + spreads["fn"]).to_numpy(), (table["tp"] + table["fn"]).to_numpy() ** 2
    )
    classes, noise = (
        sum_by(counts.slices, x, sample.size)
        for x in (np.isfinite(inverse_sizes), np.nan_to_num(inverse_sizes))
    )
    return _guarded(fit, np.minimum(quotient(classes**2, noise), fit.size))


def fit_ordinal(metric: OrdinalMetric, sample: Sample) -> Fit:
    coding = sample.coded.coding
    keys = ["slice", "true", "pred"]
    table = sample.cells.filter(pl.col("weight") > 0).group_by(keys).agg(pl.col("weight").sum()).sort(keys)
    are_places = coding.listed or isinstance(coding.classes.dtype, pl.Enum)
    cells = ranked_cells(pl.col("true"), pl.col("pred"), pl.col("weight"), are_places=are_places)
    value = sample.aggregate(table, value=metric.formula(cells))["value"]
    effects = table.with_columns(effect=metric.influence(cells).over("slice"))

    def effect(rows: pl.DataFrame) -> Floats:
        return (
            rows.select(keys).join(effects, on=keys, how="left", maintain_order="left")["effect"].to_numpy()
        )

    return _guarded(_linearised(sample, value, metric.range, effect), sample.effective_size)
