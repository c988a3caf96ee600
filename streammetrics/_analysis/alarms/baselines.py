"""What each pane is compared with: a reference, or else the earlier panes of its own group."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._compose.clock import NO_PANE
from ..._core.state import Stack
from ..._inputs.arrays import Array
from ..._inputs.keys import Key
from ..references import as_text
from .gauge import Gauge
from .history import History
from .scan import Baselines

MIN_PANES = 4  # before a group's own panes serve; fewer say too little of how panes vary


class Reference(NamedTuple):
    """A reference's history, its rows by group, and the group that serves each current one."""

    history: History
    totals: Stack[Any]
    places: Array  # -1 where there is none

    @classmethod
    def of(cls, history: History, keys: list[Key] | None, size: int) -> "Reference":
        """For `size` groups. Without their `keys`, the one group of the history serves them all."""
        slots = np.arange(len(history.groups))
        totals = history.merged(slots, history.groups, len(history.keys))
        if keys is None:
            return cls(history, totals, np.zeros(size, np.int64))
        place_of = {as_text(key): place for place, key in enumerate(history.keys)}
        return cls(
            history, totals, np.array([place_of.get(as_text(k), -1) for k in keys], np.int64)
        )

    def baselines(self, gauge: Gauge) -> Baselines:
        history, fitted = self.history, gauge.fit_reference(self.totals)
        slots = np.flatnonzero(history.panes != NO_PANE)
        return Baselines.of(
            gauge, fitted, gauge.read(history.stack)[..., slots], history.groups[slots]
        )


def of_earlier_panes(
    history: History, gauge: Gauge, readings: Array, is_wanted: Array, is_short: bool
) -> Iterator[tuple[Baselines, Array, Array]]:
    """Baselines of ever more panes, each with the slots that they serve and which serves each.

    They include the rows that have left the window. In a window that `is_short`, those serve alone.
    """
    groups, is_pane = history.groups, history.panes != NO_PANE
    firsts = groups.searchsorted(groups)
    place = np.arange(len(groups)) - firsts - ~is_pane[firsts]
    stack, kept, taken, count = (
        history.blank.stack(),
        np.empty(0, np.int64),
        -1,
        0 if is_short else MIN_PANES,
    )
    while len(owners := groups[is_wanted & (place == count)]):
        number = np.full(len(history.keys), -1, np.int32)
        number[owners] = np.arange(len(owners))
        targets = number[groups]
        added = np.where((taken <= place) & (place < count), targets, -1).astype(np.int32)
        stack = history.blank.stack().merge(
            [(stack, number[kept]), (history.stack, added)], len(owners)
        )
        members = np.flatnonzero(is_pane & (place < count) & (targets >= 0))
        kept, taken, count = owners, count, max(2 * count, MIN_PANES)
        served = np.flatnonzero((taken <= place) & (place < count) & (targets >= 0))
        yield (
            Baselines.of(gauge, gauge.fit(stack), readings[..., members], targets[members]),
            served,
            targets[served],
        )
