"""The states of a window of groups and of groups of windows, which forget keys that are idle."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import filterfalse
from typing import Literal, Self

from .._core.state import Stack, State
from .._inputs.keys import Key
from .._kernels.threads import cached
from .clock import NO_PANE, PaneLayout
from .group_state import Groups, SlotOf, as_groups
from .pane_state import Pane, Panes, as_panes

Span = Literal["all", "current"]  # every row of a window, or those of its last `size`

MAX_IDLE_KEYS = 10_000  # keys with no row in a kept pane; past this, they are forgotten


class PanesOfGroups(Panes):
    """Only keys in kept panes count towards `max_groups`. The archive may forget the others."""

    blank: Groups

    @cached
    def counted_keys(self) -> dict[Key, int]:
        """Each key with its newest pane."""
        return {key: step for step, pane in self.panes.items() for key in _groups(pane).keys}

    def keys_after(self, pane: int) -> list[Key]:
        return [key for key, newest in self.counted_keys.items() if newest > pane]

    def every_key(self) -> list[Key]:
        return [*self.counted_keys, *_groups(self.archive).keys]

    def rolled_up(self, coarser: Callable[[Key], Key]) -> Self:
        """The same rows under coarser keys."""
        return self.converted(self, lambda groups: as_groups(groups).rolled_up(coarser))

    def _tidied(self, draft: Self) -> Self:
        newest_of = self.counted_keys  # Finding them anew would read every pane.
        for step, pane in draft.panes.items():
            keys = _groups(pane).keys
            if step not in self.panes or keys is not _groups(self.panes[step]).keys:
                newest_of = newest_of.copy() if newest_of is self.counted_keys else newest_of
                newest_of.update((k, step) for k in keys if newest_of.get(k, NO_PANE) < step)
        if min(draft.panes, default=draft.horizon) <= draft.horizon:
            newest_of = {key: step for key, step in newest_of.items() if step > draft.horizon}
        tidied = super()._tidied(draft)
        old = _groups(tidied.archive)
        has_changed = newest_of is not self.counted_keys or tidied.archive is not self.archive
        if has_changed and (idle := _idle_keys(old.keys, newest_of, self.blank.max_groups)):
            tidied = replace(tidied, archive=Pane(old.forget(idle)).compact())
        vars(tidied)["counted_keys"] = newest_of
        return tidied


class GroupsOfPanes(Groups):
    """As `PanesOfGroups`, for a window in each group: one whose panes are all too old is idle."""

    blank: Panes
    slots: Stack[Panes]
    forgotten: Panes

    @cached
    def rows(self) -> dict[int, int]:
        """The rows of all groups in each pane, oldest first."""
        rows = Counter[int]()
        for window in *self.slots, self.forgotten:
            rows.update(window.rows)
        return dict(sorted(rows.items()))

    @property
    def newest(self) -> int | None:
        """The newest pane of all groups together, found without merging them."""
        recent = self.slots[0].recent if len(self.keys) == 1 else ()
        return self.blank.layout.newest(self.rows, recent)

    def keys_after(self, pane: int) -> list[Key]:
        windows = zip(self.keys, self.slots, strict=True)
        return [key for key, window in windows if max(window.rows, default=NO_PANE) > pane]

    def _with(self, slot_of: SlotOf, slots: Stack, forgotten: State) -> Self:
        grown = super()._with(slot_of, slots, forgotten)
        if grown.keys is self.keys or not _idle_keys(grown.keys, (), self.max_groups):
            return grown
        live = set(grown.keys_after(self.blank.layout.horizon(grown.rows)))
        idle = _idle_keys(grown.keys, live, self.max_groups)
        return grown.forget(idle) if idle else grown


Keyed = Groups | PanesOfGroups  # the state of any nesting that has groups
Timed = Panes | GroupsOfPanes  # and of any that has a window by time


def layout_and_limit(state: State) -> tuple[PaneLayout | None, int]:
    """The layout of a nesting's window, or None, and its `max_groups`, or 0."""
    layout, max_groups = None, 0
    while isinstance(state, Groups | Panes):
        if isinstance(state, Groups):
            max_groups = state.max_groups
        else:
            layout = state.layout
        state = state.blank
    return layout, max_groups


def current_states(stack: Stack, blank: State) -> Stack:
    """For each of some states like `blank`, the plain state that its `compute` covers."""
    while isinstance(blank, Groups | Panes):
        parts = [o.total() if isinstance(o, Groups) else as_panes(o).current() for o in stack]
        stack, blank = blank.blank.stack(parts), blank.blank
    return stack


def _idle_keys(keys: Collection[Key], live: Collection[Key], max_groups: int) -> set[Key]:
    """The keys that are not live, once they are too many to remember; until then, none."""
    if len(keys) <= MAX_IDLE_KEYS and len(keys) + len(live) <= max_groups:
        return set()
    idle = set(filterfalse(live.__contains__, keys))
    return idle if len(idle) > MAX_IDLE_KEYS or len(idle) + len(live) > max_groups else set()


def _groups(pane: Pane) -> Groups:
    return as_groups(pane.state)
