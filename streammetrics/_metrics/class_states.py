"""The states of multiclass and multilabel accumulators."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from .. import _kernels
from .._core.state import State
from .._inputs.arrays import Array
from .._inputs.batch import Batch
from .._inputs.sparse_batch import dense_parts
from .._inputs.stored import Saved, require, stored_array, stored_count, stored_flag, stored_weight
from .._measures.calibration import log_losses
from .._measures.scoring import has_scores
from .._sketch.stack import SketchStack, matrix_batch_rows
from .._sketch.tallies import MAX_TERM, ExactSum, Tally
from . import class_pairs
from .binary_state import BinaryState, scaled_excess

_NO_TALLY, _NO_SUM = Tally(), ExactSum()
_TALLIES = ("omitted", "right", "wrong", "unjudged")


@dataclass(frozen=True, eq=False)
class MulticlassState(State):
    """A sparse confusion matrix, the sums that scores give, and perhaps a sketch for each class."""

    width: int
    top_k: tuple[int, ...]
    keeps_scores: bool
    sketches: SketchStack  # with a slot for each class, once there are scores
    top: BinaryState  # the top probability of the rows with kept scores, positive if it was right
    pairs: SketchStack | None = None  # for one-against-one AUC; see `class_pairs`
    cells: Tally = _NO_TALLY  # by true class * width + predicted class
    ranks: Tally = _NO_TALLY  # by the number of classes that outrank the true one
    loss: ExactSum = _NO_SUM
    size: int = 0
    omitted: int = 0
    predicted_rows: int = 0  # those that came with a predicted label, not scores
    predicted_weight: float = 0.0
    weighted: bool = False
    excess: Array | None = None  # of the squared weights over the weights, by true class

    @property
    def batch_rows(self) -> int:
        # Each batch copies the cells in use, and a row of scores costs as much as many of those.
        if self.keeps_scores and 2 * self.predicted_rows <= self.size:
            return max(matrix_batch_rows(self.width), len(self.cells.keys) // (4 + self.width // 2))
        return max(super().batch_rows, len(self.cells.keys) // 4)

    @property
    def scored_weight(self) -> float:
        is_any = self.predicted_rows < self.size
        return max(float(self.cells.weights.sum()) - self.predicted_weight, 0) if is_any else 0.0

    @property
    def has_scores(self) -> bool:
        return not self.predicted_rows or bool(
            has_scores(self.scored_weight, self.predicted_weight)
        )

    def top_of_all_rows(self) -> BinaryState:
        """`top`, in which the rows that left no score stand as predicted labels."""
        if not (rows := self.size - self.top.size):
            return self.top
        is_right = np.equal(*np.divmod(self.cells.keys, self.width))
        totals = np.bincount(is_right, self.cells.weights, 2)
        top = self.top.with_unscored(rows, remainder(totals, self.top.totals))
        if self.excess is None or not (predicted := top.predicted):
            return top
        excess = (self.excess.sum() - top.excess) * predicted.totals / predicted.totals.sum()
        return replace(top, predicted=predicted.with_excess(excess))

    def add(self, batch: Batch) -> Self:
        rows, width = batch.without_omitted(), self.width
        size, omitted = self.size + rows.size, self.omitted + batch.size - rows.size
        if not rows.size:
            return replace(self, omitted=omitted)
        keys, weights = rows["truth"] * np.int64(width) + rows["predicted"], _weights_of(rows)
        cells = self.cells.plus([Tally.of(keys, weights, width**2)], width**2)
        weighted, excess = self.weighted, self.excess
        if weights is not None:
            weighted = weighted or bool((weights != 1).any())
            excess = _summed([excess, np.bincount(rows["truth"], weights * (weights - 1), width)])
        state: Self = replace(
            self, size=size, omitted=omitted, cells=cells, weighted=weighted, excess=excess
        )
        if rows.columns.keys() & {"probability", "loss"}:
            return state._with_scores(rows, weights)
        weight = self.predicted_weight + (rows.size if weights is None else float(weights.sum()))
        return replace(
            state, predicted_rows=self.predicted_rows + rows.size, predicted_weight=weight
        )

    def merge(self, others: Sequence[Self]) -> Self:
        parts = [self, *others]
        stacks = [part.pairs for part in parts if part.pairs is not None]
        return replace(
            self,
            sketches=_merged([part.sketches for part in parts]),
            top=self.top.merge([other.top for other in others]),
            pairs=_merged(stacks) if stacks else None,
            cells=self.cells.plus([other.cells for other in others], self.width**2),
            ranks=self.ranks.plus([other.ranks for other in others], self.width + 1),
            loss=reduce(ExactSum.plus, [part.loss for part in parts]),
            size=sum(part.size for part in parts),
            omitted=sum(part.omitted for part in parts),
            predicted_rows=sum(part.predicted_rows for part in parts),
            predicted_weight=sum(part.predicted_weight for part in parts),
            weighted=any(part.weighted for part in parts),
            excess=_summed([part.excess for part in parts]),
        )

    def compact(self) -> Self:
        pairs = self.pairs and self.pairs.compact()
        return replace(self, sketches=self.sketches.compact(), top=self.top.compact(), pairs=pairs)

    def scaled(self, factor: float) -> Self:
        totals = np.bincount(self.cells.keys // self.width, self.cells.weights, self.width)
        return replace(
            self,
            sketches=self.sketches.scaled(factor),
            top=self.top.scaled(factor),
            pairs=self.pairs and self.pairs.scaled(factor),
            cells=self.cells.scaled(factor),
            ranks=self.ranks.scaled(factor),
            loss=ExactSum(0, self.loss.total * factor),
            predicted_weight=self.predicted_weight * factor,
            weighted=self.size > 0,
            excess=scaled_excess(self.excess, totals, factor),
        )

    def dump(self) -> Saved:
        return {
            "rows": self.size,
            "omitted": self.omitted,
            "predicted_rows": self.predicted_rows,
            "predicted_weight": self.predicted_weight,
            "weighted": self.weighted,
            "excess": self.excess,
            "cells": self.cells,
            "ranks": self.ranks,
            "loss": self.loss,
            "top": self.top.dump() if self.top.size else None,
            "sketches": self.sketches.dump(),
        } | ({} if self.pairs is None else {"pairs": self.pairs.dump()})

    def load(self, saved: Saved) -> Self:
        rows, predicted_rows = stored_count(saved["rows"]), stored_count(saved["predicted_rows"])
        weighted, cells = stored_flag(saved["weighted"]), Tally.load(saved["cells"], self.width**2)
        weight = cells.weights.sum()
        is_whole = weight > 0 and rows if weighted else abs(weight - rows) <= 1e-9 * weight
        require(is_whole and predicted_rows <= rows, "rows and cells differ")
        scored = (rows - predicted_rows) * self.keeps_scores
        sketches = self.sketches.load(saved["sketches"], self.width if scored else 0)
        top = self.top if saved["top"] is None else self.top.load(saved["top"])
        require((sketches.rows == scored).all() and top.size <= scored, "rows and bins differ")
        if "predicted_weight" in saved:
            predicted_weight = stored_weight(saved["predicted_weight"])
        elif weighted and predicted_rows:  # Format 1 did not keep it, so the sketches must tell.
            predicted_weight = max(float(weight - sketches.totals()[1].sum()), 0.0)
        else:
            predicted_weight = float(predicted_rows)
        if (pairs := self.pairs) is not None:
            pairs = pairs.load(saved["pairs"], self.width**2 if scored else 0)
            require(pairs.rows.sum() == scored * self.width, "rows and bins differ")
        return replace(
            self,
            sketches=sketches,
            top=top,
            pairs=pairs,
            cells=cells,
            ranks=Tally.load(saved["ranks"], self.width + 1),
            loss=ExactSum.load(saved["loss"]),
            size=rows,
            omitted=stored_count(saved["omitted"]),
            predicted_rows=predicted_rows,
            predicted_weight=predicted_weight,
            weighted=weighted,
            excess=_stored_excess(saved, self.width),
        )

    def _with_scores(self, rows: Batch, weights: Array | None) -> Self:
        ranks, sketches, top, pairs = self.ranks, self.sketches, self.top, self.pairs
        if self.top_k:
            new = Tally.of(np.minimum(rows["rank"], self.top_k[-1]), weights, self.top_k[-1] + 1)
            ranks = ranks.plus([new], self.width + 1)
        if self.keeps_scores:
            sketches = sketches.add_columns(rows["scores"], rows["truth"], rows.weights)
            top = top.add(top_scores(rows, (rows["truth"] == rows["predicted"]).view(np.uint8)))
        if pairs is not None:
            pairs = class_pairs.with_rows(pairs, rows)
        loss = self.loss.plus(ExactSum.of(_losses(rows), weights))
        return replace(self, ranks=ranks, sketches=sketches, top=top, pairs=pairs, loss=loss)


@dataclass(frozen=True, eq=False)
class MultilabelState(State):
    """A sketch for each label, and the weight of the rows that have every label right."""

    width: int
    threshold: float | tuple[float, ...]  # the default, for all labels or for each
    sketches: SketchStack  # with a slot for each label, once there are scores
    predicted: SketchStack  # the same for predicted labels, which it has as extreme scores
    size: int = 0
    omitted: int = 0
    right: float = 0.0
    wrong: float = 0.0
    unjudged: float = 0.0  # the weight of rows that were carried over from another threshold
    outcomes: Tally = _NO_TALLY  # of the judged rows, by their FP, FN and TP in base width + 1
    excess: Array | None = None  # of the squared weights over the weights, by flag and label

    @property
    def negative_rows(self) -> int:
        stacks = self.sketches, self.predicted
        return sum(int((stack.rows - stack.positive_rows).sum()) for stack in stacks)

    @property
    def batch_rows(self) -> int:
        # Each batch copies the outcomes in use.
        return max(matrix_batch_rows(self.width), len(self.outcomes.keys) // self.width)

    @property
    def weight(self) -> float:
        return self.right + self.wrong + self.unjudged

    def pooled(self) -> SketchStack:
        """All the rows in one stack, which is right only about the default thresholds."""
        if not len(self.sketches):
            return self.predicted
        return _merged([self.sketches, self.predicted])

    def add(self, batch: Batch) -> Self:
        rows = batch.without_omitted()
        state: Self = replace(
            self, size=self.size + rows.size, omitted=self.omitted + batch.size - rows.size
        )
        for part in dense_parts(rows, self.width) if rows.size else ():
            state = state._with_dense(part)
        return state

    def merge(self, others: Sequence[Self]) -> Self:
        parts = [self, *map(self._carried_over, others)]
        return replace(
            self,
            sketches=_merged([part.sketches for part in parts]),
            predicted=_merged([part.predicted for part in parts]),
            outcomes=self.outcomes.plus([part.outcomes for part in parts[1:]], self._key_count),
            excess=_summed([part.excess for part in parts]),
            **{name: sum(vars(part)[name] for part in parts) for name in ("size", *_TALLIES)},
        )

    def compact(self) -> Self:
        return replace(self, sketches=self.sketches.compact(), predicted=self.predicted.compact())

    def scaled(self, factor: float) -> Self:
        return replace(
            self,
            sketches=self.sketches.scaled(factor),
            predicted=self.predicted.scaled(factor),
            outcomes=self.outcomes.scaled(factor),
            excess=scaled_excess(self.excess, self.pooled().totals(), factor),
            **{name: vars(self)[name] * factor for name in ("right", "wrong", "unjudged")},
        )

    def dump(self) -> Saved:
        tallies = {name: vars(self)[name] for name in (*_TALLIES, "outcomes", "excess")}
        stacks = {"sketches": self.sketches, "predicted": self.predicted}
        saved = {name: stack.dump() if len(stack) else None for name, stack in stacks.items()}
        return {"rows": self.size, **tallies, **saved}

    def load(self, saved: Saved) -> Self:
        rows = stored_count(saved["rows"])
        sketches, predicted = stacks = [
            self.sketches if own is None else self.sketches.load(own, self.width if rows else 0)
            for own in (saved["sketches"], saved.get("predicted"))
        ]
        cells = sum((stack.rows for stack in stacks if len(stack)), np.zeros(1, np.int64))
        require(cells.max() <= rows <= cells.sum(), "rows and bins differ")
        return replace(
            self,
            sketches=sketches,
            predicted=predicted,
            size=rows,
            omitted=stored_count(saved["omitted"]),
            right=stored_weight(saved["right"]),
            wrong=stored_weight(saved["wrong"]),
            unjudged=stored_weight(saved["unjudged"]),
            excess=_stored_excess(saved, 2, self.width),
            outcomes=Tally.load(saved.get("outcomes", _NO_TALLY), self._key_count),
        )

    @property
    def _key_count(self) -> int:
        return (self.width + 1) ** 3

    def _with_dense(self, rows: Batch) -> Self:
        scores, flags, keys = rows["scores"], rows["flag"], np.empty(rows.size, np.int64)
        with np.errstate(over="ignore"):  # Predicted labels need a cut even with no default.
            cuts = np.full(self.width, np.nan_to_num(self.threshold), scores.dtype)
        _kernels.count_outcomes(scores, flags, cuts, keys)
        outcomes = Tally.of(keys, _weights_of(rows), self._key_count)
        is_right = outcomes.keys <= self.width
        cell_weights = rows.columns.get("cell_weights", rows.weights)
        sketches, predicted = self.sketches, self.predicted
        if "y_pred" in rows.columns:
            predicted = predicted.add_columns(scores, flags, cell_weights)
        else:
            sketches = sketches.add_columns(scores, flags, cell_weights)
        return replace(
            self,
            sketches=sketches,
            predicted=predicted,
            excess=_summed([self.excess, _excess_by_flag(cell_weights, flags)]),
            right=self.right + float(outcomes.weights[is_right].sum()),
            wrong=self.wrong + float(outcomes.weights[~is_right].sum()),
            outcomes=self.outcomes.plus([outcomes], self._key_count),
        )

    def _carried_over(self, other: Self) -> Self:
        """The sketches do not say which cells shared a row, so no row can be judged again."""
        if np.array_equal(other.threshold, self.threshold, equal_nan=True):
            return other
        return replace(other, right=0.0, wrong=0.0, unjudged=other.weight, outcomes=_NO_TALLY)


def top_scores(rows: Batch, flags: Array) -> Batch:
    """The same rows as binary ones, whose score is the probability of the predicted class."""
    top, scores = rows.without("scores"), np.empty(rows.size, rows["scores"].dtype)
    _kernels.pick(rows["scores"], rows["predicted"], scores)
    top.columns |= {"y_score": scores, "flag": flags}
    return top


def remainder(whole: Array, part: Array) -> Array:
    """What some weights leave of others, without the traces of rounding."""
    return np.where(whole - part > 1e-12 * whole, whole - part, 0.0)


def _weights_of(rows: Batch) -> Array | None:
    return None if rows.weights is None else rows.weights.astype(np.float64, copy=False)


def _losses(rows: Batch) -> Array:
    if "probability" in rows.columns:
        return log_losses(rows["probability"].astype(np.float64, copy=False))
    # An infinite logit is a probability of 0 or 1, and is clipped as one.
    losses = rows["loss"].astype(np.float64, copy=False)
    return np.where(np.isinf(losses), log_losses(np.zeros(1)), np.minimum(losses, MAX_TERM))


def _excess_by_flag(weights: Array | None, flags: Array) -> Array | None:
    if weights is None:
        return None
    excess = np.zeros((3, flags.shape[1]))  # The last row is for the cells that are skipped.
    _kernels.add_column_excess(weights.reshape(len(flags), -1), flags, excess)
    return excess[:2]


def _summed(sums: Sequence[Array | None]) -> Array | None:
    """None stands for zeros, so that unweighted states hold nothing for each class."""
    given = [own for own in sums if own is not None and own.any()]
    return reduce(np.add, given) if given else None


def _stored_excess(saved: Saved, *shape: int) -> Array | None:
    if saved.get("excess") is None:
        return None
    excess = stored_array(saved["excess"], np.float64, shape)
    require(np.isfinite(excess).all(), "a sum is invalid")
    return excess


def _merged(stacks: Sequence[SketchStack]) -> SketchStack:
    others = [(stack, np.arange(len(stack), dtype=np.int32)) for stack in stacks[1:] if len(stack)]
    return stacks[0].merge(others, max(map(len, stacks))) if others else stacks[0]
