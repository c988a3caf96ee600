"""The fast way into a table, for rows whose score lies within a bin that it already has."""

import numpy as np

from . import kernels
from .arrays import Array
from .table import Shape, Table
from .threads import in_parts


class Index:
    """Finds the bins that have no finer bins under them. It lasts while the ranges do."""

    __slots__ = ("_cells", "_ends", "_nodes", "_root")

    def __init__(self, table: Table, shape: Shape) -> None:
        level, spans, gaps = shape
        leaves = np.flatnonzero(np.minimum(gaps[:-1], gaps[1:]) > spans)
        weight = (table.weights[:, 0] + table.weights[:, 1])[leaves]
        below = np.zeros(len(leaves) + 1)
        np.cumsum(weight, out=below[1:])
        # Root cells as wide as plain bins, unless much of the weight lies in finer ones.
        finer = weight[gaps[leaves] <= level].sum() > below[-1] / 16
        self._root = np.empty(5, np.int64)
        nodes = np.empty((len(leaves), 4), np.int64)
        cells = np.zeros(12 * len(leaves) + 2048, np.int32)
        node_count, cell_count = kernels.build_index(
            table.ranges, leaves, below, 0 if finer else level - 1, self._root, nodes, cells
        )
        self._nodes, self._cells = nodes[:node_count].copy(), cells[:cell_count].copy()
        self._ends = table.ranges.ravel()

    def count(self, scores: Array, flags: Array, weights: Array | None) -> tuple[Array, Array]:
        """The weight that the rows add to each bin, flat, and the rows that fit no bin."""

        def count_part(part: slice) -> tuple[Array, Array]:
            counts = np.zeros(len(self._ends))
            missed = np.empty(part.stop - part.start, np.int32)
            misses = kernels.count_rows(
                scores[part],
                flags[part],
                None if weights is None else weights[part],
                self._root,
                self._nodes,
                self._cells,
                self._ends,
                counts,
                missed,
                np.empty(1024, np.int32),
            )
            return counts, np.add(missed[:misses], part.start, dtype=np.intp)

        (counts, missed), *others = in_parts(count_part, len(scores))
        for more_counts, more_missed in others:
            counts += more_counts
            missed = np.concatenate([missed, more_missed])
        return counts, missed
