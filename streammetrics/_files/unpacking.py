"""Turn compressed or encoded files into what DuckDB reads, and check what it does not."""

import gzip
import io
import lzma
import shutil
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import pyarrow as pa

_BLOCK = 1 << 20
_XZ_BLOCK = 1 << 13  # A block may unpack to several thousand times its size.
# Python's own readers of bzip2 and xz take a damaged later stream for the end of the file.
_ARROW_CODECS = {".bz2": "bz2", ".zst": "zstd"}


def unpacked(path: Path) -> IO[bytes]:
    """Open a file that `readable` gave. Reading it to the end verifies any checksums."""
    return cast(IO[bytes], gzip.open(path) if path.suffix == ".gz" else path.open("rb"))


def readable(name: str, copy: Path) -> Path:
    """The file itself, or an unpacked copy if DuckDB could not read it where it is."""
    path = Path(name)
    if name != "-" and path.is_file() and path.suffix not in (*_ARROW_CODECS, ".xz"):
        return path
    return copied(name, copy)


def copied(name: str, copy: Path) -> Path:
    """Write a copy of a file, or of standard input, unpacked as its suffix says."""
    path = Path(name)
    with sys.stdin.buffer if name == "-" else unpacked(path) as file, copy.open("wb") as out:
        if path.suffix == ".xz":
            out.writelines(_xz_blocks(file))
        else:
            codec = _ARROW_CODECS.get(path.suffix)
            shutil.copyfileobj(pa.input_stream(file, codec) if codec else file, out)
    return copy


def _xz_blocks(file: IO[bytes]) -> Iterator[bytes]:
    stream = lzma.LZMADecompressor()
    while packed := stream.unused_data + file.read(_XZ_BLOCK):
        if stream.eof:
            if not (packed := packed.lstrip(b"\0")):  # Zeros may pad a stream.
                return
            stream = lzma.LZMADecompressor()
        yield stream.decompress(packed)
    if not stream.eof:
        raise EOFError("the compressed data was cut off")


def copy_text(path: Path, encoding: str, copy: Path, lines_skipped: int = 0) -> None:
    """Write text as UTF-8, with one kind of line end."""
    with (
        io.TextIOWrapper(unpacked(path), encoding) as text,
        copy.open("w", encoding="utf-8") as out,
    ):
        for _ in range(lines_skipped):
            text.readline()
        shutil.copyfileobj(text, out)


@contextmanager
def verifying(path: Path) -> Iterator[None]:
    """Read a gzip file through its checksums, which DuckDB ignores, beside the work within."""
    is_abandoned = threading.Event()

    def check() -> None:
        with unpacked(path) as stream:
            while stream.read(_BLOCK) and not is_abandoned.is_set():
                pass

    with ThreadPoolExecutor(1) as pool:
        verdict = pool.submit(check) if path.suffix == ".gz" else None
        try:
            yield
            if verdict:
                verdict.result()
        finally:
            is_abandoned.set()
