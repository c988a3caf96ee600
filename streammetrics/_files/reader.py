"""Stream the wanted columns of files, in batches."""

import os
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from functools import partial

import duckdb

from . import selections, sources
from .batches import ColumnCells, FileBatch
from .cells import FileColumn
from .faults import naming
from .folders import File
from .planning import plan
from .scans import scan
from .schema import Schema
from .sql import Engine
from .tables import FileOptions, FileTable

BATCH_ROWS = 1 << 19
_FULL_WIDTH = 8  # Batches with more values than this in a row have fewer rows.

Progress = Callable[[float], None]  # It is told the share of the work that is done.


class Reader:
    """Reads files of any format, one after another.

    Attributes:
        batch_rows: The rows of a full batch.
        found: The names of all columns of the last file that was opened.
        rows_read: How many rows it has given.
    """

    def __init__(self, engine: Engine, schema: Schema, options: FileOptions) -> None:
        self.engine, self.schema, self._options = engine, schema, options
        width = max(len(schema.read), schema.class_count, _FULL_WIDTH)
        self.batch_rows = max(BATCH_ROWS * _FULL_WIDTH // width, 1)
        self.found: Sequence[str] = ()
        self.rows_read = 0

    def read(
        self,
        files: Sequence[File],
        columns: Sequence[FileColumn],
        progress: Progress,
        optional: Collection[FileColumn] = (),
    ) -> Generator[FileBatch, None, None]:
        """Batches of the files' rows, with those `optional` columns that the first file has."""
        for place, file in enumerate(files):
            asked = list(dict.fromkeys([*columns, *optional]))
            wanted = list(dict.fromkeys(column.name for column in asked))
            spare = set(wanted) - {column.name for column in columns}
            with (
                naming(file.origin, asked),
                sources.opened(self.engine, file, self._options, wanted, spare) as table,
            ):
                if table is None:
                    continue
                columns, optional = [c for c in asked if c.name in table.columns], ()
                self.found = table.found
                for numbers, cells in self._batches(table, columns, files[place + 1 :]):
                    scanned = 0 if table.parts else max(self.engine.query_progress(), 0) / 100
                    share = numbers.stop / table.size if table.size else scanned
                    progress((place + share) / len(files))
                    self.rows_read += len(numbers)
                    yield FileBatch(self.schema, cells, numbers, file.origin, table.row_name)

    def _batches(
        self, table: FileTable, columns: Sequence[FileColumn], later: Sequence[File], start: int = 0
    ) -> Iterator[tuple[range, dict[FileColumn, ColumnCells]]]:
        repeated = {name: cells for name, (cells, _) in table.columns.items() if len(cells) > 1}
        try:
            chosen = plan(self.engine, table, columns, self.schema, partial(self._tables, later))
            chosen += map(selections.agreement, repeated.values())
            for found in scan(self.engine, table, chosen, self.batch_rows, start):
                for name, (agree, *_) in zip(repeated, found[len(columns) :], strict=True):
                    if agree.false_count:
                        row = table.row_name(start + agree.index(False).as_py())
                        raise ValueError(
                            f"{name!r} could mean several columns, which differ{row}; "
                            f"pick one, as in {name + '#2'!r}, or give them distinct names"
                        )
                numbers = range(start, start := start + len(found[0].plain))
                yield numbers, dict(zip(columns, found, strict=False))
        except (duckdb.Error, OSError) as error:
            if not (other := table.fallback and table.fallback(str(error))):
                raise
            yield from self._batches(other, columns, later, start)

    def _tables(self, files: Sequence[File], name: str) -> Iterator[FileTable]:
        for file in files:
            if os.path.isfile(file.name):  # A pipe can be read only once.
                with sources.opened(self.engine, file, self._options, [name]) as table:
                    yield from [table] if table else []
