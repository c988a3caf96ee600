"""Choose how each wanted column of a table is read, from its type and its first cells."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from duckdb.sqltypes import DuckDBPyType

from .._inputs.arrays import brief
from . import cells, dates, names, selections
from .cells import FileColumn
from .scans import sample
from .schema import Schema
from .selections import ColumnSql
from .sql import Engine, literal, pointer
from .tables import PART, FileTable


class _Source(NamedTuple):
    """SQL for the cells of a wanted name, their DuckDB type, and the first of them as text.

    If the cells are the text of JSON values, `json_type` is SQL for the type of each.
    """

    cell: str
    kind: str
    first: list[str]
    json_type: str | None


def plan(
    engine: Engine,
    table: FileTable,
    columns: Sequence[FileColumn],
    schema: Schema,
    later: Callable[[str], Iterator[FileTable]],
) -> list[ColumnSql]:
    """A selection for each column. Given a column's name, `later` opens the files that follow."""
    found = _sources(engine, table, columns)
    numbers = {column: found[column.name].first for column in columns if column.role == "number"}
    marks = {} if schema.decimal else _decimal_marks(numbers, table)
    chosen = []
    for column in columns:
        cell, kind, first, json_type = found[column.name]
        is_list = kind.endswith("]")
        if kind.startswith(("STRUCT", "MAP")) or (is_list and column.role in ("key", "id", "time")):
            parts = [name for name in table.found if name.startswith(f"{column.name}.")][:5]
            example = " or ".join(parts) or column.name + ("[0]" if is_list else ".KEY")
            raise ValueError(
                f"each cell of the column {column.name!r} holds several values; "
                f"name one of them, as in {example}"
            )
        if json_type and column.role in ("key", "id"):
            cell = selections.json_key(cell, json_type, column.name)
        if column.role == "time":
            read_time = schema.times[column.name]
            read_time.learn(first)
            if not read_time.has_pattern and any(re.match(dates.DAY_AND_MONTH, t) for t in first):
                _learn_order(engine, read_time, column, table, later)
            selection = selections.times(cell, kind, read_time, first)
        elif column.role == "number":
            selection = selections.numbers(cell, kind, marks.get(column, schema.decimal), first)
        elif column.role == "id":
            selection = selections.ids(cell, kind)
        elif column.role == "key":
            selection = ColumnSql(cell)
        elif column.role == "prediction" and (is_list or _are_lists(first)):
            selection = selections.score_lists(cell, kind, schema.class_count)
        else:
            selection = selections.labels(cell, kind, [] if table.parts else first)
        chosen.append(selection)
    return chosen


def _sources(engine: Engine, table: FileTable, columns: Sequence[FileColumn]) -> dict[str, _Source]:
    wanted = list(dict.fromkeys(column.name for column in columns))
    if table.schema:
        engine.register(PART, table.schema.empty_table())
    tops = ", ".join(table.columns[name].cells[0] for name in wanted)
    types = engine.sql(f"SELECT {tops} FROM {table.unchecked or table.rows}").types
    found = {n: _entered(engine, table, n, kind) for n, kind in zip(wanted, types, strict=True)}
    timed = {column.name for column in columns if column.role == "time"}
    texts = [
        source
        for name, source in found.items()
        if source.kind == "VARCHAR" or (name in timed and not source.kind.startswith("TIMESTAMP"))
    ]
    for source, first in zip(texts, sample(engine, table, [s.cell for s in texts]), strict=True):
        source.first.extend(first)
    return found


def _entered(engine: Engine, table: FileTable, name: str, kind: DuckDBPyType) -> _Source:
    """Follow the steps of a name such as out.p[1] into its column."""
    (top, *_), steps = table.columns[name]
    cell, json_type = top, table.json_types.get(top)
    for step in steps:
        inner = dict(kind.children) if kind.id in ("struct", "list", "array", "map") else {}
        if kind.id == "struct" and len(places := names.positions(step, list(inner))) == 1:
            cell, key = f"struct_extract_at({cell}, {places[0] + 1})", list(inner)[places[0]]
        elif kind.id in ("list", "array") and re.fullmatch("[0-9]{1,9}", step):
            cell, key = f"({cell})[{int(step) + 1}]", "child"
        elif kind.id == "map":
            cell, key = f"({cell})[{literal(step)}]", "value"
        elif kind.id == "varchar":
            json_type = f"json_type(try_cast({cell} AS JSON), {pointer(step)})"
            cell, key = selections.step_into_text(cell, step), ""
        else:
            raise names.NoSuchColumnError(name, table.found)
        kind = inner.get(key, kind)  # type: ignore[assignment]

    def first(cell: str) -> str:
        return "".join(*sample(engine, table, [cell], "s0 <> ''", 1))

    # Only the rows show whether text has a field, or a list an item.
    if steps and not first(cell) and (text := first(top)):
        if re.match(r"\[?\{'", text):
            raise ValueError(
                f"{name!r} reaches into {brief(text)}, which is a dict as Python prints it, not "
                "JSON; save the column with json.dumps, or the table as Parquet"
            )
        raise names.NoSuchColumnError(name, table.found)
    return _Source(cell, "VARCHAR" if kind.id == "varchar" else str(kind), [], json_type)


def _learn_order(
    engine: Engine,
    read_time: dates.TimeReader,
    column: FileColumn,
    table: FileTable | None,
    later: Callable[[str], Iterator[FileTable]],
) -> None:
    """Search for dates that prove the order of day, month and year, until some do."""
    others = later(column.name)
    while table and not read_time.order:
        cell = _sources(engine, table, [column])[column.name].cell
        read_time.learn(*sample(engine, table, [cell], selections.proves_order("s0")))
        table = None if read_time.order else next(others, None)


def _are_lists(first: Sequence[str]) -> bool:
    given = [text for text in first if not cells.is_missing(text)][:100]
    return 2 * sum(map(cells.is_several, given)) > len(given)


def _decimal_marks(
    numbers: dict[FileColumn, list[str]], table: FileTable
) -> dict[FileColumn, str | None]:
    """The mark that each column proves, or else its neighbours, or else the separator suggests."""
    marks = {column: cells.decimal_mark(first) for column, first in numbers.items()}
    if not all(marks.values()):
        common = cells.decimal_mark(text for first in numbers.values() for text in first)
        for column, first in numbers.items():
            suggested = table.decimal if any("," in text for text in first) else None
            marks[column] = marks[column] or common or suggested
    return marks
