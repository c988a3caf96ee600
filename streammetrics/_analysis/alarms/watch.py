"""A window beside its reference: the gauge for a metric, and the baseline for each pane."""

import math
from functools import cache, partial
from typing import Any

import numpy as np

from ..._compose.label_join import LabelJoin
from ..._compose.nesting import groups_of, window_of
from ..._compose.unlabelled import score_distribution
from ..._core.accumulator import leaf_of
from ..._inputs.arrays import Array, brief
from ..._kernels.threads import cached
from ..._measures import catalog
from ..._measures.metric import Arguments
from ..._metrics.binary import BinaryMetrics
from ..._metrics.paired import first_model
from ..._metrics.per_class import PerClassMetrics
from ..._metrics.score_distribution import has_labels
from ...exceptions import InputError, Option
from .. import references
from ..estimates import EstimateRequest
from ..frozen_model import Source, plain
from ..references import Model
from .baselines import MIN_PANES, Baselines, of_earlier_panes, of_reference
from .binary_gauges import gauge_for
from .class_gauge import ClassGauge
from .gauge import MIN_ROWS, Gauge, OfBaseline, OfRun, OfSlot
from .history import History
from .score_gauges import DriftGauge, EstimateGauge, Histograms

DRIFT, ESTIMATED = "drift_ks", "estimated_"
_SAMPLE_ROWS = 1000  # the first so many decide the cells of drift, if there is no reference


class WatchedRows:
    """A snapshot of an accumulator or a join. Its views are made when they are first needed."""

    def __init__(self, model: Source, role: str) -> None:
        self.labelled = rows = references.labelled_rows(model, role)
        self.leaf, self._histories = first_model(leaf_of(rows)), dict[tuple[bool, bool], History]()
        self.has_labels = has_labels(self.leaf)
        # Binary rows serve as scores just as they are, unless a join has more predictions.
        self._scored: Source | None = rows if isinstance(self.leaf, PerClassMetrics) else None
        if isinstance(model, LabelJoin):
            self._scored = model

    def history(self, by_group: bool, of_scores: bool) -> History:
        scored = self._scored if of_scores else None
        if (key := (by_group, scored is None)) not in self._histories:
            model = self.labelled if scored is None else score_distribution(scored)
            self._histories[key] = History.of(model, by_group)
        return self._histories[key]

    @cached
    def whole(self) -> Model:
        return plain(self.labelled)


class Watch:
    """Everything about a call of `alarms` that its metrics share."""

    def __init__(
        self, window: Source, reference: Source | None, by_group: bool, request: EstimateRequest
    ) -> None:
        self._rows, self._by_group, self._request = (
            WatchedRows(window, "the window"),
            by_group,
            request,
        )
        self._reference = None if reference is None else WatchedRows(reference, "the reference")
        if (panes := window_of(self._rows.labelled)) is None:
            raise InputError(
                f"alarms need the panes of a Window, and this {type(window).__name__} has none; "
                "to compare two samples, use difference or drift"
            )
        self.window, self._classes = panes, vars(self._rows.leaf.options).get("classes")
        self.has_classes = isinstance(self._rows.leaf, PerClassMetrics) or bool(self._classes)
        histograms = partial(Histograms.of, frequency_weights=request.frequency_weights)
        self._histograms = cache(histograms)
        both = [rows.labelled for rows in (self._reference, self._rows) if rows]
        self._is_by_key = by_group and reference is not None and all(map(groups_of, both))
        if self._is_by_key:
            references.require_same_columns(*both)

    def resolved(self, name: object) -> str:
        """The name under which a metric is judged and reported."""
        has_labels = self._rows.has_labels
        can_estimate = bool(self._reference and self._reference.has_labels)
        if name in (DRIFT, "drift") or (name is None and not (has_labels or can_estimate)):
            return DRIFT
        if name is None:
            name = "accuracy" if self._classes else "roc_auc"
        if not isinstance(name, str):
            raise InputError(Option("metric"), f" must be one name or several, not {brief(name)}")
        is_estimate = name.startswith(ESTIMATED) or not has_labels
        name = name.removeprefix(ESTIMATED)
        if is_estimate and not can_estimate:
            cause = f"an estimate of {name} needs a labelled reference"
            raise InputError(f"{cause}; pass one, or ", Option("metric", DRIFT))
        if entry := catalog.METRICS.get(name):
            if not (entry.can_worsen or math.isfinite(entry.cap)):
                raise InputError(f"{name} is neither better high nor low; choose one such as f1")
            name = entry.per_row or name
        return ESTIMATED * is_estimate + name

    def history(self, name: str) -> History:
        return self._rows.history(self._by_group, name == DRIFT or name.startswith(ESTIMATED))

    def gauge(self, name: str, arguments: Arguments) -> Gauge[Any, Any, Any]:
        """Each sort has parts of its own, which a caller can only hand back to it."""
        reference, leaf, request = self._reference, self._rows.leaf, self._request
        if name == DRIFT or name.startswith(ESTIMATED):
            score_distribution(leaf)  # This refuses a kind that has none.
            if reference is None:
                return DriftGauge(self.history(name).first(_SAMPLE_ROWS), request.frequency_weights)
            references.require_alike(reference.leaf, leaf)
            if name == DRIFT:
                rows = reference.history(self._is_by_key, of_scores=True)
                return DriftGauge(rows.first(math.inf), request.frequency_weights)
            name, fitted = name.removeprefix(ESTIMATED), request.fit(reference.whole)
            return EstimateGauge(name, leaf.options, fitted, arguments, self._histograms)
        if reference:
            references.require_comparable(reference.leaf, leaf)
        if isinstance(leaf, PerClassMetrics):
            return ClassGauge(name, leaf, arguments, request.frequency_weights)
        if not isinstance(leaf, BinaryMetrics):
            raise InputError(f"alarms cannot judge a {type(leaf).__name__}; use built-in metrics")
        return gauge_for(name)(name, leaf.options, arguments, request.frequency_weights)

    def baselines(
        self, name: str, gauge: Gauge[OfSlot, OfRun, OfBaseline], history: History, readings: OfSlot
    ) -> tuple[list[Baselines[OfBaseline]], Array]:
        """The baselines, and for each slot the place among them all of its own, or -1."""
        parts, serving = [], np.full(len(history.groups), -1)
        if self._reference:
            reference = self._reference.history(self._is_by_key, of_scores=name == DRIFT)
            parts.append(of_reference(reference, gauge))
            is_usable = np.append(~np.isnan(parts[0].fit.value), False)
            if self._is_by_key:
                places = references.places_among(history.keys, reference.keys)
                serving = np.where(is_usable[places], places, -1)[history.groups]
            elif is_usable.any():
                serving[:] = 0
            else:
                raise references.TooFewRows(
                    f"the reference has too few rows for {name}, or none that suit it; "
                    f"give it more, ideally thousands, with at least {MIN_ROWS} of each class"
                )
        is_short = self.window.state.layout.steps_kept < 2 * MIN_PANES
        for own, places in of_earlier_panes(history, gauge, readings, serving < 0, is_short):
            serving = np.where(places < 0, serving, places + sum(len(p.panes) for p in parts))
            parts.append(own)
        return parts, serving
