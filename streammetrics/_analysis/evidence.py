"""A model beside what it is compared with: their values, and whether their rows are enough."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._compose.clock import NO_PANE
from .._compose.narrowing import before
from .._compose.nesting import pooled_window
from .._compose.window import Moment, Start, Window
from .._core.accumulator import Accumulator, leaf_of
from .._inputs.arrays import Array
from .._kernels.threads import cached
from .._measures.catalog import METRICS
from .._measures.metric import ScoreMetric
from .._measures.scoring import Scoring
from .._metrics.binary import BinaryMetrics
from .._metrics.binary_state import BinaryStack
from .._metrics.paired import first_model
from .._metrics.uncertainty import entry_for
from ..exceptions import InputError
from .alarms.baselines import MIN_PANES
from .alarms.history import History
from .baseline import Baseline
from .criteria import Rules
from .difference import difference
from .frozen_model import has_periods, plain
from .roll_ups import RATES, rates_of

# Rows are too few to call a model healthy if noise could hide a change this far past the tolerance.
_MAX_HIDDEN = 0.1
_MIN_CLASS_ROWS = 20  # Fewer can look free of noise by chance.
_MIN_DRIFT_ROWS = 200  # These show a KS distance of that size.


class Worsening(NamedTuple):
    """By how much a value that lies within two ends is worse than another."""

    least: float
    most: float


@dataclass(eq=False)
class Evidence:
    """One model's labelled rows, or all its scores.

    Attributes:
        rows: Those rows, in the model's nesting.
        baseline: The baseline, if it has the same sort of rows. Otherwise earlier panes serve.
        now: The time of the verdict, which shows whether the stream has stopped.
        since: The number of the first pane that counts, if not all do.
    """

    rows: Accumulator
    baseline: Baseline | None
    rules: Rules
    now: Moment | None
    since: int | None = None

    @cached
    def history(self) -> Window | None:
        """The window of all groups together, if they share one."""
        return pooled_window(self.rows) if has_periods(self.rows) else None

    @cached
    def current(self) -> Accumulator:
        """The rows that are judged, as one plain accumulator."""
        if not (window := self.history):
            return plain(self.rows)
        steps = [*window.state.panes][self._baseline_panes(window) :] or [0]
        first = steps[0] if self.since is None else max(steps[0], self.since)
        return plain(window.between(window.pane_start(first), window.pane_start(steps[-1] + 1)))

    @property
    def start(self) -> Start:
        """Where the pane `since` starts."""
        assert self.history
        assert self.since is not None
        return self.history.pane_start(self.since)

    def worsening(self, metric: str, before: float, lower: float, upper: float) -> Worsening:
        entry = entry_for(leaf_of(self.rows), metric, {})
        best = entry.direction * math.inf if entry.ideal is None else entry.ideal
        values = np.clip([np.clip(best, lower, upper), lower, upper], entry.floor, entry.cap)
        with np.errstate(invalid="ignore"):  # Both losses may be infinite.
            least, *ends = entry.badness(values) - entry.badness(before)
        return Worsening(float(least), float(np.max(ends)))

    def rows_by_pane(self, metric: str | None) -> Array:
        """The number of each pane, its rows, and those of them that decide a metric's noise."""
        stack = self._panes.stack
        deciding = rows = stack.row_counts()[0]
        if metric and isinstance(stack, BinaryStack):
            positives = stack.pooled().sketches.positive_rows
            deciding = np.minimum(positives, rows - positives)
            if metric in RATES:
                leaf = first_model(leaf_of(self.rows))
                deciding = rates_of(leaf, stack, metric, self.arguments(metric), False)[1]
        found = np.array([self._panes.panes, rows, np.nan_to_num(deciding).astype(np.int64)])
        return found[:, self._panes.panes != NO_PANE]

    @cached
    def _panes(self) -> History:
        assert self.history
        return History.of(self.history, by_group=False)

    def arguments(self, *metrics: str) -> dict[str, Any]:
        """The metrics' costs and, where it would not be their default, the model's threshold."""
        found = {key: cost for name in metrics for key, cost in self.rules.costs(name).items()}
        if any("threshold" in METRICS[name].arguments for name in metrics):
            ours = vars(leaf_of(self.rows).options)
            theirs = vars(self.baseline.frozen.leaf.options) if self.baseline else ours
            if ours.get("thresholds") != theirs.get("thresholds") or self._has_left_range:
                found["threshold"] = Scoring(ours["thresholds"], ours["from_logits"]).threshold()
        return found

    def value(self, rows: Accumulator, metric: str) -> float:
        """A metric of some rows at the model's threshold, or NaN if they have none."""
        try:
            return float(getattr(plain(rows), metric)(**self.arguments(metric)))
        except (ValueError, AttributeError, KeyError):
            return math.nan

    def baseline_value(self, metric: str) -> float:
        return self.value(self.baseline.total, metric) if self.baseline else math.nan

    def suits(self, metric: str) -> bool:
        """Whether the rows could have a value once they are enough, and any baseline has one."""
        try:
            self.require_suited(metric)
        except InputError:
            return False
        return not (self.baseline and math.isnan(self.baseline_value(metric)))

    def require_suited(self, metric: str) -> None:
        """Say why the rows or the baseline's can have no value, as scores outside 0 to 1 do."""
        for rows in self.current, *([plain(self.baseline.total)] if self.baseline else ()):
            try:
                getattr(rows, metric)(**self.arguments(metric))
            except (ValueError, AttributeError, KeyError) as cause:
                raise InputError(str(cause)) from cause

    def ends(self, metric: str, level: float) -> tuple[float, float]:
        """Where the metric may lie, given the noise of both these rows and the baseline's."""
        other = plain(self.baseline.total) if self.baseline else self.current
        try:
            found = difference(self.current, other, metric, level=level, **self.arguments(metric))
        except InputError:
            return math.nan, math.nan
        before = self.value(other, metric)
        return before + found.lower, before + found.upper

    @property
    def obstacle(self) -> str | None:
        """Why the periods allow no verdict, however many rows they have."""
        if not ((window := self.history) and (newest := window.state.newest) is not None):
            return None
        silence = 0 if self.now is None or window.by_rows else window.pane_at(self.now) - newest
        # A window of one pane is empty for a moment whenever it moves on.
        if silence >= max(window.state.layout.steps_a_window, 2):
            return "There are no recent rows to judge."
        if self.baseline or (self._earlier_count and self.current.count):
            return None
        return f"There are too few periods to say. Without a baseline it takes {MIN_PANES + 1}."

    @property
    def would_show_drift(self) -> bool:
        """Whether the rows are enough for a large move of the scores to be noticed."""
        earlier, current = self._earlier_count, self.current.count
        are_enough = earlier * current >= _MIN_DRIFT_ROWS * max(earlier + current, 1)
        return are_enough and not self.obstacle

    @property
    def would_show_estimate(self) -> bool:
        """The same for an estimate, which needs the rarer class, going by the baseline's share."""
        assert self.baseline
        share = _rarer_rows(plain(self.baseline.total)) / self.baseline.total.count
        return self.would_show_drift and share * self.current.count >= _MIN_CLASS_ROWS

    def would_show(self, metric: str, had_alarm: bool) -> bool:
        """Whether the rows are enough for a large fall of a metric to be noticed."""
        current = self.current
        if self.obstacle or not (self._earlier_count and current.count):
            return False
        if isinstance(METRICS[metric], ScoreMetric) and _rarer_rows(current) < _MIN_CLASS_ROWS:
            return False
        lower, upper = self.ends(metric, 0.95)
        hidden = (upper - lower) / 2
        if not self.baseline:  # The rows were set against as many of their like.
            hidden *= math.sqrt((1 + current.count / self._earlier_count) / 2)
        elif not had_alarm:  # Nor may a large fall pass just because it is not yet certain.
            worsening = self.worsening(metric, self.baseline_value(metric), lower, upper)
            hidden = max(hidden, worsening.most)
        return hidden <= self.rules.tolerance(metric) + large_change(self.value(current, metric))

    @property
    def _earlier_count(self) -> int:
        """The number of rows that are the standard."""
        return self.baseline.count if self.baseline else self.rows.count - self.current.count

    def _baseline_panes(self, window: Window) -> int:
        """How many panes stand in for a baseline: as `alarms` allows, and near half the rows."""
        if self.baseline:
            return 0
        state = window.state
        sizes = [pane.state.size for pane in state.panes.values()]
        allowed = [0] * (state.layout.steps_kept < 2 * MIN_PANES) + [*range(MIN_PANES, len(sizes))]
        earlier = state.archive.state.size + np.cumsum([0.0, *sizes])
        return max(
            allowed, key=lambda at: earlier[at] * (earlier[-1] - earlier[at]), default=len(sizes)
        )

    @cached
    def _has_left_range(self) -> bool:
        """Whether probabilities gave way to other scores, which have no default threshold."""
        if not _lacks_threshold(self.current):
            return False
        if self.baseline:
            return not _lacks_threshold(plain(self.baseline.total))
        if not (window := self.history):
            return False
        steps = [*window.state.panes][0 if window.state.archive.state.size else MIN_PANES :]
        return bool(steps) and not _lacks_threshold(plain(before(self.rows, steps[0])))


def large_change(value: float) -> float:
    """What counts as large for a metric of this value, beyond the tolerance."""
    return _MAX_HIDDEN * max(1, abs(value))


def _rarer_rows(rows: Accumulator) -> float:
    """The rows of the rarer of two classes. Other kinds have no such limit."""
    if not isinstance(rows, BinaryMetrics):
        return math.inf
    return min(negatives := rows.state.negative_rows, rows.count - negatives)


def _lacks_threshold(rows: Accumulator) -> bool:
    """A subclass's own `compute` might refuse such rows, or leave the threshold out."""
    return isinstance(rows, BinaryMetrics) and math.isnan(BinaryMetrics.compute(rows)["threshold"])
