"""What a file format is given, and what it gives back."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import pyarrow as pa

from . import names, unpacking
from .sql import Engine, literal


class FileOptions(NamedTuple):
    """How files are read.

    Attributes:
        encoding: That of text files.
        quotes: Whether quotes enclose cells, or None unless the user says.
        has_header: If False, a file whose columns are all named by number has no header.
        sheets: The sheets of workbooks that may be read; all visible ones if there are none.
        by_row: Whether rows are matched by their places, so that an empty one must be kept.
        decimal: The decimal mark, if the user named it.
    """

    encoding: str = "utf-8"
    quotes: bool | None = None
    has_header: bool = True
    sheets: Sequence[str] = ()
    by_row: bool = False
    decimal: str | None = None


class Place(NamedTuple):
    """SQL for a wanted column and any others of the same name, and the steps into their cells."""

    cells: list[str]
    steps: list[str]


def data_row(row: int) -> str:
    return f" at data row {row + 1}"


class FileTable(NamedTuple):
    """A file's rows.

    Attributes:
        rows: SQL for them. It calls the file's columns c0, c1 and so on, because DuckDB takes
            names that differ only in case for one.
        columns: Where each wanted column is.
        found: The names of all columns.
        parts: For formats that Arrow reads: given the most rows, it yields the file in parts, and
            `rows` is `PART`, which stands for each in turn.
        schema: The types of those parts.
        size: How many rows they have, if that is known.
        unchecked: Quicker SQL for `rows`, which is right while no wanted cell is empty or odd.
        has_text: If empty rows are kept, SQL that is true of the others.
        fallback: Given DuckDB's error, another way to read the file, if there is one.
        decimal: The mark that the separator suggests.
        row_name: Says where a row is, given its number from 0.
        json_types: For each column that is the text of a JSON value, SQL for that value's type.
    """

    rows: str
    columns: dict[str, Place]
    found: Sequence[str]
    parts: Callable[[int], Iterator[pa.RecordBatch]] | None = None
    schema: pa.Schema | None = None
    size: int = 0
    unchecked: str | None = None
    has_text: str | None = None
    fallback: "Callable[[str], FileTable | None] | None" = None
    decimal: str | None = None
    row_name: Callable[[int], str] = data_row
    json_types: Mapping[str, str] = {}


PART = "part"
_HEAD_BYTES = 1 << 20


class Content(NamedTuple):
    """An open file. `head` is its first bytes, unpacked, and `scratch` a folder for copies.

    It may lack those of the `wanted` columns that are `optional`.
    """

    engine: Engine
    path: Path
    wanted: Sequence[str]
    optional: Collection[str]
    partitions: dict[str, str | None]
    options: FileOptions
    scratch: Path
    head: bytes = b""

    def at(self, path: Path) -> Self:
        """The same request of another file, such as a copy."""
        with unpacking.unpacked(path) as stream:
            return self._replace(path=path, head=stream.read(_HEAD_BYTES))

    @property
    def text(self) -> str:
        return self.head.decode("utf-8-sig", "replace")

    @property
    def required(self) -> list[str]:
        return [name for name in self.wanted if name not in self.optional]

    def columns(
        self, found: Sequence[str], shown: Sequence[str] = ()
    ) -> tuple[dict[str, Place], list[int]]:
        """Where each wanted column is, and the positions of those that are the file's own.

        A folder such as country=DE adds or replaces a column. A refusal lists the names `shown`,
        if there are any.
        """
        own = [at for at, name in enumerate(found) if name not in self.partitions]
        offered = [*(found[at] for at in own), *self.partitions]
        cells = [*(f"c{at}" for at in own), *map(literal, self.partitions.values())]
        columns, used = {}, set[int]()
        for name in self.wanted or [""]:
            positions, steps = names.located(name, offered) if name else ([], [])
            if positions:
                columns[name] = Place([cells[at] for at in positions], steps)
                used.update(own[at] for at in positions if at < len(own))
            elif name not in self.optional:
                raise names.NoSuchColumnError(
                    name, [*shown, *self.partitions] if shown else offered
                )
        return columns, sorted(used)
