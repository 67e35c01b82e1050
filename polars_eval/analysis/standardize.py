"""`standardize`: the mean of each slice's estimates over strata, with the same weights in every slice."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from polars_eval.analysis.gap_missing import MISSING_SHARE
from polars_eval.analysis.reference_slices import require_distinct_slices
from polars_eval.core.arrays import extreme_by, sum_by
from polars_eval.core.columns import as_list, column_named
from polars_eval.core.errors import DataError, listed
from polars_eval.core.frames import Frame, frame_function, result_like
from polars_eval.core.groups import GroupChunk, GroupResults, map_groups
from polars_eval.core.matching import dtype_with_reference
from polars_eval.core.members import GROUP
from polars_eval.core.options import require_choice
from polars_eval.core.plans import require_whole
from polars_eval.core.problems import Problem, arg
from polars_eval.core.slices import OVERALL, SLICING, describe_slice
from polars_eval.inference.estimate import IntervalMethod
from polars_eval.inference.gaps import Intervals, gap_p_value
from polars_eval.inference.methods import MEAN_OF_BOUNDS, METHODS, WILSON
from polars_eval.inference.strata_means import mean_of_strata
from polars_eval.inference.tests import holm
from polars_eval.inference.tolerances import QUOTIENT_ROUNDING
from polars_eval.inputs.conversion import result_as_lazy
from polars_eval.metrics.records import Metric, lookup, metric_names
from polars_eval.results.columns import ABOUT_METRIC, ERROR_BOUND
from polars_eval.results.estimate_table import EstimateTable, Table, read_estimates
from polars_eval.results.intervals import numbers, read_intervals
from polars_eval.results.notes import PASSED_ON, Note, join_notes
from polars_eval.results.pair_keys import PAIR_KEYS

# The share of the weight that a slice may lack. The other strata then take its place.
_MOST_LACKING = 0.01
_WEIGHT, _COVERED, _ADDS_UP, _STRATA = " weight", " covered", " adds up", " strata"
_IS_CLUSTERED, _IS_BINOMIAL, _IS_NONLINEAR = " is clustered", " is binomial", " is nonlinear"
_MEANS = ("value", "baseline", "candidate", ERROR_BOUND)
_SUMS = ("n", "n_missing", "support", "n_examples")
_SAME = ("confidence", *ABOUT_METRIC, "alphabetical_sign")
_TESTED = dict.fromkeys(("low", "high", "std_error", "p_value"), pl.Float64()) | {
    "interval_method": pl.String()
}


def _require_weights(weights: pl.DataFrame) -> None:
    strata = weights.drop(_WEIGHT)
    is_bad = ~(weights[_WEIGHT].is_finite() & (weights[_WEIGHT] >= 0)).fill_null(False)
    for is_faulty, fault in (
        (is_bad, "a weight that is negative, null or not finite"),
        (strata.is_duplicated(), "several rows"),
    ):
        if is_faulty.any():
            which = describe_slice(strata.filter(is_faulty).row(0, named=True))
            raise DataError(f"`weights` has {fault} for {which}; give each stratum one weight of 0 or more")
    if not weights[_WEIGHT].sum():
        raise DataError("`weights` has no weight above 0; give some stratum a positive weight")


def _require_all_weighted(rows: pl.DataFrame) -> None:
    if rows[_WEIGHT].has_nulls():
        which = describe_slice(rows.filter(pl.col(_WEIGHT).is_null()).drop(_WEIGHT).row(0, named=True))
        raise DataError(f"`weights` has no row for {which}; add one, with a weight of 0 to leave it out")


def _with_given_weights(table: Table, over: list[str], given: object) -> pl.LazyFrame:
    weights = result_as_lazy(given, "weights", [*over, "weight"])
    schema, strata = weights.collect_schema(), list(map(column_named, over))
    if lacking := [name for name in (*over, "weight") if name not in schema]:
        raise ValueError(
            f"`weights` lacks {listed(lacking)}; give it the keys of `over` and a column `weight`"
        )
    if not schema["weight"].is_numeric():
        raise TypeError(f"column `weight` in `weights` has type {schema['weight']}; make it a number")
    weights = weights.select(*strata, pl.col("weight").cast(pl.Float64).alias(_WEIGHT))
    weights = require_whole(weights, _require_weights, *strata, _WEIGHT)
    on = {
        f" on{index}": column_named(key).cast(
            dtype_with_reference(key, table.schema[key], schema[key], "weights")
        )
        for index, key in enumerate(over)
    }
    shares = weights.select(pl.col(_WEIGHT) / pl.col(_WEIGHT).sum(), **on)
    rows = table.rows.with_columns(**on).join(
        shares, on=list(on), how="left", nulls_equal=True, maintain_order="left"
    )
    return require_whole(rows, _require_all_weighted, *strata, _WEIGHT)


def _with_weights(table: Table, over: list[str], weights: object) -> pl.LazyFrame:
    """The table with each row's share of the weight of all strata."""
    if not isinstance(weights, str):
        return _with_given_weights(table, over, weights)
    require_choice("weights", weights, ["pooled", "equal"])
    strata, slicing = list(map(column_named, over)), ["metric", *([SLICING] if SLICING in table.keys else [])]
    if weights == "equal":
        return table.rows.with_columns((1 / pl.struct(strata).n_unique().over(slicing)).alias(_WEIGHT))
    if not table.has("support"):
        raise ValueError('the table has no column `support` to pool; keep it, or pass `weights="equal"`')
    pool = [*slicing, *(key for key in PAIR_KEYS if key in table.keys and key not in over)]
    support = table.number("support").sum()
    return table.rows.with_columns(
        (support.over(*pool, *strata) / support.over(pool)).fill_nan(0.0).alias(_WEIGHT)
    )


def _require_a_slicing(rows: pl.DataFrame, over: list[str]) -> None:
    if rows.height and not rows.to_series().any():
        raise DataError(f"no slicing has all of {listed(over)}; add those keys to each slicing in `by`")


def _slicings_with(table: Table, over: list[str]) -> Table:
    """The rows of the slicings that have all the keys `over`, which are taken out of their names."""
    if SLICING not in table.keys:
        return table
    has_all, label = pl.all_horizontal(map(table.uses, over)), pl.format(", {}, ", SLICING)
    for key in over:
        label = label.str.replace(f", {key}, ", ", ", literal=True)
    label = label.str.strip_prefix(", ").str.strip_suffix(", ").replace("", OVERALL).alias(SLICING)
    rows = require_whole(table.rows, partial(_require_a_slicing, over=over), has_all)
    return EstimateTable(rows.filter(has_all).with_columns(label))


def _uses_method(names: pl.Expr, test: Callable[[IntervalMethod], bool]) -> pl.Expr:
    """Whether each `interval_method`, which may be followed by a comma and the design, passes the test."""
    passing = [name for name, method in METHODS.items() if test(method)]
    return names.str.replace(",.*", "").is_in(passing).fill_null(False)


def _is_metric(names: pl.Expr, test: Callable[[Metric], bool]) -> pl.Expr:
    """Whether each name is that of a built-in metric that passes the test."""
    return names.is_in([name for name in metric_names() if test(lookup(name))])


def _errors_add_up(table: Table, over: list[str]) -> pl.Expr:
    """Whether a row's error may go the same way as those of the other strata, so that they do not cancel."""
    note, temporal = table.text("note"), [key for key in table.keys if table.schema[key].is_temporal()]
    # The table does not say which key is the rolling window. It is a time, or else an integer.
    over_windows = any(key in temporal if temporal else table.schema[key].is_integer() for key in over)
    return pl.any_horizontal(
        Note.SHARED_CLUSTERS.is_in(note),
        Note.OVERLAPPING_WINDOWS.is_in(note) & over_windows,
        Note.OVERLAPPING_GROUPS.is_in(note) & (GROUP in over),
        _uses_method(table.text("interval_method"), lambda method: method.errors_add_up),
        # Each slice is set against the same other rows.
        _is_metric(table.text("metric"), lambda record: record.reads_background),
    )


def _intervals(groups: GroupChunk) -> GroupResults:
    """The kernel: the interval of each slice, from the strata that have a value and a weight."""
    size, rows, slices = len(groups.sizes), groups.rows[_STRATA].struct.unnest(), groups.index
    total = partial(sum_by, slices, size=size)
    given, weight, support = read_intervals(rows), numbers(rows, _WEIGHT), numbers(rows, "support")
    strata = given.with_error_bound(numbers(rows, ERROR_BOUND))
    mean, std_error = mean_of_strata(
        strata,
        slices,
        size,
        weight,
        # With clusters, a stratum's interval also allows for their small number.
        std_error=np.where(
            rows[_IS_CLUSTERED], (strata.high - strata.low) / (2 * strata.z), numbers(rows, "std_error")
        ),
        support=support,
        is_binomial=rows[_IS_BINOMIAL].to_numpy() & strata.is_share,
        is_nonlinear=rows[_IS_NONLINEAR].to_numpy(),
        confidence=extreme_by(slices, numbers(rows, "confidence"), size, np.fmax),
    )
    adds_up = (total(rows[_ADDS_UP].to_numpy()) > 0) | np.isnan(mean.low)
    lacks_interval = (total(np.isnan(strata.low) & (support != 1)) > 0) | (groups.sizes == 0)
    of_variances = np.clip(
        [mean.low - mean.error_bound, mean.high + mean.error_bound], mean.floor, mean.ceiling
    )
    bounds = np.where(adds_up, [total(weight * given.low), total(weight * given.high)], of_variances)
    low, high = np.where(lacks_interval, np.nan, bounds)
    std_error = np.where(adds_up, total(weight * numbers(rows, "std_error")), std_error)
    zero = np.zeros(size)
    tested = replace(mean, low=low, high=high).with_error_bound(np.asarray(mean.error_bound))
    method = np.select([adds_up, mean.is_share, mean.is_log], [MEAN_OF_BOUNDS.name, "wilson", "gamma"], "t")
    found = {
        "low": low,
        "high": high,
        "std_error": np.where(np.isnan(low), np.nan, std_error),
        "p_value": gap_p_value(tested, Intervals(zero, zero, zero, mean.z)),
        "interval_method": np.char.add(method, ", standardized"),
    }
    table = pl.DataFrame(found, nan_to_null=True)
    return table.with_columns(pl.when(pl.col("low").is_not_null()).then("interval_method")), 1


def _means(table: Table, over: list[str]) -> pl.LazyFrame:
    """One row for each slice and metric, with every column that can be combined."""
    keys = [*(key for key in table.keys if key not in over), "metric"]
    is_used, weight = table.number("value").is_not_null() & (pl.col(_WEIGHT) > 0), pl.col(_WEIGHT)
    covered = weight.filter(is_used).sum().over(*map(column_named, keys))
    rows = table.rows.with_columns(
        covered.alias(_COVERED), _errors_add_up(table, over).alias(_ADDS_UP), table.text("note")
    ).with_columns(weight / pl.col(_COVERED))
    is_complete = pl.col(_COVERED) >= 1 - _MOST_LACKING - QUOTIENT_ROUNDING
    missing, total = table.missing_and_total
    method = table.text("interval_method")
    is_transformed = _is_metric(table.text("metric"), lambda record: record.is_transformed)
    stratum = pl.struct(
        *map(table.number, ("value", "low", "high", "std_error", "support", "confidence", ERROR_BOUND)),
        *map(table.text, ("metric", "interval_method")),
        *filter(table.has, ABOUT_METRIC),
        _WEIGHT,
        _ADDS_UP,
        method.str.contains("clustered").fill_null(False).alias(_IS_CLUSTERED),
        (_uses_method(method, lambda each: each is WILSON) & ~is_transformed).alias(_IS_BINOMIAL),
        (_uses_method(method, lambda each: each.is_nonlinear) | is_transformed).alias(_IS_NONLINEAR),
    )
    totals = {
        **{name: (weight * table.number(name)).filter(is_used).sum() for name in filter(table.has, _MEANS)},
        **{name: pl.col(name).sum() for name in filter(table.has, _SUMS)},
        **{name: pl.col(name).first() for name in (*filter(table.has, _SAME), _COVERED)},
        MISSING_SHARE: (missing.sum() / total.sum()).fill_nan(None),
        "note": join_notes(*(note.where(note.is_in(pl.col("note")).any()) for note in PASSED_ON)),
    }
    gathered = rows.group_by(*map(column_named, keys), maintain_order=True).agg(
        stratum.filter(is_used & is_complete).alias(_STRATA), **totals
    )
    means = map_groups(gathered, _intervals, _TESTED, keys=[*keys, *totals], lists=[_STRATA])
    cause = pl.coalesce(
        Note.LACKS_STRATA.where(~is_complete, (100 * (1 - pl.col(_COVERED))).round_sig_figs(3)),
        Note.STRATUM_WITHOUT_INTERVAL.where(
            pl.col("low").is_null() & table.number("confidence").is_not_null()
        ),
        Note.MEAN_OF_BOUNDS.where(pl.col("interval_method").str.starts_with(MEAN_OF_BOUNDS.name)),
    )
    return means.with_columns(
        *(pl.when(is_complete).then(name) for name in filter(table.has, _MEANS)),
        note=join_notes(cause, "note"),
        p_adjusted=holm(pl.col("p_value")),
    )


@frame_function
def standardize(
    estimates: object,
    over: str | Sequence[str],
    *,
    weights: Literal["pooled", "equal"] | Frame = "pooled",
) -> Frame:
    """Average estimates over some of their keys, with the same weights in every slice.

    This is direct standardization. Each combination of the keys `over` is a stratum. Slices then differ only
    by what happens within the strata, and not by their mix of strata. It gives a gap that is adjusted for
    legitimate factors, a change over time without a shift in the mix, or a macro average over benchmarks.

    Parameters
    ----------
    estimates
        The result of `evaluate` or `compare`.
    over
        The keys to average over. With several slicings, those that lack one of these keys are left out.
    weights
        "pooled" weights a stratum by its share of the metric's `support`, over all slices of one model and
        slicing. "equal" weights all strata alike. A frame has the keys `over` and a column `weight`. The
        intervals take the weights as fixed.

    Returns
    -------
    DataFrame or LazyFrame
        A table of estimates without the keys `over`, in which `n`, `n_missing` and `support` are summed. A
        slice that has no value in strata with more than 1% of the weight is null, with a note. If clusters,
        folds or rows may lie in several strata, or the strata are so small that a metric such as F1 is biased
        in them, the interval is the mean of the strata's bounds, which is wide but holds.

        The result is a LazyFrame if `estimates` is one.

    Raises
    ------
    ValueError
        If `over` names a column that is not a key, or `estimates` or `weights` lacks a required column.
    TypeError
        If a column of `weights` has the wrong type.
    DataError
        If a weight is negative, a stratum has no weight or several, or no slicing has all the keys `over`. A
        lazy result raises this when it is collected.

    Examples
    --------
    >>> frame = {"task": ["math"] * 4 + ["code"] * 2, "correct": [1, 1, 1, 1, 1, 0]}
    >>> estimates = pe.evaluate(frame, value="correct", by="task")
    >>> pe.standardize(estimates, "task", weights="equal").select("metric", "value", "n").rows()
    [('mean', 0.75, 6)]
    """
    table, strata = read_estimates(estimates), list(dict.fromkeys(map(str, as_list(over))))
    free = [key for key in table.keys if key != SLICING]
    if not strata or not set(strata) <= set(free):
        raise ValueError(
            Problem(
                f"{arg('over')} is {over!r}, but the keys of the table are {listed(free)}",
                "name some of them",
                f"add the column to {arg('by')}",
            )
        )
    own = map(column_named, [*table.keys, "metric"])
    table = EstimateTable(require_whole(table.rows, partial(require_distinct_slices, keys=table.keys), *own))
    means = _means(EstimateTable(_with_weights(_slicings_with(table, strata), strata, weights)), strata)
    combined = means.collect_schema()
    return result_like(
        estimates, means.select(column_named(name) for name in table.schema if name in combined)
    )
