import json
import os
import pickle
import subprocess
import sys

import pytest
import torch
from kinds import full
from support import ROOT, close, eventually, filled, run_python

import streammetrics as sm
from streammetrics._core import storage

KINDS = {
    "binary",
    "paired",
    "multiclass",
    "multilabel",
    "grouped",
    "window",
    "label_join",
    "score_distribution",
}
V1 = ROOT / "tests" / "fixtures" / "v1"
FIXTURES = sorted((ROOT / "tests" / "fixtures").glob("v*/*.state"))


def test_every_kind_has_a_fixture_in_todays_format():
    today = [path for path in FIXTURES if path.parent.name == f"v{storage.VERSION}"]
    assert {sm.load(path).kind for path in today} == KINDS
    for path in today:
        assert sm.load(path).to_bytes() == path.read_bytes() or path.stem == "frames"


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_saved_states_keep_opening(path):
    expected = json.loads(path.with_name("results.json").read_text())[path.stem]
    results = sm.load(path).compute()
    assert {name: results[name] for name in expected} == close(expected)


@pytest.mark.parametrize("folder", sorted({path.parent for path in FIXTURES}), ids=lambda p: p.name)
def test_pickles_and_checkpoints_keep_opening(folder):
    pickled, checkpoint = (
        pickle.loads((folder / "all.pickle").read_bytes()),
        torch.load(folder / "all.pt"),
    )
    assert len(pickled) == len(checkpoint) >= 9
    for name, state in pickled.items():
        restored = state.empty()
        restored.load_state_dict(checkpoint[name])
        assert state == restored == sm.load(folder / f"{name}.state")


def test_format_1_opens_whole_and_goes_on_counting():
    """`views.json` has what the release answered for every group and pane of these states."""
    views = json.loads((V1 / "views.json").read_text())
    groups, rows = sm.load(V1 / "grouped_window.state"), sm.load(V1 / "row_window.state")
    found = {
        "groups": [
            [w.late, w.total().compute(), *(p.compute() for p in w.panes().values())]
            for w in groups.values()
        ],
        "rows": [
            [rows.late, rows.total().compute(), *(p.compute() for p in rows.panes().values())]
        ],
    }
    for name, windows in views.items():
        for (late, *expected), (found_late, *parts) in zip(windows, found[name], strict=True):
            assert late == found_late
            for wanted, part in zip(expected, parts, strict=True):
                assert {key: part[key] for key in wanted} == close(wanted)
    assert groups.key_names == ("shop", "day")
    words = sm.load(V1 / "binary.state")
    assert (words.neg_label, filled(words, "ham", 0.3).count) == ("ham", 401)


def test_format_1_counts_its_scores_out_of_range():
    m = sm.load(V1 / "sentinel.bytes")
    assert (m.out_of_range, m.accuracy()) == (1, 200 / 201)


def test_every_truncation_and_flipped_byte_is_refused():
    data = full("binary").to_bytes()
    for at in range(len(data)):
        for damaged in data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]:
            with pytest.raises(sm.DamagedStateError):
                sm.from_bytes(damaged)


def test_a_later_format_asks_for_an_upgrade(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "VERSION", 99)
        data = sm.BinaryMetrics().to_bytes()
    with pytest.raises(ValueError, match="upgrade"):
        sm.from_bytes(data)


@pytest.mark.linux
def test_fuzzed_states_load_whole_or_are_refused():
    loaded, refused = map(
        int, run_python("import fuzz; fuzz.main(150)", cwd=ROOT / "tests", timeout=600).split()
    )
    assert loaded > 100
    assert refused > 1000


def test_a_failed_save_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    path = tmp_path / "state"
    full("binary").save(path)

    def fail(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="state"):
        sm.BinaryMetrics().save(path)
    assert (sm.load(path), list(tmp_path.iterdir())) == (full("binary"), [path])


def test_a_killed_save_leaves_the_old_file(tmp_path):
    path = tmp_path / "state"
    full("binary").save(path)
    code = "import os, sys, time, streammetrics as sm; os.fsync = lambda _: time.sleep(99); "
    with subprocess.Popen(
        [sys.executable, "-c", code + "sm.BinaryMetrics().save(sys.argv[1])", path]
    ) as child:
        eventually(lambda: len(list(tmp_path.iterdir())) == 2)
        child.kill()
    assert sm.load(path) == full("binary")


def test_cloudpickle_names_our_loader_in_a_fresh_process():
    run_python("""
import pickle
import cloudpickle
import streammetrics as sm

m = sm.MulticlassMetrics(3)
assert pickle.loads(cloudpickle.dumps(m)) == m
""")
