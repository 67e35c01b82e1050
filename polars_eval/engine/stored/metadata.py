"""The record of how a summary was made. Two summaries can be added only if their records agree."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import polars as pl

from polars_eval.core.columns import Column, expression_text
from polars_eval.core.slices import MODEL
from polars_eval.spec.spec import EvalSpec, Model, ResolvedTask
from polars_eval.spec.thresholds import ChosenThresholds
from polars_eval.statistics.statistic import Statistic

FORMAT_VERSION = 3


def refuse_newer(subject: str, version: int) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{subject} is a summary in format version {version}, which is newer than "
            f"version {FORMAT_VERSION} that this release reads; upgrade polars_eval"
        )


@dataclass(frozen=True)
class Metadata:
    """The arguments of `summarize` as JSON values. Those that differ by model are dicts by model name."""

    task: ResolvedTask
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
    value: dict[str, str | None] | None = None
    strata: list[str] | None = None
    proxy: dict[str, str | None] | None = None
    # Formats 1 and 2 do not record the slicings, and have one by all the keys.
    slicings: list[list[str]] | None = None

    def as_json(self) -> dict[str, Any]:
        """The fields, without the optional ones that are not set."""
        values = asdict(self)
        unset = [each.name for each in fields(self) if each.default is None and values[each.name] is None]
        return {name: value for name, value in values.items() if name not in unset}

    @property
    def keys(self) -> list[str]:
        return [MODEL, *self.by] if self.several_models else list(self.by)

    @property
    def groupings(self) -> list[list[str]]:
        """The keys of each slicing that has cells."""
        return self.slicings or [sorted(self.by)]

    @property
    def shared_keys(self) -> list[str]:
        """The keys that all the cells have, and that they can therefore be filtered by."""
        return [key for key in self.keys if key not in self.by or all(key in each for each in self.groupings)]

    @property
    def user_losses(self) -> dict[str, str]:
        """The name of the metric behind each loss of a user's, which is stored with its function's digest."""
        return {loss: loss.rpartition("#")[0] for loss in self.losses if "#" in loss}

    @property
    def has_scores_alone(self) -> bool:
        """Whether the summary has no truth and no prediction, and so holds only score bins."""
        predicts = any(self.y_pred.values()) or any(self.threshold.values()) or self.class_scores
        return self.y_true is None and self.task != "values" and not predicts

    def joined(self, other: "Metadata") -> "Metadata":
        """The metadata of the sum of two summaries. Raises if they were made with different arguments."""
        ours, theirs = self._adapted_to(other), other._adapted_to(self)
        differences = [
            f"`{name}` ({ours.shown(name)} against {theirs.shown(name)})"
            for name in vars(self)
            if name != "every_loss" and ours.shown(name) != theirs.shown(name)
        ]
        if differences:
            raise ValueError(
                f"these summaries cannot be added, because they differ in {' and '.join(differences)}; "
                "summarize both with the same arguments"
            )
        return ours

    def _adapted_to(self, other: "Metadata") -> "Metadata":
        """This metadata without the differences from `other` that do not prevent a sum."""
        losses = self.losses
        if self.every_loss and other.every_loss:
            # A later release may know more losses, and its summaries must still add to older ones.
            losses = [name for name in losses if name in other.losses]
        thresholds = {
            model: _joined_thresholds(text, other.threshold.get(model, other.shown("threshold")))
            for model, text in self.threshold.items()
        }
        slicings = (self.slicings or other.slicings) if set(self.by) == set(other.by) else None
        return replace(self, losses=losses, threshold=thresholds, slicings=slicings)

    def shown(self, name: str) -> Any:
        """An argument in the form that is compared: lists sorted, and without the name of a single model."""
        value: Any = getattr(self, name, None)
        if name in ("by", "pos_label", "losses") and value:
            return sorted(value)
        if name in ("y_pred", "y_score", "threshold", "value", "proxy") and value and not self.several_models:
            return next(iter(value.values()))
        return value


def _column_text(column: Column | None) -> str | None:
    return None if column is None else expression_text(column.expr)


def _table_text(rows: Iterable[dict[str, Any]]) -> str:
    # Sorted as text, because an Enum in Polars and a string on another engine sort differently.
    texts = {json.dumps(row, default=str, sort_keys=True) for row in rows}
    return f"[{', '.join(sorted(texts))}]"


def _joined_thresholds(ours: str | None, theirs: object) -> str | None:
    """The rows of two tables of thresholds if their shared slices agree, and otherwise `ours`."""
    tables = [json.loads(text) for text in (ours, theirs) if isinstance(text, str) and text.startswith('[{"')]
    if len(tables) < 2 or tables[0][0].keys() != tables[1][0].keys():
        return ours
    joined = _table_text([*tables[0], *tables[1]])
    slices = [json.dumps(row | {"threshold": None}) for row in json.loads(joined)]
    return joined if len(set(slices)) == len(slices) else ours


def _threshold_text(model: Model) -> str | None:
    threshold = model.threshold
    if isinstance(threshold, ChosenThresholds):
        table = threshold.read(pl.Float64())
        if table.shape == (1, 1):
            return repr(table.item())
        return _table_text(table.iter_rows(named=True))
    return _column_text(threshold) if isinstance(threshold, Column) or threshold is None else repr(threshold)


def _key_expressions(spec: EvalSpec) -> dict[str, str]:
    """The keys that are computed from columns. Constants, such as the day, may differ between summaries."""
    return {
        name: expression_text(key.expr)
        for name, key in spec.slicings.keys.items()
        if key.expr.meta.root_names() and not key.expr.meta.undo_aliases().meta.is_column()
    }


def metadata_of(
    spec: EvalSpec, statistics: Sequence[Statistic], bins: int | None, *, every_loss: bool
) -> Metadata:
    """The metadata of a call to `summarize`. `every_loss` says that no metrics were named."""
    models, options = spec.models, spec.options
    return Metadata(
        task=spec.task,
        by=list(spec.slicings.keys),
        y_true=_column_text(spec.truth),
        y_pred={model.name: _column_text(model.prediction) for model in models},
        y_score={model.name: _column_text(model.score) for model in models},
        threshold={model.name: _threshold_text(model) for model in models},
        several_models=spec.several,
        class_scores=models[0].has_class_scores,
        pos_label=list(options.pos_label) if options.pos_label else None,
        labels=list(options.labels) if options.labels else None,
        from_logits=options.from_logits,
        sample_weight=_column_text(spec.weight),
        weight_kind="frequency" if spec.frequency else "sampling",
        bins=bins,
        losses=[statistic.name for statistic in statistics if statistic.name],
        every_loss=every_loss,
        key_expressions=_key_expressions(spec),
        value={model.name: _column_text(model.value) for model in models} if models[0].value else None,
        proxy={model.name: _column_text(model.proxy) for model in models} if models[0].proxy else None,
        strata=[expression_text(column.expr) for column in spec.strata] or None,
        slicings=[list(keys) for keys in spec.slicings.sets],
    )
