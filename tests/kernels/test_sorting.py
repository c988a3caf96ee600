"""Rows become one bin for each distinct score of each slot."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streammetrics import _kernels
from streammetrics._sketch.table import BinTable


def naive(scores, flags, weights):
    distinct, places = np.unique(scores.astype(float), return_inverse=True)
    totals = np.zeros((len(distinct), 2))
    np.add.at(totals, (places, flags), 1 if weights is None else weights)
    return np.column_stack([distinct, distinct]), totals


@given(st.data(), st.sampled_from([32, 64]), st.booleans(), st.integers(0, 2**32))
def test_slots_of_any_length_and_any_scores(data, width, is_weighted, seed):
    rng = np.random.default_rng(seed)
    pool = data.draw(st.lists(st.floats(allow_nan=False, width=width), min_size=1, max_size=20))
    starts = np.cumsum([3, *data.draw(st.lists(st.integers(0, 400), max_size=5))])
    rows = starts[-1] + 3
    scores = np.where(rng.random(rows) < 0.5, rng.choice(pool, rows), rng.standard_normal(rows))
    scores, flags = scores.astype(f"f{width // 8}"), rng.integers(2, size=rows, dtype=np.uint8)
    weights = rng.integers(1, 9, rows) / 4 if is_weighted else None
    table, offsets = BinTable.of_slots(starts, scores, flags, weights)
    assert (offsets[0], offsets[-1]) == (0, table.size)
    for slot in range(len(starts) - 1):
        own = slice(starts[slot], starts[slot + 1])
        wanted = naive(scores[own], flags[own], None if weights is None else weights[own])
        np.testing.assert_array_equal(table.part(*offsets[slot : slot + 2]), wanted)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_both_zeros_share_a_bin_with_no_sign(dtype):
    table = BinTable.of_rows(np.array([-0.0, 0.0], dtype), np.array([1, 0], np.uint8), None)
    assert table.ranges.tobytes() == bytes(16)
    assert table.weights.tolist() == [[1, 1]]


def test_keys_hold_the_flag_and_order_each_sign():
    scores, flags = np.array([1, -1, 1, -2], np.float32), np.array([1, 0, 0, 1], np.uint8)
    keys, runs = np.empty(4, np.uint32), np.empty(3, np.int64)
    _kernels.make_keys(np.array([0, 4]), scores, flags, None, keys, None, runs)
    assert runs.tolist() == [0, 2, 4]
    assert keys.tolist() == [0x80FF_FFFE, 0x7FFF_FFFF, 0x7F00_0000, 0x7F00_0001]


def test_only_short_runs_are_sorted():
    keys = np.array([2**32 - 1, 5, 5, *range(9, 0, -1)], np.uint32)
    weights, long_runs = np.arange(12.0), np.empty((2, 2), np.int64)
    spare = np.empty(16, np.uint32), np.empty(16), np.empty(16, np.int64)
    assert _kernels.sort_short_runs(np.array([0, 3, 12]), keys, weights, *spare, long_runs) == 1
    assert long_runs[0].tolist() == [3, 12]
    assert keys[:5].tolist() == [5, 5, 2**32 - 1, 9, 8]
    assert weights[:5].tolist() == [1, 2, 0, 3, 4]
