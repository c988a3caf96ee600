"""Turn compressed or encoded files into what DuckDB reads, and check what it does not."""

import gzip
import io
import lzma
import shutil
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import pyarrow as pa

_BLOCK = 1 << 20


class _XzReader(io.RawIOBase):
    """As `lzma.open`, which takes a damaged later stream for the end of the file."""

    def __init__(self, name: str) -> None:
        self._file, self._stream = open(name, "rb"), lzma.LZMADecompressor()  # noqa: SIM115

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        while True:
            if self._stream.eof:
                packed = (self._stream.unused_data + self._file.read(_BLOCK)).lstrip(b"\0")
                if not packed:
                    return 0
                self._stream = lzma.LZMADecompressor()
            elif not self._stream.needs_input:
                packed = b""
            elif not (packed := self._file.read(_BLOCK)):
                raise EOFError("the compressed data was cut off")
            if data := self._stream.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()


# Arrow reads bzip2, because Python's module has the same fault as its lzma.
_UNPACKERS: dict[str, Callable[[str], IO[bytes]]] = {
    ".gz": gzip.open,  # type: ignore[dict-item]
    ".bz2": partial(pa.input_stream, compression="bz2"),
    ".xz": lambda name: io.BufferedReader(_XzReader(name)),
    ".zst": partial(pa.input_stream, compression="zstd"),
}


def unpacked(path: Path) -> IO[bytes]:
    """Open a file, unpacking it as its suffix says. Reading to the end verifies its checksums."""
    return _UNPACKERS[path.suffix](str(path)) if path.suffix in _UNPACKERS else path.open("rb")


def readable(name: str, copy: Path) -> Path:
    """The file itself, or an unpacked copy if DuckDB could not read it where it is."""
    path = Path(name)
    if name != "-" and path.is_file() and (path.suffix == ".gz" or path.suffix not in _UNPACKERS):
        return path
    return _copied(sys.stdin.buffer if name == "-" else unpacked(path), copy)


def seekable(path: Path, copy: Path) -> Path:
    """The file itself, or an unpacked copy if it is compressed."""
    return _copied(unpacked(path), copy) if path.suffix in _UNPACKERS else path


def _copied(stream: IO[bytes], copy: Path) -> Path:
    with stream, copy.open("wb") as out:
        shutil.copyfileobj(stream, out)
    return copy


def copy_text(path: Path, encoding: str, copy: Path, lines_skipped: int = 0) -> None:
    """Write text as UTF-8, with one kind of line end."""
    with (
        io.TextIOWrapper(unpacked(path), encoding) as text,
        copy.open("w", encoding="utf-8") as out,
    ):
        for _ in range(lines_skipped):
            text.readline()
        shutil.copyfileobj(text, out)


def checked_blocks(path: Path) -> Iterator[object]:
    """Read a gzip file through its checksums, which DuckDB ignores."""
    if path.suffix == ".gz":
        with unpacked(path) as stream:
            yield from iter(partial(stream.read, _BLOCK), b"")


@contextmanager
def verifying(steps: Iterable[object]) -> Iterator[None]:
    """Run a check beside the reading. If the reading succeeds, wait for the check's verdict."""
    is_abandoned = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        check = pool.submit(lambda: any(is_abandoned.is_set() for _ in steps))
        try:
            yield
            check.result()
        finally:
            is_abandoned.set()
