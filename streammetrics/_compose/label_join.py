"""Hold predictions until their labels come."""

import datetime as dt
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from operator import methodcaller
from typing import Any, Generic, NamedTuple, Self, TypeAlias

import numpy as np

from .._core.accumulator import Accumulator, Results, all_results, buffer_of
from .._core.buffer import Contents
from .._core.state import Learned, Options
from .._core.stateful import Stateful, require_same_options, twin_of
from .._inputs import options, times
from .._inputs.arrays import ArrayLike, brief
from .._inputs.batch import UNSET, Batch
from .._inputs.categories import Label, as_label
from .._inputs.ids import read_ids
from .._inputs.stored import Saved
from .._kernels.threads import new_lock
from .._metrics.score_distribution import has_labels
from ..exceptions import InputError, Option
from .held import NEVER, TOGETHER, Events
from .join_codec import JoinCodec
from .join_queue import LABEL, MAX_CALLS, MAX_ROWS, EventQueue
from .join_state import JoinRules, JoinState
from .nesting import total_window
from .unlabelled import score_distribution
from .wrapper import Part, Template

MAX_HELD = 50_000_000  # about 3 GB with integer ids

_MAX_INDEXED = 10**9  # rows are numbered in 31 bits, with room to spare
_PLAIN = (int, str, np.integer, np.bool_)
_FLOATS = (float, np.float32)
_LABELS = _PLAIN + _FLOATS


@dataclass(frozen=True, repr=False)
class JoinOptions(Options, Generic[Template]):
    """The arguments of `LabelJoin`, with an empty twin in place of the target."""

    ADJUSTABLE = ("max_wait", "default_label")

    target: Template
    max_wait: str
    default_label: Label | None = None
    max_held: int = field(default=MAX_HELD, compare=False)


class JoinView(NamedTuple, Generic[Template]):
    """A join at one moment, as `LabelJoin.view` gives it.

    Attributes:
        target: As `current()`.
        end: What to pass as `now` to the target's window. None leaves that to the window.
        counters: As `counters()`.
        labelled_share: The share of the window's predictions that have labels, or of all if there
            is no window by time. NaN without predictions, and None with a default label.
    """

    target: Template
    end: dt.datetime | None
    counters: dict[str, int]
    labelled_share: float | None


def _counter(name: str, meaning: str) -> property:
    example = f'>>> sm.LabelJoin(sm.BinaryMetrics(), max_wait="1h").{name}\n    0'
    return property(
        lambda join: join.counters()[name], doc=f"{meaning}\n\nExamples:\n    {example}"
    )


class LabelJoin(Stateful, Generic[Template], kind="label_join"):
    """Joins predictions and labels by id, and counts each row at the time of its prediction.

    A row is held until it is `max_wait` older than the stream's newest time, so its label may come
    early, twice or corrected; the latest wins. It then goes into `target`. One process owns a
    join: it saves and loads, but does not merge.

    Args:
        target: Any accumulator. It is filled in place as rows are released.
        max_wait: A duration such as "7d".
        default_label: The label of a row that got none. Results then cover only the rows whose
            wait is over. Without it, such rows count as `expired`.
        max_held: A batch that would leave more rows held is refused.

    Examples:
        >>> join = sm.LabelJoin(sm.BinaryMetrics(), max_wait="3d")
        >>> join.add_predictions(["a", "b", "c"], [0.9, 0.2, 0.6])
        >>> join.add_labels(["b", "a"], [0, 1])
        >>> join.current().roc_auc(), join.pending
        (1.0, 1)
    """

    options: JoinOptions[Template]
    _state: JoinState
    _queue: EventQueue | None
    _is_alone: bool  # false within `together`

    def __init__(
        self,
        target: Template,
        *,
        max_wait: str | dt.timedelta,
        default_label: Label | None = None,
        max_held: int = MAX_HELD,
    ) -> None:
        if not isinstance(target, Accumulator):
            raise ValueError(
                f"target must be an accumulator such as BinaryMetrics(), not {brief(target)}"
            )
        if not has_labels(target):
            raise ValueError(
                "a ScoreDistribution takes no labels; use a labelled target, and predictions()"
            )
        wait = times.duration(max_wait, "max_wait")
        max_held = options.whole_number(max_held, "max_held", 1, 2**31 - 1)
        default = None if default_label is None else as_label(default_label, "default_label")
        super().__init__(JoinOptions(target.empty(), times.duration_text(wait), default, max_held))
        codec = JoinCodec(self.options.target, default)
        if codec.layout and (kept := codec.layout.steps_kept * codec.layout.steps.length) < wait:
            raise InputError(
                f"the window keeps {times.duration_text(kept)} but labels may take ",
                Option("max_wait", self.options.max_wait),
                "; make its ",
                Option("keep"),
                " at least that long",
            )
        rules = JoinRules(codec, wait, min(max_held, _MAX_INDEXED), default is not None)
        self._hold(target, JoinState.of(rules, target))

    def add_predictions(
        self,
        ids: ArrayLike,
        y_score: ArrayLike,
        *,
        timestamp: ArrayLike | None = None,
        groups: ArrayLike = UNSET,
        sample_weight: ArrayLike | None = None,
        y_score_b: ArrayLike | None = None,
        **columns: ArrayLike,
    ) -> None:
        """Hold one prediction or a batch. A refused one raises `InputError` and changes nothing.

        Args:
            ids: An id for each row, such as a number or text. The ids 1 and "1" differ.
            y_score: The scores, as the target takes them.
            timestamp: A time for each row or for the batch: datetimes (naive is UTC), ISO 8601
                text or epoch seconds. The default is now.
            groups: The keys, if the target has groups.
            sample_weight: A weight for each row or, with several labels, for each cell.
            y_score_b: The second model's scores, if the target is a `PairedMetrics`.
            **columns: Other numbers for each row, if the target is a kind of your own.

        Examples:
            >>> join = sm.LabelJoin(sm.Grouped(sm.BinaryMetrics()), max_wait="3d")
            >>> join.add_predictions("order-7", 0.9, groups="DE", timestamp="2026-03-04T10:00")
            >>> join.pending
            1
        """
        is_bare = sample_weight is None and y_score_b is None and not columns
        is_plain = is_bare and isinstance(y_score, _FLOATS) and math.isfinite(y_score)
        if is_plain and self._enqueue(ids, timestamp, y_score, groups):
            return
        optional = {"sample_weight": sample_weight, "y_score_b": y_score_b}
        columns |= {name: values for name, values in optional.items() if values is not None}
        self._add(ids, timestamp, {"y_score": y_score, "groups": groups, **columns})

    def add_labels(
        self, ids: ArrayLike, y_true: ArrayLike, *, timestamp: ArrayLike | None = None
    ) -> None:
        """Give one label or a batch. A label whose prediction has not come is held for it.

        Args:
            ids: The id of each row.
            y_true: The labels, as the target takes them.
            timestamp: When the labels were given, as for `add_predictions`.

        Examples:
            >>> join = sm.LabelJoin(sm.BinaryMetrics(), max_wait="3d")
            >>> join.add_labels("order-7", 1)
            >>> join.add_predictions("order-7", 0.9)
            >>> join.current().recall()
            1.0
        """
        if not (isinstance(y_true, _LABELS) and self._enqueue(ids, timestamp, y_true, LABEL)):
            self._add(ids, timestamp, {"y_true": y_true})

    @contextmanager
    def together(self) -> Iterator[None]:
        """Treat the calls within as one batch: no row is released until they end.

        Use it to replay predictions and labels that span more than `max_wait`. Other threads wait.

        Returns:
            A context manager.

        Examples:
            >>> join = sm.LabelJoin(sm.BinaryMetrics(), max_wait="10s")
            >>> with join.together():
            ...     join.add_predictions(range(100), [0.9] * 100, timestamp=range(100))
            ...     join.add_labels(range(100), [1] * 100, timestamp=range(5, 105))
            >>> join.current().count, join.expired
            (100, 0)
        """
        with self._lock:
            self._change()
            was_alone = self._is_alone
            try:
                self._is_alone = False
                yield
                self._is_alone = was_alone  # here too, in case the block below is interrupted
            finally:
                self._is_alone = was_alone
                self._change()

    def advance(self, timestamp: ArrayLike | None = None) -> None:
        """Move the join's clock on when no rows come to do so, and release the rows then due.

        Args:
            timestamp: The time that the stream has reached; by default now.

        Examples:
            >>> join = sm.LabelJoin(sm.BinaryMetrics(), max_wait="3d")
            >>> join.add_predictions("a", 0.9, timestamp="2026-03-04")
            >>> join.advance("2026-03-08")
            >>> join.pending, join.expired
            (0, 1)
        """
        moment = times.checked(timestamp, zone=self._state.rules.codec.zone)
        self._change(lambda state: replace(state, clock=state.clock.advanced(moment)))

    def hold_back(self, clock: dt.datetime | None) -> None:
        """Release rows as if the clock stood at an earlier time, while a backlog is on its way.

        A label still counts only within `max_wait` of its prediction. A join that has more than
        `max_held` rows goes by its real clock, and so does one that has been saved and loaded.

        Args:
            clock: The time up to which all events have come. None goes by the real clock again.

        Examples:
            >>> join = sm.LabelJoin(sm.BinaryMetrics(), max_wait="10s")
            >>> join.hold_back(join.clock)
            >>> join.add_predictions(range(100), [0.9] * 100, timestamp=range(100))
            >>> join.pending
            100
            >>> join.hold_back(None)
            >>> join.pending
            11
        """
        until = NEVER if clock is None else times.instant(clock, "clock")
        with self._lock:
            if self._queue:
                self._change()
            self._state = replace(self._state, complete_until=until)
            self._change()

    @property
    def clock(self) -> dt.datetime:
        """The newest time that the join believes. Before any row, it is in the year 1000.

        Examples:
            >>> join = sm.LabelJoin(sm.BinaryMetrics(), max_wait="3d")
            >>> join.add_predictions("a", 0.9, timestamp="2026-03-04T10:00")
            >>> join.clock.isoformat()
            '2026-03-04T10:00:00+00:00'
        """
        with self._lock:
            return times.as_datetime(self._settled()[0].clock.time)

    def carry_over(self, old: Self) -> Self:
        """Take in the rows of a join with another wait, limit, default label or target options.

        Args:
            old: It does not change. Its target must be one that this target can `carry_over`.

        Returns:
            This join, which must have been given no rows yet.

        Examples:
            >>> old = sm.LabelJoin(sm.BinaryMetrics(), max_wait="1d")
            >>> old.add_predictions("a", 0.9)
            >>> new = sm.LabelJoin(sm.BinaryMetrics(thresholds=0.8), max_wait="7d")
            >>> new.carry_over(old).pending
            1
        """
        require_same_options(self, old, "carry over", adjusts=True)
        state, theirs = old._read()
        with self._lock, buffer_of(self._target).lock:
            empty, target = self._read()
            if len(empty.clock.recent):
                raise ValueError("joins do not merge, so carry over into one that has no rows yet")
            state = empty.carried_over(state.copy())
            contents = buffer_of(target.carry_over(theirs)).contents
            buffer_of(self._target).contents, self._state, self._queue = contents, state, None
            self._change()
        return self

    def view(self, now: ArrayLike | None = None) -> JoinView[Template]:
        """The rows, the end of their window and the counters, all from one moment.

        Args:
            now: The time of a scrape, so that a stream that has stopped shows an empty window. By
                default the window ends with its newest rows.

        Returns:
            A `JoinView` of `target`, `end`, `counters` and `labelled_share`.

        Examples:
            >>> join = sm.LabelJoin(sm.Window(sm.BinaryMetrics(), size="1d"), max_wait="3d")
            >>> join.add_predictions(["a", "b"], [0.9, 0.2], timestamp="2026-03-04T10:00")
            >>> join.add_labels("a", 1, timestamp="2026-03-04T11:00")
            >>> view = join.view("2026-03-04T12:00")
            >>> view.target.current(view.end).count, view.labelled_share
            (1, 0.5)
        """
        moment = None if now is None else times.checked(now, "now", self._state.rules.codec.zone)
        state, target = self._read()
        last, share, counters = state.window_end(moment), None, state.counters()
        if not state.rules.has_default:
            held = state.held.predictions(state.held.live())
            labelled = held.where(held.labels >= 0)
            contents, refused = state.count(labelled, buffer_of(target).contents, NEVER)
            target = target.with_state(contents.flush().state, contents.learned)
            counters["pending"] += len(refused)  # A corrected label may yet make them count.
            held = held.unlabelling(refused)
            share = state.labelled_share(held, target.state, last, counters["pending"])
        end = None if last is None else times.as_datetime(last)
        return JoinView(target, end, counters, share)

    def current(self) -> Template:
        """The rows that have a result.

        Returns:
            A new accumulator: the target and, unless there is a default label, the labelled rows
            that are still held.

        Examples:
            >>> join = sm.LabelJoin(sm.BinaryMetrics(), max_wait="3d", default_label=0)
            >>> join.add_predictions(["a", "b"], [0.9, 0.8], timestamp="2026-03-04")
            >>> join.add_labels("a", 1, timestamp="2026-03-05")
            >>> join.current().count
            0
            >>> join.advance("2026-03-08")
            >>> join.current().precision()
            0.5
        """
        return self.view().target

    def predictions(self) -> Accumulator:
        """The scores of every prediction, whether it is labelled, pending or expired.

        A repeated id counts once. A pair gives the scores of its first model.

        Returns:
            A new `ScoreDistribution`, within the same groups and windows as the target.

        Examples:
            >>> join = sm.LabelJoin(sm.BinaryMetrics(), max_wait="3d")
            >>> join.add_predictions(["a", "b"], [0.9, 0.2])
            >>> join.predictions().flag_rate(), join.current().count
            (0.5, 0)
        """
        state, target = self._read(with_scores=True)
        if state.scores is None:
            return score_distribution(target)  # This refuses the target's kind, and says why.
        held = state.held.predictions(state.held.live())
        return state.distribution(state.scores_with(held, NEVER))

    def compute(self) -> Results:
        """The results of `current()`, in a window that ends where its rows end.

        Returns:
            A flat dict, with the counters and, unless there is a default label, `labelled_share`.

        Examples:
            >>> join = sm.LabelJoin(sm.BinaryMetrics(), max_wait="3d")
            >>> join.add_predictions(["a", "b"], [0.9, 0.2])
            >>> join.add_labels("a", 1)
            >>> [join.compute()[name] for name in ("recall", "pending", "labelled_share")]
            [1.0, 1, 0.5]
        """
        return self._results(methodcaller("compute"))

    def compute_all(self) -> Results:
        """As `compute`, with every result of the target that needs no argument.

        Returns:
            A flat dict, with at least the keys of `compute()`.

        Examples:
            >>> join = sm.LabelJoin(sm.BinaryMetrics(), max_wait="3d")
            >>> join.add_predictions(["a", "b"], [0.9, 0.2])
            >>> join.add_labels("b", 0)
            >>> [join.compute_all()[name] for name in ("specificity", "pending")]
            [1.0, 1]
        """
        return self._results(all_results)

    def counters(self) -> dict[str, int]:
        """All five counters at one moment, at a cost that does not grow with the rows held.

        A kind of your own is the exception, since only its `check` can tell which rows it refuses.

        Returns:
            `pending`, `expired`, `duplicates`, `corrected` and `unmatched_labels`.

        Examples:
            >>> join = sm.LabelJoin(sm.BinaryMetrics(), max_wait="3d")
            >>> join.add_labels(["a", "a"], [0, 1])
            >>> join.counters()
            {'pending': 0, 'expired': 0, 'duplicates': 0, 'corrected': 1, 'unmatched_labels': 1}
        """
        if not self._state.rules.codec.checks_halves:
            return self.view().counters
        with self._lock:
            return self._settled()[0].counters()

    @property
    def learned(self) -> Learned:
        """As the target's `learned`, but from the held rows too.

        Examples:
            >>> join = sm.LabelJoin(sm.BinaryMetrics(), max_wait="3d")
            >>> join.add_labels("a", -1)
            >>> join.learned.label
            -1
        """
        return self._state.as_target_learns

    pending = _counter("pending", "Predictions held without a label, or in a row that is refused.")
    expired = _counter("expired", "Predictions that got no label in time, and no default one.")
    duplicates = _counter("duplicates", "Predictions for a held id, and labels like the one held.")
    corrected = _counter("corrected", "Labels that differed from the one held.")
    unmatched_labels = _counter("unmatched_labels", "Labels that have met no prediction so far.")

    def empty(self) -> Self:
        target = self.options.target.empty()
        return self._holding(target, JoinState.of(self._state.rules, target))

    def copy(self) -> Self:
        state, target = self._read()
        return self._holding(target, state.copy())

    def reset(self) -> None:
        self._become(self.empty())

    def dump(self) -> Saved:
        state, target = self._read(with_scores=True)
        return {"target": target.dump(), **replace(state, held=state.held.compact()).dump()}

    def dump_changes(self) -> Saved:
        state, target = self._read(with_scores=True)
        return {"target": target.dump_changes(), **state.dump()}

    def restored(self, saved: Saved) -> Self:
        target = self.options.target.restored(saved["target"])
        return self._holding(target, JoinState.load(saved, self._state.rules, target))

    def __repr__(self) -> str:
        view = self.view()
        counters = ", ".join(f"{name}={count}" for name, count in view.counters.items())
        return f"{type(self).__name__}({view.target!r}, {counters})"

    def _results(self, compute: Callable[[Accumulator], Results]) -> Results:
        target, end, counters, share = self.view()
        results = compute(target if end is None else total_window(target).current(end))
        return results | counters | ({} if share is None else {"labelled_share": share})

    def _enqueue(
        self, row_id: object, timestamp: ArrayLike | None, value: object, key: object
    ) -> bool:
        """Queue one event that is plainly valid, or else return False."""
        if not isinstance(row_id, _PLAIN):
            return False
        if not (timestamp is None or isinstance(timestamp, times.SINGLE_TIMES)):
            return False
        moment = times.checked(timestamp, zone=self._state.rules.codec.zone)
        with self._lock:
            queue = self._queue or self._new_queue()
            is_taken = queue.take_event(row_id, moment, value, key, self._is_alone)
            if queue.is_full:
                self._change()
            return is_taken

    def _add(
        self, ids: ArrayLike, timestamp: ArrayLike | None, given: dict[str, ArrayLike]
    ) -> None:
        (keys, is_single), codec = read_ids(ids), self._state.rules.codec
        rows = Batch(() if is_single else keys.ends.shape, size := len(keys.ends))
        moments = np.full(size, times.Times(timestamp, rows, codec.zone).micros(), np.int64)
        if is_label := "y_true" in given:
            columns = {"y_true": codec.labels(given["y_true"], size)}
        else:
            columns = codec.predictions(given, rows)
        if not size:
            return
        with self._lock:
            earlier = np.arange(size) if self._is_alone else np.full(size, TOGETHER)
            events = Events(keys, moments, np.full(size, is_label), earlier, columns)
            queue = (self._queue or self._new_queue()) if size <= MAX_CALLS else None
            names = rows.grouping.names if rows.grouping else None
            if not (queue and queue.take_batch(events, names)):
                checked = codec.check_labels(columns["y_true"]) if is_label else rows
                self._change(lambda state: state.add(events, checked, buffer_of(self._target)))
            elif queue.is_full:
                self._change()

    def _new_queue(self) -> EventQueue:
        # A reader may be the one to empty the queue, and must not hold the lock to make room.
        self._change(lambda state: replace(state, held=state.held.with_room(MAX_ROWS)))
        buffer_of(self._target).sources.add(self._catch_up)
        self._queue = EventQueue(self._state)
        return self._queue

    def _change(self, step: Callable[[JoinState], JoinState] | None = None) -> None:
        """Take in the queue, then any further step, and release what is due after each.

        Each of these is committed in one assignment, so an interrupt finds whole batches.
        """
        with self._lock:
            try:
                self._is_changing = True
                if not self._state.held.is_writable:
                    self._state = replace(self._state, held=self._state.held.writable())
                if self._queue and self._queue.calls:
                    self._state, self._queue = self._state.add_queued(self._queue.events()), None
                self._release()
                if step:
                    self._state, self._queue = step(self._state), None
                    self._release()
                if self._queue is None:
                    buffer_of(self._target).sources.discard(self._catch_up)
            finally:
                self._is_changing = False

    def _release(self) -> None:
        if self._is_alone and self._state.is_due:
            buffer = buffer_of(self._target)
            with buffer.lock:
                contents = buffer.commit(lambda unchanged: unchanged)
                self._state, buffer.contents, self._queue = *self._state.release(contents), None

    def _catch_up(self) -> None:
        """Called before the target is read, so that it has the rows that queued events release."""
        with self._lock:
            if not self._is_changing:
                self._change()

    def _settled(self) -> tuple[JoinState, Template]:
        """The state and the target once no row is queued. The caller holds the lock."""
        if (self._queue and self._queue.calls) or self._state.is_due:
            if self._is_changing:  # A signal handler is reading, and the change goes on afterwards.
                target = _copy_of(self._target)
                twin: LabelJoin[Template] = self._holding(target, self._state.copy())
                twin._queue, twin._is_alone = self._queue, self._is_alone
                return twin._settled()
            self._change()
        return self._state, self._target

    def _read(self, with_scores: bool = False) -> tuple[JoinState, Template]:
        """The state and a copy of the target, which can be read while updates go on."""
        with self._lock:
            state, target = self._settled()
            if with_scores and state.scores and not self._is_changing:
                # Scores that wait are counted for good, so that no later save has to repeat them.
                state = self._state = replace(state, scores=state.scores.flush())
            return state, _copy_of(target)

    def _hold(self, target: Template, state: JoinState) -> None:  # type: ignore[misc]
        self._lock, self._target, self._state = new_lock(), target, state
        self._queue, self._is_alone, self._is_changing = None, True, False

    def _holding(self, target: Template, state: JoinState) -> Self:  # type: ignore[misc]
        twin: Self = twin_of(self)
        twin._hold(target, state)
        return twin

    def _become(self, other: Self) -> None:
        with self._lock:
            self._target, self._state, self._queue = other._target, other._state, None


def _copy_of(target: Part) -> Part:
    contents = buffer_of(target).commit(Contents.flush)  # `copy` would ask other joins first
    return target.with_state(contents.state, contents.learned)


# What analyses and reports read. Without `Any`, their overloads for nestings would overlap.
Source: TypeAlias = Accumulator[Any] | LabelJoin[Any]
