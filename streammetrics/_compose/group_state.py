"""The state of a `Grouped`: its keys, and a stack with a slot for each."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, repeat
from typing import Self

import numpy as np

from .._core.state import Learned, Stack, State, has_rows
from .._inputs.arrays import Array
from .._inputs.batch import Batch
from .._inputs.categories import Label
from .._inputs.distinct import MIN_INTEGER_KEYS, IntegerKeys, as_integers, selected, united
from .._inputs.keys import Key, dump_keys, restore_keys, restore_names, sorted_places
from .._inputs.stored import Saved, require
from .._kernels.threads import cached
from .._metrics.negative_label import NegativeLabel
from .._sketch.packing import pack_integers, unpack_integers
from ..exceptions import Argument, InputError

SlotOf = dict[Key, int] | IntegerKeys


@dataclass(frozen=True, eq=False)
class Groups(State):
    blank: State  # a group without rows
    keys: Sequence[Key]  # in the order of their slots
    slots: Stack
    forgotten: State  # the rows of keys that a window no longer tells apart
    max_groups: int

    @classmethod
    def of(cls, blank: State, max_groups: int) -> Self:
        return cls(blank, [], blank.stack(), blank, max_groups)

    @cached
    def slot_of(self) -> SlotOf:
        return _numbered(self.keys)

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
        slot_of, (slots,) = self._with_keys([keys])
        if not (np.ndim(codes) and (slots == np.arange(len(keys))).all()):
            codes = np.broadcast_to(slots.take(codes), batch.size)
        codes = np.ascontiguousarray(codes, np.int32)
        stack = self.slots.add(codes, len(slot_of), batch.without("group"))
        return self._with(slot_of, stack, self.forgotten)

    def merge(self, others: Sequence[Self]) -> Self:
        others = [other for other in others if other.keys or has_rows(other)]
        is_copy = len(others) == 1 and self.forgotten is self.blank and not self.keys
        if is_copy and others[0].blank is self.blank and others[0].max_groups == self.max_groups:
            return others[0]
        slot_of, slots = self._with_keys([other.keys for other in others])
        stacks = [(other.slots, own) for other, own in zip(others, slots, strict=True)]
        rest = [other.forgotten for other in others if other.forgotten is not other.blank]
        forgotten = self.forgotten.merge(rest) if rest else self.forgotten
        return self._with(slot_of, self.slots.merge(stacks, len(slot_of)), forgotten)

    def converted(self, other: "Groups", convert: Callable[[State], State]) -> Self:
        """A state like this with another's groups, each converted. Those left empty are dropped."""
        parts = [*map(convert, other.slots)]
        used = np.flatnonzero([*map(has_rows, parts)])
        keys, slots = selected(other.keys, used), self.blank.stack(selected(parts, used))
        forgotten = convert(other.forgotten) if has_rows(other.forgotten) else self.blank
        return replace(self, keys=keys, slots=slots, forgotten=forgotten)

    def total(self) -> State:
        """The rows of all groups as one."""
        return self.slots.total().merge([self.forgotten])

    def select(self, slots: Array) -> Self:
        """These groups in this order. The rows of the others are lost."""
        return replace(self, keys=selected(self.keys, slots), slots=self.slots.take(slots))

    def rolled_up(self, coarser: Callable[[Key], Key]) -> Self:
        """The same rows under coarser keys."""
        keys, (slots,) = united([[*map(coarser, self.keys)]])
        return replace(self, keys=keys, slots=self.slots.moved(slots, len(keys)))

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
        forgotten = self.forgotten.scaled(factor)
        return replace(self, slots=self.slots.scaled(factor), forgotten=forgotten)

    def dump(self) -> Saved:
        ordered = self.sorted()
        forgotten = self.forgotten.dump() if has_rows(self.forgotten) else None
        return {"keys": _dump(ordered.keys), "groups": ordered.slots.dump(), "rest": forgotten}

    def load(self, saved: Saved) -> Self:
        keys = _load(saved["keys"])
        slots = self.slots.load(saved["groups"], len(keys))
        require(np.add(*slots.row_counts()).all(), "a group is empty")
        forgotten = self.blank if saved["rest"] is None else self.blank.load(saved["rest"])
        return replace(self, keys=keys, slots=slots, forgotten=forgotten)

    def leaves(self) -> Iterator[State | Stack]:
        yield from self.slots.leaves()
        yield from self.forgotten.leaves()

    def _with_keys(self, lists: Sequence[Sequence[Key]]) -> tuple[SlotOf, list[Array]]:
        """`slot_of` with these keys too, and the slots of each list. It is copied only to grow."""
        slot_of = self.slot_of
        if isinstance(slot_of, IntegerKeys) or any(isinstance(k, IntegerKeys) for k in lists):
            keys, (_, *slots) = united([self.keys, *lists])
            is_same = len(keys) == len(self.keys) and type(keys) is type(self.keys)
            return slot_of if is_same else _numbered(keys), slots
        slots = []
        for keys in lists:
            found = np.fromiter(map(slot_of.get, keys, repeat(-1)), np.int32, len(keys))
            if count := int(np.count_nonzero(is_new := found < 0)):
                slot_of = slot_of.copy() if slot_of is self.slot_of else slot_of
                found[is_new] = new_slots = range(len(slot_of), len(slot_of) + count)
                slot_of.update(zip(compress(keys, is_new.tolist()), new_slots, strict=True))
            slots.append(found)
        return slot_of, slots

    def _with(self, slot_of: SlotOf, slots: Stack, forgotten: State) -> Self:
        """The state after `add` or `merge`, which need not number its keys again."""
        keys = self.keys
        if slot_of is not self.slot_of:
            keys = slot_of if isinstance(slot_of, IntegerKeys) else list(slot_of)
        twin = replace(self, keys=keys, slots=slots, forgotten=forgotten)
        vars(twin)["slot_of"] = slot_of
        return twin


def as_groups(state: State) -> Groups:
    """A state that its nesting shows to be that of groups."""
    assert isinstance(state, Groups)
    return state


def _numbered(keys: Sequence[Key]) -> SlotOf:
    return keys if isinstance(keys, IntegerKeys) else dict(zip(keys, range(len(keys)), strict=True))


def _dump(keys: Sequence[Key]) -> Sequence[object] | Array:
    integers = as_integers(keys) if len(keys) >= MIN_INTEGER_KEYS else None
    return dump_keys(list(keys)) if integers is None else pack_integers(integers[:, None])


def _load(saved: list[object] | Array) -> Sequence[Key]:
    if isinstance(saved, np.ndarray):
        integers = unpack_integers(saved, 1, None).ravel()
        require(len(integers) and (integers[:-1] < integers[1:]).all(), "a group is repeated")
        return IntegerKeys(integers)
    keys = restore_keys(saved)
    require(len(set(keys)) == len(keys), "a group is repeated")
    return keys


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
        return replace(self, inner=inner) if has_rows(state) else type(self)(inner)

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


def negative_in(learned: Learned) -> NegativeLabel | None:
    """What a model in any nesting knows of its negative label, if its kind has one."""
    own = learned.inner if isinstance(learned, KeyNames) else learned
    return own if isinstance(own, NegativeLabel) else None


def negative_label(learned: Learned) -> Label | None:
    return known.label if (known := negative_in(learned)) else None
