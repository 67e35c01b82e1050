"""Ranking metrics as single expressions, which sort the scores of each group and compute its curve."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import polars as pl

from polars_eval.core import guards
from polars_eval.core.arithmetic import ratio, replace_undefined, weighted_mean, where
from polars_eval.core.columns import Column, IntoColumn, with_dtypes
from polars_eval.core.guards import Check
from polars_eval.core.labels import Label, LabelOptions, PosLabel, has_class_scores, has_label_sets
from polars_eval.core.nested_tables import field, implode_unordered, struct_of
from polars_eval.core.options import require_choice, undefined_value
from polars_eval.core.problems import caller_takes
from polars_eval.inputs import label_sets
from polars_eval.inputs.class_scores import class_scores
from polars_eval.inputs.scores import ManyScores, OneScore, read_scores
from polars_eval.metrics.confusion import SAMPLES_ONLY, Average
from polars_eval.metrics.curve import Curve, RankingMetric

MultiClass = Literal["ovr", "ovo"]

_ALL_BUT_SIGN = 2**63 - 1
_LOW_HALF = pl.lit(2**64 - 1, pl.Int128)


def _descending_key(score: pl.Expr) -> pl.Expr:
    """Integers that rise as the scores fall. They sort faster than floats, and leave room for a weight."""
    bits = score.reinterpret(dtype=pl.Int64)
    return pl.when(score > 0).then(-bits).otherwise(bits & _ALL_BUT_SIGN)


def _with_weight(key: pl.Expr, weight: pl.Expr) -> pl.Expr:
    """128-bit keys that carry the weight in their low half, so that one sort orders both."""
    return key.cast(pl.Int128) * (_LOW_HALF + 1) + weight.reinterpret(dtype=pl.UInt64).cast(pl.Int128)


def _weight_in(keys: pl.Expr) -> pl.Expr:
    return keys.cast(pl.UInt64, wrap_numerical=True).reinterpret(dtype=pl.Float64)


def _points(*, weighted: bool) -> dict[str, pl.Expr]:
    """A curve's values at each positive, read from the sorted keys of each class."""
    own = field("positives").explode()

    def before(keys: str, side: Literal["left", "right"]) -> pl.Expr:
        end_of_tie = own if not weighted else own | _LOW_HALF if side == "right" else own & (-1 - _LOW_HALF)
        index = field(keys).explode().search_sorted(end_of_tie, side)
        return field(f"running {keys}").explode().gather(index) if weighted else index.cast(pl.Float64)

    def total(keys: str) -> pl.Expr:
        totals = field(f"running {keys}").list.last() if weighted else field(keys).list.len()
        return totals.first().cast(pl.Float64)

    return {
        "weight": _weight_in(own),
        "tp": before("positives", "right"),
        "fp": before("negatives", "right"),
        "tp_above": before("positives", "left"),
        "fp_above": before("negatives", "left"),
        "positives": total("positives"),
        "negatives": total("negatives"),
    }


def _rank(
    metric: RankingMetric,
    positive: pl.Expr,
    score: pl.Expr,
    weight: pl.Expr | None,
    checks: Sequence[Check] = (),
) -> pl.Expr:
    """Sort each class separately and search one in the other. This is exact for ties and needs no argsort."""

    def formula(values: dict[str, pl.Expr]) -> pl.Expr:
        weights = None if weight is None else values["weight"]
        return metric.formula(Curve(weights, **{k: v for k, v in values.items() if k != "weight"}))

    key = _descending_key(score) if weight is None else _with_weight(_descending_key(score), weight)
    usable = score.is_not_null() if weight is None else score.is_not_null() & weight.is_not_null()
    # As an aggregation of their own, the checks would group every row a second time.
    classes = {"positives": guards.guard_rows(positive, checks), "negatives": ~positive}
    keys = {name: implode_unordered(key.filter(rows & usable)).list.sort() for name, rows in classes.items()}
    sides = pl.list(struct_of(keys))
    if weight is not None:
        running = pl.lit(0.0).append(_weight_in(pl.element()).cum_sum())
        sums = {f"running {name}": field(name).list.eval(running) for name in classes}
        sides = sides.list.eval(struct_of({name: field(name) for name in classes} | sums))
    points = _points(weighted=weight is not None)
    mentions = formula({name: pl.col(name) for name in points}).meta.root_names()
    if len(mentions) == len(set(mentions)):
        return sides.list.agg(formula(points))
    # Polars would repeat the search each time the formula uses a count, so the counts are stored.
    stored = sides.list.eval(struct_of({name: points[name] for name in dict.fromkeys(mentions)}))
    totals = {name: field(name).first() for name in classes}
    return stored.list.agg(formula({name: field(name) for name in points} | totals))


class ClassAveraging(NamedTuple):
    """How class scores are split into one two-class problem for each class, and how those are averaged."""

    multi_class: str = "ovr"
    average: str = "macro"

    def checked(self) -> "ClassAveraging":
        require_choice("multi_class", self.multi_class, get_args(MultiClass))
        require_choice("average", self.average, get_args(Average))
        if self.average == "samples":
            raise ValueError(f"`average='samples'` {SAMPLES_ONLY}")
        if self == ("ovo", "micro"):
            raise ValueError('`average="micro"` has no meaning for "ovo"; use "macro" or "weighted"')
        return self

    def row_factor(self, positive: pl.Expr, own_class: pl.Expr, scored_class: pl.Expr) -> pl.Expr:
        """The factor for a row's weight, given the sizes of its true class and of the class being scored.

        The mean of a class's one-vs-one problems equals one problem in which the other classes weigh alike.
        """
        pair = own_class + scored_class if self.average == "weighted" else own_class * 0.0 + 1.0
        return where(positive, 1.0, ratio(pair, own_class).fill_null(0.0))

    def class_weight(self, positives: pl.Expr, negatives: pl.Expr) -> pl.Expr | None:
        """The weight of a class in the average, or None if all classes have the same weight."""
        if self.average != "weighted":
            return None
        return negatives if self.multi_class == "ovo" else positives


def _rank_classes(
    metric: RankingMetric, rows: ManyScores, weight: pl.Expr | None, averaging: ClassAveraging
) -> pl.Expr:
    own = field("own")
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
    if rows.are_sets:
        indices = (own.cast(pl.List(pl.Int64)) + pl.int_range(width.len()) * width).explode()
        sides = {"positive": pl.int_range(width.sum()).is_in(indices.implode())}
    else:
        sides = {
            "positive": own.gather(row) == scored,
            "own_class": field("weight").sum().over(own).gather(row),
        }
    scores = field("scores").explode().cast(pl.Float64)
    table = table.list.eval(
        struct_of({"scored": scored, "score": scores, "weight": field("weight").gather(row)} | sides)
    )
    positive, score, row_weight = field("positive"), field("score"), field("weight")
    if averaging.multi_class == "ovo":
        factor = averaging.row_factor(
            positive, field("own_class"), (row_weight * positive).sum().over(field("scored"))
        )
        table = table.list.eval(pl.struct(field("scored"), positive, score, weight=row_weight * factor))
    weighted = row_weight if weight is not None or averaging.multi_class == "ovo" else None
    value = _rank(metric, positive, score, weighted)
    if averaging.average == "micro":
        return table.list.agg(value)

    def each_class(aggregate: pl.Expr) -> pl.Expr:
        return aggregate.over(field("scored")).filter(field("scored").is_first_distinct())

    importance = averaging.class_weight((row_weight * positive).sum(), (row_weight * ~positive).sum())
    return table.list.agg(
        weighted_mean(each_class(value), None if importance is None else each_class(importance))
    )


def _read_label_sets(
    truth: Column, score: Column, options: LabelOptions, averaging: ClassAveraging, task: str | None
) -> tuple[ManyScores, list[Check]]:
    """Read a multilabel truth. A one-hot truth gives the same value, except with a softmax or one-vs-one."""
    if not has_label_sets(truth):
        raise label_sets.no_label_sets(truth)
    if averaging.multi_class == "ovo" or (options.from_logits and task is None):
        option = "`from_logits`" if averaging.multi_class == "ovr" else "`multi_class`"
        raise TypeError(
            f"{option} is for one class a row, but {truth} has type {truth.dtype}; "
            "drop it for several labels a row, or take the class with `pe.predicted_label`"
        )
    label_sets.refuse_pos_label(truth, options.pos_label)
    labels = label_sets.find_labels([truth], [score], options.labels)
    true, checks = label_sets.read_set(truth, labels, label_sets.label_dtype([truth], labels))
    scores = class_scores(score, labels)
    checks += scores.checks + label_sets.label_range_checks(truth, truth.expr, scores)
    checks += label_sets.indicator_list_checks(truth, truth.expr, labels)
    checks += label_sets.one_hot_checks(truth, true) if task is None else []
    return ManyScores(true, scores, are_sets=True), checks


def ranking_expression(
    metric: RankingMetric,
    y_true: IntoColumn,
    y_score: IntoColumn,
    pos_label: PosLabel,
    average: str,
    labels: Sequence[Label] | None,
    from_logits: bool,
    zero_division: float | None,
    sample_weight: IntoColumn | None,
    *,
    multi_class: str = "ovr",
    task: str | None = None,
    takes_task: bool = False,
) -> pl.Expr:
    """The expression behind every public ranking function."""
    options = LabelOptions.of(pos_label, labels, from_logits)
    averaging = ClassAveraging(multi_class, average).checked()
    require_choice("task", task, [None, "multilabel"])

    def build(truth: Column, score: Column, weights: Column | None) -> pl.Expr:
        rows: OneScore | ManyScores
        if task or (has_label_sets(truth) and has_class_scores(score.dtype)):
            with caller_takes([*options._fields, "task"] if takes_task else options._fields):
                rows, checks = _read_label_sets(truth, score, options, averaging, task)
        else:
            rows, checks = read_scores(truth, score, options)
        weight, weight_checks = guards.weights(weights)
        if isinstance(rows, ManyScores):
            return guards.guard(_rank_classes(metric, rows, weight, averaging), checks + weight_checks)
        return _rank(metric, rows.positive, rows.score.expr, weight, checks + weight_checks)

    value = with_dtypes(build, metric.name, y_true=y_true, y_score=y_score, sample_weight=sample_weight)
    return replace_undefined(value, undefined_value(zero_division))
