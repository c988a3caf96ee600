import numpy as np
import pytest
from scipy.special import softmax

from streammetrics._kernels import classifying

VALUES = [-np.inf, -2.5, -1e-40, -0.0, 0.0, 1e-40, 0.5, 3.0, np.inf]


@pytest.fixture(params=[(2, "f4"), (31, "f8"), (32, "f4"), (131, "f8")], ids=str)
def scores(request):
    """Rows full of ties, each with its own highest value, on both sides of the wide method."""
    (width, dtype), rng = request.param, np.random.default_rng(0)
    choices = rng.integers(0, rng.integers(1, len(VALUES) + 1, (200, 1)), (200, width))
    return np.array(VALUES, dtype)[choices]


@pytest.fixture
def truth(scores):
    return np.random.default_rng(1).integers(0, scores.shape[1], len(scores), np.int32)


def first_highest(scores, limits=(-np.inf, np.inf)):
    predicted, bits = np.empty(len(scores), np.int32), f"i{scores.itemsize}"
    keys, limits = scores.ravel().view(bits), np.array(limits, scores.dtype).view(bits)
    return predicted, classifying.first_highest(scores, keys, limits, predicted)


def test_first_highest_is_argmax(scores):
    predicted, is_valid = first_highest(scores)
    assert is_valid
    assert (predicted == scores.argmax(axis=1)).all()


def test_one_score_past_a_limit_is_noticed(scores):
    for stray in *VALUES, np.nan, -np.nan:
        for place in (0, 0), (77, -1), (-1, -1):
            within = scores.clip(0, 0.5)
            within[place] = stray
            assert first_highest(within, (0, 0.5))[1] == (0 <= stray <= 0.5)
            assert first_highest(within)[1] != np.isnan(stray)


def test_a_row_with_nan_still_gets_one_of_its_columns(scores):
    scores[::2, 0], scores[::3] = np.nan, -np.nan
    predicted, _ = first_highest(scores)
    assert ((predicted >= 0) & (predicted < scores.shape[1])).all()


def test_ranks_follow_a_reversed_stable_sort(scores, truth):
    ranks, order = np.empty_like(truth), scores.argsort(axis=1, kind="stable")[:, ::-1]
    classifying.rank_truth(scores, truth, ranks)
    assert (ranks == (order == truth[:, None]).argmax(axis=1)).all()


def test_pick_takes_one_score_from_each_row(scores, truth):
    picked = np.empty(len(scores))
    classifying.pick(scores, truth, picked)
    assert (picked == scores[np.arange(len(scores)), truth]).all()


def test_the_steps_of_softmax_let_infinite_logits_share_a_row(scores):
    out, totals = np.empty(scores.shape), np.empty(len(scores))
    classifying.lower_to_zero(scores, scores.argmax(axis=1).astype(np.int32), out)
    sums = np.exp(out, out=out).sum(axis=1)
    classifying.normalize(out, totals)
    assert totals == pytest.approx(sums)
    assert out == pytest.approx(softmax(scores.astype(float).clip(-1e300, 1e300), axis=1))


def test_a_rows_key_holds_its_outcomes(scores):
    rng, keys = np.random.default_rng(2), np.empty(200, np.int64)
    cuts = rng.choice(VALUES, scores.shape[1]).astype(scores.dtype)
    flags, said = rng.integers(0, 3, scores.shape, np.uint8), scores >= cuts
    classifying.count_outcomes(scores, flags, cuts, keys)
    cells = (flags == 0) & said, (flags == 1) & ~said, (flags == 1) & said
    found = np.unravel_index(keys, [scores.shape[1] + 1] * 3)
    np.testing.assert_array_equal(found, np.sum(cells, axis=2))


@pytest.mark.parametrize("sizes", [(0, 0), (0, 5), (5, 0), (3, 20), (20, 20)], ids=str)
def test_tallies_add_key_by_key(sizes):
    rng = np.random.default_rng(0)
    a, b = ((np.sort(rng.choice(30, size, replace=False)), rng.random(size)) for size in sizes)
    keys, weights = np.empty(sum(sizes), np.int64), np.empty(sum(sizes))
    size = classifying.add_tallies(*a, *b, keys, weights)
    sums = np.bincount(*a, 30) + np.bincount(*b, 30)
    np.testing.assert_array_equal(keys[:size], np.flatnonzero(sums))
    np.testing.assert_array_equal(weights[:size], sums[sums > 0])


def test_the_mean_weight_of_a_row_skips_zeros():
    out = np.empty(3)
    classifying.mean_weights(np.float32([[1, 2, 6], [0, 4, 0], [0, 0, 0]]), out)
    np.testing.assert_array_equal(out, [3, 4, np.nan])


def test_excess_is_summed_by_flag_and_column():
    flags = np.uint8([[0, 1], [0, 2]])
    for weights, expected in [
        ([[2.0, 3], [4, 0]], [[14, 0], [0, 6], [0, 0]]),
        ([[2.0], [4]], [[14, 0], [0, 2], [0, 12]]),
    ]:
        classifying.add_column_excess(np.array(weights), flags, out := np.zeros((3, 2)))
        assert out.tolist() == expected


def test_units_are_rounded_to_even_and_summed_in_two_halves():
    assert classifying.sum_units(np.array([0.125, 0.375, 4.75]), 4.0, 2) == (4, 5)
