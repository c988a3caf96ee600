"""Build, join and coarsen tables of bins.

A table is two (n, 2) arrays: `ranges` (lowest and highest score) and `weights` (negative and
positive). A bin sits at the least node of the key tree that holds both its ends, at most one bin
to a node. Bins are in tree order: left half, the node itself, right half. Bins that do not
overlap are therefore simply ascending.
"""

import numpy as np

from .compiler import Array, helper, int64, kernel
from .keys import EDGE, Limits, ends_around, height, is_heavy, ordinal, score_at


@helper
def _tree_order(low_a: float, high_a: float, low_b: float, high_b: float) -> int:
    """-1 if bin a comes first, 1 if bin b does, and 0 if they sit at the same node."""
    if (low_a == low_b) & (high_a == high_b):  # the usual case, as bins have their nodes' ends
        return 0
    if high_a < low_b:
        return -1
    if high_b < low_a:
        return 1
    span_a, span_b = height(low_a, high_a), height(low_b, high_b)
    if span_a == span_b:
        return 0
    finer_is_left = height(low_a, low_b) < max(span_a, span_b)
    return -1 if finer_is_left == (span_a < span_b) else 1


@kernel
def union(
    ranges_a: Array,
    weights_a: Array,
    ranges_b: Array,
    weights_b: Array,
    ranges: Array,
    weights: Array,
) -> int:
    """Interleave two tables, adding bins that sit at the same node."""
    one = np.uint64(1)
    i = j = size = np.uint64(0)
    size_a, size_b = np.uint64(len(ranges_a)), np.uint64(len(ranges_b))
    while i < size_a or j < size_b:
        if i == size_a or j == size_b:
            order = -1 if j == size_b else 1
        else:
            order = _tree_order(ranges_a[i, 0], ranges_a[i, 1], ranges_b[j, 0], ranges_b[j, 1])
        low, high, negative, positive = np.inf, -np.inf, 0.0, 0.0
        if order <= 0:
            low, high = ranges_a[i, 0], ranges_a[i, 1]
            negative, positive = weights_a[i, 0], weights_a[i, 1]
            i += one
        if order >= 0:
            low, high = min(low, ranges_b[j, 0]), max(high, ranges_b[j, 1])
            negative += weights_b[j, 0]
            positive += weights_b[j, 1]
            j += one
        ranges[size, 0], ranges[size, 1] = low, high
        weights[size, 0], weights[size, 1] = negative, positive
        size += one
    return int64(size)


@kernel
def sum_columns(weights: Array) -> tuple[float, float]:
    negative = positive = 0.0
    for i in range(len(weights)):
        negative += weights[i, 0]
        positive += weights[i, 1]
    return negative, positive


@kernel
def in_tree_order(ranges: Array) -> bool:
    for i in range(len(ranges) - 1):
        if _tree_order(ranges[i, 0], ranges[i, 1], ranges[i + 1, 0], ranges[i + 1, 1]) >= 0:
            return False
    return True


@kernel
def find_spanning(ranges: Array, edges: Array, spans_edge: Array) -> int:
    """Flag the bins that start below an edge and end at or above it; return their number."""
    count = passed = 0
    for i in range(len(ranges)):
        while passed and edges[passed - 1] > ranges[i, 0]:
            passed -= 1
        while passed < len(edges) and edges[passed] <= ranges[i, 0]:
            passed += 1
        spans_edge[i] = passed < len(edges) and edges[passed] <= ranges[i, 1]
        count += spans_edge[i]
    return count


@helper
def _level_of(lows: Array, edges: Array, level: int, max_bins: int, gaps: Array) -> int:
    """The least level from this one up that leaves at most `max_bins` cells. Marks each EDGE."""
    size = len(lows)
    inner, ceiling = gaps[1:size], 65 if size > max_bins else level
    while level < ceiling:
        middle, cells = np.uint8((level + ceiling) >> 1), np.uint32(1)
        for i in range(len(inner)):
            cells = np.uint32(cells + (inner[i] > middle))
        if cells > max_bins:
            level = int64(middle) + 1
        else:
            ceiling = int64(middle)
    for edge in edges:
        below, above = 0, size
        while below < above:
            probe = (below + above) >> 1
            if lows[probe] < edge:
                below = probe + 1
            else:
                above = probe
        gaps[below] = EDGE
    gaps[0] = gaps[size] = EDGE
    return level


@kernel
def measure(ends: Array, edges: Array, max_bins: int, spans: Array, gaps: Array) -> int:
    """Return the least level at which a table fits in `max_bins`. `ends` is its flat `ranges`.

    Fills `spans` with the height of each bin's node, and `gaps` with that of the node which
    joins it to the bin before. Gaps at the two ends and across an edge are EDGE.
    """
    size = len(spans)
    level = int64(0)  # a plain 0 would have the helper compiled twice
    for i in range(size):
        spans[i] = height(ends[2 * i], ends[2 * i + 1])
        level = max(level, spans[i])
    inner, later_spans, later_ends = gaps[1:], spans[1:], ends[2:]
    for i in range(size - 1):
        inner[i] = max(height(ends[2 * i], later_ends[2 * i]), spans[i], later_spans[i])
    return _level_of(ends[::2], edges, level, max_bins, gaps)


@kernel
def measure_rows(scores: Array, edges: Array, max_bins: int, gaps: Array) -> int:
    """As `measure`, for ascending rows."""
    inner, later = gaps[1:], scores[1:]
    for i in range(len(later)):
        inner[i] = height(np.float64(scores[i]), np.float64(later[i]))
    return _level_of(scores, edges, int64(0), max_bins, gaps)


@kernel
def collapse(
    ranges: Array,
    weights: Array,
    spans: Array,
    gaps: Array,
    level: int,
    limits: Limits,
    out_ranges: Array,
    out_weights: Array,
) -> int:
    """Merge the bins under each highest node that is at most `level` high and not heavy.

    The result fills the end of the output arrays; its start is returned.
    """
    stop = start_out = len(spans)
    above = 0.0
    while stop > 0:
        i = start = stop - 1
        at = np.uint64(i)
        low, high = ranges[at, 0], ranges[at, 1]
        negative, positive = weights[at, 0], weights[at, 1]
        whole = (low, high, negative, positive)
        reach = spans[at]
        ceiling = min(level, gaps[np.uint64(stop)] - 1)
        while gaps[at] <= ceiling:
            reach = max(reach, gaps[at])
            i -= 1
            at = np.uint64(i)
            low, high = min(low, ranges[at, 0]), max(high, ranges[at, 1])
            negative += weights[at, 0]
            positive += weights[at, 1]
            if is_heavy(negative, positive, above, limits):
                break
            if gaps[at] > reach:  # the bins so far are all that some node holds
                start, whole = i, (low, high, negative, positive)
        start_out -= 1
        at = np.uint64(start_out)
        out_ranges[at, 0], out_ranges[at, 1], out_weights[at, 0], out_weights[at, 1] = whole
        above += whole[2] + whole[3]
        stop = start
    return start_out


@kernel
def collapse_rows(
    scores: Array,
    flags: Array,
    row_weights: Array | None,
    gaps: Array,
    level: int,
    limits: Limits,
    ranges: Array,
    weights: Array,
) -> int:
    """Turn ascending rows straight into the bins that `collapse` would make of them.

    The result fills the end of the output arrays; its start is returned.
    """
    stop, start_out, above, ceiling = len(scores), len(ranges), 0.0, level
    while stop > 0:
        start, negative, positive, reach = stop, 0.0, 0.0, 0
        while True:
            start -= 1
            at = np.uint64(start)
            weight = 1.0 if row_weights is None else row_weights[at]
            negative += weight - weight * flags[at]
            positive += weight * flags[at]
            if gaps[at] > ceiling:
                break
            reach = max(reach, gaps[at])
        if (reach > 0) & is_heavy(negative, positive, above, limits):
            ceiling = reach - 1  # try again with the upper half
            continue
        start_out -= 1
        out = np.uint64(start_out)
        ranges[out, 0], ranges[out, 1] = scores[at] + 0.0, scores[np.uint64(stop - 1)] + 0.0
        weights[out, 0], weights[out, 1] = negative, positive
        above, stop, ceiling = above + negative + positive, start, min(level, gaps[at] - 1)
    return start_out


@kernel
def widen(ends: Array, edges: Array, is_float32: bool, out: Array) -> None:
    """Give each mixed bin the ends of its node, short of any edge and of the table's own ends.

    `ends` is the table's flat `ranges`.
    """
    lowest = highest = ordinal(ends[0])
    for i in range(len(ends)):
        lowest, highest = min(lowest, ordinal(ends[i])), max(highest, ordinal(ends[i]))
    unused_bits = (1 << 29) - 1 if is_float32 else 0
    passed, floor, ceiling = 0, lowest, lowest - 1
    for i in range(len(out)):
        low, high = ends[2 * i], ends[2 * i + 1]
        if low < high:
            while ceiling < ordinal(low):  # move on to the stretch between the next two edges
                floor = max(ceiling + 1, lowest)
                ceiling = (
                    min(ordinal(edges[passed]) - 1, highest) if passed < len(edges) else highest
                )
                passed += 1
            first, last = ends_around(low, high)
            low = min(low, score_at((max(first, floor) + unused_bits) & ~unused_bits))
            high = max(high, score_at(min(last, ceiling) & ~unused_bits))
        out[i, 0], out[i, 1] = low, high


@kernel
def is_crowded(ranges: Array, weights: Array, share: float, rows: float) -> bool:
    """Whether a table of plain bins is too coarse to stand without its detail.

    It is if one mixed bin holds over `share` of the weight or 16 times that of one class, if
    average precision could be off by `share`, or if bins that tower over their neighbours leave
    a much smaller doubt.
    """
    negatives = positives = 0.0
    for i in range(len(weights)):
        negatives += weights[i, 0]
        positives += weights[i, 1]
    total = negatives + positives
    tp = top = precision_doubt = spike_doubt = previous = 0.0
    for i in range(len(weights) - 1, -1, -1):
        n, p = weights[i, 0], weights[i, 1]
        if ranges[i, 0] < ranges[i, 1]:
            if n + p > share * total:
                return True
            if max(p - 16 * share * positives, n - 16 * share * negatives) > 32 * total / rows:
                return True
            if p > 0 and n > 0:
                doubt = p / positives * ((tp + p) / (top + p) - (tp + p) / (top + p + n))
                precision_doubt += doubt
                following = weights[i - 1, 0] + weights[i - 1, 1] if i > 0 else 0.0
                if n + p > 4 * max(previous, following) + 16 * total / rows:
                    spike_doubt += max(doubt, p / positives * (n / negatives))
        tp += p
        top += n + p
        previous = n + p
    return share < 1 and (precision_doubt > 1.5 * share or spike_doubt > 16 * share * share)


@kernel
def spread(starts: Array, stops: Array, weights: Array, out: Array) -> None:
    """Share each bin's weight among its slots, more where the bins before it put more."""
    for i in range(len(starts)):
        for side in range(2):
            weight = weights[i, side]
            if weight > 0:
                even = weight / (stops[i] - starts[i])
                guide = 0.0
                for slot in range(starts[i], stops[i]):
                    guide += out[slot, side] + even
                for slot in range(starts[i], stops[i]):
                    out[slot, side] += weight * ((out[slot, side] + even) / guide)
