"""Every binary metric, named once for `compute`, `bounds`, the command line and exporters."""

import math
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any, NamedTuple

from .._state.bins import Bins
from . import confusion, curves
from .bounds import Bounds, widened


class CountMetric(NamedTuple):
    """A function of the confusion counts at a threshold."""

    title: str
    function: Callable[..., Any]
    direction: int = 1  # 1 if higher is better, -1 if lower is, 0 if neither
    floor: float = 0
    cap: float = 1


class ScoreMetric(NamedTuple):
    """A function of all the bins."""

    title: str
    function: Callable[..., float]
    bounds: Callable[..., Bounds]
    direction: int = 1
    needs_probabilities: bool = False


METRICS: Mapping[str, CountMetric | ScoreMetric] = {
    "tp": CountMetric("True positives", attrgetter("tp"), 0, cap=math.inf),
    "fp": CountMetric("False positives", attrgetter("fp"), 0, cap=math.inf),
    "tn": CountMetric("True negatives", attrgetter("tn"), 0, cap=math.inf),
    "fn": CountMetric("False negatives", attrgetter("fn"), 0, cap=math.inf),
    "accuracy": CountMetric("Accuracy", confusion.accuracy),
    "error_rate": CountMetric("Error rate", confusion.error_rate, -1),
    "precision": CountMetric("Precision", confusion.precision),
    "recall": CountMetric("Recall", confusion.recall),
    "tpr": CountMetric("True positive rate", confusion.recall),
    "fpr": CountMetric("False positive rate", confusion.fpr, -1),
    "fnr": CountMetric("False negative rate", confusion.fnr, -1),
    "specificity": CountMetric("Specificity", confusion.specificity),
    "npv": CountMetric("Negative predictive value", confusion.npv),
    "f1": CountMetric("F1", confusion.f1),
    "fbeta": CountMetric("F-beta", confusion.fbeta),
    "iou": CountMetric("Intersection over union", confusion.iou),
    "balanced_accuracy": CountMetric("Balanced accuracy", confusion.balanced_accuracy),
    "youden": CountMetric("Youden's J", confusion.youden, floor=-1),
    "mcc": CountMetric("Matthews correlation", confusion.mcc, floor=-1),
    "kappa": CountMetric("Cohen's kappa", confusion.kappa, floor=-1),
    "roc_auc": ScoreMetric("ROC AUC", curves.roc_auc, curves.roc_auc_bounds),
    "average_precision": ScoreMetric(
        "Average precision", curves.average_precision, curves.average_precision_bounds
    ),
    "break_even_point": ScoreMetric(
        "Break-even point", curves.break_even_point, curves.break_even_point_bounds
    ),
    "break_even_threshold": ScoreMetric(
        "Break-even threshold", curves.break_even_threshold, curves.break_even_threshold_bounds, 0
    ),
}

HEADLINE_COUNT_METRICS = ("accuracy", "error_rate", "precision", "recall", "f1")
HEADLINE_SCORE_METRICS = ("roc_auc", "average_precision", "break_even_point")


def look_up(name: str) -> CountMetric | ScoreMetric:
    if not isinstance(name, str) or name not in METRICS:
        raise ValueError(f"there is no metric {name!r}; choose from {', '.join(METRICS)}")
    return METRICS[name]


class Reading(NamedTuple):
    """A snapshot of a binary accumulator: all that a question needs, with no lock to hold."""

    bins: Bins
    omitted: int
    narrow: bool  # whether every score was float32 or narrower
    declared: tuple[float, ...] | None
    from_logits: bool

    @property
    def default_threshold(self) -> float:
        """NaN if there is none."""
        if self.declared is not None:
            return self.declared[0] if self.declared else math.nan
        if self.from_logits:
            return 0.0
        return 0.5 if self.bins.are_probabilities else math.nan

    def threshold(self, given: float | None) -> float:
        if given is not None:
            if math.isnan(given):
                raise ValueError("threshold is NaN; pass a number")
            return float(given)
        if not math.isnan(self.default_threshold):
            return self.default_threshold
        if self.declared is not None:
            raise ValueError("this accumulator has no default threshold; pass threshold=")
        raise ValueError(
            f"the default threshold of 0.5 is for probabilities, but {self._score_range()}; pass "
            "threshold=, or create the accumulator with thresholds=[...] or from_logits=True"
        )

    def value(self, name: str, **arguments: Any) -> float:
        metric = look_up(name)
        if isinstance(metric, ScoreMetric):
            return metric.function(self.bins, **self.completed(name, metric, arguments))
        threshold = self.threshold(arguments.pop("threshold", None))
        counts = confusion.counts_at(self.bins, threshold, self.narrow)
        return float(metric.function(counts, **arguments))

    def bounds(self, name: str, **arguments: Any) -> Bounds:
        metric = look_up(name)
        if self.bins.is_exact:
            value = self.value(name, **arguments)
            return Bounds(value, value)
        if isinstance(metric, ScoreMetric):
            return metric.bounds(self.bins, **self.completed(name, metric, arguments))
        threshold = self.threshold(arguments.pop("threshold", None))
        function = metric.function
        lower, upper = confusion.bounds_at(
            lambda counts: function(counts, **arguments), self.bins, threshold, self.narrow
        )
        return widened(lower, upper, 0, metric.floor, metric.cap)

    def with_max_error(self, name: str) -> tuple[float, float]:
        value, (lower, upper) = self.value(name), self.bounds(name)
        return value, max(value - lower, upper - value)

    def is_available(self, name: str) -> bool:
        """Whether the metric can be asked for with no arguments."""
        metric = look_up(name)
        if isinstance(metric, CountMetric):
            return name != "fbeta" and not math.isnan(self.default_threshold)
        return not metric.needs_probabilities or self.from_logits or self.bins.are_probabilities

    def results(self) -> dict[str, float | int]:
        results: dict[str, float | int] = {
            "count": self.bins.rows,
            "positives": self.bins.positive_rows,
            "omitted": self.omitted,
            "threshold": self.default_threshold,
        }
        for name in HEADLINE_COUNT_METRICS:
            results[name] = self.value(name) if self.is_available(name) else math.nan
        for name in HEADLINE_SCORE_METRICS:
            results[name], results[f"{name}_max_error"] = self.with_max_error(name)
        return results

    def completed(self, name: str, metric: ScoreMetric, given: dict[str, Any]) -> dict[str, Any]:
        """A score metric's arguments, with what it must know about the scores."""
        return {**given, **self.probability_arguments(name)} if metric.needs_probabilities else given

    def probability_arguments(self, name: str) -> dict[str, bool]:
        if not (self.from_logits or self.bins.are_probabilities):
            raise ValueError(
                f"{name} needs probabilities, but {self._score_range()}; "
                "if they are logits, create the accumulator with from_logits=True"
            )
        return {"from_logits": self.from_logits}

    def _score_range(self) -> str:
        return f"scores run from {self.bins.low.min():g} to {self.bins.high.max():g}"
