"""Columns of labels or keys, as numbers."""

import itertools
import numbers
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import _kernels
from ..exceptions import Argument, InputError, Option
from .arrays import Array, ArrayLike, as_array, brief, is_missing, library_of
from .sparse import is_sparse

Label = int | float | str
Value: TypeAlias = Any  # what a cell of any library's column holds

FEW_ROWS = 64  # Below this, a dict beats a kernel call.
_FEW_FOR_POLARS = 2048  # Below this, it beats a Polars query.
_LETTER, _FLAG = np.dtype(np.uint32), np.dtype(np.uint8)
_FEW_TO_COMPARE = 256  # Below this, it beats two comparisons in Polars.


def plain(value: object) -> Value:
    """The built-in value that stands for all that equal it: 1 for True, 1.0 and np.int8(1)."""
    if type(value) is str or type(value) is int:
        return value
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]" if value.dtype.name.endswith("s]") else value.dtype)
    if isinstance(value, np.generic):
        value = value.item()
    if is_missing(value):
        return None
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Number) and not isinstance(value, complex):
        number = float(value)  # type: ignore[arg-type]
        return int(value) if number.is_integer() else number  # type: ignore[call-overload]
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")  # Those of a UUID are no text.
    return str.__str__(value) if isinstance(value, str) else value


def as_label(value: ArrayLike, name: str) -> Label:
    label = plain(value) if np.ndim(value) == 0 else value
    if isinstance(label, int | str) or (isinstance(label, float) and np.isfinite(label)):
        return label
    raise InputError(
        Option(name), f" must be a finite number, a boolean or text, not {brief(value)}"
    )


class Categories(NamedTuple):
    """Codes into `names`, in which None is a missing value. Without names, codes are values."""

    codes: Array
    names: list[Value] | None

    def name_at(self, row: int) -> Value:
        code = self.codes.flat[row]
        return plain(code) if self.names is None else self.names[code]

    def matching(self, label: Label | None) -> Array:
        """Where the value equals `label`; None matches the missing ones."""
        if self.names is not None:
            code = self.names.index(label) if label in self.names else -1
            return np.asarray(self.codes == code)
        if isinstance(label, str):
            return np.zeros(self.codes.shape, bool)
        return np.asarray(self.codes != self.codes if label is None else self.codes == label)

    def codes_of(self, *labels: Label | None) -> list[int]:
        """The code of each label, or -1 if it has none or is None."""
        names = self.names or []
        return [names.index(x) if x is not None and x in names else -1 for x in labels]

    def named(self, name: str) -> tuple[Array, list[Value]]:
        codes, names = self if self.names is not None else encode(self.codes, name)
        return codes, names or []

    def recoded(self, words: dict[Value, int], name: str) -> Array:
        """Codes into a lasting vocabulary, which gains the values that it lacks."""
        codes, names = self.named(name)
        return np.array([words.setdefault(n, len(words)) for n in names], np.int32).take(codes)


def as_categories(values: ArrayLike, name: str) -> Categories:
    """Numbers as they are, and anything else as codes."""
    if type(values) is Categories:
        return values
    if type(values) is not np.ndarray and (encoded := encoded_by_owner(values)) is not None:
        return encoded
    if type(values) is not np.ndarray and is_sparse(values):
        raise InputError(
            Argument(name),
            " is sparse; make it dense or, for several labels a row, use ",
            Option("labels"),
        )
    array = as_array(values, name)
    if array.dtype.kind not in "biuf":
        return encode(array, name)
    if not array.dtype.isnative or array.dtype.char in "eg":  # types that Numba lacks
        array = array.astype(np.float64 if array.dtype.kind == "f" else np.int64)
    return Categories(array, None)


def flag_text(values: ArrayLike, positive: Label | None, negative: Label | None) -> Array | None:
    """Where a column of text is positive, if it holds no third label and comparing is quickest."""
    if type(positive) is not str or type(negative) is not str:
        return None
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind == "U":
        pair = _letters(values.itemsize // 4, positive, negative) if values.dtype.isnative else None
        letters, flags = np.frombuffer(values.ravel(), _LETTER), np.empty(len(values), _FLAG)
        return flags if pair is not None and _kernels.flag_words(letters, pair, flags) else None
    is_long = library_of(values) == "polars" and len(values) > _FEW_TO_COMPARE
    if is_long and getattr(values, "dtype", None) == sys.modules["polars"].String:
        is_positive = values == positive
        if is_positive.sum() + (values == negative).sum() == len(values):
            return np.asarray(is_positive.to_numpy())
    return None


@lru_cache(maxsize=64)
def _letters(width: int, *words: str) -> Array | None:
    """The words as an array of text that wide holds them, if it can."""
    array = np.array(words, f"U{width}")
    return array.view(_LETTER) if width and tuple(array.tolist()) == words else None


def encode(array: Array, name: str) -> Categories:
    flat = array.ravel()
    if flat.dtype.kind in "biufUSM" and len(flat) > FEW_ROWS and flat.itemsize:
        codes, firsts = factorize(flat)
        values = list(flat[firsts]) if flat.dtype.kind == "M" else flat[firsts].tolist()
        return with_plain_names(codes.reshape(array.shape), values)
    codes, names = _encode_list(list(flat) if flat.dtype.kind == "M" else flat.tolist(), name)
    return Categories(codes.reshape(array.shape), names)


def _encode_list(items: list[Value], name: str) -> Categories:
    numbered: dict[Value, int] = defaultdict(itertools.count().__next__)
    try:
        codes = np.fromiter(map(numbered.__getitem__, items), np.int32, len(items))
    except TypeError as error:
        raise InputError(
            Argument(name), f" must hold one plain value for each row: {error}"
        ) from None
    return with_plain_names(codes, list(numbered))


def factorize(flat: Array) -> tuple[Array, Array]:
    """A code for each value, equal where the bytes are, and the first row of each code."""
    if flat.dtype.kind in "iu" and flat.dtype.isnative and len(flat) > FEW_ROWS:
        lowest = flat.min()
        if (span := int(flat.max()) - int(lowest) + 1) <= len(flat):
            codes, firsts = np.empty(len(flat), np.int32), np.empty(span, np.int64)
            slots = np.full(span, -1, np.int32)
            return codes, firsts[: _kernels.number_close(flat, lowest, slots, codes, firsts)]
    width = next(width for width in (8, 4, 2, 1) if flat.itemsize % width == 0)
    words = flat.view(f"u{width}").reshape(len(flat), flat.itemsize // width)
    codes = np.empty(len(flat), np.int32)
    room = 4096
    while True:
        firsts = np.empty(room // 2, np.int64)
        distinct = _kernels.factorize(words, np.full(room, -1, np.int32), codes, firsts)
        if distinct >= 0:
            return codes, firsts[:distinct]
        room = min(room * 32, 2 << len(flat).bit_length())


def are_plain(values: Sequence[object]) -> bool:
    return set(map(type, values)) <= {int, str}


def with_plain_names(
    codes: Array, values: list[Value], as_name: Callable[[Value], Value] = plain
) -> Categories:
    """Codes for `values`, shared by those to which `as_name` gives the same name."""
    if are_plain(values) and len(set(values)) == len(values):
        return Categories(codes, values)
    numbered: dict[Value, int] = {}
    recode = [numbered.setdefault(as_name(value), len(numbered)) for value in values]
    if len(numbered) < len(values):  # such as NaN beside None, or -0.0 beside 0.0
        codes = np.array(recode, np.int32)[codes]
    return Categories(codes, list(numbered))


def encoded_by_owner(values: ArrayLike) -> Categories | None:
    """Text columns, encoded by their own library: far faster than making a str of every row.

    Integers with gaps come here too, because NumPy would round them to floats.
    """
    library, kind = library_of(values), type(values).__name__
    if library == "pandas" and hasattr(values, "factorize"):
        dtype = values.dtype
        if dtype.kind == "O" or (not isinstance(dtype, np.dtype) and values.isna().any()):
            try:
                codes, uniques = values.factorize(use_na_sentinel=False)
            except TypeError:  # unhashable values, which `encode` reports
                return None
            return with_plain_names(codes, uniques.tolist())
    elif library == "polars" and kind == "Series":
        dtype, polars = values.dtype, sys.modules["polars"]
        if type(dtype) in (polars.String, polars.Categorical, polars.Enum):
            if len(values) <= _FEW_FOR_POLARS:
                return _encode_list(values.to_list(), "a column")
            names = values.unique().drop_nulls().cast(polars.String)
            codes = values.cast(polars.Enum(names)).to_physical().cast(polars.Int32)
            return Categories(codes.fill_null(len(names)).to_numpy(), [*names.to_list(), None])
        if values.null_count() and not (values.dtype.is_float() or values.dtype.is_nested()):
            return _encode_list(values.to_list(), "a column")
    elif library == "pyarrow" and kind.endswith("Array"):
        is_numeric = kind.startswith(("Int", "UInt", "Float", "Double", "Bool"))
        name = "" if is_numeric else str(values.type)
        if "list" not in name and ("string" in name or "dictionary" in name or values.null_count):
            column = values.combine_chunks() if kind == "ChunkedArray" else values
            column = column.dictionary_encode()
            names = column.dictionary.to_pylist()
            codes = column.indices.cast("int32").fill_null(len(names)).to_numpy()
            return with_plain_names(codes, [*names, None])
    return None
