"""Turn the rows of many slots into a bin for each distinct score of each.

Slot i has the rows from `starts[i]` up to `starts[i + 1]`. A row's key is its score's bits
without the sign, and then its flag, so one sort of plain integers orders both. Each slot therefore
has two runs of keys: that of its scores below zero, whose bits are inverted, and that of the rest.
"""

import numpy as np

from .compiler import Array, helper, kernel

_LANES = 8
_ONE = np.uint64(1)
_SCORE_BITS = ~_ONE


@kernel
def make_keys(
    starts: Array,
    scores: Array,
    flags: Array,
    weights: Array | None,
    keys: Array,
    key_weights: Array | None,
    runs: Array,
) -> None:
    """Fill `keys`, which are as wide as the scores, and the borders of their `runs`."""
    bits, runs[0] = scores.view(keys.dtype), 0
    for slot in range(len(starts) - 1):
        front, back = starts[slot] - starts[0], starts[slot + 1] - starts[0] - 1
        runs[2 * slot + 1], runs[2 * slot + 2] = front, back + 1
        first, stop, has_below = np.uint64(starts[slot]), np.uint64(starts[slot + 1]), False
        if weights is None and back - front > 4 * _LANES:
            # Most scores are probabilities, whose keys keep their places in a loop that vectorises.
            own, own_bits, own_flags = scores[first:stop], bits[first:], flags[first:]
            own_keys = keys[front:]
            for i in range(len(own)):
                has_below |= own[i] < 0
                own_keys[i] = (np.uint64(own_bits[i]) << _ONE) | own_flags[i]
            if not has_below:
                continue
        for row in range(first, stop):
            is_below = scores[row] < 0
            key = (np.uint64(bits[row]) << _ONE) ^ (_SCORE_BITS * np.uint64(is_below))
            at = np.uint64(front if is_below else back)
            keys[at] = key | np.uint64(flags[row])
            if weights is not None and key_weights is not None:
                key_weights[at] = weights[row]
            front += is_below
            back -= 1 - is_below
        runs[2 * slot + 1] = front


@helper
def _count_less(keys: Array, length: int, key: int) -> np.uint32:
    """`keys` are padded with the highest value, so that the loop runs on whole vectors."""
    count = np.uint32(0)
    for i in range(np.uint64((length + _LANES - 1) & -_LANES)):
        count = np.uint32(count + (keys[i] < key))
    return count


@kernel
def sort_short_runs(
    runs: Array,
    keys: Array,
    weights: Array | None,
    spare_keys: Array,
    spare_weights: Array,
    ties: Array,
    long_runs: Array,
) -> int:
    """Sort the runs that fit in the spare arrays; list the others, and return their number."""
    count = 0
    for run in range(len(runs) - 1):
        start, length = np.uint64(runs[run]), runs[run + 1] - runs[run]
        if length > len(spare_keys) - _LANES:
            long_runs[count, 0], long_runs[count, 1] = start, runs[run + 1]
            count += 1
        elif length > 1:
            for i in range(np.uint64(length)):
                spare_keys[i], ties[i] = keys[start + i], 0
                if weights is not None:
                    spare_weights[i] = weights[start + i]
            for lane in range(_LANES):
                spare_keys[np.uint64(length + lane)] = ~np.uint64(0)
            # Counting the lower keys takes more comparisons than inserting, but no branches.
            for i in range(np.uint64(length)):
                rank = np.uint64(_count_less(spare_keys, length, spare_keys[i]))
                at = start + rank + np.uint64(ties[rank])
                ties[rank] += 1
                keys[at] = spare_keys[i]
                if weights is not None:
                    weights[at] = spare_weights[i]
    return count


@helper
def _score_of(keys: Array, row: int | np.uint64, run: int) -> float:
    bits = (np.uint64(keys[row]) ^ (np.uint64(0) if run & 1 else _SCORE_BITS)) & _SCORE_BITS
    if keys.itemsize == 4:
        size = np.float64(np.uint32(np.uint32(bits) >> 1).view(np.float32))
    else:
        size = np.uint64(bits >> _ONE).view(np.float64)
    return size if run & 1 else -size


@kernel
def read_keys(runs: Array, keys: Array, scores: Array, flags: Array) -> None:
    """Turn keys back into rows."""
    for run in range(len(runs) - 1):
        for row in range(np.uint64(runs[run]), np.uint64(runs[run + 1])):
            scores[row], flags[row] = _score_of(keys, row, run), keys[row] & _ONE


@kernel
def tally_runs(
    runs: Array,
    keys: Array,
    key_weights: Array | None,
    ranges: Array,
    weights: Array,
    offsets: Array,
) -> None:
    """Make the bins of sorted runs. `offsets` gets the borders between those of the slots."""
    size = offsets[0] = 0
    for run in range(len(runs) - 1):
        previous = _ONE
        for row in range(np.uint64(runs[run]), np.uint64(runs[run + 1])):
            at, bits = np.uint64(size), np.uint64(keys[row]) & _SCORE_BITS
            # The next bin is begun in any case, and kept only if the score is new.
            ranges[at, 0] = ranges[at, 1] = _score_of(keys, row, run)
            weights[at, 0] = weights[at, 1] = 0.0
            size += bits != previous
            previous = bits
            weight = 1.0 if key_weights is None else key_weights[row]
            weights[np.uint64(size - 1), keys[row] & _ONE] += weight
        offsets[(run >> 1) + 1] = size
