"""Several classes answer every question of the catalog, with bounds and intervals."""

import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from metric_arguments import REQUIRED
from sklearn import metrics
from streams import class_stream
from support import ROOT, close, filled

import streammetrics as sm
from streammetrics._measures import catalog, class_intervals, classes, confusion
from streammetrics._measures.averages import CountAverage
from streammetrics._measures.metric import HIGHER, CountMetric

FIXTURES = ROOT / "tests/fixtures/classes_v1"  # These were saved in format 1.
AVERAGES = ["macro", "micro", "weighted"]
ARGUMENTS = REQUIRED | {"total_cost": {**REQUIRED["total_cost"], "tp_cost": -2}}
COUNT_METRICS = [name for name, m in catalog.METRICS.items() if isinstance(m, CountMetric)]


def label_stream(rows, seed=0, labels=3):
    rng = np.random.default_rng(seed)
    scores = rng.random((rows, labels))
    return rng.random(scores.shape) < scores ** np.arange(1, labels + 1), scores


@pytest.mark.parametrize("name", catalog.METRICS)
@pytest.mark.parametrize("kind", ["classes", "labels"])
def test_every_metric_is_the_binary_one_for_each_class(kind, name):
    y, scores = class_stream(3, 200) if kind == "classes" else label_stream(200)
    weights, arguments = np.arange(200) % 3 + 0.5, ARGUMENTS[name]
    m = sm.evaluate(y, scores, sample_weight=weights, **{kind: 3})
    if kind == "classes":
        y = y[:, None] == np.arange(3)
        scores = np.eye(3)[scores.argmax(axis=1)] if name in COUNT_METRICS else scores

    def binary(y, scores, weights):
        one = sm.Grouped(sm.BinaryMetrics())
        return filled(one, y, scores, sample_weight=weights, groups=0).mean(name, **arguments)

    each = [binary(y[:, i], scores[:, i], weights) for i in range(3)]
    expected = {
        "macro": np.mean(each),
        "weighted": np.average(each, weights=weights @ y),
        "micro": binary(y.ravel(), scores.ravel(), weights.repeat(3)),
    }
    assert m.class_table([name], **arguments)[name] == close(each)
    assert np.mean(m.bounds(name, None, **arguments), axis=1) == close(each)
    for average, value in expected.items():
        assert m.bounds(name, average, **arguments) == close((value, value))
    if hasattr(sm.BinaryMetrics, name):
        for average, value in [*expected.items(), (None, each)]:
            assert getattr(m, name)(average=average, **arguments) == close(value)


def test_a_new_catalog_entry_needs_no_other_code(monkeypatch):
    rate = CountMetric("Flag rate", lambda c: confusion.ratio(c.tp + c.fp, c.total), HIGHER, (0, 1))
    monkeypatch.setitem(catalog.METRICS, "share_flagged", rate)
    m = sm.evaluate([0, 1, 1, 1] * 9, y_pred=[0, 0, 0, 1] * 9, classes=2)
    assert m.class_table("all")["share_flagged"].tolist() == [0.75, 0.25]
    assert m.compute_all()["share_flagged"] == 0.5
    lower, upper = m.confidence_interval("share_flagged", average="weighted")
    assert lower < 0.375 < upper


@pytest.mark.parametrize("width", [2, 4])
def test_the_brier_score_of_one_class_a_row_is_scikit_learns(width):
    y, scores = class_stream(width, 300)
    scores = scores.astype(float) / scores.sum(axis=1, keepdims=True, dtype=float)
    expected = metrics.brier_score_loss(y, scores)
    assert sm.evaluate(y, scores, classes=width).brier_score() == close(expected)
    lower, upper = sm.evaluate(y, scores, classes=width, max_bins=16).bounds("brier_score")
    assert lower < expected < upper


@pytest.mark.parametrize("kind", ["classes", "labels"])
def test_compute_all_agrees_with_the_methods(kind):
    m = sm.evaluate(*(class_stream(3, 99) if kind == "classes" else label_stream(99)), **{kind: 3})
    results = m.compute_all()
    assert m.compute().items() <= results.items()
    assert {"specificity", "ks", "brier_score_max_error", "mcc", "log_loss"} <= results.keys()
    for name in results.keys() & catalog.METRICS.keys():
        assert results[name] == close(getattr(m, name)())
    assert m.empty().compute_all().keys() == results.keys()


@pytest.mark.parametrize("options", [{"classes": 3, "top_k": 2}, {"labels": 3}])
@pytest.mark.parametrize("average", ["auto", *AVERAGES, None])
def test_no_rows_give_nan_everywhere(options, average):
    m = sm.evaluate([], [], **options)
    for name in "f1", "mcc", "roc_auc", "log_loss", "brier_score", "accuracy":
        found = getattr(m, name)(average), m.bounds(name, average)
        for numbers in *found, m.confidence_interval(name, average=average):
            assert np.isnan(numbers).all()
            assert average is not None or len(numbers) == 3


def test_the_ignored_class_is_in_no_average():
    y, scores = class_stream(4, 400)
    m = sm.evaluate(y, scores, classes=4, ignore_label=0)
    y, scores = y[y > 0], scores[y > 0]
    guess, truth = scores.argmax(axis=1), y[:, None] == np.arange(1, 4)
    assert (guess == 0).any()
    assert m.accuracy() == close((guess == y).mean())
    for average in AVERAGES:
        kw = {"labels": [1, 2, 3], "average": average}
        assert m.iou(average) == close(metrics.jaccard_score(y, guess, **kw))
        assert m.precision(average) == close(metrics.precision_score(y, guess, **kw))
        others = sm.evaluate(truth, scores[:, 1:], labels=3)
        assert m.roc_auc(average) == close(others.roc_auc(average))
        assert m.brier_score(average) == close(others.brier_score(average))
    assert m.compute()["f1"] == close(metrics.f1_score(y, guess, labels=[1, 2, 3], average="macro"))
    assert np.isnan([m.precision(None)[0], m.class_table()["iou"][0], m.log_loss(None)[0]]).all()


def test_a_label_whose_cells_are_all_ignored_is_in_no_average():
    m = sm.evaluate([[1, -1], [0, -1]], [[0.9, 0.5], [0.1, 0.5]], labels=2, ignore_label=-1)
    assert (m.f1(), m.roc_auc(), m.specificity()) == (1, 1, 1)


def test_only_scikit_learns_averages_count_an_undefined_class_as_0():
    m = sm.evaluate([0, 0, 1, 1], y_pred=[0, 2, 1, 1], classes=3)
    assert (m.recall(), m.fnr()) == (0.5, 0.25)


def test_a_class_with_little_weight_keeps_its_part_in_mcc():
    y, guess, weights = [0, 1, 1], [0, 0, 1], [1e9, 1e9, 1e-9]
    expected = sm.evaluate(y, y_pred=guess, sample_weight=weights).mcc()
    found = sm.evaluate(y, y_pred=guess, sample_weight=weights, classes=2).mcc()
    assert found == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("name", COUNT_METRICS)
def test_bounds_of_counts_hold_at_any_threshold(name):
    y, scores = label_stream(3000)
    scores[:, 2] *= 0.7  # Its highest bin alone decides whether it predicts anything near 0.7.
    coarse, exact = (sm.evaluate(y, scores, labels=3, max_bins=bins) for bins in (16, None))
    for threshold in 0.301, 0.69, 0.99, [0.11, 0.62, 0.33]:
        arguments = {"threshold": threshold, **ARGUMENTS[name]}
        for average in *AVERAGES, None:
            lower, upper = np.transpose(coarse.bounds(name, average, **arguments))
            value = np.transpose(exact.bounds(name, average, **arguments))[0]
            assert np.all((lower <= value) & (value <= upper) | np.isnan(value))


def test_a_label_that_may_predict_nothing_may_have_no_precision():
    scores = np.linspace(0, 0.4, 3000).reshape(-1, 1)
    m = sm.evaluate(scores > 0.1, scores, labels=1, max_bins=16)
    assert m.bounds("precision", threshold=0.3999) == (0, 1)


def test_a_stray_score_of_one_label_is_counted_and_silences_nothing():
    y, scores = label_stream(50)
    scores[0, 1] = -1
    results = sm.evaluate(y, scores, labels=3).compute()
    assert results["out_of_range"] == 1
    assert results["f1"] == close(metrics.f1_score(y, scores >= 0.5, average="macro"))
    results = sm.evaluate(y, scores * 9, labels=3).compute_all()
    assert (math.isnan(results["f1"]), "log_loss" in results, "ks" in results) == (
        True,
        False,
        True,
    )


def test_a_threshold_for_each_label():
    (y, scores), cuts = label_stream(3000), [0.2, 0.8, 0.55]
    m = sm.from_bytes(sm.evaluate(y, scores, labels=3, threshold=cuts, max_bins=16).to_bytes())
    expected = metrics.f1_score(y, scores >= cuts, average=None)
    assert m.f1(None) == close(expected)
    assert [m[label].f1() for label in m] == close(expected)
    assert m.bounds("f1") == close([expected.mean()] * 2)
    assert m.subset_accuracy() == close(metrics.accuracy_score(y, scores >= cuts))
    assert m.hamming_loss(cuts[::-1]) == close(metrics.hamming_loss(y, scores >= cuts[::-1]))
    assert m.f1(threshold=np.array(0.2)) == m.f1(threshold=[0.2] * 3)
    with pytest.raises(sm.InputError, match="each of the 3 labels"):
        m.f1(threshold=[0.2, 0.8])


@pytest.mark.parametrize("wrap", [dict, pd.Series])
def test_thresholds_with_the_labels_names_go_by_name(wrap):
    (y, scores), named = label_stream(300), wrap({"c": 0.55, "a": 0.2, "b": 0.8})
    m = sm.evaluate(y, scores, labels=list("abc"), threshold=named)
    expected = close(metrics.f1_score(y, scores >= [0.2, 0.8, 0.55], average=None))
    assert m.f1(None) == expected
    assert m.f1(None, threshold=named) == expected
    assert m.f1(None, threshold=pd.Series([0.2, 0.8, 0.55])) == expected
    with pytest.raises(sm.InputError, match="must name each"):
        m.f1(threshold=wrap({"c": 0.55, "a": 0.2, "B": 0.8}))


def test_as_many_thresholds_as_labels_need_a_word_on_their_meaning():
    with pytest.raises(sm.InputError, match=r"one each.*threshold=0.2"):
        sm.MultilabelMetrics(2, thresholds=[0.2, 0.8])
    shared = sm.MultilabelMetrics(2, threshold=0.2, thresholds=[0.2, 0.8])
    assert shared == sm.MultilabelMetrics(2, threshold=0.2, thresholds=[0.8])
    assert shared == sm.from_bytes(shared.to_bytes())
    assert sm.MultilabelMetrics(2, threshold=[0.3, 0.3]) == sm.MultilabelMetrics(2, thresholds=0.3)


def test_a_state_from_before_that_refusal_keeps_its_meaning():
    old = sm.load(FIXTURES / "multilabel_thresholds.state")
    m = sm.MultilabelMetrics(2, threshold=0.2, thresholds=[0.8])
    m.update([[1, 0], [1, 1]], [[0.3, 0.1], [0.9, 0.5]])
    assert (old.options, old.compute_all()) == (m.options, close(m.compute_all()))
    assert old.recall() == 1


@pytest.mark.parametrize("wrap", [lambda m: m, sm.Grouped, lambda m: sm.Window(m, size="1h")])
@pytest.mark.parametrize("threshold", [0.31, [0.31, 0.5, 0.62]])
def test_labels_carry_over_to_another_threshold(wrap, threshold):
    y, scores = label_stream(4000)
    old, new = (wrap(sm.MultilabelMetrics(3, max_bins=16, threshold=t)) for t in (0.5, threshold))
    keywords = {"grouped": {"groups": "DE"}, "window": {"timestamp": 0}}.get(old.kind, {})
    new.carry_over(filled(old, y[:1000], scores[:1000], **keywords))
    assert math.isnan(new.compute()["subset_accuracy"])
    results = sm.from_bytes(filled(new, y[1000:], scores[1000:], **keywords).to_bytes()).compute()
    guess = scores >= threshold
    assert results["subset_accuracy"] == close(metrics.accuracy_score(y[1000:], guess[1000:]))
    for name, exact in {
        "subset_accuracy": metrics.accuracy_score(y, guess),
        "hamming_loss": metrics.hamming_loss(y, guess),
        "f1": metrics.f1_score(y, guess, average="macro"),
    }.items():
        assert abs(results[name] - exact) <= results[f"{name}_max_error"] < 0.25


def test_a_pair_carries_over_to_another_threshold():
    y, scores = label_stream(4000)
    old = filled(sm.PairedMetrics(max_bins=64), y[:, 0], scores[:, 0], scores[:, 1])
    new = sm.from_bytes(sm.PairedMetrics(max_bins=64, thresholds=[0.31]).carry_over(old).to_bytes())
    lower, upper = new.b.bounds("recall")
    assert lower < metrics.recall_score(y[:, 0], scores[:, 1] >= 0.31) < upper
    assert new.roc_auc_test() == close(old.roc_auc_test(), 1e-3)


@pytest.mark.parametrize("names", [None, "all", ["b_f1", "a_roc_auc", "a_roc_auc_max_error"]])
def test_a_table_of_pairs_has_each_groups_own_results(names):
    y, scores = label_stream(300)
    m = filled(sm.Grouped(sm.PairedMetrics()), y[:, 0], *scores.T[:2], groups=np.arange(300) % 7)
    table = m.table(names)
    rows = [part.compute_all() if names else part.compute() for part in m.values()]
    assert list(table)[1:] == list(names if isinstance(names, list) else rows[0])
    for key in list(table)[1:]:
        assert table[key] == close([row[key] for row in rows])
    recalls = [part.b.recall(0.3) for part in m.values()]
    expected = np.average(recalls, weights=[part.count for part in m.values()])
    assert m.mean("b_recall", "rows", threshold=0.3) == close(expected)


@pytest.mark.parametrize("statistic", [*classes.OVERALL, *AVERAGES])
def test_the_jackknife_equals_leaving_out_each_row(statistic):
    y, scores = class_stream(4, 60)
    guess = scores.argmax(axis=1)
    statistic = classes.OVERALL.get(statistic) or (
        CountAverage("f1", {}, statistic, np.arange(4) > 0).statistic
    )

    def counts(kept):
        return classes.against_the_rest(y, guess, kept * 1.0, 4)

    whole = counts(np.ones(60))
    without = np.array([statistic(counts(np.arange(60) != row)) for row in range(60)])
    expected = 59 * (without.mean() - statistic(whole)), math.sqrt(59) * without.std()
    assert class_intervals.noise_in_matrix(statistic, whole, y, guess, *np.ones((2, 60))) == close(
        expected
    )


def coverage(rows, options, questions):
    """The share of 150 samples from these rows whose interval holds the value of them all."""
    rng, whole = np.random.default_rng(0), sm.evaluate(*rows, **options)
    samples = [
        sm.evaluate(*(column[some] for column in rows), **options)
        for some in rng.integers(0, len(rows[0]), (150, 200))
    ]
    for name, average in questions:
        value = np.mean(whole.bounds(name, average))
        ends = np.array([m.confidence_interval(name, 0.8, average=average) for m in samples])
        yield np.mean((ends[:, 0] <= value) & (value <= ends[:, 1]))


def test_intervals_of_one_class_a_row_cover():
    exact = [("f1", "macro"), ("iou", "weighted"), ("mcc", "auto"), ("log_loss", "auto")]
    *shares, cautious = coverage(
        class_stream(4, 5000), {"classes": 4}, [*exact, ("roc_auc", "macro")]
    )
    assert shares == close([0.8] * len(exact), 0.09)
    assert cautious > 0.8


def test_intervals_cover_when_labels_are_copies_of_each_other():
    copies = [column.repeat(4, axis=1) for column in label_stream(5000, labels=1)]
    questions = [(name, average) for name in ("f1", "roc_auc") for average in AVERAGES]
    shares = coverage(copies, {"labels": 4}, [*questions, ("subset_accuracy", "auto")])
    assert list(shares) == close([0.8] * 7, 0.09)


def test_the_interval_of_each_label_is_its_binary_one():
    m = sm.evaluate(*label_stream(100), labels=3)
    for name in "recall", "f1", "roc_auc":
        expected = [m[label].confidence_interval(name) for label in m]
        assert m.confidence_interval(name, average=None) == expected


def test_the_interval_of_a_total_is_the_binomial_one():
    m = sm.evaluate([0, 1, 1, 2] * 25, y_pred=[0, 1, 2, 2] * 25, classes=3)
    reach = 1.96 * math.sqrt(100 * 0.75 * 0.25)
    assert m.confidence_interval("tp", average="micro") == close((75 - reach, 75 + reach), 1e-3)


def test_perfect_rows_claim_no_certainty():
    y = np.repeat([0, 1, 2], [1000, 1000, 5])
    m = sm.evaluate(y, y_pred=y, classes=3)
    assert m.confidence_interval("f1").lower < 0.9
    assert 0.99 < m.confidence_interval("mcc").lower < 1


@pytest.mark.parametrize("options", [{"classes": 3}, {"labels": 3}])
def test_weights_count_as_rows_only_if_the_user_says_so(options):
    y, scores = class_stream(3, 50) if "classes" in options else label_stream(50)
    m = sm.evaluate(y, scores, sample_weight=[3] * 50, **options)
    plain = sm.evaluate(y, scores, **options)
    for name in "f1", "accuracy", "roc_auc", "log_loss", "brier_score":
        assert m.confidence_interval(name) == close(plain.confidence_interval(name))
    repeated = sm.evaluate(y.repeat(3, axis=0), scores.repeat(3, axis=0), **options)
    found = m.confidence_interval("f1", frequency_weights=True)
    assert found == close(repeated.confidence_interval("f1"))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m: m.f1("mean"), "average must be"),
        (lambda m: m.bounds("auc"), "no metric 'auc'"),
        (lambda m: m.f1(threshold=0.3), "highest score"),
        (lambda m: m.accuracy(threshold=0.3), "highest score"),
        (lambda m: m.bounds("fbeta"), "beta="),
        (lambda m: m.bounds("top_k_accuracy"), "k="),
        (lambda m: m.top_k_accuracy(2), r"top_k=\[2\]"),
    ],
)
def test_a_question_without_an_answer_names_the_way_out(ask, message):
    with pytest.raises(ValueError, match=message):
        ask(sm.evaluate(*class_stream(3, 9), classes=3))


def test_options_show_only_what_was_chosen():
    assert repr(sm.MulticlassMetrics(500).options) == "MulticlassOptions(classes=500)"
    assert "max_bins=0" in repr(sm.MulticlassMetrics(500, max_bins=0))
    assert sm.MulticlassMetrics(3, max_bins=16384) == sm.MulticlassMetrics([0, 1, 2])
    options = sm.MultilabelMetrics(["a", "b"], from_logits=True).options
    assert repr(options) == "MultilabelOptions(labels=('a', 'b'), from_logits=True)"


@pytest.mark.parametrize("version", [1, 2])
def test_reading_a_huge_vocabulary_costs_only_the_classes_in_use(version):
    data = (FIXTURES / "huge_vocabulary.state").read_bytes()
    data = data if version == 1 else sm.from_bytes(data).to_bytes()

    def read():
        m = sm.from_bytes(data)
        return repr(m), m.compute_all()["f1"], set(sm.snapshot(m).table()["class"])

    read()  # Imports and compilation are not the state's cost.
    tracemalloc.start()
    try:
        text, f1, listed = read()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert ("classes=4194304" in text, f1, listed) == (True, 1 / 3, {None, 5, 7, 2**22 - 1})
    assert peak < 2**22  # That is less than a byte a class.


def test_the_total_cost_of_several_labels_is_their_sum():
    m = sm.evaluate([[1, 0], [0, 1]], [[0.2, 0.9], [0.1, 0.3]], labels=2)
    assert m.total_cost(fp_cost=1, fn_cost=10) == 21
