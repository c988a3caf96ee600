"""Every binary metric, named once for one state, for tables, and for whatever shows them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf
from typing import Literal, TypedDict

import numpy as np

from . import calibration, confusion, curves, influence
from .losses import mean_loss
from .metric import (
    HIGHER,
    LOWER,
    NEITHER,
    Arguments,
    ArgumentValue,
    CountMetric,
    Metric,
    Quotient,
    ScoreMetric,
)

# Editors and type checkers cannot read names from the catalog, so a test holds these types to it.
CountMetricName = Literal[
    "tp", "fp", "tn", "fn", "accuracy", "error_rate", "precision", "recall", "tpr", "fpr", "fnr",
    "specificity", "npv", "flag_rate", "f1", "dice", "fbeta", "iou", "balanced_accuracy", "youden",
    "mcc", "kappa", "cost", "total_cost",
]  # fmt: skip
ScoreMetricName = Literal[
    "roc_auc", "average_precision", "break_even_point", "break_even_threshold", "ks", "log_loss",
    "normalized_entropy", "brier_score", "calibration_error", "calibration_ratio",
]  # fmt: skip
MetricName = Literal[CountMetricName, ScoreMetricName]
ResultName = MetricName | str  # also such as "b_recall", "top_k_accuracy" or one of your own
ResultNames = Sequence[ResultName] | Literal["all"] | None
Average = Literal["macro", "micro", "weighted", "samples"]
Calls = dict[str, tuple[Metric, Arguments]]  # by name: a metric, and the arguments to call it with


class CountArguments(TypedDict, total=False):
    """What count metrics take beside a threshold."""

    beta: float
    fp_cost: float
    fn_cost: float
    tp_cost: float
    tn_cost: float


class MetricArguments(CountArguments, total=False):
    """What any metric takes."""

    threshold: float | None
    max_fpr: float | None
    bins: int
    strategy: calibration.Strategy


_ALL, _POSITIVES, _NEGATIVES = ("tp", "fp", "tn", "fn"), ("tp", "fn"), ("fp", "tn")

_RECALL = CountMetric(
    "Recall",
    confusion.recall,
    HIGHER,
    (0, 1),
    trials=_POSITIVES,
    zero_if_undefined=True,
    within_rows=True,
)

METRICS: Mapping[str, Metric] = {
    "tp": CountMetric("True positives", lambda c: c.tp, NEITHER, (0, inf)),
    "fp": CountMetric("False positives", lambda c: c.fp, NEITHER, (0, inf)),
    "tn": CountMetric("True negatives", lambda c: c.tn, NEITHER, (0, inf)),
    "fn": CountMetric("False negatives", lambda c: c.fn, NEITHER, (0, inf)),
    "accuracy": CountMetric(
        "Accuracy", confusion.accuracy, HIGHER, (0, 1), trials=_ALL, is_mean=True
    ),
    "error_rate": CountMetric(
        "Error rate", confusion.error_rate, LOWER, (0, 1), trials=_ALL, is_mean=True
    ),
    "precision": CountMetric(
        "Precision",
        confusion.precision,
        HIGHER,
        (0, 1),
        trials=("tp", "fp"),
        zero_if_undefined=True,
        within_rows=True,
    ),
    "recall": _RECALL,
    "tpr": replace(_RECALL, title="True positive rate"),
    "fpr": CountMetric("False positive rate", confusion.fpr, LOWER, (0, 1), trials=_NEGATIVES),
    "fnr": CountMetric("False negative rate", confusion.fnr, LOWER, (0, 1), trials=_POSITIVES),
    "specificity": CountMetric(
        "Specificity", confusion.specificity, HIGHER, (0, 1), trials=_NEGATIVES
    ),
    "npv": CountMetric(
        "Negative predictive value", confusion.npv, HIGHER, (0, 1), trials=("tn", "fn")
    ),
    "flag_rate": CountMetric(
        "Flag rate", confusion.flag_rate, NEITHER, (0, 1), trials=_ALL, is_mean=True
    ),
    "f1": CountMetric("F1", confusion.f1, HIGHER, (0, 1), zero_if_undefined=True, within_rows=True),
    "dice": CountMetric("Dice coefficient", confusion.f1, HIGHER, (0, 1), within_rows=True),
    "fbeta": CountMetric(
        "F-beta", confusion.fbeta, HIGHER, (0, 1), zero_if_undefined=True, within_rows=True
    ),
    "iou": CountMetric(
        "Intersection over union",
        confusion.iou,
        HIGHER,
        (0, 1),
        zero_if_undefined=True,
        within_rows=True,
    ),
    "balanced_accuracy": CountMetric(
        "Balanced accuracy", confusion.balanced_accuracy, HIGHER, (0, 1)
    ),
    "youden": CountMetric("Youden's J", confusion.youden, HIGHER, (-1, 1)),
    "mcc": CountMetric("Matthews correlation", confusion.mcc, HIGHER, (-1, 1)),
    "kappa": CountMetric("Cohen's kappa", confusion.kappa, HIGHER, (-1, 1)),
    "cost": CountMetric("Cost a row", confusion.cost, LOWER, (-inf, inf), is_mean=True),
    "total_cost": CountMetric(
        "Total cost", confusion.total_cost, LOWER, (-inf, inf), per_row="cost"
    ),
    "roc_auc": ScoreMetric(
        "ROC AUC",
        curves.roc_auc,
        HIGHER,
        (0, 1),
        bounds_function=curves.roc_auc_bounds,
        influence=influence.roc_auc,
        is_pairwise=True,
    ),
    "average_precision": ScoreMetric(
        "Average precision",
        curves.average_precision,
        HIGHER,
        (0, 1),
        bounds_function=curves.average_precision_bounds,
        influence=influence.average_precision,
        cost_of_top_negative=influence.cost_of_top_negative,
    ),
    "break_even_point": ScoreMetric(
        "Break-even point",
        curves.break_even_point,
        HIGHER,
        (0, 1),
        bounds_function=curves.break_even_point_bounds,
    ),
    "break_even_threshold": ScoreMetric(
        "Break-even threshold",
        curves.break_even_threshold,
        NEITHER,
        (-inf, inf),
        bounds_function=curves.break_even_threshold_bounds,
        is_threshold=True,
    ),
    "ks": ScoreMetric(
        "Kolmogorov-Smirnov statistic",
        curves.ks,
        HIGHER,
        (0, 1),
        bounds_function=curves.ks_bounds,
        rises_with_noise=True,
    ),
    "log_loss": mean_loss("Log loss", calibration.cross_entropy, cap=inf),
    "normalized_entropy": ScoreMetric(
        "Normalised entropy",
        calibration.normalized_entropy,
        LOWER,
        (0, inf),
        bounds_function=calibration.normalized_entropy_bounds,
        influence=influence.normalized_entropy,
        quotient=Quotient(calibration.log_loss, lambda n, p: calibration.entropy(np.minimum(n, p))),
    ),
    "brier_score": mean_loss("Brier score", calibration.squared_error, cap=1),
    "calibration_error": ScoreMetric(
        "Calibration error",
        calibration.calibration_error,
        LOWER,
        (0, 1),
        bounds_function=calibration.calibration_error_bounds,
        rises_with_noise=True,
    ),
    "calibration_ratio": ScoreMetric(
        "Calibration ratio",
        calibration.calibration_ratio,
        NEITHER,
        (0, inf),
        bounds_function=calibration.calibration_ratio_bounds,
        influence=influence.calibration_ratio,
        quotient=Quotient(calibration.mean_probability, lambda _, p: p),
        ideal=1,
    ),
}

HEADLINE_COUNT_METRICS = ("accuracy", "error_rate", "precision", "recall", "f1")
HEADLINE_SCORE_METRICS = ("roc_auc", "average_precision", "break_even_point")
HEADLINE_METRICS = (*HEADLINE_COUNT_METRICS, *HEADLINE_SCORE_METRICS)

MAX_ERROR = "_max_error"  # a result's key ends so if it says how far off a metric can be

_OTHER_TITLES = {
    "count": "Rows",
    "roc_auc_ovo": "ROC AUC, one against one",
    "mean": "Mean score",
    "p05": "5th percentile",
    "median": "Median score",
    "p95": "95th percentile",
    "omitted": "Rows omitted",
    "scored_rows": "Predictions",
    "scores_out_of_range": "Scores outside 0 to 1",
    "drift_ks": "KS distance",
    "drift_ks_limit": "KS limit",
    "drift_wasserstein": "Wasserstein distance",
    "drift_psi": "PSI",
    "drift_jensen_shannon": "Jensen-Shannon distance",
    "drift_class_shift": "Shift in classes",
    "has_drifted": "Drifted",
    "has_own_baseline": "Own baseline",
    "outside_share": "Share outside the baseline's range",
    "checked_rows": "Labelled rows",
    "has_gap": "Gap",
    "out_of_range": "Rows out of range",
}


def look_up(name: str, metrics: Mapping[str, Metric] = METRICS) -> Metric:
    if not isinstance(name, str) or name not in metrics:
        raise ValueError(f"there is no metric {name!r}; choose from {', '.join(metrics)}")
    return metrics[name]


def calls(
    names: Sequence[str],
    arguments: Mapping[str, ArgumentValue],
    metrics: Mapping[str, Metric] = METRICS,
) -> Calls:
    """Each metric with those of the arguments that it takes. None stands for the default."""
    found: Calls = {}
    unused = dict(arguments)
    for name in names:
        metric, own = look_up(name, metrics), {}
        for keyword, is_required in metric.arguments.items():
            unused.pop(keyword, None)
            if (value := arguments.get(keyword)) is not None:
                own[keyword] = value
            elif is_required:
                raise ValueError(f"{name} needs the argument {keyword}=")
        found[name] = metric, own
    if unused:
        known = dict.fromkeys(keyword for name in names for keyword in metrics[name].arguments)
        raise ValueError(
            f"{next(iter(unused))}= is no argument of {' or '.join(names) or 'these results'}; "
            + (f"choose from {', '.join(known)}" if known else "leave it out")
        )
    return found


def call(
    name: str, arguments: Mapping[str, ArgumentValue], metrics: Mapping[str, Metric] = METRICS
) -> tuple[Metric, Arguments]:
    return calls((name,), arguments, metrics)[name]


def title(key: str) -> str:
    """What to call any key of a `compute()` result."""
    if key.endswith(MAX_ERROR):
        return f"{title(key.removesuffix(MAX_ERROR))}: the most that it can be off"
    if key in METRICS:
        return METRICS[key].title
    start, _, rest = key.partition("_")
    if start in ("estimated", "expected", "actual") and rest in METRICS:
        return f"{METRICS[rest].title}, {'real' if start == 'actual' else 'estimated'}"
    return _OTHER_TITLES.get(key, key.replace("_", " ").capitalize())
