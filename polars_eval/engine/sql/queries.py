"""Building and running the queries of one call on a SQL engine."""

import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import narwhals as nw
import polars as pl

from polars_eval.core import arithmetic, limits
from polars_eval.core.arithmetic import as_float, where
from polars_eval.core.binning import Bins
from polars_eval.core.caching import cached_property
from polars_eval.core.columns import Column
from polars_eval.core.slices import MODEL, SLICING, is_key_column, slicing_label
from polars_eval.engine.cell_checks import require_nested
from polars_eval.engine.cell_query import (
    CellQuery,
    narrow,
    threshold_column,
    threshold_dtype,
    threshold_keys,
)
from polars_eval.engine.plan import Keys, Plan, Strategy, needs_products
from polars_eval.engine.sliced_cells import label_columns
from polars_eval.engine.sql import dialects
from polars_eval.engine.sql.centres import centred_on_means, centred_on_zero, if_precise
from polars_eval.engine.sql.class_scores import read_class_scores, with_class_curve_values
from polars_eval.engine.sql.collations import Spellings
from polars_eval.engine.sql.curves import curve_points, with_curve_values, with_joined_curves
from polars_eval.engine.sql.examples import weighted_by_example, with_tries
from polars_eval.engine.sql.matching import matched
from polars_eval.engine.sql.native import backend_of, distinct, with_interval_index
from polars_eval.engine.sql.products import (
    COUNTED,
    PAIRS,
    cells_and_pairs,
    cluster_products,
    cluster_terms,
    merge_of,
    row_products,
    with_extra_rows,
    with_nested_products,
)
from polars_eval.engine.sql.rows import SqlRows
from polars_eval.engine.sql.sliced_table import SlicedTable
from polars_eval.engine.sql.stacking import model_rows, of_one_pair
from polars_eval.engine.sql.steps import Steps
from polars_eval.engine.sql.windows import in_groups, in_windows, window_members
from polars_eval.spec.thresholds import ChosenThresholds
from polars_eval.statistics.counts.confusion_counts import ONES, stratum_of
from polars_eval.statistics.ranking.curve_sums import HIGH, LOW, POINT, POSITIVE
from polars_eval.statistics.ranking.score_bins import BINS
from polars_eval.statistics.ranking.score_counts import ScoreCounts
from polars_eval.statistics.rows.pass_at_k import Problems
from polars_eval.statistics.sample import (
    EXAMPLES,
    OBSERVATIONS,
    PAIR,
    STRATUM,
    STRATUM_SIZE,
    TRUTH,
    columns_called,
)
from polars_eval.statistics.statistic import FAULT, Parts, Statistic

# The most slices that a filter names one by one.
_MOST_LISTED = 100
_DTYPES = {**dict.fromkeys([SLICING, MODEL, PAIR], pl.UInt32()), STRATUM: pl.String(), "rows": pl.Int64()}


def _is_label(column: str) -> bool:
    return column == TRUTH or bool(label_columns([column]))


def _unmatched(key: str) -> str:
    """The copy of a key in the rows that have no threshold."""
    return f"unmatched {key}"


def _of_cells(query: CellQuery) -> CellQuery:
    """The query that reads the row values once they are stacked."""
    return replace(query, plan=of_one_pair(query.plan))


def _only(query: CellQuery, statistics: Sequence[Statistic]) -> CellQuery:
    return replace(query, plan=replace(query.plan, statistics=statistics))


class Queries:
    """The queries of one call. The limit on fetched cells applies to all of them together."""

    def __init__(self, table: dialects.EngineTable, plan: Plan) -> None:
        spec = plan.spec
        self._spec, columns = narrow(spec, nw.col)  # type: ignore[arg-type]
        self._engine, self._fetched, self._names = table, 0, dict[str, str]()
        self._steps = Steps()
        self._ask = partial(table.fetch, fix=plan.fix)
        self._table, self._checks = table.select(columns)
        if spec.models[0].has_class_scores:
            names = [name for model in spec.models for name, each in columns.items() if each is model.score]
            self._spec, self._table, checks = read_class_scores(self._spec, self._table, names)
            self._checks += checks
        self._plan = replace(plan, spec=self._spec, statistics=list(map(self._binned, plan.statistics)))
        self._dtypes = {name: column.dtype for name, column in columns.items() if is_key_column(name)}
        self._dtypes |= _DTYPES
        self._numbers = [c for name, c in columns.items() if c.dtype.is_numeric() and not is_key_column(name)]
        chosen_keys = defaultdict[str, list[object]](list)
        for index, model in enumerate(spec.models):
            if isinstance(model.threshold, ChosenThresholds):
                chosen = model.threshold.read(threshold_dtype(spec, model))
                keys = threshold_keys(spec, model.threshold)
                threshold = dialects.threshold_lookup(chosen, keys)
                self._table = self._table.with_columns(threshold.alias(threshold_column(index)))
                for key, values in zip(keys, chosen, strict=False):
                    chosen_keys[key] += values.to_list()

        named = [spec.truth, *spec.keys.values(), *(model.prediction for model in spec.models)]
        texts = {
            name: column for name, column in columns.items() if column.dtype == pl.String and column in named
        }
        self._spellings: dict[str, Spellings] = {
            key: Spellings(self._table, {key: texts.pop(key)}, self._ask, chosen_keys[key], "threshold")
            for key in self._dtypes
            if key in texts
        }
        if texts:
            argument = "labels" if spec.options.labels else "pos_label"
            given = getattr(spec.options, argument) or ()
            self._spellings["true"] = Spellings(self._table, texts, self._ask, given, argument)

    def _binned(self, statistic: Statistic) -> Statistic:
        """The statistic, reading any bins between given edges from a new column of the table."""
        model, *others = self._spec.models
        if others or not isinstance(statistic, ScoreCounts) or not isinstance(statistic.binning, Bins):
            return statistic
        assert model.score is not None
        table = self._table.with_columns(binned=as_float(model.score.expr, model.score.dtype))
        self._table = with_interval_index(table, "score_bin", "binned", statistic.binning)
        return replace(statistic, binning=lambda _: nw.col("score_bin"))  # type: ignore[arg-type, return-value]

    def _name(self, column: str) -> str:
        """A column's name inside the query. Engines quote names differently, and SQLite renames `true`."""
        return self._names.setdefault(column, f"v{len(self._names)}")

    def _query(self, statistics: Sequence[Statistic]) -> CellQuery:
        # PostgreSQL raises an error when a product underflows, and other back ends of Ibis may.
        is_safe = backend_of(self._table) in ("duckdb", "pyspark", "sqlite")
        multiply = operator.mul if is_safe else arithmetic.product
        plan, rows = replace(self._plan, statistics=statistics), partial(SqlRows, steps=self._steps)
        return CellQuery(plan, nw, self._name, multiply, self._checks, rows)

    def _columns(self, table: Any) -> dict[str, str]:
        """For each column of cells that a query has, its name in the query."""
        present = set(table.columns)
        return {column: name for column, name in self._names.items() if name in present}

    def _fetch(
        self, query: Any, groupings: Sequence[Keys] = (), count: str = "rows", *, may_be_empty: bool = False
    ) -> pl.DataFrame:
        """The result of a query. `groupings` are what its column `SLICING` numbers.

        With `may_be_empty`, too many cells give none, since telling why would take a second query.
        """
        labels = (self._name(SLICING), list(map(slicing_label, groupings))) if len(groupings) > 1 else None
        with dialects.overflow_explained(self._numbers):
            if may_be_empty:
                table = self._engine.fetch_up_to(query, self._name(count), limits.CELLS.value - self._fetched)
            else:
                table = self._ask(query, self._name(count), fetched=self._fetched, slicings=labels)
        self._fetched += table.height
        typed = table.select(**self._columns(query))
        # Labels keep their dtype. DuckDB sums integers as Decimal.
        typed = typed.cast({c: self._dtypes.get(c, pl.Float64()) for c in typed.columns if not _is_label(c)})
        for name, spellings in self._spellings.items():
            typed = spellings.unify(
                typed, list(filter(_is_label, typed.columns)) if name == "true" else [name]
            )
        return typed

    def _rows(self, table: Any, query: CellQuery, groupings: Sequence[Keys]) -> tuple[SlicedTable, list[str]]:
        """The row values of all models, and the keys of their cells other than those of the slices."""
        plan, name = self._plan, self._name
        sets = [plan.spec.slicings.columns_of(names) for names in groupings]
        keys = dict.fromkeys([*(key for each in sets for key in each), *plan.checked_columns(())])
        rows, columns = model_rows(table, query, {key: nw.col(key) for key in keys}, self._steps)  # type: ignore[misc]
        # The error for a row without a threshold names its keys, which its slicing may lack.
        unknown = {_unmatched(key): key for key in plan.checked_columns(())}
        if unknown and (predictions := columns_called(columns, "pred")):
            lacks: Any = nw.any_horizontal(*(query.col(c).is_null() for c in predictions), ignore_nulls=False)  # type: ignore[arg-type]
            copies = {name(copy): where(lacks, query.col(key)) for copy, key in unknown.items()}
            rows = rows.with_columns(**copies)
        else:
            unknown = {}
        stacked = [key for key in (MODEL, PAIR) if key in columns]
        sliced = SlicedTable(rows, [list(map(name, [*stacked, *each])) for each in sets], name(SLICING))
        sliced = sliced.with_range(range(-1, 3), *map(name, columns_called(columns, ONES)))
        sliced = matched(sliced.separated(), query) if plan.matching else sliced
        return sliced, [*query.keys_among(columns), *unknown]

    def _in_windows(self, rows: SlicedTable) -> SlicedTable:
        slicings = self._spec.slicings
        for column, groups in slicings.members_among(slicings.keys).items():
            if self._name(column) in rows.keys:
                rows = rows.separated()
                rows = rows.with_table(in_groups(rows.table, self._name(column), groups))
        for column, key in slicings.windows_among(slicings.keys).items():
            if self._name(column) in rows.keys:
                members, rows = window_members(self._table, column, key, self._ask), rows.separated()
                rows = rows.with_table(in_windows(rows.table, self._name(column), members))
        return rows

    def _summed(self, rows: SlicedTable, query: CellQuery, keys: Sequence[str], terms: Parts) -> SlicedTable:
        """The `terms` and the number of `rows`, merged by slice and by these `keys`."""
        name = self._name
        if len(rows.sets) > 1:
            # As a digit of the packed key, it costs less than its minimum in each set.
            keys, terms = [*keys, FAULT], {column: terms[column] for column in terms if column != FAULT}
            rows = rows.with_range(range(len(query.messages)), name(FAULT))
        # Columns that read the same term, such as the sums of w u and of w² u without weights, share it.
        steps, totals = Steps(), {name("rows"): ("count", "*")}
        for column, term in terms.items():
            totals[name(column)] = merge_of(query, column), steps.name_of(term)
        return rows.with_table(steps.added_to(rows.table)).aggregated(list(map(name, keys)), totals)

    def _by_points(
        self, rows: SlicedTable, query: CellQuery, keys: Sequence[str], more: Parts
    ) -> tuple[SlicedTable, Parts]:
        """The rows summed for each point of their curves, which leaves fewer to sort, and their terms."""
        [ranks], curves, weights = query.plan.ranks, query.plan.curve_sums, query.weights
        others = [each for each in query.statistics if each not in curves]
        terms = dict(_only(query, others).terms()) | more
        ends, points = dict[str, pl.Expr](), []
        for index in query.groups[0]:
            points += [query.column(ranks, part, index) for part in (POINT, POSITIVE)]
            rows = rows.with_range(range(2), query.name(points[-1]))
            if ranks.binning:
                rows = rows.with_range(BINS, query.name(points[-2]))
                score = weights.where_counted(query.value_of(ranks, index)("score"))
                ends |= {query.column(ranks, part, index): score for part in (LOW, HIGH)}
        sums = self._in_windows(self._summed(rows, query, [*keys, *points], terms | ends))
        weight, w2 = (query.col(c if weights.weight is not None else "rows") for c in ("weight", "sum_w2"))
        weights = replace(weights, weight=weight, w2=w2)
        of_curves = dict(_only(query, curves).terms(weights))
        of_sums = {column: query.col(column) for column in ["rows", *terms]}
        return with_curve_values(sums, query, weights), of_sums | of_curves

    def _cells(
        self,
        table: Any,
        query: CellQuery,
        groupings: Sequence[Keys],
        *,
        by_slicing: bool,
        centred: Callable[[SlicedTable, CellQuery], SlicedTable] = centred_on_means,
    ) -> Any:
        """The query for the cells of all models and groupings. `by_slicing` adds windows and any products."""
        (rows, keys), name, query = self._rows(table, query, groupings), self._name, _of_cells(query)
        with_products = by_slicing and needs_products(self._spec, query.statistics)
        more = row_products(query) if with_products else {}
        joins_curves = any(each.is_joined for each in query.plan.ranks)
        sums_points = len(query.plan.ranks) == 1 and not (
            with_products or joins_curves or query.centred or self._spec.weighs_examples
        )
        if by_slicing and not sums_points:
            rows = self._in_windows(rows)
        ranked = rows = rows.with_one_spelling() if joins_curves else rows
        if self._spec.weighs_examples:
            rows = weighted_by_example(rows.separated(), query)
            more = more | {name: query.col(name) for name in (OBSERVATIONS, EXAMPLES)}
        if query.centred:
            rows, keys = centred(rows, query), [*keys, *query.centred]
        if problems := [each for each in query.statistics if isinstance(each, Problems)]:
            rows = with_tries(rows.separated(), query, problems)
        terms = dict(query.terms()) | more
        if sums_points:
            rows, terms = self._by_points(rows, query, keys, more)
        elif joins_curves:
            rows = with_joined_curves(rows, ranked, query)
        elif query.plan.curve_sums:
            rows = with_class_curve_values(rows.compacted(), query)
        keys = list(dict.fromkeys([*keys, *query.keys_among(list(self._columns(rows.table)))]))
        if with_products and self._spec.cluster is not None:
            rows = rows.with_columns(**{name(COUNTED): where(query.weights.counted, 1, 0)})
            cells = self._summed(rows, query, [*keys, "cluster", COUNTED], terms | cluster_terms(query))
            slices = [column for column, internal in self._names.items() if internal in cells.keys]
            table = cluster_products(query, cells.table, slices, keys, list(terms))
        else:
            table = (cells := self._summed(rows, query, keys, terms)).table
        # SQL gives null for an empty sum.
        sums = [name(c) for c in {"rows": None, **terms} if query.plan.layout.rule(c) in ("sum", "key")]
        table = self._numbered(table, groupings, nw.col(*sums).fill_null(0))
        for column in self._plan.checked_columns(()):
            if _unmatched(column) in keys:
                key, copy = name(column), name(_unmatched(column))
                known = nw.coalesce(key, copy) if key in cells.keys else nw.col(copy)
                table = table.with_columns(known.alias(key)).drop(copy)
        return table

    def _numbered(self, table: Any, groupings: Sequence[Keys], *more: Any) -> Any:
        """`table` with `more` columns, and with the column `SLICING` even if there is one grouping."""
        number = nw.col(self._name(SLICING)) if len(groupings) > 1 else nw.lit(0, nw.Int32)
        return table.with_columns(*more, number.alias(self._name(SLICING)))

    def _curves(self, table: Any, query: CellQuery, groupings: Sequence[Keys]) -> Iterator[pl.DataFrame]:
        """The points of each paired model's curves, or of all others', if a metric reads them."""
        if any(each.reads_curve(self._spec) for each in query.plan.curve_sums):
            rows, query = self._in_windows(self._rows(table, query, groupings)[0]), _of_cells(query)
            if self._spec.weighs_examples:
                rows = weighted_by_example(rows.separated(), query)
            for ranks, index in itertools.product(query.plan.ranks, query.groups[0]):
                points = curve_points(rows, query, ranks, index)
                yield self._fetch(self._numbered(points, groupings), groupings)

    def _rows_of(self, slices: pl.DataFrame | None, groupings: Sequence[Keys]) -> Any:
        """The table, without rows that are known to be in none of these `slices`."""
        if slices is None or slices.height > _MOST_LISTED:
            return self._table
        slicings, conditions = self._spec.slicings, []
        for (index,), own in slices.group_by(SLICING):
            keys = slicings.columns_of(
                [name for name in groupings[index] if type(slicings.keys[name]) is Column]
            )
            if not keys:
                return self._table
            conditions.append(
                ~dialects.threshold_lookup(own.select(*keys, threshold=0.0).unique(), keys).is_null()
            )
        return self._table.filter(reduce(operator.or_, conditions))

    def table(self) -> tuple[Any, dict[str, str], list[str]]:
        """The unfetched cells of the plan, the name of each column in them, and the messages of `fault`."""
        query = self._query(self._plan.statistics)
        table = self._cells(self._table, query, self._plan.distinct_groupings, by_slicing=False)
        return table, self._columns(table), query.messages

    def cells(
        self,
        statistics: Sequence[Statistic],
        groupings: Sequence[Keys],
        slices: pl.DataFrame | None = None,
        most_rows: int | None = None,
    ) -> tuple[pl.DataFrame, list[str]]:
        """The cells of all groupings, which the column `SLICING` numbers, and the messages of their `fault`.

        If `slices` lists some keys, only the cells of those slices are complete. A table of scores that has
        more than `most_rows` gives no cells.
        """
        query, rows = self._query(statistics), self._rows_of(slices, groupings)
        if most_rows is not None:
            score = self._spec.models[0].score
            assert score is not None
            rows = dialects.empty_if_longer(rows, most_rows, as_float(score.expr, score.dtype))
        by_slicing = self._plan.strategy is Strategy.PRODUCTS
        table = self._cells(rows, query, groupings, by_slicing=by_slicing)
        with_products = by_slicing and needs_products(self._spec, statistics)
        if with_products and self._spec.cluster is not None:
            cells = self._fetch(table, groupings, PAIRS)
            keys = [name for name in cells.columns if is_key_column(name) or name in (SLICING, MODEL, PAIR)]
            cells = cells_and_pairs(_of_cells(query), cells, keys)
        else:
            cells = self._fetch(table, groupings, may_be_empty=most_rows is not None)
        cells = with_nested_products(_of_cells(query), cells) if with_products else cells
        if by_slicing and self._spec.strata:
            cells = cells.join(self._stratum_sizes, on=STRATUM, how="left", maintain_order="left")
        if most_rows is not None and cells.is_empty():
            return cells, query.messages
        return reduce(with_extra_rows, self._curves(rows, query, groupings), cells), query.messages

    def quick_cells(self) -> tuple[pl.DataFrame, list[str]]:
        """The cells of a plan without products or curves, for use at once: their centres may be zero."""
        statistics, groupings = self._plan.statistics, self._plan.distinct_groupings
        query, fetched = self._query(statistics), self._fetched
        if query.centred and len(groupings) > 1:
            table = self._cells(self._table, query, groupings, by_slicing=False, centred=centred_on_zero)
            if (cells := if_precise(self._fetch(table, groupings), _of_cells(query))) is not None:
                return cells, query.messages
            self._fetched = fetched
        return self.cells(statistics, groupings)

    @cached_property
    def _stratum_sizes(self) -> pl.DataFrame:
        """The number of units in each stratum, which cells of clusters or of windows cannot tell."""
        spec, stratum = self._spec, self._name(STRATUM)
        units = self._table.with_columns(**{stratum: stratum_of(spec)}).filter(~nw.col(stratum).is_null())
        totals = {self._name("rows"): nw.len()}
        if spec.cluster is not None:
            units = distinct(units.select(stratum, unit=spec.cluster.expr).filter(~nw.col("unit").is_null()))
            units = units.with_columns(strata=nw.col(stratum).count().over("unit"))
            totals[self._name("strata")] = nw.col("strata").max()
        elif spec.frequency and spec.weight is not None:
            units = units.with_columns(weight=as_float(spec.weight.expr, spec.weight.dtype).fill_null(1.0))
            totals[self._name("weight")] = nw.col("weight").sum()
        sizes = self._fetch(units.group_by(stratum).agg(**totals))
        if spec.cluster is not None:
            require_nested(spec, sizes.select(pl.max("strata")).item())
        size = pl.col("weight" if "weight" in sizes.columns else "rows")
        return sizes.select(STRATUM, size.cast(pl.Float64).alias(STRATUM_SIZE))
