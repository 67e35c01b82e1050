"""The search for findings in a table of predictions, whose rests are computed from its cells."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from polars_eval.core.columns import Column
from polars_eval.core.slices import MODEL, SLICING, key_column, slicing_label
from polars_eval.engine.class_by_class import against_rest
from polars_eval.engine.plan import Plan, make_plan, plan_metrics
from polars_eval.engine.sliced_cells import Slices
from polars_eval.engine.source import Candidate, Source
from polars_eval.search.findings import Finding, FindingSearch
from polars_eval.search.rest_test import Gap
from polars_eval.search.rests import ExactRests, of_sides, sides_of_cells
from polars_eval.search.sides import SourceRows
from polars_eval.spec.spec import EvalSpec
from polars_eval.spec.tasks import Metrics

# Each exact test reads all cells again. These bound the work, and the strongest gaps are tested first.
_CELLS_TO_READ, _FEWEST_TESTED, _MOST_TESTED = 30_000_000, 8, 1_000
_CELLS_AT_ONCE = 2_000_000
# An engine numbers its grouping sets with a bit for each key.
_MOST_IN_A_QUERY = 40
# Roughly how many times as long a row takes when the metric needs a bootstrap.
_COST_OF_RESAMPLING = 300


def _numbered_by_slice(suspects: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The suspects with the `index` of their slice, and one for each slice, `known_only` if any is."""
    rows = suspects.with_columns(index=pl.col("slice").rank("dense") - 1)
    return rows, rows.sort("index", "known_only").unique("index", keep="last", maintain_order=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class TableSearch(FindingSearch):
    """The search in one call of `evaluate`. `k` is the number of folds in one repeat."""

    source: Source
    spec: EvalSpec
    seed: int
    exact: bool | None
    k: float

    def _test_suspects(self, suspects: pl.DataFrame, level: float) -> tuple[list[Finding], pl.DataFrame]:
        found, left_out = list[Finding](), [suspects.clear()]
        plans = {name: self._plan(self.spec, [name]) for name in suspects["metric"].unique()}
        are_costly = [
            name for name, plan in plans.items() if plan.by_metric[name].needs_rows or not plan.cells_add_up
        ]
        is_large = (self._slices["whole_support"] * _FEWEST_TESTED > _CELLS_TO_READ).any()
        # Metrics of sums are cheap to test, so they go first, apart from those that need every row.
        for is_costly in (False, True):
            own = suspects.filter(pl.col("metric").is_in(are_costly) == is_costly)
            own = self._without_known(own, found) if is_costly and is_large else own
            if own.height:
                test = (
                    self._in_cells if self._plan(self.spec, own["metric"]).cells_add_up else self._in_engine
                )
                gaps, is_tested = test(own, level)
                found += [self._finding(row, gap) for row, gap in sorted(gaps)]
                left_out.append(own.filter(~is_tested))
        return found, pl.concat(left_out)

    def _metrics(self, names: Iterable[str]) -> Metrics:
        return {name: self.searched[name].request for name in names}

    def _plan(self, spec: EvalSpec, names: Iterable[str]) -> Plan:
        metrics = self._metrics(names)
        return plan_metrics(
            self.source, spec, metrics, exact=self.exact, with_variance=True, slices_itself=True
        )

    def _affordable(self, suspects: pl.DataFrame, cost: int, most: int) -> pl.Series:
        """Whether each suspect is tested, if each slice reads `cost` cells."""
        return self._among_strongest(suspects, min(max(_CELLS_TO_READ // max(cost, 1), _FEWEST_TESTED), most))

    def _without_known(self, suspects: pl.DataFrame, found: Sequence[Finding]) -> pl.DataFrame:
        """Drop the suspects of default metrics in slices that already have a finding in an error rate.

        On a large table, testing them would sort millions of rows again and add little.
        """
        known = [finding.place for finding in found if finding.searched.error_rate]
        is_new = [
            not (self.searched[row["metric"]].is_default and any(map(self._place(row).is_within, known)))
            for row in suspects.iter_rows(named=True)
        ]
        return suspects.filter(pl.Series(is_new, dtype=pl.Boolean))

    def _in_cells(self, suspects: pl.DataFrame, level: float) -> tuple[list[tuple[int, Gap]], pl.Series]:
        """The significant gaps by `row`, and which suspects were tested. A rest is added up from cells."""
        spec, plan = self.spec, self._plan(self.spec, suspects["metric"])
        named = {slicing_label(names): names for names in self.slicings}
        sets = {label: (*names, *spec.folds) for label, names in named.items() if label in suspects[SLICING]}
        sliced = replace(spec, slicings=replace(spec.slicings, sets=tuple(sets.values())))
        slicings = self.source.aggregate(make_plan(self.source, sliced, plan.statistics))
        tables = dict(zip(sets, pl.collect_all(slices.cells for slices in slicings), strict=True))
        cells = max(map(len, tables.values())) // len(spec.models)
        cost = cells * _COST_OF_RESAMPLING if plan.bootstraps else cells
        is_tested, gaps = self._affordable(suspects, cost, _MOST_TESTED), list[tuple[int, Gap]]()
        rests = ExactRests(plan, self.searched, self.confidence, level, self.k)
        for (label, model), rows in suspects.filter(is_tested).group_by(SLICING, MODEL):
            whole = Slices(spec, tables[label].lazy(), []).whole(self.seed)
            if plan.model_keys:
                index = [each.name for each in spec.models].index(model)
                whole = replace(whole, table=whole.table.filter(pl.col(MODEL) == index))
            columns = spec.slicings.columns_of([name for name in sets[label] if name not in spec.folds])
            step = max(_CELLS_AT_ONCE // max(whole.table.height, 1), 1)
            for _, batch in rows.group_by((pl.col("slice").rank("dense") - 1) // step):
                numbered, slices = _numbered_by_slice(batch)
                sample = sides_of_cells(whole, slices.select(columns), slices["known_only"])
                gaps += rests.significant_gaps(sample, numbered)
        return gaps, is_tested

    def _in_engine(self, suspects: pl.DataFrame, level: float) -> tuple[list[tuple[int, Gap]], pl.Series]:
        """As `_in_cells`, with one query for each model and class, in which each slice is a slicing."""
        is_tested = self._affordable(suspects, suspects["whole_n"][0], _MOST_IN_A_QUERY)
        gaps = list[tuple[int, Gap]]()
        for (model, label), rows in suspects.filter(is_tested).group_by(MODEL, "class"):
            spec = replace(self.spec, models=tuple(m for m in self.spec.models if model in (None, m.name)))
            if label is not None:
                spec = against_rest(spec, label)
            rows, slices = _numbered_by_slice(rows.with_columns(pl.lit(None).alias("class")))
            sides = list(map(self._side_key, slices.to_dicts()))
            whole = SourceRows(self.source, spec, self._metrics(rows["metric"]), self.seed, sides)
            samples = whole.by_keys(sides, ([index] for index in range(len(sides))), self.exact)
            parts = [
                each.table.filter(pl.col(key_column(index)) == side)
                for index, each in enumerate(samples)
                for side in (0, 1)
            ]
            rests = ExactRests(self._plan(spec, whole.metrics), self.searched, self.confidence, level, self.k)
            gaps += rests.significant_gaps(of_sides(samples[0], parts), rows)
        return gaps, is_tested

    def _side_key(self, suspect: Mapping[str, Any]) -> Column:
        """The key that is 1 in a suspect's slice, and 0 in its rest."""
        values = self._place(suspect).keys
        nulls: list[Candidate] = [((index, None),) for index in range(len(values)) if suspect["known_only"]]
        keys = [self.spec.slicings.keys[name] for name in values]
        return self.source.side_key(
            keys, tuple(enumerate(values.values())), [(each, False) for each in nulls]
        )
