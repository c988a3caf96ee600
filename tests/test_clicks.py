"""Costs, and the metrics of click models."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.calibration import calibration_curve
from streams import stream
from support import binary, close, filled, naive_counts, rows

import streammetrics as sm
from streammetrics._measures.catalog import METRICS

COSTS = {"fp_cost": 1, "fn_cost": 4, "tp_cost": -3, "tn_cost": 0.25}


def naive_cost(y, scores, threshold, weights=None):
    tp, fp, tn, fn = naive_counts(y, scores, threshold, weights)
    return fp + 4 * fn - 3 * tp + tn / 4


def quantile_error(y, scores, bins):
    edges = np.quantile(scores, np.arange(1, bins) / bins)
    return np.abs(np.bincount(edges.searchsorted(scores), y - scores)).sum() / len(y)


def test_costs_and_gains():
    y, scores = stream("typical float64", 300)
    m = binary(y, scores, weights := np.arange(300) % 3 + 0.5)
    expected = naive_cost(y, scores, 0.2, weights)
    assert m.total_cost(threshold=0.2, **COSTS) == close(expected)
    assert m.cost(threshold=0.2, **COSTS) == close(expected / weights.sum())
    best = min(scores, key=lambda cut: (naive_cost(y, scores, cut, weights), -cut))
    assert m.best_threshold("cost", **COSTS) == m.best_threshold("total_cost", **COSTS) == best
    assert (m.empty().total_cost(**COSTS), m.empty().cost(**COSTS)) == close((0, math.nan))
    for bad in {"fp_cost": -1}, {"tp_cost": math.inf}, {"tn_cost": math.nan}:
        with pytest.raises(ValueError, match="must be finite"):
            m.cost(**COSTS | bad)


def test_a_gain_has_bounds_and_an_interval_below_zero():
    y, scores = stream("typical float64", 3000)
    m, costs = binary(y, scores, max_bins=16), {"fp_cost": 0, "fn_cost": 0, "tp_cost": -1}
    lower, upper = m.bounds("total_cost", threshold=0.3, **costs)
    assert lower <= -naive_counts(y, scores, 0.3)[0] <= upper < 0
    assert lower < upper
    lower, upper = m.confidence_interval("cost", **costs)
    assert lower < m.cost(**costs) < upper < 0


def test_costs_for_each_group():
    (y, scores), keys = stream("typical float64", 300), np.arange(300) % 2
    table = filled(sm.Grouped(sm.BinaryMetrics()), y, scores, groups=keys).table(
        ["total_cost", "dice"], threshold=0.3, **COSTS
    )
    assert table["total_cost"] == close([naive_cost(y[k::2], scores[k::2], 0.3) for k in (0, 1)])
    assert table["dice"] == close([metrics.f1_score(y[k::2], scores[k::2] >= 0.3) for k in (0, 1)])


@pytest.mark.parametrize("from_logits", [False, True])
def test_normalized_entropy_and_the_calibration_ratio(from_logits):
    y, scores = stream("typical float64", 500)
    w = np.arange(500) % 3 + 0.5
    m = binary(
        y, np.log(scores / (1 - scores)) if from_logits else scores, w, from_logits=from_logits
    )
    constant = np.full(500, np.average(y, weights=w))
    loss, base = (metrics.log_loss(y, p, sample_weight=w) for p in (scores, constant))
    assert m.normalized_entropy() == close(loss / base)
    assert m.calibration_ratio() == close(w @ scores / (w @ y))


def test_they_are_undefined_without_a_base_rate():
    for y, ratio in ([], math.nan), ([0, 0], math.nan), ([1, 1], 0.5):
        m = binary(y, [0.5] * len(y))
        assert (m.normalized_entropy(), m.calibration_ratio()) == close((math.nan, ratio))
    m = binary([0] * 99, np.linspace(0, 1, 99), max_bins=16)
    assert np.isnan([m.bounds("normalized_entropy"), m.bounds("calibration_ratio")]).all()


def test_half_is_as_bad_a_ratio_as_double():
    half, right, double = METRICS["calibration_ratio"].badness([0.5, 1, 2])
    assert half == double > right
    assert METRICS["cost"].badness(2) > METRICS["cost"].badness(1)
    assert METRICS["recall"].badness(0.1) > METRICS["recall"].badness(0.9)


@pytest.mark.parametrize("size", [1, 2, 7, 101, 1000])
@pytest.mark.parametrize("digits", [1, 9])
@pytest.mark.parametrize("bins", [1, 4, 10])
def test_quantile_bins_are_scikit_learns(size, digits, bins):
    y, scores = stream("typical float64", size)
    scores = scores.round(digits)
    expected = calibration_curve(y, scores, pos_label=1, n_bins=bins, strategy="quantile")
    for weights in None, np.full(size, 0.1):
        m = binary(y, scores, weights)
        assert np.array(m.calibration_curve(bins, "quantile")) == close(np.array(expected))
        assert m.calibration_error(bins, "quantile") == close(quantile_error(y, scores, bins))


def test_an_unknown_strategy_is_refused():
    with pytest.raises(ValueError, match='"uniform" or "quantile"'):
        binary([1], [0.5]).calibration_error(strategy="kmeans")


@given(
    rows(weighted=True, probabilities=True, most=800),
    st.lists(st.sampled_from([-1, -0.0011, 1.0011, 2, math.inf]), max_size=4),
    st.sampled_from([16, 40, 200]),
)
def test_bounds_hold(data, strays, budget):
    y, scores, weights = (None if column is None else np.resize(column, 800) for column in data)
    scores = scores.astype(float)
    scores[: len(strays)] = strays
    kept = slice(len(strays), None)
    exact = binary(y[kept], scores[kept], None if weights is None else weights[kept])
    m = binary(y, scores, weights, max_bins=budget)
    for name, arguments in [
        ("normalized_entropy", {}),
        ("calibration_ratio", {}),
        ("calibration_error", {"strategy": "quantile"}),
    ]:
        (lower, upper), value = m.bounds(name, **arguments), getattr(exact, name)(**arguments)
        assert lower <= value <= upper or value == close(lower) or math.isnan(value), name


def test_quantile_bounds_hold_where_bins_overlap():
    y, scores = stream("cluster from halfway", 3000)
    m = sum(binary(y[half], scores[half], max_bins=128) for half in np.split(np.r_[:3000], 2))
    assert m.state.sketch.bins().overlaps
    lower, upper = m.bounds("calibration_error", strategy="quantile")
    assert lower <= quantile_error(y, scores.astype(float), 10) <= upper
