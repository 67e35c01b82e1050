"""The confusion counts at every threshold."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval.core import limits
from polars_eval.core.binning import interval_index
from polars_eval.core.columns import Column, IntoColumn
from polars_eval.core.frames import Frame, frame_function, result_like
from polars_eval.core.labels import Label, PosLabel, rounded_threshold
from polars_eval.core.options import number
from polars_eval.core.slices import By
from polars_eval.metrics.confusion import CELLS
from polars_eval.metrics.requests import IntoMetrics
from polars_eval.summary.bins import RESOLUTION, score_bin
from polars_eval.summary.class_counts import OneAgainstRest
from polars_eval.summary.classes import shown_class_dtype
from polars_eval.summary.data import Data
from polars_eval.summary.inputs import Arguments, IntoModels
from polars_eval.summary.points import binned_points, exact_points
from polars_eval.summary.rows import Needs
from polars_eval.summary.sample import Sample
from polars_eval.summary.tasks import decide_task
from polars_eval.tables.columns import count_dtype, metric_columns


class _Grid:
    """Thresholds that the user listed, falling, and the edges at which they cut scores of one dtype."""

    def __init__(self, thresholds: Iterable[float], dtype: pl.DataType) -> None:
        if not isinstance(thresholds, Iterable) or isinstance(thresholds, str):
            raise TypeError(
                f"`thresholds` is {thresholds!r}; pass a list of numbers, such as [0.25, 0.5, 0.75]"
            )
        self.thresholds = np.unique([number("thresholds", value) for value in thresholds])[::-1]
        if not len(self.thresholds):
            raise ValueError(
                "`thresholds` is empty; list at least one, or leave it out for every distinct score"
            )
        while dtype.is_nested():
            dtype = dtype.fields[0].dtype if isinstance(dtype, pl.Struct) else dtype.inner  # type: ignore[attr-defined,assignment]
        cuts = np.array([rounded_threshold(value, dtype) for value in self.thresholds])
        self._edges = np.unique(cuts[np.isfinite(cuts)])
        self._first_bin = np.searchsorted(self._edges, cuts, side="right") + (cuts == math.inf)

    def bin(self, score: pl.Expr) -> pl.Expr:
        return interval_index(score, self._edges.tolist(), right_closed=False)

    def counts(self, size: int, cells: pl.DataFrame) -> pl.DataFrame:
        """From `slice bin true weight`, the counts of `size` slices."""
        rows, width = size * len(self.thresholds), len(self._edges) + 2
        limits.CELLS.refuse_past(
            rows, f"the table would have {rows:,} rows", "use fewer thresholds or slices"
        )
        code = cells["slice"].to_numpy() * width + cells["bin"].cast(pl.Int64).to_numpy()
        columns = {
            "slice": np.repeat(np.arange(size), len(self.thresholds)),
            "threshold": np.tile(self.thresholds, size),
        }
        for selected, rejected, side in (("tp", "fn", cells["true"]), ("fp", "tn", ~cells["true"])):
            by_bin = np.bincount(code, (cells["weight"] * side).to_numpy(), size * width).reshape(size, width)
            at_or_above = np.cumsum(by_bin[:, ::-1], axis=1)[:, ::-1]
            columns[selected] = at_or_above[:, self._first_bin].ravel()
            columns[rejected] = (at_or_above[:, :1] - at_or_above[:, self._first_bin]).ravel()
        return pl.DataFrame(columns)


def _curve_counts(size: int, points: pl.DataFrame, *, from_infinity: bool) -> pl.DataFrame:
    """From `slice score tp fp`, the counts of `size` slices."""
    stops = np.searchsorted(points["slice"].to_numpy(), np.arange(1, size + 1, dtype=np.uint32))
    lengths = np.diff(stops, prepend=0)

    def column(name: str, first: float) -> NDArray[Any]:
        values = points[name].to_numpy()
        return np.insert(values, stops - lengths, first) if from_infinity else values

    columns = {"threshold": column("score", math.inf), "tp": column("tp", 0), "fp": column("fp", 0)}
    lengths += from_infinity
    for selected, rejected in (("tp", "fn"), ("fp", "tn")):
        totals = np.repeat(columns[selected][np.cumsum(lengths)[lengths > 0] - 1], lengths[lengths > 0])
        columns[rejected] = np.subtract(totals, columns[selected], out=totals)
    return pl.DataFrame(columns).with_columns(slice=np.repeat(np.arange(size, dtype=np.uint32), lengths))


@frame_function
def threshold_table(
    frame: object,
    y_true: IntoColumn | None = None,
    y_score: IntoModels | None = None,
    *,
    by: By = None,
    pos_label: PosLabel = None,
    labels: Sequence[Label] | None = None,
    from_logits: bool = False,
    thresholds: Iterable[float] | None = None,
    metrics: IntoMetrics = None,
    sample_weight: IntoColumn | None = None,
    exact: bool | None = None,
) -> Frame:
    """The keys, then `threshold tp fp fn tn tpr fpr precision`: the ROC and precision-recall curves.

    A first row at +inf is followed by one for each distinct score, falling. `metrics` takes the place of
    the last three columns. Class scores give each class's curve against the rest, under the key `class`.

    Two smaller tables need no sort and have no row at +inf: `thresholds` gives just those rows, and
    `exact=False`, or a summary, gives a row at the lowest score of each score bin. Their counts are exact.

    >>> table = pe.threshold_table({"y": [1, 0, 1], "s": [0.9, 0.6, 0.6]}, "y", "s")
    >>> table.select("threshold", "tpr", "fpr").rows()
    [(inf, 0.0, 0.0), (0.9, 0.5, 0.0), (0.6, 1.0, 1.0)]
    """
    own = ["threshold", *CELLS]
    columns = metric_columns(metrics, ["tpr", "fpr", "precision"], own)
    arguments = Arguments(y_true, None, y_score, None, by, pos_label, labels, from_logits, sample_weight)
    data = Data.of(frame, arguments, [*own, *columns])
    inputs, score = data.inputs, data.require_scores("`threshold_table`")
    task = "binary" if data.summary else decide_task(inputs, [], None, by_class=False)
    by_class = task == "multiclass"
    grid = None if thresholds is None else _Grid(thresholds, score.dtype)
    if data.summary is not None and (grid or exact or inputs.models[0].has_class_scores):
        what = "`thresholds`" if grid else "`exact=True`" if exact else "a curve for each class"
        data.refuse_without_rows(what, "take a row for each score bin by leaving it out")
    binned = not grid and not by_class and (exact is False or data.summary is not None)
    sorts_rows = by_class or (data.has_rows and not (grid or binned))

    def bin_of(column: Column) -> pl.Expr:
        return (
            grid.bin(column.expr) if grid else score_bin(column.expr, RESOLUTION) if binned else column.expr
        )

    def table(sample: Sample) -> pl.DataFrame:
        curves = OneAgainstRest(sample) if by_class else sample
        if grid and by_class:
            rows = curves.rows.with_columns(slice=curves.row_slices, weight=curves.row_column("weight"))
            counts = grid.counts(curves.size, rows.with_columns(bin=grid.bin(pl.col("score"))))
        elif grid:
            counts = grid.counts(sample.size, sample.cells)
        else:
            points = exact_points(curves).table if sorts_rows else binned_points(sample)
            counts = _curve_counts(curves.size, points, from_infinity=not binned)
        counts = counts.lazy().with_columns(**columns).collect()
        return curves.with_classes(counts) if isinstance(curves, OneAgainstRest) else counts

    fix = "pass `thresholds=` or `exact=False`, slice by fewer keys"
    needs = Needs(task, score_bin=None if sorts_rows else bin_of, too_large_fix=fix)
    schema = data.key_schema({"class": shown_class_dtype(inputs, task)} if by_class else {})
    schema |= {"threshold": pl.Float64()} | dict.fromkeys(CELLS, count_dtype(inputs))
    schema |= dict.fromkeys(columns, pl.Float64())
    return result_like(
        frame, lambda: data.by_slice(data.read(needs, "always" if sorts_rows else "never"), table), schema
    )
