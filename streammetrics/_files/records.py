"""Read the wanted cells of decoded JSON records, as those of a file would be read."""

import functools
import json
import math
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import NoneType
from typing import NamedTuple

import numpy as np

from .._inputs.arrays import Array, ArrayLike, brief
from .._inputs.categories import plain
from . import cells, dates, names
from .cells import FileColumn, Json
from .event_batch import Faults
from .schema import Schema

JsonObject = dict[str, Json]

_MAX_HINTED = 100
_PLAIN_IDS = re.compile(r"[\w:/-]*", re.ASCII)  # No rule for ids changes these.


class Repeated(tuple[Json, ...]):
    """Two unequal values of a key that an object has more than once."""


def _with_repeats(pairs: list[tuple[str, Json]]) -> JsonObject:
    record = dict(pairs)
    if len(record) < len(pairs):
        for key, value in pairs:
            if type(last := record[key]) is not Repeated and repr(value) != repr(last):
                record[key] = Repeated((value, last))
    return record


DECODER = json.JSONDecoder(object_pairs_hook=_with_repeats)


class Field(NamedTuple):
    """One column of some records.

    Attributes:
        values: An array of numbers or times, or else a list. A missing or bad cell is NaN or None.
        faults: What is wrong with each bad cell, by its row.
    """

    values: ArrayLike
    faults: Faults

    def is_missing(self) -> Array:
        """Which rows have no cell, not even a bad one."""
        if isinstance(self.values, np.ndarray):
            found = np.asarray(np.isnan(self.values).any(axis=tuple(range(1, self.values.ndim))))
        elif None in self.values:
            found = np.array([value is None for value in self.values])
        else:
            found = np.zeros(len(self.values), bool)
        found[list(self.faults)] = False
        return found


class RecordReader:
    """Applies a schema's rules to records. A bad cell costs only its own record.

    Attributes:
        unseen: The wanted names for which no record has had a value yet.
    """

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._columns = [*schema.read, *filter(None, [schema.id])]
        self._names = names.FieldNames(column.name for column in self._columns)
        self.unseen = {column.name for column in self._columns}

    def read(self, records: Sequence[JsonObject]) -> dict[FileColumn, Field]:
        """Every wanted column."""
        layouts, fields = set(map(tuple, records)), {}
        for column in self._columns:
            found = self._cells(column.name, records, layouts)
            if column.name in self.unseen and found.count(None) < len(found):
                self.unseen.remove(column.name)
            fields[column] = self._field(column, found)
        return fields

    def _cells(
        self, name: str, records: Sequence[JsonObject], layouts: set[tuple[str, ...]]
    ) -> list[Json]:
        found = [record.get(name) for record in records]
        for key, steps in reversed(list(names.paths(name))):
            spellings = self._names.other_spellings(key, layouts)
            for spelling in spellings if key == name else [*spellings, key]:
                found = [
                    _inside(record[spelling], steps) if spelling in record else cell
                    for record, cell in zip(records, found, strict=True)
                ]
        return found

    def _field(self, column: FileColumn, found: list[Json]) -> Field:
        with suppress(ValueError, OverflowError):
            if (values := self._at_once(column, found)) is not None:
                return Field(values, {})
        if column.role == "number":
            values, faults = _each(column, found, self._number)
            return Field(np.array(values, np.float64), faults)
        if column.role == "time":
            (read_time := self._schema.times[column.name]).learn(found)
            values, faults = _each(column, found, read_time, dates.MISSING)
            return Field(np.array(values, np.int64), faults)
        if column.role == "prediction":
            values, faults = _each(column, found, self._prediction)
            if set(map(type, values)) - {NoneType} != {list}:
                return Field(values, faults)
            lacking = [math.nan] * self._schema.class_count
            return Field(np.array([row or lacking for row in values]), faults)
        rule = {"key": cells.key, "id": cells.identity}.get(column.role, self._label)
        return _each(column, found, rule)

    def _at_once(self, column: FileColumn, found: list[Json]) -> ArrayLike:
        """A short cut for the usual numbers, times and ids. None for any other column."""
        if column.role == "time":
            return self._schema.times[column.name].at_once(found)
        if column.role == "number" and set(map(type, found)) <= {float, int, NoneType}:
            return np.array(found, np.float64)
        kinds = set(map(type, found)) if column.role == "id" else None
        if kinds == {str} and all(found) and _PLAIN_IDS.fullmatch("".join(found)):
            return found
        return list(map(str, found)) if kinds == {int} else None

    def _label(self, cell: Json) -> object:
        value = plain(self._number(cell)) if type(cell) is list else cell
        if value in (math.inf, -math.inf):
            raise ValueError(f"{value}, which is not a label")
        return None if value != value else self._schema.label(value)

    def _prediction(self, cell: Json) -> object:
        return self._scores(cell) if _is_several(cell) else self._label(cell)

    def _number(self, cell: Json) -> float | None:
        if type(cell) is int and abs(cell) > sys.float_info.max:
            raise ValueError(f"{brief(cell)}, which is too large a number")
        if cell is None or type(cell) is float:
            return cell
        return cells.number(_text(cell), self._schema.decimal)

    def _scores(self, cell: Json) -> list[float]:
        count = self._schema.class_count
        if type(cell) is list and len(cell) == count and set(map(type, cell)) == {float}:
            return cell
        return cells.numbers(_text(cell), count)


def lack_of(column: FileColumn, record: JsonObject, taken: tuple[str, ...] = ()) -> str:
    """The fault of a record without a value for a column. It suggests no field that is `taken`."""
    return _lack_of(column, tuple(names.fields(record))[:_MAX_HINTED], taken)


@functools.lru_cache(64)
def _lack_of(column: FileColumn, found: tuple[str, ...], taken: tuple[str, ...]) -> str:
    others = [name[:_MAX_HINTED] for name in found if name not in taken]
    hint = "" if names.alike(column.name, found) else names.hint(column.name, column.role, others)
    return f"it lacks {column.name!r}{hint}"


def _each(
    column: FileColumn, found: list[Json], read: Callable[[Json], object], bad: object = None
) -> Field:
    """Apply a rule to the cells. A cell that it refuses gets the value `bad`."""
    if set(map(type, found)) - {NoneType} in ({str}, {int}, {bool}, set()):  # These often repeat.
        with suppress(ValueError, OverflowError):
            values = {cell: read(cell) for cell in dict.fromkeys(found)}
            return Field(list(map(values.get, found)), {})
    field = Field([], {})
    for row, cell in enumerate(found):
        try:
            if type(cell) is Repeated:
                raise ValueError(f"{brief(cell)}, as its key is repeated with unequal values")
            if type(cell) is dict or (type(cell) is list and not _may_be_list(column, cell)):
                raise ValueError(f"{brief(cell)}, which is not a single value")
            field.values.append(read(cell))
        except (ValueError, RecursionError) as error:
            field.faults[row] = f"{column.name!r} holds {error}"
            field.values.append(bad)
    return field


def _may_be_list(column: FileColumn, cell: list[Json]) -> bool:
    return column.role in ("number", "prediction") or (column.role == "label" and len(cell) == 1)


def _is_several(cell: Json) -> bool:
    return len(cell) > 1 if isinstance(cell, list) else cells.is_several(str(cell))


def _text(cell: Json) -> str:
    return json.dumps(cell) if isinstance(cell, list) else str(cell)


def _inside(cell: Json, steps: Sequence[str]) -> Json:
    """What lies some steps into a cell, or None. Text is entered if it spells JSON or a list."""
    for step in steps:
        if type(cell) is str:
            try:
                cell = DECODER.decode(cell)
            except (ValueError, RecursionError):
                cell = cells.items(cell)
        if type(cell) is list and step.isdecimal() and int(step) < len(cell):
            cell = cell[int(step)]
        elif type(cell) is not Repeated:
            cell = cell.get(step) if type(cell) is dict else None
    return cell
