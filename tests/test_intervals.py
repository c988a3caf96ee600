"""Standard errors and intervals of many states at once, and under sampling weights."""

import numpy as np
import pytest
from metric_arguments import REQUIRED
from streams import expit

import streammetrics as sm
from streammetrics._measures.catalog import METRICS
from streammetrics._metrics.uncertainty import is_quick, uncertainty

TOTALS = ["tp", "fp", "tn", "fn", *(name for name in METRICS if METRICS[name].per_row)]


def sample(rng, rows, weighing="none"):
    """Rows of one population with 10% positives, however they are sampled and weighed."""
    y = rng.random(rows) < (0.1 * 20 / 2.9 if weighing == "downsampled" else 0.1)
    weights = {
        "none": np.ones(rows),
        "downsampled": np.where(y, 1, 20) * 1e-3,
        "amounts": np.where(y, rng.gamma(2, 0.5, rows), 1),
    }[weighing]
    return y, expit(1.5 * rng.normal(size=rows) + 2.25 * y - 2.8), weights


def grouped(y, scores, weights, groups, **options):
    m = sm.Grouped(sm.BinaryMetrics(**options))
    m.update(y, scores, sample_weight=weights, groups=np.arange(len(y)) % groups)
    return m


def each(m, name, *level):
    return uncertainty(m.options.template, m.state.slots, name, *level, **REQUIRED.get(name, {}))


@pytest.mark.parametrize("weighing", ["none", "downsampled", "amounts"])
def test_intervals_cover_and_errors_match_the_spread(weighing):
    rng = np.random.default_rng(0)
    y, scores, weights = sample(rng, 300_000, weighing)
    m = grouped(y, scores.round(3).clip(1e-4, 0.999), weights, 300, thresholds=[0.2])
    total = m.total()
    for name in filter(is_quick, METRICS):
        if name in TOTALS and weighing != "none":  # Here the design fixes the total weight.
            continue
        found, whole = each(m, name, 0.9), np.mean(total.bounds(name, **REQUIRED[name]))
        truth = whole / 300 if name in TOTALS else whole
        assert 0.84 < np.mean((found.lower <= truth) & (truth <= found.upper)) < 0.96, name
        assert found.standard_error.mean() == pytest.approx(found.value.std(), rel=0.15), name


@pytest.mark.parametrize("name", METRICS)
def test_one_pass_gives_what_each_group_would(name):
    m = grouped(*sample(np.random.default_rng(1), 240, "amounts"), 3)
    m.update([0, 0], [0.1, 0.7], groups=3)
    expected = [own.confidence_interval(name, **REQUIRED[name]) for own in m.values()]
    np.testing.assert_allclose(np.transpose(each(m, name)[2:]), expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["roc_auc", "recall", "mcc", "average_precision", "ks"])
def test_the_scale_of_sampling_weights_does_not_matter(name):
    y, scores, _ = sample(np.random.default_rng(2), 300)
    expected = sm.evaluate(y, scores).confidence_interval(name)
    for scale in *np.geomspace(1e-30, 1e-10, 12), 7, 1e30:  # Each rounds in its own way.
        m = sm.from_bytes(sm.evaluate(y, scores, sample_weight=np.full(300, scale)).to_bytes())
        np.testing.assert_allclose(m.confidence_interval(name), expected, rtol=1e-6)


def test_tiny_equal_weights_leave_as_many_effective_rows():
    y, scores, _ = sample(np.random.default_rng(2), 300)
    for scale in np.geomspace(1e-30, 1e-10, 12):
        m = sm.evaluate(y, scores.round(1), sample_weight=np.full(300, scale))
        assert m.state.effective_rows == pytest.approx(300)


def test_the_interval_of_a_calibrated_models_error_reaches_zero():
    rng = np.random.default_rng(6)
    scores = rng.random((12, 200))
    models = [sm.evaluate(rng.random(200) < own, own) for own in scores]
    assert np.mean([m.confidence_interval("calibration_error").lower == 0 for m in models]) > 0.8


RESAMPLED = {"ks": {}, "break_even_point": {}, "roc_auc": {"max_fpr": 0.2}}


@pytest.mark.parametrize(("positives", "skill"), [(8, 1), (8, 3), (8, 30), (60, 3), (60, 100)])
def test_resampled_intervals_cover_with_rare_positives_and_strong_models(positives, skill):
    rng = np.random.default_rng(8)

    def drawn(times):
        y = np.arange(120 * times) < positives * times
        return sm.evaluate(y, rng.random(len(y)) ** np.where(y, 1 / skill, 1))

    whole, samples = drawn(5000), [drawn(1) for _ in range(50)]
    for name, given in RESAMPLED.items():
        lower, upper = np.transpose([m.confidence_interval(name, **given) for m in samples])
        truth = getattr(whole, name)(**given)
        assert np.mean((lower < truth + 0.005) & (truth - 0.005 < upper)) >= 0.88, name


def test_a_sample_without_mistakes_leaves_as_much_doubt_as_wilsons_interval():
    y = np.arange(100) < 10
    m = sm.evaluate(y, y.astype(float))
    for name, given in RESAMPLED.items():
        assert m.confidence_interval(name, **given) == pytest.approx((0.72247, 1), abs=1e-5)
    assert m.confidence_interval("calibration_error") == pytest.approx((0, 0.03699), abs=1e-5)


def test_intervals_allow_for_top_negatives_that_downsampling_missed():
    rng = np.random.default_rng(7)
    chances = expit(rng.normal(-5.5, 1, 2_000_000))
    whole, y = sm.evaluate(chances, chances, soft_labels=True), rng.random(len(chances)) < chances
    kept = y | (rng.random(len(y)) < 0.01)
    m = grouped(y[kept], chances[kept], np.where(y[kept], 1, 100), 100, thresholds=[0.05])
    truths = {"average_precision": whole.average_precision(), "precision": whole.precision(0.05)}
    for name, truth in truths.items():
        found = each(m, name)
        assert np.nanmean(found.value) > 1.5 * truth
        assert np.mean((found.lower <= truth) & (truth <= found.upper)) >= 0.9, name


def test_a_stray_score_leaves_the_interval_of_log_loss_alone():
    y, scores, _ = sample(np.random.default_rng(3), 500)
    m = sm.evaluate(y, scores)
    expected = m.confidence_interval("log_loss")
    m.update(1, -999.0)
    assert m.confidence_interval("log_loss") == pytest.approx(expected, rel=1e-3)


def test_intervals_of_several_classes_cover_when_one_is_downsampled():
    rng, kept = np.random.default_rng(4), np.array([0.05, 1, 1])

    def drawn(rows):
        y = rng.choice(3, rows)
        scores = rng.gamma(1 + 2 * np.eye(3)[y]) * [3, 1, 1]
        scores /= scores.sum(axis=1, keepdims=True)
        return sm.evaluate(y, scores, sample_weight=1 / kept[y], classes=3)

    whole, samples = drawn(100_000), [drawn(600) for _ in range(250)]
    for name in "accuracy", "f1", "mcc", "log_loss":
        ends, truth = (
            np.array([m.confidence_interval(name, 0.8) for m in samples]),
            getattr(whole, name)(),
        )
        assert 0.7 < np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1])) < 0.9, name


def test_other_kinds_get_their_own_intervals():
    rng = np.random.default_rng(5)
    y, a, _ = sample(rng, 400)
    pairs, classes = sm.Grouped(sm.PairedMetrics()), sm.Grouped(sm.MulticlassMetrics(3))
    pairs.update(y, a, a**2, groups=np.arange(400) % 2)
    classes.update(rng.choice(3, 400), y_pred=rng.choice(3, 400), groups=np.arange(400) % 2)
    assert each(pairs, "b_recall").upper[1] == pairs[1].b.confidence_interval("recall").upper
    assert each(classes, "f1").lower[0] == classes[0].confidence_interval("f1").lower
    assert np.isnan(each(classes, "roc_auc")).all()
