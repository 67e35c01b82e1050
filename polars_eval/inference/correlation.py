"""The intervals of correlations and R², on which a row's influence is a product of two deviations."""

from dataclasses import replace

import numpy as np

from polars_eval.core.arrays import Bounds, Floats, Numbers, choose_bounds, quotient
from polars_eval.inference import intervals
from polars_eval.inference.estimate import Estimate, IntervalMethod
from polars_eval.inference.tolerances import ROOT_ROUNDING

# The kurtosis of a normal deviation, and of a product of two that are independent.
_NORMAL, _PRODUCT = 3, 9


def _fisher_z(estimate: Estimate, z: Floats) -> Bounds:
    """An interval that is symmetric in artanh r.

    It uses the variance from the rows' influences, which unlike 1 / (n - 3) does not assume normality. Rows
    that lie exactly on a line have no variance, so they get Wilson's interval, scaled to run from -1 to 1.
    """
    r, n = estimate.value, estimate.n_effective
    std_error = estimate.std_error / (1 - r**2)
    low, high = np.tanh(intervals.symmetric(np.arctanh(r), std_error, z))
    on_a_line = ~((estimate.std_error > 0) & (np.abs(r) < 1 - ROOT_ROUNDING))
    least, most = intervals.wilson((1 + r) / 2, n, z)
    return choose_bounds(on_a_line, (2 * least - 1, 2 * most - 1), (low, high))


FISHER_Z = IntervalMethod(
    "fisher-z", _fisher_z, paired_mover="means", is_never_normal=True, is_nonlinear=True
)


def _dof(units: Numbers, kurtosis: Numbers) -> Floats:
    """Satterthwaite's (1946) degrees of freedom of a variance, for so many `units` of this `kurtosis`."""
    # No sample has a higher kurtosis than its size, so there are at least 2.
    return np.fmax(2 * units / (kurtosis - 1), 2.0)


def allowing_for_tails(estimate: Estimate, of_normal_row: Floats) -> Estimate:
    """The estimate with the degrees of freedom that the tails of its rows and of its clusters leave.

    `of_normal_row` is the variance of a row's influence if the rows are normal, and f is the factor by which
    the sample's exceeds it. Rows whose own variances have a gamma distribution give that factor, and multiply
    the kurtosis by (2f - 1) (3f - 2) / f. What a cluster's rows have in common does not become normal by
    being summed, so that share of a total's variance keeps its kurtosis.
    """
    method, n = estimate.method, estimate.n_effective
    assert method is not None
    f = np.fmax(quotient(estimate.variance * n, of_normal_row), 1.0)
    of_rows = _dof(n, _PRODUCT * (2 * f - 1) * (3 * f - 2) / f)

    def bounds(estimate: Estimate, z: Floats) -> Bounds:
        common = np.fmax(1 - 1 / estimate.design_effect, 0.0)
        of_clusters = _dof(estimate.dof, _NORMAL + (_PRODUCT - _NORMAL) * common**2)
        dof = np.minimum(np.minimum(of_rows, of_clusters), estimate.dof)
        return method.bounds(estimate, intervals.with_other_dof(z, estimate.dof, dof))

    return replace(
        estimate, dof=np.minimum(_dof(n, _PRODUCT), estimate.dof), method=replace(method, bounds=bounds)
    )
