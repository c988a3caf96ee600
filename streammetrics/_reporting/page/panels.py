"""The sections of the page under the verdict, in the order in which someone on call needs them."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from .. import text
from ..breakdown import joined
from ..snapshot import Snapshot
from ..tables import all_tables
from .blocks import Block, Listing, Panel
from .choices import Focus
from .classes import MAX_LISTED, class_tables, confusion_matrices, curve_figures
from .feed import feed_blocks
from .history import history_figures
from .scores import score_blocks
from .slices import fairness_blocks, slice_blocks
from .thresholds import threshold_blocks

_MAX_ROWS = 200  # of a table
_MAX_COMPARED = 25  # Drift and estimates take over a millisecond for each slice.


def panels(
    results: Snapshot, shown: Snapshot, focus: Focus, counters: Mapping[str, int]
) -> Iterator[Panel]:
    """The feed is that of all the `results`, and the rest is of the rows that are `shown`.

    Several models share each section, so each block has the name of its model.
    """
    models, filled = shown.models, [single for single in shown.singles if single.total.count]
    curves = list(curve_figures(filled))
    sections: dict[str, Iterable[Iterable[Block]]] = {
        "History": [history_figures(model.name, model, focus) for model in models],
        "Scores": [score_blocks(model) for model in models],
        "Slices": [slice_blocks(model, focus) for model in models],
        "Fairness": [fairness_blocks(model) for model in models],
        "Thresholds": [threshold_blocks(model, focus) for model in models],
        "Classes": [class_tables(model) for model in models],
        "Curves" if curves else "Mistakes": [curves, confusion_matrices(filled)],
        "Feed": [feed_blocks(model, counters) for model in results.models],
        "Tables": [(Listing(table, is_folded=True) for table in _tables(shown))],
    }
    for title, parts in sections.items():
        if blocks := list(chain(*parts)):
            yield Panel(title, blocks)


def _tables(shown: Snapshot) -> Iterator[text.TextTable]:
    header = ["Metric", "Value", "Interval", "Largest error from binning"]
    for single in shown.singles:
        if single.total.count:
            yield text.TextTable(joined(single.name, "Metrics"), header, text.metric_rows(single))
    for model in shown.models:
        tables = all_tables(model, _MAX_ROWS, _MAX_COMPARED)
        is_first_shown_above = model.classes and len(model.classes) <= MAX_LISTED
        yield from tables[1:] if is_first_shown_above else tables
