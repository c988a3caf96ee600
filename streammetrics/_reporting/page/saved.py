"""The page as a file."""

import os
from collections.abc import Mapping, Sequence
from typing import Unpack

from ..._analysis.criteria import Criteria
from ..._core.storage import write_atomically
from ..breakdown import Source
from ..snapshot import Models, Snapshot, snapshot
from .rendering import render


def report(
    models: Models,
    path: str | os.PathLike[str],
    *,
    baseline: Source | None = None,
    heading: str = "Model evaluation",
    pair_names: Sequence[str] | None = None,
    notes: Mapping[str, str] | None = None,
    **criteria: Unpack[Criteria],
) -> None:
    """Write a page on every row that the models hold, which opens with the verdict.

    It is one file that needs no network and runs no script. It needs the `report` extra.

    Args:
        models: An accumulator of any kind and nesting, a `LabelJoin`, or a dict of named ones.
        path: The file to write. If writing fails, an earlier file stays whole.
        baseline: A reference, as for `drift`, to judge the models against.
        heading: The page's title.
        pair_names: What to call the two models of a `PairedMetrics`.
        notes: Facts to state at the top, such as where the rows came from.
        **criteria: The arguments of `verdict`, with `watch` for its `metrics`.

    Examples:
        >>> import pathlib, tempfile
        >>> m = sm.BinaryMetrics()
        >>> m.update([0, 1, 0, 1], [0.2, 0.9, 0.7, 0.4])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sm.report(m, page := pathlib.Path(folder, "launch.html"), heading="At launch")
        ...     "<h1>At launch</h1>" in page.read_text("utf-8")
        True
    """
    results = snapshot(models, baseline=baseline, metrics=None, pair_names=pair_names, **criteria)
    write_page(results, path, notes or {}, heading)


def write_page(
    results: Snapshot,
    path: str | os.PathLike[str],
    notes: Mapping[str, str],
    heading: str = "Model evaluation",
) -> None:
    """`report` for a snapshot that is already taken."""
    write_atomically(path, render(results, heading, notes).encode())
