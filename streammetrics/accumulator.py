"""What every accumulator can do, and the few steps that each kind fills in."""

import os
import struct
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, ClassVar, Self

from ._state import devices, storage
from ._state.arrays import brief
from ._state.batch import Batch, Grouping
from ._state.categories import Label
from ._state.threads import new_lock

Results = dict[str, float | int]

# The names of the kinds in saved states, which are also those of their modules.
KINDS = ("binary", "paired", "multiclass", "multilabel", "grouped", "window", "label_join")


class Stateful(ABC):
    """Something that is configured once, then filled, and can be copied, compared and saved."""

    _kinds: ClassVar[dict[str, type["Stateful"]]] = {}
    _kind: ClassVar[str]  # its name in saved states

    def __init_subclass__(cls, kind: str | None = None) -> None:
        super().__init_subclass__()
        if kind:
            cls._kind = kind
            Stateful._kinds[kind] = cls

    def __init__(self) -> None:
        self._lock = new_lock()
        self._start_afresh()

    @abstractmethod
    def _options(self) -> dict[str, Any]:
        """The constructor's arguments: JSON values, or an accumulator that serves as a template."""

    @abstractmethod
    def _clear(self) -> None:
        """Set up the empty state, in new objects."""

    @abstractmethod
    def _dump(self) -> dict[str, Any]:
        """The state as JSON values and arrays that will not change."""

    @abstractmethod
    def _restore(self, state: dict[str, Any]) -> None:
        """Fill an empty instance from `_dump`'s result, trusting nothing in it."""

    def _flush(self) -> None:  # noqa: B027
        """Count the rows that `update` only queued. Every read starts with this, under the lock."""

    def reset(self) -> None:
        """Forget every row and keep the configuration."""
        with self._lock:
            self._start_afresh()

    def copy(self) -> Self:
        """An independent copy."""
        twin = self._empty()
        twin._restore(self._dumped())
        return twin

    def to_bytes(self) -> bytes:
        """The configuration and state, versioned and checksummed. `from_bytes` reads them."""
        return storage.pack({**self._description(), "state": self._dumped()})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_bytes()` to a file. If that fails or is killed, the old file stays whole."""
        storage.write_atomically(path, self.to_bytes())

    def state_dict(self) -> dict[str, bytes]:
        """The state in a form that `torch.save` and a default `torch.load` accept."""
        return {"state": self.to_bytes()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Replace the state with a saved one of the same configuration."""
        if not isinstance(state_dict, Mapping) or "state" not in state_dict:
            raise ValueError(f"expected the result of state_dict(), not {brief(state_dict)}")
        loaded = from_bytes(state_dict["state"])
        self._require_same_configuration(loaded, "load")
        with self._lock:
            self._start_afresh()
            self._restore(loaded._dump())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Stateful):
            return NotImplemented
        return self.to_bytes() == other.to_bytes()

    __hash__ = None  # type: ignore[assignment]

    def __reduce__(self) -> tuple[Any, ...]:
        return from_bytes, (self.to_bytes(),)

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def _start_afresh(self) -> None:
        self._clear()

    def _dumped(self) -> dict[str, Any]:
        with self._lock:
            self._flush()
            return self._dump()

    def _empty(self) -> Self:
        """An empty twin. It shares the checked configuration, which makes it cheap."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        Stateful.__init__(twin)
        return twin

    def _description(self) -> dict[str, Any]:
        options = {
            name: value._description() if isinstance(value, Stateful) else value
            for name, value in self._options().items()
        }
        return {"kind": self._kind, "options": options}

    def _require_same_configuration(self, other: object, verb: str) -> None:
        if not isinstance(other, Stateful) or other._kind != self._kind:
            raise ValueError(f"cannot {verb} {type(other).__name__} into {type(self).__name__}")
        theirs = other._options()
        for name, value in self._options().items():
            if isinstance(value, Stateful):
                value._require_same_configuration(theirs[name], verb)
            elif value != theirs[name]:
                raise ValueError(
                    f"cannot {verb} a state with {name}={brief(theirs[name])} into one with "
                    f"{name}={brief(value)}; create both with the same options"
                )


class Accumulator(Stateful):
    """The contract that all accumulators share: update, compute, merge and save.

    An update is three steps, so that a refused batch changes nothing however deep accumulators
    nest: `_prepare` checks the rows alone, `_admit` checks them against earlier ones, and `_add`
    cannot fail.
    """

    _negative: Label | None = None  # the negative label seen, for kinds that have one
    _grouping: Grouping | None = None  # the group keys seen, for kinds that have them
    _staged: devices.Queue | None = None  # batches that wait on a GPU

    @abstractmethod
    def update(self, *columns: Any, **keywords: Any) -> None:
        """Count a batch or one event."""

    @abstractmethod
    def compute(self) -> Results:
        """The headline results, as a flat dict."""

    @abstractmethod
    def _row_counts(self) -> tuple[int, int]:
        """Rows counted and rows omitted."""

    @abstractmethod
    def _prepare(self, *columns: Any, **keywords: Any) -> Batch:
        """Convert and check the arguments of `update`, changing nothing."""

    @abstractmethod
    def _add(self, batch: Batch) -> None:
        """Count admitted rows."""

    @abstractmethod
    def _absorb(self, others: Sequence[Self]) -> None:
        """Add the rows of admitted accumulators that no other thread can reach."""

    @abstractmethod
    def _compact(self) -> None:
        """Free whatever only speeds up later calls."""

    @abstractmethod
    def _sample_row(self) -> dict[str, Any]:
        """A valid value for the label and each score of one row, in `update`'s order."""

    def _admit(self, negative: Label | None, grouping: Grouping | None = None) -> None:
        """Refuse a negative label or group keys that clash with those seen, or else note them."""

    def _in_column_order(self, values: Any) -> Any:
        """A data frame with a column for each class, in the order of the classes."""
        return values

    def _try_quickly(self, columns: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        """Count a plain event or small batch in few steps, or return False. Uses up `keywords`."""
        return False

    def _reduced_on_device(self, call: devices.Call) -> devices.Call:
        """The arguments of `update` made smaller, where possible, before they are staged."""
        return call

    @property
    def count(self) -> int:
        """The number of rows counted, whatever their weights."""
        with self._lock:
            self._flush()
            return self._row_counts()[0]

    @property
    def omitted(self) -> int:
        """The number of rows left out under `nan_policy="omit"`."""
        with self._lock:
            self._flush()
            return self._row_counts()[1]

    def copy(self) -> Self:
        """An independent copy."""
        with self._lock:
            return self._merged([self])

    def merge(self, other: Self) -> Self:
        """Add the rows of `other`, which does not change, and return this accumulator."""
        self._require_same_configuration(other, "merge")
        self._require_mergeable()
        other = other.copy()  # so that two locks are never held at once
        with self._lock:
            self._flush()
            return self._take_in([other])

    def __iadd__(self, other: Self) -> Self:
        return self.merge(other) if isinstance(other, Accumulator) else NotImplemented

    def __add__(self, other: Self) -> Self:
        return self.copy().merge(other) if isinstance(other, Accumulator) else NotImplemented

    def __radd__(self, other: int) -> Self:
        """Let `sum(parts)` start from its default of 0."""
        return self.copy() if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={_shown(value)}" for name, value in self._headline().items())
        return f"{type(self).__name__}({shown})"

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><th>{name}</th><td>{_shown(value)}</td></tr>"
            for name, value in self.compute().items()
        )
        return f"<table><caption>{type(self).__name__}</caption>{rows}</table>"

    def _headline(self) -> Results:
        wanted = ("count", "accuracy", "f1", "roc_auc", "a_roc_auc", "b_roc_auc")
        return {name: value for name, value in self.compute().items() if name in wanted}

    def _require_mergeable(self) -> None:
        """Refuse to merge if the state depends on the order of the rows."""

    def _merged(self, parts: Sequence[Self]) -> Self:
        """A new accumulator with the rows of `parts`, whose owner's lock the caller holds."""
        return self._empty()._take_in(parts)

    def _take_in(self, parts: Sequence[Self]) -> Self:
        for part in parts:
            part._flush()
            self._admit(part._negative, part._grouping)
        self._absorb(parts)
        return self

    def _update(self, *columns: Any, **keywords: Any) -> None:
        is_remote = devices.any_remote((*columns, *keywords.values()))
        if not (is_remote or self._staged):
            self._count(columns, keywords)
            return
        call = devices.Call(columns, keywords)
        if is_remote:
            call = self._reduced_on_device(call)
        with self._lock:
            if self._staged is None:
                self._staged = devices.Queue()
            self._staged.put(call)  # a batch from the host joins the queue too, to keep the order
            if self._staged.is_full or not is_remote:
                self._staged.drain(self._count)

    def _count(self, columns: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        batch = self._prepare(*columns, **keywords)
        if batch.size:
            with self._lock:
                self._accept(batch)

    def _accept(self, batch: Batch) -> None:
        self._admit(batch.negative, batch.grouping)
        self._add(batch)

    def _flush(self) -> None:
        if self._staged:
            self._staged.drain(self._count)

    def _start_afresh(self) -> None:
        self._staged = None
        self._clear()


def _shown(value: float) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def from_bytes(data: bytes | bytearray | memoryview) -> Any:
    """Rebuild what `to_bytes` encoded. Damaged bytes raise ValueError, and no code in them runs."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise ValueError(f"expected the bytes of a saved state, not {type(data).__name__}")
    try:
        tree = storage.unpack(data)
        loaded = _configured(tree)
        loaded._restore(tree["state"])
    except storage.DamagedStateError:
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
        struct.error,
    ) as error:
        raise storage.DamagedStateError(f"cannot load this state: {error!r}") from error
    return loaded


def load(path: str | os.PathLike[str]) -> Any:
    """Read a file that `save` wrote."""
    return from_bytes(storage.read_file(path))


def _configured(description: dict[str, Any]) -> Stateful:
    kind = description["kind"]
    storage.require(kind in KINDS, f"this version does not know the kind {brief(kind)}")
    import_module(f"{__package__}.{kind}")
    options = {
        name: _configured(value) if isinstance(value, dict) else value
        for name, value in description["options"].items()
    }
    return Stateful._kinds[kind](**options)
