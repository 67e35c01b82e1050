"""The bias audit: each group's rate of the favorable outcome, its impact ratio, and the fairness criteria."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from polars_eval.analysis.disparities import disparities
from polars_eval.analysis.fairness import AUDIT_METRICS, IMPACT_RATIOS, fairness
from polars_eval.core import limits
from polars_eval.core.problems import Problem, arg
from polars_eval.core.slices import MODEL, slicing_label
from polars_eval.reporting.assessment import Slicing, split
from polars_eval.reporting.content import (
    FLAG,
    Cell,
    Part,
    Row,
    Section,
    Sentence,
    Table,
    Texts,
    count_cell,
    cut_notes,
)
from polars_eval.reporting.dots import dots
from polars_eval.reporting.evaluation import Evaluation
from polars_eval.reporting.small_slices import HIDDEN, is_small, without_figures
from polars_eval.reporting.verdicts import limit_sentence, verdict_details
from polars_eval.reporting.wording import MetricWords
from polars_eval.results.estimate_table import SLICE_NAME, EstimateTable
from polars_eval.results.notes import Note, audit_role
from polars_eval.results.slice_names import slice_text
from polars_eval.results.text import capitalized, counted, value_text
from polars_eval.results.verdicts import verdict

# The Uniform Guidelines on Employee Selection Procedures, 29 CFR 1607.4(D).
_FOUR_FIFTHS = 0.8
_MOST_DOTS = 24
_CRITERIA = {
    "demographic_parity": "Every group gets the favorable outcome equally often.",
    "equal_opportunity": "Those who merit the favorable outcome get it equally often in every group.",
    "equalized_odds": "Both those who merit the favorable outcome and those who do not get it equally often "
    "in every group.",
    "predictive_parity": "Those who get the favorable outcome merit it equally often in every group.",
}
_RATIO = MetricWords("impact ratio", "Impact ratio")
_RATE = MetricWords("", "", is_percent=True)
_INTRO = (
    "The four-fifths rule takes a ratio below 0.8 as evidence of adverse impact. The criteria are the widest "
    "gaps between any two groups, and a gap is established only if its interval excludes a difference of 0. "
    "Where groups differ in their true outcomes, no imperfect model can meet them all."
)
_CUT = "The lowest {} groups."
_ROLE = " role"


@dataclass(frozen=True)
class RatioOptions:
    """The arguments of `disparities` for the impact ratios."""

    reference: object = "highest"
    min_size: int = 30
    min_share: float = 0

    def __post_init__(self) -> None:
        if hasattr(type(self.reference), "columns"):
            raise TypeError("`reference` is a table, but the audit compares groups; name one, or a rule")

    def explanation(self) -> str:
        text = "A group's impact ratio is its rate of the favorable outcome, divided by that of the reference"
        if self.reference == "highest":
            text += ", which has the highest rate"
            if self.min_size:
                text += f" of any group with at least {counted(self.min_size, 'row')}"
        if self.min_share:
            text += (
                f". A group with less than {100 * self.min_share:g}% of the rows is rare: it gets no impact "
                "ratio and is no reference, but can still count in the criteria"
            )
        return f"{text}."


class Audit:
    """The audit of each slicing. It is empty unless there are groups, decisions and a favorable outcome.

    Attributes:
        estimates: The report's estimates, followed by the rows of the audit that have a verdict.
        sentences: Whether each limit is met, for each model and slicing.
    """

    def __init__(self, evaluation: Evaluation, options: RatioOptions) -> None:
        self._evaluation = evaluation
        self.estimates = evaluation.estimates
        self.sentences = list[Sentence]()
        sets = [keys for keys in evaluation.sets if keys and not evaluation.keys.windows_among(keys)]
        parts = []
        if evaluation.favorable and sets and evaluation.task == "binary" and evaluation.model.predicts:
            by = evaluation.by(sets)
            rate = "selection_rate" if evaluation.favorable == "positive" else "rejection_rate"
            rates = evaluation.pooled([rate], by=by)
            ratios = disparities(rates, kind="ratio", all_rows=True, **vars(options))
            ratios = self._checked(ratios, IMPACT_RATIOS)
            gaps = evaluation.compute(
                fairness, by=by, metrics=None, average=None, favorable=evaluation.favorable
            )
            gaps = self._checked(gaps, [name for name in AUDIT_METRICS if name not in IMPACT_RATIOS])
            parts = [part for slicing in split(ratios, sets) for part in self._parts(slicing, gaps)]
        else:
            asked = [f"a limit on {name!r}" for name in evaluation.limits.metrics if name in AUDIT_METRICS]
            asked += [
                arg(name) for name, usual in vars(RatioOptions()).items() if vars(options)[name] != usual
            ]
            if asked:
                cause = f"{asked[0]} needs an audit of yes-or-no decisions between groups"
                raise ValueError(Problem(cause, f"pass {arg('favorable')} and {arg('by')}, with two classes"))
        self.section = Section("audit", "Bias audit", f"{options.explanation()} {_INTRO}", parts)

    def _checked(self, table: pl.DataFrame, metrics: Texts) -> pl.DataFrame:
        """The table with flags for its verdicts, which also go into `estimates`."""
        table = self._evaluation.limits.check(table, metrics)
        if EstimateTable(table).has("verdict"):
            judged = table.drop_nulls("verdict")
            kept = pl.selectors.by_name(*self.estimates.columns, "verdict", "reason", require_all=False)
            self.estimates = pl.concat([self.estimates, judged.select(kept)], how="diagonal_relaxed")
        outcome = EstimateTable(table).text("verdict")
        return table.with_columns(pl.when(outcome.is_in(["fail", "inconclusive"])).then(outcome).alias(FLAG))

    def _parts(self, slicing: Slicing, all_gaps: pl.DataFrame) -> Iterator[Part]:
        evaluation = self._evaluation
        keys = slicing.keys
        heading = slicing.heading
        gaps = evaluation.by_model(all_gaps.filter(slicing=slicing_label(keys)))
        is_tiny = is_small(evaluation.min_rows)
        for model, ratios in evaluation.by_model(slicing.estimates).items():
            table = EstimateTable(ratios)
            # A gap to a hidden group would reveal that group's rate.
            hidden = ratios.filter(is_tiny).select(table.slice_name(table.used(keys)))[SLICE_NAME].implode()
            reveals = pl.col("reference").is_in(hidden) & ~Note.IS_REFERENCE.is_in(pl.col("note"))
            shown = without_figures(
                ratios.with_columns(audit_role(pl.col("note")).alias(_ROLE)), is_tiny | reveals
            )
            reveals = pl.any_horizontal(pl.col("low_slice", "high_slice").is_in(hidden)).fill_null(False)
            criteria = without_figures(gaps[model], reveals)
            self._add_sentences(model, heading, shown)
            self._add_sentences(model, heading, criteria)
            yield self._impact_part(f"By {heading}{model and f', {MODEL} {model}'}", heading, keys, shown)
            yield Part(table=_criteria_table(criteria))

    def _add_sentences(self, model: str, heading: str, shown: pl.DataFrame) -> None:
        for rows in shown.filter(EstimateTable(shown).text("verdict").is_not_null()).partition_by("metric"):
            metric = rows["metric"][0]
            name = _RATIO.name if metric in IMPACT_RATIOS else metric.replace("_", " ")
            ends = self._evaluation.limits.of(metric, _RATIO)
            end = " ".join([".", *verdict_details(self._evaluation, rows, _RATIO, "It is")])
            self.sentences.append(limit_sentence(model, f"{name} by {heading}", ends, verdict(rows), end))

    def _impact_part(self, title: str, heading: str, keys: Texts, ratios: pl.DataFrame) -> Part:
        flag = pl.coalesce(FLAG, pl.when(pl.col("high") < _FOUR_FIFTHS).then(pl.lit("below 0.8")))
        worst = ratios.with_columns(flag).sort("value", nulls_last=True, maintain_order=True)

        def name(row: Row) -> str:
            return slice_text({key: row[key] for key in keys})

        body = []
        charts = []
        known = worst.drop_nulls("value")
        for row in worst.head(limits.REPORT_SLICES.value).to_dicts():
            rate = _RATE.number_cell(row["slice_value"])
            ratio = _RATIO.cell(row)
            if rate.order is None or row["n"] < self._evaluation.min_rows:
                rate = Cell(HIDDEN if row["n"] else "")
            if row[_ROLE]:
                ratio = Cell("" if ratio.order is None else ratio.text, ratio.order, [row[_ROLE]])
            elif Note.MISS_WITHIN_CHANCE.text() in (row.get("reason") or ""):
                ratio = ratio._replace(remarks=[*ratio.remarks, "the miss could be chance"])
            body.append([Cell(name(row)), count_cell(row["n"]), rate, ratio])
        if known.height:
            notes = cut_notes(_CUT, _MOST_DOTS, known.height)
            lines = {"four fifths": _FOUR_FIFTHS}
            charts.append(dots(_RATIO, _RATIO.title, known.head(_MOST_DOTS), name, *notes, lines=lines))
        header = [heading, "Rows", "Favorable outcome", _RATIO.title]
        return Part(
            title, figures=charts, table=Table(header, body, cut_notes(_CUT, len(body), worst.height))
        )


def _criteria_table(gaps: pl.DataFrame) -> Table:
    rows = {row["metric"]: row for row in gaps.to_dicts()}
    body = []
    notes = []
    for name, meaning in _CRITERIA.items():
        if widest := rows.get(f"{name}_difference"):
            title = capitalized(name.replace("_", " "))
            ends = (
                Cell("" if widest[end] is None else value_text(widest[end]))
                for end in ("low_slice", "high_slice")
            )
            body.append([Cell(title), _RATE.gaps.cell(widest), _RATIO.cell(rows[f"{name}_ratio"]), *ends])
            notes.append(f"{title}: {meaning}")
    notes += [f"{capitalized(note)}." for note in gaps["note"].drop_nulls().unique(maintain_order=True)]
    return Table(["Criterion", "Difference", "Ratio", "Lowest", "Highest"], body, notes)
