"""The ids of a join's rows as runs of bytes, which are equal exactly when the ids are."""

import json
from typing import NamedTuple

import numpy as np

from ..exceptions import Argument, InputError, Row
from .arrays import Array, ArrayLike, as_array
from .categories import Value
from .keys import as_key, dump_keys

# Text is its UTF-8, in which these bytes never occur. An integer's tag follows its 8 bytes.
_NATURAL, _NEGATIVE, _OTHER = 0xFE, 0xFF, b"\xfd"
_INTEGER = np.dtype([("value", "<i8"), ("tag", "u1")])


class Ids(NamedTuple):
    """The bytes of all ids, and where each one ends."""

    data: Array
    ends: Array


def read_ids(ids: ArrayLike) -> tuple[Ids, bool]:
    """The ids of a call, and whether a single one was passed."""
    if isinstance(ids, str | bytes) or not hasattr(ids, "__len__"):
        return encode_ids([ids]), True
    if isinstance(ids, list | tuple | range):
        return encode_ids(list(ids)), False
    array = as_array(ids, "ids")
    flat = array.ravel()
    if flat.dtype.kind == "f" and (is_rounded := np.spacing(abs(flat)) > 1).any():
        raise InputError(
            Argument("ids"),
            f" is too large for {flat.dtype}",
            Row((int(is_rounded.argmax()),)),
            ", which rounds it so that it may match another; pass integers or text",
        )
    return _integers(flat) if flat.dtype.kind in "iu" else encode_ids(flat.tolist()), not array.ndim


def encode_ids(keys: list[Value]) -> Ids:
    """Encode ids of any kinds, in bulk if they are all ASCII text or all small integers."""
    kinds = set(map(type, keys))
    if kinds == {int} and (array := np.array(keys)).dtype.kind in "iu":
        return _integers(array)
    if kinds == {str} and (text := "".join(keys)).isascii():
        data = bytearray(text, "ascii")
    else:
        keys = [encode_id(key, row) for row, key in enumerate(keys)]
        data = bytearray().join(keys)
    lengths = np.fromiter(map(len, keys), np.int64, len(keys))
    return Ids(np.frombuffer(data, np.uint8), lengths.cumsum())


def encode_id(row_id: object, row: int = 0) -> bytes:
    key = as_key(row_id)
    if type(key) is str:
        return key.encode("utf-8", "surrogatepass")
    if type(key) is int and -(2**63) <= key < 2**64:
        return (key % 2**64 | (_NEGATIVE if key < 0 else _NATURAL) << 64).to_bytes(9, "little")
    if key is None:
        raise InputError(Argument("ids"), " is missing", Row((row,)), "; give every row an id")
    return _OTHER + json.dumps(dump_keys([key])).encode()


def _integers(values: Array) -> Ids:
    records = np.empty(len(values), _INTEGER)
    records["value"], records["tag"] = values, (values < 0) + np.uint8(_NATURAL)
    return Ids(records.view(np.uint8), np.arange(1, len(values) + 1) * _INTEGER.itemsize)
