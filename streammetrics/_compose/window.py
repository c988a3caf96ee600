"""An accumulator for each span of time or run of rows."""

import datetime as dt
from typing import Unpack

import numpy as np

from .._core.accumulator import Results, all_results
from .._core.state import State
from .._inputs import times
from .._inputs.arrays import ArrayLike
from .._inputs.batch import Batch
from .._inputs.times import Moment as Moment
from .._measures.catalog import ResultNames
from .._metrics.per_class import ResultArguments
from .._tables import Table
from .clock import PaneLayout
from .clock import Start as Start
from .group_state import Groups
from .nested_state import PanesOfGroups
from .own_update import NO_ROWS
from .pane_state import Panes
from .window_options import Length, WindowOptions, configure, read_length
from .wrapper import Template, Wrapper


class Window(Wrapper[Template, Panes], kind="window"):
    """Tumbling or sliding windows, made of panes that are `step` long.

    `update` adds `timestamp=`, and rows may come in any order. `compute()` covers the current
    window, while `count` and `total()` cover every row.

    Args:
        template: A configured, empty accumulator.
        size: A duration such as "1h" or "7d"; calendar weeks from Monday, months, quarters or
            years, as in "1w", "1mo", "1q" and "1y"; or a number of rows. It is a whole number of
            steps.
        step: The length of a pane; by default `size`.
        keep: Panes older than this remain only in `total()`. By default 1,000 steps, or `size`.
        time_zone: The zone whose clock and calendar the panes follow, such as "Europe/Berlin";
            by default UTC. Timestamps without a zone are in UTC even so, but a plain date is
            that day in this zone.

    Examples:
        >>> m = sm.Window(sm.BinaryMetrics(), size="1h")
        >>> m.update([1, 1], [0.9, 0.2], timestamp=["2026-03-04T10:15", "2026-03-04T11:15"])
        >>> m.current().recall(), m.total().recall()
        (0.0, 0.5)
        >>> months = sm.Window(sm.BinaryMetrics(), size="1mo", time_zone="Europe/Berlin")
        >>> months.update(1, 0.9, timestamp="2026-03-31T22:30Z")
        >>> print(*months.span())
        2026-04-01 00:00:00+02:00 2026-05-01 00:00:00+02:00
    """

    options: WindowOptions[Template]
    _layout: PaneLayout

    def __init__(
        self,
        template: Template,
        *,
        size: Length,
        step: Length | None = None,
        keep: Length | None = None,
        time_zone: str | dt.tzinfo | None = None,
    ) -> None:
        template = self._checked(template, Window)
        chosen, layout = configure(template, size, step, keep, time_zone)
        kind = PanesOfGroups if isinstance(template.state, Groups) else Panes
        super().__init__(chosen, template, kind.of(layout, template.state), template.learned)

    def check(
        self, *columns: ArrayLike, timestamp: ArrayLike | None = None, **keywords: ArrayLike
    ) -> Batch:
        batch = self._read(*columns, **keywords)
        if (steps := self._steps) and batch is not NO_ROWS:
            moments = times.Times(timestamp, batch, steps.zone)
            pane = steps.number(moments.first)
            is_one = moments.last < steps.start(pane + 1)
            batch.columns["pane"] = pane if is_one else steps.number(np.asarray(moments.micros()))
        return batch

    @property
    def by_rows(self) -> bool:
        """Whether panes are runs of rows, not spans of time.

        Examples:
            >>> sm.Window(sm.BinaryMetrics(), size=1000).by_rows
            True
        """
        return self._layout.by_rows

    @property
    def late(self) -> int:
        """The number of rows that arrived older than `keep`, and so are only in `total()`.

        Examples:
            >>> m = sm.Window(sm.BinaryMetrics(), size="1h", keep="1h")
            >>> m.update([1] * 5, [0.9] * 5, timestamp="2026-03-04T12:00")
            >>> m.update(1, 0.9, timestamp="2026-03-04T10:00")
            >>> m.late
            1
        """
        return self.state.late

    def panes(self) -> dict[Start, Template]:
        """Each kept pane that has rows.

        Returns:
            Copies, oldest first, by their start: a datetime in the window's zone, or a row.

        Examples:
            >>> m = sm.Window(sm.BinaryMetrics(), size=2)
            >>> m.update([0, 1, 1], [0.2, 0.9, 0.8])
            >>> {start: pane.count for start, pane in m.panes().items()}
            {0: 2, 2: 1}
        """
        return {self.pane_start(at): self._part(p.state) for at, p in self.state.panes.items()}

    def between(self, start: Moment, end: Moment) -> Template:
        """The merge of the kept panes that start within a span.

        Args:
            start: The first time or row of the span. A time without a zone is in the window's,
                as the starts of its panes are.
            end: The first one after it.

        Returns:
            A new accumulator like the template.

        Examples:
            >>> m = sm.Window(sm.BinaryMetrics(), size="1h")
            >>> m.update([0, 1], [0.2, 0.9], timestamp=["2026-03-04T10:15", "2026-03-05T10:15"])
            >>> m.between("2026-03-04", "2026-03-05").count
            1
        """
        ends = (self._layout.position(at, "between") for at in (start, end))
        before, last = (self._layout.steps.number(at - 1) for at in ends)
        return self._part(self.state.between(before + 1, last))

    def current(self, now: Moment | None = None) -> Template:
        """The merge of the last `size` of panes.

        Args:
            now: A time in the last pane. By default that is the pane of the newest row, leaving
                aside rows ahead of the wall clock and a few rows far ahead of all others.

        Returns:
            A new accumulator like the template.

        Examples:
            >>> m = sm.Window(sm.BinaryMetrics(), size="1h")
            >>> m.update(1, 0.9, timestamp="2026-03-04T10:15")
            >>> m.current().count, m.current("2026-03-04T11:00").count
            (1, 0)
        """
        return self._part(self.state.current(None if now is None else self.pane_at(now)))

    def decayed(self, half_life: Length, now: Moment | None = None) -> Template:
        """The merge of the kept panes, in which older ones weigh less.

        Args:
            half_life: The age at which a pane's weights are halved: a duration or, in a window by
                rows, a number of rows. Panes over 40 half-lives old are left out.
            now: As for `current`. A pane's age is how long it starts before the pane of `now`.

        Returns:
            A new accumulator like the template, as if the rows had come with those weights.

        Examples:
            >>> m = sm.Window(sm.BinaryMetrics(), size="1d")
            >>> m.update([1, 1], [0.2, 0.9], timestamp=["2026-03-02", "2026-03-04"])
            >>> m.decayed("1d").recall()
            0.8
        """
        length = read_length(half_life, "half_life", self.by_rows).micros
        return self._part(self.state.decayed(length, None if now is None else self.pane_at(now)))

    def span(self, now: Moment | None = None) -> tuple[Start, Start] | None:
        """The span that `current(now)` covers.

        Args:
            now: As for `current`.

        Returns:
            Its start and end, as datetimes or rows; None if there is no current window yet.

        Examples:
            >>> m = sm.Window(sm.BinaryMetrics(), size=20, step=10)
            >>> m.update([1] * 35, [0.9] * 35)
            >>> m.span()
            (20, 40)
        """
        last = self.state.newest if now is None else self.pane_at(now)
        if last is None:
            return None
        first = last + 1 - self._layout.steps_a_window
        return self.pane_start(max(first, 0) if self.by_rows else first), self.pane_start(last + 1)

    def pane_at(self, now: Moment) -> int:
        """The number of the pane that holds a time or row.

        Args:
            now: A time or, in a window by rows, a row.

        Returns:
            How many steps lie before it.

        Examples:
            >>> sm.Window(sm.BinaryMetrics(), size="1d").pane_at("1970-01-03T12:00")
            2
        """
        return self._layout.pane_at(now)

    def pane_start(self, number: int) -> Start:
        """Where a pane starts, which is where the one before it ends.

        Args:
            number: The pane's number, as `pane_at` gives it.

        Returns:
            A datetime in the window's zone or, in a window by rows, a row.

        Examples:
            >>> print(sm.Window(sm.BinaryMetrics(), size="1q").pane_start(2))
            1970-07-01 00:00:00+00:00
        """
        return self._layout.start(number)

    def total(self) -> Template:
        """Every row, however old.

        Returns:
            A new accumulator like the template.

        Examples:
            >>> m = sm.Window(sm.BinaryMetrics(), size=1, keep=1)
            >>> m.update([0, 1], [0.2, 0.9])
            >>> m.total().count
            2
        """
        return self._part(self.state.total())

    def compute(self) -> Results:
        """The results of `current()`.

        Returns:
            The template's flat dict, over the current window.

        Examples:
            >>> m = sm.Window(sm.BinaryMetrics(), size=2)
            >>> m.update([0, 1, 1], [0.2, 0.9, 0.8])
            >>> m.compute()["count"], m.count
            (1, 3)
        """
        return self.current().compute()

    def compute_all(self) -> Results:
        return all_results(self.current())

    def table(
        self,
        metrics: ResultNames = None,
        *,
        level: float | None = None,
        frequency_weights: bool = False,
        by_group: bool = False,
        as_arrays: bool = False,
        **arguments: Unpack[ResultArguments],
    ) -> Table:
        """The results of every kept pane, oldest first.

        Args:
            metrics: Names of results; by default those of `compute`, or "all" for `compute_all`.
            level: Adds confidence intervals at this level, such as 0.95, as `<metric>_lower` and
                `<metric>_upper`. A metric that needs a bootstrap has them only if it is named.
            frequency_weights: Whether a weight of 3 stands for three rows in those intervals.
            by_group: For a window of groups, whether each group has its own rows.
            as_arrays: Whether results come as NumPy arrays, which are smaller than lists.
            **arguments: The arguments of the named metrics, such as `threshold`.

        Returns:
            The `key_columns` if it is by group, "start", "end", and then the results.

        Examples:
            >>> m = sm.Window(sm.BinaryMetrics(), size=2)
            >>> m.update([1, 1, 1], [0.2, 0.9, 0.8])
            >>> m.table(["recall"])
            {'start': [0, 2], 'end': [2, 4], 'recall': [0.5, 1.0]}
        """
        return self._table(metrics, level, frequency_weights, by_group, as_arrays, arguments)

    def require_mergeable(self) -> None:
        if self.by_rows:
            raise ValueError(
                "windows by rows depend on the order of the rows and cannot merge; "
                "use a duration as size, or merge their total()s"
            )
        super().require_mergeable()

    def _part(self, state: State) -> Template:
        return self._template.with_state(state, self.learned)

    def _caption(self) -> str:
        return f"{super()._caption()}: the current {self.options.size}{' rows' * self.by_rows}"

    def _headline(self) -> str:
        size = f"{self.options.size}{' rows' * self.by_rows}"
        return f"current {size}: {super()._headline()}; all time: count={self.count}"
