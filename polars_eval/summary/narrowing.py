"""The first step of every summary: keep only the columns that the call names, under fixed names."""

from dataclasses import replace

import polars as pl

from polars_eval.core.columns import Column
from polars_eval.core.guards import guard_rows
from polars_eval.core.labels import Labels
from polars_eval.metrics.class_scores import class_scores, has_class_scores, number_dtype
from polars_eval.metrics.scored import Reading, positive_score
from polars_eval.summary.inputs import Inputs, Model
from polars_eval.summary.thresholds import ChosenThresholds, attach_thresholds


def key_column(index: int) -> str:
    """Keys go by their place, so that no name of the user's can clash with ours."""
    return f"key{index}"


def threshold_column(model_index: int) -> str:
    return f"threshold{model_index}"


def all_keys(inputs: Inputs) -> dict[str, Column]:
    """The keys of `by`, then any others that a table of thresholds is joined on."""
    cut = inputs.models[0].threshold
    return inputs.slicings.keys | (cut.keys if isinstance(cut, ChosenThresholds) else {})


def score_classes(inputs: Inputs) -> Labels:
    """The classes of the class scores. For a List without `labels`, the first row tells how many."""
    score = inputs.models[0].score
    assert score is not None
    labels = class_scores(score, inputs.reading.labels, truth=inputs.truth).labels
    if labels is None:
        first = inputs.source.table.select(score.expr.list.len()).drop_nulls().head(1).collect()
        labels = tuple(range(max(first.item(), 1) if first.height else 1))
    return labels


def _cut_dtype(score: Column, reading: Reading) -> pl.DataType:
    """The dtype that a threshold is rounded to: the scores' own, unless what is cut is computed from them."""
    computed = has_class_scores(score.dtype) and (reading.from_logits or len(reading.pos_label or ()) > 1)
    return pl.Float64() if computed else number_dtype(score.dtype)


def _read_class_scores(inputs: Inputs) -> Inputs:
    """Class scores as checked Lists in one order, null where incomplete, and the class that they predict."""
    labels, reading = score_classes(inputs), inputs.reading
    table, models = inputs.source.table, []
    for index, model in enumerate(inputs.models):
        assert model.score is not None
        scores = class_scores(model.score, labels, truth=inputs.truth)
        name = f"score{index}"
        table = table.with_columns(guard_rows(scores.when_complete(scores.values), scores.checks).alias(name))
        stored = model.score.holding(pl.col(name), pl.List(pl.Float64))
        scores = class_scores(stored, labels, from_logits=reading.from_logits)
        predicted = model.prediction
        if predicted is None and model.threshold is None:
            predicted = stored.holding(scores.predicted(), pl.Series(labels).dtype)
        if reading.pos_label is not None:
            stored = stored.holding(
                positive_score(scores, reading.pos_label), _cut_dtype(model.score, reading)
            )
        models.append(Model(model.name, predicted, stored, model.threshold))
    reading = reading._replace(labels=labels, from_logits=reading.from_logits and reading.pos_label is None)
    return replace(inputs, source=replace(inputs.source, table=table), models=tuple(models), reading=reading)


def narrow(inputs: Inputs) -> Inputs:
    """The same inputs over a table of only their columns, each row with its threshold."""
    source = inputs.source
    selected: dict[str, pl.Expr] = {}

    def keep(column: Column | None, name: str) -> Column | None:
        if column is None:
            return None
        selected[name] = column.expr
        return column.holding(source.col(name))

    keys = {name: key_column(place) for place, name in enumerate(all_keys(inputs))}
    for name, key in all_keys(inputs).items():
        keep(key, keys[name])
    models = [
        Model(
            model.name,
            keep(model.prediction, f"pred{index}"),
            keep(model.score, f"score{index}"),
            keep(model.threshold, threshold_column(index))
            if isinstance(model.threshold, Column)
            else model.threshold,
        )
        for index, model in enumerate(inputs.models)
    ]
    truth, weight = keep(inputs.truth, "truth"), keep(inputs.weight, "weight")
    cluster = keep(inputs.cluster, "cluster")
    # Adding before selecting gives a literal, such as a constant weight, a value on every row.
    table = source.table.with_columns(**selected).select(*selected) if selected else source.table
    for index, model in enumerate(models):
        if isinstance(model.threshold, ChosenThresholds) and model.score is not None:
            chosen = model.threshold.read(_cut_dtype(model.score, inputs.reading))
            on = [keys[name] for name in model.threshold.keys]
            table = attach_thresholds(table, chosen, on, threshold_column(index))
    narrowed = replace(
        inputs,
        source=replace(source, table=table),
        truth=truth,
        models=tuple(models),
        weight=weight,
        cluster=cluster,
    )
    return _read_class_scores(narrowed) if models[0].has_class_scores else narrowed
