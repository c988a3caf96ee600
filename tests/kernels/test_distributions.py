"""Each kernel against values worked out by hand."""

import numpy as np
import pytest

from streammetrics._kernels import distributions


def test_the_excess_is_summed_in_float64():
    flags = np.array([0, 1, 0], np.uint8)
    assert distributions.sum_excess(np.array([1, 3, 0.5], np.float32), flags) == (5.75, 6)
    assert distributions.sum_excess(np.array([2.0**100], np.float32), flags) == (2.0**200, 0)


@pytest.mark.parametrize(
    ("q", "first"), [(0, [0.1, 0.1, 0]), (0.25, [0.1, 0.1, 1]), (0.5, [0.4, 0.8, 1 / 3])]
)
def test_a_quantile_is_in_the_first_bin_that_reaches_it(q, first):
    ranges, weights = (
        np.array([[0.1, 0.1], [0.4, 0.8], [0.3, 0.3]]),
        np.array([[1.0, 0], [2, 1], [0, 2]]),
    )
    out = np.zeros((3, 3))
    distributions.find_quantiles(ranges, weights, np.array([0, 2, 2, 3]), float(q), out)
    assert out.transpose() == pytest.approx(np.array([first, [0, 0, 0], [0.3, 0.3, q]]))


def test_gaps_between_a_bin_and_a_tie_that_lies_above_it():
    shares, out = np.array([[0.0, 0], [0, 1], [1, 1]]), np.zeros((2, 3))
    distributions.measure_gaps(np.array([0.0, 2]), shares, np.array([3.0, 3]), shares, out)
    assert out.tolist() == [[1, 1, 1], [2, 1, 3]]
