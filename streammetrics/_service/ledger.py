"""A monitor's rows: each request is journaled, then counted once, and only then answered."""

import hashlib
import os
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, cast

from .._analysis.frozen_model import Source
from .._compose.group_state import negative_in
from .._compose.label_join import LabelJoin
from .._core.checkpoint import Checkpoint
from .._files.event_batch import EventBatch
from .._files.events import EventReader
from .._files.journal import Entry, Journal, Receipt, journal_path, read_backlog
from .._files.recovery import Note, SavedModel
from .._files.schema import Schema
from .._inputs import times

MAX_UNSAVED_BYTES = 64 << 20  # A journal of this size brings the save forward.
# After a gap, one client's backlog may move a join's clock past rows whose labels another client
# has yet to send. So rows are released by the clock of this long ago, which spans several retries.
GRACE = 30 * times.SECOND


class Post(NamedTuple):
    """JSON Lines, and the key under which their sender would repeat them."""

    body: bytes
    key: str | None = None


class Outcome(NamedTuple):
    """What became of a post. `is_conflict` means that its key came earlier with another body."""

    receipt: Receipt
    is_repeat: bool = False
    is_conflict: bool = False


class Ledger:
    """One thread uses this, while any may read `model`.

    Attributes:
        messages: What the user should know about the start.
        reader: It turns lines into rows.
    """

    def __init__(self, path: Path, found: SavedModel, schema: Schema, is_listening: bool) -> None:
        self.model: Source = found.model
        self.path, self.messages = path, list(filter(None, [found.warning(path)]))
        self.reader, self._schema, self._period = EventReader(schema), schema, found.note.period
        self._checkpoint, self._is_listening = Checkpoint(path), is_listening
        self._journal: Journal | None = None
        self._receipts: dict[bytes, Receipt] = {}  # Until the next save, a replay gives them again.
        self._unsaved_bytes = 0
        # The wall clock and the join's, whenever that moved. Only the first is over `GRACE` old.
        self._clocks = deque([found.note.clocks or (times.now(), times.EARLIEST)])
        may_lag = is_listening and schema.id and "timestamp" in schema.columns
        self._held_back = self._clocks[0][1] if may_lag else None
        if found.unsaved is None:
            self._discard_journal()
        if is_listening or found.unsaved is not None:
            mode = path.stat().st_mode & 0o777 | 0o600 if path.exists() else 0o666
            self._journal = Journal(journal_path(path), mode)
        lines = sum(
            self._count(EventBatch.from_bytes(entry.data), entry).taken
            for entry in found.unsaved or ()
        )
        if isinstance(self.model, LabelJoin):
            # A loaded join has forgotten it, and the journal may be from other options.
            until = None if self._held_back is None else times.as_datetime(self._held_back)
            self.model.hold_back(until)
        self._follow_clock()
        if lines:
            self.messages.append(f"recovered {lines:,} lines from the journal")

    @property
    def is_save_due(self) -> bool:
        return self._unsaved_bytes >= MAX_UNSAVED_BYTES

    def take(self, posts: Sequence[Post]) -> list[Outcome]:
        """Count the posts that are new, with one write to the disk. If that raises, none counts."""
        assert self._journal
        hashes = [(_hash(p.key.encode()), _hash(p.body)) if p.key else (None, None) for p in posts]
        # For each post, the place of the first with its key. One without a key stands for itself.
        places: dict[bytes, int] = {}
        firsts = [places.setdefault(key, at) if key else at for at, (key, _) in enumerate(hashes)]
        earlier = {
            at: self._receipts.get(k) or self._journal.receipt(k) for k, at in places.items()
        }
        new = [at for at in dict.fromkeys(firsts) if not earlier.get(at)]
        batches = [self._read(posts[at].body.split(b"\n")) for at in new]
        entries = [Entry(b.to_bytes(), *hashes[at]) for at, b in zip(new, batches, strict=True)]
        self._journal.append(entries)
        counted = dict(zip(new, self._count_journaled(batches, entries), strict=True))
        receipts = (earlier.get(first) or counted[first] for first in firsts)
        return [
            Outcome(receipt, at not in counted, receipt.digest != hashes[at][1])
            for at, receipt in enumerate(receipts)
        ]

    def take_piped(self, lines: Sequence[bytes]) -> Receipt:
        """Count lines that nobody can send again, so they do not wait for room on the disk."""
        batch = self._read(lines)
        if self._journal and self._is_listening:  # A replay must see them among the posts.
            try:
                self._journal.append([entry := Entry(batch.to_bytes())])
            except OSError:
                return self._count(batch)
            return self._count_journaled([batch], [entry])[0]
        return self._count(batch)

    def advance(self) -> None:
        """Let the time pass for a join."""
        self._follow_clock()
        if self._schema.id and "timestamp" not in self._schema.columns:
            cast(LabelJoin, self.model).advance()

    def save(self, is_last: bool = False) -> None:
        """A kill between any two of these steps loses nothing, and counts nothing twice."""
        journal, self._unsaved_bytes = self._journal, 0
        if journal:
            journal.keep(self._receipts)
            self._receipts.clear()
        position = journal.position if journal else None
        clocks = None if self._held_back is None else self._clocks[0]
        known = negative_in(self.model.learned)
        refused = next(iter(known.refused.items()), None) if known else None
        note = Note(position, self._is_listening and not is_last, self._period, clocks, refused)
        self._checkpoint.save(self.model, note._asdict() if note != Note() else None)
        if journal:
            journal.trim()

    def close(self) -> None:
        if self._journal:
            self._journal.close()

    def _read(self, lines: Sequence[bytes]) -> EventBatch:
        return self.reader.read(lines)._replace(held_back=self._held_back)

    def _follow_clock(self) -> None:
        """Hold a join back to where its clock was `GRACE` ago, if its events may come late."""
        if self._held_back is None or not isinstance(join := self.model, LabelJoin):
            return
        now, clock = times.now(), times.instant(join.clock, "clock")
        if clock != self._clocks[-1][1]:
            self._clocks.append((now, clock))
        while len(self._clocks) > 1 and self._clocks[1][0] <= now - GRACE:
            self._clocks.popleft()
        # A backlog spans no more time than has really passed, so a quick replay is hardly held.
        then, reached = self._clocks[0]
        self._held_back = max(reached, clock - max(now - then, 0))
        join.hold_back(times.as_datetime(self._held_back))

    def _count_journaled(self, batches: list[EventBatch], entries: list[Entry]) -> list[Receipt]:
        receipts = list(map(self._count, batches, entries))
        self._follow_clock()
        self._unsaved_bytes += sum(len(entry.data) for entry in entries)
        return receipts

    def _count(self, batch: EventBatch, entry: Entry | None = None) -> Receipt:
        faults = list(batch.add_to(self.model, self._schema.explain).items())
        digest = entry.digest if entry else None
        receipt = Receipt(digest, batch.size - len(faults), len(faults), faults)
        if entry and entry.key:
            self._receipts[entry.key] = receipt
        return receipt

    def _discard_journal(self) -> None:
        """A journal of another state must not add its rows to this one, or call a post a repeat."""
        path = journal_path(self.path)
        try:
            backlog = read_backlog(path)  # This also folds SQLite's side files into the main one.
        except OSError as error:
            raise OSError(f"cannot read the journal ({error}); move it away to go on") from None
        if backlog and backlog.entries:
            os.replace(path, kept := f"{path}.{backlog.saved:x}")
            self.messages.append(f"the journal belonged to another state, and is now {kept}")
        for suffix in "-wal", "-shm", "":
            Path(f"{path}{suffix}").unlink(missing_ok=True)


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]
