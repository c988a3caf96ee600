"""Leave out a join's newest panes while their labels are no fair sample of those to come.

Flagged rows are often reviewed first, or one class is reported sooner than the other. Either makes
a healthy model look worse, and either shows in the share of the labelled rows that is flagged.
"""

import datetime as dt
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from .._compose.window import Start, Window
from .._core.accumulator import Accumulator
from .._inputs.arrays import Array

_LIMIT = 4  # standard errors


def unsettled_since(
    labelled: Window[Any],
    predictions: Window[Any],
    wait: dt.timedelta,
    flag_rate: Callable[[Accumulator[Any]], float],
) -> Start | None:
    """The start of the first pane that should wait for more labels, if there is one."""
    steps, newest = [*predictions.state.panes], predictions.state.newest
    if newest is None or predictions.by_rows:
        return None
    first = predictions.pane_at(cast(dt.datetime, predictions.pane_start(newest)) - wait)
    edges = [predictions.pane_start(step) for step in (min(steps[0], first), first)]
    starts = [step for step in steps if first <= step <= newest]
    spans = [edges, *([*map(predictions.pane_start, (step, step + 1))] for step in starts)]

    def counts(window: Window[Any]) -> Array:
        """The flagged and the other rows of all panes past the wait, and of each later one."""
        parts = [window.between(*span) for span in spans]
        rates = np.array([flag_rate(part) if part.count else 0 for part in parts])
        return np.multiply([rates, 1 - rates], [part.count for part in parts])

    known, every = counts(labelled), counts(predictions)
    # A choice of rows that was always so, such as a review of flagged ones alone, is no news.
    expected = every[:, 1:] * (known[:, :1] + 0.5) / (every[:, :1] + 0.5)
    with np.errstate(invalid="ignore"):
        rate, rows = np.nan_to_num(expected[0] / expected.sum(axis=0)), known[:, 1:].sum(axis=0)
    gaps, variances = known[0, 1:] - rows * rate, rows * rate * (1 - rate)
    kept = len(starts)
    while kept:  # Take off the run of newest panes that stands out most, until none does.
        gap, variance = (np.cumsum(terms[:kept][::-1]) for terms in (gaps, variances))
        errors = abs(gap) / np.sqrt(variance + 1)
        if not errors.max() > _LIMIT:
            break
        kept -= int(errors.argmax()) + 1
    return spans[kept + 1][0] if kept < len(starts) else None
