"""Score bins that need no look at the data, so that summaries from anywhere add up."""

import polars as pl

from polars_eval.core.arithmetic import where

RESOLUTION = 256
# Past the logit of any Float64 between 0 and 1, so that the stretches of the scale do not overlap.
_REACH = 768


def score_bin(score: pl.Expr, resolution: int) -> pl.Expr:
    """A whole number that never falls as the score rises. It is part of the stored format.

    Between 0 and 1 bins are even in the logit, which keeps rare positives apart from the crowd of small
    scores. From 1 up they are even in the logarithm. Negative scores mirror the positive ones.
    """
    size = score.abs()
    # Every engine evaluates both branches, so each gets a value that its logarithm accepts.
    fraction, large = where(size < 1, size, 0.5).clip(1e-300, 1.0), where(size < 1, 1.0, size)
    stretched = where(size < 1, (fraction / (1.0 - fraction)).log(), large.log() * 4.0 + _REACH / 16)
    steps = (stretched * float(resolution)).floor() + float(_REACH * resolution)
    return steps * where(score < 0, -1.0, 1.0)
