"""`streammetrics show`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

import streammetrics as sm

from .criteria import judging_command
from .options import AsJson, BaselineFile, Report
from .saved import baseline_note, check_outputs, load_baseline, load_state

if TYPE_CHECKING:
    from .._analysis.criteria import Criteria


@judging_command
def show(
    state: Annotated[Path, Argument(metavar="STATE")],
    baseline: BaselineFile = None,
    as_json: AsJson = False,
    report: Report = None,
    *,
    criteria: "Criteria",
) -> None:
    """Print the results of a saved state, over all its rows."""
    from .output import present

    check_outputs([report], [state, baseline])
    reference = load_baseline(baseline, model := load_state(state), criteria)
    results = sm.snapshot(model, baseline=reference, metrics=None, **criteria)
    notes = baseline_note(baseline, reference)
    present(results, source=state.name, notes=notes, as_json=as_json, report=report)
