"""Sections as tables of text, which the page and the terminal both show."""

import datetime as dt
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from .._analysis.baseline import CAVEAT, MAX_COMPARED_GROUPS
from .._analysis.wording import (
    counted,
    interval_text,
    key_text,
    number_text,
    short,
    slice_text,
)
from .._inputs.arrays import Array
from .._inputs.keys import Key, parts_of
from .._measures.catalog import title
from .breakdown import Breakdown, joined
from .records import Column, Section
from .scores import Scores
from .text import TextTable, row_names, start_texts
from .views import chief_keys

_CHECK_REMARK = "These intervals are for the labelled rows, and hold for all periods together."
_BRACKETS = "The 95% interval of each value is in brackets."
_DRIFT_COLUMNS = (
    *("scored_rows", "flag_rate", "mean", "has_own_baseline"),
    *("drift_ks", "drift_ks_limit", "drift_class_shift", "has_drifted"),
)
_VERDICT_COLUMNS = ("drift_ks", "drift_ks_limit", "has_drifted")
_ROW_TITLES = {"overall": "", "class": "Class", "group": "Slice", "period": "Start"}


def all_tables(
    model: Breakdown, max_rows: int, max_compared: int = MAX_COMPARED_GROUPS
) -> list[TextTable]:
    """The classes, the slices and the periods of a model, each cut to `max_rows`.

    The scores of at most `max_compared` slices are set against a baseline.
    """
    found = [class_table(model, model.classes, max_rows)] if model.classes else []
    if section := model.largest_groups(max_rows):
        rows = _largest(section, max_rows)
        note = _cut_note("largest", rows, model.group_count)
        found.append(_table(model, "Slices, largest first", section, rows, note))
    if section := model.periods:
        found.append(_table(model, "Periods", section, *_last(section, max_rows)))
    if model.scores:
        found += _score_tables(model, model.scores, max_rows, max_compared)
    return found


def class_table(model: Breakdown, classes: Section, max_rows: int) -> TextTable:
    """Every class, or if they are too many the worst."""
    rows = np.arange(len(classes)) if len(classes) <= max_rows else _worst(classes, max_rows)
    which = "worst" if model.has_labels else "largest"
    return _table(model, "Classes", classes, rows, _cut_note(which, rows, len(classes)))


def weak_slice_table(model: Breakdown, max_rows: int) -> TextTable:
    """The rows of `model.weak_slices`, in their order."""
    weak = list(records(model.weak_slices))
    body = [
        [
            *(slice_text(row["slice"]), title(row["metric"]), number_text(row["rows"])),
            *(number_text(row["value"]), interval_text(row["lower"], row["upper"])),
            number_text(row["reference"]),
        ]
        for row in weak[:max_rows]
    ]
    header = ["Slice", "Metric", "Rows", "Value", "95% interval", "Other slices"]
    heading = joined(model.singles[0].name, "Slices that are worse than the rest, beyond chance")
    return TextTable(heading, header, body, _cut_note("first", body, len(weak)))


def fairness_table(model: Breakdown) -> TextTable:
    """The rows of `model.fairness`, in their order."""
    body = []
    for row in records(model.fairness):
        pair = map(key_text, (row["clearly_higher"], row["clearly_lower"]))
        ends = [
            "" if math.isnan(row["gap"]) else f"{key_text(row[end])} ({short(row[f'{end}_value'])})"
            for end in ("highest", "lowest")
        ]
        gap = number_text(row["gap"]), interval_text(row["lower"], row["upper"])
        is_real = " above ".join(pair) if row["lower"] > 0 else "no"
        body.append([row["by"], title(row["metric"]), *ends, *gap, is_real])
    header = ["Column", "Rate", "Highest", "Lowest", "Gap", "95% interval", "Beyond chance"]
    return TextTable(joined(model.singles[0].name, "Gaps between groups"), header, body)


def period_grid(model: Breakdown, max_rows: int, max_periods: int) -> TextTable | None:
    """One metric, with a row for each of the largest slices and a column for each late period."""
    section = model.by_period(max_rows)
    if not (section and model.periods and len(model.periods) > 1):
        return None
    defined = [c for c in section.columns.values() if c.is_metric and not np.isnan(c.values).all()]
    ranks = [*(finding.metric for finding in model.verdict.findings), *model.verdict.metrics]
    if not (column := next((c for m in ranks for c in defined if c.metric == m), None)):
        return None
    texts = _cells(column, section.intervals(column), slice(None))
    cells = dict(zip(section.keys, texts, strict=True))
    starts = model.periods.starts[-max_periods:]
    sizes = Counter[Key]()
    for key, count in zip(section.keys, section.columns["count"].values, strict=True):
        sizes[parts_of(key)[0]] += count
    groups = [group for group, _ in sizes.most_common()]
    body = [[key_text(g), *(cells.get((g, start), "") for start in starts)] for g in groups]
    heading = joined(model.name_of(column.side), f"{title(column.metric)} by slice and period")
    note = ""
    if len(starts) < len(model.periods) or len(groups) < model.group_count:
        note = f"Showing {counted(len(groups), 'slice')} in the last {len(starts)} periods."
    return TextTable(heading, [_row_title(model, section), *start_texts(starts)], body, note)


def records(table: Mapping[str, Sequence[Any]] | None) -> Iterator[dict[str, Any]]:
    """The rows of a table of columns."""
    columns = table or {}
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _score_tables(
    model: Breakdown, scores: Scores, max_rows: int, max_compared: int
) -> Iterator[TextTable]:
    estimated = f"estimated_{scores.baseline.headline}" if scores.baseline else ""
    keys = (*_DRIFT_COLUMNS, estimated)
    caveat = CAVEAT if estimated in scores.overall.columns else ""
    if section := scores.largest_groups(max_compared if scores.baseline else max_rows):
        rows, order, remark = _largest(section, max_rows), "largest", caveat
        if scores.baseline:
            ks, limit, flags = (section.columns[key].values for key in _VERDICT_COLUMNS)
            rows, order = np.lexsort([limit - ks, ~flags])[:max_rows], "most drifted"
        if len(section) < scores.group_count:
            remark = f"Only the {len(section):,} largest slices were compared. {caveat}"
        heading, note = f"Scores by slice, {order} first", _cut_note(order, rows, len(section))
        yield _table(model, heading, section, rows, note, keys, remark)
    if section := scores.periods:
        yield _table(model, "Scores by period", section, *_last(section, max_rows), keys, caveat)
    if section := scores.checks:
        last = _last(section, max_rows)
        yield _table(model, "Estimates and labels", section, *last, section.columns, _CHECK_REMARK)


def _table(
    model: Breakdown,
    heading: str,
    section: Section,
    rows: Array,
    note: str,
    keys: Iterable[str] | None = None,
    remark: str | None = None,
) -> TextTable:
    """Some rows of a section, with those of the columns that any row has a value for."""
    shown = _defined(section, keys or chief_keys(model, section))
    header = [_row_title(model, section)]
    for column in shown:
        side = model.pair_names.get(column.side, "") if column.is_metric else ""
        header.append(joined(side, title(column.metric)))
    intervals = [*map(section.intervals, shown)]
    cells = [_cells(column, ends, rows) for column, ends in zip(shown, intervals, strict=True)]
    if remark is None:
        remark = _BRACKETS * any(not np.isnan(ends[rows]).all() for ends in intervals)
    body = [*map(list, zip(row_names(section, rows), *cells, strict=True))]
    return TextTable(joined(model.name, heading), header, body, note, remark)


def _cells(column: Column, intervals: Array, rows: Array | slice) -> list[str]:
    """The value in each of some rows, with its interval in brackets if it has one."""
    values, intervals = column.values[rows], intervals[rows]
    is_count = values.dtype.kind == "f" and not column.is_metric
    if is_count and (values % 1 == 0).all() and values.max() < 2**53:
        values = values.astype(int)  # Support is a weight, and most often a whole number.
    # A narrow terminal keeps an interval with a dash on one line.
    ranges = [interval_text(low, high, short, "\N{EN DASH}") for low, high in intervals.tolist()]
    texts = zip(map(number_text, values.tolist()), ranges, strict=True)
    return [f"{value} ({ends})" if ends else value for value, ends in texts]


def _cut_note(which: str, rows: Sized, count: int) -> str:
    return f"Showing the {which} {len(rows):,} of {count:,}." * (len(rows) < count)


def _row_title(model: Breakdown, section: Section) -> str:
    """What stands over the names of the rows: the key columns, or the zone of the periods."""
    if section.scope == "group" and model.key_columns != ("group",):
        return ", ".join(model.key_columns)
    if section.scope == "period" and isinstance(start := section.keys[0], dt.datetime):
        return f"Start ({start.tzinfo})"
    return _ROW_TITLES[section.scope]


def _last(section: Section, count: int) -> tuple[Array, str]:
    """The latest periods, and a note if that is not all of them."""
    rows = np.arange(len(section))[-count:]
    return rows, _cut_note("last", rows, len(section))


def _largest(section: Section, count: int) -> Array:
    return (-section.row_counts).argsort(kind="stable")[:count]


def _defined(section: Section, keys: Iterable[str]) -> list[Column]:
    columns = filter(None, map(section.columns.get, dict.fromkeys(keys)))
    return [c for c in columns if not (section.is_limit(c) or np.isnan(c.values).all())]


def _worst(classes: Section, count: int) -> Array:
    """The classes with the lowest ROC AUC, or else F1. Without labels, the largest."""
    shown = {column.key: column.values for column in _defined(classes, classes.columns)}
    ranks = next((shown[key] for key in ("roc_auc", "f1") if key in shown), None)
    if ranks is None:
        ranks = -shown.get("predicted_share", np.zeros(len(classes)))
    return ranks.argsort(kind="stable")[:count]
