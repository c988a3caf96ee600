"""Print a snapshot, as tables or as JSON."""

import dataclasses
import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from .._analysis.verdict import Verdict
from .._files.terminal import for_terminal
from .._inputs.keys import parts_of
from .._reporting import text
from .._reporting.breakdown import Breakdown, Source
from .._reporting.head_to_head import comparison_sentences, comparison_table, not_comparable
from .._reporting.page import write_page
from .._reporting.snapshot import Snapshot, snapshot
from .._reporting.tables import all_tables, fairness_table, period_grid, records, weak_slice_table

_MAX_ROWS, _MAX_GRID_ROWS, _MAX_GRID_PERIODS = 100, 20, 6
_LEVEL = 0.95
_ENCODER = json.JSONEncoder(allow_nan=False, default=lambda moment: moment.isoformat())


def present(
    results: Snapshot, *, source: str, notes: Mapping[str, str], as_json: bool, report: Path | None
) -> None:
    """Print the results of one model, and write its page if one is wanted."""
    if report:
        write_page(results, report, {"Source": source, **notes})
    if as_json:
        _print_json(_fields(results.models[0]))
    else:
        _print_text(_results(results, notes))


def present_comparison(models: Mapping[str, Source], *, as_json: bool, report: Path | None) -> None:
    """Say which of two named binary models did better."""
    results = snapshot(models, metrics=None)
    both = results.head_to_head
    if both is None:
        unfit = " and ".join(not_comparable(results.models))
        raise ValueError(f"{unfit}: compare takes states of one binary model with scores; try show")
    if report:
        write_page(results, report, {})
    if as_json:
        tests = {name: found._asdict() for name, found in both.differences.items()}
        _print_json([*dataclasses.asdict(both.comparison).items(), ("tests", tests)])
    else:
        _print_text([*comparison_sentences(both), "Covers: all rows", "", comparison_table(both)])


def present_verdict(verdict: Verdict, *, as_json: bool) -> None:
    """Print a verdict alone."""
    if as_json:
        _print_json(_verdict_fields(verdict).items())
    else:
        print(*map(for_terminal, verdict.lines), sep="\n")


def _verdict_fields(verdict: Verdict) -> dict[str, object]:
    findings = tuple(vars(f) | {"lasts": f.lasts, "text": f.text} for f in verdict.findings)
    outages = tuple(vars(outage) | {"text": outage.text} for outage in verdict.outages)
    fields = vars(verdict) | {"findings": findings, "outages": outages}
    return {"is_healthy": verdict.is_healthy, **fields}


def _fields(model: Breakdown) -> Iterator[tuple[str, object]]:
    """`compute()` over every row with the intervals, then whatever else the model has."""
    yield from model.overall.with_intervals(_LEVEL).results().items()
    if feed := model.feed.results():
        yield from {"covers": model.covers, **feed}.items()
    if model.can_compare:
        yield "verdict", _verdict_fields(model.verdict)
    if model.paired_test:
        yield "roc_auc_test", model.paired_test._asdict()
    for name, table in ("weak_slices", model.weak_slices), ("fairness", model.fairness):
        if table is not None:
            yield name, records(table)
    lists = {"classes": model.classes, "groups": model.groups, "periods": model.periods}
    if scores := model.scores:
        note = text.estimate_note(scores)
        yield "scores", scores.overall.results() | ({"note": note} if note else {})
        lists |= {"scores_by_group": scores.groups, "scores_by_period": scores.periods}
        lists |= {"estimate_checks": scores.checks}
    for name, section in lists.items():
        if section:
            label = section.scope if section.scope in ("class", "group") else "start"
            rows = zip(section.keys, section.with_intervals(_LEVEL).rows(), strict=True)
            yield name, ({label: key, **row} for key, row in rows)
    if section := model.by_period(model.group_count):
        cells = zip(map(parts_of, section.keys), section.with_intervals(_LEVEL).rows(), strict=True)
        yield "groups_by_period", ({"group": key, "start": at, **row} for (key, at), row in cells)


def _print_json(fields: Iterable[tuple[str, object]]) -> None:
    """Write a line for each field and for each row of a list, so that a million rows stream."""
    write = sys.stdout.write
    for place, (name, value) in enumerate(fields):
        write(f"{',' if place else '{'}\n  {_ENCODER.encode(name)}: ")
        if isinstance(value, Iterator):
            write("[")
            for number, row in enumerate(value):
                write(f"{',' * bool(number)}\n    {_ENCODER.encode(_finite(row))}")
            write("\n  ]")
        else:
            write(_ENCODER.encode(_finite(value)))
    write("\n}\n")


def _finite(value: object) -> object:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return list(map(_finite, value)) if isinstance(value, tuple) else value


def _results(results: Snapshot, notes: Mapping[str, str]) -> Iterator[str | text.TextTable]:
    (model,) = results.models
    yield from [*model.verdict.lines, ""] if model.can_compare else []
    yield from _lines({**notes, **text.feed_facts(model)})
    for single in model.singles:
        yield from ["", single.name] if single.name else []
        yield from _lines(text.facts(single))
        header = ["Metric", "Value", "95% interval", "Max error"]
        yield from ("", text.TextTable("", header, text.metric_rows(single)))
    if both := results.head_to_head:
        yield from ("", *comparison_sentences(both))
    if scores := model.scores:
        yield from ("", text.scores_table(model, scores))
        yield from filter(None, [*text.findings(scores), text.estimate_note(scores)])
    weak = model.weak_slices if model.group_count > 1 else None
    if weak and not weak["slice"]:
        yield from ("", "No slice is worse than the rest by more than chance explains.")
    tables = [
        weak_slice_table(model, _MAX_ROWS) if weak and weak["slice"] else None,
        fairness_table(model) if model.fairness else None,
        *all_tables(model, _MAX_ROWS),
        period_grid(model, _MAX_GRID_ROWS, _MAX_GRID_PERIODS),
    ]
    for table in filter(None, tables):
        yield from ("", table)
        yield from filter(None, [table.remark, table.note and f"{table.note} --json has all."])


def _lines(facts: Mapping[str, str]) -> list[str]:
    return [f"{name}: {value}" for name, value in facts.items()]


def _print_text(items: Iterable[str | text.TextTable]) -> None:
    # Rich takes a while to import, and JSON does without it.
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def plain(words: str) -> Text:
        return Text(for_terminal(words))

    console = Console(width=None if sys.stdout.isatty() else 10_000, highlight=False)
    for item in items:
        if isinstance(item, str):
            console.print(plain(item))
            continue
        grid = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for place, name in enumerate(item.header):
            grid.add_column(plain(name), justify="right" if place else "left", overflow="fold")
        for row in item.rows:
            grid.add_row(*map(plain, row))
        if item.title:
            console.print(plain(item.title), style="bold")
        console.print(grid)
