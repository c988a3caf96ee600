import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from streams import stream
from support import binary, close, filled, naive_counts, naive_probability, rows

import streammetrics as sm

AT_A_THRESHOLD = {
    "accuracy": metrics.accuracy_score,
    "error_rate": metrics.zero_one_loss,
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "tpr": metrics.recall_score,
    "fnr": lambda *data, **kw: 1 - metrics.recall_score(*data, **kw),
    "specificity": lambda *data, **kw: metrics.recall_score(*data, pos_label=0, **kw),
    "fpr": lambda *data, **kw: 1 - metrics.recall_score(*data, pos_label=0, **kw),
    "npv": lambda *data, **kw: metrics.precision_score(*data, pos_label=0, **kw),
    "flag_rate": lambda y, said, sample_weight=None: np.average(said, weights=sample_weight),
    "f1": metrics.f1_score,
    "iou": metrics.jaccard_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "youden": lambda *data, **kw: metrics.balanced_accuracy_score(*data, adjusted=True, **kw),
    "mcc": metrics.matthews_corrcoef,
    "kappa": metrics.cohen_kappa_score,
}
PROBABILITY_METRICS = ("log_loss", "brier_score", "calibration_error")


@pytest.fixture(params=["plain", "weighted"])
def data(request):
    y, scores = stream("typical float64", 2000)
    weights = np.random.default_rng(1).random(2000) if request.param == "weighted" else None
    return y, scores.round(3), weights


@pytest.mark.parametrize("name", AT_A_THRESHOLD)
@pytest.mark.parametrize("threshold", [None, 0.25])
def test_count_metrics_equal_scikit_learns(data, name, threshold):
    y, scores, weights = data
    expected = AT_A_THRESHOLD[name](y, scores >= (threshold or 0.5), sample_weight=weights)
    found = getattr(binary(*data), name)(threshold)
    assert type(found) is float
    assert found == close(expected)


def test_score_metrics_equal_scikit_learns(data):
    y, scores, weights = data
    m, kw = binary(*data), {"sample_weight": weights}
    assert m.is_exact
    assert m.fbeta(2) == close(metrics.fbeta_score(y, scores >= 0.5, beta=2, **kw))
    assert m.roc_auc() == close(metrics.roc_auc_score(y, scores, **kw))
    assert m.roc_auc(0.07) == close(metrics.roc_auc_score(y, scores, max_fpr=0.07, **kw))
    assert m.average_precision() == close(metrics.average_precision_score(y, scores, **kw))
    assert m.log_loss() == close(metrics.log_loss(y, scores, **kw))
    assert m.brier_score() == close(metrics.brier_score_loss(y, scores, **kw))
    assert np.asarray(m.confusion_matrix()) == close(
        metrics.confusion_matrix(y, scores >= 0.5, **kw)
    )


def test_curves_equal_scikit_learns(data):
    y, scores, weights = data
    m, kw = binary(*data), {"sample_weight": weights, "drop_intermediate": False}
    found = *m.roc_curve(), *m.precision_recall_curve()
    expected = *metrics.roc_curve(y, scores, **kw), *metrics.precision_recall_curve(y, scores, **kw)
    for ours, theirs in zip(found, expected, strict=True):
        assert ours == close(theirs)


def test_every_prefix_of_events_equals_scikit_learn():
    y, scores = stream("typical float64", 60)
    m = binary([0, 1], [0.2, 0.6])
    for row in range(60):
        m.update(int(y[row]), float(scores[row]))
        expected = metrics.roc_auc_score([0, 1, *y[: row + 1]], [0.2, 0.6, *scores[: row + 1]])
        assert m.roc_auc() == close(expected)


def test_a_tie_across_the_break_even_cut_is_shared():
    m = binary([1, 1, 0, 0, 0], [0.9, 0.5, 0.5, 0.5, 0.1])
    assert (m.break_even_point(), m.break_even_threshold()) == close(((1 + 1 / 3) / 2, 0.5))


def test_undefined_is_nan():
    assert all(
        math.isnan(value)
        for name, value in sm.BinaryMetrics().compute_all().items()
        if name in ("roc_auc", "f1", "log_loss", "ks", "calibration_error")
    )
    m = binary([0, 0], [0.1, 0.2])
    assert (m.precision(), m.recall(), m.roc_auc(), m.accuracy()) == close((math.nan,) * 3 + (1,))


@pytest.mark.parametrize("threshold", ["macro", [0.1, 0.2], np.nan])
def test_a_threshold_is_one_number(threshold):
    with pytest.raises(ValueError, match=r"threshold .* number"):
        sm.evaluate([0, 1], [0.2, 0.9]).f1(threshold)


def test_scores_that_are_not_probabilities_have_no_default_threshold():
    m = binary([0, 1], [-3, math.inf])
    assert m.roc_auc() == m.f1(0) == binary([0, 1], [-3, 4], from_logits=True).f1() == 1
    assert math.isnan(m.compute()["f1"])
    with pytest.raises(ValueError, match="from_logits"):
        m.f1()


def test_float32_scores_are_cut_as_numpy_cuts_them():
    scores = np.array([0.7, 0.1], np.float32)
    assert binary([1, 0], scores).recall(0.7) == 1
    assert binary([1, 0], scores.astype(float)).recall(0.7) == 0


@pytest.mark.parametrize("name", ["typical float32", "typical float64", "one cluster"])
def test_confusion_counts_are_exact_for_the_threshold_reported(name):
    y, scores = stream(name, 100_000)
    m = binary(y, scores, thresholds=[0.27, 0.7], max_bins=64)
    for asked in 0.27, 0.7, 0.123, 0.2700001, 2:
        c = m.confusion_matrix(asked)
        assert (c.tp, c.fp, c.tn, c.fn) == naive_counts(y, scores, c.threshold)
        assert c.threshold == asked or asked not in (0.27, 0.7, 2)


def test_no_budget_is_exact_at_any_size():
    y, scores = stream("typical float64", 200_000)
    m = binary(y, scores, max_bins=None)
    assert m.is_exact
    assert m.average_precision() == close(metrics.average_precision_score(y, scores))


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        ([4, 3, 2, 1], [4, 2, 3, 1], ("a", "a", "a")),
        ([4, 2, 3, 1], [4, 3, 2, 1], ("b", "b", "b")),
        ([4, 3, 2, 1], [9, 8, 1, 0], ("equal", "equal", "equal")),
        ([4, 1, 3, 2], [3, 2, 4, 1], ("equal", "crossing", "crossing")),
    ],
)
def test_compare(a, b, verdict):
    first, second = binary([1, 1, 0, 0], a), binary([1, 1, 0, 0], b)
    found = sm.compare(first, second)
    assert (found.better, found.roc_dominance, found.pr_dominance) == verdict
    assert found.differences["roc_auc"] == first.roc_auc() - second.roc_auc()


def test_compare_is_undecided_within_the_bounds_or_without_a_value():
    y, scores = stream(rows=5000)
    coarse = binary(y, scores, max_bins=16)
    assert sm.compare(coarse, coarse).better == "undecided"
    assert sm.compare(coarse, binary([0], [0.1])).better == "undecided"
    assert sm.compare(coarse, binary(y, 1 - scores), by="error_rate").better == "a"


def test_rounding_past_0_or_1_is_still_a_probability():
    y, scores = [0, 1, 0, 1], np.array([-0.001, 1.001, 0.4, 1.0000001])
    found, expected = (binary(y, s).compute_all() for s in (scores, scores.clip(0, 1)))
    assert found.pop("break_even_threshold") == 1.0000001
    assert found == close({name: expected[name] for name in found})
    assert found["out_of_range"] == 0
    assert binary(y, [-0.0011, 1.0011, 0.4, 1]).compute()["out_of_range"] == 2


@pytest.mark.parametrize("sentinel", [-1, 999, math.inf, -math.inf])
@pytest.mark.parametrize("label", [0, 1])
def test_a_sentinel_is_left_out_of_probability_metrics_alone(sentinel, label):
    y, scores = stream("typical float64", 2000)
    clean, y, scores = binary(y, scores), np.append(y, label), np.append(scores, sentinel)
    m = binary(y, scores)
    assert m.compute()["out_of_range"] == 1
    assert m.accuracy() == close(metrics.accuracy_score(y, scores >= 0.5))
    assert np.array(m.calibration_curve()) == close(np.array(clean.calibration_curve()))
    for name in PROBABILITY_METRICS:
        assert m.compute_all()[name] == getattr(m, name)() == close(getattr(clean, name)())
    found, expected = (state.confidence_interval("log_loss") for state in (m, clean))
    assert found == pytest.approx(expected, abs=0.15 * (expected.upper - expected.lower))


def test_the_default_threshold_holds_while_99_percent_are_in_range():
    assert binary([1] * 200, [0.9] * 198 + [7, 7]).compute()["recall"] == 1
    m = binary([1] * 199, [0.9] * 197 + [7, 7])
    assert math.isnan(m.compute()["recall"])
    assert "log_loss" not in m.compute_all()
    with pytest.raises(ValueError, match="2 of 199 scores are outside"):
        m.recall()
    assert binary([1, 0], [7, -7], from_logits=True).compute()["out_of_range"] == 0


@given(
    rows(weighted=True, probabilities=True, most=800),
    st.lists(st.sampled_from([-1, -0.0011, -0.001, 1.001, 1.0011, 2, 999, math.inf]), max_size=4),
    st.sampled_from([16, 40, 200]),
)
def test_probability_bounds_hold_where_a_bin_crosses_the_range(data, strays, budget):
    y, scores, weights = (None if column is None else np.resize(column, 800) for column in data)
    scores = scores.astype(float)
    scores[: len(strays)] = strays
    m, kept = binary(y, scores, weights, max_bins=budget), (scores >= -0.001) & (scores <= 1.001)
    in_range = y[kept], scores[kept].clip(0, 1), None if weights is None else weights[kept]
    for name, exact in naive_probability(*in_range).items():
        lower, upper = m.bounds(name)
        assert lower - 1e-11 <= exact <= upper + 1e-11, name
        assert lower <= getattr(m, name)() <= upper, name


def test_log_loss_from_logits_is_not_clipped():
    assert binary([0, 1], [80, 3], from_logits=True).log_loss() == close(
        (80 + math.log1p(math.exp(-3))) / 2
    )
    assert binary([1], [50], from_logits=True).log_loss() == pytest.approx(math.exp(-50), abs=0)


@given(rows(weighted=True, most=800), st.sampled_from([16, 40, 800]))
def test_bounds_of_log_loss_hold_for_any_logits(data, budget):
    y, logits, weights = data
    losses = np.logaddexp(0, np.where(y, -logits, logits).astype(float))
    exact = np.average(np.where(np.isinf(losses), -math.log(2**-52), losses), weights=weights)
    m = binary(*data, from_logits=True, max_bins=budget)
    lower, upper = m.bounds("log_loss")
    assert lower * (1 - 1e-12) <= exact <= upper * (1 + 1e-12)
    assert m.compute_all()["log_loss_max_error"] >= 0


def test_arguments_are_checked_by_name():
    m = binary([0, 1], [0.2, 0.8])
    for ask, message in [
        (lambda: m.bounds("fbeta"), "fbeta needs the argument beta="),
        (lambda: m.bounds("roc_auc", threshold=0.3), "no argument of roc_auc; choose from max_fpr"),
        (lambda: m.confidence_interval("ks", bins=3), "no argument of ks; leave it out"),
        (lambda: m.best_threshold("f1", threshold=0.3), "leave threshold= out"),
        (lambda: m.bounds("log_loss", from_logits=True), "no argument of log_loss"),
    ]:
        with pytest.raises(ValueError, match=message):
            ask()


@pytest.mark.parametrize("options", [{}, {"thresholds": []}, {"from_logits": True}])
def test_predicted_labels_answer_count_metrics_only(options):
    y, predicted = [1, 1, 1, 0, 0], [1, 1, 0, 1, 1]
    m = filled(sm.BinaryMetrics(**options), y, y_pred=predicted)
    results = m.compute_all()
    for name, reference in AT_A_THRESHOLD.items():
        assert results[name] == getattr(m, name)() == close(reference(y, predicted))
    assert np.asarray(m.confusion_matrix()).tolist() == [[0, 2], [1, 2]]
    assert m.bounds("precision") == (0.5, 0.5)
    assert m.confidence_interval("precision").upper > 0.8
    assert math.isnan(results["roc_auc"])
    assert not results.keys() & {"ks", *PROBABILITY_METRICS}
    assert m.out_of_range == results["out_of_range"] == 0
    found = sm.compare(binary(y, y), m, by="f1")
    assert (found.better, found.roc_dominance) == ("a", "undecided")
    for ask in (
        *(m.roc_auc, m.log_loss, m.roc_curve, m.precision_recall_curve, m.calibration_curve),
        m.threshold_table,
        lambda: m.f1(0.3),
        lambda: m.confusion_matrix(0.3),
        lambda: m.bounds("ks"),
        lambda: m.best_threshold("f1"),
        lambda: m.threshold_at(recall=0.5),
    ):
        with pytest.raises(ValueError, match="needs scores"):
            ask()


@pytest.mark.parametrize("weighted", [False, True])
def test_counts_state_their_error_where_a_new_threshold_cuts_an_old_bin(weighted):
    y, scores = stream("typical float64", 20_000)
    weights = np.random.default_rng(0).random(len(y)) if weighted else None
    old = binary(y, scores, weights, max_bins=64)
    assert "f1_max_error" not in old.compute()
    m = sm.BinaryMetrics(max_bins=64, thresholds=[0.27]).carry_over(old)
    m.update(y, scores, sample_weight=weights)
    results = m.compute_all()
    for name, reference in AT_A_THRESHOLD.items():
        exact, (lower, upper) = reference(y, scores >= 0.27, sample_weight=weights), m.bounds(name)
        assert lower <= exact <= upper
        assert 0 < abs(results[name] - exact) <= results[f"{name}_max_error"] < 0.2
    assert m.compute()["f1_max_error"] == results["f1_max_error"]
    assert m.confusion_matrix().threshold != 0.27


@given(rows(weighted=True, most=800), rows(weighted=True), st.sampled_from([16, 40, 1024]))
def test_bounds_hold_at_a_threshold_that_came_late(early, late, budget):
    threshold = float(np.median(early[1].clip(-9, 9)))
    early, late = ((y, scores.astype(float), weights) for y, scores, weights in (early, late))
    m = sm.BinaryMetrics(max_bins=budget, thresholds=[threshold])
    m.carry_over(binary(*early, max_bins=budget)).update(*late[:2], sample_weight=late[2])
    exact = binary(*early, max_bins=None) + binary(*late, max_bins=None)
    results = (m := sm.from_bytes(m.to_bytes())).compute()
    for name in "accuracy", "recall", "f1":
        value, (lower, upper) = getattr(exact, name)(threshold), m.bounds(name)
        if not math.isnan(value + results[name]):
            assert lower - 1e-12 <= value <= upper + 1e-12
            assert abs(results[name] - value) <= results.get(f"{name}_max_error", 0) + 1e-12
    assert np.clip(exact.roc_auc(), *m.bounds("roc_auc")) == close(exact.roc_auc(), 1e-12)


@pytest.mark.parametrize("max_bins", [None, 16, 64, 1024])
def test_many_tiny_states_merge_into_the_state_of_all_their_rows(max_bins):
    rng = np.random.default_rng(0)
    choices = [-np.inf, -0.0, 0.0, np.inf, *rng.random(30)]
    y, scores = rng.integers(0, 2, (40, 5)), rng.choice(choices, (40, 5))
    first, *others = (sm.evaluate(*rows, max_bins=max_bins) for rows in zip(y, scores, strict=True))
    merged = first.with_state(first.state.merge([other.state for other in others]))
    assert merged == sm.evaluate(y.ravel(), scores.ravel(), max_bins=max_bins)
