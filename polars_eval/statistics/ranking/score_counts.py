"""The weight of the positives and of the negatives at each score, or in each bin of scores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, cast

import polars as pl

from polars_eval.core import guards
from polars_eval.core.arithmetic import as_float, where
from polars_eval.core.guards import Check
from polars_eval.inference.estimate import Estimate
from polars_eval.inputs.class_scores import class_scores
from polars_eval.metrics.curve import RankingMetric
from polars_eval.metrics.requests import MetricRequest
from polars_eval.spec.spec import EvalSpec
from polars_eval.statistics.ranking.class_ranking import estimate_class_ranking
from polars_eval.statistics.ranking.curves import Points, binned_points, exact_points
from polars_eval.statistics.ranking.from_curves import (
    BLOCK,
    estimate_from_blocks,
    estimate_from_points,
    rescaled,
)
from polars_eval.statistics.ranking.from_ranks import estimate_from_ranks
from polars_eval.statistics.ranking.score_bins import RESOLUTION, score_bin
from polars_eval.statistics.ranking.unseen_rows import with_unseen_rows
from polars_eval.statistics.sample import Sample
from polars_eval.statistics.statistic import Merge, ModelRows, Parts, RowWeights, Statistic, Value


@dataclass(frozen=True, kw_only=True)
class ScoreCounts(Statistic):
    """The statistic of ranking metrics. Without `binning` it is exact, and holds each row's score.

    Attributes:
        binning: Gives each score's bin, as a number that never decreases as the score rises.
        has_many_bins: Whether a slice may have thousands of bins, which Polars must count in batches.
        counts_pairs: Whether only the exact share of concordant pairs is needed, which a source that cannot
            hold the rows gives from blocks of scores.
    """

    binning: Callable[[pl.Expr], pl.Expr] | None = None
    has_many_bins: bool = False
    counts_pairs: bool = False
    keys: ClassVar[tuple[str, ...]] = ("bin",)
    merge: ClassVar[Mapping[str, Merge]] = {"low": "min", "high": "max"}

    @property
    def needs_rows(self) -> bool:
        return self.binning is None

    def needs_classes(self, request: MetricRequest, spec: EvalSpec) -> bool:
        return True

    def values(self, rows: ModelRows) -> tuple[Parts, list[Check]]:
        column, options = rows.model.score, rows.spec.options
        assert column is not None
        if rows.model.has_class_scores:
            return {
                "score": class_scores(column, options.labels, from_logits=options.from_logits)
                .softmax()
                .values
            }, []
        score = as_float(rows.finite_or_null(column).expr, column.dtype)
        if self.binning is None:
            return {"score": score}, []
        # The test for NaN stays outside. Spark copies it into each mention of the score, and Java does not
        # compile a method that grows so large.
        usable = rows.given & ~score.is_null()
        return {"score": score, "bin": where(usable, self.binning(as_float(column.expr, column.dtype)))}, []

    def terms(self, value: Value, weights: RowWeights) -> Parts:
        return dict.fromkeys(self.merge, weights.where_counted(value("score")))

    @property
    def points_of(self) -> Callable[[Sample], Points]:
        return exact_points if self.binning is None else binned_points

    def points(self, sample: Sample) -> Points:
        if self is DISTINCT_SCORES:
            # Each bin is one score, and sorting those is far faster than merging bins.
            return exact_points(replace(sample, table=sample.table.with_columns(score="bin")))
        return self.points_of(sample)

    def estimate(self, request: MetricRequest, sample: Sample) -> Estimate:
        metric = cast(RankingMetric, request.record)
        if metric.reads_background:
            raise ValueError(
                f"the metric `{request.name}` also reads the rows outside a slice, which only `evaluate` and "
                "`fairness` do; use one of those, or 'roc_auc'"
            )
        if metric.rescales is not None:
            return rescaled(self.estimate(replace(request, record=metric.rescales), sample), metric.range)
        if sample.table.schema["true"] != pl.Boolean:
            return estimate_class_ranking(
                metric, request.class_averaging, sample, with_variance=self.with_variance
            )
        if BLOCK in sample.table.columns:
            return estimate_from_blocks(metric, sample)
        if metric.counts_pairs and self.binning is None and sample.has_unit_weights:
            return estimate_from_ranks(metric, sample)
        points = sample.shared(self.points_of)
        if self.binning is None and not metric.reads_every_point:
            points = points.corners
        estimate = estimate_from_points(metric, sample, points, with_variance=self.with_variance)
        if self.with_variance and sample.spec.has_sampling_weights:
            return with_unseen_rows(estimate, metric, sample, points)
        return estimate


@dataclass(frozen=True, kw_only=True)
class ProbabilityCounts(ScoreCounts):
    """`ScoreCounts` for scores that must be probabilities."""

    def checks(self, rows: ModelRows) -> list[Check]:
        assert rows.model.score is not None
        return [] if rows.spec.options.from_logits else guards.probability(rows.model.score)


BINNED_SCORES = ScoreCounts(binning=partial(score_bin, resolution=RESOLUTION), has_many_bins=True)
DISTINCT_SCORES = ScoreCounts(binning=lambda score: score)
