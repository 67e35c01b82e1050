"""How a truth and a score column are read: as two classes and one score, or as a score for each class."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from polars_eval.core import guards, labels
from polars_eval.core.arithmetic import as_float, where
from polars_eval.core.columns import Column, IntoColumn, with_dtypes
from polars_eval.core.errors import listed
from polars_eval.core.guards import Check
from polars_eval.core.labels import LabelOptions, Labels, has_class_scores
from polars_eval.core.problems import Problem, arg
from polars_eval.inputs.class_scores import ClassScores, class_scores


def exp_of_negative(values: pl.Expr) -> pl.Expr:
    """exp(-|x|), which cannot overflow. The clip keeps PostgreSQL from raising on underflow."""
    return (0.0 - values.abs().clip(0.0, 700.0)).exp()


@dataclass(frozen=True, eq=False)
class OneScore:
    """Whether each row is positive, and its score as Float64. The expressions may be Narwhals' too."""

    positive: pl.Expr
    score: Column
    are_logits: bool
    taken_from: ClassScores | None = None

    @property
    def outcome(self) -> pl.Expr:
        """1 for a positive and 0 for a negative."""
        return as_float(self.positive, pl.Boolean)

    @property
    def probability(self) -> pl.Expr:
        values = self.score.expr
        if not self.are_logits:
            return values
        small = exp_of_negative(values)
        return where(values >= 0, 1.0, small) / (1.0 + small)

    def probability_checks(self) -> list[Check]:
        if self.taken_from is not None:
            return self.taken_from.probability_checks()
        return [] if self.are_logits else guards.probability(self.score)


@dataclass(frozen=True, eq=False)
class ManyScores:
    """Each row's class scores, and the index of its true class or, with `are_sets`, a List of indices."""

    position: pl.Expr
    scores: ClassScores
    are_sets: bool = False

    def probability_checks(self) -> list[Check]:
        return self.scores.probability_checks()


def positions_of(scores: ClassScores, pos_label: Labels) -> tuple[list[int], list[Check]]:
    """The indices of the positive classes, with the check that each row has them."""
    classes = listed(scores.labels) if scores.labels else "0 to K-1"
    message = Problem(
        f"{arg('pos_label')} is {listed(pos_label)}, but the classes of {scores.column} are {classes}",
        "name one of them",
        f"pass them all as {arg('labels=')}",
    )
    if scores.labels is None:
        indices = [int(label) for label in pos_label if not isinstance(label, str) and label >= 0]
    else:
        indices = [scores.labels.index(label) for label in pos_label if label in scores.labels]
    if len(indices) < len(pos_label):
        raise ValueError(message)
    checks = [] if scores.labels else [Check(scores.values.list.len() <= max(indices), message)]
    return indices, checks


def positive_score(scores: ClassScores, pos_label: Labels) -> tuple[pl.Expr, list[Check]]:
    """The summed score of the positive classes, with the check that each row has them."""
    indices, checks = positions_of(scores, pos_label)
    return scores.when_complete(pl.sum_horizontal(map(scores.softmax().at, indices))), checks


def read_scores(
    truth: Column, score: Column, options: LabelOptions
) -> tuple[OneScore | ManyScores, list[Check]]:
    """Read the two columns, and give the checks that they must pass whatever the metric."""
    pos_label = options.pos_label
    if has_class_scores(score.dtype):
        scores = class_scores(score, options.labels, from_logits=options.from_logits, truth=truth)
        position, checks = scores.position_of(truth)
        if pos_label is None:
            return ManyScores(position, scores), scores.checks + checks
        (values, own), are_logits, source = positive_score(scores, pos_label), False, scores
        checks = scores.checks + checks + own
    else:
        if options.labels is not None:
            raise ValueError(
                Problem(
                    f"{arg('labels')} names the classes of class scores, but {score} holds one score a row",
                    f"name the positive class with {arg('pos_label=')} instead",
                )
            )
        (values, checks), are_logits, source = guards.numbers(score, "scores"), options.from_logits, None
    checks = labels.two_classes(truth, pos_label) + checks
    positive = labels.is_positive(truth, pos_label)
    return OneScore(positive, score.with_expr(values, pl.Float64()), are_logits, source), checks


def score_expression(
    build: Callable[[OneScore | ManyScores, pl.Expr | None], tuple[pl.Expr, list[Check]]],
    name: str,
    y_true: IntoColumn,
    y_score: IntoColumn,
    options: LabelOptions,
    sample_weight: IntoColumn | None,
) -> pl.Expr:
    """The value that `build(scored rows, weight)` gives, guarded by its checks and those of the columns."""

    def resolve(truth: Column, score: Column, weights: Column | None) -> pl.Expr:
        scored, checks = read_scores(truth, score, options)
        weight, weight_checks = guards.weights(weights)
        value, own_checks = build(scored, weight)
        return guards.guard(value, checks + own_checks + weight_checks)

    return with_dtypes(resolve, name, y_true=y_true, y_score=y_score, sample_weight=sample_weight)
