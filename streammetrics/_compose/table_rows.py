"""The rows of a nesting's table: what each is called, and the state behind it."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, cast

import numpy as np

from .._core.accumulator import Accumulator, Columns
from .._core.state import Stack
from .._inputs.arrays import Array
from .._inputs.distinct import selected
from .._inputs.keys import Key, sorted_places
from .._tables import beside
from .cells import cells
from .clock import PaneLayout
from .group_state import Groups, KeyNames
from .nested_state import current_states, layout_and_limit
from .pane_state import Panes, as_panes


class TableRows(NamedTuple):
    keys: Columns  # the key columns, "start" and "end", or all of those
    stack: Stack  # of plain states
    slots: Array  # the slot of each row, since sorting results is cheaper than sorting a stack


def table_rows(
    model: Accumulator, key_columns: tuple[str, ...], by_both: bool = False
) -> TableRows:
    """A row for each part of the outer layer, or for each group in each pane."""
    state = model.state
    layout = cast(PaneLayout, layout_and_limit(state)[0])
    if by_both:
        keys, panes, stack = cells(cast(Groups | Panes, state))
        names = beside(_keys(model, key_columns, keys), _periods(layout, panes.tolist()))
        return TableRows(names, stack, np.arange(len(stack)))
    if isinstance(state, Groups):
        order = sorted_places(state.keys)
        names = _keys(model, key_columns, selected(state.keys, order))
        return TableRows(names, current_states(state.slots, state.blank), order)
    state = as_panes(state)
    stack = current_states(
        state.blank.stack([pane.state for pane in state.panes.values()]), state.blank
    )
    return TableRows(_periods(layout, [*state.panes]), stack, np.arange(len(stack)))


def _keys(model: Accumulator, columns: tuple[str, ...], keys: Sequence[Key]) -> Columns:
    if cast(KeyNames, model.learned).names is None:
        return {columns[0]: list(keys)}
    rows = cast(Sequence[tuple[Key, ...]], keys)
    return {name: [row[place] for row in rows] for place, name in enumerate(columns)}


def _periods(layout: PaneLayout, panes: Sequence[int]) -> Columns:
    start = cache(layout.start)
    return {"start": [*map(start, panes)], "end": [start(pane + 1) for pane in panes]}
