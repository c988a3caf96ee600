"""Serve an accumulator's metrics to Prometheus. Needs the `prometheus` extra."""

import datetime as dt
import math
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from operator import attrgetter
from typing import Literal, Unpack, get_args

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric, Sample
from prometheus_client.registry import Collector as BaseCollector

from .._analysis.baseline import CAVEAT, Baseline
from .._analysis.criteria import Criteria, judgeable
from .._analysis.verdict import Finding, Status
from .._core.accumulator import Metrics
from .._core.stateful import Stateful
from .._inputs import options
from .._inputs.arrays import Array, ArrayLike
from .._inputs.keys import Key
from .._measures.catalog import MAX_ERROR, METRICS, title
from .._reporting.breakdown import Breakdown, Source
from .._reporting.records import ENDS, Column, Section
from .._reporting.scores import Scores
from .._reporting.snapshot import snapshot
from ..exceptions import InputError
from ._latest_verdict import LatestVerdict
from ._state_files import merge_files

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
}
_MAX_DETAILS = 1000  # So many alarms of slices say what they are about.
_LEVEL, _CHECK_LEVEL = 0.95, 0.999  # The check of the estimate is read at every scrape.
_RESERVED_LABELS = ("model", "job", "instance", "le", "quantile")


class Collector(BaseCollector):
    """A `prometheus_client` collector: pass it to `REGISTRY.register`.

    Groups become labels, and all groups together are under `<prefix>_overall_`. A window is read
    at the time of the scrape, so a stream that has stopped shows no rows and NaN.

    Args:
        source: An accumulator, a `LabelJoin`, a function that returns one at each scrape, or a
            pattern such as "states/*.state", whose files are merged at each scrape.
        prefix: The start of every metric's name.
        baseline: A reference, as for `drift`, which adds the series of drift and estimates, and
            which alarms are raised against. It is checked and prepared once, here.
        group_label: The label for plain group keys. Keys from a dict of columns use their names.
        metrics: The names of the metrics to serve, "all", or None for those of `compute()`.
            Counts of rows are always served.
        max_series: The most series in a scrape. Past it, the groups with the fewest rows are left
            out, and `<prefix>_groups_left_out` counts them. Overall series are always served.
        **criteria: The arguments of `verdict`, with `watch` for its `metrics`.

    Examples:
        >>> from prometheus_client import CollectorRegistry
        >>> m, registry = sm.Grouped(sm.BinaryMetrics()), CollectorRegistry()
        >>> registry.register(Collector(m, "fraud", metrics=["recall"]))
        >>> m.update([1, 1, 1], [0.9, 0.4, 0.8], groups=["DE", "DE", "FR"])
        >>> registry.get_sample_value("fraud_recall", {"group": "DE"})
        0.5
    """

    def __init__(
        self,
        source: Source | Callable[[], Source | Literal[0] | None] | str | os.PathLike[str],
        prefix: str = "streammetrics",
        *,
        baseline: Source | Baseline | None = None,
        group_label: str = "group",
        metrics: Metrics = "all",
        max_series: int = 600_000,
        **criteria: Unpack[Criteria],
    ) -> None:
        if not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_]*", prefix):
            raise InputError(f"prefix must be letters, digits and underscores, not {prefix!r}")
        self._source, self._prefix, self._group_label = source, prefix.rstrip("_"), group_label
        self._snapshot = partial(
            snapshot, baseline=Baseline.of(baseline), metrics=metrics, **criteria
        )
        self._chosen = [metrics] if isinstance(metrics, str) else list(metrics or ())
        self._verdicts = LatestVerdict()
        self._max_series = options.whole_number(max_series, "max_series", 1, 2**63)
        if isinstance(source, Stateful):
            self._snapshot(source.empty())  # Refuse bad options now, not at each scrape.
        elif not (isinstance(source, str | os.PathLike) or callable(source)):
            raise InputError(
                "source must be an accumulator, a LabelJoin, a function that returns one or a "
                f"pattern of files, not {type(source).__name__}"
            )

    def collect(self) -> Iterable[Metric]:
        """Read the source, as the registry does at each scrape.

        Returns:
            The families of series, each built when it is asked for.

        Examples:
            >>> [family.name for family in Collector(sm.BinaryMetrics(), "m").collect()][:2]
            ['m_rows', 'm_positive_rows']
        """
        status: dict[str, float] = {}
        source = self._source
        found: Source | Literal[0] | None
        if isinstance(source, str | os.PathLike):
            found, status["used"], status["skipped"] = merge_files(os.fspath(source))
        else:
            found = source if isinstance(source, Stateful) else source()
        if found is None or isinstance(found, int):  # The sum of no states is 0.
            return self._status(status)
        (model,) = self._snapshot(found, span="current", now=time.time()).models
        return self._families(model, status)

    def _families(self, model: Breakdown, status: dict[str, float]) -> Iterator[Metric]:
        status |= model.feed.results()
        if model.window_span:
            status["start"], status["end"] = (moment.timestamp() for moment in model.window_span)
        scores = model.scores
        if scores and scores.window_span:
            status["scores_start"] = scores.window_span[0].timestamp()
        parts: list[Breakdown | Scores] = [model, scores] if scores else [model]
        rates = [*judgeable(METRICS), "flag_rate"]
        overall = [(part.overall.with_intervals(_LEVEL, rates), part.covers) for part in parts]
        if scores and (check := scores.check_of_span(_CHECK_LEVEL)):
            overall.append((check, model.covers))
        lasting, verdict = list[Finding](), list[Metric]()
        if model.can_compare:
            latest, status["verdict_age"] = self._verdicts.of(model)
            lasting = [finding for finding in latest.findings if finding.lasts]
            verdict = [*self._verdict(model, latest.status, lasting)]
        groups: list[tuple[Section, str]] = []
        if model.has_groups:
            used = len(status) + sum(len(section.columns) for section, _ in overall)
            groups = self._groups(model, parts, status, used + sum(len(f.samples) for f in verdict))
        yield from self._status(status)
        yield from verdict
        renamed = _RENAMED | (_SCORE_NAMES if scores or not model.has_labels else {})
        for section, covers in overall:
            yield from self._results(section, "overall_" * model.has_groups, [{}], covers, renamed)
        for section, covers in groups:
            labels = _labels(section, self._group_label)
            yield from self._results(section, "", labels, covers, renamed)
        if groups and model.can_compare:
            keys = list(dict.fromkeys(key for section, _ in groups for key in section.keys))
            labels = _labels(Section("group", keys, {}, groups[0][0].key_names), self._group_label)
            yield self._gauge("alarm", _ALARM_HELP["alarm"], labels, _alarmed(keys, lasting, model))

    def _groups(
        self, model: Breakdown, parts: list[Breakdown | Scores], status: dict[str, float], used: int
    ) -> list[tuple[Section, str]]:
        """The largest groups that there is room for, which it also counts in `status`."""
        is_compared = bool(model.scores and model.scores.baseline)
        chief = {*model.rules.metrics, *self._chosen}  # Intervals of all would triple the series.
        width = sum(len(part.overall.with_intervals(_LEVEL, chief).columns) for part in parts)
        width += is_compared + model.can_compare
        room = max(self._max_series - used - 2 - is_compared, 0) // max(width, 1)
        sections = [part.largest_groups(room) for part in parts]
        status["groups"] = max(part.group_count for part in parts)
        status["left_out"] = max(status["groups"] - room, 0)
        status |= {"compared": len(sections[-1] or ())} if is_compared else {}
        found = zip(sections, parts, strict=True)
        return [
            (section.with_intervals(_LEVEL, chief), p.covers) for section, p in found if section
        ]

    def _verdict(self, model: Breakdown, now: Status, lasting: list[Finding]) -> Iterator[Metric]:
        statuses = get_args(Status)
        flags = [status == now for status in statuses]
        yield self._gauge("verdict", _VERDICT_HELP, [{"status": s} for s in statuses], flags)
        scope, of_all = "overall_" * model.has_groups, [f for f in lasting if not f.slice]
        yield self._gauge(f"{scope}alarm", _ALARM_HELP["alarm"], [{}], [bool(of_all)])
        yield from self._details(scope, of_all, (), ())
        if model.has_groups:
            of_slices = [f for f in lasting if f.slice][: min(_MAX_DETAILS, self._max_series // 50)]
            names = model.key_names or (self._group_label,)
            yield from self._details("", of_slices, model.key_columns, names)

    def _details(
        self, scope: str, findings: list[Finding], columns: Sequence[str], names: Sequence[str]
    ) -> Iterator[Metric]:
        """What each alarm is about. A roll-up has empty labels for the columns that it spans."""
        rows = {
            (*(_label_value(f.slice.get(column)) for column in columns), f.metric, f.basis): f
            for f in findings
        }
        keys = _label_names([*names, "metric", "basis"])
        labels = [dict(zip(keys, row, strict=True)) for row in rows]
        starts = (f.start for f in rows.values())
        for name, values in {
            "alarm_change": [f.value - f.baseline for f in rows.values()],
            "alarm_start_timestamp_seconds": [
                start.timestamp() if isinstance(start, dt.datetime) else math.nan
                for start in starts
            ],
        }.items():
            yield self._gauge(scope + name, _ALARM_HELP[name], labels, values)

    def _gauge(self, name: str, help: str, labels: list[Labels], values: ArrayLike) -> Metric:
        family = GaugeMetricFamily(f"{self._prefix}_{name}", help)
        numbers = (np.asarray(values) + 0).tolist()
        family.samples = _Samples(family.name, labels, numbers)  # type: ignore[assignment]
        return family

    def _status(self, status: Mapping[str, float]) -> Iterator[Metric]:
        for key, value in status.items():
            name, description = _STATUS.get(key, (key, title(key)))
            family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            yield family(f"{self._prefix}_{name}", description, value)

    def _results(
        self, section: Section, scope: str, labels: list[Labels], covers: str, renamed: Labels
    ) -> Iterator[Metric]:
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
    level = _CHECK_LEVEL if metric.startswith("expected_") else _LEVEL
    what = f"{title(name)}: the {end} end of its {100 * level:g}% interval"
    caveat = f". {CAVEAT}" * metric.startswith("estimated_")
    return f"{what if end in ENDS else title(metric)}, over {covers}{caveat}"


def _alarmed(keys: Sequence[Key], lasting: Sequence[Finding], model: Breakdown) -> Array:
    """Whether each group has an alarm, or lies in a roll-up that has one."""
    slices: dict[tuple[str, ...], set[tuple[Key, ...]]] = {}
    for finding in filter(attrgetter("slice"), lasting):
        slices.setdefault(tuple(finding.slice), set()).add(tuple(finding.slice.values()))
    found = np.zeros(len(keys), bool)
    for names, values in slices.items():
        places = [*map(model.key_columns.index, names)]
        rows = (key if isinstance(key, tuple) else (key,) for key in keys)
        found |= [tuple(row[place] for place in places) in values for row in rows]
    return found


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


def _labels(groups: Section, group_label: str) -> list[Labels]:
    """Each group's key as labels. Of two that would read alike, as 1 and "1", one gets a mark."""
    names = _label_names(groups.key_names or (group_label,))
    keys = groups.keys if groups.key_names else [(key,) for key in groups.keys]
    rows: dict[tuple[str, ...], int] = {}
    for row in sorted(range(len(keys)), key=lambda row: not isinstance(groups.keys[row], str)):
        values = tuple(map(_label_value, keys[row]))
        while values in rows:
            values = (*values[:-1], values[-1] + "*")
        rows[values] = row
    return [dict(zip(names, values, strict=True)) for values in sorted(rows, key=rows.__getitem__)]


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
