"""What every chart over the panes of a window shares: gaps, limits, and the marks of alarms."""

import datetime as dt
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._analysis.verdict import Finding
from .._inputs.arrays import Array
from .._measures.metric import Metric
from .charts import Axis, Band, Chart, Episode, Line, Rule, Style
from .records import Section
from .views import row_counts

_DENSE = 80  # panes
_FEW_ROWS = 0.05  # A pane with this share of the usual rows is drawn, but sets no scale.


class Timeline:
    """Collects the marks of a chart over the panes of some sections."""

    def __init__(self, sections: Sequence[Section]) -> None:
        self.lines: list[Line] = []
        self.bands: list[Band] = []
        self.rules: list[Rule] = []
        self._episodes: list[Episode] = []
        self._starts: list[Any] = sorted({start for periods in sections for start in periods.keys})
        self._usual = {start for periods in sections for start in _usual_starts(periods)}
        self._is_by_time = any(isinstance(start, dt.datetime) for start in self._starts)
        alone = dt.timedelta(hours=1) if self._is_by_time else 1
        self._step = min(np.diff(np.array(self._starts, object)), default=alone)
        self.is_dense = len(self._starts) >= _DENSE
        self.dot = 2.0 if self.is_dense else 4.0

    def points(self, periods: Section, *columns: Array) -> tuple[Array, Array]:
        """The starts and a row for each column, with NaN where panes have no rows."""
        starts, points = np.array(periods.keys), np.column_stack(columns).astype(float)
        steps = np.diff(starts)
        if len(steps):  # Months, and days on which the clocks change, differ a little in length.
            gaps = np.flatnonzero(steps > 1.5 * steps.min()) + 1
            starts = np.insert(starts, gaps, starts[gaps - 1] + steps.min())
            points = np.insert(points, gaps, math.nan, axis=0)
        return starts, points.T

    def columns(self, periods: Section, *keys: str) -> tuple[Array, Array]:
        return self.points(periods, *(periods.columns[key].values for key in keys))

    def cross(self, x: Array, y: Array, style: Style, label: str, role: str = "mark") -> None:
        if len(x):
            marks = Style(style.number, "alarm", "none", "X")
            self.lines.append(Line(x, y, marks, label, role, 2 * self.dot + 1))

    def shade(self, findings: Sequence[Finding]) -> None:
        """Shade the panes of each alarm. Those that overlap become one."""
        half, episodes = self._step / 2, self._episodes
        dated: list[Any] = [f for f in findings if f.start is not None and self._starts]
        for finding in sorted(dated, key=lambda f: f.start):
            end = self._starts[-1] + half if finding.lasts else finding.end - half
            if episodes and finding.start - half <= episodes[-1].end:
                episodes[-1] = episodes[-1]._replace(end=max(end, episodes[-1].end))
            elif end > self._starts[0]:
                episodes.append(Episode(finding.start - half, end, "alarm"))

    def mark(self, findings: Sequence[Finding]) -> None:
        """Shade each alarm, and put a cross where it was raised on the line that is nearest."""
        self.shade(findings)
        raised: list[tuple[Any, float]] = []
        for finding in findings:
            values = [
                y for n in self.lines for x, y in zip(n.x, n.y, strict=True) if x == finding.raised
            ]
            if values:
                raised.append((finding.raised, min(values, key=lambda y: abs(y - finding.value))))
        x, y = (np.array([point[axis] for point in raised]) for axis in (0, 1))
        self.cross(x, y, Style(0, "alarm"), "alarm raised", "raised")

    def chart(self, label: str, metric: Metric | None = None, *, from_zero: bool = False) -> Chart:
        x = Axis("First row of period", self._x_limits())
        if self._is_by_time:
            x = Axis(f"Start of period ({self._starts[0].tzinfo})", x.limits, "time")
        y = Axis(label, self._y_limits(metric, from_zero))
        return Chart(x, y, self.lines, self.bands, self.rules, self._episodes)

    def _x_limits(self) -> tuple[Any, Any] | None:
        """A few rows with a stray time must not squeeze all other panes into a corner."""
        if not self._usual:
            return None
        first, last = min(self._usual), max(self._usual)
        reach = max(last - first, 10 * self._step)
        near = [start for start in self._starts if first - start <= reach >= start - last]
        return near[0] - self._step / 2, near[-1] + self._step / 2

    def _y_limits(self, metric: Metric | None, from_zero: bool) -> tuple[float, float] | None:
        series = [(line.x, line.y) for line in self.lines]
        series += [
            (b.x, end) for b in self.bands if b.role == "interval" for end in (b.lower, b.upper)
        ]
        finite = [
            (x, y) for xs, ys in series for x, y in zip(xs, ys, strict=True) if math.isfinite(y)
        ]
        if not (values := [y for x, y in finite if x in self._usual] or [y for _, y in finite]):
            return None
        values += [rule.value for rule in self.rules] + [0.0] * from_zero
        low, high = min(values), max(values)
        # Without a least height, the noise of a steady metric would look like a storm.
        room = max(0.08 * (high - low), (0.06 * abs(high) - (high - low)) / 2) or 0.5
        low, high = 0 if from_zero else low - room, high + room
        return (
            (max(low, metric.floor - room / 4), min(high, metric.cap + room / 4))
            if metric
            else (low, high)
        )


def _usual_starts(periods: Section) -> list[Any]:
    rows = row_counts(periods)
    usual = _FEW_ROWS * np.quantile(rows, 0.75)
    return [start for start, count in zip(periods.keys, rows, strict=True) if count >= usual]
