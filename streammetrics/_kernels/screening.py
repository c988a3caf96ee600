"""Check a batch of binary rows in one vectorised pass."""

import numpy as np

from .compiler import Array, array_at, helper, kernel, short_kernel


@helper
def typed_labels(labels: Array, positive: int, negative: int) -> tuple[int, int]:
    """The two labels in the array's own type, of which a vector holds the most.

    A negative label that the type cannot hold is replaced, as no row can have it.
    """
    own = labels.dtype.type
    return own(positive), own(negative if own(negative) == negative else positive)


@helper
def _screen(
    labels: Array, scores: Array, positive: int, negative: int, flags: Array, copies: Array | None
) -> bool:
    pair = typed_labels(labels, positive, negative)
    faults = np.uint8(pair[0] != positive)
    for i in range(len(labels)):
        label, score = labels[i], scores[i]
        flags[i] = label == pair[0]
        faults |= np.uint8(((label != pair[0]) & (label != pair[1])) | (score != score))
        if copies is not None:
            copies[i] = score
    return bool(faults == 0)


@kernel
def screen(labels: Array, scores: Array, positive: int, negative: int, flags: Array) -> bool:
    """Flag the positives, and say whether every label is one of the two and no score is NaN."""
    return _screen(labels, scores, positive, negative, flags, None)


@helper
def _append(
    labels: Array, scores: Array, pair: tuple[int, int], flags: Array, copies: Array, cursor: Array
) -> bool:
    at, rows = cursor[0], len(scores)
    if not (0 < rows == len(labels) and at + rows <= cursor[1] and rows <= cursor[2]):
        return False
    is_valid = _screen(labels, scores, pair[0], pair[1], flags[at:], copies[at:])
    cursor[0] += rows * is_valid
    return is_valid


@short_kernel
def append_rows(
    labels: Array,
    scores: Array,
    positive: int,
    negative: int,
    flags: Array,
    copies: Array,
    cursor: Array,
) -> bool:
    """Append rows that pass `screen`, if there is room. The GIL makes that one step.

    `cursor` holds the rows so far, the most there may be in all, and the most in one batch.
    """
    return _append(labels, scores, (positive, negative), flags, copies, cursor)


@short_kernel
def append_rows_at(
    labels_at: int,
    scores_at: int,
    rows: int,
    like_labels: Array,
    positive: int,
    negative: int,
    flags: Array,
    copies: Array,
    cursor: Array,
) -> bool:
    """The same for rows at two addresses, with the types of `like_labels` and `copies`."""
    if labels_at == 0 or scores_at == 0:
        return False
    labels, scores = array_at(labels_at, rows, like_labels), array_at(scores_at, rows, copies)
    return _append(labels, scores, (positive, negative), flags, copies, cursor)


@short_kernel
def append_weighted_rows(
    labels: Array,
    scores: Array,
    positive: int,
    negative: int,
    flags: Array,
    copies: Array,
    cursor: Array,
    weights: Array,
    max_weight: float,
    weight_copies: Array,
) -> bool:
    """The same, if each row has a weight above 0. Arguments that may be None cost too much."""
    free = weight_copies[cursor[0] :]
    if not len(scores) == len(weights) <= len(free):
        return False
    faults = np.uint8(0)
    for i in range(len(weights)):
        free[i] = weights[i]
        faults |= np.uint8(not ((weights[i] > 0) & (weights[i] <= max_weight)))
    return not faults and _append(labels, scores, (positive, negative), flags, copies, cursor)


@short_kernel
def flag_words(letters: Array, pair: Array, flags: Array) -> bool:
    """Flag the rows that spell the first word of a pair; say whether all spell one of the two."""
    width, faults = np.uint64(len(pair) >> 1), np.uint8(0)
    for row in range(np.uint64(len(flags))):
        positive = negative = np.uint32(0)
        for i in range(width):
            positive |= letters[row * width + i] ^ pair[i]
            negative |= letters[row * width + i] ^ pair[width + i]
        flags[row] = positive == 0
        faults |= np.uint8((positive != 0) & (negative != 0))
    return bool(faults == 0)


@kernel
def all_within(values: Array, lower: float, upper: float) -> bool:
    """Whether no value is NaN or beyond the two limits."""
    faults = np.uint8(0)
    for i in range(len(values)):
        faults |= np.uint8(not ((values[i] >= lower) & (values[i] <= upper)))
    return bool(faults == 0)


@kernel
def count_outside(values: Array, lower: float, upper: float) -> int:
    """How many values are beyond the two limits."""
    count = 0
    for i in range(len(values)):
        count += (values[i] < lower) | (values[i] > upper)
    return count
