"""Results as sentences and figures, which the page and the terminal both show."""

import datetime as dt
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._analysis.baseline import CAVEAT
from .._analysis.wording import interval_text, key_text, metric_text, number_text, percent
from .._inputs.arrays import Array
from .._measures.catalog import title
from .breakdown import Breakdown, joined
from .records import Section
from .scores import Scores

_SAID_IN_WORDS = ("scored_rows", "has_drifted", "drift_ks_limit")
_MAX_NAMED = 3  # A sentence names so many groups or periods.


class TextTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""  # which rows were left out
    remark: str = ""


def row_names(section: Section, rows: Array) -> list[str]:
    if section.scope == "period":
        starts = start_texts(section.starts)
        return [starts[row] for row in rows.tolist()]
    is_overall = section.scope == "overall"
    return ["All" if is_overall else key_text(section.keys[row]) for row in rows.tolist()]


def start_texts(starts: Sequence[dt.datetime | int]) -> list[str]:
    moments = [start.replace(tzinfo=None) for start in starts if isinstance(start, dt.datetime)]
    has_time = any(moment.time() != dt.time() for moment in moments)
    return [str(m if has_time else m.date()) for m in moments] or list(map(str, starts))


def metric_rows(single: Breakdown) -> list[list[str]]:
    """Each overall metric with its interval and largest error, unless the scores do not suit it."""
    section, rows = single.overall, []
    has_threshold = not math.isnan(section.results().get("threshold", math.nan))
    for key, column in section.columns.items():
        value, error = column.values.item(), section.max_errors(column).item()
        if column.is_metric and (has_threshold or key == "roc_auc" or not math.isnan(value)):
            interval = interval_text(*section.intervals(column)[0])
            binning = "" if math.isnan(error) else f"{error:.1e}" if error else "exact"
            rows.append([title(key), number_text(value), interval, binning])
    return rows


def scores_table(model: Breakdown, scores: Scores) -> TextTable:
    """The overall results of the scores alone that are defined. A pair's are of its first model."""
    section, rows = scores.overall, []
    for key, column in section.columns.items():
        value = column.values.item()
        is_idle = math.isnan(value) or (key == "scores_out_of_range" and not value)
        if not (section.is_limit(column) or key in _SAID_IN_WORDS or is_idle):
            shown = percent(value) if key == "outside_share" else number_text(value)
            rows.append([title(key), shown, interval_text(*section.intervals(column)[0])])
    against = " against the baseline" if scores.baseline else ", with or without a label"
    heading = joined(model.singles[0].name, f"{scores.total.count:,} predictions{against}")
    return TextTable(heading, ["Result", "Value", "95% interval"], rows)


def findings(scores: Scores) -> list[str]:
    """What the labels say of the estimate, once there are any. Drift is in the verdict."""
    if not (scores.baseline and (checks := scores.checks)):
        return []
    rows = np.flatnonzero(checks.columns["has_gap"].values)
    if not len(rows):
        return ["The labels so far show no gap from the estimate."]
    latest = ["…"] * (len(rows) > _MAX_NAMED) + row_names(checks, rows[-_MAX_NAMED:])
    when = f" in {len(rows):,} of {len(checks):,} periods ({', '.join(latest)})"
    return [
        f"The real {metric_text(scores.baseline.headline)} is outside the estimate's interval"
        f"{when * (checks.scope == 'period')}, so the scores may no longer mean what they did."
    ]


def estimate_note(scores: Scores) -> str:
    """What the reader must know beside an estimate, or why there is none."""
    if scores.baseline and not scores.baseline.metrics:
        return "There are no estimates, since they need a baseline with both labels and scores."
    return CAVEAT if scores.baseline else ""


def feed_facts(model: Breakdown) -> dict[str, str]:
    """Which rows the results cover, and how they arrived."""
    counts = model.feed.results()
    share = counts.pop("labelled_share", math.nan)
    facts = {"Covers": model.covers}
    facts |= {title(key): f"{n:,}" for key, n in counts.items() if n or key != "late"}
    if not math.isnan(share):
        predictions = "Predictions of the current window" if model.is_by_time else "Predictions"
        facts[f"{predictions} with a label"] = percent(share)
    return facts


def facts(single: Breakdown) -> dict[str, str]:
    """What a single model counted, and how."""
    results, model = single.overall.results(), single.total
    found = {"Rows counted": f"{model.count:,}", "Rows omitted": f"{model.omitted:,}"}
    if results.get("out_of_range"):
        found["Scores outside 0 to 1"] = number_text(results["out_of_range"])
    if single.average:
        found["Average over classes"] = single.average
    if single.positives:
        label, rows = single.positives
        found["Positive label"] = f"{label} ({rows:,} rows)"
    if (threshold := single.threshold) is not None:
        found["Threshold"] = (
            "none, as scores are not probabilities" if math.isnan(threshold) else f"{threshold:g}"
        )
    return found
