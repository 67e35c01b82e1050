"""The report's findings: slices that are significantly worse than all other rows, in any metric."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_eval.core.caching import cached_property
from polars_eval.core.plans import in_python
from polars_eval.core.slices import MODEL, OVERALL, SLICING, key_column, slicing_label
from polars_eval.inference.intervals import critical_value
from polars_eval.results.estimate_table import EstimateTable
from polars_eval.results.intervals import INTERVAL_COLUMNS, read_intervals
from polars_eval.results.slice_names import SliceId
from polars_eval.search.rest_test import Gap
from polars_eval.search.rests import screen
from polars_eval.search.searched import CALIBRATION_ERROR, OUTCOMES, SearchedMetric

# The screen is approximate, so gaps a little short of significance (a strength of 1) are tested too.
_SUSPECT_STRENGTH = 0.85
# With enough rows, any model is significantly miscalibrated. So calibration is reported as poor only above
# this error, or above this share of the rarer class's prevalence if that is smaller.
_TOLERATED_ERROR, _TOLERATED_SHARE = 0.02, 0.1
_LEAST_CERTAIN = 6


@dataclass(frozen=True, eq=False)
class Finding:
    """A slice that is significantly worse than its rest in one metric.

    Attributes:
        place: The slice.
        searched: The metric.
        gap: The values of the slice and of its rest, and the interval of their difference.
        bounds: The interval of the slice's own value.
        n: The rows in the slice.
        support: The rows that the metric uses, such as the positives for recall.
        known_only: Whether the rest leaves out the rows whose key is null.
    """

    place: SliceId
    searched: SearchedMetric
    gap: Gap
    bounds: tuple[float, float]
    n: int
    support: int
    known_only: bool = False


@dataclass(frozen=True)
class DetectableGap:
    """How large a gap in one metric the search could miss: the size that it finds with a power of 80%.

    Attributes:
        typical: That size in the median slice.
        largest: The slices where it is largest, each with that size, from the largest down.
    """

    typical: float
    largest: Sequence[tuple[SliceId, float]]


@dataclass(frozen=True)
class Findings:
    """The result of a search.

    Attributes:
        found: Every finding, with the most significant first.
        comparisons: The number of tests that the correction allows for.
        missed: For each metric that was tested, how large a gap could have gone unnoticed.
        untested: The number of slices that look worse, but were not tested because there were too many.
        miscalibrated: The row of `estimates` for each model whose overall calibration error is too large.
    """

    found: Sequence[Finding]
    comparisons: int
    missed: Mapping[str, DetectableGap]
    untested: int
    miscalibrated: Sequence[Mapping[str, Any]]


@dataclass(frozen=True, eq=False, kw_only=True)
class FindingSearch(ABC):
    """The search for findings in one call.

    All slices are screened using their estimates, and those that look worse (the suspects) are then tested
    against their exact rest. Bonferroni's correction covers every slice, model and metric at once.

    `estimates` holds all `searched` metrics for the whole table and for each slicing. `slicings` lists the
    keys of each slicing to search, without the fold columns. `n_folds` counts the folds of all repeats.
    A finding states the value of the slice's rest, so that must have at least `min_rows` rows.
    `n_other_tests` counts the tests that a subclass makes without screening.
    """

    searched: Mapping[str, SearchedMetric]
    estimates: pl.DataFrame
    slicings: Sequence[Sequence[str]]
    keys: Sequence[str]
    several: bool
    per_class: bool
    confidence: float
    min_rows: int
    n_folds: int = 0
    n_other_tests: int = 0

    @cached_property
    def _slices(self) -> pl.DataFrame:
        """The estimates that can be tested, each with the whole table's estimate of the same metric.

        The keys have the names that they have inside a plan (see `key_column`).
        """
        table, keys, estimates = self.estimates, self.keys, EstimateTable(self.estimates)
        fixed = {MODEL: self.several, "class": self.per_class}
        rows = table.select(
            SLICING,
            *INTERVAL_COLUMNS,
            "n",
            "support",
            "std_error",
            *(table[name].alias(key_column(index)) for index, name in enumerate(keys)),
            is_null=estimates.is_null_slice(estimates.used(keys)) if keys else False,
            **{name: pl.col(name) if is_key else pl.lit(None, pl.String) for name, is_key in fixed.items()},
        ).filter(pl.col("metric").is_in(list(self.searched)))
        on = [*fixed, "metric"]
        whole = rows.filter(pl.col(SLICING) == OVERALL).select(
            *on, whole="value", whole_error="std_error", whole_support="support", whole_n="n"
        )
        directions = {name: each.direction for name, each in self.searched.items()}
        outcomes = [name for name, each in self.searched.items() if each.built_in in OUTCOMES]
        rows = rows.filter(pl.col(SLICING).is_in([slicing_label(names) for names in self.slicings if names]))
        rows = rows.join(whole, on=on, nulls_equal=True, maintain_order="left")
        return (
            _without_unknown_rests(rows, [SLICING, *on], pl.col("metric").is_in(outcomes))
            .filter(pl.col("support") < pl.col("whole_support"), pl.col("low").is_not_null())
            .filter(pl.col("whole_n") - pl.col("n") >= self.min_rows)
            .with_row_index("row")
            .with_columns(
                slice=pl.col("row").first().over(SLICING, MODEL, *map(key_column, range(len(keys)))),
                group=pl.col("row").first().over(SLICING, *on).cast(pl.Int64),
                direction=pl.col("metric").replace_strict(directions, return_dtype=pl.String),
            )
        )

    def run(self) -> Findings:
        """Run the search, and check the calibration of the whole table."""
        slices, whole = self._slices, self.estimates.filter(pl.col(SLICING) == OVERALL)
        errors = [
            name for name, each in self.searched.items() if each.request.record is CALIBRATION_ERROR.record
        ]
        calibration = whole.filter(pl.col("metric").is_in(errors))
        comparisons = slices.height + calibration.height + self.n_other_tests
        level = (1 - self.confidence) / max(comparisons, 1)
        with in_python():
            z = self._critical_value(1 - min(2 * level, 1 - self.confidence))
            miscalibrated = _miscalibrated(calibration, whole.filter(metric="prevalence"), z)
            screened = screen(slices, z)
            suspects = screened.filter(pl.col("strength") > _SUSPECT_STRENGTH)
            found, untested = self._test_suspects(suspects.sort("strength", "row", descending=True), level)
        found.sort(key=lambda finding: -finding.gap.strength)
        missed = dict(self._detectable_gaps(screened))
        return Findings(found, comparisons, missed, untested["slice"].n_unique(), miscalibrated)

    def _critical_value(self, confidence: float) -> float:
        """The normal critical value that rescales the estimates' intervals to this confidence level.

        Intervals over folds use Student's t, so they widen by the ratio of its quantiles.
        """
        dof = self.n_folds - 1 if self.n_folds else np.inf
        stretch = critical_value(confidence, dof) / critical_value(self.confidence, dof)
        return float(critical_value(self.confidence) * stretch)

    @abstractmethod
    def _test_suspects(self, suspects: pl.DataFrame, level: float) -> tuple[list[Finding], pl.DataFrame]:
        """Test the suspects, which have the strongest first. Gives the findings and the untested rows."""

    def _among_strongest(self, suspects: pl.DataFrame, most: int) -> pl.Series:
        """Whether each suspect is in one of the first `most` slices."""
        slices = suspects["slice"]
        return slices.is_in(slices.unique(maintain_order=True).head(most).implode())

    def _place(self, row: Mapping[str, object]) -> SliceId:
        names = next(names for names in self.slicings if slicing_label(names) == row[SLICING])
        keys = {name: row[key_column(self.keys.index(name))] for name in names}
        return SliceId(keys, None if row[MODEL] is None else str(row[MODEL]), row["class"])

    def _finding(self, index: int, gap: Gap) -> Finding:
        row = self._slices.row(index, named=True)
        bounds, searched = (row["low"], row["high"]), self.searched[row["metric"]]
        return Finding(self._place(row), searched, gap, bounds, row["n"], row["support"], row["known_only"])

    def _detectable_gaps(self, screened: pl.DataFrame) -> Iterator[tuple[str, DetectableGap]]:
        known = screened.filter(pl.col("detectable").is_not_nan()).sort("detectable", "row")
        for name in self.searched:
            if (rows := known.filter(metric=name)).height:
                largest = rows.tail(_LEAST_CERTAIN).reverse().to_dicts()
                sizes = [(self._place(row), row["detectable"]) for row in largest]
                yield name, DetectableGap(rows["detectable"][(rows.height - 1) // 2], sizes)


def _without_unknown_rests(slices: pl.DataFrame, group: list[str], is_outcome: pl.Expr) -> pl.DataFrame:
    """Take the rows whose key is null out of the whole of each other slice, and mark those as `known_only`.

    Such rows may belong to any slice, and could make two equal slices both look worse. They stay in where
    they are a slice's only rest. An outcome compares groups of people, and they are no group.
    """
    is_null, whole, support = pl.col("is_null"), pl.col("whole"), pl.col("support").fill_null(0)
    slices = slices.with_columns(is_unknown=is_null & (is_outcome | ((~is_null).sum().over(group) > 1)))

    def of_unknown(amount: pl.Expr) -> pl.Expr:
        return (amount * pl.col("is_unknown")).sum().over(group) * ~is_null

    known_support = pl.col("whole_support") - of_unknown(support)
    return slices.with_columns(
        known_only=of_unknown(pl.lit(1)) > 0,
        whole=whole + of_unknown((whole - pl.col("value")) * support) / known_support,
        whole_support=known_support,
        whole_n=pl.col("whole_n") - of_unknown(pl.col("n")),
    ).filter(~(is_null & is_outcome))


def _miscalibrated(errors: pl.DataFrame, prevalence: pl.DataFrame, z: float) -> list[dict[str, Any]]:
    """The rows of `errors` whose calibration error is significantly above what is tolerated."""
    rate = (prevalence["value"][0] or 0.0) if prevalence.height else 0.5
    tolerated = min(_TOLERATED_ERROR, _TOLERATED_SHARE * min(rate, 1 - rate))
    return errors.filter(read_intervals(errors).bound(0, z) > tolerated).to_dicts() if errors.height else []
