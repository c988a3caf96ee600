"""Who may write a state file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .._files.journal import lock_path


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Be the only writer of a state. The system ends the claim even if the process is killed."""
    import filelock

    try:
        held = filelock.FileLock(lock_path(path)).acquire(timeout=0)
    except filelock.Timeout:
        raise ValueError(
            f"{path} is in use by a running monitor; stop that, or name another file"
        ) from None
    with held:
        yield


def require_unclaimed(path: Path) -> None:
    """Refuse to write over a running monitor's state. This leaves no lock file behind."""
    if lock_path(path).exists():
        with claimed(path):
            pass
