"""Options, copying, comparing, saving and loading, for accumulators and joins alike."""

import copy
import dataclasses
import inspect
import os
import struct
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any, ClassVar, Self

from .._inputs.arrays import brief
from .._inputs.stored import Saved, require
from .._kernels.threads import FIRST_USE
from ..exceptions import DamagedStateError
from . import storage
from .ranks import STATE_KEY, state_key
from .state import Options
from .untraced import keep_untraced

# A layer's class and the attributes that it added, or None for a built-in class.
Subclass = tuple[type["Stateful"], dict[str, Any]] | None

_KINDS: dict[str, type["Stateful"]] = {}
_FAULTS_OF_DAMAGE = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RecursionError,
    struct.error,
)


class Stateful(ABC):
    """Something that is configured once, then filled, and can be copied, compared and saved."""

    kind: ClassVar[str] = ""
    """The name in saved states. A subclass keeps its parent's; a new kind has its class's name."""

    def __init_subclass__(cls, kind: str | None = None) -> None:
        super().__init_subclass__()
        if kind or not (cls.kind or cls._is_built_in() or inspect.isabstract(cls)):
            cls.kind = kind or cls.__name__
            if cls.kind in _KINDS and _KINDS[cls.kind]._is_built_in():
                raise ValueError(f"the kind {cls.kind!r} is built in; choose another name")
            _KINDS[cls.kind] = cls

    def __init__(self, options: Options) -> None:
        self._options: Any = options
        keep_untraced(type(self))

    @property
    def options(self) -> Options:
        """The configuration, frozen. Its `repr` shows what differs from the defaults.

        Examples:
            >>> sm.BinaryMetrics(max_bins=64).options.max_bins
            64
        """
        options: Options = self._options
        return options

    @abstractmethod
    def empty(self) -> Self:
        """Make a twin without the rows.

        Returns:
            A new object of the same class and options.

        Examples:
            >>> sm.evaluate([0, 1], [0.2, 0.9]).empty().count
            0
        """

    @abstractmethod
    def copy(self) -> Self:
        """An independent copy.

        Returns:
            The copy, which costs next to nothing until one of the two changes.

        Examples:
            >>> m = sm.BinaryMetrics()
            >>> m.copy().update(1, 0.9)
            >>> m.count
            0
        """

    @abstractmethod
    def reset(self) -> None:
        """Forget every row and keep the options.

        Examples:
            >>> m = sm.evaluate([0, 1], [0.2, 0.9])
            >>> m.reset()
            >>> m.count
            0
        """

    @abstractmethod
    def dump(self) -> Saved:
        """The rows as JSON values and arrays that will not change. `to_bytes` encodes this.

        Returns:
            A dict, which `restored` takes.

        Examples:
            >>> sm.evaluate([-1, 1], [0.2, 0.9]).dump()["negative"]
            -1
        """

    def dump_changes(self) -> Saved:
        """As `dump`, for a file that is saved often: arrays that did not change are reused.

        Returns:
            A dict, which `restored` takes.

        Examples:
            >>> sm.BinaryMetrics().restored(sm.evaluate([1], [0.9]).dump_changes()).count
            1
        """
        return self.dump()

    @abstractmethod
    def restored(self, saved: Saved) -> Self:
        """Make a twin with the rows that `dump` described.

        Args:
            saved: The result of `dump`, in which nothing is trusted.

        Returns:
            A new object of the same class and options.

        Examples:
            >>> sm.BinaryMetrics().restored(sm.evaluate([0, 1], [0.2, 0.9]).dump()).count
            2
        """

    @abstractmethod
    def _become(self, other: Self) -> None:
        """Take another's rows in place of our own, in one step."""

    def layers(self) -> list["Stateful"]:
        """This object and the templates within it.

        Returns:
            A list, outermost first.

        Examples:
            >>> [layer.kind for layer in sm.Grouped(sm.BinaryMetrics()).layers()]
            ['grouped', 'binary']
        """
        inner = [value for value in vars(self._options).values() if isinstance(value, Stateful)]
        return [self, *(layer for template in inner for layer in template.layers())]

    def describe(self) -> Saved:
        """The kind and the options as JSON values, as a saved state starts with them.

        Returns:
            A dict with "kind" and "options".

        Examples:
            >>> sm.Grouped(sm.BinaryMetrics()).describe()["options"]["template"]["kind"]
            'binary'
        """
        options = {
            name: value.describe() if isinstance(value, Stateful) else value
            for name, value in vars(self._options).items()
        }
        return {"kind": self.kind, "options": options}

    def to_bytes(self) -> bytes:
        """The options and the rows, versioned and checksummed.

        Returns:
            Bytes that `from_bytes` reads, in this release and every later one.

        Examples:
            >>> sm.from_bytes(sm.evaluate([0, 1], [0.2, 0.9]).to_bytes()).roc_auc()
            1.0
        """
        return storage.pack({**self.describe(), "saved": self.dump()})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_bytes()` to a file. If that fails or is killed, the old file stays whole.

        Args:
            path: The file, which `load` reads.

        Examples:
            >>> sm.evaluate([0, 1], [0.2, 0.9]).save("model.state")
        """
        storage.write_atomically(path, self.to_bytes())

    def state_dict(self) -> dict[str, bytes]:
        """The state for a checkpoint.

        Returns:
            A dict that `torch.save` and a default `torch.load` accept. Its key names the rank if
            there are several, so that `torch.distributed.checkpoint` keeps the rows of each.

        Examples:
            >>> list(sm.BinaryMetrics().state_dict())
            ['state']
        """
        return {state_key(): self.to_bytes()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Replace the rows with saved ones.

        Args:
            state_dict: The result of `state_dict()`, from an object with the same options on any
                rank. If it has the entries of several ranks, they are merged.

        Examples:
            >>> m = sm.BinaryMetrics()
            >>> m.load_state_dict(sm.evaluate([0, 1], [0.2, 0.9]).state_dict())
            >>> m.count
            2
        """
        keys = state_dict if isinstance(state_dict, Mapping) else ()
        parts = [from_bytes(state_dict[key]) for key in keys if STATE_KEY.fullmatch(str(key))]
        if not parts:
            raise ValueError(f"expected the result of state_dict(), not {brief(state_dict)}")
        for part in parts:
            self._require_same_options(part, "load")
        total, *others = (self.restored(part.dump()) for part in parts)
        for other in others:
            if not hasattr(total, "merge"):
                raise ValueError(f"cannot merge {type(self).__name__}s; load one rank's state")
            total.merge(other)
        self._become(total)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Stateful):
            return NotImplemented
        return self.to_bytes() == other.to_bytes()

    __hash__ = None  # type: ignore[assignment]

    def __reduce__(self) -> tuple[Any, ...]:
        # Unless this module is loaded, cloudpickle tries to copy the functions that it holds.
        import_module(from_bytes.__module__)
        subclasses = [layer._as_subclass() for layer in self.layers()]
        if any(subclasses):
            return from_pickle, (self.to_bytes(), subclasses)
        return from_bytes, (self.to_bytes(),)

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = self.copy()
        if subclass := self._as_subclass():
            vars(twin).update(copy.deepcopy(subclass[1], memo))
        return twin

    @classmethod
    def _is_built_in(cls) -> bool:
        return cls.__module__.startswith("streammetrics._")

    @classmethod
    def _built(cls, options: dict[str, Any]) -> Self:
        """An empty instance. Only the kind's own constructor runs, as a subclass's may differ."""
        made, kind = object.__new__(cls), next(b for b in cls.__mro__ if "kind" in vars(b))
        _KINDS.setdefault(cls.kind, kind)  # A class that cloudpickle rebuilt has not registered.
        kind.__init__(made, **options)  # type: ignore[misc]
        return made

    @staticmethod
    def _configured(description: Saved, subclasses: Sequence[Subclass]) -> "Stateful":
        own, *inner = subclasses or [None]
        kind, attributes = own or (_class_of(description["kind"]), {})
        options = {
            name: Stateful._configured(value, inner) if _is_description(value) else value
            for name, value in description["options"].items()
        }
        made = kind._built(options)
        vars(made).update(attributes)
        return made

    def _as_subclass(self) -> Subclass:
        if self._is_built_in():
            return None
        inherited = vars(self._built(vars(self._options)))
        return type(self), {name: v for name, v in vars(self).items() if name not in inherited}

    def _shallow_copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def _require_same_options(self, other: object, verb: str, adjusting: bool = False) -> None:
        if not isinstance(other, Stateful) or other.kind != self.kind:
            raise ValueError(f"cannot {verb} {type(other).__name__} into {type(self).__name__}")
        free = getattr(self._options, "ADJUSTABLE", ()) if adjusting else ()
        for field in dataclasses.fields(self._options):
            ours, theirs = getattr(self._options, field.name), getattr(other._options, field.name)
            is_compared = field.compare or ("compare_if_set" in field.metadata and ours and theirs)
            if isinstance(ours, Stateful):
                ours._require_same_options(theirs, verb, adjusting)
            elif is_compared and field.name not in free and ours != theirs:
                raise ValueError(
                    f"cannot {verb} a state with {field.name}={brief(theirs)} into one with "
                    f"{field.name}={brief(ours)}; create both with the same {field.name}"
                )


def from_bytes(data: bytes | bytearray | memoryview) -> Any:
    """Rebuild what `to_bytes` encoded, in this release or an earlier one. No code in it runs.

    Args:
        data: The bytes. If they are damaged, this raises `DamagedStateError`.

    Returns:
        The accumulator or join. Its class depends on the bytes, so annotate the result.

    Examples:
        >>> sm.from_bytes(sm.evaluate([0, 1], [0.2, 0.9]).to_bytes()).count
        2
    """
    return from_pickle(data, ())


def from_pickle(data: bytes | bytearray | memoryview, subclasses: Sequence[Subclass]) -> Any:
    """As `from_bytes`, with users' classes in place of the built-in ones."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise ValueError(f"expected the bytes of a saved state, not {type(data).__name__}")
    return _decoded(data, subclasses)[0]


def load_with_note(path: str | os.PathLike[str]) -> tuple[Any, Saved]:
    """What a file holds, and the note that a `Checkpoint` saved with it."""
    model, tree = _decoded(storage.read_file(path), ())
    require(isinstance(note := tree.get("note", {}), dict), "its note is invalid")
    return model, note


def _decoded(
    data: bytes | bytearray | memoryview, subclasses: Sequence[Subclass]
) -> tuple[Any, Saved]:
    try:
        version, tree = storage.unpack(data)
        empty = Stateful._configured(tree, subclasses)
        if version == 1:
            with FIRST_USE:
                from .migration import from_format_1
            return empty.restored(from_format_1(empty.describe(), tree["state"])), tree
        return empty.restored(tree["saved"]), tree
    except DamagedStateError:
        raise
    except _FAULTS_OF_DAMAGE as error:
        raise DamagedStateError(f"cannot load this state: {error!r}") from error


# Pickles store these names, so they must outlive any change of layout.
from_bytes.__module__ = from_pickle.__module__ = "streammetrics.stateful"


def _is_description(value: object) -> bool:
    return isinstance(value, dict) and value.keys() == {"kind", "options"}


def _class_of(kind: str) -> type[Stateful]:
    """A built-in kind lives in the module of its name. Nothing else is imported for a state."""
    if kind not in _KINDS and kind.isidentifier():
        for package in "_metrics", "_compose":
            with FIRST_USE, suppress(ModuleNotFoundError):
                import_module(f"streammetrics.{package}.{kind}")
    require(
        kind in _KINDS,
        f"its kind {brief(kind)} is unknown; import the module that defines it, "
        "or upgrade streammetrics",
    )
    return _KINDS[kind]


def options_of(model: Stateful, **changes: object) -> dict[str, Any]:
    """The arguments that would make a model like this one, but for some changes."""
    return vars(model.options) | changes
