"""Open the saved states that a command names, and check where it will write."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import streammetrics as sm

from .flags import reason

if TYPE_CHECKING:
    from .._analysis.baseline import Baseline
    from .._analysis.criteria import Criteria
    from .._analysis.frozen_model import Source
    from .._core.stateful import Loaded


def load_state(path: Path) -> "Loaded":
    """A state, with any rows that its monitor has acknowledged and not saved yet."""
    from .._files.recovery import load_whole
    from .._service.log import say

    try:
        model, warning = load_whole(path)
    except ValueError as error:
        raise ValueError(f"{path}: {reason(error)}") from None
    if warning:
        say(f"warning: {warning}")
    return model


def load_baseline(path: Path | None, model: "Source", criteria: "Criteria") -> "Baseline | None":
    """A saved baseline. It and the criteria are refused before any work if they do not suit."""
    sm.snapshot(model.empty(), **criteria)
    saved = load_state(path) if path else None
    try:
        return sm.snapshot(model.empty(), baseline=saved).models[0].baseline
    except ValueError as error:
        raise ValueError(f"--baseline {path}: {reason(error)}") from None


def baseline_note(path: Path | None, baseline: "Baseline | None") -> dict[str, str]:
    return {"Baseline": f"{path.name} ({baseline.count:,} rows)"} if path and baseline else {}


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[str | Path | None]) -> None:
    """Fail before the work, not after it."""
    from .._service.state_files import require_unclaimed

    taken = set(map(os.path.realpath, filter(None, inputs)))
    for path in filter(None, outputs):
        if os.path.realpath(path) in taken:
            raise ValueError(f"writing {path} would overwrite another file of this command")
        if not path.absolute().parent.is_dir():
            raise ValueError(f"cannot write {path}: its folder does not exist")
        if path.is_dir():
            raise ValueError(f"cannot write {path}: it is a folder")
        require_unclaimed(path)
        taken.add(os.path.realpath(path))
