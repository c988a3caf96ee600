"""The gauge for several classes or labels.

An average over classes is biased in a pane that has few rows of some class, or none. So a pane is
not judged by its own average, but by how each of its classes differs from that class's baseline.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, cast

import numpy as np

from ..._core.state import Stack, State
from ..._inputs.arrays import Array
from ..._measures import class_intervals, classes
from ..._measures.averages import CountAverage, Statistic
from ..._measures.catalog import METRICS
from ..._measures.confusion import Counts
from ..._measures.intervals import Interval, normal_quantile
from ..._measures.metric import Arguments, CountMetric
from ..._metrics.class_evaluator import ClassEvaluator, Confidence, checked
from ..._metrics.per_class import PerClassMetrics
from ...exceptions import InputError
from .gauge import MIN_ROWS, Gap, Gauge

_LEVEL = 0.99  # of the intervals whose width gives a baseline's noise


class Change(NamedTuple):
    """How much higher a pane's metric is than its baseline's."""

    size: float
    variance: float
    jump: float


class ClassGauge(Gauge):
    """Readings are evaluators. A baseline is its value, its variance, and its place in a list."""

    def __init__(
        self, name: str, template: PerClassMetrics[Any], given: Arguments, frequency_weights: bool
    ) -> None:
        self.given, self.template, self.frequency_weights = dict(given), template, frequency_weights
        self.average, self.labels = (
            self.given.pop("average", "auto"),
            self.given.pop("labels", None),
        )
        if name == "hamming_loss":
            name, self.average = "error_rate", "micro"
        self.name, self.direction = name, METRICS[name].direction if name in METRICS else 1
        self.is_distance = not self.direction
        self._changes: list[Callable[[ClassEvaluator], Change]] = []

    def read(self, stack: Stack[Any]) -> Array:
        readings = np.empty((1, len(stack)), object)
        readings[0] = [self._evaluator(state) for state in stack]
        if len(stack) and all(math.isnan(self._value(own)) for own in readings[0]):
            readings[0, -1].value(self.name, self.average, self.given)  # This may say why.
        return readings

    def fit(self, stack: Stack[Any]) -> Array:
        fitted = np.full((3, len(stack)), np.nan)
        for slot, state in enumerate(stack):
            own = self._evaluator(state, every_class=True)
            if state.size and not math.isnan(value := self._value(own)) and _rows(own) >= MIN_ROWS:
                variance = float(_errors(own.interval(self.name, self.average, self.given))) ** 2
                fitted[:, slot] = value, variance, len(self._changes)
                self._changes.append(self._change_from(own, value, variance))
        return fitted

    def sums(self, readings: Array, baselines: Array) -> Array:
        sums = np.zeros((4, readings.shape[1]))
        for slot in np.flatnonzero(~np.isnan(baselines[2])).tolist():
            with suppress(InputError):  # This pane's scores do not suit the metric.
                if rows := _rows(pane := readings[0, slot]):
                    size, variance, jump = self._changes[int(baselines[2, slot])](pane)
                    sums[:, slot] = rows, rows * size, rows**2 * variance, rows**3 * variance * jump
        return np.where(np.isfinite(sums).all(axis=0), sums, 0)

    def gap(self, sums: Array, baselines: Array) -> Gap:
        rows, change, second, third = sums
        size = (-self.direction * change if self.direction else np.abs(change)) / rows
        return Gap(size, second / rows**2, third / second / rows, baselines[1])

    def values(self, sums: Array, baselines: Array, rows: Callable[[], Stack[Any]]) -> Array:
        return np.array([self._value(self._evaluator(state)) for state in rows()])

    def _evaluator(self, state: State, every_class: bool = False) -> ClassEvaluator:
        confidence = Confidence(_LEVEL, self.frequency_weights)
        return self.template.with_state(state).evaluator(self.labels, every_class, confidence)

    def _value(self, own: ClassEvaluator) -> float:
        try:
            return float(own.value(self.name, self.average, self.given))
        except InputError:
            return math.nan

    def _change_from(
        self, own: ClassEvaluator, value: float, variance: float
    ) -> Callable[[ClassEvaluator], Change]:
        is_whole = self.name in own.OVERALL and self.average == "auto"
        if is_whole and self.name in classes.OVERALL and not self.given and self.labels is None:
            return self._of_counts(own, classes.OVERALL[self.name], variance)
        if (
            is_whole
            or self.average == "samples"
            or self.name not in METRICS
            or "multi_class" in self.given
        ):
            return self._of_rows(own, value, variance)
        if isinstance(METRICS[self.name], CountMetric):
            tp, fp, _, fn = self._counts(own)
            average: Any = "macro" if self.average == "auto" else self.average
            included = own.is_averaged & (tp + fp + fn > 0)
            mean = CountAverage(self.name, checked(self.name, self.given), average, included)
            return self._of_counts(own, mean.statistic, variance)
        return (
            self._of_rows(own, value, variance)
            if self.average == "micro"
            else self._of_classes(own)
        )

    def _counts(self, own: ClassEvaluator) -> Counts:
        return own.counts(self.given.get("threshold")).likeliest

    def _of_counts(
        self, own: ClassEvaluator, statistic: Statistic, variance: float
    ) -> Callable[[ClassEvaluator], Change]:
        """Each row adds what one more like it would add to the baseline, which has no bias."""
        counts, units, rows = self._counts(own), own.row_weights()[1], _rows(own)
        total, step = counts.total.max(), float(units.min())
        effects = (
            np.nan_to_num(class_intervals.shifts_in_columns(statistic, counts, -step))
            * total
            / step
        )
        mean, of_absent = (effects * counts).sum() / total, effects[2].sum()
        misses = (np.abs(effects[3] - effects[0]) + np.abs(effects[1] - effects[2])) ** 2
        noise = misses * (counts.fn + units / 2) / (counts.tp + counts.fn + units)  # of a true row
        usual = (noise * units * (counts.tp + counts.fn)).sum() / total**2
        jump = math.sqrt(
            (misses**2 * (counts.fn + units / 2)).sum() / (misses * (counts.fn + units / 2)).sum()
        )

        def change(pane: ClassEvaluator) -> Change:
            found, places, size = self._counts(pane), pane.numbers, _rows(pane)
            weight, present = found.total.max(), effects[:, places]
            value = (present * found).sum() / weight + of_absent - present[2].sum()
            # More rows of a noisy class make more noise.
            mix = (noise[places] * pane.row_weights()[1] * (found.tp + found.fn)).sum() / weight**2
            return Change(value - mean, variance * max(rows / size, mix / usual), jump / size)

        return change

    def _of_classes(self, own: ClassEvaluator) -> Callable[[ClassEvaluator], Change]:
        """The classes' standard errors add up, since states do not show how they go together."""
        values, sizes = own.value(self.name, None, self.given), _sizes(own)[own.shown]
        errors = _errors(own.interval(self.name, None, self.given)) * np.sqrt(sizes)
        weights = (_totals(own)[1][own.shown] if self.average == "weighted" else 1) * (
            sizes >= MIN_ROWS
        )

        def change(pane: ClassEvaluator) -> Change:
            found, rows = pane.value(self.name, None, self.given), _sizes(pane)[pane.shown]
            terms = np.array(
                [found - self._bias(values, rows, 1) - values, errors / np.sqrt(rows), 1 / rows]
            )
            shares = weights * np.isfinite(terms).all(axis=0)
            size, error, step = np.nan_to_num(terms) @ shares / shares.sum()
            return Change(size, error**2, step * shares.max() / shares.sum())

        return change

    def _of_rows(
        self, own: ClassEvaluator, value: float, variance: float
    ) -> Callable[[ClassEvaluator], Change]:
        rows, step = _rows(own), 1 if self.name not in METRICS or METRICS[self.name].cap == 1 else 3

        def change(pane: ClassEvaluator) -> Change:
            size = _rows(pane)
            found = self._value(pane) - float(self._bias(value, size, len(own.numbers)))
            return Change(found - value, variance * rows / size, step / size)

        return change

    def _bias(self, value: float | Array, rows: float | Array, classes: int) -> float | Array:
        """About the most that so few rows make a metric look worse."""
        if self.name == "calibration_error":
            return cast(Array, 0.4 * np.sqrt(self.given.get("bins", 10) / rows))
        if self.name in ("normalized_entropy", "calibration_ratio"):
            return value * classes / rows
        return -1 / rows if self.name == "kappa" else 0.0


def _errors(ends: Interval | list[Interval]) -> Array:
    return np.diff(ends)[..., 0] / (2 * normal_quantile(_LEVEL))


def _totals(own: ClassEvaluator) -> Array:
    if not own.offers("default threshold"):
        return own.sketches("alarms").totals()
    tp, fp, tn, fn = own.counts(None).likeliest
    return np.array([fp + tn, tp + fn])


def _rows(own: ClassEvaluator) -> float:
    """How many unweighted rows have the same noise."""
    totals = _totals(own)
    return float(
        np.fmax.reduce(
            totals.sum(axis=0) ** 2 / (totals * own.row_weights()).sum(axis=0), initial=0
        )
    )


def _sizes(own: ClassEvaluator) -> Array:
    """For each class, about the number of its rows or of the others, whichever is less."""
    return np.asarray(1 / (own.row_weights() / _totals(own)).sum(axis=0))
