"""Passes over a matrix with a row of scores for each example and a column for each class."""

import numpy as np

from ..arrays import Array
from .compiler import kernel, summing_kernel

_TILE = 16


@kernel
def first_highest(keys: Array, predicted: Array) -> None:
    """Each row's first highest column. `keys` is the bits of float scores, as signed integers."""
    magnitude = keys.dtype.type(np.iinfo(keys.dtype).max)
    columns = keys.shape[1]
    for row in range(len(keys)):
        # Integer maxima vectorise, and float ones do not.
        values = keys[row]
        top = keys.dtype.type(-magnitude)
        for column in range(columns):
            size = keys.dtype.type(values[column] & magnitude)
            top = max(top, size if values[column] >= 0 else keys.dtype.type(-size))
        first = np.int32(columns)
        for column in range(columns):
            size = keys.dtype.type(values[column] & magnitude)
            is_top = (size if values[column] >= 0 else keys.dtype.type(-size)) == top
            first = min(first, np.int32(column) if is_top else np.int32(columns))
        predicted[row] = first


@kernel
def all_within(scores: Array, limits: Array) -> bool:
    """Whether no score is NaN or beyond the two limits."""
    least, most, faults = limits[0], limits[1], np.uint8(0)
    for i in range(len(scores)):
        faults |= np.uint8(not ((scores[i] >= least) & (scores[i] <= most)))
    return bool(faults == 0)


@kernel
def rank_truth(scores: Array, truth: Array, ranks: Array) -> None:
    """How many classes outrank the true one. Among ties the last wins, as in scikit-learn."""
    for row in range(len(scores)):
        values, own = scores[row], truth[row]
        level, ahead = values[own], np.int32(0)
        for column in range(len(values)):
            is_ahead = (values[column] > level) | (
                (values[column] == level) & (np.int32(column) > own)
            )
            ahead = np.int32(ahead + np.int32(is_ahead))
        ranks[row] = ahead


@kernel
def pick(scores: Array, columns: Array, out: Array) -> None:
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
def normalize(scores: Array) -> None:
    for row in range(len(scores)):
        values, total = scores[row], 0.0
        for column in range(len(values)):
            total += values[column]
        for column in range(len(values)):
            values[column] /= total


@kernel
def transpose(rows: Array, out: Array, at: int) -> None:
    """Write each column of `rows` into that row of `out`, from position `at`."""
    for start in range(0, len(rows), _TILE):
        tile = rows[start : start + _TILE]
        for column in range(rows.shape[1]):
            for i in range(len(tile)):
                out[column, np.uint64(at + start + i)] = tile[i, column]


@kernel
def find_wrong_rows(scores: Array, flags: Array, cut: float, is_wrong: Array) -> None:
    """Mark the rows with a cell on the wrong side of `cut`. Flags above 1 are never wrong."""
    for row in range(len(scores)):
        values, truth, wrong = scores[row], flags[row], False
        for column in range(len(values)):
            wrong |= truth[column] == np.uint8(values[column] < cut)
        is_wrong[row] = wrong
