"""Exact tests, and Holm's correction for multiple tests."""

import numpy as np
import polars as pl
from scipy import special

from polars_eval.core.arrays import Bounds, Floats, Numbers
from polars_eval.inference.distinct import once_for_equal
from polars_eval.inference.intervals import clopper_pearson_lower

# The level of a test that withholds a result. Two nulls in a class of two rows have a chance of 1e-4, so a
# stray null or two never reaches it.
STRICT_LEVEL = 1e-5


def holm(p_values: pl.Expr) -> pl.Expr:
    """Holm's step-down adjustment over the p-values that are not null."""
    rank = p_values.rank("ordinal")
    steps = (p_values * (p_values.count() - rank + 1)).sort_by(rank, nulls_last=True)
    return steps.cum_max().clip(upper_bound=1.0).gather(rank - 1)


def binomial_upper(hits: Floats, trials: Floats, chance: Numbers) -> Floats:
    """The exact probability of at least `hits` in `trials`. The counts need not be whole."""
    return np.where(hits > 0, special.betainc(hits, trials - hits + 1, chance), 1.0)


def mcnemar(gains: Floats, losses: Floats) -> Floats:
    """McNemar's exact two-sided p-value, from the numbers of rows that only one of two models gets right."""
    return np.minimum(2 * binomial_upper(np.maximum(gains, losses), gains + losses, 0.5), 1.0)


def paired_share_difference(gains: Floats, losses: Floats, pairs: Floats, z: Numbers) -> Bounds:
    """Bonett and Price's interval for (gains - losses) / pairs, made to agree with `mcnemar`.

    Where only one of the two would exclude 0, the bound nearer 0 is the one that the exact test implies.
    """
    more, fewer = np.maximum(gains, losses), np.minimum(gains, losses)
    centre = (more - fewer) / (pairs + 2)
    half_width = z * np.sqrt(((more + fewer + 2) / (pairs + 2) - centre**2) / (pairs + 2))
    changed = more + fewer
    exact = (2 * clopper_pearson_lower(more, changed, special.ndtr(z)) - 1) * changed / pairs
    near = np.where((changed > 0) & ((exact > 0) != (centre - half_width > 0)), exact, centre - half_width)
    far = np.maximum(centre + half_width, (more - fewer) / pairs)
    return np.where(gains >= losses, near, -far), np.where(gains >= losses, far, -near)


def fisher_upper(hits: Floats, trials: Floats, other_hits: Floats, other_trials: Floats) -> Floats:
    """Fisher's exact one-sided p-value that the first group has the higher share. Counts are rounded."""
    from scipy.stats import hypergeom

    hits, trials, other_hits, other_trials = np.round([hits, trials, other_hits, other_trials])
    return once_for_equal(hypergeom.sf, hits - 1, trials + other_trials, hits + other_hits, trials)
