"""Gauges for the metrics of two classes. Noise is that of the baseline, scaled to a run's rows."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from ..._core.state import Stack
from ..._inputs.arrays import Array
from ..._measures import calibration, columns, confusion, noise
from ..._measures.catalog import METRICS
from ..._measures.confusion import Counts
from ..._measures.metric import Arguments, CountMetric, Metric
from ..._measures.noise import Noise
from ..._measures.scoring import Scoring
from ..._metrics.binary_options import BinaryOptions
from ..._metrics.binary_state import BinaryStack
from ..._sketch.bins import Bins
from .gauge import MIN_ROWS, Gap, Gauge

_MEANS = [METRICS[name] for name in ("log_loss", "brier_score", "cost")]  # over all rows
_MEAN_GAP = math.sqrt(2 / math.pi)  # the mean size of a standard normal variable

# The rows of a baseline. The gauge's own, which are mostly the baseline's sums, come last.
_VALUE, _VARIANCES, _JUMP, OWN = 0, slice(1, 3), 3, slice(4, None)
# The rows of sums: each class's weight, its squared weights, and then the metric's own terms.
_WEIGHTS, _SQUARES, _TERMS = slice(0, 2), slice(2, 4), slice(4, None)


def worsening(metric: Metric, values: Array, baselines: Array) -> Array:
    """For a metric without a bad direction, any change is one."""
    if metric.direction or metric.ideal:
        return np.asarray(metric.badness(values) - metric.badness(baselines))
    return np.asarray(np.abs(values - baselines))


def baseline_noise(metric: Metric, found: Noise) -> Array:
    """The rows of a baseline: its value, the variance from each class, and its jump."""
    variances, is_skewed = found.variances, metric.direction * found.slope <= 0
    jump = np.maximum(np.abs(found.slope), found.jump) * is_skewed
    size = found.trials
    if size is None:
        size = found.rows.sum(axis=0) if metric in _MEANS else found.rows.min(axis=0)
    if not isinstance(metric, CountMetric):
        # A baseline may happen to have no bad row, so it gets half of one, as counts do.
        step = (1 if metric.cap == 1 else 3) / size
        fourth = jump**2 * found.variance + step**4 / 2
        variances = variances + step**2 / 2 * found.rows[::-1] / found.rows.sum(axis=0)
        jump = np.sqrt(fourth / variances.sum(axis=0))
    if metric.ideal:  # It is judged by its logarithm.
        variances, jump = variances / found.value**2, jump / found.value
    return np.array([np.where(size >= MIN_ROWS, found.value, np.nan), *variances, jump])


def scaled_gap(metric: Metric, values: Array, baselines: Array, scales: Array) -> Gap:
    """For runs whose rows of each class give `scales` times the baseline's variance."""
    own, variance = baselines[_VARIANCES].sum(axis=0), (baselines[_VARIANCES] * scales).sum(axis=0)
    size = worsening(metric, values, baselines[_VALUE])
    return Gap(size, variance, baselines[_JUMP] * variance / own, own)


class BinaryGauge(Gauge):
    """What the gauges of two classes share."""

    def __init__(
        self, name: str, options: BinaryOptions, arguments: Arguments, frequency_weights: bool
    ) -> None:
        self.name, self.metric, self.arguments = name, METRICS[name], arguments
        self.options, self.frequency_weights = options, frequency_weights
        self.scoring = Scoring(options.thresholds, options.from_logits)
        self.is_distance = not self.metric.direction

    @abstractmethod
    def terms(self, bins: Bins) -> Array:
        """The metric's own sums for each sketch."""

    def read(self, stack: Stack[Any]) -> Array:
        states, need = cast(BinaryStack, stack), self.metric.need(self.arguments)

        def measure(bins: Bins) -> dict[int, Array]:
            totals = map(bins.sum, bins.table.weights.T)
            return dict(enumerate([np.asarray(bins.positive_rows), *totals, *self.terms(bins)]))

        scoring = self.scoring._replace(has_scores=states.predicted_rows == 0)
        found, offers = columns.gathered(states.sketches.bins(), scoring, measure)
        if np.isnan(offers.blanked(np.zeros(len(stack)), need)).all():
            offers.require(need, self.name)
        positives, *rest = found.values()
        totals, excess = np.array(rest[:2]), None if self.frequency_weights else states.class_excess
        weights = noise.row_weights(totals, np.array([offers.rows - positives, positives]), excess)
        is_usable = scoring.has_scores | (need == "default threshold")
        return np.asarray(
            self.completed(np.array([*totals, *totals * weights, *rest[2:]])) * is_usable
        )

    def completed(self, sums: Array) -> Array:
        return sums

    def fit(self, stack: Stack[Any]) -> Array:
        found = cast(BinaryStack, stack).noise(
            self.metric, self.options, self.arguments, self.frequency_weights
        )
        return np.vstack([baseline_noise(self.metric, found), self.read(stack)])

    def values(self, sums: Array, baselines: Array, rows: Callable[[], Stack[Any]]) -> Array:
        def measure(bins: Bins) -> dict[int, Array]:
            return {0: self.metric.value(bins, self.scoring, self.arguments)}

        chunks = cast(BinaryStack, rows()).sketches.bins()
        return columns.gathered(chunks, self.scoring, measure)[0][0]

    def _scales(self, sums: Array, own: Array) -> Array:
        """A mean over rows has the noise of their number, and others that of the rarer outcome."""
        fewer = own[_WEIGHTS].sum(axis=0) / sums[_WEIGHTS].sum(axis=0)
        of_classes = (own[_WEIGHTS] / sums[_WEIGHTS]).max(axis=0)
        return np.asarray(_heavier(sums, own) * (fewer if self.metric in _MEANS else of_classes))


def _heavier(sums: Array, own: Array) -> Array:
    """How many times the baseline's weight a row of each class has."""
    ratios = sums[_SQUARES] / sums[_WEIGHTS] * own[_WEIGHTS] / own[_SQUARES]
    return np.where(np.isnan(ratios), ratios[::-1], ratios)


class CountGauge(BinaryGauge):
    """The four counts of a run give its exact value."""

    metric: CountMetric

    def terms(self, bins: Bins) -> Array:
        return np.array(
            confusion.counts_at(bins, self.scoring.threshold(self.arguments.get("threshold")))
        )

    def gap(self, sums: Array, baselines: Array) -> Gap:
        metric, own = self.metric, baselines[OWN]
        if tried := [_TERMS.start + Counts._fields.index(count) for count in metric.trials]:
            scales = _heavier(sums, own) * own[tried].sum(axis=0) / sums[tried].sum(axis=0)
        else:
            scales = self._scales(sums, own)
        return scaled_gap(metric, self.values(sums), baselines, scales)

    def values(self, sums: Array, *_: object) -> Array:
        return self.metric.of_counts(self.arguments)(Counts(*sums[_TERMS]))


class LossGauge(BinaryGauge):
    """For a total of losses or predictions, over a function of the two classes' weights."""

    NAMES = ("log_loss", "brier_score", "normalized_entropy", "calibration_ratio")

    def terms(self, bins: Bins) -> Array:
        weights = calibration.in_range(bins, from_logits := self.scoring.from_logits)[0]
        negatives, positives = map(bins.sum, weights.T)
        if self.name == "calibration_ratio":
            chances = calibration.as_probabilities(bins.table.ranges, from_logits).mean(axis=1)
            return np.array([negatives, positives, bins.sum(chances * weights.sum(axis=1))])
        loss = calibration.brier_score if self.name == "brier_score" else calibration.log_loss
        total = np.nan_to_num(loss(bins, from_logits)) * (negatives + positives)
        return np.array([negatives, positives, total])

    def gap(self, sums: Array, baselines: Array) -> Gap:
        scales = self._scales(sums, baselines[OWN])
        return scaled_gap(self.metric, self.values(sums), baselines, scales)

    def values(self, sums: Array, *_: object) -> Array:
        negatives, positives, total = sums[_TERMS]
        whole = negatives + positives
        if self.name == "normalized_entropy":
            whole = negatives * np.log(whole / negatives) + positives * np.log(whole / positives)
        return np.asarray(total / (positives if self.name == "calibration_ratio" else whole))


class RankGauge(BinaryGauge):
    """Rankings do not add up, so a run has the mean of its panes' values, weighted by size."""

    def terms(self, bins: Bins) -> Array:
        return np.array([self.metric.value(bins, self.scoring, self.arguments)])

    def completed(self, sums: Array) -> Array:
        """A pane's weight in the mean, its weighted value, and its part in each variance."""
        inverse_rows = sums[_SQUARES] / sums[_WEIGHTS] ** 2
        weight = 1 / inverse_rows.sum(axis=0)
        return np.nan_to_num([weight, *weight * sums[_TERMS], *weight**2 * inverse_rows])

    def gap(self, sums: Array, baselines: Array) -> Gap:
        (weight, total, *variances), (own_weight, _, *own_variances) = sums, baselines[OWN]
        scales = np.divide(variances, own_variances) * (own_weight / weight) ** 2
        return scaled_gap(self.metric, total / weight, baselines, scales)


class CalibrationGauge(BinaryGauge):
    """Noise alone gives a calibration error, the more the fewer the rows. That part is allowed."""

    def terms(self, bins: Bins) -> Array:
        """For each interval: observed less predicted weight, and the variance from each class."""
        count, strategy = self.arguments.get("bins", 10), self.arguments.get("strategy", "uniform")
        bins = bins.likeliest()
        places, observed, predicted, weights = calibration.binned(
            bins, self.scoring.from_logits, count, strategy
        )
        chances, sizes = np.nan_to_num(predicted / weights), np.diff(bins.offsets)
        # The mean of the seen and the predicted serves a badly calibrated model too.
        of_negatives = (np.maximum(weights - observed, 0) + weights - predicted) * chances**2
        of_positives = (observed + predicted) * (1 - chances) ** 2
        places = places * len(sizes) + np.arange(len(sizes)).repeat(sizes)
        terms = observed - predicted, of_negatives / 2, of_positives / 2
        found = np.array([np.bincount(places, own, count * len(sizes)) for own in terms])
        return found.reshape(3 * count, *np.shape(bins.sum(weights)))

    def completed(self, sums: Array) -> Array:
        (gaps, *variances), units = (
            np.split(sums[_TERMS], 3),
            np.nan_to_num(sums[_SQUARES] / sums[_WEIGHTS]),
        )
        units = np.where(units > 0, units, units[::-1])
        variance = units[0] * variances[0] + units[1] * variances[1]
        return np.vstack([sums[_WEIGHTS].sum(axis=0), sums[_SQUARES].sum(axis=0), gaps, variance])

    def fit(self, stack: Stack[Any]) -> Array:
        total, squares, *rest = self.read(stack)
        gaps, variances = np.split(np.array(rest), 2)
        value = np.where(total**2 >= MIN_ROWS * squares, np.abs(gaps).sum(axis=0) / total, np.nan)
        return np.array([value, variances.sum(axis=0) / total**2])

    def gap(self, sums: Array, baselines: Array) -> Gap:
        (total, squares), (own_value, own_variance) = sums[:2], baselines
        gaps, variances = np.split(sums[2:], 2)
        value = (np.abs(gaps) - _MEAN_GAP * np.sqrt(variances)).sum(axis=0) / total
        return Gap(
            value - own_value, variances.sum(axis=0) / total**2, squares / total**2, own_variance
        )


def binary_gauge(
    name: str, options: BinaryOptions, arguments: Arguments, frequency_weights: bool
) -> Gauge:
    kind: type[BinaryGauge] = RankGauge
    if isinstance(METRICS[name], CountMetric):
        kind = CountGauge
    elif name in LossGauge.NAMES:
        kind = LossGauge
    elif name == "calibration_error":
        kind = CalibrationGauge
    return kind(name, options, arguments, frequency_weights)
