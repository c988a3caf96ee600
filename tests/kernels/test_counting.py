"""An index counts a row in the bin that holds its score, or hands it back."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from streams import STREAMS, stream
from support import rows

from streammetrics._kernels import threads
from streammetrics._sketch.index import Index
from streammetrics._sketch.table import BinTable

EDGES, NO_LIMITS = np.array([0.3000005]), (math.inf,) * 4


def indexed(y, scores, max_bins, limits=NO_LIMITS, is_weighted=False):
    table, is_float32 = BinTable.of_rows(scores, y.astype(np.uint8), None), scores.itemsize == 4
    table = table.collapsed(table.shape(EDGES, max_bins)).widened(EDGES, is_float32)
    return table, Index(table, table.shape(EDGES, max_bins), limits, 1.0, is_float32, is_weighted)


def assert_counts(table, index, y, scores, weights=None):
    """Returns the rows that were missed although a bin holds their score."""
    counts, missed, positives = index.count(None, scores, y, weights, (1, 0))
    places = table.ranges[:, 0].searchsorted(scores, "right") - 1
    is_held = (places >= 0) & (scores <= table.ranges[places, 1])
    is_counted = np.bincount(missed, minlength=len(y)) == 0
    assert positives == y.sum()
    assert len(missed) == np.sum(~is_counted)
    assert is_held[is_counted].all()
    expected, added = table.weights.copy(), np.ones(len(y)) if weights is None else weights
    np.add.at(expected, (places[is_counted], y[is_counted]), added[is_counted])
    np.testing.assert_allclose(index.added(table, counts).weights, expected, 1e-12)
    return np.flatnonzero(is_held & ~is_counted)


@given(rows(weighted=True), st.sampled_from([4, 32, 1000]))
def test_awkward_scores_and_their_neighbours(data, max_bins):
    y, scores, weights = data
    table, index = indexed(y, scores, max_bins, is_weighted=weights is not None)
    with np.errstate(over="ignore"):
        ends = table.ranges.ravel().astype(scores.dtype)
        near = [np.nextafter(ends, ends.dtype.type(side)) for side in (-np.inf, np.inf)]
    odd = np.array([np.nan, -np.nan, np.inf, -np.inf, 0, -0.0, 1, 2], scores.dtype)
    probes = np.concatenate([scores, ends, *near, odd])
    weights = None if weights is None else np.resize(weights, len(probes))
    assert not len(assert_counts(table, index, np.resize(y, len(probes)), probes, weights))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", STREAMS)
def test_every_stream(name, dtype):
    y, scores = stream(name, 20_003)
    table, index = indexed(y[::2], scores[::2].astype(dtype), 1024)
    assert not len(assert_counts(table, index, y, scores.astype(dtype)))


@pytest.mark.parametrize("is_weighted", [False, True])
def test_runs_of_rows_that_no_root_cell_takes(is_weighted):
    y, scores = stream(rows=60_003)
    scores[2000:25_000], scores[40_000:41_500] = 0.3000005, np.nan
    table, index = indexed(y[:30_000], scores[:30_000], 256, is_weighted=is_weighted)
    weights = np.linspace(1, 2, len(y)) if is_weighted else None
    assert not len(assert_counts(table, index, y, scores, weights))


@pytest.mark.parametrize("cores", [1, 3])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_mixed_bin_takes_no_more_than_its_room(is_weighted, cores, monkeypatch):
    monkeypatch.setenv("STREAMMETRICS_THREADS", str(cores))
    monkeypatch.setattr(threads, "_ROWS_PER_THREAD", 1000)
    y, scores = stream(rows=30_000)
    table, index = indexed(y[:3000], scores[:3000], 256, (100.0, 90.0, 40.0, 1.0), is_weighted)
    weights = np.full(len(y), 1.5) if is_weighted else None
    assert 3000 < len(assert_counts(table, index, y, scores, weights)) < 25_000
    counts = index.count(None, scores, y, weights, (1, 0))[0]
    grown = index.added(table, counts).weights[table.ranges[:, 0] < table.ranges[:, 1]]
    assert (grown <= (91, 41)).all()
    assert grown.sum(axis=1).max() <= 102


def test_doubling_the_room_keeps_the_counts():
    y, scores = stream(rows=30_000)
    table, index = indexed(y[:3000], scores[:3000], 256, (100.0, math.inf, math.inf, 1.0))
    counts = index.count(None, scores, y, None, (1, 0))[0]
    roomier, more = index.doubled(counts)
    assert (
        roomier.added(table, more).weights.tolist() == index.added(table, counts).weights.tolist()
    )
    missed = [
        len(i.count(c, scores, y, None, (1, 0))[1]) for i, c in ((index, counts), (roomier, more))
    ]
    assert missed[1] < missed[0] - 5000


@pytest.mark.parametrize("row", [0, 511, 512, 1002])
def test_a_third_label_is_found_anywhere(row):
    y, scores = stream(rows=1003)
    _, index = indexed(y, scores, 64)
    assert index.count(None, scores, 3 - 4 * y, None, (-1, 3))[2] == y.sum()
    y[row] = 2
    assert index.count(None, scores, y, None, (1, 0)) is None
