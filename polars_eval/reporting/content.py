"""The building blocks of a page: plain records of text, tables and chart specifications."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import polars as pl

from polars_eval.core import limits
from polars_eval.core.problems import Problem
from polars_eval.plot.files import specification
from polars_eval.plot.style import Chart
from polars_eval.results.text import count_text

Tone: TypeAlias = Literal["bad", "unsure", "note", "good"]
Row: TypeAlias = Mapping[str, Any]
Texts: TypeAlias = Sequence[str]
# The column with a word to highlight beside an estimate, such as "worse" or "fail", or else null.
FLAG = " flag"


class Card(NamedTuple):
    """One headline number. `key` is the metric's name in the estimates, and `name` is its heading."""

    key: str
    name: str
    value: str
    remark: str


class Sentence(NamedTuple):
    """A highlighted sentence, such as a finding. `tone` sets its colour, and `label` is its tag."""

    text: str
    label: str = "Caution"
    tone: Tone = "unsure"


class Cell(NamedTuple):
    """A table cell: a text, the number to sort it by, remarks below it, and a word to highlight."""

    text: str
    order: float | None = None
    remarks: Texts = ()
    flag: str | None = None


class Table(NamedTuple):
    """A table whose rows start with their names. A screen shows the `first` rows at first.

    If it has `data`, it can be searched and sorted, and the data can be downloaded as `file`.
    """

    header: Texts
    rows: Sequence[Sequence[Cell]]
    notes: Texts = ()
    data: pl.DataFrame | None = None
    file: str = ""
    first: int = 20


class Dot(NamedTuple):
    """One line of a dot plot. `span` and `at` are percentages of the axis, and `colour` numbers a model."""

    name: str
    text: str
    span: Sequence[float]
    at: float | None = None
    flag: str | None = None
    colour: int = 0


class Dots(NamedTuple):
    """A dot plot with intervals, or bars if it has no `ends`. It is drawn in HTML, so that names wrap."""

    title: str
    notes: Texts
    rows: Sequence[Dot]
    ends: Texts = ()
    lines: Sequence[float] = ()


class VegaChart(NamedTuple):
    """A Vega-Lite chart. On a narrow screen its plots shrink to `least_width`, and then it scrolls.

    A plot that `keeps_shape` loses height as it loses width.
    """

    title: str
    notes: Texts
    spec: dict[str, Any]
    least_width: int
    keeps_shape: bool = False


Figure: TypeAlias = Dots | VegaChart


class Slider(NamedTuple):
    """A threshold slider, with the numbers and charts that it updates.

    Attributes:
        stops: What is shown at each threshold, in rising order. The charts get it as the data `stop`.
        start: The index of the stop that is shown first.
        chosen: The report's own threshold, if it has one.
        rates: The heading of each rate that a stop has.
        charts: The charts that mark the current stop.
    """

    stops: Sequence[Row]
    start: int
    chosen: str
    rates: Row
    charts: Sequence[VegaChart]


@dataclass(frozen=True)
class Part:
    """A block of a section. The fields that are set are shown in this order."""

    title: str = ""
    text: str = ""
    remark: str = ""
    cards: Sequence[Card] = ()
    sentences: Sequence[Sentence] = ()
    facts: Sequence[Texts] = ()
    slider: Slider | None = None
    figures: Sequence[Figure] = ()
    table: Table | None = None


class Section(NamedTuple):
    """A titled section of the page. It is left out if it has no parts. Its `picture` comes first.

    `weakness` shows where the model errs most. A page without slices has it at the top.
    """

    anchor: str
    title: str
    intro: str
    parts: Sequence[Part]
    picture: Figure | None = None
    weakness: Figure | None = None


def not_shown(reason: object) -> Part:
    """What stands in for a part that the data cannot give. The `reason` is an error or a `Problem`."""
    return Part(remark=f"Not shown, because {Problem(Problem.of(reason).cause)}.")


def cut_notes(text: str, most: int, total: int) -> list[str]:
    """A note for a table or chart that has room for only `most` items. `text` has a `{}` for how many."""
    return [text.format(f"{most:,} of {total:,}")] if most < total else []


def count_cell(count: float, *remarks: str) -> Cell:
    return Cell(count_text(count), count, remarks)


def listing(
    noun: str, rows: pl.DataFrame, header: Texts, line: Callable[[Row], list[Cell]], title: str = ""
) -> list[Part]:
    """A table with a `line` for each of the `rows` that fit, which can be downloaded. It needs a row."""
    kept = rows.head(limits.REPORT_SLICES.value)
    notes = cut_notes(f"Cut to the first {{}} {noun}.", kept.height, rows.height)
    table = Table(header, list(map(line, kept.to_dicts())), notes, kept, noun)
    return [Part(title, table=table)] if rows.height else []


def figure(
    chart: Chart, title: str = "", *notes: str, least_width: int = 120, y_axis: Row | None = None
) -> VegaChart:
    """An Altair chart for the page. A `title` replaces the chart's own, and `y_axis` has options of that."""
    spec = specification(chart, validate=False)
    # The page writes the heading itself, so that it wraps.
    heading = spec.pop("title")
    datasets = spec.pop("datasets")
    for axis in _y_axes(spec):
        axis.update(y_axis or {})
    # The page holds no more than it shows. The layers share one table, so most other cells are null.
    drawn = set(re.findall(r"\w+", json.dumps(spec)))
    spec["datasets"] = {
        name: [
            {field: value for field, value in row.items() if value is not None and field in drawn}
            for row in rows
        ]
        for name, rows in datasets.items()
    }
    return VegaChart(title or heading["text"], [*heading.get("subtitle", ()), *notes], spec, least_width)


def _y_axes(view: Row) -> Iterator[Any]:
    if axis := view.get("encoding", {}).get("y", {}).get("axis"):
        yield axis
    for part in [view["spec"]] if "spec" in view else view.get("layer", ()):
        yield from _y_axes(part)
