"""A state file that is saved again and again, at a cost that grows with what changed."""

import os
from contextlib import suppress

from .._inputs.stored import Saved
from . import storage
from .stateful import Stateful

_SLACK = 1 << 20  # the bytes of outdated frames that are never worth a rewrite


class Checkpoint:
    """Appends a frame at each save, which points to the arrays that the file already has.

    A crash leaves the last whole frame, which `load` reads. The file is written anew when half of
    it is outdated. One process at a time may write it.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = path
        self._written: tuple[os.stat_result, storage.Places] | None = None

    def save(self, model: Stateful, note: Saved | None = None) -> int:
        """Bring the file up to date, and return the number of bytes that this took.

        The note is the writer's own, and changes in one step with the rows.
        """
        tree = {**model.describe(), "saved": model.dump_changes()}
        tree |= {"note": note} if note else {}
        if self._written and os.path.exists(self._path):
            last, places = self._written
            data, places = storage.frame(tree, last.st_size, places)
            in_use = len(data) + sum(length for _, _, length in places.values())
            with open(self._path, "r+b") as file:
                found = os.fstat(file.fileno())
                is_ours = os.path.samestat(found, last) and found.st_mtime_ns == last.st_mtime_ns
                if is_ours and found.st_size == last.st_size <= 2 * in_use + _SLACK:
                    file.seek(last.st_size)
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                    self._written = os.fstat(file.fileno()), places
                    return len(data)
        data, places = storage.frame(tree, 0, {})
        storage.write_atomically(self._path, data)
        sync_folder(self._path)
        self._written = os.stat(self._path), places
        return len(data)


def sync_folder(path: str | os.PathLike[str]) -> None:
    """Make the name of a new file outlast a power cut."""
    with suppress(OSError):  # Windows and some network file systems cannot do this.
        folder = os.open(os.path.dirname(os.path.realpath(path)), os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
