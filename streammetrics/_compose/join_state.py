"""All that a join keeps beside its target, and the steps by which it changes."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self, cast

import numpy as np

from .._core.accumulator import Accumulator, buffer_of
from .._core.buffer import Buffer, Contents
from .._core.state import Learned, State
from .._inputs import times
from .._inputs.arrays import Array
from .._inputs.batch import Batch
from .._inputs.categories import Categories, factorize
from .._inputs.keys import Key, restore_names
from .._inputs.stored import Saved, require, stored_array, stored_count
from ..exceptions import InputError
from .group_state import Groups, KeyNames, negative_in, negative_label
from .held import NEVER, TOGETHER, Columns, Events, HeldRows, Selection
from .join_clock import TOLERANCE, VOTERS, Clock
from .join_codec import JoinCodec
from .limits import too_many_groups, too_many_rows
from .nested_state import GroupsOfPanes, Keyed, PanesOfGroups, Timed
from .unlabelled import score_distribution

Encoder = Callable[[Columns, Array, tuple[str, ...] | None], Batch]

_COUNTERS = ("expired", "duplicates", "corrected", "timed_out_labels")
_MAX_BATCH = 1 << 20  # the rows that go into the target at once
_MIN_FILL = 0.75  # of a window whose last pane is still filling


class JoinRules(NamedTuple):
    """A join's options, in the form in which they are used."""

    codec: JoinCodec
    max_wait: int
    max_held: int
    has_default: bool


@dataclass(frozen=True)
class JoinState:
    """Immutable, like an accumulator's state. Only the newest one of a join may be stepped from."""

    rules: JoinRules
    learned: KeyNames  # from the held rows too, which reach the target much later
    scores: Contents | None  # of all released predictions, if the target's kind has a distribution
    held: HeldRows = field(default_factory=HeldRows)
    clock: Clock = field(default_factory=Clock)
    totals: Counter[str] = field(default_factory=Counter)  # by the names in _COUNTERS
    # By the start of each pane: the predictions released, and how many of those had labels.
    released: dict[int, tuple[int, int]] = field(default_factory=dict)
    key_room: int = 0  # new group keys that are sure to fit
    complete_until: int = NEVER  # events after this time may still be on their way; it is not saved

    @classmethod
    def of(cls, rules: JoinRules, target: Accumulator) -> Self:
        """An empty state, for a target that may have rows already."""
        learned = KeyNames(rules.codec.first_learned()).merge(_with_names(target.learned))
        scores = buffer_of(score_distribution(target)).contents if rules.codec.scores else None
        return cls(rules, learned, scores, released=_tally(rules, target.state))

    def copy(self) -> Self:
        """The same state, for another join to step from."""
        return replace(self, held=self.held.copy())

    @property
    def as_target_learns(self) -> Learned:
        return self.learned if self.rules.codec.max_groups else self.learned.inner

    @property
    def reached(self) -> int:
        """The time by which rows are released. A full join cannot afford to lag its clock."""
        is_full = self.held.size > self.rules.max_held
        return self.clock.time if is_full else min(self.clock.time, self.complete_until)

    @property
    def cutoff(self) -> int:
        """The wait of all rows before this time is over."""
        return self.reached - self.rules.max_wait

    @property
    def is_due(self) -> bool:
        """Whether `release` may have something to do."""
        return self.held.oldest < self.cutoff or bool(self.clock.overdue(self.reached))

    def counters(self) -> dict[str, int]:
        totals = {name: self.totals[name] for name in _COUNTERS}
        unmatched = totals.pop("timed_out_labels") + self.held.unpredicted
        return {"pending": self.held.unlabelled, **totals, "unmatched_labels": unmatched}

    @property
    def doubtful_labels(self) -> set[Key]:
        """The negative label, while it could still turn out to be a stray."""
        known = negative_in(self.learned)
        return {known.label} if known and not known.is_settled else set()

    def add(self, events: Events, checked: Batch, target: Buffer) -> Self:
        """Take in a batch of labels or of predictions, or refuse it and stay as we are."""
        clock, clocks = self.clock.after(events.times, self.rules.max_wait)
        newest = max(clock.time, min(int(events.times.max()), times.now()))
        self._require_room(events, clock.time, newest)
        state: Self = self._learning_from(events, checked, target, newest)
        return state._placed(events, clock, clocks)

    def add_queued(self, events: Events) -> Self:
        """Take in events that teach nothing new, and are known to fit."""
        keys = events.columns["groups"].names if "groups" in events.columns else None
        state = self._placed(events, *self.clock.after(events.times, self.rules.max_wait))
        return replace(state, key_room=self.key_room - len(keys or ()))

    def release(self, target: Contents) -> tuple[Self, Contents]:
        """Move the rows whose wait is over into the target."""
        held, clock, gone = self.held, self.clock, self.held.older_than(self.cutoff)
        if overdue := clock.overdue(self.reached):
            ahead = held.between(clock.time + self.rules.max_wait, max(overdue))
            moments = held.times[ahead.rows]
            is_recent = np.isin(moments, clock.recent)  # the next rows may yet confirm these
            gone = Selection(*map(np.append, gone, ahead.where(~is_recent)))
            clock = clock.past_deadlines(self.reached, moments[is_recent], self.rules.max_wait)
        if not len(gone.rows):
            return replace(self, clock=clock), target
        predicted = held.predictions(gone)
        counted = predicted if self.rules.has_default else predicted.where(predicted.labels >= 0)
        target, refused = self.count(counted, target, self.cutoff - 1)
        scores = self.scores and self.scores_with(predicted, self.cutoff - 1)
        totals = self.totals + Counter(
            expired=len(predicted.rows) - len(counted.rows) + len(refused),
            timed_out_labels=len(gone.rows) - len(predicted.rows),
        )
        return replace(
            self,
            clock=clock,
            totals=totals,
            released=self._tallied(predicted.unlabelling(refused)),
            scores=scores and _within(scores, target, self.rules.codec.max_groups),
            held=held.without(gone),
        ), target

    def scores_with(self, chosen: Selection, latest: int) -> Contents:
        """The scores of the released predictions and of some held ones."""
        assert self.scores
        return self.count(chosen, self.scores, latest, self.rules.codec.scores_batch)[0]

    def distribution(self, scores: Contents) -> Accumulator:
        assert self.rules.codec.scores
        return self.rules.codec.scores.with_state(scores.flush().state, scores.learned)

    def count(
        self, chosen: Selection, target: Contents, latest: int, encode: Encoder | None = None
    ) -> tuple[Contents, list[int]]:
        """The target with some held rows too, oldest first, and those of them that it refused."""
        moments = self.held.times[chosen.rows]
        if (moments[1:] < moments[:-1]).any():
            chosen = chosen.where(moments.argsort(kind="stable"))
        encode = encode or self.rules.codec.batch
        parts, refused = _batches(self.held, chosen)[::-1], list[int]()
        while parts:
            part = parts.pop()
            try:
                moments = np.minimum(self.held.times[part.rows], latest)
                batch = encode(self.held.take(part), moments, self.learned.names)
                target = self._agreeing(target, batch).add(batch) if batch.size else target
            except ValueError:  # a kind may refuse a pair of halves that were each valid
                if (size := len(part.rows)) == 1:
                    refused.append(int(part.rows[0]))
                else:
                    parts += list(_slices(part, (size + 1) // 2))[::-1]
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
        cutoff = self.clock.time - self.rules.max_wait  # even if releases are held back
        filling = steps.number(max(cutoff, times.EARLIEST))
        filled = cutoff - steps.start(filling)
        last = max(panes, default=filling)
        if now is not None and not self.held.shapes:  # there will be no later rows
            last = max(last, filling)
        fill = 1 - (1 - filled / steps.length) / layout.steps_a_window
        if now is not None and (silent_steps := int((now - self.clock.latest) / steps.length)):
            last = min(last + silent_steps, max(last, steps.number(now)))
        elif last == filling and fill < _MIN_FILL and last - 1 in panes:
            last -= 1
        return max(steps.start(last), times.EARLIEST)

    def labelled_share(
        self, held: Selection, target: State, end: int | None, pending: int
    ) -> float:
        """Of the predictions in a window by time, or else of all. `target` has the labelled."""
        labelled = target.size + target.omitted
        rows = labelled + self.totals["expired"] + pending
        if layout := self.rules.codec.layout:
            last = cast(Timed, target).newest if end is None else layout.steps.number(end)
            if last is not None:
                start, stop = map(layout.steps.start, (last + 1 - layout.steps_a_window, last + 1))
                moments = self.held.times[held.rows]
                labels = held.labels[(moments >= start) & (moments < stop)]
                counts = [own for at, own in self.released.items() if start <= at < stop]
                rows, labelled = np.sum([(len(labels), (labels >= 0).sum()), *counts], axis=0)
        return float(labelled / rows) if rows else np.nan

    def carried_over(self, old: Self) -> Self:
        """The rows of a join with other options, under the rules of this empty state."""
        learned = self.learned.merge(old.learned)
        held = old._having_learned(learned.inner).held
        _check(held, self.rules.codec)
        scores = None
        if self.scores and old.scores:
            rows = self.distribution(self.scores).carry_over(old.distribution(old.scores))
            scores = buffer_of(rows).contents
        return replace(old, rules=self.rules, learned=learned, held=held, scores=scores, key_room=0)

    def dump(self) -> Saved:
        released = [(start, *counts) for start, counts in sorted(self.released.items())]
        clock, strays = self.clock.dump()
        return {
            "clock": clock,
            "scores": self.scores and self.distribution(self.scores).dump(),
            "counters": {name: self.totals[name] for name in _COUNTERS},
            "key_names": self.learned.names if self.held.shapes else None,
            "released": np.array(released, np.int64).reshape(-1, 3),
            "strays": strays,
            **self.held.dump(),
        }

    @classmethod
    def load(cls, saved: Saved, rules: JoinRules, target: Accumulator) -> Self:
        codec, known = rules.codec, _with_names(target.learned)
        held = HeldRows.load(saved, math.prod(codec.label_shape))
        learned = KeyNames(_check(held, codec))
        if held.shapes:
            require(("groups" in held.words) == bool(codec.max_groups), "keys are wrong")
            names = restore_names(saved["key_names"], list(held.words.get("groups", ())))
            learned = KeyNames(learned.inner, names, "groups" in held.words)
        if negative_label(learned) not in (None, negative_label(known)):  # The target's is a stray.
            known = replace(known, inner=codec.leaf.learned)
        starts, rows, labelled = stored_array(saved["released"], np.int64, (None, 3)).T
        require(((labelled >= 0) & (labelled <= rows) & (rows < 2**53)).all(), "a count is invalid")
        counts = zip(rows.tolist(), labelled.tolist(), strict=True)
        released = dict(zip(starts.tolist(), counts, strict=True))
        totals = Counter({name: stored_count(saved["counters"][name]) for name in _COUNTERS})
        scores = None
        if codec.scores:
            is_saved = saved["scores"] is not None
            rows = (
                codec.scores.restored(saved["scores"]) if is_saved else score_distribution(target)
            )
            scores = buffer_of(rows).contents
        if saved["clock"] is None:
            moments = np.append(held.times[held.is_predicted], held.logs["label.time"])
            clock = Clock.of_rows(moments, rules.max_wait)
        else:
            clock = Clock.load(saved["clock"], saved["strays"])
        return cls(rules, learned.merge(known), scores, held, clock, totals, released)

    def _learning_from(self, events: Events, checked: Batch, target: Buffer, newest: int) -> Self:
        """Learn a batch's labels or keys, unless they contradict earlier ones."""
        if "y_true" in events.columns:
            return self._having_learned(self.learned.inner.after(checked))
        if self.held.shapes and not self.held.is_like(events.shapes):
            raise InputError(
                f"each id has the shapes {events.shapes}, but those held have "
                f"{self.held.shapes}; pass the same kind of prediction every time"
            )
        return self._with_keys(checked, target, newest) if checked.grouping else self

    def _placed(self, events: Events, clock: Clock, clocks: Array) -> Self:
        """Each call passes over the rows that were due before it, released by now or not."""
        clocks = np.minimum(clocks, self.complete_until)
        before = np.append(self.clock.time, clocks[:-1])
        cutoffs = np.minimum(before[np.arange(len(clocks)) - events.earlier.clip(0)], clocks)
        cutoffs -= self.rules.max_wait
        cutoffs[events.earlier == TOGETHER] = -NEVER
        future = max(times.now(), clock.time) + TOLERANCE
        held, repeats, changes = self.held.add(events, cutoffs, clocks, self.rules.max_wait, future)
        totals = self.totals + Counter(duplicates=repeats, corrected=changes)
        return replace(self, held=held, clock=clock, totals=totals)

    def _having_learned(self, inner: Learned) -> Self:
        """When a stray negative label gives way, its held rows take the real one."""
        if inner is self.learned.inner:
            return self
        old, new = negative_label(self.learned), negative_label(inner)
        held = self.held if old is None else self.held.relabelled(old, new)
        return replace(self, learned=replace(self.learned, inner=inner), held=held)

    def _agreeing(self, target: Contents, batch: Batch) -> Contents:
        """The target, told that a negative label gave way if it has not found that out itself."""
        if batch.negative is None or negative_label(target.learned) in (None, batch.negative):
            return target
        return target._replace(learned=self.as_target_learns)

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
        learned, keys, codec = self.learned.after(checked), checked.grouping.keys, self.rules.codec
        if len(keys) <= self.key_room:
            return replace(self, learned=learned, key_room=self.key_room - len(keys))
        state = cast(Keyed, target.commit(Contents.flush).state)
        if layout := codec.layout:
            horizon = layout.steps.number(newest) - layout.steps_kept
            known = set(cast(GroupsOfPanes | PanesOfGroups, state).keys_after(horizon))
            leaving = self.held.older_than(layout.steps.start(horizon + 1))
        else:
            known = set(state.counted_keys)
            cutoff = -NEVER if self.rules.has_default else newest - self.rules.max_wait
            leaving = self.held.older_than(cutoff)
            leaving = leaving.where(leaving.labels < 0)
        known |= self.held.groups(apart_from=leaving.rows)
        new = [key for key in keys if key not in known]
        if new and len(known) + len(new) > codec.max_groups:
            raise too_many_groups(len(known) + len(new), codec.max_groups, new)
        return replace(self, learned=learned, key_room=codec.max_groups - len(known) - len(new))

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


def _tally(rules: JoinRules, target: State) -> dict[int, tuple[int, int]]:
    """The rows that a target starts with, by pane, so that they count in the labelled share."""
    layout, panes = rules.codec.layout, cast(Timed, target)
    if rules.has_default or layout is None or (newest := panes.newest) is None:
        return {}
    return {layout.steps.start(at): (rows, rows) for at, rows in panes.rows.items() if at <= newest}


def _check(held: HeldRows, codec: JoinCodec) -> Learned:
    """Check the held rows as if they came now, and return what their labels teach."""
    learned = codec.first_learned()
    for part in _batches(held, held.live()):
        columns, is_predicted = held.take(part), held.is_predicted[part.rows]
        codes, names = columns.pop("y_true", (None, None))
        if codes is not None and len(codes := codes[part.labels >= 0]):
            learned = learned.after(codec.check_labels(Categories(codes, names)))
        if is_predicted.any():
            given = {n: Categories(c.codes[is_predicted], c.names) for n, c in columns.items()}
            codec.check_predictions(given)
    return learned


def _within(scores: Contents, target: Contents, max_groups: int) -> Contents:
    """Keys that never got a label pass `max_groups` unseen, so past it they are not told apart."""
    groups = scores.state
    if type(groups) is not Groups or len(groups.keys) <= max_groups:
        return scores
    labelled = cast(Groups, target.flush().state).keys
    return scores._replace(state=groups.forget(set(groups.keys).difference(labelled)))


def _with_names(learned: Learned) -> KeyNames:
    return learned if isinstance(learned, KeyNames) else KeyNames(learned)


def _batches(held: HeldRows, chosen: Selection) -> list[Selection]:
    return [
        own for part in _slices(chosen, _MAX_BATCH) for own in held.by_kind(part) if len(own.rows)
    ]


def _slices(chosen: Selection, size: int) -> Iterator[Selection]:
    return (chosen.where(slice(at, at + size)) for at in range(0, len(chosen.rows), size))
