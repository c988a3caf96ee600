"""The page of a running monitor, with the slice, metric and span that its address asks for."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Unpack

from ..._analysis.baseline import Baseline
from ..._analysis.criteria import Criteria
from ..._analysis.wording import slice_text, start_text
from ..._compose.window import Moment
from ..breakdown import Source
from ..charts import cut_short
from ..snapshot import snapshot
from .choices import Focus, metric_menu, slice_menus, span_menu
from .rendering import Live, render

_MAX_REFUSED = 0.01  # A larger share of the lines gets a notice.

HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # The page itself states the rest.
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def live_page(
    model: Source,
    *,
    baseline: Baseline | None,
    query: Mapping[str, str],
    now: Moment | None = None,
    feed: Mapping[str, int] | None = None,
    pair_names: Sequence[str] | None = None,
    heading: str = "Model monitor",
    refresh: float = 5,
    **criteria: Unpack[Criteria],
) -> str:
    """The verdict is that of a scrape at `now`, whatever is chosen. A bad choice gives a notice."""
    take = partial(snapshot, model, baseline=baseline, pair_names=pair_names, **criteria)
    shown = results = take(metrics=None, span="current", now=now)
    (whole,) = results.models
    (menus, where), metric = slice_menus(whole, query), metric_menu(whole, query)
    span, since = span_menu(whole, query, now)
    notices = [
        f"There is no {menu.name} “{cut_short(asked)}” here, so the usual one is shown."
        for menu in (metric, span)
        if (asked := query.get(menu.name)) and not menu.chosen
    ]
    rows, is_current = whole.scores or whole, not span.chosen
    history = None if rows.total.count or whole.total.count else rows.history
    if history and (newest := history.state.newest) is not None:
        last, is_current = start_text(history.pane_start(newest)), False
        notices.append(f"The current window has no rows. The newest are of the period from {last}.")
    usual = [column.metric for column in whole.overall.columns.values()]
    is_usual = metric.chosen in ("", *usual)
    if where or not (is_current and is_usual):
        shown = take(
            metrics=None if is_usual else [*usual, metric.chosen],
            span="current" if is_current else "all",
            now=now if is_current else None,
            where=where,
            since=since,
        )
    if not rows.source.count:
        notices.append("No rows have come yet. This page updates itself when they do.")
    elif not (shown.models[0].scores or shown.models[0]).total.count:
        notices.append("There are no rows for this choice.")
    if feed and (refused := feed["refused"]) > _MAX_REFUSED * (lines := refused + feed["taken"]):
        notices.append(
            f"The monitor has refused {refused:,} of {lines:,} lines since it started, so the "
            "verdict leaves those out. Its log says why."
        )
    period = span.options[span.chosen].lower() if since else shown.models[0].covers
    covers = ", ".join(filter(None, [period, slice_text(where)]))
    focus = Focus(whole, where, metric.chosen, span.chosen, covers)
    menus = [menu for menu in (*menus, metric, span) if len(menu.options) > 1]
    return render(results, heading, {}, Live(refresh, menus, notices, shown, focus, feed or {}))
