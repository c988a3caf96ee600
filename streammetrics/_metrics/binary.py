"""The binary accumulator."""

from dataclasses import replace
from typing import TYPE_CHECKING, Self, cast

from .._core.accumulator import Accumulator, Columns, Metrics
from .._core.buffer import Buffer
from .._core.state import Stack
from .._core.tabulating import BuiltIn, Given
from .._inputs.arrays import ArrayLike
from .._inputs.batch import UNSET, Batch, NanPolicy, prediction_given
from .._inputs.binary_rows import EXTREME_SCORES, refuse_one_hot
from .._inputs.categories import Label
from .._inputs.options import declared_thresholds
from .._measures import columns
from .._measures.catalog import MAX_ERROR, METRICS
from .._measures.confusion import ConfusionMatrix
from .._measures.evaluator import Evaluator
from .binary_methods import BinaryMethods
from .binary_options import DEFAULT_MAX_BINS, BinaryOptions, Thresholds
from .binary_state import BinaryStack, BinaryState
from .negative_label import NegativeLabel
from .shortcuts import FLOAT_TYPES, MAX_EVENTS, BinaryBuffer, unchanged

KEYWORDS = {key: dict[str, bool]() for key in columns.ROW_KEYS} | {
    name + end: metric.arguments for name, metric in METRICS.items() for end in ("", MAX_ERROR)
}


class BinaryMetrics(BinaryMethods, Accumulator[BinaryState], kind="binary"):
    """Every metric of a binary classifier, over any number of rows, in fixed memory.

    Args:
        thresholds: Operating points whose counts stay exact; the first is the default. Without
            them the default is 0.5, or 0 with `from_logits`. An empty list means no default.
        max_bins: Results are exact up to this many distinct scores, and bounded past it.
            None is exact at any size, with memory that grows with the distinct scores.
        pos_label: The positive label, unless labels are 0/1, -1/1 or booleans.
        neg_label: The negative label. Without it, the rows show which it is.
        ignore_label: A label whose rows are dropped unchecked, such as padding.
        from_logits: Whether scores are logits. They are ranked as given, and thresholds are
            logits too; only probability measures apply the sigmoid.
        nan_policy: "raise" refuses a batch with a NaN score or a missing label; "omit" leaves
            such rows out and counts them in `omitted`.
        soft_labels: Whether a label may be any number from 0 to 1. A label of 0.3 counts as 0.3 of
            a positive and 0.7 of a negative.

    Examples:
        >>> m = sm.BinaryMetrics()
        >>> m.update([0, 1, 0, 1], [0.1, 0.9, 0.6, 0.4])
        >>> m.roc_auc(), m.recall()
        (0.75, 0.5)
    """

    options: BinaryOptions
    learned: NegativeLabel

    def __init__(
        self,
        *,
        thresholds: Thresholds = None,
        max_bins: int | None = DEFAULT_MAX_BINS,
        pos_label: Label | None = None,
        neg_label: Label | None = None,
        ignore_label: Label | None = None,
        from_logits: bool = False,
        nan_policy: NanPolicy = "raise",
        soft_labels: bool = False,
    ) -> None:
        chosen = BinaryOptions(
            thresholds=declared_thresholds(thresholds),
            max_bins=max_bins,
            pos_label=pos_label,
            neg_label=neg_label,
            ignore_label=ignore_label,
            from_logits=from_logits,
            nan_policy=nan_policy,
            soft_labels=soft_labels,
        )
        self._rule = chosen.rule()
        state, learned = BinaryState(chosen.empty_sketch()), NegativeLabel(self._rule)
        super().__init__(chosen, state, learned, BinaryBuffer if has_shortcuts(self) else Buffer)

    def update(
        self,
        y_true: ArrayLike,
        y_score: ArrayLike = UNSET,
        *,
        y_pred: ArrayLike = UNSET,
        sample_weight: ArrayLike | None = None,
    ) -> None:
        """Count a batch or one event. A refused batch raises `InputError` and changes nothing.

        It takes lists, NumPy, pandas, Polars, Arrow and PyTorch, and keeps no reference to them.

        Args:
            y_true: The labels.
            y_score: A score for each label. With the labels 0 and 1 it may also have a column for
                each class, as `predict_proba` and a head with two logits give.
            y_pred: Predicted labels, in place of scores. They give count metrics only.
            sample_weight: A weight for each label. A row of weight 0 leaves no trace.

        Examples:
            >>> m = sm.BinaryMetrics(pos_label="spam")
            >>> m.update(["spam", "ham"], y_pred=["spam", "spam"])
            >>> m.precision()
            0.5
        """
        if type(y_score) in FLOAT_TYPES and sample_weight is None and y_pred is UNSET:
            try:
                lane = self._buffer.lane_of[y_true]
            except (KeyError, TypeError):
                pass
            else:
                if y_score == y_score:
                    lane.append(y_score)
                    if len(lane) >= MAX_EVENTS:
                        self._buffer.commit(unchanged)
                    return
        if y_pred is not UNSET:
            super().update(y_true, y_score, y_pred=y_pred, sample_weight=sample_weight)
        elif not self._buffer.take(y_true, y_score, sample_weight):
            super().update(y_true, y_score, sample_weight=sample_weight)

    if TYPE_CHECKING:  # This shows the arguments, yet a subclass may take others.

        def __call__(
            self,
            y_true: ArrayLike,
            y_score: ArrayLike = UNSET,
            *,
            y_pred: ArrayLike = UNSET,
            sample_weight: ArrayLike | None = None,
        ) -> Self:
            """Count a batch as `update` does, and return the results of that batch alone."""

    def check(
        self,
        y_true: ArrayLike,
        y_score: ArrayLike = UNSET,
        *,
        y_pred: ArrayLike = UNSET,
        sample_weight: ArrayLike | None = None,
    ) -> Batch:
        if prediction_given(y_score, y_pred)[0] == "y_score":
            batch = self._rule.batch(self.learned.label, y_true, sample_weight, y_score=y_score)
            refuse_one_hot(batch, "y_score")
            return batch
        batch = self._rule.predicted_batch(self.learned.label, y_true, y_pred, sample_weight)
        batch.columns["y_score"] = EXTREME_SCORES[batch["y_pred"]]
        return batch

    @property
    def pos_label(self) -> Label:
        """The positive label.

        Examples:
            >>> sm.BinaryMetrics().pos_label
            1
        """
        return self._rule.positive

    @property
    def neg_label(self) -> Label | None:
        """The negative label, or None if it was not declared and no row has shown it.

        Examples:
            >>> sm.evaluate(["spam", "ham"], [0.9, 0.2], pos_label="spam").neg_label
            'ham'
        """
        return self.learned.label

    @property
    def has_curves(self) -> bool:
        """Whether at least half of the weight came with scores, as metrics of scores need.

        Examples:
            >>> sm.evaluate([1], [0.9]).has_curves, sm.evaluate([1], y_pred=[1]).has_curves
            (True, False)
        """
        return bool(self._evaluator().scoring.has_scores)

    def confusion_matrix(self, threshold: float | None = None) -> ConfusionMatrix:
        matrix = super().confusion_matrix(threshold)
        if self.options.pos_label is None or self.neg_label is None:
            return matrix
        return replace(matrix, classes=(self.neg_label, self.pos_label))

    def _built_in(self) -> BuiltIn:
        return BuiltIn(BinaryMetrics, KEYWORDS, self._built_in_columns)

    def _built_in_columns(self, stack: Stack, metrics: Metrics, arguments: Given) -> Columns:
        return {**cast(BinaryStack, stack).table(self.options, metrics, arguments)}

    def _evaluator(self) -> Evaluator:
        return self.state.evaluator(self.options)


def has_shortcuts(leaf: object) -> bool:
    """Whether rows may skip `check`, which they may not if a subclass has changed it."""
    return getattr(type(leaf), "check", None) is BinaryMetrics.check
