"""Move and count rows that lie slot after slot in shared columns.

Slot i has the rows from `starts[i]` up to `starts[i + 1]`. Weights of None are all 1. Indexes are
cast to unsigned, which saves Numba's test for negative ones.
"""

import numpy as np

from .compiler import Array, helper, int64, kernel, prefetch

_TILE = 16


@kernel
def count_slots(slots: Array, counts: Array) -> None:
    for i in range(len(slots)):
        counts[np.uint32(slots[i])] += 1


@kernel
def scatter_rows(
    places: Array,
    slots: Array,
    scores: Array,
    flags: Array,
    weights: Array | None,
    out_scores: Array,
    out_flags: Array,
    out_weights: Array | None,
) -> None:
    """Copy each row to the next of its slot's `places`."""
    for i in range(len(slots)):
        slot = np.uint32(slots[i])
        at = np.uint64(places[slot])
        places[slot] += 1
        out_scores[at], out_flags[at] = scores[i], flags[i]
        # The processor cannot follow so many streams, so ask for the next line of this one.
        prefetch(out_scores, at + np.uint64(16))
        prefetch(out_flags, at + np.uint64(64))
        if weights is not None and out_weights is not None:
            out_weights[at] = weights[i]


@kernel
def transpose(matrix: Array, out: Array, at: int) -> None:
    """Write the columns of `matrix` into the rows of `out`, from `at`."""
    for start in range(0, len(matrix), _TILE):
        tile = matrix[start : start + _TILE]
        for column in range(np.uint64(len(out))):
            own = out[column, at + start :]
            prefetch(own, 2 * _TILE)  # The processor cannot follow a stream for each column.
            for i in range(np.uint64(len(tile))):
                own[i] = tile[i, column]


@kernel
def count_facts(
    starts: Array,
    scores: Array,
    flags: Array,
    weights: Array | None,
    lowest: float,
    highest: float,
    facts: Array,
) -> None:
    """Count each slot's rows: all, positive, out of range, weighted, and float64."""
    for slot in range(len(facts)):
        part = slice(starts[slot], starts[slot + 1])
        own_scores, own_flags = scores[part], flags[part]
        positives = outside = weighted = 0
        for i in range(len(own_scores)):
            positives += own_flags[i]
            outside += (own_scores[i] < lowest) | (own_scores[i] > highest)
        if weights is not None:
            for weight in weights[part]:
                weighted += weight != 1
        facts[slot, 0], facts[slot, 1], facts[slot, 2] = len(own_scores), positives, outside
        facts[slot, 3], facts[slot, 4] = weighted, len(own_scores) * (scores.itemsize == 8)


@kernel
def add_facts(facts: Array, targets: Array, sums: Array) -> None:
    """Add each slot's row of counts to that of its target, unless the target is -1."""
    for slot in range(len(targets)):
        for fact in range(facts.shape[1] if targets[slot] >= 0 else 0):
            sums[np.uint64(targets[slot]), fact] += facts[slot, fact]


@kernel
def copy_slots(
    starts: Array,
    targets: Array,
    places: Array,
    scores: Array,
    flags: Array,
    weights: Array | None,
    out_scores: Array,
    out_flags: Array,
    out_weights: Array | None,
) -> None:
    """Copy the rows of each slot to the next of its target's `places`, unless the target is -1."""
    for slot in range(len(targets)):
        if targets[slot] >= 0:
            target, size = np.uint64(targets[slot]), np.uint64(starts[slot + 1] - starts[slot])
            start, at = np.uint64(starts[slot]), np.uint64(places[target])
            places[target] += int64(size)
            for i in range(size):
                out_scores[at + i], out_flags[at + i] = scores[start + i], flags[start + i]
                if weights is not None and out_weights is not None:
                    out_weights[at + i] = weights[start + i]


@kernel
def expand_bins(
    offsets: Array,
    ranges: Array,
    weights: Array,
    starts: Array,
    scores: Array,
    flags: Array,
    row_weights: Array | None,
) -> None:
    """Turn exact bins into a row for each class in each, or without weights for each unit."""
    at = starts[0] = 0
    for slot in range(len(offsets) - 1):
        for i in range(np.uint64(offsets[slot]), np.uint64(offsets[slot + 1])):
            negative, positive = weights[i, 0], weights[i, 1]
            if row_weights is None:
                negatives, rows = int(negative), int(negative + positive)
            else:
                negatives, rows = int(negative > 0), int(negative > 0) + int(positive > 0)
            for row in range(rows):
                scores[np.uint64(at)], flags[np.uint64(at)] = ranges[i, 0], row >= negatives
                if row_weights is not None:
                    row_weights[np.uint64(at)] = weights[i, np.uint64(row >= negatives)]
                at += 1
        starts[slot + 1] = at


@helper
def _is_class_valid(weights: Array, rows: int, is_weighted: bool, max_weight: float) -> bool:
    total, used, is_valid = 0.0, 0, True
    for weight in weights:
        total += weight
        used += weight > 0
        is_valid &= (weight >= 0) & (is_weighted | (weight == np.floor(weight)))
        is_valid &= weight < max_weight
    return is_valid and min(rows, 1) <= used <= rows and (is_weighted or total == rows)


@kernel
def are_slots_valid(
    offsets: Array, facts: Array, ranges: Array, weights: Array, max_weight: float
) -> bool:
    """Whether each slot's bins are exact and ascending, and hold the rows that its facts claim."""
    is_valid = True
    for slot in range(len(facts)):
        start, stop, previous = offsets[slot], offsets[slot + 1], np.nan
        for i in range(np.uint64(start), np.uint64(stop)):
            is_valid &= (ranges[i, 0] == ranges[i, 1]) & (not ranges[i, 0] <= previous)
            is_valid &= weights[i, 0] + weights[i, 1] > 0
            previous = ranges[i, 0]
        rows, positives, is_weighted = facts[slot, 0], facts[slot, 1], facts[slot, 3] > 0
        is_valid &= _is_class_valid(
            weights[start:stop, 0], rows - positives, is_weighted, max_weight
        )
        is_valid &= _is_class_valid(weights[start:stop, 1], positives, is_weighted, max_weight)
    return is_valid
