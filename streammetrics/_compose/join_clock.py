"""The time that a join's stream has reached."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from .. import _kernels
from .._inputs import times
from .._inputs.arrays import Array
from .._inputs.stored import Saved, require, stored_array

VOTERS = 15  # the recent rows, most of which must agree on a leap

TOLERANCE = 60 * times.SECOND  # a step that is always believed, unless it is two waits or more


class Clock(NamedTuple):
    """The newest time of the rows, but for strays. All times are in microseconds.

    - A time after the wall clock counts as the wall clock's.
    - One row moves the clock by a step that is small, or usual for the stream. For a longer one,
      most of the recent rows must have got there.
    - The clock goes back while it has seen too few rows to know that the first were right.
    - It also takes back its last move, if that was a leap which no recent row has followed.

    The clock may never reach a row that is far ahead. So such a row gets a deadline, after a whole
    wait or up to two, at which it is released.
    """

    time: int = times.EARLIEST
    recent: Array = np.empty(0, np.int64)  # the times of the last rows, in the order of arrival
    before: int = times.EARLIEST  # the time before the last move
    strays: Mapping[int, int] = {}  # by each deadline, the latest time of the rows that have it

    @classmethod
    def of_rows(cls, moments: Array, max_wait: int) -> Self:
        """The clock of held rows whose order is not known. Each may be a stray."""
        if not len(moments):
            return cls()
        clock, _ = cls().after(np.sort(moments), max_wait)
        return clock._replace(strays={clock.time + max_wait: times.LATEST})

    @property
    def latest(self) -> int:
        """The newest sign of life, whether or not it has moved the clock."""
        return int(self.recent.max(initial=self.time))

    def after(self, moments: Array, max_wait: int) -> tuple[Self, Array]:
        """The clock after some rows, and its time after each of them."""
        votes = np.concatenate([self.recent, np.minimum(moments, max(times.now(), self.time))])
        clocks, scratch = np.empty(len(moments), np.int64), np.empty((2, VOTERS), np.int64)
        tolerance = min(TOLERANCE, 2 * max_wait)
        before = _kernels.follow_clock(
            votes, self.time, self.before, tolerance, max_wait, scratch, clocks
        )
        clock = type(self)(int(clocks[-1]), votes[-VOTERS:].copy(), before, self.strays)
        # Where the clock went back, any of the first rows may be a stray.
        went_back = clocks < np.append(self.time, clocks[:-1])
        suspects = np.where(went_back, times.LATEST, moments)
        return clock.suspecting(suspects, clocks, max_wait), clocks

    def suspecting(self, moments: Array, clocks: Array, max_wait: int) -> Self:
        """Give a deadline to the rows that came far ahead of the clock's time then."""
        if not (is_far := moments > clocks + max_wait).any():
            return self
        waits, strays = self.time // max_wait, dict(self.strays)
        deadlines = (clocks[is_far] // max_wait + 2).clip(waits, waits + 2) * max_wait
        for at in np.unique(deadlines).tolist():
            latest = int(moments[is_far][deadlines == at].max())
            strays[at] = max(latest, strays.get(at, latest))
        last = (waits + 2) * max_wait  # A deadline can be later, if the clock has gone back since.
        return self._replace(strays={at: time for at, time in strays.items() if at <= last})

    def overdue(self, reached: int) -> list[int]:
        """The latest time of the strays of each deadline that has been reached."""
        return [time for deadline, time in self.strays.items() if deadline <= reached]

    def past_deadlines(self, reached: int, spared: Array, max_wait: int) -> Self:
        """Drop the deadlines that have been reached. The rows that were spared get new ones."""
        clock = self._replace(strays={at: t for at, t in self.strays.items() if at > reached})
        return clock.suspecting(spared, np.full(len(spared), self.time), max_wait)

    def advanced(self, moment: int) -> Self:
        """The clock at a time that the caller vouches for, unless it is later already."""
        if moment <= self.time:
            return self
        recent = np.append(np.full(VOTERS, moment), self.recent)[-VOTERS:]
        return type(self)(moment, recent, moment, self.strays)

    def dump(self) -> tuple[Saved, Array]:
        clock = {"time": self.time, "recent": self.recent, "before": self.before}
        return clock, np.array(sorted(self.strays.items()), np.int64).reshape(-1, 2)

    @classmethod
    def load(cls, clock: Saved, strays: object) -> Self:
        time, recent, before = clock["time"], stored_times(clock["recent"]), clock["before"]
        is_valid = type(time) is type(before) is int
        is_valid = is_valid and times.EARLIEST <= before <= time <= times.LATEST
        require(is_valid and len(recent) <= VOTERS, "the clock is invalid")
        # No call can put the clock this far ahead, so it was saved under a wrong wall clock.
        fields = () if time > times.now() + times.DAY else (time, recent, before)
        deadlines = dict(stored_array(strays, np.int64, (None, 2)).tolist())
        return cls(*fields)._replace(strays=deadlines)


def stored_times(saved: object) -> Array:
    """Check a saved column of times."""
    moments = stored_array(saved, np.int64, (None,))
    require(((moments >= times.EARLIEST) & (moments <= times.LATEST)).all(), "a time is invalid")
    return moments
