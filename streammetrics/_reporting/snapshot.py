"""Every result of any accumulator, for whatever shows or exports it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, Unpack, cast

import numpy as np

from .._analysis.baseline import Baseline
from .._analysis.criteria import Criteria
from .._analysis.frozen_model import FrozenModel
from .._compose.window import Moment
from .._core.accumulator import Accumulator
from .._inputs.arrays import Array, brief
from .._inputs.categories import Label
from .._inputs.keys import Key
from .._measures.bounds import Bounds
from .._measures.catalog import ResultNames
from .._measures.intervals import Interval, normal_quantile
from .._public import public
from .._tables import Table
from ..exceptions import InputError
from .breakdown import Breakdown, Source
from .head_to_head import HeadToHead, head_to_head_of
from .nesting import SnapshotRequest, Span
from .records import Column, Record, Scope, Section

Models: TypeAlias = Source | Mapping[Any, Source]

_KEYED_SCOPES: tuple[Scope, ...] = ("group", "period", "class")
_NAME_COLUMNS = ("model", "scope", *_KEYED_SCOPES, "metric")
_NUMBER_COLUMNS = ("value", "bounds_lower", "bounds_upper", "interval_lower", "interval_upper")


def snapshot(
    models: Models,
    *,
    baseline: Source | Baseline | None = None,
    metrics: ResultNames = "all",
    span: Span = "all",
    now: Moment | None = None,
    where: Mapping[str, Key] | None = None,
    since: Moment | None = None,
    level: float = 0.95,
    bootstrap: bool = False,
    pair_names: Sequence[str] | None = None,
    **criteria: Unpack[Criteria],
) -> "Snapshot":
    """Take every result of a model as it is now: overall, and by class, group and period.

    Later updates do not change a snapshot, and each part of it is computed when first read.

    Args:
        models: An accumulator of any kind and nesting, a `LabelJoin`, or a dict of named ones.
        baseline: A reference, as for `drift`. It adds drift and, if it has labels, estimates and
            their check against the labelled rows.
        metrics: "all" for those of `compute_all()`, None for those of `compute()`, or a list of
            names. Counts of rows always come with them.
        span: "all" covers every row, however old, and "current" the current window.
        now: When a current window by time ends; by default with its newest row.
        where: Key values, such as `{"country": "DE"}`, to cover only the groups that have them.
        since: A time, to cover only the panes from then on.
        level: The level of the confidence intervals.
        bootstrap: Whether to add the intervals that are slow to resample: those of a binary
            model's KS, calibration error and break-even point, for up to 1,000 rows of a section.
        pair_names: What to call the two models of a `PairedMetrics`; by default "a" and "b".
        **criteria: The arguments of `verdict`, with `watch` for its `metrics`.

    Returns:
        A `Snapshot`, which iterates over its records.

    Examples:
        >>> m = sm.Grouped(sm.BinaryMetrics())
        >>> m.update([0, 1, 0, 1], [0.2, 0.9, 0.7, 0.4], groups=["DE", "DE", "FR", "FR"])
        >>> [(r.scope, r.group, r.value) for r in sm.snapshot(m) if r.metric == "roc_auc"]
        [('overall', None, 0.75), ('group', 'DE', 1.0), ('group', 'FR', 0.0)]
    """
    # A `Grouped` is a mapping too.
    named = (
        {"": models}
        if isinstance(models, Accumulator) or not isinstance(models, Mapping)
        else models
    )
    if not named:
        raise InputError("expected at least one accumulator, but the dict is empty")
    if span not in ("all", "current"):
        raise InputError(f'span must be "all" or "current", not {brief(span)}')
    if span == "all" and now is not None:
        raise InputError('now is the end of the current window; pass span="current" with it')
    if pair_names is not None and len(pair_names) != 2:
        raise InputError(f"pair_names must be two names, not {brief(pair_names)}")
    normal_quantile(level)  # Refuse a bad level now, since reading would only leave intervals out.
    if isinstance(metrics, str) and metrics != "all":
        metrics = [metrics]
    sides = dict(zip("ab", pair_names or "ab", strict=True))
    request = SnapshotRequest(metrics, span, now, sides, Baseline.of(baseline), level, criteria)
    found = [Breakdown(str(name), FrozenModel.of(m, now), request) for name, m in named.items()]
    if where or since is not None:
        _require_parts(found, where or {}, since)
        found = [model.narrowed(where or {}, since) for model in found]
    return Snapshot(tuple(found), level, bootstrap)


def _require_parts(models: Sequence[Breakdown], where: Iterable[str], since: Moment | None) -> None:
    """Refuse a choice that fits no model. One with no group yet may still learn any column."""
    if since is not None and not any(model.has_window for model in models):
        raise InputError("since chooses among the panes of a Window, but there is none")
    grouped = [rows for m in models for rows in (m, m.scores) if rows and rows.has_groups]
    if where and not grouped:
        raise InputError("where chooses among the groups of a Grouped, but there is none")
    known = [*dict.fromkeys(c for rows in grouped if rows.source.count for c in rows.key_columns)]
    if known and (unknown := [column for column in where if column not in known]):
        raise InputError(f"where names the column {brief(unknown[0])}; choose from {known}")


@public
@dataclass(frozen=True, repr=False)
class Snapshot:
    """What `snapshot` returns. Iterate over it for each `Record`, or ask for `table()`.

    Attributes:
        models: A `ModelResults` for each named model, with its results in columns.
        level: The level of the confidence intervals.
        bootstrap: Whether intervals that are slow to resample are included.

    Examples:
        >>> m = sm.BinaryMetrics()
        >>> m.update([0, 1, 1], [0.2, 0.9, 0.4])
        >>> sm.snapshot({"launch": m}, metrics=["f1"]).models[0].overall.results()["f1"]
        0.6666666666666666
    """

    models: tuple[Breakdown, ...]
    level: float
    bootstrap: bool

    def __iter__(self) -> Iterator[Record]:
        for model, section, column, bounds, intervals in self._columns():
            cells = column.values.tolist(), bounds.tolist(), intervals.tolist()
            for key, value, ends, interval in zip(section.keys, *cells, strict=True):
                group, period, label = (key if section.scope == s else None for s in _KEYED_SCOPES)
                place = model, section.scope, group, period, cast("Label | None", label)
                yield Record(*place, column.metric, value, Bounds(*ends), Interval(*interval))

    def table(self) -> Table:
        """Give the records as columns, without a Python object for each.

        Returns:
            The arrays `model`, `scope`, `group`, `period`, `class`, `metric`, `value`,
            `bounds_lower`, `bounds_upper`, `interval_lower` and `interval_upper`.

        Examples:
            >>> m = sm.Grouped(sm.BinaryMetrics())
            >>> m.update([1, 1], [0.9, 0.4], groups=["DE", "FR"])
            >>> table = sm.snapshot(m).table()
            >>> is_wanted = (table["scope"] == "group") & (table["metric"] == "recall")
            >>> table["group"][is_wanted].tolist(), table["value"][is_wanted].tolist()
            (['DE', 'FR'], [1.0, 0.0])
        """
        pieces = []
        for model, section, column, bounds, intervals in self._columns():
            names = np.array([model, section.scope, None, None, None, column.metric], object)
            piece = dict(zip(_NAME_COLUMNS, names[:, None].repeat(len(section), 1), strict=True))
            if section.scope in _KEYED_SCOPES:
                piece[section.scope] = np.fromiter(section.keys, object, len(section))
            numbers = column.values.astype(float), *bounds.T, *intervals.T
            pieces.append(piece | dict(zip(_NUMBER_COLUMNS, numbers, strict=True)))
        return Table({name: np.concatenate([p[name] for p in pieces]) for name in pieces[0]})

    @property
    def singles(self) -> list[Breakdown]:
        """Every model, with each pair as two.

        Examples:
            >>> [model.name for model in sm.snapshot({"trial": sm.PairedMetrics()}).singles]
            ['trial: a', 'trial: b']
        """
        return [single for model in self.models for single in model.singles]

    @property
    def head_to_head(self) -> HeadToHead | None:
        """The comparison of the models if they are two binary ones with scores, or else None.

        Examples:
            >>> old, new = sm.evaluate([0, 1], [0.9, 0.2]), sm.evaluate([0, 1], [0.2, 0.9])
            >>> sm.snapshot({"old": old, "new": new}).head_to_head.comparison.better
            'b'
        """
        return head_to_head_of(self.models)

    def __repr__(self) -> str:
        return f"Snapshot(models={[model.name for model in self.models]})"

    def _columns(self) -> Iterator[tuple[str, Section, Column, Array, Array]]:
        for model in self.models:
            for section in model.sections:
                for column in section.columns.values():
                    if not section.is_limit(column):  # The bounds and intervals say the same.
                        intervals = section.intervals(column, self.level, bootstrap=self.bootstrap)
                        name = model.name_of(column.side)
                        yield name, section, column, section.bounds(column), intervals
