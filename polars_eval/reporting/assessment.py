"""What the shared sections of a page are written from: estimates, verdicts and findings."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from polars_eval.analysis.fairness import Favorable
from polars_eval.core.caching import cached_property
from polars_eval.core.columns import column_named
from polars_eval.core.slices import MODEL, SLICING, slicing_label
from polars_eval.reporting.content import FLAG, Row, Texts
from polars_eval.reporting.limits import Limits
from polars_eval.reporting.wording import MetricWords
from polars_eval.results.estimate_table import EstimateTable
from polars_eval.results.notes import join_notes
from polars_eval.results.slice_names import CLASS, SliceId, used_keys
from polars_eval.results.text import level_text, value_text
from polars_eval.search.findings import Finding, Findings
from polars_eval.search.searched import SearchedMetric
from polars_eval.search.shortlist import ListedFinding, shortlist

_MOST_CHARTS = 6
_MOST_LISTED = 8


class Slicing(NamedTuple):
    """One set of `by` columns, and its estimates without the key columns of other slicings."""

    keys: Texts
    estimates: pl.DataFrame

    @property
    def heading(self) -> str:
        return value_text(slicing_label(self.keys)) if self.keys else CLASS

    def sizes(self, size: pl.Expr) -> list[tuple[int, Row]]:
        """An aggregate of `n` for each slice, and its keys."""
        slices = self.estimates.group_by(pl.selectors.by_name(self.keys), maintain_order=True).agg(size)
        return [(row.pop("n"), row) for row in slices.to_dicts()]


def split(table: pl.DataFrame, sets: Sequence[Texts]) -> list[Slicing]:
    """A result by the slicings `sets`, as a table for each that starts with its keys and lacks the others."""
    others = ~pl.selectors.by_name({SLICING}.union(*sets))
    return [
        Slicing(keys, table.filter(slicing=slicing_label(keys)).select(pl.selectors.by_name(keys), others))
        for keys in sets
    ]


class Assessment(ABC):
    """The results of a report, whether they come from rows, a summary or a detector.

    All tables but `estimates` lack the figures that `min_rows` hides.

    Attributes:
        estimates: The call's estimates, with a `verdict` if there are limits.
        judged: Those estimates as the page may show them.
        headline: The numbers at the top of the page.
        overall: All estimates for the whole data, which include baselines and the searched metrics.
        slicings: Each slicing to show. The one without keys is included only with `per_class`.
        models: The values of the key `model`, if the estimates have it.
        usual_metrics: The metrics that get a chart even without a limit or a finding.
        findings: The result of the search for worse slices, or None if there are no intervals.
        favorable: The prediction that is good for a person.
        times: The keys that hold periods.
        pooled_over: The keys of a summary that the page adds up, as text.
        unit: What `n` counts.
        support_unit: What `support` counts, if that is the same for all metrics.
    """

    estimates: pl.DataFrame
    judged: pl.DataFrame
    headline: pl.DataFrame
    overall: pl.DataFrame
    slicings: list[Slicing]
    models: list[str]
    limits: Limits
    confidence: float | None
    usual_metrics: Texts
    searched: Mapping[str, SearchedMetric]
    findings: Findings | None
    favorable: Favorable | None = None
    times: Texts = ()
    per_class = is_multilabel = False
    threshold_remark = support_unit = pooled_over = ""
    unit = "row"

    @abstractmethod
    def words(self, metric: str) -> MetricWords:
        """How to write a metric's name and values."""

    def names(self, metrics: Iterable[str]) -> list[str]:
        """The metrics' names inside a sentence."""
        return [self.words(each).name for each in metrics]

    @property
    def size_heading(self) -> str:
        return f"{self.unit.capitalize()}s"

    @property
    def level_text(self) -> str:
        return level_text(self.confidence or 0)

    @property
    def worse(self) -> str:
        """The word for a slice that does worse than its rest. Among models, "worse" compares those."""
        return "weaker" if len(self.models) > 1 else "worse"

    @property
    def untimed(self) -> list[Slicing]:
        """The slicings that have keys, and no time among them."""
        return [each for each in self.slicings if each.keys and set(self.times).isdisjoint(each.keys)]

    @property
    def found(self) -> Sequence[Finding]:
        """The findings, clearest first."""
        return self.findings.found if self.findings else ()

    @cached_property
    def listed(self) -> list[ListedFinding]:
        """The findings at the top of the page, each with the others that it stands for."""
        return shortlist(self.found, _MOST_LISTED)

    def finding_label(self, metric: str) -> str:
        """The word that marks a finding, which is "differs" if its metric has no direction."""
        return "differs" if self.searched[metric].direction == "neither" else self.worse

    def charted(self, table: pl.DataFrame) -> list[str]:
        """Which of a table's metrics get a chart: first those with a limit or a finding, then the others."""
        limited = (name for name in self.overall["metric"] if name in self.limits.metrics)
        with_finding = (each.searched.request.name for each in self.found if not each.searched.is_default)
        names = list(dict.fromkeys([*limited, *with_finding, *self.usual_metrics]))
        return [name for name in names[:_MOST_CHARTS] if name in table["metric"]]

    def reference_lines(self, metric: str) -> dict[str, float]:
        """The dashed lines for a metric's chart: its limits, or else its overall value."""
        words = self.words(metric)
        overall = self.overall.filter(metric=metric)["value"]
        lines = {f"the limit, {text}": limit for text, limit in self.limits.of(metric, words).items()}
        if not lines and len(overall) == overall.count() == 1 and not words.is_count:
            return {f"overall, {words.value(overall[0])}": overall[0]}
        return lines

    def with_directions(self, table: pl.DataFrame) -> pl.DataFrame:
        """The table with the directions that the favorable outcome gives to its metrics."""
        directions = {name: each.direction for name, each in self.searched.items()}
        return table.with_columns(
            metric_direction=pl.col("metric").replace_strict(directions, default=pl.col("metric_direction"))
        )

    def by_model(self, table: pl.DataFrame) -> dict[str, pl.DataFrame]:
        """A result split by the name of its model. If models have no names, the one name is empty."""
        if not self.models:
            return {"": table}
        parts = table.partition_by(MODEL, as_dict=True, include_key=False)
        return {value_text(name): part for (name,), part in parts.items()}

    def place(self, row: Row) -> SliceId:
        """The slice, model and class of a row of estimates."""
        keys = used_keys(dict(list(row.items())[: list(row).index("metric")]))
        model = keys.pop(MODEL, None) if self.models else None
        label = keys.pop(CLASS, None) if self.per_class else None
        return SliceId(keys, None if model is None else str(model), label)

    def flagged(self, table: pl.DataFrame) -> pl.DataFrame:
        """The estimates, with `FLAG` holding each row's finding and any verdict other than "pass"."""
        estimates = EstimateTable(table)
        found = []
        on = [*estimates.keys, "metric"]
        for finding in self.found:
            place = finding.place
            metric = finding.searched.request.name
            row = {**place.keys, "metric": metric}
            if self.models:
                row[MODEL] = place.model
            if self.per_class or place.label is not None:
                row[CLASS] = place.label
            if row.keys() == set(on):
                found.append(row | {FLAG: self.finding_label(metric)})
        flags = pl.DataFrame(found, {name: estimates.schema[name] for name in on} | {FLAG: pl.String()})
        table = table.join(flags, [*map(column_named, on)], "left", nulls_equal=True, maintain_order="left")
        verdict = estimates.text("verdict").replace("pass", None)
        return table.with_columns(join_notes(FLAG, verdict, separator=", ").alias(FLAG))
