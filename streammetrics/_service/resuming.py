"""How a monitor takes over a state that it, another monitor or `eval` saved."""

import glob
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

from .._analysis.frozen_model import Source
from .._compose.group_state import KeyNames, negative_label
from .._compose.label_join import LabelJoin
from .._compose.nesting import with_window
from .._core import storage
from .._core.stateful import Loaded, all_options, options_of
from .._files import cells
from .._files.recovery import Note, SavedModel, find
from .._files.schema import Schema
from .._inputs import times
from .ledger import Ledger
from .state_files import claimed

Spell = Callable[[str, object, object], str]

_FOR_EVER = times.duration_text(times.LONGEST)
_FLAG_OF_KIND = {
    "label_join": "--id",
    "grouped": "--by",
    "score_distribution": "--label",
    "paired": "a second --score",
    "multiclass": "--classes",
}


@contextmanager
def resumed(
    path: Path, make: Callable[[str | None], Source], schema: Schema, spell: Spell, listens: bool
) -> Iterator[Ledger]:
    """Claim a state, and go on from its rows and its journal under today's options.

    Args:
        path: The state, which need not exist.
        make: Gives an empty model, for the length of a backfill's periods if there are any.
        schema: How new rows are read.
        spell: Words an option's old and new value.
        listens: Whether posts will come.
    """
    with claimed(path):
        real = Path(os.path.realpath(path))
        for scratch in real.parent.glob(f".{glob.escape(real.name)}.{'[0-9a-f]' * 16}.tmp"):
            scratch.unlink()  # A kill during a save left this behind.
        with _explained(path):
            found = find(path) if path.exists() else SavedModel(make(None), Note(), None)
            is_format_1 = path.exists() and storage.version_of(path) == 1
            if is_format_1 and isinstance(found.model, LabelJoin):
                found = found._replace(model=_with_ids_as_read(found.model))
            found = found._replace(note=found.note._replace(period=_period(found)))
        empty = make(found.note.period)
        changes = _changes(found.model, empty, spell)
        with closing(Ledger(path, found, schema, listens)) as ledger:
            with _explained(path, changes):
                ledger.model = _carried_over(found.model, empty)
                _follow_on(ledger.model, schema)
            if changes:
                ledger.messages.append(f"carried the saved rows over, with {changes}")
            ledger.save()
            del found  # The batches of the journal are no longer needed.
            yield ledger


@contextmanager
def _explained(path: Path, changes: str = "") -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(
            f"cannot resume from {path}{changes and f' with {changes}'} ({error}); "
            "name another --state file to start afresh"
        ) from None


def _period(found: SavedModel) -> str | None:
    """The length of a backfill's periods. Only `eval` keeps them for ever."""
    options = all_options(found.model)
    is_backfill = options.get("keep") == _FOR_EVER
    return found.note.period or (str(options["step"]) if is_backfill else None)


def _with_ids_as_read(join: LabelJoin) -> LabelJoin:
    """Format 1 has an id such as 7.0 as it was spelt, where no label would now find it."""
    saved = join.dump()
    if not (logs := saved["logs"]).get("id.data"):
        return join
    data, ends = b"".join(logs["id.data"]), np.concatenate(logs["id.end"])
    ids = [data[start:stop] for start, stop in pairwise([0, *ends.tolist()])]
    taken = set(ids)  # A second row with one id would hide the first.
    for row, spelt in enumerate(ids):
        with suppress(ValueError):  # It is no text, or is refused in a label too.
            read = (cells.identity(spelt.decode()) or "").encode()
            ids[row] = spelt if read in taken else read
    logs["id.data"] = [np.frombuffer(b"".join(ids), np.uint8)]
    logs["id.end"] = [np.cumsum([*map(len, ids)], dtype=np.int64)]
    return join.restored(saved)


def _carried_over(saved: Loaded, empty: Loaded) -> Loaded:
    """The saved rows in the layers of `empty`. A state of `eval` lacks a join, or a window too."""
    if saved.describe() == empty.describe():
        return saved
    kinds, wanted = ([layer.kind for layer in model.layers()] for model in (saved, empty))
    if kinds == wanted:
        return empty.carry_over(saved)
    if wanted[0] == "label_join" and kinds[0] != "label_join":
        target = _carried_over(saved, options_of(empty)["target"].empty())
        return LabelJoin(**options_of(empty, target=target))
    if wanted == ["window", *kinds]:
        return with_window(empty, saved)
    kind = next((k for k in _FLAG_OF_KIND if (k in kinds) != (k in wanted)), None)
    if kind is None:
        raise ValueError(f"it holds a {' of '.join(kinds)}, which no monitor makes")
    had = "with" if (kind in kinds) != (kind == "score_distribution") else "without"
    raise ValueError(f"it was saved {had} {_FLAG_OF_KIND[kind]}, and that may not change")


def _changes(saved: Source, empty: Source, spell: Spell) -> str:
    """The options that differ, in words."""
    old, new = all_options(saved), all_options(empty)
    if None in (old.get("key_name"), new.get("key_name")):
        new.pop("key_name", None)  # A name that was not known has not changed.
    changed = [name for name in new if old.get(name, new[name]) != new[name]]
    if old.get("keep") == _FOR_EVER:
        old["keep"] = "all"
    return ", ".join(spell(name, old[name], new[name]) for name in changed)


def _follow_on(model: Source, schema: Schema) -> None:
    """Read new rows as the saved ones were read, or refuse if none of them could be counted."""
    if isinstance(learned := model.learned, KeyNames):
        names = tuple(column.name for column in schema.columns.columns_of("groups"))
        if learned.is_known and learned.names != (names if len(names) > 1 else None):
            saved = " and ".join(learned.names or ["one column"])
            raise ValueError(f"its rows are grouped by {saved}, so --by may not change")
    if isinstance(negative := negative_label(learned), str):
        schema.label.declare(negative)
