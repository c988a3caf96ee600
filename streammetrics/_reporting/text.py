"""A snapshot as sentences and tables of text, which the page and the terminal both show."""

import datetime as dt
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np

from .._analysis.baseline import CAVEAT as CAVEAT
from .._analysis.baseline import MAX_COMPARED_GROUPS
from .._analysis.wording import counted, key_text, metric_text, numbers_text, slice_text
from .._inputs.arrays import Array
from .._inputs.keys import Key
from .._measures.catalog import title
from .breakdown import Breakdown, joined
from .records import Column, Section
from .scores import Scores
from .snapshot import Contest

_CHECK_REMARK = "These intervals are for the labelled rows, and hold for all periods together."
_BRACKETS = "The 95% interval of each value is in brackets."
_TABLE_COLUMNS = ("roc_auc", "average_precision", "accuracy", "precision", "recall", "f1")
_PAIR_COLUMNS = ("a_count", "a_positives", "a_roc_auc", "b_roc_auc", "a_f1", "b_f1")
_SCORE_COLUMNS = ("count", "flag_rate", "mean", "p05", "median", "p95")
_DRIFT_COLUMNS = (
    *("scored_rows", "flag_rate", "mean", "has_own_baseline"),
    *("drift_ks", "drift_ks_limit", "drift_class_shift", "has_drifted"),
)
_VERDICT_COLUMNS = ("drift_ks", "drift_ks_limit", "has_drifted")
_ROW_TITLES = {"overall": "", "class": "Class", "group": "Slice", "period": "Start"}
_SAID_IN_WORDS = ("scored_rows", "has_drifted", "drift_ks_limit")
_MAX_NAMED = 3  # A sentence names so many groups or periods.
_DOMINANCE = {
    "a": "{a} is on or above {b} everywhere",
    "b": "{b} is on or above {a} everywhere",
    "equal": "the two are the same",
    "crossing": "they cross, so the better model depends on the threshold",
    "undecided": "somewhere they are too close to tell apart",
}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""  # which rows were left out
    remark: str = ""


class Figure(NamedTuple):
    """One metric of one model, as text."""

    title: str
    value: str
    interval: str
    max_error: str


def number_text(value: float) -> str:
    """A result as people read it."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if math.isnan(value):
        return "n/a"
    if 1e4 <= abs(value) < 1e15:  # such as a total cost
        return f"{value:,.0f}"
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e4 else f"{value:.3g}"


def figures(single: Breakdown, *, bootstrap: bool) -> dict[str, Figure]:
    """The overall metrics of a single model, apart from those that lack a threshold or scores."""
    section, found = single.overall, {}
    has_threshold = not math.isnan(section.results().get("threshold", math.nan))
    for key, column in section.columns.items():
        value, error = column.values.item(), section.max_errors(column).item()
        if column.is_metric and (has_threshold or key == "roc_auc" or not math.isnan(value)):
            lower, upper = section.intervals(column, bootstrap=bootstrap)[0]
            found[key] = Figure(
                title(key),
                number_text(value),
                _interval_text(lower, upper),
                "" if math.isnan(error) else f"{error:.1e}" if error else "exact",
            )
    return found


def scores_heading(model: Breakdown, scores: Scores) -> str:
    """What stands over the results of the scores alone. A pair's are those of its first model."""
    against = " against the baseline" if scores.baseline else ", with or without a label"
    return joined(model.singles[0].name, f"{scores.total.count:,} predictions{against}")


def score_figures(scores: Scores) -> dict[str, Figure]:
    """The overall results of the scores alone, without those that are undefined."""
    section, found = scores.overall, {}
    for key, column in section.columns.items():
        value = column.values.item()
        is_idle = math.isnan(value) or (key == "scores_out_of_range" and not value)
        if not (section.is_limit(column) or key in _SAID_IN_WORDS or is_idle):
            shown = f"{value:.2%}" if key == "outside_share" else number_text(value)
            found[key] = Figure(
                title(key), shown, _interval_text(*section.intervals(column)[0]), ""
            )
    return found


def findings(scores: Scores) -> list[str]:
    """What the labels say of the estimate, once there are any. Drift is in the verdict."""
    if not (scores.baseline and (checks := scores.checks)):
        return []
    rows = np.flatnonzero(checks.columns["has_gap"].values)
    if not len(rows):
        return ["The labels so far show no gap from the estimate."]
    latest = ["…"] * (len(rows) > _MAX_NAMED) + _row_names(checks, rows[-_MAX_NAMED:])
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
        facts[f"{predictions} with a label"] = f"{share:.1%}"
    return facts


def facts(single: Breakdown) -> dict[str, str]:
    """What a single model counted, and how."""
    results, model = single.overall.results(), single.total
    found = {"Rows counted": f"{model.count:,}", "Rows omitted": f"{model.omitted:,}"}
    if results.get("out_of_range"):
        found["Scores outside 0 to 1"] = number_text(results["out_of_range"])
    if single.classes is not None and single.has_labels:
        found["Average over classes"] = "macro"
    if single.pos_label is not None:
        found["Positive label"] = f"{single.pos_label} ({results['positives']:,} rows)"
    if (threshold := results.get("threshold")) is not None and single.has_threshold:
        found["Threshold"] = (
            "none, as scores are not probabilities" if math.isnan(threshold) else f"{threshold:g}"
        )
    return found


def tables(model: Breakdown, max_rows: int, max_compared: int = MAX_COMPARED_GROUPS) -> list[Table]:
    """The classes, the slices and the periods of a model, each cut to `max_rows`.

    The scores of at most `max_compared` slices are set against a baseline.
    """
    found = [class_table(model, model.classes, max_rows)] if model.classes else []
    if section := model.largest_groups(max_rows):
        sizes = next((c.values for c in section.columns.values() if c.metric == "count"), None)
        rows = np.arange(len(section)) if sizes is None else (-sizes).argsort(kind="stable")
        note = _cut_note("largest", rows, model.group_count)
        found.append(_table(model, section, rows, "Slices, largest first", note))
    if section := model.periods:
        rows = np.arange(len(section))[-max_rows:]
        found.append(_table(model, section, rows, "Periods", _cut_note("last", rows, len(section))))
    if model.scores:
        found += _score_tables(model.name, model.scores, max_rows, max_compared)
    return found


def class_table(model: Breakdown, classes: Section, max_rows: int) -> Table:
    """Every class, or if they are too many the worst."""
    rows = np.arange(len(classes)) if len(classes) <= max_rows else _worst(classes, max_rows)
    which = "worst" if model.has_labels else "largest"
    return _table(model, classes, rows, "Classes", _cut_note(which, rows, len(classes)))


def weak_slice_table(model: Breakdown, max_rows: int) -> Table:
    """The rows of `model.weak_slices`, in their order."""
    weak = list(records(model.weak_slices))
    body = [
        [
            *(slice_text(row["slice"]), title(row["metric"]), number_text(row["rows"])),
            *(number_text(row["value"]), _interval_text(row["lower"], row["upper"])),
            number_text(row["reference"]),
        ]
        for row in weak[:max_rows]
    ]
    header = ["Slice", "Metric", "Rows", "Value", "95% interval", "Other slices"]
    heading = joined(model.singles[0].name, "Slices that are worse than the rest, beyond chance")
    return Table(heading, header, body, _cut_note("first", body, len(weak)))


def fairness_table(model: Breakdown) -> Table:
    """The rows of `model.fairness`, in their order."""
    body = []
    for row in records(model.fairness):
        pair = map(key_text, (row["clearly_higher"], row["clearly_lower"]))
        ends = [
            "" if math.isnan(row["gap"]) else f"{key_text(row[end])} ({row[f'{end}_value']:.3f})"
            for end in ("highest", "lowest")
        ]
        gap = number_text(row["gap"]), _interval_text(row["lower"], row["upper"])
        is_real = " above ".join(pair) if row["lower"] > 0 else "no"
        body.append([row["by"], title(row["metric"]), *ends, *gap, is_real])
    header = ["Column", "Rate", "Highest", "Lowest", "Gap", "95% interval", "Beyond chance"]
    return Table(joined(model.singles[0].name, "Gaps between groups"), header, body)


def period_grid(model: Breakdown, max_rows: int, max_periods: int) -> Table | None:
    """One metric, with a row for each of the largest slices and a column for each late period."""
    section = model.by_period(max_rows)
    if not (section and model.periods and len(model.periods) > 1):
        return None
    defined = [c for c in section.columns.values() if c.is_metric and not np.isnan(c.values).all()]
    ranks = [*(finding.metric for finding in model.verdict.findings), *model.verdict.metrics]
    if not (column := next((c for m in ranks for c in defined if c.metric == m), None)):
        return None
    cells = dict(zip(section.keys, _cells(section, column, np.arange(len(section))), strict=True))
    starts = model.periods.keys[-max_periods:]
    sizes = Counter[Key]()
    for (group, _), count in zip(section.keys, section.columns["count"].values, strict=True):
        sizes[group] += count
    groups = [group for group, _ in sizes.most_common()]
    body = [[key_text(g), *(cells.get((g, start), "") for start in starts)] for g in groups]
    heading = joined(model.name_of(column.side), f"{title(column.metric)} by slice and period")
    note = ""
    if len(starts) < len(model.periods) or len(groups) < model.group_count:
        note = f"Showing {counted(len(groups), 'slice')} in the last {len(starts)} periods."
    return Table(heading, [_row_title(model, section), *_start_texts(starts)], body, note)


def verdict(contest: Contest) -> list[str]:
    """Sentences on which of two binary models is better. The first is the answer."""
    first, second, found = contest.first.name, contest.second.name, contest.comparison
    gap = found.differences["roc_auc"]
    if math.isnan(gap):
        return ["There is no verdict: ROC AUC needs both positive and negative rows."]
    leader = f"{first if gap > 0 else second} has the higher ROC AUC, by {number_text(abs(gap))}."
    if found.better in ("equal", "undecided"):
        leader = f"{first} and {second} cannot be told apart by ROC AUC."
    evidence = "There are too few rows to test that."
    test = contest.test or contest.differences["roc_auc"]
    if not math.isnan(p := test.p_value):
        weight = "That is unlikely to be chance" if p < 0.05 else "A gap this size could be chance"
        method = "DeLong's paired test" if contest.test else "a test for separate samples"
        if contest.is_anytime:
            method = "a paired test that allows for repeated looks"
        evidence = (
            f"{weight}: {p_text(p)} by {method}, "
            f"with a standard error of {number_text(test.standard_error)}."
        )
    curves = {"ROC": found.roc_dominance, "Precision-recall": found.pr_dominance}
    shapes = (f"{c} curves: {_DOMINANCE[d].format(a=first, b=second)}." for c, d in curves.items())
    return [leader, evidence, *shapes]


def contest_table(contest: Contest) -> Table:
    """The headline metrics of two models that scored separate rows, and their differences."""
    first, second = contest.first.overall.results(), contest.second.overall.results()
    body = [["Rows", number_text(first["count"]), number_text(second["count"]), "", "", ""]]
    for key, gap in contest.comparison.differences.items():
        values, test = (
            map(number_text, (first[key], second[key], gap)),
            contest.differences.get(key),
        )
        noise = ["", ""]
        if test and not math.isnan(test.p_value):
            noise = [_interval_text(test.lower, test.upper), p_text(test.p_value)]
        body.append([title(key), *values, *noise])
    names = contest.first.name, contest.second.name
    return Table("", ["Metric", *names, "Difference", "95% interval", "Test"], body)


def p_text(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.2g}"


def records(table: Mapping[str, Sequence[Any]] | None) -> Iterator[dict[str, Any]]:
    """The rows of a table of columns."""
    columns = table or {}
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _score_tables(name: str, scores: Scores, max_rows: int, max_compared: int) -> Iterator[Table]:
    estimated = f"estimated_{scores.baseline.headline}" if scores.baseline else ""
    keys = (*_DRIFT_COLUMNS, estimated)
    caveat = CAVEAT if estimated in scores.overall.columns else ""
    if section := scores.largest_groups(max_compared if scores.baseline else max_rows):
        rows, order, remark = _top(section, "scored_rows", max_rows), "largest", caveat
        if scores.baseline:
            ks, limit, flags = (section.columns[key].values for key in _VERDICT_COLUMNS)
            rows, order = np.lexsort([limit - ks, ~flags])[:max_rows], "most drifted"
        if len(section) < scores.group_count:
            remark = f"Only the {len(section):,} largest slices were compared. {caveat}"
        heading = joined(name, f"Scores by slice, {order} first")
        yield _score_table(section, keys, rows, heading, order, remark)
    if section := scores.periods:
        rows, heading = np.arange(len(section))[-max_rows:], joined(name, "Scores by period")
        yield _score_table(section, keys, rows, heading, "last", caveat)
    if section := scores.checks:
        rows, heading = np.arange(len(section))[-max_rows:], joined(name, "Estimates and labels")
        yield _score_table(section, section.columns, rows, heading, "last", _CHECK_REMARK)


def _score_table(
    section: Section, keys: Iterable[str], rows: Array, heading: str, which: str, remark: str
) -> Table:
    header, cells = [_ROW_TITLES[section.scope]], [_row_names(section, rows)]
    for column in filter(None, map(section.columns.get, keys)):
        if not (section.is_limit(column) or np.isnan(column.values).all()):
            header.append(title(column.metric))
            cells.append(list(map(number_text, column.values[rows].tolist())))
            if f"{column.key}_lower" in section.columns:
                header.append("Interval")
                cells.append([_interval_text(*ends) for ends in section.intervals(column)[rows]])
    body = [*map(list, zip(*cells, strict=True))]
    return Table(heading, header, body, _cut_note(which, rows, len(section)), remark)


def _cut_note(which: str, rows: Sized, count: int) -> str:
    return f"Showing the {which} {len(rows):,} of {count:,}." * (len(rows) < count)


def _row_title(model: Breakdown, section: Section) -> str:
    """What stands over the names of the rows: the key columns, or the zone of the periods."""
    if section.scope == "group" and model.key_columns != ("group",):
        return ", ".join(model.key_columns)
    if section.scope == "period" and model.is_by_time:
        return f"Start ({section.keys[0].tzinfo})"
    return _ROW_TITLES[section.scope]


def _row_names(section: Section, rows: Array) -> list[str]:
    if section.scope == "period":
        starts = _start_texts(section.keys)
        return [starts[row] for row in rows.tolist()]
    is_overall = section.scope == "overall"
    return ["All" if is_overall else key_text(section.keys[row]) for row in rows.tolist()]


def _interval_text(lower: float, upper: float) -> str:
    return "" if math.isnan(lower) else f"{number_text(lower)} to {number_text(upper)}"


def _top(section: Section, key: str, count: int) -> Array:
    return (-section.columns[key].values).argsort(kind="stable")[:count]


def _shown_columns(section: Section, asked_for: Collection[str] = ()) -> list[Column]:
    """The few columns that fit in a table, without those that no row has a value for."""
    columns = section.columns
    if section.scope == "class":
        keys = list(columns)
    elif all(key in columns for key in _SCORE_COLUMNS):
        keys = list(_SCORE_COLUMNS)
    elif all(column.side for column in columns.values()):
        keys = list(_PAIR_COLUMNS)
    else:
        # Accuracy says little about a binary model, whose positives are often rare.
        known = [k for k in _TABLE_COLUMNS if k != "accuracy" or "positives" not in columns]
        keys = ["count", "positives", *known]
        if not any(key in columns for key in known):
            keys += [key for key, column in columns.items() if column.is_metric]
    keys += [key for key, c in columns.items() if c.metric in asked_for and key not in keys]
    return [columns[k] for k in keys if k in columns and not np.isnan(columns[k].values).all()]


def _worst(classes: Section, count: int) -> Array:
    """The classes with the lowest ROC AUC, or else F1. Without labels, the largest."""
    shown = {column.key: column.values for column in _shown_columns(classes)}
    ranks = next((shown[key] for key in ("roc_auc", "f1") if key in shown), None)
    if ranks is None:
        ranks = -shown.get("predicted_share", np.zeros(len(classes)))
    return ranks.argsort(kind="stable")[:count]


def _start_texts(starts: Sequence[dt.datetime | int]) -> list[str]:
    moments = [start.replace(tzinfo=None) for start in starts if isinstance(start, dt.datetime)]
    has_time = any(moment.time() != dt.time() for moment in moments)
    return [str(m if has_time else m.date()) for m in moments] or list(map(str, starts))


def _cells(section: Section, column: Column, rows: Array) -> list[str]:
    """Each value, with its interval in brackets if it has one."""
    values = column.values[rows]
    if not column.is_metric and (values % 1 == 0).all() and values.max() < 2**53:
        values = values.astype(int)  # Support is a weight, and most often a whole number.
    return [
        number_text(value)
        + ("" if math.isnan(ends[0]) else " ({} to {})".format(*map(_short, ends)))
        for value, ends in zip(
            values.tolist(), section.intervals(column)[rows].tolist(), strict=True
        )
    ]


def _short(value: float) -> str:
    return f"{value:.3f}" if 0.01 <= abs(value) < 100 or not value else numbers_text(value)[0]


def _table(model: Breakdown, section: Section, rows: Array, heading: str, note: str) -> Table:
    header, cells = [_row_title(model, section)], [_row_names(section, rows)]
    for column in _shown_columns(section, model.rules.asked_for):
        side = model.pair_names.get(column.side, "") if column.is_metric else ""
        header.append(joined(side, title(column.metric)))
        cells.append(_cells(section, column, rows))
    body = [*map(list, zip(*cells, strict=True))]
    has_intervals = any(cell.endswith(")") for column in cells[1:] for cell in column)
    return Table(joined(model.name, heading), header, body, note, _BRACKETS * has_intervals)
