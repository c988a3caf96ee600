"""Open a state together with the rows that its monitor acknowledged, but had not saved yet."""

import os
import warnings
from pathlib import Path
from typing import NamedTuple

from .._core.stateful import Loaded, load_with_note
from .._inputs.categories import Label
from .._kernels.threads import FIRST_USE
from .journal import Entry, journal_path, read_backlog


class Note(NamedTuple):
    """What a monitor saves beside the rows.

    Attributes:
        position: The last batch of the journal that the state holds.
        is_listening: Whether the journal may have later ones.
        period: The length of the periods, if `eval --every` saved the first rows.
        clocks: The wall clock and a join's clock, at a time when no backlog was on its way.
        refused: A label that may yet replace a stray negative one, and its refused rows.
    """

    position: int | None = None
    is_listening: bool = False
    period: str | None = None
    clocks: tuple[int, int] | None = None
    refused: tuple[Label, int] | None = None


class SavedModel(NamedTuple):
    """A saved model, its note, and the batches that it lacks; None if it has no journal."""

    model: Loaded
    note: Note
    unsaved: list[Entry] | None

    def warning(self, path: Path) -> str | None:
        """Words for the user, if acknowledged rows may be missing."""
        if not self.note.is_listening or self.unsaved is not None:
            return None
        return (
            f"{path} was saved by a listening monitor, but its journal, {journal_path(path).name}, "
            "is not beside it; any rows that were acknowledged after that save are missing"
        )


def find(path: Path) -> SavedModel:
    """Read a state and its journal. Their monitor may be running."""
    fault, backlog = None, None
    try:  # The journal comes first, so that a save in between cannot take batches out of both.
        backlog = read_backlog(journal_path(path))
    except OSError as error:
        fault = error
    model, saved = load_with_note(path)
    note = Note(**{name: saved[name] for name in Note._fields if name in saved})
    if note.refused:
        with FIRST_USE:  # Other states need none of the modules that this imports.
            from .._compose.group_state import negative_in
        if known := negative_in(model.learned):
            known.refused.update([note.refused])
    if fault and note.is_listening:
        raise ValueError(
            f"cannot read the journal, which may hold acknowledged rows ({fault}); "
            "move it away to go on without them"
        )
    return SavedModel(model, note, backlog.after(note.position) if backlog else None)


def load(path: str | os.PathLike[str]) -> Loaded:
    """Read a file that `save` or the command line wrote.

    The state of a running or a killed monitor comes with every row that it acknowledged. If the
    journal that holds the newest of them is not beside the file, this warns.

    Args:
        path: The file. If it is damaged, this raises `DamagedStateError`.

    Returns:
        The accumulator or join. Its class depends on the file, so annotate the result.

    Examples:
        >>> sm.evaluate([0, 1], [0.2, 0.9]).save("model.state")
        >>> sm.load("model.state").roc_auc()
        1.0
    """
    model, warning = load_whole(Path(os.fsdecode(path)))
    if warning:
        warnings.warn(warning, stacklevel=2)
    return model


def load_whole(path: Path) -> tuple[Loaded, str | None]:
    """The model with every acknowledged row, and a warning if that is in doubt."""
    found = find(path)
    for entry in found.unsaved or ():
        with FIRST_USE:  # Other states need none of the modules that this imports.
            from .event_batch import EventBatch
        EventBatch.from_bytes(entry.data).add_to(found.model)
    if found.unsaved and found.model.kind == "label_join":
        found.model.hold_back(None)  # No backlog can follow, as after a save.
    return found.model, found.warning(path)
