"""What a model's scores say without their labels: how they moved, and what that may cost."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from .._analysis.baseline import MAX_COMPARED_GROUPS, Baseline
from .._analysis.criteria import Rules
from .._analysis.frozen_model import scores_of
from .._compose.nesting import window_of
from .._compose.unlabelled import score_distribution
from .._core.accumulator import Accumulator, Results
from .._core.state import Stack, State
from .._core.stateful import reconfigured
from .._inputs import periods, times
from .._inputs.keys import Key
from .._kernels.threads import cached
from .._measures.catalog import MAX_ERROR
from .._metrics.binary_options import DEFAULT_MAX_BINS
from .._metrics.score_distribution import ScoreDistribution
from ..exceptions import InputError
from .bounds import state_bounds
from .nesting import Nesting, SnapshotRequest
from .records import Scope, Section, columns_of

_MAX_LIVE_BINS = 3_000_000  # A comparison takes a microsecond for each.
_HOUR = 3600 * times.SECOND
# One stray score can wreck the mean, so the median and the count of such scores stand beside it.
_SUMMARY = [name + end for name in ("flag_rate", "mean", "median") for end in ("", MAX_ERROR)]
_DISTANCES = ("ks", "ks" + MAX_ERROR, "ks_limit", "wasserstein", "psi", "jensen_shannon")
_ESTIMATED = ("roc_auc", "average_precision", "accuracy", "precision", "recall", "f1")
_ENDS = ("", "_lower", "_upper")
_COUNTS = {"scored_rows": "count", "scores_out_of_range": "out_of_range"}


class Scores(Nesting):
    """Every prediction of a model, whether or not it has a label, beside a baseline if given.

    Attributes:
        baseline: What the scores are set against, or None.
        covers: Which rows the results cover, in words.
    """

    def __init__(
        self,
        source: Accumulator,
        request: SnapshotRequest,
        rules: Rules,
        labelled: Nesting | None,
        without: Collection[str],
    ) -> None:
        """`without` names the results that the model gives already."""
        super().__init__(source, request.span, request.now)
        self.baseline, self._request, self._rules = request.baseline, request, rules
        self._labelled, self._blank = labelled, scores_of(self.leaf)
        self._summary = _COUNTS | {key: key for key in _SUMMARY if key not in without}
        self.covers = "all predictions"
        if self.is_current and (window := window_of(source)):
            self.covers = f"the predictions of the last {window.options.size}"
            self.covers += " rows" * window.by_rows

    @cached
    def overall(self) -> Section:
        """The results of all groups together."""
        stack = self._stack([self.total])
        return self._compared(self._summarised("overall", [None], stack), stack)

    @cached
    def groups(self) -> Section | None:
        """The results of each group, or with a baseline of the largest."""
        return self.largest_groups(self.group_count)

    @cached
    def periods(self) -> Section | None:
        """The results of each kept pane."""
        summary = self.summary_of_periods
        return summary and self._compared(summary, self._panes)

    @cached
    def summary_of_periods(self) -> Section | None:
        """The same without drift and estimates, which take most of the time."""
        return self._summarised("period", self.starts, self._panes) if self.starts else None

    @cached
    def checks(self) -> Section | None:
        """The estimate beside the real value for the labelled rows: by period, or else in all."""
        return self.check(self.baseline.headline) if self.baseline else None

    def check(self, metric: str) -> Section | None:
        """As `checks`, for another metric. None without labels here or in the baseline."""
        if not (self.baseline and (labelled := self._labelled)):
            return None
        starts = labelled.starts
        rows = labelled.pooled_history if labelled.pooled_history and starts else labelled.total
        table = self.baseline.check(rows, metric, self._request.level, self._rules.shift)
        if not (table and rows.count):
            return None
        return Section("period" if starts else "overall", starts or [None], columns_of(table))

    def check_of_span(self, level: float) -> Section | None:
        """As `checks`, for all the labelled rows of the span. It is NaN until there are any."""
        if not (self.baseline and self._labelled and self.baseline.metrics):
            return None
        check, given = self.baseline.check, (self.baseline.headline, level, self._rules.shift)
        table = check(self._labelled.total, *given) or check(self._labelled.leaf, *given)
        return Section("overall", [None], columns_of(table))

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
        if self.baseline and self._request.span == "current":
            bins = np.sort(chosen.state.slots.row_counts()[0])[::-1].clip(max=DEFAULT_MAX_BINS)
            chosen = chosen.largest(int((bins.cumsum() <= _MAX_LIVE_BINS).sum()))
        groups = score_distribution(chosen).state.sorted()
        return self._compared(self._summarised("group", [*groups.keys], groups.slots), groups.slots)

    @cached
    def _panes(self) -> Stack:
        return self._stack(self.panes)

    def _stack(self, parts: Iterable[Accumulator]) -> Stack:
        blank: State = self._blank.state
        return blank.stack([scores_of(part).state for part in parts])

    def _summarised(self, scope: Scope, keys: Sequence[Key], stack: Stack) -> Section:
        table = self._blank.tabulate(stack, [*self._summary.values()])
        columns = columns_of({name: table[key] for name, key in self._summary.items()})
        names = self.key_names if scope == "group" else None
        bounds = partial(state_bounds, self._blank, stack, self._rules)
        return Section(scope, keys, columns, names, find_bounds=bounds)

    def _compared(self, summary: Section, stack: Stack) -> Section:
        """With drift and estimates, for a group against its own baseline if it has one."""
        if not self.baseline:
            return summary
        rows, is_by_group = [], summary.scope == "group"
        for key, state in zip(summary.keys, stack, strict=True):
            own = self.baseline.of_group(key, summary.key_names) if is_by_group else None
            row = self._against(own or self.baseline, self._blank.with_state(state), len(stack))
            rows.append(row | {"has_own_baseline": own is not None} if is_by_group else row)
        table = {key: [row[key] for row in rows] for key in rows[0]}
        return replace(summary, columns={**summary.columns, **columns_of(table)})

    def _against(self, baseline: Baseline, scores: ScoreDistribution, parts: int) -> Results:
        """Drift and estimates, or NaN, for one of so many parts that share `false_alarm`."""
        rules = self._rules
        try:
            drift = baseline.drift(
                scores, rules.drift_tolerance, rules.false_alarm / parts
            ).compute()
        except InputError:
            drift = baseline.drift(self._blank).compute()
        distances = (*_DISTANCES, "class_shift") if scores.options.classes else _DISTANCES
        found = {f"drift_{name}": drift[name] for name in distances}
        found |= {name: drift[name] for name in ("has_drifted", "outside_share")}
        wanted = dict.fromkeys([*(self._request.chosen or _ESTIMATED), *rules.asked_for])
        names = [*filter(baseline.can_estimate, wanted)]
        for name, three in baseline.estimates(scores, names, self._request.level, rules).items():
            found |= {f"estimated_{name}{end}": n for end, n in zip(_ENDS, three, strict=True)}
        return found


def recent(predictions: Accumulator) -> Accumulator:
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
    return reconfigured(predictions, size=str(shorter)).carry_over(predictions)
