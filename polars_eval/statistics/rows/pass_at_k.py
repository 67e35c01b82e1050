"""The statistic of pass@k: the successes among the tries of each problem."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import polars as pl
from scipy import special

from polars_eval.core.arrays import Floats, quotient, representatives, sum_by
from polars_eval.core.errors import DataError
from polars_eval.core.guards import Check
from polars_eval.inference import methods
from polars_eval.inference.clusters import numbered
from polars_eval.inference.estimate import Estimate
from polars_eval.inference.influence import WEIGHT, Influence
from polars_eval.inference.tolerances import FORMULA_ROUNDING
from polars_eval.metrics.requests import MetricRequest
from polars_eval.metrics.rows.row_scores import RowMetric
from polars_eval.statistics.loss_statistic import LossStatistic
from polars_eval.statistics.row_numbers import is_not_0_or_1, row_numbers
from polars_eval.statistics.sample import Sample
from polars_eval.statistics.statistic import ModelRows, Parts, RowWeights, Value

TRIES, SUCCESSES = "tries", "successes"


def _chance_of_a_success(tries: Floats, successes: Floats, k: int) -> Floats:
    """The probability 1 - C(n - c, k) / C(n, k) that k of n tries include a success (Chen et al. 2021)."""
    failures = tries - successes
    if k <= 100:
        all_fail = np.prod([np.maximum(failures - i, 0) / (tries - i) for i in range(k)], axis=0)
    else:
        logs = special.betaln(tries - k + 1, k) - special.betaln(np.maximum(failures - k + 1, 1), k)
        all_fail = np.where(failures < k, 0.0, np.exp(logs))
    found: Floats = 1 - all_fail
    return found


@dataclass(frozen=True, kw_only=True)
class Problems(LossStatistic[RowMetric]):
    """Each row's success. The `on` column identifies a problem, or else the `cluster` column does.

    A SQL engine keeps the problems, and gives cells of those that have the same `TRIES` and `SUCCESSES`.
    """

    keys: ClassVar[tuple[str, ...]] = (TRIES, SUCCESSES)

    @property
    def needs_rows(self) -> bool:
        return True

    def values(self, rows: ModelRows) -> tuple[Parts, list[Check]]:
        (x,), checks = row_numbers(self.metric, rows)
        message = (
            f"{rows.model.value} holds a value other than 0 and 1, but `pass_at_k` counts successes; "
            "pass a column that says whether each try passed"
        )
        return {"x": x}, [*checks, Check(is_not_0_or_1(x), message)]

    def terms(self, value: Value, weights: RowWeights) -> Parts:
        return {}

    def _of_problems(self, sample: Sample, column: str) -> list[Floats]:
        """For each cell, the tries and the successes of its rows' problem."""
        if self.column(TRIES) in sample.cells.columns:
            return [sample.column(self.column(part)) for part in (TRIES, SUCCESSES)]
        problem, counts = (
            sample.groups(column),
            (sample.rows_in(sample.cells), sample.column(self.column("x"))),
        )
        return [sum_by(problem, values, len(problem))[problem] for values in counts]

    def estimate(self, request: MetricRequest, sample: Sample) -> Estimate:
        k, spec = request.record.options["k"], sample.spec
        column = "example" if spec.example else "cluster"
        tries, successes = self._of_problems(sample, column)
        if (tries < k).any():
            first, which = int(np.argmax(tries < k)), "a problem"
            if column in sample.cells.columns:
                name = sample.cells[column][first]
                which = f"the problem {tuple(name.values()) if isinstance(name, dict) else name!r}"
            raise DataError(
                f"{which} in {spec.example or spec.cluster} has {tries[first]:.0f} rows with a score in one "
                f"slice, fewer than k={k} of `{request.name}`; lower `k`, or leave such problems out"
            )
        # Few problems differ in both numbers, and the chance takes k products for each.
        alike = representatives(pl.Series(successes), tries.astype(np.int64))
        firsts, numbers = numbered(alike)
        rows, chance = (
            sample.rows_in(sample.cells),
            _chance_of_a_success(tries[firsts], successes[firsts], k)[numbers],
        )
        count = sample.total(rows / tries).round()
        value = quotient(sample.total(chance * rows / tries), sample.total(rows / tries))
        of_problem = (chance - value[sample.slices]) / count[sample.slices]
        of_weight = of_problem * rows / sample.weight
        influence = of_weight / tries
        # This treats rows as independent. The design then raises it, because each problem is a cluster.
        variance = sample.variance(influence)
        return replace(
            self._blank(sample, value),
            variance=np.where(variance < FORMULA_ROUNDING**2, 0.0, variance),
            support=count,
            method=methods.METHODS["bounded-wilson"],
            influence=Influence({WEIGHT: influence}, largest=np.abs(of_weight)),
        )
