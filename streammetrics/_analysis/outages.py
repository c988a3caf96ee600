"""Notice that rows, scores or labels have stopped coming, in all rows or in a large slice.

No alarm can fire on rows that never arrive, so their absence must not pass for health.
"""

import datetime as dt
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from .._compose.clock import NO_PANE
from .._compose.nesting import key_columns
from .._compose.window import Start, Window
from .._inputs.arrays import Array
from .._inputs.distinct import united
from .._inputs.keys import Key
from .alarms.history import History
from .reading import Reading
from .roll_ups import roll_ups
from .verdict import Lost, Outage

_FALL = 0.25  # of the earlier share
_MIN_ROWS, _MIN_EXPECTED = 200, 30  # Fewer rows can go missing by chance.
_MIN_SHARE = 0.01  # of all rows. Smaller slices, such as single users, come and go.


class Counts(NamedTuple):
    """The rows in each pane: all that came, those that lack no value, and those with a label."""

    offered: Array
    usable: Array
    labelled: Array


class Feed:
    """The rows of each group in each pane, up to the newest.

    Attributes:
        window: Every row of the model, whatever its group.
        waiting: The panes of a join whose rows may yet gain labels.
    """

    def __init__(self, reading: Reading, window: Window[Any]) -> None:
        self.window, self.waiting, self._columns = window, range(0), key_columns(reading.rows)
        self._newest = newest = window.state.newest or 0
        sides = [reading.predictions or reading.rows]
        if reading.predictions and reading.wait and window.state.panes and not window.by_rows:
            oldest = cast(dt.datetime, window.pane_start(newest)) - reading.wait
            self.waiting = range(window.pane_at(oldest), newest + 1)
            sides.append(reading.rows)
        histories = [History.of(side, by_group=True) for side in sides]
        self._keys, places = united([history.keys for history in histories])
        self._groups = np.concatenate([p[h.groups] for p, h in zip(places, histories, strict=True)])
        panes = np.concatenate([history.panes for history in histories])
        panes, self._places = np.unique(panes, return_inverse=True)
        self._panes = panes[panes <= newest]
        usable, omitted = histories[0].stack.row_counts()
        self._counts = np.zeros((3, len(self._groups)))
        self._counts[:2, : len(usable)] = usable + omitted, usable
        if self.waiting:
            self._counts[2, len(usable) :] = histories[1].stack.row_counts()[0]
        self._all = self._summed(slice(None))

    def outages(self) -> list[Outage]:
        """Those that last, the gravest first. One stands for all the slices within its own."""
        settled, is_kept = self._panes < self.waiting.start, self._panes != NO_PANE
        found: list[Outage] = []
        for where, (offered, usable, labelled) in self._slices():
            starts: dict[Lost, int | None] = {"values": _fall(usable, offered)}
            if _fall(labelled, usable):  # Otherwise they have come back for the newer rows.
                starts["labels"] = _fall(labelled[settled], usable[settled])
            starts["rows"] = _stop(offered * is_kept, self._all.offered * is_kept)
            for lost, start in starts.items():
                broader = (o.slice for o in found if o.lost == lost)
                if start and not any(own.items() <= where.items() for own in broader):
                    found.append(Outage(lost, where, self._start(start)))
        return sorted(found, key=lambda outage: outage.lost == "rows")

    @property
    def unlabelled_since(self) -> Start | None:
        """Since when most of a join's labels are still to come."""
        start = _fall(self._all.labelled, self._all.usable)
        return self._start(start) if start else None

    @property
    def lacks_current_labels(self) -> bool:
        """Whether that is so for its whole current window."""
        is_current = self._panes > self._newest - self.window.state.layout.steps_a_window
        return bool(_fall(self._all.labelled, self._all.usable, int(is_current.sum())))

    def _slices(self) -> Iterator[tuple[dict[str, Key], Counts]]:
        """All rows, and then the large ones among the values of each key column and the groups."""
        yield {}, self._all
        for part in roll_ups(self._keys, len(self._columns), 1) if self._columns else ():
            owners = part.slice_of[self._groups]
            sizes = np.bincount(owners, self._counts[0])
            large = np.flatnonzero(sizes >= _MIN_SHARE * sizes.sum())
            for own in large[np.argsort(-sizes[large], kind="stable")]:
                key = self._keys[part.firsts.item(own)]
                yield part.named(self._columns, key), self._summed(owners == own)

    def _summed(self, cells: Array | slice) -> Counts:
        places, size = self._places[cells], len(self._panes)
        return Counts(*(np.bincount(places, c[cells], size)[:size] for c in self._counts))

    def _start(self, place: int) -> Start:
        return self.window.pane_start(int(self._panes[place]))


def _fall(part: Array, whole: Array, min_panes: int = 1) -> int | None:
    """The pane since which a part's share has been far lower, if it still is in the newest rows."""
    # Entry i is for the panes before i + 1 against those from it on.
    earlier, earlier_whole = part.cumsum()[:-1], whole.cumsum()[:-1]
    later, later_whole = part.sum() - earlier, whole.sum() - earlier_whole
    expected = later_whole * earlier / np.maximum(earlier_whole, 1)
    can_tell = (np.minimum(earlier, expected) >= _MIN_EXPECTED) & (later_whole >= _MIN_ROWS)
    is_low = can_tell & (later < _FALL * expected)
    tests = np.flatnonzero(can_tell[: len(part) - min_panes])
    if not (len(tests) and is_low[tests[-1]]):
        return None
    return 1 + int(np.where(is_low, expected / 2 - later, 0).argmax())


def _stop(rows: Array, all_rows: Array) -> int | None:
    """The pane since which a slice has been quiet, while the others went on.

    It must have been so for twice as long as ever before, since slices have nights and weekends.
    One that has been gone for longer than it was there has ended, and is no news.
    """
    if not (start := _fall(rows, all_rows)):
        return None
    earlier, later = np.trim_zeros(rows[:start], "f"), rows[start:]
    least = _FALL * earlier.mean()
    pause = np.diff(np.flatnonzero(earlier >= least)).max(initial=1)
    return start if later.mean() < least and 2 * pause <= len(later) <= len(earlier) else None
