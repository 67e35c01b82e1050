"""`check`: a verdict for each estimate against lower and upper limits."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal

import polars as pl

from polars_eval.core.columns import column_named
from polars_eval.core.errors import DataError, listed
from polars_eval.core.frames import Frame, frame_function, result_like
from polars_eval.core.options import number, numbers_by_metric, require_choice
from polars_eval.core.plans import require_whole
from polars_eval.core.problems import Problem, arg
from polars_eval.core.slices import SLICING, refuse_reserved
from polars_eval.inference.tests import holm
from polars_eval.metrics.records import DIRECTION, MAXIMUM, MINIMUM, lookup, metric_names
from polars_eval.results.columns import ABOUT_METRIC, ERROR_BOUND
from polars_eval.results.estimate_table import (
    MAX_MISSING,
    EstimateTable,
    Table,
    found_no_slice,
    read_estimates,
)
from polars_eval.results.evidence import limit_p_value, missing_p_value
from polars_eval.results.notes import UNEVEN_LOSSES, Note
from polars_eval.results.pair_keys import PAIR_KEYS, UNPAIRED_ROUTE

_SEVERITY = {"skipped": 0, "pass": 1, "inconclusive": 2, "fail": 3}
# The rows of `disparities` that are no gap between two groups.
_NOT_JUDGED = (Note.IS_REFERENCE, Note.IS_UNKNOWN, Note.UNDER_MIN_SHARE)


@dataclass(frozen=True)
class Limit:
    """The acceptable values of one metric."""

    floor: float
    ceiling: float

    def __str__(self) -> str:
        ends = {"at least": self.floor, "at most": self.ceiling}
        return " and ".join(f"{words} {end:.12g}" for words, end in ends.items() if math.isfinite(end))


def _by_metric(values: Mapping[str, object], dtype: type[pl.DataType]) -> pl.Expr:
    metric = pl.col("metric").cast(pl.String)
    return metric.replace_strict(values, default=None, return_dtype=dtype) if values else pl.lit(None, dtype)


@frame_function
def check(
    estimates: object,
    *,
    at_least: Mapping[str, float] | None = None,
    at_most: Mapping[str, float] | None = None,
    use: Literal["interval", "value"] = "interval",
    min_support: float = 0,
    max_missing: float = MAX_MISSING,
) -> Frame:
    """Check each estimate against lower and upper limits, and add the columns `verdict` and `reason`.

    Both a pass and a fail need evidence. A value equal to a limit meets it. An interval includes any
    `error_bound`, and a value alone is first widened by it. `verdict` and `assert_passes` draw one
    conclusion from all rows.

    Parameters
    ----------
    estimates
        A table with the columns `metric`, `value`, `low` and `high`, such as the result of `evaluate`.
    at_least
        The lowest acceptable value of each metric, such as `{"recall": 0.9}`.
    at_most
        The highest acceptable value of each metric, such as `{"fpr": 0.1}`.
    use
        Whether the whole "interval" must meet the limits, or only the "value", which makes no test.
    min_support
        An estimate is "skipped" if its `support` (the number of rows that it rests on) and its `n_missing`
        add up to less than this. If all of a model's estimates of a metric would be, they are "inconclusive".
    max_missing
        The share of rows that may be missing. No estimate passes if more are missing in its whole slicing,
        or in its own slice significantly more (by an exact test with Holm's correction) or most of them.
        Unless this is raised, nor does one whose `note` says that a class or most of the weight is missing.

    Returns
    -------
    DataFrame or LazyFrame
        `estimates` with the columns `verdict` and `reason`. The verdict is "pass" if the whole interval meets
        the limits. It is "fail" if none of it does, and the miss is significant after Holm's correction over
        all rows that are judged; the test is exact for an unweighted share. Otherwise it is "inconclusive" or
        "skipped", or null for a metric without a limit. The reason names the cause and the limit, and is null
        for a pass. A row that was checked before keeps the worse of its two verdicts.

        The result is a LazyFrame if `estimates` is one.

    Raises
    ------
    ValueError
        If `estimates` lacks a required column, an option is invalid, or a metric's `at_least` is above its
        `at_most`.
    TypeError
        If `at_least` or `at_most` is not a mapping of metric name to number.
    DataError
        If a limit names a metric that is not in the table or lies outside the metric's range, the table is
        empty, or a limit is one-sided on a difference whose sign the alphabet set. A lazy result raises this
        when it is collected.

    Examples
    --------
    >>> estimates = pe.evaluate({"y": [1] * 20, "p": [1] * 19 + [0]}, "y", y_pred="p", metrics="recall")
    >>> [pe.check(estimates, at_least={"recall": x})["verdict"].item() for x in (0.7, 0.9, 1.0)]
    ['pass', 'inconclusive', 'fail']
    """
    require_choice("use", use, ["interval", "value"])
    floors, ceilings = numbers_by_metric("at_least", at_least), numbers_by_metric("at_most", at_most)
    limits = {
        name: Limit(floors.get(name, -math.inf), ceilings.get(name, math.inf)) for name in floors | ceilings
    }
    for name, limit in limits.items():
        if limit.floor > limit.ceiling:
            raise ValueError(
                Problem(
                    f"{arg('at_least')} is above {arg('at_most')} for {name!r}, so nothing could pass",
                    "swap them",
                )
            )
    max_missing = number("max_missing", max_missing, 0, 1)
    table = read_estimates(estimates)
    columns = table.schema.names()
    # Only an earlier check's `reason` may be replaced.
    refuse_reserved(table.keys if "verdict" in columns else columns, ["verdict", "reason"])
    if number("min_support", min_support, 0) and not {"support", "n"} & set(columns):
        raise ValueError(
            Problem(f"{arg('min_support')} is set, but the table has no column `support`", "keep that column")
        )
    if max_missing not in (MAX_MISSING, 1) and not table.has("n_missing"):
        raise ValueError(
            Problem(
                f"{arg('max_missing')} is set, but the table has no column `n_missing`",
                "keep that column of `evaluate`",
                f"drop {arg('max_missing')}",
            )
        )

    read = [name for name in ("metric", "slice", "rest", "alphabetical_sign") if name in columns]
    numbers = filter(table.has, ["value", *ABOUT_METRIC])
    valid = require_whole(table.rows, partial(_require_checkable, limits=limits), *read, *numbers)
    checked = _with_verdicts(EstimateTable(valid), limits, use, min_support, max_missing)
    own = [name for name in columns if name not in ("verdict", "reason", *ABOUT_METRIC)]
    last = [name for name in columns if name in ABOUT_METRIC]
    return result_like(estimates, checked.select(map(column_named, [*own, "verdict", "reason", *last])))


def _range_of(name: str, rows: pl.DataFrame) -> tuple[float, float]:
    """The values that a metric can take, as far as its `rows` or the name of a built-in difference tell."""
    table, base = EstimateTable(rows), name.removesuffix("_difference")
    if table.has(DIRECTION) and base != name and base in metric_names():
        low, high = lookup(base).range
        # A metric of the user's may have the same name, on another scale.
        if rows.select((table.number("value").abs() <= high - low).all()).item():
            return low - high, high - low
    lowest, highest = table.number(MINIMUM).fill_null(-math.inf), table.number(MAXIMUM).fill_null(math.inf)
    return rows.select(lowest.min(), highest.max()).row(0)


def _require_in_range(name: str, limit: Limit, rows: pl.DataFrame) -> None:
    low, high = _range_of(name, rows)
    for argument, end in (("at_least", limit.floor), ("at_most", limit.ceiling)):
        if math.isfinite(end) and not low <= end <= high:
            raise DataError(
                Problem(
                    f"{arg(argument)} has the limit {end:g} on {name!r}, which lies between "
                    f"{low:g} and {high:g}",
                    "give the limit on that scale, as in 0.05 for 5%",
                )
            )


def _require_checkable(table: pl.DataFrame, limits: Mapping[str, Limit]) -> None:
    if found_no_slice(table):
        return
    present = table["metric"].unique(maintain_order=True).to_list()
    for name, limit in limits.items():
        argument = "at_least" if limit.floor > -math.inf else "at_most"
        absent = f"{arg(argument)} has a limit on {name!r}, which is not in the table"
        if table.is_empty():
            raise DataError(
                Problem(
                    f"{absent}, because the table is empty",
                    "evaluate data that has rows, and make sure that no filter removes them all",
                )
            )
        if name not in present:
            raise DataError(
                Problem(absent, f"its metrics are {listed(present, most=40)}, so use one of those")
            )
        _require_in_range(name, limit, table.filter(pl.col("metric") == name))
        is_signed = "alphabetical_sign" in table.columns and limit.floor != -limit.ceiling
        if is_signed and (table["alphabetical_sign"] & (table["metric"] == name)).any():
            raise DataError(
                Problem(
                    f"the sign of {name!r} follows the alphabetical order of the models, so a limit of "
                    f"{limit} would depend on their names",
                    f"pass {arg('baseline')} to the comparison",
                    "limit both signs alike",
                )
            )


def _with_verdicts(
    table: Table,
    limits: Mapping[str, Limit],
    use: str,
    min_support: float,
    max_missing: float,
) -> pl.LazyFrame:
    """The table with `verdict` and `reason`, and with working columns whose names start with a space."""
    floor = _by_metric({name: limit.floor for name, limit in limits.items()}, pl.Float64)
    ceiling = _by_metric({name: limit.ceiling for name, limit in limits.items()}, pl.Float64)
    value, error_bound = table.number("value"), table.number(ERROR_BOUND).fill_null(0.0)
    low, high = (
        map(table.number, ("low", "high"))
        if use == "interval"
        else (value - error_bound, value + error_bound)
    )
    size = pl.coalesce(table.number("support"), table.number("n"), 0.0)
    rows = table.rows.with_columns(
        floor.is_not_null().alias(" limited"),
        (size + table.number("n_missing").fill_null(0.0) < min_support).alias(" small"),
        pl.when(high < floor).then(floor).when(low > ceiling).then(ceiling).alias(" missed"),
    )
    is_limited, is_small, missed = pl.col(" limited"), pl.col(" small"), pl.col(" missed")
    aside = pl.coalesce(note.where(note.is_in(table.text("note"))) for note in _NOT_JUDGED)
    is_aside = aside.is_not_null()
    is_judged = is_limited & ~is_small & ~is_aside
    of_model = ["metric", *(name for name in PAIR_KEYS if name in table.keys)]
    slicing = [*of_model, SLICING] if SLICING in table.keys else of_model
    rows = _with_missing_rows(EstimateTable(rows), slicing, is_judged, max_missing)

    fails = missed.is_not_null()
    if use == "interval":
        # An interval that reaches its limit cannot fail, but it is one of the tests that Holm counts.
        p_value = pl.when(fails).then(limit_p_value(missed, table)).fill_null(1.0)
        rows = rows.with_columns(pl.when(is_judged).then(p_value).alias(" p"))
        fails = fails & (holm(pl.col(" p")) < 1 - table.confidence)

    # The first rule that gives a cause decides.
    rules = [
        ("skipped", aside),
        ("inconclusive", Note.ALL_UNSUPPORTED.where(~is_judged.any().over(of_model), f"{min_support:g}")),
        ("skipped", Note.UNSUPPORTED.where(is_small, f"{min_support:g}")),
        ("fail", Note.MISSES_LIMIT.where(fails, use)),
        ("inconclusive", pl.col(" lost")),
        ("pass", pl.when(low >= floor, high <= ceiling).then(pl.lit("met"))),
        ("inconclusive", Note.MISS_WITHIN_CHANCE.where(missed.is_not_null())),
        ("inconclusive", Note.NO_VALUE.where(table.number("value").is_null())),
        ("inconclusive", Note.NO_INTERVAL.where(low.is_null() | high.is_null())),
        ("inconclusive", Note.SPANS_LIMIT.where(True, "interval" if use == "interval" else "error bound")),
    ]
    outcome = pl.coalesce(pl.when(cause.is_not_null()).then(pl.lit(name)) for name, cause in rules)
    limit_text = _by_metric({name: f" (limit: {limit})" for name, limit in limits.items()}, pl.String)
    verdict = pl.when(is_limited).then(outcome)
    reason = pl.when(verdict != "pass").then(pl.coalesce(cause for _, cause in rules) + limit_text)
    earlier = table.text("verdict")
    before, now = (each.replace_strict(_SEVERITY, default=-1) for each in (earlier, verdict))
    return rows.with_columns(
        verdict=pl.when(before >= now).then(earlier).otherwise(verdict),
        reason=pl.when(before >= now).then(table.text("reason")).otherwise(reason),
    )


def _with_missing_rows(
    table: Table, slicing: list[str], is_judged: pl.Expr, max_missing: float
) -> pl.LazyFrame:
    """The table with " lost": the reason why missing rows hold up a pass, or null if they do not.

    The rows that agree in the columns `slicing` are the slices of one whole slicing.
    """
    noted = [
        note.where(note.is_in(table.text("note")) & (max_missing <= MAX_MISSING)) for note in UNEVEN_LOSSES
    ]
    if not table.has("n_missing"):
        return table.rows.with_columns(pl.coalesce(noted).alias(" lost"))
    missing, total = table.missing_and_total
    rows = table.rows.with_columns(
        table.missing_share.alias(" own"),
        (missing.sum().over(slicing) / total.sum().over(slicing)).fill_nan(0.0).alias(" whole"),
        pl.when(is_judged).then(missing_p_value(max_missing, table)).alias(" p"),
    )
    own, whole = pl.col(" own"), pl.col(" whole")
    is_significant = holm(pl.col(" p")).over(slicing) < 1 - table.confidence
    # Among many slices, the corrected test cannot single out one that has lost two of its three rows.
    in_slice = (own > max_missing) & (is_significant | (own > 0.5))

    def details(share: pl.Expr) -> tuple[object, ...]:
        percent = (100 * share).round_sig_figs(3).cast(pl.String).str.strip_suffix(".0")
        return percent, "examples" if table.has("n_examples") else "rows", f"{100 * max_missing:g}"

    lost = pl.coalesce(
        Note.MISSING_IN_SLICE.where(in_slice, *details(own)),
        Note.MISSING_IN_SLICING.where(whole > max_missing, *details(whole)),
        *noted,
    )
    advice = pl.when(Note.UNPAIRED.is_in(table.text("note"))).then(pl.lit(f"; {UNPAIRED_ROUTE}"))
    return rows.with_columns((lost + advice.fill_null("")).alias(" lost"))
