"""Ids are matched exactly, whatever their hashes, and the clock passes over strays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streammetrics import _kernels
from streammetrics._inputs.ids import encode_ids

KEYS = st.lists(st.integers() | st.text("aé\0", max_size=20), min_size=1, max_size=30)


def hashed(ids):
    _kernels.hash_ids(ids, 7, hashes := np.empty(len(ids[1]), np.uint64))
    return hashes


def empty_index(rows, id_bytes):
    ids = np.empty(id_bytes, np.uint8), np.empty(rows, np.uint32)
    return np.zeros(2 * rows + 4, np.uint32), 63, ids, np.empty(rows, int), np.empty(rows, np.int32)


def predicted(index, ids, hashes, times):
    """Place predictions, and return the number taken, their rows and the duplicates."""
    size, rows = len(times), len(index[3])
    labels = np.empty(rows, np.int32), np.empty(rows, int), np.empty((rows, 1), np.uint8)
    logs = np.empty(rows, bool), *labels, np.empty(rows, np.int32)
    events = ids, hashes, times, np.zeros(size, bool), np.full(size, -(2**62)), times
    placed, sizes, counts = np.full(size, -1), np.zeros(3, int), np.zeros(4, int)
    stop = _kernels.place_events(index, logs, events, logs[3], (0, 10, 99), placed, sizes, counts)
    return stop, placed, counts[2]


@given(KEYS)
def test_ids_stay_apart_when_all_their_hashes_collide(keys):
    ids, size = tuple(encode_ids(keys)), len(keys)
    index = empty_index(size, len(ids[0]))
    _, _, duplicates = predicted(
        index, ids, np.full(size, 2**64 - 1, np.uint64), np.zeros(size, int)
    )
    assert duplicates == size - len(set(keys))


@given(KEYS)
def test_equal_ids_and_no_others_have_equal_hashes(keys):
    hashes = hashed(tuple(encode_ids(keys))).tolist()
    assert len(set(hashes)) == len(set(keys)) == len(set(zip(keys, hashes, strict=True)))


@pytest.mark.parametrize(("rows", "id_bytes"), [(2, 100), (5, 5)])
def test_placing_stops_where_a_log_is_full(rows, id_bytes):
    ids = tuple(encode_ids(["aa", "bb", "cc"]))
    stop, placed, _ = predicted(empty_index(rows, id_bytes), ids, hashed(ids), np.zeros(3, int))
    assert (stop, placed.tolist()) == (2, [0, 1, -1])


def test_an_id_has_a_row_for_each_time_that_is_more_than_the_wait_from_the_others():
    ids, index, rows = tuple(encode_ids(["a"] * 2)), empty_index(4, 4), np.empty(4, int)
    predicted(index, ids, hashed(ids), np.array([0, 50]))
    asked = tuple(encode_ids(["a", "a", "a", "b"]))
    _kernels.find_rows(index, asked, hashed(asked), np.array([10, 25, 45, 0]), 10, rows)
    assert rows.tolist() == [0, -1, 1, -1]
    assert [_kernels.find_row(index, b"a", 7, at, 10) for at in (10, 25)] == [0, -1]


@given(KEYS, st.data())
def test_ids_that_are_copied_and_indexed_are_found(keys, data):
    keys = list(dict.fromkeys(keys))
    ids = tuple(encode_ids(keys))
    rows = np.array(sorted(data.draw(st.sets(st.integers(0, len(keys) - 1), min_size=1))))
    index = empty_index(len(rows), len(ids[0]))
    index[3][:], index[4][:] = 0, _kernels.NO_LABEL
    _kernels.take_ids(ids, rows, index[2])
    assert _kernels.index_hashes(*index[:2], hashed(index[2]), 99)
    _kernels.find_rows(
        index, ids, hashed(ids), np.zeros(len(keys), int), 1, found := np.empty(len(keys), int)
    )
    assert np.flatnonzero(found >= 0).tolist() == rows.tolist()
    assert found[rows].tolist() == list(range(len(rows)))


def test_indexing_gives_up_on_one_hash_for_many_rows():
    assert not _kernels.index_hashes(np.zeros(100, np.uint32), 63, np.zeros(50, np.uint64), 20)


def test_the_last_label_counts_and_ended_rows_are_never_the_oldest():
    label_of, oldest = np.empty(5, np.int32), np.zeros(3, int)
    _kernels.link_labels(np.array([1, 0, 1, 4], np.int32), np.array([0, 4], np.int32), label_of)
    assert label_of.tolist() == [-2, 2, -1, -1, -2]
    _kernels.note_oldest(np.array([1, 9, 7, 5, 3]), label_of, np.arange(3), 2, oldest)
    assert oldest.tolist() == [9, 5, 2**62]


@pytest.mark.parametrize(
    ("times", "clocks"),
    [
        ([5, 6, 4, 8], [5, 6, 6, 8]),
        ([5, 99, 6, 7, 99, 8], [5, 5, 6, 7, 7, 8]),
        ([99, 99, 5, 6], [99, 99, 5, 6]),
        ([5, 5, 5, 0, 5], [5] * 5),
        ([5] * 5 + [99] * 3, [5] * 7 + [99]),
        ([0, 10, 20, 30, 40, 50, 999], [0, 0, 0, 10, 40, 50, 50]),
        ([5] * 5 + [99] * 3 + [6] * 5, [5] * 7 + [99] * 5 + [6]),
        ([5] * 5 + [99] * 3 + [100] + [6] * 5, [5] * 7 + [99] + [100] * 6),
    ],
    ids=[
        "steps",
        "strays",
        "strays first",
        "late",
        "gap",
        "sparse",
        "wrong batch",
        "late after a gap",
    ],
)
def test_the_clock_with_five_voters(times, clocks):
    found = np.empty(len(times), int)
    _kernels.follow_clock(np.array(times), 0, 0, 2, 20, np.empty((2, 5), int), found)
    assert found.tolist() == clocks
