"""`streammetrics show`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from .options import AsJson, BaselineFile, Report
from .saved import baseline_note, check_outputs, load_baseline, load_state


def show(
    state: Annotated[Path, Argument(metavar="STATE")],
    baseline: BaselineFile = None,
    as_json: AsJson = False,
    report: Report = None,
) -> None:
    """Print the results of a saved state, over all its rows."""
    from .output import present

    check_outputs([report], [state, baseline])
    reference = load_baseline(baseline, model := load_state(state))
    notes = baseline_note(baseline, reference)
    present(
        model, source=state.name, notes=notes, as_json=as_json, report=report, baseline=reference
    )
