"""The sections that say what was checked, and what the words and the metrics mean."""

from collections.abc import Iterator, Mapping

import polars as pl

from polars_eval.core.errors import listed
from polars_eval.reporting.assessment import Assessment
from polars_eval.reporting.cautions import used_and_missing
from polars_eval.reporting.content import Dots, Part, Section, cut_notes
from polars_eval.reporting.dots import LEAD_DOTS, bars
from polars_eval.reporting.evaluation import Evaluation
from polars_eval.reporting.wording import few, once_or_by_model
from polars_eval.results.slice_names import slice_text
from polars_eval.results.text import count_text, counted, joined, value_text

_NOTATION = {"regression": "y is the true value and p the prediction.", "values": ""}
_CLASS_NOTATION = (
    "Of n rows, tp are positives that were found and fn positives that were missed; fp are negatives "
    "that were flagged and tn negatives that were not."
)
_MOST_NAMED = 10


def checked_section(
    assessment: Assessment, facts: Mapping[str, object], otherwise: Dots, notes: str | None = None
) -> Section:
    """The `facts` that are set and the author's notes, beside the sizes of the slices or `otherwise`."""
    parts = [Part(facts=[(name, value_text(text)) for name, text in facts.items() if text])]
    if notes:
        parts.append(Part("Notes", notes))
    picture = otherwise
    if slicing := next((each for each in assessment.untimed if each.estimates.height), None):
        sizes = sorted(slicing.sizes(pl.max("n")), key=lambda each: -each[0])
        picture = bars(
            f"{assessment.size_heading}, by {slicing.heading}",
            [(slice_text(keys), n) for n, keys in sizes[:LEAD_DOTS]],
            *cut_notes("The largest {} slices.", LEAD_DOTS, len(sizes)),
        )
    return Section("checked", "What was checked?", "", parts, picture)


def inputs_section(evaluation: Evaluation, notes: str | None) -> Section:
    """The inputs, and what was and was not searched."""
    spec = evaluation.spec
    plural = evaluation.size_heading
    estimates = evaluation.estimates
    slicings = [
        f"{each.heading} ({counted(len(each.sizes(pl.max('n'))), 'slice')})"
        for each in evaluation.slicings
        if each.keys
    ]
    sizes = {name: used_and_missing(rows) for name, rows in evaluation.by_model(evaluation.headline).items()}
    used, dropped = (
        once_or_by_model({name: count_text(own[index]) for name, own in sizes.items()}, "; ")
        for index in (0, 1)
    )
    untested = estimates.filter(pl.col("low").count().over("metric") == 0)["metric"].unique(
        maintain_order=True
    )
    tested = (name for name in evaluation.searched if name not in untested)
    has_search = slicings and evaluation.findings
    facts = {
        f"{plural} used": used,
        f"{plural} dropped for a missing value": dropped,
        "Truth column": spec.truth and spec.truth.name,
        **dict(_model_columns(evaluation)),
        "Positive label": spec.options.pos_label and listed(spec.options.pos_label),
        "Threshold": evaluation.thresholds_text,
        "Favorable outcome": evaluation.favorable,
        "Weight column": spec.weight
        and f"{spec.weight.name} ({'frequency' if spec.frequency else 'sampling'})",
        "Cluster column": spec.cluster and spec.cluster is not spec.example and spec.cluster.name,
        "Strata": ", ".join(column.name for column in spec.strata),
        "Example columns": spec.example and spec.example.name.replace("` or `", ", "),
        "Folds": spec.folds
        and f"{evaluation.n_folds:,}, by {joined([spec.slicings.keys[name].name for name in spec.folds])}. "
        "Metrics are means over the folds. Counts, curves and the slider pool their rows.",
        "Source": evaluation.is_summary and "a summary of the rows",
        "Confidence": evaluation.level_text if evaluation.confidence else "none",
        "Sliced by": few(slicings, _MOST_NAMED),
        "Hidden": evaluation.has_small(estimates)
        and f"the figures of slices with fewer than {evaluation.min_rows:,} rows",
        "Searched for findings": has_search and ", ".join(evaluation.names(tested)),
        "Also searched on their own": has_search and ", ".join(evaluation.single_keys),
        "Not searched, because they overlap": evaluation.members and "the groups",
        "Searched for changes": evaluation.history and evaluation.history.time,
        "Not searched, because they have no interval": has_search and ", ".join(evaluation.names(untested)),
    }
    counts = zip(("Used", "Left out"), used_and_missing(evaluation.headline), strict=True)
    return checked_section(evaluation, facts, bars(plural, list(counts)), notes)


def _model_columns(evaluation: Evaluation) -> Iterator[tuple[str, str]]:
    """For each role that a model's column can have, the columns that are read."""
    spec = evaluation.spec
    names = dict[str, list[str]]()
    score = "Logit" if spec.options.from_logits else "Score"
    for model in spec.models:
        for role, column in {
            "Value": model.value,
            "Prediction": model.prediction,
            score: model.score,
        }.items():
            if column:
                # An expression's own name would give only the first column that it reads.
                read = list(dict.fromkeys(column.expr.meta.root_names()))
                name = few(read, _MOST_NAMED) if len(read) > 1 else column.name
                whose = f" ({model.name})"
                if spec.several and name != model.name:
                    name = name.removesuffix(whose) + whose
                names.setdefault(role, []).append(name)
    for role, columns in names.items():
        yield f"{role} column{'s' if len(columns) > 1 else ''}", few(columns, _MOST_NAMED)


def terms_text(evaluation: Evaluation) -> str:
    """What "positive" stands for, and what the weights do."""
    spec = evaluation.spec
    text = ""
    if evaluation.task == "binary" and (column := spec.truth or spec.models[0].prediction):
        labels = spec.options.pos_label or ["true" if column.dtype == pl.Boolean else 1]
        text = f"“Positive” means that {value_text(column.name)} is {' or '.join(map(value_text, labels))}."
    if not spec.weight:
        return text
    weight = value_text(spec.weight.name)
    if spec.frequency:
        return f"{text} Numbers are weighted: a row counts as {weight} observations."
    return f"{text} Rates and averages are weighted by {weight}; numbers of rows are not."


def definitions_section(evaluation: Evaluation) -> Section:
    words = {name: evaluation.words(name) for name in [*evaluation.headline["metric"], *evaluation.known]}
    facts = [(each.title, f"{name}: {each.definition}") for name, each in words.items()]
    intro = _NOTATION.get(evaluation.spec.task, _CLASS_NOTATION)
    return Section("definitions", "What the metrics mean", intro, [Part(facts=facts)])
