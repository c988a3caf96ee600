"""The results of a stack of plain states: with intervals, and with the reason for a gap."""

import re
from contextlib import suppress

import numpy as np

from .._core.accumulator import Accumulator, Columns, Metrics
from .._core.state import Stack, State
from .._inputs.arrays import Array
from .._measures.catalog import METRICS
from .._measures.metric import Arguments
from .._metrics.paired import side_and_metric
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
    metrics = [metrics] if isinstance(metrics, str) and metrics != "all" else metrics
    found = leaf.tabulate(stack, metrics, **arguments)
    if level is None:
        return found
    table: Columns = {}
    for name, column in found.items():
        table[name], metric = column, side_and_metric(leaf, name)[1]
        asked, given = name, dict(arguments)
        if leaf.kind in ("binary", "paired") and metric in METRICS:
            given = {k: v for k, v in arguments.items() if k in METRICS[metric].arguments}
        elif top := re.fullmatch(r"top_(\d+)_accuracy", name):
            asked, metric, given = "top_k_accuracy", "top_k_accuracy", {"k": int(top[1])}
        metric = CLASS_SHARES.get(metric, metric)
        # A bootstrap for each state is too slow to run unasked.
        if metric in METRICS and (is_quick(metric) or metrics not in (None, "all")):
            ends = uncertainty(
                leaf, stack, asked, level, frequency_weights=frequency_weights, **given
            )
            table[f"{name}_lower"], table[f"{name}_upper"] = ends.lower, ends.upper
    if len(table) == len(found):
        raise InputError("none of these results has an interval; leave out ", Option("level"))
    return table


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
    ask(leaf.state.stack().merge([(stack, np.zeros(len(stack), np.int32))], 1)[0])
