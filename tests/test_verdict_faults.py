"""The verdict when the feed goes wrong: odd scores, missing cells, and labels that are late."""

from functools import partial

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


def by_version(p, is_new, is_kept=slice(None), **window):
    """The rows that are new are of version 2, and the others of version 1."""
    model = sm.Window(sm.Grouped(sm.BinaryMetrics()), **window or {"size": "1d"})
    times = {} if window else {"timestamp": TIMES[is_kept]}
    return filled(model, Y[is_kept], p[is_kept], groups=1 + is_new[is_kept], **times)


def first_version():
    return filled(sm.Grouped(sm.BinaryMetrics()), *rows(8000), groups="1")


@pytest.mark.parametrize("has_panes", [True, False])
def test_a_slice_that_the_baseline_lacks_is_set_against_all_of_it(has_panes):
    is_new = (DAY_OF_ROW >= 8) & (np.arange(len(P)) % 40 == 0)

    def judged(scale, launch):
        model = by_version(np.where(is_new, scale * P, P), is_new)
        return sm.verdict(model if has_panes else model.total(), launch, metrics=["recall"])

    launch = first_version()
    launch.update(*rows(3), groups="2")  # A trial of the new version is no baseline for it.
    (found,) = judged(0.55, launch).findings
    assert (found.slice, found.baseline) == ({"group": 2}, launch.total().recall())
    assert found.value == np.mean(0.55 * P[is_new & Y] >= 0.5)
    assert (well := judged(0.95, launch)).status == "healthy"
    assert well.notes[0].startswith("The baseline has few or no rows of (group = 2), so")
    assert judged(0.55, launch.total()).notes[0].startswith("The baseline has no slices by group")
    weak = first_version()
    weak.update(Y[:300], 0.55 * P[:300], groups="3")
    assert judged(0.55, weak).status == "healthy"


def test_the_verdict_says_if_no_group_is_in_the_baseline():
    model = filled(sm.Grouped(sm.BinaryMetrics()), Y, P, groups="v1")
    note = sm.verdict(model, first_version()).notes[0]
    assert note.startswith("None of the model's groups is in the baseline.")


@pytest.mark.parametrize(
    ("days", "window", "end"),
    [
        (range(6), {}, "2024-10-10"),
        (range(8), {}, None),  # a long weekend
        ([0, 1, 5], {}, None),  # It has paused for half as long before.
        ([*range(6), 10], {}, None),
        (range(5), {"size": COUNT}, "10000"),
        (range(7), {"size": COUNT}, None),
    ],
)
def test_a_finding_ends_if_its_slice_is_taken_out_but_not_if_it_pauses(days, window, end):
    is_new = np.isin(DAY_OF_ROW, days) & (np.arange(len(P)) % 20 == 0)
    launch = filled(sm.Grouped(sm.BinaryMetrics()), Y, P, groups=1 + np.arange(len(P)) % 2)
    model = by_version(np.where(is_new, 1 - P, P), is_new, **window)
    found = sm.verdict(model, launch, metrics=["recall"], tolerance=0.05)
    (finding,) = found.findings
    assert found.status == ("recovered" if end else "worse")
    assert (finding.end and str(finding.end)[:10], finding.is_withdrawn) == (end, bool(end))
    assert ("has had no rows since" in finding.text) == bool(end)


def thinned(is_kept):
    model = sm.Window(sm.BinaryMetrics(), size="1d")
    return filled(model, Y[is_kept], P[is_kept], timestamp=TIMES[is_kept])


def test_old_panes_do_not_vouch_for_new_ones(launch):
    is_old, is_trickle = DAY_OF_ROW < 6, np.arange(len(P)) % 1000 == 0
    for model, metrics in (
        (window(Y & is_old, P), ["roc_auc", "recall"]),
        (window(Y, np.where(is_old, P, P.clip(max=0.49))), ["precision"]),
        (thinned(is_old | is_trickle), None),
        (filled(thinned(is_old | is_trickle), *rows(200_000), timestamp=FIRST_DAY), None),
        (sm.score_distribution(thinned(is_old | is_trickle)), None),
        (joined(is_old | ~Y), ["roc_auc", "recall"]),
    ):
        found = sm.verdict(model, launch, metrics=metrics, drift_tolerance=0.9)
        assert found.status == "undecided"
        assert found.headline.startswith("There are too few rows since 2024-10-10 ")


def test_fewer_rows_are_healthy_if_they_are_enough_or_may_be_a_pause(launch):
    for is_kept in (
        (DAY_OF_ROW < 6) | (np.arange(len(P)) % 5 == 0),
        (DAY_OF_ROW < 8) | (np.arange(len(P)) % 1000 == 0),  # a long weekend
        (DAY_OF_ROW < 11) | ~Y,  # The newest pane has no positive yet.
    ):
        found = sm.verdict(thinned(is_kept), launch, metrics=["recall"], drift_tolerance=0.9)
        assert found.status == "healthy"


def test_a_change_of_scale_is_dated_to_its_pane():
    days = np.arange(12_000) // 500
    for seed in range(8):
        y, p = rows(len(days), seed, power=6)
        model = sm.Window(sm.BinaryMetrics(thresholds=[0.8]), size=500)
        model.update(y, np.where(days < 20, p, 1e4 * p))
        assert [alarm.start for alarm in sm.alarms(model, metric="precision")] == [20 * 500]


def test_the_verdict_says_why_a_metric_has_no_value(launch):
    found = sm.verdict(
        window(Y, np.where(DAY_OF_ROW < 9, P, 100 * P)), launch, metrics=["log_loss"]
    )
    assert "scores are outside [0, 1]" in found.notes[0]


@pytest.mark.parametrize("analysis", [sm.verdict, sm.alarms, sm.difference, sm.drift, sm.estimate])
def test_another_positive_label_is_refused_also_beside_the_default(analysis):
    def days(**options):
        return filled(sm.Window(sm.BinaryMetrics(**options), size="1d"), Y, P, timestamp=TIMES)

    flipped, usual = days(pos_label=0), days()
    for sides in (flipped, usual), (usual, flipped), (flipped, joined(DAY_OF_ROW < 9)):
        with pytest.raises(ValueError, match="differ in pos_label"):
            analysis(*sides)
    analysis(usual, days(pos_label=True))


def test_tolerances_and_metrics_that_mean_nothing_are_refused():
    model = by_version(P, IN_FRANCE)
    for analysis in sm.alarms, sm.verdict, sm.weak_slices, partial(sm.drift, model):
        with pytest.raises(ValueError, match=r"tolerance must be .* not \{'roc_auc'"):
            analysis(model, tolerance={"roc_auc": 0.1})
    with pytest.raises(ValueError, match="metric is empty"):
        sm.alarms(model, metric=[])


def test_a_baseline_of_classes_without_mistakes_costs_only_the_estimate():
    y = np.arange(3000) % 3
    launch, now = (sm.evaluate(y, np.eye(3)[own] * 0.85 + 0.05, classes=3) for own in (y, y - 1))
    assert sm.verdict(now, launch).status == "worse"
    assert sm.verdict(launch, launch).status == "healthy"
    unlabelled = sm.score_distribution(launch)
    assert sm.verdict(unlabelled, launch).headline == "The scores have not drifted."
    shown = {record.metric for record in sm.snapshot(unlabelled, baseline=launch)}
    assert {"drift_ks", "estimated_accuracy"} & shown == {"drift_ks"}


@pytest.mark.parametrize("metric", ["roc_auc", "average_precision", "log_loss", "brier_score"])
def test_a_model_of_several_labels_can_be_healthy_by_a_metric_of_scores(metric):
    launch, now = (
        sm.evaluate(*(column.reshape(-1, 3) for column in rows(30_000, seed)), labels=3)
        for seed in (0, 1)
    )
    assert sm.verdict(now, launch, metrics=[metric]).status == "healthy"
