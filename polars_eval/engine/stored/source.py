"""Using a summary in place of a table of rows, and the errors for what it cannot answer."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import polars as pl

from polars_eval.core.columns import Column, as_list, expression_text
from polars_eval.core.errors import DataError, listed
from polars_eval.core.labels import LabelOptions, Task, label_tuple
from polars_eval.core.problems import Problem, arg
from polars_eval.core.slices import MODEL, SLICING, Slicings, key_column, resolve_by
from polars_eval.core.windows import WindowKey
from polars_eval.engine.cell_checks import as_classes, checked
from polars_eval.engine.plan import Plan
from polars_eval.engine.polars.multilabel_columns import with_stored_labels
from polars_eval.engine.refusals import FEATURES
from polars_eval.engine.sliced_cells import Slices
from polars_eval.engine.source import Source
from polars_eval.engine.stored.contents import PREFIX, Contents
from polars_eval.engine.stored.metadata import Metadata
from polars_eval.inputs.usage import Usage
from polars_eval.metrics.confusion import Average
from polars_eval.metrics.requests import IntoMetrics, MetricRequest, parse_metrics, request_from_json
from polars_eval.spec.arguments import Arguments, with_folds
from polars_eval.spec.spec import EvalSpec, Inputs, Model, predicted_from
from polars_eval.spec.tasks import Metrics, resolve_task_and_metrics
from polars_eval.statistics.moments.moments import Moments
from polars_eval.statistics.ranking.score_counts import ScoreCounts
from polars_eval.statistics.sample import NULLS, TRUTH, lacks
from polars_eval.statistics.statistic import Statistic

_FIX = "list it in the `metrics` of `summarize`, or pass the rows"
_WITHOUT_LABELS = ("regression", "values")


class SummarySource(Source):
    """The source for a `Summary`."""

    def __init__(self, contents: Contents) -> None:
        self._contents, self._metadata = contents, contents.metadata
        self.schema = {name: contents.cells.schema[name] for name in self._metadata.by}
        self.resolution = self._metadata.bins

    def stored_keys(self) -> list[pl.Series]:
        return [self._contents.cells_with([name])[name].unique() for name in self._metadata.by]

    def resolve(self, arguments: Arguments, reserved: Collection[str]) -> EvalSpec:
        """The spec that the summary was made with, sliced by this call's `by`."""
        metadata = self._metadata
        for name in _other_arguments(metadata, arguments):
            subject = f"the summary was made with {metadata.shown(name)}, and another {arg(name)}"
            self.require(FEATURES["other_argument"].of(subject))
        pos_label = metadata.pos_label if arguments.pos_label is None else arguments.pos_label
        labels = metadata.labels if arguments.labels is None else arguments.labels
        spec = EvalSpec(
            truth=_column(metadata.y_true, self._label_dtype("true")),
            models=tuple(map(self._model, self._contents.models)),
            several=metadata.several_models,
            slicings=self._slicings(arguments, reserved),
            options=LabelOptions.of(pos_label, labels, metadata.from_logits),
            weight=_column(metadata.sample_weight, pl.Float64()),
            frequency=metadata.weight_kind == "frequency",
            cluster=None,
            strata=tuple(Column(pl.col(name), pl.String(), name) for name in metadata.strata or ()),
        )
        return with_folds(spec, arguments.folds, self.schema)

    def _label_dtype(self, column: str) -> pl.DataType:
        lacks_labels = self._metadata.task in _WITHOUT_LABELS
        return pl.Float64() if lacks_labels else self._contents.cells.schema.get(PREFIX + column, pl.Null())

    def _model(self, name: str) -> Model:
        metadata = self._metadata
        predicted, score, threshold = metadata.y_pred[name], metadata.y_score[name], metadata.threshold[name]
        if metadata.task == "multilabel":
            return Model(name, _column(predicted or score, self._label_dtype("pred")), None, None)
        if predicted is None and metadata.class_scores and threshold is None:
            predicted = score
        return Model(
            name,
            _column(predicted, self._label_dtype("pred")),
            _column(
                score,
                pl.List(pl.Float64) if metadata.class_scores and not metadata.pos_label else pl.Float64(),
            ),
            _column(threshold, pl.Float64()),
            _column((metadata.value or {}).get(name), pl.Float64()),
            proxy=_column((metadata.proxy or {}).get(name), pl.Float64()),
        )

    def _slicings(self, arguments: Arguments, reserved: Collection[str]) -> Slicings:
        by, several = arguments.by, self._metadata.several_models
        if several and isinstance(by, str | list | tuple):
            # Results always have the `model` column, so ignore it in `by`. `Summary.keys` includes it.
            by = [key for key in as_list(by) if not (isinstance(key, str) and key == MODEL)]
        if unknown := Usage.of(by).names - self.schema.keys():
            # This raises the error that lists the slicings.
            self._contents.slicing_with(unknown)
        try:
            slicings = resolve_by(by, self.schema, [*reserved, MODEL] if several else reserved)
        except pl.exceptions.ColumnNotFoundError as error:
            raise ValueError(
                Problem(
                    f"{arg('by')} reads a column that the summary lacks",
                    f"its keys are {listed(self.schema)}",
                )
            ) from error
        # A summary does not say whether an engine gave it its zone, but daily times show one that is wrong.
        keys = {
            name: replace(key, may_have_zone_of_session=True) if isinstance(key, WindowKey) else key
            for name, key in slicings.keys.items()
        }
        return replace(slicings, keys=keys)

    def resolve_metrics(
        self,
        spec: EvalSpec,
        metrics: IntoMetrics,
        task: Task | None,
        average: Average | None,
        zero_division: float | None = None,
        *,
        per_class: bool = False,
    ) -> tuple[EvalSpec, Metrics]:
        """The task is the summary's own, except that labels of 0 and 1 can serve as binary or multiclass."""
        stored = map(request_from_json, [] if per_class else self._contents.metrics)
        asked = parse_metrics(metrics) or {request.name: request for request in stored}
        stored_task = self._metadata.task
        if self._metadata.has_scores_alone:
            raise ValueError(
                Problem(
                    f"the summary was made without {arg('y_true')}, and holds only the bins of the scores",
                    "pass it to `drift`",
                    "summarize the rows with their truth",
                )
            )
        if task is not None and (task == "regression") != (stored_task == "regression"):
            raise ValueError(
                Problem(
                    f"{arg('task')} is {task!r}, but the summary is for {stored_task!r}", "summarize again"
                )
            )
        for name, request in asked.items():
            is_ranking = isinstance(request, MetricRequest) and request.record.statistic == "score_counts"
            if is_ranking and stored_task == "multilabel":
                self.require(FEATURES["class_ranking"].of(name))
        may_be_binary = asked or spec.options.pos_label is not None
        if task is None and (
            stored_task == "regression" or (stored_task == "multiclass" and not may_be_binary)
        ):
            task = "regression" if stored_task == "regression" else "multiclass"
        if not asked:
            self._require_default_metrics(spec, per_class=per_class)
        return resolve_task_and_metrics(spec, asked, task, average, zero_division, per_class=per_class)

    def _require_default_metrics(self, spec: EvalSpec, *, per_class: bool) -> None:
        """Raise if the summary was made for metrics that it cannot name, and lacks the default ones."""
        metadata = self._metadata
        ranks = metadata.task == "binary" and spec.truth and spec.models[0].score and not per_class
        if (metadata.task == "values" and not metadata.value) or (ranks and metadata.bins is None):
            cause = "the summary was made for some metrics, and lacks what the default ones need"
            if own := list(metadata.user_losses.values()):
                cause = f"the summary holds the sums of {listed(own)}, but not their functions"
            raise ValueError(Problem(cause, f"pass those metrics again as {arg('metrics')}"))

    def _require_same_function(self, spec: EvalSpec, statistic: Moments) -> None:
        name = statistic.metric.name
        if spec.options.pos_label != label_tuple("pos_label", self._metadata.pos_label):
            self.require(FEATURES["other_argument"].of(f"`{name}` with another {arg('pos_label')}"))
        stored = self._metadata.user_losses
        if name in stored.values() and statistic.name not in stored:
            raise ValueError(
                Problem(
                    f"the summary holds a metric `{name}`, but it was made with another function or `bounds`",
                    "pass the metric as it was defined then",
                    "summarize the rows again",
                )
            )

    def _require_stored(self, spec: EvalSpec, statistics: Sequence[Statistic]) -> None:
        if spec.has_labels and self._metadata.task in _WITHOUT_LABELS:
            raise ValueError(
                Problem(
                    f"the summary is for {self._metadata.task} and holds no classes",
                    f"summarize the rows with another {arg('task')}",
                )
            )
        for statistic in statistics:
            if isinstance(statistic, ScoreCounts) and self._metadata.bins is None:
                raise ValueError(
                    Problem(
                        "a ranking of the scores needs the rows, as the summary holds no score bins", _FIX
                    )
                )
            if isinstance(statistic, Moments) and not statistic.metric.is_built_in:
                self._require_same_function(spec, statistic)
            if statistic.name and statistic.name not in self._metadata.losses:
                raise ValueError(
                    Problem(
                        f"`{statistic.name}` needs the rows, as the summary holds only these losses: "
                        f"{listed(self._metadata.losses, most=20)}",
                        _FIX,
                    )
                )
            for model in spec.models:
                if message := self._contents.unusable[model.name].get(statistic.name):
                    raise DataError(message)

    def _aggregate(self, plan: Plan) -> Iterator[Slices]:
        self._require_stored(plan.spec, plan.statistics)
        slicings, readers = plan.spec.slicings, defaultdict[int, set[str]](set)
        numbers = [self._contents.slicing_with(_columns_read(slicings, names)) for names in slicings.sets]
        for number, names in zip(numbers, slicings.sets, strict=True):
            readers[number].update(names)
        cells = {number: self._cells(plan, names) for number, names in readers.items()}
        for number, names in zip(numbers, slicings.sets, strict=True):
            yield Slices(plan.spec, cells[number], plan.slice_columns(names))

    def _cells(self, plan: Plan, keys: Collection[str]) -> pl.LazyFrame:
        """The checked cells of a stored slicing, with these keys of the call."""
        spec, statistics = plan.spec, plan.statistics
        names = {statistic.name for statistic in statistics}
        stored = self._contents.cells_with(_columns_read(spec.slicings, keys))
        own = (
            name
            for name, each in self._contents.layout.items()
            if each.statistic in names and name != SLICING
        )
        if spec.slicings.has_windows and not any(isinstance(each, ScoreCounts) for each in statistics):
            # Without their score bins the cells merge into a few, before each is copied into its windows.
            own = (name for name in own if name not in (*ScoreCounts.keys, *ScoreCounts.merge))
        columns = [pl.col(PREFIX + name).alias(name) for name in own]
        columns += [
            key.expr.alias(key_column(index))
            for index, (name, key) in enumerate(spec.slicings.keys.items())
            if name in keys
        ]
        indices = {model.name: index for index, model in enumerate(spec.models)}
        columns += [pl.col(key).replace_strict(indices, return_dtype=pl.UInt32) for key in plan.model_keys]
        cells = _with_rows_in_use(plan, stored.lazy().select(columns))
        is_multilabel = spec.task == "multilabel"
        return with_stored_labels(spec, cells) if is_multilabel else as_classes(plan, checked(plan, cells))


def _columns_read(slicings: Slicings, keys: Collection[str]) -> set[str]:
    return {column for key in keys for column in slicings.keys[key].expr.meta.root_names()}


def _with_rows_in_use(plan: Plan, cells: pl.LazyFrame) -> pl.LazyFrame:
    """Stored cells as this call would have made them from the rows, without those that no metric can use."""
    spec, required = plan.spec, plan.counts.required
    if required == Inputs.ALL:
        # A table of the labels or of the scores needs only those, although the summary has both.
        required = Inputs.TRUTH | (predicted_from(spec) if len(plan.statistics) == 1 else Inputs.SCORE)
        required = required if spec.has_labels else Inputs.ALL
    keys = plan.layout.called(cells.collect_schema(), "true", "pred", NULLS)
    if plan.counts.keeps_truth:
        cells = cells.with_columns(pl.col("true").alias(TRUTH))
    if spec.has_sampling_weights:
        # Older files gave a weight of 1 to rows that had none.
        cells = cells.with_columns(pl.col("weight") * pl.col(NULLS).is_not_null())
    return cells.with_columns(pl.when(~lacks(pl.col(NULLS), required)).then(name) for name in keys)


def _column(name: str | None, dtype: pl.DataType) -> Column | None:
    return None if name is None else Column(pl.col(name), dtype, name)


def _as_text(given: object) -> str:
    if isinstance(given, pl.Expr):
        return expression_text(given)
    return repr(float(given)) if isinstance(given, Real) else str(given)


def _matches(given: object, stored: Mapping[str, str | None]) -> bool:
    """Whether an argument, which may differ by model, equals the one that the summary was made with."""
    if isinstance(given, Mapping):
        return {str(name): _as_text(entry) for name, entry in given.items()} == stored
    return set(map(_as_text, as_list(given))) == set(stored.values())


def _allows_pos_label(metadata: Metadata, given: object) -> bool:
    """Whether this `pos_label` can be used. Cells keep the original labels, so only scores tie it down."""
    if not any(metadata.y_score.values()):
        return True
    implied = [] if metadata.class_scores else [1]
    return set(label_tuple("pos_label", given) or ()) == set(metadata.pos_label or implied)


def _other_arguments(metadata: Metadata, arguments: Arguments) -> Iterator[str]:
    """The arguments that differ from those that the summary was made with."""
    has_threshold = any(metadata.threshold.values())
    agrees: dict[str, Callable[[Any], bool]] = {
        "y_true": lambda given: _as_text(given) == metadata.y_true,
        "y_pred": lambda given: _matches(given, metadata.y_score if has_threshold else metadata.y_pred),
        "y_score": lambda given: _matches(given, metadata.y_score),
        "threshold": lambda given: _matches(given, metadata.threshold),
        "pos_label": lambda given: _allows_pos_label(metadata, given),
        "labels": lambda given: not metadata.class_scores or list(given) == metadata.labels,
        "from_logits": lambda given: metadata.from_logits,
        "sample_weight": lambda given: _as_text(given) == metadata.sample_weight,
        "weight_kind": lambda given: given == metadata.weight_kind,
        "proxy": lambda given: _matches(given, metadata.proxy or {}),
        "strata": lambda given: list(map(_as_text, as_list(given))) == metadata.strata,
        "value": lambda given: _matches(given, metadata.value or {}),
        **dict.fromkeys(("cluster", "on", "model"), lambda given: False),
    }
    for name, agree in agrees.items():
        given, default = getattr(arguments, name), getattr(Arguments(), name)
        is_default = given is default or (isinstance(given, str) and given == default)
        if not is_default and not agree(given):
            yield name
