"""What a kind of accumulator keeps: its options, its state, and what it learns from rows."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar, Generic, Self, TypeVar

import numpy as np

from .._inputs.arrays import Array, brief
from .._inputs.batch import Batch
from .._inputs.stored import Saved, require
from .._kernels.threads import in_parts
from .._public import public


@public
@dataclasses.dataclass(frozen=True, repr=False)
class Options:
    """The base of an accumulator's options: a frozen dataclass of its constructor's arguments.

    Two accumulators merge when their options are equal. Give a field `compare=False` if it is
    only a limit, and list it in `ADJUSTABLE` if `carry_over` can cope with another value.

    Examples:
        >>> sm.BinaryMetrics(pos_label="spam").options
        BinaryOptions(pos_label='spam')
    """

    ADJUSTABLE: ClassVar[tuple[str, ...]] = ()

    def defaults(self) -> dict[str, object]:
        """The default of each option. Override this if one depends on the others.

        Returns:
            A value for each field, by name. A `repr` leaves out the options that have it.

        Examples:
            >>> sm.MulticlassMetrics(1000).options.defaults()["max_bins"]
            1048
        """
        return {field.name: field.default for field in dataclasses.fields(self)}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(changed_options(self).values())})"


def changed_options(options: Options) -> dict[str, str]:
    """`name=value` for each option that differs from its default."""
    return {
        name: f"{name}={brief(value)}"
        for name, default in options.defaults().items()
        if (value := getattr(options, name)) != default
    }


@public
class State(ABC):
    """The rows that an accumulator has counted, in a form that merges.

    A state never changes: `add` and `merge` return a new one. That is why an accumulator can be
    copied at no cost, read while it is updated, and interrupted at any point. A new kind fills in
    `size`, `add`, `merge`, `dump` and `load`; the other members have defaults.

    Examples:
        >>> m = sm.evaluate([0, 1], [0.2, 0.9])
        >>> m.state.merge([m.state]).size, m.state.size
        (4, 2)
    """

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of rows counted, whatever their weights. It may be a field of a dataclass.

        Examples:
            >>> sm.evaluate([0, 1], [0.2, 0.9], sample_weight=[5, 5]).state.size
            2
        """

    @abstractmethod
    def add(self, batch: Batch) -> Self:
        """Count more rows. This must not raise, since it may run long after `update`.

        Args:
            batch: Rows that `check` returned, or a part or a run of such batches. Its arrays may
                be the caller's, so keep none of them.

        Returns:
            A new state with these rows too.

        Examples:
            >>> m = sm.BinaryMetrics()
            >>> m.state.add(m.check([0, 1], [0.2, 0.9])).size, m.state.size
            (2, 0)
        """

    @abstractmethod
    def merge(self, others: Sequence[Self]) -> Self:
        """Put states together. Their order must not matter.

        Args:
            others: Any number of states, from accumulators with the same options.

        Returns:
            A new state with the rows of this one and of all the others.

        Examples:
            >>> state = sm.evaluate([0, 1], [0.2, 0.9]).state
            >>> state.merge([state, state]).size, state.merge([]).size
            (6, 2)
        """

    @abstractmethod
    def dump(self) -> Saved:
        """Describe the state for a file or a pickle.

        Returns:
            A dict of JSON values and NumPy arrays, which `load` takes.

        Examples:
            >>> sm.evaluate([0, None], [0.2, 0.9], nan_policy="omit").state.dump()["omitted"]
            1
        """

    @abstractmethod
    def load(self, saved: Saved) -> Self:
        """Rebuild a state. This is called on an empty one with the same options.

        Args:
            saved: The result of `dump`. It may come from a damaged file, so raise `ValueError` for
                whatever does not fit.

        Returns:
            A new state with the rows that were saved.

        Examples:
            >>> saved = sm.evaluate([0, 1], [0.2, 0.9]).state.dump()
            >>> sm.BinaryMetrics().state.load(saved).size
            2
        """

    @property
    def omitted(self) -> int:
        """The number of rows that were left out because they lacked something. By default, 0.

        Examples:
            >>> sm.evaluate([0, None], [0.2, 0.9], nan_policy="omit").state.omitted
            1
        """
        return 0

    @property
    def batch_rows(self) -> int:
        """How many rows of small batches are worth gathering for one call of `add`.

        Examples:
            >>> sm.BinaryMetrics().state.batch_rows
            32768
        """
        return 1 << 15

    def compact(self) -> Self:
        """Save memory in a state that expects no more rows, as an old pane does. Some may yet come.

        Returns:
            A state with the same rows; by default this one.

        Examples:
            >>> sm.evaluate([0, 1], [0.2, 0.9]).state.compact().size
            2
        """
        return self

    def scaled(self, factor: float) -> Self:
        """Weigh every row less. Only `Window.decayed` needs this, and by default it raises.

        Args:
            factor: What the weight of each row is multiplied by, from 0 to 1.

        Returns:
            A new state with the same `size`, in which every sum of weights is scaled.

        Examples:
            >>> m = sm.evaluate([1, 1], [0.8, 0.9])
            >>> half = m.with_state(m.state.scaled(0.5))
            >>> half.count, half.confusion_matrix().tp
            (2, 1.0)
        """
        raise ValueError(f"a {type(self).__name__} cannot be weighted by age; give it scaled()")

    def stack(self, states: Sequence[Self] = ()) -> "Stack[Self]":
        """Put states side by side, as groups are kept. This is called on an empty state.

        The default keeps an object for each. Binary states share columns, to hold many groups.

        Args:
            states: One for each slot. A slot that is added later starts as this empty state.

        Returns:
            A stack, which has a length, can be indexed, and is what `tabulate` takes.

        Examples:
            >>> m = sm.evaluate([0, 1], [0.2, 0.9])
            >>> empty = m.empty().state
            >>> [state.size for state in empty.stack([m.state, empty])]
            [2, 0]
        """
        assert not has_rows(self), "every new slot would start with these rows"
        return StateList(self, states)

    def leaves(self) -> "Iterator[State | Stack]":
        """Look through groups and panes. A new kind has no need to override this.

        Returns:
            The states and stacks within this one that count rows themselves; by default this one.

        Examples:
            >>> m = sm.Window(sm.BinaryMetrics(), size=2)
            >>> m.update([0, 1, 1], [0.2, 0.9, 0.8])
            >>> sum(leaf.size for leaf in m.state.leaves())
            3
        """
        yield self


def has_rows(state: State) -> bool:
    """Whether any row was counted or omitted."""
    return bool(state.size or state.omitted)


if TYPE_CHECKING:  # Python 3.11 has no defaults for type variables.
    import typing_extensions

    AnyState = typing_extensions.TypeVar("AnyState", bound=State, default=State, covariant=True)
else:
    AnyState = TypeVar("AnyState", bound=State, covariant=True)


class Stack(ABC, Generic[AnyState]):
    """Immutable states of one kind in numbered slots, such as one for each group."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, slot: int) -> AnyState: ...

    def __iter__(self) -> Iterator[AnyState]:
        return map(self.__getitem__, range(len(self)))

    @abstractmethod
    def row_counts(self) -> tuple[Array, Array]:
        """The rows counted and the rows omitted in each slot."""

    @abstractmethod
    def add(self, slots: Array, size: int, batch: Batch) -> Self:
        """Grow to `size` slots, and count each row in its own."""

    @abstractmethod
    def merge(self, others: Sequence[tuple[Self, Array]], size: int) -> Self:
        """Grow to `size` slots, and add each slot of the others to the one given; -1 is none."""

    @abstractmethod
    def empty(self) -> Self:
        """A stack of the same kind with no slots."""

    def moved(self, targets: Array, size: int) -> Self:
        """A stack of `size` slots, with each of ours added to the one given; -1 is none."""
        return self.empty().merge([(self, targets.astype(np.int32, copy=False))], size)

    def take(self, slots: Array, size: int | None = None) -> Self:
        """Some distinct slots in this order, and then empty ones up to `size`."""
        targets = np.full(len(self), -1, np.int32)
        targets[slots] = np.arange(len(slots))
        return self.moved(targets, len(slots) if size is None else size)

    def total(self) -> AnyState:
        """The rows of all slots as one."""
        return self.moved(np.zeros(len(self), np.int32), 1)[0]

    @abstractmethod
    def compact(self) -> Self: ...

    @abstractmethod
    def scaled(self, factor: float) -> Self: ...

    @abstractmethod
    def dump(self) -> Saved: ...

    @abstractmethod
    def load(self, saved: Saved, size: int) -> Self: ...

    @abstractmethod
    def leaves(self) -> "Iterator[State | Stack]": ...


class StateList(Stack[AnyState]):
    """The stack that suits every kind: an object for each slot."""

    def __init__(self, empty: AnyState, states: Iterable[AnyState]) -> None:
        self._empty, self._states = empty, list(states)

    def __len__(self) -> int:
        return len(self._states)

    def __getitem__(self, slot: int) -> AnyState:
        return self._states[slot]

    def row_counts(self) -> tuple[Array, Array]:
        counts = np.array([(state.size, state.omitted) for state in self._states], np.int64)
        rows, omitted = counts.reshape(-1, 2).T
        return rows, omitted

    def add(self, slots: Array, size: int, batch: Batch) -> Self:
        states, parts = self._grown(size), list(batch.split(slots, size))

        def add_to(some: slice) -> None:
            for slot, rows in parts[some]:
                states[slot] = states[slot].add(rows)

        in_parts(add_to, len(parts), batch.size // len(parts))
        return type(self)(self._empty, states)

    def merge(self, others: Sequence[tuple[Self, Array]], size: int) -> Self:
        states, arrivals = self._grown(size), dict[int, list[AnyState]]()
        for other, slots in others:
            for state, slot in zip(other, slots.tolist(), strict=True):
                arrivals.setdefault(slot, []).append(state)
        arrivals.pop(-1, None)
        for slot, parts in arrivals.items():
            states[slot] = states[slot].merge(parts)
        return type(self)(self._empty, states)

    def empty(self) -> Self:
        return type(self)(self._empty, ())

    def compact(self) -> Self:
        return type(self)(self._empty, (state.compact() for state in self._states))

    def scaled(self, factor: float) -> Self:
        return type(self)(self._empty, (state.scaled(factor) for state in self._states))

    def dump(self) -> Saved:
        return {"states": [state.dump() for state in self._states]}

    def load(self, saved: Saved, size: int) -> Self:
        require(len(saved["states"]) == size, "a group is missing")
        return type(self)(self._empty, map(self._empty.load, saved["states"]))

    def leaves(self) -> "Iterator[State | Stack]":
        return (leaf for state in self._states for leaf in state.leaves())

    def _grown(self, size: int) -> list[AnyState]:
        return self._states + [self._empty] * (size - len(self._states))


class Learned:
    """What earlier rows settle for later ones, such as the negative label. By default, nothing.

    It stands beside the state, since it holds for all groups and panes alike, and since a batch
    must be refused at once although its rows may wait to be counted.
    """

    def after(self, batch: Batch) -> Self:
        """What is known once a batch has come. It refuses one that contradicts earlier rows."""
        return self

    def merge(self, other: Self) -> Self:
        return self

    def within(self, state: State) -> Self:
        """What holds for a state that has some or all of the rows."""
        return self

    def dump(self) -> Saved:
        return {}

    def load(self, saved: Saved, state: State) -> Self:
        return self
