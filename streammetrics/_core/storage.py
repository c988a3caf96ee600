"""The byte format: frames of a JSON header, raw arrays and a checksum. See docs/format.md."""

import json
import math
import os
import struct
import zlib

import numpy as np

from .._inputs.arrays import Array
from .._inputs.stored import Saved, require, stored_count

MAGIC = b"STRMETRC"
VERSION = 2

_START = struct.Struct("<8sI")  # the magic and the version
_LENGTH = struct.Struct("<Q")
_CHECKSUM = struct.Struct("<I")
_DTYPES = ("<f8", "<f4", "<i8", "<i4", "<i2", "|i1", "<u8", "<u4", "<u2", "|u1", "|b1")
_DAMAGED = "its checksum is wrong, so it is damaged or truncated"


class Block:
    """A part of a saved state that is stored in one piece, so that a later frame can reuse it."""

    def __init__(self, saved: Saved) -> None:
        self.saved = saved


Piece = Array | Block
# For the `id` of each piece in a file: the piece itself, which keeps that id taken, its offset and
# its length.
Places = dict[int, tuple[Piece, int, int]]


def pack(tree: Saved) -> bytes:
    """Encode JSON values, with arrays and blocks among them."""
    return frame(tree, 0, {})[0]


def frame(tree: Saved, offset: int, earlier: Places) -> tuple[bytes, Places]:
    """A frame to go at `offset` in a file with the `earlier` pieces, and the pieces it uses."""
    chunks, places = _encode(tree, offset + _START.size + _LENGTH.size, earlier)
    length = _LENGTH.pack(sum(map(len, chunks)))
    body = b"".join([_START.pack(MAGIC, VERSION), length, *chunks])
    return body + _CHECKSUM.pack(zlib.crc32(body)), places


def _encode(tree: Saved, offset: int, earlier: Places) -> tuple[list[bytes], Places]:
    pieces: list[tuple[Piece, bytes]] = []
    places: Places = {}

    def set_aside(piece: object) -> object:
        if isinstance(piece, np.generic):
            return piece.item()
        if isinstance(piece, Block):
            node: Saved = {}
        elif isinstance(piece, np.ndarray) and piece.dtype.newbyteorder("<").str in _DTYPES:
            node = {"$array": [piece.dtype.newbyteorder("<").str, *piece.shape]}
        else:
            raise ValueError(f"a state holds JSON values and numeric arrays, not {piece!r}")
        if id(piece) in earlier and id(piece) not in places:
            _, node["at"], length = places[id(piece)] = earlier[id(piece)]
        else:
            if isinstance(piece, Block):
                data = b"".join(_encode(piece.saved, 0, {})[0])
            else:
                data = piece.astype(node["$array"][0], copy=False).tobytes()
            pieces.append((piece, data))
            length = len(data)
        return node if "$array" in node else {"$block": length, **node}

    header = json.dumps(tree, default=set_aside, separators=(",", ":")).encode()
    offset += _LENGTH.size + len(header)
    for piece, data in pieces:
        places[id(piece)] = piece, offset, len(data)
        offset += len(data)
    return [_LENGTH.pack(len(header)), header, *(data for _, data in pieces)], places


def unpack(data: bytes | bytearray | memoryview) -> tuple[int, Saved]:
    """The version and the tree of the last whole frame. No length in the bytes is trusted."""
    view = memoryview(data).cast("B")
    require(view[: len(MAGIC)] == MAGIC, "it does not start like a streammetrics state")
    require(len(view) >= _START.size + _LENGTH.size + _CHECKSUM.size, "it is truncated")
    _, version = _START.unpack_from(view)
    if version != VERSION:  # format 1 is one frame, without its length
        require(version > VERSION or _is_intact(view), _DAMAGED)
        require(version == 1, f"it has format {version}; upgrade streammetrics to read it")
        return version, _decode(view[_START.size : -_CHECKSUM.size], view[:0])
    start = stop = 0
    while len(view) - stop >= _START.size + _LENGTH.size:
        (length,) = _LENGTH.unpack_from(view, stop + _START.size)
        end = stop + _START.size + _LENGTH.size + length + _CHECKSUM.size
        if end > len(view) or not _is_intact(view[stop:end]):
            break
        start, stop = stop, end
    # A crash can leave the start of one more frame, or zeros. Anything else is damage.
    mark, rest = bytes(view[: _START.size]), bytes(view[stop:])
    is_torn = mark.startswith(rest[: len(mark)].rstrip(b"\0")) and mark not in rest[1:]
    require(stop and is_torn, _DAMAGED)
    body = view[start + _START.size + _LENGTH.size : stop - _CHECKSUM.size]
    return version, _decode(body, view[:start])


def version_of(path: str | os.PathLike[str]) -> int:
    """The format of a file that is known to hold a state."""
    with open(path, "rb") as file:
        return int(_START.unpack(file.read(_START.size))[1])


def _is_intact(whole: memoryview) -> bool:
    body = whole[: -_CHECKSUM.size]
    return _CHECKSUM.pack(zlib.crc32(body)) == whole[len(body) :]


def _decode(body: memoryview, earlier: memoryview, depth: int = 0) -> Saved:
    offset, reused = _LENGTH.size + _LENGTH.unpack_from(body)[0], 0
    require(offset <= len(body), "its header is longer than its data")
    require(depth < 4, "its blocks nest too deeply")
    header = bytes(body[_LENGTH.size : offset])

    def take(length: int, node: Saved) -> memoryview:
        nonlocal offset, reused
        if "at" in node:
            data, reused = earlier[stored_count(node["at"]) :][:length], reused + length
        else:
            data, offset = body[offset : offset + length], offset + length
        require(len(data) == length and reused <= len(earlier), "an array is longer than its data")
        return data

    def read_piece(node: Saved) -> Piece | Saved:
        if "$block" in node:
            return Block(_decode(take(stored_count(node["$block"]), node), body[:0], depth + 1))
        if "$array" not in node:
            return node
        dtype, *shape = node["$array"]
        require(dtype in _DTYPES and len(shape) <= 8, "an array has an unknown type")
        data = take(math.prod(map(stored_count, shape)) * np.dtype(dtype).itemsize, node)
        return np.frombuffer(data, dtype).astype(dtype[1:]).reshape(shape)

    tree: Saved = json.loads(header.decode(), object_hook=read_piece)
    require(offset == len(body), "bytes are left over")
    return tree


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace a file in one step, so that a crash leaves the old one or the new one."""
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    scratch = os.path.join(folder, f".{name[:50]}.{os.urandom(8).hex()}.tmp")  # within 255 bytes
    if os.path.exists(target) and not os.path.isfile(target):
        raise ValueError(f"cannot write to {os.fspath(path)!r}: it is not a regular file")
    try:
        with open(scratch, "xb") as file:
            if os.path.exists(target):
                os.chmod(scratch, os.stat(target).st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(scratch, target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if os.path.exists(scratch):
            os.unlink(scratch)


def read_file(path: str | os.PathLike[str]) -> bytes:
    """A state file's bytes. A large file of another kind is refused before it is read."""
    with open(path, "rb") as file:
        start = file.read(len(MAGIC))
        require(start == MAGIC, f"{os.fspath(path)!r} is not a streammetrics state")
        return start + file.read()
