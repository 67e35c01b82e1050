"""The interval and the test of a mean over the folds of a cross-validation."""

from typing import NamedTuple

import numpy as np

from polars_eval.core.arrays import Floats
from polars_eval.inference.intervals import critical_value, without_variance
from polars_eval.inference.paired import TestedDifference, t_test
from polars_eval.inference.tolerances import MEAN_ROUNDING

METHOD = "corrected-t"


class Folds(NamedTuple):
    """The `mean` and sample `variance` of `size` per-fold values from `k`-fold cross-validation.

    `rows` is the total over all folds and repeats.
    """

    mean: Floats
    variance: Floats
    size: Floats
    k: Floats
    rows: Floats


def fold_interval(folds: Folds, value_range: tuple[float, float], confidence: float) -> TestedDifference:
    """The corrected resampled t interval, clipped to `value_range`, and the test that the mean is 0.

    The training sets overlap, so the folds are correlated, and 1 / (k - 1) of their variance is added to the
    variance of the mean (Nadeau and Bengio 2003, Inference for the generalization error).
    """
    mean, variance, count, k, rows = folds
    std_error = np.sqrt((1 / count + 1 / (k - 1)) * variance)
    is_constant = std_error <= MEAN_ROUNDING * np.abs(mean)
    # If all folds have the same value, the interval depends on the number of rows in one repeat.
    alike = without_variance(mean, rows / np.maximum(count / k, 1), critical_value(confidence), value_range)
    constant = TestedDifference(*alike, np.where(mean == 0, 1.0, np.nan), 0 * std_error)
    found = t_test(mean, std_error, count - 1, confidence)
    return found.replace_where(is_constant, constant).clipped(*value_range)
