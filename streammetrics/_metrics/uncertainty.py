"""A metric with its standard error and interval, for every state of a stack."""

import math
from dataclasses import replace
from typing import cast

import numpy as np

from .._core.accumulator import Accumulator
from .._core.state import Stack, State
from .._measures import catalog, noise
from .._measures.intervals import Interval, normal_quantile
from .._measures.metric import Arguments, Metric
from .._measures.noise import Uncertainty
from ..exceptions import InputError, Option
from .binary import BinaryMetrics
from .binary_state import BinaryStack
from .class_columns import MetricCall
from .class_evaluator import Confidence
from .class_methods import Labels
from .multiclass import MulticlassMetrics
from .paired import is_pair, side_and_metric
from .per_class import PerClassMetrics


def is_quick(metric: str) -> bool:
    """Whether binary states get a metric's intervals in one pass, and not by a bootstrap each."""
    return metric in catalog.METRICS and noise.has_formula(catalog.METRICS[metric], {})


def entry_for(template: Accumulator, metric: str, arguments: Arguments) -> Metric:
    """A metric's entry in the catalog, with the range that it has for this kind of rows."""
    entry = catalog.METRICS[metric]
    is_summed = (
        metric == "brier_score"
        and isinstance(template, MulticlassMetrics)
        and template.state.width > 2
        and arguments.get("average", "auto") == "auto"
    )
    return replace(entry, span=(0, 2)) if is_summed else entry


def uncertainty(
    template: Accumulator,
    stack: Stack,
    metric: str,
    level: float = 0.95,
    *,
    frequency_weights: bool = False,
    **arguments: object,
) -> Uncertainty:
    """What `confidence_interval` gives for each slot, or NaN where its rows do not suit the metric.

    `template` is the plain accumulator whose states the stack holds. A pair's metrics are named
    as in its results, such as "b_recall", and a plain name is that of its first model.
    """
    z = normal_quantile(level)
    side, metric = side_and_metric(template, metric)
    if is_pair(template):
        side = side or "a"
        template = getattr(template, side).empty()
        stack = template.state.stack([getattr(state, side) for state in stack])
    if isinstance(template, BinaryMetrics):
        entry, given = catalog.call(metric, cast(Arguments, arguments))
        found = cast(BinaryStack, stack).noise(entry, template.options, given, frequency_weights)
        return noise.uncertain(entry, found, level)
    if not isinstance(template, PerClassMetrics):
        raise InputError(
            f"a {type(template).__name__} has no confidence interval for {metric}; "
            "pass binary, multiclass or multilabel metrics"
        )

    name, average, given, _ = MetricCall.of(metric, arguments)
    labels = cast(Labels, arguments.get("labels"))
    if average is None:
        raise InputError(Option("average"), " must give one value; for one class, pass m[label]")
    confidence = Confidence(level, frequency_weights)

    def measure(state: State) -> tuple[float, ...]:
        own = template.with_state(state).evaluator(labels, confidence=confidence)
        try:
            ends = cast(Interval, own.interval(name, average, given))
        except InputError:
            return math.nan, math.nan, math.nan
        return float(own.value(name, average, given)), *ends

    value, lower, upper = np.reshape([*map(measure, stack)], (-1, 3)).T
    return Uncertainty(value, (upper - lower) / (2 * z), lower, upper)
