"""The answer to the on-call questions, and its plain words. `judging.py` finds it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from .._inputs.keys import Key
from .._measures.catalog import title
from .alarms.alarms import Start
from .wording import counted, listed, metric_text, numbers_text, slice_text, start_text

Status = Literal["healthy", "recovered", "worse", "drifted", "undecided"]
Basis = Literal["labels", "estimate", "scores"]

_MAX_TOLD, _MAX_NAMED = 8, 3  # findings in a summary, and slices in a sentence


@dataclass(frozen=True)
class Finding:
    """One thing that got worse or moved, beyond the tolerance and beyond noise.

    Attributes:
        metric: Its name, or "drift_ks" for a move of the scores.
        basis: Whether it rests on "labels", on an "estimate" from the scores, or on the "scores".
        value: The metric while it was worse.
        baseline: The metric in the baseline, or else in the earlier panes.
        slice: The key values of the rows that it covers. It is empty for all rows.
        start: The start of the first pane that was worse, or None without a window.
        raised: The start of the pane in which that became clear.
        end: The start of the first pane that was well again, or None while it lasts.
        worst: For all labelled rows, the value of a pane that is clearly worse than `value`.

    Examples:
        >>> launch = sm.evaluate([0, 1] * 500, [0.2, 0.8] * 500)
        >>> now = sm.evaluate([0, 1] * 500, [0.2, 0.8, 0.2, 0.4] * 250)
        >>> finding = sm.verdict(now, launch).findings[0]
        >>> finding.metric, finding.value, finding.lasts, finding.text
        ('recall', 0.5, True, 'Recall fell from 1.00 to 0.500.')
    """

    metric: str
    basis: Basis
    value: float
    baseline: float
    slice: dict[str, Key]
    start: Start | None = None
    raised: Start | None = None
    end: Start | None = None
    worst: float | None = None

    @property
    def lasts(self) -> bool:
        """Whether it still holds in the newest rows."""
        return self.end is None

    @property
    def text(self) -> str:
        """The finding in one sentence."""
        is_drift, where, when = self.basis == "scores", _where(self), ""
        if self.start is not None:
            outcome = "have not come back" if is_drift else "has not recovered"
            if self.end is not None:
                outcome = f"{'came back' if is_drift else 'recovered'} {_at(self.end)}"
            when = f" {_at(self.start)}, and {outcome}"
        if is_drift:
            return (
                f"The scores drifted by a distance of {numbers_text(self.value)[0]}{where}{when}."
            )
        subject = title(self.metric)
        if self.basis == "estimate":
            subject = f"The estimated {metric_text(self.metric)}"
        before, after = numbers_text(self.baseline, self.value)
        verb = "fell" if self.value < self.baseline else "rose"
        worst = "" if self.worst is None else f" ({numbers_text(self.worst)[0]} at its worst)"
        return f"{subject} {verb} from {before} to {after}{worst}{where}{when}."

    def covers(self, start: Start) -> bool:
        """Whether the pane with this start is among those that were worse."""
        first: Any = self.start
        return (first is None or first <= start) and _is_before(start, self.end)

    def explains(self, other: "Finding") -> bool:
        """Whether this is of all rows, and the other is the same trouble as one slice shows it."""
        is_same = (self.metric, self.basis) == (other.metric, other.basis)
        return (
            is_same
            and not self.slice
            and _is_before(self.start, other.end)
            and _is_before(other.start, self.end)
        )


@dataclass(frozen=True, repr=False)
class Verdict:
    """Whether a model is healthy, and if not, what changed, since when and where.

    `print(verdict)` gives all of it in plain words.

    Attributes:
        status: "worse" if a metric is, and else "drifted" if the scores are. "undecided" if the
            rows are too few to say, or there is nothing to compare them with. Otherwise "healthy",
            or "recovered" if there were alarms that have ended.
        headline: The answer in a sentence or two.
        findings: Those that last come first, and among them the gravest.
        notes: What was checked against what, and what that cannot show.
        metrics: The metrics that were judged.
        basis: Whether the status rests on "labels", on an "estimate", or on the "scores" alone.

    Examples:
        >>> launch = sm.evaluate([0, 1] * 500, [0.2, 0.8] * 500)
        >>> found = sm.verdict(sm.evaluate([0, 1], [0.2, 0.8]), launch)
        >>> found.status, found.is_healthy
        ('undecided', False)
    """

    status: Status
    headline: str
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]
    metrics: tuple[str, ...]
    basis: Basis

    @property
    def is_healthy(self) -> bool:
        """Whether the status is "healthy" or "recovered"."""
        return self.status in ("healthy", "recovered")

    @property
    def label(self) -> str:
        """The status as a heading."""
        return self.status.capitalize()

    @property
    def summary(self) -> list[str]:
        """The chief findings in words. The slices that share in one stand beside it."""
        told: list[tuple[Finding, list[Finding]]] = []
        overall = [(finding, list[Finding]()) for finding in self.findings if not finding.slice]
        for finding in self.findings:
            owner = next((pair for pair in overall if pair[0].explains(finding)), None)
            if owner and finding.slice:
                owner[1].append(finding)
            else:
                told.append(next((p for p in overall if p[0] is finding), (finding, [])))
        # An incident in all rows is told however many small slices have an alarm that lasts.
        ranked = sorted(range(len(told)), key=lambda place: bool(told[place][0].slice))
        kept = [told[place] for place in sorted(ranked[:_MAX_TOLD])]
        lines = [finding.text + _slices_text(slices) for finding, slices in kept]
        return lines + [f"And {len(told) - len(kept):,} more."] * (len(told) > len(kept))

    @property
    def lines(self) -> list[str]:
        """The status with the headline, the summary as a list, and the notes."""
        return [f"{self.label}: {self.headline}", *(f"- {s}" for s in self.summary), *self.notes]

    def __str__(self) -> str:
        return "\n".join(self.lines)

    def __repr__(self) -> str:
        return f"<Verdict {self.status}: {self.headline}>"


def trouble_headline(findings: Sequence[Finding]) -> str:
    """The first finding and those as grave. A past incident in all rows outweighs a lesser one."""
    first = findings[0]
    if not first.lasts:
        return f"The model is well again, but {_past(first)}."
    kind = True, first.basis, bool(first.slice)
    alike = [f for f in findings if (f.lasts, f.basis, bool(f.slice)) == kind]
    slices = {slice_text(f.slice) for f in alike}
    where = _where(first) if len(slices) == 1 else f" in {len(slices):,} slices"
    since = "" if first.start is None else f" since {start_text(first.start)}"
    names = listed([*map(metric_text, dict.fromkeys(f.metric for f in alike))])
    headline = {
        "labels": f"The model has {'been' if since else 'got'} worse at {names}{where}{since}.",
        "estimate": f"Going by its scores, the model has got worse at {names}{where}{since}.",
        "scores": f"The scores have drifted{where}{since}.",
    }[first.basis]
    past = next((f for f in findings if not (f.lasts or f.slice or f.basis == "scores")), None)
    if past and (first.slice or first.basis == "scores"):
        return f"{headline} In all rows, {_past(past)}."
    return headline


def _past(finding: Finding) -> str:
    assert finding.start is not None
    assert finding.end is not None
    fall = f"{metric_text(finding.metric)} was worse"
    what = {"labels": fall, "estimate": f"the estimated {fall}", "scores": "the scores had drifted"}
    span = f"from {start_text(finding.start)} until {start_text(finding.end)}"
    return f"{what[finding.basis]}{_where(finding)} {span}"


def _where(finding: Finding) -> str:
    return f" where {slice_text(finding.slice)}" if finding.slice else ""


def _at(start: Start) -> str:
    return f"{'at' if isinstance(start, int) else 'on'} {start_text(start)}"


def _is_before(start: Any, end: Any) -> bool:
    """A start or an end that is None is open."""
    return start is None or end is None or bool(start < end)


def _slices_text(findings: Sequence[Finding]) -> str:
    names = list(dict.fromkeys(f"({slice_text(finding.slice)})" for finding in findings))
    if len(names) == 1:
        return f" It shows where {slice_text(findings[0].slice)}."
    if len(names) <= _MAX_NAMED:
        return f" It shows in {listed(names)}." * bool(names)
    return f" It shows in {counted(len(names), 'slice')}, most in {listed(names[:_MAX_NAMED])}."
