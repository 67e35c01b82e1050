"""How large a number must be, relative to those it was computed from, not to count as rounding error.

They follow from the unit roundoff of a Float64, 1.1e-16, and from the error of a sum of n terms, which is
about √n times that (Higham 2002, Accuracy and Stability of Numerical Algorithms, sections 2.6 and 4.2).
"""

import numpy as np

from polars_eval.core.arrays import Flags, Floats, Numbers

# A few operations on one number.
FORMULA_ROUNDING = 1e-15
# A mean, or a standard error beside its value.
MEAN_ROUNDING = 1e-14
# Sums of the same numbers in another order, or terms that cancel.
SUM_ROUNDING = 1e-13
# Running sums and matrix products, which add their terms one by one.
RUNNING_SUM_ROUNDING = 1e-12
# Ten times the rounding error of a central difference.
DERIVATIVE_ROUNDING = 1e-11
# A quotient of sums, such as an effective size beside 1.
QUOTIENT_ROUNDING = 1e-9
# A number that is recovered from a variance, and so has half the digits of a mean.
ROOT_ROUNDING = 1e-7


def bins_are_too_coarse(error_bound: Numbers, std_error: Floats) -> Flags:
    """Whether an error from binning scores shows in two decimals, and is a quarter of the standard error."""
    return np.greater(error_bound, np.fmax(0.005, 0.25 * std_error))
