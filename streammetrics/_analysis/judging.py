"""Find the verdict on a model, from alarms, differences, drift, estimates and slices."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from .._compose.grouped import Grouped
from .._compose.unlabelled import score_distribution
from .._compose.window import Moment, Window
from .._inputs.keys import Key
from .._kernels.threads import cached
from .._measures.catalog import METRICS
from .._measures.scoring import Scoring
from .._metrics.uncertainty import is_quick, uncertainty
from ..exceptions import InputError
from .alarms.alarms import DRIFT, ESTIMATED, alarms
from .alarms.baselines import MIN_PANES
from .baseline import CAVEAT, MAX_COMPARED_GROUPS, Baseline
from .criteria import Costs, Rules
from .difference import difference
from .drifting import DEFAULT_TOLERANCE
from .estimates import Shift
from .reading import Reading, Source
from .references import whole
from .roll_ups import plain_groups
from .slices import weak_slices
from .verdict import Basis, Finding, Status, Verdict, trouble_headline
from .wording import counted, listed, metric_text

# Rows are too few to call a model healthy if noise could hide a change this far past the tolerance.
_MAX_HIDDEN = 0.1
_MIN_DRIFT_ROWS = 200  # These show a KS distance of that size.
_BASES: tuple[Basis, ...] = ("labels", "estimate", "scores")  # the weightiest first


def verdict(
    model: Source,
    baseline: Source | None = None,
    *,
    metrics: Sequence[str] | None = None,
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
        """`now` is the time of a scrape, by which a stream that has stopped is known."""
        if baseline:
            baseline.require_alike(reading)
        self._reading, self._baseline, self._rules, self._now = reading, baseline, rules, now
        layers: dict[str, Any] = {layer.kind: layer for layer in reading.rows.layers()}
        self._window: Window[Any] | None = layers.get("window")
        self._has_groups = "grouped" in layers
        if self._window and self._window.by_rows and self._window is not reading.rows:
            self._window = None  # Each group counts its own rows, so they share no periods.
        self._labelled = baseline if baseline and baseline.has_labels else None

    def verdict(self) -> Verdict:
        plan, findings, notes = self._plan(), list[Finding](), list[str]()
        chance = self._rules.false_alarm / max(sum(map(len, plan.values())), 1)
        for basis, names in list(plan.items()):
            try:
                findings += self._findings(basis, names, chance * len(names))
            except InputError as refusal:  # One check that cannot be made must not cost the others.
                notes.append(f"The {basis} could not be judged: {refusal}.")
                del plan[basis]
        findings.sort(key=self._rank)
        status, basis, headline = self._answer(plan, findings, notes)
        notes += [self._method(plan), *[CAVEAT] * ("labels" not in plan or basis != "labels")]
        metrics = dict.fromkeys([*plan.get("labels", ()), *plan.get("estimate", ())])
        return Verdict(
            status, headline, (*findings,), (*notes,) if plan else (), (*metrics,), basis
        )

    def baseline_value(self, metric: str) -> float:
        """A metric in the baseline, at the model's threshold. NaN where there is none."""
        return self._value(self._labelled.total, metric) if self._labelled else math.nan

    def _plan(self) -> dict[Basis, list[str]]:
        """The metrics that each kind of evidence can judge."""
        reading, baseline, rules = self._reading, self._baseline, self._rules
        plan = {basis: list[str]() for basis in _BASES}
        if reading.has_labels and (self._labelled or self._window):
            standard = self._labelled.total if self._labelled else self._total
            plan["labels"] = [n for n in rules.metrics if self._suits(n, standard, self._total)]
        lacks_labels = reading.predictions is not None or not reading.has_labels
        if baseline and lacks_labels:
            names = [name for name in rules.metrics if name in baseline.metrics]
            plan["estimate"] = [n for n in names if not math.isnan(self.baseline_value(n))]
        if reading.scored and (baseline.has_scores if baseline else self._window and lacks_labels):
            plan["scores"] = [DRIFT]
        return {basis: names for basis, names in plan.items() if names}

    def _findings(self, basis: Basis, names: list[str], chance: float) -> Iterator[Finding]:
        """Half of the chance of a false alarm goes to all rows, and half to the slices."""
        chance /= 1 + self._has_groups
        if self._window:
            return self._alarms(basis, names, chance)
        if basis == "labels":
            return self._differences(names, chance / len(names))
        return self._score_changes(basis, names, chance / len(names))

    def _alarms(self, basis: Basis, names: list[str], chance: float) -> Iterator[Finding]:
        rules, baseline = self._rules, self._labelled if basis == "labels" else self._baseline
        rows = self._reading.rows if basis == "labels" else self._reading.scored
        reference = baseline and (
            baseline.reading.scored if basis == "scores" else baseline.reading.rows
        )
        options: dict[str, Any] = {"tolerance": rules.drift_tolerance}
        if basis != "scores":
            options = {"tolerance": rules.chosen_tolerance, **self._arguments(*names)}
        if basis == "estimate":
            names, options["shift"] = [ESTIMATED + name for name in names], rules.shift

        def found(model: Any, own: Any, share: float, columns: Sequence[str]) -> Iterator[Finding]:
            for a in alarms(
                model, own, names, false_alarm=share, by_group=bool(columns), **options
            ):
                what = a.metric.removeprefix(ESTIMATED), basis, a.value, a.baseline
                yield Finding(*what, _slice(columns, a.group), a.start, a.raised, a.end)

        overall = found(rows, reference, chance, ())
        yield from map(self._with_worst, overall) if basis == "labels" else overall
        columns = _key_columns(rows)
        views = [(name,) for name in columns if len(columns) > 1] + [columns] * bool(columns)
        for view in views:  # The groups, and their roll-up to each key column.
            model, own = _keyed_alike(rows, reference, view)
            if own or basis != "estimate":
                yield from found(model, own, chance / len(views), view)

    def _with_worst(self, finding: Finding) -> Finding:
        """With the value of its worst pane, if that is clearly worse than the others."""
        name, rows = finding.metric, self._reading.rows
        if not is_quick(name):
            return finding
        window: Any = rows.total() if isinstance(rows, Grouped) else rows
        steps = [
            window.pane_at(at) if at is not None else math.inf
            for at in (finding.start, finding.end)
        ]
        parts = [
            whole(window.options.template.with_state(pane.state))
            for step, pane in window.state.panes.items()
            if steps[0] <= step < steps[1]
        ]
        stack = self._total.empty().state.stack([_first(part).state for part in parts])
        found = uncertainty(
            self._total.empty(), stack, name, 1 - 0.01 / len(parts), **self._arguments(name)
        )
        ends = zip(found.lower, found.upper, strict=True)
        values = found.value[[self._worsening(name, finding.value, *own)[0] > 0 for own in ends]]
        worst = max(
            values.tolist(), key=lambda value: float(METRICS[name].badness(value)), default=None
        )
        return replace(finding, worst=worst)

    def _differences(self, names: list[str], chance: float) -> Iterator[Finding]:
        assert self._labelled
        rules, rows, earlier = self._rules, self._reading.rows, self._labelled.reading.rows
        groups = own = None
        if self._has_groups and _key_columns(earlier):
            groups, own = (plain_groups(side, "each side") for side in (rows, earlier))
            shared = [name for name in groups.key_columns if name in own.key_columns]
            groups, own = _keyed_alike(groups, own, tuple(shared) or groups.key_columns)
        for name in names:
            before, (lower, upper) = self.baseline_value(name), self._range(name, 1 - chance)
            if self._worsening(name, before, lower, upper)[0] > rules.tolerance(name):
                yield Finding(name, "labels", self._value(self._total, name), before, {})
            if own:
                options = {"tolerance": rules.tolerance(name), **self._arguments(name)}
                weak = weak_slices(groups, name, baseline=own, false_alarm=chance, **options)
                for found in zip(weak["value"], weak["reference"], weak["slice"], strict=True):
                    yield Finding(name, "labels", *found)

    def _score_changes(self, basis: Basis, names: list[str], chance: float) -> Iterator[Finding]:
        """In all rows, and in each of the largest groups that has its own rows in the baseline."""
        assert self._baseline
        rules, scored = self._rules, self._reading.scored
        parts = [(dict[str, Key](), whole(scored), self._baseline, chance)]
        if self._has_groups:
            groups = plain_groups(scored, "the model").largest(MAX_COMPARED_GROUPS)
            for key in groups:
                if own := self._baseline.of_group(key, groups.key_names):
                    parts.append(
                        (_slice(groups.key_columns, key), groups[key], own, chance / len(groups))
                    )
        for where, rows, own, share in parts:
            scores = score_distribution(rows)
            if basis == "scores":
                drift = own.drift(scores, tolerance=rules.drift_tolerance)
                if drift.has_drifted:
                    yield Finding(
                        DRIFT, basis, float(np.fmax(drift.ks, drift.class_shift)), 0, where
                    )
                continue
            found = own.estimates(scores, names, 1 - share, rules.shift)
            for name in names:
                before, ends = (
                    self._value(own.total, name),
                    (found[f"{name}_{e}"] for e in ("lower", "upper")),
                )
                if self._worsening(name, before, *ends)[0] > rules.tolerance(name):
                    yield Finding(name, basis, found[name], before, where)

    def _answer(
        self, plan: dict[Basis, list[str]], findings: list[Finding], notes: list[str]
    ) -> tuple[Status, Basis, str]:
        if findings and (first := findings[0]).lasts:
            status: Status = "drifted" if first.basis == "scores" else "worse"
            return status, first.basis, trouble_headline(findings)
        if not plan:
            return "undecided", "labels", self._obstacle()
        asked = self._rules.metrics if self._rules.are_chosen else plan.get("labels", [])
        sure = [name for name in plan.get("labels", ()) if self._has_enough_labels(name)]
        basis: Basis = "labels"
        if not sure or (self._rules.are_chosen and sure != asked):
            basis = "estimate" if "estimate" in plan else "scores"
            # Scores stand in for labels that are missing, but not for ones that are too few.
            may_stand_in = "estimate" in plan or "labels" not in plan or self._reading.predictions
            is_answer = not self._rules.are_chosen or plan.get("estimate") == asked
            if not (may_stand_in and is_answer and "scores" in plan and self._has_enough_scores()):
                return (
                    "undecided",
                    "labels" if "labels" in plan else basis,
                    self._shortage(asked, sure),
                )
        if unsure := [metric_text(name) for name in asked if name not in sure]:
            notes.append(f"There are too few labelled rows to judge {listed(unsure, 'or')} by.")
        if findings:
            return "recovered", basis, trouble_headline(findings)
        if basis == "scores":
            return "healthy", basis, "The scores have not drifted."
        names = listed([*map(metric_text, sure if basis == "labels" else plan["estimate"])], "or")
        source = ", going by its scores" * (basis == "estimate")
        return "healthy", basis, f"The model is no worse at {names}{source}."

    def _has_enough_labels(self, metric: str) -> bool:
        if not self._has_history(self._reading.rows, self._reading.end, self._labelled):
            return False
        value, before = self._value(self._total, metric), self.baseline_value(metric)
        lower, upper = self._range(metric, 0.95)
        hidden = (upper - lower) / 2
        if not self._window:  # In a window, these rows may include an incident that is over.
            hidden = max(hidden, self._worsening(metric, before, lower, upper)[1])
        return hidden <= self._rules.tolerance(metric) + _MAX_HIDDEN * max(1, abs(value))

    def _has_enough_scores(self) -> bool:
        scored = self._reading.scored
        if not (scored and scored.count and self._has_history(scored, self._now, self._baseline)):
            return False
        sizes = (scored.count, self._baseline.count) if self._baseline else (scored.count / 2,) * 2
        return 1 / sum(1 / size for size in sizes) >= _MIN_DRIFT_ROWS

    def _has_history(self, rows: Any, now: Moment | None, baseline: Baseline | None) -> bool:
        """Whether a window has rows that are recent, and enough panes if they are its baseline."""
        if not self._window:
            return True
        window = rows.total() if isinstance(rows, Grouped) else rows
        if not (newest := window.span()):
            return False
        if self._now is not None and not window.by_rows and window.span(now)[0] > newest[1]:
            return False
        has_older_rows = window.state.archive.state.size > 0
        return bool(baseline or has_older_rows or len(window.state.panes) > MIN_PANES)

    def _range(self, metric: str, level: float) -> tuple[float, float]:
        """Where the metric may lie, given the noise of both these rows and the baseline's."""
        other = _first(self._labelled.total) if self._labelled else self._total
        try:
            found = difference(self._total, other, metric, level=level, **self._arguments(metric))
        except InputError:
            return math.nan, math.nan
        before = self._value(other, metric)
        return before + found.lower, before + found.upper

    @staticmethod
    def _worsening(metric: str, before: float, lower: float, upper: float) -> tuple[float, float]:
        """By how much a value within these ends is worse than before: at least, and at most."""
        entry = METRICS[metric]
        best = entry.direction * math.inf if entry.ideal is None else entry.ideal
        values = np.clip([np.clip(best, lower, upper), lower, upper], entry.floor, entry.cap)
        least, *ends = entry.badness(values) - entry.badness(before)
        return float(least), float(np.max(ends))

    def _arguments(self, *metrics: str) -> dict[str, Any]:
        """The metrics' costs and, if the baseline has another, the model's threshold."""
        found = {key: cost for name in metrics for key, cost in self._rules.costs(name).items()}
        leaves = (
            self._reading.leaf,
            (self._labelled.reading if self._labelled else self._reading).leaf,
        )
        ours, theirs = (getattr(leaf.options, "thresholds", None) for leaf in leaves)
        if ours != theirs and any("threshold" in METRICS[name].arguments for name in metrics):
            found["threshold"] = Scoring(ours, leaves[0].options.from_logits).threshold()
        return found

    def _value(self, rows: Any, metric: str) -> float:
        try:
            return float(getattr(_first(rows), metric)(**self._arguments(metric)))
        except (ValueError, AttributeError, KeyError):
            return math.nan

    def _suits(self, metric: str, standard: Any, rows: Any) -> bool:
        """Whether the standard has a value, and the rows could have one once there are enough."""
        try:
            getattr(rows, metric)(**self._arguments(metric))
        except (ValueError, AttributeError):
            return False
        return not (self._labelled and math.isnan(self._value(standard, metric)))

    @cached
    def _total(self) -> Any:
        return _first(whole(self._reading.rows))

    def _rank(self, finding: Finding) -> tuple[bool, int, bool, float]:
        change = abs(finding.value - finding.baseline) / max(1, abs(finding.baseline))
        return not finding.lasts, _BASES.index(finding.basis), bool(finding.slice), -change

    def _obstacle(self) -> str:
        if not (self._baseline or self._window):
            return "There is nothing to compare these rows with. That takes a baseline or periods."
        return "None of the metrics can be compared on these rows."

    def _shortage(self, asked: list[str], sure: list[str]) -> str:
        rows = self._reading.scored or self._reading.rows
        if rows.count and not self._has_history(rows, self._now, self._baseline):
            if self._has_history(rows, None, self._baseline):
                return "There are no recent rows."
            return f"There are too few periods to say. Without a baseline it takes {MIN_PANES + 1}."
        names = listed([metric_text(name) for name in asked if name not in sure], "or")
        return f"There are too few rows to say whether {names or 'anything'} has changed."

    def _method(self, plan: dict[Basis, list[str]]) -> str:
        """What was compared with what."""
        reading, rules, checks = self._reading, self._rules, list[str]()
        for basis, names in plan.items():
            rows = reading.rows if basis == "labels" else reading.scored or reading.rows
            baseline = self._labelled if basis == "labels" else self._baseline
            what = {"labels": "", "estimate": "estimated ", "scores": "the scores"}[basis]
            what += listed([*map(metric_text, names)]) * (basis != "scores")
            other = f"the baseline's {baseline.count:,}" if baseline else "their earlier periods"
            checks.append(f"{what} of {counted(rows.count, 'row')} against {other}")
        first = " for the first model of the pair" * (reading.leaf.kind == "paired")
        return (
            f"Checked{first}: {'; '.join(checks)}. "
            f"The chance of any false alarm is at most {100 * rules.false_alarm:g}%."
        )


def _first(rows: Any) -> Any:
    """A plain accumulator, or the first model of a pair."""
    return rows.a if rows.kind == "paired" else rows


def _slice(columns: Sequence[str], key: Key) -> dict[str, Key]:
    return dict(zip(columns, key if isinstance(key, tuple) else (key,), strict=False))


def _key_columns(model: Any) -> tuple[str, ...]:
    return tuple(getattr(model, "key_columns", ()))


def _keyed_alike(rows: Any, reference: Any, names: tuple[str, ...]) -> tuple[Any, Any]:
    """Both by these key columns. A reference without them is None, as a slice may ever be weak."""
    ours, theirs = _key_columns(rows), _key_columns(reference)
    if len(ours) == len(theirs) == 1 and "group" in ours + theirs:  # Plain keys need no name.
        return rows.by(*ours), reference.by(*theirs)
    if set(names) <= set(theirs):
        return rows.by(*names), reference.by(*names)
    return rows if names == ours else rows.by(*names), None
