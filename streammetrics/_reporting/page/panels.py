"""The sections of the page under the verdict, in the order in which someone on call needs them."""

from collections.abc import Iterator, Mapping

from .. import text
from ..breakdown import Breakdown, joined
from ..snapshot import Snapshot
from ..tables import all_tables
from . import history
from .blocks import Listing, Panel
from .choices import Focus
from .classes import MAX_LISTED, classes_panel, curves_panel
from .feed import feed_panel
from .scores import scores_panel
from .slices import fairness_panel, slices_panel
from .thresholds import thresholds_panel

_MAX_ROWS = 200  # of a table
_MAX_COMPARED = 25  # Drift and estimates take over a millisecond for each slice.


def panels(
    results: Snapshot, shown: Snapshot, focus: Focus, counters: Mapping[str, int]
) -> list[Panel]:
    """The feed is that of all the `results`, and the rest is of the rows that are `shown`."""
    tables = [_all_metrics(single) for single in shown.singles if single.total.count]
    for model in shown.models:
        has_all_classes = bool(model.classes and len(model.classes) <= MAX_LISTED)  # shown above
        tables += all_tables(model, _MAX_ROWS, _MAX_COMPARED)[has_all_classes:]
    found = [
        *(panel for model in shown.models for panel in _model_panels(model, focus)),
        curves_panel(shown),
        *(feed_panel(model, counters) for model in results.models),
        Panel("tables", "Tables", tables=[Listing(table, is_folded=True) for table in tables]),
    ]
    by_id: dict[str, Panel] = {}
    for panel in found:  # Several models share each section, and titles have their names.
        by_id[panel.id] = by_id[panel.id].followed_by(panel) if panel.id in by_id else panel
    return [panel for panel in by_id.values() if panel]


def _model_panels(model: Breakdown, focus: Focus) -> Iterator[Panel]:
    figures = list(history.figures(model, focus))
    yield Panel("history", "History", figures=figures).named(model.name)
    yield scores_panel(model)
    yield slices_panel(model, focus)
    yield fairness_panel(model)
    yield thresholds_panel(model, focus)
    yield classes_panel(model)


def _all_metrics(single: Breakdown) -> text.Table:
    rows = [list(figure) for figure in text.figures(single, bootstrap=False).values()]
    header = ["Metric", "Value", "Interval", "Largest error from binning"]
    return text.Table(joined(single.name, "Metrics"), header, rows)
