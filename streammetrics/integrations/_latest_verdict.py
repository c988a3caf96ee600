"""The verdict for a scrape, which has only seconds however long the model's history is."""

import threading
import time
from collections import deque

from .._analysis.verdict import Verdict
from .._reporting.breakdown import Breakdown

MAX_INLINE_SECONDS = 1.0
_REST = 4  # A slow verdict is followed by a pause that is so many times as long.


class LatestVerdict:
    """Finds a quick verdict anew for each scrape, and a slow one in a thread between scrapes."""

    def __init__(self) -> None:
        self._latest: tuple[Verdict, float] | None = None  # with the time of its rows
        self._seconds = deque([0.0], maxlen=2)  # The first may be slow just for loading kernels.
        self._due = 0.0
        self._thread = threading.Thread()

    def of(self, model: Breakdown) -> tuple[Verdict, float]:
        """The newest verdict that there is, and its age in seconds."""
        now = time.monotonic()
        if self._latest is None or min(self._seconds) <= MAX_INLINE_SECONDS:
            return self._find(model, now), 0.0
        verdict, since = self._latest
        if now >= self._due and not self._thread.is_alive():
            self._thread = threading.Thread(target=self._find, args=(model, now), daemon=True)
            self._thread.start()
        return verdict, now - since

    def _find(self, model: Breakdown, now: float) -> Verdict:
        started = time.thread_time()
        verdict = model.verdict
        self._seconds.append(time.thread_time() - started)
        self._latest, self._due = (verdict, now), time.monotonic() + _REST * self._seconds[-1]
        return verdict
