"""Part of an accumulator's rows, in the same nesting: some groups, or the latest panes."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

import numpy as np

from .._core.accumulator import Accumulator
from .._core.state import State
from .._inputs.keys import Key, by_column
from .group_state import Groups
from .nested_state import PanesOfGroups
from .pane_state import Pane, Panes
from .window import Moment, Window
from .wrapper import Wrapper

Model = TypeVar("Model", bound=Accumulator[Any])

_FAR = 2**62  # past the number of any pane


def key_columns(model: Accumulator[Any]) -> tuple[str, ...]:
    """What the key columns of any accumulator are called, if it has groups."""
    return model.key_columns if isinstance(model, Wrapper) else ()


def key_values(model: Accumulator[Any]) -> dict[str, list[Key]]:
    """The distinct values in each key column, in order of appearance."""
    names = key_columns(model)
    keys = [key if isinstance(key, tuple) else (key,) for key in names and model.state.every_key()]
    return {name: [*dict.fromkeys(key[at] for key in keys)] for at, name in enumerate(names)}


def narrowed(model: Model, where: Mapping[str, Key], since: Moment | None = None) -> Model:
    """A copy with the groups that match `where`, and without the rows of panes before `since`.

    Keys are compared as text, since the command line and a URL read the key 7 as "7". No group
    matches a column that the model lacks.
    """
    if not where and since is None:
        return model
    names, wanted = key_columns(model), {name: _text(value) for name, value in where.items()}
    if not wanted.keys() <= set(names):
        return model.empty()

    @cache  # Most keys come again in each pane.
    def is_wanted(key: Key) -> bool:
        values = by_column(names, key)
        return all(_text(values[name]) == text for name, text in wanted.items())

    windows = [layer for layer in model.layers() if isinstance(layer, Window)]
    steps = range(windows[0].pane_at(since), _FAR) if windows and since is not None else None
    return model.with_state(_narrowed(model.state, is_wanted if where else None, steps))


def before(model: Model, step: int) -> Model:
    """A copy of a nesting with a window, without the panes from some number on."""
    return model.with_state(_narrowed(model.state, None, range(-_FAR, step)))


def _narrowed(state: State, is_wanted: Callable[[Key], bool] | None, steps: range | None) -> State:
    if isinstance(state, Groups):
        if is_wanted:
            slots = np.flatnonzero([*map(is_wanted, state.keys)])
            state = replace(state.select(slots), forgotten=state.blank)
        if steps is not None and isinstance(state.blank, Panes):
            windows: list[Any] = [_narrowed(window, None, steps) for window in state.slots]
            forgotten = _narrowed(state.forgotten, None, steps)
            state = replace(state, slots=state.blank.stack(windows), forgotten=forgotten)
            state = state.select(np.flatnonzero(np.add(*state.slots.row_counts())))
    elif isinstance(state, Panes):
        kept = {step: pane for step, pane in state.panes.items() if steps is None or step in steps}
        parts = {step: _narrowed(pane.state, is_wanted, None) for step, pane in kept.items()}
        rows = {step: count for step, part in parts.items() if (count := part.size + part.omitted)}
        has_archive = steps is None or -_FAR in steps
        archive = _narrowed(state.archive.state, is_wanted, None) if has_archive else state.blank
        panes = {step: Pane(parts[step]) for step in rows}
        state = replace(state, panes=panes, rows=rows, archive=Pane(archive))
        if isinstance(state, PanesOfGroups) and is_wanted:
            keys = {key: step for key, step in state.counted_keys.items() if is_wanted(key)}
            state = replace(state, counted_keys=keys)
    return state


def _text(value: Key) -> str | None:
    return None if value is None else str(value)
