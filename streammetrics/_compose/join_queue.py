"""Single events and small batches on their way into a join, to be placed in one pass."""

from itertools import compress, groupby
from typing import cast

import numpy as np

from .._inputs.arrays import Array
from .._inputs.batch import UNSET
from .._inputs.categories import Categories
from .._inputs.ids import Ids, encode_id, encode_ids
from .._inputs.keys import Key, as_key
from .held import CLASS, TOGETHER, Columns, Events, Shapes
from .join_clock import VOTERS
from .join_state import JoinState
from .limits import too_many_rows

LABEL = object()  # in place of a group's key
MAX_CALLS, MAX_ROWS = 4096, 16384

_NEARLY_FULL = 256  # with less room than this, each event is looked up
_KEY_PARTS = (str, int, np.integer)

Event = tuple[
    object, int, object, object, bool
]  # the id, time, label or score, key, and `is_alone`


class EventQueue:
    """Takes what is like the rows held and cannot be refused, and declines the rest."""

    def __init__(self, state: JoinState) -> None:
        self.calls: list[Event | Events] = []
        self._held, self._key_names, rules = state.held, state.learned.names, state.rules
        self._max_wait, self._max_held = rules.max_wait, rules.max_held
        self._room, self._rows = rules.max_held - state.held.size, 0
        self._is_grouped = bool(rules.codec.max_groups)
        scalars: Shapes = dict.fromkeys(["y_score", "groups"][: 1 + self._is_grouped], ())
        self._takes_scores = state.held.is_like(scalars)
        self._has_classes: bool | None = None  # Only predictions of one kind would line up.
        self._labels = state.held.words.get("y_true", {}).keys() - state.doubtful_labels
        self._takes_labels = not rules.codec.label_shape
        has_room_for_keys = not self._is_grouped or state.key_room >= MAX_ROWS
        self._keys = None if has_room_for_keys else state.held.groups()
        self._new_ids: set[bytes] = set()
        self._first_times = state.held.first_times() if self._room < _NEARLY_FULL else []
        self._max_rows = min(self._room, MAX_ROWS) if self._room >= _NEARLY_FULL else MAX_ROWS

    @property
    def is_full(self) -> bool:
        return len(self.calls) >= MAX_CALLS or self._rows >= self._max_rows

    def take_event(
        self, row_id: object, moment: int, value: object, key: object, is_alone: bool
    ) -> bool:
        """Take a label, or a finite score with its key."""
        if key is LABEL:
            if not (self._takes_labels and value in self._labels):
                return False
        elif not self._takes_scores or (key is UNSET) is self._is_grouped:
            return False
        elif self._is_grouped:
            names = None
            if type(key) is dict:
                names, key = tuple(key), tuple(key.values())
            for part in key if type(key) is tuple else (key,):
                if not (isinstance(part, _KEY_PARTS) or part is None):
                    return False
            if names != self._key_names or not (self._keys is None or key in self._keys):
                return False
        if self._room < _NEARLY_FULL and not self._has_room(encode_id(row_id), moment):
            return False
        self._rows += 1
        self.calls.append((row_id, moment, value, key, is_alone))
        return True

    def take_batch(self, events: Events, key_names: tuple[str, ...] | None) -> bool:
        """Take checked predictions, or labels that need no check since all of them are known."""
        size, columns = len(events.times), events.columns
        if self._room < _NEARLY_FULL or self._rows + size > self._max_rows:
            return False
        if events.shapes.get("sample_weight"):  # Those of cells and of rows would not line up.
            return False
        if labels := columns.get("y_true"):
            is_known = self._labels.issuperset(labels.names or ())
        else:
            is_known = self._held.is_like(events.shapes) and key_names == self._key_names
            if self._has_classes is None:
                self._has_classes = CLASS in columns
            is_known &= self._has_classes == (CLASS in columns)
            if self._keys is not None:
                is_known &= self._keys.issuperset(columns["groups"].names or ())
        if not is_known:
            return False
        copies = {name: Categories(codes.copy(), names) for name, (codes, names) in columns.items()}
        self._rows += size
        self.calls.append(events._replace(columns=copies))
        return True

    def events(self) -> Events:
        """All that was taken, in order."""
        parts: list[Events] = []
        for kind, run in groupby(self.calls, type):
            calls = list(run)
            parts += cast(list[Events], calls) if kind is Events else [self._as_batch(calls)]
        return _joined(parts) if len(parts) > 1 else parts[0]

    def _as_batch(self, events: list[Event | Events]) -> Events:
        ids, moments, values, keys, are_alone = zip(*events, strict=True)
        is_label = np.array([key is LABEL for key in keys])
        columns, are_scores = Columns(), (~is_label).tolist()
        if labels := list(compress(values, is_label.tolist())):
            codes, names = _coded(labels)
            columns["y_true"] = Categories(codes[:, None], names)
        if scores := list(compress(values, are_scores)):
            columns["y_score"] = Categories(np.array(scores), None)
            if self._is_grouped:
                columns["groups"] = _coded(list(compress(keys, are_scores)))
        earlier = np.where(are_alone, 0, TOGETHER)
        return Events(encode_ids(list(ids)), np.array(moments), is_label, earlier, columns)

    def _has_room(self, row_id: bytes, moment: int) -> bool:
        """Whether an event has a row, or outdates one to make room. It is refused if it cannot."""
        if self._room <= -VOTERS or not self._held.is_writable:
            return False
        if row_id in self._new_ids or self._held.has(row_id, moment, self._max_wait):
            return True
        if (excess := len(self._new_ids) - self._room) >= 0:
            if excess >= len(self._first_times) or moment < self._first_times[0]:
                return False
            if self._first_times[excess] >= moment - self._max_wait:
                raise too_many_rows(self._max_held + 1, self._max_held)
        self._new_ids.add(row_id)
        return True


def _coded(values: list[Key]) -> Categories:
    numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
    codes = np.fromiter(map(numbers.__getitem__, values), np.int32, len(values))
    return Categories(codes, list(map(as_key, numbers)))


def _joined(parts: list[Events]) -> Events:
    ids, *per_event, given = zip(*parts, strict=True)
    data, ends = zip(*ids, strict=True)
    starts = np.cumsum([0, *map(len, data[:-1])]).repeat(list(map(len, ends)))
    columns = Columns()
    for name in set().union(*given):
        words: dict[Key, int] = {}
        pieces: list[Array] = []
        for own in given:
            if column := own.get(name):
                pieces.append(column.codes if column.names is None else column.recoded(words, name))
            elif name == "sample_weight" and (column := own.get("y_score") or own.get(CLASS)):
                pieces.append(np.ones(len(column.codes), np.float32))
        columns[name] = Categories(np.concatenate(pieces), list(words) or None)
    whole = Ids(np.concatenate(data), np.concatenate(ends) + starts)
    moments, is_label, earlier = map(np.concatenate, per_event)
    return Events(whole, moments, is_label, earlier, columns)
