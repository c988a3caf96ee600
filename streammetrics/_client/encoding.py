"""From the values that a service has at hand to bodies of JSON Lines."""

import datetime as dt
import enum
import json
from collections.abc import Iterable, Mapping

PLAIN_TYPES = frozenset({str, int, float, bool, type(None)})
MAX_BODY_BYTES = 4 << 20
_MAX_LINE_BYTES = 1 << 20
_MISSING_TYPES = ("NAType", "NaTType")  # those of pandas, which is not imported here

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def as_plain(value: object) -> object:
    """A value as JSON holds it, which shares nothing with the caller's."""
    if type(value) in PLAIN_TYPES:
        return value
    if type(value).__name__ in _MISSING_TYPES:
        return None
    if type(value).__name__ == "datetime64":  # Its `item` may be a bare number of nanoseconds.
        return str(value) if value == value else None
    if hasattr(value, "as_py"):  # a scalar of Arrow
        return as_plain(value.as_py())
    if hasattr(value, "tolist"):
        value = value.tolist()
        while type(value) is list and len(value) == 1:  # The output for one row is its score.
            value = value[0]
        if type(value) in PLAIN_TYPES:
            return value
    if isinstance(value, enum.Enum):
        return as_plain(value.value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, Mapping):
        return {str(name): as_plain(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_plain, value))
    if isinstance(value, bytes):
        return value.decode()
    return value.isoformat() if isinstance(value, dt.date) else str(value)


def bodies(events: Iterable[Mapping[str, object]]) -> list[bytes]:
    """Bodies that a monitor takes, without the events that are too long or are not JSON."""
    return _joined([line for line in map(_line, events) if 0 < len(line) <= _MAX_LINE_BYTES])


def _line(event: Mapping[str, object]) -> str:
    try:
        return _encode(event)
    except (TypeError, ValueError, RecursionError):
        return ""


def _joined(lines: list[str]) -> list[bytes]:
    if sum(map(len, lines)) <= MAX_BODY_BYTES:
        return ["\n".join(lines).encode()] if lines else []
    return _joined(lines[: len(lines) // 2]) + _joined(lines[len(lines) // 2 :])
