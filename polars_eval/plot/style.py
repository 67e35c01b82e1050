"""The look that all charts share. Nothing here configures Altair, so charts still layer and concatenate."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import altair as alt
import polars as pl

Chart: TypeAlias = alt.LayerChart | alt.ConcatChart

# Okabe and Ito's colours for colour-blind readers, with their yellow darkened to show on white.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999933")
BLUE, VERMILION, GREEN = PALETTE[:3]
INK = "#222222"
GREY = "#666666"
SIDE = 300
PANEL_SIDE = 140
PANEL_COLUMNS = 5
LIGHT_AXIS = alt.Axis(tickCount=5, gridColor="#eeeeee")
# Altair refuses to show a larger frame in a notebook.
NOTEBOOK_ROWS = 5_000


def chart_data(rows: pl.DataFrame) -> pl.DataFrame | alt.InlineData:
    """Rows as a chart can hold them. JSON has no infinity."""
    floats = pl.selectors.float()
    rows = rows.with_columns(pl.when(floats.is_finite()).then(floats))
    # Our own limits bound the size, and many models or classes within them must still show.
    return rows if rows.height <= NOTEBOOK_ROWS else alt.InlineData(values=rows.to_dicts())


def marks(kind: str) -> alt.Chart:
    """A layer for the rows of one `kind`. Panels need all their layers' rows in one table."""
    layer: alt.Chart = alt.Chart().transform_filter(alt.FieldEqualPredicate(field="kind", equal=kind))
    return layer


def stacked(**kinds: pl.DataFrame) -> pl.DataFrame:
    """One table from the rows of each layer, told apart by `kind`."""
    return pl.concat(
        [rows.with_columns(kind=pl.lit(kind)) for kind, rows in kinds.items()], how="diagonal_relaxed"
    )


def colours(names: Sequence[str], title: str | None, *, legend: bool = True) -> dict[str, Any]:
    """The options of a channel that gives each name a colour, in order."""
    return {
        "scale": alt.Scale(domain=list(names), range=list(PALETTE)),
        "legend": alt.Legend(title=title, values=list(names), labelLimit=360, symbolOpacity=1)
        if legend
        else None,
    }


def unit_axis(title: str) -> dict[str, Any]:
    """The options of a position channel that runs from 0 to 1."""
    axis = alt.Axis(tickCount=5, format=".1f", gridColor="#eeeeee")
    return {"title": title, "scale": alt.Scale(domain=[0, 1]), "axis": axis}


def tooltips(**titles: str) -> list[alt.Tooltip]:
    """Tooltips of fields that hold text."""
    return [alt.Tooltip(f"{field}:N", title=title) for field, title in titles.items()]


def number_tooltips(**titles: str) -> list[alt.Tooltip]:
    """Tooltips of fields that hold numbers."""
    return [alt.Tooltip(f"{field}:Q", title=title, format=",.4~r") for field, title in titles.items()]


def wide_panels(count: int, panel_title: str | None) -> dict[str, Any]:
    """The options of `arrange` for `count` plots that are wider than they are tall."""
    size = (400, 260) if count <= 1 else (260, 170) if count <= 6 else (180, 120)
    return {"size": size, "panels": count > 1, "panel_title": panel_title, "columns": 3 if count <= 6 else 4}


def heading(title: str, notes: Sequence[str], *, empty: bool) -> alt.Title:
    """A chart's title, over what it must say about itself."""
    lines = ["The table has no rows"] if empty else list(notes)
    return alt.Title(
        title, subtitle=lines or alt.Undefined, anchor="start", frame="group", subtitleColor=GREY, offset=8
    )


def layered(layers: Sequence[Any], **properties: Any) -> alt.LayerChart:
    """Layers as one chart. Altair's own ways copy each layer many times, which adds seconds to a report."""
    chart = alt.LayerChart(**properties)
    chart.layer = list(layers)
    return chart


def arrange(
    layers: Sequence[Any],
    rows: pl.DataFrame,
    title: str,
    notes: Sequence[str],
    *,
    size: tuple[float, float],
    panels: bool = False,
    panel_title: str | None = None,
    columns: int = PANEL_COLUMNS,
    own_scales: Sequence[str] = (),
    own_colours: bool = True,
) -> Chart:
    """The finished chart: one plot, or one for each `panel` of the rows, in order of `place`."""
    plot = layered(layers)
    data, top = chart_data(rows), heading(title, notes, empty=rows.is_empty())
    if not panels:
        single = layered([plot], data=data, width=size[0], height=size[1])
        return titled(single, top, own_colours=own_colours)
    plot.width, plot.height = size
    header = alt.Header(title=panel_title, labelFontWeight="bold", labelLimit=size[0] + 15, labelPadding=4)
    grid = alt.FacetChart(
        data=data,
        spec=plot,
        facet=alt.Facet("panel:N", sort=alt.EncodingSortField("place", op="min"), header=header),
        columns=columns,
        resolve=alt.Resolve(scale=dict.fromkeys(own_scales, "independent"), axis={"x": "independent"}),
    )
    return titled(alt.ConcatChart(concat=[grid]), top)


def titled(wrapper: Chart, title: alt.Title, *, own_colours: bool = True) -> Chart:
    """Finish a chart of one child. That wrapping keeps its legends from merging with those of a neighbour."""
    legends = dict.fromkeys(["color", "size", "shape"], "independent")
    scales = {name: rule for name, rule in legends.items() if own_colours or name != "color"}
    wrapper.title, wrapper.resolve = title, alt.Resolve(scale=scales, legend=legends)
    return wrapper
