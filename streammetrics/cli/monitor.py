"""`streammetrics monitor`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from .criteria import judging_command
from .flags import change, reason
from .options import BaselineFile, counting_command
from .saved import check_outputs, load_baseline

if TYPE_CHECKING:
    from .._analysis.verdict import Criteria
    from .settings import Settings


@counting_command
@judging_command
def monitor(
    settings: "Settings",
    state: Annotated[
        Path, Option(metavar="FILE", help="Where the state is saved, and resumed from.")
    ],
    port: Annotated[
        int, Option(min=0, max=65535, help="Serve /metrics on this port of 127.0.0.1; 0 picks one.")
    ],
    window: Annotated[
        str | None,
        Option(help="The span that the metrics cover; by default 1h, or twice --max-wait."),
    ] = None,
    step: Annotated[
        str | None, Option(help="How far the window moves at a time; by default a twelfth of it.")
    ] = None,
    keep: Annotated[
        str | None,
        Option(
            help="How long steps stay apart in the state; by default the window plus --max-wait."
        ),
    ] = None,
    max_wait: Annotated[
        str | None, Option(metavar="7d", help="How long a prediction waits for its label.")
    ] = None,
    default_label: Annotated[
        str | None, Option(metavar="V", help="The label of a prediction that gets none in time.")
    ] = None,
    max_held: Annotated[
        int | None, Option(min=1, help="The most rows that may wait; by default as in the library.")
    ] = None,
    baseline: BaselineFile = None,
    save_every: Annotated[float, Option(min=0.1, help="Seconds between saves.")] = 2,
    prefix: Annotated[str, Option(help="The start of every metric's name.")] = "streammetrics",
    max_series: Annotated[
        int | None, Option(min=1, help="The most series in a scrape; the smallest groups give way.")
    ] = None,
    *,
    criteria: "Criteria",
) -> None:
    """Serve Prometheus metrics for JSON Lines on standard input."""
    from .._analysis.verdict import judgeable
    from .._service.log import harmless_stderr
    from .._service.monitor import Monitor
    from .._service.state_files import claimed, resumed
    from ..integrations.prometheus import Collector
    from .settings import given

    empty = settings.live(window, step, keep, max_wait, default_label, max_held)
    check_outputs([state], [baseline])
    metric = criteria.get("watch")  # All of these are served, and those that can worsen are judged.
    criteria["watch"] = judgeable(metric or ()) or None
    reference = load_baseline(baseline, empty, criteria)
    with claimed(state), harmless_stderr():
        try:
            model, changes = resumed(empty, state, change)
            collector = Collector(
                model,
                prefix,
                baseline=reference,
                group_label=settings.by[0] if settings.by else "group",
                metrics=metric or "all",
                **given(max_series=max_series),
                **criteria,
            )
            notes = [f"carried the saved rows over, with {changes}"] if changes else []
            Monitor(model, settings.schema, state, collector, prefix).run(port, save_every, notes)
        except (ValueError, OSError) as error:
            sys.stderr.write(f"error: {reason(error)}\n")  # The real one may block for ever.
            raise typer.Exit(1) from None
