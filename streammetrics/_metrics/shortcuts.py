"""Short cuts for binary events and batches, which skip the general check and its overhead.

Each takes only rows that are plainly valid and teach nothing new. It declines the rest, which go
the general way. Events and small batches join the contents at the next commit.
"""

import sys
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from operator import countOf
from typing import Any, NamedTuple

import numpy as np

from .. import _kernels
from .._core.buffer import Buffer, Change, Contents
from .._core.state import Learned
from .._core.untraced import is_marking_due
from .._inputs import devices, times
from .._inputs.arrays import (
    FLOAT32,
    FLOAT64,
    Array,
    ArrayLike,
    as_floats,
    is_arrow_numbers,
    is_tensor,
    library_of,
    packed_floats,
    row_shape,
)
from .._inputs.batch import MAX_WEIGHT, UNSET, Batch, Grouping
from .._inputs.binary_rows import is_small_integer, may_be_labels
from .._inputs.categories import Label, as_categories, flag_text
from .._inputs.keys import Key, as_key
from .._inputs.periods import Steps
from .binary_state import BinaryState
from .negative_label import NegativeLabel

MAX_EVENTS = 4096
INBOX_ROWS = 1 << 16
MAX_SMALL_ROWS = INBOX_ROWS // 4  # a larger batch is worth a pass of its own

_ARRAY, _FLOAT16 = np.ndarray, np.dtype(np.float16)
FLOAT_TYPES = frozenset({float, np.float64, np.float32})
_SCORE_TYPES = FLOAT_TYPES | {int}
_KERNEL_LABELS = frozenset(np.dtype(code) for code in "?bBhHiIlLqQfd")
_KERNEL_FLOATS = frozenset({FLOAT32, FLOAT64})
_EARLIEST_SECOND = -4e9  # before this, a float cannot tell microseconds apart

_HAS_GIL = getattr(sys, "_is_gil_enabled", lambda: True)()
_EVENT_FIELDS = 5  # the flag, score, weight, key and epoch seconds

Pair = Sequence[int] | None  # the numbers for the positive and the negative label, if known
Columns = tuple[Array, Array, Array | None, Pair]  # labels, scores and weights


class Inbox:
    """Rows of small batches. Those from `start` to `filled` wait, and none is written twice."""

    __slots__ = (
        "_tensor_form", "cursor", "dtype", "flags", "label_dtype", "runs", "scores", "start",
        "tensor", "weights",
    )  # fmt: skip

    def __init__(self, room: int, dtype: np.dtype[Any], is_weighted: bool) -> None:
        self.scores, self.flags = np.empty(room, dtype), np.empty(room, np.uint8)
        self.weights = np.empty(room) if is_weighted else None
        self.cursor = np.array([0, room, MAX_SMALL_ROWS])  # see `_kernels.append_rows`
        self.dtype, self.start = dtype, 0
        self.label_dtype: np.dtype[Any] | None = None  # of batches that may come without the lock
        self.runs: list[tuple[int, Key, int]] = []  # each batch's first row, key and pane
        self.tensor: type | None = None  # PyTorch's class, once `append_tensors` may be called

    @property
    def filled(self) -> int:
        return self.cursor.item(0)  # type: ignore[no-any-return]

    def suits(self, scores: Array, weights: Array | None) -> bool:
        return scores.dtype is self.dtype and (weights is None) is (self.weights is None)

    def append(self, labels: Array, scores: Array, weights: Array | None, pair: Pair) -> bool:
        """Take rows that suit, unless there is no room or one is not plainly valid."""
        if not pair:
            return False
        given = labels, scores, pair[0], pair[1], self.flags, self.scores, self.cursor
        if weights is None or self.weights is None:
            return _kernels.append_rows(*given)
        return _kernels.append_weighted_rows(*given, weights, MAX_WEIGHT, self.weights)

    def expect_tensors(self) -> None:
        """Learn what PyTorch calls the types of the rows that came so far."""
        torch, like = sys.modules["torch"], np.empty(0, self.label_dtype)
        self._tensor_form = (
            like,
            getattr(torch, like.dtype.name, None),
            getattr(torch, self.dtype.name),
        )
        self.tensor = torch.Tensor

    def append_tensors(self, labels: ArrayLike, scores: ArrayLike, pair: Sequence[int]) -> bool:
        """Read two columns at their addresses, since viewing them as arrays takes twice as long."""
        like, label_dtype, dtype = self._tensor_form
        try:
            return (
                labels.dtype is label_dtype
                and scores.dtype is dtype
                and labels.is_cpu
                and scores.is_cpu
                and labels.is_contiguous()
                and scores.is_contiguous()
                # One row may be a negated view, such as `conj().imag`, and yet be contiguous.
                and 1 < (rows := labels.numel()) == scores.numel()
                and (labels.ndim == 1 or labels.shape[0] == rows)
                and (scores.ndim == 1 or scores.shape[0] == rows)
                and _kernels.append_rows_at(
                    labels.data_ptr(), scores.data_ptr(), rows, like, pair[0], pair[1],
                    self.flags, self.scores, self.cursor,
                )
            )  # fmt: skip
        except RuntimeError:  # It has no plain storage, being sparse, nested or within `vmap`.
            return False


_NO_INBOX = Inbox(0, FLOAT64, False)


class BinaryBuffer(Buffer):
    """Events go into lists and batches through one kernel call, so the usual ones need no lock.

    `BinaryMetrics.update` appends to the lanes itself, as a call would cost a quarter of its time.
    """

    def __init__(self, contents: Contents) -> None:
        super().__init__(contents)
        self._lanes: tuple[list[float], list[float]] = [], []  # floats of negatives and positives
        self._events: list[Any] = []  # their fields, end to end
        self._inbox = _NO_INBOX
        self._labels: tuple[Label | None, Label | None]
        self._pair: Pair
        self._learn(None)  # a copy that is only read need not know any labels

    def take(self, y_true: ArrayLike, y_score: ArrayLike, weight: ArrayLike | None) -> bool:
        inbox, pair = self._inbox, self._pair
        if (
            type(y_score) is _ARRAY is type(y_true)
            and y_score.dtype is inbox.dtype
            and y_true.dtype is inbox.label_dtype
            and y_score.ndim == 1 == y_true.ndim
            and weight is None is inbox.weights
            and pair
            and _kernels.append_rows(
                y_true, y_score, pair[0], pair[1], inbox.flags, inbox.scores, inbox.cursor
            )
        ):
            return True
        if type(y_score) is inbox.tensor is type(y_true) and weight is None and pair:
            if inbox.append_tensors(y_true, y_score, pair):
                return True
        elif type(y_score) in _SCORE_TYPES:
            return self._take_event(y_true, y_score, weight, None, 0.0)
        if is_marking_due() or (columns := self._converted(y_true, y_score, weight)) is None:
            return False
        labels, scores, weights, pair = columns
        needs_no_lock = labels.dtype is inbox.label_dtype and inbox.suits(scores, weights)
        is_taken = needs_no_lock and inbox.append(labels, scores, weights, pair)
        if is_taken and inbox.tensor is None and weights is None and is_tensor(y_score):
            inbox.expect_tensors()
        return is_taken or self._take_batch(labels, scores, weights, pair)

    def commit(self, change: Change) -> Contents:
        with self.lock:
            while True:
                before, inbox, events = self.contents, self._inbox, self._events[:]
                filled, (negatives, positives) = inbox.filled, self._lanes
                lanes = negatives[:], positives[:]  # other threads may go on appending
                after = before
                for batch in self._batches(inbox, filled, events, lanes):
                    after = after.enqueue(batch, self._learned_from(after, batch))
                after, n, p, e = change(after), len(lanes[0]), len(lanes[1]), len(events)
                if self.contents is before:
                    self.contents, inbox.start, negatives[:n], positives[:p], self._events[:e] = (
                        after, filled, (), (), ()
                    )  # fmt: skip
                    break
            if after is not before or not self._flag_of:
                self._learn(None if after.staged.calls else after)  # no row passes a staged one
            return after

    def _negative_label(self, contents: Contents) -> NegativeLabel:
        assert isinstance(contents.learned, NegativeLabel)
        return contents.learned

    def _learned_from(self, contents: Contents, batch: Batch) -> Learned:
        """Count the rows of a negative label that might still give way."""
        if not (known := self._negative_label(contents)).is_settled and not batch["flag"].all():
            batch.negative = known.label
        return contents.learned.after(batch)

    def _learn(self, contents: Contents | None) -> None:
        known = None if contents is None else self._negative_label(contents)
        labels: Any = (known.rule.positive, known.label) if known else (None, None)
        if known and labels == self._labels:
            return
        flags = zip(labels, (1, 0), strict=True)
        self._flag_of = {label: flag for label, flag in flags if label is not None}
        self.lane_of = {label: self._lanes[flag] for label, flag in self._flag_of.items()}
        positive, negative = labels
        negative = positive if negative is None else negative
        is_numeric = is_small_integer(positive) and is_small_integer(negative)
        self._pair, self._labels = (positive, negative) if is_numeric else None, labels

    def _take_event(
        self, label: ArrayLike, score: float, weight: object, key: Key, seconds: float
    ) -> bool:
        try:
            flag = self._flag_of[label]
        except (KeyError, TypeError):
            return False
        if weight is None:
            weight = 1.0
        elif not (isinstance(weight, float | int) and 0 < weight <= MAX_WEIGHT):
            return False
        if score != score or (type(score) is int and (abs(score) >= 2**63 or self._labels[0] == 0)):
            return False
        self._events.extend((flag, score, weight, key, seconds))
        if len(self._events) >= _EVENT_FIELDS * MAX_EVENTS:
            self.commit(unchanged)
        return True

    def _converted(
        self, labels: ArrayLike, scores: ArrayLike, weights: ArrayLike
    ) -> Columns | None:
        """A large batch that is no array is declined, so that it is never converted twice."""
        kind, pair = type(scores), self._pair
        if kind is _ARRAY:
            scores = scores.astype(FLOAT32) if scores.dtype is _FLOAT16 else scores
        elif kind is not list and (views := _views(labels, scores, is_numeric=bool(pair))):
            labels, scores = views
        if _are_plain(labels, scores, weights):
            return labels, scores, weights, pair
        positive, negative = self._labels
        if positive is None or not hasattr(scores, "__len__") or getattr(scores, "shape", 1) == ():
            return None
        if len(scores) > MAX_SMALL_ROWS or (positive == 0 and may_be_labels(scores)):
            return None
        is_local = type(labels) is kind in (_ARRAY, list) and weights is None
        if not is_local and devices.any_remote((labels, scores, weights)):
            return None
        scores = as_floats(scores, "y_score")
        if weights is not None:
            weights = as_floats(weights, "sample_weight")
        if (flags := flag_text(labels, positive, negative)) is not None:
            labels, pair = flags, (1, 0)
        elif type(labels := _as_bytes(labels)) is not _ARRAY or labels.dtype not in _KERNEL_LABELS:
            labels, names = found = as_categories(labels, "y_true")
            pair = pair if names is None else found.codes_of(positive, negative)
        if scores.ndim > 1 or labels.ndim > 1:  # a column of a matrix is flat enough
            labels, scores = (c.reshape(row_shape(c.shape) or 1) for c in (labels, scores))
        return (labels, scores, weights, pair) if _are_plain(labels, scores, weights) else None

    def _take_batch(
        self,
        labels: Array,
        scores: Array,
        weights: Array | None,
        pair: Pair,
        place: tuple[Key, int] | None = None,
    ) -> bool:
        if (rows := len(scores)) > MAX_SMALL_ROWS or not pair:
            is_bare = weights is None and place is None
            return is_bare and len(labels) == rows > 0 and self._count(labels, scores)
        with self.lock:
            inbox = self._inbox
            at, room, _ = inbox.cursor.tolist()
            if at + rows > room or not inbox.suits(scores, weights):
                inbox.cursor[1] = 0  # so that no other thread appends after the commit
                self.commit(Contents.flush if at + rows > INBOX_ROWS else unchanged)
                room = min(16 * (at + rows), INBOX_ROWS)  # so that a quiet stream stays small
                inbox, at = Inbox(room, scores.dtype, weights is not None), 0
                self._inbox = inbox
            if place:  # first, as the kernel makes the rows count
                inbox.runs.append((at, *place))
            elif _HAS_GIL:
                inbox.label_dtype = labels.dtype
            return inbox.append(labels, scores, weights, pair)

    def _count(self, labels: Array, scores: Array) -> bool:
        """Check and count a large or a first batch in one pass. A fault leaves no trace."""
        labels = np.ascontiguousarray(labels.view(np.uint8) if labels.dtype == bool else labels)
        scores, is_counted = np.ascontiguousarray(scores), False

        def counted(contents: Contents) -> Contents:
            nonlocal is_counted
            known, is_counted = self._negative_label(contents), False
            pair: Any = known.rule.positive, 0 if known.label is None else known.label
            is_numeric = is_small_integer(pair[0]) and is_small_integer(pair[1])
            if contents.staged.calls or not (is_numeric and known.rule.may_be_negative(pair[1])):
                return contents
            state = (contents := contents.flush()).state
            assert isinstance(state, BinaryState)
            if (sketch := state.sketch.try_add(scores, labels, None, pair)) is None:
                return contents
            state, is_counted = replace(state, sketch=sketch), True
            if not known.is_settled:
                known = NegativeLabel(known.rule, pair[1]).within(state)
            return Contents(state, known)

        self.commit(counted)
        return is_counted

    def _batches(
        self, inbox: Inbox, stop: int, events: list[Any], lanes: tuple[list[float], ...]
    ) -> Iterator[Batch]:
        if stop > (start := inbox.start):
            rows = slice(start, stop)
            weights = None if inbox.weights is None else inbox.weights[rows]
            batch = _batch(inbox.flags[rows], inbox.scores[rows], weights)
            self._place_runs(batch, [run for run in inbox.runs if run[0] >= start], stop)
            yield batch
        if events:
            flags, scores, given, keys, seconds = (
                events[field::_EVENT_FIELDS] for field in range(_EVENT_FIELDS)
            )
            weights = None if given.count(1) == len(given) else packed_floats(given)
            batch = _batch(_as_bytes(flags), _as_scores(scores), weights)
            self._place_events(batch, keys, seconds)
            yield batch
        if size := len(lanes[0]) + len(lanes[1]):
            flag_column = (np.arange(size) >= len(lanes[0])).view(np.uint8)
            yield _batch(flag_column, _as_scores(lanes[0] + lanes[1]), None)

    def _place_runs(self, batch: Batch, runs: list[tuple[int, Key, int]], stop: int) -> None:
        """Add the columns of the wrappers, of which there are none here."""

    def _place_events(self, batch: Batch, keys: list[Key], seconds: list[float]) -> None:
        """As `_place_runs`."""


class GroupLimit(NamedTuple):
    """What a wrapper's contents say about the keys that may skip the check on their number."""

    names: tuple[str, ...] | None
    keys: Collection[Key]
    has_room: bool  # for as many new keys as the short cuts can hold


class NestedBuffer(BinaryBuffer):
    """The same for binary rows within a window, groups or both. It keeps the rows' order."""

    def __init__(
        self,
        contents: Contents,
        steps: Steps | None,
        group_limit: Callable[[Contents], GroupLimit] | None,
    ) -> None:
        self._steps, self._group_limit = steps, group_limit  # the steps of a window by time
        self._latest = _EARLIEST_SECOND
        self._last_pane = 0, 1.0, 0.0  # and the first and last time that are plainly within it
        super().__init__(contents)

    def take_nested(
        self,
        y_true: ArrayLike,
        y_score: ArrayLike,
        weight: ArrayLike,
        key: ArrayLike,
        timestamp: ArrayLike,
    ) -> bool:
        """Hold an event, or a small batch with one key and one pane, or else return False."""
        kind = type(y_score)
        if limit := self._limit:
            names = None
            if type(key) is dict:
                names, key = tuple(key), tuple(key.values())
            elif type(key) is tuple and kind is _ARRAY:
                return False  # with a batch, a tuple is a key for each row
            try:
                is_known = key in limit.keys
            except TypeError:  # a column of keys
                return False
            if names != limit.names or not (is_known or (limit.has_room and _is_plain(key))):
                return False
        elif key is not UNSET or self._group_limit:
            return False
        if kind in _SCORE_TYPES:
            seconds = self._seconds(timestamp)
            return seconds is not None and self._take_event(y_true, y_score, weight, key, seconds)
        if self._events or not _are_plain(y_true, y_score, weight):
            return False
        pane = self._pane(timestamp, y_score.shape) if y_score.size <= MAX_SMALL_ROWS else None
        return pane is not None and self._take_batch(
            y_true, y_score, weight, self._pair, (key, pane)
        )

    def _negative_label(self, contents: Contents) -> NegativeLabel:
        learned: Any = contents.learned
        return learned.inner if self._group_limit else learned  # type: ignore[no-any-return]

    def _learn(self, contents: Contents | None) -> None:
        has_rows = contents is not None and (contents.waiting_rows or contents.state.size)
        self._limit = (
            self._group_limit(contents) if contents and has_rows and self._group_limit else None
        )
        super()._learn(contents if has_rows else None)

    def _seconds(self, timestamp: ArrayLike) -> float | None:
        """The time of all the rows, if it is plainly valid."""
        if self._steps is None:
            return 0.0
        if timestamp is None:
            return time.time()
        if type(timestamp) is float or type(timestamp) is int:
            if _EARLIEST_SECOND <= timestamp <= self._latest:
                return timestamp
            self._latest = (times.now() + times.DAY) / times.SECOND
        elif not isinstance(timestamp, times.SINGLE_TIMES):
            return None
        try:
            seconds = times.checked(timestamp, zone=self._steps.zone) / times.SECOND
        except ValueError:  # the row may be one that is dropped unchecked
            return None
        return seconds if seconds >= _EARLIEST_SECOND else None

    def _pane(self, timestamp: ArrayLike, shape: tuple[int, ...]) -> int | None:
        """The pane of all the rows, if there plainly is just one."""
        if self._steps is None:
            return 0
        pane, start, end = self._last_pane
        if is_column := type(timestamp) is _ARRAY:
            if timestamp.shape != shape or timestamp.dtype.char not in "dlq" or not shape[0]:
                return None
            if _kernels.all_within(timestamp, start, end):
                return pane
        if (first := self._seconds(timestamp.item(0) if is_column else timestamp)) is None:
            return None
        if not start <= first <= end:
            # Times at a pane's very ends take the long way, which rounds to microseconds.
            pane = self._steps.number(times.instant(first, "timestamp"))
            opens, closes = self._steps.start(pane), self._steps.start(pane + 1)
            start = (opens + bool(opens % times.SECOND)) / times.SECOND
            end = min((closes - 2) / times.SECOND, self._latest)
            self._last_pane = pane, start, end
        return pane if not is_column or _kernels.all_within(timestamp, start, end) else None

    def _place_runs(self, batch: Batch, runs: list[tuple[int, Key, int]], stop: int) -> None:
        starts, keys, panes = zip(*runs, strict=True)
        sizes = np.diff([*starts, stop])
        if self._steps is not None:
            batch.columns["pane"] = panes[0] if len(set(panes)) == 1 else np.repeat(panes, sizes)
        if self._group_limit:
            self._add_keys(batch, keys)
            batch.columns["group"] = batch["group"].repeat(sizes)
            batch.is_part = not sizes.all()  # a declined batch leaves a run without rows

    def _place_events(self, batch: Batch, keys: list[Key], seconds: list[float]) -> None:
        if self._steps is not None:
            batch.columns["pane"] = self._steps.number(times.to_micros(packed_floats(seconds)))
        if self._group_limit:
            self._add_keys(batch, keys)

    def _add_keys(self, batch: Batch, keys: Sequence[Key]) -> None:
        assert self._limit
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        batch.columns["group"] = np.fromiter(map(numbers.__getitem__, keys), np.int32, len(keys))
        batch.grouping = Grouping(self._limit.names, list(map(as_key, numbers)))


def _batch(flags: Array, scores: Array, weights: Array | None) -> Batch:
    batch = Batch(flags.shape, len(flags))
    batch.columns = {"y_score": scores, "flag": flags}
    if weights is not None:
        batch.columns["weight"] = weights
    return batch


def _are_plain(labels: ArrayLike, scores: ArrayLike, weights: ArrayLike | None) -> bool:
    """Whether the kernels can read these columns as they are."""
    return (
        type(labels) is _ARRAY is type(scores)
        and (scores.dtype is FLOAT32 or scores.dtype is FLOAT64)
        and labels.dtype in _KERNEL_LABELS
        and labels.ndim == 1 == scores.ndim
        and (
            weights is None
            or (type(weights) is _ARRAY and weights.dtype in _KERNEL_FLOATS and weights.ndim == 1)
        )
    )


def _views(labels: ArrayLike, scores: ArrayLike, is_numeric: bool) -> tuple[Array, Array] | None:
    """Two columns of one library as arrays, in the fewest calls. Text is slow to convert so."""
    if type(labels) is type(scores) and type(scores).__name__ == "Series":
        is_local = library_of(scores) in ("pandas", "polars")
        views = (labels.to_numpy(), scores.to_numpy()) if is_numeric and is_local else None
        return views if views and _are_plain(*views, None) else None
    if is_arrow_numbers(scores) and is_arrow_numbers(labels):
        return labels.to_numpy(), scores.to_numpy()
    return devices.host_views(labels, scores)


def _as_scores(scores: list[ArrayLike]) -> Array:
    if type(scores[0]) is np.float32 and countOf(map(type, scores), np.float32) == len(scores):
        return np.fromiter(scores, FLOAT32, len(scores))
    return packed_floats(scores)


def _as_bytes(labels: ArrayLike) -> ArrayLike:
    """A list of small whole numbers as an array, four times as fast as NumPy reads it."""
    try:
        return np.frombuffer(bytearray(labels), np.uint8) if type(labels) is list else labels
    except (TypeError, ValueError):
        return labels


def unchanged(contents: Contents) -> Contents:
    return contents


def _is_plain(key: object) -> bool:
    parts = key if type(key) is tuple else (key,)
    return all(type(part) is str or type(part) is int for part in parts)
