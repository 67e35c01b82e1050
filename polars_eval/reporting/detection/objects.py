"""The sections that divide the objects: AP and AR by class, by size and by kind."""

from copy import copy

import polars as pl

from polars_eval.core.slices import slicing_label
from polars_eval.reporting.assessment import Assessment
from polars_eval.reporting.content import Dots, Part, Row, Section, Sentence
from polars_eval.reporting.detection.study import Study
from polars_eval.reporting.dots import LEAD_DOTS, dots
from polars_eval.reporting.estimate_view import EstimateView
from polars_eval.reporting.limits import Limits
from polars_eval.results.slice_names import CLASS
from polars_eval.results.text import counted, number_text, value_text

_SIZES = {"s": "small, to 32² pixels", "m": "medium, to 96² pixels", "l": "large"}
_MOST_NAMED = 3


def _name(row: Row) -> str:
    return f"{value_text(row[CLASS])} ({counted(row['support'], 'object')})"


def weakest_classes(study: Study, assessment: Assessment) -> tuple[Part, Dots | None]:
    """A sentence and a chart on the classes with the lowest AP, for the model under review."""
    classes = study.shown(study.classes.filter(metric="AP").with_columns(n="support")).drop_nulls("value")
    if classes[CLASS].n_unique() < 2:
        return Part(), None
    weakest = assessment.by_model(classes).popitem()[1].sort("value", maintain_order=True)
    named = weakest[:-1].head(_MOST_NAMED).to_dicts()
    names = "; ".join(f"{_name(row)}, AP {number_text(row['value'])}" for row in named)
    sentence = Sentence(f"The weakest classes{study.whose}: {names}.", "Classes", "note")
    title = f"AP of the weakest classes{study.whose}"
    return Part(sentences=[sentence]), dots(assessment.words("AP"), title, weakest.head(LEAD_DOTS), _name)


def sections(study: Study, assessment: Assessment) -> list[Section]:
    def section(anchor: str, title: str, intro: str, table: pl.DataFrame, heading: str) -> Section:
        """A chart of the first metric above a table of all metrics."""
        # The limits are not checked against these rows, so their charts mark the overall value instead.
        own = copy(assessment)
        parts = []
        own.unit = "object"
        own.per_class = table is study.classes
        own.limits = Limits()
        if table.height:
            view = EstimateView(own, study.shown(table.with_columns(n="support")), anchor)
            parts.append(view.part("", heading, anchor, [table["metric"][0]], own.reference_lines))
        return Section(anchor, title, intro, parts)

    metric = pl.col("metric")
    size = metric.str.slice(2).replace_strict(_SIZES, default=None).alias("size")
    sizes = study.overall.select(size, pl.all()).filter(pl.col("support") > 0).drop_nulls("size")
    found = [
        section("classes", "Classes", "", study.classes, "Class"),
        section("sizes", "Sizes", "Objects by their area.", sizes.with_columns(metric.str.head(2)), "Size"),
    ]
    if keys := study.options.get("by_object"):
        kinds = study.scores(by=None, by_object=keys).filter(metric.is_in([*study.headline, "AR"]))
        intro = "A false detection belongs to no object, so there is only recall."
        found.append(section("objects", "Kinds of object", intro, kinds, value_text(slicing_label(keys))))
    return found
