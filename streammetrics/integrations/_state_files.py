"""Merge the states that several processes save, so that a bad file costs only its own rows."""

import glob
import logging
import os
from collections import Counter
from typing import NamedTuple

from .._core.accumulator import Accumulator
from .._files.recovery import load
from .._reporting.breakdown import Source

_log = logging.getLogger("streammetrics")


class Merged(NamedTuple):
    """The merge of the files that could be used, or None if none could."""

    model: Source | None
    used: int
    skipped: int


def merge_files(pattern: str) -> Merged:
    """Merge the files that match a pattern. The options of most files win, then of the newest."""
    paths, loaded = sorted(glob.glob(pattern)), []
    for path in paths:
        try:
            loaded.append((os.path.getmtime(path), path, load(path)))
        except (OSError, ValueError) as error:
            _log.warning("The scrape skipped %s: %s", path, error)
    options = {path: repr(model.describe()) for _, path, model in loaded}
    votes = Counter(options.values())
    loaded.sort(key=lambda file: (votes[options[file[1]]], file[0]), reverse=True)
    if not loaded:
        return Merged(None, 0, len(paths))
    (*_, total), *others = loaded
    used = 1
    for _, path, model in others:
        try:
            if not isinstance(total, Accumulator):
                raise ValueError("a join does not merge")
            total.carry_over(model)
            used += 1
        except ValueError as error:
            _log.warning("The scrape skipped %s: %s", path, error)
    return Merged(total, used, len(paths) - used)
