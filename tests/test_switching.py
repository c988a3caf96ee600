"""Each equality and each difference that docs/switching.md states, against the real libraries."""

import math

import numpy as np
import pytest
import torch
import torchrec_kernels as torchrec
from sklearn import metrics
from support import close, filled
from torch import tensor

import streammetrics as sm

pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore::UserWarning")]

RNG = np.random.default_rng(0)
SCORES, WEIGHTS = RNG.random((2, 400, 3))
TAGS = (RNG.random((400, 3)) < SCORES) * 1
SHARES = RNG.dirichlet(np.ones(4), 400)
CLASSES = (SHARES.cumsum(axis=1) < RNG.random((400, 1))).sum(axis=1)

SHARED = {
    "auroc": "roc_auc",
    "average_precision": "average_precision",
    "precision": "precision",
    "recall": "recall",
    "f1_score": "f1",
    "specificity": "specificity",
    "negative_predictive_value": "npv",
    "jaccard_index": "iou",
}


def theirs(name, scores, y, *arguments, **keywords):
    from torchmetrics.functional import classification

    return getattr(classification, name)(tensor(scores), tensor(y), *arguments, **keywords).tolist()


def near(expected):
    return close(expected, 2e-6)  # Both libraries work in float32.


def test_torchmetrics_binary():
    y, scores = TAGS[:, 0], SCORES[:, 0]
    m = sm.evaluate(y, scores)
    more = {"accuracy": "accuracy", "cohen_kappa": "kappa", "matthews_corrcoef": "mcc"}
    for name, ours in (SHARED | more).items():
        assert getattr(m, ours)() == near(theirs(f"binary_{name}", scores, y))
    assert m.calibration_error(bins=15) == near(theirs("binary_calibration_error", scores, y))


@pytest.mark.parametrize("average", ["macro", "weighted", None])
def test_torchmetrics_averages(average):
    for kind, y, scores, size in [
        ("multiclass", CLASSES, SHARES, {"classes": 4}),
        ("multilabel", TAGS, SCORES, {"labels": 3}),
    ]:
        m = sm.evaluate(y, scores, **size)
        for name, ours in SHARED.items():
            expected = theirs(f"{kind}_{name}", scores, y, *size.values(), average=average)
            assert getattr(m, ours)(average) == near(expected), (kind, name)


def test_torchmetrics_whole_rows():
    m, tags = sm.evaluate(CLASSES, SHARES, classes=4, top_k=2), sm.evaluate(TAGS, SCORES, labels=3)
    for name, keywords, ours in [
        ("calibration_error", {}, m.calibration_error(bins=15)),
        ("cohen_kappa", {"weights": "linear"}, m.kappa(weights="linear")),
        ("cohen_kappa", {"weights": "quadratic"}, m.kappa(weights="quadratic")),
        ("matthews_corrcoef", {}, m.mcc()),
        ("accuracy", {}, m.recall()),
        ("accuracy", {"average": "micro"}, m.accuracy()),
        ("accuracy", {"average": "micro", "top_k": 2}, m.top_k_accuracy(2)),
    ]:
        assert ours == near(theirs(f"multiclass_{name}", SHARES, CLASSES, 4, **keywords)), name
    assert tags.subset_accuracy() == near(theirs("multilabel_exact_match", SCORES, TAGS, 3))
    assert tags.hamming_loss() == near(theirs("multilabel_hamming_distance", SCORES, TAGS, 3))


def test_torchmetrics_segmentation():
    from torchmetrics.segmentation import DiceScore, MeanIoU

    masks = RNG.integers(3, size=(4, 8, 8)) % [[[3]], [[2]], [[3]], [[1]]]  # Some lack a class.
    guesses = np.where(RNG.random(masks.shape) < [[[0.2]], [[0.5]], [[0.7]], [[1]]], masks, 0)
    images = filled(sm.Grouped(sm.MulticlassMetrics(3)), masks, y_pred=guesses, groups=range(4))
    for metric, keywords, ours in [
        (DiceScore, {}, images.mean("dice")),
        (DiceScore, {"include_background": False}, images.mean("dice", labels=[1, 2])),
        (DiceScore, {"aggregation_level": "global"}, images.total().dice()),
        (MeanIoU, {}, np.nanmean(images.table(["iou"], average=None)["iou"])),
    ]:
        peer = metric(3, input_format="index", **keywords)
        assert ours == near(peer(tensor(guesses), tensor(masks)).item())


def test_a_label_without_positives_is_skipped_where_the_others_count_0():
    y = TAGS * [1, 1, 0]
    m, kept = sm.evaluate(y, SCORES, labels=3), (y[:, :2], SCORES[:, :2])
    assert m.average_precision() == close(metrics.average_precision_score(*kept))
    as_zero = np.nan_to_num(m.average_precision(None)).mean()
    assert as_zero == close(metrics.average_precision_score(y, SCORES))
    assert as_zero == near(theirs("multilabel_average_precision", SCORES, y, 3))
    assert m.roc_auc() == close(metrics.roc_auc_score(*kept))
    assert m.roc_auc() * 2 / 3 == near(theirs("multilabel_auroc", SCORES, y, 3))
    assert math.isnan(metrics.roc_auc_score(y, SCORES))


def test_an_absent_class_in_torchmetrics():
    y = CLASSES % 3
    m = sm.evaluate(y, SHARES, classes=4)
    assert m.average_precision() == near(theirs("multiclass_average_precision", SHARES, y, 4))
    assert m.average_precision() * 3 / 4 == close(
        metrics.average_precision_score(np.eye(4)[y], SHARES)
    )
    assert m.roc_auc() * 3 / 4 == near(theirs("multiclass_auroc", SHARES, y, 4))
    assert m.recall() == near(theirs("multiclass_accuracy", SHARES, y, 4))
    assert m.recall() < m.balanced_accuracy()


def test_an_ignored_class_that_is_predicted_counts_as_0_in_torchmetrics():
    m = sm.evaluate(CLASSES, SHARES, classes=4, ignore_label=0)
    assert m.f1() * 3 / 4 == near(theirs("multiclass_f1_score", SHARES, CLASSES, 4, ignore_index=0))


def test_torchmetrics_puts_ties_on_the_other_side():
    assert (sm.evaluate([1], [0.5]).recall(), theirs("binary_recall", [0.5], [1])) == (1, 0)
    scores, y = [0.5, 0.55], [1, 0]
    found = (
        sm.evaluate(y, scores).calibration_error(),
        theirs("binary_calibration_error", scores, y, 10),
    )
    assert found == near((0.525, 0.025))


def test_undefined_values_are_0_in_the_others():
    assert math.isnan(sm.evaluate([1], [0.1]).precision())
    assert theirs("binary_precision", [0.1], [1]) == metrics.precision_score([1], [0]) == 0


def test_scikit_learn_closes_the_gap_that_an_absent_class_leaves_in_kappa():
    y, guess = np.array([0, 1, 4, 5])[[CLASSES, SHARES.argmax(axis=1)]]
    m = sm.evaluate(y, y_pred=guess, classes=6)
    expected = metrics.cohen_kappa_score(y, guess, weights="linear")
    assert m.kappa(weights="linear", labels=[0, 1, 4, 5]) == close(expected)
    assert m.kappa(weights="linear") != near(expected)
    assert m.kappa(weights="linear") == near(
        theirs("multiclass_cohen_kappa", guess, y, 6, weights="linear")
    )


def test_scikit_learn_clips_float32_sooner():
    scores = np.float32([0, 0])
    assert sm.evaluate([1, 0], scores).log_loss() == close(-math.log(np.finfo(float).eps) / 2)
    assert metrics.log_loss([1, 0], scores) == near(-math.log(np.finfo(np.float32).eps) / 2)


def tasks(y, scores, weights=None):
    columns = y, scores, np.ones(np.shape(y)) if weights is None else weights
    return [[torch.atleast_2d(tensor(np.transpose(column)).double()) for column in columns]]


def test_torchrec_with_a_weight_for_each_task():
    m, given = (
        sm.evaluate(TAGS, SCORES, sample_weight=WEIGHTS, labels=3),
        tasks(TAGS, SCORES, WEIGHTS),
    )
    assert m.normalized_entropy(None) == close(torchrec.normalized_entropy(given).numpy())
    assert m.calibration_ratio(None) == close(torchrec.calibration(given).numpy())
    assert m.roc_auc(None) == close(torchrec.auc(given).numpy())
    y, scores, weights = given[0]
    by_task = sm.evaluate(y, scores, sample_weight=weights, labels=3, class_axis=0)
    assert by_task.compute() == close(m.compute())


def test_torchrec_with_soft_labels():
    columns = (SCORES[:, 0] + SCORES[:, 1]) / 2, SCORES[:, 0], WEIGHTS[:, 0]
    m, given = (
        sm.evaluate(*columns[:2], sample_weight=columns[2], soft_labels=True),
        tasks(*columns),
    )
    assert m.normalized_entropy() == close(torchrec.normalized_entropy(given).item())
    assert m.calibration_ratio() == close(torchrec.calibration(given).item())
    y, scores, weights = columns
    positive, negative = (
        (part * weights)[scores.argmax()] / (part @ weights) for part in (y, 1 - y)
    )
    assert m.roc_auc() == close(torchrec.auc(given).item() + positive * negative / 2)


def test_torchrec_counts_a_user_with_one_class_as_a_half():
    y, scores, users = TAGS[:, 0], SCORES[:, 0], np.arange(400) // 4
    m = filled(sm.Grouped(sm.BinaryMetrics()), y, scores, groups=users)
    each = np.array(m.table(["roc_auc"])["roc_auc"])
    assert np.isnan(each).any()
    assert m.mean("roc_auc") == close(np.nanmean(each))
    expected = torchrec.auc(tasks(y, scores), tensor(users)).item()
    assert np.nan_to_num(each, nan=0.5).mean() == near(expected)


def test_torchrec_on_ties_certain_mistakes_and_no_positives():
    assert sm.evaluate([1, 0], [0.3, 0.3]).roc_auc() == 0.5
    assert torchrec.auc(tasks([1, 0], [0.3, 0.3])).item() in (0, 1)
    ours = sm.evaluate([1, 0], [0.0, 0.0]).normalized_entropy()
    peer = torchrec.normalized_entropy(tasks([1, 0], [0.0, 0.0])).item()
    assert (ours, peer) == near((52 / 2, math.log2(1e12) / 2))
    m, given = sm.evaluate([0, 0], [0.1, 0.2]), tasks([0, 0], [0.1, 0.2])
    assert np.isnan([m.normalized_entropy(), m.calibration_ratio(), m.roc_auc()]).all()
    assert (torchrec.calibration(given).item(), torchrec.auc(given).item()) == (0, 0.5)
    assert torchrec.normalized_entropy(given).item() > 1e9
