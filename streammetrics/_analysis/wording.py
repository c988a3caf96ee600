"""Keys, slices, metrics, numbers and times, as people read them."""

import datetime as dt
import math
import re
from collections.abc import Callable, Mapping, Sequence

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


def number_text(value: float, decimals: int = 4) -> str:
    """A result. A very large or small one has about as many digits as one near 1."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if math.isnan(value):
        return "n/a"
    if 10**decimals <= abs(value) < 1e15:  # such as a total cost
        return f"{value:,.0f}"
    is_usual = value == 0 or 10 ** (1 - decimals) <= abs(value) < 10**decimals
    return f"{value:.{decimals}f}" if is_usual else f"{value:.{decimals - 1}g}"


def short(value: float) -> str:
    """A result in the few digits that a legend or a headline figure has room for."""
    return number_text(value, 3)


def interval_text(
    lower: float, upper: float, text: Callable[[float], str] = number_text, link: str = " to "
) -> str:
    """Nothing if there is no interval. No other link stands beside a minus sign."""
    if math.isnan(lower):
        return ""
    return f"{text(lower)}{' to ' if lower < 0 else link}{text(upper)}"


def percent(share: float) -> str:
    """A share that reads as none or as all only if it is."""
    if math.isnan(share):
        return "n/a"
    if 0 < share < 0.001:
        return f"{100 * share:.2g}%" if share >= 1e-6 else "under 0.0001%"
    return "over 99.9%" if 0.999 < share < 1 else f"{share:.1%}"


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
