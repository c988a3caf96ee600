"""A state file that also says which batches of which streams it holds."""

import os
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from .._core.accumulator import Accumulator
from .._core.checkpoint import Checkpoint
from .._core.stateful import load_with_note
from .._files.journal import lock_path
from ..exceptions import InputError, Option

_LOCK_SECONDS = 600


class Progress(NamedTuple):
    """How far one stream has come: its query's id, its last batch, and all its refused rows."""

    query: str
    batch: int
    refused: int


class StreamFile:
    """Rows and progress change in one atomic write, under a lock that other streams share."""

    def __init__(
        self, template: Accumulator, path: str | os.PathLike[str], name: str, allow_gaps: bool
    ) -> None:
        if "://" in os.fspath(path) or os.fspath(path).startswith("dbfs:"):
            raise InputError(f"{path} is no file of the driver; give a path on a mounted disk")
        self._template, self._path = template, os.path.realpath(path)
        self._name, self._allow_gaps = name, allow_gaps
        os.makedirs(os.path.dirname(self._path), exist_ok=True)
        self._read()  # Refuse a file with other options before the query starts.

    @property
    def progress(self) -> Progress | None:
        return self._read()[1].get(self._name)

    def add(self, rows: Accumulator, batch: Progress) -> bool:
        """Add a batch, unless the file holds it already."""
        # The command line takes the same lock, so a monitor never writes over a stream's rows.
        with FileLock(lock_path(Path(self._path)), timeout=_LOCK_SECONDS):
            total, streams = self._read()
            last = streams.get(self._name, Progress(batch.query, -1, 0))
            if last[:2] == batch[:2]:
                return False
            self._require_next(last, batch)
            streams[self._name] = batch._replace(refused=last.refused + batch.refused)
            Checkpoint(self._path).save(total.merge(rows), {"streams": streams})
        return True

    def _read(self) -> tuple[Accumulator, dict[str, Progress]]:
        if not os.path.exists(self._path):
            return self._template.empty(), {}
        saved, note = load_with_note(self._path)
        streams = {name: Progress(*fields) for name, fields in note.get("streams", {}).items()}
        return self._template.empty().carry_over(saved), streams

    def _require_next(self, last: Progress, batch: Progress) -> None:
        start_again = "To count from the start, use a new state file and a new checkpoint folder."
        if batch.query != last.query:
            raise InputError(
                f"{self._path} holds the rows of another query under the name {self._name!r}, and "
                "this one, with its own checkpoint folder, may read the same rows again. If its "
                "rows are new, give its sink another ",
                Option("name"),
                f". {start_again}",
            )
        if batch.batch < last.batch:
            raise InputError(
                f"{self._path} holds the batches up to {last.batch}, but the query's checkpoint "
                f"has gone back to batch {batch.batch}, so rows would count twice. {start_again}"
            )
        if batch.batch > last.batch + 1 and not self._allow_gaps:
            raise InputError(
                f"the query is at batch {batch.batch}, but {self._path} lacks the batches from "
                f"{last.batch + 1} on. Restore the file, or pass ",
                Option("allow_gaps", True),
                f" to go on without their rows. {start_again}",
            )
