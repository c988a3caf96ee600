"""The results of a stack of plain states: with intervals, and with the reason for a gap."""

from contextlib import suppress
from operator import methodcaller

import numpy as np

from .._core.accumulator import Accumulator, Columns, Metrics, tabulator_of
from .._core.state import Stack, State
from .._inputs.arrays import Array, ArrayLike
from .._measures.catalog import METRICS
from .._measures.metric import Arguments
from .._metrics.class_columns import decoded
from .._metrics.paired import side_and_metric
from .._metrics.score_distribution import has_labels
from .._metrics.uncertainty import is_quick, uncertainty
from ..exceptions import InputError, Option

# The metrics that only several classes or labels have, each with the catalog's that it is like.
CLASS_SHARES = {
    "top_k_accuracy": "accuracy",
    "subset_accuracy": "accuracy",
    "hamming_loss": "error_rate",
}


def results(
    leaf: Accumulator,
    stack: Stack,
    metrics: Metrics,
    level: float | None,
    frequency_weights: bool,
    arguments: Arguments,
) -> Columns:
    """`leaf.tabulate`, and at a level the two ends of each metric's interval after it."""
    found = leaf.tabulate(stack, metrics, **arguments)
    if level is None:
        return found
    table: Columns = {}
    for key, column in found.items():
        table[key] = column
        # A bootstrap for each state is too slow to run unasked.
        if metrics not in (None, "all") or not is_resampled(leaf, key):
            ends = intervals(leaf, stack, key, column, level, frequency_weights, arguments)
            if ends is not None:
                table[f"{key}_lower"], table[f"{key}_upper"] = ends.T
    if len(table) == len(found):
        raise InputError("none of these results has an interval; leave out ", Option("level"))
    return table


def is_resampled(leaf: Accumulator, key: str) -> bool:
    """Whether a result's interval takes a bootstrap."""
    metric = side_and_metric(leaf, key)[1]
    return metric in METRICS and not is_quick(metric)


def intervals(
    leaf: Accumulator,
    stack: Stack,
    key: str,
    values: ArrayLike,
    level: float,
    frequency_weights: bool,
    arguments: Arguments,
) -> Array | None:
    """The two ends for each of a result's values, or None if it has no interval."""
    tabulator = tabulator_of(leaf)
    asked = {"name": key, "level": level}
    is_offered = tabulator.arguments_of("confidence_interval", asked) == asked
    if is_offered and not tabulator.inherits("confidence_interval"):
        weights = {"frequency_weights": True} if frequency_weights else {}
        return _own_intervals(
            leaf, stack, {**asked, **weights, **tabulator.arguments_of(key, arguments)}
        )
    metric = decoded(side_and_metric(leaf, key)[1])[0]
    is_known = has_labels(leaf) and CLASS_SHARES.get(metric, metric) in METRICS
    if not (is_known and tabulator.built_in and key in tabulator.built_in.keywords):
        return None
    given = {k: v for k, v in arguments.items() if k in tabulator.built_in.keywords[key]}
    if metric in METRICS and METRICS[metric].needs_arguments and not given:  # so it is a user's
        return None
    found = uncertainty(leaf, stack, key, level, frequency_weights=frequency_weights, **given)
    ends = np.column_stack([found.lower, found.upper])
    if tabulator.inherits("compute", "compute_all", key):
        return ends
    # The interval is that of the built-in metric, which a subclass may have replaced.
    is_missing = np.isnan(values := np.asarray(values, float))
    is_same = (np.isclose(values, found.value, 1e-9, 1e-12) | is_missing).all()
    return np.where(is_missing[:, np.newaxis], np.nan, ends) if is_same else None


def _own_intervals(leaf: Accumulator, stack: Stack, given: Arguments) -> Array | None:
    """By a user's own `confidence_interval`, which raises ValueError where there is none."""
    ends, has_any = np.full((len(stack), 2), np.nan), False
    for slot, state in enumerate(list(stack) or [leaf.state]):
        with suppress(ValueError):
            method = methodcaller("confidence_interval", **given)
            ends[slot : slot + 1], has_any = method(leaf.with_state(state)), True
    return ends if has_any else None


def require_suited(
    leaf: Accumulator, stack: Stack, values: Array, name: str, **arguments: object
) -> None:
    """Refuse a metric that all these rows together would refuse, such as F1 of unscaled scores.

    A table has NaN for that, just as for a state with too few rows.
    """

    side, metric = side_and_metric(leaf, name)

    def ask(state: State) -> None:
        part = leaf.with_state(state)
        model = getattr(part, side) if side else part
        if callable(method := getattr(model, metric, None)):
            method(**arguments)

    if not (gaps := np.isnan(values)).any():
        return
    with suppress(InputError):  # One state is asked first, which spares most calls the merge.
        return ask(stack[int((stack.row_counts()[0] * gaps).argmax())])
    ask(stack.total())
