"""Run selections over a table, in the quickest way that is right."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress

import duckdb
import numpy as np
import pyarrow as pa

from .batches import ColumnCells
from .selections import ColumnSql, query
from .sql import Engine
from .tables import PART, FileTable

SAMPLE_ROWS = 2000
_SAMPLE_CELLS = 40_000
_SEARCHED_ROWS = 1 << 16


def scan(
    engine: Engine, table: FileTable, chosen: Sequence[ColumnSql], size: int, start: int
) -> Iterator[list[ColumnCells]]:
    """The selections' cells from row `start` on, at most `size` rows at a time."""
    if table.parts:
        for part in table.parts(size):
            yield _of_part(engine, part, chosen)
        return
    if table.unchecked and not start and any(selection.is_strict for selection in chosen):
        plain_rows = yield from _while_plain(engine, table.unchecked, chosen, size)
        if plain_rows is None:
            return
        start = plain_rows
    marks = [ColumnSql(f"{table.has_text} IS TRUE")] if table.has_text else []
    rows = engine.sql(query([*chosen, *marks], table.rows) + (f" OFFSET {start}" if start else ""))
    batches = rows.to_arrow_reader(size)
    for batch in _without_empty_end(batches, len(chosen)) if marks else batches:
        yield _cells(batch, chosen)


def sample(
    engine: Engine, table: FileTable, cells: Sequence[str], where: str = "", most: int = SAMPLE_ROWS
) -> list[list[str]]:
    """Some columns' first cells as text, but for empty ones. `where` calls the first column s0."""
    if not cells:
        return []
    most = min(most, _SAMPLE_CELLS // len(cells) + 1)
    texts = ", ".join(f"({cell})::VARCHAR AS s{at}" for at, cell in enumerate(cells))
    first = f"FROM (SELECT {texts} FROM {table.rows}) WHERE {where or 'true'} LIMIT {most}"
    rows: list[tuple[str | None, ...]] = []
    for part in table.parts(_SEARCHED_ROWS if where else most) if table.parts else [None]:
        if part is not None:
            engine.register(PART, part)
        rows += engine.sql(first).fetchall()
        if len(rows) >= most:
            break
    return [[text for row in rows if (text := row[at])] for at in range(len(cells))]


def _while_plain(
    engine: Engine, rows: str, chosen: Sequence[ColumnSql], size: int
) -> Generator[list[ColumnCells], None, int | None]:
    """Batches until one has a cell that SQL cannot read. Returns the rows before it, if any has."""
    bare, count = [selection._replace(text=None) for selection in chosen], 0
    with suppress(duckdb.Error, OSError):  # The full scan will get past it, or say what is wrong.
        for batch in engine.sql(query(bare, rows)).to_arrow_reader(size):
            if any(column.null_count for column in batch.columns):
                break
            yield _cells(batch, bare)
            count += len(batch)
        else:
            return None
    return count


def _without_empty_end(batches: Iterable[pa.RecordBatch], mark: int) -> Iterator[pa.RecordBatch]:
    """The rows up to the last one that is true in the column `mark`."""
    held: list[pa.RecordBatch] = []
    for batch in batches:
        if len(filled := np.flatnonzero(batch[mark])):
            yield from filter(len, [*held, batch[: filled[-1] + 1]])
            held, batch = [], batch[filled[-1] + 1 :]
        held.append(batch)


def _of_part(
    engine: Engine, part: pa.RecordBatch, chosen: Sequence[ColumnSql]
) -> list[ColumnCells]:
    """A column that Arrow already has in the wanted form need not pass through DuckDB."""
    own, made = set(part.schema.names), {}
    if rest := [s for s in chosen if s.text or s.value not in own]:
        engine.register(PART, part)
        (batch,) = engine.sql(query(rest, PART)).to_arrow_table().combine_chunks().to_batches()
        made = dict(zip(rest, _cells(batch, rest), strict=True))
    return [made.get(s) or ColumnCells(part[s.value], None, s.read) for s in chosen]


def _cells(batch: pa.RecordBatch, chosen: Sequence[ColumnSql]) -> list[ColumnCells]:
    return [
        ColumnCells(batch[at], batch[f"t{at}"] if selection.text else None, selection.read)
        for at, selection in enumerate(chosen)
    ]
