"""Standard error for a process that must go on when nobody reads it."""

import io
import os
import queue
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress

from .._files.terminal import for_terminal

_MAX_WAITING = 1000
_PATIENCE = 2  # These are the seconds that the last messages may take to be written.


class _Log(io.TextIOBase):
    """A thread writes the messages. Those that a closed, full or blocked file holds up are lost."""

    def __init__(self, descriptor: int | None) -> None:
        self._waiting: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._drain, args=[descriptor], daemon=True)
        self._writer.start()

    def write(self, text: str) -> int:
        if self._waiting.qsize() < _MAX_WAITING:
            self._waiting.put(text.encode(errors="backslashreplace"))
        return len(text)

    def finish(self) -> None:
        self._waiting.put(None)
        self._writer.join(_PATIENCE)

    def _drain(self, descriptor: int | None) -> None:
        for data in iter(self._waiting.get, None):
            with suppress(OSError):
                while data and descriptor is not None:
                    data = data[os.write(descriptor, data) :]


@contextmanager
def harmless_stderr() -> Iterator[None]:
    """Within this, writing to `sys.stderr` never fails and never waits."""
    log = _Log(sys.__stderr__.fileno() if sys.__stderr__ else None)
    try:
        with redirect_stderr(log):
            yield
    finally:
        log.finish()


def say(message: str) -> None:
    sys.stderr.write(f"{for_terminal(message)}\n")
