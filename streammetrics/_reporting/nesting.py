"""The rows of any nesting over one span: in all, by group and by period."""

import datetime as dt
from collections.abc import Sequence
from typing import NamedTuple, cast

from .._analysis.baseline import Baseline
from .._analysis.criteria import Criteria
from .._analysis.frozen_model import has_periods
from .._compose.grouped import Grouped
from .._compose.nested_state import Span as Span
from .._compose.nesting import (
    groups_of,
    key_columns,
    newest_start,
    pooled_window,
    total_window,
    whole,
    window_of,
    without_panes,
)
from .._compose.window import Moment, Start, Window
from .._core.accumulator import Accumulator, Metrics, leaf_of
from .._kernels.threads import cached


class SnapshotRequest(NamedTuple):
    """The arguments of `snapshot`."""

    metrics: Metrics
    span: Span
    now: Moment | None
    pair_names: dict[str, str]
    baseline: Baseline | None
    level: float
    criteria: Criteria

    @property
    def chosen(self) -> Sequence[str] | None:
        """The metrics, if they are named."""
        return None if self.metrics == "all" else self.metrics


class Nesting:
    """An accumulator that nobody updates, read over one span.

    Attributes:
        source: The accumulator.
        leaf: An empty accumulator of the innermost kind.
        key_columns: What tables and slices call the key columns, also where keys are plain values.
        has_groups: Whether rows are kept by group.
        has_window: Whether rows are kept by period.
        is_by_time: Whether those periods are spans of time, not runs of rows.
        is_current: Whether the span is the current window, and not every row.
    """

    def __init__(self, source: Accumulator, span: Span, end: Moment | None) -> None:
        self.source, self._window, self._end = source, window_of(source), end
        self.leaf: Accumulator = leaf_of(source).empty()
        self.key_columns = key_columns(source)
        self.has_groups, self.has_window = bool(self.key_columns), self._window is not None
        self.is_by_time = self._window is not None and not self._window.by_rows
        self.is_current = self.has_window and span == "current"

    @cached
    def in_span(self) -> Accumulator:
        """The rows of the span without their window: a single model, or groups of them."""
        return without_panes(self.source, "current" if self.is_current else "all", self._now)

    @property
    def grouped(self) -> Grouped | None:
        """The groups' rows in the span, if there are groups."""
        return groups_of(self.in_span)

    @cached
    def total(self) -> Accumulator:
        """One accumulator with the rows of every group."""
        return whole(self.in_span)

    @cached
    def history(self) -> Window | None:
        """The window of all groups together, if they share one."""
        return total_window(self.source) if has_periods(self.source) else None

    @cached
    def pooled_history(self) -> Window | None:
        """The same with each pane's groups merged, once for all the results that need that."""
        return self.history and pooled_window(self.history)

    @cached
    def starts(self) -> list[Start]:
        """Those of the kept panes."""
        return [*map(self.history.pane_start, self.history.state.panes)] if self.history else []

    @cached
    def panes(self) -> list[Accumulator]:
        """The rows of each, without their groups."""
        return [*self.pooled_history.panes().values()] if self.pooled_history else []

    @property
    def window_span(self) -> tuple[dt.datetime, dt.datetime] | None:
        """The start and end of the current window, if the results cover one by time."""
        if self._window is None or self._now is None:
            return None
        return cast(tuple[dt.datetime, dt.datetime], self._window.span(self._now))

    @cached
    def every_group(self) -> Grouped | None:
        """As `grouped`, but a group with a window of its own stays when that window is empty."""
        return self.source if groups_of(self.source) is self.source else self.grouped

    @property
    def group_count(self) -> int:
        return len(self.every_group or ())

    @property
    def key_names(self) -> tuple[str, ...] | None:
        """The names of the key columns, if groups have them."""
        return self.every_group.key_names if self.every_group else None

    def largest(self, count: int) -> Grouped | None:
        """Up to `count` groups with the most rows in the span, or None if there is no group."""
        if not (self.grouped and count and self.group_count):
            return None
        return self.grouped if count >= len(self.grouped) else self.grouped.largest(count)

    @cached
    def _now(self) -> Moment | None:
        """A time in the last pane of a current window by time, which is the same for all groups."""
        if not (self.is_current and self.is_by_time):
            return None
        return newest_start(self.source) if self._end is None else self._end
