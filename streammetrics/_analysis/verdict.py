"""The answer to the on-call questions, and its plain words. `judging.py` finds it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .._compose.window import Start
from .._inputs.keys import Key
from .._measures.catalog import title
from .._public import public
from .wording import counted, listed, metric_text, numbers_text, slice_text, start_text

Status = Literal["healthy", "recovered", "worse", "drifted", "undecided"]
Basis = Literal["labels", "estimate", "scores"]  # the weightiest first
Lost = Literal["values", "labels", "rows"]

_MAX_TOLD, _MAX_NAMED = 8, 3  # findings in a summary, and slices in a sentence


@public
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
        is_withdrawn: Whether it ended because its slice has had no rows since `end`.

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
    is_withdrawn: bool = False

    @property
    def lasts(self) -> bool:
        """Whether it still holds in the newest rows.

        Examples:
            >>> sm.Finding("recall", "labels", 0.5, 0.9, {}, start=1000, end=3000).lasts
            False
        """
        return self.end is None

    @property
    def text(self) -> str:
        """The finding in one sentence.

        Examples:
            >>> sm.Finding("recall", "labels", 0.5, 0.9, {"shop": "DE"}).text
            'Recall fell from 0.900 to 0.500 where shop = DE.'
        """
        is_drift, where, when = self.basis == "scores", _where(self), ""
        if self.start is not None:
            outcome = "have not come back" if is_drift else "has not recovered"
            if self.end is not None:
                outcome = f"{'came back' if is_drift else 'recovered'} {_at(self.end)}"
                if self.is_withdrawn:
                    outcome = f"that slice has had no rows since {start_text(self.end)}"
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
        """Whether the pane with this start is among those that were worse.

        Args:
            start: A time or, in a window by rows, the number of a row.

        Returns:
            True from the finding's `start` until before its `end`.

        Examples:
            >>> finding = sm.Finding("recall", "labels", 0.5, 0.9, {}, start=1000, end=3000)
            >>> finding.covers(1000), finding.covers(3000)
            (True, False)
        """
        return (start == self.start or _is_before(self.start, start)) and _is_before(
            start, self.end
        )

    def explains(self, other: "Finding") -> bool:
        """Whether this is of all rows, and the other is the same trouble as one slice shows it.

        Args:
            other: A finding of the same verdict.

        Returns:
            True if both have the same metric and basis, and overlap in time.

        Examples:
            >>> overall = sm.Finding("recall", "labels", 0.5, 0.9, {})
            >>> overall.explains(sm.Finding("recall", "labels", 0.1, 0.9, {"shop": "DE"}))
            True
        """
        is_same = (self.metric, self.basis) == (other.metric, other.basis)
        return (
            is_same
            and not self.slice
            and _is_before(self.start, other.end)
            and _is_before(other.start, self.end)
        )


@public
@dataclass(frozen=True)
class Outage:
    """Something that used to reach a window, and has mostly stopped.

    Attributes:
        lost: "values" if rows lack a score or a label, "labels" if a join's rows get none within
            their wait, and "rows" if a slice has gone quiet.
        slice: The key values of the rows that it covers. It is empty for all rows.
        start: The start of the first pane without them.

    Examples:
        >>> daily = sm.Window(sm.BinaryMetrics(nan_policy="omit"), size="1d")
        >>> daily.update([0, 1] * 500, [0.2, 0.8] * 500, timestamp="2026-03-04")
        >>> daily.update([0, 1] * 500, [None] * 1000, timestamp="2026-03-05")
        >>> sm.verdict(daily).outages[0].text
        'Since 2026-03-05, most rows lack a score or a label, unlike earlier ones.'
    """

    lost: Lost
    slice: dict[str, Key]
    start: Start

    @property
    def text(self) -> str:
        """The outage in one sentence.

        Examples:
            >>> sm.Outage("rows", {"shop": "DE"}, 1000).text
            'Since row 1,000, there have been few or no rows where shop = DE.'
        """
        since, rows = start_text(self.start), f"rows{_where(self)}"
        return {
            "values": f"Since {since}, most {rows} lack a score or a label, unlike earlier ones.",
            "labels": f"Labels have stopped: most {rows} since {since} got none within their wait.",
            "rows": f"Since {since}, there have been few or no {rows}.",
        }[self.lost]


@public
@dataclass(frozen=True, repr=False)
class Verdict:
    """Whether a model is healthy, and if not, what changed, since when and where.

    `print(verdict)` gives all of it in plain words.

    Attributes:
        status: "worse" if a metric is, and else "drifted" if the scores are. "undecided" if the
            rows are too few to say, scores or labels have stopped, or there is nothing to compare
            with. Otherwise "healthy", or "recovered" if there were alarms that have ended.
        headline: The answer in a sentence or two.
        findings: Those that last come first, and among them the gravest.
        notes: What was checked against what, and what that cannot show.
        metrics: The metrics that were judged.
        basis: Whether the status rests on "labels", on an "estimate", or on the "scores" alone.
        outages: The scores, labels or rows that have stopped coming. The headline has the first.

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
    outages: tuple[Outage, ...]

    @property
    def is_healthy(self) -> bool:
        """Whether the status is "healthy" or "recovered".

        Examples:
            >>> launch = sm.evaluate([0, 1] * 500, [0.2, 0.8] * 500)
            >>> sm.verdict(launch, launch).is_healthy
            True
        """
        return self.status in ("healthy", "recovered")

    @property
    def label(self) -> str:
        """The status as a heading.

        Examples:
            >>> sm.verdict(sm.BinaryMetrics()).label
            'Undecided'
        """
        return self.status.capitalize()

    @property
    def summary(self) -> list[str]:
        """The chief findings with the slices that share in them, and any further outages.

        Examples:
            >>> launch = sm.evaluate([0, 1] * 500, [0.2, 0.8] * 500)
            >>> now = sm.evaluate([0, 1] * 500, [0.2, 0.8, 0.2, 0.4] * 250)
            >>> sm.verdict(now, launch).summary[0]
            'Recall fell from 1.00 to 0.500.'
        """
        overall = [finding for finding in self.findings if not finding.slice]
        alone = [f for f in self.findings if f.slice and not any(o.explains(f) for o in overall)]
        # An incident in all rows is told however many small slices have an alarm that lasts.
        told = (overall + alone)[:_MAX_TOLD]
        lines = [f.text + _slices_text(f, self.findings) for f in self.findings if f in told]
        lines += [outage.text for outage in self.outages[1:_MAX_TOLD]]
        rest = len(overall) + len(alone) + len(self.outages[1:]) - len(lines)
        return lines + [f"And {rest:,} more."] * bool(rest)

    @property
    def lines(self) -> list[str]:
        """The status with the headline, the summary as a list, and the notes.

        Examples:
            >>> launch = sm.evaluate([0, 1] * 500, [0.2, 0.8] * 500)
            >>> sm.verdict(launch, launch).lines[0]
            'Healthy: ...'
        """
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
    why = ", when that slice's rows stopped" * finding.is_withdrawn
    return f"{what[finding.basis]}{_where(finding)} {span}{why}"


def _where(found: Finding | Outage) -> str:
    return f" where {slice_text(found.slice)}" if found.slice else ""


def _at(start: Start) -> str:
    return f"{'at' if isinstance(start, int) else 'on'} {start_text(start)}"


def _is_before(start: Start | None, end: Start | None) -> bool:
    """A start or an end that is None is open."""
    return start is None or end is None or start < end  # type: ignore[operator]


def _slices_text(overall: Finding, findings: Sequence[Finding]) -> str:
    shared = dict.fromkeys(slice_text(f.slice) for f in findings if f.slice and overall.explains(f))
    if len(names := [f"({text})" for text in shared]) == 1:
        return f" It shows where {next(iter(shared))}."
    if len(names) <= _MAX_NAMED:
        return f" It shows in {listed(names)}." * bool(names)
    return f" It shows in {counted(len(names), 'slice')}, most in {listed(names[:_MAX_NAMED])}."
