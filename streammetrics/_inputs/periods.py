"""How a window cuts time into numbered panes: by a fixed length, or by a calendar and a zone."""

import datetime as dt
import re
from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from ..exceptions import InputError, Option
from . import times
from .arrays import Array, brief
from .times import DAY, SECOND

Micros = TypeVar("Micros", int, Array)

MONTH = 2_629_746 * SECOND  # on average
_HOUR = 3600 * SECOND
_FIRST_MONDAY = 4 * DAY
_MONTHS = {"mo": 1, "month": 1, "q": 3, "quarter": 3, "y": 12, "yr": 12, "year": 12}
_ROWS_A_BORDER = 256  # sorting so many rows costs as much as finding one border


class Length(NamedTuple):
    """A duration, and whether it was given in calendar weeks or months."""

    micros: int  # on average
    unit: Literal["w", "mo", ""] = ""

    def __str__(self) -> str:
        if self.unit == "mo":
            months = self.micros // MONTH
            return f"{months}mo" if months % 12 else f"{months // 12}y"
        return f"{self.micros // (7 * DAY)}w" if self.unit else times.duration_text(self.micros)


def length(value: object, name: str) -> Length:
    """Read a duration, or whole weeks, months, quarters or years such as "2w" and "1mo"."""
    found = isinstance(value, str) and re.fullmatch(r"\s*(\d{1,9})\s*([a-z]+?)s?\s*", value.lower())
    count, unit = (int(found[1]), found[2]) if found else (0, "")
    if 0 < (micros := count * _MONTHS.get(unit, 0) * MONTH) <= times.LONGEST:
        return Length(micros, "mo")
    micros = times.duration(value, name, '"30s", "5m", "1h", "7d", "1w", "1mo" or "1y"')
    return Length(micros, "w" if unit in ("w", "week") else "")


def zone(value: str | dt.tzinfo | None, name: str) -> dt.tzinfo:
    """The time zone of an IANA name, or of an object that prints as one."""
    if value is None or str(value) == "UTC":
        return dt.UTC
    from zoneinfo import ZoneInfo  # slow to import

    try:
        return ZoneInfo(str(value))
    except (LookupError, ValueError, OSError):
        raise InputError(
            Option(name),
            f' must be a name such as "Europe/Berlin", not {brief(value)}; '
            "if that is one, install the tzdata package",
        ) from None


@dataclass(frozen=True)
class Steps:
    """Panes of one length, in microseconds or in rows. Pane 0 starts at `origin`."""

    length: int
    origin: int = 0
    zone: dt.tzinfo = dt.UTC

    def number(self, micros: Micros) -> Micros:
        """The pane that holds each time."""
        number: Micros = (micros - self.origin if self.origin else micros) // self.length
        return number

    def start(self, number: int) -> int:
        return number * self.length + self.origin


@dataclass(frozen=True)
class CalendarSteps(Steps):
    """Panes that start when the zone's clock first shows a whole number of steps.

    Their length varies, and `length` is the usual one.
    """

    months: int = 0  # in a step, or 0 if it is no number of months

    def number(self, micros: Micros) -> Micros:
        if not isinstance(micros, np.ndarray):
            return self._number(int(micros))
        first: int = self._number(int(micros.min()))
        last: int = self._number(int(micros.max()))
        if last - first <= 2 + len(micros) // _ROWS_A_BORDER:
            panes: list[int] = [*range(first, last + 1)]
        else:  # Most of those panes may be empty, as after one stray time.
            cells = (np.unique(micros // self.length) * self.length).tolist()
            spans = (range(self._number(at), self._number(at + self.length) + 1) for at in cells)
            panes = sorted(set[int]().union(*spans))
        borders = np.array([*map(self.start, panes[1:])], np.int64)
        return np.array(panes)[borders.searchsorted(micros, "right")]

    @lru_cache(4096)  # noqa: B019 (steps are few and small)
    def start(self, number: int) -> int:
        shown = super().start(number)
        if self.months:
            years, month = divmod(number * self.months, 12)
            shown = times.instant(dt.date(1970 + years, month + 1, 1), "start")
        early, late = sorted(shown - self._offset(shown + days * DAY) for days in (-2, 2))
        if early + self._offset(early) == shown:  # the first of two, if the clock was put back
            return early
        # The clock changed just before, or it skipped this time.
        moments = range(early, late, SECOND)
        return early + SECOND * bisect_left(moments, shown, key=lambda at: at + self._offset(at))

    def _number(self, micros: int) -> int:
        number = super().number(micros + self._offset(micros))
        while self.start(number) > micros:
            number -= 1
        while self.start(number + 1) <= micros:
            number += 1
        return number

    def _offset(self, micros: int) -> int:
        """How far the zone's clock is ahead. Short steps go on evenly when it changes."""
        ahead = times.as_datetime(micros, self.zone).utcoffset() or dt.timedelta()
        offset = round(ahead.total_seconds()) * SECOND
        return offset % self.length if self.length <= _HOUR else offset


def steps_of(step: Length, time_zone: dt.tzinfo) -> Steps:
    origin = _FIRST_MONDAY if step.unit == "w" else 0
    if step.unit == "mo":
        return CalendarSteps(step.micros, origin, time_zone, step.micros // MONTH)
    # No zone's offset has a fraction of a second.
    is_fixed = time_zone is dt.UTC or SECOND % step.micros == 0
    return (Steps if is_fixed else CalendarSteps)(step.micros, origin, time_zone)
