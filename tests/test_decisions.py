"""Thresholds, calibration, intervals and the paired test."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import calibration, metrics
from streams import expit, stream
from support import binary, close, delong_error, filled, naive_counts, rows, share

import streammetrics as sm


@given(rows(most=80))
def test_best_thresholds_equal_a_search(data):
    y, scores, _ = data
    m, cuts = binary(y, scores), [math.inf, *np.unique(scores)[::-1].tolist()]
    counts = [naive_counts(y, scores, cut) for cut in cuts]
    for name, arguments, merit in [
        ("f1", {}, lambda tp, fp, tn, fn: share(2 * tp, 2 * tp + fp + fn) if fp + fn else 1),
        ("accuracy", {}, lambda tp, fp, tn, fn: tp + tn),
        ("cost", {"fp_cost": 1, "fn_cost": 4}, lambda tp, fp, tn, fn: -fp - 4 * fn),
    ]:
        assert (
            m.best_threshold(name, **arguments) == cuts[np.nanargmax([merit(*c) for c in counts])]
        )


@given(rows(most=80), st.sampled_from([0.1, 0.5, 0.8, 1]))
def test_threshold_at_equals_a_search(data, limit):
    y, scores, _ = data
    m = binary(y, scores)
    found = [
        (cut, *naive_counts(y, scores, cut)) for cut in [math.inf, *np.unique(scores).tolist()]
    ]
    met = {
        "precision": [(tp, cut) for cut, tp, fp, _, _ in found if share(tp, tp + fp) >= limit],
        "fpr": [
            (tp if y.any() else fp, cut)
            for cut, tp, fp, tn, _ in found
            if share(fp, fp + tn) <= limit
        ],
        "recall": [(0, cut) for cut, tp, _, _, fn in found if share(tp, tp + fn) >= limit],
    }
    for name, options in met.items():
        assert m.threshold_at(**{name: limit}) == close(max(options)[1] if options else math.nan, 0)


@pytest.mark.parametrize("name", ["typical float32", "logits", "fallback score", "one cluster"])
def test_a_returned_threshold_gives_the_counts_reported(name):
    y, scores = stream(name, 300_000)
    m = binary(y, scores)
    for cut in (
        m.best_threshold("fbeta", beta=2),
        m.threshold_at(fpr=0.02),
        m.threshold_at(recall=0.9),
    ):
        c = m.confusion_matrix(cut)
        assert (c.tp, c.fp, c.tn, c.fn, c.threshold) == (*naive_counts(y, scores, cut), cut)
    assert 0.018 < m.fpr(m.threshold_at(fpr=0.02)) <= 0.02
    table = m.threshold_table()
    row = {column: values[len(values) // 2] for column, values in table.items()}
    tp, fp, tn, fn = naive_counts(y, scores, row["threshold"])
    assert (row["tp"], row["fp"], row["tn"], row["fn"]) == (tp, fp, tn, fn)
    assert (row["gain"], row["lift"]) == close((tp / y.sum(), tp / (tp + fp) / y.mean()))


def test_ks_and_calibration_equal_scipys_and_scikit_learns():
    y, scores = stream("typical float64", 3000)
    scores = scores.round(2)  # so that some lie on the edges of intervals
    m = binary(y, scores)
    assert m.ks() == close(stats.ks_2samp(scores[y == 1], scores[y == 0]).statistic)
    for bins in 1, 7, 10:
        assert np.array(m.calibration_curve(bins)) == close(
            np.array(calibration.calibration_curve(y, scores, n_bins=bins))
        )


def test_only_probability_measures_apply_the_sigmoid():
    y, logits = stream("logits", 2000)
    m = binary(y, logits, from_logits=True)
    assert m.log_loss() == close(metrics.log_loss(y, expit(logits.astype(float))), 1e-8)
    assert binary([1], [-math.inf], from_logits=True).log_loss() == close(-math.log(2**-52))
    for name in "log_loss", "brier_score", "calibration_error", "calibration_curve":
        with pytest.raises(ValueError, match="needs probabilities"):
            getattr(binary(y, logits), name)()


def test_intervals_equal_their_references():
    y, scores = stream("typical float64", 2000)
    m, reach = binary(y, scores.round(2)), stats.norm.ppf(0.95) * delong_error(y, scores.round(2))
    assert m.confidence_interval("roc_auc", 0.9) == close(
        (m.roc_auc() - reach, m.roc_auc() + reach)
    )
    c = m.confusion_matrix(0.3)
    wilson = stats.binomtest(c.tp, c.tp + c.fp).proportion_ci(method="wilson")
    assert m.confidence_interval("precision", threshold=0.3) == close(tuple(wilson))


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("average_precision", metrics.average_precision_score),
        ("log_loss", metrics.log_loss),
        ("f1", lambda y, s: metrics.f1_score(y, s >= 0.5)),
    ],
)
def test_intervals_are_as_wide_as_a_bootstrap_over_rows(name, reference):
    y, scores = stream("typical float64", 5000)
    draws = np.random.default_rng(0).integers(0, 5000, (300, 5000))
    spread = np.std([reference(y[draw], scores[draw]) for draw in draws])
    m = binary(y, scores, max_bins=2048)
    lower, upper = m.confidence_interval(name)
    assert (upper - lower) / 3.92 == pytest.approx(spread, rel=0.15)
    assert (upper + lower) / 2 == pytest.approx(reference(y, scores), abs=0.3 * spread)


def test_the_bootstrap_is_seeded():
    ask = binary(*stream(rows=300)).confidence_interval
    assert ask("ks") == ask("ks") != ask("ks", seed=1)


def test_weights_can_be_declared_as_frequencies():
    y, scores = stream(rows=200)
    weights = np.arange(200) % 3
    m = binary(y, scores, weights)
    for name in "roc_auc", "recall", "average_precision":
        repeated = binary(y.repeat(weights), scores.repeat(weights)).confidence_interval(name)
        assert m.confidence_interval(name, frequency_weights=True) == close(repeated)


def test_intervals_on_too_little_data():
    assert binary([0, 0, 1, 1], [1, 2, 3, 4]).confidence_interval("roc_auc").lower < 0.5
    assert math.isnan(binary([0, 1], [0.1, 0.9]).confidence_interval("roc_auc").lower)
    assert math.isnan(sm.BinaryMetrics().confidence_interval("f1").upper)
    with pytest.raises(ValueError, match="level"):
        sm.BinaryMetrics().confidence_interval("f1", 95)


def test_the_paired_test_is_exact_on_small_data():
    y, a = stream("typical float64", 900)
    b = (a + np.random.default_rng(1).normal(0, 0.1, 900)).round(1)
    m = filled(sm.PairedMetrics(), y, a, b)
    gap, error = metrics.roc_auc_score(y, a) - metrics.roc_auc_score(y, b), delong_error(y, a, b)
    assert m.roc_auc_test() == close((gap, error, gap / error, 2 * stats.norm.sf(abs(gap / error))))
    assert (m.a, m.b) == (binary(y, a), binary(y, b))
    assert filled(sm.PairedMetrics(), y, a, a).roc_auc_test() == (0, 0, 0, 1)


CHALLENGERS = {
    "noise": lambda a, b, u: (a, b),
    "rare disagreement": lambda a, b, u: (a, np.where(u < 0.001, 1 - a, a)),
    "rare small disagreement": lambda a, b, u: (a, np.where(u < 0.001, b, a)),
    "shared fallback": lambda a, b, u: (np.where(u < 0.3, 0.1, a), np.where(u < 0.3, 0.1, b)),
    "one fallback": lambda a, b, u: (np.where(u < 0.3, 0.1, a), b),
    "both clipped": lambda a, b, u: (np.clip(a, 0.1, 0.5), np.clip(b, 0.1, 0.5)),
    "both clustered": lambda a, b, u: (
        np.where(u < 0.1, a, 0.3 + a / 1e6),
        np.where(u < 0.1, b, 0.3 + b / 1e6),
    ),
    "one clustered": lambda a, b, u: (np.where(u < 0.1, a, 0.3 + a / 1e6), b),
}


@pytest.mark.parametrize("name", CHALLENGERS)
def test_the_paired_standard_error_on_a_million_rows(name):
    (y, logits), rng = stream("logits"), np.random.default_rng(1)
    a, b = CHALLENGERS[name](
        expit(logits / 4.0).astype(float),
        expit(logits / 4 + rng.normal(0, 0.4, len(y))),
        rng.random(len(y)),
    )
    m = filled(sm.PairedMetrics(), y, a, b)
    assert m.roc_auc_test().standard_error == pytest.approx(delong_error(y, a, b), rel=0.05)
    assert len(m.to_bytes()) < 5_000_000


@pytest.mark.parametrize(
    "name", ["f1", "iou", "precision", "recall", "npv", "youden", "mcc", "kappa", "accuracy"]
)
def test_the_best_threshold_of_one_class_makes_no_mistake(name):
    scores = [0.1, 0.6, 0.9]
    assert binary([0, 0, 0], scores).best_threshold(name) == math.inf
    # Without negatives precision is 1 at every threshold, and the highest of equals wins.
    assert binary([1, 1, 1], scores).best_threshold(name) == (0.9 if name == "precision" else 0.1)
    assert math.isnan(sm.BinaryMetrics().best_threshold(name))


def test_a_constraint_needs_only_the_class_that_it_is_about():
    good, bad = (binary(np.full(100, label), np.arange(100) / 100) for label in (0, 1))
    assert good.threshold_at(fpr=0.05) == bad.threshold_at(recall=0.05) == 0.95
    assert bad.threshold_at(precision=0.9) == 0
    assert math.isnan(good.threshold_at(recall=0.5))
    assert math.isnan(good.threshold_at(precision=0.5))
    assert math.isnan(bad.threshold_at(fpr=0.5))
