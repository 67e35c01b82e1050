"""A metric's value in every slice, and how each row bears on it: one module for each kind of summary."""

from functools import lru_cache

import polars as pl

from polars_eval.analysis.fits.calibration import fit_calibration
from polars_eval.analysis.fits.classes import fit_classes, fit_ordinal
from polars_eval.analysis.fits.contests import fit_contests
from polars_eval.analysis.fits.counts import fit_counts
from polars_eval.analysis.fits.curves import Curves
from polars_eval.analysis.fits.fit import Fit
from polars_eval.analysis.fits.losses import fit_loss
from polars_eval.analysis.fits.ranking import fit_ranking
from polars_eval.core.errors import DataError
from polars_eval.metrics.calibration import CalibrationMetric
from polars_eval.metrics.confusion import ClassMetric, ConfusionMetric, CountMetric, OrdinalMetric
from polars_eval.metrics.curve import RankingMetric
from polars_eval.metrics.requests import MetricRequest
from polars_eval.metrics.row_loss import LossMetric
from polars_eval.summary.sample import Sample


@lru_cache(maxsize=64)
def _for_two_classes(metric: ConfusionMetric) -> CountMetric:
    """The same record each time, so that the expression of its formula is built once."""
    return metric.for_two_classes()


def _require_ordinary_weights(sample: Sample) -> None:
    """Formulas and variances multiply up to eight totals, which must neither overflow nor round to 0."""
    column = sample.coded.inputs.weight
    if column is None:
        return
    total = sample.total("weight")
    if ((total > 1e30) | ((total > 0) & (total < 1e-30))).any():
        raise DataError(
            f"{column} holds weights that sum to more than 1e30 or less than 1e-30 in a slice, which "
            "cannot be multiplied safely; divide them by their mean"
        )


class Fitter:
    """Fits metrics to one sample, so that they share its counts and its sort.

    With `exact`, ranking metrics do not settle for score bins.
    """

    def __init__(self, sample: Sample, *, exact: bool = True) -> None:
        _require_ordinary_weights(sample)
        self.sample, self._curves = sample, Curves(sample, exact)

    def fit(self, request: MetricRequest) -> Fit:
        metric, sample = request.record, self.sample
        if isinstance(metric, CountMetric) and request.average is not None:
            return fit_classes(metric.averaged(request.average, request.zero_division), sample)
        if isinstance(metric, ClassMetric | OrdinalMetric) and not sample.has_two_classes:
            return (
                fit_classes(metric, sample)
                if isinstance(metric, ClassMetric)
                else fit_ordinal(metric, sample)
            )
        if isinstance(metric, ConfusionMetric):
            return fit_counts(_for_two_classes(metric), sample)
        if isinstance(metric, RankingMetric) and sample.cells.schema["true"] == pl.Boolean:
            return fit_ranking(metric, self._curves, spread=sample.wants_spread)
        if isinstance(metric, RankingMetric):
            return fit_contests(metric, request.contests, self._curves)
        if isinstance(metric, CalibrationMetric):
            return fit_calibration(metric, sample)
        assert isinstance(metric, LossMetric)
        return fit_loss(metric, sample)
