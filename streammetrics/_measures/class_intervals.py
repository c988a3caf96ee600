"""Confidence intervals for metrics that span several classes. Only rows are taken as independent.

A state does not record how the columns of a row go together, except in a confusion matrix.
Elsewhere we add the columns' standard errors. That is exact if they move in step, and is too wide
otherwise, because the standard error of a sum never exceeds the sum of those of its terms.
"""

import math
from typing import NamedTuple

import numpy as np

from .._inputs.arrays import Array
from . import intervals
from .averages import Statistic, mean_of_defined
from .confusion import Counts, ratio
from .intervals import UNDEFINED, Interval
from .metric import Metric
from .noise import CLASS_OF_COUNT

_TP, _FP, _TN, _FN = range(4)
_MAX_ROWS_FOR_BIAS = 1e9  # Past this, rounding would swamp the little bias that is left.


class Jackknife(NamedTuple):
    """What leaving out one row at a time shows of a statistic."""

    bias: float
    standard_error: float


def noise_in_matrix(
    statistic: Statistic,
    counts: Counts,
    truth: Array,
    predicted: Array,
    weights: Array,
    units: Array,
) -> Jackknife:
    """For one class a row, from the confusion matrix's occupied cells and their rows' weight."""
    sums, changes = _changes(statistic, counts, step := float(units.min()))
    own = changes - changes[_TN]  # Any row is a true negative for the classes that it lacks.
    sums_without = (sums + changes[_TN].sum(axis=1, keepdims=True)) + np.where(
        truth == predicted, own[_TP][:, truth], own[_FN][:, truth] + own[_FP][:, predicted]
    )
    shifts = statistic.of_sums(*sums_without) - statistic(counts)
    return noise_in_cells(shifts, weights, units, step)


def noise_in_cells(shifts: Array, weights: Array, units: Array, step: float) -> Jackknife:
    """From how a statistic changes if each cell loses the weight `step`. A row is in one cell."""
    rows, sizes = weights[:, np.newaxis] / step, units[:, np.newaxis] / step
    return _noise(shifts[:, np.newaxis], rows, sizes)


def noise_in_columns(statistic: Statistic, counts: Counts, units: Array) -> Jackknife:
    """For any number of labels a row, however the labels depend on each other."""
    shifts = shifts_in_columns(statistic, counts, step := float(units.min()))
    return _noise(shifts, np.array(counts) / step, units[CLASS_OF_COUNT] / step)


def shifts_in_columns(statistic: Statistic, counts: Counts, step: float) -> Array:
    """How the statistic changes if each count of each class loses the weight `step`."""
    sums, changes = _changes(statistic, counts, step)
    value = statistic(counts)
    return np.array([statistic.of_sums(*(sums + change)) - value for change in changes])


def deciding_rows(counts: Counts, units: Array, is_macro: bool) -> float:
    """A cautious number of trials behind a statistic, for when its rows show no noise."""
    support = (counts.tp + counts.fn) / units[1]
    rows = (support + (counts.fp + counts.tn) / units[0]).max()
    sizes = support if is_macro else np.array([support.max(), rows - support.max()])
    return float(sizes[sizes > 0].min(initial=rows))


def interval_from(
    value: float, noise: Jackknife, metric: Metric, rows: float, level: float
) -> Interval:
    """Wilson's interval for as many trials as give this noise, since it holds near the limits."""
    variance = noise.standard_error**2
    if math.isinf(metric.cap - metric.floor):  # These are sums and means, with no bias.
        lower, upper = intervals.skewed(value, variance, 0, level).tolist()
        return Interval(max(lower, metric.floor), upper)
    ends = intervals.within_limits(
        value - noise.bias, variance, metric.floor, metric.cap, rows, level
    )
    return Interval(min(float(ends[0]), value), max(float(ends[1]), value))


def mean_interval(
    values: Array, ends: Array, weights: Array, units: Array | None, metric: Metric, level: float
) -> Interval:
    """From each class's interval. Weights that are support, in rows of `units`, add noise."""
    weights = weights * ~np.isnan(values)
    if not weights.any():
        return UNDEFINED
    reach = 0.0
    if units is not None:  # The standard error of a count is at most its root.
        gaps = np.abs(values - mean_of_defined(values, weights))
        error = np.nansum(gaps * np.sqrt(weights * units)) / weights.sum()
        reach = intervals.normal_quantile(level) * float(error)
    # A class with too few rows for an interval could have any value.
    lower, upper = np.where(np.isnan(ends), (metric.floor, metric.cap), ends).T
    return Interval(
        max(mean_of_defined(lower, weights) - reach, metric.floor),
        min(mean_of_defined(upper, weights) + reach, metric.cap),
    )


def pooled_interval(value: float, of_cells: Interval, columns: int, metric: Metric) -> Interval:
    """From the interval for independent cells. A row's cells can at worst all be copies."""
    ends = value + (np.array(of_cells) - value) * math.sqrt(columns)
    return Interval(*ends.clip(metric.floor, metric.cap).tolist())


def _changes(statistic: Statistic, counts: Counts, step: float) -> tuple[Array, Array]:
    """The statistic's sums, and how each class's terms change with less TP, FP, TN or FN."""
    terms = np.array(statistic.terms(counts))
    fewer = np.maximum(np.array(counts) - step * np.eye(4)[:, :, np.newaxis], 0)
    changed = np.array([statistic.terms(Counts(*without)) for without in fewer])
    return terms.sum(axis=1, keepdims=True), changed - terms


def _noise(shifts: Array, weights: Array, sizes: Array) -> Jackknife:
    """Each column of `shifts` is one source of noise. A row stands for `sizes` times one shift."""
    shifts, total = np.nan_to_num(shifts), weights.sum(axis=0)
    totals, rows = (weights * shifts).sum(axis=0), ratio(total**2, (weights * sizes).sum(axis=0))
    squares = (weights * sizes * (shifts - ratio(totals, total)) ** 2).sum(axis=0)
    shrink = np.maximum(1 - ratio(1, rows), 0)
    bias = np.nansum(totals * shrink) if total.max() < _MAX_ROWS_FOR_BIAS else 0
    return Jackknife(float(bias), float(np.nansum(np.sqrt(squares * shrink))))
