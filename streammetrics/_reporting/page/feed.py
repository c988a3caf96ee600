"""The health of the feed: how rows arrived, and how many of the predictions have a label."""

import math
from collections.abc import Mapping

import numpy as np

from ..._analysis.wording import start_text
from ..._inputs.arrays import Array
from ..._measures.catalog import title
from ..breakdown import Breakdown, joined
from ..charts import Line, Style
from ..records import Section
from ..timeline import Timeline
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
_RARE = (
    "duplicates",
    "corrected",
    "omitted",
    "unmatched_labels",
)  # These get a tile only if there are any.


def feed_panel(model: Breakdown, counters: Mapping[str, int]) -> Panel:
    counts = {**counters, **model.feed.results()}
    if counts:  # A plain accumulator has no feed to speak of.
        counts |= {"omitted": model.source.omitted}
        counts |= {} if "taken" in counts else {"count": model.source.count}
    share, sentences = counts.pop("labelled_share", math.nan), []
    predicted = model.scores.periods if model.scores and "pending" in counts else None
    figures = []
    if predicted:
        rows, labelled = predicted.columns["scored_rows"].values, _labelled_rows(model, predicted)
        share = float(np.minimum(labelled, rows).sum() / max(rows.sum(), 1))
        if waiting := len(rows) - len(np.trim_zeros(labelled, "b")):
            since = start_text(predicted.keys[-waiting])
            which = (
                f"{waiting:,} periods, from {since}, have"
                if waiting > 1
                else f"period, from {since}, has"
            )
            sentences.append(
                f"The newest {which} {rows[-waiting:].sum():,} predictions and no label that "
                "counts yet. Results from labels say nothing about that time."
            )
        figures = _volume(model, predicted, {"predictions": rows, "with a label": labelled})
    elif model.periods and model.periods.columns.keys() & {"count", "a_count"}:
        figures = _volume(model, model.periods, {"": row_counts(model.periods)})
    tiles = []
    if not math.isnan(share):
        scope = "in the kept periods" if predicted else "so far"
        tiles.append(
            Tile(
                joined(model.name, "With a label"),
                percent(share),
                meaning=f"Of the predictions {scope}",
            )
        )
    for key in sorted(counts, key=lambda key: [*_COUNTERS, key].index(key)):
        if counts[key] or key not in _RARE:
            name, meaning = _COUNTERS.get(key, (title(key), ""))
            flag = "Check" * (key in _LOSSES and counts[key] > 0)
            tiles.append(
                Tile(joined(model.name, name), f"{counts[key]:,}", (), meaning, flag, "drifted")
            )
    return Panel("feed", "Feed", [joined(model.name, s) for s in sentences], tiles, figures)


def _labelled_rows(model: Breakdown, predicted: Section) -> Array:
    known = (
        dict(zip(model.periods.keys, row_counts(model.periods), strict=True))
        if model.periods
        else {}
    )
    return np.array([known.get(start, 0) for start in predicted.keys])


def _volume(model: Breakdown, periods: Section, series: Mapping[str, Array]) -> list[Figure]:
    timeline = Timeline([periods])
    starts, columns = timeline.points(periods, *series.values())
    if len(periods) < 2:
        return []
    styles = Style(0, "blue"), Style(1, "green", "--")
    for label, rows, style in zip(series, np.nan_to_num(columns), styles, strict=False):
        timeline.lines.append(Line(starts, rows, style, label, steps="mid", shade=0.1))
    chart = timeline.chart("Rows in each period", from_zero=True)
    return [Figure(joined(model.name, chart.y.label), "", chart)]
