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


def soft_rows():
    rng = np.random.default_rng(0)
    scores = rng.random(200)
    return (scores + rng.normal(0, 0.3, 200)).clip(0, 1), scores


@pytest.mark.parametrize("weights", [None, np.arange(200) % 3 + 0.5], ids=["plain", "weighted"])
def test_a_soft_label_is_part_of_a_row_in_each_class(weights):
    y, scores = soft_rows()
    m = binary(y, scores, weights, soft_labels=True)
    parts = np.r_[1 - y, y] * (1 if weights is None else np.tile(weights, 2))
    expected = binary(np.repeat([0, 1], 200), np.tile(scores, 2), parts).compute_all()
    assert m.compute_all() == close(expected | {"count": 200})
    losses = -y * np.log(scores) - (1 - y) * np.log1p(-scores)
    assert m.log_loss() == close(np.average(losses, weights=weights))
    assert sm.from_bytes((m + m).to_bytes()).count == 400


def test_soft_labels_count_once_in_every_nesting():
    (y, scores), ids = soft_rows(), np.arange(200)
    plain = sm.BinaryMetrics(soft_labels=True, nan_policy="omit", ignore_label=-1)
    y[:2], weights = [np.nan, -1], ids % 3 + 0.5
    expected = filled(plain.empty(), y[::2], scores[::2], sample_weight=weights[::2])
    m = filled(sm.Grouped(plain), y, scores, sample_weight=weights, groups=ids % 2)
    m = sm.from_bytes(m.to_bytes())
    assert m[0].compute_all() == close(expected.compute_all())
    assert m[0].confidence_interval("recall") == close(expected.confidence_interval("recall"))
    assert m.table()["count"] == sm.score_distribution(m).table()["count"] == [99, 99]
    assert m.count == m.total().compute()["count"] == sm.score_distribution(m).compute()["count"]
    events, join = plain.empty(), sm.LabelJoin(plain, max_wait="1h")
    for label, score in zip(y[2:].tolist(), scores[2:].tolist(), strict=True):
        events.update(label, score)
    join.add_predictions(ids[2:], scores[2:], timestamp=0)
    join.add_labels(ids[2:], y[2:], timestamp=0)
    whole = filled(plain.empty(), y[2:], scores[2:]).compute()
    assert events.compute() == close(whole)
    assert join.current().compute() == close(whole)


@pytest.mark.parametrize("strays", [1, 2])
def test_a_soft_row_is_out_of_range_once(strays):
    y, scores = np.full(20, 0.3), np.r_[np.linspace(0.1, 0.9, 20 - strays), [-1] * strays]
    hard, soft = sm.evaluate(y > 1, scores), sm.evaluate(y, scores, soft_labels=True)
    groups = sm.from_bytes(filled(sm.Grouped(soft.empty()), y, scores, groups=0).to_bytes())
    row = {key: column[0] for key, column in groups.table().items()}
    assert sm.score_distribution(groups).table()["out_of_range"] == [strays]
    for found in sm.from_bytes(soft.to_bytes()).compute(), groups.compute(), row:
        for key in "count", "out_of_range", "threshold":
            assert found[key] == close(hard.compute()[key])
    assert (soft + soft).out_of_range == 2 * strays


def test_a_soft_label_may_have_a_rounding_error():
    m = sm.evaluate(np.float32([1.0000001, -1e-7, 0.5]), [0.9, 0.1, 0.9], soft_labels=True)
    assert np.asarray(m.confusion_matrix()).tolist() == [[1, 0.5], [0, 1.5]]


def test_costs_for_each_row_are_refused_with_the_way_out():
    with pytest.raises(ValueError, match="count the rows with those as sample_weight"):
        sm.evaluate([1, 1], [0.1, 0.2]).cost(fp_cost=1, fn_cost=np.array([10, 20]))


def test_the_two_parts_of_a_soft_row_are_not_taken_for_two_rows():
    soft = sm.evaluate([0.5] * 100, y_pred=[1] * 100, soft_labels=True)
    hard = sm.evaluate([0, 1] * 50, y_pred=[1] * 100)
    assert soft.confidence_interval("precision") == close(hard.confidence_interval("precision"))


def test_hard_labels_are_the_same_with_the_option():
    y, scores = stream(rows=100)
    assert binary(y, scores, soft_labels=True).compute_all() == binary(y, scores).compute_all()


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([0.5, 1.5], {"soft_labels": True}, "holds 1.5 at row 1, but soft labels"),
        ([0.5, -1], {"soft_labels": True}, "holds -1 at row 1, but soft labels"),
        ([0.5, None], {"soft_labels": True}, "missing"),
        ([0.5, "yes"], {"soft_labels": True}, "must hold numbers"),
        ([0.5, 1], {"soft_labels": True, "pos_label": 0}, "name no others"),
        ([0.5, 1], {}, "soft_labels=True"),
    ],
)
def test_refusals_of_soft_labels(labels, options, message):
    with pytest.raises(sm.InputError, match=message):
        binary(labels, [0.1, 0.2], **options)
