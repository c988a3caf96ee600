"""The verdict for a scrape, which has only seconds however long the model's history is."""

import threading
import time
from collections import deque

from .._analysis.verdict import Verdict
from .._reporting.breakdown import Breakdown

MAX_QUICK_SECONDS = 0.5  # of CPU time
_MAX_WAIT = 5.0  # for a verdict that should be quick
_REST = 4  # A slow verdict is followed by a pause that is so many times as long.


class LatestVerdict:
    """Finds one verdict at a time, in a thread. A scrape waits for it only if it is quick."""

    def __init__(self) -> None:
        self._latest: tuple[Verdict, float] | None = None  # with the time of its rows
        self._seconds = deque([0.0], maxlen=2)  # The first may be slow just for loading kernels.
        self._due = 0.0
        self._thread, self._lock = threading.Thread(), threading.Lock()

    def of(self, model: Breakdown) -> tuple[Verdict, float]:
        """The newest verdict that there is, and its age in seconds."""
        with self._lock:
            now, is_quick = time.monotonic(), min(self._seconds) <= MAX_QUICK_SECONDS
            if not self._thread.is_alive() and (is_quick or now >= self._due):
                self._thread = threading.Thread(target=self._find, args=(model, now), daemon=True)
                self._thread.start()
            thread = self._thread
        if is_quick or not self._latest:
            thread.join(_MAX_WAIT if self._latest else None)
        verdict, since = self._latest or (model.verdict, now)  # If the thread failed, so does this.
        return verdict, max(now - since, 0)

    def _find(self, model: Breakdown, now: float) -> None:
        started = time.thread_time()
        self._latest = model.verdict, now
        self._seconds.append(time.thread_time() - started)
        self._due = time.monotonic() + _REST * self._seconds[-1]
