"""`Plan`: the statistics of a call, how its source will compute them, and why it cannot."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import groupby
from typing import TypeAlias, cast, get_args

import numpy as np
import polars as pl

from polars_eval.core.caching import cached_property
from polars_eval.core.errors import DataError, listed
from polars_eval.core.problems import Problem, arg
from polars_eval.core.slices import MODEL, key_column, slicing_label
from polars_eval.engine.refusals import FEATURES, Capabilities, Feature, Need
from polars_eval.inference.estimate import Estimate
from polars_eval.inference.tolerances import QUOTIENT_ROUNDING
from polars_eval.metrics.curve import RankingMetric
from polars_eval.metrics.expressions.of_counts import require_order
from polars_eval.metrics.requests import MetricRequest
from polars_eval.spec.spec import EvalSpec, Inputs, classes_of, inputs_read, rests_on_classes
from polars_eval.spec.tasks import Metrics
from polars_eval.spec.thresholds import ChosenThresholds
from polars_eval.statistics import STATISTICS
from polars_eval.statistics.counts.confusion_counts import ConfusionCounts
from polars_eval.statistics.counts.multilabel import LabelSetCounts
from polars_eval.statistics.counts.two_classes import support_cells
from polars_eval.statistics.ranking.class_curves import ClassCurveSums
from polars_eval.statistics.ranking.curve_sums import CurveSums, Ranks
from polars_eval.statistics.ranking.score_counts import BINNED_SCORES, DISTINCT_SCORES, ScoreCounts
from polars_eval.statistics.rows.bootstrap import ResampledRows
from polars_eval.statistics.sample import PAIR, Sample
from polars_eval.statistics.statistic import CellLayout, Merge, Statistic

TOO_MANY_CELLS_FIX = "a key may be an id, so slice by fewer or coarser keys"
# Up to about this many rows, the streaming engine, or one more group-by, takes longer to start than it saves.
SMALL_TABLE_ROWS = 20_000
# With more rows than this, exact ROC AUC reads them in several passes.
ROWS_THAT_FIT = 16_000_000
# For exact pairs, a SQL engine sorts a copy of each row for each slicing and pair. By default it does so for
# this many copies, which takes seconds, and for a table with too few rows for score bins to save much.
MOST_SORTED_COPIES, TOO_FEW_TO_BIN = 4_000_000, 100_000

# A SQL engine returns a bit for each class of an operating point, in a Float64.
_MOST_BITS = 50

# The names of the keys of a slicing or a group-by.
Keys: TypeAlias = tuple[str, ...]


class Strategy(Enum):
    """How rows become cells."""

    GROUP_BY = "a streaming group-by for each grouping"
    BATCHES = "the rows are added up batch by batch, since score bins or several groupings do not stream"
    ROWS = "each row is a cell"
    ROWS_IN_TURN = "the rows are held and sorted once, and the slicings are computed in turn"
    PASSES = "the rows are held if they fit, and else read in a pass for each range of scores"
    QUERY = "one query for all groupings"
    PRODUCTS = "one query for all slicings, with sums that hold for their own slice alone"
    STORED = "the stored cells are added"


@dataclass(frozen=True)
class Pairing:
    """How models are compared whose columns stand side by side in each cell.

    Attributes:
        is_pairwise: Whether each pair uses the rows that both have, and not those that all models have.
        pairs: The indices of the old and the new model of each pair.
    """

    is_pairwise: bool = False
    pairs: Sequence[tuple[int, int]] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Plan:
    """How one call is computed. `make_plan` and `plan_metrics` make one, and `print` shows it.

    Attributes:
        spec: What is evaluated.
        statistics: What the cells hold. The confusion counts come first.
        by_metric: The statistic of each metric, by its name in the result.
        pairing: None if each model has cells of its own.
        matching: For a long table on a SQL engine, how its models are paired.
        strategy: How rows become cells.
        groupings: For each slicing, the keys of the group-by whose cells it reads.
        refusal: Why the source cannot run the plan, or None.
        fix: The advice in the error for too many cells.
        reads_background: Whether a metric also reads the rows outside a slice.
    """

    spec: EvalSpec
    statistics: Sequence[Statistic]
    by_metric: Mapping[str, Statistic] = field(default_factory=dict)
    pairing: Pairing | None
    strategy: Strategy
    groupings: Mapping[Keys, Keys]
    refusal: Problem | None
    fix: str
    reads_background: bool = False
    matching: Pairing | None = None

    def __str__(self) -> str:
        lines = [
            f"strategy: {self.strategy.value}",
            f"groupings: {'; '.join(map(slicing_label, self.distinct_groupings))}",
            f"statistics: {', '.join(each.name or type(each).__name__ for each in self.statistics)}",
        ]
        for rule in get_args(Merge):
            names = (name for name, column in self.layout.items() if column.merge == rule)
            lines.append(f"{rule} columns: {listed(names)}")
        if self.refusal:
            lines.append(f"refused: {self.refusal}")
        return "\n".join(lines)

    @property
    def counts(self) -> ConfusionCounts:
        """The confusion counts, which every call has, and which decide the rows that are kept."""
        assert isinstance(self.statistics[0], ConfusionCounts)
        return self.statistics[0]

    @property
    def is_binned(self) -> bool:
        return any(
            isinstance(each, ScoreCounts | Ranks) and each.binning not in (None, DISTINCT_SCORES.binning)
            for each in self.statistics
        )

    @property
    def curve_sums(self) -> list[CurveSums]:
        """The ranking metrics that a SQL engine finishes."""
        return [each for each in self.statistics if isinstance(each, CurveSums)]

    @property
    def ranks(self) -> list[Ranks]:
        """What the `curve_sums` rank the rows by: the score, or that of each class."""
        return [each for each in self.statistics if isinstance(each, Ranks)]

    @property
    def model_keys(self) -> list[str]:
        """`["model"]` if the cells of several models are stacked, and otherwise an empty list."""
        return [MODEL] if len(self.spec.models) > 1 and not self.pairing else []

    def stacked_by(self, columns: Collection[str]) -> list[str]:
        """The keys of cells with these `columns` within which each row is held once."""
        return [PAIR] if PAIR in columns else self.model_keys

    @cached_property
    def layout(self) -> CellLayout:
        return CellLayout.of(self.statistics, range(len(self.spec.models)) if self.pairing else [None])

    @property
    def distinct_groupings(self) -> list[Keys]:
        return list(dict.fromkeys(self.groupings.values()))

    def for_slicings(self, sets: Sequence[Keys]) -> "Plan":
        """The plan for some of its slicings."""
        spec = replace(self.spec, slicings=replace(self.spec.slicings, sets=tuple(sets)))
        return replace(self, spec=spec, groupings=groupings_of(sets))

    def slice_columns(self, names: Keys) -> list[str]:
        """The columns of the cells that identify a slice by these keys."""
        return [*self.model_keys, *self.spec.slicings.columns_of(names)]

    def checked_columns(self, names: Keys) -> list[str]:
        """The columns of these keys, and of those by which a check names a slice that has no threshold."""
        used = set(names)
        for model in self.spec.models:
            if isinstance(model.threshold, ChosenThresholds):
                used.update(model.threshold.keys)
        return [key_column(index) for index, name in enumerate(self.spec.keys) if name in used]

    @property
    def cells_add_up(self) -> bool:
        """Whether cells can be added into any slice. An engine's curves and clusters hold for their own."""
        return self.strategy is not Strategy.PRODUCTS

    def serves_each_class(self, metrics: Collection[str]) -> bool:
        """Whether the cells give these metrics for each class, so that no class needs a call of its own."""
        has_curves = any(isinstance(self.by_metric[name], CurveSums) for name in metrics)
        return not has_curves and not (self.strategy is Strategy.PRODUCTS and self.spec.cluster is not None)

    def estimate(self, request: MetricRequest, sample: Sample) -> Estimate:
        """Estimate a metric from the sample that `Sample.read_by` gives, treating the rows as independent."""
        estimate = self.by_metric[request.name].estimate(request, sample)
        return estimate if request.record.is_built_in else _within_bounds(request, estimate)

    @cached_property
    def bootstraps(self) -> list[ResampledRows]:
        """The statistics whose intervals resample the rows."""
        return [each for each in self.statistics if isinstance(each, ResampledRows) and each.with_variance]

    def require_few_draws(self, rows: int) -> None:
        """Raise if a bootstrap would be too large. A row counts once for each estimate that reads it."""
        for statistic in self.bootstraps:
            statistic.require_few_draws(rows)


def _within_bounds(request: MetricRequest, estimate: Estimate) -> Estimate:
    """Clip a user's metric to its declared bounds. Raises if it exceeds them by more than rounding."""
    low, high = request.record.range
    clipped = np.clip(estimate.value, low, high)
    scale = max((abs(end) for end in (low, high) if np.isfinite(end)), default=0.0)
    rounding = QUOTIENT_ROUNDING * np.fmax(scale, estimate.std_error)
    beyond = estimate.value[np.abs(estimate.value - clipped) > rounding]
    if len(beyond):
        raise DataError(
            f"the metric `{request.name}` has the bounds {low:g} and {high:g}, but is {beyond[0]:.15g} in a "
            "slice; widen its `bounds`, or correct its function"
        )
    return replace(estimate, value=clipped)


def is_small(source: Capabilities) -> bool:
    return source.height is not None and source.height <= SMALL_TABLE_ROWS


def without_exact_auc(statistics: Sequence[Statistic]) -> list[Statistic]:
    """The statistics except that of exact ROC AUC, which can come from blocks of scores."""
    return [each for each in statistics if not (isinstance(each, ScoreCounts) and each.counts_pairs)]


def needs_products(spec: EvalSpec, statistics: Sequence[Statistic]) -> bool:
    """Whether an engine must sum products for the variances. Paired counts need none."""
    if spec.folds or not all(each.with_variance for each in statistics):
        return False
    return spec.cluster is not None or any(each.is_paired and each.linear_in for each in statistics)


def _strategy(
    source: Capabilities, spec: EvalSpec, statistics: Sequence[Statistic], pairing: Pairing | None
) -> Strategy:
    if not source.has(Need.ORDER):
        return Strategy.STORED
    if not source.has(Need.ROWS):
        has_curves = any(isinstance(each, Ranks) for each in statistics)
        by_slicing = has_curves or spec.cluster is not None or needs_products(spec, statistics)
        return Strategy.PRODUCTS if by_slicing else Strategy.QUERY
    scores = [each for each in statistics if isinstance(each, ScoreCounts)]
    others = without_exact_auc(statistics)
    # With clusters, label sets or paired losses, there would be almost as many cells as rows.
    holds_rows = (
        any(each.needs_rows for each in others)
        or spec.cluster is not None
        or spec.task == "multilabel"
        or (pairing is not None and len(statistics) > 1)
    )
    if not holds_rows and len(others) == len(statistics):
        # Polars runs one group-by at a time, and meanwhile buffers the scanned rows for the others.
        buffers = source.height is None and len(set(groupings_of(spec.slicings.sets).values())) > 1
        return (
            Strategy.BATCHES if buffers or any(each.has_many_bins for each in scores) else Strategy.GROUP_BY
        )
    if not holds_rows and (source.height is None or source.height > ROWS_THAT_FIT):
        return Strategy.PASSES
    # A lazy plan stays native, unless the slicings can share a sort.
    shares_sort = bool(scores) and spec.task == "binary" and not pairing
    if len(spec.slicings.sets) > 1 and not is_small(source) and (shares_sort or not source.is_lazy):
        return Strategy.ROWS_IN_TURN
    return Strategy.ROWS


def groupings_of(sets: Sequence[Keys]) -> dict[Keys, Keys]:
    """For each slicing, itself, or another that has all its keys and from which it is rolled up."""
    found: dict[Keys, Keys] = {}
    for _, of_one_size in groupby(sorted(sets, key=len, reverse=True), len):
        larger = {frozenset(keys): keys for keys in sorted(found.values(), key=len)}
        for names in of_one_size:
            found[names] = next((keys for known, keys in larger.items() if known.issuperset(names)), names)
    return found


def make_plan(
    source: Capabilities,
    spec: EvalSpec,
    statistics: Sequence[Statistic],
    features: Sequence[Feature] = (),
    *,
    pairing: Pairing | None = None,
    fix: str = TOO_MANY_CELLS_FIX,
) -> Plan:
    """The plan for these statistics. `features` are those of the call that a source may refuse."""
    sets = spec.slicings.sets
    return Plan(
        spec=spec,
        statistics=statistics,
        pairing=pairing,
        strategy=_strategy(source, spec, statistics, pairing),
        groupings=dict.fromkeys(sets, tuple(spec.slicings.keys)) if is_small(source) else groupings_of(sets),
        refusal=source.refusal(*features),
        fix=fix,
    )


def rows_needed_by(metrics: Metrics, spec: EvalSpec) -> dict[str, Feature]:
    """The metrics that no sums can give, each with the feature that says so."""
    found = {}
    for name, request in metrics.items():
        kind = "expression" if isinstance(request, pl.Expr) else request.record.statistic
        if kind == "score_counts" and spec.scores_each_class:
            assert isinstance(request, MetricRequest)
            joins_classes = request.average == "micro" or request.multi_class == "ovo"
            joins_classes |= len(spec.options.labels or ()) > _MOST_BITS
            kind = (
                "joint_threshold" if joins_classes and request.record.estimates_threshold else "class_ranking"
            )
        if kind in FEATURES:
            found[name] = FEATURES[kind].of(name)
    return found


def _in_blocks(spec: EvalSpec, request: MetricRequest) -> bool:
    """Whether a metric is exact from blocks of scores. These lose strata and rolling windows."""
    counts_pairs = request.record.is_ranking and cast(RankingMetric, request.record).counts_pairs
    return counts_pairs and not spec.strata and spec.task == "binary" and not spec.slicings.overlaps


def _score_counts(
    source: Capabilities, spec: EvalSpec, rankings: Sequence[MetricRequest], exact: bool | None
) -> ScoreCounts:
    """The statistic of the ranking metrics. By default it is exact where the rows are."""
    if spec.task == "binary" and not (source.has(Need.ROWS) if exact is None else exact):
        return BINNED_SCORES
    if source.most is Need.ORDER:
        return DISTINCT_SCORES
    return ScoreCounts(counts_pairs=all(_in_blocks(spec, request) for request in rankings))


def _ranks(spec: EvalSpec, exact: bool | None, pairing: Pairing | None) -> list[Ranks]:
    """What a SQL engine ranks by. For a single score and independent rows, it starts with bins."""
    if spec.scores_each_class:
        return [Ranks(position=position) for position in range(len(spec.options.labels or ()))]
    if exact or spec.cluster is not None:
        return [Ranks()]
    ranks = Ranks(binning=BINNED_SCORES.binning, may_refine=exact is None, is_paired=pairing is not None)
    if pairing and exact is None:
        copies = len(spec.slicings.sets) * max(len(pairing.pairs), 1)
        ranks = replace(ranks, exact_up_to=max(MOST_SORTED_COPIES // copies, TOO_FEW_TO_BIN))
    return [ranks]


def _curve_sums(spec: EvalSpec, request: MetricRequest) -> CurveSums:
    if not spec.scores_each_class:
        return CurveSums.of_request(request)
    return ClassCurveSums.of_request(request, averaging=request.class_averaging)


def plan_metrics(
    source: Capabilities,
    spec: EvalSpec,
    metrics: Metrics,
    features: Sequence[Feature] = (),
    *,
    exact: bool | None,
    with_variance: bool,
    pairing: Pairing | None = None,
    slices_itself: bool = False,
) -> Plan:
    """The plan for the statistics that the metrics read. Intervals need `with_variance`.

    `slices_itself` says that the caller regroups the cells, so that blocks of scores will not do.
    """
    requests = {name: each for name, each in metrics.items() if isinstance(each, MetricRequest)}
    records = {name: request.record for name, request in requests.items()}
    for record in records.values():
        if record.is_ordinal and spec.task == "multiclass" and not spec.scores_each_class:
            truth = spec.require_truth(record.name)
            require_order(record, truth, classes_of(spec).dtype, spec.options.labels)
    kind_of_counts = LabelSetCounts if spec.task == "multilabel" else ConfusionCounts
    counts = kind_of_counts(
        readings=frozenset([inputs_read(request, spec) for request in metrics.values()] or [Inputs.ALL]),
        with_variance=with_variance,
        is_paired=pairing is not None,
        is_pairwise=pairing is not None and pairing.is_pairwise and source.has(Need.ROWS),
        supports=frozenset(support_cells(records.values()) if spec.cluster and spec.task == "binary" else ()),
        keeps_truth=not slices_itself and any(rests_on_classes(each, spec) for each in requests.values()),
    )
    shared: dict[type[Statistic], Statistic] = {ConfusionCounts: counts}
    rankings = [each for each in requests.values() if each.record.is_ranking]
    if rankings and exact is False and spec.cluster is not None and spec.task == "binary":
        cause = f"{arg('cluster')} needs each row's rank, which score bins lose"
        raise ValueError(Problem(cause, f"drop {arg('exact', False)}"))
    of_background = [name for name, record in records.items() if record.reads_background]
    # An engine that makes the curves copies rows into overlapping slices, which loses the background.
    in_engine = source.most is Need.ORDER and not of_background
    if rankings:
        scores = _score_counts(source, spec, rankings, exact)
        shared[ScoreCounts] = replace(scores, counts_pairs=scores.counts_pairs and not slices_itself)
    by_metric = {}
    for name, request in requests.items():
        kind = STATISTICS[request.record.statistic]
        statistic = shared.get(kind) or kind.of(request.record)
        if in_engine and kind is ScoreCounts:
            statistic = _curve_sums(spec, request)
        # The counts of a long table are not side by side, but the other sums serve a paired test.
        is_paired = counts.is_paired or (bool(spec.model_names) and statistic is not counts)
        by_metric[name] = replace(statistic, with_variance=with_variance, is_paired=is_paired)
    features = [*features, *([FEATURES["exact"]] if exact else []), *rows_needed_by(metrics, spec).values()]
    if spec.cluster is not None or spec.scores_each_class:
        added = (name for name, each in by_metric.items() if isinstance(each, ScoreCounts))
        features += map(FEATURES["added_curves"].of, of_background or added)
    has_curves = any(isinstance(each, CurveSums) for each in by_metric.values())
    ranks = _ranks(spec, exact, pairing) if has_curves else []
    statistics = list(dict.fromkeys([counts, *ranks, *by_metric.values()]))
    return replace(
        make_plan(source, spec, statistics, features, pairing=pairing),
        by_metric=by_metric,
        reads_background=bool(of_background),
    )


def curve_counts(source: Capabilities, exact: bool | None) -> ScoreCounts:
    """The statistic of a table of curves: score bins, or every distinct score if the source has them."""
    if exact is False or not source.has(Need.ORDER):
        return BINNED_SCORES
    # Polars sorts the rows, and another engine groups them by score.
    return ScoreCounts() if source.has(Need.ROWS) else DISTINCT_SCORES
