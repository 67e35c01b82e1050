"""Limits on metrics, and the exit status that their verdicts give."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

import polars_eval as pe
from polars_eval.cli.inputs import collected
from polars_eval.cli.status import Status
from polars_eval.cli.terminal import say
from polars_eval.cli.values import named_metric
from polars_eval.metrics.requests import MetricRequest


@dataclass(frozen=True)
class Gate:
    at_least: dict[str, float]
    at_most: dict[str, float]
    use: Any
    min_support: int

    @property
    def metrics(self) -> list[str]:
        """The names that have a limit."""
        return list(self.at_least | self.at_most)

    def require_value(self, without_interval: Sequence[str]) -> None:
        """Refuse limits on metrics that have no interval, since they could never pass."""
        if without_interval and self.use == "interval":
            raise ValueError(f"{without_interval[0]} has no interval to hold to a limit; pass `--use value`")

    def estimate(
        self, compute: Callable[..., Any], asked: Sequence[MetricRequest], suffix: str = ""
    ) -> tuple[pl.DataFrame, list[MetricRequest]]:
        """The judged result of `compute`, with every metric that has a limit, and the metrics passed to it.

        `suffix` is what `compute` adds to the names of its metrics.
        """
        usual = None if asked else collected(compute())
        held = (
            []
            if usual is None
            else [name.removesuffix(suffix) for name in usual["metric"].unique(maintain_order=True)]
        )
        limited = [name.removesuffix(suffix) for name in self.metrics]
        added = [
            named_metric(name)
            for name in limited
            if name not in (*held, *(request.name for request in asked))
        ]
        chosen = [*asked, *added]
        self.require_value([r.name for r in chosen if r.name in limited and r.record.interval is None])
        if usual is not None and not added:
            return self.judge(usual), []
        chosen = [*map(named_metric, held), *chosen]
        return self.judge(collected(compute(metrics=chosen))), chosen

    def judge(self, result: pl.DataFrame) -> pl.DataFrame:
        """`result`, with verdicts if there are limits."""
        if not self.metrics:
            return result
        return pe.check(
            result, at_least=self.at_least, at_most=self.at_most, use=self.use, min_support=self.min_support
        )

    def conclude(self, judged: pl.DataFrame) -> Status:
        """Sum up the verdicts on standard error, and give the status."""
        if not self.metrics:
            return Status.FINE
        counts = dict(judged["verdict"].drop_nulls().cast(pl.String).value_counts().sort("verdict").rows())
        say("Limits: " + (", ".join(f"{count} {verdict}" for verdict, count in counts.items()) or "no rows"))
        unsure = judged.filter(verdict="inconclusive")
        if self.use == "interval" and unsure["low"].count() < unsure["value"].count():
            say("A value without an interval is inconclusive; to judge values alone, pass `--use value`.")
        if "fail" in counts:
            return Status.LIMIT_FAILED
        # A gate that skipped every row has shown nothing, so it does not pass.
        return Status.INCONCLUSIVE if "inconclusive" in counts or "pass" not in counts else Status.FINE
