"""Tensors that are read at their addresses, arrays that come through DLPack, and Arrow's lists."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from streams import class_stream
from support import binary, filled

import streammetrics as sm
from streammetrics._metrics.shortcuts import Inbox

Y, SCORES = torch.tensor([0, 1, 1, 0, 1, 0]), torch.tensor([0.1, 0.9, 0.4, 0.6, 0.7, 0.2])
FORMS = {
    "plain": (Y, SCORES),
    "with a gradient": (Y, SCORES.clone().requires_grad_() * 1),
    "a column": (Y, SCORES[:, None]),
    "an offset": (Y[2:], SCORES[2:]),
    "gaps": (Y[::2], SCORES[::2]),
    "repeated": (Y, SCORES[:1].expand(6)),
    "other types": (Y.int(), SCORES.double()),
    "narrow": (Y.bool(), SCORES.bfloat16()),
    "two columns": (Y[:3], SCORES.reshape(3, 2).softmax(1)),
    "images": (Y.reshape(2, 3), SCORES.reshape(2, 3)),
    "negated": (Y[:1], torch.complex(SCORES, SCORES).conj().imag[:1]),
    "no rows": (Y[:0], SCORES[:0]),
}


@pytest.fixture
def warm(monkeypatch):
    """An accumulator that has begun to read tensors at their addresses."""
    m, answers, append = sm.BinaryMetrics(), [], Inbox.append_tensors
    monkeypatch.setattr(
        Inbox, "append_tensors", lambda *a: answers.append(append(*a)) or answers[-1]
    )
    for _ in range(4):
        m.update(Y, SCORES)
    assert answers[-1]
    return m


@pytest.mark.parametrize("form", FORMS)
def test_any_tensor_counts_as_its_values(warm, form):
    y, scores = FORMS[form]
    expected = binary(Y.repeat(4).numpy(), SCORES.repeat(4).numpy())
    expected.update(
        y.numpy(), (scores if form == "other types" else scores.float()).numpy(force=True)
    )
    assert filled(warm, y, scores) == expected


@pytest.mark.parametrize(
    ("y", "scores"),
    [
        (Y, SCORES[:5]),
        (Y + 1, SCORES),
        (Y, SCORES * np.nan),
        (Y.reshape(2, 3), SCORES.reshape(3, 2)),
        (Y, SCORES.to_sparse()),
        (Y, SCORES.to("meta")),
    ],
)
def test_a_bad_tensor_is_refused(warm, y, scores):
    with pytest.raises((ValueError, TypeError)):
        filled(warm, y, scores).compute()
    assert warm.count == 24


class OnDevice:
    """As CuPy's arrays do, it refuses NumPy's own conversion and copies to the host on request."""

    def __init__(self, array):
        self.array, self.shape, self.ndim = array, array.shape, array.ndim

    def __len__(self):
        return len(self.array)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("implicit conversion is not allowed")

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, dl_device=None, **options):
        if dl_device != (1, 0):
            raise BufferError("the array is on a GPU")
        return self.array.__dlpack__(**options)


def test_an_array_on_a_device_comes_through_dlpack():
    y, scores = class_stream(3, 50)
    given = {"y_true": y, "y_score": scores, "sample_weight": y + 1.0, "groups": y % 2}
    template = sm.Grouped(sm.MulticlassMetrics(3))
    remote = {name: OnDevice(array) for name, array in given.items()}
    assert filled(template.copy(), **remote) == filled(template, **given)
    assert binary(OnDevice(y > 0), OnDevice(scores[:, 0])) == binary(y > 0, scores[:, 0])


@pytest.mark.parametrize("kind", [pa.list_, pa.large_list, lambda cell: pa.list_(cell, 3)])
def test_arrow_lists_are_a_matrix(kind):
    y, scores = class_stream(3, 50)
    column = pa.array(scores.tolist(), kind(pa.float64()))
    pieces = pa.chunked_array([column[5:20], column[20:]])
    expected = sm.evaluate(y[5:], scores[5:].astype(float), classes=3)
    assert sm.evaluate(y[5:], pieces, classes=3) == expected


def test_ragged_arrow_lists_are_refused():
    with pytest.raises(sm.InputError, match="rectangular"):
        sm.evaluate([0, 1], pa.array([[0.2, 0.3], [0.1, 0.2, 0.3, 0.4]]), classes=3)
