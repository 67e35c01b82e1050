"""`EvalSpec`: the resolved arguments of a call, with the classes and the inputs that follow from them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntFlag
from typing import Literal, TypeAlias, cast

import polars as pl

from polars_eval.core import labels
from polars_eval.core.columns import Column
from polars_eval.core.labels import LabelOptions, Task, has_class_scores
from polars_eval.core.problems import Problem, arg
from polars_eval.core.slices import Slicings, key_column
from polars_eval.inputs.label_sets import label_dtype
from polars_eval.metrics.confusion import ConfusionMetric
from polars_eval.metrics.requests import MetricRequest
from polars_eval.spec.thresholds import ChosenThresholds, Threshold

# The task "values" places no requirement on truths and predictions. It serves `value=` and users' own
# metrics.
ResolvedTask: TypeAlias = Task | Literal["values"]


@dataclass(frozen=True, eq=False)
class Model:
    """The columns of one model. With a threshold, the prediction is whether the score reaches it.

    `scores_labels` marks multilabel scores. Each is for a separate label, so the highest is not a prediction.
    A `proxy` stands in for the `value` on the rows that lack one.
    """

    name: str
    prediction: Column | None
    score: Column | None
    threshold: Threshold
    value: Column | None = None
    scores_labels: bool = False
    proxy: Column | None = None

    @property
    def columns(self) -> list[Column]:
        """The model's input columns."""
        return [column for column in (self.prediction, self.score, self.value) if column is not None]

    @property
    def has_class_scores(self) -> bool:
        return self.score is not None and has_class_scores(self.score.dtype)

    @property
    def predicted_from(self) -> Column | None:
        """The column from which labels are predicted without a threshold: `y_pred`, or the class scores."""
        by_highest = self.has_class_scores and self.threshold is None and not self.scores_labels
        return self.prediction or (self.score if by_highest else None)

    @property
    def predicts(self) -> bool:
        return self.predicted_from is not None or self.threshold is not None


@dataclass(frozen=True, eq=False, kw_only=True)
class EvalSpec:
    """What is evaluated, on which slices, and how the rows were drawn.

    Attributes:
        truth: The true labels or numbers.
        models: The columns of each model.
        several: Whether the models came as a list or a mapping, so that the result has a `model` column.
        slicings: The keys of `by`, and which of them each slicing uses.
        options: How to read the labels and scores. For class scores, `labels` has their classes if known.
        weight: The weight of each row.
        frequency: Whether a row stands for as many observations as its weight.
        cluster: The column that identifies groups of dependent rows.
        strata: The columns that the sample was stratified by.
        example: The column that identifies an example with several rows. It is also the default `cluster`.
        weighs_examples: Whether each example counts once, so that its rows share its weight.
        model_key: In a long table, the column that names each row's model.
        model_names: The models of a long table, if a SQL engine has made `model_key` their index.
        folds: The internal names of the cross-validation fold columns, which end the keys of each slicing.
        others: Further columns that users' metrics read, by name.
        task: The task, which is decided together with the metrics.
        is_task_guessed: Whether only a dtype suggests the task, so that the data must confirm it.
        is_one_of_all_classes: Whether `pos_label` is each class in turn, so that it need not occur.
        swaps_classes: Whether the cells of a binary task have its negative class as the positive one.
    """

    truth: Column | None
    models: tuple[Model, ...]
    several: bool
    slicings: Slicings
    options: LabelOptions
    weight: Column | None
    frequency: bool
    cluster: Column | None
    strata: tuple[Column, ...] = ()
    example: Column | None = None
    weighs_examples: bool = False
    model_key: Column | None = None
    model_names: tuple[str, ...] = ()
    folds: tuple[str, ...] = ()
    others: Mapping[str, Column] = field(default_factory=dict)
    task: ResolvedTask = "binary"
    is_task_guessed: bool = False
    is_one_of_all_classes: bool = False
    swaps_classes: bool = False

    @property
    def label_columns(self) -> list[Column]:
        """The columns of the truth and of each model's predicted labels."""
        return [column for column in (self.truth, *(model.prediction for model in self.models)) if column]

    @property
    def has_labels(self) -> bool:
        return self.has_one_class or self.task == "multilabel"

    @property
    def has_one_class(self) -> bool:
        return self.task in ("binary", "multiclass")

    def require_truth(self, what: str) -> Column:
        if self.truth is None:
            raise ValueError(
                Problem(f"{what} needs the true values", f"pass their column as {arg('y_true')}")
            )
        return self.truth

    def require_scores(self, what: str) -> Column:
        """The first model's scores. Raises if the call has no scores or no truth."""
        self.require_truth(what)
        if self.models[0].score is None:
            raise ValueError(Problem(f"{what} needs scores", f"pass their column as {arg('y_score')}"))
        return self.models[0].score

    @property
    def scores_each_class(self) -> bool:
        """Whether there is a score for each class, and no `pos_label` that selects one of them."""
        return self.models[0].has_class_scores and self.options.pos_label is None

    @property
    def has_clusters_of_examples(self) -> bool:
        """Whether the call names clusters other than its examples."""
        return (
            self.cluster is not None and self.example is not None and self.cluster.name != self.example.name
        )

    @property
    def has_weights(self) -> bool:
        """Whether rows may differ in weight: by `sample_weight`, or as parts of examples of uneven size."""
        return self.weight is not None or self.weighs_examples

    @property
    def has_sampling_weights(self) -> bool:
        """Whether the call has a `sample_weight` whose values are not frequencies."""
        return self.weight is not None and not self.frequency

    @property
    def has_uneven_observations(self) -> bool:
        """Whether single observations may differ in weight, so that variances need the squared weights."""
        return self.has_sampling_weights or self.weighs_examples

    @property
    def weights_follow(self) -> Literal["truth", "prediction"] | None:
        """What the strata say that the sample was drawn by, if they name only one of the two."""
        names = {column.name for column in self.strata}
        by_truth = self.truth is not None and self.truth.name in names
        by_prediction = all(any(column.name in names for column in model.columns) for model in self.models)
        if by_truth == by_prediction:
            return None
        return "truth" if by_truth else "prediction"

    @property
    def count_dtype(self) -> pl.DataType:
        return pl.Int64() if self.weight is None else pl.Float64()

    @property
    def keys(self) -> dict[str, Column]:
        """The keys of `by`, followed by any other columns on which a table of thresholds is joined."""
        keys = dict(self.slicings.keys)
        for model in self.models:
            keys |= model.threshold.keys if isinstance(model.threshold, ChosenThresholds) else {}
        return keys

    @property
    def key_columns(self) -> list[str]:
        """The internal names of the `keys`."""
        return list(map(key_column, range(len(self.keys))))

    def map_columns(self, change: Callable[[Column, str], Column]) -> "EvalSpec":
        """The spec with each column replaced by `change(column, argument_name)`. Keys are visited first."""
        keys = {name: change(key, "by") for name, key in self.keys.items()}

        def changed(column: Column | None, argument: str) -> Column | None:
            return None if column is None else change(column, argument)

        def of_model(model: Model) -> Model:
            threshold = model.threshold
            if isinstance(threshold, ChosenThresholds):
                threshold = replace(threshold, keys={name: keys[name] for name in threshold.keys})
            threshold = change(threshold, "threshold") if isinstance(threshold, Column) else threshold
            predicted, score = changed(model.prediction, "y_pred"), changed(model.score, "y_score")
            value, proxy = changed(model.value, "value"), changed(model.proxy, "proxy")
            return Model(model.name, predicted, score, threshold, value, model.scores_labels, proxy)

        return replace(
            self,
            slicings=replace(self.slicings, keys={name: keys[name] for name in self.slicings.keys}),
            truth=changed(self.truth, "y_true"),
            models=tuple(map(of_model, self.models)),
            weight=changed(self.weight, "sample_weight"),
            example=changed(self.example, "on"),
            cluster=changed(self.cluster, "cluster"),
            strata=tuple(change(column, "strata") for column in self.strata),
            model_key=changed(self.model_key, "model"),
            others={name: change(column, "metrics") for name, column in self.others.items()},
        )


@dataclass(frozen=True, eq=False)
class Classes:
    """The classes of a task.

    Attributes:
        dtype: The dtype of the classes in a result.
        known: All classes in order, or None if only the data can tell.
        listed: Whether `labels` or class scores list the classes, so that even those that never occur count.
    """

    dtype: pl.DataType
    known: pl.Series | None
    listed: bool = False


def classes_of(spec: EvalSpec) -> Classes:
    """The classes of a call.

    Two classes are shown as 0 and 1 if given so, and otherwise as False and True.
    """
    if spec.task == "multilabel":
        known = spec.options.labels
        dtype = label_dtype(spec.label_columns, known)
        is_listed = known is not None or spec.models[0].has_class_scores
        return Classes(dtype, pl.Series(known).cast(dtype) if known else None, is_listed)
    if spec.task != "multiclass":
        as_given = spec.task == "binary" and spec.options.pos_label is None
        dtype = labels.class_dtype(spec.truth.dtype) if as_given and spec.truth else pl.Boolean()
        return Classes(dtype, pl.Series([False, True]).cast(dtype))
    dtype, listed = labels.class_dtype(*(column.dtype for column in spec.label_columns)), spec.options.labels
    if listed:
        if isinstance(listed[0], str) and not (spec.truth or spec.models[0].prediction):
            dtype = pl.String()
        if isinstance(dtype, pl.Enum) and not set(listed) <= set(dtype.categories):
            dtype = pl.String()
        return Classes(dtype, pl.Series(listed).cast(dtype), listed=True)
    if spec.models[0].has_class_scores:
        # The classes are 0 to K-1, where K is the length of the Lists.
        return Classes(dtype, None, listed=True)
    if isinstance(dtype, pl.Enum):
        return Classes(dtype, dtype.categories.cast(dtype))
    return Classes(dtype, pl.Series([False, True]) if dtype == pl.Boolean else None)


class Inputs(IntFlag):
    """A set of one model's input columns. Summaries store these numbers, so they must not change."""

    NONE = 0
    TRUTH = 1
    PREDICTION = 2
    SCORE = 4
    ALL = 7


def input_columns(spec: EvalSpec, model: Model, among: Inputs = Inputs.ALL) -> dict[Inputs, Column]:
    """The columns that the call names for a model. A `value` counts as the prediction."""
    columns = {
        Inputs.TRUTH: spec.truth,
        Inputs.PREDICTION: model.prediction or model.value,
        Inputs.SCORE: model.score,
    }
    return {name: column for name, column in columns.items() if column is not None and name in among}


def predicted_from(spec: EvalSpec) -> Inputs:
    """The input that gives the predictions."""
    model = spec.models[0]
    return Inputs.PREDICTION if model.prediction or model.value else Inputs.SCORE


def rests_on_classes(request: MetricRequest, spec: EvalSpec) -> bool:
    """Whether a metric can depend on a small true class as much as on a large one, unlike a mean of rows."""
    record = request.record
    if not (spec.has_labels and spec.truth and record.needs_truth and record.needs_prediction):
        return False
    if record.reads != "labels":
        return record.is_ranking
    is_pooled = request.average in ("micro", "weighted", "samples")
    return not (is_pooled or cast(ConfusionMetric, record).is_share_of_all_rows)


def inputs_read(request: MetricRequest | pl.Expr, spec: EvalSpec) -> Inputs:
    """The inputs that a metric, or a user's own expression, reads."""
    found = Inputs.NONE
    if spec.models[0].proxy is not None:
        # A row without a value still counts, through its proxy.
        return found
    if isinstance(request, pl.Expr):
        for model in spec.models:
            for name, column in input_columns(spec, model).items():
                if set(column.expr.meta.root_names()) & set(request.meta.root_names()):
                    found |= name
        return found
    record = request.record
    if record.trace is not None:
        roles = {
            "y_true": Inputs.TRUTH,
            "y_pred": predicted_from(spec),
            "y_score": Inputs.SCORE,
            "value": Inputs.PREDICTION,
        }
        for role in record.trace.roles:
            found |= roles.get(role, Inputs.NONE)
        return found
    # This average weights each class by its number of true labels.
    if record.needs_truth or request.average == "weighted":
        found |= Inputs.TRUTH
    if record.needs_prediction:
        found |= Inputs.SCORE if record.reads == "scores" else predicted_from(spec)
    return found
