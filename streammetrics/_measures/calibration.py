"""Measures that read scores as probabilities. They leave out the rows that are out of range."""

import math
from collections.abc import Callable
from typing import Literal, cast, get_args
from weakref import WeakKeyDictionary

import numpy as np

from .. import _kernels
from .._inputs.arrays import Array
from .._inputs.options import ROUNDING, whole_number
from .._sketch.bins import EPSILON, HIGH, LOW, Bins, is_out_of_range, running_total
from .bounds import Limits, Numbers, with_margin
from .confusion import ratio

Strategy = Literal["uniform", "quantile"]

MAX_CLIPPED_LOSS = -math.log(EPSILON)
_SLIP = 1e-12  # Weighted sums are rounded, so a rank this close to a quantile counts as on it.

# The losses of a negative and of a positive at these scores, given whether they are logits.
# The first never falls as the score rises, and the second never rises.
Loss = Callable[[Array, bool], tuple[Array, Array]]

# Values and bounds of several metrics start from the same means, which take a pass over the bins.
_KNOWN_LOSSES = WeakKeyDictionary[Bins, dict[tuple[Loss, bool], tuple[Limits, Numbers]]]()


def log_losses(probabilities: Array) -> Array:
    """The loss of rows whose true class had these probabilities, clipped as scikit-learn's."""
    return cast(Array, -np.log(probabilities.clip(EPSILON, 1 - EPSILON)))


def as_probabilities(scores: Array, from_logits: bool) -> Array:
    if not from_logits:
        return scores.clip(0.0, 1.0)
    with np.errstate(over="ignore"):
        return cast(Array, 1 / (1 + np.exp(-scores)))


def cross_entropy(scores: Array, from_logits: bool) -> tuple[Array, Array]:
    if not from_logits:
        return log_losses(1 - scores), log_losses(scores)
    if_right = np.log1p(np.exp(-np.abs(scores)))
    return if_right + np.maximum(scores, 0), if_right - np.minimum(scores, 0)


def squared_error(scores: Array, from_logits: bool) -> tuple[Array, Array]:
    probabilities = as_probabilities(scores, from_logits)
    complements = as_probabilities(-scores, True) if from_logits else 1 - probabilities
    return probabilities**2, complements**2


def in_range(state: Bins, from_logits: bool) -> tuple[Array, Numbers]:
    """The bins' weights, with zeros for those out of range, and the share that is stray.

    That is the most of the remaining weight that can be out of range, in bins that cross its ends.
    """
    (low, high), weights = state.table.ranges.T, state.table.weights
    if from_logits or not np.count_nonzero(state.out_of_range):
        return weights, 0.0
    weights = weights * ((high >= -ROUNDING) & (low <= 1 + ROUNDING))[:, np.newaxis]
    both = weights[:, 0] + weights[:, 1]
    crossing = state.sum(both * (is_out_of_range(low) | is_out_of_range(high)))
    stray = np.where(state.weighted, crossing, np.minimum(crossing, state.out_of_range))
    return weights, ratio(stray, state.sum(both))


def _without_strays(means: Limits, stray_share: Numbers, max_term: float) -> Limits:
    """Bounds on a mean over the rows, when some of them may not belong in it."""
    if not np.count_nonzero(stray_share):
        return means
    upper = ratio(means[1], np.maximum(1 - stray_share - 4 * EPSILON, EPSILON))
    upper = np.where(stray_share > 0, np.minimum(upper, max_term), means[1])
    return means[0] - stray_share * max_term, upper


def _mean_losses(state: Bins, from_logits: bool, loss: Loss) -> tuple[Limits, Numbers]:
    """With each class at the better end of its bins and at the worse, and the stray share."""
    known = _KNOWN_LOSSES.setdefault(state, {})
    if (loss, from_logits) not in known:
        weights, stray_share = in_range(state, from_logits)
        columns = loss(state.table.ranges, from_logits), weights
        # An infinite logit is a probability of 0 or 1, and is clipped as one.
        means = state.scan(_kernels.mean_losses, MAX_CLIPPED_LOSS, outputs=2, columns=columns)
        known[loss, from_logits] = (means[0], means[1]), stray_share
    return known[loss, from_logits]


def mean_loss(state: Bins, from_logits: bool, loss: Loss) -> Array:
    (lower, upper), _ = _mean_losses(state, from_logits, loss)
    return lower / 2 + upper / 2


def mean_loss_bounds(state: Bins, from_logits: bool, loss: Loss, cap: float) -> Limits:
    (lower, upper), stray_share = _mean_losses(state, from_logits, loss)
    if np.count_nonzero(stray_share):
        largest = np.max(loss(np.array([0.0, 1.0]), False))
        lower, upper = _without_strays((lower, upper), stray_share, largest)
    margin = state.rounding
    if cap > 1:  # The margin is relative, and scaling by it leaves an infinite loss as it is.
        lower, upper = lower * (1 - margin), upper * (1 + margin)
    return with_margin(lower, upper, margin, cap=cap)


def log_loss(state: Bins, from_logits: bool) -> Array:
    return mean_loss(state, from_logits, cross_entropy)


def _rare_share(state: Bins, from_logits: bool) -> tuple[Array, Numbers]:
    """The share of the rarer class, and the stray share."""
    weights, stray_share = in_range(state, from_logits)
    negatives, positives = map(state.sum, weights.T)
    return ratio(np.minimum(negatives, positives), negatives + positives), stray_share


def entropy(rate: Array) -> Array:
    """The log loss of always predicting the true rate of positives. NaN for one class."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return cast(Array, -rate * np.log(rate) - (1 - rate) * np.log1p(-rate))


def normalized_entropy(state: Bins, from_logits: bool) -> Array:
    return log_loss(state, from_logits) / entropy(_rare_share(state, from_logits)[0])


def normalized_entropy_bounds(state: Bins, from_logits: bool) -> Limits:
    lower, upper = mean_loss_bounds(state, from_logits, cross_entropy, math.inf)
    rate, stray_share = _rare_share(state, from_logits)
    margin = 1 + 4 * state.rounding
    highest = np.minimum(rate * margin / np.maximum(1 - stray_share, EPSILON), 0.5)
    lowest = np.maximum(rate / margin - stray_share, 1e-250) + 0 * entropy(rate)  # or NaN
    return lower / entropy(highest), upper / entropy(lowest)


def mean_probability(state: Bins, from_logits: bool) -> Array:
    weights = in_range(state, from_logits)[0].sum(axis=1)
    chances = as_probabilities(state.table.ranges, from_logits).mean(axis=1)
    return ratio(state.sum(chances * weights), state.sum(weights))


def _rates(state: Bins, from_logits: bool) -> tuple[Limits, Array, Numbers]:
    """Both ends of the mean probability, the rate of positives or NaN, and the stray share."""
    weights, stray_share = in_range(state, from_logits)
    both, positives = weights[:, 0] + weights[:, 1], state.sum(weights[:, 1])
    ends = as_probabilities(state.table.ranges, from_logits).T
    total = np.where(positives > 0, state.sum(both), np.nan)[()]
    lower, upper = (state.sum(both * end) / total for end in ends)
    return (lower, upper), positives / total, stray_share


def calibration_ratio(state: Bins, from_logits: bool) -> Array:
    (lower, upper), observed, _ = _rates(state, from_logits)
    return cast(Array, (lower + upper) / 2 / observed)


def calibration_ratio_bounds(state: Bins, from_logits: bool) -> Limits:
    (lower, upper), observed, stray_share = _rates(state, from_logits)
    margin = 1 + 2 * state.rounding
    lowest = np.maximum(lower / margin - stray_share, 0) / observed
    return lowest, upper / np.maximum(observed / margin - stray_share, 1e-250)


def _ranks(state: Bins, from_logits: bool, weights: Array, stray_share: Numbers) -> Array:
    """For each bin, the lowest and highest share of the other rows below one of its own."""
    sizes, (low, high) = np.diff(state.offsets), state.table.ranges.T
    if state.overlaps:
        below = np.array([_weight_below(high, weights, low), _weight_below(low, weights, high)])
    else:
        below = np.empty((2, len(weights)))
        _kernels.weigh_lower_bins(weights, state.offsets, below[LOW])
        below[HIGH] = below[LOW] + weights * (low < high)
    rows = state.rows - state.out_of_range * (not from_logits)
    others = state.sum(weights) * (1 - 1 / np.maximum(rows, 2))
    ranks = ratio(below, state.each(others).repeat(sizes))
    if np.count_nonzero(stray_share):
        strays = state.each(2 * stray_share).repeat(sizes)
        ranks = np.array([ranks[LOW] - strays, ranks[HIGH] / np.maximum(1 - strays, EPSILON)])
    return np.asarray(np.nan_to_num(ranks) * (1 - _SLIP))


def _weight_below(scores: Array, weights: Array, cuts: Array) -> Array:
    order = scores.argsort()
    return running_total(weights[order])[scores[order].searchsorted(cuts)]


def _intervals(shares: Array, bins: int) -> Array:
    """Which of `bins` equal intervals each share is in. They are closed on the right."""
    edges = np.arange(1, whole_number(bins, "bins", 1, 1_000_000)) * (1 / bins)
    return edges.searchsorted(shares)


def _is_quantile(strategy: Strategy) -> bool:
    if strategy not in get_args(Strategy):
        raise ValueError(f'strategy must be "uniform" or "quantile", not {strategy!r}')
    return strategy == "quantile"


def binned(
    state: Bins, from_logits: bool, bins: int, strategy: Strategy
) -> tuple[Array, Array, Array, Array]:
    """Each bin's likeliest interval, and its observed, predicted and whole weight."""
    negatives, positives = in_range(state, from_logits)[0].T
    low, high = as_probabilities(state.table.ranges, from_logits).T
    probabilities, weights = (low + high) / 2, negatives + positives
    places = probabilities
    if _is_quantile(strategy):
        places = _ranks(state, from_logits, weights, 0).mean(axis=0)
    return _intervals(places, bins), positives, weights * probabilities, weights


def _summed_gaps(state: Bins, spans: Array, gaps: Array, bins: int) -> Array:
    return state.scan(_kernels.sum_gaps, np.zeros((bins, 2)), outputs=2, columns=(spans, gaps))


def calibration_curve(
    state: Bins, from_logits: bool, bins: int = 10, strategy: Strategy = "uniform"
) -> tuple[Array, Array]:
    intervals, *terms = binned(state.likeliest(), from_logits, bins, strategy)
    observed, predicted, totals = (np.bincount(intervals, column) for column in terms)
    used = totals > 0
    return observed[used] / totals[used], predicted[used] / totals[used]


def calibration_error(
    state: Bins, from_logits: bool, bins: int = 10, strategy: Strategy = "uniform"
) -> Array:
    state = state.likeliest()
    intervals, observed, predicted, weights = binned(state, from_logits, bins, strategy)
    spans, gaps = np.array([intervals] * 2), np.array([observed - predicted] * 2)
    return ratio(_summed_gaps(state, spans, gaps, bins)[0], state.sum(weights))


def calibration_error_bounds(
    state: Bins, from_logits: bool, bins: int = 10, strategy: Strategy = "uniform"
) -> Limits:
    weights, stray_share = in_range(state, from_logits)
    n, p = weights.T
    low, high = ends = as_probabilities(state.table.ranges.T.copy(), from_logits)
    places = _ranks(state, from_logits, n + p, stray_share) if _is_quantile(strategy) else ends
    spans, total = _intervals(places, bins), state.sum(n + p)
    # The range of observed minus predicted weight. A bin that spans several intervals may give
    # any of its rows to each.
    is_inside = spans[0] == spans[1]
    gaps = np.array([is_inside * p * (1 - high) - n * high, p * (1 - low) - is_inside * n * low])
    lower, upper = ratio(_summed_gaps(state, spans, gaps, bins), total)
    # Taking a row out of an interval can widen its gap, as well as narrow it.
    limits = _without_strays((lower, upper + stray_share), stray_share, 1)
    return with_margin(*limits, state.rounding * bins)
