"""The metrics of multiclass and multilabel accumulators, as methods."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Literal, Protocol, Required, TypedDict, Unpack, cast, overload

from .._inputs.arrays import Array
from .._inputs.categories import Label
from .._measures.averages import WITHIN_ROWS
from .._measures.calibration import Strategy
from .._measures.catalog import METRICS, CountArguments
from .._measures.kappa import KappaWeights
from .class_evaluator import Averaging, Threshold

MultiClass = Literal["ovr", "ovo"]
Labels = Sequence[Label] | Array | None


class _Chosen(TypedDict, total=False):
    labels: Labels


class _Counted(_Chosen, total=False):
    threshold: Threshold


class _Costs(_Counted, total=False):
    fp_cost: Required[float]
    fn_cost: Required[float]
    tp_cost: float
    tn_cost: float


class _Kappa(_Counted, total=False):
    weights: KappaWeights


class _Auc(_Chosen, total=False):
    max_fpr: float | None
    multi_class: MultiClass


class _Binned(_Chosen, total=False):
    bins: int
    strategy: Strategy


class ArgumentsButWeights(CountArguments, _Counted, _Auc, _Binned, total=False):
    k: int


class ClassArguments(ArgumentsButWeights, _Kappa, total=False):
    """What any metric of several classes takes."""


class _ScoreMethod(Protocol):
    @overload
    def __call__(self, average: Averaging = "auto", *, labels: Labels = None) -> float: ...
    @overload
    def __call__(self, average: None, *, labels: Labels = None) -> Array: ...


class _CountMethod(Protocol):
    @overload
    def __call__(self, average: Averaging = "auto", **keywords: Unpack[_Counted]) -> float: ...
    @overload
    def __call__(self, average: None, **keywords: Unpack[_Counted]) -> Array: ...


class _CostMethod(Protocol):
    @overload
    def __call__(self, average: Averaging = "auto", **keywords: Unpack[_Costs]) -> float: ...
    @overload
    def __call__(self, average: None, **keywords: Unpack[_Costs]) -> Array: ...


_DOCSTRING = """{title} of each class against the rest, or an average of those.

Args:
    average: "macro", "micro", "weighted" by support, or None for each class. The default is
        "macro", unless the metric has a multiclass form, as accuracy and log loss do.{more}
    labels: The classes to cover, if not all.

Returns:
    A float or, with `average=None`, an array in class order. An undefined value is NaN.

Examples:
    >>> y, scores = [[1, 1], [0, 1], [0, 0]], [[0.9, 0.8], [0.6, 0.3], [0.1, 0.4]]
    >>> sm.evaluate(y, scores, labels=2).{name}(average=None{given}).round(2).tolist()
    {example}
"""
_THRESHOLD = "\n    threshold: For multilabel only, another threshold, or one for each label."
_SAMPLES = '\n        For multilabel, "samples" is the mean of its value within each row.'
_COSTS = """
    fp_cost: The cost of a false positive.
    fn_cost: The cost of a false negative.
    tp_cost: The cost of a true positive. A gain is negative.
    tn_cost: The cost of a true negative. A gain is negative."""


def _of_scores(name: str, example: list[float]) -> _ScoreMethod:
    def method(
        self: "ClassMethods", average: Averaging | None = "auto", *, labels: Labels = None
    ) -> float | Array:
        return self._value(name, average, labels)

    return cast(_ScoreMethod, _documented(method, name, example))


def _of_counts(name: str, example: list[float]) -> _CountMethod:
    def method(
        self: "ClassMethods",
        average: Averaging | None = "auto",
        *,
        threshold: Threshold = None,
        labels: Labels = None,
    ) -> float | Array:
        return self._value(name, average, labels, threshold=threshold)

    more = _SAMPLES + _THRESHOLD if name in WITHIN_ROWS else _THRESHOLD
    return cast(_CountMethod, _documented(method, name, example, more))


def _of_costs(name: str, example: list[float]) -> _CostMethod:
    def method(
        self: "ClassMethods",
        average: Averaging | None = "auto",
        *,
        fp_cost: float,
        fn_cost: float,
        tp_cost: float = 0,
        tn_cost: float = 0,
        threshold: Threshold = None,
        labels: Labels = None,
    ) -> float | Array:
        costs = {"fp_cost": fp_cost, "fn_cost": fn_cost, "tp_cost": tp_cost, "tn_cost": tn_cost}
        return self._value(name, average, labels, threshold=threshold, **costs)

    given = ", fp_cost=1, fn_cost=3"
    return cast(_CostMethod, _documented(method, name, example, _COSTS + _THRESHOLD, given))


def _documented(
    method: Callable[..., object], name: str, example: list[float], more: str = "", given: str = ""
) -> object:
    method.__name__, method.__qualname__ = name, f"ClassMethods.{name}"
    method.__doc__ = _DOCSTRING.format(
        title=METRICS[name].title, more=more, name=name, given=given, example=example
    )
    return method


class ClassMethods(ABC):
    """Each method hands its metric's name and arguments on to `_value`."""

    @abstractmethod
    def _value(
        self, name: str, average: Averaging | None, labels: Labels = None, **arguments: object
    ) -> float | Array: ...

    accuracy = _of_counts("accuracy", example=[0.67, 0.67])
    error_rate = _of_counts("error_rate", example=[0.33, 0.33])
    precision = _of_counts("precision", example=[0.5, 1.0])
    recall = _of_counts("recall", example=[1.0, 0.5])
    tpr = _of_counts("tpr", example=[1.0, 0.5])
    fpr = _of_counts("fpr", example=[0.5, 0.0])
    fnr = _of_counts("fnr", example=[0.0, 0.5])
    specificity = _of_counts("specificity", example=[0.5, 1.0])
    npv = _of_counts("npv", example=[1.0, 0.5])
    flag_rate = _of_counts("flag_rate", example=[0.67, 0.33])
    f1 = _of_counts("f1", example=[0.67, 0.67])
    dice = _of_counts("dice", example=[0.67, 0.67])
    iou = _of_counts("iou", example=[0.5, 0.5])
    balanced_accuracy = _of_counts("balanced_accuracy", example=[0.75, 0.75])
    youden = _of_counts("youden", example=[0.5, 0.5])
    mcc = _of_counts("mcc", example=[0.5, 0.5])
    cost = _of_costs("cost", example=[0.33, 1.0])
    total_cost = _of_costs("total_cost", example=[1.0, 3.0])
    average_precision = _of_scores("average_precision", example=[1.0, 0.83])
    break_even_point = _of_scores("break_even_point", example=[1.0, 0.5])
    break_even_threshold = _of_scores("break_even_threshold", example=[0.9, 0.4])
    ks = _of_scores("ks", example=[1.0, 0.5])
    log_loss = _of_scores("log_loss", example=[0.38, 0.65])
    normalized_entropy = _of_scores("normalized_entropy", example=[0.59, 1.01])
    calibration_ratio = _of_scores("calibration_ratio", example=[1.6, 0.75])
    brier_score = _of_scores("brier_score", example=[0.13, 0.23])

    @overload
    def fbeta(
        self, beta: float, average: Averaging = "auto", **keywords: Unpack[_Counted]
    ) -> float: ...
    @overload
    def fbeta(self, beta: float, average: None, **keywords: Unpack[_Counted]) -> Array: ...
    def fbeta(
        self,
        beta: float,
        average: Averaging | None = "auto",
        *,
        threshold: Threshold = None,
        labels: Labels = None,
    ) -> float | Array:
        """The weighted harmonic mean of precision and recall, for each class or on average.

        Args:
            beta: How many times as much recall matters as precision.
            average: "macro" by default, "micro", "weighted" by support, or None for each class.
                For multilabel, "samples" is the mean of its value within each row.
            threshold: For multilabel only, another threshold, or one for each label.
            labels: The classes to cover, if not all.

        Returns:
            A float or, with `average=None`, an array in class order.

        Examples:
            >>> sm.evaluate([0, 1, 1], y_pred=[0, 0, 1], classes=2).fbeta(2, None).round(2).tolist()
            [0.83, 0.56]
        """
        return self._value("fbeta", average, labels, beta=beta, threshold=threshold)

    @overload
    def kappa(self, average: Averaging = "auto", **keywords: Unpack[_Kappa]) -> float: ...
    @overload
    def kappa(self, average: None, **keywords: Unpack[_Kappa]) -> Array: ...
    def kappa(
        self,
        average: Averaging | None = "auto",
        *,
        weights: KappaWeights = None,
        threshold: Threshold = None,
        labels: Labels = None,
    ) -> float | Array:
        """Cohen's kappa: agreement beyond that of guessing at the same rates.

        Args:
            average: "macro", "micro", "weighted" or None sets each class against the rest. With
                one class a row, the default is the kappa of whole rows.
            weights: For that of whole rows, "linear" or "quadratic" makes a mistake count by how
                far apart the two classes are in their order.
            threshold: For multilabel only, another threshold, or one for each label.
            labels: The classes to cover, if not all, in their order.

        Returns:
            A float or, with `average=None`, an array in class order.

        Examples:
            >>> m = sm.evaluate([0, 1, 2, 2], y_pred=[0, 1, 1, 2], classes=3)
            >>> round(m.kappa(), 3), round(m.kappa(weights="quadratic"), 3)
            (0.636, 0.8)
        """
        return self._value("kappa", average, labels, weights=weights, threshold=threshold)

    @overload
    def roc_auc(self, average: Averaging = "auto", **keywords: Unpack[_Auc]) -> float: ...
    @overload
    def roc_auc(self, average: None, **keywords: Unpack[_Auc]) -> Array: ...
    def roc_auc(
        self,
        average: Averaging | None = "auto",
        *,
        max_fpr: float | None = None,
        multi_class: MultiClass = "ovr",
        labels: Labels = None,
    ) -> float | Array:
        """ROC AUC of each class against the rest, or an average over the classes that have one.

        Args:
            average: "macro" by default, "micro", "weighted" by support, or None for each class.
            max_fpr: The false positive rate up to which a partial AUC is taken.
            multi_class: With one class a row, "ovo" averages over the pairs of classes instead.
                It needs `one_vs_one=True`.
            labels: The classes to cover, if not all.

        Returns:
            A float or, with `average=None`, an array in class order.

        Examples:
            >>> sm.evaluate([0, 1], [[0.8, 0.1, 0.1], [0.6, 0.3, 0.1]], classes=3).roc_auc(None)
            array([ 1.,  1., nan])
        """
        return self._value("roc_auc", average, labels, max_fpr=max_fpr, multi_class=multi_class)

    @overload
    def calibration_error(
        self, average: Averaging = "auto", **keywords: Unpack[_Binned]
    ) -> float: ...
    @overload
    def calibration_error(self, average: None, **keywords: Unpack[_Binned]) -> Array: ...
    def calibration_error(
        self,
        average: Averaging | None = "auto",
        *,
        bins: int = 10,
        strategy: Strategy = "uniform",
        labels: Labels = None,
    ) -> float | Array:
        """The mean gap between predicted and observed rates.

        With one class a row, the default is the error of the top class: the gap between the
        highest probability and how often that class is right.

        Args:
            average: "macro", "micro", "weighted" by support, or None for each class against the
                rest. With several labels a row, the default is "macro".
            bins: The number of intervals of probability.
            strategy: "uniform" makes them equally wide, and "quantile" equally full.
            labels: The classes to cover, if not all.

        Returns:
            A float or, with `average=None`, an array in class order.

        Examples:
            >>> sm.evaluate([0, 1], [[0.75, 0.25]] * 2, classes=2).calibration_error("macro")
            0.25
        """
        return self._value("calibration_error", average, labels, bins=bins, strategy=strategy)
