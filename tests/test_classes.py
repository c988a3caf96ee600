import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics
from streams import class_stream
from support import binary, close, filled

import streammetrics as sm

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn", "ignore::UserWarning")
AVERAGED = {
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "f1": metrics.f1_score,
    "iou": metrics.jaccard_score,
}
CURVES = {"roc_auc": metrics.roc_auc_score, "average_precision": metrics.average_precision_score}


@st.composite
def matrices(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows, width = draw(st.integers(2, 60)), draw(st.sampled_from([3, 4, 7, 50]))
    scores = rng.integers(1, 4, (rows, width)) if draw(st.booleans()) else rng.random((rows, width))
    weights = rng.uniform(0.1, 5, rows) if draw(st.booleans()) else None
    return rng, scores / scores.sum(axis=1, keepdims=True), weights


def assert_curves_agree(m, truth, scores, weights):
    kw, support = (
        {"sample_weight": weights},
        (np.ones(len(truth)) if weights is None else weights) @ truth,
    )
    for name, reference in CURVES.items():
        is_defined = truth.any(axis=0) & (~truth.all(axis=0) | (name != "roc_auc"))
        each = np.array(
            [
                reference(t, s, **kw) if ok else math.nan
                for t, s, ok in zip(truth.T, scores.T, is_defined, strict=True)
            ]
        )
        assert getattr(m, name)(None) == close(each)
        if is_defined.any():
            assert getattr(m, name)() == m.compute()[name] == close(each[is_defined].mean())
            assert getattr(m, name)("weighted") == close(
                np.average(each[is_defined], weights=support[is_defined])
            )
            cell_weights = None if weights is None else weights.repeat(truth.shape[1])
            assert getattr(m, name)("micro") == close(
                reference(truth.ravel(), scores.ravel(), sample_weight=cell_weights)
            )


def assert_averages_agree(m, y, predicted, weights):
    for average in "macro", "micro", "weighted":
        kw = {"average": average, "sample_weight": weights, "zero_division": 0}
        for name, reference in AVERAGED.items():
            assert np.nan_to_num(getattr(m, name)(average)) == close(reference(y, predicted, **kw))
        assert np.nan_to_num(m.fbeta(0.5, average)) == close(
            metrics.fbeta_score(y, predicted, beta=0.5, **kw)
        )


@settings(max_examples=30)
@given(matrices())
def test_multiclass_equals_scikit_learn(data):
    rng, scores, weights = data
    labels = np.arange(scores.shape[1])
    y, predicted, kw = (
        rng.choice(labels, len(scores)),
        scores.argmax(axis=1),
        {"sample_weight": weights},
    )
    m = filled(sm.MulticlassMetrics(len(labels), top_k=[1, 2]), y, scores, **kw)
    assert np.asarray(m.confusion_matrix()) == close(
        metrics.confusion_matrix(y, predicted, labels=labels, **kw)
    )
    assert (
        m.accuracy()
        == close(1 - m.error_rate())
        == close(metrics.accuracy_score(y, predicted, **kw))
    )
    assert m.balanced_accuracy() == close(metrics.balanced_accuracy_score(y, predicted, **kw))
    assert m.mcc() == close(metrics.matthews_corrcoef(y, predicted, **kw), 1e-7)
    assert m.kappa() == close(metrics.cohen_kappa_score(y, predicted, **kw))
    assert m.log_loss() == close(metrics.log_loss(y, scores, labels=labels, **kw))
    for k in 1, 2:
        assert m.top_k_accuracy(k) == close(
            metrics.top_k_accuracy_score(y, scores, k=k, labels=labels, **kw)
        )
    assert m.f1(None) == close(
        metrics.f1_score(y, predicted, labels=labels, average=None, zero_division=np.nan, **kw)
    )
    assert_averages_agree(m, y, predicted, weights)
    assert_curves_agree(m, y[:, None] == labels, scores, weights)


@settings(max_examples=30)
@given(matrices())
def test_multilabel_equals_scikit_learn(data):
    rng, scores, weights = data
    y, cut, kw = rng.random(scores.shape) < 0.3, 1 / scores.shape[1], {"sample_weight": weights}
    m = filled(sm.MultilabelMetrics(y.shape[1], thresholds=[cut]), y, scores, **kw)
    assert m.hamming_loss() == close(metrics.hamming_loss(y, scores >= cut, **kw))
    assert m.subset_accuracy() == close(metrics.accuracy_score(y, scores >= cut, **kw))
    assert m[1].compute() == close(
        binary(y[:, 1], scores[:, 1], weights, thresholds=[cut]).compute()
    )
    assert_averages_agree(m, y, scores >= cut, weights)
    assert_curves_agree(m, y, scores, weights)


@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
def test_bounds_of_averages_hold(average):
    y, scores = class_stream(5, 150_000)
    truth = y[:, None] == np.arange(5)
    multilabel = filled(sm.MultilabelMetrics(5, max_bins=64), truth, scores)
    for m in filled(sm.MulticlassMetrics(5, max_bins=64), y, scores), multilabel:
        for name, reference in CURVES.items():
            lower, upper = m.bounds(name, average)
            assert lower < reference(truth, scores, average=average) < upper < lower + 0.2
    lower, upper = multilabel.bounds("f1", average, threshold=0.301)
    assert lower < metrics.f1_score(truth, scores >= 0.301, average=average) < upper


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_logits_get_a_softmax(dtype):
    rng = np.random.default_rng(0)
    y, logits = rng.integers(0, 4, 500), (5 * rng.standard_normal((500, 4)) - 900).astype(dtype)
    logits[:50, 2] = -math.inf
    m = filled(sm.MulticlassMetrics(4, from_logits=True), y, logits)
    assert m.compute() == close(
        filled(sm.MulticlassMetrics(4), y, softmax(logits.astype(float), axis=1)).compute()
    )


@pytest.mark.parametrize("padding", [0, 100])
def test_the_first_highest_score_wins_whatever_its_sign(padding):
    rows = [[-0.0, 0, -1], [-3, -2, -2], [1, math.inf, 9], [-math.inf] * 3]
    logits = [row + [-math.inf] * padding for row in rows]
    m = filled(sm.MulticlassMetrics(3 + padding, from_logits=True), [0, 1, 1, 0], logits)
    assert m.accuracy() == 1


def test_segmentation_shapes():
    y, scores = class_stream(3, 2 * 4 * 5)
    masks, maps = y.reshape(2, 4, 5), scores.reshape(2, 4, 5, 3).transpose(0, 3, 1, 2)
    expected = filled(sm.MulticlassMetrics(3, class_axis=1), y, scores)
    assert filled(sm.MulticlassMetrics(3, class_axis=1), masks, maps) == expected
    assert filled(sm.MulticlassMetrics(3, class_axis=1), masks[:, None], maps) == expected
    assert filled(sm.MulticlassMetrics(3), masks, maps.argmax(axis=1)).iou() == expected.iou()


def test_frames_are_read_by_column_name_and_list_columns_as_matrices():
    y, scores = class_stream(3, 50)
    names = ["cat", "dog", "eel"]
    truth, shuffled = (
        np.array(names)[y],
        {name: scores[:, names.index(name)] for name in names[::-1]},
    )
    expected = filled(sm.MulticlassMetrics(names), truth, scores)
    lists = pd.Series(list(scores)), pl.Series(scores), pa.array(list(scores))
    for frame in pd.DataFrame(shuffled), pl.DataFrame(shuffled), pa.table(shuffled), *lists:
        assert filled(sm.MulticlassMetrics(names), truth, frame) == expected
    assert expected.class_table()["class"] == names
    assert expected["dog"].roc_auc() == expected.class_table()["roc_auc"][1]
    with pytest.raises(ValueError, match="threshold"):
        expected["dog"].f1()


def test_predicted_labels_give_counts_only():
    m = filled(sm.MulticlassMetrics(["a", "b", "c"]), ["a", "b", "b"], pl.Series(["a", "b", "a"]))
    assert (m.f1(), m.compute()["roc_auc"], m.has_curves) == close((2 / 3, math.nan, False))
    for question in m.roc_auc, m.log_loss:
        with pytest.raises(ValueError, match="3 rows came with a predicted label"):
            question()


def test_a_large_vocabulary_is_sparse():
    m = filled(sm.MulticlassMetrics(100_000), [99_999, 5], [99_999, 7])
    matrix = m.confusion_matrix()
    assert (matrix.rows.tolist(), matrix.columns.tolist(), m.f1()) == (
        [5, 99_999],
        [7, 99_999],
        1 / 3,
    )
    with pytest.raises(ValueError, match="max_bins"):
        m.roc_auc()
    with pytest.raises(ValueError, match="too large"):
        np.asarray(matrix)


def test_an_ignored_cell_leaves_the_rest_of_its_row():
    m = filled(
        sm.MultilabelMetrics(["x", "y"], ignore_label=-1),
        [[1, -1], [0, 1], [-1, -1]],
        [[0.9, math.nan], [0.2, 0.3], [0, 0]],
    )
    assert (m.count, m["x"].count, m["y"].count, m.subset_accuracy(), m.hamming_loss()) == (
        2,
        2,
        1,
        0.5,
        1 / 3,
    )


@pytest.mark.parametrize(
    ("y", "scores", "message"),
    [
        ([0, 3], [0, 1], "3 at row 1.*ignore_label"),
        ([0, 1], [0, -1], "y_score holds -1"),
        ([0, 1], [0.2, 0.7], "one score a class"),
        ([0, 1], [[0.5, 0.5]] * 2, "2 scores a row for 3 classes"),
        ([[0, 1]], [[[0.2, 0.3, 0.5]] * 2], "class_axis"),
        ([0, 1], [[0.2, 0.3, 0.5], [2, -1, 0]], "row 1.*from_logits"),
        ([0, None], [0, 1], "missing"),
        ([[0, 0, 1]], [[0.0, 0.0, 1.0]], "one-hot"),
    ],
)
def test_bad_rows_name_the_way_out(y, scores, message):
    m = sm.MulticlassMetrics(3)
    with pytest.raises(ValueError, match=message):
        m.update(y, scores)
    assert m == sm.MulticlassMetrics(3)


def test_a_call_passes_its_rows_through_the_update_of_a_subclass():
    class FromOne(sm.MulticlassMetrics):
        def update(self, y_true, y_score):
            super().update(np.subtract(y_true, 1), y_score)

    m = FromOne(2)
    assert m([1, 2], [[0.9, 0.1], [0.2, 0.8]]).accuracy() == m.accuracy() == 1
