"""The public face of alarms: what is judged against what, and the result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Unpack

import numpy as np

from ..._compose.clock import NO_PANE
from ..._compose.window import Start as Start
from ..._inputs import options
from ..._inputs.keys import Key
from ..._measures import catalog
from ..._measures.catalog import MetricArguments, ResultName
from ..._measures.metric import Arguments
from ..._metrics.per_class import ResultArguments
from ..._public import public
from ...exceptions import InputError, Option
from .. import drifting
from ..estimates import EstimateRequest, Shift
from ..frozen_model import Source
from ..references import require_probability, require_tolerance
from .baselines import read_sound
from .gauge import at, joined
from .scan import PaneSeries, Scan
from .watch import DRIFT as DRIFT
from .watch import ESTIMATED as ESTIMATED
from .watch import Watch


@public
@dataclass(frozen=True)
class Alarm:
    """A span of panes in which a metric was worse than its baseline, beyond tolerance and chance.

    Attributes:
        start: The start of the pane in which the trouble most likely began.
        raised: The start of the pane in which it became clear. This rests on no later pane.
        end: The start of the first pane that was well again, or None while the alarm lasts.
        value: The metric over the panes from `start` up to `end`.
        baseline: The metric in the reference, or else in the earlier panes. For drift it is 0.
        metric: The metric's name, such as "recall", "estimated_recall" or "drift_ks".
        group: The key of the group, or None if all rows were judged together.

    Examples:
        >>> m = sm.Window(sm.BinaryMetrics(), size=100)
        >>> m.update([1] * 700, [0.9] * 500 + [0.9, 0.1] * 100)
        >>> (alarm,) = sm.alarms(m, metric="recall")
        >>> alarm.start, alarm.end, alarm.value, alarm.baseline
        (500, None, 0.5, 1.0)
    """

    start: Start
    raised: Start
    end: Start | None
    value: float
    baseline: float
    metric: str
    group: Key = None


def default_tolerance(metric: str) -> float:
    return drifting.DEFAULT_TOLERANCE if metric == DRIFT else 0.01


def alarms(
    window: Source,
    reference: Source | None = None,
    metric: ResultName | Sequence[ResultName] | None = None,
    *,
    tolerance: float | None = None,
    false_alarm: float = 0.05,
    horizon: int = 100,
    by_group: bool = True,
    shift: Shift = "covariate",
    frequency_weights: bool = False,
    **arguments: Unpack[ResultArguments],
) -> list[Alarm]:
    """Find when a model was worse than its baseline, with a stated chance of a false alarm.

    It may be asked at any time and however often, also while the newest pane is filling.

    Args:
        window: A `Window`, a window of groups, groups of windows, or a join of one of those. It
            holds labelled metrics or a `ScoreDistribution`. A pair stands for its first model.
        reference: Rows from a time when all was well, in any nesting. If it has panes, the limit
            widens by how much they vary. If it has groups, each serves its own. Without a
            reference, and for a group that it lacks, the earlier panes serve.
        metric: A name or several: any metric, `estimated_` before one, or "drift_ks". The default
            is "roc_auc", or "accuracy" for several classes. Without current labels a metric is
            estimated, and if the reference has none either, the default is drift.
        tolerance: How much worse does not matter, in the metric's own unit. The default is 0.01,
            and 0.03 for drift.
        false_alarm: The most that the chance of any alarm may be, over `horizon` panes of a stream
            that is within the tolerance. It holds for all the metrics and groups together.
        horizon: The number of panes that `false_alarm` is for.
        by_group: Whether groups are judged each on its own, or all their rows together.
        shift: For estimates, as for `estimate`.
        frequency_weights: Whether a weight of 3 stands for three rows, and not for one that was
            sampled from three.
        **arguments: The metrics' arguments, such as `threshold`, or `average` for several classes.

    Returns:
        The alarms in the order of their starts. A healthy stream has none.

    Examples:
        >>> launch = sm.evaluate([1] * 1000, [0.9] * 900 + [0.1] * 100)
        >>> m = sm.Window(sm.BinaryMetrics(), size="1d")
        >>> for day, found in enumerate([90, 88, 60, 62, 91], 1):
        ...     scores = [0.9] * found + [0.1] * (100 - found)
        ...     m.update([1] * 100, scores, timestamp=f"2026-03-0{day}")
        >>> (alarm,) = sm.alarms(m, launch, "recall")
        >>> alarm.start.day, alarm.end.day, alarm.value
        (3, 5, 0.61)
    """
    require_probability(false_alarm)
    require_tolerance(0 if tolerance is None else tolerance)
    horizon = options.whole_number(horizon, "horizon", 1, 2**53)
    request = EstimateRequest(
        shift, None, 0.95, options.flag(frequency_weights, "frequency_weights")
    )
    watch = Watch(window, reference, by_group, request)
    asked_for = metric if isinstance(metric, list | tuple) else [metric]
    if not (names := list(dict.fromkeys(map(watch.resolved, asked_for)))):
        raise InputError(Option("metric"), " is empty; name a metric, or leave it out")
    found: list[Alarm] = []
    with np.errstate(all="ignore"):  # A metric may be undefined in any run of panes.
        for name, given in _arguments_by_metric(names, arguments, watch.has_classes).items():
            allowed = default_tolerance(name) if tolerance is None else tolerance
            found += _alarms(watch, name, given, allowed, len(names) * horizon / false_alarm)
    return sorted(found, key=lambda alarm: (alarm.start, alarm.raised))


def _arguments_by_metric(
    names: list[str], arguments: Arguments, has_classes: bool
) -> dict[str, Arguments]:
    """With several classes, the evaluators check what the catalog does not know."""
    known = MetricArguments.__annotations__
    rest = {key: value for key, value in arguments.items() if has_classes and key not in known}
    plain = {name: name.removeprefix(ESTIMATED) for name in names}
    listed = [n for n in plain.values() if n in catalog.METRICS or not (has_classes or n == DRIFT)]
    calls = catalog.calls(listed, {key: arguments[key] for key in arguments if key not in rest})
    return {n: {**calls[own][1], **rest} if own in calls else rest for n, own in plain.items()}


def _alarms(
    watch: Watch, name: str, arguments: Arguments, tolerance: float, limit: float
) -> Iterator[Alarm]:
    gauge = watch.gauge(name, arguments)
    history, readings = read_sound(watch.history(name), gauge)
    parts, serving = watch.baselines(name, gauge, history, readings)
    sizes = history.stack.row_counts()[0].astype(np.float64)
    is_pane = (history.panes != NO_PANE) & (sizes > 0)
    if not len(slots := np.flatnonzero(is_pane & (serving >= 0))):
        return
    baselines = joined(parts)
    # The groups that have shown up by a pane share its chance of a false alarm.
    firsts = history.panes[is_pane][np.diff(history.groups[is_pane], prepend=-1) > 0]
    limits = limit * np.sort(firsts).searchsorted(history.panes, "right")
    limits *= 1 + (gauge.is_distance and name != DRIFT)  # So do two directions.
    judged = at(PaneSeries(readings, sizes, history.groups, serving, limits), slots)
    if not (episodes := [*Scan(gauge, tolerance, baselines).episodes(judged)]):
        return
    spans = [slots[episode.start : episode.end] for episode in episodes]
    owners = np.arange(len(spans)).repeat([*map(len, spans)])
    rows = partial(history.merged, np.concatenate(spans), owners, len(spans))
    fit = at(baselines.fit, np.array([episode.baseline for episode in episodes]))
    values = gauge.values(joined([episode.sums for episode in episodes]), fit, rows)
    panes, groups = history.panes[slots].tolist(), [*judged.groups.tolist(), -1]
    for (start, raised, end, *_), value, baseline in zip(episodes, values, fit.value, strict=True):
        began, clear = (watch.window.pane_start(panes[place]) for place in (start, raised))
        ended = watch.window.pane_start(panes[end]) if groups[end] == groups[start] else None
        key = history.keys[groups[start]]
        yield Alarm(began, clear, ended, float(value), float(baseline), name, key)
