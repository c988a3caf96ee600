"""Who may write a state file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def _lock_file(path: Path) -> Path:
    """Every link to a state shares this. The state itself is replaced, so cannot be locked."""
    real = Path(os.path.realpath(path))
    return real.with_name(f".{real.name}.lock")


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Be the only writer of a state. The system ends the claim even if the process is killed."""
    import filelock

    try:
        held = filelock.FileLock(_lock_file(path)).acquire(timeout=0)
    except filelock.Timeout:
        raise ValueError(
            f"{path} is in use by a running monitor; stop that, or name another file"
        ) from None
    with held:
        yield


def require_unclaimed(path: Path) -> None:
    """Refuse to write over a running monitor's state. This leaves no lock file behind."""
    if _lock_file(path).exists():
        with claimed(path):
            pass
