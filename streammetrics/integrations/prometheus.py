"""Serve an accumulator's metrics to Prometheus. Needs the `prometheus` extra."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Literal, Unpack

from prometheus_client.core import Metric
from prometheus_client.registry import Collector as BaseCollector

from .._analysis.baseline import Baseline
from .._analysis.criteria import Criteria, judgeable
from .._core.accumulator import Metrics
from .._core.stateful import Stateful
from .._inputs import options
from .._measures.catalog import METRICS
from .._reporting.breakdown import Breakdown, Source
from .._reporting.records import Section
from .._reporting.scores import Scores
from .._reporting.snapshot import snapshot
from ..exceptions import InputError
from ._latest_verdict import LatestVerdict
from ._prometheus_series import CHECK_LEVEL, LEVEL, Series
from ._state_files import merge_files

_MAX_DETAILS = 1000  # So many alarms of slices say what they are about.
_RATES = [*judgeable(METRICS), "flag_rate"]  # They have intervals, unlike counts of rows.


class Collector(BaseCollector):
    """A `prometheus_client` collector: pass it to `REGISTRY.register`.

    Groups become labels, and all groups together are under `<prefix>_overall_`. A window is read
    at the time of the scrape, so a stream that has stopped shows no rows and NaN.

    Args:
        source: An accumulator, a `LabelJoin`, a function that returns one at each scrape, or a
            pattern such as `states/*.state`, whose files are merged at each scrape.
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
        self._source, self._series = source, Series(prefix.rstrip("_"), group_label)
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
        source, started = self._source, time.monotonic()
        found: Source | Literal[0] | None
        if isinstance(source, str | os.PathLike):
            found, status["used"], status["skipped"] = merge_files(os.fspath(source))
        else:
            found = source if isinstance(source, Stateful) else source()
        if found is None or isinstance(found, int):  # The sum of no states is 0.
            return self._series.of_status(status)
        (model,) = self._snapshot(found, span="current", now=time.time()).models
        return self._families(model, status, started)

    def _families(
        self, model: Breakdown, status: dict[str, float], started: float
    ) -> Iterator[Metric]:
        series, scores = self._series, model.scores
        status |= model.feed.results()
        if model.window_span:
            status["start"], status["end"] = (moment.timestamp() for moment in model.window_span)
        if scores and scores.window_span:
            status["scores_start"] = scores.window_span[0].timestamp()
        parts: list[Breakdown | Scores] = [model, scores] if scores else [model]
        overall = [(part.overall.with_intervals(LEVEL, _RATES), part.covers) for part in parts]
        if scores and (check := scores.check_of_span(CHECK_LEVEL)):
            overall.append((check, model.covers))
        families = [family for section in overall for family in series.of_section(model, *section)]
        verdict = None
        if latest := model.can_compare and self._verdicts.of(model, started):
            verdict, status["verdict_age"] = latest
            families += series.of_verdict(model, verdict, min(_MAX_DETAILS, self._max_series // 50))
        used = len(status) + sum(len(family.samples) for family in families)
        groups = self._groups(model, parts, status, used) if model.has_groups else []
        yield from series.of_status(status)
        yield from families
        for section, covers in groups:
            yield from series.of_section(model, section, covers)
        if verdict and groups:
            keys = dict.fromkeys(key for section, _ in groups for key in section.keys)
            yield series.of_group_alarms(model, verdict, list(keys))
        if model.can_compare:  # This comes last, so that it does not compete with the scrape.
            self._verdicts.refresh(model, started)

    def _groups(
        self, model: Breakdown, parts: list[Breakdown | Scores], status: dict[str, float], used: int
    ) -> list[tuple[Section, str]]:
        """The largest groups that there is room for, which it also counts in `status`."""
        is_compared = bool(model.scores and model.scores.baseline)
        chief = {*model.rules.metrics, *self._chosen}  # Intervals of all would triple the series.
        width = sum(len(part.overall.with_intervals(LEVEL, chief).columns) for part in parts)
        width += is_compared + model.can_compare
        room = max(self._max_series - used - 2 - is_compared, 0) // max(width, 1)
        sections = [part.largest_groups(room) for part in parts]
        status["groups"] = max(part.group_count for part in parts)
        status["left_out"] = max(status["groups"] - room, 0)
        status |= {"compared": len(sections[-1] or ())} if is_compared else {}
        found = zip(sections, parts, strict=True)
        return [(section.with_intervals(LEVEL, chief), p.covers) for section, p in found if section]
