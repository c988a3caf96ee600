"""`streammetrics compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from .options import AsJson, Report
from .saved import check_outputs, load_state


def compare(
    a: Annotated[Path, Argument(metavar="STATE")],
    b: Annotated[Path, Argument(metavar="STATE")],
    as_json: AsJson = False,
    report: Report = None,
) -> None:
    """Say which of two saved binary models did better."""
    from .output import present_comparison

    check_outputs([report], [a, b])
    models = {str(a): load_state(a), f"{b}{' (again)' * (a == b)}": load_state(b)}
    present_comparison(models, as_json=as_json, report=report)
