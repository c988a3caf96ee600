"""Search a model for what got worse or moved: by alarms if it has periods, and else as a whole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._compose.narrowing import only_groups
from .._compose.nesting import every_key, key_columns, pooled_window, without_panes
from .._compose.window import Window
from .._core.accumulator import Accumulator
from .._inputs.keys import Key, as_text, by_column
from .._kernels.threads import cached
from .._measures.catalog import METRICS
from .._metrics.uncertainty import is_quick, uncertainty
from .alarms.alarms import DRIFT, ESTIMATED, alarms
from .baseline import MAX_COMPARED_GROUPS, Baseline
from .difference import difference
from .evidence import Evidence, large_change
from .frozen_model import Source, has_periods, plain, scores_of
from .references import Model
from .roll_ups import keyed_alike, plain_groups
from .slices import weak_slices
from .verdict import Basis, Finding

_MIN_ROWS = 50  # A baseline with fewer rows of a slice lacks it.
_USUAL_SLICES = 20  # So many of a baseline's largest slices show how weak one may be.


@dataclass(frozen=True)
class Search:
    """Some metrics on one basis. `alpha` is the chance of a false alarm on each of them."""

    evidence: Evidence
    basis: Basis
    metrics: list[str]

    def in_all_rows(self, metric: str, alpha: float) -> list[Finding]:
        evidence, baseline = self.evidence, self.evidence.baseline
        if window := evidence.history:
            found = self._alarms(window, self._reference, [metric], (), alpha)
            return [self._with_worst(finding, window) for finding in found]
        if self.basis == "labels":
            before = evidence.baseline_value(metric)
            if not self._is_worse(metric, before, *evidence.ends(metric, 1 - alpha)):
                return []
            return [Finding(metric, "labels", evidence.value(evidence.current, metric), before, {})]
        assert baseline
        return [*self._score_changes(evidence.current, baseline, [metric], {}, alpha)]

    def in_slices(self, alpha: float) -> Iterator[Finding]:
        """Each slice against its own past, and a new one also against all of the baseline."""
        has_new, known = self.basis == "labels" and any(self._new_keys.values()), set()
        for finding in self._against_own_past(alpha / (1 + has_new)):
            yield finding
            if finding.lasts:
                known.add((finding.metric, *finding.slice.items()))
        for view, model, own in self._views if has_new else ():
            if own and (keys := self._new_keys[view]):
                share, new = alpha / 2 / len(self._views), only_groups(model, {*keys})
                for name in self.metrics:
                    more = self._against_all(new, own, name, view, share)
                    yield from (f for f in more if (name, *f.slice.items()) not in known)

    @property
    def new_slices(self) -> list[dict[str, Key]]:
        """Those that a baseline with their key columns has few or no rows of."""
        return [by_column(view, key) for view, keys in self._new_keys.items() for key in keys]

    @property
    def unmatched_columns(self) -> list[str]:
        """The key columns that the baseline lacks."""
        return [view[0] for view, _, own in self._views if len(view) == 1 and not own]

    @property
    def shares_no_group(self) -> bool:
        """Whether both sides have groups by the same columns, and no key in common."""
        _, model, own = self._views[-1]
        if not own:
            return False
        ours, theirs = ({*map(as_text, every_key(side))} for side in (model, own))
        return bool(ours) and ours.isdisjoint(theirs)

    @cached
    def _views(self) -> list[tuple[tuple[str, ...], Model, Model | None]]:
        """The rows and any matching baseline's, by each key column and by all of them."""
        rows, reference = self.evidence.rows, self._reference
        if not self.evidence.history:
            rows, reference = without_panes(rows), reference and without_panes(reference)
        columns = key_columns(rows)
        views = [(name,) for name in columns if len(columns) > 1] + [columns]
        return [(view, *keyed_alike(rows, reference, view)) for view in views]

    @cached
    def _new_keys(self) -> dict[tuple[str, ...], list[Key]]:
        found: dict[tuple[str, ...], list[Key]] = {}
        for view, model, own in self._views:
            if own:
                known = {*map(as_text, _sizable(own))}
                found[view] = [key for key in _sizable(model) if as_text(key) not in known]
        return found

    def _against_all(
        self, rows: Model, reference: Model, metric: str, columns: Sequence[str], alpha: float
    ) -> Iterator[Finding]:
        """Slices differ when all is well, so a new one must be far worse, and the weakest."""
        evidence, groups = self.evidence, plain_groups(reference, "the baseline")
        before, badness = evidence.baseline_value(metric), METRICS[metric].badness
        usual = [evidence.value(groups[key], metric) for key in _sizable(groups)[:_USUAL_SLICES]]
        weakest = np.nanmax(badness(np.array([before, *usual]))) - badness(np.array(before))
        allowed = evidence.rules.tolerance(metric) + max(float(weakest), large_change(before))
        if evidence.history:
            pooled: Model = pooled_window(reference) if has_periods(reference) else groups.total()
            yield from self._alarms(rows, pooled, [metric], columns, alpha, allowed)
            return
        new, arguments = plain_groups(rows, "the model"), evidence.arguments(metric)
        table = difference(new, groups.total(), metric, level=1 - alpha / len(new), **arguments)
        for key, value, *ends in zip(new, table["a"], table["lower"], table["upper"], strict=True):
            if evidence.worsening(metric, before, *np.add(before, ends)).least > allowed:
                yield Finding(metric, "labels", value, before, by_column(columns, key))

    def _against_own_past(self, alpha: float) -> Iterator[Finding]:
        """A slice that was always weak is no news."""
        rows, baseline = self.evidence.rows, self.evidence.baseline
        columns, reference = key_columns(rows), self._reference
        if self.evidence.history:
            for view, model, own in self._views:
                if own or self.basis != "estimate":
                    share = alpha / len(self._views)
                    yield from self._alarms(model, own, self.metrics, view, share)
        elif self.basis == "labels" and reference and key_columns(reference):
            yield from self._weak_slices(reference, alpha)
        elif self.basis != "labels" and baseline:
            groups = plain_groups(rows, "the model").largest(MAX_COMPARED_GROUPS)
            for key, part in groups.items():
                served = baseline.of_group(key, groups.key_names)
                if served and scores_of(part).scores.has_scores:
                    where, share = by_column(columns, key), alpha / len(groups)
                    yield from self._score_changes(part, served, self.metrics, where, share)

    @property
    def _reference(self) -> Accumulator | None:
        if not (baseline := self.evidence.baseline):
            return None
        return baseline.frozen.scored if self.basis == "scores" else baseline.frozen.rows

    def _alarms(
        self,
        window: Source,
        reference: Accumulator | None,
        names: list[str],
        columns: Sequence[str],
        alpha: float,
        tolerance: float | None = None,
    ) -> Iterator[Finding]:
        rules = self.evidence.rules
        options: dict[str, Any] = {"false_alarm": alpha * len(names), "by_group": bool(columns)}
        if self.basis == "scores":
            options["tolerance"] = rules.drift_tolerance
        else:
            options["tolerance"] = tolerance or rules.chosen_tolerance
            options |= self.evidence.arguments(*names)
        if self.basis == "estimate":
            names, options["shift"] = [ESTIMATED + name for name in names], rules.shift
        for alarm in alarms(window, reference, names, **options):
            what = alarm.metric.removeprefix(ESTIMATED), self.basis, alarm.value, alarm.baseline
            yield Finding(
                *what, by_column(columns, alarm.group), alarm.start, alarm.raised, alarm.end
            )

    def _with_worst(self, finding: Finding, window: Window) -> Finding:
        """With the value of its worst pane, if that is clearly worse than the whole alarm."""
        name = finding.metric
        if self.basis != "labels" or not is_quick(name):
            return finding
        parts = [plain(pane) for start, pane in window.panes().items() if finding.covers(start)]
        leaf, level = parts[0].empty(), 1 - 0.01 / len(parts)
        stack = leaf.state.stack([part.state for part in parts])
        panes = uncertainty(leaf, stack, name, level, **self.evidence.arguments(name))
        ends = zip(panes.lower, panes.upper, strict=True)
        is_worse = [self.evidence.worsening(name, finding.value, *own).least > 0 for own in ends]
        values = panes.value[is_worse]
        if not len(values):
            return finding
        return replace(finding, worst=float(values[METRICS[name].badness(values).argmax()]))

    def _weak_slices(self, reference: Accumulator, alpha: float) -> Iterator[Finding]:
        rows, earlier = (plain_groups(side, "it") for side in (self.evidence.rows, reference))
        shared = tuple(name for name in rows.key_columns if name in earlier.key_columns)
        groups, own = keyed_alike(rows, earlier, shared or rows.key_columns)
        for name in self.metrics if own else ():
            options = self.evidence.arguments(name)
            options["tolerance"] = self.evidence.rules.tolerance(name)
            weak = weak_slices(groups, name, baseline=own, false_alarm=alpha, **options)
            for found in zip(weak["value"], weak["reference"], weak["slice"], strict=True):
                yield Finding(name, "labels", *found)

    def _score_changes(
        self,
        rows: Accumulator,
        baseline: Baseline,
        names: list[str],
        where: dict[str, Key],
        alpha: float,
    ) -> Iterator[Finding]:
        rules, scores = self.evidence.rules, scores_of(rows)
        if self.basis == "scores":
            if (drift := baseline.drift(scores, rules.drift_tolerance, alpha)).has_drifted:
                distance = float(np.fmax(drift.ks, drift.class_shift))
                yield Finding(DRIFT, "scores", distance, 0, where)
            return
        for name, (value, *ends) in baseline.estimates(scores, names, 1 - alpha, rules).items():
            before = self.evidence.value(baseline.total, name)
            if self._is_worse(name, before, *ends):
                yield Finding(name, "estimate", value, before, where)

    def _is_worse(self, metric: str, before: float, lower: float, upper: float) -> bool:
        least = self.evidence.worsening(metric, before, lower, upper).least
        return least > self.evidence.rules.tolerance(metric)


def _sizable(model: Model) -> list[Key]:
    """The keys of the groups that have enough rows to be judged or to serve, largest first."""
    groups = plain_groups(model, "the model").state
    rows = groups.slots.row_counts()[0]
    return [groups.keys[at] for at in np.argsort(-rows, kind="stable") if rows[at] >= _MIN_ROWS]
