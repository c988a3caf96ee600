"""The state of a `Grouped`: its keys, and a stack with a slot for each."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, filterfalse, repeat
from typing import Any, Self

import numpy as np

from .._core.state import Learned, Stack, State
from .._inputs.arrays import Array
from .._inputs.batch import Batch
from .._inputs.distinct import MIN_INTEGER_KEYS, IntegerKeys, as_integers, selected, united
from .._inputs.keys import Key, dump_keys, restore_keys, restore_names, sorted_places
from .._inputs.stored import Saved, require
from .._kernels.threads import cached
from .._sketch.packing import pack_integers, unpack_integers
from ..exceptions import Argument, InputError

MAX_IDLE_KEYS = 10_000  # keys with no row in a kept pane; past this, they are forgotten


@dataclass(frozen=True, eq=False)
class Groups(State):
    blank: State  # a group without rows
    keys: Sequence[Key]  # in the order of their slots
    slots: Stack[Any]
    forgotten: State  # the rows of keys that a window no longer tells apart

    @classmethod
    def of(cls, blank: State, keys: Sequence[Key] = (), states: Sequence[State] = ()) -> Self:
        return cls(blank, list(keys), blank.stack(states), blank)

    @cached
    def slot_of(self) -> dict[Key, int] | IntegerKeys:
        if isinstance(self.keys, IntegerKeys):
            return self.keys
        return dict(zip(self.keys, range(len(self.keys)), strict=True))

    @property
    def counted_keys(self) -> Collection[Key]:
        """Those that count towards `max_groups`."""
        return self.slot_of

    def every_key(self) -> Sequence[Key]:
        return self.keys

    @cached
    def _row_counts(self) -> tuple[int, int]:
        rows, omitted = self.slots.row_counts()
        return int(rows.sum()) + self.forgotten.size, int(omitted.sum()) + self.forgotten.omitted

    @property
    def size(self) -> int:
        return self._row_counts[0]

    @property
    def omitted(self) -> int:
        return self._row_counts[1]

    @property
    def batch_rows(self) -> int:
        # New keys make `add` copy all the others, so its batches grow with their number.
        return max(self.blank.batch_rows, min(1024 * len(self.keys), 1 << 18), len(self.keys))

    def add(self, batch: Batch) -> Self:
        assert batch.grouping
        codes, keys = batch["group"], batch.grouping.keys
        if batch.is_part:
            is_used = np.zeros(len(keys), bool)
            is_used[codes] = True
            codes, keys = (is_used.cumsum() - 1)[codes], selected(keys, np.flatnonzero(is_used))
        grown, (slots,) = self._with_keys([keys])
        is_same = (
            np.ndim(codes) and batch.size > len(keys) and (slots == np.arange(len(keys))).all()
        )
        slots = codes if is_same else np.broadcast_to(slots.take(codes), batch.size)
        slots = np.ascontiguousarray(slots, np.int32)
        return grown._with(self.slots.add(slots, len(grown.keys), batch.without("group")))

    def merge(self, others: Sequence[Self]) -> Self:
        others = [other for other in others if other.keys or other.size or other.omitted]
        if len(others) == 1 and others[0].blank is self.blank is self.forgotten and not self.keys:
            return others[0]
        grown, slots = self._with_keys([other.keys for other in others])
        stacks = [(other.slots, own) for other, own in zip(others, slots, strict=True)]
        rest = [other.forgotten for other in others if other.forgotten is not other.blank]
        forgotten = self.forgotten.merge(rest) if rest else self.forgotten
        return grown._with(self.slots.merge(stacks, len(grown.keys)), forgotten)

    def total(self) -> State:
        """The rows of all groups as one."""
        everything = self.blank.stack().merge([(self.slots, np.zeros(len(self.keys), np.int32))], 1)
        return everything[0].merge([self.forgotten])

    def select(self, slots: Array) -> Self:
        """These groups in this order. The rows of the others are lost."""
        places = np.full(len(self.keys), -1, np.int32)
        places[slots] = np.arange(len(slots))
        stack = self.blank.stack().merge([(self.slots, places)], len(slots))
        return replace(self, keys=selected(self.keys, slots), slots=stack)

    def rolled_up(self, coarser: Callable[[Key], Key]) -> Self:
        """The same rows under coarser keys."""
        keys, (slots,) = united([[*map(coarser, self.keys)]])
        stack = self.blank.stack().merge([(self.slots, slots)], len(keys))
        return replace(self, keys=keys, slots=stack)

    def forget(self, keys: Collection[Key]) -> Self:
        """The same rows, with those of some keys no longer told apart."""
        is_gone = np.fromiter(map(keys.__contains__, self.keys), bool, len(self.keys))
        forgotten = self.select(np.flatnonzero(is_gone)).total()
        return replace(self.select(np.flatnonzero(~is_gone)), forgotten=forgotten)

    def sorted(self) -> Self:
        order = sorted_places(self.keys)
        return self if (order[:-1] < order[1:]).all() else self.select(order)

    def compact(self) -> Self:
        ordered = self.sorted()
        return replace(ordered, slots=ordered.slots.compact())

    def scaled(self, factor: float) -> Self:
        return self._with(self.slots.scaled(factor), self.forgotten.scaled(factor))

    def dump(self) -> Saved:
        ordered = self.sorted()
        forgotten = self.forgotten.dump() if self.forgotten.size or self.forgotten.omitted else None
        return {"keys": _dump(ordered.keys), "groups": ordered.slots.dump(), "rest": forgotten}

    def load(self, saved: Saved) -> Self:
        keys = _load(saved["keys"])
        slots = self.slots.load(saved["groups"], len(keys))
        require(np.add(*slots.row_counts()).all(), "a group is empty")
        forgotten = self.blank if saved["rest"] is None else self.blank.load(saved["rest"])
        return replace(self, keys=keys, slots=slots, forgotten=forgotten)

    def leaves(self) -> Iterator[State | Stack[Any]]:
        yield from self.slots.leaves()
        yield from self.forgotten.leaves()

    def _with_keys(self, lists: Sequence[Sequence[Key]]) -> tuple[Self, list[Array]]:
        """A twin with these keys too, and the slots of each list."""
        slot_of = self.slot_of
        if isinstance(slot_of, IntegerKeys) or any(isinstance(k, IntegerKeys) for k in lists):
            keys, (_, *slots) = united([self.keys, *lists])
            is_same = len(keys) == len(self.keys) and type(keys) is type(self.keys)
            return self if is_same else replace(self, keys=keys), slots
        slots = []
        for keys in lists:
            found = np.fromiter(map(slot_of.get, keys, repeat(-1)), np.int32, len(keys))
            if count := int(np.count_nonzero(is_new := found < 0)):
                slot_of = slot_of.copy() if slot_of is self.slot_of else slot_of
                found[is_new] = new_slots = range(len(slot_of), len(slot_of) + count)
                slot_of.update(zip(compress(keys, is_new.tolist()), new_slots, strict=True))
            slots.append(found)
        if slot_of is self.slot_of:
            return self, slots
        grown = replace(self, keys=list(slot_of))
        vars(grown)["slot_of"] = slot_of
        return grown, slots

    def _with(self, slots: Stack[Any], forgotten: State | None = None) -> Self:
        twin = replace(self, slots=slots, forgotten=forgotten or self.forgotten)
        vars(twin)["slot_of"] = self.slot_of
        return twin


def _dump(keys: Sequence[Key]) -> list[Any] | Array:
    integers = as_integers(keys) if len(keys) >= MIN_INTEGER_KEYS else None
    return dump_keys(list(keys)) if integers is None else pack_integers(integers[:, None])


def _load(saved: Any) -> Sequence[Key]:
    if isinstance(saved, np.ndarray):
        integers = unpack_integers(saved, 1, None).ravel()
        require(len(integers) and (integers[:-1] < integers[1:]).all(), "a group is repeated")
        return IntegerKeys(integers)
    keys = restore_keys(saved)
    require(len(set(keys)) == len(keys), "a group is repeated")
    return keys


def idle_keys(keys: Collection[Key], live: Collection[Key], max_groups: int) -> set[Key]:
    """The keys that are not live, once they are too many to remember; until then, none."""
    if len(keys) <= MAX_IDLE_KEYS and len(keys) + len(live) <= max_groups:
        return set()
    idle = set(filterfalse(live.__contains__, keys))
    return idle if len(idle) > MAX_IDLE_KEYS or len(idle) + len(live) > max_groups else set()


@dataclass(frozen=True)
class KeyNames(Learned):
    """The names of the key columns, beside what the groups' own kind has learned."""

    inner: Learned
    names: tuple[str, ...] | None = None
    is_known: bool = False

    def after(self, batch: Batch) -> Self:
        assert batch.grouping
        self._require_same(batch.grouping.names)
        inner = self.inner.after(batch)
        is_same = self.is_known and inner is self.inner
        return self if is_same else type(self)(inner, batch.grouping.names, True)

    def merge(self, other: Self) -> Self:
        if other.is_known:
            self._require_same(other.names)
        return replace(other if other.is_known else self, inner=self.inner.merge(other.inner))

    def within(self, state: State) -> Self:
        inner = self.inner.within(state)
        return replace(self, inner=inner) if state.size or state.omitted else type(self)(inner)

    def dump(self) -> Saved:
        return {"key_names": self.names, **self.inner.dump()}

    def load(self, saved: Saved, state: State) -> Self:
        names = restore_names(saved["key_names"], state.every_key())  # type: ignore[attr-defined]
        return type(self)(self.inner.load(saved, state), names, True).within(state)

    def _require_same(self, names: tuple[str, ...] | None) -> None:
        if self.is_known and names != self.names:
            found, known = (
                "plain keys" if n is None else f"the columns {list(n)}" for n in (names, self.names)
            )
            raise InputError(
                Argument("groups"),
                f" has {found}, but earlier rows had {known}; "
                "pass the same columns in the same order",
            )
