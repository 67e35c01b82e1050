"""Keeping the figures of very small slices and bins off the page, because they would reveal single rows."""

import polars as pl

from polars_eval.results.estimate_table import EstimateTable
from polars_eval.results.notes import Note

MIN_ROWS = 5
HIDDEN = "hidden"
_FIGURES = pl.selectors.by_name(
    *("value", "low", "high", "support", "std_error", "error_bound"),
    *("baseline", "candidate", "p_value", "p_adjusted"),
    require_all=False,
)


def hidden_notes() -> list[str]:
    return [Note.HIDDEN.text(), Note.HIDDEN_TOO.text()]


def is_small(min_rows: int, *counts: str) -> pl.Expr:
    """Whether `n`, or any of the further `counts`, is under `min_rows` without being 0."""
    return pl.any_horizontal(pl.col("n", *counts).is_between(0, min_rows, closed="none"))


def without_figures(estimates: pl.DataFrame, hides: pl.Expr, why: Note = Note.HIDDEN) -> pl.DataFrame:
    """The estimates, with only the size and the verdict left in the rows that `hides` marks."""
    keys = pl.selectors.by_name(EstimateTable(estimates).keys)
    return estimates.with_columns(
        pl.when(~hides).then(_FIGURES - keys), note=pl.coalesce(why.where(hides), "note")
    )


def hidden_bins_note(count: int, min_rows: int) -> str:
    """A note for a chart that leaves out `count` bins."""
    return f"Bins with fewer than {min_rows:,} rows are hidden." if count else ""


def hidden_classes_note(count: int, min_rows: int, unit: str = "row") -> str:
    return f"The predictions for classes with fewer than {min_rows:,} {unit}s are hidden." if count else ""
