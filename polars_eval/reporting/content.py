"""What the page's template is given: text and chart specifications, and nothing that computes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from polars_eval.plot.files import specification
from polars_eval.plot.style import Chart

Figure: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Card:
    """One headline number."""

    metric: str
    value: str
    remark: str
    definition: str


@dataclass(frozen=True)
class Table:
    """Each row is a name and its cells, and each cell a value over a remark."""

    header: Sequence[str]
    rows: Sequence[tuple[str, Sequence[tuple[str, str]]]]
    notes: Sequence[str]


@dataclass(frozen=True)
class Slider:
    """`stops` holds all that the page shows at each threshold, in rising order."""

    stops: Sequence[dict[str, Any]]
    start: int
    rates: Sequence[str]
    roc: Figure


@dataclass(frozen=True)
class Part:
    title: str = ""
    remark: str = ""
    charts: Sequence[Figure] = ()
    table: Table | None = None
    slider: Slider | None = None


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    intro: str
    parts: Sequence[Part]


def figure(chart: Chart, title: str | None = None) -> Figure:
    """A chart as the page holds it, under another title if one is given."""
    spec = specification(chart, validate=False)
    if title is not None:
        spec["title"] = spec["title"] | {"text": title}
    # The layers of a chart share one table, so most of its cells are null.
    spec["datasets"] = {
        name: [{field: value for field, value in row.items() if value is not None} for row in rows]
        for name, rows in spec["datasets"].items()
    }
    return spec
