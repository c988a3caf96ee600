"""What every chart over the panes of a window shares: gaps, limits, and the marks of alarms."""

import datetime as dt
import math
from collections.abc import Iterable, Sequence

import numpy as np

from .._analysis.alarms.alarms import Start
from .._analysis.verdict import Finding
from .._inputs.arrays import Array
from .._measures.metric import Metric
from .charts import Axis, Band, Chart, Episode, Line, Rule, Style
from .records import Section

_DENSE = 80  # panes
_FEW_ROWS = 0.05  # A pane with this share of the usual rows is drawn, but sets no scale.


def places(starts: Iterable[Start | float]) -> Array:
    """Rows, or seconds since 1970. Local times would repeat when the clocks go back."""
    return np.array([at.timestamp() if isinstance(at, dt.datetime) else at for at in starts], float)


def points(periods: Section, *columns: Array | str) -> Array:
    """A row of starts and one for each column or its key, with NaN where panes have no rows."""
    arrays = (periods.columns[c].values if isinstance(c, str) else c for c in columns)
    starts, values = places(periods.starts), np.array([*arrays], float)
    if len(steps := np.diff(starts)):
        # Months, and days on which the clocks change, differ a little in length.
        gaps = np.flatnonzero(steps > 1.5 * steps.min()) + 1
        starts = np.insert(starts, gaps, starts[gaps - 1] + steps.min())
        values = np.insert(values, gaps, math.nan, axis=1)
    return np.vstack([starts, values])


class Timeline:
    """Collects the marks of a chart over the panes of some sections."""

    def __init__(self, sections: Sequence[Section]) -> None:
        self.lines: list[Line] = []
        self.bands: list[Band] = []
        self.rules: list[Rule] = []
        self._episodes: list[Episode] = []
        starts = [start for periods in sections for start in periods.starts]
        self._zone = next((at.tzinfo for at in starts if isinstance(at, dt.datetime)), None)
        self._starts = np.unique(places(starts))
        self._usual = places(start for periods in sections for start in _usual_starts(periods))
        self._step = float(min(np.diff(self._starts), default=3600 if self._zone else 1))
        self.is_dense = len(self._starts) >= _DENSE
        self.dot = 2.0 if self.is_dense else 4.0

    def cross(self, x: Array, y: Array, style: Style, label: str, role: str = "mark") -> None:
        if len(x):
            marks = Style(style.number, "alarm", "none", "X")
            self.lines.append(Line(x, y, marks, label, role, 2 * self.dot + 1))

    def shade(self, findings: Sequence[Finding]) -> None:
        """Shade the panes of each alarm. Those that overlap become one."""
        (left, right), episodes = self._x_limits() or (0, 0), self._episodes
        spans = [
            places([f.start, math.inf if f.end is None else f.end])
            for f in findings
            if f.start is not None
        ]
        for start, end in sorted((s - self._step / 2).clip(left, right).tolist() for s in spans):
            if episodes and start <= episodes[-1].end:
                episodes[-1] = Episode(episodes[-1].start, max(end, episodes[-1].end))
            elif start < end:
                episodes.append(Episode(start, end))

    def mark(self, findings: Sequence[Finding]) -> None:
        """Shade each alarm, and put a cross on the first line where one was raised."""
        self.shade(findings)
        for line in self.lines[:1]:
            rows = np.isin(line.x, places(f.raised for f in findings if f.raised is not None))
            self.cross(line.x[rows], line.y[rows], line.style, "alarm raised", "raised")

    def chart(self, label: str, metric: Metric | None = None, *, from_zero: bool = False) -> Chart:
        name = f"Start of period ({self._zone})" if self._zone else "First row of period"
        x = Axis(name, self._x_limits(), "periods", self._zone)
        y = Axis(label, self._y_limits(metric, from_zero))
        return Chart(x, y, self.lines, self.bands, self.rules, self._episodes)

    def _x_limits(self) -> tuple[float, float] | None:
        """A few rows with a stray time must not squeeze all other panes into a corner."""
        if not len(self._usual):
            return None
        first, last = self._usual.min(), self._usual.max()
        reach = max(last - first, 10 * self._step)
        near = self._starts[(self._starts >= first - reach) & (self._starts <= last + reach)]
        return near[0] - self._step / 2, near[-1] + self._step / 2

    def _y_limits(self, metric: Metric | None, from_zero: bool) -> tuple[float, float] | None:
        series = [(line.x, line.y) for line in self.lines]
        for band in self.bands:
            if band.role == "interval":
                series += (band.x, band.lower), (band.x, band.upper)
        x, y = np.concatenate([np.empty((2, 0)), *series], axis=1)
        x, y = x[np.isfinite(y)], y[np.isfinite(y)]
        if not len(y):
            return None
        is_usual = np.isin(x, self._usual)
        values = [*(y[is_usual] if is_usual.any() else y), *(rule.value for rule in self.rules)]
        low, high = 0 if from_zero else min(values), max(values)
        # Without a least height, the noise of a steady metric would look like a storm.
        room = max(0.08 * (high - low), (0.1 * abs(high) - (high - low)) / 2) or 0.5
        floor, cap = -math.inf, math.inf
        if metric and metric.floor <= low <= high <= metric.cap:
            floor, cap = metric.span
        bottom = 0 if from_zero else max(low - room, floor - room / 4)
        return bottom, min(high + room, cap + room / 4)


def _usual_starts(periods: Section) -> list[Start]:
    rows = periods.row_counts
    usual = _FEW_ROWS * np.quantile(rows, 0.75)
    return [start for start, count in zip(periods.starts, rows, strict=True) if count >= usual]
