import math
import os
import subprocess
import time

import numpy as np
import pytest
from kinds import KINDS, arguments, make
from prometheus_client import CollectorRegistry, generate_latest
from support import ROOT, close, filled, samples

import streammetrics as sm
from streammetrics._measures.catalog import METRICS
from streammetrics.integrations.prometheus import Collector

SERVICE = ROOT / "examples" / "service"


def exposition(source, **options):
    registry = CollectorRegistry(auto_describe=True)
    registry.register(Collector(source, prefix="m", **options))
    return generate_latest(registry).decode()


def live(kind):
    rows = arguments(kind)
    rows.pop("timestamp", None)
    return filled(make(kind), **rows)


def test_every_catalogued_metric_is_served():
    m = live("binary")
    found = samples(exposition(m))
    assert {f"m_{name}" for name in METRICS} - {name for name, *_ in found} == {
        f"m_{name}" for name in METRICS if METRICS[name].needs_arguments
    }
    assert (found["m_rows",], found["m_ks",]) == (300, m.ks())
    assert found["m_roc_auc_max_error",] == m.compute()["roc_auc_max_error"] > 0


@pytest.mark.parametrize("kind", ["window grouped binary", "grouped window binary"])
def test_groups_become_labels_and_a_stopped_stream_is_empty(kind):
    found = samples(exposition(lambda: live(kind)))
    assert (
        found["m_overall_rows",]
        == sum(found["m_rows", key] for key in ("north", "south", "west"))
        == 300
    )
    stopped = samples(exposition(filled(make(kind), **arguments(kind))))
    assert stopped["m_overall_rows",] == 0
    assert all(
        math.isnan(value) for (name, *_), value in stopped.items() if name.endswith("roc_auc")
    )


@pytest.mark.parametrize("rows", [3, 300])
def test_a_sentinel_is_counted_and_removes_no_series(rows):
    m = filled(sm.Grouped(sm.BinaryMetrics()), np.arange(rows) % 2, [0.7] * rows, groups="DE")
    before = samples(exposition(m))
    m.update(1, -1, groups="DE")
    after = samples(exposition(m))
    assert list(after) == list(before)
    assert after["m_out_of_range_rows", "DE"] == after["m_overall_out_of_range_rows",] == 1
    if rows > 100:
        assert after["m_recall", "DE"] == 150 / 151
        assert not math.isnan(after["m_log_loss", "DE"])


def test_a_group_with_its_own_window_stays_when_it_stops():
    m = sm.Grouped(sm.Window(sm.BinaryMetrics(), size="1h", step="5m"))
    m.update([1, 1], [0.9, 0.9], groups={"shop": ["DE", "FR"]}, timestamp=[0, time.time()])
    found = samples(exposition(m))
    assert (found["m_rows", "DE"], found["m_rows", "FR"], found["m_groups",]) == (0, 1, 2)
    assert math.isnan(found["m_recall", "DE"])


@pytest.mark.parametrize("kind", ["window grouped binary", "grouped window binary"])
def test_late_rows_are_counted_over_all_groups(kind):
    m = filled(make(kind), [1] * 40, [0.9] * 40, groups=["DE", "FR"] * 20)
    m.update([1] * 3, [0.9] * 3, groups=["DE", "FR", "FR"], timestamp=0)
    assert samples(exposition(m))["m_late_rows_total",] == 3


@pytest.mark.parametrize("kind", ["grouped binary", "grouped paired"])
def test_a_chosen_metric_that_does_not_suit_the_scores_is_nan(kind):
    scores = [[-3, 4]] * (1 + ("paired" in kind))
    m = filled(make(kind), [0, 1], *scores, groups="DE")
    found = samples(exposition(m, metrics=["log_loss"]))
    losses = [value for (name, *_), value in found.items() if name.endswith("log_loss")]
    assert losses == close([math.nan] * 2 * len(scores))


def test_the_span_is_stated():
    assert "# HELP m_roc_auc ROC AUC, over all rows" in exposition(live("binary"))
    before, text, after = time.time(), exposition(live("window binary")), time.time()
    assert "# HELP m_roc_auc ROC AUC, over the rows of the current window" in text
    start, end = (samples(text)[f"m_window_{at}_timestamp_seconds",] for at in ("start", "end"))
    assert (end - start, end % 3600) == (7200, 0)
    assert before < end <= after + 3600


@pytest.mark.parametrize("step", ["1s", "7d", "3650d"])
def test_panes_of_any_length_are_scraped(step):
    m = filled(sm.Grouped(sm.Window(sm.BinaryMetrics(), size="25550d", step=step)), 1, 1, groups=0)
    assert samples(exposition(m))["m_rows", "0"] == 1


def test_a_window_by_rows_ends_with_its_newest_row():
    m = sm.Grouped(sm.Window(sm.BinaryMetrics(), size=4, step=2))
    m.update([1] * 9, [0.9] * 9, groups=list("aaaaaaabb"))
    found = samples(exposition(m))
    assert (found["m_rows", "a"], found["m_rows", "b"], found["m_overall_rows",]) == (3, 2, 5)


def daily_join(days_ago, **options):
    """A hundred predictions a day, all flagged, of which the 20 positives get a label."""
    join = sm.LabelJoin(sm.Window(sm.BinaryMetrics(), size="2d", step="1h"), **options)
    for day in days_ago:
        ids, moment = np.arange(100) + 100 * day, time.time() - (day + 0.5) * 86400
        join.add_predictions(ids, np.full(100, 0.9), timestamp=moment)
        join.add_labels(ids[:20], np.ones(20), timestamp=moment + 60)
    return samples(exposition(join))


def test_with_a_default_label_the_window_ends_where_settled_rows_end():
    found = daily_join(range(9, -1, -1), max_wait="3d", default_label=0)
    assert found["m_rows",] >= 100
    assert found["m_precision",] == 0.2
    assert time.time() - found["m_window_end_timestamp_seconds",] > 2.9 * 86400
    assert daily_join(range(20, 9, -1), max_wait="3d", default_label=0)["m_rows",] == 0


def test_without_a_default_label_the_share_with_labels_is_served():
    found = daily_join(range(9, -1, -1), max_wait="1d")
    assert (found["m_rows",], found["m_labelled_ratio",]) == (40, 0.2)


@pytest.mark.parametrize("kind", ["grouped binary", "grouped window paired"])
def test_past_the_limit_the_largest_groups_are_served_and_the_others_counted(kind):
    sizes = np.random.default_rng(0).permutation(30) + 1
    rows = arguments(kind.split()[-1], sizes.sum())
    m = filled(make(kind), **rows, groups=np.arange(30).repeat(sizes))
    whole = samples(exposition(m))
    assert (whole["m_groups",], whole["m_groups_left_out",]) == (30, 0)
    width = sum("0" in labels for _, *labels in whole)
    for spare, left_out in (0, 0), (-1, 1), (-7 * width, 7), (1 - len(whole), 30):
        found = samples(exposition(m, max_series=len(whole) + spare))
        gone = set(map(str, np.flatnonzero(sizes <= left_out)))
        kept = {key: value for key, value in whole.items() if gone.isdisjoint(key)}
        assert found == close(kept | {("m_groups_left_out",): left_out})


def test_metrics_can_be_chosen():
    found = samples(exposition(live("grouped binary"), metrics=["ks", "recall"]))
    counts = {"rows", "positive_rows", "omitted_rows", "out_of_range_rows"}
    served = {name.removeprefix("m_") for name, *labels in found if labels}
    assert served == {"ks", "ks_max_error", "recall", "recall_lower", "recall_upper", *counts}
    with pytest.raises(ValueError, match="no metric 'auc'"):
        Collector(make("binary"), metrics=["auc"])


def test_a_scrape_before_any_state_file_exists(tmp_path):
    assert not samples(exposition(lambda: sum(map(sm.load, tmp_path.glob("*.state")))))
    assert samples(exposition(tmp_path / "*.state")) == {
        ("m_state_files",): 0,
        ("m_skipped_state_files",): 0,
    }


def test_a_bad_state_file_costs_only_its_own_rows(tmp_path, caplog):
    def worker(rows, timestamp=None, step="5m", **options):
        m = sm.Window(sm.BinaryMetrics(**options), size="1h", step=step, keep="2h")
        return filled(m, np.arange(rows) % 2, [0.7] * rows, timestamp=timestamp)

    workers = {
        "ahead": worker(1000, time.time() + 9 * 3600),
        "behind": worker(1000, time.time() - 9 * 3600),
        "first": worker(10),
        "second": worker(20),
        "threshold": worker(40, thresholds=[0.8]),
        "kind": live("multiclass"),
        "join": sm.LabelJoin(worker(0), max_wait="1h"),
    }
    for name, model in workers.items():
        model.save(tmp_path / f"{name}.state")
    os.utime(tmp_path / "kind.state", (2e9, 2e9))
    (tmp_path / "cut.state").write_bytes(workers["first"].to_bytes()[:-9])
    (tmp_path / "folder.state").mkdir()
    found = samples(exposition(str(tmp_path / "*.state")))
    assert (found["m_rows",], found["m_threshold",], found["m_recall",]) == (70, 0.5, 1)
    assert (found["m_state_files",], found["m_skipped_state_files",]) == (5, 4)
    skipped = {os.path.basename(record.args[0]) for record in caplog.records}
    assert skipped == {f"{name}.state" for name in ("kind", "join", "cut", "folder")}


AWKWARD_KEYS = ['a"b', "line\nbreak", "back\\slash", '"} 1\nm_rows{', "1", 1, "", None, "\ud800"]


def awkward():
    return filled(
        sm.Grouped(sm.BinaryMetrics()),
        [1] * 9,
        [0.5] * 9,
        groups={"Shop name": AWKWARD_KEYS, "job": "x"},
    )


def test_keys_stay_text_and_stay_apart():
    rows = {
        key[1:]: value
        for key, value in samples(exposition(awkward())).items()
        if key[0] == "m_rows"
    }
    assert list(rows.values()) == [1] * 9
    assert {("x", key) for key in AWKWARD_KEYS[:5]} <= set(rows)


@pytest.mark.heavy
def test_promtool_accepts_every_kind_and_the_rules():
    for source in *map(live, KINDS), awkward(), sm.LabelJoin(make("window binary"), max_wait="1h"):
        subprocess.run(
            ["promtool", "check", "metrics"], input=exposition(source), text=True, check=True
        )
    subprocess.run(["promtool", "check", "config", SERVICE / "prometheus.yml"], check=True)
