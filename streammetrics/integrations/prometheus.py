"""Serve an accumulator's metrics to Prometheus. Needs the `prometheus` extra."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Literal, Unpack

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric, Sample
from prometheus_client.registry import Collector as BaseCollector

from .._analysis.baseline import Baseline
from .._analysis.criteria import Criteria
from .._core.accumulator import Metrics
from .._core.stateful import Stateful
from .._inputs import options
from .._measures.catalog import MAX_ERROR, title
from .._reporting.breakdown import Breakdown, Source
from .._reporting.records import ENDS, Column, Section
from .._reporting.scores import Scores
from .._reporting.snapshot import snapshot
from .._reporting.text import CAVEAT
from ..exceptions import InputError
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
    "used": ("state_files", "State files that were merged"),
    "skipped": ("skipped_state_files", "State files that could not be read or merged"),
}
_RESERVED_LABELS = ("model", "job", "instance", "le", "quantile")


class Collector(BaseCollector):
    """A `prometheus_client` collector: pass it to `REGISTRY.register`.

    Groups become labels, and all groups together are under `<prefix>_overall_`. A window is read
    at the time of the scrape, so a stream that has stopped shows no rows and NaN.

    Args:
        source: An accumulator, a `LabelJoin`, a function that returns one at each scrape, or a
            pattern such as "states/*.state", whose files are merged at each scrape.
        prefix: The start of every metric's name.
        baseline: A reference, as for `drift`, which adds the series of drift and estimates. It is
            checked and prepared once, here.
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
        max_series: int = 500_000,
        **criteria: Unpack[Criteria],
    ) -> None:
        if not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_]*", prefix):
            raise InputError(f"prefix must be letters, digits and underscores, not {prefix!r}")
        self._source, self._prefix, self._group_label = source, prefix.rstrip("_"), group_label
        self._snapshot = partial(
            snapshot, baseline=Baseline.of(baseline), metrics=metrics, **criteria
        )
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
        groups: list[Section | None] = [None] * len(parts)
        if model.has_groups:
            has_baseline = bool(scores and scores.baseline)
            status |= {"groups": max(part.group_count for part in parts), "left_out": 0}
            status |= {"compared": 0} if has_baseline else {}
            width = sum(len(part.overall.columns) for part in parts)
            room = max(self._max_series - len(status) - width, 0) // max(width + has_baseline, 1)
            groups = [part.largest_groups(room) for part in parts]
            status["left_out"] = max(status["groups"] - room, 0)
            status |= {"compared": len(groups[-1] or ())} if has_baseline else {}
        yield from self._status(status)
        renamed = _RENAMED | (_SCORE_NAMES if scores or not model.has_labels else {})
        for part, section in zip(parts, groups, strict=True):
            scope = "overall_" * model.has_groups
            yield from self._results(part.overall, scope, [{}], part.covers, renamed)
            if section:
                labels = _labels(section, self._group_label)
                yield from self._results(section, "", labels, part.covers, renamed)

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
            family = GaugeMetricFamily(f"{self._prefix}_{scope}{name}", _help(metric, covers))
            rows = [row for column in columns for row in by_side[column.side]]
            values = [value for column in columns for value in (column.values + 0).tolist()]
            family.samples = _Samples(family.name, rows, values)  # type: ignore[assignment]
            yield family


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
    if not metric.startswith("estimated_"):
        return f"{title(metric)}, over {covers}"
    name, _, end = metric.rpartition("_")
    what = f"{title(name)}: the {end} end of its 95% interval" if end in ENDS else title(metric)
    return f"{what}, over {covers}. {CAVEAT}"


def _series_names(metrics: Iterable[str], renamed: Labels) -> dict[str, str]:
    """A valid name of its own for each metric, whatever a user's own kind calls it."""
    names: dict[str, str] = {}
    taken = {name for name, _ in _STATUS.values()}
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
        texts = ("" if part is None else str(part) for part in keys[row])
        values = tuple(text.encode(errors="backslashreplace").decode() for text in texts)
        while values in rows:
            values = (*values[:-1], values[-1] + "*")
        rows[values] = row
    return [dict(zip(names, values, strict=True)) for values in sorted(rows, key=rows.__getitem__)]


def _label_names(columns: Sequence[str]) -> list[str]:
    names: list[str] = []
    for column in columns:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", column).lower()
        name = re.sub(r"[^a-z0-9]+", "_", words).strip("_")
        while not name[:1].isalpha() or name in (*_RESERVED_LABELS, *names):
            name = f"group_{name}"
        names.append(name)
    return names
