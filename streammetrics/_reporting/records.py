"""The shapes in which a snapshot keeps results: sections of columns, and single records."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, cast

import numpy as np

from .._compose.clock import Start
from .._core.accumulator import Results
from .._inputs.arrays import Array, ArrayLike
from .._inputs.categories import Label
from .._inputs.keys import Key
from .._measures.bounds import Bounds
from .._measures.catalog import MAX_ERROR, METRICS
from .._measures.intervals import Interval
from .._measures.metric import CountMetric
from .._public import public

Scope = Literal["overall", "class", "group", "period", "feed"]

ROW_COUNTS = ("count", "positives", "support", "omitted", "out_of_range")
_SCORE_COUNTS = ("scored_rows", "scores_out_of_range", "checked_rows")
_NOT_METRICS = (*ROW_COUNTS, *_SCORE_COUNTS, "threshold", "classes_scored")
ENDS = ("lower", "upper")
_ROWS_AT_ONCE = 4096


@public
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
        bounds: The range that is certain to hold the exact value, as the model's `bounds` gives
            it, or NaN where none is known.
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


@public
class Column(NamedTuple):
    """One result for each row of a `Section`.

    Attributes:
        side: "a" or "b" for a model of a pair, and else empty.
        metric: The result's name, without the side.
        values: A NumPy array with a number for each row, which is NaN where it is undefined.

    Examples:
        >>> section = sm.snapshot(sm.evaluate([0, 1, 1], [0.2, 0.9, 0.4])).models[0].overall
        >>> section.columns["recall"]
        Column(side='', metric='recall', values=array([0.5]))
    """

    side: str
    metric: str
    values: Array

    @property
    def key(self) -> str:
        """Its name in `compute()`.

        Examples:
            >>> sm.Column("b", "recall", np.array([0.5])).key
            'b_recall'
        """
        return f"{self.side}_{self.metric}" if self.side else self.metric

    @property
    def is_metric(self) -> bool:
        """Whether it judges the model, unlike a count of rows, a setting or a largest error.

        Examples:
            >>> section = sm.snapshot(sm.evaluate([0, 1, 1], [0.2, 0.9, 0.4])).models[0].overall
            >>> section.columns["recall"].is_metric, section.columns["count"].is_metric
            (True, False)
        """
        return self.metric not in _NOT_METRICS and not self.metric.endswith(MAX_ERROR)


def columns_of(table: Mapping[str, ArrayLike]) -> dict[str, Column]:
    """The results of a model that is no pair."""
    return {key: Column("", key, np.asarray(values)) for key, values in table.items()}


@public
@dataclass(frozen=True)
class Section:
    """Results in columns, with a row for each class, group or period, or one row for all.

    Attributes:
        scope: What a row covers: "overall", "class", "group", "period" or "feed".
        keys: The class, group key or start of each row, or one None for all rows.
        columns: A `Column` for each result, by its name in `compute()`.
        key_names: The names of the parts of each key, if groups came as columns, or else None.
        find_intervals: What `intervals` calls.
        find_bounds: What `bounds` calls, for the rows that are not known to be exact.

    Examples:
        >>> m = sm.Grouped(sm.BinaryMetrics())
        >>> m.update([1, 1], [0.9, 0.4], groups=["DE", "FR"])
        >>> section = sm.snapshot(m).models[0].groups
        >>> section.keys, section.columns["recall"].values
        (['DE', 'FR'], array([1., 0.]))
    """

    scope: Scope
    keys: Sequence[Key]
    columns: Mapping[str, Column]
    key_names: tuple[str, ...] | None = None
    find_intervals: Callable[[Column, float, bool], Array | None] | None = None
    find_bounds: Callable[[Column, Array], Array | None] | None = None

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def starts(self) -> Sequence[Start]:
        """The keys of a section of periods: times, or for a window by rows their first rows.

        Examples:
            >>> m = sm.Window(sm.BinaryMetrics(), size=2)
            >>> m.update([0, 1, 1], [0.2, 0.9, 0.4])
            >>> sm.snapshot(m).models[0].periods.starts
            [0, 2]
        """
        return cast(Sequence[Start], self.keys)

    @property
    def row_counts(self) -> Array:
        """How many rows each group or period has. A user's own kind may not say, and gets ones.

        Examples:
            >>> section = sm.snapshot(sm.evaluate([0, 1, 1], [0.2, 0.9, 0.4])).models[0].overall
            >>> section.row_counts
            array([3])
        """
        counts = (c.values for c in self.columns.values() if c.metric in ("count", "scored_rows"))
        return next(counts, np.ones(len(self), int))

    def rows(self) -> Iterator[Results]:
        """Read the section row by row.

        Returns:
            A dict for each of `keys`, as `compute()` gives it.

        Examples:
            >>> section = sm.snapshot(sm.evaluate([0, 1, 1], [0.2, 0.9, 0.4])).models[0].overall
            >>> [row["recall"] for row in section.rows()]
            [0.5]
        """
        for start in range(0, len(self), _ROWS_AT_ONCE):
            some = [c.values[start : start + _ROWS_AT_ONCE].tolist() for c in self.columns.values()]
            yield from (
                dict(zip(self.columns, row, strict=True)) for row in zip(*some, strict=True)
            )

    def results(self) -> Results:
        """Read a section that has one row.

        Returns:
            A dict, as `compute()` gives it.

        Examples:
            >>> section = sm.snapshot(sm.evaluate([0, 1, 1], [0.2, 0.9, 0.4])).models[0].overall
            >>> section.results()["count"]
            3
        """
        return next(self.rows(), {})

    def is_limit(self, column: Column) -> bool:
        """Say whether a column only repeats what `bounds` or `intervals` gives for another.

        Args:
            column: One of `columns`.

        Returns:
            Whether it holds the largest error of another, or an end of its interval.

        Examples:
            >>> section = sm.snapshot(sm.evaluate([0, 1, 1], [0.2, 0.9, 0.4])).models[0].overall
            >>> section.is_limit(section.columns["roc_auc_max_error"])
            True
        """
        name, _, end = column.key.rpartition("_")
        return column.key.endswith(MAX_ERROR) or (end in ENDS and self._has_ends(name))

    def max_errors(self, column: Column) -> Array:
        """Say how far each value can be from the exact one.

        Args:
            column: One of `columns`.

        Returns:
            A distance for each row, or NaN if the result states none.

        Examples:
            >>> section = sm.snapshot(sm.evaluate([0, 1, 1], [0.2, 0.9, 0.4])).models[0].overall
            >>> section.max_errors(section.columns["roc_auc"])
            array([0.])
        """
        errors = self.columns.get(column.key + MAX_ERROR)
        return np.full(len(self), np.nan) if errors is None else errors.values

    def bounds(self, column: Column) -> Array:
        """Find the range that is certain to hold each exact value.

        Args:
            column: One of `columns`.

        Returns:
            A lower and an upper end for each row, or NaN where none is known.

        Examples:
            >>> section = sm.snapshot(sm.evaluate([0, 1, 1], [0.2, 0.9, 0.4])).models[0].overall
            >>> section.bounds(section.columns["recall"])
            array([[0.5, 0.5]])
        """
        entry, errors = METRICS.get(column.metric), self.max_errors(column)
        if isinstance(entry, CountMetric) or not column.is_metric:  # exact, unless they say not
            errors = np.nan_to_num(errors)
        with np.errstate(invalid="ignore"):  # An infinite value may have an infinite error.
            ends = np.column_stack([column.values - errors, column.values + errors])
        rows = np.flatnonzero((errors != 0) & ~np.isnan(column.values))
        if len(rows) and self.find_bounds and (own := self.find_bounds(column, rows)) is not None:
            # Bounds that miss the value are those of a metric that a subclass has replaced.
            values = column.values[rows]
            is_off = ~np.isclose(values, values.clip(*own.T), 1e-9, 1e-12, equal_nan=True)
            is_known = ~np.isnan(own[:, 0])
            ends[rows[is_known]] = np.where(is_off[:, np.newaxis], np.nan, own)[is_known]
        return ends

    def intervals(self, column: Column, level: float = 0.95, *, bootstrap: bool = False) -> Array:
        """Find the confidence interval of each value.

        Args:
            column: One of `columns`.
            level: The level of the intervals. Those of estimates have the snapshot's.
            bootstrap: Whether to find those that are slow to resample too.

        Returns:
            A lower and an upper end for each row, or NaN where there is none.

        Examples:
            >>> section = sm.snapshot(sm.evaluate([0, 1, 1], [0.2, 0.9, 0.4])).models[0].overall
            >>> section.intervals(section.columns["recall"]).round(2)
            array([[0.09, 0.91]])
        """
        if self._has_ends(column.key):
            return np.column_stack([self.columns[f"{column.key}_{end}"].values for end in ENDS])
        ends = self._found_ends(column, level, bootstrap)
        return np.full((len(self), 2), np.nan) if ends is None else ends

    def with_intervals(self, level: float, metrics: Collection[str] | None = None) -> "Section":
        """Make the ends of the confidence intervals columns of their own.

        Args:
            level: The level of the intervals.
            metrics: The metrics that get them; by default all.

        Returns:
            A section with `<key>_lower` and `<key>_upper` after each column that has an interval.

        Examples:
            >>> section = sm.snapshot(sm.evaluate([0, 1, 1], [0.2, 0.9, 0.4])).models[0].overall
            >>> round(section.with_intervals(0.95).results()["recall_upper"], 2)
            0.91
        """
        columns = {}
        for key, column in self.columns.items():
            columns[key] = column
            is_wanted = metrics is None or column.metric in metrics
            ends = self._found_ends(column, level, False) if is_wanted else None
            for end, values in () if ends is None else zip(ENDS, ends.T, strict=True):
                columns[f"{key}_{end}"] = Column(column.side, f"{column.metric}_{end}", values)
        return replace(self, columns=columns)

    def _found_ends(self, column: Column, level: float, bootstrap: bool) -> Array | None:
        find = self.find_intervals
        return find(column, level, bootstrap) if find and column.is_metric else None

    def _has_ends(self, key: str) -> bool:
        return key in self.columns and all(f"{key}_{end}" in self.columns for end in ENDS)
