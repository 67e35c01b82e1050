"""Metrics over many classes, linearised in the cells of each slice's confusion matrix."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from polars_eval.analysis.fits.fit import STEP, Fit, Noise, slope
from polars_eval.analysis.fits.limits import odds_limits, share_limits, wilson_limits, with_one_more_row
from polars_eval.metrics.confusion import CELLS, ClassMetric, ClassRows, Counts, Formula, OrdinalMetric
from polars_eval.metrics.confusion_rows import ranked_cells
from polars_eval.stats.groups import sum_by
from polars_eval.stats.intervals import Bounds, Floats, Numbers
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


def _with_changes(metric: ClassMetric, table: pl.DataFrame, changes: list[tuple[str, pl.Expr]]) -> Floats:
    """For each change and each class, the value of the class's slice with that one count changed."""
    counts = Counts.from_columns()
    values = (metric.formula(_Nudged(counts, counts._replace(**{cell: new}))) for cell, new in changes)
    named = (value.alias(str(place)) for place, value in enumerate(values))
    return table.lazy().select(named).collect(engine="in-memory").to_numpy().T


def _slopes(metric: ClassMetric, table: pl.DataFrame) -> dict[str, Floats]:
    """For each class, how the value moves with each of its four counts."""
    up, down = (
        _with_changes(metric, table, [(cell, pl.col(cell) * (1 + step)) for cell in CELLS])
        for step in (STEP, -STEP)
    )
    return {cell: slope(up[i], down[i], table[cell].to_numpy()) for i, cell in enumerate(CELLS)}


def _beyond_linear(
    metric: ClassMetric, counts: ClassCounts, table: pl.DataFrame, slopes: dict[str, Floats], value: Floats
) -> tuple[Floats, Floats]:
    """The bias and the variance that slopes miss, by the jackknife: take one row from each count in turn.

    They matter where classes have few rows: macro F1 is then too low, and a class of one row has no slope.
    """
    cells, spreads, size = CELLS[:3], counts.of("spread"), counts.sample.size
    row = {cell: pl.lit(spreads[cell]) / pl.col(cell) for cell in cells}
    # Rounding must not leave a trace of the last row.
    fewer = {
        cell: pl.when(pl.col(cell) > row[cell] * (1 + 1e-9)).then(pl.col(cell) - row[cell]) for cell in cells
    }
    changed = _with_changes(metric, table, [(cell, fewer[cell].otherwise(0.0)) for cell in cells])
    bias, variance = np.zeros(size), np.zeros(size)
    for cell, values in zip(cells, changed, strict=True):
        weight, spread = table[cell].to_numpy(), spreads[cell].to_numpy()
        moved, foreseen, rows = (
            values - value[counts.slices],
            -slopes[cell] * spread / weight,
            weight**2 / spread,
        )
        bias += sum_by(counts.slices, np.nan_to_num(rows * (moved - foreseen)), size)
        variance += sum_by(counts.slices, np.nan_to_num(rows * (moved**2 - foreseen**2)), size)
    return bias, np.maximum(variance, 0.0)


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


def _guarded(fit: Fit, size: Floats, bias: Numbers = 0.0, variance: Numbers = 0.0) -> Fit:
    """Allow for a bias, for more variance, and for a rare class that happens to be all right or all wrong."""
    assert fit.limits is not None
    plain, width = fit.limits, min(fit.range[1] - fit.range[0], 2.0)

    def limits(noise: Noise) -> Bounds:
        wider = noise._replace(std_error=np.sqrt(noise.std_error**2 + variance * noise.inflation))
        low, high = plain(with_one_more_row(wider, width))
        return low - np.maximum(bias, 0.0), high - np.minimum(bias, 0.0)

    return replace(fit, size=size, limits=limits, hidden_variance=variance)


def _fit_share_of_hits(metric: ClassMetric, sample: Sample, value: Floats) -> Fit:
    weight = sample.total("weight")

    def is_hit(rows: pl.DataFrame) -> Floats:
        return (rows["true"] == rows["pred"]).cast(pl.Float64).to_numpy()

    fit = _linearised(sample, value, metric.range, lambda rows: is_hit(rows) / weight[rows["slice"]])
    return replace(
        fit,
        method=metric.interval,
        limits=lambda noise: share_limits(value, noise),
        hits=lambda: is_hit(sample.rows),
    )


def _counts_absent_classes(metric: ClassMetric) -> bool:
    """Whether a class that never occurs changes the value, as it does a macro specificity."""
    table = pl.DataFrame([(5, 1, 2, 3), (3, 2, 1, 5), (0, 0, 0, 11)], schema=CELLS, orient="row")
    formula = metric.formula(ClassRows(Counts.from_columns()))
    return bool(table.select(formula).item() != table.head(2).select(formula).item())


def fit_classes(metric: ClassMetric, sample: Sample) -> Fit:
    counts = ClassCounts(sample, dense=sample.coded.coding.listed and _counts_absent_classes(metric))
    table = counts.of("weight")
    value = sample.aggregate(table, value=metric.formula(ClassRows(Counts.from_columns())))["value"]
    if metric.is_share_of_hits:
        return _fit_share_of_hits(metric, sample, value)
    slopes = _slopes(metric, table) if sample.wants_spread else dict.fromkeys(CELLS, np.zeros(table.height))
    # A row is a `tn` of every class but its own two, and what is the same for all rows has no effect.
    tp, fp, fn = (slopes[cell] - slopes["tn"] for cell in CELLS[:3])

    def effect(rows: pl.DataFrame) -> Floats:
        slices = rows["slice"].to_numpy()
        true, predicted = (counts.entry_of(slices, rows[side].to_numpy()) for side in ("true", "pred"))
        return np.where(true == predicted, tp[true], fn[true] + fp[predicted])

    fit = _linearised(sample, value, metric.range, effect)
    if metric.interval is None or not sample.wants_spread:
        return replace(fit, method=None, limits=None)
    if metric.interval == "wilson":
        return replace(fit, method=metric.interval)
    spread, weight = (
        each.select(pl.col("tp") + pl.col("fn")).to_series().to_numpy()
        for each in (counts.of("spread"), table)
    )
    classes = sum_by(counts.slices, weight > 0, sample.size)
    balanced_size = quotient(
        classes**2, sum_by(counts.slices, np.nan_to_num(spread / weight**2), sample.size)
    )
    bias, variance = _beyond_linear(metric, counts, table, slopes, value)
    return _guarded(fit, np.minimum(balanced_size, fit.size), bias, variance)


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
