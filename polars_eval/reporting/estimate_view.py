"""Estimates as the page shows them: dot plots of the worst slices, and a table of all slices."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import polars as pl

from polars_eval.core import limits
from polars_eval.core.columns import column_named
from polars_eval.core.slices import MODEL
from polars_eval.plot.directions import badness
from polars_eval.reporting.assessment import Assessment
from polars_eval.reporting.content import FLAG, Cell, Dots, Part, Row, Table, Texts, count_cell, cut_notes
from polars_eval.reporting.dots import dots
from polars_eval.reporting.wording import MetricWords, denominators
from polars_eval.results.estimate_table import EstimateTable
from polars_eval.results.slice_names import CLASS, class_or_all, slice_text
from polars_eval.results.text import count_text

# With `per_class`, the column with the number of rows in each class.
CLASS_SIZE = " class size"
_MOST_DOTS = 12
# The number of the first row of each slice, and of each slice and model.
_SLICE, _LINE = " slice", " line"
_EMPTY = Cell("")
_OF_A_CELL = pl.selectors.by_name(
    "metric", "value", "low", "high", "error_bound", "support", "note", FLAG, require_all=False
)
_DOWNLOADED = pl.selectors.by_name(
    *("metric", "value", "low", "high", "n", "n_missing", "support", "error_bound"),
    *("p_adjusted", "verdict", "reason", "note"),
    require_all=False,
)


class EstimateView:
    """Makes the dot plots and the table for one set of estimates.

    Its notes call the rows by the `noun`. `words` replaces the assessment's wording of the metrics.
    """

    def __init__(
        self,
        assessment: Assessment,
        estimates: pl.DataFrame,
        noun: str = "slices",
        words: Callable[[str], MetricWords] | None = None,
    ) -> None:
        self._assessment = assessment
        self._noun = noun
        self._words = words or assessment.words
        self._keys = keys = EstimateTable(estimates).keys
        self._models = assessment.models if MODEL in keys else []
        rows = estimates if FLAG in estimates else assessment.flagged(estimates)
        if assessment.per_class and CLASS in keys:
            rows = rows.with_columns(class_or_all())
        # Periods and the levels of an Enum keep their order, after those that are flagged.
        self._is_ordered = any(key in assessment.times or rows.schema[key] == pl.Enum for key in keys)
        of_slice = [pl.lit(0), *(column_named(key) for key in keys if key != MODEL or not self._models)]
        first = pl.col(" row").first()
        self._rows = rows.with_row_index(" row").with_columns(
            first.over(of_slice).alias(_SLICE), first.over(pl.lit(0), *map(column_named, keys)).alias(_LINE)
        )

    def _worst(self, rows: pl.DataFrame, lead: str, most: int) -> tuple[pl.DataFrame, int]:
        """The rows of the `most` worst slices, by their flags and the metric `lead`, and their total."""
        flag = pl.col(FLAG)
        of_lead = rows.filter(metric=lead)
        is_doubtful = (flag != "better") & (not self._is_ordered)
        severity = pl.when(flag.str.contains("fail|worse|weaker|differs")).then(2).when(is_doubtful).then(1)
        bad = of_lead.select(_SLICE, bad=badness(of_lead.row(0, named=True))).group_by(_SLICE).max()
        slices = rows.group_by(_SLICE).agg(severity=severity.max()).join(bad, on=_SLICE, how="left")
        worst = slices.sort("severity", "bad", _SLICE, descending=[True, True, False], nulls_last=True).head(
            most
        )
        if self._is_ordered:
            worst = worst.sort("severity", _SLICE, descending=[True, False], nulls_last=True)
        return rows.join(worst.select(_SLICE), on=_SLICE, maintain_order="right_left"), slices.height

    def _name(self, row: Row) -> str:
        return slice_text({key: row[key] for key in self._keys}) or "All rows"

    def chart(
        self,
        metric: str,
        lines: Mapping[str, float] | None = None,
        most: int = _MOST_DOTS,
        subtitle: str = "",
    ) -> Dots:
        """A dot plot of one metric. `lines` has the value of each dashed line under its description."""
        most = min(math.ceil(2 * most / (max(len(self._models), 1) + 1)), limits.CHART_SLICES.value)
        rows, total = self._worst(self._rows.filter(metric=metric), metric, most)
        notes = cut_notes(f"The worst {{}} {self._noun}; the table has all.", most, total)
        words = self._words(metric)
        return dots(words, words.title + subtitle, rows, self._name, *notes, lines=lines, models=self._models)

    def table(self, heading: str, file: str) -> Table:
        """A table of every metric for every slice, up to the limit on its size."""
        words = {name: self._words(name) for name in self._rows["metric"].unique(maintain_order=True)}
        limit = limits.REPORT_SLICES
        most = max(limit.value // max(len(self._models), 1), 1)
        rows, total = self._worst(self._rows, [*self._assessment.charted(self._rows), *words][0], most)
        if self._models and len(self._keys) > 1:
            heading += f", {MODEL}"
        header = [heading, self._assessment.size_heading, *(each.title for each in words.values())]
        notes = cut_notes(
            f"Cut to the worst {{}} {self._noun}; to see more, {limit.how_to_raise}.", most, total
        )
        keys = pl.selectors.by_name(self._keys)
        data = rows.sort(" row").select(keys, _DOWNLOADED - keys)
        data = data.with_columns((pl.selectors.float() - keys).round_sig_figs(7))
        return Table(header, self._body(rows, words), [*notes, denominators(words.values())], data, file)

    def _body(self, rows: pl.DataFrame, words: Mapping[str, MetricWords]) -> list[list[Cell]]:
        """A line for each slice and model: its name, its size, and a cell for each metric of `words`."""
        figures = rows.select(_OF_A_CELL)
        names = figures.columns

        # Small slices often have the same figures, which are then worded only once.
        @cache
        def cell(values: tuple[Any, ...]) -> Cell:
            row = dict(zip(names, values, strict=True))
            return words[row["metric"]].cell(row)

        cells = dict(zip(rows.select(_LINE, "metric").rows(), map(cell, figures.rows()), strict=True))
        table = EstimateTable(rows)
        lines = rows.with_columns(
            pl.coalesce(table.number(CLASS_SIZE), "n").max().over(_LINE).alias("n"),
            table.number("n_missing").max().over(_LINE),
        ).filter(pl.col(_LINE).is_first_distinct())
        is_text = all(rows.schema[key] in (pl.String, pl.Categorical) for key in self._keys)
        return [
            [
                Cell(self._name(row), None if is_text else row[_LINE]),
                count_cell(row["n"], f"{count_text(row['n_missing'])} missing" if row["n_missing"] else ""),
                *(cells.get((row[_LINE], metric), _EMPTY) for metric in words),
            ]
            for row in lines.to_dicts()
        ]

    def part(
        self, title: str, heading: str, file: str, charted: Texts, lines: Callable[[str], Mapping[str, float]]
    ) -> Part:
        """A chart of each `charted` metric with its dashed `lines`, above the table."""
        charts = [self.chart(name, lines(name)) for name in charted]
        return Part(title, figures=charts, table=self.table(heading, file))
