"""One way in for every frame function, whether it was given rows or a `Summary`."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real

import polars as pl

from polars_eval.core.columns import Column
from polars_eval.core.errors import DataError, listed
from polars_eval.core.labels import label_tuple
from polars_eval.core.slices import Slicings, refuse_reserved, resolve_by
from polars_eval.metrics.requests import MetricRequest, request_from_json
from polars_eval.metrics.scored import Reading
from polars_eval.summary.classes import class_dtype, code_labels
from polars_eval.summary.inputs import Arguments, Inputs, Model, resolve_inputs
from polars_eval.summary.rows import Needs
from polars_eval.summary.sample import Coded, Sample
from polars_eval.summary.source import Source
from polars_eval.summary.summary import Summary, summary_tallies
from polars_eval.summary.tally import Hold, tally_rows
from polars_eval.summary.tasks import Task
from polars_eval.summary.thresholds import MODEL


@dataclass(frozen=True, eq=False)
class Data:
    """The resolved inputs of a call, and the summary if it was given one."""

    inputs: Inputs
    summary: Summary | None

    @classmethod
    def of(cls, frame: object, arguments: Arguments, reserved: Collection[str]) -> "Data":
        if isinstance(frame, Summary):
            return cls(_summary_inputs(frame, arguments, reserved), frame)
        return cls(resolve_inputs(frame, arguments, reserved), None)

    @property
    def has_rows(self) -> bool:
        """Whether the rows are in Polars."""
        return self.summary is None and self.inputs.source.engine is None

    def fixed_task(self, asked: Task | None, *, has_metrics: bool) -> Task | None:
        """A summary knows its task, though one of the classes 0 and 1 serves for two classes and for many."""
        if self.summary is None:
            return asked
        made_for = self.summary._recipe.task
        if asked is not None and (asked == "regression") != (made_for == "regression"):
            raise ValueError(f"`task` is {asked!r}, but the summary is for {made_for!r}; summarize again")
        settles = made_for == "regression" or (made_for == "multiclass" and not has_metrics)
        return asked or (made_for if settles else None)

    def key_schema(self, last: Mapping[str, pl.DataType] | None = None) -> dict[str, pl.DataType]:
        """The keys of a result, in order: `slicing`, `model`, those of `by`, then `last`."""
        slicings = self.inputs.slicings
        refuse_reserved(slicings.keys, last or {})
        label = {name: dtype for name, dtype in slicings.schema.items() if name not in slicings.keys}
        return (
            label | ({MODEL: pl.String()} if self.inputs.several else {}) | slicings.schema | dict(last or {})
        )

    def require_scores(self, what: str) -> Column:
        """The first model's scores, for a function that needs scores and their truth."""
        self.inputs.require_truth(what)
        score = self.inputs.models[0].score
        if score is None:
            raise ValueError(f"{what} needs scores; pass their column as `y_score`")
        return score

    def stored_metrics(self) -> dict[str, MetricRequest | pl.Expr]:
        """The metrics that a summary was made for, if they were named."""
        requests = map(request_from_json, self.summary._metrics if self.summary else [])
        return {request.name: request for request in requests}

    def refuse_without_rows(self, what: str, instead: str) -> None:
        """Raise unless the rows are in Polars."""
        if self.summary is not None:
            raise ValueError(
                f"{what} needs the rows, which a summary does not keep; {instead}, or pass the rows"
            )
        self.inputs.source.refuse_without_rows(what, instead)

    def read(self, needs: Needs, hold: Hold = "never") -> list[Coded]:
        """Summarise and check each model's rows."""
        dtype = class_dtype(self.inputs, needs.task)
        if self.summary is None:
            inputs, tallies = tally_rows(self.inputs, needs, hold)
        else:
            _require_stored(self.summary, needs)
            inputs, tallies = self.inputs, summary_tallies(self.summary, self.inputs.slicings.keys.values())
        coding = code_labels(inputs, tallies, needs.task, dtype)
        return [Coded(inputs, tally, coding, needs) for tally in tallies]

    def by_slice(self, models: Iterable[Coded], table: Callable[[Sample], pl.DataFrame]) -> pl.DataFrame:
        """`table(sample)` for each slicing and model, with its `slice` column replaced by the keys."""
        models, slicings = list(models), self.inputs.slicings

        def of_model(coded: Coded, names: Sequence[str]) -> pl.DataFrame:
            slices, sample = coded.sliced(names)
            result = table(sample)
            keys = [column.gather(result["slice"]) for column in slices.iter_columns()]
            model = [pl.lit(coded.tally.model).alias(MODEL)] if self.inputs.several else []
            return result.drop("slice").with_columns(*keys, *model)

        return slicings.stack(
            pl.concat(of_model(coded, names) for coded in models) for names in slicings.sets
        )


def _require_stored(summary: Summary, needs: Needs) -> None:
    recipe, fix = summary._recipe, "list it in the `metrics` of `summarize`, or pass the rows"
    if needs.task != "regression" and recipe.task == "regression":
        raise ValueError(
            "the summary is for regression and holds no classes; summarize the rows with another `task`"
        )
    for name in needs.losses:
        if name not in recipe.losses:
            raise ValueError(
                f"`{name}` needs the rows, as the summary holds only {listed(recipe.losses)}; {fix}"
            )
        if name in summary._unusable:
            raise DataError(summary._unusable[name])
    if needs.score_bin is not None and recipe.bins is None:
        raise ValueError(f"a ranking of the scores needs the rows, as the summary holds no score bins; {fix}")


def _summary_inputs(summary: Summary, arguments: Arguments, reserved: Collection[str]) -> Inputs:
    """Inputs that describe the summary's cells, with names and dtypes but no rows."""
    recipe, schema = summary._recipe, summary._cells.schema

    def column(name: str | None, dtype: pl.DataType) -> Column | None:
        return None if name is None else Column(pl.col(name), dtype, name)

    true, pred = (
        schema.get(f"__{name}", pl.Null()) if recipe.task != "regression" else pl.Float64()
        for name in ("true", "pred")
    )
    score = pl.List(pl.Float64) if recipe.class_scores and not recipe.pos_label else pl.Float64()
    models = []
    for name, predicted in recipe.y_pred.items():
        cut = recipe.threshold[name]
        predicted = predicted or (recipe.y_score[name] if recipe.class_scores and cut is None else None)
        models.append(
            Model(
                name, column(predicted, pred), column(recipe.y_score[name], score), column(cut, pl.Float64())
            )
        )
    keys = {name: schema[name] for name in recipe.by}
    inputs = Inputs(
        source=Source(None, keys, None),
        truth=column(recipe.y_true, true),
        models=tuple(models),
        several=recipe.several_models,
        slicings=_summary_slicings(summary, arguments, reserved),
        reading=Reading(
            label_tuple("pos_label", recipe.pos_label),
            label_tuple("labels", recipe.labels),
            recipe.from_logits,
        ),
        weight=column(recipe.sample_weight, pl.Float64()),
        frequency=recipe.weight_kind == "frequency",
        cluster=None,
    )
    _refuse_other_arguments(summary, arguments)
    if arguments.labels is not None:
        return replace(
            inputs, reading=inputs.reading._replace(labels=label_tuple("labels", arguments.labels))
        )
    return inputs


def _summary_slicings(summary: Summary, arguments: Arguments, reserved: Collection[str]) -> Slicings:
    keys = {name: summary._cells.schema[name] for name in summary._recipe.by}
    try:
        return resolve_by(arguments.by, keys, [*reserved, *[MODEL] * summary._recipe.several_models])
    except pl.exceptions.ColumnNotFoundError as error:
        raise ValueError(
            f"`by` reads a column that the summary lacks; its keys are {listed(keys)}"
        ) from error


def _refuse_other_arguments(summary: Summary, arguments: Arguments) -> None:
    """Arguments that repeat how the summary was made are harmless. Any other would need the rows."""
    recipe = summary._recipe
    columns = [*recipe.y_pred.values(), *recipe.y_score.values()]

    def names(given: object) -> list[object]:
        entries = (
            given.values()
            if isinstance(given, Mapping)
            else given
            if isinstance(given, list | tuple)
            else [given]
        )
        return [repr(float(entry)) if isinstance(entry, Real) else str(entry) for entry in entries]

    cuts = set(recipe.threshold.values())
    agrees = {
        "y_true": lambda given: names(given) == [recipe.y_true],
        "y_pred": lambda given: set(names(given)) <= set(columns) and len(names(given)) == len(recipe.y_pred),
        "y_score": lambda given: names(given) == list(recipe.y_score.values()),
        "threshold": lambda given: (
            dict(zip(given, names(given), strict=True)) == recipe.threshold
            if isinstance(given, Mapping)
            else set(names(given)) == cuts
        ),
        "pos_label": lambda given: set(label_tuple("pos_label", given) or ()) == set(recipe.pos_label or [1]),
        "labels": lambda given: not recipe.class_scores or list(given) == recipe.labels,
        "from_logits": lambda given: recipe.from_logits,
        "sample_weight": lambda given: names(given) == [recipe.sample_weight],
        "weight_kind": lambda given: given == recipe.weight_kind,
        "cluster": lambda given: False,
    }
    for name, agree in agrees.items():
        given, default = getattr(arguments, name), getattr(Arguments(), name)
        is_default = given is default or (isinstance(given, str) and given == default)
        if not is_default and not agree(given):
            made_with = getattr(recipe, name, None)
            raise ValueError(
                f"another `{name}` needs the rows, which a summary does not keep, and this one was made with "
                f"{made_with}; leave the argument out, or summarize the rows again"
            )
