"""Accumulators within functions that `torch.compile` compiles."""

import pytest
import torch
from kinds import arguments, make
from support import close, filled, run_python
from torch._dynamo.testing import CompileCounter

import streammetrics as sm

pytestmark = pytest.mark.filterwarnings("ignore:::torch.*")  # PyTorch warns about its own steps.
CONVERSIONS = {
    "tensors": lambda tensor: tensor,
    "arrays": lambda tensor: tensor.detach().numpy(),
}


@pytest.fixture
def traced():
    """The files of the functions that Dynamo has looked at."""
    torch.compiler.reset()
    codes = torch._dynamo.convert_frame.input_codes.seen
    return lambda: {code().co_filename for code in codes if code()}


def assert_untraced(files):
    assert __file__ in files
    assert not [file for file in files if file.startswith(sm.__path__[0]) or "numba" in file]


@pytest.mark.parametrize(
    ("kind", "form"),
    [
        *(("binary", form) for form in CONVERSIONS),
        *((kind, "tensors") for kind in ["multiclass", "multilabel", "window grouped binary"]),
    ],
)
def test_updates_are_neither_traced_nor_compiled_again(traced, kind, form):
    m, expected, counter, convert = make(kind), make(kind), CompileCounter(), CONVERSIONS[form]

    @torch.compile(backend=counter)
    def step(y, scores, **others):
        scores = scores * 1
        m.update(convert(y), convert(scores), **others)
        return scores.sum()

    for seed in range(12):
        given = arguments(kind, 4, seed)
        if "groups" in given:  # Dynamo itself would compile again for each list of text.
            given["groups"] = torch.tensor(given["groups"] == "north")
        expected.update(**given)
        y, scores = torch.tensor(given.pop("y_true")), torch.tensor(given.pop("y_score"))
        with torch.compiler.set_stance("fail_on_recompile" if seed else "default"):
            step(y, scores.requires_grad_(), **given).backward()
    assert m == expected
    assert counter.frame_count >= 2
    assert_untraced(traced())


def test_a_call_is_not_traced(traced):
    m = sm.BinaryMetrics()
    step = torch.compile(lambda y, scores: m(y, scores * 1).count, backend="eager")
    assert [step(torch.ones(4), torch.rand(4)) for _ in range(5)] == [4] * 5
    assert m.count == 20
    assert_untraced(traced())


def test_lists_events_and_reads_are_not_traced(traced):
    m = sm.BinaryMetrics()

    @torch.compile(backend="eager")
    def step(y, scores):
        m.reset()
        m.update(y[:2].tolist(), (scores[:2] + 0).tolist())
        m.update(y[2].item(), scores[2].item())
        return m.count, m.roc_auc(), m.compute()

    y, scores = torch.tensor([0, 1, 1]), torch.tensor([0.5, 0.25, 0.75])
    for _ in range(2):
        count, auc, results = step(y, scores)
        assert (count, auc) == (3, 0.5)
        assert results == close(filled(sm.BinaryMetrics(), y, scores).compute())
    assert_untraced(traced())


@pytest.mark.heavy
def test_inductor_with_an_accumulator_that_is_older_than_the_import_of_torch():
    run_python("""
import sys
import streammetrics as sm

m, expected = sm.BinaryMetrics(from_logits=True), sm.BinaryMetrics(from_logits=True)
assert "torch" not in sys.modules
import torch

def step(m, y, x):
    m.update(y, x * 2)
    return x.sum()

compiled, batches = torch.compile(step), [(torch.rand(8) < 0.5, torch.randn(8)) for _ in range(12)]
for number, batch in enumerate(batches):
    with torch.compiler.set_stance("fail_on_recompile" if number > 1 else "default"):
        compiled(m, *batch)
for batch in batches:
    step(expected, *batch)
assert m == expected
""")
