"""How a summary was made: all that must be the same for two summaries to add."""

import json
from dataclasses import asdict, dataclass
from hashlib import sha256
from typing import Any

import polars as pl

from polars_eval.core.columns import Column
from polars_eval.core.labels import Labels
from polars_eval.summary.inputs import Inputs, Model
from polars_eval.summary.rows import Needs
from polars_eval.summary.tasks import Task
from polars_eval.summary.thresholds import ChosenThresholds


@dataclass(frozen=True)
class Recipe:
    """The arguments of `summarize` as JSON values. Those that differ by model map its name to the value."""

    task: Task
    by: list[str]
    y_true: str | None
    y_pred: dict[str, str | None]
    y_score: dict[str, str | None]
    threshold: dict[str, str | None]
    several_models: bool
    class_scores: bool
    pos_label: list[Any] | None
    labels: list[Any] | None
    from_logits: bool
    sample_weight: str | None
    weight_kind: str
    bins: int | None
    losses: list[str]
    every_loss: bool
    key_expressions: dict[str, str]

    def differences(self, other: "Recipe") -> list[str]:
        """What differs, in words."""
        return [
            f"`{name}` ({self.shown(name)} against {other.shown(name)})"
            for name in asdict(self)
            if name != "every_loss" and self.shown(name) != other.shown(name)
        ]

    def shown(self, name: str) -> Any:
        """An argument, without what does not matter: orders, and the name of a single model."""
        value: Any = getattr(self, name, None)
        if name in ("by", "pos_label", "losses") and value:
            return sorted(value)
        if name in ("y_pred", "y_score", "threshold") and not self.several_models:
            return next(iter(value.values()))
        return value


def expression_text(expr: pl.Expr) -> str:
    """A column's name, or the text of an expression."""
    if expr.meta.is_column():
        return expr.meta.output_name()
    # Polars prints an expression without some of its options, such as the digits of `round`.
    try:
        return f"{expr} #{sha256(expr.meta.serialize(format='json').encode()).hexdigest()[:12]}"
    except pl.exceptions.PolarsError:
        return str(expr)


def _spelling(column: Column | None) -> str | None:
    if column is None:
        return None
    return expression_text(column.expr) if isinstance(column.expr, pl.Expr) else column.name


def _threshold_spelling(model: Model) -> str | None:
    cut = model.threshold
    if isinstance(cut, ChosenThresholds):
        table = cut.read(pl.Float64())
        if table.shape == (1, 1):
            return repr(table.item())
        # Sorted as text, because an Enum in Polars and a string on another engine sort differently.
        rows = (json.dumps(row, default=str, sort_keys=True) for row in table.iter_rows(named=True))
        return f"[{', '.join(sorted(rows))}]"
    return _spelling(cut) if isinstance(cut, Column) or cut is None else repr(cut)


def _key_expressions(inputs: Inputs) -> dict[str, str]:
    """The keys that are computed from columns. A constant, such as the day, may differ between summaries."""
    exprs = {name: key.expr for name, key in inputs.slicings.keys.items() if isinstance(key.expr, pl.Expr)}
    return {
        name: expression_text(expr)
        for name, expr in exprs.items()
        if expr.meta.root_names() and not expr.meta.undo_aliases().meta.is_column()
    }


def recipe_of(inputs: Inputs, labels: Labels | None, needs: Needs, bins: int) -> Recipe:
    """`labels` are those that the user listed, or that the class scores have."""
    models, reading = inputs.models, inputs.reading
    return Recipe(
        task=needs.task,
        by=list(inputs.slicings.keys),
        y_true=_spelling(inputs.truth),
        y_pred={model.name: _spelling(model.prediction) for model in models},
        y_score={model.name: _spelling(model.score) for model in models},
        threshold={model.name: _threshold_spelling(model) for model in models},
        several_models=inputs.several,
        class_scores=models[0].has_class_scores,
        pos_label=list(reading.pos_label) if reading.pos_label else None,
        labels=list(labels) if labels else None,
        from_logits=reading.from_logits,
        sample_weight=_spelling(inputs.weight),
        weight_kind="frequency" if inputs.frequency else "sampling",
        bins=bins if needs.score_bin else None,
        losses=list(needs.losses),
        every_loss=needs.optional_losses,
        key_expressions=_key_expressions(inputs),
    )
