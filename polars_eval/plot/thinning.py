"""Fewer points for the same picture."""

from collections.abc import Sequence

import polars as pl

from polars_eval.core import limits
from polars_eval.plot.style import NOTEBOOK_ROWS

# A small panel still looks right with this many points a curve.
_FEWEST = 88


def points_each(curves: int) -> int:
    """How many points a curve may have, with room left in a notebook for the chart's other marks."""
    return min(limits.CHART_POINTS.value, max(_FEWEST, int(0.9 * NOTEBOOK_ROWS) // max(curves, 1)))


def thin(
    rows: pl.DataFrame, along: pl.Expr, points: int, *, peaks: Sequence[str] = ()
) -> tuple[pl.DataFrame, tuple[str, ...]]:
    """Fewer than `points` rows of each series, leaving one for its start, and a note if any were dropped.

    `along` runs from 0 to 1 over a curve. It is cut into stretches, and each keeps its first and last row and
    the extremes of the columns `peaks`, so the line never strays from the true one by more than a stretch.
    """
    short = rows.group_by("series").len().filter(pl.col("len") < points)["series"]
    if len(short) == rows["series"].n_unique():
        return rows, ()
    rows = rows.with_columns(along=along.fill_null(0))
    stretches = max(1, (points - 1) // 2)
    kept = candidates = _outline(rows, stretches, peaks, short)
    # Peaks take room only where a curve wiggles, so how many stretches fit is found by trying.
    while stretches > 1 and (kept.group_by("series").len()["len"] >= points).any():
        stretches = stretches * 4 // 5
        kept = _outline(candidates, stretches, peaks, short)
    return kept.drop("along"), (f"Thinned to at most {points:,} points a curve",)


def _outline(rows: pl.DataFrame, stretches: int, peaks: Sequence[str], spared: pl.Series) -> pl.DataFrame:
    row = pl.col("row")
    extremes = [row.get(at) for name in peaks for at in (pl.col(name).arg_min(), pl.col(name).arg_max())]
    picks = [pick.alias(f"pick{index}") for index, pick in enumerate([row.min(), row.max(), *extremes])]
    numbered = rows.with_row_index("row")
    stretch = (pl.col("along") * stretches).clip(0, stretches - 1).cast(pl.Int32)
    picked = numbered.group_by("series", stretch).agg(picks).drop("series", "along")
    whole = numbered["row"].filter(rows["series"].is_in(spared.implode()))
    return rows[pl.concat([*picked.get_columns(), whole]).drop_nulls().unique().sort()]
