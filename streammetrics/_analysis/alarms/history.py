"""The panes of each group in one stack, whichever way a model nests them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Self

import numpy as np

from ..._compose.cells import laid_out
from ..._compose.clock import NO_PANE
from ..._compose.group_state import Groups
from ..._compose.nesting import with_leaves
from ..._compose.pane_state import Panes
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
        state, blank = model.state, leaf_of(model).empty().state
        if not isinstance(state, Groups | Panes):
            return cls(blank, blank.stack([state]), [None], np.zeros(1, int), np.full(1, NO_PANE))
        keys, groups, panes, stack = laid_out(state, with_archive=True, by_group=by_group)
        if isinstance(state, Groups) and (panes != panes[:1]).any():
            stack = stack.compact()  # Groups of windows have an object for each slot until then.
        return cls(blank, stack, keys, groups, panes)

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
