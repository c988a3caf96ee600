"""The test of one slice against the other slices, or against its own earlier rows.

It is the likelihood ratio of two samples. A metric with two limits is taken to vary as a share of
some trials does, and one with only a floor as a count does. Unlike the normal curve, those hold far
into the tail, where the correction for many slices puts the test.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._compose.grouped import Grouped
from .._compose.results import CLASS_SHARES, require_suited
from .._core.state import Stack
from .._inputs.arrays import Array
from .._measures import catalog, noise
from .._measures.intervals import normal_quantile, wilson
from .._measures.metric import Arguments, Metric, ScoreMetric
from .._metrics.binary import BinaryMetrics
from .._metrics.binary_state import BinaryStack
from .._metrics.uncertainty import entry_for, uncertainty
from ..exceptions import InputError
from .roll_ups import RATES, RollUp, rates_of

MAX_SLOW_SLICES = 5000  # where each one is measured alone
_MAX_TRIALS = 1e12  # with more, rounding errors would pass for evidence
_ROUNDING = 1e-12  # values that differ by less are equal
_MIN_SIZE = 2  # a slice that rests on so few rows says nothing of its own spread


class SliceValues(NamedTuple):
    """A metric in each slice of a roll-up."""

    rows: Array
    value: Array
    lower: Array
    upper: Array
    size: Array  # the independent rows that the value rests on
    trials: Array  # as many would vary as much as the value does


class Side:
    """Measures the roll-ups of one model. `places` numbers its groups among those of both."""

    def __init__(
        self,
        grouped: Grouped,
        places: Array,
        metric: str,
        arguments: Arguments,
        frequency_weights: bool,
        slices: int,
    ) -> None:
        self._leaf, self._slots = grouped.options.template, grouped.state.slots
        self._places, self._arguments, self._are_counts = places, arguments, frequency_weights
        self._name = catalog.look_up(CLASS_SHARES.get(metric, metric)).per_row or metric
        self.entry = entry_for(self._leaf, CLASS_SHARES.get(self._name, self._name), arguments)
        if not self.entry.can_worsen:
            raise InputError(f"no value of {metric} is worse than another; try fairness()")
        given = {k: v for k, v in arguments.items() if k in self.entry.arguments and v is not None}
        is_slow = not noise.has_formula(self.entry, given)
        if slices > MAX_SLOW_SLICES and (is_slow or not isinstance(self._leaf, BinaryMetrics)):
            raise InputError(
                f"this {metric} is measured for one slice at a time, so {slices:,} are too many; "
                f"keep at most {MAX_SLOW_SLICES:,} with largest() or by()"
            )
        whole = self._merged(np.zeros(len(places), np.int32), 1)
        self._whole = self._measure(whole, math.inf)
        require_suited(self._leaf, whole, self._whole.value, self._name, **arguments)
        trials, size = self._whole.trials[0], self._whole.size[0]
        # A metric with two limits can vary only so much, though one heavy row may say otherwise.
        least = 0.5 / (self.entry.cap - self.entry.floor)
        self._trials_a_row = max(trials / size, least) if 0 < trials < math.inf else 1.0

    def measure(self, part: RollUp) -> SliceValues:
        stack = self._merged(part.slice_of[self._places], len(part.firsts))
        return self._measure(stack, self._trials_a_row)

    def rest(self, own: SliceValues) -> SliceValues:
        """For each slice, the mean of all the others, by size.

        Their pooled rows would not do for ROC AUC, which is often higher than in any one slice.
        """
        size = np.where(np.isfinite(own.value) & (own.trials > 0), own.size, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            terms = np.where(size > 0, [size, size * own.value, size**2 / own.trials], 0)
            others, total, spread = terms.sum(axis=1, keepdims=True) - terms
            value = np.clip(total / others, self.entry.floor, self.entry.cap)
            return own._replace(value=value, size=others, trials=others**2 / spread)

    def bias(self, own: SliceValues) -> Array | float:
        """How much worse a slice looks for being small: each bin's noise adds to this error."""
        if not (isinstance(self.entry, ScoreMetric) and self.entry.noise_looks_worse):
            return 0.0
        error = (own.upper - own.lower) / (2 * normal_quantile(0.95))
        return np.asarray(math.sqrt(self._arguments.get("bins") or 10) * error)

    def pooling_bias(self, own: SliceValues, other: SliceValues) -> Array | float:
        """How much better the rest looks than its pooled rows, as small slices can make it.

        That is so for average precision, whereas ROC AUC, rates and means have no such bias.
        """
        is_pairwise = isinstance(self.entry, ScoreMetric) and self.entry.is_pairwise
        if is_pairwise or self.entry.is_mean or self._name in RATES:
            return 0.0
        with np.errstate(divide="ignore", invalid="ignore"):
            pooled = own.value + (self._whole.value - own.value) * (1 + own.size / other.size)
            most = np.nansum(np.sqrt(own.size)) / np.nansum(own.size)  # the noise of a usual slice
        return np.asarray(np.fmin(np.fmax(self.entry.direction * (other.value - pooled), 0), most))

    def _merged(self, targets: Array, size: int) -> Stack:
        if size == len(targets) and (targets == np.arange(size)).all():
            return self._slots
        return self._slots.moved(targets, size)

    def _measure(self, stack: Stack, trials_a_row: float) -> SliceValues:
        leaf, name, rows = self._leaf, self._name, stack.row_counts()[0]
        if isinstance(stack, BinaryStack) and isinstance(leaf, BinaryMetrics):
            given = catalog.call(name, self._arguments)[1]
            if name in RATES:
                value, trials = rates_of(leaf, stack, name, given, self._are_counts)
                lower, upper = wilson(value, trials, 0.95)
                return SliceValues(rows, value, lower, upper, trials, trials)
            own = stack.noise(self.entry, leaf.options, given, self._are_counts)
            found, size = noise.uncertain(self.entry, own, 0.95), own.rows.sum(axis=0)
            if not self.entry.is_mean:  # The rarer class decides how much a slice can tell.
                size = own.rows.prod(axis=0) / np.maximum(size, 1)
        else:
            given = {**self._arguments, "frequency_weights": self._are_counts}
            found, size = uncertainty(leaf, stack, name, **given), rows.astype(float)
        with np.errstate(divide="ignore", invalid="ignore"):
            # A mean that is all but at a limit has the wide interval of rows that all agree.
            margin = found.standard_error * self.entry.is_mean
            mean = found.value.clip(self.entry.floor + margin, self.entry.cap - margin)
            spread = _variance(self.entry, mean)
            trials = spread * (spread > _ROUNDING) / found.standard_error**2
            # A small slice can lack spread by chance, so it has at least that of all the rows. It
            # counts as one row less, as a few rows fall in the worst order more often than so
            # many trials all fail.
            most = trials_a_row * np.maximum(size - 1, 0)
            trials = np.fmin(np.where(trials > 0, trials, np.nan), most)
        return SliceValues(rows, found.value, found.lower, found.upper, size, trials)


class Contrast:
    """The slices of one roll-up, each against what it is compared with."""

    def __init__(
        self,
        part: RollUp,
        own: SliceValues,
        other: SliceValues,
        entry: Metric,
        allowed: Array | float,
        earlier: Sequence["Contrast"],
    ) -> None:
        self.part, self.own, self.other, self._entry = part, own, other, entry
        self._broader = [c for c in earlier if set(c.part.columns) < set(part.columns)]
        self.is_tried = np.isfinite(own.value + other.value)
        self.is_tried &= (own.size > _MIN_SIZE) & (other.size > _MIN_SIZE)
        for broader in self._broader:  # A city that is all of its country needs no second test.
            self.is_tried &= broader.own.rows[broader.part.slice_of[part.firsts]] > own.rows
        self._worse, self._reference = _worse_side(entry, own.value, other.value)
        self.z = self._z(np.arange(len(own.rows)), allowed)
        self.z[~self.is_tried] = 0

    def found(self, limit: float) -> Array:
        """The slices past the limit, but for those that are just as bad as a broader one."""
        found = np.flatnonzero(self.z > limit)
        for broader in self._broader:
            within = broader.part.slice_of[self.part.firsts[found]]
            stands_out = self._z(found, broader.gap[within]) > limit
            found = found[stands_out | (self.z[found] > broader.z[within])]
        return found

    @property
    def gap(self) -> Array:
        return np.asarray(self._worse * (self.own.value - self._reference))

    def _z(self, slices: Array, allowed: Array | float) -> Array:
        """The evidence that slices are worse by more than is allowed, in standard deviations."""
        entry, value, worse = self._entry, self.own.value[slices], self._worse[slices]
        limit = np.clip(self._reference[slices] + worse * allowed, entry.floor, entry.cap)
        ours, theirs = np.minimum([self.own.trials[slices], self.other.trials[slices]], _MAX_TRIALS)
        with np.errstate(divide="ignore", invalid="ignore"):
            if entry in RATES.values():  # A count is whole, so half a row is in doubt.
                value = value - worse / (2 * ours)
            both = (ours * value + theirs * limit) / (ours + theirs)
            deviance = ours * _deviance(entry, value, both) + theirs * _deviance(entry, limit, both)
            return np.where(worse * (value - limit) > _ROUNDING, np.sqrt(np.fmax(deviance, 0)), 0)


def _worse_side(entry: Metric, value: Array, reference: Array) -> tuple[Array, Array]:
    """1 where higher is worse and else -1, and a value on that side as bad as the reference."""
    if entry.ideal is None:
        return np.full(len(value), -entry.direction), reference
    worse = np.where(value > entry.ideal, 1, -1)
    return worse, entry.ideal * np.exp(worse * entry.badness(reference))


def _variance(entry: Metric, mean: Array) -> Array:
    """Of one trial."""
    if math.isinf(entry.floor):
        return np.ones_like(mean)
    room = 1 if math.isinf(entry.cap) else (entry.cap - mean) / (entry.cap - entry.floor)
    return (mean - entry.floor) * room


def _deviance(entry: Metric, value: Array, mean: Array) -> Array:
    """Twice the log of the likelihood ratio, for each trial: normal, Poisson's or binomial."""
    if math.isinf(entry.floor):
        return np.asarray((value - mean) ** 2)
    total = np.zeros(len(value))
    for end in filter(math.isfinite, (entry.floor, entry.cap)):
        seen, expected = np.abs(value - end), np.abs(mean - end)
        total += np.where(seen > 0, seen * np.log(seen / expected), 0) - seen + expected
    return 2 * total
