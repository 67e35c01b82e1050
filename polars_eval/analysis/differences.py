"""The plan behind `compare` and `leaderboard`: differences between models, with their tests."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import TypeAlias, cast

import numpy as np
import polars as pl

from polars_eval.analysis.folds import over_folds
from polars_eval.analysis.long_cells import LongCells
from polars_eval.analysis.long_models import LongModels
from polars_eval.analysis.merged_counts import counts_of_rows, has_only_counts
from polars_eval.analysis.pairing import Paired, PairGroup, StackedPairs, WideCounts, WideModels
from polars_eval.analysis.shared_clusters import shares_clusters, with_shared_clusters
from polars_eval.analysis.shared_truth import TruthHashes
from polars_eval.core import limits
from polars_eval.core.arithmetic import ratio
from polars_eval.core.arrays import Flags, Floats, Indices, Numbers, quotient
from polars_eval.core.errors import DataError, listed
from polars_eval.core.groups import GroupResults
from polars_eval.core.plans import collect, in_parallel, require_whole
from polars_eval.core.problems import Problem, arg, python_only
from polars_eval.engine.plan import Pairing, Plan, plan_metrics
from polars_eval.engine.refusals import FEATURES, Need
from polars_eval.engine.sliced_cells import Slices
from polars_eval.engine.source import Source
from polars_eval.inference.estimate import Estimate
from polars_eval.inference.paired import PairedEstimates, TestedDifference, difference_of
from polars_eval.metrics.confusion import ConfusionMetric
from polars_eval.metrics.records import DIRECTION
from polars_eval.metrics.requests import MetricRequest
from polars_eval.results.columns import (
    ABOUT_EXAMPLES,
    DETAILS,
    ERROR_BOUND,
    LEADING,
    Columns,
    Notes,
    interval_columns,
    stack_metrics,
    value_columns,
)
from polars_eval.results.notes import Note
from polars_eval.results.pair_keys import UNPAIRED_ROUTE
from polars_eval.results.uneven_loss import with_losses
from polars_eval.spec.spec import EvalSpec
from polars_eval.spec.tasks import Metrics, require_testable
from polars_eval.statistics.counts.confusion_counts import NAME
from polars_eval.statistics.counts.disagreements import unseen_variance
from polars_eval.statistics.sample import PAIR, Sample

# The columns that name a row's two models. The leading space keeps them from clashing with a key.
OLD, NEW = " old", " new"
_TESTED = dict.fromkeys(("baseline", "candidate", "p_value", "p_adjusted"), pl.Float64())
COLUMNS = LEADING | _TESTED | DETAILS | {DIRECTION: pl.String()}
_BINNED_COLUMNS = LEADING | _TESTED | DETAILS | {ERROR_BOUND: pl.Float64(), DIRECTION: pl.String()}
RESERVED = [*_BINNED_COLUMNS, *ABOUT_EXAMPLES]
_NAMES = dict.fromkeys((OLD, NEW), pl.String())
_MODELS = " models"

# Takes the models' names, and gives the indices (old, new) of each pair to compare. A model that is paired
# with itself gets its own value instead of a difference.
ChoosePairs: TypeAlias = Callable[[Sequence[str]], list[tuple[int, int]]]


def all_pairs(names: Sequence[str]) -> list[tuple[int, int]]:
    return list(combinations(range(len(names)), 2))


def require_models(function: str, source: Source, spec: EvalSpec) -> None:
    """Raise unless the arguments name at least two models whose rows can be paired."""
    source.require(FEATURES["pairs"].of(function))
    if spec.model_key is None and len(spec.models) < 2:
        given = listed(model.name for model in spec.models if model.columns)
        in_columns = python_only(
            "pass `y_score=[old, new]`, `y_pred=[old, new]` or `value=[old, new]`",
            elsewhere=f"pass {arg('y_score')} twice, {arg('y_pred')} twice or {arg('value')} twice",
        )
        in_rows = f"{arg('model')} and {arg('on')} for a long table"
        columns = python_only(f", from the columns {listed(source.schema, most=20)}")
        raise ValueError(
            Problem(f"{function} needs two models, but got {given}", in_columns, in_rows + columns)
        )
    _require_few_models(len(spec.models))


def _require_few_models(count: int) -> None:
    limits.MODELS.refuse_past(count, f"there are {count:,} models", "compare fewer at a time")


def _model_names(spec: EvalSpec, slices: pl.DataFrame) -> pl.Series:
    """The models in order. Those of a long table are read from its rows, unless an engine has listed them."""
    if _MODELS not in slices.columns:
        return pl.Series(spec.model_names or [model.name for model in spec.models])
    names: pl.Series = slices[_MODELS][0]
    if len(names) < 2:
        raise DataError(
            f"{spec.model_key} names fewer than two models ({listed(names)}); "
            "pass the rows of all models in one table"
        )
    _require_few_models(len(names))
    return names


def _stacked(columns: Sequence[Columns], name: str, n_slices: int) -> Floats:
    """One column of every model, as an array by model and slice. Notes are given by their codes."""
    parts = (own.get(name, np.nan) for own in columns)
    return np.array([np.broadcast_to(p.codes if isinstance(p, Notes) else p, n_slices) for p in parts])


def _disagreements(request: MetricRequest, paired: Paired, pairs: Indices) -> tuple[Numbers, Flags | bool]:
    """For a weighted binary count metric, the `unseen_variance` of each pair."""
    samples, record = paired.samples, cast(ConfusionMetric, request.record)
    if not (paired.design.is_weighted and record.statistic == "confusion_counts"):
        return 0.0, False
    if samples[0].spec.task == "multilabel" or request.average is not None or len(samples[0].classes) != 2:
        return 0.0, False
    found = (unseen_variance(record, samples[a], samples[b], paired.outcomes(b, a)) for a, b in pairs)
    variances, are_drawn_by_both = zip(*found, strict=True)
    return np.array(variances), np.array(are_drawn_by_both)


def _test(
    request: MetricRequest, paired: Paired, estimates: Sequence[Estimate], pairs: Indices, confidence: float
) -> tuple[TestedDifference, list[tuple[Flags, str]]]:
    """The test of each pair and slice, and where each method was used."""
    two = PairedEstimates(estimates, pairs, paired.design, *_disagreements(request, paired, pairs))
    tested, methods, is_constant = two.test(confidence, of_counts=request.record.reads == "labels")
    if request.record.reads == "rows":
        # If every row has the same difference, the interval is widened to allow for unseen rows that do not.
        # `std_error` reports what was observed, which is 0.
        tested = tested._replace(std_error=tested.std_error * ~is_constant)
    return tested, methods


@dataclass(frozen=True, eq=False, kw_only=True)
class _Comparison:
    """The metrics and options of a comparison of models.

    With `pairwise`, each pair uses all the examples that its two models have. Otherwise every pair uses only
    the examples that all models have.
    """

    requests: Sequence[MetricRequest]
    plan: Plan
    choose: ChoosePairs
    pairwise: bool
    confidence: float | None
    seed: int
    schema: dict[str, pl.DataType]

    def table(self, slices: Slices) -> pl.LazyFrame:
        gathered = slices.with_count(slices.with_classes(slices.gather(), most=3))
        if slices.spec.model_key is not None and not slices.spec.model_names:
            names = pl.col(NAME).explode().drop_nulls().unique().sort().implode()
            gathered = gathered.with_columns(names.alias(_MODELS))
        if self.confidence is not None:
            gathered = with_shared_clusters(slices, gathered)
        if self.plan.bootstraps:
            gathered = slices.within_draws(gathered, self.plan.require_few_draws)
        return slices.map(self._rows, _NAMES | self.schema, gathered, self.seed)

    def _sample_of(self, request: MetricRequest, sample: Sample) -> Sample:
        """The cells that a metric reads. Count metrics do not need the rows that others have kept apart."""
        own, spec = sample.read_by(request), sample.spec
        are_rows = "rows" not in own.table.columns and spec.cluster is None and spec.model_key is None
        if are_rows and spec.task != "multilabel" and self.plan.by_metric[request.name] == self.plan.counts:
            return own.shared(counts_of_rows)
        return own

    def _models(self, sample: Sample, names: pl.Series) -> WideModels:
        if sample.spec.model_names:
            return LongCells(sample, len(names))
        if sample.spec.model_key is not None:
            return LongModels(sample, names)
        if PAIR in sample.table.columns:
            return StackedPairs(sample, len(names))
        kind = WideCounts if has_only_counts(self.plan, sample) else WideModels
        return kind(sample, len(names))

    def _rows(self, sample: Sample, slices: pl.DataFrame) -> GroupResults:
        """The kernel: one row for each slice, pair and metric, in that order."""
        models = _model_names(sample.spec, slices)
        names, tables = models.cast(pl.String), []
        pairs = np.array(self.choose(names.to_list()))
        size = len(pairs) * len(self.requests) * slices["n_slices"][0]
        limits.CELLS.refuse_past(size, f"the pairs of models make {size:,} rows", "slice by fewer keys")
        by_sample = defaultdict[Sample, list[MetricRequest]](list)
        for request in self.requests:
            by_sample[self._sample_of(request, sample)].append(request)
        for own, requests in by_sample.items():
            groups = list(self._models(own, models).groups(pairs, pairwise=self.pairwise))
            tables += in_parallel(partial(self._of_group, requests, sample.n_slices, len(pairs)), groups)
        in_order = pl.col("metric").cast(pl.Enum([request.name for request in self.requests]))
        table = pl.concat(tables).sort("order", in_order)
        of_slice, of_pair = np.divmod(table["order"].to_numpy(), len(pairs))
        old, new = (names.gather(side) for side in pairs[of_pair].T)
        note = pl.coalesce("note", Note.SHARED_CLUSTERS.where(pl.lit(shares_clusters(slices)[of_slice])))
        return table.with_columns(old.alias(OLD), new.alias(NEW), note), len(pairs) * len(self.requests)

    def _of_group(
        self, requests: Sequence[MetricRequest], n_slices: int, n_pairs: int, group: PairGroup
    ) -> pl.DataFrame:
        """The rows of one group of pairs, with their `order` among all slices and pairs."""
        paired = group.match()
        columns = {request.name: self._of_metric(request, paired, group.pairs) for request in requests}
        order = (np.arange(n_slices) * n_pairs + group.rows[:, None]).ravel()
        return stack_metrics(len(order), columns, self.schema).with_columns(order=order.repeat(len(columns)))

    def _of_metric(self, request: MetricRequest, paired: Paired, pairs: Indices) -> Columns:
        """One metric's columns, with an entry for each pair and, within the pair, for each slice."""
        design, confidence, estimates, by_model = paired.design, self.confidence, [], []
        is_self_pair = pairs[:, 0] == pairs[:, 1]
        for model, sample in enumerate(paired.samples):
            estimates.append(paired.aligned(model, self.plan.estimate(request, sample)))
            columns, notes = value_columns(request, sample, estimates[-1], confidence)
            if confidence is not None and model in pairs[is_self_pair, 0]:
                columns |= interval_columns(estimates[-1], design, confidence, Notes(design.n_slices))
            by_model.append(columns)

        def both(name: str) -> Floats:
            """A column for the old models, and for the new ones."""
            return _stacked(by_model, name, design.n_slices)[pairs.T].reshape(2, -1)

        (baseline, candidate), is_difference = both("value"), ~is_self_pair.repeat(design.n_slices)
        size = len(is_difference)
        notes, methods = notes.first_of(both("note")), Notes(size)
        shared, absent_examples = both("n_examples").max(0), np.resize(paired.absent_examples, size)
        missing = absent_examples + np.nan_to_num(shared * both("missing_share").max(0))
        notes.add(Note.UNPAIRED, absent_examples > shared.round())
        columns = {
            "value": np.where(is_difference, difference_of(baseline, candidate), candidate),
            "baseline": baseline,
            "candidate": candidate,
            "n": both("n").min(0),
            "n_missing": both("n_missing").max(0) + np.resize(paired.absent_rows, size),
            "support": both("support").min(0),
            "confidence": confidence or np.nan,
            "interval_method": methods,
            "note": notes,
            ERROR_BOUND: np.where(is_difference, both(ERROR_BOUND).sum(0), both(ERROR_BOUND)[0]),
            DIRECTION: Notes(size, request.record.direction),
            "n_examples": shared + absent_examples,
            "missing_share": quotient(missing, shared + absent_examples),
        }
        if confidence is not None and estimates[0].method is not None:
            intervals = {name: both(name)[0] for name in TestedDifference._fields}
            if is_difference.any():
                tested, names = _test(request, paired, estimates, pairs[~is_self_pair], confidence)
                for name, values in tested._asdict().items():
                    intervals[name][is_difference] = values.ravel()
                for where, name in names:
                    flags = np.zeros(size, np.bool_)
                    flags[is_difference] = where.ravel()
                    methods.add(name, flags)
            has_none = np.isnan(intervals["low"])
            notes.add(Note.LONE_UNIT, has_none & np.resize(design.has_lone_unit, size))
            notes.add(Note.TOO_FEW_PAIRS, has_none)
            columns |= intervals
        return columns | {"note": with_losses(notes, request, paired.with_left_out)}


def differences_plan(
    source: Source,
    spec: EvalSpec,
    metrics: Metrics,
    choose: ChoosePairs,
    confidence: float | None,
    seed: int,
    *,
    pairwise: bool,
    exact: bool | None,
) -> pl.LazyFrame:
    """The keys, `OLD`, `NEW` and `COLUMNS` for each chosen pair. The caller fills in `p_adjusted`."""
    level = None if spec.folds else confidence
    requests = require_testable(metrics, "a comparison of models")
    long = spec
    source, spec = source.pivoted(spec) if spec.model_key else (source, spec)
    names, pairing = spec.model_names or [model.name for model in spec.models], None
    if spec.model_key is None or spec.model_names:
        pairing = Pairing(pairwise and len(names) > 2, choose(names))
    wide = None if spec.model_key else pairing
    # Only an engine gains by bins, and only where each example is one row.
    is_exact = True if source.has(Need.ROWS) or spec.model_key else exact
    plan = plan_metrics(source, spec, metrics, exact=is_exact, with_variance=level is not None, pairing=wide)
    columns = _BINNED_COLUMNS if plan.is_binned or exact is False else COLUMNS
    if spec.model_names:
        plan = replace(plan, matching=pairing)
    elif spec.model_key:
        plan = replace(plan, statistics=[*plan.statistics, TruthHashes()])
    comparison = _Comparison(
        requests=requests,
        plan=plan,
        choose=choose,
        pairwise=pairwise,
        confidence=level,
        seed=seed,
        schema=columns | ABOUT_EXAMPLES if spec.weighs_examples else columns,
    )
    table = source.by_slice(plan, comparison.table)
    if plan.is_binned and exact is None:
        # If all values came out exact, as for a small table, the result is that of Polars.
        found = collect(table, is_small=True)
        table = found.lazy() if found[ERROR_BOUND].sum() else found.lazy().drop(ERROR_BOUND)
    if long.model_key and not spec.model_key:
        # Each row of the pivoted table is an example.
        n, missing = pl.col("n"), pl.col("n_missing")
        note = pl.coalesce("note", Note.UNPAIRED.where(missing > n))
        table = table.with_columns(note, n_examples=n + missing, missing_share=ratio(missing, n + missing))
    is_difference = pl.col(OLD) != pl.col(NEW)
    return over_folds(table, source, spec, metrics, confidence, is_difference) if spec.folds else table


def require_shared_examples(table: pl.LazyFrame, spec: EvalSpec, *, of_all: bool = False) -> pl.LazyFrame:
    """`table`, with a check that the models of a long table have an example in common.

    `of_all` says that the pairs were limited to the examples that all models have.
    """

    def check(rows: pl.DataFrame) -> None:
        disjoint = rows.group_by(OLD, NEW, maintain_order=True).sum().filter(n=0)
        if disjoint.height:
            old, new, _ = disjoint.row(0)
            which = (
                f"no example has rows of all models in {spec.model_key}"
                if of_all
                else f"the models {old!r} and {new!r} share no example"
            )
            raise DataError(
                Problem(
                    f"{which} when rows are matched by {spec.example}",
                    f"check that {arg('on')} identifies an example in the same way for each model",
                    "leave out a model",
                    python_only(UNPAIRED_ROUTE),
                )
            )

    return table if spec.model_key is None else require_whole(table, check, OLD, NEW, "n")
