"""`gains_table`: how many of the positives are found among the highest scores, bin by bin."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_eval.core.arrays import quotient
from polars_eval.core.columns import IntoColumn
from polars_eval.core.frames import Frame, frame_function
from polars_eval.core.groups import GroupResults
from polars_eval.core.labels import Label, PosLabel
from polars_eval.core.options import require_choice
from polars_eval.core.slices import By
from polars_eval.engine import open_source
from polars_eval.engine.plan import curve_counts, make_plan
from polars_eval.engine.refusals import FEATURES
from polars_eval.metrics.curve import SLACK
from polars_eval.metrics.probability.calibration import bin_count
from polars_eval.spec.arguments import Arguments, IntoModels
from polars_eval.statistics.counts.confusion_counts import ConfusionCounts
from polars_eval.statistics.ranking.curves import Points
from polars_eval.statistics.sample import Sample
from polars_eval.tables.swept_scores import with_one_score

_RATES = ("min_score", "max_score", "positive_rate", "cumulative_share", "cumulative_recall", "lift")


def _gains(points: Points, bins: int, schema: pl.Schema) -> GroupResults:
    """The bins of each slice, from the points of its curve.

    A point holds all rows with one score. It goes to the bin of its first row, which is given by the total
    weight of the points above it.
    """
    columns, totals = points.columns, points.last("tp") + points.last("fp")
    selected, slice_starts = columns["tp"] + columns["fp"], points.starts[points.lengths > 0]
    bin_index = np.roll(selected, 1) * points.repeat(bins * (1 + SLACK) / np.where(totals > 0, totals, 1))
    bin_index = np.minimum(bin_index, bins - 1, out=bin_index).astype(np.int32)
    bin_index[slice_starts] = 0
    first = np.union1d(slice_starts, np.flatnonzero(bin_index[1:] != bin_index[:-1]) + 1)
    last = np.append(first, len(selected))[1:] - 1
    slices = np.searchsorted(points.starts, first, side="right") - 1
    reached, found = selected[last], columns["tp"][last]
    n, positives = (
        np.where(bin_index[first] == 0, each, np.diff(each, prepend=0)) for each in (reached, found)
    )
    share, recall = reached / totals[slices], quotient(found, points.last("tp")[slices])
    table = pl.DataFrame(
        {
            "bin": bin_index[first] + 1,
            "n": n,
            "positives": positives,
            "min_score": columns["score"][last],
            "max_score": columns.get("high", columns["score"])[first],
            "positive_rate": quotient(positives, n).clip(0, 1),
            "cumulative_share": share,
            "cumulative_recall": recall,
            "lift": recall / share,
        },
        nan_to_null=True,
    )
    return table.cast(schema), np.bincount(slices, minlength=len(totals))


@frame_function
def gains_table(
    frame: object,
    y_true: IntoColumn | None = None,
    y_score: IntoModels | None = None,
    *,
    by: By = None,
    bins: int = 10,
    pos_label: PosLabel = None,
    labels: Sequence[Label] | None = None,
    from_logits: bool = False,
    sample_weight: IntoColumn | None = None,
    exact: bool | None = None,
) -> Frame:
    """The gains table: the rows in bins of equal size, highest scores first, with each bin's positives.

    Rows with equal scores all go to the bin of the first of them. That bin is then larger, and later bins may
    be missing.

    Parameters
    ----------
    frame
        The data: a Polars, pandas, Arrow, DuckDB, Spark or Ibis table, a dict of arrays, or a `Summary`.
    y_true
        The column of true labels, as a name or an expression.
    y_score
        The column of scores, which need not be probabilities. For several models, pass a list of columns or a
        mapping of model name to column. With a score for each class, `pos_label` must pick one class.
    by
        The columns or expressions to group the rows by. Each group is called a slice. Use `grouping_sets` or
        `cube` for several groupings at once.
    bins
        The number of bins in each slice. 10 gives deciles.
    pos_label
        The label of the positive class, or a list of labels that all count as positive. It is not needed for
        Booleans or 0/1 labels.
    labels
        All class labels, in order. With a score for each class, this is the order of the scores.
    from_logits
        Whether the scores are logits instead of probabilities. Scores for each class are then ranked by their
        softmax.
    sample_weight
        The column that holds each row's weight. The bins then have equal weight, and the counts are sums of
        weights.
    exact
        With False, and for a `Summary`, rows with nearly equal scores stay together as ties do, which avoids
        a sort. The counts between `min_score` and `max_score` are still exact.

    Returns
    -------
    DataFrame or LazyFrame
        One row for each slice and bin. The first columns identify the slice and, if there are several, the
        `model`. Then come `bin` (numbered from 1, like deciles, with the highest scores in bin 1), `n`,
        `positives`, `min_score`, `max_score`, `positive_rate`, `cumulative_share` and `cumulative_recall`
        (the shares of all rows and of all positives in this bin and those before it), and `lift`
        (`cumulative_recall` divided by `cumulative_share`).

        The result is a LazyFrame if `frame` is one.

    Raises
    ------
    ValueError
        If a column is missing, an option is invalid, or `exact=True` is used with a `Summary`.
    TypeError
        If an argument or a column has the wrong type.
    DataError
        If the data holds a value that cannot be evaluated, such as a NaN score. A lazy result raises this
        when it is collected.

    Examples
    --------
    >>> table = pe.gains_table({"y": [1, 1, 0, 0], "s": [0.9, 0.4, 0.3, 0.1]}, "y", "s", bins=2)
    >>> table.select("bin", "n", "positives", "cumulative_recall", "lift").rows()
    [(1, 2, 2, 1.0, 2.0), (2, 2, 0, 1.0, 1.0)]
    """
    arguments = Arguments(
        y_true=y_true,
        y_score=y_score,
        by=by,
        pos_label=pos_label,
        labels=labels,
        from_logits=from_logits,
        sample_weight=sample_weight,
    )
    bins = bin_count(bins)
    require_choice("exact", exact, [None, True, False])
    source = open_source(frame, arguments)
    spec = with_one_score(source.resolve(arguments, ["bin", "n", "positives", *_RATES]), "`gains_table`")
    scores = curve_counts(source, exact)
    counts = {"bin": pl.Int64(), "n": spec.count_dtype, "positives": spec.count_dtype}
    schema = pl.Schema(counts | dict.fromkeys(_RATES, pl.Float64()))

    def gains(sample: Sample, _: pl.DataFrame) -> GroupResults:
        return _gains(scores.points(sample), bins, schema)

    features, fix = [FEATURES["exact"]] if exact else [], "pass `exact=False`, slice by fewer keys"
    plan = make_plan(source, spec, [ConfusionCounts(), scores], features, fix=fix)
    return source.result(source.by_slice(plan, lambda slices: slices.map(gains, schema)))
