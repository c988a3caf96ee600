"""A snapshot as sentences and tables of text, which the page and the terminal both show."""

import datetime as dt
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._analysis.wording import key_text
from .._inputs.arrays import Array
from .._measures.catalog import title
from .breakdown import Breakdown, joined
from .records import Column, Section
from .scores import Scores
from .snapshot import Contest

CAVEAT = "Neither drift nor an estimate can see a change in what a score means; only labels can."
_CHECK_REMARK = "These intervals are for the labelled rows, and hold for all periods together."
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
    """Sentences on drift, and on the check of the estimate. Those of trouble come first."""
    if not scores.baseline:
        return []
    overall, found = scores.overall.results(), dict[str, bool]()
    ks, limit = overall["drift_ks"], overall["drift_ks_limit"]
    if not math.isnan(ks):
        verb = "have drifted" if ks > limit else "show no drift"
        distance = f"the KS distance is {number_text(ks)}, with a limit of {number_text(limit)}"
        found[f"Taken together, the scores {verb}: {distance}."] = ks > limit
    if not math.isnan(shift := overall.get("drift_class_shift", math.nan)):
        is_drift = bool(overall["has_drifted"]) and not ks > limit
        ending = ", which is drift." if is_drift else "."
        found[f"The predicted classes have shifted by {shift:.1%} of the rows{ending}"] = is_drift
    for section in filter(None, (scores.groups, scores.periods)):
        if len(section) > 1 and (which := _which(section, "has_drifted")):
            found[f"There is drift{which}."] = True
    if (checks := scores.checks) and checks.columns["has_gap"].values.any():
        metric = "ROC AUC" if scores.baseline.headline == "roc_auc" else scores.baseline.headline
        gap = f"The real {metric} is outside the estimate's interval{_which(checks, 'has_gap')}"
        found[f"{gap}, so the scores may no longer mean what they did."] = True
    elif checks:
        found["The labels so far show no gap from the estimate."] = False
    ordered = sorted(found, key=found.__getitem__, reverse=True)
    return ordered or ["There are no scores to set against the baseline."]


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


def tables(model: Breakdown, max_rows: int) -> list[Table]:
    """The classes, the slices and the periods of a model, each cut to `max_rows`."""
    found = []
    if section := model.classes:
        rows = np.arange(len(section)) if len(section) <= max_rows else _worst(section, max_rows)
        found.append(_table(model, section, rows, "Classes"))
    if section := model.groups:
        heading = "Slices, worst first" if model.has_labels else "Slices, largest first"
        rows = _worst(section, max_rows)
        found.append(_table(model, section, rows, heading))
    if section := model.periods:
        rows = np.arange(len(section))[-max_rows:]
        found.append(_table(model, section, rows, "Periods"))
    return [*found, *(_score_tables(model.name, model.scores, max_rows) if model.scores else ())]


def verdict(contest: Contest) -> list[str]:
    """Sentences on which of two binary models is better. The first is the answer."""
    first, second, found, test = contest.first.name, contest.second.name, *contest[2:]
    gap = found.differences["roc_auc"]
    if math.isnan(gap):
        return ["There is no verdict: ROC AUC needs both positive and negative rows."]
    leader = f"{first if gap > 0 else second} has the higher ROC AUC, by {number_text(abs(gap))}."
    if found.better in ("equal", "undecided"):
        leader = f"{first} and {second} cannot be told apart by ROC AUC."
    evidence = "That describes these rows. It is not a test of significance."
    if test and not math.isnan(p := test.p_value):
        weight = "That is unlikely to be chance" if p < 0.05 else "A gap this size could be chance"
        evidence = (
            f"{weight}: {'p < 0.0001' if p < 1e-4 else f'p = {p:.2g}'} by DeLong's paired test, "
            f"with a standard error of {number_text(test.standard_error)}."
        )
    curves = {"ROC": found.roc_dominance, "Precision-recall": found.pr_dominance}
    shapes = (f"{c} curves: {_DOMINANCE[d].format(a=first, b=second)}." for c, d in curves.items())
    return [leader, evidence, *shapes]


def _score_tables(name: str, scores: Scores, max_rows: int) -> Iterator[Table]:
    estimated = f"estimated_{scores.baseline.headline}" if scores.baseline else ""
    keys = (*_DRIFT_COLUMNS, estimated)
    caveat = CAVEAT if estimated in scores.overall.columns else ""
    if section := scores.groups:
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
    return Table(heading, header, body, _cut_note(which, rows, section), remark)


def _cut_note(which: str, rows: Array, section: Section) -> str:
    return f"Showing the {which} {len(rows):,} of {len(section):,}." * (len(rows) < len(section))


def _which(section: Section, key: str) -> str:
    """Where a column is true, as in " in 2 of 9 slices (DE, FR)"."""
    rows = np.flatnonzero(section.columns[key].values)
    if section.scope == "overall" or not len(rows):
        return ""
    more = ["…"] * (len(rows) > _MAX_NAMED)
    if section.scope == "period":  # The latest matter most.
        names = ", ".join(more + _row_names(section, rows[-_MAX_NAMED:]))
    else:
        names = ", ".join(_row_names(section, rows[:_MAX_NAMED]) + more)
    kind = "slices" if section.scope == "group" else "periods"
    return f" in {len(rows):,} of {len(section):,} {kind} ({names})"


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


def _shown_columns(section: Section) -> list[Column]:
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
    return [columns[k] for k in keys if k in columns and not np.isnan(columns[k].values).all()]


def _worst(section: Section, count: int) -> Array:
    """The rows with the lowest ROC AUC, or else F1. Without labels, the largest."""
    shown = {column.key: column.values for column in _shown_columns(section)}
    for key in "roc_auc", "a_roc_auc", "f1":
        if key in shown:
            return shown[key].argsort(kind="stable")[:count]
    for key in "count", "predicted_share":
        if key in shown and ("mean" in shown or key != "count"):
            return _top(section, key, count)
    return np.arange(min(count, len(section)))


def _start_texts(starts: Sequence[dt.datetime | int]) -> list[str]:
    moments = [start.replace(tzinfo=None) for start in starts if isinstance(start, dt.datetime)]
    has_time = any(moment.time() != dt.time() for moment in moments)
    return [str(m if has_time else m.date()) for m in moments] or list(map(str, starts))


def _table(model: Breakdown, section: Section, rows: Array, heading: str) -> Table:
    header, cells = [_ROW_TITLES[section.scope]], [_row_names(section, rows)]
    for column in _shown_columns(section):
        values = column.values[rows]
        if not column.is_metric and (values % 1 == 0).all() and values.max() < 2**53:
            values = values.astype(int)  # Support is a weight, and most often a whole number.
        side = model.pair_names.get(column.side, "") if column.is_metric else ""
        header.append(joined(side, title(column.metric)))
        cells.append(list(map(number_text, values.tolist())))
    which = "last" if section.scope == "period" else "worst" if model.has_labels else "largest"
    note = _cut_note(which, rows, section)
    return Table(joined(model.name, heading), header, [*map(list, zip(*cells, strict=True))], note)
