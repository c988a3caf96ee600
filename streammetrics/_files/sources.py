"""Recognise a file's format by its first bytes, and open its table.

A format is a function from a `Content` to a `FileTable`, or to None if the file is empty. To add a
binary one, write that function and list it in `_BINARY_FORMATS`.
"""

import re
import zipfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from . import columnar, numpy_files, unpacking
from .delimited import delimited
from .folders import File
from .json_lines import json_lines
from .sql import Engine
from .tables import Content, FileOptions, FileTable
from .workbooks import workbook

Format = Callable[[Content], FileTable | None]

_STRICT_BYTES = 32  # Text may have a stray NUL in a cell, but not this early.
_PACKED = {b"\x1f\x8b": ".gz", b"(\xb5/\xfd": ".zst", b"BZh91AY&SY": ".bz2", b"\xfd7zXZ": ".xz"}
_JSON = re.compile(r'\s*(?:(?:#|//|```).*\s+)?(?:\[\s*)?\{\s*["}]')  # A comment is then its fault.


@contextmanager
def opened(
    engine: Engine,
    file: File,
    options: FileOptions,
    wanted: Sequence[str],
    optional: Collection[str] = (),
) -> Iterator[FileTable | None]:
    """The file's table, or None if it is empty, as Spark's file for an empty partition is."""
    # Windows cannot delete a scratch file that a reader has not let go of.
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path, scratch = Path(file.name), Path(folder)
        content = Content(engine, path, wanted, optional, file.partitions, options, scratch)
        if file.is_delta:
            yield columnar.delta(content)
            return
        read, content = _recognised(content.at(unpacking.readable(file.name, scratch / "copy")))
        with unpacking.verifying(content.path):
            yield read(content)


def _recognised(content: Content) -> tuple[Format, Content]:
    """A file's format, and the file in the form that this reads."""
    for start, read in _BINARY_FORMATS.items():
        if content.head.startswith(start):
            if content.path.suffix == ".gz":  # Only text is read from start to end.
                content = content.at(unpacking.copied(str(content.path), content.scratch / "plain"))
            return read, content
    for start, suffix in _PACKED.items():
        if content.head.startswith(start):
            raise ValueError(f"it is compressed; unpack it, or end its name with {suffix}")
    if (encoding := content.options.encoding).lower().replace("-", "") != "utf8":
        unpacking.copy_text(content.path, encoding, content.scratch / "text")
        content = content.at(content.scratch / "text")
    if content.head.startswith(b"\x80"):
        raise ValueError("it is a pickle, which could run code; save it as Parquet, CSV or .npz")
    if b"\0" in content.head[:_STRICT_BYTES]:
        raise ValueError(
            "it is not UTF-8 text, Parquet, Arrow, NumPy or a workbook; "
            "for UTF-16 pass --encoding utf-16, and unpack an archive"
        )
    return json_lines if _JSON.match(content.text) else delimited, content


def _archive(content: Content) -> FileTable | None:
    with zipfile.ZipFile(content.path) as archive:
        members = archive.namelist()
    if all(name.endswith(".npy") for name in members):
        return numpy_files.npz(content)
    if not {"[Content_Types].xml", "content.xml"}.intersection(members):
        raise ValueError("it is a zip archive, but no workbook or .npz file; unpack it first")
    return workbook(content)


_BINARY_FORMATS: dict[bytes, Format] = {
    b"PAR1": columnar.parquet,
    b"ARROW1": columnar.arrow,
    b"\xff\xff\xff\xff": columnar.arrow,
    b"\x93NUMPY": numpy_files.npy,
    b"PK\x03\x04": _archive,
    b"\xd0\xcf\x11\xe0": workbook,
}
