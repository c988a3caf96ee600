import json
import subprocess
import sys
from contextlib import contextmanager

from support import binary, eventually, fetch, samples

import streammetrics as sm


def command(state, options):
    fixed = f"-m streammetrics monitor --label y --score p --port 0 --state {state} {options}"
    return [sys.executable, *fixed.split()]


def lines(*events):
    return "".join(
        f"{json.dumps(event) if isinstance(event, dict) else event}\n" for event in events
    )


def feed(state, options, *events):
    return subprocess.run(
        command(state, options), input=lines(*events), capture_output=True, text=True
    )


@contextmanager
def monitor(state, options=""):
    with subprocess.Popen(
        command(state, options), stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True, bufsize=1
    ) as process:
        url = process.stderr.readline().split()[-1]
        yield process, lambda: samples(fetch(url))


def test_a_quiet_stream_is_served_saved_on_sigterm_and_resumed(tmp_path):
    for run in 1, 2:
        with monitor(tmp_path / "state", "--by country --save-every 999") as (process, scrape):
            process.stdin.write(lines({"y": 1, "p": 0.9, "country": "NA"}, "oops"))
            eventually(lambda run=run: scrape().get(("streammetrics_rows", "NA")) == run)
            assert scrape()["streammetrics_bad_lines_total",] == 1
            process.terminate()
            assert process.wait(30) == 0
        assert sm.load(tmp_path / "state").count == run
    refused = feed(tmp_path / "state", "--window 2h")
    assert (refused.returncode, sm.load(tmp_path / "state").count) == (1, 2)
    assert "cannot resume" in refused.stderr


def test_the_state_opens_after_kill_9(tmp_path):
    with monitor(tmp_path / "state", "--save-every 0.1") as (process, _):
        process.stdin.write(lines(*[{"y": 1, "p": 0.9}] * 1000))
        eventually(lambda: sm.load(tmp_path / "state").count == 1000)
        process.stdin.write(lines(*[{"y": 0, "p": 0.1}] * 1000))
        process.kill()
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
            {"y": [1]},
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


def test_predictions_and_labels_on_separate_lines_are_joined(tmp_path):
    options = "--time t --id id --max-wait 1h"
    feed(tmp_path / "state", options, {"id": 1, "p": 0.9, "t": 0}, {"id": 2, "p": 0.2, "t": 10})
    later = (
        {"id": "1", "y": 1, "t": 100},
        {"id": 3, "p": 0.5, "y": 0, "t": 200},
        {"id": 4, "p": 0.5, "t": 9000},
    )
    assert feed(tmp_path / "state", options, *later).returncode == 0
    join = sm.load(tmp_path / "state")
    assert (join.current().total(), join.expired, join.pending) == (
        binary([1, 0], [0.9, 0.5]),
        1,
        1,
    )


def test_a_resumed_state_takes_its_labels_in_another_case(tmp_path):
    for label in "ham", "HAM":
        feed(tmp_path / "state", "--pos-label spam", {"y": label, "p": 0.1})
    assert sm.load(tmp_path / "state").count == 2
