"""Many sketches with one configuration: one for each group, pane or class.

Batches wait here until there are enough rows to pay for a visit to every slot.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._inputs.arrays import Array
from .._inputs.stored import Saved
from .bins import Bins
from .matrix import Matrix
from .rows import Rows, Slotted
from .sketch import Sketch
from .slots import Slots

_MIN_WAITING_ROWS, _MAX_WAITING_ROWS = 1 << 12, 1 << 21
_MIN_BATCH_ROWS = 64  # a smaller batch counts as this large, for the arrays around its rows

_MAX_MATRIX_ROWS = 90_000  # a new sketch sorts so many at once, enough to pay for an index
# A matrix may take the first number of bytes, or with thousands of columns the second for each
# bin. It is longer while no sketch takes memory, since a long first batch saves refitting.
_FIRST_BYTES, _LATER_BYTES = (64 << 20, 64), (30 << 20, 16)
_STEP_SCORES = 1 << 18  # those taken from a matrix at once, which should stay in the cache


class _Waiting(NamedTuple):
    """A linked list of batches, so that one more costs the same however many there are."""

    batch: Slotted
    rows: int  # in all of them
    earlier: "_Waiting | None"


class _Contents(NamedTuple):
    slots: Slots
    size: int  # the slots that there will be
    batches: _Waiting | None = None
    matrix: Matrix | None = None
    counted_columns: int = 0  # those of the matrix that are in the slots already

    @property
    def is_settled(self) -> bool:
        return not (self.batches or self.matrix) and self.size == self.slots.size

    def max_matrix_rows(self, scores: Array) -> int:
        total, per_bin = _LATER_BYTES if self.slots.sketches else _FIRST_BYTES
        max_bytes = max(total, per_bin * min(self.slots.max_small_rows, 1024) * scores.shape[1])
        return min(max_bytes // scores[0].nbytes + 1, _MAX_MATRIX_ROWS)

    def has_room_for(self, scores: Array, truth: Array) -> bool:
        if not self.matrix:
            return True
        is_open = not self.counted_columns and self.matrix.is_like(scores, truth)
        return is_open and self.matrix.length + len(scores) <= self.max_matrix_rows(scores)

    def with_matrix(self, scores: Array, truth: Array, weights: Array | None) -> "_Contents":
        matrix, max_rows = self.matrix or Matrix.like(scores, truth), self.max_matrix_rows(scores)
        rows = matrix.length + len(scores)
        # There may be many small stacks, which must not reserve room that they will never fill.
        room = max_rows if 8 * rows > max_rows else 2 * rows
        return self._replace(matrix=matrix.plus(scores, truth, weights, room))

    def advanced(self) -> "_Contents":
        """The same rows, a step closer to being settled."""
        if self.matrix:
            return self._with_next_columns(self.matrix)
        slots, waiting, batches = self.slots, self.batches, []
        while waiting:
            batches.append(waiting.batch)
            waiting = waiting.earlier
        for width in sorted({batch.scores.itemsize for batch in batches}):
            alike = [batch for batch in reversed(batches) if batch.scores.itemsize == width]
            slots = slots.plus(Rows.of_batches(alike, self.size))
        return _Contents(slots if batches else slots.plus(Rows.blank(self.size)), self.size)

    def _with_next_columns(self, matrix: Matrix) -> "_Contents":
        width, first = len(matrix.scores), self.counted_columns
        step = max(_STEP_SCORES, self.slots.copying_cost) // matrix.length + 1
        stop = min(first + max(step, min(width // 8, 16)), width)  # enough for threads to share
        slots = self.slots.plus(matrix.rows(slice(first, stop)), first)
        if stop < width:
            return self._replace(slots=slots, counted_columns=stop)
        return _Contents(slots, self.size, self.batches)


class SketchStack:
    """Immutable. Each sketch has a numbered slot, and a slot may be empty."""

    def __init__(self, empty: Sketch, sketches: Sequence[Sketch] = ()) -> None:
        size, used = len(sketches), {slot: own for slot, own in enumerate(sketches) if own.rows}
        self._contents = _Contents(Slots(empty, size, Rows.blank(size), used), size)

    def __len__(self) -> int:
        return self._contents.size

    def __getitem__(self, slot: int) -> Sketch:
        return self.settled().sketch(range(len(self))[slot])

    def blank(self) -> "SketchStack":
        """A stack configured as this one, with no slots."""
        return SketchStack(self._contents.slots.empty)

    @property
    def rows(self) -> Array:
        """The rows in each slot."""
        return self.settled().rows()

    @property
    def positive_rows(self) -> Array:
        return self.settled().positive_rows()

    def add(
        self, slots: Array, size: int, scores: Array, flags: Array, weights: Array | None
    ) -> "SketchStack":
        """Count each row in its int32 slot. The stack first grows to `size` slots."""
        contents, batch = self._grown(size), Slotted(slots, scores, flags, weights)
        earlier = contents.batches
        rows = max(len(slots), _MIN_BATCH_ROWS) + (earlier.rows if earlier else 0)
        is_due = rows >= _max_waiting_rows(contents.slots)
        waiting = _Waiting(batch if is_due else batch.copy(), rows, earlier)
        stack = self._holding(contents._replace(batches=waiting))
        return self._of_slots(stack.settled()) if is_due else stack

    def add_columns(self, scores: Array, truth: Array, weights: Array | None) -> "SketchStack":
        """Count column i of a matrix in slot i.

        `truth` is the int32 positive column of each row, or a uint8 matrix of flags. There is a
        weight for each row or for each cell, and only a cell flagged SKIP may have one of 0.
        """
        stack, start, size = self, 0, max(scores.shape[1], len(self))
        while start < len(scores):
            contents = stack._grown(size)  # read once, as a reader may begin to count its matrix
            if not contents.has_room_for(scores[start:], truth):
                del contents  # or it would hold on to the sketches that are replaced
                contents = _Contents(stack.settled(), size)
            part = slice(start, start := start + contents.max_matrix_rows(scores))
            batch = scores[part], truth[part], None if weights is None else weights[part]
            stack = self._holding(contents.with_matrix(*batch))
        return stack.merge([], size)

    def merge(self, others: Sequence[tuple["SketchStack", Array]], size: int) -> "SketchStack":
        """Add other stacks, each with the slot here for each of its own; -1 leaves one out.

        Several may go to one slot. The stack first grows to `size` slots.
        """
        if not others:
            return self if size <= len(self) else self._holding(self._grown(size))
        parts = [(other.settled(), np.array(targets, np.int32)) for other, targets in others]
        arrivals: dict[int, list[Sketch]] = {}
        for slots, targets in parts:
            for slot, sketch in slots.sketches.items():
                arrivals.setdefault(int(targets[slot]), []).append(sketch)
        arrivals.pop(-1, None)
        size = max(size, len(self))
        rows = Rows.gathered([s for slots, targets in parts for s in slots.sources(targets)], size)
        return self._of_slots(self.settled().plus(rows, arrivals=arrivals))

    def pooled(self, included: Array | bool = True) -> Sketch:
        """The included slots as one sketch, which is exact if each of them is."""
        slots = self.settled()
        is_exact = all(sketch.bins().is_exact for sketch in slots.sketches.values())
        pool = SketchStack(Sketch(None, slots.empty.edges) if is_exact else slots.empty)
        return pool.merge([(self, np.zeros(slots.size, np.int32) + included - 1)], 1)[0]

    def scaled(self, factor: float) -> "SketchStack":
        """The same rows, with each weight times a factor."""
        return self._of_slots(self.settled().scaled(factor))

    def totals(self) -> Array:
        """The negative and the positive weight in each slot, as two rows."""
        parts = [[*map(bins.sum, bins.table.weights.T)] for bins in self.bins()]
        return np.hstack([np.empty((2, 0)), *parts])

    def compact(self) -> "SketchStack":
        """The same rows in the least memory, for a stack that expects no more."""
        return self._of_slots(self.settled().compact())

    def bins(self) -> Sequence[Bins]:
        """The bins of all slots in order. Each item covers one or more whole slots."""
        return self.settled().bins()

    def dump(self) -> Saved:
        """Equal for stacks whose slots hold the same rows, however those came."""
        return self.settled().dump()

    def load(self, saved: Saved, size: int) -> "SketchStack":
        """A stack of `size` slots, configured as this one, from `dump`'s result."""
        return self._of_slots(self._contents.slots.load(saved, size))

    def settled(self) -> Slots:
        """Count all that waits.

        Each step swaps the contents for others with the same rows, which no reader can tell. What
        it replaces is freed at once, so a thousand sketches never exist twice over.
        """
        contents = self._contents
        while not contents.is_settled:
            self._contents = contents = contents.advanced()
        return contents.slots

    @classmethod
    def _holding(cls, contents: _Contents) -> "SketchStack":
        stack = object.__new__(cls)
        stack._contents = contents
        return stack

    @classmethod
    def _of_slots(cls, slots: Slots) -> "SketchStack":
        return cls._holding(_Contents(slots, slots.size))

    def _grown(self, size: int) -> _Contents:
        return self._contents._replace(size=max(size, len(self)))


def matrix_batch_rows(width: int) -> int:
    """The rows worth joining for `add_columns`. More wait better there, since joining copies."""
    return min((1 << 18) // width + 1, 1 << 15)


def _max_waiting_rows(slots: Slots) -> int:
    """Enough to pay for copying the small slots, and for a call to each sketch."""
    for_sketches = min(len(slots.sketches) * slots.max_small_rows, _MAX_WAITING_ROWS)
    return max(slots.copying_cost // 4, for_sketches, _MIN_WAITING_ROWS)
