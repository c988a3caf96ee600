"""Lines that have been read, in a form that can be stored and counts the same at any later time."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple, Self, cast

import numpy as np

from .._analysis.frozen_model import Source
from .._compose.label_join import LabelJoin
from .._compose.limits import LimitError
from .._core import storage
from .._inputs import times
from .._inputs.arrays import Array, ArrayLike
from ..exceptions import InputError

Faults = dict[int, str]  # What is wrong with each bad line, by its position.
Explain = Callable[[ValueError, Callable[[int], str]], str]

_METHODS = ("update", "add_predictions", "add_labels")


class Call(NamedTuple):
    """A method of the model, the position of each row's line, and columns as its arguments."""

    method: str
    positions: Array
    arguments: dict[str, ArrayLike]


class EventBatch(NamedTuple):
    """The wall clock when some lines came, their number, the good ones, and the others' faults.

    Attributes:
        held_back: The time to which a join's clock was held back when they came, if it was.
    """

    arrived: int
    size: int
    calls: list[Call]
    faults: Faults
    held_back: int | None = None

    def add_to(self, model: Source, explain: Explain = lambda error, _: str(error)) -> Faults:
        """Add the rows to a model as of their arrival, and return the faults of all the lines."""
        faults, arrival = self.faults.copy(), np.datetime64(self.arrived, "us")
        with times.frozen(self.arrived), ExitStack() as stack:
            if self.calls and self.calls[0].method != "update":
                join = cast(LabelJoin, model)
                if self.held_back is not None:
                    join.hold_back(times.as_datetime(self.held_back))
                if "timestamp" not in self.calls[0].arguments:
                    join.advance(arrival)  # So it makes no difference when an idle monitor did.
                stack.enter_context(join.together())
            for call in self.calls:
                _count(model, call, arrival, explain, faults)
        return dict(sorted(faults.items()))

    def to_bytes(self) -> bytes:
        return storage.pack(self._asdict() | {"faults": list(self.faults.items())})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        _, saved = storage.unpack(data)
        calls = [Call(*call) for call in saved["calls"] if call[0] in _METHODS]
        return cls(**saved)._replace(calls=calls, faults=dict(saved["faults"]))


def taken(columns: ArrayLike, rows: Array) -> ArrayLike:
    """Some rows, in order, of an array, a list, or a dict of those."""
    if isinstance(columns, dict):
        return {name: taken(column, rows) for name, column in columns.items()}
    if len(rows) == len(columns):
        return columns
    return [columns[row] for row in rows.tolist()] if isinstance(columns, list) else columns[rows]


def _count(
    model: Source, call: Call, arrival: np.datetime64, explain: Explain, faults: Faults
) -> None:
    """A refused batch changes nothing, so its parts are tried again without the bad rows."""
    add, is_full = getattr(model, call.method), False
    parts = [np.flatnonzero(~np.isin(call.positions, list(faults)))]
    while parts:
        if not len(rows := parts.pop()):
            continue
        arguments = taken(call.arguments, rows)
        moments = arguments.pop("timestamp", None)
        try:
            add(**arguments, timestamp=arrival if moments is None else moments.view(arrival.dtype))
        except ValueError as error:
            # Until a single row meets a limit, the first rows may yet move the clock and make room.
            is_full |= isinstance(error, LimitError) and len(rows) == 1
            if is_full and (excess := _excess(error, arguments.get("groups"))):
                reason = explain(error, lambda row: "")
                faults |= dict.fromkeys(call.positions[rows[excess]].tolist(), reason)
                parts.append(np.delete(rows, excess))
                continue
            at = error.row if isinstance(error, InputError) else None
            if at is not None or len(rows) == 1:
                at = at or 0
                faults[int(call.positions[rows[at]])] = explain(error, lambda row: "")
            before, after = (rows[:0], rows) if at is None else (rows[:at], rows[at + 1 :])
            # Halving keeps a run of bad rows from costing the square of its length.
            parts += after[len(after) // 2 :], after[: len(after) // 2], before


def _excess(error: ValueError, groups: ArrayLike) -> list[int]:
    """The rows of a batch that are over a limit."""
    if not isinstance(error, LimitError):
        return []
    if not error.excess_keys:
        return list(error.excess_rows)
    keys = zip(*groups.values(), strict=True) if isinstance(groups, dict) else groups
    return [row for row, key in enumerate(keys) if key in error.excess_keys]
