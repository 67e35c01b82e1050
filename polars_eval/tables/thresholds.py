"""The confusion counts at every threshold."""

from collections.abc import Iterable, Sequence

import polars as pl

from polars_eval.core.columns import IntoColumn
from polars_eval.core.errors import require_choice
from polars_eval.core.frames import Frame, frame_function, result_like
from polars_eval.core.labels import Label, PosLabel
from polars_eval.core.slices import By
from polars_eval.metrics.confusion import CELLS
from polars_eval.metrics.requests import IntoMetrics
from polars_eval.summary.bins import RESOLUTION, score_bin
from polars_eval.summary.class_counts import OneAgainstRest
from polars_eval.summary.classes import shown_class_dtype
from polars_eval.summary.data import Data
from polars_eval.summary.inputs import Arguments, IntoModels
from polars_eval.summary.points import binned_points
from polars_eval.summary.rows import Needs
from polars_eval.summary.sample import Sample
from polars_eval.summary.tasks import decide_task
from polars_eval.tables.columns import MetricColumns, count_dtype
from polars_eval.tables.curves import counts_at_points, exact_counts
from polars_eval.tables.grid import Grid

_TOO_LARGE_FIX = "pass `thresholds=` or `exact=False`, slice by fewer keys"


def _class_curves(data: Data, grid: Grid | None) -> pl.DataFrame:
    def table(sample: Sample) -> pl.DataFrame:
        each = OneAgainstRest(sample)
        if grid is None:
            return each.with_classes(exact_counts(each))
        cells = each.rows.with_columns(
            slice=each.row_slices, weight=each.row_column("weight"), bin=grid.bin(pl.col("score"))
        )
        return each.with_classes(grid.counts(each.size, cells))

    return data.by_slice(data.read(Needs("multiclass"), "always"), table)


def _curves(data: Data, grid: Grid | None, *, binned: bool) -> pl.DataFrame:
    if grid is not None:
        needs = Needs("binary", score_bin=lambda score: grid.bin(score.expr), too_large_fix=_TOO_LARGE_FIX)
        return data.by_slice(data.read(needs), lambda sample: grid.counts(sample.size, sample.cells))
    if data.has_rows and not binned:
        return data.by_slice(data.read(Needs("binary"), "always"), exact_counts)

    def table(sample: Sample) -> pl.DataFrame:
        return counts_at_points(sample.size, binned_points(sample), from_infinity=not binned)

    # Another engine gives the full curve when each distinct score is a bin.
    needs = Needs(
        "binary",
        score_bin=lambda score: score_bin(score.expr, RESOLUTION) if binned else score.expr,
        too_large_fix=_TOO_LARGE_FIX,
    )
    return data.by_slice(data.read(needs), table)


def _require_summary_serves(data: Data, grid: Grid | None, exact: bool | None) -> None:
    asked = {
        "`thresholds`": grid is not None,
        "`exact=True`": bool(exact),
        "a curve for each class": data.inputs.models[0].has_class_scores,
    }
    for what in filter(asked.get, asked):
        data.refuse_without_rows(what, "take a row for each score bin by leaving it out")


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
    Class scores are never binned.

    >>> table = pe.threshold_table({"y": [1, 0, 1], "s": [0.9, 0.6, 0.6]}, "y", "s")
    >>> table.select("threshold", "tpr", "fpr").rows()
    [(inf, 0.0, 0.0), (0.9, 0.5, 0.0), (0.6, 1.0, 1.0)]
    """
    require_choice("exact", exact, [None, True, False])
    own = ["threshold", *CELLS]
    columns = MetricColumns.of(metrics, ["tpr", "fpr", "precision"], own)
    arguments = Arguments(y_true, None, y_score, None, by, pos_label, labels, from_logits, sample_weight)
    data = Data.of(frame, arguments, [*own, *columns.schema])
    inputs, score = data.inputs, data.require_scores("`threshold_table`")
    grid = None if thresholds is None else Grid(thresholds, score.dtype)
    if data.summary is not None:
        _require_summary_serves(data, grid, exact)
    task = "binary" if data.summary is not None else decide_task(inputs, [], None, by_class=False)
    by_class, class_dtype = task == "multiclass", shown_class_dtype(inputs, task)
    keys = data.key_schema({"class": class_dtype} if by_class else {})
    schema = keys | {"threshold": pl.Float64()} | dict.fromkeys(CELLS, count_dtype(inputs))
    with_metrics = columns.adder(schema, list(keys))

    def compute() -> pl.DataFrame:
        if by_class:
            return with_metrics(_class_curves(data, grid))
        return with_metrics(_curves(data, grid, binned=exact is False or data.summary is not None))

    return result_like(frame, compute, schema | columns.schema)
