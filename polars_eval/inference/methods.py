"""The closed-form interval methods. Each also handles a sample that has no variance."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from polars_eval.core.arrays import Bounds, Flags, Floats, Indices, Numbers, choose_bounds, sum_by
from polars_eval.inference import folds, intervals
from polars_eval.inference.correlation import FISHER_Z
from polars_eval.inference.estimate import Estimate, IntervalMethod
from polars_eval.inference.resampling import BIN_RESAMPLING, DIRICHLET
from polars_eval.inference.shares import weighted_trials, weighted_wilson
from polars_eval.inference.tolerances import MEAN_ROUNDING, QUOTIENT_ROUNDING

# Each step towards Newcombe's bounds gains at least a digit.
_NEWCOMBE_STEPS = 8
# The mean of the maximum of W(t) - t² / 2, for a Brownian motion W (Janson, Louchard and Martin-Löf 2010).
_CHERNOFF_MAXIMUM = 0.996
# The share of the classes, or of the rows, that counts as a few of them.
_FEW = 0.1
# This sample's operating point and another sample's each have a shift, so they differ by √2 standard errors.
# With 1 instead, equal models with graded scores were called different in up to 8.4% of simulated runs.
TWO_SHIFTS = 2**0.5


def share_trials(estimate: Estimate) -> Floats:
    """The effective number of unweighted, independent trials of a share."""
    return weighted_trials(estimate.value, estimate.variance, estimate.unseen_sizes)


def _binomial_wilson(estimate: Estimate, z: Floats) -> Bounds:
    return intervals.wilson(estimate.value, estimate.n_effective, z)


def _wilson(estimate: Estimate, z: Floats) -> Bounds:
    return weighted_wilson(estimate.value, estimate.variance, estimate.unseen_sizes, z)


def _linearised_wilson(estimate: Estimate, z: Floats) -> Bounds:
    """Wilson's interval across the metric's range, at the number of trials that the variance implies."""
    start, width = estimate.range[0], estimate.range[1] - estimate.range[0]
    share, n = np.clip((estimate.value - start) / width, 0, 1), estimate.n_effective
    low, high = intervals.wilson(share, n / intervals.dispersion(share, estimate.variance / width**2, n), z)
    return start + width * low, start + width * high


def _wald_wilson(estimate: Estimate, z: Floats) -> Bounds:
    """For average precision: `linearised-wilson`, with Wald's lower bound where that is lower.

    Wilson's takes the variance to shrink with the value. But a positive that lands among the first rows by
    luck adds as much to a low average precision as to a high one. Wald's says nothing if only a few positives
    all come first, so a count under z² also gets the exact bound.
    """
    share, n = estimate.value.clip(0, 1), estimate.n_effective
    trials = n / intervals.dispersion(share, estimate.variance, n)
    low, high = intervals.wilson(share, trials, z)
    low, hits = np.minimum(low, share - z * np.sqrt(share * (1 - share) / trials)), share * trials
    exact = intervals.clopper_pearson_lower(hits, np.where(hits < z**2, trials, np.nan), special.ndtr(z))
    return np.fmin(low, exact), high


def _linearised_odds(estimate: Estimate, z: Floats) -> Bounds:
    """For a value from 0 to infinity: treat it as odds, and use Wilson's interval for their probability."""
    odds = estimate.value
    share = replace(
        estimate, value=odds / (1 + odds), variance=estimate.variance / (1 + odds) ** 4, range=(0, 1)
    )
    low, high = _linearised_wilson(share, z)
    return low / (1 - low), high / (1 - high)


def newcombe(imbalance: Numbers = 1.0) -> IntervalMethod:
    """Newcombe's (2006) score interval of ROC AUC, scaled to DeLong's variance.

    `imbalance` is the effective size of the larger class over that of the smaller, which is `n_effective`.
    """

    def bounds(estimate: Estimate, z: Floats) -> Bounds:
        auc, sizes = estimate.value, (estimate.n_effective, estimate.n_effective * imbalance)
        trials = intervals.newcombe_trials(auc, *sizes)
        # An unseen row of the smaller class may look like the other class, and so be wrong in half its pairs.
        factor = intervals.dispersion(
            auc, estimate.variance, trials, np.maximum(trials / (2 * sizes[0]), 1.0)
        )
        low = high = auc
        for _ in range(_NEWCOMBE_STEPS):
            low = intervals.wilson(auc, intervals.newcombe_trials(low, *sizes) / factor, z)[0]
            high = intervals.wilson(auc, intervals.newcombe_trials(high, *sizes) / factor, z)[1]
        return low, high

    return IntervalMethod("newcombe", bounds, "share", paired_name="paired-delong", paired_mover="rankings")


def best_threshold(imbalance: Numbers = 1.0) -> IntervalMethod:
    """For the KS statistic. `imbalance` is as in `newcombe`.

    A maximum over thresholds is too high (Kim and Pollard 1990). The lower bound moves by the bias of normal
    scores. A curve with a sharp peak has none, so the upper bound moves by half. The lower bound is 0 unless
    the Kolmogorov-Smirnov test rejects.
    """

    def bounds(estimate: Estimate, z: Floats) -> Bounds:
        low, high = _linearised_wilson(estimate, z)
        noise = (1 + 1 / imbalance) / estimate.n_effective
        is_significant = estimate.value > special.kolmogi(2 * special.ndtr(-z)) * np.sqrt(noise)
        # Two normal curves that are this far apart have their KS halfway, where they have this density.
        apart = 2 * special.ndtri((1 + estimate.value) / 2)
        density = np.exp(-(apart**2) / 8) / np.sqrt(2 * np.pi)
        bias = np.where(is_significant, _CHERNOFF_MAXIMUM * np.cbrt(noise**2 * density / apart), 0.0)
        return np.where(is_significant, low - bias, 0.0), high - bias / 2

    return IntervalMethod("best-threshold", bounds, paired_mover="rankings", errors_add_up=True)


def _joined(bounds: Bounds, other: Bounds, where: Flags) -> Bounds:
    """In the slices `where`, the narrowest interval that holds both. The ends may be in either order."""
    ends = [*bounds, *other]
    return choose_bounds(where, (np.fmin.reduce(ends), np.fmax.reduce(ends)), bounds)


def _unless_constant(estimate: Estimate, z: Floats, usual: Bounds) -> Bounds:
    """The `usual` interval of a mean, or `without_variance` if its rows are all alike, within its range."""
    alike = intervals.without_variance(estimate.value, estimate.n_effective, z, estimate.range)
    low, high = choose_bounds(estimate.std_error > MEAN_ROUNDING * np.abs(estimate.value), usual, alike)
    return np.maximum(low, estimate.range[0]), np.minimum(high, estimate.range[1])


def _allowing_for_skewness(estimate: Estimate, z: Floats, usual: Bounds) -> Bounds:
    """The `usual` interval of a mean, joined with Hall's where the rows are too skewed for Cochran's rule."""
    skewness = estimate.skewness / np.sqrt(estimate.n_effective)
    is_skewed = np.abs(skewness) > intervals.NEGLIGIBLE_SKEWNESS
    if is_skewed.any():
        dof = np.where(
            is_skewed, np.maximum(intervals.satterthwaite_dof(skewness, estimate.dof), 1.0), np.nan
        )
        t = intervals.with_other_dof(z, estimate.dof, dof)
        usual = _joined(usual, intervals.hall(estimate.value, estimate.std_error, skewness, t), is_skewed)
    return _unless_constant(estimate, z, usual)


def _gamma(estimate: Estimate, z: Floats) -> Bounds:
    return _allowing_for_skewness(estimate, z, intervals.gamma(estimate.value, estimate.std_error, z))


def student(has_one_sign: Flags | bool = False) -> IntervalMethod:
    """Student's t. Values of one sign that vary widely are skewed, even if the sample does not show it."""

    def bounds(estimate: Estimate, z: Floats) -> Bounds:
        value, std_error = estimate.value, estimate.std_error
        usual = intervals.symmetric(value, std_error, z)
        # A gamma distribution's skewness is twice its coefficient of variation.
        is_skewed = has_one_sign & (2 * std_error > intervals.NEGLIGIBLE_SKEWNESS * np.abs(value))
        if is_skewed.any():
            usual = _joined(usual, intervals.gamma(value, std_error, z), is_skewed)
        return _allowing_for_skewness(estimate, z, usual)

    return IntervalMethod("t", bounds, paired_mover="means")


def fay_feuer(loss_of_a_miss: Numbers = 0.0) -> IntervalMethod:
    """For a mean loss of probabilities, which a few misses make up if the errors are rare."""

    def bounds(estimate: Estimate, z: Floats) -> Bounds:
        value, variance = estimate.value, estimate.variance
        event = np.fmax(loss_of_a_miss / estimate.n_effective, variance / value)
        return _unless_constant(estimate, z, intervals.fay_feuer(value, variance, event, z))

    return IntervalMethod("fay-feuer", bounds, "log", paired_mover="both_sides")


def _bounded_wilson(estimate: Estimate, z: Floats) -> Bounds:
    """For a mean between two bounds. Half a row is added at each bound, as a small sample may have none.

    Student's t is too narrow here: for 30 ratings from 1 to 5, most of them 5, it covers 88%.
    """
    (floor, ceiling), n = estimate.range, estimate.n_effective
    value = (n * estimate.value + (floor + ceiling) / 2) / (n + 1)
    at_the_ends = ((floor - value) ** 2 + (ceiling - value) ** 2) / 2
    squares = n * (estimate.variance * np.maximum(n - 1, 0) + (estimate.value - value) ** 2) + at_the_ends
    share, width = np.clip((value - floor) / (ceiling - floor), 0, 1), ceiling - floor
    low, high = intervals.wilson(
        share, intervals.implied_trials(share, squares / (width * (n + 1)) ** 2, n), z
    )
    return floor + width * low, floor + width * high


def _log_ratio(estimate: Estimate, z: Floats) -> Bounds:
    """For a skill score 1 - ratio, such as R²: Student's t on the logarithm of the ratio."""
    # A ratio so small that the score rounds to 1 is about as large as its standard error.
    ratio = np.where(estimate.value == 1, estimate.std_error, 1 - estimate.value)
    usual = intervals.on_log_scale(ratio, estimate.std_error, z)
    low, high = _allowing_for_skewness(replace(estimate, value=ratio, range=(0.0, np.inf)), z, usual)
    return 1 - high, 1 - low


WILSON = IntervalMethod("wilson", _wilson, "share", paired_mover="means")
# The same for unweighted, independent rows, where no unseen row can be heavier than those seen.
BINOMIAL_WILSON = replace(WILSON, bounds=_binomial_wilson)
LINEARISED_WILSON = IntervalMethod(
    "linearised-wilson", _linearised_wilson, "share", paired_mover="rankings", is_nonlinear=True
)
BOUNDED_WILSON = IntervalMethod("bounded-wilson", _bounded_wilson)
STUDENT = student()
MEAN_OF_BOUNDS = IntervalMethod("mean-of-bounds", errors_add_up=True)

# The methods by their name in a metric's record, and in the column `interval_method`. Those that need more
# than an `Estimate` get their `bounds` from the statistic.
METHODS = {
    method.name: method
    for method in (
        WILSON,
        LINEARISED_WILSON,
        BOUNDED_WILSON,
        replace(LINEARISED_WILSON, name="wald-wilson", bounds=_wald_wilson),
        IntervalMethod("scaled-wilson", _wilson, paired_mover="means"),
        newcombe(),
        best_threshold(),
        STUDENT,
        IntervalMethod("gamma", _gamma, "log", paired_mover="means"),
        fay_feuer(),
        FISHER_Z,
        # Heavy tails skew R² at any size.
        IntervalMethod(
            "log-ratio", _log_ratio, paired_mover="means", is_never_normal=True, is_nonlinear=True
        ),
        DIRICHLET,
        BIN_RESAMPLING,
        # All slices have the same folds.
        IntervalMethod(folds.METHOD, errors_add_up=True),
        MEAN_OF_BOUNDS,
    )
}


def linearised(value_range: tuple[float, float]) -> IntervalMethod:
    """The method for a smooth function of the counts of many classes that has this range."""
    if value_range == (0, np.inf):
        return IntervalMethod("linearised-odds", _linearised_odds)
    return replace(LINEARISED_WILSON if np.isfinite(value_range).all() else STUDENT, paired_mover=None)


def with_rare_classes(estimate: Estimate, sizes: Floats, slices: Indices) -> Estimate:
    """A macro average, given each class's effective size and slice. A rare class has one row, if rounded.

    A sample with many of those has also missed classes (Good 1953), so it has a bias of unknown size.
    """
    rare, classes = (
        sum_by(slices, each, len(estimate.value)) for each in (sizes < 1.5 - QUOTIENT_ROUNDING, sizes > 0)
    )
    return replace(estimate, rare_share=rare / classes, is_unreliable=rare > _FEW * classes)


def is_dominated(loss: Floats, estimate: Estimate) -> Flags:
    """Where so few of the rows make up a mean `loss` that its variance has less than a degree of freedom."""
    rows = loss**2 / estimate.variance
    dof = intervals.satterthwaite_dof(2 / np.sqrt(rows), np.inf)
    return (dof < 1) & (rows < _FEW * estimate.n_effective)


def wilson_if_share(usual: IntervalMethod, is_share: Flags) -> IntervalMethod:
    """Wilson's interval in the slices whose value is a share of rows, and the `usual` one in the others."""

    def bounds(estimate: Estimate, z: Floats) -> Bounds:
        return choose_bounds(is_share, _wilson(estimate, z), usual.bounds(estimate, z))

    return replace(usual, bounds=bounds, exception=(is_share, WILSON.name))


def transformed(base: Estimate, link: Callable[[Floats], Floats]) -> IntervalMethod:
    """The method for a monotone function of `base`, as RMSE is of MSE: apply `link` to the base's bounds."""
    method = base.method
    assert method is not None

    def bounds(estimate: Estimate, z: Floats) -> Bounds:
        variance = base.variance * estimate.design_effect
        ends = method.bounds(
            replace(base, variance=variance, n_effective=estimate.n_effective, dof=estimate.dof), z
        )
        return np.minimum(*map(link, ends)), np.maximum(*map(link, ends))

    return replace(method, bounds=bounds)


def with_bias(method: IntervalMethod, bias: Numbers, *, bias_grows: bool) -> IntervalMethod:
    """Add the estimate's `extra_variance`, and extend the interval by `bias` on the true value's side.

    With `bias_grows`, the design effect multiplies the bias as well as the variance.
    """

    def bounds(estimate: Estimate, z: Floats) -> Bounds:
        variance = estimate.variance + estimate.extra_variance * estimate.design_effect
        low, high = method.bounds(replace(estimate, variance=variance), z)
        shift = bias * (estimate.design_effect if bias_grows else 1.0)
        return low - np.maximum(shift, 0.0), high - np.minimum(shift, 0.0)

    return replace(method, bounds=bounds)


def with_unseen_errors(estimate: Estimate, below: Numbers, above: Numbers) -> Estimate:
    """Widen each side of the interval by an independent error that has this standard deviation."""
    method = estimate.method
    assert method is not None

    def bounds(estimate: Estimate, z: Floats) -> Bounds:
        value, (low, high) = estimate.value, method.bounds(estimate, z)
        return value - np.hypot(value - low, z * below), value + np.hypot(high - value, z * above)

    unseen_variance = np.maximum(below, above) ** 2
    return replace(estimate, method=replace(method, bounds=bounds), unseen_variance=unseen_variance)


def order_statistics(
    quantiles: Callable[[Floats], Bounds], above: Callable[[Floats], Floats]
) -> IntervalMethod:
    """Woodruff's interval of a median: the sample quantiles at the bounds of the share of rows below it.

    `quantiles(d)` gives the quantiles at 0.5 - d and 0.5 + d, and `above(x)` the next larger value than x.
    """

    def bounds(estimate: Estimate, z: Floats) -> Bounds:
        half_width, (floor, ceiling) = z * np.sqrt(0.25 / estimate.n_effective), estimate.range
        low, high = quantiles(half_width)
        # Ties can fill the whole interval; it then extends to the next larger value.
        high = np.where(low == high, np.nan_to_num(above(high), nan=ceiling, posinf=np.inf), high)
        return np.where(half_width >= 0.5, floor, low), np.where(half_width >= 0.5, ceiling, high)

    return IntervalMethod("order-statistics", bounds)
