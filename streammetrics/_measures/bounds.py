"""Intervals that are certain to hold an exact value."""

from typing import NamedTuple


class Bounds(NamedTuple):
    """The least and greatest value that a metric can have on the rows seen."""

    lower: float
    upper: float


def widened(lower: float, upper: float, margin: float, floor: float = 0, cap: float = 1) -> Bounds:
    """Bounds with room for rounding, kept within the metric's range. NaN stays NaN."""
    return Bounds(float(max(lower - margin, floor)), float(min(upper + margin, cap)))


def max_error(value: float, bounds: Bounds) -> float:
    """How far an estimate can be from the exact value."""
    return max(value - bounds.lower, bounds.upper - value)
