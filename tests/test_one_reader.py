"""`eval` and `monitor` give the same cells the same meaning."""

import csv
import datetime as dt
import io
import json
import math

import pytest
from command_line import shared_settings
from hypothesis import example, given
from hypothesis import strategies as st

import streammetrics as sm
from streammetrics._files import selections, sql
from streammetrics._files.dates import TimeReader
from streammetrics._files.events import EventReader
from streammetrics._inputs import times
from streammetrics.cli.live import live_model
from streammetrics.cli.options import LiveOptions


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def as_csv(records):
    writer = csv.DictWriter(text := io.StringIO(), list(records[0]))
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue()


def monitored(records, max_wait=None, **options):
    """What the monitor counts, and what it says of the other lines."""
    settings = shared_settings(**options)
    model = live_model(settings, LiveOptions(window="1h", step="1s", max_wait=max_wait))
    if settings.time:
        model = settings.by_period("1ms")
    batch = EventReader(settings.schema).read(json_lines(records).encode().splitlines())
    faults = batch.add_to(model, settings.schema.explain)
    return (model.current() if max_wait else model), list(faults.values())


@pytest.mark.parametrize(
    ("cell", "option", "expected"),
    [
        ("2026-03-04T10:00:00.5+02:00", None, "2026-03-04T08:00:00.5"),
        ("20260304T100000+0200", None, "2026-03-04T08:00"),
        ("2026-03-03 24:00:00", None, "2026-03-04"),
        ("2026-W10-3", None, "2026-03-04"),
        ("2026W103T1000Z", None, "2026-03-04T10:00"),
        ("2026-W10", None, "2026-03-02"),
        ("2026-063", None, "2026-03-04"),
        ("2026063T100000Z", None, "2026-03-04T10:00"),
        ("2026-063T10+01", None, "2026-03-04T09:00"),
        ("2026-03-04T10", None, "2026-03-04T10:00"),
        ("2026-03-04t10:00:00z", None, "2026-03-04T10:00"),
        ("2026-03-04T10:00:00,250000999\N{MINUS SIGN}03:30", None, "2026-03-04T13:30:00.25"),
        ("2026-03-04T10:00:00.250000999Z", None, "2026-03-04T10:00:00.25"),
        ("2016-12-31T23:59:60Z", None, "2016-12-31T23:59:59"),
        ("2026-03-04T10:00+01:00[Europe/Berlin]", None, "2026-03-04T09:00"),
        ("2026-03-04T10:00Z[UTC]", None, "2026-03-04T10:00"),
        ("26/03/04", "year-first", "2026-03-04"),
        ("26/03/04", "day-first", "2004-03-26"),
        ("99/03/04 3 pm", None, "1999-03-04T15:00"),
        ("26/03/99", None, "1999-03-26"),
        ("2026/03/04", None, "2026-03-04"),
        ("2026.3.4 9.05", None, "2026-03-04T09:05"),
        ("2026-03", None, "2026-03-01"),
        ("03/2026", None, "2026-03-01"),
        ("March 2026", None, "2026-03-01"),
        ("25.03.2026 10:00", None, "2026-03-25T10:00"),
        ("3/25/26 12:30 AM", None, "2026-03-25T00:30"),
        ("3/4/26 2:30 pm", "day-first", "2026-04-03T14:30"),
        ("Wed, 04 Mar 2026 10:00:00 GMT", None, "2026-03-04T10:00"),
        ("Wed Mar 04 2026 10:00:00 GMT+0100 (Central European Time)", None, "2026-03-04T09:00"),
        ("2026-07-04 10:00:00 UTC", None, "2026-07-04T10:00"),
        ("2026-07-04 10:00:00 BST", None, "2026-07-04T09:00"),
        ("2026-07-04 10:00:00 CET", None, "2026-07-04T09:00"),
        ("2026-07-04 10:00:00 Europe/Berlin", None, "2026-07-04T08:00"),
        ("2026-07-04 10:00:00 UTC+2", None, "2026-07-04T08:00"),
        ("Jul 04 10:00 BST 2026", "%b %d %H:%M %Z %Y", "2026-07-04T09:00"),
        ("04/Mar/2026:10:00:00 -0500", "%d/%b/%Y:%H:%M:%S %z", "2026-03-04T15:00"),
        (20260304, None, "2026-03-04"),
        (202603041000, None, "2026-03-04T10:00"),
        ("20260304100001", None, "2026-03-04T10:00:01"),
        (1772618400.25, None, "2026-03-04T10:00:00.25"),
        ("1772618400,25", None, "2026-03-04T10:00:00.25"),
        (1772618400250, "ms", "2026-03-04T10:00:00.25"),
        (46085.5, "excel", "2026-03-04T12:00"),
        (2016, "%Y", "2016-01-01"),
        (2016, "s", "1970-01-01T00:33:36"),
    ],
)
def test_times(run, cell, option, expected):
    records = [{"y": 1, "p": 0.9, "t": cell}]
    live, faults = monitored(records, time="t", time_format=option)
    assert faults == []
    assert list(live.panes()) == [dt.datetime.fromisoformat(expected).replace(tzinfo=dt.UTC)]
    flags = ["--time-format", option] if option else []
    for write in json_lines, as_csv:
        line = "eval a --label y --score p --time t --every 1ms --save state --json"
        run([*line.split(), *flags], {"a": write(records)})
        assert sm.load("state") == live


@pytest.mark.parametrize(
    ("field", "cell", "cause"),
    [
        ("t", "2026-07-04 10:00:00 IST", "UTC+01:00 or UTC+02:00 or UTC+05:30"),
        ("t", "2026-07-04 10:00:00 CST", "write an offset"),
        ("t", "2026-07-04 10:00:00 XYZ", "no known offset"),
        ("t", "2026-02-30", "not a time"),
        ("t", "03/04/2026", "--time-format day-first"),
        ("t", "26/03/04", "the day or the year may come first"),
        ("t", "2026-366", "not a time"),
        ("t", 2016, "--time-format %Y"),
        ("t", 1772618400250, "--time-format ms"),
        ("t", "infinity", "not a time"),
        ("t", True, "not a time"),
        ("t", None, "no time"),
        ("p", "1,234", "--decimal"),
        ("p", "high", "not a number"),
        ("y", "ham", "--pos-label"),
    ],
)
def test_refusals(run, field, cell, cause):
    records = [{"y": 1, "p": 0.9, "t": "2026-03-04", field: cell}]
    assert cause in monitored(records, time="t")[1][0]
    for write in json_lines, as_csv:
        line = "eval a --label y --score p --time t --every 1d"
        assert cause in run(line, {"a": write(records)}, fails=True)


def test_labels_numbers_and_keys(run):
    labels = [1, 0, True, False, 1.0, "0.0", " Yes", "NO", "t", "false"]
    scores = [0.9, "0.25", "60%", "0,7", 1, " 1e-1 ", True, "\N{MINUS SIGN}0", ".5", "1 000"]
    keys = ["NA", " NA", 7, "7", True, "true", "e\u0301", "\xe9", None, ""]
    records = [{"Y": y, "p": p, "k": k} for y, p, k in zip(labels, scores, keys, strict=True)]
    live, faults = monitored(records, by=["k"])
    assert (faults, list(live.total())) == ([], ["7", "NA", "true", "\xe9", None])
    run("eval a --label y --score p --by k --save state", {"a": json_lines(records)})
    assert sm.load("state") == live.total()


@pytest.mark.parametrize(
    ("predicted", "labelled", "are_one"),
    [
        (7, 7.0, True),
        ("-7.00", -7, True),
        (" 7", "7,0", True),
        (100000, "1e+05", True),
        ("e\u0301", "\xe9\xa0", True),
        (2**63 + 1, str(2**63 + 1), True),
        (2**53, 2**53 + 1, False),
        ("007", 7, False),
        ("7,000", 7, False),
        ("a", "A", False),
    ],
)
def test_ids(run, predicted, labelled, are_one):
    prediction, label = {"id": predicted, "p": 0.9}, {"id": labelled, "y": 1}
    live, faults = monitored([prediction, label], max_wait="1h", id="id")
    assert (live.count, faults) == (are_one, [])
    for write in json_lines, as_csv:
        line = "eval a --labels b --id id --label y --score p --missing omit --json"
        assert run(line, {"a": write([prediction]), "b": write([label])})["count"] == are_one


@pytest.mark.parametrize("cell", ["1.23457E+11", 1e17])
def test_an_id_that_was_rounded_is_refused(run, cell):
    records = [{"id": cell, "y": 1, "p": 0.9}]
    assert "lost digits" in monitored(records, max_wait="1h", id="id")[1][0]
    line = "eval a --labels a --id id --label y --score p"
    assert "lost digits" in run(line, {"a": as_csv(records)}, fails=True)
    assert "lost digits" in run(line, {"a": json_lines(records)}, fails=True)


@pytest.mark.parametrize("name", ["k", "in.k"])
def test_keys_that_are_json_numbers(run, name):
    keys = [math.nan, "NaN", math.inf, 1e-05, "0.00001", 1e-07, 1e22, 10**21, "[0, 5]", None]
    keys += [7, 7.0, "7", "8.0", 7.5, -0.0, -3.0, 1e15]
    records = [{"y": 1, "p": 0.9, "k": k, "in": {"k": k}} for k in keys]
    live, faults = monitored(records, by=[name])
    expected = {None, "NaN", "inf", "1e-05", "0.00001", "1e-07", "1e+22", str(10**21), "[0, 5]"}
    expected |= {"7", "8.0", "7.5", "0", "-3", str(10**15)}
    assert (faults, set(live.total())) == ([], expected)
    run(f"eval a --label y --score p --by {name} --save state", {"a": json_lines(records)})
    assert sm.load("state") == live.total()


@pytest.mark.parametrize(
    ("fields", "name", "cause"),
    [
        ('"k": ["a", "b"]', "k", "not a single value"),
        ('"k": {"a": {"b": 1}}', "k.a", "not a single value"),
        ('"k": "a", "k": "b"', "k", "repeated with unequal values"),
        ('"k_é" : "a", "k_\\u00e9": null', "k_é", "repeated with unequal values"),
        ('"k": {"a": 1, "a": 2, "a": 1}', "k.a", "repeated with unequal values"),
        ('"k": {"a": 1}, "k": {"a": 2}', "k.a", "repeated with unequal values"),
        ('"k": "a", "x": 1, "k": "a", "x": 2, "in": {"k": "b"}', "k", None),
    ],
)
def test_a_field_with_several_values(run, fields, name, cause):
    text = f'{{"y": 1, "p": 0.9, {fields}}}'
    found = EventReader(shared_settings(by=[name]).schema).read([text.encode()])
    said = run(f"eval a --label y --score p --by {name}", {"a": text}, fails=bool(cause))
    assert (cause in said and cause in found.faults[0]) if cause else not found.faults


def test_a_field_in_another_case_stands_in_only_if_it_is_no_column_of_its_own(run):
    records = [{"y": 1, "P": 0.1, "p": 0.9}, {"Y": 0, "p": 0.2}, {"y": 1, "P": 0.1}]
    live, faults = monitored(records)
    assert (live.count, live.total().accuracy(), faults) == (2, 1, ["it lacks 'p'"])
    results = run("eval a --label y --score p --missing omit --json", {"a": json_lines(records)})
    assert (results["count"], results["accuracy"]) == (2, 1)


@pytest.fixture(scope="module")
def engine():
    with sql.started_engine(on_disk=False) as started:
        yield started


def check_short_cut(engine, selection, texts):
    """Wherever the SQL gives a value, the rule gives the same one."""
    query = f"SELECT cell, {selection.value} FROM (SELECT unnest(?::VARCHAR[]) AS cell)"
    for text, value in engine.execute(query, [texts]).fetchall():
        if value is not None and "nan" not in str(value):
            assert selection.read(text) == value, text


def made_of(*pieces):
    return st.lists(st.lists(st.sampled_from(pieces), max_size=6).map("".join), max_size=40)


@given(made_of("0", "1", "234", "000", ".", ",", "-", " ", "e", "e+05", "%", "_", "é", "\t", "inf"))
def test_short_cuts_for_numbers_and_ids_follow_the_rules(engine, texts):
    for decimal in None, ".", ",":
        check_short_cut(engine, selections.numbers("cell", "VARCHAR", decimal, texts), texts)
    check_short_cut(engine, selections.ids("cell", "VARCHAR"), texts)


@given(made_of("[", "]", "tensor(", ")", "0.5", "1", ",", " ", "\n", ", a=b", "{", "nan", '"', "_"))
def test_short_cuts_for_lists_follow_the_rules(engine, texts):
    texts += [f"[{text}]" for text in texts] + [f"tensor([{text}], a=(b))" for text in texts]
    check_short_cut(engine, selections.numbers("cell", "VARCHAR", None, ["[1]"]), texts)
    check_short_cut(engine, selections.score_lists("cell", "VARCHAR", 2), texts)


DAYS = [
    "%y/%m/%d",
    "%Y-%j",
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y%m%d",
    "%d.%m.%Y",
    "%m/%d/%y",
    "%d %b %Y",
    "%a, %B %d, %Y",
    "%Y%m",
]
CLOCKS = ["", " %H:%M", "T%H:%M:%S.%f", "%H%M%S", " %I:%M %p", "T%H:%M:%S+05:30", " %H:%M:%S UTC"]
MOMENTS = st.datetimes(dt.datetime(1960, 1, 1), dt.datetime(2070, 1, 1))
SPELLINGS = st.tuples(st.sampled_from(DAYS), st.sampled_from(CLOCKS)).map("".join)


@given(st.lists(MOMENTS, max_size=9), st.lists(SPELLINGS, min_size=1, max_size=3))
@example([dt.datetime(2000, 1, 1)], ["%y/%m/%d"])
def test_short_cuts_for_times_follow_the_rules(engine, moments, spellings):
    texts = [moment.strftime(spelling) for moment in moments for spelling in spellings]
    texts += [text.replace("0", "", 1) for text in texts] + ["infinity", "epoch", "1772618400.5"]
    read = TimeReader(None)
    read.learn(texts)
    selection = selections.times("cell", "VARCHAR", read, texts)
    accepted = f"CASE WHEN {selection.value} >= {times.EARLIEST} THEN {selection.value} END"
    check_short_cut(engine, selection._replace(value=accepted), texts)
