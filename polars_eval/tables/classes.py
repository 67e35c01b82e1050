"""Tables of true against predicted classes."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from polars_eval.core.arithmetic import share
from polars_eval.core.columns import IntoColumn
from polars_eval.core.errors import require_choice
from polars_eval.core.frames import Frame, frame_function, result_like
from polars_eval.core.labels import Label, PosLabel
from polars_eval.core.slices import By
from polars_eval.metrics.confusion import CELLS, Counts
from polars_eval.metrics.requests import IntoMetrics
from polars_eval.summary.class_counts import ClassCounts, require_room
from polars_eval.summary.classes import shown_class_dtype
from polars_eval.summary.data import Data
from polars_eval.summary.inputs import Arguments, IntoModels
from polars_eval.summary.rows import Needs
from polars_eval.summary.sample import Sample
from polars_eval.summary.tasks import Task, decide_task
from polars_eval.summary.thresholds import IntoThreshold
from polars_eval.tables.columns import count_dtype, metric_columns


def _task(data: Data, function: str) -> Task:
    data.inputs.require_truth(f"`{function}`")
    if not data.inputs.models[0].predicts:
        raise ValueError(
            f"`{function}` needs predicted labels; pass `y_pred`, with `threshold=` if it is a score"
        )
    return decide_task(data.inputs, [], None, by_class=True)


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
    require_choice("normalize", normalize, [None, "true", "pred", "predicted", "all"])
    shares = {"share": pl.Float64()} if normalize else {}
    arguments = Arguments(y_true, y_pred, None, threshold, by, pos_label, labels, sample_weight=sample_weight)
    data = Data.of(frame, arguments, ["true", "predicted", "count", *shares])
    task = _task(data, "confusion_matrix")
    dtype = shown_class_dtype(data.inputs, task)

    def table(sample: Sample) -> pl.DataFrame:
        classes = sample.coded.coding.classes
        width = len(classes)
        cell = (pl.col("slice") * width + pl.col("true").cast(pl.Int64)) * width + pl.col("pred").cast(
            pl.Int64
        )
        if sparse:
            found = sample.cells.group_by(cell=cell).agg(count=pl.col("weight").sum())
            cells = found.filter(pl.col("count") > 0).sort("cell")
        else:
            require_room(sample, width**2, "a confusion matrix", "pass `sparse=True`")
            codes = sample.cells.select(cell).to_series().to_numpy()
            counts = np.bincount(codes, sample.column("weight"), sample.size * width**2)
            cells = pl.DataFrame({"count": counts}).with_row_index("cell")
        code, width = cells["cell"].cast(pl.Int64), max(width, 1)
        cells = cells.select(
            "count",
            slice=code // width**2,
            true=classes.gather(code // width % width),
            predicted=classes.gather(code % width),
        )
        within = {"true": ["true"], "all": []}.get(str(normalize), ["predicted"])
        total = pl.col("count").sum().over("slice", *within)
        return cells.with_columns(share=share(pl.col("count"), total)) if normalize else cells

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
    columns = metric_columns(metrics, ["precision", "recall", "f1"], own)
    arguments = Arguments(y_true, y_pred, None, threshold, by, pos_label, labels, sample_weight=sample_weight)
    data = Data.of(frame, arguments, [*own, *columns])
    task = _task(data, "class_report")

    def table(sample: Sample) -> pl.DataFrame:
        counts = ClassCounts(sample, dense=True)
        classes = sample.coded.coding.classes.gather(counts.classes).alias("class")
        return (
            counts.of("weight")
            .with_columns(classes, support=Counts.from_columns().positives)
            .with_columns(**columns)
        )

    schema = data.key_schema() | {"class": shown_class_dtype(data.inputs, task)}
    schema |= dict.fromkeys(own[1:], count_dtype(data.inputs)) | dict.fromkeys(columns, pl.Float64())
    return result_like(frame, lambda: data.by_slice(data.read(Needs(task)), table), schema)
