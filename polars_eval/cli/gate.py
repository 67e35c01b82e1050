"""Limits on metrics, and the exit status that their verdicts give."""

from dataclasses import dataclass
from typing import Any

import polars as pl

import polars_eval as pe
from polars_eval.cli.status import Status
from polars_eval.cli.terminal import say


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
        if "fail" in counts:
            return Status.LIMIT_FAILED
        # A gate that skipped every row has shown nothing, so it does not pass.
        return Status.INCONCLUSIVE if "inconclusive" in counts or "pass" not in counts else Status.FINE
