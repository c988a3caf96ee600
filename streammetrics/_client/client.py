"""Send events to a monitor from a service's own process."""

import atexit
import http.client
import json
import logging
import os
import random
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Mapping
from contextlib import closing
from typing import Self
from urllib.parse import urlsplit

from .encoding import MAX_BODY_BYTES, PLAIN_TYPES, as_plain, bodies

TOKEN_VARIABLE = "STREAMMETRICS_TOKEN"

_MAX_BATCH_EVENTS = 1000
_REQUEST_SECONDS = 30
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0
_WARNING_SECONDS = 60  # The same kind of trouble is logged this often at most.
_HOPELESS = (400, 413, 415, 422)  # These are faults of the batch, so sending it again cannot help.

_log = logging.getLogger("streammetrics")
_clients: "weakref.WeakSet[Client]" = weakref.WeakSet()


class Client:
    """Sends events to `streammetrics monitor --listen`, in batches, from a background thread.

    `send` never waits for the network and never raises. A batch is sent again, under the same
    `Idempotency-Key`, until the monitor has it. Trouble goes to the "streammetrics" logger. Threads
    may share a client, and each process that is forked from its owner gets an empty buffer.

    Args:
        url: The monitor's address, such as "http://127.0.0.1:8470". The client connects to it
            directly: it uses no proxy, and follows no redirect.
        token: The monitor's token; by default that in the variable STREAMMETRICS_TOKEN.
        max_pending: While this many events wait, new ones are dropped and counted.
        interval: The seconds that an event may wait for its batch to fill.
        exit_timeout: The seconds that `close`, and the end of the process, wait for the monitor.

    Examples:
        >>> client = sm.Client("http://127.0.0.1:8470")
        >>> client.send(id="order-7", score=0.93, country="DE")  # doctest: +SKIP
        >>> client.send(id="order-7", label=1)  # doctest: +SKIP
    """

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        max_pending: int = 100_000,
        interval: float = 0.2,
        exit_timeout: float = 5,
    ) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
            raise ValueError('url must be like "http://127.0.0.1:8470"; pass any token as token=')
        if max_pending < 1 or not interval > 0 or not exit_timeout >= 0:
            raise ValueError("max_pending and interval must be over 0, and exit_timeout at least 0")
        self._address = parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
        self._path = parts.path.rstrip("/").removesuffix("/events") + "/events"
        self._is_secure = parts.scheme == "https"
        self._headers = {"Content-Type": "application/x-ndjson"}
        if token := checked_token(token):
            self._headers["Authorization"] = f"Bearer {token}"
        self._max_pending, self._interval, self._exit_timeout = max_pending, interval, exit_timeout
        self._is_closed = False
        self._reset()
        _clients.add(self)

    def send(self, event: Mapping[str, object] | None = None, /, **fields: object) -> None:
        """Queue one event, or drop and count it if the buffer is full.

        Args:
            event: The fields, under the names of the monitor's columns. Values may be plain ones,
                NumPy or PyTorch scalars, datetimes, UUIDs, or lists and dicts of those. They are
                copied at once, which for a tensor on a GPU means waiting for its value.
            **fields: Further fields.

        Examples:
            >>> client = sm.Client("http://127.0.0.1:8470")
            >>> client.send({"label": 1}, score=np.float32(0.9))  # doctest: +SKIP
        """
        try:
            waiting = len(self._events)
            if waiting + self._in_flight >= self._max_pending or self._is_closed:
                cause = "it is closed" if self._is_closed else "its buffer is full"
                self._drop(1, cause)
                return
            if event is not None:
                fields = {**event, **fields}
            for name, value in fields.items():
                if type(value) not in PLAIN_TYPES:
                    fields[name] = as_plain(value)
            self._events.append(fields)
        except Exception as error:
            self._drop(1, f"an event is not JSON ({type(error).__name__})")
            return
        if self._thread is None:
            self._start()
        elif waiting == self._wake_at:
            self._wake.set()

    def flush(self, timeout: float | None = None) -> bool:
        """Wait until the monitor has answered for every event that is queued now.

        Args:
            timeout: The most seconds to wait; by default `exit_timeout`.

        Returns:
            Whether that happened in time. If not, the client goes on trying.

        Examples:
            >>> sm.Client("http://127.0.0.1:8470").flush()
            True
        """
        with self._changed:
            wanted = self._settled + self._in_flight + len(self._events)
            self._wake.set()
            self._hurry.set()
            seconds = self._exit_timeout if timeout is None else timeout
            return self._changed.wait_for(lambda: self._settled >= wanted, seconds)

    def close(self) -> None:
        """Flush, drop what is still unsent, and stop. This also happens when the process exits.

        Examples:
            >>> with sm.Client("http://127.0.0.1:8470") as client:
            ...     pass
            >>> client.send(label=1, score=0.9)
            >>> client.counters()["dropped"]
            1
        """
        if self._is_closed:
            return
        if self._events and self._thread is None:
            self._start()
        self.flush()
        with self._changed:
            self._is_closed, lost = True, self._in_flight + len(self._events)
            self._events.clear()
            self._settle(lost)
        self._wake.set()
        self._hurry.set()
        if lost:
            self._drop(lost, "it was closed before the monitor answered")

    def counters(self) -> dict[str, int]:
        """What has become of this process's events.

        Returns:
            The numbers `taken` and `refused` by the monitor, `dropped` here, and still `pending`.

        Examples:
            >>> sm.Client("http://127.0.0.1:8470").counters()
            {'taken': 0, 'refused': 0, 'dropped': 0, 'pending': 0}
        """
        with self._changed:
            return self._counts | {"pending": self._in_flight + len(self._events)}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _reset(self) -> None:
        """Start empty. After a fork, the events are the parent's to send, and the locks unsafe."""
        self._events: deque[dict[str, object]] = deque()
        self._counts = {"taken": 0, "refused": 0, "dropped": 0}
        self._in_flight = self._settled = 0  # the events being sent, and those done with
        self._wake_at = min(_MAX_BATCH_EVENTS, self._max_pending // 2)
        self._changed = threading.Condition()
        self._wake = threading.Event()  # This ends the wait for a batch to fill.
        self._hurry = threading.Event()  # This ends the pause before a retry.
        self._thread: threading.Thread | None = None
        self._warned: dict[str, float] = {}

    def _start(self) -> None:
        with self._changed:
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="streammetrics", daemon=True)
                try:
                    self._thread.start()
                except RuntimeError:  # There are no threads left, so the next event tries again.
                    self._thread = None
                # A child of multiprocessing runs its own finalizers at exit, and not atexit's.
                if util := sys.modules.get("multiprocessing.util"):
                    util.Finalize(self, self.close, exitpriority=0)

    def _run(self) -> None:
        while not self._is_closed:
            self._wake.wait(self._interval)
            self._wake.clear()
            # What comes meanwhile waits for the next round, so that batches stay full.
            wanted = self._settled + len(self._events)
            while self._settled < wanted and not self._is_closed:
                self._send_batch()

    def _send_batch(self) -> None:
        with self._changed:
            self._in_flight = size = min(len(self._events), _MAX_BATCH_EVENTS)
            events = [self._events.popleft() for _ in range(size)]
        results = [self._deliver(body) for body in bodies(events)]
        with self._changed:
            if self._is_closed:  # `close` has counted these as dropped.
                return
            taken, refused = map(sum, zip((0, 0), *results, strict=True))
            self._counts["taken"] += taken
            self._counts["refused"] += refused
            if lost := size - taken - refused:
                self._drop(lost, "an event is not JSON or is too long, or its batch was refused")
            self._settle(size)

    def _settle(self, events: int) -> None:
        self._settled, self._in_flight = self._settled + events, 0
        self._changed.notify_all()

    def _deliver(self, body: bytes) -> tuple[int, int]:
        """How many lines the monitor took and refused, once it has answered."""
        pause = _FIRST_PAUSE
        headers = self._headers | {"Idempotency-Key": os.urandom(16).hex()}
        while not self._is_closed:
            self._hurry.clear()
            try:
                status, text = self._post(body, headers)
                if status == 200:
                    reply = json.loads(text)
                    for error in reply["errors"][:1]:
                        self._warn("the monitor refused an event", error["reason"])
                    return int(reply["taken"]), int(reply["refused"])
                self._warn(f"the monitor answered {status}", repr(text[:200]))
                if status in _HOPELESS:
                    break
            except Exception as error:  # Whatever is at that address, this thread must go on.
                self._warn("cannot reach the monitor, and will try again", repr(error))
            is_hurried = self._hurry.wait(pause * random.uniform(0.5, 1))
            pause = _FIRST_PAUSE if is_hurried else min(2 * pause, _LONGEST_PAUSE)
        return 0, 0

    def _post(self, body: bytes, headers: dict[str, str]) -> tuple[int, str]:
        kind = http.client.HTTPSConnection if self._is_secure else http.client.HTTPConnection
        with closing(kind(*self._address, timeout=_REQUEST_SECONDS)) as connection:
            connection.request("POST", self._path, body, headers)
            response = connection.getresponse()
            return response.status, response.read(MAX_BODY_BYTES).decode(errors="replace")

    def _drop(self, events: int, cause: str) -> None:
        with self._changed:
            self._counts["dropped"] += events
        self._warn(f"the client drops events, as {cause}", f"{self._counts['dropped']:,} so far")

    def _warn(self, trouble: str, detail: str) -> None:
        if (now := time.monotonic()) >= self._warned.get(trouble, now):
            self._warned[trouble] = now + _WARNING_SECONDS
            _log.warning("%s: %s", trouble, detail)


def checked_token(token: str | None = None) -> str | None:
    """The given token, or else that of the environment."""
    token = (os.environ.get(TOKEN_VARIABLE, "") if token is None else token).strip()
    if not (token.isascii() and token.isprintable()):
        raise ValueError(f"the token ({TOKEN_VARIABLE}) must be one line of ASCII")
    return token or None


@atexit.register
def _close_all() -> None:
    for client in list(_clients):
        client.close()


def _reset_all() -> None:
    for client in _clients:
        client._reset()  # noqa: SLF001 (only a fork may empty a client)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
