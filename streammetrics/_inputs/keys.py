"""The keys of groups and the ids of rows: how they are read, ordered and saved."""

import datetime as dt
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..exceptions import Argument, InputError
from .arrays import Array, ArrayLike, brief, is_tensor
from .batch import Batch, Grouping
from .categories import (
    FEW_ROWS,
    Categories,
    are_plain,
    as_categories,
    encode,
    factorize,
    plain,
    with_plain_names,
)
from .distinct import MIN_INTEGER_KEYS, IntegerKeys
from .stored import require

KeyPart = int | float | str | dt.date | None
Key = KeyPart | tuple["Key", ...]
Codes = Array | int  # one for each row, or one for all

_READERS: dict[str, Callable[[str], Key]] = {
    "date": dt.date.fromisoformat,
    "datetime": dt.datetime.fromisoformat,
    "float": float,
}


class CodedKeys(NamedTuple):
    """Codes into `grouping.keys`."""

    codes: Codes
    grouping: Grouping


def as_key(value: object) -> Key:
    """The plain value that stands for a key. Other kinds, such as intervals, become their text."""
    if type(value) is tuple:
        return tuple(map(_as_key_part, value))
    return _as_key_part(value)


def _as_key_part(value: object) -> KeyPart:
    if type(value) is str or type(value) is int:
        return value
    if isinstance(value, list | tuple | dict | set | np.ndarray):
        raise InputError(f"a key must be a plain value or a tuple of them, not {brief(value)}")
    value = plain(value)
    if isinstance(value, dt.datetime):
        moment = dt.datetime.combine(value.date(), value.timetz())  # not pandas' subclass
        return moment.astimezone(dt.UTC) if moment.tzinfo else moment
    return value if value is None or isinstance(value, int | float | str | dt.date) else str(value)


def read_keys(groups: ArrayLike, batch: Batch) -> CodedKeys:
    """The keys of a batch's kept rows. Each key listed has a row."""
    codes: Codes
    names = None
    if isinstance(groups, CodedKeys):
        names, keys = groups.grouping
        codes, keys = _in_use(Categories(np.asarray(groups.codes), list(keys)), batch)
    elif isinstance(groups, Mapping) or hasattr(groups, "columns"):
        is_mapping = isinstance(groups, Mapping)
        given = list(groups if is_mapping else getattr(groups, "column_names", groups.columns))
        if not given:
            raise InputError(Argument("groups"), " has no columns; pass at least one")
        names = tuple(map(str, given))
        codes, keys = _combined([_read_column(groups[name], batch) for name in given])
    else:
        codes, keys = _read_column(groups, batch)
    return CodedKeys(codes, Grouping(names, keys))


def _read_column(values: ArrayLike, batch: Batch) -> tuple[Codes, Sequence[Key]]:
    if type(values) is Categories:
        return _in_use(values, batch)
    if is_tensor(values) or isinstance(values, np.ndarray):
        values = values if values.ndim else values.item()
    is_single = isinstance(values, str | bytes) or not hasattr(values, "__len__")
    if is_single or (type(values) is tuple and batch.shape == ()):
        return 0, [as_key(values)]
    if isinstance(values, list | tuple) and _would_lose(values):
        values = np.fromiter(values, object, len(values))
    return _in_use(as_categories(values, "groups"), batch)


def _would_lose(values: ArrayLike) -> bool:
    """Whether NumPy would unpack tuples, pad text to the longest, or round large integers."""
    kinds = set(map(type, values))
    if not kinds.isdisjoint((tuple, str, bytes)):
        return type(values[0]) is tuple or kinds.isdisjoint((list, tuple))
    return int in kinds and (len(kinds) > 1 or max(values) >= 2**63)


def _in_use(column: Categories, batch: Batch) -> tuple[Array, Sequence[Key]]:
    flat = batch.spread(column.codes, "groups")
    if column.names is None and flat.dtype.kind in "iu" and len(flat) > FEW_ROWS:
        codes, firsts = factorize(flat)
        is_many = len(firsts) >= MIN_INTEGER_KEYS and (distinct := flat[firsts]).max() < 2**63
        return codes, IntegerKeys(distinct) if is_many else flat[firsts].tolist()
    codes, found = encode(flat, "groups")
    values = found or []
    if column.names is not None:
        values = [column.names[code] for code in values]
    return with_plain_names(codes, values, as_key).named("groups")


def _combined(columns: list[tuple[Codes, Sequence[Key]]]) -> tuple[Codes, Sequence[Key]]:
    """Several columns as one, whose keys are tuples."""
    codes: Codes = 0
    keys: list[tuple[Key, ...]] = [()]
    for more_codes, more_keys in columns:
        pairs, used = np.asarray(codes * np.int64(len(more_keys)) + more_codes), [0]
        if pairs.ndim:
            codes, firsts = factorize(pairs)
            used = pairs[firsts].tolist()
        places = (divmod(pair, len(more_keys)) for pair in used)
        keys = [(*keys[old], _as_key_part(more_keys[new])) for old, new in places]
    return codes, keys


def key_order(key: Key) -> tuple[Key, ...]:
    """A sort key that puts keys of any kinds in one order, with None last."""
    if isinstance(key, int | float):
        return 0, key
    if isinstance(key, dt.date):
        return 2, key.isoformat()
    if isinstance(key, tuple):
        return 3, *map(key_order, key)
    return (4,) if key is None else (1, key)


def sorted_places(keys: Sequence[Key]) -> Array:
    """The place of each key in the list, in the order of the keys."""
    if isinstance(keys, IntegerKeys):
        return keys.order
    is_one_type = len(kinds := set(map(type, keys))) == 1 and kinds <= {int, str}
    ranks: Sequence[Any] = keys if is_one_type else list(map(key_order, keys))
    return np.array(sorted(range(len(keys)), key=ranks.__getitem__), np.intp)


def dump_keys(keys: list[Key]) -> Sequence[object]:
    return keys if are_plain(keys) else list(map(_dump_key, keys))


def restore_keys(saved: list[Any]) -> list[Key]:
    require(isinstance(saved, list), "keys are not a list")
    return saved if are_plain(saved) else list(map(_restore_key, saved))


def restore_names(saved: Sequence[str] | None, keys: Sequence[Key]) -> tuple[str, ...] | None:
    """The names of the key columns."""
    if saved is None:
        return None
    require(
        saved and all(type(key) is tuple and len(key) == len(saved) for key in keys),
        "a key does not fit its columns",
    )
    return tuple(map(str.__str__, saved))


def _dump_key(key: Key) -> object:
    if isinstance(key, tuple):
        return list(map(_dump_key, key))
    if isinstance(key, dt.date):
        return {type(key).__name__: key.isoformat()}
    return {"float": str(key)} if isinstance(key, float) and math.isinf(key) else key


def _restore_key(saved: object) -> Key:
    if isinstance(saved, dict):
        ((kind, text),) = saved.items()
        require(isinstance(text, str), "a key is invalid")
        return as_key(_READERS[kind](text))
    return as_key(tuple(map(_restore_key, saved)) if isinstance(saved, list) else saved)


def as_text(key: Key) -> Key:
    """What a key is matched by. The command line reads 7 as "7", or from pandas' CSV as "7.0"."""
    if isinstance(key, tuple):
        return tuple(map(as_text, key))
    if key is None:
        return None
    text = str(key)
    return text[:-2] if text.endswith(".0") and text[:-2].removeprefix("-").isdecimal() else text


def parts_of(key: Key) -> tuple[Key, ...]:
    """Its value in each key column."""
    return key if isinstance(key, tuple) else (key,)


def by_column(columns: Sequence[str], key: Key) -> dict[str, Key]:
    """The value of each key column. A plain key, even a tuple, is that of the only one."""
    parts = parts_of(key)
    return dict(zip(columns, parts if len(parts) == len(columns) else [key], strict=False))
