"""All metrics of rows that are already in memory, in one call."""

from collections.abc import Sequence
from typing import Literal, TypedDict, Unpack, cast, overload

from .._inputs.arrays import ArrayLike
from .._inputs.batch import UNSET, NanPolicy
from .._inputs.categories import Label
from .._inputs.classes import ClassNames
from .binary import BinaryMetrics
from .binary_options import Thresholds
from .class_evaluator import Threshold
from .multiclass import MulticlassMetrics
from .multilabel import MultilabelMetrics


class _Rows(TypedDict, total=False):
    y_pred: ArrayLike
    sample_weight: ArrayLike | None


class _Options(TypedDict, total=False):
    ignore_label: Label | None
    from_logits: bool
    nan_policy: NanPolicy


class _TwoClassOptions(_Options, total=False):
    thresholds: Thresholds
    max_bins: int | None
    pos_label: Label | None
    neg_label: Label | None


class _BinaryOptions(_TwoClassOptions, total=False):
    soft_labels: bool


class _MultilabelOptions(_TwoClassOptions, total=False):
    threshold: Threshold
    class_axis: int | None


class _MulticlassOptions(_Options, total=False):
    top_k: int | Sequence[int]
    max_bins: int | Literal["auto"] | None
    class_axis: int | None
    one_vs_one: bool


class BinaryKeywords(_Rows, _BinaryOptions): ...


class MultilabelKeywords(_Rows, _MultilabelOptions): ...


class MulticlassKeywords(_Rows, _MulticlassOptions): ...


@overload
def evaluate(
    y_true: ArrayLike,
    y_score: ArrayLike = ...,
    *,
    classes: ClassNames,
    **options: Unpack[MulticlassKeywords],
) -> MulticlassMetrics: ...


@overload
def evaluate(
    y_true: ArrayLike,
    y_score: ArrayLike = ...,
    *,
    labels: ClassNames,
    **options: Unpack[MultilabelKeywords],
) -> MultilabelMetrics: ...


@overload
def evaluate(
    y_true: ArrayLike, y_score: ArrayLike = ..., **options: Unpack[BinaryKeywords]
) -> BinaryMetrics: ...


def evaluate(
    y_true: ArrayLike,
    y_score: ArrayLike = UNSET,
    *,
    y_pred: ArrayLike = UNSET,
    sample_weight: ArrayLike | None = None,
    classes: ClassNames | None = None,
    labels: ClassNames | None = None,
    **options: object,
) -> BinaryMetrics | MulticlassMetrics | MultilabelMetrics:
    """Make an accumulator and fill it with one batch.

    Args:
        y_true: The true labels.
        y_score: The scores.
        y_pred: Predicted labels, in place of scores.
        sample_weight: A weight for each row.
        classes: For one of several classes a row: their number or their labels.
        labels: For any number of labels a row: their number or their names.
        **options: The accumulator's other options, such as `pos_label`.

    Returns:
        A `BinaryMetrics`, or a `MulticlassMetrics` with `classes`, or a `MultilabelMetrics` with
        `labels`.

    Examples:
        >>> sm.evaluate([0, 1, 0, 1], [0.1, 0.9, 0.6, 0.4]).roc_auc()
        0.75
        >>> sm.evaluate([0, 1, 2], y_pred=[0, 1, 2], classes=3).f1()
        1.0
    """
    model: BinaryMetrics | MulticlassMetrics | MultilabelMetrics
    if classes is not None and labels is not None:
        raise ValueError("pass classes for one class a row, or labels for several, but not both")
    if classes is not None:
        model = MulticlassMetrics(classes, **cast(_MulticlassOptions, options))
    elif labels is not None:
        model = MultilabelMetrics(labels, **cast(_MultilabelOptions, options))
    else:
        model = BinaryMetrics(**cast(_BinaryOptions, options))
    model.update(y_true, y_score, y_pred=y_pred, sample_weight=sample_weight)
    return model
