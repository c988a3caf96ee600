"""Decide what to search a model for, and make a verdict of what is found."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Unpack, get_args

from .._compose.narrowing import before
from .._compose.nesting import key_columns
from .._compose.window import Moment
from .._kernels.threads import cached
from .._measures.catalog import ResultName
from .._metrics.paired import is_pair
from ..exceptions import InputError
from .alarms.alarms import DRIFT
from .baseline import CAVEAT, Baseline
from .criteria import Costs, Rules
from .drifting import DEFAULT_TOLERANCE
from .early_labels import Unsettled, unsettled_panes
from .estimates import Shift
from .evidence import Evidence
from .frozen_model import FrozenModel, Source
from .outages import Feed, scarce_since
from .search import Search
from .verdict import Basis, Finding, Status, Verdict, trouble_headline
from .wording import counted, listed, metric_text, slice_text, start_text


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
    frozen = FrozenModel.of(model)
    rules = Rules(
        frozen.leaf,
        watch=metrics,
        tolerance=tolerance,
        drift_tolerance=drift_tolerance,
        false_alarm=false_alarm,
        shift=shift,
        **costs,
    )
    return Judge(frozen, Baseline.of(baseline), rules).verdict()


class Judge:
    """Refuses a baseline of another sort at once, and does the work when it is asked."""

    def __init__(
        self,
        frozen: FrozenModel,
        baseline: Baseline | None,
        rules: Rules,
        now: Moment | None = None,
    ) -> None:
        if baseline:
            baseline.require_alike(frozen)
        self._frozen, self._baseline, self._rules = frozen, baseline, rules
        with_labels = baseline if baseline and baseline.has_labels else None
        end = None if now is None else frozen.end
        self.labels = Evidence(frozen.rows, with_labels, rules, end)
        self._scores = frozen.scored and Evidence(frozen.scored, baseline, rules, now)
        self._has_groups = bool(key_columns(frozen.rows))

    def verdict(self) -> Verdict:
        searches, findings, notes = self._search()
        status, basis, headline = self._answer(searches, findings, notes)
        outages = self._feed.outages() if self._feed else []
        if status not in ("worse", "drifted") and any(own.lost != "rows" for own in outages):
            status, headline = "undecided", outages[0].text
        elif outages:  # An alarm weighs more, and a slice's rows may end for a good reason.
            headline += f" {outages[0].text}"
        elif status not in ("worse", "drifted") and self._feed and self._feed.unlabelled_since:
            since = start_text(self._feed.unlabelled_since)
            headline += f" Most rows since {since} have no label yet."
        if self._unsettled:
            notes.append(
                f"The labels since {start_text(self._unsettled.start)} are not judged in full, as "
                "those that have come so far favour either the flagged rows or the others."
            )
        if searches:
            notes += [self._method(searches), *[CAVEAT] * (basis != "labels")]
        names = [name for search in searches.values() for name in search.metrics if name != DRIFT]
        metrics = tuple(dict.fromkeys(names))
        return Verdict(status, headline, (*findings,), (*notes,), metrics, basis, (*outages,))

    @cached
    def _feed(self) -> Feed | None:
        every_row = self._scores if self._scores and self._frozen.predictions else self.labels
        return Feed(self._frozen, every_row.history) if every_row.history else None

    @cached
    def _unsettled(self) -> Unsettled | None:
        feed, labelled, scores = self._feed, self.labels.history, self._scores
        if not (feed and feed.waiting and labelled and scores):
            return None
        flag_rate = partial(scores.value, metric="flag_rate")
        return unsettled_panes(labelled, feed.window, feed.waiting, flag_rate)

    def _plan(self, notes: list[str]) -> list[Search]:
        frozen, baseline, labels, scores = self._frozen, self._baseline, self.labels, self._scores
        searches, wanted = [], self._rules.metrics
        if self._unsettled:
            labels = replace(labels, rows=before(labels.rows, self._unsettled.pane))
        if frozen.has_labels and (labels.baseline or labels.history):
            searches.append(Search(labels, "labels", [*filter(labels.suits, wanted)]))
            for name in wanted if self._rules.are_chosen else ():
                with _noting(notes, metric_text(name)):
                    labels.require_suited(name)
        if scores and baseline and frozen.lacks_labels:
            names = [name for name in wanted if baseline.can_estimate(name)]
            names = [name for name in names if not math.isnan(scores.baseline_value(name))]
            searches.append(Search(scores, "estimate", names))
        has_own_past = scores and frozen.lacks_labels and not baseline and scores.history
        if scores and (baseline.has_scores if baseline else has_own_past):
            searches.append(Search(scores, "scores", [DRIFT]))
        return searches

    def _search(self) -> tuple[dict[Basis, Search], list[Finding], list[str]]:
        """The searches that could be made, their findings, and why the others could not."""
        done, findings, notes = dict[Basis, Search](), list[Finding](), list[str]()
        planned = self._plan(notes)
        # The metrics share the chance of a false alarm, and half of each share is for slices.
        shares = sum(len(search.metrics) for search in planned) * (1 + self._has_groups)
        alpha = self._rules.false_alarm / max(shares, 1)
        for search in planned:
            judged = []
            for name in search.metrics:
                with _noting(notes, _subject(search.basis, [name])):
                    findings += search.in_all_rows(name, alpha)
                    judged.append(name)
            if judged:
                done[search.basis] = search = replace(search, metrics=judged)
            if judged and self._has_groups:
                with _noting(notes, f"the slices by {_subject(search.basis, judged)}"):
                    findings += search.in_slices(alpha)
                    notes += [_slices_text(search)] if len(done) == 1 else ()
        if "labels" in done and "precision" in done["labels"].metrics:
            findings += self._early_precision(findings, alpha)
        if self._feed:
            findings = self._feed.without_withdrawn(findings)
        return done, sorted(findings, key=_rank), notes

    def _early_precision(self, findings: list[Finding], alpha: float) -> list[Finding]:
        """Labels that favour the flagged rows do not lower precision, so it need not wait."""
        known = [(f.metric, f.basis) for f in findings if f.lasts and not f.slice]
        can_judge = self._unsettled and self._unsettled.favours_flagged
        if not can_judge or ("precision", "labels") in known:
            return []
        found = Search(self.labels, "labels", ["precision"]).in_all_rows("precision", alpha)
        return [finding for finding in found if finding.lasts]

    def _answer(
        self, searches: dict[Basis, Search], findings: list[Finding], notes: list[str]
    ) -> tuple[Status, Basis, str]:
        if findings and (first := findings[0]).lasts:
            status: Status = "drifted" if first.basis == "scores" else "worse"
            return status, first.basis, trouble_headline(findings)
        if not searches:
            if self._baseline or self.labels.history:
                return "undecided", "labels", "None of the metrics can be compared on these rows."
            return "undecided", "labels", "There is no baseline, and no earlier period."
        sure, unsure, lapsed = list[str](), list[str](), list[str]()
        are_stale = self._feed and self._feed.lacks_current_labels
        if labels := searches.get("labels"):
            for name in labels.metrics:
                would_show = partial(Evidence.would_show, metric=name, had_alarm=bool(findings))
                if not all(map(would_show, self._lately(labels.evidence, name))):
                    lapsed.append(name)
                if not are_stale:
                    is_sure = name not in lapsed and would_show(labels.evidence)
                    (sure if is_sure else unsure).append(name)
        if not (basis := self._basis(searches, sure, lapsed)):
            return "undecided", next(iter(searches)), self._shortage(searches, sure)
        if unsure:
            notes.append(f"There are too few labelled rows to judge {_names(unsure, 'or')} by.")
        if findings:
            return "recovered", basis, trouble_headline(findings)
        if basis == "scores":
            return "healthy", basis, "The scores have not drifted."
        subject = "The model is"
        if basis == "estimate":
            subject, sure = "Going by its scores, the model is", searches[basis].metrics
        elif self._unsettled:
            subject = f"Until {start_text(self._unsettled.start)}, the model was"
        return "healthy", basis, f"{subject} no worse at {_names(sure, 'or')}."

    def _basis(
        self, searches: dict[Basis, Search], sure: list[str], lapsed: list[str]
    ) -> Basis | None:
        """What has enough rows to call the model well.

        Labels are enough for the metrics that are `sure`, and have grown too few for the `lapsed`.
        """
        rules, scores = self._rules, self._scores
        judged = searches["labels"].metrics if "labels" in searches else []
        needed = set(rules.metrics if rules.are_chosen else judged[:1])
        if sure and needed.issubset(sure):
            return "labels"
        if needed.intersection(lapsed):
            return None
        # Scores answer for labels that are missing or yet to come, not for ones that are few.
        could_judge_labels = self.labels.baseline or self.labels.history
        if not scores or (could_judge_labels and not self._frozen.lacks_labels):
            return None
        spans = scores, *self._lately(scores)
        if "estimate" in searches and all(span.would_show_estimate for span in spans):
            is_complete = not rules.are_chosen or searches["estimate"].metrics == rules.metrics
            return "estimate" if is_complete else None
        is_enough = "scores" in searches and all(span.would_show_drift for span in spans)
        return "scores" if is_enough and not rules.are_chosen else None

    def _lately(self, evidence: Evidence, metric: str | None = None) -> list[Evidence]:
        """The panes since the rows that decide a metric grew scarce, if they did."""
        if not (self._feed and (window := evidence.history)):
            return []
        counts = evidence.rows_by_pane(metric)
        if metric and self._feed.waiting:  # Labels may yet come for the newest panes.
            counts = counts[:, counts[0] < self._feed.waiting.start]
        since = scarce_since(window, *counts)
        return [] if since is None else [replace(evidence, since=since)]

    def _shortage(self, searches: dict[Basis, Search], sure: list[str]) -> str:
        if obstacle := next(filter(None, (s.evidence.obstacle for s in searches.values())), None):
            return obstacle
        judged = [name for search in searches.values() for name in search.metrics]
        unfit = [name for name in self._rules.metrics if name not in judged]
        if unfit and self._rules.are_chosen:
            return f"These rows and their baseline cannot be compared by {_names(unfit, 'or')}."
        names = [name for name in self._rules.metrics if name in judged and name not in sure]
        first, since = next(iter(searches.values())), ""
        metric = names[0] if names and first.basis == "labels" else None
        if lately := self._lately(first.evidence, metric):
            since = f" since {start_text(lately[0].start)}"
        subject = _names(names, "or") or "anything"
        return f"There are too few rows{since} to say whether {subject} changed."

    def _method(self, searches: dict[Basis, Search]) -> str:
        """What was compared with what."""
        subjects: dict[str, list[str]] = {}
        for basis, search in searches.items():
            rows, baseline = search.evidence.rows, search.evidence.baseline
            other = f"the baseline's {baseline.count:,}" if baseline else "their earlier periods"
            compared = f"{counted(rows.count, 'row')} with {other}"
            subjects.setdefault(compared, []).append(_subject(basis, search.metrics))
        text = " ".join(f"Compared {k}, by {'; by '.join(v)}." for k, v in subjects.items())
        if is_pair(self._frozen.leaf):
            text += " This is the first model of the pair."
        percent = 100 * self._rules.false_alarm
        return f"{text} The chance of any false alarm is at most {percent:g}%."


@contextmanager
def _noting(notes: list[str], subject: str) -> Iterator[None]:
    """A search that cannot be made must not cost the others."""
    try:
        yield
    except InputError as refusal:
        notes.append(f"Could not judge {subject}: {refusal}.")


def _slices_text(search: Search) -> str:
    """What the slices were compared with."""
    past = "set only against their own earlier periods" if search.evidence.history else "not judged"
    if not search.evidence.baseline:
        return f"The slices were {past}."
    told = ["None of the model's groups is in the baseline."] * search.shares_no_group
    if columns := listed(search.unmatched_columns, "or"):
        told.append(f"The baseline has no slices by {columns}, so those were {past}.")
    if new := [f"({slice_text(where)})" for where in search.new_slices]:
        names = listed(new if len(new) < 5 else [*new[:3], f"{len(new) - 3:,} more slices"])
        how = "set against all of it, which shows only a large fall"
        how = how if search.basis == "labels" else past
        told.append(f"The baseline has few or no rows of {names}, so those rows were {how}.")
    return " ".join(told) or "Each slice was set against its own rows in the baseline."


def _subject(basis: Basis, metrics: Sequence[str]) -> str:
    if basis == "scores":
        return "drift"
    return "the estimated " * (basis == "estimate") + _names(metrics, "and")


def _names(metrics: Sequence[str], word: str) -> str:
    return listed([*map(metric_text, metrics)], word)


def _rank(finding: Finding) -> tuple[bool, int, bool, float]:
    change = abs(finding.value - finding.baseline) / max(1, abs(finding.baseline))
    return not finding.lasts, get_args(Basis).index(finding.basis), bool(finding.slice), -change
