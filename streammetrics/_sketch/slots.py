"""The counted rows of a stack.

A slot with so few rows that its sketch would be exact needs no sketch. Such small slots keep
their rows in shared columns, and are sorted into bins when they are read. A slot that outgrows
this gets a `Sketch` of its own.
"""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from .._inputs.arrays import Array
from .._inputs.stored import Saved, require
from .._kernels.threads import cached, in_parts
from .bins import Bins
from .packing import pack_integers, unpack_integers
from .rows import Rows
from .segments import (
    CHUNK,
    POSITIVE_ROWS,
    ROWS,
    WEIGHTED,
    Packed,
    Segments,
    last_unpacked,
    starts_of,
)
from .sketch import Sketch

_MAX_SMALL_ROWS = 1 << 14
_MIN_PACKED_ROWS = 1024  # fewer would save too little for the time that unpacking takes
_MIN_THREADED_WORK = 1 << 14  # rows and bins of a sketch; with fewer, threads only trade the GIL


class Chunk(NamedTuple):
    """Consecutive slots, not yet read."""

    small: Callable[[], Segments]
    sketches: dict[int, Sketch]  # by their place in the chunk, ascending

    def bins(self) -> Bins:
        small = self.small()
        singles = {place: sketch.bins() for place, sketch in self.sketches.items()}
        may_overlap = np.zeros(len(small.facts), bool)
        may_overlap[list(singles)] = [single.overlaps for single in singles.values()]
        return small.filled(singles).bins(may_overlap)


class _LazyBins(Sequence[Bins]):
    """Each item is made when it is read and is not kept, so threads can share the work."""

    def __init__(self, chunks: list[Chunk]) -> None:
        self._chunks = chunks

    def __len__(self) -> int:
        return len(self._chunks)

    def __getitem__(self, number: int) -> Bins:  # type: ignore[override]
        return self._chunks[number].bins()


@dataclass(frozen=True, eq=False)
class Slots:
    empty: Sketch
    size: int
    small: Rows | list[Packed]  # has every slot, but no rows in those with a sketch
    sketches: dict[int, Sketch]

    @property
    def max_small_rows(self) -> int:
        return min(self.empty.max_bins or _MAX_SMALL_ROWS, _MAX_SMALL_ROWS)

    @property
    def copying_cost(self) -> int:
        """About how many values `plus` copies, however few rows it adds."""
        small = self.small
        held = len(small.scores) if isinstance(small, Rows) else sum(len(c.bins) for c in small)
        return held + self.size

    def sketch(self, slot: int) -> Sketch:
        if slot in self.sketches:
            return self.sketches[slot]
        if isinstance(self.small, Rows):
            return self.small.segments(slot, slot + 1).sketch(self.empty, 0)
        number = bisect_right(self._borders, slot) - 1
        return last_unpacked(self.small[number]).sketch(self.empty, slot - self._borders[number])

    def rows(self) -> Array:
        small = self.small
        rows = small.counts() if isinstance(small, Rows) else self._small_facts(ROWS)
        rows[list(self.sketches)] = [sketch.rows for sketch in self.sketches.values()]
        return rows

    def positive_rows(self) -> Array:
        rows = self._small_facts(POSITIVE_ROWS)
        rows[list(self.sketches)] = [sketch.positive_rows for sketch in self.sketches.values()]
        return rows

    def bins(self) -> Sequence[Bins]:
        if self._is_tiny:
            return _last_read(self)
        if isinstance(self.small, Rows) and 4 * self.max_small_rows < _MIN_THREADED_WORK:
            for sketch in self.sketches.values():  # One thread settles small ones the soonest.
                sketch.bins()
        return _LazyBins(self.chunks())

    def chunks(self) -> list[Chunk]:
        small, borders = self.small, self._borders
        if isinstance(small, Rows):
            chunks = [Chunk(partial(small.segments, *ends), {}) for ends in pairwise(borders)]
        else:
            chunks = [Chunk(packed.unpacked, {}) for packed in small]
        for slot in sorted(self.sketches):
            number = bisect_right(borders, slot) - 1
            chunks[number].sketches[slot - borders[number]] = self.sketches[slot]
        return chunks

    def sources(self, targets: Array) -> list[tuple[Rows, Array]]:
        """The rows of the small slots, for `Rows.gathered`. Unwanted chunks stay packed."""
        if isinstance(self.small, Rows):
            return [(self.small, targets)]
        parts = (targets[start:stop] for start, stop in pairwise(self._borders))
        return [
            (Rows.of_segments(chunk.unpacked()), part)
            for chunk, part in zip(self.small, parts, strict=True)
            if part.max() >= 0
        ]

    def plus(
        self, rows: Rows, first: int = 0, arrivals: Mapping[int, Sequence[Sketch]] | None = None
    ) -> "Slots":
        """These slots with some sketches, and with rows for those from `first` on. They grow."""
        counts, size = rows.counts(), max(self.size, first + rows.size)
        if not (self.size or arrivals) and counts.max(initial=0) <= self.max_small_rows:
            return Slots(self.empty, size, rows, {})
        sketches, old = self.sketches.copy(), self.small
        if not isinstance(old, Rows):
            old = self._copied_rows()

        def sketch_of(slot: int) -> Sketch:
            return sketches[slot] if slot in sketches else old.added_to(self.empty, slot)

        def feed(some: slice) -> None:
            for place in large[some]:
                sketches[first + place] = rows.added_to(sketch_of(first + place), place)

        for slot, parts in (arrivals or {}).items():
            sketches[slot] = sketch_of(slot).merge(parts)
        part, kept = slice(first, first + rows.size), np.arange(size, dtype=np.int32)
        kept[np.fromiter(sketches, np.intp)] = -1
        room = (kept >= 0) * np.int32(self.max_small_rows)
        room[: self.size] -= old.counts()
        large = np.flatnonzero(counts > room[part]).tolist()
        kept[part][large] = -1
        rows_each = len(rows.scores) // max(len(large), 1)
        is_shared = rows_each + self.max_small_rows >= _MIN_THREADED_WORK
        in_parts(feed, len(large), rows_each if is_shared else 0)
        sources = [(old, kept[: self.size])]
        if counts.any(where=kept[part] >= 0):  # Else its types would widen the columns for nothing.
            sources.append((rows, kept[part]))
        return Slots(self.empty, size, Rows.gathered(sources, size), sketches)

    def scaled(self, factor: float) -> "Slots":
        rows = self._copied_rows()
        weights = factor * (np.ones(len(rows.scores)) if rows.weights is None else rows.weights)
        if (facts := rows.kept_facts) is not None:
            facts[:, WEIGHTED] = facts[:, ROWS]
        sketches = {slot: own.scaled(factor) for slot, own in self.sketches.items()}
        return Slots(self.empty, self.size, rows._replace(weights=weights), sketches)

    def compact(self) -> "Slots":
        if self._is_tiny:
            return self
        small, large = self._packed
        return replace(self, small=small, sketches={s: own.compact() for s, own in large.items()})

    def dump(self) -> Saved:
        small, large = self._packed
        return {
            "small": [chunk.dump() for chunk in small],
            "slots": self._packed_slots,
            "sketches": [sketch.dump() for sketch in large.values()],
        }

    def load(self, saved: Saved, size: int) -> "Slots":
        max_rows = self.max_small_rows
        small = [Packed.load(chunk, CHUNK + max_rows, max_rows) for chunk in saved["small"]]
        require(sum(chunk.size for chunk in small) == size, "a sketch is missing")
        loaded, slots = Slots(self.empty, size, small, {}), unpack_integers(saved["slots"], 1, size)
        require(len(slots := slots.ravel()) == len(saved["sketches"]), "a sketch is missing")
        if not len(slots):
            return loaded
        is_ascending = slots[0] >= 0 and (slots[:-1] < slots[1:]).all() and slots[-1] < size
        require(is_ascending, "a sketch is out of place")
        require(not loaded.rows()[slots].any(), "a slot is saved twice")
        sketches = [self.empty.load(own) for own in saved["sketches"]]
        require(sum(sketch.rows for sketch in sketches) < 2**62, "a count is invalid")
        require(not any(map(self._could_be_small, sketches)), "a sketch is out of place")
        return replace(loaded, sketches=dict(zip(slots.tolist(), sketches, strict=True)))

    @property
    def _is_tiny(self) -> bool:
        return not self.sketches and self.copying_cost < _MIN_PACKED_ROWS

    def _copied_rows(self) -> Rows:
        return Rows.gathered(self.sources(np.arange(self.size, dtype=np.int32)), self.size)

    def _could_be_small(self, sketch: Sketch) -> bool:
        return sketch.rows <= self.max_small_rows and bool(sketch.bins().is_exact)

    def _small_facts(self, fact: int) -> Array:
        column, small = np.empty(self.size, np.int64), self.small
        for number, (first, stop) in enumerate(pairwise(self._borders)):
            facts = small.facts(first, stop) if isinstance(small, Rows) else small[number].facts()
            column[first:stop] = facts[:, fact]
        return column

    @cached
    def _borders(self) -> list[int]:
        """Where each chunk starts, and where the last ends. They depend on the rows alone."""
        if not isinstance(self.small, Rows):
            return list(accumulate((chunk.size for chunk in self.small), initial=0))
        starts = starts_of(np.minimum(self.rows(), self.empty.max_bins or CHUNK) + 1)
        firsts = starts.searchsorted(np.arange(0, starts[-1], CHUNK))
        return sorted({*firsts.tolist(), self.size})

    @cached
    def _packed(self) -> tuple[list[Packed], dict[int, Sketch]]:
        """The one form that these rows have, in which no slot that could be small has a sketch."""
        if not isinstance(self.small, Rows):
            return self.small, self.sketches
        large = {s: own for s, own in self.sketches.items() if not self._could_be_small(own)}
        are_large = set(large.values())

        def pack(chunk: Chunk) -> Packed:
            singles = {at: own.bins() for at, own in chunk.sketches.items() if own not in are_large}
            return chunk.small().filled(singles).packed()

        chunks = self.chunks()
        parts = in_parts(lambda some: [*map(pack, chunks[some])], len(chunks), CHUNK)
        return [packed for part in parts for packed in part], dict(sorted(large.items()))

    @cached
    def _packed_slots(self) -> Array:
        return pack_integers(np.array(list(self._packed[1]), np.int64)[:, None])


@lru_cache(maxsize=1)
def _last_read(slots: Slots) -> list[Bins]:
    """One result reads a stack several times. Many groups could not each keep their bins."""
    return [chunk.bins() for chunk in slots.chunks()]
