"""The limits that a page checks."""

from collections.abc import Collection
from typing import Any

import polars as pl

from polars_eval.analysis.check import check
from polars_eval.core.options import numbers_by_metric
from polars_eval.metrics.records import Direction
from polars_eval.reporting.wording import MetricWords


class Limits:
    """The arguments of `check`, whose limits concern the metrics of several tables."""

    def __init__(self, at_least: Any = None, at_most: Any = None, **options: Any) -> None:
        self.floors = numbers_by_metric("at_least", at_least)
        self.ceilings = numbers_by_metric("at_most", at_most)
        self.metrics = list(self.floors | self.ceilings)
        self.options = options

    def arguments(self, metrics: Collection[str]) -> dict[str, Any]:
        """The arguments of `check` for only these metrics, or none if they have no limit."""
        floors, ceilings = (
            {name: limit for name, limit in side.items() if name in metrics}
            for side in (self.floors, self.ceilings)
        )
        return dict(self.options, at_least=floors, at_most=ceilings) if floors or ceilings else {}

    def check(self, estimates: pl.DataFrame, metrics: Collection[str]) -> pl.DataFrame:
        """The estimates, with verdicts if any of these metrics has a limit."""
        arguments = self.arguments(metrics)
        return check(estimates, **arguments) if arguments else estimates

    def direction(self, metric: str) -> Direction:
        """Which values the limit on a metric takes for better, if it has only one."""
        if (metric in self.floors) == (metric in self.ceilings):
            return "neither"
        return "higher" if metric in self.floors else "lower"

    def of(self, metric: str, words: MetricWords) -> dict[str, float]:
        """A metric's limits, each under its text, such as "at least 80.0%"."""
        return {
            f"{side} {words.value(limits[metric])}": limits[metric]
            for side, limits in (("at least", self.floors), ("at most", self.ceilings))
            if metric in limits
        }
