"""Closed-form intervals. `z` is a critical value, from `critical_value`."""

import numpy as np
from scipy import special

from polars_eval.core.arrays import Bounds, Floats, Numbers
from polars_eval.inference.tolerances import QUOTIENT_ROUNDING

# Cochran's (1977, section 2.15) rule: a mean is close enough to normal if n exceeds 25 times the squared
# skewness of the rows, so that its own skewness is below this.
NEGLIGIBLE_SKEWNESS = 0.2


def critical_value(confidence: Numbers, dof: Numbers = np.inf) -> Floats:
    """The two-sided quantile of Student's t, which is the normal one for infinite `dof`."""
    tail = (1 - np.asarray(confidence, np.float64)) / 2
    if isinstance(dof, float) and dof == np.inf:
        return np.asarray(-special.ndtri(tail))
    student = -special.stdtrit(np.where(np.isfinite(dof) & (dof > 0), dof, np.nan), tail)
    found: Floats = np.where(np.isposinf(dof), -special.ndtri(tail), student)
    return found


def upper_tail(statistic: Floats, dof: Numbers = np.inf) -> Floats:
    """The probability that Student's t exceeds `statistic`."""
    student = special.stdtr(np.where(np.isfinite(dof) & (dof > 0), dof, np.nan), -statistic)
    found: Floats = np.where(np.isposinf(dof), special.ndtr(-statistic), student)
    return found


def bessel_correction(n_effective: Floats, of_one_row: float) -> Floats:
    """The factor n / (n - 1) that makes a sample variance unbiased, or `of_one_row` where n is at most 1."""
    return np.where(
        n_effective > 1 + QUOTIENT_ROUNDING,
        n_effective / np.maximum(n_effective - 1, QUOTIENT_ROUNDING),
        of_one_row,
    )


def student_dof(n_effective: Floats, means: int = 1) -> Floats:
    """The degrees of freedom beside these estimated `means`. A single row's interval uses no variance."""
    return np.where(n_effective > 1 + QUOTIENT_ROUNDING, np.maximum(n_effective - means, 1.0), np.inf)


def with_other_dof(z: Floats, dof: Numbers, other: Numbers) -> Floats:
    """The critical value of the same level as `z`, for `other` degrees of freedom."""
    return critical_value(1 - 2 * upper_tail(z, dof), other)


def wilson(share: Floats, trials: Floats, z: Numbers) -> Bounds:
    """Wilson's score interval for a share of `trials` rows."""
    shrinkage = z**2 / trials
    centre = (share + shrinkage / 2) / (1 + shrinkage)
    half_width = np.sqrt(shrinkage * share * (1 - share) + shrinkage**2 / 4) / (1 + shrinkage)
    return np.where(share == 0, 0.0, centre - half_width), np.where(share == 1, 1.0, centre + half_width)


def wilson_trials(share: Floats, bound: Floats, z: Numbers) -> Floats:
    """The number of trials at which Wilson's interval for `share` has this bound."""
    return z**2 * bound * (1 - bound) / (bound - share) ** 2


def implied_trials(share: Floats, variance: Floats, fallback: Floats) -> Floats:
    """The number of trials at which a share has this variance, or `fallback` where it has none."""
    informative = (variance > 0) & (share > 0) & (share < 1)
    return np.where(informative, share * (1 - share) / np.where(informative, variance, 1.0), fallback)


def clopper_pearson_lower(hits: Floats, trials: Floats, confidence: Numbers) -> Floats:
    """The exact one-sided lower bound of a share."""
    bound = special.betaincinv(np.where(hits > 0, hits, 1), trials - hits + 1, 1 - confidence)
    return np.where(trials > 0, np.where(hits > 0, bound, 0.0), np.nan)


def symmetric(value: Floats, std_error: Floats, z: Numbers) -> Bounds:
    return value - z * std_error, value + z * std_error


def newcombe_trials(auc: Floats, fewer: Floats, more: Floats) -> Floats:
    """The number of trials at which a share has Newcombe's (2006) variance of an AUC, for two class sizes."""
    others = np.maximum((fewer + more) / 2 - 1, 0.0)
    return fewer * more / (1 + others * ((1 - auc) / (2 - auc) + auc / (1 + auc)))


def dispersion(share: Floats, variance: Floats, trials: Floats, unseen: Numbers = 1.0) -> Floats:
    """How many times a `variance` exceeds the binomial one. A lower factor is moved towards `unseen`.

    A sample that lacks its rare, large errors has too low a variance. So one more trial of the rarer outcome,
    with that factor, is averaged in with those that were seen.
    """
    seen = np.minimum(share, 1 - share) * trials
    factor = trials / implied_trials(share, variance, trials)
    found: Floats = np.maximum(factor, (seen * factor + unseen) / (seen + 1))
    return found


def on_log_scale(value: Floats, std_error: Floats, z: Numbers) -> Bounds:
    return value * np.exp(-z * std_error / value), value * np.exp(z * std_error / value)


def gamma(mean: Floats, std_error: Floats, z: Numbers) -> Bounds:
    """The interval of a mean of positive, skewed values, taking the mean to have a gamma distribution.

    A sample that misses the rare large values has both a low mean and a low variance, so the interval must
    extend further up than down. For squared normal errors it is the usual chi-squared interval.
    """
    shape, tail = (mean / std_error) ** 2, special.ndtr(-z)
    return mean * shape / special.gammainccinv(shape, tail), mean * shape / special.gammaincinv(shape, tail)


def fay_feuer(mean: Floats, variance: Floats, event: Floats, z: Numbers) -> Bounds:
    """Fay and Feuer's (1997) gamma interval of a sum of rare events, of which one has the size `event`.

    They add one event to the upper bound and none to the lower. Half an event in both is Jeffreys' interval.
    """
    mean, variance, tail = mean + event / 2, variance + event**2 / 2, special.ndtr(-z)
    shape, scale = mean**2 / variance, variance / mean
    return scale * special.gammaincinv(shape, tail), scale * special.gammainccinv(shape, tail)


def satterthwaite_dof(skewness: Floats, dof: Numbers) -> Floats:
    """The degrees of freedom of the variance of a mean that has this skewness, and `dof` if it has none.

    The rows are taken to have the excess kurtosis of a gamma distribution, 1.5 times their squared skewness.
    """
    return 1 / (1 / dof + 0.75 * skewness**2)


def hall(mean: Floats, std_error: Floats, skewness: Floats, z: Numbers) -> Bounds:
    """Hall's (1992) interval of a mean whose sampling distribution has this `skewness`."""

    def quantile(normal: Numbers) -> Floats:
        found: Floats = 3 / skewness * (np.cbrt(1 + skewness * (normal - skewness / 6)) - 1)
        return found

    return mean - std_error * quantile(z), mean - std_error * quantile(-z)


def without_variance(value: Floats, trials: Floats, z: Numbers, value_range: tuple[float, float]) -> Bounds:
    """The interval of a mean whose rows all have the same value.

    A share of the population, up to Wilson's upper bound for 0 of `trials`, could have any value in the
    range.
    """
    unseen = z**2 / (trials + z**2)
    return value + unseen * (value_range[0] - value), value + unseen * (value_range[1] - value)
