"""Checks of constructor arguments that several accumulators share."""

import math
import operator
from functools import lru_cache

import numpy as np

from ..exceptions import InputError, Option
from .arrays import Array, ArrayLike, as_floats, brief

MIN_BINS, MAX_BINS = 16, 1 << 26
ROUNDING = 1e-3  # a number this far past 0 or 1 is still a probability


def whole_number(value: object, name: str, least: int, most: int) -> int:
    try:
        number = operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        number = least - 1
    if isinstance(value, bool) or not least <= number <= most:
        raise InputError(
            Option(name) if name.isidentifier() else name,
            f" must be a whole number from {least} to {most}, not {brief(value)}",
        )
    return number


def flag(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(Option(name), f" must be True or False, not {brief(value)}")
    return bool(value)


def bin_budget(max_bins: object) -> int | None:
    return None if max_bins is None else whole_number(max_bins, "max_bins", MIN_BINS, MAX_BINS)


def declared_thresholds(thresholds: ArrayLike) -> tuple[float, ...] | None:
    """The default threshold, then the others in order, so that equal choices compare equal."""
    if thresholds is None:
        return None
    array = as_floats(thresholds, "thresholds")
    if array.ndim > 1 or not np.isfinite(array).all():
        raise InputError(
            Option("thresholds"), f" must be a list of finite numbers, not {brief(thresholds)}"
        )
    values = (array.ravel() + 0.0).tolist()
    return (*values[:1], *sorted(set(values) - set(values[:1])))


def default_threshold(thresholds: tuple[float, ...] | None, from_logits: bool) -> float:
    """NaN if an empty list was declared."""
    if thresholds is None:
        return 0.0 if from_logits else 0.5
    return thresholds[0] if thresholds else math.nan


@lru_cache(64)
def bin_edges(thresholds: tuple[float, ...] | None, from_logits: bool) -> Array:
    """Each threshold as float64 and as float32, since either may turn out to be the cut."""
    wide = np.array(
        [default_threshold(None, from_logits)] if thresholds is None else thresholds, np.float64
    )
    with np.errstate(over="ignore"):
        return np.sort(np.concatenate([wide, wide.astype(np.float32)]))
