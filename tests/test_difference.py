"""Two separate samples, and a challenger that is looked at again and again."""

import math
import pickle

import numpy as np
import pytest
from streams import class_stream, expit, stream

import streammetrics as sm


def samples(rng, rows, gap, count=400):
    y, m = rng.random(rows * count) < 0.2, sm.Grouped(sm.BinaryMetrics())
    m.update(y, expit(rng.normal(size=len(y)) + gap * y - 1), groups=np.arange(len(y)) % count)
    return m


def test_intervals_cover_the_true_difference():
    rng = np.random.default_rng(0)
    a, b = samples(rng, 200, 1.5), samples(rng, 500, 1.0)
    whole = a.total(), b.total()
    for name in "roc_auc", "average_precision", "recall", "f1", "log_loss", "calibration_ratio":
        table, truth = sm.difference(a, b, name, level=0.9), sm.difference(*whole, name).difference
        lower, upper, p_values = (np.array(table[key]) for key in ("lower", "upper", "p_value"))
        assert 0.85 < np.mean((lower <= truth) & (truth <= upper)) < 0.95, name
        assert ((p_values < 0.1) == (lower * upper > 0)).all()
        expected = sm.difference(a[7], b[7], name, level=0.9)
        assert [table[key][7] for key in expected._fields] == pytest.approx(expected)


def test_rates_get_newcombes_interval():
    a, b = (sm.evaluate([1] * n, y_pred=[1] * k + [0] * (n - k)) for k, n in ((56, 70), (48, 80)))
    assert sm.difference(a, b, "recall")[2:4] == pytest.approx((0.0524, 0.3339), abs=1e-4)


def test_any_nesting_and_several_classes():
    y, scores = class_stream(3, 600)
    a, m = (
        sm.evaluate(y[:300], scores[:300], classes=3),
        sm.Window(sm.MulticlassMetrics(3), size=100),
    )
    m.update(y[300:], scores[300:])
    found = sm.difference(a, m, "f1", average="weighted")
    assert found.difference == pytest.approx(a.f1("weighted") - m.total().f1("weighted"))
    assert found.lower < 0 < found.upper
    grouped, other = (sm.Grouped(sm.Window(sm.BinaryMetrics(), size="1h")) for _ in range(2))
    grouped.update(*stream(rows=400), groups=["DE", "FR"] * 200)
    other.update(*stream(rows=400), groups=["DE", "US"] * 200)
    table = sm.difference(grouped, other)
    assert (table["group"], table["p_value"][0]) == (["DE", "FR"], 1)
    assert math.isnan(table["difference"][1])


def test_the_calibration_ratio_nearer_to_one_is_better():
    half, more = (sm.evaluate([0, 1], [score] * 2) for score in (0.25, 0.8))
    assert sm.compare(half, more, by="calibration_ratio").better == "b"


def test_what_cannot_be_compared():
    m = sm.evaluate([0, 1] * 9, [-3, 4] * 9)
    assert math.isnan(sm.difference(m, m.empty()).p_value)
    for other, name, message in (
        (m, "log_loss", "needs probabilities"),
        (sm.MulticlassMetrics(2), "f1", "cannot be compared"),
        ([0.5], "f1", "must be an accumulator"),
    ):
        with pytest.raises(ValueError, match=message):
            sm.difference(m, other, name)


def test_the_anytime_test_holds_under_looks_that_fool_the_plain_one():
    rng, wrong = np.random.default_rng(1), []
    for _ in range(40):
        pair, tests = sm.PairedMetrics(), []
        for size in np.geomspace(3, 400, 20).astype(int):
            y = rng.random(size) < 0.4
            pair.update(y, *(rng.normal(size=size) + y + rng.normal(0, 0.5, (2, size))))
            tests.append([pair.roc_auc_test(anytime=anytime) for anytime in (False, True)])
        assert all((t.p_value < 0.05) == (t.lower * t.upper > 0) for both in tests for t in both)
        wrong.append([any(t.p_value < 0.05 for t in own) for own in zip(*tests, strict=True)])
    plain, anytime = np.mean(wrong, axis=0)
    assert anytime <= 0.05 < 0.2 < plain


def test_the_anytime_test_finds_a_better_model():
    y, a = stream("typical float64", 20_000)
    pair = sm.PairedMetrics()
    pair.update(y, a + np.random.default_rng(2).normal(0, 0.1, len(a)), a)
    test, plain = pickle.loads(pickle.dumps(pair.roc_auc_test(anytime=True))), pair.roc_auc_test()
    assert test.lower < plain.lower < plain.upper < test.upper < 0
    assert test.confidence_interval(1 - 1e-3).lower < test.lower


def test_each_model_of_a_pair_has_its_own_threshold():
    y, a = stream("typical float64", 3000)
    m = sm.Grouped(sm.PairedMetrics(thresholds=0.3, thresholds_b=0.09, max_bins=16))
    m.update(y, a, a**2 - 0.01, groups=np.arange(3000) % 2)
    pair = sm.from_bytes(m.to_bytes()).total()
    expected = np.mean(a[y == 1] >= 0.3), np.mean(a[y == 1] ** 2 - 0.01 >= 0.09)
    assert (pair.a.bounds("recall"), pair.b.bounds("recall")) == tuple((v, v) for v in expected)
    assert m.table(["a_threshold", "b_threshold"])["b_threshold"] == [0.09, 0.09]
    assert (
        sm.PairedMetrics(thresholds=0.3, max_bins=16).carry_over(pair).b.compute()["threshold"]
        == 0.3
    )


def test_a_rounding_error_is_no_difference():
    a = sm.evaluate(np.arange(1000) % 2, np.full(1000, 0.5))
    each = (sm.evaluate(np.arange(rows) % 3 == 0, np.full(rows, 0.5)) for rows in range(50, 90))
    assert {sm.difference(a, b, "log_loss").p_value for b in each} == {1}
