"""Tables are joined and coarsened without losing a row or moving it out of its bin."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import rows

from streammetrics import _kernels
from streammetrics._sketch.table import BinTable, if_sorted, sort_rows

EDGES, NO_LIMITS = np.array([-1.0, 0.3000005, 0.5]), (math.inf,) * 4
budgets = st.sampled_from([4, 16, 64])


def exact(y, scores, weights=None):
    return BinTable.of_rows(scores, y.astype(np.uint8), weights)


def plain(table, max_bins):
    return table.collapsed(table.shape(EDGES, max_bins))


def assert_holds(table, y, scores):
    """The bins are apart, span no edge, and each has just the rows within its range."""
    low, high = table.ranges.T
    assert (low[1:] > high[:-1]).all()
    assert (EDGES.searchsorted(low, "right") == EDGES.searchsorted(high, "right")).all()
    places, counts = low.searchsorted(scores, "right") - 1, np.zeros_like(table.weights)
    assert (low[places] <= scores).all()
    assert (scores <= high[places]).all()
    np.add.at(counts, (places, y), 1)
    assert counts.tolist() == table.weights.tolist()
    assert table.totals() == (np.sum(y == 0), np.sum(y == 1))


def assert_equal(a, b):
    assert (a.ranges.tolist(), a.weights.tolist()) == (b.ranges.tolist(), b.weights.tolist())


@given(rows(), budgets)
def test_the_level_is_the_lowest_that_fits(data, max_bins):
    table = exact(*data)
    shape = table.shape(np.empty(0), max_bins)
    assert table.collapsed(shape).size <= max_bins
    if shape.level:
        assert table.collapsed(shape._replace(level=shape.level - 1)).size > max_bins
    assert_holds(plain(table, max_bins), *data[:2])


@given(rows(), budgets, st.floats(0, 1))
def test_a_union_of_coarse_and_fine_bins_collapses_as_the_rows_do(data, max_bins, share):
    y, scores, _ = data
    cut = round(share * len(y))
    if 0 < cut < len(y):
        joined = plain(exact(y[:cut], scores[:cut]), max_bins).union(exact(y[cut:], scores[cut:]))
        assert _kernels.in_tree_order(joined.ranges)
        assert joined.size == 1 or not _kernels.in_tree_order(joined.ranges[::-1].copy())
        assert_equal(plain(joined, max_bins), plain(exact(y, scores), max_bins))


@given(rows(), budgets, st.sampled_from([NO_LIMITS, (9.0, 7.0, 3.0, 0.5)]), st.booleans())
def test_sorted_rows_collapse_as_their_table_does(data, max_bins, limits, is_descending):
    table, order = exact(*data), data[1].argsort()[:: -1 if is_descending else 1]
    y, scores, shape = data[0][order], data[1][order], table.shape(EDGES, max_bins)
    ascending = if_sorted((scores, y.astype(np.uint8), None))
    found, level = BinTable.of_ascending_rows(ascending, EDGES, max_bins, 0, limits)
    assert level == shape.level
    assert_holds(found, y, scores)
    assert_equal(plain(found, max_bins), plain(table, max_bins))
    for fitted in found, table.collapsed(shape, limits):
        mixed = fitted.weights[fitted.ranges[:, 0] < fitted.ranges[:, 1]]
        assert (mixed <= limits[1:3]).all()
        assert (mixed.sum(axis=1) <= limits[0]).all()


def test_unsorted_rows_are_declined():
    given = np.array([0.1, 0.3, 0.2, 0.4]), np.zeros(4, np.uint8), None
    assert if_sorted(given) is None


@given(rows(), st.sampled_from([np.float32, np.float64]))
def test_sorting_keeps_each_row_whole(data, dtype):
    y, weights = data[0].astype(np.uint8), np.arange(len(data[0])) + 1.0
    with np.errstate(over="ignore"):
        scores = data[1].astype(dtype)
    for unsorted in (scores, y, weights), (scores, y, None), (abs(scores), y, None):
        found = sort_rows(unsorted)
        assert (found[0][1:] >= found[0][:-1]).all()
        columns = 2 if unsorted[2] is None else 3
        whole = [sorted(zip(*each[:columns], strict=True)) for each in (found, unsorted)]
        assert whole[0] == whole[1]


@given(rows(), budgets)
def test_widening_keeps_nodes_ties_edges_and_the_outer_ends(data, max_bins):
    y, scores, _ = data
    table, is_float32 = plain(exact(y, scores), max_bins), scores.itemsize == 4
    wide = table.widened(EDGES, is_float32)
    assert_holds(wide, y, scores)
    assert (wide.ranges.min(), wide.ranges.max()) == (scores.min(), scores.max())
    assert wide.shape(EDGES, None).spans.tolist() == table.shape(EDGES, None).spans.tolist()
    assert_equal(wide.widened(EDGES, is_float32), wide)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_widened_bin_fills_its_node(dtype):
    ranges = np.array([[-8, -8], [-2.75, -2.25], [0.27, 0.29], [0.76, 0.8], [9, 9]], dtype)
    wide = BinTable(ranges.astype(float), np.ones((5, 2))).widened(np.empty(0), dtype is np.float32)
    inward = np.nextafter(dtype([-3, 0.3125, 0.8125]), dtype(0)).tolist()
    assert wide.ranges[1:4].tolist() == [[inward[0], -2], [0.25, inward[1]], [0.75, inward[2]]]


def test_only_a_heavy_mixed_bin_is_crowded():
    ranges, weights = np.arange(2000.0).reshape(-1, 2), np.full((1000, 2), 50.0)
    assert not _kernels.is_crowded(ranges, weights, 0.02, 1e5)
    weights[500] = 2000
    assert _kernels.is_crowded(ranges, weights, 0.02, 1e5)
    ranges[500, 1] = ranges[500, 0]
    assert not _kernels.is_crowded(ranges, weights, 0.02, 1e5)


def test_a_wide_bin_is_spread_after_the_finer_ones():
    out = np.zeros((2, 2))
    _kernels.spread(np.array([0, 0]), np.array([1, 2]), np.array([[6.0, 0], [2, 4]]), out)
    assert out.tolist() == [[7.75, 2], [0.25, 2]]
