"""SciPy's and PyTorch's sparse matrices, which are made dense some rows at a time."""

import sys
from typing import NamedTuple, Self

import numpy as np

from ..exceptions import Argument, InputError
from .arrays import Array, ArrayLike, as_array, is_tensor, library_of


def is_sparse(values: ArrayLike) -> bool:
    if is_tensor(values):
        return values.layout is not sys.modules["torch"].strided and "sparse" in str(values.layout)
    return library_of(values) == "scipy" and hasattr(values, "tocsr")


class SparseRows(NamedTuple):
    """A copy of a matrix's stored cells. Row i has those from `starts[i]` to `starts[i + 1]`."""

    shape: tuple[int, int]
    starts: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, matrix: ArrayLike, name: str) -> Self:
        if len(shape := tuple(matrix.shape)) != 2 or (is_tensor(matrix) and matrix.dense_dim()):
            raise InputError(
                Argument(name), f" is sparse with shape {shape}; pass a matrix, or make it dense"
            )
        if is_tensor(matrix):
            cells = matrix.detach().to_sparse_coo().coalesce()
            rows, columns = as_array(cells.indices(), name).copy()
            starts, values = rows.searchsorted(np.arange(shape[0] + 1)), cells.values()
        else:
            cells = matrix.tocsr(copy=True)
            cells.sum_duplicates()
            starts, columns, values = cells.indptr, cells.indices, cells.data
        return cls(shape, starts, columns, as_array(values, name).copy())

    def as_labels(self) -> Self:
        """The same in one byte a cell, if that holds every value."""
        with np.errstate(invalid="ignore"):
            narrow = self.values.astype(np.int8)
        return self._replace(values=narrow) if (narrow == self.values).all() else self

    def dense(self, rows: Array | None = None) -> Array:
        rows = np.arange(self.shape[0]) if rows is None else rows
        sizes = self.starts[rows + 1] - self.starts[rows]
        stored = np.arange(sizes.sum()) + (self.starts[rows + 1] - sizes.cumsum()).repeat(sizes)
        matrix = np.zeros((len(rows), self.shape[1]), self.values.dtype)
        matrix[np.arange(len(rows)).repeat(sizes), self.columns[stored]] = self.values[stored]
        return matrix
