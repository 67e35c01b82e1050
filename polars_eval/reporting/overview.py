"""The section that says how good the model is."""

from collections.abc import Sequence

import polars as pl

from polars_eval.core.slices import MODEL
from polars_eval.reporting.assessment import Assessment
from polars_eval.reporting.content import Card, Cell, Dots, Figure, Part, Row, Section, Sentence, Table, Texts
from polars_eval.reporting.dots import LEAD_DOTS, dots
from polars_eval.reporting.small_slices import HIDDEN, hidden_notes
from polars_eval.reporting.verdicts import verdict_sentences
from polars_eval.reporting.wording import MetricWords, denominators
from polars_eval.results.text import count_text, joined, value_text
from polars_eval.results.verdicts import verdict

# Phrases for the sentence that sums up the model. It uses those whose metric is in the report.
_PHRASES = {
    "recall": "finds {} of the positives",
    "fpr": "wrongly flags {} of the negatives",
    "accuracy": "is right on {} of the {}",
    "mae": "is off by {} on average",
}
_MULTILABEL_PHRASES = _PHRASES | {"accuracy": "gets every label right on {} of the {}"}
# With more, the table at the top has a row for each model instead of a column.
_MOST_COLUMNS = 3


def subtitle(assessment: Assessment, estimates: pl.DataFrame, *about_data: object) -> str:
    scope = assessment.pooled_over and f", pooled over {assessment.pooled_over}"
    facts = [
        *about_data,
        assessment.confidence and f"ranges are {assessment.level_text} intervals",
        assessment.limits.metrics and f"verdict{scope}: {verdict(estimates)}",
    ]
    return " · ".join(map(str, filter(None, facts)))


def overall_section(
    assessment: Assessment,
    first: Sequence[Part],
    cautions: Sequence[Sentence],
    picture: Figure | None,
    terms: str,
    ranked: Texts = (),
) -> Section:
    """The parts that come `first`, then the overall numbers with the `terms` that they use, and the verdicts.

    `ranked` has the models from best to worst, if that is known.
    """
    headline = assessment.headline
    words = {name: assessment.words(name) for name in headline["metric"]}
    titles = [each.title for each in words.values()]
    notes = [denominators(words.values())]
    cells = {
        model: [words[row["metric"]].cell(row) for row in table.to_dicts()]
        for model, table in assessment.by_model(headline).items()
    }
    last = [Part(sentences=verdict_sentences(assessment)), Part(sentences=cautions)]
    if len(cells) == 1:
        rows = {row["metric"]: row for row in headline.to_dicts()}
        cards = [_card(words[name], row) for name, row in rows.items()]
        last.insert(0, Part(text=_summary(assessment, rows), remark=terms, cards=cards))
    elif len(ranked) <= _MOST_COLUMNS:
        columns = zip(map(Cell, titles), *cells.values(), strict=True)
        last.insert(0, Part(remark=terms, table=Table(["Metric", *cells], list(columns), notes)))
    else:
        body = [[Cell(model), *cells[model]] for model in map(value_text, ranked) if cells]
        data = headline.select(MODEL, "metric", "value", "low", "high", "n")
        # This table is as wide as the page, so it comes last.
        last.append(Part(remark=terms, table=Table(["Model", *titles], body, notes, data, "models", first=4)))
    title = "How good is the model?" if len(cells) == 1 else "How good are the models?"
    return Section("overall", title, "", [*first, *last], picture)


def _card(words: MetricWords, row: Row) -> Card:
    if row["note"] in hidden_notes():
        return Card(row["metric"], words.title, HIDDEN, "")
    remark = words.interval(row)
    counts = words.denominator
    if counts and words.is_weighted:
        remark += (
            f"\nweighted, from {count_text(row['support'])} rows{'' if counts == 'rows' else f' ({counts})'}"
        )
    elif counts:
        remark += f"\nof {count_text(row['support'])} {counts}"
    return Card(row["metric"], words.title, words.value(row["value"]), remark.strip())


def _summary(assessment: Assessment, rows: Row) -> str:
    """The model in a sentence or two."""
    words = {name: assessment.words(name) for name, row in rows.items() if row["value"] is not None}
    if not words:
        return ""
    values = {name: each.value(rows[name]["value"]) for name, each in words.items()}
    first = next(iter(words))
    # The user's own metric may have a built-in one's name, and an average is not a share of rows.
    plain = [name for name in words if words[name].is_plain]
    whole = "weight" if words[first].is_weighted else f"{assessment.unit}s"
    phrases = _MULTILABEL_PHRASES if assessment.is_multilabel else _PHRASES
    clauses = joined(
        [phrase.format(values[name], whole) for name, phrase in phrases.items() if name in plain]
    )
    text = "Over all periods, the model" if assessment.times else "The model"
    text += f" {clauses}." if clauses else f"'s {words[first].name} is {values[first]}."
    if "mean_error" in plain and (bias := (row := rows["mean_error"])["value"]):
        if row["low"] is not None and row["low"] <= 0 <= row["high"]:
            return f"{text} Its predictions are not clearly too high or too low."
        size = words["mean_error"].size(bias)
        return f"{text} Its predictions are too {'high' if bias > 0 else 'low'} by {size} on average."
    return text


def metrics_chart(assessment: Assessment, title: str, rows: pl.DataFrame, words: MetricWords) -> Dots | None:
    """A dot plot of overall estimates, each named by its metric and its model."""

    def name(row: Row) -> str:
        return ", ".join(filter(None, [assessment.words(row["metric"]).title, str(assessment.place(row))]))

    rows = rows.drop_nulls("value")
    return dots(words, title, rows, name, models=assessment.models) if rows.height else None


def intervals_chart(assessment: Assessment, model: str | None = None) -> Dots | None:
    """The overall metrics that range from 0 to 1, or else the first. It has only this `model`, if given."""
    rows = assessment.headline.drop_nulls("value")
    rows = rows if model is None else rows.filter(model=model)
    shares = rows.filter(metric_min=0, metric_max=1) if "metric_max" in rows else rows
    rows = shares if shares.height else rows.filter(pl.col("metric") == pl.col("metric").first())
    # The models of one metric stay together, so that the cut drops metrics and not a model.
    in_order = pl.Enum(rows["metric"].unique(maintain_order=True))
    rows = rows.sort(pl.col("metric").cast(in_order), maintain_order=True).head(LEAD_DOTS)
    whose = "" if model is None else f", for model {value_text(model)} only"
    title = f"The overall numbers and their intervals{whose}"
    return metrics_chart(assessment, title, rows, MetricWords("", ""))
