"""Which of two models did better on the rows seen."""

import math
from dataclasses import dataclass
from typing import Literal, Unpack

import numpy as np

from .._measures import catalog
from .._measures.bounds import Bounds
from .._measures.catalog import MetricArguments, MetricName
from .._measures.dominance import TOLERANCE, Dominance, pr_dominance, roc_dominance
from .._measures.metric import Metric
from .._metrics.binary import BinaryMetrics
from .._public import public

Better = Literal["a", "b", "equal", "undecided"]


@public
@dataclass(frozen=True)
class Comparison:
    """The result of `compare`. "undecided" means that bounds overlap or a value is undefined.

    Attributes:
        by: The metric that decided `better`.
        better: "a", "b", "equal" or "undecided".
        roc_dominance: The same for whose ROC curve encloses the other's, or "crossing".
        pr_dominance: The same for the precision-recall curves.
        differences: Model a's value minus model b's, for `by` and each headline metric.

    Examples:
        >>> y = [1, 1, 0, 0]
        >>> found = sm.compare(sm.evaluate(y, [4, 1, 3, 2]), sm.evaluate(y, [3, 2, 4, 1]))
        >>> found.better, found.roc_dominance, found.differences["roc_auc"]
        ('equal', 'crossing', 0.0)
    """

    by: MetricName
    better: Better
    roc_dominance: Dominance
    pr_dominance: Dominance
    differences: dict[str, float]


def compare(
    a: BinaryMetrics,
    b: BinaryMetrics,
    by: MetricName = "roc_auc",
    **arguments: Unpack[MetricArguments],
) -> Comparison:
    """Say which model is better by one metric, and whether its curves enclose the other's.

    This describes the rows seen and is no significance test; see `PairedMetrics` for that.

    Args:
        a: One model's metrics.
        b: The other's. It need not have seen the same rows.
        by: A metric that is better high, better low or, as a ratio, better near 1.
        **arguments: That metric's arguments, such as `threshold`.

    Returns:
        The verdicts, and the differences of the metrics.

    Examples:
        >>> y = [1, 1, 0, 0]
        >>> a, b = sm.evaluate(y, [0.9, 0.8, 0.3, 0.1]), sm.evaluate(y, [0.9, 0.4, 0.6, 0.1])
        >>> sm.compare(a, b, by="error_rate").better
        'a'
    """
    for model in a, b:
        if not isinstance(model, BinaryMetrics):
            raise ValueError(
                f"compare takes two BinaryMetrics, not {type(model).__name__}; "
                "pass m.total() of a wrapper, or m[label] of several classes"
            )
    metric = catalog.look_up(by)
    if not (metric.direction or metric.ideal):
        raise ValueError(f"{by} is neither better high nor better low; compare by another metric")
    first, second = a.state.evaluator(a.options), b.state.evaluator(b.options)
    better = _better(*(_badness(metric, own.bounds(by, **arguments)) for own in (first, second)))
    differences = {
        name: first.value(name) - second.value(name)
        if first.is_available(name) and second.is_available(name)
        else math.nan
        for name in (*catalog.HEADLINE_SCORE_METRICS, *catalog.HEADLINE_COUNT_METRICS)
    }
    differences[by] = first.value(by, **arguments) - second.value(by, **arguments)
    if not (first.scoring.has_scores and second.scoring.has_scores):
        return Comparison(by, better, "undecided", "undecided", differences)
    bins = first.possible_bins, second.possible_bins
    curves = roc_dominance(*bins), pr_dominance(*bins)
    return Comparison(by, better, *curves, differences)


def _badness(metric: Metric, bounds: Bounds) -> Bounds:
    least, most = sorted(metric.badness(np.array(bounds)).tolist())
    may_be_ideal = metric.ideal is not None and bounds.lower < metric.ideal < bounds.upper
    return Bounds(0.0 if may_be_ideal else least, most)


def _better(a: Bounds, b: Bounds) -> Better:
    """From bounds on how bad each is."""
    leads = b.lower - a.upper, b.upper - a.lower
    # Every comparison with NaN is false, which leaves an undefined value undecided.
    if all(lead > TOLERANCE for lead in leads):
        return "a"
    if all(lead < -TOLERANCE for lead in leads):
        return "b"
    return "equal" if all(abs(lead) <= TOLERANCE for lead in leads) else "undecided"
