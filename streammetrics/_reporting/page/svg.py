"""Lay a chart out for the page, whose template writes it as SVG.

Places are percentages of the plot, so a chart fills any width while its text keeps its size.
Matplotlib takes some 70 ms a chart, and its pictures could follow neither the width nor the theme.
"""

import datetime as dt
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._analysis.wording import start_text
from ..._inputs.arrays import Array
from ..charts import Axis, Band, Chart, Line, Style, Values, short

_MAX_READOUTS = 200
_DASHES = {"-": "none", "--": "7 4", "-.": "8 3 2 3", ":": "2 4"}
_MAX_TICKS = 7
_DAY = 86_400
# The steps that an axis of time may take, as a number of seconds or of months.
_SECONDS = (
    1,
    5,
    15,
    30,
    60,
    120,
    300,
    900,
    1800,
    *(3600 * n for n in (1, 3, 6, 12, 24, 48, 168, 336)),
)
_MONTHS = (1, 2, 3, 6, 12, 24, 60, 120, 600, 2400, 24_000)


class Tick(NamedTuple):
    place: float
    label: str


class Stretch(NamedTuple):
    left: float
    width: float
    label: str


class Shape(NamedTuple):
    """A path in a box of 100 by 100, as a stroke of some width or else as an area."""

    path: str
    colour: str
    role: str
    width: float = 0
    dashes: str = "none"
    opacity: float = 1


class Key(NamedTuple):
    """An entry of the legend."""

    label: str
    colour: str
    dashes: str | None
    marker: str


class Drawing(NamedTuple):
    x_label: str
    y_label: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    shapes: list[Shape]
    crosses: list[tuple[float, float]]
    episodes: list[Stretch]
    readouts: list[Stretch]  # what the pointer shows over each period
    legend: list[Key]
    note: str


class _Scale:
    def __init__(self, axis: Axis, is_upward: bool = False) -> None:
        self._axis, self._is_upward = axis, is_upward
        self._low, self._high = self._numbers(axis.limits or (0, 1)).tolist()

    def __call__(self, values: Values) -> Array:
        share = (self._numbers(values) - self._low) / (self._high - self._low or 1)
        # A point far outside is drawn nearer, where it is still hidden and takes fewer digits.
        return np.asarray(100 * (1 - share if self._is_upward else share)).clip(-1e4, 1e4).round(2)

    def ticks(self, starts: Sequence[Any] = ()) -> list[Tick]:
        values: Sequence[Any]
        if self._axis.scale == "time":
            values, labels = _time_ticks(
                [*itertools.compress(starts, abs(self(starts) - 50) <= 50)]
            )
        else:
            values = self._round_values()
            labels = _number_labels(values, self._axis.scale == "log")
        ticks: list[Tick] = []
        for place, label in zip(self(values).tolist(), labels, strict=True):
            if 0 <= place <= 100 and (not ticks or abs(place - ticks[-1].place) > 9):
                ticks.append(Tick(place, label))
        return ticks

    def _round_values(self) -> list[Any]:
        low, high = self._low, self._high
        if self._axis.scale == "log":
            return [10.0**power for power in range(math.ceil(low), math.floor(high) + 1)]
        if not 0 < high - low < math.inf:
            return []
        unit = 10.0 ** math.floor(math.log10((high - low) / 6))
        step = next(unit * n for n in (1, 2, 5, 10) if unit * n >= (high - low) / 6)
        return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]

    def _numbers(self, values: Values) -> Array:
        if self._axis.scale == "time":
            return np.array([moment.timestamp() for moment in values])
        numbers = np.asarray(values, float)
        return np.log10(numbers.clip(min=1e-300)) if self._axis.scale == "log" else numbers


def lay_out(chart: Chart) -> Drawing:
    x, y = _Scale(chart.x), _Scale(chart.y, is_upward=True)
    shapes = [_band(band, x, y) for band in chart.bands]
    legend = [_key(line) for line in chart.lines if line.label]
    for rule in chart.rules:
        (place,) = (x if rule.axis == "x" else y)([rule.value])
        path = f"M{place},0V100" if rule.axis == "x" else f"M0,{place}H100"
        shapes.append(Shape(path, "grey", rule.role, 1.5, _DASHES["--"]))
        legend.append(Key(rule.label, "grey", _DASHES["--"], ""))
    crosses: list[tuple[float, float]] = []
    for line in sorted(chart.lines, key=lambda line: line.style.colour != "grey"):
        points = np.column_stack([x(line.x), y(line.y)])
        if line.style.marker == "X":
            crosses += [(a, b) for a, b in points.clip(-1, 100).tolist() if 0 <= a < 100 and b == b]
        else:
            shapes += _line(line, points)
    episodes = []
    for episode in chart.episodes:
        left, right = x([episode.start, episode.end]).clip(0, 100).tolist()
        episodes.append(Stretch(left, round(right - left, 2), episode.label))
    is_history = any(band.role == "interval" for band in chart.bands) or chart.x.scale == "time"
    starts = (
        sorted({at for line in chart.lines for at in np.asarray(line.x).tolist()})
        if is_history
        else []
    )
    readouts = list(_readouts(chart, starts, x)) if 0 < len(starts) <= _MAX_READOUTS else []
    labels, ticks = (chart.x.label, chart.y.label), (x.ticks(starts), y.ticks())
    shapes = [shape for shape in shapes if shape.path]
    return Drawing(*labels, *ticks, shapes, crosses, episodes, readouts, legend, chart.note)


def _line(line: Line, points: Array) -> Iterator[Shape]:
    style, corners = line.style, _stepped(points, line.steps)
    if line.shade:
        floor = [[points[-1, 0], 100], [points[0, 0], 100]]
        yield Shape(_path(np.r_[corners, floor]), style.colour, "area", opacity=line.shade)
    if style.dashes != "none":
        width = 1 if style.colour == "grey" else 1.3 if line.role == "limit" else 2
        yield Shape(_path(corners), style.colour, line.role, width, _DASHES[style.dashes])
    if line.marker_size:  # A stroke of no length with round ends is a dot that cannot be stretched.
        dots = "".join(f"M{a:g},{b:g}h0" for a, b in points.tolist() if a == a and b == b)
        yield Shape(dots, style.colour, "dots", line.marker_size + 1)


def _band(band: Band, x: _Scale, y: _Scale) -> Shape:
    ends = np.column_stack([x(band.x), y(band.lower), y(band.upper)])
    runs = _runs(ends)
    if band.has_bars or all(len(run) == 1 for run in runs):
        bars = "".join(f"M{a:g},{low:g}V{high:g}" for run in runs for a, low, high in run.tolist())
        return Shape(bars, band.style.colour, band.role, 2, opacity=0.4)
    outlines = (_path(np.r_[run[:, [0, 1]], run[::-1, [0, 2]]]) for run in runs)
    return Shape("".join(outlines), band.style.colour, band.role, opacity=0.18)


def _stepped(points: Array, steps: str | None) -> Array:
    if not steps or len(points) < 2:
        return points
    x, y = points.T
    turns = x[1:] if steps == "post" else ((x[:-1] + x[1:]) / 2).round(2)
    return np.column_stack([np.r_[x[0], turns.repeat(2), x[-1]], y.repeat(2)])


def _runs(points: Array) -> list[Array]:
    """The stretches between the rows that have a NaN."""
    is_known = np.r_[False, ~np.isnan(points).any(axis=1), False]
    edges = np.flatnonzero(is_known[1:] != is_known[:-1]).reshape(-1, 2)
    return [points[start:stop] for start, stop in edges]


def _path(points: Array) -> str:
    """Of a curve's thousands of points, it keeps those that move by about a pixel."""
    pieces = []
    for run in _runs(points):
        cells = run // 0.25
        has_moved = np.r_[True, (cells[1:] != cells[:-1]).any(axis=1)]
        has_moved[-1] = True
        pieces.append("M" + " ".join(f"{a:g},{b:g}" for a, b in run[has_moved].tolist()))
    return "".join(pieces)


def _key(line: Line) -> Key:
    style: Style = line.style
    marker = "X" if style.marker == "X" else "o" * bool(line.marker_size)
    return Key(line.label, style.colour, _DASHES.get(style.dashes), marker)


def _readouts(chart: Chart, starts: list[Any], x: _Scale) -> Iterator[Stretch]:
    words: dict[Any, list[str]] = {start: [] for start in starts}
    bands = {band.style.number: band for band in chart.bands if band.role == "interval"}
    lines = [line for line in chart.lines if line.role in ("curve", "real")][:3]
    for line in lines:
        name = f"{line.label.split(',')[0]} " * (len(lines) > 1)
        band = bands.get(line.style.number) if len(lines) == 1 else None
        for row, (start, value) in enumerate(zip(line.x, line.y, strict=True)):
            if not math.isnan(value):
                words[start].append(
                    name + (f"{value:,.0f}" if value > 1 == value % 1 + 1 else short(value))
                )
                if band and not math.isnan(band.lower[row]):
                    words[start][-1] += f" ({short(band.lower[row])} to {short(band.upper[row])})"
    places = x(starts)
    edges = np.r_[0, (places[1:] + places[:-1]) / 2, 100].clip(0, 100).round(2).tolist()
    for start, left, right in zip(starts, edges, edges[1:], strict=False):
        if words[start] and right > left:
            text = f"{start_text(start)}: {', '.join(words[start])}"
            yield Stretch(left, round(right - left, 2), text)


def _number_labels(values: Sequence[float], is_log: bool) -> list[str]:
    largest = max(map(abs, values), default=0)
    if is_log or len(values) < 2 or not 1e-4 <= largest < 1e12:
        return [f"{value:g}" for value in values]
    size, suffix = (1e6, "M") if largest >= 1e6 else (1e3, "k") if largest >= 1e4 else (1, "")
    digits = max(0, -math.floor(math.log10((values[1] - values[0]) / size) + 1e-6))
    return [f"{value / size:,.{digits}f}{suffix}" if value else "0" for value in values]


def _time_ticks(starts: Sequence[dt.datetime]) -> tuple[list[dt.datetime], list[str]]:
    """The periods that open a new minute, day, month or the like: the least that gives few."""
    clocks = np.array([start.replace(tzinfo=None) for start in starts], "datetime64[us]")
    clocks = np.r_[clocks[:1] - 1, clocks]  # The first period may open one too.
    for unit, step in [*(("s", n) for n in _SECONDS), *(("M", n) for n in _MONTHS)]:
        numbers = clocks.astype(f"datetime64[{unit}]").astype(int) // step
        if len(rows := np.flatnonzero(np.diff(numbers))) <= _MAX_TICKS:
            break
    found = [starts[row] for row in rows.tolist()] or list(starts[:1])
    if unit == "M" or all(s.day == 1 and s.time() == dt.time() for s in starts):
        form = "%Y" if all(start.month == 1 for start in found) else "%b %Y"
        return found, [format(start, form) for start in found]
    clock = "%H:%M:%S" if any(start.second for start in found) else "%H:%M"
    is_day = step >= _DAY
    return found, [
        f"{s.day} {s:%b}" if is_day or s.time() == dt.time() else format(s, clock) for s in found
    ]
