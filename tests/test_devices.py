"""The GPU path's logic, run on the CPU and on PyTorch's meta device."""

import gc
import itertools
import math
import types
import weakref

import pytest
import torch
from kinds import arguments, make, part
from support import binary, close, filled, interrupted

import streammetrics as sm
from streammetrics._inputs import devices


@pytest.fixture
def transfers(monkeypatch):
    """Treat every tensor as if on a GPU, and list the bytes of each move to the host."""
    moves, move = [], devices._on_host
    monkeypatch.setattr(devices, "is_remote", lambda tensor: True)
    monkeypatch.setattr(
        devices, "_on_host", lambda held: moves.append(sum(t.nbytes for t in held)) or move(held)
    )
    return moves


@pytest.mark.parametrize("max_bins", [0, 1024])
def test_update_never_reads_a_value_from_the_device(max_bins):
    # A meta tensor has no values, so anything that would wait for a GPU raises.
    y, scores = torch.zeros(8, dtype=torch.long, device="meta"), torch.zeros(8, 5, device="meta")
    models = (
        sm.BinaryMetrics(),
        sm.MulticlassMetrics(5, top_k=[2], from_logits=True, max_bins=max_bins),
    )
    for m, given in zip(models, (scores[:, 0], scores), strict=True):
        m.update(y, given, sample_weight=scores[:, 1])
        with pytest.raises(sm.StagedBatchError, match="meta tensor"):
            m.compute()


def test_a_call_waits_for_the_device_only_when_its_result_is_read(transfers):
    m = sm.BinaryMetrics()
    step = m(torch.tensor([0, 1]), torch.tensor([0.2, 0.9]))
    assert not transfers
    assert (step.roc_auc(), len(transfers)) == (1, 1)


def test_the_buffer_is_bounded_and_moves_in_bulk(transfers, monkeypatch):
    m = sm.BinaryMetrics()
    for _ in range(2 * devices.MAX_BATCHES + 1):
        m.update(torch.tensor([0, 1]), torch.tensor([0.2, 0.9]))
    assert len(transfers) == 2
    monkeypatch.setattr(devices, "MAX_BYTES", 1000)
    m.update(torch.ones(100), torch.ones(100, dtype=torch.float64))
    assert len(transfers) == 3
    assert m.count == 4 * devices.MAX_BATCHES + 102


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("from_logits", [False, True])
def test_counts_are_reduced_on_the_device(transfers, dtype, from_logits):
    torch.manual_seed(0)
    y, scores = torch.randint(0, 400, (4, 50)), torch.rand(4, 400, 50).to(dtype).requires_grad_()
    y[0, :9] = -100
    options = {
        "max_bins": 0,
        "top_k": [5],
        "class_axis": 1,
        "ignore_label": -100,
        "from_logits": from_logits,
    }
    expected = filled(
        sm.MulticlassMetrics(400, **options), y.numpy(), scores.detach().float().numpy()
    )
    assert filled(sm.MulticlassMetrics(400, **options), y, scores).compute() == close(
        expected.compute(), 1e-6
    )
    assert 0 < sum(transfers) < scores.nbytes / 10


@pytest.mark.parametrize(
    ("label", "score", "message"), [(9, 0.5, "holds 9"), (1, -3.0, "from_logits")]
)
def test_faults_survive_the_reduction(transfers, label, score, message):
    m = filled(
        sm.MulticlassMetrics(2, max_bins=0), torch.tensor([label]), torch.tensor([[0.5, score]])
    )
    with pytest.raises(sm.StagedBatchError, match=message):
        m.accuracy()
    assert m.count == 0


@pytest.mark.parametrize("remote", ["labels", "scores"])
def test_no_copy_is_read_or_overwritten_while_it_travels(monkeypatch, remote):
    """Here a copy that does not block is wrong if it goes to the host or shares its source."""
    given = {"labels": torch.tensor([2, 1]), "scores": torch.tensor([[0, 0.2, 0.8], [0, 1, 0]])}
    monkeypatch.setattr(devices, "is_remote", lambda tensor: tensor is given[remote])
    move = torch.Tensor.to

    def to(tensor, *arguments, non_blocking=False, **keywords):
        is_shared = tensor.data_ptr() == given["labels"].data_ptr()
        moved = move(tensor, *arguments, **keywords)
        return moved * 0 if non_blocking and (remote == "labels" or is_shared) else moved

    monkeypatch.setattr(torch.Tensor, "to", to)
    m = filled(sm.MulticlassMetrics(3, max_bins=0), *given.values())
    assert m.log_loss() == pytest.approx(-math.log(0.8) / 2)


def test_a_host_batch_after_a_bad_staged_one_is_still_counted(transfers):
    m = filled(sm.PairedMetrics(), torch.tensor([7]), torch.tensor([0.5]), torch.tensor([0.5]))
    with pytest.raises(sm.StagedBatchError, match="batch 1"):
        m.update([1], [0.5], [0.5])
    assert m.count == 1


class Picky(sm.BinaryMetrics):
    def check(self, y_true, y_score, **keywords):
        if len(y_true) == 2:
            raise MemoryError("no room")
        return super().check(y_true, y_score, **keywords)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ((torch.ones(2), torch.ones(2)), MemoryError),
        ((torch.ones(3), torch.ones(3, device="meta")), NotImplementedError),
        ((torch.ones(3), torch.ones(3).to_sparse()), TypeError),
    ],
)
def test_an_error_of_any_type_costs_one_staged_batch(transfers, bad, cause):
    m, good = Picky(), (torch.ones(1), torch.ones(1))
    for batch in good, bad, good, good:
        m.update(*batch)
    with pytest.raises(sm.StagedBatchError, match="batch 2") as caught:
        m.compute()
    assert isinstance(caught.value.__cause__, cause)
    assert m.count == 3


@pytest.mark.parametrize(("kind", "stride"), [("binary", 2), ("window grouped counts", 11)])
def test_an_interrupt_while_draining_loses_and_doubles_nothing(transfers, kind, stride):
    given = arguments(kind, 9)
    expected = filled(make(kind), **given)
    given["y_score"] = torch.from_numpy(given["y_score"])
    for line in itertools.count(0, stride):
        m = make(kind)
        for start in 0, 3, 6:
            m.update(**part(given, slice(start, start + 3)))
        came = interrupted(m.copy, line)
        assert m.count == 9
        assert m.compute() == close(expected.compute())
        if not came:
            break
    assert line > 200


def test_each_stream_is_waited_for_before_the_move(monkeypatch):
    log, streams = [], iter(["first", "second"])

    def current_stream(device):
        name = next(streams)
        event = types.SimpleNamespace(synchronize=lambda: log.append(f"wait for {name}"))
        return types.SimpleNamespace(record_event=lambda: log.append(f"record {name}") or event)

    backend = types.SimpleNamespace(current_stream=current_stream)
    monkeypatch.setattr(torch, "meta", backend, raising=False)
    monkeypatch.setattr(
        devices,
        "_on_host",
        lambda held: log.append("move") or {id(tensor): torch.ones(2) for tensor in held},
    )
    m = sm.BinaryMetrics()
    for _ in range(2):
        m.update(torch.ones(2, device="meta"), torch.ones(2, device="meta"))
    assert log == ["record first", "record second"]
    assert m.count == 4
    assert log[2:] == ["wait for first", "wait for second", "move"]


def test_a_staged_list_of_tensors_with_gradients(transfers):
    scores = torch.tensor([0.25, 0.75], requires_grad=True) * 1
    assert binary(torch.tensor([0, 1]), list(scores)) == binary([0, 1], scores.detach().numpy())


def test_an_event_does_not_pass_a_staged_batch(transfers):
    m = sm.Window(sm.BinaryMetrics(), size=2, step=1)
    m.update([0, 1], [0.5, 0.5])
    m.update(torch.zeros(2), torch.ones(2))
    m.update(1, 0.5)
    m.update(1, 0.5)
    assert m.current().compute()["positives"] == 2


@pytest.mark.parametrize("is_remote", [False, True])
def test_no_graph_is_kept_alive(monkeypatch, is_remote):
    monkeypatch.setattr(devices, "is_remote", lambda tensor: is_remote)
    leaf = torch.rand(4, requires_grad=True)
    m, reference = filled(sm.BinaryMetrics(), torch.ones(4), leaf.sigmoid()), weakref.ref(leaf)
    del leaf
    gc.collect()
    assert reference() is None
    assert m.count == 4


def test_a_weight_of_zero_leaves_a_row_out_while_subnormal_numbers_are_flushed():
    torch.set_flush_denormal(True)
    try:
        count = sm.evaluate([0, 1, 2], y_pred=[0, 1, 2], classes=3, sample_weight=[1, 0, 1.0]).count
    finally:
        torch.set_flush_denormal(False)
    assert count == 2
