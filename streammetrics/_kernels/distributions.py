"""Measures of scores whatever their labels. See `measuring` for the layout of segments."""

import math

from .compiler import Array, kernel, summing_kernel


@summing_kernel
def sum_excess(weights: Array, flags: Array) -> tuple[float, float]:
    """The sum of the squared weights less that of the weights: of all rows, and of positives."""
    total = of_positives = 0.0
    for i in range(len(weights)):
        excess = (weights[i] - 1.0) * weights[i]
        total += excess
        of_positives += excess * flags[i]
    return total, of_positives


@kernel
def find_quantiles(ranges: Array, weights: Array, offsets: Array, q: float, out: Array) -> None:
    """The ends of the first bin that reaches the share q, and how much of it that takes."""
    for s in range(len(offsets) - 1):
        total = below = 0.0
        for i in range(offsets[s], offsets[s + 1]):
            total += weights[i, 0] + weights[i, 1]
        for i in range(offsets[s], offsets[s + 1]):
            own = weights[i, 0] + weights[i, 1]
            if below + own >= q * total:
                out[0, s], out[1, s] = ranges[i, 0], ranges[i, 1]
                out[2, s] = (q * total - below) / own
                break
            below += own


@kernel
def measure_gaps(a: Array, a_shares: Array, b: Array, b_shares: Array, out: Array) -> None:
    """The widest gap between two `Cdf`s, and the area between them, as the rows of `out`.

    Each row starts as zeros, and gets the value, its lower bound and its upper bound.
    """
    i = j = 0
    at = min(a[0], b[0])
    while i < len(a) or j < len(b):
        while i < len(a) and a[i] == at:
            i += 1
        while j < len(b) and b[j] == at:
            j += 1
        following = min(a[i] if i < len(a) else math.inf, b[j] if j < len(b) else math.inf)
        low, high = a_shares[i, 0] - b_shares[j, 1], a_shares[i, 1] - b_shares[j, 0]
        for k, gap in enumerate((abs(low + high) / 2, max(low, -high), max(high, -low))):
            if gap > 0:  # or an infinite score would give NaN
                out[0, k] = max(out[0, k], gap)
                out[1, k] += gap * (following - at)
        at = following
