"""What the scan needs to know of a metric."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from ..._core.state import Stack
from ..._inputs.arrays import Array

MIN_ROWS = 10  # behind a baseline, of the kind that decides its metric


def columns_at(array: Array, places: Array | slice) -> Array:
    """Each row stays contiguous, which makes sums down the columns several times as fast."""
    return array[..., places] if isinstance(places, slice) else array.take(places, axis=-1)


class Gap(NamedTuple):
    """How much worse some runs of panes are than their baselines. It is NaN where undefined."""

    size: Array
    variance: Array  # of the run's value, if its rows were like the baseline's
    jump: Array  # how much that variance grows for each unit that the value worsens
    baseline_variance: Array


class Gauge(ABC):
    """Reads panes as sums, which add up to those of a run of panes, and compares runs to baselines.

    Sums and baselines are arrays whose last axis has an entry for each pane, run or baseline.
    """

    is_distance = False  # whether a change in either direction widens the gap
    exact_lengths = 8  # Runs are tried at every length up to this, and then ever more sparsely.

    @abstractmethod
    def read(self, stack: Stack[Any]) -> Array:
        """All that `sums` needs of each slot."""

    @abstractmethod
    def fit(self, stack: Stack[Any]) -> Array:
        """Each slot as a baseline. The first row is its value, or NaN if it has too few rows."""

    def fit_reference(self, stack: Stack[Any]) -> Array:
        return self.fit(stack)

    def sums(self, readings: Array, baselines: Array) -> Array:
        return readings

    @abstractmethod
    def gap(self, sums: Array, baselines: Array) -> Gap: ...

    @abstractmethod
    def values(self, sums: Array, baselines: Array, rows: Callable[[], Stack[Any]]) -> Array:
        """What to report of some runs. If their sums do not show it, `rows` merges their panes."""
