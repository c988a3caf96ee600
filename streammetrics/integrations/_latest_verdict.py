"""The verdict for a scrape, which has only seconds however long the model's history is."""

import math
import threading
import time
from collections import deque

from .._analysis.verdict import Verdict
from .._reporting.breakdown import Breakdown

MAX_QUICK_SECONDS = 0.5  # of CPU time
MAX_QUICK_CELLS = 50_000  # Until a verdict has been timed, the groups times the panes must tell.
_REST = 4  # A slow verdict is followed by a pause that is so many times as long.


class LatestVerdict:
    """Finds a quick verdict within a scrape, and a slow one in a thread after it."""

    def __init__(self) -> None:
        self._latest: tuple[Verdict, float] | None = None  # with the time of its rows
        self._seconds = deque[float](maxlen=2)  # The first may be slow just for loading kernels.
        self._due, self._lock = 0.0, threading.Lock()

    def of(self, model: Breakdown, now: float) -> tuple[Verdict, float] | None:
        """The newest verdict that there is, and its age in seconds."""
        if not self._seconds:
            room = MAX_QUICK_CELLS // max(model.group_count, 1)
            self._seconds.append(0 if room and len(model.starts) <= room else math.inf)
        if min(self._seconds) <= MAX_QUICK_SECONDS:
            self._find(model, now)
        latest = self._latest
        return latest and (latest[0], max(now - latest[1], 0))

    def refresh(self, model: Breakdown, now: float) -> None:
        """Start on a slow verdict, unless one is under way or has just been found."""
        with self._lock:
            if min(self._seconds) > MAX_QUICK_SECONDS and now >= self._due:
                self._due = math.inf
                threading.Thread(target=self._find, args=(model, now), daemon=True).start()

    def _find(self, model: Breakdown, now: float) -> None:
        started = time.thread_time()
        try:
            self._latest = model.verdict, now
        finally:
            self._seconds.append(seconds := time.thread_time() - started)
            self._due = time.monotonic() + _REST * seconds
