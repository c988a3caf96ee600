"""Any metric as a river metric, for progressive validation. Needs the `river` extra."""

from collections.abc import Mapping

from river import base, compose
from river.metrics.base import ClassificationMetric

from .._core.accumulator import Accumulator
from .._inputs.categories import Label
from .._metrics.binary import BinaryMetrics
from .._metrics.multiclass import MulticlassMetrics
from ..exceptions import InputError
from ._logged import OneMetric


class Metric(ClassificationMetric):  # type: ignore[misc]
    """A metric for `progressive_val_score`, of a classifier or an anomaly detector.

    Args:
        template: A binary or multiclass accumulator, or a window of one for a rolling metric. It
            does not change.
        metric: The name of the metric.
        from_labels: Whether to ask the model for labels and not probabilities, which some models
            lack. Labels give count metrics only.
        **arguments: The metric's arguments, such as `threshold` or `average`.

    Attributes:
        accumulator: The rows so far, from which every other metric can be read too.

    Examples:
        >>> from river import datasets, evaluate, linear_model
        >>> auc = Metric(sm.BinaryMetrics(), "roc_auc")
        >>> evaluate.progressive_val_score(
        ...     datasets.Phishing(), linear_model.LogisticRegression(), auc
        ... )
        roc_auc: 0.9075
    """

    def __init__(
        self,
        template: Accumulator,
        metric: str,
        from_labels: bool = False,
        **arguments: object,
    ) -> None:
        # The base's constructor would only add a confusion matrix, which nothing here fills.
        self._read = OneMetric(template, metric, arguments)
        # river clones an object from the attributes that are named after its arguments.
        self.template, self.metric, self.from_labels = template.empty(), metric, from_labels
        self.arguments, self.accumulator = arguments, template.empty()
        leaf = template.layers()[-1]
        self._positive, self._classes = (getattr(leaf, n, None) for n in ("pos_label", "classes"))
        if not isinstance(leaf, BinaryMetrics | MulticlassMetrics):
            raise InputError(f"expected binary or multiclass metrics, not {type(leaf).__name__}")

    def update(self, y_true: Label, y_pred: Mapping[Label, float] | Label, w: float = 1.0) -> None:
        """Count one row, whose prediction is a dict of probabilities, a score or a label."""
        weight = None if w == 1 else w
        if self.from_labels:
            self.accumulator.update(y_true, y_pred=y_pred, sample_weight=weight)
            return
        scores: object = y_pred
        if isinstance(y_pred, dict):  # It lacks the classes that the model has not met yet.
            if self._classes is None:
                scores = y_pred.get(self._positive, 0.0)
            else:
                scores = [float(y_pred.get(label, 0.0)) for label in self._classes]
        self.accumulator.update(y_true, scores, sample_weight=weight)

    def revert(self, y_true: Label, y_pred: object, w: float = 1.0) -> None:
        """Refuse to take a row back, which river's `Rolling` asks for."""
        raise NotImplementedError(
            "an accumulator cannot take a row back; in place of Rolling, pass a template such as "
            "sm.Window(sm.BinaryMetrics(), size=1000, step=100)"
        )

    def get(self) -> float:
        """The metric over the rows so far, or over the current window."""
        return self._read(self.accumulator)

    @property
    def bigger_is_better(self) -> bool:
        """Whether a higher value is the better one."""
        return self._read.direction >= 0

    @property
    def requires_labels(self) -> bool:
        """Whether river passes labels, and not probabilities."""
        return self.from_labels

    def works_with(self, model: base.Estimator) -> bool:
        """Whether a model's predictions suit this metric."""
        last = [*model.steps.values()][-1] if isinstance(model, compose.Pipeline) else model
        is_detector = hasattr(last, "score_one")
        return bool(super().works_with(model)) or (is_detector and self._classes is None)

    def __repr__(self) -> str:
        return f"{self.metric}: {self.get():.4f}"
