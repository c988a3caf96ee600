"""`streammetrics check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import streammetrics as sm

from .criteria import judging_command
from .options import AsJson, Report
from .saved import baseline_note, check_outputs, load_baseline, load_state

if TYPE_CHECKING:
    from .._analysis.criteria import Criteria
    from .._reporting.nesting import Span

# 1 and 2 are for errors. Too few rows must pass no gate, but are no reason to roll back either.
_EXIT_STATUS = {"healthy": 0, "recovered": 0, "worse": 3, "drifted": 3, "undecided": 4}


@judging_command
def check(
    state: Annotated[Path, Argument(metavar="STATE")],
    baseline: Annotated[
        Path | None,
        Option(
            metavar="STATE",
            help="The state of a time when all was well. Without it, earlier periods serve.",
        ),
    ] = None,
    as_json: AsJson = False,
    report: Report = None,
    *,
    criteria: "Criteria",
) -> None:
    """Say whether a saved model is worse, since when and where.

    Exits with 0 if it is healthy, 3 if it is worse or has drifted, and 4 if rows are too few.
    """
    from .._files.journal import journal_path
    from .._inputs import times
    from .._reporting.page import write_page
    from .output import present_verdict

    check_outputs([report], [state, baseline])
    reference = load_baseline(baseline, model := load_state(state), criteria)
    # A monitor's state is read as its live page is, so that a feed that has stopped passes no gate.
    now = times.as_datetime(times.now()) if journal_path(state).exists() else None
    span: Span = "all" if now is None else "current"
    results = sm.snapshot(model, baseline=reference, metrics=None, span=span, now=now, **criteria)
    (found,) = results.models
    if not found.can_compare:
        raise ValueError(f"{state} has no periods to set against each other; give --baseline")
    if report:
        write_page(results, report, {"Source": state.name} | baseline_note(baseline, reference))
    present_verdict(found.verdict, as_json=as_json)
    raise typer.Exit(_EXIT_STATUS[found.verdict.status])
