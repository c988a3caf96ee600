"""An immutable table of bins, and the operations that make one from others."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .. import _kernels
from .._inputs.arrays import Array

if TYPE_CHECKING:
    from .._kernels.keys import Limits

_SHORT_RUN = 104  # a longer run of keys is worth a call to NumPy's sort


Rows = tuple[Array, Array, Array | None]  # scores, flags and weights


class Shape(NamedTuple):
    """Where a table's bins sit in the key tree; see `_kernels.measure`."""

    level: int
    spans: Array
    gaps: Array


class BinTable(NamedTuple):
    """Bins in tree order. The arrays are never written again, so tables can be shared."""

    ranges: Array  # (n, 2): lowest and highest score
    weights: Array  # (n, 2): negative and positive weight

    @property
    def size(self) -> int:
        return len(self.ranges)

    @classmethod
    def blank(cls, size: int) -> "BinTable":
        return cls(np.empty((size, 2)), np.empty((size, 2)))

    @classmethod
    def of_rows(cls, scores: Array, flags: Array, weights: Array | None) -> "BinTable":
        """One bin for each distinct score."""
        return cls.of_slots(np.array([0, len(scores)]), scores, flags, weights)[0]

    @classmethod
    def of_slots(
        cls, starts: Array, scores: Array, flags: Array, weights: Array | None
    ) -> tuple["BinTable", Array]:
        """As `of_rows` for the rows between each two `starts`, with the offsets of their bins."""
        runs, keys, key_weights = _sorted_keys(starts, scores, flags, weights)
        out, offsets = cls.blank(len(keys)), np.empty_like(starts)
        _kernels.tally_runs(runs, keys, key_weights, *out, offsets)
        return out.part(0, offsets[-1]), offsets

    @classmethod
    def of_exact(cls, tables: Sequence["BinTable"]) -> "BinTable | None":
        """The union of some tables, or None if they have no bin, or one with several scores."""
        ranges, weights = map(np.concatenate, zip(*tables, strict=True))
        if not len(ranges) or (ranges[:, 0] != ranges[:, 1]).any():
            return None
        order = ranges[:, 0].argsort(kind="stable")
        scores = ranges[:, 0].take(order)
        starts = np.flatnonzero(np.concatenate([[True], scores[1:] != scores[:-1]]))
        weights = np.add.reduceat(weights.take(order, axis=0), starts)
        return cls(ranges.take(order[starts], axis=0), weights)

    def part(self, start: int, stop: int) -> "BinTable":
        return BinTable(self.ranges[start:stop], self.weights[start:stop])

    @classmethod
    def of_ascending_rows(
        cls, rows: Rows, edges: Array, max_bins: int, min_level: int, limits: "Limits"
    ) -> tuple["BinTable", int]:
        """Fitted bins and their level, without a bin for each score first."""
        size = len(rows[0])
        gaps, out = np.empty(size + 1, np.uint8), cls.blank(size)
        level = max(_kernels.measure_rows(rows[0], edges, max_bins, gaps), min_level)
        start = _kernels.collapse_rows(*rows, gaps, level, limits, *out)
        return out.part(start, size).trimmed(), level

    def where(self, mask: Array) -> "BinTable":
        return BinTable(self.ranges[mask], self.weights[mask])

    def totals(self) -> tuple[float, float]:
        """The negative and the positive weight."""
        return _kernels.sum_columns(self.weights)

    def trimmed(self) -> "BinTable":
        """The same bins without the much larger arrays that they may be views of."""
        if all(a.base is None or 8 * a.base.nbytes <= 9 * a.nbytes for a in self):
            return self
        return BinTable(self.ranges.copy(), self.weights.copy())

    def union(self, other: "BinTable") -> "BinTable":
        if not (self.size and other.size):
            return self if self.size else other
        out = BinTable.blank(self.size + other.size)
        return out.part(0, _kernels.union(*self, *other, *out))

    def beside(self, other: "BinTable") -> "BinTable":
        """The bins of both, none joined. Each of the other's precedes the first that reaches it."""
        if not other.size:
            return self
        reached = np.maximum.accumulate(self.ranges[:, 1])
        places = np.maximum.accumulate(reached.searchsorted(other.ranges[:, 0]))
        return BinTable(
            *(np.insert(a, places, b, axis=0) for a, b in zip(self, other, strict=True))
        )

    def widened(self, edges: Array, is_float32: bool) -> "BinTable":
        """Mixed bins give up their ends for those of their nodes; see `_kernels.widen`."""
        ranges = np.empty_like(self.ranges)
        _kernels.widen(self.ranges.ravel(), edges, is_float32, ranges)
        return BinTable(ranges, self.weights)

    def shape(self, edges: Array, max_bins: int | None) -> Shape:
        spans, gaps = np.empty(self.size, np.uint8), np.empty(self.size + 1, np.uint8)
        level = _kernels.measure(self.ranges.ravel(), edges, max_bins or self.size, spans, gaps)
        return Shape(level, spans, gaps)

    def collapsed(self, shape: Shape, limits: "Limits" = (math.inf,) * 4) -> "BinTable":
        """Merge bins up to the table's level, but not into one heavier than the limits."""
        out = BinTable.blank(self.size)
        start = _kernels.collapse(*self, shape.spans, shape.gaps, shape.level, limits, *out)
        return out.part(start, self.size)


EMPTY = BinTable.blank(0)


def if_sorted(rows: Rows) -> Rows | None:
    """The rows in ascending order, if they came in that or its reverse."""
    scores, flags, weights = rows
    if scores[0] > scores[-1]:
        scores, flags, weights = (None if a is None else a[::-1] for a in rows)  # type: ignore[assignment]
    first = scores[:8].tolist()  # which nearly always spare a pass over all of them
    if first != sorted(first) or (scores[1:] < scores[:-1]).any():
        return None
    contiguous = np.ascontiguousarray
    return contiguous(scores), contiguous(flags), None if weights is None else contiguous(weights)


def sort_rows(rows: Rows) -> Rows:
    scores, flags = np.empty_like(rows[0]), np.empty_like(rows[1])
    runs, keys, weights = _sorted_keys(np.array([0, len(scores)]), *rows)
    _kernels.read_keys(runs, keys, scores, flags)
    return scores, flags, weights


def _sorted_keys(
    starts: Array, scores: Array, flags: Array, weights: Array | None
) -> tuple[Array, Array, Array | None]:
    """The borders of the runs, and their keys and weights in order; see `_kernels.sorting`."""
    length, runs = starts[-1] - starts[0], np.empty(2 * len(starts) - 1, np.int64)
    keys = np.empty(length, f"u{scores.itemsize}")
    key_weights = None if weights is None else np.empty(length)
    _kernels.make_keys(starts, scores, flags, weights, keys, key_weights, runs)
    if len(starts) == 2:  # NumPy sorts one slot sooner than a kernel could list its runs
        long_runs = [(0, runs[1]), (runs[1], length)]
    else:
        spare = np.empty(_SHORT_RUN, keys.dtype), np.empty(_SHORT_RUN), np.empty(_SHORT_RUN, int)
        listed = np.empty((len(runs), 2), np.int64)
        count = _kernels.sort_short_runs(runs, keys, key_weights, *spare, listed)
        long_runs = listed[:count].tolist()
    for start, stop in long_runs:
        run = keys[start:stop]
        if key_weights is None:
            run.sort()
        else:
            order = run.argsort()
            run[:], key_weights[start:stop] = run.take(order), key_weights[start:stop].take(order)
    return runs, keys, key_weights
