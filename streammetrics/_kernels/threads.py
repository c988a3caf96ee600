"""Locks that survive a fork, and running one large job on several cores."""

import _thread
import logging  # noqa: F401 (see the fork hooks below)
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Generic, TypeVar

Result = TypeVar("Result")

_ROWS_PER_THREAD = 1 << 17  # fewer would not pay for starting the thread
_MAX_THREADS = 8  # more only queue for memory

_locks: set["weakref.ref[threading.RLock]"] = set()
_this_thread = threading.local()
_forking = threading.Lock()
_held_for_fork: list["threading.RLock"] = []


def new_lock() -> "threading.RLock":
    """A lock that no thread holds at a fork, so the child never sees half an update."""
    lock = threading.RLock()
    _locks.add(weakref.ref(lock, _locks.discard))
    return lock


# Held while a module is imported on first use, as a child would wait for that import for ever.
FIRST_USE = new_lock()


class cached(Generic[Result]):
    """As `functools.cached_property`, whose lock before Python 3.12 all instances share."""

    def __init__(self, compute: Callable[..., Result]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> Result:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value


def _release_all() -> None:
    while _held_for_fork:
        _held_for_fork.pop().release()


def _before_fork() -> None:
    _forking.acquire()
    wanted = [lock for reference in _locks.copy() if (lock := reference()) is not None]
    while len(_held_for_fork) < len(wanted):
        turn = len(_held_for_fork)
        if wanted[turn].acquire(timeout=0.05):
            _held_for_fork.append(wanted[turn])
        else:  # its owner may be waiting for one of ours, so take this one first
            _release_all()
            wanted.insert(0, wanted.pop(turn))
    # Last, because a thread that compiles may hold one of ours, but never waits for one.
    if compiler := sys.modules.get(f"{__package__}.compiler"):
        compiler.LOCK.acquire()
        _held_for_fork.append(compiler.LOCK)


def _after_fork() -> None:
    _release_all()
    _forking.release()


# The newest hook runs first. That of logging takes a lock which a compiling thread needs, so ours
# must be newer, and wait for that thread before the lock is taken.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )


def _cores() -> int:
    if chosen := os.environ.get("STREAMMETRICS_THREADS"):
        return max(int(chosen), 1)
    if hasattr(os, "sched_getaffinity"):
        return min(len(os.sched_getaffinity(0)), _MAX_THREADS)
    return min(os.cpu_count() or 1, _MAX_THREADS)


def in_parts(work: Callable[[slice], Result], rows: int, cost: int = 1) -> list[Result]:
    """Call `work` on consecutive slices of `rows`, side by side if there are enough of them.

    `cost` is the number of values in a row. Each part goes to the first thread that is free, and
    threads last for one call, so none is at work during a fork.
    """
    parts = min(rows * cost // _ROWS_PER_THREAD, rows)
    if parts < 2 or getattr(_this_thread, "is_busy", False) or (parts := min(parts, _cores())) < 2:
        return [work(slice(0, rows))]
    waiting = deque(range(parts))
    results: dict[int, Result] = {}
    outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

    def run(part: int) -> BaseException | None:
        try:
            _this_thread.is_busy = True  # so that a part is not split again
            results[part] = work(slice(rows * part // parts, rows * (part + 1) // parts))
        except BaseException as error:
            return error
        finally:
            _this_thread.is_busy = False
        return None

    def take_parts() -> None:
        with suppress(IndexError):
            while True:
                outcomes.put(run(waiting.popleft()))

    # `Thread.start` would wait until the thread runs, which on a busy machine takes milliseconds.
    with suppress(RuntimeError):  # the interpreter is exiting, or the process has no threads left
        for _ in range(parts - 1):
            _thread.start_new_thread(take_parts, ())
    take_parts()
    for error in [outcomes.get() for _ in range(parts)]:
        if error is not None:
            raise error
    return [results[part] for part in range(parts)]
