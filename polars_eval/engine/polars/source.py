"""Turning a Polars table into cells: one cell for each row, by one group-by, or batch by batch.

The plan is native, except where Python drives the scan.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from polars_eval.core.arithmetic import where
from polars_eval.core.caching import cached_property
from polars_eval.core.columns import Column
from polars_eval.core.guards import Check
from polars_eval.core.nested_tables import of_fields
from polars_eval.core.plans import collect, conditions_on, deferred
from polars_eval.core.slices import MODEL, SLICING, in_slice, key_column
from polars_eval.engine import plan as planning
from polars_eval.engine.cell_checks import (
    as_classes,
    checked,
    class_columns,
    has_width_rule,
    reads_whole_table,
)
from polars_eval.engine.cell_query import CellQuery, join_thresholds, narrow_polars
from polars_eval.engine.plan import Keys, Plan, Strategy, make_plan, without_exact_auc
from polars_eval.engine.polars.bin_totals import BinTotals
from polars_eval.engine.polars.class_scores import read_class_scores
from polars_eval.engine.polars.held_rows import slicings_of_rows
from polars_eval.engine.polars.multilabel_columns import read_label_sets
from polars_eval.engine.polars.passes import blocks_in_passes
from polars_eval.engine.refusals import Need
from polars_eval.engine.sliced_cells import MIXED_WIDTHS, WIDTH, Slices
from polars_eval.engine.source import Source, StoredCells, is_ordered, key_columns
from polars_eval.spec.spec import EvalSpec, Inputs
from polars_eval.spec.thresholds import ChosenThresholds
from polars_eval.statistics.counts.confusion_counts import ONES, ConfusionCounts
from polars_eval.statistics.ranking.score_counts import BINNED_SCORES, ScoreCounts
from polars_eval.statistics.sample import NULLS, TRUTH, of_any_model
from polars_eval.statistics.statistic import FAULT, Parts

# Polars' streaming group-by buffers every row whose group is not among a few thousand recent ones, so with
# score bins its memory grows with the rows. Aggregating in batches of this size bounds it.
ROWS_IN_A_BATCH = 2_000_000
_ROWS_IN_A_RUN = 500_000
# Pages of bins are chosen from a sample of each batch, which a small batch does not repay.
_SAMPLING_STEP, _FEWEST_ROWS_FOR_PAGES = 31, 500_000


class PolarsCells:
    """The cells of a call. `in_memory` says that the table is cheap to read once for each model."""

    def __init__(self, plan: Plan, table: pl.LazyFrame, in_memory: bool) -> None:
        self.plan, self.in_memory, spec = plan, in_memory, plan.spec
        self._table, read, checks = join_thresholds(spec, table), spec, list[Check]()
        if spec.task == "multilabel":
            read, self._table = read_label_sets(spec, self._table)
        elif spec.models[0].has_class_scores:
            read, self._table, checks = read_class_scores(spec, self._table)
        self.query = CellQuery(replace(plan, spec=read), first_checks=checks)
        groups = self.query.groups
        self._values = [self.query.row_values(group) for group in groups]
        self._keys = spec.key_columns
        if has_width_rule(spec):
            for group, values in zip(groups, self._values, strict=True):
                widths = [pl.col(f"width{index}") for index in group]
                values[WIDTH] = (
                    pl.when(pl.min_horizontal(widths) < pl.max_horizontal(widths))
                    .then(MIXED_WIDTHS)
                    .otherwise(pl.coalesce(widths))
                )

    def stacked(
        self, table: pl.LazyFrame | None = None, *, rescan: bool, cache: bool = False
    ) -> pl.LazyFrame:
        """The keys and values of each row, repeated for each model unless the models are paired.

        With `rescan`, the table is read once for each model, through a cache if `cache` is set.
        """
        table, (first, *others) = self._table if table is None else table, self._values
        if not others:
            return table.with_columns(**first).select(*self._keys, *first)
        if rescan:
            table = table.cache() if cache else table
            parts = (
                table.with_columns(**values, model=pl.lit(index, pl.UInt32)).select(
                    MODEL, *self._keys, *first
                )
                for index, values in enumerate(self._values)
            )
            return pl.concat(parts, how="vertical_relaxed")
        # Polars would buffer all rows for a plan that branches, so each row is exploded into one for each
        # model.
        differing = [name for name in first if not all(first[name].meta.eq(each[name]) for each in others)]
        lists = {name: pl.concat_list(values[name] for values in self._values) for name in differing}
        lists[MODEL] = pl.lit(list(range(len(self._values))), pl.List(pl.UInt32))
        return table.with_columns(**first | lists).select(MODEL, *self._keys, *first).explode(*lists)

    def aggregated(self, batch: pl.LazyFrame | None = None) -> list[pl.LazyFrame]:
        """The cells of each grouping, from one scan of the whole table or of `batch`.

        Only the first has the columns that the checks read.
        """
        plan, query = self.plan, self.query
        n = pl.col("rows").sum()
        totals = {column: plan.layout.merged(term, column) for column, term in query.terms()}
        centred = query.centred
        for statistic in plan.statistics if plan.spec.weight is None else ():
            if moments := statistic.central_moments(query.value_of(statistic), n):
                totals |= {statistic.column(part): value.fill_null(0.0) for part, value in moments.items()}
                del centred[statistic.column("centre_x")]
        counted = {name: query.weights.where_counted(pl.col(value)) for name, value in centred.items()}
        keys = [*query.keys_among(list(self._values[0])), *centred]
        if WIDTH in self._values[0]:
            keys.append(WIDTH)
        rows = self.stacked(batch, rescan=self.in_memory or batch is not None)

        # Short keys make a group-by with many cells faster, and the default bins always fit in 32 bits.
        has_default_bins = any(
            isinstance(each, ScoreCounts) and each.binning is BINNED_SCORES.binning
            for each in plan.statistics
        )
        bins = of_any_model(plan.spec, keys, "bin") if has_default_bins else []
        rows = rows.cast(dict.fromkeys(bins, pl.Int32), strict=False)

        def grouped(rows: pl.LazyFrame, slices: list[str], keys: list[str], totals: Parts) -> pl.LazyFrame:
            if centred:
                rows = _with_centres(rows, counted, slices)
            # Rows are counted as a sum of Int64, because `pl.len()` has only 32 bits.
            rows = rows.with_columns(rows=pl.lit(1, pl.Int64))
            if (is_used := self._is_used(keys)) is None:
                return rows.group_by(*slices, *keys).agg(n, **totals)
            cells = rows.group_by(*slices, *(key for key in keys if key != "true")).agg(n, **totals)
            return cells.with_columns(true=pl.when(is_used).then(TRUTH))

        first, *others = plan.distinct_groupings
        rows = rows.cache() if others else rows
        cells = [grouped(rows, [*plan.model_keys, *plan.checked_columns(first)], keys, totals)]
        del totals[FAULT]
        keys = [key for key in keys if key not in plan.layout.called(keys, ONES)]
        cells += [grouped(rows, plan.slice_columns(names), keys, totals) for names in others]
        return [each.cast(dict.fromkeys(bins, pl.Float64)) for each in cells]

    def _is_used(self, keys: list[str]) -> pl.Expr | None:
        """Where `true` is `TRUTH` and not null, if other keys tell. It saves the group-by a key."""
        plan = self.plan
        if TRUTH not in keys or any(
            isinstance(each.threshold, ChosenThresholds) for each in plan.spec.models
        ):
            return None
        combine = pl.any_horizontal if plan.counts.is_pairwise else pl.all_horizontal
        for part in (NULLS, "pred", "bin"):
            if markers := plan.layout.called(keys, part):
                return combine(pl.col(markers).is_not_null())
        return None

    def in_batches(self) -> list[pl.LazyFrame]:
        """The same cells, aggregated batch by batch to bound the memory. Some may have the same keys."""
        plan = self.plan
        groupings = [[empty] for empty in pl.collect_all(self.aggregated(self._table.clear()))]
        has_pages = plan.is_binned and "bin" in self._values[0] and not self.query.centred
        totals = [BinTotals(parts[0].schema, plan.layout) for parts in groupings] if has_pages else []
        # Only score bins make so many cells that a batch must be large to be much larger than its cells.
        size = ROWS_IN_A_BATCH if plan.is_binned else ROWS_IN_A_BATCH // 4
        size = max(size // len(plan.spec.options.labels or [0]), 1)
        for batch in self._table.collect_batches(chunk_size=size):
            for parts, cells in zip(groupings, self._cells_not_in(totals, batch), strict=True):
                parts[:] = [*parts, cells] if parts[0].height else [cells]
                if sum(part.height for part in parts[1:]) > max(parts[0].height, ROWS_IN_A_BATCH // 2):
                    parts[:] = [self._merged(parts)]
        for parts, own in zip(groupings, totals, strict=False):
            parts.append(own.cells())
        return [pl.concat(parts).lazy() for parts in groupings]

    def _cells_not_in(self, totals: Sequence[BinTotals], batch: pl.DataFrame) -> list[pl.DataFrame]:
        """Add a batch to each grouping's totals, if they suit it, and give the cells of the other rows."""
        if totals and batch.height >= _FEWEST_ROWS_FOR_PAGES:
            sample = self._single_rows(batch.gather_every(_SAMPLING_STEP)).collect()
            if all(each.make_room_for(sample) for each in totals):
                rows = self._single_rows(batch)
                rows = rows.collect().lazy() if len(totals) > 1 else rows
                return [self._merged([each.add(rows)]) for each in totals]
        return pl.collect_all(self.aggregated(batch.lazy()))

    def _single_rows(self, batch: pl.DataFrame) -> pl.LazyFrame:
        """Each row as a cell of size one."""
        return self.stacked(batch.lazy(), rescan=True).with_columns(**dict(self.query.terms()), rows=1.0)

    def _merged(self, parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
        # The streaming engine merges twice as fast.
        return self.plan.layout.merge(pl.concat(parts).lazy()).collect()

    def in_little_memory(self) -> list[pl.LazyFrame]:
        """The cells of a scan in batches, unless each batch would have its own centres, and so add cells."""
        return self.aggregated() if self.in_memory or self.query.centred else self.in_batches()


def _with_centres(rows: pl.LazyFrame, centred: Parts, keys: Sequence[str]) -> pl.LazyFrame:
    """Give each row a centre: a number near the values of its slice, to subtract before taking powers.

    A centre comes from a run of consecutive rows and not from the whole table, so that the plan streams. It
    is rounded to a step larger than the range of the values, so most runs get the same centre and share
    cells. A few rows understate the range of their slice, so their step is larger still.
    """

    def centre(values: pl.Expr) -> pl.Expr:
        low, margin = pl.field("low"), 2 + 64 / pl.field("rows")
        step = 2.0 ** (margin * (pl.field("high") - low)).log(2).ceil()
        rounded = pl.when(step > 0).then((low / step).round() * step).otherwise(low)
        ends = pl.struct(low=values.min(), high=values.max(), rows=pl.len())
        return in_slice(of_fields(ends, rounded).fill_null(0.0), keys)

    columns = rows.collect_schema().names()
    centres = {name: centre(values) for name, values in centred.items()}
    runs = rows.with_row_index("run").with_columns(pl.col("run") // _ROWS_IN_A_RUN).set_sorted("run")
    return (
        runs.group_by("run").agg(columns, **centres).explode(*columns, *(centres if keys else ())).drop("run")
    )


@dataclass(frozen=True, eq=False)
class PolarsSource(Source):
    """A Polars table, which may have been converted from another library.

    Attributes:
        table: The rows.
        conditions: Filters on the keys, under the user's names, that were pushed down from the result.
    """

    table: pl.LazyFrame
    is_lazy: bool = False
    height: int | None = None
    conditions: Sequence[pl.Expr] = ()
    most = Need.ROWS

    @cached_property
    def schema(self) -> dict[str, pl.DataType]:  # type: ignore[override]
        return dict(self.table.collect_schema())

    @property
    def rows(self) -> pl.LazyFrame:
        return self.table

    def by_slice(self, plan: Plan, table: Callable[[Slices], pl.LazyFrame]) -> pl.LazyFrame:
        """If Python drives the scan of a LazyFrame, that work waits for `collect()`."""
        if not self.is_lazy or plan.strategy in (Strategy.GROUP_BY, Strategy.ROWS):
            return super().by_slice(plan, table)
        spec = plan.spec

        def compute(predicate: pl.Expr | None) -> pl.DataFrame:
            sets = [names for names in spec.slicings.sets if _may_pass(plan, names, predicate)]
            # If none can pass, one still runs the checks.
            sets = sets or [spec.slicings.sets[0]]
            keys = () if reads_whole_table(plan) else set.intersection(*map(set, sets))
            eager = replace(self, is_lazy=False, conditions=conditions_on(predicate, keys))
            return eager.by_slice(plan.for_slicings(sets), table).collect()

        # A native plan for the first slicing has the same columns.
        strategy = Strategy.GROUP_BY if plan.strategy is Strategy.BATCHES else Strategy.ROWS
        native = replace(plan.for_slicings(spec.slicings.sets[:1]), strategy=strategy)
        return deferred(compute, super().by_slice(native, table).collect_schema())

    def held(self, spec: EvalSpec) -> tuple[Source, EvalSpec]:
        spec, narrow = narrow_polars(spec, self.table)
        rows = narrow.collect()
        return PolarsSource(rows.lazy(), height=rows.height), spec

    def ranked_values(self, column: Column, bins: int, min_rows: int, few: int) -> pl.DataFrame:
        values = self.table.select(level=_comparable(column)).collect().to_series()
        if not is_ordered(column.dtype):
            return values.value_counts()
        if values.dtype == pl.Float64:
            # NumPy sorts floats five times as fast.
            known = pl.Series(np.sort(values.drop_nulls().to_numpy()))
            values = known.extend_constant(None, values.null_count())
        else:
            values = values.sort()
        counts, is_known = values.rle().struct.unnest(), pl.col("value").is_not_null()
        rank = (pl.col("len").cast(pl.Int64) * is_known).cum_sum()
        return counts.select(level="value", count="len", rank=rank, distinct=is_known.sum())

    def level_key(self, column: Column, cuts: Sequence[Any], common: pl.Series, other: int) -> Column:
        values, level, null = _comparable(column), pl.lit(other), len(common)
        if cuts:
            level, null = pl.sum_horizontal(values > cut for cut in cuts), len(cuts) + 1
        elif len(common):
            level = values.replace_strict(common, range(len(common)), default=other, return_dtype=pl.Int32)
        return column.with_expr(where(values.is_null(), null, level).cast(pl.Int32), pl.Int32())

    def _narrow(self, spec: EvalSpec) -> tuple[EvalSpec, pl.LazyFrame]:
        narrow, table = narrow_polars(spec, self.table)
        if not self.conditions:
            return narrow, table
        # For the filter, the keys get the user's names back, and other columns get names that cannot clash.
        names = {name: "_".join([*spec.slicings.keys, name]) for name in table.collect_schema()}
        names |= {key_column(index): name for index, name in enumerate(spec.slicings.keys)}
        return narrow, table.rename(names).filter(self.conditions).rename({v: k for k, v in names.items()})

    def _aggregate(self, plan: Plan) -> Iterable[Slices]:
        (narrow, table), in_memory = self._narrow(plan.spec), self.height is not None
        if plan.strategy is Strategy.PASSES:
            first = table.head(planning.ROWS_THAT_FIT + 1).collect()
            if first.height > planning.ROWS_THAT_FIT:
                del first
                return self._in_passes(plan, narrow, table)
            table, in_memory = first.lazy(), True
        cells = PolarsCells(replace(plan, spec=narrow), table, in_memory)
        if plan.strategy is Strategy.GROUP_BY:
            return _checked_once(plan, cells.aggregated(), cells.query.messages)
        if plan.strategy is Strategy.BATCHES:
            return _checked_once(plan, cells.in_batches(), cells.query.messages)
        rows = cells.stacked(rescan=True, cache=not in_memory)
        rows = as_classes(plan, checked(plan, rows, cells.query.messages))
        sets = plan.spec.slicings.sets
        if len(sets) > 1:
            if plan.strategy is not Strategy.ROWS:
                return slicings_of_rows(plan, collect(rows))
            rows = rows.cache()
        return (Slices(plan.spec, rows, plan.slice_columns(names)) for names in sets)

    def _in_passes(self, plan: Plan, narrow: EvalSpec, table: pl.LazyFrame) -> Iterator[Slices]:
        """The cells of the other statistics, with the blocks of scores that exact ROC AUC needs."""
        spec, others = plan.spec, without_exact_auc(plan.statistics)
        cells = PolarsCells(replace(plan, spec=narrow, statistics=others), table, self.height is not None)
        # The checks run first, because the passes assume valid values.
        slicings = list(_checked_once(plan, cells.in_little_memory(), cells.query.messages))
        tables = pl.collect_all(each.cells for each in slicings)
        counts = ConfusionCounts(readings=frozenset([Inputs.TRUTH | Inputs.SCORE]))
        scores = PolarsCells(make_plan(self, narrow, [counts, ScoreCounts()]), table, in_memory=False)
        rows, count = as_classes(plan, scores.stacked(rescan=True)), int(tables[0]["rows"].sum())
        for slices, own in zip(slicings, tables, strict=True):
            blocks = blocks_in_passes(Slices(spec, rows, slices.keys), count)
            yield replace(slices, cells=pl.concat([own, blocks], how="diagonal").lazy())

    def store(self, plan: Plan, *, natively: bool = False) -> StoredCells:
        """With `natively`, no row is read yet, but the plan may need more memory."""
        narrow, table = self._narrow(plan.spec)
        cells = PolarsCells(replace(plan, spec=narrow), table, self.height is not None)
        if natively:
            found = cells.aggregated()
        else:
            found = cells.in_little_memory() if plan.strategy is Strategy.GROUP_BY else cells.in_batches()
            found = list(map(plan.layout.merge, found))
        numbered = (each.with_columns(pl.lit(index).alias(SLICING)) for index, each in enumerate(found))
        return pl.concat(numbered, how="diagonal"), cells.query.messages


def _may_pass(plan: Plan, names: Keys, predicate: pl.Expr | None) -> bool:
    """Whether a filter can keep rows of a slicing, judged by its label and the nulls of the keys it lacks."""
    constants = pl.select(column for column in key_columns(plan, names) if not column.meta.root_names())
    conditions = conditions_on(predicate, constants.columns)
    return not conditions or constants.filter(conditions).height > 0


def _checked_once(plan: Plan, cells: Sequence[pl.LazyFrame], messages: Sequence[str]) -> Iterator[Slices]:
    """The slicings, from the cells of each grouping. Each has all rows, so only the first is checked."""
    first, *others = cells
    first = checked(plan, first, messages)
    if others:
        first = first.cache()
        # The join holds back the other cells until the checks have passed.
        passed = first.select(pl.len().alias(" checked")).cache()
        others = [each.join(passed, how="cross").drop(" checked") for each in others]
    classes = class_columns(plan, first.collect_schema())
    by_grouping = {
        keys: each.with_columns(classes)
        for keys, each in zip(plan.distinct_groupings, [first, *others], strict=True)
    }
    for keys in {keys for names, keys in plan.groupings.items() if names != keys}:
        by_grouping[keys] = by_grouping[keys].cache()
    for names in plan.spec.slicings.sets:
        yield Slices(plan.spec, by_grouping[plan.groupings[names]], plan.slice_columns(names))


def _comparable(column: Column) -> pl.Expr:
    """The column in a type whose values Python holds exactly."""
    if column.dtype == pl.Datetime:
        return column.expr.cast(pl.Datetime("us"))
    return (
        column.expr.cast(pl.Float64) if column.dtype.is_float() or column.dtype.is_decimal() else column.expr
    )
