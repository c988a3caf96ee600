"""Keys, slices, metrics and times, as they stand in a sentence."""

import datetime as dt
import re
from collections.abc import Mapping, Sequence

from .._inputs.keys import Key
from .._measures.catalog import title

_COMMON_WORD = re.compile(r"(?!Brier|Cohen|Dice|Kolmogorov|Matthews|Youden)[A-Z][a-z]")


def key_text(key: Key) -> str:
    """A group's key as people read it."""
    if isinstance(key, tuple):
        return ", ".join(map(key_text, key))
    return "(missing)" if key is None else str(key)


def slice_text(values: Mapping[str, Key]) -> str:
    """A slice with the names of its columns, as in "region = APAC, app = web"."""
    return ", ".join(f"{name} = {key_text(value)}" for name, value in values.items())


def metric_text(metric: str) -> str:
    """A metric's title for the middle of a sentence."""
    name = "Cost" if metric == "cost" else title(metric)
    return name[0].lower() + name[1:] if _COMMON_WORD.match(name) else name


def start_text(start: dt.datetime | int) -> str:
    """The start of a pane: a date, a time with its zone, or a row."""
    if isinstance(start, int):
        return f"row {start:,}"
    if start.time() == dt.time():
        return str(start.date())
    return (
        f"{start.date()} {start.time().isoformat('auto' if start.second else 'minutes')} {start:%Z}"
    )


def numbers_text(*values: float) -> list[str]:
    """Three significant digits, or as many more as tell the values apart."""
    for digits in range(3, 8):
        texts = [f"{v:,.0f}" if 100 <= abs(v) < 1e15 else f"{v:#.{digits}g}" for v in values]
        if len(set(texts)) == len(set(values)):
            break
    return texts


def listed(names: Sequence[str], word: str = "and") -> str:
    """Names as in "a, b and c"."""
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
