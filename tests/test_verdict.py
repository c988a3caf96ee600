"""The verdict: in Python, from `check`, in the terminal and JSON, and as series."""

import json
import math
import threading
import time

import numpy as np
import pytest
from kinds import KINDS, UNLABELLED_KINDS, full, make
from support import close, eventually, filled, samples
from test_prometheus import exposition
from test_snapshot import AbsoluteError

import streammetrics as sm
from streammetrics._analysis.judging import Judge
from streammetrics._reporting.page.live import live_page
from streammetrics.integrations import _latest_verdict
from streammetrics.integrations.prometheus import Collector

DAY = 86_400
FIRST_DAY = 20_000 * DAY  # 2024-10-04
SHOPS = np.array(["DE", "FR", "IT"])


def rows(count=3000, seed=0, flipped=0.0, power=1):
    """Calibrated scores. Flipping labels keeps the scores, and a power moves them honestly."""
    rng = np.random.default_rng(seed)
    scores = rng.random(count) ** power
    return (rng.random(count) < scores) ^ (rng.random(count) < flipped), scores


def shops(count):
    return {"shop": SHOPS[np.arange(count) % 3], "app": np.arange(count) // 3 % 2}


def by_shop(y, p):
    return filled(sm.Grouped(sm.BinaryMetrics()), y, p, groups=shops(len(y)))


def daily(flipped, template=None, count=1500, seed=1, first=FIRST_DAY, **options):
    """A day for each share of flipped labels."""
    y, p = rows(count * len(flipped), seed, np.repeat(flipped, count))
    times = first + np.arange(len(y)) // count * DAY
    window = sm.Window(template or sm.BinaryMetrics(), size="1d", **options)
    return filled(window, y, p, timestamp=times)


@pytest.fixture(scope="module")
def launch():
    return sm.evaluate(*rows(12_000))


def test_a_model_without_periods_is_healthy_worse_or_drifted(launch):
    assert sm.verdict(sm.evaluate(*rows(seed=1)), launch).status == "healthy"
    bad = sm.evaluate(*rows(seed=1, flipped=0.2))
    found = sm.verdict(bad, launch)
    assert (found.status, found.basis, found.is_healthy) == ("worse", "labels", False)
    assert {f.metric: (f.value, f.baseline) for f in found.findings} == {
        name: (bad.compute()[name], launch.compute()[name]) for name in found.metrics
    }
    assert sm.verdict(bad, launch, tolerance=0.3).status == "healthy"
    y, p = rows(seed=1)
    squeezed = sm.evaluate(y, 0.25 + p / 2)
    assert sm.verdict(squeezed, launch).status == "drifted"
    assert sm.verdict(squeezed, launch, drift_tolerance=0.3).status == "healthy"


def test_a_fall_in_recall_alone_is_caught_by_default(launch):
    y, p = rows(seed=1)
    found = sm.verdict(sm.evaluate(y, 0.6 * p), launch)
    assert [f.metric for f in found.findings] == ["recall", "drift_ks"]


@pytest.mark.parametrize("has_baseline", [True, False])
def test_an_alarm_that_ended_is_told_apart_from_one_that_lasts(launch, has_baseline):
    baseline, days = launch if has_baseline else None, [0] * 6 + [0.2, 0.45, 0.2]
    lasting = sm.verdict(daily(days), baseline)
    assert (lasting.status, lasting.findings[0].end) == ("worse", None)
    assert lasting.headline.endswith("since 2024-10-10.")
    ended = sm.verdict(window := daily(days + [0] * 3), baseline)
    assert (ended.status, ended.is_healthy) == ("recovered", True)
    assert ended.headline.endswith("from 2024-10-10 until 2024-10-13.")
    (auc,) = [f for f in ended.findings if f.metric == "roc_auc"]
    assert auc.value == window.between("2024-10-10", "2024-10-13").roc_auc()
    assert auc.worst == window.table()["roc_auc"][7]


@pytest.mark.parametrize("nesting", ["grouped", "window grouped", "grouped window"])
def test_the_slice_that_got_worse_is_named_and_one_that_was_always_weak_is_not(nesting):
    keys = shops(18_000)
    is_late, weak = np.arange(18_000) >= 9000, 0.3 * (keys["shop"] == "IT")
    y, p = rows(18_000, 1, weak + 0.3 * (is_late & (keys["shop"] == "FR")))
    model = sm.BinaryMetrics()
    for layer in reversed(nesting.split()):
        model = sm.Grouped(model) if layer == "grouped" else sm.Window(model, size="1d")
    times = {"timestamp": np.arange(18_000) // 1500 * DAY} if "window" in nesting else {}
    model.update(y, p, groups=keys, **times)
    baseline = by_shop(*rows(18_000, 0, weak))
    for own in baseline, *[baseline.total(), None] * bool(times):
        named = {f.slice.get("shop") for f in sm.verdict(model, own).findings}
        assert named - {None} == {"FR"}
    assert "shop = FR" in str(sm.verdict(model, baseline))


def test_without_labels_the_verdict_rests_on_an_estimate_or_on_the_scores(launch):
    same, lower = (sm.score_distribution(sm.evaluate(*rows(seed=1, power=n))) for n in (1, 4))
    answers = [sm.verdict(m, b) for b in (launch, same) for m in (same, lower)]
    assert [(found.status, found.basis) for found in answers] == [
        *[("healthy", "estimate"), ("worse", "estimate")],
        *[("healthy", "scores"), ("drifted", "scores")],
    ]
    assert all("only labels can" in found.notes[-1] for found in answers)


def test_a_join_is_judged_by_its_scores_until_its_labels_come(launch):
    join = sm.LabelJoin(sm.Window(sm.BinaryMetrics(), size="14d", step="1d"), max_wait="7d")
    y, p = rows(seed=1, flipped=0.3)
    join.add_predictions(np.arange(3000), p, timestamp=FIRST_DAY)
    found = sm.verdict(join, launch)
    assert (found.status, found.basis) == ("healthy", "estimate")
    join.add_labels(np.arange(3000), y, timestamp=FIRST_DAY + DAY)
    found = sm.verdict(join, launch)
    assert (found.status, found.basis) == ("worse", "labels")


def three_positives():
    y, p = rows(seed=1)
    return sm.evaluate(y & (np.cumsum(y) <= 3), p)


def rare(count, seed):
    """No score reaches the threshold, so recall is 0 and cannot fall."""
    rng, y = np.random.default_rng(seed), np.arange(count) % 100 == 0
    return sm.evaluate(y, rng.random(count) / 10 + 0.09 * y)


def test_a_few_positives_that_happen_to_rank_well_prove_nothing():
    found = [sm.verdict(rare(count, 1), rare(20_000, 0)).status for count in (500, 10_000)]
    assert found == ["undecided", "healthy"]
    unlabelled = [sm.score_distribution(rare(count, 1)) for count in (500, 10_000)]
    assert [sm.verdict(m, rare(20_000, 0)).basis for m in unlabelled] == ["scores", "estimate"]


def mostly_forgotten():
    window = daily([0, 0], keep="1d")
    window.update(*rows(8), timestamp=FIRST_DAY + 2 * DAY)
    window.update(*rows(8), timestamp=FIRST_DAY + 3 * DAY)
    return window


def stray_periods():
    window = daily([0.4])
    window.update([0, 1, 0, 1], [0.2, 0.8] * 2, timestamp=FIRST_DAY - DAY * np.arange(1, 5))
    return window


@pytest.mark.parametrize(
    ("model", "has_baseline", "options", "reason"),
    [
        (sm.BinaryMetrics, True, {}, "too few rows"),
        (lambda: sm.evaluate(*rows(20)), True, {}, "too few rows"),
        (lambda: sm.score_distribution(sm.evaluate(*rows(20))), True, {}, "too few rows"),
        (three_positives, True, {"metrics": ["recall"]}, "too few rows"),
        (mostly_forgotten, True, {}, "too few rows"),
        (stray_periods, False, {}, "too few rows"),
        (lambda: daily([0, 0, 0.4]), False, {}, "too few periods"),
        (lambda: sm.evaluate(*rows()), False, {}, "no baseline"),
        (lambda: filled(sm.Window(AbsoluteError(), size=1), [1] * 9, [2] * 9), False, {}, "None"),
    ],
)
def test_too_little_evidence_never_reads_as_healthy(launch, model, has_baseline, options, reason):
    found = sm.verdict(model(), launch if has_baseline else None, **options)
    assert (found.status, found.is_healthy) == ("undecided", False)
    assert reason in found.headline


def test_the_models_threshold_holds_for_the_baseline_too(launch):
    strict = sm.evaluate(*rows(seed=1), thresholds=[0.8])
    for model, baseline in (strict, launch), (launch, strict):
        assert sm.verdict(model, baseline).status == "healthy"
    assert sm.verdict(daily([0, 0], strict.empty()), launch).status == "healthy"
    groups = filled(sm.Grouped(strict.empty()), *rows(seed=1), groups=shops(3000))
    assert sm.verdict(groups, by_shop(*rows())).status == "healthy"


def test_predicted_labels_and_raw_margins_are_judged_by_what_they_have():
    (y, p), (bad, q) = rows(), rows(seed=1, flipped=0.2)
    guesses = sm.verdict(sm.evaluate(bad, y_pred=q > 0.5), sm.evaluate(y, y_pred=p > 0.5))
    assert (guesses.status, guesses.metrics) == ("worse", ("precision", "recall"))
    margins = sm.verdict(sm.evaluate(bad, 9 * q - 4), sm.evaluate(y, 9 * p - 4))
    assert (margins.status, margins.metrics) == ("worse", ("roc_auc",))


@pytest.mark.parametrize("kind", KINDS + UNLABELLED_KINDS)
def test_no_kind_is_worse_than_itself_or_healthy_without_rows(kind):
    model = full(kind)
    assert not sm.verdict(model, model).findings
    assert not any("could not" in note for note in sm.verdict(model, model).notes)
    assert sm.verdict(make(kind), model).status == "undecided"


@pytest.mark.parametrize("has_window", [False, True])
@pytest.mark.parametrize("kind", ["multiclass", "multilabel", "paired"])
def test_every_kind_can_be_found_worse(kind, has_window):
    def model(seed, flipped):
        y, p = rows(2000, seed, flipped)
        columns = {
            "multiclass": (y.astype(int), np.c_[1 - p, p, 0 * p]),
            "multilabel": (np.c_[y, y, y], np.c_[p, p, p]),
            "paired": (y, p, 1 - p),
        }[kind]
        return filled(sm.Window(make(kind), size=1000) if has_window else make(kind), *columns)

    assert [sm.verdict(model(1, n), model(0, 0)).status for n in (0, 0.3)] == ["healthy", "worse"]


@pytest.mark.heavy
@pytest.mark.parametrize("has_window", [False, True])
def test_false_alarms_are_held_over_all_metrics_and_slices(has_window):
    def fires(seed):
        model = sm.Window(sm.Grouped(sm.BinaryMetrics()), size=1000)
        model.update(*rows(12_000, 2 * seed), groups=shops(12_000))
        model, baseline = model if has_window else model.total(), by_shop(*rows(6000, 2 * seed + 1))
        found = sm.verdict(model, baseline, tolerance=0, drift_tolerance=0, false_alarm=0.1)
        return bool(found.findings)

    assert np.mean([*map(fires, range(100))]) <= 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": ["tp"]}, "cannot judge by 'tp'"),
        ({"metrics": ["cost"]}, "fp_cost"),
        ({"fn_cost": 3}, "fp_cost"),
        ({"fp_cost": math.nan, "fn_cost": 1}, "fp_cost"),
        ({"tolerance": math.nan}, "tolerance must"),
        ({"false_alarm": 5}, "false_alarm must"),
        ({"shift": "prior"}, "shift must"),
    ],
)
def test_bad_criteria_are_refused(launch, options, message):
    with pytest.raises(ValueError, match=message):
        sm.verdict(launch, launch, **options)


def test_check_gives_words_json_and_an_exit_status(run, capsys, launch):
    states = {"launch": launch, "bad": daily([0, 0.3]), "few": sm.evaluate(*rows(9))}
    states |= {"well": daily([0, 0.3, 0, 0]), "labels": full("multilabel")}
    files = {name: model.to_bytes() for name, model in states.items()}
    assert run("check well --baseline launch --report page.html", files).startswith("Recovered: ")
    assert run("check bad --baseline launch", fails=True) == 3
    assert run("check few --baseline launch", fails=True) == 4
    assert run("check bad --baseline launch --metric f1 --tolerance 0.5 --json")["metrics"] == [
        "f1"
    ]
    found = run("check well --baseline launch --json")
    assert found == run("show well --baseline launch --json")["verdict"]
    first = found["findings"][0]
    assert (first["start"], first["lasts"]) == ("2024-10-05T00:00:00+00:00", False)
    assert run("show bad --baseline launch").startswith("Worse: ")
    assert "give --baseline" in run("check launch", fails=True)
    assert "--fn-cost" in run("check bad --baseline launch --fp-cost 1", fails=True)
    assert "one kind" in run("check labels --baseline launch", fails=True)


def test_compare_tests_the_difference_and_a_watched_pair_allows_for_repeated_looks(run, launch):
    other, (y, p) = sm.evaluate(*rows(seed=1, flipped=0.1)), rows()
    pair = filled(sm.Window(sm.PairedMetrics(), size=1000), y, p, np.round(p, 1))
    files = {
        "a": launch.to_bytes(),
        "b": other.to_bytes(),
        "days": daily([0]).to_bytes(),
        "pair": pair.to_bytes(),
    }
    tests = run("compare a b --json", files)["tests"]
    assert tests["recall"] == sm.difference(launch, other, "recall")._asdict()
    assert "unlikely to be chance: p < 0.0001 by a test for separate samples" in run("compare a b")
    assert "separate samples" in run("compare days a")
    assert run("show pair --json")["roc_auc_test"]["p_value"] == pair.total().roc_auc_test().p_value
    assert "DeLong's paired test" in run("show pair")
    watched = sm.snapshot(pair, span="current").head_to_head
    assert watched.test == pair.current().roc_auc_test(anytime=True)
    assert "allows for repeated looks" in live_page(pair, baseline=None, query={})


@pytest.mark.parametrize("options", [{"from_logits": True}, {"pos_label": "yes"}])
def test_compare_reads_each_state_under_its_own_options(run, launch, options):
    y, p = rows(seed=1, flipped=0.1)
    labels = np.where(y, "yes", "no") if "pos_label" in options else y
    scores = np.log(p / (1 - p)) if "from_logits" in options else p
    files = {"a": launch.to_bytes(), "b": sm.evaluate(labels, scores, **options).to_bytes()}
    expected = sm.difference(launch, sm.evaluate(y, p), "recall")._asdict()
    assert run("compare a b --json", files)["tests"]["recall"] == pytest.approx(expected)
    assert "a has the higher ROC AUC" in run("compare a b --report page.html")


def test_slices_reach_the_terminal_and_json_with_costs_and_intervals(run):
    keys = shops(6000)
    y, p = rows(6000, 1, 0.3 * (keys["shop"] == "IT"))
    model = sm.Window(sm.Grouped(sm.BinaryMetrics()), size="1d")
    model.update(y, p, groups=keys, timestamp=FIRST_DAY + np.arange(6000) // 3000 * DAY)
    line = "show state --fp-cost 2 --fn-cost 5"
    found = run(f"{line} --json", {"state": model.to_bytes()})
    losses = 2 * (~y & (p >= 0.5)) + 5 * (y & (p < 0.5))
    assert (found["cost"], found["total_cost"]) == close((losses.mean(), losses.sum()))
    assert [day["total_cost"] for day in found["periods"]] == [*losses.reshape(2, -1).sum(1)]
    assert {json.dumps(row["slice"]) for row in found["weak_slices"]} == {'{"shop": "IT"}'}
    assert {row["by"] for row in found["fairness"] if row["lower"] > 0} == {"shop"}
    chosen = (keys["shop"] == "DE") & (keys["app"] == 0)
    for row, own in (
        (found["groups"][0], chosen),
        (found["groups_by_period"][0], chosen & (np.arange(6000) < 3000)),
    ):
        assert (row["group"], row["cost"]) == (["DE", 0], close(losses[own].mean()))
        expected = sm.evaluate(y[own], p[own]).confidence_interval("roc_auc")
        assert (row["roc_auc_lower"], row["roc_auc_upper"]) == close(expected)
    shown = run(line)
    for words in "shop = IT", "Gaps between groups", "ROC AUC by slice and period", "Total cost":
        assert words in shown


@pytest.mark.parametrize("kind", ["grouped binary", "grouped paired", "grouped multiclass"])
def test_records_of_groups_and_classes_have_the_models_intervals(kind):
    model = full(kind)
    records = [r for r in sm.snapshot(model, level=0.9) if r.metric in ("recall", "roc_auc")]
    for record in (r for r in records if r.scope == "group"):
        rows = getattr(model[record.group], record.model, model[record.group])
        assert record.interval == close(rows.confidence_interval(record.metric, 0.9))
    for record in (r for r in records if r.scope == "class"):
        each = model.total().confidence_interval(record.metric, 0.9, average=None)
        assert record.interval == each[record.class_label]


def test_the_alarm_series_say_what_where_and_since_when():
    keys, today = shops(9000), time.time() // DAY * DAY
    y, p = rows(9000, 1, 0.4 * (keys["shop"] == "FR"))
    model = sm.Window(sm.Grouped(sm.BinaryMetrics()), size="2d", step="1d")
    model.update(y, p, groups=keys, timestamp=today)
    options = {"baseline": by_shop(*rows(9000)), "watch": ["cost"], "fp_cost": 1, "fn_cost": 1}
    found = samples(exposition(model, **options))
    assert (found["m_verdict", "worse"], found["m_verdict", "healthy"]) == (1, 0)
    assert (found["m_overall_alarm",], found["m_overall_has_gap",]) == (1, 1)
    assert [found["m_alarm", "0", shop] for shop in ("DE", "FR")] == [1, 1]  # app 0 has an alarm
    assert found["m_overall_alarm_start_timestamp_seconds", "labels", "cost"] == today
    assert found["m_alarm_change", "", "labels", "cost", "FR"] == pytest.approx(0.2, abs=0.03)
    assert found["m_cost_lower", "0", "FR"] < found["m_cost", "0", "FR"]
    assert found["m_overall_total_cost",] == (y != (p >= 0.5)).sum()


def test_a_stream_that_has_stopped_is_not_healthy(launch):
    for first, status in (time.time() - DAY, "healthy"), (FIRST_DAY, "undecided"):
        found = samples(exposition(daily([0, 0], first=first), baseline=launch))
        assert (found["m_verdict", status], found["m_alarm",]) == (1, 0)


def test_a_slow_verdict_is_found_between_scrapes(launch, monkeypatch):
    def scrape():
        return {
            family.name: family.samples[0].value for family in collector.collect() if family.samples
        }

    model = sm.evaluate(*rows(seed=1))
    collector = Collector(model, "m", baseline=launch, metrics=["count"])
    assert scrape()["m_verdict_age_seconds"] == 0
    monkeypatch.setattr(_latest_verdict, "MAX_QUICK_SECONDS", -1)
    model.update(*rows(flipped=0.5))
    eventually(lambda: scrape()["m_alarm"])
    assert scrape()["m_verdict_age_seconds"] > 0


def test_a_first_scrape_does_not_wait_for_the_verdict_on_a_large_model(launch, monkeypatch):
    def served():
        return {family.name for family in collector.collect()}

    may_finish, verdict = threading.Event(), Judge.verdict
    monkeypatch.setattr(Judge, "verdict", lambda judge: may_finish.wait() and verdict(judge))
    monkeypatch.setattr(_latest_verdict, "MAX_QUICK_CELLS", 0)
    collector = Collector(launch, "m", baseline=launch, metrics=["count"])
    assert served() & {"m_rows", "m_alarm"} == {"m_rows"}
    may_finish.set()
    eventually(lambda: "m_alarm" in served())
