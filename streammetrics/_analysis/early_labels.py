"""Leave out a join's newest panes while their labels are no fair sample of those to come.

Flagged rows are often reviewed first, or one class is reported sooner than the other. Either makes
a healthy model look worse, and either shows in the share of the labelled rows that is flagged.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._compose.window import Start, Window
from .._core.accumulator import Accumulator
from .._inputs.arrays import Array

_LIMIT = 4  # standard errors
_TRIFLE = 0.02  # Odds of a flag that are off by less do not hold a pane back.


class Unsettled(NamedTuple):
    """The first pane that waits for more labels, and whether flagged rows got theirs first."""

    pane: int
    start: Start
    favours_flagged: bool


def unsettled_panes(
    labelled: Window,
    predictions: Window,
    waiting: range,
    flag_rate: Callable[[Accumulator], float],
) -> Unsettled | None:
    """None if the labels that have come in the panes that are `waiting` are a fair sample."""
    steps = [step for step in predictions.state.panes if step in waiting]
    oldest = min(*predictions.state.panes, waiting.start)
    spans = [(oldest, waiting.start), *((step, step + 1) for step in steps)]

    def counts(window: Window) -> Array:
        """The flagged and the other rows of all panes past the wait, and of each later one."""
        parts = [window.between(*map(window.pane_start, span)) for span in spans]
        rates = np.array([flag_rate(part) if part.count else 0 for part in parts])
        return np.multiply([rates, 1 - rates], [part.count for part in parts])

    kept, excess = _fair_panes(counts(labelled), counts(predictions))
    if kept == len(steps):
        return None
    return Unsettled(steps[kept], predictions.pane_start(steps[kept]), excess > 0)


def _fair_panes(known: Array, every: Array) -> tuple[int, float]:
    """How many later panes come before those that stand out, and the latter's excess of flags."""
    # A choice of rows that was always so, such as a review of flagged ones alone, is no news.
    usual = (known[:, :1] + 0.5) / (every[:, :1] + 0.5)
    doubt = np.sum((1 - usual) / (known[:, :1] + 0.5))  # the variance of the log of their ratio
    known, every = known[:, 1:], every[:, 1:]
    with np.errstate(invalid="ignore"):
        shares = np.nan_to_num(usual * every / (usual * every).sum(axis=0))
        expected = shares * known.sum(axis=0)
        unlabelled = np.nan_to_num(1 - expected / every).clip(0)
    variances = (shares[::-1] ** 2 * expected * unlabelled).sum(axis=0)
    terms = np.array([known[0] - expected[0], variances, expected[0] * shares[1]])
    while terms.size:
        gap, variance, scale = terms[:, ::-1].cumsum(axis=1)
        errors = abs(gap) / np.sqrt(1 + variance + scale**2 * (doubt + (_TRIFLE / _LIMIT) ** 2))
        if not errors.max() > _LIMIT:
            break
        terms = terms[:, : -1 - errors.argmax()]
    kept = terms.shape[1]
    return kept, float((known - expected)[0, kept:].sum())
