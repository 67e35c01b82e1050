"""A summary in the place of rows: the inputs that describe it, and what it cannot answer."""

from collections.abc import Callable, Collection, Mapping
from numbers import Real
from typing import Any

import polars as pl

from polars_eval.core.columns import Column
from polars_eval.core.errors import DataError, listed
from polars_eval.core.labels import label_tuple
from polars_eval.core.slices import Slicings, resolve_by
from polars_eval.metrics.scored import Reading
from polars_eval.summary.contents import OWN, Contents
from polars_eval.summary.inputs import Arguments, Inputs, Model
from polars_eval.summary.recipe import Recipe, expression_text
from polars_eval.summary.rows import Needs
from polars_eval.summary.source import Source
from polars_eval.summary.thresholds import MODEL


def require_stored(summary: Contents, needs: Needs) -> None:
    """Refuse what the summary does not hold."""
    recipe, fix = summary.recipe, "list it in the `metrics` of `summarize`, or pass the rows"
    if needs.task != "regression" and recipe.task == "regression":
        raise ValueError(
            "the summary is for regression and holds no classes; summarize the rows with another `task`"
        )
    for name in needs.losses:
        if name not in recipe.losses:
            raise ValueError(
                f"`{name}` needs the rows, as the summary holds only these losses: "
                f"{listed(recipe.losses, most=20)}; {fix}"
            )
        for model in summary.by_model():
            if name in summary.unusable[model]:
                raise DataError(summary.unusable[model][name])
    if needs.score_bin is not None and recipe.bins is None:
        raise ValueError(f"a ranking of the scores needs the rows, as the summary holds no score bins; {fix}")


def _column(name: str | None, dtype: pl.DataType) -> Column | None:
    return None if name is None else Column(pl.col(name), dtype, name)


def _label_dtype(summary: Contents, column: str) -> pl.DataType:
    is_regression = summary.recipe.task == "regression"
    return pl.Float64() if is_regression else summary.cells.schema.get(OWN + column, pl.Null())


def _model(summary: Contents, name: str) -> Model:
    recipe = summary.recipe
    predicted, score, cut = recipe.y_pred[name], recipe.y_score[name], recipe.threshold[name]
    if predicted is None and recipe.class_scores and cut is None:
        predicted = score
    has_many_scores = recipe.class_scores and not recipe.pos_label
    return Model(
        name,
        _column(predicted, _label_dtype(summary, "pred")),
        _column(score, pl.List(pl.Float64) if has_many_scores else pl.Float64()),
        _column(cut, pl.Float64()),
    )


def _slicings(summary: Contents, arguments: Arguments, reserved: Collection[str]) -> Slicings:
    keys = {name: summary.cells.schema[name] for name in summary.recipe.by}
    by = arguments.by
    if summary.recipe.several_models and isinstance(by, str | list | tuple):
        # The models are told apart in any case, so naming their key, as `Summary.keys` does, is harmless.
        by = [key for key in ([by] if isinstance(by, str) else by) if not _is_model_key(key)]
    try:
        return resolve_by(by, keys, [*reserved, *[MODEL] * summary.recipe.several_models])
    except pl.exceptions.ColumnNotFoundError as error:
        raise ValueError(
            f"`by` reads a column that the summary lacks; its keys are {listed(keys)}"
        ) from error


def _is_model_key(key: object) -> bool:
    return isinstance(key, str) and key == MODEL


def summary_inputs(summary: Contents, arguments: Arguments, reserved: Collection[str]) -> Inputs:
    """Inputs that describe the summary's cells, with names and dtypes but no rows."""
    recipe = summary.recipe
    _refuse_other_arguments(recipe, arguments)
    pos_label = recipe.pos_label if arguments.pos_label is None else arguments.pos_label
    labels = recipe.labels if arguments.labels is None else arguments.labels
    return Inputs(
        source=Source(None, {name: summary.cells.schema[name] for name in recipe.by}, None),
        truth=_column(recipe.y_true, _label_dtype(summary, "true")),
        models=tuple(_model(summary, name) for name in recipe.y_pred),
        several=recipe.several_models,
        slicings=_slicings(summary, arguments, reserved),
        reading=Reading.of(pos_label, labels, recipe.from_logits),
        weight=_column(recipe.sample_weight, pl.Float64()),
        frequency=recipe.weight_kind == "frequency",
        cluster=None,
    )


def _spelt(given: object) -> str:
    if isinstance(given, pl.Expr):
        return expression_text(given)
    return repr(float(given)) if isinstance(given, Real) else str(given)


def _repeats(given: object, stored: Mapping[str, str | None]) -> bool:
    """Whether an argument that may differ by model says what the summary was made with."""
    if isinstance(given, Mapping):
        return {str(name): _spelt(entry) for name, entry in given.items()} == stored
    entries = given if isinstance(given, list | tuple) else [given]
    return set(map(_spelt, entries)) == set(stored.values())


def _allows_pos_label(recipe: Recipe, given: object) -> bool:
    """The cells keep the labels themselves, so only scores are tied to one positive class."""
    if not any(recipe.y_score.values()):
        return True
    implied = [] if recipe.class_scores else [1]
    return set(label_tuple("pos_label", given) or ()) == set(recipe.pos_label or implied)


def _refuse_other_arguments(recipe: Recipe, arguments: Arguments) -> None:
    """Arguments that repeat how the summary was made are harmless. Any other would need the rows."""
    is_cut = any(recipe.threshold.values())
    agrees: dict[str, Callable[[Any], bool]] = {
        "y_true": lambda given: _spelt(given) == recipe.y_true,
        "y_pred": lambda given: _repeats(given, recipe.y_score if is_cut else recipe.y_pred),
        "y_score": lambda given: _repeats(given, recipe.y_score),
        "threshold": lambda given: _repeats(given, recipe.threshold),
        "pos_label": lambda given: _allows_pos_label(recipe, given),
        "labels": lambda given: not recipe.class_scores or list(given) == recipe.labels,
        "from_logits": lambda given: recipe.from_logits,
        "sample_weight": lambda given: _spelt(given) == recipe.sample_weight,
        "weight_kind": lambda given: given == recipe.weight_kind,
        "cluster": lambda given: False,
    }
    for name, agree in agrees.items():
        given, default = getattr(arguments, name), getattr(Arguments(), name)
        is_default = given is default or (isinstance(given, str) and given == default)
        if not is_default and not agree(given):
            raise ValueError(
                f"another `{name}` needs the rows, which a summary does not keep, and this one was made with "
                f"{recipe.shown(name)}; leave the argument out, or pass the rows"
            )
