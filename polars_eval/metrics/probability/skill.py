"""The Brier score against that of always predicting the share of each class."""

import math
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_eval.core.arithmetic import count_where, ratio, replace_undefined, weighted_mean
from polars_eval.core.columns import IntoColumn
from polars_eval.core.guards import Check
from polars_eval.core.labels import Label, LabelOptions, PosLabel
from polars_eval.core.nested_tables import field, sum_by
from polars_eval.core.options import undefined_value
from polars_eval.inputs.scores import ManyScores, OneScore, score_expression
from polars_eval.metrics.probability.scoring_rules import BRIER
from polars_eval.metrics.records import register
from polars_eval.metrics.row_loss import CLASS_SHARE_LOSS

_BRIER_SKILL = register(
    replace(
        BRIER,
        name="brier_skill",
        formula=lambda m: 1 - m["x"] / m[CLASS_SHARE_LOSS],
        stored_as=BRIER.name,
        is_asymmetric=False,
        interval="log-ratio",
        direction="higher",
        range=(-math.inf, 1.0),
        definition="1 - brier / (prevalence (1 - prevalence)), summed over the classes for class scores",
        undefined="there is only one class",
        synonyms=("brier_skill_score", "scaled brier score", "d2_brier_score"),
    )
)


def _brier_of_shares(rows: OneScore | ManyScores, used: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
    if isinstance(rows, OneScore):
        positives, negatives = (count_where(side & used, weight) for side in (rows.positive, ~rows.positive))
        return ratio(positives, positives + negatives) * ratio(negatives, positives + negatives)
    size = used.cast(pl.Float64) * (1.0 if weight is None else weight)
    classes = sum_by(pl.struct(own=rows.position, size=size).implode(), ["own"], ["size"])
    sizes, total = field("size"), field("size").sum()
    return classes.list.agg(ratio((sizes * (total - sizes)).sum(), total**2))


def brier_skill(
    y_true: IntoColumn,
    y_score: IntoColumn,
    *,
    pos_label: PosLabel = None,
    labels: Sequence[Label] | None = None,
    from_logits: bool = False,
    zero_division: float | None = None,
    sample_weight: IntoColumn | None = None,
) -> pl.Expr:
    """The Brier skill score: 1 minus the Brier score divided by that of always predicting the prevalence.

    Parameters
    ----------
    y_true
        The column of true labels, as a name or an expression.
    y_score
        The column of probabilities of the positive class. With several classes, it holds a probability for
        each: a Struct with a field named after each class, or a List or an Array.
    pos_label
        The positive label, or a list of labels that all count as positive. Booleans and 0/1 labels do not
        need it. With a score for each class, it evaluates that class against the rest.
    labels
        The classes of a List or an Array of scores, in order. By default they are 0, 1, 2 and so on.
    from_logits
        Whether `y_score` holds logits instead of probabilities.
    zero_division
        The value to return instead of null when the metric is undefined.
    sample_weight
        The column of weights, which must be 0 or more. By default every row has a weight of 1.

    Returns
    -------
    Expr
        One Float64 value per group, named `brier_skill`. It is null if `y_true` has only one class. Rows with
        a null label, score or weight are left out.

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
    >>> pl.DataFrame({"y": [1, 0], "s": [0.5, 0.0]}).select(pe.brier_skill("y", "s")).item()
    0.5
    """

    def build(rows: OneScore | ManyScores, weight: pl.Expr | None) -> tuple[pl.Expr, list[Check]]:
        loss, checks = BRIER.per_row(rows)
        reference = _brier_of_shares(rows, loss.is_not_null(), weight)
        return _BRIER_SKILL.expression(
            {"x": weighted_mean(loss, weight), CLASS_SHARE_LOSS: reference}
        ), checks

    value = score_expression(
        build,
        _BRIER_SKILL.name,
        y_true,
        y_score,
        LabelOptions.of(pos_label, labels, from_logits),
        sample_weight,
    )
    return replace_undefined(value, undefined_value(zero_division))
