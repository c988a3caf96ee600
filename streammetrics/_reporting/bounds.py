"""The bounds of results for some rows of a section, as the model's own `bounds` gives them."""

from contextlib import suppress
from operator import methodcaller
from typing import cast

import numpy as np

from .._analysis.criteria import Rules
from .._core.accumulator import Accumulator, tabulator_of
from .._core.state import Stack
from .._inputs.arrays import Array
from .._measures.catalog import METRICS, MetricName
from .._measures.distribution import PERCENTILES
from .._metrics.class_columns import decoded
from .._metrics.per_class import PerClassMetrics
from ..exceptions import InputError
from .records import Column


def state_bounds(
    leaf: Accumulator, stack: Stack, rules: Rules, column: Column, rows: Array
) -> Array | None:
    """For rows that each are a state of one kind. Only a built-in result has any."""
    if not tabulator_of(leaf).is_built_in(column.key):
        return None
    name, arguments = decoded(column.key)
    if name in PERCENTILES:
        name, arguments = "quantile", {"q": PERCENTILES[name]}
    bounds = methodcaller("bounds", name, **arguments, **rules.costs(column.metric))
    ends = np.full((len(rows), 2), np.nan)
    for place, row in enumerate(rows.tolist()):
        with suppress(InputError):  # Alone, its scores may not suit what those of all rows do.
            ends[place] = bounds(leaf.with_state(stack[row]))
    return ends


def class_bounds(model: PerClassMetrics, column: Column, rows: Array) -> Array | None:
    """For each class against the rest."""
    if column.metric not in METRICS:
        return None
    return np.reshape(model.bounds(cast(MetricName, column.metric), None), (-1, 2))[rows]
