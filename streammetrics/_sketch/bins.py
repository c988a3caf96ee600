"""The view of one sketch, or of many, that every measure reads."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar, cast

import numpy as np

from .. import _kernels
from .._inputs.arrays import Array
from .._inputs.options import ROUNDING
from .._kernels.threads import cached
from .table import BinTable

EPSILON = float(np.finfo(np.float64).eps)

Fact = TypeVar("Fact", bound=int)

LOW, HIGH = 0, 1  # the two ends of a bin, as columns of a table's ranges


def is_out_of_range(scores: Array) -> Array:
    return np.asarray((scores < np.float64(-ROUNDING)) | (scores > np.float64(1 + ROUNDING)))


def cut_for(threshold: float, is_float32: bool) -> float:
    """The value that NumPy compares scores with: float32's nearest, if they all are float32."""
    if not is_float32:
        return threshold
    with np.errstate(over="ignore"):
        return float(np.float32(threshold))


def running_total(weights: Array) -> Array:
    totals = np.zeros((len(weights) + 1, *weights.shape[1:]))
    np.add.accumulate(weights, out=totals[1:])
    return totals


class Split(NamedTuple):
    """The weight on each side of a threshold. Bins that span the threshold are in doubt."""

    likeliest: Sequence[Array]  # TP, FP, TN and FN, with a bin on the side of most of its range
    certain: Sequence[Array]  # the same without the bins in doubt
    negatives_in_doubt: Array
    positives_in_doubt: Array
    nearest_end: Array  # of a bin in doubt

    @property
    def is_in_doubt(self) -> Array:
        return self.negatives_in_doubt + self.positives_in_doubt > 0


class Ranking:
    """The bins of one table that do not overlap, highest first, as a curve passes them."""

    def __init__(self, table: BinTable) -> None:
        self.low, self.high = table.ranges[::-1].T
        self.negatives, self.positives = table.weights[::-1].T
        # Entry i is the weight above bin i, and the last entry is the total.
        self.fp, self.tp = running_total(self.negatives), running_total(self.positives)


class Bins:
    """An immutable snapshot of one sketch, or of many as the segments of one table.

    Whatever describes a sketch, such as `rows` or the result of a measure, is a scalar for one
    and an array for many. Only the detail of a crowded sketch overlaps, and a measure reads such
    a sketch alone: see `parts`.
    """

    def __init__(
        self,
        table: BinTable,
        rows: int | Array,
        positive_rows: int | Array,
        weighted: bool | Array,
        may_overlap: bool | Array,
        out_of_range: int | Array = 0,
        is_float32: bool | Array = False,
        offsets: Array | None = None,
    ) -> None:
        self.table, self.rows, self.positive_rows = table, rows, positive_rows
        self.weighted = weighted  # whether any weight was other than 0 and 1
        self.may_overlap, self.out_of_range, self.is_float32 = may_overlap, out_of_range, is_float32
        self.is_single = offsets is None
        self.offsets = np.array((0, table.size)) if offsets is None else offsets
        self.overlaps = bool(
            self.is_single
            and may_overlap
            and (table.ranges[1:, LOW] <= table.ranges[:-1, HIGH]).any()
        )
        self._last_split: tuple[float, Split] | None = None

    @classmethod
    def of_segments(
        cls,
        table: BinTable,
        offsets: Array,
        *,
        rows: Array,
        positive_rows: Array,
        out_of_range: Array,
        weighted: Array | bool,
        is_float32: Array | bool,
        may_overlap: Array | bool,
    ) -> "Bins":
        """Many sketches in one table: segment i is `table.part(offsets[i], offsets[i + 1])`."""
        return cls(
            table, rows, positive_rows, weighted, may_overlap, out_of_range, is_float32, offsets
        )

    def parts(self) -> Iterator["Bins"]:
        """The same sketches in order, with each one whose bins overlap on its own."""
        start = 0
        if not self.is_single:
            for segment in np.flatnonzero(self.each(self.may_overlap)).tolist():
                if (single := self.part(segment)).overlaps:
                    if start < segment:
                        yield self.part(start, segment)
                    yield single
                    start = segment + 1
        yield self.part(start, len(self.offsets) - 1) if start else self

    def singles(self) -> Iterator["Bins"]:
        """Each sketch on its own."""
        return iter([self]) if self.is_single else map(self.part, range(len(self.offsets) - 1))

    def part(self, start: int, stop: int | None = None) -> "Bins":
        """Several segments, or without `stop` one as a single sketch."""
        offsets = self.offsets[start : (stop or start + 1) + 1]
        where = start if stop is None else slice(start, stop)

        def cut(fact: Fact | Array) -> Fact | Array:
            return fact[where] if isinstance(fact, np.ndarray) else fact

        return Bins(
            self.table.part(offsets[0], offsets[-1]),
            cut(self.rows),
            cut(self.positive_rows),
            cut(self.weighted),
            cut(self.may_overlap),
            cut(self.out_of_range),
            cut(self.is_float32),
            None if stop is None else offsets - offsets[0],
        )

    def each(self, values: float | Array) -> Array:
        """An array with an entry for each sketch, even if there is only one."""
        return np.full(len(self.offsets) - 1, values)

    def sum(self, terms: Array) -> Array:
        """Each sketch's total of `terms`, which has an entry for each bin."""
        if self.is_single:
            return cast(Array, terms.sum(dtype=np.float64))
        totals, starts = self.each(0.0), self.offsets[:-1]
        is_filled = starts < self.offsets[1:]
        totals[is_filled] = np.add.reduceat(terms, starts[is_filled], dtype=np.float64)
        return totals

    def scan(
        self,
        kernel: Callable[..., None],
        *arguments: float | Array,
        outputs: int = 1,
        columns: tuple[object, object] | None = None,
    ) -> Array:
        """Run a kernel of `measuring` on the table, or on two `columns` in its place.

        Several outputs come stacked along the first axis.
        """
        out = np.zeros((outputs, len(self.offsets) - 1))
        kernel(*(columns or self.table), self.offsets, *arguments, out)
        found = out[0] if outputs == 1 else out
        return cast(Array, found.T[0] if self.is_single else found)

    def split(self, threshold: float) -> Split:
        """The last answer is kept, since many metrics share a threshold."""
        last = self._last_split
        if last is None or last[0] != threshold:
            cuts = self.each(threshold)
            cuts[self.is_float32] = cut_for(threshold, True)
            out = list(self.scan(_kernels.split_weights, cuts, outputs=11))
            last = self._last_split = threshold, Split(out[:4], out[4:8], *out[8:])
        return last[1]

    @cached
    def is_exact(self) -> bool:
        """Whether no bin of any sketch holds two scores."""
        return bool((self.table.ranges[:, LOW] == self.table.ranges[:, HIGH]).all())

    @cached
    def are_exact(self) -> Array:
        """The same for each sketch."""
        return np.equal(self.sum(self.table.ranges[:, LOW] < self.table.ranges[:, HIGH]), 0)

    @cached
    def rounding(self) -> Array:
        """More than the relative error that rounding can leave in a sum over the rows."""
        size = self.table.size if self.is_single else np.diff(self.offsets)
        inexact_additions = self.rows * self.weighted
        return np.multiply(4.0 * size + 2.0 * inexact_additions + 4096, EPSILON)

    def likeliest(self) -> "Bins":
        """The same rows in bins that do not overlap, in their likeliest order."""
        return self._spread if self.overlaps else self

    def joined(self) -> "Bins":
        """The same rows, with bins that overlap joined into one."""
        return self._joined if self.overlaps else self

    def at_ends(self, negatives: int, positives: int) -> "Bins":
        """Bins that do not overlap: these, or else ties with each class at one end of its bin."""
        return self._with(self._placed(negatives, positives)) if self.overlaps else self

    @cached
    def estimate(self) -> Ranking:
        """The likeliest ranking of one sketch."""
        return Ranking(self.likeliest().table)

    @cached
    def blocks(self) -> Ranking:
        """The finest ranking of one sketch whose counts are all exact."""
        return Ranking(self.joined().table) if self.overlaps else self.estimate

    def best(self) -> Ranking:
        """Every positive at the top of its bin and every negative at the bottom."""
        return Ranking(self._placed(LOW, HIGH))

    def worst(self) -> Ranking:
        """Every positive at the bottom of its bin and every negative at the top."""
        return Ranking(self._placed(HIGH, LOW))

    def rank_limits(self) -> Array:
        """For each bin, the lowest FP and TP at or above one of its rows, then the highest.

        There are none unless bins overlap, since running totals give them otherwise.
        """
        if not self.overlaps:
            return np.empty((0, 4))
        low, high = self.table.ranges[::-1].T
        limits = []
        for ends, floors in (low, high), (high, low):
            order = np.argsort(-ends, kind="stable")
            reached = np.searchsorted(-ends[order], -floors, side="right")
            totals = running_total(self.table.weights[::-1].take(order, axis=0))
            limits.append(totals.take(reached[::-1], axis=0))
        return np.hstack(limits)

    def _with(self, table: BinTable) -> "Bins":
        facts = self.rows, self.positive_rows, self.weighted
        return Bins(table, *facts, False, self.out_of_range, self.is_float32)

    @cached
    def _spread(self) -> "Bins":
        """A wide bin's weight follows that of the finer bins which it covers."""
        # Slots are the pieces into which the ends of all bins cut the line of scores.
        ends = _ordinals(self.table.ranges) + np.array([0, 1])
        cuts, places = np.unique(ends.ravel(), return_inverse=True)
        starts, stops = places[0::2], places[1::2]
        order = np.argsort(stops - starts, kind="stable")
        weights = np.zeros((len(cuts) - 1, 2))
        _kernels.spread(starts[order], stops[order], self.table.weights[order], weights)
        used = np.flatnonzero(weights[:, 0] + weights[:, 1])
        ranges = _scores(np.stack([cuts[used], cuts[used + 1] - 1], axis=1))
        return self._with(BinTable(ranges, weights[used]))

    @cached
    def _joined(self) -> "Bins":
        low = np.minimum.accumulate(self.table.ranges[::-1, LOW])[::-1]
        high = np.maximum.accumulate(self.table.ranges[:, HIGH])
        starts = np.flatnonzero(np.append(True, low[1:] > high[:-1]))
        return self._with(joined_runs(self.table, starts))

    def _placed(self, negatives: int, positives: int) -> BinTable:
        scores = self.table.ranges.take([negatives, positives], axis=1).ravel()
        order = scores.argsort(kind="stable")
        scores = scores[order]
        is_new = np.append(True, scores[1:] != scores[:-1])
        scores, cells = scores[is_new].repeat(2), 2 * (is_new.cumsum() - 1) + (order & 1)
        weights = np.bincount(cells, self.table.weights.ravel()[order], len(scores))
        return BinTable(scores.reshape(-1, 2), weights.reshape(-1, 2))


def joined_runs(table: BinTable, starts: Array) -> BinTable:
    """One bin for each run of bins, given where the runs start."""
    low = np.minimum.reduceat(table.ranges[:, LOW], starts)
    high = np.maximum.reduceat(table.ranges[:, HIGH], starts)
    return BinTable(np.stack([low, high], axis=1), np.add.reduceat(table.weights, starts))


def _ordinals(scores: Array) -> Array:
    """Consecutive integers for consecutive floats."""
    bits = np.abs(scores).view(np.int64)
    return np.where(scores < 0, -bits, bits)


def _scores(ordinals: Array) -> Array:
    sizes = np.abs(ordinals).view(np.float64)
    return np.where(ordinals < 0, -sizes, sizes)
