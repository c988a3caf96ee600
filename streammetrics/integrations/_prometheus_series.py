"""The names, labels and help of the series that a `Collector` serves."""

import datetime as dt
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import get_args

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric, Sample

from .._analysis.baseline import CAVEAT
from .._analysis.verdict import Finding, Outage, Status, Verdict
from .._inputs.arrays import ArrayLike
from .._inputs.keys import Key, by_column, parts_of
from .._measures.catalog import MAX_ERROR, title
from .._reporting.breakdown import Breakdown
from .._reporting.records import ENDS, Column, Section

Labels = dict[str, str]

# Prometheus reserves the suffix _count for histograms.
_RENAMED = {
    "count": "rows",
    "positives": "positive_rows",
    "omitted": "omitted_rows",
    "out_of_range": "out_of_range_rows",
}
_SCORE_NAMES = {name: f"{name}_score" for name in ("mean", "median", "p05", "p95")}
# The name and help of each series that has no labels. Those that end in _total are counters.
_STATUS = {
    "pending": ("pending_rows", "Predictions held without a label"),
    "expired": ("expired_rows_total", "Predictions that got no label in time"),
    "duplicates": ("duplicates_total", "Predictions and labels that came again"),
    "corrected": ("corrected_labels_total", "Labels that differed from the one held"),
    "unmatched_labels": ("unmatched_labels", "Labels that have met no prediction"),
    "labelled_share": ("labelled_ratio", "The share of the predictions covered that have a label"),
    "late": ("late_rows_total", "Rows that came too late for any pane"),
    "start": ("window_start_timestamp_seconds", "When the current window starts"),
    "end": ("window_end_timestamp_seconds", "When the current window ends"),
    "scores_start": ("scores_start_timestamp_seconds", "When the window of predictions starts"),
    "compared": ("groups_compared", "The largest groups, which are set against the baseline"),
    "groups": ("groups", "Groups with rows, served or not"),
    "left_out": ("groups_left_out", "The smallest groups, which max_series left unserved"),
    "verdict_age": ("verdict_age_seconds", "How old the verdict and the alarms are"),
    "used": ("state_files", "State files that were merged"),
    "skipped": ("skipped_state_files", "State files that could not be read or merged"),
}
_VERDICT_HELP = "1 for the status that the model has now, and 0 for the others"
_ALARM_HELP = {
    "alarm": "1 while a metric is worse or the scores have drifted, beyond tolerance and noise",
    "alarm_change": "A metric minus its baseline, while its alarm lasts",
    "alarm_start_timestamp_seconds": "When the trouble began, while its alarm lasts",
    "outage_start_timestamp_seconds": "Since when values, labels or rows have been lost",
}
LEVEL, CHECK_LEVEL = 0.95, 0.999  # The check of the estimate is read at every scrape.
_RESERVED_LABELS = ("model", "job", "instance", "le", "quantile")


@dataclass(frozen=True)
class Series:
    """Makes families of series.

    Attributes:
        prefix: The start of every name.
        group_label: The label for plain group keys.
    """

    prefix: str
    group_label: str

    def of_status(self, status: Mapping[str, float]) -> Iterator[Metric]:
        """A series without labels for each entry."""
        for key, value in status.items():
            name, description = _STATUS.get(key, (key, title(key)))
            family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            yield family(f"{self.prefix}_{name}", description, value)

    def of_section(self, model: Breakdown, section: Section, covers: str) -> Iterator[Metric]:
        """A family for each result of all rows, or of some groups."""
        is_overall = section.scope == "overall"
        labels = [{}] if is_overall else self._labels(model, section.keys)
        scope = "overall_" * (is_overall and model.has_groups)
        renamed = _RENAMED | (_SCORE_NAMES if model.scores or not model.has_labels else {})
        by_metric: dict[str, list[Column]] = {}
        for column in section.columns.values():
            by_metric.setdefault(column.metric, []).append(column)
        sides = dict.fromkeys(column.side for column in section.columns.values())
        by_side = {s: [{**row, "model": s} for row in labels] if s else labels for s in sides}
        for metric, name in _series_names(by_metric, renamed).items():
            columns = by_metric[metric]
            rows = [row for column in columns for row in by_side[column.side]]
            values = np.concatenate([column.values for column in columns])
            yield self._gauge(scope + name, _help(metric, covers), rows, values)

    def of_verdict(self, model: Breakdown, verdict: Verdict, max_slices: int) -> Iterator[Metric]:
        """The status, the alarm of all rows, and what the alarms that last are about."""
        statuses, lasting = get_args(Status), [f for f in verdict.findings if f.lasts]
        flags = [status == verdict.status for status in statuses]
        yield self._gauge("verdict", _VERDICT_HELP, [{"status": s} for s in statuses], flags)
        scope, of_all = "overall_" * model.has_groups, [f for f in lasting if not f.slice]
        yield self._gauge(f"{scope}alarm", _ALARM_HELP["alarm"], [{}], [bool(of_all)])
        yield from self._details(scope, of_all, {})
        names = dict(zip(model.key_columns, model.key_names or [self.group_label], strict=False))
        if model.has_groups:
            yield from self._details("", [f for f in lasting if f.slice][:max_slices], names)
        outages = verdict.outages[: max_slices + 1]
        starts = {_slice_labels(o, names, lost=o.lost): _seconds(o.start) for o in outages}
        name = "outage_start_timestamp_seconds"
        yield self._gauge(name, _ALARM_HELP[name], [*map(dict, starts)], [*starts.values()])

    def of_group_alarms(self, model: Breakdown, verdict: Verdict, keys: list[Key]) -> Metric:
        """Whether each group has an alarm, or lies in a roll-up that has one."""
        alarms = [finding.slice for finding in verdict.findings if finding.lasts and finding.slice]
        views, known = {tuple(own) for own in alarms}, {tuple(own.items()) for own in alarms}
        groups = (by_column(model.key_columns, key) for key in keys)
        flags = [any(tuple((c, own[c]) for c in view) in known for view in views) for own in groups]
        return self._gauge("alarm", _ALARM_HELP["alarm"], self._labels(model, keys), flags)

    def _details(self, scope: str, findings: list[Finding], names: Labels) -> Iterator[Metric]:
        rows = {_slice_labels(f, names, metric=f.metric, basis=f.basis): f for f in findings}
        changes = [finding.value - finding.baseline for finding in rows.values()]
        starts = [_seconds(finding.start) for finding in rows.values()]
        for name, values in ("alarm_change", changes), ("alarm_start_timestamp_seconds", starts):
            yield self._gauge(scope + name, _ALARM_HELP[name], [*map(dict, rows)], values)

    def _labels(self, model: Breakdown, keys: Sequence[Key]) -> list[Labels]:
        """Each group's key as labels. Of two that read alike, as 1 and "1", one gets a mark."""
        names = _label_names(model.key_names or [self.group_label])
        are_named = bool(model.key_names)
        rows: dict[tuple[str, ...], int] = {}
        for row in sorted(range(len(keys)), key=lambda row: not isinstance(keys[row], str)):
            values = tuple(map(_label_value, parts_of(keys[row]) if are_named else [keys[row]]))
            while values in rows:
                values = (*values[:-1], values[-1] + "*")
            rows[values] = row
        return [dict(zip(names, own, strict=True)) for own in sorted(rows, key=rows.__getitem__)]

    def _gauge(self, name: str, help: str, labels: list[Labels], values: ArrayLike) -> Metric:
        family = GaugeMetricFamily(f"{self.prefix}_{name}", help)
        numbers = (np.asarray(values) + 0).tolist()
        family.samples = _Samples(family.name, labels, numbers)  # type: ignore[assignment]
        return family


@dataclass(frozen=True)
class _Samples:
    """Samples that are made as they are read.

    A list of them would live long enough to set off full garbage collections, each of which stops
    every thread that updates for 50 ms or more.
    """

    name: str
    labels: list[Labels]
    values: list[float]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, place: int) -> Sample:
        return list(self)[place]

    def __iter__(self) -> Iterator[Sample]:
        return map(Sample, repeat(self.name), self.labels, self.values)


def _help(metric: str, covers: str) -> str:
    name, _, end = metric.rpartition("_")
    level = CHECK_LEVEL if metric.startswith("expected_") else LEVEL
    what = f"{title(name)}: the {end} end of its {100 * level:g}% interval"
    caveat = f". {CAVEAT}" * metric.startswith("estimated_")
    return f"{what if end in ENDS else title(metric)}, over {covers}{caveat}"


def _seconds(start: dt.datetime | int | None) -> float:
    return start.timestamp() if isinstance(start, dt.datetime) else math.nan


def _series_names(metrics: Iterable[str], renamed: Labels) -> dict[str, str]:
    """A valid name of its own for each metric, whatever a user's own kind calls it."""
    names: dict[str, str] = {}
    taken = {"verdict", *_ALARM_HELP, *(name for name, _ in _STATUS.values())}
    for metric in metrics:
        base = metric.removesuffix(MAX_ERROR)
        name = re.sub(r"[^a-zA-Z0-9_]+", "_", renamed.get(base, base) + metric[len(base) :])
        while name in taken:
            name += "_"
        taken.add(names.setdefault(metric, name))
    return names


def _slice_labels(
    found: Finding | Outage, names: Labels, **fields: str
) -> tuple[tuple[str, str], ...]:
    """A roll-up has empty labels for the columns that it spans."""
    values = [*(_label_value(found.slice.get(column)) for column in names), *fields.values()]
    return tuple(zip(_label_names([*names.values(), *fields]), values, strict=True))


def _label_value(key: Key) -> str:
    return "" if key is None else str(key).encode(errors="backslashreplace").decode()


def _label_names(columns: Sequence[str]) -> list[str]:
    names: list[str] = []
    for column in columns:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", column).lower()
        name = re.sub(r"[^a-z0-9]+", "_", words).strip("_")
        while not name[:1].isalpha() or name in (*_RESERVED_LABELS, *names):
            name = f"group_{name}"
        names.append(name)
    return names
