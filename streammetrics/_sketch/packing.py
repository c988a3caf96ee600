"""Compact bytes for tables and counts. They are lossless, and the same on every machine.

A packed matrix is its number of rows in 8 bytes, the words of `_kernels.pack_bits`, and then its
headers. A packed table is the length of its first part in 7 bytes, a byte that says whether its
weights are whole numbers, and two packed matrices: the steps between its ends, and its weights.
"""

import numpy as np

from .. import _kernels
from .._inputs.arrays import Array
from .._inputs.stored import require, stored_array
from .table import BinTable

_BLOCK = 32  # values that share a width


def pack(table: BinTable) -> Array:
    """A uint8 array for a table, or for several that were laid end to end."""
    steps = np.empty((table.size, 2), np.int64)
    _kernels.to_steps(table.ranges.ravel(), steps.ravel())
    counts = np.minimum(table.weights, 2.0**53).astype(np.int64)
    is_whole = bool((counts == table.weights).all())
    ends = pack_integers(steps)
    weights = pack_integers(counts if is_whole else table.weights.view(np.int64))
    return np.concatenate([_as_bytes(len(ends) | is_whole << 56), ends, weights])


def unpack(packed: object, max_size: int | None) -> BinTable:
    """The table of at most `max_size` bins that was packed. The caller checks its values."""
    data = stored_array(packed, np.uint8, (None,))
    is_whole, length = divmod(_first_number(data), 1 << 56)
    ends = unpack_integers(data[8 : 8 + length], 2, max_size)
    weights = unpack_integers(data[8 + length :], 2, len(ends))
    require(is_whole <= 1 and len(weights) == len(ends), "a packed table is invalid")
    _kernels.from_steps(ends.ravel())
    return BinTable(
        ends.view(np.float64), weights.astype(np.float64) if is_whole else weights.view(np.float64)
    )


def pack_integers(matrix: Array) -> Array:
    """A uint8 array for an int64 matrix. Columns of small or slowly changing values pack best."""
    rows, columns = matrix.shape
    headers = np.empty((columns, -(-rows // _BLOCK), 2), np.uint8)
    words = np.zeros(matrix.size + 1, np.uint64)
    used = _kernels.pack_bits(np.ascontiguousarray(matrix), _BLOCK, headers, words)
    return np.concatenate([_as_bytes(rows), words[:used].view(np.uint8), headers.ravel()])


def unpack_integers(packed: object, columns: int, max_rows: int | None) -> Array:
    """The matrix that was packed. It is never over 128 times as large as its bytes."""
    data = stored_array(packed, np.uint8, (None,))
    rows = _first_number(data)
    require(max_rows is None or rows <= max_rows, "a packed array is too long")
    blocks = -(-rows // _BLOCK)
    border = len(data) - 2 * columns * blocks
    require(border >= 8 and border % 8 == 0, "a packed array has the wrong length")
    words = np.zeros(border // 8, np.uint64)
    words[:-1].view(np.uint8)[:] = data[8:border]
    headers = data[border:].reshape(columns, blocks, 2).copy()
    matrix = np.empty((rows, columns), np.int64)
    require(_kernels.unpack_bits(headers, words, _BLOCK, matrix), "a packed array is invalid")
    return matrix


def _as_bytes(number: int) -> Array:
    return np.frombuffer(number.to_bytes(8, "little"), np.uint8)


def _first_number(data: Array) -> int:
    return int.from_bytes(data[:8].tobytes(), "little")
