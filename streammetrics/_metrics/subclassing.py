"""Let the results of a user's subclass show wherever the built-in ones do."""

import inspect
import traceback
from typing import Protocol

from .._core.accumulator import Results


class _Computes(Protocol):
    def compute(self) -> Results: ...


def has_own_compute(model: _Computes) -> bool:
    return not model.compute.__module__.startswith("streammetrics._")


def with_own_results(model: _Computes, results: Results) -> Results:
    """Built-in results, with what a subclass has added to `compute` or changed there."""
    if not has_own_compute(model):
        return results
    # A `compute` may itself start from `compute_all`, and must then get the built-in results.
    code = inspect.unwrap(model.compute).__code__
    is_asking = any(
        frame.f_code is code for frame, _ in traceback.walk_stack(inspect.currentframe())
    )
    return results if is_asking else results | model.compute()
