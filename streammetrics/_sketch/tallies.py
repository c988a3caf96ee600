"""Sums that do not depend on how rows were batched."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._inputs.arrays import Array
from .._inputs.stored import MAX_STORED_WEIGHT, require, require_weights, stored_array

MAX_TERM = 1e40  # It exceeds any gap between float32 values, and keeps weighted sums finite.

_UNIT, _HALF_BITS = 2.0**52, 29
_MAX_SMALL_TERM = 64  # Up to here, a term's units fit in two halves.


class Tally(NamedTuple):
    """The weight of each whole-number key in use. The arrays are never written again."""

    keys: Array = np.empty(0, np.int64)  # ascending
    weights: Array = np.empty(0)

    @classmethod
    def of(cls, keys: Array, weights: Array | None, key_count: int) -> "Tally":
        if key_count <= 4 * len(keys) + 1024:
            sums = np.bincount(keys, weights)
            used = np.flatnonzero(sums)
            return cls(used, sums[used].astype(np.float64))
        if weights is None:
            used, sums = np.unique(keys, return_counts=True)
            return cls(used.astype(np.int64), sums.astype(np.float64))
        order = keys.argsort(kind="stable")  # which is quick on joined runs
        keys = keys[order]
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        return cls(keys[starts].astype(np.int64), np.add.reduceat(weights[order], starts))

    def plus(self, others: Sequence["Tally"], key_count: int) -> "Tally":
        parts = [part for part in (self, *others) if len(part.keys)]
        if len(parts) < 2:
            return parts[0] if parts else self
        if len(parts) == 2:
            room = len(parts[0].keys) + len(parts[1].keys)
            keys, weights = np.empty(room, np.int64), np.empty(room)
            size = _kernels.add_tallies(*parts[0], *parts[1], keys, weights)
            return Tally(keys[:size], weights[:size])
        keys, weights = map(np.concatenate, zip(*parts, strict=True))
        return Tally.of(keys, weights, key_count)

    def scaled(self, factor: float) -> "Tally":
        return Tally(self.keys, self.weights * factor)

    @classmethod
    def load(cls, saved: Sequence[object], key_count: int) -> "Tally":
        keys = stored_array(saved[0], np.int64, (None,))
        weights = stored_array(saved[1], np.float64, keys.shape)
        require(
            ((keys >= 0) & (keys < key_count)).all() and (np.diff(keys) > 0).all(),
            "a key is invalid",
        )
        require_weights(weights)
        return cls(keys, weights)


class ExactSum(NamedTuple):
    """A sum of terms from 0 to `MAX_TERM`. Those of weight 1 add as integers, so in any order."""

    units: int = 0
    weighted: float = 0.0

    @classmethod
    def of(cls, terms: Array, weights: Array | None) -> "ExactSum":
        weighted, large_units = 0.0, 0
        if weights is not None:
            weighted = float((terms * weights)[weights != 1].sum())
            terms = terms[weights == 1]
        if terms.max(initial=0) > _MAX_SMALL_TERM:
            large_units = sum(map(int, (terms[terms > _MAX_SMALL_TERM] * _UNIT).tolist()))
            terms = terms[terms <= _MAX_SMALL_TERM]
        high, low = _kernels.sum_units(terms, _UNIT, _HALF_BITS)
        return cls(large_units + (high << _HALF_BITS) + low, weighted)

    @property
    def total(self) -> float:
        return self.units / _UNIT + self.weighted

    def plus(self, other: "ExactSum") -> "ExactSum":
        return ExactSum(self.units + other.units, self.weighted + other.weighted)

    @classmethod
    def load(cls, saved: Sequence[object]) -> "ExactSum":
        units, weighted = saved
        require(type(units) is int and type(weighted) is float, "a sum is invalid")
        made = cls(units, weighted)  # type: ignore[arg-type]
        require(all(0 <= part < MAX_TERM * MAX_STORED_WEIGHT for part in made), "a sum is invalid")
        return made
