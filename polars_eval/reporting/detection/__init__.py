"""The HTML report of the `detection` command. Most of its sections are those of `report`."""

import warnings
from collections.abc import Mapping

import polars as pl

from polars_eval.core.problems import Problem
from polars_eval.reporting import findings, overview
from polars_eval.reporting.checked import checked_section
from polars_eval.reporting.content import Part, Row, Sentence
from polars_eval.reporting.detection import mistakes, objects
from polars_eval.reporting.detection.study import DetectorAssessment, Study
from polars_eval.reporting.dots import bars
from polars_eval.reporting.limits import Limits
from polars_eval.reporting.models import Differences
from polars_eval.reporting.page import Report, render
from polars_eval.reporting.slices import slices_section
from polars_eval.results.text import capitalized, counted, joined, value_text

__all__ = ["Study", "detection_report"]

# Unlike other reports, this one shows some of the data.
_HOLDS = "the boxes of a few images, and any photos of them"
_ABOUT_METRICS = (
    "Average precision (AP) is 1 if every object is found with a tight box and ranked above every false "
    "detection. Average recall (AR) is the share of objects found. Both are means over the classes."
)


def detection_report(study: Study, judged: pl.DataFrame, limits: Row, facts: Mapping[str, str]) -> Report:
    """Build the report.

    Args:
        study: The data and options to evaluate.
        judged: The command's result, with a `verdict` column if there are limits.
        limits: The arguments of `check`.
        facts: Descriptions of the input files, for the section "What was checked?".
    """
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        overall = study.overall
        causes = (Problem(Problem.of(each.message).cause) for each in caught if each.category is UserWarning)
        cautions = [Sentence(f"{capitalized(cause)}.") for cause in dict.fromkeys(map(value_text, causes))]
        # The remaining tables come from the same data, and would repeat these warnings.
        warnings.simplefilter("ignore", UserWarning)
        assessment = DetectorAssessment(study, judged, Limits(**limits))
        differences = Differences(assessment, study.differences(), next(iter(study.models)))
        details = []
        if overall["value"].count():
            details = [
                findings.all_findings_section(assessment),
                differences.section(),
                *objects.sections(study, assessment),
                slices_section(assessment),
                *mistakes.sections(study),
            ]
        first = [Part(sentences=differences.summary()), mistakes.costliest_errors(study, assessment)]
        picture = mistakes.errors_chart(study) if details else None
        classes, weakest = objects.weakest_classes(study, assessment)
    worst = differences.clearest_chart() or weakest or findings.worst_slices(assessment)
    intervals = overview.intervals_chart(assessment, study.reviewed if assessment.models else None)
    cluster = study.options.get("cluster")
    sizes = overall.row(0, named=True)
    units = f"Images with the same {value_text(cluster)} count" if cluster else "Each image counts"
    sampling = (
        f" {units} as one independent draw. AP tends to come out too high on few images, so its interval can "
        "reach further down than up. A slice can have a lower AP because its objects are smaller."
    )
    counts = {
        "Images": sizes["n_images"],
        "Objects to find": sizes["support"],
        "Classes with objects": sizes["n_classes"],
    }
    checked = {
        **facts,
        "Scored": "Masks" if "mask" in study.options else "Boxes",
        **{name: f"{count:,}" for name, count in counts.items()},
        "Protocol": study.options.get("protocol", "coco"),
        "IoU thresholds": ", ".join(f"{iou:.4g}" for iou in study.ious),
        "Most detections of an image and class": study.max_detections or "no limit",
        "Slicings": joined([each.heading for each in assessment.slicings]) or "none",
    }
    answers = [
        overview.overall_section(assessment, first, cautions, picture, _ABOUT_METRICS)._replace(
            title="How good is the detector?"
        ),
        findings.findings_section(assessment, [differences.by_slice(), classes], worst),
        findings.certainty_section(assessment, intervals, sampling),
        checked_section(assessment, checked, bars("The data", list(counts.items()))),
    ]
    subtitle = overview.subtitle(assessment, judged, counted(sizes["n_images"], "image"))
    return render("Detector evaluation", subtitle, answers, details, overall, holds=_HOLDS)
