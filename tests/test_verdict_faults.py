"""The verdict when the feed goes wrong: odd scores, missing cells, and labels that are late."""

import numpy as np
import pytest
from support import filled, samples
from test_prometheus import exposition
from test_verdict import DAY, FIRST_DAY, daily, rows, shops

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


def joined(is_labelled, y=Y, groups_outside=False, size="4d"):
    target, groups = sm.Window(sm.BinaryMetrics(), size=size, step="1d"), {}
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
    note = sm.verdict(window(y, p), launch).notes[0]
    assert note.startswith("Could not judge precision: the reference has too few rows")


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


def test_labels_that_have_stopped_are_the_headline(launch):
    is_labelled = DAY_OF_ROW < 7
    is_labelled[-1] = True  # A stray one does not show that they go on.
    found = sm.verdict(joined(is_labelled), launch)
    assert (found.status, found.basis) == ("undecided", "estimate" if launch else "scores")
    assert found.headline.startswith("Labels have stopped: most rows since 2024-10-11 ")
    resumed = (DAY_OF_ROW < 7) | (DAY_OF_ROW == 11)
    for is_labelled in DAY_OF_ROW < 9, np.arange(len(P)) % 5 == 0, resumed:  # late, and sampled
        found = sm.verdict(joined(is_labelled), launch)
        assert (found.status, found.basis, found.outages) == ("healthy", "labels", ())
        assert found.headline.endswith("no label yet.") == (not is_labelled[-COUNT:].any())


def test_labels_that_may_still_come_are_no_basis_and_no_outage(launch):
    found = sm.verdict(joined(DAY_OF_ROW < 9, size="1d"), launch)
    assert (found.status, found.basis) == ("healthy", "estimate" if launch else "scores")
    assert found.headline.endswith("Most rows since 2024-10-13 have no label yet.")


def test_an_alarm_does_not_hide_that_labels_have_stopped():
    found = sm.verdict(joined(DAY_OF_ROW < 8, Y ^ (DAY_OF_ROW == 7)))
    assert (found.status, "Labels have stopped" in found.headline) == ("worse", True)


def test_sampled_labels_in_a_window_by_rows_are_a_basis():
    join, ids = (
        sm.LabelJoin(sm.Window(sm.BinaryMetrics(), size=500), max_wait="1d"),
        np.arange(len(P)),
    )
    join.add_predictions(ids, P, timestamp=TIMES)
    join.add_labels(ids[::2], Y[::2], timestamp=TIMES[::2])
    assert sm.verdict(join).basis == "labels"


KEYS = shops(len(P))
IN_FRANCE = KEYS["shop"] == "FR"


def sliced(is_kept=slice(None), p=P, groups_outside=False):
    leaf = sm.BinaryMetrics(nan_policy="omit")
    model = sm.Window(sm.Grouped(leaf), size="1d")
    if groups_outside:
        model = sm.Grouped(sm.Window(leaf, size="1d"))
    groups = {name: values[is_kept] for name, values in KEYS.items()}
    return filled(model, Y[is_kept], p[is_kept], groups=groups, timestamp=TIMES[is_kept])


@pytest.mark.parametrize("groups_outside", [False, True])
def test_a_slice_that_loses_its_scores_or_its_rows_is_named(groups_outside):
    is_lost = IN_FRANCE & (DAY_OF_ROW >= 9)
    for model, lost, status in (
        (
            sliced(p=np.where(is_lost, np.nan, P), groups_outside=groups_outside),
            "values",
            "undecided",
        ),
        (sliced(~is_lost, groups_outside=groups_outside), "rows", "healthy"),
    ):
        found = sm.verdict(model, metrics=["recall"])
        assert [(o.lost, o.slice, o.start.day) for o in found.outages] == [
            (lost, {"shop": "FR"}, 13)
        ]
        assert (found.status, "where shop = FR" in found.headline) == (status, True)


def test_a_slice_whose_labels_stop_reaches_json_and_prometheus(run):
    join = joined((DAY_OF_ROW < 7) | (np.arange(len(P)) % 2 == 0), groups_outside=True)
    (outage,) = run("show state --json", {"state": join.to_bytes()})["verdict"]["outages"]
    assert (outage["lost"], outage["slice"]) == ("labels", {"group": 1})
    found = samples(exposition(join, metrics=["count"]))
    assert found["m_outage_start_timestamp_seconds", "1", "labels"] == FIRST_DAY + 7 * DAY


@pytest.mark.parametrize(
    "is_gone",
    [
        IN_FRANCE & (DAY_OF_ROW == 11),  # Its rows for the newest pane may be yet to come.
        IN_FRANCE & (DAY_OF_ROW % 6 >= 4),  # weekends
        IN_FRANCE & (DAY_OF_ROW >= 4),  # It has ended.
        np.where(IN_FRANCE, np.arange(len(P)) % 18 > 5, DAY_OF_ROW < 9),  # Others have come.
    ],
)
def test_slices_may_pause_end_and_be_outgrown(is_gone):
    assert not sm.verdict(sliced(~is_gone), metrics=["recall"]).outages


def test_rows_too_old_for_a_pane_do_not_make_a_weekend_an_outage():
    model = sliced(~(IN_FRANCE & (DAY_OF_ROW % 6 >= 4)))
    for _ in range(4):
        model.update(Y, P, groups=KEYS, timestamp=FIRST_DAY - 2000 * DAY)
    assert (model.late, sm.verdict(model, metrics=["recall"]).outages) == (4 * len(P), ())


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
