"""Count rows into the bins that a table already has, through a static index.

The root of the index maps keys to cells through two windows, one for each sign. `cells` holds a
bin's position, or the complement of a row of `nodes` where several bins share a cell. Such a
node maps ordinals to further cells.

Rows are counted in slots: two for each root cell, one a class, and then two for each bin. A slot
has `room` for only so much weight, so that no bin grows too heavy. A root cell has room only if
it lies wholly within one bin, and then takes a row without a look at that bin. Other rows go
down the index to a bin's own slots, and are checked against its range. What is left is missed.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .compiler import Array, helper, int32, int64, kernel, prefetch
from .keys import Limits, key_functions, ordinal, score_at
from .screening import typed_labels

# The shift, the ends of the two windows, and 1 if only scores between 0 and 1 are within them.
Root = tuple[int, int, int, int, int, int]

_BLOCK = 512
_RETRY = 32 * _BLOCK  # rows after which the root's slots are tried again
_SHIFT, _BASE, _LAST, _OFFSET = range(4)


def _root_functions(
    real: Any, whole: Any, unsigned: Any
) -> tuple[Callable[[float], int], Callable[[float, Root], int]]:
    (folded, key_of), max_shift = key_functions(real, whole), np.iinfo(whole).bits - 1

    @helper
    def cell_of(score: float, root: Root) -> int:
        a, b, c, d = whole(root[1]), whole(root[2]), whole(root[3]), whole(root[4])
        if root[5]:  # the same cell in half as many steps
            shift = (root[0] + 1) & max_shift
            key = min(max(folded(min(real(score), real(1))), whole(c << shift)), whole(d << shift))
            return int32(int32(unsigned(key) >> unsigned(shift)) - int32(c))
        key = whole(key_of(score) >> (root[0] & max_shift))
        return int32(min(max(key, a), b) - a + min(max(key, c), d) - c)

    return key_of, cell_of


_key32, _cell32 = _root_functions(np.float32, np.int32, np.uint32)
_key64, _cell64 = _root_functions(np.float64, np.int64, np.uint64)


@helper
def _root_key(score: float, is_float32: bool) -> int:
    return int64(_key32(score)) if is_float32 else _key64(score)


@helper
def _root_cell(score: float, root: Root, is_float32: bool) -> int:
    key = _root_key(score, is_float32) >> root[0]
    return min(max(key, root[1]), root[2]) - root[1] + min(max(key, root[3]), root[4]) - root[3]


@helper
def _find_slots(
    scores: Array,
    labels: Array,
    pair: tuple[int, int],
    root: Root,
    out: Array,
) -> int:
    """Write each row's root slot. Return the number of positives, or -1 at a third label."""
    seen = int32(0)  # positives in the upper half, and negatives in the lower
    for i in range(np.uint64(len(scores))):
        is_positive = labels[i] == pair[0]
        seen = int32(seen + (1 << 16 if is_positive else labels[i] == pair[1]))
        if isinstance(scores[i], np.float32):
            out[i] = 2 * _cell32(scores[i], root) + is_positive
        else:
            out[i] = 2 * _cell64(scores[i], root) + is_positive
    return seen >> 16 if (seen >> 16) + (seen & 0xFFFF) == len(scores) else -1


@helper
def _node_cell(score: float, shift: int, base: int, last: int) -> int:
    return min(max(ordinal(score) >> shift, base), base + last) - base


@helper
def _take(
    slot: np.uint64, row: np.uint64, row_weights: Array | None, room: Array, counts: Array
) -> int:
    """Count a row if its slot has room, and return a negative number if not.

    Rows without weights count the room down, which needs no second array. Weights are summed
    from zero, so that the smallest are not lost to rounding.
    """
    if row_weights is None:
        left = counts[slot] = int32(counts[slot] - 1)
        return left
    total = counts[slot] + row_weights[row]
    counts[slot] = total if total <= room[slot] else counts[slot]
    return int32(0 if total <= room[slot] else -1)


@kernel
def count_rows(
    scores: Array,
    labels: Array,
    row_weights: Array | None,
    positive: int,
    negative: int,
    root: Root,
    nodes: Array,
    cells: Array,
    ends: Array,
    room: Array,
    counts: Array,
    missed: Array,
    scratch: Array,
) -> tuple[int, int]:
    """Count rows, and list those `missed`, among them any NaN. `ends` is the table's flat ranges.

    Returns the number missed and the number of positives, or -1 for both at a third label.
    """
    slots, listed = scratch[:_BLOCK], scratch[_BLOCK : 2 * _BLOCK]
    found, deeper = scratch[2 * _BLOCK : 3 * _BLOCK].view(np.int32), scratch[3 * _BLOCK :]
    zero, one, pair = np.uint64(0), np.uint64(1), typed_labels(labels, positive, negative)
    if pair[0] != positive:
        return -1, -1
    bin_slots, misses, positives = np.uint64(len(counts) - len(ends)), zero, 0
    waiting = zero
    # Short passes over a block let the first vectorise and keep branches out of the others.
    for start in range(0, len(scores), _BLOCK):
        block, block_labels = scores[start : start + _BLOCK], labels[start : start + _BLOCK]
        first, size = np.uint64(start), np.uint64(len(block))
        block_positives = _find_slots(block, block_labels, pair, root, slots)
        if block_positives < 0:
            return -1, -1
        positives += block_positives

        # Where bins hold one score each, as in half precision, the root takes next to no row.
        is_in_vain = waiting > np.uint64(_BLOCK * 7 // 8) and start % _RETRY != 0
        tried, waiting = zero if is_in_vain else size & ~np.uint64(7), zero
        for group in range(tried >> np.uint64(3)):
            at = group << np.uint64(3)
            prefetch(block, at + np.uint64(2 * _BLOCK))
            prefetch(block_labels, at + np.uint64(2 * _BLOCK))
            # Loading eight slots before storing to any lets the processor overlap their work.
            part, row = slots[at:], first + at
            a, b, c, d, e, f, g, h = (
                part[0],
                part[1],
                part[2],
                part[3],
                part[4],
                part[5],
                part[6],
                part[7],
            )
            left = (
                _take(a, row, row_weights, room, counts),
                _take(b, row + np.uint64(1), row_weights, room, counts),
                _take(c, row + np.uint64(2), row_weights, room, counts),
                _take(d, row + np.uint64(3), row_weights, room, counts),
                _take(e, row + np.uint64(4), row_weights, room, counts),
                _take(f, row + np.uint64(5), row_weights, room, counts),
                _take(g, row + np.uint64(6), row_weights, room, counts),
                _take(h, row + np.uint64(7), row_weights, room, counts),
            )
            if (left[0] | left[1] | left[2] | left[3] | left[4] | left[5] | left[6] | left[7]) < 0:
                for turn in range(8):
                    listed[waiting] = at + np.uint64(turn)
                    waiting += np.uint64(left[turn] < 0)
        for i in range(tried, size):
            listed[waiting] = i
            waiting += one

        descending = zero
        for turn in range(waiting):
            i = listed[turn]
            entry = found[i] = cells[slots[i] >> one]
            deeper[descending] = i
            descending += np.uint64(entry < 0)
        while descending:
            turns, descending = descending, zero
            for turn in range(turns):
                i = deeper[turn]
                node = np.uint32(~found[i])
                cell = nodes[node, _OFFSET] + _node_cell(
                    block[i], nodes[node, _SHIFT], nodes[node, _BASE], nodes[node, _LAST]
                )
                entry = found[i] = cells[np.uint64(cell)]
                deeper[descending] = i
                descending += np.uint64(entry < 0)
        for turn in range(waiting):
            i = listed[turn]
            at = np.uint64(np.uint32(found[i])) << one
            slot = bin_slots + at + (slots[i] & one)
            is_within = ends[at] <= block[i] <= ends[at + one]
            if not is_within or _take(slot, first + i, row_weights, room, counts) < 0:
                missed[misses] = first + i
                misses += one
    return int64(misses), positives


@kernel
def add_counts(cells: Array, room: Array, counts: Array, is_weighted: bool, sums: Array) -> None:
    """Add what the slots have counted to the flat weights of their bins."""
    bin_slots = len(counts) - len(sums)
    for slot in range(bin_slots):
        taken = counts[slot] if is_weighted else room[slot] - max(counts[slot], 0)
        sums[np.uint64(2 * max(cells[slot >> 1], 0) + (slot & 1))] += taken
    room, counts = room[bin_slots:], counts[bin_slots:]
    for slot in range(len(sums)):
        sums[slot] += counts[slot] if is_weighted else room[slot] - max(counts[slot], 0)


@kernel
def find_leaves(
    weights: Array, spans: Array, gaps: Array, level: int, leaves: Array, below: Array
) -> tuple[int, float]:
    """List the bins with none under them, and the weight `below` each.

    Returns the number of leaves, and the weight of those that share a cell of the level.
    """
    size, total, finer = 0, 0.0, 0.0
    for i in range(len(spans)):
        if min(gaps[i], gaps[i + 1]) > spans[i]:
            weight = weights[i, 0] + weights[i, 1]
            leaves[size], below[size] = i, total
            size += 1
            total += weight
            finer += weight * (gaps[i] <= level)
    below[size] = total
    return size, finer


@helper
def _window(
    ranges: Array,
    leaves: Array,
    below: Array,
    first: int,
    stop: int,
    tail_share: float,
    is_float32: bool,
) -> tuple[int, int]:
    """The keys around all but the faint tails of some leaves."""
    if first == stop:
        return 0, 0
    tail = (below[stop] - below[first]) * tail_share
    start, end = first, stop - 1
    while start < end and below[start + 1] - below[first] < tail:
        start += 1
    while start < end and below[stop] - below[end] < tail:
        end -= 1
    low, high = ranges[leaves[start], 0], ranges[leaves[end], 1]
    return _root_key(low, is_float32), _root_key(high, is_float32)


@kernel
def plan_root(
    ranges: Array, leaves: Array, below: Array, level: int, tail_share: float, is_float32: bool
) -> Root:
    """A root for the `leaves`, with cells of height `level` unless that takes too many."""
    size = len(leaves)
    negative_stop = 0
    while negative_stop < size and ranges[leaves[negative_stop], 0] < 0:
        negative_stop += 1
    # Scores of exactly 0 and 1 are common, and lie many powers of two from all the others.
    first, stop = negative_stop, size
    first += first < stop and ranges[leaves[first], 0] == 0
    stop -= first < stop and ranges[leaves[stop - 1], 0] == 1
    zero = int64(0)  # a plain 0 would have the helper compiled twice
    a, b = _window(ranges, leaves, below, zero, negative_stop, tail_share, is_float32)
    c, d = _window(ranges, leaves, below, first, stop, tail_share, is_float32)
    shift = min(max(level - 30, 0), 29) if is_float32 else min(max(level - 1, 1), 61)
    while (b >> shift) - (a >> shift) + (d >> shift) - (c >> shift) > 4 * size + 256:
        shift += 1
    a, b = ((a >> shift) - 1, (b >> shift) + 1) if negative_stop else (0, 0)
    c, d = (c >> shift) - 1, (d >> shift) + 1
    return shift, a, b, c, d, int(a == b and c >= 0 and d <= _root_key(1.0, is_float32) >> shift)


@kernel
def build_index(
    ranges: Array,
    leaves: Array,
    below: Array,
    root: Root,
    is_float32: bool,
    nodes: Array,
    cells: Array,
) -> tuple[int, int]:
    """Index the disjoint bins `leaves`, given the weight `below` each; return the sizes used."""
    # Until its turn comes, a node's row holds the leaves that it must tell apart.
    size, used, node_count = len(leaves), root[2] - root[1] + root[4] - root[3] + 1, 0
    node, first, stop, shift, base, last, offset = -1, 0, size, 0, 0, 0, 0
    while True:
        previous = -1
        for leaf in range(first, stop):
            low, high = ranges[leaves[leaf], 0], ranges[leaves[leaf], 1]
            if node < 0:
                start, end = _root_cell(low, root, is_float32), _root_cell(high, root, is_float32)
            else:
                start = offset + _node_cell(low, shift, base, last)
                end = offset + _node_cell(high, shift, base, last)
            if start == previous:
                if cells[start] >= 0:
                    cells[start] = ~node_count
                    nodes[node_count, 0] = leaf - 1
                    node_count += 1
                nodes[node_count - 1, 1] = leaf + 1
                start += 1
            for cell in range(start, end + 1):
                cells[cell] = leaves[leaf]
            previous = end
        node += 1
        if node == node_count:
            return node_count, used
        first, stop = nodes[node, 0], nodes[node, 1]
        share = (below[stop] - below[first]) / below[size]
        wanted = 4 * (stop - first) + int(share * (size + 256))
        budget = min(wanted, len(cells) - used - size)
        base, top = ordinal(ranges[leaves[first], 1]), ordinal(ranges[leaves[stop - 1], 0])
        if budget < 4:  # out of room: index one leaf and let the others miss
            stop, top, budget = first + 1, base, 1
        shift = 0
        while not 0 <= (top >> shift) - (base >> shift) < budget:
            shift += 1
        base >>= shift
        last, offset = (top >> shift) - base, used
        nodes[node, _SHIFT], nodes[node, _BASE] = shift, base
        nodes[node, _LAST], nodes[node, _OFFSET] = last, offset
        used += last + 1


@kernel
def grant_room(
    ends: Array,
    weights: Array,
    cells: Array,
    root: Root,
    is_float32: bool,
    limits: Limits,
    grace: float,
    max_room: float,
    room: Array,
) -> None:
    """Share among each bin's slots what it may take before it passes the limits."""
    own, top = room[len(room) - len(ends) :], 0.0
    step = 1 << 29 if is_float32 else 1  # between the ordinals of neighbouring scores
    # This pass vectorises. It leaves the root cells on either side of a bin in the bin's slots.
    for i in range(len(ends)):
        neighbour = score_at(ordinal(ends[i]) + (step if i & 1 else -step))
        own[i] = _root_cell(neighbour, root, is_float32)
    for i in range(len(weights) - 1, -1, -1):
        low, high, negative, positive = ends[2 * i], ends[2 * i + 1], weights[i, 0], weights[i, 1]
        weight = negative + positive
        top += weight
        for_negatives = for_positives = np.inf
        if low < high:
            free = max(min(limits[0], limits[3] * top) + 2 * grace - weight, 0.0)
            share = (positive + grace) / (weight + 2 * grace)
            for_negatives = max(min(free * (1 - share), limits[1] + grace - negative), 0.0)
            for_positives = max(min(free * share, limits[2] + grace - positive), 0.0)
        before, after = int(own[2 * i]), int(own[2 * i + 1])
        # The root cells within the bin share three quarters, and its own slots get the rest.
        own_share, cell_share = 0.25 if after - before > 1 else 1.0, 0.75 / (after - before - 1)
        own[2 * i] = min(own_share * for_negatives, max_room)
        own[2 * i + 1] = min(own_share * for_positives, max_room)
        for cell in range(np.uint64(before + 1), np.uint64(after)):
            if cells[cell] == i:
                room[cell + cell] = min(cell_share * for_negatives, max_room)
                room[cell + cell + np.uint64(1)] = min(cell_share * for_positives, max_room)
