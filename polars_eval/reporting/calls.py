"""Calling the frame functions for a report, from one summary wherever that saves reading the source again."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import polars as pl

from polars_eval.analysis.evaluate import estimates_plan, evaluate
from polars_eval.core.errors import DataError
from polars_eval.core.plans import collect
from polars_eval.core.slices import MODEL, grouping_sets, resolve_by, with_overall
from polars_eval.engine import open_source
from polars_eval.engine.refusals import Need
from polars_eval.engine.source import Source
from polars_eval.inference.tolerances import bins_are_too_coarse
from polars_eval.metrics.records import Direction
from polars_eval.metrics.requests import MetricRequest, metric, parse_metrics
from polars_eval.reporting.content import Texts
from polars_eval.reporting.rows import accepted, arguments_of
from polars_eval.results.estimate_table import EstimateTable
from polars_eval.spec.spec import EvalSpec
from polars_eval.spec.tasks import Metrics
from polars_eval.summary import Summary, summarize

Result = TypeVar("Result")


class Calls:
    """The data of a report, and the `options` of `evaluate` that all its calls share.

    The metrics in `limited` are added, with the direction that their limits show.

    Attributes:
        source: The engine or summary that holds the data.
        spec: The options, resolved against the data's schema.
        requests: The metrics, by name.
        were_asked: Whether the user chose the metrics, instead of taking the defaults.
        task: The task, or None if the metrics need none, as for the mean of a `value` column.
        keys: The user's `by`, without folds and with the overall rows as its first slicing.
        lacking: The kind of error that says that the data cannot give an optional table.
        summary: For a table in another engine, the sums from which most of the page is made.
        featured: The models that further tables are cut to, or none to keep all.
    """

    featured: Texts = ()
    summary: Summary | None = None

    def __init__(self, frame: Any, options: dict[str, Any], limited: Mapping[str, Direction]) -> None:
        asked = list(parse_metrics(options["metrics"]).values())
        self.options = options = options | {"metrics": asked or None, "by": with_overall(options["by"])}
        self.source, self.spec, self.requests = self.resolved(frame)
        if self.source.height is not None:
            # pandas and Arrow are converted once, not for each table.
            frame = self.source.rows.collect()
        if added := [name for name in limited if name not in self.requests]:
            options["metrics"] = [*self.requests.values(), *added]
            _, self.spec, self.requests = self.resolved(frame)
        if directed := dict(self._with_directions(limited)):
            self.requests = {**self.requests, **directed}
            options["metrics"] = list(self.requests.values())
        self.frame = frame
        self.were_asked = bool(asked)
        self.model = self.spec.models[0]
        self.task = None if self.spec.task == "values" else self.spec.task
        self.is_summary = isinstance(frame, Summary)
        self.keys = resolve_by(options["by"], self.source.schema)
        self.sets = self.keys.sets
        self.lacking = DataError if self.source.has(Need.ROWS) else ValueError
        if options["threshold"] is not None and options["y_score"] is None:
            # If there is a threshold, `y_pred` holds scores.
            options.update(y_score=options["y_pred"], y_pred=None)
        if self.source.most is Need.ORDER:
            self._summarize()

    def _with_directions(self, limited: Mapping[str, Direction]) -> Iterator[tuple[str, MetricRequest]]:
        """The metrics that take their direction from a limit. That of a mean is only a default."""
        for name, direction in limited.items():
            request = self.requests[name]
            if isinstance(request, MetricRequest) and direction != "neither":
                record = request.record
                if record.direction == "neither" or (record.is_built_in and record.name == "mean"):
                    yield name, replace(request, record=replace(record, direction=direction))

    def _summarize(self) -> None:
        """Summarize every slicing, unless the design needs the rows or the summary would be too large."""
        options = accepted(summarize, self.options)
        keys = self.spec.slicings
        # Windows are made from their periods.
        entries = {
            name: keys.keys[name].expr if keys.windows_among([name]) else keys.entry(name)
            for name in keys.keys
        }
        options["by"] = grouping_sets(*([entries[name] for name in names] for names in keys.sets))
        if all(map(self._is_kept_by_default, self.requests.values())):
            options.update(metrics=None, task=self.task)
        elif self.task == "binary" and self.model.score:
            of_scores = (metric(name, name=f" {name}") for name in ("roc_auc", "calibration_error"))
            options["metrics"] = [*self.requests.values(), *of_scores]
        if self.model.score:
            # The curves and the counts ignore clusters, so one summary still gives all of them.
            options["cluster"] = None
        with suppress(ValueError):
            self.summary = summarize(self.frame, **options)

    def _is_kept_by_default(self, request: MetricRequest | pl.Expr) -> bool:
        """Whether a summary without a list of metrics serves: it has counts, and the usual losses."""
        if isinstance(request, pl.Expr) or not request.record.is_built_in:
            return False
        record = request.record
        is_of_counts = record.reads == "labels" or record.is_ranking or self.spec.scores_each_class
        return is_of_counts or not (self.were_asked and record.options)

    def resolved(self, frame: Any) -> tuple[Source, EvalSpec, Metrics]:
        arguments = arguments_of(self.options)
        source = open_source(frame, arguments, self.options["metrics"])
        spec = source.resolve(arguments, ())
        return source, *source.resolve_metrics(spec, **accepted(source.resolve_metrics, self.options))

    def read(self, use: Callable[[Any], Result]) -> Result:
        """What `use` makes of the summary, or of the data itself if a summary refuses that."""
        if self.summary is not None:
            try:
                return use(self.summary)
            except DataError:
                raise
            except ValueError:
                pass
        return use(self.frame)

    def read_source(self, use: Callable[[Source, EvalSpec], Result]) -> Result:
        """Like `read`, for a step that starts from the resolved options."""
        return self.read(lambda frame: use(*self.resolved(frame)[:2]))

    def compute(self, function: Callable[..., Any], **changes: Any) -> pl.DataFrame:
        """Call a frame function on the unsliced data, with the options that it accepts and any `changes`."""
        options = accepted(function, self.options | {"by": None, "task": self.task}) | changes
        return self.of_featured(self.read(lambda frame: collect(function(frame, **options).lazy())))

    def estimate(
        self, metrics: Metrics, sets: Sequence[Texts], confidence: float | None, **options: Any
    ) -> pl.DataFrame:
        """Like `evaluate`, for metrics that are taken as they are, whatever the call's `average`."""

        def of(source: Source, spec: EvalSpec) -> pl.DataFrame:
            slicings = replace(spec.slicings, sets=tuple((*keys, *spec.folds) for keys in sets))
            spec = replace(spec, slicings=slicings)
            return collect(estimates_plan(source, spec, metrics, confidence, self.options["seed"], **options))

        return self.read_source(of)

    def of_featured(self, table: pl.DataFrame) -> pl.DataFrame:
        return table.filter(pl.col(MODEL).is_in(self.featured)) if self.featured else table

    def own_estimates(self) -> pl.DataFrame:
        """The result of `evaluate`. Unlike a summary, an engine can rank scores that crowd into few bins."""
        estimates = self.compute(evaluate, **self.options)
        table = EstimateTable(estimates)
        errors = estimates.with_columns(bound=table.number("error_bound"), spread=table.number("std_error"))
        is_coarse = bins_are_too_coarse(errors["bound"].to_numpy(), errors["spread"].to_numpy())
        if self.summary is not None and is_coarse.any():
            return collect(evaluate(self.frame, **self.options).lazy())
        return estimates
