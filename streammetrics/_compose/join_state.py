"""All that a join keeps beside its target, and the steps by which it changes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._core.accumulator import Accumulator
from .._core.buffer import Buffer, Contents
from .._core.state import Learned
from .._inputs import times
from .._inputs.arrays import Array
from .._inputs.batch import Batch
from .._inputs.categories import Categories, Label, factorize
from .._inputs.keys import Key, restore_names
from .._inputs.stored import Saved, require, stored_array, stored_count
from ..exceptions import InputError
from .group_state import Groups, KeyNames
from .held import NEVER, TOGETHER, Columns, Events, HeldRows, Selection
from .join_clock import TOLERANCE, VOTERS, Clock
from .join_codec import JoinCodec
from .limits import too_many_groups, too_many_rows
from .nesting import total_window
from .unlabelled import score_distribution

Encoder = Callable[[Columns, Array, tuple[str, ...] | None], Batch]

_COUNTERS = ("expired", "duplicates", "corrected", "timed_out_labels")
_MAX_BATCH = 1 << 20  # the rows that go into the target at once
_MIN_FILL = 0.75  # of a window whose last pane is still filling


class Rules(NamedTuple):
    """A join's options, in the form in which they are used."""

    codec: JoinCodec
    max_wait: int
    max_held: int
    has_default: bool


@dataclass(frozen=True)
class JoinState:
    """Immutable, like an accumulator's state. Only the newest one of a join may be stepped from."""

    rules: Rules
    learned: Learned  # from the labels, which reach the target much later
    names: KeyNames
    scores: Contents | None  # of all released predictions, if the target's kind has a distribution
    held: HeldRows = field(default_factory=HeldRows)
    clock: Clock = field(default_factory=Clock)
    expired: int = 0
    duplicates: int = 0
    corrected: int = 0
    timed_out_labels: int = 0
    # By the start of each pane: the predictions released, and how many of those had labels.
    released: dict[int, tuple[int, int]] = field(default_factory=dict)
    # The clock may never reach a row far ahead. So by each deadline: the latest such row's time.
    strays: dict[int, int] = field(default_factory=dict)
    key_room: int = 0  # new group keys that are sure to fit

    @classmethod
    def of(cls, rules: Rules, target: Accumulator[Any]) -> Self:
        """An empty state, for a target that may have rows already."""
        names, inner = _taken_apart(target.learned)
        learned = rules.codec.first_learned().merge(inner)
        return cls(rules, learned, names, _scores(rules, target), released=_tally(rules, target))

    @property
    def cutoff(self) -> int:
        """The wait of all rows before this time is over."""
        return self.clock.time - self.rules.max_wait

    @property
    def is_due(self) -> bool:
        """Whether `release` may have something to do."""
        return self.held.oldest < self.cutoff or min(self.strays, default=NEVER) <= self.clock.time

    def counters(self) -> dict[str, int]:
        return {
            "pending": self.held.unlabelled,
            "expired": self.expired,
            "duplicates": self.duplicates,
            "corrected": self.corrected,
            "unmatched_labels": self.timed_out_labels + self.held.unpredicted,
        }

    @property
    def doubtful_labels(self) -> set[Key]:
        """The negative label, while it could still turn out to be a stray."""
        return set() if getattr(self.learned, "is_settled", True) else {_negative(self.learned)}

    def add(self, events: Events, checked: Batch, target: Buffer) -> Self:
        """Take in a batch of labels or of predictions, or refuse it and stay as we are."""
        clock, clocks = self.clock.after(events.times, self.rules.max_wait)
        newest = max(clock.time, min(int(events.times.max()), times.now()))
        self._require_room(events, clock.time, newest)
        if "y_true" in events.columns:
            state = self._having_learned(self.learned.after(checked))
        else:
            if self.held.shapes and not self.held.is_like(events.shapes):
                raise InputError(
                    f"each id has the shapes {events.shapes}, but those held have "
                    f"{self.held.shapes}; pass the same kind of prediction every time"
                )
            state = self._with_keys(checked, target, newest) if checked.grouping else self
        return state._placed(events, clock, clocks)

    def add_queued(self, events: Events) -> Self:
        """Take in events that teach nothing new, and are known to fit."""
        keys = events.columns["groups"].names if "groups" in events.columns else None
        state = replace(self, key_room=self.key_room - len(keys or ()))
        return state._placed(events, *self.clock.after(events.times, self.rules.max_wait))

    def release(self, target: Contents) -> tuple[Self, Contents]:
        """Move the rows whose wait is over into the target."""
        held, clock, gone, state = self.held, self.clock, self.held.older_than(self.cutoff), self
        if overdue := [time for deadline, time in self.strays.items() if deadline <= clock.time]:
            ahead = held.between(clock.time + self.rules.max_wait, max(overdue))
            moments = held.times[ahead.rows]
            is_recent = np.isin(moments, clock.recent)  # the next rows may yet confirm these
            gone = Selection(*map(np.append, gone, ahead.where(~is_recent)))
            state = replace(
                self, strays={at: t for at, t in self.strays.items() if at > clock.time}
            )
            state = state._suspecting(moments[is_recent], np.full(is_recent.sum(), clock.time))
        if not len(gone.rows):
            return state, target
        predicted = held.predictions(gone)
        counted = predicted if self.rules.has_default else predicted.where(predicted.labels >= 0)
        target, refused = self.count(counted, target, self.cutoff - 1)
        scores = self.with_scores(predicted, self.cutoff - 1).scores
        return replace(
            state,
            expired=self.expired + len(predicted.rows) - len(counted.rows) + refused,
            timed_out_labels=self.timed_out_labels + len(gone.rows) - len(predicted.rows),
            released=self._tallied(predicted),
            scores=scores and _within(scores, target, self.rules.codec.max_groups),
            held=held.without(gone),
        ), target

    def with_scores(self, chosen: Selection, latest: int) -> Self:
        """This state, with the scores of some held predictions among the released ones."""
        encode = self.rules.codec.scores_batch
        return replace(
            self, scores=self.scores and self.count(chosen, self.scores, latest, encode)[0]
        )

    def distribution(self) -> Accumulator[Any]:
        """The released scores as an accumulator."""
        assert self.scores
        blank: Accumulator[Any] = self.rules.codec.scores
        return blank.with_state(self.scores.flush().state, self.scores.learned)

    def count(
        self, chosen: Selection, target: Contents, latest: int, encode: Encoder | None = None
    ) -> tuple[Contents, int]:
        """The target with some held rows too, oldest first, and how many of them it refused."""
        moments = self.held.times[chosen.rows]
        if (moments[1:] < moments[:-1]).any():
            chosen = chosen.where(moments.argsort(kind="stable"))
        encode = encode or self.rules.codec.batch
        parts, refused = list(_slices(chosen, _MAX_BATCH))[::-1], 0
        while parts:
            part = parts.pop()
            try:
                moments = np.minimum(self.held.times[part.rows], latest)
                batch = encode(self.held.take(part), moments, self.names.names)
                target = self._agreeing(target, batch).add(batch) if batch.size else target
            except ValueError:  # a kind may refuse a pair of halves that were each valid
                refused += (size := len(part.rows)) == 1
                parts += list(_slices(part, (size + 1) // 2))[::-1] if size > 1 else []
        return target, refused

    def window_end(self, now: int | None) -> int | None:
        """A time in the last pane of the window to show. None leaves that to the window."""
        layout = self.rules.codec.layout
        if layout is None or not self.rules.has_default:
            return now if layout else None
        steps = layout.steps
        panes = {steps.number(start) for start in self.released}
        if now is None and not panes:
            return None
        filling = steps.number(max(self.cutoff, times.EARLIEST))
        filled = self.cutoff - steps.start(filling)
        last = max(panes, default=filling)
        if now is not None and not self.held.shapes:  # there will be no later rows
            last = max(last, filling)
        fill = 1 - (1 - filled / steps.length) / layout.steps_a_window
        if now is not None and (silent_steps := int((now - self.clock.latest) / steps.length)):
            last = min(last + silent_steps, max(last, steps.number(now)))
        elif last == filling and fill < _MIN_FILL and last - 1 in panes:
            last -= 1
        return max(steps.start(last), times.EARLIEST)

    def labelled_share(self, held: Selection, span: list[int], counted: int) -> float:
        """Of the predictions within a span, or of all if there is none and `counted` had labels."""
        rows, labelled = counted + self.expired + self.held.unlabelled, counted
        if span:
            (start, end), moments = span, self.held.times[held.rows]
            labels = held.labels[(moments >= start) & (moments < end)]
            counts = [counts for at, counts in self.released.items() if start <= at < end]
            rows, labelled = map(sum, zip((len(labels), (labels >= 0).sum()), *counts, strict=True))
        return float(labelled / rows) if rows else np.nan

    def carried_over(self, old: Self) -> Self:
        """The rows of a join with other options, under the rules of this empty state."""
        state = replace(old, rules=self.rules, names=self.names.merge(old.names), key_room=0)
        state = state._having_learned(self.learned.merge(old.learned))
        state._check_held()
        if self.scores:
            scores = self.distribution().carry_over(old.distribution())
            state = replace(state, scores=scores.buffer.contents)
        return state

    def dump(self) -> Saved:
        released = [(start, *counts) for start, counts in sorted(self.released.items())]
        return {
            "clock": self.clock.dump(),
            "scores": self.scores and self.distribution().dump(),
            "counters": {name: getattr(self, name) for name in _COUNTERS},
            "key_names": self.names.names if self.held.shapes else None,
            "released": np.array(released, np.int64).reshape(-1, 3),
            "strays": np.array(sorted(self.strays.items()), np.int64).reshape(-1, 2),
            **self.held.dump(),
        }

    @classmethod
    def load(cls, saved: Saved, rules: Rules, target: Accumulator[Any]) -> Self:
        held = HeldRows.load(saved, math.prod(rules.codec.label_shape))
        names, inner = _taken_apart(target.learned)
        if held.shapes:
            require(("groups" in held.words) == bool(rules.codec.max_groups), "keys are wrong")
            found = restore_names(saved["key_names"], list(held.words.get("groups", ())))
            names = names.merge(KeyNames(Learned(), found, "groups" in held.words))
        starts, rows, labelled = stored_array(saved["released"], np.int64, (None, 3)).T
        require(((labelled >= 0) & (labelled <= rows) & (rows < 2**53)).all(), "a count is invalid")
        counts = zip(rows.tolist(), labelled.tolist(), strict=True)
        released = dict(zip(starts.tolist(), counts, strict=True))
        state = cls(
            rules,
            inner,
            names,
            _scores(
                rules,
                target if saved["scores"] is None else rules.codec.scores.restored(saved["scores"]),
            ),
            held,
            released=released,
            strays=dict(stored_array(saved["strays"], np.int64, (None, 2)).tolist()),
            **{name: stored_count(saved["counters"][name]) for name in _COUNTERS},  # type: ignore[arg-type]
        )
        if saved["clock"] is not None:
            state = replace(state, clock=Clock.load(saved["clock"]))
        elif held.size:
            moments = np.sort(np.append(held.times[held.is_predicted], held.logs["label.time"]))
            clock, _ = state.clock.after(moments, rules.max_wait)
            state = replace(state, clock=clock, strays={clock.time + rules.max_wait: times.LATEST})
        learned = state._check_held()
        if _negative(learned) in (None, _negative(inner)):  # or the target knows only a stray
            learned = learned.merge(inner)
        return replace(state, learned=learned)

    def _check_held(self) -> Learned:
        """Check the held rows as if they came now, and return what their labels teach."""
        held, codec, live = self.held, self.rules.codec, self.held.live()
        learned = codec.first_learned()
        for part in _slices(live, _MAX_BATCH):
            columns = held.take(part)
            codes, names = columns.pop("y_true", (None, None))
            if codes is not None and len(codes := codes[part.labels >= 0]):
                learned = learned.after(codec.check_labels(Categories(codes, names)))
            if (is_predicted := held.is_predicted[part.rows]).any():
                codec.check_predictions(
                    {
                        name: Categories(c.codes[is_predicted], c.names)
                        for name, c in columns.items()
                    }
                )
        return learned

    def _placed(self, events: Events, clock: Clock, clocks: Array) -> Self:
        """Each call passes over the rows that were due before it, released by now or not."""
        before = np.append(self.clock.time, clocks[:-1])
        cutoffs = np.minimum(before[np.arange(len(clocks)) - events.earlier.clip(0)], clocks)
        cutoffs -= self.rules.max_wait
        cutoffs[events.earlier == TOGETHER] = -NEVER
        future = max(times.now(), clock.time) + TOLERANCE
        held, repeats, changes = self.held.add(events, cutoffs, clocks, self.rules.max_wait, future)
        duplicates, corrected = self.duplicates + repeats, self.corrected + changes
        state = replace(self, held=held, clock=clock, duplicates=duplicates, corrected=corrected)
        # Where the clock went back, any of the first rows may be a stray.
        return state._suspecting(np.where(clocks < before, times.LATEST, events.times), clocks)

    def _suspecting(self, moments: Array, clocks: Array) -> Self:
        """Give the rows that came far ahead of the clock a whole wait, or up to two."""
        max_wait = self.rules.max_wait
        if not (is_far := moments > clocks + max_wait).any():
            return self
        waits, strays = self.clock.time // max_wait, self.strays.copy()
        deadlines = (clocks[is_far] // max_wait + 2).clip(waits, waits + 2) * max_wait
        for at in np.unique(deadlines).tolist():
            strays[at] = max(int(moments[is_far][deadlines == at].max()), strays.get(at, -NEVER))
        # A deadline can itself be far ahead, if the clock has gone back since.
        return replace(
            self, strays={at: t for at, t in strays.items() if at <= (waits + 2) * max_wait}
        )

    def _having_learned(self, learned: Learned) -> Self:
        """When a stray negative label gives way, its held rows take the real one."""
        if learned is self.learned:
            return self
        old, new = _negative(self.learned), _negative(learned)
        held = self.held if old is None else self.held.relabelled(old, new)
        return replace(self, learned=learned, held=held)

    def _agreeing(self, target: Contents, batch: Batch) -> Contents:
        """The target, told that a negative label gave way if it has not found that out itself."""
        known: Any = target.learned
        if batch.negative is None or _negative(_taken_apart(known)[1]) in (None, batch.negative):
            return target
        learned = replace(known, inner=self.learned) if batch.grouping else self.learned
        return target._replace(learned=learned)

    def _require_room(self, events: Events, clock: int, newest: int) -> None:
        held, (_, max_wait, max_held, _) = self.held, self.rules
        if held.size + len(events.times) <= max_held:
            return
        new = len(firsts := held.first_of_new(events.ids, events.times, max_wait, clock - max_wait))
        rows = held.size + new - len(held.older_than(clock - max_wait).rows) if new else 0
        # Refused rows have no vote, so the few that must confirm a leap may pass the limit.
        if max_held < rows <= max_held + VOTERS:
            rows = held.size + new - len(held.older_than(newest - max_wait).rows)
        if rows > max_held:
            raise too_many_rows(rows, max_held, firsts.tolist())

    def _with_keys(self, checked: Batch, target: Buffer, newest: int) -> Self:
        """Hold the keys to `max_groups` now, since a release must not refuse rows."""
        assert checked.grouping
        names, keys, codec = self.names.after(checked), checked.grouping.keys, self.rules.codec
        if len(keys) <= self.key_room:
            return replace(self, names=names, key_room=self.key_room - len(keys))
        state: Any = target.commit(Contents.flush).state
        if layout := codec.layout:
            horizon = layout.steps.number(newest) - layout.steps_kept
            known = set[Key](state.keys_after(horizon))
            leaving = self.held.older_than(layout.steps.start(horizon + 1))
        else:
            known = set(state.counted_keys)
            leaving = self.held.older_than(
                -NEVER if self.rules.has_default else newest - self.rules.max_wait
            )
            leaving = leaving.where(leaving.labels < 0)
        known |= self.held.groups(apart_from=leaving.rows)
        new = [key for key in keys if key not in known]
        if new and len(known) + len(new) > codec.max_groups:
            raise too_many_groups(len(known) + len(new), codec.max_groups, new)
        return replace(self, names=names, key_room=codec.max_groups - len(known) - len(new))

    def _tallied(self, predicted: Selection) -> dict[int, tuple[int, int]]:
        """`released` with some more predictions, and without the panes that are no longer kept."""
        layout, released = self.rules.codec.layout, self.released.copy()
        if layout is None or not len(predicted.rows):
            return released
        moments = np.minimum(self.held.times[predicted.rows], self.cutoff - 1)
        codes, firsts = factorize(panes := layout.steps.number(moments))
        rows = np.bincount(codes)
        labelled = np.bincount(codes[predicted.labels >= 0], minlength=len(rows))
        for pane, *counts in np.stack([panes[firsts], rows, labelled], 1).tolist():
            before = released.get(start := layout.steps.start(pane), (0, 0))
            released[start] = before[0] + counts[0], before[1] + counts[1]
        if len(released) > len(self.released):
            horizon = layout.steps.start(layout.steps.number(max(released)) - layout.steps_kept)
            released = {start: counts for start, counts in released.items() if start > horizon}
        return released


def _tally(rules: Rules, target: Accumulator[Any]) -> dict[int, tuple[int, int]]:
    """The rows that a target starts with, by pane, so that they count in the labelled share."""
    if rules.has_default or not (layout := rules.codec.layout):
        return {}
    panes = total_window(target).state
    newest = panes.newest
    believed = {at: rows for at, rows in panes.rows.items() if newest is not None and at <= newest}
    return {layout.steps.start(at): (rows, rows) for at, rows in believed.items()}


def _scores(rules: Rules, rows: Accumulator[Any]) -> Contents | None:
    return None if rules.codec.scores is None else score_distribution(rows).buffer.contents


def _within(scores: Contents, target: Contents, max_groups: int) -> Contents:
    """Keys that never got a label pass `max_groups` unseen, so past it they are not told apart."""
    groups: Any = scores.state
    if type(groups) is not Groups or len(groups.keys) <= max_groups:
        return scores
    labelled: Any = target.flush().state
    return scores._replace(state=groups.forget(set(groups.keys).difference(labelled.keys)))


def _negative(learned: Learned) -> Label | None:
    return getattr(learned, "label", None)


def _taken_apart(learned: Learned) -> tuple[KeyNames, Learned]:
    """What a target has learned of its key columns, and of its labels."""
    if isinstance(learned, KeyNames):
        return replace(learned, inner=Learned()), learned.inner
    return KeyNames(Learned()), learned


def _slices(chosen: Selection, size: int) -> Iterator[Selection]:
    return (chosen.where(slice(at, at + size)) for at in range(0, len(chosen.rows), size))
