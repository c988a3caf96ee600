"""Rows with a score for each slot, transposed as they arrive."""

from dataclasses import dataclass, field

import numpy as np

from .. import _kernels
from .._inputs.arrays import Array
from .._inputs.label_rows import SKIP
from .._kernels.threads import in_parts
from .rows import Rows
from .segments import starts_of


@dataclass(frozen=True, eq=False, slots=True)
class Matrix:
    """Immutable up to `length` on the last axis. The first longer matrix gets the room beyond."""

    scores: Array
    truth: Array  # the positive slot of each row, or flags in the shape of the scores
    weights: Array | None = None  # of each row, or in the shape of the scores
    length: int = 0
    _claims: dict[None, object] = field(default_factory=dict)

    @classmethod
    def like(cls, scores: Array, truth: Array) -> "Matrix":
        """An empty matrix for such batches."""
        return cls(scores[:0].T.copy(), truth[:0].T.copy())

    def is_like(self, scores: Array, truth: Array) -> bool:
        layout = scores.dtype, scores.shape[1], truth.ndim
        return layout == (self.scores.dtype, len(self.scores), self.truth.ndim)

    def plus(self, scores: Array, truth: Array, weights: Array | None, room: int) -> "Matrix":
        """These rows and a batch. If they must move to new arrays, those have `room` rows."""
        start, stop, claim = self.length, self.length + len(scores), object()
        own_scores, own_truth, own_weights = self.scores, self.truth, self.weights
        if stop > own_scores.shape[1] or self._claims.setdefault(None, claim) is not claim:
            room |= 15  # Lengths with a large power of two in them would share cache lines.
            own_scores, own_truth = _moved(own_scores, start, room), _moved(own_truth, start, room)
            own_weights = None if own_weights is None else _moved(own_weights, start, room)
        _write(scores, own_scores, start)
        _write(truth, own_truth, start)
        if weights is not None and (own_weights is None or own_weights.ndim < weights.ndim):
            earlier = 1 if own_weights is None else own_weights[:start]
            own_weights = np.empty(own_scores.shape[-weights.ndim :])
            own_weights[..., :start] = earlier
        if own_weights is not None:
            own_weights[..., start:stop] = 1 if weights is None else weights.T
        return Matrix(own_scores, own_truth, own_weights, stop)

    def rows(self, slots: slice) -> Rows:
        """The rows of some consecutive slots."""
        scores = self.scores[slots, : self.length]
        weights = self.weights
        if weights is not None:
            weights = np.broadcast_to(weights, self.scores.shape)[slots, : self.length].flatten()
        if self.truth.ndim == 1:
            numbers = np.arange(slots.start, slots.stop, dtype=np.int32)
            flags = (self.truth[: self.length] == numbers[:, None]).view(np.uint8)
        elif (flags := self.truth[slots, : self.length]).max() == SKIP:
            kept = flags != SKIP
            weights = None if weights is None else weights[kept.ravel()]
            return Rows(starts_of(kept.sum(axis=1)), scores[kept], flags[kept], weights)
        starts = np.arange(len(scores) + 1) * self.length
        return Rows(starts, scores.ravel(), flags.ravel(), weights)


def _moved(array: Array, length: int, room: int) -> Array:
    out = np.empty((*array.shape[:-1], room), array.dtype)
    out[..., :length] = array[..., :length]
    return out


def _write(rows: Array, out: Array, at: int) -> None:
    if rows.ndim == 1:
        out[at : at + len(rows)] = rows
    else:
        in_parts(lambda part: _kernels.transpose(rows[part], out, at + part.start), *rows.shape)
