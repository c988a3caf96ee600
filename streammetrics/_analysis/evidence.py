"""A model beside what it is compared with: their values, and whether their rows are enough."""

import math
import operator
from typing import Any, Literal, NamedTuple

import numpy as np

from .._compose.narrowing import before
from .._compose.nesting import total_window
from .._compose.window import Moment, Window
from .._core.accumulator import Accumulator, leaf_of
from .._kernels.threads import cached
from .._measures.catalog import METRICS
from .._measures.metric import ScoreMetric
from .._measures.scoring import Scoring
from ..exceptions import InputError
from .alarms.baselines import MIN_PANES
from .baseline import Baseline
from .criteria import Rules
from .difference import difference
from .reading import plain, window_of

Lack = Literal["rows", "periods", "recent rows", "usable rows"]

# Rows are too few to call a model healthy if noise could hide a change this far past the tolerance.
_MAX_HIDDEN = 0.1
_MIN_CLASS_ROWS = 20  # Fewer can look free of noise by chance.
_MIN_DRIFT_ROWS = 200  # These show a KS distance of that size.
_MIN_USABLE = 0.25  # of the earlier share of rows that have both a score and a label


class Worsening(NamedTuple):
    """By how much a value that lies within two ends is worse than another."""

    least: float
    most: float

    @classmethod
    def of(cls, metric: str, before: float, lower: float, upper: float) -> "Worsening":
        entry = METRICS[metric]
        best = entry.direction * math.inf if entry.ideal is None else entry.ideal
        values = np.clip([np.clip(best, lower, upper), lower, upper], entry.floor, entry.cap)
        with np.errstate(invalid="ignore"):  # Both losses may be infinite.
            least, *ends = entry.badness(values) - entry.badness(before)
        return cls(float(least), float(np.max(ends)))


class Evidence:
    """One model's labelled rows, or all its scores.

    Attributes:
        rows: Those rows, in the model's nesting.
        baseline: The baseline, if it has the same sort of rows. Otherwise earlier panes serve.
        has_periods: Whether all rows share the panes of a window.
    """

    def __init__(
        self,
        rows: Accumulator[Any],
        baseline: Baseline | None,
        rules: Rules,
        now: Moment | None,
        offered: "Evidence | None" = None,
    ) -> None:
        """`now` shows that a stream has stopped, and a join's `offered` rows that labels have."""
        self._offered = offered
        self.rows, self.baseline, self.rules, self._now = rows, baseline, rules, now
        window = window_of(rows)
        # Groups that each count their own rows share no panes.
        self.has_periods = window is not None and (window is rows or not window.by_rows)

    @cached
    def history(self) -> Window[Any]:
        """The window of all groups together, for rows that have periods."""
        return total_window(self.rows)

    @cached
    def current(self) -> Accumulator[Any]:
        """The rows that are judged, as one plain accumulator."""
        if not self.has_periods:
            return plain(self.rows)
        steps = [*self.history.state.panes][self._split :] or [0]
        span = map(self.history.pane_start, (steps[0], steps[-1] + 1))
        return plain(self.history.between(*span))

    def arguments(self, *metrics: str) -> dict[str, Any]:
        """The metrics' costs and, where it would not be their default, the model's threshold."""
        found = {key: cost for name in metrics for key, cost in self.rules.costs(name).items()}
        if any("threshold" in METRICS[name].arguments for name in metrics):
            ours: Any = leaf_of(self.rows).options
            theirs = self.baseline.reading.leaf.options if self.baseline else ours
            thresholds = getattr(ours, "thresholds", None)
            if thresholds != getattr(theirs, "thresholds", None) or self._has_left_range:
                found["threshold"] = Scoring(thresholds, ours.from_logits).threshold()
        return found

    def value(self, rows: Accumulator[Any], metric: str) -> float:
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
            getattr(self.current, metric)(**self.arguments(metric))
        except (ValueError, AttributeError):
            return False
        return not (self.baseline and math.isnan(self.baseline_value(metric)))

    def ends(self, metric: str, level: float) -> tuple[float, float]:
        """Where the metric may lie, given the noise of both these rows and the baseline's."""
        other = plain(self.baseline.total) if self.baseline else self.current
        try:
            found = difference(self.current, other, metric, level=level, **self.arguments(metric))
        except InputError:
            return math.nan, math.nan
        before = self.value(other, metric)
        return before + found.lower, before + found.upper

    def lack(self, metric: str | None = None, had_alarm: bool = False) -> Lack | None:
        """What is too few to call the model healthy by a metric, or else by its scores."""
        if self.has_periods and (lack := self._lack_of_periods()):
            return lack
        earlier, current = self._sizes
        if not (earlier and current):
            return "rows"
        if metric is None:
            return None if 1 / (1 / earlier + 1 / current) >= _MIN_DRIFT_ROWS else "rows"
        if self.current.kind == "binary" and isinstance(METRICS[metric], ScoreMetric):
            negatives = self.current.state.negative_rows
            if min(negatives, self.current.count - negatives) < _MIN_CLASS_ROWS:
                return "rows"
        lower, upper = self.ends(metric, 0.95)
        hidden = (upper - lower) / 2
        if not self.baseline:  # The rows were set against as many of their like.
            hidden *= math.sqrt((1 + current / earlier) / 2)
        elif not had_alarm:  # Nor may a large fall pass just because it is not yet certain.
            worsening = Worsening.of(metric, self.baseline_value(metric), lower, upper)
            hidden = max(hidden, worsening.most)
        scale = max(1, abs(self.value(self.current, metric)))
        return None if hidden <= self.rules.tolerance(metric) + _MAX_HIDDEN * scale else "rows"

    @property
    def expects_both_classes(self) -> bool:
        """Whether an estimate has enough rows of the rarer class, going by the baseline's share."""
        if not self.baseline or (earlier := plain(self.baseline.total)).kind != "binary":
            return True
        share = earlier.state.negative_rows / earlier.count
        return bool(min(share, 1 - share) * self._sizes[1] >= _MIN_CLASS_ROWS)

    def _lack_of_periods(self) -> Lack | None:
        window = self.history
        if not (newest := window.span()):
            return "rows"
        current = newest if self._now is None or window.by_rows else window.span(self._now)
        # A window of one pane is empty for a moment whenever it moves on.
        is_single = window.state.layout.steps_a_window == 1
        if current and (operator.gt if is_single else operator.ge)(current[0], newest[1]):
            return "recent rows"
        if self._are_most_unusable():
            return "usable rows"
        return None if self.baseline or all(self._sizes) else "periods"

    def _are_most_unusable(self) -> bool:
        """Whether far more of the newest rows lack a score or a label than of the earlier ones."""
        usable, offered = self.history.state, (self._offered or self).history.state
        newest, counted, total = offered.newest or 0, 0, 0
        for step in sorted((step for step in offered.rows if step <= newest), reverse=True):
            if step <= newest - offered.layout.steps_a_window and total >= _MIN_DRIFT_ROWS:
                break  # That is the current window, and more if it has few rows.
            counted += usable.panes[step].state.size if step in usable.panes else 0
            total += offered.rows[step]
        earlier = offered.size + offered.omitted - total
        expected = total * (usable.size - counted) / max(earlier, 1)
        return expected >= _MIN_CLASS_ROWS and counted < _MIN_USABLE * expected

    @cached
    def _has_left_range(self) -> bool:
        """Whether probabilities gave way to other scores, which have no default threshold."""
        if not _lacks_threshold(self.current):
            return False
        if self.baseline or not self.has_periods:
            return bool(self.baseline and not _lacks_threshold(plain(self.baseline.total)))
        state = self.history.state
        steps = [*state.panes][0 if state.archive.state.size else MIN_PANES :]
        return bool(steps) and not _lacks_threshold(plain(before(self.history, steps[0])))

    @cached
    def _pane_sizes(self) -> list[int]:
        return [pane.state.size for pane in self.history.state.panes.values()]

    @cached
    def _split(self) -> int:
        """How many panes stand in for a baseline: as `alarms` allows, and near half the rows."""
        if self.baseline:
            return 0
        state, sizes = self.history.state, self._pane_sizes
        allowed = [0] * (state.layout.steps_kept < 2 * MIN_PANES) + [*range(MIN_PANES, len(sizes))]
        earlier = state.archive.state.size + np.cumsum([0.0, *sizes])
        return max(
            allowed, key=lambda at: earlier[at] * (earlier[-1] - earlier[at]), default=len(sizes)
        )

    @cached
    def _sizes(self) -> tuple[int, int]:
        """The rows that are the standard, and those that are judged."""
        current = sum(self._pane_sizes[self._split :]) if self.has_periods else self.rows.count
        return self.baseline.count if self.baseline else self.rows.count - current, current


def _lacks_threshold(rows: Accumulator[Any]) -> bool:
    return rows.kind in ("binary", "score_distribution") and math.isnan(rows.compute()["threshold"])
