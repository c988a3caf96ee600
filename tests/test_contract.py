"""What every accumulator promises, on every kind and nesting."""

import copy
import io
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from kinds import KINDS, arguments, full, make, part
from support import close, filled, scattered

import streammetrics as sm
from streammetrics._inputs import devices

pytestmark = pytest.mark.parametrize("kind", KINDS)


def score_name(given):
    return list(given)[1]


@settings(max_examples=5)
@given(st.integers(0, 2**32))
def test_any_order_batching_and_merge_tree_give_the_same_bytes(kind, seed):
    rows = arguments(kind, seed=seed)
    columns = [rows.pop(name) for name in list(rows) if name.startswith("y_")]
    assert scattered(lambda: make(kind), columns, seed, reads=True, **rows) == full(kind, seed=seed)


def test_merge_laws(kind):
    a, b, c = (full(kind, seed=seed) for seed in range(3))
    assert (a + b) + c == a + (b + c) == sum([c, b, a])
    assert a + make(kind) == a == full(kind)
    assert a != b
    alias = a
    a += a
    assert alias.count == 600


def test_events_equal_a_batch(kind):
    m, rows = make(kind), arguments(kind, 60)
    for row in range(60):
        event = {name: column[row].tolist() for name, column in rows.items()}
        m.update(*[event.pop(name) for name in list(event) if name.startswith("y_")], **event)
    assert m == full(kind, 60)


def test_a_call_counts_a_batch_and_returns_it_alone(kind):
    m = full(kind)
    assert m(**arguments(kind, 40, seed=1)) == full(kind, 40, seed=1)
    assert m == full(kind) + full(kind, 40, seed=1)


def test_results_are_plain_numbers_and_reading_changes_nothing(kind):
    for m in make(kind), full(kind):
        before = m.to_bytes()
        assert {type(value) for value in m.compute().values()} <= {int, float}
        assert type(m).__name__ in repr(m)
        assert "<table>" in m._repr_html_()
        assert m.to_bytes() == before


def test_copies_are_equal_and_independent(kind, tmp_path):
    m, checkpoint = full(kind), io.BytesIO()
    m.save(tmp_path / "state")
    torch.save(m.state_dict(), checkpoint)
    restored = full(kind, seed=5)
    restored.load_state_dict(torch.load(io.BytesIO(checkpoint.getvalue())))
    twins = m.copy(), copy.deepcopy(m), pickle.loads(pickle.dumps(m)), sm.load(tmp_path / "state")
    for twin in *twins, restored:
        assert twin == m
        twin.update(**arguments(kind, seed=1))
        assert twin == m + full(kind, seed=1)
    assert m == full(kind)
    m.reset()
    assert m == make(kind)


def test_no_reference_to_the_input_is_kept(kind):
    rows = arguments(kind)
    m = filled(make(kind), **rows, sample_weight=(weights := np.ones(300)))
    for column in *rows.values(), weights:
        column[...] = column[0] * 2 if column is weights else column[0]
    assert m == full(kind)


@pytest.mark.parametrize("fault", ["label", "score", "weight", "length"])
def test_a_refused_batch_changes_nothing(kind, fault):
    m, rows = full(kind), arguments(kind, seed=1)
    if fault == "length":
        rows["y_true"] = rows["y_true"][1:]
    else:
        rows["sample_weight"] = np.ones(300)
        name, value = {
            "label": ("y_true", 7),
            "score": (score_name(rows), math.nan),
            "weight": ("sample_weight", -1),
        }[fault]
        rows[name][-1] = value
    with pytest.raises(ValueError, match=r"299|shape"):
        m.update(**rows)
    assert m == full(kind)


def test_dropped_rows_leave_no_trace_and_omitted_ones_are_counted(kind):
    rows, options = arguments(kind), {"ignore_label": -100, "nan_policy": "omit"}
    expected = filled(make(kind, **options), **part(rows, slice(3, None)))
    rows[score_name(rows)][:3], rows["y_true"][0] = math.nan, -100
    weights = np.r_[1, 0, 0, np.ones(297)]
    assert filled(make(kind, **options), **rows, sample_weight=weights) == expected
    omitting = filled(make(kind, **options), **rows)
    assert (omitting.count, omitting.omitted) == (297, 2)
    omitting.update(**part(rows, slice(0)))
    assert sm.from_bytes(omitting.to_bytes()) == omitting


def test_whole_weights_equal_repeats(kind):
    rows, weights = arguments(kind, 30), np.arange(30) % 3
    weighted = filled(make(kind), **rows, sample_weight=weights).compute()
    repeated = filled(make(kind), **part(rows, np.arange(30).repeat(weights))).compute()
    rates = [name for name in weighted if not name.endswith(("count", "positives"))]
    assert [weighted[name] for name in rates] == close([repeated[name] for name in rates])


def test_another_configuration_is_refused_by_name(kind):
    m = full(kind)
    with pytest.raises(ValueError, match="from_logits"):
        m.merge(make(kind, from_logits=True))
    with pytest.raises(ValueError, match="nan_policy"):
        m.load_state_dict(make(kind, nan_policy="omit").state_dict())
    assert m == full(kind)


def test_threads_lose_nothing(kind):
    m, rows = make(kind), arguments(kind)

    def work(start):
        m.update(**part(rows, slice(start, start + 5)))
        return m.count

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(0, 300, 5)))
    assert m == full(kind)


def test_a_bad_staged_batch_is_reported_by_number_and_dropped_alone(kind, monkeypatch):
    monkeypatch.setattr(devices, "is_remote", lambda tensor: True)
    m, rows = make(kind), arguments(kind)
    for number, start in enumerate([0, 0, 100, 200], 1):
        batch = copy.deepcopy(part(rows, slice(start, start + 100)))
        batch[score_name(rows)][-1] *= math.nan if number == 2 else 1
        m.update(
            **{
                name: torch.from_numpy(c) if name.startswith("y_") else c
                for name, c in batch.items()
            }
        )
        for column in batch.values():
            column[...] = column[0]
    with pytest.raises(sm.StagedBatchError, match=r"batch 2.*NaN"):
        m.compute()
    assert m == full(kind)
