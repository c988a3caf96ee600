import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from command_line import CLEAN, COLUMNS, EXPECTED, live, shared_settings
from hypothesis import given
from hypothesis import strategies as st
from monitors import post
from prometheus_client import CollectorRegistry, generate_latest
from support import ROOT, binary, eventually, fetch, samples

import streammetrics as sm
from streammetrics._files.dates import TimeReader
from streammetrics.integrations.prometheus import Collector


def command(state, options, label="--label y"):
    fixed = f"-m streammetrics monitor {label} --score p --port 0 --state {state} {options}"
    return [sys.executable, *fixed.split()]


def lines(*events):
    return "".join(
        f"{json.dumps(event) if isinstance(event, dict) else event}\n" for event in events
    )


def feed(state, options, *events, **keywords):
    return subprocess.run(
        command(state, options, **keywords), input=lines(*events), capture_output=True, text=True
    )


def events(count, **more):
    """Rows with a precision of 0.1."""
    return [{"y": int(row % 10 == 0), "p": 0.7, **more} for row in range(count)]


def counted(batches, max_wait=None, **options):
    """Count batches of events in this process, and return the model and the lines skipped."""
    model, add = live(shared_settings(**options), max_wait=max_wait)
    return model, [fault for batch in batches for fault in add(lines(*batch)).values()]


@contextmanager
def monitor(state, options="", **keywords):
    with subprocess.Popen(
        command(state, options, **keywords),
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        bufsize=1,
    ) as process:
        url = process.stderr.readline().split()[-1]
        yield process, lambda: samples(fetch(url))


@pytest.mark.posix
def test_a_quiet_stream_is_served_saved_on_sigterm_and_resumed(tmp_path):
    for run in 1, 2:
        with monitor(tmp_path / "state", "--by country --save-every 999") as (process, scrape):
            process.stdin.write(lines({"y": 1, "p": 0.9, "country": "NA"}, "oops"))
            eventually(lambda run=run: scrape().get(("streammetrics_rows", "NA")) == run)
            assert scrape()["streammetrics_bad_lines_total",] == 1
            process.terminate()
            assert process.wait(30) == 0
        assert sm.load(tmp_path / "state").count == run
    refused = feed(tmp_path / "state", "--by country --logits")
    assert (refused.returncode, sm.load(tmp_path / "state").count) == (1, 2)
    assert "cannot resume" in refused.stderr
    assert "--logits" in refused.stderr


def test_the_state_opens_after_kill_9(tmp_path):
    with monitor(tmp_path / "state", "--save-every 0.1") as (process, _):
        process.stdin.write(lines(*[{"y": 1, "p": 0.9}] * 1000))
        eventually(lambda: sm.load(tmp_path / "state").count == 1000)
        process.stdin.write(lines(*[{"y": 0, "p": 0.1}] * 1000))
        process.kill()
    assert feed(tmp_path / "state", "").returncode == 0
    assert sm.load(tmp_path / "state").compute()["positives"] == 1000


def test_bad_lines_are_reported_and_skipped_alone(tmp_path):
    good = [
        {"y": True, "p": 0.9, "t": "2026-01-01T10:00:00Z"},
        {"Y": "false", "P": "0.2", "t": 1767261600},
    ]
    bad = ["[1]", "{", "[" * 100_000, "x" * 3_000_000, {"y": 1, "t": 0}, {"y": 1, "p": 0.5}]
    bad += [
        good[0] | change
        for change in (
            {"y": 7},
            {"y": [1, 0]},
            {"p": "high"},
            {"p": float("nan")},
            {"p": 10**400},
            {"t": 1.7e12},
        )
    ]
    done = feed(tmp_path / "state", "--time t", good[0], *bad, "", good[1])
    assert done.returncode == 0
    assert sorted(
        int(line.split()[1]) for line in done.stderr.splitlines() if "skipped:" in line
    ) == list(range(2, 2 + len(bad)))
    assert sm.load(tmp_path / "state").total() == binary([1, 0], [0.9, 0.2])


def test_a_line_of_csv_points_to_eval():
    _, faults = counted([["y,p", "1,0.9"]])
    assert ["use eval for CSV" in fault for fault in faults] == [True, True]


def test_predictions_and_labels_on_separate_lines_are_joined(tmp_path):
    options = "--time t --id id --max-wait 1h"
    feed(tmp_path / "state", options, {"id": 1, "p": 0.9, "t": 0}, {"id": 2, "p": 0.2, "t": 10})
    later = (
        {"id": "1", "y": 1, "t": 100},
        {"id": 3, "p": 0.5, "y": 0, "t": 200},
        *({"id": at, "p": 0.5, "t": 9000} for at in range(4, 14)),  # One row moves no clock.
    )
    assert feed(tmp_path / "state", options, *later).returncode == 0
    join = sm.load(tmp_path / "state")
    assert (join.current().total(), join.expired, join.pending) == (
        binary([1, 0], [0.9, 0.5]),
        1,
        10,
    )


def test_a_resumed_state_takes_its_labels_in_another_case_and_an_absent_field_is_named(tmp_path):
    for label in "ham", "HAM":
        done = feed(tmp_path / "state", "--pos-label spam --by shop", {"y": label, "p": 0.1})
    assert sm.load(tmp_path / "state").count == 2
    assert done.stderr.count("no line so far has a value for 'shop'") == 1


@pytest.mark.parametrize("size", [1, 7, 2001])
@pytest.mark.parametrize(("stray", "options"), [(-1, {}), ("pending", {"pos_label": "1"})])
@pytest.mark.parametrize("max_wait", [None, "1h"])
def test_a_stray_first_label_costs_a_few_rows(size, stray, options, max_wait):
    rows = [event | {"id": at} for at, event in enumerate([{"y": stray, "p": 0.1}, *events(300)])]
    batches = [rows[at : at + size] for at in range(0, len(rows), size)]
    model, faults = counted(batches, max_wait, id=max_wait and "id", **options)
    assert len(faults) <= 4
    assert model.compute()["count"] == len(rows) - len(faults)
    model, faults = counted(batches, max_wait, id=max_wait and "id", neg_label="0", **options)
    assert (len(faults), model.compute()["count"], model.compute()["precision"]) == (1, 300, 0.1)


def test_each_line_that_the_library_refuses_costs_only_itself():
    rows = [event | {"g": at % 5} for at, event in enumerate(events(500))]
    rows[3::50] = [{"y": 2, "p": 0.5, "g": 0}] * 10
    model, faults = counted([rows[:3], rows[3:]], by=["g"], max_groups=4)
    assert (model.count, len(faults)) == (400, 100)
    assert sum("--max-groups" in fault for fault in faults) == 90
    assert sum("column 'y' holds 2," in fault for fault in faults) == 10


@pytest.mark.parametrize("max_wait", [None, "1h"])
def test_two_scores_make_a_pair(max_wait):
    rows = [{"id": 1, "y": 1, "p": 0.9, "q": 0.1}, {"id": 2, "y": 0, "p": 0.2, "q": 0.8}]
    rows.append({"id": 3, "y": 0, "p": 0.99})
    model, faults = counted([rows], max_wait, score=["p", "q"], id=max_wait and "id")
    assert (model.compute()["a_roc_auc"], model.compute()["b_roc_auc"]) == (1, 0)
    assert faults == ["it lacks 'q'"]


def test_labels_that_take_days_are_served_and_survive_a_restart_with_other_options(tmp_path):
    state, then, options = tmp_path / "state", time.time() - 3 * 86400, "--time t --id id --by g"
    early = [{"id": at, "p": 0.7, "t": then, "g": "a"} for at in range(20)]
    feed(state, f"{options} --max-wait 7d", *early)
    changed = f"{options} --max-wait 8d --threshold 0.8 --max-held 999 --max-groups 9 --keep 30d"
    with monitor(state, f"{changed} --metric recall") as (process, scrape):
        process.stdin.write(lines(*({"id": at, "y": 1, "t": time.time()} for at in range(15))))
        eventually(lambda: scrape().get(("streammetrics_rows", "a")) == 15)
        series = scrape()
        process.stdin.close()
        said = process.stderr.read()
    assert (series["streammetrics_recall", "a"], series["streammetrics_pending_rows",]) == (0, 5)
    assert ("streammetrics_precision", "a") not in series
    for change in "--max-wait 7d to 8d", "--window 14d to 16d", "--threshold unset to 0.8":
        assert change in said


def test_labels_find_the_rows_that_the_release_held_however_their_ids_are_spelt(tmp_path):
    # Its monitor had a score for each of these ids, and a label for 9.0 that matched none.
    ids = [1, "2", "a3", 4.0, "005", "6.0", "1e+05", "1.50", 9, "10.0"]
    state = shutil.copy(ROOT / "tests/fixtures/monitor_v1.state", tmp_path)
    late = [{"id": each, "y": 1, "t": "2026-01-02"} for each in ids]
    assert feed(state, "--id id --time t --max-wait 7d", *late).returncode == 0
    join = sm.load(state)
    assert (join.compute()["count"], join.pending) == (10, 0)


@pytest.mark.parametrize("options", ["", "--id id --max-wait 1h"])
def test_a_restart_that_could_count_no_row_is_refused(tmp_path, options):
    feed(tmp_path / "state", f"{options} --by g", {"id": 1, "p": 0.5, "y": None if options else 1})
    refused = feed(tmp_path / "state", f"{options} --by g --by h", *events(1, id=2))
    assert (refused.returncode, "grouped by one column" in refused.stderr) == (1, True)


ODD = st.sampled_from([None, True, 2, 10**30, -(10**400), 1e308, 0.5, "", "\ud800", "\0", [], {}])


@given(
    st.lists(st.dictionaries(st.sampled_from("ypgti"), ODD | st.floats() | st.text(), min_size=1)),
    st.sampled_from([None, "1h"]),
)
def test_no_odd_line_costs_another_line_or_a_scrape(changes, max_wait):
    good = [event | {"g": "good", "i": at, "t": time.time()} for at, event in enumerate(events(30))]
    odd = [good[0] | {"g": "odd", "i": "odd"} | change for change in changes]
    options = {"by": ["g"], "time": "t", "id": max_wait and "i"}
    odd = [event for event in odd if event["i"] not in (*map(str, range(30)), *range(30))]
    model, _ = counted([good[:15] + odd + good[15:]], max_wait, **options)
    registry = CollectorRegistry()
    registry.register(Collector(sm.from_bytes(model.to_bytes())))
    assert samples(generate_latest(registry).decode())["streammetrics_rows", "good"] == 30


def test_only_positives_get_labels(tmp_path):
    now = time.time()
    rows = [{"id": at, "p": 0.7, "t": now - (9000 if at < 10 else 60)} for at in range(20)]
    rows += [{"id": at, "y": "yes", "t": now - ago} for at, ago in ((0, 8000), (10, 30), (11, 30))]
    options = "--time t --id id --max-wait 2h --default-label no"
    with monitor(tmp_path / "state", options) as (process, scrape):
        process.stdin.write(lines(*rows))
        eventually(lambda: scrape()["streammetrics_rows",] == 10)
        assert scrape()["streammetrics_precision",] == 0.1


def test_one_time_ahead_empties_nothing_before_or_after_a_restart(tmp_path):
    rows = events(50, t=time.time())
    for expected in 100, 200:
        with monitor(tmp_path / "state", "--time t") as (process, scrape):
            process.stdin.write(lines(*rows, rows[0] | {"t": time.time() + 7200}, *rows))
            eventually(lambda expected=expected: scrape()["streammetrics_rows",] == expected)
    assert sm.load(tmp_path / "state").count == 202


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--id id --max-wait 7d --window 1h", "--window is shorter than --max-wait"),
        ("--default-label 0", "--default-label needs"),
        ("--score q --score r", "pass --score once, or twice"),
    ],
)
def test_options_that_cannot_work_are_refused(run, options, message):
    assert message in run(f"monitor {COLUMNS} --state s --port 0 {options}", fails=True)


@pytest.mark.posix
def test_a_running_monitor_keeps_its_file_to_itself(run, tmp_path):
    (tmp_path / "link").symlink_to("state")
    files = {"a.csv": CLEAN, "other": EXPECTED.to_bytes()}
    with monitor(tmp_path / "state") as (process, _):
        process.stdin.write(lines(*events(100)))
        for line in (
            f"monitor {COLUMNS} --port 0 --state link",
            f"eval a.csv {COLUMNS} --save state",
            f"eval a.csv {COLUMNS} --report link",
            "merge other -o link",
        ):
            assert "in use by a running monitor" in run(line, files, fails=True)
    assert sm.load("state").count == 100
    run("merge state state -o link")
    assert sm.load("state").count == 200


@pytest.mark.parametrize("log", ["closed", "unread", "full", "absent"])
@pytest.mark.posix
def test_standard_error_neither_ends_nor_stalls_the_monitor(tmp_path, log):
    reading, writing = os.pipe()
    if log == "unread":
        os.set_blocking(writing, False)
        os.write(writing, bytes(1 << 20))
        os.set_blocking(writing, True)
    else:
        os.close(reading)
    redirection = {"full": "2>/dev/full", "absent": "2>&-"}.get(log, "")
    shell = ["sh", "-c", f'exec "$@" {redirection}', "sh", *command(tmp_path / "state", "")]
    text = lines(*["oops"] * 200, *events(500))
    done = subprocess.run(shell, input=text, text=True, stderr=writing, timeout=120)
    for end in (reading, writing)[log != "unread" :]:
        os.close(end)
    assert (done.returncode, sm.load(tmp_path / "state").count) == (0, 500)


def test_without_listen_no_post_is_taken_and_no_journal_is_made(tmp_path):
    with subprocess.Popen(
        command(tmp_path / "state", ""), stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        reply = post(urlsplit(process.stderr.readline().split()[-1]).port, events(1))
    assert (reply.status, "--listen" in reply.json()["error"]) == (403, True)
    assert (sm.load(tmp_path / "state").count, list(tmp_path.glob("*.journal*"))) == (0, [])


@pytest.mark.posix
def test_a_failed_last_save_is_an_error(tmp_path):
    (tmp_path / "folder").mkdir()
    with monitor(tmp_path / "folder/state", "--save-every 999") as (process, scrape):
        process.stdin.write(lines(*events(30)))
        eventually(lambda: scrape()["streammetrics_rows",] == 30)
        (tmp_path / "folder").rename(tmp_path / "moved")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 1
        assert "lacks the last 30 lines" in process.stderr.read()


@pytest.mark.parametrize("by", [["g"], ["g", "h"]])
@pytest.mark.parametrize("max_wait", [None, "1h"])
def test_at_the_limit_of_groups_only_lines_with_new_keys_are_refused(by, max_wait):
    keys = [at if at % 3 else at % 2 for at in range(600)]
    rows = [event | {"id": at, "g": keys[at], "h": 0} for at, event in enumerate(events(600))]
    model, faults = counted([rows], max_wait, id=max_wait and "id", by=by, max_groups=50)
    first_keys = list(dict.fromkeys(keys))[:50]
    assert model.compute()["count"] == sum(key in first_keys for key in keys) == 600 - len(faults)


def test_a_key_that_would_swell_every_scrape_costs_its_line():
    rows = [{"y": 1, "p": 0.5, "g": "x" * size, "note": "x" * 2000} for size in (1000, 1001, 0)]
    model, faults = counted([rows], by=["g"], where=["note != test"])
    assert set(model.total().keys()) == {"x" * 1000, None}
    assert faults == ["'g' has over 1,000 characters, the most for a group's key"]


def test_a_full_join_takes_the_labels_of_its_rows_and_goes_on_after_a_gap():
    join, add = live(shared_settings(id="id", time="t"), max_wait="1h", max_held=100)

    def refused(events):
        return list(add(lines(*events)))

    assert refused({"id": at, "p": 0.5, "t": 2e8} for at in range(300)) == list(range(100, 300))
    labels = ({"id": at // 2 + at % 2 * 500, "y": 1, "t": 2e8} for at in range(200))
    assert (refused(labels), join.current().count) == (list(range(1, 200, 2)), 100)
    assert refused({"id": at, "p": 0.5, "t": 3e8} for at in range(300)) == list(range(100, 300))


ISO_TIMES = st.builds(
    "{}{}".format,
    st.datetimes().map(str) | st.sampled_from(["2026-03-04T24:00:00", "2026-02-30 10:00:60"]),
    st.sampled_from(["", "Z", "+05:30", "-00:00", "1234"]),
)


@given(
    st.sampled_from(
        [ISO_TIMES, st.floats(), st.floats(1e7, 1e12), st.integers(10**7, 10**21)]
    ).flatmap(lambda cells: st.lists(cells, max_size=3)),
    st.sampled_from([None, "s", "ms", "us", "ns", "excel", "day-first"]),
)
def test_the_short_cut_for_times_follows_the_rule(cells, time_format):
    read = TimeReader(time_format)
    try:
        moments = read.at_once(cells)
    except ValueError:  # The rule then reads each cell.
        return
    assert moments is None or moments.tolist() == list(map(read, cells))


def test_lines_that_are_json_only_together_are_each_refused():
    good = json.dumps(events(1)[0])
    for batch in [good[:-1] + ', "a": [1', "2]}", f"{good}, 0, {good}"], [f"{good}, 0", good]:
        model, faults = counted([batch])
        assert (model.count, len(faults)) == (batch.count(good), len(batch) - batch.count(good))


@pytest.mark.parametrize(("given", "status"), [([], 0), (["x", *events(1)], 0), (["x", {}], 1)])
def test_a_run_fails_only_if_it_skipped_every_line(tmp_path, given, status):
    done = feed(tmp_path / "state", "", *given)
    assert (done.returncode, "every line was skipped" in done.stderr) == (status, bool(status))
