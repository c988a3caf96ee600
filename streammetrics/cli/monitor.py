"""`streammetrics monitor`."""

import sys
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from .criteria import judging_command
from .flags import change, reason
from .option_sets import with_options
from .options import BaselineFile, LiveOptions, counting_command
from .saved import check_outputs, load_baseline

if TYPE_CHECKING:
    from .._analysis.criteria import Criteria
    from .settings import Settings


@counting_command
@with_options(LiveOptions, "live", LiveOptions)
@judging_command
def monitor(
    settings: "Settings",
    state: Annotated[
        Path, Option(metavar="FILE", help="Where the state is saved, and resumed from.")
    ],
    port: Annotated[int, Option(min=0, max=65535, help="The port to serve on; 0 picks one.")],
    listen: Annotated[
        bool, Option("--listen", help="Take events at POST /events, and outlive standard input.")
    ] = False,
    host: Annotated[
        str,
        Option(help="The address to serve on. Any but loopback needs STREAMMETRICS_TOKEN."),
    ] = "127.0.0.1",
    no_token: Annotated[
        bool, Option("--no-token", help="Serve everyone who can reach --host, without a token.")
    ] = False,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Without a token, answer under this domain name too."),
    ] = None,
    baseline: BaselineFile = None,
    save_every: Annotated[float, Option(min=0.1, help="Seconds between saves.")] = 2,
    prefix: Annotated[str, Option(help="The start of every metric's name.")] = "streammetrics",
    max_series: Annotated[
        int | None, Option(min=1, help="The most series in a scrape; the smallest groups give way.")
    ] = None,
    *,
    live: LiveOptions,
    criteria: "Criteria",
) -> None:
    """Count a stream of JSON Lines, and serve a live page and Prometheus metrics."""
    from prometheus_client import CollectorRegistry

    from .._analysis.criteria import judgeable
    from .._analysis.frozen_model import Source
    from .._service.access import Access
    from .._service.log import harmless_stderr
    from .._service.monitor import Monitor
    from .._service.resuming import resumed
    from .._service.server import App, bound, serving
    from ..integrations.prometheus import Collector
    from .live import live_model
    from .settings import given

    make = partial(live_model, settings, live)
    empty = make(None)
    access = Access.of(host, allow_host or (), no_token)
    check_outputs([state], [baseline])
    metric = criteria.get("watch")  # All of these are served, and those that can worsen are judged.
    criteria["watch"] = judgeable(metric or ()) or None
    reference = load_baseline(baseline, empty, criteria)

    def collector(model: Source) -> Collector:
        return Collector(
            model,
            prefix,
            baseline=reference,
            group_label=settings.by[0] if settings.by else "group",
            metrics=metric or "all",
            **given(max_series=max_series),
            **criteria,
        )

    def page(query: Mapping[str, str]) -> str:
        from .._reporting.page import live_page

        return live_page(
            ledger.model,
            baseline=reference,
            query=query,
            now=time.time(),
            feed=loop.feed.copy(),
            pair_names=settings.pair_names,
            **criteria,
        )

    collector(empty)  # Bad options are refused before the state is touched.
    with bound(host, port) as listener, harmless_stderr():
        try:
            with resumed(state, make, settings.schema, change, listen) as ledger:
                registry = CollectorRegistry()
                registry.register(collector(ledger.model))
                loop = Monitor(ledger, listen, registry, prefix)
                with serving(App(loop, access, registry, page), listener) as url:
                    more = [f"the page is at {url}/", *[f"post events to {url}/events"] * listen]
                    loop.run(save_every, [f"serving {url}/metrics", *more, *ledger.messages])
        except (ValueError, OSError) as error:
            sys.stderr.write(f"error: {reason(error)}\n")  # The real one may block for ever.
            raise typer.Exit(1) from None
