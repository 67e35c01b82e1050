"""Rules for `choose_threshold`."""

import math
from collections.abc import Callable

import polars as pl

from polars_eval.core.errors import DataError
from polars_eval.core.options import confidence_level, number
from polars_eval.metrics.confusion import Counts
from polars_eval.metrics.rates import FNR, FPR, RECALL
from polars_eval.metrics.requests import MetricRequest, metric
from polars_eval.stats.intervals import clopper_pearson_lower
from polars_eval.tables.columns import metric_column
from polars_eval.tables.rule import Rule

__all__ = ["closest_to_perfect", "knee", "max_fpr", "maximize", "min_cost", "min_tpr", "minimize"]

_COUNTS = Counts.from_columns()


def _surely(
    right: str, wrong: str, floor: float, confidence: float | None
) -> Callable[[pl.DataFrame], pl.Series] | None:
    """The test that the exact lower bound of right / (right + wrong) is at least `floor`."""
    level = confidence_level(confidence)
    if level is None:
        return None

    def confirm(table: pl.DataFrame) -> pl.Series:
        counts = table.select(pl.col(right, wrong).cast(pl.Float64))
        if counts.select(pl.any_horizontal((pl.all() != pl.all().round()).any())).item():
            raise DataError(
                f"column `{right}` holds weighted counts, but `confidence` is for whole counts only; "
                "make the table without `sample_weight`, or drop `confidence`"
            )
        distinct = counts.unique()
        hits, misses = distinct[right].to_numpy(), distinct[wrong].to_numpy()
        distinct = distinct.with_columns(sure=clopper_pearson_lower(hits, hits + misses, level) >= floor)
        return counts.join(distinct, on=[right, wrong], how="left", maintain_order="left")["sure"]

    return confirm


def min_tpr(x: float, confidence: float | None = None) -> Rule:
    """The highest threshold that finds at least the share `x` of the positives.

    With `confidence`, the one-sided Clopper-Pearson bound of that share must reach `x`, so that the
    threshold is likely to hold on new data too.
    """
    floor = number("x", x, 0, 1)
    meets = RECALL.formula(_COUNTS) >= floor
    # Ranks, because a threshold can be infinite, and neighbouring floats are not ties.
    return Rule(
        f"min_tpr({x})", pl.col("threshold").rank("dense"), meets, _surely("tp", "fn", floor, confidence)
    )


def max_fpr(x: float, confidence: float | None = None) -> Rule:
    """The highest TPR that lets through at most the share `x` of the negatives.

    With `confidence`, the one-sided Clopper-Pearson bound of that share must stay within `x`.
    """
    cap = number("x", x, 0, 1)
    meets = FPR.formula(_COUNTS) <= cap
    return Rule(f"max_fpr({x})", RECALL.formula(_COUNTS), meets, _surely("tn", "fp", 1 - cap, confidence))


def _objective(m: str | MetricRequest | pl.Expr, subject_to: pl.Expr | None) -> pl.Expr:
    if subject_to is not None and not isinstance(subject_to, pl.Expr):
        raise TypeError(f'`subject_to` is {subject_to!r}; pass a condition such as `pl.col("tpr") >= 0.9`')
    value = m if isinstance(m, pl.Expr) else metric_column(m if isinstance(m, MetricRequest) else metric(m))
    return value.cast(pl.Float64)


def maximize(m: str | MetricRequest | pl.Expr, subject_to: pl.Expr | None = None) -> Rule:
    """The highest value of a count metric, or of an expression over the table, where `subject_to` holds.

    Expressions may use any count metric's name as a column, whether or not the table has it.
    """
    return Rule(f"maximize({m})", _objective(m, subject_to), subject_to)


def minimize(m: str | MetricRequest | pl.Expr, subject_to: pl.Expr | None = None) -> Rule:
    """The lowest value of a count metric, or of an expression over the table, where `subject_to` holds."""
    return Rule(f"minimize({m})", -_objective(m, subject_to), subject_to)


def closest_to_perfect(p: float = 2) -> Rule:
    """The point of the ROC curve nearest to FPR 0 and TPR 1, in the `p`-norm."""
    power, misses, alarms = number("p", p, 0, math.inf, ends="(]"), FNR.formula(_COUNTS), FPR.formula(_COUNTS)
    larger, smaller = pl.max_horizontal(misses, alarms), pl.min_horizontal(misses, alarms)
    # Factoring out the larger rate keeps a high power from rounding both to 0.
    distance = larger * (1 + (smaller / larger).fill_nan(0.0) ** power) ** (1 / power)
    return Rule(f"closest_to_perfect({p})", -distance, (misses + alarms).is_not_null())


def knee() -> Rule:
    """Where the slope of the ROC curve's hull passes 1, which is the highest Youden's J."""
    return maximize("youden_j")


def min_cost(*, fp: float = 1.0, fn: float = 1.0) -> Rule:
    """The lowest total cost, given the cost of one false positive and of one false negative."""
    costs = [number(name, cost, 0, math.inf, ends="[)") for name, cost in (("fp", fp), ("fn", fn))]
    return Rule(f"min_cost(fp={fp}, fn={fn})", -(costs[0] * _COUNTS.fp + costs[1] * _COUNTS.fn))
