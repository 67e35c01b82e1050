"""The test of an estimate against a limit that its interval misses, from the interval alone."""

import numpy as np
from scipy import special

from polars_eval.core.arrays import Flags, Floats
from polars_eval.inference.intervals import critical_value, upper_tail
from polars_eval.inference.tests import binomial_upper


def share_p_value(share: Floats, trials: Floats, limit: Floats) -> Floats:
    """The exact two-sided binomial p-value of a share against `limit`.

    For a weighted or clustered share, `trials` is the effective number, as in Korn and Graubard (1998).
    """
    above = binomial_upper(share * trials, trials, limit)
    below = binomial_upper((1 - share) * trials, trials, 1 - limit)
    p_values: Floats = np.minimum(2 * np.where(share > limit, above, below), 1.0)
    return p_values


def distance(value: Floats, point: Floats, is_share: Flags, is_log: Flags) -> Floats:
    """How far `point` is from `value`, on the scale on which the interval grows with its critical value.

    Near `value` it is the plain distance, so that dividing it by the standard error gives a test statistic.
    """
    plain = np.abs(point - value)
    score = plain * np.sqrt(value * (1 - value) / (point * (1 - point)))
    return np.select([is_share, is_log], [score, value * np.abs(np.log(point / value))], plain)


def student_p_value(
    to_limit: Floats, to_bound: Floats, std_error: Floats, confidence: Floats, fewest_dof: Floats
) -> Floats:
    """The two-sided p-value at which a t interval, whose bound is `to_bound` away, would reach the limit.

    The degrees of freedom are those that put the bound at this many standard errors, but at least
    `fewest_dof`. Without a standard error they are infinite.
    """
    quantile = to_bound / std_error
    is_student = np.isfinite(quantile) & (quantile > critical_value(confidence))
    implied = special.stdtridf((1 + confidence) / 2, np.where(is_student, quantile, np.nan))
    dof = np.where(is_student, np.fmax(implied, fewest_dof), np.inf)
    return 2 * upper_tail(critical_value(confidence, dof) * to_limit / to_bound, dof)
