"""Whether a metric really differs between two separate samples."""

import math
from typing import Any, NamedTuple, Unpack, cast, overload

import numpy as np

from .._compose.group_state import Groups
from .._compose.grouped import Grouped
from .._compose.nesting import whole, without_panes
from .._core.accumulator import leaf_of
from .._inputs.arrays import Array
from .._inputs.keys import sorted_places
from .._measures.catalog import ResultName
from .._measures.intervals import normal_quantile
from .._measures.noise import Uncertainty
from .._metrics.per_class import ResultArguments
from .._metrics.uncertainty import uncertainty
from .._public import public
from .._tables import Table, beside
from .frozen_model import ByGroup, Source, plain
from .references import (
    Model,
    key_table,
    labelled_rows,
    places_among,
    require_comparable,
    require_same_columns,
)


@public
class Difference(NamedTuple):
    """A metric of sample a less that of sample b. All is NaN if either is undefined.

    Attributes:
        difference: The metric of a minus that of b.
        standard_error: The standard error of that difference.
        lower: The lower end of its confidence interval.
        upper: The upper end.
        p_value: The probability of a difference this large if both had the same source.

    Examples:
        >>> a, b = (sm.evaluate([1] * 100, [0.9] * n + [0.1] * (100 - n)) for n in (90, 70))
        >>> found = sm.difference(a, b, "recall")
        >>> round(found.lower, 2), round(found.upper, 2), found.p_value < 0.01
        (0.09, 0.31, True)
    """

    difference: float
    standard_error: float
    lower: float
    upper: float
    p_value: float


@overload
def difference(
    a: ByGroup,
    b: Source,
    metric: ResultName = ...,
    *,
    level: float = ...,
    frequency_weights: bool = ...,
    **arguments: Unpack[ResultArguments],
) -> Table: ...
@overload
def difference(
    a: Source,
    b: Source,
    metric: ResultName = ...,
    *,
    level: float = ...,
    frequency_weights: bool = ...,
    **arguments: Unpack[ResultArguments],
) -> Difference: ...
def difference(
    a: Source,
    b: Source,
    metric: ResultName = "roc_auc",
    *,
    level: float = 0.95,
    frequency_weights: bool = False,
    **arguments: Unpack[ResultArguments],
) -> Difference | Table:
    """Test whether a metric differs between two samples that share no rows, such as two weeks.

    For two models on the same rows, `PairedMetrics` has a far sharper test. The p-value is for one
    look; to watch a stream, use `alarms`.

    Args:
        a: Binary, multiclass or multilabel metrics. A window or a join stands for all its rows, and
            a pair for its first model. A `Grouped` gives a row for each group.
        b: Metrics of the same kind. If both have groups, each group is compared with its own.
        metric: Any metric's name.
        level: How often the interval holds the true difference. In a table that is for each row.
        frequency_weights: Whether a weight of 3 stands for three rows, and not for one that was
            sampled from three.
        **arguments: The metric's arguments, such as `threshold`, or `average` for several classes.

    Returns:
        A `Difference` or, for groups, a table with the key columns, the values "a" and "b", and the
        fields of a `Difference`. The interval joins those of the two samples by Newcombe's method.

    Examples:
        >>> weeks = sm.Grouped(sm.BinaryMetrics())
        >>> weeks.update([1] * 200, [0.9] * 170 + [0.1] * 30, groups=[1] * 100 + [2] * 100)
        >>> round(sm.difference(weeks[2], weeks[1], "recall").difference, 2)
        -0.3
    """
    z = normal_quantile(level)
    a, b = without_panes(labelled_rows(a, "a")), without_panes(labelled_rows(b, "b"))
    require_comparable(leaf_of(a), leaf_of(b))

    def measured(model: Model) -> Uncertainty:
        found = _measured(model, metric, level, frequency_weights, **arguments)
        if np.isnan(found.value).all():  # This says why, if the scores do not suit the metric.
            cast(Any, plain(model)).bounds(metric, **arguments)
        return found

    if not isinstance(a, Grouped):
        return _difference(measured(a), measured(whole(b)), z)
    first = Uncertainty(*np.array(measured(a))[:, sorted_places(a.state.keys)])
    slots = np.zeros(len(a), np.int64)
    if isinstance(b, Grouped):
        require_same_columns(b, a)
        slots = places_among(a, b.state.keys)
    second = Uncertainty(*np.column_stack([np.array(measured(b)), np.full(4, np.nan)])[:, slots])
    results = first.value, second.value, *_differences(first, second, z)
    columns = zip(("a", "b", *Difference._fields), results, strict=True)
    return Table(beside(key_table(a), {name: column.tolist() for name, column in columns}))


def plain_difference(a: Model, b: Model, metric: str, level: float = 0.95) -> Difference:
    """The test of a gap that `compare` found, which reads each model under its own options."""
    first, second = (_measured(model, metric, level, False) for model in (a, b))
    return _difference(first, second, normal_quantile(level))


def _measured(
    model: Model, metric: str, level: float, are_counts: bool, **arguments: Unpack[ResultArguments]
) -> Uncertainty:
    leaf, state = leaf_of(model), model.state
    stack = state.slots if isinstance(state, Groups) else leaf.empty().state.stack([state])
    return uncertainty(leaf, stack, metric, level, frequency_weights=are_counts, **arguments)


def _difference(a: Uncertainty, b: Uncertainty, z: float) -> Difference:
    return Difference(*(float(column[0]) for column in _differences(a, b, z)))


def _differences(a: Uncertainty, b: Uncertainty, z: float) -> list[Array]:
    with np.errstate(invalid="ignore", divide="ignore"):
        gap = a.value - b.value
        is_rounding = np.isclose(a.value, b.value, rtol=1e-12, atol=0) & np.isfinite(gap)
        gap[is_rounding] = 0
        fall = np.hypot(np.maximum(a.value - a.lower, 0), np.maximum(b.upper - b.value, 0))
        rise = np.hypot(np.maximum(a.upper - a.value, 0), np.maximum(b.value - b.lower, 0))
        # The p-value is below 1 - level just where the interval leaves out 0.
        scores = z * np.abs(gap) / np.maximum(np.where(gap > 0, fall, rise), 1e-300)
    p_values = np.array([math.erfc(score / math.sqrt(2)) for score in scores.tolist()])
    return [gap, np.hypot(a.standard_error, b.standard_error), gap - fall, gap + rise, p_values]
