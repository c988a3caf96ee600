"""A batch passes only if every row is plainly valid."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streammetrics import _kernels

LABEL_TYPES = [bool, np.uint8, np.int64, np.float32]


def rows(dtype, size=77):
    rng = np.random.default_rng(0)
    return rng.integers(0, 2, size).astype(dtype), rng.random(size), np.empty(size, np.uint8)


@pytest.mark.parametrize("dtype", LABEL_TYPES)
def test_screen_flags_positives_and_finds_each_fault(dtype):
    labels, scores, flags = rows(dtype)
    assert _kernels.screen(labels, scores, 0, 1, flags)
    assert flags.tolist() == (labels == 0).tolist()
    assert not _kernels.screen(labels, scores, 1, -1, flags)
    for row in 0, 40, 76:
        assert not _kernels.screen(labels, np.where(np.arange(77) == row, np.nan, 0), 1, 0, flags)


def test_a_label_that_the_type_cannot_hold_matches_no_row():
    labels, scores, flags = np.uint8([1, 255]), np.zeros(2), np.empty(2, np.uint8)
    assert not _kernels.screen(labels, scores, 1, -1, flags)
    assert not _kernels.screen(labels, scores, 257, 255, flags)
    assert _kernels.screen(labels[:1], scores[:1], 1, -1, flags)
    assert not _kernels.screen(np.float32([2**24]), scores[:1], 2**24 + 1, 0, flags)


def test_rows_are_appended_whole_or_not_at_all():
    labels, scores, _ = rows(np.int64, 6)
    flags, copies, cursor = np.zeros(10, np.uint8), np.zeros(10), np.array([0, 10, 5])

    def append(labels, scores):
        return _kernels.append_rows(labels, scores, 1, 0, flags, copies, cursor)

    assert not append(labels, scores)  # too many for one batch
    assert append(labels[:4], scores[:4])
    assert not append(labels[:3], scores[:2])
    assert not append(labels[:2] + 2, scores[:2])
    assert append(labels[4:], scores[4:])
    assert not append(labels[:5], scores[:5])  # too many for the room
    assert cursor[0] == 6
    assert (flags[:6].tolist(), copies[:6].tolist()) == (labels.tolist(), scores.tolist())


@pytest.mark.parametrize("dtype", LABEL_TYPES)
def test_rows_are_read_at_their_addresses(dtype):
    labels, scores, flags = rows(dtype)
    copies, cursor = np.zeros(77), np.array([0, 77, 77])
    rest = 77, np.empty(0, dtype), 1, 0, flags, copies, cursor
    assert not _kernels.append_rows_at(0, scores.ctypes.data, *rest)
    assert _kernels.append_rows_at(labels.ctypes.data, scores.ctypes.data, *rest)
    assert (flags.tolist(), copies.tolist()) == (labels.tolist(), scores.tolist())


@pytest.mark.parametrize("last", [[0.0], [-1.0], [np.nan], [11.0], [], [1.0, 1.0], [10.0]])
def test_weights_are_checked_as_they_are_appended(last):
    labels, scores, flags = rows(np.int64, 3)
    weights, copies, cursor = np.array([0.5, 2.0, *last]), np.zeros((2, 3)), np.array([0, 3, 3])
    is_taken = _kernels.append_weighted_rows(
        labels, scores, 1, 0, flags, copies[0], cursor, weights, 10.0, copies[1]
    )
    assert (is_taken, cursor[0]) == ((True, 3) if last == [10.0] else (False, 0))
    assert not is_taken or copies[1].tolist() == weights.tolist()


def test_limits_include_their_ends():
    values = np.array([0, 0.5, 1, -np.inf, 1.5, np.nan])
    assert _kernels.count_outside(values, 0.0, 1.0) == 2
    assert _kernels.all_within(values[:3], 0.0, 1.0)
    assert not any(_kernels.all_within(values[at : at + 1], 0.0, 1.0) for at in (3, 4, 5))


@given(st.lists(st.sampled_from(["ham", "spam", "spa", "spamé", ""]), min_size=1))
def test_words_are_flagged_as_by_comparing(words):
    array, flags = np.array(words, "U5"), np.empty(len(words), np.uint8)
    pair = np.array(["spam", "ham"], "U5").view(np.uint32)
    assert _kernels.flag_words(array.view(np.uint32), pair, flags) == ({*words} <= {"spam", "ham"})
    assert flags.tolist() == [word == "spam" for word in words]
