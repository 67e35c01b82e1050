"""Reading multilabel columns in Polars: checking them, and bringing them into one form."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from polars_eval.core.columns import Column
from polars_eval.core.errors import DataError
from polars_eval.core.groups import as_lists, list_lengths
from polars_eval.core.guards import Check, raise_first
from polars_eval.core.labels import per_row_threshold
from polars_eval.core.plans import kernel, require
from polars_eval.engine.cell_query import threshold_column, threshold_keys
from polars_eval.inputs import label_sets
from polars_eval.inputs.class_scores import class_scores, number_dtype
from polars_eval.spec.spec import EvalSpec, classes_of
from polars_eval.spec.thresholds import ChosenThresholds
from polars_eval.statistics.sample import TRUTH


def _true_indices(flags: pl.Expr) -> pl.Expr:
    """The indices of the true values in each list. Searching a whole batch at once is five times as fast."""

    def search(batch: pl.DataFrame) -> pl.Series:
        lists = batch.to_series()
        lengths = list_lengths(lists)
        found, ends = lists.explode(keep_nulls=False).arg_true().cast(pl.Int64).to_numpy(), np.cumsum(lengths)
        sizes = np.diff(np.searchsorted(found, ends), prepend=0)
        indices = as_lists(pl.Series(found - np.repeat(ends - lengths, sizes), dtype=pl.UInt32), sizes)
        return pl.select(pl.when(lists.is_not_null()).then(indices)).to_series()

    return kernel(search, pl.List(pl.UInt32), flags)


def _checked(table: pl.LazyFrame, checks: Sequence[Check]) -> pl.LazyFrame:
    """Run checks on the rows.

    Other checks run on the cells, but these need a row's label for their message.
    """
    read = dict.fromkeys(name for check in checks for name in check.bad.meta.root_names())
    return require(table, partial(raise_first, checks=checks), *read) if checks else table


def _with_thresholds(spec: EvalSpec, table: pl.LazyFrame, index: int) -> tuple[pl.LazyFrame, pl.Expr]:
    """The table with a check that no row lacks a threshold, and the expression of each row's thresholds."""
    chosen, labels = spec.models[index].threshold, spec.options.labels
    assert isinstance(chosen, ChosenThresholds)
    thresholds, width = pl.col(threshold_column(index)), pl.col(f"width{index}")
    found = thresholds.list.len().fill_null(0) if chosen.per_label else width * thresholds.is_not_null()
    keys = threshold_keys(spec, chosen)

    def check(rows: pl.DataFrame) -> None:
        if rows["lacking"].count():
            first, *values = rows.drop_nulls("lacking").sort(pl.all()).row(0)
            which = [f"the label {labels[first] if labels else first!r}"] if chosen.per_label else []
            if keys or not which:
                which.append(f"the slice {chosen.describe(values)}")
            raise DataError(
                f"`threshold` has no threshold for {' in '.join(which)}, because the table lacks it or no "
                "threshold met the rule; relax the rule, or fill the table's nulls, with infinity for a "
                "label that is never to be predicted"
            )

    table = require(table, check, pl.when(found < width).then(found).alias("lacking"), *keys)
    return table, thresholds.list.head(width.fill_null(0)) if chosen.per_label else thresholds


def _with_scores(spec: EvalSpec, table: pl.LazyFrame, index: int) -> tuple[pl.LazyFrame, pl.Expr | None]:
    """The table with a model's scores as Lists, and the indices of the scores that reach its threshold."""
    model, labels = spec.models[index], spec.options.labels
    assert model.score is not None
    read, name, dtype = f"read{index}", f"scores{index}", number_dtype(model.score.dtype)
    table = table.with_columns(class_scores(model.score, labels).values.alias(read))
    scores = class_scores(model.score.with_expr(pl.col(read), pl.List(pl.Float64)), labels)
    checks = scores.row_checks
    for column in spec.label_columns:
        checks += label_sets.label_range_checks(column, column.expr, scores)
    threshold = model.threshold
    thresholds: float | pl.Expr | None = threshold if isinstance(threshold, float) else None
    if isinstance(threshold, Column):
        thresholds, threshold_checks = per_row_threshold(
            scores.column.with_expr(scores.values, dtype), threshold
        )
        checks += threshold_checks
    table = _checked(table, checks).with_columns(scores.when_complete(scores.values).alias(name))
    table = table.with_columns(pl.col(name).list.len().alias(f"width{index}"))
    if isinstance(threshold, ChosenThresholds):
        table, thresholds = _with_thresholds(spec, table, index)
    return table, None if thresholds is None else _true_indices(
        label_sets.at_or_above(pl.col(name), dtype, thresholds)
    )


def read_label_sets(spec: EvalSpec, table: pl.LazyFrame) -> tuple[EvalSpec, pl.LazyFrame]:
    """The spec and the table with truths, predictions and scores as Lists, null where incomplete."""
    labels, dtype = spec.options.labels, classes_of(spec).dtype
    read = {
        column: label_sets.read_set(column, labels, dtype, _true_indices) for column in spec.label_columns
    }
    table = _checked(table, [check for _, checks in read.values() for check in checks])
    as_read, columns, models = pl.List(pl.UInt32 if labels else dtype), dict[str, pl.Expr](), []

    def keep(column: Column, sets: pl.Expr) -> Column:
        name = f"read_{len(columns)}"
        columns[name] = sets.cast(as_read)
        return column.with_expr(pl.col(name), as_read)

    for index, model in enumerate(spec.models):
        predicted, score = model.prediction and keep(model.prediction, read[model.prediction][0]), model.score
        if score is not None:
            table, selected = _with_scores(spec, table, index)
            predicted = predicted if selected is None else keep(score, selected)
            score = score.with_expr(pl.col(f"scores{index}"), pl.List(pl.Float64))
        models.append(replace(model, prediction=predicted, score=score, threshold=None))
    truth = spec.truth and keep(spec.truth, read[spec.truth][0])
    # The logits of different labels are independent, so no softmax must be applied.
    options = spec.options._replace(from_logits=False)
    return replace(spec, truth=truth, models=tuple(models), options=options), table.with_columns(**columns)


def with_sorted_labels(spec: EvalSpec, cells: pl.LazyFrame) -> pl.LazyFrame:
    """Cells in the form that a summary stores: labels instead of indices, sorted so that equal sets match."""
    known, sets = classes_of(spec).known, pl.col("true", "pred").list.sort()
    return cells.with_columns(sets if known is None else sets.list.eval(pl.lit(known).gather(pl.element())))


def with_stored_labels(spec: EvalSpec, cells: pl.LazyFrame) -> pl.LazyFrame:
    """Convert the cells of a summary back to the form that kernels read."""
    schema, dtype = cells.collect_schema(), classes_of(spec).dtype
    for name, column in zip(("true", "pred"), spec.label_columns, strict=False):
        sets, checks = label_sets.read_set(
            column.with_expr(pl.col(name), schema[name]), spec.options.labels, dtype
        )
        cells = _checked(cells, checks).with_columns(sets)
        if name == "true" and TRUTH in schema:
            of_all_rows = column.with_expr(pl.col(TRUTH), schema[TRUTH])
            cells = cells.with_columns(label_sets.read_set(of_all_rows, spec.options.labels, dtype)[0])
    return cells
