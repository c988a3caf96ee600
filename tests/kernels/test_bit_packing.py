"""Bit packing keeps every value, and unpacking refuses bytes that it cannot follow."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from streammetrics import _kernels
from streammetrics._sketch.packing import pack, pack_integers, unpack, unpack_integers
from streammetrics._sketch.sketch import Sketch
from streammetrics._sketch.table import BinTable
from streammetrics.exceptions import DamagedStateError
from tests.streams import stream


def full_table(name="typical float32", rows=300_000):
    y, scores = stream(name, rows)
    return Sketch(16384, np.array([0.5])).add(scores, y.astype(np.uint8), None).bins().table


@given(arrays(np.int64, st.tuples(st.integers(0, 100), st.integers(1, 3))), st.integers(0, 63))
def test_any_integers_survive(matrix, shift):
    for values in matrix, matrix >> shift, matrix << shift, (matrix >> shift).cumsum(axis=0):
        found = unpack_integers(pack_integers(values), values.shape[1], len(values))
        np.testing.assert_array_equal(found, values)


def test_a_block_takes_the_narrower_of_values_and_differences():
    matrix = np.array([[8, 1], [-8, 2], [0, 3], [8, 4]])
    headers, words = np.empty((2, 1, 2), np.uint8), np.zeros(9, np.uint64)
    assert _kernels.pack_bits(matrix, 4, headers, words) == 1
    assert headers.tolist() == [[[2, 3]], [[2, 64]]]
    assert words[0] == 0b01_01_01_01_01_00_11_01


def test_steps_count_the_floats_between_scores():
    tiny = 5e-324
    scores, steps = np.array([-2 * tiny, -tiny, 0, 3 * tiny, tiny]), np.empty(5, np.int64)
    _kernels.to_steps(scores, steps)
    assert steps.tolist() == [-2, 1, 1, 3, -2]
    _kernels.from_steps(steps)
    np.testing.assert_array_equal(steps.view(np.float64), scores)


@given(st.data(), st.integers(0, 70), st.sampled_from([16, 32, 64]), st.booleans())
def test_any_table_survives(data, size, width, is_whole):
    scores = st.floats(allow_nan=False, width=width)
    weights = st.integers(0, 2**60).map(float) if is_whole else st.floats(0, 1e300)
    table = BinTable(
        *(data.draw(arrays(float, (size, 2), elements=of)) for of in (scores, weights))
    )
    np.testing.assert_array_equal(unpack(pack(table), size), table)


@pytest.mark.parametrize("name", ["typical float32", "logits"])
def test_a_full_float32_table_is_small(name):
    assert len(pack(full_table(name))) < 70_000


def test_a_table_past_its_limit_is_refused():
    table = full_table()
    with pytest.raises(DamagedStateError, match="too long"):
        unpack(pack(table), table.size - 1)


def test_a_claimed_length_needs_the_bytes_to_match():
    packed = pack_integers(np.zeros((64, 2), np.int64))
    packed[5] = 1  # a trillion rows
    with pytest.raises(DamagedStateError, match="wrong length"):
        unpack_integers(packed, 2, None)


def test_damaged_bytes_are_refused_or_give_a_table_within_the_limit():
    packed, rng = pack(full_table(rows=100)), np.random.default_rng(0)
    for length in range(len(packed)):
        with pytest.raises(DamagedStateError):
            unpack(packed[:length], None)
    for place in np.arange(len(packed)).repeat(5):
        damaged = packed.copy()
        damaged[place] = rng.integers(256)
        try:
            table = unpack(damaged, 100)
        except DamagedStateError:
            continue
        assert table.ranges.shape == table.weights.shape == (100, 2)
