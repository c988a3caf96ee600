"""Read lines of JSON by the rules of a file's rows. A bad line costs only itself."""

import json
import secrets
from collections.abc import Sequence
from itertools import compress

import numpy as np

from .._inputs import times
from .._inputs.arrays import Array, ArrayLike
from . import names
from .cells import FileColumn, Json
from .event_batch import Call, EventBatch, Faults, taken
from .records import DECODER, Field, JsonObject, RecordReader, lack_of
from .schema import Schema

MAX_LINE_BYTES = 1 << 20
MAX_KEY_LENGTH = 1000  # A scrape repeats a group's key in each of its series.

_MARK = secrets.randbits(59)


class EventReader:
    """Turns lines into the calls that count them."""

    def __init__(self, schema: Schema) -> None:
        self._schema, self._records = schema, RecordReader(schema)
        self._labels = schema.columns.columns_of("y_true")  # There is one, or none.
        self._weights = schema.columns.columns_of("sample_weight")
        self._counted = tuple(column.name for column in schema.columns.needed())

    @property
    def unseen(self) -> list[str]:
        """The names for which no line has had a value yet. A join's labels may well come later."""
        awaited = {column.name for column in self._labels if self._schema.id}
        return sorted(self._records.unseen - awaited)

    def read(self, lines: Sequence[bytes]) -> EventBatch:
        """The lines that arrive now."""
        positions, records, faults = _parsed(lines)
        size, fields = len(records) + len(faults), self._records.read(records)
        is_good = self._passing(fields, records)
        methods, needs = self._methods(fields, len(records))
        for column, is_needed in needs.items():
            for row in np.flatnonzero(fields[column].is_missing() & is_needed & is_good).tolist():
                fields[column].faults[row] = lack_of(column, records[row], self._counted)
        for column in self._schema.columns.columns_of("groups"):
            fields[column].faults.update(_long_keys(column, fields[column].values))
        for field in fields.values():
            for row, fault in field.faults.items():
                if is_good[row]:  # A row that is left out has no fault, and another only its first.
                    faults[int(positions[row])], is_good[row] = fault, False
        arguments = self._schema.arguments({column: fields[column].values for column in fields})
        if self._schema.id:
            arguments["ids"] = fields[self._schema.id].values
        calls = [
            Call(method, positions[rows], taken(_arguments_of(method, own), rows))
            for method, is_for in methods.items()
            for own, is_alike in (
                [(arguments, True)] if method == "add_labels" else _by_kind(arguments)
            )
            if len(rows := np.flatnonzero(is_for & is_good & is_alike))
        ]
        return EventBatch(times.now(), size, calls, faults)

    def _methods(
        self, fields: dict[FileColumn, Field], size: int
    ) -> tuple[dict[str, Array], dict[FileColumn, Array]]:
        """The rows for each method of the model, and those that need a cell in each column."""
        schema, every = self._schema, np.ones(size, bool)
        if not schema.id:
            needed = self._weights if schema.omits else schema.scores + self._weights + self._labels
            return {"update": every}, dict.fromkeys(needed, every)
        # A line may lack its label or all its scores, but not both.
        has_label = _has_any(fields, self._labels)
        predicts = _has_any(fields, schema.scores) | ~has_label
        needs = dict.fromkeys(schema.scores + self._weights, predicts) | {schema.id: every}
        return {"add_predictions": predicts, "add_labels": has_label}, needs

    def _passing(self, fields: dict[FileColumn, Field], records: list[JsonObject]) -> Array:
        """The rows that `--where` does not leave out. A cell that it cannot test is a fault."""
        schema, passing = self._schema, np.ones(len(records), bool)
        for condition in schema.where:
            column, is_tested = condition.column, np.ones(len(records), bool)
            if schema.id and column.name != schema.id.name:
                # A condition on the label is for lines with a label, and any other for predictions.
                is_on_label = column.name == self._labels[0].name
                is_tested = _has_any(fields, self._labels if is_on_label else schema.scores)
            values, faults = fields[column]
            fails = is_tested & ~condition.passes(values)
            if column.name in self._records.unseen:  # A misspelt name would pass or drop all rows.
                is_doubted = fails | (is_tested & _have_near(column.name, records))
                for row in np.flatnonzero(is_doubted).tolist():
                    faults[row] = lack_of(FileColumn(column.name, "key"), records[row])
            fails[list(faults)] = False
            passing &= ~fails
        return passing


def _has_any(fields: dict[FileColumn, Field], columns: Sequence[FileColumn]) -> Array:
    return np.asarray(~np.all([fields[column].is_missing() for column in columns], axis=0))


def _long_keys(column: FileColumn, keys: list[str | None]) -> Faults:
    long = {key for key in set(keys) if key and len(key) > MAX_KEY_LENGTH}
    fault = f"{column.name!r} has over {MAX_KEY_LENGTH:,} characters, the most for a group's key"
    return {row: fault for row, key in enumerate(keys) if key in long} if long else {}


def _have_near(name: str, records: list[JsonObject]) -> Array:
    """Which records have no field of this name, not even a null one, but one spelt nearly so."""
    layouts, answers = list(map(tuple, records)), {}
    for layout, record in dict(zip(layouts, records, strict=True)).items():
        found = list(names.fields(record))
        answers[layout] = not names.alike(name, found) and bool(names.near(name, found))
    return np.array([answers[layout] for layout in layouts], bool)


def _by_kind(arguments: dict[str, ArrayLike]) -> list[tuple[dict[str, ArrayLike], Array | bool]]:
    """Lists of scores and predicted classes take a call each: its arguments, and its rows."""
    others = {name: own for name, own in arguments.items() if name not in ("y_score", "y_pred")}
    found = arguments.get("y_pred", arguments.get("y_score"))
    if not isinstance(found, list) or list not in set(map(type, found)):
        return [(arguments, True)]
    is_list = np.array([type(cell) is list for cell in found])
    scores = np.array(list(compress(found, is_list)))[is_list.cumsum() - 1]
    return [(others | {"y_score": scores}, is_list), (others | {"y_pred": found}, ~is_list)]


def _arguments_of(method: str, arguments: dict[str, ArrayLike]) -> dict[str, ArrayLike]:
    """The arguments of `update`, under the names that one half of a join has for them."""
    if method == "add_labels":
        return {name: v for name, v in arguments.items() if name in ("ids", "y_true", "timestamp")}
    if method == "add_predictions":
        renamed = {"y_score_a": "y_score", "y_pred": "y_score"}
        return {renamed.get(name, name): v for name, v in arguments.items() if name != "y_true"}
    return arguments


def _parsed(lines: Sequence[bytes]) -> tuple[Array, list[JsonObject], Faults]:
    """The positions of the lines that are JSON objects, those objects, and the others' faults."""
    if whole := _parsed_at_once(lines[:-1] if lines and not lines[-1] else lines):
        return np.arange(len(whole), dtype=np.int32), whole, {}
    positions, records, faults = [], [], {}
    for position, line in enumerate(lines):
        try:
            if len(line) > MAX_LINE_BYTES:
                raise ValueError(f"it is longer than {MAX_LINE_BYTES:,} bytes")
            if text := line.decode().strip("\ufeff \t\r"):
                if text[0] != "{":
                    raise ValueError("it is not a JSON object; use eval for CSV and other formats")
                record, end = DECODER.raw_decode(text)
                if end < len(text):
                    raise ValueError("it is not one JSON object")
                positions.append(position)
                records.append(record)
        except json.JSONDecodeError as error:
            faults[position] = f"it is not JSON ({error.msg})"
        except (ValueError, RecursionError) as error:
            faults[position] = str(error)
    return np.array(positions, np.int32), records, faults


def _parsed_at_once(lines: Sequence[bytes]) -> list[JsonObject] | None:
    """The objects of lines that each hold one, in half the time. None for any other lines.

    The lines become one array, with a mark between them that no line can know. If the marks come
    back in their places, no value has run on into the next line.
    """
    if max(map(len, lines), default=0) > MAX_LINE_BYTES:
        return None
    try:
        values = _decoded(b"[" + (b",%d," % _MARK).join(lines) + b"]", len(lines))
    except (ValueError, TypeError, RecursionError):  # A line may hold a value with no length.
        return None
    records, marks = values[::2], values[1::2]
    is_aligned = len(records) == len(lines) and marks == [_MARK] * (len(lines) - 1)
    return records if is_aligned and set(map(type, records)) == {dict} else None


def _decoded(data: bytes, count: int) -> list[Json]:
    """An array of `count` objects and their marks. Only a lost key costs a look for repeats."""
    codes, sizes = np.frombuffer(data, np.uint8), list[int]()

    def measured(found: JsonObject) -> JsonObject:
        sizes.append(len(found))
        return found

    is_flat = np.count_nonzero(codes == ord("{")) == count
    values: list[Json] = json.loads(data.decode(), object_hook=None if is_flat else measured)
    # A key's colon follows its quote, or white space.
    most_keys = np.count_nonzero((codes[:-1] <= ord('"')) & (codes[1:] == ord(":")))
    kept = sum(map(len, values[::2]) if is_flat else sizes)
    return values if kept == most_keys else DECODER.decode(data.decode())
