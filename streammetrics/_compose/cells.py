"""Each group within each pane in one stack, whichever way a model nests them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._core.state import Stack, State
from .._inputs.arrays import Array
from .._inputs.distinct import selected, united
from .._inputs.keys import Key, sorted_places
from .clock import NO_PANE
from .group_state import Groups, as_groups
from .pane_state import Pane, Panes, as_panes


class Cells(NamedTuple):
    """A slot for each group and pane that share rows. Without groups, the one key is None."""

    keys: Sequence[Key]
    groups: Array  # each slot's place in `keys`
    panes: Array  # `NO_PANE` for rows that are in none
    stack: Stack


def cells(state: Groups | Panes) -> tuple[list[Key], Array, Stack]:
    """The key, the number and the rows of each group's kept panes."""
    keys, groups, panes, stack = laid_out(state, with_archive=False, by_group=True)
    return [*selected(keys, groups)], panes, stack


def laid_out(state: Groups | Panes, *, with_archive: bool, by_group: bool) -> Cells:
    """By group and then by time. Groups that have panes come in the order of their keys."""
    parts = _parts(state, with_archive)
    keys, places = united([part.keys if by_group else [None] * len(part.keys) for part in parts])
    groups = np.concatenate([own[part.groups] for own, part in zip(places, parts, strict=True)])
    numbers, panes = np.unique(np.concatenate([part.panes for part in parts]), return_inverse=True)
    if isinstance(state.blank, Groups | Panes):
        order = sorted_places(keys)
        keys, groups = selected(keys, order), order.argsort()[groups]
    codes, slots = np.unique(groups.astype(np.int64) * len(numbers) + panes, return_inverse=True)
    stacks = [part.stack for part in parts if len(part.stack)]
    if len(stacks) == 1 and (slots == np.arange(len(slots))).all():
        stack = stacks[0]
    else:
        targets = np.split(slots.astype(np.int32), np.cumsum([*map(len, stacks)], dtype=int))
        stack = parts[0].stack.empty().merge([*zip(stacks, targets, strict=False)], len(codes))
    groups, panes = np.divmod(codes, max(len(numbers), 1))
    return Cells(keys, groups, numbers[panes], stack)


def _parts(state: Groups | Panes, with_archive: bool) -> list[Cells]:
    """At least one part, in any order. The same group and pane may come in several."""
    if isinstance(state, Panes) and isinstance(state.blank, Groups):
        panes = _panes(state, with_archive)
        parts = [_in_pane(as_groups(pane.state), at) for at, pane in panes.items()]
        return parts or [_in_pane(state.blank, NO_PANE)]
    if isinstance(state, Panes):
        return [_of_windows([None], [state], state.blank, with_archive)]
    if not isinstance(state.blank, Panes):
        return [_in_pane(state, NO_PANE)]
    order = sorted_places(state.keys)  # This spares the stack a merge.
    windows = [as_panes(state.slots[slot]) for slot in order.tolist()]
    return [_of_windows(selected(state.keys, order), windows, state.blank.blank, with_archive)]


def _in_pane(groups: Groups, pane: int) -> Cells:
    size = len(groups.keys)
    return Cells(groups.keys, np.arange(size), np.full(size, pane), groups.slots)


def _of_windows(
    keys: Sequence[Key], windows: list[Panes], blank: State, with_archive: bool
) -> Cells:
    # A tuple for each cell would set off a full garbage collection, which stops all threads.
    kept = [_panes(window, with_archive) for window in windows]
    sizes = np.array([*map(len, kept)], np.int64)
    used = np.flatnonzero(sizes)
    stack = blank.stack([pane.state for own in kept for pane in own.values()])
    panes = np.array([at for own in kept for at in own], np.int64)
    return Cells(selected(keys, used), np.arange(len(used)).repeat(sizes[used]), panes, stack)


def _panes(window: Panes, with_archive: bool) -> dict[int, Pane]:
    if with_archive and window.archive.state.size:
        return {NO_PANE: window.archive} | window.panes
    return window.panes
