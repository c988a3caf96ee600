"""What the zone after a time stands for."""

import datetime as dt
import functools
import re
import zoneinfo
from collections import defaultdict

from .cells import CellError

_OFFSET = re.compile(r"(?:UTC|GMT)?([-+])([01]?\d)(?::?([0-5]\d))?(?:[ \[].*)?")


def by_pattern(text: str, pattern: str, home: dt.tzinfo) -> dt.datetime | None:
    """As strptime, which would itself ignore the name of a zone."""
    pattern = pattern.replace("%-", "%")
    names = re.findall(r"[A-Za-z][\w/]*", text) if "%Z" in pattern else [""]
    for name in reversed(names):
        try:
            moment = dt.datetime.strptime(text, pattern.replace("%Z", name))
        except (ValueError, re.error):
            continue
        return moment if moment.tzinfo else in_zone(moment, name or "Z", home)
    return None


def in_zone(moment: dt.datetime, zone: str, home: dt.tzinfo) -> dt.datetime | None:
    """A local time with its zone, which is an offset, a place or an abbreviation."""
    zone = zone[1:-1] if zone.startswith("[") and zone.endswith("]") else zone
    if zone.upper().partition("[")[0] in ("Z", "UTC", "GMT"):
        return moment
    if found := _OFFSET.fullmatch(zone):
        offset = dt.timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return moment.replace(tzinfo=dt.timezone(offset if found[1] == "+" else -offset))
    if "/" in zone:
        return moment.replace(tzinfo=_places()[zone]) if zone in _places() else None
    at_home = _abbreviations(moment.year, home).get(zone.upper())
    meanings = at_home or _abbreviations(moment.year, None).get(zone.upper(), set())
    if len(meanings) != 1:
        known = " or ".join(sorted(map(str, meanings))) or "no known offset"
        raise CellError(
            f"whose time zone stands for {known}",
            "write an offset such as +02:00, or name its place with --time-zone",
        )
    return moment.replace(tzinfo=next(iter(meanings)))


@functools.cache
def _places() -> dict[str, zoneinfo.ZoneInfo]:
    return {name: zoneinfo.ZoneInfo(name) for name in zoneinfo.available_timezones()}


@functools.lru_cache(256)
def _abbreviations(year: int, only: dt.tzinfo | None) -> dict[str | None, set[dt.timezone]]:
    """The offsets that each abbreviation had in a year, in one place or all. IST has three."""
    meanings = defaultdict(set)
    for place in [only] if only else _places().values():
        for season in (dt.datetime(year, month, 15, tzinfo=place) for month in (1, 7)):
            meanings[season.tzname()].add(dt.timezone(season.utcoffset() or dt.timedelta()))
    return meanings
