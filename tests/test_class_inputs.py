"""Rows of several classes are read rightly or refused, never misread."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics
from streams import class_stream
from support import close, filled

import streammetrics as sm
from streammetrics._inputs import devices
from streammetrics._inputs.batch import ABSENT

NAN, INF = math.nan, math.inf


def refusal(model, *columns, **keywords):
    with pytest.raises(sm.InputError) as caught:
        model.update(*columns, **keywords)
    assert model == model.empty()
    return caught.value


def offered_axes(error):
    return [part.value for part in error.args if getattr(part, "name", "") == "class_axis"]


@pytest.fixture(params=["host", "device"])
def tensor(request, monkeypatch):
    """Makes tensors that are read on the host, or reduced as if on a GPU."""
    monkeypatch.setattr(devices, "is_remote", lambda _: request.param == "device")
    return torch.tensor


def test_rounding_past_the_ends_is_still_a_probability(tensor):
    scores = [[1.0009, -0.0009, 0], [0.2, 0.7, 0.1]]
    m = filled(sm.MulticlassMetrics(3, max_bins=0), tensor([0, 1]), tensor(scores))
    assert (m.accuracy(), m.log_loss()) == close((1, -math.log(0.7) / 2), 1e-7)
    assert sm.evaluate([0, 1], scores, classes=3).brier_score() == close(0.07)
    assert sm.evaluate([[1, 0, 0], [0, 1, 0]], scores, labels=3).compute()["hamming_loss"] == 0


@pytest.mark.parametrize("score", [1.002, -0.002, INF])
def test_a_score_beyond_rounding_is_refused(score):
    error = refusal(sm.MulticlassMetrics(2), [0, 1], [[0.5, 0.5], [score, 0]])
    assert (error.argument, error.row, error.option) == ("y_score", 1, "from_logits")


@pytest.mark.parametrize(
    ("rows", "scores", "given", "axes"),
    [
        ((2, 7), (2, 7, 3), None, [-1]),
        ((2, 7), (2, 7, 3), 1, [-1]),
        ((2, 7), (2, 7, 3), 5, [-1]),
        ((2, 4, 3), (2, 3, 4, 3), None, [1]),
        ((3, 3), (3, 3, 3), None, [1, -1]),
        ((7,), (3, 7), None, [0]),
    ],
)
def test_the_hint_names_the_axes_that_fit(rows, scores, given, axes):
    y, scores = np.zeros(rows, int), np.full(scores, 1 / 3)
    assert offered_axes(refusal(sm.MulticlassMetrics(3, class_axis=given), y, scores)) == axes
    for axis in axes:
        assert sm.evaluate(y, scores, classes=3, class_axis=axis).count == y.size


def test_scores_of_several_classes_in_the_wrong_place_are_shown_the_right_one():
    y, scores = [0, 1], [[0.7, 0.2, 0.1]] * 2
    assert "MulticlassMetrics with classes=3" in str(refusal(sm.BinaryMetrics(), y, scores))
    assert "scores as y_score" in str(refusal(sm.MulticlassMetrics(3), y, y_pred=scores))


def test_classes_may_be_the_keys_or_values_of_a_dict():
    names = {"b": "y", "a": "x"}
    assert sm.MulticlassMetrics(names.keys()).classes == ["b", "a"]
    assert sm.MultilabelMetrics(names.values()).labels == ["y", "x"]


def test_a_threshold_that_is_no_number_is_named():
    with pytest.raises(sm.InputError, match="threshold must hold numbers"):
        sm.evaluate([[1, 0]], [[0.9, 0.2]], labels=2).f1(threshold={0.3, 0.6})


def test_multilabel_takes_no_axis_that_is_in_doubt():
    rng = np.random.default_rng(0)
    scores, weights = rng.random((2, 3, 4, 3)), rng.integers(0, 3, (2, 4, 3))
    y = np.where(rng.random(scores.shape) < 0.2, -1, rng.random(scores.shape) < scores)
    assert offered_axes(refusal(sm.MultilabelMetrics(3), y, scores)) == [1, -1]
    assert offered_axes(refusal(sm.MultilabelMetrics(3), y[..., :2], scores[..., :2])) == [1]
    flat = [np.moveaxis(array, 1, -1).reshape(-1, 3) for array in (y, scores)]
    options = {"labels": 3, "class_axis": 1, "ignore_label": -1}
    expected = sm.evaluate(*flat, sample_weight=weights.ravel(), **options)
    assert sm.evaluate(y, scores, sample_weight=weights, **options) == expected
    tokens = y[0].clip(0), scores[0]  # Only the batch has the length of the labels too.
    assert sm.evaluate(*tokens, labels=3).count == 12


@pytest.mark.parametrize("dtype", [int, bool, np.float32])
@pytest.mark.parametrize("argument", ["y_score", "y_pred"])
@pytest.mark.parametrize("layout", ["rows", "tokens", "images"])
def test_one_hot_is_not_counted_cell_by_cell(dtype, argument, layout):
    y, guess = np.eye(3, dtype=dtype)[np.random.default_rng(0).integers(0, 3, (2, 2, 4))]
    arrange = {"rows": lambda a: a[0], "tokens": np.asarray, "images": lambda a: a.swapaxes(1, 2)}
    y, given = arrange[layout](y), {argument: arrange[layout](guess)}
    for options in {}, {"ignore_label": 0}, {"class_axis": 1}:
        assert "one-hot" in str(refusal(sm.MulticlassMetrics(3, **options), y, **given))
    nested = sm.Window(sm.Grouped(sm.MulticlassMetrics(3)), size="1h")
    assert "one-hot" in str(refusal(nested, y, **given, groups="DE"))


def test_one_hot_is_seen_through_padding_frames_and_thresholded_predictions():
    y, m = np.eye(3, dtype=int)[np.arange(60) % 3], sm.MulticlassMetrics(3, ignore_label=-100)
    frame = pd.get_dummies(["a", "b", "c"]).astype("boolean")
    for truth, guess in (
        ([*y[:2], [-100] * 3], y[:3]),
        (y[:2], [[0, 0, 0], [0, 1, 0]]),
        (y[:2], [[0.2, 0.3, 0.5]] * 2),
        (y, np.ones_like(y)),
        (frame, frame),
    ):
        assert "looks one-hot" in str(refusal(m, truth, guess))


@pytest.mark.parametrize("dtype", [int, bool, float])
@pytest.mark.parametrize("width", [2, 5])
def test_masks_as_wide_as_the_classes_are_still_masks(dtype, width):
    y, guess = np.random.default_rng(0).integers(0, 2, (2, 4, width, width)).astype(dtype)
    assert sm.evaluate(y, guess, classes=width).accuracy() == close((y == guess).mean())


def test_one_hot_is_refused_for_a_pair():
    scores = [[0.8, 0.2], [0.3, 0.7]]
    assert "one-hot" in str(refusal(sm.PairedMetrics(), np.eye(2), scores, scores))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_log_loss_from_logits_is_not_clipped(tensor, dtype):
    y, logits = [0, 1, 2], [[0, 80, 3], [900, -900, 0], [1, 2, 3]]
    expected = torch.nn.functional.cross_entropy(torch.tensor(logits).double(), torch.tensor(y))
    m = sm.MulticlassMetrics(3, from_logits=True, max_bins=0)
    assert filled(m, tensor(y), tensor(logits, dtype=dtype)).log_loss() == close(
        expected.item(), 1e-7
    )


def test_infinite_logits_count_as_probabilities_of_0_and_1(tensor):
    logits = [[-INF, 0], [0, INF], [INF, 0], [INF, INF], [-INF, -INF]]
    m = sm.MulticlassMetrics(2, from_logits=True, max_bins=0)
    expected = metrics.log_loss([0] * 5, [1, 1, 0, 0.5, 0.5], labels=[0, 1])
    assert filled(m, tensor([0] * 5), tensor(logits)).log_loss() == close(expected, 1e-7)


def test_huge_losses_add_in_any_order_and_are_saved():
    logits = np.zeros((200, 2))
    logits[:, 1] = np.append(10 ** np.random.default_rng(0).uniform(-3, 38, 199), 1e308)
    options = {"classes": 2, "from_logits": True}
    whole = sm.evaluate([0] * 200, logits, **options)
    assert whole == sum(
        sm.evaluate([0] * 20, part, **options) for part in np.split(logits[::-1], 10)
    )
    assert whole.log_loss() == close((logits[:-1].sum() + 1e40) / 200)
    heavy = sm.evaluate([0] * 200, logits, sample_weight=[1e100] * 200, **options)
    assert sm.from_bytes(heavy.to_bytes()).log_loss() == close(whole.log_loss())


@pytest.mark.parametrize("make", [sm.MulticlassMetrics, sm.MultilabelMetrics])
def test_exactly_one_kind_of_prediction_is_needed(make):
    assert "one of" in str(refusal(make(2), [0, 1]))
    assert "one of" in str(refusal(make(2), [0, 1], [0, 1], y_pred=[0, 1]))
    assert refusal(make(2), [0, 1], y_pred=[0.2, 0.8]).argument == "y_pred"
    assert refusal(make(2), [0, 1], y_pred=[[0, 1], [1, 0]]).argument == "y_pred"
    assert refusal(make(2), [0, 1], y_pred=[0, None]).option == "nan_policy"


@pytest.mark.parametrize(
    "options", [{}, {"from_logits": True}, {"thresholds": []}, {"threshold": [0, 2, 0.5]}]
)
@pytest.mark.parametrize(("no", "yes"), [(0, 1), (1, 0), ("no", "yes")])
def test_predicted_labels_of_several_labels_give_counts_only(options, no, yes):
    y, guess = np.random.default_rng(0).random((2, 40, 3)) < 0.4
    m = sm.MultilabelMetrics(3, pos_label=yes, **options)
    m.update(np.where(y, yes, no), y_pred=np.where(guess, yes, no))
    m = sm.from_bytes(m.to_bytes())
    assert m.f1(None) == close(metrics.f1_score(y, guess, average=None))
    assert m.subset_accuracy() == close(metrics.accuracy_score(y, guess))
    assert (m[1].f1(), m.compute()["roc_auc"], m.has_curves) == close((m.f1(None)[1], NAN, False))
    for ask in (
        m.roc_auc,
        m[0].roc_auc,
        lambda: m.f1(threshold=0.3),
        lambda: m.f1(threshold=[0] * 3),
    ):
        with pytest.raises(sm.InputError, match="predicted labels"):
            ask()


def test_frames_are_never_read_against_their_column_names():
    y, scores = class_stream(3, 30)
    shuffled = pd.DataFrame(scores)[[2, 0, 1]]
    for frame in shuffled, shuffled.rename(columns=str):
        assert sm.evaluate(y, frame, classes=3) == sm.evaluate(y, scores, classes=3)
    misspelt = pd.DataFrame(scores, columns=["dog", "cat", "Eel"])
    error = refusal(sm.MulticlassMetrics(["cat", "dog", "eel"]), ["cat"] * 30, misspelt)
    assert "'dog' in the place of 'cat'" in str(error)
    truth = pd.DataFrame(y[:, None] == np.arange(3), columns=misspelt.columns)
    expected = sm.evaluate(truth.to_numpy(), scores, labels=3)
    assert sm.evaluate(truth, misspelt[["Eel", "dog", "cat"]], labels=3) == expected


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_a_column_of_null_vectors_follows_the_nan_policy(rows):
    nulls = pd.Series([None] * rows)
    for y, options in ([0] * rows, {"classes": 2}), ([[0, 1]] * rows, {"labels": 2}):
        m = sm.evaluate(y, nulls, nan_policy="omit", **options)
        assert (m.count, m.omitted, m.has_curves) == (0, rows, True)


def test_rows_of_weight_0_are_not_checked():
    m = sm.evaluate([[7, 7], [0, 1]], [[NAN, 0], [0.2, 0.9]], sample_weight=[0, 2], labels=2)
    assert (m.count, m.subset_accuracy()) == (1, 1)


@pytest.mark.parametrize(
    ("model", "good", "bad", "missing"),
    [
        (sm.MulticlassMetrics, [0, 1], [0, 5], [0, None]),
        (sm.MultilabelMetrics, [[0, 1], [1, 1]], [[0, 1], [5, 1]], [[0, 1], [None, 1]]),
    ],
)
def test_each_half_of_a_row_is_checked_alone(model, good, bad, missing):
    strict, lenient = model(2), model(2, nan_policy="omit")
    scores, gaps = [[0.4, 0.6], [0.9, 0.1]], [[0.4, 0.6], [NAN, 0.1]]
    assert strict.check(good, ABSENT).shape == strict.check(ABSENT, scores).shape == (2,)
    assert strict.check(ABSENT, y_pred=good).shape == (2,)
    assert "scores" not in strict.check(good, ABSENT).columns
    assert not {"truth", "flag"} & strict.check(ABSENT, scores).columns.keys()
    for halves in (missing, ABSENT), (ABSENT, gaps):
        assert lenient.check(*halves)["omitted"].tolist() == [False, True]
    for halves in (bad, ABSENT), (missing, ABSENT), (ABSENT, gaps):
        with pytest.raises(sm.InputError) as caught:
            strict.check(*halves)
        assert caught.value.row == 1
    for wrong_shape in [0.4, 0.6], [[0.2, 0.3, 0.5]], [scores, scores]:
        with pytest.raises(sm.InputError, match="y_score"):
            strict.check(ABSENT, wrong_shape)
