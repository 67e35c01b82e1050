"""The section that compares several models: their paired differences."""

from collections.abc import Sequence

import polars as pl

from polars_eval.core.slices import MODEL
from polars_eval.metrics.records import DIRECTION
from polars_eval.reporting.assessment import Assessment, Slicing
from polars_eval.reporting.content import FLAG, Dots, Part, Row, Section, Sentence, Texts, Tone
from polars_eval.reporting.dots import LEAD_DOTS
from polars_eval.reporting.estimate_view import EstimateView
from polars_eval.reporting.wording import few, some
from polars_eval.results.direction import as_objective
from polars_eval.results.pair_keys import BASELINE_MODEL, without_single_pair
from polars_eval.results.slice_names import SliceId
from polars_eval.results.text import value_text
from polars_eval.search.rests import FEWEST_ROWS

_MOST_SLICES = 8
_NO_DIFFERENCE = {"no difference": 0.0}


class Differences:
    """Each model against the `baseline`. `tables` has results of `compare`: overall, then by each slicing."""

    def __init__(self, assessment: Assessment, tables: Sequence[Slicing], baseline: str) -> None:
        self._assessment = assessment
        self._baseline = value_text(baseline)
        self._others = [name for name in assessment.models if name != baseline]
        self.slicings = [Slicing(keys, self._flagged(table)) for keys, table in tables if table.height]
        # For two models, the tested difference in each slice and metric, with the clearest losses first.
        self._sliced = [
            (str(SliceId({key.rstrip(): row[key] for key in slicing.keys})), row, slicing)
            for slicing in self.slicings[1:]
            if len(self._others) == 1 and assessment.confidence
            for row in slicing.estimates.to_dicts()
        ]
        self._sliced.sort(
            key=lambda each: (each[1][FLAG] != "worse", each[1]["p_value"] if each[1][FLAG] else 1)
        )

    def _flagged(self, table: pl.DataFrame) -> pl.DataFrame:
        """The differences under their metrics' names, flagged if significant after Holm's correction."""
        table = without_single_pair(table).drop(BASELINE_MODEL, strict=False)
        table = table.with_columns(pl.col("metric").str.strip_suffix("_difference"))
        gain = pl.coalesce(
            pl.when(pl.col(DIRECTION) == direction).then(
                as_objective(pl.col("candidate"), direction) - as_objective(pl.col("baseline"), direction)
            )
            for direction in ("higher", "lower", "zero")
        )
        outcome = gain.sign().replace_strict({1: "better", -1: "worse"}, default="differs")
        is_clear = pl.col("p_adjusted") < 1 - (self._assessment.confidence or 1)
        return self._assessment.with_directions(table).with_columns(
            pl.when(is_clear).then(outcome).alias(FLAG)
        )

    def _gap_text(self, row: Row) -> str:
        words = self._assessment.words(row["metric"])
        return f"{words.name} ({words.gaps.value(row['value'])})"

    def _places(self, outcome: str) -> dict[str, str]:
        """The slices with this outcome, each with its clearest gap."""
        places = dict[str, str]()
        for place, row, _ in self._sliced:
            if row[FLAG] == outcome:
                places.setdefault(place, f"{place}: {self._gap_text(row)}")
        return places

    def summary(self) -> list[Sentence]:
        """A sentence for each model that says how it compares with the baseline overall."""
        if not (self.slicings and self._assessment.confidence):
            return []
        sentences = []
        losses = few(list(self._places("worse")))
        for name in self._others:
            table = self.slicings[0].estimates.sort("p_value", maintain_order=True)
            if MODEL in table:
                table = table.filter(model=name)
            clauses = []
            for outcome in ("better", "worse"):
                if gaps := [self._gap_text(row) for row in table.to_dicts() if row[FLAG] == outcome]:
                    clauses.append(f"clearly {outcome} in {some(gaps, 3)}")
            verdict = ", but ".join(clauses) or "not clearly better or worse"
            text = f"Against model {self._baseline}, model {value_text(name)} is {verdict}."
            text += losses and f" It is worse in {losses}."
            text += "".join(
                dict.fromkeys(self._assessment.words(each).assumption for each in table["metric"])
            )
            sentences.append(Sentence(text, "Overall", "bad" if losses or "worse" in table[FLAG] else "note"))
        return sentences

    def by_slice(self) -> Part:
        """For two models: where the new one is worse, where it is better, and where that is not known."""
        worse = self._places("worse")
        better = self._places("better")
        sizes = dict[str, int]()
        for place, row, _ in self._sliced:
            if place not in worse and place not in better:
                sizes[place] = max(row["n"], sizes.get(place, 0))
        unclear = sorted(sizes, key=lambda place: (sizes[place], place))
        n_small = sum(size < FEWEST_ROWS for size in sizes.values())
        new = f"Model {''.join(map(value_text, self._others))}"
        old = f"model {self._baseline}"
        too_few = f"The {self._assessment.unit}s are too few to tell the models apart"
        kinds: list[tuple[str, Texts, str, Tone]] = [
            (f"{new} is worse than {old}", list(worse.values()), "Worse", "bad"),
            (f"{new} is better than {old}", list(better.values()), "Better", "note"),
            (too_few, unclear[:n_small], "Too few", "unsure"),
            ("Neither model is clearly ahead", unclear[n_small:], "Unclear", "good"),
        ]
        sentences = [
            Sentence(f"{opening} in {few(places, _MOST_SLICES)}.", label, tone)
            for opening, places, label, tone in kinds
            if places
        ]
        return Part(sentences=sentences)

    def _view(self, table: pl.DataFrame) -> EstimateView:
        return EstimateView(self._assessment, table, words=lambda name: self._assessment.words(name).gaps)

    def _title(self, slicing: Slicing) -> str:
        new = value_text(self._others[0]) if len(self._others) == 1 else "Each model"
        return f"{new} minus {self._baseline}, {f'by {slicing.heading}' if slicing.keys else 'overall'}"

    def chart(self, slicing: Slicing, metric: str) -> Dots:
        """The differences in one metric, for the top of the page."""
        return self._view(slicing.estimates).chart(
            metric, _NO_DIFFERENCE, LEAD_DOTS, f": {self._title(slicing)}"
        )

    def clearest_chart(self) -> Dots | None:
        """For two models, the slicing and metric with the clearest loss, or else with the clearest gain."""
        tested = ((slicing, row["metric"]) for _, row, slicing in self._sliced if row["p_value"] is not None)
        return next((self.chart(*each) for each in tested), None)

    def section(self, first: Sequence[Part] = ()) -> Section:
        assessment = self._assessment
        parts = list(first)
        for slicing in self.slicings:
            table = slicing.estimates
            title = self._title(slicing)
            heading = slicing.heading if slicing.keys else "Difference"
            charted = assessment.charted(table) or [table["metric"][0]]
            parts.append(self._view(table).part(title, heading, title, charted, lambda _: _NO_DIFFERENCE))
        intro = (
            f"The models are compared on the same {assessment.unit}s. A difference is marked “better” or "
            "“worse” if it remains clear after correcting for the number of comparisons. "
        )
        return Section("models", "Models", intro + assessment.threshold_remark, parts)
