"""The truths and detections of one image."""

from typing import Any

import altair as alt
import polars as pl

from polars_eval.core import limits
from polars_eval.core.frames import EagerTable
from polars_eval.core.options import number
from polars_eval.plot import style
from polars_eval.plot.series import split
from polars_eval.plot.wording import distinct_labels, number_text, used_keys, value_text

_OUTCOMES = {"tp": "True positive", "fp": "False positive", "fn": "Missed", "ignored": "Ignored"}
_COLOURS = [style.GREEN, style.VERMILION, style.BLUE, style.GREY]
_SIDES = {"truth": "Truth", "detection": "Detection"}
_LONG_SIDE = 480
# More labels than this would hide the boxes.
_MOST_LABELS = 40


def boxes(table: EagerTable | pl.LazyFrame, *, size: tuple[float, float] | None = None) -> style.Chart:
    """One image's rows of `detection.match`: truths dashed, detections solid, and coloured by outcome.

    As in the image, y points down and both axes have one scale. `size` is the image's width and height;
    without it the axes reach just past the boxes.

    >>> truths = pl.DataFrame({"image_id": [1, 2], "category_id": "cat", "bbox": [[0, 0, 4, 4]] * 2})
    >>> matches = pe.detection.match(truths, truths.with_columns(score=0.9), box_format="xywh")
    >>> pe.plot.boxes(matches.filter(image_id=1), size=(8, 6))
    alt.LayerChart(...)
    """
    if size is not None and not (isinstance(size, tuple | list) and len(size) == 2):
        raise TypeError(f"`size` is {size!r}; pass the image's width and height, as in (640, 480)")
    width, height = [number("size", side, 0, ends="()") for side in size] if size else (0.0, 0.0)
    own = ["class", "outcome", "score", "iou", "truth_row", "truth_box", "detection_box"]
    matches = split(table, own, "`pe.detection.match`")
    if len(matches.shown) > 1:
        raise ValueError(
            f"the table holds {len(matches.shown):,} images, or one image in several slicings, and the chart "
            f"draws one; filter it on `{matches.keys.columns[-1]}` first"
        )
    rows, notes = _outlines(matches.rows)
    x, y = _extent(rows["x1"], rows["x2"], width), _extent(rows["y1"], rows["y2"], height)
    zoom = _LONG_SIDE / max(x[1] - x[0], y[1] - y[0])
    keys = used_keys(matches.keys.row(0, named=True)) if matches.keys.height else {}
    title = ", ".join(distinct_labels(f"{value_text(name)} = {value_text(v)}" for name, v in keys.items()))
    plot_size = ((x[1] - x[0]) * zoom, (y[1] - y[0]) * zoom)
    return style.arrange(_layers(x, y, len(rows)), rows, title or "Boxes", notes, size=plot_size)


def _outlines(matches: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """A row for each box to draw, and what the chart says about them."""
    most, notes = limits.CHART_POINTS.value, ["Truths are dashed, detections solid"]
    if len(matches) > most:
        notes.append(f"Cut to {most:,} of {len(matches):,} rows: missed truths, then the highest scores")
        matches = matches.sort("score", descending=True, maintain_order=True).head(most)
    outcome = pl.col("outcome")
    names = pl.Series(map(value_text, matches["class"]), dtype=pl.String)
    scores = pl.Series(map(number_text, matches["score"]), dtype=pl.String)
    matches = matches.with_columns(
        name=names,
        verdict=outcome.replace(_OUTCOMES),
        label=pl.when(outcome == "fn").then(names).otherwise(names + " " + scores),
    )

    def side(name: str, rows: pl.DataFrame, label: pl.Expr) -> pl.DataFrame:
        corners = pl.col(f"{name}_box").struct.unnest()
        shown = rows.drop_nulls(f"{name}_box")
        return shown.select(
            corners, "name", "verdict", "score", "iou", label=label, side=pl.lit(_SIDES[name])
        )

    # A crowd is the partner of many detections, but one box.
    truths = matches.unique("truth_row", keep="first", maintain_order=True)
    missed_label = pl.when(outcome == "fn").then("label")
    return pl.concat(
        [side("truth", truths, missed_label), side("detection", matches, pl.col("label"))]
    ), notes


def _extent(lows: pl.Series, highs: pl.Series, side: float) -> tuple[float, float]:
    """From 0 to the image's side, and further where boxes reach past it."""
    low, high = min([0.0, *lows]), max([side, *highs])
    return low, (high if side else high + (high - low) * 0.05) if high > low else 1.0


def _layers(x: tuple[float, float], y: tuple[float, float], count: int) -> list[alt.Chart]:
    def axis(domain: tuple[float, float], *, down: bool = False) -> dict[str, Any]:
        return {"scale": alt.Scale(domain=list(domain), nice=False, reverse=down), "axis": style.LIGHT_AXIS}

    colours = alt.Scale(domain=list(_OUTCOMES.values()), range=_COLOURS)
    base = alt.Chart().encode(
        alt.X("x1:Q", title="x", **axis(x)),
        alt.Y("y1:Q", title="y", **axis(y, down=True)),
        alt.Color("verdict:N", scale=colours, legend=alt.Legend(title="Outcome")),
        tooltip=[
            *style.tooltips(side="Box", name="Class", verdict="Outcome"),
            *style.number_tooltips(score="Score", iou="IoU"),
        ],
    )
    # Vega-Lite has no dash channel for rectangles, so each side is a layer.
    outlines: list[alt.Chart] = [
        base.transform_filter(alt.FieldEqualPredicate(field="side", equal=side))
        .mark_rect(filled=False, strokeWidth=1.5, strokeDash=dash)
        .encode(x2="x2:Q", y2="y2:Q")
        for side, dash in zip(_SIDES.values(), ([5, 3], [1, 0]), strict=True)
    ]
    if count > _MOST_LABELS:
        return outlines
    labelled = base.transform_filter("isValid(datum.label)").encode(text="label:N")
    # A missed truth often lies under a detection of another class, so its label goes inside.
    inside = "datum.side === 'Truth'"
    labels = labelled.mark_text(
        align="left", dx=3, dy=alt.ExprRef(f"{inside} ? 9 : -7"), fontSize=10, limit=200
    )
    return [*outlines, labels]
