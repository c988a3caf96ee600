"""Let the results of a user's subclass show wherever the built-in ones do."""

import inspect
import traceback
from typing import Protocol

from .._core.accumulator import Results


class _Computes(Protocol):
    def compute(self) -> Results: ...


def with_own_results(model: _Computes, results: Results) -> Results:
    """Built-in results, with what a subclass has added to `compute` or changed there."""
    if model.compute.__module__.startswith("streammetrics._"):
        return results
    # A `compute` may itself start from `compute_all`, and must then get the built-in results.
    code = inspect.unwrap(model.compute).__code__
    callers = (frame.f_code for frame, _ in traceback.walk_stack(inspect.currentframe()))
    return results if code in callers else results | model.compute()
