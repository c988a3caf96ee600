"""Read lines of JSON by the rules of a file's rows. A bad line costs only itself."""

import json
import math
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import NoneType
from typing import Any

import numpy as np

from .._compose.group_state import KeyNames
from .._compose.label_join import LabelJoin
from .._inputs import times
from .._inputs.arrays import Array, ArrayLike, brief
from .._inputs.categories import Label
from . import cells
from .cells import Cell, Column
from .event_batch import Call, EventBatch, Faults, Model, negative_label, taken
from .names import FieldNames
from .schema import Schema

MAX_LINE_BYTES = 1 << 20

_SCORES = ("y_score", "y_score_a", "y_score_b", "y_pred")
_PLAIN_IDS = re.compile(r"[\w:/-]*", re.ASCII)  # No rule for ids changes these.
_decode = json.JSONDecoder().raw_decode


class EventReader:
    """Turns lines into the calls that count them. It reads the model, and never changes it."""

    def __init__(self, model: Model, schema: Schema) -> None:
        self._schema, self._is_join = schema, isinstance(model, LabelJoin)
        self._omits = vars(model.layers()[-1].options)["nan_policy"] == "omit"
        self._columns = [*schema.columns.needed(), *filter(None, [schema.id])]
        self._names = FieldNames(column.name for column in self._columns)
        self._labels = schema.columns.columns_of("y_true")  # There is one, or none.
        self._scores = [column for name in _SCORES for column in schema.columns.columns_of(name)]
        self._weights = schema.columns.columns_of("sample_weight")
        _follow_on(model, schema)
        self._rules: dict[str, Callable[[Cell], object]] = {
            "label": self._label,
            "number": self._number,
            "key": cells.key,
            "time": self._time,
            "id": cells.identity,
        }

    def read(self, lines: Sequence[bytes]) -> EventBatch:
        """The lines that arrive now."""
        positions, records, unparsed = _parsed(lines)
        faults: Faults = {}
        layouts = set(map(tuple, records))
        values = {
            column: self._read(column, self._cells(column.name, records, layouts), faults)
            for column in self._columns
        }
        wanted = self._wanted(values, len(records), faults)
        arguments, calls = self._schema.columns.arguments(values), []
        if self._schema.id:
            arguments["ids"] = values[self._schema.id]
        for method, is_wanted in wanted.items():
            is_wanted[list(faults)] = False
            if len(rows := np.flatnonzero(is_wanted)):
                given = taken(_arguments_of(method, arguments), rows)
                calls.append(Call(method, positions[rows], given))
        size = len(records) + len(unparsed)
        unparsed |= {int(positions[row]): fault for row, fault in faults.items()}
        return EventBatch(times.now(), size, calls, unparsed)

    def _wanted(self, values: dict[Column, Any], size: int, faults: Faults) -> dict[str, Array]:
        """The rows for each method of the model. Those that lack a cell become faults."""
        needed = [*self._scores, *self._weights, *self._labels, *filter(None, [self._schema.id])]
        lacks = {column: _is_missing(values[column]) for column in needed}
        wanted = {"update": np.ones(size, bool)}
        if self._is_join:  # A line may lack its label or all its scores, but not both.
            has_label = ~lacks.pop(self._labels[0])
            predicts = ~np.all([has_label, *(lacks[score] for score in self._scores)], axis=0)
            lacks |= {column: lacks[column] & predicts for column in self._scores + self._weights}
            wanted = {"add_predictions": predicts, "add_labels": has_label}
        elif self._omits:
            lacks = {column: lacks[column] for column in self._weights}
        for column, is_missing in lacks.items():
            for row in np.flatnonzero(is_missing).tolist():
                faults.setdefault(row, f"it lacks {column.name!r}")
        return wanted

    def _cells(
        self, name: str, records: list[dict[str, Cell]], layouts: set[tuple[str, ...]]
    ) -> list[Cell]:
        found = [record.get(name) for record in records]
        for other in self._names.other_spellings(name, layouts):
            found = [record.get(other, cell) for record, cell in zip(records, found, strict=True)]
        return found

    def _read(self, column: Column, found: list[Any], faults: Faults) -> ArrayLike:
        """A column's values: an array of numbers or times, or else a list."""
        if column.role == "time":
            self._schema.time.learn(found)
        values = None
        with suppress(ValueError, OverflowError):
            values = self._read_at_once(column, found)
        if values is None:
            values = self._read_each(column, found, faults)
        if column.role == "time":
            return np.array([moment or 0 for moment in values], np.int64)
        return np.array(values, np.float64) if column.role == "number" else values

    def _read_at_once(self, column: Column, found: list[Any]) -> ArrayLike | None:
        """A short cut for the usual columns, which have cells of one kind and no bad one."""
        kinds = set(map(type, found))
        if column.role == "number" and kinds <= {float, int, NoneType}:
            return np.array(found, np.float64)
        if column.role == "id" and kinds == {int}:
            return list(map(str, found))
        if column.role == "id" and kinds == {str} and _PLAIN_IDS.fullmatch("".join(found)):
            return found if all(found) else None
        if kinds - {NoneType} in ({str}, {int}, {bool}, set()):
            read = self._rules[column.role]
            return list(map({cell: read(cell) for cell in dict.fromkeys(found)}.get, found))
        return None

    def _read_each(self, column: Column, found: list[Any], faults: Faults) -> list[object]:
        read, values = self._rules[column.role], []
        for row, cell in enumerate(found):
            try:
                if type(cell) is list or type(cell) is dict:
                    raise ValueError(f"{brief(cell)}, which is not a single value")
                values.append(read(cell))
            except ValueError as error:
                faults.setdefault(row, f"{column.name!r} holds {error}")
                values.append(None)
        return values

    def _label(self, cell: Cell) -> Label | None:
        if cell in (math.inf, -math.inf):
            raise ValueError(f"{cell}, which is not a label")
        return None if cell != cell else self._schema.label(cell)

    def _number(self, cell: Cell) -> float | None:
        if type(cell) is int and abs(cell) > sys.float_info.max:
            raise ValueError(f"{brief(cell)}, which is too large a number")
        if cell is None or type(cell) is float:
            return cell
        return cells.number(str(cell), self._schema.decimal)

    def _time(self, cell: Cell) -> int:
        if abs(moment := self._schema.time(cell)) >= 2**63:
            raise ValueError(f"{brief(cell)}, which is too large a time")
        return moment


def _is_missing(values: ArrayLike) -> Array:
    if isinstance(values, np.ndarray):
        return np.asarray(np.isnan(values))
    if None in values:
        return np.array([value is None for value in values])
    return np.zeros(len(values), bool)


def _arguments_of(method: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `update`, under the names that one half of a join has for them."""
    if method == "add_labels":
        return {name: v for name, v in arguments.items() if name in ("ids", "y_true", "timestamp")}
    if method == "add_predictions":
        names = {"y_score_a": "y_score", "y_pred": "y_score"}
        return {names.get(name, name): v for name, v in arguments.items() if name != "y_true"}
    return arguments


def _follow_on(model: Model, schema: Schema) -> None:
    """Read new rows as the saved ones were read, or refuse if none of them could be counted."""
    if isinstance(learned := model.learned, KeyNames):
        names = tuple(column.name for column in schema.columns.columns_of("groups"))
        if learned.is_known and learned.names != (names if len(names) > 1 else None):
            saved = " and ".join(learned.names or ["one column"])
            raise ValueError(
                f"cannot resume: the saved rows are grouped by {saved}; "
                "restore --by, or name another --state file"
            )
    if isinstance(negative := negative_label(model), str):
        schema.label.declare(negative)


def _parsed(lines: Sequence[bytes]) -> tuple[Array, list[dict[str, Cell]], Faults]:
    """The positions of the lines that are JSON objects, those objects, and the others' faults."""
    positions, records, faults = [], [], {}
    for position, line in enumerate(lines):
        try:
            if len(line) > MAX_LINE_BYTES:
                raise ValueError(f"it is longer than {MAX_LINE_BYTES:,} bytes")
            if text := line.decode().strip("\ufeff \t\r"):
                record, end = _decode(text)
                if type(record) is not dict or end < len(text):
                    raise ValueError("it is not one JSON object")
                positions.append(position)
                records.append(record)
        except json.JSONDecodeError as error:
            faults[position] = f"it is not JSON ({error.msg})"
        except (ValueError, RecursionError) as error:
            faults[position] = str(error)
    return np.array(positions, np.int32), records, faults
