"""Timestamps and durations, as whole microseconds since the UTC epoch."""

import datetime as dt
import math
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

import numpy as np

from .. import _kernels
from ..exceptions import Argument, InputError, Option
from .arrays import Array, ArrayLike, as_array, brief, is_missing, library_of
from .batch import Batch

Moment: TypeAlias = dt.date | str | float | np.datetime64  # or a row's number, in a window by rows

SECOND = 1_000_000
DAY = 86_400 * SECOND
EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
EARLIEST = -354_285 * DAY  # the year 1000
LATEST = 1_000_000 * DAY  # for saved states, which may come from a machine with another clock
LONGEST = 300_000 * DAY

SINGLE_TIMES = (float, int, str, dt.date, np.generic)
_FROZEN = ContextVar("now", default=0)
_MICROSECOND = dt.timedelta(microseconds=1)
_UNITS = {
    "w": 7 * DAY,
    "d": DAY,
    "h": 3600 * SECOND,
    "m": 60 * SECOND,
    "s": SECOND,
    "ms": 1000,
    "us": 1,
}
# Each of these stands for the unit of its first letter.
_WORDS = ("week", "day", "hour", "hr", "minute", "min", "second", "sec")
_TERM = r"\s*(\d+(?:\.\d+)?)\s*([A-Za-z]+)\s*"


def duration(value: object, name: str, examples: str = '"30s", "5m", "1h" or "7d"') -> int:
    """Read "90s", "1h30m", "7 days" or a timedelta."""
    micros: float = 0
    if isinstance(value, np.timedelta64) and np.datetime_data(value.dtype)[0] not in "YM":
        value = value.astype("timedelta64[us]").item()
    if isinstance(value, dt.timedelta):
        micros = value // _MICROSECOND
    elif isinstance(value, str) and len(value) < 100 and not re.sub(_TERM, "", value):
        for number, spelling in re.findall(_TERM, value):
            unit = spelling if spelling == "M" else spelling.lower()  # M could be months
            size = _UNITS.get(unit[0] if unit.removesuffix("s") in _WORDS else unit, math.nan)
            micros += (float(number) if "." in number else int(number)) * size
    if not 1 <= micros <= LONGEST:
        raise InputError(
            Option(name),
            f" must be a timedelta or a duration such as {examples}, not {brief(value)}",
        )
    return round(micros)


def duration_text(micros: int) -> str:
    unit = next(unit for unit, size in _UNITS.items() if unit != "w" and micros % size == 0)
    return f"{micros // _UNITS[unit]}{unit}"


def as_datetime(micros: int, zone: dt.tzinfo = dt.UTC) -> dt.datetime:
    moment = (EPOCH + micros * _MICROSECOND).astimezone(zone)
    if zone is dt.UTC or moment.replace(fold=1 - moment.fold).utcoffset() == moment.utcoffset():
        return moment
    # Within one zone, Python takes the two times that the clock shows alike to be equal.
    offset = dt.timezone(moment.utcoffset() or dt.timedelta(), moment.tzname() or "")
    return moment.replace(tzinfo=offset, fold=0)


def now() -> int:
    return _FROZEN.get() or time.time_ns() // 1000


@contextmanager
def frozen(moment: int) -> Iterator[None]:
    """Within this, `now` gives this thread one time, so that a replay sees the first run's."""
    token = _FROZEN.set(moment)
    try:
        yield
    finally:
        _FROZEN.reset(token)


def instant(value: ArrayLike, name: str, zone: dt.tzinfo = dt.UTC, is_local: bool = False) -> int:
    """One datetime, ISO 8601 text or number of epoch seconds.

    A plain date is the start of that day in the zone. A naive time is in UTC unless it `is_local`.
    """
    if type(value) is float and abs(value) < 1e18:
        whole = math.floor(value)  # the same rounding as _kernels.to_micros
        return whole * SECOND + min(int((value - whole) * SECOND + 0.5), SECOND - 1)
    if type(value) is int:
        return value * SECOND
    if isinstance(value, np.datetime64):
        if not np.isnat(value):
            is_coarse = np.datetime_data(value.dtype)[0] not in ("us", "ns", "ps", "fs", "as")
            seconds = int(value.astype("datetime64[s]").astype(np.int64)) if is_coarse else 0
            if abs(seconds) > 6e10:
                return seconds * SECOND  # as microseconds or as a datetime, it could overflow
            if zone is dt.UTC or not (is_local := is_local or _has_dates(value)):
                return int(value.astype("datetime64[us]").astype(np.int64))
        value = value.astype("datetime64[us]").item()
    elif isinstance(value, np.number):
        return instant(value.item(), name)
    elif isinstance(value, str):
        is_local = is_local or len(value.strip()) <= len("2026-03-04")
        try:
            value = dt.datetime.fromisoformat(value.strip())
        except ValueError:
            found = f"holds {brief(str(value))}"
            raise _refusal(name, found, ", which is not an ISO 8601 time") from None
    if np.ndim(value) == 0 and is_missing(value):
        raise _refusal(name, "is missing (NaN, NaT or null)", "; give every row a time")
    if isinstance(value, float):
        return int(math.copysign(1e24, value))
    if not isinstance(value, dt.date):
        raise _refusal(name, f"holds {brief(value)}", ", but must be a datetime or epoch seconds")
    if not isinstance(value, dt.datetime):
        value = dt.datetime.combine(value, dt.time(), zone)
    elif not value.tzinfo:
        value = dt.datetime.combine(value, value.time(), zone if is_local else dt.UTC)
    return int((value - EPOCH) // _MICROSECOND)


def checked(value: ArrayLike, name: str = "timestamp", zone: dt.tzinfo = dt.UTC) -> int:
    """As `instant`, for the time of a row. None is now."""
    if value is None:
        return now()
    micros = instant(value, name, zone)
    if micros > now() + DAY:
        is_millis = micros > 100 * now() and isinstance(value, int | float | np.number)
        hint = "; numbers are epoch seconds, not milliseconds" * is_millis
        raise _refusal(name, f"holds {value}", f", more than a day ahead of the clock{hint}")
    if micros < EARLIEST:
        raise _refusal(name, f"holds {value}", ", which is before the year 1000")
    return micros


def to_micros(seconds: Array) -> Array:
    micros = np.empty(len(seconds), np.int64)
    _kernels.to_micros(seconds.astype(np.float64, copy=False), micros)
    return micros


def days_to_micros(days: Array, zone: dt.tzinfo) -> Array:
    """When each day starts in a zone, given as dates or as their numbers since the epoch."""
    distinct, places = np.unique(days.astype("datetime64[D]"), return_inverse=True)
    return np.array([instant(day, "timestamp", zone) for day in distinct], np.int64)[places]


def _has_dates(values: Array | np.datetime64) -> bool:
    return values.dtype.kind == "M" and np.datetime_data(values.dtype)[0] in ("Y", "M", "W", "D")


def _refusal(name: str, found: str, reason: str) -> InputError:
    return InputError(Argument(name), f" {found}", reason)


def _checked_at(value: ArrayLike, batch: Batch, row: int, zone: dt.tzinfo) -> int:
    try:
        return checked(math.nan if value is None else value, zone=zone)
    except InputError as error:
        argument, found, reason = error.args
        raise InputError(argument, found, batch.row(row), reason) from None


class Times:
    """The checked times of a batch's kept rows. They are converted only if their span matters."""

    def __init__(self, timestamp: ArrayLike, batch: Batch, zone: dt.tzinfo = dt.UTC) -> None:
        self._values: Array | None = None
        self._zone = zone
        dtype = getattr(timestamp, "dtype", None) if library_of(timestamp) == "pandas" else None
        if dtype is not None and dtype.kind == "M" and not isinstance(dtype, np.dtype):
            timestamp = timestamp.to_numpy("datetime64[us]")  # in UTC, and not as objects
        values = None if timestamp is None else as_array(timestamp, "timestamp")
        if values is None or not values.ndim:
            self.first = self.last = checked(None if values is None else values[()], zone=zone)
            return
        values = batch.spread(values, "timestamp")
        if values.dtype == np.float32 and len(values) and np.abs(values).max() > 2**24:
            raise _refusal(
                "timestamp", "is float32", ", which blurs epoch seconds by minutes; pass float64"
            )
        if values.dtype.kind not in "iufM":
            moments = [_checked_at(at, batch, row, zone) for row, at in enumerate(values.tolist())]
            values = np.array(moments, "datetime64[us]")
        if not len(values):
            self.first = self.last = EARLIEST
            return
        # As integers, extremes are found faster. NaT is the least of them, and NaN is both.
        ordered = values.view(np.int64) if values.dtype.kind == "M" else values
        self.first, self.last = (
            _checked_at(values[row], batch, int(row), zone)
            for row in (ordered.argmin(), ordered.argmax())
        )
        self._values = values

    def micros(self) -> Array | int:
        """The time of each row, or one number if all agree."""
        if (values := self._values) is None or self.first == self.last:
            return self.last
        if self._zone is not dt.UTC and _has_dates(values):
            return days_to_micros(values, self._zone)
        if values.dtype.kind == "M":
            return values.astype("datetime64[us]", copy=False).view(np.int64)
        return to_micros(values)
