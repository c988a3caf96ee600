"""Alarms: their error rate and power by simulation, and what they make of each kind of model."""

import numpy as np
import pytest
from metric_arguments import REQUIRED
from streams import expit

import streammetrics as sm
from streammetrics._measures.catalog import METRICS

HOUR = 3600
UNJUDGED = ("tp", "fp", "tn", "fn", "break_even_threshold")


def rows(rng, size, gap=1.5, share=0.3):
    """With the default gap between the classes, the scores are calibrated."""
    y = rng.random(size) < share
    return y, expit(1.5 * (rng.normal(size=size) + y * gap - 0.75) + np.log(share / (1 - share)))


def class_rows(rng, size, gap=2.0, width=4):
    y = rng.choice(width, size, p=(shares := 1 / np.arange(1, width + 1)) / shares.sum())
    scores = np.exp(2 * (rng.normal(size=(size, width)) + gap * np.eye(width)[y])) * shares
    return y, scores / scores.sum(axis=1, keepdims=True)


def label_rows(rng, size, gap=1.5):
    return tuple(column.reshape(-1, 3) for column in rows(rng, 3 * size, gap))


def hourly(template, *panes):
    m = sm.Window(template, size="1h")
    for number, pane in enumerate(panes):
        m.update(*pane, timestamp=number * HOUR)
    return m


def hour(moment):
    return None if moment is None else int(moment.timestamp()) // HOUR


def spans(found):
    return [(hour(alarm.start), hour(alarm.end)) for alarm in found]


def broken(rng, size):
    """Worse by every metric: the scores say nothing, and are too high."""
    return rng.random(size) < 0.3, rng.uniform(0.2, 0.9, size)


@pytest.fixture(scope="module")
def launch():
    return sm.evaluate(*rows(np.random.default_rng(0), 20_000))


@pytest.fixture(scope="module")
def incident():
    """Bad from hour 10 up to hour 13."""
    rng = np.random.default_rng(1)
    return [broken(rng, 1000) if 10 <= at < 13 else rows(rng, 1000) for at in range(20)]


def streams(rng, sizes, draw=rows, weigh=None):
    """A hundred independent streams as groups. With `horizon=1` each gets the default limit."""
    cells = np.arange(sizes.size).repeat(sizes.ravel())
    (y, scores), m = draw(rng, len(cells)), sm.Window(sm.Grouped(sm.BinaryMetrics()), size="1h")
    weights = weigh and weigh(y)
    m.update(y, scores, sample_weight=weights, groups=cells % 100, timestamp=cells // 100 * HOUR)
    return m


@pytest.mark.heavy
@pytest.mark.parametrize("case", ["small panes", "uneven traffic", "weights", "small reference"])
def test_healthy_streams_seldom_alarm(case):
    rng = np.random.default_rng(2)
    sizes = rng.poisson(20 * rng.lognormal(0, 1.2 * (case == "uneven traffic"), (100, 100)) ** 0.9)
    weigh = (
        (lambda y: np.where(y, 1, 30) * rng.gamma(3, size=len(y))) if case == "weights" else None
    )
    m = streams(rng, sizes, weigh=weigh)
    reference = streams(
        rng, np.full((1, 100), 100 if case == "small reference" else 1000), weigh=weigh
    )
    for name in "roc_auc", "average_precision", "recall", "precision", "log_loss", "drift_ks":
        found = sm.alarms(m, reference.total(), name, tolerance=0, horizon=1)
        assert len({alarm.group for alarm in found}) <= 5, name
    assert len({alarm.group for alarm in sm.alarms(m, tolerance=0, horizon=1)}) <= 5


def test_the_rate_holds_over_all_groups_and_metrics():
    rng, names = np.random.default_rng(3), ["roc_auc", "recall", "precision"]
    models = [streams(rng, np.full((20, 100), 30)) for _ in range(6)]
    reference = sm.evaluate(*rows(rng, 100_000))
    found = [sm.alarms(m, reference, names, tolerance=0, horizon=20) for m in models]
    assert sum(map(bool, found)) <= 1


def test_a_pane_may_be_asked_about_while_it_fills(launch):
    rng, fired = np.random.default_rng(4), set()
    m = sm.Window(sm.Grouped(sm.BinaryMetrics()), size="1h")
    for look in range(60):
        m.update(*rows(rng, 500), groups=np.arange(500) % 100, timestamp=look // 12 * HOUR)
        # Each of the groups has a chance of 5% over these five panes.
        found = sm.alarms(m, launch, "recall", tolerance=0, false_alarm=0.999, horizon=1)
        fired |= {alarm.group for alarm in found}
    assert len(fired) <= 5


@pytest.mark.parametrize("name", [name for name in METRICS if name not in UNJUDGED])
def test_every_metric_alarms_in_its_bad_direction(name, launch, incident):
    m, given = hourly(sm.BinaryMetrics(), *incident), REQUIRED[name]
    if name in ("recall", "tpr", "fnr", "fbeta", "cost", "total_cost"):
        given = given | {"threshold": 0.2 if "cost" in name else 0.75}
        m = hourly(
            sm.BinaryMetrics(),
            *((y, s * (1 - 0.5 * (10 <= at < 13))) for at, (y, s) in enumerate(incident)),
        )
    (alarm,) = found = sm.alarms(m, launch, name, **given)
    assert spans(found) == [(10, 13)]
    method = METRICS[name].per_row or name
    expected = (
        np.mean(own.bounds(method, **given)) for own in (m.between(10 * HOUR, 13 * HOUR), launch)
    )
    assert (alarm.value, alarm.baseline) == pytest.approx(tuple(expected), abs=1e-3)
    assert (alarm.metric, alarm.group, type(alarm.value)) == (method, None, float)


def test_an_improvement_or_a_new_scale_of_scores_is_no_alarm(launch):
    rng = np.random.default_rng(5)
    better = hourly(sm.BinaryMetrics(), *(rows(rng, 1000, 2.5) for _ in range(8)))
    assert not sm.alarms(better, launch, ["roc_auc", "error_rate", "log_loss", "f1"], tolerance=0)
    rescaled = hourly(
        sm.BinaryMetrics(), *((y, s / 9) for y, s in (rows(rng, 1000) for _ in range(8)))
    )
    assert not sm.alarms(rescaled, launch, ["roc_auc", "average_precision"], tolerance=0)


def test_a_small_drop_is_raised_without_hindsight(launch):
    rng = np.random.default_rng(6)
    panes = [rows(rng, 1000, 1.5 if at < 20 else 1.25) for at in range(40)]
    for reference in launch, None:
        (alarm,) = sm.alarms(hourly(sm.BinaryMetrics(), *panes), reference, tolerance=0)
        raised = hour(alarm.raised)
        assert (abs(hour(alarm.start) - 20) <= 2, 20 <= raised < 30, alarm.end) == (
            True,
            True,
            None,
        )
        (then,) = sm.alarms(
            hourly(sm.BinaryMetrics(), *panes[: raised + 1]), reference, tolerance=0
        )
        assert (then.start, then.raised, then.end) == (alarm.start, alarm.raised, None)
        assert not sm.alarms(hourly(sm.BinaryMetrics(), *panes[:raised]), reference, tolerance=0)
    assert not sm.alarms(hourly(sm.BinaryMetrics(), *panes), launch, tolerance=0.06)


def test_a_second_incident_is_a_second_alarm_and_neither_spoils_the_baseline(incident):
    found = sm.alarms(hourly(sm.BinaryMetrics(), *incident, *incident))
    assert spans(found) == [(10, 13), (30, 33)]
    assert found[0].baseline == found[1].baseline > 0.84


def test_gaps_panes_of_one_class_and_stray_rows_change_nothing(launch, incident):
    m = sm.Window(sm.BinaryMetrics(nan_policy="omit"), size="1h")
    for number, pane in enumerate(incident):
        m.update(*pane, timestamp=3 * number * HOUR)
    m.update([0] * 50, [0.1] * 50, timestamp=31 * HOUR)
    m.update(1, np.nan, timestamp=7 * HOUR)
    m.update([1, 0], [-999.0, np.inf], timestamp=3 * HOUR)
    m.update(1, 0.01, timestamp=4 * HOUR)
    m.update(1, 0.9, sample_weight=1e12, timestamp=6 * HOUR)
    for name in "roc_auc", "log_loss", "precision", "drift_ks":
        assert spans(sm.alarms(m, launch, name)) == [(30, 39)], name
    assert sm.alarms(m.empty(), launch) == sm.alarms(m.empty()) == []


def test_a_model_that_scores_zero_alarms_even_after_a_pane_of_omitted_rows(launch):
    y = rows(np.random.default_rng(14), 500)[0]
    m = hourly(sm.BinaryMetrics(nan_policy="omit"), ([1], [np.nan]), (y, 0.0 * y))
    names = ["roc_auc", "f1", "log_loss", "calibration_ratio", "drift_ks", "estimated_recall"]
    assert [alarm.metric for alarm in sm.alarms(m, launch, names)] == names


def test_a_mild_onset_belongs_to_the_alarm():
    reference = sm.evaluate([1] * 10_000, y_pred=[1] * 9000 + [0] * 1000)
    m = sm.Window(sm.BinaryMetrics(), size=400)
    for missed in 40, 40, 62, 200:
        m.update([1] * 400, y_pred=np.arange(400) >= missed)
    (alarm,) = sm.alarms(m, reference, "recall", tolerance=0)
    assert (alarm.start, alarm.raised) == (800, 1200)


@pytest.mark.parametrize("panes", [1, 2, 3, 4])
def test_a_reference_of_few_panes_still_shows_a_collapse(panes):
    rng = np.random.default_rng(15)
    for _ in range(10):
        past = hourly(sm.BinaryMetrics(), *(rows(rng, 1000) for _ in range(panes)))
        assert sm.alarms(hourly(past.total().empty(), broken(rng, 1000)), past)


def test_a_perfect_reference_is_not_taken_as_certain():
    reference, m = (
        sm.evaluate([0, 1] * 50, [0.1, 0.9] * 50),
        sm.Window(sm.BinaryMetrics(), size=100),
    )
    m.update([0, 1] * 100, [0.1, 0.05] + [0.1, 0.9] * 99)
    names = ["roc_auc", "recall", "f1", "brier_score"]
    assert not sm.alarms(m, reference, names, tolerance=0)
    m.update([0, 1] * 100, [0.1, 0.05] * 100)
    assert {(a.metric, a.start) for a in sm.alarms(m, reference, names)} == {
        (n, 200) for n in names
    }


def test_the_spread_of_a_references_panes_widens_the_limit():
    rng = np.random.default_rng(7)
    past, m = (
        hourly(sm.BinaryMetrics(), *(rows(rng, 3000, rng.normal(1.5, 0.25)) for _ in range(20)))
        for _ in range(2)
    )
    assert sm.alarms(m, past.total(), tolerance=0)
    assert sm.alarms(m, past, tolerance=0) == sm.alarms(m, tolerance=0) == []
    m.update(*broken(rng, 3000), timestamp=20 * HOUR)
    assert spans(sm.alarms(m, past)) == [(20, None)]


def odd_days(rng, panes, rise=0):
    """A hundred streams of flags, whose rate varies between panes with Student's heavy tails."""
    flagged = rng.binomial(5000, expit(rise + 0.15 * rng.standard_t(3, panes * 100)))
    cells, m = np.arange(2 * len(flagged)) // 2, sm.Grouped(sm.ScoreDistribution())
    m, weights = sm.Window(m, size="1h"), np.column_stack([5000 - flagged, flagged]).ravel()
    where = {"groups": cells % 100, "timestamp": cells // 100 * HOUR}
    m.update([0.1, 0.9] * len(flagged), sample_weight=weights, **where)
    return m


def test_odd_days_are_no_drift_but_a_lasting_shift_is():
    rng, options = np.random.default_rng(16), {"horizon": 1, "frequency_weights": True}
    m, past = odd_days(rng, 100), odd_days(rng, 30)
    for reference in past, None:
        assert len({alarm.group for alarm in sm.alarms(m, reference, **options)}) <= 5
    assert len({alarm.group for alarm in sm.alarms(odd_days(rng, 8, 1.5), past, **options)}) >= 95


@pytest.mark.parametrize("stray", [1, 11, 17])
def test_a_stray_weight_neither_silences_nor_raises_an_alarm(stray, incident):
    names, m = ["roc_auc", "log_loss", "drift_ks"], hourly(sm.BinaryMetrics(), *incident)
    past = hourly(m.total().empty(), *incident[:10])
    m.update(1, 0.01, sample_weight=1e12, timestamp=stray * HOUR)
    past.update(1, 0.01, sample_weight=1e12, timestamp=5 * HOUR)
    for reference in past, None:
        found = sm.alarms(m, reference, names)
        assert spans(found) == [(10, 13)] * 3
        assert found[0].value == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("keep", ["2h", "12h"])
def test_panes_that_have_left_the_window_still_serve(keep):
    rng, m = np.random.default_rng(8), sm.Window(sm.BinaryMetrics(), size="1h", keep=keep)
    for at in range(72):
        m.update(*(rows if at < 60 else broken)(rng, 300), timestamp=at * HOUR)
    (alarm,) = sm.alarms(sm.from_bytes(m.to_bytes()))
    assert alarm.end is None
    assert alarm.baseline > 0.75


@pytest.mark.parametrize("is_window_outside", [True, False])
def test_groups_are_named_and_each_has_its_own_baseline(is_window_outside, incident):
    rng, leaf = np.random.default_rng(9), sm.BinaryMetrics()
    m = (
        sm.Window(sm.Grouped(leaf), size="1h")
        if is_window_outside
        else sm.Grouped(sm.Window(leaf, size="1h"))
    )
    reference = sm.Grouped(leaf)
    reference.update(*rows(rng, 5000), groups="7")
    reference.update(*rows(rng, 5000, 0.8), groups="weak")
    for at, pane in enumerate(incident):
        m.update(*pane, groups=7, timestamp=at * HOUR)
        m.update(*rows(rng, 300, 0.8), groups="weak", timestamp=at * HOUR)
        if at >= 8:
            m.update(*rows(rng, 300, 0.8 if at < 17 else -1), groups="new", timestamp=at * HOUR)
    for served in reference, None:
        found = sm.alarms(m, served)
        assert ([alarm.group for alarm in found], spans(found)) == (
            [7, "new"],
            [(10, 13), (17, None)],
        )
    assert "weak" in [alarm.group for alarm in sm.alarms(m, reference["7"])]
    together = sm.alarms(m, by_group=False)[0]
    assert (together.group, hour(together.start)) == (None, 10)


def test_a_pair_and_a_join_stand_for_their_first_model_and_their_rows(launch, incident):
    expected = sm.alarms(hourly(sm.BinaryMetrics(), *incident), launch)
    assert (
        sm.alarms(hourly(sm.PairedMetrics(), *((y, s, y * 1.0) for y, s in incident)), launch)
        == expected
    )
    join = sm.LabelJoin(sm.Window(sm.BinaryMetrics(), size="1h"), max_wait="2d")
    for at, (y, scores) in enumerate(incident):
        join.add_predictions(ids := np.arange(1000) + 1000 * at, scores, timestamp=at * HOUR)
        if at < 10:
            join.add_labels(ids, y, timestamp=at * HOUR)
    found = sm.alarms(join, launch, ["roc_auc", "drift_ks", "estimated_accuracy"])
    assert ([a.metric for a in found], spans(found)) == (
        ["drift_ks", "estimated_accuracy"],
        [(10, 13)] * 2,
    )


def test_scores_alone_give_estimates_and_drift(launch, incident):
    m = hourly(sm.ScoreDistribution(), *(pane[1:] for pane in incident))
    during = m.between(10 * HOUR, 13 * HOUR)
    (alarm,) = sm.alarms(m, launch)
    assert (alarm.metric, spans([alarm])) == ("estimated_roc_auc", [(10, 13)])
    assert alarm.value == pytest.approx(sm.estimate(launch, during).roc_auc(), abs=0.005)
    for reference in sm.score_distribution(launch), None:
        (alarm,) = sm.alarms(m, reference)
        assert (alarm.metric, spans([alarm])) == ("drift_ks", [(10, 13)])
        assert alarm.value == pytest.approx(sm.drift(launch, during).ks, abs=0.02)


def test_fewer_positives_lower_the_estimate_under_a_label_shift(launch):
    rng = np.random.default_rng(10)
    y, scores = rows(rng, 60_000)
    kept = ~y | (rng.random(len(y)) < 0.3)
    m = sm.Window(sm.ScoreDistribution(), size=10_000)
    m.update(scores[kept])
    (alarm,) = sm.alarms(m, launch, "precision", shift="label")
    assert alarm.value == pytest.approx(sm.evaluate(y[kept], scores[kept]).precision(), abs=0.04)
    assert not sm.alarms(m, launch, "recall", shift="label")


def test_ties_do_not_drift_when_they_become_float32():
    rng, values = np.random.default_rng(11), np.array([0.1, 0.2, 0.3, 0.7])
    reference, m = sm.ScoreDistribution(), sm.Window(sm.ScoreDistribution(), size=2000)
    reference.update(rng.choice(values, 5000))
    m.update(rng.choice(values, 6000).astype(np.float32))
    assert not sm.alarms(m, reference)
    m.update(rng.choice(values + 0.01, 2000))
    assert [alarm.start for alarm in sm.alarms(m, reference)] == [6000]


@pytest.mark.parametrize(
    ("options", "questions"),
    [
        (
            {"classes": 4},
            [None, "f1", "mcc", "roc_auc", "log_loss", "normalized_entropy", "drift_ks"],
        ),
        ({"labels": 3}, [None, "f1", "hamming_loss", "subset_accuracy", "log_loss"]),
    ],
)
def test_several_classes(options, questions):
    rng, draw = np.random.default_rng(12), class_rows if "classes" in options else label_rows
    reference = sm.evaluate(*draw(rng, 5000), **options)
    m = hourly(
        reference.empty(),
        *(draw(rng, 500, 0.4) if 6 <= at < 9 else draw(rng, 500) for at in range(14)),
    )
    for name in questions:
        assert spans(sm.alarms(m, reference, name)) == [(6, 9)], name
    (alarm,) = sm.alarms(m, metric="recall", average="weighted")
    assert alarm.value == m.between(6 * HOUR, 9 * HOUR).recall("weighted")


def test_panes_that_lack_most_classes_do_not_look_worse():
    rng = np.random.default_rng(13)
    reference = sm.evaluate(*class_rows(rng, 20_000, 3, 30), classes=30)
    m = sm.Window(reference.empty(), size=40)
    m.update(*class_rows(rng, 4000, 3, 30))
    assert np.mean(m.table(["f1"])["f1"]) < reference.f1() - 0.03
    names = ["f1", "precision", "roc_auc", "normalized_entropy", "calibration_error"]
    assert not sm.alarms(m, reference, names, tolerance=0)


@pytest.mark.parametrize("name", ["log_loss", "normalized_entropy", "brier_score", "roc_auc"])
def test_a_pane_of_predicted_classes_is_passed_over_by_metrics_of_scores(name):
    rng = np.random.default_rng(16)
    reference = sm.evaluate(*class_rows(rng, 3000), classes=4)
    m = hourly(reference.empty(), *(class_rows(rng, 300, gap) for gap in (2, 2, 0, 0)))
    m.update([0, 1] * 20, y_pred=[0, 0] * 20, timestamp=4 * HOUR)
    assert len(sm.alarms(m, reference, name)) == 1


def test_predicted_classes_end_a_shift_in_classes_but_no_drift_of_the_scores():
    y = np.arange(600) % 3

    def sure(top, predicted=y):
        return y, np.where(np.eye(3)[predicted], top, (1 - top) / 2)

    reference = sm.evaluate(*sure(0.9), classes=3)
    for bad, end in (sure(0.6), None), (sure(0.9, 0 * y), 4):
        m = hourly(reference.empty(), sure(0.9), sure(0.9), bad, bad)
        m.update(y, y_pred=y, timestamp=4 * HOUR)
        assert [hour(alarm.end) for alarm in sm.alarms(m, reference, "drift")] == [end]


def test_predicted_classes_lend_no_weight_to_the_few_scores_beside_them():
    rng = np.random.default_rng(17)
    reference = sm.evaluate(*class_rows(rng, 20_000), classes=4)
    m = hourly(reference.empty(), class_rows(rng, 5))
    y, scores = class_rows(rng, 10_000)
    m.update(y, y_pred=scores.argmax(axis=1), timestamp=HOUR)
    assert not sm.alarms(m, reference, "drift")


@pytest.mark.parametrize("draw", [rows, class_rows])
@pytest.mark.parametrize("weight", [1, 1e-4])
def test_a_plain_reference_counts_as_it_does_within_a_group(draw, weight):
    rng = np.random.default_rng(18)
    template = sm.BinaryMetrics() if draw is rows else sm.MulticlassMetrics(4)
    for size in 60, 90, 120, 200, 300, 500:
        (y, scores), grouped = draw(rng, size), sm.Grouped(template)
        grouped.update(y, scores, sample_weight=np.full(size, weight), groups="all")
        m = hourly(template, *(draw(rng, 500, gap) for gap in np.linspace(2, 0, 20)))
        found, expected = (sm.alarms(m, own, "roc_auc") for own in (grouped["all"], grouped))
        assert found == expected
    assert found


def test_calibration_alarms_begin_and_end_with_scores_of_just_0_and_1():
    y = np.arange(1000) % 2
    right, wrong = (y, 1.0 * y), (y, 1.0 - y)
    m = hourly(sm.BinaryMetrics(), right, right, wrong, wrong, right, right)
    for tolerance in None, 0:
        found = sm.alarms(m, sm.evaluate(*right), "calibration_error", tolerance=tolerance)
        assert [(hour(alarm.start), hour(alarm.end)) for alarm in found] == [(2, 4)]


def test_normalized_entropy_seldom_alarms_where_one_class_has_most_rows():
    rng, template = np.random.default_rng(14), sm.MulticlassMetrics(5)

    def draw(size, gap=2):
        y = rng.integers(5, size=size) * (rng.random(size) < 0.06)
        scores = np.exp(rng.normal(size=(size, 5)) + gap * np.eye(5)[y])
        return y, scores / scores.sum(axis=1, keepdims=True)

    def alarms(gap):
        m = hourly(template, *(draw(90, gap) for _ in range(30)))
        return sm.alarms(m, sm.evaluate(*draw(3000), classes=5), "normalized_entropy")

    assert sum(bool(alarms(gap=2)) for _ in range(20)) <= 2
    assert alarms(gap=0)


@pytest.mark.parametrize("average", ["macro", "micro"])
def test_a_perfect_reference_of_classes_shows_a_collapse(average):
    rng = np.random.default_rng(15)
    reference = sm.evaluate(*class_rows(rng, 2000, 12), classes=4)
    m = hourly(reference.empty(), *(class_rows(rng, 200, gap) for gap in (12, 12, 0, 0)))
    assert reference.break_even_point() == 1
    assert len(sm.alarms(m, reference, "break_even_point", average=average)) == 1


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m, r: sm.alarms(r, r), "panes of a Window"),
        (lambda m, r: sm.alarms(m, [0.5]), "must be an accumulator"),
        (lambda m, r: sm.alarms(m, r, "auc"), "no metric 'auc'"),
        (lambda m, r: sm.alarms(m, r, "tp"), "neither better"),
        (lambda m, r: sm.alarms(m, r, "cost"), "fp_cost="),
        (lambda m, r: sm.alarms(m, r, beta=2), "beta= is no argument"),
        (lambda m, r: sm.alarms(m, r, tolerance=-1), "tolerance"),
        (lambda m, r: sm.alarms(m, r, false_alarm=5), "false_alarm"),
        (lambda m, r: sm.alarms(m, r, horizon=0), "horizon"),
        (lambda m, r: sm.alarms(m, r.empty()), "too few rows"),
        (lambda m, r: sm.alarms(m, r.empty(), "drift_ks"), "too few rows"),
        (lambda m, r: sm.alarms(m, None, "estimated_f1"), "labelled reference"),
        (lambda m, r: sm.alarms(m, sm.score_distribution(r), "f1"), "labelled metrics of one kind"),
        (lambda m, r: sm.alarms(m, sm.BinaryMetrics(from_logits=True)), "from_logits"),
        (
            lambda m, r: sm.alarms(hourly(r.empty(), ([0, 1], [-5, 5])), r, "log_loss"),
            "probabilities",
        ),
    ],
)
def test_refusals(ask, message, launch, incident):
    with pytest.raises(ValueError, match=message):
        ask(hourly(sm.BinaryMetrics(), *incident[:2]), launch)
