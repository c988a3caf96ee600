"""Gauges for the metrics of two classes. Noise is that of the baseline, scaled to a run's rows."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Generic, NamedTuple

import numpy as np

from ..._core.state import Stack
from ..._inputs.arrays import Array
from ..._measures import calibration, columns, confusion
from ..._measures.catalog import METRICS
from ..._measures.confusion import Counts
from ..._measures.metric import Arguments, CountMetric, Metric, ScoreMetric
from ..._measures.noise import Noise
from ..._measures.scoring import Scoring
from ..._metrics.binary_options import BinaryOptions
from ..._metrics.binary_state import BinaryStack
from ..._sketch.bins import Bins
from .gauge import MIN_ROWS, AddingGauge, Gap, Parts

_MEAN_GAP = math.sqrt(2 / math.pi)  # the mean size of a standard normal variable


class Sums(NamedTuple):
    weights: Array  # by class
    squares: Array  # of the rows' weights, by class
    terms: Array  # the metric's own

    @property
    def units(self) -> Array:
        """The weight that stands for one independent row of each class."""
        return self.squares / self.weights


class Fit(NamedTuple, Generic[Parts]):
    """A baseline of two classes."""

    value: Array
    variances: Array  # by class
    jump: Array
    own: Parts  # what else the gauge needs of its rows

    @classmethod
    def of(cls, metric: Metric, found: Noise, own: Parts) -> "Fit[Parts]":
        variances, is_skewed = found.variances, metric.direction * found.slope <= 0
        jump = np.maximum(np.abs(found.slope), found.jump) * is_skewed
        size = found.trials
        if size is None:
            size = found.rows.sum(axis=0) if metric.is_mean else found.rows.min(axis=0)
        if not isinstance(metric, CountMetric):
            # A baseline may happen to have no bad row, so it gets half of one, as counts do.
            step = (1 if metric.cap == 1 else 3) / size
            fourth = jump**2 * found.variance + step**4 / 2
            variances = variances + step**2 / 2 * found.rows[::-1] / found.rows.sum(axis=0)
            jump = np.sqrt(fourth / variances.sum(axis=0))
        if metric.ideal:  # It is judged by its logarithm.
            variances, jump = variances / found.value**2, jump / found.value
        return cls(np.where(size >= MIN_ROWS, found.value, np.nan), variances, jump, own)

    def gap(self, metric: Metric, values: Array, scales: Array) -> Gap:
        """For runs whose rows of each class give `scales` times the baseline's variance."""
        if metric.can_worsen:
            size = metric.badness(values) - metric.badness(self.value)
        else:  # Any change is one for the worse.
            size = np.abs(values - self.value)
        own, variance = self.variances.sum(axis=0), (self.variances * scales).sum(axis=0)
        return Gap(size, variance, self.jump * variance / own, own)


class BinaryGauge(AddingGauge[Sums, Fit[Sums]]):
    """What the gauges of two classes share."""

    def __init__(
        self, name: str, options: BinaryOptions, arguments: Arguments, frequency_weights: bool
    ) -> None:
        self.name, self.metric, self.arguments = name, METRICS[name], arguments
        self.options, self.frequency_weights = options, frequency_weights
        self.scoring = Scoring(options.thresholds, options.from_logits)
        self.is_distance = not self.metric.direction

    @abstractmethod
    def measure(self, bins: Bins) -> Array:
        """What the metric's terms need of each sketch."""

    def terms(self, sums: Sums) -> Array:
        """The terms that add up, from sums that hold what was measured in their place."""
        return sums.terms

    def read(self, stack: Stack) -> Sums:
        def measure(bins: Bins) -> dict[str, Array]:
            weights = np.array([*map(bins.sum, bins.table.weights.T)])
            return {"weights": weights, "terms": self.measure(bins)}

        need = self.metric.need(self.arguments)
        stack, scoring = _binary(stack).meeting(need, self.options)
        found, states = columns.gathered(stack.sketches.bins(), scoring, measure)
        weights = found["weights"]
        if np.isnan(states.blanked(np.zeros(len(stack)), need)).all():
            states.require(need, self.name)
        squares = weights * stack.row_weights(weights, self.frequency_weights)
        terms = self.terms(Sums(weights, squares, found["terms"]))
        is_usable = scoring.has_scores | (need == "default threshold")
        return Sums(weights * is_usable, squares * is_usable, terms * is_usable)

    def effective_rows(self, readings: Sums) -> Array:
        return np.asarray(readings.weights.sum(axis=0) ** 2 / readings.squares.sum(axis=0))

    def fit(self, stack: Stack) -> Fit[Sums]:
        found = _binary(stack).noise(
            self.metric, self.options, self.arguments, self.frequency_weights
        )
        return Fit.of(self.metric, found, self.read(stack))

    def values(self, sums: Sums, fit: Fit[Sums], rows: Callable[[], Stack]) -> Array:
        def measure(bins: Bins) -> dict[str, Array]:
            return {"value": self.metric.value(bins, self.scoring, self.arguments)}

        stack, _ = _binary(rows()).meeting(self.metric.need(self.arguments), self.options)
        return columns.gathered(stack.sketches.bins(), self.scoring, measure)[0]["value"]


def _binary(stack: Stack) -> BinaryStack:
    assert isinstance(stack, BinaryStack)
    return stack


class ExactGauge(BinaryGauge):
    """The terms of a run give its exact value."""

    @abstractmethod
    def values(self, sums: Sums, *_: object) -> Array: ...

    def gap(self, sums: Sums, fit: Fit[Sums]) -> Gap:
        heavier = sums.units / fit.own.units
        heavier = np.where(np.isnan(heavier), heavier[::-1], heavier)
        return fit.gap(self.metric, self.values(sums), heavier * self.fewer(sums, fit.own))

    def fewer(self, sums: Sums, own: Sums) -> Array:
        """How many times a run's weight the baseline has, in the rows that decide the noise.

        A mean over rows has the noise of their number, and others that of the rarer outcome.
        """
        if self.metric.is_mean:
            return np.asarray(own.weights.sum(axis=0) / sums.weights.sum(axis=0))
        return np.asarray((own.weights / sums.weights).max(axis=0))


class CountGauge(ExactGauge):
    """The terms are the four counts."""

    metric: CountMetric

    def measure(self, bins: Bins) -> Array:
        threshold = self.scoring.threshold(self.arguments.get("threshold"))
        return np.array(confusion.counts_at(bins, threshold))

    def fewer(self, sums: Sums, own: Sums) -> Array:
        if tried := [*map(Counts._fields.index, self.metric.trials)]:
            return np.asarray(own.terms[tried].sum(axis=0) / sums.terms[tried].sum(axis=0))
        return super().fewer(sums, own)

    def values(self, sums: Sums, *_: object) -> Array:
        return self.metric.of_counts(self.arguments)(Counts(*sums.terms))


class MeanGauge(ExactGauge):
    """For a mean or a quotient. The terms are each class's weight in range, and the total."""

    metric: ScoreMetric

    def measure(self, bins: Bins) -> Array:
        metric, weights = self.metric, bins.table.weights
        if metric.needs_probabilities:
            weights = calibration.in_range(bins, self.scoring.from_logits)[0]
        negatives, positives = map(bins.sum, weights.T)
        function = metric.quotient.mean if metric.quotient else metric.function
        mean = function(bins, **metric.completed(self.scoring, self.arguments))
        return np.array([negatives, positives, np.nan_to_num(mean) * (negatives + positives)])

    def values(self, sums: Sums, *_: object) -> Array:
        negatives, positives, mean = sums.terms / (sums.terms[0] + sums.terms[1])
        quotient = self.metric.quotient
        return np.asarray(mean / quotient.divisor(negatives, positives) if quotient else mean)


class RankGauge(BinaryGauge):
    """Rankings do not add up, so a run has the mean of its panes' values, weighted by size."""

    def measure(self, bins: Bins) -> Array:
        return self.metric.value(bins, self.scoring, self.arguments)

    def terms(self, sums: Sums) -> Array:
        """A pane's weight in the mean, its weighted value, and its part in each variance."""
        inverse_rows = sums.squares / sums.weights**2
        weight = 1 / inverse_rows.sum(axis=0)
        return np.nan_to_num([weight, weight * sums.terms, *weight**2 * inverse_rows])

    def gap(self, sums: Sums, fit: Fit[Sums]) -> Gap:
        (weight, total, *variances), (own_weight, _, *own_variances) = sums.terms, fit.own.terms
        scales = np.divide(variances, own_variances) * (own_weight / weight) ** 2
        return fit.gap(self.metric, total / weight, scales)


class CalibrationGauge(BinaryGauge):
    """Noise alone gives a calibration error, the more the fewer the rows. That part is allowed."""

    def measure(self, bins: Bins) -> Array:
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
        return found.reshape(3, count, *np.shape(bins.sum(weights)))

    def terms(self, sums: Sums) -> Array:
        """For each interval, the gap and its variance."""
        (gaps, of_negatives, of_positives), units = sums.terms, np.nan_to_num(sums.units)
        units = np.where(units > 0, units, units[::-1])
        return np.array([gaps, units[0] * of_negatives + units[1] * of_positives])

    def fit(self, stack: Stack) -> Fit[Sums]:
        sums = self.read(stack)
        (gaps, variances), total = sums.terms, sums.weights.sum(axis=0)
        rows = self.effective_rows(sums)
        value = np.where(rows >= MIN_ROWS, np.abs(gaps).sum(axis=0) / total, np.nan)
        # Scores of just 0 and 1 may show no noise, so a baseline and a run each get half a bad row.
        return Fit(value, variances / total**2 + 0.5 / rows**2 / len(gaps), 0 * value, sums)

    def gap(self, sums: Sums, fit: Fit[Sums]) -> Gap:
        (gaps, variances), total = sums.terms, sums.weights.sum(axis=0)
        value = (np.abs(gaps) - _MEAN_GAP * np.sqrt(variances)).sum(axis=0) / total
        variance, jump = variances.sum(axis=0) / total**2, sums.squares.sum(axis=0) / total**2
        return Gap(value - fit.value, variance + jump**2 / 2, jump, fit.variances.sum(axis=0))


def gauge_for(name: str) -> type[BinaryGauge]:
    if not isinstance(metric := METRICS[name], ScoreMetric):
        return CountGauge
    if metric.is_mean or metric.quotient:
        return MeanGauge
    return CalibrationGauge if name == "calibration_error" else RankGauge
