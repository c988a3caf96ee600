"""The state of a binary accumulator, alone and stacked."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Literal, Self, cast

import numpy as np

from .. import _kernels
from .._core.state import Stack, State
from .._inputs.arrays import Array
from .._inputs.batch import Batch
from .._inputs.stored import Saved, require, stored_array, stored_count
from .._kernels.threads import cached
from .._measures import columns, noise
from .._measures.confusion import ratio
from .._measures.evaluator import Evaluator
from .._measures.metric import Arguments, Metric
from .._measures.scoring import Need, Scoring, has_scores
from .._sketch.bins import is_out_of_range
from .._sketch.sketch import Sketch
from .._sketch.stack import SketchStack
from .._sketch.table import BinTable
from .binary_options import SharedOptions

# The fields of a state after its sketch, all of which add up, with their types.
_TALLIES: Mapping[str, type[float]] = {
    "omitted": int,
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
    whole, terms = rows.weights, {}
    if "share" in rows.columns:
        whole = np.ones(rows.size) if whole is None else whole
        weights = np.column_stack([(1 - rows["share"]) * whole, rows["share"] * whole]).ravel()
        used = np.flatnonzero(weights > 0)
        rows, whole = rows.without("share").take(origins := used >> 1), whole[origins]
        rows.columns |= {"flag": (used & 1).astype(np.uint8), "weight": weights[used]}
        terms["split_rows"] = is_repeat = np.diff(origins, prepend=-1) == 0
        terms["split_strays"] = is_repeat & is_out_of_range(rows["y_score"])
    if whole is not None:
        terms["excess"] = rows["weight"] * (whole.astype(np.float64, copy=False) - 1)
        terms["positive_excess"] = terms["excess"] * rows["flag"]
    return rows, origins, terms


def scaled_excess(excess: Array | None, totals: Array, factor: float) -> Array:
    """The excess of weights with these totals, once each is times a factor."""
    return factor * (factor * (totals if excess is None else totals + excess) - totals)


@dataclass(frozen=True, eq=False)
class BinaryState(State):
    """The sketch and its tallies cover the rows that have scores."""

    sketch: Sketch
    omitted: int = 0
    excess: float = 0.0  # of the squared weights over the weights, so 0 for unweighted rows
    positive_excess: float = 0.0  # the positives' part of it
    split_rows: int = 0  # those with a soft label, which the sketch counts in both classes
    split_strays: int = 0  # those of them whose score is out of range
    predicted: "BinaryState | None" = None  # the rows with a predicted label, as an extreme score

    @property
    def size(self) -> int:
        return self.scored_rows + (self.predicted.size if self.predicted else 0)

    @property
    def scored_rows(self) -> int:
        return self.sketch.rows - self.split_rows

    @property
    def negative_rows(self) -> int:
        own = self.sketch.rows - self.sketch.positive_rows
        return own + (self.predicted.negative_rows if self.predicted else 0)

    @property
    def has_scores(self) -> bool:
        return not self.predicted or bool(
            has_scores(self.totals.sum(), self.predicted.totals.sum())
        )

    @property
    def totals(self) -> Array:
        """The negative and the positive weight in the sketch."""
        return np.array(self.sketch.bins().table.totals())

    @property
    def effective_rows(self) -> float:
        """Kish's effective size: how many unweighted rows have the sketch's sampling noise."""
        if not (bins := self.sketch.bins()).weighted:
            return self.scored_rows
        total = sum(bins.table.totals())
        shares = bins.table.weights / total
        # The limits hold in any case, and serve where the excess was lost to rounding or not kept.
        squares = np.minimum(noise.kish_weights(total, self.excess) / total, (shares**2).sum())
        return 1 / float(np.fmax(squares, 1 / self.scored_rows))

    @property
    def class_excess(self) -> Array:
        return np.array([[self.excess - self.positive_excess], [self.positive_excess]])

    def row_weights(self, frequency_weights: bool) -> Array:
        """The weight that stands for one independent negative, and for one positive."""
        rows = np.array([self.sketch.rows - self.sketch.positive_rows, self.sketch.positive_rows])
        excess = None if frequency_weights else self.class_excess[:, 0]
        return noise.row_weights(self.totals, rows, excess)

    def pooled(self) -> "BinaryState":
        """All the rows in one sketch, which is right only about the default threshold."""
        if not (predicted := self.predicted):
            return self
        strays = predicted.sketch.rows  # An extreme score is not one that is out of range.
        return replace(self, predicted=None).merge([replace(predicted, split_strays=strays)])

    def with_unscored(self, rows: int, totals: Array) -> Self:
        """With some predicted labels, of which only the weight of each class is known."""
        if not (rows and totals.any()):
            return self
        has_negatives, has_positives = (totals > 0).tolist()
        share = round(rows * totals[1] / totals.sum())  # This is exact for unweighted rows.
        positives = min(max(share, int(has_positives)), rows - has_negatives)
        table = BinTable(np.full((1, 2), np.inf), totals[np.newaxis])
        is_weighted = totals.tolist() != [rows - positives, positives]
        sketch = self.sketch.with_table(table, rows, positives, rows, is_weighted, True)
        return replace(self, predicted=BinaryState(sketch))

    def with_excess(self, excess: Array) -> Self:
        """Given that of each class in all the rows, which those with scores share by weight."""
        predicted = self.predicted
        if predicted:
            share = np.nan_to_num(ratio(predicted.totals, predicted.totals + self.totals))
            predicted, excess = predicted.with_excess(excess * share), excess * (1 - share)
        sums = float(excess.sum()), float(excess[1])
        return replace(self, excess=sums[0], positive_excess=sums[1], predicted=predicted)

    def evaluator(self, options: SharedOptions) -> Evaluator:
        predicted, settings = self.predicted, (options.thresholds, options.from_logits)
        if predicted and not self.sketch.rows:  # Predicted labels alone need no second set of bins.
            bins, excess = predicted.sketch.bins(), predicted.class_excess
            scoring = Scoring(*settings, False, predicted.split_rows, predicted.sketch.rows)
            return Evaluator(bins, scoring, self.omitted, excess=excess)
        scoring = Scoring(*settings, self.has_scores, self.split_rows, self.split_strays)
        pooled = None
        if predicted:
            pooled = self.pooled().evaluator(options)
            pooled = pooled._replace(scoring=pooled.scoring._replace(has_scores=scoring.has_scores))
            extra_rows, unscored = self.split_rows - predicted.size, predicted.totals[:, np.newaxis]
            scoring = scoring._replace(extra_rows=extra_rows, unscored=unscored)
        bins = self.sketch.bins()
        return Evaluator(bins, scoring, self.omitted, excess=self.class_excess, pooled=pooled)

    def add(self, batch: Batch, column: str = "y_score") -> Self:
        rows = batch.without_omitted()
        sums: dict[str, float] = {"omitted": batch.size - rows.size}
        sketch, predicted = self.sketch, self.predicted
        if rows.size and "y_pred" in rows.columns:
            predicted = (predicted or self._blank()).add(rows.without("y_pred"))
        elif rows.size:
            if "share" in rows.columns:
                rows, _, terms = _parts(rows)
                sums |= {name: each.sum().item() for name, each in terms.items()}
            elif (weights := rows.weights) is not None:  # the same in one pass
                sums["excess"], sums["positive_excess"] = _kernels.sum_excess(weights, rows["flag"])
            sketch = sketch.add(rows[column], rows["flag"], rows.weights)
        tallies = {name: getattr(self, name) + sums.get(name, 0) for name in _TALLIES}
        return type(self)(sketch, predicted=predicted, **tallies)

    def merge(self, others: Sequence[Self]) -> Self:
        sums = {name: sum(map(attrgetter(name), (self, *others))) for name in _TALLIES}
        parts = [part.predicted for part in (self, *others) if part.predicted]
        predicted = self._blank().merge(parts) if parts else None
        sketch = self.sketch.merge([other.sketch for other in others])
        return type(self)(sketch, predicted=predicted, **sums)

    def dump(self) -> Saved:
        predicted = self.predicted and self.predicted.dump()
        return vars(self) | {"sketch": self.sketch.dump(), "predicted": predicted}

    def load(self, saved: Saved) -> Self:
        sums = saved["excess"], saved.get("positive_excess", 0.0)
        require(all(type(own) is float and np.isfinite(own) for own in sums), "a sum is invalid")
        sketch, split = self.sketch.load(saved["sketch"]), stored_count(saved.get("split_rows", 0))
        strays = stored_count(saved.get("split_strays", 0))
        is_valid = 2 * split <= sketch.rows and 2 * strays <= sketch.out_of_range
        require(is_valid, "a count is invalid")
        predicted = None
        if saved.get("predicted") is not None:
            predicted = self.load(saved["predicted"])
            is_extreme = 0 < predicted.sketch.rows == predicted.sketch.out_of_range
            require(is_extreme and not predicted.predicted, "a predicted label is invalid")
        return type(self)(sketch, stored_count(saved["omitted"]), *sums, split, strays, predicted)

    def compact(self) -> Self:
        predicted = self.predicted and self.predicted.compact()
        return replace(self, sketch=self.sketch.compact(), predicted=predicted)

    def scaled(self, factor: float) -> Self:
        return cast(Self, self._blank().stack([self]).scaled(factor)[0])

    def stack(self, states: Sequence[Self] = ()) -> "BinaryStack":
        assert not self.size, "every new slot would start with these rows"
        tallies = np.array(list(map(attrgetter(*_TALLIES), states)), np.float64)
        sketches = SketchStack(self.sketch, [state.sketch for state in states])
        predicted = None
        if any(state.predicted for state in states):
            blank = self._blank()
            predicted = blank.stack([state.predicted or blank for state in states])
        return BinaryStack(sketches, _by_name(tallies), predicted)

    def _blank(self) -> "BinaryState":
        return BinaryState(Sketch(self.sketch.max_bins, self.sketch.edges))


@dataclass(frozen=True, eq=False)
class BinaryStack(Stack[BinaryState]):
    """Binary states in shared columns, with no Python object for each."""

    sketches: SketchStack
    # Most tallies are 0 and should take no memory, so a column may end early or be left out.
    tallies: Mapping[str, Array]
    predicted: "BinaryStack | None" = None  # with as many slots

    def __len__(self) -> int:
        return len(self.sketches)

    def __getitem__(self, slot: int) -> BinaryState:
        own = {n: _TALLIES[n](each[slot]) for n, each in self.tallies.items() if slot < len(each)}
        state = BinaryState(self.sketches[slot], **own)  # type: ignore[arg-type]
        if not self.predicted or not (predicted := self.predicted[slot]).size:
            return state
        return replace(state, predicted=predicted)

    @property
    def negative_rows(self) -> int:
        own = int(self.sketches.rows.sum() - self.sketches.positive_rows.sum())
        return own + (self.predicted.negative_rows if self.predicted else 0)

    @property
    def class_excess(self) -> Array:
        of_positives = self._column("positive_excess")
        return np.array([self._column("excess") - of_positives, of_positives])

    @cached
    def has_scores(self) -> bool | Array:
        if not self.predicted:
            return True
        if not self.sketches.rows.any():
            return np.equal(self.predicted.sketches.rows, 0)
        return has_scores(*(own.sketches.totals().sum(axis=0) for own in (self, self.predicted)))

    def scoring(self, options: SharedOptions) -> Scoring:
        scoring = Scoring(options.thresholds, options.from_logits, self.has_scores)
        if not (self.tallies or self.predicted):
            return scoring
        rows, unscored = self._column("split_rows"), None
        if predicted := self.predicted:
            rows, unscored = rows - predicted.row_counts()[0], predicted.sketches.totals()
        strays = self._column("split_strays")
        return scoring._replace(extra_rows=rows, extra_strays=strays, unscored=unscored)

    def pooled(self) -> "BinaryStack":
        """As `BinaryState.pooled`."""
        if not (predicted := self.predicted):
            return self
        tallies = {**predicted.tallies, "split_strays": predicted.sketches.rows}
        others = [(replace(predicted, tallies=tallies), np.arange(len(self), dtype=np.int32))]
        return replace(self, predicted=None).merge(others, len(self))

    def meeting(self, need: Need, options: SharedOptions) -> tuple["BinaryStack", Scoring]:
        """The stack whose sketches have the rows that a metric covers, and how to read them."""
        stack = self.pooled() if need == "default threshold" else self
        return stack, stack.scoring(options)._replace(has_scores=self.has_scores)

    def table(
        self,
        options: SharedOptions,
        metrics: Literal["all"] | Sequence[str] | None,
        arguments: Arguments,
    ) -> dict[str, Array]:
        """As `columns.table`."""
        pooled, omitted = None, self._column("omitted")
        if self.predicted:
            stack, scoring = self.meeting("default threshold", options)
            pooled = columns.Pooled(stack.sketches.bins(), scoring)
            if not self.sketches.rows.any():  # Then one pass is enough.
                return columns.table(*pooled, metrics, omitted, **arguments)
        chunks = self.sketches.bins()
        return columns.table(chunks, self.scoring(options), metrics, omitted, pooled, **arguments)

    def row_weights(self, totals: Array, frequency_weights: bool) -> Array:
        """The weight of one independent row by class and slot, given that of all the rows."""
        positives = self.sketches.positive_rows
        rows = np.array([self.sketches.rows - positives, positives])
        return noise.row_weights(totals, rows, None if frequency_weights else self.class_excess)

    def noise(
        self, metric: Metric, options: SharedOptions, arguments: Arguments, frequency_weights: bool
    ) -> noise.Noise:
        stack, scoring = self.meeting(metric.need(arguments), options)
        excess = None if frequency_weights else stack.class_excess
        return noise.of_bins(metric, stack.sketches.bins(), scoring, arguments, excess)

    def row_counts(self) -> tuple[Array, Array]:
        rows = self.sketches.rows - self._column("split_rows")
        if self.predicted:
            rows += self.predicted.row_counts()[0]
        return rows, self._column("omitted")

    def add(self, slots: Array, size: int, batch: Batch) -> Self:
        tallies = dict(self.tallies)

        def tally(name: str, places: Array, terms: Array | None = None) -> None:
            tallies[name] = _grown(tallies.get(name, ()), size) + np.bincount(places, terms, size)

        if (omitted := batch.columns.get("omitted")) is not None:
            tally("omitted", slots[omitted])
            slots = slots[~omitted]
        rows, sketches, predicted = batch.without_omitted(), self.sketches, self.predicted
        if rows.size and "y_pred" in rows.columns:
            predicted = (predicted or self.empty()).add(slots, size, rows.without("y_pred"))
        elif rows.size:
            rows, origins, terms = _parts(rows)
            slots = slots[origins]
            for name, each in terms.items():
                tally(name, slots, each)
            sketches = sketches.add(slots, size, rows["y_score"], rows["flag"], rows.weights)
        return type(self)(
            sketches.merge([], size), tallies, predicted and predicted.merge([], size)
        )

    def merge(self, others: Sequence[tuple[Self, Array]], size: int) -> Self:
        tallies = {name: _grown(column, size) for name, column in self.tallies.items()}
        for other, slots in others:
            for name, column in other.tallies.items():
                used = np.flatnonzero(slots[: len(column)] >= 0)
                if name not in tallies:
                    tallies[name] = np.zeros(size)
                np.add.at(tallies[name], slots[used], column[used])
        sketches = self.sketches.merge([(other.sketches, slots) for other, slots in others], size)
        predicted = self.predicted
        if parts := [(other.predicted, slots) for other, slots in others if other.predicted]:
            predicted = (predicted or self.empty()).merge(parts, size)
        return type(self)(sketches, tallies, predicted and predicted.merge([], len(sketches)))

    def compact(self) -> Self:
        predicted = self.predicted and self.predicted.compact()
        return type(self)(self.sketches.compact(), self.tallies, predicted)

    def scaled(self, factor: float) -> Self:
        excess = scaled_excess(self.class_excess, self.sketches.totals(), factor)
        tallies = {**self.tallies, "excess": excess.sum(axis=0), "positive_excess": excess[1]}
        predicted = self.predicted and self.predicted.scaled(factor)
        return type(self)(self.sketches.scaled(factor), tallies, predicted)

    def dump(self) -> Saved:
        tallies = np.zeros((0, len(_TALLIES)))
        if any(column.any() for column in self.tallies.values()):
            tallies = np.column_stack(list(map(self._column, _TALLIES)))
        predicted = None
        if self.predicted and self.predicted.sketches.rows.any():
            predicted = self.predicted.dump()
        return {"tallies": tallies, "sketches": self.sketches.dump(), "predicted": predicted}

    def load(self, saved: Saved, size: int) -> Self:
        matrix = stored_array(saved["tallies"], np.float64, (None, None))
        tallies = _by_name(matrix)  # Format 1 has only the first columns.
        counts = np.array([column for name, column in tallies.items() if _TALLIES[name] is int])
        are_counts = counts == counts.clip(0, 2**53).round()
        is_valid = len(matrix) in (0, size) and are_counts.all() and np.isfinite(matrix).all()
        require(is_valid and matrix.shape[1] <= len(_TALLIES), "a count is invalid")
        predicted = None if saved.get("predicted") is None else self.load(saved["predicted"], size)
        require(not (predicted and predicted.predicted), "a predicted label is invalid")
        return type(self)(self.sketches.load(saved["sketches"], size), tallies, predicted)

    def leaves(self) -> Iterator[Self]:
        yield self

    def empty(self) -> Self:
        return type(self)(self.sketches.blank(), {})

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
