"""The shapes in which a snapshot keeps results: sections of columns, and single records."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from .._core.accumulator import Accumulator, Results
from .._inputs.arrays import Array
from .._inputs.categories import Label
from .._inputs.keys import Key
from .._measures.bounds import Bounds
from .._measures.catalog import MAX_ERROR, METRICS
from .._measures.intervals import UNDEFINED, Interval
from .._measures.metric import CountMetric, ScoreMetric

Scope = Literal["overall", "class", "group", "period", "feed"]

ROW_COUNTS = ("count", "positives", "support", "omitted", "out_of_range")
_SCORE_COUNTS = ("scored_rows", "scores_out_of_range", "checked_rows")
_NOT_METRICS = (*ROW_COUNTS, *_SCORE_COUNTS, "threshold", "classes_scored")
ENDS = ("lower", "upper")
_ROWS_AT_ONCE = 4096
_MAX_CLASSES_FOR_INTERVALS = 20  # A metric of scores takes an interval for each class.


class Record(NamedTuple):
    """One result of one model.

    Attributes:
        model: The model's name, which is empty for a lone one.
        scope: Whether it covers all rows, or one class, group or period. "feed" marks a count of
            how rows arrived, such as `late` or a join's `pending`.
        group: The group's key. It is None in other scopes, and for rows with a missing key.
        period: The period's start, or None.
        class_label: The class, or None.
        metric: A key of `compute_all()`, or a result of the scores alone, such as `drift_ks`.
        value: The result, or NaN where it is undefined.
        bounds: A range that is certain to hold the exact value, or NaN where none is known.
        interval: The confidence interval, or NaN where there is none.

    Examples:
        >>> m = sm.BinaryMetrics()
        >>> m.update([0, 1, 1], [0.2, 0.9, 0.4])
        >>> (record,) = [r for r in sm.snapshot(m) if r.metric == "recall"]
        >>> record.scope, record.value, record.bounds
        ('overall', 0.5, Bounds(lower=0.5, upper=0.5))
    """

    model: str
    scope: Scope
    group: Key
    period: Key
    class_label: Label | None
    metric: str
    value: float
    bounds: Bounds
    interval: Interval


class Column(NamedTuple):
    """One result for each row of a section. `side` is "a" or "b" for a pair, and else empty."""

    side: str
    metric: str
    values: Array

    @property
    def key(self) -> str:
        """Its name in `compute()`."""
        return f"{self.side}_{self.metric}" if self.side else self.metric

    @property
    def is_metric(self) -> bool:
        """Whether it judges the model, unlike a count of rows, a setting or a largest error."""
        return self.metric not in _NOT_METRICS and not self.metric.endswith(MAX_ERROR)


@dataclass(frozen=True)
class Section:
    """Results in columns, with a row for each class, group or period, or one row for all.

    Attributes:
        keys: The class, group key or start of each row.
        columns: The results, by their names in `compute()`.
        key_names: The names of the key columns, if groups have them.
        parts: Builds the accumulator of each row for one side, where intervals are wanted.
        are_averages: Whether results are averages over classes.
    """

    scope: Scope
    keys: Sequence[Key]
    columns: Mapping[str, Column]
    key_names: tuple[str, ...] | None = None
    parts: Callable[[str], Sequence[Accumulator[Any]]] = lambda side: ()
    are_averages: bool = False

    def __len__(self) -> int:
        return len(self.keys)

    def rows(self) -> Iterator[Results]:
        """The results of each row, as `compute()` gives them."""
        for start in range(0, len(self), _ROWS_AT_ONCE):
            some = [c.values[start : start + _ROWS_AT_ONCE].tolist() for c in self.columns.values()]
            yield from (
                dict(zip(self.columns, row, strict=True)) for row in zip(*some, strict=True)
            )

    def results(self) -> Results:
        """The results of a section that has one row."""
        return next(self.rows(), {})

    def is_limit(self, column: Column) -> bool:
        """Whether a column holds the largest error of another, or an end of its interval."""
        name, _, end = column.key.rpartition("_")
        return column.key.endswith(MAX_ERROR) or (end in ENDS and self._has_ends(name))

    def max_errors(self, column: Column) -> Array:
        """How far each value can be from the exact one, or NaN where that is not known."""
        errors = self.columns.get(column.key + MAX_ERROR)
        return np.full(len(self), np.nan) if errors is None else errors.values

    def bounds(self, column: Column) -> Array:
        """The lower and upper bound of each value. Counts are exact unless they state an error."""
        entry, errors = METRICS.get(column.metric), self.max_errors(column)
        if isinstance(entry, CountMetric) or not column.is_metric:
            errors = np.nan_to_num(errors)
        with np.errstate(invalid="ignore"):  # An infinite value may have an infinite error.
            ends = np.column_stack([column.values - errors, column.values + errors])
        return ends.clip(entry.floor, entry.cap) if entry else ends

    def intervals(self, column: Column, level: float = 0.95, *, bootstrap: bool = False) -> Array:
        """The ends of each value's confidence interval. Slow ones need `bootstrap`."""
        if self._has_ends(column.key):
            return np.column_stack([self.columns[f"{column.key}_{end}"].values for end in ENDS])
        entry = METRICS.get(column.metric)
        if isinstance(entry, ScoreMetric):
            is_quick = entry.influence is not None
            bootstrap &= not self.are_averages  # Resampling the bins of every class takes minutes.
        else:  # Resampling counts takes milliseconds, which one row can afford.
            is_quick = self.scope == "overall" or bool(
                isinstance(entry, CountMetric) and entry.trials
            )
        ends = np.full((len(self), 2), np.nan)
        if column.is_metric and (is_quick or bootstrap):
            for row, part in enumerate(self.parts(column.side)):
                if not isinstance(entry, ScoreMetric) or _width(part) <= _MAX_CLASSES_FOR_INTERVALS:
                    ends[row] = _interval(part, column.metric, level)
        return ends

    def _has_ends(self, key: str) -> bool:
        return key in self.columns and all(f"{key}_{end}" in self.columns for end in ENDS)


def _width(model: Accumulator[Any]) -> int:
    return getattr(model.state, "width", 1)


def _interval(model: Accumulator[Any], metric: str, level: float) -> Interval:
    """NaN where the model has no interval, as for weighted rows or a user's own kind."""
    ask: Callable[[str, float], Interval] | None = getattr(model, "confidence_interval", None)
    try:
        return ask(metric, level) if ask else UNDEFINED
    except ValueError:
        return UNDEFINED
