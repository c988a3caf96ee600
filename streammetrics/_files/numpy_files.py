"""NumPy's .npy and .npz files. Nothing in them is ever unpickled."""

import math
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import EllipsisType
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy_format

from .._inputs.arrays import Array
from . import names
from .columnar import arrow_table
from .tables import Content, FileTable

WHOLE_ARRAY = "array"  # The name of the array in any .npy file.
MAX_UNPACKED_BYTES = 2 << 30

Index = str | tuple[slice, int] | EllipsisType  # a field of an array, a column, or all of it


def npy(content: Content) -> FileTable:
    """One array. Its columns are its fields if it has any, and else are numbered from 1."""
    array = _mapped(content.path)
    parts: dict[str, Index] = {name: name for name in array.dtype.names or ()}
    if not parts:
        parts = dict.fromkeys([WHOLE_ARRAY, content.path.name.partition(".")[0]], ...)
        for name in "1", "2", *content.wanted:
            if name.isdecimal() and 0 < int(name) <= array.shape[1]:
                parts[name] = np.s_[:, int(name) - 1]
    return _table(content, {name: (content.path, part) for name, part in parts.items()})


def npz(content: Content) -> FileTable:
    """Each array is a column. Those that are wanted are unpacked, and then read as .npy files."""
    with zipfile.ZipFile(content.path) as archive:
        found = [name.removesuffix(".npy") for name in archive.namelist()]
        members = {at: archive.infolist()[at] for at in content.columns(found)[1]}
        if (size := sum(member.file_size for member in members.values())) > MAX_UNPACKED_BYTES:
            raise ValueError(
                f"its arrays unpack to {size / 2**30:,.1f} GiB, and the limit is "
                f"{MAX_UNPACKED_BYTES >> 30} GiB; unzip it, and pass the .npy files with --by-row"
            )
        for at, member in members.items():
            with archive.open(member) as packed, (content.scratch / str(at)).open("wb") as copy:
                shutil.copyfileobj(packed, copy)
    table = _table(content, {found[at]: (content.scratch / str(at), ...) for at in members})
    return table._replace(found=found)


def class_count(path: str, name: str) -> int:
    """How many columns the array of this name has, or 1 if the file holds no such array."""
    with suppress(ValueError, OSError, zipfile.BadZipFile):  # Reading it will say what is wrong.
        if path.endswith(".npy") and name in (WHOLE_ARRAY, Path(path).stem):
            return int(_mapped(Path(path)).shape[1])
        if path.endswith(".npz"):
            with zipfile.ZipFile(path) as archive:
                (member,) = names.alike(f"{name}.npy", archive.namelist())
                shape, _ = _header(archive.open(member))
            return math.prod(shape[1:])
    return 1


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[np.generic]]:
    is_short = npy_format.read_magic(stream) == (1, 0)
    read = npy_format.read_array_header_1_0 if is_short else npy_format.read_array_header_2_0
    shape, _, dtype = read(stream)
    return shape, dtype


def _table(content: Content, columns: dict[str, tuple[Path, Index]]) -> FileTable:
    lengths = {name: len(_mapped(path)) for name, (path, _) in columns.items()}
    if len(set(lengths.values())) > 1:
        sizes = ", ".join(f"{name!r} has {length:,}" for name, length in lengths.items())
        raise ValueError(f"its arrays must have one row for each prediction, but {sizes}")
    readers = list(columns.values())

    def column(at: int, start: int, stop: int) -> pa.Array:
        path, part = readers[at]  # Mapped anew, so that the pages already read are let go.
        return _arrow(_mapped(path)[start:stop][part])

    def read(places: list[int], rows: int) -> Iterator[pa.RecordBatch]:
        for start in range(0, max(lengths.values()), rows):
            yield pa.record_batch({str(at): column(at, start, start + rows) for at in places})

    schema = pa.schema({name: column(at, 0, 0).type for at, name in enumerate(columns)})
    return arrow_table(content, schema, read, max(lengths.values(), default=0))


def _mapped(path: Path) -> Array:
    """A file's array, with two axes."""
    with path.open("rb") as stream:
        shape, dtype = _header(stream)
        lacking = stream.tell() + math.prod(shape) * dtype.itemsize - path.stat().st_size
    if dtype.hasobject:
        raise ValueError(
            "it holds pickled objects, which could run code; "
            "save numbers or text, as with astype(float) or astype(str)"
        )
    if dtype.char in "gFDG":
        raise ValueError(f"it holds {dtype} numbers; save them with astype(float)")
    if lacking > 0:
        raise ValueError(f"it was cut off, and lacks {lacking:,} bytes; save it again")
    if not shape or sum(size > 1 for size in shape[1:]) > 1 or 0 in shape[1:]:
        raise ValueError(f"it holds an array of shape {shape}; save one row for each prediction")
    array: Array = np.load(path, mmap_mode="r", allow_pickle=False)
    return array.reshape(shape[0], math.prod(shape[1:]))


def _arrow(rows: Array) -> pa.Array:
    kind = rows.dtype.newbyteorder("=")
    if kind.kind == "M" and kind not in ("datetime64[D]", "datetime64[ns]"):
        kind = np.dtype("datetime64[us]")
    flat, width = pa.array(np.array(rows, kind, order="C").ravel()), math.prod(rows.shape[1:])
    return flat if width == 1 else pa.FixedSizeListArray.from_arrays(flat, width)
