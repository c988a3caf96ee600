"""A multilabel batch that stays sparse, and is checked and counted a block at a time.

It holds the number of each "row", and under "dense" the function that checks some of them.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ..exceptions import InputError, Part, Row
from .arrays import Array
from .batch import Batch, keep_rows, start_batch

DENSE_CELLS = 1 << 20  # So many are made dense at once.


def checked(shape: tuple[int, int], dense: Callable[[Array], Batch], weight: Array | None) -> Batch:
    """`dense` gives the checked batch of the rows with these numbers."""
    batch = start_batch(shape[:1], weight)
    rows = np.arange(batch.size) if batch.kept is None else batch.kept
    is_used, omitted, has_all = np.zeros((3, batch.size), bool)
    for block in _blocks(batch.size, shape[1]):
        try:
            part = dense(rows[block])
        except InputError as error:
            raise InputError(*(_renumbered(piece, rows[block]) for piece in error.args)) from None
        kept = block if part.kept is None else block.start + part.kept
        is_used[kept], omitted[kept] = True, part.columns.get("omitted", False)
        has_all[kept] = part["flag"].all(axis=1)
        batch.negative = batch.negative if part.negative is None else part.negative
    # The check of the negative label only asks of the flags which rows have a negative.
    batch.columns |= {"row": rows, "dense": dense, "flag": has_all, "omitted": omitted}
    return keep_rows(batch, is_used)


def dense_parts(batch: Batch, width: int) -> Iterator[Batch]:
    """The rows of any multilabel batch: in one part or, if they were left sparse, in many."""
    if "dense" not in batch.columns:
        yield batch
        return
    for block in _blocks(batch.size, width):
        part = batch.columns["dense"](batch["row"][block])
        if batch.weights is not None:
            part.columns["weight"] = batch.weights[block]
        yield part


def _blocks(rows: int, width: int) -> Iterator[slice]:
    step = DENSE_CELLS // width
    return (slice(start, start + step) for start in range(0, rows, step))


def _renumbered(piece: str | Part, rows: Array) -> str | Part:
    """A piece of a refusal, with a row of the block named as one of the whole batch."""
    if not isinstance(piece, Row):
        return piece
    row, *column = piece.position
    return Row((int(rows[row]), *column))
