"""The kernels that move and count the rows of shared columns."""

import numpy as np
import pytest

from streammetrics import _kernels

STARTS = np.array([0, 2, 2, 5])
SCORES, FLAGS = np.array([0.5, 2, -1, 0, 1], np.float32), np.array([1, 0, 1, 1, 0], np.uint8)
WEIGHTS = np.array([1.0, 1, 2, 1, 3])
FACTS = np.array([[2, 1, 1, 0, 0], [0, 0, 0, 0, 0], [3, 2, 1, 2, 0]])


def blank_columns(length):
    return np.zeros(length, np.float32), np.zeros(length, np.uint8), np.zeros(length)


def test_rows_go_to_their_slots_in_order():
    slots, counts = np.array([2, 0, 2, 0, 2], np.int32), np.zeros(3, np.int64)
    _kernels.count_slots(slots, counts)
    assert counts.tolist() == [2, 0, 3]
    places, columns = STARTS[:-1].copy(), blank_columns(5)
    _kernels.scatter_rows(places, slots, SCORES, FLAGS, WEIGHTS, *columns)
    np.testing.assert_array_equal(columns, np.array([SCORES, FLAGS, WEIGHTS])[:, [1, 3, 0, 2, 4]])
    assert places.tolist() == [2, 2, 5]


@pytest.mark.parametrize("rows", [1, 16, 37])
def test_columns_become_rows(rows):
    matrix = np.arange(rows * 40, dtype=np.float32).reshape(rows, 40)
    out = np.zeros((40, 2 + rows), np.float32)
    _kernels.transpose(matrix, out, 2)
    np.testing.assert_array_equal(out, np.pad(matrix.T, [(0, 0), (2, 0)]))


def test_facts_count_rows():
    facts = np.empty_like(FACTS)
    _kernels.count_facts(STARTS, SCORES, FLAGS, WEIGHTS, 0.0, 1.0, facts)
    np.testing.assert_array_equal(facts, FACTS)
    _kernels.count_facts(STARTS, SCORES.astype(float), FLAGS, None, 0.0, 1.0, facts)
    assert facts[:, 3:].tolist() == [[0, 2], [0, 0], [0, 3]]


@pytest.mark.parametrize(
    ("targets", "order"),
    [([1, 0, 1], [0, 1, 2, 3, 4]), ([1, 1, 0], [2, 3, 4, 0, 1]), ([-1, 0, 1], [2, 3, 4])],
)
def test_slots_join_their_targets(targets, order):
    targets, facts = np.array(targets), np.zeros((2, 5), np.int64)
    _kernels.add_facts(FACTS, targets, facts)
    np.testing.assert_array_equal(facts, [FACTS[targets == slot].sum(axis=0) for slot in (0, 1)])
    sizes, columns = facts[:, 0], blank_columns(len(order))
    _kernels.copy_slots(STARTS, targets, sizes.cumsum() - sizes, SCORES, FLAGS, WEIGHTS, *columns)
    np.testing.assert_array_equal(columns, np.array([SCORES, FLAGS, WEIGHTS])[:, order])


OFFSETS, RANGES = np.array([0, 2, 3]), np.array([[0.25, 0.25], [0.5, 0.5], [0.125, 0.125]])
BIN_WEIGHTS = np.array([[2.0, 1], [0, 1], [2, 0]])


def test_bins_become_repeated_or_weighted_rows():
    starts, (scores, flags, _) = np.empty(3, np.int64), blank_columns(6)
    _kernels.expand_bins(OFFSETS, RANGES, BIN_WEIGHTS, starts, scores, flags, None)
    assert starts.tolist() == [0, 4, 6]
    np.testing.assert_array_equal([scores * 8, flags], [[2, 2, 2, 4, 1, 1], [0, 0, 1, 1, 0, 0]])
    scores, *rest = blank_columns(4)
    _kernels.expand_bins(OFFSETS, RANGES, BIN_WEIGHTS, starts, scores, *rest)
    assert starts.tolist() == [0, 3, 4]
    np.testing.assert_array_equal([scores * 8, *rest], [[2, 2, 4, 1], [0, 1, 1, 0], [2, 1, 1, 2]])


@pytest.mark.parametrize(
    ("facts", "weights", "is_valid"),
    [
        ((2, 0, 0, 0), (2, 0), True),
        ((2, 0, 0, 1), (0.5, 0), True),
        ((2, 0, 0, 0), (3, 0), False),
        ((2, 1, 0, 1), (2, 0), False),
        ((2, 0, 0, 1), (2, 1), False),
        ((2, 0, 0, 1), (2, -1), False),
        ((2, 0, 0, 1), (100, 0), False),
        ((2, 0, 0, 1), (np.nan, 0), False),
    ],
)
def test_weights_must_agree_with_facts(facts, weights, is_valid):
    facts, weights = np.array([(4, 2, 0, 0), facts]), np.array([*BIN_WEIGHTS[:2], weights])
    assert _kernels.are_slots_valid(OFFSETS, facts, RANGES, weights, 100.0) == is_valid
