"""How a summary was made: all that must be the same for two summaries to add."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from polars_eval.core.columns import Column
from polars_eval.core.errors import listed
from polars_eval.summary.inputs import Inputs, Model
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
    key_expressions: dict[str, str]

    def differences(self, other: "Recipe") -> list[str]:
        """What differs, in words. The order of keys, of positive labels and of losses does not matter."""
        ours, theirs = self._comparable(), other._comparable()
        return [
            f"`{name}` ({ours[name]} against {theirs[name]})" for name in ours if ours[name] != theirs[name]
        ]

    def _comparable(self) -> dict[str, Any]:
        values = asdict(self)
        for name in ("by", "pos_label", "losses"):
            values[name] = values[name] and sorted(values[name])
        for name in ("y_pred", "y_score", "threshold"):
            values[name] = values[name] if self.several_models else next(iter(values[name].values()))
        return values


def spelling(column: Column | None) -> str | None:
    """A column's name, or the text of its expression."""
    if column is None:
        return None
    return (
        str(column.expr)
        if isinstance(column.expr, pl.Expr) and not column.expr.meta.is_column()
        else column.name
    )


def _threshold_spelling(model: Model) -> str | None:
    cut = model.threshold
    if isinstance(cut, ChosenThresholds):
        table = cut.read(pl.Float64())
        return (
            repr(table.item())
            if table.shape == (1, 1)
            else listed(table.iter_rows(named=True), most=table.height)
        )
    return spelling(cut) if isinstance(cut, Column) or cut is None else repr(cut)


def recipe_of(inputs: Inputs, task: Task, bins: int | None, losses: Mapping[str, object]) -> Recipe:
    models, reading = inputs.models, inputs.reading
    keys = {name: str(spelling(key)) for name, key in inputs.slicings.keys.items()}
    return Recipe(
        task=task,
        by=list(keys),
        y_true=spelling(inputs.truth),
        y_pred={model.name: spelling(model.prediction) for model in models},
        y_score={model.name: spelling(model.score) for model in models},
        threshold={model.name: _threshold_spelling(model) for model in models},
        several_models=inputs.several,
        class_scores=models[0].has_class_scores,
        pos_label=reading.pos_label and list(reading.pos_label) or None,
        labels=reading.labels and list(reading.labels) or None,
        from_logits=reading.from_logits,
        sample_weight=spelling(inputs.weight),
        weight_kind="frequency" if inputs.frequency else "sampling",
        bins=bins,
        losses=list(losses),
        key_expressions={name: text for name, text in keys.items() if text != name},
    )
