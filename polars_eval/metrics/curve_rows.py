"""From rows of scores to a curve, inside one expression."""

from typing import Literal, NamedTuple, get_args

import polars as pl

from polars_eval.core.arithmetic import ratio, replace_undefined, weighted_mean
from polars_eval.core.columns import IntoColumn
from polars_eval.core.errors import require_choice
from polars_eval.core.guards import Check
from polars_eval.core.options import undefined_value
from polars_eval.metrics.confusion import Average
from polars_eval.metrics.curve import Curve, RankingMetric
from polars_eval.metrics.nested import field
from polars_eval.metrics.scored import ManyScores, OneScore, Reading, score_expression

MultiClass = Literal["ovr", "ovo"]

_LOW_HALF = pl.lit(2**64 - 1, pl.Int128)


def _falling_key(score: pl.Expr) -> pl.Expr:
    """Integers that rise as the scores fall. They sort faster than floats, and leave room for a weight."""
    magnitude = score.abs().reinterpret(dtype=pl.Int64)
    return pl.when(score > 0).then(-magnitude).otherwise(magnitude)


def _counted_curve(positives: pl.Expr, negatives: pl.Expr) -> Curve:
    """The curve at each positive, from the sorted keys of each class."""

    def before(keys: pl.Expr, side: Literal["left", "right"]) -> pl.Expr:
        return keys.explode().search_sorted(positives.explode(), side).cast(pl.Float64)

    return Curve(
        None,
        tp=before(positives, "right"),
        fp=before(negatives, "right"),
        tp_above=before(positives, "left"),
        fp_above=before(negatives, "left"),
        positives=positives.list.len().cast(pl.Float64),
        negatives=negatives.list.len().cast(pl.Float64),
    )


def _weighted_curve(positives: pl.Expr, negatives: pl.Expr) -> Curve:
    """The same from 128-bit keys that carry the weight in their low half, so that one sort orders both."""

    def weights(keys: pl.Expr) -> pl.Expr:
        return keys.explode().cast(pl.UInt64, wrap_numerical=True).reinterpret(dtype=pl.Float64)

    def before(keys: pl.Expr, side: Literal["left", "right"]) -> pl.Expr:
        last_of_tie = positives.explode() | _LOW_HALF
        place = keys.explode().search_sorted(
            last_of_tie if side == "right" else last_of_tie - _LOW_HALF, side
        )
        return pl.lit(0.0).append(weights(keys).cum_sum()).gather(place)

    return Curve(
        weights(positives),
        tp=before(positives, "right"),
        fp=before(negatives, "right"),
        tp_above=before(positives, "left"),
        fp_above=before(negatives, "left"),
        positives=weights(positives).cum_sum().last(),
        negatives=weights(negatives).cum_sum().last().fill_null(0.0),
    )


def _rank(metric: RankingMetric, positive: pl.Expr, score: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
    """Sort each class apart and search one in the other, which is exact for ties and needs no argsort."""
    key = _falling_key(score)
    if weight is not None:
        key = key.cast(pl.Int128) * (_LOW_HALF + 1) + weight.reinterpret(dtype=pl.UInt64).cast(pl.Int128)
    usable = score.is_not_null() if weight is None else score.is_not_null() & weight.is_not_null()
    sides = pl.list(*(key.filter(side & usable).implode().list.sort() for side in (positive, ~positive)))
    curve = _counted_curve if weight is None else _weighted_curve
    return sides.list.agg(metric.formula(curve(pl.element().first(), pl.element().last())))


class Contests(NamedTuple):
    """How class scores become one contest a class, in which that class's rows are the positives."""

    multi_class: str = "ovr"
    average: str = "macro"

    def checked(self) -> "Contests":
        require_choice("multi_class", self.multi_class, get_args(MultiClass))
        require_choice("average", self.average, get_args(Average))
        if self == ("ovo", "micro"):
            raise ValueError('`average="micro"` has no meaning for "ovo"; use "macro" or "weighted"')
        return self

    def row_factor(self, positive: pl.Expr, own_class: pl.Expr, scored_class: pl.Expr) -> pl.Expr:
        """What a row's weight is multiplied by, given the size of its own class and of the scored one.

        One-against-one is the mean over rival classes, which is one contest with each rival scaled alike.
        """
        pair = own_class + scored_class if self.average == "weighted" else own_class * 0.0 + 1.0
        return pl.when(positive).then(1.0).otherwise(ratio(pair, own_class).fill_null(0.0))

    def contest_weight(self, positives: pl.Expr, negatives: pl.Expr) -> pl.Expr | None:
        """How much a contest counts in the average; None if all count alike."""
        if self.average != "weighted":
            return None
        return negatives if self.multi_class == "ovo" else positives


def _rank_classes(
    metric: RankingMetric, rows: ManyScores, weight: pl.Expr | None, contests: Contests
) -> pl.Expr:
    given = pl.struct(
        scores=rows.scores.softmax().values,
        own=rows.position,
        weight=pl.lit(1.0) if weight is None else weight,
    )
    usable = rows.scores.complete & rows.position.is_not_null()
    table = given.filter(usable if weight is None else usable & weight.is_not_null()).implode()
    width = field("scores").list.len()
    scored = pl.int_range(width.sum()) % width.first()
    row = pl.int_range(width.sum()) // width.first()
    table = table.list.eval(
        pl.struct(
            scored=scored,
            positive=field("own").gather(row) == scored,
            score=field("scores").explode().cast(pl.Float64),
            weight=field("weight").gather(row),
            own_class=field("weight").sum().over(field("own")).gather(row),
        )
    )
    positive, score, row_weight = field("positive"), field("score"), field("weight")
    if contests.multi_class == "ovo":
        factor = contests.row_factor(
            positive, field("own_class"), (row_weight * positive).sum().over(field("scored"))
        )
        table = table.list.eval(pl.struct(field("scored"), positive, score, weight=row_weight * factor))
    weighted = row_weight if weight is not None or contests.multi_class == "ovo" else None
    value = _rank(metric, positive, score, weighted)
    if contests.average == "micro":
        return table.list.agg(value)

    def each_contest(aggregate: pl.Expr) -> pl.Expr:
        return aggregate.over(field("scored")).filter(field("scored").is_first_distinct())

    importance = contests.contest_weight((row_weight * positive).sum(), (row_weight * ~positive).sum())
    return table.list.agg(
        weighted_mean(each_contest(value), None if importance is None else each_contest(importance))
    )


def ranking_expression(
    metric: RankingMetric,
    y_true: IntoColumn,
    y_score: IntoColumn,
    reading: Reading,
    contests: Contests,
    zero_division: float | None,
    sample_weight: IntoColumn | None,
) -> pl.Expr:
    """The expression behind every public ranking function."""
    contests.checked()

    def build(rows: OneScore | ManyScores, weight: pl.Expr | None) -> tuple[pl.Expr, list[Check]]:
        if isinstance(rows, ManyScores):
            return _rank_classes(metric, rows, weight, contests), []
        return _rank(metric, rows.positive, rows.score.expr, weight), []

    value = score_expression(build, y_true, y_score, reading, sample_weight)
    return replace_undefined(value, undefined_value(zero_division)).alias(metric.name)
