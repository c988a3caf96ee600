"""A bounded summary of how two models' scores go together within one class.

It has two parts, and neither depends on the order of the rows. A grid holds the weight in each
cell with the pair of lowest hash there, so rare disagreements are never missed. A sample holds
the distinct pairs of lowest hash overall, so a crowded cell is seen from within.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._inputs.arrays import Array
from .._inputs.stored import Saved, require, require_weights, stored_array, stored_count

_TOP_LEVEL = 64
_PASS_LENGTH = 1 << 18


class Pairs(NamedTuple):
    """Weighted pairs of float64 scores. The arrays are never written again."""

    a: Array
    b: Array
    weights: Array

    @classmethod
    def joined(cls, parts: Sequence["Pairs"]) -> "Pairs":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: slice | Array) -> "Pairs":
        return Pairs(self.a[rows], self.b[rows], self.weights[rows])

    def cells(self, level: int) -> Array:
        hashes = np.empty(len(self.a), np.uint64)
        _kernels.hash_cells(self.a, self.b, level, hashes)
        return hashes

    def gathered(self, level: int, budget: int | None = None) -> "Pairs | None":
        """One pair for each cell, in the order of their hashes; None if that is over budget."""
        room = min(len(self.a), budget or len(self.a))
        found, sums = np.empty((room, 3), np.uint64), np.empty(room)
        slots = np.full(4 << room.bit_length(), -1, np.int32)
        size = _kernels.gather_cells(
            self.cells(level), self.cells(0), self.weights, slots, found, sums
        )
        if size < 0:
            return None
        order = found[:size, 1].argsort()
        rows = found[order, 2].view(np.int64)
        return Pairs(self.a[rows] + 0.0, self.b[rows] + 0.0, sums[order])


NO_PAIRS = Pairs(np.empty(0), np.empty(0), np.empty(0))


class PairSummary(NamedTuple):
    """Immutable. At level 0 the grid holds every distinct pair, and the sample is not needed."""

    max_bins: int | None
    level: int = 0
    grid: Pairs = NO_PAIRS
    sample: Pairs = NO_PAIRS

    @property
    def sample_size(self) -> int:
        return (self.max_bins or 0) // 2

    def with_rows(self, rows: Pairs) -> "PairSummary":
        summary, step = self, max(_PASS_LENGTH, len(self.grid.a)) if self.max_bins else len(rows.a)
        for start in range(0, len(rows.a), step or 1):
            part = PairSummary(self.max_bins, 0, rows.take(slice(start, start + step)))
            summary = summary._merged([part])
        return summary

    def union(self, *others: "PairSummary") -> "PairSummary":
        first, *rest = [part for part in (self, *others) if len(part.grid.a)] or [self]
        return first._merged(rest) if rest else first

    def _merged(self, others: Sequence["PairSummary"]) -> "PairSummary":
        parts = [self, *others]
        pairs = Pairs.joined([part.grid for part in parts])
        level, top = max(part.level for part in parts), _TOP_LEVEL
        budget = self.max_bins and 2 * self.max_bins
        grid = pairs.gathered(level, budget)
        if grid is None:  # bisect; a level that has risen before seldom rises far
            too_low, probe = level, level + 1 if level else 40
            while grid is None or top > too_low + 1:
                if (fitted := pairs.gathered(probe, budget)) is None:
                    too_low = probe
                else:
                    top, grid = probe, fitted
                probe = (too_low + top + 1) // 2
            level = top
        sample = self._sampled(parts, grid) if level else NO_PAIRS
        return PairSummary(self.max_bins, level, grid, sample)

    def _sampled(self, parts: Sequence["PairSummary"], grid: Pairs) -> Pairs:
        sources = [part.sample if part.level else part.grid for part in parts]
        known = self.sample if self.level else grid
        if len(known.a) >= self.sample_size:  # These could fill it, so no higher hash can enter.
            highest = known.cells(0)[self.sample_size - 1]
            sources = [pairs.take(np.flatnonzero(pairs.cells(0) <= highest)) for pairs in sources]
        distinct = Pairs.joined(sources).gathered(0) or NO_PAIRS
        return distinct.take(np.arange(self.sample_size))

    def scaled(self, factor: float) -> "PairSummary":
        grid, sample = (Pairs(a, b, weights * factor) for a, b, weights in (self.grid, self.sample))
        return self._replace(grid=grid, sample=sample)

    def dump(self) -> Saved:
        return {"level": self.level, "grid": np.stack(self.grid), "sample": np.stack(self.sample)}

    def load(self, saved: Saved) -> "PairSummary":
        level = stored_count(saved["level"])
        require(level <= (_TOP_LEVEL if self.max_bins else 0), "a level is invalid")
        grid = Pairs(*stored_array(saved["grid"], np.float64, (3, None)))
        sample = Pairs(*stored_array(saved["sample"], np.float64, (3, level and self.sample_size)))
        require(not self.max_bins or len(grid.a) <= 2 * self.max_bins, "there are too many cells")
        for pairs, apart_at in (grid, level), (sample, 0):
            require(not np.isnan(pairs).any(), "a score is NaN")
            require_weights(pairs.weights)
            require(len(np.unique(pairs.cells(apart_at))) == len(pairs.a), "a cell is repeated")
            hashes = pairs.cells(0)
            require((hashes[1:] > hashes[:-1]).all(), "pairs are out of order")
        require(np.isin(sample.cells(level), grid.cells(level)).all(), "a pair has no cell")
        return PairSummary(self.max_bins, level, grid, sample)
