"""The keys of `compute()` and their values, for one sketch or for many at once."""

import math
from collections.abc import Collection
from typing import get_args

import numpy as np

from .._inputs.arrays import Array
from .._sketch.bins import Bins
from .bounds import Numbers, max_error
from .catalog import HEADLINE_METRICS, MAX_ERROR, METRICS, Calls
from .metric import Arguments, ScoreMetric
from .scoring import Need, Scoring

ROW_COUNTS = ("count", "positives", "omitted", "out_of_range")


def default_names(scoring: Scoring, are_probabilities: bool | Array, everything: bool) -> list[str]:
    """The headline metrics, then perhaps all others that suit any state and need no argument."""
    if not everything:
        return list(HEADLINE_METRICS)
    is_offered = {
        need: np.count_nonzero(scoring.offers(need, are_probabilities)) for need in get_args(Need)
    }
    others = (
        name
        for name, metric in METRICS.items()
        if is_offered[metric.need({})] and not metric.needs_arguments
    )
    return list(dict.fromkeys([*HEADLINE_METRICS, *others]))


def results(
    bins: Bins,
    scoring: Scoring,
    are_probabilities: bool,
    omitted: int | Array,
    calls: Calls,
    keys: Collection[str] | None = None,
) -> dict[str, Numbers]:
    """The row counts, the default threshold, and the metrics. Those not on offer are NaN.

    Unless `keys` names those wanted, the largest errors are stated for all metrics of scores,
    and for count metrics if their threshold falls inside a bin.
    """
    has_default = scoring.offers("default threshold", are_probabilities)
    found: dict[str, Numbers] = {
        "count": bins.rows - scoring.extra_rows,
        "positives": bins.positive_rows,
        "omitted": omitted,
        "out_of_range": scoring.out_of_range(bins.out_of_range),
        "threshold": scoring.threshold() if has_default else math.nan,
    }
    for name, (metric, arguments) in calls.items():
        is_offered = bool(scoring.offers(metric.need(arguments), are_probabilities))
        if keys is not None:
            has_error = name + MAX_ERROR in keys
        else:
            has_error = isinstance(metric, ScoreMetric) or (
                is_offered and _is_any_in_doubt(bins, scoring, arguments)
            )
        if not is_offered:
            found[name] = math.nan
            if has_error:
                found[name + MAX_ERROR] = math.nan
        elif has_error:
            value, lower, upper = metric.estimate(bins, scoring, arguments)
            found[name], found[name + MAX_ERROR] = value, max_error(value, (lower, upper))
        else:
            found[name] = metric.value(bins, scoring, arguments)
    return found


def _is_any_in_doubt(bins: Bins, scoring: Scoring, arguments: Arguments) -> bool:
    threshold = scoring.threshold(arguments.get("threshold"))
    return not bins.is_exact and bool(np.count_nonzero(bins.split(threshold).is_in_doubt))
