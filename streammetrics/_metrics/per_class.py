"""What multiclass and multilabel accumulators share."""

import math
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Literal, Self, Unpack, cast, overload

import numpy as np

from .._core.accumulator import Accumulator, Metrics, Results
from .._core.state import AnyState, State
from .._core.tabulating import BuiltIn
from .._core.untraced import keep_untraced
from .._inputs.arrays import Array, ArrayLike
from .._inputs.batch import UNSET
from .._inputs.categories import Label
from .._inputs.classes import Classes
from .._inputs.devices import any_remote
from .._measures import operating
from .._measures.bounds import Bounds
from .._measures.catalog import CountArguments, CountMetricName, MetricName
from .._measures.evaluator import Evaluator
from .._measures.intervals import Interval
from .._tables import Table
from .binary import BinaryMetrics
from .class_columns import ClassTable
from .class_evaluator import Averaging, ClassEvaluator, Confidence, Scope
from .class_methods import ClassArguments, ClassMethods, Labels

ClassMetricName = Literal[MetricName, "top_k_accuracy", "subset_accuracy", "hamming_loss"]


class ResultArguments(ClassArguments, total=False):
    """What a metric of any built-in kind takes."""

    average: Averaging | None


class PerClassMetrics(ClassMethods, Accumulator[AnyState]):
    """Every metric of the catalog for each class against the rest, and its averages."""

    _classes: Classes

    @abstractmethod
    def _evaluator(self, scope: Scope) -> ClassEvaluator: ...

    @abstractmethod
    def __getitem__(self, label: Label) -> BinaryMetrics:
        """A copy of one class against the rest."""

    def __iter__(self) -> Iterator[Label]:
        return iter(self._classes.labels)

    def update(
        self,
        y_true: ArrayLike,
        y_score: ArrayLike = UNSET,
        *,
        y_pred: ArrayLike = UNSET,
        sample_weight: ArrayLike | None = None,
    ) -> None:
        """Count a batch or one row. A refused batch raises `InputError` and changes nothing.

        Args:
            y_true: The class of each row or, for multilabel, a column for each label.
            y_score: A column of scores for each class. A data frame whose columns are named
                after the classes is read by name.
            y_pred: Predictions in the form of `y_true`, in place of scores. They give count
                metrics only.
            sample_weight: A weight for each row. A row of weight 0 leaves no trace.

        Examples:
            >>> m = sm.MulticlassMetrics(["cat", "dog", "eel"])
            >>> m.update(["cat", "dog"], [[0.7, 0.2, 0.1], [0.5, 0.4, 0.1]])
            >>> m.update(["eel", "eel"], y_pred=["eel", "eel"])
            >>> m.accuracy()
            0.75
        """
        if y_pred is UNSET:
            super().update(y_true, y_score, sample_weight=sample_weight)
        else:
            super().update(y_true, y_score, y_pred=y_pred, sample_weight=sample_weight)

    @overload
    def __call__(
        self, y_true: ArrayLike, y_score: ArrayLike, *, sample_weight: ArrayLike | None = None
    ) -> Self: ...
    @overload
    def __call__(
        self, y_true: ArrayLike, *, y_pred: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self: ...
    def __call__(self, *columns: ArrayLike, **keywords: ArrayLike) -> Self:
        keep_untraced(type(self))
        # The rows are checked once for both, unless a subclass's own `update` must see them.
        is_plain = type(self).update is PerClassMetrics.update
        if not is_plain or any_remote((*columns, *keywords.values())):
            return super().__call__(*columns, **keywords)
        step, batch = self.empty(), self.check(*columns, **keywords)
        step.add(batch)
        self.add(batch)
        return step

    def compute(self) -> Results:
        """The row counts, the metrics of whole rows, and the headline macro averages.

        Returns:
            A flat dict, in which what cannot be had is NaN. Each metric that may be inexact is
            followed by `<name>_max_error`. `classes_scored` counts the classes with a ROC AUC.

        Examples:
            >>> results = sm.evaluate([0, 1], [[0.8, 0.2], [0.6, 0.4]], classes=2).compute()
            >>> results["accuracy"], results["recall"], results["roc_auc"]
            (0.5, 0.5, 1.0)
        """
        return self.evaluator().results(everything=False)

    def compute_all(self) -> Results:
        """Every metric that needs no argument and suits the scores.

        Returns:
            The keys of `compute`, and each other metric as its method gives it by default.

        Examples:
            >>> sm.evaluate([0, 1], y_pred=[0, 0], classes=2).compute_all()["specificity"]
            0.5
        """
        return self.evaluator().results(everything=True)

    def class_table(
        self,
        metrics: Metrics = None,
        *,
        skip_empty: bool = False,
        **arguments: Unpack[ClassArguments],
    ) -> Table:
        """The metrics of each class against the rest.

        Args:
            metrics: Their names, or "all". By default they are precision, recall, F1, IoU, ROC AUC
                and average precision, less those that cannot be had.
            skip_empty: Whether to leave out the classes of which nothing was counted.
            **arguments: The arguments of the named metrics, such as `beta`, and `labels`.

        Returns:
            Columns with a row for each class: "class", "support", and then the metrics.

        Examples:
            >>> m = sm.evaluate(["a", "b", "b"], y_pred=["a", "a", "b"], classes=["a", "b"])
            >>> m.class_table(["recall"])
            {'class': ['a', 'b'], 'support': array([1., 2.]), 'recall': array([1. , 0.5])}
        """
        evaluator = self.evaluator(arguments.pop("labels", None), not skip_empty)
        numbers = evaluator.numbers[evaluator.shown].tolist()
        labels = list(map(self._classes.labels.__getitem__, numbers))
        return Table({"class": labels, **evaluator.table(metrics, arguments)})

    @property
    def has_curves(self) -> bool:
        """Whether each class's scores were kept, as metrics of scores and `m[label]` need.

        Examples:
            >>> sm.MulticlassMetrics(3).has_curves, sm.MulticlassMetrics(3, max_bins=0).has_curves
            (True, False)
        """
        return self.evaluator().offers("scores")

    @property
    def is_exact(self) -> bool:
        """Whether every result is what keeping all the rows would have given.

        Examples:
            >>> y, scores = np.arange(100) % 2, np.linspace([0, 1], [1, 0], 100)
            >>> [sm.evaluate(y, scores, classes=2, max_bins=n).is_exact for n in (100, 16)]
            [True, False]
        """
        return self.evaluator().is_exact

    @overload
    def bounds(
        self, name: ClassMetricName, average: Averaging = ..., **arguments: Unpack[ClassArguments]
    ) -> Bounds: ...
    @overload
    def bounds(
        self, name: MetricName, average: None, **arguments: Unpack[ClassArguments]
    ) -> list[Bounds]: ...
    def bounds(
        self,
        name: ClassMetricName,
        average: Averaging | None = "auto",
        **arguments: Unpack[ClassArguments],
    ) -> Bounds | list[Bounds]:
        """An interval that is certain to hold the exact value of a metric on the rows seen.

        Args:
            name: The metric, such as "roc_auc" or "f1".
            average: As for the metric's own method.
            **arguments: Its other arguments, such as `threshold`, `max_fpr` or `labels`.

        Returns:
            The lowest and highest value that it can have, or a list of those for `average=None`.

        Examples:
            >>> sm.evaluate([0, 1], [[0.8, 0.2], [0.6, 0.4]], classes=2).bounds("roc_auc")
            Bounds(lower=1.0, upper=1.0)
        """
        evaluator = self.evaluator(arguments.pop("labels", None), average is None)
        return evaluator.bounds(name, average, arguments)

    @overload
    def confidence_interval(
        self,
        name: ClassMetricName,
        level: float = 0.95,
        *,
        average: Averaging = "auto",
        frequency_weights: bool = False,
        seed: int = 0,
        **arguments: Unpack[ClassArguments],
    ) -> Interval: ...
    @overload
    def confidence_interval(
        self,
        name: MetricName,
        level: float = 0.95,
        *,
        average: None,
        frequency_weights: bool = False,
        seed: int = 0,
        **arguments: Unpack[ClassArguments],
    ) -> list[Interval]: ...
    def confidence_interval(
        self,
        name: ClassMetricName,
        level: float = 0.95,
        *,
        average: Averaging | None = "auto",
        frequency_weights: bool = False,
        seed: int = 0,
        **arguments: Unpack[ClassArguments],
    ) -> Interval | list[Interval]:
        """An interval for sampling noise. Rows are taken to be independent, but not their cells.

        Averages of multilabel metrics, and of metrics of scores, allow for any dependence between
        the classes. They are therefore wider than they need be, by up to the root of their number.

        Args:
            name: The metric, such as "accuracy" or "f1".
            level: The share of samples whose interval should hold the true value.
            average: As for the metric's own method.
            frequency_weights: Whether a weight of 3 stands for three rows. Otherwise it stands
                for one row that was sampled from three, and the weights' scale does not matter.
            seed: The seed of the bootstrap, for the metrics that use one.
            **arguments: The metric's other arguments, such as `threshold` or `k`.

        Returns:
            The interval, or one for each class with `average=None`.

        Examples:
            >>> m = sm.evaluate([0, 1, 2, 2] * 50, y_pred=[0, 1, 2, 0] * 50, classes=3)
            >>> round(m.f1(), 2), np.round(m.confidence_interval("f1"), 2).tolist()
            (0.78, [0.72, 0.83])
        """
        confidence = Confidence(level, frequency_weights, seed)
        evaluator = self.evaluator(arguments.pop("labels", None), average is None, confidence)
        return evaluator.interval(name, average, arguments)

    def best_threshold(self, name: CountMetricName, **arguments: Unpack[CountArguments]) -> Array:
        """For each class against the rest, the highest threshold at which a metric is best.

        Args:
            name: A count metric, such as "f1", "youden", "fbeta" or "cost".
            **arguments: `beta` for "fbeta", and the costs for "cost".

        Returns:
            The thresholds, which a multilabel `threshold=` takes. Infinity means that never
            predicting the class is best, or that the metric is undefined at every threshold.

        Examples:
            >>> scores = [[0.9, 0.1], [0.6, 0.2], [0.3, 0.4]]
            >>> m = sm.evaluate([[1, 0], [0, 1], [0, 1]], scores, labels=2)
            >>> m.best_threshold("f1"), m.f1(threshold=m.best_threshold("f1"))
            (array([0.9, 0.2]), 1.0)
        """

        def best(own: Evaluator) -> float:
            return math.inf if math.isnan(found := own.best_threshold(name, **arguments)) else found

        return self._of_each_class(best)

    def threshold_at(
        self,
        *,
        precision: float | None = None,
        recall: float | None = None,
        fpr: float | None = None,
    ) -> Array:
        """For each class against the rest, the threshold that meets one constraint.

        Args:
            precision: The lowest precision allowed.
            recall: The lowest recall allowed.
            fpr: The highest false positive rate allowed.

        Returns:
            The thresholds as `BinaryMetrics` finds them, with NaN where none meets the limit.

        Examples:
            >>> scores = [[0.9, 0.1], [0.6, 0.2], [0.3, 0.4]]
            >>> m = sm.evaluate([[1, 0], [0, 1], [0, 1]], scores, labels=2)
            >>> m.threshold_at(recall=0.5)
            array([0.9, 0.4])
        """
        limits = {"precision": precision, "recall": recall, "fpr": fpr}
        return self._of_each_class(lambda own: operating.threshold_at(own.bins, **limits))

    def evaluator(
        self, labels: Labels = None, every_class: bool = False, confidence: Confidence | None = None
    ) -> ClassEvaluator:
        """A snapshot that answers by a metric's name, which the methods and analyses all use.

        Args:
            labels: The classes to cover, if not all.
            every_class: Whether it must also have the classes without rows.
            confidence: What its intervals should mean, if not the usual.

        Returns:
            An object that later updates do not change.

        Examples:
            >>> sm.evaluate([0, 1], y_pred=[0, 0], classes=2).evaluator().value("f1", "micro", {})
            0.5
        """
        chosen = None if labels is None else self._classes.chosen(labels)
        every_class = every_class or chosen is not None
        return self._evaluator(Scope(chosen, every_class, confidence or Confidence()))

    def _of_each_class(self, measure: Callable[[Evaluator], float]) -> Array:
        """An ignored class has NaN."""
        evaluator = self.evaluator(every_class=True)
        sketches = evaluator.sketches("a threshold")
        each = (Evaluator(sketches[at].bins(), evaluator.scoring, 0) for at in range(len(sketches)))
        return np.where(evaluator.is_averaged, [*map(measure, each)], np.nan)

    def _built_in_of(self, kind: type, keywords: Mapping[str, Collection[str]]) -> BuiltIn:
        def evaluator(state: State, labels: Labels, every_class: bool) -> ClassEvaluator:
            return self.with_state(cast(AnyState, state)).evaluator(labels, every_class)

        return BuiltIn(kind, keywords, ClassTable(evaluator, self._nothing.state, keywords).columns)

    def _value(
        self, name: str, average: Averaging | None, labels: Labels = None, **arguments: object
    ) -> float | Array:
        return self.evaluator(labels, average is None).value(name, average, arguments)
