"""Checked rows on their way to an accumulator, and the checks that all kinds of row share."""

from typing import Any

import numpy as np

from .arrays import Array, as_floats, one_per_row, row_shape
from .categories import Categories, Label

MOST_WEIGHT = 1e100  # so that sums and products of weights stay finite


class Batch:
    """Columns of equal length, without the rows that leave no trace.

    Two columns are optional in every batch: "weight", and "omitted" for rows that are only tallied.
    """

    __slots__ = ("columns", "kept", "negative", "shape", "size")

    def __init__(self, shape: tuple[int, ...], size: int) -> None:
        self.shape = shape  # of the rows as they were passed
        self.size = size
        self.kept: Array | None = None  # their flat positions, if some were dropped
        self.columns: dict[Any, Any] = {}
        self.negative: Label | None = None  # the negative label, if the batch has one

    def aligned(self, array: Array, name: str) -> Array:
        """An array with a value for each row passed, cut down to the rows kept."""
        flat = one_per_row(array, self.shape, name)
        return flat if self.kept is None else flat[self.kept]

    def position(self, row: int) -> str:
        """Where a kept row was among those passed, for messages."""
        flat = int(row if self.kept is None else self.kept[row])
        shape = row_shape(self.shape)
        if len(shape) > 1:
            return f"index {tuple(map(int, np.unravel_index(flat, shape)))}"
        return f"row {flat}"

    def take(self, rows: slice | Array) -> "Batch":
        """Some of the rows, to be added. Columns that are not arrays hold for all rows."""
        size = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        part = Batch((size,), size)
        part.negative = self.negative
        for name, column in self.columns.items():
            part.columns[name] = column[rows] if isinstance(column, np.ndarray) else column
        return part

    def without_omitted(self) -> "Batch":
        omitted = self.columns.get("omitted")
        return self if omitted is None else self.take(np.flatnonzero(~omitted))


def start_batch(shape: tuple[int, ...], size: int, ignored: Array | None, weight: Any) -> Batch:
    """Drop the rows that are ignored or weigh nothing, and check the weights of the others."""
    batch = Batch(shape, size)
    weights = None
    if weight is not None:
        weights = batch.aligned(as_floats(weight, "sample_weight"), "sample_weight")
        if size == 0 or (ignored is None and weights.min() > 0 and _is_light(weights)):
            batch.columns["weight"] = weights
            return batch
        ignored = weights == 0 if ignored is None else ignored | (weights == 0)
    if ignored is not None and ignored.any():
        batch.kept = np.flatnonzero(~ignored)
        batch.size = len(batch.kept)
    if weights is not None:
        weights = batch.columns["weight"] = weights if batch.kept is None else weights[batch.kept]
        if batch.size and not (weights.min() > 0 and _is_light(weights)):
            row = int(np.argmin((weights > 0) & (weights.astype(np.float64) <= MOST_WEIGHT)))
            raise ValueError(
                f"sample_weight is {weights[row]} at {batch.position(row)}; "
                f"weights must be from 0 to {MOST_WEIGHT:g}, and 0 leaves a row out"
            )
    return batch


def _is_light(weights: Array) -> bool:
    return float(weights.max()) <= MOST_WEIGHT


def omits_missing(nan_policy: str) -> bool:
    if nan_policy not in ("raise", "omit"):
        raise ValueError(f'nan_policy must be "raise" or "omit", not {nan_policy!r}')
    return nan_policy == "omit"


def find_missing(batch: Batch, labels: Categories, nan_rows: dict[str, Array], omit: bool) -> Array:
    """The rows that lack a label or a score. They are refused unless `omit` is set."""
    missing = np.zeros(batch.size, bool)
    for name, rows in {"y_true": labels.matching(None), **nan_rows}.items():
        if not omit and rows.any():
            raise ValueError(
                f"{name} is missing (NaN or null) at {batch.position(int(rows.argmax()))}; "
                'pass nan_policy="omit" to leave such rows out and count them'
            )
        missing |= rows
    return missing
