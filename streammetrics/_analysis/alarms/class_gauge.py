"""The gauge for several classes or labels.

An average over classes is biased in a pane that has few rows of some class, or none. So a pane is
not judged by its own average, but by how each of its classes differs from that class's baseline.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, cast

import numpy as np

from ..._core.state import Stack, State
from ..._inputs.arrays import Array
from ..._measures import class_intervals, classes
from ..._measures.averages import CountAverage, Statistic
from ..._measures.catalog import METRICS, Average
from ..._measures.confusion import Counts
from ..._measures.intervals import normal_quantile
from ..._measures.metric import Arguments, CountMetric, ScoreMetric
from ..._metrics.class_evaluator import Averaging, ClassEvaluator, Confidence, checked
from ..._metrics.per_class import PerClassMetrics
from ...exceptions import InputError
from .gauge import MIN_ROWS, Gap, Gauge

_LEVEL = 0.99  # of the intervals whose width gives a baseline's noise


class Change(NamedTuple):
    """How much higher a pane's metric is than its baseline's."""

    size: float
    variance: float
    jump: float


Comparer = Callable[[ClassEvaluator], Change]  # of a pane with one baseline


class Fit(NamedTuple):
    value: Array
    variance: Array
    comparisons: Array


class Sums(NamedTuple):
    """The panes' changes, weighted by their rows."""

    rows: Array
    change: Array
    second: Array  # its variance
    third: Array  # its third cumulant


class ClassGauge(Gauge[Array, Sums, Fit]):
    """Its readings are an array of evaluators."""

    def __init__(
        self, name: str, template: PerClassMetrics, given: Arguments, frequency_weights: bool
    ) -> None:
        self.given, self.template, self.frequency_weights = dict(given), template, frequency_weights
        self.average = self.given.pop("average", "auto")
        self.labels = self.given.pop("labels", None)
        if name == "hamming_loss":
            name, self.average = "error_rate", "micro"
        self.name, self.direction = name, METRICS[name].direction if name in METRICS else 1
        self.is_distance = not self.direction

    def read(self, stack: Stack) -> Array:
        readings = np.fromiter(map(self._evaluator, stack), object)
        if len(stack) and all(math.isnan(self._value(own)) for own in readings):
            readings[-1].value(self.name, self.average, self.given)  # This may say why.
        return readings

    def effective_rows(self, readings: Array) -> Array:
        return np.array([*map(_rows, readings)])

    def fit(self, stack: Stack) -> Fit:
        fit = Fit(*(np.full(len(stack), blank) for blank in (np.nan, np.nan, None)))
        for slot, state in enumerate(stack):
            own = self._evaluator(state, every_class=True)
            if not state.size or math.isnan(value := self._value(own)):
                continue
            if (rows := _rows(own)) >= MIN_ROWS:
                # A baseline may happen to have no bad row, so it gets half of one.
                variance = max(float(self._errors(own, self.average)) ** 2, 0.5 / rows**2)
                fit.value[slot], fit.variance[slot] = value, variance
                fit.comparisons[slot] = self._comparison(own, value, variance)
        return fit

    def sums(self, readings: Array, fit: Fit) -> Sums:
        sums = np.zeros((4, len(readings)))
        for slot, (pane, compare) in enumerate(zip(readings, fit.comparisons, strict=True)):
            with suppress(InputError):  # This pane's scores do not suit the metric.
                if compare and (rows := _rows(pane)) and self._covered(pane):
                    size, variance, jump = compare(pane)
                    sums[:, slot] = rows, rows * size, rows**2 * variance, rows**3 * variance * jump
        return Sums(*np.where(np.isfinite(sums).all(axis=0), sums, 0))

    def gap(self, sums: Sums, fit: Fit) -> Gap:
        rows, change, second, third = sums
        size = (-self.direction * change if self.direction else np.abs(change)) / rows
        return Gap(size, second / rows**2, third / second / rows, fit.variance)

    def values(self, sums: Sums, fit: Fit, rows: Callable[[], Stack]) -> Array:
        return np.array([self._value(self._evaluator(state)) for state in rows()])

    def _evaluator(self, state: State, every_class: bool = False) -> ClassEvaluator:
        confidence = Confidence(_LEVEL, self.frequency_weights)
        return self.template.with_state(state).evaluator(self.labels, every_class, confidence)

    def _value(self, own: ClassEvaluator) -> float:
        try:
            return float(own.value(self.name, self.average, self.given))
        except InputError:
            return math.nan

    def _errors(self, own: ClassEvaluator, average: Averaging | None) -> Array:
        ends = own.interval(self.name, average, self.given)
        return np.diff(ends)[..., 0] / (2 * normal_quantile(_LEVEL))

    def _comparison(self, own: ClassEvaluator, value: float, variance: float) -> Comparer:
        name, average = self.name, self.average
        is_whole = name in own.OVERALL and average == "auto"
        if is_whole and name in classes.OVERALL and not self.given and self.labels is None:
            return self._of_counts(own, classes.OVERALL[name], variance)
        if is_whole and name == "normalized_entropy":
            return self._of_quotient(own, value, variance)
        if is_whole or average == "samples" or name not in METRICS or "multi_class" in self.given:
            return self._of_rows(own, value, variance)
        if isinstance(METRICS[name], CountMetric):
            tp, fp, _, fn = self._counts(own)
            included = own.is_averaged & (tp + fp + fn > 0)
            chosen: Average = "macro" if self.average == "auto" else self.average
            mean = CountAverage(name, checked(name, self.given), chosen, included)
            return self._of_counts(own, mean.statistic, variance)
        return self._of_rows(own, value, variance) if average == "micro" else self._of_classes(own)

    def _counts(self, own: ClassEvaluator) -> Counts:
        return own.counts(self.given.get("threshold")).likeliest

    def _of_counts(self, own: ClassEvaluator, statistic: Statistic, variance: float) -> Comparer:
        """Each row adds what one more like it would add to the baseline, which has no bias."""
        counts, units, rows = self._counts(own), own.row_weights()[1], _rows(own)
        total, step = counts.total.max(), float(units.min())
        shifts = class_intervals.shifts_in_columns(statistic, counts, -step)
        of_tp, of_fp, of_tn, of_fn = effects = np.nan_to_num(shifts) * total / step
        mean, of_absent = (effects * counts).sum() / total, of_tn.sum()
        of_miss = (np.abs(of_fn - of_tp) + np.abs(of_fp - of_tn)) ** 2
        support, squares = counts.tp + counts.fn, of_miss * (counts.fn + units / 2)
        noise = squares / (support + units)  # of a true row
        usual = (noise * units * support).sum() / total**2
        jump = math.sqrt((of_miss * squares).sum() / squares.sum())

        def change(pane: ClassEvaluator) -> Change:
            found, places, size = self._counts(pane), pane.numbers, _rows(pane)
            weight = found.total.max()
            value = (effects[:, places] * found).sum() / weight + of_absent - of_tn[places].sum()
            # More rows of a noisy class make more noise.
            mix = (noise[places] * pane.row_weights()[1] * (found.tp + found.fn)).sum() / weight**2
            return Change(value - mean, variance * max(rows / size, mix / usual), jump / size)

        return change

    def _of_classes(self, own: ClassEvaluator) -> Comparer:
        """The classes' standard errors add up, since states do not show how they go together."""
        values, sizes = own.value(self.name, None, self.given), self._sizes(own)
        errors = np.sqrt(np.maximum(self._errors(own, None) ** 2 * sizes, 0.5 / sizes))
        support = _totals(own)[1][own.shown] if self.average == "weighted" else 1
        weights = support * (sizes >= MIN_ROWS)

        def change(pane: ClassEvaluator) -> Change:
            found, rows = pane.value(self.name, None, self.given), self._sizes(pane)
            changes = found - self._bias(values, rows, 1) - values
            terms = np.array([changes, errors / np.sqrt(rows), 1 / rows])
            shares = weights * np.isfinite(terms).all(axis=0)
            size, error, step = np.nan_to_num(terms) @ shares / shares.sum()
            return Change(size, error**2, step * shares.max() / shares.sum())

        return change

    def _of_rows(self, own: ClassEvaluator, value: float, variance: float) -> Comparer:
        rows = self._covered_rows(own)
        step = 1 if self.name not in METRICS or METRICS[self.name].cap == 1 else 3

        def change(pane: ClassEvaluator) -> Change:
            size = self._covered_rows(pane)
            found = self._value(pane) - float(self._bias(value, size, len(own.numbers)))
            return Change(found - value, variance * rows / size, step / size)

        return change

    def _of_quotient(self, own: ClassEvaluator, value: float, variance: float) -> Comparer:
        """A pane's own entropy is too noisy to divide by, so its labels are priced as before."""
        rows, shares = self._covered_rows(own), _shares(own)
        surprises = -np.log(np.where(shares > 0, shares, 1))
        entropy = shares @ surprises

        def change(pane: ClassEvaluator) -> Change:
            size, loss = self._covered_rows(pane), pane.value("log_loss", "auto", {})
            gap = (loss - value * (_shares(pane) @ surprises[pane.numbers])) / entropy
            return Change(float(gap), variance * rows / size, 3 / entropy / size)

        return change

    def _covered(self, own: ClassEvaluator) -> float:
        """The share of the weight that the metric covers."""
        metric = METRICS.get(self.name)
        needs_scores = isinstance(metric, ScoreMetric) or self.name == "top_k_accuracy"
        return own.scored_share if needs_scores else 1.0

    def _covered_rows(self, own: ClassEvaluator) -> float:
        return _rows(own) * self._covered(own)

    def _sizes(self, own: ClassEvaluator) -> Array:
        """For each class, about the number of its rows or of the others, whichever is less."""
        sizes = self._covered(own) / (own.row_weights() / _totals(own)).sum(axis=0)
        return np.asarray(sizes[own.shown])

    def _bias(self, value: float | Array, rows: float | Array, classes: int) -> float | Array:
        """About the most that so few rows make a metric look worse."""
        if not isinstance(metric := METRICS.get(self.name), ScoreMetric):
            return -1 / rows if self.name == "kappa" else 0.0
        if metric.noise_looks_worse:
            return cast(Array, 0.4 * np.sqrt(self.given.get("bins", 10) / rows))
        return value * classes / rows if metric.quotient else 0.0


def _totals(own: ClassEvaluator) -> Array:
    if not own.offers("default threshold"):
        return own.sketches("alarms").totals()
    return own.counts(None).likeliest.by_class


def _shares(own: ClassEvaluator) -> Array:
    support = _totals(own)[1]
    return np.asarray(support / support.sum())


def _rows(own: ClassEvaluator) -> float:
    """How many unweighted rows have the same noise."""
    totals = _totals(own)
    by_class = totals.sum(axis=0) ** 2 / (totals * own.row_weights()).sum(axis=0)
    return float(np.fmax.reduce(by_class, initial=0))
