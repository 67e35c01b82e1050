"""Metrics over many classes or labels, with variances by the delta method on the counts of each class."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_eval.core.arrays import Floats, Indices, argmax_by, extreme_by, quotient, sum_by
from polars_eval.inference import methods
from polars_eval.inference.derivatives import STEP, central_difference
from polars_eval.inference.distinct import distinct_codes
from polars_eval.inference.estimate import Estimate
from polars_eval.inference.influence import Influence
from polars_eval.inference.tolerances import QUOTIENT_ROUNDING, RUNNING_SUM_ROUNDING
from polars_eval.metrics.confusion import CELLS, ClassMetric, Counts, Formula, OrdinalMetric, Repeated
from polars_eval.metrics.expressions.of_counts import ranked_cells
from polars_eval.spec.spec import classes_of
from polars_eval.statistics.counts.class_counts import ClassCounts, sparse_counts
from polars_eval.statistics.counts.label_counts import LISTED, has_label_sets
from polars_eval.statistics.sample import Sample


class _Matrix(NamedTuple):
    """The confusion matrices in long form. `rows` has the row of each of the sample's cells."""

    cells: pl.DataFrame
    weight: Floats
    sum_w2: Floats
    rows: Indices | slice


def _matrix(sample: Sample) -> _Matrix:
    """One label a row gives sorted cells, so that rounding does not depend on the order of the rows."""
    if has_label_sets(sample):
        return _Matrix(sample.cells, sample.weight, sample.sum_w2, slice(None))
    width = len(sample.classes)
    codes = (sample.slices * width + sample.column("true")) * width + sample.column("pred")
    codes, index = distinct_codes(codes, sample.n_slices * width**2)
    cells = pl.DataFrame({"slice": codes // width**2, "true": codes // width % width, "pred": codes % width})
    return _Matrix(cells, sum_by(index, sample.weight), sum_by(index, sample.sum_w2), index)


def _class_counts(sample: Sample) -> tuple[ClassCounts, pl.DataFrame, pl.DataFrame]:
    """The entries of the classes, with the weights and the `sum_w2` in their four cells."""
    matrix = sample.shared(_matrix)
    counts = sparse_counts(sample, matrix.cells)
    weights = counts.of(matrix.weight).with_columns(times=counts.times)
    return counts, weights, counts.of(matrix.sum_w2) if sample.spec.has_uneven_observations else weights


def _evaluated(expression: pl.Expr, table: pl.DataFrame) -> Floats:
    return table.with_columns_seq(value=expression.cast(pl.Float64))["value"].to_numpy()


@dataclass(frozen=True, eq=False)
class _OneClassChanged:
    """Totals over the classes in `table`, for an expression that is applied to a copy with other counts.

    On each class's row, the expression then gives the value of the slice if only that class had changed.
    """

    table: pl.DataFrame
    slices: Indices
    n_slices: int

    def sum(self, term: Formula) -> pl.Expr:
        changed = term(Counts.from_columns()).fill_null(0.0)
        own = _evaluated(changed, self.table)
        return pl.lit(sum_by(self.slices, own, self.n_slices)[self.slices]) + (changed - pl.lit(own))

    def max(self, term: Formula) -> pl.Expr:
        changed = term(Counts.from_columns())
        own = _evaluated(changed, self.table)
        # The first of tied classes is taken. If rounding chose, two models could get different ones.
        highest = extreme_by(self.slices, own, self.n_slices, np.fmax)[self.slices]
        is_tied = np.isclose(own, highest, rtol=RUNNING_SUM_ROUNDING, atol=0)
        largest = argmax_by(self.slices, np.where(is_tied, highest, own), self.n_slices)[self.slices]
        return pl.when(pl.lit(largest == np.arange(len(own)))).then(changed).otherwise(pl.lit(own[largest]))


@dataclass(frozen=True, eq=False)
class _ClassFormula:
    """A metric as a function of each class's counts. Each array has an entry for each row of `weights`."""

    formula: pl.Expr
    weights: pl.DataFrame
    value: Floats

    def changed(self, cell: str, count: Floats) -> Floats:
        """The value of each class's slice, if that class alone had another `count` in one cell."""
        return _evaluated(self.formula, self.weights.with_columns(pl.Series(cell, count)))

    def slope(self, cell: str) -> Floats:
        count = self.weights[cell].to_numpy()
        above, below = (self.changed(cell, count * (1 + step)) for step in (STEP, -STEP))
        return central_difference(above, below, count)

    def jackknife(self, cell: str, sum_w2: Floats, slope: Floats) -> Floats:
        """The bias and the variance that the delta method misses, found by removing a row from one cell.

        They matter when classes have few rows: macro F1 is then too low, and the derivative for a class with
        one row is 0.
        """
        weight = self.weights[cell].to_numpy()
        row = sum_w2 / weight
        # Removing the last row must leave exactly 0, not a rounding error.
        fewer = np.where(weight > row * (1 + QUOTIENT_ROUNDING), weight - row, 0.0)
        change, linear = self.changed(cell, fewer) - self.value, -slope * row
        missed = weight / row * np.array([change - linear, change**2 - linear**2])
        return np.where(np.isnan(missed), 0.0, missed)


def _linearised(sample: Sample, value: Floats, value_range: tuple[float, float], effects: Floats) -> Estimate:
    """An estimate from the influence of each cell of the matrix, up to a constant for each slice."""
    matrix, n_slices = sample.shared(_matrix), sample.n_slices
    slices = matrix.cells["slice"].to_numpy()
    centre = quotient(sum_by(slices, effects * matrix.weight, n_slices), sample.total_weight)
    influence = effects - centre[slices]
    return Estimate(
        value=value,
        variance=sum_by(slices, influence**2 * matrix.sum_w2, n_slices),
        n_effective=sample.n_effective,
        support=sample.n,
        range=value_range,
        method=methods.linearised(value_range),
        influence=Influence.of_cells(influence[matrix.rows]) if sample.needs_influence else None,
    )


def estimate_classes(metric: ClassMetric, sample: Sample, *, with_variance: bool) -> Estimate:
    matrix, n_slices = sample.shared(_matrix), sample.n_slices
    if test := metric.is_share_where:
        slices, is_hit = matrix.cells["slice"].to_numpy(), test(*matrix.cells["true", "pred"]).to_numpy()
        hits, misses = (sum_by(slices, matrix.weight * side, n_slices) for side in (is_hit, ~is_hit))
        effects = is_hit / sample.total_weight[slices]
        share = _linearised(sample, quotient(hits, hits + misses), metric.range, effects)
        return replace(share, method=methods.WILSON, counts_hits=True)
    counts, weights, sums_w2 = sample.shared(_class_counts)
    expression = metric.formula(Repeated(_OneClassChanged(weights, counts.slices, n_slices), pl.col("times")))
    formula, value = _ClassFormula(expression, weights, _evaluated(expression, weights)), np.empty(n_slices)
    value[counts.slices] = formula.value
    value[sample.total_weight == 0] = np.nan
    effects = np.zeros(matrix.cells.height)
    if metric.interval is None or not with_variance:
        return replace(_linearised(sample, value, metric.range, effects), method=None)
    read = expression.meta.root_names()
    slopes = {cell: formula.slope(cell) if cell in read else np.zeros(weights.height) for cell in CELLS}
    # A row is a `tn` of every class that it does not name, and a term that all rows share has no influence.
    for cell, (cells, entries) in zip(LISTED, counts.outcomes, strict=True):
        effects += np.bincount(cells, (slopes[cell] - slopes["tn"])[entries], len(effects))
    estimate = _linearised(sample, value, metric.range, effects)
    if metric.interval == "wilson":
        return replace(estimate, method=replace(methods.WILSON, bounds=methods.LINEARISED_WILSON.bounds))

    missed = np.zeros((2, weights.height))
    for cell in LISTED:
        if cell in read:
            missed += formula.jackknife(cell, sums_w2[cell].to_numpy(), slopes[cell])
    bias, variance = (sum_by(counts.slices, each, n_slices) for each in missed)
    variance = np.maximum(variance, 0.0)
    weight, sum_w2 = ((table["tp"] + table["fn"]).to_numpy() for table in (weights, sums_w2))
    sizes, slices = (weight**2 / sum_w2)[weight > 0], counts.slices[weight > 0]
    classes, inverse_sizes = (sum_by(slices, sizes**power, n_slices) for power in (0, -1))
    # A rare label often lies in a few clusters, which makes its effective size smaller and its bias larger.
    method = methods.with_bias(methods.linearised(metric.range), bias, bias_grows=has_label_sets(sample))
    n_effective = np.minimum(quotient(classes**2, inverse_sizes), estimate.n_effective)
    estimate = replace(estimate, n_effective=n_effective, method=method, extra_variance=variance)
    return methods.with_rare_classes(estimate, sizes, slices) if metric.is_macro else estimate


def estimate_ordinal(metric: OrdinalMetric, sample: Sample) -> Estimate:
    classes, matrix = classes_of(sample.spec), sample.shared(_matrix)
    are_ranks = classes.listed or classes.known is not None
    ranked = ranked_cells(pl.col("true"), pl.col("pred"), pl.col("weight"), are_ranks=are_ranks)
    table = matrix.cells.with_columns(weight=matrix.weight)
    value = sample.aggregate(table, value=metric.formula(ranked))["value"]
    return _linearised(sample, value, metric.range, _evaluated(metric.influence(ranked).over("slice"), table))
