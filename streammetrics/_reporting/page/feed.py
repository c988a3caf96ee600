"""The health of the feed: how rows arrived, and how many of the predictions have a label."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from ..._analysis.wording import percent, start_text
from ..._inputs.arrays import Array
from ..._measures.catalog import title
from ..breakdown import Breakdown, joined
from ..charts import Line, Style
from ..records import Section
from ..timeline import Timeline, places, points
from .blocks import Block, Figure, Tile

_COUNTERS = {
    "taken": ("Lines taken", "Since the monitor started"),
    "refused": ("Refused", "Lines that could not be counted"),
    "count": ("Counted", "Rows of any age"),
    "omitted": ("Omitted", "Rows with a missing value"),
    "pending": ("Pending", "Predictions that wait for a label"),
    "expired": ("Expired", "Predictions that got no label in time"),
    "late": ("Late", "Rows too old for any kept period"),
    "unmatched_labels": ("Unmatched labels", "Labels that met no prediction"),
    "duplicates": ("Duplicates", "Repeats, which count once"),
    "corrected": ("Corrected", "Labels that replaced an earlier one"),
}
_LOSSES = ("refused", "late", "omitted")
_SHOWN_IF_ANY = ("duplicates", "corrected", "omitted", "unmatched_labels")


def feed_blocks(model: Breakdown, counters: Mapping[str, int]) -> Iterator[Block]:
    """`counters` are those of a monitor."""
    counts = {**counters, **model.feed.results()}
    if not counts:  # A plain accumulator has no feed to speak of.
        return
    counts["omitted"] = model.source.omitted
    if "taken" not in counts:
        counts["count"] = model.source.count
    share, scope = counts.pop("labelled_share", math.nan), "so far"
    if model.awaits_labels and model.is_by_time and model.scores and model.scores.periods:
        # A join's own share is that of a window which may end with its newest label.
        periods, scope = model.scores.periods, "in the kept periods"
        rows, labelled = periods.row_counts, _labelled_rows(model, periods)
        share = np.minimum(labelled, rows).sum() / max(rows.sum(), 1)
        if waiting := len(rows) - len(np.trim_zeros(labelled, "b")):
            count, since = rows[-waiting:].sum(), start_text(periods.starts[-waiting])
            gap = f"No label counts yet for the {count:,} predictions since {since}."
            yield joined(model.name, f"{gap} Results from labels say nothing of that time.")
        yield from _volume(model.name, periods, {"predictions": rows, "with a label": labelled})
    elif model.periods and any(c.metric == "count" for c in model.periods.columns.values()):
        yield from _volume(model.name, model.periods, {"": model.periods.row_counts})
    if not math.isnan(share):
        meaning = f"Of the predictions {scope}"
        yield Tile(joined(model.name, "With a label"), percent(share), meaning=meaning)
    for key in _COUNTERS | counts:  # in the order of the former
        if key in counts and (counts[key] or key not in _SHOWN_IF_ANY):
            name, meaning = _COUNTERS.get(key, (title(key), ""))
            flag = "Check" if key in _LOSSES and counts[key] else ""
            yield Tile(joined(model.name, name), f"{counts[key]:,}", (), meaning, flag, "drifted")


def _labelled_rows(model: Breakdown, predicted: Section) -> Array:
    known = {}
    if model.periods:
        known = dict(zip(places(model.periods.starts), model.periods.row_counts, strict=True))
    return np.array([known.get(start, 0) for start in places(predicted.starts)])


def _volume(name: str, periods: Section, series: Mapping[str, Array]) -> list[Figure]:
    timeline = Timeline([periods])
    starts, *columns = points(periods, *series.values())
    styles = Style(0, "blue"), Style(1, "green", "--")
    for label, rows, style in zip(series, np.nan_to_num(columns), styles, strict=False):
        timeline.lines.append(Line(starts, rows, style, label, steps="mid", shade=0.1))
    chart = timeline.chart("Rows in each period", from_zero=True)
    return [Figure(joined(name, chart.y.label), "", chart)] if len(periods) > 1 else []
