"""What a page says about time: when a level changed, and each metric as a line."""

import re
from datetime import date

import polars as pl

from polars_eval.analysis.changes import History
from polars_eval.core.slices import SLICING, slicing_label
from polars_eval.core.windows import WindowKey
from polars_eval.inference.changes import FEWEST_PERIODS
from polars_eval.metrics.records import DIRECTION
from polars_eval.plot import over_time
from polars_eval.reporting.content import Cell, Figure, Part, Row, Section, Sentence, Texts, figure, listing
from polars_eval.reporting.evaluation import Evaluation
from polars_eval.reporting.slices import MOST_SLICINGS
from polars_eval.reporting.verdicts import verdict_sentences
from polars_eval.reporting.wording import few, some
from polars_eval.results.direction import as_objective
from polars_eval.results.periods import is_iso_text, period_text
from polars_eval.results.slice_names import class_or_all
from polars_eval.results.text import counted, value_text

_MOST_LISTED, _MOST_OF_A_SLICE = 8, 4
# Changes in different metrics that are dated up to this many periods apart are told as one.
_SAME_EVENT = 3
# Of the metrics that changed together, these are the easiest to understand.
_PLAINEST = ("recall", "fpr", "mae")
# Two such charts fit side by side.
_WIDTH = 480
_UNITS = {
    "m": "minute",
    "h": "hour",
    "d": "day",
    "w": "week",
    "mo": "month",
    "q": "quarter",
    "y": "year",
    "i": "step",
}


def _window(evaluation: Evaluation, time: str) -> str:
    """The length of the rolling window over a key, as in "7 days (7d)", or nothing if it has none."""
    key = evaluation.keys.keys[time]
    period = key.period if isinstance(key, WindowKey) else ""
    whole = re.fullmatch(rf"(\d+)({'|'.join(_UNITS)})", period)
    return f"{counted(int(whole[1]), _UNITS[whole[2]])} ({period})" if whole else period


class Timeline:
    """The changes in the `history` of an evaluation, with the most telling first."""

    def __init__(self, evaluation: Evaluation, history: History) -> None:
        self._evaluation = evaluation
        self._history = history
        self._time = history.time
        self._periods = history.estimates[history.time].drop_nulls().unique().sort().to_list()
        self.changes = sorted(
            history.changes.to_dicts(),
            key=lambda change: (
                len(evaluation.place(change).keys),
                change["metric"] not in evaluation.limits.metrics,
                change["metric"] not in _PLAINEST,
                change["p_adjusted"],
            ),
        )

    def _index(self, change: Row) -> int:
        return self._periods.index(change[self._time])

    def _events(self) -> list[list[Row]]:
        """The latest changes of each slice in time order, each with those of other metrics at that time."""
        by_place = dict[str, list[list[Row]]]()
        for change in self.changes:
            events = by_place.setdefault(str(self._evaluation.place(change)), [])
            for event in events:
                is_near = abs(self._index(event[0]) - self._index(change)) <= _SAME_EVENT
                if is_near and all(change["metric"] != each["metric"] for each in event):
                    event.append(change)
                    break
            else:
                events.append([change])
        in_order = (sorted(events, key=lambda each: self._index(each[0])) for events in by_place.values())
        return [event for events in in_order for event in events[-_MOST_OF_A_SLICE:]][:_MOST_LISTED]

    def _sentence(self, event: list[Row], remark: str) -> Sentence:
        evaluation = self._evaluation
        change, *others = event
        metric, when, before, after = (change[name] for name in ("metric", self._time, "before", "after"))
        words = evaluation.words(metric)
        place = str(evaluation.place(change))
        on = (
            "on"
            if isinstance(when, date) or is_iso_text(pl.Series([when]))
            else f"at {value_text(self._time)}"
        )
        text = (
            f"{f'{place}: the' if place else 'The'} {words.name} {'rose' if after > before else 'fell'} from "
            f"{words.value(before)} to {words.value(after)} {on} {period_text(when)}: "
            f"{words.gaps.estimate(change)}."
        )
        if names := evaluation.names(each["metric"] for each in others):
            text += f" The {some(names, 2)} changed too."
        direction = evaluation.overall.filter(metric=metric)[DIRECTION][0]
        is_worse = direction != "neither" and as_objective(after, direction) < as_objective(before, direction)
        return Sentence(text + remark, "Change", "bad" if is_worse else "note")

    def _scope(self) -> str:
        """A sentence on the slicings whose present level is not known, if there are any."""
        followed = [{*keys} for keys in self._evaluation.sets]
        others = [
            each.heading for each in self._evaluation.untimed if {*each.keys, self._time} not in followed
        ]
        return (
            f" This says nothing about the single slices by {few(others)}, which are not split by "
            f"{value_text(self._time)}: one of them may fail now."
            if others
            else ""
        )

    def parts(self) -> list[Part]:
        """When the level changed, and whether the limits are met now."""
        evaluation = self._evaluation
        n_periods = len(self._periods)
        text = ""
        now = []
        window = _window(evaluation, self._time)
        under = window and f" Changes are sought in the single periods under the rolling window of {window}."
        sentences = [
            self._sentence(event, "" if index else under) for index, event in enumerate(self._events())
        ]
        if n_periods < FEWEST_PERIODS:
            text = f"With {counted(n_periods, 'period')}, a change cannot be told from ordinary variation."
        elif not sentences:
            text = f"No change of level was found in {n_periods:,} periods, but a brief one can be missed."
            text += under
        if limits := evaluation.limits.arguments(set(self._history.estimates["metric"])):
            levels = self._history.check_now(limits).drop(pl.selectors.by_name(self._time))
            scope = self._scope()
            # After a change, or for only a part of the slices, that a limit is met is news too.
            now = [
                Sentence(said + scope, "Now", "note" if (sentences or scope) and tone == "good" else tone)
                for said, _, tone in verdict_sentences(evaluation, levels)
            ]
        return [Part(text=text, sentences=sentences), Part(sentences=now)]

    def lead_chart(self) -> Figure:
        """The metric that changed, or else the first one, over time."""
        evaluation = self._evaluation
        table = self._history.estimates
        metric = [*evaluation.charted(table), *table["metric"][:1]][0]
        keys = {self._time}
        if self.changes:
            metric = self.changes[0]["metric"]
            keys.update(evaluation.place(self.changes[0]).keys)
        own = next((each for each in evaluation.sets if set(each) == keys), [self._time])
        unused = pl.selectors.by_name(evaluation.keys.keys.keys() - keys, SLICING, require_all=False)
        return _chart(
            evaluation, own, table.filter(slicing=slicing_label(own)).drop(unused), self._time, metric
        )

    def _line(self, change: Row) -> list[Cell]:
        words = self._evaluation.words(change["metric"])
        return [
            Cell(": ".join(filter(None, [str(self._evaluation.place(change)), words.title]))),
            Cell(period_text(change[self._time]), self._index(change)),
            words.number_cell(change["before"]),
            words.number_cell(change["after"]),
            words.gaps.cell(change),
        ]

    def table(self) -> list[Part]:
        header = ["Metric", "From", "Before", "After", "Change"]
        return listing("changes", self._history.changes, header, self._line, "Changes")


def time_section(evaluation: Evaluation, first: list[Part]) -> Section:
    """The parts that come `first`, then each charted metric as a line for the slicings that have a time."""
    parts = list(first)
    for slicing in evaluation.slicings[:MOST_SLICINGS]:
        time = next((name for name in evaluation.times if name in slicing.keys), None)
        if time is not None and slicing.estimates[time].count():
            charts = [
                _chart(evaluation, *slicing, time, name) for name in evaluation.charted(slicing.estimates)
            ]
            window = _window(evaluation, time)
            remark = window and f"Each point covers the {window} up to it."
            parts.append(Part(f"By {slicing.heading}", remark=remark, figures=charts))
    return Section("time", "Over time", evaluation.threshold_remark, parts)


def _chart(evaluation: Evaluation, keys: Texts, estimates: pl.DataFrame, time: str, metric: str) -> Figure:
    words = evaluation.words(metric)
    history = evaluation.history
    changes = None

    def own(table: pl.DataFrame) -> pl.DataFrame:
        table = table.filter(metric=metric).with_columns(metric=pl.lit(words.title))
        return table.with_columns(class_or_all()) if evaluation.per_class else table

    if history and history.time == time:
        changes = own(history.changes.filter(slicing=slicing_label(keys)).drop(SLICING))
    floor, ceiling = (
        {words.title: side[metric]} if metric in side else None
        for side in (evaluation.limits.floors, evaluation.limits.ceilings)
    )
    chart = over_time(own(estimates), time=time, changes=changes, at_least=floor, at_most=ceiling)
    chart.width = min(chart.width, _WIDTH)
    return figure(chart, words.title, least_width=160, y_axis={"format": "~%"} if words.is_percent else None)
