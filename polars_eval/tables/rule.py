"""What a rule for choosing a threshold is made of."""

from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl


@dataclass(frozen=True, eq=False)
class Rule:
    """Among the rows that meet `subject_to` and then `confirm`, the one with the highest `merit`.

    `confirm` is a costly test, given the rows that are left. `scale` is the size of the numbers that the
    merit is worked out from, which says how far rounding can move it; None means the merit's own size.
    Make a rule with the functions of `pe.rules`.
    """

    description: str
    merit: pl.Expr = field(repr=False)
    subject_to: pl.Expr | None = field(default=None, repr=False)
    confirm: Callable[[pl.DataFrame], pl.Series] | None = field(default=None, repr=False)
    scale: float | None = field(default=None, repr=False)
