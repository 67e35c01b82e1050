"""The sections for numeric outcomes: the distribution of a `value` column, and regression residuals."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import polars as pl

from polars_eval import plot
from polars_eval.core.arithmetic import weighted_mean
from polars_eval.core.plans import collect
from polars_eval.engine.refusals import Feature, Need
from polars_eval.plot.histogram import round_steps
from polars_eval.reporting.content import Part, Section, VegaChart, figure, not_shown
from polars_eval.reporting.dots import bars
from polars_eval.reporting.evaluation import Evaluation
from polars_eval.reporting.small_slices import hidden_bins_note, is_small
from polars_eval.results.text import number_text, percent_text, threshold_text, value_text

_BANDS = 10
_RESIDUAL_BINS = 20
# Quantiles need a sort, and using more rows than this would not visibly change them.
_SAMPLED_ROWS = 200_000
_ERROR = pl.col("value") - pl.col("true")
_CHART = Feature("this chart", Need.ROWS, "")


def _sampled(evaluation: Evaluation) -> Iterator[tuple[str, pl.DataFrame, str]]:
    """For each featured model: its name, rows with its `value`, and a note if they are a sample."""
    spec = evaluation.spec
    step = math.ceil(evaluation.n_rows / _SAMPLED_ROWS)
    note = f"Drawn from a random sample of one in {step:,} rows." if step > 1 else ""
    is_sampled = pl.row_index().hash(evaluation.options["seed"]) % step == 0
    for model in spec.models:
        if model.name in (evaluation.featured or [model.name]):
            columns = {"value": model.value or model.prediction, "true": spec.truth, "weight": spec.weight}
            read = {name: each.expr.cast(pl.Float64) if each else 1.0 for name, each in columns.items()}
            rows = evaluation.source.rows.select(**read).filter(is_sampled).drop_nulls()
            yield value_text(model.name), collect(rows), note


def residuals_section(evaluation: Evaluation) -> Section:
    intro = "Where the line is above 0 the model predicts too much. Where the bands are wide it errs most."
    section = partial(Section, "residuals", "Errors by size", intro)
    if refusal := evaluation.source.refusal(_CHART):
        return section([not_shown(refusal)])
    models = list(_sampled(evaluation))
    name, rows, note = models[-1]
    size = weighted_mean(_ERROR.abs(), pl.col("weight"))
    sizes, hidden = _by_band(evaluation, rows, _bands(rows["value"]), size)
    by_band = bars(f"Mean absolute error, by the value of {name}", sizes, hidden, note, text=number_text)
    return section([Part(figures=[_residuals(evaluation, *each) for each in models])], weakness=by_band)


def _residuals(evaluation: Evaluation, name: str, rows: pl.DataFrame, note: str) -> VegaChart:
    min_rows = evaluation.min_rows
    bins = min(max(rows.height // max(min_rows, 1), 1), _RESIDUAL_BINS)
    weight = "weight" if evaluation.spec.weight else None
    # Mirroring the truth in the prediction gives the residuals the sign of the mean error.
    chart = plot.residuals(rows, pl.col("value") + _ERROR, "value", sample_weight=weight, bins=bins)
    drawn = figure(chart, f"Errors of {name}", note, y_axis={"title": "Prediction minus truth"})
    # Equal predictions share a bin, which can leave few rows for the next.
    for marks in drawn.spec["datasets"].values():
        kept = [mark for mark in marks if mark.get("n", min_rows) >= min_rows]
        drawn = drawn._replace(notes=[*drawn.notes, hidden_bins_note(len(marks) - len(kept), min_rows)])
        marks[:] = kept
    return drawn


def values_section(evaluation: Evaluation) -> Section:
    """The share of the rows at each value, or in each band of values."""
    section = partial(Section, "values", "Scores of the rows", "The values behind the mean.")
    if refusal := evaluation.source.refusal(_CHART):
        return section([not_shown(refusal)])
    models = list(_sampled(evaluation))
    # All models have the same bands.
    bands = _bands(pl.concat(rows["value"] for _, rows, _ in models))
    whole = "weight" if evaluation.spec.weight else "rows"
    charts = []
    for name, rows, note in models:
        own, bands = bands[: rows.height], bands[rows.height :]
        shares, hidden = _by_band(evaluation, rows, own, pl.sum("weight") / rows["weight"].sum())
        title = f"Share of the {whole}, by the value of {name}"
        charts.append(bars(title, shares, hidden, note, text=percent_text))
    return section([Part(figures=charts)])


def _by_band(
    evaluation: Evaluation, rows: pl.DataFrame, bands: pl.Series, value: pl.Expr
) -> tuple[list[tuple[str, float]], str]:
    """The name and the `value` of each band that may be shown, and a note on any others."""
    size = pl.sum("weight") if evaluation.spec.frequency else pl.len()
    table = rows.group_by(band=bands).agg(value=value, n=size).sort("band")
    shown = table.filter(~is_small(evaluation.min_rows))
    lengths = shown.select("band", "value").drop_nans("value").drop_nulls().rows()
    return lengths, hidden_bins_note(table.height - shown.height, evaluation.min_rows)


def _bands(values: pl.Series) -> pl.Series:
    """Each value's category: the value itself if there are few, or else a band between round numbers.

    Round edges do not reveal the value of any row.
    """
    edges = values.unique().sort()
    if len(edges) <= _BANDS + 1 and len(values) >= 2 * len(edges):
        names = list(map(threshold_text, edges))
    else:
        low, high = values.sort().gather([len(values) // 100, -1 - len(values) // 100])
        inner = [edge for edge in round_steps(low, high, _BANDS)[0] if low <= edge < high]
        edges = pl.Series(inner or [float(f"{low:.2g}")])
        texts = list(map(threshold_text, edges))
        names = [
            f"up to {texts[0]}",
            *(f"over {a}, up to {b}" for a, b in pairwise(texts)),
            f"over {texts[-1]}",
        ]
    return pl.Series(names, dtype=pl.Enum(names)).gather(edges.search_sorted(values, "left"))
