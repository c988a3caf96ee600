"""What a model's scores say without their labels: how they moved, and what that may cost."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from .._analysis.baseline import MAX_COMPARED_GROUPS, Baseline
from .._analysis.criteria import Rules
from .._analysis.reading import scores_of, window_of
from .._compose.unlabelled import score_distribution
from .._compose.window import Moment
from .._core.accumulator import Accumulator
from .._inputs import periods, times
from .._inputs.arrays import ArrayLike
from .._inputs.keys import Key
from .._kernels.threads import cached
from .._measures.catalog import MAX_ERROR
from .._metrics.binary_options import DEFAULT_MAX_BINS
from .._metrics.score_distribution import ScoreDistribution
from .nesting import Nesting, Span, with_window_size
from .records import Column, Scope, Section

_MAX_LIVE_BINS = 3_000_000  # A comparison takes a microsecond for each.
_HOUR = 3600 * times.SECOND
# One stray score can wreck the mean, so the median and the count of such scores stand beside it.
_SUMMARY = [name + end for name in ("flag_rate", "mean", "median") for end in ("", MAX_ERROR)]
_COUNTS = {"scored_rows": "count", "scores_out_of_range": "out_of_range"}


class Scores(Nesting):
    """Every prediction of a model, whether or not it has a label, beside a baseline if given.

    Attributes:
        baseline: What the scores are set against, or None.
        covers: Which rows the results cover, in words.
    """

    def __init__(
        self,
        source: Accumulator[Any],
        span: Span,
        end: Moment | None,
        *,
        labelled: Nesting | None,
        baseline: Baseline | None,
        metrics: Sequence[str] | None,
        level: float,
        rules: Rules,
        without: Collection[str],
    ) -> None:
        """`without` names the results that the model gives already."""
        super().__init__(source, span, end)
        self.baseline, self._labelled, self._metrics = baseline, labelled, metrics
        self._level, self._summary = level, _COUNTS | {k: k for k in _SUMMARY if k not in without}
        self._rules, self._is_live = rules, span == "current"
        self.covers = "all predictions"
        if self.is_current and (window := window_of(source)):
            self.covers = f"the predictions of the last {window.options.size}"
            self.covers += " rows" * window.by_rows

    @cached
    def overall(self) -> Section:
        """The results of all groups together."""
        scores = scores_of(self.total)
        return self._compared(self._summarised("overall", {None: scores}), [scores])

    @cached
    def groups(self) -> Section | None:
        """The results of each group, or with a baseline of the largest."""
        return self.largest_groups(self.group_count)

    @cached
    def periods(self) -> Section | None:
        """The results of each kept pane."""
        summary = self.summary_of_periods
        return summary and self._compared(summary, [*self._panes.values()])

    @cached
    def summary_of_periods(self) -> Section | None:
        """The same without drift and estimates, which take most of the time."""
        return self._summarised("period", self._panes) if self._panes else None

    @cached
    def checks(self) -> Section | None:
        """The estimate beside the real value for the labelled rows: by period, or else in all."""
        return self.check(self.baseline.headline) if self.baseline else None

    def check(self, metric: str) -> Section | None:
        """As `checks`, for another metric. None without labels here or in the baseline."""
        if not self._labelled:
            return None
        history = self._labelled.pooled_history
        starts = list(history.panes()) if history else []
        rows = history if starts else self._labelled.total
        if not (self.baseline and rows and rows.count):
            return None
        columns = _columns(self.baseline.check(rows, metric, self._level, self._rules.shift))
        scope: Scope = "period" if starts else "overall"
        return Section(scope, starts or [None], columns) if columns else None

    def check_of_span(self, level: float) -> Section | None:
        """As `checks`, for all the labelled rows of the span. It is NaN until there are any."""
        if not (self.baseline and self._labelled and self.baseline.metrics):
            return None
        rows, metric = self._labelled.total, self.baseline.headline
        table = self.baseline.check(rows, metric, level, self._rules.shift)
        blank = self.baseline.check(self._labelled.leaf, metric, level, self._rules.shift)
        return Section("overall", [None], _columns(table or blank))

    @property
    def sections(self) -> list[Section]:
        """Every section that there is."""
        found = self.overall, self.groups, self.periods, self.checks
        return [section for section in found if section is not None]

    def largest_groups(self, count: int) -> Section | None:
        """The results of the groups with the most rows, at the cost of those alone."""
        chosen = self.largest(min(count, MAX_COMPARED_GROUPS) if self.baseline else count)
        if chosen is None or not len(chosen):
            return None
        if self.baseline and self._is_live:
            bins = np.sort(chosen.state.slots.row_counts()[0])[::-1].clip(max=DEFAULT_MAX_BINS)
            chosen = chosen.largest(int((bins.cumsum() <= _MAX_LIVE_BINS).sum()))
        keys, names = list(chosen), self.key_names
        if self.baseline:
            parts = {key: scores_of(chosen[key]) for key in keys}
            owners = [self.baseline.of_group(key, names) for key in keys]
            return self._compared(
                self._summarised("group", parts, names), [*parts.values()], owners
            )
        table = score_distribution(chosen).table([*self._summary.values()], as_arrays=True)
        return Section("group", keys, self._renamed(table), names)

    @cached
    def _panes(self) -> dict[Key, ScoreDistribution]:
        panes = self.pooled_history.panes() if self.pooled_history else {}
        return {start: scores_of(pane) for start, pane in panes.items()}

    def _summarised(
        self,
        scope: Scope,
        parts: Mapping[Key, ScoreDistribution],
        key_names: tuple[str, ...] | None = None,
    ) -> Section:
        blank = scores_of(self.leaf)
        stack = blank.state.stack([part.state for part in parts.values()])
        table = blank.tabulate(stack, [*self._summary.values()])
        return Section(scope, [*parts], self._renamed(table), key_names)

    def _renamed(self, table: Mapping[str, ArrayLike]) -> dict[str, Column]:
        return _columns({name: table[key] for name, key in self._summary.items()})

    def _compared(
        self,
        summary: Section,
        parts: Sequence[ScoreDistribution],
        owners: Sequence[Baseline | None] = (),
    ) -> Section:
        """With drift and estimates, for a group against its own baseline if it has one."""
        if not self.baseline:
            return summary
        rows = [
            (own or self.baseline).results(
                part, self._metrics, self._level, self._rules, len(parts)
            )
            for part, own in zip_longest(parts, owners)
        ]
        table = {key: [row[key] for row in rows] for key in rows[0]}
        table |= {"has_own_baseline": [own is not None for own in owners]} if owners else {}
        return replace(summary, columns={**summary.columns, **_columns(table)})


def recent(predictions: Accumulator[Any]) -> Accumulator[Any]:
    """A join's predictions in a window of an hour, or of two steps if that is longer.

    Its own window is long so that labels can come, and would dilute a shift for as long. Two steps
    are the fewest that are not empty whenever a new one begins.
    """
    window = window_of(predictions)
    if window is None or window.by_rows:
        return predictions
    size, step = (periods.length(n, "size") for n in (window.options.size, window.options.step))
    shorter = step._replace(micros=max(2, math.ceil(_HOUR / step.micros)) * step.micros)
    if shorter.micros >= size.micros:
        return predictions
    return with_window_size(predictions, str(shorter)).carry_over(predictions)


def _columns(table: Mapping[str, ArrayLike]) -> dict[str, Column]:
    return {key: Column("", key, np.asarray(values)) for key, values in table.items()}
