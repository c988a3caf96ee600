"""Part of an accumulator's rows, in the same nesting: some groups, or the latest panes."""

from collections.abc import Callable, Container, Mapping
from dataclasses import replace
from functools import cache
from typing import TypeVar

import numpy as np

from .._core.accumulator import Accumulator
from .._core.state import State
from .._inputs.keys import Key, as_text, by_column
from .group_state import Groups, as_groups
from .nesting import every_key, key_columns, window_of
from .pane_state import Pane, Panes, as_panes
from .window import Moment

Model = TypeVar("Model", bound=Accumulator)

_FAR = 2**62  # past the number of any pane


def key_values(model: Accumulator) -> dict[str, list[Key]]:
    """The distinct values in each key column, in order of appearance."""
    names = key_columns(model)
    keys = [by_column(names, key) for key in dict.fromkeys(every_key(model))]
    return {name: [*dict.fromkeys(key[name] for key in keys)] for name in names}


def narrowed(model: Model, where: Mapping[str, Key], since: Moment | None = None) -> Model:
    """A copy with the groups that match `where`, and without the rows of panes before `since`.

    Keys are compared as text, since the command line and a URL read the key 7 as "7". No group
    matches a column that the model lacks.
    """
    if not where and since is None:
        return model
    names, wanted = key_columns(model), {name: as_text(value) for name, value in where.items()}
    if not wanted.keys() <= set(names):
        return model.empty()

    @cache  # Most keys come again in each pane.
    def is_wanted(key: Key) -> bool:
        values = by_column(names, key)
        return all(_reads_as(values[name], text) for name, text in wanted.items())

    state = _with_keys(model.state, is_wanted) if where else model.state
    if since is not None and (window := window_of(model)):
        state = _with_panes(state, range(window.pane_at(since), _FAR))
    return model.with_state(state)


def only_groups(model: Model, keys: Container[Key]) -> Model:
    """A copy of a nesting with groups, without those that have other keys."""
    return model.with_state(_with_keys(model.state, keys.__contains__))


def before(model: Model, step: int) -> Model:
    """A copy of a nesting with a window, without the panes from some number on."""
    return model.with_state(_with_panes(model.state, range(-_FAR, step)))


def _reads_as(value: Key, text: Key) -> bool:
    return as_text(value) == text or (isinstance(value, tuple) and str(value) == text)


def _with_keys(state: State, is_wanted: Callable[[Key], bool]) -> State:
    if isinstance(state, Panes):
        return state.converted(state, lambda groups: _with_keys(groups, is_wanted))
    state = as_groups(state)
    slots = np.flatnonzero([*map(is_wanted, state.keys)])
    return replace(state.select(slots), forgotten=state.blank)


def _with_panes(state: State, steps: range) -> State:
    if isinstance(state, Groups):
        return state.converted(state, lambda window: _with_panes(window, steps))
    state = as_panes(state)
    rows = {step: count for step, count in state.rows.items() if step in steps}
    archive = state.archive if -_FAR in steps else Pane(state.blank)
    return replace(state, panes={at: state.panes[at] for at in rows}, rows=rows, archive=archive)
