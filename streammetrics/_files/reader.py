"""Stream the wanted columns of files, in batches."""

import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import duckdb
import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from . import cells, dates, names, selections, sources
from .batches import Batch, Cells
from .cells import Column
from .folders import File
from .schema import Schema
from .selections import Selection
from .sql import Engine, literal
from .tables import PART, FileOptions, Table

BATCH_ROWS = 1 << 19
_FULL_WIDTH = 8  # Batches of more numbers than this in a row have fewer rows.
_SAMPLE_ROWS = 2000
_FAULTS = (
    *(ValueError, OSError, LookupError, EOFError),
    *(duckdb.Error, pa.ArrowException, lzma.LZMAError, zlib.error, zipfile.BadZipFile),
)


@contextmanager
def naming(origin: str, columns: Sequence[Column] = ()) -> Iterator[None]:
    """Put the file's name before any fault in reading it."""
    try:
        yield
    except names.NoSuchColumnError as error:
        role = next((c.role for c in columns if c.name == error.name), "number")
        raise ValueError(f"{origin}: {error.describe(role)}") from None
    except _FAULTS as error:
        said = re.split("Possible |\n  file = |LINE 1:", str(error))[0].strip()
        lines = list(filter(None, said.removeprefix("Invalid Input Error: ").split("\n")))
        if len(lines) > 1:
            lines = [line[:200] for line in (*lines[:2], *lines[2:][-1:])]
        if isinstance(error, UnicodeError) or "Invalid unicode" in said:
            lines = ["it is not in the expected encoding; name its own, as in --encoding cp1252"]
        elif "CSV Error" in said and '"' in said:
            lines.append("if its quotes are only text, pass --no-quotes")
        elif "CSV Error" in said:
            lines.append("put quotes around a cell that holds the separator")
        elif "Malformed JSON" in said:
            lines = [re.sub(r'(?s) in file ".*?",|\.?\s*Try .*', "", said.partition(": ")[2])]
            lines.append("mend or remove that record")
        elif not isinstance(error, (ValueError, duckdb.Error)) or isinstance(
            error, pa.ArrowInvalid
        ):
            lines += ["the file may be damaged, so save or copy it again"] * _may_be_damage(error)
        raise ValueError(f"{origin}: {'; '.join(lines)}") from None


def _may_be_damage(error: Exception) -> bool:
    return not (isinstance(error, LookupError) or getattr(error, "errno", None))


class _Source(NamedTuple):
    """SQL for the cells of a wanted name, their DuckDB type, and the first of them as text."""

    cell: str
    kind: str
    sample: list[str]


@dataclass
class Reader:
    """Reads files of any format, one after another.

    Attributes:
        found: The names of all columns of the last file that was opened.
        rows_read: How many rows it has given.
    """

    engine: Engine
    schema: Schema
    options: FileOptions
    found: Sequence[str] = field(default=(), init=False)
    rows_read: int = field(default=0, init=False)

    @property
    def batch_rows(self) -> int:
        """The rows of a full batch."""
        width = max(len(self.schema.read), self.schema.class_count, _FULL_WIDTH)
        return max(BATCH_ROWS * _FULL_WIDTH // width, 1)

    def read(
        self,
        files: Sequence[File],
        columns: Sequence[Column],
        progress: Callable[[float], None],
        optional: Collection[Column] = (),
    ) -> Generator[Batch, None, None]:
        """Batches of the files' rows. `progress` is told the share of all files that is done.

        The `optional` columns are read too, if the first file with rows has them.
        """
        for place, file in enumerate(files):
            origin = "standard input" if file.name == "-" else file.name
            asked = list(dict.fromkeys([*columns, *optional]))
            wanted = list(dict.fromkeys(column.name for column in asked))
            spare = set(wanted) - {column.name for column in columns}
            with (
                naming(origin, asked),
                sources.opened(self.engine, file, self.options, wanted, spare) as table,
            ):
                if table is None:
                    continue
                columns, optional = [c for c in asked if c.name in table.columns], ()
                self.found = table.found
                for numbers, found in self._batches(table, columns, files[place + 1 :]):
                    progress((place + max(self.engine.query_progress(), 0) / 100) / len(files))
                    self.rows_read += len(numbers)
                    yield Batch(self.schema, found, numbers, origin, table.row_name)

    def _batches(
        self, table: Table, columns: Sequence[Column], later: Sequence[File], start: int = 0
    ) -> Iterator[tuple[range, dict[Column, Cells]]]:
        try:
            chosen = self._selections(table, columns, later)
            twins = {
                name: Selection(" AND ".join(_agree(first, other) for other in others))
                for name, ((first, *others), _) in table.columns.items()
                if others
            }
            for found in self._scan(table, [*chosen, *twins.values()], columns, start):
                for name, agreed in zip(twins, found[len(chosen) :], strict=True):
                    if agreed.plain.false_count:
                        row = table.row_name(start + agreed.plain.index(False).as_py())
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

    def _scan(
        self, table: Table, chosen: Sequence[Selection], columns: Sequence[Column], start: int
    ) -> Iterator[list[Cells]]:
        """The selections' cells from row `start` on, in the quickest way that is right."""
        size = self.batch_rows
        if table.parts:
            # What Arrow has already read as it should be need not pass through DuckDB.
            rest = [s for s in chosen if s.text or s.value not in table.schema.names]  # type: ignore[union-attr]
            for part in table.parts(size):
                made = dict(zip(rest, self._selected(part, rest), strict=True))
                yield [made.get(s) or Cells(part[s.value], None, s.read) for s in chosen]
            return
        checked = [at for at, s in enumerate(chosen) if s.text]
        if (
            table.unchecked
            and not start
            and any(_tells(c, s) for c, s in zip(columns, chosen, strict=False))
        ):
            bare = [selection._replace(text=None) for selection in chosen]
            try:
                for batch in self.engine.sql(
                    selections.query(bare, table.unchecked)
                ).to_arrow_reader(size):
                    if any(batch[at].null_count for at in checked):
                        break
                    yield _cells(batch, bare)
                    start += len(batch)
                else:
                    return
            except (duckdb.Error, OSError):
                pass  # The checked scan will get past it, or say what is wrong.
        query = selections.query(chosen, table.rows) + (f" OFFSET {start}" if start else "")
        for batch in self.engine.sql(query).to_arrow_reader(size):
            yield _cells(batch, chosen)

    def _selected(self, part: pa.RecordBatch, chosen: Sequence[Selection]) -> list[Cells]:
        if not chosen:
            return []
        self.engine.register(PART, part)
        found = self.engine.sql(selections.query(chosen, PART)).to_arrow_table(len(part))
        return _cells(found.combine_chunks().to_batches()[0], chosen)

    def _selections(
        self, table: Table, columns: Sequence[Column], later: Sequence[File]
    ) -> list[Selection]:
        found, schema = self._sources(table, columns), self.schema
        numbers = [found[column.name].sample for column in columns if column.role == "number"]
        chosen = []
        for column in columns:
            cell, kind, sample = found[column.name]
            is_list = kind.endswith("]")
            if kind.startswith(("STRUCT", "MAP")) or (
                is_list and column.role in ("key", "id", "time")
            ):
                raise ValueError(
                    f"column {column.name!r} holds {kind[:200]}, but each cell must be one value; "
                    f"name a part of it, as in {column.name}.field or {column.name}[0]"
                )
            if column.role == "time":
                read_time = schema.times[column.name]
                self._learn_times(read_time, table, column, found[column.name], later)
                selection = selections.times(cell, kind, read_time, sample)
            elif column.role == "number":
                mark = schema.decimal or _decimal(sample, numbers, table)
                selection = selections.numbers(cell, kind, mark, sample)
            elif column.role == "id":
                selection = selections.ids(cell, kind)
            elif column.role == "key":
                selection = Selection(cell)
            elif column.role == "prediction" and (is_list or _are_lists(sample)):
                selection = selections.score_lists(cell, kind, schema.class_count)
            else:
                selection = selections.labels(cell, kind, [] if table.parts else sample)
            chosen.append(selection)
        return chosen

    def _sources(self, table: Table, columns: Sequence[Column]) -> dict[str, _Source]:
        wanted = list(dict.fromkeys(column.name for column in columns))
        tops = [table.columns[name].cells[0] for name in wanted]
        if table.schema:
            self.engine.register(PART, table.schema.empty_table())
        types = self.engine.sql(f"SELECT {', '.join(tops)} FROM {table.rows}").types
        found = {
            name: self._entered(table, name, cell, kind)
            for name, cell, kind in zip(wanted, tops, types, strict=True)
        }
        timed = {column.name for column in columns if column.role == "time"}
        for name, (cell, kind, _) in found.items():
            if kind == "VARCHAR" or (name in timed and not kind.startswith(("TIMESTAMP", "DATE"))):
                found[name] = _Source(cell, kind, [""])
        texts = [source for source in found.values() if source.sample]
        for source, sample in zip(texts, self._sample(table, [s.cell for s in texts]), strict=True):
            source.sample[:] = sample
        return found

    def _entered(self, table: Table, name: str, top: str, kind: DuckDBPyType) -> _Source:
        """Follow the steps of a name such as out.p[1] into its column."""
        cell = top
        for step in table.columns[name].steps:
            if kind.id == "struct":
                fields = [field for field, _ in kind.children]
                if len(places := names.positions(step, fields)) != 1:
                    raise names.NoSuchColumnError(name, table.found)
                cell, kind = (
                    f"struct_extract_at({cell}, {places[0] + 1})",
                    kind.children[places[0]][1],
                )
            elif kind.id in ("list", "array") and re.fullmatch("[0-9]{1,9}", step):
                cell, kind = f"({cell})[{int(step) + 1}]", kind.children[0][1]
            elif kind.id == "map":
                cell, kind = f"({cell})[{literal(step)}]", kind.children[1][1]
            elif kind.id == "varchar":
                cell, kind = selections.step_into_text(cell, step), duckdb.sqltypes.VARCHAR
            else:
                raise names.NoSuchColumnError(name, table.found)
        # Only the rows show whether text has a field, or a list an item.
        if cell != top and not self._has_any(table, cell) and self._has_any(table, top):
            raise names.NoSuchColumnError(name, table.found)
        return _Source(cell, "VARCHAR" if kind.id == "varchar" else str(kind), [])

    def _has_any(self, table: Table, cell: str) -> bool:
        return any(self._sample(table, [cell], "s0 <> ''", 1))

    def _sample(
        self, table: Table, picks: Sequence[str], where: str = "true", most: int = _SAMPLE_ROWS
    ) -> list[list[str]]:
        """Some columns' first cells as text, but for empty ones. `where` calls the first s0."""
        if not picks:
            return []
        most = min(most, 20 * _SAMPLE_ROWS // len(picks) + 1)
        texts = ", ".join(f"({cell})::VARCHAR AS s{at}" for at, cell in enumerate(picks))
        query = f"FROM (SELECT {texts} FROM {table.rows}) WHERE {where} LIMIT {most}"
        rows: list[tuple[str | None, ...]] = []
        for part in table.parts(1 << 16 if where != "true" else most) if table.parts else [None]:
            if part is not None:
                self.engine.register(PART, part)
            if len(rows := rows + self.engine.sql(query).fetchall()) >= most:
                break
        return [[text for row in rows if (text := row[at])] for at in range(len(picks))]

    def _learn_times(
        self,
        read_time: dates.TimeReader,
        table: Table,
        column: Column,
        source: _Source,
        later: Sequence[File],
    ) -> None:
        """Show the rule the first times, and any later ones that prove the order of their parts."""
        read_time.learn(source.sample)
        if read_time.has_pattern or not any(
            re.match(dates.DAY_AND_MONTH, t) for t in source.sample
        ):
            return
        proves_order = selections.proves_order("s0")
        if not read_time.order:
            read_time.learn(self._sample(table, [source.cell], proves_order)[0])
        for file in later:
            if not read_time.order and os.path.isfile(file.name):  # A pipe can be read only once.
                with sources.opened(self.engine, file, self.options, [column.name]) as other:
                    if other:
                        cell = self._sources(other, [column])[column.name].cell
                        read_time.learn(self._sample(other, [cell], proves_order)[0])


def _cells(batch: pa.RecordBatch, chosen: Sequence[Selection]) -> list[Cells]:
    return [
        Cells(batch[at], batch[f"t{at}"] if selection.text else None, selection.read)
        for at, selection in enumerate(chosen)
    ]


def _tells(column: Column, selection: Selection) -> bool:
    """Whether a row that is no data, such as a header, gives NULL in this column."""
    return bool(selection.text) and column.role != "id"


def _agree(first: str, other: str) -> str:
    numbers = f"try_cast({first}::VARCHAR AS DOUBLE) = try_cast({other}::VARCHAR AS DOUBLE)"
    return f"({first}::VARCHAR IS NOT DISTINCT FROM {other}::VARCHAR OR coalesce({numbers}, false))"


def _are_lists(sample: Sequence[str]) -> bool:
    given = [text for text in sample[:100] if not cells.is_missing(text)]
    return 2 * sum(map(cells.is_several, given)) > len(given)


def _decimal(own: list[str], every_column: list[list[str]], table: Table) -> str | None:
    """The mark that a column proves, or else its neighbours, or else the separator suggests."""
    if not own:
        return None
    every_number = (text for sample in every_column for text in sample)
    proven = cells.decimal_mark(own) or cells.decimal_mark(every_number)
    return proven or (table.decimal if any("," in text for text in own) else None)
