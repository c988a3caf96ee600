"""The accumulator for rows that belong to one of several classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._core.state import Options
from .._core.tabulating import BuiltIn
from .._inputs import devices, options
from .._inputs.arrays import Array, ArrayLike
from .._inputs.batch import UNSET, Batch, NanPolicy, checked_policy, prediction_given
from .._inputs.categories import Label, as_label
from .._inputs.class_rows import ClassRule
from .._inputs.classes import MAX_SCORED_CLASSES, Classes, ClassNames, checked_axis
from .._measures.calibration import Strategy, calibration_curve
from .._measures.classes import ClassConfusionMatrix
from .._sketch.stack import SketchStack
from ..exceptions import InputError, Option
from . import class_columns, class_pairs
from .binary import BinaryMetrics
from .binary_options import DEFAULT_MAX_BINS
from .binary_state import BinaryState
from .class_evaluator import Scope
from .class_states import MulticlassState
from .multiclass_evaluator import MulticlassEvaluator
from .negative_label import NegativeLabel
from .per_class import PerClassMetrics

_SHARED_BINS, _MIN_AUTO_BINS, _MAX_AUTO_CLASSES = 1 << 20, 1024, 2000


@dataclass(frozen=True, repr=False)
class MulticlassOptions(Options):
    """The arguments of `MulticlassMetrics`, checked and in their plainest form."""

    ADJUSTABLE = ("class_axis", "nan_policy")

    classes: int | tuple[Label, ...]
    max_bins: int | None
    top_k: tuple[int, ...] = ()
    class_axis: int | None = None
    ignore_label: Label | None = None
    from_logits: bool = False
    nan_policy: NanPolicy = "raise"
    one_vs_one: bool = False

    def defaults(self) -> dict[str, object]:
        width = self.classes if isinstance(self.classes, int) else len(self.classes)
        return super().defaults() | {"max_bins": _bin_budget("auto", width)}


class MulticlassMetrics(PerClassMetrics[MulticlassState], kind="multiclass"):
    """Every metric of a classifier that gives each row one of several classes.

    The prediction is the class with the first highest score. Accuracy, error rate, balanced
    accuracy, MCC, kappa, log loss, normalised entropy and the Brier score are those of whole rows,
    and the calibration error is that of the top class. Other metrics set each class against the
    rest, and are macro averages by default.

    Args:
        classes: Their number, or their labels in the order of the score columns.
        top_k: Each k for which `top_k_accuracy` is wanted.
        max_bins: Bins for each class's curves; 0 keeps counts only. "auto" shares 2**20 among the
            classes, within 1,024 to 16,384 each, and is 0 above 2,000 classes.
        class_axis: The axis of `y_score` that holds the classes, if it has more than two.
        ignore_label: A label whose rows are dropped unchecked, such as padding. If it is one of
            the classes, predicting it is a miss, and it is in no average.
        from_logits: Whether to apply softmax to the scores.
        nan_policy: "raise" refuses a batch with a NaN score or a missing label; "omit" leaves
            such rows out and counts them in `omitted`.
        one_vs_one: Whether to keep the scores of each pair of classes too, which
            `roc_auc(multi_class="ovo")` needs. It is for up to 50 classes.

    Examples:
        >>> m = sm.MulticlassMetrics(["cat", "dog", "eel"])
        >>> m.update(["cat", "dog"], [[0.7, 0.2, 0.1], [0.5, 0.4, 0.1]])
        >>> m.accuracy(), m.roc_auc(), m["dog"].recall(threshold=0.3)
        (0.5, 1.0, 1.0)
    """

    options: MulticlassOptions

    def __init__(
        self,
        classes: ClassNames,
        *,
        top_k: int | Sequence[int] = (),
        max_bins: int | Literal["auto"] | None = "auto",
        class_axis: int | None = None,
        ignore_label: Label | None = None,
        from_logits: bool = False,
        nan_policy: NanPolicy = "raise",
        one_vs_one: bool = False,
    ) -> None:
        self._classes = Classes.checked(classes)
        width = len(self._classes)
        chosen = MulticlassOptions(
            self._classes.option,
            _bin_budget(max_bins, width),
            tuple(sorted({options.whole_number(k, "top_k", 1, width) for k in np.ravel(top_k)})),
            checked_axis(class_axis),
            None if ignore_label is None else as_label(ignore_label, "ignore_label"),
            options.flag(from_logits, "from_logits"),
            checked_policy(nan_policy),
            options.flag(one_vs_one, "one_vs_one"),
        )
        self._rule = ClassRule(
            self._classes,
            chosen.class_axis,
            chosen.ignore_label,
            chosen.from_logits,
            chosen.nan_policy,
            needs_ranks=bool(chosen.top_k),
            keeps_scores=chosen.max_bins != 0,
        )
        self._one_class = BinaryMetrics(thresholds=(), max_bins=chosen.max_bins or None)
        sketches = SketchStack(self._one_class.options.empty_sketch())
        state = MulticlassState(
            width,
            chosen.top_k,
            self._rule.keeps_scores,
            sketches,
            self._one_class.state,
            class_pairs.empty(chosen.max_bins, width) if one_vs_one else None,
        )
        super().__init__(chosen, state)

    def check(
        self,
        y_true: ArrayLike,
        y_score: ArrayLike = UNSET,
        *,
        y_pred: ArrayLike = UNSET,
        sample_weight: ArrayLike | None = None,
    ) -> Batch:
        return self._rule.batch(y_true, *prediction_given(y_score, y_pred), sample_weight)

    @property
    def classes(self) -> list[Label]:
        """The labels, in column order.

        Examples:
            >>> sm.MulticlassMetrics(3).classes
            [0, 1, 2]
        """
        return list(self._classes.labels)

    def __getitem__(self, label: Label) -> BinaryMetrics:
        state, one = self.state, self._one_class
        evaluator, column = self._evaluator(Scope(every_class=True)), self._classes.column(label)
        own = BinaryState(evaluator.sketches("a curve")[column], state.omitted)
        if (unscored := evaluator.unscored()) is not None:
            own = own.with_unscored(state.predicted_rows, unscored[:, column])
        if (excess := state.excess) is not None:
            own = own.with_excess(np.array([excess.sum() - excess[column], excess[column]]))
        return one.with_state(own, NegativeLabel(one.options.rule(), 0))

    def confusion_matrix(self) -> ClassConfusionMatrix:
        """The exact counts of each pair of true and predicted class.

        Returns:
            A sparse matrix with truth in rows. `np.asarray` makes it dense.

        Examples:
            >>> np.asarray(sm.evaluate([0, 1, 1], y_pred=[0, 0, 1], classes=2).confusion_matrix())
            array([[1, 0],
                   [1, 1]])
        """
        state = self.state
        return ClassConfusionMatrix(self._classes.labels, state.cells, state.weighted)

    def calibration_curve(
        self, bins: int = 10, strategy: Strategy = "uniform"
    ) -> tuple[Array, Array]:
        """The reliability curve of the top class. For another class, ask `m[label]`.

        Args:
            bins: The number of intervals of probability. Each is closed on the right.
            strategy: "uniform" makes them equally wide, and "quantile" equally full.

        Returns:
            The accuracy and the mean top probability in each interval that has rows.

        Examples:
            >>> sm.evaluate([0, 1], [[0.75, 0.25]] * 2, classes=2).calibration_curve()
            (array([0.5]), array([0.75]))
        """
        top = self._evaluator(Scope()).top("calibration_curve")
        return calibration_curve(top, False, bins, strategy)

    def top_k_accuracy(self, k: int) -> float:
        """The share of rows whose class is among the k highest scores.

        Args:
            k: One of the numbers declared in `top_k`.

        Returns:
            The share. Among tied scores the later class ranks first, as in scikit-learn.

        Examples:
            >>> sm.evaluate([1, 2], [[0.5, 0.4, 0.1]] * 2, classes=3, top_k=2).top_k_accuracy(2)
            0.5
        """
        return float(self._value("top_k_accuracy", "auto", k=k))

    def _evaluator(self, scope: Scope) -> MulticlassEvaluator:
        ignored = self._classes.find(self.options.ignore_label)
        return MulticlassEvaluator(self.state, scope, ignored, self.options.from_logits)

    def _built_in(self) -> BuiltIn:
        own = {f"top_{k}_accuracy": list[str]() for k in self.options.top_k}
        own["top_k_accuracy"] = ["k"]
        if self.options.one_vs_one:
            own["roc_auc_ovo"] = ["max_fpr", "average"]
        return self._built_in_of(MulticlassMetrics, class_columns.keywords(own, ()))

    def _reduced_on_device(self, call: devices.Call) -> devices.Call:
        if len(call.columns) != 2:
            return call
        y_true, y_score = call.columns
        return call._replace(columns=(y_true, self._rule.reduced(y_true, y_score)))


def _bin_budget(max_bins: int | Literal["auto"] | None, width: int) -> int | None:
    if max_bins == "auto":
        share = min(max(_SHARED_BINS // width, _MIN_AUTO_BINS), DEFAULT_MAX_BINS)
        return share if width <= _MAX_AUTO_CLASSES else 0
    if max_bins != 0 and width > MAX_SCORED_CLASSES:
        limit = f"curves are kept for up to {MAX_SCORED_CLASSES} classes; pass "
        raise InputError(limit, Option("max_bins", 0))
    return 0 if max_bins == 0 else options.bin_budget(max_bins)
