"""The score sketch: a table of bins that takes rows for ever and stays within its budget.

Rows within the range of a bin are counted through the index. All others wait, and are then
sorted and joined to the table just as another sketch would be. docs/architecture.md has more.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from .. import _kernels
from .._inputs.arrays import Array
from .._inputs.options import ROUNDING
from .._inputs.stored import MAX_STORED_WEIGHT, Saved, require, stored_count, stored_flag
from .bins import Bins
from .index import MAX_ROWS, Index
from .packing import pack, unpack
from .table import EMPTY, BinTable, Rows, Shape, if_sorted, sort_rows

if TYPE_CHECKING:
    from .._kernels.keys import Limits

# Each of these is divided by max_bins.
_MAX_SHARE = 16  # a bin's share of all weight, which limits the doubt in ROC AUC
_MAX_OF_TOP = 128  # its share of the weight from it up, which limits that in average precision
_MAX_OF_CLASS = 64  # its share of one class, in case the other crowds into it later
_CROWDED_SHARE = 64  # the share past which a plain bin is not shown without its detail

_MIN_CLASS_ROWS = 2048  # a smaller class counts as this large, or each row would need a bin
_MIN_BINS_TO_WIDEN = 1024  # fewer bins are so wide that their true ends are worth the time
_MIN_BINS_TO_PACK = 128  # fewer would save too little for the time that unpacking takes
_MIN_PASS, _MAX_PASS = 1 << 16, 1 << 22
_MIN_SORTED_ROWS = 4096  # fewer are not worth a look at their order
_SMALL_TABLE = 64  # Tables of so few bins are sorted together sooner than they are joined in pairs.
_MAX_WAITING_PIECES = 256
_MAX_DOUBLINGS = 3  # of an index's room, after which the classes' shares may have moved
_MAX_HEIGHT = 65


class Sketch:
    """Immutable: `add` and `merge` return a new sketch, so threads share one without a lock.

    Private methods change only a twin that no one else has seen yet, or else fill in a cache.
    """

    def __init__(self, max_bins: int | None, edges: Array) -> None:
        self.max_bins = max_bins
        self.edges = edges  # ascending scores at which a bin always starts
        self.rows = self.positive_rows = 0
        self.out_of_range = 0  # rows whose score is no probability, even allowing for rounding
        self.is_float32 = True  # whether every score was float32 or narrower
        self._weighted = False
        self._table = EMPTY
        self._inherited = EMPTY  # bins made under other options, which these would never allow
        self._level = 0  # no more than the table's, and 0 only while that is exact
        self._looseness = 1.0  # how far the limits on a bin's weight gave way to the budget
        self._index: Index | None = None
        self._counts: Array | None = None  # of the rows that the index has taken
        self._index_expiry = 0  # the rows at which the limits have outgrown those of the index
        self._doublings = 0
        self._pass_length = _MIN_PASS
        self._waiting: tuple[Rows, ...] = ()
        self._waiting_rows = 0
        self._waiting_bins = EMPTY  # of rows that came sorted
        self._bins: Bins | None = None
        self._packed: Array | None = None  # the table of those bins
        self._is_compact = False  # whether that is all that is kept

    def add(self, scores: Array, flags: Array, weights: Array | None) -> "Sketch":
        """Count checked rows: contiguous scores, uint8 flags for positives, weights above 0."""
        return cast(Sketch, self.try_add(scores, flags, weights, (1, 0)))

    def try_add(
        self, scores: Array, labels: Array, weights: Array | None, label_pair: tuple[int, int]
    ) -> "Sketch | None":
        """As `add`, but for the positive and the negative label, and checking in the same pass.

        Returns None if there is a third label or a NaN score.
        """
        twin, start, final_rows = self._twin(), 0, self.rows + len(scores)
        is_float32 = twin.is_float32 and scores.itemsize == 4
        weighted = twin._weighted or not (weights is None or _kernels.all_within(weights, 1.0, 1.0))
        if (is_float32, weighted) != (twin.is_float32, twin._weighted):
            twin._drop_index()
            twin.is_float32, twin._weighted = is_float32, weighted
        if not is_float32:
            scores = scores.astype(np.float64, copy=False)
        if not weighted:
            weights = None
        elif weights is None:
            weights = np.ones(len(scores))
        else:
            weights = weights.astype(np.float64, copy=False)
        while start < len(scores):
            stop = start + twin._pass_length
            part = slice(start, None if len(scores) - stop < _MIN_PASS // 2 else stop)
            own_weights = None if weights is None else weights[part]
            if not twin._pass(scores[part], labels[part], own_weights, label_pair, final_rows):
                return None
            start = part.stop or len(scores)
        return twin

    def merge(self, others: Sequence["Sketch"]) -> "Sketch":
        """The rows of all, under this sketch's budget and edges, whatever those of the others."""
        if not any(other.rows for other in others):
            return self
        parts = [sketch for sketch in (self, *others) if sketch.rows]
        if len(parts) == 1 and self._is_like(parts[0]):
            return parts[0]
        parts = [part._settled() for part in parts]
        merged = self._totalled(parts)
        tables = []
        for part in parts:
            table, inherited = part._table, part._inherited
            if not self._is_like(part):
                table, inherited = self._split(table.union(inherited))
            tables.append(table)
            if inherited is not EMPTY:
                merged._inherited = merged._inherited.union(inherited)
        merged._fit(merged._joined(tables))
        return merged

    def with_table(
        self,
        table: BinTable,
        rows: int,
        positive_rows: int,
        out_of_range: int,
        weighted: bool,
        is_float32: bool,
    ) -> "Sketch":
        """A sketch configured as this one, from an exact table that the caller vouches for."""
        sketch = Sketch(self.max_bins, self.edges)
        sketch._table, sketch.rows, sketch.positive_rows = table, rows, positive_rows
        sketch.out_of_range, sketch.is_float32 = out_of_range, is_float32
        sketch._weighted = weighted
        return sketch

    def as_negatives(self) -> "Sketch":
        """The same bins, with all the weight in the negative class."""
        bins, sketch = self.bins(), self._totalled([self])
        table = BinTable(bins.table.ranges, bins.table.weights @ np.array([[1.0, 0], [1, 0]]))
        sketch.positive_rows, (sketch._table, sketch._inherited) = 0, self._split(table)
        sketch._bins = sketch._as_bins(table, bins.overlaps)
        return sketch

    def scaled(self, factor: float) -> "Sketch":
        """The same bins, with each weight times a factor."""
        sketch, settled = self._totalled([self]), self._settled()
        sketch._table, sketch._inherited = (
            BinTable(ranges, weights * factor)
            for ranges, weights in (settled._table, settled._inherited)
        )
        sketch._weighted = self.rows > 0
        return sketch

    def compact(self) -> "Sketch":
        """Only what would be saved, and packed. It can still do all that another can."""
        if self._is_compact or not self.rows:
            return self
        if self._table.size + self._waiting_rows < _MIN_BINS_TO_PACK:
            return self._settled()
        packed = self.dump()["table"]  # which also settles the level
        sketch = self._totalled([self])
        sketch._packed, sketch._is_compact = packed, True
        return sketch

    def bins(self) -> Bins:
        """What every measure reads and what is saved.

        These are the plain bins, which depend on the set of rows alone, unless they are crowded.
        """
        if self._is_compact:
            return self._as_bins(unpack(self._packed, None), True)
        if self._bins is None:
            settled = self._settled()
            table, is_detailed = settled._table, False
            if self.max_bins and table.size and settled._level:
                plain = table.collapsed(self._shape(table))
                if plain.size < table.size:
                    share = _CROWDED_SHARE / self.max_bins
                    is_detailed = _kernels.is_crowded(*plain, share, float(self.rows))
                if not is_detailed:
                    table = self._widened(plain)
            inherited = settled._inherited
            self._bins = self._as_bins(table.beside(inherited), is_detailed or inherited.size > 0)
        return self._bins

    def dump(self) -> Saved:
        if self._packed is None:
            self._packed = pack(self.bins().table)
        return {
            "rows": self.rows,
            "positive_rows": self.positive_rows,
            "out_of_range": self.out_of_range,
            "weighted": self._weighted,
            "is_float32": self.is_float32,
            "table": self._packed,
        }

    def load(self, saved: Saved) -> "Sketch":
        """A sketch configured as this one, from `dump`'s result, trusting nothing in it."""
        # Each edge lies in one node of each height, and each of those may hold an inherited bin.
        max_size = self.max_bins and self._budget(EMPTY) + _MAX_HEIGHT * len(self.edges)
        table = unpack(saved["table"], max_size)
        sketch = self.with_table(
            table,
            stored_count(saved["rows"]),
            stored_count(saved["positive_rows"]),
            stored_count(saved["out_of_range"]),
            stored_flag(saved["weighted"]),
            stored_flag(saved["is_float32"]),
        )
        sketch._table, sketch._inherited = self._split(table)
        sketch._check(table)
        sketch._bins = sketch._as_bins(table, True)
        sketch._level = int(not sketch._bins.is_exact or table.size > (self.max_bins or 0))
        return sketch

    def _twin(self) -> "Sketch":
        twin = object.__new__(Sketch)
        twin.__dict__.update(self.__dict__, _bins=None, _packed=None, _is_compact=False)
        if self._is_compact:
            twin._table, twin._inherited = self._split(unpack(self._packed, None))
        return twin

    def _totalled(self, parts: Sequence["Sketch"]) -> "Sketch":
        sketch = self.with_table(
            EMPTY,
            sum(part.rows for part in parts),
            sum(part.positive_rows for part in parts),
            sum(part.out_of_range for part in parts),
            any(part._weighted for part in parts),
            all(part.is_float32 for part in parts),
        )
        sketch._level = min(max(part._level for part in parts), 1)
        return sketch

    def _is_like(self, other: "Sketch") -> bool:
        same_edges = self.edges is other.edges or np.array_equal(self.edges, other.edges)
        return same_edges and self.max_bins == other.max_bins

    def _as_bins(self, table: BinTable, may_overlap: bool) -> Bins:
        counts = self.rows, self.positive_rows
        return Bins(table, *counts, self._weighted, may_overlap, self.out_of_range, self.is_float32)

    def _split(self, table: BinTable) -> tuple[BinTable, BinTable]:
        """The bins that this sketch could have made, and the others."""
        if self.max_bins is None:
            is_foreign = table.ranges[:, 0] != table.ranges[:, 1]
            count = int(is_foreign.sum())
        else:
            is_foreign = np.empty(table.size, bool)
            count = _kernels.find_spanning(table.ranges, self.edges, is_foreign)
        return (table.where(~is_foreign), table.where(is_foreign)) if count else (table, EMPTY)

    def _check(self, table: BinTable) -> None:
        ranges, weights = table
        require(self.out_of_range <= self.rows, "rows and bins differ")
        require((ranges[:, 0] <= ranges[:, 1]).all(), "a bin ends before it starts")
        require(_kernels.all_within(weights.ravel(), 0.0, MAX_STORED_WEIGHT), "a weight is invalid")
        require((weights[:, 0] + weights[:, 1]).all(), "a bin is empty")
        require(self._table.size <= self._budget(self._table), "there are too many bins")
        for part in self._table, self._inherited:
            require(_kernels.in_tree_order(part.ranges), "the bins are out of order")
        for rows, weight in zip(self._class_rows(), table.totals(), strict=True):
            require(rows >= 0 and (rows > 0) == (weight > 0), "rows and bins differ")
            require(self._weighted or abs(rows - weight) <= 1e-9 * weight, "rows and bins differ")

    def _class_rows(self) -> tuple[int, int]:
        return self.rows - self.positive_rows, self.positive_rows

    def _pass(
        self,
        scores: Array,
        labels: Array,
        weights: Array | None,
        label_pair: tuple[int, int],
        final_rows: int,
    ) -> bool:
        rows, size, all_scores, positives = len(scores), self._table.size, scores, None
        ranges, samples = self._table.ranges, (scores.item(0), scores.item(-1))
        is_beyond = size and (min(samples) > ranges.item(-1) or max(samples) < ranges.item(0))
        # An index costs about as much to build, or to pass over, as sorting that many rows.
        # Most rows would miss bins that have had only a few each.
        is_worth_it = 16 * rows >= size > 0 and (self._index or self.rows > 4 * size)
        if is_worth_it and not is_beyond:
            index = self._index_for(final_rows)
            if (counted := index.count(self._counts, scores, labels, weights, label_pair)) is None:
                return False
            counts, missed, positives = counted
            if 4 * len(missed) > rows:  # a flood, which the fit will give finer bins
                missed = np.arange(rows)
            else:
                self._counts = counts
            scores, labels = scores[missed], labels[missed]
            weights = None if weights is None else weights[missed]
            # Long passes are cheaper, but each miss is dearer than the fit that would end them.
            wanted = rows * max(2 * size, 4096) // (len(missed) + 1)
            self._pass_length = max(min(wanted, 4 * self.rows, _MAX_PASS), _MIN_PASS)
        else:
            scores, weights = scores.copy(), None if weights is None else weights.copy()
        flags = np.empty(len(scores), np.uint8)
        if not _kernels.screen(labels, scores, *label_pair, flags):
            return False
        self.rows += rows
        self.positive_rows += int(np.count_nonzero(flags)) if positives is None else positives
        # Until some score is out of range no bin is either, so none of the counted rows can be.
        suspects = all_scores if self.out_of_range else scores
        self.out_of_range += _kernels.count_outside(suspects, -ROUNDING, 1 + ROUNDING)
        if len(scores):
            self._defer((scores, flags, weights), may_be_sorted=positives is None)
        return True

    def _defer(self, rows: Rows, may_be_sorted: bool) -> None:
        is_worth_a_look = may_be_sorted and self._level and len(rows[0]) >= _MIN_SORTED_ROWS
        if is_worth_a_look and self.max_bins and (ascending := if_sorted(rows)):
            limits = self._limits(self._table.totals(), self._looseness)
            table, _ = BinTable.of_ascending_rows(
                ascending, self.edges, self.max_bins, self._level, limits
            )
            self._waiting_bins = self._waiting_bins.union(table)
        else:
            self._waiting += (rows,)
            self._waiting_rows += len(rows[0])
        is_full = self._waiting_rows + self._waiting_bins.size >= max(self._table.size, 1024)
        if is_full or len(self._waiting) >= _MAX_WAITING_PIECES:
            self._settle()

    def _index_for(self, final_rows: int) -> Index:
        """An index with room for what the limits will allow at twice the rows, or at the final."""
        if self._index and self._counts is not None and self.rows > self._index_expiry:
            if self._weighted or self._doublings == _MAX_DOUBLINGS or 4 * self.rows > MAX_ROWS:
                self._drop_index()
            else:
                self._index, self._counts = self._index.doubled(self._counts)
                self._index_expiry, self._doublings = 2 * self._index_expiry, self._doublings + 1
        if self._index is None:
            self._settle()
            self._table = table = self._widened(self._table)
            growth = 2.0 if self._weighted else max(final_rows / self.rows, 2.0)
            self._index_expiry = min(int(growth * self.rows), self.rows + MAX_ROWS // 2)
            self._doublings, totals = 0, table.totals()
            limits = self._limits(totals, growth * self._looseness)
            grace = 4 * growth * sum(totals) / self.rows  # so that chance seldom splits a bin
            shape = self._shape(table)
            self._index = Index(table, shape, limits, grace, self.is_float32, self._weighted)
        return self._index

    def _drop_index(self) -> None:
        if self._index is not None and self._counts is not None:
            self._table = self._index.added(self._table, self._counts)
        self._index = self._counts = None

    def _settle(self) -> None:
        """Bring every row into the table."""
        self._drop_index()
        if self._waiting_bins.size:
            self._fit(self._table.union(self._waiting_bins))
            self._waiting_bins = EMPTY
        if not (pieces := self._waiting):
            return
        scores, flags, weights = pieces[0]
        if len(pieces) > 1 or (self._weighted and weights is None):
            scores = np.concatenate([piece[0] for piece in pieces])
            flags = np.concatenate([piece[1] for piece in pieces])
            if self._weighted:
                weights = np.concatenate(
                    [np.ones(len(s)) if w is None else w for s, _, w in pieces]
                )
        self._waiting, self._waiting_rows = (), 0
        step = max(2 * _MIN_PASS, self._table.size) if self.max_bins else len(scores)
        for start in range(0, len(scores), step):
            part = slice(start, start + step)
            rows = scores[part], flags[part], None if weights is None else weights[part]
            if self.max_bins and not self._table.size and len(rows[0]) > 2 * self.max_bins:
                self._fit_first(rows, self.max_bins)
            else:
                self._fit(self._table.union(BinTable.of_rows(*rows)))

    def _fit_first(self, rows: Rows, max_bins: int) -> None:
        """As `_fit` for the first rows, which are too many to make a bin for each."""
        _, flags, weights = rows = if_sorted(rows) or sort_rows(rows)
        if weights is None:
            totals = len(flags) - (positives := float(np.count_nonzero(flags))), positives
        else:
            totals = float((weights * (1 - flags)).sum()), float((weights * flags).sum())
        limits = self._limits(totals, 1.0)
        self._table, self._level = BinTable.of_ascending_rows(rows, self.edges, max_bins, 0, limits)
        if self._table.size > self._budget(self._table):
            self._fit(self._table)

    def _settled(self) -> "Sketch":
        """The same rows, all in the table. This sketch takes that over too, in one step."""
        if self._is_compact:
            return self._twin()
        if self._waiting or self._waiting_bins.size or self._index:
            twin = self._twin()
            twin._settle()
            self.__dict__.update(twin.__dict__)
        return self

    def _joined(self, tables: Sequence[BinTable]) -> BinTable:
        if len(tables) == 1:
            return tables[0]
        size = sum(len(table.ranges) for table in tables)
        are_small = len(tables) > 4 and size <= min(
            _SMALL_TABLE * len(tables), self.max_bins or size
        )
        if are_small and (table := BinTable.of_exact(tables)):
            return table
        half = len(tables) // 2
        table = self._joined(tables[:half]).union(self._joined(tables[half:]))
        return self._fitted(table) if table.size > 2 * self._budget(table) else table

    def _fit(self, table: BinTable) -> None:
        self._table = self._fitted(table).trimmed()

    def _fitted(self, table: BinTable) -> BinTable:
        if not (self.max_bins and table.size) or (table.size <= self.max_bins and not self._level):
            return table
        shape, totals = self._shape(table), table.totals()
        self._level, self._looseness = shape.level, 1.0
        while True:
            fitted = table.collapsed(shape, self._limits(totals, self._looseness))
            if fitted.size <= self._budget(table):
                return fitted
            self._looseness *= 2

    def _widened(self, table: BinTable) -> BinTable:
        if (self.max_bins or 0) < _MIN_BINS_TO_WIDEN:
            return table
        return table.widened(self.edges, self.is_float32)

    def _limits(self, totals: tuple[float, float], looseness: float) -> "Limits":
        scale = looseness / (self.max_bins or 1)
        negative, positive = (
            _MAX_OF_CLASS * scale * weight * max(1, _MIN_CLASS_ROWS / rows) if weight else math.inf
            for weight, rows in zip(totals, self._class_rows(), strict=True)
        )
        return _MAX_SHARE * scale * sum(totals), negative, positive, _MAX_OF_TOP * scale

    def _budget(self, table: BinTable) -> int:
        return 2 * self.max_bins + len(self.edges) if self.max_bins else table.size

    def _shape(self, table: BinTable) -> Shape:
        return table.shape(self.edges, self.max_bins)
