"""Where a window stands: which pane is its newest, given that some timestamps are wrong."""

import datetime as dt
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from statistics import median_low
from typing import NamedTuple, TypeAlias

from .._inputs import options, times
from .._inputs.periods import Steps

Start: TypeAlias = dt.datetime | int  # of a pane: a time, or the number of a row

MAX_LONE_ROWS = 10  # more, close together, are strays only if the stream went on
RECENT_ROWS = 15
NO_PANE = -(2**62)  # before every real one
_FEW_ROWS = 3


class PaneLayout(NamedTuple):
    """A window's lengths. A pane is known by the number of steps before it."""

    steps: Steps
    steps_a_window: int
    steps_kept: int
    by_rows: bool

    def pane_at(self, now: times.Moment) -> int:
        if self.by_rows:
            return self.steps.number(self.position(now, "now"))
        return self.steps.number(times.checked(now, "now", self.steps.zone))

    def position(self, value: times.Moment, name: str) -> int:
        """An end of a span, as a row or in microseconds. A time without a zone is local."""
        if self.by_rows:
            return options.whole_number(value, f"{name}, in a window by rows,", 0, 2**63)
        micros = times.instant(value, name, self.steps.zone, is_local=True)
        return min(max(micros, times.EARLIEST - times.LONGEST // 2), times.LATEST)

    def start(self, pane: int) -> Start:
        start = self.steps.start(pane)
        return start if self.by_rows else times.as_datetime(start, self.steps.zone)

    def place(self, pane: int, other: "PaneLayout") -> int:
        """The pane here for one of another layout: that of its start."""
        start = other.steps.start(pane)
        if other.steps.zone != self.steps.zone:  # or March in UTC would be February in New York
            start += min(self.steps.length, other.steps.length) // 2
        return self.steps.number(start)

    def newest(
        self, rows: Mapping[int, int], recent: Sequence[int] = (), is_final: bool = False
    ) -> int | None:
        """The newest pane to believe, given the rows of each in order; None if there is none.

        Panes ahead of the wall clock do not count. Nor do rows after a gap that are outnumbered
        by those before it, if they are few or the `recent` rows show that the stream went on
        behind them. A decision that `is_final`, such as to archive panes, also waits until such
        rows have lasted for more than a window, and never rests on a few rows at all.
        """
        if self.by_rows:
            return max(rows, default=None)
        present, position = self.steps.number(times.now()), median_low(recent) if recent else None
        panes = [pane for pane in rows if pane <= present]
        newest = panes[-1] if panes else None
        ahead = cluster = most = 0  # the rows from a pane on, of its cluster, and of the largest
        for at in reversed(range(len(panes))):
            ahead, cluster = ahead + rows[panes[at]], cluster + rows[panes[at]]
            most = max(most, cluster)
            may_wait = is_final and len(panes) - at <= self.steps_a_window
            is_reached = position is None or position >= panes[at]
            if most > MAX_LONE_ROWS and is_reached and not may_wait:
                break
            if at == 0:
                return None if is_final and ahead <= _FEW_ROWS else newest
            if (gap := panes[at] - (previous := panes[at - 1])) > max(self.steps_a_window // 2, 1):
                # The longer the gap, the more of the past speaks against it.
                first = bisect_right(panes, previous - max(self.steps_a_window, gap))
                behind = sum(map(rows.__getitem__, panes[first:at]))
                went_on = position is not None and 0 <= previous - position < self.steps_a_window
                are_few = ahead <= _FEW_ROWS + behind // 100 and most <= MAX_LONE_ROWS
                are_outnumbered = 5 * (most if went_on else ahead) <= behind
                if (went_on or are_few or may_wait) if are_outnumbered else is_final and are_few:
                    newest = previous
                cluster = 0
        return newest

    def horizon(self, rows: Mapping[int, int], recent: Sequence[int] = ()) -> int:
        """The newest pane that is too old to keep."""
        newest = self.newest(rows, recent, is_final=True)
        return NO_PANE if newest is None else newest - self.steps_kept
