"""Read the wanted cells of decoded JSON records, as those of a file would be read."""

import functools
import json
import math
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import NoneType
from typing import Any

import numpy as np

from .._inputs.arrays import ArrayLike, brief
from .._inputs.categories import plain
from . import cells, dates, names
from .cells import Cell, Column
from .event_batch import Faults
from .schema import Schema

Record = dict[str, Any]
Values = dict[Column, ArrayLike]

_MAX_HINTED = 100
_PLAIN_IDS = re.compile(r"[\w:/-]*", re.ASCII)  # No rule for ids changes these.


class RecordReader:
    """Applies a schema's rules to records. A bad cell costs only its own record."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self.columns = [*schema.columns.needed(), *filter(None, [schema.id])]
        self._tested = [condition.column for condition in schema.where]
        self._names = names.FieldNames(column.name for column in (*self.columns, *self._tested))
        self._lead_of_lists = 0  # How many more predictions were lists of scores than labels.
        self._unseen = {column.name for column in self._tested}  # No record has had these yet.

    def read(self, records: Sequence[Record]) -> tuple[Values, Faults, set[int]]:
        """The values of each column, the faults by row, and the rows that `--where` leaves out.

        Numbers and times come as arrays, and other values as lists. One that is missing or bad is
        NaN or None. A row that is left out has no fault.
        """
        layouts = set(map(tuple, records))
        values: Values = {}
        faults: dict[Column, Faults] = {}
        for column in dict.fromkeys([*self.columns, *self._tested]):
            found = self._cells(column.name, records, layouts)
            values[column] = self._read(column, found, faults.setdefault(column, {}))
            if column.name in self._unseen and found.count(None) < len(found):
                self._unseen.remove(column.name)
        left_out = self._left_out(records, values, faults)
        first_faults = {
            row: fault
            for found in reversed(faults.values())
            for row, fault in found.items()
            if row not in left_out
        }
        return {column: values[column] for column in self.columns}, first_faults, left_out

    def lacks(self, column: Column, record: Record) -> str:
        """The fault of a record that has no value for a column."""
        taken = [other.name for other in (*self.columns, *self._tested)]
        found = list(names.fields(record))[:_MAX_HINTED]
        if names.alike(column.name, found):
            return f"it lacks {column.name!r}"
        others = tuple(key for key in found if key not in taken)
        return f"it lacks {column.name!r}{_hint(column, others)}"

    def _left_out(
        self, records: Sequence[Record], values: Values, faults: dict[Column, Faults]
    ) -> set[int]:
        schema, failing = self._schema, set[int]()
        for condition in schema.where:
            rows = set(np.flatnonzero(~condition.passes(values[condition.column])).tolist())
            if schema.id and condition.column.name != schema.id.name:
                # A condition on the label is for lines with a label, and any other for predictions.
                (label,) = schema.columns.columns_of("y_true")
                bearers = [label] if condition.column.name == label.name else schema.scores
                rows = {
                    row
                    for row in rows
                    if any(not _is_absent(values[of][row]) or row in faults[of] for of in bearers)
                }
            if (
                condition.column.name in self._unseen
            ):  # Else a misspelt name would drop all, unsaid.
                for row in rows:
                    faults[condition.column][row] = self.lacks(condition.column, records[row])
            failing |= rows - faults[condition.column].keys()
        return failing

    def _cells(
        self, name: str, records: Sequence[Record], layouts: set[tuple[str, ...]]
    ) -> list[Any]:
        found = [record.get(name) for record in records]
        for key, steps in reversed(list(names.paths(name))):
            spellings = self._names.other_spellings(key, layouts)
            for spelling in spellings if key == name else [*spellings, key]:
                found = [
                    _inside(record[spelling], steps) if spelling in record else cell
                    for record, cell in zip(records, found, strict=True)
                ]
        return found

    def _read(self, column: Column, found: list[Any], faults: Faults) -> ArrayLike:
        if column.role == "time":
            with suppress(ValueError, OverflowError):
                if (moments := self._schema.times[column.name].at_once(found)) is not None:
                    return moments
        read, values = self._rule(column, found), None
        with suppress(ValueError, OverflowError):
            values = _read_at_once(column, found, read)
        if values is None:
            values = _read_each(column, found, read, faults)
        if column.role == "time":
            return np.array([dates.MISSING if t is None else t for t in values], np.int64)
        if read == self._scores:
            lacking = [math.nan] * self._schema.class_count
            return np.array([row or lacking for row in values]).reshape(-1, len(lacking))
        return np.asarray(values, np.float64) if column.role == "number" else values

    def _rule(self, column: Column, found: list[Any]) -> Callable[[Any], object]:
        if column.role == "time":
            (read_time := self._schema.times[column.name]).learn(found)
            return read_time
        if column.role == "prediction":
            given = (cell for cell in found if cell is not None)
            self._lead_of_lists += sum(1 if _is_several(cell) else -1 for cell in given)
            return self._scores if self._lead_of_lists > 0 else self._label
        rules = {"label": self._label, "number": self._number, "key": cells.key}
        return rules.get(column.role, cells.identity)

    def _label(self, cell: Any) -> object:
        value = plain(self._number(cell)) if type(cell) is list else cell
        if value in (math.inf, -math.inf):
            raise ValueError(f"{value}, which is not a label")
        return None if value != value else self._schema.label(value)

    def _number(self, cell: Any) -> float | None:
        if type(cell) is int and abs(cell) > sys.float_info.max:
            raise ValueError(f"{brief(cell)}, which is too large a number")
        if cell is None or type(cell) is float:
            return cell
        return cells.number(_text(cell), self._schema.decimal)

    def _scores(self, cell: Any) -> list[float]:
        count = self._schema.class_count
        if type(cell) is list and len(cell) == count and set(map(type, cell)) == {float}:
            return cell
        return cells.numbers("" if cell is None else _text(cell), count)


def _read_at_once(column: Column, found: list[Any], read: Callable[[Any], object]) -> ArrayLike:
    """A short cut for the usual columns, of one kind of cell and no bad one. None for others."""
    kinds = set(map(type, found))
    if column.role == "number" and kinds <= {float, int, NoneType}:
        return np.array(found, np.float64)
    if column.role == "id" and kinds == {int}:
        return list(map(str, found))
    if column.role == "id" and kinds == {str} and _PLAIN_IDS.fullmatch("".join(found)):
        return found if all(found) else None
    if kinds - {NoneType} in ({str}, {int}, {bool}, set()):
        return list(map({cell: read(cell) for cell in dict.fromkeys(found)}.get, found))
    return None


def _read_each(
    column: Column, found: list[Any], read: Callable[[Any], object], faults: Faults
) -> list[object]:
    values = []
    for row, cell in enumerate(found):
        try:
            if type(cell) is dict or (type(cell) is list and not _may_be_list(column, cell)):
                raise ValueError(f"{brief(cell)}, which is not a single value")
            values.append(read(cell))
        except (ValueError, RecursionError) as error:
            faults[row] = f"{column.name!r} holds {error}"
            values.append(None)
    return values


@functools.lru_cache(64)
def _hint(column: Column, found: tuple[str, ...]) -> str:
    return names.hint(column.name, column.role, [name[:_MAX_HINTED] for name in found])


def _may_be_list(column: Column, cell: list[Any]) -> bool:
    return column.role in ("number", "prediction") or (column.role == "label" and len(cell) == 1)


def _is_absent(value: Any) -> bool:
    return (
        bool(np.isnan(value).all())
        if type(value) is np.ndarray
        else value is None or value != value
    )


def _is_several(cell: object) -> bool:
    return len(cell) > 1 if isinstance(cell, list) else cells.is_several(str(cell))


def _text(cell: Cell | list[Any]) -> str:
    return json.dumps(cell) if isinstance(cell, list) else str(cell)


def _inside(cell: Any, steps: Sequence[str]) -> Any:
    """What lies some steps into a cell, or None. Text is entered if it spells JSON or a list."""
    for step in steps:
        if type(cell) is str:
            try:
                cell = json.loads(cell)
            except (ValueError, RecursionError):
                cell = cells.items(cell)
        if type(cell) is list and step.isdecimal() and int(step) < len(cell):
            cell = cell[int(step)]
        else:
            cell = cell.get(step) if type(cell) is dict else None
    return cell
