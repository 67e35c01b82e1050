"""The evidence in an estimates table that a row misses a limit, or has lost too many of its rows."""

from collections.abc import Callable

import numpy as np
import polars as pl

from polars_eval.core.arrays import Flags, Floats
from polars_eval.core.plans import kernel
from polars_eval.inference import folds
from polars_eval.inference import limit_tests as limits
from polars_eval.inference.extreme_gaps import others_in_group
from polars_eval.inference.intervals import critical_value, wilson_trials
from polars_eval.inference.tests import binomial_upper
from polars_eval.metrics.records import MAXIMUM, MINIMUM
from polars_eval.results.columns import COMPARISONS, ERROR_BOUND
from polars_eval.results.estimate_table import Table
from polars_eval.results.intervals import interval_scale


def limit_p_value(limit: pl.Expr, table: Table) -> pl.Expr:
    """The two-sided p-value of each row against a `limit` that lies outside its interval."""
    low, high = table.number("low"), table.number("high")
    value = table.number("value").fill_null((low + high) / 2)
    error_bound = table.number(ERROR_BOUND).fill_null(0.0)
    # The error from bins is no sampling error, so it is taken off the interval and off the distance.
    low, high = low + error_bound, high - error_bound
    limit = pl.when(limit > value).then(limit - error_bound).otherwise(limit + error_bound)
    method = table.text("interval_method").fill_null("")
    scale = interval_scale(method)
    no_gap = pl.when(pl.col("metric").cast(pl.String).str.ends_with("_ratio")).then(1.0).otherwise(0.0)
    # The bound that shows a gap is at a corrected level if that gap was picked from several.
    shows_gap = (limit - value) * (no_gap - value) > 0
    comparisons = pl.when(shows_gap).then(table.number(COMPARISONS)).fill_null(1.0)
    inverted = comparisons * _on_arrays(
        _inverted_interval,
        value,
        limit,
        pl.when(limit > value).then(high).otherwise(low),
        1 - (1 - table.confidence) / comparisons,
        _typical_error(table),
        *map(table.number, ("std_error", "support", MINIMUM, MAXIMUM)),
        scale == "share",
        scale == "log",
        method.str.contains("clustered"),
        method.str.contains(f"clustered|weighted|stratified|{folds.METHOD}"),
    )
    # A `p_value` is the test against no gap or no drift. A limit nearer to the value has no more evidence.
    own = table.number("p_value")
    if table.has("reference_value"):
        own = own / others_in_group(table.number(COMPARISONS).fill_null(1.0))
        inverted = inverted / others_in_group(comparisons)
        # For gaps between slices, only `p_adjusted` rests on tests that hold far in the tail.
        own = pl.max_horizontal(own, table.number("p_adjusted") / own.count())
    return (
        pl.when(limit == no_gap)
        .then(own.fill_null(inverted))
        .when((limit - value) * (no_gap - limit) > 0)
        .then(pl.max_horizontal(own, inverted))
        .otherwise(inverted)
    )


def _typical_error(table: Table) -> pl.Expr:
    """The standard error that each row would have if its rows varied as in the metric's median slice."""
    size = table.number("support").sqrt()
    spread = table.number("std_error") * size
    return spread.filter(spread > 0).median().over("metric") / size


def _on_arrays(formula: Callable[..., Floats], *inputs: pl.Expr) -> pl.Expr:
    """A kernel that passes the `inputs` to `formula` as arrays."""
    named = (values.alias(str(index)) for index, values in enumerate(inputs))
    return kernel(lambda rows: formula(*map(pl.Series.to_numpy, rows)), pl.Float64(), *named)


def _inverted_interval(
    value: Floats,
    limit: Floats,
    bound: Floats,
    confidence: Floats,
    typical_error: Floats,
    std_error: Floats,
    support: Floats,
    lowest: Floats,
    highest: Floats,
    is_share: Flags,
    is_log: Flags,
    is_clustered: Flags,
    has_design: Flags,
) -> Floats:
    is_out_of_reach = (limit <= lowest) | (limit >= highest)

    # Wilson's interval spans the metric's range, which for a correlation is not that of a share.
    is_rescaled = is_share & np.isfinite(highest - lowest)
    start, width = np.where(is_rescaled, lowest, 0.0), np.where(is_rescaled, highest - lowest, 1.0)
    value, bound, limit = ((each - start) / width for each in (value, bound, limit))
    trials = wilson_trials(value, bound, critical_value(confidence))
    # An unweighted share is known by its interval, also in a table that has lost the name of the method.
    is_share = (is_share | np.isclose(trials, support)) & (trials > 0) & (value >= 0) & (value <= 1)
    is_log = is_log & (value > 0) & (bound > 0) & (limit > 0)

    # A slice that missed its rare, large values has too low a variance, and only the other slices show it.
    understated = np.fmax(typical_error / std_error, 1.0)
    student = limits.student_p_value(
        limits.distance(value, limit, is_share, is_log)
        / np.where(is_share | np.isinf(understated), 1, understated),
        limits.distance(value, bound, is_share, is_log),
        std_error / width,
        confidence,
        fewest_dof=np.where(has_design, 1.0, np.fmax(support - 1, 1.0)),
    )
    exact = limits.share_p_value(value, trials, np.clip(limit, 0, 1))
    # With few clusters, the effective number of trials is itself uncertain.
    of_share = np.where(is_clustered, np.fmax(exact, student), exact)
    return np.select([is_out_of_reach, is_share], [0.0, of_share], student)


def missing_p_value(max_missing: float, table: Table) -> pl.Expr:
    """The exact one-sided p-value that each row's share of missing rows is above `max_missing`."""
    return _on_arrays(binomial_upper, *table.missing_and_total, pl.lit(max_missing))
