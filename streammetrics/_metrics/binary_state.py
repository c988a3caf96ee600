"""The state of a binary accumulator, alone and stacked."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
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

# The fields of a state after its sketch, all of which add up, with their types.
_TALLIES: Mapping[str, type[float]] = {
    "omitted": int,
    "predicted_rows": int,
    "excess": float,
    "positive_excess": float,
    "split_rows": int,
    "split_strays": int,
}


def _parts(rows: Batch) -> tuple[Batch, Array | slice, dict[str, Array]]:
    """The rows for a sketch, the row that each is from, and what each adds to the tallies.

    A row with a soft label becomes a weighted row of each class. Those two are not independent, so
    their noise goes by the whole row's weight.
    """
    origins: Array | slice = slice(None)
    whole, is_repeat, terms = rows.weights, np.zeros(rows.size, bool), {}
    if "share" in rows.columns:
        whole = np.ones(rows.size) if whole is None else whole
        weights = np.column_stack([(1 - rows["share"]) * whole, rows["share"] * whole]).ravel()
        used = np.flatnonzero(weights > 0)
        rows, whole = rows.without("share").take(origins := used >> 1), whole[origins]
        rows.columns |= {"flag": (used & 1).astype(np.uint8), "weight": weights[used]}
        terms["split_rows"] = is_repeat = np.diff(origins, prepend=-1) == 0
        terms["split_strays"] = is_repeat & is_out_of_range(rows["y_score"])
    if "y_pred" in rows.columns:
        terms["predicted_rows"] = ~is_repeat
    if whole is not None:
        terms["excess"] = rows["weight"] * (whole.astype(np.float64, copy=False) - 1)
        terms["positive_excess"] = terms["excess"] * rows["flag"]
    return rows, origins, terms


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
        totals = np.array(self.sketch.bins().table.totals())
        rows = np.array([self.negative_rows, self.sketch.positive_rows])
        excess = None if frequency_weights else self.class_excess[:, 0]
        return noise.row_weights(totals, rows, excess)

    def evaluator(self, options: SharedOptions) -> Evaluator:
        split = self.split_rows, self.split_strays
        scoring = Scoring(options.thresholds, options.from_logits, not self.predicted_rows, *split)
        return Evaluator(self.sketch.bins(), scoring, self.omitted, excess=self.class_excess)

    def add(self, batch: Batch, column: str = "y_score") -> Self:
        rows = batch.without_omitted()
        sums: dict[str, float] = {"omitted": batch.size - rows.size}
        if "share" in rows.columns or "y_pred" in rows.columns:
            rows, _, terms = _parts(rows)
            sums |= {name: each.sum().item() for name, each in terms.items()}
        elif (weights := rows.weights) is not None:  # the same in one pass
            sums["excess"], sums["positive_excess"] = _kernels.sum_excess(weights, rows["flag"])
        sketch = self.sketch
        sketch = sketch.add(rows[column], rows["flag"], rows.weights) if rows.size else sketch
        return type(self)(sketch, *(getattr(self, name) + sums.get(name, 0) for name in _TALLIES))

    def merge(self, others: Sequence[Self]) -> Self:
        sums = (sum(getattr(part, name) for part in (self, *others)) for name in _TALLIES)
        return type(self)(self.sketch.merge([other.sketch for other in others]), *sums)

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
        tallies = np.array(list(map(attrgetter(*_TALLIES), states)), np.float64)
        sketches = SketchStack(self.sketch, [state.sketch for state in states])
        return BinaryStack(sketches, _by_name(tallies))


@dataclass(frozen=True, eq=False)
class BinaryStack(Stack[BinaryState]):
    """Binary states in shared columns, with no Python object for each."""

    sketches: SketchStack
    # Most tallies are 0 and should take no memory, so a column may end early or be left out.
    tallies: Mapping[str, Array]

    def __len__(self) -> int:
        return len(self.sketches)

    def __getitem__(self, slot: int) -> BinaryState:
        own = {n: _TALLIES[n](each[slot]) for n, each in self.tallies.items() if slot < len(each)}
        return BinaryState(self.sketches[slot], **own)  # type: ignore[arg-type]

    @property
    def negative_rows(self) -> int:
        return int(self.sketches.rows.sum() - self.sketches.positive_rows.sum())

    @property
    def predicted_rows(self) -> Array:
        return self._column("predicted_rows")

    @property
    def class_excess(self) -> Array:
        of_positives = self._column("positive_excess")
        return np.array([self._column("excess") - of_positives, of_positives])

    def scoring(self, options: SharedOptions) -> Scoring:
        if not self.tallies:
            return Scoring(options.thresholds, options.from_logits)
        split = self._column("split_rows"), self._column("split_strays")
        return Scoring(options.thresholds, options.from_logits, self.predicted_rows == 0, *split)

    def noise(
        self, metric: Metric, options: SharedOptions, arguments: Arguments, frequency_weights: bool
    ) -> noise.Noise:
        excess = None if frequency_weights else self.class_excess
        return noise.of_bins(metric, self.sketches.bins(), self.scoring(options), arguments, excess)

    def row_counts(self) -> tuple[Array, Array]:
        return self.sketches.rows - self._column("split_rows"), self._column("omitted")

    def add(self, slots: Array, size: int, batch: Batch) -> Self:
        tallies = dict(self.tallies)

        def tally(name: str, places: Array, terms: Array | None = None) -> None:
            tallies[name] = _grown(tallies.get(name, ()), size) + np.bincount(places, terms, size)

        if (omitted := batch.columns.get("omitted")) is not None:
            tally("omitted", slots[omitted])
            slots = slots[~omitted]
        rows, origins, terms = _parts(batch.without_omitted())
        slots = slots[origins]
        for name, each in terms.items():
            tally(name, slots, each)
        if not rows.size:
            return type(self)(self.sketches.merge([], size), tallies)
        sketches = self.sketches.add(slots, size, rows["y_score"], rows["flag"], rows.weights)
        return type(self)(sketches, tallies)

    def merge(self, others: Sequence[tuple[Self, Array]], size: int) -> Self:
        tallies = {name: _grown(column, size) for name, column in self.tallies.items()}
        for other, slots in others:
            for name, column in other.tallies.items():
                used = np.flatnonzero(slots[: len(column)] >= 0)
                if name not in tallies:
                    tallies[name] = np.zeros(size)
                np.add.at(tallies[name], slots[used], column[used])
        sketches = self.sketches.merge([(other.sketches, slots) for other, slots in others], size)
        return type(self)(sketches, tallies)

    def compact(self) -> Self:
        return type(self)(self.sketches.compact(), self.tallies)

    def scaled(self, factor: float) -> Self:
        excess = scaled_excess(self.class_excess, self.sketches.totals(), factor)
        tallies = {**self.tallies, "excess": excess.sum(axis=0), "positive_excess": excess[1]}
        return type(self)(self.sketches.scaled(factor), tallies)

    def dump(self) -> Saved:
        tallies = np.zeros((0, len(_TALLIES)))
        if any(column.any() for column in self.tallies.values()):
            tallies = np.column_stack(list(map(self._column, _TALLIES)))
        return {"tallies": tallies, "sketches": self.sketches.dump()}

    def load(self, saved: Saved, size: int) -> Self:
        matrix = stored_array(saved["tallies"], np.float64, (None, None))
        tallies = _by_name(matrix)  # Format 1 has only the first columns.
        counts = np.array([column for name, column in tallies.items() if _TALLIES[name] is int])
        are_counts = counts == counts.clip(0, 2**53).round()
        is_valid = len(matrix) in (0, size) and are_counts.all() and np.isfinite(matrix).all()
        require(is_valid and matrix.shape[1] <= len(_TALLIES), "a count is invalid")
        return type(self)(self.sketches.load(saved["sketches"], size), tallies)

    def leaves(self) -> Iterator[Self]:
        yield self

    def _column(self, name: str) -> Array:
        """A tally for every slot."""
        if name not in self.tallies:
            return np.zeros(len(self), _TALLIES[name])
        return _grown(self.tallies[name], len(self)).astype(_TALLIES[name], copy=False)


def _grown(column: Array | tuple[()], size: int) -> Array:
    grown = np.zeros(size)
    grown[: len(column)] = column
    return grown


def _by_name(tallies: Array) -> dict[str, Array]:
    """The columns in use, of a matrix with a row for each slot."""
    columns = zip(_TALLIES, tallies.T, strict=False)
    return {name: column.copy() for name, column in columns if column.any()}
