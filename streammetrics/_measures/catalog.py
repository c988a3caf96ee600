"""Every binary metric, named once for `compute`, `bounds`, the command line and exporters."""

import math
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any, NamedTuple

from . import calibration, confusion, curves, operating
from .bounds import Bounds


class CountMetric(NamedTuple):
    """A function of the confusion counts at a threshold."""

    title: str
    function: Callable[..., Any]
    direction: int = 1  # 1 if higher is better, -1 if lower is, 0 if neither
    floor: float = 0
    cap: float = 1
    trials: tuple[str, ...] = ()  # for a rate, the counts that it is a share of
    needs_arguments: bool = False


class ScoreMetric(NamedTuple):
    """A function of all the bins."""

    title: str
    function: Callable[..., float]
    bounds: Callable[..., Bounds]
    direction: int = 1
    needs_probabilities: bool = False
    cap: float = 1


_ALL, _POSITIVES, _NEGATIVES = ("tp", "fp", "tn", "fn"), ("tp", "fn"), ("fp", "tn")

METRICS: Mapping[str, CountMetric | ScoreMetric] = {
    "tp": CountMetric("True positives", attrgetter("tp"), 0, cap=math.inf),
    "fp": CountMetric("False positives", attrgetter("fp"), 0, cap=math.inf),
    "tn": CountMetric("True negatives", attrgetter("tn"), 0, cap=math.inf),
    "fn": CountMetric("False negatives", attrgetter("fn"), 0, cap=math.inf),
    "accuracy": CountMetric("Accuracy", confusion.accuracy, trials=_ALL),
    "error_rate": CountMetric("Error rate", confusion.error_rate, -1, trials=_ALL),
    "precision": CountMetric("Precision", confusion.precision, trials=("tp", "fp")),
    "recall": CountMetric("Recall", confusion.recall, trials=_POSITIVES),
    "tpr": CountMetric("True positive rate", confusion.recall, trials=_POSITIVES),
    "fpr": CountMetric("False positive rate", confusion.fpr, -1, trials=_NEGATIVES),
    "fnr": CountMetric("False negative rate", confusion.fnr, -1, trials=_POSITIVES),
    "specificity": CountMetric("Specificity", confusion.specificity, trials=_NEGATIVES),
    "npv": CountMetric("Negative predictive value", confusion.npv, trials=("tn", "fn")),
    "f1": CountMetric("F1", confusion.f1),
    "fbeta": CountMetric("F-beta", confusion.fbeta, needs_arguments=True),
    "iou": CountMetric("Intersection over union", confusion.iou),
    "balanced_accuracy": CountMetric("Balanced accuracy", confusion.balanced_accuracy),
    "youden": CountMetric("Youden's J", confusion.youden, floor=-1),
    "mcc": CountMetric("Matthews correlation", confusion.mcc, floor=-1),
    "kappa": CountMetric("Cohen's kappa", confusion.kappa, floor=-1),
    "cost": CountMetric("Cost a row", confusion.cost, -1, cap=math.inf, needs_arguments=True),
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
    "ks": ScoreMetric("Kolmogorov-Smirnov statistic", operating.ks, operating.ks_bounds),
    "log_loss": ScoreMetric(
        "Log loss", calibration.log_loss, calibration.log_loss_bounds, -1, True, math.inf
    ),
    "brier_score": ScoreMetric(
        "Brier score", calibration.brier_score, calibration.brier_score_bounds, -1, True
    ),
    "calibration_error": ScoreMetric(
        "Calibration error",
        calibration.calibration_error,
        calibration.calibration_error_bounds,
        -1,
        True,
    ),
}

HEADLINE_COUNT_METRICS = ("accuracy", "error_rate", "precision", "recall", "f1")
HEADLINE_SCORE_METRICS = ("roc_auc", "average_precision", "break_even_point")


def look_up(name: str) -> CountMetric | ScoreMetric:
    if not isinstance(name, str) or name not in METRICS:
        raise ValueError(f"there is no metric {name!r}; choose from {', '.join(METRICS)}")
    return METRICS[name]


_OTHER_TITLES = {"count": "Rows", "omitted": "Rows omitted"}


def title(key: str) -> str:
    """What to call any key of a `compute()` result."""
    if key.endswith("_max_error"):
        return f"{title(key.removesuffix('_max_error'))}: the most that it can be off"
    if key in METRICS:
        return METRICS[key].title
    return _OTHER_TITLES.get(key, key.replace("_", " ").capitalize())
