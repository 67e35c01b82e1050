"""The sentences for findings, and the sections on where the model is worse and how certain that is."""

import math
from collections.abc import Sequence
from functools import partial

import polars as pl

from polars_eval.core.slices import MODEL
from polars_eval.reporting.assessment import Assessment
from polars_eval.reporting.cautions import small_slice_cautions
from polars_eval.reporting.content import (
    Cell,
    Dots,
    Figure,
    Part,
    Row,
    Section,
    Sentence,
    count_cell,
    listing,
)
from polars_eval.reporting.dots import LEAD_DOTS, bars
from polars_eval.reporting.estimate_view import EstimateView
from polars_eval.reporting.wording import MetricWords, about, some
from polars_eval.results.estimate_table import MAX_MISSING, EstimateTable
from polars_eval.results.text import counted, joined, missing_text, value_text
from polars_eval.search.findings import Finding
from polars_eval.search.searched import CALIBRATION_GAP, OUTCOMES

# For each favorable outcome, the kind of error that wrongly denies it to a person.
_DENYING_ERROR = {"positive": "fnr", "negative": "fpr"}
# These metrics change with a slice's class balance, even if the model is equally good everywhere.
_DEPEND_ON_PREVALENCE = (
    "precision",
    "npv",
    "f1",
    "accuracy",
    "average_precision",
    "mcc",
    "brier",
    "log_loss",
)


def _sentence(assessment: Assessment, finding: Finding, also: Sequence[Finding]) -> Sentence:
    gap = finding.gap
    place = finding.place
    metric = finding.searched.request.name
    unit = assessment.unit
    words = assessment.words(metric)
    sign = 1 if gap.value > gap.rest else -1
    low, high = sorted((sign * gap.low, sign * gap.high))
    interval = words.interval({"value": None, "low": low, "high": high}, is_brief=True)
    rows = counted(finding.n, unit)
    supporting = words.denominator or assessment.support_unit
    if finding.support != finding.n and supporting:
        rows = f"the {finding.support:,} {supporting} among its {rows}"
    others = f"{unit}s" if place.keys else "classes"
    if finding.known_only:
        others += f" with a known {joined([*map(value_text, place.keys)])}"
    text = (
        f"{place}: the {words.name} is {words.value(gap.value)}, against {words.value(gap.rest)} for all "
        f"other {others}. That is {words.size(gap.value - gap.rest)} {'higher' if sign > 0 else 'lower'} "
        f"({assessment.level_text} interval {interval}; from {rows}), "
        f"{_conclusion(assessment, finding, words)}"
    )
    if names := assessment.names(each.searched.request.name for each in also):
        text += f" It is also {assessment.worse} in {some(names, 2)}."
    label = assessment.finding_label(metric)
    return Sentence(text, label.capitalize(), "unsure" if label == "differs" else "bad")


def _conclusion(assessment: Assessment, finding: Finding, words: MetricWords) -> str:
    """The end of a finding's sentence: whether the slice is worse, and what that means for it."""
    searched = finding.searched
    is_above = finding.gap.value > 0
    meaning = words.assumption
    if searched.direction == "neither":
        return "but the metric does not say which is worse."
    if searched.request.record is CALIBRATION_GAP.record:
        meaning = f" As probabilities, its scores are too {'low' if is_above else 'high'}."
    elif searched.built_in == "mean_error":
        meaning = f" Its predictions are too {'high' if is_above else 'low'}."
    elif assessment.favorable and searched.built_in in OUTCOMES:
        meaning = " It gets the favorable outcome less often."
    elif assessment.favorable and searched.error_rate:
        if searched.error_rate != _DENYING_ERROR[assessment.favorable]:
            return f"so the model is {assessment.worse} here. These errors favor the slice."
        meaning = " These errors withhold the favorable outcome."
    return f"so this slice is {assessment.worse}.{meaning}"


def _miscalibration(assessment: Assessment, row: Row) -> Sentence:
    words = assessment.words(row["metric"])
    text = (
        "the scores are poorly calibrated. Read as probabilities, they miss the observed rate by "
        f"{words.value(row['value'])} on average ({words.name}; {assessment.level_text} interval "
        f"{words.interval(row)}; from {counted(row['n'], assessment.unit)})."
    )
    return Sentence(about(value_text(row[MODEL]) if assessment.models else "", text), "Overall", "bad")


def _gap_text(words: MetricWords, gap: float) -> str:
    return "any size" if math.isinf(gap) else f"up to {words.size(gap)}"


def _search_text(assessment: Assessment) -> str:
    """Why there is no finding, and whether missing rows could hide one."""
    findings = assessment.findings
    text = ""
    if findings is None:
        return "Nothing was searched for, because no intervals were asked for."
    if not any(each.keys for each in assessment.slicings):
        shown = "only classes are shown" if assessment.per_class or findings.found else "none was checked"
        return f"No slices were given, so {shown}. A model can be good overall and poor for a group."
    if not (findings.found or findings.missed):
        instead = " Periods are searched for changes instead." if assessment.times else ""
        return f"No slice could be tested against the rest.{instead}"
    if not findings.found:
        name, missed = next(iter(findings.missed.items()))
        words = assessment.words(name)
        text = (
            f"No slice is clearly {assessment.worse} than the rest, though in the {words.name} a gap of "
            f"{_gap_text(words, missed.typical)} could have been missed in a typical slice."
        )
    lost = assessment.overall.select(EstimateTable(assessment.overall).missing_share.max()).item() or 0
    return f"With {missing_text(lost)}, the search is incomplete. {text}" if lost > MAX_MISSING else text


def findings_section(assessment: Assessment, first: Sequence[Part], picture: Figure | None) -> Section:
    """The findings. The parts that come `first` may say more, such as where a new model is worse."""
    sentences = [_sentence(assessment, *each) for each in assessment.listed]
    miscalibrated = assessment.findings.miscalibrated if assessment.findings else ()
    parts = [
        *first,
        Part(text=_search_text(assessment), sentences=sentences),
        Part(sentences=[_miscalibration(assessment, row) for row in miscalibrated]),
    ]
    return Section("findings", "Where is it worse?", "", parts, picture)


def worst_slices(assessment: Assessment, leader: str | None = None) -> Dots | None:
    """A chart of the first finding's slicing, metric and model, or else of the first and the `leader`."""
    keys = set[str]()
    model = leader
    names = assessment.charted(assessment.overall)
    slicings = assessment.untimed
    if not slicings:
        # Of the metrics of a class, recall shows best that the model passes it over.
        names.insert(0, "recall")
        slicings = [each for each in assessment.slicings if not each.keys]
    listed = (finding for finding, _ in assessment.listed if finding.place.keys)
    if finding := next(listed, None):
        keys = set(finding.place.keys)
        model = finding.place.model
        names.insert(0, finding.searched.request.name)
    for slicing in sorted(slicings, key=lambda each: (set(each.keys) != keys, not keys <= set(each.keys))):
        for metric in names:
            table = assessment.flagged(slicing.estimates.filter(metric=metric))
            subtitle = f", by {slicing.heading}"
            if model is not None:
                table = table.filter(model=model).drop(MODEL)
                subtitle += f", for {value_text(model)}"
            if table.height:
                view = EstimateView(assessment, table, "slices" if slicing.keys else "classes")
                return view.chart(metric, assessment.reference_lines(metric), LEAD_DOTS, subtitle)
    return None


def certainty_section(assessment: Assessment, picture: Dots | None, more: str = "") -> Section:
    """What the intervals mean, beside the `picture` or, for one model, what the search could have missed."""
    findings = assessment.findings
    text = ""
    intro = (
        f"The range beside a number is its {assessment.level_text} interval. It allows for chance in the "
        "sample, and not for wrong labels or for data that changes."
    )
    if findings is None:
        intro = "No intervals were computed."
        picture = None
    elif assessment.headline.filter(pl.col("value").is_not_null(), pl.col("low").is_null()).height:
        intro += " Where there is no range, nothing is known of the uncertainty."
    if findings and (findings.found or findings.missed):
        text = (
            f"Findings and their intervals are corrected for {counted(findings.comparisons, 'comparison')}, "
            "so a model that is equally good everywhere gets one in at most about "
            f"{100 * (1 - (assessment.confidence or 1)):.2g}% of reports."
        )
        found = {each.searched.request.name: each.searched.built_in for each in findings.found}
        if names := assessment.names(name for name in found if found[name] in _DEPEND_ON_PREVALENCE):
            text += f" A slice's class balance also affects its {joined(names)}, whatever the model does."
        if findings.untested:
            text += (
                f" Another {findings.untested:,} slices look {assessment.worse}, but were too many to test."
            )
        name = next((name for name in [*found, *findings.missed] if name in findings.missed), None)
        if name and len(assessment.models) < 2:
            words = assessment.words(name)
            picture = bars(
                f"{words.title}: gaps that could have been missed",
                [(str(place), gap) for place, gap in findings.missed[name].largest],
                "The least certain slices. A larger gap is found at least four times in five.",
                text=partial(_gap_text, words),
            )
    parts = [Part(text=text, sentences=small_slice_cautions(assessment))]
    return Section("certainty", "How sure are we?", intro + more, parts, picture)


def all_findings_section(assessment: Assessment) -> Section:
    """A table of every finding, including those that the short list at the top leaves out."""
    records = []
    for each in assessment.found:
        gap = each.gap
        place = str(each.place)
        metric = each.searched.request.name
        records.append((place, metric, gap.value, gap.rest, gap.value - gap.rest, gap.low, gap.high, each.n))
    columns = ["slice", "metric", "value", "rest", "difference", "low", "high", "n"]

    def line(row: Row) -> list[Cell]:
        words = assessment.words(row["metric"])
        difference = words.gaps.cell({**row, "value": row["difference"]})
        return [
            Cell(f"{row['slice']}: {words.name}"),
            words.number_cell(row["value"]),
            words.number_cell(row["rest"]),
            difference._replace(flag=assessment.finding_label(row["metric"])),
            count_cell(row["n"]),
        ]

    header = ["Finding", "The slice", "The rest", "Difference", assessment.size_heading]
    parts = listing("findings", pl.DataFrame(records, columns, orient="row"), header, line)
    intro = f"Every slice and metric with a clear gap, clearest first. {assessment.threshold_remark}"
    return Section("all-findings", "Table of findings", intro, parts)
