"""The calibration error: how far predicted probabilities are from the observed rates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, get_args

import polars as pl

from polars_eval.core import limits
from polars_eval.core.arithmetic import as_float, ratio, weighted_mean
from polars_eval.core.binning import interval_index
from polars_eval.core.columns import IntoColumn
from polars_eval.core.errors import listed
from polars_eval.core.guards import Check
from polars_eval.core.labels import Label, LabelOptions, PosLabel
from polars_eval.core.nested_tables import field, sum_by
from polars_eval.core.options import number, require_choice, whole_number
from polars_eval.inputs.scores import ManyScores, OneScore, score_expression
from polars_eval.metrics.records import register_with_options
from polars_eval.metrics.row_loss import ScoreMetric

Norm = Literal["l1", "l2", "max"]


def bin_count(bins: int) -> int:
    """The `bins` option, checked."""
    count = whole_number("bins", bins)
    limits.CELLS.refuse_past(count, f"`bins` is {count:,}", "use fewer")
    return count


def bin_edges(bins: Iterable[float]) -> tuple[float, ...]:
    """The `bins` option as a list of edges, checked."""
    edges = tuple(number("bins", edge, 0, 1) for edge in bins)
    if len(edges) < 2 or any(low >= high for low, high in pairwise(edges)):
        raise ValueError(
            f"`bins` holds {listed(edges)}, but the edges must be strictly increasing; "
            "pass at least two, the outer ones included, such as [0, 0.1, 0.5, 1]"
        )
    return edges


def uniform_bin(probability: pl.Expr, bins: int) -> pl.Expr:
    """The bin of each probability, from 0. Bins are (low, high], and the first includes 0."""
    edges = [edge / bins for edge in range(1, bins)]
    return interval_index(probability, edges, right_closed=True)


def predicted_probability(rows: OneScore | ManyScores) -> pl.Expr:
    """The predicted probability of the positive class or, for class scores, of the predicted class."""
    if isinstance(rows, OneScore):
        return rows.probability
    return rows.scores.softmax().highest()


@dataclass(frozen=True, kw_only=True, eq=False)
class CalibrationMetric(ScoreMetric):
    """A norm over bins of the mean gap between outcome and probability."""

    bins: int
    norm: str

    def over_bins(self, gap: pl.Expr, weight: pl.Expr) -> pl.Expr:
        """An aggregation over bins, given each one's mean gap and size."""
        if self.norm == "max":
            return gap.abs().max()
        return weighted_mean(gap.abs(), weight) if self.norm == "l1" else weighted_mean(gap**2, weight).sqrt()


@register_with_options
def _calibration_error(bins: int = 10, norm: str = "l1") -> CalibrationMetric:
    require_choice("norm", norm, get_args(Norm))
    return CalibrationMetric(
        name="calibration_error",
        options={"bins": bin_count(bins), "norm": norm},
        stored_as=f"calibration_error(bins={int(bins)})",
        bins=int(bins),
        norm=norm,
        of_one=lambda rows: rows.outcome - predicted_probability(rows),
        of_many=lambda rows: (
            as_float(rows.scores.position_of_highest() == rows.position, pl.Boolean)
            - predicted_probability(rows)
        ),
        reduction="binned",
        is_asymmetric=True,
        interval="bin-resampling",
        range=(0.0, 1.0),
        definition="the mean, over rows, of the gap in their bin between positive rate and mean score",
        synonyms=("ece", "expected calibration error"),
    )


def calibration_error(
    y_true: IntoColumn,
    y_score: IntoColumn,
    *,
    bins: int = 10,
    norm: Norm = "l1",
    pos_label: PosLabel = None,
    labels: Sequence[Label] | None = None,
    from_logits: bool = False,
    sample_weight: IntoColumn | None = None,
) -> pl.Expr:
    """The gap between the share of positives and the mean probability, in bins of the probability.

    With a probability for each class, each row's highest probability is compared with how often that class is
    right.

    Parameters
    ----------
    y_true
        The column of true labels, as a name or an expression.
    y_score
        The column of probabilities of the positive class. With several classes, it holds a probability for
        each: a Struct with a field named after each class, or a List or an Array.
    bins
        The number of bins of equal width from 0 to 1. Each includes its upper edge.
    norm
        How to combine the gaps of the bins: "l1" is their mean (the expected calibration error), "l2" their
        root mean square, and "max" the largest. The means weight each bin by its size.
    pos_label
        The positive label, or a list of labels that all count as positive. Booleans and 0/1 labels do not
        need it. With a score for each class, it evaluates that class against the rest.
    labels
        The classes of a List or an Array of scores, in order. By default they are 0, 1, 2 and so on.
    from_logits
        Whether `y_score` holds logits instead of probabilities.
    sample_weight
        The column of weights, which must be 0 or more. By default every row has a weight of 1.

    Returns
    -------
    Expr
        One Float64 value per group, named `calibration_error`. It is null if there are no rows. Rows with a
        null label, score or weight are left out.

    Raises
    ------
    TypeError, ValueError
        At the call, if an option is not valid. When the query runs, if the type of a column does not suit the
        metric or its options, such as string labels with a single score and no `pos_label`.
    polars.exceptions.InvalidOperationError
        When the query runs, if a value is not valid, such as a probability outside [0, 1], class
        probabilities that do not sum to 1, an unexpected label or a negative weight.

    Examples
    --------
    >>> frame = pl.DataFrame({"y": [1, 0, 0, 0], "s": [0.75, 0.75, 0.0, 0.0]})
    >>> frame.select(pe.calibration_error("y", "s")).item()
    0.125
    """
    metric = _calibration_error(bins, norm)

    def build(rows: OneScore | ManyScores, weight: pl.Expr | None) -> tuple[pl.Expr, list[Check]]:
        gap, checks = metric.per_row(rows)
        size = gap.is_not_null().cast(pl.Float64) * (1.0 if weight is None else weight)
        table = pl.struct(
            bin=uniform_bin(predicted_probability(rows), metric.bins), gap=gap * size, size=size
        ).implode()
        by_bin = sum_by(table, ["bin"], ["gap", "size"])
        return by_bin.list.agg(metric.over_bins(ratio(field("gap"), field("size")), field("size"))), checks

    options = LabelOptions.of(pos_label, labels, from_logits)
    return score_expression(build, metric.name, y_true, y_score, options, sample_weight)
