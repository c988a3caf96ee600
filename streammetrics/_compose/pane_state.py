"""The state of a `Window`: its panes, and an archive of the rows that are too old for one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Self

import numpy as np

from .._core.state import Stack, State, has_rows
from .._core.storage import Block
from .._inputs import times
from .._inputs.arrays import Array
from .._inputs.batch import Batch
from .._inputs.stored import Saved, require, stored_count
from .._kernels.threads import cached
from .clock import NO_PANE, RECENT_ROWS, PaneLayout

MAX_HALF_LIVES = 40  # an older pane weighs too little to show, and its weights could underflow


@dataclass(frozen=True, eq=False)
class Pane:
    state: State
    is_compact: bool = False

    @cached
    def block(self) -> Block:
        """The saved form. It stays the same object, so that a checkpoint writes it once."""
        return Block(self.state.dump())

    def dump(self) -> Block:
        return self.block if self.is_compact else Block(self.state.dump())

    def compact(self) -> "Pane":
        return self if self.is_compact else Pane(self.state.compact(), True)


@dataclass(frozen=True, eq=False)
class Panes(State):
    layout: PaneLayout
    blank: State  # a pane without rows
    archive: Pane
    panes: dict[int, Pane] = field(default_factory=dict)  # oldest first
    rows: dict[int, int] = field(default_factory=dict)  # of each pane, omitted ones too
    late: int = 0
    horizon: int = NO_PANE  # this pane and all before it are in the archive
    recent: tuple[int, ...] = ()  # the panes of the last rows by time, in the order of arrival

    @classmethod
    def of(cls, layout: PaneLayout, blank: State) -> Self:
        return cls(layout, blank, Pane(blank, True))

    @cached
    def size(self) -> int:
        return sum(state.size for state in self.states())

    @cached
    def omitted(self) -> int:
        return sum(state.omitted for state in self.states())

    @property
    def batch_rows(self) -> int:
        return next(reversed(self.panes.values()), self.archive).state.batch_rows

    @property
    def newest(self) -> int | None:
        return self.layout.newest(self.rows, self.recent)

    def states(self) -> Iterator[State]:
        yield from (pane.state for pane in reversed(self.panes.values()))
        yield self.archive.state

    def between(self, first: int, last: int) -> State:
        """The merge of some panes."""
        return self.blank.merge([p.state for at, p in self.panes.items() if first <= at <= last])

    def current(self, last: int | None = None) -> State:
        if (last := self.newest if last is None else last) is None:
            return self.blank
        return self.between(last - self.layout.steps_a_window + 1, last)

    def decayed(self, half_life: int, last: int | None) -> State:
        """The merge of the panes up to the last, each weighted by how much older it is."""
        if (last := self.newest if last is None else last) is None:
            return self.blank
        parts, start = [], self.layout.steps.start
        for step, pane in self.panes.items():
            if 0 <= (age := (start(last) - start(step)) / half_life) <= MAX_HALF_LIVES:
                parts.append(pane.state.scaled(0.5**age) if age else pane.state)
        return self.blank.merge(parts)

    def total(self) -> State:
        return self.blank.merge(list(self.states()))

    def add(self, batch: Batch) -> Self:
        steps = self._next_steps(batch) if self.layout.by_rows else batch.columns["pane"]
        found, codes, counts = _distinct(steps, batch.size)
        rows = self._rows_with(zip(found.tolist(), counts.tolist(), strict=True))
        recent = () if self.layout.by_rows else self._recent_with(steps, batch.size)
        horizon, late = max(self.layout.horizon(rows, recent), self.horizon), self.late
        if too_old := int(found.searchsorted(horizon, "right")):
            late += self._count_late(batch, np.broadcast_to(steps, batch.size), horizon)
            codes = np.maximum(codes, too_old - 1)
        panes, archive = self.panes.copy(), self.archive
        for code, part in batch.without("pane").split(codes, len(found)):
            if (step := int(found[code])) > horizon:
                panes[step] = Pane(self._at(step).add(part))
            else:
                archive = Pane(archive.state.add(part))
        draft = type(self)(self.layout, self.blank, archive, panes, rows, late, horizon, recent)
        return self._tidied(draft)

    def merge(self, others: Sequence[Self]) -> Self:
        is_copy = len(others) == 1 and self.archive.state is self.blank and not self.panes
        if is_copy and others[0].blank is self.blank and others[0].layout == self.layout:
            return others[0]
        arrivals: dict[int, list[State]] = {}
        counts: list[tuple[int, int]] = []
        for other in others:
            if self.layout.by_rows and other.layout.steps != self.layout.steps:
                raise ValueError("a window by rows cannot change its step")
            for own, pane in other.panes.items():
                step = self.layout.place(own, other.layout)
                arrivals.setdefault(step, []).append(pane.state)
                counts.append((step, other.rows[own]))
        rows = self._rows_with(counts)
        panes = self.panes | {at: Pane(self._at(at).merge(own)) for at, own in arrivals.items()}
        archive = Pane(self.archive.state.merge([other.archive.state for other in others]))
        late = self.late + sum(other.late for other in others)
        # Streams that are merged have no order of arrival, unless only one of them has rows.
        streams = [stream for stream in (self, *others) if stream.rows]
        recent = tuple(
            self.layout.place(own, stream.layout)
            for stream in (streams if len(streams) == 1 else ())
            for own in stream.recent
        )
        horizon = max(self.layout.horizon(rows, recent), self.horizon)
        draft = type(self)(self.layout, self.blank, archive, panes, rows, late, horizon, recent)
        return self._tidied(draft)

    def converted(self, other: "Panes", convert: Callable[[State], State]) -> Self:
        """A state like this with another's panes, each converted. Those left empty are dropped."""
        parts = {step: convert(pane.state) for step, pane in other.panes.items()}
        rows = {step: part.size + part.omitted for step, part in parts.items() if has_rows(part)}
        panes = {step: Pane(parts[step]) for step in rows}
        archive = Pane(convert(old) if has_rows(old := other.archive.state) else self.blank)
        clock = other.late, other.horizon, other.recent
        return type(self)(self.layout, self.blank, archive, panes, rows, *clock)

    def compact(self) -> Self:
        return replace(self, panes={step: pane.compact() for step, pane in self.panes.items()})

    def dump(self) -> Saved:
        panes = [[step, pane.dump()] for step, pane in self.panes.items()]
        # The order of arrival is saved only where it counts, so that equal states save alike.
        newest = self.newest
        position = None if newest == self.layout.newest(self.rows) else newest
        archive = self.archive.dump()
        return {"late": self.late, "archive": archive, "panes": panes, "position": position}

    def load(self, saved: Saved) -> Self:
        steps = [step for step, _ in saved["panes"]]
        ends = (0, 2**62) if self.layout.by_rows else (times.EARLIEST, times.LATEST)
        first, last = (self.layout.steps.number(end) for end in ends)
        recent = () if saved["position"] is None else (saved["position"],) * RECENT_ROWS
        named = *steps, *recent
        is_valid = all(type(at) is int and first <= at <= last for at in named)
        require(is_valid and all(a < b for a, b in pairwise(steps)), "a pane's time is invalid")
        panes = {at: Pane(self.blank.load(block.saved)) for at, block in saved["panes"]}
        rows = {at: pane.state.size + pane.state.omitted for at, pane in panes.items()}
        require(all(rows.values()), "a pane is empty")
        archive = Pane(self.blank.load(saved["archive"].saved))
        # Nothing is archived yet, so that what was saved comes back as it was.
        horizon = min(self.layout.horizon(rows, recent), steps[0] - 1) if steps else NO_PANE
        late = stored_count(saved["late"])
        draft = type(self)(self.layout, self.blank, archive, panes, rows, late, horizon, recent)
        return self._tidied(draft)

    def leaves(self) -> Iterator[State | Stack]:
        return (leaf for state in self.states() for leaf in state.leaves())

    def _at(self, step: int) -> State:
        return self.panes[step].state if step in self.panes else self.blank

    def _rows_with(self, more: Iterable[tuple[int, int]]) -> dict[int, int]:
        """The rows of each pane with some more, oldest first."""
        rows = self.rows.copy()
        for step, count in more:
            rows[step] = rows.get(step, 0) + count
        return rows if len(rows) == len(self.rows) else dict(sorted(rows.items()))

    def _next_steps(self, batch: Batch) -> Array | int:
        start, omitted, step = self.size, batch.columns.get("omitted"), self.layout.steps.length
        if start // step == (start + batch.size - 1) // step:
            return start // step
        is_counted = np.ones(batch.size, bool) if omitted is None else ~omitted
        return np.asarray((start + is_counted.cumsum() - is_counted) // step)

    def _recent_with(self, steps: Array | int, size: int) -> tuple[int, ...]:
        """After a load or a merge, the stream is taken to stand at the newest pane."""
        recent = self.recent or (() if (newest := self.newest) is None else (newest,) * RECENT_ROWS)
        new = np.asarray(steps).ravel()[-RECENT_ROWS:].tolist()
        return (*recent, *new * (min(size, RECENT_ROWS) // len(new)))[-RECENT_ROWS:]

    def _count_late(self, batch: Batch, steps: Array, horizon: int) -> int:
        """As if the rows came one by one."""
        horizons = steps - self.layout.steps_kept
        so_far = np.maximum.accumulate(np.where(horizons <= horizon, horizons, NO_PANE))
        is_late, omitted = steps <= np.maximum(so_far, self.horizon), batch.columns.get("omitted")
        return int(np.count_nonzero(is_late if omitted is None else is_late & ~omitted))

    def _tidied(self, draft: Self) -> Self:
        """The next state: old panes are archived and, when a pane opens, closed ones are packed."""
        archive = draft.archive
        if old := [pane.state for step, pane in draft.panes.items() if step <= draft.horizon]:
            archive = Pane(archive.state.merge(old))
        rows = {step: count for step, count in draft.rows.items() if step > draft.horizon}
        panes = {step: draft.panes[step] for step in rows}
        if panes.keys() != self.panes.keys():
            newest = self.layout.newest(rows, draft.recent)
            panes = {step: p if step == newest else p.compact() for step, p in panes.items()}
            archive = archive.compact()
        return replace(draft, archive=archive, panes=panes, rows=rows)


def as_panes(state: State) -> Panes:
    """A state that its nesting shows to be a window's."""
    assert isinstance(state, Panes)
    return state


def _distinct(steps: Array | int, size: int) -> tuple[Array, Array | int, Array]:
    """The panes in use, each row's place among them, and the rows of each."""
    first, last = int(np.min(steps)), int(np.max(steps))
    if first == last:
        return np.array([first]), 0, np.array([size])
    if last - first > 4 * size:
        return np.unique(steps, return_inverse=True, return_counts=True)
    codes = steps - first
    used = np.flatnonzero(counts := np.bincount(codes))
    return (
        used + first,
        codes if len(used) == len(counts) else ((counts > 0).cumsum() - 1)[codes],
        counts[used],
    )
