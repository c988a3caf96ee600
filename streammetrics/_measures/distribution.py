"""Measures of the scores alone, for one sketch or for many at once."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from .. import _kernels
from .._inputs.arrays import Array, ArrayLike
from .._sketch.bins import HIGH, LOW, Bins
from . import catalog, columns
from .bounds import Limits
from .catalog import MAX_ERROR
from .confusion import ratio
from .metric import NEITHER, Metric, ScoreMetric
from .results import ROW_COUNTS
from .scoring import Scoring

MeasureName = Literal["flag_rate", "mean", "quantile"]

ROW_KEYS = ("count", "omitted", "out_of_range", "threshold")
PERCENTILES = {"p05": 0.05, "median": 0.5, "p95": 0.95}


def _average(bins: Bins, scores: Array) -> Array:
    weights = bins.table.weights[:, 0] + bins.table.weights[:, 1]
    with np.errstate(over="ignore", invalid="ignore"):
        return ratio(bins.sum(weights * scores), bins.sum(weights))


def mean(bins: Bins) -> Array:
    return _average(bins, middles(bins))


def mean_bounds(bins: Bins) -> Limits:
    low, high = bins.table.ranges.T
    margin = bins.rounding * _average(bins, np.nan_to_num(np.maximum(-low, high), posinf=0))
    with np.errstate(invalid="ignore"):
        return _average(bins, low) - margin, _average(bins, high) + margin


def _bin_at(bins: Bins, q: float, stretch: float = 1) -> Array:
    if not 0 <= q <= 1:
        raise ValueError(f"q must be from 0 to 1, such as 0.5 for the median, not {q!r}")
    found = bins.scan(_kernels.find_quantiles, min(float(q) * stretch, 1.0), outputs=3)
    return np.where(bins.rows, found, np.nan)


def quantile(bins: Bins, q: float) -> Array:
    low, high, share = _bin_at(bins.likeliest(), q)
    with np.errstate(invalid="ignore"):  # An infinite end gives NaN, which fmax passes over.
        return np.asarray(np.fmin(np.fmax(low * (1 - share) + high * share, low), high))


def quantile_bounds(bins: Bins, q: float) -> Limits:
    margin = float(np.max(bins.rounding * bins.weighted))
    lower = _bin_at(bins.at_ends(LOW, LOW), q, 1 - margin)
    upper = _bin_at(bins.at_ends(HIGH, HIGH), q, 1 + margin)
    return lower[LOW], upper[HIGH]


def histogram(bins: Bins, edges: ArrayLike, are_probabilities: bool) -> tuple[Array, Array]:
    scores, weights = middles(bins := bins.likeliest()), bins.table.weights.sum(axis=1)
    is_finite = np.isfinite(scores)
    span = (0, 1) if are_probabilities else None
    return np.histogram(scores[is_finite], edges, span, weights=weights[is_finite])


def middles(bins: Bins) -> Array:
    low, high = bins.table.ranges.T
    return np.asarray(np.where(low == high, low, low / 2 + high / 2))


MEASURES: Mapping[str, Metric] = {
    "flag_rate": catalog.METRICS["flag_rate"],
    "mean": ScoreMetric("Mean", mean, NEITHER, (-math.inf, math.inf), bounds_function=mean_bounds),
    "quantile": ScoreMetric(
        "Quantile", quantile, NEITHER, (-math.inf, math.inf), bounds_function=quantile_bounds
    ),
}
KEYWORDS = {key: dict[str, bool]() for key in ROW_KEYS} | {
    name + end: MEASURES[name].arguments if name in MEASURES else {}
    for name in (*MEASURES, *PERCENTILES)
    for end in ("", MAX_ERROR)
}


def table(
    chunks: Sequence[Bins],
    scoring: Scoring,
    keys: Sequence[str] | None,
    omitted: int | Array,
    **arguments: float | None,
) -> dict[str, Array]:
    """The keys of `compute()`, or those named. What does not suit a state's scores is NaN."""
    if keys is None:
        names = "flag_rate", "mean", *PERCENTILES
        keys = [*ROW_KEYS, *(name + end for name in names for end in ("", MAX_ERROR))]
    wanted = dict.fromkeys(key.removesuffix(MAX_ERROR) for key in keys if key not in ROW_KEYS)
    others = [name for name in wanted if name not in PERCENTILES]
    calls = catalog.calls(others, arguments, MEASURES)
    calls |= {n: (MEASURES["quantile"], {"q": q}) for n, q in PERCENTILES.items() if n in wanted}
    found, states = columns.measured(chunks, scoring, calls, omitted, keys)
    return {k: found[k] if k in ROW_COUNTS else states.blanked(found[k], "scores") for k in keys}
