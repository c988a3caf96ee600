"""Each entry of the catalog says what its function does, and the entry is all a metric needs."""

import numpy as np
import pytest
from metric_arguments import REQUIRED
from support import close, filled

import streammetrics as sm
from streammetrics._measures import calibration
from streammetrics._measures.catalog import METRICS
from streammetrics._measures.confusion import Counts, ratio
from streammetrics._measures.losses import mean_loss
from streammetrics._measures.metric import CountMetric

JUDGED = [name for name, metric in METRICS.items() if metric.can_worsen]
COUNTED = [name for name, metric in METRICS.items() if isinstance(metric, CountMetric)]


def calibrated(rows, seed=0, shape=(0.5, 0.8)):
    rng = np.random.default_rng(seed)
    scores = rng.beta(*shape, rows)
    return rng.random(rows) < scores, scores


def value(name, y, scores):
    return np.mean(sm.evaluate(y, scores).bounds(name, **REQUIRED[name]))


@pytest.mark.parametrize("name", JUDGED)
def test_direction_says_that_scores_without_meaning_are_worse(name):
    y, scores = calibrated(1000)
    good, bad = value(name, y, scores), value(name, y, np.random.default_rng(1).random(1000))
    assert METRICS[name].badness(bad) > METRICS[name].badness(good)


@pytest.mark.parametrize("name", METRICS)
def test_span_holds_the_values_of_the_best_and_worst_scores(name):
    y, scores = calibrated(200)
    floor, cap = METRICS[name].span
    for own in scores, 1 - scores, y * 0.998 + 0.001, 0.999 - y * 0.998:
        assert floor - 1e-12 <= value(name, y, own) <= cap + 1e-12


def test_a_ratio_with_a_divisor_of_0_is_undefined_for_numbers_and_arrays_alike():
    parts, wholes = np.array([1.0, 0, -1, 1]), np.array([0.0, 0, 0, 2])
    for found in ratio(parts, wholes), [*map(ratio, parts, wholes)]:
        np.testing.assert_array_equal(found, [np.nan, np.nan, np.nan, 0.5])


@pytest.mark.parametrize("name", METRICS)
def test_is_mean_says_whether_two_samples_give_the_mean_of_their_values(name):
    (y, scores), (other_y, other_scores) = calibrated(300), calibrated(100, 1, (3, 2))
    parts = (y, scores**2), (other_y, other_scores**0.5)
    mean = np.average([value(name, *part) for part in parts], weights=[300, 100])
    whole = value(name, *map(np.concatenate, zip(*parts, strict=True)))
    assert METRICS[name].is_mean == (whole == close(mean))


@pytest.mark.parametrize("name", JUDGED)
def test_per_row_names_the_mean_of_each_total(name):
    y, scores = calibrated(200)
    once, twice = value(name, y, scores), value(name, np.tile(y, 2), np.tile(scores, 2))
    if mean := METRICS[name].per_row:
        assert once == close(200 * value(mean, y, scores))
    else:
        assert twice == close(once)


@pytest.mark.parametrize("name", COUNTED)
def test_trials_and_within_rows_name_the_counts_that_matter(name):
    metric, counts = METRICS[name], Counts(*np.array([3.0, 5, 17, 11]))
    function = metric.of_counts(REQUIRED[name])
    if metric.trials:
        hits = np.dot(function(Counts(*np.eye(4))) == 1, counts)
        assert function(counts) == close(hits / sum(getattr(counts, own) for own in metric.trials))
    if metric.within_rows:
        assert function(counts._replace(tn=0 * counts.tn)) == function(counts)


@pytest.mark.parametrize("name", [name for name in METRICS if vars(METRICS[name]).get("quotient")])
def test_a_quotient_is_the_metric(name):
    y, scores = calibrated(200)
    mean, divisor = METRICS[name].quotient
    bins = sm.evaluate(y, scores).state.sketch.bins()
    found = mean(bins, from_logits=False, **REQUIRED[name]) / divisor(1 - y.mean(), y.mean())
    assert found == close(value(name, y, scores))


@pytest.mark.parametrize("name", JUDGED)
def test_small_panes_and_slices_do_not_look_worse_for_being_small(name):
    """A score metric that fails here needs `rises_with_noise`, or a gauge of its own."""
    y, scores = calibrated(8000, 2)
    baseline = sm.evaluate(*calibrated(20_000, 3))
    panes = filled(sm.Window(sm.BinaryMetrics(), size=50, keep=8000), y, scores)
    assert not sm.alarms(panes, baseline, name, **REQUIRED[name])
    groups = np.arange(8000).clip(0, 500) // 50
    shops = filled(sm.Grouped(sm.BinaryMetrics()), y, scores, groups=groups)
    assert not sm.weak_slices(shops, name, **REQUIRED[name])["slice"]


@pytest.fixture
def new_loss(monkeypatch):
    def loss(scores, from_logits, power):
        chances = calibration.as_probabilities(scores, from_logits)
        return chances**power, (1 - chances) ** power

    monkeypatch.setitem(METRICS, "power_loss", mean_loss("Power loss", loss, cap=1))


@pytest.mark.usefixtures("new_loss")
def test_a_new_loss_has_bounds_and_the_interval_of_a_mean():
    y, scores = calibrated(5000)
    losses = np.abs(y - scores) ** 3
    lower, upper = sm.evaluate(y, scores, max_bins=64).bounds("power_loss", power=3)
    assert lower < losses.mean() < upper
    lower, upper = sm.evaluate(y, scores).confidence_interval("power_loss", power=3)
    assert upper - lower == pytest.approx(2 * 1.96 * losses.std() / 5000**0.5, rel=0.02)


@pytest.mark.usefixtures("new_loss")
def test_a_new_loss_is_judged_in_a_slice_and_in_panes_of_one_class():
    y, scores = calibrated(5000)
    y[4500:], scores[4500:] = False, 0.9
    parts = np.arange(5000) // 500
    shops = filled(sm.Grouped(sm.BinaryMetrics()), y, scores, groups=parts)
    assert sm.weak_slices(shops, "power_loss", power=3)["slice"] == [{"group": 9}]
    panes = filled(sm.Window(sm.BinaryMetrics(), size=1, keep=10), y, scores, timestamp=parts)
    (alarm,) = sm.alarms(panes, sm.evaluate(*calibrated(5000, 1)), "power_loss", power=3)
    assert alarm.value == close(0.9**3)
