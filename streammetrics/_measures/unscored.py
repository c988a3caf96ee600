"""Bounds that allow for rows without scores, which might have had any."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from .._inputs.arrays import Array
from .._sketch.bins import Bins
from .._sketch.table import BinTable
from .bounds import Limits
from .metric import Arguments, Metric
from .scoring import Scoring


def widened(bins: Bins, unscored: Array, low: float = -math.inf, high: float = math.inf) -> Bins:
    """One sketch, with the weight of each class that is `unscored` in a bin over all others."""
    table = bins.table.beside(BinTable(np.array([[low, high]]), unscored.reshape(1, 2)))
    # Bounds need the rows only to allow for rounding, and to tell that there are some.
    return Bins(table, bins.rows + 1, 0, True, True, bins.out_of_range, bins.is_float32)


def limits(
    metric: Metric, bins: Bins, unscored: Array, scoring: Scoring, arguments: Arguments
) -> Limits:
    """For one sketch. They also hold the value of the rows with scores, which is the one shown."""
    if arguments.get("strategy") == "quantile":  # Its intervals go by the number of all the rows.
        return np.array(metric.floor, float), np.array(metric.cap, float)
    is_probability = metric.need(arguments) == "probabilities" and not scoring.from_logits
    wide = widened(bins, unscored, 0.0, 1.0) if is_probability else widened(bins, unscored)
    lower, upper = metric.bounds(wide, scoring, arguments)
    value = metric.value(bins, scoring, arguments)
    return np.fmin(lower, value), np.fmax(upper, value)


def mixed(chunks: Iterable[Bins], scoring: Scoring) -> Iterator[tuple[int, Bins, Array]]:
    """The place, the bins and the unscored weights of each state whose bounds must widen."""
    if scoring.unscored is None:
        return
    is_mixed, start = (scoring.unscored.sum(axis=0) > 0) & scoring.has_scores, 0
    for bins in chunks if is_mixed.any() else ():
        stop = start + len(bins.offsets) - 1
        for at in np.flatnonzero(is_mixed[start:stop]).tolist():
            yield start + at, bins.part(at), scoring.unscored[:, start + at]
        start = stop
