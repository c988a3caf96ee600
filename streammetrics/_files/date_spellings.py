"""The ways in which people write a date and a time of day."""

import datetime as dt
import functools
import re
from collections.abc import Callable

from .._inputs import times
from .time_zones import in_zone

# Groups of one letter are named after their codes in strptime, and _ stands for any separator.
_DATES = (
    r"(?P<Y>\d{4})_(?P<m>\d\d?)(?:_(?P<d>\d\d?))?",
    r"(?P<Y>(?:19|20)\d\d)(?P<m>\d\d)(?P<d>\d\d)",
    r"(?P<first>\d\d?)_(?P<second>\d\d?)_(?P<third>\d{4}|\d\d)",
    r"(?P<Y>\d{4})(?:-|(?=\d{3}T))(?P<j>\d{3})",
    r"(?P<G>\d{4})-?W(?P<V>\d\d)(?:-?(?P<u>[1-7]))?",
    r"(?P<m>\d\d?)_(?P<Y>\d{4})",
    r"(?P<d>\d\d?)_(?P<month>[a-z]{3,9})_(?P<year>\d{4}|\d\d)",
    r"(?P<month>[a-z]{3,9})_(?P<d>\d\d?)_(?P<year>\d{4}|\d\d)",
    r"(?P<month>[a-z]{3,9})_(?P<Y>\d{4})",
)
_WEEKDAY = r"(?:(?P<a>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*)_)?"
_CLOCK = (
    r"(?:(?:T|_|(?<=\d{8}))(?P<H>\d\d?)(?:(?:[:.]|(?<=\d\d))(?P<M>\d\d)"
    r"(?:[:.]?(?P<S>\d\d)(?:[.,](?P<f>\d{1,12}))?)?|(?<=T\d\d)|(?=\s?[ap]m))(?:\s?(?P<p>[ap]m))?"
    r"\s*(?P<zone>[-+a-z\[].{0,60})?)?"
)
_MONTHS = "january february march april may june july august september october november december"

Day = tuple[int, int, int]  # year, month and day
Readings = dict[str, Day]  # by the order of its parts


def moment_of(
    parts: dict[str, str | None], ordered: Callable[[str, str, str], Day], home: dt.tzinfo
) -> dt.datetime | None:
    """The time that the parts of a spelling make, if any. `ordered` settles those like 03/04/26."""
    found = {name: int(text) for name, text in parts.items() if text and text.isdecimal()}
    if "first" in found:
        written = (str(parts[place]) for place in ("first", "second", "third"))
        found["Y"], found["m"], found["d"] = ordered(*written)
    if name := parts.get("month"):
        months = enumerate(_MONTHS.split(), 1)
        found["m"] = next((at for at, month in months if month.startswith(name.lower())), 0)
    if year := parts.get("year"):
        found["Y"] = _year(year)
    if half := parts["p"]:
        if not 1 <= found["H"] <= 12:
            return None
        found["H"] = found["H"] % 12 + 12 * (half.lower() == "pm")
    if "H" in found and not found.keys() & {"d", "j", "u"}:
        return None
    hour, minute, second = (found.get(code, 0) for code in "HMS")
    fraction = int((parts["f"] or "").ljust(6, "0")[:6])
    try:
        # A leap second counts as the one before it.
        moment = _day(found).replace(minute=minute, second=59 if second == 60 else second)
        is_midnight = (hour, minute, second) == (24, 0, 0)
        moment = moment + dt.timedelta(days=1) if is_midnight else moment.replace(hour=hour)
    except (ValueError, OverflowError):
        return None
    return in_zone(moment.replace(microsecond=fraction), parts["zone"] or "Z", home)


def readings_of(first: str, second: str, third: str) -> Readings:
    """The year, month and day in each order that a date allows."""
    readings = {
        "day-first": (_year(third), int(second), int(first)),
        "month-first": (_year(third), int(first), int(second)),
    }
    if len(first) == len(third) == 2:
        readings["year-first"] = _year(first), int(second), int(third)
    return {order: day for order, day in readings.items() if 0 < day[1] <= 12 and 0 < day[2] <= 31}


def not_ahead(readings: Readings) -> Readings:
    """No row is from a coming year, so such a reading gives way to any other."""
    latest = latest_year()
    return {order: day for order, day in readings.items() if day[0] <= latest} or readings


def latest_year() -> int:
    """The last year that the time of a row can be in."""
    return times.as_datetime(times.now() + times.DAY).year


def _year(text: str) -> int:
    return int(text) if len(text) == 4 else 1969 + (int(text) - 69) % 100


def _day(found: dict[str, int]) -> dt.datetime:
    """The start of a day that is given by its month, its week, or its number in the year."""
    if "G" in found:
        return dt.datetime.fromisocalendar(found["G"], found["V"], found.get("u", 1))
    if "j" in found:
        day = dt.datetime(found["Y"], 1, 1) + dt.timedelta(found["j"] - 1)
        if day.year != found["Y"]:
            raise ValueError("the year has no such day")
        return day
    return dt.datetime(found["Y"], found["m"], found.get("d", 1))


def spelling(text: str) -> re.Match[str] | None:
    """The parts of a time, if it is written in a known way."""
    return next(filter(None, (spelling.fullmatch(text) for spelling in _spellings())), None)


@functools.cache
def _spellings() -> list[re.Pattern[str]]:
    """They are slow to compile, and most runs need none."""
    patterns = ((_WEEKDAY + date + _CLOCK).replace("_", "[-/., ]+") for date in _DATES)
    return [re.compile(pattern, re.IGNORECASE) for pattern in patterns]
