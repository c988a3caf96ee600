"""The sections on slices: which are really weak, and whether they are treated alike."""

import itertools
from collections.abc import Iterator

import numpy as np

from ..._analysis.wording import counted, listed, metric_text, slice_text, start_text
from ..._compose.narrowing import key_columns
from ..._measures.catalog import title
from .. import text
from ..breakdown import Breakdown, joined
from ..charts import short
from ..tables import fairness_table, weak_slice_table
from ..views import row_counts
from .blocks import Listing, Panel, range_text
from .choices import Focus

_MAX_LISTED, _MAX_LARGEST = 12, 12
_USUAL = ("roc_auc", "accuracy", "f1", "flag_rate", "mean")


def slices_panel(model: Breakdown, focus: Focus) -> Panel:
    if (model.scores or model).group_count < 2:
        return Panel("slices", "Slices")
    sentences, tables = [], [*_with_findings(model, focus)]
    if tables:
        count = len({slice_text(f.slice) for f in focus.verdict(model).findings if f.slice})
        sentences.append(f"The verdict has findings in {counted(count, 'slice')}.")
    if (weak := model.weak_slices) is not None:
        count = len({slice_text(keys) for keys in weak["slice"]})
        subject = f"{count:,} slices are" if count > 1 else "1 slice is" if count else "no slice is"
        sentences.append(
            f"Over {focus.covers or model.covers}, {subject} worse than the others by more than "
            "chance explains. That allows for the number of slices tried."
        )
        if count:
            table = weak_slice_table(model, _MAX_LISTED)
            listing = Listing(table, links=focus.links(weak["slice"][:_MAX_LISTED]))
            keys = "lower", "value", "upper", "reference"
            lower, value, upper, rest = (np.asarray(weak[key])[:_MAX_LISTED] for key in keys)
            tables.append(listing.with_ranges(lower, value, upper, rest, "Dashed: the others"))
    tables += _largest(model, focus)
    paragraph = [" ".join(sentences)] if sentences else []
    return Panel("slices", "Slices", paragraph, tables=tables).named(model.name)


def _with_findings(model: Breakdown, focus: Focus) -> Iterator[Listing]:
    """The verdict has room for only a few of these."""
    found = [finding for finding in focus.verdict(model).findings if finding.slice]
    if focus.where or not found:
        return
    rows = []
    for f in found[:_MAX_LISTED]:
        name = title(f"estimated_{f.metric}" if f.basis == "estimate" else f.metric)
        before = "" if f.basis == "scores" else short(f.baseline)
        rows.append([slice_text(f.slice), name, before, short(f.value)])
        if found[0].start is not None:
            start, end = ("" if at is None else start_text(at) for at in (f.start, f.end))
            rows[-1] += [start, end or "now"]
    header = ["Slice", "Metric", "Before", "After", "From", "Until"][: len(rows[0])]
    note = f"Showing the first {len(rows)} of {len(found):,}." * (len(found) > len(rows))
    table = text.Table(joined(model.name, "Slices that got worse or drifted"), header, rows, note)
    yield Listing(table, links=focus.links([f.slice for f in found[:_MAX_LISTED]]))


def _largest(model: Breakdown, focus: Focus) -> Iterator[Listing]:
    """One metric in the largest slices, whose intervals show which differences are noise."""
    rows = model if model.total.count else model.scores
    if not (rows and (section := rows.largest_groups(_MAX_LARGEST))):
        return
    verdict = focus.verdict(model)
    wanted = focus.metric, *(f.metric for f in verdict.findings), *verdict.metrics, *_USUAL
    defined = [c for c in section.columns.values() if not np.isnan(c.values).all()]
    column = next((c for metric in wanted for c in defined if c.metric == metric), None)
    if column is None:
        return
    counts = row_counts(section)
    order, names = np.argsort(-counts, kind="stable"), key_columns(rows.source)
    values, (lower, upper) = column.values[order], section.intervals(column)[order].T
    keys = (section.keys[row] for row in order)
    slices = [dict(zip(names, k if isinstance(k, tuple) else [k], strict=True)) for k in keys]
    cells = map(slice_text, slices), map("{:,}".format, counts[order]), map(short, values)
    body = [*map(list, zip(*cells, map(range_text, lower, upper), strict=True))]
    is_all, name = len(section) == rows.group_count, title(column.metric)
    which = "each slice" if is_all else f"the {len(section)} largest of {rows.group_count:,} slices"
    heading = joined(model.name_of(column.side), f"{name} in {which}")
    table = text.Table(heading, ["Slice", "Rows", name, "Interval"], body)
    overall = rows.overall.columns[column.key].values.item()
    listing = Listing(table, links=focus.links(slices))
    yield listing.with_ranges(lower, values, upper, overall, "Dashed: all rows")


def fairness_panel(model: Breakdown) -> Panel:
    gaps = model.fairness if model.group_count > 1 else None
    if gaps is None or np.isnan(gaps["gap"]).all():
        return Panel("fairness", "Fairness")
    lower, gap, upper = (np.asarray(gaps[name]) for name in ("lower", "gap", "upper"))
    names = list(dict.fromkeys(map(metric_text, itertools.compress(gaps["metric"], lower > 0))))
    sentence = "No rate differs between slices by more than chance explains."
    if names:
        sentence = (
            f"The slices differ in {listed(names)} by more than chance explains. "
            "Whether a gap is unfair depends on what the model decides, and for whom."
        )
    listing = Listing(fairness_table(model))
    listing = listing.with_ranges(lower, gap, upper, 0, "Dashed: no gap")
    return Panel("fairness", "Fairness", [sentence], tables=[listing]).named(model.name)
