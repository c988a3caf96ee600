"""Lay a chart out for the page, whose template writes it as SVG.

Places are percentages of the plot, so a chart fills any width while its text keeps its size.
Matplotlib takes some 70 ms a chart, and its pictures could follow neither the width nor the theme.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._analysis.wording import interval_text, short, start_text
from ..._inputs.arrays import Array
from ..charts import Band, Chart, Line
from .scales import Scale

_MAX_READOUTS = 200
_DASHES = {"-": "none", "--": "7 4", "-.": "8 3 2 3", ":": "2 4"}


class Stretch(NamedTuple):
    left: float
    width: float
    label: str


class SvgPath(NamedTuple):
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


class Drawing:
    """The marks of a chart. Its `readouts` are what the pointer shows over each period."""

    def __init__(self, chart: Chart) -> None:
        x, y = Scale(chart.x), Scale(chart.y, is_upward=True)
        self.shapes = [_band(band, x, y) for band in chart.bands]
        self.legend = [_key(line) for line in chart.lines if line.label]
        for rule in chart.rules:
            (place,) = (x if rule.axis == "x" else y)([rule.value])
            path = f"M{place},0V100" if rule.axis == "x" else f"M0,{place}H100"
            self.shapes.append(SvgPath(path, "grey", rule.role, 1.5, _DASHES["--"]))
            self.legend.append(Key(rule.label, "grey", _DASHES["--"], ""))
        self.crosses: list[tuple[float, float]] = []
        for line in sorted(chart.lines, key=lambda line: line.style.colour != "grey"):
            points = np.column_stack([x(line.x), y(line.y)])
            if line.style.marker == "X":
                self.crosses += [(a, b) for a, b in _known(points.clip(-1, 100)) if 0 <= a < 100]
            else:
                self.shapes += _line(line, points)
        self.episodes = [_stretch(left, right, "alarm") for left, right in map(x, chart.episodes)]
        timed = chart.lines if chart.x.scale == "periods" else []
        starts = sorted({start for line in timed for start in line.x.tolist()})
        self.readouts = _readouts(chart, starts, x) if 0 < len(starts) <= _MAX_READOUTS else ()
        self.x_ticks, self.y_ticks = x.ticks(starts), y.ticks()


def _stretch(left: float, right: float, label: str) -> Stretch:
    return Stretch(left, round(right - left, 2), label)


def _line(line: Line, points: Array) -> Iterator[SvgPath]:
    style, corners = line.style, _stepped(points, line.steps)
    if line.shade:
        floor = [[points[-1, 0], 100], [points[0, 0], 100]]
        yield SvgPath(_path(np.r_[corners, floor]), style.colour, "area", opacity=line.shade)
    if style.dashes != "none":
        width = 1 if style.colour == "grey" else 1.3 if line.role == "limit" else 2
        yield SvgPath(_path(corners), style.colour, line.role, width, _DASHES[style.dashes])
    if line.marker_size:  # A stroke of no length with round ends is a dot that cannot be stretched.
        dots = "".join(f"M{a:g},{b:g}h0" for a, b in _known(points))
        yield SvgPath(dots, style.colour, "dots", line.marker_size + 1)


def _band(band: Band, x: Scale, y: Scale) -> SvgPath:
    ends = np.column_stack([x(band.x), y(band.lower), y(band.upper)])
    runs = _runs(ends)
    if band.has_bars or all(len(run) == 1 for run in runs):
        bars = "".join(f"M{a:g},{low:g}V{high:g}" for a, low, high in _known(ends))
        return SvgPath(bars, band.style.colour, band.role, 2, opacity=0.4)
    outlines = (_path(np.r_[run[:, [0, 1]], run[::-1, [0, 2]]]) for run in runs)
    return SvgPath("".join(outlines), band.style.colour, band.role, opacity=0.18)


def _stepped(points: Array, steps: str | None) -> Array:
    if not steps or len(points) < 2:
        return points
    x, y = points.T
    turns = x[1:] if steps == "post" else ((x[:-1] + x[1:]) / 2).round(2)
    return np.column_stack([np.r_[x[0], turns.repeat(2), x[-1]], y.repeat(2)])


def _known(points: Array) -> list[list[float]]:
    return list(points[~np.isnan(points).any(axis=1)].tolist())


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
    style = line.style
    marker = "X" if style.marker == "X" else "o" if line.marker_size else ""
    return Key(line.label, style.colour, _DASHES.get(style.dashes), marker)


def _readouts(chart: Chart, starts: list[float], x: Scale) -> Iterator[Stretch]:
    """A lone line has room for its interval, and several have their names."""
    words: dict[float, list[str]] = {start: [] for start in starts}
    lines = [line for line in chart.lines if line.role in ("curve", "real")][:3]
    for line in lines:
        name = f"{line.short_label or line.label} " if lines[1:] else ""
        for start, value in _known(np.column_stack([line.x, line.y])):
            words[start].append(name + short(int(value) if value > 1 and not value % 1 else value))
    for band in chart.bands[:1] if len(lines) == 1 else ():
        for start, lower, upper in _known(np.column_stack([band.x, band.lower, band.upper])):
            words[start].append(f"interval {interval_text(lower, upper, short)}")
    places = x(starts)
    edges = np.r_[0, (places[1:] + places[:-1]) / 2, 100].clip(0, 100).round(2).tolist()
    names = map(start_text, chart.x.moments(starts) if chart.x.zone else map(int, starts))
    for said, name, left, right in zip(words.values(), names, edges, edges[1:], strict=False):
        if said and right > left:
            yield _stretch(left, right, f"{name}: {', '.join(said)}")
