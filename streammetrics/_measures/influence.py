"""How much one row moves a metric of scores, which is what its sampling noise is made of.

Each function gives a metric's derivative by each weight, with a row for each class, for one sketch
or for many. Bins must not overlap, and the weights of each sketch must add up to 1.
"""

import numpy as np

from .. import _kernels
from .._inputs.arrays import Array
from .._sketch.bins import Bins
from . import calibration

_LABELS = np.array([[0.0], [1.0]])


def roc_auc(bins: Bins) -> Array:
    """DeLong's placements: the share of the other class that a row outranks or is outranked by."""
    effects = np.empty((2, bins.table.size))
    _kernels.placement_effects(bins.table.weights, bins.offsets, effects)
    return effects


def average_precision(bins: Bins) -> Array:
    """A positive adds its own precision, and any row changes that of the positives below it."""
    n, p = bins.table.weights.T
    flagged, positives = _from_top(bins, n + p), _total(bins, p)
    precision = _from_top(bins, p) / flagged
    pull, mean = p / flagged, _total(bins, p * precision) / positives
    fall = _from_bottom(bins, pull * precision)
    rise = precision - mean + _from_bottom(bins, pull) - fall
    return np.array([-fall / positives, rise / positives])


def cost_of_top_negative(bins: Bins, weight: Array) -> Array:
    """How much average precision would fall if a negative of this weight outranked every row."""
    n, p = bins.table.weights.T
    flagged, extra = _from_top(bins, n + p), by_bin(bins, weight)
    falls = _from_top(bins, p) / flagged * extra / (flagged + extra)
    return np.asarray(bins.sum(np.where(p > 0, p * falls, 0)) / bins.sum(p))


def mean_loss(bins: Bins, from_logits: bool, loss: calibration.Loss) -> Array:
    return _of_mean(bins, from_logits, _terms(bins, from_logits, loss))[0]


def normalized_entropy(bins: Bins, from_logits: bool) -> Array:
    losses = _terms(bins, from_logits, calibration.cross_entropy)
    of_loss, loss = _of_mean(bins, from_logits, losses)
    of_rate, rate = _of_mean(bins, from_logits, _LABELS)
    entropy = calibration.entropy(rate)
    return np.asarray((of_loss - of_rate * np.log(1 / rate - 1) * loss / entropy) / entropy)


def calibration_ratio(bins: Bins, from_logits: bool) -> Array:
    chances = calibration.as_probabilities(bins.table.ranges, from_logits).mean(axis=1)
    of_predicted, predicted = _of_mean(bins, from_logits, chances)
    of_rate, rate = _of_mean(bins, from_logits, _LABELS)
    return np.asarray((of_predicted - of_rate * predicted / rate) / rate)


def by_bin(bins: Bins, values: Array) -> Array:
    """Each sketch's value for each of its bins. That of a single sketch broadcasts."""
    return values if bins.is_single else values.repeat(np.diff(bins.offsets))


def _total(bins: Bins, terms: Array) -> Array:
    """For each bin, the sum of the terms of its sketch."""
    return by_bin(bins, bins.sum(terms))


def _terms(bins: Bins, from_logits: bool, loss: calibration.Loss) -> Array:
    """The loss of a negative and of a positive in the middle of each bin."""
    ends = np.array(loss(bins.table.ranges, from_logits))
    return np.asarray(np.where(np.isinf(ends), calibration.MAX_CLIPPED_LOSS, ends).mean(axis=2))


def _of_mean(bins: Bins, from_logits: bool, terms: Array) -> tuple[Array, Array]:
    """The derivative of a mean over the rows that are in range, and that mean."""
    weights = calibration.in_range(bins, from_logits)[0].T
    share = _total(bins, weights[0] + weights[1])
    parts = weights * terms
    mean = _total(bins, parts[0] + parts[1]) / share
    return (terms - mean) / share * (weights > 0), mean


def _from_bottom(bins: Bins, terms: Array) -> Array:
    """The sum of the terms of each bin and those below it."""
    sums = np.empty(len(terms))
    _kernels.weigh_lower_bins(terms, bins.offsets, sums)
    return np.asarray(sums + terms)


def _from_top(bins: Bins, terms: Array) -> Array:
    sums = np.empty(len(terms))
    _kernels.weigh_lower_bins(terms[::-1], len(terms) - bins.offsets[::-1], sums[::-1])
    return np.asarray(sums + terms)
