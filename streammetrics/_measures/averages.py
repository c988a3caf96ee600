"""Averages of any catalog metric over classes, and their bounds."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._inputs.arrays import Array
from .bounds import BoundedValue, Bounds, Numbers, with_margin
from .catalog import METRICS, Average
from .columns import CountLimits
from .confusion import Counts, limits, ratio
from .metric import Arguments, CountMetric

WITHIN_ROWS = [n for n, m in METRICS.items() if isinstance(m, CountMetric) and m.within_rows]
_COUNT_MARGIN, _MEAN_MARGIN = 1e-9, 1e-13  # These exceed the relative error of rounding.


class Statistic(NamedTuple):
    """A function of sums, to which each class adds terms made from its own counts.

    In this form the effect of any one row takes constant time to find, which intervals need.
    """

    terms: Callable[[Counts], Sequence[Array]]
    of_sums: Callable[..., Array]

    def __call__(self, counts: Counts) -> float:
        return float(self.of_sums(*(terms.sum() for terms in self.terms(counts))))


def mean_terms(values: Array, weights: Numbers) -> tuple[Array, Array]:
    """The terms of a weighted mean that skips undefined values."""
    shares = np.where(np.isnan(values), 0.0, weights)
    return np.where(shares > 0, values, 0) * shares, shares


def mean_of_defined(values: Array, weights: Numbers) -> float:
    return float(ratio(*(terms.sum() for terms in mean_terms(values, weights))))


class CountAverage(NamedTuple):
    """One way to average a count metric, over the classes that are `included`."""

    name: str
    arguments: Arguments
    average: Average
    included: Array

    @property
    def statistic(self) -> Statistic:
        if self.average == "micro":
            return Statistic(
                lambda c: [count * self.included for count in c],
                lambda *sums: self._metric(Counts(*sums)),
            )
        return Statistic(lambda c: mean_terms(self._terms(c), self._weights(c)), ratio)

    def bounds(self, counts: CountLimits) -> Bounds:
        return _bounds(self.name, *self._limits(counts), _COUNT_MARGIN)

    def _limits(self, counts: CountLimits) -> tuple[Numbers, Numbers]:
        if self.average == "micro":
            pooled = (Counts(*(count[self.included].sum() for count in c)) for c in counts[1:])
            return limits(self._metric, *pooled)
        lower, upper = limits(self._metric, counts.worst, counts.best)
        weights = self._weights(
            counts.worst
        )  # Its support is that of all rows, wherever they fall.
        # If a class has a value without its rows in doubt, it has one wherever they fall.
        is_sure = ~np.isnan(self._metric(_certain(counts)))
        if _entry(self.name).zero_if_undefined:
            lower, upper = np.nan_to_num(lower) * is_sure, np.nan_to_num(upper)
            return mean_of_defined(lower, weights), mean_of_defined(upper, weights)
        # A class that may be skipped can pull the mean no further than its own value.
        is_optional = ~is_sure & (weights > 0)
        lowest, highest = (
            extreme.reduce(end[is_optional], initial=mean_of_defined(end, weights * is_sure))
            for extreme, end in ((np.fmin, lower), (np.fmax, upper))
        )
        return lowest, highest

    @property
    def _metric(self) -> Callable[[Counts], Array]:
        return count_function(self.name, self.arguments)

    def _terms(self, counts: Counts) -> Array:
        values = self._metric(counts)
        return np.fmax(values, 0) if _entry(self.name).zero_if_undefined else values

    def _weights(self, counts: Counts) -> Array:
        return self.included * (counts.tp + counts.fn if self.average == "weighted" else 1.0)


def count_function(name: str, arguments: Arguments) -> Callable[[Counts], Array]:
    return _entry(name).of_counts(arguments)


def _entry(name: str) -> CountMetric:
    metric = METRICS[name]
    assert isinstance(metric, CountMetric)
    return metric


def is_in_doubt(counts: CountLimits) -> Array:
    """Whether each class has rows that may lie on either side of the threshold."""
    return np.asarray(np.not_equal(counts.worst, counts.best).any(axis=0))


def count_estimate(name: str, arguments: Arguments, counts: CountLimits) -> BoundedValue:
    """A count metric for each class, with its bounds."""
    function, metric = count_function(name, arguments), METRICS[name]
    value = function(counts.likeliest)
    if counts.worst is counts.best:
        return BoundedValue(value, value, value)
    lower, upper = limits(function, counts.worst, counts.best)
    margin = _COUNT_MARGIN * np.maximum(np.maximum(upper, -lower), 1) * is_in_doubt(counts)
    return BoundedValue(value, *with_margin(lower, upper, margin, metric.floor, metric.cap))


def mean_estimate(name: str, each: BoundedValue, weights: Numbers) -> tuple[float, Bounds]:
    """The mean of a metric of scores over the classes that have it, and the mean's bounds."""
    value, lower, upper = (mean_of_defined(column, weights) for column in each)
    return value, _bounds(name, lower, upper, _MEAN_MARGIN)


def _certain(counts: CountLimits) -> Counts:
    """The counts without the rows in doubt, of which the worst and best keep a trace."""
    lowest = np.minimum(counts.worst, counts.best)
    return Counts(*(lowest * (lowest > 1e-30 * counts.likeliest.total)))


def _bounds(name: str, lower: Numbers, upper: Numbers, rounding: float) -> Bounds:
    size = max(abs(end) for end in (1, float(lower), float(upper)) if math.isfinite(end))
    margin, metric = rounding * size * (lower != upper), METRICS[name]
    return Bounds(*map(float, with_margin(lower, upper, margin, metric.floor, metric.cap)))
