"""Each kernel on a table of three segments, against values worked out by hand."""

import math

import numpy as np
import pytest

from streammetrics._kernels import measuring

NAN = math.nan
# From the top: a tie with 1 positive, a bin with 2 negatives and 2 positives, and a tie with 2
# negatives. Then an empty segment, and one with a single positive.
RANGES = np.array([[0.1, 0.1], [0.4, 0.8], [0.9, 0.9], [0.3, 0.3]])
WEIGHTS = np.array([[2.0, 0], [2, 2], [0, 1], [0, 1]])
OFFSETS = np.array([0, 3, 3, 4])


def assert_gives(expected, kernel, *arguments, columns=(RANGES, WEIGHTS)):
    out = np.zeros(np.shape(expected))
    kernel(*columns, OFFSETS, *arguments, out)
    assert out == pytest.approx(np.array(expected), nan_ok=True)


@pytest.mark.parametrize(
    ("cut", "likeliest", "end"), [(0.5, [3, 2, 2, 0], 0.4), (0.7, [1, 0, 4, 2], 0.8)]
)
def test_a_bin_in_doubt_goes_to_the_side_of_most_of_its_range(cut, likeliest, end):
    expected = [[*likeliest, 1, 0, 2, 0, 2, 2, end], [0] * 11, [1, 0, 0, 0, 1, *[0] * 6]]
    assert_gives(np.transpose(expected), measuring.split_weights, np.array([cut, cut, 0.3]))


@pytest.mark.parametrize(
    ("lean", "whole", "quarter"), [(-1, 2 / 3, 1 / 3), (0, 5 / 6, 1 / 2), (1, 1, 1)]
)
def test_mean_tpr(lean, whole, quarter):
    assert_gives([[whole, NAN, NAN]], measuring.mean_tpr, lean, 1.0)
    assert_gives([[quarter, NAN, NAN]], measuring.mean_tpr, lean, 0.25)


def test_mean_precision_and_its_limits():
    mixed = 1 / 3 + 4 / 9 * math.log(2.5)  # the mean of (2 + t) / (2 + 3t) from 0 to 1
    assert_gives([[(1 + 2 * mixed) / 3, NAN, 1]], measuring.mean_precision, np.array([7, 0, 1]))
    limits = [[(3 - 2 * math.log(5 / 3)) / 3, NAN, 1], [1, NAN, 1]]
    rank_limits = np.array([[4.0, 3, 4, 3], [0, 1, 2, 3], [0, 1, 0, 1], [0, 1, 0, 1]])
    for given in np.empty((0, 4)), rank_limits:
        assert_gives(limits, measuring.mean_precision_limits, given)


@pytest.mark.parametrize(("lean", "precision"), [(-1, 1 / 3), (0, 2 / 3), (1, 1)])
def test_top_precision(lean, precision):
    assert_gives([[precision, NAN, 1]], measuring.top_precision, lean)


@pytest.mark.parametrize(("end", "depth", "score"), [(0, 1, 0.4), (1, 1, 0.8), (0, 9, 0.1)])
def test_score_at_depth(end, depth, score):
    assert_gives([[score, NAN, 0.3]], measuring.score_at_depth, end, np.full(3, float(depth)))


@pytest.mark.parametrize(("lean", "lowest", "highest"), [(-1, -1 / 6, 0.5), (0, 0, 0.5), (1, 0, 1)])
def test_extreme_leads(lean, lowest, highest):
    assert_gives([[lowest, NAN, NAN], [highest, NAN, NAN]], measuring.extreme_leads, lean)


def test_an_infinite_loss_is_clipped_only_where_it_is_certain():
    columns = (RANGES, 1 - RANGES), WEIGHTS
    assert_gives(
        [[1.5 / 7, NAN, 0.7], [3.1 / 7, NAN, 0.7]], measuring.mean_losses, 9.0, columns=columns
    )
    columns[0][1][[1, 3, 3], [0, 0, 1]] = math.inf
    assert_gives(
        [[1.5 / 7, NAN, 9], [math.inf, NAN, 9]], measuring.mean_losses, 9.0, columns=columns
    )


def test_gaps_cancel_within_an_interval_but_not_across_segments():
    spans, sums = np.array([[0, 0, 1, 1], [0, 1, 1, 1]]), np.zeros((2, 2))
    gaps = np.array([[-3.0, -1, 2, -5], [-3, 1, 2, -5]])
    assert_gives([[3, 0, 5], [7, 0, 5]], measuring.sum_gaps, sums, columns=(spans, gaps))
    assert not sums.any()


def test_placements_are_the_derivatives_of_the_area():
    # The area is 10 / 12. A negative in the middle bin is outranked by 2 of the 3 positives.
    out = np.empty((2, 4))
    measuring.placement_effects(WEIGHTS, OFFSETS, out)
    placements = np.array([[1, 2 / 3, 1 / 6, NAN], [1 / 4, 3 / 4, 1, NAN]])
    assert out == pytest.approx((placements - 10 / 12) / [[4], [3]], nan_ok=True)


def test_moments_leave_out_effects_without_a_share():
    shares, effects = np.array([0.25, 0, 0.75, 1]), np.array([2, NAN, -1, 3])
    expected = [[1.75, 0, 9], [1.25, 0, 27], [4.75, 0, 81]]
    assert_gives(expected, measuring.sum_powers, columns=(shares, effects))


def test_the_weight_below_a_bin_starts_anew_in_each_segment():
    out = np.empty(4)
    measuring.weigh_lower_bins(np.array([1e30, 2, 3, 4]), np.array([0, 2, 2, 4]), out)
    assert out.tolist() == [0, 1e30, 0, 3]
