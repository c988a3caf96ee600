"""Where a window stands: which pane is its newest, given that some timestamps are wrong."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from statistics import median_low
from typing import NamedTuple

from .._inputs import times
from .._inputs.periods import Steps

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

        Panes ahead of the wall clock do not count, and nor do a few rows far ahead of many. They
        may be more if the panes of the `recent` rows show that the stream went on behind them. A
        decision that `is_final`, such as to archive panes, never rests on a few rows at all.
        """
        if self.by_rows:
            return next(reversed(list(rows)), None)
        present, position = self.steps.number(times.now()), median_low(recent) if recent else None
        panes = [pane for pane in rows if pane <= present]
        newest, ahead, together, most = panes[-1] if panes else None, 0, 0, 0
        for at in reversed(range(len(panes))):
            ahead, together = ahead + rows[panes[at]], together + rows[panes[at]]
            most = max(most, together)
            if most > MAX_LONE_ROWS and (position is None or position >= panes[at]):
                break
            if at == 0:
                return None if is_final and ahead <= _FEW_ROWS else newest
            if panes[at] - (previous := panes[at - 1]) > max(self.steps_a_window // 2, 1):
                start = previous - self.steps_a_window
                behind = sum(rows[pane] for pane in panes[bisect_right(panes, start) : at])
                went_on = position is not None and start < position <= previous
                strays = most if went_on else ahead
                are_few = strays <= _FEW_ROWS + behind // 100 and (went_on or most <= MAX_LONE_ROWS)
                are_outnumbered = 5 * strays <= behind and (went_on or are_few)
                if (are_few or are_outnumbered) if is_final else (are_few and are_outnumbered):
                    newest = previous
                together = 0
        return newest

    def horizon(self, rows: Mapping[int, int], recent: Sequence[int] = ()) -> int:
        """The newest pane that is too old to keep."""
        newest = self.newest(rows, recent, is_final=True)
        return NO_PANE if newest is None else newest - self.steps_kept
