"""Notice that rows, scores or labels have stopped coming, in all rows or in a large slice.

No alarm can fire on rows that never arrive, so their absence must not pass for health.
"""

import datetime as dt
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from .._compose.clock import NO_PANE
from .._compose.nesting import key_columns
from .._compose.window import Start, Window
from .._inputs.arrays import Array
from .._inputs.distinct import united
from .._inputs.keys import Key
from .alarms.history import History
from .frozen_model import FrozenModel
from .roll_ups import roll_ups
from .verdict import Finding, Lost, Outage

_FALL = 0.25  # of the earlier share
_MIN_ROWS, _MIN_EXPECTED = 200, 30  # Fewer rows can go missing by chance.
_MIN_SHARE = 0.01  # of all rows. Smaller slices, such as single users, come and go.
_LONG_WEEKEND = dt.timedelta(days=4)  # A window may not have seen such a pause yet.


class PaneCounts(NamedTuple):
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

    def __init__(self, frozen: FrozenModel, window: Window) -> None:
        self.window, self.waiting, self._columns = window, range(0), key_columns(frozen.rows)
        self._newest = newest = window.state.newest or 0
        sides = [frozen.predictions or frozen.rows]
        if frozen.predictions and frozen.wait and window.state.panes and not window.by_rows:
            oldest = cast(dt.datetime, window.pane_start(newest)) - frozen.wait
            self.waiting = range(window.pane_at(oldest), newest + 1)
            sides.append(frozen.rows)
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
            rows = offered * is_kept
            if stop := _stop(rows, self._all.offered * is_kept):
                # One that has been gone for longer than it was there has ended, and is no news.
                is_news = len(rows) - stop <= len(np.trim_zeros(rows[:stop], "f"))
                starts["rows"] = stop if is_news else None
            for lost, start in starts.items():
                broader = (o.slice for o in found if o.lost == lost)
                if start and not any(own.items() <= where.items() for own in broader):
                    found.append(Outage(lost, where, self._start(start)))
        return sorted(found, key=lambda outage: outage.lost == "rows")

    def without_withdrawn(self, findings: list[Finding]) -> list[Finding]:
        """End the findings of slices that were taken out, as no pane will show them well again."""
        wanted = {(*f.slice.items(),) for f in findings if f.lasts and f.slice}
        ends: dict[tuple[tuple[str, Key], ...], Start | None] = {}
        for part in roll_ups(self._keys, len(self._columns), 1) if wanted else ():
            owners = part.slice_of[self._groups]
            for own in np.setdiff1d(owners, owners[self._places == len(self._panes) - 1]):
                where = (*part.named(self._columns, self._keys[part.firsts.item(own)]).items(),)
                if where in wanted:
                    ends[where] = self._end(self._summed(owners == own).offered)
        return [
            replace(f, end=end, is_withdrawn=True)
            if f.lasts and (end := ends.get((*f.slice.items(),)))
            else f
            for f in findings
        ]

    def _end(self, rows: Array) -> Start | None:
        """Since when a slice has had no row at all, if that is too long to be a pause."""
        is_kept = self._panes != NO_PANE
        panes, rows, all_rows = self._panes[is_kept], rows[is_kept], self._all.offered[is_kept]
        if not len(seen := np.flatnonzero(rows)):
            return None
        there, last = slice(seen[0], seen[-1] + 1), int(panes[seen[-1]])
        expected = all_rows[there.stop :].sum() * rows.sum() / all_rows[there].sum()
        is_long = _is_long(self.window, panes[there], rows[there], panes[-1])
        return self.window.pane_start(last + 1) if is_long and expected >= _MIN_EXPECTED else None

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

    def _slices(self) -> Iterator[tuple[dict[str, Key], PaneCounts]]:
        """All rows, and then the large ones among the values of each key column and the groups."""
        yield {}, self._all
        for part in roll_ups(self._keys, len(self._columns), 1) if self._columns else ():
            owners = part.slice_of[self._groups]
            sizes = np.bincount(owners, self._counts[0])
            large = np.flatnonzero(sizes >= _MIN_SHARE * sizes.sum())
            for own in large[np.argsort(-sizes[large], kind="stable")]:
                key = self._keys[part.firsts.item(own)]
                yield part.named(self._columns, key), self._summed(owners == own)

    def _summed(self, cells: Array | slice) -> PaneCounts:
        places, size = self._places[cells], len(self._panes)
        return PaneCounts(*(np.bincount(places, c[cells], size)[:size] for c in self._counts))

    def _start(self, place: int) -> Start:
        return self.window.pane_start(int(self._panes[place]))


def scarce_since(window: Window, panes: Array, rows: Array, deciding: Array) -> int | None:
    """The pane in which the rows that decide a metric last grew few, as a share or in number."""
    first = _stop(deciding, rows) or 0
    while step := _fall(deciding[first:], np.full(len(panes) - first, _MIN_ROWS)):
        if not _is_long(window, panes[: first + step], deciding[: first + step], panes[-1]):
            break
        first += step
    return int(panes[first]) if first else None


def _is_long(window: Window, panes: Array, rows: Array, newest: int) -> bool:
    """Whether the time from the last of some panes to the newest is more than a pause."""
    last, quiet = int(panes[-1]), newest - panes[-1]
    if quiet < 2 * _longest_pause(panes, rows):
        return False
    start, end = window.pane_start(last + 1), window.pane_start(int(newest))
    if isinstance(start, int) or isinstance(end, int):  # Panes by rows do not show the time.
        return bool(quiet > last - panes[0])
    return end - start >= _LONG_WEEKEND


def _longest_pause(panes: Array, rows: Array) -> int:
    """The longest step from one busy pane to the next."""
    return int(np.diff(panes[rows >= _FALL * rows.mean()]).max(initial=1))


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
    """The pane since which some of the rows have been few, while the others went on.

    That must have been so for twice as long as ever before, since slices have nights and weekends.
    """
    if not (start := _fall(rows, all_rows)):
        return None
    earlier, later = np.trim_zeros(rows[:start], "f"), rows[start:]
    pause = _longest_pause(np.arange(len(earlier)), earlier)
    return start if later.mean() < _FALL * earlier.mean() and 2 * pause <= len(later) else None
