"""What every kind of metric reports about each slice."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval.stats.intervals import Bounds, Floats, Numbers


class Noise(NamedTuple):
    """A fit's sampling noise once clusters are allowed for, and the critical value to use.

    `inflation` is how many times the variance exceeds that of independent rows.
    """

    std_error: Floats
    size: Floats
    inflation: Floats
    z: Floats
    seed: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    """Arrays by slice, with NaN for null.

    Attributes:
        variance: That of the value, if rows are independent.
        support: The rows behind the value.
        size: The number of equally weighted rows that those are worth.
        limits: The interval, by the method named `method`. None where the metric admits none.
        dof: The degrees of freedom of the variance.
        influence: How much a unit of weight on each row moves the value. It needs the rows.
        behind: Masks of the rows that the value rests on, one for each group that it needs. None is all.
        hits: For a share whose rows are the same for any model: 1, 0, or NaN outside its support.
        hidden_variance: What `limits` allows for beyond the rows' influences, so that a comparison can too.
    """

    value: Floats
    variance: Floats
    support: Floats
    size: Floats
    range: tuple[float, float]
    method: str | None
    limits: Callable[[Noise], Bounds] | None
    influence: Callable[[], Floats]
    dof: Numbers = np.inf
    behind: Callable[[], Sequence[NDArray[np.bool_]]] | None = None
    hits: Callable[[], Floats] | None = None
    hidden_variance: Numbers = 0.0
    error_bound: Floats | None = None
    is_resampled: bool = False


def evaluate_formula(formula: pl.Expr, **columns: Floats) -> Floats:
    """A formula over arrays of one shape, given by the names of its columns."""
    shape = next(iter(columns.values())).shape
    table = pl.DataFrame([pl.Series(name, values.ravel()) for name, values in columns.items()])
    values = formula.cast(pl.Float64)
    # Planning finds the terms that repeat, which pays only on many rows.
    found = (
        table.lazy().select(values).collect(engine="in-memory")
        if table.height > 5000
        else table.select(values)
    )
    return found.to_series().to_numpy().reshape(shape)


def of_slice(values: Floats) -> pl.Expr:
    """Inside an aggregation by `slice`, that slice's entry of an array."""
    return pl.lit(pl.Series(values)).gather(pl.col("slice").first()).first()


# The relative step of a central difference: its error is near 1e-9 of a slope, and its rounding 1e-12.
STEP = 1e-4


def slope(above: Floats, below: Floats, at: Floats) -> Floats:
    """The derivative from values at `at` times 1 ± STEP. An empty cell has no rows for it to matter to."""
    return np.where(at > 0, np.nan_to_num(above - below) / (2 * STEP * np.where(at > 0, at, 1.0)), 0.0)
