"""What a chart shows, whoever draws it: `drawing` with Matplotlib, or `svg` for the page."""

import datetime as dt
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from .._inputs.arrays import Array

Dashes = Literal["-", "--", "-.", ":", "none"]

# Each colour on a light and on a dark ground. The first seven follow Okabe and Ito.
COLOURS = {
    "blue": ("#0072B2", "#5AB4F0"),
    "orange": ("#B86A00", "#F0B24A"),
    "green": ("#00845F", "#3CC9A0"),
    "ink": ("#1B2430", "#E6EAF0"),
    "pink": ("#B8578D", "#E59BC4"),
    "violet": ("#6B4FC8", "#B0A0F5"),
    "sky": ("#2B94C9", "#A5DCF8"),
    "grey": ("#727C8A", "#939DAB"),
    "alarm": ("#C5281C", "#FF8577"),
}
_DASHES: tuple[Dashes, ...] = ("-", "--", "-.", ":")
_MARKERS = "os^Dv"
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_FIRST_SECOND = dt.datetime(1, 1, 2, tzinfo=dt.UTC).timestamp()


class Style(NamedTuple):
    """Series differ in dashes and markers too, so that no chart depends on colour."""

    number: int
    colour: str
    dashes: Dashes = "-"
    marker: str = "o"


class Line(NamedTuple):
    """NaN leaves a gap. The legend names each line that has a label."""

    x: Array
    y: Array
    style: Style
    label: str = ""
    role: str = "curve"
    marker_size: float = 0
    steps: Literal["post", "mid"] | None = None
    shade: float = 0  # the opacity of the area under it
    short_label: str = ""  # for the pointer's readout, if the label is too long for that


class Band(NamedTuple):
    """The range from `lower` to `upper`, as an area or as a bar at each x."""

    x: Array
    lower: Array
    upper: Array
    style: Style
    role: str = "interval"
    has_bars: bool = False


class Rule(NamedTuple):
    """A line across the whole chart, where one axis has this value."""

    axis: Literal["x", "y"]
    value: float
    label: str
    role: str


class Episode(NamedTuple):
    """A shaded run of periods in which an alarm stood."""

    start: float
    end: float


class Axis(NamedTuple):
    """Along periods, a value is a row or, if there is a `zone`, the seconds since 1970."""

    label: str
    limits: tuple[float, float] | None  # None only if there is nothing to draw
    scale: Literal["linear", "log", "periods"] = "linear"
    zone: dt.tzinfo | None = None

    def moments(self, seconds: Iterable[float]) -> list[dt.datetime]:
        """The times of some values. The axis starts half a period early, but not before year 1."""
        lengths = (dt.timedelta(seconds=max(second, _FIRST_SECOND)) for second in seconds)
        return [(_EPOCH + length).astimezone(self.zone) for length in lengths]


class Chart(NamedTuple):
    x: Axis
    y: Axis
    lines: Sequence[Line]
    bands: Sequence[Band] = ()
    rules: Sequence[Rule] = ()
    episodes: Sequence[Episode] = ()
    note: str = ""


def styles() -> Iterator[Style]:
    cycles = map(itertools.cycle, ([*COLOURS][:7], _DASHES, _MARKERS))
    return map(Style, itertools.count(), *cycles)


def cut_short(text: str, length: int = 28) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= length else f"{text[: length - 1]}…"
