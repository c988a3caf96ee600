"""The states of a window of groups and of groups of windows, which forget keys that are idle."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from .._inputs.batch import Batch
from .._inputs.keys import Key
from .clock import NO_PANE
from .group_state import Groups, idle_keys
from .pane_state import Pane, Panes


@dataclass(frozen=True, eq=False)
class PanesOfGroups(Panes):
    """Only keys in kept panes count towards `max_groups`. The archive may forget the others."""

    max_groups: int = 0
    counted_keys: dict[Key, int] = field(default_factory=dict)  # each with its newest pane

    def keys_after(self, pane: int) -> list[Key]:
        return [key for key, newest in self.counted_keys.items() if newest > pane]

    def every_key(self) -> list[Key]:
        return [*self.counted_keys, *_groups(self.archive).keys]

    def rolled_up(self, coarser: Callable[[Key], Key]) -> Self:
        """The same rows under coarser keys."""
        panes = {at: Pane(_groups(pane).rolled_up(coarser)) for at, pane in self.panes.items()}
        newest_of = {key: at for at, pane in panes.items() for key in _groups(pane).keys}
        archive = Pane(_groups(self.archive).rolled_up(coarser))
        return replace(self, panes=panes, archive=archive, counted_keys=newest_of)

    def _tidied(
        self, panes: dict[int, Pane], rows: dict[int, int], archive: Pane, horizon: int, **rest: Any
    ) -> Self:
        newest_of = self.counted_keys
        for step, pane in panes.items():
            keys = _groups(pane).keys
            if step not in self.panes or keys is not _groups(self.panes[step]).keys:
                newest_of = newest_of.copy() if newest_of is self.counted_keys else newest_of
                newest_of.update((k, step) for k in keys if newest_of.get(k, NO_PANE) < step)
        if min(panes, default=horizon) <= horizon:
            newest_of = {key: step for key, step in newest_of.items() if step > horizon}
        tidied = super()._tidied(panes, rows, archive, horizon, **rest)
        groups = _groups(tidied.archive)
        has_changed = newest_of is not self.counted_keys or tidied.archive is not self.archive
        if has_changed and (idle := idle_keys(groups.keys, newest_of, self.max_groups)):
            tidied = replace(tidied, archive=Pane(groups.forget(idle)).compact())
        return replace(tidied, counted_keys=newest_of)


@dataclass(frozen=True, eq=False)
class GroupsOfPanes(Groups):
    """As `PanesOfGroups`, for a window in each group: one whose panes are all too old is idle."""

    max_groups: int = 0

    def keys_after(self, pane: int) -> list[Key]:
        windows = zip(self.keys, self.slots, strict=True)
        return [key for key, window in windows if max(window.rows, default=NO_PANE) > pane]

    def add(self, batch: Batch) -> Self:
        return super().add(batch)._tidied(self)

    def merge(self, others: Sequence[Self]) -> Self:
        return super().merge(others)._tidied(self)

    def _tidied(self, before: Groups) -> Self:
        assert isinstance(self.blank, Panes)
        if self.keys is before.keys or not idle_keys(self.keys, (), self.max_groups):
            return self
        newest = {
            key: max(w.rows, default=NO_PANE) for key, w in zip(self.keys, self.slots, strict=True)
        }
        rows = Counter[int]()
        for window in self.slots:
            rows.update(window.rows)
        horizon = self.blank.layout.horizon(dict(sorted(rows.items())))
        live = {key for key, step in newest.items() if step > horizon}
        idle = idle_keys(self.keys, live, self.max_groups)
        return self.forget(idle) if idle else self


def _groups(pane: Pane) -> Groups:
    assert isinstance(pane.state, Groups)
    return pane.state
