"""Passes over a matrix with a row of scores for each example and a column for each class."""

import numpy as np

from .compiler import Array, helper, int32, int64, kernel, summing_kernel

_WORTH_TWO_PASSES = 32


@helper
def _in_order(keys: Array, at: int) -> int:
    """An integer that orders as the float with these bits does, with -0.0 equal to 0.0."""
    bits = keys[np.uint64(at)]
    size = keys.dtype.type(bits & np.iinfo(keys.dtype).max)
    return size if bits >= 0 else keys.dtype.type(-size)  # type: ignore[no-any-return]


@kernel
def first_highest(scores: Array, keys: Array, limits: Array, predicted: Array) -> bool:
    """Find each row's first highest column, and say whether all scores are within the limits.

    `keys` and `limits` are the flat scores and the two limits viewed as signed integers, whose
    extremes vectorise, unlike those of floats. So viewed, a NaN is beyond any limit.
    """
    columns, least, most = scores.shape[1], _in_order(limits, 0), _in_order(limits, 1)
    if columns < _WORTH_TWO_PASSES:
        for row in range(len(scores)):
            values = scores[row]
            top, first = values[0], 0
            for column in range(1, columns):
                value = values[np.uint64(column)]
                first = column if value > top else first
                top = value if value > top else top
            predicted[row] = first
        for i in range(len(keys)):
            least, most = min(least, _in_order(keys, i)), max(most, _in_order(keys, i))
    else:
        for row in range(len(scores)):
            bits = keys[row * columns :]
            highest, place = _in_order(bits, 0), int32(columns)
            for column in range(columns):
                key = _in_order(bits, column)
                least, highest = min(least, key), max(highest, key)
            for column in range(columns):
                is_top = _in_order(bits, column) == highest
                place = min(place, int32(column) if is_top else int32(columns))
            predicted[row], most = place, max(most, highest)
    return least == _in_order(limits, 0) and most == _in_order(limits, 1)


@kernel
def rank_truth(scores: Array, truth: Array, ranks: Array) -> None:
    """How many classes outrank the true one. Among ties the last wins, as in scikit-learn."""
    for row in range(len(scores)):
        values, own = scores[row], truth[row]
        level, ahead = values[own], int32(0)
        for column in range(len(values)):
            is_ahead = (values[column] > level) | (
                (values[column] == level) & (int32(column) > own)
            )
            ahead = int32(ahead + int32(is_ahead))
        ranks[row] = ahead


@kernel
def pick(scores: Array, columns: Array, out: Array) -> None:
    """One score from each row."""
    for row in range(len(out)):
        out[row] = scores[row, np.uint32(columns[row])]


@kernel
def lower_to_zero(logits: Array, predicted: Array, out: Array) -> None:
    """Subtract each row's highest logit. Infinite logits that are the highest share the row."""
    for row in range(len(logits)):
        values, lowered = logits[row], out[row]
        top = np.float64(values[predicted[row]])
        for column in range(len(values)):
            lowered[column] = 0.0 if values[column] == top else values[column] - top


@summing_kernel
def normalize(scores: Array, totals: Array) -> None:
    """Divide each row by its sum, and note that sum."""
    for row in range(len(scores)):
        values, total = scores[row], 0.0
        for column in range(len(values)):
            total += values[column]
        for column in range(len(values)):
            values[column] /= total
        totals[row] = total


@kernel
def count_outcomes(scores: Array, flags: Array, cuts: Array, keys: Array) -> None:
    """Each row's FP, FN and TP, as the digits of a key in base `width + 1`.

    A cell is flagged if it reaches its column's cut. Flags above 1 count for nothing.
    """
    base = scores.shape[1] + 1
    for row in range(len(scores)):
        values, truth = scores[row], flags[row]
        fp = fn = tp = int32(0)
        for column in range(len(values)):
            is_flagged = values[column] >= cuts[column]
            fp = int32(fp + ((truth[column] == 0) & is_flagged))
            fn = int32(fn + ((truth[column] == 1) & ~is_flagged))
            tp = int32(tp + ((truth[column] == 1) & is_flagged))
        keys[row] = (fp * base + fn) * base + tp


@kernel
def mean_weights(weights: Array, out: Array) -> None:
    """The mean of each row's weights that are not 0, or NaN if all are."""
    for row in range(len(weights)):
        total, counted = 0.0, 0
        for weight in weights[row]:
            total += weight
            counted += weight > 0
        out[row] = total / counted


@kernel
def add_column_excess(weights: Array, flags: Array, out: Array) -> None:
    """Add each cell's squared weight less its weight to `out[flag, column]`.

    `weights` has a column for each of the flags', or one for them all.
    """
    last = weights.shape[1] - 1
    for row in range(len(flags)):
        for column in range(flags.shape[1]):
            weight = np.float64(weights[row, min(column, last)])
            out[flags[row, column], column] += weight * (weight - 1)


@kernel
def add_tallies(
    keys_a: Array, weights_a: Array, keys_b: Array, weights_b: Array, keys: Array, weights: Array
) -> int:
    """Interleave two runs of ascending keys, adding the weights of equal ones; return the size."""
    one = np.uint64(1)
    i = size = np.uint64(0)
    size_a = np.uint64(len(keys_a))
    for j in range(len(keys_b) + 1):
        is_last = j == len(keys_b)
        while i < size_a and (is_last or keys_a[i] < keys_b[j]):
            keys[size], weights[size] = keys_a[i], weights_a[i]
            i, size = i + one, size + one
        if not is_last:
            keys[size], weights[size] = keys_b[j], weights_b[j]
            if i < size_a and keys_a[i] == keys_b[j]:
                weights[size] += weights_a[i]
                i += one
            size += one
    return int64(size)


@kernel
def sum_units(terms: Array, unit: float, bits: int) -> tuple[int, int]:
    """Round each term times `unit`, and sum the bits above the lowest `bits` and those apart."""
    high = low = 0
    for i in range(len(terms)):
        units = int(np.rint(terms[i] * unit))
        high += units >> bits
        low += units & ((1 << bits) - 1)
    return high, low
