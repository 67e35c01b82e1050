"""Cautions about the data and the model, which a reader should see before trusting the numbers."""

from collections.abc import Iterator

import polars as pl

from polars_eval.reporting.assessment import Assessment
from polars_eval.reporting.content import Sentence
from polars_eval.reporting.evaluation import Evaluation
from polars_eval.reporting.wording import about, alike_as_one, few
from polars_eval.results.slice_names import SliceId
from polars_eval.results.text import count_text, counted
from polars_eval.search.rests import FEWEST_ROWS


def used_and_missing(overall: pl.DataFrame) -> tuple[int, ...]:
    """How many rows were used and left out, by the metric that left out the most."""
    return overall.sort("n_missing").select("n", "n_missing").row(-1) if overall.height else (0, 0)


def overall_cautions(evaluation: Evaluation) -> list[Sentence]:
    """Cautions about dropped rows, a model that is no better than a baseline, and undefined metrics."""
    tables = evaluation.by_model(evaluation.headline)
    # If one model must stand for many, it is the one that lacks the most rows.
    cautions = alike_as_one(
        (kind, model, Sentence(about(model, text)))
        for model in sorted(tables, key=lambda model: -used_and_missing(tables[model])[1])
        for kind, text in _cautions(evaluation, model, tables[model])
    )
    return cautions if evaluation.n_rows else [Sentence("There are no rows to judge."), *cautions]


def pooling_cautions(evaluation: Evaluation) -> list[Sentence]:
    """A caution if keys of a summary are added up."""
    text = (
        f"The numbers and verdicts on this page pool the summary over {evaluation.pooled_over}, so they can "
        f"hide {'a recent fall' if evaluation.pooled_times else 'a weak slice'}. Slice the report to see it."
    )
    return [Sentence(text)] if evaluation.pooled_over else []


def doubts_accuracy(evaluation: Evaluation) -> bool:
    """Whether the page cautions that some model's accuracy says little."""
    tables = evaluation.by_model(evaluation.headline).items()
    return any("accuracy" in dict(_cautions(evaluation, *each)) for each in tables)


def _cautions(evaluation: Evaluation, model: str, headline: pl.DataFrame) -> Iterator[tuple[str, str]]:
    """Each caution about one model, after its kind."""
    used, missing = used_and_missing(headline)
    unit = evaluation.unit
    if missing:
        yield (
            "missing rows",
            f"{count_text(missing)} of {count_text(used + missing)} {unit}s were left out for a missing "
            "value. If they differ from the rest, these numbers do not speak for them.",
        )
    if 0 < used < FEWEST_ROWS:
        yield "few rows", f"with only {counted(used, unit)}, the data is too small to judge the model by."
    valued = headline.drop_nulls("value")
    spec = evaluation.spec
    if (
        evaluation.confidence
        and (spec.cluster or spec.strata)
        and valued.height
        and not valued["low"].count()
    ):
        yield "no tests", f"no slice or limit could be tested ({valued['note'][0]})."
    overall = evaluation.by_model(evaluation.overall)[model]
    rows = {row["metric"]: row for row in overall.to_dicts() + headline.to_dicts()}
    for metric, chance, baseline in (
        ("accuracy", rows.get("baseline_accuracy", {}).get("value"), "always answering the commonest class"),
        ("roc_auc", 0.5, "ranking at random"),
        ("r2", 0.0, "always predicting the mean"),
    ):
        row = rows.get(metric, {})
        words = evaluation.words(metric)
        if None in (row.get("value"), chance) or not words.is_plain:
            continue
        # With weights, rounding can put a model that always predicts the commonest class above the baseline.
        no_better = row["value"] - 1e-12 <= chance
        if no_better or (row["low"] is not None and row["low"] <= chance):
            yield (
                metric,
                f"the model's {words.name} ({words.value(row['value'])}) is "
                f"{'no' if no_better else 'not clearly'} better than the baseline of {baseline} "
                f"({words.value(chance)}).",
            )
    undefined = headline.filter(pl.col("value").is_null(), pl.col("n") >= max(evaluation.min_rows, 1))
    for note, metrics in undefined.group_by("note", maintain_order=True).agg("metric").rows():
        names = ", ".join(evaluation.names(metrics))
        yield f"no {names}", f"no value for {names}{f' ({note})' if note else ''}."


def small_slice_cautions(assessment: Assessment) -> list[Sentence]:
    """A caution that lists the slices that are too small to judge, except those that have a finding."""
    sizes = [size for each in assessment.untimed for size in each.sizes(pl.min("n"))]
    with_finding = {finding.place.conditions for finding in assessment.found}
    places = (SliceId(dict(keys)) for n, keys in sorted(sizes, key=lambda each: each[0]) if n < FEWEST_ROWS)
    small = [str(place) for place in places if place.conditions not in with_finding]
    text = (
        f"{len(small):,} of {len(sizes):,} slices {'is' if len(small) == 1 else 'are'} too small to judge, "
        f"with fewer than {FEWEST_ROWS} {assessment.unit}s: {few(small)}."
    )
    return [Sentence(text)] if small else []
