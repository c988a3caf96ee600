"""From the values along an axis to percentages of the plot, and the ticks to write there."""

import datetime as dt
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._inputs.arrays import Array
from ..charts import Axis

_MAX_TICKS, _LEAST_GAP = 7, 9  # The gap is a percentage.
# The steps that an axis of time may take, in NumPy's units.
_TIME_STEPS = {
    "s": (1, 5, 15, 30),
    "m": (1, 2, 5, 15, 30),
    "h": (1, 3, 6, 12),
    "D": (1, 2, 7, 14),
    "M": (1, 2, 3, 6),
    "Y": (1, 2, 5, 10, 50, 200, 2000),
}


class Tick(NamedTuple):
    place: float
    label: str


class Scale:
    def __init__(self, axis: Axis, is_upward: bool = False) -> None:
        self.axis, self._is_upward = axis, is_upward
        self._low, self._high = self._warped(axis.limits or (0, 1)).tolist()

    def __call__(self, values: Array | Sequence[float]) -> Array:
        with np.errstate(all="ignore"):  # Scores may be as large as a float can be.
            places = 100 * (self._warped(values) - self._low) / (self._high - self._low or 1)
        # A point far outside is drawn nearer, where it is still hidden and takes fewer digits.
        return np.asarray(100 - places if self._is_upward else places).clip(-1e4, 1e4).round(2)

    def ticks(self, starts: Sequence[float] = ()) -> list[Tick]:
        """Round values or, along an axis of time, some of the `starts` of the periods."""
        if self.axis.zone:
            shown = [start for start in starts if self._low <= start <= self._high]
            labels = _time_labels(self.axis.moments(shown))
            found = {shown[row]: label for row, label in labels.items()}
        elif self.axis.scale == "log":
            powers = range(math.ceil(self._low), math.floor(self._high) + 1)
            found = {10.0**power: f"{10.0**power:g}" for power in powers}
        else:
            found = _number_labels(self._low, self._high)
        ticks: list[Tick] = []
        for place, label in zip(self([*found]).tolist(), found.values(), strict=True):
            if not ticks or abs(place - ticks[-1].place) > _LEAST_GAP:
                ticks.append(Tick(place, label))
        return ticks

    def _warped(self, values: Array | Sequence[float]) -> Array:
        numbers = np.asarray(values, float)
        return np.log10(numbers.clip(min=1e-300)) if self.axis.scale == "log" else numbers


def _number_labels(low: float, high: float) -> dict[float, str]:
    least = (high - low) / (_MAX_TICKS - 1)
    if not 1e-300 < least < math.inf:
        return {}
    unit = 10.0 ** math.floor(math.log10(least))
    step = next((unit * n for n in (1, 2, 5) if unit * n >= least), 10 * unit)
    values = [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
    if not 1e-4 <= (largest := max(-low, high)) < 1e12:
        return {value: f"{value:g}" for value in values}
    size, suffix = (1e6, "M") if largest >= 1e6 else (1e3, "k") if largest >= 1e4 else (1, "")
    digits = max(0, -math.floor(math.log10(step / size) + 1e-6))
    return {value: f"{value / size:,.{digits}f}{suffix}" if value else "0" for value in values}


def _time_labels(starts: Sequence[dt.datetime]) -> dict[int, str]:
    """For the periods that open a new minute, day, month or the like: the least that gives few."""
    clocks = np.array([start.replace(tzinfo=None) for start in starts], "datetime64[us]")
    clocks = np.r_[clocks[:1] - 1, clocks]  # The first period may open one too.
    for unit, step in ((unit, step) for unit, steps in _TIME_STEPS.items() for step in steps):
        numbers = clocks.astype(f"datetime64[{unit}]").astype(int) // step
        if len(rows := np.flatnonzero(np.diff(numbers)).tolist()) <= _MAX_TICKS:
            break
    found = {row: starts[row] for row in rows}
    if unit in "MY" or all(start.day == 1 and start.time() == dt.time() for start in starts):
        form = "%Y" if all(start.month == 1 for start in found.values()) else "%b %Y"
        return {row: format(start, form) for row, start in found.items()}
    clock = "%H:%M:%S" if any(start.second for start in found.values()) else "%H:%M"
    return {
        row: f"{at.day} {at:%b}" if unit == "D" or at.time() == dt.time() else format(at, clock)
        for row, at in found.items()
    }
