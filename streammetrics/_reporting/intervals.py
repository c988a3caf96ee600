"""Confidence intervals for the rows of a section, wherever they take little time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from .._analysis.criteria import Rules
from .._core.accumulator import Accumulator
from .._core.state import Stack
from .._inputs.arrays import Array
from .._measures.catalog import METRICS, MetricName
from .._metrics.per_class import PerClassMetrics
from .._metrics.uncertainty import is_quick, uncertainty
from .records import Column

MAX_LOOPED_ROWS = 200  # Averages over classes take milliseconds for each row.
_MAX_RESAMPLED_ROWS = 1000


@dataclass(frozen=True)
class StateIntervals:
    """For rows that each are a state of one kind.

    Attributes:
        states: Builds their stack, and the slot of each row.
    """

    leaf: Accumulator[Any]
    size: int
    states: Callable[[], tuple[Stack[Any], Array | slice]]
    rules: Rules

    def __call__(self, column: Column, level: float, bootstrap: bool) -> Array | None:
        is_formula = is_quick(column.metric) or column.metric not in METRICS
        if isinstance(self.leaf, PerClassMetrics):  # Resampling every class would take minutes.
            limit = (_MAX_RESAMPLED_ROWS if bootstrap else MAX_LOOPED_ROWS) * is_formula
        else:
            limit = self.size if is_formula else _MAX_RESAMPLED_ROWS * bootstrap
        if self.size > limit:
            return None
        stack, slots = self.states()
        try:
            costs = self.rules.costs(column.metric)
            found = uncertainty(self.leaf, stack, column.key, level, **costs)
        except ValueError:  # This is no metric of the catalog, or the kind is a user's own.
            return None
        return np.column_stack([found.lower, found.upper])[slots]


def class_intervals(
    model: PerClassMetrics[Any], column: Column, level: float, bootstrap: bool
) -> Array | None:
    """For each class against the rest."""
    if not is_quick(column.metric):
        return None
    name = cast(MetricName, column.metric)
    return np.reshape(model.confidence_interval(name, level, average=None), (-1, 2))
