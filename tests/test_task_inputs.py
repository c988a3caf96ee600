"""Weights for images and cells, channel axes, and sparse labels."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn import metrics
from support import binary, close, filled

import streammetrics as sm
from streammetrics._inputs import sparse_batch

RNG = np.random.default_rng(0)
SCORES, WEIGHTS = RNG.random((2, 60, 3))
TAGS = RNG.random((60, 3)) < SCORES

FORMS = {
    "csr": sparse.csr_array,
    "csc matrix": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "lil": sparse.lil_array,
    "torch coo": lambda cells: torch.tensor(cells).to_sparse(),
    "torch csr": lambda cells: torch.tensor(cells).to_sparse_csr(),
}
pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR tensor support is in beta")


@pytest.fixture(params=["whole", "in blocks"])
def blocks(request, monkeypatch):
    if request.param == "in blocks":
        monkeypatch.setattr(sparse_batch, "DENSE_CELLS", 21)


@pytest.mark.parametrize("shape", [(4, 5), (4, 4), (4, 4, 4), (4, 1, 3, 2), (1, 3, 3)], ids=str)
def test_a_weight_for_each_image_goes_along_the_first_axis(shape):
    scores, weights = RNG.random(shape), np.array([2, 0, 0.5, 3])[: shape[0]]
    y = RNG.random(shape) < scores
    expected = binary(y.ravel(), scores.ravel(), weights.repeat(y[0].size))
    assert binary(y, scores, weights) == expected
    assert binary(y, scores, weights.reshape(-1, *[1] * (len(shape) - 1))) == expected


def test_a_weight_for_each_image_of_several_classes():
    scores, weights = RNG.dirichlet(np.ones(3), (2, 4, 5)).transpose(0, 3, 1, 2), np.array([1, 3])
    each = np.broadcast_to(weights[:, None, None], (2, 4, 5))
    for y, kind in (RNG.integers(3, size=(2, 4, 5)), "classes"), (scores > 0.3, "labels"):
        first, second = (
            sm.evaluate(y, scores, sample_weight=w, class_axis=1, **{kind: 3})
            for w in (weights, each)
        )
        assert first == second


@pytest.mark.parametrize("shape", [(), (5,), (3, 5), (2, 3), (1, 3, 5), (2, 1, 5)], ids=str)
def test_no_other_weights_are_broadcast(shape):
    with pytest.raises(sm.InputError, match="one for each of the 2 on the first axis"):
        binary(np.ones((2, 3, 5)), np.ones((2, 3, 5)), np.ones(shape))


def test_scores_are_never_broadcast():
    with pytest.raises(sm.InputError, match="one value for each row"):
        binary(np.ones((3, 5)), np.ones(3))


def test_a_binary_mask_may_have_one_channel_or_two():
    scores = RNG.random((3, 4, 5))
    y = RNG.random((3, 4, 5)) < scores
    expected = binary(y, scores)
    assert binary(y, scores[:, None]) == binary(y[:, None], scores) == expected
    for axis in 1, -1:
        both = np.stack([1 - scores, scores], axis)
        assert binary(y, both) == binary(y[:, None], both) == expected
    assert sm.evaluate(y, y_pred=y[:, None]).dice() == 1
    with pytest.raises(sm.InputError, match="axis 1 or the last"):
        binary(np.ones((3, 2, 2)), np.full((3, 2, 2, 2), 0.5))
    with pytest.raises(sm.InputError, match="has shape"):
        binary(y, scores.swapaxes(1, 2)[:, None])


def test_a_weight_for_each_cell():
    weights, scores = WEIGHTS * (WEIGHTS > 0.3), np.where(WEIGHTS > 0.3, SCORES, np.nan)
    weights[0] = 0
    m = sm.evaluate(TAGS, scores, sample_weight=weights, labels=3)
    assert m.count == np.count_nonzero(weights.any(axis=1))
    for label in m:
        alone = binary(TAGS[:, label], scores[:, label], weights[:, label])
        assert m[label].compute_all() == close(alone.compute_all())
    flat = {"y_true": TAGS.ravel(), "sample_weight": weights.ravel()}
    assert m.f1("micro") == close(metrics.f1_score(y_pred=SCORES.ravel() >= 0.5, **flat))
    is_right = (((SCORES >= 0.5) == TAGS) | (weights == 0)).all(axis=1)
    means = weights.sum(axis=1) / np.maximum(np.count_nonzero(weights, axis=1), 1)
    assert m.subset_accuracy() == close(np.average(is_right, weights=means))


def test_weights_for_cells_go_through_groups_frames_and_single_rows():
    names, keys = ["a", "b", "c"], np.arange(60) % 2
    expected = sm.evaluate(TAGS[::2], SCORES[::2], sample_weight=WEIGHTS[::2], labels=names)
    frame = pd.DataFrame(WEIGHTS, columns=names)[["c", "a", "b"]]
    groups = filled(sm.Grouped(expected.empty()), TAGS, SCORES, sample_weight=frame, groups=keys)
    single = expected.empty()
    for row in range(0, 60, 2):
        single.update(TAGS[row], SCORES[row], sample_weight=WEIGHTS[row])
    assert groups[0].compute() == close(expected.compute())
    assert single.compute() == close(expected.compute())


def test_a_bad_weight_of_a_cell_is_named():
    with pytest.raises(sm.InputError, match=r"sample_weight is -1.0 at index \(1, 0\)"):
        sm.evaluate(TAGS[:2], SCORES[:2], sample_weight=[[1, 1, 1], [-1, 1, 1]], labels=3)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_sparse_labels_are_the_dense_ones(form, blocks):
    guess, top = SCORES >= 0.5, SCORES * (SCORES >= 0.4)
    assert sm.evaluate(form(TAGS), SCORES, labels=3) == sm.evaluate(TAGS, SCORES, labels=3)
    assert sm.evaluate(form(TAGS), form(top), labels=3) == sm.evaluate(TAGS, top, labels=3)
    found = sm.evaluate(form(TAGS), y_pred=form(guess * 1.0), labels=3)
    assert found == sm.evaluate(TAGS, y_pred=guess, labels=3)


@pytest.mark.parametrize("weights", [np.arange(60) % 3, WEIGHTS], ids=["rows", "cells"])
def test_sparse_rows_keep_their_weights_groups_and_gaps(weights, blocks):
    y, guess = TAGS * 1.0, (SCORES >= 0.5) * 1.0
    y[7], y[20, 1], y[31, 0] = -1, -1, np.nan
    template = sm.Grouped(sm.MultilabelMetrics(3, ignore_label=-1, nan_policy="omit"))
    found, expected = (
        filled(template.empty(), a, y_pred=b, sample_weight=weights, groups=np.arange(60) % 2)
        for a, b in [(sparse.csr_array(y), sparse.csr_array(guess)), (y, guess)]
    )
    for key in 0, 1:
        assert found[key].compute_all() == close(expected[key].compute_all())
    assert sm.from_bytes(found.to_bytes()).omitted == 1


def test_a_sparse_batch_is_refused_whole_and_is_not_kept(blocks):
    m, y = sm.MultilabelMetrics(3), TAGS * 1
    m.update(given := sparse.csr_array(y), y_pred=given)
    given.data[:] = 0
    y[50, 2] = 7
    with pytest.raises(sm.InputError, match=r"y_true holds 7 at index \(50, 2\)"):
        m.update(sparse.csr_array(y), y_pred=sparse.csr_array(TAGS))
    assert m == sm.evaluate(TAGS, y_pred=TAGS, labels=3)


def test_a_large_sparse_batch_is_never_dense_at_once(monkeypatch):
    monkeypatch.setattr(sparse_batch, "DENSE_CELLS", 1 << 16)
    y, m = sparse.eye_array(20_000, 500, dtype=bool), sm.MultilabelMetrics(500)
    m.check(y.tocsr()[:9], y_pred=y.tocsr()[:9])
    tracemalloc.start()
    batch = m.check(y, y_pred=y)
    sizes = [part.size for part in sparse_batch.dense_parts(batch, 500)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(sizes) == 20_000
    assert peak < 20_000 * 500 / 2


def test_a_huge_sparse_batch_of_the_wrong_shape_is_refused_before_it_is_dense():
    y, m = sparse.eye_array(10**7, 60_000), sm.MultilabelMetrics(60_000)
    with pytest.raises(sm.InputError, match=r"y_pred has shape \(5, 60000\) but"):
        m.update(y, y_pred=sparse.eye_array(5, 60_000))
    with pytest.raises(
        sm.InputError, match=r"\(10000000, 60000\); pass a column for each of the 3"
    ):
        sm.evaluate(y, y_pred=y, labels=3)


@pytest.mark.parametrize("options", [{}, {"classes": 3}])
@pytest.mark.parametrize("form", ["csr", "torch coo"])
def test_only_multilabel_takes_sparse_labels(options, form):
    with pytest.raises(sm.InputError, match="y_true is sparse; make it dense"):
        sm.evaluate(FORMS[form](TAGS), SCORES, **options)


@pytest.mark.parametrize("kinds", list(itertools.permutations(["cells", "rows", "none"])))
@pytest.mark.parametrize("size", [1, 3, 10])
def test_a_join_mixes_weights_for_cells_and_for_rows(kinds, size, tmp_path):
    direct = sm.MultilabelMetrics(3)
    join, cells = sm.LabelJoin(direct.empty(), max_wait="1h"), WEIGHTS * (WEIGHTS > 0.2)
    for ids, kind in zip(np.arange(6 * size).reshape(6, size), kinds * 2, strict=True):
        weights = {"cells": cells[ids], "rows": WEIGHTS[ids, 0], "none": None}[kind]
        scores = np.where(cells > 0, SCORES, np.nan if kind == "cells" else 0.5)[ids]
        direct.update(TAGS[ids], scores, sample_weight=weights)
        join.add_predictions(ids, scores, sample_weight=weights, timestamp=0)
        if ids[0] < 3 * size:  # The later batches wait together in the join's queue.
            join.dump_changes()
    join.save(tmp_path / "state")
    join = sm.load(tmp_path / "state")
    join.add_labels(range(6 * size), TAGS[: 6 * size], timestamp=0)
    assert join.current().compute() == close(direct.compute())


def test_a_join_refuses_a_bad_cell_as_it_comes():
    join = sm.LabelJoin(sm.MultilabelMetrics(2), max_wait="1h")
    with pytest.raises(sm.InputError, match=r"sample_weight is -1.0 at index \(0, 1\)"):
        join.add_predictions("a", [0.1, 0.2], sample_weight=[1, -1], timestamp=0)
    with pytest.raises(sm.InputError, match="y_score is missing"):
        join.add_predictions("a", [np.nan, 0.2], sample_weight=[1, 0], timestamp=0)


def test_a_cell_that_is_not_stored_is_not_taken_for_a_positive_logit():
    with pytest.raises(sm.InputError, match="y_score is sparse, and as a logit"):
        sm.evaluate([[1, 0]], sparse.csr_array([[3.0, 0]]), labels=2, from_logits=True)


def test_predicted_classes_may_have_a_channel_axis():
    masks = RNG.integers(3, size=(2, 4, 5))
    assert sm.evaluate(masks[:, None], masks, classes=3).accuracy() == 1
