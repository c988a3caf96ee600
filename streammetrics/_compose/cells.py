"""Each group within each pane, whichever of the two is outside."""

from typing import NamedTuple

import numpy as np

from .._core.state import Stack
from .._inputs.arrays import Array
from .._inputs.distinct import selected, united
from .._inputs.keys import Key, sorted_places
from .group_state import Groups, as_groups
from .pane_state import Panes, as_panes


class Cells(NamedTuple):
    """A slot for each group and kept pane that share rows, by key and then by time."""

    keys: list[Key]
    panes: Array
    stack: Stack


def cells(state: Groups | Panes) -> Cells:
    assert isinstance(state.blank, Groups | Panes)
    blank = state.blank.blank
    if isinstance(state, Groups):
        order = sorted_places(state.keys).tolist()
        # A tuple for each cell would set off a full garbage collection, which stops all threads.
        kept = [as_panes(state.slots[slot]).panes for slot in order]
        owners = [state.keys[slot] for slot, own in zip(order, kept, strict=True) for _ in own]
        stack = blank.stack([pane.state for own in kept for pane in own.values()])
        return Cells(owners, np.array([at for own in kept for at in own], np.int64), stack)
    parts = [as_groups(pane.state) for pane in state.panes.values()]
    if not parts:
        return Cells([], np.empty(0, np.int64), blank.stack())
    keys, places = united([groups.keys for groups in parts])
    sizes, codes = [*map(len, places)], np.concatenate(places)
    order = sorted_places(keys).argsort()[codes].argsort(kind="stable")
    targets = np.split(order.argsort().astype(np.int32), np.cumsum(sizes[:-1]))
    stacks = [(groups.slots, own) for groups, own in zip(parts, targets, strict=True)]
    numbers = np.repeat(list(state.panes), sizes)[order]
    return Cells([*selected(keys, codes[order])], numbers, blank.stack().merge(stacks, len(order)))
