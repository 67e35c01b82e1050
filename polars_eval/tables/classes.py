"""`confusion_matrix` and `class_report`: tables of true against predicted classes."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from polars_eval.core.arithmetic import share
from polars_eval.core.arrays import sum_by
from polars_eval.core.columns import IntoColumn
from polars_eval.core.errors import listed
from polars_eval.core.frames import Frame, frame_function
from polars_eval.core.groups import GroupResults
from polars_eval.core.labels import Label, PosLabel
from polars_eval.core.options import require_choice
from polars_eval.core.slices import By, in_slice
from polars_eval.engine import open_source
from polars_eval.engine.plan import make_plan
from polars_eval.engine.sliced_cells import Slices
from polars_eval.engine.source import Source
from polars_eval.metrics.confusion import CELLS
from polars_eval.metrics.requests import IntoMetrics
from polars_eval.spec.arguments import Arguments, IntoModels, IntoThreshold
from polars_eval.spec.spec import EvalSpec, classes_of, predicted_from
from polars_eval.spec.tasks import decide_task, with_task
from polars_eval.statistics.counts.class_counts import dense_counts
from polars_eval.statistics.counts.confusion_counts import ConfusionCounts
from polars_eval.statistics.sample import Sample
from polars_eval.tables.metric_columns import OF_ALL_ROWS, MetricColumns, labelled

_SIDES = ("true", "predicted")
_SHARE_WITHIN = {"true": ["true"], "pred": ["predicted"], "predicted": ["predicted"], "all": []}


def _with_classes(spec: EvalSpec, function: str) -> EvalSpec:
    spec.require_truth(f"`{function}`")
    if not spec.models[0].predicts:
        raise ValueError(
            f"`{function}` needs predicted labels; pass `y_pred`, with `threshold=` if it is a score"
        )
    return with_task(spec, decide_task(spec, [], None, by_class=True))


def _class_step(spec: EvalSpec) -> int:
    """The step in which to list the classes: 1, or -1 to reverse them.

    A binary task lists the negative class first, unless `labels` starts with the positive one.
    """
    labels, pos_label = spec.options.labels, spec.options.pos_label
    if spec.task != "binary" or labels is None or spec.models[0].has_class_scores:
        return 1
    if pos_label is None and set(labels) != {0, 1}:
        raise ValueError(
            f"`labels` holds {listed(labels)}, but the prediction is of two classes, 0 and 1; "
            "list those, or name the positive class with `pos_label=`"
        )
    return -1 if labels[0] in (pos_label or (1,)) else 1


def _sparse_matrix(slices: Slices, step: int) -> pl.LazyFrame:
    spec, keys, known = slices.spec, slices.keys, classes_of(slices.spec).known
    count = pl.col("rows" if spec.weight is None else "weight").sum()
    cells = slices.cells.drop_nulls("true").group_by(*keys, "true", predicted="pred").agg(count=count)
    cells = cells.filter(pl.col("count") > 0).sort(
        *keys, *_SIDES, descending=[False] * len(keys) + [step < 0] * 2
    )
    if known is None:
        return cells
    labels = dict(enumerate(known))
    return cells.with_columns(pl.col(_SIDES).cast(pl.Int64).replace_strict(labels, return_dtype=known.dtype))


def _dense_matrix(slices: Slices, step: int) -> pl.LazyFrame:
    def every_cell(sample: Sample, _: pl.DataFrame) -> GroupResults:
        width = len(sample.classes)
        codes = (sample.slices * width + sample.column("true")) * width + sample.column("pred")
        counts = sum_by(codes, sample.weight, sample.n_slices * width**2).reshape(sample.n_slices, width**2)
        indices = np.tile(np.indices((width, width)).reshape(2, width**2)[:, ::step], sample.n_slices)
        table = pl.DataFrame(
            {side: sample.classes.gather(at) for side, at in zip(_SIDES, indices, strict=True)}
        )
        return table.with_columns(count=pl.Series(counts[:, ::step].ravel()).cast(dtype)), width**2

    dtype = slices.spec.count_dtype
    schema = dict.fromkeys(_SIDES, classes_of(slices.spec).dtype) | {"count": dtype}
    return slices.map(every_cell, schema, slices.gather_dense(is_matrix=True))


@frame_function
def confusion_matrix(
    frame: object,
    y_true: IntoColumn | None = None,
    y_pred: IntoModels | None = None,
    *,
    by: By = None,
    threshold: IntoThreshold = None,
    pos_label: PosLabel = None,
    labels: Sequence[Label] | None = None,
    normalize: Literal["true", "pred", "predicted", "all"] | None = None,
    sparse: bool = False,
    sample_weight: IntoColumn | None = None,
) -> Frame:
    """The confusion matrix as a long table, with one row for each pair of true and predicted class.

    Parameters
    ----------
    frame
        The data: a Polars, pandas, Arrow, DuckDB, Spark or Ibis table, a dict of arrays, or a `Summary`.
    y_true
        The column of true labels, as a name or an expression.
    y_pred
        The column of predicted labels, or of scores if `threshold` is given. For several models, pass a list
        of columns or a mapping of model name to column.
    by
        The columns or expressions to group the rows by. Each group is called a slice. Use `grouping_sets` or
        `cube` for several groupings at once.
    threshold
        A score at or above the threshold is a positive prediction. Pass a number, an expression, a mapping of
        model name to number, or the result of `choose_threshold`.
    pos_label
        The label of the positive class, or a list of labels that all count as positive. It is not needed for
        Booleans or 0/1 labels. With it, the classes in the result are False and True.
    labels
        All class labels, in the order that the result should have.
    normalize
        Add the column `share`: the count divided by the total of its true class ("true"), of its predicted
        class ("pred" or "predicted"), or of the slice ("all").
    sparse
        Leave out the pairs whose count is 0. By default each slice has every pair of the classes in the whole
        table.
    sample_weight
        The column that holds each row's weight. The counts are then sums of weights.

    Returns
    -------
    DataFrame or LazyFrame
        The first columns identify the slice and, if there are several, the `model`. Then come `true`,
        `predicted`, `count`, and `share` if `normalize` is set.

        The result is a LazyFrame if `frame` is one.

    Raises
    ------
    ValueError
        If a column is missing, an option is invalid, or the true or predicted labels are not given.
    TypeError
        If an argument or a column has the wrong type, or the data is multilabel.
    DataError
        If the data holds a value that cannot be evaluated, such as a NaN score. A lazy result raises this
        when it is collected.

    Examples
    --------
    >>> pe.confusion_matrix({"y": ["a", "a", "b"], "p": ["a", "b", "b"]}, "y", "p").rows()
    [('a', 'a', 1), ('a', 'b', 1), ('b', 'a', 0), ('b', 'b', 1)]
    """
    arguments = Arguments(
        y_true=y_true,
        y_pred=y_pred,
        by=by,
        threshold=threshold,
        pos_label=pos_label,
        labels=labels,
        sample_weight=sample_weight,
    )
    require_choice("normalize", normalize, [None, *_SHARE_WITHIN])
    source = open_source(frame, arguments)
    spec = source.resolve(arguments, [*_SIDES, "count", "share"] if normalize else [*_SIDES, "count"])
    spec = _with_classes(spec, "confusion_matrix")
    if spec.task == "multilabel":
        raise TypeError(
            f"`confusion_matrix` needs one class for each row, but {spec.truth} has several labels; use "
            "`class_report` for each label's counts, "
            "or if it is one-hot, take the class with `pe.predicted_label`"
        )
    return source.result(matrix_plan(source, spec, normalize, sparse=sparse))


def matrix_plan(source: Source, spec: EvalSpec, normalize: str | None, *, sparse: bool) -> pl.LazyFrame:
    """The plan of `confusion_matrix`, for a spec that is already resolved."""
    step = _class_step(spec)

    def table(slices: Slices) -> pl.LazyFrame:
        cells = (_sparse_matrix if sparse else _dense_matrix)(slices, step)
        if normalize is None:
            return cells
        total = in_slice(pl.col("count").sum(), [*slices.keys, *_SHARE_WITHIN[normalize]])
        return cells.with_columns(share=share(pl.col("count"), total))

    return source.by_slice(make_plan(source, spec, [ConfusionCounts()]), table)


@frame_function
def class_report(
    frame: object,
    y_true: IntoColumn | None = None,
    y_pred: IntoModels | None = None,
    *,
    by: By = None,
    threshold: IntoThreshold = None,
    pos_label: PosLabel = None,
    labels: Sequence[Label] | None = None,
    metrics: IntoMetrics = None,
    sample_weight: IntoColumn | None = None,
) -> Frame:
    """The counts, precision, recall and F1 of each class against the rest.

    For multilabel data, each label is a class. For intervals, use `evaluate` with `per_class=True`.

    Parameters
    ----------
    frame
        The data: a Polars, pandas, Arrow, DuckDB, Spark or Ibis table, a dict of arrays, or a `Summary`.
    y_true
        The column of true labels, as a name or an expression.
    y_pred
        The column of predicted labels, or of scores if `threshold` is given. For several models, pass a list
        of columns or a mapping of model name to column.
    by
        The columns or expressions to group the rows by. Each group is called a slice. Use `grouping_sets` or
        `cube` for several groupings at once.
    threshold
        A score at or above the threshold is a positive prediction. Pass a number, an expression, a mapping of
        model name to number, or the result of `choose_threshold`.
    pos_label
        The label of the positive class, or a list of labels that all count as positive. It is not needed for
        Booleans or 0/1 labels.
    labels
        All class labels, in the order that the result should have.
    metrics
        Metrics that follow from `tp`, `fp`, `fn` and `tn`, such as "mcc", or expressions over these columns.
        They replace the default columns `precision`, `recall` and `f1`.
    sample_weight
        The column that holds each row's weight. The counts are then sums of weights.

    Returns
    -------
    DataFrame or LazyFrame
        One row for each slice and class. The first columns identify the slice and, if there are several, the
        `model`. Then come `class`, `support` (the rows that truly have the class), `tp`, `fp`, `fn`, `tn`,
        and a column for each metric.

        The result is a LazyFrame if `frame` is one.

    Raises
    ------
    ValueError
        If a column is missing, an option is invalid, or a metric does not follow from the four counts.
    TypeError
        If an argument or a column has the wrong type.
    DataError
        If the data holds a value that cannot be evaluated, such as a NaN score. A lazy result raises this
        when it is collected.

    Examples
    --------
    >>> report = pe.class_report({"y": ["a", "a", "b"], "p": ["a", "b", "b"]}, "y", "p")
    >>> report.select("class", "support", "precision", "recall").rows()
    [('a', 2, 1.0, 0.5), ('b', 1, 0.5, 1.0)]
    """
    arguments = Arguments(
        y_true=y_true,
        y_pred=y_pred,
        by=by,
        threshold=threshold,
        pos_label=pos_label,
        labels=labels,
        sample_weight=sample_weight,
    )
    own = ["class", "support", *CELLS]
    columns = MetricColumns.of(metrics, ["precision", "recall", "f1"], own)
    source = open_source(frame, arguments)
    spec = _with_classes(source.resolve(arguments, [*own, *columns.asked]), "class_report")
    step = _class_step(spec)
    schema = {"class": classes_of(spec).dtype} | dict.fromkeys(own[1:], spec.count_dtype)
    schema |= columns.schema_of_all_rows

    def each_class(sample: Sample, _: pl.DataFrame) -> GroupResults:
        width = len(sample.classes)
        entries = np.arange(sample.n_slices * width).reshape(sample.n_slices, width)[:, ::step].ravel()
        counts = dense_counts(labelled(sample)).of(labelled(sample).weight)[entries]
        counts = counts.select(*CELLS, support=pl.col("tp") + pl.col("fn")).cast(spec.count_dtype)
        if columns.schema_of_all_rows:
            counts = counts.hstack(dense_counts(sample).of(sample.weight)[entries].select(**OF_ALL_ROWS))
        return counts.with_columns(sample.classes.gather(entries % max(width, 1)).alias("class")), width

    counts = source.by_slice(
        make_plan(source, spec, [columns.counts(predicted_from(spec))]),
        lambda slices: slices.map(each_class, schema, slices.gather_dense()),
    )
    return source.result(columns.add_to(counts, "class"))
