"""Read lines of JSON by the rules of a file's rows. A bad line costs only itself."""

import json
import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._analysis.reading import Source
from .._compose.group_state import KeyNames
from .._compose.label_join import LabelJoin
from .._inputs import times
from .._inputs.arrays import Array, ArrayLike
from .event_batch import Call, EventBatch, Faults, negative_label, taken
from .records import Record, RecordReader, Values
from .schema import Schema

MAX_LINE_BYTES = 1 << 20

_MARK = secrets.randbits(59)
_decode = json.JSONDecoder().raw_decode


class EventReader:
    """Turns lines into the calls that count them. It reads the model, and never changes it."""

    def __init__(self, model: Source, schema: Schema) -> None:
        self._schema, self._is_join = schema, isinstance(model, LabelJoin)
        self._omits = vars(model.layers()[-1].options)["nan_policy"] == "omit"
        self._records = RecordReader(schema)
        self._labels = schema.columns.columns_of("y_true")  # There is one, or none.
        self._scores = schema.scores
        self._weights = schema.columns.columns_of("sample_weight")
        _follow_on(model, schema)

    def read(self, lines: Sequence[bytes]) -> EventBatch:
        """The lines that arrive now."""
        positions, records, unparsed = _parsed(lines)
        values, faults, left_out = self._records.read(records)
        wanted = self._wanted(values, records, faults, left_out)
        arguments, calls = self._schema.arguments(values), []
        if self._schema.id:
            arguments["ids"] = values[self._schema.id]
        for method, is_wanted in wanted.items():
            is_wanted[[*faults, *left_out]] = False
            if len(rows := np.flatnonzero(is_wanted)):
                given = taken(_arguments_of(method, arguments), rows)
                calls.append(Call(method, positions[rows], given))
        size = len(records) + len(unparsed)
        unparsed |= {int(positions[row]): fault for row, fault in faults.items()}
        return EventBatch(times.now(), size, calls, unparsed)

    def _wanted(
        self, values: Values, records: list[Record], faults: Faults, left_out: set[int]
    ) -> dict[str, Array]:
        """The rows for each method of the model. Those that lack a cell become faults."""
        needed = [*self._scores, *self._weights, *self._labels, *filter(None, [self._schema.id])]
        lacks = {column: _is_missing(values[column]) for column in needed}
        wanted = {"update": np.ones(len(records), bool)}
        if self._is_join:  # A line may lack its label or all its scores, but not both.
            has_label = ~lacks.pop(self._labels[0])
            predicts = ~np.all([has_label, *(lacks[score] for score in self._scores)], axis=0)
            lacks |= {column: lacks[column] & predicts for column in self._scores + self._weights}
            wanted = {"add_predictions": predicts, "add_labels": has_label}
        elif self._omits:
            lacks = {column: lacks[column] for column in self._weights}
        for column, is_missing in lacks.items():
            for row in np.flatnonzero(is_missing).tolist():
                if row not in faults and row not in left_out:
                    faults[row] = self._records.lacks(column, records[row])
        return wanted


def _is_missing(values: ArrayLike) -> Array:
    if isinstance(values, np.ndarray):
        return np.asarray(np.isnan(values).any(axis=tuple(range(1, values.ndim))))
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


def _follow_on(model: Source, schema: Schema) -> None:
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


def _parsed(lines: Sequence[bytes]) -> tuple[Array, list[Record], Faults]:
    """The positions of the lines that are JSON objects, those objects, and the others' faults."""
    if whole := _parsed_at_once(lines[:-1] if lines and not lines[-1] else lines):
        return np.arange(len(whole), dtype=np.int32), whole, {}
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


def _parsed_at_once(lines: Sequence[bytes]) -> list[Record] | None:
    """The objects of lines that each hold one, in half the time. None for any other lines.

    The lines become one array, with a mark between them that no line can know. If the marks come
    back in their places, no value has run on into the next line.
    """
    if max(map(len, lines), default=0) > MAX_LINE_BYTES:
        return None
    try:
        values = json.loads("[" + (b",%d," % _MARK).join(lines).decode() + "]")
    except (ValueError, RecursionError):
        return None
    records, marks = values[::2], values[1::2]
    is_aligned = len(records) == len(lines) and marks == [_MARK] * (len(lines) - 1)
    return records if is_aligned and set(map(type, records)) == {dict} else None
