"""What `Grouped` and `Window` share: a template, the arguments of `update`, and `max_groups`."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from itertools import filterfalse
from operator import itemgetter
from typing import TYPE_CHECKING, Generic, Self, TypeVar, cast

import numpy as np

from .._core.accumulator import Accumulator, Columns, Metrics, leaf_of
from .._core.buffer import Buffer, Contents
from .._core.state import AnyState, Learned, Options, Stack
from .._core.stateful import reconfigured
from .._inputs import times
from .._inputs.arrays import ArrayLike, brief
from .._inputs.batch import UNSET, Batch
from .._inputs.keys import Key
from .._metrics import shortcuts
from .._metrics.binary import has_shortcuts
from .._tables import Table, beside
from ..exceptions import Argument, InputError
from .group_state import KeyNames
from .limits import too_many_groups
from .nested_state import Keyed, current_states, layout_and_limit
from .own_update import has_own_update, may_take, row_reader
from .results import results
from .table_rows import table_rows

Part = TypeVar("Part", bound=Accumulator)
if TYPE_CHECKING:  # Python 3.11 has no defaults for type variables.
    import typing_extensions

    Template = typing_extensions.TypeVar(
        "Template", bound=Accumulator, default=Accumulator, covariant=True
    )
else:
    Template = TypeVar("Template", bound=Accumulator, covariant=True)

_ROOM_FOR_SHORTCUTS = 2 * (shortcuts.MAX_EVENTS + shortcuts.INBOX_ROWS)


class Wrapper(Accumulator[AnyState], Generic[Template, AnyState]):
    """An accumulator whose parts are states of a template. What readers get is a copy."""

    def __init__(
        self, options: Options, template: Template, state: AnyState, learned: Learned
    ) -> None:
        self._template, self._leaf = template, leaf_of(template)
        self._layout, self._max_groups = layout_and_limit(state)  # at either level
        self._steps = self._layout.steps if self._layout and not self._layout.by_rows else None
        limit = partial(_group_limit, self._max_groups) if self._max_groups else None
        nested = partial(shortcuts.NestedBuffer, steps=self._steps, group_limit=limit)
        self._read, self._has_own_update = row_reader(template), has_own_update(template)
        self._takes_groups = bool(self._max_groups) or may_take(self._leaf, "groups")
        self._takes_times = bool(self._layout) or may_take(self._leaf, "timestamp")
        is_plain = has_shortcuts(self._leaf) and not self._has_own_update
        super().__init__(options, state, learned, nested if is_plain else Buffer)

    def update(
        self,
        y_true: ArrayLike = UNSET,
        y_score: ArrayLike = UNSET,
        /,  # By name they pass through `keywords`, since a kind may take them in any order.
        *columns: ArrayLike,
        y_pred: ArrayLike = UNSET,
        groups: ArrayLike = UNSET,
        timestamp: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **keywords: ArrayLike,
    ) -> None:
        """Count a batch or one event. A refused batch raises `InputError` and changes no part.

        Args:
            y_true: The labels, or whatever else the template takes first.
            y_score: The scores, or whatever else it takes second.
            *columns: Its further columns, such as the second scores of a pair.
            y_pred: Predicted labels, in place of scores.
            groups: If there are groups: a key for each row, one key for the batch, or a dict or
                data frame of columns, whose keys are then tuples. A batch of images or sequences,
                of shape (B, ...), may have one key for each of the B, and likewise one time.
            timestamp: If there is a window: a time for each row or for the batch, as datetimes
                (naive is UTC), ISO 8601 text or epoch seconds. The default is now.
            sample_weight: A weight for each row.
            **keywords: The template's other arguments, or any of its columns by name.

        Examples:
            >>> m = sm.Window(sm.Grouped(sm.BinaryMetrics()), size="1h")
            >>> m.update([0, 1], [0.2, 0.9], groups="DE", timestamp="2026-03-04T10:15")
            >>> m.current()["DE"].roc_auc()
            1.0
        """
        if (
            y_pred is UNSET
            and not (columns or keywords)
            and (timestamp is None or self._takes_times)
            and self._buffer.take_nested(y_true, y_score, sample_weight, groups, timestamp)
        ):
            return
        if y_score is not UNSET:
            columns = y_true, y_score, *columns
        elif y_true is not UNSET:
            columns = y_true, *columns
        if y_pred is not UNSET:
            keywords["y_pred"] = y_pred
        if sample_weight is not None:
            keywords["sample_weight"] = sample_weight
        if groups is not UNSET:
            if not self._takes_groups:
                raise _needs("groups", "Grouped")
            keywords["groups"] = groups
        if timestamp is not None:
            if not self._takes_times:
                raise _needs("timestamp", "Window")
            keywords["timestamp"] = timestamp
        elif self._steps:  # now, even if the rows wait on a device
            keywords["timestamp"] = np.datetime64(times.now(), "us")
        if self._has_own_update:  # It must get a tensor as it came, so nothing is staged.
            self.add(self.check(*columns, **keywords))
        else:
            super().update(*columns, **keywords)

    @abstractmethod
    def total(self) -> Template:
        """A new accumulator with every row."""

    @property
    def key_columns(self) -> tuple[str, ...]:
        """What tables call the key columns. Plain keys are "group", unless they have a `key_name`.

        Examples:
            >>> sm.Window(sm.Grouped(sm.BinaryMetrics(), key_name="shop"), size="1d").key_columns
            ('shop',)
        """
        if not self._max_groups:
            return ()
        self._flush()
        return cast(KeyNames, self.learned).names or self._plain_key_columns()

    def by(self, *key_names: str) -> Self:
        """Roll groups up to fewer key columns, within or around a window too.

        Args:
            *key_names: The columns to keep, in the order wanted.

        Returns:
            A new accumulator in the same nesting. Its keys are plain values for one column, and
            tuples for several.

        Examples:
            >>> m = sm.Grouped(sm.BinaryMetrics())
            >>> m.update([1] * 3, [0.9, 0.2, 0.8], groups={"shop": [1, 1, 2], "app": [7, 8, 8]})
            >>> m.by("shop").table(["recall"])
            {'shop': [1, 2], 'recall': [0.5, 1.0]}
        """
        source = self.copy()
        state, learned, columns = source.state, source.learned, source.key_columns
        if not isinstance(learned, KeyNames):
            raise InputError("by() rolls up groups, and this window has none")
        if not key_names or not all(isinstance(name, str) for name in key_names):
            raise InputError('name each column to keep, as in by("shop", "app"); or use total()')
        is_plain = len(key_names) == 1
        empty = reconfigured(self, key_name=key_names[0] if is_plain else None)
        if not learned.is_known:  # There are no rows yet.
            return empty
        for name in key_names:
            if name not in columns or key_names.count(name) > 1:
                raise InputError(f"by() takes each of {list(columns)} once at most, not {name!r}")
        if learned.names is None or (key_names == columns and not is_plain):
            return source
        self._template.require_mergeable()
        kept = itemgetter(*map(columns.index, key_names))
        rolled_up = cast(Keyed, state).rolled_up(cast(Callable[[Key], Key], kept))
        learned = replace(learned, names=None if is_plain else key_names)
        return empty.with_state(cast(AnyState, rolled_up), learned)

    def tabulate(
        self, stack: Stack[AnyState], metrics: Metrics = None, **arguments: object
    ) -> Columns:
        return self._leaf.tabulate(current_states(stack, self._nothing.state), metrics, **arguments)

    def require_mergeable(self) -> None:
        self._template.require_mergeable()

    @classmethod
    def _checked(cls, template: Part, wrapper: type["Wrapper"]) -> Part:
        name = cls.__name__
        if not isinstance(template, Accumulator):
            raise ValueError(
                f"{name} takes an accumulator such as BinaryMetrics(), not {brief(template)}"
            )
        if template.count or template.omitted:
            raise ValueError(f"{name} takes an empty accumulator as its template; reset() it first")
        if any(isinstance(layer, wrapper) for layer in template.layers()):
            raise ValueError(
                f"a {name} cannot hold another, since both would take the same keyword; for "
                "several keys pass groups={'a': ..., 'b': ...}, and for longer spans use between()"
            )
        return template.empty()

    def _plain_key_columns(self) -> tuple[str, ...]:
        return cast(Wrapper, self._template).key_columns

    def _table(
        self,
        metrics: Metrics,
        level: float | None,
        frequency_weights: bool,
        by_both: bool,
        as_arrays: bool,
        arguments: Mapping[str, object],
    ) -> Table:
        if by_both and not isinstance(self._template, Wrapper):
            raise InputError("a table by group and period needs both a Grouped and a Window")
        model = self.copy()  # so that the names are those of these keys
        keys, stack, order = table_rows(model, model.key_columns, by_both)
        found = results(self._leaf, stack, metrics, level, frequency_weights, arguments)
        for name, c in found.items():
            if isinstance(c, np.ndarray):
                found[name] = c[order] if as_arrays else c[order].tolist()
            else:
                values = [c[slot] for slot in order]
                found[name] = np.asarray(values) if as_arrays else values
        return Table(beside(keys, found))

    def _added(self, contents: Contents, batch: Batch) -> Contents:
        if batch.grouping:
            keys, known = batch.grouping.keys, _counted_keys(contents)
            room = self._max_groups - len(known) - contents.waiting_rows
            if len(keys) > room and not all(map(known.__contains__, keys)):
                return self._within_limit(contents, contents.add(batch).flush())
        return contents.add(batch)

    def _merged(self, ours: Contents, theirs: Contents) -> Contents:
        merged = super()._merged(ours, theirs)
        return self._within_limit(ours, merged) if self._max_groups else merged

    def _within_limit(self, before: Contents, after: Contents) -> Contents:
        if len(keys := _counted_keys(after)) > self._max_groups:
            known = _counted_keys(before.flush())
            if new := list(filterfalse(known.__contains__, keys)):
                raise too_many_groups(len(keys), self._max_groups, new)
        return after


def _needs(keyword: str, wrapper: str) -> InputError:
    way_out = f" needs a {wrapper}; put one around the template, or leave it out"
    return InputError(Argument(keyword), way_out)


def _counted_keys(contents: Contents) -> Collection[Key]:
    return cast(Keyed, contents.state).counted_keys


def _group_limit(max_groups: int, contents: Contents) -> shortcuts.GroupLimit:
    keys, names = _counted_keys(contents), cast(KeyNames, contents.learned).names
    room = max_groups - len(keys) - contents.waiting_rows
    return shortcuts.GroupLimit(names, keys, room >= _ROOM_FOR_SHORTCUTS)
