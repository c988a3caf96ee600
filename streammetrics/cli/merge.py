"""`streammetrics merge`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import streammetrics as sm

from .flags import reason
from .saved import check_outputs, load_state


def merge(
    states: Annotated[list[Path], Argument(metavar="STATE...")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="STATE", help="Where to save the merge.")
    ],
) -> None:
    """Merge saved states that have the same options."""
    total = None
    for path in states:
        part = load_state(path)
        if isinstance(part, sm.LabelJoin):
            raise ValueError(f"{path}: a join still holds rows for their labels, and cannot merge")
        try:
            total = part if total is None else total.merge(part)
        except ValueError as error:
            raise ValueError(f"{path}: {reason(error)}") from None
    assert total is not None
    check_outputs([output], [])
    total.save(output)
    print(f"Merged {len(states)} states with {total.count:,} rows.")
