"""Take any nesting of groups and windows apart, so that nothing else asks which one it has."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

from .._core.accumulator import Accumulator, leaf_of
from .._core.state import State
from .._core.stateful import options_of
from .._inputs.keys import Key
from .group_state import Groups, KeyNames, as_groups
from .grouped import Grouped
from .nested_state import Keyed, Span, Timed
from .pane_state import Pane, Panes, as_panes
from .window import Moment, Start, Window
from .wrapper import Wrapper


def window_of(model: Accumulator) -> Window | None:
    """The layer that is a window. Within groups, that is their empty template."""
    return next((layer for layer in model.layers() if isinstance(layer, Window)), None)


def groups_of(model: Accumulator) -> Grouped | None:
    """The layer that has groups. Within a window, that is its empty template."""
    return next((layer for layer in model.layers() if isinstance(layer, Grouped)), None)


def key_columns(model: Accumulator) -> tuple[str, ...]:
    """What the key columns are called, if there are groups."""
    return model.key_columns if isinstance(model, Wrapper) else ()


def every_key(model: Accumulator) -> Sequence[Key]:
    """The keys of all the groups, in any pane. Some may come twice."""
    return state.every_key() if isinstance(state := model.state, Keyed) else ()


def late_rows(model: Accumulator) -> int:
    """The rows that came too late for any pane of a model that has a window."""
    state = model.state
    windows = [*state.slots, state.forgotten] if isinstance(state, Groups) else [state]
    return sum(as_panes(window).late for window in windows)


def newest_start(model: Accumulator) -> Start | None:
    """Where the newest pane of a window by time starts, for all groups together."""
    window, state = window_of(model), model.state
    newest = state.newest if isinstance(state, Timed) else None
    return window.pane_start(newest) if window and newest is not None else None


def whole(model: Accumulator) -> Accumulator:
    """All the rows, without groups or panes."""
    return whole(model.total()) if isinstance(model, Wrapper) else model


def without_panes(model: Accumulator, span: Span = "all", now: Moment | None = None) -> Accumulator:
    """A copy of all the rows or of the current window's, which keeps any groups."""
    if (window := window_of(model)) is None:
        return model.copy()
    if isinstance(model, Grouped):
        return model.without_window(span, now)
    return window.total() if span == "all" else window.current(now)


def total_window(model: Accumulator) -> Window:
    """The window of a model that has one. Groups of windows are merged into one."""
    return cast(Window, model.total() if isinstance(model, Grouped) else model)


def pooled_window(model: Accumulator) -> Window:
    """The same, with the groups within each pane merged too."""
    window = total_window(model)
    if not isinstance(learned := window.learned, KeyNames):
        return window
    flat = Window(**options_of(window, template=leaf_of(window)))
    pooled = flat.state.converted(window.state, lambda groups: as_groups(groups).total())
    return flat.with_state(pooled, learned.inner)


def with_window(empty: Window, rows: Accumulator) -> Window:
    """A window that starts with rows without times, which belong only to its total."""
    rows = empty.options.template.empty().carry_over(rows)
    state = empty.state.merge([replace(empty.state, archive=Pane(rows.state))])
    return empty.with_state(state, rows.learned)


def with_leaves(
    model: Accumulator, leaf: Accumulator, convert: Callable[[State], State]
) -> Accumulator:
    """The same groups and panes around another kind, given what each state converts to."""

    def around_leaf(layer: Accumulator) -> Accumulator:
        if not isinstance(layer, Grouped | Window):
            return leaf
        wrapper = Grouped if isinstance(layer, Grouped) else Window
        return wrapper(**options_of(layer, template=around_leaf(layer.options.template)))

    def converted(state: State, blank: State) -> State:
        if isinstance(blank, Groups):
            return blank.converted(as_groups(state), lambda part: converted(part, blank.blank))
        if isinstance(blank, Panes):
            return blank.converted(as_panes(state), lambda part: converted(part, blank.blank))
        return convert(state)

    model, empty = model.copy(), around_leaf(model)
    learned = leaf.learned
    if isinstance(model.learned, KeyNames):
        learned = replace(model.learned, inner=learned)
    return empty.with_state(converted(model.state, empty.state), learned)
