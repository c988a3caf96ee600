"""Estimates without labels, and their check once labels come."""

import math
import pickle

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.isotonic import IsotonicRegression

import streammetrics as sm
from streammetrics._measures.catalog import METRICS

DAY = 86400


def rows(seed, size, mean=-1.0, spread=1.5):
    """Labels, and the scores of an overconfident model."""
    rng = np.random.default_rng(seed)
    x = rng.normal(mean, spread, size)
    return rng.random(size) < expit(x), expit(1.5 * x + 0.5)


def mixture(seed, size, prevalence):
    rng = np.random.default_rng(seed)
    labels = rng.random(size) < prevalence
    return labels, expit(2 * rng.normal(2 * labels - 1))


def unlabelled(scores, weights=None, **options):
    found = sm.ScoreDistribution(**options)
    found.update(scores, sample_weight=weights)
    return found


def width(found, name="accuracy"):
    lower, upper = found.confidence_interval(name)
    return upper - lower


def isotonic(labels, scores, weights=None):
    return IsotonicRegression(out_of_bounds="clip").fit(scores, labels, weights).predict


PAST, SCORES = rows(0, 3000), rows(1, 1000, -0.3)[1]
REFERENCE = sm.evaluate(*PAST)


@pytest.mark.parametrize("decimals", [1, 12])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_metrics_equal_scikit_learns_on_rows_split_by_its_isotonic_map(decimals, is_weighted):
    weights = np.random.default_rng(2).uniform(0.5, 3, 3000) if is_weighted else np.ones(3000)
    past, scores, own = PAST[1].round(decimals), SCORES.round(decimals), weights[:1000]
    rates = isotonic(PAST[0], past, weights)(scores)
    y, both = np.repeat([1, 0], 1000), np.tile(scores, 2)
    split = {"sample_weight": np.concatenate([own * rates, own * (1 - rates)])}
    found = sm.estimate(sm.evaluate(PAST[0], past, sample_weight=weights), unlabelled(scores, own))
    assert found.prevalence == pytest.approx(np.average(rates, weights=own))
    assert found.roc_auc() == pytest.approx(metrics.roc_auc_score(y, both, **split))
    assert found.average_precision() == pytest.approx(
        metrics.average_precision_score(y, both, **split)
    )
    assert found.brier_score() == pytest.approx(metrics.brier_score_loss(y, both, **split))
    assert found.f1() == pytest.approx(metrics.f1_score(y, both >= 0.5, **split))
    assert found.mcc(0.3) == pytest.approx(metrics.matthews_corrcoef(y, both >= 0.3, **split))
    expected = metrics.confusion_matrix(y, both >= 0.5, **split)
    assert np.asarray(found.confusion_matrix()) == pytest.approx(expected)


def test_bins_that_hold_many_scores_change_little():
    past, scores = rows(2, 60_000), rows(3, 60_000, -0.3)[1]
    exact, binned = (
        sm.estimate(sm.evaluate(*past, max_bins=n), unlabelled(scores, max_bins=n))
        for n in (None, 2048)
    )
    assert binned.roc_auc() == pytest.approx(exact.roc_auc(), abs=2e-4)
    assert binned.confidence_interval("f1") == pytest.approx(
        exact.confidence_interval("f1"), abs=5e-4
    )


@pytest.mark.parametrize("shift", ["covariate", "label"])
@pytest.mark.parametrize("scores", [SCORES, [0.3], [0.7] * 50, [0.0, 1.0] * 50])
def test_every_interval_holds_its_estimate(scores, shift):
    found = sm.estimate(REFERENCE, unlabelled(scores), shift=shift).compute_all()
    assert math.isnan(found["break_even_threshold_lower"])
    for name in METRICS.keys() - {"break_even_threshold"}:
        if not METRICS[name].needs_arguments and not math.isnan(found[name]):
            assert found[f"{name}_lower"] <= found[name] <= found[f"{name}_upper"], name


def test_an_interval_adds_the_noise_of_both_sides_labels():
    reference = sm.evaluate([0, 1] * 2000, [0.7] * 4000)
    found = sm.estimate(reference, unlabelled([0.7] * 1000))
    reach = 1.959964 * math.sqrt(0.25 / 1000 + 0.25 / 4000)
    assert found.confidence_interval("precision") == pytest.approx((0.5 - reach, 0.5 + reach))
    assert found.confidence_interval("flag_rate") == pytest.approx((1, 1))


def sampled_down(seed):
    labels, scores = rows(seed, 12_000, -3)
    kept = labels | (np.arange(len(labels)) % 10 == 0)
    return sm.evaluate(labels[kept], scores[kept], sample_weight=np.where(labels, 1, 10)[kept])


@pytest.mark.parametrize(
    ("past", "present", "shift"),
    [
        (lambda i: sm.evaluate(*rows(i, 1000)), lambda i: rows(i, 1000, -0.4), "covariate"),
        (sampled_down, lambda i: rows(i, 5000, -2.7), "covariate"),
        (lambda i: sm.evaluate(*mixture(i, 1500, 0.5)), lambda i: mixture(i, 1500, 0.2), "label"),
    ],
    ids=["covariate", "sampled", "label"],
)
def test_intervals_cover(past, present, shift):
    names, hits = ("roc_auc", "f1", "precision"), []
    for seed in range(300):
        real = sm.evaluate(*present([seed, 1]))
        found = sm.estimate(past([seed, 0]), real, shift=shift)
        intervals = {name: found.confidence_interval(name) for name in names}
        hits.append([low <= getattr(real, n)() <= high for n, (low, high) in intervals.items()])
    assert np.mean(hits, axis=0) == pytest.approx(0.95, abs=0.04)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("name", "past", "present", "shift"),
    [
        ("ks", lambda i: rows(i, 20_000, -4), lambda i: rows(i, 300, -4), "covariate"),
        (
            "calibration_error",
            lambda i: mixture(i, 500, 0.3),
            lambda i: mixture(i, 2000, 0.5),
            "label",
        ),
    ],
    ids=["a dozen positives", "a small reference"],
)
def test_intervals_reach_low_enough_for_metrics_that_noise_raises(name, past, present, shift):
    misses = []
    for seed in range(1500):
        real = sm.evaluate(*present([seed, 1]))
        found = sm.estimate(sm.evaluate(*past([seed, 0])), real, shift=shift)
        misses.append(getattr(real, name)() < found.confidence_interval(name).lower)
    assert np.mean(misses) <= 0.035


def test_label_shift_ends_where_em_does():
    past, (labels, scores) = mixture(0, 8000, 0.5), mixture(1, 8000, 0.15)
    rates, old = isotonic(*past)(scores), past[0].mean()
    new = old
    for _ in range(500):
        positive, negative = rates * new / old, (1 - rates) * (1 - new) / (1 - old)
        new = np.mean(positive / (positive + negative))
    found = sm.estimate(sm.evaluate(*past), unlabelled(scores), shift="label")
    assert found.prevalence == pytest.approx(new)
    assert new == pytest.approx(labels.mean(), abs=0.02)


def test_scores_that_say_nothing_leave_the_new_share_unknown():
    constant = sm.evaluate(PAST[0], np.full(3000, 0.4))
    assert sm.estimate(constant, constant, shift="label").confidence_interval("accuracy") == (0, 1)


def test_logits_give_what_their_probabilities_do():
    past, scores = np.append(PAST[1][1:], 1), np.append(SCORES, 0)  # with infinite logits
    labels = np.append(PAST[0][1:], True)
    reference = sm.evaluate(labels, logit(past), from_logits=True)
    found = sm.estimate(reference, unlabelled(logit(scores), from_logits=True)).compute()
    expected = sm.estimate(sm.evaluate(labels, past), unlabelled(scores)).compute()
    assert found == pytest.approx(expected, abs=2e-3)


def test_the_threshold_is_the_current_one_or_else_the_references():
    plain = sm.estimate(REFERENCE, unlabelled(SCORES))
    declared = sm.evaluate(*PAST, thresholds=[0.2])
    assert sm.estimate(declared, unlabelled(SCORES)).f1() == plain.f1(0.2)
    found = sm.estimate(declared, unlabelled(SCORES, thresholds=[0.8]))
    assert found.confidence_interval("f1") == plain.confidence_interval("f1", threshold=0.8)


def test_raw_scores_give_the_metrics_that_need_no_threshold():
    found = sm.estimate(sm.evaluate(PAST[0], 100 * PAST[1]), unlabelled(100 * SCORES))
    assert found.compute()["roc_auc"] == pytest.approx(
        sm.estimate(REFERENCE, unlabelled(SCORES)).roc_auc()
    )
    assert math.isnan(found.compute()["f1_lower"])
    with pytest.raises(sm.InputError, match="default threshold"):
        found.f1()


def test_weights_add_no_certainty_unless_they_count_rows():
    reference = sm.evaluate(*PAST, sample_weight=np.full(3000, 4))
    current, plain = (
        unlabelled(SCORES, np.full(1000, 4)),
        sm.estimate(REFERENCE, unlabelled(SCORES)),
    )
    assert sm.estimate(reference, current).compute() == pytest.approx(plain.compute())
    repeated = sm.evaluate(*np.tile(PAST, 4)), unlabelled(np.tile(SCORES, 4))
    counted = sm.estimate(reference, current, frequency_weights=True)
    assert width(counted) == pytest.approx(width(sm.estimate(*repeated)))
    assert width(counted) < width(plain)


@pytest.mark.parametrize("is_outside", [True, False], ids=["beyond the range", "in a gap"])
def test_the_interval_widens_where_the_reference_has_no_rows(is_outside):
    (y, past), real = rows(4, 15_000), sm.evaluate(*rows(5, 15_000))
    kept = ((past > 0.2) & (past < 0.8)) == is_outside
    found = sm.estimate(sm.evaluate(y[kept], past[kept]), real)
    assert found.outside_share == pytest.approx((1 - kept.mean()) * is_outside, abs=0.02)
    assert width(found) > 2 * width(sm.estimate(sm.evaluate(y, past), real))
    lower, upper = found.confidence_interval("accuracy")
    assert lower < real.accuracy() < upper


def test_rounding_to_float32_puts_no_score_outside():
    scores = np.array([0.7, 0.8] * 100)
    reference = sm.evaluate([0, 1, 1, 0] * 50, scores)
    assert sm.estimate(reference, unlabelled(scores.astype(np.float32))).outside_share == 0


def classified(seed, concentration):
    rng, model = np.random.default_rng(seed), sm.MulticlassMetrics(classes=4)
    scores = rng.dirichlet([concentration] * 4, 3000)
    labels = (scores.cumsum(axis=1)[:, :3] < rng.random((3000, 1))).sum(axis=1)
    model.update(labels, scores)
    return model, scores.argmax(axis=1) == labels, scores


def test_several_classes_have_accuracy():
    (reference, right, past), (real, _, scores) = classified(0, 0.5), classified(1, 1)
    found = sm.estimate(reference, unlabelled(scores, classes=4))
    expected = isotonic(right, past.max(axis=1))(scores.max(axis=1)).mean()
    assert (found.accuracy(), found.error_rate()) == pytest.approx((expected, 1 - expected))
    checked = sm.check_estimate(reference, real)
    assert (checked.estimate, checked.actual) == pytest.approx((expected, real.accuracy()))
    assert not checked.has_gap
    assert checked.upper < reference.accuracy()
    for ask in found.f1, found.roc_curve, found.confusion_matrix:
        with pytest.raises(ValueError, match="accuracy"):
            ask()
    with pytest.raises(sm.InputError, match="for two classes"):
        sm.estimate(reference, real, shift="label")


def test_a_pair_stands_for_its_first_model():
    pair = sm.PairedMetrics()
    pair.update(*PAST, 1 - PAST[1])
    assert sm.estimate(pair, pair).compute() == sm.estimate(REFERENCE, REFERENCE).compute()


@pytest.mark.parametrize(
    ("reference", "arguments", "message"),
    [
        (sm.BinaryMetrics(), {}, "has 0 positive and 0 negative"),
        (sm.evaluate([0, 1] * 49, SCORES[:98]), {}, "100 rows or more.* 49 positive"),
        (sm.evaluate([0] * 1000, SCORES), {}, "has 0 positive and 1,000 negative"),
        (sm.evaluate(*PAST, sample_weight=[1e6] + [1] * 2999), {}, "has the worth of"),
        (sm.evaluate(PAST[0], y_pred=PAST[0]), {}, "needs scores, but most"),
        (unlabelled(SCORES), {}, "have no labels"),
        (REFERENCE, {"shift": "concept"}, 'shift must be "covariate" or "label"'),
        (REFERENCE, {"level": 95}, "level must be between 0 and 1"),
    ],
)
def test_refusals(reference, arguments, message):
    for function in sm.estimate, sm.check_estimate:
        with pytest.raises(ValueError, match=message):
            function(reference, REFERENCE, **arguments)


def test_the_result_says_what_it_cannot_see_and_is_a_snapshot():
    current = unlabelled(SCORES)
    found = sm.estimate(REFERENCE, current)
    assert "cannot see a change in what a score means" in repr(found)
    before = found.compute()
    current.update([0.9] * 500)
    assert pickle.loads(pickle.dumps(found)).compute() == before


def test_no_rows_give_nan():
    found = sm.estimate(REFERENCE, sm.ScoreDistribution(), shift="label").compute()
    assert found.pop("count") == 0
    assert found.pop("reference_count") == 3000
    assert all(map(math.isnan, found.values()))
    assert not sm.check_estimate(REFERENCE, sm.BinaryMetrics()).has_gap


def test_a_table_has_each_panes_own_estimate():
    panes = sm.Window(sm.ScoreDistribution(), size=500)
    panes.update(SCORES)
    table = sm.estimate(REFERENCE, panes, metrics=["f1"], level=0.8)
    second = sm.estimate(REFERENCE, unlabelled(SCORES[500:]))
    assert table["start"] == [0, 500]
    assert table["f1"][1] == second.f1()
    assert (table["f1_lower"][1], table["f1_upper"][1]) == second.confidence_interval("f1", 0.8)


def test_a_group_has_its_own_reference_where_that_is_enough():
    reference, current = sm.Grouped(sm.BinaryMetrics()), sm.Grouped(sm.ScoreDistribution())
    reference.update(*PAST, groups=["large"] * 2950 + ["small"] * 50)
    current.update(SCORES[:900], groups=["large", "new", "small"] * 300)
    table = sm.estimate(reference, current)
    assert table["reference"] == ["group", "all", "all"]
    assert table["reference_count"] == [2950, 3000, 3000]
    assert table["f1"][0] == sm.estimate(reference["large"], current["large"]).f1()


def test_a_key_that_was_read_as_text_finds_its_group():
    reference, current = sm.Grouped(sm.BinaryMetrics()), sm.Grouped(sm.BinaryMetrics())
    reference.update(*PAST, groups=["7"] * 2000 + ["8"] * 1000)
    current.update(*PAST, groups=7)
    for function in sm.estimate, sm.drift:
        assert function(reference, current)["reference_count"] == [2000]


def test_the_check_finds_the_pane_in_which_scores_lost_their_meaning():
    (labels, scores), later = rows(6, 10_000), sm.Window(sm.BinaryMetrics(), size=1000)
    labels[7000:7500] = labels[7000:7500][::-1]
    later.update(labels, scores)
    table = sm.check_estimate(REFERENCE, later)
    assert np.flatnonzero(table["has_gap"]).tolist() == [7]
    assert table["gap"][7] < -0.1
    assert table["actual"] == later.table()["roc_auc"]
    shared = sm.estimate(REFERENCE, later, level=1 - 0.05 / 10)
    assert table["estimate"] == shared["roc_auc"]
    assert table["lower"] == pytest.approx(shared["roc_auc_lower"])


def test_the_check_of_a_join_is_on_the_labelled_rows_own_scores():
    labels, scores = rows(9, 6000)
    join = sm.LabelJoin(sm.Window(sm.BinaryMetrics(), size="1d"), max_wait="9d")
    ids, reviewed = np.arange(6000), scores > 0.6
    join.add_predictions(ids, scores, timestamp=ids // 3000 * DAY)
    join.add_labels(ids[reviewed], labels[reviewed], timestamp=2 * DAY)
    table = sm.check_estimate(REFERENCE, join, "accuracy", threshold=0.8)
    assert sum(table["count"]) == reviewed.sum()
    assert table["has_gap"] == [False, False]
    own = unlabelled(scores[:3000][reviewed[:3000]])
    assert table["estimate"][0] == pytest.approx(sm.estimate(REFERENCE, own).accuracy(0.8))
    assert sm.estimate(REFERENCE, unlabelled(scores)).accuracy(0.8) > max(table["upper"])
    assert sm.estimate(REFERENCE, join)["count"] == [3000, 3000]


def test_label_shift_excuses_positives_that_are_labelled_first():
    labels, scores = rows(8, 10_000)
    early = labels | (np.arange(10_000) % 4 == 0)
    partly = sm.evaluate(labels[early], scores[early])
    assert sm.check_estimate(REFERENCE, partly, "precision").has_gap
    assert not sm.check_estimate(REFERENCE, partly, "precision", shift="label").has_gap
