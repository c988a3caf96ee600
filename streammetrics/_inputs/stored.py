"""Checks on the values of a saved state, none of which is trusted."""

from typing import Any

import numpy as np

from ..exceptions import DamagedStateError
from .arrays import Array

Saved = dict[str, Any]  # of JSON values and arrays

MAX_STORED_WEIGHT = 1e150
_MAX_ROWS = 10**30


def require(condition: object, fault: str) -> None:
    if not condition:
        raise DamagedStateError(f"cannot load this state: {fault}")


def stored_count(value: object) -> int:
    count = value if type(value) is int else -1
    require(0 <= count < _MAX_ROWS, "a count is invalid")
    return count


def stored_weight(value: object) -> float:
    weight = value if type(value) is float else -1.0
    require(0 <= weight < MAX_STORED_WEIGHT, "a weight is invalid")
    return weight


def require_weights(weights: Array) -> None:
    require(((weights > 0) & (weights < MAX_STORED_WEIGHT)).all(), "a weight is invalid")


def stored_flag(value: object) -> bool:
    require(type(value) is bool, "a flag is not a boolean")
    return bool(value)


def stored_array(value: object, dtype: type, shape: tuple[int | None, ...]) -> Array:
    """Check an array's type and shape, in which None stands for any length."""
    require(
        isinstance(value, np.ndarray)
        and value.dtype == dtype
        and value.ndim == len(shape)
        and all(wanted in (None, found) for wanted, found in zip(shape, value.shape, strict=True)),
        "an array has the wrong type or shape",
    )
    return np.asarray(value)
