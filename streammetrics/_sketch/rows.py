"""The rows of many slots in shared columns, and the batches that they are made from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._inputs.arrays import Array
from .._inputs.options import ROUNDING
from .._kernels.threads import in_parts
from .segments import FACTS, FLOAT64, ROWS, WEIGHTED, Segments, starts_of
from .sketch import Sketch
from .table import BinTable

_PIECE_ROWS = 1 << 17  # threads share a batch in pieces this long
_PADDING = 16  # keeps the counts of two threads out of one cache line
_MAX_ROWS_PER_BIN = 3  # up to this, repeating a row takes less memory than giving it a weight


class Slotted(NamedTuple):
    """A batch for `SketchStack.add`."""

    slots: Array
    scores: Array
    flags: Array
    weights: Array | None

    def copy(self) -> "Slotted":
        weights = None if self.weights is None else self.weights.copy()
        return Slotted(self.slots.copy(), self.scores.copy(), self.flags.copy(), weights)

    def pieces(self) -> list["Slotted"]:
        parts = (slice(at, at + _PIECE_ROWS) for at in range(0, len(self.scores), _PIECE_ROWS))
        return [
            Slotted(self.slots[p], self.scores[p], self.flags[p], _part(self.weights, p))
            for p in parts
        ]


class Rows(NamedTuple):
    """Slot i has the rows from `starts[i]` up to `starts[i + 1]`, in no order."""

    starts: Array
    scores: Array
    flags: Array
    weights: Array | None
    # Kept only where the columns would mislead: a row that was made from a bin may stand for
    # several, and a float32 score may share a column with float64 ones.
    kept_facts: Array | None = None

    @property
    def size(self) -> int:
        """The number of slots."""
        return len(self.starts) - 1

    @classmethod
    def blank(cls, size: int) -> "Rows":
        return cls(np.zeros(size + 1, np.int64), *_columns_for([], 0))

    @classmethod
    def of_batches(cls, batches: Sequence[Slotted], size: int) -> "Rows":
        """Bring the rows of each slot together, keeping their order. Scores are of one type."""
        pieces = [piece for batch in batches for piece in batch.pieces()]
        length = sum(len(piece.scores) for piece in pieces)

        def count(some: slice) -> tuple[slice, Array]:
            counts = np.zeros(size + _PADDING, np.int64)[:size]
            for piece in pieces[some]:
                _kernels.count_slots(piece.slots, counts)
            return some, counts

        def scatter(own: slice) -> None:
            for some, places in parts[own]:
                for piece in pieces[some]:
                    _kernels.scatter_rows(places, *piece, *columns)

        # Each thread has a counter for every slot, which pays only if rows far outnumber slots.
        parts = in_parts(count, len(pieces), max(length - 16 * size, 0) // max(len(pieces), 1))
        starts = starts_of(np.sum([counts for _, counts in parts], axis=0))
        stops = starts[1:]
        for _, counts in reversed(parts):
            stops = np.subtract(stops, counts, out=counts)
        columns = _columns_for(batches, length)
        in_parts(scatter, len(parts), length)
        return cls(starts, *columns)

    @classmethod
    def of_segments(cls, segments: Segments) -> "Rows":
        """Rows for exact bins."""
        table, offsets, facts = segments
        length, weights = int(facts[:, ROWS].sum()), None
        if facts[:, WEIGHTED].any() or length > _MAX_ROWS_PER_BIN * table.size:
            length = int(np.count_nonzero(table.weights))
            weights = np.empty(length)
        wide_slots = np.count_nonzero(facts[:, FLOAT64])
        scores = np.empty(length, np.float64 if wide_slots else np.float32)
        starts, flags = np.empty_like(offsets), np.empty(length, np.uint8)
        _kernels.expand_bins(offsets, *table, starts, scores, flags, weights)
        is_plain = weights is None and wide_slots in (0, np.count_nonzero(facts[:, ROWS]))
        return cls(starts, scores, flags, weights, None if is_plain else facts)

    @classmethod
    def gathered(cls, sources: Sequence[tuple["Rows", Array]], size: int) -> "Rows":
        """Join the sources, each with the int32 slot for each of its own; -1 leaves one out."""
        sources = [(rows, targets) for rows, targets in sources if len(rows.scores)]
        places, facts = np.zeros(size, np.int64), None
        for rows, targets in sources:
            sizes = rows.starts[1:] - rows.starts[:-1]
            _kernels.add_facts(sizes.reshape(-1, 1), targets, places.reshape(-1, 1))
        if len({rows.scores.dtype for rows, _ in sources}) > 1 or any(
            rows.kept_facts is not None for rows, _ in sources
        ):
            facts = np.zeros((size, FACTS), np.int64)
            for rows, targets in sources:
                _kernels.add_facts(rows.facts(0, rows.size), targets, facts)
        starts = starts_of(places)
        places[:] = starts[:-1]
        columns = _columns_for([rows for rows, _ in sources], starts[-1])
        for rows, targets in sources:
            _kernels.copy_slots(rows.starts, targets, places, *rows[1:4], *columns)
        return cls(starts, *columns, facts)

    def counts(self) -> Array:
        """The rows that each slot stands for."""
        facts = self.kept_facts
        return self.starts[1:] - self.starts[:-1] if facts is None else facts[:, ROWS].copy()

    def facts(self, first: int, stop: int) -> Array:
        if self.kept_facts is not None:
            return self.kept_facts[first:stop]
        facts = np.empty((stop - first, FACTS), np.int64)
        _kernels.count_facts(self.starts[first:], *self[1:4], -ROUNDING, 1 + ROUNDING, facts)
        return facts

    def segments(self, first: int, stop: int) -> Segments:
        """The exact bins of the slots from `first` up to `stop`."""
        table, offsets = BinTable.of_slots(self.starts[first : stop + 1], *self[1:4])
        return Segments(table, offsets, self.facts(first, stop))

    def added_to(self, sketch: Sketch, slot: int) -> Sketch:
        """The sketch with the rows of one slot more."""
        start, stop = self.starts[slot : slot + 2].tolist() if slot < self.size else (0, 0)
        if start == stop:
            return sketch
        if self.kept_facts is not None:
            rows, is_float64 = self.kept_facts[slot, ROWS], self.kept_facts[slot, FLOAT64] > 0
            if rows != stop - start or is_float64 != (self.scores.itemsize == 8):
                exact = self.segments(slot, slot + 1).sketch(Sketch(None, sketch.edges), 0)
                return sketch.merge([exact])
        part = slice(start, stop)
        return sketch.add(self.scores[part], self.flags[part], _part(self.weights, part))


def _part(column: Array | None, part: slice) -> Array | None:
    return None if column is None else column[part]


def _columns_for(
    sources: Sequence[Rows | Slotted], length: int
) -> tuple[Array, Array, Array | None]:
    """Room for scores, flags and weights that suits all the sources."""
    is_float64 = any(source.scores.itemsize == 8 for source in sources)
    is_weighted = any(source.weights is not None for source in sources)
    scores = np.empty(length, np.float64 if is_float64 else np.float32)
    return scores, np.empty(length, np.uint8), np.ones(length) if is_weighted else None
