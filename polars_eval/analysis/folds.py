"""The mean of a metric over the folds of a cross-validation, with Nadeau and Bengio's corrected variance."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from polars_eval.core.arrays import Floats
from polars_eval.core.columns import column_named
from polars_eval.core.errors import DataError
from polars_eval.core.groups import GroupResults
from polars_eval.core.plans import collect, kernel, require
from polars_eval.core.problems import Problem, arg
from polars_eval.core.slices import in_slice, keys_before
from polars_eval.engine.plan import make_plan
from polars_eval.engine.sliced_cells import Slices
from polars_eval.engine.source import Source
from polars_eval.inference.folds import METHOD, Folds, fold_interval
from polars_eval.metrics.requests import MetricRequest
from polars_eval.results.columns import ERROR_BOUND
from polars_eval.results.intervals import numbers
from polars_eval.results.notes import UNEVEN_LOSSES, Note, join_notes
from polars_eval.spec.spec import EvalSpec, Inputs, inputs_read
from polars_eval.spec.tasks import Metrics
from polars_eval.statistics.counts.confusion_counts import ConfusionCounts
from polars_eval.statistics.sample import Sample

_VALUES = ("value", "baseline", "candidate", ERROR_BOUND)
_SUMS = ("n", "n_missing", "support")
_TESTED = dict.fromkeys(("low", "high", "p_value", "std_error"), pl.Float64())
# The number of folds in one repeat, and of repeats.
_K, _REPEATS = " k", " repeats"
# The number of folds in which a slice has rows, and in which it has a value.
_N_FOLDS, _N_DEFINED = " folds", " defined"
_VARIANCE, _INTERVAL, _LACKS_CLASS = " variance", " interval", " lacks class"
_DIFFERS = " differs"
# The columns that hold the fields of `Folds`.
_OF_FOLDS = ("value", _VARIANCE, _N_DEFINED, _K, "support")


def _n_examples(source: Source, spec: EvalSpec, keys: tuple[str, ...]) -> pl.LazyFrame:
    """The number of distinct examples in each slice by `keys`, summed over those slices."""

    def count(sample: Sample, _: pl.DataFrame) -> GroupResults:
        return pl.DataFrame({" examples": sample.examples[0].round()}), 1

    one_model = replace(spec, models=spec.models[:1], slicings=replace(spec.slicings, sets=(keys,)))
    counts = source.by_slice(
        make_plan(source, one_model, [ConfusionCounts(with_variance=False)]),
        lambda slices: slices.map(count, {" examples": pl.Float64()}),
    )
    return counts.select(pl.col(" examples").sum())


def _with_fold_count(table: pl.LazyFrame, source: Source, spec: EvalSpec) -> pl.LazyFrame:
    """Add the number of repeats and of folds in one repeat, and check that the folds are valid.

    Folds are counted over the whole table. Their numbers need not start again in each repeat.
    """
    *repeats, fold = spec.folds
    fold_column, is_known = spec.slicings.keys[fold], pl.all_horizontal(pl.col(spec.folds).is_not_null())
    n_folds = pl.struct(spec.folds).filter(is_known).n_unique()
    k = in_slice(pl.col(fold).filter(is_known).n_unique(), repeats).max()
    table = table.with_columns(n_folds.alias(_N_FOLDS), k.alias(_K))
    if spec.weighs_examples and not repeats:
        # Each repeat tests an example once, so k is the number of examples over the size of a fold.
        distinct, tested = _n_examples(source, spec, ()), _n_examples(source, spec, spec.folds)
        table = table.join(distinct.join(tested, how="cross"), how="cross", maintain_order="left")
        table = table.with_columns((pl.col(_K) * pl.col(" examples") / pl.col(" examples_right")).alias(_K))

    in_a_repeat = " in each repeat" if repeats else ""

    def check(rows: pl.DataFrame) -> None:
        for name in spec.folds:
            if (rows[name].is_null() & (rows["n"] > 0)).any():
                column = spec.slicings.keys[name]
                raise DataError(
                    Problem(f"{column} in {arg('folds')} is null on a row", "give every row its fold")
                )
        if (rows[" counted"] < 2).any():
            raise DataError(
                Problem(
                    f"{fold_column} in {arg('folds')} has a single fold{in_a_repeat}, "
                    "so no variance can be estimated",
                    "pass the rows of all folds, with the fold's column last",
                    f"drop {arg('folds')}",
                )
            )
        if (rows[_K] < 2).any():
            raise DataError(
                Problem(
                    f"an example in {spec.example} lies in most of the folds in {fold_column}, which no "
                    "cross-validation does",
                    f"if the ids start again in each fold, add the fold's column to {arg('on')}, and "
                    "otherwise keep an example's rows in one fold",
                )
            )
        # A single `value` may be the score of a whole fold.
        if spec.models[0].value is None and (rows[" largest"] == 1).any():
            raise DataError(
                Problem(
                    f"each fold in {fold_column} has one row, and the mean of a metric over single rows is "
                    "not that metric",
                    f"pool the rows by dropping {arg('folds')}",
                )
            )

    largest = (pl.col("n") + pl.col("n_missing")).filter(is_known).max().alias(" largest")
    table = require(table, check, *spec.folds, "n", _K, k.alias(" counted"), largest)
    return table.with_columns((pl.col(_N_FOLDS) / pl.col(_K)).alias(_REPEATS))


def count_folds(table: pl.LazyFrame, source: Source, spec: EvalSpec) -> tuple[int, float]:
    """The number of folds in all, and the k of k-fold, from estimates with a row for each fold."""
    counts = collect(_with_fold_count(table, source, spec).select(_N_FOLDS, _K))
    return counts.row(0) if counts.height else (0, 0.0)


def _needs_every_class(request: MetricRequest, spec: EvalSpec) -> bool:
    """Whether the metric weights all classes alike, so that it is another metric in a fold that lacks one."""
    if request.zero_division is not None:
        return False
    if request.record.is_ranking:
        return spec.task != "binary" and request.average in (None, "macro")
    return request.average == "macro" or request.record.name == "balanced_accuracy"


def _folds_that_lack_a_class(slices: Slices) -> pl.LazyFrame:
    """The keys of each fold of a slice, and whether it lacks a true class that the slice has."""
    spec, cells, true = slices.spec, slices.cells, pl.col("true")
    if spec.weight is not None:
        cells = cells.filter(pl.col("weight") > 0)
    if spec.task == "multilabel":
        cells = cells.explode("true")
    slice_keys = [key for key in slices.keys if key not in spec.slicings.columns_of(spec.folds)]
    return (
        cells.select(*slices.keys, true)
        .drop_nulls("true")
        .unique()
        .with_columns(in_slice(true.n_unique(), slice_keys).alias(" classes"))
        .group_by(slices.keys)
        .agg((pl.len() < pl.col(" classes").first()).alias(_LACKS_CLASS))
    )


def _without_partial_averages(
    table: pl.LazyFrame, source: Source, spec: EvalSpec, metrics: Metrics
) -> pl.LazyFrame:
    """Make an average over the classes undefined in each fold that lacks a class."""
    columns, names, inputs = table.collect_schema().names(), [], Inputs.NONE
    for name, request in metrics.items():
        if isinstance(request, MetricRequest) and _needs_every_class(request, spec):
            names.append(name)
            inputs |= inputs_read(request, spec)
    if not names:
        return table
    counts = ConfusionCounts(readings=frozenset([inputs]), with_variance=False)
    folds = source.by_slice(make_plan(source, spec, [counts]), _folds_that_lack_a_class)
    keys = [column_named(name) for name in folds.collect_schema() if name in columns]
    folds = folds.group_by(keys).agg(pl.col(_LACKS_CLASS).any())
    is_partial = pl.col(_LACKS_CLASS).fill_null(False) & pl.col("metric").is_in(names)
    if "class" in columns and "class" not in spec.slicings.keys:
        is_partial &= pl.col("class").is_null()
    return table.join(folds, on=keys, how="left", nulls_equal=True, maintain_order="left").with_columns(
        *(pl.when(~is_partial).then(name) for name in _VALUES if name in columns),
        note=pl.coalesce(Note.FOLD_LACKS_CLASS.where(is_partial), "note"),
    )


def _note(metrics: Metrics, confidence: float | None) -> pl.Expr:
    expressions = [name for name, request in metrics.items() if isinstance(request, pl.Expr)]
    n_folds, n_defined = pl.col(_N_FOLDS), pl.col(_N_DEFINED)
    causes = [pl.col("note"), Note.UNDEFINED_FOLDS.where(n_defined < n_folds, n_folds - n_defined, n_folds)]
    if confidence is not None:
        why = pl.coalesce(
            Note.PLAIN_EXPRESSION.where(pl.col("metric").is_in(expressions)),
            Note.ONE_FOLD.where(n_folds == 1),
            Note.EQUAL_FOLDS.where(pl.col("std_error") == 0),
        )
        causes.append(why)
    return join_notes(*causes)


def _totals(columns: list[str], spec: EvalSpec) -> dict[str, pl.Expr]:
    """How each column is combined over the folds. Rows without a fold count only as missing."""
    is_known = pl.all_horizontal(pl.col(spec.folds).is_not_null())
    totals = {name: pl.col(name).first() for name in (*columns, _K)}
    totals |= {name: pl.col(name).sum() for name in _SUMS}
    for name in set(_VALUES) & set(columns):
        # The folds in which a metric is undefined are often the model's worst, so none may be left out.
        values = pl.col(name).filter(is_known)
        totals[name] = pl.when(~values.has_nulls()).then(values.mean())
    if "n_examples" in columns:
        examples = pl.col("n_examples")
        totals["n_examples"] = (examples.sum() / pl.col(_REPEATS).first()).round().cast(pl.Int64)
        totals["missing_share"] = (examples * pl.col("missing_share")).sum() / examples.sum()
    value, note = pl.col("value").filter(is_known), pl.col("note").filter(is_known)
    first = pl.coalesce(note.filter(value.is_null()).first(), note.drop_nulls().first())
    losses = (each.where(each.is_in(note).any() & ~each.is_in(first)) for each in UNEVEN_LOSSES)
    return totals | {
        "note": join_notes(first, *losses),
        _VARIANCE: pl.when(~value.has_nulls()).then(value.var()),
        _N_DEFINED: value.count(),
        _N_FOLDS: value.len(),
    }


def _intervals(metrics: Metrics, confidence: float, table: pl.DataFrame) -> dict[str, Floats]:
    """The columns `_TESTED`, which hold for any value within the error bound of the mean."""
    found = np.full((len(_TESTED), table.height), np.nan)
    for (name, is_difference), rows in table.with_row_index().group_by("metric", _DIFFERS):
        if not isinstance(request := metrics[name], MetricRequest):
            continue
        low, high = request.record.range
        ends = (low - high, high - low) if is_difference else (low, high)
        folds = Folds(*(numbers(rows, column) for column in _OF_FOLDS))
        error_bound = np.nan_to_num(numbers(rows, ERROR_BOUND))
        nearest_to_0 = folds._replace(mean=folds.mean - folds.mean.clip(-error_bound, error_bound))
        own, p_value = (
            fold_interval(folds, ends, confidence),
            fold_interval(nearest_to_0, ends, confidence).p_value,
        )
        bounds = np.clip([own.low - error_bound, own.high + error_bound], *ends)
        found[:, rows["index"]] = *bounds, p_value, own.std_error
    return dict(zip(_TESTED, found, strict=True))


def over_folds(
    table: pl.LazyFrame,
    source: Source,
    spec: EvalSpec,
    metrics: Metrics,
    confidence: float | None,
    is_difference: pl.Expr | None = None,
) -> pl.LazyFrame:
    """Combine a table with a row for each fold into means over the folds, with intervals.

    The result has the same columns, except those of the folds. `is_difference` marks the rows whose value is
    a difference between two models.
    """
    columns = [name for name in table.collect_schema() if name not in spec.folds]
    keys = [*keys_before(columns, "metric", "`pe.evaluate`"), "metric"]
    table = _without_partial_averages(table, source, spec, metrics)
    merged = (
        _with_fold_count(table, source, spec)
        .group_by(map(column_named, keys), maintain_order=True)
        .agg(**_totals(columns[len(keys) :], spec))
    )
    if confidence is not None:
        differs = (pl.lit(False) if is_difference is None else is_difference).alias(_DIFFERS)
        read = pl.selectors.by_name("metric", *_OF_FOLDS, ERROR_BOUND, require_all=False)
        found = kernel(partial(_intervals, metrics, confidence), pl.Struct(_TESTED), read, differs)
        merged = merged.with_columns(found.alias(_INTERVAL)).with_columns(
            *(pl.col(_INTERVAL).struct.field(name) for name in _TESTED if name in columns),
            confidence=pl.lit(confidence),
            interval_method=pl.when(pl.col(_INTERVAL).struct.field("low").is_not_null()).then(pl.lit(METHOD)),
        )
    return merged.with_columns(note=_note(metrics, confidence)).select(map(column_named, columns))
