"""The section that shows every slice."""

import polars as pl

from polars_eval.core.slices import slicing_label
from polars_eval.reporting.assessment import Assessment
from polars_eval.reporting.content import Part, Section
from polars_eval.reporting.estimate_view import EstimateView
from polars_eval.results.estimate_table import EstimateTable

# More would make the page too long to read. Further slicings share one table.
MOST_SLICINGS = 8


def slices_section(assessment: Assessment) -> Section:
    slicings = assessment.slicings
    parts = []
    for slicing in slicings[:MOST_SLICINGS]:
        keys, table = slicing
        name = slicing.heading
        if table.height:
            # Periods have their lines in a section of their own.
            charted = assessment.charted(table) if set(assessment.times).isdisjoint(keys) else []
            view = EstimateView(assessment, table, "slices" if keys else "classes")
            parts.append(
                view.part(f"By {name}", name, f"slices by {name}", charted, assessment.reference_lines)
            )
    if others := slicings[MOST_SLICINGS:]:
        labelled = (
            assessment.flagged(table).with_columns(slicing=pl.lit(slicing_label(keys)))
            for keys, table in others
        )
        first = pl.selectors.by_name(EstimateTable(assessment.overall).keys, require_all=False)
        view = EstimateView(assessment, pl.concat(labelled, how="diagonal").select(first, ~first))
        parts.append(Part(f"{len(others):,} more slicings", table=view.table("Slice", "slices")))
    intro = (
        "Each point is a slice's value, and its line is the interval of plausible values. A finding is "
        f"marked “{assessment.worse}”. {assessment.threshold_remark}"
    )
    return Section("slices", "Slices", intro, parts)
