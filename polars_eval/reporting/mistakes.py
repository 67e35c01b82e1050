"""The section on classes: the confusion matrix, each class's rates, and the commonest mistakes."""

from dataclasses import replace

import polars as pl

from polars_eval.analysis.evaluate import evaluate
from polars_eval.core.plans import collect
from polars_eval.core.slices import MODEL
from polars_eval.plot.grids import cell_side, worst_confusions
from polars_eval.reporting.content import (
    FLAG,
    Cell,
    Dots,
    Figure,
    Part,
    Row,
    Section,
    count_cell,
    figure,
    listing,
)
from polars_eval.reporting.dots import LEAD_DOTS, bars
from polars_eval.reporting.estimate_view import EstimateView
from polars_eval.reporting.evaluation import Evaluation
from polars_eval.reporting.overview import metrics_chart
from polars_eval.reporting.small_slices import hidden_classes_note, is_small, without_figures
from polars_eval.results.estimate_table import EstimateTable
from polars_eval.results.slice_names import CLASS
from polars_eval.results.text import count_text, percent_text, value_text
from polars_eval.tables.classes import confusion_matrix, matrix_plan

# A matrix of this many pixels, with its labels, still fits a sheet of paper.
_MATRIX_WIDTH = 480
_OUTCOMES = {
    "tp": "Positives found",
    "fn": "Positives missed",
    "fp": "Negatives wrongly flagged",
    "tn": "Negatives left alone",
}
_CELLS = {
    "metric": ["tn", "fp", "fn", "tp"],
    "true": ["negative", "negative", "positive", "positive"],
    "predicted": ["negative", "positive", "negative", "positive"],
}
_MODEL = pl.selectors.by_name(MODEL, require_all=False)


def outcomes_chart(evaluation: Evaluation) -> Dots:
    """For two classes, the four outcomes of a single model."""
    counts = dict(evaluation.outcomes.select("metric", "value").rows())
    sizes = [(name, counts[cell]) for cell, name in _OUTCOMES.items()]
    total = count_text(sum(size for _, size in sizes))
    title = f"What became of {f'a weight of {total}' if evaluation.spec.weight else f'{total} rows'}"
    return bars(title, sizes, evaluation.weight_note)


def error_rates_chart(evaluation: Evaluation) -> Dots | None:
    """For two classes, each model's error rate in each class."""
    rates = evaluation.shown(evaluation.pooled(["fnr", "fpr"])).sort("metric", maintain_order=True)
    title = "The share of each class that is mistaken"
    return metrics_chart(evaluation, title, rates, evaluation.words_of("fnr"))


def classes_section(evaluation: Evaluation) -> Section:
    """The confusion matrix, and for many classes each one's rates and the commonest mistakes."""
    if evaluation.is_multilabel:
        _, details, view = _each_class(evaluation, "label", "labels")
        intro = f"Each label on its own, over all rows. {evaluation.threshold_remark}"
        return Section("labels", "Labels", intro, details, weakness=view.chart("precision", most=LEAD_DOTS))
    weakness = None
    details = []
    if evaluation.task == "binary":
        cells = pl.DataFrame(_CELLS).join(evaluation.outcomes, on="metric", maintain_order="left_right")
        cells = cells.select(_MODEL, "true", "predicted", count="value")
    else:
        cells = _confusions(evaluation)
        rates, details, view = _each_class(evaluation, "class", "classes")
        small = rates.filter(is_small(evaluation.min_rows)).select(
            _MODEL, true=pl.col(CLASS).cast(cells["true"].dtype)
        )
        cells = cells.join(small, on=small.columns, how="anti", maintain_order="left")
        weakness = view.chart("recall", most=LEAD_DOTS)
        hidden = Part(remark=hidden_classes_note(small.height, evaluation.min_rows))
        details = [hidden, *details, *_mistakes(cells, "Weight" if evaluation.spec.weight else "Rows")]
    charts = [
        matrix_chart(own, name and f"Confusion matrix of {name}", evaluation.weight_note)
        for name, own in evaluation.by_model(cells).items()
    ]
    intro = "How each true class was predicted. Correct predictions lie on the diagonal. "
    intro += evaluation.threshold_remark
    return Section("classes", "Classes", intro, [Part(figures=charts), *details], weakness=weakness)


def _confusions(evaluation: Evaluation) -> pl.DataFrame:
    """The sparse confusion matrix of `y_pred`, or else of the classes with the highest scores."""
    if evaluation.model.prediction or evaluation.is_summary or evaluation.summary is not None:
        return evaluation.compute(confusion_matrix, sparse=True)
    whole = replace(evaluation.keys, keys={}, sets=((),), labelled=False)
    spec = replace(
        evaluation.spec,
        slicings=whole,
        folds=(),
        cluster=None,
        strata=(),
        example=None,
        weighs_examples=False,
    )
    return evaluation.of_featured(collect(matrix_plan(evaluation.source, spec, None, sparse=True)))


def matrix_chart(cells: pl.DataFrame, title: str = "", note: str = "") -> Figure:
    """One model's confusion matrix, with as many of its most confused classes as fit."""
    side = cell_side(cells["count"])
    most = max(_MATRIX_WIDTH // side, 2)
    width = side * min(cells["true"].n_unique(), most)
    return figure(worst_confusions(cells, most), title, note, least_width=width)


def _each_class(
    evaluation: Evaluation, singular: str, plural: str
) -> tuple[pl.DataFrame, list[Part], EstimateView]:
    """The rates of each class, their part of the page unless that has them as slices, and their view."""
    rates = evaluation.compute(evaluate, per_class=True, metrics=["recall", "precision", "f1"], average=None)
    # `n` would be the same for every class, so show the number of rows in the class (recall's support).
    class_size = pl.first("support").over(EstimateTable(rates).keys)
    rates = rates.with_columns(pl.lit(None, pl.String).alias(FLAG), n=class_size)
    rates = without_figures(rates, is_small(evaluation.min_rows, "support"))
    view = EstimateView(evaluation, rates, plural, evaluation.words_of)
    part = view.part(f"Each {singular}", singular.capitalize(), plural, ["recall", "precision"], lambda _: {})
    return rates, [] if evaluation.per_class else [part], view


def _mistakes(cells: pl.DataFrame, counted: str) -> list[Part]:
    """Every pair of classes that was confused, commonest first."""
    count = pl.col("count")
    wrong = (
        cells.select(
            _MODEL,
            "true",
            "predicted",
            count,
            share=count / count.sum().over(cells.select(_MODEL, "true").columns),
        )
        .filter(pl.col("true").ne_missing(pl.col("predicted")), count > 0)
        .sort(count, descending=True, maintain_order=True)
    )

    def line(row: Row) -> list[Cell]:
        model = f"{value_text(row[MODEL])}: " if MODEL in row else ""
        name = f"{model}{value_text(row['true'])} taken for {value_text(row['predicted'])}"
        return [Cell(name), count_cell(row["count"]), Cell(percent_text(row["share"]), row["share"])]

    return listing("mistakes", wrong, ["Mistake", counted, "Share of the true class"], line, "Mistakes")
