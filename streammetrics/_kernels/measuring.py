"""Measures of many tables at once.

Segment s of a table is its bins from `offsets[s]` up to `offsets[s + 1]`, and its results go to
column s of `out`, which starts as zeros. Every running total starts anew in each segment, from
the highest bin down. Bins must not overlap, unless a kernel says that they may.

`lean` orders the rows within a bin of several scores: 1 puts its positives first, -1 puts them
last, and 0 mixes the classes evenly.
"""

import math

from .compiler import Array, helper, kernel

_TINY = 2.2250738585072014e-308  # the least float with full precision


@helper
def _downward(offsets: Array, segment: int) -> range:
    return range(offsets[segment + 1] - 1, offsets[segment] - 1, -1)


@helper
def _totals(weights: Array, offsets: Array, segment: int) -> tuple[float, float]:
    """Summed in the order of the running totals, so that those end at exactly these."""
    negatives = positives = 0.0
    for i in _downward(offsets, segment):
        negatives += weights[i, 0]
        positives += weights[i, 1]
    return negatives, positives


@helper
def _lean_of(ranges: Array, i: int, lean: int) -> int:
    """The rows of a tie have no order."""
    return lean if ranges[i, 0] < ranges[i, 1] else 0


@helper
def _mean_precision(tp: float, fp: float, p: float, n: float) -> float:
    """The mean of precision as the counts rise in a straight line from (tp, fp) by (p, n)."""
    top, rise = max(tp + fp, _TINY), max(p + n, _TINY)
    growth, limit = min(max(rise / top, _TINY), 1e300), p / rise
    return limit + (tp / top - limit) * (math.log1p(growth) / growth)


@kernel
def split_weights(ranges: Array, weights: Array, offsets: Array, cuts: Array, out: Array) -> None:
    """The fields of a `Split` at each segment's cut. Bins may overlap."""
    for s in range(len(offsets) - 1):
        cut, tp, fp, tn, fn = cuts[s], 0.0, 0.0, 0.0, 0.0
        for i in _downward(offsets, s):
            low, high, n, p = ranges[i, 0], ranges[i, 1], weights[i, 0], weights[i, 1]
            if low >= cut:
                tp, fp = tp + p, fp + n
            elif high < cut:
                tn, fn = tn + n, fn + p
            else:
                is_above = cut - low <= high - cut or high == math.inf
                out[0 if is_above else 3, s] += p
                out[1 if is_above else 2, s] += n
                out[8, s] += n
                out[9, s] += p
                out[10, s] = low if is_above else high
        for j, count in enumerate((tp, fp, tn, fn)):
            out[j, s] += count
            out[4 + j, s] = count


@kernel
def mean_tpr(
    ranges: Array, weights: Array, offsets: Array, lean: int, max_fpr: float, out: Array
) -> None:
    """The mean height of the ROC curve up to `max_fpr`."""
    for s in range(len(offsets) - 1):
        negatives, positives = _totals(weights, offsets, s)
        width = max_fpr * negatives
        tp = fp = area = 0.0
        for i in _downward(offsets, s):
            n, p, own_lean = weights[i, 0], weights[i, 1], _lean_of(ranges, i, lean)
            share = (1 + own_lean) / 2  # of the bin's positives, above one of its negatives
            if fp + n > width:
                share *= 1.0 if own_lean else (width - fp) / n
                area += (width - fp) * ((tp + p * share) / positives)
                break
            area += n * ((tp + p * share) / positives)
            tp, fp = tp + p, fp + n
        out[0, s] = 1.0 if area > width else area / width


@kernel
def mean_precision(ranges: Array, weights: Array, offsets: Array, rows: Array, out: Array) -> None:
    """A tie counts as scikit-learn counts it. In any other bin the classes are evenly mixed."""
    for s in range(len(offsets) - 1):
        negatives, positives = _totals(weights, offsets, s)
        row_weight = (negatives + positives) / rows[s]
        tp = fp = total = 0.0
        for i in _downward(offsets, s):
            n, p = weights[i, 0], weights[i, 1]
            if p > 0 and ranges[i, 0] == ranges[i, 1]:
                total += p * ((tp + p) / (tp + p + fp + n))
            elif p > 0:
                own = min(p, row_weight)  # a positive always counts towards its own precision
                total += p * _mean_precision(tp + own, fp, p - own, n)
            tp, fp = tp + p, fp + n
        out[0, s] = 1.0 if total > positives else total / positives


@kernel
def mean_precision_limits(
    ranges: Array, weights: Array, offsets: Array, rank_limits: Array, out: Array
) -> None:
    """The lowest and highest average precision. Bins that overlap need their `rank_limits`."""
    for s in range(len(offsets) - 1):
        tp = fp = lower = upper = 0.0
        for i in _downward(offsets, s):
            n, p = weights[i, 0], weights[i, 1]
            if p > 0:
                is_tie = ranges[i, 0] == ranges[i, 1]
                if len(rank_limits):
                    min_fp, min_tp = rank_limits[i, 0], rank_limits[i, 1]
                    max_fp, max_tp = rank_limits[i, 2], rank_limits[i, 3]
                else:
                    max_fp, max_tp = fp + n, tp + p
                    min_fp, min_tp = (max_fp, max_tp) if is_tie else (fp, tp)
                lower += p * _mean_precision(min_tp, max_fp, 0.0 if is_tie else p, 0.0)
                upper += p * (max_tp / (max_tp + min_fp))
            tp, fp = tp + p, fp + n
        out[0, s], out[1, s] = lower / tp, upper / tp


@kernel
def top_precision(ranges: Array, weights: Array, offsets: Array, lean: int, out: Array) -> None:
    """Precision among the highest rows that together weigh as much as the positives."""
    for s in range(len(offsets) - 1):
        positives = _totals(weights, offsets, s)[1]
        tp = fp = 0.0
        for i in _downward(offsets, s):
            n, p, room = weights[i, 0], weights[i, 1], max(positives - (tp + fp), 0.0)
            if n + p > room:
                own_lean = _lean_of(ranges, i, lean)
                if own_lean > 0:
                    tp += min(room, p)
                elif own_lean < 0:
                    tp += max(room - n, 0.0)
                else:
                    tp += room * (p / (n + p))
                break
            tp, fp = tp + p, fp + n
        out[0, s] = 1.0 if tp > positives else tp / positives


@kernel
def score_at_depth(
    ranges: Array, weights: Array, offsets: Array, end: int, depths: Array, out: Array
) -> None:
    """One end of the bin at which the weight from the top reaches a multiple of the positives'."""
    for s in range(len(offsets) - 1):
        depth, above = depths[s] * _totals(weights, offsets, s)[1], 0.0
        out[0, s] = math.nan
        for i in _downward(offsets, s):
            if above >= depth:
                break
            above += weights[i, 0] + weights[i, 1]
            out[0, s] = ranges[i, end]


@kernel
def extreme_leads(ranges: Array, weights: Array, offsets: Array, lean: int, out: Array) -> None:
    """The lowest and the highest value of TPR - FPR."""
    for s in range(len(offsets) - 1):
        negatives, positives = _totals(weights, offsets, s)
        tp = fp = lowest = highest = 0.0
        for i in _downward(offsets, s):
            n, p, own_lean = weights[i, 0], weights[i, 1], _lean_of(ranges, i, lean)
            lead = turn = (tp + p) / positives - (fp + n) / negatives
            if own_lean:  # the curve turns where one class of the bin ends and the other starts
                turn = (tp + p * (own_lean > 0)) / positives - (fp + n * (own_lean < 0)) / negatives
            lowest, highest = min(lowest, lead, turn), max(highest, lead, turn)
            tp, fp = tp + p, fp + n
        out[0, s], out[1, s] = (
            (lowest, highest) if negatives and positives else (math.nan, math.nan)
        )


@kernel
def mean_losses(
    losses: tuple[Array, Array], weights: Array, offsets: Array, clipped_loss: float, out: Array
) -> None:
    """The lowest and highest mean loss. Bins may overlap.

    `losses[side][i]` has the loss of a negative or a positive at both ends of bin i. Where a loss
    is infinite, `clipped_loss` counts in its place.
    """
    for s in range(len(offsets) - 1):
        total = lower = upper = 0.0
        for i in _downward(offsets, s):
            bin_lower = bin_upper = 0.0
            for side in range(2):
                weight = weights[i, side]
                lowest, highest = losses[side][i, side], losses[side][i, 1 - side]
                if highest == math.inf:  # the finite losses short of it have no limit
                    highest = clipped_loss if lowest == math.inf or weight == 0 else highest
                    lowest = min(lowest, clipped_loss)
                bin_lower, bin_upper = bin_lower + weight * lowest, bin_upper + weight * highest
            lower, upper = lower + bin_lower, upper + bin_upper
            total += weights[i, 0] + weights[i, 1]
        out[0, s], out[1, s] = lower / total, upper / total


@kernel
def weigh_lower_bins(weights: Array, offsets: Array, out: Array) -> None:
    """For each bin, and so not in a column for each segment, the weight of the bins below it."""
    for s in range(len(offsets) - 1):
        total = 0.0
        for i in range(offsets[s], offsets[s + 1]):
            out[i] = total
            total += weights[i]


@kernel
def placement_effects(weights: Array, offsets: Array, out: Array) -> None:
    """For each class and bin, the derivative of ROC AUC by that weight."""
    for s in range(len(offsets) - 1):
        negatives, positives = _totals(weights, offsets, s)
        per_negative, per_positive = 1 / negatives, 1 / positives
        tp = fp = auc = 0.0
        for i in _downward(offsets, s):
            n, p = weights[i, 0] * per_negative, weights[i, 1] * per_positive
            out[0, i], out[1, i] = tp + p / 2, 1 - (fp + n / 2)
            tp, fp, auc = tp + p, fp + n, auc + n * (tp + p / 2)
        for i in _downward(offsets, s):
            out[0, i] = (out[0, i] - auc) * per_negative
            out[1, i] = (out[1, i] - auc) * per_positive


@kernel
def sum_powers(shares: Array, effects: Array, offsets: Array, out: Array) -> None:
    """The second, third and fourth moments of some effects. Those with no share may be NaN."""
    for s in range(len(offsets) - 1):
        second = third = fourth = 0.0
        for i in range(offsets[s], offsets[s + 1]):
            effect = effects[i] if shares[i] > 0 else 0.0
            term = shares[i] * effect * effect
            second, third = second + term, third + term * effect
            fourth += term * effect * effect
        out[0, s], out[1, s], out[2, s] = second, third, fourth


@kernel
def sum_gaps(spans: Array, gaps: Array, offsets: Array, sums: Array, out: Array) -> None:
    """The lowest and highest sum over the intervals of each one's absolute gap.

    Bin i adds between `gaps[0, i]` and `gaps[1, i]` to each interval from `spans[0, i]` to
    `spans[1, i]`. `sums` has a pair of zeros for each interval, and is left so. Bins may overlap.
    """
    for s in range(len(offsets) - 1):
        for i in _downward(offsets, s):
            for j in range(spans[0, i], spans[1, i] + 1):
                sums[j, 0] += gaps[0, i]
                sums[j, 1] += gaps[1, i]
        lower = upper = 0.0
        for i in _downward(offsets, s):
            for j in range(spans[0, i], spans[1, i] + 1):
                lower += max(sums[j, 0], -sums[j, 1], 0.0)
                upper += max(sums[j, 1], -sums[j, 0])
                sums[j, 0] = sums[j, 1] = 0.0
        out[0, s], out[1, s] = lower, upper
