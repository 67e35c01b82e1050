"""The search for slices that are worse than the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval.analysis.fits import Fitter
from polars_eval.analysis.fits.fit import Fit
from polars_eval.analysis.level_samples import LevelSamples
from polars_eval.analysis.uncertainty import Design
from polars_eval.metrics.confusion import ConfusionMetric
from polars_eval.metrics.requests import MetricRequest
from polars_eval.stats.intervals import Floats, upper_tail, weighted_trials
from polars_eval.stats.tests import fisher_upper
from polars_eval.summary.narrowing import key_column
from polars_eval.summary.sample import Coded, Sample

# A slice: for some features, by their place, the level.
Candidate = tuple[tuple[int, int], ...]


def selects(candidate: Candidate) -> pl.Expr:
    return pl.all_horizontal(pl.col(key_column(feature)) == level for feature, level in candidate)


def split(coded: Coded, candidate: Candidate) -> Sample:
    """The rest as slice 0, and the candidate as slice 1."""
    return Sample(
        coded, 2, lambda table: table.select(selects(candidate).cast(pl.Int64)).to_series().to_numpy(), ()
    )


class Side(NamedTuple):
    """What the test reads of some slices. `mass` is the weight behind the value."""

    value: Floats
    variance: Floats
    size: Floats
    dof: Floats
    mass: Floats

    def take(self, index: NDArray[np.int64] | list[int]) -> "Side":
        return Side(*(values[index] for values in self))

    def without(self, part: "Side") -> "Side":
        """Roughly the rest of one whole: exactly, for the value of an unweighted mean."""
        left = np.maximum(1 - part.mass / self.mass, 1e-9)
        value = (self.value - (1 - left) * part.value) / left
        return Side(value, self.variance / left, self.size * left, self.dof + 0 * left, self.mass * left)


class Found(NamedTuple):
    """A candidate, its p-value before any correction, and how many standard errors worse it is."""

    candidate: Candidate
    p_value: float
    strength: float


@dataclass(frozen=True, eq=False)
class Search:
    """`levels` counts each feature's searched levels, and `sign` is +1 if higher values are worse."""

    coded: Coded
    request: MetricRequest
    levels: Sequence[int]
    min_size: int
    sign: int

    @property
    def _is_share(self) -> bool:
        return self.request.record.interval == "wilson" and self.request.average is None

    def fit(self, sample: Sample) -> tuple[Fit, Side]:
        fit = Fitter(sample).fit(self.request)
        spread = Design(sample).spread(fit)
        size = weighted_trials(fit.value, spread.variance, spread.size) if self._is_share else spread.size
        mass = sample.total("weight") * fit.support / sample.counted
        return fit, Side(fit.value, spread.variance, size, spread.dof, mass)

    def _test(self, part: Side, rest: Side) -> tuple[Floats, Floats]:
        """One-sided p-values that `part` is worse, and its distance in standard errors.

        Normal tails are far too thin at the levels that many candidates call for. Shares get an exact test.
        Otherwise the variance is the larger of the slice's own and the rest's at the slice's size, since
        either alone can be too low by the same luck that made the slice look bad.
        """
        worse_by = self.sign * (part.value - rest.value) if self.sign else abs(part.value) - abs(rest.value)
        variance = np.fmax(part.variance, rest.variance * rest.size / part.size) + rest.variance
        strength = worse_by / np.sqrt(variance)
        if self._is_share:
            bad = [np.clip(side.value if self.sign > 0 else 1 - side.value, 0, 1) for side in (part, rest)]
            counts = [bad[0] * part.size, part.size, bad[1] * rest.size, rest.size]
            p_values = np.ones(len(strength))
            # The exact test is slow, and a slice within one standard error passes at no level that is used.
            near = (strength > 1) & (part.dof > 0)
            p_values[near] = fisher_upper(*(values[near] for values in counts))
        else:
            p_values = upper_tail(strength, np.minimum(part.dof, part.size - 1)) * (1 if self.sign else 2)
        return np.nan_to_num(p_values, nan=1.0), np.nan_to_num(strength, posinf=np.inf)

    def screen(self, coded: Coded, slicings: Sequence[tuple[int, ...]], min_size: int) -> list[Found]:
        """Every slice of these slicings that is large enough, tested against the rest of `coded`."""
        whole_sample = coded.sliced([])[1]
        whole, found = self.fit(whole_sample)[1], list[Found]()
        labels_only = isinstance(self.request.record, ConfusionMetric) and coded.inputs.cluster is None
        samples = LevelSamples(coded, [count + 1 for count in self.levels], labels_only)
        for features in slicings:
            levels, sample = samples.by(features)
            side = self.fit(sample)[1]
            searched = (levels < [self.levels[feature] for feature in features]).all(1)
            has_a_rest = sample.counted < whole_sample.counted
            kept = np.flatnonzero(
                searched & has_a_rest & (sample.counted >= min_size) & ~np.isnan(side.value)
            )
            p_values, strengths = self._test(side.take(kept), whole.without(side.take(kept)))
            candidates = (tuple(zip(features, row, strict=True)) for row in levels[kept].tolist())
            found += map(Found, candidates, p_values.tolist(), strengths.tolist())
        return found

    def p_value(self, coded: Coded, candidate: Candidate) -> float:
        """The test of one candidate against the true rest of `coded`."""
        side = self.fit(split(coded, candidate))[1]
        return float(self._test(side.take([1]), side.take([0]))[0][0])

    def _strongest(
        self, coded: Coded, among: set[Candidate], level: float
    ) -> tuple[Candidate | None, set[Candidate]]:
        """The candidate that is most clearly worse in these rows, and all those that are worse at all."""
        if not among:
            return None, among
        slicings = sorted({tuple(feature for feature, _ in candidate) for candidate in among})
        passed = [f for f in self.screen(coded, slicings, 1) if f.p_value <= level and f.candidate in among]
        return self._first_confirmed(coded, passed, level), {found.candidate for found in passed}

    def _first_confirmed(self, coded: Coded, passed: Sequence[Found], level: float) -> Candidate | None:
        ranked = sorted(passed, key=lambda f: (f.p_value, -f.strength, len(f.candidate), f.candidate))
        return next(
            (found.candidate for found in ranked if self.p_value(coded, found.candidate) <= level), None
        )

    def run(self, max_depth: int, alpha: float, top: int) -> tuple[list[Candidate], int]:
        """The slices found, and the number of candidates that were looked at.

        The clearest slice is taken first and its rows are set aside. The others must then still be worse
        without them, which drops those that were worse only through the overlap.
        """
        depths = range(1, min(max_depth, len(self.levels)) + 1)
        slicings = [features for depth in depths for features in combinations(range(len(self.levels)), depth)]
        screened = self.screen(self.coded, slicings, self.min_size)
        level = alpha / max(len(screened), 1)
        passed = [found for found in screened if found.p_value <= level]
        left, listed, open_ = self.coded, list[Candidate](), {found.candidate for found in passed}
        best = self._first_confirmed(left, passed, level)
        while best is not None and len(listed) < top:
            # A part that is clearly worse than the rest of this slice goes before it.
            parts = {candidate for candidate in open_ if set(best) < set(candidate)}
            if (part := self._strongest(left.where(selects(best)), parts, level)[0]) is not None:
                best = part
                continue
            if not listed or self.p_value(self.coded, best) <= level:
                listed.append(best)
                left = left.where(~selects(best))
            best, open_ = self._strongest(left, open_ - {best}, level)
        return listed, len(screened)
