"""The negative label of a binary stream, when no option declares it."""

from typing import Self

import numpy as np

from .._core.state import Learned, State
from .._inputs.batch import Batch
from .._inputs.binary_rows import BinaryRule
from .._inputs.categories import Label, plain
from .._inputs.stored import Saved, require

MAX_STRAY_ROWS = 20  # a label with more rows than this never gives way
MIN_CONVINCING_ROWS = 4


class NegativeLabel(Learned):
    """The first label that is not the positive one, unless it turns out to be a stray.

    A label with few rows gives way to another that clearly outnumbers it. The rows of the other
    label that were refused meanwhile count towards that, but only a monitor saves them.
    """

    def __init__(self, rule: BinaryRule, label: Label | None = None, rows: int = 0) -> None:
        self.rule, self.rows = rule, rows
        self.label = label if rule.neg_label is None else rule.neg_label
        self.refused: dict[Label, int] = {}

    @property
    def is_settled(self) -> bool:
        return self.rule.neg_label is not None or self.rows > MAX_STRAY_ROWS

    def settled(self) -> Self:
        """The same label, if there is one yet, which now never gives way."""
        return self if self.label is None else type(self)(self.rule, self.label, MAX_STRAY_ROWS + 1)

    def after(self, batch: Batch) -> Self:
        if batch.negative is None or (self.is_settled and batch.negative == self.label):
            return self
        is_negative = batch["flag"] == 0
        rows = int(np.count_nonzero(is_negative))
        if self.label in (None, batch.negative):
            return type(self)(self.rule, batch.negative, self.rows + rows)
        rows += self.refused.get(batch.negative, 0)
        if self._gives_way_to(rows):
            return type(self)(self.rule, batch.negative, self.rows + rows)
        self.refused = {} if self.is_settled else {batch.negative: rows}
        row = batch.row(int(is_negative.reshape(batch.size, -1).any(axis=1).argmax()))
        raise self.rule.refusal("y_true", batch.negative, self.label, row)

    def merge(self, other: Self) -> Self:
        label = other.label if self.label is None else self.label
        if self.rule.neg_label is None and other.label not in (None, label):
            if self._gives_way_to(other.rows):
                label = other.label
            elif not other._gives_way_to(self.rows):
                raise self.rule.refusal("y_true", other.label, self.label)
        return type(self)(self.rule, label, self.rows + other.rows)

    def within(self, state: State) -> Self:
        rows = 0
        for leaf in state.leaves():
            if (rows := rows + leaf.negative_rows) > MAX_STRAY_ROWS:  # type: ignore[union-attr]
                break
        return type(self)(self.rule, self.label if rows else None, rows)

    def dump(self) -> Saved:
        return {"negative": self.label}

    def load(self, saved: Saved, state: State) -> Self:
        label = plain(saved["negative"])
        learned = type(self)(self.rule, label).within(state)
        # A state that was carried over may have another negative label than its options allow.
        is_valid = label != self.rule.positive and isinstance(label, int | float | str)
        require(is_valid or (label is None and not learned.rows), "the negative label is invalid")
        return learned

    def _gives_way_to(self, rows: int) -> bool:
        return not self.is_settled and rows >= max(2 * self.rows, MIN_CONVINCING_ROWS)
