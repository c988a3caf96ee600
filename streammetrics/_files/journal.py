"""The batches that a state does not hold yet, and the replies to recent requests, in SQLite.

Batches are numbered, and each save of the state notes the number that it has reached. The numbers
start at random, so they also tell whether a journal belongs to a state.
"""

import json
import os
import secrets
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from .._core.checkpoint import sync_folder

MAX_RECEIPTS = 1_000_000
MAX_DETAILED_RECEIPTS = 1000  # Older receipts count the refused lines, but no longer name them.
_MAX_SAVED_AHEAD = 2**32  # A state may have been saved again since its journal was read.

# Each commit goes on into the main file, since people copy a journal without SQLite's side files.
_SETUP = """
PRAGMA journal_mode = WAL;
PRAGMA wal_autocheckpoint = 1;
PRAGMA synchronous = FULL;
PRAGMA journal_size_limit = 16777216;
CREATE TABLE IF NOT EXISTS saved (position INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS batches (position INTEGER PRIMARY KEY, data BLOB, key BLOB, digest BLOB);
CREATE TABLE IF NOT EXISTS receipts (key BLOB UNIQUE, digest BLOB, taken INTEGER, refused INTEGER);
CREATE TABLE IF NOT EXISTS faults (key BLOB UNIQUE, faults TEXT);
"""


class Entry(NamedTuple):
    """A batch's bytes, with the hashes of its request's key and body if it had a key."""

    data: bytes
    key: bytes | None = None
    digest: bytes | None = None


class Receipt(NamedTuple):
    """What became of a request's lines, with the position and fault of each refused one."""

    digest: bytes | None
    taken: int
    refused: int
    faults: list[tuple[int, str]]


class Backlog(NamedTuple):
    """The position of the last save that a journal knows of, and the batches after it."""

    saved: int
    entries: list[Entry]

    def after(self, position: int | None) -> list[Entry] | None:
        """The batches that a state at some position lacks, or None if this is not its journal."""
        if position is None or not 0 <= position - self.saved < _MAX_SAVED_AHEAD:
            return None
        return self.entries[position - self.saved :]


def journal_path(state: Path) -> Path:
    """Every link to a state shares this."""
    return Path(f"{os.path.realpath(state)}.journal")


def lock_path(state: Path) -> Path:
    """Every link to a state shares this too. The state itself is replaced, so cannot be locked."""
    real = Path(os.path.realpath(state))
    return real.with_name(f".{real.name}.lock")


def read_backlog(path: Path) -> Backlog | None:
    """Read a journal, if there is one. Its monitor may be running."""
    if not path.exists():
        return None
    with _failing_as_os_error(path), closing(sqlite3.connect(path)) as database:
        database.execute("BEGIN")  # Both tables are read as of one moment.
        tables = {name for (name,) in database.execute("SELECT tbl_name FROM sqlite_master")}
        if tables - {"saved", "batches", "receipts", "faults"}:
            raise OSError(f"{path.name}: it is the database of another program")
        if "batches" not in tables:
            return None  # Its monitor was killed while it made the tables.
        saved = database.execute("SELECT position FROM saved").fetchall()
        rows = database.execute("SELECT data, key, digest FROM batches ORDER BY position")
        entries = list(map(Entry._make, rows))
        return Backlog(saved[0][0], entries) if saved else None


class Journal:
    """The writer, of which a state has one at a time. A failure is an OSError.

    Attributes:
        position: The number of the last batch.
    """

    def __init__(self, path: Path, mode: int) -> None:
        self._path = path
        path.touch(mode)
        with _failing_as_os_error(path):
            self._database = sqlite3.connect(path)
            self._database.executescript(_SETUP)
        with self._transaction() as database:
            first = "INSERT INTO saved SELECT ? WHERE NOT EXISTS (SELECT 1 FROM saved)"
            database.execute(first, [secrets.randbits(62)])
            last = "SELECT coalesce((SELECT max(position) FROM batches), position) FROM saved"
            self.position: int = database.execute(last).fetchall()[0][0]
        sync_folder(path)

    def append(self, entries: Sequence[Entry]) -> None:
        """Put batches on the disk, all or none."""
        rows = [(at, *entry) for at, entry in enumerate(entries, self.position + 1)]
        with self._transaction() as database:
            database.executemany("INSERT INTO batches VALUES (?, ?, ?, ?)", rows)
        self.position += len(rows)

    def trim(self) -> None:
        """Forget every batch, as the state now holds them."""
        with self._transaction() as database:
            database.execute("DELETE FROM batches")
            database.execute("UPDATE saved SET position = ?", [self.position])

    def receipt(self, key: bytes) -> Receipt | None:
        query = (
            "SELECT digest, taken, refused, coalesce(faults, '[]') "
            "FROM receipts LEFT JOIN faults USING (key) WHERE key = ?"
        )
        with _failing_as_os_error(self._path):
            for digest, taken, refused, faults in self._database.execute(query, [key]).fetchall():
                return Receipt(digest, taken, refused, json.loads(faults))
        return None

    def keep(self, receipts: Mapping[bytes, Receipt]) -> None:
        """Store receipts by their keys, in place of the oldest ones."""
        counts = [(key, r.digest, r.taken, r.refused) for key, r in receipts.items()]
        faults = [(key, json.dumps(r.faults)) for key, r in receipts.items() if r.faults]
        with self._transaction() as database:
            database.executemany("INSERT OR IGNORE INTO receipts VALUES (?, ?, ?, ?)", counts)
            database.executemany("INSERT OR IGNORE INTO faults VALUES (?, ?)", faults)
            for table, limit in ("receipts", MAX_RECEIPTS), ("faults", MAX_DETAILED_RECEIPTS):
                newest = f"SELECT max(rowid) FROM {table}"
                database.execute(f"DELETE FROM {table} WHERE rowid <= ({newest}) - {limit}")

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with _failing_as_os_error(self._path), self._database:
            yield self._database


@contextmanager
def _failing_as_os_error(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise OSError(f"{path.name}: {error}") from None
