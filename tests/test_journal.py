"""A monitor's rows across kills and restarts. A ledger that closes unsaved is as good as killed."""

import os
import re
import shutil
import sqlite3
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from command_line import COLUMNS, shared_settings
from monitors import json_lines
from support import close

import streammetrics as sm
from streammetrics._compose.group_state import negative_label
from streammetrics._core.checkpoint import Checkpoint
from streammetrics._files import journal, recovery
from streammetrics._files.journal import Journal
from streammetrics._files.recovery import load_whole
from streammetrics._service.ledger import Post
from streammetrics._service.resuming import resumed
from streammetrics.cli.flags import change
from streammetrics.cli.live import live_model
from streammetrics.cli.options import LiveOptions

ROWS = [{"y": at % 2, "p": 0.75} for at in range(10)]


def opened(state, live=None, listens=True, **options):
    settings = shared_settings(**options)
    make = partial(live_model, settings, LiveOptions(**live or {}))
    return resumed(Path(state), make, settings.schema, change, listens)


def send(ledger, events=ROWS, key=None):
    return ledger.take([Post(json_lines(events), key)])[0]


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """The wall clock, as a list of its seconds. It stands still, so no step ends within a test."""
    seconds = [1_750_000_000]
    monkeypatch.setattr(time, "time_ns", lambda: seconds[0] * 10**9)
    return seconds


class Killed(BaseException):
    pass


def die(*_):
    raise Killed


@pytest.mark.parametrize(
    "step", [(Journal, "keep"), (Checkpoint, "save"), (os, "fsync"), (Journal, "trim")]
)
def test_a_kill_in_a_save_and_again_in_the_recovery_loses_and_doubles_nothing(state, step):
    with opened(state) as ledger, pytest.MonkeyPatch.context() as patch:
        send(ledger, key="saved")
        ledger.save()
        first = send(ledger, [*ROWS, {"y": 2, "p": 0.5}, "{"], key="unsaved")
        patch.setattr(*step, die)
        with pytest.raises(Killed):
            ledger.save()
    assert load_whole(state)[0].count == 20
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(*step, die)
        with pytest.raises(Killed), opened(state):
            pass
    with opened(state) as ledger:
        again = send(ledger, [*ROWS, {"y": 2, "p": 0.5}, "{"], key="unsaved")
        assert send(ledger, key="saved").is_repeat
        assert (again.is_repeat, ledger.model.count) == (True, 20)
    assert list(map(tuple, again.receipt.faults)) == first.receipt.faults
    assert [at for at, _ in first.receipt.faults] == [10, 11]


def test_posts_that_race_under_one_key_count_once(state):
    same, other = Post(json_lines(ROWS), "a"), Post(json_lines(ROWS[:3]), "a")
    bare = same._replace(key=None)
    with opened(state) as ledger:
        outcomes = ledger.take([same, bare, same, other, bare])
        assert ledger.model.count == 30
    assert [outcome.is_repeat for outcome in outcomes] == [False, False, True, True, False]
    assert [outcome.is_conflict for outcome in outcomes] == [False, False, False, True, False]


@pytest.mark.parametrize("time_column", [None, "t"])
def test_a_replay_days_later_gives_the_same_bytes(state, clock, time_column):
    options = {"live": {"max_wait": "1h"}, "id": "id", "time": time_column, "by": ["g"]}
    with opened(state, **options) as ledger:
        for turn in range(12):
            clock[0] += 1500
            ledger.advance()
            now = {"t": clock[0], "g": turn % 3}
            events = [now | {"id": f"{turn}-{at}", "p": at / 20} for at in range(20)]
            events += [now | {"id": f"{turn - at % 4}-{at}", "y": at % 2} for at in range(20)]
            events += [
                now | {"id": f"+{ahead}", "p": 0.5, "t": clock[0] + ahead}
                for ahead in (7200, 10**5)
            ]
            send(ledger, events[:30])
            ledger.take_piped(json_lines(events[30:]).splitlines())
            if turn == 3:
                ledger.save()
        first = ledger.model.to_bytes()
        assert min(ledger.model.expired, ledger.model.current().count) > 0
    clock[0] += 3 * 86400
    assert load_whole(state)[0] == sm.from_bytes(first)  # Neither holds rows back for a backlog.
    with opened(state, **options) as ledger:
        assert ledger.model.to_bytes() == first


def joining(state, **live):
    return opened(state, {"max_wait": "10m", "window": "2h"} | live, id="id", time="t")


def backlogs(start):
    """An hour's posts of two clients. Every tenth label is too late, and so is of no use."""
    moments = list(enumerate(range(start, start + 3600, 10)))
    scores = [{"id": at, "p": 0.9, "t": t} for at, t in moments]
    labels = [{"id": at, "y": 1, "t": t + (599 if at % 10 else 601)} for at, t in moments]
    return [[events[at : at + 90] for at in range(0, 360, 90)] for events in (scores, labels)]


@pytest.mark.parametrize("default_label", [None, "0"])
@pytest.mark.parametrize("first", ["scores", "labels", "a live client"])
@pytest.mark.parametrize("fate", ["runs on", "is stopped", "is killed"])
def test_backlogs_of_separate_clients_meet(state, clock, fate, first, default_label):
    scores, labels = backlogs(clock[0] - 4300)
    before, labels[0] = scores.pop(0) + labels[0][:30], labels[0][30:]
    earlier, later = (labels, scores) if first == "labels" else (scores, labels)
    live = [{"id": f"live {at}", "p": 0.9, "t": clock[0]} for at in range(20)]
    with ExitStack() as stack:
        clock[0] -= 3400
        ledger = stack.enter_context(joining(state, default_label=default_label))
        send(ledger, before)  # Most of these rows wait in the monitor throughout the gap.
        clock[0] += 3400
        for events in [live] * (first == "a live client") + earlier:
            send(ledger, events)
        if fate == "is stopped":
            ledger.save(is_last=True)
        if fate != "runs on":
            stack.close()
            ledger = stack.enter_context(joining(state, default_label=default_label))
        clock[0] += 29
        ledger.advance()
        for events in later:
            send(ledger, events)
        send(ledger, live)
        clock[0] += 30
        ledger.advance()
        results = ledger.model.current().total().compute_all()
        unlabelled = results["fp"] if default_label else ledger.model.expired
        assert (results["tp"], unlabelled, ledger.model.pending) == (324, 36, 20)
        assert load_whole(state)[0].counters() == ledger.model.counters()


@pytest.mark.parametrize(("silence", "max_held"), [(0, 10**6), (86400, 200)])
def test_a_quick_replay_is_not_held_and_a_backlog_that_fills_the_join_is_not_refused(
    state, clock, silence, max_held
):
    with joining(state, max_held=max_held) as ledger:
        clock[0] += silence
        for start in range(0, 2000, 100):
            rows = [{"id": at, "t": 10**9 + 10 * at} for at in range(start, start + 100)]
            events = [row | cell for row in rows for cell in ({"p": 0.9}, {"y": 1})]
            assert send(ledger, events).receipt.refused == 0
            assert sum(map(len, ledger.model.dump()["logs"]["row.time"])) <= 200
        assert ledger.model.current().total().count == 2000


def test_a_replay_needs_nothing_that_the_first_run_only_remembered(state):
    """That is the order of day and month, and the refused rows that outvote a stray label."""
    with opened(state, time="t") as ledger:
        send(ledger, [{"y": -1, "p": 0.5, "t": "25/03/2024"}])
        for _ in range(3):
            assert send(ledger, [{"y": 0, "p": 0.5, "t": "25/03/2024"}]).receipt.refused
        ledger.save()
        for _ in range(2):
            assert send(ledger, [{"y": 0, "p": 0.5, "t": "01/04/2024"}]).receipt.taken
    assert load_whole(state)[0] == ledger.model


@pytest.mark.parametrize("model", ["labelled", "joined", "unlabelled"])
@pytest.mark.parametrize("stray_comes", ["first", "before a restart", "with a list", "after one"])
def test_a_stray_predicted_class_costs_only_its_own_score(state, stray_comes, model):
    options = {"classes": "a,b", "by": ["g"], "label": None if model == "unlabelled" else "y"}
    options |= {"id": "id", "live": {"max_wait": "1h"}} if model == "joined" else {}
    good = [{"id": at, "y": "a", "p": [0.75, 0.25]} for at in range(5)]
    stray = {"id": 9, "y": "a", "p": "b"}
    runs = {
        "first": [[[stray], good[:1], good[1:]]],
        "before a restart": [[[stray]], [good]],
        "with a list": [[[good[0], stray], good[1:]]],
        "after one": [[good[:3]], [[stray], good[3:]]],
    }
    for posts in runs[stray_comes]:
        with opened(state, **options) as ledger:
            faults = [fault for events in posts for _, fault in send(ledger, events).receipt.faults]
        assert not faults
    for found in ledger.model, load_whole(state)[0]:
        scores = sm.score_distribution(found).total().total()
        assert (scores.count, scores.mean()) == (6, 0.75)
        assert scores.class_shares() == {"a": 5 / 6, "b": 1 / 6}
        if model != "unlabelled":
            results = found.compute()
            assert (results["accuracy"], results["log_loss"]) == close((5 / 6, -np.log(0.75)))


@pytest.mark.parametrize("options", [{}, {"id": "id", "live": {"max_wait": "1h"}}])
def test_a_stream_may_turn_from_predicted_classes_to_lists(state, options):
    lines = [{"id": at, "y": "a", "p": "b" if at < 30 else [0.75, 0.25]} for at in range(70)]
    bad = [{"id": 98, "y": "a", "p": "c"}, {"id": 99, "y": "a", "p": [0.5, 0.25, 0.25]}]
    with opened(state, classes="a,b", **options) as ledger:
        assert [at for at, _ in send(ledger, lines[:35] + bad).receipt.faults] == [35, 36]
        assert np.isnan(ledger.model.compute()["log_loss"])
        send(ledger, lines[35:])
    results = load_whole(state)[0].compute()
    assert (results["count"], results["accuracy"]) == (70, 4 / 7)
    assert results["log_loss"] == close(-np.log(0.75))


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize("options", [{}, {"by": ["g"], "id": "id", "live": {"max_wait": "1h"}}])
def test_a_stray_first_label_gives_way_across_restarts(state, options, is_saved):
    for at, label in enumerate(["pending", *["ok"] * 6]):
        with opened(state, pos_label="fraud", **options) as ledger:
            send(ledger, [{"id": at, "y": label, "p": 0.25}])
            if is_saved:
                ledger.save()
        assert load_whole(state)[0] == ledger.model
    assert (negative_label(ledger.model.learned), ledger.model.compute()["count"]) == ("ok", 4)


def test_the_journal_counts_under_the_old_options_before_the_new_apply(state):
    with opened(state, by=["g"]) as ledger:
        send(ledger, [row | {"g": at} for at, row in enumerate(ROWS)])
    with opened(state, listens=False, by=["g"], score=["renamed"], threshold=[0.8]):
        pass
    assert (sm.load(state).count, sm.load(state).compute()["recall"]) == (10, 0)


@pytest.mark.posix
@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"by": ["g"]}, "--by"),
        ({"score": ["p", "q"]}, "a second --score"),
        ({"label": None}, "--label"),
    ],
)
def test_a_refused_restart_names_the_option_at_fault(tmp_path, options, flag):
    for name, saved, new in ("a", options, {}), ("b", {}, options):
        with opened(tmp_path / name, **saved):
            pass
        had = "with" if bool(saved) != (flag == "--label") else "without"
        with (
            pytest.raises(ValueError, match=f"saved {had} {flag},"),
            opened(tmp_path / name, **new),
        ):
            pass


def test_commands_see_acknowledged_rows_and_warn_of_a_copy_without_its_journal(run):
    with opened("state") as ledger:
        send(ledger)
        assert run("show state --json")["count"] == 10
    Path("link").symlink_to("state")
    assert "20 rows" in run("merge state link -o both")
    shutil.copy("state", "copy")
    assert "copy.journal, is not beside it" in load_whole(Path("copy"))[1]
    with opened("state") as ledger:
        ledger.save(is_last=True)
    shutil.copy("state", "copy")
    assert load_whole(Path("copy")) == (sm.load("state"), None)


def test_load_sees_acknowledged_rows_also_in_a_copy_without_the_side_files(state):
    copy = state.with_name("copy")
    with opened(state) as ledger:
        for count in 10, 20:
            send(ledger)
            shutil.copy(state, copy)
            shutil.copy(journal.journal_path(state), journal.journal_path(copy))
            assert sm.load(str(state)).count == sm.load(copy).count == count
    journal.journal_path(copy).unlink()
    with pytest.warns(UserWarning, match="copy.journal, is not beside it"):
        assert sm.load(copy).count == 0


def test_saves_between_the_reads_of_journal_and_state_hide_nothing(state, monkeypatch):
    def late_read(path, read=recovery.load_with_note):
        send(ledger)
        ledger.save()
        return read(path)

    with opened(state) as ledger:
        send(ledger)
        monkeypatch.setattr(recovery, "load_with_note", late_read)
        assert load_whole(state) == (ledger.model, None)


@pytest.mark.parametrize("fate", ["deleted", "restored", "merged"])
def test_a_journal_is_never_applied_to_another_state(state, fate):
    with opened(state) as ledger:
        backup = state.read_bytes()
        send(ledger, key="a")
        ledger.save()
        send(ledger, key="b")
    if fate == "merged":
        load_whole(state)[0].save(state)
    elif fate == "restored":
        state.write_bytes(backup)
    else:
        state.unlink()
    with opened(state) as ledger:
        assert ledger.model.count == (20 if fate == "merged" else 0)
        assert not send(ledger, key="a").is_repeat
    assert len(journal.read_backlog(Path(ledger.messages[-1].split()[-1])).entries) == 1


@pytest.mark.parametrize("is_clean", [False, True])
def test_a_damaged_journal_is_an_error_if_it_may_hold_rows(state, is_clean):
    with opened(state) as ledger:
        send(ledger)
        ledger.save(is_last=is_clean)
    journal.journal_path(state).write_bytes(b"not a database" * 100)
    if is_clean:
        assert load_whole(state)[0].count == 10
    else:
        with pytest.raises(ValueError, match="may hold acknowledged rows"):
            load_whole(state)
    with pytest.raises((ValueError, OSError), match="move it away"), opened(state):
        pass


def test_another_program_s_database_is_left_alone(state):
    with closing(sqlite3.connect(path := journal.journal_path(state))) as database:
        database.execute("CREATE TABLE diary (day)")
    before = path.read_bytes()
    with pytest.raises(OSError, match="another program"), opened(state):
        pass
    assert path.read_bytes() == before


def test_check_judges_the_rows_that_a_kill_left_in_the_journal(run):
    sm.evaluate([0, 1] * 500, [0.25, 0.75] * 500).save("launch")
    with opened("state") as ledger:
        send(ledger, [{"y": 0, "p": 0.75}, {"y": 1, "p": 0.25}] * 500)
    assert run("check state --baseline launch", fails=True) == 3


def test_check_does_not_pass_a_monitor_whose_rows_have_stopped(run, clock):
    sm.evaluate([0, 1] * 500, [0.25, 0.75] * 500).save("launch")
    with opened("state") as ledger:
        send(ledger, [{"y": 0, "p": 0.25}, {"y": 1, "p": 0.75}] * 500)
    assert run("check state --baseline launch").startswith("Healthy")
    clock[0] += 3600
    assert run("check state --baseline launch", fails=True) == 4


def test_a_full_journal_takes_nothing_and_keeps_no_key(state, monkeypatch):
    monkeypatch.setattr(journal, "_SETUP", f"{journal._SETUP} PRAGMA max_page_count = 20;")
    with opened(state) as ledger:
        with pytest.raises(OSError, match="full"):  # noqa: PT012
            for taken in range(8):
                send(ledger, ROWS * 100, key=str(taken))
        assert taken > 0
        assert ledger.model.count == load_whole(state)[0].count == 1000 * taken
        ledger.save()
        assert send(ledger, ROWS * 100, key=str(taken)).receipt.taken == 1000
        assert ledger.model.count == load_whole(state)[0].count == 1000 * (taken + 1)


def test_the_journal_stays_small_and_holds_no_other_field(state, monkeypatch):
    monkeypatch.setattr(journal, "MAX_RECEIPTS", 5)
    monkeypatch.setattr(journal, "MAX_DETAILED_RECEIPTS", 2)
    events = [ROWS[0] | {"card": "4111-secret"}] * 1000 + ["{"]
    with opened(state) as ledger:
        for at in range(20):
            send(ledger, events, key=str(at))
            ledger.save()
        receipts = [send(ledger, events, key=key) for key in ("19", "15", "14")]
    found = [(r.is_repeat, r.receipt.refused, len(r.receipt.faults)) for r in receipts]
    assert found == [(True, 1, 1), (True, 1, 0), (False, 1, 1)]
    assert len(stored := journal.journal_path(state).read_bytes()) < 100_000
    assert b"secret" not in stored


def test_what_a_kill_left_of_a_save_is_swept_up(state):
    ours, theirs = (state.with_name(f".{name}.{'a' * 16}.tmp") for name in ("state", "other"))
    ours.touch()
    theirs.touch()
    with opened(state):
        assert (ours.exists(), theirs.exists()) == (False, True)


@pytest.mark.parametrize("every", ["", "--time t --every 1d", "--time t --every 1mo"])
@pytest.mark.parametrize("max_wait", [None, "1h"])
def test_a_monitor_goes_on_from_a_backfill(run, clock, every, max_wait):
    rows = "".join(f"{at % 2},0.25,a,{clock[0] - at * 86400}\n" for at in range(40, 100))
    run(f"eval a.csv {COLUMNS} --by g {every} --save state", {"a.csv": f"label,score,g,t\n{rows}"})
    periods = len(sm.load("state").panes()) if every else 0
    for restarts in 1, 2:
        with opened("state", {"max_wait": max_wait}, by=["g"], id=max_wait and "id") as ledger:
            send(
                ledger, [row | {"g": "b", "id": f"{restarts}-{at}"} for at, row in enumerate(ROWS)]
            )
        window = ledger.model.current() if max_wait else ledger.model
        counts = {key: group.count for key, group in window.total().items()}
        assert counts == {"a": 60, "b": 10 * restarts}
        assert (window.current().count, len(window.panes())) == (10 * restarts, periods + 1)
    assert not any("carried" in message for message in ledger.messages)


@pytest.mark.parametrize("max_wait", [None, "1h"])
@pytest.mark.parametrize(
    "options",
    [
        "--label y --score out.p --weight w --by g --by h",
        "--label y --score out.p --score q --time t --time-format ms",
        "--label y --score out.p --where g=1",
        "--label kind --classes a,b,c",
        "--label kind --classes a,b,c --score list --weight w",
        "--label kind --classes a,b,c --score guess --by g",
    ],
)
def test_events_count_as_the_rows_of_a_file_do_also_in_a_replay(run, options, max_wait):
    rows = [
        {"id": at, "y": at % 3 == 0, "out": {"p": at / 32}, "q": at % 5 / 8, "w": 1 + at % 2}
        | {"kind": "abc"[at % 3], "guess": "abc"[at % 2], "list": [0.25, 0.5, 0.25]}
        | {"a": 0.5, "b": 0.125, "c": 0.375, "g": at % 2, "h": "x", "t": 1_700_000_000_000 + at}
        for at in range(30)
    ]
    run(
        f"eval a.jsonl {options.partition(' --time')[0]} --save file", {"a.jsonl": json_lines(rows)}
    )
    chosen = {"id": max_wait and "id", "score": []}
    for name, value in re.findall(r"--(\S+) (\S+)", options):
        is_list = name in ("score", "by", "where")
        chosen[name.replace("-", "_")] = [*chosen.get(name, []), value] if is_list else value
    if max_wait:
        labels = [
            {name: row.pop(name) for name in ("y", "kind")} | {"id": row["id"], "t": row["t"]}
            for row in rows
        ]
        rows += labels
    with opened("state", {"max_wait": max_wait}, **chosen) as ledger:
        assert send(ledger, rows).receipt.faults == []
    replayed = load_whole(Path("state"))[0]
    assert replayed == ledger.model
    found = (replayed.current() if max_wait else replayed).total().compute()
    assert found == pytest.approx(sm.load("file").compute(), nan_ok=True)


def test_missing_cells_may_be_counted_as_omitted(state):
    with opened(state, missing="omit") as ledger:
        assert not send(ledger, [*ROWS, {"y": 1}, {"p": 0.5}]).receipt.refused
    assert (ledger.model.count, load_whole(state)[0].omitted) == (10, 2)
