"""`threshold_table`: the confusion counts at every threshold."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval.core.arrays import Indices
from polars_eval.core.columns import IntoColumn
from polars_eval.core.frames import Frame, frame_function
from polars_eval.core.groups import GroupResults, exceeds_a_chunk
from polars_eval.core.labels import Label, PosLabel, Task, has_label_sets
from polars_eval.core.options import require_choice
from polars_eval.core.plans import in_parallel
from polars_eval.core.problems import python_only
from polars_eval.core.slices import By, refuse_reserved
from polars_eval.engine import open_source
from polars_eval.engine.class_by_class import class_by_class
from polars_eval.engine.plan import curve_counts, make_plan
from polars_eval.engine.refusals import FEATURES, Need
from polars_eval.engine.sliced_cells import Slices
from polars_eval.metrics.confusion import CELLS, EFFECTIVE_SIZES
from polars_eval.metrics.requests import IntoMetrics
from polars_eval.spec.arguments import Arguments, IntoColumns, IntoModels, WeightKind
from polars_eval.spec.spec import EvalSpec, Inputs, classes_of
from polars_eval.spec.tasks import decide_task, with_task
from polars_eval.statistics.counts.class_counts import rows_against_rest
from polars_eval.statistics.ranking.curves import Points, points_of
from polars_eval.statistics.ranking.score_counts import BINNED_SCORES, ScoreCounts
from polars_eval.statistics.sample import Sample
from polars_eval.tables.effective_sizes import Sweep, with_effective_sizes
from polars_eval.tables.grid import Grid, listed_thresholds
from polars_eval.tables.metric_columns import OF_ALL_ROWS, MetricColumns, labelled

_TOO_LARGE_FIX = python_only("pass `thresholds=` or `exact=False`, ") + "slice by fewer keys"
# The counts at each threshold, and the number of thresholds on each curve.
_Counted: TypeAlias = tuple[pl.DataFrame, Indices]


def _counts_at(points: Points, *, from_infinity: bool) -> tuple[pl.DataFrame, Indices]:
    """The confusion counts at each point of the curves, and the number of points in each slice.

    With `from_infinity`, each slice gets a first point at +inf, where nothing is predicted positive.
    """
    lengths = points.lengths + from_infinity

    def column(name: str, first: float) -> NDArray[Any]:
        return (
            np.insert(points.columns[name], points.starts, first) if from_infinity else points.columns[name]
        )

    def of_class(names: tuple[str, str]) -> dict[str, NDArray[Any]]:
        selected, totals = column(names[0], 0), points.last(names[0])
        rejected = (totals if len(totals) == 1 else np.repeat(totals, lengths)) - selected
        return dict(zip(names, (selected, rejected), strict=True))

    apply = in_parallel if exceeds_a_chunk(int(lengths.sum())) else map
    of_positives, of_negatives = apply(of_class, [("tp", "fn"), ("fp", "tn")])
    return pl.DataFrame({"threshold": column("score", math.inf)} | of_positives | of_negatives), lengths


def _squared_weights(points: Points, sample: Sample) -> Points:
    """The same curves, with each row's `sum_w2` in place of its weight."""
    if sample.has_unit_weights:
        return points
    columns, slices = points.columns, points.repeat(np.arange(sample.n_slices))
    squares = {"slice": slices, "score": columns["score"], "pos": columns["pos_w2"], "neg": columns["neg_w2"]}
    return points_of(pl.DataFrame(squares), sample)


def _size_columns(spec: EvalSpec) -> list[str]:
    """The columns of effective sizes, which the table has if its counts are not independent observations."""
    has_design = spec.has_sampling_weights or spec.cluster is not None or spec.strata
    return list(EFFECTIVE_SIZES.values()) if has_design else []


def _with_all_rows(own: _Counted, of_all: _Counted) -> pl.DataFrame:
    """The counts of the labelled rows, with `OF_ALL_ROWS` from those of all rows.

    A bin's threshold moves down to its lowest score, which may be that of a row without a label.
    """
    first, second = (
        table.with_columns(curve=np.repeat(np.arange(len(lengths)), lengths)).reverse()
        for table, lengths in (own, of_all)
    )
    second = second.select("curve", "threshold", lowest="threshold", **OF_ALL_ROWS)
    both = first.join_asof(second, on="threshold", by="curve", check_sortedness=False)
    return both.with_columns(threshold="lowest").drop("curve", "lowest").reverse()


def _curves(slices: Slices, grid: Grid | None, sweep: Sweep, columns: MetricColumns) -> pl.LazyFrame:
    """The plan that applies `sweep` to each slice or, with class scores, to each class against the rest."""
    spec = slices.spec
    schema = {"threshold": pl.Float64()} | dict.fromkeys(CELLS, spec.count_dtype)
    schema |= dict.fromkeys(_size_columns(spec), pl.Float64()) | columns.schema_of_all_rows
    schema |= {"n_missing": pl.Int64()}

    def counted(sample: Sample) -> _Counted:
        if spec.scores_each_class:
            sample = rows_against_rest(sample, range(len(sample.classes)))
            if grid is not None:
                sample = replace(sample, table=sample.table.with_columns(bin=grid.bin(pl.col("score"))))
        return with_effective_sizes(sample, sweep) if _size_columns(spec) else next(sweep(sample))

    def curves(sample: Sample, _: object) -> GroupResults:
        table, lengths = counted(labelled(sample))
        if columns.schema_of_all_rows:
            table = _with_all_rows((table, lengths), counted(sample))
        if spec.scores_each_class:
            width = len(sample.classes)
            classes = sample.classes.gather(np.repeat(np.arange(len(lengths)) % width, lengths))
            table, lengths = table.with_columns(classes.alias("class")), lengths.reshape(-1, width).sum(1)
        missing = labelled(sample).n_missing.round().astype(np.int64)
        # Zeros take no memory until they are written to.
        repeated = np.repeat(missing, lengths) if missing.any() else np.zeros(table.height, np.int64)
        return table.with_columns(n_missing=repeated).cast(pl.Schema(schema)), lengths

    if grid is None:
        gathered = slices.with_classes(slices.gather())
    else:
        gathered = slices.gather_with_size_check(
            lambda n_slices, width: grid.require_room(n_slices * (width if spec.scores_each_class else 1))
        )
    if not spec.scores_each_class:
        return slices.map(curves, schema, gathered)
    return slices.map(curves, {"class": classes_of(spec).dtype} | schema, gathered)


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
    weight_kind: WeightKind = "sampling",
    cluster: IntoColumn | None = None,
    strata: IntoColumns | None = None,
    exact: bool | None = None,
    task: Task | None = None,
) -> Frame:
    """The confusion counts and rates at every threshold: the points of the ROC and precision-recall curves.

    By default the first row has the threshold +inf, and one row follows for each distinct score, from high to
    low. With a score for each class or label, each one gets its own curve against the rest.

    Parameters
    ----------
    frame
        The data: a Polars, pandas, Arrow, DuckDB, Spark or Ibis table, a dict of arrays, or a `Summary`.
    y_true
        The column of true labels, as a name or an expression.
    y_score
        The column of scores or probabilities, with one number in each row or one for each class. For several
        models, pass a list of columns or a mapping of model name to column.
    by
        The columns or expressions to group the rows by. Each group is called a slice. Use `grouping_sets` or
        `cube` for several groupings at once.
    pos_label
        The label of the positive class, or a list of labels that all count as positive. It is not needed for
        Booleans or 0/1 labels.
    labels
        All class labels, in order. With a score for each class, this is the order of the scores.
    from_logits
        Whether the scores are logits instead of probabilities.
    thresholds
        Compute only these thresholds, which avoids a sort. No row at +inf is added.
    metrics
        Metrics that follow from `tp`, `fp`, `fn` and `tn`, such as "mcc", or expressions over these columns.
        They replace the default columns `tpr`, `fpr` and `precision`.
    sample_weight
        The column that holds each row's weight. The counts are then sums of weights.
    weight_kind
        What the weights mean, for a rule with `confidence`. With "sampling", each row is one observation,
        however large its weight. With "frequency", a row stands for as many observations as its weight.
    cluster
        A column that marks groups of dependent rows, such as a patient id. A rule with `confidence` allows
        for the dependence within each group. This holds the rows in memory, so it does not work on DuckDB,
        Spark or Ibis tables, or on a `Summary`.
    strata
        The columns that the sample was stratified by. The intervals then take the number of rows, or of
        clusters, in each stratum as fixed. Pass the sampling weights as `sample_weight`.
    exact
        With False, and for a `Summary`, scores are put in narrow bins, which avoids a sort. There is one row
        at the lowest score of each bin and none at +inf. The counts are still exact. Scores for each class
        are never binned.
    task
        "binary", "multiclass" or "multilabel". By default it is inferred. Multilabel data needs "multilabel"
        if you use `from_logits`, or if every row has exactly one label and so looks one-hot encoded.

    Returns
    -------
    DataFrame or LazyFrame
        One row for each slice and threshold. The first columns identify the slice and, if there are several,
        the `model`. Then come `class` (with a score for each class), `threshold`, `tp`, `fp`, `fn`, `tn`, and
        a column for each metric. With weights, `cluster` or `strata`, there follow
        `effective_positives` and `effective_negatives`: the numbers of independent, unweighted rows that
        would estimate that row's TPR and FPR as precisely. Last comes `n_missing`, the slice's rows that the
        counts leave out for a null. The selection and rejection rates also count the rows without a label.

        The result is a LazyFrame if `frame` is one.

    Raises
    ------
    ValueError
        If a column is missing, an option is invalid, a metric does not follow from the four counts, or a
        `Summary` is used with `thresholds`, `exact=True` or a score for each class.
    TypeError
        If an argument or a column has the wrong type.
    DataError
        If the data holds a value that cannot be evaluated, such as a NaN score. A lazy result raises this
        when it is collected.

    Examples
    --------
    >>> table = pe.threshold_table({"y": [1, 0, 1], "s": [0.9, 0.6, 0.6]}, "y", "s")
    >>> table.select("threshold", "tpr", "fpr").rows()
    [(inf, 0.0, 0.0), (0.9, 0.5, 0.0), (0.6, 1.0, 1.0)]
    """
    arguments = Arguments(
        y_true=y_true,
        y_score=y_score,
        by=by,
        pos_label=pos_label,
        labels=labels,
        from_logits=from_logits,
        sample_weight=sample_weight,
        weight_kind=weight_kind,
        cluster=cluster,
        strata=strata,
    )
    own = ["threshold", *CELLS, *EFFECTIVE_SIZES.values(), "n_missing"]
    require_choice("exact", exact, [None, True, False])
    require_choice("task", task, [None, "binary", "multiclass", "multilabel"])
    columns = MetricColumns.of(metrics, ["tpr", "fpr", "precision"], own)
    source = open_source(frame, arguments)
    spec = source.resolve(arguments, [*own, *columns.asked])
    if has_label_sets(spec.truth):
        source.require(FEATURES["class_curves"].of("label"))
    score = spec.require_scores("`threshold_table`")
    grid = None if thresholds is None else Grid(listed_thresholds(thresholds)[::-1], score.dtype)
    cuts_logits = from_logits and (task == "multilabel" or not spec.models[0].has_class_scores)
    if cuts_logits and grid and grid.thresholds.tolist() == [0.5]:
        raise ValueError(
            "`thresholds` is [0.5], but with `from_logits` it cuts the logit, at a probability of 0.62; "
            "pass [0] for a probability of 0.5, or [0, 0.5] for both"
        )
    used = {
        FEATURES["thresholds"]: grid,
        FEATURES["exact"]: exact,
        FEATURES["class_curves"].of("class"): spec.scores_each_class,
        FEATURES["clustered_curve"].of("`threshold_table`"): spec.cluster,
    }
    features = [feature for feature, is_used in used.items() if is_used]
    if task is None and has_label_sets(spec.truth) and spec.scores_each_class and not from_logits:
        spec = replace(with_task(spec, "multilabel"), is_task_guessed=True)
    else:
        spec = with_task(spec, decide_task(spec, [], task, by_class=False))
    if spec.scores_each_class:
        refuse_reserved(spec.slicings.keys, ["class"])
    by_class = spec.scores_each_class and source.most is Need.ORDER
    if spec.scores_each_class and not by_class:
        scores = ScoreCounts()
    else:
        scores = ScoreCounts(binning=grid.bin) if grid else curve_counts(source, exact)
    binned = scores is BINNED_SCORES

    def sweep(sample: Sample) -> Iterator[_Counted]:
        if grid:
            yield grid.counts(sample, sample.weight)
            yield grid.counts(sample, sample.sum_w2)
            return
        if binned and "score" in sample.table.columns:
            sample = replace(sample, table=sample.table.with_columns(low="score", high="score"))
        points = scores.points(sample)
        yield _counts_at(points, from_infinity=not binned)
        yield _counts_at(_squared_weights(points, sample), from_infinity=not binned)

    def table_of(own: EvalSpec) -> pl.LazyFrame:
        plan = make_plan(source, own, [columns.counts(Inputs.SCORE), scores], features, fix=_TOO_LARGE_FIX)
        return source.by_slice(plan, lambda slices: _curves(slices, grid, sweep, columns))

    table = class_by_class(source, spec, table_of, "threshold") if by_class else table_of(spec)
    sizes = pl.selectors.by_name(*_size_columns(spec), "n_missing")
    return source.result(columns.add_to(table, "threshold").select(~sizes, sizes))
