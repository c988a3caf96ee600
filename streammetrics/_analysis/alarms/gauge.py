"""What the scan needs to know of a metric."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar, cast

import numpy as np

from ..._core.state import Stack
from ..._inputs.arrays import Array

MIN_ROWS = 10  # behind a baseline, of the kind that decides its metric

# An array, or a named tuple of parts. The last axis has an entry for each pane, run or baseline.
Parts = TypeVar("Parts")


class _Valued(Protocol):
    @property
    def value(self) -> Array:
        """The metric, or NaN with too few rows."""


# The parts whose names only their gauge knows: of a slot, of a run of panes, and of a baseline.
OfSlot = TypeVar("OfSlot")
OfRun = TypeVar("OfRun")
OfBaseline = TypeVar("OfBaseline", bound=_Valued)


def each(function: Callable[..., Array], *parts: Parts) -> Parts:
    """Apply a function to the arrays that have the same name in some parts."""
    if not isinstance(first := parts[0], tuple):
        return cast(Parts, function(*parts))
    return type(first)(*[each(function, *own) for own in zip(*parts, strict=True)])


def at(parts: Parts, places: Array | slice) -> Parts:
    if isinstance(places, slice):
        return each(lambda own: own[..., places], parts)
    # Each row stays contiguous, which makes sums down the columns several times as fast.
    return each(lambda own: own.take(places, axis=-1), parts)


def joined(parts: Sequence[Parts]) -> Parts:
    return each(lambda *own: np.concatenate(own, axis=-1), *parts)


class Gap(NamedTuple):
    """How much worse some runs of panes are than their baselines. It is NaN where undefined."""

    size: Array
    variance: Array  # of the run's value, if its rows were like the baseline's
    jump: Array  # how much that variance grows for each unit that the value worsens
    baseline_variance: Array


class Gauge(ABC, Generic[OfSlot, OfRun, OfBaseline]):
    """Reads panes as sums, which add up to those of a run, and compares runs to baselines."""

    is_distance = False  # whether a change in either direction widens the gap
    exact_lengths = 8  # Runs are tried at every length up to this, and then ever more sparsely.
    collapse = 8.0  # A pane that is worse by so many standard deviations is not merely an odd one.

    @abstractmethod
    def read(self, stack: Stack) -> OfSlot:
        """All that `sums` needs of each slot."""

    @abstractmethod
    def effective_rows(self, readings: OfSlot) -> Array:
        """How many unweighted rows have the noise of each slot."""

    @abstractmethod
    def fit(self, stack: Stack) -> OfBaseline:
        """Each slot as a baseline."""

    def fit_reference(self, stack: Stack) -> OfBaseline:
        return self.fit(stack)

    @abstractmethod
    def sums(self, readings: OfSlot, fit: OfBaseline) -> OfRun: ...

    @abstractmethod
    def gap(self, sums: OfRun, fit: OfBaseline) -> Gap: ...

    def can_end(self, bad: OfRun, later: OfRun, fit: OfBaseline, tolerance: float) -> Array | bool:
        """Whether later runs measure all that was bad in the runs before them."""
        return True

    @abstractmethod
    def values(self, sums: OfRun, fit: OfBaseline, rows: Callable[[], Stack]) -> Array:
        """What to report of some runs. If their sums do not show it, `rows` merges their panes."""


class AddingGauge(Gauge[OfRun, OfRun, OfBaseline]):
    """Its readings add up as they are, whatever the baseline."""

    def sums(self, readings: OfRun, fit: OfBaseline) -> OfRun:
        return readings
