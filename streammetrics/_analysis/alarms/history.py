"""The panes of each group in one stack, whichever way a model nests them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Self

import numpy as np

from ..._compose.cells import cells
from ..._compose.clock import NO_PANE
from ..._compose.group_state import Groups
from ..._compose.nesting import with_leaves
from ..._compose.pane_state import Panes, as_panes
from ..._core.accumulator import leaf_of
from ..._core.state import Stack, State
from ..._inputs.arrays import Array
from ..._inputs.keys import Key
from ..._kernels.threads import cached
from ..._metrics.paired import is_pair
from ..references import Model


@dataclass(frozen=True)
class History:
    """A slot for each group and pane that share rows, by group and then by time.

    Rows that are in no pane, as those that have left a window, come first in their group, with the
    pane number `NO_PANE`. A model without groups has the one key None.
    """

    blank: State
    stack: Stack
    keys: Sequence[Key]
    groups: Array  # each slot's place in `keys`
    panes: Array

    @classmethod
    def of(cls, model: Model, by_group: bool) -> Self:
        """A pair stands for its first model."""
        if is_pair(leaf := leaf_of(model)):
            model = with_leaves(model, leaf.a.empty(), attrgetter("a"))
        parts = _parts(model.state, blank := leaf_of(model).empty().state)
        keys = [key if by_group else None for own, _, _ in parts for key in own]
        place_of = {key: place for place, key in enumerate(dict.fromkeys(keys))}
        groups = np.fromiter(map(place_of.__getitem__, keys), np.int64, len(keys))
        numbers, panes = np.unique(np.concatenate([at for _, at, _ in parts]), return_inverse=True)
        codes, slots = np.unique(groups * len(numbers) + panes, return_inverse=True)
        stacks = [stack for _, _, stack in parts if len(stack)]
        if len(stacks) == 1 and (slots == np.arange(len(slots))).all():
            stack = stacks[0]
        else:
            targets = np.split(slots.astype(np.int32), np.cumsum([*map(len, stacks)], dtype=int))
            stack = blank.stack().merge([*zip(stacks, targets, strict=False)], len(codes))
        if isinstance(model.state, Groups) and len(numbers) > 1:
            stack = stack.compact()  # Groups of windows have an object for each slot until then.
        groups, panes = np.divmod(codes, max(len(numbers), 1))
        return cls(blank, stack, list(place_of), groups, numbers[panes])

    @cached
    def totals(self) -> Stack:
        """All the rows of each group."""
        return self.stack.moved(self.groups, len(self.keys))

    def first(self, rows: float) -> State:
        """The first panes of all groups that have so many rows between them, or else all panes."""
        order = self.panes.argsort()
        last = self.panes[order[self.stack.row_counts()[0][order].cumsum() >= rows]]
        slots = np.flatnonzero(self.panes <= last.min(initial=-NO_PANE))
        return self.merged(slots, 0 * slots, 1)[0]

    def only(self, slots: Array) -> Self:
        stack = self.stack.take(slots)
        return replace(self, stack=stack, groups=self.groups[slots], panes=self.panes[slots])

    def merged(self, slots: Array, targets: Array, size: int) -> Stack:
        """A stack of `size` slots, with each of these slots added to its target."""
        places = np.full(len(self.groups), -1, np.int32)
        places[slots] = targets
        return self.stack.moved(places, size)


def _parts(state: State, blank: State) -> list[tuple[Sequence[Key], Array, Stack]]:
    """Stacks that together hold every row of a state, with the key and the pane of each slot."""
    if not isinstance(state, Groups | Panes):
        return [([None], np.array([NO_PANE]), blank.stack([state]))]
    if not isinstance(state.blank, Groups | Panes):
        if isinstance(state, Groups):
            return [(state.keys, np.full(len(state.keys), NO_PANE), state.slots)]
        panes = {NO_PANE: state.archive} if state.archive.state.size else {}
        panes |= state.panes
        stack = blank.stack([pane.state for pane in panes.values()])
        return [([None] * len(panes), np.array([*panes], np.int64), stack)]
    if isinstance(state, Panes):
        return [cells(state), *_parts(state.archive.state, blank)]
    old = {k: as_panes(w).archive.state for k, w in zip(state.keys, state.slots, strict=True)}
    old = {key: rows for key, rows in old.items() if rows.size}
    return [cells(state), ([*old], np.full(len(old), NO_PANE), blank.stack([*old.values()]))]
