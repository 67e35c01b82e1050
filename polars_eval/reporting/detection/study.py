"""The inputs of a detection report, the tables that are computed from them, and their assessment."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from polars_eval import detection
from polars_eval.core.caching import cached_property
from polars_eval.core.columns import column_named
from polars_eval.core.slices import MODEL, OVERALL, SLICING, grouping_sets
from polars_eval.detection.protocols import resolve_protocol
from polars_eval.detection.rests import AP, DetectorSearch
from polars_eval.inference.tests import holm
from polars_eval.reporting.assessment import Assessment, Slicing, split
from polars_eval.reporting.content import Row, Texts
from polars_eval.reporting.limits import Limits
from polars_eval.reporting.rows import accepted
from polars_eval.reporting.small_slices import MIN_ROWS, is_small, without_figures
from polars_eval.reporting.wording import MetricWords
from polars_eval.results.estimate_table import EstimateTable
from polars_eval.results.pair_keys import BASELINE_MODEL, PAIR_KEYS
from polars_eval.results.slice_names import CLASS
from polars_eval.results.text import value_text

_SIZES = {"s": "small", "m": "medium", "l": "large"}


@dataclass(eq=False)
class Study:
    """The data and options of a detection report. Tables that several sections use are computed once.

    Attributes:
        models: Each model's detections, by model name.
        slicings: The columns of each slicing of the images.
        options: The keyword arguments of `detection.evaluate`, which must include `confidence`.
        photos: The path of each image's photo, by image id.
        min_rows: The fewest images or objects in a slice or class whose figures the page shows.
        compared_models: The models' names if there are several, in which case tables have a `model` column.
        reviewed: The last model, which is the one under review. `whose` names it, if there are several.
        tight_iou: The middle one of the `ious`. A match with less overlap is counted as loose.
    """

    truths: pl.DataFrame
    models: Mapping[str, pl.DataFrame]
    slicings: Sequence[Texts]
    options: Row
    photos: Mapping[Any, Path]
    min_rows: int = MIN_ROWS

    def __post_init__(self) -> None:
        given = self.options.get
        names = list(self.models)
        protocol = resolve_protocol(
            given("protocol", "coco"), given("iou_thresholds"), given("max_detections")
        )
        self.ious = protocol.iou_thresholds
        self.max_detections = max(protocol.max_detections, default=None)
        self.tight_iou = self.ious[len(self.ious) // 2]
        self.sets = [(), *self.slicings]
        self.compared_models = names if len(names) > 1 else []
        self.reviewed = names[-1]
        self.whose = f" of {value_text(self.reviewed)}" if self.compared_models else ""
        self._detections = self.models if self.compared_models else self.models[self.reviewed]

    def scores(
        self, function: Callable[..., pl.DataFrame] = detection.evaluate, **changes: Any
    ) -> pl.DataFrame:
        """Call a function that gives AP and AR, by default for every slicing."""
        by = grouping_sets(*([*map(column_named, keys)] for keys in self.sets))
        return function(
            self.truths, self._detections, **{**self.options, "by_object": None, "by": by, **changes}
        )

    def at_one_iou(
        self, function: Callable[..., pl.DataFrame], detections: Any, **changes: Any
    ) -> pl.DataFrame:
        """Call a function that takes one IoU threshold, such as `detection.errors`, with the lowest."""
        options = accepted(function, self.options) | {"max_detections": self.max_detections}
        return function(self.truths, detections, iou_threshold=self.ious[0], **options, **changes)

    def shown(self, table: pl.DataFrame) -> pl.DataFrame:
        """A result without the figures of small slices and classes. Those of the whole data stay."""
        estimates = EstimateTable(table)
        keys = (key for key in estimates.keys if key not in (SLICING, *PAIR_KEYS))
        is_part = pl.any_horizontal(
            False, *(estimates.uses(key) | column_named(key).is_not_null() for key in keys)
        )
        return without_figures(table, is_part & is_small(self.min_rows, "support"))

    @cached_property
    def estimates(self) -> pl.DataFrame:
        return self.scores()

    @cached_property
    def overall(self) -> pl.DataFrame:
        return split(self.estimates, self.sets)[0].estimates

    @cached_property
    def classes(self) -> pl.DataFrame:
        """The headline metrics of each class that has objects."""
        table = self.scores(by=None, per_class=True)
        return table.filter(pl.col("metric").is_in(self.headline), pl.max("support").over(CLASS) > 0)

    @property
    def headline(self) -> list[str]:
        """The main metrics: AP, AP50, AP75, and AR at the highest detection limit."""
        names = self.overall["metric"]
        recalls = names.filter(names.str.contains(r"^AR\d+$"))
        return [*(name for name in ("AP", "AP50", "AP75") if name in names), *recalls[-1:]]

    @cached_property
    def errors(self) -> pl.DataFrame:
        """TIDE's errors at the lowest IoU threshold, and "loose" for what the higher thresholds cost."""
        errors = self.at_one_iou(detection.errors, self._detections)
        if len(self.ious) == 1:
            return errors
        lenient = self.scores(by=None, confidence=None, cluster=None, iou_thresholds=self.ious[:1])
        matches = (self.at_one_iou(detection.match, found) for found in self.models.values())
        loose = lenient.filter(metric="AP").select(
            pl.selectors.by_name(MODEL, require_all=False),
            error=pl.lit("loose"),
            count=pl.Series(
                [each.filter(pl.col("iou") < self.tight_iou, outcome="tp").height for each in matches]
            ),
            ap_gain=pl.col("value") - self.overall.filter(metric="AP")["value"],
        )
        return pl.concat([errors, loose])

    def differences(self) -> list[Slicing]:
        """The differences between models in the headline metrics, with Holm's correction over those."""
        if not self.compared_models:
            return []
        is_headline = pl.col("metric").str.strip_suffix("_difference").is_in(self.headline)
        table = self.scores(detection.compare).filter(is_headline)
        return split(self.shown(table.with_columns(p_adjusted=holm(pl.col("p_value")))), self.sets)


class DetectorAssessment(Assessment):
    """The conclusions from a `Study`. `judged` is the command's result."""

    unit = "image"
    support_unit = "objects"
    usual_metrics = ("AP",)

    def __init__(self, study: Study, judged: pl.DataFrame, limits: Limits) -> None:
        shown = study.shown(study.estimates.filter(pl.col("metric").is_in(study.headline)))
        (_, self.headline), *self.slicings = split(shown, study.sets)
        self.judged = study.shown(judged).drop(BASELINE_MODEL, strict=False)
        self.overall = shown.filter(slicing=OVERALL)
        self.models = study.compared_models
        self.limits = limits
        self.searched = {"AP": AP}
        self.confidence = study.options["confidence"]
        self.findings = DetectorSearch(
            truths=study.truths,
            models=study.models if self.models else {None: study.models[study.reviewed]},
            options={**study.options, "by_object": None},
            searched=self.searched,
            estimates=shown.with_columns(
                confidence=self.confidence,
                interval_method=pl.lit(""),
                std_error=None,
                metric_direction=pl.lit(AP.direction),
                metric_min=0.0,
                metric_max=1.0,
            ),
            slicings=study.slicings,
            keys=list(dict.fromkeys(chain(*study.slicings))),
            several=bool(self.models),
            per_class=False,
            confidence=study.options["confidence"],
            min_rows=study.min_rows,
            n_other_tests=study.classes.filter(metric="AP").height,
        ).run()

    def words(self, metric: str) -> MetricWords:
        """AP and AR keep their usual abbreviations."""
        name = (
            f"{metric[:2]} of {_SIZES[metric[2:]]} objects"
            if metric[2:] in _SIZES
            else metric.replace("_", " ")
        )
        return MetricWords(name, name)
