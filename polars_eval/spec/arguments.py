"""The arguments that every frame function shares, and resolving them with every check that needs no data."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

import polars as pl

from polars_eval.core.columns import (
    MODEL_ARGUMENTS,
    Column,
    IntoColumn,
    as_list,
    expand_selectors,
    resolve_column,
)
from polars_eval.core.errors import listed
from polars_eval.core.frames import Frame
from polars_eval.core.guards import require_numbers
from polars_eval.core.labels import Label, LabelOptions, PosLabel, has_label_sets
from polars_eval.core.options import require_choice, threshold_number
from polars_eval.core.problems import Problem, arg, python_only
from polars_eval.core.slices import (
    MODEL,
    By,
    resolve_by,
)
from polars_eval.spec.spec import EvalSpec, Model
from polars_eval.spec.thresholds import Threshold, chosen_thresholds

IntoModels: TypeAlias = IntoColumn | Sequence[IntoColumn] | Mapping[str, IntoColumn]


IntoThreshold: TypeAlias = float | pl.Expr | Mapping[str, float | pl.Expr] | Frame | None

IntoColumns: TypeAlias = IntoColumn | Sequence[IntoColumn]
WeightKind: TypeAlias = Literal["sampling", "frequency"]


@dataclass(frozen=True)
class Arguments:
    """The shared arguments of a call. Each field has the name and the default of the public argument."""

    y_true: IntoColumn | None = None
    y_pred: IntoModels | None = None
    y_score: IntoModels | None = None
    threshold: IntoThreshold = None
    by: By = None
    pos_label: PosLabel = None
    labels: Sequence[Label] | None = None
    from_logits: bool = False
    sample_weight: IntoColumn | None = None
    weight_kind: WeightKind = "sampling"
    cluster: IntoColumn | None = None
    strata: IntoColumns | None = None
    value: IntoModels | None = None
    proxy: IntoModels | None = None
    model: IntoColumn | None = None
    on: IntoColumns | None = None
    folds: IntoColumns | None = None

    @property
    def has_several_models(self) -> bool:
        models = (self.y_pred, self.y_score, self.value)
        return any(isinstance(given, list | tuple | Mapping) for given in models)

    @property
    def columns(self) -> list[object]:
        """The arguments that can name columns."""
        models = [self.y_pred, self.y_score, self.threshold, self.value, self.proxy, self.model]
        design = [self.sample_weight, self.cluster, self.strata, self.on, self.folds]
        return [self.y_true, *models, self.by, *design]


def refuse_options_without_columns(arguments: Arguments) -> None:
    """Raise if an option describes a column that the call does not name."""
    if arguments.weight_kind == "frequency" and arguments.sample_weight is None:
        raise ValueError(
            Problem(
                f"{arg('weight_kind')} is 'frequency', but there are no weights",
                f"name the column of counts as {arg('sample_weight')}",
                f"drop {arg('weight_kind')}",
            )
        )
    if arguments.from_logits and arguments.y_score is None and arguments.threshold is None:
        raise ValueError(
            Problem(
                f"{arg('from_logits')} is set, but there are no scores",
                f"pass the logits as {arg('y_score')}",
                f"drop {arg('from_logits')}",
            )
        )


Schema = Mapping[str, pl.DataType]


def _named_columns(given: IntoModels | None, argument: str, schema: Schema) -> dict[str, Column]:
    if given is None:
        return {}
    pairs: list[tuple[str, object]]
    if isinstance(given, Mapping):
        pairs = [(str(name), column) for name, column in given.items()]
    else:
        pairs = [(resolve_column(column, argument, schema).name, column) for column in as_list(given)]
    if not pairs or len(dict(pairs)) < len(pairs):
        cause = "gives two models the same name" if pairs else "is empty"
        raise ValueError(
            Problem(f"{arg(argument)} {cause}", "pass different columns", "a mapping of name to column")
        )
    return {name: resolve_column(column, argument, schema) for name, column in pairs}


def _proxies(arguments: Arguments, models: Sequence[str], schema: Schema) -> dict[str, Column]:
    """The proxy of each of these models. A list is matched by position, and a mapping by name."""
    proxies = _named_columns(arguments.proxy, "proxy", schema)
    for column in proxies.values():
        require_numbers(column, f"the scores in {arg('proxy')}")
    if len(proxies) == len(models) and not isinstance(arguments.proxy, Mapping):
        proxies = dict(zip(models, proxies.values(), strict=True))
    if proxies and set(proxies) != set(models):
        cause = f"{arg('value')} and {arg('proxy')} name different models"
        raise ValueError(Problem(cause, "give each model one column in both"))
    return proxies


def _value_models(arguments: Arguments, schema: Schema) -> tuple[Model, ...]:
    for name in ("y_true", "y_pred", "y_score", "threshold", "pos_label", "labels"):
        if getattr(arguments, name) is not None:
            raise ValueError(
                Problem(
                    f"{arg('value')} already scores each row, so {arg(name)} cannot be used with it",
                    "pass only one of them",
                )
            )
    values = _named_columns(arguments.value, "value", schema)
    for column in values.values():
        require_numbers(column, f"the scores in {arg('value')}")
    proxies = _proxies(arguments, list(values), schema)
    return tuple(
        Model(name, None, None, None, each, proxy=proxies.get(name)) for name, each in values.items()
    )


def _refuse_half_on_logits(thresholds: Iterable[Threshold]) -> None:
    """Raise for 0.5 among thresholds that cut logits, as it is nearly always meant as a probability."""
    if any(isinstance(threshold, float) and threshold == 0.5 for threshold in thresholds):
        raise ValueError(
            Problem(
                f"{arg('threshold')} is 0.5, but with {arg('from_logits')} it cuts the logit, at a "
                "probability of 0.62",
                "pass 0 for a probability of 0.5",
                python_only("pass `pl.lit(0.5)` if you mean that logit"),
            )
        )


def _models(
    arguments: Arguments, schema: Schema, keys: Mapping[str, Column], truth: Column | None
) -> tuple[Model, ...]:
    if arguments.value is not None:
        return _value_models(arguments, schema)
    if arguments.proxy is not None:
        cause = f"{arg('proxy')} stands in for {arg('value')} on the rows that lack one, but there is none"
        raise ValueError(Problem(cause, f"name the column of human labels as {arg('value')}"))
    predictions = _named_columns(arguments.y_pred, "y_pred", schema)
    scores = _named_columns(arguments.y_score, "y_score", schema)
    if arguments.threshold is not None:
        if bool(predictions) == bool(scores):
            cause = (
                f"is ambiguous with both {arg('y_pred')} and {arg('y_score')}"
                if scores
                else "has no score to apply to"
            )
            raise ValueError(Problem(f"{arg('threshold')} {cause}", f"pass it with {arg('y_score')} alone"))
        predictions, scores = {}, scores or predictions
    if predictions and scores:
        if isinstance(arguments.y_pred, Mapping) and isinstance(arguments.y_score, Mapping):
            matched = set(predictions) == set(scores)
        else:
            matched = len(predictions) == len(scores)
            names = list(predictions if isinstance(arguments.y_pred, Mapping) else scores)
            predictions, scores = (
                dict(zip(names, side.values(), strict=False)) for side in (predictions, scores)
            )
        if not matched:
            raise ValueError(
                Problem(
                    f"{arg('y_pred')} and {arg('y_score')} name different models",
                    "give each model one column in both",
                )
            )
    names = list(scores or predictions) or [MODEL]
    thresholds = _thresholds(arguments, names, schema, keys, truth)
    return tuple(Model(name, predictions.get(name), scores.get(name), thresholds[name]) for name in names)


def _thresholds(
    arguments: Arguments,
    models: Sequence[str],
    schema: Schema,
    keys: Mapping[str, Column],
    truth: Column | None,
) -> dict[str, Threshold]:
    """The threshold of each model: a number, an expression, or a table from `choose_threshold`."""
    given: dict[str, object] = dict.fromkeys(models, arguments.threshold)
    if isinstance(arguments.threshold, Mapping):
        given = {str(name): value for name, value in arguments.threshold.items()}
    if set(given) != set(models):
        cause = f"{arg('threshold')} names the models {listed(given)}, but they are {listed(models)}"
        raise ValueError(Problem(cause, "give one threshold for each"))

    def resolved(model: str, threshold: object) -> Threshold:
        if isinstance(threshold, pl.Expr):
            return resolve_column(threshold, "threshold", schema)
        if isinstance(threshold, pl.LazyFrame) or hasattr(threshold, "columns"):
            several, has_labels = arguments.has_several_models, has_label_sets(truth)
            return chosen_thresholds(
                threshold, model, schema, keys, is_one_of_several=several, has_labels=has_labels
            )
        return None if threshold is None else threshold_number(threshold)

    return {model: resolved(model, given[model]) for model in models}


def _check_scores(models: Sequence[Model], options: LabelOptions, truth: Column | None) -> None:
    if len({(model.has_class_scores, model.predicts) for model in models}) > 1:
        raise ValueError(
            Problem(
                f"{arg('y_score')} or {arg('threshold')} mixes models of different kinds",
                "evaluate each kind separately",
            )
        )
    for model in models:
        if model.score is not None and not model.has_class_scores:
            require_numbers(model.score, "scores")
        elif (
            model.score is not None
            and model.threshold is not None
            and not (options.pos_label or has_label_sets(truth))
        ):
            raise ValueError(
                Problem(
                    f"{arg('threshold')} applies to one score, but {model.score} holds class scores",
                    f"choose one class with {arg('pos_label=')}",
                )
            )


def _column_list(given: IntoColumns | None, argument: str, schema: Schema) -> list[Column]:
    if given is None:
        return []
    if isinstance(given, list | tuple) and not given:
        raise ValueError(Problem(f"{arg(argument)} is empty", "name at least one column", "leave it out"))
    return [resolve_column(entry, argument, schema) for entry in as_list(given)]


def as_struct(columns: Sequence[Column]) -> Column | None:
    """Combine several columns into one Struct, which is null if any of them is null."""
    if len(columns) < 2:
        return next(iter(columns), None)
    fields = {str(index): column.expr for index, column in enumerate(columns)}
    whole = pl.when(*(values.is_not_null() for values in fields.values())).then(
        pl.struct(map(pl.Expr.alias, fields.values(), fields))
    )
    dtype = pl.Struct(dict(zip(fields, (column.dtype for column in columns), strict=True)))
    return Column(whole, dtype, "` or `".join(column.name for column in columns))


def with_folds(spec: EvalSpec, folds: IntoColumns | None, schema: Schema) -> EvalSpec:
    """The spec with the fold columns appended to the keys of each slicing, under internal names."""
    columns = _column_list(folds, "folds", schema)
    for column in columns:
        if column.name in spec.slicings.keys:
            raise ValueError(
                Problem(
                    f"{column} is in both {arg('by')} and {arg('folds')}",
                    f"keep it in {arg('by')} for a value in each fold",
                    f"in {arg('folds')} for their mean",
                )
            )
    keys = {f" fold{index}": column for index, column in enumerate(columns)}
    sets = tuple((*names, *keys) for names in spec.slicings.sets)
    slicings = replace(spec.slicings, keys=spec.slicings.keys | keys, sets=sets)
    return replace(spec, slicings=slicings, folds=tuple(keys)) if keys else spec


def _example_column(arguments: Arguments, schema: Schema) -> Column | None:
    """The column that identifies an example: `on`, or for a long table without `on`, the folds."""
    if arguments.model is None:
        return as_struct(_column_list(arguments.on, "on", schema))
    if arguments.has_several_models:
        raise ValueError(
            Problem(
                f"{arg('model')} names the models of a long table, but there are also several in columns",
                "pass one column for all models",
                f"drop {arg('model')}",
            )
        )
    if arguments.on is None and arguments.folds is None:
        raise ValueError(
            Problem(
                f"{arg('model')} is for a long table, whose rows must be paired",
                f"name the columns that identify an example, as in {arg('on', 'question')}",
            )
        )
    given = arguments.folds if arguments.on is None else arguments.on
    return as_struct(_column_list(given, "folds" if arguments.on is None else "on", schema))


def _strata(arguments: Arguments, schema: Schema) -> tuple[Column, ...]:
    columns = _column_list(arguments.strata, "strata", schema)
    if columns and arguments.folds is not None:
        cause = f"with {arg('folds')}, the intervals come from the folds, so {arg('strata')} would do nothing"
        raise ValueError(Problem(cause, f"drop {arg('strata')}"))
    for column in columns:
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Duration, pl.Binary):
            cause = f"{column} in {arg('strata')} has type {column.dtype}, which cannot name a stratum"
            raise TypeError(Problem(cause, "pass columns of text, numbers or dates"))
    return tuple(columns)


def resolve_spec(schema: Schema, arguments: Arguments, reserved: Collection[str]) -> EvalSpec:
    """Resolve the arguments. `reserved` has the names of the result's own columns, which no key may have."""
    require_choice("weight_kind", arguments.weight_kind, get_args(WeightKind))
    expanded = {name: expand_selectors(getattr(arguments, name), name, schema) for name in MODEL_ARGUMENTS}
    arguments = replace(arguments, **expanded)
    options = LabelOptions.of(arguments.pos_label, arguments.labels, arguments.from_logits)
    truth, weight, cluster, model_key = (
        None if (given := getattr(arguments, name)) is None else resolve_column(given, name, schema)
        for name in ("y_true", "sample_weight", "cluster", "model")
    )
    slicings = resolve_by(
        arguments.by, schema, [*reserved, MODEL] if arguments.has_several_models else reserved
    )
    models = _models(arguments, schema, slicings.keys, truth)
    _check_scores(models, options, truth)
    refuse_options_without_columns(arguments)
    # With `pos_label`, class scores are turned into that class's probability before they are cut.
    if options.from_logits and not (models[0].has_class_scores and options.pos_label):
        _refuse_half_on_logits(model.threshold for model in models)
    if weight is not None:
        require_numbers(weight, "weights")
    example = _example_column(arguments, schema)
    spec = EvalSpec(
        truth=truth,
        models=models,
        several=arguments.has_several_models,
        slicings=slicings,
        options=options,
        weight=weight,
        frequency=weight is not None and arguments.weight_kind == "frequency",
        cluster=cluster or example,
        strata=_strata(arguments, schema),
        example=example,
        weighs_examples=arguments.on is not None,
        model_key=model_key,
    )
    return with_folds(spec, arguments.folds, schema)
