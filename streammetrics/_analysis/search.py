"""Search a model for what got worse or moved: by alarms if it has periods, and else as a whole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._compose.nesting import key_columns
from .._compose.window import Window
from .._core.accumulator import Accumulator
from .._core.state import State
from .._inputs.keys import Key, by_column
from .._measures.catalog import METRICS
from .._metrics.uncertainty import is_quick, uncertainty
from .alarms.alarms import DRIFT, ESTIMATED, alarms
from .baseline import MAX_COMPARED_GROUPS, Baseline
from .evidence import Evidence, Worsening
from .reading import Source, plain, scores_of
from .roll_ups import keyed_alike, plain_groups
from .slices import weak_slices
from .verdict import Basis, Finding


@dataclass(frozen=True)
class Search:
    """Some metrics on one basis. Each method may spend `chance` of a false alarm on each metric."""

    evidence: Evidence
    basis: Basis
    metrics: list[str]

    def in_all_rows(self, metric: str, chance: float) -> list[Finding]:
        evidence, baseline = self.evidence, self.evidence.baseline
        if window := evidence.history:
            found = self._alarms(window, self._reference, [metric], (), chance)
            return [self._with_worst(finding, window) for finding in found]
        if self.basis == "labels":
            before = evidence.baseline_value(metric)
            if not self._is_worse(metric, before, *evidence.ends(metric, 1 - chance)):
                return []
            return [Finding(metric, "labels", evidence.value(evidence.current, metric), before, {})]
        assert baseline
        return [*self._score_changes(evidence.current, baseline, [metric], {}, chance)]

    def in_slices(self, chance: float) -> Iterator[Finding]:
        """A slice is set against its own past alone, since one that was always weak is no news."""
        rows, baseline = self.evidence.rows, self.evidence.baseline
        columns, reference = key_columns(rows), self._reference
        if self.evidence.history:
            views = [(name,) for name in columns if len(columns) > 1] + [columns]
            for view in views:  # the roll-up to each key column, and the groups themselves
                model, own = keyed_alike(rows, reference, view)
                if own or self.basis != "estimate":
                    yield from self._alarms(model, own, self.metrics, view, chance / len(views))
        elif self.basis == "labels" and reference and key_columns(reference):
            yield from self._weak_slices(reference, chance)
        elif self.basis != "labels" and baseline:
            groups = plain_groups(rows, "the model").largest(MAX_COMPARED_GROUPS)
            for key, part in groups.items():
                if served := baseline.of_group(key, groups.key_names):
                    where, share = by_column(columns, key), chance / len(groups)
                    yield from self._score_changes(part, served, self.metrics, where, share)

    @property
    def _reference(self) -> Accumulator[State] | None:
        if not (baseline := self.evidence.baseline):
            return None
        return baseline.reading.scored if self.basis == "scores" else baseline.reading.rows

    def _alarms(
        self,
        window: Source,
        reference: Accumulator[State] | None,
        names: list[str],
        columns: Sequence[str],
        chance: float,
    ) -> Iterator[Finding]:
        rules = self.evidence.rules
        options: dict[str, Any] = {"false_alarm": chance * len(names), "by_group": bool(columns)}
        if self.basis == "scores":
            options["tolerance"] = rules.drift_tolerance
        else:
            options |= {"tolerance": rules.chosen_tolerance, **self.evidence.arguments(*names)}
        if self.basis == "estimate":
            names, options["shift"] = [ESTIMATED + name for name in names], rules.shift
        for alarm in alarms(window, reference, names, **options):
            what = alarm.metric.removeprefix(ESTIMATED), self.basis, alarm.value, alarm.baseline
            yield Finding(
                *what, by_column(columns, alarm.group), alarm.start, alarm.raised, alarm.end
            )

    def _with_worst(self, finding: Finding, window: Window[Any]) -> Finding:
        """With the value of its worst pane, if that is clearly worse than the whole alarm."""
        name = finding.metric
        if self.basis != "labels" or not is_quick(name):
            return finding
        parts = [plain(pane) for start, pane in window.panes().items() if finding.covers(start)]
        leaf, level = parts[0].empty(), 1 - 0.01 / len(parts)
        stack = leaf.state.stack([part.state for part in parts])
        panes = uncertainty(leaf, stack, name, level, **self.evidence.arguments(name))
        ends = zip(panes.lower, panes.upper, strict=True)
        values = panes.value[[Worsening.of(name, finding.value, *own).least > 0 for own in ends]]
        if not len(values):
            return finding
        return replace(finding, worst=float(values[METRICS[name].badness(values).argmax()]))

    def _weak_slices(self, reference: Accumulator[State], chance: float) -> Iterator[Finding]:
        rows, earlier = (plain_groups(side, "it") for side in (self.evidence.rows, reference))
        shared = tuple(name for name in rows.key_columns if name in earlier.key_columns)
        groups, own = keyed_alike(rows, earlier, shared or rows.key_columns)
        for name in self.metrics if own else ():
            options = self.evidence.arguments(name)
            options["tolerance"] = self.evidence.rules.tolerance(name)
            weak = weak_slices(groups, name, baseline=own, false_alarm=chance, **options)
            for found in zip(weak["value"], weak["reference"], weak["slice"], strict=True):
                yield Finding(name, "labels", *found)

    def _score_changes(
        self,
        rows: Accumulator[State],
        baseline: Baseline,
        names: list[str],
        where: dict[str, Key],
        chance: float,
    ) -> Iterator[Finding]:
        rules, scores = self.evidence.rules, scores_of(rows)
        if self.basis == "scores":
            if (drift := baseline.drift(scores, rules.drift_tolerance, chance)).has_drifted:
                distance = float(np.fmax(drift.ks, drift.class_shift))
                yield Finding(DRIFT, "scores", distance, 0, where)
            return
        for name, (value, *ends) in baseline.estimates(scores, names, 1 - chance, rules).items():
            before = self.evidence.value(baseline.total, name)
            if self._is_worse(name, before, *ends):
                yield Finding(name, "estimate", value, before, where)

    def _is_worse(self, metric: str, before: float, lower: float, upper: float) -> bool:
        least = Worsening.of(metric, before, lower, upper).least
        return least > self.evidence.rules.tolerance(metric)
