"""Intervals that are certain to hold an exact value."""

from typing import NamedTuple, overload

import numpy as np

from .._inputs.arrays import Array
from .._public import public

Numbers = float | Array  # a scalar for one sketch, or an entry for each of many
Limits = tuple[Array, Array]  # lower and upper bounds, likewise


@public
class Bounds(NamedTuple):
    """The least and greatest value that a metric can have on the rows seen.

    Bounds say what keeping every row would have given. For sampling noise, see `Interval`.

    Attributes:
        lower: The exact value is at least this. NaN if the metric is undefined.
        upper: The exact value is at most this. It equals `lower` if the state is exact.

    Examples:
        >>> scores = np.linspace(0, 1, 1000)
        >>> m = sm.BinaryMetrics(max_bins=16)
        >>> m.update(scores > 0.7, scores)
        >>> lower, upper = m.bounds("roc_auc")
        >>> lower < m.roc_auc() < upper == 1
        True
    """

    lower: float
    upper: float


class BoundedValue(NamedTuple):
    """A metric's value and its bounds."""

    value: Array
    lower: Array
    upper: Array


def with_margin(
    lower: Numbers, upper: Numbers, margin: Numbers, floor: float = 0, cap: float = 1
) -> Limits:
    """Bounds with room for rounding, kept within the metric's range. NaN stays NaN."""
    return np.maximum(lower - margin, floor), np.minimum(upper + margin, cap)


@overload
def max_error(value: float, bounds: Bounds) -> float: ...
@overload
def max_error(value: Array, bounds: Limits) -> Array: ...
def max_error(value: Numbers, bounds: tuple[Numbers, Numbers]) -> Numbers:
    """How far an estimate can be from the exact value."""
    lower, upper = bounds
    if isinstance(value, float):  # many times quicker than NumPy on scalars
        value, lower, upper = float(value), float(lower), float(upper)
        return 0.0 if lower == upper else max(value - lower, upper - value)
    with np.errstate(invalid="ignore"):  # an infinite value is no distance from an equal bound
        return np.where(lower == upper, 0.0, np.maximum(value - lower, upper - value))
