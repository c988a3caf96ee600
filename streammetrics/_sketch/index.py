"""The fast way into a table, for rows whose score lies within a bin that it already has."""

import copy
import math
from typing import TYPE_CHECKING

import numpy as np

from .. import _kernels
from .._inputs.arrays import Array
from .._kernels.threads import in_parts
from .table import BinTable, Shape

if TYPE_CHECKING:
    from .._kernels.keys import Limits

MAX_ROWS = 1 << 30  # what one index may count, so that no int32 slot overflows


class Index:
    """Immutable. Counts go from call to call beside it, until they are added to the table.

    It serves scores of one dtype, either always with weights or always without.
    """

    __slots__ = ("_cells", "_ends", "_is_weighted", "_nodes", "_room", "_root")

    def __init__(
        self,
        table: BinTable,
        shape: Shape,
        limits: "Limits",
        grace: float,
        is_float32: bool,
        is_weighted: bool,
    ) -> None:
        leaves, below = np.empty(table.size, np.int64), np.empty(table.size + 1)
        size, finer_weight = _kernels.find_leaves(
            table.weights, shape.spans, shape.gaps, shape.level, leaves, below
        )
        leaves = leaves[:size]
        # Root cells as wide as plain bins, unless much of the weight lies in finer ones. Then
        # the root leaves out more of the tails, to close in on a cluster.
        plan = (0, 1 / 32) if finer_weight > below[size] / 2 else (shape.level, 1 / 2048)
        self._root = root = _kernels.plan_root(table.ranges, leaves, below, *plan, is_float32)
        nodes, cells = np.empty((size, 4), np.int64), np.zeros(12 * size + 2048, np.int32)
        node_count, cell_count = _kernels.build_index(
            table.ranges, leaves, below, root, is_float32, nodes, cells
        )
        self._nodes, self._cells = nodes[:node_count].copy(), cells[:cell_count].copy()
        self._ends, self._is_weighted = table.ranges.ravel(), is_weighted
        root_cells = root[2] - root[1] + root[4] - root[3] + 1
        dtype, max_room = (np.float64, math.inf) if is_weighted else (np.int32, float(MAX_ROWS))
        self._room: Array = np.zeros(2 * (root_cells + table.size), dtype)
        _kernels.grant_room(
            self._ends, table.weights, cells, root, is_float32, limits, grace, max_room, self._room
        )

    def count(
        self,
        counts: Array | None,
        scores: Array,
        labels: Array,
        weights: Array | None,
        label_pair: tuple[int, int],
    ) -> tuple[Array, Array, int] | None:
        """New counts, the rows missed and the number of positives; or None at a third label."""
        if counts is None:
            counts = np.zeros_like(self._room) if self._is_weighted else self._room

        def count_part(part: slice) -> tuple[Array, Array, int]:
            rows, room = part.stop - part.start, self._room
            if rows == len(scores):
                own = counts.copy()
            elif self._is_weighted:  # each thread gets its share of the room that is left
                room, own = (room - counts) * (rows / len(scores)), np.zeros_like(counts)
            else:
                room = (np.maximum(counts, 0) * (rows / len(scores))).astype(np.int32)
                own = room.copy()
            missed = np.empty(rows, np.intp)
            misses, positives = _kernels.count_rows(
                scores[part],
                labels[part],
                None if weights is None else weights[part],
                *label_pair,
                self._root,
                self._nodes,
                self._cells,
                self._ends,
                room,
                own,
                missed,
                np.empty(2048, np.uint32),
            )
            if rows < len(scores) and not self._is_weighted:
                own = np.maximum(own, 0) - room
            return own, missed[:misses] + part.start, positives

        changes, missed, positives = zip(*in_parts(count_part, len(scores)), strict=True)
        if min(positives) < 0:
            return None
        if len(changes) == 1:
            return changes[0], missed[0], positives[0]
        return sum(changes, counts), np.concatenate(missed), sum(positives)

    def doubled(self, counts: Array) -> tuple["Index", Array]:
        """An index without weights and its counts, with twice the room for twice the rows."""
        twin, more = copy.copy(self), np.minimum(self._room, MAX_ROWS - self._room)
        twin._room = self._room + more
        return twin, np.maximum(counts, 0) + more

    def added(self, table: BinTable, counts: Array) -> BinTable:
        """The table that this index was made for, with the rows that it has counted."""
        weights = table.weights.copy()
        _kernels.add_counts(self._cells, self._room, counts, self._is_weighted, weights.ravel())
        return BinTable(table.ranges, weights)
