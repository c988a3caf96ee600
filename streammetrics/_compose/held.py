"""The rows that a join holds, as logs that only grow at their ends.

A record never changes once it is written, so `HeldRows` is immutable although it shares its memory
with its successors. It can be read without a lock, and a checkpoint writes only the new records.
When a log is full, the live rows are copied into new logs with room for a fifth or a quarter more.

All that does change, such as the hash table, is in a `_Writer`. Each change takes the writer away
from the old rows and hands it to the new ones. If it is interrupted, the old rows are still whole,
and build another writer when they need one.
"""

import dataclasses
import itertools
import os
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from .. import _kernels
from .._inputs.arrays import Array
from .._inputs.categories import Categories, factorize
from .._inputs.ids import Ids
from .._inputs.keys import Key, dump_keys, restore_keys
from .._inputs.stored import Saved, require, stored_array
from .._kernels.threads import cached
from .join_clock import stored_times

NEVER = 2**62  # later than any time
TOGETHER = -1  # marks an event before which no row is released
# The column of predicted classes. Beside "y_score", it is None for the rows that have scores.
CLASS = "predicted.class"

_SEED = int.from_bytes(os.urandom(7))  # so that nobody can choose ids that collide
_MIN_SPARE = 1 << 13  # records
_BLOCK = 1 << 8  # the rows that share one note of their oldest time
_MAX_CHUNK = 1 << 22  # records in one saved array
_MAX_STORED_STEPS = 2000  # a longer search in the hash table means many rows with one id

# The logs that every join has. All others are the columns of predictions, with a record a row.
_EMPTY: dict[str, Array] = {
    "id.data": np.empty(0, np.uint8),
    "id.end": np.empty(0, np.uint32),
    "row.time": np.empty(0, np.int64),  # that of the prediction, or of a label that waits for it
    "row.is_predicted": np.empty(0, bool),
    "label.row": np.empty(0, np.int32),  # a row's last label is the one that counts
    "label.time": np.empty(0, np.int64),
    "y_true": np.empty((0, 0), np.uint8),
    "ended.row": np.empty(0, np.int32),  # rows that were released, or replaced by a later record
}
_LABEL_LOGS = ("label.row", "label.time", "y_true")
_SIZED_LOGS = ("row.time", "label.row", "ended.row")  # their lengths give those of all others

Columns = dict[str, Categories]
Shapes = dict[str, tuple[int, ...]]  # of one record of each column
Words = dict[str, dict[Key, int]]  # for each column of codes, the code of each value
_Given = tuple[tuple[Array, Array], Array, Array, Array, Array, Array]  # see `place_events`


class Events(NamedTuple):
    """Predictions and labels in order. "y_true" has a record a label, other columns the rest."""

    ids: Ids
    times: Array
    is_label: Array
    earlier: Array  # how many events of the same call come before each, or TOGETHER
    columns: Columns

    @property
    def shapes(self) -> Shapes:
        return {name: column.codes.shape[1:] for name, column in self.columns.items()}


class Selection(NamedTuple):
    """Some rows, and the position of each one's label, which is negative if it has none."""

    rows: Array
    labels: Array

    def where(self, mask: Array | slice) -> "Selection":
        return Selection(self.rows[mask], self.labels[mask])

    def unlabelling(self, rows: list[int]) -> "Selection":
        """The same rows, with some of them as if they had no label."""
        labels = np.where(np.isin(self.rows, rows), -1, self.labels) if rows else self.labels
        return Selection(self.rows, labels)


@dataclasses.dataclass
class _Writer:
    buffers: dict[str, Array]  # the logs, and the room after them
    entries: Array  # the hash table
    label_of: Array
    oldest: Array  # the oldest time in each block of rows
    group_rows: Array  # the number of predictions with each group's code

    @cached
    def index(self) -> tuple[Array, int, tuple[Array, Array], Array, Array]:
        """What the kernels need to find a row."""
        mask = (1 << len(self.label_of).bit_length()) - 1
        return self.entries, mask, _ids(self.buffers), self.buffers["row.time"], self.label_of

    def fitted(self, name: str, column: Categories, words: Words) -> Array:
        """A column as its log stores it. The log is made, or widened, to suit."""
        values, log = column.codes, self.buffers.get(name)
        if column.names is not None:
            own = words.setdefault(name, {})
            values = column.recoded(own, name).astype(np.min_scalar_type(len(own)))
        if name == "sample_weight" and log is not None and log.ndim != values.ndim:
            # Beside a weight for each cell, that of a row holds for all its cells.
            if log.ndim == 1:
                log = log[:, np.newaxis].repeat(values.shape[1], 1)
            else:
                values = values[:, np.newaxis].repeat(log.shape[1], 1)
        if log is None or log.shape[1:] != values.shape[1:]:
            room = len(self.buffers["label.row" if name == "y_true" else "row.time"])
            log = np.full((room, *values.shape[1:]), _filler(name, words), values.dtype)
        log = self.buffers[name] = log.astype(np.result_type(log, values), copy=False)
        return values.astype(log.dtype, copy=False)


@dataclasses.dataclass(frozen=True)
class HeldRows:
    """Predictions and labels that are matched by id, until `without` lets them go."""

    logs: dict[str, Array] = dataclasses.field(default_factory=_EMPTY.copy)
    words: Words = dataclasses.field(default_factory=dict)
    unlabelled: int = 0  # predictions without a label
    unpredicted: int = 0  # labels without a prediction
    oldest: int = NEVER
    _chunks: dict[object, Array] = dataclasses.field(default_factory=dict)
    _writers: list[_Writer] = dataclasses.field(default_factory=list)  # one, or none

    @property
    def size(self) -> int:
        return len(self.times) - len(self.logs["ended.row"])

    @property
    def times(self) -> Array:
        return self.logs["row.time"]

    @property
    def is_predicted(self) -> Array:
        return self.logs["row.is_predicted"]

    @property
    def shapes(self) -> Shapes:
        """The columns of the held predictions, with the shape of one row of each."""
        if self.size == self.unpredicted:
            return {}
        return {name: log.shape[1:] for name, log in self.logs.items() if name not in _EMPTY}

    def is_like(self, shapes: Shapes) -> bool:
        """Whether predictions with these columns can join those held.

        Weights may come and go, and classes may stand in for rows of scores.
        """
        own, weights = self.shapes, {"sample_weight": ()}
        either = {"y_score": own.get("y_score") or shapes.get("y_score") or None, CLASS: ()}
        return bool(own) and either | own | weights == either | shapes | weights

    def live(self) -> Selection:
        """Every row that is held."""
        label_of = np.empty(len(self.times), np.int32)
        _kernels.link_labels(self.logs["label.row"], self.logs["ended.row"], label_of)
        rows = np.flatnonzero(label_of != _kernels.ENDED)
        return Selection(rows, label_of[rows])

    def predictions(self, chosen: Selection) -> Selection:
        """Those of some rows that are not just labels."""
        return chosen.where(self.is_predicted[chosen.rows]) if self.unpredicted else chosen

    def by_kind(self, chosen: Selection) -> list[Selection]:
        """Some rows in parts, none of which has both scores and predicted classes."""
        if not _are_mixed(self.logs):
            return [chosen]
        is_class = self._is_class(chosen.rows)
        return [chosen.where(~is_class), chosen.where(is_class)]

    def take(self, chosen: Selection) -> Columns:
        """The columns of predictions of one kind. A label's code is -1 where the row has none."""
        names = self.shapes.keys() - self._unused(chosen.rows)
        columns = {name: self.logs[name].take(chosen.rows, 0) for name in names}
        if len(labels := self.logs["y_true"]):
            columns["y_true"] = labels.take(chosen.labels, 0, mode="clip").astype(np.int32)
            columns["y_true"][chosen.labels < 0] = -1
        return {
            name: Categories(column, list(self.words[name]) if name in self.words else None)
            for name, column in columns.items()
        }

    def copy(self) -> Self:
        """The same rows, for another owner to change."""
        return dataclasses.replace(self, _chunks={}, _writers=[])

    def relabelled(self, old: Key, new: Key) -> Self:
        """The same rows, with one label under a name that no other has."""
        labels = self.words.get("y_true", {})
        if old not in labels or new in labels:
            return self
        labels = {new if word == old else word: code for word, code in labels.items()}
        return dataclasses.replace(self, words=self.words | {"y_true": labels})

    @property
    def is_writable(self) -> bool:
        """Whether there is a writer, which the methods from `with_room` to `without` need."""
        return bool(self._writers)

    def writable(self) -> Self:
        return self if self._writers else self._rebuilt()

    def with_room(self, records: int) -> Self:
        """The same rows. Large logs that could not take so many records are copied now."""
        room = (_sizes(self._writers[0].buffers) - _sizes(self.logs)).min()
        return self._rebuilt() if room < records < self.size // 64 else self

    def has(self, key: bytes, moment: int, max_wait: int) -> bool:
        """Whether an event would belong to a held row."""
        return _kernels.find_row(self._writers[0].index, key, _SEED, moment, max_wait) >= 0

    def first_of_new(self, ids: Ids, moments: Array, max_wait: int, cutoff: int) -> Array:
        """The positions of the events that would add a row, but for those older than a cutoff."""
        rows, hashes = np.empty(len(moments), np.int64), _hashes((*ids,), len(moments))
        _kernels.find_rows(self._writers[0].index, (*ids,), hashes, moments, max_wait, rows)
        new = np.flatnonzero((rows < 0) & (moments >= cutoff))
        ordered = np.sort(hashes[new])
        if (ordered[1:] != ordered[:-1]).all():  # Finding the first of each takes a slower sort.
            return new
        return np.sort(new[np.unique(hashes[new], return_index=True)[1]])

    def older_than(self, cutoff: int) -> Selection:
        found = self._in_blocks(np.flatnonzero(self._writers[0].oldest < cutoff))
        return found.where(self.times[found.rows] < cutoff)

    def between(self, after: int, last: int) -> Selection:
        """The rows within a span of time. This reads all rows, unless the span is empty."""
        rows = np.flatnonzero(self.times[: None if after < last else 0] > after)
        return self._among(rows[self.times[rows] <= last])

    def first_times(self) -> list[int]:
        """The times of some of the oldest rows, ascending."""
        oldest = self._writers[0].oldest
        blocks = oldest.argpartition(min(8, len(oldest) - 1))[:8]
        return sorted(self.times[self._in_blocks(blocks).rows].tolist())

    def groups(self, apart_from: Array = _EMPTY["ended.row"]) -> set[Key]:
        """The group keys of the held predictions, apart from those in some rows."""
        if "groups" not in self.logs:
            return set()
        counts = self._writers[0].group_rows.copy()
        np.subtract.at(counts, self.logs["groups"][apart_from[self.is_predicted[apart_from]]], 1)
        return set(itertools.compress(self.words["groups"], counts.tolist()))

    def add(
        self, events: Events, cutoffs: Array, clocks: Array, max_wait: int, future: int
    ) -> tuple[Self, int, int]:
        """The rows after some events, and how many of those were duplicates and corrections.

        An event passes over rows older than its cutoff. Times after `future` lose to others.
        """
        ids = events.ids.data, events.ids.ends
        given = ids, _hashes(ids, len(events.times)), events.times, events.is_label, cutoffs, clocks
        counts = np.array([self.unlabelled, self.unpredicted, 0, 0])
        # Once no prediction is held, new ones may have other columns. A copy drops the old ones.
        is_stale = not self.shapes and self.logs.keys() - _EMPTY.keys()
        held: Self = self._rebuilt() if is_stale and not events.is_label.all() else self
        placed = held._placed(events, given, (0, max_wait, future), counts)
        return placed, int(counts[2]), int(counts[3])

    def without(self, gone: Selection) -> Self:
        """The rows that are left when some are released."""
        ended, count = self.logs["ended.row"], len(gone.rows)
        if len(ended) + count > len(self._writers[0].buffers["ended.row"]):
            logs = self.logs | {"ended.row": np.concatenate([ended, gone.rows], dtype=np.int32)}
            return type(self)(logs, self.words).writable()
        writer = self._writers.pop()
        writer.buffers["ended.row"][len(ended) : len(ended) + count] = gone.rows
        writer.label_of[gone.rows] = _kernels.ENDED
        sizes = _sizes(self.logs) + np.array([0, 0, count])
        unlabelled = self.unlabelled - int(np.count_nonzero(gone.labels < 0))
        unpredicted = self.unpredicted - count + int(np.count_nonzero(self.is_predicted[gone.rows]))
        return self._handed_on(writer, sizes, unlabelled, unpredicted)

    def compact(self) -> Self:
        """The same rows in logs that depend on nothing else, such as the rows that have gone."""
        buffers, words, sizes = self._live_logs(0, 0, 0)
        return dataclasses.replace(self.copy(), logs=_filled(buffers, sizes), words=words)

    def dump(self) -> Saved:
        """Each log in chunks, which stay the same objects from one call to the next."""
        earlier = self._chunks.copy()
        self._chunks.clear()
        logs: dict[str, list[Array]] = {}
        for name, log in sorted(self.logs.items()):
            for start, stop in _chunk_spans(len(log)):
                key = name, log.dtype, log.ndim, start, stop
                self._chunks[key] = chunk = earlier.get(key, log[start:stop])
                logs.setdefault(name, []).append(chunk)
        words = {name: dump_keys(list(self.words[name])) for name in logs if name in self.words}
        return {"logs": logs, "words": words}

    @classmethod
    def load(cls, saved: Saved, label_width: int) -> Self:
        """The inverse of `dump`. What the columns mean is for the caller to check."""
        logs = _EMPTY | {name: np.concatenate(chunks) for name, chunks in saved["logs"].items()}
        rows, labels = len(stored_times(logs["row.time"])), len(stored_times(logs["label.time"]))
        for name in logs.keys() - {"id.data", "ended.row"}:
            require(len(logs[name]) == (labels if name in _LABEL_LOGS else rows), "a log is cut")
        for name in "label.row", "ended.row":
            _require_below(stored_array(logs[name], np.int32, (None,)), rows)
        _require_below(stored_array(logs["row.is_predicted"], bool, (None,)).view(np.uint8), 2)
        data, ends = stored_array(logs["id.data"], np.uint8, (None,)), logs["id.end"]
        _require_below(ends, len(data) + 1)
        require(ends.ndim == 1 and (ends[1:] >= ends[:-1]).all(), "an id is invalid")
        words = {}
        for name, values in saved["words"].items():
            words[name] = {word: code for code, word in enumerate(restore_keys(values))}
            require(len(words[name]) == len(values), "a label or key is repeated")
            require(name == "y_true" or name not in _EMPTY, "a log has words")
            _require_below(logs[name], len(values))
        is_valid = logs["y_true"].shape[1:] == (label_width,) and "y_true" in words
        require(is_valid or logs["y_true"].shape == (0, 0), "a label is invalid")
        held = cls(logs, words)
        live = held.live()
        require((held.is_predicted[live.rows] | (live.labels >= 0)).all(), "a row is empty")
        return held._rebuilt(max_steps=_MAX_STORED_STEPS)

    def _is_class(self, rows: Array) -> Array:
        return np.asarray(self.logs[CLASS][rows] != self.words[CLASS].get(None, -1))

    def _unused(self, rows: Array) -> set[str]:
        """The column of scores or that of classes, if some rows need only the other."""
        if not _are_mixed(self.logs):
            return set()
        is_class = self._is_class(rows)
        return {"y_score"} if is_class.all() else set() if is_class.any() else {CLASS}

    def _among(self, rows: Array) -> Selection:
        labels = self._writers[0].label_of[rows]
        return Selection(rows, labels).where(labels != _kernels.ENDED)

    def _in_blocks(self, blocks: Array) -> Selection:
        rows = (blocks[:, None] * _BLOCK + np.arange(_BLOCK)).ravel()
        return self._among(rows[rows < len(self.times)])

    def _placed(
        self, events: Events, given: _Given, limits: tuple[int, int, int], counts: Array
    ) -> Self:
        """Write events as `place_events` does. If a log fills up, go on in longer logs."""
        writer, sizes = self._writers.pop(), _sizes(self.logs)
        buffers, placed = writer.buffers, np.full(len(events.times), -1)
        columns = {name: writer.fitted(name, c, self.words) for name, c in events.columns.items()}
        labels = columns.pop("y_true", buffers["y_true"])[events.is_label[: limits[0]].sum() :]
        owners, moments, codes = (buffers[name] for name in _LABEL_LOGS)
        logs = buffers["row.is_predicted"], owners, moments, codes, buffers["ended.row"]
        stop = _kernels.place_events(
            writer.index, logs, given, labels, limits, placed, sizes, counts
        )
        rows = placed[~events.is_label]
        winners = np.flatnonzero(rows >= 0)
        for name in buffers.keys() - _EMPTY.keys() if len(winners) else ():
            found = columns[name][winners] if name in columns else _filler(name, self.words)
            buffers[name][rows[winners]] = found
        held: Self = self._handed_on(writer, sizes, *counts[:2].tolist())
        if stop == len(placed):
            return held
        # Most labels find their rows, so they need no room for rows of their own.
        is_label, lengths = events.is_label[stop:], np.diff(events.ids.ends, prepend=0)[stop:]
        needed = (~is_label).sum(), is_label.sum(), lengths[0] + lengths[~is_label].sum()
        longer: Self = held._rebuilt(needed, stop)
        return longer._placed(events, given, (stop, *limits[1:]), counts)

    def _handed_on(self, writer: _Writer, sizes: Array, unlabelled: int, unpredicted: int) -> Self:
        """The rows in the writer's longer logs, with its notes brought up to date."""
        logs = _filled(writer.buffers, sizes)
        moments, start, ended = logs["row.time"], len(self.times), logs["ended.row"]
        ended = ended[len(self.logs["ended.row"]) :]
        is_changed = np.zeros(len(moments) // _BLOCK + 1, bool)
        is_changed[start // _BLOCK :] = is_changed[ended // _BLOCK] = True
        blocks = np.flatnonzero(is_changed)
        _kernels.note_oldest(moments, writer.label_of, blocks, _BLOCK, writer.oldest)
        if "groups" in logs:
            codes, is_predicted = logs["groups"], logs["row.is_predicted"]
            counts = np.bincount(
                codes[start:][is_predicted[start:]], minlength=len(self.words["groups"])
            )
            counts[: len(writer.group_rows)] += writer.group_rows
            np.subtract.at(counts, codes[ended[is_predicted[ended]]], 1)
            writer.group_rows = counts
        oldest = int(writer.oldest.min())
        return type(self)(logs, self.words, unlabelled, unpredicted, oldest, self._chunks, [writer])

    def _live_logs(
        self, spare_rows: int, spare_labels: int, spare_bytes: int
    ) -> tuple[dict[str, Array], Words, Array]:
        """New buffers that start with the live rows, their words, and the lengths of the logs."""
        (rows, labels), logs = self.live(), self.logs
        owners = np.flatnonzero(labels >= 0)
        labels, data = labels[owners], logs["id.data"]
        room = int(np.diff(logs["id.end"], prepend=np.uint32(0))[rows].sum()) + spare_bytes
        buffers = {
            "ended.row": _EMPTY["ended.row"],
            "id.data": np.empty(room, data.dtype),
            "id.end": np.empty(len(rows) + spare_rows, np.uint32 if room < 2**32 else np.int64),
            "label.row": np.empty(len(labels) + spare_labels, np.int32),
        }
        _kernels.take_ids(_ids(logs), rows, _ids(buffers))
        buffers["label.row"][: len(labels)] = owners
        for name in "row.time", "row.is_predicted":
            buffers[name] = _taken(logs[name], rows, spare_rows)
        buffers["label.time"] = _taken(logs["label.time"], labels, spare_labels)
        # A label that waits has no prediction, so it borrows valid values from the first one.
        is_predicted, words = buffers["row.is_predicted"][: len(rows)], {}
        names = logs.keys() - _EMPTY.keys() if is_predicted.any() else set()
        if names:
            rows[~is_predicted] = rows[is_predicted.argmax()]
            names -= self._unused(rows)
        for name in "y_true", *names:
            chosen, spare = (labels, spare_labels) if name == "y_true" else (rows, spare_rows)
            buffers[name] = _taken(logs[name], chosen, spare)
            if name in self.words and len(chosen):
                buffers[name], words[name] = _recoded(buffers[name], len(chosen), self.words[name])
        return buffers, words, np.array([len(rows), len(labels), 0])

    def _rebuilt(
        self, needed: tuple[int, ...] = (0, 0, 0), placed: int = 0, max_steps: int = NEVER
    ) -> Self:
        """The live rows in new logs, and a new writer.

        `needed` is the rows, labels and bytes that are about to come. The room to spare beyond
        those grows with the events `placed` so far, which may all replace the same few rows.
        """
        id_length = -(-len(self.logs["id.data"]) // max(len(self.times), 1))
        spare = self.size // (4 if id_length < 12 else 5)  # 12 to 16 bytes a row
        spare = max(spare, min(4 * self.size + 16, _MIN_SPARE), placed // 5)
        spares = spare, spare, spare * min(id_length, 1024)
        buffers, words, sizes = self._live_logs(*np.add(needed, spares).tolist())
        buffers["ended.row"] = np.empty(spare, np.int32)
        (rows, labels, _), room = sizes.tolist(), len(buffers["row.time"])
        label_of, oldest = np.empty(room, np.int32), np.full(room // _BLOCK + 1, NEVER)
        _kernels.link_labels(buffers["label.row"][:labels], _EMPTY["ended.row"], label_of)
        unpredicted = rows - int(np.count_nonzero(buffers["row.is_predicted"][:rows]))
        entries = np.zeros(room * 3 // 2, np.uint32)
        writer = _Writer(buffers, entries, label_of, oldest, np.zeros(0, np.int64))
        is_built = _kernels.index_hashes(*writer.index[:2], _hashes(_ids(buffers), rows), max_steps)
        require(is_built, "an id is repeated")
        empty: Self = type(self)(words=words)
        return empty._handed_on(writer, sizes, rows - labels, unpredicted)


def _are_mixed(logs: dict[str, Array]) -> bool:
    return CLASS in logs and "y_score" in logs


def _filler(name: str, words: Words) -> float:
    """What a column holds for a prediction that came without it."""
    if name == CLASS:
        return words[name].setdefault(None, len(words[name]))
    return {"sample_weight": 1, "y_score": np.nan}.get(name, 0)


def _hashes(ids: tuple[Array, Array], size: int) -> Array:
    _kernels.hash_ids(ids, _SEED, hashes := np.empty(size, np.uint64))
    return hashes


def _sizes(logs: dict[str, Array]) -> Array:
    return np.array([len(logs[name]) for name in _SIZED_LOGS])


def _ids(logs: dict[str, Array]) -> tuple[Array, Array]:
    return logs["id.data"], logs["id.end"]


def _filled(buffers: dict[str, Array], sizes: Array) -> dict[str, Array]:
    """The parts of the buffers that hold records."""
    rows, labels, ended = sizes.tolist()
    lengths = dict.fromkeys(_LABEL_LOGS, labels) | {"ended.row": ended}
    lengths["id.data"] = int(buffers["id.end"][rows - 1]) if rows else 0
    return {name: buffer[: lengths.get(name, rows)] for name, buffer in buffers.items()}


def _taken(log: Array, positions: Array, spare: int) -> Array:
    buffer = np.zeros((len(positions) + spare, *log.shape[1:]), log.dtype)
    log.take(positions, 0, buffer[: len(positions)], "clip")  # "raise" would copy twice
    return buffer


def _recoded(buffer: Array, size: int, words: dict[Key, int]) -> tuple[Array, dict[Key, int]]:
    """Number the words that are still in use, in the order of their first use."""
    flat, names = buffer[:size].ravel(), list(words)
    codes, firsts = factorize(flat)
    recoded = np.zeros(buffer.shape, np.min_scalar_type(len(firsts)))
    recoded.ravel()[: len(codes)] = codes
    return recoded, {names[old]: code for code, old in enumerate(flat[firsts].tolist())}


def _chunk_spans(length: int) -> Iterator[tuple[int, int]]:
    """Powers of two that descend, so that there are few and a longer log keeps most of them."""
    start = 0
    while start < length:
        stop = start + min(1 << (length - start).bit_length() - 1, _MAX_CHUNK)
        yield start, stop
        start = stop


def _require_below(codes: Array, limit: int) -> None:
    is_valid = codes.dtype.kind in "iu" and ((codes >= 0) & (codes < limit)).all()
    require(is_valid, "a code or position is invalid")
