"""The health of the feed: how rows arrived, and how many of the predictions have a label."""

import math
from collections.abc import Mapping

import numpy as np

from ..._analysis.wording import start_text
from ..._inputs.arrays import Array
from ..._measures.catalog import title
from ..breakdown import Breakdown
from ..charts import Line, Style
from ..records import Section
from ..timeline import Timeline, places
from ..views import row_counts
from .blocks import Figure, Panel, Tile, percent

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


def feed_panel(model: Breakdown, counters: Mapping[str, int]) -> Panel:
    """`counters` are those of a monitor."""
    counts, sentences, figures = {**counters, **model.feed.results()}, [], []
    if not counts:  # A plain accumulator has no feed to speak of.
        return Panel("feed", "Feed")
    counts["omitted"] = model.source.omitted
    if "taken" not in counts:
        counts["count"] = model.source.count
    share, scope = counts.pop("labelled_share", math.nan), "so far"
    if "pending" in counts and model.is_by_time and model.scores and model.scores.periods:
        # A join's own share is that of a window which may end with its newest label.
        periods, scope = model.scores.periods, "in the kept periods"
        rows, labelled = row_counts(periods), _labelled_rows(model, periods)
        share = np.minimum(labelled, rows).sum() / max(rows.sum(), 1)
        if waiting := len(rows) - len(np.trim_zeros(labelled, "b")):
            count, since = rows[-waiting:].sum(), start_text(periods.keys[-waiting])
            sentences.append(
                f"No label counts yet for the {count:,} predictions since {since}. "
                "Results from labels say nothing of that time."
            )
        figures = _volume(periods, {"predictions": rows, "with a label": labelled})
    elif model.periods and model.periods.columns.keys() & {"count", "a_count"}:
        figures = _volume(model.periods, {"": row_counts(model.periods)})
    tiles = [
        _tile(key, count) for key, count in _in_order(counts) if count or key not in _SHOWN_IF_ANY
    ]
    if not math.isnan(share):
        tiles.insert(0, Tile("With a label", percent(share), (), f"Of the predictions {scope}"))
    return Panel("feed", "Feed", sentences, tiles, figures).named(model.name)


def _in_order(counts: Mapping[str, float]) -> list[tuple[str, float]]:
    return [(key, counts[key]) for key in {**_COUNTERS, **counts} if key in counts]


def _tile(key: str, count: float) -> Tile:
    name, meaning = _COUNTERS.get(key, (title(key), ""))
    flag = "Check" if key in _LOSSES and count else ""
    return Tile(name, f"{count:,}", (), meaning, flag, "drifted")


def _labelled_rows(model: Breakdown, predicted: Section) -> Array:
    known = {}
    if model.periods:
        known = dict(zip(places(model.periods.keys), row_counts(model.periods), strict=True))
    return np.array([known.get(start, 0) for start in places(predicted.keys)])


def _volume(periods: Section, series: Mapping[str, Array]) -> list[Figure]:
    timeline = Timeline([periods])
    starts, columns = timeline.points(periods, *series.values())
    styles = Style(0, "blue"), Style(1, "green", "--")
    for label, rows, style in zip(series, np.nan_to_num(columns), styles, strict=False):
        timeline.lines.append(Line(starts, rows, style, label, steps="mid", shade=0.1))
    chart = timeline.chart("Rows in each period", from_zero=True)
    return [Figure(chart.y.label, "", chart)] if len(periods) > 1 else []
