"""Tables of true against predicted classes."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from polars_eval.core.arithmetic import share
from polars_eval.core.columns import IntoColumn
from polars_eval.core.errors import listed, require_choice
from polars_eval.core.frames import Frame, frame_function, result_like
from polars_eval.core.labels import Label, PosLabel
from polars_eval.core.slices import By
from polars_eval.metrics.confusion import CELLS, Counts
from polars_eval.metrics.requests import IntoMetrics
from polars_eval.summary.class_counts import ClassCounts, require_room
from polars_eval.summary.classes import shown_class_dtype
from polars_eval.summary.data import Data
from polars_eval.summary.inputs import Arguments, Inputs, IntoModels
from polars_eval.summary.rows import Needs
from polars_eval.summary.sample import Sample
from polars_eval.summary.tasks import Task, decide_task
from polars_eval.summary.thresholds import IntoThreshold
from polars_eval.tables.columns import MetricColumns, count_dtype
from polars_eval.tables.margins import class_margins, margins_pay

_SHARE_WITHIN = {"true": ["true"], "pred": ["predicted"], "predicted": ["predicted"], "all": []}


def _task(data: Data, function: str) -> Task:
    data.inputs.require_truth(f"`{function}`")
    if not data.inputs.models[0].predicts:
        raise ValueError(
            f"`{function}` needs predicted labels; pass `y_pred`, with `threshold=` if it is a score"
        )
    return decide_task(data.inputs, [], None, by_class=True)


def _positive_first(inputs: Inputs, task: Task) -> bool:
    """Whether `labels` puts the positive class first, where a threshold or `pos_label` makes two classes."""
    labels, pos_label = inputs.reading.labels, inputs.reading.pos_label
    if task != "binary" or labels is None or inputs.models[0].has_class_scores:
        return False
    if pos_label is None and set(labels) != {0, 1}:
        raise ValueError(
            f"`labels` holds {listed(labels)}, but the prediction is of two classes, 0 and 1; "
            "list those, or name the positive class with `pos_label=`"
        )
    return labels[0] in (pos_label or (1,))


def _found_cells(sample: Sample) -> pl.DataFrame:
    """`slice true predicted count` for the cells that are not empty, with classes as numbers."""
    numbers = pl.col("true").cast(pl.Int64), pl.col("pred").cast(pl.Int64).alias("predicted")
    found = sample.cells.group_by("slice", *numbers).agg(count=pl.col("weight").sum())
    return found.filter(pl.col("count") > 0).sort("slice", "true", "predicted")


def _every_cell(sample: Sample) -> pl.DataFrame:
    """The same for all cells."""
    width = len(sample.coded.coding.classes)
    require_room(sample, width**2, "a confusion matrix", "pass `sparse=True`")
    codes = (sample.cell_slices * width + sample.column("true")) * width + sample.column("pred")
    counts = np.bincount(codes, sample.column("weight"), sample.size * width**2)
    slices, true, predicted = np.indices((sample.size, width, width)).reshape(3, len(counts))
    return pl.DataFrame({"slice": slices, "true": true, "predicted": predicted, "count": counts})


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
    """The keys, then `true predicted count`: one row for each cell. Rows are truth, columns are predictions.

    `normalize` adds `share`: of the true class, of the predicted class, or of all rows in the slice.
    Every slice has every class of the whole table, unless `sparse` leaves the empty cells out. With
    `pos_label` the classes are False and True.

    >>> pe.confusion_matrix({"y": ["a", "a", "b"], "p": ["a", "b", "b"]}, "y", "p").rows()
    [('a', 'a', 1), ('a', 'b', 1), ('b', 'a', 0), ('b', 'b', 1)]
    """
    require_choice("normalize", normalize, [None, *_SHARE_WITHIN])
    shares = {"share": pl.Float64()} if normalize else {}
    arguments = Arguments(y_true, y_pred, None, threshold, by, pos_label, labels, sample_weight=sample_weight)
    data = Data.of(frame, arguments, ["true", "predicted", "count", *shares])
    task = _task(data, "confusion_matrix")
    dtype, positive_first = shown_class_dtype(data.inputs, task), _positive_first(data.inputs, task)

    def table(sample: Sample) -> pl.DataFrame:
        cells = _found_cells(sample) if sparse else _every_cell(sample)
        if positive_first:
            cells = cells.sort("slice", "true", "predicted", descending=[False, True, True])
        if normalize:
            total = pl.col("count").sum().over("slice", *_SHARE_WITHIN[normalize])
            cells = cells.with_columns(share=share(pl.col("count"), total))
        classes = sample.coded.coding.classes
        return cells.with_columns(classes.gather(cells[side]).alias(side) for side in ("true", "predicted"))

    schema = data.key_schema() | {"true": dtype, "predicted": dtype, "count": count_dtype(data.inputs)}
    return result_like(frame, lambda: data.by_slice(data.read(Needs(task)), table), schema | shares)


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
    """The keys, then `class support tp fp fn tn precision recall f1`: each class against the rest.

    `metrics` takes the place of the last three. For intervals, use `evaluate` with `per_class=True`.

    >>> report = pe.class_report({"y": ["a", "a", "b"], "p": ["a", "b", "b"]}, "y", "p")
    >>> report.select("class", "support", "precision", "recall").rows()
    [('a', 2, 1.0, 0.5), ('b', 1, 0.5, 1.0)]
    """
    own = ["class", "support", *CELLS]
    columns = MetricColumns.of(metrics, ["precision", "recall", "f1"], own)
    arguments = Arguments(y_true, y_pred, None, threshold, by, pos_label, labels, sample_weight=sample_weight)
    data = Data.of(frame, arguments, [*own, *columns.schema])
    task, keys = _task(data, "class_report"), data.key_schema()
    positive_first = _positive_first(data.inputs, task)
    schema = keys | {"class": shown_class_dtype(data.inputs, task)}
    schema |= dict.fromkeys(["support", *CELLS], count_dtype(data.inputs))
    with_metrics = columns.adder(schema, list(keys))

    def table(sample: Sample) -> pl.DataFrame:
        counts = ClassCounts(sample, dense=True)
        classes = sample.coded.coding.classes.gather(counts.classes).alias("class")
        report = counts.of("weight").with_columns(classes)
        return report.sort("slice", "class", descending=[False, True]) if positive_first else report

    def compute() -> pl.DataFrame:
        if task == "multiclass" and margins_pay(data, is_lazy=isinstance(frame, pl.LazyFrame)):
            counts = class_margins(data)
        else:
            counts = data.by_slice(data.read(Needs(task)), table)
        return with_metrics(counts.with_columns(support=Counts.from_columns().positives))

    return result_like(frame, compute, schema | columns.schema)
