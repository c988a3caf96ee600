"""The public face of alarms: what is judged against what, and the result."""

import datetime as dt
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ..._compose.clock import NO_PANE
from ..._compose.grouped import Grouped
from ..._compose.unlabelled import score_distribution
from ..._compose.window import Window
from ..._core.accumulator import Accumulator
from ..._inputs import options
from ..._inputs.arrays import Array, brief
from ..._inputs.keys import Key
from ..._kernels.threads import cached
from ..._measures import catalog
from ..._metrics.per_class import PerClassMetrics
from ...exceptions import InputError, Option
from .. import drifting
from ..estimates import Request, Shift
from ..references import (
    TooFewRows,
    require_alike,
    require_chance,
    require_comparable,
    require_same_columns,
    whole,
)
from .baselines import MIN_PANES, Reference, of_earlier_panes
from .binary_gauges import binary_gauge
from .class_gauge import ClassGauge
from .gauge import MIN_ROWS, Gauge
from .history import History
from .scan import Baselines, Scan
from .score_gauges import DriftGauge, EstimateGauge

Start: TypeAlias = dt.datetime | int  # of a pane: a time, or the number of a row

DRIFT, ESTIMATED = "drift_ks", "estimated_"
_SAMPLE_ROWS = 1000  # the first so many decide the cells of drift, if there is no reference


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
    window: Any,
    reference: Any = None,
    metric: str | Sequence[str] | None = None,
    *,
    tolerance: float | None = None,
    false_alarm: float = 0.05,
    horizon: int = 100,
    by_group: bool = True,
    shift: Shift = "covariate",
    frequency_weights: bool = False,
    **arguments: Any,
) -> list[Alarm]:
    """Find when a model was worse than its baseline, with a stated chance of a false alarm.

    It may be asked at any time and however often, also while the newest pane is filling.

    Args:
        window: A `Window`, a window of groups, groups of windows, or a join of one of those. It
            holds labelled metrics or a `ScoreDistribution`. A pair stands for its first model.
        reference: Rows from a time when all was well, in any nesting. If it has panes, the limit
            widens by how much they vary. If it has groups, each serves its own. Without a
            reference, and for a group that it lacks, the earlier panes serve.
        metric: A name or several: any metric, "estimated_" before one, or "drift_ks". The default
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
    require_chance(false_alarm)
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise InputError(
            Option("tolerance"), f" must be 0 or more, such as 0.01, not {tolerance!r}"
        )
    horizon = options.whole_number(horizon, "horizon", 1, 2**53)
    request = Request(shift, None, 0.95, options.flag(frequency_weights, "frequency_weights"))
    labelled, scores = (_Comparison(window, reference, by_group, side) for side in (True, False))
    names = [metric] if isinstance(metric, str) or metric is None else list(metric)
    names = list(dict.fromkeys(labelled.resolved(name) for name in names))
    given = _arguments_by_metric(names, arguments, labelled.has_classes)
    found: list[Alarm] = []
    with np.errstate(all="ignore"):  # A metric may be undefined in any run of panes.
        for name in names:
            own = scores if name == DRIFT or name.startswith(ESTIMATED) else labelled
            gauge = own.gauge(name, given[name], request)
            # A distance can grow on either side. That of drift allows for this itself.
            limit = horizon / false_alarm * len(names) * (1 + (gauge.is_distance and name != DRIFT))
            found += own.alarms(
                name, gauge, default_tolerance(name) if tolerance is None else tolerance, limit
            )
    return sorted(found, key=lambda alarm: (alarm.start, alarm.raised))


def _arguments_by_metric(
    names: list[str], arguments: dict[str, Any], has_classes: bool
) -> dict[str, Any]:
    """With several classes, the evaluators check what the catalog does not know."""
    plain = {name: name.removeprefix(ESTIMATED) for name in names}
    known = {keyword for metric in catalog.METRICS.values() for keyword in metric.arguments}
    rest = {key: value for key, value in arguments.items() if has_classes and key not in known}
    listed = [
        name
        for name in plain.values()
        if name in catalog.METRICS or not (has_classes or name == DRIFT)
    ]
    given = catalog.arguments_by_metric(
        listed, {k: v for k, v in arguments.items() if k not in rest}
    )
    return {name: {**given.get(own, {}), **rest} for name, own in plain.items()}


class _Comparison:
    """A window and its reference, with labels or by their scores. Each is read when needed."""

    def __init__(self, window: Any, reference: Any, by_group: bool, with_labels: bool) -> None:
        self._given, self._given_reference = window, reference
        self._by_group, self._with_labels = by_group, with_labels

    @cached
    def model(self) -> Accumulator[Any]:
        model = self._given
        if getattr(model, "kind", None) == "label_join":
            model = model.current() if self._with_labels else model.predictions()
        if not (isinstance(model, Accumulator) and _layer(model, Window)):
            found = type(model).__name__ if isinstance(model, Accumulator) else brief(model)
            raise InputError(
                f"alarms need the panes of a Window, but got {found}; "
                "to compare two samples, use difference or drift"
            )
        is_ready = self._with_labels or model.layers()[-1].kind in ("binary", "paired")
        return model.copy() if is_ready else score_distribution(model)

    @cached
    def reference(self) -> Accumulator[Any] | None:
        reference = self._given_reference
        if getattr(reference, "kind", None) == "label_join":
            reference = reference.current()
        if not isinstance(reference, Accumulator | None):
            raise InputError(
                f"the reference must be an accumulator or a join, not {brief(reference)}; "
                "count arrays with sm.evaluate"
            )
        return None if reference is None else reference.copy()

    @property
    def leaf(self) -> Any:
        leaf: Any = self.model.layers()[-1]
        return leaf.a if leaf.kind == "paired" else leaf

    @property
    def has_classes(self) -> bool:
        return isinstance(self.leaf, PerClassMetrics) or bool(
            getattr(self.leaf.options, "classes", None)
        )

    @cached
    def history(self) -> History:
        return History.of(self.model, self._by_group)

    def resolved(self, name: str | None) -> str:
        """The name under which a metric is judged and reported."""
        has_labels = self.leaf.kind != "score_distribution"
        can_estimate = (
            self.reference is not None and self.reference.layers()[-1].kind != "score_distribution"
        )
        if name in (DRIFT, "drift") or (name is None and not (has_labels or can_estimate)):
            return DRIFT
        if name is None:
            name = "accuracy" if self.has_classes and self.leaf.kind != "multilabel" else "roc_auc"
        if not isinstance(name, str):
            raise InputError(
                Option("metric"), f" must be a name or a list of names, not {brief(name)}"
            )
        is_estimate, name = (
            name.startswith(ESTIMATED) or not has_labels,
            name.removeprefix(ESTIMATED),
        )
        if is_estimate and not can_estimate:
            raise InputError(
                f"an estimate of {name} needs a labelled reference; pass one, or ",
                Option("metric", DRIFT),
            )
        if entry := catalog.METRICS.get(name):
            if not (entry.direction or entry.ideal or math.isfinite(entry.cap)):
                raise InputError(
                    f"{name} is neither better high nor low; choose a metric such as recall"
                )
            name = entry.per_row or name
        return ESTIMATED * is_estimate + name

    def gauge(self, name: str, arguments: dict[str, Any], request: Request) -> Gauge:
        reference, leaf = self.reference, self.leaf
        if self._with_labels:
            if reference is not None:
                require_comparable(reference.layers()[-1], leaf)
            if isinstance(leaf, PerClassMetrics):
                return ClassGauge(name, leaf, arguments, request.frequency_weights)
            if leaf.kind != "binary":
                raise InputError(
                    f"alarms cannot judge a {type(leaf).__name__}; use built-in metrics"
                )
            return binary_gauge(name, leaf.options, arguments, request.frequency_weights)
        if reference is not None:
            require_alike(reference.layers()[-1], score_distribution(leaf))
        if name == DRIFT:
            return DriftGauge(self._sample(), request.frequency_weights)
        return EstimateGauge(
            name.removeprefix(ESTIMATED), leaf, self._whole_reference, request, arguments
        )

    def alarms(self, name: str, gauge: Gauge, tolerance: float, limit: float) -> Iterator[Alarm]:
        history, window = self.history, _layer(self.model, Window)
        groups, readings = history.groups, gauge.read(history.stack)
        baselines, serving = self._baselines(name, gauge, readings)
        slots = np.flatnonzero((serving >= 0) & (history.panes != NO_PANE))
        if not len(slots):
            return
        # The groups that have shown up by each pane share its chance of a false alarm.
        firsts = np.sort(history.panes[np.flatnonzero(np.diff(groups, prepend=-1))])
        limits = limit * firsts.searchsorted(history.panes[slots], "right")
        rows = history.stack.row_counts()[0][slots].astype(np.float64)
        scan = Scan(
            gauge,
            tolerance,
            baselines,
            readings[..., slots],
            rows,
            groups[slots],
            serving[slots],
            limits,
        )
        if not (episodes := list(scan.episodes())):
            return
        spans = [slots[episode.start : episode.end] for episode in episodes]
        owners = np.arange(len(spans)).repeat([*map(len, spans)])
        fitted = baselines.fitted[:, [episode.baseline for episode in episodes]]
        values = gauge.values(history.merged(np.concatenate(spans), owners, len(spans)), fitted)
        numbers, places = history.panes[slots].tolist(), [*groups[slots].tolist(), -1]
        for (start, raised, end, _), value, baseline in zip(
            episodes, values.tolist(), fitted[0].tolist(), strict=True
        ):
            ended = window.pane_start(numbers[end]) if places[end] == places[start] else None
            times = window.pane_start(numbers[start]), window.pane_start(numbers[raised]), ended
            yield Alarm(*times, value, baseline, name, history.keys[places[start]])

    def _baselines(self, name: str, gauge: Gauge, readings: Array) -> tuple[Baselines, Array]:
        """All baselines, and the one that serves each slot, or -1."""
        history, parts, size = self.history, [], 0
        serving = np.full(len(history.groups), -1)
        if self.reference is not None:
            reference = self._reference_scores if name == DRIFT else self._labelled_reference
            parts.append(given := reference.baselines(gauge))
            is_usable, size = np.append(~np.isnan(given.fitted[0]), False), len(given.panes)
            if not is_usable.any() and not self._is_by_key:
                raise TooFewRows(
                    f"the reference has too few rows for {name}, or none that suit it; "
                    f"give it more, ideally thousands, with at least {MIN_ROWS} of each class"
                )
            serving = np.where(is_usable[reference.places], reference.places, -1)[history.groups]
        is_short = _layer(self.model, Window).state.layout.steps_kept < 2 * MIN_PANES
        for own, slots, places in of_earlier_panes(history, gauge, readings, serving < 0, is_short):
            serving[slots] = size + places
            size += len(own.panes)
            parts.append(own)
        return Baselines(
            *(map(np.hstack, zip(*parts, strict=True)) if parts else [np.empty(0)] * 5)
        ), serving

    @property
    def _is_by_key(self) -> bool:
        return self._by_group and all(_layer(own, Grouped) for own in (self.model, self.reference))

    def _reference(self, model: Any) -> Reference:
        if is_by_key := self._is_by_key:
            require_same_columns(model, self.model)
        keys = list(self.history.keys) if is_by_key else None
        return Reference.of(History.of(model, is_by_key), keys, len(self.history.keys))

    @cached
    def _labelled_reference(self) -> Reference:
        return self._reference(self.reference)

    @cached
    def _reference_scores(self) -> Reference:
        given = self._given_reference
        is_ready = isinstance(given, Accumulator) and given.layers()[-1].kind in (
            "binary",
            "paired",
        )
        return self._labelled_reference if is_ready else self._reference(score_distribution(given))

    @cached
    def _whole_reference(self) -> Any:
        rows = whole(self.reference)
        return rows.a if rows.kind == "paired" else rows

    def _sample(self) -> Any:
        """A state with rows like those of the baselines."""
        history = self.history if self.reference is None else self._reference_scores.history
        order = history.panes.argsort(kind="stable")
        if self.reference is None:  # Whole panes, so that later rows change nothing.
            last = history.stack.row_counts()[0][order].cumsum().searchsorted(_SAMPLE_ROWS)
            order = order[
                history.panes[order] <= history.panes[order[last:]][:1].min(initial=-NO_PANE)
            ]
        return history.merged(order, 0 * order, 1)[0]


def _layer(model: Any, kind: type) -> Any:
    return next((layer for layer in model.layers() if isinstance(layer, kind)), None)
