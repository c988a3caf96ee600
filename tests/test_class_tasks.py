"""Chosen classes, ordered classes, pairs of classes, and what is counted within a row of tags."""

import math

import numpy as np
import pytest
from scipy.stats import entropy
from sklearn import metrics
from sklearn.calibration import calibration_curve
from support import ROOT, close, filled, scattered

import streammetrics as sm

SCIKIT_LEARN = {
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "f1": metrics.f1_score,
    "dice": metrics.f1_score,
    "iou": metrics.jaccard_score,
}


def classes(rows=300, width=4, seed=0):
    rng = np.random.default_rng(seed)
    scores = rng.dirichlet(np.linspace(0.5, 1.5, width), rows)
    return (scores.cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1), scores


def tags(rows=200, width=4, seed=0):
    rng = np.random.default_rng(seed)
    scores = rng.random((rows, width)) ** 2
    return rng.random(scores.shape) < scores, scores


@pytest.fixture(params=[None, np.arange(300) % 3 + 0.5], ids=["plain", "weighted"])
def weights(request):
    return request.param


@pytest.mark.parametrize("average", ["macro", "micro", "weighted", None])
def test_averages_over_chosen_classes_are_scikit_learns(average, weights):
    (y, scores), (truth, cells) = classes(), tags(300)
    names, guess = np.array(list("abcde")), scores.argmax(axis=1)
    one = sm.evaluate(names[y], y_pred=names[guess], sample_weight=weights, classes=names)
    several = sm.evaluate(truth, cells, sample_weight=weights, labels=4)
    for m, data, labels in [
        (one, (names[y], names[guess]), ["d", "e", "b"]),  # No row has shown "e".
        (several, (truth, cells >= 0.5), [3, 0]),
    ]:
        given = {"average": average, "labels": labels}
        expected = metrics.f1_score(*data, sample_weight=weights, zero_division=0, **given)
        assert np.nan_to_num(m.f1(**given)) == close(expected)
        assert np.nan_to_num(m.bounds("f1", **given)).T[0] == close(expected)
        lower, upper = np.transpose(m.confidence_interval("f1", **given))
        assert np.all((lower < expected) & (expected < upper) | np.isnan(lower))
    expected = metrics.roc_auc_score(
        truth[:, [3, 0]], cells[:, [3, 0]], average=average, sample_weight=weights
    )
    assert several.roc_auc(average, labels=[3, 0]) == close(expected)


def test_a_table_of_chosen_classes_has_them_in_that_order():
    m = sm.evaluate(*classes(), classes=4)
    table = m.class_table(["f1"], labels=[2, 0])
    assert (table["class"], table["f1"].tolist()) == ([2, 0], m.f1(None)[[2, 0]].tolist())


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m: m.f1(labels=[1, 7]), "lists 7, which is not among"),
        (lambda m: m.f1(labels=[1, 1]), "lists 1 twice"),
        (lambda m: m.f1(labels=[]), "must list some classes"),
        (lambda m: m.accuracy(labels=[1]), "pass an average too"),
        (lambda m: m.f1("samples"), "several labels a row"),
        (lambda m: m.kappa(weights="cubic"), '"linear", "quadratic" or None'),
        (lambda m: m.kappa("macro", weights="linear"), "weights= is no argument"),
        (lambda m: m.roc_auc(multi_class="ovo"), "one_vs_one=True"),
        (lambda m: m.roc_auc(None, multi_class="ovo"), "macro or weighted"),
        (lambda m: m.roc_auc(multi_class="all"), 'must be "ovr"'),
        (
            lambda m: sm.MulticlassMetrics(3, one_vs_one=True).bounds(
                "roc_auc", multi_class="ovo", beta=2
            ),
            "beta= is no",
        ),
        (lambda m: sm.MulticlassMetrics(51, one_vs_one=True), "up to 50 classes"),
        (lambda m: sm.MulticlassMetrics(3, one_vs_one=True, max_bins=0), "needs scores"),
        (lambda m: sm.MulticlassMetrics(3, max_bins=0).calibration_error(), "max_bins=1024"),
    ],
)
def test_refusals_of_one_class_a_row(ask, message):
    with pytest.raises(ValueError, match=message):
        ask(sm.evaluate(*classes(20), classes=4))


@pytest.mark.parametrize("kind", [None, "linear", "quadratic"])
@pytest.mark.parametrize("labels", [None, [5, 0, 1, 3]])
def test_weighted_kappa_is_scikit_learns(kind, labels, weights):
    y, scores = classes()
    y, guess = np.array([0, 1, 4, 5])[[y, scores.argmax(axis=1)]]
    m = sm.evaluate(y, y_pred=guess, sample_weight=weights, classes=6)
    given = {"weights": kind, "labels": labels or list(range(6))}
    expected = metrics.cohen_kappa_score(y, guess, sample_weight=weights, **given)
    assert m.kappa(weights=kind, labels=labels) == close(expected)
    assert math.isnan(m.empty().kappa(weights=kind, labels=labels))


def test_the_two_forms_of_plain_kappa_have_one_interval(weights):
    m = sm.evaluate(*classes(), sample_weight=weights, classes=4)
    assert m.confidence_interval("kappa", labels=range(4)) == close(m.confidence_interval("kappa"))


def test_calibration_of_the_top_class():
    y, scores = classes(3000)
    is_right, top = scores.argmax(axis=1) == y, scores.max(axis=1)
    m, binary = sm.evaluate(y, scores, classes=4), sm.evaluate(is_right, top)
    for strategy in "uniform", "quantile":
        expected = calibration_curve(is_right, top, n_bins=7, strategy=strategy)
        assert np.array(m.calibration_curve(7, strategy)) == close(np.array(expected))
        assert m.calibration_error(bins=7, strategy=strategy) == binary.calibration_error(
            7, strategy
        )
    assert m.confidence_interval("calibration_error") == binary.confidence_interval(
        "calibration_error"
    )
    lower, upper = sm.evaluate(y, scores, classes=4, max_bins=16).bounds("calibration_error")
    assert lower < m.compute_all()["calibration_error"] < upper


def test_normalized_entropy_of_whole_rows():
    y, scores = classes()
    m = sm.evaluate(y, np.pad(scores, ((0, 0), (0, 1))), classes=5, max_bins=0)
    assert m.normalized_entropy() == close(metrics.log_loss(y, scores) / entropy(np.bincount(y)))
    assert math.isnan(sm.evaluate([1], [[0.5, 0.5]], classes=2).normalized_entropy())


@pytest.mark.parametrize("average", ["macro", "weighted"])
def test_one_against_one_is_scikit_learns(average):
    y, scores = classes(600)
    expected = metrics.roc_auc_score(y, scores, multi_class="ovo", average=average)
    given = {"average": average, "multi_class": "ovo"}
    m = scattered(lambda: sm.MulticlassMetrics(4, one_vs_one=True), (y, scores), seed=1)
    assert m == sm.evaluate(y, scores, classes=4, one_vs_one=True)
    assert m.roc_auc(**given) == close(expected)
    lower, upper = m.confidence_interval("roc_auc", **given)
    assert expected - 0.1 < lower < expected < upper < expected + 0.1
    lower, upper = sm.evaluate(y, scores, classes=4, one_vs_one=True, max_bins=16).bounds(
        "roc_auc", **given
    )
    assert lower < expected < upper
    assert math.isnan(m.empty().roc_auc(**given))


def test_one_against_one_with_weights_chosen_classes_and_groups():
    (y, scores), repeats = classes(), np.arange(300) % 3
    template = sm.Grouped(sm.MulticlassMetrics(4, one_vs_one=True))
    m = filled(template, y, scores, sample_weight=repeats, groups=0)
    y, scores = y.repeat(repeats), scores.repeat(repeats, axis=0)
    assert m.table()["roc_auc_ovo"] == close([metrics.roc_auc_score(y, scores, multi_class="ovo")])
    pair = np.isin(y, [1, 3])
    expected = np.mean([metrics.roc_auc_score(y[pair] == k, scores[pair, k]) for k in (1, 3)])
    assert m[0].roc_auc(multi_class="ovo", labels=[3, 1]) == close(expected)


def test_the_samples_average_is_scikit_learns(weights):
    (y, scores), cuts = tags(300), [0.2, 0.5, 0.5, 0.7]
    m = scattered(
        lambda: sm.MultilabelMetrics(4, threshold=cuts), (y, scores), 2, sample_weight=weights
    )
    given = {"average": "samples", "sample_weight": weights, "zero_division": 0}
    for name, function in SCIKIT_LEARN.items():
        expected = function(y, scores >= cuts, **given)
        assert m.bounds(name, "samples") == close([expected] * 2)
    assert m.fbeta(2, "samples") == close(metrics.fbeta_score(y, scores >= cuts, beta=2, **given))
    assert np.isnan([m.empty().f1("samples"), *m.empty().bounds("f1", "samples")]).all()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m: m.roc_auc("samples"), "those with one are precision"),
        (lambda m: m.f1("samples", threshold=[0.3] * 4), "default threshold"),
        (lambda m: m.f1("samples", labels=[0]), "over all labels"),
        (lambda m: m.roc_auc(multi_class="ovo"), "one class a row"),
        (lambda m: m.kappa(weights="linear"), "weights= is no argument"),
    ],
)
def test_refusals_of_several_labels_a_row(ask, message):
    with pytest.raises(ValueError, match=message):
        ask(sm.evaluate(*tags(20), labels=4))


def test_bounds_allow_for_rows_that_the_release_counted():
    (y, scores), (truth, cells) = classes(3600, 3), tags(3600, 3)
    m = sm.load(ROOT / "tests/fixtures/v1/multilabel.state")
    assert (math.isnan(m.f1("samples")), m.bounds("f1", "samples")) == (True, (0, 1))
    m.update(truth, cells)
    new = sm.evaluate(truth, cells, labels=3).f1("samples")
    assert (m.f1("samples"), *m.bounds("f1", "samples")) == close((new, 0.9 * new, 0.9 * new + 0.1))
    m = sm.load(ROOT / "tests/fixtures/v1/multiclass.state")
    assert math.isnan(m.calibration_error())
    m.update(np.array(m.classes)[y], scores)
    assert m.bounds("calibration_error").upper > 0.1


def test_the_best_thresholds_can_be_used_as_they_come():
    y, scores = tags()
    y = np.where([True, False, True, True], y, 0)  # One label has no positives,
    y[:, 2] = -1  # and one no rows.
    m = sm.evaluate(y, scores, labels=4, ignore_label=-1)
    cuts = m.best_threshold("f1")
    assert cuts.tolist() == [
        m[0].best_threshold("f1"),
        math.inf,
        math.inf,
        m[3].best_threshold("f1"),
    ]
    tuned = sm.evaluate(y, scores, labels=4, ignore_label=-1, threshold=cuts)
    assert sm.from_bytes(tuned.to_bytes()).f1() == m.f1(threshold=cuts) > m.f1()
    assert m.threshold_at(precision=0.8) == close([m[k].threshold_at(precision=0.8) for k in m])


@pytest.mark.parametrize(
    ("draw", "options", "name", "arguments"),
    [
        (classes, {"classes": 4}, "f1", {"average": "macro"}),
        (classes, {"classes": 4}, "f1", {"labels": [1, 2]}),
        (classes, {"classes": 4}, "kappa", {"weights": "quadratic"}),
        (classes, {"classes": 4}, "normalized_entropy", {}),
        (tags, {"labels": 4}, "f1", {"average": "samples"}),
    ],
)
@pytest.mark.heavy
def test_intervals_cover_as_often_as_they_say(draw, options, name, arguments):
    truth = getattr(sm.evaluate(*draw(500_000), **options), name)(**arguments)
    lower, upper = np.transpose(
        [
            sm.evaluate(*draw(300, seed=k), **options).confidence_interval(name, **arguments)
            for k in range(1, 801)
        ]
    )
    assert 0.93 <= np.mean((lower <= truth) & (truth <= upper)) <= 0.975


@pytest.mark.parametrize(("draw", "kind"), [(classes, "classes"), (tags, "labels")])
def test_one_class_keeps_its_sampling_weights(draw, kind):
    (y, scores), weights = draw(300), np.where(np.arange(300) % 10, 1, 50)
    m = sm.evaluate(y, scores, sample_weight=weights, **{kind: 4})
    alone = sm.evaluate(y == 1 if y.ndim == 1 else y[:, 1], scores[:, 1], sample_weight=weights)
    assert m[1].confidence_interval("roc_auc") == close(alone.confidence_interval("roc_auc"))


def test_dice_skips_a_class_that_is_neither_there_nor_predicted():
    masks = np.array([[0, 1], [0, 2], [0, 0]])
    images = sm.Grouped(sm.MulticlassMetrics(3))
    images.update(masks, y_pred=masks, groups=range(3))
    assert images.mean("dice", labels=[1, 2]) == 1
    tags = sm.evaluate([[1, 0], [0, 0]], y_pred=[[1, 0], [0, 0]], labels=2)
    assert (tags.dice(), tags.f1()) == (1, 0.5)
    with pytest.raises(ValueError, match="for each class's values, use table"):
        images.mean("dice", average=None)


def test_a_label_without_a_threshold_is_named():
    m = sm.evaluate([[1, 0], [0, 0]], [[0.9, 0.3], [0.2, 0.4]], labels=2)
    cuts = m.threshold_at(precision=0.9)
    with pytest.raises(sm.InputError, match="NaN for column 1"):
        m.f1(threshold=cuts)
    assert m.accuracy(threshold=np.nan_to_num(cuts, nan=np.inf)) == 1
