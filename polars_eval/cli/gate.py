"""Limits on metrics, and the exit status that their verdicts give."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import click
import polars as pl

import polars_eval as pe
from polars_eval.cli.inputs import collected
from polars_eval.cli.status import Status
from polars_eval.cli.terminal import say
from polars_eval.cli.values import named_metric, named_numbers
from polars_eval.metrics.requests import MetricRequest
from polars_eval.results.estimate_table import MAX_MISSING, EstimateTable
from polars_eval.results.notes import UNEVEN_LOSSES

GATE_FLAGS = (
    click.option(
        "--at-least",
        multiple=True,
        metavar="NAME=X",
        callback=named_numbers,
        help="A lower limit on a metric.",
    ),
    click.option(
        "--at-most",
        multiple=True,
        metavar="NAME=X",
        callback=named_numbers,
        help="An upper limit on a metric.",
    ),
    click.option(
        "--use",
        type=click.Choice(["interval", "value"]),
        default="interval",
        show_default=True,
        help="Whether the whole interval or only the value must meet a limit.",
    ),
    click.option("--min-support", type=int, default=0, metavar="N", help="Skip estimates with less support."),
    click.option(
        "--max-missing",
        type=click.FloatRange(0, 1),
        default=MAX_MISSING,
        show_default=True,
        metavar="X",
        help="The share of rows that may be missing in a pass.",
    ),
)
_STATUSES = {"pass": Status.FINE, "fail": Status.LIMIT_FAILED, "inconclusive": Status.INCONCLUSIVE}


@dataclass(frozen=True)
class Gate:
    """The flags that set limits. They are the arguments of `pe.check`."""

    at_least: dict[str, float]
    at_most: dict[str, float]
    use: Any
    min_support: int
    max_missing: float

    def __post_init__(self) -> None:
        if self.max_missing != MAX_MISSING and not self.metrics:
            raise click.UsageError(
                "`--max-missing` needs a limit; pass `--at-least` or `--at-most`, or drop it"
            )

    @property
    def metrics(self) -> list[str]:
        """The names that have a limit."""
        return list(self.at_least | self.at_most)

    def without(self, names: Sequence[str]) -> "Gate":
        """The gate without the limits on these metrics."""
        sides = (self.at_least, self.at_most)
        floors, ceilings = ({name: x for name, x in side.items() if name not in names} for side in sides)
        max_missing = self.max_missing if floors or ceilings else MAX_MISSING
        return replace(self, at_least=floors, at_most=ceilings, max_missing=max_missing)

    def estimate(
        self, compute: Callable[..., Any], asked: Sequence[MetricRequest], suffix: str = ""
    ) -> pl.DataFrame:
        """Call `compute` for the metrics that were asked for or have a limit, and add the verdicts.

        If none were asked for, the default metrics are used. `suffix` is what `compute` appends to the names
        of its metrics.
        """
        # The default metrics depend on the data, so they are known only after a first call.
        default_result = None
        defaults = []
        if not asked:
            default_result = collected(compute())
            names = default_result["metric"].unique(maintain_order=True)
            defaults = [name.removesuffix(suffix) for name in names]
        present = {*defaults, *(request.name for request in asked)}
        limited = [name.removesuffix(suffix) for name in self.metrics]
        added = [named_metric(name) for name in limited if name not in present]
        for request in (*asked, *added):
            if self.use == "interval" and request.name in limited and request.record.interval is None:
                raise ValueError(
                    f"{request.name} has no interval to check against a limit; pass `--use value`"
                )
        if default_result is not None and not added:
            return self.judge(default_result)
        return self.judge(collected(compute(metrics=[*map(named_metric, defaults), *asked, *added])))

    def judge(self, result: pl.DataFrame) -> pl.DataFrame:
        """`result`, with verdicts if there are limits."""
        return pe.check(result, **asdict(self)) if self.metrics else result

    def conclude(self, judged: pl.DataFrame) -> Status:
        """Print a count of the verdicts to standard error, and return the exit status."""
        if not self.metrics:
            return Status.FINE
        counts = dict(judged["verdict"].drop_nulls().cast(pl.String).value_counts().sort("verdict").rows())
        say("Limits: " + (", ".join(f"{count} {verdict}" for verdict, count in counts.items()) or "no rows"))
        unsure = judged.filter(verdict="inconclusive")
        if self.use == "interval" and unsure["low"].count() < unsure["value"].count():
            say("A value without an interval is inconclusive; to judge values alone, pass `--use value`.")
        table = EstimateTable(unsure)
        is_uneven = pl.any_horizontal(note.is_in(table.text("reason")) for note in UNEVEN_LOSSES)
        if unsure.filter(is_uneven | (table.missing_share > self.max_missing)).height:
            say("Missing rows can hold up a pass; `--max-missing` sets the share that is allowed.")
        return _STATUSES[pe.verdict(judged)]
