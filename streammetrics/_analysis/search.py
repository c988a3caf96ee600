"""Search a model for what got worse or moved: by alarms if it has periods, and else as a whole."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._compose.narrowing import key_columns
from .._core.accumulator import Accumulator
from .._inputs.keys import Key, by_column
from .._measures.catalog import METRICS
from .._metrics.uncertainty import is_quick, uncertainty
from .alarms.alarms import DRIFT, ESTIMATED, alarms
from .baseline import MAX_COMPARED_GROUPS, Baseline
from .evidence import Evidence, Worsening
from .reading import plain, scores_of
from .references import TooFewRows, match_without_a_name
from .roll_ups import plain_groups
from .slices import weak_slices
from .verdict import Basis, Finding

Slice = dict[str, Key]


@dataclass(frozen=True)
class Search:
    """Some metrics on one basis. A method takes the chance of a false alarm that it may spend."""

    evidence: Evidence
    basis: Basis
    metrics: list[str]

    def in_all_rows(self, chance: float) -> list[Finding]:
        evidence = self.evidence
        if evidence.has_periods:
            found = self._alarms(evidence.history, self._reference, (), chance)
            return [*map(self._with_worst, found)]
        if self.basis == "labels":
            return [*self._differences(chance / len(self.metrics))]
        assert evidence.baseline
        return [*self._score_changes(evidence.rows, evidence.baseline, {}, chance)]

    def feasible(self) -> "Search":
        """Without the metrics for whose alarms the baseline has too few rows."""
        names, nothing = [], self.evidence.history.empty()
        for name in self.metrics:
            with suppress(TooFewRows):
                list(replace(self, metrics=[name])._alarms(nothing, self._reference, (), 0.05))
                names.append(name)
        return replace(self, metrics=names)

    def in_slices(self, chance: float) -> Iterator[Finding]:
        """A slice is set against its own past alone, since one that was always weak is no news."""
        rows, columns = self.evidence.rows, key_columns(self.evidence.rows)
        if self.evidence.has_periods:
            views = [(name,) for name in columns if len(columns) > 1] + [columns]
            for view in views:  # the roll-up to each key column, and the groups themselves
                model, reference = _keyed_alike(rows, self._reference, view)
                if reference or self.basis != "estimate":
                    yield from self._alarms(model, reference, view, chance / len(views))
        elif self.basis == "labels":
            yield from self._weak_slices(chance / len(self.metrics))
        elif baseline := self.evidence.baseline:
            groups = plain_groups(rows, "the model").largest(MAX_COMPARED_GROUPS)
            for key in groups:
                if own := baseline.of_group(key, groups.key_names):
                    where = by_column(columns, key)
                    yield from self._score_changes(groups[key], own, where, chance / len(groups))

    @property
    def _reference(self) -> Accumulator[Any] | None:
        if not (baseline := self.evidence.baseline):
            return None
        return baseline.reading.scored if self.basis == "scores" else baseline.reading.rows

    def _alarms(
        self,
        window: Accumulator[Any],
        reference: Accumulator[Any] | None,
        columns: Sequence[str],
        chance: float,
    ) -> Iterator[Finding]:
        rules, names = self.evidence.rules, self.metrics
        options: dict[str, Any] = {"false_alarm": chance, "by_group": bool(columns)}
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

    def _with_worst(self, finding: Finding) -> Finding:
        """With the value of its worst pane, if that is clearly worse than the whole alarm."""
        name, evidence = finding.metric, self.evidence
        if self.basis != "labels" or not is_quick(name):
            return finding
        parts = [plain(pane) for at, pane in evidence.history.panes().items() if finding.covers(at)]
        leaf, level = parts[0].empty(), 1 - 0.01 / len(parts)
        stack = leaf.state.stack([part.state for part in parts])
        panes = uncertainty(leaf, stack, name, level, **evidence.arguments(name))
        ends = zip(panes.lower, panes.upper, strict=True)
        values = panes.value[[Worsening.of(name, finding.value, *own).least > 0 for own in ends]]
        if not len(values):
            return finding
        return replace(finding, worst=float(values[METRICS[name].badness(values).argmax()]))

    def _differences(self, chance: float) -> Iterator[Finding]:
        evidence = self.evidence
        for name in self.metrics:
            before = evidence.baseline_value(name)
            if self._is_worse(name, before, *evidence.ends(name, 1 - chance)):
                yield Finding(name, "labels", evidence.value(evidence.current, name), before, {})

    def _weak_slices(self, chance: float) -> Iterator[Finding]:
        if not (self._reference and key_columns(self._reference)):
            return
        rows, earlier = (plain_groups(side, "it") for side in (self.evidence.rows, self._reference))
        shared = tuple(name for name in rows.key_columns if name in earlier.key_columns)
        groups, reference = _keyed_alike(rows, earlier, shared or rows.key_columns)
        for name in self.metrics if reference else ():
            options = self.evidence.arguments(name)
            options["tolerance"] = self.evidence.rules.tolerance(name)
            weak = weak_slices(groups, name, baseline=reference, false_alarm=chance, **options)
            for found in zip(weak["value"], weak["reference"], weak["slice"], strict=True):
                yield Finding(name, "labels", *found)

    def _score_changes(
        self, rows: Accumulator[Any], baseline: Baseline, where: Slice, chance: float
    ) -> Iterator[Finding]:
        rules, scores = self.evidence.rules, scores_of(plain(rows))
        if self.basis == "scores":
            drift = baseline.drift(scores, tolerance=rules.drift_tolerance, false_alarm=chance)
            if drift.has_drifted:
                yield Finding(
                    DRIFT, "scores", float(np.fmax(drift.ks, drift.class_shift)), 0, where
                )
            return
        found = baseline.estimates(scores, self.metrics, 1 - chance / len(self.metrics), rules)
        for name in self.metrics:
            before = self.evidence.value(baseline.total, name)
            if self._is_worse(name, before, found[f"{name}_lower"], found[f"{name}_upper"]):
                yield Finding(name, "estimate", found[name], before, where)

    def _is_worse(self, metric: str, before: float, lower: float, upper: float) -> bool:
        least = Worsening.of(metric, before, lower, upper).least
        return least > self.evidence.rules.tolerance(metric)


def _keyed_alike(rows: Any, reference: Any, names: tuple[str, ...]) -> tuple[Any, Any]:
    """Both rolled up to some key columns. The reference is None if it lacks them."""
    ours, theirs = key_columns(rows), key_columns(reference) if reference else ()
    if match_without_a_name(ours, theirs):
        return rows.by(*ours), reference.by(*theirs)
    if set(names) <= set(theirs):
        return rows.by(*names), reference.by(*names)
    return rows if names == ours else rows.by(*names), None
