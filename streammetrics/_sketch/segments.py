"""The bins of consecutive slots in one table, and their packed form."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._inputs.arrays import Array
from .._inputs.stored import MAX_STORED_WEIGHT, Saved, require
from .bins import Bins
from .packing import pack, pack_integers, unpack, unpack_integers
from .sketch import Sketch
from .table import BinTable

# The columns of a matrix of facts. Each counts rows, so the facts of merged slots add up. Of the
# last two, it matters only whether they are 0.
ROWS, POSITIVE_ROWS, OUT_OF_RANGE, WEIGHTED, FLOAT64 = range(5)
FACTS = 5

CHUNK = 1 << 16  # the slots and bins that are read or packed together, give or take one slot


def starts_of(sizes: Array) -> Array:
    """Where pieces of these sizes start when they are laid end to end, and where the last ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=starts[1:])
    return starts


class Segments(NamedTuple):
    """Slot i has the bins from `offsets[i]` up to `offsets[i + 1]`, and row i of `facts`."""

    table: BinTable
    offsets: Array
    facts: Array

    def sketch(self, empty: Sketch, slot: int) -> Sketch:
        table = self.table.part(self.offsets[slot], self.offsets[slot + 1]).trimmed()
        rows, positives, outside, weighted, float64 = self.facts[slot].tolist()
        return empty.with_table(table, rows, positives, outside, weighted > 0, float64 == 0)

    def filled(self, bins: Mapping[int, Bins]) -> "Segments":
        """These segments with the bins of single sketches in some empty slots, which ascend."""
        if not bins:
            return self
        slots, sizes, facts = list(bins), np.diff(self.offsets), self.facts.copy()
        sizes[slots] = [single.table.size for single in bins.values()]
        facts[slots] = [
            (b.rows, b.positive_rows, b.out_of_range, b.weighted, not b.is_float32)
            for b in bins.values()
        ]
        tables, at = [], 0
        for border, single in zip(self.offsets[slots].tolist(), bins.values(), strict=True):
            if at < border:
                tables.append(self.table.part(at, at := border))
            tables.append(single.table)
        tables.append(self.table.part(at, self.table.size))
        table = BinTable(*map(np.concatenate, zip(*tables, strict=True)))
        return Segments(table, starts_of(sizes), facts)

    def bins(self, may_overlap: Array | bool) -> Bins:
        return Bins.of_segments(
            self.table,
            self.offsets,
            rows=self.facts[:, ROWS],
            positive_rows=self.facts[:, POSITIVE_ROWS],
            out_of_range=self.facts[:, OUT_OF_RANGE],
            weighted=self.facts[:, WEIGHTED] > 0,
            is_float32=self.facts[:, FLOAT64] == 0,
            may_overlap=may_overlap,
        )

    def packed(self) -> "Packed":
        counts = np.column_stack([self.facts, np.diff(self.offsets)])
        counts[:, WEIGHTED : FLOAT64 + 1] = self.facts[:, WEIGHTED:] > 0
        return Packed(len(counts), pack_integers(counts), pack(self.table))


@dataclass(frozen=True, eq=False, slots=True)
class Packed:
    """Exact segments in few bytes."""

    size: int  # the number of slots
    counts: Array  # each slot's facts and its number of bins
    bins: Array

    @classmethod
    def load(cls, saved: Saved, max_cost: int, max_rows: int) -> "Packed":
        """Trust nothing. A slot has at most `max_rows`, and slots and rows `max_cost` together."""
        counts = unpack_integers(saved["counts"], FACTS + 1, max_cost)
        rows, sizes = counts[:, ROWS], counts[:, FACTS]
        is_within_rows = (counts >= 0) & (counts <= rows[:, None])
        require(len(rows) and is_within_rows.all() and rows.max() <= max_rows, "a count is invalid")
        require(len(rows) + rows.sum() <= max_cost, "there are too many bins")
        offsets = starts_of(sizes)
        table = unpack(saved["bins"], offsets[-1])
        require(
            table.size == offsets[-1]
            and _kernels.are_slots_valid(offsets, counts, *table, MAX_STORED_WEIGHT),
            "rows and bins differ",
        )
        return cls(len(rows), saved["counts"].copy(), saved["bins"].copy())

    def dump(self) -> Saved:
        return {"counts": self.counts, "bins": self.bins}

    def facts(self) -> Array:
        return unpack_integers(self.counts, FACTS + 1, None)[:, :FACTS]

    def unpacked(self) -> Segments:
        counts = unpack_integers(self.counts, FACTS + 1, None)
        facts = np.ascontiguousarray(counts[:, :FACTS])
        return Segments(unpack(self.bins, None), starts_of(counts[:, FACTS]), facts)


# A loop over the slots of one or two packed stacks unpacks each chunk once, and no stack grows.
last_unpacked = lru_cache(maxsize=2)(Packed.unpacked)
