"""The sections on slices: which are really weak, and whether they are treated alike."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ..._analysis.verdict import Finding
from ..._analysis.wording import (
    counted,
    interval_text,
    listed,
    metric_text,
    short,
    slice_text,
    start_text,
)
from ..._inputs.keys import by_column
from ..._measures.catalog import title
from .. import text
from ..breakdown import Breakdown, joined
from ..tables import fairness_table, weak_slice_table
from .blocks import Block, Listing
from .choices import Focus
from .history import result_key

_MAX_LISTED, _MAX_LARGEST = 12, 12
_USUAL = ("roc_auc", "accuracy", "f1", "flag_rate", "mean")


def slice_blocks(model: Breakdown, focus: Focus) -> Iterator[Block]:
    if (model.scores or model).group_count < 2:
        return
    sentences = []
    if not focus.where and (found := [f for f in focus.verdict(model).findings if f.slice]):
        count = len({slice_text(finding.slice) for finding in found})
        sentences.append(f"The verdict has findings in {counted(count, 'slice')}.")
        yield _findings(model, found, focus)
    if (weak := model.weak_slices) is not None:
        count = len({slice_text(keys) for keys in weak["slice"]})
        subject = f"{count:,} slices are" if count > 1 else "1 slice is" if count else "no slice is"
        sentences.append(
            f"Over {focus.covers or model.covers}, {subject} worse than the others by more than "
            "chance explains. That allows for the number of slices tried."
        )
        if count:
            links = focus.links(weak["slice"][:_MAX_LISTED])
            points = [weak[key][:_MAX_LISTED] for key in ("lower", "value", "upper", "reference")]
            listing = Listing(weak_slice_table(model, _MAX_LISTED), links=links)
            yield listing.with_ranges(points, "Dashed: the others")
    if sentences:
        yield joined(model.name, " ".join(sentences))
    yield from _largest(model, focus)


def _findings(model: Breakdown, found: Sequence[Finding], focus: Focus) -> Listing:
    """The verdict has room for only a few of these."""
    rows = []
    for f in found[:_MAX_LISTED]:
        before = "" if f.basis == "scores" else short(f.baseline)
        rows.append([slice_text(f.slice), title(result_key(f)), before, short(f.value)])
        if found[0].start is not None:
            start, end = ("" if at is None else start_text(at) for at in (f.start, f.end))
            rows[-1] += [start, end or "now"]
    header = ["Slice", "Metric", "Before", "After", "From", "Until"][: len(rows[0])]
    note = f"Showing the first {len(rows)} of {len(found):,}." if len(found) > len(rows) else ""
    table = text.TextTable(
        joined(model.name, "Slices that got worse or drifted"), header, rows, note
    )
    return Listing(table, links=focus.links([f.slice for f in found[:_MAX_LISTED]]))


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
    counts = section.row_counts
    order = np.argsort(-counts, kind="stable")
    values, (lower, upper) = column.values[order], section.intervals(column)[order].T
    slices = [by_column(rows.key_columns, section.keys[row]) for row in order]
    cells = map(slice_text, slices), map("{:,}".format, counts[order]), map(short, values)
    ranges = map(partial(interval_text, text=short), lower, upper)
    body = [*map(list, zip(*cells, ranges, strict=True))]
    is_all, name = len(section) == rows.group_count, title(column.metric)
    which = "each slice" if is_all else f"the {len(section)} largest of {rows.group_count:,} slices"
    heading = joined(model.name_of(column.side), f"{name} in {which}")
    table = text.TextTable(heading, ["Slice", "Rows", name, "Interval"], body)
    overall = rows.overall.columns[column.key].values.item()
    listing = Listing(table, links=focus.links(slices))
    yield listing.with_ranges([lower, values, upper, overall], "Dashed: all rows")


def fairness_blocks(model: Breakdown) -> Iterator[Block]:
    gaps = model.fairness if model.group_count > 1 else None
    if gaps is None or np.isnan(gaps["gap"]).all():
        return
    real = [name for name, lower in zip(gaps["metric"], gaps["lower"], strict=True) if lower > 0]
    sentence = "No rate differs between slices by more than chance explains."
    if names := list(dict.fromkeys(map(metric_text, real))):
        sentence = (
            f"The slices differ in {listed(names)} by more than chance explains. "
            "Whether a gap is unfair depends on what the model decides, and for whom."
        )
    yield joined(model.name, sentence)
    points = [gaps["lower"], gaps["gap"], gaps["upper"], 0]
    yield Listing(fairness_table(model)).with_ranges(points, "Dashed: no gap")
