"""Drift and estimates in the snapshot, the commands, the page, the plots and Prometheus."""

import math
import re
import subprocess
import time
from unittest import mock

import matplotlib.pyplot as plt
import numpy as np
import pytest
from kinds import KINDS, UNLABELLED_KINDS, full, make
from pages import Page
from scipy.stats import ks_2samp
from support import close, eventually, filled, samples
from test_monitor import feed, lines, monitor
from test_prometheus import exposition

import streammetrics as sm
from streammetrics._analysis import baseline as baselines
from streammetrics._analysis.baseline import CAVEAT
from streammetrics._reporting import scores as score_sections
from streammetrics.integrations.prometheus import Collector

DAY = 86_400


def rows(count=2000, seed=0, power=1):
    """Calibrated scores and their labels. A higher power lowers the scores."""
    rng = np.random.default_rng(seed)
    scores = rng.random(count) ** power
    return (rng.random(count) < scores).astype(int), scores


def table(**columns):
    cells = zip(
        *(np.broadcast_to(c, len(columns["p"])).tolist() for c in columns.values()), strict=True
    )
    return "".join(",".join(map(str, row)) + "\n" for row in [columns, *cells])


def three_days():
    """A healthy day, one whose scores fell, and one whose labels ignore the scores."""
    (y, p), (low_y, low_p) = rows(seed=1), rows(seed=2, power=2)
    return (
        np.r_[y, low_y, y[::-1]],
        np.r_[p, low_p, p],
        np.arange(6000) // 2000 * DAY + 20_000 * DAY,
    )


@pytest.fixture(scope="module")
def launch():
    return sm.evaluate(*rows(5000))


@pytest.fixture
def later():
    y, p, t = three_days()
    return filled(sm.Window(sm.BinaryMetrics(), size="1d"), y, p, timestamp=t)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def values(snapshot, scope, metric):
    return [r.value for r in snapshot if (r.scope, r.metric) == (scope, metric)]


def test_records_agree_with_drift_estimate_and_the_check(launch, later):
    found = list(sm.snapshot(later, baseline=launch))
    estimates, checks = sm.estimate(launch, later), sm.check_estimate(launch, later)
    exact = [ks_2samp(rows(5000)[1], day).statistic for day in three_days()[1].reshape(3, -1)]
    assert values(found, "period", "drift_ks") == close(exact)
    assert values(found, "period", "has_drifted") == [False, True, False]
    assert values(found, "period", "has_gap") == checks["has_gap"] == [False, False, True]
    assert values(found, "period", "actual_roc_auc") == later.table()["roc_auc"]
    f1 = [
        (r.value, *r.interval) for r in found if (r.scope, r.metric) == ("period", "estimated_f1")
    ]
    assert f1 == list(zip(*(estimates[k] for k in ("f1", "f1_lower", "f1_upper")), strict=True))
    places = [record[:6] for record in found]
    assert len(set(places)) == len(places)


def test_estimates_use_the_threshold_of_the_real_values():
    reference, m = sm.evaluate(*rows(), thresholds=[0.1]), sm.evaluate(*rows(seed=1))
    (recall,) = values(sm.snapshot(m, baseline=reference), "overall", "estimated_recall")
    assert recall == pytest.approx(m.recall(), abs=0.05)


def test_each_group_gets_what_the_baseline_has_for_it():
    reference, m = sm.Grouped(sm.BinaryMetrics()), sm.Grouped(sm.ScoreDistribution())
    reference.update(*rows(5000), groups=1)
    reference.update(*rows(power=3), groups=2)
    reference.update(np.zeros(500), rows(500)[1] / 100, groups=3)  # It can give no estimate.
    reference.update(*rows(5), groups=4)
    for key, scores in enumerate([*(rows(seed=1, power=n)[1] for n in (1, 3)), rows()[1] / 100], 1):
        m.update(scores, groups=str(key))  # The command line reads keys as text.
    m.update([0.5, 0.5], groups=["4", "new"])
    found = sm.snapshot(m, baseline=reference)
    assert values(found, "group", "has_own_baseline") == [True, True, True, False, False]
    assert not any(values(found, "group", "has_drifted"))
    assert np.isfinite(values(found, "group", "estimated_accuracy")).all()


@pytest.mark.parametrize("kind", [k for k in KINDS + UNLABELLED_KINDS if "multilabel" not in k])
def test_every_kind_is_its_own_baseline_even_when_empty(kind):
    m = full(kind)
    assert values(sm.snapshot(m, baseline=m), "overall", "has_drifted") == [False]
    found = samples(exposition(make(kind), baseline=m))
    assert [n for (name, *_), n in found.items() if name.endswith("scored_rows")] == [0]


@pytest.mark.parametrize(
    ("reference", "reason"),
    [
        (lambda: sm.evaluate(*rows(20)), "has 20 rows"),
        (lambda: sm.evaluate(np.arange(500) < 3, rows(500)[1]), "3 positive"),
        (lambda: sm.evaluate(*rows(), from_logits=True), "--logits"),
        (lambda: full("multilabel"), "one score for each row"),
        (lambda: full("multiclass"), "--classes"),
    ],
)
def test_a_bad_baseline_is_refused_before_any_row_is_read(run, reference, reason):
    reference().save("bad.state")
    for command in "eval absent.csv", "monitor --state live.state --port 0":
        error = run(f"{command} --score p --baseline bad.state", fails=True)
        assert error.startswith("error: --baseline bad.state: ")
        assert reason in error
        assert "\n" not in error


def test_groups_of_another_column_are_refused_though_their_keys_match(run, tmp_path):
    y, p = rows()
    for name in "ab":
        files = {"a.csv": table(y=y, p=p, a=1, b=1)}
        run(f"eval a.csv --label y --score p --by {name} --save {name}.state", files)
    assert "by 'a', but the current rows by 'b'" in run(
        "show b.state --baseline a.state", fails=True
    )
    assert "the same --by" in run("merge a.state b.state -o c.state", fails=True)
    with pytest.raises(ValueError, match="group both alike"):
        sm.drift(sm.load("a.state"), sm.load("b.state"))
    assert sm.Grouped(sm.BinaryMetrics()).merge(sm.load("a.state")).count == 2000

    sm.Window(sm.Grouped(sm.BinaryMetrics()), size="1h", step="5m", keep="1h").save("live")
    assert "carried" not in feed(tmp_path / "live", "--by a", {"y": 1, "p": 1, "a": 1}).stderr
    assert "with --by a to b" in feed(tmp_path / "live", "--by b").stderr


def test_scores_alone_are_read_saved_merged_and_shown(run):
    _, p, t = three_days()
    files = {"a.csv": table(p=p, t=t, g=np.arange(6000) % 2)}
    found = run("eval a.csv --score p --by g --time t --every 1d --save a.state --json", files)
    assert [day["mean"] for day in found["periods"]] == close(p.reshape(3, -1).mean(1).tolist())
    assert [g["flag_rate"] for g in found["groups"]] == close(
        [np.mean(p[n::2] >= 0.5) for n in (0, 1)]
    )
    run("merge a.state a.state -o b.state")
    assert "Rows counted: 12,000" in run("show b.state --report page.html")
    assert "needs --label" in run("eval a.csv --score p --score t", fails=True)
    assert "need --label" in run("eval a.csv --score p --pos-label 1", fails=True)
    assert "data row 2" in run("eval b.csv --score p", {"b.csv": "p,q\n0.5,1\n,1\n"}, fails=True)


@pytest.mark.parametrize("columns", ["", "--score guess"])
def test_classes_without_labels_give_their_shares(run, columns):
    files = {"a.csv": "cat,dog,guess\n0.9,0.1,cat\n0.2,0.8,dog\n0.3,0.7,dog\n0.4,0.6,dog\n"}
    found = run(f"eval a.csv --classes cat,dog {columns} --json --report page.html", files)
    assert [(c["class"], c["predicted_share"]) for c in found["classes"]] == [
        ("cat", 0.25),
        ("dog", 0.75),
    ]


def test_the_terminal_json_and_page_tell_of_drift_and_the_gap(run, tmp_path, launch):
    launch.save("launch.state")
    files = {"a.csv": table(**dict(zip("ypt", three_days(), strict=True)))}
    options = "--time t --every 1d --baseline launch.state --save a.state --report page.html"
    shown = run(f"eval a.csv --label y --score p {options}", files)
    for output in shown, Page((tmp_path / "page.html").read_text("utf-8")).text():
        assert re.search("scores drifted .* on 2024-10-05, and came back on 2024-10-06", output)
        assert "interval in 1 of 3 periods (2024-10-06)" in output
        assert CAVEAT in output
    found = run("show a.state --baseline launch.state --json")
    assert found["scores"]["note"] == CAVEAT
    assert [day["has_drifted"] for day in found["scores_by_period"]] == [False, True, False]
    assert [day["has_gap"] for day in found["estimate_checks"]] == [False, False, True]
    assert "overwrite" in run("eval a.csv --score p --baseline a.state --save a.state", fails=True)

    sm.score_distribution(launch).save("scores.state")
    shown = run("show a.state --baseline scores.state")
    assert "The scores drifted" in shown
    assert "There are no estimates" in shown
    assert "estimated" not in shown


@pytest.mark.parametrize("default_label", [None, 0])
@pytest.mark.parametrize("groups_first", [False, True])
def test_a_shift_in_a_join_shows_undiluted_before_any_label(launch, default_label, groups_first):
    lengths = {"size": "14d", "step": "1d"}
    target = sm.Window(sm.Grouped(sm.BinaryMetrics()), **lengths)
    if groups_first:
        target = sm.Grouped(sm.Window(sm.BinaryMetrics(), **lengths))
    join = sm.LabelJoin(target, max_wait="7d", default_label=default_label)
    now, halved = time.time(), rows(500)[1] / 2
    join.add_predictions(np.arange(9000), rows(9000)[1], groups="DE", timestamp=now - 3 * DAY)
    join.add_predictions(np.arange(500) + 9000, halved, groups="DE", timestamp=now)
    found = samples(exposition(join, baseline=launch))
    assert (found["m_overall_rows",], found["m_overall_scored_rows",]) == (0, 500)
    assert (found["m_overall_flag_rate",], found["m_has_drifted", "DE"]) == (0, 1)
    assert found["m_mean_score", "DE"] == close(halved.mean())
    assert found["m_overall_drift_ks",] == close(ks_2samp(rows(5000)[1], halved).statistic)
    lower, value, upper = (found[f"m_estimated_roc_auc{e}", "DE"] for e in ("_lower", "", "_upper"))
    assert lower < value < upper
    join.add_predictions([-1], [-999], groups="DE", timestamp=now)
    found = samples(exposition(join))
    assert (found["m_flag_rate", "DE"], found["m_scores_out_of_range", "DE"]) == (0, 1)
    assert found["m_median_score", "DE"] == np.median([*halved, -999])


def test_a_stray_score_or_predicted_label_removes_no_series(launch):
    m = filled(sm.Grouped(sm.BinaryMetrics()), *rows(), groups=np.arange(2000) % 2)
    before = samples(exposition(m, baseline=launch))
    m.update([1, 1], [-1, math.inf], groups=0)
    m.update(1, y_pred=1, groups=1)
    after = samples(exposition(m, baseline=launch))
    assert list(after) == list(before)
    assert after["m_estimated_f1", "0"] == pytest.approx(before["m_estimated_f1", "0"], abs=0.01)
    assert after["m_drift_ks", "1"] == before["m_drift_ks", "1"]


def test_the_series_limit_and_the_choice_of_metrics_hold(launch, monkeypatch):
    m = filled(sm.Grouped(sm.BinaryMetrics()), *rows(), groups=np.arange(2000) % 20)
    found = samples(exposition(m, baseline=launch, metrics=["f1"], max_series=200))
    assert 170 < len(found) <= 200
    assert found["m_groups_left_out",] + found["m_groups_compared",] == 20
    assert {name.split("_")[2] for name, *_ in found if name.startswith("m_estimated")} == {"f1"}
    monkeypatch.setattr(score_sections, "_MAX_LIVE_BINS", 350)
    found = samples(exposition(m, baseline=launch))
    assert (found["m_groups_left_out",], found["m_groups_compared",]) == (0, 3)


def test_a_baseline_is_prepared_once():
    m = filled(sm.Grouped(sm.BinaryMetrics()), *rows(), groups=np.arange(2000) % 2)
    with mock.patch.object(baselines, "prepare", wraps=baselines.prepare) as prepare:
        collector = Collector(m, baseline=m)
        for _ in range(3):
            list(collector.collect())
    assert prepare.call_count == 3  # The whole, and each group.


def test_a_monitor_without_labels_serves_drift_after_a_restart(tmp_path, launch):
    launch.save(tmp_path / "launch")
    options, halved = f"--baseline {tmp_path / 'launch'}", ({"p": p / 2} for p in rows()[1])
    assert feed(tmp_path / "state", options, *halved, label="").returncode == 0
    with monitor(tmp_path / "state", options, label="") as (process, scrape):
        process.stdin.write(lines({"p": 0.1}, {"q": 1}))
        eventually(lambda: scrape()["streammetrics_bad_lines_total",] == 1)
        found = scrape()
    assert (found["streammetrics_rows",], found["streammetrics_has_drifted",]) == (2001, 1)
    assert found["streammetrics_mean_score",] == pytest.approx(0.25, abs=0.02)


@pytest.mark.heavy
def test_promtool_accepts_the_series():
    join = sm.LabelJoin(make("window grouped binary"), max_wait="1h")
    join.add_predictions([1], [0.5], groups="DE")
    models = [full(kind) for kind in KINDS + UNLABELLED_KINDS if "multilabel" not in kind]
    for source, reference in [(join, full("binary")), *zip(models, models, strict=True)]:
        served = exposition(source, baseline=reference)
        subprocess.run(["promtool", "check", "metrics"], input=served, text=True, check=True)


def drawn(ax, gid):
    ax.figure.canvas.draw()
    return next(line for line in ax.lines if line.get_gid() == gid)


def test_score_plots_are_histograms_that_a_stray_score_does_not_squash(launch):
    y, p = rows(seed=1)
    m = sm.evaluate(np.r_[y, 0], np.r_[p, -999])
    ax = sm.plot_scores(m, baseline=launch, bins=10)
    for gid, scores, count in ("curve-0", p, 2001), ("curve-1", rows(5000)[1], 5000):
        assert drawn(ax, gid).get_ydata()[:-1] == close(np.histogram(scores, 10, (0, 1))[0] / count)
    positives = drawn(sm.plot_scores(m, by_class=True, bins=10), "curve-1").get_ydata()[:-1]
    assert positives == close(np.histogram(p[y == 1], 10, (0, 1))[0] / y.sum())
    assert sm.plot_scores(full("multiclass"), by_class=True).lines[0].get_label() == "wrong"
    assert not drawn(sm.plot_scores(sm.ScoreDistribution()), "curve-0").get_ydata().any()


def test_the_scores_of_rare_events_are_spread_out():
    ax = sm.plot_scores(sm.evaluate(*rows(power=20)))
    assert ax.get_xscale() == "log"
    assert drawn(ax, "curve-0").get_ydata().max() < 0.2


def test_plots_over_time_draw_the_tables(launch, later):
    drift, ax = sm.drift(launch, later), sm.plot_drift(later, baseline=launch)
    assert drawn(ax, "curve-0").get_ydata().tolist() == drift["ks"]
    assert drawn(ax, "limit-0").get_ydata().tolist() == drift["ks_limit"]
    assert drawn(ax, "mark-0").get_ydata().tolist() == drift["ks"][1:2]
    ax, real = sm.plot_estimate(later, baseline=launch, metric="f1"), later.table()["f1"]
    assert drawn(ax, "curve-0").get_ydata().tolist() == sm.estimate(launch, later)["f1"]
    assert drawn(ax, "real-0").get_ydata().tolist() == real
    assert drawn(ax, "mark-0").get_ydata().tolist() == real[2:]
    assert ax.get_title("left") == CAVEAT


def test_the_history_of_a_joins_flag_rate_waits_for_no_label():
    join = sm.LabelJoin(sm.Window(sm.BinaryMetrics(), size="1d"), max_wait="7d")
    join.add_predictions([1, 2], [0.9, 0.1], timestamp="2026-03-04")
    assert drawn(sm.plot_history(join, metric="flag_rate"), "curve-0").get_ydata() == [0.5]


def test_plots_say_what_they_lack(launch, later):
    unlabelled = sm.score_distribution(launch)
    for draw, reason in (
        (lambda: sm.plot_drift(launch, baseline=launch), "needs a Window"),
        (lambda: sm.plot_estimate(later, baseline=unlabelled), "labels"),
        (lambda: sm.plot_estimate(later, baseline=launch, metric="count"), "choose from"),
        (lambda: sm.plot_scores(unlabelled, by_class=True), "labels"),
    ):
        with pytest.raises(ValueError, match=reason):
            draw()


@pytest.mark.parametrize(
    ("ours", "theirs", "do_meet"),
    [("7.0", "7", True), (7, "7.0", True), ("7.10", "7.1", False), ("1.7.0", "1.7", False)],
)
def test_a_whole_number_meets_its_baseline_with_or_without_a_decimal(ours, theirs, do_meet):
    model, baseline = (
        filled(sm.Grouped(sm.BinaryMetrics()), *rows(), groups=key) for key in (ours, theirs)
    )
    table = sm.drift(baseline, model)
    assert (table["group"], table["reference"]) == ([ours], ["group" if do_meet else "all"])
    [record] = [r for r in sm.snapshot(model, baseline=baseline) if r.metric == "has_own_baseline"]
    assert record.value == do_meet
