"""Confidence intervals from a value and its noise. Each formula takes numbers or arrays."""

import math
from typing import NamedTuple

import numpy as np

from .._inputs.arrays import Array
from .._public import public
from ..exceptions import InputError, Option
from .bounds import Numbers


@public
class Interval(NamedTuple):
    """A confidence interval: what other rows from the same source might give.

    Attributes:
        lower: The lower end. NaN if the metric is undefined or there are too few rows.
        upper: The upper end.

    Examples:
        >>> m = sm.BinaryMetrics()
        >>> m.update([1] * 100, [0.9] * 80 + [0.1] * 20)
        >>> lower, upper = m.confidence_interval("recall")
        >>> round(lower, 2), round(upper, 2)
        (0.71, 0.87)
    """

    lower: float
    upper: float


UNDEFINED = Interval(math.nan, math.nan)


def normal_quantile(level: float) -> float:
    """How many standard errors each side of a normal estimate cover `level`."""
    from statistics import NormalDist  # slow to import

    if not 0 < level < 1:
        raise InputError(Option("level"), f" must be between 0 and 1, such as 0.95, not {level!r}")
    return -NormalDist().inv_cdf((1 - level) / 2)


def wilson(rate: Numbers, trials: Numbers, level: float) -> Array:
    """Both ends, which are NaN without trials."""
    with np.errstate(invalid="ignore", divide="ignore"):
        pull = np.divide(normal_quantile(level) ** 2, trials)
        middle = (rate + pull / 2) / (1 + pull)
        reach = np.sqrt(pull * (rate * (1 - rate) + pull / 4)) / (1 + pull)
    ends = np.array([np.minimum(middle - reach, rate), np.maximum(middle + reach, rate)])
    return ends.clip(0, 1)


def within_limits(
    value: Numbers, variance: Numbers, floor: float, cap: float, rows: Numbers, level: float
) -> Array:
    """Wilson's interval for as many trials as give this noise, since it holds near the limits.

    Rows that all agree show no noise, which would claim certainty. There `rows` are the trials.
    """
    rate, noise = np.clip((value - floor) / (cap - floor), 0, 1), variance / (cap - floor) ** 2
    has_noise = (noise > 1e-24) & (rate * (1 - rate) > 1e-12)
    trials = np.where(has_noise, rate * (1 - rate) / np.maximum(noise, 1e-24), rows)
    return floor + (cap - floor) * wilson(rate, trials, level)


def skewed(value: Numbers, variance: Numbers, slope: Numbers, level: float) -> Array:
    """The score interval of a value whose variance grows by `slope` for each unit that it rises."""
    z = normal_quantile(level)
    lean = z * z * slope / 2
    reach = np.sqrt(z * z * variance + lean * lean)
    return np.array([value + lean - reach, value + lean + reach])


def of_resamples(
    value: Array, variance: Array, resamples: list[Array], span: float, rows: Array, level: float
) -> Array:
    """The percentile interval, widened for the kinds of row that a small sample has missed.

    No resample holds a mistake that the sample lacks. So each side reaches at least as far as the
    normal interval, and as Wilson's does over the metric's `span` after `rows` without a mistake.
    """
    shares, z = [(1 - level) / 2, (1 + level) / 2], normal_quantile(level)
    each = (own if len(own) else [np.nan] for own in resamples)
    low, high = np.reshape([np.quantile(own, shares, method="nearest") for own in each], (-1, 2)).T
    reach = np.maximum(z * np.sqrt(variance), span * z * z / (rows + z * z)) if span else 0
    return np.array([np.minimum(low, value - reach), np.maximum(high, value + reach)])


def variance_of_mean(values: Array, weights: Array, row_weight: float = 1) -> float:
    """Of independent rows that weigh `row_weight`. NaN for fewer than two."""
    total = float(weights.sum())
    if total <= row_weight:
        return math.nan
    deviations = values - (weights * values).sum() / total
    return float((weights * deviations**2).sum() / total / (total / row_weight - 1))
