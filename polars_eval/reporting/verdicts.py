"""The sentences that say whether the limits are met."""

from collections import Counter
from collections.abc import Iterable, Iterator

import polars as pl

from polars_eval.core.columns import column_named
from polars_eval.reporting.assessment import Assessment
from polars_eval.reporting.content import Row, Sentence, Tone
from polars_eval.reporting.wording import MetricWords, about, alike_as_one, few
from polars_eval.results.notes import Note
from polars_eval.results.periods import period_text
from polars_eval.results.slice_names import with_direction_mark
from polars_eval.results.text import joined, value_text
from polars_eval.results.verdicts import verdict

_TONES: dict[str, Tone] = {"fail": "bad", "inconclusive": "unsure", "pass": "good"}
_OUTCOMES = {"pass": "is met", "fail": "is not met", "inconclusive": "is not shown to be met"}
_PAST_OUTCOMES = {
    "pass": "was met in every period",
    "fail": "was missed",
    "inconclusive": "is not shown to have been met in every period",
}


def limit_sentence(
    model: str, name: str, limits: Iterable[str], outcome: str, end: str = ".", outcomes: Row = _OUTCOMES
) -> Sentence:
    """Whether a model meets the `limits` on what has this `name`."""
    text = f"the limit on the {name}, {joined([*limits])}, {outcomes[outcome]}{end}"
    return Sentence(about(model, text), outcome.capitalize(), _TONES[outcome])


def verdict_sentences(assessment: Assessment, now: pl.DataFrame | None = None) -> list[Sentence]:
    """A sentence for each model and each metric with a limit, failures first.

    They are about the estimates, or else about `now`, the level of each series since its last change.
    """
    judged = assessment.judged if now is None else now
    sentences = []
    if not assessment.limits.metrics or "verdict" not in judged:
        return []
    outcomes = _OUTCOMES
    stop = "."
    whole = "Overall it is"
    if now is not None:
        stop = " now."
        whole = "Its current level is"
    elif assessment.times:
        outcomes = _PAST_OUTCOMES
        whole = "Over all periods it is"
    elif assessment.pooled_over:
        stop = f" when the rows are pooled over {assessment.pooled_over}."
    for model, table in assessment.by_model(judged.drop_nulls("verdict")).items():
        for rows in table.partition_by("metric"):
            metric = rows["metric"][0]
            outcome = verdict(rows)
            words = assessment.words(metric)
            limits = assessment.limits.of(metric, words)
            end = " ".join([stop, *verdict_details(assessment, rows, words, whole)])
            sentence = limit_sentence(model, words.name, limits, outcome, end, outcomes)
            sentences.append(((metric, outcome), model, sentence))
    return sorted(alike_as_one(sentences), key=lambda each: [*_TONES.values()].index(each.tone))


def verdict_details(
    assessment: Assessment, rows: pl.DataFrame, words: MetricWords, whole: str
) -> Iterator[str]:
    """The verdicts on one metric of one model: for the `whole` data, in its slices and in its periods."""
    limits = assessment.limits.of(rows["metric"][0], words)
    times = [key for key in assessment.times if key in rows]
    untimed = rows.filter(True, *(column_named(key).is_null() for key in times))
    named = [(str(assessment.place(row)), row) for row in untimed.to_dicts()]
    slices = [(name, row) for name, row in named if name]
    if slices or times:
        yield f"It applies to every slice{' and period' if times else ''}."
    yield from (f"{whole} {words.estimate(row)}: {row['verdict']}." for name, row in named if not name)
    if slices:
        yield f"Slices: {_counts(row['verdict'] for _, row in slices)}."
    failing = [(name, row) for name, row in slices if row["verdict"] == "fail"]
    # The slices that miss the limit by most come first.
    failing.sort(key=lambda each: -min(abs((each[1]["value"] or 0) - limit) for limit in limits.values()))
    if worst := failing or [(name, row) for name, row in slices if row["verdict"] == "inconclusive"]:
        names = [f"{with_direction_mark(name)}, {words.estimate(row)}" for name, row in worst]
        yield f"{'Failing' if failing else 'Inconclusive'}: {few(names)}."
    for time in times:
        periods = rows.filter(column_named(time).is_not_null())
        failed = periods.filter(verdict="fail")[time].sort()
        ends = dict.fromkeys(map(period_text, [*failed[:1], *failed[-1:]]))
        span = f", failing {'from' if len(ends) > 1 else 'at'} {' to '.join(ends)}" if ends else ""
        sliced = " and slice" if periods[time].is_duplicated().any() else ""
        if periods.height:
            yield f"By {value_text(time)}{sliced}: {_counts(periods['verdict'])}{span}."
    if assessment.limits.options.get("use") == "value":
        yield "Values were judged without their intervals."
    is_within_chance = Note.MISS_WITHIN_CHANCE.is_in(pl.col("reason"))
    by_chance = [str(assessment.place(row)) for row in rows.filter(is_within_chance).to_dicts()]
    if by_chance:
        where = f" for {few([name or 'the whole data' for name in by_chance])}" if any(by_chance) else ""
        yield (
            f"The interval misses the limit{where}, but chance could explain that, "
            "after correcting for the number of checks."
        )
    reasons = rows.filter(~is_within_chance, verdict="inconclusive")["reason"]
    if len(reasons) and "fail" not in rows["verdict"]:
        yield f"{'One' if by_chance or reasons.n_unique() > 1 else 'The'} reason: {reasons[0]}."


def _counts(verdicts: Iterable[str]) -> str:
    counts = Counter(verdicts)
    return ", ".join(
        f"{counts[name]:,} {name}" for name in ("fail", "inconclusive", "skipped", "pass") if name in counts
    )
