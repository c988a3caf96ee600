"""The state of a binary accumulator, alone and stacked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from operator import attrgetter
from typing import Self, cast

import numpy as np

from .. import _kernels
from .._core.state import Stack, State
from .._inputs.arrays import Array
from .._inputs.batch import Batch
from .._inputs.stored import Saved, require, stored_array, stored_count
from .._measures import noise
from .._measures.evaluator import Evaluator
from .._measures.metric import Arguments, Metric
from .._measures.scoring import Scoring
from .._sketch.bins import is_out_of_range
from .._sketch.sketch import Sketch
from .._sketch.stack import SketchStack
from .binary_options import SharedOptions

_TALLIES = 6  # a state's fields after its sketch
_NO_TALLIES = np.zeros((0, _TALLIES))


def _in_both_classes(rows: Batch) -> tuple[Batch, Array, Array]:
    """Rows with soft labels as weighted hard ones, the row that each is from, and its weight.

    The two parts of a row are not independent, so the noise goes by the whole row's weight.
    """
    whole = np.ones(rows.size) if rows.weights is None else rows.weights
    weights = np.column_stack([(1 - rows["share"]) * whole, rows["share"] * whole]).ravel()
    used = np.flatnonzero(weights > 0)
    parts = rows.without("share").take(origins := used >> 1)
    parts.columns |= {"flag": (used & 1).astype(np.uint8), "weight": weights[used]}
    return parts, origins, whole[origins]


def _repeats(parts: Batch, origins: Array) -> tuple[Array, Array]:
    """The parts that repeat a row, and those of them whose score is out of range."""
    repeats = np.flatnonzero(origins[1:] == origins[:-1])
    return repeats, repeats[is_out_of_range(parts["y_score"][repeats])]


def excess_of(weights: Array | None, flags: Array) -> tuple[float, float]:
    return (0.0, 0.0) if weights is None else _kernels.sum_excess(weights, flags)


def scaled_excess(excess: Array | None, totals: Array, factor: float) -> Array:
    """The excess of weights with these totals, once each is times a factor."""
    return factor * (factor * (totals if excess is None else totals + excess) - totals)


@dataclass(frozen=True, eq=False)
class BinaryState(State):
    sketch: Sketch
    omitted: int = 0
    predicted_rows: int = 0  # those that came with a predicted label in place of a score
    excess: float = 0.0  # of the squared weights over the weights, so 0 for unweighted rows
    positive_excess: float = 0.0  # the positives' part of it
    split_rows: int = 0  # those with a soft label, which the sketch counts in both classes
    split_strays: int = 0  # those of them whose score is out of range

    @property
    def size(self) -> int:
        return self.sketch.rows - self.split_rows

    @property
    def negative_rows(self) -> int:
        return self.sketch.rows - self.sketch.positive_rows

    @property
    def effective_rows(self) -> float:
        """Kish's effective size: how many unweighted rows have the same sampling noise."""
        if not (bins := self.sketch.bins()).weighted:
            return self.size
        total = sum(bins.table.totals())
        shares = bins.table.weights / total
        # The limits hold in any case, and serve where the excess was lost to rounding or not kept.
        squares = min((1 + self.excess / total) / total, float((shares * shares).sum()))
        return 1 / max(squares, 1 / self.size)

    @property
    def class_excess(self) -> Array:
        return np.array([[self.excess - self.positive_excess], [self.positive_excess]])

    def row_weights(self, frequency_weights: bool) -> Array:
        """The weight that stands for one independent negative, and for one positive."""
        totals, rows = (
            self.sketch.bins().table.totals(),
            (self.negative_rows, self.sketch.positive_rows),
        )
        excess = None if frequency_weights else self.class_excess[:, 0]
        return noise.row_weights(np.array(totals), np.array(rows), excess)

    def evaluator(self, options: SharedOptions) -> Evaluator:
        split = self.split_rows, self.split_strays
        scoring = Scoring(options.thresholds, options.from_logits, not self.predicted_rows, *split)
        return Evaluator(self.sketch.bins(), scoring, self.omitted, excess=self.class_excess)

    def add(self, batch: Batch, column: str = "y_score") -> Self:
        rows = parts = batch.without_omitted()
        split_strays = self.split_strays
        if "share" in rows.columns:
            parts, origins, whole = _in_both_classes(rows)
            split_strays += len(_repeats(parts, origins)[1])
            terms = parts["weight"] * (whole.astype(np.float64) - 1)
            excess, of_positives = float(terms.sum()), float(terms @ parts["flag"])
        else:
            excess, of_positives = excess_of(rows.weights, rows["flag"])
        return type(self)(
            self.sketch.add(parts[column], parts["flag"], parts.weights)
            if rows.size
            else self.sketch,
            self.omitted + batch.size - rows.size,
            self.predicted_rows + rows.size * ("y_pred" in rows.columns),
            self.excess + excess,
            self.positive_excess + of_positives,
            self.split_rows + parts.size - rows.size,
            split_strays,
        )

    def merge(self, others: Sequence[Self]) -> Self:
        return type(self)(
            self.sketch.merge([other.sketch for other in others]),
            self.omitted + sum(other.omitted for other in others),
            self.predicted_rows + sum(other.predicted_rows for other in others),
            self.excess + sum(other.excess for other in others),
            self.positive_excess + sum(other.positive_excess for other in others),
            self.split_rows + sum(other.split_rows for other in others),
            self.split_strays + sum(other.split_strays for other in others),
        )

    def dump(self) -> Saved:
        return vars(self) | {"sketch": self.sketch.dump()}

    def load(self, saved: Saved) -> Self:
        tallies = stored_count(saved["omitted"]), stored_count(saved["predicted_rows"])
        sums = saved["excess"], saved.get("positive_excess", 0.0)
        require(all(type(own) is float and np.isfinite(own) for own in sums), "a sum is invalid")
        sketch, split = self.sketch.load(saved["sketch"]), stored_count(saved.get("split_rows", 0))
        strays = stored_count(saved.get("split_strays", 0))
        is_valid = 2 * split <= sketch.rows and 2 * strays <= sketch.out_of_range
        require(is_valid, "a count is invalid")
        return type(self)(sketch, *tallies, *sums, split, strays)

    def compact(self) -> Self:
        return replace(self, sketch=self.sketch.compact())

    def scaled(self, factor: float) -> Self:
        return cast(Self, self.stack([self]).scaled(factor)[0])

    def stack(self, states: Sequence[Self] = ()) -> "BinaryStack":
        tallies = np.array(list(map(_tallies_of, states)), np.float64)
        sketches = SketchStack(self.sketch, [state.sketch for state in states])
        return BinaryStack(sketches, tallies if tallies.any() else _NO_TALLIES)


_tallies_of = attrgetter(*(field.name for field in fields(BinaryState)[1:]))


@dataclass(frozen=True, eq=False)
class BinaryStack(Stack[BinaryState]):
    """Binary states in shared columns, with no Python object for each."""

    sketches: SketchStack
    # Each slot's fields after its sketch. Most are 0, and those at the end are cut.
    _tallies: Array

    def __len__(self) -> int:
        return len(self.sketches)

    def __getitem__(self, slot: int) -> BinaryState:
        if slot >= len(self._tallies):
            return BinaryState(self.sketches[slot])
        omitted, predicted, excess, of_positives, *split = self._tallies[slot].tolist()
        return BinaryState(
            self.sketches[slot],
            int(omitted),
            int(predicted),
            excess,
            of_positives,
            *map(int, split),
        )

    @property
    def negative_rows(self) -> int:
        return int(self.sketches.rows.sum() - self.sketches.positive_rows.sum())

    @property
    def predicted_rows(self) -> Array:
        return self._every_tally[:, 1].astype(np.int64)

    @property
    def class_excess(self) -> Array:
        excess, of_positives = self._every_tally[:, 2:4].T
        return np.array([excess - of_positives, of_positives])

    def scoring(self, options: SharedOptions) -> Scoring:
        if not len(self._tallies):
            return Scoring(options.thresholds, options.from_logits)
        predicted, *split = self._every_tally[:, [1, 4, 5]].T.astype(np.int64)
        return Scoring(options.thresholds, options.from_logits, predicted == 0, *split)

    def noise(
        self, metric: Metric, options: SharedOptions, arguments: Arguments, frequency_weights: bool
    ) -> noise.Noise:
        excess = None if frequency_weights else self.class_excess
        return noise.of_bins(metric, self.sketches.bins(), self.scoring(options), arguments, excess)

    def row_counts(self) -> tuple[Array, Array]:
        omitted, *_, split, _ = self._every_tally.T
        return self.sketches.rows - split.astype(np.int64), omitted.astype(np.int64)

    def add(self, slots: Array, size: int, batch: Batch) -> Self:
        tallies, omitted = self._tallies, batch.columns.get("omitted")
        if batch.columns.keys() & {"omitted", "y_pred", "weight", "share"}:
            tallies = self._grown(size)
        if omitted is not None:
            tallies[:, 0] += np.bincount(slots[omitted], minlength=size)
            slots, batch = slots[~omitted], batch.without_omitted()
        if "y_pred" in batch.columns:
            tallies[:, 1] += np.bincount(slots, minlength=size)
        row_weights = batch.weights
        if "share" in batch.columns:
            batch, origins, row_weights = _in_both_classes(batch)
            slots = slots[origins]
            for column, repeats in enumerate(_repeats(batch, origins), 4):
                tallies[:, column] += np.bincount(slots[repeats], minlength=size)
        if row_weights is not None:
            terms = batch["weight"] * (row_weights.astype(np.float64, copy=False) - 1)
            by_class = np.bincount(2 * slots + batch["flag"], terms, 2 * size)
            tallies[:, 2:4] += by_class.reshape(-1, 2) @ [[1, 0], [1, 1]]
        if not batch.size:
            return type(self)(self.sketches.merge([], size), tallies)
        sketches = self.sketches.add(slots, size, batch["y_score"], batch["flag"], batch.weights)
        return type(self)(sketches, tallies)

    def merge(self, others: Sequence[tuple[Self, Array]], size: int) -> Self:
        tallies = self._tallies[:size]
        if any(len(other._tallies) for other, _ in others):
            tallies = self._grown(size)
            for other, slots in others:
                np.add.at(tallies, slots[slots >= 0], other._grown(len(slots))[slots >= 0])
        sketches = self.sketches.merge([(other.sketches, slots) for other, slots in others], size)
        return type(self)(sketches, tallies)

    def compact(self) -> Self:
        return type(self)(self.sketches.compact(), self._tallies)

    def scaled(self, factor: float) -> Self:
        tallies = self._grown(len(self))
        excess = scaled_excess(self.class_excess, self.sketches.totals(), factor)
        tallies[:, 2], tallies[:, 3] = excess.sum(axis=0), excess[1]
        return type(self)(self.sketches.scaled(factor), tallies)

    def dump(self) -> Saved:
        tallies = self._grown(len(self)) if self._tallies.any() else _NO_TALLIES
        return {"tallies": tallies, "sketches": self.sketches.dump()}

    def load(self, saved: Saved, size: int) -> Self:
        tallies = stored_array(saved["tallies"], np.float64, (None, None))
        require(2 < tallies.shape[1] <= _TALLIES, "a count is invalid")
        tallies = np.pad(tallies, ((0, 0), (0, _TALLIES - tallies.shape[1])))
        counts = tallies[:, [0, 1, 4, 5]]
        are_counts = counts == counts.clip(0, 2**53).round()
        is_valid = len(tallies) in (0, size) and are_counts.all() and np.isfinite(tallies).all()
        require(is_valid, "a count is invalid")
        return type(self)(self.sketches.load(saved["sketches"], size), tallies)

    def leaves(self) -> Iterator[Self]:
        yield self

    @property
    def _every_tally(self) -> Array:
        """To read only, since a million groups without tallies should take no memory for them."""
        if len(self._tallies):
            return self._grown(len(self))
        return np.broadcast_to(0.0, (len(self), _TALLIES))

    def _grown(self, size: int) -> Array:
        tallies = np.zeros((size, _TALLIES))
        tallies[: len(self._tallies)] = self._tallies
        return tallies
