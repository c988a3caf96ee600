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
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

from .._inputs.arrays import brief
from .._inputs.stored import Saved, require
from .._kernels.threads import FIRST_USE
from .._public import public
from ..exceptions import DamagedStateError, InputError, Option, Part
from . import storage
from .attributes import attributes_of, give_attributes, rebound, share_attributes
from .ranks import STATE_KEY, state_key
from .state import Options
from .untraced import keep_untraced

Loaded: TypeAlias = Any
"""What a saved state holds. As with a pickle, its class depends on the bytes."""

Model = TypeVar("Model", bound="Stateful")
Bytes = bytes | bytearray | memoryview

# A layer's class and the attributes that it added, or None for a built-in class.
Subclass = tuple[type["Stateful"], dict[str, object]] | None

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
        if kind or not (cls.kind or is_built_in(cls) or inspect.isabstract(cls)):
            cls.kind = kind or cls.__name__
            if cls.kind in _KINDS and is_built_in(_KINDS[cls.kind]):
                raise ValueError(f"the kind {cls.kind!r} is built in; choose another name")
            _KINDS[cls.kind] = public(cls)

    def __init__(self, options: Options) -> None:
        self._options = options
        keep_untraced(type(self))

    @property
    def options(self) -> Options:
        """The configuration, frozen. Its `repr` shows what differs from the defaults.

        Examples:
            >>> sm.BinaryMetrics(max_bins=64).options.max_bins
            64
        """
        return self._options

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
        if not is_built_in(_KINDS.get(self.kind, type(self))):
            options = {name: _with_marked_tuples(value) for name, value in options.items()}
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

    def load_state_dict(self, state_dict: Mapping[str, bytes]) -> None:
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
            raise InputError(f"expected the result of state_dict(), not {brief(state_dict)}")
        for part in parts:
            require_same_options(self, part, "load")
        total, *others = (self.restored(part.dump()) for part in parts)
        for other in others:
            if not hasattr(total, "merge"):
                raise InputError(f"cannot merge {type(self).__name__}s; load one rank's state")
            total.merge(other)
        self._become(total)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Stateful):
            return NotImplemented
        return self.to_bytes() == other.to_bytes()

    __hash__ = None  # type: ignore[assignment]

    def __reduce__(self) -> tuple[object, ...]:
        # Unless this module is loaded, cloudpickle tries to copy the functions that it holds.
        import_module(from_bytes.__module__)
        subclasses = [_as_subclass(layer) for layer in self.layers()]
        if any(subclasses):
            return from_pickle, (self.to_bytes(), subclasses)
        return from_bytes, (self.to_bytes(),)

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        twin = memo[id(self)] = self.copy()
        if subclass := _as_subclass(self):
            give_attributes(twin, copy.deepcopy(subclass[1], memo), _OWNER)
        return twin


def twin_of(model: Model) -> Model:
    """An object of the same class that shares every attribute."""
    twin = object.__new__(type(model))
    if is_built_in(type(model)):
        twin.__dict__.update(model.__dict__)
    else:
        share_attributes(model, twin)
    return twin


def all_options(model: Stateful) -> dict[str, Any]:
    """The options of every layer, without the templates themselves."""
    found = (pair for layer in model.layers() for pair in vars(layer.options).items())
    return {name: value for name, value in found if not isinstance(value, Stateful)}


def options_of(model: Stateful, **changes: object) -> dict[str, Any]:
    """The arguments that would make a model like this one, but for some changes."""
    return vars(model.options) | changes


def reconfigured(model: Model, **changes: object) -> Model:
    """An empty model like this one, with each change made in the layer that has that option."""
    options = {
        name: reconfigured(old, **changes) if isinstance(old, Stateful) else changes.get(name, old)
        for name, old in vars(model.options).items()
    }
    return _initialised(twin_of(model), options)


def require_same_options(model: Stateful, other: object, verb: str, adjusts: bool = False) -> None:
    """Refuse to put the other's rows into a model. One that adjusts has its `ADJUSTABLE` free."""
    if not isinstance(other, Stateful) or other.kind != model.kind:
        raise InputError(f"cannot {verb} {type(other).__name__} into {type(model).__name__}")
    free = getattr(model.options, "ADJUSTABLE", ()) if adjusts else ()
    for field in dataclasses.fields(model.options):
        ours, theirs = getattr(model.options, field.name), getattr(other.options, field.name)
        is_compared = field.compare or ("compare_if_set" in field.metadata and ours and theirs)
        if isinstance(ours, Stateful):
            require_same_options(ours, theirs, verb, adjusts)
        elif is_compared and field.name not in free and ours != theirs:
            raise InputError(
                f"cannot {verb} a state with ",
                *_setting(field.name, theirs),
                " into one with ",
                *_setting(field.name, ours),
                "; create both with the same ",
                Option(field.name),
            )


def _setting(name: str, value: object) -> list[str | Part]:
    return ["no ", Option(name)] if value is None else [Option(name, value)]


def from_bytes(data: bytes | bytearray | memoryview) -> Loaded:
    """Rebuild what `to_bytes` encoded, in this release or an earlier one. No code in it runs.

    Args:
        data: The bytes. If they are damaged, this raises `DamagedStateError`.

    Returns:
        The accumulator or join. Its class depends on the bytes, so annotate the result to
        have a type checker check its uses.

    Examples:
        >>> sm.from_bytes(sm.evaluate([0, 1], [0.2, 0.9]).to_bytes()).count
        2
    """
    return from_pickle(data, ())


def from_pickle(data: Bytes, subclasses: Sequence[Subclass]) -> Stateful:
    """As `from_bytes`, with users' classes in place of the built-in ones."""
    if not isinstance(data, Bytes):
        raise InputError(f"expected the bytes of a saved state, not {type(data).__name__}")
    return _decoded(data, subclasses)[0]


# Pickles store these names, so they must outlive any change of layout.
from_bytes.__module__ = from_pickle.__module__ = "streammetrics.stateful"
_OWNER = from_pickle  # In pickled attributes, this stands for the model that has them.


def load_with_note(path: str | os.PathLike[str]) -> tuple[Loaded, Saved]:
    """What a file holds, and the note that a `Checkpoint` saved with it."""
    model, tree = _decoded(storage.read_file(path), ())
    require(isinstance(note := tree.get("note", {}), dict), "its note is invalid")
    return model, note


def _decoded(data: Bytes, subclasses: Sequence[Subclass]) -> tuple[Stateful, Saved]:
    try:
        version, tree = storage.unpack(data)
        if version == 1:
            with FIRST_USE:
                from . import migration
            tree = migration.with_new_options(tree)
        empty = _configured(tree, subclasses)
        if version == 1:
            tree["saved"] = migration.from_format_1(empty.describe(), tree["state"])
        return empty.restored(tree["saved"]), tree
    except DamagedStateError:
        raise
    except _FAULTS_OF_DAMAGE as error:
        raise DamagedStateError(f"cannot load this state: {error!r}") from error


def _configured(description: Saved, subclasses: Sequence[Subclass]) -> Stateful:
    """The empty model that `describe` described."""
    own, *inner = subclasses or [None]
    kind, attributes = own or (_class_of(description["kind"]), {})
    options = dict(description["options"])
    for name, value in options.items():
        if isinstance(value, dict) and value.keys() == {"kind", "options"}:
            options[name] = _configured(value, inner)
        elif not is_built_in(_KINDS.get(kind.kind, kind)):
            options[name] = _with_tuples(value)
    made = _initialised(object.__new__(kind), options)
    give_attributes(made, attributes, _OWNER)
    return made


def _with_marked_tuples(value: object) -> object:
    """JSON would make a tuple a list, which a user's constructor might keep as another option."""
    if isinstance(value, list | tuple):
        items = list(map(_with_marked_tuples, value))
        return items if isinstance(value, list) else {"$tuple": items}
    if isinstance(value, dict):
        return {key: _with_marked_tuples(item) for key, item in value.items()}
    return value


def _with_tuples(value: object) -> object:
    if isinstance(value, list):
        return list(map(_with_tuples, value))
    if not isinstance(value, dict):
        return value
    if "$tuple" in value:
        return tuple(map(_with_tuples, value["$tuple"]))
    return {key: _with_tuples(item) for key, item in value.items()}


def _initialised(model: Model, options: Mapping[str, object]) -> Model:
    """Run only the constructor of the model's kind, as a subclass's may take other arguments."""
    kind = next(base for base in type(model).__mro__ if "kind" in vars(base))
    _KINDS.setdefault(model.kind, kind)  # A class that cloudpickle rebuilt has not registered.
    kind.__init__(model, **options)  # type: ignore[misc]
    return model


def _as_subclass(model: Stateful) -> Subclass:
    if is_built_in(type(model)):
        return None
    inherited = vars(_initialised(object.__new__(type(model)), vars(model.options)))
    own = {name: value for name, value in attributes_of(model).items() if name not in inherited}
    return type(model), {name: rebound(value, model, _OWNER) for name, value in own.items()}


def is_built_in(kind: type) -> bool:
    return kind.__module__ == "streammetrics" or kind.__module__.startswith("streammetrics._")


def _class_of(kind: str) -> type[Stateful]:
    """A built-in kind lives in the module of its name. Nothing else is imported for a state."""
    if kind not in _KINDS and kind.isidentifier():
        for package in "_metrics", "_compose":
            with FIRST_USE, suppress(ModuleNotFoundError):
                import_module(f"streammetrics.{package}.{kind}")
    require(
        kind in _KINDS,
        f"its kind {brief(kind)} is not built into this version; upgrade streammetrics or, for a "
        "kind of your own, open the state in Python after you import the module that defines it",
    )
    return _KINDS[kind]
