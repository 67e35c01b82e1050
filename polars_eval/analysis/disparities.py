"""`disparities`: the gap between each slice and a reference, which is a slice or a row of another table."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np
import polars as pl

from polars_eval.analysis.gap_missing import (
    MISSING_SHARE,
    SIZE_COLUMNS,
    missing_counts,
    missing_share,
    with_unknown,
)
from polars_eval.analysis.reference_rows import THEIRS, with_reference_rows
from polars_eval.analysis.reference_slices import (
    ELIGIBLE,
    GROUP,
    IS_RARE,
    IS_REFERENCE,
    IS_UNKNOWN,
    REFERENCE_RULES,
    ROW,
    with_reference_slices,
)
from polars_eval.core.arrays import Indices, quotient, sum_by
from polars_eval.core.columns import column_named
from polars_eval.core.errors import DataError, listed
from polars_eval.core.frames import Frame, frame_function, result_like
from polars_eval.core.groups import GroupChunk, GroupResults, gather_groups, map_groups
from polars_eval.core.options import number, require_choice, whole_number
from polars_eval.core.plans import kernel, require
from polars_eval.core.slices import refuse_reserved
from polars_eval.engine.source import StoresCells
from polars_eval.inference.extreme_gaps import against_extreme, others_in_group, pairs_in_group
from polars_eval.inference.gaps import (
    SIGNIFICANCE,
    Kind,
    gap,
    gap_error_bound,
    gap_interval,
    gap_p_value,
    skewness_of_gap,
)
from polars_eval.inference.intervals import critical_value
from polars_eval.inference.tests import holm
from polars_eval.metrics.records import DIRECTION
from polars_eval.results.columns import COMPARISONS, ERROR_BOUND, LEADING
from polars_eval.results.estimate_table import SLICE_NAME, EstimateTable, Table, read_estimates, within_keys
from polars_eval.results.intervals import INTERVAL_COLUMNS, intervals_for_gaps, numbers
from polars_eval.results.notes import Note, join_notes

_ADDED = ("reference", "slice_value", "reference_value", "p_value", "p_adjusted")
_COPIED = (
    "n",
    "n_missing",
    "support",
    "confidence",
    "note",
    "n_examples",
    MISSING_SHARE,
    ERROR_BOUND,
    DIRECTION,
)
_THEIR_NOTE, _CAUTIOUS_P, _SKEWNESS = " their note", " cautious p", " skewness"
_TESTED = ("low", "high", "p_value", _CAUTIOUS_P, ERROR_BOUND)
# The kernel's results for each row: the gap, both values, the reference's name and note, and the lost rows.
_GAPS = {
    **dict.fromkeys(("value", *_TESTED, _SKEWNESS, "slice_value", "reference_value"), pl.Float64()),
    **dict.fromkeys(("reference", _THEIR_NOTE), pl.String()),
    "n_missing": pl.Int64(),
    MISSING_SHARE: pl.Float64(),
    COMPARISONS: pl.Int64(),
}


def _require_no_intervals(table: pl.DataFrame, argument: str) -> None:
    if table["low"].count():
        raise DataError(
            f"`{argument}` has no column `confidence`, so its intervals cannot be read; keep it, "
            "or add their level, as with `.with_columns(confidence=0.95)`"
        )


def _gaps(
    table: pl.DataFrame, theirs: pl.DataFrame, kind: Kind, group: Indices | None = None, sign: int = 0
) -> pl.DataFrame:
    """The gap between each row of `table` and the same row of `theirs`.

    Pass `group` and `sign` if `theirs` holds each group's extreme slice, so that the test allows for that.
    """
    estimates, references = intervals_for_gaps(table), intervals_for_gaps(theirs)
    value, confidence = gap(estimates.value, references.value, kind), numbers(table, "confidence")
    support, comparisons = numbers(table, "support"), np.ones(table.height, np.int64)
    if group is not None and sign:
        eligible = table[ELIGIBLE].to_numpy()
        low, high, p_value = against_extreme(estimates, group, eligible, support, confidence, kind, sign)
        in_tail = p_value
        # A slice beyond its reference was not eligible, and the bound that shows its gap is not corrected.
        is_within = sign * (references.value - estimates.value) > 0
        comparisons[is_within] = pairs_in_group(group, ~np.isnan(estimates.value))[is_within]
    else:
        low, high = gap_interval(estimates, references, critical_value(confidence), kind)
        p_value = gap_p_value(estimates, references)
        pool = np.arange(table.height) if group is None else group
        own, exact = estimates.cautious(pool, support), replace(references, is_exact=references.is_share)
        # The cautious test is slow, and is read only where the other one rejects.
        rejects, in_tail = p_value < SIGNIFICANCE, p_value.copy()
        in_tail[rejects] = np.fmax(p_value[rejects], gap_p_value(own[rejects], exact[rejects]))
    is_untested = np.isnan(value) | np.isnan(estimates.low) | np.isnan(references.low)
    low, high, p_value, in_tail = np.where(is_untested, np.nan, (low, high, p_value, in_tail))
    is_binned = ~np.isnan(numbers(table, ERROR_BOUND) + numbers(theirs, ERROR_BOUND))
    counts = np.hstack([missing_counts(table), missing_counts(theirs)])
    share = missing_share(counts, np.tile(np.arange(table.height), 2), table.height)
    if group is not None:
        rows = counts[1, : table.height]
        unknown = quotient(sum_by(group, rows * table[IS_UNKNOWN].to_numpy()), sum_by(group, rows))
        share = with_unknown(share, unknown[group])
    columns = {
        "value": value,
        "low": low,
        "high": high,
        "p_value": p_value,
        _CAUTIOUS_P: in_tail,
        ERROR_BOUND: np.where(is_binned, gap_error_bound(estimates, references, kind), np.nan),
        _SKEWNESS: skewness_of_gap(estimates, references, support),
        "slice_value": estimates.value,
        "reference_value": references.value,
        "reference": theirs[SLICE_NAME],
        _THEIR_NOTE: theirs["note"],
        "n_missing": np.nansum([numbers(table, "n_missing"), numbers(theirs, "n_missing")], 0).astype(
            np.int64
        ),
        MISSING_SHARE: share,
        COMPARISONS: comparisons,
    }
    return pl.DataFrame(columns, nan_to_null=True)


def _gaps_to_group_reference(groups: GroupChunk, kind: Kind, sign: int) -> GroupResults:
    """The gap between each row and the row of its group that is marked as the reference."""
    table, group = groups.rows, groups.index
    first = pl.when(IS_REFERENCE).then("index").min().over(GROUP)
    theirs = table.with_row_index().with_columns(pl.Series(GROUP, group)).select(pl.all().gather(first))
    return _gaps(table, theirs, kind, group, sign), groups.sizes


def _gap_note(kind: Kind) -> pl.Expr:
    their_note, not_positive = pl.col(_THEIR_NOTE), (pl.col("reference_value") <= 0) & (kind == "ratio")
    cause = pl.coalesce(
        Note.NO_REFERENCE.where(pl.col("reference").is_null()),
        Note.OF_REFERENCE.where(their_note != pl.col("note").fill_null(""), their_note),
        Note.REFERENCE_NOT_POSITIVE.where(not_positive),
    )
    return join_notes("note", cause)


def _adjusted_p() -> pl.Expr:
    """Holm's correction, which takes the cautious test where it reads a skewed one too far in its tail.

    At z standard errors, skewness multiplies a normal tail by about exp(skewness z³ / 6) (Cramér 1938).
    """
    tests = pl.col("p_value").count()
    z = (2 * (tests / SIGNIFICANCE).log()).sqrt()
    is_too_thin = (tests > 1) & (pl.col("p_value") < SIGNIFICANCE) & (pl.col(_SKEWNESS) * z**3 / 6 > 1)
    p_value = pl.when(is_too_thin).then(_CAUTIOUS_P).otherwise("p_value")
    return pl.max_horizontal(p_value, holm(p_value / others_in_group(pl.col(COMPARISONS))))


def _set_aside(gaps: pl.LazyFrame, *, all_rows: bool) -> pl.LazyFrame:
    """Mark or drop the rows that no gate should judge: the reference, null slices and those too rare."""
    is_reference, is_unknown, is_rare = map(pl.col, (IS_REFERENCE, IS_UNKNOWN, IS_RARE))
    why = pl.coalesce(
        Note.IS_REFERENCE.where(is_reference),
        Note.IS_UNKNOWN.where(is_unknown),
        Note.UNDER_MIN_SHARE.where(is_rare),
    )
    gaps = gaps.with_columns(note=join_notes(why, "note"))
    if not all_rows:
        return gaps.filter(~is_reference, ~is_rare)
    return gaps.with_columns(
        pl.when(is_reference | why.is_null()).then("value"),
        *(pl.when(why.is_null()).then(name) for name in _TESTED),
        # The reference is on both sides of its own gap.
        pl.when(is_reference).then(pl.col("n_missing") // 2).otherwise("n_missing"),
    )


def _open_estimates(estimates: object, argument: str) -> Table:
    """A table of estimates. `interval_method` and `note` are added if they are missing."""
    table = read_estimates(estimates, argument)
    rows = table.rows.with_columns(table.text("interval_method"), table.text("note"))
    if not table.has("confidence"):
        rows = require(rows, partial(_require_no_intervals, argument=argument), "low")
    return EstimateTable(rows)


def _copied_columns(table: Table) -> list[str]:
    return [name for name in _COPIED if table.has(name) or (name == MISSING_SHARE and table.has("n_missing"))]


def _unchanged_columns(table: Table) -> list[str]:
    """The columns that go into the result without passing through the kernel."""
    return [*table.keys, "metric", *(name for name in _copied_columns(table) if name not in _GAPS)]


def _input_columns(table: Table) -> list[str]:
    """The columns that `_gaps` reads from a slice and from its reference."""
    return list(filter(table.has, (*INTERVAL_COLUMNS, *SIZE_COLUMNS, ERROR_BOUND, "note")))


def _against_slice(
    estimates: Table, reference: object, within: list[str], kind: Kind, min_size: int, min_share: float
) -> pl.LazyFrame:
    table = with_reference_slices(estimates, reference, within, min_size, min_share)
    sign = REFERENCE_RULES.get(reference, 0) if isinstance(reference, str) else 0
    read = [*_input_columns(estimates), SLICE_NAME, IS_REFERENCE, IS_UNKNOWN]
    if sign:
        read.append(ELIGIBLE)
    beside = [*_unchanged_columns(estimates), ROW, IS_REFERENCE, IS_UNKNOWN, IS_RARE]
    return map_groups(
        gather_groups(table, [GROUP], list(dict.fromkeys([*read, *beside]))),
        partial(_gaps_to_group_reference, kind=kind, sign=sign),
        _GAPS,
        keys=[GROUP],
        lists=read,
        beside=beside,
    ).sort(ROW)


def _against_table(table: Table, other: Table, within: list[str], kind: Kind) -> pl.LazyFrame:
    if lacking := [key for key in within if key not in other.keys]:
        raise ValueError(f"`within` names {listed(lacking)}, which `reference` lacks; leave `within` out")

    def of_pairs(rows: pl.DataFrame) -> pl.Series:
        own, theirs = (rows[side].struct.unnest() for side in ("own", THEIRS))
        return _gaps(own, theirs, kind).to_struct()

    paired = with_reference_rows(table, other, _input_columns(other))
    gaps = kernel(of_pairs, pl.Struct(_GAPS), pl.struct(_input_columns(table)).alias("own"), THEIRS)
    return paired.select(*map(column_named, _unchanged_columns(table)), gaps.alias(THEIRS)).unnest(THEIRS)


@frame_function
def disparities(
    estimates: object,
    *,
    reference: object = "largest",
    kind: Kind = "difference",
    within: str | Sequence[str] | None = None,
    min_size: int = 30,
    min_share: float = 0,
    all_rows: bool = False,
) -> Frame:
    """The difference or ratio between each slice and a reference slice, with an interval and a test.

    A slice is compared only with a reference from the same grouping that has the same metric and the same
    values of `within`. By default it also has the same model and class.

    Parameters
    ----------
    estimates
        The result of `evaluate` or `standardize`.
    reference
        What to compare with: a value of the `by` column, a mapping of `by` column to value, "largest" (the
        slice with the most rows), "highest" (the slice with the highest value, as in the four-fifths rule)
        or "lowest". The intervals allow for the highest or lowest slice being chosen after seeing the data.
        No rule picks a slice with a null key. Such a slice is no group, so `check` skips its gap.

        It can also be another table of estimates, made from different rows. Each row is then compared with
        the row there that has the same metric and the same values in the `by` columns that both tables have.
        To compare with a reference period, drop the period's column from that table.
    kind
        "difference" is the slice minus the reference, and "ratio" is the slice divided by the reference.
    within
        Some of the `by` columns, such as the month. Slices are compared separately for each of their values.
    min_size
        "highest" and "lowest" pick no slice with fewer rows, unless all have fewer. Such a slice still has
        its own row.
    min_share
        A slice with less than this share of the rows is left out, and no rule picks it. The share is of all
        the slices that have the same reference, including those with a null key.
    all_rows
        Give every slice a row, as in a published audit. The reference has a ratio of 1 or a difference of 0.
        A slice with a null key, or under `min_share`, has a null `value` and a note. `check` skips all three.

    Returns
    -------
    DataFrame or LazyFrame
        One row for each slice and metric, by default without the reference slice itself. The `by` columns
        come first, then `metric` (such as "recall_difference"), `value`, `low` and `high` (the confidence
        interval), `reference` (the name of the reference slice), `slice_value` and `reference_value` (the two
        values that are compared), `p_value`, `p_adjusted` (Holm's correction over the whole table, with a
        more cautious test for a slice that is small or has a rare outcome), and the slice's own
        `n`, `support`, `confidence`, `note` and `metric_direction`. `n_missing` counts the rows
        that the slice and its reference left out. `missing_share`, which `check` judges, is their share of
        both, or that of one side which clearly lost more, or that of the null slices if they have most of the
        rows. The interval excludes a difference of 0 (or a ratio of 1) exactly when `p_value` is below
        `1 - confidence`. `n_comparisons` is the number of pairs of slices that both are corrected for.

        The result is a LazyFrame if `estimates` is one.

    Raises
    ------
    ValueError
        If `estimates` lacks a required column or has no slices to compare, or an option is invalid.
    TypeError
        If `reference` is a list or a `Summary`.
    DataError
        If no slice matches `reference`, `estimates` has two rows for one slice and metric, or a row has no
        match or several matches in a reference table. A lazy result raises this when it is collected.

    Examples
    --------
    >>> frame = pl.DataFrame({"g": ["a"] * 4 + ["b"] * 2, "y": [1] * 6, "p": [1, 1, 1, 1, 1, 0]})
    >>> gaps = pe.evaluate(frame, "y", y_pred="p", metrics="recall", by="g").pipe(pe.disparities)
    >>> gaps.select("g", "metric", "value", "reference", pl.col("p_value").round(2)).rows()
    [('b', 'recall_difference', -0.5, 'a', 0.14)]
    """
    require_choice("kind", kind, get_args(Kind))
    require_choice("all_rows", all_rows, [True, False])
    min_size, min_share = whole_number("min_size", min_size, 0), number("min_share", min_share, 0, 1)
    table = _open_estimates(estimates, "estimates")
    if min_share and not table.has("n"):
        raise ValueError("`min_share` is set, but the table has no column `n`; keep that column")
    refuse_reserved(table.keys, [*_ADDED, COMPARISONS])
    fixed = within_keys(within, table.keys)
    if isinstance(reference, StoresCells):
        raise TypeError(
            "`reference` is a summary; pass its estimates, as `pe.evaluate(reference)` gives them"
        )
    if isinstance(reference, pl.LazyFrame) or hasattr(reference, "columns"):
        if min_share:
            raise ValueError("`min_share` is for a reference among the slices, not for a table; leave it out")
        gaps = _against_table(table, _open_estimates(reference, "reference"), fixed, kind)
        gaps = gaps.with_columns(note=_gap_note(kind))
    else:
        gaps = _against_slice(table, reference, fixed, kind, min_size, min_share)
        gaps = _set_aside(gaps.with_columns(note=_gap_note(kind)), all_rows=all_rows)
    gaps = gaps.with_columns(metric=pl.col("metric").cast(pl.String) + f"_{kind}", p_adjusted=_adjusted_p())
    columns = [*LEADING, *_ADDED, *_copied_columns(table), COMPARISONS]
    return result_like(estimates, gaps.select(*map(column_named, table.keys), *columns))
