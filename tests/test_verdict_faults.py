"""The verdict when the feed goes wrong: odd scores, missing cells, and labels that are late."""

import numpy as np
import pytest
from support import filled
from test_verdict import DAY, FIRST_DAY, daily, rows

import streammetrics as sm

DAYS, COUNT = 12, 2000
DAY_OF_ROW = np.arange(DAYS * COUNT) // COUNT
TIMES = FIRST_DAY + DAY_OF_ROW * DAY
Y, P = rows(len(TIMES), seed=1)


@pytest.fixture(params=["baseline", "earlier panes"])
def launch(request):
    return sm.evaluate(*rows(12_000)) if request.param == "baseline" else None


def window(y, p):
    return filled(sm.Window(sm.BinaryMetrics(nan_policy="omit"), size="1d"), y, p, timestamp=TIMES)


def joined(is_labelled, y=Y, groups_outside=False):
    target, groups = sm.Window(sm.BinaryMetrics(), size="4d", step="1d"), {}
    if groups_outside:
        target, groups = sm.Grouped(target), {"groups": np.arange(len(P)) % 2}
    join, ids = sm.LabelJoin(target, max_wait="2d"), np.arange(len(P))
    with join.together():
        join.add_predictions(ids, P, timestamp=TIMES, **groups)
        join.add_labels(ids[is_labelled], y[is_labelled], timestamp=TIMES[is_labelled])
    return join


def test_a_baseline_that_flags_few_rows_costs_only_precision():
    def rare(count, seed):
        y, p = rows(count, seed)
        return y, np.where(np.arange(count) % 4000 == 0, 0.9, p / 2)

    launch, (y, p) = sm.evaluate(*rare(12_000, 0)), rare(len(TIMES), 1)
    found = sm.verdict(window(y ^ (DAY_OF_ROW >= 9), p), launch)
    assert (found.status, found.findings[0].metric) == ("worse", "roc_auc")
    assert "too few labelled rows to judge precision" in sm.verdict(window(y, p), launch).notes[0]


@pytest.mark.parametrize(("odd", "metric"), [(100 * P, "precision"), (2 * P - 1, "recall")])
def test_scores_that_stop_being_probabilities_are_judged_at_the_old_threshold(launch, odd, metric):
    is_odd = DAY_OF_ROW >= 9
    first = sm.verdict(window(Y, np.where(is_odd, odd, P)), launch).findings[0]
    exact = sm.evaluate(Y[is_odd], odd[is_odd], thresholds=[0.5]).compute()[metric]
    assert (first.metric, first.value) == (metric, pytest.approx(exact))


def test_scores_that_never_were_probabilities_have_no_threshold():
    assert sm.verdict(window(Y, 100 * P)).metrics == ("roc_auc",)


def test_a_model_whose_scores_go_missing_is_not_healthy(launch):
    is_lost = np.arange(len(P)) % 10 > 0
    assert "lack" not in sm.verdict(window(Y, np.where(is_lost, np.nan, P)), launch).headline
    for is_missing in DAY_OF_ROW >= 11, (DAY_OF_ROW >= 9) & is_lost:
        found = sm.verdict(window(Y, np.where(is_missing, np.nan, P)), launch)
        assert (found.status, "lack a score" in found.headline) == ("undecided", True)
    assert sm.verdict(window(Y, np.where(DAY_OF_ROW == 9, np.nan, P)), launch).is_healthy


def test_labels_that_have_stopped_are_no_basis(launch):
    is_labelled = DAY_OF_ROW < 7
    is_labelled[-1] = True  # A stray one does not show that they go on.
    found = sm.verdict(joined(is_labelled), launch)
    assert found.basis == ("estimate" if launch else "scores")
    assert "lack a score or a label" in found.notes[0]
    for is_labelled in DAY_OF_ROW < 10, np.arange(len(P)) % 5 == 0:  # late, and sampled
        assert sm.verdict(joined(is_labelled), launch).basis == "labels"


@pytest.mark.parametrize("groups_outside", [False, True])
@pytest.mark.parametrize("is_early", [P > 0.5, ~Y])
def test_the_labels_that_come_first_raise_no_alarm(launch, is_early, groups_outside):
    found = sm.verdict(joined((DAY_OF_ROW < 10) | is_early, Y, groups_outside), launch)
    assert (found.status, found.headline[:16]) == ("healthy", "Until 2024-10-14")


def test_a_few_slow_positives_hold_a_pane_back_only_if_they_matter():
    is_late = (DAY_OF_ROW == 11) & Y & (P > 0.5)
    for every, start in (6, "Until 2024-10-15"), (100, "The model is no "):
        is_labelled = ~is_late | (np.arange(len(P)) % every > 0)
        assert sm.verdict(joined(is_labelled)).headline[:16] == start


def test_precision_does_not_wait_if_flagged_rows_are_reviewed_first(launch):
    join = joined((DAY_OF_ROW < 10) | (P > 0.5), Y & (DAY_OF_ROW < 11))
    found = sm.verdict(join, launch)
    assert [(f.metric, f.start.day) for f in found.findings] == [("precision", 15)]


@pytest.mark.parametrize("choice", ["at random", "always the flagged ones"])
def test_other_labels_raise_an_alarm_within_the_wait(choice):
    some = np.arange(len(P)) % 3 == 0
    is_labelled = some | (DAY_OF_ROW < 10 if choice == "at random" else P > 0.5)
    assert sm.verdict(joined(is_labelled, Y & (DAY_OF_ROW < 11))).status == "worse"


@pytest.mark.parametrize(("size", "last_day"), [("1d", 3), ("2d", 3), ("3d", 4)])
def test_a_stream_is_undecided_once_its_window_is_empty(size, last_day):
    model = sm.Window(sm.BinaryMetrics(), size=size, step="1d").carry_over(daily([0] * 3))
    options = {"baseline": sm.evaluate(*rows(12_000)), "span": "current"}
    moments = (FIRST_DAY + day * DAY for day in (last_day, last_day + 1))
    found = [sm.snapshot(model, now=now, **options).models[0].verdict.status for now in moments]
    assert found == ["healthy", "undecided"]
