"""The rows of any nesting: in all, by group and by period. Only this takes nestings apart."""

import datetime as dt
from dataclasses import replace
from typing import Any, Literal, cast

from .._analysis.reading import groups_of, window_of
from .._compose.group_state import Groups, KeyNames
from .._compose.grouped import Grouped
from .._compose.pane_state import Pane
from .._compose.window import Moment, Window
from .._core.accumulator import Accumulator, leaf_of
from .._core.stateful import options_of
from .._kernels.threads import cached

Span = Literal["all", "current"]


class Nesting:
    """An accumulator that nobody updates, read over one span.

    Attributes:
        source: The accumulator.
        leaf: An empty accumulator of the innermost kind.
        has_groups: Whether rows are kept by group.
        has_window: Whether rows are kept by period.
        is_by_time: Whether those periods are spans of time, not runs of rows.
        is_current: Whether the span is the current window, and not every row.
    """

    def __init__(self, source: Accumulator[Any], span: Span, end: Moment | None) -> None:
        self.source, self._window, self._end = source, window_of(source), end
        self.leaf = leaf_of(source).empty()
        self.has_window = self._window is not None
        self.is_by_time = self._window is not None and not self._window.by_rows
        self.has_groups = groups_of(source) is not None
        self.is_current = self.has_window and span == "current"
        self._outer_groups = source if isinstance(source, Grouped) else None

    @cached
    def in_span(self) -> Accumulator[Any]:
        """The rows of the span without their window: a single model, or groups of them."""
        if self._window is None:
            return self.source
        now = self._end if self.window_span else None  # Every group's window ends with one pane.
        if now is None and self.window_span and self.history:
            now = self.history.pane_start(cast(int, self.history.state.newest))
        if self._outer_groups:
            return self._outer_groups.without_window("current" if self.is_current else "total", now)
        return self._window.current(now) if self.is_current else self._window.total()

    @property
    def grouped(self) -> Grouped[Any] | None:
        """The groups' rows in the span, if there are groups."""
        return cast(Grouped[Any], self.in_span) if self.has_groups else None

    @cached
    def total(self) -> Accumulator[Any]:
        """One accumulator with the rows of every group."""
        return ungrouped(self.in_span)

    @cached
    def history(self) -> Window[Any] | None:
        """The window of all groups together. Groups that each count their own rows have none."""
        return window_of(ungrouped(self.source)) if self.has_window else None

    @cached
    def pooled_history(self) -> Window[Any] | None:
        """Its kept panes, each with its groups merged once for all the results that need that."""
        window = self.history
        if not (window and isinstance(window.options.template, Grouped)):
            return window
        flat, state = Window(**options_of(window, template=self.leaf)), window.state
        panes = {step: Pane(cast(Groups, pane.state).total()) for step, pane in state.panes.items()}
        pooled = replace(flat.state, panes=panes, rows=state.rows, recent=state.recent)
        return flat.with_state(pooled, cast(KeyNames, window.learned).inner)

    @cached
    def window_span(self) -> tuple[dt.datetime, dt.datetime] | None:
        """The start and end of the current window, if the results cover one by time."""
        if not (self._window and self.is_current and self.is_by_time):
            return None
        window = self.history if self._end is None and self.history else self._window
        return cast(tuple[dt.datetime, dt.datetime] | None, window.span(self._end))

    @property
    def late(self) -> int:
        """The rows that came too late for any pane of a window."""
        state = self.source.state
        windows = [*state.slots, state.forgotten] if self._outer_groups else [state]
        return sum(window.late for window in windows)

    @property
    def group_count(self) -> int:
        """The number of groups. One with a window of its own stays when that window is empty."""
        return len(self._outer_groups or self.grouped or ())

    @property
    def key_names(self) -> tuple[str, ...] | None:
        """The names of the key columns, if groups have them."""
        grouped = self._outer_groups or self.grouped
        return grouped.key_names if grouped else None

    @property
    def key_columns(self) -> tuple[str, ...]:
        """What tables and slices call the key columns, also where keys are plain values."""
        grouped = self._outer_groups or self.grouped
        return grouped.key_columns if grouped else ()

    def largest(self, count: int) -> Grouped[Any] | None:
        """Up to `count` groups with the most rows in the span, or None if there is no group."""
        if not (self.grouped and count and self.group_count):
            return None
        return self.grouped if count >= len(self.grouped) else self.grouped.largest(count)


def ungrouped(model: Accumulator[Any]) -> Accumulator[Any]:
    return model.total() if isinstance(model, Grouped) else model


def with_window_size(model: Accumulator[Any], size: str) -> Accumulator[Any]:
    """An empty accumulator like this one, but for the size of its window."""
    if isinstance(model, Grouped):
        return Grouped(**options_of(model, template=with_window_size(model.options.template, size)))
    return Window(**options_of(model, size=size))
