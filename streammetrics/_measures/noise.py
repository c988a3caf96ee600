"""The sampling noise of any binary metric, for many states in one pass.

Rows are taken to be independent. A row's weight is a sampling weight: the noise then depends on the
sum of the squared weights, of which states keep each class's `excess` over the sum of the weights.
An excess of None says that the weights are frequencies.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._inputs.arrays import Array
from .._sketch.bins import Bins
from .._sketch.table import BinTable
from . import bootstrap, columns, confusion, influence, intervals
from .confusion import Counts, ratio
from .metric import Arguments, CountMetric, Metric, ScoreMetric
from .scoring import Scoring

CLASS_OF_COUNT = [1, 0, 0, 1]  # of TP, FP, TN and FN
_IS_OF_CLASS = np.eye(2)[:, CLASS_OF_COUNT]
_STEP = 1e-4  # of a count, for its derivative
_ONE_ROW = np.eye(4)  # the counts of a single row of each outcome
_UP_AND_DOWN = 1 + _STEP * np.hstack([_ONE_ROW, -_ONE_ROW])[:, :, np.newaxis]
_MIN_KISH_WEIGHT = 1e-9  # The excess of smaller weights is minus their sum, but for rounding.
_TOP_NEGATIVE = 1 / 3  # of a row: what average precision allows for above all the rows seen


class Uncertainty(NamedTuple):
    """A metric with its standard error and confidence interval, for each of many states."""

    value: Array
    standard_error: Array
    lower: Array
    upper: Array


class Outcomes(NamedTuple):
    """A rate's hits and misses as they were sampled, in unweighted rows."""

    hits: Array
    misses: Array
    odds: Array  # how many times a miss's weight a hit has


class Noise(NamedTuple):
    """A metric and its noise. Arrays have an entry for each state, after one for each class."""

    value: Array
    rows: Array  # by class: how many unweighted rows would have the same noise
    variances: Array  # by class: what its rows add
    slope: Array  # the third cumulant over the second
    jump: Array  # the root of the fourth over the second: how far the rows that count most move it
    trials: Array | None = None  # of a rate, in unweighted rows
    bias: Array | float = 0  # how much too high a small sample's value tends to be
    resamples: list[Array] | None = None  # where there is no formula
    outcomes: Outcomes | None = None  # of a rate whose hits and misses weigh differently

    @property
    def variance(self) -> Array:
        return np.asarray(self.variances.sum(axis=0))


def has_formula(metric: Metric, arguments: Arguments) -> bool:
    """Whether the noise takes one pass for all states, and not a bootstrap for each."""
    if not isinstance(metric, ScoreMetric):
        return True
    untaken = {k: v for k, v in arguments.items() if k not in metric.influence_takes}
    return metric.influence is not None and untaken in ({}, {"max_fpr": 1})  # That is no limit.


def kish_weights(totals: Array | float, excess: Array | float) -> Array:
    """The sum of the squared weights over that of the weights, or NaN where rounding hides it."""
    own = 1 + ratio(excess, totals)
    return np.where(own > _MIN_KISH_WEIGHT, own, np.nan)


def row_weights(totals: Array, rows: Array, excess: Array | None) -> Array:
    """The weight that stands for one independent row of each class."""
    if excess is None:
        return np.ones_like(totals)
    # It is at least the mean weight, which serves where the excess was lost or never kept.
    own = np.fmax(kish_weights(totals, excess), ratio(totals, rows))
    heaviest = np.fmax(*own)
    return np.where(totals > 0, own, np.where(np.isnan(heaviest), 1, heaviest))


def of_bins(
    metric: Metric,
    chunks: Iterable[Bins],
    scoring: Scoring,
    arguments: Arguments,
    excess: Array | None,
    seed: int = 0,
) -> Noise:
    """The value is NaN for a state whose scores do not suit the metric."""
    chunks = chunks if has_formula(metric, arguments) else list(chunks)
    measure = partial(_sums, metric, scoring, arguments, excess is None)
    found, states = columns.gathered(chunks, scoring, measure)
    value, totals = states.blanked(found["value"], metric.need(arguments)), found["totals"]
    positives = found["positive_rows"]
    weights = row_weights(totals, np.array([states.rows - positives, positives]), excess)
    if isinstance(metric, CountMetric):
        return of_counts(metric, Counts(*found["counts"]), arguments, weights)._replace(value=value)
    if isinstance(metric, ScoreMetric) and not has_formula(metric, arguments):
        function = partial(metric.value, scoring=scoring, arguments=arguments)
        singles = (single for bins in chunks for single in bins.singles())
        draws = [
            np.empty(0) if np.isnan(own) else bootstrap.resampled(function, bins, unit, seed)
            for bins, own, unit in zip(singles, value, weights.T, strict=True)
        ]
        return _of_resamples(metric, value, totals / weights, draws)
    noise = _of_moments(value, totals, weights, found["moments"])
    if "top_cost" not in found:
        return noise
    # Few rows seldom show a negative at the very top, least of all if negatives were downsampled.
    # So the value tends to be too high, by what part of one would cost there.
    return noise._replace(bias=found["top_cost"] * weights[0])


def of_counts(metric: CountMetric, counts: Counts, arguments: Arguments, weights: Array) -> Noise:
    """By the delta method. Half a row is added to each count, so that none is certain to be 0."""
    function, units = metric.of_counts(arguments), weights[CLASS_OF_COUNT]
    cells = np.array(counts) + units / 2
    moved, total = function(Counts(*(cells[:, None] * _UP_AND_DOWN))), cells.sum(axis=0)
    shares = cells / total
    effects = (moved[:4] - moved[4:]) / (2 * _STEP * shares)
    effects -= (shares * effects).sum(axis=0)  # which matters for a total
    second = shares * (squares := effects * effects)
    moments = _IS_OF_CLASS @ np.array([second, second * effects, second * squares])
    noise = _of_moments(function(counts), counts.by_class, weights, moments, total)
    if not metric.trials:
        return noise
    outcomes = function(Counts(*_ONE_ROW))[:, np.newaxis]
    hits, misses = cells * (outcomes == 1), cells * (outcomes == 0)
    tried = (np.array(counts) * ~np.isnan(outcomes)).sum(axis=0)
    noise = noise._replace(trials=tried / weight_of_trial(hits, misses, units))
    if len(metric.trials) > 2:
        return noise
    hit, miss = (int((outcomes == outcome).argmax()) for outcome in (1, 0))
    if (units[hit] == units[miss]).all():
        return noise
    seen = Outcomes(counts[hit] / units[hit], counts[miss] / units[miss], units[hit] / units[miss])
    return noise._replace(outcomes=seen)


def weight_of_trial(hits: Array, misses: Array, units: Array) -> Array:
    """The weight of one independent row, as far as a rate goes. Its rarer outcome decides it."""
    (hit, miss), total = (side.sum(axis=0) for side in (hits, misses)), (hits + misses).sum(axis=0)
    return np.asarray((units * (hits / hit * miss + misses / miss * hit)).sum(axis=0) / total)


def uncertain(metric: Metric, noise: Noise, level: float) -> Uncertainty:
    """Wilson's interval for a rate, DeLong's for ROC AUC, and the like of Wilson's for the rest."""
    z, value, variance = intervals.normal_quantile(level), noise.value, noise.variance
    fewer = noise.rows.min(axis=0, initial=np.inf)
    if noise.resamples is not None:
        is_of_all_rows = isinstance(metric, ScoreMetric) and metric.needs_probabilities
        rows = noise.rows.sum(axis=0) if is_of_all_rows else fewer
        span = np.nan_to_num(metric.cap - metric.floor, posinf=0)
        ends = intervals.of_resamples(value, variance, noise.resamples, span, rows, level)
    elif noise.outcomes is not None:
        hits, misses, odds = noise.outcomes
        sampled = intervals.wilson(ratio(hits, hits + misses), hits + misses, level)
        ends = confusion.shifted(sampled, odds)
    elif noise.trials is not None:
        ends = intervals.wilson(value, noise.trials, level)
    elif isinstance(metric, ScoreMetric) and metric.is_pairwise:
        rows = np.where(noise.rows > 1 + 1e-9, noise.rows, np.nan)
        variance = (noise.variances * rows / (rows - 1)).sum(axis=0)
        ends = intervals.skewed(value, variance, 0, level)
        if (is_perfect := variance < 1e-24).any():
            ends = np.where(is_perfect, intervals.wilson(value, fewer, level), ends)
    elif np.isfinite(metric.cap - metric.floor):
        if metric.is_mean:  # It is defined with one class too.
            fewer = np.where(fewer > 0, fewer, noise.rows.sum(axis=0))
        ends = intervals.within_limits(value, variance, metric.floor, metric.cap, fewer, level)
    else:  # Noise grows with the distance from a floor.
        slope = noise.slope if np.isinf(metric.floor) else np.abs(noise.slope)
        ends = intervals.skewed(value, variance, slope, level)
    ends[0] -= noise.bias
    is_known = ~np.isnan(value + ends[0]) & (noise.rows.sum(axis=0) > 0)
    lower, upper = np.where(is_known, ends.clip(metric.floor, metric.cap), np.nan)
    with np.errstate(invalid="ignore"):
        error = np.where(variance < 1e-24, (upper - lower) / (2 * z), np.sqrt(variance))
    return Uncertainty(value, np.where(is_known, error, np.nan), lower, upper)


def _sums(
    metric: Metric, scoring: Scoring, arguments: Arguments, are_counts: bool, bins: Bins
) -> dict[str, Array]:
    """All that the noise needs of some bins, whatever their rows weigh."""
    found = {"value": metric.value(bins, scoring, arguments)}
    found["positive_rows"] = np.asarray(bins.positive_rows)
    if isinstance(metric, CountMetric):
        counts = confusion.counts_at(bins, scoring.threshold(arguments.get("threshold")))
        return found | {"counts": np.array(counts), "totals": counts.by_class}
    found["totals"] = totals = np.array([*map(bins.sum, bins.table.weights.T)])
    assert isinstance(metric, ScoreMetric)
    if not (metric.influence and has_formula(metric, arguments)):
        return found
    keywords = metric.completed(scoring, arguments)
    given = {k: v for k, v in keywords.items() if k in metric.influence_takes}
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        scaled = _as_shares(bins.likeliest(), totals[0] + totals[1])
        found["moments"] = _moments(scaled, metric.influence(scaled, **given))
        if metric.cost_of_top_negative:
            rows = np.array([bins.rows - bins.positive_rows, bins.positive_rows])
            mean = 1 if are_counts else row_weights(totals, rows, -totals)[0]
            part = _TOP_NEGATIVE * mean / totals.sum(axis=0)
            found["top_cost"] = metric.cost_of_top_negative(scaled, part) / mean  # by weight
    return found


def _as_shares(bins: Bins, totals: Array) -> Bins:
    """With weights that add up to 1 in each sketch."""
    ranges, weights = bins.table
    shares = np.divide(weights.T, influence.by_bin(bins, totals), order="C")
    table, offsets = BinTable(ranges, shares.T), None if bins.is_single else bins.offsets
    return Bins(table, bins.rows, 0, True, False, bins.out_of_range, offsets=offsets)


def _moments(scaled: Bins, effects: Array) -> Array:
    """The mean second, third and fourth power of a row's influence, by class."""
    classes = zip(scaled.table.weights.T, effects, strict=True)
    return np.stack([scaled.scan(_kernels.sum_powers, outputs=3, columns=c) for c in classes], 1)


def _of_resamples(metric: ScoreMetric, value: Array, rows: Array, draws: list[Array]) -> Noise:
    with np.errstate(invalid="ignore", divide="ignore"):
        found = [(own.mean(), own.var()) if len(own) else (np.nan, np.nan) for own in draws]
        mean, variance = np.reshape(found, (-1, 2)).T
        # The rarer class has the larger part in a metric of ranks, and the larger steps.
        variances, jump = variance * rows[::-1] / rows.sum(axis=0), 1 / rows.min(axis=0)
    # Noise inflates a maximum, and an error that sums absolute gaps. Resampling adds some 0.4 of
    # that again, so the interval must reach lower by a multiple of what resampling added.
    bias = 3 * np.maximum(mean - value, 0) if metric.rises_with_noise else 0
    return Noise(value, rows, variances, np.zeros(len(value)), jump / 2, None, bias, draws)


def _of_moments(
    value: Array, totals: Array, weights: Array, moments: Array, total: Array | None = None
) -> Noise:
    """`moments` are as `_moments` gives them, and `weights` as `row_weights` does."""
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        row = weights / (totals.sum(axis=0) if total is None else total)
        variances = moments[0] * row
        variance = np.maximum(variances.sum(axis=0), 1e-300)
        slope, fourth = ((moments[k] * row ** (k + 1)).sum(axis=0) / variance for k in (1, 2))
        rows = totals / weights
        excess = fourth - 3 * (variances**2 / np.maximum(rows, 1)).sum(axis=0) / variance
    return Noise(value, rows, variances, slope, np.sqrt(np.maximum(excess, 0)))
