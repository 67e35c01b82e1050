"""The assessment of a table of predictions or of a summary: its estimates, verdicts, findings and history."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl

from polars_eval.analysis.changes import History
from polars_eval.analysis.evaluate import estimates_plan, evaluate
from polars_eval.analysis.fairness import AUDIT_METRICS, Favorable
from polars_eval.analysis.folds import count_folds
from polars_eval.core.caching import cached_property
from polars_eval.core.columns import Column, column_named
from polars_eval.core.slices import OVERALL, SLICING, By, grouping_sets, slicing_label
from polars_eval.engine.source import Source
from polars_eval.metrics.confusion import CELLS
from polars_eval.metrics.requests import MetricRequest, metric
from polars_eval.reporting.assessment import Assessment, split
from polars_eval.reporting.calls import Calls
from polars_eval.reporting.content import Texts
from polars_eval.reporting.estimate_view import CLASS_SIZE
from polars_eval.reporting.limits import Limits
from polars_eval.reporting.small_slices import is_small, without_figures
from polars_eval.reporting.wording import MetricWords, once_or_by_model, some
from polars_eval.results.estimate_table import EstimateTable
from polars_eval.results.notes import Note
from polars_eval.results.periods import holds_times
from polars_eval.results.slice_names import CLASS
from polars_eval.results.text import threshold_text, value_text
from polars_eval.search.findings import Findings
from polars_eval.search.searched import searched_metrics
from polars_eval.search.table_findings import TableSearch
from polars_eval.spec.spec import EvalSpec
from polars_eval.spec.tasks import Metrics
from polars_eval.spec.thresholds import ChosenThresholds

# Unless they are asked for, these metrics appear only in the tables.
_UNCHARTED = ("baseline_accuracy", "balanced_accuracy", "f1", "mcc", "calibration_gap")


class Evaluation(Calls, Assessment):
    """The conclusions from a call to `evaluate` with these `options`.

    Attributes:
        min_rows: The fewest rows whose figures the page may show.
        known: The call's own metrics, and those that are searched for findings.
        members: The keys whose groups overlap.
        single_keys: The keys of combined slicings, such as sex and age, that are also searched on their own.
            Otherwise a weakness that affects all women would be divided among their age groups.
        pooled_times: The keys of a summary that hold periods which the page adds up.
        n_folds: The number of folds in all repeats together.
        has_details: Whether there are rows, and enough for every model that charts reveal no single one.
    """

    def __init__(
        self, frame: Any, options: dict[str, Any], limits: Limits, favorable: Favorable | None, min_rows: int
    ) -> None:
        limited = [name for name in limits.metrics if name not in AUDIT_METRICS]
        super().__init__(frame, options, {name: limits.direction(name) for name in limited})
        self.limits = limits
        self.favorable = favorable
        self.min_rows = min_rows
        self.confidence = options["confidence"]
        self.per_class = options["per_class"]
        self.estimates = limits.check(self.own_estimates(), limited)
        self._words: dict[str, MetricWords] = {}
        self.models = [model.name for model in self.spec.models if self.spec.several]
        self._describe()
        self._sort_keys()
        self._find_pooled_keys()
        self._choose_headline()
        self._conclude()

    def _describe(self) -> None:
        """Set the words that depend on the task, the weights and the threshold."""
        spec = self.spec
        self.thresholds_text = ""
        self.unit = "observation" if spec.frequency else "row"
        self.is_multilabel = spec.task == "multilabel"
        self.weight_note = "Counts are sums of weights, not rows" if spec.weight else ""
        if self.model.threshold is not None:
            texts = {
                name: "varies" if cut is None else threshold_text(cut)
                for name, cut in self.thresholds.items()
            }
            self.thresholds_text = once_or_by_model(texts, ", ")
            slider = ", not the slider's" if spec.task == "binary" else ""
            self.threshold_remark = (
                f"All of this is at the report's own threshold ({self.thresholds_text}){slider}."
            )

    def _sort_keys(self) -> None:
        """Tell the keys that are searched for worse slices from times and overlapping groups."""
        keys = self.keys.keys
        self.times = [
            name for name in keys if self.keys.windows_among([name]) or holds_times(self.estimates[name])
        ]
        self.members = [name for name in keys if self.keys.members_among([name])]
        self._unsearched = {*self.times, *self.members}
        self.single_keys = [
            name for name in keys if name not in self._unsearched and (name,) not in self.sets
        ]

    def _find_pooled_keys(self) -> None:
        """Note the periods of a summary that are added up, and all its keys if the call slices by none."""
        read = {name for key in self.spec.slicings.keys.values() for name in key.expr.meta.root_names()}
        pooled = [key for key in self.source.stored_keys() if len(key) > 1 and key.name not in read]
        self.pooled_times = [] if self.times else [key.name for key in pooled if holds_times(key)]
        others = [] if read else [key.name for key in pooled if key.name not in self.pooled_times]
        self.pooled_over = some([*map(value_text, self.pooled_times + others)], 4)

    def _choose_headline(self) -> None:
        """The top of the page has the call's metrics, or with `per_class` the default ones of all classes."""
        if self.per_class:
            headline = self.compute(evaluate, per_class=False, metrics=None)
            self.headline_requests: Sequence[MetricRequest | pl.Expr] = [
                *map(metric, headline["metric"].unique(maintain_order=True))
            ]
        else:
            headline = split(self.estimates, self.sets)[0].estimates
            self.headline_requests = list(self.requests.values())
        self.headline = self.shown(headline)
        self.n_rows = int(max(headline["n"], default=0))
        self.has_details = self.n_rows > 0 and not self.has_small(headline)

    def _conclude(self) -> None:
        """Search for findings, and divide all that may be shown into slicings."""
        shown = self.shown(pl.concat([self.estimates, self._extra()], how="diagonal_relaxed"))
        shown = self.with_directions(shown)
        self.judged = shown.head(self.estimates.height)
        self.overall = shown.filter(slicing=OVERALL)
        self.known = self.requests | self._searched_requests
        self.n_folds, k = self.read_source(self._fold_counts) if self.spec.folds else (0, 0.0)
        self.findings = self._search(shown, k) if self.confidence else None
        if self.per_class and self.model.predicts:
            shown = self._with_class_sizes(shown)
        slicings = split(shown.filter(pl.col("metric").is_in(list(self.known))), self.sets)
        self.slicings = [each for each in slicings if each.keys or self.per_class]
        usual = [name for name in self.searched or self.requests if name not in _UNCHARTED]
        self.usual_metrics = list(self.requests) if self.were_asked else usual

    def words(self, metric: str) -> MetricWords:
        if metric not in self._words:
            self._words[metric] = self.words_of(metric, self.known.get(metric))
        return self._words[metric]

    def words_of(self, name: str, request: MetricRequest | pl.Expr | None = None) -> MetricWords:
        """The wording for a request, or else for the built-in metric of this name."""
        # The columns of a long table have their model's name added.
        columns = {each.value.name.removesuffix(f" ({each.name})") for each in self.spec.models if each.value}
        column = f"of {value_text(columns.pop())}" if len(columns) == 1 else "value"
        words = MetricWords.of(name, metric(name) if request is None else request, column)
        if self.spec.weight and not self.spec.frequency:
            return replace(
                words, title=words.title + (" (weight)" if words.is_count else ""), is_weighted=True
            )
        return replace(words, denominator=words.denominator.replace("row", self.unit))

    def has_small(self, table: pl.DataFrame) -> bool:
        return table.filter(is_small(self.min_rows)).height > 0

    def shown(self, estimates: pl.DataFrame) -> pl.DataFrame:
        """Estimates as the page may show them."""
        if self.has_small(self.estimates):
            # The largest error is a single row's, and may be that of a hidden slice.
            extremes = [
                name
                for name, each in self.requests.items()
                if isinstance(each, MetricRequest) and each.record.name == "max_error"
            ]
            is_extreme = pl.col("metric").str.strip_suffix("_difference").is_in(extremes)
            estimates = without_figures(estimates, is_extreme, Note.HIDDEN_TOO)
        counts = ["support"] if self.per_class and CLASS in estimates else []
        return without_figures(estimates, is_small(self.min_rows, *counts))

    def by(self, sets: Iterable[Texts]) -> By:
        """Some slicings by the user's keys, as the argument of another call."""
        return grouping_sets(*([*map(self.keys.entry, names)] for names in sets))

    def pooled(self, metrics: Texts, **changes: Any) -> pl.DataFrame:
        """Plain metrics of two classes, with the rows of all folds together."""
        return self.compute(
            evaluate,
            metrics=metrics,
            folds=None,
            per_class=False,
            average=None,
            zero_division=None,
            exact=None,
            **changes,
        )

    @cached_property
    def outcomes(self) -> pl.DataFrame:
        """Each model's four counts over the whole data, for two classes."""
        return self.pooled(CELLS, cluster=None, confidence=None)

    @cached_property
    def thresholds(self) -> dict[str, float | None]:
        """The threshold of each model of `by_model`, if it is one finite number for all rows."""
        thresholds = {}
        for model in self.spec.models:
            threshold = model.threshold
            if isinstance(threshold, ChosenThresholds):
                distinct = threshold.read(pl.Float64())["threshold"].unique()
                threshold = distinct.item() if len(distinct) == 1 else None
            elif isinstance(threshold, Column) and self.is_summary:
                # A summary keeps its threshold as text.
                threshold = pl.Series([threshold.name]).cast(pl.Float64, strict=False).item()
            name = value_text(model.name) if self.models else ""
            thresholds[name] = (
                threshold if isinstance(threshold, float) and math.isfinite(threshold) else None
            )
        return thresholds

    @cached_property
    def history(self) -> History | None:
        """The estimates of the first time's single periods, overall and by slice, that have intervals."""
        if not (self.times and self.confidence):
            return None
        time, *others = self.times
        sets = dict.fromkeys(
            [(time,), *(keys for keys in self.sets if time in keys and {*others}.isdisjoint(keys))]
        )
        if (time,) in self.sets and not self.keys.windows_among([time]):
            table = self.estimates.filter(pl.col(SLICING).is_in([*map(slicing_label, sets)]))
        else:
            period = self.keys.keys[time].expr
            by = ([period if name == time else self.keys.entry(name) for name in keys] for keys in sets)
            table = self.compute(evaluate, by=grouping_sets(*by))
        table = self.shown(table).filter(pl.col("low").is_finite().any().over("metric"))
        return History(table, time) if table[time].count() else None

    def _extra(self) -> pl.DataFrame:
        """Choose the `searched` metrics, and give the estimates that the page needs beyond the call's."""
        score = self.model.score
        if self.spec.truth and score and not score.dtype.is_integer() and self.spec.has_one_class:
            # Only the data shows whether the scores are probabilities, so the calibration metrics are tried
            # first. A summary or another engine may also lack the statistics that they need.
            with suppress(self.lacking):
                return self._searched_and_baselines(has_probabilities=True)
        return self._searched_and_baselines(has_probabilities=False)

    def _searched_and_baselines(self, *, has_probabilities: bool) -> pl.DataFrame:
        spec = self.spec
        baselines = []
        self.searched = searched_metrics(
            spec,
            self.requests,
            were_asked=self.were_asked,
            favorable=self.favorable,
            has_probabilities=has_probabilities,
        )
        self._searched_requests: Metrics = {name: each.request for name, each in self.searched.items()}
        if (
            spec.has_one_class
            and self.model.predicts
            and "accuracy" in self.headline["metric"]
            and spec.truth
        ):
            baselines += ["accuracy", "baseline_accuracy"]
        if spec.task == "binary" and has_probabilities:
            baselines.append("prevalence")
        wanted = {name: metric(name) for name in baselines} | self._searched_requests
        missing: Metrics = {name: request for name, request in wanted.items() if name not in self.requests}
        return self.estimate(missing, self.sets, self.confidence) if missing else self.estimates.clear()

    def _with_class_sizes(self, estimates: pl.DataFrame) -> pl.DataFrame:
        """The estimates of each class with the number of its rows, whereas `n` counts all classes."""
        sizes = self.estimate({"recall": metric("recall")}, self.sets, None, per_class=True)
        keys = [*map(column_named, EstimateTable(sizes).keys)]
        sizes = sizes.select(*keys, pl.col("support").alias(CLASS_SIZE))
        return estimates.join(sizes, on=keys, how="left", nulls_equal=True, maintain_order="left")

    def _fold_counts(self, source: Source, spec: EvalSpec) -> tuple[int, float]:
        """The number of folds in all repeats together, and in one."""
        by_fold = replace(spec, folds=(), slicings=replace(spec.slicings, sets=(spec.folds,)))
        plan = estimates_plan(source, by_fold, self.requests, None, 0, per_class=self.per_class)
        return count_folds(plan, source, spec)

    def _search(self, shown: pl.DataFrame, k: float) -> Findings:
        """Search the slicings without a time, which is searched for changes, and without overlaps."""
        singles = [(name,) for name in self.single_keys]
        if singles and self.searched:
            table = self.estimate(
                self._searched_requests,
                singles,
                self.confidence,
                per_class=self.per_class,
                exact=self.options["exact"],
            )
            shown = pl.concat([shown, self.shown(table)], how="diagonal_relaxed")

        def search(source: Source, spec: EvalSpec) -> Findings:
            return TableSearch(
                source=source,
                spec=spec,
                searched=self.searched,
                estimates=shown,
                slicings=[*filter(self._unsearched.isdisjoint, self.sets), *singles],
                keys=list(self.keys.keys),
                several=spec.several,
                n_folds=self.n_folds,
                k=k,
                min_rows=self.min_rows,
                **{name: self.options[name] for name in ("confidence", "seed", "per_class", "exact")},
            ).run()

        return self.read_source(search)
