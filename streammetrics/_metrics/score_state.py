"""The states of a score distribution, and how labelled states lose their labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._core.state import State
from .._inputs.batch import Batch
from .._inputs.stored import Saved, require
from .._sketch.tallies import Tally
from .binary_state import BinaryState
from .class_states import MulticlassState

_NO_TALLY = Tally()


@dataclass(frozen=True, eq=False)
class ClassScores(State):
    """The top probability of each row, and the weight of each predicted class."""

    width: int
    scores: BinaryState
    predicted: Tally = _NO_TALLY

    @property
    def size(self) -> int:
        return self.scores.size

    @property
    def omitted(self) -> int:
        return self.scores.omitted

    def add(self, batch: Batch) -> Self:
        rows = batch.without_omitted()
        weights = None if rows.weights is None else rows.weights.astype(np.float64)
        more = [Tally.of(rows["predicted"], weights, self.width)] if rows.size else []
        return type(self)(self.width, self.scores.add(batch), self.predicted.plus(more, self.width))

    def merge(self, others: Sequence[Self]) -> Self:
        predicted = self.predicted.plus([other.predicted for other in others], self.width)
        return type(self)(self.width, self.scores.merge([o.scores for o in others]), predicted)

    def compact(self) -> Self:
        return replace(self, scores=self.scores.compact())

    def scaled(self, factor: float) -> Self:
        return type(self)(self.width, self.scores.scaled(factor), self.predicted.scaled(factor))

    def dump(self) -> Saved:
        return {"scores": self.scores.dump(), "predicted": self.predicted}

    def load(self, saved: Saved) -> Self:
        scores = self.scores.load(saved["scores"])
        predicted = Tally.load(saved["predicted"], self.width)
        totals = predicted.weights.sum(), scores.pooled().totals.sum()
        require(np.isclose(*totals, rtol=1e-6, atol=0), "rows and classes differ")
        return type(self)(self.width, scores, predicted)


def without_labels(state: BinaryState) -> BinaryState:
    """A score distribution is a binary state in which every row counts as a negative."""
    sketch, predicted = state.sketch.as_negatives(), state.predicted
    predicted = predicted and without_labels(predicted)
    return replace(state, sketch=sketch, positive_excess=0.0, predicted=predicted)


def without_classes(state: MulticlassState, blank: ClassScores) -> ClassScores:
    predicted = Tally.of(state.cells.keys % state.width, state.cells.weights, state.width)
    scores = blank.scores.merge([without_labels(state.top_of_all_rows())])
    return ClassScores(state.width, replace(scores, omitted=state.omitted), predicted)
