"""Which values of a metric are bad, so that a chart that must cut keeps the worst."""

import re

import polars as pl

from polars_eval.metrics.records import lookup

_NO_GAP = {"_difference": 0.0, "_ratio": 1.0}
_ENDINGS = re.compile(r"(_macro|_micro|_weighted)?(_difference|_ratio)?$")
_DETECTION = re.compile(r"A[PR](\d+|[sml])?")


def no_gap(metric: str) -> float | None:
    """The value at which a difference or a ratio shows no gap, and None for any other metric."""
    return next((value for ending, value in _NO_GAP.items() if metric.endswith(ending)), None)


def direction(metric: str) -> str:
    """Which way the metric, or the one that it is a gap in, gets better. A user's own goes neither way."""
    name = _ENDINGS.sub("", metric)
    if _DETECTION.fullmatch(name):
        return "higher"
    try:
        return lookup(name).direction
    except ValueError:
        return "neither"


def badness(metric: str) -> pl.Expr:
    """Rises as `value` gets worse, over the rows of one metric. With no direction, the unusual is worst."""
    value, centre = pl.col("value"), no_gap(metric)
    unusual = (value - (value.median() if centre is None else centre)).abs()
    return {"higher": -value, "lower": value, "zero": (value - (centre or 0)).abs()}.get(
        direction(metric), unusual
    )
