"""The `monitor` command's loop: count what is piped or posted, and save the state."""

import gc
import itertools
import os
import queue
import signal
import sys
import threading
import time
from concurrent.futures import Future

from prometheus_client import CollectorRegistry, Counter

from .._files.events import MAX_LINE_BYTES
from .._files.journal import Receipt
from .ledger import Ledger, Outcome, Post
from .log import say

_TICK = 0.1  # These are the seconds between looks at the clock and the signals.
_MAX_REPORTS = 100  # So many bad lines are reported between saves.
_MAX_PIECES = 16  # So many reads of standard input may wait.

Answer = Future[Outcome | OSError]
_Item = list[bytes] | tuple[Post, Answer] | Future[None]  # A list has lines of standard input.


class Monitor:
    """The main thread counts and saves. Signals only set a flag, so nothing is left half done.

    Attributes:
        feed: The lines that were taken and refused since the start.
    """

    def __init__(
        self, ledger: Ledger, is_listening: bool, registry: CollectorRegistry, prefix: str
    ) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"{prefix.rstrip('_')}_{name}", meaning, labels, registry=registry)

        self._ledger, self.is_listening = ledger, is_listening
        self.feed = {"taken": 0, "refused": 0}
        self._taken = counter("taken_lines", "Lines that were counted")
        self._skipped = counter("bad_lines", "Lines that were skipped")
        self._failed_saves = counter("failed_saves", "Saves of the state that failed")
        self.refused_requests = counter("refused_requests", "Posts that were refused whole", "code")
        self._piped_lines = self._unsaved_lines = self._reports = 0
        self._is_stopping = self._is_closed = self._has_checked_names = False
        self._inbox: queue.SimpleQueue[_Item] = queue.SimpleQueue()
        self._door, self._room = threading.Lock(), threading.Semaphore(_MAX_PIECES)
        self._read_error: OSError | None = None

    def submit(self, post: Post) -> Answer:
        """Queue a post, from any thread."""
        answer = Answer()
        if not self._enqueue((post, answer), answer):
            answer.set_result(OSError("the monitor is stopping"))
        return answer

    def caught_up(self) -> Future[None]:
        """This is done when all that has come so far is counted."""
        mark = Future[None]()
        if not self._enqueue(mark, mark):
            mark.set_result(None)
        return mark

    def run(self, save_every: float, greeting: list[str]) -> None:
        """Count until a signal comes or, unless this listens, until the input ends."""
        for name in {"SIGTERM", "SIGINT", "SIGHUP", "SIGBREAK"}.intersection(dir(signal)):
            if name != "SIGHUP" or signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
                signal.signal(getattr(signal, name), self._stop)
        gc.freeze()  # Or collecting would scan Numba's objects for half of all the time.
        gc.set_threshold(100_000)
        for message in greeting:
            say(message)
        # A job in the background would be suspended for reading its terminal.
        if not (self.is_listening and os.isatty(0)):
            threading.Thread(target=self._read, daemon=True).start()
        try:
            self._follow(save_every)
        except BaseException:
            if not self.is_listening:  # A journal has every batch, and the model may have half one.
                self._save()
            raise
        if error_text := self._save(is_last=True):
            raise ValueError(
                f"could not save {self._ledger.path}, which lacks the last {self._unsaved_lines:,} "
                f"lines{' (its journal has those that were posted)' * self.is_listening}: "
                f"{error_text}"
            )
        lines, refused = sum(self.feed.values()), self.feed["refused"]
        say(f"read {lines:,} lines, skipped {refused:,}, and saved {self._ledger.path}")
        if self._read_error:
            raise ValueError(f"could not read standard input: {self._read_error.strerror}")
        if lines and lines == refused and not self.is_listening:
            raise ValueError("every line was skipped, so nothing was counted")

    def _follow(self, save_every: float) -> None:
        due = time.monotonic() + save_every
        while not self._is_closed:
            with self._door:
                self._is_closed = self._is_stopping
            arrived = self._arrived()
            self._take_piped([item for item in arrived if isinstance(item, list)])
            self._take_posted([item for item in arrived if isinstance(item, tuple)])
            for mark in arrived:
                if isinstance(mark, Future):
                    mark.set_result(None)
            is_urgent = self._ledger.is_save_due
            if not self._is_stopping and (time.monotonic() >= due or is_urgent):
                self._ledger.advance()
                if (self._unsaved_lines or is_urgent) and (error_text := self._save()):
                    say(f"could not save, and will try again: {error_text}")
                due = time.monotonic() + save_every

    def _enqueue(self, item: _Item, future: Answer | Future[None]) -> bool:
        future.set_running_or_notify_cancel()  # It can be answered even if its asker has left.
        with self._door:  # So nothing comes in after the loop's last round.
            if not self._is_closed:
                self._inbox.put(item)
            return not self._is_closed

    def _arrived(self) -> list[_Item]:
        try:
            first = self._inbox.get(timeout=0 if self._is_closed else _TICK)
        except queue.Empty:
            return []
        return [first, *(self._inbox.get() for _ in range(self._inbox.qsize()))]

    def _take_piped(self, pieces: list[list[bytes]]) -> None:
        if pieces:
            self._room.release(len(pieces))
        if lines := list(itertools.chain(*pieces)):
            self._tally(self._ledger.take_piped(lines), "line", self._piped_lines)
            self._piped_lines += len(lines)

    def _take_posted(self, requests: list[tuple[Post, Answer]]) -> None:
        try:
            outcomes = self._ledger.take([post for post, _ in requests]) if requests else []
        except OSError as error:
            for _, answer in requests:
                self._report(f"could not write the journal, and refused a post: {error}")
                answer.set_result(error)
            return
        for (_, answer), outcome in zip(requests, outcomes, strict=True):
            if not outcome.is_repeat:
                self._tally(outcome.receipt, "posted line")
            answer.set_result(outcome)

    def _tally(self, receipt: Receipt, noun: str, lines_before: int = 0) -> None:
        for position, fault in receipt.faults:
            self._report(f"{noun} {lines_before + position + 1} skipped: {fault}")
        self._taken.inc(receipt.taken)
        self._skipped.inc(receipt.refused)
        self.feed["taken"] += receipt.taken
        self.feed["refused"] += receipt.refused
        self._unsaved_lines += receipt.taken + receipt.refused

    def _report(self, message: str) -> None:
        self._reports += 1
        if self._reports <= _MAX_REPORTS:
            say(message)

    def _save(self, is_last: bool = False) -> str | None:
        """Why the save failed, if it did. A full disk should not end the metrics."""
        if self._reports > _MAX_REPORTS:
            say(f"{self._reports - _MAX_REPORTS:,} more lines were skipped")
        self._reports = 0
        if self.feed["taken"] and not self._has_checked_names:
            self._has_checked_names = True
            for name in self._ledger.reader.unseen:
                say(f"warning: no line so far has a value for {name!r}; is that spelt right?")
        try:
            self._ledger.save(is_last)
        except (OSError, ValueError) as error:
            self._failed_saves.inc()
            return str(error)
        self._unsaved_lines = 0
        return None

    def _read(self) -> None:
        """Queue the lines of standard input. Unless this listens, their end is the monitor's."""
        partial = b""
        try:
            while sys.stdin and (piece := os.read(sys.stdin.fileno(), 1 << 18)):
                # So much of a line is enough to know that it is too long.
                *lines, partial = (partial[: MAX_LINE_BYTES + 1] + piece).split(b"\n")
                self._inbox.put(lines)
                self._room.acquire()
        except OSError as error:
            self._read_error = None if self.is_listening else error
        finally:
            self._inbox.put([partial] if partial else [])
            if not self.is_listening:
                self._stop()

    def _stop(self, *_: object) -> None:
        self._is_stopping = True
