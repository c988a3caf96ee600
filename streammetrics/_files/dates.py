"""What a cell of a column of times means, in microseconds since the UTC epoch."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Iterable
from typing import TypeGuard

import numpy as np

from .._inputs import times
from .._inputs.arrays import Array, brief
from .cells import CellError, Json, is_missing
from .date_spellings import Day, moment_of, not_ahead, readings_of, spelling
from .time_zones import by_pattern

# A count of a unit is (count - zero) * scale ticks, rounded, and a tick is so many microseconds.
UNITS = {
    "s": (0, 1e6, 1),
    "ms": (0, 1e3, 1),
    "us": (0, 1.0, 1),
    "ns": (0, 1e-3, 1),
    "excel": (25569, 86400e3, 1000),
}
ORDERS = ("day-first", "month-first", "year-first")
MISSING = -(2**63)  # NumPy's NaT
EPOCH_SECONDS = (1e8, 1e11)  # Numbers in this range can be nothing else.
_FULL_ISO = re.compile(
    r"\d{4}-\d\d-\d\d[T ][0-2]\d:\d\d:\d\d(\.\d+)?(Z|[+-][01]\d:[0-5]\d)?", re.ASCII
)

# DuckDB is given these two patterns too.
ISO = (
    r"\d{4}-?(\d\d-?\d\d|W\d\d-?\d)([T ]([01]\d|2[0-3])(:?\d\d(:?\d\d([.,]\d+)?)?)?"
    r"(Z|[+-][01]\d(:?[0-5]\d)?)?)?"
)
DAY_AND_MONTH = r"^\s*(\d\d?)[-/., ]+(\d\d?)[-/., ]+(\d{4}|\d\d)"

_NAIVE_EPOCH, _MICROSECOND = dt.datetime(1970, 1, 1), dt.timedelta(microseconds=1)
_ISO = re.compile(ISO)
_CODES = {"day-first": "dmy", "month-first": "mdy", "year-first": "ymd"}
_HAS_CLOCK = re.compile("%-?[HIcsTXzZ]")
_LEAP_SECOND = re.compile(r"[T ]\d\d:?\d\d:?60")
_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?")
_UNDIVIDED_DATE = re.compile(r"(?:19|20)\d{6}(?:\d{4}|\d{6})?")
# Small numbers that may not be seconds: what each may be, and the format that reads it so.
_DOUBTS = (
    (re.compile(r"(19|20)\d\d([.,]\d+)?"), "a year", "%Y"),
    (re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])"), "a year and a month", "%Y%m"),
    (re.compile(r"(2[5-9]|[34]\d|5[0-4])\d{3}([.,]\d+)?"), "a spreadsheet's day number", "excel"),
    (re.compile(r"(19|20)\d{3,5}|\d{2,4}(19|20)\d\d|\d\d[01]\d[0-3]\d"), "a date", "PATTERN"),
)


class TimeReader:
    """Reads the times of one column. What a cell leaves in doubt, most of the others settle.

    Args:
        time_format: An order of day, month and year, a unit, or a strptime pattern.
        zone: Where a date without a time of day starts, and whose abbreviations come first.
        may_be_missing: Whether a cell without a time gives `MISSING`, and not an error.
    """

    def __init__(
        self, time_format: str | None, zone: dt.tzinfo = dt.UTC, may_be_missing: bool = False
    ) -> None:
        if time_format and time_format not in (*UNITS, *ORDERS) and "%" not in time_format:
            raise ValueError(
                f"--time-format must be {', '.join([*ORDERS, *UNITS])} or a pattern "
                f"such as %d.%m.%Y, not {time_format!r}"
            )
        self._format = time_format or ""
        self.zone, self._may_be_missing = zone, may_be_missing
        self._votes: Counter[str] = Counter()

    @property
    def order(self) -> str | None:
        """Whether the day, the month or the year comes first, if that is settled."""
        if self._format in ORDERS:
            return self._format
        *_, second, first = sorted(ORDERS, key=self._votes.__getitem__)
        return first if self._votes[first] > self._votes[second] else None

    @property
    def unit(self) -> str | None:
        """The unit of every number in the column, if that is settled."""
        if self._format in UNITS:
            return self._format
        is_counted = self._votes["seconds"] > self._votes["calendar"]
        return "s" if is_counted and not self.has_pattern else None

    @property
    def has_pattern(self) -> bool:
        """Whether every cell must follow one given pattern."""
        return "%" in self._format

    def learn(self, cells: Iterable[str | float | None]) -> None:
        """Take note of what these cells prove about the column."""
        for cell in cells:
            if _is_epoch(cell) or ((text := _text(cell))[4:5] == "-" and text[:4].isdecimal()):
                continue  # The usual spellings prove nothing, and should cost little.
            if found := re.match(DAY_AND_MONTH, text):
                orders = list(not_ahead(readings_of(*found.groups())))
                self._votes[orders[0] if len(orders) == 1 else "several"] += 1
            elif self._format == "excel":
                self._votes["time of day"] += not text.isdecimal() and bool(_NUMBER.fullmatch(text))
            elif _UNDIVIDED_DATE.fullmatch(text) or _doubt(text):
                self._votes["calendar"] += 1
            elif _NUMBER.fullmatch(text) and 0 < _number(text) < EPOCH_SECONDS[0]:
                self._votes["seconds"] += 1

    def __call__(self, cell: str | float | None) -> int:
        if not self._format and _is_epoch(cell):
            return round(cell * 1e6)
        text = _text(cell)
        if is_missing(text):
            if self._may_be_missing:
                return MISSING
            raise CellError("no time", "give every row one, or leave such rows out with --where")
        try:
            micros = self._micros(text)
        except CellError as error:
            raise CellError(f"{brief(text)}, {error.fault}", error.way_out) from None
        except ValueError as error:
            raise ValueError(f"{brief(text)}, {error}") from None
        if micros is None:
            raise CellError(
                f"{brief(text)}, which is not a time", "for another spelling pass --time-format"
            )
        return micros

    def at_once(self, cells: list[Json]) -> Array | None:
        """A short cut for epoch numbers, or ISO times to the second. None for other cells."""
        kinds = set(map(type, cells))
        if kinds == {str} and not self._format and all(map(_FULL_ISO.fullmatch, cells)):
            moments = map(dt.datetime.fromisoformat, cells)
            spans = (at - (times.EPOCH if at.tzinfo else _NAIVE_EPOCH) for at in moments)
            return np.array([span // _MICROSECOND for span in spans])
        if kinds and kinds <= {int, float} and self._format in ("", "s", "ms", "us", "ns"):
            with np.errstate(over="ignore"):
                micros = np.array(cells, np.float64) * UNITS[self._format or "s"][1]
            if all(map(_is_epoch, (micros.min() / 1e6, micros.max() / 1e6))):
                return micros.round().astype(np.int64)
        return None

    def pattern(self, cell: str) -> str | None:
        """A strptime pattern that reads cells like this one as this reader would, if any does."""
        if self.has_pattern:
            is_local = self.zone is not dt.UTC and not _HAS_CLOCK.search(self._format)
            return None if "%Z" in self._format or is_local else self._format
        found = None if self._is_count(cell) else spelling(cell)
        parts = {name: text for name, text in found.groupdict().items() if text} if found else {}
        if not found or parts.pop("zone", "Z") not in ("Z", "UTC", "GMT"):
            return None
        if not parts.keys() & {"d", "first"} or (self.zone is not dt.UTC and "H" not in parts):
            return None
        codes = {}
        if "first" in parts:
            if self.order not in readings_of(parts["first"], parts["second"], parts["third"]):
                return None
            if self.order == "year-first" and len(parts["second"]) < 2:
                return None  # Another cell of this length could have a year of one digit.
            order = _CODES[self.order].replace("y", "Y" if len(parts["third"]) == 4 else "y")
            codes = dict(zip(("first", "second", "third"), order, strict=True))
        for name in reversed(parts):
            size = len(parts[name])
            code = {
                **codes,
                "year": "Y" if size == 4 else "y",
                "month": "B" if size > 3 else "b",
                "a": "A" if size > 3 else "a",
                "H": "I" if "p" in parts else "H",
            }.get(name, name)
            cell = f"{cell[: found.start(name)]}%{code}{cell[found.end(name) :]}"
        return cell

    def _micros(self, text: str) -> int | None:
        if self.has_pattern:
            moment = by_pattern(text, self._format, self.zone)
            has_clock = bool(_HAS_CLOCK.search(self._format))
        elif self._is_count(text):
            return self._counted(text)
        elif self._format in UNITS:
            return None
        elif _ISO.fullmatch(text) and not _LEAP_SECOND.search(text):
            try:
                moment, has_clock = dt.datetime.fromisoformat(text), len(text) > 10
            except ValueError:
                return None
        elif found := spelling(text.replace("\N{MINUS SIGN}", "-")):
            moment = moment_of(found.groupdict(), self._ordered, self.zone)
            has_clock = bool(found["H"])
        else:
            return None
        if moment is None:
            return None
        if not (has_clock or moment.tzinfo):
            moment = moment.replace(tzinfo=self.zone)
        return (moment - (times.EPOCH if moment.tzinfo else _NAIVE_EPOCH)) // _MICROSECOND

    def _is_count(self, text: str) -> bool:
        return bool(_NUMBER.fullmatch(text) and (self.unit or not _UNDIVIDED_DATE.fullmatch(text)))

    def _counted(self, text: str) -> int | None:
        if not self.unit and (doubt := _doubt(text)):
            raise CellError(
                f"which is ambiguous: it may be {doubt[0]} or epoch seconds",
                f"pass --time-format {doubt[1]} or --time-format s",
            )
        zero, scale, tick = UNITS[self.unit or "s"]
        ticks = (_number(text) - zero) * scale
        if abs(ticks * tick) >= EPOCH_SECONDS[1] * times.SECOND:
            raise CellError(
                "which is thousands of years away", "name its unit, as in --time-format ms"
            )
        if self.unit == "excel" and text.isdecimal() and not self._votes["time of day"]:
            return times.instant(times.as_datetime(round(ticks) * tick).date(), "", self.zone)
        return round(ticks) * tick

    def _ordered(self, first: str, second: str, third: str) -> Day:
        """The year, month and day of a date such as 03/04/26."""
        readings = readings_of(first, second, third)
        if not readings:
            return 0, 0, 0
        if self.order:
            if self.order not in readings:
                raise ValueError(
                    f"which is {' or '.join(readings)}, but other dates or --time-format are not"
                )
            return readings[self.order]
        readings = not_ahead(readings)
        proven = [order.removesuffix("-first") for order in ORDERS if self._votes[order]]
        if len(proven) > 1:
            raise CellError(
                f"but the column has dates with the {proven[0]} first and with the {proven[1]} "
                "first",
                "write them all in one order",
            )
        if len(set(readings.values())) > 1:
            parts = " or the ".join(order.removesuffix("-first") for order in readings)
            options = " or ".join(f"--time-format {order}" for order in readings)
            raise CellError(f"which is ambiguous: the {parts} may come first", f"pass {options}")
        return next(iter(readings.values()))


def _is_epoch(cell: object) -> TypeGuard[float]:
    return isinstance(cell, (float, int)) and EPOCH_SECONDS[0] <= cell < EPOCH_SECONDS[1]


def _text(cell: str | float | None) -> str:
    """A whole number reads the same whether or not it was stored as a float."""
    text = "" if cell is None else str(cell).strip()
    return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _doubt(text: str) -> tuple[str, str] | None:
    return next(((what, form) for shape, what, form in _DOUBTS if shape.fullmatch(text)), None)
