"""Confidence intervals for the rows of a section, wherever they take little time."""

from typing import cast

import numpy as np

from .._analysis.criteria import Rules
from .._compose.results import intervals, is_resampled
from .._core.accumulator import Accumulator
from .._core.state import Stack
from .._inputs.arrays import Array
from .._measures.catalog import MetricName
from .._metrics.per_class import PerClassMetrics
from .._metrics.uncertainty import is_quick
from .records import Column

MAX_LOOPED_ROWS = 200  # Averages over classes take milliseconds for each row.
_MAX_RESAMPLED_ROWS = 1000


def state_intervals(
    leaf: Accumulator,
    stack: Stack,
    rules: Rules,
    column: Column,
    level: float,
    bootstrap: bool,
) -> Array | None:
    """For rows that each are a state of one kind."""
    is_formula = not is_resampled(leaf, column.key)
    if isinstance(leaf, PerClassMetrics):  # Resampling every class would take minutes.
        limit = (_MAX_RESAMPLED_ROWS if bootstrap else MAX_LOOPED_ROWS) * is_formula
    else:
        limit = len(stack) if is_formula else _MAX_RESAMPLED_ROWS * bootstrap
    if len(stack) > limit:
        return None
    costs = rules.costs(column.metric)
    return intervals(leaf, stack, column.key, column.values, level, False, costs)


def class_intervals(
    model: PerClassMetrics, column: Column, level: float, bootstrap: bool
) -> Array | None:
    """For each class against the rest."""
    if not is_quick(column.metric):
        return None
    name = cast(MetricName, column.metric)
    return np.reshape(model.confidence_interval(name, level, average=None), (-1, 2))
