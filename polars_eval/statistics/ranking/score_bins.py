"""Fixed score bins that do not depend on the data, so that any two summaries can be added."""

import polars as pl

from polars_eval.core.arithmetic import where

RESOLUTION = 256
# The logits of Float64 numbers between 1e-300 and 1 lie between -768 and 48, so the ranges do not overlap.
_REACH, _LARGE_START = 768, 48.0
# The bins at `RESOLUTION` lie in this range, since the logarithm of a Float64 is below 710.
BINS = range(-4096 * RESOLUTION, 4096 * RESOLUTION)


def score_bin(score: pl.Expr, resolution: int) -> pl.Expr:
    """The bin of a score: a whole number that never decreases as the score rises.

    Between 0 and 1 the bins have equal widths on the logit scale, which separates rare positives from the
    many small scores. From 1 up they have equal widths on the log scale. Negative scores mirror positive
    ones. The bins are part of the stored format, so they must not change.
    """
    size = score.abs()
    # One logarithm serves both ranges, because it is the costly step.
    odds = (size / where(size < 1, 1.0 - size, 1.0)).clip(lower_bound=1e-300)
    stretched = odds.log() * where(size < 1, 1.0, 4.0) + where(size < 1, 0.0, _LARGE_START)
    steps = (stretched * float(resolution)).floor() + _REACH * resolution
    return steps * where(score < 0, -1, 1)
