"""The accumulator for rows that can have any number of labels."""

from dataclasses import dataclass, replace

import numpy as np

from .._core.tabulating import BuiltIn
from .._inputs import options
from .._inputs.arrays import Array, ArrayLike, as_floats, brief
from .._inputs.batch import UNSET, Batch, NanPolicy, prediction_given
from .._inputs.categories import Label
from .._inputs.classes import MAX_SCORED_CLASSES, Classes, ClassNames, checked_axis
from .._inputs.label_rows import LabelRule
from .._measures.scoring import Scoring
from .._sketch.stack import SketchStack
from ..exceptions import InputError, Option
from . import class_columns
from .binary import BinaryMetrics
from .binary_options import DEFAULT_MAX_BINS, BinaryOptions, SharedOptions, Thresholds
from .binary_state import BinaryState
from .class_evaluator import Scope, Threshold
from .class_states import MultilabelState
from .multilabel_evaluator import MultilabelEvaluator, one_for_each
from .negative_label import NegativeLabel
from .per_class import PerClassMetrics

_FAR = float(np.finfo(np.float32).max)
_KEYWORDS = class_columns.keywords(
    dict.fromkeys(MultilabelEvaluator.OVERALL, ("threshold",)), ["out_of_range"]
)


@dataclass(frozen=True, repr=False, kw_only=True)
class MultilabelOptions(SharedOptions):
    """The arguments of `MultilabelMetrics`, checked and in their plainest form.

    A default threshold that all labels share is the first of `thresholds`, as for binary metrics.
    `threshold` repeats it only if there are as many of those as labels.
    """

    ADJUSTABLE = (*SharedOptions.ADJUSTABLE, "threshold", "class_axis")

    labels: int | tuple[Label, ...]
    threshold: float | tuple[float, ...] | None = None
    class_axis: int | None = None

    def defaults(self) -> dict[str, object]:
        return {"labels": None} | super().defaults()  # They are shown first.


class MultilabelMetrics(PerClassMetrics[MultilabelState], kind="multilabel"):
    """Every metric of a classifier that gives each row any number of labels.

    Each label is a binary question, and metrics are macro averages over the labels by default.

    Args:
        labels: Their number, or their names in column order.
        threshold: The default threshold, or one for each label. Without it the default is the
            first of `thresholds`, or else 0.5, or 0 with `from_logits`.
        thresholds: Operating points whose counts stay exact for every label. If there are as many
            as labels, pass `threshold` too, so that they cannot be mistaken for one each.
        max_bins: Results are exact up to this many distinct scores a label, and bounded past it.
        class_axis: The axis that holds the labels. It may be left out if that is the last, and no
            other axis but the first has the same length.
        pos_label: The value of a cell that has the label, unless cells are 0/1, -1/1 or booleans.
        neg_label: The value of a cell that lacks it. Without it, the rows show which it is.
        ignore_label: A value whose cells are dropped unchecked, for labels that are not known.
        from_logits: Whether scores are logits. Thresholds are then logits too.
        nan_policy: "raise" refuses a batch with a missing cell; "omit" leaves out each row that
            has one and counts it in `omitted`.

    Examples:
        >>> m = sm.MultilabelMetrics(["news", "sport"], threshold=[0.5, 0.3])
        >>> m.update([[1, 0], [1, 1]], [[0.9, 0.2], [0.4, 0.4]])
        >>> m.recall(average=None), m.subset_accuracy()
        (array([0.5, 1. ]), 0.5)
    """

    options: MultilabelOptions
    learned: NegativeLabel

    def __init__(
        self,
        labels: ClassNames,
        *,
        threshold: Threshold = None,
        thresholds: Thresholds = None,
        max_bins: int | None = DEFAULT_MAX_BINS,
        class_axis: int | None = None,
        pos_label: Label | None = None,
        neg_label: Label | None = None,
        ignore_label: Label | None = None,
        from_logits: bool = False,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        self._classes = Classes.checked(labels, "labels", 1, MAX_SCORED_CLASSES)
        width = len(self._classes)
        threshold = self._classes.by_name(threshold, "threshold")
        own, shared = _checked_thresholds(threshold, thresholds, width)
        chosen = MultilabelOptions(
            labels=self._classes.option,
            threshold=own,
            thresholds=shared,
            max_bins=max_bins,
            class_axis=checked_axis(class_axis),
            pos_label=pos_label,
            neg_label=neg_label,
            ignore_label=ignore_label,
            from_logits=from_logits,
            nan_policy=nan_policy,
        )
        self._rule = LabelRule(self._classes, chosen.class_axis, chosen.rule())
        first = _options_of(chosen, 0)
        self._scoring = Scoring(first.thresholds, first.from_logits)
        default = own or options.default_threshold(first.thresholds, first.from_logits)
        blank = SketchStack(first.empty_sketch())
        state = MultilabelState(width, default, blank, blank)
        super().__init__(chosen, state, NegativeLabel(self._rule.cells))

    def check(
        self,
        y_true: ArrayLike,
        y_score: ArrayLike = UNSET,
        *,
        y_pred: ArrayLike = UNSET,
        sample_weight: ArrayLike | None = None,
    ) -> Batch:
        name, given = prediction_given(y_score, y_pred)
        return self._rule.batch(self.learned.label, y_true, name, given, sample_weight)

    @property
    def labels(self) -> list[Label]:
        """The labels' names, in column order.

        Examples:
            >>> sm.MultilabelMetrics(["news", "sport"]).labels
            ['news', 'sport']
        """
        return list(self._classes.labels)

    @property
    def pos_label(self) -> Label:
        """The value of a cell that has the label.

        Examples:
            >>> sm.MultilabelMetrics(2, pos_label="yes").pos_label
            'yes'
        """
        return self._rule.cells.positive

    @property
    def neg_label(self) -> Label | None:
        """The value of a cell that lacks it, or None if it was not declared and has not come.

        Examples:
            >>> sm.evaluate([[1, -1]], [[0.9, 0.2]], labels=2).neg_label
            -1
        """
        return self.learned.label

    @property
    def out_of_range(self) -> int:
        """How many cells have a score more than 0.001 outside [0, 1]. Logits never count.

        Examples:
            >>> sm.evaluate([[1, 0]], [[7.0, 0.2]], labels=2).out_of_range
            1
        """
        return self.evaluator().out_of_range

    def __getitem__(self, label: Label) -> BinaryMetrics:
        state, column = self.state, self._classes.column(label)
        scored, predicted = (s.merge([], state.width) for s in (state.sketches, state.predicted))
        own = BinaryState(scored[column], state.omitted)
        if predicted[column].rows:
            own = replace(own, predicted=BinaryState(predicted[column]))
        if state.excess is not None:
            own = own.with_excess(state.excess[:, column])
        model = BinaryMetrics(**vars(_options_of(self.options, column)))
        return model.with_state(own, self.learned)

    def confusion_matrix(self, threshold: Threshold = None) -> Array:
        """The counts of each label, as scikit-learn's `multilabel_confusion_matrix` gives them.

        Args:
            threshold: Another threshold than the default, or one for each label. Where it falls
                inside a bin, the counts are the estimates that the other metrics use.

        Returns:
            An array of the shape (labels, 2, 2), with `[[tn, fp], [fn, tp]]` for each label. It
            has ints, or floats if rows were weighted.

        Examples:
            >>> m = sm.evaluate([[1, 0], [1, 1]], [[0.9, 0.2], [0.8, 0.4]], labels=2)
            >>> m.confusion_matrix().tolist()
            [[[0, 0], [0, 2]], [[1, 0], [1, 0]]]
        """
        evaluator = self._evaluator(Scope(every_class=True))
        tp, fp, tn, fn = evaluator.counts(threshold).likeliest
        counts = np.column_stack([tn, fp, fn, tp]).reshape(-1, 2, 2)
        return counts if evaluator.is_weighted else counts.round().astype(np.int64)

    def hamming_loss(self, threshold: Threshold = None) -> float:
        """The share of cells that are predicted wrongly.

        Args:
            threshold: Another threshold than the default, or one for each label.

        Returns:
            The share, which is the micro average of `error_rate`.

        Examples:
            >>> sm.evaluate([[1, 0], [1, 1]], [[0.9, 0.2], [0.8, 0.4]], labels=2).hamming_loss()
            0.25
        """
        return float(self._value("error_rate", "micro", threshold=threshold))

    def subset_accuracy(self) -> float:
        """The share of rows that have every label right, at the default threshold.

        Returns:
            The share. Rows that `carry_over` took from another threshold cannot be judged again,
            so they are left out, and `bounds` allows for them.

        Examples:
            >>> sm.evaluate([[1, 0], [1, 1]], [[0.9, 0.2], [0.8, 0.4]], labels=2).subset_accuracy()
            0.5
        """
        return float(self._value("subset_accuracy", "auto"))

    def _evaluator(self, scope: Scope) -> MultilabelEvaluator:
        return MultilabelEvaluator(self.state, scope, self._scoring, self._classes)

    def _built_in(self) -> BuiltIn:
        return self._built_in_of(MultilabelMetrics, _KEYWORDS)


def _checked_thresholds(
    threshold: ArrayLike, thresholds: Thresholds, width: int
) -> tuple[float | tuple[float, ...] | None, tuple[float, ...] | None]:
    """The two options in the one form that equal choices share."""
    shared = options.declared_thresholds(thresholds)
    given = as_floats(thresholds, "thresholds").tolist() if shared and len(shared) > 1 else []
    if threshold is None and len(given) == width:
        raise InputError(
            f"thresholds={brief(given)} would hold for every label, with the first as the default; "
            "for one each, pass them as ",
            Option("threshold"),
            ", or else confirm the default by adding ",
            Option("threshold", given[0]),
        )
    if threshold is not None:
        each = one_for_each(threshold if np.ndim(threshold) else [threshold] * width, width)
        # `best_threshold` gives infinity for a label that is best never predicted.
        each = tuple(np.nan_to_num(each, posinf=_FAR, neginf=-_FAR).tolist())
        distinct = options.declared_thresholds(each) or ()
        if len(distinct) > 1:
            return each, tuple(sorted(set(shared or ()) - set(each))) or None
        shared = options.declared_thresholds([*distinct, *(shared or ())])
    return shared[0] if shared and len(shared) == width > 1 else None, shared


def _options_of(chosen: MultilabelOptions, column: int) -> BinaryOptions:
    """One label's options. All labels have the same exact thresholds, so that they can pool."""
    binary = BinaryOptions(**chosen.shared())
    if not isinstance(each := chosen.threshold, tuple):
        return binary
    return replace(binary, thresholds=(each[column], *each, *(chosen.thresholds or ())))
