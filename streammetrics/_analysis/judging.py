"""Decide what to search a model for, and make a verdict of what is found."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

from .._compose.narrowing import before, key_columns
from .._compose.window import Moment
from .._core.accumulator import Accumulator
from .._kernels.threads import cached
from .._measures.catalog import ResultName
from .._metrics.paired import is_pair
from ..exceptions import InputError
from .alarms.alarms import DRIFT
from .alarms.baselines import MIN_PANES
from .baseline import CAVEAT, Baseline
from .criteria import Costs, Rules
from .drifting import DEFAULT_TOLERANCE
from .early_labels import Unsettled, unsettled_panes
from .estimates import Shift
from .evidence import Evidence
from .reading import Reading, Source
from .references import TooFewRows
from .search import Search
from .verdict import Basis, Finding, Status, Verdict, trouble_headline
from .wording import counted, listed, metric_text, start_text

_BASES: tuple[Basis, ...] = ("labels", "estimate", "scores")  # the weightiest first
_LACKS = {
    "periods": f"There are too few periods to say. Without a baseline it takes {MIN_PANES + 1}.",
    "recent rows": "There are no recent rows to judge.",
    "usable rows": "Most of the newest rows lack a score or a label, which earlier ones had.",
}


def verdict(
    model: Source,
    baseline: Source | None = None,
    *,
    metrics: Sequence[ResultName] | None = None,
    tolerance: float | None = None,
    drift_tolerance: float = DEFAULT_TOLERANCE,
    false_alarm: float = 0.05,
    shift: Shift = "covariate",
    **costs: Unpack[Costs],
) -> Verdict:
    """Say whether a model is worse, since when and where.

    Labelled rows are judged by their metrics, and all rows by the drift of their scores. Where
    labels are missing or still to come, the metrics are estimated too. A window dates each change,
    and groups say where it is.

    Args:
        model: An accumulator of any kind and nesting, or a join. A pair stands for its first model.
        baseline: The same model at a time when all was well. Without it, the earlier panes of a
            window serve.
        metrics: What to judge by. The default is ROC AUC, precision and recall; accuracy and F1
            for several classes; precision and recall for several labels; and cost, if it is given.
        tolerance: How much worse a metric may get, as for `alarms`.
        drift_tolerance: The KS distance by which the scores may move.
        false_alarm: The most that the chance may be of any finding on a model that is within the
            tolerances. It holds over all metrics and slices together, for 100 panes.
        shift: As for `estimate`.
        **costs: `fp_cost` and `fn_cost`, and if need be `tp_cost` and `tn_cost`.

    Returns:
        A `Verdict`, which prints in plain words.

    Examples:
        >>> launch = sm.evaluate([0, 1] * 500, [0.2, 0.8] * 500)
        >>> daily = sm.Window(sm.BinaryMetrics(), size="1d")
        >>> daily.update([0, 1] * 500, [0.2, 0.8] * 500, timestamp="2026-03-04")
        >>> sm.verdict(daily, launch).status
        'healthy'
        >>> daily.update([0, 1] * 500, [0.2, 0.4] * 500, timestamp="2026-03-05")
        >>> sm.verdict(daily, launch).headline
        'The model has been worse at recall since 2026-03-05.'
    """
    reading = Reading.of(model)
    rules = Rules(
        reading.leaf,
        watch=metrics,
        tolerance=tolerance,
        drift_tolerance=drift_tolerance,
        false_alarm=false_alarm,
        shift=shift,
        **costs,
    )
    return Judge(reading, Baseline.of(baseline), rules).verdict()


class Judge:
    """Refuses a baseline of another sort at once, and does the work when it is asked."""

    def __init__(
        self, reading: Reading, baseline: Baseline | None, rules: Rules, now: Moment | None = None
    ) -> None:
        if baseline:
            baseline.require_alike(reading)
        self._reading, self._baseline, self._rules = reading, baseline, rules
        self._end = None if now is None else reading.end
        self._scores = Evidence(reading.scored, baseline, rules, now) if reading.scored else None

    @cached
    def labels(self) -> Evidence:
        """The model's labelled rows, beside those of the baseline."""
        rows, labelled = self._reading.rows, self._labelled(self._reading.rows)
        if self._unsettled is None:
            return labelled
        return self._labelled(before(rows, labelled.history.pane_at(self._unsettled.start)))

    def _labelled(self, rows: Accumulator[Any]) -> Evidence:
        baseline = self._baseline if self._baseline and self._baseline.has_labels else None
        offered = self._scores if self._reading.wait else None
        return Evidence(rows, baseline, self._rules, self._end, offered)

    @cached
    def _unsettled(self) -> Unsettled | None:
        wait, scores = self._reading.wait, self._scores
        if not (wait and scores and scores.has_periods):
            return None
        labelled = self._labelled(self._reading.rows).history
        flag_rate = partial(scores.value, metric="flag_rate")
        return unsettled_panes(labelled, scores.history, wait, flag_rate)

    def verdict(self) -> Verdict:
        """The metrics share the chance of a false alarm, and half of each share is for slices."""
        planned, has_groups = self._plan(), bool(key_columns(self._reading.rows))
        parts = sum(len(search.metrics) for search in planned) * (1 + has_groups)
        done, findings, notes = dict[Basis, Search](), list[Finding](), list[str]()
        for search in planned:
            chance = self._rules.false_alarm * len(search.metrics) / parts
            try:  # A search that cannot be made must not cost the others.
                try:
                    findings += search.in_all_rows(chance)
                except TooFewRows:  # Nor may one metric, for which the baseline is too small.
                    if not (search := search.feasible()).metrics:
                        raise
                    findings += search.in_all_rows(chance)
                done[search.basis] = search
                findings += search.in_slices(chance) if has_groups else ()
            except InputError as refusal:
                which = "slices" if search.basis in done else search.basis
                notes.append(f"The {which} could not be judged: {refusal}.")
        if "labels" in done and "precision" in done["labels"].metrics:
            findings += self._early_precision(findings, self._rules.false_alarm / parts)
        findings.sort(key=_rank)
        status, basis, headline = self._answer(done, findings, notes)
        if self._unsettled is not None:
            notes.append(
                f"The labels since {start_text(self._unsettled.start)} are not judged in full, as "
                "those that have come so far favour either the flagged rows or the others."
            )
        if done:
            notes += [self._method(done), *[CAVEAT] * (basis != "labels")]
        metrics = dict.fromkeys(name for search in done.values() for name in search.metrics)
        metrics.pop(DRIFT, None)
        return Verdict(status, headline, (*findings,), (*dict.fromkeys(notes),), (*metrics,), basis)

    def _early_precision(self, findings: list[Finding], chance: float) -> list[Finding]:
        """Labels that favour the flagged rows do not lower precision, so it need not wait."""
        known = [(f.metric, f.basis) for f in findings if f.lasts and not f.slice]
        can_judge = self._unsettled and self._unsettled.favours_flagged
        if not can_judge or ("precision", "labels") in known:
            return []
        search = Search(self._labelled(self._reading.rows), "labels", ["precision"])
        return [finding for finding in search.in_all_rows(chance) if finding.lasts]

    def _plan(self) -> list[Search]:
        reading, baseline, labels, scores = self._reading, self._baseline, self.labels, self._scores
        searches, wanted = [], self._rules.metrics
        if reading.has_labels and (labels.baseline or labels.has_periods):
            searches.append(Search(labels, "labels", [*filter(labels.suits, wanted)]))
        if scores and baseline and reading.lacks_labels:
            names = [name for name in wanted if baseline.can_estimate(name)]
            names = [name for name in names if not math.isnan(scores.baseline_value(name))]
            searches.append(Search(scores, "estimate", names))
        has_own_past = scores and scores.has_periods and reading.lacks_labels
        if scores and (baseline.has_scores if baseline else has_own_past):
            searches.append(Search(scores, "scores", [DRIFT]))
        return [search for search in searches if search.metrics]

    def _answer(
        self, done: dict[Basis, Search], findings: list[Finding], notes: list[str]
    ) -> tuple[Status, Basis, str]:
        if findings and (first := findings[0]).lasts:
            status: Status = "drifted" if first.basis == "scores" else "worse"
            return status, first.basis, trouble_headline(findings)
        if not done:
            if self._baseline or self.labels.has_periods:
                return "undecided", "labels", "None of the metrics can be compared on these rows."
            return "undecided", "labels", "There is no baseline, and no earlier period."
        judged = done["labels"].metrics if "labels" in done else []
        sure = [name for name in judged if not self.labels.lack(name, bool(findings))]
        needed = self._rules.metrics if self._rules.are_chosen else judged[:1]
        basis: Basis = "labels"
        if not (sure and set(needed) <= set(sure)):
            can_estimate = "estimate" in done and done["estimate"].evidence.expects_both_classes
            basis = "estimate" if can_estimate else "scores"
            if not self._may_stand_in(done, basis):
                return "undecided", next(iter(done)), self._shortage(done, sure)
        wanted = self._rules.metrics if judged else needed
        if judged and self.labels.lack() in ("usable rows", "recent rows"):
            notes.append(_LACKS["usable rows"])
        elif unsure := [n for n in wanted if n not in sure and self.labels.suits(n)]:
            notes.append(f"There are too few labelled rows to judge {_names(unsure, 'or')} by.")
        if findings:
            return "recovered", basis, trouble_headline(findings)
        if basis == "labels":
            until = None if self._unsettled is None else start_text(self._unsettled.start)
            subject = f"Until {until}, the model was" if until else "The model is"
            return "healthy", basis, f"{subject} no worse at {_names(sure, 'or')}."
        if basis == "scores":
            return "healthy", basis, "The scores have not drifted."
        names = _names(done[basis].metrics, "or")
        return "healthy", basis, f"Going by its scores, the model is no worse at {names}."

    def _may_stand_in(self, done: dict[Basis, Search], basis: Basis) -> bool:
        """Scores answer for labels that are missing or yet to come, not for ones that are few."""
        if basis not in done or done[basis].evidence.lack():
            return False
        if self._rules.are_chosen:
            return done[basis].metrics == self._rules.metrics
        can_have_labels = self.labels.baseline or self.labels.has_periods
        return self._reading.lacks_labels or not can_have_labels

    def _shortage(self, done: dict[Basis, Search], sure: list[str]) -> str:
        lacks = (search.evidence.lack() for search in done.values())
        if reason := next((_LACKS[lack] for lack in lacks if lack in _LACKS), None):
            return reason
        judged = [name for search in done.values() for name in search.metrics]
        unfit = [name for name in self._rules.metrics if name not in judged]
        if unfit and self._rules.are_chosen:
            return f"These rows and their baseline cannot be compared by {_names(unfit, 'or')}."
        names = [name for name in self._rules.metrics if name in judged and name not in sure]
        return f"There are too few rows to say whether {_names(names, 'or') or 'anything'} changed."

    def _method(self, done: dict[Basis, Search]) -> str:
        """What was compared with what."""
        subjects: dict[str, list[str]] = {}
        for basis, search in sorted(done.items(), key=lambda item: item[0] == "estimate"):
            rows, baseline = search.evidence.rows, search.evidence.baseline
            other = f"the baseline's {baseline.count:,}" if baseline else "their earlier periods"
            names = [*map(metric_text, search.metrics)] if basis != "scores" else ["drift"]
            names[0] = "the estimates of " * (basis == "estimate") + names[0]
            subjects.setdefault(f"{counted(rows.count, 'row')} with {other}", []).extend(names)
        text = " ".join(f"Compared {rows}, by {listed(names)}." for rows, names in subjects.items())
        if is_pair(self._reading.leaf):
            text += " This is the first model of the pair."
        if key_columns(self._reading.rows):
            has_own = self._baseline and key_columns(self._baseline.reading.rows)
            is_sliced = self.labels.has_periods or has_own
            text += " Each slice was judged too." if is_sliced else " The baseline has no slices."
        percent = 100 * self._rules.false_alarm
        return f"{text} The chance of any false alarm is at most {percent:g}%."


def _names(metrics: Sequence[str], word: str) -> str:
    return listed([*map(metric_text, metrics)], word)


def _rank(finding: Finding) -> tuple[bool, int, bool, float]:
    change = abs(finding.value - finding.baseline) / max(1, abs(finding.baseline))
    return not finding.lasts, _BASES.index(finding.basis), bool(finding.slice), -change
