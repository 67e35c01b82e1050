"""Ranking metrics inside a SQL engine: their formulas read windows over the rows, or sums, of each slice."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import narwhals as nw
import polars as pl

from polars_eval.core.arithmetic import ratio, square, where
from polars_eval.engine.cell_query import CellQuery
from polars_eval.engine.sql.native import aggregated
from polars_eval.engine.sql.rows import sql_col
from polars_eval.engine.sql.sliced_table import SlicedTable
from polars_eval.engine.sql.steps import Steps
from polars_eval.inference.tolerances import QUOTIENT_ROUNDING
from polars_eval.metrics.curve import Curve
from polars_eval.statistics.ranking.curve_sums import CHECKSUM, HIGH, LOW, POINT, POSITIVE, RankedRows, Ranks
from polars_eval.statistics.ranking.curves import SIDES
from polars_eval.statistics.ranking.score_bins import BINS
from polars_eval.statistics.statistic import RowWeights

_RANKED, _PLACE = "is_ranked", "place"
# The most points that are fetched on each side of a threshold. A curve with fewer is fetched whole.
_MOST_POINTS = 500


@dataclass(frozen=True, eq=False)
class _WindowCurve(Curve):
    """A curve on which several rows may share a point. `weight` and `negative_weight` are a row's own."""

    weight: pl.Expr
    negative_weight: pl.Expr
    order: Sequence[str]
    steps: Steps
    weights: RowWeights

    def _sum(self, weight: pl.Expr, values: pl.Expr, order: Sequence[str] = ()) -> Any:
        return self.steps.window("sum", self.weights.product(weight, values), order)

    def mean(self, values: pl.Expr) -> pl.Expr:
        return ratio(self._sum(self.weight, values), self.positives)

    def sum_over_negatives(self, values: pl.Expr) -> Any:
        return self._sum(self.negative_weight, values)

    def sum_from_here(self, values: pl.Expr) -> Any:
        return self._sum(self.weight, values, self.order)

    def max(self, values: pl.Expr) -> Any:
        return self.steps.window("max", values)

    def min(self, values: pl.Expr) -> Any:
        return self.steps.window("min", values)


def _by_class(positive: pl.Expr, weight: Any) -> list[Any]:
    # PostgreSQL would read a literal as a decimal.
    return [
        where(positive == side, 1, 0).cast(nw.Float64) * (1 if weight is None else weight) for side in (1, 0)
    ]


def _curve(steps: Steps, order: Sequence[str], own: Sequence[Any], weights: RowWeights) -> _WindowCurve:
    """The curve in descending `order` of rows that have these weights as positives and as negatives."""
    tp, fp = (steps.window("sum", each, order, descending=True) for each in own)
    pos, neg = (steps.window("sum", each, order, descending=True, ties=True) for each in own)
    positives, negatives = (steps.window("sum", each) for each in own)
    pos_weight, neg_weight = map(steps.named, own)
    return _WindowCurve(
        pos_weight, tp, fp, tp - pos, fp - neg, positives, negatives, neg_weight, order, steps, weights
    )


def _ranked(steps: Steps, query: CellQuery, ranks: Ranks, index: int, weights: RowWeights) -> RankedRows:
    value, order = query.value_of(ranks, index), [query.name(query.column(ranks, POINT, index))]
    curve, mixed = _curve(steps, order, _by_class(value(POSITIVE), weights.weight), weights), None
    positive, are_sums = value(POSITIVE) == 1, weights is not query.weights
    if ranks.binning:
        low, high = (
            steps.window(function, value(part if are_sums else "score"), order, descending=True, ties=True)
            for function, part in (("min", LOW), ("max", HIGH))
        )
        mixed = low < high

    @cache
    def scale() -> Any:
        sum_w2 = where(
            positive, *(steps.window("sum", each) for each in _by_class(value(POSITIVE), weights.w2))
        )
        size = steps.named(ratio(square(where(positive, curve.positives, curve.negatives)), sum_w2))
        return steps.named(ratio(size, where(size > 1 + QUOTIENT_ROUNDING, size - 1, size)).sqrt())

    def reweighted(factor: pl.Expr) -> Curve:
        weight = steps.named(weights.product(factor, weights.weight))
        return _curve(steps, order, _by_class(value(POSITIVE), weight), weights)

    return RankedRows(curve, positive, mixed, scale, steps.named, reweighted)


def _is_ranked(query: CellQuery, weights: RowWeights, indices: Sequence[int]) -> pl.Expr:
    """Whether a row is on the curves: it counts, and each of these models has a score for it."""
    is_ranked = weights.counted
    for index in indices:
        is_ranked = is_ranked & ~query.value_of(query.plan.ranks[0], index)(POSITIVE).is_null()
    return is_ranked


def _checksum(steps: Steps, ranked: RankedRows, weights: RowWeights) -> pl.Expr:
    """A positive number that differs between points and classes, and whose weighted sum is 1."""
    curve = ranked.curve
    share = ratio(curve.tp + curve.fp, curve.positives + curve.negatives)
    mark = ranked.named((share + where(ranked.positive, 1, 0)).sqrt())
    return ratio(mark, steps.window("sum", weights.product(mark, weights.weight)))


def with_curve_values(
    rows: SlicedTable, query: CellQuery, weights: RowWeights, indices: Sequence[int] = ()
) -> SlicedTable:
    """`rows` with what each `CurveSums` reads, for all paired models or those with these `indices`.

    Under other `weights` than the query's, the rows are sums.
    """
    rows, ranks, indices = rows.compacted(), query.plan.ranks, indices or query.groups[0]
    steps, found = Steps([*rows.keys, _RANKED]), dict[str, Any]()
    for index in indices:
        curves = [_ranked(steps, query, each, index, weights) for each in ranks]
        if ranks[0].is_joined:
            found[query.name(query.column(ranks[0], CHECKSUM, index))] = _checksum(steps, curves[0], weights)
        for each in query.plan.curve_sums:
            found |= {
                query.name(query.column(each, part, index)): expr
                for part, expr in each.of_curves(curves).items()
            }
    # The rows that are left out make a curve of their own, which counts in no sum.
    table = rows.table.with_columns(**{_RANKED: where(_is_ranked(query, weights, indices), 1, 0)})
    values = {name: where(nw.col(_RANKED) == 1, expr) for name, expr in found.items()}  # type: ignore[arg-type]
    return rows.with_table(steps.added_to(table).select(*rows.table.columns, **values))


def with_joined_curves(rows: SlicedTable, ranked: SlicedTable, query: CellQuery) -> SlicedTable:
    """As `with_curve_values`, but from the sums of each model's bins in `ranked`, which has the same rows.

    The bins of two models together are nearly as many as the rows, so those cannot be summed first.
    """
    [ranks], weights, rows = query.plan.ranks, query.weights, rows.compacted()
    keys, is_ranked = rows.join_keys(), _is_ranked(query, weights, query.groups[0])
    ranked = ranked.with_table(ranked.table.filter(is_ranked))
    on, table = [*keys, _PLACE], rows.with_columns(**keys).table
    for index in query.groups[0]:
        name = {
            part: query.name(query.column(ranks, part, index))
            for part in ("score", POINT, POSITIVE, LOW, HIGH, CHECKSUM)
        }
        value = query.value_of(ranks, index)
        totals = {name[LOW]: ("min", name["score"]), name[HIGH]: ("max", name["score"])}
        totals["size"] = ("count", "*") if weights.weight is None else ("sum", query.name("weight"))
        ranked = ranked.with_range(range(2), name[POSITIVE]).with_range(BINS, name[POINT])
        bins = ranked.aggregated([name[POINT], name[POSITIVE]], totals)
        size = sql_col("size")
        curves = with_curve_values(bins, query, RowWeights(size, size, size > 0, weights.multiply), [index])
        found = [
            column for column in curves.table.columns if column not in [*bins.table.columns, *curves.keys]
        ]
        place = (2 * value(POINT) + value(POSITIVE)).cast(nw.Int32)
        known = curves.table.with_columns(**keys, **{_PLACE: place}).select(*on, *found)
        table = table.with_columns(where(is_ranked, place).alias(_PLACE)).join(known, on=on, how="left")
        # A row whose bin is not on the curve takes the checksum past 1.
        checksum = weights.product(value(CHECKSUM), weights.weight).fill_null(2.0)
        table = table.with_columns(where(~sql_col(_PLACE).is_null(), checksum).alias(name[CHECKSUM]))
    return rows.with_table(table)


def _group_of_points(curve: _WindowCurve, is_above: Any) -> Any:
    """A number that neighbouring points share if they are joined. It rises as the score falls.

    Points stay apart near the threshold that `is_above` marks. Further off, the groups are even in the
    logarithm of the distance, so each spans ln(points) / `_MOST_POINTS` of it: 3% for a million points.
    """
    steps, one = curve.steps, where(curve.weight >= 0, 1, 1).cast(nw.Float64)
    place, size = steps.window("sum", one, curve.order, descending=True), steps.window("sum", one)
    above = steps.window("sum", where(is_above, one, 0.0))
    distance = steps.named(where(place <= above, above - place + 1, place - above))
    scaled = steps.named(_MOST_POINTS * (distance + 1).log() / (size + 1).log())
    return where(distance < scaled, distance, scaled.floor() + 1) * where(place <= above, -1, 1)


def curve_points(rows: SlicedTable, query: CellQuery, ranks: Ranks, index: int) -> Any:
    """The points of one model's curves. Neighbours are joined, so that a slice has a bounded number."""
    weights = query.weights
    value, order = query.value_of(ranks, index), [query.name(query.column(ranks, POINT, index))]
    own = [*_by_class(value(POSITIVE), weights.weight), *_by_class(value(POSITIVE), weights.w2)]
    terms = dict(zip([*SIDES, *(f"{side}_w2" for side in SIDES)], own, strict=True))
    terms |= dict.fromkeys((LOW, HIGH), value("score"))
    names = {part: query.name(query.column(ranks, part, index)) for part in terms}
    totals = {names[part]: (Ranks.merge[part], names[part]) for part in terms}
    totals[query.name("rows")] = "count", "*"  # type: ignore[assignment]
    table = rows.table.filter(_is_ranked(query, weights, query.groups[0]))
    points = rows.with_table(table.with_columns(**{names[part]: term for part, term in terms.items()}))
    points = points.aggregated(order, totals)
    steps, groups = Steps([*points.keys, _RANKED]), []
    curve = _curve(steps, order, list(map(value, SIDES)), weights)
    if query.spec.has_sampling_weights:
        # Unseen rows matter most where the classes overlap, which is around the break-even point.
        groups.append(_group_of_points(curve, curve.tp + curve.fp <= curve.positives))
    for each in query.plan.curve_sums:
        if each.request.record.estimates_threshold:
            group = _group_of_points(curve, each.is_selected(curve))
            if not each.reads_all_points(query.spec):
                side = each.side_of_threshold(curve)
                group = where(side == 0, group, side * 2 * _MOST_POINTS)
            groups.append(group)
    table = points.table.with_columns(**{_RANKED: where(query.col("rows") > 0, 1, 0)})
    table = steps.added_to(table).with_columns(joined=nw.sum_horizontal(groups))
    return aggregated(table, [*points.keys, "joined"], totals).drop("joined")
